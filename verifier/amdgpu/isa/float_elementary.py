"""The instruction sequences into which LLVM expands sin, cos, and the exponentials and logarithms, as terms."""

import math
from typing import NamedTuple

from verifier.amdgpu.isa.float_expansions import FloatBuilder
from verifier.amdgpu.isa.float_semantics import (
    FLOAT,
    HALF,
    apply_ir_operation,
)
from verifier.amdgpu.isa.float_special_semantics import compute_fraction
from verifier.ops import float_bits as bits
from verifier.terms import term as t
from verifier.terms.term import Term

ELEMENTARY_FUNCTIONS = ("sin", "cos", "exp2", "exp", "exp10", "log2", "log", "log10")


class _Factor(NamedTuple):
    """A base conversion factor. Each pair sums to it: `fused` has a head of 24 bits, and `unfused` one of 12."""

    value: float
    fused: tuple[str, str]
    unfused: tuple[str, str]


_FACTORS = frozendict(
    exp=_Factor(math.log2(math.e), ("0x1.715476p+0", "0x1.4ae0bep-26"), ("0x1.714p+0", "0x1.47652ap-12")),
    exp10=_Factor(math.log2(10), ("0x1.a934f0p+1", "0x1.2f346ep-24"), ("0x1.a92p+1", "0x1.4f0978p-11")),
    log=_Factor(math.log(2), ("0x1.62e42ep-1", "0x1.efa39ep-25"), ("0x1.62ep-1", "0x1.0bfbe8p-15")),
    log10=_Factor(math.log10(2), ("0x1.344134p-2", "0x1.09f79ep-26"), ("0x1.344p-2", "0x1.3509f6p-18")),
)
#: Beyond these operands, the result is 0 or infinity.
_EXPONENTIAL_RANGES = frozendict(
    exp=("-0x1.9d1da0p+6", "0x1.62e430p+6"), exp10=("-0x1.66d3e8p+5", "0x1.344136p+5")
)
_HEAD_MASK = 0xFFFFF000


class ElementaryExpander(NamedTuple):
    """With `has_reduced_range`, v_sin and v_cos need a reduced operand. `is_approximate` is the flag `afn`."""

    builder: FloatBuilder
    has_fast_fma: bool
    has_reduced_range: bool
    is_approximate: bool

    def expand_function(self, name: str, a: Term, may_be_subnormal: bool) -> Term:
        """`may_be_subnormal` is false for an extended half."""
        builder = self.builder
        needs_scaling = (
            builder.format is FLOAT and bool(builder.mode.denormal_mode_32 & 1) and may_be_subnormal
        )
        if name in ("sin", "cos"):
            turns = builder.apply_operation("fmul", a, 1 / math.tau)
            return builder.apply_approximation(
                name,
                compute_fraction(builder.format, builder.mode, turns) if self.has_reduced_range else turns,
            )
        if name.startswith("log"):
            return self._expand_logarithm(name, a, needs_scaling)
        if name == "exp2":
            return self._expand_exp2(a, needs_scaling)
        if self.is_approximate or not may_be_subnormal:
            return self._expand_approximate_exponential(name, a, needs_scaling)
        return self._expand_exponential(name, a)

    def _multiply_then_add(self, a: Term, b: float, c: Term) -> Term:
        return self.builder.apply_operation("fadd", self.builder.apply_operation("fmul", a, b), c)

    def _expand_exp2(self, a: Term, needs_scaling: bool) -> Term:
        builder = self.builder
        if not needs_scaling:
            return builder.apply_approximation("exp", a)
        is_scaled = builder.compare_values("olt", a, -126)
        power = builder.apply_approximation(
            "exp", builder.apply_operation("fadd", a, builder.select_value(is_scaled, 64, 0))
        )
        return builder.scale_value(power, t.ite(is_scaled, t.const(-64, 32), t.const(0, 32)))

    def _expand_approximate_exponential(self, name: str, a: Term, needs_scaling: bool) -> Term:
        builder = self.builder

        def compute_power(x: Term) -> Term:
            if name == "exp" or not self.is_approximate:
                return builder.apply_approximation(
                    "exp", builder.apply_operation("fmul", x, _FACTORS[name].value)
                )
            parts = [
                builder.apply_operation("fmul", x, float.fromhex(part)) for part in _FACTORS[name].unfused
            ]
            return builder.apply_operation(
                "fmul", *[builder.apply_approximation("exp", part) for part in parts]
            )

        if not needs_scaling:
            return compute_power(a)
        base, offset = (math.e, 64) if name == "exp" else (10, 32)
        is_scaled = builder.compare_values("olt", a, -126 / _FACTORS[name].value)
        power = compute_power(builder.select_value(is_scaled, builder.apply_operation("fadd", a, offset), a))
        return builder.select_value(is_scaled, builder.apply_operation("fmul", power, base**-offset), power)

    def _expand_exponential(self, name: str, a: Term) -> Term:
        builder = self.builder
        if self.has_fast_fma:
            head, tail = map(float.fromhex, _FACTORS[name].fused)
            high = builder.apply_operation("fmul", a, head)
            low = builder.apply_operation(
                "fma", a, tail, builder.apply_operation("fma", a, head, bits.flip_sign(high))
            )
        else:
            head, tail = map(float.fromhex, _FACTORS[name].unfused)
            a_tail, high = (
                builder.apply_operation("fsub", a, a & _HEAD_MASK),
                builder.apply_operation("fmul", a & _HEAD_MASK, head),
            )
            low = self._multiply_then_add(a_tail, head, builder.apply_operation("fmul", a_tail, tail))
            low = self._multiply_then_add(a & _HEAD_MASK, tail, low)
        exponent = builder.apply_operation("rint", high)
        power = builder.apply_approximation(
            "exp", builder.apply_operation("fadd", builder.apply_operation("fsub", high, exponent), low)
        )
        power = builder.scale_value(
            power, apply_ir_operation("fptosi.sat", (FLOAT,), 32, builder.mode, exponent)
        )
        minimum, maximum = map(float.fromhex, _EXPONENTIAL_RANGES[name])
        power = builder.select_value(builder.compare_values("olt", a, minimum), 0, power)
        return builder.select_value(builder.compare_values("ogt", a, maximum), math.inf, power)

    def _expand_logarithm(self, name: str, a: Term, needs_scaling: bool) -> Term:
        builder = self.builder
        is_scaled = builder.compare_values("olt", a, 2.0**-126) if needs_scaling else t.FALSE
        scaled = (
            builder.scale_value(a, t.ite(is_scaled, t.const(32, 32), t.const(0, 32))) if needs_scaling else a
        )
        logarithm, factor = (
            builder.apply_approximation("log", scaled),
            _FACTORS[name].value if name != "log2" else 1,
        )
        if name != "log2" and (self.is_approximate or builder.format is HALF):
            if not needs_scaling:
                return builder.apply_operation("fmul", logarithm, factor)
            offset = builder.select_value(is_scaled, -32 * factor, 0)
            if self.has_fast_fma:
                return builder.apply_operation("fma", logarithm, factor, offset)
            return self._multiply_then_add(logarithm, factor, offset)
        if name != "log2":
            logarithm = t.ite(
                bits.is_finite(FLOAT, logarithm), self._convert_base(name, logarithm), logarithm
            )
        return (
            builder.apply_operation("fsub", logarithm, builder.select_value(is_scaled, 32 * factor, 0))
            if needs_scaling
            else logarithm
        )

    def _convert_base(self, name: str, a: Term) -> Term:
        builder = self.builder
        if self.has_fast_fma:
            head, tail = map(float.fromhex, _FACTORS[name].fused)
            high = builder.apply_operation("fmul", a, head)
            return builder.apply_operation(
                "fadd",
                high,
                builder.apply_operation(
                    "fma", a, tail, builder.apply_operation("fma", a, head, bits.flip_sign(high))
                ),
            )
        head, tail = map(float.fromhex, _FACTORS[name].unfused)
        a_tail = builder.apply_operation("fsub", a, a & _HEAD_MASK)
        total = self._multiply_then_add(a & _HEAD_MASK, tail, builder.apply_operation("fmul", a_tail, tail))
        return self._multiply_then_add(a & _HEAD_MASK, head, self._multiply_then_add(a_tail, head, total))
