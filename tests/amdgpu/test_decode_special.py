"""Semantics and encodings of the conversions, dot products, swaps and prologue instructions."""

import pytest

from testlib.amdgpu.operand_mutants import find_disagreements
from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.support.diagnostics import Unsupported
from verifier.terms import term as t

REGISTERS = {"v0": 0x8000_00F3, "v1": 0x0123_0002, "s0": 5, "s1": 0, "scc": 0, "lane_id": 33}
REGISTERS["SCRATCH_RSRC_DWORD1"] = 77
CASES = [
    ("gfx600", "v_cvt_pk_u16_u32 v2, 7, v1", {"v2": 0xFFFF_0007}),
    ("gfx900", "v_cvt_pk_i16_i32 v2, v0, v1", {"v2": 0x7FFF_8000}),
    ("gfx900", "v_sat_pk_u8_i16 v2, v0", {"v2": 0x00F3}),
    ("gfx900", "v_sat_pk_u8_i16 v2, v1", {"v2": 0xFF02}),
    ("gfx906", "v_dot8_i32_i4 v2, v0, 17, 10", {"v2": 12}),
    ("gfx906", "v_dot4_u32_u8 v2, v0, v1, -2 clamp", {"v2": 0xFFFF_FFFF}),
    ("gfx1100", "v_dot4_i32_iu8 v2, v0, 1, 20 neg_lo:[1,0,0]", {"v2": 7}),
    ("gfx1100", "v_dot4_i32_iu8 v2, v0, 1, 20 neg_lo:[0,1,0]", {"v2": 263}),
    ("gfx950", "v_bitop3_b32 v2, v0, v1, 1 bitop3:0x30", {"v2": 0x8000_00F1}),
    ("gfx900", "v_swap_b32 v0, v1", {"v0": 0x0123_0002, "v1": 0x8000_00F3}),
    ("gfx1100", "v_swap_b16 v0.h, v0.l", {"v0": 0x00F3_8000}),
    ("gfx1100", "v_swap_b16 v0.h, v1.l", {"v0": 0x0002_00F3, "v1": 0x0123_8000}),
    ("gfx700", "v_mbcnt_lo_u32_b32_e32 v2, -1, v1", {"v2": 0x0123_0022}),
    ("gfx1200", "v_mbcnt_hi_u32_b32 v2, -1, 4", {"v2": 5}),
    ("gfx900", "s_bitreplicate_b64_b32 s[2:3], s0", {"s2": 0x33, "s3": 0}),
    ("gfx900", "s_flbit_i32_i64 s2, s[0:1]", {"s2": 61}),
    ("gfx900", "s_ff0_i32_b32 s2, s0", {"s2": 1}),
    ("gfx900", "s_cmovk_i32 s0, 0xffff", {"s0": 5}),
    ("gfx1200", "s_addk_co_i32 s0, 0xffff", {"s0": 4, "scc": 0}),
    ("gfx900", "s_mov_b32 s2, SCRATCH_RSRC_DWORD1", {"s2": 77}),
    ("gfx1010", "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s0", {"flat_scratch_hi": 5}),
    ("gfx1200", "v_dual_mov_b32 v2, v0 :: v_dual_mov_b32 v3, v0", {"v2": 0x8000_00F3, "v3": 0x8000_00F3}),
]


def decode_line(cpu_name, line):
    return decode_statement(parse_assembly(line).get_function(None).statements[0], ASSEMBLY_CPUS[cpu_name])


@pytest.mark.parametrize(("cpu_name", "line", "expected"), CASES)
def test_instruction_writes_expected_values(cpu_name, line, expected):
    semantics = decode_line(cpu_name, line)
    bindings = {
        read.variable: read.variable.coerce_operand(REGISTERS[read.units[0]] if read.units else read.constant)
        for read in semantics.reads
    }
    actual = {
        write.units[0]: t.substitute_terms([write.value], bindings)[0].value for write in semantics.writes
    }
    assert actual == expected


@pytest.mark.parametrize("cpu_name", sorted({cpu_name for cpu_name, _, _ in CASES}))
def test_decoder_agrees_with_llvm_mc(cpu_name, llvm):
    # On gfx12 the assembler takes register halves only with +real-true16.
    lines = [line for _, line, _ in CASES if cpu_name != "gfx1200" or "v_swap_b16" not in line]
    disagreements, decoded_count = find_disagreements(llvm("llvm-mc"), ASSEMBLY_CPUS[cpu_name], lines)
    assert disagreements == []
    assert decoded_count > 3


@pytest.mark.parametrize(
    ("cpu_name", "line"),
    [
        ("gfx1010", "s_setreg_b32 hwreg(HW_REG_MODE), s0"),
        ("gfx1010", "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO, 0, 8), s0"),
        ("gfx1200", "s_cmpk_eq_u32 s0, 5"),
        ("gfx906", "v_dot4_i32_i8 v2, v0, v1, v2 clamp"),
    ],
)
def test_unmodelled_form_is_unsupported(cpu_name, line):
    with pytest.raises(Unsupported):
        decode_line(cpu_name, line)
