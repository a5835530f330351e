"""Reports each firing (`--trace`), and why a named rule did not fire (`--why`). Loaded only on demand."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from verifier.dsl.lexer import RuleText
from verifier.dsl.rule import Rule
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction
from verifier.ir.printer import Printer
from verifier.rewrite.compiled_rule import CompiledRule, Matcher, swap_operands
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.matcher.compiler import compile_rule
from verifier.rewrite.rewriter import MatchCallback, Rewriter, RewriteSession, RuleMatch
from verifier.support.diagnostics import InputError, Unsupported, suggest_spelling
from verifier.verification.proved_rule import ProvedRule

type _ExplainingMatcher = tuple[CompiledRule, Matcher]


class Tracer:
    """Passes each message to `write_message`. `names` are the rules or families whose failures are explained."""

    def __init__(
        self, library: RuleLibrary, write_message: Callable[[str], None], names: Sequence[str] = ()
    ) -> None:
        self.write_message = write_message
        self._watched_rules = [
            proved_rule for name in names for proved_rule in find_rules_by_name(library.list_rules(), name)
        ]
        self._reported_names: set[str] = set()
        self.get_explaining_matchers = cache(self._compile_explaining_matchers)

    def create_session(self, rewriter: Rewriter, function: Function) -> RewriteSession:
        return _TracedSession(rewriter, function, self)

    def report_rule(self, name: str, message: str) -> None:
        """Writes `message`, and records that the rule `name` has been reported."""
        self._reported_names.add(name)
        self.write_message(message)

    def report_untried_rules(self) -> None:
        """Reports the watched rules that no message has mentioned."""
        for rule in [
            proved_rule.rule
            for proved_rule in self._watched_rules
            if proved_rule.rule.name not in self._reported_names
        ]:
            self.write_message(
                f"'{rule.name}' was not tried: stage {' or '.join(rule.stages)} has no instruction with its root opcode"
            )

    def _compile_explaining_matchers(self, rewriter: Rewriter) -> list[_ExplainingMatcher]:
        explainers = []
        for proved in [
            proved_rule for proved_rule in self._watched_rules if rewriter.stage in proved_rule.rule.stages
        ]:
            try:
                compiled = [
                    compile_rule(instance, rewriter.stage, rewriter.target, is_explaining=True)
                    for instance in proved.list_instances()
                ]
                rules, reason = list(filter(None, compiled)), "the rule is for another target or stage"
            except Unsupported as error:
                rules, reason = [], error.message
            if rules:
                reason = (
                    "floating-point rules apply only in `verify combine`, with IEEE denormals"
                    if proved.rule.has_floats and not rewriter.has_floats
                    else "a target opcode has no LLVM IR equivalent"
                )
            if rules := list(filter(rewriter.is_rule_allowed, rules)):
                explainers += [(rule, rule.load_matcher(rewriter.library.ops)) for rule in rules]
            else:
                self.report_rule(
                    proved.rule.name, f"{rewriter.stage}: '{proved.rule.name}' cannot fire: {reason}"
                )
        return explainers


def get_rule_identifiers(rule: Rule | RuleText) -> tuple[str, ...]:
    """The identifiers of `rule` in options: its name, its family's name and, as names can repeat, its digest."""
    return rule.name, rule.name.partition("[")[0].rstrip(), rule.digest


def find_rules_by_name(rules: Sequence[ProvedRule], name: str) -> list[ProvedRule]:
    matching_rules = [proved_rule for proved_rule in rules if name in get_rule_identifiers(proved_rule.rule)]
    if not matching_rules:
        raise InputError(
            f"no rule is named '{name}'",
            hint=suggest_spelling(name, [proved_rule.rule.name for proved_rule in rules]),
        )
    return matching_rules


class _TracedSession(RewriteSession):
    def __init__(self, rewriter: Rewriter, function: Function, tracer: Tracer) -> None:
        super().__init__(rewriter, function)
        self._tracer = tracer
        self._printer = Printer(function, {})
        self._reported_messages: set[str] = set()
        self._furthest_check_index = 0

    def record_failed_check(self, check_index: int) -> None:
        """Keeps the greatest `check_index`: the match attempt that passed the most checks is reported."""
        self._furthest_check_index = max(self._furthest_check_index, check_index)

    def _format_prefix(self, instruction: Instruction) -> str:
        return f"{self.function.get_span(instruction) or '<function>'}: @{self.function.name}: {self._rewriter.stage}"

    def _find_failure_reason(
        self, explainer: _ExplainingMatcher, instruction: Instruction
    ) -> tuple[int, str]:
        """How many checks the rule of `explainer` passes at `instruction`, and why it fails. Empty if it matches."""
        assert instruction.op
        rule, matcher = explainer
        self._furthest_check_index = 0
        for is_swapped in rule.get_operand_swaps(instruction.op):
            if matcher(
                self,
                instruction,
                swap_operands(instruction.operands) if is_swapped else instruction.operands,
                lambda *_: True,
            ):
                return sys.maxsize, ""
        return self._furthest_check_index, rule.failure_reasons[self._furthest_check_index]

    def _match_instruction(self, instruction: Instruction, on_match: MatchCallback) -> bool:
        assert instruction.op
        explainers = self._tracer.get_explaining_matchers(self._rewriter)
        failure_reasons: dict[str, tuple[int, str]] = {}
        for (
            explainer
        ) in explainers:  # Of the instances of a rule, the one that passes the most checks is reported.
            rule = explainer[0]
            if rule.root_opcode in (instruction.op.name, instruction.op.commuted_name):
                failure = self._find_failure_reason(explainer, instruction)
                failure_reasons[rule.name] = max(failure, failure_reasons.get(rule.name, failure))
        instruction_text = self._printer.print_as_rule(instruction) if failure_reasons else ""
        has_fired = super()._match_instruction(instruction, on_match)
        fired_rule_name = self._last_fired_rule.name if has_fired and self._last_fired_rule else None
        for name, (_, failure_reason) in failure_reasons.items():
            if name != fired_rule_name and (
                reason := failure_reason or (fired_rule_name and f"'{fired_rule_name}' fired first")
            ):
                message = f"{self._format_prefix(instruction)}: '{name}' did not fire at `{instruction_text}`: {reason}"
                if message not in self._reported_messages:
                    self._reported_messages.add(message)
                    self._tracer.report_rule(name, message)
        return has_fired

    def _fire_rule(self, rule: CompiledRule, build: Callable[..., bool], bindings: tuple[Any, ...]) -> bool:
        printer, instructions = self._printer, list(dict.fromkeys(RuleMatch(rule, bindings).instructions))
        removed_lines = [
            printer.print_as_rule(instruction)
            for instruction in sorted(
                instructions, key=lambda instruction: (instruction.origin, instruction.order)
            )
        ]
        results = [
            (result, result.replacement, printer.get_name(result))
            for instruction in instructions
            for result in instruction.results
        ]
        if not super()._fire_rule(rule, build, bindings):
            return False
        added_lines = [
            printer.print_as_rule(instruction)
            for instruction in self.created_instructions
            if instruction.block
        ]
        for old_value, previous_replacement, name in results:
            if (
                (new_value := old_value.replacement)
                and new_value is not previous_replacement
                and printer.get_name(new_value) != name
            ):
                added_lines.append(f"{name} = {printer.get_name(new_value)}")
        added_lines = added_lines or [
            printer.print_as_rule(instructions[0])
        ]  # The firing only dropped flags.
        lines = [
            f"{self._format_prefix(instructions[0])}: '{rule.name}' fired",
            *[f"  - {text}" for text in removed_lines],
        ]
        self._tracer.report_rule(rule.name, "\n".join([*lines, *[f"  + {text}" for text in added_lines]]))
        return True
