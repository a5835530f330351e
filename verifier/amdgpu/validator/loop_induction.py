"""Proves that a loop of the assembly implements a loop of the IR, by induction over the wave's iterations.

In an iteration the lane is either live, and runs one iteration of the IR, or idle, because it has left the IR's loop
or never entered it. One execution of the body covers both. A live lane starts with registers that are related to the
IR's phis, and must restore the relations if it continues. An idle lane must stay inactive and keep its mask bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.instruction_semantics import is_vgpr
from verifier.amdgpu.validator.loop_invariants import LoopAnalysis
from verifier.amdgpu.validator.loop_relations import (
    Relation,
    RelationFinder,
    get_region_span,
    list_written_units,
)
from verifier.amdgpu.validator.machine_executor import Edges, MachineExecutor
from verifier.amdgpu.validator.machine_memory import MachineMemory
from verifier.amdgpu.validator.prover import GuardedProver, UnprovedError
from verifier.amdgpu.validator.regions import Region
from verifier.amdgpu.validator.registers import MaskWord, RegisterValue
from verifier.amdgpu.validator.source import SourceExecution, SourceLoop
from verifier.smt.bdd import Bdd
from verifier.smt.smtlib import get_concrete_width
from verifier.support.diagnostics import Span
from verifier.terms import derived as d
from verifier.terms.term import FALSE, TRUE, Term, collect_variables

_MAX_ATTEMPT_COUNT = 4


class InductionError(UnprovedError):
    """The induction over a loop failed."""


class _CarriedMask(NamedTuple):
    """At the header, an idle lane has `idle_bit`, and a live lane the first of `candidates` if there is one."""

    half: int
    entry_bit: Bdd
    idle_bit: Bdd
    candidates: list[Term]


class LoopProver:
    def __init__(
        self, source: SourceExecution, machine: MachineExecutor, memory: MachineMemory, prover: GuardedProver
    ) -> None:
        self.source, self.machine, self.memory, self.prover = source, machine, memory, prover
        self._current: SourceLoop | None = None
        self._analyses: dict[SourceLoop, LoopAnalysis] = {}

    def execute_loop(self, region: Region[AsmBlock], path: Bdd) -> Edges:
        self.machine.enter_path(path)
        span, outer = get_region_span(region), self._current
        loop = self._find_source_loop(span)
        if not self.machine.active.is_subset(self.machine.allowed_active):
            raise InductionError("a lane that is not in the outer loop may be active", span)
        self.memory.order.perform_step(loop.effect.first_step, self.machine.active, span)
        if loop not in self._analyses:
            self._analyses[loop] = LoopAnalysis(loop, self.prover)
            self._analyses[loop].prove_invariants()
        self._current = loop
        try:
            return _Induction(self, region, self._analyses[loop]).execute_loop()
        except InductionError:
            raise
        except UnprovedError as error:
            raise InductionError(error.reason, error.span) from None
        finally:
            self._current = outer

    def _find_source_loop(self, span: Span) -> SourceLoop:
        order, active = self.memory.order, self.machine.active
        loops = [loop for loop in self.source.loops if loop.parent is self._current]
        for is_equal in (lambda guard: not guard, self.prover.prove_infeasible):
            for loop in loops:
                pending = order.get_pending(loop.effect.first_step)
                if pending & active and is_equal(
                    (active ^ loop.entry_guard & order.context) & self.prover.defined
                ):
                    return loop
        raise InductionError("cannot match this loop to a loop of the IR that the same lanes enter", span)


class _Induction:
    def __init__(self, owner: LoopProver, region: Region[AsmBlock], analysis: LoopAnalysis) -> None:
        self._machine, self._memory, self._prover = machine, _, prover = (
            owner.machine,
            owner.memory,
            owner.prover,
        )
        self._region, self._analysis, self._loop, self._guards = (
            region,
            analysis,
            analysis.loop,
            prover.guards,
        )
        self._path, self._entering, self._span = machine.path, machine.active, get_region_span(region)
        self._first_variable = len(prover.inputs.variables)
        self._is_nonempty = self._path.is_subset(machine.test_mask(self._entering))
        self._units = list_written_units(region)
        self._units += machine.registers.list_lane_slots(self._units)
        inner_loops = [loop for loop in owner.source.loops if loop.parent is self._loop]
        analysis.mark_uniform_variables(inner_loops)
        finder = RelationFinder(machine, region, self._units, analysis, owner.source, prover)
        self._units = list(dict.fromkeys(self._units + machine.registers.list_lane_slots(self._units)))
        self._entry_values = finder.entry_values
        self._proposals = finder.propose_relations()
        self._is_live = self._guards.create_atom(is_uniform=False, fixed_sample=1)
        self._live = self._entering & self._is_live
        flags = [phi.variable.bits for phi in self._loop.phis if phi.variable.bits.width == 1]
        self._masks = {
            unit: _CarriedMask(
                half,
                machine.read_bit(unit, half, self._path),
                self._guards.create_atom(is_uniform=False),
                [FALSE, TRUE, *flags, *[~flag for flag in flags]],
            )
            for unit, half in finder.mask_halves.items()
            if unit not in machine.exec_units
        }

    def execute_loop(self) -> Edges:
        machine, memory = self._machine, self._memory
        self._drop_false_base_cases()
        registers, order, nonzero_masks = machine.registers, memory.order, machine.lanes.nonzero_masks
        goal_count, exit_count, allowed = len(memory.goals), len(machine.exits), machine.allowed_active
        for attempt in range(_MAX_ATTEMPT_COUNT):
            machine.registers, memory.order = registers.copy_state(), order.copy_state()
            machine.lanes.nonzero_masks, machine.allowed_active = dict(nonzero_masks), self._live
            del memory.goals[goal_count:]
            self._enter_iteration()
            try:
                edges = machine.execute_region(self._region, self._path)
                back = edges.pop(self._region.header, self._guards.false)
                continuing = self._check_back_edge(back)
            except UnprovedError:
                if attempt or not self._swap_ambiguous_relations():
                    raise
                continue
            if not self._drop_false_steps(continuing, back):
                break
            self._drop_false_base_cases()
        else:
            raise InductionError(
                "no inductive relation between the registers and the IR was found", self._span
            )
        assert len(machine.exits) == exit_count
        machine.lanes.nonzero_masks, machine.allowed_active = nonzero_masks, allowed
        memory.order.context, memory.order.open_loops = order.context, order.open_loops
        return self._leave_loop(edges, back, continuing)

    def _swap_ambiguous_relations(self) -> bool:
        """Where simulation could not tell two phis apart, try the other. Return whether there is such a register."""
        ambiguous = [found for found in self._proposals if found[1:] and found[0].phi is not found[1].phi]
        self._drop_first_relations(ambiguous)
        self._drop_false_base_cases()
        return bool(ambiguous)

    def _is_waived(self, relation: Relation) -> bool:
        """A poison phi may take the register's bits, if no other claim depends on those bits."""
        if relation.phi is None or relation.phi.variable.bits in self._loop.shared_variables:
            return False
        bits, get_support = relation.phi.variable.bits, self._prover.get_support
        flags = [flag for mask in self._masks.values() for flag in mask.candidates]
        if get_support(bits) & get_support(*flags) or (
            is_vgpr(relation.units[0]) and self._prover.inputs.is_uniform(bits)
        ):
            return False
        users = [found.value for found, *_ in self._proposals if get_support(found.value) & get_support(bits)]
        width = get_concrete_width(bits)
        limbs = {d.extract(bits, low_bit, min(32, width - low_bit)) for low_bit in range(0, width, 32)}
        return users == [bits] or (len(set(users)) == len(users) and limbs.issuperset(users))

    def _prove_relation(
        self, relation: Relation, words: Sequence[Term], guard: Bdd, is_initial: bool
    ) -> bool:
        analysis = self._analysis
        bind, facts = (
            (analysis.bind_initial, analysis.first_facts)
            if is_initial
            else (analysis.bind_next, analysis.next_facts)
        )
        if relation.phi and self._is_waived(relation):
            if is_initial and relation.phi.is_initially_undef:
                return True
            facts = [*facts, ~(relation.phi.initial if is_initial else relation.phi.next).poison]
        actual = self._prover.merge_term(d.extract(d.concat(*words), relation.low_bit, relation.value.width))
        expected = self._prover.merge_term(bind([relation.value])[0])
        return self._prover.prove_equality(expected, actual, guard, assumptions=facts)

    def _is_mask_equal(self, bit: Bdd, expected: Term, guard: Bdd) -> bool:
        difference = guard & (bit ^ self._guards.convert_term(self._prover.merge_term(expected)))
        return not difference & self._prover.defined or (
            expected not in (FALSE, TRUE) and self._prover.prove_infeasible(difference)
        )

    def _drop_false_base_cases(self) -> None:
        """A dropped relation changes which others are waived, so repeat until none fails."""
        while failed := [
            relations
            for relations in self._proposals
            if not self._prove_relation(
                relations[0], [self._entry_values[unit] for unit in relations[0].units], self._entering, True
            )
        ]:
            self._drop_first_relations(failed)
        for mask in self._masks.values():
            mask.candidates[:] = [
                candidate
                for candidate in mask.candidates
                if self._is_mask_equal(
                    mask.entry_bit, self._analysis.bind_initial([candidate])[0], self._entering
                )
            ]

    def _drop_first_relations(self, failed: Sequence[list[Relation]]) -> None:
        for relations in failed:
            del relations[0]
        self._proposals = [relations for relations in self._proposals if relations]

    def _get_relation_guard(self, relation: Relation) -> Bdd:
        """An idle lane sees the same scalar as the live lanes, if that is uniform and there is a live lane."""
        if is_vgpr(relation.units[0]):
            return self._live
        return (
            self._path if self._is_nonempty and self._prover.inputs.is_uniform(relation.value) else self._live
        )

    def _enter_iteration(self) -> None:
        machine, registers, order = self._machine, self._machine.registers, self._memory.order
        order.context &= self._is_live
        order.open_loops.append(self._loop.effect)
        if self._is_nonempty:
            machine.lanes.nonzero_masks[self._live] = self._path
        for unit in self._units:
            registers.write_value(
                unit, self._live if is_vgpr(unit) else self._path, registers.create_arbitrary_value(unit)
            )
        for half, unit in enumerate(machine.exec_units):
            registers.write_value(unit, self._path, MaskWord(self._live, half))
        for unit, mask in self._masks.items():
            live_bit = self._guards.convert_term(mask.candidates[0]) if mask.candidates else mask.idle_bit
            registers.write_value(
                unit, self._path, MaskWord(self._live.select_function(live_bit, mask.idle_bit), mask.half)
            )
        for relation, *_ in self._proposals:
            value, width = relation.value, get_concrete_width(relation.value)
            if width < 32:
                other_bits = registers.create_arbitrary_value(relation.units[0])
                parts = [d.extract(other_bits, 0, 32 - width), value]
                value = d.concat(*parts[:: 1 if relation.low_bit else -1])
            for index, unit in enumerate(relation.units):
                word = self._prover.merge_term(d.extract(value, 32 * index, 32))
                registers.write_value(unit, self._get_relation_guard(relation), word)

    def _check_back_edge(self, back: Bdd) -> Bdd:
        """Return the guard of the live lanes that start another iteration."""
        machine, order = self._machine, self._memory.order
        machine.enter_path(back)
        continuing = machine.active
        if continuing & ~self._live:  # The IR's facts about an iteration do not hold for an idle lane.
            raise InductionError("a lane that has left the loop may become active again", self._span)
        if not self._prover.prove_infeasible(continuing ^ self._loop.back_guard & self._live):
            raise InductionError("the loop may continue under another condition than in the IR", self._span)
        if not self._prover.prove_infeasible(back & ~machine.test_mask(continuing)):
            raise InductionError("the loop may continue with no active lane", self._span)
        order.require_steps(self._loop.steps, continuing, self._span)
        order.require_no_later_step(self._loop.steps, continuing, self._span)
        if self._loop.effect.inner_writes and any(guard & back for guard in order.scalar_loads.values()):
            raise InductionError("a scalar load is outstanding at the end of a loop that stores", self._span)
        return continuing

    def _drop_false_steps(self, continuing: Bdd, back: Bdd) -> bool:
        """Return whether some assumption about the header does not hold again after an iteration."""
        if not continuing:
            return False
        machine, has_failed = self._machine, False
        for unit, mask in self._masks.items():
            if mask.candidates:
                (expected,) = self._analysis.bind_next(mask.candidates[:1])
                if not self._is_mask_equal(machine.read_bit(unit, mask.half, back), expected, continuing):
                    del mask.candidates[0]
                    has_failed = True
        failed = [
            relations
            for relations in self._proposals
            if not self._prove_relation(
                relations[0],
                [machine.read_word(unit, continuing) for unit in relations[0].units],
                continuing,
                False,
            )
        ]
        self._drop_first_relations(failed)
        return has_failed or bool(failed)

    def _compute_frozen_bits(self, back: Bdd, done: Bdd) -> dict[int, Bdd]:
        """The value of each `idle_bit` that idle iterations preserve, by its level."""
        frozen_bits = {}
        for unit, mask in self._masks.items():
            bit = self._machine.read_bit(unit, mask.half, back) if back else mask.idle_bit
            if not back & ~self._live & (bit ^ mask.idle_bit):
                frozen_bits[mask.idle_bit.level] = done.select_function(
                    self._assume_live(bit), mask.entry_bit
                )
        return frozen_bits

    def _assume_live(self, guard: Bdd) -> Bdd:
        return guard.substitute_variables({self._is_live.level: self._guards.true})

    def _compute_idle_exit_value(
        self, unit: str, exit_path: Bdd, frozen_bits: dict[int, Bdd]
    ) -> RegisterValue:
        """What the scalar `unit` holds when the wave leaves in an iteration in which the lane is idle."""
        machine, inputs, idle_path = self._machine, self._prover.inputs, exit_path & ~self._is_live
        values = [value for _, value in machine.registers.read_cases(unit, idle_path)]

        def is_invariant(term: Term) -> bool:
            variables = collect_variables([term])
            return not self._prover.get_support(term) & self._analysis.support and all(
                inputs.variables[variable].creation_index < self._first_variable for variable in variables
            )

        half = next((value.half for value in values if isinstance(value, MaskWord)), None)
        if half is not None:
            bit = machine.read_bit(unit, half, idle_path).restrict_to(idle_path)
            if all(
                level in frozen_bits or is_invariant(self._guards.atoms[level])
                for level in bit.collect_levels()
            ):
                return MaskWord(bit.substitute_variables(frozen_bits), half)
        elif len(values) == 1 and isinstance(values[0], Term) and is_invariant(values[0]):
            return values[0]
        return machine.registers.create_arbitrary_value(unit)

    def _leave_loop(self, edges: Edges, back: Bdd, continuing: Bdd) -> Edges:
        """From here on, the variables of the iteration are those of the lane's last live one."""
        machine, guards = self._machine, self._guards
        done = self._assume_live(back & self._live & ~continuing)
        frozen_bits = self._compute_frozen_bits(back, done)
        machine.active = guards.false
        idle_exits = [target for target, path in edges.items() if path & ~self._is_live]
        remaining, results, writes = done | self._path & ~self._entering, dict[AsmBlock | None, Bdd](), []
        for target, path in edges.items():
            idle_guard = guards.false
            if target in idle_exits:
                is_chosen = guards.true if target is idle_exits[-1] else guards.create_atom(is_uniform=False)
                idle_guard, remaining = remaining & is_chosen, remaining & ~is_chosen
                writes += [
                    (unit, idle_guard, self._compute_idle_exit_value(unit, path, frozen_bits))
                    for unit in dict.fromkeys([*self._units, *machine.exec_units])
                    if not is_vgpr(unit)
                ]
            results[target] = self._assume_live(path & self._live) | idle_guard
        if remaining:
            raise InductionError("the loop may not end for a lane that has left it", self._span)
        replacements = {self._is_live.level: guards.true}
        machine.registers.substitute_variables(replacements, [*self._units, *machine.exec_units])
        self._memory.order.substitute_variables(replacements)
        for write in writes:
            machine.registers.write_value(*write)
        if done or not self._is_nonempty:
            variables = list(self._prover.inputs.variables)[self._first_variable :]
            self._prover.inputs.set_uniformity([*self._analysis.variables, *variables], False)
        return results
