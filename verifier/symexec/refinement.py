"""Refinement between two executions, as formulas that are true of a counterexample."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from verifier.ops.op import StateValue
from verifier.terms.derived import ne
from verifier.terms.term import POISON_SUFFIX, Term, var
from verifier.terms.widths import Width


class FailureKind(StrEnum):
    UB = "ub"
    POISON = "poison"
    VALUE = "value"
    UNDEF = "undef"
    MEMORY = "memory"
    CALL = "call"


class ObservedValue(NamedTuple):
    """A value, and the condition under which computing it has undefined behaviour."""

    value: StateValue
    ub: Term


@dataclass(frozen=True)
class Obligation:
    """`violation` is true where the target's `subject` fails to refine the source's with the kind `failure`."""

    failure: FailureKind
    subject: str
    violation: Term


def create_symbolic_input(name: str, width: Width) -> StateValue:
    """Return an input with unconstrained bits and an unconstrained poison flag."""
    return StateValue(var(name, width), var(name + POISON_SUFFIX, 1))


def build_refinement_obligations(
    subject: str, assumptions: Term, source: ObservedValue, target: ObservedValue
) -> Sequence[Obligation]:
    """Return the UB, poison and value obligations, in that order. Each assumes that the earlier ones hold."""
    is_source_defined = assumptions & ~source.ub
    is_value_required = is_source_defined & ~target.ub & ~source.value.poison
    return (
        Obligation(FailureKind.UB, subject, is_source_defined & target.ub),
        Obligation(FailureKind.POISON, subject, is_value_required & target.value.poison),
        Obligation(
            FailureKind.VALUE,
            subject,
            is_value_required & ~target.value.poison & ne(source.value.bits, target.value.bits),
        ),
    )
