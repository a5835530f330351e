"""Enumerates expressions by increasing cost, and keeps one for each vector of values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from verifier.inference.bulk import Array
from verifier.inference.examples import Examples
from verifier.inference.expressions import Expression, apply_function, make_literal, make_variable

_MAX_COST = 16


class Operator(NamedTuple):
    build: Callable[..., Expression]
    arity: int
    cost: int
    is_commutative: bool = False


def make_operators(names: str, arity: int, cost: int, *, is_commutative: bool = False) -> list[Operator]:
    return [Operator(partial(apply_function, name), arity, cost, is_commutative) for name in names.split()]


def build_decrement(a: Expression) -> Expression:
    return apply_function("-", a, make_literal(1, a.bits.width))


BITWISE_OPERATORS = (*make_operators("& | ^", 2, 1, is_commutative=True), *make_operators("~", 1, 1))
ADDITIVE_OPERATORS = (*make_operators("-", 2, 1), *make_operators("+", 2, 1, is_commutative=True))
ALL_OPERATORS = (
    Operator(build_decrement, 1, 2),
    Operator(lambda a: apply_function("+", a, make_literal(1, a.bits.width)), 1, 2),
    *make_operators("neg", 1, 1),
    *ADDITIVE_OPERATORS,
    *BITWISE_OPERATORS,
    *make_operators("ctlz cttz", 1, 2),
    *make_operators("<< u>>", 2, 2),
    *make_operators("abs log2 ctpop getNumSignBits", 1, 3),
    Operator(lambda a: apply_function("&", a, apply_function("neg", a)), 1, 3),
    Operator(lambda a: apply_function("&", a, build_decrement(a)), 1, 3),
    Operator(lambda a: apply_function("|", a, build_decrement(a)), 1, 4),
    Operator(lambda a: build_decrement(apply_function("<<", make_literal(1, a.bits.width), a)), 1, 4),
    *make_operators("*", 2, 3, is_commutative=True),
    *make_operators(">> /u %u", 2, 3),
    *make_operators("/ %", 2, 4),
    *make_operators("umin umax smin smax", 2, 4, is_commutative=True),
)


class _Batch(NamedTuple):
    """The expressions that apply `operator` to the entries of the table at `operands`, one array per operand."""

    operator: Operator
    operands: tuple[Array, ...]


class ExpressionTable:
    """Up to `max_count` expressions over `leaves`, which have one width, that differ on `examples`.

    `costs` is ascending. `is_typed` holds `Expression.is_typed` for each entry.
    """

    def __init__(
        self,
        leaves: Sequence[Expression],
        examples: Examples,
        max_count: int = 20_000,
        operators: Sequence[Operator] = ALL_OPERATORS,
    ) -> None:
        self.width = leaves[0].bits.width
        self.costs: Array = np.empty(0, np.int16)
        self.is_typed: Array = np.empty(0, np.bool_)
        self._leaves, self._operators, self._examples = leaves, operators, examples
        self._placeholders = [make_variable(name, self.width) for name in ("left", "right")]
        self._templates: dict[Operator, Expression] = {}
        self._batches: list[_Batch | Expression] = []
        self._batch_starts: list[int] = []
        element_type = examples.evaluate_terms(leaves[0].bits)[0].dtype
        self._values: Array = np.empty((0, examples.row_count), element_type)
        self._is_defined: Array = np.empty((0, examples.row_count), np.bool_)
        self._hashes: Array = np.empty(0, np.uint64)
        self._next_cost = 1
        self.extend_table(max_count)

    def extend_table(self, max_count: int) -> None:
        """Add the next expressions, until there are `max_count`. A cost that is cut off is not resumed."""
        while len(self.costs) < max_count and self._next_cost <= _MAX_COST:
            self._add_expressions(self._next_cost, 2 * max_count)
            self._next_cost += 1

    def _generate_batches(self, cost: int) -> Iterator[_Batch | Expression]:
        yield from (leaf for leaf in self._leaves if leaf.cost == cost)
        by_cost = [np.flatnonzero(self.costs == operand_cost) for operand_cost in range(cost)]
        for operator in self._operators:
            if (operand_cost := cost - operator.cost) < 1:
                continue
            if operator.arity == 1:
                operands = by_cost[operand_cost]
                needs_type = not self._get_template(operator).is_typed
                yield _Batch(operator, (operands[self.is_typed[operands]] if needs_type else operands,))
            elif operand_cost > 1:
                pairs = [
                    (np.repeat(left, len(right)), np.tile(right, len(left)))
                    for left_cost in range(operand_cost - 1, 0, -1)
                    for left, right in [(by_cost[left_cost], by_cost[operand_cost - left_cost])]
                ]
                left, right = (np.concatenate(side) for side in zip(*pairs, strict=True))
                if operator.is_commutative:
                    is_ordered = np.where(self.costs[left] == self.costs[right], left <= right, left > right)
                    left, right = left[is_ordered], right[is_ordered]
                yield _Batch(operator, (left, right))

    def _add_expressions(self, cost: int, max_count: int) -> None:
        batches, parts, candidate_count = [], [], 0
        for batch in self._generate_batches(cost):
            if isinstance(batch, Expression):
                is_typed = np.array([batch.is_typed])
            elif not len(batch.operands[0]) or candidate_count > 3 * max_count:
                continue
            else:
                is_typed = self.is_typed[batch.operands[0]] | self.is_typed[batch.operands[-1]]
                is_typed &= self._get_template(batch.operator).is_typed
            batches.append(batch)
            parts.append(
                (*self._evaluate_batch(batch, self._examples, self._values, self._is_defined), is_typed)
            )
            candidate_count += len(is_typed)
        if not batches:
            return
        values, is_defined, is_typed = (np.concatenate(column) for column in zip(*parts, strict=True))
        hashes = np.concatenate([self._hashes, hash_rows(values * is_defined) ^ hash_rows(is_defined) * 3])
        is_new = np.zeros(len(hashes), np.bool_)
        is_new[np.unique(hashes, return_index=True)[1]] = True
        is_new = is_new[len(self._hashes) :]
        if len(self.costs):  # Only the first entry may be zero wherever it is defined, unlike `0 << C`.
            is_new &= (values * is_defined).any(axis=1)
        start, entry_count = 0, len(self.costs)
        for batch, (batch_values, _, _) in zip(batches, parts, strict=True):
            is_kept = is_new[start : start + len(batch_values)]
            start += len(batch_values)
            if is_kept.any():
                if isinstance(batch, _Batch):
                    batch = _Batch(batch.operator, tuple(operands[is_kept] for operands in batch.operands))
                self._batches.append(batch)
                self._batch_starts.append(entry_count)
                entry_count += int(is_kept.sum())
        self._hashes = np.concatenate([self._hashes, hashes[len(self._hashes) :][is_new]])
        self._values = np.concatenate([self._values, values[is_new]])
        self._is_defined = np.concatenate([self._is_defined, is_defined[is_new]])
        self.is_typed = np.concatenate([self.is_typed, is_typed[is_new]])
        self.costs = np.concatenate([self.costs, np.full(int(is_new.sum()), cost, np.int16)])

    def _get_template(self, operator: Operator) -> Expression:
        if operator not in self._templates:
            self._templates[operator] = operator.build(*self._placeholders[: operator.arity])
        return self._templates[operator]

    def apply_operator(
        self, operator: Operator, operands: Sequence[Array], examples: Examples
    ) -> tuple[Array, Array]:
        """Return the results of `operator` on the values `operands`, and where they are defined."""
        template = self._get_template(operator)
        variables = [placeholder.bits for placeholder in self._placeholders]
        values, is_defined = examples.evaluator.evaluate_terms(
            [template.bits, template.is_defined], dict(zip(variables, operands, strict=False))
        )
        return np.broadcast_to(values, operands[0].shape), is_defined.view(np.bool_)

    def _evaluate_batch(
        self, batch: _Batch | Expression, examples: Examples, values: Array, is_defined: Array
    ) -> tuple[Array, Array]:
        if isinstance(batch, Expression):
            bits, is_leaf_defined = examples.evaluate_terms(batch.bits, batch.is_defined)
            return bits[None], is_leaf_defined[None] != 0
        results, is_result_defined = self.apply_operator(
            batch.operator, [values[operands] for operands in batch.operands], examples
        )
        for operands in batch.operands:
            is_result_defined = is_result_defined & is_defined[operands]
        return results, is_result_defined

    def evaluate_expressions(self, examples: Examples, count: int | None = None) -> tuple[Array, Array]:
        """Return the values of the first `count` or all entries on `examples`, and where they are defined."""
        count = len(self.costs) if count is None else count
        ends = [*self._batch_starts[1:], len(self.costs)]
        shape = next((end for end in ends if end >= count), 0), examples.row_count
        values = np.empty(shape, examples.evaluate_terms(self._leaves[0].bits)[0].dtype)
        is_defined = np.empty(shape, np.bool_)
        for batch, start, end in zip(self._batches, self._batch_starts, ends, strict=True):
            if start < count:
                values[start:end], is_defined[start:end] = self._evaluate_batch(
                    batch, examples, values, is_defined
                )
        return values[:count], is_defined[:count]

    def get_expression(self, index: int) -> Expression:
        batch_index = int(np.searchsorted(self._batch_starts, index, side="right")) - 1
        batch = self._batches[batch_index]
        if isinstance(batch, Expression):
            return batch
        offset = index - self._batch_starts[batch_index]
        operands = [self.get_expression(int(indices[offset])) for indices in batch.operands]
        if batch.operator.is_commutative:
            operands.sort(key=lambda operand: not operand.is_typed)
        return replace(batch.operator.build(*operands), cost=int(self.costs[index]))


def hash_rows(matrix: Array) -> Array:
    """Return a 64-bit hash of each row of `matrix`."""
    row_bytes = np.ascontiguousarray(matrix).view(np.uint8)
    words = np.pad(row_bytes, ((0, 0), (0, -row_bytes.shape[1] % 8))).view(np.uint64)
    mixed = words * (np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64) * 2 + 1)
    mixed ^= mixed >> 29
    mixed *= 0x9E3779B97F4A7C15
    hashes: Array = mixed.sum(axis=1)
    return hashes
