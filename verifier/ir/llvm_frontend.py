"""Validates an IR source file with LLVM, and maps instructions and errors to spans in its text."""

import re
import sys
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate

from verifier.ir.limits import find_limit_violation
from verifier.ir.llvm_process import parse_with_llvm
from verifier.ir.parser.cursor import NAME
from verifier.support.diagnostics import InputError, Span

_PARSE_ERROR = re.compile(r"<string>:(\d+):(\d+): error: (.*)")
_INTRINSIC = re.compile(r'@"?llvm\.[-\w.$]*')
_FAST_MATH_FLAGS = re.compile(r"(?<=\s)(?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn)\s+)+")
_MAX_CRASH_CANDIDATES = 100
_STRIPPED_DEBUG_INFO = re.compile(r"warning: (ignoring .*debug info.*) in <string>")
_BROKEN_MODULE = "LLVM ERROR: Broken module found"
_TOKEN = re.compile(
    rf';[^\n]*|"[^"]*"|(?P<debug>call\s+void\s+@llvm\.dbg\.)|(?P<assignment>%{NAME}\s*=\s*(?:\w*tail\s+)?\w+)'
    rf"|@(?P<symbol>{NAME})|[%!#]{NAME}|[-\w.$]+:|(?P<word>\w+)"
)
_VOID_OPCODES = frozenset(
    {"br", "call", "callbr", "catchret", "cleanupret", "fence", "indirectbr", "invoke", "resume", "ret"}
    | {"store", "switch", "unreachable"}
)


class SourceFile:
    def __init__(self, text: str, file: str) -> None:
        self._text = text
        self._file = file

    def canonicalize_text(self) -> str:
        """The module as LLVM prints it, once LLVM has parsed and verified it.

        As in `opt`, debug info that is invalid or has another version is stripped, with a warning on standard error.
        """
        if not self._text or self._text.isspace():  # usually the output of a failed command
            raise InputError("the file is empty", Span(self._file))
        if violation := find_limit_violation(self._text):
            message, offset = violation
            raise InputError(message, self._get_span(offset))
        status, output, log = parse_with_llvm(self._text)
        match status:
            case "valid":
                if warning := _STRIPPED_DEBUG_INFO.search(log):
                    print(f"{self._file}: warning: {warning[1]}", file=sys.stderr, flush=True)
                return output
            case "parse error":
                raise self._make_parse_error(output)
            case "verifier error":
                raise self._make_verifier_error(output)
            case "crash":
                raise self._diagnose_crash(log)

    def _diagnose_crash(self, log: str) -> InputError:
        """Reports an intrinsic if LLVM crashes with it, but not when every intrinsic is an ordinary function."""
        if _BROKEN_MODULE in log:
            return self._make_verifier_error(log.partition(_BROKEN_MODULE)[0])
        if span := self._find_misplaced_fast_math_flags():
            return InputError("fast-math flags on an instruction that has no floating-point type", span)
        names = list(dict.fromkeys(_INTRINSIC.findall(self._text)))[:_MAX_CRASH_CANDIDATES]
        if names and parse_with_llvm(re.sub(r'(@"?llvm)\.', r"\1_", self._text)).status != "crash":
            for name in names:
                isolated_text = re.sub(rf'(?!{re.escape(name)}[^-\w.$])(@"?llvm)\.', r"\1_", self._text)
                if parse_with_llvm(isolated_text).status == "crash":
                    span = self._get_span(isolated_text.index(name))
                    return InputError(f"invalid signature for the intrinsic {name}", span)
        hint = log.strip().partition("\n")[0] or (
            "a long chain of metadata nodes, named types, aliases or constants overflows LLVM's stack"
        )
        return InputError("LLVM crashed while reading the module", Span(self._file), hint)

    def _find_misplaced_fast_math_flags(self) -> Span | None:
        """Bisects for the first flags that crash LLVM when all later ones are removed."""

        def is_crash_before(offset: int) -> bool:
            return (
                parse_with_llvm(self._text[:offset] + _FAST_MATH_FLAGS.sub("", self._text[offset:])).status
                == "crash"
            )

        flags = list(_FAST_MATH_FLAGS.finditer(self._text))
        if not flags or is_crash_before(0):
            return None
        index = bisect_left(flags, True, hi=len(flags) - 1, key=lambda match: is_crash_before(match.end()))
        return self._get_span(flags[index].start())

    def locate_instruction(self, function_name: str, instruction_index: int) -> Span:
        """The span of the instruction at `instruction_index` in `function_name`, or of its `define` for -1."""
        offsets = self._instruction_offsets.get(function_name.strip('"'))
        if not offsets:
            return Span(self._file)
        return self._get_span(offsets[instruction_index + 1 if instruction_index + 1 < len(offsets) else 0])

    def find_text(self, text: str) -> Span:
        """The position of the first occurrence of `text` outside comments, or else the file."""
        text_match = re.search(rf"^[^;\n]*?({re.escape(text)})", self._text, re.MULTILINE)
        return self._get_span(text_match.start(1)) if text_match else Span(self._file)

    @cached_property
    def _instruction_offsets(self) -> dict[str, list[int]]:
        """For each function, the offset of its `define` and then of each instruction."""
        functions: dict[str, list[int]] = {}
        offsets: list[int] = []
        is_name_pending = False
        for token in _TOKEN.finditer(self._text):
            if token["word"] == "define":
                offsets, is_name_pending = [token.start()], True
            elif token["symbol"] and is_name_pending:
                functions[token["symbol"].strip('"')], is_name_pending = offsets, False
            elif token["assignment"] or token["word"] in _VOID_OPCODES:
                offsets.append(token.start())
        return functions

    @cached_property
    def _line_table(self) -> tuple[list[str], list[int]]:
        """The lines, and the offset of each."""
        lines = self._text.split("\n")
        return lines, list(accumulate([len(line) + 1 for line in lines], initial=0))

    def _get_span(self, offset: int) -> Span:
        lines, line_offsets = self._line_table
        index = bisect_right(line_offsets, offset) - 1
        return Span(self._file, index + 1, offset - line_offsets[index] + 1, text=lines[index])

    def _make_parse_error(self, report: str) -> InputError:
        error_match = _PARSE_ERROR.search(report)
        if not error_match:
            return InputError(report.strip(), Span(self._file))
        line_number = int(error_match[1])
        text = "".join(self._text.split("\n")[line_number - 1 : line_number])
        return InputError(error_match[3], Span(self._file, line_number, int(error_match[2]), text=text))

    def _make_verifier_error(self, report: str) -> InputError:
        """LLVM's verifier reports no position, so the span is that of an instruction that `report` quotes."""
        message, *quoted_lines = report.strip().split("\n")
        for line in quoted_lines:
            instruction = line.strip().partition(", !")[0]
            if line.startswith("  ") and self._text.count(instruction) == 1:
                return InputError(message, self._get_span(self._text.index(instruction)))
        return InputError(message, Span(self._file), "\n    ".join(line.strip() for line in quoted_lines[:4]))
