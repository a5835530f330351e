"""Decodes the buffer instructions that convert their data or return a status. Their effect is opaque."""

import re
from functools import cache

from verifier.amdgpu.asm.instruction_semantics import (
    DESCRIPTOR_FORMAT,
    BufferConversion,
    MachineMemoryAccess,
    WaitCounter,
)
from verifier.amdgpu.asm.memory_addresses import decode_buffer_address
from verifier.amdgpu.asm.memory_data import create_mnemonic_error, parse_data_format
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, Feature, Subtarget
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE

_DATA_FORMATS = (
    *("INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2", "2_10_10_10"),
    *("8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15"),
)
_NUMBER_FORMATS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT")
_DEFAULT_FORMAT, _FORMAT_COUNT = 1, 128


def _list_number_formats(data_format: str, is_gfx10: bool) -> list[str]:
    """The number formats that have a unified format with `data_format`, in the order of their encodings."""
    fixed_point = list(_NUMBER_FORMATS[:6])
    if data_format.startswith("32"):
        return ["UINT", "SINT", "FLOAT"]
    if "11" in data_format:
        return [*fixed_point * is_gfx10, "FLOAT"]
    if data_format == "10_10_10_2" and not is_gfx10:
        return ["UNORM", "SNORM", "UINT", "SINT"]
    return fixed_point + ["FLOAT"] * data_format.startswith("16")


@cache
def _build_format_table(subtarget: Subtarget) -> dict[str, int]:
    """The encoding of each symbolic value of the `format` modifier."""
    if subtarget.family not in (GFX6, GFX7, GFX8, GFX9):
        names = [
            f"{data_format}_{number_format}"
            for data_format in _DATA_FORMATS[1:-1]
            for number_format in _list_number_formats(data_format, subtarget.family is GFX10)
        ]
        return {f"[BUF_FMT_{name}]": code for code, name in enumerate(["INVALID", *names])}
    table = {}
    for high, number_format in enumerate(_NUMBER_FORMATS):
        is_signed_normal = high == 6 and subtarget.family in (GFX6, GFX7)
        number_name = f"BUF_NUM_FORMAT_{'SNORM_OGL' if is_signed_normal else number_format}"
        table[f"[{number_name}]"] = high << 4 | _DEFAULT_FORMAT
        for low, data_format in enumerate(_DATA_FORMATS):
            table[f"[BUF_DATA_FORMAT_{data_format}]"] = low
            table[f"[BUF_DATA_FORMAT_{data_format},{number_name}]"] = high << 4 | low
    return table


def _consume_format(decoder: OperandDecoder) -> int:
    decoder.check_modifier_order(("format", "idxen", "offen", "addr64", "offset"))
    text = decoder.consume_modifier("format", ".+") or str(_DEFAULT_FORMAT)
    code = _build_format_table(decoder.subtarget).get(text, parse_integer(text))
    if code is None or not 0 <= code < _FORMAT_COUNT:
        raise decoder.create_unsupported_error(f"the buffer format '{text}'")
    return code


def _decode_conversion(
    decoder: OperandDecoder, is_typed: bool, is_store: bool, suffix: str
) -> BufferConversion:
    family, has_status = decoder.subtarget.family, decoder.consume_flag("tfe")
    if has_status and (is_store or is_typed or Feature.GFX90A_INSTS in decoder.subtarget.features):
        raise decoder.create_unsupported_error("the modifier 'tfe'")
    prefix = "(d16_)?format_" if decoder.rules.has_sized_mnemonics else "format_(d16_)?"
    if match := re.fullmatch(prefix + "(x|xy|xyz|xyzw)", suffix):
        if match[1] and family in (GFX6, GFX7):
            raise create_mnemonic_error(decoder)
        code = _consume_format(decoder) if is_typed else DESCRIPTOR_FORMAT
        return BufferConversion(code, 16 if match[1] else 32, len(match[2]), has_status)
    data = parse_data_format(suffix, is_store, decoder.rules)
    sizes = (8, 16, 32, 64, 128, *[96] * (family is not GFX6))
    if is_typed or not data or data.is_signed or data.half is not None or data.bits not in sizes:
        raise create_mnemonic_error(decoder)
    return BufferConversion(None, data.bits, 1, has_status)


def decode_opaque_buffer_access(
    decoder: OperandDecoder, is_typed: bool, is_store: bool, suffix: str, policy: frozenset[str]
) -> MachineMemoryAccess:
    """The data of the result has the components without padding, and then the status. Padding becomes undefined."""
    conversion = _decode_conversion(decoder, is_typed, is_store, suffix)
    _, bits, count, has_status = conversion
    stride = max(bits, 32) if decoder.subtarget.family is GFX8 or conversion.format is None else bits
    register_bits = (stride * count + 31) // 32 * 32 + 32 * has_status
    data_token, *address_tokens = decoder.get_operand_tokens(4)
    address = decode_buffer_address(decoder, address_tokens, 4)
    operands = address.buffer_operands
    if is_store:
        registers = decoder.read_registers(data_token, register_bits, VGPR)
        data = d.concat(*[d.extract(registers, index * stride, bits) for index in range(count)])
    else:
        if has_status and operands:  # A load that fails leaves the data registers unchanged.
            operands += (decoder.read_registers(data_token, register_bits, VGPR),)
        # The variable is wider than the data, and its excess bits supply the padding.
        data = t.var("loaded", bits * count + register_bits)
        padding, parts = d.extract(data, bits * count + 32 * has_status, register_bits - 32 * has_status), []
        for index in range(count):
            component = d.extract(data, index * bits, bits)
            parts.append(t.zext(component, stride) if conversion.format is None else component)
            if conversion.format is not None and (
                stride > bits or (index + 1 == count and stride * count % 32)
            ):
                parts.append(d.extract(padding, 16 * index, 16))
        parts += [d.extract(data, bits * count, 32)] if has_status else []
        decoder.write_registers(data_token, d.concat(*parts), VGPR)
    return MachineMemoryAccess(
        is_store,
        address.address,
        bits * count // 8,
        data,
        WaitCounter.VECTOR,
        is_modelled=FALSE,
        cache_policy=policy,
        buffer_operands=operands,
        has_index=address.has_index,
        conversion=conversion,
    )
