"""The labelled examples of one rule, at several typings."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from verifier.dsl.rule import Rule
from verifier.inference.bulk import Array, get_element_type
from verifier.inference.examples import (
    MAX_EXAMPLE_WIDTH,
    Examples,
    concatenate_examples,
    count_bits,
    create_examples,
    sample_examples,
)
from verifier.inference.labels import Label, Labeller
from verifier.support.diagnostics import Unsupported
from verifier.terms.term import Term, eq
from verifier.terms.widths import Typing, WidthVar, resolve_width

_EVALUATION_BUDGET = 1 << 22
_MAX_EXHAUSTIVE_ROW_COUNT = 1 << 16
_MAX_SAMPLED_ROW_COUNT = 1 << 13
_MIN_SAMPLED_ROW_COUNT = 64
#: Narrower types have many accidentally valid constants.
MIN_TYPICAL_WIDTH = 4


def get_max_width(labeller: Labeller, typing: Typing) -> int:
    rule = labeller.rule
    values = [*rule.inputs, *rule.symbolic_constants, rule.root]
    return max(
        [typing[variable] for variable in rule.typings.variables]
        + [resolve_width(value.width, typing) for value in values]
    )


def _select_typings(rule: Rule) -> Iterator[dict[WidthVar, int]]:
    """Yield the narrowest typings of `rule`, and a few for each of the next widths."""
    smallest = rule.typings.find_smallest_typing()
    assert smallest is not None
    if not rule.typings.variables:
        yield smallest
        return
    first_width = max(smallest[variable] for variable in rule.typings.variables)
    last_width = max(8 if rule.symbolic_constants else 12, first_width + 3)
    for width in range(first_width, min(last_width, MAX_EXAMPLE_WIDTH) + 1):
        typings = list(islice(rule.typings.enumerate_typings_at_max_width(range(1, width + 1)), 200))
        count = min(len(typings), 8 if width <= MIN_TYPICAL_WIDTH else 3)
        yield from (typings[index] for index in np.linspace(len(typings) - 1, 0, count, dtype=int))


class Dataset:
    """`examples` with their `labels`, in one block of rows per call of `add_typing` or `add_example`.

    A valid label `is_confirmed` if it holds for all inputs. `exhaustive_typings` have a confirmed label for every
    assignment. A precondition must accept the rows that are `is_required`.
    """

    def __init__(self, labeller: Labeller) -> None:
        self.labeller = labeller
        self.blocks: list[tuple[Typing, slice]] = []
        self.exhaustive_typings: list[Typing] = []
        self.examples: Examples
        self.labels: Array = np.empty(0, np.uint8)
        self.is_confirmed: Array = np.empty(0, np.bool_)
        self.is_required: Array = np.empty(0, np.bool_)
        self.widths: Array = np.empty(0, np.uint16)
        self._generator = np.random.default_rng(0)
        typings = list(_select_typings(labeller.rule))
        if not typings or get_max_width(labeller, typings[-1]) > MAX_EXAMPLE_WIDTH:
            message = f"inference does not support types that are always wider than {MAX_EXAMPLE_WIDTH} bits"
            raise Unsupported(message, labeller.rule.span)
        for typing in typings:
            self.add_typing(typing, _EVALUATION_BUDGET * 8 // max(8, len(typings)))

    def add_typing(self, typing: Typing, evaluation_budget: int = _EVALUATION_BUDGET // 4) -> None:
        labeller = self.labeller
        row_count = max(_MIN_SAMPLED_ROW_COUNT, evaluation_budget // labeller.count_evaluations(typing))
        assignment_count = 1 << count_bits(labeller.variables, typing)
        is_narrow = get_max_width(labeller, typing) <= MIN_TYPICAL_WIDTH
        if assignment_count <= min(_MAX_EXHAUSTIVE_ROW_COUNT, row_count * (16 if is_narrow else 1)):
            row_count = assignment_count
            if labeller.is_exact(typing):
                self.exhaustive_typings.append(typing)
        else:
            row_count = min(row_count, _MAX_SAMPLED_ROW_COUNT)
        examples = sample_examples(labeller.variables, typing, row_count, self._generator)
        self._add_block(
            typing, examples, labeller.label_examples(examples, typing), labeller.is_exact(typing)
        )

    def has_typing(self, typing: Typing) -> bool:
        return any(typing == known_typing for known_typing, _ in self.blocks)

    def add_example(self, typing: Typing, values: Mapping[Term, int], label: Label) -> int:
        """Add a row with a confirmed `label`, and return its index. A new `typing` is also sampled."""
        if not self.has_typing(typing):
            self.add_typing(typing)
        columns = {
            variable: np.array([values[variable]], get_element_type(resolve_width(variable.width, typing)))
            for variable in self.labeller.variables
        }
        is_same = np.logical_and.reduce(
            [self.examples.values[variable] == column[0] for variable, column in columns.items()]
            + [self.examples.typing[variable] == width for variable, width in typing.items()]
            + [np.ones(len(self.labels), np.bool_)]
        )
        self.labels[is_same], self.is_confirmed[is_same] = label, True
        self._add_block(typing, create_examples(typing, columns, 1), np.array([label], np.uint8), True)
        return len(self.labels) - 1

    def _add_block(self, typing: Typing, examples: Examples, labels: Array, is_confirmed: bool) -> None:
        self.examples = concatenate_examples([self.examples, examples]) if self.blocks else examples
        self.blocks.append((typing, slice(len(self.labels), len(self.labels) + len(labels))))
        self.labels = np.append(self.labels, labels)
        self.is_confirmed = np.append(self.is_confirmed, (labels == Label.INVALID) | is_confirmed)
        self.is_required = np.append(self.is_required, np.zeros(len(labels), np.bool_))
        self.widths = np.append(
            self.widths, np.full(len(labels), get_max_width(self.labeller, typing), np.uint16)
        )

    def find_valid_rows(self) -> Array:
        """Return the mask of valid rows. Conjectures count only if no label at a typical width is confirmed."""
        is_valid: Array = self.labels == Label.VALID
        has_typical_typing = any(
            self.labeller.is_exact(typing) and self.widths[rows.start] >= MIN_TYPICAL_WIDTH
            for typing, rows in self.blocks
        )
        return is_valid & self.is_confirmed if has_typical_typing else is_valid

    def compute_weights(self) -> Array:
        """Return the share of each row in the valid rows. Each typing counts the same, unless it is narrow."""
        weights = self.find_valid_rows().astype(np.float32)
        for _, rows in self.blocks:
            if valid_count := weights[rows].sum():
                weights[rows] *= min(1, (self.widths[rows.start] / MIN_TYPICAL_WIDTH) ** 3) / valid_count
        return weights / max(float(weights.sum()), 1e-9)

    def is_typical_row(self, index: int) -> bool:
        return bool(self.widths[index] >= min(MIN_TYPICAL_WIDTH, self.widths.max()))

    def is_degenerate(self) -> bool:
        """Return whether, at typical widths, no row is valid or all valid rows have the same 0, 1 or -1."""
        is_valid = self.find_valid_rows() & (self.widths >= min(MIN_TYPICAL_WIDTH, self.widths.max()))
        if not (self.labels == Label.INVALID).any():
            return False
        conditions = [
            eq(variable, value)
            for variable in self.labeller.variables
            if variable.width != 1
            for value in (0, 1, -1)
        ]
        return not is_valid.any() or any(
            holds[is_valid].all() for holds in self.examples.evaluate_terms(*conditions)
        )

    def sample_rows(self, mask: Array, count: int) -> Array:
        """Return up to `count` of the rows in `mask`, spread evenly over the typings."""
        candidates = [rows.start + np.flatnonzero(mask[rows]) for _, rows in self.blocks]
        selected = []
        for position, indices in enumerate(sorted(candidates, key=len)):
            share = min(len(indices), -(-count // (len(candidates) - position)))
            selected.append(self._generator.choice(indices, share, replace=False))
            count -= share
        return np.concatenate(selected)
