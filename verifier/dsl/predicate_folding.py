"""Evaluates the expressions of comparison predicates in the tokens of a rule, and drops LLVM's class qualifiers."""

from dataclasses import replace
from itertools import accumulate

from verifier.dsl.lexer import RuleText, TokenLine, split_tokens
from verifier.dsl.predicate_syntax import PREDICATE_FUNCTIONS, PREDICATE_TESTS, get_predicates

_QUALIFIERS = ("APInt", "APIntOps", "CmpInst", "ICmpInst", "FCmpInst")


def _strip_qualifiers(line: TokenLine) -> TokenLine:
    """Replaces `APInt::getZero` by `getZero`, and `ICmpInst::ICMP_EQ` by `eq`."""
    stripped: TokenLine = []
    for token in line:
        if (
            len(stripped) > 2
            and stripped[-1].text == stripped[-2].text == ":"
            and stripped[-3].text in _QUALIFIERS
        ):
            del stripped[-3:]
        is_enumerator = token.text.startswith(("ICMP_", "FCMP_"))
        stripped.append(token._replace(text=token.text[5:].lower()) if is_enumerator else token)
    return stripped


def _fold_predicate_calls(line: TokenLine, has_only_fcmp: bool) -> TokenLine:
    """Replaces `swapped(ult)` by `ugt`, and `isSigned(ult)` and `ult == eq` by `false`.

    The last comparison opcode in `line` tells whose predicate `ult` is. Before any, `has_only_fcmp` does.
    """
    folded: TokenLine = []
    is_float = has_only_fcmp
    for token in line:
        folded.append(token)
        if token.text in ("icmp", "fcmp"):
            is_float = token.text == "fcmp"
        elif token.text == ")" and len(folded) > 3 and folded[-3].text == "(":
            function, predicate = folded[-4], folded[-2].text
            fold = PREDICATE_FUNCTIONS.get(function.text) or PREDICATE_TESTS.get(function.text)
            if fold and predicate in get_predicates(is_float):
                folded[-4:] = [function._replace(text=str(fold(predicate, is_float)).lower())]
        if len(folded) > 2 and folded[-2].text in ("==", "!="):
            predicates = {folded[-3].text, folded[-1].text}
            if predicates.issubset(get_predicates(is_float)) and not predicates.issubset(("true", "false")):
                is_true = (len(predicates) == 1) == (folded[-2].text == "==")
                folded[-3:] = [folded[-3]._replace(text=str(is_true).lower())]
    return folded


def fold_predicates(rule: RuleText) -> RuleText | None:
    """Returns `rule` without expressions of predicates, or None if they make its precondition false."""
    texts = {token.text for line in rule.preconditions + rule.body for token in line}
    if ":" in texts or any(text[1:5] == "CMP_" for text in texts):
        preconditions, body = (
            list(map(_strip_qualifiers, lines)) for lines in (rule.preconditions, rule.body)
        )
        rule = replace(rule, preconditions=preconditions, body=body)
    preconditions = [_fold_predicate_calls(line, "icmp" not in texts) for line in rule.preconditions]
    for line, folded_line in zip(rule.preconditions, preconditions, strict=True):
        if len(folded_line) < len(line) and _is_false_condition(folded_line[1:]):
            return None
    if texts.isdisjoint(PREDICATE_FUNCTIONS) and preconditions == rule.preconditions:
        return rule
    return replace(
        rule, preconditions=preconditions, body=[_fold_predicate_calls(line, False) for line in rule.body]
    )


def _is_false_condition(tokens: TokenLine, max_depth: int = 8) -> bool:
    """Whether the literals `true` and `false` in `tokens` make the condition false."""
    if not tokens or not max_depth or len(split_tokens(tokens, "?")) > 1:
        return False
    for operator, combine in (("||", all), ("&&", any)):
        if len(parts := split_tokens(tokens, operator)) > 1:
            return combine(_is_false_condition(part, max_depth - 1) for part in parts)
    if tokens[0].text == "(" and all(
        accumulate((token.text == "(") - (token.text == ")") for token in tokens[:-1])
    ):
        return _is_false_condition(tokens[1:-1], max_depth - 1)
    return [token.text for token in tokens] in (["false"], ["!", "true"])
