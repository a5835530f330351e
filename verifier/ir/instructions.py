"""The instruction classes. Operands are in LLVM's order, except that a terminator's blocks are its `successors`."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from verifier.ir.attributes import (
    NO_ATTRIBUTES,
    NO_VALUE_ATTRIBUTES,
    AttributeSet,
    MetadataAttachment,
    MetadataNode,
    ValueAttributes,
    apply_load_metadata,
    find_metadata,
)
from verifier.ir.opcodes import IMMEDIATE_FLAGS, OPS_BY_LLVM_NAME, get_intrinsic_name
from verifier.ir.types import (
    UNKNOWN_TYPE,
    VOID,
    FunctionType,
    Type,
    VectorType,
    get_lanewise_type,
    get_member_type,
    get_pointer_type,
    replace_scalar_type,
)
from verifier.ir.values import OTHER, GlobalAddress, Value
from verifier.ops.op import Op

if TYPE_CHECKING:
    from verifier.ir.function import BasicBlock


class Instruction(Value):
    """An instruction, which is also its own first result. `block` is None unless it is in a function.

    `op` is set only in an `Operation`. `flags` holds `verifier.ops.op.Flag` bits. `origin` is the index of the input
    instruction that this one is or derives from, and `debug_location` is the text `, !dbg !7`: a rewrite passes
    both on. `metadata` has the other attachments. `order` ascends within a block.

    `is_queued` and `simplified_operands` are the rewriter's worklist state.
    """

    __slots__ = (
        "block", "debug_location", "flags", "is_queued", "metadata", "next", "op", "operands", "order", "origin",
        "previous", "results", "simplified_operands",
    )  # fmt: skip
    next: Instruction
    previous: Instruction
    order: int
    opcode: str  # LLVM's keyword, which each subclass defines

    def __init__(self, type: Type, operands: tuple[Value, ...]) -> None:
        # Value.__init__ is inlined, because the parser creates one instance for each line.
        self.declared_type = type
        self.width = type.integer_width
        self.lanes = type.lane_count
        self.shape = OTHER
        self.name = self.debug_location = ""
        self.const = self.replacement = self.known_bits = self.is_divergent = self.undef_poison_mask = None
        self.instruction = self
        self.index = self.flags = 0
        self.users = {}
        self.op: Op | None = None
        self.operands = operands
        self.block: BasicBlock | None = None
        self.origin = -1
        self.metadata: tuple[MetadataAttachment, ...] = ()
        self.is_queued = False
        self.simplified_operands: tuple[Value, ...] | None = None
        self.results: tuple[Value, ...] = (self,)

    def add_results(self, widths: Sequence[int]) -> None:
        """Adds a result for each of `widths` that has none."""
        for index in range(len(self.results), len(widths)):
            result = Value(get_lanewise_type(widths[index], self.lanes), "", self.shape)
            result.instruction, result.index = self, index
            self.results += (result,)

    def is_used(self) -> bool:
        return bool(self.users) or (len(self.results) > 1 and any(result.users for result in self.results))

    def get_metadata(self, kind: str) -> MetadataNode | None:
        return find_metadata(self.metadata, kind)

    def has_annotations(self) -> bool:
        """Whether it has attributes or metadata, which may add poison or undefined behaviour."""
        return bool(self.metadata)

    def restrict_flags(self, flags: int) -> None:
        """Drops every flag that is not in `flags`, every attribute, and all metadata but the debug location."""
        if self.flags & ~flags or self.has_annotations():
            self.flags &= flags
            self._drop_annotations()
            invalidate_analyses([self])

    def _drop_annotations(self) -> None:
        self.metadata = ()


def invalidate_analyses(stale: list[Instruction]) -> None:
    """Drops the analysis results that were derived from the old operands of the `stale` instructions.

    A result holds only where its value is not poison, so even a refinement of an operand invalidates it.
    An operation has a result only while its operands have theirs, so the walk ends at a value without one.
    """
    while stale:
        for value in stale.pop().results:
            if (
                value.known_bits is not None
                or value.is_divergent is not None
                or value.undef_poison_mask is not None
            ):
                value.known_bits = value.is_divergent = value.undef_poison_mask = None
                stale += value.users


class CallSite(NamedTuple):
    """What a `call` states besides its callee and operands. `tail_kind` is `tail`, `musttail`, `notail` or empty."""

    tail_kind: str = ""
    convention: str = ""
    return_attributes: AttributeSet = NO_ATTRIBUTES
    parameter_attributes: tuple[AttributeSet, ...] = ()
    function_attributes: AttributeSet = NO_ATTRIBUTES

    def get_parameter_attributes(self, index: int) -> AttributeSet:
        return self.parameter_attributes[index] if index < len(self.parameter_attributes) else NO_ATTRIBUTES

    def has_attributes(self) -> bool:
        return bool(self.return_attributes or self.function_attributes or any(self.parameter_attributes))

    def get_result_attributes(self, call: Instruction) -> ValueAttributes:
        """The return attributes, with the `!range` of `call`."""
        attributes = self.return_attributes.value_attributes
        if call.metadata and (node := call.get_metadata("range")):
            return attributes._replace(ranges=(*attributes.ranges, node.ranges))
        return attributes


PLAIN_CALL_SITE = CallSite()


class Operation(Instruction):
    """An `Op` on integers, or lane by lane on fixed vectors of integers. Rules match only these.

    All operands and results have the same `lanes`. An intrinsic has the `call_site` that it was parsed with.
    """

    __slots__ = ("call_site",)
    op: Op

    def __init__(self, op: Op, flags: int, widths: Sequence[int], operands: tuple[Value, ...]) -> None:
        # Instruction.__init__ is inlined, because this is the rewriter's inner loop. `type` is derived from `width`.
        self.width = widths[0]
        self.lanes = operands[0].lanes if operands else 0
        self.op = self.shape = op
        self.name = self.debug_location = ""
        self.const = self.replacement = self.known_bits = self.is_divergent = self.undef_poison_mask = None
        self.instruction = self
        self.index = 0
        self.users = {}
        self.flags = flags
        self.operands = operands
        self.block = self.simplified_operands = None
        self.origin = -1
        self.metadata = ()
        self.call_site = PLAIN_CALL_SITE
        self.is_queued = False
        self.results = (self,)
        if len(widths) > 1:
            self.add_results(widths)

    @property
    def opcode(self) -> str:  # type: ignore[override]
        return self.op.name.partition(" ")[0]

    @property
    def value_attributes(self) -> ValueAttributes:
        return self.call_site.get_result_attributes(self)

    def has_annotations(self) -> bool:
        return bool(self.metadata) or (
            self.call_site is not PLAIN_CALL_SITE and self.call_site.has_attributes()
        )

    def _drop_annotations(self) -> None:
        self.metadata, self.call_site = (), PLAIN_CALL_SITE


class GenericOperation(Instruction):
    """An instruction with the semantics of `generic_op` that rules must not match.

    It is an `icmp`, `select` or `freeze` of other types than integers, a `select` of vectors on a scalar condition,
    an operation on scalable vectors or on integers wider than rules are proved for, a constant expression, or
    unreachable code, where a value may be its own operand.
    """

    __slots__ = ("fast_math", "generic_op", "opcode")

    def __init__(
        self, op: Op, flags: int, type: Type, operands: tuple[Value, ...], fast_math: int = 0
    ) -> None:
        super().__init__(type, operands)
        self.generic_op, self.flags, self.fast_math = op, flags, fast_math
        self.opcode = op.name.partition(" ")[0]


class FloatOperation(Instruction):
    """`fneg`, `fadd`, `fsub`, `fmul`, `fdiv`, `frem`, or `fcmp` with its `predicate`."""

    __slots__ = ("fast_math", "opcode", "predicate")

    def __init__(
        self, opcode: str, type: Type, operands: tuple[Value, ...], fast_math: int = 0, predicate: str = ""
    ) -> None:
        super().__init__(type, operands)
        self.opcode, self.fast_math, self.predicate = opcode, fast_math, predicate


class CastInst(Instruction):
    """Any cast but `trunc`, `zext` and `sext`, which are operations."""

    __slots__ = ("fast_math", "opcode")

    def __init__(self, opcode: str, value: Value, type: Type, flags: int = 0, fast_math: int = 0) -> None:
        super().__init__(type, (value,))
        self.opcode, self.flags, self.fast_math = opcode, flags, fast_math


class MemoryAccessInst(Instruction):
    """`ordering` is empty unless the access is atomic. `sync_scope` is empty for the system scope.

    `address_space` is that of the pointer operand when the instruction was created.
    """

    __slots__ = ("address_space", "alignment", "is_volatile", "ordering", "sync_scope")

    def __init__(self, type: Type, operands: tuple[Value, ...], alignment: int, address_space: int) -> None:
        super().__init__(type, operands)
        self.alignment, self.address_space = alignment, address_space
        self.is_volatile = False
        self.ordering = self.sync_scope = ""

    @property
    def pointer(self) -> Value:
        return self.operands[-1]


class LoadInst(MemoryAccessInst):
    __slots__ = ()
    opcode = "load"

    def __init__(self, type: Type, pointer: Value, alignment: int, address_space: int) -> None:
        super().__init__(type, (pointer,), alignment, address_space)

    @property
    def value_attributes(self) -> ValueAttributes:
        return apply_load_metadata(self.metadata) if self.metadata else NO_VALUE_ATTRIBUTES

    @property
    def is_invariant(self) -> bool:
        return self.get_metadata("invariant.load") is not None


class StoreInst(MemoryAccessInst):
    __slots__ = ()
    opcode = "store"

    def __init__(self, value: Value, pointer: Value, alignment: int, address_space: int) -> None:
        super().__init__(VOID, (value, pointer), alignment, address_space)

    @property
    def value(self) -> Value:
        return self.operands[0]


class AtomicInst(Instruction):
    """`atomicrmw`, `cmpxchg` or `fence`. The first operand, if there is one, is the pointer.

    `modifiers` are the keywords before the operands: `weak`, `volatile` and the operation. `ordering` has two words in
    a `cmpxchg`. The `alignment` of a `fence` is 0.
    """

    __slots__ = ("alignment", "modifiers", "opcode", "ordering", "sync_scope")

    def __init__(
        self, opcode: str, type: Type, operands: tuple[Value, ...], modifiers: tuple[str, ...]
    ) -> None:
        super().__init__(type, operands)
        self.opcode, self.modifiers, self.alignment = opcode, modifiers, 0
        self.ordering = self.sync_scope = ""

    @property
    def is_volatile(self) -> bool:
        return "volatile" in self.modifiers


class AllocaInst(Instruction):
    """The operand, if there is one, is the number of elements."""

    __slots__ = ("alignment", "allocated_type")
    opcode = "alloca"

    def __init__(self, allocated_type: Type, count: Value | None, alignment: int, address_space: int) -> None:
        super().__init__(get_pointer_type(address_space), (count,) if count else ())
        self.allocated_type, self.alignment = allocated_type, alignment


class GetElementPtrInst(Instruction):
    """The operands are the base and the indices. `is_inbounds` implies `is_nusw`."""

    __slots__ = ("is_inbounds", "is_nusw", "is_nuw", "source_type")
    opcode = "getelementptr"

    def __init__(self, source_type: Type, operands: tuple[Value, ...]) -> None:
        pointer_type = operands[0].type
        for operand in operands:
            if isinstance(operand.type, VectorType):
                pointer_type = replace_scalar_type(operand.type, pointer_type.scalar_type)
        super().__init__(pointer_type, operands)
        self.source_type = source_type
        self.is_inbounds = self.is_nusw = self.is_nuw = False


class OperandBundle(NamedTuple):
    tag: str
    operand_count: int


class CallInst(Instruction):
    """The operands are the arguments, the operands of each bundle, and last the callee.

    `variadic_type` is the callee's type if that is variadic.
    """

    __slots__ = ("bundles", "call_site", "fast_math", "variadic_type")
    opcode = "call"

    def __init__(
        self,
        type: Type,
        operands: tuple[Value, ...],
        call_site: CallSite = PLAIN_CALL_SITE,
        bundles: tuple[OperandBundle, ...] = (),
    ) -> None:
        super().__init__(type, operands)
        self.call_site, self.bundles = call_site, bundles
        self.fast_math = 0
        self.variadic_type: FunctionType | None = None

    @property
    def callee(self) -> Value:
        return self.operands[-1]

    @property
    def callee_name(self) -> str:
        """The callee without its `@`. It is empty for an indirect call."""
        callee = self.operands[-1]
        return callee.symbol if isinstance(callee, GlobalAddress) else ""

    @property
    def intrinsic_name(self) -> str:
        """See `get_intrinsic_name`. Compare `callee_name` for an intrinsic that is not overloaded."""
        return get_intrinsic_name(self.callee_name)

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self.operands[: -1 - sum([bundle.operand_count for bundle in self.bundles])]

    @property
    def value_attributes(self) -> ValueAttributes:
        return self.call_site.get_result_attributes(self)

    def list_bundle_operands(self) -> list[tuple[str, tuple[Value, ...]]]:
        """The tag and the operands of each bundle."""
        bundles, start = [], len(self.arguments)
        for tag, count in self.bundles:
            bundles.append((tag, self.operands[start : start + count]))
            start += count
        return bundles

    def is_plain_call(self) -> bool:
        """Whether it has no operand bundle, no calling convention and no `musttail`."""
        return not (self.bundles or self.call_site.convention or self.call_site.tail_kind == "musttail")

    def match_operation(self) -> tuple[Op, int, tuple[Value, ...]] | None:
        """If the callee is the intrinsic of an `Op`: the op, its flags and its operands."""
        op = OPS_BY_LLVM_NAME.get(self.intrinsic_name)
        if op is None:
            return None
        if op.flags & IMMEDIATE_FLAGS:
            *operands, is_flag_set = self.arguments
            return op, op.flags if is_flag_set.const else 0, tuple(operands)
        return op, 0, self.arguments

    def has_annotations(self) -> bool:
        return bool(self.metadata) or self.call_site.has_attributes()


class ExtractElementInst(Instruction):
    """The operands are the vector and the index."""

    __slots__ = ()
    opcode = "extractelement"


class InsertElementInst(Instruction):
    """The operands are the vector, the element and the index."""

    __slots__ = ()
    opcode = "insertelement"


class ShuffleVectorInst(Instruction):
    """The operands are two vectors and the constant mask."""

    __slots__ = ()
    opcode = "shufflevector"


class ExtractValueInst(Instruction):
    __slots__ = ("indices",)
    opcode = "extractvalue"

    def __init__(self, aggregate: Value, indices: tuple[int, ...]) -> None:
        super().__init__(reduce(get_member_type, indices, aggregate.type), (aggregate,))
        self.indices = indices


class InsertValueInst(Instruction):
    __slots__ = ("indices",)
    opcode = "insertvalue"

    def __init__(self, aggregate: Value, member: Value, indices: tuple[int, ...]) -> None:
        super().__init__(aggregate.type, (aggregate, member))
        self.indices = indices


class PhiNode(Instruction):
    """Operand `i` is the value on the edge from `incoming_blocks[i]`."""

    __slots__ = ("fast_math", "incoming_blocks")
    opcode = "phi"

    def __init__(
        self, type: Type, values: tuple[Value, ...], incoming_blocks: Sequence[BasicBlock], fast_math: int = 0
    ) -> None:
        super().__init__(type, values)
        self.incoming_blocks, self.fast_math = tuple(incoming_blocks), fast_math

    def get_incoming_value(self, block: BasicBlock) -> Value:
        return self.operands[self.incoming_blocks.index(block)]


#: The classes that have `fast_math`.
FastMathInstruction = GenericOperation | FloatOperation | CastInst | CallInst | PhiNode


class Terminator(Instruction):
    """Change `successors` only through `Function`, which maintains the predecessors."""

    __slots__ = ("successors",)

    def __init__(self, operands: tuple[Value, ...] = (), successors: Sequence[BasicBlock] = ()) -> None:
        super().__init__(VOID, operands)
        self.successors = tuple(successors)


class ReturnInst(Terminator):
    __slots__ = ()
    opcode = "ret"


class BranchInst(Terminator):
    """A conditional branch has one operand, and its first successor is taken if that is true."""

    __slots__ = ()
    opcode = "br"


class SwitchInst(Terminator):
    """Operand 0 is the condition and successor 0 the default. The case of operand `i` goes to successor `i`."""

    __slots__ = ()
    opcode = "switch"


class UnreachableInst(Terminator):
    __slots__ = ()
    opcode = "unreachable"


class UnknownInst(Instruction):
    """An instruction with no model. Its operands are the local values that its text names.

    `fragments` is the text around them. It is only printed.
    """

    __slots__ = ()
    fragments: Sequence[str]


class UnknownNonTerminator(UnknownInst):
    __slots__ = ("fragments", "opcode")

    def __init__(self, opcode: str) -> None:
        super().__init__(UNKNOWN_TYPE, ())
        self.opcode = opcode


class UnknownTerminator(Terminator, UnknownInst):
    """`invoke`, `indirectbr` and the like. Its text names its successors, so they cannot be changed."""

    __slots__ = ("fragments", "opcode")

    def __init__(self, opcode: str, successors: Sequence[BasicBlock]) -> None:
        super().__init__((), successors)
        self.set_type(UNKNOWN_TYPE)
        self.opcode = opcode


class DebugRecord(Instruction):
    """A `#dbg_*` record: `fragments` of text around its `described_values`, which it does not keep alive."""

    __slots__ = ("described_values", "fragments")
    opcode = "#dbg"
    fragments: Sequence[str]
    described_values: tuple[Value, ...]

    def __init__(self) -> None:
        super().__init__(VOID, ())
