"""Expands the primitives that SMT-LIB lacks into loop-free terms. Widths must be concrete."""

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term


def _build_inverse(width: int, a: Term) -> Term:
    """Each Newton step doubles the number of correct bits. An odd `a` is its own inverse modulo 8."""
    inverse, correct_bit_count = a, 3
    while correct_bit_count < width:
        inverse *= a.coerce_operand(2) - a * inverse
        correct_bit_count *= 2
    return t.ite(t.trunc(a, 1), inverse, a.coerce_operand(0))


def _build_gcd(width: int, a: Term, b: Term) -> Term:
    """The binary algorithm. Until `other` is zero, each step removes a significant bit from it or from `odd`."""
    odd, other = t.lshr(a, t.cttz(a)), b
    for _ in range(2 * width):
        is_odd, minimum = t.trunc(other, 1), d.umin(odd, other)
        odd, other = (
            t.ite(is_odd, minimum, odd),
            t.lshr(t.ite(is_odd, d.umax(odd, other) - minimum, other), 1),
        )
    return t.ite(t.eq(a, 0), b, t.shl(odd, t.cttz(a | b)))


def _build_square_root(width: int, a: Term) -> Term:
    """Computes one bit of the root at a time, from the highest."""
    root, remainder = a.coerce_operand(0), a
    for index in reversed(range(0, width, 2)):
        subtrahend, shifted_root = root | 1 << index, t.lshr(root, 1)
        is_set = d.ule(subtrahend, remainder)
        remainder = t.ite(is_set, remainder - subtrahend, remainder)
        root = t.ite(is_set, shifted_root | 1 << index, shifted_root)
    return root


def _build_carryless_product(width: int, a: Term, b: Term) -> Term:
    product = zero = a.coerce_operand(0)
    for index in range(width):
        product ^= t.ite(d.extract(b, index, 1), t.shl(a, index), zero)
    return product


def _expand_primitive(term: Term, args: list[Term]) -> Term:
    assert isinstance(term.width, int)
    match term.prim:
        case P.INVERSE:
            return _build_inverse(term.width, *args)
        case P.GCD:
            return _build_gcd(term.width, *args)
        case P.SQRT:
            return _build_square_root(term.width, *args)
        case _:
            return _build_carryless_product(term.width, *args)


def expand_algebraic_primitives(root: Term) -> Term:
    """Return a term that equals `root` and has no primitive of `primitives.ALGEBRAIC`."""
    expansions: dict[Term, Term] = {}
    for term in t.list_subterms([root]):
        if term.prim in P.ALGEBRAIC:
            expansions[term] = _expand_primitive(term, t.substitute_terms(term.args, expansions))
    return t.substitute_terms([root], expansions)[0]
