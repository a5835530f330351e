"""The heap of a function with an unknown caller.

The caller's blocks and their initial contents are uninterpreted functions. Globals and local blocks are known: each
has a constant identifier and a variable address. What relates blocks to each other is left to the layout axioms, so a
proof without them covers more heaps than exist.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from verifier.ir.data_layout import UnsizedTypeError
from verifier.support.diagnostics import InputError
from verifier.symexec.block_ids import (
    ANY_NONLOCAL_BLOCK,
    FIRST_GLOBAL_ID,
    FIRST_HEAP_ID,
    FIRST_PRIVATE_HEAP_ID,
    FIRST_STACK_ID,
    fold_block_id,
    is_local_block,
    is_overlapping,
    select_block,
    subtract_addresses,
)
from verifier.symexec.environment import NotModelledError
from verifier.symexec.memory import BaseAddress, Byte, Location, MemoryAccess, select_byte
from verifier.symexec.types import get_address_space
from verifier.symexec.values import BLOCK_ID_WIDTH, INTEGER_DATA, NO_ARGUMENT, NULL_BLOCK, Lane, get_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.sorts import BitVectorSort, UninterpretedFunction, get_sort
from verifier.terms.term import FALSE, POISON_SUFFIX, TRUE, Term

UNINITIALIZED_BYTE = Byte(t.const(0, 8), is_undef=TRUE)
_MAX_ALTERNATIVES = 4
_MAX_AXIOMATIZED_SIZE = 256
POISON_BYTE = Byte(t.const(0, 8), TRUE)
ZERO_BYTE = Byte(t.const(0, 8), based_on=INTEGER_DATA)


class Block(NamedTuple):
    """A block that `is_valid` starts above null and does not wrap. Any other is like the null block."""

    address: Term
    size: Term
    is_valid: Term
    is_live: Term


@dataclass(eq=False)
class KnownBlock:
    """A global or a local block. Its `size` is at least `minimum_size`.

    `read_byte` maps an offset to the initial byte there; without it the contents are arbitrary. A global that
    `is_mergeable` may overlap another global, and two blocks with `has_lifetime` may overlap.
    `sides` has `is_target` of each function that allocates a local block. If that `is_uncaptured`, the only pointers
    to it are those that instructions derive from the allocation.
    """

    id: Term
    name: str
    address: Term
    size: Term
    minimum_size: int
    address_space: int = 0
    read_byte: Callable[[Term], Byte] | None = None
    is_constant: bool = False
    is_mergeable: bool = False
    has_lifetime: bool = False
    is_uncaptured: bool = False
    #: Whether it is a variable that other modules cannot name, so that LLVM may know all pointers to it.
    is_internal: bool = False
    sides: set[bool] = field(default_factory=set)

    @property
    def pointer(self) -> Lane:
        return Lane(self.address, block=self.id)

    @property
    def is_local(self) -> bool:
        return self.id.value >= FIRST_STACK_ID


def apply_function(name: str, argument: Term, result_width: int) -> Term:
    return UninterpretedFunction(name, (get_sort(argument),), BitVectorSort(result_width))(argument)


def _select_block(condition: Term, if_true: Block, if_false: Block) -> Block:
    return Block(*[t.ite(condition, a, b) for a, b in zip(if_true, if_false, strict=True)])


def _count_alternatives(term: Term, limit: int) -> int:
    """The number of leaves of the `ite` tree `term`, or any larger number than `limit`."""
    leaves = [term]
    while (
        len(leaves) <= limit
        and (selection := next((leaf for leaf in leaves if leaf.prim is P.ITE), None)) is not None
    ):
        leaves.remove(selection)
        leaves += selection.args[1:]
    return len(leaves)


def _split_selection(pointer: Lane) -> tuple[Term, Lane, Lane] | None:
    """The condition and the two pointers of a small selection plus a constant.

    An access through each of them has the terms that it would have without the selection, so both can cancel.
    """
    base, offset = d.split_offset(pointer.bits)
    if not 1 < _count_alternatives(base, _MAX_ALTERNATIVES) <= _MAX_ALTERNATIVES:
        return None
    condition, block = base.args[0], pointer.block
    blocks = block.args[1:] if block.prim is P.ITE and block.args[0] is condition else (block, block)
    return (
        condition,
        Lane(base.args[1] + offset, block=blocks[0]),
        Lane(base.args[2] + offset, block=blocks[1]),
    )


def assume_provenance(pointer: Lane) -> Lane:
    """`pointer` where it has a block. It is undefined behaviour to access memory through it elsewhere."""
    while pointer.block.prim is P.ITE and NULL_BLOCK in pointer.block.args[1:]:
        condition, if_true, if_false = pointer.block.args
        (bits,) = t.substitute_terms([pointer.bits], {condition: FALSE if if_true is NULL_BLOCK else TRUE})
        pointer = pointer._replace(bits=bits, block=if_false if if_true is NULL_BLOCK else if_true)
    return pointer


class BlockHeap:
    """Source and target share one heap. Initial bytes may be undef if `has_undef_bytes`.

    With `has_address_spaces`, a block of the caller may be in any address space, so it may start at null and overlap
    another. With `is_null_valid`, it may start at null in address space 0.
    """

    def __init__(self, has_undef_bytes: bool, has_address_spaces: bool = False, is_null_valid: bool = False):
        self._has_undef_bytes = has_undef_bytes
        self.has_address_spaces, self.is_null_valid = has_address_spaces, is_null_valid
        self._bases: dict[tuple[Term, Term, int], BaseAddress] = {}
        self._blocks_by_key: dict[tuple[int, Hashable, Term, int], KnownBlock] = {}
        self._next_ids: dict[int, int] = {}
        self._opaque_reads: dict[tuple[Term, int], Byte] = {}
        self.known_blocks: dict[Term, KnownBlock] = {}
        #: The alternatives of the identifiers that were looked up, by identifier and pointer width.
        self.blocks: dict[tuple[Term, int], Block] = {}
        #: The condition under which a callee frees each block. A later heap block may reuse its address.
        self.freed_blocks: dict[Term, Term] = {}
        #: The identifiers of the arguments' blocks, which no callee allocates.
        self.argument_blocks: set[Term] = set()
        #: The event index and the size of each allocation call of the source, by its key.
        self.allocation_events: dict[Hashable, tuple[Term, Term]] = {}

    def select_captured_block(self, opaque_id: Term, local_ids: Iterable[Term]) -> Term:
        """The block of a pointer of unknown origin: `opaque_id`, or one of `local_ids` that may be captured."""
        return select_block(
            opaque_id, [local_id for local_id in local_ids if not self.known_blocks[local_id].is_uncaptured]
        )

    def is_null_valid_in(self, address_space: int) -> bool:
        return bool(address_space) or self.is_null_valid

    def allocate_block(
        self, first_id: int, key: Hashable, name: str, size: Term, alignment: int
    ) -> KnownBlock:
        """A global, stack or heap block, as `first_id` says. The address has the width of `size`.

        Both sides get the same block for equal arguments, `name` apart. That is sound because the source may
        choose the address that the target has. No two allocations of one side may have the same `key`.
        """
        full_key = first_id, key, size, alignment
        if full_key not in self._blocks_by_key:
            number = self._next_ids.setdefault(first_id, first_id)
            max_count = FIRST_GLOBAL_ID if first_id < FIRST_HEAP_ID else FIRST_PRIVATE_HEAP_ID - FIRST_HEAP_ID
            if number - first_id >= max_count:
                raise NotModelledError(f"memory with more than {max_count} blocks of one kind")
            if alignment >> get_width(size) - 1:
                raise NotModelledError(f"an alignment of {alignment} bytes")
            self._next_ids[first_id] += 1
            address = t.var(f"address of block {number}", size.width) & -alignment
            block = KnownBlock(
                t.const(number, BLOCK_ID_WIDTH), name, address, size, t.get_unsigned_value(size) or 0
            )
            self._blocks_by_key[full_key] = self.known_blocks[block.id] = block
            self.blocks[block.id, get_width(size)] = Block(address, size, TRUE, TRUE)
        return self._blocks_by_key[full_key]

    def find_block(self, key: Hashable) -> KnownBlock | None:
        """The first block that was allocated with `key`."""
        return next((block for full_key, block in self._blocks_by_key.items() if full_key[1] == key), None)

    def locate_address(
        self, address: Term, block_id: Term = ANY_NONLOCAL_BLOCK, address_space: int = 0
    ) -> Location:
        """Offsets from one base stay small, so distinct ones do not wrap to the same address."""
        base, offset = d.split_offset(address)
        half = 1 << get_width(address) - 1
        offset = (offset ^ half) - half
        if abs(offset) >= half >> 2:
            base, offset = address, 0
        block_id = fold_block_id(
            block_id, lambda leaf: leaf if leaf in self.known_blocks else ANY_NONLOCAL_BLOCK, t.ite
        )
        if (key := (base, block_id, address_space)) not in self._bases:
            is_constant = block_id in self.known_blocks and self.known_blocks[block_id].is_constant
            self._bases[key] = BaseAddress(
                base,
                block_id=block_id,
                memory_space=address_space,
                is_read_only=is_constant,
                has_overlap_terms=True,
            )
            if split := _split_selection(Lane(base, block=block_id)):
                condition, *arms = split
                if_true, if_false = (self.locate_address(arm.bits, arm.block, address_space) for arm in arms)
                self._bases[key].alternatives = condition, if_true, if_false
        return Location(self._bases[key], offset)

    def locate_access(self, access: MemoryAccess) -> Location:
        return self.locate_address(
            access.pointer.bits, access.pointer.block, get_address_space(access.operand.type)
        )

    def read_initial_bytes(self, location: Location, size: int, is_pointer: bool = False) -> list[Byte]:
        return [self._read_initial_byte(location.base, location.address + index) for index in range(size)]

    def _read_initial_byte(self, base: BaseAddress, address: Term) -> Byte:
        def read_from_block(block_id: Term) -> Byte:
            known = self.known_blocks.get(block_id)
            if known and known.read_byte and known.address.width == address.width:
                return known.read_byte(subtract_addresses(address, known.address))
            return self._read_arbitrary_byte(address, base.memory_space)

        return fold_block_id(base.block_id, read_from_block, select_byte)

    def _read_arbitrary_byte(self, address: Term, address_space: int) -> Byte:
        name = f"initial byte in address space {address_space}" if address_space else "initial byte"
        byte = Byte(
            apply_function(name, address, 8),
            apply_function(name + POISON_SUFFIX, address, 1),
            apply_function(f"{name} block", address, BLOCK_ID_WIDTH),
            NO_ARGUMENT,
            apply_function(f"{name} is undef", address, 1) if self._has_undef_bytes else FALSE,
        )
        self._opaque_reads[address, address_space] = byte
        return byte

    def _get_leaf_block(self, block_id: Term, width: int) -> Block:
        if block_id is NULL_BLOCK:
            return Block(t.const(0, width), t.const(0, width), FALSE, FALSE)
        if (block_id, width) not in self.blocks:
            suffix = f" at width {width}" * self.has_address_spaces
            address = apply_function("block address" + suffix, block_id, width)
            size = t.zext(apply_function("block size" + suffix, block_id, width - 1), width)
            is_valid = d.ne(block_id, NULL_BLOCK) & ~d.uaddo(address, size)
            is_valid &= TRUE if self.has_address_spaces or self.is_null_valid else d.ne(address, 0)
            is_live = is_valid & ~apply_function("block is freed", block_id, 1)
            self.blocks[block_id, width] = Block(address, size, is_valid, is_live)
        return self.blocks[block_id, width]

    def get_block(self, pointer: Lane) -> Block:
        width = get_width(pointer.bits)
        return fold_block_id(pointer.block, lambda leaf: self._get_leaf_block(leaf, width), _select_block)

    def get_offset(self, pointer: Lane) -> Term:
        """The distance of `pointer` from the start of its block."""
        return subtract_addresses(pointer.bits, self.get_block(pointer).address)

    def _is_within_minimum_size(self, pointer: Lane, size: Term) -> bool:
        known, count = self.known_blocks.get(pointer.block), t.get_unsigned_value(size)
        offset = t.get_unsigned_value(self.get_offset(pointer)) if known else None
        return bool(
            known and offset is not None and count is not None and offset + count <= known.minimum_size
        )

    def is_null(self, pointer: Lane) -> Term:
        if split := _split_selection(pointer):
            return t.ite(split[0], self.is_null(split[1]), self.is_null(split[2]))
        is_inside = self._is_within_minimum_size(pointer, NULL_BLOCK)
        return (
            FALSE
            if is_inside and not self.known_blocks[pointer.block].address_space
            else t.eq(pointer.bits, 0)
        )

    def _exclude_null(self, pointer: Lane) -> Term:
        """A lemma about a pointer within its block, which spares the proofs of `nonnull` the arithmetic."""
        return TRUE if self.has_address_spaces or self.is_null_valid else d.ne(pointer.bits, 0)

    def is_in_bounds(self, pointer: Lane) -> Term:
        if split := _split_selection(pointer):
            return t.ite(split[0], self.is_in_bounds(split[1]), self.is_in_bounds(split[2]))
        if self._is_within_minimum_size(pointer, NULL_BLOCK):
            return TRUE
        block = self.get_block(pointer)
        is_within = d.ule(self.get_offset(pointer), block.size) & self._exclude_null(pointer)
        return t.ite(block.is_valid, is_within, t.eq(pointer.bits, 0))

    def is_dereferenceable(self, pointer: Lane, size: Term) -> Term:
        if split := _split_selection(pointer):
            return t.ite(
                split[0], self.is_dereferenceable(split[1], size), self.is_dereferenceable(split[2], size)
            )
        if self._is_within_minimum_size(pointer, size):
            return TRUE
        block, offset = self.get_block(pointer), self.get_offset(pointer)
        return (
            block.is_live
            & self._exclude_null(pointer)
            & d.ule(offset, block.size)
            & d.ule(size, block.size)
            & d.ule(offset + size, block.size)
        )

    def is_constant(self, pointer: Lane) -> Term:
        """Whether `pointer` is to a constant global that the pair refers to."""
        constant_ids = [known.id for known in self.known_blocks.values() if known.is_constant]
        return fold_block_id(
            pointer.block,
            lambda leaf: d.build_disjunction(t.eq(leaf, block_id) for block_id in constant_ids),
            t.ite,
        )

    def _get_reserved_size(self, block_id: Term, size: Term) -> Term:
        """The part of a block that the axioms reserve. A local block may be huge where it is not allocated."""
        if is_local_block(block_id) is FALSE:
            return size
        return d.umin(size, size.coerce_operand(1 << get_width(size) * 3 // 4))

    def _may_overlap(self, first_id: Term, second_id: Term) -> bool:
        """Blocks of different sides never exist together."""
        first, second = self.known_blocks.get(first_id), self.known_blocks.get(second_id)
        if not (first and second):
            return self.has_address_spaces
        return (
            first.address_space != second.address_space
            or (first.has_lifetime and second.has_lifetime)
            or ((first.is_mergeable or second.is_mergeable) and not (first.is_local or second.is_local))
            or (first.is_local and second.is_local and first.sides ^ second.sides == {False, True})
        )

    def _is_overlap_allowed(self, first_id: Term, second_id: Term) -> Term:
        if self._may_overlap(first_id, second_id):
            return TRUE
        return d.build_disjunction(
            self.freed_blocks.get(old_id, FALSE)
            for old_id, new_id in ((first_id, second_id), (second_id, first_id))
            if (
                new_id.value >= FIRST_HEAP_ID
                if new_id in self.known_blocks
                else new_id not in self.argument_blocks
            )
        )

    def _build_overlap_condition(self, is_allowed: bool) -> Term:
        """Whether two live blocks overlap, among the pairs for which that `is_allowed` or is not."""
        return d.build_disjunction(
            (d.ne(first_id, second_id) | is_local_block(first_id) | is_local_block(second_id))
            & is_selected
            & first.is_live
            & second.is_live
            & is_overlapping(
                first.address,
                self._get_reserved_size(first_id, first.size),
                second.address,
                self._get_reserved_size(second_id, second.size),
            )
            for ((first_id, width), first), ((second_id, second_width), second) in combinations(
                self.blocks.items(), 2
            )
            if width == second_width
            for may_overlap in [self._is_overlap_allowed(first_id, second_id)]
            if (is_selected := may_overlap if is_allowed else ~may_overlap) is not FALSE
        )

    def list_approximations(self) -> dict[str, Term]:
        """The conditions under which the heap may be impossible, although it satisfies the layout axioms."""
        conditions = {"blocks that may overlap": self._build_overlap_condition(is_allowed=True)}
        conditions["the identifier of a local block"] = d.build_disjunction(
            t.eq(block_id, known.id)
            for block_id, _ in self.blocks
            for known in self.known_blocks.values()
            if known.is_local and block_id not in self.known_blocks
        )
        conditions["a pointer of unknown origin to an internal global"] = d.build_disjunction(
            t.eq(block_id, known.id)
            for known in self.known_blocks.values()
            if known.is_internal
            for block_id, _ in self.blocks
            if block_id not in self.known_blocks
        )
        conditions["a huge local block"] = d.build_disjunction(
            d.ne(self._get_reserved_size(known.id, known.size), known.size)
            for known in self.known_blocks.values()
        )
        if self.has_address_spaces:
            conditions["a block at null"] = d.build_disjunction(
                block.is_valid & t.eq(block.address, 0) for block in self.blocks.values()
            )
            has_several_spaces = len({space for _, _, space in self._bases}) > 1
            conditions["aliasing between address spaces"] = TRUE if has_several_spaces else FALSE
        return {name: condition for name, condition in conditions.items() if condition is not FALSE}

    def _list_known_block_axioms(self, known: KnownBlock) -> list[Term]:
        axioms = [~d.uaddo(known.address, self._get_reserved_size(known.id, known.size))]
        if not known.address_space:
            axioms.append(d.ne(known.address, 0))
        if known.is_local:
            return axioms
        for (block_id, width), block in self.blocks.items():
            if block_id not in self.known_blocks and width == known.address.width:
                is_same_block = t.eq(block.address, known.address) & t.eq(block.size, known.size)
                axioms.append(d.ne(block_id, known.id) | is_same_block & block.is_live)
        return axioms + (self._list_content_axioms(known) or [])

    def _list_content_axioms(self, known: KnownBlock) -> list[Term] | None:
        """A read through any pointer to the global `known` gives its initializer. None if that is not modelled."""
        axioms = []
        for (address, space), byte in list(self._opaque_reads.items()) if known.read_byte else ():
            if space != known.address_space:
                continue
            if known.minimum_size > _MAX_AXIOMATIZED_SIZE:
                return None
            assert known.read_byte
            offset = subtract_addresses(address, known.address)
            try:
                initial = known.read_byte(offset)
            except NotModelledError, UnsizedTypeError, InputError:
                return None
            has_initial_value = t.eq(byte.bits, initial.bits) & t.eq(byte.block, initial.block)
            is_refined = ~byte.poison & (initial.is_undef | ~byte.is_undef & has_initial_value)
            axioms.append(~t.ult(offset, known.size) | initial.poison | is_refined)
        return axioms

    def build_exactness_condition(self) -> Term:
        """No pointer of unknown origin is to a constant whose contents the layout axioms omit."""
        constants = [known for known in self.known_blocks.values() if known.is_constant]
        return d.build_conjunction(
            d.ne(block_id, known.id)
            for known in constants
            if self._list_content_axioms(known) is None
            for block_id, _ in list(self.blocks)
            if block_id not in self.known_blocks
        )

    def build_layout_axioms(self) -> Term:
        """What holds of every real heap, and few proofs need: blocks are valid, and live ones are disjoint."""
        axioms = [t.eq(block_id, NULL_BLOCK) | block.is_valid for (block_id, _), block in self.blocks.items()]
        for known in list(self.known_blocks.values()):
            axioms += self._list_known_block_axioms(known)
        return d.build_conjunction(axioms) & ~self._build_overlap_condition(is_allowed=False)
