"""Recognises formulas that differ only in the names of their variables, as the lanes of a vector do."""

from functools import cache
from itertools import chain

from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_COMMUTATIVE = frozenset({P.AND, P.OR, P.XOR, P.ADD, P.MUL, P.EQ, P.UMULO, P.SMULO, P.UMULH, P.SMULH})


def _hash_shapes(formula: Term) -> dict[Term, int]:
    """For each subterm, a hash that ignores the names of variables and the order of commutative operands."""
    hashes: dict[Term, int] = {}
    for term in t.list_subterms([formula]):
        operands = [hashes[arg] for arg in term.args]
        if term.prim in _COMMUTATIVE:
            operands.sort()
        hashes[term] = hash((term.prim, term.width, term.value, *operands))
    return hashes


def _rename_variables(formula: Term) -> Term:
    """`formula` with its variables numbered in an order that depends little on their names."""
    hashes, worklist, visited, names = _hash_shapes(formula), [formula], set(), dict[Term, Term]()
    for term in worklist:
        if term not in visited:
            visited.add(term)
            worklist += sorted(term.args, key=hashes.__getitem__) if term.prim in _COMMUTATIVE else term.args
            if term.prim is P.VAR:
                names[term] = t.var(f"variable {len(names)}", term.width)
    return t.substitute_terms([formula], names)[0]


class RenamingFilter:
    """Removes the formulas that need no check, because a renaming preserves satisfiability.

    The client adds each formula that it proves unsatisfiable to `unsatisfiable_formulas`.
    """

    def __init__(self) -> None:
        self.unsatisfiable_formulas: list[Term] = []
        self._hash_shape = cache(lambda formula: _hash_shapes(formula)[formula])
        self._rename_variables = cache(_rename_variables)

    def remove_renamed_copies(self, formulas: list[Term]) -> list[Term]:
        """A subset of `formulas` that has a satisfiable member if `formulas` do."""
        representatives: list[Term] = []
        for formula in formulas:
            others = chain(self.unsatisfiable_formulas, representatives)
            if not any(self._is_renamed_copy(formula, other) for other in others):
                representatives.append(formula)
        return representatives

    def _is_renamed_copy(self, first: Term, second: Term) -> bool:
        return self._hash_shape(first) == self._hash_shape(second) and (
            self._rename_variables(first) is self._rename_variables(second)
        )
