"""Describes the call at which a counterexample's two executions differ."""

from collections.abc import Callable

from verifier.ir.instructions import CallInst
from verifier.ir.types import Type
from verifier.smt.outcome import Model
from verifier.symexec.call_comparison import CallMismatch
from verifier.symexec.call_records import CallRecord
from verifier.symexec.state import State
from verifier.symexec.values import SymbolicValue

type ValueFormatter = Callable[[list[tuple[Type, SymbolicValue]]], list[str]]


def format_call(call: CallRecord, format_values: ValueFormatter) -> str:
    """The callee and the values of the arguments."""
    texts = format_values(list(call.arguments))
    name = (
        call.contract.name
        if call.contract.name or not isinstance(call.instruction, CallInst)
        else texts.pop()
    )
    return f"{name}({', '.join(texts + ['byval ...'] * bool(call.copied_bytes))})"


def find_last_call(state: State, model: Model) -> CallRecord | None:
    """The call that does not return, if `state` would otherwise go on to undefined behaviour."""
    for call in reversed(state.calls):
        if call.contract.may_not_return and model.evaluate_terms(state.ub & call.condition & ~call.ub) == [1]:
            return call
    return None


def describe_call_mismatch(
    mismatch: CallMismatch, target_state: State, model: Model, format_values: ValueFormatter
) -> str:
    source, target = mismatch.source, mismatch.target
    if source and not target:
        for call in target_state.calls:
            is_at_index = call.condition & ~call.ub, call.event_index.term ^ source.event_index.term
            if call.contract.is_event and model.evaluate_terms(*is_at_index) == [1, 0]:
                target = call
    old, new = (format_call(call, format_values) if call else "" for call in (source, target))
    if not source:
        return f"the target calls {new}, and the source makes no such call"
    if not target:
        return f"the source calls {old}, and the target does not"
    if mismatch.added_guarantees:
        return f"the target adds '{mismatch.added_guarantees[0]}' to the call to {old}"
    if old == new:
        return f"both sides call {old}, but the callee receives other data, or receives it in another way"
    return f"the source calls {old}, but the target calls {new}"
