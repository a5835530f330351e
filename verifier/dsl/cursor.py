"""A cursor over the tokens of one line of a rule, which creates errors with source spans."""

import re
from functools import partial

from verifier.dsl.lexer import RuleText, Token, TokenLine
from verifier.dsl.type_inference import SpanFactory
from verifier.support.diagnostics import InputError, Unsupported

_UNSUPPORTED_KEYWORD = re.compile(
    r"alloca|load|store|getelementptr|inttoptr|ptrtoint|br|ret|skip|unreachable|null|call|phi"
    r"|equivalentAddressValues|fp128|x86_fp80|ppc_fp128|(extract|insert)(element|value)|shufflevector"
)


class TokenCursor:
    def __init__(self, rule_text: RuleText) -> None:
        self.rule_text = rule_text
        self.tokens: TokenLine = []
        self.position = 0

    def _peek_text(self, lookahead: int = 0) -> str:
        index = self.position + lookahead
        return self.tokens[index].text if index < len(self.tokens) else ""

    def _get_current_token(self) -> Token:
        if self.position < len(self.tokens):
            return self.tokens[self.position]
        last_token = self.tokens[-1]
        return Token(" ", last_token.line, last_token.column + len(last_token.text))

    def _consume_token(self) -> Token:
        if self.position == len(self.tokens):
            raise self._make_error("unexpected end of line", self._get_current_token())
        self.position += 1
        return self.tokens[self.position - 1]

    def _accept_token(self, text: str) -> bool:
        is_accepted = self._peek_text() == text
        self.position += is_accepted
        return is_accepted

    def _expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            raise self._make_error(f"expected `{text}`", self._get_current_token())

    def _expect_end_of_line(self) -> None:
        if self._peek_text():
            raise self._make_error(
                f"unexpected {self._peek_text()!r}", self._get_current_token(), "expected the end of the line"
            )

    def _make_span_factory(self, token: Token) -> SpanFactory:
        return partial(self.rule_text.get_token_span, token)

    def _make_error(self, message: str, token: Token, hint: str = "") -> InputError:
        return InputError(message, self.rule_text.get_token_span(token), hint)

    def _reject_unsupported_keyword(self, token: Token) -> None:
        if _UNSUPPORTED_KEYWORD.fullmatch(token.text):
            raise Unsupported(
                f"'{token.text}' is not modelled in rules", self.rule_text.get_token_span(token)
            )
