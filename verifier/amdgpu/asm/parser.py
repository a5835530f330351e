"""Parses assembly, as llc prints it, into functions and statements. `decode` assigns their semantics."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import parse_target_os
from verifier.amdgpu.asm.directives import (
    STRING_PATTERN,
    DescriptorBlock,
    DirectiveState,
    SectionPosition,
    TargetId,
    split_first_word,
)
from verifier.amdgpu.subtarget import CPU_ALIASES
from verifier.support.diagnostics import InputError, Span, Unsupported, suggest_spelling

#: A string need not close, or each quote in an open one would start another search to the end of the line.
_COMMENT = re.compile(rf"({STRING_PATTERN}?)|(?:;|//|^[ \t]*#).*|/\*(?s:.*?)(?:\*/|\Z)", re.MULTILINE)
_LABEL = re.compile(rf"\s*([\w.$]+|{STRING_PATTERN}):(?!:)")
_TOKEN = re.compile(r"(?:[^\s,\[(]|\[[^\[\]]*\]|\([^()]*\))+|\S")
#: These directives determine which lines are assembled, so ignoring them would execute different code.
_PREPROCESSOR_DIRECTIVES = (".if", ".macro", ".rep", ".irp", ".include")
_MAX_LABELS = 64
_MAX_STATEMENT_LENGTH = 1000  # characters


class Token(NamedTuple):
    text: str
    column: int


@dataclass(frozen=True, slots=True)
class Statement:
    """One instruction. Equality ignores `span`. `vopd_second` is the component after the `::` of a VOPD pair."""

    mnemonic: Token
    operands: tuple[Token, ...]
    modifiers: tuple[Token, ...]
    span: Span = field(compare=False)
    vopd_second: Statement | None = None

    def get_token_span(self, token: Token) -> Span:
        return replace(self.span, column=token.column, length=len(token.text))


@dataclass(slots=True)
class AsmFunction:
    """The code after a label. `next_label_line` is the line of the next function's label, if it falls through.

    `labels` has the index in `statements` of each label. `kernel_code` is the header between the label and the code.
    """

    name: str
    span: Span
    directives: DirectiveState
    position: SectionPosition
    statements: list[Statement] = field(default_factory=list)
    next_label_line: int | None = None
    labels: dict[str, int] = field(default_factory=dict)
    kernel_code: DescriptorBlock | None = None


@dataclass(frozen=True, slots=True)
class AsmModule:
    """Code before any label is the function with the empty name."""

    file: str
    functions: Mapping[str, AsmFunction]
    target: TargetId | None = None

    def resolve_triple(self, cpu_name: str, requested_triple: str = "") -> str:
        """Return `requested_triple`, or else the module's triple. Raises `InputError` on a CPU or OS mismatch."""
        if self.target is None:
            return requested_triple
        if CPU_ALIASES.get(self.target.cpu, self.target.cpu) != cpu_name:
            raise InputError(f"the code is for {self.target.cpu}, not {cpu_name}", self.target.span)
        if requested_triple and parse_target_os(requested_triple) is not parse_target_os(self.target.triple):
            raise InputError(
                f"the code is for {self.target.triple}, not {requested_triple}", self.target.span
            )
        return requested_triple or self.target.triple

    def get_function(self, name: str | None) -> AsmFunction:
        """Return the function called `name`, or the only function if `name` is None."""
        if name is not None and name in self.functions:
            return self.functions[name]
        if name is None and len(self.functions) == 1:
            return next(iter(self.functions.values()))
        if not self.functions:
            raise InputError("the file contains no instruction", Span(self.file))
        message = "the file contains several functions" if name is None else f"there is no function '{name}'"
        hint = f"use --function with one of {', '.join(list(self.functions)[:8])}"
        raise InputError(message, Span(self.file), (name and suggest_spelling(name, self.functions)) or hint)


def parse_assembly(text: str, file: str = "<assembly>") -> AsmModule:
    """A directive that emits bytes stays a statement, which fails to decode if it is reached."""
    directives = DirectiveState()
    functions = {"": AsmFunction("", Span(file), directives, directives.get_position())}
    open_by_section = defaultdict[str, list[AsmFunction]](list, {directives.section.name: [functions[""]]})
    lines = _iterate_code_lines(text, file)
    for code, span in lines:
        start, open_functions = 0, open_by_section[directives.section.name]
        while label := _LABEL.match(code, start):
            name, start = label[1].strip('"'), label.end()
            directives.define_label(name, span)
            for asm_function in open_functions:
                asm_function.labels[name] = len(asm_function.statements)
            if name.startswith(".Lfunc_end"):
                open_functions.clear()
            elif directives.is_entry_label(name):
                functions[name] = AsmFunction(name, span, directives, directives.get_position())
                _open_function(functions[name], open_functions)
        code = " " * start + code[start:]
        word, rest = split_first_word(code)
        if word.lower().startswith(_PREPROCESSOR_DIRECTIVES):
            raise Unsupported(f"the directive {word} is not modelled", span)
        if word == ".size":
            open_functions[:] = [
                function for function in open_functions if not function.name and not function.statements
            ]
        if word.startswith(".") or rest.startswith("="):
            if directives.parse_directive(word, rest, span, lines):
                for asm_function in open_functions:
                    if word == ".amd_kernel_code_t" and _starts_at(asm_function, directives.last_kernel_code):
                        asm_function.kernel_code = directives.last_kernel_code
                        asm_function.labels.clear()  # A branch to the entry label would execute the header.
                    elif asm_function.name or asm_function.statements:
                        asm_function.statements.append(
                            Statement(Token(word, code.index(word) + 1), (), (), span)
                        )
        elif word:
            statement = _parse_statement(code, span)
            if not open_functions:
                raise Unsupported("an instruction outside any function is not modelled", span)
            directives.section.contents.append(statement)
            for asm_function in open_functions:
                asm_function.statements.append(statement)
    if not functions[""].statements:
        del functions[""]
    directives.entry_point_count = sum(
        asm_function.name in directives.function_symbols and not any(map(_is_return, asm_function.statements))
        for asm_function in functions.values()
    )
    return AsmModule(file, functions, directives.target)


def _starts_at(asm_function: AsmFunction, block: DescriptorBlock | None) -> bool:
    return block is not None and block.position.item_count == asm_function.position.item_count


def _is_return(statement: Statement) -> bool:
    return statement.mnemonic.text == "s_setpc_b64" and any(
        operand.text == "s[30:31]" for operand in statement.operands
    )


def _open_function(asm_function: AsmFunction, open_functions: list[AsmFunction]) -> None:
    is_code = asm_function.position.section.is_executable
    open_functions[:] = [
        previous for previous in open_functions if is_code and (previous.name or previous.statements)
    ]
    for previous in open_functions:
        if previous.statements and previous.next_label_line is None:
            previous.next_label_line = asm_function.span.line
    open_functions.append(asm_function)
    if len(open_functions) > _MAX_LABELS:
        hint = "end each function with .size, and start local labels with .L"
        raise InputError(
            f"more than {_MAX_LABELS} labels fall through to the same code", asm_function.span, hint
        )


def _iterate_code_lines(text: str, file: str) -> Iterator[tuple[str, Span]]:
    """Yield each non-blank line, with comments replaced by spaces to preserve column numbers."""
    stripped_text = _COMMENT.sub(lambda match: match[1] or re.sub(r".", " ", match[0]), text)
    for number, (code, line) in enumerate(zip(stripped_text.split("\n"), text.split("\n"), strict=True), 1):
        if stripped := code.strip():
            yield code, Span(file, number, code.index(stripped) + 1, len(stripped), line)


def _parse_statement(code: str, span: Span) -> Statement:
    if len(code.strip()) > _MAX_STATEMENT_LENGTH:
        raise InputError(
            f"the instruction is longer than the limit of {_MAX_STATEMENT_LENGTH} characters", span
        )
    first, separator, second = code.partition("::")
    tokens = [Token(match[0], match.start() + 1) for match in _TOKEN.finditer(first)]
    if not tokens:
        raise InputError("expected an instruction on each side of '::'", span)
    if second.count("::"):
        raise InputError("only two instructions can be paired", span)
    mnemonic, *rest = tokens
    if not re.fullmatch(r"[\w.]+", mnemonic.text):
        raise InputError("expected an instruction, a directive or a label", span)
    count = min(1, len(rest))
    while count + 1 < len(rest) and rest[count].text == ",":
        count += 2
    vopd_second = _parse_statement(" " * (len(first) + 2) + second, span) if separator else None
    return Statement(mnemonic, tuple(rest[:count:2]), tuple(rest[count:]), span, vopd_second)
