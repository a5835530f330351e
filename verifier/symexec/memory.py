"""The memory model: bytes with poison and provenance, in one flat address space.

Memory is its initial contents and a list of writes, each with its path condition. An address is a base and a
constant offset, so accesses through one base need no solver. A `Heap` supplies what depends on the client: the
bases, the initial contents and the bounds of blocks.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from verifier.ir.instructions import Instruction
from verifier.ir.values import Value
from verifier.symexec.block_ids import (
    ANY_NONLOCAL_BLOCK,
    is_given_local_block,
    is_overlapping,
    may_share_block,
    subtract_addresses,
)
from verifier.symexec.values import NO_ARGUMENT, NULL_BLOCK, Lane
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term


class Byte(NamedTuple):
    """A byte of a stored `Lane`. `is_undef` marks an uninitialized byte, for which each load chooses new bits."""

    bits: Term
    poison: Term = FALSE
    block: Term = NULL_BLOCK
    based_on: Term = NO_ARGUMENT
    is_undef: Term = FALSE


@dataclass(eq=False)
class BaseAddress:
    """An address from which others are at constant offsets. A subclass may know more about aliasing.

    `memory_space` is the address space, for a client whose address spaces do not share their addresses.
    """

    address: Term
    _: KW_ONLY
    block_id: Term = ANY_NONLOCAL_BLOCK
    memory_space: int = 0
    is_read_only: bool = False
    #: Whether a load names its overlap with each write as one term, which `noalias` and the like can contradict.
    has_overlap_terms: bool = False
    #: If the address is a selection: its condition, and the location if that is true and if it is false.
    alternatives: tuple[Term, Location, Location] | None = None

    def may_alias(self, other: BaseAddress) -> bool:
        """False if it is undefined behaviour to store through one base what is accessed through the other."""
        return True

    def is_mutable(self, offset: int) -> bool:
        """False if no store changes the byte at `offset`."""
        return not self.is_read_only


class Location[Base: BaseAddress = Any](NamedTuple):
    base: Base
    offset: int

    @property
    def address(self) -> Term:
        return self.base.address + self.offset

    def add_offset(self, offset: int) -> Location[Base]:
        return Location(self.base, self.offset + offset)

    def add_index(self, index: Term) -> Location:
        base = self.base
        address = self.address + index
        return Location(
            BaseAddress(
                address,
                block_id=base.block_id,
                memory_space=base.memory_space,
                is_read_only=base.is_read_only,
            ),
            0,
        )

    def compute_index(self, start: Location) -> tuple[Term, Term]:
        """Whether this byte may be in the block of `start`, and its distance from `start` if it is.

        Whether and where a byte appears in another address space is an arbitrary function of its address.
        """
        base, other = self.base, start.base
        is_reachable = may_share_block(base.block_id, other.block_id)
        if base.memory_space != other.memory_space:
            name = f"address space {base.memory_space} in {other.memory_space}"
            is_reachable &= t.create_application(f"{name} is visible", 1, (self.address,))
            return is_reachable, t.create_application(
                name, other.address.width, (self.address,)
            ) - start.address
        if base.block_id is other.block_id is ANY_NONLOCAL_BLOCK:
            return is_reachable, base.address - other.address + (self.offset - start.offset)
        if is_reachable is FALSE:
            return FALSE, other.address
        return is_reachable, subtract_addresses(self.address, start.address)


class MemoryAccess(NamedTuple):
    """`instruction` accesses `size` bytes through its `operand`, whose value is `pointer`, if `condition` holds."""

    instruction: Instruction
    operand: Value
    pointer: Lane
    size: Term
    alignment: int
    is_write: bool
    condition: Term


class Heap(Protocol):
    def locate_access(self, access: MemoryAccess) -> Location:
        """The first byte of `access`. Offsets from one base must be equal if the addresses are."""

    def read_initial_bytes(self, location: Location, size: int, is_pointer: bool = False) -> list[Byte]:
        """The bytes before any write. `is_pointer` is a hint for sampling."""

    def is_dereferenceable(self, pointer: Lane, size: Term) -> Term:
        """Whether `size` bytes from `pointer` lie in its block, and that is live."""

    def is_in_bounds(self, pointer: Lane) -> Term | None:
        """Whether `pointer` is within its block or at its end. None if blocks are not modelled."""


class StoreGroup(NamedTuple):
    """The bytes, by offset, of consecutive stores through one base under one condition."""

    base: BaseAddress
    condition: Term
    bytes: dict[int, Byte]


class RangeWrite(NamedTuple):
    """A write of a symbolic `size`, or of a whole local block if that is None.

    `get_byte` maps the distance from `location` to the byte written there.
    """

    location: Location
    size: Term | None
    condition: Term
    get_byte: Callable[[Term], Byte]


class CallWrite(NamedTuple):
    """What an unknown callee does. `get_write` gives the condition that it writes a location, and the byte."""

    condition: Term
    event_index: Term
    get_write: Callable[[Location], tuple[Term, Byte]]
    is_freed: Callable[[Lane], Term]
    may_synchronize: bool


class Memory:
    """`undef_variables` occur in the stored bytes. Each load is a new use of them.

    `dead_blocks` has the condition under which each local block is outside its lifetime.
    """

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.writes: list[StoreGroup | RangeWrite | CallWrite] = []
        self.undef_variables: tuple[Term, ...] = ()
        self.dead_blocks: dict[Term, Term] = {}

    def is_dead(self, block_id: Term) -> Term:
        return d.build_disjunction(
            is_dead & is_given_local_block(block_id, local_id)
            for local_id, is_dead in self.dead_blocks.items()
        )

    def is_freed(self, pointer: Lane) -> Term:
        """Whether a callee has freed the block of `pointer`."""
        return d.build_disjunction(
            write.condition & write.is_freed(pointer) for write in self.writes if isinstance(write, CallWrite)
        )

    def list_erasures(self, block_id: Term) -> list[object]:
        """Each lifetime marker of `block_id` that follows a call, with the earlier calls that may write there."""
        erasures, call_writes = list[object](), list[CallWrite]()
        for write in self.writes:
            if isinstance(write, CallWrite):
                call_writes.append(write)
            elif (
                isinstance(write, RangeWrite)
                and write.size is None
                and write.location.base.block_id is block_id
            ):
                calls = [
                    (call.condition, call.event_index)
                    for call in call_writes
                    if call.get_write(write.location)[0] is not FALSE
                ]
                if calls:
                    erasures.append((calls, write.condition, write.get_byte(write.location.address)))
        return erasures

    def copy_memory(self) -> Memory:
        """A snapshot, which later writes do not change."""
        copy = Memory(self.heap)
        copy.undef_variables, copy.dead_blocks = self.undef_variables, dict(self.dead_blocks)
        copy.writes = [
            write._replace(bytes=dict(write.bytes)) if isinstance(write, StoreGroup) else write
            for write in self.writes
        ]
        return copy

    def store_bytes(self, location: Location, data: Sequence[Byte], condition: Term = TRUE) -> None:
        group = self.writes[-1] if self.writes else None
        if not (
            isinstance(group, StoreGroup) and group.base is location.base and group.condition is condition
        ):
            self.writes.append(group := StoreGroup(location.base, condition, {}))
        group.bytes.update(enumerate(data, location.offset))

    def load_bytes(
        self, location: Location, size: int, is_pointer: bool = False, path_condition: Term = TRUE
    ) -> list[Byte]:
        """The bytes are valid wherever `path_condition` holds."""
        if location.base.alternatives:
            condition, *arms = location.base.alternatives
            if_true, if_false = (
                self.load_bytes(arm.add_offset(location.offset), size, is_pointer, path_condition)
                for arm in arms
            )
            return list(map(partial(select_byte, condition), if_true, if_false))
        data = self.heap.read_initial_bytes(location, size, is_pointer)
        for index in range(size):
            if location.base.is_mutable(location.offset + index):
                for condition, byte in self._find_writes(
                    self.writes, location.add_offset(index), path_condition, (location, size)
                ):
                    data[index] = select_byte(condition, byte, data[index])
        return data

    def is_written(self, location: Location) -> Term:
        """Whether `location` is written since the last call after which another thread may own it."""
        result = FALSE
        for write in self.writes:
            is_reached = d.build_disjunction(term for term, _ in self._find_writes([write], location, TRUE))
            may_synchronize = isinstance(write, CallWrite) and write.may_synchronize
            result = result & ~is_reached if may_synchronize else result | is_reached
        return result

    @staticmethod
    def _find_writes(
        writes: Iterable[StoreGroup | RangeWrite | CallWrite],
        location: Location,
        path_condition: Term,
        extent: tuple[Location, int] | None = None,
    ) -> Iterator[tuple[Term, Byte]]:
        """In program order, the condition under which each write reaches `location`, and the byte it writes.

        `extent` has the first byte and the size of the load that `location` is part of.
        """
        base, offset = location
        for write in writes:
            condition = TRUE if write.condition is path_condition else write.condition
            if isinstance(write, CallWrite):
                is_written, byte = write.get_write(location)
                if is_written is not FALSE:
                    yield condition & is_written, byte
            elif isinstance(write, RangeWrite):
                is_reachable, index = location.compute_index(write.location)
                if is_reachable is not FALSE:
                    is_in_range = TRUE if write.size is None else t.ult(index, write.size)
                    yield condition & is_reachable & is_in_range, write.get_byte(index)
            elif write.base is base:
                if offset in write.bytes:
                    yield condition, write.bytes[offset]
            elif write.base.may_alias(base):
                for start_offset, data in find_contiguous_ranges(write.bytes):
                    is_reachable, index = location.compute_index(Location(write.base, start_offset))
                    if is_reachable is FALSE:
                        continue
                    if extent and base.has_overlap_terms and base.memory_space == write.base.memory_space:
                        sizes = index.coerce_operand(extent[1]), index.coerce_operand(len(data))
                        start = write.base.address + start_offset
                        is_reachable &= is_overlapping(extent[0].address, sizes[0], start, sizes[1])
                    byte = _extract_byte(data, index, uses_shift=not base.has_overlap_terms or len(data) > 16)
                    yield condition & is_reachable & t.ult(index, len(data)), byte


def select_byte(condition: Term, if_true: Byte, if_false: Byte) -> Byte:
    return Byte(*[t.ite(condition, a, b) for a, b in zip(if_true, if_false, strict=True)])


def _extract_byte(data: Sequence[Byte], index: Term, uses_shift: bool) -> Byte:
    """`data[index]`, for an index in range. Unless it `uses_shift`, it is linear in `index`."""
    fields, selected = list(zip(*data, strict=True)), []
    if uses_shift:
        whole = d.concat(*fields.pop(0))
        selected.append(t.trunc(t.lshr(whole, t.shl(t.zext_or_trunc(index, whole.width), 3)), 8))
    for field in fields:
        term = field[0]
        for position in range(1, len(data)):
            if field[position] is not field[position - 1]:
                term = t.ite(t.ult(index, position), term, field[position])
        selected.append(term)
    return Byte(*selected)


def find_contiguous_ranges(bytes_by_offset: Mapping[int, Byte]) -> Iterator[tuple[int, list[Byte]]]:
    """The first offset and the bytes of each run of consecutive offsets."""
    start_offset, data = 0, list[Byte]()
    for offset in sorted(bytes_by_offset):
        if data and offset != start_offset + len(data):
            yield start_offset, data
            data = []
        start_offset = start_offset if data else offset
        data.append(bytes_by_offset[offset])
    if data:
        yield start_offset, data


def iterate_stored_ranges(memories: Iterable[Memory]) -> Iterator[tuple[Location, int]]:
    """The first byte and the size of each range that a `StoreGroup` writes."""
    for memory in memories:
        for write in memory.writes:
            if isinstance(write, StoreGroup):
                for offset, data in find_contiguous_ranges(write.bytes):
                    yield Location(write.base, offset), len(data)


def split_lane(lane: Lane, size: int) -> list[Byte]:
    """The `size` bytes of `lane`, the least significant first."""
    return [Byte(d.extract(lane.bits, 8 * index, 8), *lane[1:]) for index in range(size)]


def join_bytes(data: Sequence[Byte]) -> Lane:
    """The integer of `data`, the least significant byte first. It is poison if any byte is."""
    poison = d.build_disjunction(dict.fromkeys(byte.poison for byte in data))
    for whole in data[0].bits.args:  # The bytes may be those of one stored value.
        if whole.width == 8 * len(data) and all(
            byte.bits is d.extract(whole, 8 * index, 8) for index, byte in enumerate(data)
        ):
            return Lane(whole, poison)
    return Lane(d.concat(*[byte.bits for byte in data]), poison)
