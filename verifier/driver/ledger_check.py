"""Compares a run with the ledger. Entries outside the paths of the run are preserved."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from verifier.driver.inputs import VerificationInput
from verifier.driver.outcome import ChangeKind, RuleDifference, RunItem
from verifier.driver.project import Project
from verifier.dsl.lexer import RuleText
from verifier.ledger import file_format
from verifier.support.diagnostics import InputError, Span, read_text
from verifier.support.files import write_file_atomically
from verifier.targets import find_applicable_cpus

#: The rule name, file and digest of a ledger entry.
type _EntryKey = tuple[str, str, str]


def _group_by_key(
    entries: Iterable[file_format.LedgerEntry],
) -> dict[_EntryKey, set[file_format.LedgerEntry]]:
    groups: dict[_EntryKey, set[file_format.LedgerEntry]] = {}
    for entry in entries:
        groups.setdefault((entry.name, entry.file, entry.digest), set()).add(entry)
    return groups


class ProjectLedger:
    """The ledger of `project`.

    With `allow_malformed`, malformed lines such as merge conflict markers go to `parse_errors` and do not raise.
    """

    def __init__(self, project: Project, paths: Sequence[str], *, allow_malformed: bool) -> None:
        self.file = project.resolve_path(file_format.LEDGER_PATH)
        self.parse_errors: list[InputError] = []
        self._project = project
        self._get_relative_path: Callable[[str], str] = cache(project.get_relative_path)
        self._text = read_text(self.file) if os.path.lexists(self.file) else file_format.format_ledger([])
        self.entries = file_format.parse_ledger(self._text, self.file, self.parse_errors.append)
        if self.parse_errors and not allow_malformed:
            raise self.parse_errors[0]
        self._entries_by_key = _group_by_key(self.entries)
        scope = {PurePosixPath(project.get_relative_path(path)) for path in paths}
        self.out_of_scope_files = {
            file
            for file in {entry.file for entry in self.entries}
            if not _is_in_scope(PurePosixPath(file), scope) and os.path.lexists(project.root / file)
        }

    def _get_entry_key(self, subject: VerificationInput) -> _EntryKey:
        return (
            file_format.normalize_rule_name(subject.name),
            self._get_relative_path(subject.file),
            subject.digest,
        )

    def make_unchanged_predicate(self, previous_text: str) -> Callable[[VerificationInput], bool]:
        """Return a predicate: whether a rule has the same entries here as in the ledger `previous_text`."""
        previous_entries = _group_by_key(
            file_format.parse_ledger(previous_text, self.file, lambda error: None)
        )
        return lambda subject: (
            self._entries_by_key.get(key := self._get_entry_key(subject), ()) == previous_entries.get(key)
        )

    def compute_expected_entries(
        self, items: Iterable[RunItem], skipped: Iterable[VerificationInput]
    ) -> dict[file_format.LedgerEntry, int]:
        """Return the entries expected after a passing run. Each maps to its rule's line, or 0 if not proved now."""
        entries = {entry: 0 for entry in self.entries if entry.file in self.out_of_scope_files}
        entries |= {
            entry: 0
            for subject in skipped
            for entry in self._entries_by_key.get(self._get_entry_key(subject), ())
        }
        for result, subject, _ in items:
            assert subject and result.coverage
            cpus = find_applicable_cpus(subject) if isinstance(subject, RuleText) else None
            entries[file_format.LedgerEntry(*self._get_entry_key(subject), result.coverage, cpus)] = (
                result.line
            )
        return dict.fromkeys(self._find_aliases(entries), 0) | entries

    def _find_aliases(self, entries: Collection[file_format.LedgerEntry]) -> list[file_format.LedgerEntry]:
        """Return the recorded entries that repeat one of `entries` under another path of the same file."""
        resolve_file = cache(lambda file: os.path.realpath(self._project.root / file))
        candidates = [entry for entry in self.entries if entry not in entries]
        if not candidates:
            return []
        resolved = {replace(entry, file=resolve_file(entry.file)) for entry in entries}
        return [entry for entry in candidates if replace(entry, file=resolve_file(entry.file)) in resolved]

    def keep_listed_widths(
        self, expected: dict[file_format.LedgerEntry, int]
    ) -> dict[file_format.LedgerEntry, int]:
        """Return `expected` with the recorded widths of each rule that is now proved for all widths.

        A release with stronger provers then accepts the ledger of an earlier one.
        """
        listed_entries = {
            replace(entry, coverage=replace(entry.coverage, widths=None)): entry
            for entry in self.entries
            if entry.coverage.widths
        }
        return {listed_entries.get(entry, entry): line for entry, line in expected.items()}

    def find_differences(
        self, expected: dict[file_format.LedgerEntry, int], skipped: Iterable[VerificationInput]
    ) -> tuple[RuleDifference, ...]:
        """Compare the ledger with `expected`. A changed rule in `skipped` is reported by the shard that proves it."""
        added, removed = expected.keys() - set(self.entries), set(self.entries) - expected.keys()
        removed_names = {entry.name for entry in removed}
        changed_names = {entry.name for entry in added} | {
            key[0] for key in map(self._get_entry_key, skipped) if key not in self._entries_by_key
        }
        resolve_path = self._project.resolve_path
        differences = {
            RuleDifference(
                ChangeKind.CHANGED if entry.name in removed_names else ChangeKind.NEW,
                entry.name,
                resolve_path(entry.file),
                expected[entry],
            )
            for entry in added
        }
        differences |= {
            RuleDifference(ChangeKind.REMOVED, entry.name, resolve_path(entry.file))
            for entry in removed
            if entry.name not in changed_names
        }
        return tuple(
            sorted(differences, key=lambda difference: (difference.file, difference.line, difference.name))
        )

    @property
    def is_canonical(self) -> bool:
        """Whether the file is sorted and has no duplicate entry, as after `write_entries`."""
        return file_format.split_lines(self._text) == file_format.split_lines(
            file_format.format_ledger(self.entries)
        )

    def write_entries(self, entries: Iterable[file_format.LedgerEntry]) -> None:
        path = self._project.root / file_format.LEDGER_PATH
        try:
            path.parent.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write the file: {error.strerror}", Span(self.file)) from None
        write_file_atomically(path, file_format.format_ledger(entries))


def _is_in_scope(file: PurePosixPath, scope: set[PurePosixPath]) -> bool:
    """Whether `file` is under a path of `scope`. `../x` has `.` among its parents, but is not under it."""
    return any(
        ancestor in scope and ".." not in file.relative_to(ancestor).parts
        for ancestor in (file, *file.parents)
    )
