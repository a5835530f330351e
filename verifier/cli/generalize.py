"""`verify generalize PAIR.ll`"""

from dataclasses import replace
from typing import Annotated

import typer

from verifier.cli.common import (
    JobsOption,
    JsonOption,
    TimeoutOption,
    WidthsOption,
    parse_widths_option,
    write_output,
)
from verifier.cli.rule_output import RuleOutputOption, check_rule_output, report_written_rules
from verifier.driver.inputs import read_inputs
from verifier.dsl.lexer import RuleText
from verifier.report import terminal
from verifier.support.diagnostics import InputError, Span
from verifier.verification.result import DEFAULT_INFERENCE_TIMEOUT, Options, Result, Verdict, get_exit_status
lazy from verifier.inference.generalization.batch import generalize_all
lazy from verifier.support.process_pool import get_cpu_count


def run_command(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PAIR.ll", help="Files with @src/@tgt pairs, or - for standard input."),
    ],
    output: RuleOutputOption = None,
    as_json: JsonOption = False,
    timeout: TimeoutOption = DEFAULT_INFERENCE_TIMEOUT,
    jobs: JobsOption = None,
    widths: WidthsOption = "1-64,128",
    disable_undef_input: Annotated[
        bool, typer.Option("--disable-undef-input", help="A pair's arguments are never undef.")
    ] = False,
) -> None:
    """Write one proved rule for each @src/@tgt pair, general in its widths and constants."""
    check_rule_output(output, as_json)
    options = Options(timeout, parse_widths_option(widths), undef_inputs=not disable_undef_input)
    results, pairs = [], []
    for item in read_inputs(paths, (".ll",)):
        if isinstance(item, RuleText):
            hint = "to weaken the precondition of a rule, run `verify infer`"
            raise InputError("`verify generalize` takes LLVM IR with @src and @tgt", Span(item.file), hint)
        if isinstance(item, Result):
            results.append(item)
        else:
            pairs.append(item)
    with terminal.track_progress("generalising", len(pairs)) as advance_progress:
        results += generalize_all(pairs, options, jobs or get_cpu_count(), advance_progress)
    rules = [result.general for result in results if result.verdict is Verdict.PROVED]
    if rules and all(result.verdict is not Verdict.INVALID for result in results) and (output or not as_json):
        write_output("\n".join(rules), output)
    is_rule_shown = output in (None, "-")
    summaries = [replace(result, general="") if is_rule_shown else result for result in results]
    report_written_rules(results, summaries, output, as_json)
    raise typer.Exit(get_exit_status(results))
