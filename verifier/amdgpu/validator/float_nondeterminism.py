"""The inputs for which the IR allows a floating-point operation several results. A mismatch there is inconclusive."""

from verifier.amdgpu.asm.float_mode import get_attribute_mode
from verifier.amdgpu.subtarget import GFX6, GFX7, Subtarget
from verifier.ops import float_arithmetic as arithmetic
from verifier.ops import float_bits as bits
from verifier.ops.floating import FloatContext, FloatOp
from verifier.ops.op import REWRITE_FLAGS, FastMathFlag
from verifier.symexec.floats import FAST_MATH_ATTRIBUTES, describe_rewrite_flags
from verifier.symexec.state import State
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, TRUE, Term


def _may_round_product(format: FloatFormat, a: Term, b: Term) -> Term:
    """False only if the product of the constants `a` and `b` is exact, and is normal or has a zero factor."""
    if a.prim is not P.CONST or b.prim is not P.CONST:
        return TRUE
    x, y, product = (bits.get_magnitude(value).value for value in (a, b, arithmetic.multiply(format, a, b)))
    if product >= format.infinity or (x and y and product <= format.min_normal):
        return TRUE
    significand = format.decode_magnitude(x)[0] * format.decode_magnitude(y)[0]
    precision = significand.bit_length() - (significand & -significand).bit_length() + 1
    return t.const(precision > format.fraction_width + 1, 1)


def _has_unit_operand(format: FloatFormat, operands: list[Term]) -> Term:
    return d.build_disjunction(t.eq(bits.get_magnitude(a), format.one) for a in operands)


def _may_contraction_differ(op: FloatOp, format: FloatFormat, operands: list[Term], value: Term) -> Term:
    """llc also contracts `(x + 1) * y` and `(x + x) + y`."""
    if op.name in ("fmul", "fmuladd"):
        return _may_round_product(format, operands[0], operands[1])
    if op.name in ("fadd", "fsub"):
        return _has_unit_operand(format, operands) | bits.is_zero(value) | bits.is_infinite(format, value)
    return FALSE if op.is_bitwise or op.name in ("fma", "fpext") or op.name.startswith("fcmp") else TRUE


def record_other_results(
    subtarget: Subtarget, state: State, op: FloatOp, context: FloatContext, operands: list[Term], value: Term
) -> None:
    """Adds to the approximations of `state`. Only a replay reads them, in which all terms are constants."""
    mode = get_attribute_mode(state.function)
    for format, term in zip(
        (*context.operand_formats, context.result_format), (*operands, value), strict=True
    ):
        if not format:
            continue
        if context.flags & FastMathFlag.NSZ or op.name in ("minnum", "maxnum"):
            state.add_approximation("the sign of a zero", bits.is_zero(term))
        if not op.is_bitwise and context.result_format:
            state.add_approximation("the sign and the payload of a NaN", bits.is_nan(format, term))
        if not op.is_bitwise and mode.get_denormal_mode(format) != 3:
            state.add_approximation("denormal flushing", bits.is_zero(term) | bits.is_subnormal(format, term))
    if op.name.startswith("fcmp") and subtarget.family in (
        GFX6,
        GFX7,
    ):  # The model of this case is not confirmed.
        a, b = operands
        state.add_approximation(
            "legacy min and max of opposite zeros", bits.is_zero(a) & bits.is_zero(b) & d.ne(a, b)
        )
    if context.flags & REWRITE_FLAGS & ~FastMathFlag.CONTRACT:
        state.add_approximation(describe_rewrite_flags(context.flags), TRUE)
    elif context.flags & FastMathFlag.CONTRACT or op.name == "fmuladd":
        state.add_approximation("a contraction", _may_contraction_differ(op, context.format, operands, value))
    if (
        op.name in ("fadd", "fsub") and context.flags & FastMathFlag.NINF
    ):  # `contract` on the product suffices.
        state.add_approximation("a contraction", _has_unit_operand(context.format, operands))
    if not op.is_exact:
        state.add_approximation(f"the inexact function '{op.name}'", TRUE)
    for name in FAST_MATH_ATTRIBUTES:
        if state.function.attributes.strings.get(name) == "true":
            state.add_approximation(f'the attribute "{name}"', TRUE)
