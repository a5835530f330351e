"""`invoke`, `landingpad` and `resume`, in the form that `exception_lowering` gives them.

Whether a call unwinds to its landing pad is part of the callee's response. A `landingpad` is an event, whose arguments
are its clauses and whose result is the exception. `resume` is an event that does not return. An exception that no
clause matches passes through, so an `invoke` may still leave the function, as a `call` may. So may a
`landingpad`: undefined behaviour after it does not excuse a change of its clauses.
"""

from verifier.ir.function import Function
from verifier.ir.instructions import BranchInst, CallInst, DebugRecord, Instruction
from verifier.symexec.call_contracts import (
    INACCESSIBLE_MEMORY,
    CallContract,
    find_callee,
    has_callee_type,
    iterate_caller_guarantees,
)
from verifier.symexec.state import CaptureKind, State
from verifier.symexec.types import list_scalar_types
from verifier.symexec.unknown_calls import execute_unknown_call, record_call
from verifier.symexec.values import VOID_VALUE, Lane, SymbolicValue
from verifier.terms.term import FALSE, TRUE

#: LLVM quotes a name only if it must, so no function of canonical text has one of these names or this prefix.
UNWINDS, RESUME, LANDING_PAD_PREFIX = '"unwinds"', '"resume"', '"landingpad.'


def _get_callee_name(instruction: Instruction) -> str:
    return instruction.callee_name if isinstance(instruction, CallInst) else ""


def _is_nounwind(state: State, call: CallInst) -> bool:
    callee = find_callee(state.function, call)
    if callee and has_callee_type(call, callee) and "nounwind" in callee.attributes:
        return True
    is_assembly = call.callee.name.startswith("asm ")
    is_nounwind_assembly = is_assembly and "unwind" not in call.callee.name.partition('"')[0].split()
    return is_nounwind_assembly or "nounwind" in call.call_site.function_attributes


def _count_invokes(function: Function) -> int:
    return sum(_get_callee_name(instruction) == UNWINDS for instruction in function.list_instructions())


def _only_resumes(state: State, call: CallInst) -> bool:
    """Whether the landing pad of `call` passes each exception on, and the other function may have a plain call."""
    branch = call.next.next
    assert isinstance(branch, BranchInst)
    pad = [
        instruction
        for instruction in branch.successors[0]
        if not isinstance(instruction, DebugRecord)
        and not _get_callee_name(instruction).startswith("llvm.lifetime.end.")
    ]
    return (
        list(map(_get_callee_name, pad)) == [LANDING_PAD_PREFIX + 'cleanup"', RESUME, ""]
        and pad[1].operands[0] is pad[0]
        and len(set(map(_count_invokes, state.environment.functions))) > 1
    )


def _execute_invoke(state: State, call: CallInst) -> SymbolicValue:
    path_condition = state.path_condition
    result = execute_unknown_call(state, call, is_invoke=True)
    state.values[call.next] = SymbolicValue((Lane(~state.path_condition),))
    state.path_condition = path_condition
    return result


def _execute_unwinder_event(state: State, call: CallInst) -> SymbolicValue:
    if call.callee_name == RESUME and "nounwind" in state.function.attributes:
        state.add_ub(TRUE)
        return VOID_VALUE
    arguments = [
        (operand.type, state.use_value(operand, index)) for index, operand in enumerate(call.arguments)
    ]
    caller_guarantees = frozenset(iterate_caller_guarantees(state.function))
    types = [tuple(map(str, list_scalar_types(value.type))) for value in (call, *call.arguments)]
    contract = CallContract(
        call.callee_name,
        (call.callee_name, state.function.clauses.get("personality"), *types),
        frozenset({INACCESSIBLE_MEMORY}),
        frozenset({INACCESSIBLE_MEMORY}),
        caller_guarantees,
        has_caller_guarantees=bool(caller_guarantees),
        may_free=False,
    )
    for _, value in arguments:
        for lane in value.lanes:
            state.add_capture(CaptureKind.STORE, lane)
    return record_call(state, call, contract, arguments, [])


def execute_exception_call(state: State, call: CallInst) -> SymbolicValue | None:
    """None if `call` is an ordinary call, or an `invoke` that is equivalent to one."""
    name = call.callee_name
    if name == UNWINDS:
        return state.values.get(call, SymbolicValue((Lane(FALSE),)))
    if name == RESUME or (name.startswith(LANDING_PAD_PREFIX) and find_callee(state.function, call) is None):
        return _execute_unwinder_event(state, call)
    if _get_callee_name(call.next) != UNWINDS or _is_nounwind(state, call) or _only_resumes(state, call):
        return None
    return _execute_invoke(state, call)
