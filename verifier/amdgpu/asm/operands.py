"""Decodes the operands and modifiers of a statement into register reads and writes over terms."""

import re
import struct
from functools import lru_cache
from itertools import pairwise

from verifier.amdgpu.asm.encoding_rules import EncodingRules, get_encoding_rules
from verifier.amdgpu.asm.instruction_semantics import (
    APERTURE_UNITS,
    DWORD_MASK,
    EXEC_UNITS,
    SCRATCH_RESOURCE_UNITS,
    RegisterRead,
    RegisterWrite,
    is_vgpr,
)
from verifier.amdgpu.asm.parser import Statement, Token
from verifier.amdgpu.isa.opcode import SGPR, VGPR, RegisterBank
from verifier.amdgpu.subtarget import GFX12, Feature, Subtarget
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_INDEX = "(0|[1-9][0-9]{0,3})"  # The assembler takes a leading zero for octal.
_REGISTER = re.compile(rf"([sv])(?:{_INDEX}|\[ *{_INDEX} *(?:: *{_INDEX} *)?\])")
_INTEGER = re.compile(r"-?(0x[0-9a-f]{1,32}|0b[01]{1,128}|0|[1-9][0-9]{0,38})", re.IGNORECASE)
_SPECIAL_REGISTER_PAIRS = {
    "flat_scratch": ("flat_scratch_lo", "flat_scratch_hi"),
    "vcc": ("vcc_lo", "vcc_hi"),
    "exec": EXEC_UNITS,
}
_SPECIAL_REGISTERS = {
    **_SPECIAL_REGISTER_PAIRS,
    "m0": ("m0",),
    **{unit: (unit,) for pair in _SPECIAL_REGISTER_PAIRS.values() for unit in pair},
}
#: On gfx12 these hold the work-group and wave ids. Only a trap handler can write them.
LAUNCH_REGISTERS = ("ttmp7", "ttmp8", "ttmp9")
_INLINE_FLOATS = {f"{sign}{size}" for sign in ("", "-") for size in ("0.5", "1.0", "2.0", "4.0")}
_INVERSE_2PI = {("0.15915494", 32): 0x3E22F983, ("0.15915494309189532", 64): 0x3FC45F306DC9C882}

_INLINE_FLOAT_BITS = {
    bits: {int.from_bytes(struct.pack(layout, float(text))) for text in _INLINE_FLOATS}
    for bits, layout in ((32, ">f"), (64, ">d"))
}

_concat = lru_cache(maxsize=1 << 14)(d.concat)


def parse_integer(text: str) -> int | None:
    return int(text, 0) if _INTEGER.fullmatch(text) else None


def is_inline_constant(value: int, bits: int, subtarget: Subtarget) -> bool:
    """Whether an integer operand of `bits` bits encodes `value` without a literal."""
    width = max(bits, 32)
    pattern = value & (1 << width) - 1
    if pattern <= 64 or pattern >= (1 << width) - 16 or pattern in _INLINE_FLOAT_BITS[width]:
        return True
    return get_encoding_rules(subtarget).has_inverse_2pi and any(
        (pattern, width) == (inverse, key[1]) for key, inverse in _INVERSE_2PI.items()
    )


def parse_register_units(text: str, subtarget: Subtarget) -> tuple[str, ...] | None:
    """Return the register units of the register or tuple `text`, or None if `subtarget` has no such register."""
    match = _REGISTER.fullmatch(text)
    if not match:
        return (
            None
            if text.startswith("flat_scratch") and not get_encoding_rules(subtarget).flat_scratch_sgpr_count
            else _SPECIAL_REGISTERS.get(text)
        )
    first = int(match[2] or match[3])
    last = int(match[4] or first)
    if not first <= last < (subtarget.addressable_vgprs if match[1] == "v" else subtarget.addressable_sgprs):
        return None
    return tuple([f"{match[1]}{number}" for number in range(first, last + 1)])


@lru_cache(maxsize=1 << 14)
def insert_bits(dword: Term, part: Term, low_bit: int) -> Term:
    """Return `dword` with `part` inserted at bit offset `low_bit`."""
    assert isinstance(part.width, int)
    return dword & ~((1 << part.width) - 1 << low_bit) | t.shl(t.zext(part, 32), low_bit)


class OperandDecoder:
    """Collects the reads and writes of one statement. `check_modifiers_consumed` rejects any unused modifier."""

    def __init__(
        self, statement: Statement, subtarget: Subtarget, first_component: OperandDecoder | None = None
    ) -> None:
        self.statement, self.subtarget = statement, subtarget
        self.reads: list[RegisterRead] = first_component.reads if first_component else []
        self.writes: list[RegisterWrite] = first_component.writes if first_component else []
        self._modifiers: dict[str, Token] = {}
        for token in statement.modifiers:
            if token.text in ",[(":
                raise self.create_unsupported_error(f"'{token.text}' after the operands", token)
            if self._modifiers.setdefault(token.text.partition(":")[0], token) is not token:
                raise self.create_unsupported_error(f"a repeated '{token.text}'", token)

    def create_error(self, message: str, token: Token | None = None) -> InputError:
        return InputError(message, self.statement.get_token_span(token or self.statement.mnemonic))

    def create_unsupported_error(
        self, construct: str, token: Token | None = None, hint: str = ""
    ) -> Unsupported:
        span = self.statement.get_token_span(token or self.statement.mnemonic)
        return Unsupported(f"{construct} is not modelled on {self.subtarget.name}", span, hint)

    def get_operand_tokens(self, count: int, implicit_tokens: tuple[Token, ...] = ()) -> tuple[Token, ...]:
        tokens, count = self.statement.operands, count - len(implicit_tokens)
        if len(tokens) != count:
            # The assembler also accepts expressions, operands without commas, and modifiers after a comma.
            for token in self.statement.modifiers if len(tokens) < count else tokens[count:]:
                if len(tokens) < count or not (
                    parse_register_units(token.text, self.subtarget) or _INTEGER.fullmatch(token.text)
                ):
                    raise self.create_unsupported_error(f"'{token.text}' in this position", token)
            raise self.create_error(f"expected {count} operands, not {len(tokens)}")
        return tokens + implicit_tokens

    def has_modifier(self, name: str) -> bool:
        return any(token.text.partition(":")[0] == name for token in self.statement.modifiers)

    def consume_flag(self, name: str) -> bool:
        return self.consume_modifier(name, "") is not None

    def consume_modifier(self, name: str, pattern: str) -> str | None:
        """Consume the modifier `name:value` and return its value, which must match `pattern`."""
        token = self._modifiers.pop(name, None)
        if token is None:
            return None
        if token.text.endswith(":"):
            raise self.create_unsupported_error(f"the modifier '{token.text}'", token)
        value = token.text.partition(":")[2]
        if not re.fullmatch(pattern, value):
            raise self.create_unsupported_error(f"the modifier '{token.text}'", token)
        return value

    def consume_offset(self, minimum: int, maximum: int) -> int:
        value = int(self.consume_modifier("offset", _INTEGER.pattern) or "0", 0)
        if not minimum <= value <= maximum:
            raise self.create_error(f"the offset must be from {minimum} to {maximum}, not {value}")
        return value

    def check_modifier_order(self, order: tuple[str, ...]) -> None:
        """The assembler matches the modifiers in `order` only in that order."""
        ranked = [
            (order.index(name), token)
            for token in self.statement.modifiers
            if (name := token.text.partition(":")[0]) in order
        ]
        for (first_rank, first), (second_rank, second) in pairwise(ranked):
            if first_rank > second_rank:
                raise self.create_unsupported_error(f"'{second.text}' after '{first.text}'", second)

    def check_modifiers_consumed(self) -> None:
        if token := next(iter(self._modifiers.values()), None):
            raise self.create_unsupported_error(f"the modifier '{token.text}'", token)

    def parse_units(self, token: Token, bits: int, bank: RegisterBank | None = None) -> tuple[str, ...]:
        units, count = parse_register_units(token.text, self.subtarget), (bits + 31) // 32
        if units is None:
            if _REGISTER.fullmatch(token.text) or parse_integer(token.text) is not None:
                raise self.create_error(f"expected a register of {self.subtarget.name}", token)
            raise self.create_unsupported_error(f"the operand '{token.text}'", token)
        if len(units) != count:
            raise self.create_error(f"expected {count * 32} bits of registers", token)
        if bank and is_vgpr(units[0]) != (bank is VGPR):
            raise self.create_error(f"expected a {'vector' if bank is VGPR else 'scalar'} register", token)
        if units[0][0] == "s" and int(units[0][1:]) % (4 if count > 2 else count):
            raise self.create_error(f"SGPR tuple {token.text} is not aligned", token)
        needs_even_index = count > 1 and Feature.GFX90A_INSTS in self.subtarget.features
        if needs_even_index and is_vgpr(units[0]) and int(units[0][1:]) % 2:
            raise self.create_error(f"VGPR tuple {token.text} is not aligned", token)
        return units

    @property
    def rules(self) -> EncodingRules:
        return get_encoding_rules(self.subtarget)

    def is_null(self, token: Token) -> bool:
        return token.text == "null" and Feature.NULL_REGISTER in self.subtarget.features

    def _create_variable(self, bits: int) -> Term:
        """Variables are named by read index, so that instructions with the same operand types share terms."""
        return t.var(f"in{len(self.reads)}", bits)

    def read_unit(self, unit: str, bits: int = 32, dependent_units: tuple[str, ...] | None = None) -> Term:
        self.reads.append(RegisterRead(self._create_variable(bits), (unit,), dependent_units=dependent_units))
        return self.reads[-1].variable

    def read_constant(self, value: int, bits: int) -> Term:
        self.reads.append(RegisterRead(self._create_variable(bits), constant=value & (1 << bits) - 1))
        return self.reads[-1].variable

    def read_registers(self, token: Token, bits: int, bank: RegisterBank | None = None) -> Term:
        return _concat(*[self.read_unit(unit) for unit in self.parse_units(token, bits, bank)])

    def read_operand(
        self, token: Token, bits: int, bank: RegisterBank | None = None, is_signed: bool = False
    ) -> Term:
        """Read a register or a constant as at least 32 bits. `is_signed` selects how a literal extends to 64 bits."""
        if token.text in LAUNCH_REGISTERS and bits <= 32 and self.subtarget.family is GFX12:
            return self.read_unit(token.text)
        if token.text in SCRATCH_RESOURCE_UNITS and self.statement.mnemonic.text == "s_mov_b32":
            return self.read_unit(token.text)
        value = 0 if self.is_null(token) else self._parse_immediate(token, bits, is_signed)
        return (
            self.read_registers(token, bits, bank)
            if value is None
            else self.read_constant(value, max(bits, 32))
        )

    def read_scalar_pair(self, token: Token) -> list[Term]:
        """Read a 64-bit scalar operand as its low and its high word."""
        if token.text in APERTURE_UNITS.values() and Feature.APERTURE_REGISTERS in self.subtarget.features:
            return [self.read_constant(0, 32), self.read_unit(token.text)]
        value = 0 if self.is_null(token) else self._parse_immediate(token, 64, is_signed=False)
        if value is None:
            return [self.read_unit(unit) for unit in self.parse_units(token, 64, SGPR)]
        return [self.read_constant(value >> low_bit, 32) for low_bit in (0, 32)]

    def _parse_immediate(self, token: Token, bits: int, is_signed: bool) -> int | None:
        text = token.text
        if text in _INLINE_FLOATS and bits >= 32:
            return int.from_bytes(struct.pack(">d" if bits == 64 else ">f", float(text)))
        if (text, bits) in _INVERSE_2PI and self.rules.has_inverse_2pi:
            return _INVERSE_2PI[text, bits]
        value = parse_integer(text)
        if value is None:
            return None
        if 1 << 63 <= value < 1 << 64:
            value -= 1 << 64
        if bits == 64 and -(1 << 63) <= value < 1 << 63 and is_inline_constant(value, bits, self.subtarget):
            return value
        literal_width = min(bits, 32)
        if not -(1 << literal_width - 1) <= value < 1 << literal_width:
            raise self.create_error(f"constant {text} does not fit a literal of {literal_width} bits", token)
        if bits <= 32:
            return value
        # Only the low half of a literal is encoded, regardless of the printed value.
        low = value & DWORD_MASK
        return low - (low >> 31 << 32) if is_signed else low

    def read_lane_mask(self, token: Token) -> Term:
        units = self.parse_units(token, self.subtarget.wavefront_size, SGPR)
        self.reads.append(RegisterRead(self._create_variable(1), units, is_mask=True))
        return self.reads[-1].variable

    def write_registers(self, token: Token, value: Term, bank: RegisterBank) -> None:
        assert isinstance(value.width, int)
        if bank is VGPR or not self.is_null(token):
            for index, unit in enumerate(self.parse_units(token, value.width, bank)):
                self.writes.append(RegisterWrite((unit,), d.extract(value, 32 * index, 32)))

    def write_subregister(self, token: Token, part: Term, low_bit: int) -> None:
        """Write `part` at `low_bit`, preserving the other bits of the VGPR, which may be undefined."""
        (unit,) = self.parse_units(token, 32, VGPR)
        self.writes.append(
            RegisterWrite((unit,), insert_bits(self.read_unit(unit, dependent_units=()), part, low_bit))
        )
