"""`verify run CODE.s [--mcpu CPU]`"""

from typing import Annotated

import typer

from verifier.cli.amdgpu import AssemblyCpuOption, AssemblyTripleOption
from verifier.cli.common import JsonOption
from verifier.support.diagnostics import InputError, Span, read_text
lazy from verifier.amdgpu.asm.launch import compute_launch_abi, select_launch_subtarget
lazy from verifier.amdgpu.asm.parser import parse_assembly
lazy from verifier.amdgpu.asm.wait_counters import MachineFault
lazy from verifier.amdgpu.codegen.pipeline import DEFAULT_TRIPLE
lazy from verifier.cli.run_options import RunOptions, run_emulator
lazy from verifier.driver.cpu_selection import select_assembly_subtarget
lazy from verifier.ir.parser.module import load_module
lazy from verifier.report import run as report
lazy from verifier.report.terminal import print_diagnostic


def run_command(
    path: Annotated[str, typer.Argument(metavar="CODE.s", help="Assembly, or - for standard input.")],
    mcpu: AssemblyCpuOption = "",
    function: Annotated[
        str | None, typer.Option("--function", "-f", metavar="NAME", help="Default: the only one.")
    ] = None,
    ir: Annotated[
        str | None, typer.Option(metavar="IN.ll", help="Take the signature from this IR, and check the ABI.")
    ] = None,
    mtriple: AssemblyTripleOption = "",
    arguments: Annotated[
        list[str] | None,
        typer.Option(
            "--arg",
            "-a",
            metavar="[NAME=]VALUES",
            help="An argument, in order or by name; or an id such as workitem.x.",
        ),
    ] = None,
    registers: Annotated[
        list[str] | None,
        typer.Option("--set", "-s", metavar="REGISTER=VALUES", help="For example v0=1,2,3 or s[4:5]=0x1000."),
    ] = None,
    memory: Annotated[
        list[str] | None,
        typer.Option("--memory", "-m", metavar="ADDRESS[:TYPE]=VALUES", help="An array; i32 by default."),
    ] = None,
    fill: Annotated[
        str | None,
        typer.Option(metavar="BYTE|random", help="The value of unspecified memory. Default: a load faults."),
    ] = None,
    lanes: Annotated[
        str | None,
        typer.Option(
            metavar="COUNT|all", help="Active lanes. Default: as many as the longest list of values."
        ),
    ] = None,
    exec_mask: Annotated[
        str | None, typer.Option("--exec", metavar="MASK", help="Active lanes, one bit each.")
    ] = None,
    printed_registers: Annotated[
        list[str] | None,
        typer.Option(
            "--print", "-p", metavar="REGISTER", help="Default without --ir: every written register."
        ),
    ] = None,
    lenient: Annotated[
        bool, typer.Option("--lenient", help="Give undefined registers arbitrary values instead of faulting.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The seed for random and undefined values.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Run one function of AMDGPU assembly on an emulated wave.

    VALUES is a number for all lanes, a list with one for each active lane, FIRST:STEP, or random.
    """
    asm_module = parse_assembly(read_text(path), path)
    module = load_module(read_text(ir), ir) if ir else None
    cpu = select_assembly_subtarget(mcpu, asm_module, module, ir or "")
    triple = asm_module.resolve_triple(cpu.name, mtriple)
    asm_function, source = asm_module.get_function(function), None
    if ir and module:
        candidates = [
            ir_function
            for ir_function in module.functions
            if asm_function.name in ("", ir_function.name.strip('"'))
        ]
        if len(candidates) != 1:
            raise InputError(f"the IR defines no function that matches '{asm_function.name}'", Span(ir))
        source = candidates[0]
    options = RunOptions(
        arguments or (),
        registers or (),
        memory or (),
        fill,
        lanes,
        exec_mask,
        printed_registers or (),
        lenient,
        seed,
    )
    try:
        if source and module:
            abi = compute_launch_abi(source, asm_function, cpu, triple or module.triple or DEFAULT_TRIPLE)
            outcome = run_emulator(asm_function, cpu, options, (source, abi))
        else:
            outcome = run_emulator(asm_function, select_launch_subtarget(asm_function, cpu), options, None)
    except InputError as error:
        if as_json:
            print(report.format_error_json(error))
        if not isinstance(error, MachineFault):
            raise
        print_diagnostic(str(error))
        raise typer.Exit(1) from None
    print(report.format_outcome_json(outcome) if as_json else report.format_outcome_text(outcome))
