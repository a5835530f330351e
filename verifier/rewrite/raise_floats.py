"""Turns floating-point instructions into operations, which rules can match. See `verifier.ir.float_operations`."""

from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.float_operations import RAISED_OPS
from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
    CastInst,
    FloatOperation,
    GenericOperation,
    Operation,
)
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.types import FLOAT_TYPE_CODES, Type, VectorType
from verifier.ir.values import AggregateConstant, FloatConstant, NullConstant, Value
from verifier.ops.integer import OPS
from verifier.terms.widths import MAX_WIDTH

_OPS_BY_LLVM_NAME = frozendict({op.llvm_name: op for op in (*RAISED_OPS.values(), OPS["freeze"])})


def raise_float_operations(function: Function) -> None:
    """Replaces each reachable, lane-wise instruction on a format that rules are proved for."""
    type_names = function.module.named_type_texts if function.module else ()  # See `BodyParser`.
    for block in compute_reverse_postorder(function):
        for instruction in block:
            if (
                isinstance(instruction, FloatOperation | CastInst | GenericOperation | CallInst)
                and instruction.name not in type_names
                and (operation := _create_operation(function, instruction))
            ):
                operation.name, operation.metadata = instruction.name, instruction.metadata
                operation.origin, operation.debug_location = instruction.origin, instruction.debug_location
                function.replace_all_uses(instruction, function.insert_instruction(operation, instruction))
                function.erase_instruction(instruction)


def _get_lane_shape(type: Type) -> tuple[int, int]:
    """The width or type code of a lane, which is 0 if no rule applies to `type`, and the number of lanes."""
    if isinstance(type, VectorType) and not type.is_scalable:
        return _get_lane_shape(type.element_type)[0], type.count
    return FLOAT_TYPE_CODES.get(type.text, type.integer_width * (type.integer_width <= MAX_WIDTH)), 0


def _create_operation(
    function: Function, instruction: FloatOperation | CastInst | GenericOperation | CallInst
) -> Operation | None:
    llvm_name, operands = instruction.opcode, instruction.operands
    if isinstance(instruction, FloatOperation):
        llvm_name = f"{llvm_name} {instruction.predicate}".rstrip()
    elif isinstance(instruction, CallInst) and instruction.is_plain_call():
        llvm_name, operands = instruction.intrinsic_name, instruction.arguments
    if not (op := _OPS_BY_LLVM_NAME.get(llvm_name)):
        return None
    width, lanes = _get_lane_shape(instruction.type)
    if op.name == "is.fpclass":  # A rule sees the scalar mask as a splat, like any other constant.
        assert operands[1].const is not None
        operands = operands[0], function.get_constant(32, operands[1].const, lanes)
    shapes = [_get_lane_shape(operand.type) for operand in operands]
    widths = [width, *[operand_width for operand_width, _ in shapes]]
    if 0 in widths or min(widths) > 0 or any(operand_lanes != lanes for _, operand_lanes in shapes):
        return None
    if op.name == "bitcast" and max(widths) < 0:
        return None
    raised_operands = [
        _raise_operand(function, operand, *shape) for operand, shape in zip(operands, shapes, strict=True)
    ]
    operation = Operation(
        op, instruction.flags | instruction.fast_math << FAST_MATH_SHIFT, (width,), tuple(raised_operands)
    )
    if isinstance(instruction, CallInst):
        operation.call_site = instruction.call_site
    return operation


def _raise_operand(function: Function, value: Value, width: int, lanes: int) -> Value:
    if width > 0:
        return value
    if isinstance(value, NullConstant):
        return function.get_constant(width, 0, lanes)
    first, *others = value.elements if isinstance(value, AggregateConstant) else (value,)
    if isinstance(first, FloatConstant) and all(other is first for other in others):
        return function.get_constant(width, first.bits, lanes)
    value.width, value.lanes = width, lanes
    return value
