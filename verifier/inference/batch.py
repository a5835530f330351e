"""Infers the preconditions of several rules in worker processes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from verifier.dsl.lexer import RuleText
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.inference.precondition import Inference, infer_precondition
from verifier.support import process_pool
from verifier.support.imports import import_eagerly
from verifier.verification.result import Options, Result, Verdict
from verifier.verification.verdicts import run_verification


def _create_base_result(text: RuleText, message: str = "", seconds: float = 0) -> Result:
    return Result(text.name, text.file, text.first_line, Verdict.UNKNOWN, message=message, seconds=seconds)


def infer_rule_text(registry: OpcodeRegistry, options: Options, text: RuleText) -> Inference:
    """Like `infer_precondition`, but the result has its CPU time, and bad input is a verdict."""
    inference = Inference(_create_base_result(text))

    def infer_result() -> Result:
        nonlocal inference
        inference = infer_precondition(text, registry, options)
        return inference.result

    result = run_verification(inference.result, infer_result)
    return inference._replace(result=result)


def infer_all(
    texts: Sequence[RuleText],
    registry: OpcodeRegistry,
    options: Options,
    job_count: int,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Inference]:
    """Return one inference per rule, in order."""
    with import_eagerly():  # The workers inherit the modules, so no job's timeout pays for them.
        _ = infer_precondition
    inferences = {}
    infer_text = partial(infer_rule_text, registry, options)
    with closing(process_pool.run_jobs(infer_text, texts, job_count, options.timeout)) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, process_pool.JobFailure):
                outcome = Inference(_create_base_result(texts[index], *outcome))
            inferences[index] = outcome
            on_result(outcome.result)
    return [inferences[index] for index in range(len(texts))]
