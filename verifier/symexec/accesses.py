"""`load` and `store`: how values become bytes, and when an access has undefined behaviour.

The LangRef does not define type punning, so it counts as an approximation. An integer load of a pointer's bytes gives
its address. A pointer load of other bytes has a provenance that is an arbitrary function of the address, so a proof
holds whether such a pointer can access a block or not.
"""

from collections.abc import Sequence

from verifier.ir.instructions import CallInst, Instruction, LoadInst, MemoryAccessInst, StoreInst
from verifier.ir.types import PointerType, Type, VectorType, get_integer_type
from verifier.ir.values import Value
from verifier.symexec.attributes import apply_value_attributes, is_misaligned
from verifier.symexec.block_ids import check_block_id, is_local_block, is_stack_block
from verifier.symexec.blocks import UNINITIALIZED_BYTE, BlockHeap, apply_function, assume_provenance
from verifier.symexec.environment import NotModelledError
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.memory import Byte, Location, MemoryAccess, join_bytes, select_byte, split_lane
from verifier.symexec.nondeterminism import INITIAL_MEMORY, UndefOrigin
from verifier.symexec.state import AccessRecord, CaptureKind, InstructionHandlers, State
from verifier.symexec.types import get_address_space, iterate_lane_offsets, list_scalar_types
from verifier.symexec.values import (
    ARGUMENT_ID_WIDTH,
    BLOCK_ID_WIDTH,
    INTEGER_DATA,
    NO_ARGUMENT,
    NULL_BLOCK,
    VOID_VALUE,
    Lane,
    Lanes,
    SymbolicValue,
    get_width,
    select_lane,
)
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

MAX_ACCESS_SIZE = 1 << 13
NULL_WITH_PROVENANCE = "a null pointer that has provenance"
_TYPE_PUNNING = "type punning between pointers and integers"


def _is_tail_call_access(instruction: Instruction, operand: Value) -> bool:
    """The callee of a tail call may not access the caller's stack, but a `byval` argument is copied before it runs."""
    if not isinstance(instruction, CallInst) or instruction.call_site.tail_kind not in ("tail", "musttail"):
        return False
    return any(
        argument is operand and "byval" not in instruction.call_site.get_parameter_attributes(index)
        for index, argument in enumerate(instruction.arguments)
    )


def begin_access(
    state: State,
    instruction: Instruction,
    operand: Value,
    value: SymbolicValue,
    size: Term,
    alignment: int,
    is_write: bool,
) -> tuple[MemoryAccess, Location]:
    """Adds the undefined behaviour of accessing `size` bytes through `operand`. An empty access has none."""
    is_nonempty = d.ne(size, 0)
    (pointer,) = state.require_well_defined(value, is_nonempty)
    if is_nonempty is TRUE:
        state.note_well_defined(operand)
    if isinstance(state.memory.heap, BlockHeap) and (restricted := assume_provenance(pointer)) is not pointer:
        state.add_ub(is_nonempty & check_block_id(pointer.block, lambda leaf: leaf is NULL_BLOCK))
        pointer = restricted
    if (address := state.environment.assumed_addresses.get((instruction, operand))) is not None:
        state.add_ub(is_nonempty & d.ne(pointer.bits, address))
        pointer = pointer._replace(bits=address)
    state.add_ub(is_nonempty & is_misaligned(pointer.bits, alignment))
    state.add_ub(is_nonempty & ~state.memory.heap.is_dereferenceable(pointer, size))
    if isinstance(heap := state.memory.heap, BlockHeap):
        state.add_ub(is_nonempty & state.memory.is_freed(pointer))
        if is_write:
            state.add_ub(is_nonempty & (heap.is_constant(pointer) | state.memory.is_dead(pointer.block)))
        if _is_tail_call_access(instruction, operand):
            state.add_ub(is_nonempty & is_stack_block(pointer.block))
        if heap.has_address_spaces and not heap.is_null_valid_in(get_address_space(operand.type)):
            state.add_ub(is_nonempty & t.eq(pointer.bits, 0))
    condition = state.path_condition & is_nonempty
    access = MemoryAccess(instruction, operand, pointer, size, alignment, is_write, condition)
    if instruction.metadata:
        state.environment.notify_annotated_access(state, access)
    return access, state.memory.heap.locate_access(access)


def _begin_typed_access(
    state: State, instruction: MemoryAccessInst, type: Type
) -> tuple[MemoryAccess, Location, int]:
    if (instruction.is_volatile or instruction.ordering) and not state.environment.allows_ordered_accesses:
        raise NotModelledError(
            f"memory ({'atomic' if instruction.ordering else 'volatile'} {instruction.opcode})"
        )
    list_scalar_types(type)
    pointer = state.use_value(instruction.pointer, len(instruction.operands) - 1)
    size, address = state.environment.get_data_layout().get_store_size(type), pointer.lanes[0].bits
    if not 0 < size <= min(MAX_ACCESS_SIZE, (1 << get_width(address) - 1) - 1):
        raise NotModelledError(f"a {instruction.opcode} of {size} bytes")
    is_write = isinstance(instruction, StoreInst)
    access, location = begin_access(
        state,
        instruction,
        instruction.pointer,
        pointer,
        address.coerce_operand(size),
        instruction.alignment,
        is_write,
    )
    return access, location, size


def resolve_undef_bytes(state: State, data: Sequence[Byte]) -> tuple[list[Byte], tuple[Term, ...]]:
    """`data` with the bits of a new undef variable in each uninitialized byte, and that variable."""
    if all(byte.is_undef is FALSE for byte in data):
        return list(data), ()
    variable = state.nondeterminism.create_variable(8 * len(data), UndefOrigin(INITIAL_MEMORY))
    resolved = []
    for index, byte in enumerate(data):
        choice = Byte(d.extract(variable, 8 * index, 8), byte.poison)
        if (
            state.has_partially_undef_memory
        ):  # An earlier iteration may have stored any set of values or pointers.
            bits, block, based_on = (
                t.create_application(f"partially undef {name}", width, (byte.bits, variable))
                for name, width in (("byte", 8), ("block", BLOCK_ID_WIDTH), ("argument", ARGUMENT_ID_WIDTH))
            )
            choice = Byte(bits, byte.poison, block, based_on)
        resolved.append(select_byte(byte.is_undef, choice, byte._replace(is_undef=FALSE)))
    return resolved, (variable,)


def create_pointer_from_integer(
    state: State, lane: Lane, address_space: int, may_be_local: Term = TRUE
) -> Lane:
    """The pointer with the address `lane`. Its provenance is an arbitrary function of the address."""
    suffix = f" in address space {address_space}" * bool(address_space)
    heap, block = state.memory.heap, apply_function("punned block" + suffix, lane.bits, BLOCK_ID_WIDTH)
    assert isinstance(heap, BlockHeap)
    block = t.ite(may_be_local, heap.select_captured_block(block, state.escaping_blocks), block)
    based_on = apply_function("punned argument" + suffix, lane.bits, ARGUMENT_ID_WIDTH)
    null = state.environment.create_null_pointer(address_space)._replace(bits=lane.bits, poison=lane.poison)
    return select_lane(t.eq(lane.bits, 0), null, Lane(lane.bits, lane.poison, block, based_on))


def _decode_pointer(state: State, data: Sequence[Byte], address_space: int) -> Lane:
    lane, first = join_bytes(data), data[0]
    is_uniform = d.build_conjunction(
        t.eq(byte.block, first.block) & t.eq(byte.based_on, first.based_on) for byte in data
    )
    if not state.environment.has_provenance:
        return lane._replace(based_on=t.ite(is_uniform, first.based_on, NO_ARGUMENT))
    is_intact = is_uniform & d.ne(first.based_on, INTEGER_DATA)
    is_null, null = t.eq(lane.bits, 0), state.environment.create_null_pointer(address_space)
    state.add_approximation(_TYPE_PUNNING, ~is_intact & ~is_null)
    state.add_approximation(NULL_WITH_PROVENANCE, is_intact & is_null & d.ne(first.block, null.block))
    stored = lane._replace(block=first.block, based_on=first.based_on)
    may_be_local = d.build_disjunction(
        is_local_block(byte.block) | t.eq(byte.based_on, INTEGER_DATA)
        for byte in data
        if state.escaping_blocks
    )
    return select_lane(
        is_intact, stored, create_pointer_from_integer(state, lane, address_space, may_be_local)
    )


def _decode_integer(state: State, data: Sequence[Byte], width: int, is_padding_undef: Term) -> Lane:
    """`is_padding_undef` says that the most significant byte is uninitialized, so that it has no other type."""
    lane = join_bytes(data)
    state.add_approximation(_TYPE_PUNNING, d.build_disjunction(d.ne(byte.block, NULL_BLOCK) for byte in data))
    if padding_width := 8 * len(data) - width:
        expected_padding = state.environment.get_padding(width, padding_width)
        has_other_type = ~is_padding_undef & d.ne(
            d.extract(lane.bits, width, padding_width), expected_padding
        )
        state.add_approximation(f"a load of i{width} that was not stored as i{width}", has_other_type)
        lane = lane.add_poison(has_other_type)
    return lane._replace(bits=t.trunc(lane.bits, width))


def _get_memory_type(state: State, type: Type) -> Type:
    """Without provenance, a vector whose elements are not whole bytes is stored as one integer."""
    if isinstance(type, VectorType) and not state.environment.has_provenance:
        layout = state.environment.get_data_layout()
        if layout.get_bit_width(type.element_type) % 8 and not layout.is_big_endian:
            return get_integer_type(layout.get_bit_width(type))
    return type


def _execute_load(state: State, load: LoadInst) -> SymbolicValue:
    access, location, size = _begin_typed_access(state, load, load.type)
    type = _get_memory_type(state, load.type)
    layout, scalar_types = state.environment.get_data_layout(), list_scalar_types(type)
    data = state.memory.load_bytes(location, size, isinstance(load.type, PointerType), state.path_condition)
    state.accesses.append(AccessRecord(access, location, data))
    lanes, undef_variables = [], state.memory.undef_variables
    for scalar_type, offset in zip(scalar_types, iterate_lane_offsets(type, layout), strict=True):
        width = state.get_scalar_width(scalar_type)
        lane_data = data[offset : offset + (width + 7) // 8][:: -1 if layout.is_big_endian else 1]
        is_padding_undef = lane_data[-1].is_undef
        lane_data, new_variables = resolve_undef_bytes(state, lane_data)
        undef_variables += new_variables
        lanes.append(
            _decode_pointer(state, lane_data, scalar_type.address_space)
            if isinstance(scalar_type, PointerType)
            else _decode_integer(state, lane_data, width, is_padding_undef)
        )
    if type is not load.type:
        lanes = list(regroup_lanes(tuple(lanes), state.list_lane_widths(load.type)))
    return apply_value_attributes(state, SymbolicValue(tuple(lanes), undef_variables), load.value_attributes)


def encode_value(state: State, type: Type, lanes: Lanes) -> list[Byte]:
    """The bytes that a store of `lanes` writes. The padding of an aggregate is undef."""
    layout = state.environment.get_data_layout()
    if (memory_type := _get_memory_type(state, type)) is not type:
        # Poison would spread to the other elements of the integer, so each element keeps its bits instead.
        state.add_approximation(
            f"a poison element of {type}", d.build_disjunction(lane.poison for lane in lanes)
        )
        type, lanes = memory_type, (Lane(d.concat(*[lane.bits for lane in lanes])),)
    data = [UNINITIALIZED_BYTE] * layout.get_store_size(type)
    scalar_types, offsets = list_scalar_types(type), iterate_lane_offsets(type, layout)
    for lane, scalar_type, offset in zip(lanes, scalar_types, offsets, strict=True):
        if state.environment.has_provenance and not isinstance(scalar_type, PointerType):
            lane = lane._replace(based_on=INTEGER_DATA)
        width = get_width(lane.bits)
        if padding_width := -width % 8:
            padding = state.environment.get_padding(width, padding_width)
            lane = lane._replace(bits=d.concat(lane.bits, padding))
            if state.environment.has_provenance and not state.environment.is_target:
                state.add_approximation(f"the padding bits of i{width}", d.ne(padding, 0))
        lane_size = (width + 7) // 8
        data[offset : offset + lane_size] = split_lane(lane, lane_size)[:: -1 if layout.is_big_endian else 1]
    return data


def _execute_store(state: State, store: StoreInst) -> SymbolicValue:
    value = state.use_value(store.value)
    access, location, _ = _begin_typed_access(state, store, store.value.type)
    for lane in value.lanes:
        state.add_capture(CaptureKind.STORE, lane)
    data = encode_value(state, store.value.type, value.lanes)
    if not state.environment.has_provenance and any(byte is UNINITIALIZED_BYTE for byte in data):
        state.add_approximation(
            "the padding of an aggregate", TRUE
        )  # Its old bytes are one choice for undef.
        old_data = state.memory.load_bytes(location, len(data))
        data = [old if new is UNINITIALIZED_BYTE else new for old, new in zip(old_data, data, strict=True)]
    write_bytes(state, access, location, data, value.undef_variables)
    return VOID_VALUE


def write_bytes(
    state: State,
    access: MemoryAccess,
    location: Location,
    data: list[Byte],
    undef_variables: tuple[Term, ...],
) -> None:
    state.memory.store_bytes(location, data, state.path_condition)
    state.memory.undef_variables += undef_variables
    state.accesses.append(AccessRecord(access, location, data))


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({LoadInst: _execute_load, StoreInst: _execute_store})
