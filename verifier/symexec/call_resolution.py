"""The calls of a source that LLVM replaces with a direct call of the callee's own type.

Such a call is resolved only if the target has that direct call, so a call that the target keeps still matches.
"""

from verifier.ir.data_layout import DataLayout
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, CastInst
from verifier.ir.types import VOID, FloatType, IntegerType, PointerType, Type, get_pointer_type
from verifier.ir.values import GlobalAddress, Value
from verifier.symexec.call_contracts import find_callee, has_callee_type
from verifier.symexec.casts import INSTRUCTION_HANDLERS as CAST_HANDLERS
from verifier.symexec.expansion import create_operand
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.values import VOID_VALUE, SymbolicValue
from verifier.terms.term import FALSE


def _list_target_calls(state: State) -> list[CallInst]:
    instructions = () if state.environment.is_target else state.environment.functions[1].list_instructions()
    return [instruction for instruction in instructions if isinstance(instruction, CallInst)]


def _copy_call(call: CallInst, type: Type, operands: tuple[Value, ...]) -> CallInst:
    copy = CallInst(type, operands, call.call_site, call.bundles)
    copy.name, copy.users, copy.origin, copy.block = call.name, call.users, call.origin, call.block
    copy.metadata, copy.fast_math, copy.variadic_type = call.metadata, call.fast_math, call.variadic_type
    return copy


def resolve_indirect_call(state: State, call: CallInst) -> CallInst:
    """The direct call, if the callee of `call` is certainly the address of a function. Otherwise `call`."""
    value, target_calls = state.values.get(call.callee), _list_target_calls(state)
    if value is None or value.undef_variables or not all(other.callee_name for other in target_calls):
        return call
    (pointer,) = value.lanes
    block = get_block_heap(state, "an indirect call").known_blocks.get(pointer.block)
    if block and not block.is_local and pointer.bits is block.address and pointer.poison is FALSE:
        for other in target_calls:
            if isinstance(other.callee, GlobalAddress) and other.callee.name == block.name:
                direct_call = _copy_call(call, call.type, (*call.operands[:-1], other.callee))
                return direct_call if find_callee(state.function, direct_call) else call
    return call


def _find_cast(layout: DataLayout, old: Type, new: Type) -> str | None:
    """The opcode that keeps the bits of a value of type `old` as one of type `new`."""
    if not all(
        isinstance(type.scalar_type, IntegerType | FloatType) or type is get_pointer_type(0)
        for type in (old, new)
    ):
        return None
    if layout.get_bit_width(old) != layout.get_bit_width(new):
        return None
    match old, new:
        case PointerType(), _:
            return "ptrtoint" if isinstance(new, IntegerType) else None
        case _, PointerType():
            return "inttoptr" if isinstance(old, IntegerType) else None
    return "bitcast"


def _is_castable(state: State, old: Type, new: Type) -> bool:
    return old is new or _find_cast(state.environment.get_data_layout(), old, new) is not None


def cast_value(state: State, value: SymbolicValue, old: Type, new: Type) -> SymbolicValue:
    if old is new or new is VOID:
        return VOID_VALUE if new is VOID else value
    opcode = _find_cast(state.environment.get_data_layout(), old, new)
    assert opcode
    return CAST_HANDLERS[CastInst](state, CastInst(opcode, create_operand(state, old, value), new))


def adapt_call_type(state: State, call: CallInst, callee: Function | None) -> CallInst:
    """The call with the type of `callee`, if that is a definition and the types differ only by casts. Otherwise `call`.

    The LangRef leaves a mismatch to the target. LLVM takes it to cast each value and to drop the extra arguments.
    """
    if not (callee and (callee.blocks or callee.body_text)) or has_callee_type(call, callee):
        return call
    counterparts = [other for other in _list_target_calls(state) if other.callee_name == call.callee_name]
    arguments = list(zip(call.arguments, callee.arguments, strict=False))
    if not (
        counterparts
        and all(has_callee_type(other, callee) for other in counterparts)
        and not (callee.is_variadic or call.bundles or call.metadata or call.fast_math)
        and len(arguments) == len(callee.arguments)
        and (call.type is VOID or _is_castable(state, callee.return_type, call.type))
        and (call.type is callee.return_type or not call.call_site.return_attributes)
        and all(
            old.type is new.type
            or (
                _is_castable(state, old.type, new.type) and not call.call_site.get_parameter_attributes(index)
            )
            for index, (old, new) in enumerate(arguments)
        )
    ):
        return call
    operands = [
        create_operand(state, new.type, cast_value(state, state.use_value(old, index), old.type, new.type))
        for index, (old, new) in enumerate(arguments)
    ]
    adapted = _copy_call(call, callee.return_type, (*operands, call.callee))
    adapted.variadic_type = None
    return adapted
