"""`getelementptr` and its flags."""

from collections.abc import Sequence

from verifier.ir.instructions import GetElementPtrInst
from verifier.ir.types import ArrayType, StructType, Type, VectorType
from verifier.ops.integer import OPS
from verifier.ops.op import Flag
from verifier.symexec.environment import NotModelledError
from verifier.symexec.instructions import apply_scalar_op
from verifier.symexec.state import InstructionHandlers, State
from verifier.symexec.types import get_address_space
from verifier.symexec.values import Lane, SymbolicValue, derive_value, get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE


def _compute_offsets(
    state: State, source_type: Type, indices: Sequence[Lane], flags: int, width: int
) -> list[Lane]:
    """The number of bytes that each of `indices` adds."""
    layout, offsets, type = state.environment.get_data_layout(), list[Lane](), source_type
    for index in indices:
        if offsets and isinstance(type, StructType):
            member_offset = layout.get_struct_layout(type).member_offsets[index.bits.value]
            offsets.append(Lane(t.const(member_offset, width), index.poison))
            type = type.member_types[index.bits.value]
            continue
        if not offsets:
            stride = layout.get_alloc_size(type)
        elif isinstance(type, ArrayType | VectorType):
            stride, type = layout.get_element_stride(type), type.element_type
        else:
            raise NotModelledError(f"the layout of {type}")
        if stride >> width - 1 and not state.environment.has_provenance:
            raise NotModelledError(f"an element of {stride} bytes")
        if index.bits.width != width:
            cast = OPS["sext" if get_width(index.bits) < width else "trunc"]
            index = apply_scalar_op(cast, flags & cast.flags, width, index)
        scale = Lane(t.const(stride % (1 << width), width))  # LLVM truncates it to the index width.
        offsets.append(index if stride == 1 else apply_scalar_op(OPS["mul"], flags, width, index, scale))
    return offsets


def _compute_element_pointer(state: State, gep: GetElementPtrInst, base: Lane, *indices: Lane) -> Lane:
    heap, layout = state.memory.heap, state.environment.get_data_layout()
    width = min(get_width(base.bits), layout.get_pointer_layout(get_address_space(gep.type)).index_width)
    high_bits = base.bits & -1 << width
    flags = Flag.NSW * gep.is_nusw | Flag.NUW * gep.is_nuw
    in_bounds = heap.is_in_bounds(base) if gep.is_inbounds else None
    # A sum within a block wraps only by adding a negative offset, unless the address has bits above the index.
    has_wrap_check = in_bounds is None or width < get_width(base.bits)
    pointer, total = base, Lane(t.const(0, width))
    offsets = _compute_offsets(state, gep.source_type, indices, flags, width)
    if gep.is_nusw:  # An index with a stride of zero has a constant offset.
        state.injective_indices[gep] = [
            operand
            for operand, offset in zip(gep.operands[1:], offsets, strict=True)
            if t.get_unsigned_value(offset.bits) is None
        ]
    for offset in offsets:
        previous_address = t.trunc(pointer.bits, width)
        base_address, constant = d.split_offset(previous_address)
        address = base_address + offset.bits + constant
        wraps = t.ult(address, previous_address) if has_wrap_check else d.is_negative(offset.bits)
        address = t.zext(address, base.bits.width) | high_bits
        pointer = pointer._replace(bits=address).add_poison(offset.poison | (wraps if gep.is_nuw else FALSE))
        if in_bounds is not None and (stays_in_bounds := heap.is_in_bounds(pointer)) is not None:
            in_bounds &= stays_in_bounds
        if gep.is_nusw and has_wrap_check:
            is_first = t.is_const(total.bits, 0)
            total = offset if is_first else apply_scalar_op(OPS["add"], Flag.NSW, width, total, offset)
            pointer = pointer.add_poison(total.poison | wraps ^ d.is_negative(offset.bits))
    if in_bounds is None:
        return pointer
    return pointer.add_poison(d.build_disjunction(d.ne(index.bits, 0) for index in indices) & ~in_bounds)


def _execute_getelementptr(state: State, gep: GetElementPtrInst) -> SymbolicValue:
    """A scalar operand of a vector `getelementptr` is a splat, and each lane is a use of its own."""
    lane_count = len(state.list_lane_widths(gep.type))
    lanes, uses = [], []
    for lane_index in range(lane_count):
        if not lane_index:
            operands = state.use_operands(gep)
        else:
            operands = [
                use if len(use.lanes) > 1 else state.use_value(operand, index)
                for index, (operand, use) in enumerate(zip(gep.operands, operands, strict=True))
            ]
        uses += [use for use in operands if not lane_index or len(use.lanes) == 1]
        scalars = [use.lanes[lane_index % len(use.lanes)] for use in operands]
        lanes.append(_compute_element_pointer(state, gep, *scalars))
    return derive_value(lanes, uses)


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({GetElementPtrInst: _execute_getelementptr})
