"""Decodes the loads, stores and atomic updates of the local data share."""

import re

from verifier.amdgpu.asm.instruction_semantics import (
    AtomicUpdate,
    MachineMemoryAccess,
    MemorySpace,
    WaitCounter,
)
from verifier.amdgpu.asm.memory_data import (
    create_mnemonic_error,
    parse_data_format,
    read_store_data,
    write_load_data,
)
from verifier.amdgpu.asm.operands import OperandDecoder
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX12, Feature
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

_SINGLE = re.compile(r"ds_(read|write|load|store)_([uib](?:8|16|32|64|96|128))(_d16(?:_hi)?)?")
_PAIR = re.compile(r"ds_(?:(read|write)2(st64)?|(load|store)_2addr(_stride64)?)_b(32|64)")
_ATOMIC = re.compile(r"ds_([a-z_]+?)(_rtn)?_([uibf])(32|64)")
#: The `atomicrmw` operation, by the mnemonic's operation and type letter.
_OPERATIONS = frozendict(
    add_u="add",
    sub_u="sub",
    inc_u="uinc_wrap",
    dec_u="udec_wrap",
    min_i="min",
    max_i="max",
    min_u="umin",
    max_u="umax",
    and_b="and",
    or_b="or",
    xor_b="xor",
)
_LEGACY_OPERATIONS = _OPERATIONS | {"wrxchg_b": "xchg", "cmpst_b": "cmpxchg"}
_SIZED_OPERATIONS = _OPERATIONS | {"storexchg_b": "xchg", "cmpstore_b": "cmpxchg"}


def decode_lds_accesses(decoder: OperandDecoder) -> tuple[MachineMemoryAccess, ...]:
    mnemonic = decoder.statement.mnemonic.text
    if match := _SINGLE.fullmatch(mnemonic):
        return (_decode_single_access(decoder, _is_store(decoder, match[1]), match[2], match[3] or ""),)
    if match := _PAIR.fullmatch(mnemonic):
        is_store = _is_store(decoder, match[1] or match[3])
        return _decode_access_pair(decoder, is_store, int(match[5]), 64 if match[2] or match[4] else 1)
    if match := _ATOMIC.fullmatch(mnemonic):
        return (_decode_atomic(decoder, f"{match[1]}_{match[3]}", bool(match[2]), int(match[4])),)
    raise create_mnemonic_error(decoder)


def _is_store(decoder: OperandDecoder, direction: str) -> bool:
    if (direction in ("load", "store")) != decoder.rules.has_sized_mnemonics:
        raise create_mnemonic_error(decoder)
    return direction in ("write", "store")


def _create_access(
    decoder: OperandDecoder, is_store: bool, base: Term, offset: int, data: Term
) -> MachineMemoryAccess:
    """Before gfx9, M0 limits the address and the access must be naturally aligned.

    On gfx6, an offset from a negative `base` does not wrap.
    """
    assert isinstance(data.width, int)
    family, size = decoder.subtarget.family, data.width // 8
    address, is_in_range, is_modelled = base + decoder.read_constant(offset, 32), TRUE, TRUE
    if family in (GFX6, GFX7, GFX8):
        limit = decoder.read_unit("m0")
        is_in_range = t.eq(limit, -1) | d.ule(t.zext(address, 64) + size, t.zext(limit, 64))
        alignment = 16 if size == 12 else size
        is_modelled = (is_in_range | d.ule(limit, address)) & t.eq(address & alignment - 1, 0)
    if family is GFX6 and offset:
        is_modelled &= ~d.is_negative(base)
    return MachineMemoryAccess(
        is_store, address, size, data, WaitCounter.LDS, is_in_range, is_modelled, space=MemorySpace.LDS
    )


def _decode_single_access(
    decoder: OperandDecoder, is_store: bool, element: str, half: str
) -> MachineMemoryAccess:
    # A vector instruction spells `u16_d16` as `d16_b16`.
    suffix = f"{half[1:]}_{'b16' if element == 'u16' and not is_store else element}" if half else element
    data = parse_data_format(suffix, is_store, decoder.rules._replace(has_sized_mnemonics=True))
    is_misspelled = half and element == "b16" and not is_store
    if not data or is_misspelled or (data.bits > 64 and decoder.subtarget.family is GFX6):
        raise create_mnemonic_error(decoder)
    first, second = decoder.get_operand_tokens(2)
    base = decoder.read_registers(first if is_store else second, 32, VGPR)
    value = read_store_data(decoder, second, data) if is_store else write_load_data(decoder, first, data)
    return _create_access(decoder, is_store, base, decoder.consume_offset(0, 0xFFFF), value)


def _decode_access_pair(
    decoder: OperandDecoder, is_store: bool, bits: int, stride: int
) -> tuple[MachineMemoryAccess, ...]:
    tokens = decoder.get_operand_tokens(2 + is_store)
    base = decoder.read_registers(tokens[not is_store], 32, VGPR)
    names = ("offset0", "offset1")
    decoder.check_modifier_order(names)
    offsets = [
        int(decoder.consume_modifier(name, "0|[1-9][0-9]{0,8}|0x[0-9a-f]{1,8}") or "0", 0) for name in names
    ]
    if max(offsets) > 255:
        raise decoder.create_error(f"the offset must be from 0 to 255, not {max(offsets)}")
    if is_store:
        values = [decoder.read_registers(token, bits, VGPR) for token in tokens[1:]]
        if offsets[0] == offsets[1] and tokens[1].text != tokens[2].text:
            raise decoder.create_unsupported_error("a pair of stores with offset0 equal to offset1")
    else:
        values = [t.var("loaded", bits), t.var("second_loaded", bits)]
        decoder.write_registers(tokens[0], d.concat(*values), VGPR)
    return tuple(
        _create_access(decoder, is_store, base, offset * stride * bits // 8, value)
        for offset, value in zip(offsets, values, strict=True)
    )


def _find_atomic_operation(decoder: OperandDecoder, name: str, bits: int) -> str | None:
    subtarget = decoder.subtarget
    is_gfx12 = subtarget.family is GFX12
    if name == "add_f":
        feature = Feature.GFX8_INSTS if bits == 32 else Feature.GFX90A_INSTS
        return "fadd" if feature in subtarget.features else None
    if name in (("min_num_f", "max_num_f") if is_gfx12 else ("min_f", "max_f")):
        return f"f{name[:3]}"
    if is_gfx12 and bits == 32 and name in ("cond_sub_u", "sub_clamp_u"):
        return "usub_cond" if name == "cond_sub_u" else "usub_sat"
    return (_SIZED_OPERATIONS if decoder.rules.has_sized_mnemonics else _LEGACY_OPERATIONS).get(name)


def _decode_atomic(decoder: OperandDecoder, name: str, has_result: bool, bits: int) -> MachineMemoryAccess:
    operation = _find_atomic_operation(decoder, name, bits)
    if operation is None or (operation == "xchg" and not has_result):
        raise create_mnemonic_error(decoder)
    tokens = decoder.get_operand_tokens(2 + has_result + (operation == "cmpxchg"))
    base = decoder.read_registers(tokens[has_result], 32, VGPR)
    operands = [decoder.read_registers(token, bits, VGPR) for token in tokens[has_result + 1 :]]
    if name == "cmpstore_b":  # The new value is first, unlike in `ds_cmpst`.
        operands.reverse()
    old_value = t.var("loaded", bits)
    if has_result:
        decoder.write_registers(tokens[0], old_value, VGPR)
    access = _create_access(decoder, False, base, decoder.consume_offset(0, 0xFFFF), old_value)
    return access._replace(atomic=AtomicUpdate(operation, tuple(operands)))
