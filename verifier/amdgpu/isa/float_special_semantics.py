"""Floating-point instructions that correspond to no single IR operation."""

from collections.abc import Callable

from verifier.amdgpu.isa.float_approximations import apply_hardware_function
from verifier.amdgpu.isa.float_semantics import FLOAT, ModeRegister, apply_ir_operation
from verifier.ops import float_bits as bits
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

type BuildResult = Callable[..., Term]


def apply_nested(
    inner: BuildResult, outer: BuildResult, mode: ModeRegister, a: Term, b: Term, c: Term
) -> Term:
    return outer(mode, inner(mode, a, b), c)


def select_median(
    format: FloatFormat, minimum: BuildResult, maximum: BuildResult, mode: ModeRegister, *operands: Term
) -> Term:
    """`v_med3`. If an operand is a NaN, the result is that of `v_min3`."""
    a, b, c = operands
    largest = apply_nested(maximum, maximum, mode, a, b, c)
    is_a, is_b = (apply_ir_operation("fcmp oeq", (format, format), 1, mode, largest, x) for x in (a, b))
    median = t.ite(is_a, maximum(mode, b, c), t.ite(is_b, maximum(mode, a, c), maximum(mode, a, b)))
    has_nan = d.build_disjunction(bits.is_nan(format, operand) for operand in operands)
    return t.ite(has_nan, apply_nested(minimum, minimum, mode, a, b, c), median)


def select_legacy_extremum(predicate: str, mode: ModeRegister, a: Term, b: Term) -> Term:
    """Returns `a` if `fcmp predicate a, b` holds, and otherwise `b`."""
    return t.ite(apply_ir_operation(f"fcmp {predicate}", (FLOAT, FLOAT), 1, mode, a, b), a, b)


def multiply_legacy(mode: ModeRegister, a: Term, b: Term, addend: Term | None = None) -> Term:
    """The product of a zero and any operand is +0.0. With an `addend`, the operation is fused."""
    has_zero = bits.is_zero(mode.flush_operand(FLOAT, a)) | bits.is_zero(mode.flush_operand(FLOAT, b))
    if addend is None:
        return t.ite(
            has_zero, a.coerce_operand(0), apply_ir_operation("fmul", (FLOAT,) * 2, FLOAT, mode, a, b)
        )
    return t.ite(has_zero, addend, apply_ir_operation("fma", (FLOAT,) * 3, FLOAT, mode, a, b, addend))


def compute_fraction(format: FloatFormat, mode: ModeRegister, a: Term) -> Term:
    """`v_fract`: `a - floor(a)`, limited to the largest number below 1.0."""
    floor = apply_ir_operation("floor", (format,), format, mode, a)
    difference = apply_ir_operation("fsub", (format, format), format, mode, a, floor)
    limit = a.coerce_operand(format.one - 1)
    return t.ite(bits.compare(format, "ogt", difference, limit), limit, difference)


def extract_frexp_part(name: str, format: FloatFormat, width: int, mode: ModeRegister, a: Term) -> Term:
    """`name` is `frexp_mant` or `frexp_exp`. Only the mantissa depends on the sign."""
    part = apply_hardware_function(name, format, bits.get_magnitude(mode.flush_operand(format, a)))
    return bits.flip_sign(part, bits.get_sign(a)) if name == "frexp_mant" else t.trunc(part, width)


def convert_pair(name: str, mode: ModeRegister, *operands: Term) -> Term:
    """Packs two floats, each converted to 16 bits by the hardware function `name`."""
    return d.concat(*[apply_hardware_function(name, FLOAT, mode.flush_operand(FLOAT, a)) for a in operands])
