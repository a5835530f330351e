"""Validates one function's assembly against its IR."""

from contextlib import suppress
from dataclasses import replace

from verifier.amdgpu.asm.launch import compute_launch_abi
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import Subtarget
from verifier.amdgpu.validator.comparison import ExecutionPair, ValidationSubject
from verifier.amdgpu.validator.loading import find_disabled_pixel_input
from verifier.amdgpu.validator.prover import Effort, UnprovedError
from verifier.amdgpu.validator.refutation import CounterexampleFinder, format_source_line
from verifier.amdgpu.validator.regions import IrreducibleLoopError
from verifier.ir.function import Function
from verifier.smt.bdd import BddLimitError
from verifier.smt.outcome import Model, Unsat
from verifier.smt.solver import Solver, SolverTimeoutError
from verifier.support.diagnostics import Unsupported
from verifier.terms import derived as d
from verifier.transforms.loop_unrolling import UnrollSizeError
from verifier.verification.result import DEFAULT_UNROLL, Counterexample, Result, Verdict
from verifier.verification.verdicts import (
    Inconclusive,
    Refutation,
    create_bounded_outcome,
    create_result,
    run_verification,
)

_TOO_MANY_PATHS = "the conditions of the paths are too complex"


def validate_function(
    function: Function,
    asm_function: AsmFunction,
    subtarget: Subtarget,
    triple: str,
    timeout: float,
    unroll: int = DEFAULT_UNROLL,
) -> Result:
    base_result = Result(function.name, asm_function.span.file, asm_function.span.line, Verdict.UNKNOWN)
    assumptions: dict[str, None] = {}

    def find_outcome() -> Unsat | Refutation | Inconclusive:
        try:
            with Solver(timeout) as solver:
                abi = compute_launch_abi(function, asm_function, subtarget, triple)
                subject = ValidationSubject(function, asm_function, abi, abi.subtarget)
                executions = ExecutionPair(subject, solver)
                outcome = _discharge_goals(executions)
                if isinstance(outcome, Inconclusive) and executions.source.loops:
                    return _check_bounded_loops(subject, solver, unroll, outcome.reason)
                assumptions.update(executions.source.assumptions)
                return outcome
        except IrreducibleLoopError:
            raise Unsupported("a loop with several entries is not modelled", asm_function.span) from None
        except BddLimitError:
            return Inconclusive(_TOO_MANY_PATHS)
        except SolverTimeoutError:
            return _create_timeout_outcome(timeout)
        except MachineFault as fault:
            scope = format_source_line("at", fault.span) + f"; {fault.hint}" * bool(fault.hint)
            return Refutation(Counterexample("ub", fault.message, (), scope), fault.span)

    result = run_verification(base_result, lambda: create_result(base_result, find_outcome()))
    if result.verdict is Verdict.PROVED and assumptions:
        return replace(result, message="\n".join(f"assumes that {text}" for text in assumptions))
    return result


def _create_timeout_outcome(timeout: float) -> Inconclusive:
    return Inconclusive(f"timeout after {timeout:g} s of CPU time")


def _check_bounded_loops(
    subject: ValidationSubject, solver: Solver, unroll: int, reason: str
) -> Refutation | Inconclusive:
    """Search for a counterexample within `unroll` iterations, after induction has failed for `reason`."""
    checked_count = 0
    with suppress(SolverTimeoutError, BddLimitError, UnrollSizeError, Unsupported):
        while checked_count < unroll:
            solver.check_deadline()
            count = min(2 * checked_count or 1, unroll)
            outcome = _discharge_goals(ExecutionPair(subject, solver, count))
            if isinstance(outcome, Refutation):
                return outcome
            if isinstance(outcome, Inconclusive):
                break
            checked_count = count
    return create_bounded_outcome(checked_count, reason)


def _discharge_goals(executions: ExecutionPair) -> Unsat | Refutation | Inconclusive:
    prover = executions.prover
    refuter = CounterexampleFinder(
        executions.subject,
        executions.entry_state,
        executions.inputs,
        executions.launch,
        prover.checker,
        prover.mismatch_models,
        executions.locate_fault,
    )
    if fault := find_disabled_pixel_input(executions.launch, executions.subject.abi):
        if dead_input_outcome := refuter.check_dead_inputs():
            return dead_input_outcome
        raise fault
    try:
        outcome = _prove_goals(executions, refuter)
    except UnprovedError as error:
        outcome = Inconclusive(f"{error.reason}\n{format_source_line('at', error.span)}")
    except SolverTimeoutError:
        outcome = _create_timeout_outcome(prover.checker.solver.timeout)
    except BddLimitError:
        outcome = Inconclusive(_TOO_MANY_PATHS)
    return (refuter.search_sampled_inputs() or outcome) if isinstance(outcome, Inconclusive) else outcome


def _prove_goals(
    executions: ExecutionPair, refuter: CounterexampleFinder
) -> Unsat | Refutation | Inconclusive:
    """Run the cheap decision procedures on all goals, then the expensive ones on the unproved goals."""
    prover, unproved_goals = executions.prover, executions.execute_assembly()
    for effort in (Effort.LOCAL, Effort.THOROUGH):
        goals, unproved_goals = unproved_goals, []
        for goal in goals:
            is_constrained = ~goal.is_unconstrained
            outcome = prover.check_equality(goal.expected, goal.actual, goal.guard, effort, [is_constrained])
            if isinstance(outcome, Unsat):
                continue
            unproved_goals.append(goal)
            if effort is Effort.THOROUGH or (len(unproved_goals) == 1 and isinstance(outcome, Model)):
                facts = [*prover.list_facts(goal.guard), is_constrained, d.ne(goal.expected, goal.actual)]
                facts.append(~executions.source.choices.has_choice)
                if refutation := refuter.refute_condition(
                    facts, outcome if effort is Effort.THOROUGH else None
                ):
                    return refutation
            if effort is Effort.THOROUGH:
                return Inconclusive(f"could not prove or refute the equivalence of {goal.subject}")
    if not executions.iteration_count:
        executions.check_ordering()
    return prover.checker.proof
