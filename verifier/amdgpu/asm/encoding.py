"""Checks that the operands of an ALU instruction fit one of its encodings, by the rules of LLVM's assembler."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.amdgpu.asm.encoding_rules import get_encoding_rules
from verifier.amdgpu.asm.instruction_semantics import DWORD_MASK, SCRATCH_RESOURCE_UNITS, is_vgpr
from verifier.amdgpu.asm.operands import (
    LAUNCH_REGISTERS,
    OperandDecoder,
    is_inline_constant,
    parse_integer,
    parse_register_units,
)
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.opcode import MASK, Encoding, OperandType
from verifier.amdgpu.subtarget import GFX12, Subtarget

_REGISTER_WITH_MODIFIERS = re.compile(r"(?:sext\(|-?\|?(?=[sv]\d))(.*?)(\.[lh])?[|)]?")
_SHIFTS_64 = ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64")
ACCUMULATING_DOTS = ("v_dot2c_i32_i16", "v_dot4c_i32_i8", "v_dot8c_i32_i4")
_TRUE16_VGPR_COUNT = 128  # The 32-bit encodings use bit 7 of a 16-bit operand to select the half.
_WHOLE_REGISTER_OP_SEL = re.compile(r"v_(add_nc|sub_nc|mad|min3|max3|med3)_")
_VOPD_X_OPCODES = (
    "v_dual_mov_b32",
    "v_dual_cndmask_b32",
    *[f"v_dual_{name}_f32" for name in ("add", "sub", "subrev", "mul", "fmac", "fmaak", "min", "max")],
    "v_dual_min_num_f32",
    "v_dual_max_num_f32",
)
VOPD_OPCODES = (*_VOPD_X_OPCODES, "v_dual_add_nc_u32", "v_dual_lshlrev_b32", "v_dual_and_b32")
_VGPR_BANK_COUNT = 4


class Operand(NamedTuple):
    """`units` is empty for a constant or `null`. `literal` is the extra dword that a constant needs, if any."""

    token: Token
    operand_type: OperandType
    units: tuple[str, ...]
    literal: int | None
    half: str
    has_float_modifier: bool

    @property
    def vgpr_index(self) -> int | None:
        return int(self.units[0][1:]) if self.units and is_vgpr(self.units[0]) else None


class Operands(NamedTuple):
    results: Sequence[Operand]
    sources: Sequence[Operand]


type Violation = tuple[str, Token | None]


def classify_operand(token: Token, operand_type: OperandType, subtarget: Subtarget) -> Operand:
    """`token` must be one that the decoder accepted for `operand_type`."""
    match = _REGISTER_WITH_MODIFIERS.fullmatch(token.text)
    text, half = (match[1], match[2] or "") if match else (token.text, "")
    units, value = parse_register_units(text, subtarget) or (), parse_integer(text)
    if text in LAUNCH_REGISTERS:
        units = (text,)
    literal = (
        None
        if value is None or is_inline_constant(value, operand_type.bits, subtarget)
        else value & DWORD_MASK
    )
    if text in SCRATCH_RESOURCE_UNITS:  # The relocation applies to a zero literal.
        literal = 0
    return Operand(token, operand_type, units, literal, half, bool(units) and token.text[0] in "-|")


def check_alu_encoding(
    decoder: OperandDecoder, name: str, variant: str | None, encoding: Encoding, operands: Operands
) -> int:
    """Returns the size in bytes. Without a `variant` suffix, the assembler takes the shortest encoding that fits."""
    literal_size = 4 * any(source.literal is not None for source in operands.sources)
    if encoding is Encoding.SALU:
        _raise_first_violation(decoder, _check_literal_count(operands.sources))
        return 4 + literal_size
    _reject_literal_aliases(decoder, operands.sources)
    if decoder.rules.has_true16:
        _raise_first_violation(decoder, _check_true16(decoder, name, operands))
    if variant == "sdwa":
        for source in operands.sources:
            if source.operand_type.bits == 16 and 0xFFF0 <= (source.literal or 0) <= 0xFFFF:
                # The assembler accepts it, but omits the literal.
                raise decoder.create_unsupported_error(
                    "a negative SDWA constant in unsigned notation", source.token
                )
        _raise_first_violation(decoder, _check_sdwa(decoder.subtarget, encoding, operands))
        size = 8
    elif variant == "e64" or encoding is Encoding.VOP3:
        size = 8
    elif variant == "e32" or encoding is Encoding.LANE or name in ACCUMULATING_DOTS:
        _raise_first_violation(decoder, _check_e32(decoder, operands))
        size = 4
    else:
        size = 8 if any(_check_e32(decoder, operands)) else 4
    if size == 8 and literal_size and not decoder.rules.has_vop3_literal:
        token = next(source.token for source in operands.sources if source.literal is not None)
        raise decoder.create_error(f"the VOP3 encoding takes no literal on {decoder.subtarget.name}", token)
    limit = 1 if name in _SHIFTS_64 else decoder.rules.constant_bus_limit
    _raise_first_violation(decoder, _check_literal_count(operands.sources))
    _raise_first_violation(decoder, _check_constant_bus(operands.sources, limit))
    return size + literal_size


def check_vopd_encoding(decoder: OperandDecoder, first: Operands, second: Operands) -> int:
    """Returns the size in bytes. `decoder` belongs to the first component."""
    if decoder.statement.mnemonic.text not in _VOPD_X_OPCODES:
        raise decoder.create_error(
            f"{decoder.statement.mnemonic.text} can only be the second component of VOPD"
        )
    for component in (first, second):
        _raise_first_violation(decoder, _check_e32(decoder, component))
    first_index, second_index = first.results[0].vgpr_index, second.results[0].vgpr_index
    assert first_index is not None and second_index is not None
    if first_index % 2 == second_index % 2:
        raise decoder.create_error("VOPD needs one even and one odd destination", second.results[0].token)
    # In a pair of moves on gfx12, the second reads through the port of src2.
    is_move_pair = decoder.subtarget.family is GFX12 and len(first.sources) == len(second.sources) == 1
    for source_index, (left, right) in enumerate(zip(first.sources, second.sources, strict=False)):
        if left.vgpr_index is None or right.vgpr_index is None or is_move_pair:
            continue
        if left.vgpr_index % _VGPR_BANK_COUNT == right.vgpr_index % _VGPR_BANK_COUNT:
            raise decoder.create_error(
                f"the src{source_index} operands of VOPD are in the same VGPR bank", right.token
            )
    # The assembler counts the implicit mask separately from an explicit vcc_lo.
    sources = [
        source._replace(units=("vcc",)) if source.operand_type.bank is MASK else source
        for source in (*first.sources, *second.sources)
    ]
    _raise_first_violation(decoder, _check_literal_count(sources))
    _raise_first_violation(decoder, _check_constant_bus(sources, 2))
    return 8 + 4 * any(source.literal is not None for source in sources)


def _raise_first_violation(decoder: OperandDecoder, violations: Iterator[Violation]) -> None:
    if violation := next(violations, None):
        raise decoder.create_error(*violation)


def _reject_literal_aliases(decoder: OperandDecoder, sources: Sequence[Operand]) -> None:
    """The assembler takes `0xffffffef` and `-17` for two literals of a vector instruction."""
    values: dict[int, int] = {}
    for source in sources:
        if source.literal is not None and (value := parse_integer(source.token.text)) is not None:
            value %= 1 << 64
            if values.setdefault(source.literal, value) != value:
                raise decoder.create_unsupported_error(
                    "one literal in signed and unsigned notation", source.token
                )


def _check_literal_count(sources: Sequence[Operand]) -> Iterator[Violation]:
    literals = [source for source in sources if source.literal is not None]
    for source in literals[1:]:
        if source.literal != literals[0].literal:
            yield "an instruction can encode only one distinct literal", source.token


def _check_constant_bus(sources: Sequence[Operand], limit: int) -> Iterator[Violation]:
    """Overlapping tuples count separately, and so does one literal that is read at two sizes."""
    values: set[tuple[str, ...] | int] = set()
    for source in sources:
        if source.literal is not None:
            values.add(max(source.operand_type.bits, 32))
        elif source.units and source.vgpr_index is None:
            values.add(source.units)
        if len(values) > limit:
            yield f"the constant bus limit of {limit} for SGPRs and literals is exceeded", source.token


def _is_vcc(operand: Operand) -> bool:
    return operand.units[:1] == ("vcc_lo",)


def _check_e32(decoder: OperandDecoder, operands: Operands) -> Iterator[Violation]:
    if decoder.statement.modifiers:
        yield "the 32-bit encoding takes no modifier", decoder.statement.modifiers[0]
    for source in operands.sources[1:]:
        if source.operand_type.bank is not MASK and source.vgpr_index is None:
            yield "src1 of the 32-bit encoding must be a VGPR", source.token
    for operand in (*operands.results, *operands.sources):
        if operand.operand_type.bank is MASK and not _is_vcc(operand):
            yield "the mask of the 32-bit encoding must be VCC", operand.token
        if operand.has_float_modifier:
            yield "the 32-bit encoding has no neg or abs modifier", operand.token
        is_true16 = decoder.rules.has_true16 and operand.operand_type.bits == 16
        if is_true16 and (operand.vgpr_index or 0) >= _TRUE16_VGPR_COUNT:
            yield (
                f"a 16-bit operand of the 32-bit encoding must be below v{_TRUE16_VGPR_COUNT}",
                operand.token,
            )


def _check_true16(decoder: OperandDecoder, name: str, operands: Operands) -> Iterator[Violation]:
    """An instruction names either register halves (true16) or whole registers."""
    registers = [
        operand
        for operand in (*operands.results, *operands.sources)
        if operand.operand_type.bits == 16 and operand.vgpr_index is not None
    ]
    whole_registers = [operand for operand in registers if not operand.half]
    needs_halves = name == "v_mov_b16" or (
        decoder.has_modifier("op_sel") and not _WHOLE_REGISTER_OP_SEL.match(name)
    )
    if whole_registers and (needs_halves or len(whole_registers) < len(registers)):
        token = whole_registers[0].token
        yield f"16-bit operand {token.text} needs the suffix .l or .h", token
    if decoder.has_modifier("op_sel") and (
        name == "v_cndmask_b16" or not (registers or "_mix" in name or name.startswith("v_pk_"))
    ):
        raise decoder.create_unsupported_error(f"op_sel with the given operands of {name}")


def _check_sdwa(subtarget: Subtarget, encoding: Encoding, operands: Operands) -> Iterator[Violation]:
    has_scalar_sdwa = get_encoding_rules(subtarget).has_scalar_sdwa
    has_scalar_result = encoding is Encoding.VOPC and has_scalar_sdwa
    for operand in (*operands.results, *operands.sources):
        if operand.operand_type.bits > 32:
            yield "SDWA has no 64-bit operands", operand.token
        if operand.operand_type.bank is MASK:
            if not has_scalar_result and not _is_vcc(operand):
                yield f"SDWA mask {operand.token.text} must be VCC on {subtarget.name}", operand.token
        elif operand.literal is not None:
            yield "SDWA takes no literal", operand.token
        elif not has_scalar_sdwa and operand.vgpr_index is None:
            yield f"an SDWA operand must be a VGPR on {subtarget.name}", operand.token
