"""Checks that the assembly implements the IR's volatile accesses, atomic orderings and fences, on every path.

A fence has no statement, so it is checked between the statements of the IR instructions around it: at each of those,
the earlier accesses must have been released, and the later ones must follow the invalidations of an acquire. A missing
step is a fault if every IR path between the two crosses the fence, and is unsupported if only some paths do.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.asm.control_flow import AsmBlock, DecodedInstruction
from verifier.amdgpu.asm.dataflow import solve_dataflow
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, WaitCounter
from verifier.amdgpu.asm.launch import LaunchState
from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.asm.wait_counters import (
    CounterEvent,
    MachineFault,
    PendingOperations,
    check_wait_counters,
    format_wait,
    get_counter_events,
    get_lds_counter,
    get_store_counter,
)
from verifier.amdgpu.subtarget import Feature
from verifier.amdgpu.validator.memory_model_events import (
    Matches,
    MemoryEvent,
    build_events,
    classify_flat_accesses,
)
from verifier.amdgpu.validator.memory_model_rules import CacheModel, Invalidation, SyncScope
from verifier.amdgpu.validator.memory_model_source import (
    ALL_SPACES,
    NO_SPACES,
    Fence,
    LdsReach,
    Ordering,
    ProgramOrder,
    SharedSpace,
    get_ordering,
    is_volatile,
)
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, ReturnInst
from verifier.support.diagnostics import Unsupported

#: A wait for the accesses to a space, a wait for a write-back if both are None, or a write-back to a scope.
type _ReleaseStep = tuple[SharedSpace | None, SyncScope | None]

#: llc omits this wait if no other access is outstanding, although AMDGPUUsage has it.
_WRITEBACK_ASSUMPTION = "an L2 write-back completes before the access that it releases"


def check_memory_model(
    function: Function, blocks: Sequence[AsmBlock], matches: Matches, abi: FunctionABI, launch: LaunchState
) -> list[str]:
    """Raises `MachineFault` for a missing cache policy, wait, write-back or invalidation, or else `Unsupported`.

    Returns the assumptions that the result rests on.

    `matches` has, by statement index, the IR accesses and barriers that a statement implements. The caller proves
    that they happen in program order where the IR requires it, and that none moves across a fence.
    """
    instructions = {
        index: instruction
        for block in blocks
        for index, instruction in enumerate(block.instructions, block.start_index)
    }
    is_tg_split = "+tgsplit" in function.attributes.strings.get("target-features", "") or bool(
        launch.descriptor and launch.descriptor.values.get("tg_split")
    )
    is_cu_mode = abi.features.cu_mode if launch.is_cu_mode is None else launch.is_cu_mode
    is_wgp_mode = Feature.WORKGROUP_PROCESSORS in abi.subtarget.features and not is_cu_mode
    caches = CacheModel(abi.subtarget, is_tg_split or is_wgp_mode)
    is_ordered = any(
        instruction.opcode == "fence" or is_volatile(instruction) or get_ordering(instruction)
        for instruction in function.list_instructions()
    )

    assumptions: dict[str, None] = {}

    def check_with_flat_indices(lds_flat_indices: Collection[int]) -> None:
        if lds_flat_indices:
            check_wait_counters(
                blocks, abi.subtarget, abi.convention.is_callable, abi.has_return, lds_flat_indices
            )
        if is_ordered:
            checker = _OrderingChecker(function, instructions, matches, caches, lds_flat_indices)
            checker.check_paths(blocks, abi.convention.is_callable)
            assumptions.update(checker.assumptions)

    reaches = {} if is_tg_split else classify_flat_accesses(function, instructions, matches)
    check_with_flat_indices({index for index, reach in reaches.items() if reach is LdsReach.POSSIBLE})
    if LdsReach.UNDECIDED in reaches.values():
        try:
            check_with_flat_indices(
                {index for index, reach in reaches.items() if reach is not LdsReach.NEVER}
            )
        except MachineFault as fault:
            message = f"whether a flat address can be in LDS is not modelled; if it can, {fault.message}"
            raise Unsupported(message, fault.span) from None
    return list(assumptions)


class _PendingAccess(NamedTuple):
    """The key of an outstanding access of `event` to `space`. A `space` of None is a write-back that follows it."""

    event: MemoryEvent
    space: SharedSpace | None


class _AcquireSteps(NamedTuple):
    """An acquire waits for its access to `spaces`, and then performs `invalidations`."""

    spaces: SharedSpace
    invalidations: tuple[Invalidation, ...]


class _PendingAcquire(NamedTuple):
    """`steps` follow `event` for its own ordering if `is_own`, and otherwise for any later fence that has them."""

    event: MemoryEvent
    steps: _AcquireSteps
    is_own: bool
    completed_invalidation_count: int = 0


class _OrderingState(PendingOperations):
    """`dirty_events` has each event with the scopes to which no write-back has followed it."""

    def __init__(self) -> None:
        super().__init__()
        self.dirty_events: dict[tuple[MemoryEvent, SyncScope], None] = {}
        self.acquires: dict[_PendingAcquire, None] = {}

    def copy_state(self) -> Self:
        state = super().copy_state()
        state.dirty_events, state.acquires = dict(self.dirty_events), dict(self.acquires)
        return state

    def merge_state(self, other: Self) -> bool:
        old_size = len(self.dirty_events) + len(self.acquires)
        self.dirty_events |= other.dirty_events
        self.acquires |= other.acquires
        return super().merge_state(other) or len(self.dirty_events) + len(self.acquires) != old_size

    def iterate_accesses(self) -> Iterator[tuple[WaitCounter, _PendingAccess]]:
        for counter, pending in self.by_counter.items():
            yield from ((counter, key) for key in pending if isinstance(key, _PendingAccess))

    def find_awaited_counter(self, acquire: _PendingAcquire) -> WaitCounter | None:
        keys = [_PendingAccess(acquire.event, space) for space in acquire.steps.spaces]
        return next(
            (counter for counter, pending in self.by_counter.items() if not pending.keys().isdisjoint(keys)),
            None,
        )


class _OrderingChecker:
    def __init__(
        self,
        function: Function,
        instructions: Mapping[int, DecodedInstruction],
        matches: Matches,
        caches: CacheModel,
        lds_flat_indices: Collection[int],
    ) -> None:
        self._order, self._caches, self._lds_flat_indices = ProgramOrder(function), caches, lds_flat_indices
        self._undecided: Unsupported | None = None
        self._events = build_events(instructions, matches, self._order, caches, lds_flat_indices)
        self.assumptions: dict[str, None] = {}
        fences = self._order.fences
        release_steps: list[_ReleaseStep] = [(space, None) for space in (*SharedSpace, None)]
        self._release_fences = {
            step: [fence for fence in fences if self._needs_release_step(fence.ordering, step)]
            for step in release_steps + [(None, scope) for scope in SyncScope]
        }
        self._acquire_fences: dict[_AcquireSteps, list[Fence]] = {}
        for fence in fences:
            if fence.ordering.is_acquire:
                self._acquire_fences.setdefault(self._get_acquire_steps(fence.ordering), []).append(fence)
        orderings = [fence.ordering for fence in fences]
        orderings += [ordering for event in self._events.values() for ordering in event.orderings]
        self._writeback_scopes = sorted(
            {
                ordering.scope
                for ordering in orderings
                if ordering.is_release and self._awaits_space(ordering, None)
            }
        )
        has_call = any(
            isinstance(source, CallInst) and not source.callee_name.startswith("llvm.")
            for source in self._order.positions
        )
        if has_call and fences:
            self._undecided = Unsupported(
                "a fence in a function with calls is not modelled", function.get_span()
            )

    def _awaits_space(self, ordering: Ordering, space: SharedSpace | None) -> bool:
        """Whether `ordering` waits for accesses to `space` or, if that is None, for a write-back."""
        # All waves see LDS accesses in one order, so only accesses to other spaces can overtake them.
        if space is SharedSpace.LDS:
            return (
                space in ordering.spaces and ordering.is_cross_space and ordering.scope >= SyncScope.WORKGROUP
            )
        if SharedSpace.GLOBAL not in ordering.spaces:
            return False
        if space is None:
            return ordering.writes_back and self._caches.needs_writeback(ordering.scope)
        return self._caches.crosses_caches(ordering.scope)

    def _get_acquire_steps(self, ordering: Ordering) -> _AcquireSteps:
        spaces = NO_SPACES
        for space in SharedSpace:
            spaces |= space if self._awaits_space(ordering, space) else NO_SPACES
        invalidations = (
            self._caches.list_invalidations(ordering.scope) if SharedSpace.GLOBAL in spaces else ()
        )
        return _AcquireSteps(spaces, invalidations)

    def check_paths(self, blocks: Sequence[AsmBlock], is_callable: bool) -> None:
        """The caller of a callable function may synchronize through the accesses before and after the call."""
        subtarget, state = self._caches.subtarget, _OrderingState()
        entry = MemoryEvent("the function's entry", [self._order.entry], is_callable, ALL_SPACES)
        if is_callable:
            for counter in (WaitCounter.VECTOR, get_store_counter(subtarget)):
                state.issue_event(
                    CounterEvent(counter, False), [_PendingAccess(entry, SharedSpace.GLOBAL)], 0
                )
            lds_event = CounterEvent(get_lds_counter(subtarget), False)
            state.issue_event(lds_event, [_PendingAccess(entry, SharedSpace.LDS)], 0)
        self._record_event(entry, state)
        returns = [
            position for source, position in self._order.positions.items() if isinstance(source, ReturnInst)
        ]
        exit_event = MemoryEvent("the function's exit", returns, is_callable, is_volatile=is_callable)

        def transfer_block(block: AsmBlock, state: _OrderingState) -> None:
            for index, instruction in enumerate(block.instructions, block.start_index):
                self._process_instruction(index, instruction, state)
            if block.instructions and (block.exit or (block.runs_past_end and returns and not is_callable)):
                self._check_event(exit_event, block.instructions[-1].statement, state)

        solve_dataflow(blocks, state, transfer_block)
        if self._undecided:
            raise self._undecided

    def _process_instruction(
        self, index: int, instruction: DecodedInstruction, state: _OrderingState
    ) -> None:
        statement, semantics = instruction
        event, line = self._events.get(index), statement.span.line
        state.apply_waits(semantics)
        if event and semantics.barrier is not BarrierKind.WAIT:
            self._check_event(event, statement, state)
        counter_events = get_counter_events(
            semantics, statement.mnemonic.text, self._caches.subtarget, index in self._lds_flat_indices
        )
        written_back = []
        if semantics.cache_counter:
            scope = self._caches.get_writeback_scope(statement)
            written_back = [_PendingAccess(key[0], None) for key in state.dirty_events if key[1] <= scope]
            state.dirty_events = {key: None for key in state.dirty_events if key[1] > scope}
        for counter_event in counter_events:
            is_lds = counter_event.counter is get_lds_counter(self._caches.subtarget)
            space = SharedSpace.LDS if is_lds else SharedSpace.GLOBAL
            keys = [_PendingAccess(event, space)] if event and space in event.spaces else written_back
            state.issue_event(counter_event, keys, line)
        if state.acquires:
            self._advance_acquires(statement, state)
        if event and semantics.barrier is not BarrierKind.SIGNAL:
            self._record_event(event, state)

    def _advance_acquires(self, statement: Statement, state: _OrderingState) -> None:
        acquires, state.acquires = state.acquires, {}
        for acquire in acquires:
            count, invalidations = acquire.completed_invalidation_count, acquire.steps.invalidations
            if not state.find_awaited_counter(acquire):
                count += count < len(invalidations) and invalidations[count].is_performed_by(statement)
                if count == len(invalidations):
                    continue
            state.acquires[acquire._replace(completed_invalidation_count=count)] = None

    def _record_event(self, event: MemoryEvent, state: _OrderingState) -> None:
        """Of the events that do not synchronize, only the latest is tracked for acquire fences."""
        state.dirty_events.update(dict.fromkeys((event, scope) for scope in self._writeback_scopes))
        state.acquires = {acquire: None for acquire in state.acquires if acquire.event.is_synchronizing}
        for ordering in event.orderings:
            if ordering.is_acquire:
                state.acquires[_PendingAcquire(event, self._get_acquire_steps(ordering), True)] = None
        for steps in self._acquire_fences:
            state.acquires[_PendingAcquire(event, steps, False)] = None

    def _check_event(self, event: MemoryEvent, statement: Statement, state: _OrderingState) -> None:
        subtarget = self._caches.subtarget
        for counter, (earlier, space) in state.iterate_accesses():
            hint = f"insert {format_wait(counter, 0, subtarget)}"
            if event.is_volatile and earlier.is_volatile and space is SharedSpace.GLOBAL:
                message = f"{event.description} does not wait for {earlier.description}, which is volatile"
                raise MachineFault(message, statement.span, hint)
            step = f"a wait for {earlier.description if space else 'the write-back'}"
            try:
                self._check_release(earlier, event, statement, (space, None), step, hint)
            except MachineFault:
                if space:
                    raise
                self.assumptions[_WRITEBACK_ASSUMPTION] = None
        for earlier, scope in state.dirty_events:
            hint = f"insert {self._caches.format_writeback(scope)}"
            step = f"a write-back after {earlier.description}"
            self._check_release(earlier, event, statement, (None, scope), step, hint)
        for acquire in state.acquires:
            self._check_acquire(acquire, event, statement, state)

    def _needs_release_step(self, ordering: Ordering, release_step: _ReleaseStep) -> bool:
        space, scope = release_step
        return ordering.is_release and scope in (None, ordering.scope) and self._awaits_space(ordering, space)

    def _check_release(
        self,
        earlier: MemoryEvent,
        event: MemoryEvent,
        statement: Statement,
        release_step: _ReleaseStep,
        step: str,
        hint: str,
    ) -> None:
        if any(self._needs_release_step(ordering, release_step) for ordering in event.orderings):
            raise MachineFault(
                f"the release ordering of {event.description} needs {step}", statement.span, hint
            )
        if fences := self._release_fences[release_step]:
            fault = MachineFault(
                f"a release fence needs {step} before {event.description}", statement.span, hint
            )
            self._check_fences(earlier, event, fences, fault, is_release=True)

    def _check_acquire(
        self, acquire: _PendingAcquire, event: MemoryEvent, statement: Statement, state: _OrderingState
    ) -> None:
        earlier, remaining = (
            acquire.event,
            acquire.steps.invalidations[acquire.completed_invalidation_count :],
        )
        if counter := state.find_awaited_counter(acquire):
            step, missing = "a wait for", format_wait(counter, 0, self._caches.subtarget)
        elif remaining:
            step, missing = "a cache invalidation after", self._caches.format_invalidation(remaining[0])
        else:
            return
        subject = "an acquire ordering" if acquire.is_own else "an acquire fence"
        message = f"{subject} needs {step} {earlier.description} before {event.description}"
        fault = MachineFault(message, statement.span, f"insert {missing}")
        if acquire.is_own:
            raise fault
        self._check_fences(earlier, event, self._acquire_fences[acquire.steps], fault, is_release=False)

    def _check_fences(
        self,
        earlier: MemoryEvent,
        later: MemoryEvent,
        fences: Sequence[Fence],
        fault: MachineFault,
        is_release: bool,
    ) -> None:
        """Raise `fault` if one of `fences` must lie between the events. Note it if one may, and can synchronize."""
        is_certain, is_possible = bool(later.positions), False
        is_in_program_order = (
            earlier.keeps_program_order
            or later.keeps_program_order
            or (earlier.is_synchronizing and later.is_synchronizing)
        )
        for first in earlier.positions:
            for second in later.positions:
                between = list(self._order.iterate_fences_between(first, second, fences))
                is_certain &= first != second  # The code for one IR instruction may have a loop of its own.
                is_certain &= any(is_on_every_path for _, is_on_every_path in between) and (
                    is_in_program_order or not self._order.can_reach(second, first)
                )
                is_possible |= any(
                    is_on_every_path or not (is_release and fence.precedes_synchronization)
                    for fence, is_on_every_path in between
                )
        if is_certain:
            raise fault
        if is_possible and (later if is_release else earlier).is_synchronizing and not self._undecided:
            message = f"a fence on only some paths is not modelled; on those, {fault.message}"
            self._undecided = Unsupported(message, fault.span)
