"""The errors and warnings of a run, shared by every report format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from textwrap import dedent

from verifier.driver.outcome import ChangeKind, LedgerCheck, LedgerState, RuleDifference, RunResult
from verifier.report import text
from verifier.termination.findings import RuleLocation
from verifier.verification.result import GROWTH_WARNING_PREFIX, Result, Verdict

LOOP, PREEMPTED, STALE_LEDGER, ERROR = "loop", "preempted", "stale-ledger", "error"
UNDEFINED_SOURCE, ADDS_INSTRUCTIONS = "undefined-source", "adds-instructions"
_MAX_LISTED_NEW_ENTRIES = 30

#: The description and the suggested fix of each kind of problem.
PROBLEM_KINDS: frozendict[str, tuple[str, str]] = frozendict(
    {
        Verdict.REFUTED: (
            "The target does not refine the source",
            "Fix the target, or add a precondition that excludes the counterexample.",
        ),
        Verdict.UNKNOWN: (
            "The rule was neither proved nor refuted",
            "Raise --timeout, prove fewer --widths, or split the rule into smaller ones.",
        ),
        Verdict.VACUOUS: ("The rule can never fire", "Weaken the precondition, or delete the rule."),
        Verdict.UNSUPPORTED: (
            "The rule uses an unsupported construct",
            "Rewrite the rule without the construct, or move the rule out of the checked paths.",
        ),
        Verdict.INVALID: ("The input is not valid", "Fix the input at the reported position."),
        LOOP: (
            "The rules form a rewrite cycle",
            "Add a precondition that excludes the function shown, or delete one of the rules.",
        ),
        PREEMPTED: (
            "Another rule always fires first",
            "Move the rule before the rule that pre-empts it, or delete it.",
        ),
        STALE_LEDGER: ("The ledger is stale", "Run the same command with --update, and commit the ledger."),
        ERROR: ("The run could not finish", "Fix the error, and rerun the command."),
        UNDEFINED_SOURCE: (
            "The source is always undefined or poison",
            "Check the source's assumptions, flags and constants: the proof says nothing about the target.",
        ),
        ADDS_INSTRUCTIONS: (
            "The rule adds instructions when a matched value has another use",
            "Add the use checks that the warning names to the precondition.",
        ),
    }
)


@dataclass(frozen=True)
class Problem:
    """`name` names the rule or rules. `locations[0]` is the primary location; line 0 means the whole file."""

    kind: str
    name: str
    locations: tuple[RuleLocation, ...]
    detail: str
    custom_fix: str = ""

    @property
    def suggested_fix(self) -> str:
        return self.custom_fix or PROBLEM_KINDS[self.kind][1]

    @property
    def is_warning(self) -> bool:
        return self.kind in (PREEMPTED, UNDEFINED_SOURCE, ADDS_INSTRUCTIONS)

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.name}"

    @property
    def position(self) -> str:
        return ", ".join(
            location.file + f":{location.line}" * bool(location.line) for location in self.locations[:1]
        )

    @property
    def message(self) -> str:
        return f"{self.detail}\n{self.suggested_fix}"


def _format_without_heading(lines: Iterable[text.StyledLine]) -> str:
    return dedent("\n".join(list(map(text.strip_styles, lines))[1:]))


def get_result_problem(result: Result) -> Problem | None:
    if result.verdict is Verdict.PROVED:
        return None
    location = RuleLocation(result.name, result.file, result.line)
    return Problem(
        result.verdict, result.name, (location,), _format_without_heading(text.format_result(result))
    )


def find_rule_set_problems(run: RunResult) -> Iterator[Problem]:
    """Yield the problems other than verdicts: errors, cycles, stale ledger entries and warnings."""
    for error in run.errors:
        locations = (RuleLocation("", error.span.file, error.span.line),) if error.span else ()
        yield Problem(ERROR, error.message, locations, str(error))
    for cycle in run.findings.cycles if run.findings else ():
        yield Problem(
            LOOP,
            text.format_cycle_title(cycle),
            cycle.rules,
            _format_without_heading(text.format_cycle(cycle)),
        )
    if (ledger := run.ledger) and ledger.state is LedgerState.STALE:
        fix, ledger_location = (
            f"Run `{ledger.update_command}`, and commit {ledger.file}.",
            RuleLocation("", ledger.file, 0),
        )
        for change, name, file, line in ledger.differences:
            location = ledger_location if change is ChangeKind.REMOVED else RuleLocation(name, file, line)
            yield Problem(
                STALE_LEDGER, name, (location,), f"{change} since {ledger.file} was written: {name}", fix
            )
        if not ledger.differences:
            yield Problem(
                STALE_LEDGER,
                ledger.file,
                (ledger_location,),
                "the ledger has unsorted or duplicate lines",
                fix,
            )
    for preemption in run.findings.preempted if run.findings else ():
        yield Problem(PREEMPTED, preemption.rule.name, preemption, text.format_preemption(preemption))
    for result in run.results:
        for warning in result.warnings:
            kind = ADDS_INSTRUCTIONS if warning.startswith(GROWTH_WARNING_PREFIX) else UNDEFINED_SOURCE
            yield Problem(kind, result.name, (RuleLocation(result.name, result.file, result.line),), warning)


def collect_problems(run: RunResult) -> list[Problem]:
    return [*filter(None, map(get_result_problem, run.results)), *find_rule_set_problems(run)]


def format_ledger_summary(ledger: LedgerCheck) -> str:
    if ledger.state is LedgerState.STALE:
        return f"{ledger.file} is stale: run `{ledger.update_command}`, and commit it"
    if ledger.state is LedgerState.CURRENT:
        return f"{ledger.file} is up to date"
    if ledger.state is LedgerState.WRITTEN:
        return (
            f"{ledger.file} was written"
            + f", without {ledger.malformed_line_count} malformed line(s)" * bool(ledger.malformed_line_count)
        )
    return f"{ledger.file} was {ledger.state}: the ledger requires every check to pass"


def format_scope_notes(run: RunResult) -> list[str]:
    """Describe the rules that `--since` and `--shard` excluded."""
    notes = []
    if since := run.since:
        changes = [item.change for item in run.items]
        notes.append(
            f"since {since.revision}: {changes.count(ChangeKind.NEW)} new, "
            f"{changes.count(ChangeKind.CHANGED)} changed, "
            f"{len(since.removed)} removed; {since.unchanged_count} unchanged and not proved again"
        )
    if shard := run.shard:
        notes.append(
            f"shard {shard.number} of {shard.total}"
            + "; shard 1 runs the termination check" * (shard.number > 1)
        )
    return notes


def format_run_notes(run: RunResult) -> list[str]:
    """Summarize the scope, the termination check and the ledger check of `run`."""
    termination_summary = (
        text.format_termination_summary(run.findings) if run.findings else "the termination check was not run"
    )
    return [
        *format_scope_notes(run),
        termination_summary,
        *([format_ledger_summary(run.ledger)] if run.ledger else []),
    ]


def _format_differences(differences: Sequence[RuleDifference]) -> Iterator[str]:
    """Yield a line per difference. Only new entries are truncated, because a first ledger has thousands."""
    new_entries = [difference for difference in differences if difference.change is ChangeKind.NEW]
    for difference in [
        *new_entries[:_MAX_LISTED_NEW_ENTRIES],
        *[difference for difference in differences if difference.change is not ChangeKind.NEW],
    ]:
        yield f"{difference.change}: {difference.name} ({difference.file})"
    if new_entries[_MAX_LISTED_NEW_ENTRIES:]:
        yield f"and {len(new_entries) - _MAX_LISTED_NEW_ENTRIES} more new entries"


def format_diagnostics(run: RunResult) -> Iterator[str]:
    """Yield the messages for standard error: the errors of `run`, then the ledger state."""
    yield from map(str, run.errors)
    if ledger := run.ledger:
        if ledger.state in (LedgerState.NOT_CHECKED, LedgerState.NOT_WRITTEN):
            fixes = {
                problem.kind: problem.suggested_fix
                for problem in collect_problems(run)
                if not problem.is_warning
            }
            lines = [f"{kind}: {fix}" for kind, fix in fixes.items()]
        else:
            lines = list(_format_differences(ledger.differences))
        if ledger.state is not LedgerState.CURRENT:
            yield "\n  ".join([format_ledger_summary(ledger), *lines])
