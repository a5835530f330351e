"""`verify compile IN.ll [--mcpu CPU]`"""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from verifier.cli.amdgpu import CpuOption, TripleOption
from verifier.cli.common import JobsOption, TimeoutOption, write_output
from verifier.cli.rewriting import RulesOption, TraceOption, WhyOption, open_library, parse_in_background
from verifier.support.diagnostics import read_text
lazy from verifier.amdgpu.codegen.pipeline import Compiler
lazy from verifier.amdgpu.codegen.stages import StageObserver
lazy from verifier.amdgpu.codegen.target_info import get_amdgpu_target
lazy from verifier.driver.assembly_check import validate_assembly
lazy from verifier.driver.cpu_selection import find_target_cpu
lazy from verifier.report import terminal
lazy from verifier.report.text import format_assembly_report, strip_styles
lazy from verifier.verification.result import Result, Verdict


def run_command(
    path: Annotated[str, typer.Argument(metavar="IN.ll", help="LLVM IR, or - for standard input.")],
    mcpu: CpuOption = "",
    mtriple: TripleOption = "",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT.s", help="Default: standard output.")
    ] = None,
    rules: RulesOption = None,
    trace: TraceOption = False,
    why: WhyOption = None,
    print_after: Annotated[
        list[str] | None,
        typer.Option(metavar="STAGE", help="Print each function to standard error after STAGE, or all."),
    ] = None,
    validate: Annotated[
        bool, typer.Option("--validate", help="Prove the assembly against the IR before writing it.")
    ] = False,
    timeout: TimeoutOption = 10,
    jobs: JobsOption = None,
) -> None:
    """Compile LLVM IR to AMDGPU assembly, with proved rules only."""
    gc.disable()  # The IR lives until the process exits, so a collection would free nothing.
    text = read_text(path)
    with parse_in_background(text, path, jobs) as wait_for_module:
        compiler_class = Compiler  # Resolves the lazy import while LLVM parses the module.
        target = get_amdgpu_target(mcpu) if mcpu else None
        observer = StageObserver(print_after or (), _print_stage)
        module = wait_for_module()
    target = target or get_amdgpu_target(find_target_cpu(module, path))
    with open_library(target, rules, trace, why, jobs) as (library, tracer):
        job_count = 1 if tracer or print_after else jobs
        assembly = compiler_class(library, target, observer, tracer).compile_module(
            module, mtriple, job_count
        )
    if validate and module.functions:
        gc.enable()
        ir, code = (text, path), (assembly, "<output>")
        _exit_unless_proved(
            validate_assembly(ir, code, target.cpu, mtriple, timeout, jobs, terminal.track_progress)
        )
    write_output(assembly, output)


def _exit_unless_proved(results: Sequence[Result]) -> None:
    if failures := [result for result in results if result.verdict is not Verdict.PROVED]:
        lines = map(strip_styles, format_assembly_report(failures))
        terminal.print_diagnostic(
            "\n".join([*lines, "no output was written, because the assembly is not proved"])
        )
        raise typer.Exit(1)


def _print_stage(text: str) -> None:
    """Defers the import of `terminal` until a stage is printed."""
    terminal.print_diagnostic(text)
