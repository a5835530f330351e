"""Rejects input that would crash LLVM's parser, truncate its input, or take minutes to parse."""

import re
from itertools import accumulate
lazy from graphlib import CycleError, TopologicalSorter

MAX_NESTING = 1000
MAX_CHAIN_LENGTH = 500  # LLVM's time is quadratic in the length of a chain of named types or aliases.
MAX_DIGITS = 20_000  # enough for 65,536 bits

_OPENING_BRACKETS, _CLOSING_BRACKETS = b"([{<", b")]}>"
_DEPTH_DELTA_TABLE = bytes.maketrans(_OPENING_BRACKETS + _CLOSING_BRACKETS, b"\1" * 4 + b"\xff" * 4)
_NON_BRACKET_BYTES = bytes(set(range(256)) - set(_OPENING_BRACKETS + _CLOSING_BRACKETS))
_DIGIT_TO_ZERO_TABLE = bytes.maketrans(b"0123456789abcdefABCDEF", b"0" * 22)
_TOKEN = re.compile(rf';.*|"[^"]*"|([(\[{{<])|([)\]}}>])|([0-9a-fA-F]{{{MAX_DIGITS + 1}}})|\w+')
_SYMBOL = re.compile(r'[%@](?:[-\w.$]+|"[^"\n]*")')
_DEFINITION = re.compile(rf"({_SYMBOL.pattern})\s*=[\w\s()]{{0,200}}?\b(?:type|alias)\b\s*([^=\n]*)")


def find_limit_violation(text: str) -> tuple[str, int] | None:
    """The message and offset of a limit violation in `text`, or None.

    `text` is tokenised only if a fast byte-level check finds a possible violation.
    """
    if "\0" in text:
        return "the file contains a NUL character", text.index("\0")
    if violation := _find_long_chain(text):
        return violation
    data = text.encode(errors="replace")
    depth_deltas = memoryview(data.translate(_DEPTH_DELTA_TABLE, _NON_BRACKET_BYTES)).cast("b")
    depths = list(accumulate(depth_deltas, initial=0))
    if max(depths) - min(depths) <= MAX_NESTING and b"0" * (MAX_DIGITS + 1) not in data.translate(
        _DIGIT_TO_ZERO_TABLE
    ):
        return None
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        if depth > MAX_NESTING:
            return f"brackets nest deeper than the limit of {MAX_NESTING}", token.start()
        if token[3] or (token[0][1:3] == "0x" and len(token[0]) > MAX_DIGITS):
            return f"a number is longer than the limit of {MAX_DIGITS} digits", token.start()
    return None


def _find_long_chain(text: str) -> tuple[str, int] | None:
    """The message and offset for a chain of named types or aliases that exceeds `MAX_CHAIN_LENGTH`."""
    if (
        text.count("type") - text.count("type:") + text.count("alias") - text.count("noalias")
        <= MAX_CHAIN_LENGTH
    ):
        return None
    definitions = {definition[1]: definition for definition in _DEFINITION.finditer(text)}
    sorter = TopologicalSorter(
        {
            name: [symbol for symbol in _SYMBOL.findall(definition[2]) if symbol in definitions]
            for name, definition in definitions.items()
        }
    )
    try:
        sorter.prepare()
    except CycleError as error:  # LLVM reports a short cycle itself.
        names = error.args[1][MAX_CHAIN_LENGTH + 1 :]
    else:
        for _ in range(MAX_CHAIN_LENGTH):
            sorter.done(*sorter.get_ready())
        names = sorter.get_ready()
    if not names:
        return None
    message = (
        f"{names[0]} is in a chain of named types or aliases longer than the limit of {MAX_CHAIN_LENGTH}"
    )
    return message, definitions[names[0]].start()
