"""Calls to functions that have no semantics here.

A call that may write memory or may not return is an event. What the callee of the n-th event returns, writes and frees
is arbitrary, and the same on both sides: `call_comparison` checks that both sides make the same events, so a real
callee's response to the target refines its response to the source. The result of a call that writes no memory is an
uninterpreted function of its arguments and of the memory that it reads.

Execution continues as if every call returned. Each record keeps the undefined behaviour that precedes its call.
"""

from collections.abc import Callable, Sequence
from functools import partial

from verifier.ir.function import Function
from verifier.ir.instructions import AllocaInst, CallInst, Instruction
from verifier.ir.types import PointerType, Type
from verifier.ops.op import POISON_FLAGS
from verifier.symexec.accesses import MAX_ACCESS_SIZE, NULL_WITH_PROVENANCE, begin_access
from verifier.symexec.attributes import apply_value_attributes
from verifier.symexec.block_ids import FIRST_HEAP_ID, check_block_id, is_given_local_block
from verifier.symexec.call_contracts import ARGUMENT_MEMORY, CallContract, build_call_contract, find_callee
from verifier.symexec.call_records import (
    EVENT_INDEX_WIDTH,
    GLOBAL_LOCATIONS,
    CallRecord,
    EventIndex,
    are_inputs_refined,
    count_events,
    is_byte_refined,
    simplify_conditions,
)
from verifier.symexec.casts import CAST_HANDLERS
from verifier.symexec.environment import NotModelledError
from verifier.symexec.float_dispatch import apply_fast_math_flags
from verifier.symexec.memory import Byte, CallWrite, Location, Memory, RangeWrite, iterate_stored_ranges
from verifier.symexec.nondeterminism import UndefOrigin
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import AccessRecord, State
from verifier.symexec.types import list_scalar_types
from verifier.symexec.values import (
    ARGUMENT_ID_WIDTH,
    BLOCK_ID_WIDTH,
    NO_ARGUMENT,
    NULL_BLOCK,
    Lane,
    SymbolicValue,
    select_lane,
)
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, POISON_SUFFIX, TRUE, Term

_VISIBLE_LOCATIONS = GLOBAL_LOCATIONS | {ARGUMENT_MEMORY}
_MAX_CALL_COUNT = 2000

#: Maps a name and a width to a term that the callee chooses.
type _Response = Callable[[str, int], Term]


def _get_event_response(callee_name: str, index: EventIndex, name: str, width: int) -> Term:
    first, *others = [
        (number, t.var(f"call {number} to {callee_name}: i{width} {name}", width)) for number in index.values
    ]
    response = first[1]
    for number, variable in others:
        response = t.ite(t.eq(index.term, number), variable, response)
    return response


def _get_function_response(call: CallRecord, name: str, width: int) -> Term:
    name = f"{call.contract.signature}: {name}"
    return t.create_application(name, width, call.inputs) if call.inputs else t.var(name, width)


def _select_block(state: State, call: CallRecord, opaque_id: Term) -> Term:
    return get_block_heap(state, "a call").select_captured_block(opaque_id, call.local_blocks)


def _create_result(state: State, call: CallRecord, respond: _Response, type: Type | None) -> SymbolicValue:
    lanes, undef_variables, contract = [], [], call.contract
    # Calls that write no memory may share their result, so their uses of undef are counted together.
    ordinal = sum(other.contract.name == contract.name for other in state.calls) if contract.writes else 0
    for index, scalar_type in enumerate(list_scalar_types(type or call.instruction.type)):
        name, width = f"result {index}", state.get_scalar_width(scalar_type)
        lane = Lane(respond(name, width), respond(name + POISON_SUFFIX, 1))
        if isinstance(scalar_type, PointerType):
            lane = lane._replace(block=_select_block(state, call, respond(f"{name} block", BLOCK_ID_WIDTH)))
            state.add_approximation(
                "a result that points to an unescaped block", ~call.is_reachable(lane.block)
            )
            if contract.has_caller_guarantees:
                lane = lane._replace(based_on=respond(f"{name} argument", ARGUMENT_ID_WIDTH))
            state.add_approximation(NULL_WITH_PROVENANCE, t.eq(lane.bits, 0) & d.ne(lane.block, NULL_BLOCK))
        if state.environment.has_undef_results and not type:
            origin = UndefOrigin(f"{name} of call {ordinal} to {contract.name}")
            is_two_valued = state.environment.has_partial_undef
            variable = state.nondeterminism.create_variable(1 if is_two_valued else width, origin)
            undef_variables.append(variable)
            undef_lane = (
                lane._replace(bits=t.ite(variable, respond(f"{name} second value", width), lane.bits))
                if is_two_valued
                else lane._replace(bits=variable, block=NULL_BLOCK)
            )
            lane = select_lane(respond(f"{name} is undef", 1), undef_lane, lane)
        lanes.append(lane)
    return SymbolicValue(tuple(lanes), tuple(undef_variables))


def _write_memory(state: State, call: CallRecord) -> None:
    contract, has_undef_bytes = call.contract, state.environment.has_undef_results

    def respond(name: str, width: int, argument: Term) -> Term:
        return t.create_application(f"callee {name}", width, (call.event_index.term, argument))

    def get_write(location: Location) -> tuple[Term, Byte]:
        address, space = location.address, location.base.memory_space
        byte = Byte(
            respond(f"byte in {space}", 8, address),
            respond(f"byte in {space}{POISON_SUFFIX}", 1, address),
            _select_block(state, call, respond(f"byte block in {space}", BLOCK_ID_WIDTH, address)),
            respond(f"byte argument in {space}", ARGUMENT_ID_WIDTH, address)
            if contract.has_caller_guarantees
            else NO_ARGUMENT,
            respond(f"byte in {space} is undef", 1, address) if has_undef_bytes else FALSE,
        )
        is_writable = call.may_access(contract.writes, location.base.block_id, address)
        return is_writable & respond(f"writes in {space}", 1, address), byte

    def is_freed(pointer: Lane) -> Term:
        can_be_freed = check_block_id(
            pointer.block, lambda leaf: leaf.prim is not P.CONST or leaf.value >= FIRST_HEAP_ID
        )
        if not contract.may_free or can_be_freed is FALSE:
            return FALSE
        return can_be_freed & call.is_reachable(pointer.block) & respond("frees", 1, pointer.block)

    state.memory.writes.append(
        CallWrite(call.condition, call.event_index.term, get_write, is_freed, contract.may_synchronize)
    )


def _has_range_write(memory: Memory) -> bool:
    return any(isinstance(write, RangeWrite) and write.size is not None for write in memory.writes)


def _compare_read_memory(first: CallRecord, second: CallRecord) -> tuple[Term, Term]:
    """Sufficient conditions for the bytes that `second` reads to refine, and to equal, their values at `first`."""
    memories: list[Memory] = [first.memory, second.memory]
    if any(map(_has_range_write, memories)) and first.memory.writes != second.memory.writes:
        return FALSE, FALSE
    is_refined, is_reverse_refined = t.eq(first.last_write_index, second.last_write_index), TRUE
    for block_id in second.local_blocks:
        was_dead, is_dead = (memory.is_dead(block_id) for memory in memories)
        is_refined &= was_dead | ~is_dead
        is_reverse_refined &= is_dead | ~was_dead
    for location, size in dict.fromkeys(iterate_stored_ranges(memories)):
        old_data, new_data = (memory.load_bytes(location, size) for memory in memories)
        for offset, (old, new) in enumerate(zip(old_data, new_data, strict=True)):
            is_read = second.may_access(
                second.contract.reads, location.base.block_id, location.address + offset
            )
            is_refined &= ~is_read | is_byte_refined(old, new)
            is_reverse_refined &= ~is_read | is_byte_refined(new, old)
    return is_refined, is_refined & is_reverse_refined


def _assign_memory_version(state: State, call: CallRecord) -> CallRecord:
    """Numbers the memory that `call` reads by the first call at which those bytes had the same values.

    The version of that call would not do, because it describes the bytes that that call reads.
    """
    reads, last_write_index = call.contract.reads, t.const(0, EVENT_INDEX_WIDTH)
    reads |= _VISIBLE_LOCATIONS if reads & _VISIBLE_LOCATIONS else set()
    writers = [
        other for other in state.calls if other.contract.writes & reads or other.contract.is_deallocation
    ]
    conditions = simplify_conditions([writer.condition for writer in writers], call.condition)
    for writer, condition in zip(writers, conditions, strict=True):
        last_write_index = t.ite(condition, writer.event_index.term + 1, last_write_index)
        if not writer.contract.writes & GLOBAL_LOCATIONS:
            state.add_approximation(f"the memory that {writer.contract.name} writes", condition)
    call = call._replace(last_write_index=last_write_index)
    earlier_calls = [*state.environment.source_calls, *state.calls]
    version = t.const(len(earlier_calls) + 1, EVENT_INDEX_WIDTH)
    for number, other in reversed(list(enumerate(earlier_calls, 1))):
        contract = other.contract
        if not contract.writes and (contract.signature, contract.reads) == (
            call.contract.signature,
            call.contract.reads,
        ):
            if any(
                other.memory.list_erasures(block_id) != call.memory.list_erasures(block_id)
                for block_id in call.local_blocks
            ):
                state.add_approximation("a call that reads memory after a lifetime marker", TRUE)
            else:
                is_refined, is_equal = _compare_read_memory(other, call)
                version = t.ite(is_equal, version.coerce_operand(number), version)
                if number <= len(state.environment.source_calls):
                    state.add_approximation(
                        f"more defined memory for {contract.name} to read", is_refined & ~is_equal
                    )
    if _has_range_write(call.memory):
        state.add_approximation("a call that reads memory after a write of variable size", TRUE)
    return call._replace(memory_version=version)


def _assign_inputs(state: State, call: CallRecord) -> CallRecord:
    """The inputs of a call that writes no memory. The bits of poison and of undef bytes are not among them."""
    call = call._replace(memory_version=t.const(0, EVENT_INDEX_WIDTH))
    if call.contract.reads:
        call = _assign_memory_version(state, call)
    inputs = [call.memory_version] if call.contract.reads else []
    if call.contract.is_convergent:  # Other threads may take part in each execution.
        inputs.append(call.event_index.term)
    for lane in call.list_lanes():
        fields = (lane.bits, lane.block, lane.based_on)
        inputs += lane.poison, *[t.ite(lane.poison, term.coerce_operand(0), term) for term in fields]
    for byte in call.copied_bytes:
        has_no_value = byte.poison | byte.is_undef
        inputs += byte.poison, byte.is_undef & ~byte.poison
        inputs += [t.ite(has_no_value, term.coerce_operand(0), term) for term in (byte.bits, byte.block)]
    return _adopt_source_inputs(state, call._replace(inputs=tuple(inputs)))


def _list_similar_calls(calls: Sequence[CallRecord], call: CallRecord) -> list[CallRecord]:
    """Those of `calls` that apply the same function as `call` to their inputs."""
    key = call.contract.signature, len(call.inputs)
    return [
        other
        for other in calls
        if not other.contract.writes and (other.contract.signature, len(other.inputs)) == key
    ]


def _adopt_source_inputs(state: State, call: CallRecord) -> CallRecord:
    """The result for refined inputs refines the source's result, so the target may be given the latter."""
    candidates = _list_similar_calls(state.environment.source_calls, call)
    if not candidates or any(other.inputs == call.inputs for other in candidates):
        return call
    source = candidates[min(len(_list_similar_calls(state.calls, call)), len(candidates) - 1)]
    lanes = zip(
        [*source.list_lanes(), *source.copied_bytes], [*call.list_lanes(), *call.copied_bytes], strict=True
    )
    is_adopted = d.build_disjunction(old[1] & ~new[1] for old, new in lanes) & are_inputs_refined(
        source, call
    )
    state.add_approximation(f"a poison argument of {call.contract.name}", is_adopted)
    return call._replace(inputs=tuple(map(partial(t.ite, is_adopted), source.inputs, call.inputs)))


def _find_reachable_blocks(state: State, lanes: Sequence[Lane]) -> dict[Term, Term]:
    """The condition under which a callee that is passed `lanes` may have a pointer to each local block."""
    for lane in lanes:
        state.observe_pointer(lane, FALSE)
    exact = [(lane.block, TRUE) for lane in lanes]
    possible = list(state.stored_blocks)
    for call in state.calls if state.escaping_blocks else ():
        escapes = exact if call.contract.writes & GLOBAL_LOCATIONS else possible
        escapes += [(block_id, call.condition) for block_id in call.captured_blocks]
    blocks = {}
    for local_id in [
        block.id for block in get_block_heap(state, "a call").known_blocks.values() if block.is_local
    ]:
        is_certain, is_possible = (
            d.build_disjunction(
                condition & is_given_local_block(block_id, local_id) for block_id, condition in escapes
            )
            for escapes in (exact, possible)
        )
        state.add_approximation("whether a local block escapes", is_possible & ~is_certain)
        if (is_reachable := is_certain | is_possible) is not FALSE:
            blocks[local_id] = is_reachable
    return blocks


def record_call(
    state: State,
    instruction: Instruction,
    contract: CallContract,
    arguments: Sequence[tuple[Type, SymbolicValue]],
    pointers: Sequence[Lane],
    captured: Sequence[Lane] = (),
    copied_bytes: Sequence[Byte] = (),
    result_type: Type | None = None,
) -> SymbolicValue:
    """Appends the call to `state.calls`, applies its effects on memory, and returns its result.

    With a `result_type`, the result stands for part of a modelled function, so it is never undef.
    """
    if len(state.calls) >= _MAX_CALL_COUNT:
        raise NotModelledError(f"a function with more than {_MAX_CALL_COUNT} calls")
    if contract.approximation:
        state.add_approximation(contract.approximation, TRUE)
    condition, memory = state.path_condition, state.memory.copy_memory()
    index = count_events(state.calls, condition)
    local_blocks = _find_reachable_blocks(state, [lane for _, value in arguments for lane in value.lanes])
    has_stack_block = any(block_id.value < FIRST_HEAP_ID for block_id in local_blocks)
    if has_stack_block and isinstance(instruction, CallInst) and instruction.call_site.tail_kind == "tail":
        contract = contract._replace(guarantees=contract.guarantees | {"tail"})
    call = CallRecord(
        instruction, contract, arguments, pointers, copied_bytes, condition, index, state.ub, memory, local_blocks,
        [lane.block for lane in captured], len(state.accesses), len(state.captures),
    )  # fmt: skip
    if contract.writes:
        result = _create_result(state, call, partial(_get_event_response, contract.name, index), result_type)
        if contract.writes & _VISIBLE_LOCATIONS or contract.may_free:
            _write_memory(state, call)
    else:
        call = _assign_inputs(state, call)
        result = _create_result(state, call, partial(_get_function_response, call), result_type)
        # A repetition returns, as the first call did. That of an `invoke` may unwind again, and stays an event.
        if contract.is_event and not (contract.is_convergent or "invoke" in contract.signature):
            for other in _list_similar_calls(state.calls, call):
                if other.contract == contract:
                    (is_executed,) = simplify_conditions([other.condition], state.path_condition)
                    condition &= ~(is_executed & d.build_conjunction(map(t.eq, other.inputs, call.inputs)))
    state.calls.append(call._replace(condition=condition))
    return result


def _copy_argument(
    state: State, call: CallInst, index: int, pointer: SymbolicValue, type: Type
) -> list[Byte]:
    size = state.environment.get_data_layout().get_alloc_size(type)
    if size > MAX_ACCESS_SIZE:
        raise NotModelledError(f"a 'byval' argument of {size} bytes")
    size_term = pointer.lanes[0].bits.coerce_operand(size)
    access, location = begin_access(state, call, call.arguments[index], pointer, size_term, 1, is_write=False)
    data = state.memory.load_bytes(location, size, path_condition=state.path_condition)
    state.accesses.append(AccessRecord(access, location, data))
    return data


def _has_other_convention(caller: Function, call: CallInst) -> bool:
    """A declaration may name a function that has any calling convention, so only a definition counts."""
    callee = find_callee(caller, call)
    if callee is None or not (callee.blocks or callee.body_text):
        return False
    conventions = {callee.convention, call.call_site.convention}
    return len(conventions) == 2 and conventions <= {"", "fastcc", "coldcc"} and callee.linkage == "external"


def use_call_operands(state: State, call: CallInst, contract: CallContract) -> list[SymbolicValue]:
    """The arguments and the operands of bundles, with the value attributes of the call site and the callee."""
    values = []
    for index, operand in enumerate(call.operands[:-1]):
        value = state.use_value(operand, index)
        for attributes in contract.get_parameter_attributes(index):
            value = apply_value_attributes(state, value, attributes.value_attributes, operand.type)
        values.append(value)
    return values


def apply_result_attributes(
    state: State, call: CallInst, contract: CallContract, result: SymbolicValue
) -> SymbolicValue:
    for attributes in contract.result_attributes:
        result = apply_value_attributes(state, result, attributes, call.type)
    return result


def _restrict_to_return(state: State, call: CallRecord) -> None:
    """Restricts the path condition to the executions in which `call` does not unwind to its landing pad."""
    state.path_condition &= ~(
        _get_event_response(call.contract.name, call.event_index, "unwinds", 1)
        if call.contract.writes
        else _get_function_response(call, "unwinds", 1)
    )


def execute_unknown_call(state: State, call: CallInst, is_invoke: bool = False) -> SymbolicValue:
    """With `is_invoke`, the path condition afterwards is that of the normal destination."""
    if call.callee_name.startswith("llvm.stackrestore") and any(
        isinstance(instruction, AllocaInst) for instruction in state.conditions
    ):
        raise NotModelledError("@llvm.stackrestore after an alloca")
    contract, captured = build_call_contract(state.function, call), list[Lane]()
    arguments, pointers, copied_bytes, returned = [], list[Lane](), list[Byte](), None
    for index, (operand, value) in enumerate(
        zip(call.operands[:-1], use_call_operands(state, call, contract), strict=True)
    ):
        if isinstance(byval_type := contract.get_parameter_value(index, "byval"), Type):
            copied_bytes += _copy_argument(state, call, index, value, byval_type)
            continue
        arguments.append((operand.type, value))
        if isinstance(operand.type.scalar_type, PointerType):
            pointers += value.lanes
        captured += value.lanes if contract.get_parameter_value(index, "captures") != "none" else ()
        if contract.has_parameter_attribute(index, "returned"):
            returned = state.nondeterminism.refresh_value(value, ("", index))
            returned = returned._replace(
                lanes=CAST_HANDLERS["bitcast"](state, returned.lanes, state.list_lane_widths(call.type))
            )
    if not contract.name:
        (callee,) = state.require_well_defined(state.use_value(call.callee, len(call.operands) - 1))
        state.note_well_defined(call.callee)
        if "null_pointer_is_valid" not in state.function.attributes:
            state.add_ub(t.eq(callee.bits, 0))
        arguments.append((call.callee.type, SymbolicValue((callee,))))
    elif call.callee_name and find_callee(state.function, call) is None:
        state.use_value(call.callee)  # Refuses an alias that the two modules define differently.
    contract = contract._replace(signature=(*contract.signature, len(copied_bytes)))
    if is_invoke:  # The caller may catch the exception, so its `nounwind` does not hold of the callee.
        guarantees = {name.replace("nounwind", "nounwind of the caller") for name in contract.guarantees}
        contract = contract._replace(
            signature=(*contract.signature, "invoke", state.function.clauses.get("personality")),
            guarantees=frozenset(guarantees),
        )
    if _has_other_convention(state.function, call):
        state.add_ub(TRUE)
    result = record_call(state, call, contract, arguments, pointers, captured, copied_bytes)
    if is_invoke:
        _restrict_to_return(state, state.calls[-1])
    if contract.is_noreturn:
        state.add_ub(TRUE)
    result = apply_fast_math_flags(state, call, call.fast_math & POISON_FLAGS, returned or result)
    return apply_result_attributes(state, call, contract, result)
