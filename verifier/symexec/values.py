"""Symbolic values. A value of any type is a flat tuple of lanes, one for each scalar in it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from verifier.ops.op import StateValue
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

BLOCK_ID_WIDTH = 12
ARGUMENT_ID_WIDTH = 17
NULL_BLOCK = t.const(0, BLOCK_ID_WIDTH)
NO_ARGUMENT = t.const(0, ARGUMENT_ID_WIDTH)
#: The `based_on` of a byte that was stored as an integer.
INTEGER_DATA = t.const(-1, ARGUMENT_ID_WIDTH)


class Lane(NamedTuple):
    """A scalar. The `bits` of a pointer are its address.

    `block` is the allocation that a pointer may access. `based_on` identifies the argument that it is derived
    from, for `noalias` and the like. A scalar with no provenance has the defaults.
    """

    bits: Term
    poison: Term = FALSE
    block: Term = NULL_BLOCK
    based_on: Term = NO_ARGUMENT

    @property
    def state_value(self) -> StateValue:
        return StateValue(self.bits, self.poison)

    def add_poison(self, condition: Term) -> Lane:
        return self if condition is FALSE else self._replace(poison=self.poison | condition)


type Lanes = tuple[Lane, ...]


class SymbolicValue(NamedTuple):
    """Each use of the value replaces its `undef_variables` with new ones."""

    lanes: Lanes
    undef_variables: tuple[Term, ...] = ()


VOID_VALUE = SymbolicValue(())


def get_argument_id(index: int) -> Term:
    """The `based_on` of the pointer argument at `index`."""
    return t.const(index + 1, ARGUMENT_ID_WIDTH)


def create_poison_lane(width: int) -> Lane:
    return Lane(t.const(0, width), TRUE)


def get_width(term: Term) -> int:
    assert isinstance(term.width, int)
    return term.width


def select_lane(condition: Term, if_true: Lane, if_false: Lane) -> Lane:
    return Lane(*[t.ite(condition, a, b) for a, b in zip(if_true, if_false, strict=True)])


def select_value(condition: Term, if_true: SymbolicValue, if_false: SymbolicValue) -> SymbolicValue:
    lanes = [select_lane(condition, a, b) for a, b in zip(if_true.lanes, if_false.lanes, strict=True)]
    return SymbolicValue(tuple(lanes), if_false.undef_variables + if_true.undef_variables)


def derive_value(lanes: Iterable[Lane], operands: Iterable[SymbolicValue]) -> SymbolicValue:
    """The value with `lanes`, which are computed from `operands`."""
    return SymbolicValue(
        tuple(lanes), tuple([variable for operand in operands for variable in operand.undef_variables])
    )


def list_terms(records: Iterable[Sequence[Term]]) -> list[Term]:
    """The fields of lanes or of bytes."""
    return [term for record in records for term in record]
