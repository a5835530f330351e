"""In a proof, replaces a division by a variable with LLVM's expansion of it, so that both sides build the same term.

That each expansion equals the division is a trusted lemma: it rests on the error bound of `v_rcp_f32`.
"""

from collections.abc import Callable, Collection

from verifier.amdgpu.isa.float_semantics import (
    FLOAT,
    ModeRegister,
    apply_approximation,
    apply_ir_operation,
    multiply_then_add,
)
from verifier.ops import float_bits as bits
from verifier.symexec.values import get_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

DIVISION_32_LEMMA = "LLVM's refinement of v_rcp_f32 gives the exact 32-bit quotient and remainder"
SHORT_DIVISION_LEMMA = "LLVM's correction of a float quotient is exact for a dividend of at most 22 bits"
#: Above this width of the dividend's magnitude, the float quotient may round up to the next integer.
MAX_SHORT_DIVIDEND_WIDTH = 22
_MAX_SHORT_WIDTH = 24
_RECIPROCAL_SCALE = 0x4F7FFFFE  # 2^32 - 512
_MAD_MODE = ModeRegister(0, 0)


def _multiply_floats(mode: ModeRegister, a: Term, b: Term) -> Term:
    return apply_ir_operation("fmul", (FLOAT, FLOAT), FLOAT, mode, a, b)


def expand_unsigned_division(mode: ModeRegister, x: Term, y: Term) -> tuple[Term, Term]:
    """Returns the quotient and the remainder of 32-bit operands. `y` must not be 0."""
    reciprocal = apply_approximation(
        "rcp", FLOAT, mode, apply_ir_operation("uitofp", (None,), FLOAT, mode, y)
    )
    scaled = _multiply_floats(mode, reciprocal, t.const(_RECIPROCAL_SCALE, 32))
    inverse = apply_ir_operation("fptoui.sat", (FLOAT,), 32, mode, scaled)
    inverse += t.umulh(inverse, (t.const(0, 32) - y) * inverse)
    quotient = t.umulh(x, inverse)
    remainder = x - quotient * y
    for _ in range(2):
        is_reduced = t.ult(remainder, y)
        quotient = t.ite(is_reduced, quotient, quotient + 1)
        remainder = t.ite(is_reduced, remainder, remainder - y)
    return quotient, remainder


def expand_signed_division(mode: ModeRegister, x: Term, y: Term) -> tuple[Term, Term]:
    """Returns the quotient and the remainder of 32-bit operands. `y` must not be 0."""
    quotient, remainder = expand_unsigned_division(mode, d.abs_(x), d.abs_(y))
    quotient_sign, remainder_sign = t.ashr(x ^ y, 31), t.ashr(x, 31)
    return (quotient ^ quotient_sign) - quotient_sign, (remainder ^ remainder_sign) - remainder_sign


def expand_short_division(
    mode: ModeRegister, is_signed: bool, is_fused: bool, x: Term, y: Term
) -> tuple[Term, Term]:
    """Returns the quotient and the remainder of 32-bit operands with |x| <= 2^22 and 0 < |y| <= 2^24."""
    sign = "s" if is_signed else "u"
    dividend, divisor = (apply_ir_operation(f"{sign}itofp", (None,), FLOAT, mode, a) for a in (x, y))
    product = _multiply_floats(mode, dividend, apply_approximation("rcp", FLOAT, mode, divisor))
    estimate = apply_ir_operation("trunc", (FLOAT,), FLOAT, mode, product)
    operands = bits.flip_sign(estimate), divisor, dividend
    residual = (
        apply_ir_operation("fma", (FLOAT,) * 3, FLOAT, mode, *operands)
        if is_fused
        else multiply_then_add(FLOAT, _MAD_MODE, *operands)
    )
    is_too_small = apply_ir_operation(
        "fcmp oge", (FLOAT, FLOAT), 1, mode, bits.get_magnitude(residual), bits.get_magnitude(divisor)
    )
    step = t.ashr(x ^ y, 30) | 1 if is_signed else t.const(1, 32)
    quotient = apply_ir_operation(f"fpto{sign}i.sat", (FLOAT,), 32, mode, estimate)
    quotient += t.ite(is_too_small, step, t.const(0, 32))
    return quotient, x - quotient * y


def _resize_integer(a: Term, width: int, is_signed: bool) -> Term:
    return t.sext(a, width) if is_signed and width > get_width(a) else t.zext_or_trunc(a, width)


def _is_shifted_power_of_two(a: Term) -> bool:
    return a.prim is P.SHL and (t.get_unsigned_value(a.args[0]) or 0).bit_count() == 1


class DivisionExpander:
    """`mnemonics` are those of the assembly. `prove_condition` may assume that the division executes."""

    def __init__(
        self,
        mode: ModeRegister,
        is_fused: bool,
        mnemonics: Collection[str],
        prove_condition: Callable[[Term], bool],
        assumptions: dict[str, None],
    ) -> None:
        self._mode, self._is_fused, self._prove_condition = mode, is_fused, prove_condition
        self._assumptions = assumptions
        self._may_be_short = any(
            mnemonic.startswith(("v_trunc_f32", "s_trunc_f32")) for mnemonic in mnemonics
        )

    def expand_operation(self, name: str, x: Term, y: Term) -> Term | None:
        """Returns a term that equals the operation `name` wherever that is defined, or None if LLVM has none."""
        width, is_signed, is_remainder = get_width(x), name.startswith("s"), name.endswith("rem")
        if y.prim is P.CONST or _is_shifted_power_of_two(y):
            return None
        short_width = self._find_short_width(is_signed, x, y) if self._may_be_short else None
        if not short_width and not self._prove_width(32, is_signed, x, y):
            return None
        operands = [_resize_integer(a, 32, is_signed) for a in (x, y)]
        if short_width:
            result = expand_short_division(self._mode, is_signed, self._is_fused, *operands)[is_remainder]
            result = t.trunc(
                result, short_width + (name == "sdiv")
            )  # The minimum divided by -1 needs a bit more.
        elif name == "sdiv" and width > 32 and not self._prove_width(31, is_signed, x):
            return None
        else:
            expand = expand_signed_division if is_signed else expand_unsigned_division
            result = expand(self._mode, *operands)[is_remainder]
        self._assumptions[SHORT_DIVISION_LEMMA if short_width else DIVISION_32_LEMMA] = None
        return _resize_integer(result, width, is_signed)

    def _prove_width(self, width: int, is_signed: bool, *operands: Term) -> bool:
        """Whether each operand is proved to be the extension of its low `width` bits."""
        return all(
            get_width(a) <= width
            or self._prove_condition(t.eq(a, _resize_integer(t.trunc(a, width), get_width(a), is_signed)))
            for a in operands
        )

    def _find_short_width(self, is_signed: bool, x: Term, y: Term) -> int | None:
        """Returns the least width of both operands, if they are in the range of `expand_short_division`."""
        width = min(_MAX_SHORT_WIDTH, get_width(x))
        if not (
            self._prove_width(MAX_SHORT_DIVIDEND_WIDTH + is_signed, is_signed, x)
            and self._prove_width(width, is_signed, y)
        ):
            return None
        while width > 1 and self._prove_width(width - 1, is_signed, x, y):
            width -= 1
        return width
