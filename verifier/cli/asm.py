"""`verify asm IN.ll CODE.s [--mcpu CPU]`"""

from typing import Annotated

import typer

from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, get_subtarget
from verifier.cli.amdgpu import AssemblyCpuOption, AssemblyTripleOption
from verifier.cli.common import JobsOption, JsonOption, TimeoutOption, UnrollOption, write_output
from verifier.report import json_document, terminal, text
from verifier.support.diagnostics import read_text
from verifier.verification.result import DEFAULT_TIMEOUT, DEFAULT_UNROLL, get_exit_status
lazy from verifier.driver.assembly_check import validate_assembly


def run_command(
    ir_path: Annotated[str, typer.Argument(metavar="IN.ll", help="LLVM IR, or - for standard input.")],
    assembly_path: Annotated[
        str, typer.Argument(metavar="CODE.s", help="Assembly, or - for standard input.")
    ],
    mcpu: AssemblyCpuOption = "",
    mtriple: AssemblyTripleOption = "",
    function_names: Annotated[
        list[str] | None,
        typer.Option("--function", "-f", metavar="NAME", help="Default: every function of IN.ll."),
    ] = None,
    as_json: JsonOption = False,
    timeout: TimeoutOption = DEFAULT_TIMEOUT,
    jobs: JobsOption = None,
    unroll: UnrollOption = None,
) -> None:
    """Prove, function by function, that assembly from any compiler implements the IR."""
    if ir_path == assembly_path == "-":
        raise typer.BadParameter("only one of IN.ll and CODE.s can be standard input")
    cpu = get_subtarget(mcpu, ASSEMBLY_CPUS) if mcpu else None
    ir, assembly = (read_text(ir_path), ir_path), (read_text(assembly_path), assembly_path)
    results = validate_assembly(
        ir,
        assembly,
        cpu,
        mtriple,
        timeout,
        jobs,
        terminal.track_progress,
        function_names or (),
        unroll or DEFAULT_UNROLL,
    )
    if as_json:
        write_output(json_document.format_results(results), None)
    else:
        terminal.print_lines(text.format_assembly_report(results))
    raise typer.Exit(get_exit_status(results))
