"""Writes a pair as the text of a rule, with a variable for each width."""

import re
from enum import Enum, auto
from typing import NamedTuple

from verifier.ir.attributes import NO_VALUE_ATTRIBUTES
from verifier.ir.function import Function
from verifier.ir.instructions import (
    AtomicInst,
    CallInst,
    DebugRecord,
    ExtractValueInst,
    GenericOperation,
    Instruction,
    MemoryAccessInst,
    Operation,
    ReturnInst,
)
from verifier.ir.types import IntegerType
from verifier.ir.values import POISON, UNDEF, Value
from verifier.ops.functions import COMPARISON_OPERATORS
from verifier.ops.op import Op, get_flag_names
from verifier.support.diagnostics import Unsupported
from verifier.symexec.memory_intrinsics import INTRINSIC_HANDLERS as MEMORY_INTRINSICS
from verifier.verification.functions.pairing import Pair

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "shl": "<<", "lshr": "u>>", "ashr": ">>",
    "udiv": "/u", "sdiv": "/", "urem": "%u", "srem": "%",
    **{f"icmp {predicate}": operator for operator, predicate in COMPARISON_OPERATORS.items()},
}  # fmt: skip
_FUNCTIONS = frozenset({"umin", "umax", "smin", "smax", "abs", "ctpop", "ctlz", "cttz"})
_BIT_COUNT_OPCODES = frozenset({"shl", "lshr", "ashr", "fshl", "fshr", "ctlz", "cttz", "ctpop"})
_DIVISIONS = frozenset({"udiv", "sdiv", "urem", "srem"})


class WidthHeuristic(Enum):
    """Selects which constants equal to the width, or the width minus 1, are generalized to `width(...)`."""

    USUAL = auto()  # width - 1 always; the width where it is subtracted from or compared
    ALWAYS = auto()
    SHIFTS = auto()  # only shift amounts


class _Definition(NamedTuple):
    """A value is the result at `result_index` of `instruction`, which applies `op`."""

    instruction: Instruction
    op: Op
    flags: int
    operands: tuple[Value, ...]
    result_index: int


class RuleWriter:
    """With `uses_symbols`, a noundef argument is written as a constant, which is never poison.

    With `relates_widths`, constants are also read as the limits and sizes of the pair's other widths.
    `is_weakened` says that the rule assumes less than the source may.
    """

    def __init__(
        self,
        pair: Pair,
        parameter_indices: list[int],
        heuristic: WidthHeuristic,
        uses_symbols: bool,
        relates_widths: bool,
    ) -> None:
        self._name, self._heuristic, self._relates_widths = pair.name, heuristic, relates_widths
        self.source, self._target = pair.source.load_function(), pair.target.load_function()
        self.uses_symbols = uses_symbols
        self.is_weakened = False
        self._type_names: dict[int, str] = {1: "i1"}
        self._used_names: set[str] = set()
        self.values_by_width: dict[int, str] = {}
        self.argument_names: dict[int, str] = {}
        for index in parameter_indices:
            argument = self.source.arguments[index]
            is_symbol = uses_symbols and "noundef" in argument.attributes
            self.argument_names[index] = f"C{index + 1}" if is_symbol else self.create_name(argument.name)
            self.values_by_width.setdefault(argument.width, self.argument_names[index])

    def write_rule(self) -> str:
        conjuncts, lines = self.write_sides()
        source_attributes, target_attributes = (
            function.return_attributes.value_attributes for function in (self.source, self._target)
        )
        if target_attributes not in (source_attributes, NO_VALUE_ATTRIBUTES):
            span = self._target.get_span(self._target.blocks[0].terminator)
            raise Unsupported(self.describe_unsupported("a new attribute on the result"), span)
        self.is_weakened |= source_attributes != target_attributes
        precondition = [f"Pre: {' && '.join(conjuncts)}"] * bool(conjuncts)
        name = re.sub(r"[^\w.-]", "-", self._name)
        return "\n".join([f"Name: {name}", *precondition, *lines, ""])

    def write_sides(self) -> tuple[list[str], list[str]]:
        """Return the conjuncts of the precondition, and the lines of the source and the target."""
        source = _SideWriter(self, self.source, "")
        target = _SideWriter(self, self._target, source.root_name)
        if not (
            target.preconditions.keys() <= source.preconditions.keys()
            and target.dropped_flags <= source.dropped_flags
        ):
            raise target.create_error("an assumption that only the target makes")
        self.is_weakened |= source.has_unused_division
        return list(source.preconditions), [*source.lines, "  =>", *target.lines]

    def describe_unsupported(self, construct: str) -> str:
        return f"--any-width cannot lift {construct}"

    def is_ignored(self, instruction: Instruction) -> bool:
        """Return whether the side effects and attributes of `instruction` are left out of the rule."""
        return isinstance(instruction, DebugRecord)

    def create_name(self, name: str) -> str:
        name = "%" + re.sub(r"[^\w.]", "_", name[1:], flags=re.ASCII)
        while name in self._used_names or name == "%u":
            name += "_"
        self._used_names.add(name)
        return name

    def get_type_name(self, width: int) -> str:
        count = len(self._type_names)
        return self._type_names.setdefault(width, f"Ty{count if count > 1 else ''}")

    def write_constant(self, value: int, width: int, opcode: str, operand_index: int) -> str:
        if width == 1:
            return ("false", "true")[value]
        sign_bit = 1 << width - 1
        width_text = f"width({self.values_by_width[width]})" if width in self.values_by_width else ""
        is_amount = opcode in _BIT_COUNT_OPCODES and operand_index > 0
        is_bit_count = is_amount or self._heuristic is WidthHeuristic.ALWAYS
        is_usual = self._heuristic is WidthHeuristic.USUAL
        if width_text and value > 1:
            if value == width - 1 and (is_bit_count or is_usual) and value != sign_bit - 1:
                return f"({width_text} - 1)"
            if value == width and (
                is_bit_count
                or (is_usual and (opcode, operand_index) in (("sub", 0), ("urem", 1), ("icmp", 1)))
            ):
                return width_text
            if value in (sign_bit, sign_bit - 1):
                return f"{'~' * (value != sign_bit)}(1 << ({width_text} - 1))"
        number = (value ^ sign_bit) - sign_bit
        return (
            self._relates_widths and width_text and self._write_relative(number, width, width_text)
        ) or str(number)

    def _write_relative(self, number: int, width: int, width_text: str) -> str | None:
        for bits, name in self.values_by_width.items():
            other = f"width({name})"
            if bits in (1, width) or abs(number) < 2:
                continue
            forms = {bits - 1: f"({other} - 1)", bits: other}
            forms[abs(width - bits)] = (
                f"({width_text} - {other})" if bits < width else f"({other} - {width_text})"
            )
            for power, text in ((1 << bits - 1, f"(1 << ({other} - 1))"), (1 << bits, f"(1 << {other})")):
                forms |= {power: text, power - 1: f"({text} - 1)", -power: f"-{text}"}
            if number in forms:
                return forms[number]
        return None


def _match_operation(instruction: Instruction) -> tuple[Op, int, tuple[Value, ...]] | None:
    match instruction:
        case Operation():
            return instruction.op, instruction.flags, instruction.operands
        case GenericOperation():
            return instruction.generic_op, instruction.flags, instruction.operands
        case CallInst():
            return instruction.match_operation()
    return None


def _has_value_attributes(instruction: Instruction) -> bool:
    call_attributes = (
        instruction.call_site.parameter_attributes if isinstance(instruction, CallInst | Operation) else ()
    )
    values = [instruction.value_attributes, *[attributes.value_attributes for attributes in call_attributes]]
    return any(attributes != NO_VALUE_ATTRIBUTES for attributes in values)


class _SideWriter:
    """`dropped_flags` has the parts of preconditions that are written without their flags."""

    def __init__(self, writer: RuleWriter, function: Function, root_name: str) -> None:
        self._writer, self._function = writer, function
        self.lines: list[str] = []
        self.preconditions: dict[str, None] = {}
        self.dropped_flags: set[tuple[str, int]] = set()
        self._is_source = not root_name
        self._instruction: Instruction | None = None
        self._names: dict[Value, str] = {
            function.arguments[index]: name for index, name in writer.argument_names.items()
        }
        self._result_names: dict[Instruction, list[str]] = {}
        terminator = function.blocks[0].terminator
        if not isinstance(terminator, ReturnInst):
            raise self.create_error("control flow")
        types = [function.return_type, *[argument.type for argument in self._names]]
        for type in types:
            if not isinstance(type, IntegerType):
                raise self.create_error(f"the type {type}")
        (returned,) = terminator.operands
        self.root_name = root_name or writer.create_name(returned.name if returned.instruction else "%r")
        if definition := self._find_definition(returned):
            self._write_instruction(definition, {definition.result_index: self.root_name})
        else:
            type_name = writer.get_type_name(returned.width)
            self.lines.append(f"{self.root_name} = {type_name} {self._write_operand(returned, '', 0)}")
        self._add_parameter_preconditions()
        instructions = [step for step in function.blocks[0] if not writer.is_ignored(step)]
        for self._instruction in instructions:
            self._add_instruction_preconditions(self._instruction)
        self.has_unused_division = any(
            step not in self._result_names and step.opcode in _DIVISIONS for step in instructions
        )
        if self.has_unused_division and not self._is_source:
            raise self.create_error("an unused division")

    def create_error(self, construct: str) -> Unsupported:
        return Unsupported(
            self._writer.describe_unsupported(construct), self._function.get_span(self._instruction)
        )

    def _add_parameter_preconditions(self) -> None:
        writer = self._writer
        for index, name in writer.argument_names.items():
            argument = self._function.arguments[index]
            attributes, width = argument.value_attributes, argument.width
            if attributes.is_noundef and "noundef" not in writer.source.arguments[index].attributes:
                raise self.create_error("a new noundef")
            for (bounds,) in attributes.ranges:
                low, high = (writer.write_constant(bound % (1 << width), width, "", 0) for bound in bounds)
                offset = f" - {low}" * (low != "0")
                self.preconditions[f"{name}{offset} u< {high}{offset}"] = None
                writer.is_weakened |= not attributes.is_noundef

    def _add_instruction_preconditions(self, instruction: Instruction) -> None:
        call = instruction if isinstance(instruction, CallInst) else None
        if isinstance(instruction, MemoryAccessInst | AtomicInst) or (
            call and call.intrinsic_name in MEMORY_INTRINSICS
        ):
            raise self.create_error("a memory access")
        is_assume = call is not None and call.callee_name == "llvm.assume"
        if call and not (is_assume or call.match_operation() or call.callee_name == "llvm.donothing"):
            raise self.create_error("this call")
        if call and is_assume and all(bundle.tag == "ignore" for bundle in call.bundles):
            self.preconditions[self._write_condition(call.arguments[0])] = None
        elif is_assume or _has_value_attributes(instruction):
            if not self._is_source:
                raise self.create_error("an attribute on a call")
            self._writer.is_weakened = True

    def _find_definition(self, value: Value) -> _Definition | None:
        instruction, result_index = value.instruction, 0
        if instruction is None:
            return None
        if isinstance(instruction, ExtractValueInst) and (aggregate := instruction.operands[0].instruction):
            result_index, instruction = instruction.indices[0], aggregate
        self._instruction = instruction
        matched = _match_operation(instruction)
        if matched is None or not all(isinstance(operand.type, IntegerType) for operand in matched[2]):
            raise self.create_error(f"'{instruction.opcode}' on these types")
        return _Definition(instruction, *matched, result_index)

    def _write_operand(self, value: Value, opcode: str, operand_index: int) -> str:
        if definition := self._find_definition(value):
            return self._write_instruction(definition, {})[definition.result_index]
        if value in self._names:
            return self._names[value]
        if value.const is not None:
            return self._writer.write_constant(value.const, value.width, opcode, operand_index)
        if value.shape not in (UNDEF, POISON):
            raise self.create_error("a constant expression")
        return "undef" if value.shape is UNDEF else "poison"

    def _write_instruction(self, definition: _Definition, given_names: dict[int, str]) -> list[str]:
        instruction, op, flags, operands, _ = definition
        if instruction not in self._result_names:
            writer, width = self._writer, instruction.width or operands[0].width
            opcode, *predicate = op.name.split()
            texts = [self._write_operand(operand, opcode, index) for index, operand in enumerate(operands)]
            typed_index = int(opcode == "select")
            texts[typed_index] = f"{writer.get_type_name(operands[typed_index].width)} {texts[typed_index]}"
            names = self._result_names[instruction] = [
                given_names.get(index) or writer.create_name(instruction.name + suffix)
                for index, suffix in enumerate(["", ".overflow"][: len(op.result_types)])
            ]
            cast = [f"to {writer.get_type_name(width)}"] * (op.result_types[0] not in (*op.operand_types, 1))
            words = [opcode, *get_flag_names(flags), *predicate, ", ".join(texts), *cast]
            self.lines.append(f"{', '.join(names)} = {' '.join(words)}")
            if self._is_source:
                writer.values_by_width.setdefault(width, names[0])
        return self._result_names[instruction]

    def _write_condition(self, value: Value, is_negated: bool = False) -> str:
        """Return the `llvm.assume` operand `value` as a precondition."""
        definition = self._find_definition(value)
        if definition is None:
            return f"{self._write_operand(value, '', 0)} == {'false' if is_negated else 'true'}"
        name, operands = definition.op.name, definition.operands
        if definition.result_index:
            signedness = "Signed" if name[0] == "s" else "Unsigned"
            if not is_negated:
                raise self.create_error("an assumed overflow")
            arguments = ", ".join(self._write_expressions(operands, name))
            return f"WillNotOverflow{signedness}{name[1:4].title()}({arguments})"
        if is_negated:
            raise self.create_error(f"a negated assumption about '{name}'")
        if name.startswith("icmp"):
            left, right = self._write_expressions(operands, "icmp")
            return self._note_dropped_flags(f"{left} {_OPERATORS[name]} {right}", definition)
        if name == "select" and (operands[2].const == 0 or operands[1].const == 1):
            name, operands = ("and", operands[:2]) if operands[2].const == 0 else ("or", operands[::2])
        if name in ("and", "or"):
            left, right = map(self._write_condition, operands)
            return self._note_dropped_flags(f"({left} {'&&' if name == 'and' else '||'} {right})", definition)
        if name == "xor" and operands[1].const == 1:
            return self._write_condition(operands[0], is_negated=True)
        raise self.create_error(f"an assumption about '{name}'")

    def _write_expressions(self, values: tuple[Value, ...], opcode: str) -> list[str]:
        return [self._write_expression(value, opcode, index) for index, value in enumerate(values)]

    def _write_expression(self, value: Value, opcode: str, operand_index: int) -> str:
        definition = self._find_definition(value)
        if definition is None:
            return self._write_operand(value, opcode, operand_index)
        name = definition.op.name
        if (
            definition.result_index
            or name.startswith("icmp")
            or not (name in _OPERATORS or name in _FUNCTIONS)
        ):
            raise self.create_error(f"an assumption about '{name}'")
        arguments = self._write_expressions(definition.operands, name)
        if name in _FUNCTIONS:
            return self._note_dropped_flags(f"{name}({', '.join(arguments)})", definition)
        return self._note_dropped_flags(f"({arguments[0]} {_OPERATORS[name]} {arguments[1]})", definition)

    def _note_dropped_flags(self, text: str, definition: _Definition) -> str:
        """Returns `text`, which writes `definition` without its flags."""
        if definition.flags:
            self._writer.is_weakened = True
            self.dropped_flags.add((text, definition.flags))
        return text
