"""Finds the first mismatching instruction. The result is a diagnostic hint and does not affect the verdict."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from verifier.smt.simulator import Signature, Simulator
from verifier.smt.smtlib import get_concrete_width
from verifier.support.diagnostics import Span
from verifier.terms.term import Term


class ExecutedInstruction(NamedTuple):
    """The `values` that an instruction wrote or stored, and the indices of the steps that produced its operands."""

    span: Span
    values: list[Term]
    input_indices: list[int]


def _split_limbs(column: Signature, width: int) -> Iterator[tuple[int, Signature]]:
    size = min(width, 32)
    for low_bit in range(0, width, 32):
        yield size, tuple([value >> low_bit & (1 << size) - 1 for value in column])


def find_first_mismatch(
    steps: Sequence[ExecutedInstruction],
    last_indices: Iterable[int],
    expected_terms: Iterable[Term],
    points: Simulator,
) -> Span | None:
    """Follow the producers of `last_indices` backwards while their values match none of `expected_terms`."""
    expected_limbs = {
        limb for term in expected_terms for limb in _split_limbs(points[term], get_concrete_width(term))
    }

    def is_expected_value(term: Term) -> bool:
        column, width = points[term], get_concrete_width(term)
        if width == 1 and (1, tuple([value ^ 1 for value in column])) in expected_limbs:
            return True
        has_narrow_match = any(
            next(_split_limbs(column, size)) in expected_limbs for size in (8, 16) if size < width
        )
        return (
            has_narrow_match
            or len(set(column)) == 1
            or all(limb in expected_limbs for limb in _split_limbs(column, width))
        )

    def is_step_matching(index: int) -> bool:
        values = steps[index].values
        return all(
            map(is_expected_value, [value for value in values if get_concrete_width(value) > 1] or values)
        )

    last_indices = list(last_indices)
    mismatching, worklist = (
        set[int](),
        [index for index in last_indices if not is_step_matching(index)] or last_indices,
    )
    while worklist:
        mismatching.add(index := worklist.pop())
        worklist += [
            producer
            for producer in steps[index].input_indices
            if producer not in mismatching and not is_step_matching(producer)
        ]
    return steps[min(mismatching)].span if mismatching else None
