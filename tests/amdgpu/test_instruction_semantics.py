"""Edge cases that llc's output rarely covers. Each expected value is derived from AMD's pseudocode."""

import pytest

from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.emulator.memory import Memory
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.subtarget import CPUS

INITIAL_REGISTERS = {"v0": 0xAAAA5555, "v1": 0x8123F486, "v2": 0x00FF7F03, "s2": 0x12345678, "s3": 0x9ABCDEF0}
SDWA = "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_{} src0_sel:BYTE_1"

#: The CPU, the code, and the expected value of the last instruction's destination operand.
EXAMPLES = [
    ("gfx803", SDWA.format("PAD"), 0x0000F400),
    ("gfx803", SDWA.format("SEXT"), 0xFFFFF400),
    ("gfx803", SDWA.format("PRESERVE"), 0xAAAAF455),
    ("gfx900", "v_mov_b32_sdwa v0, sext(v1) src0_sel:WORD_1", 0xFFFF8123),
    ("gfx900", "v_add_u16 v0, v1, v2", 0x00007389),
    ("gfx1030", "v_add_nc_u16 v0, v1, v2", 0xAAAA7389),
    ("gfx803", "v_mad_u16 v0, v1, 1, v2", 0x00007389),
    ("gfx900", "v_mad_u16 v0, v1, 1, v2", 0xAAAA7389),
    ("gfx900", "v_mad_u16 v0, v1, 1, v2 op_sel:[1,0,0,1]", 0x00265555),
    ("gfx1100", "v_xor_b16 v0.h, v1.l, v2.h", 0xF4795555),
    ("gfx900", "v_lshrrev_b16 v0, 20, v1", 0x0F48),
    ("gfx900", "v_mad_i32_i16 v0, v1, 2, 0", 0xFFFFE90C),
    ("gfx900", "v_ffbh_i32 v0, -16", 28),
    ("gfx900", "v_ffbh_i32 v0, -1", 0xFFFFFFFF),
    ("gfx900", "v_mul_hi_i32_i24 v0, 1, v2", 0xFFFFFFFF),
    ("gfx1100", "v_alignbyte_b32 v0, v1, v2, 5", 0x8600FF7F),
    ("gfx700", "v_bfm_b32_e32 v0, 36, v2", 0x78),
    ("gfx1030", "v_dot4c_i32_i8 v0, v1, v2", 0xAAAA5555 - 122 * 3 - 12 * 127 - 35),
    ("gfx900", "v_cndmask_b32_e64 v0, -v2, -|v1|, s[2:3]", 0x80FF7F03),
    ("gfx1100", "v_dual_mov_b32 v1, v0 :: v_dual_mov_b32 v0, v1; v_xor_b32 v0, v0, v1", 0x2B89A1D3),
    ("gfx900", "s_bfe_u64 s[0:1], s[2:3], 0x80024", 0xEF),
    ("gfx900", "s_bfe_i64 s[0:1], s[2:3], 0x80024", 0xFFFFFFFFFFFFFFEF),
    ("gfx900", "s_mov_b64 s[0:1], 0x80000000", 0x80000000),
    ("gfx900", "s_ashr_i64 s[0:1], 0x80000000, 4", 0xFFFFFFFFF8000000),
    ("gfx900", "s_addk_i32 s2, 0xffff", 0x12345677),
    ("gfx900", "s_cmpk_gt_u32 s2, 0xffff; s_cselect_b32 s0, 1, 0", 1),
    ("gfx900", "s_bitset1_b32 s2, 32", 0x12345679),
    ("gfx900", "s_pack_lh_b32_b16 s0, s2, s3", 0x9ABC5678),
]


def emulate_snippet(cpu, code):
    wave, routine = Wave(CPUS[cpu], 1, Memory()), parse_assembly(code.replace(";", "\n")).get_function(None)
    for register, value in INITIAL_REGISTERS.items():
        wave.write_registers([register], {0: value})
    wave.run_function(routine)
    name = routine.statements[-1].operands[0].text.partition(".")[0]
    return wave.read_scalar(["s0", "s1"] if name == "s[0:1]" else [name])


@pytest.mark.parametrize(("cpu", "code", "expected"), EXAMPLES)
def test_instruction_result_matches_pseudocode(cpu, code, expected):
    assert hex(emulate_snippet(cpu, code)) == hex(expected)


def test_scc_is_undefined_where_the_manuals_differ():
    with pytest.raises(MachineFault, match="scc is read"):
        emulate_snippet("gfx900", "s_cmp_eq_u32 0, 0; s_max_u32 s0, s2, s2; s_cselect_b32 s0, 1, 0")
