"""The operation, flags and widths that the parts of a rule have in the IR. They differ only for floats."""

from verifier.dsl.rule import Instruction, Operand
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.types import FLOAT_TYPE_CODES
from verifier.ops.op import Op
from verifier.terms.widths import Width
lazy from verifier.ir.float_operations import RAISED_OPS


def get_ir_op(instruction: Instruction) -> Op:
    return RAISED_OPS[instruction.op.name] if instruction.op.is_float else instruction.op


def get_ir_flags(instruction: Instruction) -> int:
    return instruction.flags | instruction.fast_math << FAST_MATH_SHIFT


def get_ir_width(operand: Operand) -> Width:
    return FLOAT_TYPE_CODES[operand.format.name] if operand.format else operand.width
