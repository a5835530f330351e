"""The instruction sequences into which LLVM expands the conversions that have no instruction, as terms."""

from verifier.amdgpu.isa.float_expansions import FloatBuilder
from verifier.amdgpu.isa.float_semantics import DOUBLE, FLOAT, ModeRegister, apply_ir_operation
from verifier.ops import float_bits as bits
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term


def _split_words(a: Term) -> tuple[Term, Term]:
    return d.extract(a, 0, 32), d.extract(a, 32, 32)


def expand_from_int64(format: FloatFormat, mode: ModeRegister, a: Term, is_signed: bool) -> Term:
    """Returns the 64-bit integer `a` as a float or a double."""
    (low, high), name = _split_words(a), "sitofp" if is_signed else "uitofp"
    builder = FloatBuilder(format, mode)
    if format is DOUBLE:
        scaled = builder.scale_value(apply_ir_operation(name, (None,), DOUBLE, mode, high), t.const(32, 32))
        return builder.apply_operation(
            "fadd", scaled, apply_ir_operation("uitofp", (None,), DOUBLE, mode, low)
        )
    shift = t.ctlz(high)
    if is_signed:
        magnitude = high ^ t.ashr(high, 31)
        shift = t.ite(t.eq(magnitude, 0), t.ashr(low ^ high, 31) + 32, t.ctlz(magnitude) - 1)
    low, high = _split_words(t.shl(a, t.zext(shift, 64)))
    rounded = apply_ir_operation(name, (None,), FLOAT, mode, high | d.umin(low, t.const(1, 32)))
    return builder.scale_value(rounded, t.const(32, 32) - shift)


def expand_to_int64(format: FloatFormat, mode: ModeRegister, a: Term, is_signed: bool) -> Term:
    """Returns the float or the double `a` as a 64-bit integer, if it is in range."""
    builder, uses_magnitude = FloatBuilder(format, mode), is_signed and format is FLOAT
    truncated = builder.apply_operation("trunc", a)
    value = bits.get_magnitude(truncated) if uses_magnitude else truncated
    high = builder.apply_operation("floor", builder.apply_operation("fmul", value, 2.0**-32))
    low = builder.apply_operation("fma", high, -(2.0**32), value)
    integer = d.concat(
        apply_ir_operation("fptoui.sat", (format,), 32, mode, low),
        apply_ir_operation(
            "fptosi.sat" if is_signed and format is DOUBLE else "fptoui.sat", (format,), 32, mode, high
        ),
    )
    sign = t.sext(d.is_negative(truncated), 64)
    return (integer ^ sign) - sign if uses_magnitude else integer


def extend_bfloat(a: Term) -> Term:
    return t.shl(t.zext(a, 32), 16)


def round_to_bfloat(format: FloatFormat, a: Term) -> Term:
    """Rounds a float or a double to nearest even. A double is first rounded to odd, which avoids double rounding."""
    is_nan, mode = bits.is_nan(format, a), ModeRegister()
    if format is DOUBLE:
        nearest = apply_ir_operation("fptrunc", (DOUBLE,), FLOAT, mode, a)
        extended = apply_ir_operation("fpext", (FLOAT,), DOUBLE, mode, nearest)
        is_rounded_down = bits.compare(DOUBLE, "ogt", bits.get_magnitude(a), bits.get_magnitude(extended))
        is_final = bits.compare(DOUBLE, "ueq", a, extended) | t.trunc(nearest, 1)
        a = t.ite(is_final, nearest, nearest + t.ite(is_rounded_down, t.const(1, 32), t.const(-1, 32)))
    return d.extract(t.ite(is_nan, a | FLOAT.quiet_mask, a + (t.lshr(a, 16) & 1) + 0x7FFF), 16, 16)
