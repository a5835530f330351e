"""Describes the statements that implement IR accesses and barriers, and checks the cache policy of each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

from verifier.amdgpu.asm.control_flow import DecodedInstruction
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, MemorySpace, WaitCounter
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.validator.memory_model_rules import AccessKind, CacheModel, SyncScope
from verifier.amdgpu.validator.memory_model_source import (
    ALL_SPACES,
    FLAT_SPACE,
    GLOBAL_SPACE,
    LOCAL_SPACE,
    NO_SPACES,
    PRIVATE_SPACE,
    LdsReach,
    Ordering,
    Position,
    ProgramOrder,
    SharedSpace,
    classify_pointer,
    get_accessed_pointer,
    get_address_space,
    get_ordering,
    is_synchronizing,
    is_volatile,
)
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction, LoadInst
from verifier.support.diagnostics import Unsupported

type Matches = Mapping[int, Collection[Instruction]]

_CONSTANT_SPACES = (4, 6)


@dataclass(eq=False, slots=True)
class MemoryEvent:
    """A statement that implements the IR at `positions`, or the function's entry or exit.

    If `is_synchronizing`, a fence can synchronize with another wave through it. Only an access has a `kind`.
    """

    description: str
    positions: list[Position]
    is_synchronizing: bool
    spaces: SharedSpace = NO_SPACES
    kind: AccessKind | None = None
    orderings: tuple[Ordering, ...] = ()
    is_volatile: bool = False

    @property
    def keeps_program_order(self) -> bool:
        """Whether no plain access moves across this event in either direction."""
        return self.kind is None or any(
            ordering.is_release and ordering.is_acquire for ordering in self.orderings
        )


def classify_flat_accesses(
    function: Function, instructions: Mapping[int, DecodedInstruction], matches: Matches
) -> dict[int, LdsReach]:
    reaches = {}
    for index, sources in matches.items():
        access = instructions[index].semantics.access
        if access and access.space is MemorySpace.FLAT:
            pointers = [get_accessed_pointer(source, not access.is_store) for source in sources]
            classes = [classify_pointer(pointer, function) for pointer in pointers if pointer]
            reaches[index] = max(classes, key=lambda reach: reach.value, default=LdsReach.NEVER)
    return reaches


def build_events(
    instructions: Mapping[int, DecodedInstruction],
    matches: Matches,
    order: ProgramOrder,
    caches: CacheModel,
    lds_flat_indices: Collection[int],
) -> dict[int, MemoryEvent]:
    """Return the events by statement index. An access that no other wave can observe or affect has none."""
    updated_sources = {
        source
        for index, sources in matches.items()
        if (access := instructions[index].semantics.access) and access.atomic
        for source in sources
    }
    events = {}
    for index, sources in matches.items():
        statement, access = instructions[index].statement, instructions[index].semantics.access
        description = f"the {'access' if access else 'barrier'} on line {statement.span.line}"
        event = MemoryEvent(description, [order.positions[source] for source in sources], not access)
        for source in sources if access else ():
            spaces = _get_shared_spaces(instructions[index], source, index in lds_flat_indices)
            event.spaces |= spaces
            assert access
            event.kind = (
                AccessKind.UPDATE
                if access.atomic
                else AccessKind.STORE
                if access.is_store
                else AccessKind.LOAD
            )
            is_first_guess = source in updated_sources and not access.atomic  # of a compare-and-swap loop
            if spaces and not is_first_guess:
                _add_ordering(event, instructions[index], source, spaces, caches)
        if sources and (event.spaces or not access):
            events[index] = event
    _share_barrier_events(instructions, events)
    return events


def _get_shared_spaces(
    instruction: DecodedInstruction, source: Instruction, may_flat_access_lds: bool
) -> SharedSpace:
    access = instruction.semantics.access
    assert access
    pointer = get_accessed_pointer(source, not access.is_store)
    address_space = get_address_space(pointer) if pointer else GLOBAL_SPACE
    is_ordered = is_volatile(source) or is_synchronizing(source)
    if access.space is MemorySpace.PRIVATE or address_space in (PRIVATE_SPACE, *_CONSTANT_SPACES):
        return NO_SPACES
    if isinstance(source, LoadInst) and source.is_invariant and not is_ordered:
        return NO_SPACES
    is_scalar = access.counter is WaitCounter.SCALAR and access.space is not MemorySpace.LDS
    if is_ordered and (is_scalar or address_space not in (FLAT_SPACE, GLOBAL_SPACE, LOCAL_SPACE)):
        kind = "a scalar load" if is_scalar else f"address space {address_space}"
        raise Unsupported(
            f"a volatile or atomic access with {kind} is not modelled", instruction.statement.span
        )
    if access.space is MemorySpace.LDS:
        return SharedSpace.LDS
    return NO_SPACES if is_scalar else ALL_SPACES if may_flat_access_lds else SharedSpace.GLOBAL


def _add_ordering(
    event: MemoryEvent,
    instruction: DecodedInstruction,
    source: Instruction,
    spaces: SharedSpace,
    caches: CacheModel,
) -> None:
    assert event.kind
    event.is_synchronizing |= is_synchronizing(source)
    if ordering := get_ordering(source, spaces):
        event.orderings += (ordering._replace(writes_back=event.kind is not AccessKind.LOAD),)
    is_plain_volatile = is_volatile(source) and not is_synchronizing(source)
    if SharedSpace.GLOBAL in spaces and (ordering or is_plain_volatile):
        event.is_volatile |= is_plain_volatile
        scope = ordering.scope if ordering else SyncScope.SYSTEM
        if policy := caches.find_missing_policy(instruction.statement, event.kind, scope, is_plain_volatile):
            name = f"an atomic access at {scope.name.lower()} scope" if ordering else "a volatile access"
            raise MachineFault(f"{name} needs the cache policy {policy}", instruction.statement.span)


def _share_barrier_events(
    instructions: Mapping[int, DecodedInstruction], events: dict[int, MemoryEvent]
) -> None:
    """The signal and the wait of a split barrier implement the same IR, even if only one is matched."""
    indices = sorted(index for index, instruction in instructions.items() if instruction.semantics.barrier)
    for pair in pairwise(indices):
        kinds = [instructions[index].semantics.barrier for index in pair]
        matched = [events[index] for index in pair if index in events]
        if kinds == [BarrierKind.SIGNAL, BarrierKind.WAIT] and len(matched) == 1:
            events.update(dict.fromkeys(pair, matched[0]))
