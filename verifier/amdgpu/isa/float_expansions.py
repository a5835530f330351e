"""The instruction sequences into which LLVM expands `fdiv` and `llvm.sqrt`, as terms."""

import math
from typing import NamedTuple

from verifier.amdgpu.isa.float_semantics import (
    DOUBLE,
    FLOAT,
    HALF,
    ModeRegister,
    apply_approximation,
    apply_division_step,
    apply_ir_operation,
    multiply_then_add,
)
from verifier.amdgpu.isa.float_special_semantics import extract_frexp_part
from verifier.ops import float_bits as bits
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term


class FloatBuilder(NamedTuple):
    """Builds the results of instructions in one format and mode."""

    format: FloatFormat
    mode: ModeRegister

    def create_power(self, exponent: int) -> Term:
        return t.const(self.format.round_magnitude(1, exponent), self.format.width)

    def convert_operand(self, a: Term | float) -> Term:
        """A Python number is rounded to `format`."""
        if isinstance(a, Term):
            return a
        magnitude = self.format.infinity
        if math.isfinite(a):
            numerator, denominator = abs(a).as_integer_ratio()
            magnitude = self.format.round_magnitude(numerator, 1 - denominator.bit_length())
        return t.const(magnitude | self.format.sign_mask * (a < 0), self.format.width)

    def apply_operation(self, name: str, *operands: Term | float) -> Term:
        formats = (self.format,) * len(operands)
        return apply_ir_operation(name, formats, self.format, self.mode, *map(self.convert_operand, operands))

    def compare_values(self, predicate: str, a: Term, b: Term | float) -> Term:
        return apply_ir_operation(
            f"fcmp {predicate}", (self.format,) * 2, 1, self.mode, a, self.convert_operand(b)
        )

    def select_value(self, condition: Term, a: Term | float, b: Term | float) -> Term:
        return t.ite(condition, self.convert_operand(a), self.convert_operand(b))

    def scale_value(self, a: Term, exponent: Term) -> Term:
        return apply_ir_operation("ldexp", (self.format, None), self.format, self.mode, a, exponent)

    def apply_approximation(self, name: str, a: Term) -> Term:
        return apply_approximation(name, self.format, self.mode, a)

    def estimate_reciprocal(self, a: Term) -> Term:
        """LLVM folds the reciprocal of a constant."""
        if a.prim is P.CONST:
            return self.apply_operation("fdiv", self.create_power(0), a)
        return self.apply_approximation("rcp", a)

    def multiply_add(self, a: Term, b: Term, c: Term, is_fused: bool = True) -> Term:
        """`v_fma`, or else `v_mad`, which flushes denormals."""
        if is_fused:
            return self.apply_operation("fma", a, b, c)
        return multiply_then_add(self.format, ModeRegister(0, 0), a, b, c)

    def refine_quotient(self, quotient: Term, reciprocal: Term, numerator: Term, denominator: Term) -> Term:
        """One step of Newton's method."""
        residual = self.multiply_add(bits.flip_sign(denominator), quotient, numerator)
        return self.multiply_add(residual, reciprocal, quotient)

    def refine_reciprocal(self, reciprocal: Term, denominator: Term) -> Term:
        for _ in range(1 if self.format is FLOAT else 2):
            reciprocal = self.refine_quotient(reciprocal, reciprocal, self.create_power(0), denominator)
        return reciprocal


def _select_exponent(is_scaled: Term, exponent: int) -> Term:
    return t.ite(is_scaled, t.const(exponent, 32), t.const(0, 32))


def expand_division(format: FloatFormat, mode: ModeRegister, numerator: Term, denominator: Term) -> Term:
    """The correctly rounded division of floats or doubles. The refinement of a float preserves denormals."""
    builder = FloatBuilder(format, mode._replace(denormal_mode_32=3))
    divisor, dividend, is_scaled = (
        apply_division_step(name, format, mode, a, denominator, numerator)
        for name, a in (("div_scale", denominator), ("div_scale", numerator), ("div_scale_flag", numerator))
    )
    reciprocal = builder.refine_reciprocal(builder.apply_approximation("rcp", divisor), divisor)
    quotient = builder.apply_operation("fmul", dividend, reciprocal)
    if format is FLOAT:
        quotient = builder.refine_quotient(quotient, reciprocal, dividend, divisor)
    residual = builder.multiply_add(bits.flip_sign(divisor), quotient, dividend)
    quotient = apply_division_step("div_fmas", format, mode, residual, reciprocal, quotient, is_scaled)
    return apply_division_step("div_fixup", format, mode, quotient, denominator, numerator)


def expand_half_division(mode: ModeRegister, is_fused: bool, numerator: Term, denominator: Term) -> Term:
    """The correctly rounded division of halves, which is computed in floats."""
    builder = FloatBuilder(FLOAT, mode)
    dividend, divisor = (
        apply_ir_operation("fpext", (HALF,), FLOAT, mode, a) for a in (numerator, denominator)
    )
    reciprocal, negated = builder.estimate_reciprocal(divisor), bits.flip_sign(divisor)
    quotient = builder.apply_operation("fmul", dividend, reciprocal)
    residual = builder.multiply_add(negated, quotient, dividend, is_fused)
    quotient = builder.multiply_add(residual, reciprocal, quotient, is_fused)
    residual = builder.multiply_add(negated, quotient, dividend, is_fused)
    correction = builder.apply_operation("fmul", residual, reciprocal) & (FLOAT.sign_mask | FLOAT.infinity)
    quotient = apply_ir_operation(
        "fptrunc", (FLOAT,), HALF, mode, builder.apply_operation("fadd", correction, quotient)
    )
    return apply_division_step("div_fixup", HALF, mode, quotient, denominator, numerator)


def expand_unscaled_division(builder: FloatBuilder, numerator: Term, denominator: Term) -> Term:
    """The division under `afn`, which is inaccurate if the reciprocal overflows or underflows."""
    if builder.format is not DOUBLE:
        return builder.apply_operation("fmul", numerator, builder.estimate_reciprocal(denominator))
    reciprocal = builder.refine_reciprocal(builder.estimate_reciprocal(denominator), denominator)
    quotient = builder.apply_operation("fmul", numerator, reciprocal)
    return builder.refine_quotient(quotient, reciprocal, numerator, denominator)


def _split_float(mode: ModeRegister, a: Term, has_frexp_bug: bool) -> tuple[Term, Term]:
    """Returns the mantissa and the exponent. LLVM folds those of a constant.

    With `has_frexp_bug`, as on gfx6, the code does not use the mantissa of an infinity or a NaN.
    """
    if a.prim is P.CONST and 0 < (magnitude := bits.get_magnitude(a).value) < FLOAT.infinity:
        significand, scale = FLOAT.decode_magnitude(magnitude)
        mantissa = t.const(FLOAT.round_magnitude(significand, -significand.bit_length()), 32)
        return bits.copy_sign(mantissa, bits.get_sign(a)), t.const(scale + significand.bit_length(), 32)
    mantissa, exponent = (
        extract_frexp_part(name, FLOAT, 32, mode, a) for name in ("frexp_mant", "frexp_exp")
    )
    return t.ite(bits.is_finite(FLOAT, a), mantissa, a) if has_frexp_bug else mantissa, exponent


def expand_approximate_reciprocal(mode: ModeRegister, a: Term, has_frexp_bug: bool = False) -> Term:
    """The reciprocal of a float, within 1 ulp."""
    builder = FloatBuilder(FLOAT, mode)
    if not mode.denormal_mode_32:
        return builder.estimate_reciprocal(a)
    mantissa, exponent = _split_float(mode, a, has_frexp_bug)
    return builder.scale_value(builder.estimate_reciprocal(mantissa), t.const(0, 32) - exponent)


def expand_approximate_division(
    mode: ModeRegister, numerator: Term, denominator: Term, has_frexp_bug: bool = False
) -> Term:
    """The division of floats, within 2.5 ulp."""
    builder = FloatBuilder(FLOAT, mode)
    if not mode.denormal_mode_32:
        is_large = builder.compare_values("ogt", bits.get_magnitude(denominator), builder.create_power(96))
        scale = t.ite(is_large, builder.create_power(-32), builder.create_power(0))
        quotient = expand_unscaled_division(
            builder, numerator, builder.apply_operation("fmul", denominator, scale)
        )
        return builder.apply_operation("fmul", scale, quotient)
    (dividend, high), (divisor, low) = (
        _split_float(mode, numerator, has_frexp_bug),
        _split_float(mode, denominator, has_frexp_bug),
    )
    return builder.scale_value(expand_unscaled_division(builder, dividend, divisor), high - low)


def expand_approximate_square_root(mode: ModeRegister, a: Term) -> Term:
    """The square root of a float, within 1 ulp."""
    builder = FloatBuilder(FLOAT, mode)
    if not mode.denormal_mode_32:
        return builder.apply_approximation("sqrt", a)
    is_scaled = builder.compare_values("olt", a, builder.create_power(-126))
    root = builder.apply_approximation("sqrt", builder.scale_value(a, _select_exponent(is_scaled, 32)))
    return builder.scale_value(root, _select_exponent(is_scaled, -16))


def _refine_reciprocal_root(builder: FloatBuilder, a: Term) -> Term:
    """Goldschmidt's algorithm for the square root of `a`."""
    estimate, half = builder.apply_approximation("rsq", a), builder.create_power(-1)
    root, slope = (builder.apply_operation("fmul", factor, estimate) for factor in (a, half))
    error = builder.multiply_add(bits.flip_sign(slope), root, half)
    root, slope = (builder.multiply_add(value, error, value) for value in (root, slope))
    for _ in range(1 if builder.format is FLOAT else 2):
        root = builder.refine_quotient(root, slope, a, root)
    return root


def _select_nearest_root(builder: FloatBuilder, a: Term) -> Term:
    """Chooses among `v_sqrt_f32` and its neighbours."""
    root = estimate = builder.apply_approximation("sqrt", a)
    for step, predicate in ((-1, "ole"), (1, "ogt")):
        neighbour = estimate + step
        residual = builder.multiply_add(bits.flip_sign(neighbour), estimate, a)
        root = t.ite(builder.compare_values(predicate, residual, a.coerce_operand(0)), neighbour, root)
    return root


def expand_square_root(format: FloatFormat, mode: ModeRegister, a: Term) -> Term:
    """The correctly rounded square root of a float or a double."""
    builder = FloatBuilder(format, mode)
    is_scaled = builder.compare_values("olt", a, builder.create_power(-96 if format is FLOAT else -767))

    def scale_if_small(value: Term, exponent: int) -> Term:
        if format is DOUBLE:
            return builder.scale_value(value, _select_exponent(is_scaled, 8 * exponent))
        return t.ite(is_scaled, builder.apply_operation("fmul", value, builder.create_power(exponent)), value)

    operand = scale_if_small(a, 32)
    compute_root = (
        _select_nearest_root if format is FLOAT and mode.denormal_mode_32 else _refine_reciprocal_root
    )
    is_exact = bits.is_in_classes(format, operand, bits.CLASS_MASKS["zero"] | bits.CLASS_MASKS["pinf"])
    return t.ite(is_exact, operand, scale_if_small(compute_root(builder, operand), -16))
