"""Reads the rules and function pairs in input paths."""

import re
from collections.abc import Iterator, Sequence

from verifier.driver.discovery import find_files, has_suffix
from verifier.dsl.lexer import RuleText, lex_rules
from verifier.support.diagnostics import InputError, Span, read_text
from verifier.verification.result import Result, Verdict
lazy from verifier.verification.functions.pairing import Pair, find_pairs, pair_modules

#: A unit of verification: a rule or a function pair.
type VerificationInput = RuleText | Pair

INPUT_SUFFIXES = (".opt", ".ll")
_FUNCTION_DEFINITION = re.compile(r"^[ \t]*define\b", re.MULTILINE)


def parse_inputs(
    content: str, file: str, suffixes: Sequence[str] = INPUT_SUFFIXES
) -> Sequence[VerificationInput]:
    """Return the rules or function pairs in `content`. Raise `InputError` if there is none."""
    if ".ll" in suffixes and (
        has_suffix(file, [".ll"]) or (not has_suffix(file, [".opt"]) and _FUNCTION_DEFINITION.search(content))
    ):
        return list(find_pairs(content, file))
    if texts := list(lex_rules(content, file)):
        return texts
    raise InputError("the file contains no rule", Span(file))


def read_inputs(
    paths: Sequence[str], suffixes: Sequence[str] = INPUT_SUFFIXES
) -> Iterator[VerificationInput | Result]:
    """Yield each rule and function pair, or an `invalid` result for a path that has none."""
    for file in find_files(paths, suffixes):
        try:
            if isinstance(file, InputError):
                raise file
            yield from parse_inputs(read_text(file), file, suffixes)
        except InputError as error:
            yield _make_invalid_result(error)


def read_module_pair(source_path: str, target_path: str) -> list[VerificationInput | Result]:
    """Pair each function in `source_path` with the function of the same name in `target_path`."""

    try:
        return list(pair_modules(read_text(source_path), source_path, read_text(target_path), target_path))
    except InputError as error:
        return [_make_invalid_result(error)]


def _make_invalid_result(error: InputError) -> Result:
    span = error.span or Span("")
    return Result(span.file, span.file, span.line, Verdict.INVALID, message=str(error))
