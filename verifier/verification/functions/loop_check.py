"""Decides pairs that have loops, by checking acyclic copies of their functions."""

from collections.abc import Callable
from contextlib import suppress

from verifier.analysis.loops import LOOP_METADATA, PARALLEL_ACCESSES, Loop, find_loops, list_loop_properties
from verifier.ir.function import Function
from verifier.smt.outcome import Unsat
from verifier.support.diagnostics import Unsupported
from verifier.symexec.loops import InductionError
from verifier.transforms.loop_unrolling import MAX_UNROLLED_INSTRUCTIONS, UnrollSizeError, unroll_loops
from verifier.verification.functions.execution import CheckMode, Side
from verifier.verification.functions.induction import cut_corresponding_loops
from verifier.verification.functions.refinement_check import CheckResult, Mismatch
from verifier.verification.result import Options
from verifier.verification.verdicts import Inconclusive, create_bounded_outcome

#: Checks an acyclic source and target.
type AcyclicCheck = Callable[[Side, Side, CheckMode], CheckResult]


def check_loops(source: Side, target: Side, options: Options, check_acyclic: AcyclicCheck) -> CheckResult:
    """Proves the pair only if every execution is covered. A counterexample is within `options.unroll` iterations."""
    sides = [(side, find_loops(side.function)) for side in (source, target)]
    for side, loops in sides:
        _reject_parallel_accesses(side.function, loops)
    if proof := _prove_by_induction(*sides[0], *sides[1], options, check_acyclic):
        return proof
    checked_count, reason = 0, "a loop may iterate more often, and induction does not prove the pair"
    while checked_count < options.unroll:
        count = min(2 * checked_count or 1, options.unroll)
        try:
            old, new = (
                side._replace(function=unroll_loops(side.function, loops, count)) for side, loops in sides
            )
        except UnrollSizeError:
            reason = f"unrolling {count} times gives more than {MAX_UNROLLED_INSTRUCTIONS} instructions"
            break
        if isinstance(outcome := check_acyclic(old, new, CheckMode.PROOF_ONLY), Unsat):
            return outcome
        if isinstance(outcome := check_acyclic(old, new, CheckMode.BOUNDED), Mismatch):
            return outcome
        if isinstance(outcome, Inconclusive):
            reason = outcome.reason
            break
        checked_count = count
    return create_bounded_outcome(checked_count, reason)


def _prove_by_induction(
    source: Side,
    source_loops: list[Loop],
    target: Side,
    target_loops: list[Loop],
    options: Options,
    check_acyclic: AcyclicCheck,
) -> Unsat | None:
    with suppress(InductionError):
        for old, new in cut_corresponding_loops(
            source.function, source_loops, target.function, target_loops, options.undef_inputs
        ):
            outcome = check_acyclic(
                source._replace(function=old), target._replace(function=new), CheckMode.INDUCTION
            )
            if isinstance(outcome, Unsat):
                return outcome
    return None


def _reject_parallel_accesses(function: Function, loops: list[Loop]) -> None:
    for terminator in [latch.terminator for loop in loops for latch in loop.list_latches()]:
        if PARALLEL_ACCESSES in list_loop_properties(terminator.get_metadata(LOOP_METADATA)):
            message = f"the loop property '{PARALLEL_ACCESSES}' is not modelled"
            raise Unsupported(message, function.get_span(terminator))
