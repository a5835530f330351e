"""Executes the two functions of a pair on the same symbolic arguments and the same heap."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

from verifier.ir.data_layout import DataLayout, parse_data_layout
from verifier.ir.function import Function
from verifier.ir.instructions import AllocaInst, CallInst
from verifier.ir.types import PointerType
from verifier.ir.values import Argument, GlobalAddress
from verifier.smt.outcome import Model
from verifier.symexec.accesses import NULL_WITH_PROVENANCE
from verifier.symexec.alias_metadata import ALIAS_METADATA, AliasMetadata
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.environment import AssumedAddresses, Environment, NotModelledError
from verifier.symexec.executor import execute_function, locate_errors
from verifier.symexec.memory import MemoryAccess
from verifier.symexec.memory_effects import apply_memory_effects
from verifier.symexec.nondeterminism import Nondeterminism, UndefOrigin
from verifier.symexec.observations import Comparison
from verifier.symexec.parameters import (
    POINTEE_ATTRIBUTES,
    apply_entry_attributes,
    apply_initializes,
    bind_byval_argument,
)
from verifier.symexec.refinement import create_symbolic_input
from verifier.symexec.stack import StackSlot, check_returned_pointer
from verifier.symexec.state import State
from verifier.symexec.types import list_scalar_types
from verifier.symexec.values import (
    BLOCK_ID_WIDTH,
    NO_ARGUMENT,
    NULL_BLOCK,
    Lane,
    SymbolicValue,
    get_argument_id,
    select_lane,
)
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term
from verifier.verification.functions.global_table import GlobalTable
from verifier.verification.functions.pairing import ModuleSource
from verifier.verification.functions.printing import has_address_spaces
from verifier.verification.functions.stack_slots import match_stack_slots
lazy from verifier.symexec.allocations import HeapSlot
lazy from verifier.symexec.call_comparison import CallComparison
lazy from verifier.symexec.call_records import CallRecord
lazy from verifier.symexec.unmodelled_conflicts import add_unmodelled_conflicts
lazy from verifier.verification.functions.heap_slots import match_heap_slots

_MAX_POINTER_WIDTH = 256

#: The index of a parameter, and of a lane in it.
type ArgumentLane = tuple[int, int]


class Side(NamedTuple):
    function: Function
    module_source: ModuleSource


class CheckMode(Enum):
    """`BOUNDED` ignores the executions that exceed an iteration limit.

    `PROOF_ONLY` does not refute. Nor does `INDUCTION`, in which the state of a loop may always depend on undef.
    """

    EXACT = auto()
    PROOF_ONLY = auto()
    INDUCTION = auto()
    BOUNDED = auto()


class Inputs(NamedTuple):
    """The indices of the parameters that are modelled, that are never poison, and that may be undef.

    An undef lane has every value, except at `two_valued_indices`, where it has two. Without `has_undef_constants`,
    `undef` is zero, which serves only to find unsupported constructs.
    """

    modelled_indices: Collection[int]
    noundef_indices: Collection[int] = ()
    undef_indices: Collection[int] = ()
    has_undef_memory: bool = False
    two_valued_indices: Collection[int] = ()
    has_undef_constants: bool = True
    target_addresses: AssumedAddresses = frozendict()
    has_partial_undef: bool = False
    check_deadline: Callable[[], None] = lambda: None


def get_argument_lane(
    position: ArgumentLane, width: int, is_pointer: bool, is_second_value: bool = False
) -> Lane:
    name = f"argument {position[0]}.{position[1]}" + " second value" * is_second_value
    if not is_pointer:
        return Lane(*create_symbolic_input(name, width))
    return Lane(
        *create_symbolic_input(name, width),
        t.var(f"{name} block", BLOCK_ID_WIDTH),
        get_argument_id(position[0]),
    )


def is_argument_undef(position: ArgumentLane) -> Term:
    return t.var(f"argument {position[0]}.{position[1]} is undef", 1)


def create_likely_model(state: State, heap: BlockHeap) -> Model:
    """Inputs for which most functions are defined: each pointer argument is in the middle of a block of its own."""
    values: dict[Term, int] = {}
    for index, argument in enumerate(state.function.arguments):
        if isinstance(argument.type, PointerType) and argument in state.values:
            width = state.get_scalar_width(argument.type)
            pointer, size = get_argument_lane((index, 0), width, is_pointer=True), 1 << width // 2
            block = heap.get_block(pointer)
            values[pointer.block], values[pointer.bits] = index + 1, (2 * index + 3) * size % (1 << width)
            values[t.apply_to_constants(block.address, [index + 1])] = (2 * index + 2) * size % (1 << width)
            values[t.apply_to_constants(block.size.args[0], [index + 1])] = 2 * size
    return Model({}, values)


class PairMemory:
    """The heap that both sides share, with their globals and stack slots."""

    def __init__(self, source: Function, target: Function, has_undef_bytes: bool) -> None:
        self.heap = BlockHeap(
            has_undef_bytes, has_address_spaces(source, target), "null_pointer_is_valid" in source.attributes
        )
        self.alias_metadata = AliasMetadata(is_same_module=source.module is target.module)
        self.source_calls: Sequence[CallRecord] = ()
        self.globals = GlobalTable(source, target, self.heap)
        self.get_stack_slots = cache(partial(match_stack_slots, source, target))
        self.get_heap_slots = cache(lambda: match_heap_slots(source, target))


class _ZeroUndef(Nondeterminism):
    def create_undef(self, width: int) -> SymbolicValue:
        return SymbolicValue((Lane(t.const(0, width)),))


class _PairEnvironment(Environment):
    access_metadata = ALIAS_METADATA
    has_narrow_index = False

    has_floating_point = has_unknown_calls = True

    def __init__(self, side: Side, other: Side, inputs: Inputs, memory: PairMemory, is_target: bool) -> None:
        policy = Nondeterminism if inputs.has_undef_constants else _ZeroUndef
        super().__init__(policy("target" if is_target else "source"), memory.heap, is_target)
        self._memory, self.has_partial_undef = memory, inputs.has_partial_undef
        self.assumed_addresses = inputs.target_addresses if is_target else frozendict()
        self.has_undef_results, self.source_calls = inputs.has_undef_memory, memory.source_calls
        self.intrinsics = {"llvm.experimental.noalias.scope.decl": memory.alias_metadata.declare_scope}
        self.functions = (other.function, side.function) if is_target else (side.function, other.function)
        self._side, self._other, self._inputs = side, other, inputs

    def bind_argument(self, state: State, index: int, argument: Argument) -> SymbolicValue | None:
        if index not in self._inputs.modelled_indices:
            return None
        if "byval" in argument.attributes:
            return bind_byval_argument(state, index, argument)
        lanes, undef_variables = [], []
        for lane_index, scalar_type in enumerate(list_scalar_types(argument.type)):
            position, width = (index, lane_index), state.get_scalar_width(scalar_type)
            is_pointer = isinstance(scalar_type, PointerType)
            lane = get_argument_lane(position, width, is_pointer)
            if not isinstance(
                argument.type, PointerType
            ):  # `argmem` excludes pointers in vectors and aggregates.
                lane = lane._replace(based_on=NO_ARGUMENT)
            if isinstance(scalar_type, PointerType):
                self._memory.heap.argument_blocks.add(lane.block)
                null = self.create_null_pointer(scalar_type.address_space)
                has_provenance_at_null = t.eq(lane.bits, 0) & d.ne(lane.block, null.block)
                state.add_approximation(NULL_WITH_PROVENANCE, has_provenance_at_null)
            if index in self._inputs.noundef_indices:
                lane = lane._replace(poison=FALSE)
            if index in self._inputs.undef_indices:
                is_two_valued = index in self._inputs.two_valued_indices
                variable = self.nondeterminism.create_variable(
                    1 if is_two_valued else width, UndefOrigin(position)
                )
                undef_variables.append(variable)
                if is_two_valued:
                    second = get_argument_lane(position, width, is_pointer, is_second_value=True)
                    undef_lane = select_lane(
                        variable, lane._replace(bits=second.bits, block=second.block), lane
                    )
                else:
                    undef_lane = lane._replace(bits=variable, block=NULL_BLOCK)
                lane = select_lane(is_argument_undef(position), undef_lane, lane)
            lanes.append(lane)
        value = SymbolicValue(tuple(lanes), tuple(undef_variables))
        if any(name in argument.attributes for name in POINTEE_ATTRIBUTES):
            return apply_entry_attributes(state, argument, value)
        return value

    def check_deadline(self) -> None:
        self._inputs.check_deadline()

    def begin_execution(self, state: State) -> None:
        if not self.is_target:
            self._memory.globals.allocate_constants(state)

    def get_global_address(self, state: State, address: GlobalAddress) -> SymbolicValue:
        return self._memory.globals.get_address(state, address)

    def get_stack_slot(self, alloca: AllocaInst) -> StackSlot:
        return self._memory.get_stack_slots(self.get_data_layout())[self.is_target][alloca]

    def get_heap_slot(self, call: CallInst) -> HeapSlot | None:
        return self._memory.get_heap_slots()[self.is_target].get(call)

    def get_data_layout(self) -> DataLayout:
        return _get_known_layout(self._side.module_source)

    def is_big_endian(self) -> bool:
        is_big_endian = self._side.module_source.is_big_endian
        return self.get_data_layout().is_big_endian if is_big_endian is None else is_big_endian

    def get_pointer_width(self, address_space: int) -> int:
        if address_space and not self._memory.heap.has_address_spaces:
            raise NotModelledError(f"memory (address space {address_space})")
        if (
            len({"null_pointer_is_valid" in side.function.attributes for side in (self._side, self._other)})
            > 1
        ):
            raise NotModelledError("a pointer with 'null_pointer_is_valid' on one side only")
        width, _, index_width = self.get_data_layout().get_pointer_layout(address_space)
        if width != _get_known_layout(self._other.module_source).get_pointer_layout(address_space).width:
            raise NotModelledError("a change of the pointer width")
        if width % 8 or width > _MAX_POINTER_WIDTH:
            raise NotModelledError(f"a pointer of {width} bits")
        self.has_narrow_index |= index_width < width
        return width

    def create_null_pointer(self, address_space: int) -> Lane:
        """Where null is a valid address, it may access an arbitrary block."""
        null = super().create_null_pointer(address_space)
        if not self._memory.heap.is_null_valid_in(address_space):
            return null
        return null._replace(block=t.var(f"block at null in address space {address_space}", BLOCK_ID_WIDTH))

    def notify_annotated_access(self, state: State, access: MemoryAccess) -> None:
        self._memory.alias_metadata.record_access(state, access)

    def get_padding(self, value_width: int, padding_width: int) -> Term:
        return t.var(f"padding of i{value_width}", padding_width)


def _get_known_layout(module_source: ModuleSource) -> DataLayout:
    if module_source.layout_text is None:
        triple = module_source.module.triple
        raise NotModelledError(f"the data layout of the triple '{triple}', without a 'target datalayout',")
    return parse_data_layout(module_source.layout_text)


def execute_side(side: Side, other: Side, inputs: Inputs, memory: PairMemory, is_target: bool) -> State:
    environment = _PairEnvironment(side, other, inputs, memory, is_target)
    state = execute_function(side.function, environment)
    apply_memory_effects(state)
    check_returned_pointer(state)
    if environment.has_narrow_index:  # The size of a block is not limited to the range of an index.
        state.add_approximation("a pointer that is wider than its index", t.TRUE)
    with locate_errors(side.function):
        for argument in side.function.arguments:
            if "initializes" in argument.attributes:
                apply_initializes(state, argument)
    memory.source_calls = state.calls
    return state


class PairExecution(Comparison):
    def __init__(self, source: Side, target: Side, inputs: Inputs) -> None:
        self.inputs = inputs
        memory = PairMemory(source.function, target.function, inputs.has_undef_memory)
        self.heap = memory.heap
        with locate_errors(target.function):  # A comparison may read an initializer that is not modelled.
            source_state = execute_side(source, target, inputs, memory, is_target=False)
            target_state = execute_side(target, source, inputs, memory, is_target=True)
            if target_state.calls or source_state.blocks_with_observed_address:
                add_unmodelled_conflicts(source_state, target_state)
            super().__init__(source_state, target_state)
            has_calls = self.source.calls or self.target.calls
            self.call_mismatches = CallComparison(self).mismatches if has_calls else []
        assert self.source.return_value and self.target.return_value
        for old, new in zip(self.source.return_value.lanes, self.target.return_value.lanes, strict=True):
            if (
                old.block is not new.block
            ):  # The layout axioms then give a counterexample valid blocks to show.
                self.heap.get_block(old)
                self.heap.get_block(new)
        for (block_id, _), block in list(self.heap.blocks.items()) if has_calls else ():
            pointer = Lane(block.address, block=block_id)
            self.heap.freed_blocks[block_id] = self.target.memory.is_freed(pointer)
        self.target.approximations |= self.heap.list_approximations()
