"""Policies for the choices that LLVM leaves open: undef, and the `freeze` of poison."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from verifier.ir.types import Type
from verifier.symexec.values import (
    Lane,
    SymbolicValue,
    create_poison_lane,
    get_width,
    list_terms,
    select_lane,
)
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term

MAX_UNDEF_VARIABLES = 6000
#: The `UndefOrigin.input` of the bytes that are undef when the function is called.
INITIAL_MEMORY = "memory"

#: The name of a value and the index of the operand that uses it.
type Use = tuple[str, int]


class UndefLimitError(Exception):
    """The uses of undef cannot be enumerated. The message says why."""


class UndefOrigin(NamedTuple):
    """`input` identifies an input that may be undef, and is None for a constant. `uses` lead from there."""

    input: Hashable = None
    uses: tuple[Use, ...] = ()


@dataclass(frozen=True)
class PerUseChoice:
    """The `UndefOrigin.input` of a floating-point choice that is made at each use, because an operand is undef.

    `frozen_variable` replaces it if no operand is. The operands depend on `operand_inputs`, which may be undef.
    """

    frozen_variable: Term
    operand_inputs: tuple[Hashable, ...]


class Nondeterminism:
    """The exact policy: a variable for each choice, named after `side`. A subclass may make the choices itself.

    `origins` has every variable. Those in `frozen_variables` are chosen once, and the others at each use.
    Nothing depends on those in `well_defined_variables`, unless the function can have undefined behaviour.
    Those in `dependent_choices` are chosen once, and are unused under the condition that they are mapped to.
    """

    def __init__(self, side: str) -> None:
        self.side = side
        self.origins: dict[Term, UndefOrigin] = {}
        self.frozen_variables: list[Term] = []
        self.well_defined_variables: set[Term] = set()
        self.dependent_choices: dict[Term, Term] = {}

    def create_variable(self, width: int, origin: UndefOrigin) -> Term:
        if len(self.origins) > MAX_UNDEF_VARIABLES:
            raise UndefLimitError(f"undef can be used in more than {MAX_UNDEF_VARIABLES} ways")
        variable = t.var(f"{self.side} pick {len(self.origins)}", width)
        self.origins[variable] = origin
        return variable

    def create_undef(self, width: int) -> SymbolicValue:
        """An undef pointer has any address and no provenance."""
        variable = self.create_variable(width, UndefOrigin())
        return SymbolicValue((Lane(variable),), (variable,))

    def create_poison(self, scalar_type: Type, width: int) -> SymbolicValue:
        return SymbolicValue((create_poison_lane(width),))

    def freeze_value(self, value: SymbolicValue, name: str) -> SymbolicValue:
        self.frozen_variables += value.undef_variables
        lanes = []
        for lane in value.lanes:
            if lane.poison is not FALSE:
                choice = self.create_variable(get_width(lane.bits), UndefOrigin(None, ((name, -1),)))
                self.frozen_variables.append(choice)
                lane = select_lane(lane.poison, Lane(choice), lane._replace(poison=FALSE))
            lanes.append(lane)
        return SymbolicValue(tuple(lanes))

    def refresh_terms(
        self, terms: list[Term], undef_variables: tuple[Term, ...], use: Use
    ) -> tuple[list[Term], tuple[Term, ...]]:
        """`terms` with a new variable for each of `undef_variables` that occurs in them, and the new variables."""
        if not undef_variables:
            return terms, ()
        present, replacements = set(t.collect_variables(terms)), {}
        for variable in undef_variables:
            if variable in present:
                input, uses = self.origins[variable]
                replacements[variable] = self.create_variable(
                    get_width(variable), UndefOrigin(input, (*uses, use))
                )
        return t.substitute_terms(terms, replacements), tuple(replacements.values())

    def refresh_value(self, value: SymbolicValue, use: Use) -> SymbolicValue:
        """Another use of `value`."""
        if not value.undef_variables:
            return value
        terms, variables = self.refresh_terms(list_terms(value.lanes), value.undef_variables, use)
        return SymbolicValue(
            tuple(map(Lane._make, batched(terms, len(Lane._fields), strict=True))), variables
        )
