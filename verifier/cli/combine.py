"""`verify combine`: applies the proved rules to LLVM IR."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from verifier.cli.common import JobsOption, write_output
from verifier.cli.rewriting import RulesOption, TraceOption, WhyOption, open_library, parse_in_background
from verifier.support.diagnostics import read_text
from verifier.targets import get_opcode_registry, select_combine_target
lazy from verifier.ops.integer import OPS
lazy from verifier.rewrite.combiner import run_combiner
lazy from verifier.rewrite.library import RuleLibrary

#: In characters. LLVM takes longer to parse a larger module than loading every matcher takes.
_PRELOAD_THRESHOLD = 300_000


def run_command(
    file: Annotated[str, typer.Argument(metavar="IN.ll", help="LLVM IR, or - for standard input.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT.ll")] = None,
    mcpu: Annotated[
        str | None,
        typer.Option(
            help="The AMDGPU CPU for preconditions. Default: gfx900 for an amdgcn triple, else none."
        ),
    ] = None,
    rules: RulesOption = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Apply only rule NAME, from --rules if given. Repeatable."),
    ] = None,
    trace: TraceOption = False,
    why: WhyOption = None,
    jobs: JobsOption = None,
) -> None:
    """Apply proved rules to LLVM IR."""
    gc.disable()  # The IR lives until the process exits, so a collection would free nothing.
    text = read_text(file)
    with parse_in_background(text, file, jobs) as wait_for_module:
        combine_module = run_combiner  # Resolves the lazy import while LLVM parses the module.
        builtin_library = RuleLibrary.load_builtin(get_opcode_registry())
        if len(text) > _PRELOAD_THRESHOLD and jobs != 1:
            builtin_library.preload_matchers(OPS.values(), "combine", select_combine_target(mcpu, ""))
        module = wait_for_module()
    target = select_combine_target(mcpu, module.triple)
    with open_library(target, rules, trace, why, jobs, only or (), builtin_library) as (library, tracer):
        write_output(combine_module(module, library, target, jobs, tracer), output)
