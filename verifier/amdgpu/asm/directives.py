"""Parses assembler directives by allow-list: sections, symbols, the target id, and blocks that a loader reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import InputError, Span, Unsupported
lazy from verifier.amdgpu.asm.expressions import ExpressionError, ExpressionEvaluator
lazy from verifier.amdgpu.asm.metadata_document import MetadataValue, parse_document
lazy from verifier.amdgpu.asm.parser import Statement

STRING_PATTERN = r'"(?:[^"\\\n]|\\.)*"'
_SYMBOL = rf"(?:[A-Za-z_.$][\w.$]*|{STRING_PATTERN})"
_NUMBER = r"(?:0x[0-9a-fA-F]{1,16}|0|[1-9]\d{0,18})"
_NUMBER_PATTERN = re.compile(_NUMBER)
#: A quoted character could open a string or a comment.
_ANY_ARGUMENTS = rf"(?:{STRING_PATTERN}|[^'\"])*+"
_SYMBOL_LIST = rf"{_SYMBOL}(?:\s*,\s*{_SYMBOL})*"
_SECTION = re.compile(
    rf'([\w.$-]+|{STRING_PATTERN})(?:\s*,\s*"([aewxoMSGTR]*)"(?:\s*,\s*[@%](progbits|nobits|note|(?:init|fini)_array|llvm_\w+)(,{_ANY_ARGUMENTS})?)?'
    r"|((?:\s*,\s*#(?:alloc|write|execinstr))+))?"
)
_DEFAULT_SECTION_FLAGS = frozendict({".text": "ax", ".data": "aw", ".bss": "aw", ".rodata": "a"})
_TARGET_ID = re.compile(r'"(amdgcn-\w*-[\w.]*)-\w*-(\w+)((?::\w+[+-])*)"')
_ASSIGNMENT = re.compile(rf"({_SYMBOL})\s*[,=]\s*(?=\S)({_ANY_ARGUMENTS})")
_ALIGNMENT = re.compile(rf"({_NUMBER})(\s*,\s*{_NUMBER})?")
_CFI_DIRECTIVES = (
    "sections startproc endproc def_cfa def_cfa_offset def_cfa_register llvm_def_aspace_cfa offset register undefined "
    "same_value restore escape"
)
#: The arguments of each directive that has no effect on execution.
_INERT_DIRECTIVES = frozendict(
    {
        **dict.fromkeys(
            (".hidden", ".protected", ".internal", ".addrsig_sym", ".no_dead_strip"), _SYMBOL_LIST
        ),
        **dict.fromkeys(
            (".file", ".loc", *[f".cfi_{name}" for name in _CFI_DIRECTIVES.split()]), _ANY_ARGUMENTS
        ),
        ".size": rf"{_SYMBOL}\s*,\s*({_NUMBER}|{_SYMBOL}\s*-\s*{_SYMBOL})",
        ".ident": STRING_PATTERN,
        ".addrsig": "",
        ".amdgpu_hsa_kernel": _SYMBOL,
    }
)
#: The size of each element, or None where it depends on the value.
_DATA_DIRECTIVES = frozendict(
    {".byte": 1, ".short": 2, ".long": 4, ".int": 4, ".quad": 8}
    | dict.fromkeys((".ascii", ".asciz", ".string", ".uleb128", ".sleb128", ".zero", ".space", ".fill"))
)
_METADATA_BLOCKS = (".amdgpu_metadata", ".amdgpu_pal_metadata")
_DESCRIPTOR_SIZE = 64
_MAX_ALIGNMENT_LOG2 = 31

type Lines = Iterator[tuple[str, Span]]


class Alignment(NamedTuple):
    boundary: int


class Data(NamedTuple):
    size: int | None


class SourceText(NamedTuple):
    text: str
    span: Span


class TargetId(NamedTuple):
    triple: str
    cpu: str
    features: dict[str, bool]
    span: Span


@dataclass(slots=True)
class Section:
    name: str
    flags: str
    alignment: int = 1
    contents: list[Statement | Alignment | Data] = field(default_factory=list, repr=False)

    @property
    def is_executable(self) -> bool:
        return "a" in self.flags and "x" in self.flags


class SectionPosition(NamedTuple):
    """The address after the first `item_count` items of the section's contents."""

    section: Section
    item_count: int


class DescriptorBlock(NamedTuple):
    span: Span
    position: SectionPosition
    lines: list[SourceText]


def split_first_word(code: str) -> tuple[str, str]:
    word, rest, *_ = *code.split(None, 1), "", ""
    return word, rest.strip()


def _split_expressions(arguments: str) -> list[str]:
    """Splits at the commas outside parentheses."""
    expressions, depth = list[list[str]](), 0
    for part in arguments.split(","):
        if depth <= 0:
            expressions.append([])
        expressions[-1].append(part)
        depth += part.count("(") - part.count(")")
    return [",".join(parts).strip() for parts in expressions]


def parse_target_id(quoted_text: str, span: Span) -> TargetId:
    match = _TARGET_ID.fullmatch(quoted_text)
    if not match:
        raise InputError(
            f"{quoted_text} is not a valid target id", span, 'write it as "amdgcn-amd-amdhsa--gfx900"'
        )
    features = {feature[:-1]: feature[-1] == "+" for feature in match[3].split(":")[1:]}
    return TargetId(match[1], match[2], features, span)


class DirectiveState:
    """The state of one file. `errors` apply to each of its functions.

    `config_words` has the contents of `.AMDGPU.config` that precede each function, by the function's name.
    `entry_point_count` is the number of `function_symbols` that do not return to a caller.
    """

    def __init__(self) -> None:
        self.section = Section(".text", "ax", alignment=4)
        self.target: TargetId | None = None
        self.code_object_version: SourceText | None = None
        self.global_symbols: set[str] = set()
        self.function_symbols: set[str] = set()
        self.descriptors: dict[str, DescriptorBlock] = {}
        self.last_kernel_code: DescriptorBlock | None = None
        self.config_words: dict[str, list[SourceText]] = {}
        self.legacy_pal_words: list[SourceText] = []
        self.metadata_blocks: dict[str, list[SourceText]] = {}
        self.entry_point_count = 0
        self.errors: list[InputError] = []
        self._sections = {self.section.name: self.section}
        self._previous_section = self.section
        self._section_stack: list[tuple[Section, Section]] = []
        self._labels: set[str] = set()
        self._assignments: dict[str, list[str]] = {}
        self._pending_config_words: list[SourceText] = []

    @cached_property
    def metadata(self) -> dict[str, MetadataValue]:
        """The YAML document of each metadata block, by its directive."""
        return {name: parse_document(lines) for name, lines in self.metadata_blocks.items()}

    def get_position(self) -> SectionPosition:
        return SectionPosition(self.section, len(self.section.contents))

    def define_label(self, name: str, span: Span) -> None:
        if not name.isdigit() and (name in self._labels or name in self._assignments):
            raise InputError(f"the label '{name}' is defined twice", span)
        self._labels.add(name)
        if self._pending_config_words and self.section.is_executable and self.is_entry_label(name):
            self.config_words[name], self._pending_config_words = self._pending_config_words, []

    def is_entry_label(self, name: str) -> bool:
        """A local label starts a function only if `.type` says so, as for one with private linkage."""
        return name in self.function_symbols or not (name.startswith(".L") or name.isdigit())

    def is_assigned(self, symbol: str) -> bool:
        return symbol in self._assignments

    def evaluate_expression(self, expression: SourceText, subtarget: Subtarget) -> int:
        if _NUMBER_PATTERN.fullmatch(expression.text):
            return int(expression.text, 0)
        try:
            return ExpressionEvaluator(self._assignments, subtarget).evaluate_text(expression.text)
        except ExpressionError as error:
            message = f"the expression '{expression.text}' is not modelled"
            raise Unsupported(message, expression.span, str(error)) from None

    def parse_directive(self, name: str, arguments: str, span: Span, lines: Lines) -> bool:
        """Return whether the directive `name` emits bytes other than `s_nop`. A block consumes `lines`."""
        if name in _METADATA_BLOCKS or name in (
            ".amdhsa_kernel",
            ".amd_kernel_code_t",
            ".amd_amdgpu_hsa_metadata",
        ):
            return self._parse_block(name, arguments, span, lines)
        try:
            return self._parse_line(name, arguments, span)
        except Unsupported as error:
            self.errors.append(error)
            return False

    def _parse_line(self, name: str, arguments: str, span: Span) -> bool:
        def match_arguments(pattern: str | re.Pattern[str], text: str = arguments) -> re.Match[str]:
            if match := re.fullmatch(pattern, text):
                return match
            raise Unsupported(f"the directive {name} with the arguments '{arguments}' is not modelled", span)

        match name:
            case _ if arguments.startswith("="):
                self._assign_symbol(match_arguments(_ASSIGNMENT, name + arguments), span)
            case ".set" | ".equ":
                self._assign_symbol(match_arguments(_ASSIGNMENT), span)
            case ".type":
                match = match_arguments(rf"({_SYMBOL})\s*,\s*[@%](function|object|notype)")
                if match[2] == "function":
                    self.function_symbols.add(match[1].strip('"'))
            case _ if name in _INERT_DIRECTIVES:
                match_arguments(_INERT_DIRECTIVES[name])
            case _ if name in _DATA_DIRECTIVES:
                self._emit_data(name, match_arguments(_ANY_ARGUMENTS)[0], span)
                return True
            case ".p2align" | ".p2alignl" | ".balign" | ".align":
                match = match_arguments(_ALIGNMENT)
                self._apply_alignment(int(match[1], 0), name.startswith(".p2"), span)
                return bool(match[2])
            case ".globl" | ".global" | ".weak" | ".local":
                symbols = {
                    symbol.strip('"') for symbol in re.findall(_SYMBOL, match_arguments(_SYMBOL_LIST)[0])
                }
                update = (
                    self.global_symbols.difference_update if name == ".local" else self.global_symbols.update
                )
                update(symbols)
            case ".comm" | ".amdgpu_lds":
                self.define_label(
                    match_arguments(rf"({_SYMBOL})(\s*,\s*{_NUMBER}){{1,2}}")[1].strip('"'), span
                )
            case ".text" | ".data" | ".bss" | ".rodata":
                self._switch_section(match_arguments(_SECTION, name + match_arguments("")[0]), span)
            case ".section" | ".pushsection":
                if name == ".pushsection":
                    self._section_stack.append((self.section, self._previous_section))
                self._switch_section(match_arguments(_SECTION), span)
            case ".popsection" if self._section_stack and not arguments:
                self.section, self._previous_section = self._section_stack.pop()
            case ".previous" if not arguments:
                self.section, self._previous_section = self._previous_section, self.section
            case ".amdgcn_target" | ".amd_amdgpu_isa":
                self._set_target(parse_target_id(arguments, span))
            case ".amdhsa_code_object_version":
                self.code_object_version = SourceText(match_arguments("[456]")[0], span)
            case ".amd_amdgpu_pal_metadata":
                self.legacy_pal_words += [SourceText(word, span) for word in _split_expressions(arguments)]
            case _:
                raise Unsupported(f"the directive {name} is not modelled", span)
        return False

    def _assign_symbol(self, assignment: re.Match[str], span: Span) -> None:
        symbol = assignment[1].strip('"')
        if symbol == ".":
            raise Unsupported("an assignment to the location counter is not modelled", span)
        if symbol in self._labels:
            raise InputError(f"the label '{symbol}' is redefined", span)
        self._assignments.setdefault(symbol, []).append(assignment[2])

    def _emit_data(self, name: str, arguments: str, span: Span) -> None:
        values, size = _split_expressions(arguments), None
        if element_size := _DATA_DIRECTIVES[name]:
            size = element_size * len(values) if arguments else 0
        elif name in (".zero", ".space", ".fill") and all(re.fullmatch(_NUMBER, value) for value in values):
            size = int(values[0], 0) * (min(int(values[1], 0), 8) if name == ".fill" and values[1:] else 1)
        self.section.contents.append(Data(size))
        if self.section.name == ".AMDGPU.config":
            if element_size != 4:
                raise Unsupported(f"{name} in .AMDGPU.config is not modelled", span)
            self._pending_config_words += [SourceText(value, span) for value in values]

    def _apply_alignment(self, value: int, is_exponent: bool, span: Span) -> None:
        exponent = value if is_exponent else max(value, 1).bit_length() - 1
        if exponent > _MAX_ALIGNMENT_LOG2 or (not is_exponent and value.bit_count() > 1):
            raise InputError(f"the alignment must be a power of 2 up to 2**{_MAX_ALIGNMENT_LOG2}", span)
        self.section.alignment = max(self.section.alignment, 1 << exponent)
        self.section.contents.append(Alignment(1 << exponent))

    def _switch_section(self, match: re.Match[str], span: Span) -> None:
        """The assembler adds the stated flags to those that the name implies."""
        name, explicit_flags = match[1].strip('"'), match[2] or ""
        if match[5]:
            explicit_flags = "".join(
                flag for flag, word in zip("awx", ("alloc", "write", "exec"), strict=True) if word in match[5]
            )
        flags = "".join(
            sorted({*explicit_flags, *_DEFAULT_SECTION_FLAGS.get("." + name[1:].partition(".")[0], "")})
        )
        if "x" in flags and (match[3] or "progbits") != "progbits":
            raise Unsupported(f"an executable section of type {match[3]} is not modelled", span)
        key = name + (match[4] or "")  # A group or a unique id makes it another section.
        section = self._sections.setdefault(key, Section(key, flags))
        if explicit_flags and section.flags != flags:
            raise InputError(f"the section {name} was declared with the flags '{section.flags}'", span)
        self.section, self._previous_section = section, self.section

    def _set_target(self, target: TargetId) -> None:
        if self.target and self.target[:3] != target[:3]:
            raise InputError(f"the target id contradicts that on line {self.target.span.line}", target.span)
        self.target = target

    def _parse_block(self, name: str, arguments: str, span: Span, lines: Lines) -> bool:
        end_directive, contents = f".end_{name[1:]}", list[SourceText]()
        for code, line_span in lines:
            if code.strip() == end_directive:
                break
            contents.append(SourceText(code, line_span))
        else:
            raise InputError(f"{name} has no {end_directive}", span)
        if name == ".amdhsa_kernel":
            kernel_name = arguments.strip('"')
            self.define_label(f"{kernel_name}.kd", span)
            self.descriptors[kernel_name] = DescriptorBlock(span, self.get_position(), contents)
            self.section.contents.append(Data(_DESCRIPTOR_SIZE))
        elif name == ".amd_kernel_code_t":
            self.last_kernel_code = DescriptorBlock(span, self.get_position(), contents)
            self.section.contents.append(Data(256))
        elif name in _METADATA_BLOCKS and name not in self.metadata_blocks:
            self.metadata_blocks[name] = [SourceText("", span), *contents]
        else:
            self.errors.append(Unsupported(f"a repeated or legacy {name} block is not modelled", span))
        return name in (".amdhsa_kernel", ".amd_kernel_code_t")
