"""The matcher IR: how to apply a proved rule soundly, independent of the language that a back end emits.

A back end matches `pattern`, checks the typing against `proved` and the precondition of the rule, and then
runs `checks`. If all hold, it applies `flag_restrictions`, `steps` and `replacements`, in that order.
Nodes refer to the operands and instructions of the rule, which each back end maps to its own variables.
"""

from dataclasses import dataclass

from verifier.dsl.rule import Input, Instruction, InstructionResult, Operand, Rule
from verifier.verification.proved_rule import ProvedRule


@dataclass(frozen=True, slots=True)
class Pattern:
    """The source `instructions` in match order, starting with `root`.

    Both operand orders of an instruction in `commuted` must be tried. Each of `siblings` is an instruction that
    `root` does not depend on, with an already matched operand among whose users it is found.
    """

    root: Instruction
    instructions: tuple[Instruction, ...]
    commuted: frozenset[Instruction]
    siblings: tuple[tuple[Instruction, Operand], ...]


@dataclass(frozen=True, slots=True)
class Check:
    """A condition on the match site. `reason` explains a failure to the user."""

    reason: str


@dataclass(frozen=True, slots=True)
class AnyUsed(Check):
    """At least one of `values` has a use."""

    values: tuple[InstructionResult, ...]


@dataclass(frozen=True, slots=True)
class Distinct(Check):
    """No two of `instructions` matched the same instruction."""

    instructions: tuple[Instruction, ...]


@dataclass(frozen=True, slots=True)
class Dominates(Check):
    """An instruction inserted immediately before `user` may use `value`."""

    value: Input | InstructionResult
    user: Instruction


@dataclass(frozen=True, slots=True)
class HasInsertionPoint(Check):
    """One of `consumers` dominates the others. It is the insertion point of the steps that have these consumers."""

    consumers: tuple[Instruction, ...]


@dataclass(frozen=True, slots=True)
class NotAnInput(Check):
    """No input of the rule is bound to `value`."""

    value: InstructionResult


@dataclass(frozen=True, slots=True)
class UsedOnlyInMatch(Check):
    """Every user of `value` is a matched instruction."""

    value: InstructionResult


@dataclass(frozen=True, slots=True)
class ExecutesOncePer(Check):
    """`user` cannot execute twice with no execution of `definition` in between."""

    user: Instruction
    definition: Instruction


@dataclass(frozen=True, slots=True)
class UndefIsNotPoison(Check):
    """No `undef` operand of `instruction` matched `poison`."""

    instruction: Instruction


@dataclass(frozen=True, slots=True)
class Uniform(Check):
    """`value` is the same in all lanes of a wavefront."""

    value: Operand


@dataclass(frozen=True, slots=True)
class Never(Check):
    """Fails at every match."""


@dataclass(frozen=True, slots=True)
class RestrictFlags:
    """Drops the attributes and metadata of `instruction`, and every flag that is not in the mask `flags`."""

    instruction: Instruction
    flags: int
    is_reused: bool


@dataclass(frozen=True, slots=True)
class Freeze:
    """Freezes `input` if it may be undef. Later steps and the replacements use the frozen value."""

    input: Input
    consumers: tuple[Instruction, ...]


@dataclass(frozen=True, slots=True)
class Build:
    """Creates a target `instruction`, or a clone of a source one, before the dominating one of `consumers`."""

    instruction: Instruction
    consumers: tuple[Instruction, ...]


@dataclass(frozen=True, slots=True)
class MatcherProgram:
    """In each pair of `replacements`, the second value replaces all uses of the first."""

    proved: ProvedRule
    pattern: Pattern
    checks: tuple[Check, ...]
    flag_restrictions: tuple[RestrictFlags, ...]
    steps: tuple[Freeze | Build, ...]
    replacements: tuple[tuple[InstructionResult, Operand], ...]

    @property
    def rule(self) -> Rule:
        return self.proved.rule

    @property
    def redefined(self) -> list[Instruction]:
        """The source instructions that have a result in `replacements`."""
        return list(dict.fromkeys(old_value.instruction for old_value, _ in self.replacements))

    @property
    def reused(self) -> list[Instruction]:
        """The source instructions that the target uses. Each must compute exactly what it does in the pattern."""
        return [restriction.instruction for restriction in self.flag_restrictions if restriction.is_reused]
