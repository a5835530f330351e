"""Prints the progress and diagnostics of loading user rules."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NoReturn, override

import typer

from verifier.driver.rule_library import RuleListener, diagnose_unmatchable_rules
lazy from verifier.report import terminal, text
lazy from verifier.rewrite.target_info import TargetInfo
lazy from verifier.termination.findings import Cycle
lazy from verifier.verification.proved_rule import ProvedRule
lazy from verifier.verification.result import Result, get_exit_status


class TerminalRuleListener(RuleListener):
    """Writes to standard error, and exits if the rules are rejected."""

    def __init__(self, target: TargetInfo) -> None:
        self._target = target

    @override
    def track_progress(self, label: str, total: int) -> AbstractContextManager[Callable[[object], None]]:
        return terminal.track_progress(label, total)

    @override
    def report_failures(self, failures: list[Result]) -> NoReturn:
        _exit_with_error(
            text.format_report(failures), "--rules requires proved rules", get_exit_status(failures)
        )

    @override
    def report_proved_rules(self, rules: Sequence[ProvedRule]) -> None:
        for warning in diagnose_unmatchable_rules(rules, self._target):
            terminal.print_diagnostic(warning)

    @override
    def report_cycles(self, cycles: Sequence[Cycle]) -> NoReturn:
        lines = [line for cycle in cycles for line in text.format_cycle(cycle)]
        _exit_with_error(lines, "--rules requires rules without rewrite cycles", 1)


def _exit_with_error(lines: Iterable[text.StyledLine], message: str, status: int) -> NoReturn:
    for line in lines:
        terminal.print_diagnostic(text.strip_styles(line))
    terminal.print_diagnostic(f"error: {message}")
    raise typer.Exit(status)
