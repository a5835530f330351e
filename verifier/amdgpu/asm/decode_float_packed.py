"""Decodes packed floating-point instructions, which apply a scalar opcode to both halves of their operands."""

from verifier.amdgpu.asm.decode_float import INLINE_HALVES, SOURCE_MODIFIERS
from verifier.amdgpu.asm.decode_packed import consume_bit_list
from verifier.amdgpu.asm.encoding import Operands, check_alu_encoding, classify_operand
from verifier.amdgpu.asm.instruction_semantics import MODE_UNIT
from verifier.amdgpu.asm.operands import OperandDecoder, parse_register_units
from verifier.amdgpu.isa.float_opcodes import (
    get_float_opcodes,
    get_mixed_opcode,
    get_scalar_width,
    register_instruction,
)
from verifier.amdgpu.isa.opcode import VGPR, Encoding, OperandType
from verifier.amdgpu.subtarget import Feature
from verifier.ops.float_bits import flip_sign, get_magnitude
from verifier.terms import derived as d
from verifier.terms import term as t

_MAD_MIX_CPUS = ("gfx900", "gfx902", "gfx909", "gfx90c")


def decode_packed_float(decoder: OperandDecoder) -> int:
    """Returns the encoded size in bytes."""
    mnemonic, subtarget = decoder.statement.mnemonic.text, decoder.subtarget
    name = mnemonic.replace("_pk", "")
    opcode = get_float_opcodes(subtarget).get(name)
    feature = Feature.GFX90A_INSTS if name.endswith("f32") else Feature.GFX9_INSTS
    if opcode is None or feature not in subtarget.features:
        raise decoder.create_unsupported_error(f"the instruction '{mnemonic}'")
    decoder.check_modifier_order(("op_sel", "op_sel_hi", "neg_lo", "neg_hi", "clamp"))
    count, width = len(opcode.operands), get_scalar_width(opcode.result)
    tokens, operand_type = decoder.get_operand_tokens(count + 1), OperandType(VGPR, 2 * width, True)
    selectors = (
        consume_bit_list(decoder, "op_sel", count),
        consume_bit_list(decoder, "op_sel_hi", count, True),
    )
    values = []
    for index, token in enumerate(tokens[1:]):
        is_inline_half = width == 16 and token.text in INLINE_HALVES
        if is_inline_half or (width == 32 and not parse_register_units(token.text, subtarget)):
            if any(selector[index] for selector in selectors) and token.text != "0":
                raise decoder.create_unsupported_error("the upper half of an inline constant", token)
            low = (
                decoder.read_constant(INLINE_HALVES[token.text], 32)
                if is_inline_half
                else decoder.read_operand(token, 32)
            )
            values.append(t.zext(low, 2 * width))
        else:
            values.append(decoder.read_operand(token, 2 * width))
    function_name = register_instruction(name, subtarget.name, opcode, decoder.consume_flag("clamp"))
    mode, halves = decoder.read_unit(MODE_UNIT), []
    for selector, negation in zip(selectors, ("neg_lo", "neg_hi"), strict=True):
        operands = [
            flip_sign(d.extract(value, width * is_high, width), t.const(is_negated, 1))
            for value, is_high, is_negated in zip(
                values, selector, consume_bit_list(decoder, negation, count), strict=True
            )
        ]
        halves.append(t.create_application(function_name, width, (mode, *operands)))
    decoder.write_registers(tokens[0], d.concat(*halves), VGPR)
    result, *sources = (classify_operand(token, operand_type, subtarget) for token in tokens)
    return check_alu_encoding(decoder, mnemonic, None, Encoding.VOP3, Operands([result], sources))


def decode_mixed_float(decoder: OperandDecoder) -> int:
    """Decodes a mix instruction, in which `op_sel_hi` marks a source as a half. Returns the size in bytes."""
    mnemonic, subtarget = decoder.statement.mnemonic.text, decoder.subtarget
    kind = "mad" if subtarget.name in _MAD_MIX_CPUS else "fma"
    if Feature.GFX9_INSTS not in subtarget.features or not mnemonic.startswith(f"v_{kind}"):
        raise decoder.create_unsupported_error(f"the instruction '{mnemonic}'")
    decoder.check_modifier_order(("op_sel", "op_sel_hi", "clamp"))
    tokens, operand_type = decoder.get_operand_tokens(4), OperandType(VGPR, 32, True)
    are_high, are_halves = (tuple(consume_bit_list(decoder, name, 3)) for name in ("op_sel", "op_sel_hi"))
    values, sources = [], []
    for token, is_high, is_half in zip(tokens[1:], are_high, are_halves, strict=True):
        match = SOURCE_MODIFIERS.fullmatch(token.text)
        assert match
        is_negated, is_absolute, text = match.groups()
        token = token._replace(text=text)
        if parse_register_units(text, subtarget):
            value = decoder.read_operand(token, 32)
        elif is_high or text not in ("0", *INLINE_HALVES):
            raise decoder.create_unsupported_error(f"the constant '{text}' in {mnemonic}", token)
        else:
            value = (
                decoder.read_constant(INLINE_HALVES.get(text, 0), 32)
                if is_half
                else decoder.read_operand(token, 32)
            )
        value = d.extract(value, 16 * is_high, 16) if is_half else value
        values.append(flip_sign(get_magnitude(value) if is_absolute else value, t.const(bool(is_negated), 1)))
        sources.append(classify_operand(token, operand_type, subtarget))
    opcode = get_mixed_opcode(subtarget, kind, are_halves, mnemonic.endswith("f16"))
    function_name = register_instruction(
        f"{mnemonic} {are_halves}", subtarget.name, opcode, decoder.consume_flag("clamp")
    )
    value = t.create_application(
        function_name, get_scalar_width(opcode.result), (decoder.read_unit(MODE_UNIT), *values)
    )
    if mnemonic.endswith("f16"):
        decoder.write_subregister(tokens[0], value, 16 * ("hi" in mnemonic))
    else:
        decoder.write_registers(tokens[0], value, VGPR)
    result = classify_operand(tokens[0], operand_type, subtarget)
    return check_alu_encoding(decoder, mnemonic, None, Encoding.VOP3, Operands([result], sources))
