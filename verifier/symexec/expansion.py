"""Building blocks for a call whose semantics is that of simpler instructions."""

from collections.abc import Iterator
from contextlib import contextmanager

from verifier.ir.types import Type
from verifier.ir.values import Value
from verifier.symexec.state import State
from verifier.symexec.values import SymbolicValue
from verifier.terms.term import Term


@contextmanager
def restrict_path(state: State, condition: Term) -> Iterator[None]:
    """What the body executes happens only if `condition` holds."""
    path_condition = state.path_condition
    state.path_condition &= condition
    yield
    state.path_condition = path_condition


def create_operand(state: State, type: Type, value: SymbolicValue) -> Value:
    """An operand with `value`, for an instruction that is in no block."""
    operand = Value(type)
    state.values[operand] = value
    return operand


def offset_pointer(pointer: SymbolicValue, offset: Term | int) -> SymbolicValue:
    (lane,) = pointer.lanes
    return pointer._replace(lanes=(lane._replace(bits=lane.bits + offset),))
