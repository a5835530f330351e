"""The bytes of the initializer of a constant global. Padding is undef."""

from bisect import bisect_right
from collections.abc import Sequence

from verifier.ir.types import ArrayType, StructType
from verifier.ir.values import POISON, UNDEF, AggregateConstant, NullConstant, Value
from verifier.symexec.accesses import encode_value
from verifier.symexec.blocks import POISON_BYTE, UNINITIALIZED_BYTE, ZERO_BYTE
from verifier.symexec.environment import NotModelledError
from verifier.symexec.memory import Byte, select_byte
from verifier.symexec.state import State
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_MAX_TABLE_SIZE = 1 << 13


def _get_uniform_byte(constant: Value) -> Byte | None:
    if constant.shape is UNDEF or constant.shape is POISON:
        return UNINITIALIZED_BYTE if constant.shape is UNDEF else POISON_BYTE
    is_zero = isinstance(constant, NullConstant) and isinstance(constant.type, ArrayType | StructType)
    return ZERO_BYTE if is_zero else None


def _select_from_table(table: Sequence[Byte], index: Term) -> Byte:
    """`table[index]` for an index in range, as a decision tree over the bits of `index`."""
    for position in range((len(table) - 1).bit_length()):
        bit = d.extract(index, position, 1)
        table = [
            select_byte(bit, table[min(start + 1, len(table) - 1)], table[start])
            for start in range(0, len(table), 2)
        ]
    return table[0]


class Initializer:
    """Encodes only the scalars that are read, with the semantics of `state`."""

    def __init__(self, state: State, constant: Value) -> None:
        self._state, self._constant = state, constant
        self._layout = state.environment.get_data_layout()
        self._scalars: dict[Value, list[Byte]] = {}
        self._table: list[Byte] = []

    def read_byte(self, offset: Term) -> Byte:
        """The result is arbitrary for an `offset` outside the global."""
        if (number := t.get_unsigned_value(offset)) is not None:
            return self._read_member_byte(self._constant, number)
        if byte := _get_uniform_byte(self._constant):
            return byte
        if not self._table:
            size = self._layout.get_alloc_size(self._constant.type)
            if size > _MAX_TABLE_SIZE:
                raise NotModelledError(
                    f"a variable offset in a constant of more than {_MAX_TABLE_SIZE} bytes"
                )
            self._table = [self._read_member_byte(self._constant, index) for index in range(max(size, 1))]
        return _select_from_table(self._table, offset)

    def _read_member_byte(self, constant: Value, offset: int) -> Byte:
        type = constant.type
        if byte := _get_uniform_byte(constant):
            return byte
        if offset >= self._layout.get_store_size(type):
            return UNINITIALIZED_BYTE
        if isinstance(constant, AggregateConstant) and isinstance(type, ArrayType):
            index, offset = divmod(offset, self._layout.get_element_stride(type))
            return self._read_member_byte(constant.elements[index], offset)
        if isinstance(constant, AggregateConstant) and isinstance(type, StructType):
            offsets = self._layout.get_struct_layout(type).member_offsets
            index = bisect_right(offsets, offset) - 1
            return self._read_member_byte(constant.elements[index], offset - offsets[index])
        if constant not in self._scalars:
            value = self._state.use_value(constant)
            if value.undef_variables:
                raise NotModelledError(f"the initializer '{constant.name}', which is partially undef,")
            self._scalars[constant] = encode_value(self._state, type, value.lanes)
        return self._scalars[constant][offset]
