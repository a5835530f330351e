"""Identities that hold at every valid typing and rewrite terms into forms that the decision procedures support.

Most involve powers of two, which turn multiplications and divisions into shifts and masks. Each `_simplify_*`
function takes a term and its operands, and returns an equivalent term, or None if no identity applies.
"""

from collections.abc import Callable

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term, get_unsigned_value, is_const
from verifier.terms.widths import Typings, Width, get_min_width

_PERMUTATIONS = (P.REVERSE, P.BSWAP)


def match_exponent(term: Term) -> Term | None:
    """Return k if `term` is `1 << k`, which is zero when k is at least the width."""
    if term.prim is P.SHL and is_const(term.args[0], 1):
        return term.args[1]
    if term.prim is P.SIGNBIT:
        return t.build_width_term(term.width) - 1
    value = get_unsigned_value(term)
    return term.coerce_operand(value.bit_length() - 1) if value and value & value - 1 == 0 else None


def _match_variable_exponent(term: Term) -> Term | None:
    return match_exponent(term) if term.prim is P.SHL else None


def _is_shift_in_range(amount: Term) -> Term:
    return ~d.is_oversized_shift(amount)


def _build_power_of_two(k: Term) -> Term:
    return t.shl(k.coerce_operand(1), k)


def _fold_op_into_ite(term: Term) -> Term | None:
    """Rewrite op(ite(c, a, b)) to ite(c, op(a), op(b)) if `a` or `b` is a constant."""
    for i, arg in enumerate(term.args):
        if arg.prim is P.ITE and P.CONST in (arg.args[1].prim, arg.args[2].prim):
            arms = [
                t.build_term(term.prim, term.width, *term.args[:i], arm, *term.args[i + 1 :])
                for arm in arg.args[1:]
            ]
            return t.ite(arg.args[0], *arms)
    return None


def _simplify_add(term: Term, a: Term, b: Term) -> Term | None:
    k = _match_variable_exponent(a)
    return ~t.shl(b, k) if k is not None and is_const(b, -1) else None


def _simplify_sub(term: Term, a: Term, b: Term) -> Term | None:
    k = _match_variable_exponent(b)
    return t.shl(a.coerce_operand(-1), k) if k is not None and is_const(a, 0) else None


def _simplify_mul(term: Term, a: Term, b: Term) -> Term | None:
    for x, y in ((a, b), (b, a)):
        if (k := match_exponent(y)) is not None:
            return t.shl(x, k) if term.prim is P.MUL else _is_shift_in_range(k) & d.ushlo(x, k)
    return -a if term.prim is P.MUL and is_const(b, -1) else _fold_op_into_ite(term)


def _simplify_unsigned_division(term: Term, a: Term, b: Term) -> Term | None:
    if (k := match_exponent(b)) is not None:
        return (
            a & (b - 1)
            if term.prim is P.UREM
            else t.ite(_is_shift_in_range(k), t.lshr(a, k), a.coerce_operand(-1))
        )
    return None


def _simplify_signed_division(term: Term, a: Term, b: Term) -> Term | None:
    if is_const(b, -1) or is_const(b, 1):
        return a * b if term.prim is P.SDIV else a.coerce_operand(0)
    if term.prim is P.SREM and match_exponent(b) is not None:
        return t.ite(d.is_negative(a), -(-a & (b - 1)), a & (b - 1))
    return None


def _match_extended_width(amount: Term) -> tuple[Width, int] | None:
    """Return (w, c) if `amount` is w + c, where the width w is at most `amount.width` and c is 0 or -1."""
    base, offset = (
        (amount.args[0], -1) if amount.prim is P.ADD and is_const(amount.args[1], -1) else (amount, 0)
    )
    return (base.args[0].width, offset) if base.prim is P.ZEXT and base.args[0].prim is P.WIDTH else None


def _simplify_shl(term: Term, a: Term, b: Term) -> Term | None:
    if (is_const(a, 1) or is_const(a, -1)) and (width_and_offset := _match_extended_width(b)):
        width, offset = width_and_offset
        high_mask = t.sext(t.signbit(width), a.width) if offset else ~t.zext(t.const(-1, width), a.width)
        return high_mask if is_const(a, -1) else -high_mask
    if a.prim is P.SHL and is_const(a.args[0], 1):
        inner_amount = a.args[1]  # The sum of two in-range amounts cannot wrap.
        return t.ite(
            _is_shift_in_range(inner_amount) & _is_shift_in_range(b),
            _build_power_of_two(inner_amount + b),
            a.coerce_operand(0),
        )
    return None


def _simplify_right_shift(term: Term, a: Term, b: Term) -> Term | None:
    if t.is_sign_bit_index(b):
        return (t.zext if term.prim is P.LSHR else t.sext)(d.is_negative(a), a.width)
    if term.prim is P.LSHR and is_const(a, -1) and is_const(b, 1):
        return ~t.signbit(a.width)
    if (
        term.prim is P.LSHR
        and is_const(a, -1)
        and b.prim is P.SUB
        and b.args[0] is t.build_width_term(a.width)
    ):
        width_and_offset = _match_extended_width(b.args[1])
        if width_and_offset and not width_and_offset[1]:
            return t.zext(t.const(-1, width_and_offset[0]), a.width)
    if term.prim is P.LSHR and (k := _match_variable_exponent(a)) is not None:
        return t.ite(_is_shift_in_range(k) & d.ule(b, k), _build_power_of_two(k - b), a.coerce_operand(0))
    return None


def _simplify_and(term: Term, a: Term, b: Term) -> Term | None:
    if a.width != 1 and is_const(b, 1):
        return t.zext(t.trunc(a, 1), a.width)
    return None


def _has_truncatable_product(term: Term, depth: int) -> bool:
    """Return whether `term` reaches a MUL within `depth` levels, through operations that commute with TRUNC."""
    if depth and (term.prim in (P.ADD, P.SUB, P.NOT) or term.prim in P.BITWISE):
        return any(_has_truncatable_product(arg, depth - 1) for arg in term.args)
    return term.prim is P.MUL


def _simplify_trunc(term: Term, a: Term) -> Term | None:
    if _has_truncatable_product(a, 4):
        return t.build_term(a.prim, term.width, *[t.trunc(arg, term.width) for arg in a.args])
    return None


def _simplify_permutation(term: Term, a: Term) -> Term | None:
    if a.prim is term.prim:
        return a.args[0]
    if is_const(a, 0) or is_const(a, -1):
        return a
    if a.prim is P.NOT or a.prim in P.BITWISE:
        return t.build_term(a.prim, a.width, *[t.build_term(term.prim, a.width, arg) for arg in a.args])
    return None


def _simplify_bit_count(term: Term, a: Term) -> Term | None:
    if term.prim is P.CTPOP and a.prim in _PERMUTATIONS:
        return t.ctpop(a.args[0])
    if term.prim is P.CTPOP and a.prim is P.ZEXT:
        return t.zext(t.ctpop(a.args[0]), a.width)
    if term.prim is P.CTPOP and a.prim is P.NOT:
        return t.build_width_term(a.width) - t.ctpop(a.args[0])
    if (k := _match_variable_exponent(a)) is None:
        return None
    width = t.build_width_term(a.width)
    if term.prim is P.CTPOP:
        return t.zext(_is_shift_in_range(k), a.width)
    return t.ite(_is_shift_in_range(k), k if term.prim is P.CTTZ else width - 1 - k, width)


def _simplify_zext(term: Term, a: Term) -> Term | None:
    k = _match_variable_exponent(a)
    return (
        None
        if k is None
        else t.ite(_is_shift_in_range(k), _build_power_of_two(t.zext(k, term.width)), term.coerce_operand(0))
    )


def _strip_zero_extensions(a: Term, b: Term) -> tuple[Term, Term] | None:
    """Return the comparison operands `a` and `b` before zero extension, if both extend from the same width."""
    for extended in (a, b):
        if extended.prim is P.ZEXT:
            width = extended.args[0].width
            narrow_operands = []
            for operand in (a, b):
                value = get_unsigned_value(operand)
                if operand.prim is P.ZEXT and operand.args[0].width == width:
                    narrow_operands.append(operand.args[0])
                elif value is not None and value >> get_min_width(width) == 0:
                    narrow_operands.append(t.const(value, width))
            if len(narrow_operands) == 2:
                return narrow_operands[0], narrow_operands[1]
    return None


def _simplify_eq(term: Term, a: Term, b: Term) -> Term | None:
    if narrow_operands := _strip_zero_extensions(a, b):
        return t.eq(*narrow_operands)
    if a.prim in _PERMUTATIONS and (b.prim is a.prim or b.prim is P.CONST):
        return t.eq(a.args[0], t.build_term(a.prim, b.width, b))
    for count, other in ((a, b), (b, a)):
        if count.prim in (P.CTLZ, P.CTTZ) and other is t.build_width_term(other.width):
            return t.eq(count.args[0], 0)
    j, k = _match_variable_exponent(a), _match_variable_exponent(b)
    if j is not None and k is not None:
        return t.ite(_is_shift_in_range(j), t.eq(j, k), ~_is_shift_in_range(k))
    if is_const(b, 0):
        if j is not None:
            return ~_is_shift_in_range(j)
        if a.prim is P.AND and t.signbit(a.width) in a.args:
            return ~d.is_negative(a.args[a.args[0] is t.signbit(a.width)])
        if a.prim in (P.CTTZ, P.CTLZ, P.CTPOP):
            (x,) = a.args
            return t.trunc(x, 1) if a.prim is P.CTTZ else d.is_negative(x) if a.prim is P.CTLZ else t.eq(x, 0)
    if is_const(b, 1) and a.prim is P.CTPOP:
        return d.ne(a.args[0], 0) & d.has_at_most_one_bit(a.args[0])
    return _fold_op_into_ite(term) if b.prim is P.CONST else None


def _simplify_ult(term: Term, a: Term, b: Term) -> Term | None:
    if narrow_operands := _strip_zero_extensions(a, b):
        return t.ult(*narrow_operands)
    if a.prim in (P.CTLZ, P.CTTZ) and b is t.build_width_term(b.width):
        return d.ne(a.args[0], 0)
    if a.prim is P.CTPOP and get_unsigned_value(b) == 2:
        return d.has_at_most_one_bit(a.args[0])
    if b.prim is P.CTPOP and is_const(a, 1):
        return ~d.has_at_most_one_bit(b.args[0])
    return t.eq(a, 0) if is_const(b, 1) else d.ne(b, 0) if is_const(a, 0) else None


def _simplify_slt(term: Term, a: Term, b: Term) -> Term | None:
    if is_const(b, 0) and (k := match_exponent(a)) is not None:
        return t.eq(k, t.build_width_term(k.width) - 1)
    return ~d.is_negative(b) if is_const(a, -1) else None


_IDENTITIES: frozendict[P.Prim, Callable[..., Term | None]] = frozendict({
    P.ADD: _simplify_add, P.SUB: _simplify_sub,
    P.MUL: _simplify_mul, P.UMULO: _simplify_mul, P.AND: _simplify_and,
    P.UDIV: _simplify_unsigned_division, P.UREM: _simplify_unsigned_division,
    P.SDIV: _simplify_signed_division, P.SREM: _simplify_signed_division,
    P.SHL: _simplify_shl, P.LSHR: _simplify_right_shift, P.ASHR: _simplify_right_shift,
    P.CTLZ: _simplify_bit_count, P.CTTZ: _simplify_bit_count, P.CTPOP: _simplify_bit_count,
    P.ZEXT: _simplify_zext, P.TRUNC: _simplify_trunc,
    P.REVERSE: _simplify_permutation, P.BSWAP: _simplify_permutation,
    P.EQ: _simplify_eq, P.ULT: _simplify_ult, P.SLT: _simplify_slt,
})  # fmt: skip


def simplify_term(term: Term, typings: Typings) -> Term:
    """Return `term` with at most one identity applied at its root."""
    if term.prim is P.SLT and all(_is_known_non_negative(arg, typings) for arg in term.args):
        return FALSE if is_const(term.args[1], 0) else t.ult(*term.args)
    if term.prim is P.ULT and term.args[1] is t.build_width_term(term.args[1].width):
        width_and_offset = _match_extended_width(term.args[0])
        if width_and_offset and (
            width_and_offset[1] or typings.is_known_narrower(width_and_offset[0], term.args[1].width)
        ):
            return t.TRUE
    apply_identity = _IDENTITIES.get(term.prim)
    simplified = apply_identity(term, *term.args) if apply_identity else None
    return term if simplified is None else simplified


def _is_known_non_negative(term: Term, typings: Typings) -> bool:
    if term.prim is P.ZEXT:
        return typings.is_known_narrower(term.args[0].width, term.width)
    value = t.get_signed_value(term)
    return value is not None and value >= 0
