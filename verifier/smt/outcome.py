"""The results of a satisfiability check, shared by the verification of rules, IR functions and assembly."""

from dataclasses import dataclass
from enum import StrEnum

from verifier.terms.evaluate import evaluate_terms
from verifier.terms.term import Term
from verifier.terms.widths import WidthVar
lazy from verifier.smt.solver import Query

# A dataclass evaluates its annotations. This alias keeps it from resolving the lazy import.
type _Queries = tuple[Query, ...]


class ProofMethod(StrEnum):
    NORMAL_FORM = "normal-form"
    BIT_SERIAL = "bit-serial"
    SYMBOLIC_INDEX = "symbolic-index"
    INTEGER = "integer"
    BIT_VECTOR = "bit-vector"
    FLOATING_POINT = "floating-point"


@dataclass(frozen=True)
class Model:
    """A `typing` and `values` that satisfy a formula. A variable that is missing from `values` is zero."""

    typing: dict[WidthVar, int]
    values: dict[Term, int]

    def evaluate_terms(self, *terms: Term) -> list[int]:
        return evaluate_terms(terms, self.values, self.typing)


@dataclass(frozen=True)
class Unsat:
    """The formula is unsatisfiable at every valid typing: each of `queries` is unsatisfiable.

    If `widths` is not None, the result holds only for the typings over those widths.
    """

    methods: frozenset[ProofMethod] = frozenset()
    queries: _Queries = ()
    widths: tuple[int, ...] | None = None

    def __add__(self, other: Unsat) -> Unsat:
        width_sets = [set(result.widths) for result in (self, other) if result.widths is not None]
        widths = tuple(sorted(set.intersection(*width_sets))) if width_sets else None
        return Unsat(self.methods | other.methods, self.queries + other.queries, widths)

    @property
    def method(self) -> str:
        methods = self.methods - {ProofMethod.NORMAL_FORM} or {ProofMethod.NORMAL_FORM}
        return "+".join(method for method in ProofMethod if method in methods)


@dataclass(frozen=True)
class Unknown:
    """Neither a model nor a proof was found. The formula is unsatisfiable at the typings over `widths`."""

    widths: tuple[int, ...] = ()


@dataclass(frozen=True)
class WidthHint:
    """An unconfirmed indication of a model whose widest width variable equals `width`."""

    width: int
