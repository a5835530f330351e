"""Symbolic execution of one function's IR and assembly on the same inputs."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.asm.control_flow import AsmBlock, list_instructions
from verifier.amdgpu.asm.hazards import check_hazards
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, LANE_ID_UNIT, MODE_UNIT
from verifier.amdgpu.asm.launch import compute_launch_state
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import check_wait_counters
from verifier.amdgpu.subtarget import Subtarget
from verifier.amdgpu.validator.conditions import ConditionMatcher
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.fault_localization import find_first_mismatch
from verifier.amdgpu.validator.goals import iterate_exit_goals
from verifier.amdgpu.validator.lanes import LaneModel
from verifier.amdgpu.validator.loading import check_loadable, decode_for_launch, is_xnack_possible
from verifier.amdgpu.validator.machine_executor import Edges, MachineExecutor
from verifier.amdgpu.validator.machine_memory import MachineMemory
from verifier.amdgpu.validator.memory_model import check_memory_model
from verifier.amdgpu.validator.prover import Goal, GuardedProver
from verifier.amdgpu.validator.regions import Region, build_region_tree
from verifier.amdgpu.validator.registers import MaskWord, RegisterFile, RegisterValue
from verifier.amdgpu.validator.source import SourceExecution
from verifier.amdgpu.validator.symbolic_inputs import InputSample, SymbolicInputs
from verifier.ir.function import Function
from verifier.smt.bdd import Bdd
from verifier.smt.equivalence.checker import EquivalenceChecker
from verifier.smt.solver import Solver
from verifier.support.diagnostics import Span, Unsupported
from verifier.terms import derived as d
from verifier.terms.term import Term, const
lazy from verifier.amdgpu.asm.float_mode import compute_entry_mode, require_static_denormal_mode
lazy from verifier.amdgpu.validator.loop_induction import LoopProver
lazy from verifier.amdgpu.validator.loop_unrolling import execute_unrolled_loop
lazy from verifier.amdgpu.validator.machine_buffers import MachineBuffers
lazy from verifier.amdgpu.validator.waterfall import execute_waterfall, match_waterfall
lazy from verifier.analysis.loops import find_loops
lazy from verifier.transforms.loop_unrolling import unroll_loops

SAMPLE_COUNT = 64


class ValidationSubject(NamedTuple):
    function: Function
    asm_function: AsmFunction
    abi: FunctionABI
    subtarget: Subtarget


class ExecutionPair:
    """The constructor executes the IR, and raises `MachineFault` for input-independent errors in the assembly.

    With an `iteration_count`, only the executions in which no loop iterates more often are compared.
    """

    def __init__(
        self, subject: ValidationSubject, solver: Solver, iteration_count: int | None = None
    ) -> None:
        self.iteration_count = iteration_count
        function, asm_function, abi, subtarget = self.subject = subject
        self.launch = compute_launch_state(asm_function, abi, subtarget)
        self._blocks = blocks = decode_for_launch(asm_function, self.launch, subtarget)
        self.inputs = inputs = SymbolicInputs()
        checker = EquivalenceChecker(solver, InputSample(inputs, SAMPLE_COUNT).points)
        if len(blocks) > 1:
            checker.limit_failed_merges()
        self.entry_state = EntryState(inputs, function, abi, subtarget)
        self.prover = GuardedProver(checker, inputs)
        mnemonics = frozenset(statement.mnemonic.text for statement, _ in list_instructions(blocks))
        self._lanes = LaneModel(
            self.prover,
            subtarget.wavefront_size // 32,
            lambda *arguments: self._matcher.convert_condition(*arguments),
        )
        body = unroll_loops(function, find_loops(function), iteration_count) if iteration_count else function
        self.source = SourceExecution(body, abi, self.entry_state, self.prover, mnemonics, self._lanes)
        self._matcher: ConditionMatcher = ConditionMatcher(self.prover)
        self._memory = MachineMemory(self.source.memory, abi, self.prover)
        if buffers := self.source.buffers:
            self._memory.buffers = MachineBuffers(
                buffers.parts, self._memory, self.prover, self.source.assumptions
            )
        self._machine = self._create_machine()
        self._reject_stack_access()
        check_wait_counters(blocks, subtarget, abi.convention.is_callable, abi.has_return)
        check_hazards(blocks, subtarget, is_xnack_possible(asm_function, abi), abi.has_return)
        check_loadable(function, asm_function, abi, subtarget, self.launch, blocks)

    def _create_machine(self) -> MachineExecutor:
        prover, lanes, half_count = self.prover, self._lanes, self._lanes.half_count
        values: dict[str, RegisterValue] = {LANE_ID_UNIT: lanes.lane_id}
        values |= self.entry_state.build_register_state(self.launch)
        values |= {
            unit: MaskWord(prover.guards.entry, half) for half, unit in enumerate(EXEC_UNITS[:half_count])
        }
        instructions = list_instructions(self._blocks)
        if any(MODE_UNIT in read.units for _, semantics in instructions for read in semantics.reads):
            require_static_denormal_mode(self.subject.function)
            values[MODE_UNIT] = const(compute_entry_mode(self.subject.function, self.launch), 32)
        registers = RegisterFile(values, prover.guards, self.inputs)
        return MachineExecutor(registers, lanes, self._memory, prover, self._execute_loop)

    def _execute_loop(self, region: Region[AsmBlock], path: Bdd) -> Edges:
        if self._memory.buffers and (waterfall := match_waterfall(region, self.subject.subtarget)):
            return execute_waterfall(waterfall, self._machine, path)
        if self.iteration_count:
            return execute_unrolled_loop(self._machine, self.prover, self.iteration_count, region, path)
        return self._loop_prover.execute_loop(region, path)

    @cached_property
    def _loop_prover(self) -> LoopProver:
        return LoopProver(self.source, self._machine, self._memory, self.prover)

    def execute_assembly(self) -> list[Goal]:
        """Return the proof goals. Raise `UnprovedError` or `MachineFault`."""
        machine, memory, prover = self._machine, self._memory, self.prover
        machine.execute_region(
            build_region_tree(self._blocks[0], lambda block: block.successors), prover.guards.true
        )
        exit_goals = list(
            iterate_exit_goals(self.source, machine, memory, prover, self.subject.asm_function.span)
        )
        return [*memory.goals, *exit_goals]

    def check_ordering(self) -> None:
        """Check the waits and cache controls of the matched accesses. The goals must have been proved."""
        function, _, abi, _ = self.subject
        assumptions = check_memory_model(function, self._blocks, self._memory.matches, abi, self.launch)
        self.source.assumptions.update(dict.fromkeys(assumptions))

    def locate_fault(self, span: Span | None, input_values: Mapping[Term, int]) -> Span | None:
        """Return the first mismatching instruction that `span` depends on, or that the result does for None."""
        machine, source = self._machine, self.source
        if len(self._blocks) > 1:
            return span
        if span:
            last_indices = [index for index, step in enumerate(machine.steps) if step.span == span]
        else:
            units = [piece.unit for piece in source.result_pieces]
            last_indices = [machine.last_writers[unit] for unit in units if unit in machine.last_writers]
        points = InputSample(self.inputs, SAMPLE_COUNT, fixed_values=input_values).points
        expected_terms = [
            d.concat(*[lane.bits for lane in value.lanes])
            for value in source.state.values.values()
            if value.lanes
        ]
        expected_terms += [
            value for value in machine.registers.initial_values.values() if isinstance(value, Term)
        ]
        facts = self.prover.list_facts(self.prover.guards.entry)
        valid_points = points.select_samples(points.find_satisfying_indices(facts))
        return find_first_mismatch(machine.steps, last_indices, expected_terms, valid_points) or span

    def _reject_stack_access(self) -> None:
        """A function without stack arguments or private accesses in the IR can use the stack only for spills."""
        abi = self.subject.abi
        if abi.has_scratch_descriptor and self.entry_state.scratch_descriptor is None:
            for statement, semantics in list_instructions(self._blocks):
                is_buffer = semantics.access and semantics.access.buffer
                if is_buffer and any(read.units == ("s0",) for read in semantics.reads):
                    raise Unsupported("the stack is not modelled", statement.span)
