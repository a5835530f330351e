"""The ring prover: refutes a disequation whose polynomial is in the ideal of the goal's equations.

Sound because a bitwise term equals a linear combination of conjunctions of its leaves, at each bit and so modulo
2^w, and each reduction step subtracts a multiple of a polynomial that an equation makes zero.
"""

from collections import Counter
from functools import reduce

from verifier.smt.parametric.truth_tables import collect_bitwise_leaves, compute_truth_table
from verifier.smt.simplify.normalize import Conjuncts
from verifier.smt.simplify.polynomials import (
    Monomial,
    Polynomial,
    add_polynomials,
    compute_difference,
    multiply_polynomials,
)
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Width

_MAX_LEAVES = 4
_MAX_STEPS = 40
_MAX_MONOMIALS = 200

#: A monomial, and a polynomial that is zero and in which the monomial has the coefficient 1.
type _Reducer = tuple[Monomial, Polynomial]


def is_refuted_by_reduction(facts: Conjuncts) -> bool:
    """Return whether a disequation in `facts` reduces to zero by the equations in `facts`."""
    for fact in facts:
        if fact.prim is P.NOT and fact.args[0].prim is P.EQ:
            width = fact.args[0].args[0].width
            equations = [other for other in facts if other.prim is P.EQ and other.args[0].width == width]
            equations += _restrict_zero_masks(equations, fact)
            for eliminate_atoms in (True, False):
                reducers: list[_Reducer] = []
                for equation in equations:
                    polynomial = _reduce_polynomial(_convert_equation(equation), reducers, width)
                    reducers += filter(None, [_create_reducer(polynomial, eliminate_atoms, width)])
                if not _reduce_polynomial(_convert_equation(fact.args[0]), reducers, width):
                    return True
    return False


def _restrict_zero_masks(equations: list[Term], disequation: Term) -> list[Term]:
    """Return `mask & leaf == 0` for each of `equations` that is `mask == 0`, and each bitwise leaf of `disequation`."""
    masks = [
        a for a, b in (equation.args for equation in equations) if a.prim in P.BITWISE and t.is_const(b, 0)
    ]
    bitwise_terms = [term for term in t.list_subterms([disequation]) if term.prim in P.BITWISE]
    leaves = collect_bitwise_leaves(bitwise_terms)[:_MAX_LEAVES]
    restrictions = [t.eq(mask & leaf, 0) for mask in masks for leaf in leaves if leaf.width == mask.width]
    return [equation for equation in restrictions if equation.prim is P.EQ]


def _convert_equation(equation: Term) -> Polynomial:
    """Return the difference of the sides of `equation`, in which the only bitwise atoms are conjunctions."""
    width = equation.args[0].width
    result: Polynomial = {}
    for monomial, coefficient in compute_difference(*equation.args).items():
        product: Polynomial = {(): coefficient}
        for atom in monomial:
            product = multiply_polynomials(product, _expand_bitwise_atom(atom), width)
            if len(product) > _MAX_MONOMIALS:
                return compute_difference(*equation.args)
        result = add_polynomials(result, product, 1, width)
    return result


def _expand_bitwise_atom(atom: Term) -> Polynomial:
    leaves = collect_bitwise_leaves([atom])
    if atom.prim not in P.BITWISE or len(leaves) > _MAX_LEAVES:
        return {(atom,): 1}
    coefficients = list(map(int, compute_truth_table(atom, leaves)))
    for bit in range(len(leaves)):  # The Möbius transform.
        for row in range(len(coefficients)):
            if row >> bit & 1:
                coefficients[row] -= coefficients[row ^ 1 << bit]
    result: Polynomial = {}
    for row, coefficient in enumerate(coefficients):
        operands = [leaf for bit, leaf in enumerate(leaves) if row >> bit & 1]
        conjunction = reduce(t.and_, operands, atom.coerce_operand(-1))
        summand = compute_difference(conjunction, atom.coerce_operand(0))
        result = add_polynomials(result, summand, coefficient, atom.width)
    return result


def _create_reducer(polynomial: Polynomial, eliminate_atoms: bool, width: Width) -> _Reducer | None:
    """Solve `polynomial` for a monomial of highest degree. With `eliminate_atoms`, prefer an atom that occurs once."""
    occurrences = Counter(atom for monomial in polynomial for atom in monomial)
    negation = add_polynomials({}, polynomial, -1, width)
    candidates = [
        (monomial, multiple)
        for multiple in (polynomial, negation)
        for monomial, coefficient in multiple.items()
        if monomial and coefficient == 1
    ]

    def rank_reducer(reducer: _Reducer) -> tuple[bool, int, list[int]]:
        monomial = reducer[0]
        is_definition = eliminate_atoms and len(monomial) == 1 and occurrences[monomial[0]] == 1
        return is_definition, len(monomial), [atom.structural_hash for atom in monomial]

    return max(candidates, key=rank_reducer, default=None)


def divide_monomial(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    """Return the quotient of `monomial` by `divisor`, or None if it is not exact."""
    atoms = list(monomial)
    for atom in divisor:
        if atom not in atoms:
            return None
        atoms.remove(atom)
    return tuple(atoms)


def _reduce_polynomial(polynomial: Polynomial, reducers: list[_Reducer], width: Width) -> Polynomial:
    for _ in range(_MAX_STEPS):
        multiples = (
            multiply_polynomials({quotient: coefficient}, zero_polynomial, width)
            for leading_monomial, zero_polynomial in reducers
            for monomial, coefficient in polynomial.items()
            if (quotient := divide_monomial(monomial, leading_monomial)) is not None
        )
        if len(polynomial) > _MAX_MONOMIALS or (multiple := next(multiples, None)) is None:
            break
        polynomial = add_polynomials(polynomial, multiple, -1, width)
    return polynomial
