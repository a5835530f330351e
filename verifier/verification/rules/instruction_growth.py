"""Warns about a `combine` rule that increases the instruction count when a matched value has another use."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    collect_dependencies,
)
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import GROWTH_WARNING_PREFIX
lazy from verifier.dsl.printer import print_instruction, print_operand

_USE_PREDICATES = ("hasOneUse", "unused")
#: The search is exponential in the number of predicates, both those in the precondition and those that it tries.
_MAX_PREDICATE_COUNT = 8
#: The parser's name for a nested instruction or a skipped result, which a rule cannot write.
_GENERATED_NAME = re.compile(r"(%[\w.]+)-(\d+)")


class _Fact(NamedTuple):
    """A predicate on the match site, such as `hasOneUse(value)`."""

    predicate: str
    value: Operand


type _Facts = frozenset[_Fact]


def check_instruction_growth(rule: Rule, scope: ProofScope) -> tuple[str, ...]:
    """Return a warning if `rule` can add instructions, and use checks in its precondition would prevent that.

    A rule that grows even with single uses is an expansion, and gets no warning. One that does so only
    because of its frozen inputs is counted for inputs that cannot be undef, which need no `freeze`.
    """
    if "combine" not in rule.stages or len(rule.source) < 2:
        return ()
    for frozen_names in dict.fromkeys([scope.frozen, ()]):
        counter = _InstructionCounter(rule, frozen_names, scope.exclusive)
        if counter.count_created(frozenset()) <= counter.count_removed(frozenset()):
            return ()
        match_sites = list(_enumerate_match_sites(rule.precondition))
        worst_site = max(match_sites, key=counter.compute_growth, default=None)
        if worst_site is None or counter.compute_growth(worst_site) <= 0:
            return ()
        if fixes := _find_smallest_fixes(counter, rule.precondition, match_sites):
            return (_format_warning(counter, worst_site, fixes),)
    return ()


class _InstructionCounter:
    """Counts the instructions that one firing creates and removes, given the facts that hold at the match site."""

    def __init__(self, rule: Rule, frozen_names: Collection[str], exclusive_names: Collection[str]) -> None:
        self._rule, self._exclusive_names = rule, exclusive_names
        self._new_values = {
            replacement.source_value: replacement.target_value
            for replacement in rule.replacements
            if replacement.source_value is not replacement.target_value
        }
        self._use_counts = Counter(operand for user in rule.source for operand in user.operands)
        self._created: dict[object, Instruction] = {}  # by value number, in topological order
        self._kept: set[Instruction] = set()
        self.frozen_inputs: set[Input] = set()
        numbers: dict[Operand, InstructionResult] = {}  # the first result that has the same value

        def get_number(operand: Operand) -> object:
            if isinstance(operand, Literal):
                return operand.value, operand.width
            if isinstance(operand, Call):
                return operand.function, operand.width, *map(get_number, operand.arguments)
            return numbers.get(operand, operand)

        def compute_key(instruction: Instruction) -> object:
            operands = tuple(map(get_number, instruction.operands))
            is_commutative = instruction.op.commuted_name == instruction.op.name
            operand_key = (frozenset(operands[:2]), operands[2:]) if is_commutative else operands
            return instruction.op.name, instruction.results[0].width, operand_key

        existing = {
            compute_key(instruction): instruction
            for instruction in rule.source
            if instruction.op.name != "freeze" and self._new_values.keys().isdisjoint(instruction.results)
        }
        for instruction in collect_dependencies(self._new_values.values()):
            inputs = [operand for operand in instruction.operands if isinstance(operand, Input)]
            frozen_inputs = [operand for operand in inputs if operand.name in frozen_names]
            self.frozen_inputs.update(frozen_inputs)
            is_cloned = bool(frozen_inputs) or any(
                numbers[operand].instruction not in self._kept
                for operand in instruction.operands
                if operand in numbers
            )
            key = compute_key(instruction)
            original = instruction if instruction in rule.source else existing.get(key)
            if original and not is_cloned:
                self._kept.add(original)
            else:
                original = self._created.setdefault(key, instruction)
            numbers.update(zip(instruction.results, original.results, strict=True))

    def count_created(self, facts: _Facts) -> int:
        """An instruction whose operands are all constants folds, and is not counted."""
        constants = {fact.value for fact in facts if fact.predicate == "isConstant"}
        count = len(self.frozen_inputs - constants)
        for instruction in self._created.values():
            if all(
                operand in constants or not isinstance(operand, Input | InstructionResult)
                for operand in instruction.operands
            ):
                constants.update(instruction.results)
            else:
                count += 1
        return count

    def count_removed(self, facts: _Facts) -> int:
        """A value that the rule does not redefine has a use outside the match, unless `facts` exclude one."""
        removed_count = 0
        live_operands: set[Operand] = set()
        for instruction in reversed(self._rule.source):
            if instruction not in self._kept and all(
                result in self._new_values
                or (result not in live_operands and self._is_used_only_in_match(result, facts))
                for result in instruction.results
            ):
                removed_count += 1
            else:
                live_operands.update(instruction.operands)
        return removed_count

    def compute_growth(self, facts: _Facts) -> int:
        return self.count_created(facts) - self.count_removed(facts)

    def _is_used_only_in_match(self, value: InstructionResult, facts: _Facts) -> bool:
        return value.name in self._exclusive_names or self._get_use_check(value) in facts

    def _get_use_check(self, value: InstructionResult) -> _Fact:
        return _Fact("hasOneUse" if self._use_counts[value] else "unused", value)

    def list_use_checks(self) -> list[_Fact]:
        """The checks that could let an instruction die, nearest to the root first."""
        return [
            self._get_use_check(result)
            for instruction in reversed(self._rule.source)
            if instruction not in self._kept
            for result in instruction.results
            if result not in self._new_values and self._use_counts[result] < 2
        ]


def _iterate_facts(condition: Operand | None) -> Iterator[_Fact]:
    if isinstance(condition, Call):
        if condition.function.name in (*_USE_PREDICATES, "isConstant"):
            yield _Fact(condition.function.name, condition.arguments[0])
        elif condition.function.name in ("!", "&&", "||"):
            for argument in condition.arguments:
                yield from _iterate_facts(argument)


def _can_evaluate_to(expected: bool, condition: Operand | None, facts: _Facts) -> bool:
    """Whether `condition` can be `expected` where exactly `facts` hold. Its other atoms are unconstrained."""
    if not isinstance(condition, Call):
        return True
    match condition.function.name:
        case "!":
            return _can_evaluate_to(not expected, condition.arguments[0], facts)
        case "&&" | "||" as operator:
            combine = all if (operator == "&&") == expected else any
            return combine(_can_evaluate_to(expected, argument, facts) for argument in condition.arguments)
        case "hasOneUse" | "unused" | "isConstant" as predicate:
            return (_Fact(predicate, condition.arguments[0]) in facts) == expected
    return True


def _enumerate_match_sites(precondition: Operand | None) -> Iterator[_Facts]:
    """The sets of facts under which `precondition` can hold. Facts beyond `_MAX_PREDICATE_COUNT` are true."""
    facts = list(dict.fromkeys(_iterate_facts(precondition)))
    choices = [[(), (fact,)] for fact in facts[:_MAX_PREDICATE_COUNT]]
    for chosen in product(*choices):
        match_site = frozenset(facts[_MAX_PREDICATE_COUNT:]).union(*chosen)
        if _can_evaluate_to(True, precondition, match_site):
            yield match_site


def _find_smallest_fixes(
    counter: _InstructionCounter, precondition: Operand | None, match_sites: Sequence[_Facts]
) -> list[tuple[_Fact, ...]]:
    """The smallest sets of use checks with which the rule can still fire, and never grows."""
    checks = counter.list_use_checks()[:_MAX_PREDICATE_COUNT]

    def is_fix(added_checks: tuple[_Fact, ...]) -> bool:
        restricted_sites = (site.union(added_checks) for site in match_sites)
        firing_sites = [site for site in restricted_sites if _can_evaluate_to(True, precondition, site)]
        return bool(firing_sites) and all(counter.compute_growth(site) <= 0 for site in firing_sites)

    for size in range(1, len(checks) + 1):
        if fixes := list(filter(is_fix, combinations(checks, size))):
            return fixes
    return []


def _format_warning(
    counter: _InstructionCounter, match_site: _Facts, fixes: Sequence[tuple[_Fact, ...]]
) -> str:
    """Single checks are alternatives. Of larger `fixes`, the one nearest to the root is printed."""
    are_alternatives = len(fixes[0]) == 1
    checks = [check for fix in (fixes if are_alternatives else fixes[:1]) for check in fix][::-1]
    condition = (" || " if are_alternatives else " && ").join(
        f"{check.predicate}({print_operand(check.value)})" for check in checks
    )
    *other_names, last_name = [print_operand(check.value) for check in checks if check not in match_site]
    subject = (
        f"{', '.join(other_names)} and {last_name} have other uses"
        if other_names
        else f"{last_name} has another use"
    )
    freeze_note = f" (including {len(counter.frozen_inputs)} freeze)" if counter.frozen_inputs else ""
    warning = (
        f"{GROWTH_WARNING_PREFIX} when {subject}: it creates {counter.count_created(match_site)}{freeze_note} "
        f"and removes {counter.count_removed(match_site)}; add `{condition}` to the precondition"
    )
    for _, value in checks:
        if isinstance(value, InstructionResult) and _GENERATED_NAME.fullmatch(value.name):
            role = f"result {value.index + 1} of " if len(value.instruction.results) > 1 else ""
            warning += f"; name {role}`{print_instruction(value.instruction)}` {value.name}"
    return _GENERATED_NAME.sub(r"\1.\2", warning)
