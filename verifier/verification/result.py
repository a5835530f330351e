"""The outcome for one rule, pair or function, as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from verifier.terms.widths import format_widths
from verifier.verification.proved_rule import ProofScope

DEFAULT_WIDTHS = (*range(1, 65), 128)
DEFAULT_TIMEOUT = 10.0
DEFAULT_INFERENCE_TIMEOUT = 30.0
DEFAULT_UNROLL = 8
#: The start of each warning about the instruction count. Any other warning is about an undefined source.
GROWTH_WARNING_PREFIX = "the rule adds instructions"


@dataclass(frozen=True)
class Options:
    timeout: float = DEFAULT_TIMEOUT
    widths: tuple[int, ...] = DEFAULT_WIDTHS
    equivalence: bool = False
    undef_inputs: bool = True
    bit_blast_only: bool = False
    any_width: bool = False
    unroll: int = DEFAULT_UNROLL


class Verdict(StrEnum):
    PROVED = "proved"
    REFUTED = "refuted"
    UNKNOWN = "unknown"
    VACUOUS = "vacuous"
    UNSUPPORTED = "unsupported"
    INVALID = "invalid"


class WidthKind(StrEnum):
    FIXED = "fixed"  # no width variable
    LISTED = "listed"  # proved only at the widths of `Options.widths`
    BOUNDED = "bounded"  # proved wherever it applies, and every width variable has an upper bound
    PARTLY_BOUNDED = "partly-bounded"  # the same, but only some of the variables have one
    UNBOUNDED = "unbounded"


class WidthRange(NamedTuple):
    """The widths that a verdict reports. An unbounded range has no `widths`, and starts at `minimum`."""

    kind: WidthKind
    widths: tuple[int, ...] = ()
    minimum: int = 1

    @classmethod
    def from_fixed_types(cls, widths: Iterable[int]) -> WidthRange:
        """i1, the type of conditions, is listed only if there is no other."""
        unique = set(widths)
        return cls(WidthKind.FIXED, tuple(sorted(unique - {1} or unique)))


class CounterexampleRow(NamedTuple):
    """A value of a counterexample. `side` is input, source or target."""

    side: str
    name: str
    value: str
    definition: str = ""


@dataclass(frozen=True)
class Counterexample:
    """`scope` says at which widths the failure was found, and at which it was not.

    `has_poison_input` and `has_undef_input` say whether an input of the counterexample has that value.
    """

    kind: str
    summary: str
    rows: tuple[CounterexampleRow, ...]
    scope: str = ""
    llvm: str | None = None
    has_poison_input: bool = False
    has_undef_input: bool = False


@dataclass(frozen=True)
class Result:
    """`coverage` is set exactly when the verdict is `proved`; `partial` otherwise lists the proved widths.

    `general` is the rule that a pair was lifted to. `coverage` says which typings the rewriter may use;
    `width_range` is the part of them at which a proved rule or pair applies. An `unknown` pair with a loop has no
    counterexample within `unroll` iterations.

    An inferred precondition is the `weakest` if it excludes no valid constants at `weakest_widths`. `excluded` has
    the names and values of valid constants that it does exclude.
    """

    name: str
    file: str
    line: int
    verdict: Verdict
    coverage: ProofScope | None = None
    partial: tuple[int, ...] = ()
    message: str = ""
    counterexample: Counterexample | None = None
    relation: str = ""
    general: str = ""
    digest: str = ""
    seconds: float = 0.0
    cached: bool = False
    width_range: WidthRange | None = None
    warnings: tuple[str, ...] = ()
    unroll: int | None = None
    weakest: bool | None = None
    weakest_widths: tuple[int, ...] = ()
    excluded: tuple[tuple[str, str], ...] = ()

    @property
    def all_widths(self) -> bool:
        return self.width_range is not None and self.width_range.kind is WidthKind.UNBOUNDED

    @property
    def formats(self) -> tuple[str, ...]:
        """The floating-point formats at which a rule is proved."""
        return self.coverage.formats if self.coverage else ()

    @property
    def widths(self) -> str:
        return format_widths(self.width_range.widths if self.width_range else self.partial)


def get_exit_status(results: list[Result]) -> int:
    verdicts = {result.verdict for result in results}
    return 2 if Verdict.INVALID in verdicts else int(verdicts != {Verdict.PROVED})
