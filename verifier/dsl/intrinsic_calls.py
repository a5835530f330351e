"""Reads an intrinsic that is written in LLVM's call syntax."""

import re
from itertools import takewhile

from verifier.dsl.expressions import TYPE_PATTERN
from verifier.dsl.lexer import RuleText, Token, TokenLine
from verifier.ops.op import FAST_MATH_FLAGS_BY_NAME
from verifier.support.diagnostics import InputError, Unsupported

_CALLEE = re.compile(r"(llvm\..+?)((?:\.(?:i\d+|b?f16|f32|f64)){0,2})")
_SUFFIX_TYPES = frozendict(f16="half", bf16="bfloat", f32="float", f64="double")


def rewrite_intrinsic_call(rule_text: RuleText, tokens: TokenLine) -> TokenLine:
    """Rewrites `tokens` that start with `call T @llvm.name.iN(a, b)` to start with `llvm.name iN a, b to T`.

    `tail`, the type, the suffixes and the parentheses are optional. A struct type stands for its first member.
    """
    tokens = tokens[tokens[0].text == "tail" :]
    texts = [token.text for token in tokens]
    at_index = texts.index("@") if "@" in texts[:-1] else 0
    callee = _CALLEE.fullmatch(texts[at_index + 1]) if at_index else None
    if callee is None:
        raise Unsupported("'call' is not modelled in rules", rule_text.get_token_span(tokens[0]))
    name, result_type, rest = tokens[at_index + 1], tokens[1:at_index], tokens[at_index + 2 :]
    flags = list(takewhile(lambda token: token.text in FAST_MATH_FLAGS_BY_NAME, result_type))
    result_type = result_type[len(flags) :]
    if texts[1] == "{" and texts[3:at_index] == [",", "i1", "}"]:
        result_type = tokens[2:3]
    for token in result_type:
        if token is not result_type[-1] or not TYPE_PATTERN.fullmatch(token.text):
            raise Unsupported(
                f"'{token.text}' on a call is not modelled in rules", rule_text.get_token_span(token)
            )
    has_parentheses = bool(rest) and rest[0].text == "("
    end_index = _find_closing_parenthesis(rest, has_parentheses)
    if has_parentheses and end_index == len(rest):
        raise InputError("`(` is never closed", rule_text.get_token_span(rest[0]))
    operands, rest = rest[has_parentheses:end_index], rest[end_index + has_parentheses :]
    suffixes = [name._replace(text=_SUFFIX_TYPES.get(suffix, suffix)) for suffix in callee[2].split(".")[1:]]
    if suffixes:
        operands = _declare_type(rule_text, suffixes[-1], operands)
    if len(suffixes) == 2:
        result_type = _declare_type(rule_text, suffixes[0], result_type)
    operands[:1] = [token._replace(has_leading_space=True) for token in operands[:1]]
    conversion = [name._replace(text="to"), *result_type] if result_type else []
    return [name._replace(text=callee[1]), *flags, *operands, *conversion, *rest]


def _find_closing_parenthesis(tokens: TokenLine, is_opened_by_first: bool) -> int:
    """The index of the `)` that ends the operands, or the length of `tokens`."""
    depth = 0
    for index in range(is_opened_by_first, len(tokens)):
        depth += (tokens[index].text == "(") - (tokens[index].text == ")")
        if depth < 0:
            return index
    return len(tokens)


def _declare_type(rule_text: RuleText, suffix: Token, tokens: TokenLine) -> TokenLine:
    """`tokens`, starting with the type that `suffix` names."""
    if not (tokens and TYPE_PATTERN.fullmatch(tokens[0].text)):
        return [suffix, *tokens]
    if tokens[0].text != suffix.text:
        message = f"the type {tokens[0].text} differs from the intrinsic's suffix .{suffix.text}"
        raise InputError(message, rule_text.get_token_span(tokens[0]), "remove the suffix")
    return tokens
