"""Decodes ALU instructions: binds register fields to the operands and results of the opcode's semantics."""

import re
from collections.abc import Iterator
from functools import lru_cache

from verifier.amdgpu.asm.encoding import ACCUMULATING_DOTS, Operands, check_alu_encoding, classify_operand
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, SCC_UNIT, ExecutionScope, RegisterWrite
from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic, suggest_mnemonic
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.opcode import MASK, SCC, SGPR, SHORT_ENCODINGS, VGPR, Encoding, Opcode, OperandType
from verifier.amdgpu.isa.opcodes import BOTH_SIGNED_MODIFIER
from verifier.amdgpu.subtarget import GFX12, Feature, Subtarget
from verifier.ops.op import InstructionContext, Op, StateValue
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

MNEMONIC_WITH_VARIANT = re.compile(r"(.*?)(?:_(e32|e64|sdwa))?")
#: The bit offset and width of each field that SDWA can select.
_SDWA_FIELDS = {
    "DWORD": (0, 32),
    "WORD_0": (0, 16),
    "WORD_1": (16, 16),
    **{f"BYTE_{n}": (8 * n, 8) for n in range(4)},
}
_SHORT_IMMEDIATE = re.compile(r"s_(c?mov|add|mul|cmp)k((?<=addk)_co_i32|(?<!cmpk)_i32|(?<=cmpk)_\w\w_[iu]32)")
#: The neg and abs modifiers flip or clear the sign bit. llc also uses them on integer selects.
_FLOAT_MODIFIERS = re.compile(r"(?=[-|])(-?)(\|?)([sv]\d+)\2")
#: These are decoded as two 32-bit operations, so that each word of a lane mask is a bitwise term of words.
_WORDWISE_MNEMONIC = re.compile(
    r"s_(mov|cselect|not|n?and|n?or|xn?or|(and|or)(n[12]|_not[01]))(_saveexec)?_b64"
)
_MAX_LSHL_ADD_U64_AMOUNT = 4
WIDE_MADS = ("v_mad_u64_u32", "v_mad_i64_i32")


MODIFIER_ORDER = ("op_sel", "neg_lo", "clamp", "dst_sel", "dst_unused", "src0_sel", "src1_sel")


def decode_alu(decoder: OperandDecoder) -> tuple[ExecutionScope, int]:
    """Returns the scope and the encoded size in bytes."""
    name, variant, opcode, operands = decode_operation(decoder, decoder.statement.mnemonic.text)
    decoder.check_modifiers_consumed()
    decoder.check_modifier_order(MODIFIER_ORDER)
    # An instruction with `clamp` has the encodings of the unmodified opcode.
    form = get_opcodes_by_mnemonic(decoder.subtarget).get((name, ""), opcode).get_form(decoder.subtarget)
    assert form
    size = check_alu_encoding(decoder, name, variant, form.encoding, operands)
    if name == "v_readfirstlane_b32":
        return ExecutionScope.FIRST_LANE, size
    return ExecutionScope.WAVE if name.startswith("s_") else ExecutionScope.LANES, size


def decode_operation(
    decoder: OperandDecoder, mnemonic: str, is_vopd: bool = False
) -> tuple[str, str | None, Opcode, Operands]:
    """Adds the reads and writes to `decoder`. Returns the name, encoding suffix, opcode and operands."""
    match = MNEMONIC_WITH_VARIANT.fullmatch(mnemonic)
    assert match
    name, variant = match.groups()
    is_cmpx = name.startswith("v_cmpx_")
    name = name.replace("v_cmpx_", "v_cmp_")
    short_immediate = _SHORT_IMMEDIATE.fullmatch(name)
    if short_immediate and not (short_immediate[1] == "cmp" and decoder.subtarget.family is GFX12):
        name = f"s_{short_immediate[1]}{'_b32' if 'mov' in name else short_immediate[2]}"
    opcode = _find_opcode(decoder, name, variant)
    count = sum(operand_type.bank is not SCC for operand_type in opcode.results + opcode.operands)
    if short_immediate:
        tokens = _expand_short_immediate(decoder, count)
    elif "_saveexec_" in name:
        destination, source = decoder.get_operand_tokens(2)
        if destination.text.startswith("exec"):
            raise decoder.create_unsupported_error(f"EXEC as the destination of {name}", destination)
        exec_token = Token("exec" if name.endswith("64") else "exec_lo", decoder.statement.mnemonic.column)
        tokens = (destination, exec_token, source, exec_token)
    elif is_cmpx and Feature.GFX10_INSTS in decoder.subtarget.features:
        # EXEC is the only result. VCC stands in for it in the encoding checks.
        vcc = "vcc" if decoder.subtarget.wavefront_size == 64 else "vcc_lo"
        tokens = (Token(vcc, decoder.statement.mnemonic.column), *decoder.get_operand_tokens(count - 1))
    elif name.startswith(("s_bitset", "s_cmov")):
        register, source = decoder.get_operand_tokens(2)
        tokens = (register, register, source)
    elif name in ACCUMULATING_DOTS:
        accumulator, a, b = decoder.get_operand_tokens(3)
        tokens = (accumulator, a, b, accumulator)
    else:
        takes_vcc = is_vopd and opcode.operands[-1].bank is MASK
        mask_count = sum(operand_type.bank is MASK for operand_type in opcode.results + opcode.operands)
        if not is_vopd and count - mask_count <= len(decoder.statement.operands) < count:
            raise decoder.create_unsupported_error("an omitted VCC operand")
        tokens = decoder.get_operand_tokens(
            count, (Token("vcc_lo", decoder.statement.mnemonic.column),) * takes_vcc
        )
    AluDecoder(decoder, opcode, name, variant == "sdwa").decode_operands(tokens)
    if is_cmpx:
        redirect_comparison_to_exec(decoder)
    if name == "v_lshl_add_u64" and parse_integer(tokens[2].text) not in range(_MAX_LSHL_ADD_U64_AMOUNT + 1):
        raise decoder.create_unsupported_error(f"the shift amount '{tokens[2].text}' of {name}", tokens[2])
    operand_types = [
        operand_type for operand_type in opcode.results + opcode.operands if operand_type.bank is not SCC
    ]
    operands = [
        classify_operand(token, operand_type, decoder.subtarget)
        for token, operand_type in zip(tokens, operand_types, strict=True)
    ]
    if short_immediate:  # The constant is a field of the instruction word.
        operands[-1] = operands[-1]._replace(literal=None)
    result_count = sum(operand_type.bank is not SCC for operand_type in opcode.results)
    return name, variant, opcode, Operands(operands[:result_count], operands[result_count:])


def has_mad_forwarding(subtarget: Subtarget) -> bool:
    """Whether one of `WIDE_MADS` forwards its low result to its own operands: gfx11.0 does, gfx11.5 does not.

    The code generator reads `MAD_FORWARDING_HAZARD`. This does not, so that a wrong record makes the two disagree.
    """
    return Feature.GFX11_INSTS in subtarget.features and Feature.SALU_FLOAT_INSTS not in subtarget.features


def redirect_comparison_to_exec(decoder: OperandDecoder) -> None:
    """Turn the decoded `v_cmp` into `v_cmpx`. Before gfx10 that also writes the explicit destination."""
    comparison = decoder.writes[-1]
    if Feature.GFX10_INSTS in decoder.subtarget.features:
        decoder.writes.pop()
    decoder.writes.append(comparison._replace(units=EXEC_UNITS[: decoder.subtarget.wavefront_size // 32]))


def _find_opcode(decoder: OperandDecoder, name: str, variant: str | None) -> Opcode:
    subtarget = decoder.subtarget
    table = get_opcodes_by_mnemonic(subtarget)
    suffix = "clamp" if (name, "clamp") in table and decoder.consume_flag("clamp") else ""
    if (name, BOTH_SIGNED_MODIFIER) in table and (
        signs := decoder.consume_modifier("neg_lo", r"\[[01],[01],0\]")
    ):
        suffix = f"neg_lo:{signs}"
    opcode = table.get((name, suffix))
    has_variant = _has_short_form(name, subtarget) and (variant != "sdwa" or decoder.rules.has_sdwa)
    if name in ("v_readfirstlane_b32", *ACCUMULATING_DOTS):
        has_variant = variant == "e32"
    else:
        has_variant |= variant == "e64" and name[0] == "v"
    if opcode is None or (variant and not has_variant):
        hint = "" if opcode else suggest_mnemonic(name, subtarget)
        raise decoder.create_unsupported_error(
            f"the instruction '{decoder.statement.mnemonic.text}'", hint=hint
        )
    return opcode


def _has_short_form(name: str, subtarget: Subtarget) -> bool:
    opcode = get_opcodes_by_mnemonic(subtarget).get((name, ""))
    form = opcode.get_form(subtarget) if opcode else None
    return form is not None and form.encoding in (*SHORT_ENCODINGS, Encoding.LANE)


def _expand_short_immediate(decoder: OperandDecoder, count: int) -> tuple[Token, ...]:
    """`s_addk_i32 s0, 0xffff` is `s_add_i32 s0, s0, -1`. Only unsigned comparisons extend with zeros."""
    register, constant = decoder.get_operand_tokens(2)
    value = parse_integer(constant.text)
    if value is None or value >> 63 == 1:
        raise decoder.create_unsupported_error(f"the constant '{constant.text}'", constant)
    if not (-0x8000 if decoder.statement.mnemonic.text.endswith("_i32") else 0) <= value <= 0xFFFF:
        raise decoder.create_error("expected a constant of 16 bits", constant)
    if not decoder.is_null(register):
        decoder.parse_units(register, 32, SGPR)
    value &= 0xFFFF
    if decoder.statement.mnemonic.text.endswith("_i32"):
        value -= value >> 15 << 16
    return (*[register] * (count - 1), Token(str(value), constant.column))


@lru_cache(maxsize=1 << 14)
def _apply_op(op: Op, widths: tuple[int, ...], operands: tuple[Term, ...]) -> tuple[Term, ...]:
    return tuple(
        value.bits
        for value in op.apply_semantics(
            InstructionContext(0, widths), [StateValue(value) for value in operands]
        ).values
    )


def _apply_op_to_words(op: Op, widths: tuple[int, ...], operands: list[list[Term]]) -> list[list[Term]]:
    """Apply the bitwise `op` to the low and the high words of `operands`. SCC is set if either half sets it."""
    word_widths = tuple(min(width, 32) for width in widths)
    low, high = (_apply_op(op, word_widths, tuple(words[index] for words in operands)) for index in (0, -1))
    return [[a | b] if width == 1 else [a, b] for width, a, b in zip(widths, low, high, strict=True)]


class AluDecoder:
    def __init__(self, decoder: OperandDecoder, opcode: Opcode, name: str, is_sdwa: bool) -> None:
        self._decoder, self._opcode, self._name, self._is_sdwa = decoder, opcode, name, is_sdwa
        self._is_high_half = self._parse_op_sel()

    def decode_operands(self, tokens: tuple[Token, ...]) -> None:
        decoder, opcode, remaining_tokens = self._decoder, self._opcode, iter(tokens)
        destinations = [
            None if operand_type.bank is SCC else next(remaining_tokens) for operand_type in opcode.results
        ]
        if _WORDWISE_MNEMONIC.fullmatch(self._name):
            self._decode_words(destinations, remaining_tokens)
            return
        operands = tuple(
            decoder.read_unit(SCC_UNIT, 1)
            if operand_type.bank is SCC
            else self._read_source(index, next(remaining_tokens), operand_type)
            for index, operand_type in enumerate(opcode.operands)
        )
        assert opcode.op
        results = _apply_op(opcode.op, tuple(operand_type.bits for operand_type in opcode.results), operands)
        for token, operand_type, value in zip(destinations, opcode.results, results, strict=True):
            if token is None:
                decoder.writes.append(RegisterWrite((SCC_UNIT,), value))
            else:
                self._write_result(token, operand_type, value)
        if opcode.writes_scc and None not in destinations:
            decoder.writes.append(RegisterWrite((SCC_UNIT,), None))
        if opcode.name in WIDE_MADS and decoder.reads[-1].units:
            # A 32-bit multiply-add leaves the addend's high half undefined. It cannot affect the low result.
            dependent_units = tuple(unit for write in decoder.writes[1:] for unit in write.units)
            decoder.reads[-1] = decoder.reads[-1]._replace(dependent_units=dependent_units)
            if has_mad_forwarding(decoder.subtarget) and decoder.reads[-1].units == decoder.writes[0].units:
                # gfx1100 forwards the low result to the addend's high half, which corrupts the other results.
                decoder.writes[1:] = [RegisterWrite((unit,), None) for unit in dependent_units]

    def _decode_words(self, destinations: list[Token | None], sources: Iterator[Token]) -> None:
        decoder, opcode = self._decoder, self._opcode
        operands = [
            [decoder.read_unit(SCC_UNIT, 1)]
            if operand_type.bank is SCC
            else decoder.read_scalar_pair(next(sources))
            for operand_type in opcode.operands
        ]
        assert opcode.op
        results = _apply_op_to_words(opcode.op, tuple(result.bits for result in opcode.results), operands)
        for token, words in zip(destinations, results, strict=True):
            if token is None or not decoder.is_null(token):
                units = decoder.parse_units(token, 64, SGPR) if token else (SCC_UNIT,)
                decoder.writes += [
                    RegisterWrite((unit,), word) for unit, word in zip(units, words, strict=True)
                ]

    def _is_other_half_preserved(self) -> bool:
        """Before gfx1030 a 16-bit result zeroes the upper half, except in the VOP3 opcodes new in gfx900."""
        subtarget = self._decoder.subtarget
        is_vop3_only = not _has_short_form(self._name, subtarget) and "legacy" not in self._name
        return self._decoder.rules.preserves_high_half or (self._decoder.rules.has_op_sel and is_vop3_only)

    def _parse_op_sel(self) -> list[bool]:
        """Return whether `op_sel` selects the high half of each source, and then of the result."""
        operand_types = (*self._opcode.operands, self._opcode.results[0])
        text = None
        # Comparisons have op_sel from gfx1100, where the encoding check restricts it.
        has_op_sel = self._is_other_half_preserved() and (
            self._decoder.rules.has_true16 or operand_types[-1].bank is not MASK
        )
        if (
            any(operand_type.bits == 16 for operand_type in operand_types)
            and has_op_sel
            and not self._is_sdwa
        ):
            text = self._decoder.consume_modifier("op_sel", rf"\[[01](, ?[01]){{{len(operand_types) - 1}}}\]")
        is_high_half = (
            [digit == "1" for digit in re.findall("[01]", text)] if text else [False] * len(operand_types)
        )
        if any(
            is_high and operand_type.bits != 16
            for is_high, operand_type in zip(is_high_half, operand_types, strict=True)
        ):
            raise self._decoder.create_unsupported_error("op_sel on an operand that is not of 16 bits")
        return is_high_half

    def _parse_half_register(self, token: Token, index: int) -> tuple[Token, int]:
        """Return the register and the bit offset of the 16-bit operand `token`."""
        if self._decoder.rules.has_true16 and re.fullmatch(r"v\d+\.[lh]", token.text):
            if self._decoder.has_modifier("op_sel") and self._is_high_half[index] != (token.text[-1] == "h"):
                raise self._decoder.create_unsupported_error(
                    "an op_sel that contradicts the register's suffix", token
                )
            return token._replace(text=token.text[:-2]), 16 * (token.text[-1] == "h")
        return token, 16 * self._is_high_half[index]

    def _parse_sdwa_selector(self, modifier: str) -> tuple[int, int]:
        return _SDWA_FIELDS[self._decoder.consume_modifier(modifier, "|".join(_SDWA_FIELDS)) or "DWORD"]

    def _read_source(self, index: int, token: Token, operand_type: OperandType) -> Term:
        decoder = self._decoder
        if operand_type.bank is MASK:
            return decoder.read_lane_mask(token)
        if (
            self._name == "v_cndmask_b32"
            and not self._is_sdwa
            and (match := _FLOAT_MODIFIERS.fullmatch(token.text))
        ):
            value = decoder.read_registers(token._replace(text=match[3]), 32)
            return (value & ~(bool(match[2]) << 31)) ^ bool(match[1]) << 31
        if self._is_sdwa and operand_type.bits <= 32:
            sext_match = re.fullmatch(r"sext\((.*)\)", token.text)
            dword = decoder.read_operand(
                token._replace(text=sext_match[1]) if sext_match else token, operand_type.bits
            )
            low_bit, size = self._parse_sdwa_selector(f"src{index}_sel")
            if low_bit >= operand_type.bits and not decoder.reads[-1].units:
                raise decoder.create_unsupported_error("the upper half of a 16-bit constant", token)
            part = d.extract(dword, low_bit, size)
            return t.trunc((t.sext if sext_match else t.zext)(part, 32), operand_type.bits)
        if operand_type.bits == 16:
            token, low_bit = self._parse_half_register(token, index)
            dword = decoder.read_operand(token, 16)
            if low_bit and not decoder.reads[-1].units:
                raise decoder.create_unsupported_error("the upper half of a 16-bit constant", token)
            return d.extract(dword, low_bit, 16)
        if (
            self._name == "v_alignbit_b32" and index == 2 and token.text.endswith(".l")
        ):  # Only 5 bits are read.
            token, _ = self._parse_half_register(token, index)
        if not operand_type.allows_constant:
            return decoder.read_registers(token, operand_type.bits, operand_type.bank)
        return decoder.read_operand(
            token, operand_type.bits, SGPR if operand_type.bank is SGPR else None, "_i64" in self._name
        )

    def _write_result(self, token: Token, operand_type: OperandType, value: Term) -> None:
        decoder = self._decoder
        if operand_type.bank is MASK:
            if not decoder.is_null(token):
                decoder.writes.append(
                    RegisterWrite(
                        decoder.parse_units(token, decoder.subtarget.wavefront_size, SGPR),
                        value,
                        is_mask=True,
                    )
                )
        elif self._is_sdwa and operand_type.bits <= 32:
            low_bit, size = self._parse_sdwa_selector("dst_sel")
            part = t.zext_or_trunc(value, size)
            unused = decoder.consume_modifier("dst_unused", "UNUSED_(PAD|SEXT|PRESERVE)") or "UNUSED_PRESERVE"
            if unused == "UNUSED_PRESERVE":
                decoder.write_subregister(token, part, low_bit)
            else:
                decoder.write_registers(
                    token, t.shl((t.zext if unused == "UNUSED_PAD" else t.sext)(part, 32), low_bit), VGPR
                )
        elif operand_type.bits == 16 and self._is_other_half_preserved():
            token, low_bit = self._parse_half_register(token, -1)
            decoder.write_subregister(token, value, low_bit)
        else:
            decoder.write_registers(token, t.zext(value, max(operand_type.bits, 32)), operand_type.bank)
