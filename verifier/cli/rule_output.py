"""The output of the commands that write rules: `infer` and `generalize`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from verifier.cli.common import write_output
from verifier.report import json_document, terminal
from verifier.report.text import format_report, strip_styles
from verifier.verification.result import Result

RuleOutputOption = Annotated[
    str | None, typer.Option("--output", "-o", metavar="OUT.opt", help="Default: standard output.")
]


def check_rule_output(output: str | None, as_json: bool) -> None:
    if as_json and output == "-":
        raise typer.BadParameter("--json and `-o -` both write to standard output")


def report_written_rules(
    results: Sequence[Result], summaries: Sequence[Result], output: str | None, as_json: bool
) -> None:
    """Write `results` as JSON, or `summaries` as text on the stream that the rules do not use."""
    if as_json:
        write_output(json_document.format_results(results), None)
    elif output in (None, "-"):
        terminal.print_diagnostic("\n".join(map(strip_styles, format_report(summaries))))
    else:
        terminal.print_lines(format_report(summaries))
