"""Parses a function body into basic blocks."""

import re
from collections.abc import Collection
from functools import lru_cache

from verifier.ir.attributes import MetadataAttachment
from verifier.ir.cfg import compute_postorder
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import (
    DebugRecord,
    Instruction,
    Operation,
    UnknownNonTerminator,
    UnknownTerminator,
)
from verifier.ir.opcodes import OPS_BY_LLVM_NAME
from verifier.ir.parser.cursor import NAME, UnknownSyntaxError
from verifier.ir.parser.instructions import InstructionParser
from verifier.ir.parser.types import ModuleContext
from verifier.ir.types import UNKNOWN_TYPE, Type, get_integer_type
from verifier.ir.values import Value
from verifier.ops.op import FLAGS_BY_NAME, Op
from verifier.terms.widths import MAX_WIDTH

# Switches, invokes and landing pads continue on lines that are indented further.
_INSTRUCTION = re.compile(r'\n  (?:(%[^ "]+|%"[^"]*") = |)(.+(?:\n(?:    (?!#dbg_)|  \]).*)*)')
_LABEL_LINE = re.compile(rf"\n(({NAME}):.*)")
_SUCCESSOR = re.compile(rf'"[^"]*"|label (%{NAME})')
_OPCODE = re.compile(r"(?:\w*tail )?(\w+)")
_ATTACHMENTS = re.compile(r"(, !dbg !\d+)?((?:, ![-\w.$\\]+ !\d+)*)")
#: A local name, or else text that may contain a `%` and names no local value.
_LOCAL_NAME = re.compile(rf'(%{NAME}|"[^"]*"|blockaddress\(@{NAME}, %{NAME}\))')
_BINARY_HEAD = re.compile(r"((?:[a-z]+ )+)i(\d+)")
#: Matches every line that may be an integer operation, or may carry facts about an integer.
_INTEGER_INSTRUCTION = re.compile(
    r"(?:add|sub|mul|[us]div|[us]rem|shl|[la]shr|and|x?or|trunc|[zs]ext|freeze|select|icmp(?! \w+ ptr))"
    r"|(?:phi|extractvalue \{) (?:<\d+ x )?i\d"
    r"|(?:\w*tail )?call [^@%]*?i\d+>?(?: \})? [@%]|load .*, !(?:range|noundef)"
)
_DEBUG_PREFIX = ", !dbg !"

type _Line = tuple[str, str]  # the result's name, which may be empty, and the instruction's text


@lru_cache(maxsize=4096)
def _parse_binary_head(head: str) -> tuple[Op, int, tuple[int], Type] | None:
    """The op, flags, result widths and operand type of `add nsw i32` or `icmp ult i8`, else None."""
    parts = _BINARY_HEAD.fullmatch(head)
    if not parts or int(parts[2]) > MAX_WIDTH:
        return None
    words, type = parts[1].split(), get_integer_type(int(parts[2]))
    op = OPS_BY_LLVM_NAME.get(" ".join(word for word in words if word not in FLAGS_BY_NAME))
    if op is None or len(op.operand_types) != 2:
        return None
    flags = sum(FLAGS_BY_NAME[word].value for word in words if word in FLAGS_BY_NAME)
    return op, flags, (1 if op.result_types[0] == 1 else type.integer_width,), type


class _ForwardReference(Value):
    """Stands for the local value of its name until the whole body is parsed."""

    __slots__ = ()


class BodyParser(InstructionParser):
    """Parses the reachable blocks in reverse postorder, so only phis and unreachable code refer forward.

    An instruction that shares its name with a type is never an `Operation`. It is thus never renamed or replaced,
    and it does no harm if an `UnknownInst` takes the type for the value.
    """

    __slots__ = (
        "_blocks",
        "_deferred",
        "_function",
        "_integer_constants",
        "_is_deferring",
        "_is_integer_only",
        "_type_names",
        "_values",
    )

    def __init__(
        self, context: ModuleContext, function: Function, type_names: Collection[str], is_integer_only: bool
    ) -> None:
        super().__init__(context, function)
        self._function = function
        self._type_names = type_names
        self._values: dict[str, Value] = {argument.name: argument for argument in function.arguments}
        self._integer_constants: dict[tuple[Type, str], Value] = {}
        self._blocks: dict[str, BasicBlock] = {}
        self._deferred: list[tuple[Instruction, str]] = []
        self._is_deferring = False
        self._is_integer_only = is_integer_only

    def parse_body(self, text: str) -> None:
        lines = self._split_blocks(text)
        successors, origins, instruction_count, has_records = {}, {}, 0, "    #dbg_" in text
        for block, block_lines in lines.items():
            successors[block] = [
                self._blocks[name] for name in _SUCCESSOR.findall(block_lines[-1][1]) if name
            ]
            for successor in successors[block]:
                successor.predecessors.append(block)
            origins[block] = instruction_count
            instruction_count += (
                sum(line[0] != " " for _, line in block_lines) if has_records else len(block_lines)
            )
        self._function.blocks = list(lines)
        for block in reversed(compute_postorder(self._function.blocks[0], successors.__getitem__)):
            self._parse_block(block, lines.pop(block), origins[block], successors[block], is_reachable=True)
        for block, block_lines in lines.items():
            self._parse_block(block, block_lines, origins[block], successors[block], is_reachable=False)
        for instruction, line in self._deferred:
            self._resolve_operands(instruction, line)

    def _split_blocks(self, text: str) -> dict[BasicBlock, list[_Line]]:
        entry_text, *rest = _LABEL_LINE.split("\n" + text)
        sections = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))
        if entry_text:  # The entry block has no label, and takes the first number that no argument has.
            number = sum(argument.name[1:].isdigit() for argument in self._function.arguments)
            sections.insert(0, ("", str(number), entry_text))
        lines = {}
        for label_line, label, block_text in sections:
            block = self._blocks[f"%{label}"] = BasicBlock(f"%{label}", label_line)
            lines[block] = _INSTRUCTION.findall(block_text)
        return lines

    def _parse_block(
        self,
        block: BasicBlock,
        lines: list[_Line],
        origin: int,
        successors: list[BasicBlock],
        is_reachable: bool,
    ) -> None:
        insert_instruction, end, values = self._function.insert_instruction, block.end, self._values
        for name, text in lines:
            is_matchable = is_reachable and name != "" and name not in self._type_names
            instruction = self._parse_scalar_binary(text) if is_matchable else None
            if instruction is None:
                self.is_matchable, self._is_deferring = (
                    is_matchable,
                    not is_reachable or text.startswith("phi "),
                )
                instruction = self._parse_line(text, successors if text is lines[-1][1] else None)
            if name:
                instruction.name, values[name] = name, instruction
            instruction.origin = origin
            insert_instruction(instruction, end)
            origin += text[0] != " "  # A debug record is not an instruction.

    def _parse_scalar_binary(self, text: str) -> Instruction | None:
        """The fast path for most operations: a head, two one-word operands, and perhaps a debug location."""
        code, prefix, location = text.partition(_DEBUG_PREFIX)
        words = code.rsplit(" ", 2)
        if len(words) < 3 or words[1][-1:] != "," or (prefix and not location.isdigit()):
            return None
        head = _parse_binary_head(words[0])
        if head is None:
            return None
        op, flags, widths, type = head
        operands = self._get_scalar_operand(type, words[1][:-1]), self._get_scalar_operand(type, words[2])
        operation = Operation(op, flags, widths, operands)
        operation.debug_location = prefix + location
        return operation

    def _get_scalar_operand(self, type: Type, token: str) -> Value:
        value = self._values.get(token)
        if value is None:
            value = self._integer_constants.get((type, token))
            if value is None:
                value = self.parse_single_token_constant(type, token)
                assert value
                self._integer_constants[type, token] = value
        elif not value.width:
            value.set_type(type)
        return value

    def _parse_line(self, text: str, successors: list[BasicBlock] | None) -> Instruction:
        """`successors` is None unless the line is the last of its block."""
        instruction: Instruction
        if text[0] == " ":
            instruction = DebugRecord()
            self._deferred.append((instruction, text))
            return instruction
        if self._is_integer_only and not _INTEGER_INSTRUCTION.match(text):
            return self._create_unknown_instruction(text, successors)
        index = text.find(", !")
        attachments = _ATTACHMENTS.fullmatch(text, index) if index >= 0 else None
        self.start_text(text[:index] if attachments else text)
        try:
            instruction = self.parse_instruction()
        except UnknownSyntaxError:
            return self._create_unknown_instruction(text, successors)
        if attachments:
            instruction.debug_location = attachments[1] or ""
            instruction.metadata = self._parse_attachments(attachments[2]) if attachments[2] else ()
        if self._is_deferring:
            self._deferred.append((instruction, text))
        return instruction

    def _parse_attachments(self, text: str) -> tuple[MetadataAttachment, ...]:
        return tuple(
            [self.context.get_attachment(*attachment.split()) for attachment in text.split(", !")[1:]]
        )

    def _create_unknown_instruction(self, text: str, successors: list[BasicBlock] | None) -> Instruction:
        opcode = _OPCODE.match(text)
        assert opcode
        unknown = (
            UnknownNonTerminator(opcode[1])
            if successors is None
            else UnknownTerminator(opcode[1], successors)
        )
        if self._is_deferring:
            self._deferred.append((unknown, text))
        else:
            unknown.fragments, unknown.operands = self._split_at_local_values(text)
        return unknown

    def _split_at_local_values(self, text: str) -> tuple[list[str], tuple[Value, ...]]:
        """The text around the local values that `text` names, and those values."""
        parts = iter(_LOCAL_NAME.split(text))
        fragments, values, local_values, fragment = [], [], self._values, next(parts)
        for name in parts:
            if value := local_values.get(name):
                values.append(value)
                fragments.append(fragment)
                fragment = next(parts)
            else:
                fragment += name + next(parts)
        fragments.append(fragment)
        return fragments, tuple(values)

    def _resolve_operands(self, instruction: Instruction, text: str) -> None:
        if isinstance(instruction, DebugRecord):
            instruction.fragments, instruction.described_values = self._split_at_local_values(text)
            return
        if isinstance(instruction, UnknownNonTerminator | UnknownTerminator):
            instruction.fragments, operands = self._split_at_local_values(text)
        else:
            operands = tuple(
                [
                    self._get_local_value(operand.name, operand.type)
                    if isinstance(operand, _ForwardReference)
                    else operand
                    for operand in instruction.operands
                ]
            )
        self._function.set_operands(instruction, operands)

    def _get_local_value(self, name: str, type: Type) -> Value:
        value = self._values[name]
        if not value.width and value.declared_type is UNKNOWN_TYPE:
            value.set_type(type)
        return value

    def parse_value(self, type: Type) -> Value:
        token = self.tokens[self.index]
        if token[:1] != "%":
            return self.parse_constant(type)
        self.index += 1
        if self._is_deferring:
            return _ForwardReference(type, token)
        if token not in self._values:  # a block, as the argument of a call
            raise UnknownSyntaxError
        return self._get_local_value(token, type)

    def parse_block_name(self) -> BasicBlock:
        return self._blocks[self.take_token()]
