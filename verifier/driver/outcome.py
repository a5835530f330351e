"""The results of a verification run, as plain data for the reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from verifier.driver.inputs import VerificationInput
from verifier.support.diagnostics import InputError, Unsupported
from verifier.termination.findings import Findings
from verifier.verification.result import Result, get_exit_status


class ChangeKind(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    REMOVED = "removed"


class RuleDifference(NamedTuple):
    """A rule that differs from the ledger or from a git revision. `line` is 0 for a removed rule."""

    change: ChangeKind
    name: str
    file: str
    line: int = 0


class RunItem(NamedTuple):
    """`subject` is None for a path that contains no rule. `change` is relative to the `--since` revision."""

    result: Result
    subject: VerificationInput | None = None
    change: ChangeKind | None = None


class Shard(NamedTuple):
    number: int
    total: int


class LedgerState(StrEnum):
    CURRENT = "current"
    STALE = "stale"
    WRITTEN = "written"
    NOT_CHECKED = "not checked"
    NOT_WRITTEN = "not written"


@dataclass(frozen=True)
class LedgerCheck:
    """`update_command` brings the ledger up to date. `malformed_line_count` counts the lines that were dropped."""

    file: str
    state: LedgerState
    update_command: str
    differences: tuple[RuleDifference, ...] = ()
    malformed_line_count: int = 0


@dataclass(frozen=True)
class RevisionSummary:
    revision: str
    unchanged_count: int
    removed: tuple[RuleDifference, ...]


@dataclass(frozen=True)
class RunResult:
    """`findings` is None if termination was not checked. `errors` aborted the termination or ledger check.

    `first_file` is the first input, at which a report locates an error that has no position.
    """

    items: tuple[RunItem, ...]
    findings: Findings | None = None
    ledger: LedgerCheck | None = None
    since: RevisionSummary | None = None
    shard: Shard | None = None
    errors: tuple[InputError, ...] = ()
    first_file: str = "."

    @property
    def results(self) -> list[Result]:
        return [item.result for item in self.items]

    @property
    def exit_code(self) -> int:
        """The exit status. A run with no items passes, because `--shard` and `--since` may select no rule."""
        return max(
            get_exit_status(self.results) if self.items else 0,
            int(bool(self.findings and self.findings.cycles)),
            int(bool(self.ledger and self.ledger.state is LedgerState.STALE)),
            *[1 if isinstance(error, Unsupported) else 2 for error in self.errors],
        )
