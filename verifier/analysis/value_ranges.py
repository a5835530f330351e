"""Refines known bits with flags and ranges. A value that violates its flag or range is poison."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

from verifier.analysis.known_bits import (
    UNKNOWN,
    KnownBits,
    get_signed_bounds,
    get_unsigned_bounds,
    intersect_known_bits,
    make_interval_known_bits,
    union_known_bits,
)
from verifier.ops.op import Flag, Op
from verifier.terms.widths import MAX_WIDTH

#: Maps the minimum and maximum of each operand to candidate bounds of the result, assuming no wrapping.
type _IntervalFunction = Callable[..., Sequence[int]]


def _add_intervals(a: Sequence[int], b: Sequence[int]) -> Sequence[int]:
    return a[0] + b[0], a[1] + b[1]


def _subtract_intervals(a: Sequence[int], b: Sequence[int]) -> Sequence[int]:
    return a[0] - b[1], a[1] - b[0]


def _multiply_intervals(a: Sequence[int], b: Sequence[int]) -> Sequence[int]:
    return [x * y for x in a for y in b]


def _truncate_interval(a: Sequence[int]) -> Sequence[int]:
    return a


def _shift_interval_left(a: Sequence[int], _: Sequence[int]) -> Sequence[int]:
    """A non-wrapping `shl` never decreases the magnitude. The caller clamps the bounds to the type."""
    return _NEGATIVE_INFINITY if a[0] < 0 else a[0], _POSITIVE_INFINITY if a[1] > 0 else a[1]


_POSITIVE_INFINITY = 1 << MAX_WIDTH
_NEGATIVE_INFINITY = -_POSITIVE_INFINITY
_NO_WRAP_INTERVALS: Mapping[str, _IntervalFunction] = frozendict(
    {
        "add": _add_intervals,
        "sub": _subtract_intervals,
        "mul": _multiply_intervals,
        "shl": _shift_interval_left,
        "trunc": _truncate_interval,
    }
)
#: For each flag: whether its intervals are signed, and the interval function of each opcode.
_FLAG_INTERVALS: Mapping[Flag, tuple[bool, Mapping[str, _IntervalFunction]]] = frozendict(
    {
        Flag.NUW: (False, _NO_WRAP_INTERVALS),
        Flag.NSW: (True, _NO_WRAP_INTERVALS),
        Flag.NNEG: (True, {"zext": lambda a: (max(a[0], 0), max(a[1], 0))}),
        Flag.INT_MIN_POISON: (True, {"abs": lambda a: (0, max(-a[0], a[1]))}),
    }
)


@cache
def _get_interval_functions(op: Op, flags: int) -> list[tuple[bool, _IntervalFunction]]:
    return [
        (is_signed, interval_functions[op.name])
        for flag, (is_signed, interval_functions) in _FLAG_INTERVALS.items()
        if flags & flag.value and op.name in interval_functions
    ]


def refine_known_bits(width: int, known_bits: KnownBits, additional: KnownBits) -> KnownBits:
    """Combines `known_bits` with `additional`. If they conflict the value is poison, so either is valid."""
    combined = union_known_bits(width, known_bits, additional)
    return known_bits if combined[0] & combined[1] else combined


def refine_with_flags(
    op: Op, flags: int, width: int, known_bits: KnownBits, operand_width: int, operands: Sequence[KnownBits]
) -> KnownBits:
    """Refines the `known_bits` of a result of `op` with the interval that `flags` imply."""
    for is_signed, compute_interval in _get_interval_functions(op, flags):
        get_bounds = get_signed_bounds if is_signed else get_unsigned_bounds
        endpoints = compute_interval(*[get_bounds(operand_width, operand) for operand in operands])
        min_value, max_value = get_bounds(width, UNKNOWN)
        low, high = max(min(endpoints), min_value), min(max(endpoints), max_value)
        if low <= high:
            known_bits = refine_known_bits(width, known_bits, make_interval_known_bits(width, low, high))
    return known_bits


def make_ranges_known_bits(width: int, ranges: Sequence[tuple[int, int]]) -> KnownBits:
    """The known bits common to all values in `ranges`, which are half-open and may wrap."""
    mask, sign_bit = (1 << width) - 1, 1 << width - 1
    range_known_bits = []
    for start, stop in ranges:
        low, high = start & mask, stop - 1 & mask
        if low > high:
            low, high = (low ^ sign_bit) - sign_bit, (high ^ sign_bit) - sign_bit
        range_known_bits.append(make_interval_known_bits(width, low, high) if low <= high else UNKNOWN)
    return reduce(intersect_known_bits, range_known_bits) if range_known_bits else UNKNOWN
