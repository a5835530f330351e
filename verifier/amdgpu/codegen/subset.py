"""Reduces a function to the supported subset, with pointers and descriptors lowered to integers."""

from verifier.amdgpu.abi.allowlist import check_function_abi, check_instruction_metadata
from verifier.amdgpu.abi.calling_conventions import (
    ARGUMENTS_DO_NOT_FIT,
    FunctionABI,
    TargetOS,
    check_signature_types,
    compute_function_abi,
    parse_target_os,
)
from verifier.amdgpu.abi.subset import check_subset, is_hint
from verifier.amdgpu.abi.target_features import parse_target_features
from verifier.amdgpu.abi.types import DATA_LAYOUT, POINTER_BITS, SUPPORTED_TYPES
from verifier.amdgpu.codegen.expand import expand_instructions
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, CastInst, GetElementPtrInst, Instruction
from verifier.ir.types import VOID, IntegerType, StructType, Type, get_array_type, get_member_type
from verifier.ir.values import AggregateConstant, Constant, Value
from verifier.support.diagnostics import Unsupported

_COMPILED_CONVENTIONS = ("", "fastcc", "amdgpu_cs", "amdgpu_ps", "amdgpu_kernel")


def compute_compiled_abi(function: Function, cpu: Subtarget, triple: str) -> FunctionABI:
    """Like `compute_function_abi`, but raises `Unsupported` for a signature that only the validator accepts."""
    if function.convention not in _COMPILED_CONVENTIONS:
        raise Unsupported(
            f"the {function.convention} calling convention is not supported", function.get_span()
        )
    check_signature_types(function, SUPPORTED_TYPES.__contains__)
    check_function_abi(function)
    parse_target_features(function, cpu, parse_target_os(triple) is TargetOS.HSA)
    if function.convention == "amdgpu_kernel" and parse_target_os(triple) is TargetOS.MESA:
        raise Unsupported("a kernel for mesa3d is not supported", function.get_span())
    abi = compute_function_abi(function, cpu, triple)
    if abi.stack.size:
        raise Unsupported(ARGUMENTS_DO_NOT_FIT, function.get_span())
    return abi


def lower_to_integer_subset(function: Function) -> None:
    """Reduce `function` to one block of integer operations, loads, stores, ids, buffer stores and a return."""
    check_instruction_metadata(function)
    expand_instructions(function)
    check_subset(function)
    function.replace_undef_with_zero()
    for argument in function.arguments:
        argument.lower_to_integer(DATA_LAYOUT.get_bit_width(argument.type))
    for instruction in function.list_instructions():
        if instruction.op is None:
            _lower_instruction(function, instruction)


def _lower_instruction(function: Function, instruction: Instruction) -> None:
    if is_hint(instruction):
        function.erase_instruction(instruction)
        return
    callee = instruction.operands[-1:] if isinstance(instruction, CallInst) else ()
    operands = tuple(
        [value if value in callee else _lower_constant(function, value) for value in instruction.operands]
    )
    function.set_operands(instruction, operands)
    if instruction.type is VOID:
        return
    builder, width = IRBuilder(function, instruction), DATA_LAYOUT.get_bit_width(instruction.type)
    match instruction:
        case CastInst():
            replacement = builder.create_resize(operands[0], width)
        case GetElementPtrInst():
            replacement = _lower_getelementptr(builder, instruction)
        case _:
            instruction.lower_to_integer(width)
            return
    function.replace_all_uses(instruction, replacement)
    function.erase_instruction(instruction)


def _lower_constant(function: Function, value: Value) -> Value:
    """Convert a constant pointer or descriptor to an integer, with zeros for undef and poison.

    Any other `value` is returned unchanged.
    """
    if not isinstance(value, Constant) or isinstance(value.type, IntegerType):
        return value
    lanes = value.elements if isinstance(value, AggregateConstant) else (value,) * value.lanes
    bits = sum((lane.const or 0) << value.width * index for index, lane in enumerate(lanes))
    return function.get_constant(DATA_LAYOUT.get_bit_width(value.type), bits)


def _lower_getelementptr(builder: IRBuilder, instruction: GetElementPtrInst) -> Value:
    """Return the address of `instruction` as integer arithmetic. Dropping its flags only removes poison."""
    address, *indices = instruction.operands
    type: Type = get_array_type(instruction.source_type, 0)
    constant_offset = 0
    for index in indices:
        if isinstance(type, StructType):
            constant_offset += DATA_LAYOUT.get_struct_layout(type).member_offsets[index.const or 0]
            type = type.member_types[index.const or 0]
            continue
        type = get_member_type(type, 0)
        stride = DATA_LAYOUT.get_alloc_size(type)
        if index.const is not None:
            sign_bit = 1 << index.width - 1
            constant_offset += ((index.const ^ sign_bit) - sign_bit) * stride
        else:
            offset = builder.create_scale(builder.create_resize(index, POINTER_BITS, is_signed=True), stride)
            address = builder.create_op("add", POINTER_BITS, address, offset)
    return builder.create_with_constant("add", address, constant_offset)
