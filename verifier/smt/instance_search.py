"""Chooses the instantiations of exists-forall solving by evaluation, for formulas of concrete widths.

An instantiation covers a sample of the existential variables if it makes the formula false there. One that covers
many samples is likely to generalise, so a greedy set cover replaces many rounds of the solver. Any instantiation
by terms without universal variables is sound: a bad choice costs only time.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from random import Random
from typing import Any, NamedTuple

from verifier.smt.equivalence.simulation import create_random_simulator
from verifier.smt.outcome import Model
from verifier.smt.smtlib import get_concrete_width
from verifier.smt.uninterpreted import is_uninterpreted
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import Term

_SAMPLE_COUNT = 32
_NEIGHBOR_COUNT = 32
_TRIAL_COUNT = 32
_MAX_EXTRA_INSTANCES = 3
_MAX_CONSTANT_ROUNDS = 3
_MAX_CANDIDATES = 40
_MAX_EQUATIONS = 3
#: The value of `v` at which `f(v) == right`, from `right` and `f(0)`, if `f` adds, subtracts or xors `v`.
_INVERSES: tuple[Callable[[Any, Any], Any], ...] = (operator.sub, lambda a, b: b - a, operator.xor)

#: The values of `InstanceSearch._terms` at one sample.
type _Row = tuple[int, ...]


class _Solution(NamedTuple):
    """The universal variable at `variable_index` solves the equation at `equation_index`."""

    variable_index: int
    equation_index: int
    inverse: Callable[[Any, Any], Any]


class _Choice(NamedTuple):
    """For each universal variable, the index of its term."""

    term_indices: tuple[int, ...]
    solution: _Solution | None = None


class InstanceSearch:
    """`initial_instantiation` maps each universal variable to the term that it most likely needs.

    Each uninterpreted application is sampled as if it were a variable.
    """

    def __init__(self, formula: Term, initial_instantiation: Mapping[Term, Term]) -> None:
        self._universals = list(initial_instantiation)
        self._random = Random(0)
        dependent, independent = set(self._universals), list[Term]()
        equations: list[tuple[Term, Term]] = []
        subterms = t.list_subterms([*initial_instantiation.values(), formula])
        for term in subterms:
            if term in dependent or not dependent.isdisjoint(term.args):
                dependent.add(term)
                if term.prim is P.EQ and not dependent.issuperset(term.args):
                    left, right = sorted(term.args, key=lambda side: side not in dependent)
                    equations.append((left, right))
            else:
                independent.append(term)
        self._equations = equations[-_MAX_EQUATIONS:]
        applications = [term for term in subterms if is_uninterpreted(term)]
        operands = [
            arg for term in subterms if term in dependent for arg in term.args if arg not in dependent
        ]
        parameters = list(
            dict.fromkeys([*[term for term in operands if term.prim is not P.CONST], *applications])
        )
        groups = {
            width: _group_candidates(width, independent)
            for width in map(get_concrete_width, self._universals)
        }
        candidates = [term for by_kind in groups.values() for group in by_kind for term in group]
        self._terms = list(dict.fromkeys([*parameters, *initial_instantiation.values(), *candidates]))
        indices = {term: index for index, term in enumerate(self._terms)}
        self._parameter_count = len(parameters)
        self._initial_choice = _Choice(tuple([indices[term] for term in initial_instantiation.values()]))
        self._candidate_indices = [
            [[indices[term] for term in group] for group in groups[get_concrete_width(variable)]]
            for variable in self._universals
        ]
        self._inputs = [*[term for term in independent if term.prim is P.VAR], *applications]
        self._compute_row = _compile_over_subterms(self._terms, self._inputs)
        self._evaluate = _compile_over_subterms(
            [formula, *[side for equation in self._equations for side in equation]],
            [*parameters, *self._universals],
        )
        simulator = create_random_simulator(_SAMPLE_COUNT)
        self._sample_columns = [
            (*simulator[term], *self._sample_corner_values(term)) for term in self._inputs
        ]
        self._rows = [self._compute_row(*values) for values in zip(*self._sample_columns, strict=True)]
        self._model_rows: list[_Row] = []
        self._choices: list[_Choice] = []

    def find_instantiations(self, model: Model) -> list[dict[Term, Term]]:
        """Instantiations that cover `model`, the earlier models and most samples, or none if the search fails.

        Constants give the simplest formulas. They suffice if the source can yield every value of a narrow result.
        """
        values = model.evaluate_terms(*self._inputs)
        model_row = self._compute_row(*values)
        if self._is_covered(model_row):  # Only the functions of `model` make it a counterexample.
            return []
        self._model_rows.insert(0, model_row)
        self._rows = [*self._list_neighbors(values), *self._rows]
        is_constant = len(self._model_rows) <= _MAX_CONSTANT_ROUNDS
        choices, uncovered_rows = self._build_cover(is_constant)
        if uncovered_rows and is_constant:
            choices, uncovered_rows = self._build_cover(is_constant=False)
        if any(row in uncovered_rows for row in self._model_rows):
            self._model_rows.remove(model_row)
            return []
        self._choices = choices
        return list(map(self._build_instantiation, choices))

    def _sample_corner_values(self, term: Term) -> list[int]:
        """So few distinct values that inputs are often equal."""
        mask = 0 if term.name.endswith(t.POISON_SUFFIX) else (1 << get_concrete_width(term)) - 1
        return [value & mask for value in self._random.choices((0, 0, 1, 2, -1), k=_SAMPLE_COUNT)]

    def _build_cover(self, is_constant: bool) -> tuple[list[_Choice], list[_Row]]:
        """Choices, and the rows that they leave uncovered."""
        choices, rows = list[_Choice](), [*self._model_rows, *self._rows]
        while rows and len(choices) < _MAX_EXTRA_INSTANCES + len(self._model_rows):
            choice = self._find_best_choice(rows, is_constant)
            if choice is None:
                break
            choices.append(choice)
            rows = [row for row in rows if self._is_satisfied(choice, row)]
        return choices, rows

    def _is_covered(self, row: _Row) -> bool:
        return not all(self._is_satisfied(choice, row) for choice in self._choices)

    def _list_neighbors(self, values: list[int]) -> list[_Row]:
        """The uncovered samples of a random walk from `values`."""
        rows, choices = [], self._choices or [self._initial_choice]
        for _ in range(_NEIGHBOR_COUNT if values else 0):
            index, neighbor = self._random.randrange(len(values)), values[:]
            neighbor[index] = self._random.choice(self._sample_columns[index])
            row = self._compute_row(*neighbor)
            if neighbor != values and all(self._is_satisfied(choice, row) for choice in choices):
                values = neighbor
                rows.append(row)
        return rows

    def _is_satisfied(self, choice: _Choice, row: _Row) -> int:
        parameters, values = row[: self._parameter_count], [row[index] for index in choice.term_indices]
        if choice.solution:
            variable_index, equation_index, inverse = choice.solution
            values[variable_index] = 0
            left, right = self._evaluate(*parameters, *values)[2 * equation_index + 1 :][:2]
            width = min(
                map(
                    get_concrete_width, (self._universals[variable_index], self._equations[equation_index][0])
                )
            )
            values[variable_index] = inverse(right, left) % (1 << width)
        return self._evaluate(*parameters, *values)[0]

    def _find_best_choice(self, rows: list[_Row], is_constant: bool) -> _Choice | None:
        """The first generated choice that covers `rows[0]` and the most other `rows`."""
        best_choice, min_miss_count = None, len(rows)
        for choice in self._list_choices(is_constant):
            if self._is_satisfied(choice, rows[0]):
                continue
            miss_count = 0
            for row in rows:
                miss_count += self._is_satisfied(choice, row)
                if miss_count >= min_miss_count:
                    break
            else:
                best_choice, min_miss_count = choice, miss_count
                if not miss_count:
                    break
        return best_choice

    def _list_choices(self, is_constant: bool) -> Iterable[_Choice]:
        """Random choices, the simplest first."""
        if is_constant:
            return dict.fromkeys(self._sample_choice(1 + trial % 2, 0) for trial in range(_TRIAL_COUNT))
        return chain([self._initial_choice, *self._choices], self._generate_choices())

    def _generate_choices(self) -> Iterator[_Choice]:
        random = self._random
        for group_count, keep_probability in ((2, 0), (3, 0.5), (4, 0.3)):
            for _ in range(_TRIAL_COUNT):
                yield self._sample_choice(group_count, keep_probability)
        for trial in range(2 * _TRIAL_COUNT if self._equations else 0):
            equation_index = max(random.randrange(len(self._equations)) for _ in range(2))
            inverse = random.choices(_INVERSES, (4, 1, 1))[0]
            solution = _Solution(random.randrange(len(self._universals)), equation_index, inverse)
            yield self._sample_choice(1, 0 if trial < _TRIAL_COUNT else 0.5)._replace(solution=solution)

    def _sample_choice(self, group_count: int, keep_probability: float) -> _Choice:
        """Each variable keeps its initial term, or gets a candidate from one of the first `group_count` groups."""
        random, term_indices = self._random, []
        # Half of the choices have at most two new terms of each width, since uses often need to be equal.
        seeds = [random.getrandbits(32) for _ in range(random.choice((2, 2 * len(self._universals))))]
        for index, groups in zip(self._initial_choice.term_indices, self._candidate_indices, strict=True):
            seed, group_index = divmod(random.choice(seeds), group_count)
            candidate = groups[group_index][seed % len(groups[group_index])]
            term_indices.append(index if random.random() < keep_probability else candidate)
        return _Choice(tuple(term_indices))

    def _build_instantiation(self, choice: _Choice) -> dict[Term, Term]:
        terms = [self._terms[index] for index in choice.term_indices]
        instantiation = dict(zip(self._universals, terms, strict=True))
        if choice.solution:
            variable_index, equation_index, inverse = choice.solution
            variable = self._universals[variable_index]
            instantiation[variable] = variable.coerce_operand(0)
            left, right = t.substitute_terms(self._equations[equation_index], instantiation)
            instantiation[variable] = t.zext_or_trunc(inverse(right, left), variable.width)
        return instantiation


def _group_candidates(width: int, independent_terms: Sequence[Term]) -> list[list[Term]]:
    """Four groups of terms of `width`, the simplest first: 0 and 1, the limits, variables, and other terms."""
    terms = [term for term in independent_terms if term.width == width]
    limits = [t.const(-1, width), t.signbit(width), ~t.signbit(width)]
    variables = [term for term in terms if term.prim is P.VAR][:_MAX_CANDIDATES]
    others = [term for term in terms if term.prim is not P.VAR][-_MAX_CANDIDATES:]
    others += [~variable for variable in variables]
    return [[t.const(0, width), t.const(1, width)], limits, variables or limits, others or limits]


def _compile_over_subterms(roots: Sequence[Term], inputs: Sequence[Term]) -> Callable[..., tuple[int, ...]]:
    """Like `compile_terms`, but `inputs` may be any subterms."""
    variables = [t.var(f"input {index}", term.width) for index, term in enumerate(inputs)]
    return compile_terms(t.substitute_terms(roots, dict(zip(inputs, variables, strict=True))), variables)
