"""Both sides of a rule as graphs, which the page lays out when it shows the rule."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from verifier.dsl.printer import show_operand
from verifier.dsl.rule import Input, Instruction, Operand, Result, Rule, cone
from verifier.ops.op import flag_words

_MOST_INSTRUCTIONS = 48


class Box(NamedTuple):
    """`kind` is input, constant, removed, kept or added. An operand is an earlier box and which of its results.

    `gives` names the values of the program that the box stands for.
    """

    kind: str
    label: str
    name: str
    operands: tuple[tuple[int, int], ...]
    gives: list[str]


def pictures(rule: Rule, frozen: Collection[str]) -> tuple[list[Box], list[Box]] | None:
    """Before and after, unless the rule is too large to draw."""
    if len(rule.source) + len(rule.target) > _MOST_INSTRUCTIONS:
        return None
    kept = set(cone(each.new for each in rule.replacements))
    kinds = {each: "kept" if each in kept else "removed" for each in rule.source}
    before = _Side(kinds, ()).draw([(each.name, each.old) for each in rule.replacements])
    return before, _Side(kinds, frozen).draw([(each.name, each.new) for each in rule.replacements])


class _Side:
    def __init__(self, kinds: dict[Instruction, str], frozen: Collection[str]) -> None:
        self._kinds, self._frozen = kinds, frozen
        self._boxes: list[Box] = []
        self._drawn: dict[Input | Instruction, int] = {}

    def draw(self, results: Sequence[tuple[str, Operand]]) -> list[Box]:
        for name, value in results:
            self._boxes[self._box(value)].gives.append(name)
        return self._boxes

    def _add(self, kind: str, label: str, name: str = "", operands: Sequence[tuple[int, int]] = ()) -> int:
        self._boxes.append(Box(kind, label, name, tuple(operands), []))
        return len(self._boxes) - 1

    def _box(self, value: Operand) -> int:
        """A constant gets a box for each use, which saves long edges."""
        if isinstance(value, Input):
            if value not in self._drawn:
                drawn = self._add("input", value.name)
                self._drawn[value] = (
                    self._add("added", "freeze", "", [(drawn, 0)]) if value.name in self._frozen else drawn
                )
            return self._drawn[value]
        if not isinstance(value, Result):
            return self._add("constant", show_operand(value))
        instruction = value.instruction
        if instruction not in self._drawn:
            operands = [
                (self._box(each), each.index if isinstance(each, Result) else 0)
                for each in instruction.operands
            ]
            label = " ".join([instruction.op.name, *flag_words(instruction.flags)])
            names = [
                "_" if "-" in each.name else each.name for each in instruction.results
            ]  # `%add-1` is the parser's
            name = ", ".join(names) if set(names) != {"_"} else ""
            self._drawn[instruction] = self._add(self._kinds.get(instruction, "added"), label, name, operands)
        return self._drawn[instruction]
