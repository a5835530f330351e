"""The instructions of an example, with a slot for each literal, and the printing of rules from them."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain, count

from verifier.dsl.printer import print_instruction, print_operand
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    iterate_conjuncts,
)

_BIT_OPCODES = frozenset({"and", "or", "xor"})


class TypeMode(Enum):
    """Selects the types that a rule declares."""

    NONE = auto()  # even i1 is inferred
    BOOLEANS = auto()  # i1 only
    VARIABLES = auto()  # one width variable for each other width of the example
    CONCRETE = auto()  # the types of the example


@dataclass(frozen=True)
class Draft:
    """The choices that make a rule of a template.

    `constants` has the text of each slot that does not keep its literal. `assumptions` are conjuncts of the
    example's precondition, and `conditions` are further ones. The target freezes `frozen_inputs`.
    """

    flags: frozendict[Instruction, int]
    assumptions: tuple[Operand, ...]
    type_mode: TypeMode = TypeMode.CONCRETE
    constants: frozendict[Literal, str] = frozendict()
    conditions: tuple[str, ...] = ()
    frozen_inputs: tuple[Input, ...] = ()

    def remove_flags(self, instruction: Instruction, flags: int) -> Draft:
        return replace(self, flags=self.flags | {instruction: self.flags[instruction] & ~flags})


def get_width(operand: Operand) -> int:
    """Return the width of `operand`, which belongs to a rule with concrete types."""
    assert isinstance(operand.width, int)
    return operand.width


def get_signed_value(literal: Literal) -> int:
    sign_bit = 1 << get_width(literal) - 1
    return (literal.value ^ sign_bit) - sign_bit


def iterate_literals(operand: Operand) -> Iterator[Literal]:
    if isinstance(operand, Literal):
        yield operand
    elif isinstance(operand, Call):
        for argument in operand.arguments:
            yield from iterate_literals(argument)


def iterate_flags(flags: int) -> Iterator[int]:
    return (1 << index for index in range(flags.bit_length()) if flags >> index & 1)


class Template:
    """`target` omits the instructions of the example's target that repeat one of its source.

    `source_slots` and `target_slots` are the literal operands, except those of type i1. `widths` is ascending.
    """

    def __init__(self, name: str, example: Rule) -> None:
        self.name, self.example, self.source = name, example, example.source
        self.inputs, self.root = example.inputs, example.replacements[-1].source_value
        self._shared_results: dict[Operand, Operand] = {}
        self.target: list[Instruction] = []
        for instruction in example.target:
            if shared := next(
                (other for other in self.source if self._is_repeated(instruction, other)), None
            ):
                self._shared_results.update(zip(instruction.results, shared.results, strict=True))
            else:
                self.target.append(instruction)
        self.result = self.resolve_operand(example.replacements[-1].target_value)
        self.source_slots = self._list_slots([operand for step in self.source for operand in step.operands])
        self.target_slots = self._list_slots(
            [*[operand for step in self.target for operand in step.operands], self.result]
        )
        values: list[Operand] = [
            *self.source_slots,
            *self.inputs,
            *[result for step in (*self.source, *self.target) for result in step.results],
        ]
        self.widths = sorted({get_width(value) for value in values} - {1})
        self.names = self._choose_names()
        self.exact_draft = Draft(
            frozendict({step: step.flags for step in (*self.source, *self.target)}),
            tuple(iterate_conjuncts(example.precondition)),
        )

    @staticmethod
    def _list_slots(operands: list[Operand]) -> list[Literal]:
        return [operand for operand in operands if isinstance(operand, Literal) and operand.width != 1]

    def list_derived_slots(self, draft: Draft) -> list[Literal]:
        """Return the slots that a match does not bind: those of the target and of the assumptions."""
        literals = [literal for conjunct in draft.assumptions for literal in iterate_literals(conjunct)]
        return self.target_slots + [literal for literal in literals if literal.width in self.widths]

    def resolve_operand(self, operand: Operand) -> Operand:
        return self._shared_results.get(operand, operand)

    def _is_repeated(self, instruction: Instruction, original: Instruction) -> bool:
        def get_key(step: Instruction) -> tuple[object, ...]:
            operands = [
                (operand.width, operand.value)
                if isinstance(operand, Literal)
                else self.resolve_operand(operand)
                for operand in step.operands
            ]
            return step.op, step.flags, operands, [result.width for result in step.results]

        return get_key(instruction) == get_key(original)

    def pair_corresponding_slots(self) -> list[tuple[Literal, Literal]] | None:
        """Pair the slots of the two sides, or return None if the sides differ in more than literals and flags."""
        slot_pairs = []
        worklist: list[tuple[Operand, Operand]] = [(self.root, self.result)]
        for old, new in worklist:
            if old is new:
                continue
            if isinstance(old, Literal) and isinstance(new, Literal) and old.width == new.width != 1:
                slot_pairs.append((old, new))
            elif (
                isinstance(old, InstructionResult)
                and isinstance(new, InstructionResult)
                and (old.instruction.op, old.index, old.width) == (new.instruction.op, new.index, new.width)
            ):
                operands = zip(
                    old.instruction.operands, map(self.resolve_operand, new.instruction.operands), strict=True
                )
                worklist += [operand_pair for operand_pair in operands if operand_pair not in worklist]
            else:
                return None
        return slot_pairs

    def _choose_names(self) -> dict[Operand, str]:
        """Keep the names of the example, but replace numbers and the suffix that makes a name unique."""
        names: dict[Operand, str] = {}
        root = self.root
        results = [result for step in (*self.source, *self.target) for result in step.results]
        used = {
            self.resolve_operand(operand)
            for step in (*self.source, *self.target)
            for operand in step.operands
        }
        for value in dict.fromkeys([*self.inputs, root, *results]):
            assert isinstance(value, Input | InstructionResult)
            stem = value.name.rstrip("_")
            if (
                value is self.result
                and value is not root
                and value in results
                and value.instruction in self.target
            ):
                names[value] = names[root]
            elif isinstance(value, InstructionResult) and value not in {*used, root, self.result}:
                names[value] = "_"
            else:
                if re.match(r"%[\d._]|%u?$", stem):
                    stem = "%r" if value is root else self._suggest_name(value, names.values())
                candidates = chain([stem], (f"{stem}{number}" for number in count(2)))
                names[value] = next(name for name in candidates if name not in names.values())
        return names

    @staticmethod
    def _suggest_name(value: Input | InstructionResult, taken: Collection[str]) -> str:
        if isinstance(value, Input):
            return next((name for name in ("%x", "%y", "%z", "%w") if name not in taken), "%x")
        opcode = value.instruction.op.name.split()[0]
        return "%overflow" if value.index else "%cmp" if opcode == "icmp" else f"%{opcode}"

    def get_type_name(self, width: int, type_mode: TypeMode) -> str:
        if type_mode is TypeMode.CONCRETE or (width == 1 and type_mode is not TypeMode.NONE):
            return f"i{width}"
        if type_mode is TypeMode.VARIABLES:
            return f"Ty{self.widths.index(width) + 1 if len(self.widths) > 1 else ''}"
        return ""

    def print_rule(self, draft: Draft, extra_lines: Mapping[str, str] = frozendict()) -> str:
        """Return the text of a rule. `extra_lines` maps further lines of its source to lines of its target."""
        printer = _RulePrinter(self, draft)
        conjuncts = [*map(printer.print_assumption, draft.assumptions), *draft.conditions]
        source_lines = [printer.print_line(instruction) for instruction in self.source]
        target_lines = printer.print_freezes() + [printer.print_line(step) for step in self.target]
        if not (isinstance(self.result, InstructionResult) and self.result.instruction in self.target):
            target_lines.append(f"{self.names[self.root]} = {printer.print_value(self.result)}")
        precondition = [f"Pre: {' && '.join(conjuncts)}"] * bool(conjuncts)
        lines = [*extra_lines, *source_lines, "  =>", *extra_lines.values(), *target_lines]
        return "\n".join([f"Name: {self.name}", *precondition, *lines, ""])


class _RulePrinter:
    def __init__(self, template: Template, draft: Draft) -> None:
        self._template, self._draft = template, draft
        self._names = dict(template.names)
        self._typed_inputs: set[Operand] = set()

    def print_freezes(self) -> list[str]:
        """Return the lines that freeze inputs. Later lines use their results."""
        lines = []
        for value in self._draft.frozen_inputs:
            lines.append(f"{self._names[value]}.frozen = freeze {self._names[value]}")
            self._names[value] += ".frozen"
        return lines

    def print_value(self, operand: Operand, opcode: str = "") -> str:
        operand = self._template.resolve_operand(operand)
        if not isinstance(operand, Literal):
            return self._names.get(operand) or print_operand(operand)
        if operand in self._draft.constants:
            return self._draft.constants[operand]
        if operand.width == 1 and self._draft.type_mode is not TypeMode.NONE:
            return ("false", "true")[operand.value]
        value = get_signed_value(operand)
        return hex(operand.value) if opcode in _BIT_OPCODES and abs(value) > 4096 else str(value)

    def print_assumption(self, conjunct: Operand) -> str:
        def rename_leaves(operand: Operand) -> Operand:
            if isinstance(operand, Call):
                return replace(operand, arguments=tuple(map(rename_leaves, operand.arguments)))
            text = self.print_value(operand)
            return SymbolicConstant(operand.type, f"({text})" if " " in text else text)

        is_disjunction = isinstance(conjunct, Call) and conjunct.function.name == "||"
        return print_operand(rename_leaves(conjunct), is_nested=is_disjunction)

    def print_line(self, instruction: Instruction) -> str:
        """Declare the type of the operands only where no earlier line determines it."""
        op, type_mode = instruction.op, self._draft.type_mode
        texts = [self.print_value(operand, op.name) for operand in instruction.operands]
        first_index = int(op.name == "select")
        operands = instruction.operands[first_index:]
        type_name = self._template.get_type_name(get_width(operands[0]), type_mode)
        if type_name and not any(
            isinstance(operand, InstructionResult) or operand in self._typed_inputs for operand in operands
        ):
            texts[first_index] = f"{type_name} {texts[first_index]}"
        self._typed_inputs.update(instruction.operands)
        renamed = [
            SymbolicConstant(operand.type, text)
            for operand, text in zip(instruction.operands, texts, strict=True)
        ]
        line = print_instruction(
            replace(instruction, flags=self._draft.flags[instruction], operands=tuple(renamed))
        )
        if op.result_types[0] not in (*op.operand_types, 1) and (
            result_type := self._template.get_type_name(get_width(instruction.results[0]), type_mode)
        ):
            line += f" to {result_type}"
        return f"{', '.join(self._names[result] for result in instruction.results)} = {line}"
