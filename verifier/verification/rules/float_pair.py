"""Builds the floating-point parts of a rule's `@src`/`@tgt` pair. Constant expressions compute on bit patterns."""

from collections.abc import Sequence

from verifier.ir.builder import IRBuilder
from verifier.ir.float_operations import RAISED_OPS, get_bit_width
from verifier.ir.instructions import Operation
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.types import FLOAT_TYPE_CODES
from verifier.ir.values import Value
from verifier.ops.float_arithmetic import SIGNED_KINDS, find_float_function
from verifier.support.diagnostics import Unsupported
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

_OPCODES = frozendict(add="fadd", mul="fmul", div="fdiv", rem="frem", unsigned="uitofp")


def create_float_operation(
    builder: IRBuilder, name: str, width: int, operands: Sequence[Value], flags: int = 0, fast_math: int = 0
) -> Operation:
    """`width` is an integer width or a type code."""
    if name == "is.fpclass" and operands[1].const is None:
        raise Unsupported("LLVM IR cannot express an is.fpclass with a symbolic mask")
    return builder.create_operation(
        RAISED_OPS[name], flags | fast_math << FAST_MATH_SHIFT, (width,), operands
    )


def create_bitcast(builder: IRBuilder, value: Value, format: FloatFormat | None) -> Value:
    """Reinterpret the integer `value` as `format`, or the float `value` as an integer if `format` is None."""
    width = FLOAT_TYPE_CODES[format.name] if format else get_bit_width(value.width)
    if value.const is not None:
        return builder.function.get_constant(width, value.const)
    if isinstance(value, Operation) and value.op.name == "bitcast" and value.operands[0].width == width:
        return value.operands[0]
    return create_float_operation(builder, "bitcast", width, [value])


def lower_application(builder: IRBuilder, term: Term, arguments: Sequence[Value]) -> Value:
    """Return the bits of the floating-point application `term`, given the bits of its `arguments`."""
    function = find_float_function(term)
    assert function
    format, operand_format, name = function.format, function.format, _OPCODES.get(function.kind)
    if function.kind == "convert" and isinstance(function.parameter, FloatFormat):
        operand_format = function.parameter
        name = "fpext" if operand_format.width < format.width else "fptrunc"
    if name is None or (name == "fptrunc" and operand_format.width == format.width):
        raise Unsupported(f"the constant operation '{function.name}' cannot be exported")
    if name != "uitofp":
        arguments = [create_bitcast(builder, argument, operand_format) for argument in arguments]
    result = create_float_operation(builder, name, FLOAT_TYPE_CODES[format.name], arguments)
    if function.kind not in SIGNED_KINDS:
        result = create_float_operation(builder, "fabs", result.width, [result])
    return create_bitcast(builder, result, None)
