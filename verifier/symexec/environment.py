"""What a client tells the executor: inputs, nondeterminism, the heap and the target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from verifier.ir.data_layout import DataLayout
from verifier.ir.function import Function
from verifier.ir.instructions import AllocaInst, CallInst, Instruction
from verifier.ir.values import Argument, GlobalAddress
from verifier.symexec.memory import Heap, MemoryAccess
from verifier.symexec.nondeterminism import Nondeterminism
from verifier.symexec.values import Lane, SymbolicValue
from verifier.terms.term import Term, const

if TYPE_CHECKING:
    from verifier.ops.floating import FloatContext, FloatOp
    from verifier.symexec.allocations import HeapSlot
    from verifier.symexec.call_records import CallRecord
    from verifier.symexec.stack import StackSlot
    from verifier.symexec.state import State

#: The address to assume for an access, by its instruction and its pointer operand.
type AssumedAddresses = frozendict[tuple[object, object], Term]
type CallHandler = Callable[[State, CallInst], SymbolicValue]


class NotModelledError(Exception):
    """Its argument names a construct. The executor reports it as `Unsupported`, at the current instruction."""


class Environment(ABC):
    """The hooks of one execution.

    An approximation may only add behaviours if `is_target`, and only remove behaviours otherwise. Without
    `has_provenance`, a pointer is its address, so `inttoptr` and `addrspacecast` have semantics.

    `ignored_annotations` are attributes and metadata kinds on instructions that only add poison or undefined
    behaviour. Ignoring them is sound in a source, if the client does not refute with an input that violates them.
    `intrinsics` take precedence over the executor's, and are keyed by the name without overload suffixes.
    """

    has_provenance = True
    #: Whether the client compares `State.calls`, and whether a callee may return or write undef.
    has_unknown_calls = has_undef_results = False
    #: Undef bytes and results need not have every value, and an address or a size may be partially undef.
    has_partial_undef = False
    #: In a target, the calls of the source.
    source_calls: Sequence[CallRecord] = ()
    #: The source and the target, if the client compares calls.
    functions: Sequence[Function] = ()
    has_floating_point = False
    #: Replaces the nondeterministic semantics of a scalar floating-point operation. Only a source may have one.
    apply_float_operation: (
        Callable[[State, FloatOp, FloatContext, Sequence[Lane], Instruction, int], Lane] | None
    ) = None
    #: Given the name and the operands of an integer division or remainder, may return an equal term for its bits.
    expand_division: Callable[[str, Term, Term], Term | None] | None = None
    #: Whether a volatile or atomic load or store executes as a plain one. The client then accounts for its ordering.
    allows_ordered_accesses = False
    ignored_annotations: frozenset[str] = frozenset()
    #: The metadata kinds of memory accesses that `notify_annotated_access` applies.
    access_metadata: frozenset[str] = frozenset()
    #: An access at any other address is undefined behaviour, so only a target may have them.
    assumed_addresses: AssumedAddresses = frozendict()
    intrinsics: Mapping[str, CallHandler] = frozendict()

    def __init__(self, nondeterminism: Nondeterminism, heap: Heap, is_target: bool) -> None:
        self.nondeterminism = nondeterminism
        self.heap = heap
        self.is_target = is_target

    @abstractmethod
    def bind_argument(self, state: State, index: int, argument: Argument) -> SymbolicValue | None:
        """The value that the caller passes. With None, a use of the argument is unsupported."""

    @abstractmethod
    def get_data_layout(self) -> DataLayout:
        """Raises `NotModelledError` if the layout is not known."""

    @abstractmethod
    def get_pointer_width(self, address_space: int) -> int:
        """Raises `NotModelledError` for an address space that the client does not model."""

    @abstractmethod
    def get_padding(self, value_width: int, padding_width: int) -> Term:
        """The bits that a store adds above an integer that is not a whole number of bytes."""

    def create_null_pointer(self, address_space: int) -> Lane:
        return Lane(const(0, self.get_pointer_width(address_space)))

    def notify_annotated_access(self, state: State, access: MemoryAccess) -> None:  # noqa: B027
        """Called for each access by an instruction that has metadata."""

    def get_global_address(self, state: State, address: GlobalAddress) -> SymbolicValue:
        raise NotModelledError(f"memory (the global {address.name})")

    def cast_address(self, address: Term, source_space: int, target_space: int) -> Term:
        """The result of `addrspacecast` without `has_provenance`. By default, pointers of one width share addresses."""
        if address.width != self.get_pointer_width(target_space):
            raise NotModelledError("the instruction ('addrspacecast')")
        return address

    def get_stack_slot(self, alloca: AllocaInst) -> StackSlot:
        raise NotModelledError("memory ('alloca')")

    def get_heap_slot(self, call: CallInst) -> HeapSlot | None:
        """With None, an allocation is an unknown call, and a deallocation is not elided."""
        return None

    def begin_execution(self, state: State) -> None:  # noqa: B027
        """Called before the arguments are bound."""

    def check_deadline(self) -> None:  # noqa: B027
        """Called before each instruction and each comparison of a memory range. It may raise to end the execution."""

    def is_big_endian(self) -> bool:
        return self.get_data_layout().is_big_endian

    def merge_term(self, term: Term) -> Term:
        """A term that equals `term`, to stand for the result of an instruction."""
        return term

    def notify_undefined_behavior(self, condition: Term) -> None:  # noqa: B027
        """Called with each condition for undefined behaviour, as it arises."""
