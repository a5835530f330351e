"""Decodes a statement into `InstructionSemantics`. ALU semantics come from the opcode table."""

import re
from functools import lru_cache

from verifier.amdgpu.asm.decode_alu import decode_alu, decode_operation
from verifier.amdgpu.asm.decode_control import decode_control
from verifier.amdgpu.asm.decode_lane_access import LANE_ACCESS_MNEMONICS, decode_lane_access
from verifier.amdgpu.asm.decode_memory import MEMORY_MNEMONIC, decode_memory_instruction
from verifier.amdgpu.asm.decode_packed import PACKED_MNEMONICS, decode_packed
from verifier.amdgpu.asm.decode_special import SPECIAL_DECODERS
from verifier.amdgpu.asm.encoding import VOPD_OPCODES, check_vopd_encoding
from verifier.amdgpu.asm.instruction_semantics import (
    EXEC_UNITS,
    SCC_UNIT,
    Branch,
    ExecutionScope,
    InstructionSemantics,
)
from verifier.amdgpu.asm.operands import OperandDecoder
from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import InputError, Unsupported
lazy from verifier.amdgpu.asm.decode_float import SCALAR_PREFIXES, decode_float, decode_float_component
lazy from verifier.amdgpu.asm.decode_float_packed import decode_mixed_float, decode_packed_float

_PACKED_FLOAT = re.compile(r"v_pk_((add|mul|fma)_f(16|32)|(min|max)(_num|imum)?_f16)")
_MIXED_FLOAT = re.compile(r"v_(mad|fma)_mix(_f32|lo_f16|hi_f16)")
FLOAT_TYPE_SUFFIX = re.compile(r"_f(16|32|64)")
_BRANCH = re.compile(r"s_branch|s_cbranch_(scc|vcc|exec)(0|1|z|nz)")
_BRANCH_UNITS = frozendict(scc=(SCC_UNIT,), vcc=("vcc_lo", "vcc_hi"), exec=EXEC_UNITS)


@lru_cache(maxsize=1 << 14)
def decode_statement(statement: Statement, subtarget: Subtarget) -> InstructionSemantics:
    """Raises `Unsupported` for any opcode, operand or modifier that is not modelled."""
    mnemonic = statement.mnemonic.text
    if mnemonic.startswith("."):
        raise Unsupported(f"the directive {mnemonic} among the instructions is not modelled", statement.span)
    if not statement.vopd_second and (control := decode_control(statement, subtarget)):
        return control
    if not statement.vopd_second and (branch := _decode_branch(statement, subtarget)):
        return InstructionSemantics(branch=branch)
    if not (
        statement.vopd_second or mnemonic.startswith(("s_", "v_")) or MEMORY_MNEMONIC.fullmatch(mnemonic)
    ):
        problem = f"the instruction '{mnemonic}' is not modelled on {subtarget.name}"
        raise Unsupported(problem, statement.get_token_span(statement.mnemonic))
    decoder, scope = OperandDecoder(statement, subtarget), ExecutionScope.LANES
    if statement.vopd_second or mnemonic.startswith("v_dual_"):
        size = _decode_vopd(decoder)
    elif mnemonic in LANE_ACCESS_MNEMONICS:
        return decode_lane_access(decoder)
    elif decode_special := SPECIAL_DECODERS.get(mnemonic):
        scope, size = ExecutionScope.WAVE if mnemonic.startswith("s_") else scope, decode_special(decoder)
    elif mnemonic in PACKED_MNEMONICS:
        size = decode_packed(decoder)
    elif match := MEMORY_MNEMONIC.fullmatch(mnemonic):
        return decode_memory_instruction(decoder, match)
    elif _PACKED_FLOAT.fullmatch(mnemonic):
        size = decode_packed_float(decoder)
    elif _MIXED_FLOAT.fullmatch(mnemonic):
        size = decode_mixed_float(decoder)
    elif FLOAT_TYPE_SUFFIX.search(mnemonic) and (float_size := decode_float(decoder)):
        scope, size = ExecutionScope.WAVE if mnemonic.startswith(SCALAR_PREFIXES) else scope, float_size
    else:
        scope, size = decode_alu(decoder)
    decoder.check_modifiers_consumed()
    return InstructionSemantics(scope, tuple(decoder.reads), tuple(decoder.writes), size=size)


def _decode_branch(statement: Statement, subtarget: Subtarget) -> Branch | None:
    match = _BRANCH.fullmatch(statement.mnemonic.text)
    if not match or (match[1] and (match[1] == "scc") != match[2].isdigit()):
        return None
    if len(statement.operands) != 1 or statement.modifiers:
        raise InputError(f"{statement.mnemonic.text} takes one label", statement.span)
    units = _BRANCH_UNITS[match[1]][: subtarget.wavefront_size // 32] if match[1] else ()
    return Branch(statement.operands[0].text, units, match[2] not in ("1", "nz"))


def _decode_vopd(first: OperandDecoder) -> int:
    """Both components read their operands before either writes. Returns the encoded size in bytes."""
    if first.statement.vopd_second is None:
        raise first.create_error("expected a second instruction after '::'")
    components = []
    for decoder in (first, OperandDecoder(first.statement.vopd_second, first.subtarget, first)):
        mnemonic = decoder.statement.mnemonic.text
        if not decoder.rules.has_vopd or mnemonic not in VOPD_OPCODES:
            raise decoder.create_unsupported_error(f"'{mnemonic}' in a pair")
        decoder.check_modifiers_consumed()
        name = mnemonic.replace("_dual", "")
        is_float = name.endswith("_f32")
        components.append(
            decode_float_component(decoder, name)
            if is_float
            else decode_operation(decoder, name, is_vopd=True)[-1]
        )
    return check_vopd_encoding(first, *components)
