"""Learns a short conjunction that accepts the example, many similar constants, and no invalid ones.

Unlike the weakest precondition, it has no cases for degenerate constants.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations

import numpy as np

from verifier.inference.atoms import TIER_SIZES, WORD_SIZE, AtomGrammar, AtomPool, pack_bits
from verifier.inference.bulk import Array
from verifier.inference.examples import Examples
from verifier.inference.expressions import Expression, apply_function
from verifier.inference.generalization.idioms import list_idiomatic_atoms
from verifier.inference.generalization.samples import SampleSet
from verifier.inference.labels import Label
from verifier.inference.search import FormulaSearch
from verifier.terms.term import TRUE

#: A precondition that costs one unit more must cover this many more constants, as a binary logarithm.
_COST_WEIGHT = 0.035
#: Each unit of an atom's cost above this counts twice: two simple atoms read better than a complex one.
_SIMPLE_ATOM_COST = 6
_WEAKEST_BONUS = 0.05
_MAX_ATOM_COUNT = 4
#: A longer precondition would memorise its samples, and no reviewer would accept it.
_MAX_PENALTY = 1.6
_TRAINING_ROW_COUNT, _UNWEIGHTED_ROW_COUNT = 192, 24
_MAX_ROUND_COUNT = 6
_SUFFICIENT_COVERAGE = 0.7
#: An alternative to the best conjunction scores at most this much less.
_MAX_SCORE_LOSS = 0.5

type Conjunction = tuple[Expression, ...]


def evaluate_conjunction(atoms: Conjunction, points: Examples) -> Array:
    is_true: Array = np.logical_and.reduce(points.evaluate_terms(TRUE, *[atom.is_true for atom in atoms]))
    return is_true


def compute_penalty(atoms: Conjunction) -> float:
    return _COST_WEIGHT * sum(2 + atom.cost + max(0, atom.cost - _SIMPLE_ATOM_COST) for atom in atoms)


def _draw_rows(weights: Array, count: int) -> Array:
    """Return `count` rows, spread evenly over the cumulative `weights`."""
    totals = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(
        totals, (np.arange(count) + np.random.default_rng(0).random(count)) * totals[-1] / count
    )


class _Scoreboard:
    """`scores` has the conjunctions that are known to reject every invalid row of `samples`."""

    def __init__(self, samples: SampleSet, labels: Array) -> None:
        self._points = samples.points
        self._is_valid, self.is_invalid = labels == Label.VALID, labels == Label.INVALID
        self.weights = samples.weights * self._is_valid
        self._truth_values: dict[Expression, Array] = {}
        self.scores: dict[Conjunction, float] = {}

    def _find_accepted_rows(self, atoms: Conjunction) -> Array:
        for atom in atoms:
            if atom not in self._truth_values:
                self._truth_values[atom] = evaluate_conjunction((atom,), self._points)
        is_accepted: Array = np.logical_and.reduce([self._truth_values[atom] for atom in atoms])
        return is_accepted

    def compute_coverage(self, atoms: Conjunction) -> float:
        return float(self.weights @ self._find_accepted_rows(atoms) / self.weights.sum())

    def _compute_score(self, atoms: Conjunction) -> float:
        is_weakest = not (self._is_valid & ~self._find_accepted_rows(atoms)).any()
        return (
            float(np.log2(self.compute_coverage(atoms) + 1e-9))
            - compute_penalty(atoms)
            + _WEAKEST_BONUS * is_weakest
        )

    def add_conjunctions(self, conjunctions: Sequence[Conjunction]) -> Array:
        """Score the sound `conjunctions` and their subsets. Return weights on the mistakes of promising others."""
        unsound = {}
        for conjunction in conjunctions:
            if (is_mistake := self._find_accepted_rows(conjunction) & self.is_invalid).any():
                unsound[conjunction] = is_mistake
                continue
            subsets = (
                atoms for size in range(1, len(conjunction) + 1) for atoms in combinations(conjunction, size)
            )
            shortest = next(
                atoms for atoms in subsets if not (self._find_accepted_rows(atoms) & self.is_invalid).any()
            )
            if compute_penalty(shortest) <= _MAX_PENALTY:
                self.scores[shortest] = self._compute_score(shortest)
        best_score = max(self.scores.values(), default=-np.inf)
        mistakes = np.zeros(len(self.weights), np.float32)
        for conjunction, is_mistake in unsound.items():
            if compute_penalty(conjunction) <= _MAX_PENALTY and self._compute_score(conjunction) > best_score:
                mistakes += is_mistake / is_mistake.sum()
        return mistakes

    def list_best(self) -> list[Conjunction]:
        ranked = sorted(self.scores, key=lambda atoms: -self.scores[atoms])
        return [atoms for atoms in ranked if self.scores[atoms] >= self.scores[ranked[0]] - _MAX_SCORE_LOSS]


class _AtomSet:
    """The `listed` atoms, then those of `pool` at `indices`, with their truth values on the training rows."""

    def __init__(self, listed: Sequence[Expression], pool: AtomPool, indices: Array) -> None:
        self._listed, self._pool, self._indices = listed, pool, indices
        self._costs = np.append([atom.cost - 0.1 for atom in listed], pool.costs[indices]).astype(np.float32)
        self._words: list[Array] = []
        self._atoms = dict(enumerate(listed))

    def add_rows(self, points: Examples) -> None:
        listed_words = pack_bits(
            np.array(points.evaluate_terms(TRUE, *[atom.is_true for atom in self._listed]))
        )[1:].T
        self._words += [
            np.append(listed_word, word[self._indices])
            for listed_word, word in zip(listed_words, self._pool.evaluate_atoms(points), strict=True)
        ]

    def _get_atom(self, index: int) -> Expression:
        if index not in self._atoms:
            self._atoms[index] = self._pool.get_atom(int(self._indices[index - len(self._listed)]))
        return self._atoms[index]

    def generate_conjunctions(
        self, is_invalid: Array, check_deadline: Callable[[], None]
    ) -> Iterator[Conjunction]:
        """Yield conjunctions that reject the training rows in `is_invalid`, and accept many of the others."""
        valid, invalid = pack_bits(~is_invalid), pack_bits(is_invalid)
        for max_cost in (_SIMPLE_ATOM_COST - 1, _SIMPLE_ATOM_COST + 1, np.inf):
            check_deadline()
            indices = np.flatnonzero(self._costs <= max_cost)
            search = FormulaSearch(
                [word[indices] for word in self._words], self._costs[indices], check_deadline
            )
            for positions, _ in search.generate_conjunctions(valid, invalid, _MAX_ATOM_COUNT, 0):
                atoms = [self._get_atom(int(indices[position])) for position in positions]
                yield tuple(
                    sorted(atoms, key=lambda atom: (atom.is_defined is not TRUE, atom.cost, atom.text))
                )


class ConjunctionLearner:
    """Keeps the pools of atoms for one shape."""

    def __init__(self, samples: SampleSet, check_deadline: Callable[[], None]) -> None:
        self._original, self._check_deadline = samples.original, check_deadline
        rows = _draw_rows(samples.weights + 0.05, 3 * WORD_SIZE)
        self._grammar = AtomGrammar(samples.grammar_rule, samples.points.select_rows(rows))
        self._pools: dict[int, tuple[AtomPool, Array]] = {}

    def _get_pool(self, size: int) -> tuple[AtomPool, Array]:
        """Return a pool, and the indices of its atoms that hold in the example."""
        if size not in self._pools:
            pool = self._grammar.build_pool(size, ())
            (word,) = pool.evaluate_atoms(self._original.select_rows(np.zeros(WORD_SIZE, np.intp)))
            self._pools[size] = pool, np.flatnonzero(word)
        return self._pools[size]

    def learn_conjunctions(
        self,
        samples: SampleSet,
        labels: Array,
        constants: Collection[Expression],
        banned_texts: Collection[str],
    ) -> list[Conjunction]:
        """Return the best conjunctions for the `labels` of `samples`. `constants` are those of the target."""
        scoreboard = _Scoreboard(samples, labels)
        if not scoreboard.is_invalid.any():
            return [()]
        if not scoreboard.weights.any():
            return []
        listed = list_idiomatic_atoms(samples.symbols, constants) + [
            apply_function("==", symbol, relation, cost=0)
            for symbol, relations in samples.relations.items()
            for relation in relations
        ]
        truth_values = self._original.evaluate_terms(*[atom.is_true for atom in listed])
        listed = [atom for atom, is_true in zip(listed, truth_values, strict=True) if is_true[0]]
        rows = np.concatenate(
            [
                _draw_rows(scoreboard.weights, _TRAINING_ROW_COUNT - _UNWEIGHTED_ROW_COUNT),
                _draw_rows(labels == Label.VALID, _UNWEIGHTED_ROW_COUNT),
                _draw_rows(scoreboard.is_invalid, _TRAINING_ROW_COUNT),
            ]
        )
        for size in TIER_SIZES[1:]:
            atoms, new_rows = _AtomSet(listed, *self._get_pool(size)), rows
            for round_index in range(_MAX_ROUND_COUNT):
                atoms.add_rows(samples.points.select_rows(new_rows))
                found = dict.fromkeys(
                    atoms.generate_conjunctions(scoreboard.is_invalid[rows], self._check_deadline)
                )
                mistakes = scoreboard.add_conjunctions(
                    [
                        conjunction
                        for conjunction in found
                        if all(atom.text not in banned_texts for atom in conjunction)
                    ]
                )
                if not mistakes.any() or round_index == _MAX_ROUND_COUNT - 1:
                    break
                new_rows = _draw_rows(mistakes, WORD_SIZE)
                rows = np.append(rows, new_rows)
            if (
                scoreboard.scores
                and scoreboard.compute_coverage(scoreboard.list_best()[0]) >= _SUFFICIENT_COVERAGE
            ):
                break
        return scoreboard.list_best()
