"""Decides whether one `i1` value implies another, as LLVM's `isImpliedCondition` does."""

from verifier.analysis.value_tracking import ValueTracking
from verifier.ir.values import Value
from verifier.ops.integer import ICMP_PREDICATES
from verifier.terms import term as t
from verifier.terms.term import TRUE

_MAX_DEPTH = 4


def is_implied_condition(
    value_tracking: ValueTracking, premise: Value, conclusion: Value, expected: bool, depth: int = 0
) -> bool:
    """True means that `conclusion` equals `expected` wherever `premise` is true, unless one of them is poison.

    A value that both use must not be undef, because each use of undef may differ.
    """
    if premise.const == 0 or conclusion.const == expected:
        return True
    if premise is conclusion:
        return expected and not value_tracking.may_be_undef(premise)
    sufficient_pairs = [
        *[(part, conclusion) for part in _list_operands(premise, "and")],
        *[(premise, part) for part in _list_operands(conclusion, "or" if expected else "and")],
    ]
    if depth < _MAX_DEPTH and any(
        is_implied_condition(value_tracking, *pair, expected, depth + 1) for pair in sufficient_pairs
    ):
        return True
    return any(
        left is other_left
        and not any(map(value_tracking.may_be_undef, (left, right)))
        and _is_implied_comparison(predicate, right, other_predicate, other_right, expected)
        for predicate, left, right in _list_comparisons(premise)
        for other_predicate, other_left, other_right in _list_comparisons(conclusion)
    )


def _list_operands(value: Value, opcode: str) -> tuple[Value, ...]:
    instruction = value.instruction
    return (
        tuple(instruction.operands)
        if instruction and instruction.op and instruction.op.name == opcode
        else ()
    )


def _list_comparisons(value: Value) -> list[tuple[str, Value, Value]]:
    """The predicate and the operands of the `icmp` that defines `value`, in both orders."""
    instruction = value.instruction
    if not (instruction and instruction.op and instruction.op.name.startswith("icmp ")):
        return []
    predicate, (left, right) = instruction.op.name.removeprefix("icmp "), instruction.operands
    return [(predicate, left, right), (ICMP_PREDICATES[predicate][1], right, left)]


def _is_implied_comparison(
    predicate: str, right: Value, other_predicate: str, other_right: Value, expected: bool
) -> bool:
    """Whether `x predicate right` implies that `x other_predicate other_right` is `expected`, for every x."""
    if right.const is not None and other_right.const is not None:
        # Both comparisons are constant between these points.
        width, bounds = right.width, (right.const, other_right.const)
        cases = [(point, *bounds) for point in (0, 1 << width - 1, *bounds, bounds[0] + 1, bounds[1] + 1)]
    elif right is other_right:
        # Two bits have every combination of a signed and an unsigned order.
        width, cases = 2, [(x, y, y) for x in range(4) for y in range(4)]
    else:
        return False
    compare, other_compare = ICMP_PREDICATES[predicate][0], ICMP_PREDICATES[other_predicate][0]
    constants = [[t.const(number, width) for number in case] for case in cases]
    return all((~compare(x, a) | t.eq(other_compare(x, b), expected)) is TRUE for x, a, b in constants)
