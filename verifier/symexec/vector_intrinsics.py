"""Subvectors, and masked accesses. Each enabled lane of a masked access is a scalar access."""

from functools import partial

from verifier.ir.instructions import CallInst, LoadInst, StoreInst
from verifier.ir.types import VectorType
from verifier.symexec.accesses import INSTRUCTION_HANDLERS as ACCESS_HANDLERS
from verifier.symexec.attributes import is_misaligned
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.expansion import create_operand, offset_pointer, restrict_path
from verifier.symexec.state import State
from verifier.symexec.types import get_address_space, iterate_lane_offsets
from verifier.symexec.values import VOID_VALUE, SymbolicValue, derive_value, select_value
from verifier.terms import derived as d
from verifier.terms.term import FALSE


def _execute_extract(state: State, call: CallInst) -> SymbolicValue:
    operands, start = use_arguments(state, call), call.arguments[1].const or 0
    return derive_value(operands[0].lanes[start : start + len(state.list_lane_widths(call.type))], operands)


def _execute_insert(state: State, call: CallInst) -> SymbolicValue:
    vector, part, _ = operands = use_arguments(state, call)
    lanes, start = list(vector.lanes), call.arguments[2].const or 0
    lanes[start : start + len(part.lanes)] = part.lanes
    return derive_value(lanes, operands)


def _get_lane(value: SymbolicValue, index: int) -> SymbolicValue:
    return value._replace(lanes=(value.lanes[index],))


def _execute_masked_access(state: State, call: CallInst, is_store: bool) -> SymbolicValue:
    """The operands of a load are the pointer, the mask and the other lanes. A store has its value first."""
    if len(call.arguments) != 3 or "memory" in call.call_site.function_attributes:
        raise NotModelledError(f"this form of @{call.callee_name}")
    pointer_index, data_index = (1, 0) if is_store else (0, 2)
    operands = use_arguments(state, call)
    pointer, mask, data = operands[pointer_index], operands[pointer_index + 1], operands[data_index]
    pointer_type, vector_type = call.arguments[pointer_index].type, call.arguments[data_index].type
    assert isinstance(vector_type, VectorType)
    alignment = call.call_site.get_parameter_attributes(pointer_index).value_attributes.alignment
    state.add_approximation(
        "the pointer of a masked access", d.build_disjunction(lane.poison for lane in pointer.lanes)
    )
    state.add_approximation("a poison mask", d.build_disjunction(lane.poison for lane in mask.lanes))
    # A poison bit of the mask enables its lane or not. A load then selects by the mask, as a `select` does.
    enabled = state.nondeterminism.freeze_value(mask if is_store else SymbolicValue(mask.lanes), call.name)
    results = []
    for index, offset in enumerate(iterate_lane_offsets(vector_type, state.environment.get_data_layout())):
        is_enabled, value = enabled.lanes[index].bits, _get_lane(data, index)
        if is_enabled is not FALSE:
            is_gather = isinstance(pointer_type, VectorType)
            start = _get_lane(pointer, index) if is_gather else pointer
            address = create_operand(
                state, pointer_type.scalar_type, offset_pointer(start, 0 if is_gather else offset)
            )
            element_type, address_space = vector_type.element_type, get_address_space(address.type)
            with restrict_path(state, is_enabled):
                state.add_ub(is_misaligned(start.lanes[0].bits, alignment))
                if is_store:
                    store = StoreInst(create_operand(state, element_type, value), address, 1, address_space)
                    ACCESS_HANDLERS[StoreInst](state, store)
                else:
                    loaded = ACCESS_HANDLERS[LoadInst](
                        state, LoadInst(element_type, address, 1, address_space)
                    )
                    value = select_value(is_enabled, loaded, value)
        results.append(value)
    if is_store:
        return VOID_VALUE
    undef_variables = dict.fromkeys(variable for value in results for variable in value.undef_variables)
    lanes = [value.lanes[0].add_poison(bit.poison) for value, bit in zip(results, mask.lanes, strict=True)]
    return SymbolicValue(tuple(lanes), (*undef_variables, *mask.undef_variables))


INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        "llvm.vector.extract": _execute_extract,
        "llvm.vector.insert": _execute_insert,
        "llvm.masked.load": partial(_execute_masked_access, is_store=False),
        "llvm.masked.gather": partial(_execute_masked_access, is_store=False),
        "llvm.masked.store": partial(_execute_masked_access, is_store=True),
        "llvm.masked.scatter": partial(_execute_masked_access, is_store=True),
    }
)
