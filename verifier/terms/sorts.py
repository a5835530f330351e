"""The sorts of terms, and uninterpreted functions between them."""

from dataclasses import dataclass
from typing import NamedTuple

from verifier.terms.term import Term, create_application
from verifier.terms.widths import Width


class BitVectorSort(NamedTuple):
    width: Width


BOOLEAN = BitVectorSort(1)


def get_sort(term: Term) -> BitVectorSort:
    return BitVectorSort(term.width)


@dataclass(frozen=True)
class UninterpretedFunction:
    """A function of which a solver knows only that equal arguments give equal results.

    It is identified by its name and its sorts, which have concrete widths. A model interprets it through its
    applications to constants, and it is zero elsewhere.
    """

    name: str
    parameter_sorts: tuple[BitVectorSort, ...]
    result_sort: BitVectorSort

    def __post_init__(self) -> None:
        widths = [sort.width for sort in (*self.parameter_sorts, self.result_sort)]
        if not (self.name and self.parameter_sorts and all(isinstance(width, int) for width in widths)):
            raise TypeError(f"the function '{self.name}' needs a name, a parameter and concrete widths")

    def __call__(self, *arguments: Term) -> Term:
        if (sorts := tuple(map(get_sort, arguments))) != self.parameter_sorts:
            raise TypeError(f"{self.name} takes {self.parameter_sorts}, but was applied to {sorts}")
        return create_application(self.name, self.result_sort.width, arguments)
