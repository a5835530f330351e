"""Parses types and attributes."""

import re
from functools import lru_cache
from typing import Protocol
lazy from decimal import Decimal

from verifier.ir.attributes import (
    NO_ATTRIBUTES,
    Attribute,
    AttributeSet,
    MetadataAttachment,
    Range,
    create_attribute,
)
from verifier.ir.parser.cursor import TokenCursor, UnknownSyntaxError
from verifier.ir.types import (
    FLOAT_WIDTHS,
    Type,
    get_array_type,
    get_float_type,
    get_integer_type,
    get_opaque_type,
    get_pointer_type,
    get_struct_type,
    get_vector_type,
)

#: A type or a constant that nests deeper is kept as text, so that no client overflows Python's stack.
MAX_DEPTH = 50

_MAX_INT_DIGITS = 4000  # `int` refuses much longer strings.
_OPAQUE_TYPES = frozenset({"void", "label", "metadata", "token", "x86_amx"})
_TYPE_KEYWORDS = _OPAQUE_TYPES | FLOAT_WIDTHS.keys() | {"ptr", "target"}
#: The lower-case words that start a value. They end a list of parameter attributes.
_VALUE_KEYWORDS = frozenset(
    {"true", "false", "null", "none", "undef", "poison", "zeroinitializer", "splat", "c", "asm", "ptrauth"}
    | {"blockaddress", "dso_local_equivalent", "no_cfi", "getelementptr", "add", "sub", "xor", "trunc"}
    | {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}
    | {"extractelement", "insertelement", "shufflevector"}
)
_TYPE_ATTRIBUTES = frozenset({"byval", "byref", "sret", "inalloca", "preallocated", "elementtype"})
_CONVENTION = re.compile(r"[a-z_\d]*cc|cc\d+|(amdgpu|ptx|spir|riscv|aarch64|intel)_\w+")


class ModuleContext(Protocol):
    """The module-level entities that a line may refer to."""

    def get_named_type(self, name: str, depth: int) -> Type: ...

    def get_attribute_group(self, name: str) -> AttributeSet: ...

    def get_attachment(self, kind: str, node_name: str) -> MetadataAttachment: ...


def parse_integer(token: str) -> int:
    if token in ("true", "false"):
        return int(token == "true")
    if not token.removeprefix("-").isdigit():
        raise UnknownSyntaxError
    return int(token) if len(token) < _MAX_INT_DIGITS else int(Decimal(token))


@lru_cache(maxsize=4096)
def _parse_single_token_type(token: str) -> Type | None:
    if token[0] == "i" and token[1:].isdigit():
        return get_integer_type(int(token[1:]))
    if token in FLOAT_WIDTHS:
        return get_float_type(token)
    return get_opaque_type(token) if token in _OPAQUE_TYPES else None


@lru_cache(maxsize=4096)
def _is_attribute_name(token: str) -> bool:
    if token[:1] == '"':
        return True
    is_keyword = token in _TYPE_KEYWORDS or token in _VALUE_KEYWORDS
    return token[:1].islower() and not is_keyword and _parse_single_token_type(token) is None


_intern_attribute_set = lru_cache(maxsize=4096)(AttributeSet)
_create_simple_attribute = lru_cache(maxsize=4096)(create_attribute)
_is_convention = lru_cache(maxsize=4096)(_CONVENTION.fullmatch)


class TypeParser(TokenCursor):
    __slots__ = ("context",)

    def __init__(self, context: ModuleContext) -> None:
        self.context = context

    def parse_type(self, depth: int = 0) -> Type:
        token = self.tokens[self.index]
        if token == "ptr":
            self.index += 1
            return get_pointer_type(
                self.parse_address_space() if self.tokens[self.index] == "addrspace" else 0
            )
        if not token:
            raise UnknownSyntaxError
        if simple_type := _parse_single_token_type(token):
            self.index += 1
            return simple_type
        if token[0] == "%":
            self.index += 1
            return self.context.get_named_type(token, depth)
        if token == "target" or depth > MAX_DEPTH:
            start_index = self.index
            self.accept_token("target")
            self.skip_group()
            return get_opaque_type(self.get_text_from(start_index))
        if token == "{" or (token == "<" and self.tokens[self.index + 1] == "{"):
            return self.parse_struct_body("", depth)
        return self._parse_sequence_type(depth)

    def parse_struct_body(self, name: str, depth: int) -> Type:
        is_packed = self.accept_token("<")
        self.expect_token("{")
        member_types = self.parse_list(lambda: self.parse_type(depth + 1), "}")
        if is_packed:
            self.expect_token(">")
        return get_struct_type(tuple(member_types), is_packed, name)

    def _parse_sequence_type(self, depth: int) -> Type:
        is_vector = self.accept_token("<")
        if not is_vector:
            self.expect_token("[")
        if is_scalable := self.accept_token("vscale"):
            self.expect_token("x")
        count = self.parse_number()
        self.expect_token("x")
        element_type = self.parse_type(depth + 1)
        self.expect_token(">" if is_vector else "]")
        return (
            get_vector_type(element_type, count, is_scalable)
            if is_vector
            else get_array_type(element_type, count)
        )

    def parse_address_space(self) -> int:
        self.expect_token("addrspace")
        self.expect_token("(")
        address_space = self.parse_number()
        self.expect_token(")")
        return address_space

    def parse_convention(self) -> str:
        """The calling convention, which is empty if none is stated."""
        if not _is_convention(self.tokens[self.index]):
            return ""
        start_index = self.index
        self.index += 1
        if self.peek_token() == "(":
            self.skip_group()
        return self.get_text_from(start_index)

    def parse_attributes(self) -> AttributeSet:
        """The attributes up to the next type, value or punctuation."""
        if not _is_attribute_name(self.tokens[self.index]):
            return NO_ATTRIBUTES
        attributes = []
        while _is_attribute_name(self.tokens[self.index]):
            attributes.append(self.parse_attribute())
        return _intern_attribute_set(tuple(attributes))

    def parse_attribute(self) -> Attribute:
        start_index = self.index
        name = self.take_token()
        following = self.tokens[self.index]
        if name[0] == '"':
            text = f"{name}={self.take_token()}" if self.accept_token("=") else name
            return Attribute(name[1:-1], text[len(name) + 2 : -1], text, is_string=True)
        if name == "align" and following != "=":
            return _create_simple_attribute(name, self.parse_number())
        if following not in ("(", "="):
            return _create_simple_attribute(name)
        is_assigned = self.take_token() == "="
        value = self.parse_number() if is_assigned else self._parse_attribute_argument(name)
        if isinstance(value, int) and not is_assigned:
            return _create_simple_attribute(name, value)
        return Attribute(name, value, self.get_text_from(start_index))

    def _parse_attribute_argument(self, name: str) -> int | str | Type | Range:
        """Parses what follows the opening parenthesis, through the closing one."""
        value: int | Type | Range
        if name == "range":
            self.parse_type()
            low = parse_integer(self.take_token())
            self.expect_token(",")
            value = low, parse_integer(self.take_token())
        elif name in _TYPE_ATTRIBUTES:
            value = self.parse_type()
        elif self.peek_token().isdigit() and self.tokens[self.index + 1] == ")":
            value = self.parse_number()
        else:
            self.index = opening_index = self.index - 1
            self.skip_group()
            return self.get_text_from(opening_index)[1:-1]
        self.expect_token(")")
        return value
