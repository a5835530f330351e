"""Verifies a batch of rules, pairs or assembly functions, through the cache and the workers."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

from verifier.dsl.lexer import RuleText, lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.support.diagnostics import InputError
from verifier.support.imports import import_eagerly
from verifier.verification.proved_rule import ProvedRule
from verifier.verification.result import Options, Result, Verdict
lazy from verifier.dsl.parser import parse_rule
lazy from verifier.support import process_pool
lazy from verifier.verification.certify import certify_rule
lazy from verifier.verification.functions.pairing import Pair
lazy from verifier.verification.functions.verifier import verify_function_pair
lazy from verifier.verification.proof_cache import ProofCache
lazy from verifier.verification.rules.verifier import verify_rule_text


class NotProved(InputError):
    """A rule that was passed to the compiler is not proved."""

    def __init__(self, text: RuleText, result: Result) -> None:
        detail = result.counterexample.summary if result.counterexample else result.message
        super().__init__(
            f"the rule '{text.name}' is {result.verdict}, so it cannot be used", text.span, detail
        )
        self.result = result


def _verify_text(
    get_registry: Callable[[], OpcodeRegistry], options: Options, text: RuleText | Pair
) -> Result:
    if isinstance(text, RuleText):
        return verify_rule_text(text, get_registry(), options).result
    return verify_function_pair(text, options)


def run_batch[Job](
    verify: Callable[[Job], Result],
    jobs: Sequence[Job],
    base_results: Sequence[Result],
    process_count: int,
    timeout: float,
    on_result: Callable[[Result], None],
) -> list[Result]:
    """Run `verify` on `jobs` in worker processes. A failed job gets its base result with the failure reason."""
    results = list(base_results)
    with closing(process_pool.run_jobs(verify, jobs, process_count, timeout)) as outcomes:
        for index, outcome in outcomes:
            if isinstance(outcome, process_pool.JobFailure):
                outcome = replace(base_results[index], message=outcome.reason, seconds=outcome.elapsed_time)
            results[index] = outcome
            on_result(outcome)
    return results


def verify_all(
    texts: Sequence[RuleText | Pair],
    get_registry: Callable[[], OpcodeRegistry],
    options: Options,
    *,
    jobs: int,
    use_cache: bool = True,
    on_result: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """Return one result per rule or pair, in order. `get_registry` is called only if a rule is not cached."""
    with closing(ProofCache(options)) if use_cache else nullcontext() as proof_cache:
        results = {
            index: cached
            for index, text in enumerate(texts)
            if proof_cache and (cached := proof_cache.load_result(text))
        }
        for result in results.values():
            on_result(result)

        def record_result(result: Result) -> None:
            if proof_cache:
                proof_cache.store_result(result)
            on_result(result)

        if pending := {index: text for index, text in enumerate(texts) if index not in results}:
            if any(isinstance(text, RuleText) for text in pending.values()):
                get_registry()
            with import_eagerly():  # The workers inherit the modules, so no job's timeout pays for them.
                _ = {
                    verify_rule_text if isinstance(text, RuleText) else verify_function_pair
                    for text in pending.values()
                }
            base_results = [
                Result(text.name, text.file, text.first_line, Verdict.UNKNOWN) for text in pending.values()
            ]
            verify = partial(_verify_text, get_registry, options)
            new_results = run_batch(
                verify, list(pending.values()), base_results, jobs, options.timeout, record_result
            )
            results.update(zip(pending, new_results, strict=True))
    return [results[index] for index in range(len(texts))]


def certify_rules(
    texts: Sequence[RuleText], results: Sequence[Result], registry: OpcodeRegistry
) -> list[ProvedRule]:
    """Parse `texts` and attach their proof scopes. Raise `NotProved` unless all `results` are proved."""
    proved = []
    for text, result in zip(texts, results, strict=True):
        rule = parse_rule(text, registry)
        if result.coverage is None or result.digest != rule.digest:
            raise NotProved(text, result)
        proved.append(certify_rule(rule, result.coverage))
    return proved


def prove_rule_text(text: str, registry: OpcodeRegistry, file: str = "<rules>") -> list[ProvedRule]:
    """Proves the rules in `text` in this process."""
    texts = list(lex_rules(text, file))
    return certify_rules(
        texts, [_verify_text(lambda: registry, Options(), rule_text) for rule_text in texts], registry
    )
