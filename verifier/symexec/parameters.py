"""The parameter attributes that describe the memory at a pointer argument."""

import re

from verifier.ir.types import Type
from verifier.ir.values import Argument
from verifier.symexec.accesses import begin_access, write_bytes
from verifier.symexec.attributes import apply_value_attributes
from verifier.symexec.block_ids import FIRST_STACK_ID
from verifier.symexec.environment import NotModelledError
from verifier.symexec.memory_intrinsics import MAX_EXPANDED_SIZE
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.types import get_address_space
from verifier.symexec.values import SymbolicValue, get_argument_id
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE

#: They change how the argument is passed, so both sides must have the same.
POINTEE_TYPE_ATTRIBUTES = frozenset({"byval", "byref", "sret"})
#: They let a function leave poison in memory. They are ignored, so the target may have only those of the source.
DEAD_MEMORY_ATTRIBUTES = frozenset({"dead_on_unwind", "dead_on_return"})
POINTEE_ATTRIBUTES = POINTEE_TYPE_ATTRIBUTES | DEAD_MEMORY_ATTRIBUTES | {"writable", "initializes"}


def _get_pointee_size(state: State, argument: Argument, *names: str) -> int:
    types = [argument.attributes.get_value(name) for name in names]
    layout = state.environment.get_data_layout()
    return max([layout.get_alloc_size(type) for type in types if isinstance(type, Type)], default=0)


def bind_byval_argument(state: State, index: int, argument: Argument) -> SymbolicValue:
    """The copy is a stack block with arbitrary contents."""
    heap, width = get_block_heap(state, "the attribute 'byval'"), state.get_scalar_width(argument.type)
    size = _get_pointee_size(state, argument, "byval")
    if size >> width - 2:
        raise NotModelledError(f"a 'byval' parameter of {size} bytes")
    alignment = argument.value_attributes.alignment
    block = heap.allocate_block(
        FIRST_STACK_ID, ("byval", index), argument.name, t.const(size, width), alignment
    )
    block.address_space = get_address_space(argument.type)
    state.escaping_blocks.append(block.id)
    return SymbolicValue((block.pointer._replace(based_on=get_argument_id(index)),))


def apply_entry_attributes(state: State, argument: Argument, value: SymbolicValue) -> SymbolicValue:
    """`sret` and `byref` make `value` dereferenceable, and `sret` also aligned.

    `writable` loads the dereferenceable bytes and stores them back.
    """
    attributes = argument.value_attributes
    size = max(attributes.dereferenceable_bytes, _get_pointee_size(state, argument, "sret", "byref"))
    if (
        isinstance(result_type := argument.attributes.get_value("sret"), Type)
        and "align" not in argument.attributes
    ):
        attributes = attributes._replace(
            alignment=state.environment.get_data_layout().get_alignment(result_type)
        )
    value = apply_value_attributes(state, value, attributes._replace(dereferenceable_bytes=size))
    if "writable" in argument.attributes:
        if size > MAX_EXPANDED_SIZE or attributes.dereferenceable_or_null_bytes > size:
            raise NotModelledError(
                f"'writable' with more than {MAX_EXPANDED_SIZE} bytes or a pointer that may be null"
            )
        if size:
            first_instruction, count = (
                next(iter(state.function.blocks[0])),
                value.lanes[0].bits.coerce_operand(size),
            )
            access, location = begin_access(
                state, first_instruction, argument, value, count, 1, is_write=True
            )
            write_bytes(state, access, location, state.memory.load_bytes(location, size), ())
    for name in DEAD_MEMORY_ATTRIBUTES:
        if name in argument.attributes:
            state.add_approximation(f"the attribute '{name}'", TRUE)
    return value


def _list_initialized_offsets(argument: Argument) -> list[int]:
    bounds = list(map(int, re.findall(r"-?\d+", str(argument.attributes.get_value("initializes")))))
    ranges = list(map(range, bounds[::2], bounds[1::2]))
    if sum(offsets.stop - offsets.start for offsets in ranges) > MAX_EXPANDED_SIZE:
        raise NotModelledError(f"'initializes' with more than {MAX_EXPANDED_SIZE} bytes")
    return [offset for offsets in ranges for offset in offsets]


def apply_initializes(state: State, argument: Argument) -> None:
    """Each byte must be written through `argument` before it is read through it, and before the return."""
    pointer = state.use_value(argument).lanes[0]
    for offset in _list_initialized_offsets(argument):
        is_written = is_read_first = FALSE
        for access, _, _ in state.accesses:
            is_accessed = access.condition & t.eq(access.pointer.based_on, pointer.based_on)
            if access.operand.type is argument.type:
                is_accessed &= t.ult(pointer.bits + offset - access.pointer.bits, access.size)
                is_written |= is_accessed if access.is_write else FALSE
            is_read_first |= FALSE if access.is_write else is_accessed & ~is_written
        state.add_possible_ub(f"a byte that {argument.name} may not initialize", is_read_first | ~is_written)
