"""Abstracts multiplication as an uninterpreted function, by Ackermann's reduction with commutativity.

Sound because multiplication is one interpretation of that function.
"""

from itertools import combinations

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.term import Term

_PRODUCTS = frozenset({P.MUL, P.UMULH, P.SMULH})
_MAX_PRODUCTS = 16


def abstract_products(formula: Term) -> Term | None:
    """Return an abstraction that is satisfiable if `formula` is, or None for exactly one product or too many."""
    products = [
        term
        for term in t.list_subterms([formula])
        if term.prim in _PRODUCTS and all(arg.prim is not P.CONST for arg in term.args)
    ]
    if len(products) == 1 or len(products) > _MAX_PRODUCTS:
        return None
    product_variables = {term: t.var(f"product {index}", term.width) for index, term in enumerate(products)}
    congruence_axioms = []
    for first, second in combinations(products, 2):
        if first.prim is second.prim and first.width == second.width:
            (a, b), (c, d) = first.args, second.args
            has_equal_operands = t.eq(a, c) & t.eq(b, d) | t.eq(a, d) & t.eq(b, c)
            congruence_axioms.append(
                ~has_equal_operands | t.eq(product_variables[first], product_variables[second])
            )
    return t.substitute_terms([build_conjunction([formula, *congruence_axioms])], product_variables)[0]
