"""Decodes writes of the denormal fields of the MODE register. Each decoder returns the size in bytes."""

import re

from verifier.amdgpu.asm.instruction_semantics import MODE_UNIT, RegisterWrite
from verifier.amdgpu.asm.operands import OperandDecoder, insert_bits, parse_integer
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.subtarget import Feature
from verifier.terms.term import const

_MODE_FIELD = re.compile(r"hwreg\(HW_REG_(?:WAVE_)?MODE,\s*([4-7]),\s*([1-4])\)")
_DENORMAL_BITS = range(4, 8)


def _write_mode_field(decoder: OperandDecoder, token: Token, low_bit: int, width: int) -> None:
    value = parse_integer(token.text)
    if value is None or not 0 <= value < 1 << width:
        raise decoder.create_unsupported_error(f"the denormal mode '{token.text}'", token)
    mode = insert_bits(decoder.read_unit(MODE_UNIT), const(value, width), low_bit)
    decoder.writes.append(RegisterWrite((MODE_UNIT,), mode))


def decode_immediate_setreg(decoder: OperandDecoder) -> int:
    field, source = decoder.get_operand_tokens(2)
    match = _MODE_FIELD.fullmatch(field.text)
    if not match or int(match[1]) + int(match[2]) > _DENORMAL_BITS.stop:
        raise decoder.create_unsupported_error(f"a write of '{field.text}'", field)
    _write_mode_field(decoder, source, int(match[1]), int(match[2]))
    return 8


def decode_denormal_mode(decoder: OperandDecoder) -> int:
    if Feature.GFX10_INSTS not in decoder.subtarget.features:
        raise decoder.create_unsupported_error("the instruction 's_denorm_mode'")
    (source,) = decoder.get_operand_tokens(1)
    _write_mode_field(decoder, source, _DENORMAL_BITS.start, len(_DENORMAL_BITS))
    return 4
