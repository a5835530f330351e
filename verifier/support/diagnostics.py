"""Source locations, input errors, and reading of input files."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_FILE_BYTES = 256 << 20
_MAX_EXCERPT_COLUMNS = 160
_LONG_WORD_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Span:
    """A range of columns in the source line `text`. Lines and columns count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0
    length: int = 1
    text: str = ""

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class InputError(Exception):
    """The input is invalid: exit status 2."""

    label = "error"

    def __init__(self, message: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(message, span, hint)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        span = self.span
        lines = [f"{span}: {self.label}: {self.message}" if span else f"{self.label}: {self.message}"]
        if span and span.text:
            start = (
                max(0, span.column - _MAX_EXCERPT_COLUMNS // 2)
                if len(span.text) > _MAX_EXCERPT_COLUMNS
                else 0
            )
            lines.append("    " + span.text[start : start + _MAX_EXCERPT_COLUMNS].replace("\t", " "))
            if span.column:
                lines.append("    " + " " * (span.column - 1 - start) + "^" * max(1, min(span.length, 40)))
        if self.hint:
            lines.append(f"    {self.hint}")
        return "\n".join(lines)


class Unsupported(InputError):
    """The input is valid, but contains a construct that is not modelled: exit status 1."""

    label = "unsupported"


def suggest_spelling(word: str, known_names: Iterable[str]) -> str:
    """A "did you mean" hint if `word` is a misspelling of one of `known_names`, or else the empty string.

    Ignoring case, a misspelling has an edit distance of at most 1, or 2 from `_LONG_WORD_LENGTH` characters on.
    """
    max_distance = 1 + (len(word) >= _LONG_WORD_LENGTH)
    candidates = [name for name in known_names if abs(len(name) - len(word)) <= max_distance]
    distance, nearest = min(
        ((_count_edits(word.lower(), name.lower()), name) for name in candidates),
        default=(max_distance + 1, ""),
    )
    return f"did you mean '{nearest}'?" if distance <= max_distance else ""


def _count_edits(first: str, second: str) -> int:
    """The fewest insertions, deletions, substitutions and adjacent transpositions that turn `first` into `second`."""
    rows = [list(range(len(second) + 1))]
    for i, left in enumerate(first):
        row = [i + 1]
        for j, right in enumerate(second):
            cost = min(row[j] + 1, rows[i][j + 1] + 1, rows[i][j] + (left != right))
            if i and j and left == second[j - 1] and first[i - 1] == right:
                cost = min(cost, rows[i - 1][j - 1] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]


def read_text(path: str) -> str:
    """The text of a UTF-8 file, or of standard input for `-`, with `\\n` line ends."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", Span(path))
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}", Span(path)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        hint = "disassemble bitcode with llvm-dis" if path.endswith(".bc") else "save the file as UTF-8"
        raise InputError("the file is not UTF-8 text", Span(path, line), hint) from None
