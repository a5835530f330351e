"""Volatile and atomic accesses, and fences, as events.

Such an access is a call to an unknown function of its pointer and its value. A volatile access may read and write the
block of its pointer, and may trap. Other threads may read and write any memory during an atomic access.
"""

from verifier.ir.attributes import MetadataNode, MetadataOperand
from verifier.ir.instructions import AtomicInst, CallInst, LoadInst, MemoryAccessInst
from verifier.symexec.atomic_updates import match_atomic_update
from verifier.symexec.attributes import ATOMIC_METADATA, apply_value_attributes, is_misaligned
from verifier.symexec.call_contracts import (
    ALL_LOCATIONS,
    ARGUMENT_MEMORY,
    INACCESSIBLE_MEMORY,
    CallContract,
    iterate_caller_guarantees,
)
from verifier.symexec.environment import NotModelledError
from verifier.symexec.state import State
from verifier.symexec.types import list_scalar_types
from verifier.symexec.unknown_calls import record_call
from verifier.symexec.values import SymbolicValue


def _describe_approximation(state: State, access: MemoryAccessInst | AtomicInst) -> str:
    """LLVM may forward values between a volatile access and a plain one, and may move a plain one across it."""
    if access.ordering:
        return "the ordering of atomic accesses"
    has_other_access = any(
        not instruction.is_volatile
        if isinstance(instruction, MemoryAccessInst)
        else isinstance(instruction, CallInst | AtomicInst)
        for instruction in state.function.list_instructions()
    )
    return "a volatile access beside other accesses" * has_other_access


def _get_structure(operand: MetadataOperand, depth: int = 2) -> object:
    """A tag is a pair of strings, and `!mmra` is one tag or a list of them."""
    if not isinstance(operand, MetadataNode):
        return operand
    if not depth:
        raise NotModelledError("nested metadata on an atomic instruction")
    return tuple([_get_structure(item, depth - 1) for item in operand.operands])


def execute_ordered_access(state: State, access: MemoryAccessInst | AtomicInst) -> SymbolicValue:
    for kind in {kind for kind, _ in access.metadata} & state.environment.access_metadata:
        raise NotModelledError(f"the metadata '!{kind}' on a volatile or atomic {access.opcode}")
    values, pointers, types = state.use_operands(access), [], [operand.type for operand in access.operands]
    if values:
        pointer_index = 0 if isinstance(access, AtomicInst) else -1
        pointers = list(state.require_well_defined(values[pointer_index]))
        values[pointer_index] = SymbolicValue(tuple(pointers))
        state.add_ub(is_misaligned(pointers[0].bits, access.alignment))
    modifiers: tuple[str, ...] = ("volatile",) * access.is_volatile
    if isinstance(access, AtomicInst):
        update = match_atomic_update(state, access)
        modifiers = update.modifiers
        if update is not access:
            values[1] = state.use_value(update.operands[1])
    name = " ".join(filter(None, [access.opcode, *modifiers, access.ordering]))
    locations = ALL_LOCATIONS if access.ordering else frozenset({ARGUMENT_MEMORY, INACCESSIBLE_MEMORY})
    caller_guarantees = set(iterate_caller_guarantees(state.function))
    inherited = [name for name in ("nosync", "nofree") if name in state.function.attributes]
    if access.is_volatile and "willreturn" in state.function.attributes and not isinstance(access, LoadInst):
        inherited.append("willreturn")
    contract = CallContract(
        name,
        (
            name,
            access.sync_scope,
            frozenset(
                (kind, _get_structure(node)) for kind, node in access.metadata if kind in ATOMIC_METADATA
            ),
            *[(type.text, *map(str, list_scalar_types(type))) for type in (access.type, *types)],
        ),
        locations,
        locations,
        frozenset({"nounwind", *inherited, *caller_guarantees, *["willreturn"] * (not access.is_volatile)}),
        approximation=_describe_approximation(state, access),
        has_caller_guarantees=bool(caller_guarantees),
        may_free=bool(access.ordering),
    )
    captured = [lane for value in values for lane in value.lanes]
    result = record_call(state, access, contract, list(zip(types, values, strict=True)), pointers, captured)
    if isinstance(access, LoadInst):
        return apply_value_attributes(state, result, access.value_attributes, access.type)
    return result
