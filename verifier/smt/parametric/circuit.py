"""A sequential Boolean circuit: its gates, its reachable states, and the query that checks an invariant."""

from collections.abc import Collection
from functools import cache

from verifier.smt.solver import Query

ZERO, ONE = 0, 1
MAX_INPUTS = 13
_AND, _OR, _XOR = "and", "or", "xor"


class CircuitLimitError(Exception):
    """The circuit exceeds a size limit, or the formula has an unsupported subterm."""


@cache
def build_truth_tables(input_count: int) -> list[int]:
    """Return the truth table of each of `input_count` inputs, as an integer with one bit per assignment."""
    all_ones = (1 << (1 << input_count)) - 1
    return [all_ones // ((1 << (1 << i)) + 1) << (1 << i) for i in range(input_count)]


class SequentialCircuit:
    """A wire is an integer index. Registers are initially zero; prophecy registers are initially arbitrary.

    Every step must satisfy `step_constraint`. A run ends at a step where `is_final_step` is set, and is
    accepted if `is_accepting` is set at that step.
    """

    def __init__(self) -> None:
        self._wire_count = 2
        self._gates: dict[tuple[str, int, int], int] = {}
        self._inverses = {ZERO: ONE, ONE: ZERO}
        self._inputs: list[int] = []
        self._next_state: dict[int, int] = {}
        self._prophecy_registers: list[int] = []
        self.step_constraint = self.is_final_step = self.is_accepting = ONE

    def _create_wire(self) -> int:
        self._wire_count += 1
        return self._wire_count - 1

    def create_input(self) -> int:
        if len(self._inputs) == MAX_INPUTS:
            raise CircuitLimitError
        self._inputs.append(self._create_wire())
        return self._inputs[-1]

    def create_register(self) -> int:
        """Create a register that keeps its value unless `set_next_state` is called for it."""
        wire = self._create_wire()
        self._next_state[wire] = wire
        return wire

    def create_prophecy_register(self) -> int:
        self._prophecy_registers.append(self.create_register())
        return self._prophecy_registers[-1]

    def set_next_state(self, register: int, wire: int) -> None:
        self._next_state[register] = wire

    def require_implication(self, premise: int, conclusion: int) -> None:
        self.step_constraint = self.create_and(
            self.step_constraint, self.create_or(self.create_not(premise), conclusion)
        )

    def _create_gate(self, kind: str, a: int, b: int) -> int:
        key = (kind, a, b) if a < b else (kind, b, a)
        return self._gates.get(key) or self._gates.setdefault(key, self._create_wire())

    def create_not(self, a: int) -> int:
        if a not in self._inverses:
            self._inverses[a] = wire = self._create_gate(_XOR, a, ONE)
            self._inverses[wire] = a
        return self._inverses[a]

    def create_and(self, a: int, b: int) -> int:
        if a <= ONE or b <= ONE or a == b:
            return max(a, b) if a and b else ZERO
        return self._create_gate(_AND, a, b)

    def create_or(self, a: int, b: int) -> int:
        if a <= ONE or b <= ONE or a == b:
            return ONE if ONE in (a, b) else max(a, b)
        return self._create_gate(_OR, a, b)

    def create_xor(self, a: int, b: int) -> int:
        if a <= ONE or b <= ONE:
            return self.create_not(max(a, b)) if min(a, b) else max(a, b)
        return ZERO if a == b else self._create_gate(_XOR, a, b)

    def create_xnor(self, a: int, b: int) -> int:
        return self.create_not(self.create_xor(a, b))

    def create_mux(self, condition: int, a: int, b: int) -> int:
        if condition <= ONE:
            return a if condition else b
        return self.create_or(self.create_and(condition, a), self.create_and(self.create_not(condition), b))

    def create_majority(self, a: int, b: int, c: int) -> int:
        return self.create_or(self.create_and(a, b), self.create_and(c, self.create_or(a, b)))

    def explore_states(self, max_states: int) -> set[int] | int:
        """Return the reachable states, with one bit per register, or the length of the shortest accepted run."""
        if 1 << len(self._prophecy_registers) > max_states:
            raise CircuitLimitError
        registers = [
            (register, next_wire, 1 << i) for i, (register, next_wire) in enumerate(self._next_state.items())
        ]
        frontier = [0]
        for register, _, state_bit in registers:
            if register in self._prophecy_registers:
                frontier += [state | state_bit for state in frontier]
        visited = set(frontier)
        gates = [(wire, *gate) for gate, wire in self._gates.items()]
        values = [0] * self._wire_count
        values[ONE] = all_ones = (1 << (1 << len(self._inputs))) - 1
        for wire, table in zip(self._inputs, build_truth_tables(len(self._inputs)), strict=True):
            values[wire] = table
        step_count = transition_count = 0
        while frontier:
            step_count += 1
            next_frontier = []
            for state in frontier:
                for register, _, state_bit in registers:
                    values[register] = all_ones if state & state_bit else 0
                for wire, kind, a, b in gates:
                    if kind is _AND:
                        values[wire] = values[a] & values[b]
                    else:
                        values[wire] = values[a] ^ values[b] if kind is _XOR else values[a] | values[b]
                if values[self.step_constraint] & values[self.is_final_step] & values[self.is_accepting]:
                    return step_count
                remaining_inputs = values[self.step_constraint] & ~values[self.is_final_step]
                while remaining_inputs:  # Remove all input assignments that have one successor.
                    input_bit, matching_inputs, successor = (
                        remaining_inputs & -remaining_inputs,
                        remaining_inputs,
                        0,
                    )
                    for _, next_wire, state_bit in registers:
                        if values[next_wire] & input_bit:
                            matching_inputs &= values[next_wire]
                            successor |= state_bit
                        else:
                            matching_inputs &= ~values[next_wire]
                    remaining_inputs ^= matching_inputs
                    transition_count += 1
                    if successor not in visited:
                        visited.add(successor)
                        next_frontier.append(successor)
                if len(visited) > max_states or transition_count > 24 * max_states:
                    raise CircuitLimitError
            frontier = next_frontier
        return visited

    def build_query(self, states: Collection[int]) -> Query:
        """Return a query that is unsatisfiable if `states` is an inductive invariant that excludes acceptance."""
        names = ["false", "true", *[f"b{wire}" for wire in range(2, self._wire_count)]]
        current_state = [names[register] for register in self._next_state]
        initial_state = [
            f"(not {names[register]})"
            for register in self._next_state
            if register not in self._prophecy_registers
        ]
        next_state = [names[wire] for wire in self._next_state.values()]
        current_invariant, next_invariant = (
            f"(invariant {' '.join(state)})" if current_state else "invariant"
            for state in (current_state, next_state)
        )
        lines = [f"(declare-const {names[wire]} Bool)" for wire in (*self._inputs, *self._next_state)]
        parameters = " ".join(f"(r{i} Bool)" for i in range(len(current_state)))
        lines.append(
            f"(define-fun invariant ({parameters}) Bool {_print_decision_diagram(states, len(current_state))})"
        )
        lines.append("(assert")
        lines += [
            f"(let ((b{wire} ({kind} {names[a]} {names[b]})))" for (kind, a, b), wire in self._gates.items()
        ]
        violation = f"(ite {names[self.is_final_step]} {names[self.is_accepting]} (not {next_invariant}))"
        step = f"(and {names[self.step_constraint]} {violation})"
        lines.append(
            f"(ite {current_invariant} {step} (and true true {' '.join(initial_state)})){')' * len(self._gates)})"
        )
        return Query("QF_UF", "\n".join(lines))


def _print_decision_diagram(states: Collection[int], register_count: int) -> str:
    """Return `states` as a binary decision diagram in SMT-LIB, over the registers r0, r1, ..."""
    level = dict.fromkeys(sorted(states), "true")
    nodes: dict[str, str] = {}
    for i in reversed(range(register_count)):
        bit = 1 << i
        parent_level = {}
        for prefix in dict.fromkeys(state & bit - 1 for state in level):
            high, low = level.get(prefix | bit, "false"), level.get(prefix, "false")
            parent_level[prefix] = (
                low if high == low else nodes.setdefault(f"(ite r{i} {high} {low})", f"d{len(nodes)}")
            )
        level = parent_level
    return "".join(f"(let (({name} {node}))\n" for node, name in nodes.items()) + level[0] + ")" * len(nodes)
