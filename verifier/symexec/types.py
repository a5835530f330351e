"""The lanes of each modelled type, and their offsets in memory."""

from collections.abc import Iterator
from functools import lru_cache

from verifier.ir.data_layout import DataLayout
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
from verifier.support.diagnostics import InputError
from verifier.symexec.environment import NotModelledError
lazy from verifier.terms.floats import FORMATS, FloatFormat

MAX_INTEGER_WIDTH = 1 << 16
MAX_LANES = 1024


@lru_cache(maxsize=1024)
def list_scalar_types(type: Type) -> tuple[Type, ...]:
    """The type of each lane. Raises `NotModelledError`, or `InputError` with no position if a limit is exceeded."""
    match type:
        case IntegerType() if type.integer_width > MAX_INTEGER_WIDTH:
            raise InputError(f"{type} is wider than the limit of {MAX_INTEGER_WIDTH} bits")
        case IntegerType() | PointerType() | FloatType():
            return (type,)
        case VectorType(is_scalable=True):
            raise NotModelledError("a scalable vector")
        case VectorType() | ArrayType():
            member_types = (type.element_type,) * min(type.count, MAX_LANES + 1)
        case StructType():
            member_types = type.member_types
        case _ if type is VOID:
            return ()
        case _:
            raise NotModelledError(f"the type {type}")
    scalar_types = [scalar for member in member_types for scalar in list_scalar_types(member)]
    if max(len(member_types), len(scalar_types)) > MAX_LANES:
        raise InputError(f"a type has more than the limit of {MAX_LANES} elements")
    return tuple(scalar_types)


def get_float_format(scalar_type: Type) -> FloatFormat:
    if scalar_type.text not in FORMATS:
        raise NotModelledError(f"floating point ({scalar_type}), other than moving and negating it,")
    return FORMATS[scalar_type.text]


def get_address_space(type: Type) -> int:
    """The address space of a pointer or of a vector of pointers."""
    scalar_type = type.scalar_type
    assert isinstance(scalar_type, PointerType)
    return scalar_type.address_space


def list_member_types(type: Type) -> tuple[Type, ...]:
    """The members of a struct or an array that `list_scalar_types` accepts."""
    if isinstance(type, ArrayType):
        return (type.element_type,) * type.count
    assert isinstance(type, StructType)
    return type.member_types


def find_member_lanes(type: Type, indices: tuple[int, ...]) -> slice:
    """The lanes of the member that `indices` select in an aggregate."""
    start = 0
    for index in indices:
        member_types = list_member_types(type)
        start += sum(len(list_scalar_types(member)) for member in member_types[:index])
        type = member_types[index]
    return slice(start, start + len(list_scalar_types(type)))


def iterate_lane_offsets(type: Type, layout: DataLayout, offset: int = 0) -> Iterator[int]:
    """The offset in memory of each lane of `type`."""
    match type:
        case StructType():
            offsets = layout.get_struct_layout(type).member_offsets
            for member_type, member_offset in zip(type.member_types, offsets, strict=True):
                yield from iterate_lane_offsets(member_type, layout, offset + member_offset)
        case ArrayType():
            stride = layout.get_element_stride(type)
            for index in range(type.count):
                yield from iterate_lane_offsets(type.element_type, layout, offset + index * stride)
        case VectorType():
            size, extra_bits = divmod(layout.get_bit_width(type.element_type), 8)
            if extra_bits:
                raise NotModelledError(f"memory of type {type}")
            yield from range(offset, offset + size * type.count, size)
        case _:
            yield offset
