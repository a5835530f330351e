"""The options that `combine` and `compile` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Annotated

import typer

from verifier.targets import get_opcode_registry
lazy from verifier.cli.rule_listener import TerminalRuleListener
lazy from verifier.driver.rule_library import build_library, read_rules
lazy from verifier.ir.llvm_frontend import SourceFile
lazy from verifier.ir.module import Module
lazy from verifier.ir.parser.module import parse_module
lazy from verifier.report.terminal import print_diagnostic
lazy from verifier.rewrite.library import RuleLibrary
lazy from verifier.rewrite.target_info import TargetInfo
lazy from verifier.rewrite.trace import Tracer
lazy from verifier.support.process_pool import get_cpu_count, run_in_fork

RulesOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Prove these rules, and try them before built-in rules. Repeatable."),
]
TraceOption = Annotated[bool, typer.Option("--trace", help="Print each rule application to standard error.")]
WhyOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Trace, and print why rule NAME fails at each candidate. Repeatable."),
]


@contextmanager
def parse_in_background(text: str, path: str, jobs: int | None) -> Iterator[Callable[[], Module]]:
    """Yield a function that returns the parsed module.

    With more than one job, LLVM parses and verifies `text` in a child process while the caller imports modules.
    """
    is_sequential = (jobs or get_cpu_count()) == 1
    with (
        nullcontext(lambda: None) if is_sequential else run_in_fork(SourceFile(text, path).canonicalize_text)
    ) as get_canonical_text:
        parse_text = partial(parse_module, text, path)  # Imports the parser while the child process runs.
        yield lambda: parse_text(get_canonical_text())


@contextmanager
def open_library(
    target: TargetInfo,
    rule_paths: Sequence[str] | None,
    should_trace: bool,
    explained_names: Sequence[str] | None,
    jobs: int | None = None,
    selected_names: Sequence[str] = (),
    builtin_library: RuleLibrary | None = None,
) -> Iterator[tuple[RuleLibrary, Tracer | None]]:
    """Yield the library and the tracer that `--rules`, `--trace`, `--why` and `--only` specify."""
    library = builtin_library or RuleLibrary.load_builtin(get_opcode_registry())
    if rule_paths or selected_names:
        inputs = read_rules(rule_paths, selected_names) if rule_paths else None
        listener = TerminalRuleListener(target)
        library = build_library(library, inputs, jobs or get_cpu_count(), listener, selected_names)
    tracer = (
        Tracer(library, print_diagnostic, explained_names or ()) if should_trace or explained_names else None
    )
    yield library, tracer
    if tracer:
        tracer.report_untried_rules()
