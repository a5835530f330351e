"""`malloc`, `calloc`, `operator new`, functions with `allockind`, and their deallocation functions.

An allocation that both sides make is an event, whose response is whether it fails. Otherwise it returns a local block.
The source may also elide an allocation, as LLVM does: it then succeeds unless its size overflows, and neither it nor
its deallocation is an event. That is only one of the behaviours of the source, so it is an approximation.
"""

import re
from functools import reduce
from typing import NamedTuple

from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import VOID, get_integer_type, get_pointer_type
from verifier.symexec.block_ids import (
    FIRST_HEAP_ID,
    FIRST_PRIVATE_HEAP_ID,
    check_block_id,
    is_local_block,
    is_same_block,
    may_share_block,
    subtract_addresses,
)
from verifier.symexec.blocks import POISON_BYTE, UNINITIALIZED_BYTE, ZERO_BYTE
from verifier.symexec.call_contracts import (
    ARGUMENT_MEMORY,
    INACCESSIBLE_MEMORY,
    CallContract,
    build_call_contract,
    find_callee,
    has_callee_type,
)
from verifier.symexec.call_records import count_events
from verifier.symexec.expansion import restrict_path
from verifier.symexec.library_names import is_library_call
from verifier.symexec.memory import Byte, CallWrite, Location, RangeWrite
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.unknown_calls import apply_result_attributes, record_call, use_call_operands
from verifier.symexec.values import VOID_VALUE, Lane, SymbolicValue, select_lane
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

_C_FAMILY = "malloc"
_OPERATOR_NEW = re.compile(r"_Zn([wa])[jm](St11align_val_t)?(RKSt9nothrow_t)?")
_OPERATOR_DELETE = re.compile(r"_Zd([la])Pv[jm]?(St11align_val_t)?(RKSt9nothrow_t)?")
#: Any other guarantee of a call to `malloc`, `calloc` or `free` stays in its contract, so the target may not add it.
_TRUE_GUARANTEES = frozenset({"builtin", "mustprogress", "nocallback", "norecurse", "nounwind", "willreturn"})
_TRUE_GUARANTEES_BY_NAME = frozendict(
    malloc={"nofree", "noalias on the result", 'allockind("alloc,uninitialized")', "allocsize(0)"},
    calloc={"nofree", "noalias on the result", 'allockind("alloc,zeroed")', "allocsize(0,1)"},
    free={"captures(none) on argument 1", 'allockind("free")'},
)


class Allocator(NamedTuple):
    """The size is the product of the arguments at `size_indices`."""

    family: str
    size_indices: tuple[int, ...]
    is_zeroed: bool = False
    may_fail: bool = True


class Deallocator(NamedTuple):
    family: str
    pointer_index: int = 0


class HeapSlot(NamedTuple):
    """Allocations with the same `key` share a block. Nothing can access a block that `is_private` after the return.

    An allocation that `is_elided` has no counterpart in the target, and its block is hidden, as for a `StackSlot`.
    """

    key: object
    is_private: bool
    is_elided: bool = False


def _classify_library_call(call: CallInst) -> Allocator | Deallocator | None:
    name, argument_count = call.callee_name, len(call.arguments)
    if match := _OPERATOR_NEW.fullmatch(name):
        return Allocator(f"new {match[1] == 'a'} {match[2]}", (0,), may_fail=bool(match[3]))
    if match := _OPERATOR_DELETE.fullmatch(name):
        return Deallocator(f"new {match[1] == 'a'} {match[2]}")
    functions: dict[tuple[str, int], Allocator | Deallocator] = {
        ("malloc", 1): Allocator(_C_FAMILY, (0,)),
        ("calloc", 2): Allocator(_C_FAMILY, (0, 1), is_zeroed=True),
        ("free", 1): Deallocator(_C_FAMILY),
    }
    return functions.get((name, argument_count))


def _classify_declaration(call: CallInst, callee: Function) -> Allocator | Deallocator | None:
    """An allocator whose `allocalign` argument is not a power of two returns null, even if it is elided."""
    kinds = set(re.findall(r"\w+", str(callee.attributes.get_value("allockind"))))
    family = callee.attributes.strings.get("alloc-family", "")
    pointer_indices = [index for index, item in enumerate(callee.arguments) if "allocptr" in item.attributes]
    if kinds == {"free"} and family and len(pointer_indices) == 1:
        return Deallocator(family, pointer_indices[0])
    has_valid_alignment = all(
        (argument.const or 0).bit_count() == 1
        for argument, parameter in zip(call.arguments, callee.arguments, strict=True)
        if "allocalign" in parameter.attributes
    )
    if "alloc" not in kinds or "allocsize" not in callee.attributes or not has_valid_alignment:
        return None
    size_indices = tuple(map(int, re.findall(r"\d+", str(callee.attributes.get_value("allocsize")))))
    has_known_contents = not kinds.isdisjoint(("zeroed", "uninitialized"))
    return Allocator(family, size_indices, "zeroed" in kinds) if has_known_contents else None


def classify_call(caller: Function, call: CallInst) -> Allocator | Deallocator | None:
    """None unless `call` is a plain call to a declared allocation or deallocation function."""
    callee = find_callee(caller, call)
    if callee is None or callee.blocks or callee.body_text or callee.convention or callee.is_variadic:
        return None
    is_library = is_library_call(caller, call, callee)
    if not (is_library or "allockind" in callee.attributes):
        return None
    if not (call.is_plain_call() and has_callee_type(call, callee) and call.arguments):
        return None
    if is_library:
        kind = _classify_library_call(call)
    else:
        is_disabled = "nobuiltin" in callee.attributes or "nobuiltin" in call.call_site.function_attributes
        kind = None if is_disabled else _classify_declaration(call, callee)
    pointer_type, types = get_pointer_type(0), [argument.type for argument in call.arguments]
    match kind:
        case Allocator() if call.type is pointer_type and all(
            types[index].integer_width and not types[index].lane_count for index in kind.size_indices
        ):
            return kind
        case Deallocator() if call.type is VOID and types[kind.pointer_index] is pointer_type:
            return kind
    return None


def _is_contract_plausible(contract: CallContract, kind: Allocator | Deallocator) -> bool:
    required_writes = {INACCESSIBLE_MEMORY, *[ARGUMENT_MEMORY] * isinstance(kind, Deallocator)}
    has_special_parameter = any(
        contract.has_parameter_attribute(index, name)
        for index in range(len(contract.parameter_attributes))
        for name in ("byval", "returned")
    )
    return (
        required_writes <= contract.writes
        and INACCESSIBLE_MEMORY in contract.reads
        and not (contract.is_noreturn or has_special_parameter)
    )


def _normalize_contract(call: CallInst, contract: CallContract) -> CallContract:
    """The C functions access only the state of the allocator, and `calloc` is the event of `malloc`."""
    if call.callee_name not in _TRUE_GUARANTEES_BY_NAME or "builtin" not in contract.guarantees:
        return contract
    name, locations = contract.name.replace("calloc", "malloc"), frozenset({INACCESSIBLE_MEMORY})
    guarantees = contract.guarantees - _TRUE_GUARANTEES - _TRUE_GUARANTEES_BY_NAME[call.callee_name]
    return contract._replace(
        name=name,
        signature=(name,),
        reads=locations,
        writes=locations,
        guarantees=guarantees | {"nounwind", "willreturn"},
        may_free=False,
        is_deallocation=call.callee_name == "free",
    )


def _multiply_saturating(first: Term, second: Term) -> Term:
    return t.ite(t.umulo(first, second), first.coerce_operand(-1), first * second)


def _record_event(
    state: State, call: CallInst, contract: CallContract, values: list[SymbolicValue]
) -> SymbolicValue:
    """The result is one bit."""
    types = [argument.type for argument in call.arguments][: len(values)]
    arguments = list(zip(types, values, strict=True))
    pointers = [lane for type, value in arguments if type is get_pointer_type(0) for lane in value.lanes]
    return record_call(state, call, contract, arguments, pointers, pointers, result_type=get_integer_type(1))


def _execute_allocation(
    state: State, call: CallInst, contract: CallContract, allocator: Allocator, slot: HeapSlot
) -> SymbolicValue:
    heap, values = get_block_heap(state, "an allocation"), use_call_operands(state, call, contract)
    factors = [state.require_well_defined(values[index])[0].bits for index in allocator.size_indices]
    size, fails = reduce(_multiply_saturating, factors), FALSE
    if slot.is_elided:
        state.add_approximation(f"whether the call to {contract.name} fails", TRUE)
        fails = t.umulo(*factors) if len(factors) > 1 else FALSE
    else:
        event_contract = _normalize_contract(call, contract)
        if event_contract is not contract:
            values = [SymbolicValue((Lane(size),))]
        response = _record_event(state, call, event_contract, values).lanes[0].bits
        fails = response | d.is_negative(size) if allocator.may_fail else FALSE
        # The allocator may reuse addresses, so the counterpart must be the same event.
        index = state.calls[-1].event_index.term
        source_index, source_size = heap.allocation_events.setdefault(slot.key, (index, size))
        state.add_possible_ub(
            "another order or size of allocations", d.ne(index, source_index) | d.ne(size, source_size)
        )
        size = source_size
    first_id = FIRST_PRIVATE_HEAP_ID if slot.is_private else FIRST_HEAP_ID
    block = heap.allocate_block(first_id, slot.key, call.name, size, 1)
    block.read_byte, block.is_uncaptured = lambda offset: UNINITIALIZED_BYTE, slot.is_private
    block.sides.add(state.environment.is_target)
    (state.hidden_blocks if slot.is_elided else state.escaping_blocks).append(block.id)
    if allocator.is_zeroed:
        location = heap.locate_address(block.address, block.id)
        state.memory.writes.append(
            RangeWrite(location, size, state.path_condition & ~fails, lambda index: ZERO_BYTE)
        )
    pointer = select_lane(fails, state.environment.create_null_pointer(0), block.pointer)
    return apply_result_attributes(state, call, contract, SymbolicValue((pointer,)))


def _free_block(state: State, pointer: Lane) -> None:
    """The block is filled with poison, as if by a callee: both sides do so at the same event."""
    block = get_block_heap(state, "a deallocation").get_block(pointer)

    def get_write(location: Location) -> tuple[Term, Byte]:
        if location.base.memory_space:
            return FALSE, POISON_BYTE
        is_in_range = t.ult(subtract_addresses(location.address, block.address), block.size)
        is_in_block = may_share_block(location.base.block_id, pointer.block)
        return is_in_block & (is_local_block(pointer.block) | is_in_range), POISON_BYTE

    def is_freed(other: Lane) -> Term:
        return is_same_block(other.block, pointer.block)

    index = count_events(state.calls, state.path_condition).term
    state.memory.writes.append(CallWrite(state.path_condition, index, get_write, is_freed, False))


def _execute_deallocation(
    state: State, call: CallInst, contract: CallContract, deallocator: Deallocator
) -> SymbolicValue:
    heap, values = get_block_heap(state, "a deallocation"), use_call_operands(state, call, contract)
    (pointer,) = state.require_well_defined(values[deallocator.pointer_index])
    slot = state.environment.get_heap_slot(call) if is_local_block(pointer.block) is not FALSE else None
    if slot and heap.find_block(slot.key):  # The allocation was elided, which an `invoke` never is.
        return VOID_VALUE
    values[deallocator.pointer_index] = SymbolicValue((pointer,))
    with restrict_path(state, ~heap.is_null(pointer)):
        is_static = check_block_id(
            pointer.block, lambda leaf: leaf.prim is P.CONST and 0 < leaf.value < FIRST_HEAP_ID
        )
        state.add_ub(is_static | state.memory.is_freed(pointer))
        _free_block(state, pointer)
        _record_event(state, call, _normalize_contract(call, contract), values)
    return VOID_VALUE


def execute_allocator_call(state: State, call: CallInst) -> SymbolicValue | None:
    """None, without any effect on `state`, if `call` has no model here."""
    kind = classify_call(state.function, call)
    if kind is None or not _is_contract_plausible(
        contract := build_call_contract(state.function, call), kind
    ):
        return None
    if isinstance(kind, Deallocator):
        return _execute_deallocation(state, call, contract, kind)
    width, slot = state.get_scalar_width(call.type), state.environment.get_heap_slot(call)
    if slot is None or any(call.arguments[index].type.integer_width != width for index in kind.size_indices):
        return None
    return _execute_allocation(state, call, contract, kind, slot)
