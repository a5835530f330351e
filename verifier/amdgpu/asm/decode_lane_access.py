"""Decodes `v_readlane_b32` and `v_writelane_b32`, which access one lane of a VGPR regardless of EXEC."""

from verifier.amdgpu.asm.encoding import classify_operand
from verifier.amdgpu.asm.instruction_semantics import ExecutionScope, InstructionSemantics
from verifier.amdgpu.asm.operands import OperandDecoder
from verifier.amdgpu.isa.opcode import SGPR, VGPR, OperandType
from verifier.amdgpu.subtarget import GFX6, GFX7

LANE_ACCESS_MNEMONICS = ("v_readlane_b32", "v_writelane_b32")


def decode_lane_access(decoder: OperandDecoder) -> InstructionSemantics:
    destination, source, lane = decoder.get_operand_tokens(3)
    subtarget, is_read = decoder.subtarget, decoder.statement.mnemonic.text == "v_readlane_b32"
    value = decoder.read_registers(source, 32, VGPR) if is_read else decoder.read_operand(source, 32, SGPR)
    lane_index = decoder.read_operand(lane, 32, SGPR) & subtarget.wavefront_size - 1
    decoder.write_registers(destination, value, SGPR if is_read else VGPR)
    decoder.check_modifiers_consumed()
    source_operand, lane_operand = (
        classify_operand(token, OperandType(SGPR, 32, True), subtarget) for token in (source, lane)
    )
    is_vop2, has_literal = subtarget.family in (GFX6, GFX7), source_operand.literal is not None
    if lane_operand.literal is not None:
        raise decoder.create_error("the lane index cannot be a literal", lane)
    if has_literal and not (is_vop2 or decoder.rules.has_vop3_literal):
        raise decoder.create_error(f"the VOP3 encoding takes no literal on {subtarget.name}", source)
    # M0 as the lane index does not use the constant bus.
    if (
        not is_read
        and decoder.rules.constant_bus_limit == 1
        and (source_operand.units or has_literal)
        and lane_operand.units not in ((), ("m0",), source_operand.units)
    ):
        raise decoder.create_error("the constant bus limit of 1 for SGPRs and literals is exceeded", lane)
    return InstructionSemantics(
        ExecutionScope.SELECTED_LANE,
        tuple(decoder.reads),
        tuple(decoder.writes),
        size=(4 if is_vop2 else 8) + 4 * has_literal,
        lane_index=lane_index,
    )
