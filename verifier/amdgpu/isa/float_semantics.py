"""Floating-point operations under the MODE register, in the normal form of `verifier.ops.float_arithmetic`.

The sign and the payload of a NaN result are those of that normal form, and may differ from the hardware's.
"""

from typing import NamedTuple

from verifier.amdgpu.isa.float_approximations import apply_hardware_function, is_hardware_function
from verifier.ops import float_arithmetic as arithmetic
from verifier.ops import float_bits as bits
from verifier.ops.floating import FLOAT_OPS, FloatContext
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FORMATS, FloatFormat
from verifier.terms.term import Term

HALF, FLOAT, DOUBLE = FORMATS["half"], FORMATS["float"], FORMATS["double"]
_QUIETING_FUNCTIONS = ("rcp", "rsq", "sqrt", "exp", "log", "sin", "cos", "div_fixup")


class ModeRegister(NamedTuple):
    """The fields of MODE. In a denormal mode, bit 0 preserves operands and bit 1 preserves results."""

    denormal_mode_32: int = 3
    denormal_mode_16_64: int = 3
    dx10_clamp: bool = True
    ieee_mode: bool = True

    def encode_fields(self) -> int:
        return (
            self.denormal_mode_32 << 4
            | self.denormal_mode_16_64 << 6
            | self.dx10_clamp << 8
            | self.ieee_mode << 9
        )

    @staticmethod
    def decode_fields(value: int) -> ModeRegister:
        return ModeRegister(value >> 4 & 3, value >> 6 & 3, bool(value >> 8 & 1), bool(value >> 9 & 1))

    def get_denormal_mode(self, format: FloatFormat) -> int:
        return self.denormal_mode_32 if format is FLOAT else self.denormal_mode_16_64

    def flush_operand(self, format: FloatFormat, a: Term) -> Term:
        return a if self.get_denormal_mode(format) & 1 else flush_denormal(format, a)

    def flush_result(self, format: FloatFormat, a: Term) -> Term:
        return a if self.get_denormal_mode(format) & 2 else flush_denormal(format, a)


def _flush_magnitude(format: FloatFormat, magnitude: Term) -> Term:
    return t.ite(t.ult(magnitude, format.min_normal), magnitude.coerce_operand(0), magnitude)


def _match_flush(format: FloatFormat, a: Term) -> Term | None:
    """Returns the original magnitude, if `a` is a result of `flush_denormal`."""
    inner = bits.match_magnitude(bits.get_magnitude(a))
    if inner is not None and inner.prim is P.ITE and _flush_magnitude(format, inner.args[2]) is inner:
        return inner.args[2]
    return None


def flush_denormal(format: FloatFormat, a: Term) -> Term:
    if _match_flush(format, a) is not None:
        return a
    return bits.copy_sign(_flush_magnitude(format, bits.get_magnitude(a)), bits.get_sign(a))


def _is_arithmetic_result(format: FloatFormat, a: Term, depth: int = 3) -> bool:
    """Whether `a` is, apart from its sign, a result of arithmetic in `format`, or a selection among such results."""
    if a.prim is P.CONST:
        return bits.is_signaling_nan(format, a) is t.FALSE
    if (original := _match_flush(format, a)) is not None:
        a = original
    inner = bits.match_magnitude(bits.get_magnitude(a))
    if inner is not None and inner.prim is P.ITE and depth:
        return all(_is_arithmetic_result(format, arm, depth - 1) for arm in inner.args[1:])
    if inner is not None and is_hardware_function(inner):
        return inner.name.endswith(f" {format}") and inner.name.split()[1] in _QUIETING_FUNCTIONS
    function = None if inner is None else arithmetic.find_float_function(inner)
    return function is not None and function.format is format


def quiet_nan(format: FloatFormat, a: Term) -> Term:
    """Replaces a NaN by the default NaN, unless `a` is an arithmetic result, which is never signaling."""
    if _is_arithmetic_result(format, a):
        return a
    return t.ite(bits.is_nan(format, a), a.coerce_operand(format.nan), a)


def apply_ir_operation(
    name: str,
    formats: tuple[FloatFormat | None, ...],
    result: FloatFormat | int,
    mode: ModeRegister,
    *operands: Term,
) -> Term:
    """Applies the deterministic `FLOAT_OPS[name]` under `mode`. An integer `result` is the result's width."""

    def reject_choice(width: int) -> Term:
        raise AssertionError(f"'{name}' is nondeterministic")

    result_format, width = (None, result) if isinstance(result, int) else (result, result.width)
    flushed = [
        mode.flush_operand(format, a) if format else a for format, a in zip(formats, operands, strict=True)
    ]
    is_symbolic_narrowing = name == "fptrunc" and result is HALF and operands[0].prim is not P.CONST
    if (
        is_symbolic_narrowing
        and formats[0]
        and (integer := arithmetic.match_integer(formats[0], operands[0]))
    ):
        # An integer that a float cannot represent overflows a half, so rounding twice is harmless.
        magnitude = arithmetic.convert_from_integer(HALF, integer[0], is_signed=False)
        return bits.copy_sign(magnitude, bits.get_sign(operands[0]))
    value = FLOAT_OPS[name].semantics(FloatContext(0, formats, result_format, width, reject_choice), *flushed)
    assert isinstance(value, Term)
    if not result_format or not formats[0]:
        return value
    return mode.flush_result(result_format, quiet_nan(result_format, value))


def multiply_then_add(format: FloatFormat, mode: ModeRegister, a: Term, b: Term, c: Term) -> Term:
    product = apply_ir_operation("fmul", (format, format), format, mode, a, b)
    return apply_ir_operation("fadd", (format, format), format, mode, product, c)


def select_extremum(
    name: str, format: FloatFormat, obeys_denormal_mode: bool, mode: ModeRegister, a: Term, b: Term
) -> Term:
    """`name` is `minnum` or `maxnum`. In IEEE mode, a signaling operand gives a quiet NaN."""
    if not obeys_denormal_mode:
        mode = mode._replace(denormal_mode_32=3, denormal_mode_16_64=3)
    if a is b and mode.ieee_mode:
        return apply_ir_operation("canonicalize", (format,), format, mode, a)
    if a is b:
        return mode.flush_result(format, mode.flush_operand(format, a))
    value = apply_ir_operation(name, (format, format), format, mode, a, b)
    if not mode.ieee_mode:
        return value
    for operand in (a, b):
        if not _is_arithmetic_result(format, operand):
            value = t.ite(bits.is_signaling_nan(format, operand), a.coerce_operand(format.nan), value)
    return value


def clamp_to_unit_interval(format: FloatFormat, mode: ModeRegister, a: Term) -> Term:
    zero, one = a.coerce_operand(0), a.coerce_operand(format.one)
    clamped = t.ite(bits.get_sign(a), zero, t.ite(t.ult(one, a), one, a))
    return t.ite(bits.is_nan(format, a), zero if mode.dx10_clamp else a, clamped)


def apply_approximation(name: str, format: FloatFormat, mode: ModeRegister, a: Term) -> Term:
    """The single-precision approximations, but for sin and cos, flush denormals in every mode. rcp and sin are odd."""
    if name in ("rcp", "sin") and (sign := bits.get_sign(a)) is not t.FALSE:
        return bits.flip_sign(apply_approximation(name, format, mode, bits.get_magnitude(a)), sign)
    mode = mode if name in ("sin", "cos") else mode._replace(denormal_mode_32=0)
    return mode.flush_result(format, apply_hardware_function(name, format, mode.flush_operand(format, a)))


def apply_division_step(name: str, format: FloatFormat, mode: ModeRegister, *operands: Term) -> Term:
    """`v_div_fmas` never flushes its operands."""
    if name != "div_fmas":
        operands = tuple(mode.flush_operand(format, a) for a in operands)
    value = apply_hardware_function(name, format, *operands)
    return value if name.startswith("div_scale") else mode.flush_result(format, value)


def expand_round(format: FloatFormat, mode: ModeRegister, a: Term) -> Term:
    """Returns `llvm.round(a)` as LLVM expands it. The subtraction is exact, and so is the sum."""
    truncated = apply_ir_operation("trunc", (format,), format, mode, a)
    fraction = bits.get_magnitude(apply_ir_operation("fsub", (format, format), format, mode, a, truncated))
    is_rounded_up = bits.compare(format, "oge", fraction, a.coerce_operand(format.one - format.min_normal))
    increment = t.ite(is_rounded_up, a.coerce_operand(format.one), a.coerce_operand(0))
    return apply_ir_operation(
        "fadd", (format, format), format, mode, truncated, bits.copy_sign(increment, bits.get_sign(a))
    )
