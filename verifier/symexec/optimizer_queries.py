"""`llvm.objectsize` and `llvm.is.constant`. The result depends on what the optimizer knows, so each call chooses it."""

from verifier.ir.instructions import CallInst
from verifier.ir.values import POISON, UNDEF
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.string_functions import choose_integer
from verifier.symexec.types import get_address_space
from verifier.symexec.values import Lane, SymbolicValue, derive_value, get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE


def _execute_object_size(state: State, call: CallInst) -> SymbolicValue:
    """Either the number of bytes that remain in the block, or the unknown size."""
    heap, operands = get_block_heap(state, f"a call to @{call.callee_name}"), use_arguments(state, call)
    (pointer,), is_minimum, is_null_unknown = operands[0].lanes, *(flag.const for flag in call.arguments[1:3])
    block, offset = heap.get_block(pointer), heap.get_offset(pointer)
    size = t.ite(d.ule(offset, block.size), block.size - offset, offset.coerce_operand(0))
    is_unknown = choose_integer(state, call, 1)
    if is_null_unknown or heap.is_null_valid_in(get_address_space(call.arguments[0].type)):
        is_unknown |= FALSE if pointer.block in heap.known_blocks else heap.is_null(pointer)
    is_unknown |= d.ne(t.lshr(size, call.width), 0) if call.width < get_width(size) else FALSE
    if pointer.block not in heap.known_blocks or t.get_unsigned_value(size) is None:
        # LLVM may also give a bound over several objects.
        state.add_approximation(f"the semantics of @{call.callee_name}", TRUE)
    unknown_size = t.const(0 if is_minimum else -1, call.width)
    result = t.ite(is_unknown, unknown_size, t.zext_or_trunc(size, call.width))
    return derive_value([Lane(result, pointer.poison)], operands)


def _execute_is_constant(state: State, call: CallInst) -> SymbolicValue:
    """The choice may be true only of a constant, or of a value that an arbitrary predicate of both sides accepts."""
    (value,), (operand,) = use_arguments(state, call), call.arguments
    if operand.const is not None:
        return SymbolicValue((Lane(TRUE),))
    state.add_approximation(f"the semantics of @{call.callee_name}", TRUE)
    bits = tuple([lane.bits for lane in value.lanes])
    is_literal = operand.shape in (UNDEF, POISON) or None not in map(t.get_unsigned_value, bits)
    name = f"a constant of widths {list(map(get_width, bits))}"
    may_be_constant = TRUE if is_literal else t.create_application(name, 1, bits)
    return derive_value([Lane(may_be_constant & choose_integer(state, call, 1))], [value])


INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {"llvm.objectsize": _execute_object_size, "llvm.is.constant": _execute_is_constant}
)
