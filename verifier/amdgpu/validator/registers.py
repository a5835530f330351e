"""The symbolic registers. Each unit has values under disjoint guards, so paths need no merging where they join."""

from collections.abc import Iterable
from copy import copy
from typing import NamedTuple, Self

from verifier.amdgpu.asm.instruction_semantics import SCC_UNIT, is_vgpr
from verifier.amdgpu.validator.guards import Cases, GuardAlgebra
from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs
from verifier.smt.bdd import Bdd
from verifier.terms.term import TRUE, Term


class MaskWord(NamedTuple):
    """The word of a lane mask for one `half` of the wave. A lane there has the bit `guard` and `condition`."""

    guard: Bdd
    half: int
    condition: Term = TRUE


type RegisterValue = Term | MaskWord


class RegisterFile:
    """A unit's `initial_values` entry is created when it is first needed, unless the ABI defines it."""

    def __init__(
        self, initial_values: dict[str, RegisterValue], guards: GuardAlgebra, inputs: SymbolicInputs
    ) -> None:
        self.initial_values, self._guards, self._inputs = initial_values, guards, inputs
        self.cases: dict[str, Cases[RegisterValue]] = {}
        self._lane_slots: dict[str, list[str]] = {}

    def copy_state(self) -> Self:
        other = copy(self)
        other.cases = dict(self.cases)
        return other

    def substitute_variables(self, replacements: dict[int, Bdd], units: Iterable[str]) -> None:
        for unit in dict.fromkeys(units):
            for guard, value in self.cases.pop(unit, ()):
                if isinstance(value, MaskWord):
                    value = value._replace(guard=value.guard.substitute_variables(replacements))
                self.write_value(unit, guard.substitute_variables(replacements), value)

    def create_arbitrary_value(self, unit: str) -> Term:
        return self._inputs.create_variable(1 if unit == SCC_UNIT else 32, not is_vgpr(unit))

    def get_initial_value(self, unit: str) -> RegisterValue:
        if unit not in self.initial_values:
            self.initial_values[unit] = self.create_arbitrary_value(unit)
        return self.initial_values[unit]

    def read_cases(self, unit: str, guard: Bdd) -> Cases[RegisterValue]:
        """The values that `unit` may have under `guard`. Their guards partition it."""
        cases = list[tuple[Bdd, RegisterValue]]()
        for case_guard, value in self.cases.get(unit, ()):
            if overlap := case_guard & guard:
                cases.append((overlap, value))
                if not (guard := guard & ~overlap):
                    return cases
        return [*cases, (guard, self.get_initial_value(unit))] if guard else cases

    def write_value(self, unit: str, guard: Bdd, value: RegisterValue) -> None:
        if not guard:
            return
        others = list[tuple[Bdd, RegisterValue]]()
        for case_guard, old_value in self.cases.get(unit, ()):
            if old_value == value:
                guard |= case_guard
            elif remaining := case_guard & ~guard:
                others.append((remaining, old_value))
        self.cases[unit] = [(guard, value), *others]

    def get_lane_slot(self, unit: str, lane: int) -> str:
        """The name of the scalar pseudo unit for one `lane` of the VGPR `unit`."""
        slot = f"lane {lane} of {unit}"
        if slot not in self._lane_slots.setdefault(unit, []):
            self._lane_slots[unit].append(slot)
        return slot

    def list_lane_slots(self, units: Iterable[str]) -> list[str]:
        return [slot for unit in units for slot in self._lane_slots.get(unit, ())]

    def invalidate_lane_slots(self, unit: str, guard: Bdd) -> None:
        for slot in self._lane_slots.get(unit, ()):
            self.write_value(slot, guard, self.create_arbitrary_value(slot))

    def is_restored(self, unit: str, guard: Bdd) -> bool:
        return all(value is self.get_initial_value(unit) for _, value in self.read_cases(unit, guard))
