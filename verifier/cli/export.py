"""`verify export PATH...`"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from verifier.cli.common import JobsOption, TimeoutOption, WidthsOption, parse_widths_option, write_output
from verifier.driver.inputs import read_inputs
from verifier.dsl.lexer import RuleText
from verifier.report.terminal import print_diagnostic, track_progress
from verifier.support import process_pool
from verifier.support.diagnostics import InputError, Span
from verifier.support.files import write_file_atomically
from verifier.targets import get_opcode_registry
from verifier.terms.widths import MAX_WIDTH
from verifier.verification.result import DEFAULT_TIMEOUT, Options, Result, get_exit_status
lazy from verifier.export.cpp.plugin import export_plugin
lazy from verifier.export.dag.source import export_combines
lazy from verifier.export.lit import export_lit_test
lazy from verifier.export.queries import ExportResult, export_pair, export_queries, reject_width
lazy from verifier.export.source_file import BackEndOnly, SourceExport
lazy from verifier.rewrite.trace import get_rule_identifiers
lazy from verifier.verification.batch import certify_rules, verify_all
lazy from verifier.verification.proved_rule import ProvedRule


class ExportFormat(StrEnum):
    LL = "ll"
    SMT2 = "smt2"
    LIT = "lit"
    CPP = "cpp"
    DAG = "dag"


def run_command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Rule files or directories.")],
    format: Annotated[
        ExportFormat,
        typer.Option(
            help="ll: @src/@tgt pairs. smt2: the queries of each proof. lit: FileCheck tests. "
            "cpp: InstCombine folds and a pass plugin. dag: SelectionDAG combines."
        ),
    ] = ExportFormat.LL,
    width: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_WIDTH, help="The width to write. For ll and lit, 8 by default."),
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: standard output.")
    ] = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
    jobs: JobsOption = None,
    widths: WidthsOption = "1-64,128",
) -> None:
    """Write rules as LLVM IR pairs for alive-tv, as SMT-LIB queries, as lit tests, or as C++ for LLVM."""

    items = list(read_inputs(paths, (".opt",)))
    texts = [item for item in items if isinstance(item, RuleText)]
    for file in _find_ir_files(texts):
        hint = f"to check the pairs in it, run `verify {file}`"
        print_diagnostic(
            str(InputError("`verify export` takes rules (.opt), but this file is LLVM IR", Span(file), hint))
        )
        texts = [text for text in texts if text.file != file]
    status = 2 if len(texts) < len(items) else 0
    for item in items:
        if isinstance(item, Result):
            print_diagnostic(item.message)
    options, jobs = Options(timeout, parse_widths_option(widths)), jobs or process_pool.get_cpu_count()
    if format in (ExportFormat.CPP, ExportFormat.DAG):
        if width:
            raise typer.BadParameter(f"--format {format} covers every proved width", param_hint="--width")
        export_rules = export_plugin if format is ExportFormat.CPP else export_combines
        raise typer.Exit(
            max(status, _write_source_file(export_rules, texts, options, jobs, output_directory))
        )
    exports = {}
    if format is ExportFormat.LIT:
        outcomes = process_pool.run_jobs(
            _create_lit_export_job(texts, options, jobs, width, output_directory),
            range(len(texts)),
            jobs,
            timeout,
        )
    else:
        export_rule = export_pair if format is ExportFormat.LL else export_queries
        job = partial(export_rule, opcode_registry=get_opcode_registry(), options=options, width=width)
        outcomes = process_pool.run_jobs(job, texts, jobs, timeout)
    with track_progress("exporting", len(texts)) as advance_progress:
        for index, outcome in outcomes:
            exports[index] = (
                ExportResult(exit_status=1, message=outcome.reason)
                if isinstance(outcome, process_pool.JobFailure)
                else outcome
            )
            advance_progress(index)
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
    declarations: set[str] = set()
    for index, (text, stem) in enumerate(zip(texts, _generate_file_stems(texts), strict=True)):
        exported = exports[index]
        status = max(status, exported.exit_status)
        if exported.message:
            print_diagnostic(f"{text.span}: {text.name}: {exported.message}")
        for number, content in enumerate(exported.file_contents, 1):
            # A lit test names its rule only in the RUN line: elsewhere, lit could parse the name as a directive.
            heading = f"; {' '.join(text.name.split())}\n" * (format is not ExportFormat.LIT)
            if output_directory:
                part_suffix = f".{number}" if len(exported.file_contents) > 1 else ""
                suffix = ExportFormat.LL if format is ExportFormat.LIT else format
                write_file_atomically(output_directory / f"{stem}{part_suffix}.{suffix}", heading + content)
            elif format is ExportFormat.LL and len(texts) > 1:
                write_output(heading + _link_pair(content, stem, declarations) + "\n", None)
            else:
                write_output(heading + content + "(reset)\n" * (format is ExportFormat.SMT2), None)
    raise typer.Exit(status)


def _prove_rules(texts: Sequence[RuleText], options: Options, jobs: int) -> list[Result]:
    with track_progress("proving", len(texts)) as advance_progress:
        return verify_all(texts, get_opcode_registry, options, jobs=jobs, on_result=advance_progress)


def _format_unproved_note(result: Result) -> str:
    return f"not written, because the rule is {result.verdict}\n{result.message}".rstrip()


def _write_source_file(
    export_rules: Callable[[Sequence[ProvedRule]], SourceExport],
    texts: Sequence[RuleText],
    options: Options,
    jobs: int,
    output_directory: Path | None,
) -> int:
    """Write the proved ones of `texts` as rules.cpp, name each rule that is left out, and return the exit status."""
    status, proved_rules = 0, []
    for text, result in zip(texts, _prove_rules(texts, options, jobs), strict=True):
        if result.coverage is None:
            status = max(status, get_exit_status([result]))
            print_diagnostic(f"{text.span}: {text.name}: {_format_unproved_note(result)}")
        else:
            proved_rules += certify_rules([text], [result], get_opcode_registry())
    exported = export_rules(proved_rules)
    for proved, error in exported.refusals.items():
        is_skipped = isinstance(error, BackEndOnly)
        status = max(status, int(not is_skipped))
        outcome = "skipped:" if is_skipped else "not written, because"
        print_diagnostic(f"{proved.rule.span}: {proved.rule.name}: {outcome} {error.message}")
    if output_directory:
        output_directory.mkdir(parents=True, exist_ok=True)
        write_file_atomically(output_directory / "rules.cpp", exported.text)
    else:
        write_output(exported.text, None)
    return status


def _find_ir_files(texts: Sequence[RuleText]) -> list[str]:
    """Return the files of `texts` that contain LLVM IR."""
    return [
        file
        for file, lines in {text.file: text.lines for text in texts}.items()
        if file.endswith(".ll") or any(line.lstrip().startswith("define ") for line in lines)
    ]


def _link_pair(module: str, stem: str, declarations: set[str]) -> str:
    """Prepare `module` for concatenation: suffix its functions with `stem`, and drop repeated `declarations`."""
    module = re.sub(r"(?m)^(define .* @(?:src|tgt))\(", rf"\1_{stem.replace('+', '.')}(", module)
    lines = [line for line in module.splitlines(keepends=True) if line not in declarations]
    declarations.update(line for line in lines if line.startswith("declare "))
    return "".join(lines)


def _create_lit_export_job(
    texts: Sequence[RuleText], options: Options, jobs: int, width: int | None, output_directory: Path | None
) -> Callable[[int], ExportResult]:
    """Prove `texts`, because only a proved rule may fire, and return a job that exports the test at an index."""
    results = _prove_rules(texts, options, jobs)
    return partial(
        _export_lit_test, list(zip(texts, results, strict=True)), options.timeout, width, output_directory
    )


def _export_lit_test(
    verified_rules: Sequence[tuple[RuleText, Result]],
    timeout: float,
    width: int | None,
    output_directory: Path | None,
    index: int,
) -> ExportResult:

    text, result = verified_rules[index]
    if result.coverage is None:
        return ExportResult(exit_status=get_exit_status([result]), message=_format_unproved_note(result))
    if width and (proved_widths := result.coverage.widths) and width not in proved_widths:
        return reject_width(width, proved_widths)
    file = os.path.relpath(Path(text.file).resolve(), (output_directory or Path()).resolve())
    same_name_rules = [
        other
        for other, _ in verified_rules
        if other.file == text.file and text.name in get_rule_identifiers(other)
    ]
    name = text.name if len(same_name_rules) == 1 else text.digest
    return export_lit_test(
        certify_rules([text], [result], get_opcode_registry())[0], file, name, timeout, width
    )


def _generate_file_stems(texts: list[RuleText]) -> Iterator[str]:
    """Yield a safe file name for each rule, unique even on a case-insensitive file system."""
    stem_counts: dict[str, int] = {}
    for text in texts:
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", text.name).strip("-")[:100] or "rule"
        count = stem_counts[stem.lower()] = stem_counts.get(stem.lower(), 0) + 1
        yield stem if count == 1 else f"{stem}+{count}"
