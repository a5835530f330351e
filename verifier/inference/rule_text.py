"""Splits, replaces and prints the precondition of a rule that is not yet parsed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from verifier.dsl.expressions import SYMBOLIC_CONSTANT_PATTERN
from verifier.dsl.lexer import DEFAULT_STAGES, RuleText, TokenLine, lex_rules, split_tokens
from verifier.dsl.printer import format_tokens
from verifier.ops.functions import FUNCTIONS, TYPE_QUERIES, FunctionKind

_SITE_PREDICATES = {
    name for name, function in FUNCTIONS.items() if function.kind is FunctionKind.CONTEXT_QUERY
}


class Conjuncts(NamedTuple):
    """The top-level conjuncts of a precondition: about the match site, about registers, and about constants."""

    site: list[str]
    analyses: list[str]
    constants: list[str]


def _binds_weaker_than_conjunction(tokens: TokenLine) -> bool:
    return any(len(split_tokens(tokens, operator)) > 1 for operator in ("||", "?"))


def _iterate_conjuncts(tokens: TokenLine) -> Iterator[TokenLine]:
    if _binds_weaker_than_conjunction(tokens):
        yield tokens
        return
    for conjunct in filter(None, split_tokens(tokens, "&&")):
        depths = [0]
        for token in conjunct:
            depths.append(depths[-1] + (token.text == "(") - (token.text == ")"))
        is_parenthesised = len(conjunct) > 2 and all(depths[1:-1])
        yield from _iterate_conjuncts(conjunct[1:-1]) if is_parenthesised else [conjunct]


def list_header_lines(text: RuleText, keyword: str) -> list[TokenLine]:
    """Return the `Pre` or the `Assume` lines of `text`, each with its keyword."""
    return [line for line in text.preconditions if line[0].text == keyword]


def _find_precondition_constants(text: RuleText) -> set[str]:
    """The constants of the target that only the precondition defines, or that only it uses."""
    lines = [[token.text for token in line] for line in text.body if line]
    arrow_index = lines.index(["=>"]) if ["=>"] in lines else len(lines)
    matched = {word for line in lines[:arrow_index] for word in line}
    defined = {line[0] for line in lines[arrow_index:]}
    used = {word for line in lines[arrow_index:] for word in line[1:]}
    return set(filter(SYMBOLIC_CONSTANT_PATTERN.fullmatch, (defined ^ used) - matched))


def split_precondition(text: RuleText) -> Conjuncts:
    conjuncts, kept_names = Conjuncts([], [], []), _SITE_PREDICATES | _find_precondition_constants(text)
    for tokens in [
        conjunct for line in list_header_lines(text, "Pre") for conjunct in _iterate_conjuncts(line[1:])
    ]:
        words = [token.text for token in tokens]
        if kept_names.intersection(words):
            group = conjuncts.site
        elif any(
            word[0] == "%" and word not in ("%", "%u") and (index < 2 or words[index - 2] not in TYPE_QUERIES)
            for index, word in enumerate(words)
        ):
            group = conjuncts.analyses
        else:
            group = conjuncts.constants
        group.append(format_tokens(tokens))
    return conjuncts


def tokenize_condition(condition: str) -> TokenLine:
    """Return the token `Pre`, then the tokens of `condition`."""
    return next(lex_rules(f"Pre: {condition}", "")).preconditions[0]


def join_conjuncts(conjuncts: Sequence[str]) -> str:
    return " && ".join(
        f"({conjunct})"
        if len(conjuncts) > 1 and _binds_weaker_than_conjunction(tokenize_condition(conjunct))
        else conjunct
        for conjunct in conjuncts
    )


def format_rule(text: RuleText, precondition: str) -> str:
    """Return `text` as a rule of its own, with `precondition` and without its stages and comments."""
    lines = [f"Name: {text.name}"]
    lines += [f"Assume: {format_tokens(line[1:])}" for line in list_header_lines(text, "Assume")]
    lines += [f"Pre: {precondition}"] * bool(precondition)
    lines += ["  =>" if line[0].text == "=>" else format_tokens(line) for line in text.body if line]
    return "\n".join(lines) + "\n"


def format_standalone_rule(text: RuleText, precondition: str) -> str:
    stage_line = f"Stage: {', '.join(text.stages)}\n" * (text.stages != DEFAULT_STAGES)
    return stage_line + format_rule(text, precondition)


def replace_precondition(text: RuleText, precondition: str) -> RuleText:
    """The new tokens have the position of the first line of `text`, for diagnostics."""
    line = [token._replace(line=text.first_line) for token in tokenize_condition(precondition)]
    return replace(text, preconditions=list_header_lines(text, "Assume") + [line] * bool(precondition))
