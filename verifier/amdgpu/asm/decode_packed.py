"""Decodes VOP3P instructions, which apply one operation to both halves of their operands."""

import re
from typing import NamedTuple

from verifier.amdgpu.asm.encoding import Operands, check_alu_encoding, classify_operand
from verifier.amdgpu.asm.operands import OperandDecoder
from verifier.amdgpu.isa.opcode import VGPR, Encoding, OperandType
from verifier.amdgpu.isa.semantics import (
    MIN_MAX_OPS,
    SHIFTS,
    get_ir_semantics,
    swap_operands,
    wrap_pure_function,
)
from verifier.amdgpu.subtarget import Feature
from verifier.ops.op import InstructionContext
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_MODIFIER_ORDER = ("op_sel", "op_sel_hi", "neg_lo", "neg_hi", "clamp")
#: The semantics of one half.
_INTEGER_SEMANTICS = frozendict(
    {
        **{f"v_pk_{name}16": wrap_pure_function(select) for name, select in MIN_MAX_OPS.items()},
        **{
            f"v_pk_{name}rev_{type_letter}16": swap_operands(wrap_pure_function(shift))
            for name, (type_letter, shift) in SHIFTS.items()
        },
        **{f"v_pk_add_{sign}16": wrap_pure_function(t.add) for sign in "ui"},
        **{f"v_pk_sub_{sign}16": wrap_pure_function(t.sub) for sign in "ui"},
        **{f"v_pk_mad_{sign}16": wrap_pure_function(lambda a, b, c: a * b + c) for sign in "ui"},
        "v_pk_mul_lo_u16": wrap_pure_function(t.mul),
    }
)
_SATURATING_OPERATIONS = frozendict(
    v_pk_add_u16="uadd.sat", v_pk_add_i16="sadd.sat", v_pk_sub_u16="usub.sat", v_pk_sub_i16="ssub.sat"
)
PACKED_MNEMONICS = frozenset({*_INTEGER_SEMANTICS, "v_pk_mov_b32"})


class PackedSources(NamedTuple):
    """The operands of the `low` and the `high` half of the result, and the encoded `size` in bytes."""

    low: list[Term]
    high: list[Term]
    size: int


def consume_bit_list(decoder: OperandDecoder, name: str, count: int, default: bool = False) -> list[bool]:
    """Consume a modifier such as `op_sel:[0,1]`, which has `count` bits."""
    text = decoder.consume_modifier(name, rf"\[[01](, ?[01]){{{count - 1}}}\]")
    return [digit == "1" for digit in re.findall("[01]", text)] if text else [default] * count


def read_packed_sources(decoder: OperandDecoder, count: int, half_bits: int = 16) -> PackedSources:
    """Read `count` integer sources through `op_sel` and `op_sel_hi`. An inline constant extends to both halves."""
    decoder.check_modifier_order(_MODIFIER_ORDER)
    tokens, operand_type = decoder.get_operand_tokens(count + 1), OperandType(VGPR, 2 * half_bits, True)
    values = [decoder.read_operand(token, operand_type.bits) for token in tokens[1:]]
    low, high = (
        [
            d.extract(value, half_bits * is_high, half_bits)
            for value, is_high in zip(values, consume_bit_list(decoder, name, count, default), strict=True)
        ]
        for name, default in (("op_sel", False), ("op_sel_hi", True))
    )
    decoder.parse_units(tokens[0], operand_type.bits, VGPR)
    result, *sources = (classify_operand(token, operand_type, decoder.subtarget) for token in tokens)
    name = decoder.statement.mnemonic.text
    return PackedSources(
        low, high, check_alu_encoding(decoder, name, None, Encoding.VOP3, Operands([result], sources))
    )


def decode_packed(decoder: OperandDecoder) -> int:
    """Decode one of `PACKED_MNEMONICS`. Returns the encoded size in bytes."""
    name = decoder.statement.mnemonic.text
    is_move = name == "v_pk_mov_b32"
    if (Feature.GFX90A_INSTS if is_move else Feature.GFX9_INSTS) not in decoder.subtarget.features:
        raise decoder.create_unsupported_error(f"the instruction '{name}'")
    if is_move:
        if decoder.has_modifier("op_sel_hi"):
            raise decoder.create_unsupported_error(f"op_sel_hi on {name}")
        sources = read_packed_sources(decoder, 2, 32)
        if any(not read.units and read.constant for read in decoder.reads):
            raise decoder.create_unsupported_error(f"a nonzero constant operand of {name}")
        halves = sources.low
    else:
        semantics = _INTEGER_SEMANTICS[name]
        if name in _SATURATING_OPERATIONS and decoder.consume_flag("clamp"):
            semantics = get_ir_semantics(_SATURATING_OPERATIONS[name])
        sources = read_packed_sources(decoder, 3 if "_mad_" in name else 2)
        halves = [semantics(InstructionContext(0, (16,)), *half) for half in (sources.low, sources.high)]
    decoder.write_registers(decoder.statement.operands[0], d.concat(*halves), VGPR)
    return sources.size
