"""The change that a rule makes to the count of each opcode. Over a rewrite cycle, no count can decrease."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from verifier.dsl.rule import Operand, collect_dependencies
from verifier.smt.parametric.linear_encoding import print_integer
from verifier.smt.solver import Query, Solver, Status

#: The sorted opcodes whose count changes, each with its change.
type OpcodeDelta = tuple[tuple[str, int], ...]

_RLIMIT = 5_000_000
_FIELD_BITS = 12
_MAX_LOOKAHEAD_STEPS = 2


def compute_opcode_delta(source: Operand, replacement: Operand) -> OpcodeDelta:
    """An upper bound on each change: constant folding and value numbering only decrease the counts further."""
    counts = Counter[str]()
    for operand, sign in ((source, -1), (replacement, 1)):
        for instruction in collect_dependencies([operand]):
            counts[min(instruction.op.name, instruction.op.commuted_name or instruction.op.name)] += sign
    return tuple(sorted((opcode, change) for opcode, change in counts.items() if change))


def find_recurrent_deltas(deltas: Sequence[OpcodeDelta], solver: Solver) -> set[OpcodeDelta]:
    """The `deltas` that can be part of a rewrite cycle.

    If the opcodes have weights under which no rule increases the weighted count, then a rule that decreases
    it is in no cycle. Once that rule is removed, other weights may exclude more rules.
    """
    remaining_deltas = set(deltas)
    while True:
        nonzero_deltas = sorted(delta for delta in remaining_deltas if delta)
        opcodes = sorted({opcode for delta in nonzero_deltas for opcode, _ in delta})
        weights = {opcode: f"w{index}" for index, opcode in enumerate(opcodes)}
        if not weights:
            return remaining_deltas
        weighted_sums = [
            f"(+ 0 {' '.join(f'(* {print_integer(change)} {weights[opcode]})' for opcode, change in delta)})"
            for delta in nonzero_deltas
        ]
        lines = [f"(declare-const {weight} Int)(assert (>= {weight} 0))" for weight in weights.values()]
        lines += [f"(assert (<= {weighted_sum} 0))" for weighted_sum in weighted_sums]
        lines.append(f"(assert (< (+ 0 {' '.join(weighted_sums)}) 0))")
        result = solver.check_sat(Query("QF_LIA", "\n".join(lines)), _RLIMIT, list(weights.values()))
        if result.status is not Status.SAT:
            return remaining_deltas
        remaining_deltas -= {
            delta
            for delta in nonzero_deltas
            if sum(change * result.values[weights[opcode]] for opcode, change in delta) < 0
        }


class DeltaPacker:
    """Packs deltas into integers, with one bit field per opcode, so that one addition applies a rule.

    Counts start at `initial_counts`, a bias under which the top bit of a field is set unless its count decreased.
    """

    def __init__(self, deltas: Sequence[OpcodeDelta]) -> None:
        opcodes = sorted({opcode for delta in deltas for opcode, _ in delta})
        self._shifts = {opcode: _FIELD_BITS * index for index, opcode in enumerate(opcodes)}
        self.initial_counts = sum(1 << shift + _FIELD_BITS - 1 for shift in self._shifts.values())
        # The packed deltas that increase a field, by the bit length at which the field ends.
        self._increasing_deltas: dict[int, list[int]] = defaultdict(list)
        for delta in sorted(deltas):
            for opcode, change in delta:
                self._increasing_deltas[self._shifts[opcode] + _FIELD_BITS] += [self.pack_delta(delta)] * (
                    change > 0
                )
        self.can_restore_counts = cache(self._can_restore_counts)

    def pack_delta(self, delta: OpcodeDelta) -> int:
        return sum(change << self._shifts[opcode] for opcode, change in delta)

    def _can_restore_counts(self, counts: int, step_count: int) -> bool:
        """Whether `step_count` more rules might restore every field of `counts` that has decreased."""
        decreased_fields = self.initial_counts & ~counts
        if not decreased_fields or not step_count or step_count > _MAX_LOOKAHEAD_STEPS:
            return not decreased_fields or step_count > 0
        return any(
            self.can_restore_counts(counts + delta, step_count - 1)
            for delta in self._increasing_deltas[decreased_fields.bit_length()]
        )
