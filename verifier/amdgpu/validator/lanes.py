"""Models a wave by one arbitrary lane: its bit of each lane mask, and what it can know about the other lanes.

A mask is a guard that gives every lane's bit, if each lane supplies its own divergent variables and all share the
uniform ones. Whether a mask is nonzero is then a uniform condition of its own, which the lane's bit implies.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from verifier.amdgpu.asm.instruction_semantics import SCC_UNIT, InstructionSemantics
from verifier.amdgpu.validator.guards import Cases
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.registers import MaskWord, RegisterValue
from verifier.smt.bdd import Bdd
from verifier.smt.smtlib import get_concrete_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

#: Each result bit depends only on the same bit of the operands. Where they write SCC, it says "nonzero".
BITWISE_MNEMONIC_PATTERN = re.compile(
    r"s_(mov|cselect|not|n?and|n?or|xn?or|(and|or)(n[12]|_not[01]))(_saveexec|_wrexec)?_b(32|64)"
)
MASK_TEST_PATTERN = re.compile(r"s_cmp_(eq|lg)_u(32|64)")


class TruthTable(NamedTuple):
    """The rows of bits of `units` for which a result bit is set."""

    units: tuple[str, ...]
    rows: frozenset[tuple[int, ...]]


@lru_cache(maxsize=1 << 12)
def build_truth_tables(semantics: InstructionSemantics) -> dict[str, TruthTable] | None:
    """The table of each word that a bitwise instruction writes. None if a constant has both zeros and ones."""
    writes = {write.units[0]: write.value for write in semantics.writes if write.units[0] != SCC_UNIT}
    terms = [term for term in writes.values() if term is not None]
    units = tuple(dict.fromkeys(read.units[0] for read in semantics.reads if read.units))
    results = dict[tuple[int, ...], list[Term]]()
    for row in product((0, 1), repeat=len(units)):
        bindings = {
            read.variable: read.variable.coerce_operand(
                -row[units.index(read.units[0])] if read.units else read.constant
            )
            for read in semantics.reads
        }
        results[row] = words = t.substitute_terms(terms, bindings)
        if len(terms) < len(writes) or not all(t.is_const(word, 0) or t.is_const(word, -1) for word in words):
            return None
    tables = {}
    for index, unit in enumerate(writes):
        rows = {row for row, words in results.items() if words[index].value}
        used = [
            i
            for i in range(len(units))
            if any((*row[:i], 1 - row[i], *row[i + 1 :]) not in rows for row in rows)
        ]
        tables[unit] = TruthTable(
            tuple([units[i] for i in used]), frozenset(tuple([row[i] for i in used]) for row in rows)
        )
    return tables


class LaneModel:
    """`nonzero_masks` has, for each mask that was tested, the condition that some lane's bit is set.

    `convert_condition` gives the guard of a one-bit term, and looks for an equal one in the IR under a given guard.
    """

    def __init__(
        self, prover: GuardedProver, half_count: int, convert_condition: Callable[[Term, Bdd], Bdd]
    ) -> None:
        self._prover, self._guards, self._inputs = prover, prover.guards, prover.inputs
        self._convert_condition = convert_condition
        self.half_count = half_count
        self.lane_id = t.zext(self._inputs.create_variable(4 + self.half_count, is_uniform=False), 32)
        self.nonzero_masks: dict[Bdd, Bdd] = {self._guards.entry: self._guards.true}
        self._words: dict[MaskWord, Term] = {}
        self._ballots: dict[Bdd, list[Term]] = {self._guards.false: [t.const(0, 32)] * half_count}
        self._first_lanes: dict[Bdd, tuple[Term, dict[Term, Term]]] = {}

    def get_word(self, value: RegisterValue) -> Term:
        """A mask that is read as a number is an arbitrary one, unless the IR takes a ballot of the same lanes.

        A false guard does not make it zero: after a loop, a guard describes only the lanes of its case.
        """
        if not isinstance(value, MaskWord):
            return value
        if value not in self._words:
            ballot = self._find_ballot(value) if len(self._ballots) > 1 else None
            self._words[value] = (
                ballot[value.half] if ballot else self._inputs.create_variable(32, is_uniform=True)
            )
        return self._words[value]

    def get_ballot(self, mask: Bdd) -> Term:
        """The number whose bits are `mask`. Each mask has arbitrary words of its own."""
        if mask not in self._ballots:
            self._ballots[mask] = [
                self._inputs.create_variable(32, is_uniform=True) for _ in range(self.half_count)
            ]
        return d.concat(*self._ballots[mask])

    def _find_ballot(self, value: MaskWord) -> list[Term] | None:
        mask = value.guard & self._convert_condition(value.condition, value.guard)
        return self._ballots.get(mask) or next(
            (words for other, words in self._ballots.items() if self._prover.prove_infeasible(mask ^ other)),
            None,
        )

    def _compute_case_bit(self, value: RegisterValue, half: int, guard: Bdd) -> Bdd:
        if isinstance(value, MaskWord) and value.half == half:
            return value.guard & self._convert_condition(value.condition, value.guard)
        word, merge_term = self.get_word(value), self._prover.merge_term
        if word.width == 1:
            return self._convert_condition(merge_term(word), guard)
        if word.prim is P.VAR or merge_term(
            t.sext(bit := merge_term(t.trunc(word, 1)), 32)
        ) is not merge_term(word):
            return self._guards.convert_term(t.trunc(t.lshr(word, self.lane_id & 31), 1))
        return self._convert_condition(bit, guard)

    def compute_bit(self, cases: Cases[RegisterValue], half: int, active: Bdd) -> Bdd:
        """The lane's bit of one word, if the lane is in `half`. It is valid wherever one of `cases` applies."""
        if len(cases) == 1:
            return self._compute_case_bit(cases[0][1], half, cases[0][0] & active)
        bit = self._guards.join_guards(
            guard & self._compute_case_bit(value, half, guard & active) for guard, value in cases
        )
        return bit.restrict_to(self._guards.join_guards(guard for guard, _ in cases))

    def join_halves(self, bits: Sequence[Bdd]) -> Bdd:
        if bits[0] is bits[-1]:
            return bits[0]
        return self._guards.convert_term(t.trunc(t.lshr(self.lane_id, 5), 1)).select_function(
            bits[-1], bits[0]
        )

    def apply_truth_table(self, table: TruthTable, bits: Sequence[Bdd]) -> Bdd:
        result = self._guards.false
        for row in table.rows:
            minterm = self._guards.true
            for bit, is_set in zip(bits, row, strict=True):
                minterm &= bit if is_set else ~bit
            result |= minterm
        return result

    def build_nonzero_test(self, mask: Bdd, path: Bdd) -> Bdd:
        """The condition that some lane has `mask` set, where the wave satisfies `path`."""
        guards = self._guards
        mask = mask.restrict_to(path)
        is_possible = mask.quantify_variables(lambda level: not self._inputs.is_uniform(guards.atoms[level]))
        result = mask
        for known_mask, is_nonzero in self.nonzero_masks.items():
            if (known_mask & path).is_subset(mask):
                result |= is_nonzero
            elif (known_mask & is_possible & path).is_subset(mask):
                result |= is_possible & is_nonzero
        if not (path & is_possible).is_subset(result) and mask not in self.nonzero_masks:
            self.nonzero_masks[mask] = mask | is_possible & guards.create_atom(is_uniform=True)
            result |= self.nonzero_masks[mask]
        return result

    def get_first_lane_flag(self, mask: Bdd) -> Term:
        """Whether this lane is the lowest in `mask`."""
        if mask not in self._first_lanes:
            self._first_lanes[mask] = self._inputs.create_variable(1, is_uniform=False), {}
        return self._first_lanes[mask][0]

    def read_first_lane(self, value: Term, mask: Bdd) -> Term:
        """What the lowest lane in `mask` has, if every lane in it computes `value` from its own variables."""
        is_first, replacements = self.get_first_lane_flag(mask), self._first_lanes[mask][1]
        for variable in t.collect_variables([value]):
            if not self._inputs.is_uniform(variable) and variable not in replacements:
                other_value = self._inputs.create_variable(get_concrete_width(variable), is_uniform=True)
                replacements[variable] = t.ite(is_first, variable, other_value)
        return t.substitute_terms([value], replacements)[0]

    def assume_first_lane(self, term: Term) -> Term:
        return t.substitute_terms([term], {self.get_first_lane_flag(self._guards.entry): TRUE})[0]
