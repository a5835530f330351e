"""Adds user rules to a rule library, after proving them and checking them for rewrite cycles."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from verifier.dsl.lexer import RuleText
from verifier.support.diagnostics import InputError, Unsupported
from verifier.targets import get_opcode_registry
lazy from verifier.driver import termination_check
lazy from verifier.driver.inputs import read_inputs
lazy from verifier.rewrite.library import RuleLibrary
lazy from verifier.rewrite.matcher.compiler import compile_rule
lazy from verifier.rewrite.target_info import TargetInfo
lazy from verifier.rewrite.trace import find_rules_by_name, get_rule_identifiers
lazy from verifier.termination.findings import Cycle
lazy from verifier.verification.batch import certify_rules, verify_all
lazy from verifier.verification.proved_rule import ProvedRule
lazy from verifier.verification.result import Options, Result, Verdict


class RulesLoop(InputError):
    """The rules that were passed to the combiner or the compiler form the rewrite cycle `cycle`."""

    def __init__(self, cycle: Cycle) -> None:
        super().__init__(f"rules form a rewrite cycle: {', '.join(rule.name for rule in cycle.rules)}")
        self.cycle = cycle


class RuleListener:
    """Receives the events of loading user rules. This base class ignores them.

    A subclass may raise its own exception in `report_failures` and `report_cycles`. If it returns, the rules
    are still rejected, with an `InputError`.
    """

    def track_progress(self, label: str, total: int) -> AbstractContextManager[Callable[[object], None]]:
        return nullcontext(lambda _: None)

    def report_failures(self, failures: list[Result]) -> None:
        """Receive the result of every input that is not proved."""

    def report_proved_rules(self, rules: Sequence[ProvedRule]) -> None:
        """Receive the rules once all of them are proved."""

    def report_cycles(self, cycles: Sequence[Cycle]) -> None:
        """Receive the rewrite cycles, of which there is at least one."""


class UserRules(NamedTuple):
    """`rules[i]` is the proved form of `texts[i]`."""

    texts: Sequence[RuleText]
    rules: Sequence[ProvedRule]

    @property
    def with_proof_scopes(self) -> termination_check.ScopedRules:
        return [(text, rule.coverage) for text, rule in zip(self.texts, self.rules, strict=True)]


def read_rules(paths: Sequence[str], selected_names: Collection[str] = ()) -> list[RuleText | Result]:
    """Return the rules in `paths` that `selected_names` selects (all, if it is empty), and every input error."""
    return [
        item
        for item in read_inputs(paths, (".opt",))
        if isinstance(item, Result)
        or (
            isinstance(item, RuleText)
            and (not selected_names or any(name in selected_names for name in get_rule_identifiers(item)))
        )
    ]


def prove_rules(inputs: Sequence[RuleText | Result], jobs: int, listener: RuleListener) -> UserRules:
    """Prove the rules of `inputs`. Raise `InputError` unless every input is a rule that is proved."""
    texts = [item for item in inputs if isinstance(item, RuleText)]
    input_errors = [item for item in inputs if isinstance(item, Result)]
    with listener.track_progress("proving", len(texts)) as advance_progress:
        results = verify_all(texts, get_opcode_registry, Options(), jobs=jobs, on_result=advance_progress)
    if failures := [result for result in (*input_errors, *results) if result.verdict is not Verdict.PROVED]:
        listener.report_failures(failures)
    if input_errors:
        raise InputError(input_errors[0].message)
    rules = certify_rules(texts, results, get_opcode_registry())
    listener.report_proved_rules(rules)
    return UserRules(texts, rules)


def reject_cycles(
    user_rules: UserRules, jobs: int, listener: RuleListener, omitted_names: Collection[str] = ()
) -> None:
    """Raise `RulesLoop` if `user_rules` are in a cycle, among themselves or with the built-in rules.

    The built-in rules in `omitted_names` are left out.
    """
    findings = termination_check.check_termination_with_builtins(
        user_rules.with_proof_scopes, jobs=jobs, omitted_names=omitted_names
    )
    if findings.cycles:
        listener.report_cycles(findings.cycles)
        raise RulesLoop(findings.cycles[0])


def build_library(
    builtin_library: RuleLibrary,
    inputs: Sequence[RuleText | Result] | None,
    jobs: int,
    listener: RuleListener,
    selected_names: Sequence[str] = (),
) -> RuleLibrary:
    """Return `builtin_library`, modified to try the rules of `inputs` first.

    With `selected_names`, return a library of only the named rules, and skip the termination check. They are
    selected from `inputs`, or from the built-in rules if `inputs` is None.
    """
    user_rules = None if inputs is None else prove_rules(inputs, jobs, listener)
    if selected_names:
        candidates = builtin_library.list_rules() if user_rules is None else user_rules.rules
        return RuleLibrary.from_rules(
            [rule for name in selected_names for rule in find_rules_by_name(candidates, name)],
            get_opcode_registry(),
        )
    if user_rules is not None:
        reject_cycles(user_rules, jobs, listener)
        builtin_library.add_preferred_rules(user_rules.rules)
    return builtin_library


def diagnose_unmatchable_rules(rules: Sequence[ProvedRule], target: TargetInfo) -> Iterator[str]:
    """Yield a warning for each of `rules` for which no matcher can be compiled on `target`."""
    for proved_rule in rules:
        rule = proved_rule.rule
        try:
            for instance in proved_rule.list_instances()[:1]:
                compile_rule(instance, rule.stages[0], target)
        except Unsupported as error:
            yield f"{rule.span}: warning: '{rule.name}' will never fire: {error.message}"
