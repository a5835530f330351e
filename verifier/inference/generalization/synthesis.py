"""Synthesises the constants of the target from those of the source.

A candidate is an expression that has the right value in the example. The best candidates make the rule valid for
the most constants, for their size.
"""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from verifier.dsl.rule import Literal
from verifier.inference.bulk import Array
from verifier.inference.enumeration import ExpressionTable
from verifier.inference.examples import Examples, create_examples
from verifier.inference.expressions import Expression, make_literal
from verifier.inference.generalization.samples import Block, SampleSet
from verifier.inference.generalization.sketch import Flags
from verifier.inference.generalization.template import get_signed_value
from verifier.inference.labels import Label
from verifier.terms.widths import resolve_width

#: An expression that costs one unit more must cover this many more constants, as a binary logarithm.
COST_WEIGHT = 0.13
_MAX_SEARCHED_WIDTH = 6
_EVALUATION_BUDGET = 1 << 22
_MIN_POINT_COUNT, _MAX_FEASIBLE_POINT_COUNT = 24, 256
_MAX_SLOT_PAIR_COUNT = 3
_SHORTLIST_LENGTH = 24
_RESULT_COUNT = 6

type Constants = frozendict[Literal, Expression]


class _Candidates(NamedTuple):
    table: ExpressionTable
    entries: Array


def _select_rows(weights: Array, count: int) -> Array:
    """Return up to `count` distinct rows, drawn in proportion to `weights`."""
    keys = np.random.default_rng(0).exponential(size=len(weights)) / np.maximum(weights, 1e-30)
    return np.argsort(keys)[: min(count, np.count_nonzero(weights))]


class ConstantSynthesizer:
    def __init__(self, samples: SampleSet, flags: Flags) -> None:
        self._samples, self._sketch, self._flags = samples, samples.sketch, flags
        self._candidates = {
            slot: _Candidates(*samples.find_matching_entries(self._sketch.variables[slot].width, slot.value))
            for slot in self._sketch.derived_slots
        }

    def _list_cheapest(self, slot: Literal, count: int) -> list[Expression]:
        table, entries = self._candidates[slot]
        expressions = [table.get_expression(int(index)) for index in entries[:count]]
        return expressions or [make_literal(get_signed_value(slot), table.width)]

    def propose_constants(self) -> list[Constants]:
        """Return promising expressions for the derived slots. Two slots are searched at a time."""
        proposals = [frozendict({slot: self._list_cheapest(slot, 1)[0] for slot in self._candidates})]
        block = self._samples.blocks[0]
        widths = [
            resolve_width(candidates.table.width, block.typing) for candidates in self._candidates.values()
        ]
        # A stronger assumption is always valid for more constants, so its slots keep their cheapest expressions.
        slots = [slot for slot in self._sketch.template.target_slots if len(self._candidates[slot].entries)]
        slots.sort(key=lambda slot: -proposals[0][slot].cost)
        if max(widths, default=0) > _MAX_SEARCHED_WIDTH:
            choices = product(*[self._list_cheapest(slot, _RESULT_COUNT) for slot in slots[:2]])
            proposals = [proposals[0] | dict(zip(slots, choice, strict=False)) for choice in choices]
            return sorted(proposals, key=compute_cost)[: 2 * _RESULT_COUNT]
        slot_groups = [*list(combinations(slots, 2))[:_MAX_SLOT_PAIR_COUNT], *[(slot,) for slot in slots[3:]]]
        best, found = proposals[0], list[Constants]()
        for group in slot_groups or [tuple(slots)] * bool(slots):
            if improved := self._search_slots(block, group, best):
                best, found = improved[0], improved + found
        return list(dict.fromkeys(found))[:_RESULT_COUNT] + [proposals[0]] * (proposals[0] not in found)

    def _label_all_values(
        self, block: Block, points: Examples, slots: Sequence[Literal], fixed: Constants
    ) -> Array:
        """Return an array that says, for each of `points` and each value of each of `slots`, if the rule is valid."""
        sketch = self._sketch
        sizes = [1 << resolve_width(sketch.variables[slot].width, block.typing) for slot in slots]
        shape = (points.row_count, *sizes)
        columns = {
            variable: column.reshape(-1, *[1] * len(slots))
            for variable, column in sketch.evaluate_slots(
                points, {**self._samples.source_expressions, **fixed}
            ).items()
        }
        for slot, indices in zip(slots, np.indices(sizes, np.uint8, sparse=True), strict=True):
            columns[sketch.variables[slot]] = indices
        values = {
            variable: np.broadcast_to(column, shape).reshape(-1) for variable, column in columns.items()
        }
        labels = sketch.get_labeller(self._flags).label_examples(
            create_examples(block.typing, values, int(np.prod(shape))), block.typing
        )
        is_valid: Array = labels.reshape(shape) == Label.VALID
        return is_valid

    def _search_slots(self, block: Block, slots: Sequence[Literal], fixed: Constants) -> list[Constants]:
        """Return the best variants of `fixed` that differ from it only at `slots`."""
        bit_count = sum(resolve_width(self._sketch.variables[slot].width, block.typing) for slot in slots)
        evaluation_count = (
            min(32, self._sketch.get_labeller(self._flags).count_evaluations(block.typing)) << bit_count
        )
        weights = self._samples.weights[block.rows]
        rows = _select_rows(weights, max(_MIN_POINT_COUNT, _EVALUATION_BUDGET // evaluation_count))
        is_valid = self._label_all_values(block, block.points.select_rows(rows), slots, fixed)
        # A point at which many values are valid says little about the expression.
        solution_counts = is_valid.reshape(len(rows), -1).sum(axis=1)
        weights = np.where(solution_counts > 0, weights[rows] / np.sqrt(np.maximum(solution_counts, 1)), 0)
        feasible = _select_rows(weights, _MAX_FEASIBLE_POINT_COUNT)
        if not len(feasible):
            return []
        points, is_valid, weights = (
            block.points.select_rows(rows[feasible]),
            is_valid[feasible],
            weights[feasible],
        )
        point_indices = np.arange(points.row_count)
        shortlists, columns, is_covered, costs = (
            [],
            [],
            np.ones(points.row_count, np.bool_),
            np.zeros((), np.int64),
        )
        for axis, slot in enumerate(slots):
            table, entries = self._candidates[slot]
            values, is_defined = (matrix[entries] for matrix in table.evaluate_expressions(points))
            is_feasible = (
                np.moveaxis(is_valid, axis + 1, 1)
                .reshape(points.row_count, is_valid.shape[axis + 1], -1)
                .any(axis=2)
            )
            scores = _score_coverage(
                (is_feasible[point_indices, values] & is_defined) @ weights, table.costs[entries]
            )
            shortlist = np.union1d(
                np.argsort(-scores, kind="stable")[:_SHORTLIST_LENGTH], np.arange(min(4, len(entries)))
            )
            shape = [len(shortlist) if other == axis else 1 for other in range(len(slots))]
            shortlists.append(entries[shortlist])
            columns.append(values[shortlist].reshape(*shape, -1))
            is_covered = is_covered & is_defined[shortlist].reshape(*shape, -1)
            costs = costs + table.costs[entries[shortlist]].reshape(shape)
        scores = _score_coverage((is_valid[point_indices, *columns] & is_covered) @ weights, costs)
        return [
            fixed
            | {
                slot: self._candidates[slot].table.get_expression(int(shortlist[position]))
                for slot, shortlist, position in zip(
                    slots, shortlists, np.unravel_index(index, scores.shape), strict=True
                )
            }
            for index in np.argsort(-scores, axis=None, kind="stable")[:_RESULT_COUNT]
        ]


def compute_cost(constants: Constants) -> int:
    return sum(expression.cost for expression in constants.values())


def _score_coverage(coverage: Array, costs: Array) -> Array:
    scores: Array = np.log2(coverage + 1e-12) - COST_WEIGHT * costs
    return scores
