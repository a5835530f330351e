"""Decodes floating-point instructions: source modifiers, constants and `clamp`."""

import re
import struct

from verifier.amdgpu.asm.decode_alu import (
    MNEMONIC_WITH_VARIANT,
    MODIFIER_ORDER,
    AluDecoder,
    redirect_comparison_to_exec,
)
from verifier.amdgpu.asm.encoding import Operand, Operands, check_alu_encoding, classify_operand
from verifier.amdgpu.asm.instruction_semantics import MODE_UNIT, SCC_UNIT, RegisterWrite
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.float_opcodes import (
    FloatOpcode,
    ScalarType,
    get_float_opcodes,
    get_scalar_width,
    register_instruction,
)
from verifier.amdgpu.isa.opcode import MASK, SGPR, VGPR, Encoding, Opcode, OperandType
from verifier.amdgpu.subtarget import Feature
from verifier.ops import float_bits as bits
from verifier.terms import term as t
from verifier.terms.term import Term

SOURCE_MODIFIERS = re.compile(r"(-(?=[|a-z]))?(\|?)(.+?)\2")
_SCALAR_MODIFIER = re.compile(r"\||-[|a-z]")
#: A `v_s_` instruction has scalar operands, and ignores EXEC.
SCALAR_PREFIXES = ("s_", "v_s_")
INLINE_HALVES = frozendict(
    {
        text: int.from_bytes(struct.pack(">e", float(text)))
        for size in ("0.5", "1.0", "2.0", "4.0")
        for text in (size, f"-{size}")
    }
    | {"0.15915494": 0x3118}
)


def decode_float_component(decoder: OperandDecoder, name: str) -> Operands:
    """Decodes one component of a VOPD pair."""
    if (opcode := get_float_opcodes(decoder.subtarget).get(name)) is None:
        raise decoder.create_unsupported_error(f"'{decoder.statement.mnemonic.text}' in a pair")
    return _FloatDecoder(decoder, opcode, name, is_sdwa=False).decode_instruction()


def decode_float(decoder: OperandDecoder) -> int | None:
    """Returns the encoded size in bytes, or None if the mnemonic is not in the floating-point table."""
    match = MNEMONIC_WITH_VARIANT.fullmatch(decoder.statement.mnemonic.text)
    assert match
    name, variant = match.groups()
    is_cmpx = name.startswith("v_cmpx_")
    name = name.replace("v_cmpx_", "v_cmp_") if is_cmpx else name
    opcode = get_float_opcodes(decoder.subtarget).get(name)
    if opcode is None:
        return None
    has_literal = opcode.literal_index is not None
    has_sdwa = decoder.rules.has_sdwa and not opcode.has_accumulator
    if variant and (
        has_literal
        or opcode.encoding is Encoding.SALU
        or (variant != "e64" and opcode.encoding is Encoding.VOP3)
        or (variant == "sdwa" and not has_sdwa)
    ):
        raise decoder.create_unsupported_error(f"the instruction '{decoder.statement.mnemonic.text}'")
    operands = _FloatDecoder(decoder, opcode, name, variant == "sdwa").decode_instruction()
    if is_cmpx:
        redirect_comparison_to_exec(decoder)
    decoder.check_modifiers_consumed()
    decoder.check_modifier_order(MODIFIER_ORDER)
    size = check_alu_encoding(decoder, name, "e32" if has_literal else variant, opcode.encoding, operands)
    return 8 if has_literal else size


def _get_operand_type(scalar_type: ScalarType) -> OperandType:
    return (
        OperandType(MASK, 1) if scalar_type == 1 else OperandType(VGPR, get_scalar_width(scalar_type), True)
    )


class _FloatDecoder(AluDecoder):
    def __init__(self, decoder: OperandDecoder, opcode: FloatOpcode, name: str, is_sdwa: bool) -> None:
        self._float_opcode = opcode
        if decoder.has_modifier("op_sel") and not (
            opcode.encoding is Encoding.VOP3 or decoder.rules.has_true16
        ):
            raise decoder.create_unsupported_error(f"op_sel on {name}")
        *types, result_type = map(_get_operand_type, (*opcode.operands, opcode.result))
        if opcode.encoding is Encoding.SALU and (
            decoder.statement.modifiers
            or any(_SCALAR_MODIFIER.match(token.text) for token in decoder.statement.operands)
        ):
            raise decoder.create_error(f"{name} takes no modifier")
        if name.startswith(SCALAR_PREFIXES):
            *types, result_type = (operand_type._replace(bank=SGPR) for operand_type in (*types, result_type))
        super().__init__(decoder, Opcode(name, tuple(types), (result_type,), {}), name, is_sdwa)

    def _is_other_half_preserved(self) -> bool:
        rules = self._decoder.rules
        return not self._name.startswith(SCALAR_PREFIXES) and (
            rules.preserves_high_half or (rules.has_op_sel and self._float_opcode.encoding is Encoding.VOP3)
        )

    def decode_instruction(self) -> Operands:
        decoder, opcode, result_type = self._decoder, self._float_opcode, self._opcode.results[0]
        reads_vcc = opcode.operands[-1] == 1
        explicit_count = len(opcode.operands) - opcode.has_accumulator - reads_vcc + bool(opcode.flag_opcode)
        vcc_name = "vcc" if decoder.subtarget.wavefront_size == 64 else "vcc_lo"
        vcc, mnemonic = decoder.statement.mnemonic._replace(text=vcc_name), decoder.statement.mnemonic.text
        writes_scc = mnemonic.startswith("s_cmp_")
        if writes_scc or (
            mnemonic.startswith("v_cmpx_") and Feature.GFX10_INSTS in decoder.subtarget.features
        ):
            # The result is implicit. VCC stands in for it in the encoding checks.
            destination, tokens = vcc, list(decoder.get_operand_tokens(explicit_count))
        elif result_type.bank is MASK and len(decoder.statement.operands) == explicit_count:
            raise decoder.create_unsupported_error("an omitted VCC operand")
        else:
            destination, *tokens = decoder.get_operand_tokens(1 + explicit_count)
        flag_token = tokens.pop(0) if opcode.flag_opcode else None
        if flag_token and any("|" in token.text for token in tokens):
            raise decoder.create_error(f"{self._name} has no abs modifier")
        tokens += [destination] * opcode.has_accumulator + [vcc] * reads_vcc
        values, sources = zip(
            *[self._read_float_source(index, token) for index, token in enumerate(tokens)], strict=True
        )
        has_clamp = not isinstance(opcode.result, int) and decoder.consume_flag("clamp")
        function_name = register_instruction(self._name, decoder.subtarget.name, opcode, has_clamp)
        value = t.create_application(function_name, result_type.bits, (decoder.read_unit(MODE_UNIT), *values))
        if writes_scc:
            decoder.writes.append(RegisterWrite((SCC_UNIT,), value))
        else:
            self._write_result(destination, result_type, value)
        if flag_token and opcode.flag_opcode:
            flag_name = register_instruction(
                f"{self._name} flag", decoder.subtarget.name, opcode.flag_opcode, False
            )
            self._write_result(
                flag_token, _get_operand_type(1), t.create_application(flag_name, 1, value.args)
            )
        if (index := opcode.literal_index) is not None:  # The literal is not a source field of the encoding.
            if sources[index].units:
                raise decoder.create_error("expected a constant", tokens[index])
            literal = sources[index]._replace(literal=parse_integer(tokens[index].text) or 0)
            if sources[0].literal not in (None, literal.literal):
                raise decoder.create_error("an instruction can encode only one distinct literal", tokens[0])
            if sources[0].units and sources[0].vgpr_index is None and decoder.rules.constant_bus_limit == 1:
                raise decoder.create_error(
                    "the constant bus limit of 1 for SGPRs and literals is exceeded", tokens[0]
                )
            sources = (literal if not sources[0].units else sources[0], sources[3 - index])
        return Operands([classify_operand(destination, result_type, decoder.subtarget)], sources)

    def _read_float_source(self, index: int, token: Token) -> tuple[Term, Operand]:
        decoder, operand_type = self._decoder, self._opcode.operands[index]
        if isinstance(self._float_opcode.operands[index], int):
            return self._read_source(index, token, operand_type), classify_operand(
                token, operand_type, decoder.subtarget
            )
        match = SOURCE_MODIFIERS.fullmatch(token.text)
        assert match
        is_negated, is_absolute, text = match.groups()
        if text.startswith("sext("):
            raise decoder.create_unsupported_error("sext on a floating-point operand", token)
        token = token._replace(text=text)
        operand = classify_operand(token, operand_type, decoder.subtarget)
        if operand_type.bits == 16 and (
            text in INLINE_HALVES or parse_integer(text) in INLINE_HALVES.values()
        ):
            if not decoder.rules.has_inverse_2pi:  # These CPUs have no 16-bit inline constants.
                raise decoder.create_unsupported_error(f"the 16-bit constant '{text}'", token)
            token, operand = (
                token._replace(text=str(INLINE_HALVES.get(text, text))),
                operand._replace(literal=None),
            )
        if operand_type.bits == 64 and operand.literal is not None:  # A literal is the high half of a double.
            if parse_integer(text) != operand.literal:
                raise decoder.create_unsupported_error(f"the 64-bit literal '{text}'", token)
            value = decoder.read_constant(operand.literal << 32, 64)
        else:
            value = self._read_source(index, token, operand_type)
        if operand_type.bank is SGPR and operand.vgpr_index is not None:
            raise decoder.create_error("expected an SGPR or a constant", token)
        value = bits.get_magnitude(value) if is_absolute else value
        value = bits.flip_sign(value) if is_negated else value
        return value, operand._replace(has_float_modifier=bool(is_negated or is_absolute))
