"""The rules at a git revision, for `--since`."""

from collections.abc import Sequence
from contextlib import suppress

from verifier.driver.git_tree import GitTree
from verifier.driver.inputs import INPUT_SUFFIXES, VerificationInput, parse_inputs
from verifier.driver.outcome import ChangeKind, RuleDifference
from verifier.driver.project import SETTINGS_FILE, Project, parse_settings, read_settings
from verifier.support.diagnostics import InputError


def _get_identity(subject: VerificationInput) -> tuple[str, str]:
    """Return the name and digest. An unnamed rule's number is ignored, because inserting a rule changes it."""
    return "" if subject.name.partition("[")[0].isdigit() else subject.name, subject.digest


class Revision:
    """The rules of `paths` that were checked at revision `name`. Positions and comments are ignored.

    The settings at `name` determine what was checked: `can_reuse_proofs` and `can_reuse_termination_check` are
    false if the current settings are stricter.
    """

    def __init__(self, name: str, paths: Sequence[str], project: Project) -> None:
        self.name = name
        self.tree = GitTree(name, paths[0])
        settings_file = project.resolve_path(SETTINGS_FILE)
        current = Project(project.root, **read_settings(settings_file) or {})  # without command-line options
        previous = Project(project.root)
        files: dict[str, bytes] = {}
        with suppress(InputError):  # If the settings were invalid, no rule was checked.
            settings = parse_settings(self.tree.read_file(settings_file), settings_file)
            previous = Project(project.root, **settings or {})
            files = self._list_checked_files(paths, previous, current)
        self.can_reuse_proofs = set(current.widths) <= set(previous.widths)
        self.can_reuse_termination_check = previous.termination >= current.termination and (
            previous.with_shipped >= current.with_shipped
        )
        self.subjects: list[VerificationInput] = []
        for file, content in self.tree.read_files(files).items():
            with suppress(InputError):  # The rules of a file that was invalid count as new.
                self.subjects += parse_inputs(content, file)
        self._identities = set(map(_get_identity, self.subjects))
        self._names = {subject.name for subject in self.subjects}

    def _list_checked_files(
        self, paths: Sequence[str], previous: Project, current: Project
    ) -> dict[str, bytes]:
        configured_files = self.tree.list_files([*map(previous.resolve_path, previous.paths)], INPUT_SUFFIXES)
        if list(paths) == [*map(current.resolve_path, current.paths)]:
            return configured_files
        files = self.tree.list_files(paths, INPUT_SUFFIXES)
        if not previous.paths:
            return files
        checked_ids = set(configured_files.values())
        return {file: object_id for file, object_id in files.items() if object_id in checked_ids}

    def classify_change(self, subject: VerificationInput) -> ChangeKind | None:
        if not subject.error and _get_identity(subject) in self._identities:
            return None
        return ChangeKind.CHANGED if subject.name in self._names else ChangeKind.NEW

    def find_removed_rules(self, subjects: Sequence[VerificationInput]) -> tuple[RuleDifference, ...]:
        current_identities = set(map(_get_identity, subjects))
        changed_names = {subject.name for subject in subjects if self.classify_change(subject)}
        return tuple(
            RuleDifference(ChangeKind.REMOVED, subject.name, subject.file)
            for subject in self.subjects
            if _get_identity(subject) not in current_identities and subject.name not in changed_names
        )
