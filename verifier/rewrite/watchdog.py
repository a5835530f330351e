"""Detects non-termination of the rewriter at run time."""

from collections import deque
from collections.abc import Iterable, Sequence

from verifier.ir.function import Function
from verifier.ir.instructions import Instruction
from verifier.ir.values import Value
from verifier.rewrite.compiled_rule import CompiledRule
from verifier.support.diagnostics import InputError

_MAX_FIRINGS_PER_INSTRUCTION = 200
_BASE_FIRING_LIMIT = 10_000


class NonTerminationError(InputError):
    """Rules form a rewrite cycle or grow a function without bound. `rule_names` is in firing order."""

    def __init__(
        self, reason: str, rules: Iterable[CompiledRule], function: Function, instruction: Instruction
    ) -> None:
        rule_spans = {rule.name: rule.span for rule in rules}
        super().__init__(
            f"rewriting @{function.name} {reason}: {', '.join(rule_spans)}",
            function.get_span(instruction),
            "\n    ".join(f"{span}: {name}" for name, span in rule_spans.items()),
        )
        self.rule_names = tuple(rule_spans)


class TerminationWatchdog:
    """Brent's cycle detection over the function and the worklist, after `warmup_firing_count` firings."""

    def __init__(self, function: Function, worklist: Sequence[Instruction]) -> None:
        self._function = function
        self._worklist = worklist
        self.warmup_firing_count = self._next_checkpoint = 64 + 8 * len(worklist)
        self._firing_limit = _BASE_FIRING_LIMIT + _MAX_FIRINGS_PER_INSTRUCTION * len(worklist)
        self._checkpoint_summary: object = None
        self._checkpoint_snapshot: object = None
        self._rules_since_checkpoint: dict[CompiledRule, None] = {}
        self._recent_rules: deque[CompiledRule] = deque(maxlen=256)

    def record_firing(
        self, firing_count: int, rule: CompiledRule, root: Instruction, instruction_count_delta: int
    ) -> None:
        """Raises `NonTerminationError` if the state equals the checkpoint's, or `firing_count` exceeds the limit."""
        self._rules_since_checkpoint[rule] = None
        self._recent_rules.append(rule)
        summary = rule, root.origin, instruction_count_delta, len(self._worklist)
        if summary == self._checkpoint_summary and self._take_snapshot() == self._checkpoint_snapshot:
            raise NonTerminationError("repeats itself", self._rules_since_checkpoint, self._function, root)
        if firing_count > self._firing_limit:
            raise NonTerminationError(
                f"has not stopped after {firing_count} steps", self._recent_rules, self._function, root
            )
        if firing_count >= self._next_checkpoint:
            self._next_checkpoint *= 2
            self._checkpoint_summary, self._checkpoint_snapshot, self._rules_since_checkpoint = (
                summary,
                self._take_snapshot(),
                {},
            )

    def _take_snapshot(self) -> object:
        instructions = self._function.list_instructions()
        value_ids: dict[Value, object] = {
            result: (index, result.index)
            for index, instruction in enumerate(instructions)
            for result in instruction.results
        }
        graph = [
            (
                instruction.op,
                instruction.flags,
                instruction.width,
                [value_ids.get(operand, operand) for operand in instruction.operands],
            )
            for instruction in instructions
        ]
        return graph, [value_ids[instruction] for instruction in self._worklist if instruction.block]
