"""Converts the outcome of a proof attempt to a `Result`, for rules, function pairs and assembly."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from verifier.smt.outcome import Unsat
from verifier.support.diagnostics import InputError, Span, Unsupported
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Counterexample, Result, Verdict


class Refutation(NamedTuple):
    """`span` replaces the line of the result, and `advice` is its message."""

    counterexample: Counterexample
    span: Span | None = None
    advice: str = ""


class Inconclusive(NamedTuple):
    """Neither a proof nor a counterexample. `proved_widths` have no counterexample, nor do `unroll` iterations."""

    reason: str
    proved_widths: tuple[int, ...] = ()
    unroll: int | None = None


def create_bounded_outcome(iteration_count: int, reason: str) -> Inconclusive:
    progress = (
        f"no counterexample within {iteration_count} iteration{'s' * (iteration_count != 1)} of each loop; "
    )
    return Inconclusive(progress * bool(iteration_count) + reason, unroll=iteration_count)


def describe_timeout(timeout: float) -> str:
    return f"neither proved nor refuted within {timeout:g} s"


def create_result(base_result: Result, outcome: Unsat | Refutation | Inconclusive) -> Result:
    """Add `outcome` to `base_result`, which has the name, the source position and the digest."""
    match outcome:
        case Unsat():
            return replace(
                base_result, verdict=Verdict.PROVED, coverage=ProofScope(outcome.widths, (), outcome.method)
            )
        case Refutation(counterexample, span, advice):
            line = span.line if span else base_result.line
            return replace(
                base_result, verdict=Verdict.REFUTED, counterexample=counterexample, message=advice, line=line
            )
        case Inconclusive(reason, proved_widths, unroll):
            return replace(
                base_result, verdict=Verdict.UNKNOWN, message=reason, partial=proved_widths, unroll=unroll
            )


def run_verification(base_result: Result, verify: Callable[[], Result]) -> Result:
    """Return the result of `verify` with its CPU time. An `InputError` becomes `unsupported` or `invalid`."""
    start_time = time.thread_time()  # Under a worker's timer, the process clock has tick resolution.
    try:
        result = verify()
    except InputError as error:
        verdict = Verdict.UNSUPPORTED if isinstance(error, Unsupported) else Verdict.INVALID
        result = replace(base_result, verdict=verdict, message=str(error))
    return replace(result, seconds=time.thread_time() - start_time)
