"""Parses constants."""

import re
import struct

from verifier.ir.instructions import Instruction
from verifier.ir.parser.cursor import UnknownSyntaxError
from verifier.ir.parser.types import MAX_DEPTH, ModuleContext, TypeParser, parse_integer
from verifier.ir.types import METADATA, FloatType, Type, VectorType
from verifier.ir.values import (
    AggregateConstant,
    ConstantExpression,
    ConstantPool,
    FloatConstant,
    GlobalAddress,
    LeafKind,
    NullConstant,
    UnknownConstant,
    Value,
)
from verifier.terms.widths import MAX_WIDTH

_STRING_BYTE = re.compile(r"\\([0-9A-F]{2})|\\?(.)")
_CLOSING_TOKENS = frozendict({"<": ">", "[": "]", "{": "}"})
_MAX_SPLAT_ELEMENTS = 1 << 16


def _parse_float_bits(type: FloatType, token: str) -> int:
    """LLVM prints a `float` as the `double` of the same value, and the other formats as their own bits."""
    if token[:2] == "0x" and token[2] in "HRK":
        return int(token[3:], 16)
    if token[:2] == "0x" and token[2] in "LM":  # The low half comes first.
        return int(token[19:] + token[3:19], 16)
    bits = int(token, 16) if token[:2] == "0x" else int.from_bytes(struct.pack(">d", float(token)))
    if type.width == 64:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # A conversion would quiet a signalling NaN.
        return bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & (1 << 23) - 1
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", bits.to_bytes(8))))


class ConstantParser(TypeParser):
    __slots__ = ("_depth", "pool")

    def __init__(self, context: ModuleContext, pool: ConstantPool) -> None:
        self.context = context
        self.pool = pool
        self._depth = 0

    def parse_constant_expression(self) -> Instruction:
        raise NotImplementedError

    def parse_typed_constant(self) -> Value:
        return self.parse_constant(self.parse_type())

    def parse_constant(self, type: Type) -> Value:
        start_index = self.index
        token = self.take_token()
        if type is METADATA:
            self.index = start_index
            self.skip_list_item()
            if any(word[0] == "%" for word in self.tokens[start_index : self.index]):
                raise UnknownSyntaxError  # It may name a local value.
            return self.pool.intern_constant(UnknownConstant(type, self.get_text_from(start_index)))
        if constant := self.parse_single_token_constant(type, token):
            return constant
        self._depth += 1
        try:
            if self._depth > MAX_DEPTH:
                raise UnknownSyntaxError
            self.index = start_index
            constant = self._parse_compound_constant(type)
        except UnknownSyntaxError:
            self.index = start_index
            self._skip_constant()
            constant = UnknownConstant(type, self.get_text_from(start_index))
        finally:
            self._depth -= 1
        return constant if constant.const is not None else self.pool.intern_constant(constant)

    def parse_single_token_constant(self, type: Type, token: str) -> Value | None:
        if token in ("undef", "poison"):
            return self.pool.get_undefined_of_type(type, LeafKind(token))
        if width := type.integer_width:
            if token[0] in "-0123456789" or token in ("true", "false", "zeroinitializer"):
                number = 0 if token[0] == "z" else parse_integer(token)
                return self._get_integer_constant(type, number & (1 << width) - 1, token)
        elif token[0] == "@":
            return self.pool.intern_constant(GlobalAddress(type, token))
        elif token in ("null", "zeroinitializer"):
            return self.pool.intern_constant(NullConstant(type, token))
        elif isinstance(type, FloatType) and token[0] in "-0123456789":
            return self.pool.intern_constant(FloatConstant(type, token, _parse_float_bits(type, token)))
        return None

    def _get_integer_constant(self, type: Type, bits: int, text: str) -> Value:
        constant = self.pool.get_constant(type.integer_width, bits, type.lane_count)
        if type.integer_width > MAX_WIDTH:  # `str` refuses a very long number, so the printer needs the text.
            constant.name = text
        return constant

    def _parse_compound_constant(self, type: Type) -> Value:
        start_index = self.index
        token = self.take_token()
        if token == "splat":
            self.expect_token("(")
            (element,) = self.parse_list(self.parse_typed_constant, ")")
            if type.integer_width and element.const is not None:
                return self._get_integer_constant(type, element.const, self.get_text_from(start_index))
            if not isinstance(type, VectorType) or type.is_scalable or type.count > _MAX_SPLAT_ELEMENTS:
                raise UnknownSyntaxError
            elements = [element] * type.count
        elif token == "c":
            string_bytes = _STRING_BYTE.findall(self.take_token()[1:-1])
            elements = [
                self.pool.get_constant(8, int(code, 16) if code else ord(plain))
                for code, plain in string_bytes
            ]
        elif token == "<" and self.accept_token("{"):
            elements = self.parse_list(self.parse_typed_constant, "}")
            self.expect_token(">")
        elif token in _CLOSING_TOKENS:
            elements = self.parse_list(self.parse_typed_constant, _CLOSING_TOKENS[token])
        else:
            self.index = start_index
            expression = self.parse_constant_expression()
            return ConstantExpression(type, self.get_text_from(start_index), expression)
        return AggregateConstant(type, self.get_text_from(start_index), tuple(elements))

    def _skip_constant(self) -> None:
        """Skips a word, or keywords and then a symbol or a bracketed group."""
        if self.accept_token("none"):
            return
        if self.peek_token() == "asm":  # Its strings end at the arguments of the call.
            while self.peek_token() != "(":
                self.take_token()
            return
        while self.peek_token()[:1].isalpha():
            if self.take_token() == "inrange":
                self.skip_group()
        self.skip_group()
