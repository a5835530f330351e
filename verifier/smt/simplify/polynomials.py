"""Terms as polynomials modulo 2^w. Terms of one width with equal polynomials are equal at every width."""

from functools import lru_cache

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Width

type Monomial = tuple[Term, ...]
type Polynomial = dict[Monomial, int]

ARITHMETIC_PRIMITIVES = frozenset({P.ADD, P.SUB, P.MUL, P.NOT, P.SHL, P.UREM, P.SREM})
_MAX_MONOMIALS = 48
_MAX_DEGREE = 12


def _reduce_coefficients(polynomial: Polynomial, width: Width) -> Polynomial:
    mask = (1 << width) - 1 if isinstance(width, int) else -1
    return {
        monomial: coefficient & mask for monomial, coefficient in polynomial.items() if coefficient & mask
    }


def add_polynomials(a: Polynomial, b: Polynomial, sign: int, width: Width) -> Polynomial:
    """Return a + sign * b modulo 2^width."""
    result = dict(a)
    for monomial, coefficient in b.items():
        result[monomial] = result.get(monomial, 0) + sign * coefficient
    return _reduce_coefficients(result, width)


def multiply_polynomials(a: Polynomial, b: Polynomial, width: Width) -> Polynomial:
    result: Polynomial = {}
    for left, x in a.items():
        for right, y in b.items():
            monomial = tuple(sorted(left + right, key=lambda term: term.structural_hash))
            result[monomial] = result.get(monomial, 0) + x * y
    return _reduce_coefficients(result, width)


@lru_cache(maxsize=1 << 16)
def convert_to_polynomial(term: Term) -> Polynomial:
    """Return `term` as a polynomial. The result is cached and must not be mutated.

    For a deep term, convert its subterms in postorder first, to limit the recursion depth.
    """
    prim, width = term.prim, term.width
    atom: Polynomial = {(term,): 1}
    if prim is P.CONST:
        return _reduce_coefficients({(): term.value}, width)
    if prim not in ARITHMETIC_PRIMITIVES:
        return atom
    a = convert_to_polynomial(term.args[0])
    if prim is P.NOT:
        return add_polynomials({(): -1}, a, -1, width)
    b = term.args[1]
    if prim is P.SHL:
        scale = t.shl(b.coerce_operand(1), b)
        result = multiply_polynomials(
            a, convert_to_polynomial(scale) if scale.prim is P.CONST else {(scale,): 1}, width
        )
    elif prim is P.MUL:
        result = multiply_polynomials(a, convert_to_polynomial(b), width)
    elif prim in (P.UREM, P.SREM):
        quotient = (t.udiv if prim is P.UREM else t.sdiv)(*term.args)
        result = add_polynomials(
            a,
            multiply_polynomials(convert_to_polynomial(quotient), convert_to_polynomial(b), width),
            -1,
            width,
        )
    else:
        result = add_polynomials(a, convert_to_polynomial(b), 1 if prim is P.ADD else -1, width)
    return (
        atom
        if len(result) > _MAX_MONOMIALS or any(len(monomial) > _MAX_DEGREE for monomial in result)
        else result
    )


def compute_difference(a: Term, b: Term) -> Polynomial:
    return add_polynomials(convert_to_polynomial(a), convert_to_polynomial(b), -1, a.width)


class ValueNumbering:
    """Value numbering: maps equal polynomials to one term, and rearrangements of an equation to one atom."""

    def __init__(self) -> None:
        self._representatives: dict[object, Term] = {}

    def canonicalize_term(self, term: Term) -> Term:
        if term.prim is P.EQ:
            a, b = term.args
            a_minus_b = compute_difference(a, b)
            if a_minus_b.keys() <= {()}:
                return t.eq(a.coerce_operand(a_minus_b.get((), 0)), 0)
            equation_key = frozenset(
                frozenset(side.items()) for side in (a_minus_b, compute_difference(b, a))
            )
            return self._representatives.setdefault(equation_key, term)
        if term.prim not in ARITHMETIC_PRIMITIVES or term.width == 1:
            return term
        coefficients = convert_to_polynomial(term)
        non_constant = [(monomial, coefficient) for monomial, coefficient in coefficients.items() if monomial]
        if not non_constant:
            return term.coerce_operand(coefficients.get((), 0))
        if (
            term.prim in (P.ADD, P.SUB)
            and len(non_constant) == 1
            and len(non_constant[0][0]) == 1
            and non_constant[0][1] == 1
        ):
            return non_constant[0][0][0] + coefficients.get((), 0)
        return self._representatives.setdefault((term.width, frozenset(coefficients.items())), term)
