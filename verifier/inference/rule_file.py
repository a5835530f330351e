"""Writes inferred preconditions and flags into the text of a rule file, and keeps the rest of it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

from verifier.dsl.lexer import RuleText, Token, TokenLine, lex_rules, split_tokens
from verifier.dsl.printer import format_tokens
from verifier.inference.precondition import Inference
from verifier.inference.rule_text import format_rule, list_header_lines, tokenize_condition
from verifier.ops.op import FLAGS_BY_NAME, get_flag_names
from verifier.verification.result import Verdict
from verifier.verification.rules.target_flags import list_token_edits, replace_flags

_HEADER = re.compile(r"\s*(\w+)\s*:")
_OPCODE = re.compile(r"\s*[\w.${}]+")

#: A rule, or a member of a family, with its outcome.
type _Member = tuple[RuleText, Inference]


def format_rule_file(texts: Sequence[RuleText], inferences: Sequence[Inference]) -> str:
    """Return the file of `texts` with `inferences` applied. A rule that is not proved becomes a comment."""
    lines = list(texts[0].lines)
    groups = groupby(zip(texts, inferences, strict=True), key=lambda member: member[0].first_line)
    for members in reversed([list(group) for _, group in groups]):
        text = members[0][0]
        is_proved = all(inference.result.verdict is Verdict.PROVED for _, inference in members)
        edited_lines = _RuleEditor(members).edit_rule() if is_proved else None
        lines[text.first_line - 1 : text.last_line] = edited_lines or _expand_members(members)
    return "\n".join(lines)


def _expand_members(members: Sequence[_Member]) -> list[str]:
    """Return the original lines as a comment, then each proved member as a rule of its own."""
    failures = [
        inference.result for _, inference in members if inference.result.verdict is not Verdict.PROVED
    ]
    lines = [f"; {result.verdict}: {result.name}" for result in failures]
    lines += [f"; {line}".rstrip() for line in members[0][0].text.split("\n")]
    for text, inference in members:
        if inference.result.verdict is Verdict.PROVED:
            lines += [
                "",
                *format_rule(replace_flags(text, inference.flags), inference.precondition).splitlines(),
            ]
    return lines


def _list_words(lines: Sequence[TokenLine]) -> list[str]:
    """Return the texts of the tokens of `lines`, with adjacent flags sorted."""
    runs = groupby([token.text for line in lines for token in line], key=FLAGS_BY_NAME.__contains__)
    return [word for is_flag, words in runs for word in (sorted(words) if is_flag else words)]


def _has_precondition(text: RuleText, precondition: str) -> bool:
    words = _list_words([line[1:] for line in list_header_lines(text, "Pre")])
    expected = _list_words([tokenize_condition(precondition)[1:]])
    return words in (expected, ["(", *(expected or ["true"]), ")"])


class _RuleEditor:
    """Edits the lines of one rule or family. What differs between members becomes a parameter of the `For:` line."""

    def __init__(self, members: Sequence[_Member]) -> None:
        self._members, self._text = members, members[0][0]
        self._original_lines = dict(enumerate(self._text.text.split("\n"), self._text.first_line))
        self._lines = {number: line + "\n" for number, line in self._original_lines.items()}
        self._parameters: dict[str, list[str]] = {}

    def edit_rule(self) -> list[str] | None:
        """Return the new lines, or None if those would not be exactly the proved rules."""
        self._edit_flags()
        self._edit_precondition()
        if self._parameters:
            self._edit_family()
        name_line = "" if self._find_header_lines("Name") else f"Name: {self._text.name.partition('[')[0]}\n"
        edited_text = name_line + "".join(self._lines.values())
        texts = list(lex_rules(edited_text, ""))
        is_faithful = len(texts) == len(self._members) and all(
            not text.error
            and text.name == original.name
            and _has_precondition(text, inference.precondition)
            and _list_words(list_header_lines(text, "Assume"))
            == _list_words(list_header_lines(original, "Assume"))
            and _list_words(text.body) == _list_words(replace_flags(original, inference.flags).body)
            for text, (original, inference) in zip(texts, self._members, strict=True)
        )
        return edited_text.split("\n")[:-1] if is_faithful else None

    def _add_parameter(self, stem: str, values: list[str]) -> str:
        """Return the text that stands for `values`, which has one entry per member."""
        if len(set(values)) == 1:
            return values[0]
        name = stem
        while name in self._parameters or name in self._text.text:
            name = f"{stem}{int(name.removeprefix(stem) or 1) + 1}"
        self._parameters[name] = values
        return name

    def _edit_flags(self) -> None:
        edits: dict[tuple[int, int, int], str] = {}  # by line, start column and end column
        if len(self._members) == 1:
            for (line_index, index), words in list_token_edits(self._text, self._members[0][1].flags).items():
                token = self._text.body[line_index][index]
                edits[token.line, token.column - (not words), token.column + len(token.text)] = " ".join(
                    words
                )
        else:
            edits = self._list_family_flag_edits()
        for (number, start, end), replacement in sorted(edits.items(), reverse=True):
            self._lines[number] = self._lines[number][:start] + replacement + self._lines[number][end:]

    def _list_family_flag_edits(self) -> dict[tuple[int, int, int], str]:
        """An opcode may come from a parameter, so it is found after the `=` or `(` that precedes it."""
        flags_by_site: dict[Token, dict[int, int]] = defaultdict(dict)
        changed_sites = set()
        written_flags: dict[Token, set[Token]] = defaultdict(set)
        for position, (text, inference) in enumerate(self._members):
            for site, flags in inference.flags.items():
                line = text.body[site.line_index]
                anchor = line[site.token_index - 1]
                literal_flags = [
                    line[index] for index in site.flag_indices if line[index].line == anchor.line
                ]
                substituted_flags = site.flags - sum(
                    {FLAGS_BY_NAME[token.text].value for token in literal_flags}
                )
                flags_by_site[anchor][position] = flags & ~substituted_flags
                written_flags[anchor].update(literal_flags)
                changed_sites |= {anchor} if flags != site.flags else set()
        edits = {}
        for anchor in sorted(changed_sites, key=lambda token: (token.line, token.column)):
            if opcode := _OPCODE.match(self._original_lines[anchor.line], anchor.column + 1):
                positions = range(len(self._members))
                values = [
                    " ".join(get_flag_names(flags_by_site[anchor].get(position, 0))) for position in positions
                ]
                edits[anchor.line, opcode.end(), opcode.end()] = (
                    f" {self._add_parameter('$flags', values)}".rstrip()
                )
                for token in written_flags[anchor]:
                    edits[token.line, token.column - 1, token.column + len(token.text)] = ""
        return edits

    def _edit_precondition(self) -> None:
        if all(_has_precondition(text, inference.precondition) for text, inference in self._members):
            return
        values = [inference.precondition for _, inference in self._members]
        if len(set(values)) > 1:
            values = [f"({value or 'true'})" for value in values]
        precondition = self._add_parameter("$precondition", values)
        if numbers := self._find_header_lines("Pre"):
            self._replace_lines(numbers, precondition and f"Pre: {precondition}\n")
        else:
            number = self._text.body[0][0].line
            self._lines[number] = f"Pre: {precondition}\n{self._lines[number]}"

    def _edit_family(self) -> None:
        """Add the new parameters to the `For:` line, if there is exactly one and it defines every member."""
        numbers = self._find_header_lines("For")
        code = " ".join(self._original_lines[number].partition(";")[0] for number in numbers)
        parameters, *right_sides = split_tokens(tokenize_condition(code.partition(":")[2])[1:], "=")
        if len(right_sides) == 1 and len(alternatives := split_tokens(right_sides[0], "|")) == len(
            self._members
        ):
            columns: Mapping[str, Sequence[str]] = {
                format_tokens(parameters): list(map(format_tokens, alternatives)),
                **self._parameters,
            }
            rows = [", ".join(row).rstrip() for row in zip(*columns.values(), strict=True)]
            self._replace_lines(numbers, f"For: {', '.join(columns)} =\n    " + "\n  | ".join(rows) + "\n")

    def _find_header_lines(self, keyword: str) -> list[int]:
        """Return the numbers of the lines of each `keyword:` header, with their continuation lines."""
        statement_lines = {line[0].line for line in self._text.body if line}
        numbers, current_keyword = [], ""
        for number, line in self._original_lines.items():
            if header := _HEADER.match(line):
                current_keyword = header[1]
            elif number in statement_lines:
                current_keyword = ""
            if current_keyword == keyword and line.partition(";")[0].strip():
                numbers.append(number)
        return numbers

    def _replace_lines(self, numbers: Sequence[int], replacement: str) -> None:
        """The comments of the lines at `numbers` stay, above `replacement`."""
        comments = [line[line.index(";") :] for number in numbers if ";" in (line := self._lines[number])]
        self._lines |= dict.fromkeys(numbers, "")
        self._lines[numbers[0]] = "".join(comments) + replacement
