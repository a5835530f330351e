"""Applies the proved rules of one stage until none matches."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

from verifier.analysis.value_tracking import get_widths
from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction, Operation
from verifier.ir.values import POISON, Value
from verifier.ops.integer import OPS
from verifier.ops.op import Op
from verifier.rewrite.compiled_rule import CompiledRule
from verifier.rewrite.editor import FunctionEditor
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.memo_table import MemoTable
from verifier.rewrite.rule_index import Candidates, RuleIndex
from verifier.rewrite.target_info import TargetInfo
from verifier.rewrite.watchdog import NonTerminationError, TerminationWatchdog

__all__ = ["NonTerminationError", "RewriteSession", "Rewriter", "RuleMatch", "SessionTracer"]

_FREEZE = OPS["freeze"]
_get_shape = attrgetter("shape")

type _Bindings = tuple[Any, ...]
type MatchCallback = Callable[[CompiledRule, Callable[..., bool], _Bindings], bool]


class SessionTracer(Protocol):
    """Supplies sessions that report their firings, in place of the plain `RewriteSession`."""

    def create_session(self, rewriter: Rewriter, function: Function) -> RewriteSession: ...


class Rewriter:
    """The rules of one stage for one target. One instance is reused for every function.

    Rules are tried in file order or, if `is_cost_ordered`, the greatest cost reduction first.
    If `is_users_first`, an instruction is visited before its operands, so the largest pattern matches first.
    If `is_ir_only`, a rule whose target has no LLVM IR equivalent does not fire.
    Floating-point rules fire only with `has_floats`, which needs functions in the default floating-point environment.
    `candidates` maps an operation, its width, whether its two operands are identical, and the operand
    shapes to the matchers that may match.
    """

    def __init__(
        self,
        library: RuleLibrary,
        stage: str,
        target: TargetInfo,
        *,
        is_users_first: bool = False,
        is_cost_ordered: bool = False,
        is_ir_only: bool = False,
        has_floats: bool = False,
        tracer: SessionTracer | None = None,
    ) -> None:
        self.target = target
        self.is_users_first = is_users_first
        self.firing_counts: Counter[str] = Counter()
        self.library = library
        self.stage = stage
        self._is_cost_ordered = is_cost_ordered
        self._is_ir_only = is_ir_only
        self.has_floats = has_floats
        self._tracer = tracer
        self.rule_indexes = rule_indexes = MemoTable[Op, RuleIndex](
            lambda op: RuleIndex(op, self._find_rules(op), library.matchers)
        )
        self.candidates = MemoTable[tuple[Any, ...], Candidates](
            lambda key: rule_indexes[key[0]].find_candidates(key[1], key[2], key[3:])
        )
        self.has_rules = MemoTable[Op | None, bool](
            lambda op: op is not None and bool(rule_indexes[op].entries)
        )
        self.forwarding_rules: dict[tuple[Any, ...], CompiledRule | None] = {}

    def rewrite_function(self, function: Function) -> int:
        """Rewrites `function` to a fixed point, and returns the number of firings.

        Raises `NonTerminationError` if the rules cycle or exceed the firing limit.
        """
        return self.create_session(function).run_to_fixed_point()

    def create_session(self, function: Function) -> RewriteSession:
        return self._tracer.create_session(self, function) if self._tracer else RewriteSession(self, function)

    def _find_rules(self, op: Op) -> list[CompiledRule]:
        rules = list(
            filter(self.is_rule_allowed, self.library.get_rules_for_root(op, self.stage, self.target))
        )
        return (
            sorted(rules, key=lambda rule: (not rule.is_preferred, -rule.cost_reduction))
            if self._is_cost_ordered
            else rules
        )

    def is_rule_allowed(self, rule: CompiledRule) -> bool:
        return (not self._is_ir_only or rule.is_expressible_in_ir) and (
            self.has_floats or not rule.has_floats
        )


@dataclass(frozen=True, slots=True)
class RuleMatch:
    """A match of `rule`. `bindings` holds the arguments of the rule's `build` function."""

    rule: CompiledRule
    bindings: _Bindings

    @property
    def values(self) -> dict[str, Value]:
        """The matched values, by their names in the rule."""
        return dict(zip(self.rule.value_names, self.bindings, strict=False))

    @property
    def instructions(self) -> list[Instruction]:
        """The matched instructions, the root first."""
        return [self.bindings[index] for index in self.rule.instruction_indices]


class RewriteSession(FunctionEditor):
    """The state of a `Rewriter` while it rewrites one function."""

    def __init__(self, rewriter: Rewriter, function: Function) -> None:
        super().__init__(function, rewriter.target, rewriter.has_rules)
        self._rewriter = rewriter
        self._candidates = rewriter.candidates
        self._last_fired_rule: CompiledRule | None = None

    def run_to_fixed_point(self) -> int:
        worklist, has_rules, is_users_first = self.worklist, self.has_rules, self._rewriter.is_users_first
        self._initialize_worklist()
        watchdog = TerminationWatchdog(self.function, worklist)
        warmup_firing_count = watchdog.warmup_firing_count
        match_instruction, simplify_instruction, fire_rule, firing_count = (
            self._match_instruction,
            self._simplify_instruction,
            self._fire_rule,
            0,
        )
        while worklist:
            instruction = worklist.pop()
            instruction.is_queued = False
            if not instruction.block:
                continue
            if (
                instruction.simplified_operands is not instruction.operands or not instruction.users
            ) and simplify_instruction(instruction):
                continue
            if not has_rules[instruction.op] or not match_instruction(instruction, fire_rule):
                continue
            for created in (
                self.created_instructions if is_users_first else reversed(self.created_instructions)
            ):
                if not created.is_queued and (
                    has_rules[created.op] or not created.users or not created.simplified_operands
                ):
                    created.is_queued = True
                    worklist.append(created)
            firing_count += 1
            if firing_count >= warmup_firing_count:
                assert self._last_fired_rule
                watchdog.record_firing(
                    firing_count, self._last_fired_rule, instruction, self.instruction_count_delta
                )
        return firing_count

    def find_matches(self, instruction: Instruction) -> list[RuleMatch]:
        """Every match rooted at `instruction`, in the order that `run_to_fixed_point` tries them."""
        matches: list[RuleMatch] = []

        def record_match(rule: CompiledRule, _: object, bindings: _Bindings) -> bool:
            matches.append(RuleMatch(rule, bindings))
            return False

        if instruction.op:
            self._match_instruction(instruction, record_match)
        return matches

    def apply_match(self, match: RuleMatch) -> bool:
        """Fires `match` if it still matches. Returns whether the function changed."""
        root = match.instructions[0]

        def fire_if_same(rule: CompiledRule, build: Callable[..., bool], bindings: _Bindings) -> bool:
            return (
                rule is match.rule and bindings == match.bindings and self._fire_rule(rule, build, bindings)
            )

        return root.block is not None and self._match_instruction(root, fire_if_same)

    def forward_operands(self, op: Op, result_widths: tuple[int, ...], operand: Value) -> Sequence[Value]:
        """Avoids creating a `split` of a `join` only to remove it. A forwarding rule depends only on widths."""
        definition = operand.instruction
        if definition is not operand or not definition.op or definition.flags:
            return ()
        key, forwarding_rules = (
            (op, result_widths, definition.op, definition.width, get_widths(definition.operands)),
            self._rewriter.forwarding_rules,
        )
        if key not in forwarding_rules:
            forwarding_rules[key] = self._find_forwarding_rule(Operation(op, 0, result_widths, (operand,)))
        if (rule := forwarding_rules[key]) is None:
            return ()
        self._rewriter.firing_counts[rule.name] += 1
        return [definition.operands[index] for index in rule.forwarded_operand_indices]

    def _find_forwarding_rule(self, probe: Operation) -> CompiledRule | None:
        """The first candidate rule for `probe`, which is in no block, if it matches and only forwards operands."""
        probe.users[probe] = None
        rule = self._rewriter.rule_indexes[probe.op].find_first_rule(
            probe.width, False, [probe.operands[0].shape]
        )
        matchers = self._rewriter.library.matchers
        if (
            rule
            and rule.forwarded_operand_indices
            and matchers[rule](self, probe, probe.operands, lambda *_: True)
        ):
            return rule
        return None

    def _initialize_worklist(self) -> None:
        """Enqueues every instruction. Dead and redundant ones are removed first, so use counts are accurate."""
        instructions = [
            instruction
            for block in compute_reverse_postorder(self.function)
            for instruction in block
            if instruction.op
        ]
        for instruction in instructions:
            instruction.is_queued = True
        for instruction in instructions:
            if (
                instruction.simplified_operands is not instruction.operands or not instruction.users
            ) and instruction.block:
                self._simplify_instruction(instruction)
        self.worklist += instructions if self._rewriter.is_users_first else reversed(instructions)

    def _simplify_instruction(self, instruction: Instruction) -> bool:
        """Removes `instruction` if it is dead, constant or redundant. Returns whether it was replaced or erased."""
        op, operands = instruction.op, instruction.operands
        assert op
        if not instruction.users and not instruction.is_used():
            self.erase_dead_instructions(instruction)
            return True
        if (
            not operands or operands[0].instruction is None or operands[-1].shape is POISON or op is _FREEZE
        ) and (
            folded := self.fold_instruction(op, instruction.flags, get_widths(instruction.results), operands)
        ):
            return self.replace_all_uses(instruction, folded)
        equivalent = self.record_value_number(instruction)
        if equivalent is None:
            instruction.simplified_operands = (
                None if op is _FREEZE else operands
            )  # folding a freeze depends on analyses
            return False
        return self.merge_equivalent_instructions(instruction, equivalent) and not instruction.block

    def _match_instruction(self, instruction: Instruction, on_match: MatchCallback) -> bool:
        operands = instruction.operands
        if len(operands) == 2:
            a, b = operands
            candidates = self._candidates[instruction.op, instruction.width, a is b, a.shape, b.shape]
            swapped_operands: tuple[Value, ...] = b, a
        elif len(operands) == 1:
            candidates, swapped_operands = (
                self._candidates[instruction.op, instruction.width, False, operands[0].shape],
                operands,
            )
        else:
            candidates = self._candidates[
                instruction.op, instruction.width, False, *map(_get_shape, operands)
            ]
            swapped_operands = operands[1::-1] + operands[2:]
        for matcher, is_swapped in candidates:  # `any` with a generator is too slow here
            if matcher(self, instruction, swapped_operands if is_swapped else operands, on_match):
                return True
        return False

    def _fire_rule(self, rule: CompiledRule, build: Callable[..., bool], bindings: _Bindings) -> bool:
        self.created_instructions = []
        if not build(self, *bindings):
            return False
        self._last_fired_rule = rule
        self._rewriter.firing_counts[rule.name] += 1
        return True
