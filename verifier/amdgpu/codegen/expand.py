"""Expands memory intrinsics, and `select` and `icmp` of pointers, into instructions of the supported subset."""

from verifier.amdgpu.abi.types import POINTER_BITS, POINTER_TYPES
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, GenericOperation
from verifier.ir.types import get_integer_type
from verifier.ir.values import Constant, NullConstant, Value

MAX_EXPANDED_BYTES = 256  # bytes, all of which are in registers at once

_MEMSET_INTRINSICS = ("llvm.memset", "llvm.memset.inline")
_MEMORY_INTRINSICS = ("llvm.memcpy", "llvm.memcpy.inline", "llvm.memmove", *_MEMSET_INTRINSICS)


def expand_instructions(function: Function) -> None:
    """Expand the instructions of `function`. One without an expansion is left for the subset check to reject."""
    for instruction in function.list_instructions():
        if instruction.op:
            continue
        if isinstance(instruction, CallInst) and instruction.intrinsic_name in _MEMORY_INTRINSICS:
            _expand_memory_intrinsic(IRBuilder(function, instruction), instruction)
        elif isinstance(instruction, GenericOperation) and instruction.opcode in ("select", "icmp"):
            _expand_pointer_operation(IRBuilder(function, instruction), instruction)


def _expand_pointer_operation(builder: IRBuilder, operation: GenericOperation) -> None:
    if operation.operands[-1].type not in POINTER_TYPES or any(
        isinstance(value, Constant) and not isinstance(value, NullConstant) for value in operation.operands
    ):
        return
    integers = [
        builder.get_constant(POINTER_BITS, 0)
        if isinstance(pointer, NullConstant)
        else builder.create_cast("ptrtoint", pointer, get_integer_type(POINTER_BITS))
        for pointer in operation.operands[-2:]
    ]
    result: Value
    if operation.opcode == "select":
        selected = builder.create_op("select", POINTER_BITS, operation.operands[0], *integers)
        result = builder.create_cast("inttoptr", selected, operation.type)
    else:
        result = builder.create_op(operation.generic_op.name, 1, *integers)
    builder.function.replace_all_uses(operation, result)
    builder.function.erase_instruction(operation)


def _expand_memory_intrinsic(builder: IRBuilder, call: CallInst) -> None:
    """Every load precedes the first store, so the source and the destination may overlap."""
    _, source, length, is_volatile = call.arguments
    if length.const is None or length.const > MAX_EXPANDED_BYTES or is_volatile.const != 0 or call.bundles:
        return

    def create_address(argument_index: int, offset: int) -> tuple[Value, int]:
        """The pointer `offset` bytes past an argument, and its alignment."""
        low_bits = call.call_site.get_parameter_attributes(argument_index).get_integer("align", 1) | offset
        pointer = builder.create_byte_offset(call.operands[argument_index], builder.get_constant(64, offset))
        return pointer, low_bits & -low_bits

    values: dict[int, Value] = {}
    offset = 0
    for size in (4, 2, 1):
        while offset + size <= length.const:
            if call.intrinsic_name in _MEMSET_INTRINSICS:
                byte = builder.create_resize(source, 8 * size)
                values[offset] = builder.create_scale(byte, int.from_bytes(b"\1" * size))
            else:
                values[offset] = builder.create_load(get_integer_type(8 * size), *create_address(1, offset))
            offset += size
    for offset, value in values.items():
        builder.create_store(value, *create_address(0, offset))
    builder.function.erase_instruction(call)
