"""Decodes the address operands of scalar, flat, global, scratch and buffer instructions."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from verifier.amdgpu.asm.encoding import classify_operand
from verifier.amdgpu.asm.encoding_rules import get_encoding_rules
from verifier.amdgpu.asm.instruction_semantics import (
    BufferAddress,
)
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.opcode import SGPR, VGPR, OperandType
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX10, GFX11, GFX12, Feature, Subtarget
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

#: The bits of a non-negative immediate offset of a scalar load, where they are not 20.
_OFFSET_WIDTHS = frozendict({GFX6: 8, GFX7: 32, GFX12: 23})


class DecodedAddress(NamedTuple):
    address: Term
    is_in_range: Term = TRUE
    is_modelled: Term = TRUE
    buffer: BufferAddress | None = None
    record_index: Term | None = None
    indexed_buffer: BufferAddress | None = None

    @property
    def has_index(self) -> bool:
        return self.record_index is not None

    @property
    def buffer_operands(self) -> tuple[Term, ...]:
        buffer = self.buffer or self.indexed_buffer
        return (*buffer, t.const(0, 32) if self.record_index is None else self.record_index) if buffer else ()


def decode_scalar_address(
    decoder: OperandDecoder, operands: Sequence[Token], size: int, is_buffer: bool
) -> DecodedAddress:
    """The bits below the alignment, at most two, are ignored: from gfx9 in each summand, and before in the sum."""
    (data, base, offset), mask = operands, -min(size, 4)
    if data.text.startswith(("exec", "m0")):
        raise decoder.create_error(f"a scalar load cannot write {data.text}", data)
    if offset.text.startswith("exec") or decoder.is_null(data):
        raise decoder.create_unsupported_error("a scalar load with null or EXEC as an operand")
    summands, is_modelled = _decode_scalar_offset(decoder, offset, is_buffer)
    if is_buffer:
        resource, total = decoder.read_registers(base, 128, SGPR), reduce(t.add, summands)
        buffer = BufferAddress(resource, total, decoder.read_constant(0, 32))
        address, is_in_range, is_modelled = compute_raw_buffer_access(buffer, size)
        is_aligned = t.eq(reduce(t.or_, summands, address) & ~mask, 0)
        return DecodedAddress(address, is_in_range, is_modelled & is_aligned & t.ult(total, 1 << 32), buffer)
    summands.append(decoder.read_registers(base, 64, SGPR))
    if decoder.rules.has_smem_index_with_offset:
        return DecodedAddress(reduce(t.add, [summand & mask for summand in summands]), TRUE, is_modelled)
    return DecodedAddress(reduce(t.add, summands) & mask)


def _decode_scalar_offset(decoder: OperandDecoder, offset: Token, is_buffer: bool) -> tuple[list[Term], Term]:
    """Return the 64-bit summands of the offset, and the condition that their sum is not negative."""
    rules, number = decoder.rules, parse_integer(offset.text)
    limit = 1 << _OFFSET_WIDTHS.get(decoder.subtarget.family, 20)
    if number is not None:
        if number < 0 or number >> 63 == 1:
            raise decoder.create_unsupported_error(
                "a negative offset, which the manuals leave undefined,", offset
            )
        if number >= limit:
            raise decoder.create_error(f"offset {offset.text} is out of range", offset)
        return [decoder.read_constant(number * (4 if rules.has_smrd else 1), 64)], TRUE
    if not decoder.is_null(offset):
        decoder.parse_units(offset, 32, SGPR)
    if not rules.has_smem_index_with_offset and decoder.has_modifier("offset"):
        raise decoder.create_unsupported_error("an offset modifier on a scalar load")
    immediate = decoder.consume_offset(0 if is_buffer else -limit, limit - 1)
    register = t.zext(decoder.read_operand(offset, 32, SGPR), 64)
    is_non_negative = ~t.ult(register, -immediate) if immediate < 0 else TRUE
    return [register, decoder.read_constant(immediate, 64)], is_non_negative


def _consume_flat_offset(decoder: OperandDecoder, is_signed: bool) -> int:
    limit, is_signed = decoder.rules.flat_offset_limit, is_signed or decoder.subtarget.family is GFX12
    return decoder.consume_offset(-limit * is_signed, limit - 1)


def decode_flat_address(decoder: OperandDecoder, pointer: Token, base: Token | None) -> DecodedAddress:
    """`base` is the scalar operand of a global instruction, or None for a flat instruction."""
    immediate, features = _consume_flat_offset(decoder, base is not None), decoder.subtarget.features
    if immediate and not base and decoder.subtarget.family is GFX10 and Feature.GFX10_3_INSTS not in features:
        raise decoder.create_unsupported_error("a flat offset, which an erratum ignores in global memory,")
    offset = decoder.read_constant(immediate, 64)
    if base and base.text != "off":
        if base.text == "exec":
            raise decoder.create_unsupported_error("EXEC as a base address", base)
        index = t.zext(decoder.read_registers(pointer, 32, VGPR), 64)
        return DecodedAddress(decoder.read_registers(base, 64, SGPR) + index + offset)
    return DecodedAddress(decoder.read_registers(pointer, 64, VGPR) + offset)


def decode_scratch_address(decoder: OperandDecoder, pointer: Token, base: Token) -> DecodedAddress:
    """Before gfx12 the registers are unsigned, so a sum with a negative register is not modelled."""
    subtarget = decoder.subtarget
    operands = [(token, bank) for token, bank in ((pointer, VGPR), (base, SGPR)) if token.text != "off"]
    has_all_modes = subtarget.family in (GFX11, GFX12) or Feature.GFX940_INSTS in subtarget.features
    has_offset_mode = has_all_modes or Feature.GFX10_3_INSTS in subtarget.features
    if not (has_offset_mode, True, has_all_modes)[len(operands)]:
        raise decoder.create_error(f"{subtarget.name} has no scratch address of {len(operands)} registers")
    if base.text.startswith("exec"):
        raise decoder.create_unsupported_error("EXEC as a base address", base)
    registers = [decoder.read_registers(token, 32, bank) for token, bank in operands]
    immediate, is_modelled = _consume_flat_offset(decoder, True), TRUE
    if subtarget.family is not GFX12:
        is_modelled = d.build_conjunction(~d.is_negative(register) for register in registers)
    if subtarget.family is GFX11 and len(registers) == 2:
        # An erratum: a carry out of the two low bits corrupts the swizzle.
        scalar_sum = registers[1] + immediate
        is_modelled &= d.ule((registers[0] & 3) + (scalar_sum & 3), 3)
    return DecodedAddress(reduce(t.add, registers, decoder.read_constant(immediate, 32)), TRUE, is_modelled)


def decode_buffer_address(decoder: OperandDecoder, operands: Sequence[Token], size: int) -> DecodedAddress:
    """`is_modelled` excludes a swizzle, a lane index, an access across the end, and a stride without `idxen`."""
    pointer, resource, soffset_token = operands
    is_gfx12 = decoder.subtarget.family is GFX12
    if is_gfx12 and not decoder.is_null(soffset_token):
        decoder.parse_units(soffset_token, 32, SGPR)
    descriptor, soffset = (
        decoder.read_registers(resource, 128, SGPR),
        decoder.read_operand(soffset_token, 32, SGPR),
    )
    if classify_operand(soffset_token, OperandType(SGPR, 32), decoder.subtarget).literal is not None:
        raise decoder.create_error("the soffset operand takes no literal", soffset_token)
    immediate = decoder.consume_offset(0, 0x7FFFFF if is_gfx12 else 0xFFFF)
    if immediate > 4095 and not is_gfx12:  # The assembler accepts it on some CPUs, and encodes only 12 bits.
        raise decoder.create_unsupported_error("a buffer offset above 4095")
    offset = decoder.read_constant(immediate, 64)
    if decoder.rules.has_addr64 and decoder.consume_flag("addr64"):
        # llc writes a negative offset over the low 64 bits of the descriptor.
        base_address = t.trunc(descriptor, 64)
        is_negative = t.eq(t.ashr(base_address, 47), -1)
        address = base_address + t.zext(soffset, 64) + offset + decoder.read_registers(pointer, 64, VGPR)
        is_raw = _is_raw(descriptor & ~t.zext(t.sext(is_negative, 64), 128))
        return DecodedAddress(address, TRUE, is_raw & _is_bound(descriptor))
    if decoder.consume_flag("idxen"):
        has_offset = decoder.consume_flag("offen")
        registers = decoder.read_registers(pointer, 64 if has_offset else 32, VGPR)
        offset += t.zext(d.extract(registers, 32, 32), 64) if has_offset else 0
        buffer = BufferAddress(descriptor, offset, soffset)
        index = t.trunc(registers, 32)
        structured = _compute_structured_buffer_access(buffer, t.zext(index, 64), size)
        return structured._replace(record_index=index, indexed_buffer=buffer)
    if decoder.consume_flag("offen"):
        offset += t.zext(decoder.read_registers(pointer, 32, VGPR), 64)
    elif pointer.text != "off":
        decoder.check_modifiers_consumed()
        raise decoder.create_error("expected 'off', or the modifier 'offen'", pointer)
    buffer = BufferAddress(descriptor, offset, soffset)
    return DecodedAddress(*compute_raw_buffer_access(buffer, size), buffer)


def _compute_structured_buffer_access(buffer: BufferAddress, index: Term, size: int) -> DecodedAddress:
    """The range check varies with the CPU and the descriptor, so only an access that passes every one is modelled.

    The result has no `buffer`, which stands for a raw access.
    """
    resource, offset, soffset = buffer
    stride, record_count = (t.zext(d.extract(resource, *field), 64) for field in ((48, 14), (64, 32)))
    offset += t.zext(soffset, 64)
    is_linear = t.eq(d.extract(resource, 62, 2), 0) & ~d.extract(resource, 96 + 23, 1)
    is_in_range = d.ule(offset + size, stride) & d.ule(index * stride + offset + size, record_count)
    address = t.zext(t.trunc(resource, 48), 64) + index * stride + offset
    return DecodedAddress(address, TRUE, is_linear & is_in_range & _is_bound(resource))


def _is_raw(resource: Term) -> Term:
    return t.eq(d.extract(resource, 48, 16), 0) & ~d.extract(resource, 96 + 23, 1)


def _is_bound(resource: Term) -> Term:
    """Whether `resource` has a data format and the buffer type. Before gfx1030, any other drops every access."""
    return d.ne(d.extract(resource, 96 + 15, 4), 0) & t.eq(d.extract(resource, 96 + 30, 2), 0)


def is_buffer_access_in_bounds(buffer: BufferAddress, size: int, subtarget: Subtarget) -> Term:
    """Whether a raw access is guaranteed to reach memory, whether or not the range check includes `soffset`."""
    resource, offset, soffset = buffer
    is_in_range = d.ule(offset + t.zext(soffset, 64) + size, t.zext(d.extract(resource, 64, 32), 64))
    return is_in_range & _is_bound(resource) & (not get_encoding_rules(subtarget).has_oob_select)


def compute_raw_buffer_access(buffer: BufferAddress, size: int) -> tuple[Term, Term, Term]:
    """Return the address of the access, its in-range condition, and the condition under which it is modelled."""
    resource, offset, soffset = buffer
    end = t.zext(d.extract(resource, 64, 32), 64)
    is_in_range = d.ule(offset + size, end)
    address = t.zext(t.trunc(resource, 48), 64) + t.zext(soffset, 64) + offset
    return (
        address,
        is_in_range,
        _is_raw(resource) & (is_in_range | d.ule(end, offset) & t.ult(offset, 1 << 32)),
    )
