"""The results of the termination check, as plain data."""

from dataclasses import astuple, dataclass, field, replace
from typing import Any, NamedTuple


class RuleLocation(NamedTuple):
    """Identifies a rule in a report."""

    name: str
    file: str
    line: int


class CycleStep(NamedTuple):
    """The name of a rule that fired, and the instructions of the function afterwards."""

    rule: str
    body: str


@dataclass(frozen=True)
class Cycle:
    """The rewriter does not terminate on `llvm`. `rules` are in firing order, and `steps` cover one iteration."""

    rules: tuple[RuleLocation, ...]
    llvm: str
    stage: str
    target: str
    steps: tuple[CycleStep, ...]


class Preemption(NamedTuple):
    """`rule` never fires, because `by` always fires first."""

    rule: RuleLocation
    by: RuleLocation


@dataclass(frozen=True)
class Findings:
    """Every chain of up to `depth` rules was searched. `depth` is None if opcode counts excluded every rule.

    `interfering_rules` has, for each rule, the other rules that fired on its witnesses and may have masked a cycle.
    """

    cycles: tuple[Cycle, ...] = ()
    preempted: tuple[Preemption, ...] = ()
    depth: int | None = None
    interfering_rules: tuple[tuple[RuleLocation, frozenset[RuleLocation]], ...] = field(
        default=(), compare=False, repr=False
    )

    def convert_to_json(self) -> Any:
        """The fields as JSON-serializable tuples, without `interfering_rules`."""
        return astuple(replace(self, interfering_rules=()))[:-1]

    @staticmethod
    def parse_json(json_value: Any) -> Findings:
        """The inverse of `convert_to_json`."""
        cycles, preemptions, depth = json_value
        return Findings(
            tuple(
                Cycle(
                    tuple(map(RuleLocation._make, rules)),
                    llvm,
                    stage,
                    target,
                    tuple(map(CycleStep._make, steps)),
                )
                for rules, llvm, stage, target, steps in cycles
            ),
            tuple(Preemption(*map(RuleLocation._make, pair)) for pair in preemptions),
            depth,
        )
