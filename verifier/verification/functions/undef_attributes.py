"""Checks the attributes that forbid undef, where the target adds them, against partially undef inputs.

The other checks take a loaded value or a call's result to be wholly undef or not at all, and an address or a size that
differs between uses to be undefined behaviour. The LangRef implies neither, so neither may justify `noundef`.
"""

from collections.abc import Hashable

from verifier.ir.attributes import ValueAttributes
from verifier.ir.instructions import CallInst, LoadInst
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.symexec.refinement import FailureKind
from verifier.symexec.state import State
from verifier.verification.functions.execution import CheckMode, Inputs, PairExecution, Side
from verifier.verification.functions.refinement_check import check_refinement
from verifier.verification.verdicts import Inconclusive


def forbids_undef(attributes: ValueAttributes) -> bool:
    """Whether an undef bit is undefined behaviour. A source must then be undefined for any two possible values."""
    return bool(
        attributes.is_noundef or attributes.dereferenceable_bytes or attributes.dereferenceable_or_null_bytes
    )


def _find_noundef_results(state: State) -> dict[Hashable, str]:
    """The name of each load and call that forbids undef, by its value, its condition and the events before it."""
    calls = {call.instruction: call.contract for call in state.calls}
    names: dict[Hashable, str] = {}
    event_count = 0
    for instruction, condition in state.conditions.items():
        contract = calls.get(instruction)
        if isinstance(instruction, LoadInst) or (contract and isinstance(instruction, CallInst)):
            attributes = instruction.value_attributes, *(contract.result_attributes if contract else ())
            if any(map(forbids_undef, attributes)):
                bits = tuple([lane.bits for lane in state.values[instruction].lanes])
                names[bits, condition, event_count] = instruction.name
        event_count += bool(contract and contract.is_event)
    return names


def check_added_noundef(
    source: Side, target: Side, inputs: Inputs, plain: PairExecution, portfolio: PortfolioSolver
) -> Unsat | Inconclusive:
    """Proves that the target adds no undefined behaviour for partially undef inputs. `plain` has none and is proved."""
    arguments = source.function.arguments
    indices = [
        index for index in inputs.two_valued_indices if not forbids_undef(arguments[index].value_attributes)
    ]
    results = _find_noundef_results(plain.target)
    for key in _find_noundef_results(plain.source) if results else ():
        results.pop(key, None)
    names = [*[arguments[index].name for index in indices], *results.values()]
    if not names:
        return Unsat()
    inputs = inputs._replace(undef_indices=indices, has_undef_memory=bool(results), has_partial_undef=True)
    execution = PairExecution(source, target, inputs)
    execution.observations = [
        observation._replace(
            violations=[pair for pair in observation.violations if pair[0] is FailureKind.UB]
        )
        for observation in execution.observations
    ]
    outcome = check_refinement(execution, plain, portfolio, CheckMode.PROOF_ONLY)
    if isinstance(outcome, Unsat):
        return outcome
    return Inconclusive(
        f"the target forbids undef in {', '.join(names)}, but the source is not proved to have undefined behaviour"
        " for a partially undef value: a use as an address, a size or a divisor does not imply it"
    )
