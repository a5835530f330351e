"""Derived operations, defined in terms of the primitives."""

from collections.abc import Iterable
from functools import reduce

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
from verifier.terms.widths import Width


def build_conjunction(terms: Iterable[Term]) -> Term:
    return reduce(t.and_, terms, TRUE)


def build_disjunction(terms: Iterable[Term]) -> Term:
    return reduce(t.or_, terms, FALSE)


def ne(a: Term, b: Term | int) -> Term:
    return ~t.eq(a, b)


def split_offset(a: Term) -> tuple[Term, int]:
    """Return (base, offset) such that `a` is base + offset, where offset is an unsigned constant."""
    if a.prim is P.CONST:
        return a.coerce_operand(0), a.value
    if a.prim is P.ADD and a.args[1].prim is P.CONST:
        return a.args[0], a.args[1].value
    return a, 0


def compare_by_offset(a: Term, b: Term) -> Term:
    """Return the condition `a == b`, as a comparison of the difference of their bases with a constant."""
    (base, offset), (other_base, other_offset) = sorted(
        map(split_offset, (a, b)), key=lambda addends: addends[0].structural_hash
    )
    return t.eq(base - other_base, other_offset - offset)


def ule(a: Term, b: Term | int) -> Term:
    return ~t.ult(a.coerce_operand(b), a)


def sle(a: Term, b: Term | int) -> Term:
    return ~t.slt(a.coerce_operand(b), a)


def is_in_ranges(a: Term, ranges: Iterable[tuple[int, int]]) -> Term:
    """Return the condition that `a` is in one of the half-open `ranges`. A range may wrap; [x, x) is empty."""
    return build_disjunction(t.ult(a - low, high - low) for low, high in ranges)


def is_negative(a: Term) -> Term:
    return t.slt(a, 0)


def umin(a: Term, b: Term) -> Term:
    return t.ite(t.ult(a, b), a, b)


def umax(a: Term, b: Term) -> Term:
    return t.ite(t.ult(a, b), b, a)


def smin(a: Term, b: Term) -> Term:
    return t.ite(t.slt(a, b), a, b)


def smax(a: Term, b: Term) -> Term:
    return t.ite(t.slt(a, b), b, a)


def abs_(a: Term) -> Term:
    return t.ite(is_negative(a), -a, a)


def uaddo(a: Term, b: Term) -> Term:
    """Return the condition that the unsigned sum `a + b` overflows."""
    return t.ult(a + b, min(a, b, key=lambda term: term.structural_hash))


def saddo(a: Term, b: Term) -> Term:
    return (is_negative(a) ^ is_negative(a + b)) & (is_negative(b) ^ is_negative(a + b))


def ssubo(a: Term, b: Term) -> Term:
    return (is_negative(a) ^ is_negative(b)) & (is_negative(a) ^ is_negative(a - b))


def is_oversized_shift(amount: Term) -> Term:
    """Return the condition that the shift `amount` is at least its width."""
    return ~t.ult(amount, t.build_width_term(amount.width))


def ushlo(a: Term, amount: Term) -> Term:
    """Return the condition that `a << amount` shifts out a set bit."""
    return ne(t.lshr(t.shl(a, amount), amount), a)


def sshlo(a: Term, amount: Term) -> Term:
    return ne(t.ashr(t.shl(a, amount), amount), a)


def select_signed_limit(is_negative: Term, width: Width) -> Term:
    """Return INT_MIN of `width` if `is_negative` is true, and INT_MAX otherwise."""
    return t.ite(is_negative, t.signbit(width), ~t.signbit(width))


def has_at_most_one_bit(a: Term) -> Term:
    return t.eq(a & (a - 1), 0)


def extract(a: Term, offset: int, width: Width) -> Term:
    """Return `width` bits of `a`, starting at bit `offset`."""
    return t.trunc(t.lshr(a, offset), width)


def concat(*parts: Term) -> Term:
    """Concatenate `parts`, least significant first. Their widths must be concrete."""
    widths = [part.width for part in parts if isinstance(part.width, int)]
    total_width = sum(widths)
    result, offset = t.const(0, total_width), 0
    for part, width in zip(parts, widths, strict=True):
        result |= t.shl(t.zext(part, total_width), offset)
        offset += width
    return result
