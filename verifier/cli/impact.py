"""`verify impact NEW.opt IN.ll...`"""

from collections.abc import Sequence
from typing import Annotated

import typer

from verifier.amdgpu.subtarget import CPUS, get_subtarget
from verifier.cli.amdgpu import TripleOption
from verifier.cli.common import JobsOption, JsonOption
from verifier.support.diagnostics import InputError, read_text
lazy from verifier.amdgpu.codegen.target_info import get_amdgpu_target
lazy from verifier.cli.rule_listener import TerminalRuleListener
lazy from verifier.driver.discovery import find_files
lazy from verifier.driver.impact import CodeComparator, Effect, build_libraries
lazy from verifier.driver.rule_library import prove_rules, read_rules
lazy from verifier.report import impact as report
lazy from verifier.report.terminal import print_lines
lazy from verifier.support.process_pool import get_cpu_count


def run_command(
    rules: Annotated[str, typer.Argument(metavar="NEW.opt", help="The new rules: a file or a directory.")],
    paths: Annotated[
        list[str], typer.Argument(metavar="IN.ll...", help="LLVM IR. Directories are searched.")
    ],
    mcpu: Annotated[
        list[str] | None, typer.Option(metavar="CPU", help=f"Repeatable. Default: {', '.join(CPUS)}.")
    ] = None,
    mtriple: TripleOption = "",
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Omit built-in rule or family NAME from both sides. Repeatable."),
    ] = None,
    against_shipped: Annotated[
        bool,
        typer.Option("--against-shipped", help="Keep built-in rules with the same names in the baseline."),
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show how the assembly changes.")] = False,
    show_all: Annotated[bool, typer.Option("--all", help="Also list the unchanged functions.")] = False,
    as_json: JsonOption = False,
    jobs: JobsOption = None,
) -> None:
    """Compile with and without new rules, and compare the code for each function and CPU.

    A new rule replaces the built-in rule of the same name, which is omitted from the baseline.
    """
    cpus, jobs = list(map(get_subtarget, dict.fromkeys(mcpu or CPUS))), jobs or get_cpu_count()
    sources = _read_ir_files(paths)
    listener = TerminalRuleListener(get_amdgpu_target(cpus[0].name))
    user_rules = prove_rules(read_rules([rules]), jobs, listener)
    rule_names = list(dict.fromkeys(proved_rule.rule.name for proved_rule in user_rules.rules))
    libraries = build_libraries(user_rules, without or (), against_shipped, jobs, listener)
    comparer = CodeComparator(libraries, set(rule_names), cpus)
    comparisons = [
        comparison
        for file, text in sources.items()
        for comparison in comparer.compare_module(text, file, mtriple, jobs)
    ]
    if as_json:
        print(report.format_json(comparisons, rule_names, diff))
    else:
        print_lines(report.format_table(comparisons, rule_names, show_all, diff))
    if any(comparison.effect in (Effect.BREAKS, Effect.UNSUPPORTED) for comparison in comparisons):
        raise typer.Exit(1)


def _read_ir_files(paths: Sequence[str]) -> dict[str, str]:
    sources = {}
    for file in find_files(paths, (".ll",)):
        if isinstance(file, InputError):
            raise file
        sources[file] = read_text(file)
    return sources
