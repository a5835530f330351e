"""The tokens of one line of canonical text."""

import re
from collections.abc import Callable

#: What follows the `%` or `@` of a name.
NAME = r'(?:[-\w.$]+|"[^"]*")'

_TOKEN = re.compile(r'[%@!$#]?(?:[-+\w.$\\]+|"[^"]*")|\S')
_DEPTH_CHANGES = frozendict({**dict.fromkeys("([{<", 1), **dict.fromkeys(")]}>", -1)})


class UnknownSyntaxError(Exception):
    """The text is valid, but has a form that the IR has no class for. The caller keeps it as text."""


class TokenCursor:
    """The last token is the empty string."""

    __slots__ = ("_text", "_token_spans", "index", "tokens")

    def start_text(self, text: str) -> None:
        self._text = text
        self._token_spans: list[tuple[int, int]] = []
        self.tokens: list[str] = _TOKEN.findall(text)
        self.tokens.append("")
        self.index = 0

    def peek_token(self) -> str:
        return self.tokens[self.index]

    def take_token(self) -> str:
        token = self.tokens[self.index]
        if not token:
            raise UnknownSyntaxError
        self.index += 1
        return token

    def accept_token(self, token: str) -> bool:
        if self.tokens[self.index] != token:
            return False
        self.index += 1
        return True

    def expect_token(self, token: str) -> None:
        if self.tokens[self.index] != token:
            raise UnknownSyntaxError
        self.index += 1

    def parse_number(self) -> int:
        token = self.take_token()
        if not token.isdigit():
            raise UnknownSyntaxError
        return int(token)

    def parse_list[Item](self, parse_item: Callable[[], Item], closing_token: str) -> list[Item]:
        """Comma-separated items, and the `closing_token` after them."""
        items: list[Item] = []
        while not self.accept_token(closing_token):
            if items:
                self.expect_token(",")
            items.append(parse_item())
        return items

    def skip_group(self) -> None:
        """Skips one token, or from an opening bracket through its closing one."""
        depth = _DEPTH_CHANGES.get(self.take_token(), 0)
        while depth > 0:
            depth += _DEPTH_CHANGES.get(self.take_token(), 0)

    def skip_list_item(self) -> None:
        """Skips up to the next comma or closing bracket at this depth, or to the end."""
        while self.tokens[self.index] not in (",", ")", "]", "}", ">", ""):
            self.skip_group()

    def get_text_from(self, start_index: int) -> str:
        """The text of the tokens from `start_index` up to the current one."""
        if self.index == start_index + 1:
            return self.tokens[start_index]
        if not self._token_spans:
            self._token_spans = [token.span() for token in _TOKEN.finditer(self._text)]
        return self._text[self._token_spans[start_index][0] : self._token_spans[self.index - 1][1]]
