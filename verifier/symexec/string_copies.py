"""The C functions that write strings and arrays, in terms of the memory intrinsics.

Each returns None, before it writes, if its arguments do not fit its model.
"""

from collections.abc import Sequence

from verifier.ir.instructions import CallInst
from verifier.ir.types import VOID, get_integer_type, get_pointer_type
from verifier.ops.op import StateValue
from verifier.symexec import string_functions as strings
from verifier.symexec.expansion import create_operand, offset_pointer
from verifier.symexec.formatted_output import expand_format
from verifier.symexec.memory_intrinsics import INTRINSIC_HANDLERS as MEMORY_INTRINSICS
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.values import Lane, SymbolicValue
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term


def _call_intrinsic(
    state: State, call: CallInst, name: str, destination: Lane, source: Lane, size: Term
) -> None:
    source_type = get_integer_type(8) if name == "llvm.memset" else get_pointer_type(0)
    operands = (
        create_operand(state, get_pointer_type(0), SymbolicValue((destination,))),
        create_operand(state, source_type, SymbolicValue((source,))),
        create_operand(state, get_integer_type(size.width), SymbolicValue((Lane(size),))),
        state.function.get_constant(1, 0),
    )
    MEMORY_INTRINSICS[name](state, CallInst(VOID, (*operands, call.callee)))


def add_offset(pointer: Lane, offset: Term | int) -> Lane:
    return offset_pointer(SymbolicValue((pointer,)), offset).lanes[0]


def _reject_overlap(state: State, call: CallInst, destination: Lane, sources: Sequence[Lane]) -> None:
    """A copy between overlapping objects is undefined behaviour, and so is any write to a constant."""
    known_blocks = get_block_heap(state, "a library call").known_blocks
    for source in sources:
        if source.block in known_blocks and not known_blocks[source.block].is_constant:
            construct = f"a call to @{call.callee_name} that copies within one block"
            state.add_possible_ub(construct, t.eq(destination.block, source.block))


def _fits_object(size: Term, object_size: Sequence[Lane]) -> bool:
    """Whether the check of a fortified function, whose last argument is `object_size`, always passes."""
    return all(d.ule(size, lane.bits) is TRUE for lane in object_size)


def write_array(
    name: str,
    returns_end: bool,
    state: State,
    call: CallInst,
    destination: Lane,
    source: Lane,
    size: Lane,
    *object_size: Lane,
) -> Lane | None:
    if not _fits_object(size.bits, object_size):
        return None
    source = Lane(t.trunc(source.bits, 8), source.poison) if name == "llvm.memset" else source
    _call_intrinsic(state, call, name, destination, source, size.bits)
    return add_offset(destination, size.bits if returns_end else 0)


def copy_string(
    returns_end: bool, state: State, call: CallInst, destination: Lane, source: Lane, *object_size: Lane
) -> Lane | None:
    length = strings.find_constant_length(state, source)
    if length is None or not _fits_object(size := source.bits.coerce_operand(length + 1), object_size):
        return None
    _call_intrinsic(state, call, "llvm.memcpy", destination, source, size)
    return add_offset(destination, length * returns_end)


def copy_padded_string(
    returns_end: bool, state: State, call: CallInst, destination: Lane, source: Lane, limit: Lane
) -> Lane | None:
    count = t.get_unsigned_value(limit.bits)
    length = 0 if count == 0 else strings.find_constant_length(state, source)
    if length is None or (length and count is None):
        return None
    length = min(length, count or 0)
    _reject_overlap(state, call, destination, [source] * (count != 0))
    _call_intrinsic(state, call, "llvm.memcpy", destination, source, limit.bits.coerce_operand(length))
    _call_intrinsic(
        state, call, "llvm.memset", add_offset(destination, length), Lane(t.const(0, 8)), limit.bits - length
    )
    return add_offset(destination, length * returns_end)


def append_string(
    state: State, call: CallInst, destination: Lane, source: Lane, limit: Lane | None = None
) -> Lane | None:
    """`strcat` of a constant string, or `strncat` with a `limit` that does not truncate it."""
    length = strings.find_constant_length(state, source)
    if length is None or (limit and (t.get_unsigned_value(limit.bits) or 0) < max(length, 1)):
        return None
    end = add_offset(destination, strings.compute_length(state, call, destination).bits)
    size = source.bits.coerce_operand(length + 1)
    # An empty string overwrites the terminator with itself.
    _call_intrinsic(state, call, "llvm.memcpy", end, source if length else end, size)
    return destination


def _store_terminated(
    state: State, call: CallInst, destination: Lane, data: Sequence[StateValue], size: int
) -> None:
    """Stores as much of `data` as fits in `size` bytes with a terminator."""
    one = destination.bits.coerce_operand(1)
    for index, byte in enumerate([*data[: size - 1], StateValue(t.const(0, 8))] if size else []):
        _call_intrinsic(state, call, "llvm.memset", add_offset(destination, index), Lane(*byte), one)


def copy_truncated_string(
    state: State, call: CallInst, destination: Lane, source: Lane, size: Lane
) -> Lane | None:
    """`strlcpy`."""
    count = t.get_unsigned_value(size.bits)
    if count is not None and count <= 1:  # No character is copied, but the source is read.
        (source,) = state.require_well_defined(SymbolicValue((source,)))
        length = strings.compute_length(state, call, source)
        _store_terminated(state, call, destination, [], count)
        return length
    text = strings.read_and_record_string(state, call, source)
    if text is None or count is None:
        return None
    _reject_overlap(state, call, destination, [source])
    _store_terminated(state, call, destination, [StateValue(t.const(byte, 8)) for byte in text], count)
    return Lane(size.bits.coerce_operand(len(text)))


def copy_until_character(
    state: State, call: CallInst, destination: Lane, source: Lane, character: Lane, limit: Lane
) -> Lane | None:
    """`memccpy`."""
    count, last = t.get_unsigned_value(limit.bits), t.get_unsigned_value(t.trunc(character.bits, 8))
    null = Lane(limit.bits.coerce_operand(0))
    if count == 0:
        return null
    if count is None or last is None or character.poison is not t.FALSE:
        return None
    for length, byte in enumerate(strings.iterate_constant_bytes(state, source), 1):
        if byte == last or length == count:
            _call_intrinsic(
                state, call, "llvm.memcpy", destination, source, limit.bits.coerce_operand(length)
            )
            return add_offset(destination, length) if byte == last else null
    return None


def print_to_buffer(
    has_size: bool, state: State, call: CallInst, destination: Lane, *lanes: Lane
) -> Lane | None:
    """`sprintf`, or `snprintf` if `has_size`. A size above `INT_MAX` may be an error."""
    max_size = (1 << call.width - 1) - 1
    size = t.get_unsigned_value(lanes[0].bits) if has_size else max_size
    if size is None or size > max_size or (pieces := expand_format(state, call, lanes[has_size:])) is None:
        return None
    data = [piece for piece in pieces if not isinstance(piece, Lane)]
    if len(data) < len(pieces):
        return None
    _reject_overlap(state, call, destination, lanes[has_size:] if size else ())
    _store_terminated(state, call, destination, data, size)
    return Lane(t.const(len(data), call.width))
