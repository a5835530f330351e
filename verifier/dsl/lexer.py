"""Splits a rule file into the tokens of each rule, and expands families.

An invalid rule raises nothing here: its error is stored in `RuleText.error`, so the other rules are still read.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from itertools import islice, product
from math import prod
from typing import NamedTuple

from verifier.dsl.predicate_syntax import (
    PREDICATE_FUNCTIONS,
    PREDICATE_TESTS,
    get_predicates,
    is_predicate_variable,
)
from verifier.ops.functions import FLOAT_OPCODE_FUNCTIONS, FUNCTIONS, SPACE_INSENSITIVE_FUNCTIONS
from verifier.ops.op import FAST_MATH_FLAGS_BY_NAME
from verifier.support.diagnostics import InputError, Span, suggest_spelling
lazy from verifier.dsl.predicate_folding import fold_predicates

MAX_RULE_TOKENS = 20_000
MAX_FAMILY_SIZE = 1_000
DEFAULT_STAGES = ("combine",)

_TOKEN = re.compile(
    r"u>>|u[<>]=?|/u\b|%[\w.]+|(?:[\w.]+|\$\{\w+\}|\$\w+)++|=>|[=!<>]=|<<|>>|&&|\|\||\S",
    re.ASCII,
)
_HEADER = re.compile(r"\s*(Name|Pre|Assume|Feature|For|Stage)\s*:")
_STATEMENT = re.compile(r"\s*(?:=>|C\w*\s*=(?!=)|(?:%[\w.]+|_)\s*(?:,\s*(?:%[\w.]+|_)\s*)*=(?!=))")
_PARAMETER = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_PREDICATE_EXPRESSION = re.compile("|".join(["::", "CMP_", *PREDICATE_FUNCTIONS]))
_PREDICATE_NAMES = frozenset({*get_predicates(False), *get_predicates(True), *PREDICATE_TESTS})
_CONTINUATION_TOKENS = frozenset({"&&", "||", ",", "|", "(", "=", "?", "Pre", "Assume"})


class Token(NamedTuple):
    text: str
    line: int
    column: int
    has_leading_space: bool = False  # `abs(C)` is a constant, and `abs (C)` is an instruction.


type TokenLine = list[Token]


@dataclass
class RuleText:
    """One rule before parsing. `body` holds its statements, including the `=>` line."""

    file: str
    lines: list[str] = field(repr=False)
    first_line: int
    stages: tuple[str, ...]
    stage_line: int
    name: str = ""
    last_line: int = 0
    preconditions: list[TokenLine] = field(default_factory=list)
    families: list[TokenLine] = field(default_factory=list)
    body: list[TokenLine] = field(default_factory=list)
    error: InputError | None = None

    def get_token_span(self, token: Token) -> Span:
        return Span(self.file, token.line, token.column + 1, len(token.text), self.lines[token.line - 1])

    @property
    def span(self) -> Span:
        return Span(self.file, self.first_line, text=self.lines[self.first_line - 1])

    @property
    def text(self) -> str:
        return "\n".join(self.lines[self.first_line - 1 : self.last_line])

    @property
    def digest(self) -> str:
        """A hash of the rule's tokens and stages. It does not depend on the name, comments or layout."""
        parts = [self.stages, *map(_normalize_tokens, (*self.preconditions, [], *self.body))]
        return blake2b("\n".join(map(" ".join, parts)).encode(), digest_size=16).hexdigest()


def _normalize_tokens(line: TokenLine) -> list[str]:
    """The token texts of `line`. Whitespace is kept only between a function name and `(`."""
    return [
        " ("
        if token.text == "(" and token.has_leading_space and index and _is_function_name(line[index - 1])
        else token.text
        for index, token in enumerate(line)
    ]


def _is_function_name(token: Token) -> bool:
    if token.text in SPACE_INSENSITIVE_FUNCTIONS:
        return False
    return (token.text in FUNCTIONS and token.text[0].isalpha()) or token.text in FLOAT_OPCODE_FUNCTIONS


def _tokenize_line(code: str, line_number: int, start: int = 0) -> TokenLine:
    matches = islice(_TOKEN.finditer(code, start), MAX_RULE_TOKENS + 1)  # A longer line exceeds the limit.
    return [
        Token(
            token_match[0],
            line_number,
            token_match.start(),
            not code[token_match.start() - 1 : token_match.start()].strip(),
        )
        for token_match in matches
    ]


def _count_open_parentheses(line: TokenLine) -> int:
    return sum((token.text == "(") - (token.text == ")") for token in line)


def _is_continuation(previous_line: TokenLine, line: TokenLine, open_parenthesis_count: int) -> bool:
    return (
        previous_line[-1].text in _CONTINUATION_TOKENS
        or line[0].text in ("&&", "||", "|", "?", ":")
        or open_parenthesis_count > 0
    )


def _split_rules(text: str, file: str) -> list[RuleText]:
    """A rule starts at `Name:`, at a header after a body, or at the last blank line before a second `=>`."""
    lines = text.split("\n")
    rules: list[RuleText] = []
    stages: tuple[str, ...] = DEFAULT_STAGES
    stage_line = 0
    rule: RuleText | None = None
    previous_line: TokenLine | None = None
    open_parenthesis_count = 0  # in `previous_line`
    target_index = blank_line_index = (
        0  # indices in `rule.body`: after `=>`, and of the last blank line after it
    )

    def start_rule(line_number: int) -> RuleText:
        nonlocal target_index, blank_line_index
        target_index = blank_line_index = 0
        rules.append(
            RuleText(
                file, lines, line_number, stages, stage_line, name=str(len(rules) + 1), last_line=line_number
            )
        )
        return rules[-1]

    for line_number, raw_line in enumerate(lines, 1):
        code = raw_line.partition(";")[0]
        if not code.strip():
            if rule and target_index and not raw_line.strip() and len(rule.body) > target_index:
                blank_line_index = len(rule.body)
            continue
        header = _HEADER.match(code)
        if header and header[1] == "Stage":
            stages, stage_line = tuple(code[header.end() :].replace(",", " ").split()), line_number
            rule = previous_line = None
            continue
        if rule is None or (header and (header[1] == "Name" or target_index)):
            rule = start_rule(line_number)
        if header and header[1] == "Name":
            rule.name, previous_line = code[header.end() :].strip() or rule.name, None
        elif header:
            previous_line = [
                Token(header[1], line_number, header.start(1)),
                *_tokenize_line(code, line_number, header.end()),
            ]
            if (
                header[1] == "Assume"
            ):  # Assumptions come first, so that they can make the precondition defined.
                rule.preconditions.insert(
                    sum(line[0].text == "Assume" for line in rule.preconditions), previous_line
                )
            elif header[1] != "Feature":  # Alive-NJ's hint for inference does not change the rule.
                (rule.preconditions if header[1] == "Pre" else rule.families).append(previous_line)
            open_parenthesis_count = _count_open_parentheses(previous_line)
        else:
            line = _tokenize_line(code, line_number)
            if (
                previous_line
                and not _STATEMENT.match(code)
                and _is_continuation(previous_line, line, open_parenthesis_count)
            ):
                previous_line += line
                open_parenthesis_count += _count_open_parentheses(line)
            else:
                if line[0].text == "=>" and 0 < blank_line_index < len(rule.body):
                    source, rule.body = rule.body[blank_line_index:], rule.body[:blank_line_index]
                    rule.last_line = rule.body[-1][-1].line
                    rule = start_rule(source[0][0].line)
                    rule.body = source
                if line[0].text == "=>":
                    rule.body.append(line[:1])
                    target_index, line = target_index or len(rule.body), line[1:]
                if line:
                    rule.body.append(line)
                previous_line, open_parenthesis_count = line or None, _count_open_parentheses(line)
        rule.last_line = line_number
    return rules


def split_tokens(tokens: TokenLine, separator: str) -> list[TokenLine]:
    """Splits `tokens` at each `separator` outside parentheses."""
    pieces: list[TokenLine] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == separator and not depth:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _parse_alternatives(rule: RuleText, line: TokenLine) -> list[dict[str, TokenLine]]:
    """Parses `For: $a, $b = x, y | z, w` into one parameter binding per alternative."""
    parameter_tokens, *right_sides = split_tokens(line[1:], "=")
    names = [piece[0].text for piece in split_tokens(parameter_tokens, ",") if len(piece) == 1]
    if (
        len(right_sides) != 1
        or 2 * len(names) != len(parameter_tokens) + 1
        or not all(map(_PARAMETER.fullmatch, names))
    ):
        raise InputError(
            "malformed family", rule.get_token_span(line[0]), "the syntax is `For: $op = add | sub`"
        )
    bindings = []
    for alternative in split_tokens(right_sides[0], "|"):
        values = split_tokens(alternative, ",")
        if len(values) != len(names):
            span = rule.get_token_span(alternative[0] if alternative else line[-1])
            raise InputError(f"the alternative has {len(values)} values for {len(names)} parameters", span)
        bindings.append({name.strip("${}"): value for name, value in zip(names, values, strict=True)})
    return bindings


def _substitute_parameters(rule: RuleText, line: TokenLine, binding: dict[str, TokenLine]) -> TokenLine:
    substituted: TokenLine = []
    for token in line:
        if "$" not in token.text:
            substituted.append(token)
            continue
        for match in _PARAMETER.finditer(token.text):
            if (match[1] or match[2]) not in binding:
                hint = (
                    suggest_spelling(match[0], [f"${name}" for name in binding])
                    or "declare the parameter in `For:`"
                )
                raise InputError(f"unknown parameter {match[0]}", rule.get_token_span(token), hint)
        if full_match := _PARAMETER.fullmatch(token.text):
            substituted += binding[full_match[1] or full_match[2]]
        else:
            text = _PARAMETER.sub(
                lambda parameter: "".join(part.text for part in binding[parameter[1] or parameter[2]]),
                token.text,
            )
            if text:
                substituted.append(token._replace(text=text))
    return substituted


def _parameterize_predicates(rule: RuleText) -> list[list[dict[str, TokenLine]]]:
    """Converts Alive's `icmp CC %a, %b` and `icmp %a, %b`, or their `fcmp` forms, into families over all predicates."""
    parameters: dict[str, tuple[Token, bool]] = {}
    variables: dict[str, str] = {}
    for line in rule.body:
        for opcode_index in [index for index, token in enumerate(line) if token.text in ("icmp", "fcmp")]:
            index, is_float = _skip_flags(line, opcode_index + 1), line[opcode_index].text == "fcmp"
            while (
                index + 2 < len(line)
                and line[index].text in PREDICATE_FUNCTIONS
                and line[index + 1].text == "("
            ):
                index += 2
            if index == len(line):
                continue
            token, prefix = line[index], "fcmp_" * is_float
            if is_predicate_variable(token.text, is_float):
                name = variables[token.text] = prefix + token.text
                line[index] = token._replace(text=f"${name}")
            elif token.text[0] == "%" and opcode_index == 2:
                name = f"{prefix}of_{line[0].text.encode().hex()}"
                line[opcode_index + 1 : index + 1] = [
                    *line[opcode_index + 1 : index],
                    token._replace(text=f"${name}"),
                    token,
                ]
                parameters.setdefault(name, (token, is_float))
                break
            else:
                continue
            parameters.setdefault(name, (token, is_float))
    for line in rule.preconditions if variables else ():
        line[:] = [
            token._replace(text=f"${variables[token.text]}") if token.text in variables else token
            for token in line
        ]
    return [
        [{name: [token._replace(text=predicate)]} for predicate in get_predicates(is_float)]
        for name, (token, is_float) in parameters.items()
    ]


def _skip_flags(line: TokenLine, index: int) -> int:
    while index < len(line) and (
        line[index].text in FAST_MATH_FLAGS_BY_NAME or line[index].text == "samesign"
    ):
        index += 1
    return index


def _check_token_count(rule: RuleText, token_count: int) -> None:
    if token_count > MAX_RULE_TOKENS:
        raise InputError(f"the rule is larger than the limit of {MAX_RULE_TOKENS} tokens", rule.span)


def _check_family(rule: RuleText, dimensions: list[list[dict[str, TokenLine]]]) -> None:
    if prod(map(len, dimensions)) > MAX_FAMILY_SIZE:
        raise InputError(f"the family is larger than the limit of {MAX_FAMILY_SIZE} rules", rule.span)
    declared: set[str] = set()
    for line in rule.families:
        for token in split_tokens(line[1:], "=")[0][::2]:
            if token.text.strip("${}") in declared:
                raise InputError(f"{token.text} is declared twice", rule.get_token_span(token))
            declared.add(token.text.strip("${}"))
    max_token_counts = {
        name: max(len(alternative[name]) for alternative in dimension)
        for dimension in dimensions
        for name in dimension[0]
    }
    token_texts = [token.text for line in rule.preconditions + rule.body for token in line]
    parameter_uses = [match[1] or match[2] for match in _PARAMETER.finditer(" ".join(token_texts))]
    _check_token_count(
        rule, len(token_texts) + sum(max_token_counts.get(name, 1) - 1 for name in parameter_uses)
    )


def _make_alternative_labels(dimension: list[dict[str, TokenLine]]) -> list[str]:
    """Labels each alternative with the shortest prefix of its parameter values that is unique."""
    value_texts = [
        ["".join(token.text for token in value) for value in alternative.values()]
        for alternative in dimension
    ]
    prefix_length = next(
        (
            length
            for length in range(1, len(value_texts[0]))
            if len({tuple(parameter_values[:length]) for parameter_values in value_texts}) == len(value_texts)
        ),
        None,
    )
    return [",".join(parameter_values[:prefix_length]) for parameter_values in value_texts]


def _expand_family(rule: RuleText) -> list[RuleText]:
    _check_token_count(rule, sum(map(len, rule.body + rule.preconditions + rule.families)))
    dimensions = [_parse_alternatives(rule, line) for line in rule.families] + _parameterize_predicates(rule)
    if not dimensions:
        return [rule]
    _check_family(rule, dimensions)
    members = []
    for alternatives, labels in zip(
        product(*dimensions), product(*map(_make_alternative_labels, dimensions)), strict=True
    ):
        binding = {name: value for alternative in alternatives for name, value in alternative.items()}
        label = ",".join(labels)
        preconditions, body = (
            [_substitute_parameters(rule, line, binding) for line in lines]
            for lines in (rule.preconditions, rule.body)
        )
        members.append(
            replace(rule, name=f"{rule.name}[{label}]", preconditions=preconditions, body=body, families=[])
        )
    return members


def _may_have_predicate_expressions(rule: RuleText) -> bool:
    """A predicate in a precondition is a literal one, a family parameter or a qualified name."""
    return bool(_PREDICATE_EXPRESSION.search(rule.text)) or any(
        token.text[0] == "$" or token.text in _PREDICATE_NAMES
        for line in rule.preconditions
        for token in line
    )


def lex_rules(text: str, file: str) -> Iterator[RuleText]:
    """Yields every rule in `text`. A family yields one rule per member."""
    for rule in _split_rules(text, file):
        try:
            members = _expand_family(rule)
            if _may_have_predicate_expressions(rule):
                members = [member for member in map(fold_predicates, members) if member]
            if not members:
                raise InputError("no comparison predicate satisfies the precondition", rule.span)
            yield from members
        except InputError as error:
            yield replace(rule, error=error)
