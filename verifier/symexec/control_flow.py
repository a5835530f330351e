"""Terminators and phis."""

from collections.abc import Iterable

from verifier.ir.instructions import BranchInst, PhiNode, ReturnInst, SwitchInst, Terminator, UnreachableInst
from verifier.symexec.attributes import apply_value_attributes
from verifier.symexec.float_dispatch import apply_fast_math_flags
from verifier.symexec.state import CaptureKind, InstructionHandlers, State
from verifier.symexec.values import VOID_VALUE, SymbolicValue, select_value
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term


def _add_edges(state: State, terminator: Terminator, conditions: Iterable[Term]) -> SymbolicValue:
    assert terminator.block
    for successor, condition in zip(terminator.successors, conditions, strict=True):
        edges = state.edges.setdefault(successor, {})
        edges[terminator.block] = edges.get(terminator.block, FALSE) | state.path_condition & condition
    return VOID_VALUE


def _use_condition(state: State, terminator: Terminator) -> Term:
    state.note_well_defined(terminator.operands[0])
    return state.require_well_defined(state.use_value(terminator.operands[0]))[0].bits


def _execute_branch(state: State, branch: BranchInst) -> SymbolicValue:
    if not branch.operands:
        return _add_edges(state, branch, [TRUE])
    condition = _use_condition(state, branch)
    return _add_edges(state, branch, [condition, ~condition])


def _execute_switch(state: State, switch: SwitchInst) -> SymbolicValue:
    condition = _use_condition(state, switch)
    matches = [t.eq(condition, state.use_value(case).lanes[0].bits) for case in switch.operands[1:]]
    return _add_edges(state, switch, [~d.build_disjunction(matches), *matches])


def _execute_unreachable(state: State, instruction: UnreachableInst) -> SymbolicValue:
    state.add_ub(TRUE)
    return VOID_VALUE


def _execute_return(state: State, instruction: ReturnInst) -> SymbolicValue:
    value = state.use_value(instruction.operands[0]) if instruction.operands else VOID_VALUE
    value = apply_value_attributes(
        state, value, state.function.return_attributes.value_attributes, state.function.return_type
    )
    if state.environment.has_unknown_calls and "noreturn" in state.function.attributes:
        state.add_ub(TRUE)
    for lane in value.lanes:
        state.add_capture(CaptureKind.RETURN, lane)
    earlier = state.return_value
    state.return_value = value if earlier is None else select_value(state.path_condition, value, earlier)
    return VOID_VALUE


def _execute_phi(state: State, phi: PhiNode) -> SymbolicValue:
    assert phi.block
    (_, result), *others = [
        (condition, state.use_value(phi.get_incoming_value(predecessor)))
        for predecessor, condition in state.edges[phi.block].items()
    ]
    for condition, value in others:
        result = select_value(condition, value, result)
    return apply_fast_math_flags(state, phi, phi.fast_math, result)


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict(
    {
        BranchInst: _execute_branch,
        SwitchInst: _execute_switch,
        UnreachableInst: _execute_unreachable,
        ReturnInst: _execute_return,
        PhiNode: _execute_phi,
    }
)
