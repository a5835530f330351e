"""A library of proved rules, which are compiled on demand per root operation and cached on disk."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ops.op import Op
from verifier.rewrite.compiled_rule import CompiledRule, Matcher
from verifier.rewrite.matcher_cache import MatcherCache
from verifier.rewrite.memo_table import MemoTable
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.verification.proved_rule import ProvedRule
lazy from verifier.dsl.rule import InstructionResult
lazy from verifier.ledger.builtin_rules import hash_builtin_rules, load_builtin_rules
lazy from verifier.rewrite.matcher.compiler import compile_rule
lazy from verifier.rewrite.matcher.ir_mapping import get_ir_op

type _RulesByRoot = dict[tuple[str, str], list[ProvedRule]]


class RuleLibrary:
    """With a `fingerprint`, which must change whenever the rules do, a cache hit does not call `load_rules`."""

    def __init__(
        self, load_rules: Callable[[], Iterable[ProvedRule]], registry: OpcodeRegistry, fingerprint: str = ""
    ) -> None:
        self.ops = registry.ops
        self._load_rules = load_rules
        self._fingerprint = fingerprint
        self._get_matcher_cache = cache(partial(MatcherCache, fingerprint))
        self._compiled_rules: dict[tuple[Op, str, str], list[CompiledRule]] = {}
        self.matchers = MemoTable[CompiledRule, Matcher](lambda rule: rule.load_matcher(registry.ops))
        self._preferred_rules: list[ProvedRule] = []
        self._preferred_by_root: _RulesByRoot = {}
        self._disabled_names: set[str] = set()

    @staticmethod
    def from_rules(rules: Iterable[ProvedRule], registry: OpcodeRegistry | None = None) -> RuleLibrary:
        proved_rules = _require_proved_rules(rules)
        return RuleLibrary(lambda: proved_rules, registry or OpcodeRegistry())

    @staticmethod
    def load_builtin(registry: OpcodeRegistry) -> RuleLibrary:
        return RuleLibrary(lambda: load_builtin_rules(registry), registry, hash_builtin_rules())

    def add_preferred_rules(self, rules: Iterable[ProvedRule]) -> None:
        """Adds `rules`, which are tried before all others regardless of cost."""
        self._preferred_rules += _require_proved_rules(rules)
        self._preferred_by_root = _index_by_root(self._preferred_rules)

    def disable_rules(self, names: Iterable[str]) -> None:
        """Disables the rules in `names`. Preferred rules are not affected."""
        self._disabled_names.update(names)

    @cached_property
    def _standard_rules(self) -> list[ProvedRule]:
        return list(self._load_rules())

    def list_rules(self) -> list[ProvedRule]:
        return self._preferred_rules + self._standard_rules

    def get_rules_for_root(self, op: Op, stage: str, target: TargetInfo) -> list[CompiledRule]:
        """The rules whose root is `op` or its swapped-operand form, in file order."""
        rules = self._get_standard_rules(op, stage, target)
        if self._disabled_names:
            rules = [rule for rule in rules if rule.name not in self._disabled_names]
        preferred = _compile_rules(self._preferred_by_root.get((stage, op.name), ()), stage, target)
        return [replace(rule, is_preferred=True) for rule in preferred] + rules

    def _get_standard_rules(self, op: Op, stage: str, target: TargetInfo) -> list[CompiledRule]:
        matcher_cache = self._get_matcher_cache(stage, target.name) if self._fingerprint else None
        rules = self._compiled_rules.get((op, stage, target.name))
        if rules is None and matcher_cache:
            rules = matcher_cache.read_rules(op.name)
        if rules is None:
            rules = _compile_rules(self._standard_by_root.get((stage, op.name), ()), stage, target)
            if matcher_cache:
                matcher_cache.write_rules(op.name, rules)
        self._compiled_rules[op, stage, target.name] = rules
        return rules

    def preload_matchers(self, ops: Iterable[Op], stage: str, target: TargetInfo) -> None:
        """Eagerly loads the matchers for `ops`, which are otherwise loaded on demand."""
        for op in ops:
            self.matchers.update(
                {rule: rule.load_matcher(self.ops) for rule in self._get_standard_rules(op, stage, target)}
            )

    def write_prebuilt_matchers(self, package_root: Path, stage: str, target: TargetInfo) -> None:
        """Compiles the rules of `stage` into `package_root`, so that the installed package need not."""
        rules_by_root = {
            root: root_rules
            for (rule_stage, root), root_rules in self._standard_by_root.items()
            if rule_stage == stage
        }
        compiled = {
            root: _compile_rules(root_rules, stage, target) for root, root_rules in rules_by_root.items()
        }
        self._get_matcher_cache(stage, target.name).write_prebuilt(package_root, compiled)

    @cached_property
    def _standard_by_root(self) -> _RulesByRoot:
        return _index_by_root(self._standard_rules)


def _require_proved_rules(rules: Iterable[ProvedRule]) -> list[ProvedRule]:
    proved_rules = list(rules)
    if not all(isinstance(proved_rule, ProvedRule) for proved_rule in proved_rules):
        raise TypeError("only proved rules may fire")
    return proved_rules


def _index_by_root(rules: Iterable[ProvedRule]) -> _RulesByRoot:
    index: _RulesByRoot = {}
    for proved in rules:
        if isinstance(root := proved.rule.root, InstructionResult):
            op = get_ir_op(root.instruction)
            for key in {
                (stage, name)
                for stage in proved.rule.stages
                for name in (op.name, op.commuted_name or op.name)
            }:
                index.setdefault(key, []).append(proved)
    return index


def _compile_rules(rules: Sequence[ProvedRule], stage: str, target: TargetInfo) -> list[CompiledRule]:
    """Skips each rule that has no matcher. Such a rule never fires."""
    if not rules:
        return []

    compiled = []
    for proved in rules:
        with suppress(Unsupported):
            compiled += [compile_rule(instance, stage, target) for instance in proved.list_instances()]
    return [rule for rule in compiled if rule]
