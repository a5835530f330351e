"""Decodes a memory instruction into its accesses."""

import re
from functools import cache

from verifier.amdgpu.asm.decode_lds import decode_lds_accesses
from verifier.amdgpu.asm.instruction_semantics import (
    AtomicUpdate,
    ExecutionScope,
    InstructionSemantics,
    MachineMemoryAccess,
    MemorySpace,
    RegisterWrite,
    WaitCounter,
)
from verifier.amdgpu.asm.memory_addresses import (
    DecodedAddress,
    decode_buffer_address,
    decode_flat_address,
    decode_scalar_address,
    decode_scratch_address,
)
from verifier.amdgpu.asm.memory_data import (
    DataFormat,
    create_mnemonic_error,
    parse_data_format,
    read_store_data,
    write_load_data,
)
from verifier.amdgpu.asm.operands import OperandDecoder, parse_integer
from verifier.amdgpu.asm.parser import Token
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX10, GFX11, GFX12, Feature, Subtarget
from verifier.terms import derived as d
from verifier.terms import term as t
lazy from verifier.amdgpu.asm.decode_buffer_formats import decode_opaque_buffer_access

MEMORY_MNEMONIC = re.compile(r"(s|s_buffer|flat|global|scratch|t?buffer)_(load|store|atomic)_(\w+)|ds_\w+")
_SCALAR_FAMILIES = ("s", "s_buffer")
_SPACES = frozendict(flat=MemorySpace.FLAT, scratch=MemorySpace.PRIVATE)
_TEMPORAL_HINTS = frozendict(
    load="TH_LOAD_(RT|NT|HT|LU|NT_RT|RT_NT|NT_HT)",
    scalar="TH_LOAD_(RT|NT|HT|LU)",
    store="TH_STORE_(RT|NT|HT|NT_RT|RT_NT|NT_HT|NT_WB)",
    atomic="TH_ATOMIC_(RT|NT|RETURN|NT_RETURN)",
)
_RETURN_POLICIES = frozenset({"glc", "sc0", "th:TH_ATOMIC_RETURN", "th:TH_ATOMIC_NT_RETURN"})
#: The `atomicrmw` operation of each integer instruction: its name before gfx11, and from gfx11 without the width.
_INTEGER_ATOMICS = (
    ("xchg", "swap", "swap_b"),
    ("cmpxchg", "cmpswap", "cmpswap_b"),
    ("add", "add", "add_u"),
    ("sub", "sub", "sub_u"),
    ("min", "smin", "min_i"),
    ("max", "smax", "max_i"),
    ("umin", "umin", "min_u"),
    ("umax", "umax", "max_u"),
    ("and", "and", "and_b"),
    ("or", "or", "or_b"),
    ("xor", "xor", "xor_b"),
    ("uinc_wrap", "inc", "inc_u"),
    ("udec_wrap", "dec", "dec_u"),
)


def decode_memory_instruction(decoder: OperandDecoder, match: re.Match[str]) -> InstructionSemantics:
    """`match` is that of `MEMORY_MNEMONIC`."""
    for name in filter(decoder.has_modifier, ("tfe", "lds")):  # These change the data operand.
        if (name, match[1], match[2]) != ("tfe", "buffer", "load"):
            raise decoder.create_unsupported_error(f"the modifier '{name}'")
    accesses = (_decode_access(decoder, *match.groups()),) if match[1] else decode_lds_accesses(decoder)
    decoder.check_modifiers_consumed()
    is_scalar, size = match[1] in _SCALAR_FAMILIES, 8
    if is_scalar and decoder.rules.has_smrd:
        size = 8 if (parse_integer(decoder.statement.operands[-1].text) or 0) > 0xFF else 4
    elif match[1] and not is_scalar and decoder.subtarget.family is GFX12:
        size = 12
    scope = ExecutionScope.WAVE if is_scalar else ExecutionScope.LANES
    return InstructionSemantics(scope, tuple(decoder.reads), tuple(decoder.writes), accesses, size=size)


def _get_data_widths(decoder: OperandDecoder, family: str, direction: str) -> tuple[int, ...]:
    """Return the bit widths that the CPU encodes for `family`, which are none if it lacks the instructions."""
    generation = decoder.subtarget.family
    if family in _SCALAR_FAMILIES:
        return (32, 64, 128, 256, 512, *(8, 16, 96) * (generation is GFX12)) if direction == "load" else ()
    if family in ("global", "scratch") and not decoder.rules.has_global:
        return ()
    if (family, direction) == ("scratch", "atomic") or (family, generation) == ("flat", GFX6):
        return ()
    return (8, 16, 32, 64, 128, *[96] * (generation is not GFX6))


def _decode_access(decoder: OperandDecoder, family: str, direction: str, suffix: str) -> MachineMemoryAccess:
    is_store, operation = direction == "store", None
    if family == "tbuffer" or (family == "buffer" and ("format" in suffix or decoder.has_modifier("tfe"))):
        if direction == "atomic":
            raise create_mnemonic_error(decoder)
        policy = _consume_cache_policy(decoder, family, direction)
        return decode_opaque_buffer_access(decoder, family == "tbuffer", is_store, suffix, policy)
    if direction == "atomic":
        operation, bits = _get_atomics(decoder.subtarget, family).get(suffix, (None, 0))
        data: DataFormat | None = DataFormat(bits, False, None)
    else:
        data = parse_data_format(suffix, is_store, decoder.rules)
    if data and data.half is not None and family in _SCALAR_FAMILIES:
        raise create_mnemonic_error(decoder)
    if data is None or data.bits not in _get_data_widths(decoder, family, direction):
        raise create_mnemonic_error(decoder)
    policy = _consume_cache_policy(decoder, family, direction)
    has_result = bool(policy & _RETURN_POLICIES) if operation else not is_store
    result, source, address = _decode_operands(
        decoder, family, data.bits // 8, direction != "load", has_result
    )
    atomic = None
    if is_store:
        value = read_store_data(decoder, source, data)
    elif operation:
        count, value = 1 + (operation == "cmpxchg"), t.var("loaded", data.bits)
        registers = decoder.read_registers(source, count * data.bits, VGPR)
        operands = [d.extract(registers, index * data.bits, data.bits) for index in reversed(range(count))]
        atomic = AtomicUpdate(operation, tuple(operands))
        if has_result and operation.startswith("fadd") and decoder.subtarget.name == "gfx908":
            raise decoder.create_error("gfx908 has no floating-point atomic addition that returns a value")
        if has_result:
            # A buffer instruction returns the old value in the first of its data registers.
            units = decoder.parse_units(result, data.bits * (count if family == "buffer" else 1), VGPR)
            for index, unit in enumerate(units[: data.bits // 32]):
                decoder.writes.append(RegisterWrite((unit,), d.extract(value, 32 * index, 32)))
    else:
        value = write_load_data(decoder, result, data, family in _SCALAR_FAMILIES)
    counter = WaitCounter.SCALAR if family in _SCALAR_FAMILIES else WaitCounter.VECTOR
    space = _SPACES.get(family, MemorySpace.GLOBAL)
    return MachineMemoryAccess(
        is_store, address.address, data.bits // 8, value, counter, *address[1:4], space, atomic, policy
    )._replace(buffer_operands=address.buffer_operands, has_index=address.has_index)


def _decode_operands(
    decoder: OperandDecoder, family: str, size: int, has_source: bool, has_result: bool
) -> tuple[Token, Token, DecodedAddress]:
    """Return the result operand, the data operand and the address. An absent operand is arbitrary."""
    statement = decoder.statement
    if family in _SCALAR_FAMILIES:
        is_offset_omitted = len(statement.operands) == 2 and not statement.modifiers
        tokens = decoder.get_operand_tokens(3, (Token("0", statement.mnemonic.column),) * is_offset_omitted)
        return tokens[0], tokens[0], decode_scalar_address(decoder, tokens, size, family == "s_buffer")
    if family == "buffer":
        tokens = decoder.get_operand_tokens(4)
        return tokens[0], tokens[0], decode_buffer_address(decoder, tokens[1:], size)
    tokens = decoder.get_operand_tokens(1 + has_result + has_source + (family != "flat"))
    pointer, source = tokens[has_result], tokens[has_result + has_source]
    if family == "scratch":
        return tokens[0], source, decode_scratch_address(decoder, pointer, tokens[-1])
    return tokens[0], source, decode_flat_address(decoder, pointer, None if family == "flat" else tokens[-1])


@cache
def _get_atomics(subtarget: Subtarget, family: str) -> dict[str, tuple[str, int]]:
    """Return the operation and the bit width of each atomic instruction of `family`, by mnemonic suffix."""
    generation, features, is_sized = subtarget.family, subtarget.features, subtarget.family in (GFX11, GFX12)
    atomics = {
        f"{sized_name}{bits}" if is_sized else legacy_name + "_x2" * (bits == 64): (operation, bits)
        for operation, legacy_name, sized_name in _INTEGER_ATOMICS
        for bits in (32, 64)
    }
    for name in ("min", "max"):
        if generation in (GFX6, GFX7, GFX10):
            atomics |= {f"f{name}": (f"f{name}", 32), f"f{name}_x2": (f"f{name}", 64)}
        elif is_sized:
            atomics[f"{name}{'_num' * (generation is GFX12)}_f32"] = (f"f{name}", 32)
        elif Feature.GFX90A_INSTS in features:
            atomics |= {f"{name}_f64": (f"f{name}", 64), "add_f64": ("fadd", 64)}
    if is_sized or (Feature.GFX940_INSTS if family == "flat" else Feature.GFX90A_INSTS) in features:
        atomics["add_f32"] = ("fadd", 32)
    if family == "buffer":
        if subtarget.name == "gfx908":
            atomics["add_f32"] = ("fadd", 32)
        if subtarget.name == "gfx908" or Feature.GFX90A_INSTS in features or generation is GFX12:
            atomics["pk_add_f16"] = ("fadd.v2f16", 32)
        if generation is GFX12:
            atomics["pk_add_bf16"] = ("fadd.v2bf16", 32)
    if generation is GFX12:
        atomics["cond_sub_u32"] = ("usub_cond", 32)
    return atomics


def _consume_cache_policy(decoder: OperandDecoder, family: str, direction: str) -> frozenset[str]:
    subtarget, is_vector = decoder.subtarget, family not in _SCALAR_FAMILIES
    decoder.check_modifier_order(("idxen", "offen", "addr64", "offset"))
    if subtarget.family is GFX12:
        decoder.check_modifier_order(("idxen", "offen", "offset", "th", "scope"))
        patterns = {
            "th": _TEMPORAL_HINTS[direction if is_vector else "scalar"],
            "scope": "SCOPE_(CU|SE|DEV|SYS)",
        }
        values = {name: decoder.consume_modifier(name, pattern) for name, pattern in patterns.items()}
        return frozenset(f"{name}:{value}" for name, value in values.items() if value)
    if is_vector and Feature.GFX940_INSTS in subtarget.features:
        available = dict.fromkeys(("sc0", "sc1", "nt"), True)
    else:
        available = {
            "glc": is_vector or not decoder.rules.has_smrd,
            "slc": is_vector,
            "dlc": decoder.rules.has_dlc,
        }
    policies = [policy for policy in available if decoder.consume_flag(policy)]
    for policy in policies:
        if not available[policy]:
            raise decoder.create_error(
                f"{decoder.statement.mnemonic.text} has no {policy} modifier on {subtarget.name}"
            )
        decoder.check_modifier_order(("idxen", "offen", "addr64", "offset", policy))
    return frozenset(policies)
