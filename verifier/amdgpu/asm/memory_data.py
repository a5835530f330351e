"""Decodes the data operand of a load or a store: its width, its extension and its half register."""

import re
from typing import NamedTuple

from verifier.amdgpu.asm.encoding_rules import EncodingRules
from verifier.amdgpu.asm.operands import OperandDecoder
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.opcode import SGPR, VGPR
from verifier.amdgpu.subtarget import Feature
from verifier.support.diagnostics import Unsupported
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_LEGACY_DATA_SUFFIX = re.compile(r"(?P<sign>[us]?)(?P<size>byte|short|dword(x\d+)?)(?P<half>_d16(_hi)?)?")
_SIZED_DATA_SUFFIX = re.compile(r"(?P<half>d16_(hi_)?)?(?P<sign>[uib])(?P<size>[1-9]\d{0,2})")
_LEGACY_DATA_WIDTHS = {
    "byte": 8,
    "short": 16,
    "dword": 32,
    **{f"dwordx{n}": 32 * n for n in (2, 3, 4, 8, 16)},
}


class DataFormat(NamedTuple):
    """`half` is the bit offset of the half register that a d16 access uses."""

    bits: int
    is_signed: bool
    half: int | None


def _is_valid_suffix(suffix: str, data: DataFormat, is_store: bool) -> bool:
    """Exactly the loads that extend their data name a sign, and only the high half has a d16 store."""
    has_sign = bool(re.match(r"[us](byte|short|dword)|(d16_(hi_)?)?[ui]\d", suffix))
    is_extending = not is_store and data.bits < (32 if data.half is None else 16)
    return has_sign == is_extending and not (is_store and data.half == 0)


def _parse_data_suffix(suffix: str, rules: EncodingRules) -> DataFormat | None:
    match = (_SIZED_DATA_SUFFIX if rules.has_sized_mnemonics else _LEGACY_DATA_SUFFIX).fullmatch(suffix)
    if not match:
        return None
    bits = int(match["size"]) if rules.has_sized_mnemonics else _LEGACY_DATA_WIDTHS.get(match["size"], 0)
    half = None if not match["half"] else 16 * ("hi" in match["half"])
    if half is not None and (bits > 16 or not rules.has_d16):
        return None
    return DataFormat(bits, match["sign"] in ("s", "i"), half)


def parse_data_format(suffix: str, is_store: bool, rules: EncodingRules) -> DataFormat | None:
    data = _parse_data_suffix(suffix, rules)
    return data if data and _is_valid_suffix(suffix, data, is_store) else None


def read_store_data(decoder: OperandDecoder, token: Token, data: DataFormat) -> Term:
    return d.extract(decoder.read_registers(token, data.bits, VGPR), data.half or 0, data.bits)


def write_load_data(decoder: OperandDecoder, token: Token, data: DataFormat, is_scalar: bool = False) -> Term:
    """Return the variable for the loaded bits."""
    value, extend = t.var("loaded", data.bits), t.sext if data.is_signed else t.zext
    if data.half is None:
        decoder.write_registers(token, extend(value, max(data.bits, 32)), SGPR if is_scalar else VGPR)
    elif Feature.SRAMECC in decoder.subtarget.features:
        raise decoder.create_unsupported_error("a d16 load, whose other half depends on SRAM ECC,")
    else:
        decoder.write_subregister(token, extend(value, 16), data.half)
    return value


def create_mnemonic_error(decoder: OperandDecoder) -> Unsupported:
    return decoder.create_unsupported_error(f"the instruction '{decoder.statement.mnemonic.text}'")
