"""Finds the memory accesses that can be merged into one instruction.

Loads are hoisted to the first load of their chain and stores are sunk to the last store. Neither crosses an
access that may alias.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from verifier.amdgpu.codegen.lowering.addresses import AddressTerms
from verifier.amdgpu.isa.memory_opcodes import SCALAR_DWORD_COUNTS, VECTOR_DWORD_COUNTS
from verifier.ir.instructions import MemoryAccessInst
from verifier.ir.values import Argument, Value

#: These limit the search time and the distance that an access moves.
_MAX_OPEN_GROUPS, _MAX_GROUP_SIZE = 16, 64


@dataclass(eq=False, slots=True)
class AccessSlice:
    """At most four bytes of the access `instruction`, at `offset` from the sum of `terms`.

    `noalias_base` is the `noalias` argument that the address is based on, if any. `has_argument_base` means
    that the address is based on one pointer argument, and therefore on no other `noalias` argument.
    """

    instruction: MemoryAccessInst
    terms: AddressTerms
    offset: int
    size: int
    noalias_base: Argument | None
    has_argument_base: bool
    is_store: bool
    is_scalar: bool = False
    value: Value | None = None

    def may_alias(self, other: AccessSlice) -> bool:
        if self.terms == other.terms:
            distance = (other.offset - self.offset) % (1 << 64)
            return distance < self.size or (1 << 64) - distance < other.size
        if self.noalias_base is other.noalias_base:
            return True
        return not (
            (self.noalias_base or self.has_argument_base) and (other.noalias_base or other.has_argument_base)
        )


@dataclass(slots=True)
class _MergeGroup:
    """Slices that can all move to one program point. For loads, `crossed_stores` are the intervening stores."""

    slices: list[AccessSlice] = field(default_factory=list)
    crossed_stores: list[AccessSlice] = field(default_factory=list)


class AccessMerger:
    """Groups the slices of a function, which must be added in program order."""

    def __init__(self) -> None:
        self._groups: list[_MergeGroup] = []
        self._loads: dict[tuple[AddressTerms, bool], _MergeGroup] = {}
        self._stores: dict[tuple[AddressTerms, bool], _MergeGroup] = {}

    def add_barrier(self) -> None:
        self._loads.clear()
        self._stores.clear()

    def add_slice(self, access_slice: AccessSlice) -> None:
        for key, stores in list(self._stores.items()):
            if any(map(access_slice.may_alias, stores.slices)):
                del self._stores[key]
        key, groups = (
            (access_slice.terms, access_slice.is_scalar),
            self._stores if access_slice.is_store else self._loads,
        )
        group = groups.get(key)
        if (
            group is None
            or len(group.slices) == _MAX_GROUP_SIZE
            or any(map(access_slice.may_alias, group.crossed_stores))
        ):
            group = groups[key] = _MergeGroup()
            self._groups.append(group)
            if len(groups) > _MAX_OPEN_GROUPS:
                del groups[next(iter(groups))]
        group.slices.append(access_slice)
        if access_slice.is_store:
            for key, loads in list(self._loads.items()):
                # The group's earlier stores may move down to here.
                loads.crossed_stores += [store for store in group.slices if store not in loads.crossed_stores]
                if len(loads.crossed_stores) > _MAX_GROUP_SIZE:
                    del self._loads[key]

    def iterate_chains(
        self, should_pack: Callable[[Sequence[AccessSlice]], bool]
    ) -> Iterator[list[AccessSlice]]:
        """Yield the slices of each merged instruction, by ascending offset. Loads of one dword share a chain.

        Adjacent narrow slices that total two or four bytes share a chain if `should_pack` returns True.
        """
        for group in self._groups:
            chain: list[AccessSlice] = []
            narrow_slices: list[AccessSlice] = []
            for access_slice in sorted(group.slices, key=lambda access_slice: access_slice.offset):
                if access_slice.size < 4:
                    narrow_slices.append(access_slice)
                    continue
                if chain and access_slice.offset - chain[-1].offset not in (0, 4):
                    yield from _split_into_legal_sizes(chain)
                    chain = []
                chain.append(access_slice)
            yield from _split_into_legal_sizes(chain)
            yield from _pack_narrow_slices(narrow_slices, should_pack)


def _pack_narrow_slices(
    slices: list[AccessSlice], should_pack: Callable[[Sequence[AccessSlice]], bool]
) -> Iterator[list[AccessSlice]]:
    while slices:
        first, size = slices[0], slices[0].size
        candidates = (slices[:count] for count in (4 // size, 2 // size) if 1 < count <= len(slices))
        chain = next((chain for chain in candidates if _is_contiguous(chain) and should_pack(chain)), [first])
        yield chain
        slices = slices[len(chain) :]


def _is_contiguous(chain: Sequence[AccessSlice]) -> bool:
    """Whether the slices of `chain` are complete, adjacent accesses of equal size."""
    offset, size = chain[0].offset, chain[0].size
    return all(
        (access_slice.offset, access_slice.size) == (offset + index * size, size)
        and (
            access_slice.instruction.operands[0] if access_slice.is_store else access_slice.instruction
        ).width
        == 8 * size
        for index, access_slice in enumerate(chain)
    )


def _split_into_legal_sizes(chain: list[AccessSlice]) -> Iterator[list[AccessSlice]]:
    while chain:
        sizes: Sequence[int] = SCALAR_DWORD_COUNTS if chain[0].is_scalar else VECTOR_DWORD_COUNTS
        start = chain[0].offset
        stop = start + 4 * max(size for size in sizes if start + 4 * size <= chain[-1].offset + 4)
        count = sum(access_slice.offset < stop for access_slice in chain)
        yield chain[:count]
        chain = chain[count:]
