"""`alloca` and the lifetime markers.

A stack block with a `llvm.lifetime.start` is dead until that executes. A load from a dead block gives poison, and a
store to it is undefined behaviour. The stack is assumed to have room for every block.
"""

from functools import partial
from typing import NamedTuple

from verifier.ir.instructions import AllocaInst, CallInst
from verifier.ir.values import POISON
from verifier.symexec.block_ids import FIRST_STACK_ID, is_stack_block
from verifier.symexec.blocks import POISON_BYTE, UNINITIALIZED_BYTE, BlockHeap, KnownBlock
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.memory import RangeWrite
from verifier.symexec.state import InstructionHandlers, State
from verifier.symexec.types import get_address_space
from verifier.symexec.values import VOID_VALUE, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term


class StackSlot(NamedTuple):
    """Allocas with the same `key` and size share a block. `alignment` is at least that of the alloca.

    If the block `is_escaping`, its address may become known outside the instructions that derive from the alloca.
    Unless `is_exact`, a counterexample in which the block escapes may depend on which block is its counterpart.
    The address of a source's block that `is_hidden` matters only to the source's tests for equality. The source
    places it where each such test with a pointer to another block fails. `is_uncaptured` is as for a `KnownBlock`.
    """

    key: object
    alignment: int
    is_escaping: bool
    is_exact: bool
    is_hidden: bool = False
    is_uncaptured: bool = False


def get_block_heap(state: State, construct: str) -> BlockHeap:
    """Raises `NotModelledError` for `construct` if the client has no blocks."""
    if not isinstance(state.memory.heap, BlockHeap):
        raise NotModelledError(construct)
    return state.memory.heap


def _compute_size(state: State, alloca: AllocaInst, width: int) -> Term:
    element_size = state.environment.get_data_layout().get_alloc_size(alloca.allocated_type)
    count = t.const(1, width)
    if alloca.operands:
        count = state.require_well_defined(state.use_value(alloca.operands[0]))[0].bits
        state.note_well_defined(alloca.operands[0])
    max_count = ((1 << width - 1) - 1) // max(element_size, 1)
    if element_size and max_count < (1 << get_width(count)) - 1:
        is_too_large = ~d.ule(count, max_count)
        if is_too_large is TRUE:
            raise NotModelledError("an alloca of half the address space or more")
        state.add_ub(is_too_large)
    return t.zext_or_trunc(count, width) * element_size


def _fill_block(state: State, block: KnownBlock, is_live: bool) -> None:
    heap, memory = get_block_heap(state, "a lifetime marker"), state.memory
    byte = UNINITIALIZED_BYTE if is_live else POISON_BYTE
    location = heap.locate_address(block.address, block.id, block.address_space)
    memory.writes.append(RangeWrite(location, None, state.path_condition, lambda index: byte))
    was_dead = memory.dead_blocks.get(block.id, FALSE)
    memory.dead_blocks[block.id] = t.ite(state.path_condition, FALSE if is_live else TRUE, was_dead)


def _execute_alloca(state: State, alloca: AllocaInst) -> SymbolicValue:
    heap, slot = get_block_heap(state, "memory ('alloca')"), state.environment.get_stack_slot(alloca)
    size = _compute_size(state, alloca, state.get_scalar_width(alloca.type))
    if slot.is_escaping and (counterpart := heap.find_block(slot.key)) and counterpart.size is not size:
        state.add_possible_ub(f"another size of the alloca {alloca.name}", d.ne(size, counterpart.size))
        size = counterpart.size
    block = heap.allocate_block(FIRST_STACK_ID, slot.key, alloca.name, size, slot.alignment)
    if state.environment.is_target in block.sides and not t.is_const(size, 0):
        raise NotModelledError("an alloca in a loop")
    block.address_space, block.read_byte = get_address_space(alloca.type), lambda offset: UNINITIALIZED_BYTE
    block.sides.add(state.environment.is_target)
    block.is_uncaptured = slot.is_uncaptured
    markers = {user.intrinsic_name for user in alloca.users if isinstance(user, CallInst)}
    block.has_lifetime |= not markers.isdisjoint(INTRINSIC_HANDLERS)
    if "llvm.lifetime.start" in markers:
        _fill_block(state, block, is_live=False)
    if slot.is_hidden:
        state.hidden_blocks.append(block.id)
    if slot.is_escaping:
        state.escaping_blocks.append(block.id)
    if slot.is_escaping and not state.environment.is_target:
        state.placed_blocks[block.id] = alloca.name, slot.is_exact
    return SymbolicValue((block.pointer,))


def _execute_lifetime_marker(state: State, call: CallInst, is_live: bool) -> SymbolicValue:
    heap, operand = get_block_heap(state, f"a call to @{call.callee_name}"), call.arguments[-1]
    if len(call.arguments) > 1 or not (isinstance(operand, AllocaInst) or operand.shape is POISON):
        raise NotModelledError(f"@{call.callee_name} with a size, or on a pointer that is not an alloca")
    if "memory" in call.call_site.function_attributes:
        raise NotModelledError(f"the attribute 'memory' on a call to @{call.callee_name}")
    use_arguments(state, call, [frozenset({"captures", "nofree"})])
    if operand.shape is not POISON:
        if call.call_site.tail_kind == "tail":
            state.add_possible_ub("a lifetime marker that is a tail call", TRUE)
        _fill_block(state, heap.known_blocks[state.values[operand].lanes[0].block], is_live)
    return VOID_VALUE


def check_returned_pointer(state: State) -> None:
    """A stack block is dead after the return, so a pointer to it is not dereferenceable."""
    attributes = state.function.return_attributes
    if state.return_value and ("dereferenceable" in attributes or "dereferenceable_or_null" in attributes):
        state.add_ub(d.build_disjunction(is_stack_block(lane.block) for lane in state.return_value.lanes))


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({AllocaInst: _execute_alloca})
INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        "llvm.lifetime.start": partial(_execute_lifetime_marker, is_live=True),
        "llvm.lifetime.end": partial(_execute_lifetime_marker, is_live=False),
    }
)
