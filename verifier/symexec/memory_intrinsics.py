"""`llvm.memcpy`, `llvm.memmove` and `llvm.memset`. They copy bytes as they are, poison and provenance included."""

from functools import partial
from itertools import batched

from verifier.ir.instructions import CallInst
from verifier.symexec.accesses import begin_access, write_bytes
from verifier.symexec.block_ids import is_overlapping
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.memory import Byte, Location, MemoryAccess, RangeWrite
from verifier.symexec.nondeterminism import UndefLimitError
from verifier.symexec.state import AccessRecord, State
from verifier.symexec.values import INTEGER_DATA, VOID_VALUE, SymbolicValue, get_width, list_terms
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

#: A longer write is modelled as one range, as is a write of a symbolic size.
MAX_EXPANDED_SIZE = 256
#: The call-site attributes that are true of the destination and the source of every call.
_IMPLIED_ATTRIBUTES = (
    frozenset({"writeonly", "captures", "nofree"}),
    frozenset({"readonly", "captures", "nofree"}),
)


def _use_operands(state: State, call: CallInst) -> tuple[SymbolicValue, SymbolicValue, Term]:
    """The destination, the source or the value, and the size at the width of a pointer."""
    if call.arguments[3].const != 0:
        raise NotModelledError(f"memory (volatile @{call.callee_name})")
    if (
        "memory" in call.call_site.function_attributes
        and "memory" not in state.environment.ignored_annotations
    ):
        raise NotModelledError(f"the attribute 'memory' on a call to @{call.callee_name}")
    destination, source, length, _ = use_arguments(state, call, _IMPLIED_ATTRIBUTES)
    size, width = state.require_well_defined(length)[0].bits, get_width(destination.lanes[0].bits)
    state.note_well_defined(call.arguments[2])
    if get_width(size) > width:
        state.add_ub(d.ne(t.lshr(size, width), 0))
    return destination, source, t.zext_or_trunc(size, width)


def _begin_argument_access(
    state: State, call: CallInst, index: int, pointer: SymbolicValue, size: Term
) -> tuple[MemoryAccess, Location]:
    alignment = call.call_site.get_parameter_attributes(index).value_attributes.alignment
    return begin_access(state, call, call.arguments[index], pointer, size, alignment, is_write=index == 0)


def _get_expanded_size(size: Term) -> int | None:
    count = t.get_unsigned_value(size)
    return count if count is not None and count <= MAX_EXPANDED_SIZE else None


def _execute_copy(state: State, call: CallInst, may_overlap: bool) -> SymbolicValue:
    destination, source, size = _use_operands(state, call)
    if (count := _get_expanded_size(size)) == 0:
        return VOID_VALUE
    source_width = get_width(source.lanes[0].bits)
    if source_width != size.width and (count is None or state.environment.has_provenance):
        raise NotModelledError("a copy between pointers of different widths")
    read, read_location = _begin_argument_access(state, call, 1, source, t.zext_or_trunc(size, source_width))
    write, write_location = _begin_argument_access(state, call, 0, destination, size)
    # Without the overlap check, a source has less undefined behaviour.
    if not may_overlap and read_location.address.width == write_location.address.width:
        is_reachable, distance = read_location.compute_index(write_location)
        length = t.zext_or_trunc(size, get_width(distance))
        overlaps = is_overlapping(distance, length, length.coerce_operand(0), length)
        state.add_ub(is_reachable & d.ne(distance, 0) & overlaps)
    if count is not None:
        data = state.memory.load_bytes(read_location, count, path_condition=state.path_condition)
        state.accesses.append(AccessRecord(read, read_location, data))
        terms, undef_variables = state.nondeterminism.refresh_terms(
            list_terms(data), state.memory.undef_variables, ("", 0)
        )
        copied = list(map(Byte._make, batched(terms, len(Byte._fields), strict=True)))
        write_bytes(state, write, write_location, copied, undef_variables)
        return VOID_VALUE
    if state.memory.undef_variables:
        raise UndefLimitError(f"@{call.callee_name} may copy undef to a variable number of bytes")
    snapshot = state.memory.copy_memory()

    def get_byte(index: Term) -> Byte:
        return snapshot.load_bytes(read_location.add_index(index), 1)[0]

    state.memory.writes.append(RangeWrite(write_location, size, write.condition, get_byte))
    state.accesses += AccessRecord(read, read_location, []), AccessRecord(write, write_location, [])
    return VOID_VALUE


def _create_fill_byte(value: SymbolicValue) -> Byte:
    return Byte(*value.lanes[0].state_value, based_on=INTEGER_DATA)


def _execute_memset(state: State, call: CallInst) -> SymbolicValue:
    destination, value, size = _use_operands(state, call)
    if (count := _get_expanded_size(size)) == 0:
        return VOID_VALUE
    write, location = _begin_argument_access(state, call, 0, destination, size)
    if count is not None:
        uses = [state.nondeterminism.refresh_value(value, ("", index)) for index in range(count)]
        undef_variables = tuple([variable for use in uses for variable in use.undef_variables])
        write_bytes(state, write, location, [_create_fill_byte(use) for use in uses], undef_variables)
        return VOID_VALUE
    if value.undef_variables:
        raise UndefLimitError(f"@{call.callee_name} may write undef to a variable number of bytes")
    byte = _create_fill_byte(value)
    state.memory.writes.append(RangeWrite(location, size, write.condition, lambda index: byte))
    state.accesses.append(AccessRecord(write, location, []))
    return VOID_VALUE


INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        "llvm.memcpy": partial(_execute_copy, may_overlap=False),
        "llvm.memcpy.inline": partial(_execute_copy, may_overlap=False),
        "llvm.memmove": partial(_execute_copy, may_overlap=True),
        "llvm.memset": _execute_memset,
        "llvm.memset.inline": _execute_memset,
    }
)
