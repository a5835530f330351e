"""Abstracts division and remainder by a variable as uninterpreted functions with linear bounds.

Sound because the operations themselves, with SMT-LIB's results for a zero divisor, satisfy every axiom.
"""

from itertools import combinations

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction, is_negative
from verifier.terms.term import Term

_MAX_DIVISIONS = 16


def build_division_bounds(division: Term, result: Term) -> Term:
    """Return a formula without division that holds if `result` equals `division`."""
    a, b = division.args
    if division.prim is P.UDIV:
        bounds = t.eq(b, 0) | ~t.ult(a, result) & t.eq(t.ult(a, b), t.eq(result, 0))
    elif division.prim is P.UREM:
        bounds = t.ite(t.ult(a, b) | t.eq(b, 0), t.eq(result, a), t.ult(result, b) & t.ult(result, a))
    elif division.prim is P.SREM:
        bounds = t.eq(result, 0) | t.ite(is_negative(a), ~t.ult(result, a), ~t.ult(a, result))
    else:
        bounds = t.TRUE
    is_quotient = division.prim in (P.UDIV, P.SDIV)
    return bounds & (~t.eq(b, 1) | t.eq(result, a if is_quotient else 0))


def abstract_divisions(formula: Term) -> Term | None:
    """Return an abstraction that is satisfiable if `formula` is, or None for no division or too many."""
    divisions = [
        term
        for term in t.list_subterms([formula])
        if term.prim in P.DIVISIONS and term.args[1].prim is not P.CONST
    ]
    if not 0 < len(divisions) <= _MAX_DIVISIONS:
        return None
    results = {term: t.var(f"division {index}", term.width) for index, term in enumerate(divisions)}
    axioms = [build_division_bounds(division, result) for division, result in results.items()]
    for first, second in combinations(divisions, 2):
        if first.prim is second.prim and first.width == second.width:
            has_equal_operands = build_conjunction(map(t.eq, first.args, second.args))
            axioms.append(~has_equal_operands | t.eq(results[first], results[second]))
    return t.substitute_terms([build_conjunction([formula, *axioms])], results)[0]
