"""Splits arguments and results into registers. A value is the concatenation of its scalars, the first lowest."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from verifier.amdgpu.abi.types import DATA_LAYOUT
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.ir.types import (
    VOID,
    ArrayType,
    FloatType,
    IntegerType,
    PointerType,
    StructType,
    Type,
    VectorType,
)

#: The address spaces whose pointers are plain integers. Buffer fat pointers, 7 and 9, are not.
MODELLED_ADDRESS_SPACES = frozenset({0, 1, 2, 3, 4, 5, 6, 8})
_MAX_VALUE_BYTES = 1 << 13


class ValuePart(NamedTuple):
    """The `width` bits of a value from `low_bit`, which one register holds in its low bits.

    `is_float` says that llc gives the register a floating-point type.
    """

    low_bit: int
    width: int
    is_float: bool = False
    is_boolean: bool = False  # a scalar `i1`


class RegisterPart(NamedTuple):
    """`location` holds `width` bits of a value from `low_bit`. Its other bits are undefined without `extension`."""

    location: PhysicalRegister
    low_bit: int
    width: int
    extension: str | None = None


class StackPart(NamedTuple):
    """Like `RegisterPart`, for the dword at `offset` bytes from the stack pointer."""

    offset: int
    low_bit: int
    width: int
    extension: str | None = None


@cache
def is_passable_type(type: Type) -> bool:
    """Whether an argument or a result of `type` is modelled."""
    match type:
        case IntegerType():
            is_modelled = True
        case FloatType():
            is_modelled = type.width <= 64
        case PointerType():
            is_modelled = type.address_space in MODELLED_ADDRESS_SPACES
        case ArrayType() | VectorType(is_scalable=False):
            is_modelled = type.count > 0 and is_passable_type(type.element_type)
        case StructType():
            is_modelled = bool(type.member_types) and all(map(is_passable_type, type.member_types))
        case _:
            is_modelled = False
    return is_modelled and DATA_LAYOUT.get_store_size(type) <= _MAX_VALUE_BYTES


def iterate_members(type: Type, offset: int = 0) -> Iterator[tuple[Type, int]]:
    """Yield each scalar or vector in `type`, with its byte offset in memory."""
    match type:
        case StructType():
            offsets = DATA_LAYOUT.get_struct_layout(type).member_offsets
            for member_type, member_offset in zip(type.member_types, offsets, strict=True):
                yield from iterate_members(member_type, offset + member_offset)
        case ArrayType():
            stride = DATA_LAYOUT.get_element_stride(type)
            for index in range(type.count):
                yield from iterate_members(type.element_type, offset + index * stride)
        case _ if type is not VOID:
            yield type, offset


@cache
def get_value_width(type: Type) -> int:
    """Return the number of bits of `type`, without padding."""
    return sum(DATA_LAYOUT.get_bit_width(member) for member, _ in iterate_members(type))


@cache
def split_into_parts(type: Type, has_16_bit_instructions: bool) -> tuple[ValuePart, ...] | None:
    """Return one part for each register, or None if a register does not hold plain bits of the value.

    Without 16-bit instructions, llc converts `half` and `bfloat` to `float`.
    """
    parts, low_bit = [], 0
    for member, _ in iterate_members(type):
        scalar, is_vector = member.scalar_type, isinstance(member, VectorType)
        member_width, scalar_width = DATA_LAYOUT.get_bit_width(member), DATA_LAYOUT.get_bit_width(scalar)
        is_float = isinstance(scalar, FloatType) and scalar_width <= 32
        if is_float and scalar_width == 16 and not has_16_bit_instructions:
            return None
        if is_vector and scalar_width > 32 and scalar_width % 32:
            return None
        is_packed = scalar_width == 16 and has_16_bit_instructions
        step = 32 if is_packed else min(scalar_width, 32)
        is_float &= not (is_vector and scalar.text == "bfloat")
        parts += [
            ValuePart(
                low_bit + start,
                min(step, member_width - start),
                is_float,
                member_width == 1 and not is_vector,
            )
            for start in range(0, member_width, step)
        ]
        low_bit += member_width
    return tuple(parts)
