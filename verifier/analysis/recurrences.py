"""Properties of values that hold in every iteration of a loop, as fixed points over the phis."""

from verifier.ir.function import Function
from verifier.ir.instructions import AtomicInst, CallInst, Instruction, LoadInst, Operation, PhiNode
from verifier.ir.values import UNDEF, AggregateConstant, ConstantExpression, Value
from verifier.ops.op import get_flag_names


def _has_undef_constant(value: Value) -> bool:
    if isinstance(value, AggregateConstant):
        return any(map(_has_undef_constant, value.elements))
    return value.shape is UNDEF or isinstance(value, ConstantExpression)


def find_undef_values(function: Function, has_undef_arguments: bool) -> set[Value]:
    """A superset of the values whose uses may differ."""
    worklist: list[Value] = [*function.arguments] if has_undef_arguments else []
    worklist += [
        instruction
        for instruction in function.list_instructions()
        if isinstance(instruction, LoadInst | CallInst | AtomicInst)
        or any(map(_has_undef_constant, instruction.operands))
    ]
    undef_values = set()
    for value in worklist:
        is_frozen = isinstance(value, Instruction) and value.opcode == "freeze"
        if not (value in undef_values or is_frozen or value.value_attributes.is_noundef):
            undef_values.add(value)
            worklist += value.users
    return undef_values


def guess_non_negative_values(function: Function) -> set[Value]:
    """The integer results that seem to be non-negative or poison. The caller must prove it."""
    instructions = [step for step in function.list_instructions() if step.width > 1]
    values: set[Value] = set(instructions)

    def is_non_negative(value: Value) -> bool:
        return value in values if value.const is None else not value.const >> value.width - 1

    while failing := [
        step
        for step in instructions
        if step in values and not _is_sign_clear(step, list(map(is_non_negative, step.operands)))
    ]:
        values.difference_update(failing)
    return values


def _is_sign_clear(instruction: Instruction, is_operand_non_negative: list[bool]) -> bool:
    if isinstance(instruction, PhiNode):
        return all(is_operand_non_negative)
    match instruction.opcode if isinstance(instruction, Operation) else "":
        case "add" | "mul":
            return "nsw" in get_flag_names(instruction.flags) and all(is_operand_non_negative)
        case "shl":
            return "nsw" in get_flag_names(instruction.flags) and is_operand_non_negative[0]
        case "lshr" | "ashr" | "udiv" | "srem" | "sext":
            return is_operand_non_negative[0]
        case "or" | "xor" | "sdiv" | "smin" | "umax":
            return all(is_operand_non_negative)
        case "and" | "urem" | "smax" | "umin":
            return any(is_operand_non_negative)
        case "select":
            return all(is_operand_non_negative[1:])
        case opcode:
            return opcode == "zext"
