"""Learns a precondition from a dataset. The search sees a few hundred rows; its mistakes on the others join them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np

from verifier.inference.atoms import TIER_SIZES, WORD_SIZE, AtomGrammar, AtomPool, pack_bits
from verifier.inference.bulk import Array
from verifier.inference.dataset import Dataset
from verifier.inference.expressions import Expression, apply_function
from verifier.inference.labels import Label
from verifier.inference.search import ATOM_COST, FormulaSearch, Step
from verifier.terms.term import TRUE, collect_variables

_INITIAL_ROW_COUNT = 192
#: For each tier, the most searches.
_MAX_ROUND_COUNTS = (8, 8, 4)
_MAX_STALLED_ROUND_COUNT = 2
#: The most that an atom's cost falls for accepting trivial rows, which keeps needless guards out.
_TRIVIAL_ROW_BONUS = 0.9
#: For each tier, the cost of an exact formula that ends the search.
_ACCEPTABLE_COSTS = (22, 42, np.inf)


class Goal(NamedTuple):
    """Limits a formula to `max_atom_count`. One unit of its cost must gain `cost_weight` of the valid rows, and an
    exact formula gains `exactness_bonus`.
    """

    max_atom_count: int
    cost_weight: float
    exactness_bonus: float
    tier_count: int


CONSTANT_GOAL = Goal(6, 0.0005, 1, len(TIER_SIZES))
ANALYSIS_GOAL = Goal(4, 0.012, 0.1, 1)


@dataclass(frozen=True)
class Formula:
    steps: tuple[Step[Expression], ...]

    @property
    def atoms(self) -> list[Expression]:
        return [atom for step in self.steps for atom in step.atoms]

    @property
    def cost(self) -> int:
        return sum(atom.cost + ATOM_COST for atom in self.atoms)

    def build_expression(self) -> Expression:
        """An undefined operand makes the formula undefined, so operands that are always defined come first."""

        def join_operands(operator: str, operands: Sequence[Expression]) -> Expression:
            ordered = sorted(operands, key=lambda operand: operand.is_defined is not TRUE)
            return reduce(lambda left, right: apply_function(operator, left, right), ordered)

        rest: list[Expression] = []
        runs = [(key, list(steps)) for key, steps in groupby(self.steps, key=lambda step: step.is_disjunct)]
        for is_disjunct, steps in reversed(runs):
            operands = [join_operands("&&", step.atoms) for step in steps]
            rest = [join_operands("||" if is_disjunct else "&&", operands + rest)]
        return rest[0]

    def list_disjuncts(self) -> list[int]:
        """Return the indices of the disjuncts. Those that relate most constants, and then the cheapest, are first."""

        def rank_disjunct(index: int) -> tuple[int, int]:
            formula = self.select_disjuncts([index])
            return -len(collect_variables([atom.bits for atom in formula.atoms])), formula.cost

        return sorted([index for index, step in enumerate(self.steps) if step.is_disjunct], key=rank_disjunct)

    def select_disjuncts(self, indices: Sequence[int]) -> Formula:
        steps = enumerate(self.steps[: max(indices) + 1])
        return Formula(tuple(step for index, step in steps if index in indices or not step.is_disjunct))

    def generate_variants(self) -> Iterator[Formula]:
        """Yield the formulas with one atom or one step fewer, and with two adjacent disjuncts swapped."""
        for index, step in enumerate(self.steps):
            before, after = self.steps[:index], self.steps[index + 1 :]
            if after or (before and before[-1].is_disjunct):
                yield Formula(before + after)
            elif before:
                yield Formula((*before[:-1], Step(True, before[-1].atoms)))
            for position in range(len(step.atoms) if len(step.atoms) > 1 else 0):
                atoms = step.atoms[:position] + step.atoms[position + 1 :]
                yield Formula((*before, Step(step.is_disjunct, atoms), *after))
            if after and step.is_disjunct and after[0].is_disjunct:
                yield Formula((*before, after[0], step, *after[1:]))


class _Score(NamedTuple):
    """Lower is better."""

    misses_required_row: bool
    loss: float
    is_inexact: bool


@dataclass
class _Tier:
    """`words` has the truth values of the atoms of `pool` on a prefix of the training rows."""

    pool: AtomPool
    costs: Array
    words: list[Array] = field(default_factory=list)


class Learner:
    """`confirm_rows(indices)` corrects the conjectured labels of rows before they are used for training."""

    def __init__(
        self,
        dataset: Dataset,
        goal: Goal,
        confirm_rows: Callable[[Array], None],
        check_deadline: Callable[[], None],
    ) -> None:
        self._dataset, self._goal = dataset, goal
        self._confirm_rows, self._check_deadline = confirm_rows, check_deadline
        self.listed_atoms: list[Expression] = []
        self._tiers: list[_Tier] = []
        self._formulas: dict[Formula, Array] = {}  # with the rows that each accepts
        self._banned_texts: set[str] = set()
        self._rows: Array = np.empty(0, np.intp)
        self._weights = dataset.compute_weights()
        self._add_rows(
            dataset.sample_rows(self._weights > 0, _INITIAL_ROW_COUNT),
            dataset.sample_rows(dataset.labels == Label.INVALID, _INITIAL_ROW_COUNT),
            np.resize(
                required := dataset.sample_rows(dataset.is_required, WORD_SIZE),
                WORD_SIZE * bool(len(required)),
            ),
        )
        distinguishing_rows = np.random.default_rng(0).permutation(self._rows)[: 3 * WORD_SIZE]
        self.grammar = AtomGrammar(dataset.labeller.rule, dataset.examples.select_rows(distinguishing_rows))

    def _add_rows(self, *parts: Array) -> None:
        """Append `parts` to the training rows, repeated to fill whole words."""
        rows = np.concatenate(parts)
        self._confirm_rows(rows)
        self._weights = self._dataset.compute_weights()
        self._rows = np.append(self._rows, np.resize(rows, -(-len(rows) // WORD_SIZE) * WORD_SIZE))

    def add_training_row(self, index: int) -> None:
        self._add_rows(np.array([index]))

    def add_formula(self, formula: Formula) -> None:
        self.evaluate_formula(formula)

    def ban_atom(self, atom: Expression) -> None:
        self._banned_texts.add(atom.text)

    def evaluate_formula(self, formula: Formula) -> Array:
        """Return the mask of the rows that `formula` accepts."""
        examples = self._dataset.examples
        if len(self._formulas.get(formula, ())) != examples.row_count:
            self._formulas[formula] = examples.evaluate_terms(formula.build_expression().is_true)[0] != 0
        return self._formulas[formula]

    def _score_formula(self, formula: Formula) -> _Score | None:
        """Return None if `formula` accepts an invalid row, or no valid one, or has a banned atom."""
        if any(atom.text in self._banned_texts for atom in formula.atoms):
            return None
        is_accepted, dataset, goal = self.evaluate_formula(formula), self._dataset, self._goal
        if (is_accepted & (dataset.labels == Label.INVALID)).any() or not (
            is_accepted & (self._weights > 0)
        ).any():
            return None
        missed_share = float(self._weights @ ~is_accepted)
        loss = missed_share + goal.cost_weight * formula.cost + goal.exactness_bonus * (missed_share > 0)
        return _Score(bool((dataset.is_required & ~is_accepted).any()), loss, missed_share > 0)

    def find_best_known(self) -> tuple[Formula, _Score] | None:
        """Return the best formula so far, without its redundant atoms."""
        best, formulas = None, list(self._formulas)
        while scored := [
            (formula, score)
            for formula in formulas
            if (score := self._score_formula(formula)) and (best is None or score < best[1])
        ]:
            best = min(scored, key=lambda item: item[1])
            formulas = list(best[0].generate_variants())
        return best

    def learn_formula(self) -> Formula | None:
        """Return the best formula that is consistent with the dataset."""
        best = self.find_best_known()
        for tier_index in range(self._goal.tier_count):
            stalled_round_count = 0
            for _ in range(_MAX_ROUND_COUNTS[tier_index]):
                max_cost = (
                    best[0].cost - _TRIVIAL_ROW_BONUS * len(best[0].atoms)
                    if best and not best[1].is_inexact
                    else np.inf
                )
                formulas = self._search_tier(self._get_tier(tier_index), max_cost)
                has_mistakes = self._add_mistakes(formulas)
                previous, best = best, self.find_best_known()
                stalled_round_count += bool(previous and best and best[1] >= previous[1])
                if not has_mistakes or stalled_round_count > _MAX_STALLED_ROUND_COUNT:
                    break
            if best and not best[1].is_inexact and best[0].cost <= _ACCEPTABLE_COSTS[tier_index]:
                break
        return best[0] if best else None

    def _get_tier(self, index: int) -> _Tier:
        self._check_deadline()
        dataset = self._dataset
        if index == len(self._tiers):
            pool = self.grammar.build_pool(TIER_SIZES[index], self.listed_atoms)
            costs = pool.costs.astype(np.float32)
            if len(trivial_rows := dataset.sample_rows(dataset.labels == Label.TRIVIAL, WORD_SIZE)):
                (word,) = pool.evaluate_atoms(
                    dataset.examples.select_rows(np.resize(trivial_rows, WORD_SIZE))
                )
                costs -= np.bitwise_count(word) * np.float32(_TRIVIAL_ROW_BONUS / WORD_SIZE)
            self._tiers.append(_Tier(pool, costs))
        tier = self._tiers[index]
        if len(new_rows := self._rows[len(tier.words) * WORD_SIZE :]):
            tier.words += tier.pool.evaluate_atoms(dataset.examples.select_rows(new_rows))
        return tier

    def _search_tier(self, tier: _Tier, max_cost: float) -> list[Formula]:
        valid = pack_bits(self._weights[self._rows] > 0)
        invalid = pack_bits(self._dataset.labels[self._rows] == Label.INVALID)
        while valid.any():
            search = FormulaSearch(tier.words, tier.costs, self._check_deadline)
            found = search.find_formulas(valid, invalid, self._goal.max_atom_count, max_cost)
            atoms = {
                index: tier.pool.get_atom(index) for steps in found for step in steps for index in step.atoms
            }
            if not (banned := [index for index, atom in atoms.items() if atom.text in self._banned_texts]):
                return [
                    Formula(
                        tuple(
                            Step(step.is_disjunct, tuple(map(atoms.__getitem__, step.atoms)))
                            for step in steps
                        )
                    )
                    for steps in found
                ]
            tier.costs[banned] = np.inf
        return []

    def _add_mistakes(self, formulas: Sequence[Formula]) -> bool:
        """Add rows on which `formulas` are wrong to the training rows. Return whether there are any."""
        dataset, mistakes = self._dataset, []
        is_new = np.ones(len(dataset.labels), np.bool_)
        is_new[self._rows] = False
        share = max(2, WORD_SIZE // max(1, len(formulas)))
        for formula in formulas:
            is_accepted = self.evaluate_formula(formula)
            is_missed = ~is_accepted & (self._weights > 0)
            if (is_unsound := is_accepted & (dataset.labels == Label.INVALID)).any():
                mistakes.append(dataset.sample_rows(is_unsound & is_new, share))
            if is_missed.any() and not is_missed[self._rows].any():
                mistakes.append(dataset.sample_rows(is_missed & is_new, share))
        if has_mistakes := any(map(len, mistakes)):
            self._add_rows(*mistakes)
        return has_mistakes
