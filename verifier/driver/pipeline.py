"""The verification pipeline: select rules, prove them, check termination, and check or write the ledger."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from verifier.driver.discovery import find_files, has_suffix
from verifier.driver.inputs import VerificationInput, read_inputs
from verifier.driver.ledger_check import ProjectLedger
from verifier.driver.outcome import LedgerCheck, LedgerState, RevisionSummary, RunItem, RunResult, Shard
from verifier.driver.project import Project
from verifier.dsl.lexer import RuleText
from verifier.support.diagnostics import InputError
from verifier.targets import get_opcode_registry
from verifier.termination.findings import Findings
from verifier.verification.batch import verify_all
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Options, Result
lazy from verifier.driver import termination_check
lazy from verifier.driver.revision import Revision
lazy from verifier.dsl.parser import parse_rule

#: Takes a label and an item count, and yields the function to call after each item.
type ProgressTracker = Callable[[str, int], AbstractContextManager[Callable[[object], None]]]

_ASSUMED_PROOF_SCOPE = ProofScope(None, (), "", formats=("half", "bfloat", "float", "double"))


class LedgerMode(Enum):
    IGNORE = auto()
    LOCKED = auto()
    UPDATE = auto()


@dataclass(frozen=True)
class RunRequest:
    """`update_command` is the command line that would update the ledger for `paths`."""

    project: Project
    paths: Sequence[str]
    options: Options
    jobs: int
    use_cache: bool
    ledger_mode: LedgerMode
    update_command: str
    since: str | None
    shard: Shard | None


def run_verification(
    request: RunRequest, inputs: Sequence[VerificationInput | Result], track_progress: ProgressTracker
) -> RunResult:
    """Verify `inputs`. Errors of the termination and ledger checks are returned in the result, for the reports."""
    errors: list[InputError] = []
    ledger = revision = since = findings = None
    subjects = [item for item in inputs if not isinstance(item, Result)]
    if request.ledger_mode is not LedgerMode.IGNORE:
        try:
            ledger = ProjectLedger(
                request.project, request.paths, allow_malformed=request.ledger_mode is LedgerMode.UPDATE
            )
        except InputError as error:
            errors.append(error)
    selected = list(inputs)
    if request.since is not None:
        revision = Revision(request.since, request.paths, request.project)
        selected = _select_changed_inputs(inputs, revision, ledger)
        since = RevisionSummary(
            revision.name, len(inputs) - len(selected), revision.find_removed_rules(subjects)
        )
    if request.shard:
        selected = selected[request.shard.number - 1 :: request.shard.total]
    items = _prove_inputs(selected, request, revision, track_progress)
    if request.project.termination and (not request.shard or request.shard.number == 1):
        try:
            findings = _check_termination(request, subjects, items, ledger, revision)
        except InputError as error:
            errors.append(error)
    run_result = RunResult(
        items,
        findings,
        None,
        since,
        request.shard,
        tuple(errors),
        inputs[0].file if inputs else request.paths[0],
    )
    if ledger is None:
        return run_result
    try:
        return replace(run_result, ledger=_check_ledger(request, ledger, run_result, subjects))
    except InputError as error:
        return replace(run_result, errors=(*errors, error))


def _select_changed_inputs(
    inputs: Sequence[VerificationInput | Result], revision: Revision, ledger: ProjectLedger | None
) -> list[VerificationInput | Result]:
    """Select the inputs that differ from `revision`.

    The compiler trusts ledger entries, so an unchanged rule with a new or edited entry is selected too.
    """
    if not revision.can_reuse_proofs:
        return list(inputs)
    is_entry_unchanged = ledger and ledger.make_unchanged_predicate(revision.tree.read_file(ledger.file))
    return [
        item
        for item in inputs
        if isinstance(item, Result)
        or revision.classify_change(item)
        or (is_entry_unchanged and not is_entry_unchanged(item))
    ]


def _prove_inputs(
    selected: Sequence[VerificationInput | Result],
    request: RunRequest,
    revision: Revision | None,
    track_progress: ProgressTracker,
) -> tuple[RunItem, ...]:
    subjects = [item for item in selected if not isinstance(item, Result)]
    with track_progress("proving", len(subjects)) as advance_progress:
        results = iter(
            verify_all(
                subjects,
                get_opcode_registry,
                request.options,
                jobs=request.jobs,
                use_cache=request.use_cache,
                on_result=advance_progress,
            )
        )
    return tuple(
        RunItem(item)
        if isinstance(item, Result)
        else RunItem(next(results), item, revision.classify_change(item) if revision else None)
        for item in selected
    )


def _check_termination(
    request: RunRequest,
    subjects: Sequence[VerificationInput],
    items: Sequence[RunItem],
    ledger: ProjectLedger | None,
    revision: Revision | None,
) -> Findings | None:
    """Search for rewrite cycles.

    A cycle may include rules that this run did not prove. They are assumed correct for this check only.
    """
    recorded_scopes = {entry.digest: entry.coverage for entry in ledger.entries} if ledger else {}
    verified_scopes = {id(item.subject): item.result.coverage for item in items}
    other_rules = _read_out_of_scope_rules(request, ledger) if ledger else []

    def collect_assumed_rules(run_subjects: Iterable[VerificationInput]) -> termination_check.ScopedRules:
        texts = [subject for subject in run_subjects if isinstance(subject, RuleText)]
        if other_rules:
            texts = sorted(
                texts + other_rules, key=lambda text: Path(request.project.get_relative_path(text.file))
            )
        scoped_rules = [
            (
                text,
                verified_scopes[id(text)]
                if id(text) in verified_scopes
                else recorded_scopes.get(text.digest) or _assume_proof_scope(text),
            )
            for text in texts
        ]
        return [(text, scope) for text, scope in scoped_rules if scope]

    def find_cycles(rules: termination_check.ScopedRules, involving: Sequence[RuleText] | None) -> Findings:
        search_function = (
            termination_check.check_termination_with_builtins
            if request.project.with_shipped
            else termination_check.check_termination
        )
        return search_function(rules, jobs=request.jobs, use_cache=request.use_cache, involving=involving)

    if not (rules := collect_assumed_rules(subjects)):
        return None
    if revision is None or not revision.can_reuse_termination_check:
        return find_cycles(rules, None)
    return termination_check.check_termination_since(
        rules, collect_assumed_rules(revision.subjects), find_cycles
    )


def _read_out_of_scope_rules(request: RunRequest, ledger: ProjectLedger) -> list[RuleText]:
    """Return the rules outside `request.paths` in the files that the ledger or the settings list."""
    project = request.project
    run_files = {
        os.path.realpath(file) for file in find_files(request.paths, (".opt",)) if isinstance(file, str)
    }
    paths = [
        *map(project.resolve_path, project.paths),
        *map(project.resolve_path, sorted(ledger.out_of_scope_files)),
    ]
    files = [
        file
        for file in find_files(paths, (".opt",))
        if isinstance(file, str) and not has_suffix(file, [".ll"]) and os.path.realpath(file) not in run_files
    ]
    inputs = read_inputs(files, (".opt",))
    return [item for item in inputs if isinstance(item, RuleText)]


def _assume_proof_scope(text: RuleText) -> ProofScope | None:

    try:
        parse_rule(text, get_opcode_registry())
    except InputError:
        return None
    return _ASSUMED_PROOF_SCOPE


def _check_ledger(
    request: RunRequest, ledger: ProjectLedger, run_result: RunResult, subjects: Sequence[VerificationInput]
) -> LedgerCheck:
    is_update = request.ledger_mode is LedgerMode.UPDATE
    if run_result.exit_code:
        state = LedgerState.NOT_WRITTEN if is_update else LedgerState.NOT_CHECKED
        return LedgerCheck(ledger.file, state, request.update_command)
    proved_ids = {id(item.subject) for item in run_result.items}
    skipped = [subject for subject in subjects if id(subject) not in proved_ids]
    expected = ledger.compute_expected_entries(run_result.items, skipped)
    if not is_update:
        expected = ledger.keep_listed_widths(expected)
    differences = ledger.find_differences(expected, skipped)
    if is_update:
        ledger.write_entries(expected)
        state = LedgerState.WRITTEN
    else:
        state = LedgerState.STALE if differences or not ledger.is_canonical else LedgerState.CURRENT
    return LedgerCheck(ledger.file, state, request.update_command, differences, len(ledger.parse_errors))
