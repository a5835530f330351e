"""The atoms that a precondition may contain, in tiers of increasing size, and their truth values as bit sets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from verifier.dsl.rule import Rule
from verifier.inference.bulk import Array
from verifier.inference.enumeration import (
    ADDITIVE_OPERATORS,
    ALL_OPERATORS,
    BITWISE_OPERATORS,
    ExpressionTable,
    Operator,
    make_operators,
)
from verifier.inference.examples import Examples
from verifier.inference.expressions import VARIABLE_COST, Expression, apply_function
from verifier.inference.grammar import OVERFLOW_PREDICATES, list_count_leaves, list_leaves

WORD_SIZE = 64
#: The number of operand pairs in each tier.
TIER_SIZES = (1_500, 12_000, 80_000)
_PAIR_CHUNK_SIZE = 1 << 19


class _Predicate(NamedTuple):
    """`negation` is the name of the opposite predicate, or empty if that is written with `!`."""

    name: str
    negation: str = ""
    cost: int = 0


_EQUALITY = (_Predicate("==", "!="),)
_UNSIGNED_COMPARISONS = (*_EQUALITY, _Predicate("u<", "u>="), _Predicate("u>", "u<="))
_COMPARISONS = (*_UNSIGNED_COMPARISONS, _Predicate("<", ">=", 1), _Predicate(">", "<=", 1))
_BINARY_PREDICATES = (
    _Predicate("isSubsetOf", cost=1),
    *[_Predicate(name, cost=2) for name in OVERFLOW_PREDICATES],
    *[_Predicate(name, cost=2) for name in ("isIntN", "isSignedIntN")],
)
_UNARY_PREDICATES = (
    *[
        _Predicate(name, cost=2)
        for name in ("isPowerOf2", "isPowerOf2OrZero", "isNegatedPowerOf2", "isSignBit")
    ],
    *[_Predicate(name, cost=2) for name in ("isMask", "isShiftedMask", "isMaxSignedValue")],
)
_COUNT_OPERATORS = (*ADDITIVE_OPERATORS, *make_operators("%u", 2, 3))


@cache
def _get_operator(name: str, arity: int) -> Operator:
    return Operator(partial(apply_function, name), arity, 0)


def pack_bits(truth_values: Array) -> Array:
    """Pack the last axis of `truth_values`, whose length is a multiple of `WORD_SIZE`, into words."""
    return np.packbits(truth_values.reshape(-1)).view(np.uint64).reshape(*truth_values.shape[:-1], -1)


@dataclass(frozen=True)
class _AtomGroup:
    """Each of `predicates`, then its negation, applied to the entries of `table` at `operands`."""

    table: ExpressionTable
    predicates: tuple[_Predicate, ...]
    operands: tuple[Array, ...]

    def compute_costs(self) -> Array:
        operand_costs = sum(self.table.costs[indices] for indices in self.operands)
        return np.concatenate(
            [
                operand_costs + predicate.cost + (is_negated and not predicate.negation)
                for predicate in self.predicates
                for is_negated in (False, True)
            ]
        )

    def evaluate_atoms(self, examples: Examples) -> Array:
        values, is_defined = self.table.evaluate_expressions(examples, 1 + max(map(np.max, self.operands)))
        defined_bits = np.bitwise_and.reduce([pack_bits(is_defined)[indices] for indices in self.operands])
        truth_bits = np.empty((len(self.predicates), 2, *defined_bits.shape), np.uint64)
        step = _PAIR_CHUNK_SIZE // examples.row_count
        for start in range(0, len(defined_bits), step):
            operands = [values[indices[start : start + step]] for indices in self.operands]
            for index, predicate in enumerate(self.predicates):
                operator = _get_operator(predicate.name, len(operands))
                results, _ = self.table.apply_operator(operator, operands, examples)
                truth_bits[index, 0, start : start + step] = pack_bits(results)
        truth_bits[:, 1] = ~truth_bits[:, 0]
        truth_bits &= defined_bits
        return truth_bits.reshape(-1, defined_bits.shape[1])

    def get_atom(self, index: int) -> Expression:
        predicate_index, offset = divmod(index, len(self.operands[0]))
        predicate, is_negated = self.predicates[predicate_index // 2], predicate_index % 2
        operands = [self.table.get_expression(int(indices[offset])) for indices in self.operands]
        if is_negated and not predicate.negation:
            return apply_function("!", apply_function(predicate.name, *operands))
        return apply_function(predicate.negation if is_negated else predicate.name, *operands)


@dataclass(frozen=True)
class _ListedAtoms:
    atoms: Sequence[Expression]

    def compute_costs(self) -> Array:
        return np.array([atom.cost for atom in self.atoms])

    def evaluate_atoms(self, examples: Examples) -> Array:
        return pack_bits(np.array(examples.evaluate_terms(*[atom.is_true for atom in self.atoms])))

    def get_atom(self, index: int) -> Expression:
        return self.atoms[index]


class AtomPool:
    """Atoms in order of ascending `costs`. An atom is true where it is defined and holds."""

    def __init__(self, groups: Sequence[_AtomGroup | _ListedAtoms]) -> None:
        self._groups = groups
        group_costs = [group.compute_costs() for group in groups]
        self._group_starts = np.cumsum([0, *map(len, group_costs)])
        costs = np.concatenate(group_costs).astype(np.int16)
        self._order = np.argsort(costs, kind="stable")
        self.costs: Array = costs[self._order]

    def evaluate_atoms(self, examples: Examples) -> list[Array]:
        """Return, for each word of rows of `examples`, the bit set of every atom."""
        truth_bits = np.concatenate([group.evaluate_atoms(examples) for group in self._groups])
        return [word[self._order] for word in np.ascontiguousarray(truth_bits.T)]

    def get_atom(self, index: int) -> Expression:
        position = int(self._order[index])
        group_index = int(np.searchsorted(self._group_starts, position, side="right")) - 1
        atom = self._groups[group_index].get_atom(position - int(self._group_starts[group_index]))
        return replace(atom, cost=int(self.costs[index]))


def _list_cheapest_pairs(table: ExpressionTable, max_count: int) -> tuple[Array, Array]:
    """Return the unordered pairs of entries with the lowest total cost. The first of each is typed."""
    by_cost = [np.flatnonzero(table.costs == cost) for cost in range(int(table.costs[-1]) + 1)]
    parts, count = [], 0
    for total_cost in range(2, 2 * len(by_cost)):
        costs = range(total_cost // 2, max(0, total_cost - len(by_cost)), -1)
        # Of equivalent atoms the first is chosen: `C1 == C2 + 1`, not `-C1 == ~C2` or `C1 + ~C2 == 0`.
        for cost in sorted(costs, key=lambda cost: cost != VARIABLE_COST):
            first, second = by_cost[cost], by_cost[total_cost - cost]
            left, right = np.repeat(first, len(second)), np.tile(second, len(first))
            is_kept = (left < right) & (table.is_typed[left] | table.is_typed[right])
            parts.append((left[is_kept], right[is_kept]))
            count += int(is_kept.sum())
        if count >= max_count:
            break
    left, right = (np.concatenate(side)[:max_count] for side in zip(*parts, strict=True))
    return np.where(table.is_typed[left], left, right), np.where(table.is_typed[left], right, left)


class AtomGrammar:
    """Builds the pools of `rule`. Expressions that are equal on `examples` are not told apart."""

    def __init__(self, rule: Rule, examples: Examples) -> None:
        self._rule, self._examples = rule, examples
        self._tables: dict[object, ExpressionTable] = {}

    def get_table(
        self, leaves: Sequence[Expression], operators: Sequence[Operator], size: int
    ) -> ExpressionTable:
        key = tuple(leaves), tuple(operators)
        if key not in self._tables:
            self._tables[key] = ExpressionTable(leaves, self._examples, size, operators)
        self._tables[key].extend_table(size)
        return self._tables[key]

    def build_pool(self, pair_count: int, listed_atoms: Sequence[Expression]) -> AtomPool:
        groups = [group for group in self._generate_groups(pair_count) if len(group.operands[0])]
        return AtomPool([*([_ListedAtoms(listed_atoms)] if listed_atoms else []), *groups])

    def _generate_groups(self, pair_count: int) -> Iterator[_AtomGroup]:
        widths = dict.fromkeys(constant.width for constant in self._rule.symbolic_constants)
        share = pair_count // max(1, len(widths))
        for width in widths:
            leaves = list_leaves(self._rule, width)
            table = self.get_table(leaves, ALL_OPERATORS, share // 8)
            left, right = _list_cheapest_pairs(table, share)
            yield _AtomGroup(table, _COMPARISONS, (left, right))
            yield _AtomGroup(table, _UNARY_PREDICATES, (np.flatnonzero(table.is_typed)[: share // 12],))
            left, right = left[: share // 60], right[: share // 60]
            yield _AtomGroup(table, _BINARY_PREDICATES, (np.append(left, right), np.append(right, left)))
            # With fewer operators, the same number of pairs reaches the larger expressions of several constants.
            constants = [leaf for leaf in leaves if leaf.text.isidentifier()]
            if len(constants) > 1:
                for numbers, operators, predicates in (
                    (("0", "-1"), BITWISE_OPERATORS, _EQUALITY),
                    (("0", "1"), ADDITIVE_OPERATORS, _COMPARISONS),
                ):
                    operands = constants + [leaf for leaf in leaves if leaf.text in numbers]
                    table = self.get_table(operands, operators, share // 40)
                    yield _AtomGroup(
                        table, predicates, _list_cheapest_pairs(table, share // len(predicates) // 2)
                    )
        table = self.get_table(list_count_leaves(self._rule), _COUNT_OPERATORS, pair_count // 100)
        yield _AtomGroup(table, _UNSIGNED_COMPARISONS, _list_cheapest_pairs(table, pair_count // 10))
        yield _AtomGroup(table, (_Predicate("isPowerOf2", cost=2),), (np.flatnonzero(table.is_typed)[:8],))
