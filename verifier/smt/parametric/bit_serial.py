"""The bit-serial prover: addition, bitwise operations, comparisons and casts, for every width.

A formula becomes a sequential circuit that reads one bit of each variable per step, least significant
first. Its state holds the carries and the partial comparisons. A width is the step at which its
`is_last_step` input is set. The condition of a bit-vector `ite` is a prophecy variable: it is chosen before
the first step and checked after the last.

Sound because every model of the formula, at any admitted typing, is a run from an initial state that
satisfies `step_constraint` at each step and ends with `is_accepting`. State exploration only finds an
invariant; Z3 checks that it holds initially, is inductive, and excludes acceptance.
"""

from collections.abc import Sequence

from verifier.smt.outcome import WidthHint
from verifier.smt.parametric.circuit import ONE, ZERO, CircuitLimitError, SequentialCircuit
from verifier.smt.solver import Query
from verifier.terms import primitives as P
from verifier.terms.term import Term, get_unsigned_value, is_const, list_subterms
from verifier.terms.widths import Typings, Width, WidthRelation, get_min_width

MAX_DELAY = 8
MAX_LOOKAHEAD = 4
MAX_BIT_INDEX = 140
_SUPPORTED_PRIMITIVES = frozenset(
    {P.VAR, P.CONST, P.SIGNBIT, P.NOT, P.ADD, P.SUB, P.EQ, P.ULT, P.SLT, P.ITE, *P.BITWISE, *P.CASTS}
)


def is_supported(term: Term) -> bool:
    """Return whether the circuit can compute `term` from its operands."""
    if term.prim in (P.SHL, P.LSHR):
        shift_amount = get_unsigned_value(term.args[1])
        return shift_amount is not None and shift_amount <= (
            MAX_DELAY if term.prim is P.SHL else MAX_LOOKAHEAD
        )
    return term.prim in _SUPPORTED_PRIMITIVES


def build_invariant_query(
    facts: Sequence[Term], typings: Typings, max_states: int
) -> Query | WidthHint | None:
    """Return a query whose unsatisfiability refutes `facts`, or the width of an accepted run as a hint.

    Return None if a subterm is unsupported or the circuit exceeds `max_states`.
    """
    try:
        circuit = _CircuitBuilder(facts, typings).circuit
        states = circuit.explore_states(max_states)
    except CircuitLimitError:
        return None
    return WidthHint(states) if isinstance(states, int) else circuit.build_query(states)


class _CircuitBuilder:
    def __init__(self, facts: Sequence[Term], typings: Typings) -> None:
        self.circuit = circuit = SequentialCircuit()
        self._step_registers: list[int] = []
        terms = list_subterms(facts)
        if not all(map(is_supported, terms)):
            raise CircuitLimitError
        self._asserted_facts = set(facts)
        self._encode_widths(list(dict.fromkeys(term.width for term in terms if term.width != 1)), typings)
        self._ite_conditions = {term.args[0] for term in terms if term.prim is P.ITE and term.width != 1}
        # A bit-vector's wire is its bit at the current step. A Boolean's wire is valid at the last step.
        self._wires: dict[Term, int] = {}
        for term in terms:
            wire = self._encode_boolean(term) if term.width == 1 else self._encode_bit_vector(term)
            if term in self._ite_conditions:
                prophecy = circuit.create_prophecy_register()
                circuit.is_accepting = circuit.create_and(
                    circuit.is_accepting, circuit.create_xnor(prophecy, wire)
                )
                wire = prophecy
            self._wires[term] = wire
        for fact in facts:
            circuit.is_accepting = circuit.create_and(circuit.is_accepting, self._wires[fact])

    def _encode_widths(self, widths: list[Width], typings: Typings) -> None:
        """Create two wires for each of `widths`: the current step is within the width, and is its last step."""
        circuit = self.circuit
        self._is_in_range: dict[Width, int] = {}
        self._is_last_step: dict[Width, int] = {}
        for width in widths:
            is_widest = all(other == width or typings.is_known_narrower(other, width) for other in widths)
            is_finished = ZERO if is_widest else circuit.create_register()
            if isinstance(width, int):
                is_last_step = self._is_step_equal(width - 1)
            else:
                is_last_step = circuit.create_and(circuit.create_input(), circuit.create_not(is_finished))
                minimum_width = min(
                    width.min_width, MAX_DELAY + 1
                )  # Allowing more typings than admitted is sound.
                circuit.require_implication(is_last_step, self._is_step_at_least(minimum_width - 1))
            if not is_widest:
                circuit.set_next_state(is_finished, circuit.create_or(is_finished, is_last_step))
            self._is_in_range[width], self._is_last_step[width] = (
                circuit.create_not(is_finished),
                is_last_step,
            )
            circuit.is_final_step = circuit.create_and(
                circuit.is_final_step, circuit.create_or(is_finished, is_last_step)
            )
        ordered_pairs = [(a, b) for a in widths for b in widths if typings.is_known_narrower(a, b)]
        for narrow, wide in ordered_pairs:
            circuit.require_implication(
                self._is_last_step[wide], circuit.create_not(self._is_in_range[narrow])
            )
        for narrow, order, wide in typings.constraints:
            if (
                order is WidthRelation.WIDER
                and isinstance(wide, int)
                and wide <= MAX_DELAY
                and narrow in widths
            ):
                circuit.require_implication(
                    self._is_step_at_least(wide - 1), circuit.create_not(self._is_in_range[narrow])
                )

    def _is_step_at_least(self, bit_index: int) -> int:
        """Return a wire that is set from step `bit_index` onwards."""
        if bit_index > MAX_BIT_INDEX:
            raise CircuitLimitError
        while len(self._step_registers) < bit_index:
            register = self.circuit.create_register()
            self.circuit.set_next_state(register, self._step_registers[-1] if self._step_registers else ONE)
            self._step_registers.append(register)
        return self._step_registers[bit_index - 1] if bit_index else ONE

    def _is_step_equal(self, bit_index: int) -> int:
        """Return a wire that is set only at step `bit_index`."""
        return self.circuit.create_and(
            self._is_step_at_least(bit_index), self.circuit.create_not(self._is_step_at_least(bit_index + 1))
        )

    def _encode_constant(self, value: int) -> int:
        wire = ONE if value & 1 else ZERO
        for bit_index in range(1, value.bit_length() + 1):
            if (value >> bit_index ^ value >> bit_index - 1) & 1:
                wire = self.circuit.create_xor(wire, self._is_step_at_least(bit_index))
        return wire

    def _store_for_next_step(self, register: int, wire: int, width: Width) -> None:
        """Store `wire` in `register`. Beyond `width` it is unused, and is cleared to reduce the state count."""
        circuit = self.circuit
        circuit.set_next_state(
            register,
            wire if self._is_in_range[width] == ONE else circuit.create_and(wire, self._is_in_range[width]),
        )

    def _build_delay_line(self, wire: int, step_count: int, width: Width) -> list[int]:
        """Return `wire` delayed by 0, 1, ..., `step_count` steps."""
        delay_line = [wire]
        for _ in range(step_count):
            delay_line.append(self.circuit.create_register())
            self._store_for_next_step(delay_line[-1], delay_line[-2], width)
        return delay_line

    def _latch_wire(self, register: int, wire: int, width: Width) -> int:
        """Return a wire that equals `wire` within `width`, and then keeps its value at the last step."""
        latched = self.circuit.create_mux(self._is_in_range[width], wire, register)
        self.circuit.set_next_state(register, latched)
        return latched

    def _encode_sign_bit(self, term: Term) -> int:
        """Return a wire that holds the sign bit of `term`, from the last step of its width onwards."""
        circuit, sign_bit = (
            self.circuit,
            self.circuit.create_and(self._is_last_step[term.width], self._wires[term]),
        )
        return (
            sign_bit
            if self._is_in_range[term.width] == ONE
            else self._latch_wire(circuit.create_register(), sign_bit, term.width)
        )

    def _encode_bit_vector(self, term: Term) -> int:
        circuit, prim, width = self.circuit, term.prim, term.width
        if prim is P.VAR:
            return circuit.create_input()
        if prim is P.CONST:
            sign_mask = 1 << get_min_width(width) - 1
            return self._encode_constant(
                (term.value ^ sign_mask) - sign_mask if isinstance(width, int) else term.value
            )
        if prim is P.SIGNBIT:
            return self._is_last_step[width]
        args = [self._wires[arg] for arg in term.args]
        if prim in (P.ADD, P.SUB):
            a, b = args
            carry = circuit.create_register()
            self._store_for_next_step(
                carry, circuit.create_majority(a if prim is P.ADD else circuit.create_not(a), b, carry), width
            )
            return circuit.create_xor(circuit.create_xor(a, b), carry)
        if prim is P.SHL:
            return self._build_delay_line(args[0], term.args[1].value, width)[-1]
        if prim is P.LSHR:
            # The result is an input. Delayed by `shift_amount` it equals the operand, and its top bits are zero.
            shift_amount = term.args[1].value
            *top_bits, delayed = self._build_delay_line(circuit.create_input(), shift_amount, width)
            circuit.require_implication(
                circuit.create_and(self._is_in_range[width], self._is_step_at_least(shift_amount)),
                circuit.create_xnor(delayed, args[0]),
            )
            for wire in top_bits:
                circuit.require_implication(self._is_last_step[width], circuit.create_not(wire))
            return top_bits[0]
        if prim in P.CASTS:
            operand = term.args[0]
            extension_bit = self._encode_sign_bit(operand) if prim is P.SEXT else ZERO
            return circuit.create_mux(self._is_in_range[operand.width], args[0], extension_bit)
        return self._encode_bitwise(term, args)

    def _encode_bitwise(self, term: Term, args: list[int]) -> int:
        circuit = self.circuit
        if term.prim is P.NOT:
            return circuit.create_not(args[0])
        if term.prim is P.ITE:
            return circuit.create_mux(*args)
        return {P.AND: circuit.create_and, P.OR: circuit.create_or, P.XOR: circuit.create_xor}[term.prim](
            *args
        )

    def _encode_boolean(self, term: Term) -> int:
        circuit, prim = self.circuit, term.prim
        if prim is P.VAR:
            return circuit.create_input()
        if prim is P.CONST:
            return ONE if term.value else ZERO
        args = [self._wires[arg] for arg in term.args]
        width = term.args[-1].width
        if width == 1:
            return self._encode_bitwise(term, args)
        if prim is P.SLT and is_const(term.args[1], 0):
            return self._encode_sign_bit(term.args[0])
        if prim is P.EQ and term in self._asserted_facts:
            circuit.require_implication(self._is_in_range[width], circuit.create_xnor(*args))
            return ONE
        partial_result = circuit.create_register()
        if prim in P.CASTS:
            return self._latch_wire(
                partial_result, circuit.create_mux(self._is_step_at_least(1), partial_result, args[0]), width
            )
        a, b = args
        if prim is P.EQ:
            return circuit.create_not(
                self._latch_wire(
                    partial_result, circuit.create_or(partial_result, circuit.create_xor(a, b)), width
                )
            )
        deciding_bit = circuit.create_xor(b, self._is_last_step[width]) if prim is P.SLT else b
        return self._latch_wire(
            partial_result, circuit.create_mux(circuit.create_xor(a, b), deciding_bit, partial_result), width
        )
