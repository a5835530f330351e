"""Breaks a C++ statement into lines in LLVM's style: 80 columns, with operands packed and aligned."""

from collections.abc import Iterator
from functools import lru_cache

COLUMN_LIMIT = 80
_CONTINUATION_INDENT = 4
_MAX_SHORT_ARGUMENT_LENGTH = 10
#: From the lowest precedence. A line may end after one of these.
_SEPARATORS = (("; ",), (", ",), (" ? ", " : "), (" || ",), (" && ",), (" | ",), (" ^ ",), (" & ",), (" == ", " != "),
               (" < ", " <= ", " > ", " >= "), (" + ", " - "), (" * ", " / "))  # fmt: skip
_OVERFLOW_PENALTY, _HANGING_PENALTY = 10.0, 1.1

#: The first line continues at the current column, and the others have their own indentation.
type _Lines = tuple[str, ...]


def wrap_statement(statement: str, indent: int) -> list[str]:
    """`statement` must have no string literal with a bracket or a separator."""
    prefix, separator, value = statement.partition(" = ")
    separator *= "(" not in prefix
    if statement.startswith("return "):
        prefix, value = "return ", statement.removeprefix("return ")
    elif separator:
        prefix += separator
    else:
        prefix, value = "", statement
    cost, (first, *others) = _wrap_expression(value, indent + len(prefix), indent, 0)
    if separator and cost:
        hanging_indent = indent + _CONTINUATION_INDENT
        hanging_cost, lines = _wrap_expression(value, hanging_indent, hanging_indent, 0)
        if hanging_cost + 1 <= cost:
            return [" " * indent + prefix.rstrip(), " " * hanging_indent + lines[0], *lines[1:]]
    return [" " * indent + prefix + first, *others]


def _iterate_top_level_indices(text: str) -> Iterator[int]:
    """The indices of `text` that are outside all brackets, and those of the outermost brackets."""
    depth = 0
    for index, char in enumerate(text):
        depth -= char in ")}"
        if not depth:
            yield index
        depth += char in "({"


@lru_cache(4096)
def _wrap_expression(text: str, column: int, indent: int, suffix_length: int) -> tuple[float, _Lines]:
    """The cheapest layout of `text` from `column`, and its cost. `suffix_length` characters follow on its last line."""
    overflow = column + len(text) + suffix_length - COLUMN_LIMIT
    if overflow <= 0:
        return 0, (text,)
    indices = list(_iterate_top_level_indices(text))
    for separators in _SEPARATORS:
        ends = [index + len(item) for index in indices for item in separators if text.startswith(item, index)]
        if ends:
            parts = [
                text[start:end].rstrip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True)
            ]
            layout = _pack_parts(parts, column, suffix_length)
            if separators == (", ",) and len(parts) == 2 and len(parts[0]) <= _MAX_SHORT_ARGUMENT_LENGTH:
                second_column = column + len(parts[0]) + 1  # As in `match(&I, ...)`.
                cost, lines = _wrap_expression(parts[1], second_column, second_column, suffix_length)
                if cost <= layout[0] and layout[0] > 1:
                    return cost, _add_affixes(f"{parts[0]} ", lines, "")
            return layout
    brackets = [index for index in indices if text[index] in "(){}"]
    groups = [
        (start + 1, end) for start, end in zip(brackets[::2], brackets[1::2], strict=False) if end > start + 1
    ]
    layouts: list[tuple[float, _Lines]] = [(_OVERFLOW_PENALTY * overflow, (text,))]
    for start, end in sorted(groups, key=lambda group: group[0] - group[1])[:2]:
        head, inner, tail = text[:start], text[start:end], text[end:]
        head_cost = _OVERFLOW_PENALTY * max(0, column + start - COLUMN_LIMIT)
        is_condition = head in ("if (", "for (", "(", "!(")
        inner_indent = column + start if is_condition else indent
        cost, lines = _wrap_expression(inner, column + start, inner_indent, suffix_length + len(tail))
        layouts.append((head_cost + cost, _add_affixes(head, lines, tail)))
        if not is_condition:
            hanging_indent = indent + _CONTINUATION_INDENT
            cost, lines = _wrap_expression(inner, hanging_indent, hanging_indent, suffix_length + len(tail))
            hanging_lines = (head, *_add_affixes(" " * hanging_indent, lines, tail))
            layouts.append((head_cost + cost + 1 + _HANGING_PENALTY, hanging_lines))
    return min(layouts, key=lambda layout: layout[0])


def _add_affixes(prefix: str, lines: _Lines, suffix: str) -> _Lines:
    prefixed = (prefix + lines[0], *lines[1:])
    return *prefixed[:-1], prefixed[-1] + suffix


def _pack_parts(parts: list[str], column: int, suffix_length: int) -> tuple[float, _Lines]:
    """Puts as many of `parts` on each line as fit. A part that needs several lines shares none."""
    total_cost, lines, used_columns = 0.0, list[str](), COLUMN_LIMIT
    for number, part in enumerate(parts, 1):
        part_suffix_length = suffix_length * (number == len(parts))
        if used_columns + 1 + len(part) + part_suffix_length <= COLUMN_LIMIT:
            lines[-1] += f" {part}"
            used_columns += 1 + len(part)
            continue
        cost, part_lines = _wrap_expression(part, column, column, part_suffix_length)
        total_cost += cost + bool(lines)
        lines += _add_affixes(" " * column * bool(lines), part_lines, "")
        used_columns = column + len(part) if len(part_lines) == 1 else COLUMN_LIMIT
    return total_cost, tuple(lines)
