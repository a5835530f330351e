"""Tracks the outstanding memory operations. This is independent of values, so all executors share it."""

from collections.abc import Container, Hashable, Iterable, Sequence
from copy import copy
from typing import NamedTuple, Self

from verifier.amdgpu.asm.dataflow import solve_dataflow
from verifier.amdgpu.asm.instruction_semantics import (
    BarrierKind,
    ExitKind,
    InstructionSemantics,
    MemorySpace,
    WaitCounter,
    is_vgpr,
)
from verifier.amdgpu.subtarget import GFX6, GFX10, GFX11, GFX12, Feature, Subtarget
from verifier.support.diagnostics import InputError, Span
lazy from verifier.amdgpu.asm.control_flow import AsmBlock

#: The keys, besides register units, for the latest operation on a counter and for the caller's operations.
_ANY_OPERATION, _CALLER_OPERATIONS = "any operation", "caller operations"
_SPLIT_COUNTER_NAMES = frozendict({WaitCounter.VECTOR: "loadcnt", WaitCounter.SCALAR: "kmcnt"})
_SCALAR_RESULT_MNEMONICS = ("s_memtime", "s_memrealtime", "s_sendmsg_rtn")


class MachineFault(InputError):
    """The code has undefined behaviour on the hardware, or violates the ABI."""

    label = "fault"


class CounterEvent(NamedTuple):
    """An increment of `counter`. The events of a counter that have `is_ordered` complete in the order of issue.

    Unless `needs_wait`, the instruction can complete without the event.
    """

    counter: WaitCounter
    is_ordered: bool
    needs_wait: bool = True


class PendingOperation(NamedTuple):
    """A wait completes the operation if its count is at most `later_count`, the ordered events issued since."""

    is_ordered: bool
    later_count: int
    line: int


def get_lds_counter(subtarget: Subtarget) -> WaitCounter:
    return WaitCounter.LDS if subtarget.family is GFX12 else WaitCounter.SCALAR


def get_store_counter(subtarget: Subtarget) -> WaitCounter:
    return WaitCounter.STORE if Feature.STORE_COUNTER in subtarget.features else WaitCounter.VECTOR


def format_wait(counter: WaitCounter, count: int, subtarget: Subtarget) -> str:
    if subtarget.family is GFX12:
        return f"s_wait_{_SPLIT_COUNTER_NAMES.get(counter, counter.value)} {count:#x}"
    if counter is WaitCounter.STORE:
        return f"s_waitcnt_vscnt null, {count:#x}"
    return f"s_waitcnt {counter.value}({count})"


def get_counter_events(
    semantics: InstructionSemantics, mnemonic: str, subtarget: Subtarget, may_flat_access_lds: bool
) -> list[CounterEvent]:
    """A flat instruction has a vector event and an LDS event. Before gfx10, either may complete out of order."""
    access, lds_counter = semantics.access, get_lds_counter(subtarget)
    if semantics.cache_counter:
        return [CounterEvent(semantics.cache_counter, semantics.cache_counter is WaitCounter.VECTOR)]
    if mnemonic.startswith("ds_") or (access and access.space is MemorySpace.LDS):
        return [CounterEvent(lds_counter, True)]
    if mnemonic.startswith(_SCALAR_RESULT_MNEMONICS) or (access and access.counter is WaitCounter.SCALAR):
        return [CounterEvent(WaitCounter.SCALAR, False)]
    if not access:
        return []
    has_result = not access.is_store and (not access.atomic or bool(semantics.writes))
    counter = WaitCounter.VECTOR if has_result else get_store_counter(subtarget)
    is_flat, is_flat_ordered = access.space is MemorySpace.FLAT, subtarget.family in (GFX10, GFX11, GFX12)
    is_ordered = is_flat_ordered or not (is_flat and may_flat_access_lds)
    events = [CounterEvent(counter, is_ordered and counter is WaitCounter.VECTOR)]
    if is_flat:
        events.append(CounterEvent(lds_counter, is_flat_ordered, may_flat_access_lds))
    return events


class PendingOperations:
    """The operations that may be outstanding on some path, by counter and by a key that the client chooses."""

    def __init__(self) -> None:
        self.by_counter: dict[WaitCounter, dict[Hashable, PendingOperation]] = {}

    def copy_state(self) -> Self:
        state = copy(self)
        state.by_counter = {counter: dict(pending) for counter, pending in self.by_counter.items()}
        return state

    def merge_state(self, other: Self) -> bool:
        is_changed = False
        for counter, other_pending in other.by_counter.items():
            pending = self.by_counter.setdefault(counter, {})
            for key, operation in other_pending.items():
                if key not in pending or operation[:2] < pending[key][:2]:
                    pending[key], is_changed = operation, True
        return is_changed

    def issue_event(self, event: CounterEvent, keys: Iterable[Hashable], line: int) -> None:
        pending = self.by_counter.setdefault(event.counter, {})
        if event.is_ordered:
            for key, (is_ordered, later_count, earlier_line) in pending.items():
                if is_ordered:
                    pending[key] = PendingOperation(True, later_count + 1, earlier_line)
        for key in keys if event.needs_wait else ():
            if key not in pending or pending[key].is_ordered:
                pending[key] = PendingOperation(event.is_ordered, 0, line)

    def apply_waits(self, semantics: InstructionSemantics) -> None:
        for counter, count in semantics.waits:
            pending = self.by_counter.pop(counter, {})
            if remaining := {key: value for key, value in pending.items() if value.later_count < count}:
                self.by_counter[counter] = remaining


class WaitCounterTracker(PendingOperations):
    """The keys are the register units that a load will write or, for `WaitCounter.EXPORT`, a store will read."""

    def __init__(self, subtarget: Subtarget) -> None:
        super().__init__()
        self._subtarget = subtarget

    def assume_caller_loads_outstanding(self) -> None:
        """Assume that any register has an outstanding access from the caller, which must complete before return."""
        counters = [WaitCounter.VECTOR, WaitCounter.SCALAR, WaitCounter.EXPORT]
        if self._subtarget.family is GFX12:
            counters += [WaitCounter.LDS, WaitCounter.SAMPLE, WaitCounter.BVH]
        for counter in counters:
            self.issue_event(CounterEvent(counter, False), [_CALLER_OPERATIONS], 0)

    def process_instruction(
        self,
        semantics: InstructionSemantics,
        span: Span,
        mnemonic: str = "",
        may_flat_access_lds: bool = False,
    ) -> None:
        """Update the counters. Raises `MachineFault` if `semantics` needs a wait that it does not follow.

        `mnemonic` identifies the instructions that are counted although they access no memory.
        """
        subtarget, access = self._subtarget, semantics.access
        events = get_counter_events(semantics, mnemonic, subtarget, may_flat_access_lds)
        if self.by_counter:
            self._check_registers(semantics, events, span)
            if semantics.exit is ExitKind.RETURN:
                self.check_return(span)
            if semantics.barrier in (BarrierKind.FULL, BarrierKind.SIGNAL):
                self._check_barrier(span)
            self.apply_waits(semantics)
        for event in events:
            units = [unit for write in semantics.writes for unit in write.units]
            self.issue_event(event, [*units, _ANY_OPERATION], span.line)
        is_vector_access = access and events[0].counter is WaitCounter.VECTOR
        if subtarget.family is GFX6 and access and is_vector_access and (access.is_store or access.atomic):
            self.issue_event(CounterEvent(WaitCounter.EXPORT, True), semantics.get_data_units(), span.line)

    def check_no_outstanding_loads(self, span: Span) -> None:
        """Raises `MachineFault` for any outstanding load, since the code that runs next does not wait for it."""
        for counter, pending in self.by_counter.items():
            units = [key for key in pending if key not in (_ANY_OPERATION, _CALLER_OPERATIONS)]
            self._check_units(units, counter, "is live at return", span)

    def _check_registers(
        self, semantics: InstructionSemantics, events: list[CounterEvent], span: Span
    ) -> None:
        # Before gfx12 vector loads write in order, so one may overwrite all or half of the destination of another.
        awaited_events = [event[:2] for event in events if event.needs_wait]
        is_ordered_load = (
            awaited_events == [(WaitCounter.VECTOR, True)] and self._subtarget.family is not GFX12
        )
        for counter, pending in self.by_counter.items():
            if _CALLER_OPERATIONS in pending:
                self._check_caller_registers(semantics, counter, span)
            is_exempt = is_ordered_load and counter is WaitCounter.VECTOR
            if counter is not WaitCounter.EXPORT:
                for read in semantics.reads:
                    if not (is_exempt and read.dependent_units is not None):
                        self._check_units(read.units, counter, "is read", span)
                if semantics.branch:
                    self._check_units(semantics.branch.units, counter, "is read", span)
            for write in () if is_exempt else semantics.writes:
                self._check_units(write.units, counter, "is overwritten", span)

    def _check_caller_registers(
        self, semantics: InstructionSemantics, counter: WaitCounter, span: Span
    ) -> None:
        units = [unit for read in semantics.reads for unit in read.units]
        units += [unit for write in semantics.writes for unit in write.units]
        affected_units = [unit for unit in units if counter is WaitCounter.SCALAR or is_vgpr(unit)]
        if affected_units or semantics.exit is ExitKind.RETURN:
            event = f"{affected_units[0]} is used" if affected_units else "the function returns"
            message = f"{event} before a wait for the caller's loads and exports"
            raise self._create_fault(message, counter, 0, span)

    def check_return(self, span: Span) -> None:
        """Only vector stores may be outstanding: they do not disturb the caller's counts."""
        self.check_no_outstanding_loads(span)
        for counter, pending in self.by_counter.items():
            operation = pending.get(_ANY_OPERATION)
            if operation and counter not in (WaitCounter.VECTOR, WaitCounter.STORE):
                message = f"the function returns before a wait for the access on line {operation.line}"
                raise self._create_fault(message, counter, 0, span)

    def _check_barrier(self, span: Span) -> None:
        """A wave that cannot back off a barrier deadlocks if an outstanding access raises an exception."""
        if (
            self._subtarget.family in (GFX10, GFX11, GFX12)
            or Feature.GFX90A_INSTS in self._subtarget.features
        ):
            return
        for counter, pending in self.by_counter.items():
            if pending:
                message = f"{self._subtarget.name} needs a wait for all outstanding accesses before s_barrier"
                raise self._create_fault(message, counter, 0, span)

    def _check_units(self, units: Iterable[Hashable], counter: WaitCounter, event: str, span: Span) -> None:
        for unit in units:
            if operation := self.by_counter[counter].get(unit):
                kind = "store" if counter is WaitCounter.EXPORT else "load"
                message = f"{unit} {event} before a wait for the {kind} on line {operation.line}"
                raise self._create_fault(message, counter, operation.later_count, span)

    def _create_fault(self, message: str, counter: WaitCounter, count: int, span: Span) -> MachineFault:
        count = min(count, 6 if counter is WaitCounter.EXPORT else 14)  # A count that every CPU can encode.
        return MachineFault(message, span, f"insert {format_wait(counter, count, self._subtarget)}")


def check_wait_counters(
    blocks: Sequence[AsmBlock],
    subtarget: Subtarget,
    is_callable: bool,
    has_epilog: bool = True,
    lds_flat_indices: Container[int] = (),
) -> None:
    """Raises `MachineFault` if a wait is missing on any path.

    `has_epilog` is whether the function returns by running past its end. Otherwise that follows `unreachable`.
    `lds_flat_indices` has the statement indices of the flat instructions whose address may be in LDS.
    """

    def transfer_block(block: AsmBlock, tracker: WaitCounterTracker) -> None:
        for index, (statement, semantics) in enumerate(block.instructions, block.start_index):
            tracker.process_instruction(
                semantics, statement.span, statement.mnemonic.text, index in lds_flat_indices
            )
        if block.instructions and block.runs_past_end and has_epilog and not is_callable:
            tracker.check_return(block.instructions[-1].statement.span)

    entry_state = WaitCounterTracker(subtarget)
    if is_callable:
        entry_state.assume_caller_loads_outstanding()
    solve_dataflow(blocks, entry_state, transfer_block)
