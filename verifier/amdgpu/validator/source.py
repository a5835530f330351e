"""Executes the IR for one lane, with the shared executor's handlers. Each block runs once, under its guard.

A loop's body runs for one arbitrary iteration, in which the header's phis are variables. Code after the loop has a
guard that says that this iteration leaves the loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.abi.subset import list_instructions_within_limit
from verifier.amdgpu.validator.effects import Effect, EffectKind
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.environment import DeviceEnvironment
from verifier.amdgpu.validator.guards import Cases
from verifier.amdgpu.validator.lane_intrinsics import create_lane_handlers
from verifier.amdgpu.validator.lanes import LaneModel
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.regions import Region, build_region_tree
from verifier.amdgpu.validator.results import list_result_pieces
from verifier.amdgpu.validator.source_memory import SourceMemory
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import (
    AtomicInst,
    CallInst,
    DebugRecord,
    FloatOperation,
    Instruction,
    LoadInst,
    Operation,
    PhiNode,
    ReturnInst,
    StoreInst,
)
from verifier.ir.types import FloatType
from verifier.ir.values import POISON, UNDEF, Value
from verifier.smt.bdd import Bdd
from verifier.symexec.environment import NotModelledError
from verifier.symexec.executor import bind_arguments, execute_instruction, locate_errors
from verifier.symexec.state import State
from verifier.symexec.values import VOID_VALUE, Lane, Lanes, SymbolicValue, get_width
from verifier.terms.term import FALSE, TRUE, Term
from verifier.transforms.loop_unrolling import IterationLimitInst
lazy from verifier.amdgpu.asm.float_mode import get_attribute_mode
lazy from verifier.amdgpu.isa.float_opcodes import has_unfused_mad
lazy from verifier.amdgpu.validator.combined_atomics import COMBINING_LEMMA, combine_atomic, is_combinable
lazy from verifier.amdgpu.validator.integer_division import DivisionExpander
lazy from verifier.amdgpu.validator.source_buffers import BUFFER_INTRINSIC, SourceBuffers

_RECIPROCAL_MNEMONICS = ("v_rcp_iflag_f32", "v_rcp_f32", "v_s_rcp_f32")
BARRIER_INTRINSIC = "llvm.amdgcn.s.barrier"
#: These constrain only the compiler's scheduling, or only the hardware's timing.
_HINT_INTRINSICS = ("llvm.amdgcn.sched.barrier", "llvm.amdgcn.s.sleep", "llvm.amdgcn.s.setprio")


class LoopPhi(NamedTuple):
    """One scalar of a header's phi: its `variable`, and its values in the first and in the next iteration."""

    phi: PhiNode
    variable: Lane
    initial: Lane
    next: Lane
    is_initially_undef: bool


@dataclass(eq=False)
class SourceLoop:
    """`variables` are the indices of the variables that the iteration creates, and `values` its results.

    The bits of `derived_phis` are not their own variables, but are computed from one of `shared_variables`.
    """

    header: BasicBlock
    parent: SourceLoop | None
    effect: Effect
    entry_guard: Bdd
    back_guard: Bdd
    phis: list[LoopPhi] = field(default_factory=list)
    variables: range = range(0)
    facts: range = range(0)
    steps: int = 0
    values: list[Lane] = field(default_factory=list)
    derived_phis: set[PhiNode] = field(default_factory=set)
    shared_variables: set[Term] = field(default_factory=set)


def _find_constant_step(phi: PhiNode, region: Region[BasicBlock]) -> int:
    """The signed constant that every back edge adds to the integer `phi`, or 0."""
    value, *others = {
        phi.get_incoming_value(block) for block in phi.incoming_blocks if block in region.blocks
    }
    if others or not phi.width or not isinstance(value, Operation) or value.opcode != "add":
        return 0
    constant = value.operands[1].const
    if value.operands[0] is not phi or constant is None:
        return 0
    return (constant + (1 << phi.width - 1)) % (1 << phi.width) - (1 << phi.width - 1)


def _may_write(instruction: Instruction) -> bool:
    if isinstance(instruction, CallInst):
        name = instruction.callee_name
        return (
            name.startswith("llvm.mem")
            or ("buffer" in name and "buffer.load" not in name)
            or name == BARRIER_INTRINSIC
        )
    if isinstance(instruction, LoadInst):
        return instruction.is_volatile or bool(instruction.ordering)
    return isinstance(instruction, StoreInst | AtomicInst)


class SourceExecution(DeviceEnvironment):
    """`loops` are in the order of their headers. `result_pieces` are valid under `return_guard`.

    The first `input_count` variables are the arguments and the ids.
    """

    allows_ordered_accesses = True

    def __init__(
        self,
        function: Function,
        abi: FunctionABI,
        entry_state: EntryState,
        prover: GuardedProver,
        mnemonics: frozenset[str],
        lanes: LaneModel,
    ) -> None:
        self._prover, self._guards = prover, prover.guards
        self.input_count = len(prover.inputs.variables)
        self.memory = memory = SourceMemory(function, entry_state, prover)
        super().__init__(function, abi, entry_state, memory)
        self.intrinsics |= {
            **dict.fromkeys(_HINT_INTRINSICS, lambda state, call: VOID_VALUE),
            BARRIER_INTRINSIC: lambda state, call: memory.add_synchronization(EffectKind.BARRIER, call),
        }
        if any(mnemonic.startswith(_RECIPROCAL_MNEMONICS) for mnemonic in mnemonics):
            self.expand_division = DivisionExpander(
                get_attribute_mode(function),
                not has_unfused_mad(abi.subtarget),
                mnemonics,
                lambda condition: prover.prove_condition(condition, memory.guard),
                self.assumptions,
            ).expand_operation
        self.buffers: SourceBuffers | None = None
        for call in list_instructions_within_limit(function):
            if (
                isinstance(call, CallInst)
                and "buffer." in call.callee_name
                and BUFFER_INTRINSIC.fullmatch(call.callee_name)
            ):
                self.buffers = self.buffers or SourceBuffers(memory, abi.subtarget, prover)
                self.intrinsics[call.intrinsic_name or call.callee_name] = self.buffers.execute_call
        self.intrinsics |= create_lane_handlers(function, self)
        self._lanes = lanes
        self._has_lane_count = any(mnemonic.startswith("v_mbcnt_lo") for mnemonic in mnemonics)
        self._members = build_region_tree(function.blocks[0], lambda block: block.successors).members
        self._has_loop = any(isinstance(member, Region) for member in self._members)
        self.state = memory.state = state = State(function, self, execute_instruction)
        state.memory = memory
        self.loops: list[SourceLoop] = []
        self._edges: dict[BasicBlock, dict[BasicBlock, Bdd]] = {}
        self._undef_guards: dict[Value, Bdd] = {}  # where a phi selects an undef constant
        self._returns: list[tuple[Bdd, Lanes]] = []
        for fact in entry_state.facts:
            prover.add_fact(self._guards.entry, fact)
        with locate_errors(function, lambda: state.instruction):
            bind_arguments(state)
            self._execute_members(self._members, None)
        self.return_guard = self._guards.join_guards(guard for guard, _ in self._returns)
        state.return_value = SymbolicValue(self._select_lanes(self._returns)) if self._returns else None
        self.result_pieces = list_result_pieces(function, abi, state)

    def merge_term(self, term: Term) -> Term:
        instruction = self.state.instruction
        if isinstance(instruction, Value) and isinstance(instruction.type.scalar_type, FloatType):
            if isinstance(
                instruction, FloatOperation | CallInst
            ):  # Such results are seldom equal to earlier ones.
                self._prover.checker.merge_term(term, find_equivalences=False)
            self._prover.float_terms.record_result(term)
        return self._prover.merge_term(term)

    def restore_float_operand(self, term: Term) -> Term:
        return self._prover.float_terms.restore_operand(term)

    def check_deadline(self) -> None:
        self._prover.checker.solver.check_deadline()

    def notify_undefined_behavior(self, condition: Term) -> None:
        self._prover.add_fact(self.memory.guard, ~condition)

    def get_lane_id(self) -> Term:
        return self._lanes.lane_id

    def compute_ballot(self, condition: Term) -> Term:
        mask = self._get_converged_lanes() & self._guards.convert_term(self.merge_term(condition))
        return self._lanes.get_ballot(mask)

    def read_first_lane(self, value: Term) -> Term:
        return self._lanes.read_first_lane(value, self._get_converged_lanes())

    def is_uniform(self, value: Term) -> bool:
        self._get_converged_lanes()
        return self._prover.inputs.is_uniform(value)

    def _get_converged_lanes(self) -> Bdd:
        """All lanes that execute a block do so together. In a loop, that would need a guard for each iteration."""
        if self._has_loop:
            raise NotModelledError("a cross-lane intrinsic in a function with a loop")
        if len(self._members) > 1:
            self.assumptions["the lanes that execute a block in the IR execute it together"] = None
        return self.memory.guard

    def _execute_atomic(self, atomic: AtomicInst) -> SymbolicValue:
        result = self.memory.execute_atomic(self.state, atomic)
        if atomic.opcode != "atomicrmw" or not self._has_lane_count or self._has_loop:
            return result
        effect = self.memory.log.steps[-1].effect
        if not is_combinable(effect, self._prover):
            return result
        self.assumptions[COMBINING_LEMMA] = None
        return SymbolicValue((Lane(combine_atomic(effect, result.lanes[0].bits, self._lanes, self._prover)),))

    def _select_lanes(self, cases: Cases[Lanes]) -> Lanes:
        guards = [guard for guard, _ in cases]
        return tuple(
            Lane(
                *[
                    self._guards.select_term(list(zip(guards, terms, strict=True)))
                    for terms in zip(*lanes, strict=True)
                ]
            )
            for lanes in zip(*[lanes for _, lanes in cases], strict=True)
        )

    def _select_incoming(self, phi: PhiNode, edges: dict[BasicBlock, Bdd]) -> Lanes:
        """An undef or poison operand takes the bits of another operand, but undef does not take its poison."""
        values = [(guard, phi.get_incoming_value(block)) for block, guard in edges.items()]
        defined = [(guard, value) for guard, value in values if value.shape not in (UNDEF, POISON)]
        is_defined = self._guards.join_guards(guard for guard, _ in defined)
        lanes = self._select_lanes(
            [(guard, self.state.use_value(value).lanes) for guard, value in defined or values]
        )
        is_poison = self._guards.join_guards(guard for guard, value in values if value.shape is POISON)
        poison = self._guards.build_term(is_poison.restrict_to(is_poison | is_defined)) if defined else FALSE
        is_undef = self._guards.join_guards(guard for guard, value in values if value.shape is UNDEF)
        if is_undef:
            may_be_poison = self._guards.build_term(
                (~is_undef).restrict_to(is_undef | is_poison | is_defined)
            )
            return tuple([lane._replace(poison=(lane.poison | poison) & may_be_poison) for lane in lanes])
        return tuple([lane.add_poison(poison) for lane in lanes])

    def _execute_members(
        self, members: Sequence[BasicBlock | Region[BasicBlock]], loop: SourceLoop | None
    ) -> None:
        for member in members:
            header = member.header if isinstance(member, Region) else member
            edges = self._edges.pop(header, {})
            guard = (
                self._guards.entry
                if header is self.function.blocks[0]
                else self._guards.join_guards(edges.values())
            )
            if not guard:
                continue
            self.memory.guard = guard
            if isinstance(member, Region):
                self._execute_loop(member, edges, loop)
                continue
            for phi in header:
                if isinstance(phi, PhiNode):
                    self.state.instruction = phi
                    self._undef_guards[phi] = self._guards.join_guards(
                        edge for block, edge in edges.items() if phi.get_incoming_value(block).shape is UNDEF
                    )
                    self.state.define_value(phi, SymbolicValue(self._select_incoming(phi, edges)))
            self._execute_block(header)

    def _execute_loop(
        self, region: Region[BasicBlock], edges: dict[BasicBlock, Bdd], parent: SourceLoop | None
    ) -> None:
        header, guard, log, inputs = region.header, self.memory.guard, self.memory.log, self._prover.inputs
        phis = [phi for phi in header if isinstance(phi, PhiNode)]
        initial_values = [self._select_incoming(phi, edges) for phi in phis]
        is_clobber = any(_may_write(instruction) for block in region.blocks for instruction in block)
        effect = log.add_effect(
            Effect(EffectKind.LOOP, header.terminator, guard, is_ordered=True, is_clobber=is_clobber)
        )
        self.loops.append(loop := SourceLoop(header, parent, effect, guard, self._guards.false))
        first_variable, first_fact = len(inputs.variables), len(self._prover.facts)
        phi_variables, counter_steps = dict[PhiNode, Lanes](), dict[Term, int]()
        counters = dict[
            tuple[int, int], tuple[Term, Term]
        ]()  # by width and step: the variable, and its first value
        for phi, initial in zip(phis, initial_values, strict=True):
            lanes = [
                Lane(
                    inputs.create_variable(get_width(lane.bits), is_uniform=False),
                    inputs.create_variable(1, is_uniform=False, fixed_sample=0),
                )
                for lane in initial
            ]
            phi_variables[phi] = tuple(lanes)
            if step := _find_constant_step(phi, region):
                counter, start = counters.setdefault((phi.width, abs(step)), (lanes[0].bits, initial[0].bits))
                if counter is lanes[0].bits:
                    counter_steps[counter] = step
                else:  # It moves in step with an earlier phi, as the register that serves both does.
                    distance = counter - start if counter_steps[counter] == step else start - counter
                    lanes[0] = lanes[0]._replace(bits=initial[0].bits + distance)
                    loop.shared_variables.add(counter)
                    loop.derived_phis.add(phi)
            self.state.define_value(phi, SymbolicValue(tuple(lanes)))
        self._execute_block(header)
        self._execute_members(region.members[1:], loop)
        back_edges = self._edges.pop(header, {})
        loop.back_guard = self._guards.join_guards(back_edges.values())
        for phi, initial in zip(phis, initial_values, strict=True):
            variables = phi_variables[phi]
            is_undef = all(phi.get_incoming_value(block).shape in (UNDEF, POISON) for block in edges)
            next_lanes = self._select_incoming(phi, back_edges) if back_edges else variables
            loop.phis += [
                LoopPhi(phi, *lanes, is_undef) for lanes in zip(variables, initial, next_lanes, strict=True)
            ]
        loop.variables = range(first_variable, len(inputs.variables))
        inputs.set_uniformity(list(inputs.variables)[first_variable:], False)
        loop.facts = range(first_fact, len(self._prover.facts))
        loop.steps = (1 << len(log.steps)) - (1 << effect.first_step + 1)
        effect.inner_writes = loop.steps & log.write_steps
        assert is_clobber or not effect.inner_writes | loop.steps & log.clobber_steps
        loop.values = [
            lane
            for block in region.iterate_blocks()
            for instruction in block
            if instruction in self.state.values
            for lane in self.state.values[instruction].lanes
        ]

    def _execute_block(self, block: BasicBlock) -> None:
        state, guard = self.state, self.memory.guard
        for instruction in block:
            if isinstance(instruction, DebugRecord | PhiNode):
                continue
            self.check_deadline()
            state.instruction, state.return_value, state.ub = instruction, None, FALSE
            state.conditions[instruction] = TRUE
            if isinstance(instruction, IterationLimitInst):
                self._prover.add_fact(guard, FALSE)
            elif isinstance(instruction, AtomicInst):
                state.define_value(instruction, self._execute_atomic(instruction))
            else:
                state.define_value(instruction, execute_instruction(state, instruction))
        if isinstance(block.terminator, ReturnInst):
            assert state.return_value
            self._returns.append((guard, state.return_value.lanes))
        if len(block.successors) > 1:
            self.memory.note_well_defined(selector := block.terminator.operands[0])
            if is_undef := guard & self._undef_guards.get(selector, self._guards.false):
                self._prover.add_fact(is_undef, FALSE)
        for successor in dict.fromkeys(block.successors):
            condition = self.merge_term(state.edges[successor].pop(block))
            if edge_guard := guard & self._guards.convert_term(condition):
                self._edges.setdefault(successor, {})[block] = edge_guard
