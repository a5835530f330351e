"""Code size metrics. Counts are computed from assembly text, so they are comparable between compilers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from verifier.amdgpu.codegen.passes.form_vopd import VopdPair
from verifier.amdgpu.codegen.passes.operand_legalization import has_short_encoding, is_inline_constant
from verifier.amdgpu.codegen.passes.waits import Step
from verifier.amdgpu.isa.opcode import Encoding
from verifier.amdgpu.isa.opcodes import get_supported_forms
from verifier.amdgpu.mir.machine_function import MachineInstr, get_signed_constant
from verifier.amdgpu.subtarget import GFX7, Subtarget

WORD_BYTES = 4

_EXCLUDED_MNEMONICS = (
    "s_waitcnt",
    "s_nop",
    "s_delay_alu",
    "s_clause",
    "s_setpc_b64",
    "s_endpgm",
    "s_code_end",
)
_REGISTER_PATTERN = re.compile(r"\b([sv])(?:\[\d+:)?(\d+)\b")
_GFX7_VOP2_OPCODES = ("v_bcnt_u32_b32", "v_bfm_b32")  # The assembler selects VOP2 if the operands allow it.
_GFX7_SMEM_IMMEDIATE_LIMIT = 256  # in dwords; a larger scalar load offset needs a literal


class CodeMetrics(NamedTuple):
    """A `v_dual` pair counts once. Registers count up to the highest that an instruction names."""

    instructions: int
    valu: int
    salu: int
    vgprs: int
    sgprs: int


def filter_counted_instructions(lines: Iterable[str]) -> tuple[str, ...]:
    """Return `lines` without waits, padding, scheduling hints and the return."""
    return tuple([line for line in lines if not line.startswith(_EXCLUDED_MNEMONICS)])


def compute_code_metrics(lines: Iterable[str]) -> CodeMetrics:
    lines = filter_counted_instructions(lines)
    register_counts = {"v": 0, "s": 0}
    for file, number in _REGISTER_PATTERN.findall("\n".join(lines)):
        register_counts[file] = max(register_counts[file], int(number) + 1)
    valu_count = sum(line.startswith("v_") for line in lines)
    salu_count = sum(line.startswith("s_") and not line.startswith("s_load_") for line in lines)
    return CodeMetrics(len(lines), valu_count, salu_count, register_counts["v"], register_counts["s"])


def compute_encoded_size(step: Step | VopdPair, cpu: Subtarget) -> int:
    """Return the size of `step` in bytes. All literals of an instruction or a VOPD pair share one dword."""
    if isinstance(step, VopdPair):
        return WORD_BYTES * (2 + any(_has_literal(component, cpu) for component in step))
    if not isinstance(step, MachineInstr):
        return WORD_BYTES
    encoding = get_supported_forms(cpu)[step.opcode].encoding
    if cpu.family is GFX7 and step.opcode.name in _GFX7_VOP2_OPCODES:
        encoding = Encoding.VOP2
    if encoding is Encoding.SCALAR_LOAD:
        is_word = cpu.family is GFX7 and step.offset < _GFX7_SMEM_IMMEDIATE_LIMIT * cpu.scalar_offset_unit
    else:
        is_word = encoding in (Encoding.SALU, Encoding.LANE) or has_short_encoding(step, encoding, cpu)
    return WORD_BYTES * (2 - is_word + _has_literal(step, cpu))


def _has_literal(instr: MachineInstr, cpu: Subtarget) -> bool:
    for operand, kind in zip(instr.operands, instr.opcode.operands, strict=True):
        value = get_signed_constant(operand, kind.bits)
        if value is not None and not is_inline_constant(value, kind.bits, cpu):
            return True
    return False
