"""Values for the symbols of a shape, at several typings. Many of them resemble the constants of the example."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verifier.dsl.rule import Literal
from verifier.inference.bulk import Array, get_element_type
from verifier.inference.dataset import MIN_TYPICAL_WIDTH
from verifier.inference.enumeration import ExpressionTable, hash_rows
from verifier.inference.examples import (
    Examples,
    concatenate_examples,
    count_bits,
    create_examples,
    sample_examples,
    sample_values,
)
from verifier.inference.expressions import Expression, make_literal
from verifier.inference.generalization.idioms import OPERATORS, list_idiomatic_leaves
from verifier.inference.generalization.sketch import Flags, Shape, Sketch
from verifier.inference.generalization.template import get_signed_value
from verifier.inference.grammar import list_leaves
from verifier.terms.term import Term, collect_variables
from verifier.terms.widths import Typing, Width, resolve_width

_EVALUATION_BUDGET = 1 << 19
_MIN_ROW_COUNT, _MAX_ROW_COUNT = 96, 4096
_TABLE_SIZE = 12_000
_DISTINGUISHING_ROW_COUNT = 64
_RELATION_COUNT = 6


class Block(NamedTuple):
    """The `rows` of a sample set that have `typing`. Their labels come from all inputs if `is_exact`."""

    typing: Typing
    rows: slice
    points: Examples
    is_exact: bool


def _compute_features(values: Array, width: int) -> Array:
    """Return, for each of `values`, the bit set of the common classes of constants that it belongs to."""
    mask = (1 << width) - 1
    features = [
        *[
            (values != 0) & (term & term - 1 & mask == 0)
            for term in (values, values + 1 & mask, -values & mask, ~values & mask)
        ],
        values < width,
        values >> width - 1 == 0,
        values >> width - 1 == 1,
    ]
    bit_sets: Array = np.packbits(np.array(features, np.bool_), axis=0)[0]
    return bit_sets


class SampleSet:
    """`points` are the rows of all `blocks`, and `original` is the example. `weights` says how much it is worth to
    cover each row. `relations` are equations between the symbols that hold in the example.
    """

    def __init__(self, sketch: Sketch, shape: Shape) -> None:
        self.sketch, self.shape = sketch, shape
        self.symbols = sketch.create_symbols(shape)
        self.source_expressions = sketch.create_source_expressions(shape)
        self.grammar_rule = sketch.create_grammar_rule(shape)
        self._variables = [symbol.bits for symbol in self.symbols]
        self._generator = np.random.default_rng(0)
        values = {
            symbol.bits: group[0].value for symbol, group in zip(self.symbols, shape.groups, strict=True)
        }
        self.original = self.create_point(sketch.original_typing, values)
        self._tables: dict[Width, tuple[ExpressionTable, Array, Array]] = {}
        self._typings = sketch.list_typings()
        self._has_exact_typing = any(map(self._is_exact, self._typings))
        self.relations = {
            symbol: self._find_relations(symbol, values[symbol.bits]) for symbol in self.symbols
        }
        self.blocks: list[Block] = []
        self.weights: Array = np.empty(0, np.float32)
        self.points: Examples
        for typing in self._typings:
            self.add_typing(typing)

    def copy_samples(self) -> SampleSet:
        """Return a sample set to which blocks can be added without changing this one."""
        samples = copy(self)
        samples.blocks = list(self.blocks)
        return samples

    def _is_exact(self, typing: Typing) -> bool:
        return self.sketch.get_labeller(self.sketch.draft.flags).is_exact(typing)

    @staticmethod
    def create_point(typing: Typing, values: Mapping[Term, int]) -> Examples:
        columns = {
            variable: np.array([value], get_element_type(resolve_width(variable.width, typing)))
            for variable, value in values.items()
        }
        return create_examples(typing, columns, 1)

    def find_matching_entries(self, width: Width, value: int) -> tuple[ExpressionTable, Array]:
        """Return a table of expressions of the type `width`, and its entries that equal `value` in the example."""
        if width not in self._tables:
            parts = [
                sample_examples(self._variables, typing, _DISTINGUISHING_ROW_COUNT, self._generator)
                for typing in (*self._typings[:3], self._typings[-1])
            ]
            points = concatenate_examples(parts[:3] if len(self._typings) > 3 else parts)
            rows = self._generator.permutation(points.row_count)[:_DISTINGUISHING_ROW_COUNT]
            table = ExpressionTable(
                self._list_leaves(width), points.select_rows(rows), _TABLE_SIZE, OPERATORS
            )
            values, is_defined = table.evaluate_expressions(self.original)
            self._tables[width] = table, values[:, 0], is_defined[:, 0]
        table, values, is_defined = self._tables[width]
        return table, np.flatnonzero((values == value) & is_defined)

    def _list_leaves(self, width: Width) -> list[Expression]:
        """A literal of the example is a leaf if it fits the typings that are searched."""
        leaves = list_leaves(self.grammar_rule, width)
        leaves += list_idiomatic_leaves([symbol for symbol in self.symbols if symbol.bits.width == width])
        limit = 1 << resolve_width(width, self._typings[0]) - 1
        literals = [
            get_signed_value(slot)
            for slot, variable in self.sketch.variables.items()
            if variable.width == width
        ]
        return leaves + [
            replace(make_literal(value, width), cost=3 if abs(value) == 2 else 5)
            for value in dict.fromkeys([2, -2, *literals])
            if -limit <= value < limit
        ]

    def _find_relations(self, symbol: Expression, value: int) -> list[Expression]:
        """Return the cheapest expressions without `symbol` that have its `value` in the example."""
        table, entries = self.find_matching_entries(symbol.bits.width, value)
        relations = []
        for index in entries[: 20 * _RELATION_COUNT]:
            expression = table.get_expression(int(index))
            if symbol.bits not in collect_variables([expression.bits, expression.is_defined]):
                relations.append(expression)
                if len(relations) == _RELATION_COUNT:
                    break
        return relations

    def _sample_similar_points(self, typing: Typing, row_count: int) -> Examples:
        """Draw each constant from the classes of its original, then impose some of the `relations`."""
        generator, values = self._generator, {}
        for variable, original in self.original.values.items():
            width = resolve_width(variable.width, typing)
            features = _compute_features(original, resolve_width(variable.width, self.sketch.original_typing))
            pool = sample_values(width, [], (4 * row_count,), generator)
            similar = pool[_compute_features(pool, width) & features == features]
            is_similar = generator.random(row_count) < 0.75
            values[variable] = np.where(
                is_similar, generator.choice(similar if len(similar) else pool, row_count), pool[:row_count]
            )
            if typing == self.sketch.original_typing:
                values[variable] = np.where(generator.random(row_count) < 0.5, original, values[variable])
        points = create_examples(typing, values, row_count)
        for index in [*generator.permutation(len(self.symbols)), *generator.permutation(len(self.symbols))]:
            symbol = self.symbols[index]
            if relations := self.relations[symbol]:
                choices = generator.geometric(0.4, row_count) - 1
                options = points.evaluate_terms(*[relation.bits for relation in relations])
                is_imposed = (generator.random(row_count) < 0.4) & (choices < len(relations))
                values[symbol.bits] = np.where(
                    is_imposed, np.choose(choices, options, mode="clip"), values[symbol.bits]
                )
        return points

    def add_typing(self, typing: Typing) -> None:
        """Add a block of distinct rows."""
        labeller = self.sketch.get_labeller(self.sketch.draft.flags)
        is_exact = labeller.is_exact(typing)
        row_count = min(
            _MAX_ROW_COUNT, max(_MIN_ROW_COUNT, _EVALUATION_BUDGET // labeller.count_evaluations(typing))
        )
        if 1 << count_bits(self._variables, typing) <= row_count:
            points = sample_examples(self._variables, typing, row_count, self._generator)
        else:
            points = concatenate_examples(
                [
                    sample_examples(self._variables, typing, row_count // 3, self._generator),
                    self._sample_similar_points(typing, row_count),
                ]
            )
            matrix = np.array(list(points.values.values()), np.uint64).T
            points = points.select_rows(np.unique(hash_rows(matrix), return_index=True)[1])
        weights = self.sketch.compute_weights(points, typing, self.shape)
        if not is_exact:  # The sampled inputs may miss all those on which the source is defined.
            weights = np.maximum(weights, 1e-6) * (
                1e-3 if self._has_exact_typing and len(self.blocks) > 2 else 1
            )
        is_typical = self.sketch.get_max_width(typing) >= MIN_TYPICAL_WIDTH
        self.add_block(typing, points, weights * (1 if is_typical else 0.01), is_exact)

    def add_block(self, typing: Typing, points: Examples, weights: Array, is_exact: bool) -> None:
        if points.row_count:
            rows = slice(len(self.weights), len(self.weights) + points.row_count)
            self.points = concatenate_examples([self.points, points]) if self.blocks else points
            self.blocks.append(Block(typing, rows, points, is_exact))
            self.weights = np.append(self.weights, weights)

    def label_points(
        self, derived: Mapping[Literal, Expression], flags: Flags, blocks: Sequence[Block] = ()
    ) -> Array:
        """Return the `Label` of each row of `blocks`, or of all rows, when the derived slots are `derived`."""
        expressions = {**self.source_expressions, **derived}
        return np.concatenate(
            [
                self.sketch.label_points(block.points, block.typing, expressions, flags)
                for block in blocks or self.blocks
            ]
        )
