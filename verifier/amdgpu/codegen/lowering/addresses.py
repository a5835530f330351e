"""Decomposes an address into a linear expression: a constant plus multiples of values extended to 64 bits.

Sums and products distribute modulo 2^64. An extension distributes over a narrower operation only if
that cannot wrap, which its flags or known bits must show. Both may be wrong only for poison, and an
access through a poison address is undefined.
"""

from collections.abc import Iterable
from typing import NamedTuple

from verifier.amdgpu.abi.types import POINTER_BITS
from verifier.analysis.known_bits import get_signed_bounds, get_unsigned_bounds
from verifier.analysis.value_tracking import ValueTracking
from verifier.ir.builder import IRBuilder
from verifier.ir.instructions import Instruction
from verifier.ir.values import Value
from verifier.ops.op import Flag

_MAX_TERMS, _MAX_DEPTH = 6, 24
_POINTER_SIGN_BIT = 1 << POINTER_BITS - 1


class AddressTerm(NamedTuple):
    value: Value
    is_signed: bool
    factor: int


AddressTerms = tuple[AddressTerm, ...]


class LinearAddress(NamedTuple):
    terms: AddressTerms
    constant: int = 0

    def scale_terms(self, factor: int) -> LinearAddress:
        terms = [
            AddressTerm(value, is_signed, _wrap_to_signed(term_factor * factor))
            for value, is_signed, term_factor in self.terms
        ]
        return LinearAddress(tuple(terms), _wrap_to_signed(self.constant * factor))

    def add_address(self, other: LinearAddress) -> LinearAddress:
        return LinearAddress(self.terms + other.terms, _wrap_to_signed(self.constant + other.constant))


def _wrap_to_signed(number: int) -> int:
    return (number + _POINTER_SIGN_BIT) % (2 * _POINTER_SIGN_BIT) - _POINTER_SIGN_BIT


class AddressAnalysis:
    def __init__(self, value_tracking: ValueTracking) -> None:
        self._value_tracking = value_tracking
        self._address_cache: dict[tuple[Value, bool], LinearAddress] = {}

    def decompose_address(self, value: Value, is_signed: bool = False, depth: int = 0) -> LinearAddress:
        """Return the linear expression of `value`, sign- or zero-extended to 64 bits according to `is_signed`."""
        is_signed = is_signed and value.width < POINTER_BITS
        if value.const is not None:
            return LinearAddress((), _wrap_to_signed(self._compute_bounds(value, is_signed)[0]))
        address = self._address_cache.get((value, is_signed))
        if address is None:
            if isinstance(value, Instruction) and value.op and depth < _MAX_DEPTH:
                address = self._decompose_instruction(value, value.op.name, is_signed, depth + 1)
            if address is None or len(address.terms) > _MAX_TERMS:
                address = LinearAddress(
                    (AddressTerm(value, is_signed and self._compute_bounds(value, True)[0] < 0, 1),)
                )
            self._address_cache[value, is_signed] = address
        return address

    def _decompose_instruction(
        self, instruction: Instruction, opcode: str, is_signed: bool, depth: int
    ) -> LinearAddress | None:
        is_pointer_width = instruction.width == POINTER_BITS
        if opcode == "zext" or (opcode == "sext" and (is_signed or is_pointer_width)):
            return self.decompose_address(
                instruction.operands[0], opcode == "sext" or bool(instruction.flags & Flag.NNEG), depth
            )
        if opcode not in ("add", "sub", "or", "shl", "mul"):
            return None
        lhs, rhs = instruction.operands
        if opcode in ("shl", "mul"):
            if rhs.const is None or (opcode == "shl" and rhs.const >= instruction.width):
                return None
            factor = 1 << rhs.const if opcode == "shl" else self._compute_bounds(rhs, is_signed)[0]
            lhs_address = self.decompose_address(lhs, is_signed, depth)
            # A sum is cheaper scaled as a whole, unless a part of it is uniform.
            if (
                len(lhs_address.terms) > 1
                and len({self._value_tracking.is_divergent(term.value) for term in lhs_address.terms}) == 1
            ):
                lhs_address = LinearAddress((AddressTerm(lhs, is_signed, 1),))
            if is_pointer_width or self._has_no_wrap(
                instruction, is_signed, [bound * factor for bound in self._compute_bounds(lhs, is_signed)]
            ):
                return lhs_address.scale_terms(factor)
            return None
        if not is_pointer_width and lhs.const is None and rhs.const is None:
            return None
        if opcode == "or":
            known_zeros = (
                self._value_tracking.compute_known_bits(lhs)[0]
                | self._value_tracking.compute_known_bits(rhs)[0]
            )
            is_exact = bool(instruction.flags & Flag.DISJOINT) or known_zeros.bit_count() == instruction.width
        else:
            sign = -1 if opcode == "sub" else 1
            is_exact = is_pointer_width or self._has_no_wrap(
                instruction,
                is_signed,
                [
                    x + sign * y
                    for x in self._compute_bounds(lhs, is_signed)
                    for y in self._compute_bounds(rhs, is_signed)
                ],
            )
        if not is_exact:
            return None
        rhs_address = self.decompose_address(rhs, is_signed, depth)
        return self.decompose_address(lhs, is_signed, depth).add_address(
            rhs_address.scale_terms(-1) if opcode == "sub" else rhs_address
        )

    def _has_no_wrap(self, instruction: Instruction, is_signed: bool, bounds: list[int]) -> bool:
        """Whether `instruction`, whose infinite-precision result is within `bounds`, cannot wrap."""
        min_value = -(1 << instruction.width - 1) if is_signed else 0
        is_in_range = min_value <= min(bounds) and max(bounds) < min_value + (1 << instruction.width)
        return is_in_range or bool(instruction.flags & (Flag.NSW if is_signed else Flag.NUW))

    def _compute_bounds(self, value: Value, is_signed: bool) -> tuple[int, int]:
        return (get_signed_bounds if is_signed else get_unsigned_bounds)(
            value.width, self._value_tracking.compute_known_bits(value)
        )

    def compute_sum_bounds(self, terms: Iterable[AddressTerm]) -> tuple[int, int]:
        """Return the minimum and maximum of the sum of `terms`, in infinite precision."""
        low = high = 0
        for value, is_signed, factor in terms:
            bounds = [bound * factor for bound in self._compute_bounds(value, is_signed)]
            low, high = low + min(bounds), high + max(bounds)
        return low, high


def emit_sum(builder: IRBuilder, terms: Iterable[AddressTerm], constant: int, width: int) -> Value:
    """Emit the low `width` bits of the sum of `terms` and `constant`."""
    result = None
    for value, is_signed, factor in terms:
        is_subtraction = result is not None and factor == -1
        part = builder.create_scale(
            builder.create_resize(value, width, is_signed), 1 if is_subtraction else factor
        )
        result = (
            part
            if result is None
            else builder.create_op("sub" if is_subtraction else "add", width, result, part)
        )
    return (
        builder.get_constant(width, constant)
        if result is None
        else builder.create_with_constant("add", result, constant)
    )
