"""`verify infer RULES.opt`"""

from dataclasses import replace
from pathlib import Path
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
from verifier.verification.result import (
    DEFAULT_INFERENCE_TIMEOUT,
    Options,
    Result,
    Verdict,
    get_exit_status,
)
lazy from verifier.inference.batch import infer_all
lazy from verifier.inference.rule_file import format_rule_file
lazy from verifier.support.process_pool import get_cpu_count
lazy from verifier.targets import get_opcode_registry


def run_command(
    path: Annotated[str, typer.Argument(metavar="RULES.opt", help="A rule file, or - for standard input.")],
    output: RuleOutputOption = None,
    as_json: JsonOption = False,
    timeout: TimeoutOption = DEFAULT_INFERENCE_TIMEOUT,
    jobs: JobsOption = None,
    widths: WidthsOption = "1-64,128",
) -> None:
    """Write the rules, each with the weakest precondition found and the flags that its target may keep."""
    if Path(path).is_dir():
        raise typer.BadParameter("expected one rule file, not a directory", param_hint="RULES.opt")
    check_rule_output(output, as_json)
    options = Options(timeout, parse_widths_option(widths))
    inputs = list(read_inputs([path], (".opt",)))
    results = [item for item in inputs if isinstance(item, Result)]
    report_results = results
    if texts := [item for item in inputs if isinstance(item, RuleText)]:
        with terminal.track_progress("inferring", len(texts)) as advance_progress:
            inferences = infer_all(
                texts, get_opcode_registry(), options, jobs or get_cpu_count(), advance_progress
            )
        results = [inference.result for inference in inferences]
        report_results = [
            replace(inference.result, general=inference.precondition and f"Pre: {inference.precondition}")
            for inference in inferences
        ]
        if all(result.verdict is not Verdict.INVALID for result in results) and (output or not as_json):
            write_output(format_rule_file(texts, inferences), output)
    report_written_rules(results, report_results, output, as_json)
    raise typer.Exit(get_exit_status(results))
