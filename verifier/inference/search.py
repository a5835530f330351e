"""A beam search for short formulas that accept the valid rows and no invalid row.

A formula is a decision list such as `a && (b && c || d)`. Each step either requires an atom that holds on all the
remaining valid rows, or accepts by a conjunction that holds on no remaining invalid row.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from verifier.inference.bulk import Array

#: The cost of an atom, in addition to that of its operands.
ATOM_COST = 5
_BEAM_WIDTH = 3
_STEP_CHOICE_COUNT = 3
#: For each atom of a conjunction but the last, the number of choices.
_CONJUNCT_CHOICE_COUNTS = (4, 2, 1)
#: The number of atoms, from the cheapest, that may come first in a conjunction, and last in a long one.
_MAX_CONJUNCT_POOL_SIZE = 24_000
_MAX_LONG_CONJUNCTION_POOL_SIZE = 200_000
_COST_WEIGHT = 0.012


class Step[Atom](NamedTuple):
    """`atoms || rest` if `is_disjunct`, else `atoms && rest`. The last step of a formula is a disjunct."""

    is_disjunct: bool
    atoms: tuple[Atom, ...]


class _State(NamedTuple):
    """`valid` and `invalid` are the rows that `steps` leave undecided."""

    steps: tuple[Step[int], ...]
    cost: float
    valid: Array
    invalid: Array


def _count_rows(bits: Array) -> int:
    return int(np.bitwise_count(bits).sum())


class FormulaSearch:
    """`words[i][atom]` has the truth values of `atom` on the `i`th word of rows. `costs` is about ascending."""

    def __init__(self, words: Sequence[Array], costs: Array, check_deadline: Callable[[], None]) -> None:
        self._words, self._costs, self._check_deadline = words, costs, check_deadline
        self._conjunct_bits = np.array([word[:_MAX_CONJUNCT_POOL_SIZE] for word in words])

    def find_formulas(
        self, valid: Array, invalid: Array, max_atom_count: int, max_cost: float
    ) -> list[tuple[Step[int], ...]]:
        """Return the cheapest formulas that accept all of `valid`, or else those of each size that accept most."""
        levels: list[list[_State]] = [[] for _ in range(max_atom_count + 1)]
        levels[0].append(_State((), 0, valid, invalid))
        complete: list[_State] = []
        for atom_count, states in enumerate(levels[:-1]):
            for state in self._select_states(
                [state for state in states if state.cost + ATOM_COST + 3 < max_cost]
            ):
                self._check_deadline()
                atom_budget = min(max_atom_count - atom_count, (max_cost - state.cost) // (ATOM_COST + 3))
                for successor in self._generate_successors(state, int(atom_budget)):
                    if successor.valid.any():
                        levels[atom_count + len(successor.steps[-1].atoms)].append(successor)
                    elif successor.cost < max_cost:
                        complete.append(successor)
                        max_cost = successor.cost
        if complete:
            return [state.steps for state in reversed(complete)]
        closed_levels = [[state for state in states if state.steps[-1].is_disjunct] for states in levels[1:]]
        return [
            state.steps
            for states in closed_levels
            for state in sorted(states, key=lambda state: (_count_rows(state.valid), state.cost))[:2]
        ]

    @staticmethod
    def _select_states(states: list[_State]) -> list[_State]:
        """Return the distinct states that leave the fewest pairs of rows, or the fewest valid rows, undecided."""
        states = sorted(states, key=lambda state: -state.cost)
        distinct = list({state.valid.tobytes() + state.invalid.tobytes(): state for state in states}.values())
        distinct.sort(
            key=lambda state: _count_rows(state.valid) * (1 + _count_rows(state.invalid)) * 1.1**state.cost
        )
        others = sorted(distinct[_BEAM_WIDTH:], key=lambda state: _count_rows(state.valid) * 1.05**state.cost)
        return distinct[:_BEAM_WIDTH] + others[:1]

    def _get_bits(self, atom: int) -> Array:
        return np.array([word[atom] for word in self._words])

    def _generate_successors(self, state: _State, atom_budget: int) -> Iterator[_State]:
        def add_step(step: Step[int], valid: Array, invalid: Array) -> _State:
            cost = state.cost + sum(float(self._costs[atom]) + ATOM_COST for atom in step.atoms)
            return _State((*state.steps, step), cost, valid, invalid)

        for atoms, accepted in self.generate_conjunctions(state.valid, state.invalid, atom_budget, 0):
            yield add_step(Step(True, atoms), state.valid & ~accepted, state.invalid)
        if atom_budget > 1:
            for atom in self._find_pure_atoms(state.invalid, state.valid, None, is_negated=True):
                yield add_step(Step(False, (atom,)), state.valid, state.invalid & self._get_bits(atom))

    def generate_conjunctions(
        self, valid: Array, invalid: Array, atom_budget: int, depth: int
    ) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Yield conjunctions that hold on none of `invalid`, each with the rows of `valid` on which it holds."""
        pool_size = _MAX_LONG_CONJUNCTION_POOL_SIZE if depth > 1 else None
        for atom in self._find_pure_atoms(valid, invalid, pool_size, is_negated=False):
            yield (atom,), valid & self._get_bits(atom)
        if atom_budget > 1 and depth < len(_CONJUNCT_CHOICE_COUNTS):
            for atom in self._find_informative_atoms(valid, invalid, _CONJUNCT_CHOICE_COUNTS[depth]):
                bits = self._get_bits(atom)
                for atoms, accepted in self.generate_conjunctions(
                    valid & bits, invalid & bits, atom_budget - 1, depth + 1
                ):
                    yield (atom, *atoms), accepted

    def _find_pure_atoms(
        self, included: Array, excluded: Array, pool_size: int | None, *, is_negated: bool
    ) -> list[int]:
        """Return atoms that are true (false if `is_negated`) on none of `excluded` and on many of `included`."""
        first, *others = np.argsort(np.bitwise_count(excluded))[::-1]
        expected = excluded if is_negated else np.zeros_like(excluded)
        atoms = np.flatnonzero(self._words[first][:pool_size] & excluded[first] == expected[first])
        for index in others:
            if excluded[index]:
                atoms = atoms.compress(self._words[index].take(atoms) & excluded[index] == expected[index])
        counts = np.zeros(len(atoms), np.int16)
        for index in np.flatnonzero(included).tolist():
            counts += np.bitwise_count(self._words[index].take(atoms) & included[index])
        total = _count_rows(included)
        counts = total - counts if is_negated else counts
        is_useful = counts > counts.max(initial=0) // 4
        atoms, counts = atoms.compress(is_useful), counts.compress(is_useful)
        scores = counts / total + (counts == total)
        return self._select_atoms(atoms, scores, counts, _STEP_CHOICE_COUNT)

    def _find_informative_atoms(self, valid: Array, invalid: Array, choice_count: int) -> list[int]:
        """Return the atoms with the highest information gain, as in Quinlan's FOIL."""
        valid_counts, invalid_counts = (
            np.bitwise_count(self._conjunct_bits & rows[:, None]).sum(axis=0, dtype=np.int32)
            for rows in (valid, invalid)
        )
        valid_total, invalid_total = _count_rows(valid), _count_rows(invalid)
        atoms = np.flatnonzero((valid_counts > 0) & (invalid_counts > 0) & (invalid_counts < invalid_total))
        valid_counts, invalid_counts = valid_counts[atoms], invalid_counts[atoms]
        prior = np.log(valid_total / (valid_total + invalid_total))
        gains = (
            valid_counts / valid_total * (1 - np.log(valid_counts / (valid_counts + invalid_counts)) / prior)
        )
        return self._select_atoms(atoms, gains, valid_counts << 16 | invalid_counts, choice_count)

    def _select_atoms(self, atoms: Array, scores: Array, keys: Array, count: int) -> list[int]:
        """Return up to `count` of `atoms` with high `scores`, low costs and different `keys`."""
        scores = scores - _COST_WEIGHT * self._costs[atoms]
        selected = []
        for _ in range(count if len(atoms) else 0):
            if scores[best := np.argmax(scores)] > -np.inf:
                selected.append(int(atoms[best]))
                scores[keys == keys[best]] = -np.inf
        return selected
