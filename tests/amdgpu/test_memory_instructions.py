"""LDS, scratch and atomic instructions, and branches, on the emulator."""

import pytest

from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.emulator.memory import Memory
from verifier.amdgpu.emulator.wave import StepLimitError, Wave
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.support.diagnostics import Unsupported

WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def run_code(cpu, code):
    """Run `code` in two lanes, with v0 = 0 and 4, v1 = 5 and 7, v2 = 0, and zeroed memory."""
    wave = Wave(ASSEMBLY_CPUS[cpu], 3, Memory(lambda address: 0))
    wave.step_limit = 100
    for unit, values in {"v0": (0, 4), "v1": (5, 7), "v2": (0, 0)}.items():
        wave.write_registers([unit], dict(enumerate(values)))
    wave.write_scalar(["s0", "s1"], 0)
    wave.run_function(parse_assembly(f"{code};{WAIT}".replace(";", "\n")).get_function(None))
    return wave


@pytest.mark.parametrize(
    ("cpu", "code", "expected"),
    [
        ("gfx900", "ds_write_b32 v0, v1 offset:256;ds_read2st64_b32 v[2:3], v0 offset1:1", [5, 7]),
        ("gfx1100", "ds_store_2addr_b32 v0, v2, v1 offset1:4;ds_load_b32 v3, v0 offset:16", [5, 7]),
        ("gfx803", "s_mov_b32 m0, 4;ds_write_b32 v0, v1;ds_read_b32 v3, v0", [5, 0]),
        ("gfx900", "s_mov_b32 s2, 65;v_readlane_b32 s3, v1, s2;v_mov_b32 v3, s3", [7, 7]),
        ("gfx900", "v_mov_b32 v3, 1;s_mov_b64 exec, 1;v_writelane_b32 v3, 9, 1", [1, 9]),
        ("gfx900", "ds_add_rtn_u32 v3, v2, v1", [0, 5]),
        ("gfx900", "ds_cmpst_rtn_b32 v3, v2, v2, v1", [0, 5]),
        ("gfx1100", "ds_cmpstore_rtn_b32 v3, v2, v1, v2", [0, 5]),
        ("gfx900", "global_atomic_cmpswap v3, v2, v[1:2], s[0:1] glc", [0, 5]),
        ("gfx1100", "global_atomic_dec_u32 v3, v2, v1, s[0:1] glc", [0, 5]),
        ("gfx900", "ds_write_b32 v0, v1;global_load_dword v3, v0, s[0:1]", [0, 0]),
        ("gfx1100", "scratch_store_b32 off, v1, s0 offset:4;scratch_load_b32 v3, v0, off", [0, 7]),
        ("gfx900", "v_mov_b32 v3, 0x10000;flat_store_dword v[2:3], v1;ds_read_b32 v3, v0", [7, 0]),
        (
            "gfx900",
            "s_mov_b32 s1, 0x80000000;s_mov_b32 s2, -1;s_mov_b32 s3, 0xe00000;s_movk_i32 s4, 256;"
            "buffer_store_dword v1, off, s[0:3], s4;scratch_load_dword v3, v0, off",
            [0, 7],
        ),
        (
            "gfx900",
            "v_mov_b32 v3, 0;.Lloop:;v_add_u32 v3, v3, v1;s_add_u32 s0, s0, 1;s_cmp_lt_u32 s0, 3;s_cbranch_scc1 .Lloop",
            [15, 21],
        ),
    ],
)
def test_result_register_has_expected_lane_values(cpu, code, expected):
    assert run_code(cpu, code).read_registers(["v3"], [0, 1]) == expected


def test_infinite_loop_reaches_step_limit():
    with pytest.raises(StepLimitError):
        run_code("gfx900", ".Lloop:;s_branch .Lloop")


def test_barrier_records_preceding_store_count():
    wave = run_code("gfx900", f"ds_write_b32 v0, v1;{WAIT};s_barrier;ds_write_b32 v0, v2")
    assert [(barrier.line, barrier.store_count) for barrier in wave.barriers] == [(3, 2)]


@pytest.mark.parametrize(
    ("cpu", "code"),
    [
        ("gfx906", "global_load_short_d16 v3, v0, s[0:1]"),
        ("gfx1010", "flat_load_dword v3, v[1:2] offset:4"),
        ("gfx700", "s_mov_b32 m0, -1;ds_read_b32 v3, v1"),
        ("gfx600", "s_mov_b32 m0, -1;v_mov_b32 v2, -4;ds_read_b32 v3, v2 offset:8"),
        ("gfx900", "v_mov_b32 v2, -4;scratch_load_dword v3, v2, off offset:8"),
        ("gfx900", "s_load_dword s2, s[0:1], s0 offset:-4"),
        ("gfx900", "ds_add_f32 v0, v1"),
    ],
)
def test_access_with_uncertain_result_is_unsupported(cpu, code):
    with pytest.raises(Unsupported, match="not modelled"):
        run_code(cpu, code)
