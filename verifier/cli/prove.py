"""`verify PATH...`"""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated
lazy from importlib import metadata

import typer

from verifier import DISTRIBUTION
from verifier.cli.common import JobsOption, JsonOption, UnrollOption, parse_widths_option, write_output
from verifier.driver import pipeline
from verifier.driver.inputs import read_inputs, read_module_pair
from verifier.driver.outcome import RunResult, Shard
from verifier.driver.project import MAX_TIMEOUT, find_project
from verifier.report import json_document, problems, terminal, text
from verifier.report.formats import FORMAT_MODULES, write_report
from verifier.support.diagnostics import InputError
from verifier.verification.result import Options
lazy from verifier.report import github
lazy from verifier.support.process_pool import get_cpu_count


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"verify {metadata.version(DISTRIBUTION)}")
        raise typer.Exit


def run_command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH...", help="Files, directories, or - for standard input.", show_default=False
        ),
    ] = None,
    as_json: JsonOption = False,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0.001, max=MAX_TIMEOUT, metavar="SECONDS", help="CPU time limit for one rule. Default: 10."
        ),
    ] = None,
    jobs: JobsOption = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither read nor write cached proofs.")
    ] = False,
    widths: Annotated[
        str | None,
        typer.Option(help="The widths to prove when no proof for all widths is found. Default: 1-64,128."),
    ] = None,
    equivalence: Annotated[
        bool, typer.Option("--equivalence", help="Also prove the reverse direction.")
    ] = False,
    disable_undef_input: Annotated[
        bool, typer.Option("--disable-undef-input", help="A pair's arguments are never undef.")
    ] = False,
    unroll: UnrollOption = None,
    any_width: Annotated[
        bool, typer.Option("--any-width", help="Generalise each pair to every width.")
    ] = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="AFTER.ll", help="Compare PATH with this module, function by function."),
    ] = None,
    bit_blast: Annotated[
        bool, typer.Option("--bit-blast", help="Use only the bit-vector encoding, width by width.")
    ] = False,
    termination: Annotated[
        bool | None,
        typer.Option("--termination/--no-termination", help="Check for rewrite cycles. On by default."),
    ] = None,
    with_shipped: Annotated[
        bool | None,
        typer.Option("--with-shipped/--without-shipped", help="Include built-in rules in the cycle check."),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Write the ledger in proofs/ if all checks pass.")
    ] = False,
    locked: Annotated[
        bool, typer.Option("--locked", help="Fail if the ledger in proofs/ would change.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="REF", help="Check only what differs from this git revision.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="K/N", help="Prove the Kth of N shards of the rules.")
    ] = None,
    report: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help=f"Write a report: {', '.join(FORMAT_MODULES)}. Repeatable."),
    ] = None,
    annotations: Annotated[
        bool | None,
        typer.Option(
            "--annotations/--no-annotations", help="Print GitHub annotations. On in GitHub Actions."
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Prove rules (*.opt) for every width, and @src/@tgt pairs of LLVM IR (*.ll).

    Other commands: combine, compile, asm, run, impact, export, infer, generalize. See `verify COMMAND --help`.
    Defaults, including PATH, may be set in [tool.verifier] in pyproject.toml.
    """

    project = find_project()
    project = replace(
        project,
        termination=project.termination if termination is None else termination,
        with_shipped=project.with_shipped if with_shipped is None else with_shipped,
    )
    widths_arguments = [] if widths is None else ["--widths", widths]
    update_command = shlex.join(
        ["verify", *(paths or []), *widths_arguments, *["--bit-blast"] * bit_blast, "--update"]
    )
    paths = paths or [*map(project.resolve_path, project.paths)]
    _check_usage(paths, report or [], update=update, locked=locked, since=since, shard=shard, against=against)
    fallback_widths = project.widths if widths is None else parse_widths_option(widths)
    request = pipeline.RunRequest(
        project,
        paths,
        Options(
            timeout or project.timeout,
            fallback_widths,
            equivalence,
            not disable_undef_input,
            bit_blast,
            any_width,
            unroll or project.unroll,
        ),
        jobs or project.jobs or get_cpu_count(),
        not no_cache,
        pipeline.LedgerMode.UPDATE
        if update
        else pipeline.LedgerMode.LOCKED
        if locked
        else pipeline.LedgerMode.IGNORE,
        update_command,
        since,
        None if shard is None else _parse_shard(shard),
    )
    inputs = read_module_pair(paths[0], against) if against else list(read_inputs(paths))
    run_result = pipeline.run_verification(request, inputs, terminal.track_progress)
    report_errors = _write_reports(
        run_result, report or []
    )  # Before printing, which can fail on a closed pipe.
    _print_run(
        run_result,
        as_json=as_json,
        should_annotate=terminal.is_github_actions() if annotations is None else annotations,
    )
    for error in report_errors:
        terminal.print_diagnostic(str(error))
    raise typer.Exit(2 if report_errors else run_result.exit_code)


def _check_usage(
    paths: Sequence[str],
    reports: Sequence[Path],
    *,
    update: bool,
    locked: bool,
    since: str | None,
    shard: str | None,
    against: str | None,
) -> None:
    usage_errors = {
        "missing PATH: pass one, or set `paths` in [tool.verifier]": not paths,
        "--update and --locked are mutually exclusive": update and locked,
        "--update requires the termination check, so it cannot be used with --shard": update and shard,
        "--update, --locked and --since take files of rules or pairs, not standard input or --against": (
            (update or locked or since is not None) and ("-" in paths or against)
        ),
        "--against requires exactly one PATH": against and len(paths) != 1,
        f"a --report file name must end in one of {', '.join(FORMAT_MODULES)}": any(
            path.suffix.lower() not in FORMAT_MODULES for path in reports
        ),
    }
    for message, is_violated in usage_errors.items():
        if is_violated:
            raise typer.BadParameter(message)


def _parse_shard(option: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", option)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise typer.BadParameter("expected K/N with K from 1 to N, such as 2/4", param_hint="--shard")
    return Shard(int(match[1]), int(match[2]))


def _write_reports(run: RunResult, paths: Sequence[Path]) -> list[InputError]:
    """Write every report and return the errors. A failed write does not prevent the others."""
    errors = []
    for path in paths:
        try:
            write_report(path, run)
        except InputError as error:
            errors.append(error)
    return errors


def _print_run(run: RunResult, *, as_json: bool, should_annotate: bool) -> None:
    if as_json:
        write_output(json_document.format_run(run), None)
    else:
        *lines, totals = text.format_report(run.results, run.findings, [item.change for item in run.items])
        for difference in run.since.removed if run.since else ():
            lines.append(
                [(f"{difference.change:<12}", "dim"), (difference.name, ""), (f"  {difference.file}", "dim")]
            )
        terminal.print_lines([*lines, *[[(note, "")] for note in problems.format_scope_notes(run)], totals])
    if should_annotate:
        (sys.stderr if as_json else sys.stdout).write(github.format_annotations(run))
    sys.stdout.flush()
    for message in problems.format_diagnostics(run):
        terminal.print_diagnostic(message)
