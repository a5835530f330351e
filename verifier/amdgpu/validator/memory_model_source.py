"""The IR's side of the memory model: what each fence and atomic orders, and where it lies in program order."""

from collections.abc import Iterable, Iterator
from enum import Enum, Flag, auto
from typing import NamedTuple

from verifier.amdgpu.validator.memory_model_rules import SyncScope
from verifier.ir.attributes import MetadataNode
from verifier.ir.cfg import compute_postorder, compute_reverse_postorder
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import AtomicInst, CallInst, CastInst, Instruction, MemoryAccessInst
from verifier.ir.types import PointerType
from verifier.ir.values import Argument, ConstantExpression, Value
from verifier.support.diagnostics import Unsupported

FLAT_SPACE, GLOBAL_SPACE, LOCAL_SPACE, PRIVATE_SPACE = 0, 1, 3, 5
_SCOPES = frozendict(
    {
        "": SyncScope.SYSTEM,
        "agent": SyncScope.AGENT,
        "cluster": SyncScope.AGENT,
        "workgroup": SyncScope.WORKGROUP,
        "wavefront": SyncScope.WAVEFRONT,
        "singlethread": SyncScope.WAVEFRONT,
    }
)
_RELEASE_ORDERINGS = frozenset({"release", "acq_rel", "seq_cst"})
_ACQUIRE_ORDERINGS = frozenset({"acquire", "acq_rel", "seq_cst"})
_MEMORY_INTRINSICS = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
#: The tags of `!mmra` that restrict a fence to address spaces, in LLVM 20 and in LLVM 22.
_ADDRESS_SPACE_TAGS = ("amdgpu-as", "amdgpu-synchronize-as")


class SharedSpace(Flag):
    """The memories that other work-items can observe."""

    GLOBAL = auto()
    LDS = auto()


NO_SPACES, ALL_SPACES = SharedSpace(0), SharedSpace.GLOBAL | SharedSpace.LDS


class Ordering(NamedTuple):
    """`spaces` are those whose accesses are ordered. Without `is_cross_space`, each is ordered only with itself.

    A `seq_cst` load waits for the earlier accesses as a release does, but has no `writes_back`.
    """

    scope: SyncScope
    spaces: SharedSpace
    is_cross_space: bool
    is_release: bool
    is_acquire: bool
    writes_back: bool = True


def get_ordering(instruction: Instruction, accessed_spaces: SharedSpace = ALL_SPACES) -> Ordering | None:
    """Return None unless `instruction` is a fence, or an atomic access that is at least monotonic."""
    if not isinstance(instruction, AtomicInst | MemoryAccessInst) or instruction.ordering in (
        "",
        "unordered",
    ):
        return None
    is_cross_space = not instruction.sync_scope.endswith("one-as")
    scope = _SCOPES.get(instruction.sync_scope.removesuffix("one-as").removesuffix("-"))
    if scope is None:
        raise Unsupported(f"the synchronization scope '{instruction.sync_scope}' is not modelled")
    if SharedSpace.GLOBAL not in accessed_spaces:
        scope = min(scope, SyncScope.WORKGROUP if accessed_spaces else SyncScope.WAVEFRONT)
    spaces = ALL_SPACES if is_cross_space else accessed_spaces
    if instruction.opcode == "fence" and (node := instruction.get_metadata("mmra")):
        spaces = _parse_fence_spaces(node) or spaces
    words = instruction.ordering.split()
    is_release, is_acquire = (
        not names.isdisjoint(words) for names in (_RELEASE_ORDERINGS, _ACQUIRE_ORDERINGS)
    )
    return Ordering(scope, spaces, is_cross_space, is_release, is_acquire and instruction.opcode != "store")


def _parse_fence_spaces(node: MetadataNode) -> SharedSpace:
    spaces = NO_SPACES
    for tag in [operand for operand in node.operands if isinstance(operand, MetadataNode)] or [node]:
        if len(tag.operands) == 2 and tag.operands[0] in _ADDRESS_SPACE_TAGS:
            names = {"global": SharedSpace.GLOBAL, "local": SharedSpace.LDS}
            spaces |= names.get(str(tag.operands[1]), NO_SPACES)
    return spaces


def is_volatile(instruction: Instruction) -> bool:
    if isinstance(instruction, CallInst):
        return instruction.callee_name.startswith(_MEMORY_INTRINSICS) and bool(
            instruction.arguments[-1].const
        )
    return isinstance(instruction, AtomicInst | MemoryAccessInst) and instruction.is_volatile


def get_accessed_pointer(instruction: Instruction, is_load: bool) -> Value | None:
    """`is_load` selects the source of a copy. Intrinsics with no pointer argument have none."""
    if isinstance(instruction, MemoryAccessInst):
        return instruction.pointer
    is_copy = isinstance(instruction, CallInst) and instruction.callee_name.startswith(_MEMORY_INTRINSICS[:2])
    operands = instruction.arguments if isinstance(instruction, CallInst) else instruction.operands
    pointers = [operand for operand in operands if isinstance(operand.type, PointerType)]
    return pointers[is_copy and is_load] if pointers else None


def get_address_space(pointer: Value) -> int | None:
    return pointer.type.address_space if isinstance(pointer.type, PointerType) else None


class LdsReach(Enum):
    """Whether a pointer can address LDS."""

    NEVER = 0
    UNDECIDED = 1
    POSSIBLE = 2


def classify_pointer(pointer: Value, function: Function) -> LdsReach:
    """As LLVM does, assume that a flat argument of a kernel points to global memory."""

    def list_sources(value: Value) -> Iterable[Value]:
        value = value.expression if isinstance(value, ConstantExpression) else value
        if not isinstance(value, Instruction) or get_address_space(value) != FLAT_SPACE:
            return ()
        is_derived = value.opcode in ("getelementptr", "phi", "select", "freeze") or (
            isinstance(value, CastInst) and value.opcode != "inttoptr"
        )
        return [
            operand for operand in value.operands if is_derived and get_address_space(operand) is not None
        ]

    def classify_root(root: Value) -> LdsReach:
        if (space := get_address_space(root)) != FLAT_SPACE:
            return LdsReach.POSSIBLE if space == LOCAL_SPACE else LdsReach.NEVER
        if isinstance(root, Argument):
            return LdsReach.NEVER if function.convention == "amdgpu_kernel" else LdsReach.POSSIBLE
        return LdsReach.NEVER if root.name in ("null", "undef", "poison") else LdsReach.UNDECIDED

    roots = [value for value in compute_postorder(pointer, list_sources) if not list_sources(value)]
    return max(map(classify_root, roots), key=lambda reach: reach.value, default=LdsReach.NEVER)


class Position(NamedTuple):
    """The function's entry is at `order` -1 of the first block."""

    block: BasicBlock
    order: int


class Fence(NamedTuple):
    """`precedes_synchronization` is whether an atomic access or a barrier follows it in its block."""

    position: Position
    ordering: Ordering
    precedes_synchronization: bool


def is_synchronizing(instruction: Instruction) -> bool:
    """Whether a fence can synchronize with another wave through `instruction`."""
    if isinstance(instruction, CallInst):
        return instruction.callee_name.startswith("llvm.amdgcn.s.barrier")
    return (
        isinstance(instruction, AtomicInst | MemoryAccessInst)
        and instruction.opcode != "fence"
        and bool(instruction.ordering)
    )


class ProgramOrder:
    def __init__(self, function: Function) -> None:
        self.entry = Position(function.blocks[0], -1)
        self.positions: dict[Instruction, Position] = {}
        self.fences: list[Fence] = []
        self._reachable_blocks: dict[BasicBlock, set[BasicBlock]] = {}
        for block in compute_reverse_postorder(function):
            precedes_synchronization = False
            for order, instruction in reversed(list(enumerate(block))):
                self.positions[instruction] = position = Position(block, order)
                precedes_synchronization |= is_synchronizing(instruction)
                if instruction.opcode == "fence" and (ordering := get_ordering(instruction)):
                    self.fences.append(Fence(position, ordering, precedes_synchronization))

    def can_reach(self, first: Position, second: Position) -> bool:
        if is_earlier_in_block(first, second):
            return True
        if first.block not in self._reachable_blocks:
            predecessors = compute_postorder(first.block, lambda block: block.successors)
            self._reachable_blocks[first.block] = {
                successor for block in predecessors for successor in block.successors
            }
        return second.block in self._reachable_blocks[first.block]

    def iterate_fences_between(
        self, first: Position, second: Position, fences: Iterable[Fence]
    ) -> Iterator[tuple[Fence, bool]]:
        """Yield those of `fences` on a path from `first` to `second`, each with whether it is on every such path."""
        for fence in fences:
            position = fence.position
            if self.can_reach(first, position) and self.can_reach(position, second):
                is_adjacent = is_earlier_in_block(first, position), is_earlier_in_block(position, second)
                yield fence, all(is_adjacent) if is_earlier_in_block(first, second) else any(is_adjacent)


def is_earlier_in_block(first: Position, second: Position) -> bool:
    return first.block is second.block and first.order < second.order
