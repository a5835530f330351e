"""Decodes the ALU instructions whose operands do not fit the opcode table. Each decoder returns the size in bytes."""

import re
from collections.abc import Callable

from verifier.amdgpu.asm.decode_mode import decode_denormal_mode, decode_immediate_setreg
from verifier.amdgpu.asm.encoding import Operands, check_alu_encoding, classify_operand
from verifier.amdgpu.asm.instruction_semantics import LANE_ID_UNIT, RegisterWrite
from verifier.amdgpu.asm.operands import OperandDecoder, insert_bits
from verifier.amdgpu.isa.opcode import SGPR, VGPR, Encoding, OperandType
from verifier.amdgpu.isa.unselected_opcodes import apply_truth_table, count_bits_below_lane
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX10, Feature
from verifier.terms import derived as d
from verifier.terms.term import Term

_FLAT_SCRATCH_FIELD = re.compile(r"hwreg\(HW_REG_FLAT_SCR_(LO|HI)\)")
_TRUTH_TABLE = r"0x[0-9a-f]{1,2}|1?[1-9]?\d|10\d|2[0-4]\d|25[0-5]"


def _require_feature(decoder: OperandDecoder, feature: Feature) -> None:
    if feature not in decoder.subtarget.features:
        raise decoder.create_unsupported_error(f"the instruction '{decoder.statement.mnemonic.text}'")


def _decode_setreg(decoder: OperandDecoder) -> int:
    """GFX10 has no flat_scratch operand, so a kernel's prologue sets it as a hardware register."""
    field, source = decoder.get_operand_tokens(2)
    match = _FLAT_SCRATCH_FIELD.fullmatch(field.text)
    if not match or decoder.subtarget.family is not GFX10:
        raise decoder.create_unsupported_error(f"a write of '{field.text}'", field)
    value = decoder.read_registers(source, 32, SGPR)
    decoder.writes.append(RegisterWrite((f"flat_scratch_{match[1].lower()}",), value))
    return 4


def _decode_swap(decoder: OperandDecoder) -> int:
    _require_feature(decoder, Feature.GFX9_INSTS)
    tokens = decoder.get_operand_tokens(2)
    values = [decoder.read_registers(token, 32, VGPR) for token in tokens]
    for token, value in zip(tokens, reversed(values), strict=True):
        decoder.write_registers(token, value, VGPR)
    return 4


def _decode_half_swap(decoder: OperandDecoder) -> int:
    _require_feature(decoder, Feature.GFX11_INSTS)
    words, fields = dict[str, Term](), list[tuple[str, int]]()
    for token in decoder.get_operand_tokens(2):
        if not (match := re.fullmatch(r"(v(?:[1-9]?\d|1[01]\d|12[0-7]))\.([lh])", token.text)):
            raise decoder.create_unsupported_error(f"the operand '{token.text}'", token)
        words[match[1]] = decoder.read_unit(match[1], dependent_units=())
        fields.append((match[1], 16 * (match[2] == "h")))
    halves = [d.extract(words[unit], low_bit, 16) for unit, low_bit in fields]
    for (unit, low_bit), half in zip(fields, reversed(halves), strict=True):
        words[unit] = insert_bits(words[unit], half, low_bit)
    decoder.writes += [RegisterWrite((unit,), word) for unit, word in words.items()]
    return 4


def _check_word_encoding(decoder: OperandDecoder, variant: str | None, encoding: Encoding) -> int:
    result, *sources = (
        classify_operand(token, OperandType(VGPR, 32, True), decoder.subtarget)
        for token in decoder.statement.operands
    )
    return check_alu_encoding(
        decoder, decoder.statement.mnemonic.text, variant, encoding, Operands([result], sources)
    )


def _decode_bitop3(decoder: OperandDecoder) -> int:
    _require_feature(decoder, Feature.GFX950_INSTS)
    destination, *sources = decoder.get_operand_tokens(4)
    table = int(decoder.consume_modifier("bitop3", _TRUTH_TABLE) or "0", 0)
    operands = [decoder.read_operand(token, 32) for token in sources]
    decoder.write_registers(destination, apply_truth_table(table, *operands), VGPR)
    return _check_word_encoding(decoder, None, Encoding.VOP3)


def _decode_mbcnt(decoder: OperandDecoder) -> int:
    mnemonic = decoder.statement.mnemonic.text
    variant = mnemonic.partition("_b32_")[2] or None
    encoding = Encoding.VOP2 if decoder.subtarget.family in (GFX6, GFX7) else Encoding.VOP3
    if variant == "e32" and encoding is Encoding.VOP3:
        raise decoder.create_unsupported_error(f"the instruction '{mnemonic}'")
    destination, *sources = decoder.get_operand_tokens(3)
    mask, addend = (decoder.read_operand(token, 32) for token in sources)
    count = count_bits_below_lane(mask, decoder.read_unit(LANE_ID_UNIT), "_hi_" in mnemonic)
    decoder.write_registers(destination, count + addend, VGPR)
    return _check_word_encoding(decoder, variant, encoding)


SPECIAL_DECODERS: frozendict[str, Callable[[OperandDecoder], int]] = frozendict(
    {
        f"v_mbcnt_{word}_u32_b32{variant}": _decode_mbcnt
        for word in ("lo", "hi")
        for variant in ("", "_e32", "_e64")
    },
    s_setreg_b32=_decode_setreg,
    s_setreg_imm32_b32=decode_immediate_setreg,
    s_denorm_mode=decode_denormal_mode,
    v_swap_b32=_decode_swap,
    v_swap_b16=_decode_half_swap,
    v_bitop3_b32=_decode_bitop3,
)
