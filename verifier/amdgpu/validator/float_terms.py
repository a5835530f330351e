"""Keeps the unmerged terms of floating-point results. Merging discards the structure that their normal form matches."""

from collections.abc import Callable

from verifier.terms import primitives as P
from verifier.terms.term import Term


class FloatTerms:
    """Both sides share one instance, so equal operands have one structure. `merge_term` must return an equal term."""

    def __init__(self, merge_term: Callable[[Term], Term]) -> None:
        self._merge_term = merge_term
        self._originals: dict[Term, Term] = {}

    def record_result(self, term: Term) -> Term:
        """Returns `term`."""
        if (merged := self._merge_term(term)).prim is not P.CONST:
            self._originals.setdefault(merged, term)
        return term

    def restore_operand(self, term: Term) -> Term:
        merged = self._merge_term(term)
        return self._originals.get(merged, merged)
