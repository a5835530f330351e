"""Creates instructions at an insertion point."""

from collections.abc import Sequence
from typing import Self

from verifier.ir.attributes import NO_ATTRIBUTES, AttributeSet
from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
    CastInst,
    GetElementPtrInst,
    InsertValueInst,
    Instruction,
    LoadInst,
    Operation,
    ReturnInst,
    StoreInst,
)
from verifier.ir.types import VOID, PointerType, Type, get_integer_type, get_pointer_type, get_struct_type
from verifier.ir.values import POISON, Argument, GlobalAddress, Value
from verifier.ops.integer import OPS
from verifier.ops.op import Op

_EXTENSIONS = frozendict({False: OPS["zext"], True: OPS["sext"]})


def _get_address_space(pointer: Value) -> int:
    assert isinstance(pointer.type, PointerType)
    return pointer.type.address_space


class IRBuilder:
    """Inserts before the instruction `before`, whose `origin` the new instructions take.

    `declarations` collects the declaration of each function that `create_void_call` calls.
    """

    def __init__(self, function: Function, before: Instruction) -> None:
        self.function = function
        self.before = before
        self.declarations: dict[str, str] = {}

    @classmethod
    def create_function(cls, name: str) -> Self:
        """A builder at the end of a new function with one empty block. `create_return` sets the return type."""
        function = Function(name)
        return cls(function, function.add_block().end)

    def add_argument(self, type: Type, name: str, attributes: AttributeSet = NO_ATTRIBUTES) -> Argument:
        self.function.arguments.append(Argument(self.function, type, name, attributes))
        return self.function.arguments[-1]

    def insert_instruction[T: Instruction](self, instruction: T) -> T:
        instruction.origin = self.before.origin
        return self.function.insert_instruction(instruction, self.before)

    def get_constant(self, width: int, number: int) -> Value:
        """`number` modulo 2^`width`."""
        return self.function.get_constant(width, number & (1 << width) - 1)

    # Integer operations

    def create_operation(
        self, op: Op, flags: int, widths: Sequence[int], operands: Sequence[Value]
    ) -> Operation:
        return self.insert_instruction(Operation(op, flags, widths, tuple(operands)))

    def create_op(self, name: str, width: int, *operands: Value) -> Operation:
        """The op `name` with no flags. A second result, which is a carry or an overflow bit, is an i1."""
        op = OPS[name]
        return self.create_operation(op, 0, (width, 1)[: len(op.result_types)], operands)

    def create_with_constant(self, name: str, value: Value, number: int) -> Value:
        """An operation such as an add or a shift, or `value` itself if `number` is zero."""
        return (
            self.create_op(name, value.width, value, self.get_constant(value.width, number))
            if number
            else value
        )

    def create_scale(self, value: Value, factor: int) -> Value:
        if factor > 0 and factor.bit_count() == 1 and factor.bit_length() <= value.width:
            return self.create_with_constant("shl", value, factor.bit_length() - 1)
        return self.create_op("mul", value.width, value, self.get_constant(value.width, factor))

    def create_resize(self, value: Value, width: int, is_signed: bool = False) -> Value:
        if value.width == width:
            return value
        return self.create_operation(
            OPS["trunc"] if width < value.width else _EXTENSIONS[is_signed], 0, (width,), (value,)
        )

    def create_split(self, value: Value) -> list[Value]:
        """The parts of `value`, of at most 32 bits each, lowest first."""
        if value.width <= 32:
            return [value]
        halves = self.create_operation(OPS["split"], 0, (value.width // 2,) * 2, (value,)).results
        return [part for half in halves for part in self.create_split(half)]

    def create_join(self, parts: list[Value]) -> Value:
        """The inverse of `create_split`."""
        if len(parts) == 1:
            return parts[0]
        low, high = self.create_join(parts[: len(parts) // 2]), self.create_join(parts[len(parts) // 2 :])
        return self.create_op("join", 2 * low.width, low, high)

    def replace_with_extended(self, narrow: Value, wide: Value, is_signed: bool) -> None:
        """Replaces `narrow`, of which `wide` is the extension. Users that extend it in the same way use `wide`."""
        for user in list(narrow.users):
            if user.op is _EXTENSIONS[is_signed]:
                self.function.replace_all_uses(user, self.create_resize(wide, user.width, is_signed))
        self.function.replace_all_uses(narrow, self.create_resize(wide, narrow.width))

    # Pointers and memory

    def create_cast(self, opcode: str, value: Value, type: Type) -> CastInst:
        return self.insert_instruction(CastInst(opcode, value, type))

    def create_byte_offset(self, pointer: Value, offset: Value) -> GetElementPtrInst:
        return self.insert_instruction(GetElementPtrInst(get_integer_type(8), (pointer, offset)))

    def create_load(self, type: Type, pointer: Value, alignment: int) -> LoadInst:
        return self.insert_instruction(LoadInst(type, pointer, alignment, _get_address_space(pointer)))

    def create_store(self, value: Value, pointer: Value, alignment: int) -> StoreInst:
        return self.insert_instruction(StoreInst(value, pointer, alignment, _get_address_space(pointer)))

    # Calls, aggregates and control flow

    def create_call(self, name: str, return_type: Type, arguments: Sequence[Value]) -> CallInst:
        callee = self.function.intern_constant(GlobalAddress(get_pointer_type(0), f"@{name}"))
        return self.insert_instruction(CallInst(return_type, (*arguments, callee)))

    def create_void_call(self, name: str, *arguments: Value) -> CallInst:
        """A call to an external function, which is added to `declarations`."""
        self.declarations[name] = (
            f"declare void @{name}({', '.join(argument.type.text for argument in arguments)})"
        )
        return self.create_call(name, VOID, arguments)

    def create_extra_use(self, value: Value) -> CallInst:
        """The call by which LLVM's tests give `value` another use."""
        lane_prefix = f"v{value.lanes}" if value.lanes else ""
        return self.create_void_call(f"use.{lane_prefix}{value.type.scalar_type.text}", value)

    def create_struct(self, members: Sequence[Value]) -> Value:
        type = get_struct_type(tuple([member.type for member in members]))
        struct = self.function.get_undefined_of_type(type, POISON)
        for index, member in enumerate(members):
            struct = self.insert_instruction(InsertValueInst(struct, member, (index,)))
        return struct

    def create_return(self, value: Value) -> ReturnInst:
        """Terminates the block, and sets the function's return type to that of `value`."""
        assert self.before.block
        self.function.return_type = value.type
        return self.function.set_terminator(self.before.block, ReturnInst((value,)))
