"""The integer opcode tables agree with LLVM's assembler on which CPU has which mnemonic, and on its size."""

import re

import pytest

from testlib.amdgpu.operand_mutants import find_disagreements
from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic
from verifier.amdgpu.isa.opcode import MASK, SCC, SGPR
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS

CPU_NAMES = (
    "gfx600 gfx700 gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1150 gfx1200"
)


def format_statement(mnemonic, suffix, opcode, subtarget):
    operands = []
    for index, operand_type in enumerate(opcode.results + opcode.operands):
        bank, number = "s" if operand_type.bank is SGPR else "v", 2 * index
        if operand_type.bank is MASK:
            operands.append("vcc" if subtarget.wavefront_size == 64 else "vcc_lo")
        elif operand_type.bank is not SCC:
            half = ".l" * (operand_type.bits == 16 and mnemonic == "v_mov_b16")
            operands.append(
                f"{bank}[{number}:{number + 1}]" if operand_type.bits == 64 else f"{bank}{number}{half}"
            )
    if "saveexec" in mnemonic:
        operands = operands[::2]
    elif re.match(r"s_bitset|s_cmov|v_dot\dc", mnemonic):
        del operands[1]
    elif mnemonic == "v_lshl_add_u64":
        operands[2] = "1"
    return f"{mnemonic} {', '.join(operands)} {suffix}"


@pytest.mark.parametrize("cpu_name", CPU_NAMES.split())
def test_every_form_assembles_to_the_decoded_size(cpu_name, llvm):
    subtarget = ASSEMBLY_CPUS[cpu_name]
    lines = [
        format_statement(*key, opcode, subtarget)
        for key, opcode in get_opcodes_by_mnemonic(subtarget).items()
    ]
    if cpu_name == "gfx1200":  # There the assembler takes register halves only with +real-true16.
        lines = [line for line in lines if ".l" not in line]
    assert len(lines) > 150
    assert find_disagreements(llvm("llvm-mc"), subtarget, lines) == ([], len(lines))
