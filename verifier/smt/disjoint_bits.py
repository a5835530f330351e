"""Replaces `a | b` and `a ^ b` with `a + b` where a conjunct states `a & b == 0`, so that polynomial identities apply.

Sound because the three are equal if no bit is set in both operands, and that conjunct is kept unchanged.
"""

from verifier.smt.simplify.normalize import Conjuncts
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term


def convert_disjoint_bits_to_sums(conjuncts: Conjuncts) -> Conjuncts:
    """Return a conjunction that is equivalent to `conjuncts`."""
    facts: list[Term] = []
    sums: dict[Term, Term] = {}
    for conjunct in conjuncts:
        if conjunct.prim is P.EQ and conjunct.args[0].prim is P.AND and t.is_const(conjunct.args[1], 0):
            a, b = conjunct.args[0].args
            facts.append(conjunct)
            sums[a | b] = sums[a ^ b] = a + b
    return tuple(dict.fromkeys([*facts, *t.substitute_terms(conjuncts, sums)])) if sums else conjuncts
