"""A bitwise term as a Boolean function of its leaves, which are its maximal subterms that are not bitwise."""

from collections.abc import Iterable, Sequence

from verifier.smt.parametric.circuit import build_truth_tables
from verifier.terms import primitives as P
from verifier.terms.term import Term, is_const


def is_bitwise(term: Term) -> bool:
    return term.prim in P.BITWISE or term.prim is P.NOT


def collect_bitwise_leaves(roots: Iterable[Term]) -> list[Term]:
    """Return the leaves of `roots` other than 0 and -1, in an order that does not depend on `roots`."""
    visited: set[Term] = set()
    stack = list(roots)
    while stack:
        if (term := stack.pop()) not in visited:
            visited.add(term)
            stack += term.args if is_bitwise(term) else ()
    leaves = [term for term in visited if not (is_bitwise(term) or is_const(term, 0) or is_const(term, -1))]
    return sorted(leaves, key=lambda leaf: leaf.structural_hash)


def compute_truth_table(root: Term, leaves: Sequence[Term]) -> list[bool]:
    """Return the bit of `root` for each row. Bit i of a row's index is the bit of `leaves[i]`."""
    tables = dict(zip(leaves, build_truth_tables(len(leaves)), strict=True))

    def evaluate_term(term: Term) -> int:
        if term not in tables:
            if term.prim is P.CONST:
                tables[term] = 0 if is_const(term, 0) else -1
            elif term.prim is P.NOT:
                tables[term] = ~evaluate_term(term.args[0])
            else:
                a, b = map(evaluate_term, term.args)
                tables[term] = a & b if term.prim is P.AND else a | b if term.prim is P.OR else a ^ b
        return tables[term]

    table = evaluate_term(root)
    return [bool(table >> row & 1) for row in range(1 << len(leaves))]
