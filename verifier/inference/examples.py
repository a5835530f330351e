"""Tables of assignments to variables, and their generation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from verifier.inference.bulk import Array, BulkEvaluator, get_element_type
from verifier.terms.term import Term
from verifier.terms.widths import Typing, WidthVar, resolve_width

#: The widest value that an example can hold.
MAX_EXAMPLE_WIDTH = 64


@dataclass(frozen=True, eq=False)
class Examples:
    """Each row is a typing and a value for each variable."""

    typing: dict[WidthVar, Array]
    values: dict[Term, Array]
    row_count: int

    @cached_property
    def evaluator(self) -> BulkEvaluator:
        return BulkEvaluator(self.typing)

    def evaluate_terms(self, *terms: Term) -> list[Array]:
        results = self.evaluator.evaluate_terms(terms, self.values)
        return [np.broadcast_to(result, self.row_count) for result in results]

    def select_rows(self, indices: Array) -> Examples:
        return Examples(
            {variable: widths[indices] for variable, widths in self.typing.items()},
            {variable: values[indices] for variable, values in self.values.items()},
            len(indices),
        )

    def get_typing(self, index: int) -> dict[WidthVar, int]:
        return {variable: int(widths[index]) for variable, widths in self.typing.items()}


def create_examples(typing: Typing, values: dict[Term, Array], row_count: int) -> Examples:
    widths = {variable: np.full(row_count, width, np.uint16) for variable, width in typing.items()}
    return Examples(widths, values, row_count)


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    return Examples(
        {variable: np.concatenate([part.typing[variable] for part in parts]) for variable in parts[0].typing},
        {variable: np.concatenate([part.values[variable] for part in parts]) for variable in parts[0].values},
        sum(part.row_count for part in parts),
    )


def count_bits(variables: Sequence[Term], typing: Typing) -> int:
    return sum(resolve_width(variable.width, typing) for variable in variables)


def sample_values(
    width: int, related: Sequence[Array], shape: tuple[int, ...], generator: np.random.Generator
) -> Array:
    """Return uniform values, boundary values, masks, shift amounts, and simple functions of the `related` arrays."""

    def draw_integers(limit: int) -> Array:
        return generator.integers(limit, size=shape, dtype=np.uint64)

    def choose_among(options: Sequence[Array]) -> Array:
        return np.choose(generator.integers(len(options), size=shape), options)

    uniform, power, amount = draw_integers(1 << width), 1 << draw_integers(width), draw_integers(width)
    boundary = (draw_integers(2) << width - 1) + draw_integers(4) - 2
    options = [uniform, uniform, uniform >> amount, uniform << amount, amount, amount, boundary, boundary]
    options += [power, power, power - 1, -power, ~power, power - 1 << amount]
    if related:
        a, b = (choose_among(related).astype(np.uint64) for _ in range(2))
        options += [a, a + 1, a - 1, ~a, -a, a & uniform, a | uniform, ~a & uniform, a ^ power]
        options += [choose_among([a + b, a - b, a ^ b, a * amount, a << amount, a >> amount, width - a])] * 3
    return (choose_among(options) & (1 << width) - 1).astype(get_element_type(width))


def sample_examples(
    variables: Sequence[Term], typing: Typing, row_count: int, generator: np.random.Generator
) -> Examples:
    """Return every assignment of `variables` if there are at most `row_count`, or else `row_count` samples."""
    values: dict[Term, Array] = {}
    if (assignment_count := 1 << count_bits(variables, typing)) <= row_count:
        remaining_bits = np.arange(assignment_count, dtype=np.uint32)
        for variable in variables:
            width = resolve_width(variable.width, typing)
            values[variable] = (remaining_bits & (1 << width) - 1).astype(get_element_type(width))
            remaining_bits >>= width
        return create_examples(typing, values, assignment_count)
    for variable in variables:
        width = resolve_width(variable.width, typing)
        values[variable] = sample_values(width, list(values.values()), (row_count,), generator)
    return create_examples(typing, values, row_count)
