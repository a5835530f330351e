"""Lifts a pair from its written widths to all widths, by writing it as a rule and proving that."""

import time
from dataclasses import replace
from itertools import product

from verifier.dsl.parser import parse_rules
from verifier.support.diagnostics import InputError, Unsupported
from verifier.verification.functions.pairing import Pair
from verifier.verification.functions.rule_text import RuleWriter, WidthHeuristic
from verifier.verification.result import Options, Result, Verdict
from verifier.verification.rules.verifier import verify_rule


def generalize_pair(pair: Pair, parameter_indices: list[int], written: Result, options: Options) -> Result:
    """`written` is the verdict at the written widths. The rule is never reported proved unless that is."""
    if written.verdict is Verdict.UNKNOWN or (
        written.counterexample and written.counterexample.has_undef_input
    ):
        return written
    writers: dict[str, RuleWriter] = {}
    for relates_widths, uses_symbols, heuristic in product((False, True), (False, True), WidthHeuristic):
        writer = RuleWriter(pair, parameter_indices, heuristic, uses_symbols, relates_widths)
        writers.setdefault(writer.write_rule(), writer)
    results, arguments = [], pair.source.load_function().arguments
    noundef_indices = [index for index in parameter_indices if "noundef" in arguments[index].attributes]
    deadline = time.thread_time() + options.timeout
    for attempt, (text, writer) in enumerate(writers.items()):
        timeout = (deadline - time.thread_time()) / min(3, len(writers) - attempt)
        result = _verify_rule_text(text, pair, written, replace(options, timeout=timeout))
        if result.coverage:
            if written.verdict is not Verdict.PROVED:
                return written
            undef_names = {
                name
                for index, name in writer.argument_names.items()
                if options.undef_inputs and index not in noundef_indices
            }
            frozen = tuple(name for name in result.coverage.frozen if name in undef_names)
            coverage = replace(result.coverage, frozen=frozen)
            return replace(result, coverage=coverage, warnings=written.warnings or result.warnings)
        if writer.is_weakened and result.verdict is Verdict.REFUTED:
            message = (
                "the rule is wrong, but it leaves out some of the source's attributes or undefined behaviour"
            )
            result = replace(result, verdict=Verdict.UNKNOWN, counterexample=None, message=message)
        # A counterexample with a poison input may not apply to the pair, whose noundef arguments are never poison.
        has_poison_input = result.counterexample is not None and result.counterexample.has_poison_input
        if writer.uses_symbols or not noundef_indices or not has_poison_input:
            results.append(result)
    if written.verdict is Verdict.REFUTED and results[0].verdict is not Verdict.REFUTED:
        return written
    return results[0]


def _verify_rule_text(text: str, pair: Pair, written: Result, options: Options) -> Result:
    try:
        (rule,) = parse_rules(text)
    except InputError as error:
        message = f"the pair cannot be written as a rule: {error.message}"
        raise Unsupported(message, pair.source.get_header().get_span()) from None
    result = verify_rule(rule, options).result
    return replace(
        result, name=written.name, file=written.file, line=written.line, general=text, digest=written.digest
    )
