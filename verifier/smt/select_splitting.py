"""Splits a formula on the conditions of selects, where that merges or removes expensive operations in both cases.

With `c` fixed, `f(ite(c, a, b))` becomes `f(a)`, which the other side of a transformation often has too. The
disjunction of the cases is equivalent to the formula.
"""

from collections import Counter

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

_MAX_DEPTH = 3
_MAX_CONDITIONS = 3
_MAX_TERMS = 3000


def _is_expensive(term: Term) -> bool:
    if term.prim in P.NONLINEAR or term.prim in P.SHIFTS:
        return term.args[1].prim is not P.CONST
    return term.prim is P.APPLY


def _count_expensive_terms(formula: Term) -> int:
    return sum(map(_is_expensive, t.list_subterms([formula])))


def split_on_selects(formula: Term, depth: int = _MAX_DEPTH) -> list[Term]:
    subterms = t.list_subterms([formula]) if depth else []
    expensive_terms = list(filter(_is_expensive, subterms)) if len(subterms) <= _MAX_TERMS else []
    conditions = Counter(
        term.args[0] for term in t.list_subterms(expensive_terms) if term.prim is P.ITE and term.width != 1
    )
    for condition, _ in conditions.most_common(_MAX_CONDITIONS):
        cases = []
        for literal, value in ((condition, TRUE), (~condition, FALSE)):
            case = literal & t.substitute_terms([formula], {condition: value})[0]
            if _count_expensive_terms(case) >= len(expensive_terms):
                break
            cases.append(case)
        else:
            return [part for case in cases if case is not FALSE for part in split_on_selects(case, depth - 1)]
    return [formula]
