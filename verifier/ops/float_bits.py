"""Signs, classes and comparisons of floating-point numbers, as bit-vector formulas over their bit patterns."""

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, TRUE, Term

#: How deep the structural simplifications look into a term.
MAX_SEARCH_DEPTH = 6

#: The masks of `llvm.is.fpclass`, by their names in `nofpclass`.
CLASS_MASKS = frozendict(
    snan=1, qnan=2, ninf=4, nnorm=8, nsub=16, nzero=32, pzero=64, psub=128, pnorm=256, pinf=512,
    nan=3, inf=516, norm=264, sub=144, zero=96, all=1023,
)  # fmt: skip


def match_negation(a: Term) -> Term | None:
    return a.args[0] if a.prim is P.XOR and a.args[1] is t.signbit(a.width) else None


def match_magnitude(a: Term) -> Term | None:
    return a.args[0] if a.prim is P.AND and a.args[1] is ~t.signbit(a.width) else None


def match_sign_flip(a: Term) -> tuple[Term, Term] | None:
    """Return (operand, condition) if `a` is `flip_sign(operand, condition)`."""
    if (operand := match_negation(a)) is not None:
        return operand, TRUE
    for operand, mask in (a.args, a.args[::-1]) if a.prim is P.XOR else ():
        if mask.prim is P.ITE and {*mask.args[1:]} == {t.signbit(a.width), a.coerce_operand(0)}:
            return operand, mask.args[0] if mask.args[1].value else ~mask.args[0]
    return None


def xor_signs(a: Term, b: Term) -> Term:
    """Return `a ^ b` with its negations outermost, so that they cancel."""
    if a.prim is P.NOT:
        return ~xor_signs(a.args[0], b)
    return ~(a ^ b.args[0]) if b.prim is P.NOT else a ^ b


def flip_sign(a: Term, condition: Term = TRUE) -> Term:
    if flip := match_sign_flip(a):
        a, condition = flip[0], xor_signs(flip[1], condition)
    return a ^ t.ite(condition, t.signbit(a.width), a.coerce_operand(0))


def get_sign(a: Term) -> Term:
    if flip := match_sign_flip(a):
        return xor_signs(get_sign(flip[0]), flip[1])
    return FALSE if match_magnitude(a) is not None else d.is_negative(a)


def get_magnitude(a: Term, depth: int = MAX_SEARCH_DEPTH) -> Term:
    if flip := match_sign_flip(a):
        return get_magnitude(flip[0], depth)
    if a.prim is P.ITE and depth:
        magnitude = get_magnitude(a.args[1], depth // 2)
        if magnitude is get_magnitude(a.args[2], depth // 2):
            return magnitude
    return a if match_magnitude(a) is not None else a & ~t.signbit(a.width)


def copy_sign(a: Term, sign: Term) -> Term:
    return flip_sign(get_magnitude(a), sign)


def is_nan(format: FloatFormat, a: Term) -> Term:
    return t.ult(a.coerce_operand(format.infinity), get_magnitude(a))


def is_signaling_nan(format: FloatFormat, a: Term) -> Term:
    return is_nan(format, a) & t.ult(get_magnitude(a), format.nan)


def is_infinite(format: FloatFormat, a: Term) -> Term:
    return t.eq(get_magnitude(a), format.infinity)


def is_finite(format: FloatFormat, a: Term) -> Term:
    return t.ult(get_magnitude(a), format.infinity)


def is_zero(a: Term) -> Term:
    return t.eq(get_magnitude(a), 0)


def is_subnormal(format: FloatFormat, a: Term) -> Term:
    return ~is_zero(a) & t.ult(get_magnitude(a), format.min_normal)


def is_in_classes(format: FloatFormat, a: Term, mask: int) -> Term:
    """Return `llvm.is.fpclass(a, mask)`."""
    is_signaling, sign = is_signaling_nan(format, a), get_sign(a)
    conditions = [
        is_nan(format, a) & t.ite(is_signaling, t.const(mask, 1), t.const(mask >> 1, 1)),
    ]
    is_normal = is_finite(format, a) & ~t.ult(get_magnitude(a), format.min_normal)
    for index, condition in enumerate(
        (is_infinite(format, a), is_normal, is_subnormal(format, a), is_zero(a))
    ):
        conditions.append(
            condition & t.ite(sign, t.const(mask >> 2 + index, 1), t.const(mask >> 9 - index, 1))
        )
    return d.build_disjunction(conditions)


def precedes(a: Term, b: Term) -> Term:
    """Return `a < b` for operands that are not NaN, with -0.0 less than +0.0."""
    a_magnitude, b_magnitude = get_magnitude(a), get_magnitude(b)
    return t.ite(
        get_sign(a),
        ~get_sign(b) | t.ult(b_magnitude, a_magnitude),
        ~get_sign(b) & t.ult(a_magnitude, b_magnitude),
    )


def compare(format: FloatFormat, predicate: str, a: Term, b: Term) -> Term:
    """Return `fcmp predicate a, b`. A predicate and its inverse are complementary terms."""
    if predicate in ("true", "false"):
        return t.const(predicate == "true", 1)
    if predicate[0] == "u":
        inverse = {"no": "rd", "eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}[
            predicate[1:]
        ]
        return ~compare(format, f"o{inverse}", a, b)
    if predicate[1] == "g":
        return compare(format, f"ol{predicate[2]}", b, a)
    is_ordered, are_zeros = ~is_nan(format, a) & ~is_nan(format, b), is_zero(a) & is_zero(b)
    match predicate:
        case "oeq":
            return is_ordered & (t.eq(a, b) | are_zeros)
        case "one":
            return is_ordered & ~(t.eq(a, b) | are_zeros)
        case "olt":
            return is_ordered & (precedes(a, b) & ~are_zeros)
        case "ole":
            return is_ordered & ~(precedes(b, a) & ~are_zeros)
    return is_ordered


def convert_to_integer(format: FloatFormat, a: Term, width: int, is_signed: bool) -> tuple[Term, Term]:
    """Return `a` rounded toward zero, and the condition that this integer fits in `width` bits."""
    magnitude, sign, fraction_width = get_magnitude(a), get_sign(a), format.fraction_width
    shift_width = max(width, format.width)
    wide = t.zext(magnitude, shift_width)
    significand = wide & format.min_normal - 1 | format.min_normal
    exponent, unit_exponent = t.lshr(wide, fraction_width), wide.coerce_operand(format.bias + fraction_width)
    shifted = t.ite(
        t.ult(exponent, unit_exponent),
        t.lshr(significand, unit_exponent - exponent),
        t.shl(significand, exponent - unit_exponent),
    )
    integer = t.trunc(shifted, width)

    def is_less_than(bound: int) -> Term:
        """The smallest number that is at least `bound` has the same smaller numbers."""
        extra_bits = max(bound.bit_length() - fraction_width - 1, 0)
        return t.ult(magnitude, format.round_magnitude(-(-bound >> extra_bits), extra_bits))

    if not is_signed:
        return integer, t.ite(sign, is_less_than(1), is_less_than(1 << width))
    limit = 1 << width - 1
    return t.ite(sign, -integer, integer), t.ite(sign, is_less_than(limit + 1), is_less_than(limit))
