"""Wrong assembly that must not be proved."""

import pytest

from testlib.amdgpu.snippets import WAIT, validate_snippet


@pytest.mark.parametrize(
    ("load", "expected_verdict"),
    [
        ("buffer_load_dword v0, off, s[0:3], s32", "proved"),
        (f"s_lshr_b32 s5, s32, 6; s_buffer_load_dword s4, s[0:3], s5; {WAIT}; v_mov_b32 v0, s4", "refuted"),
    ],
)
def test_scalar_load_does_not_read_private_memory(load, expected_verdict):
    result = validate_snippet("i32 @f(<31 x i32> %a, i32 %b)", "ret i32 %b", f"{load}; {WAIT}")
    assert result.verdict == expected_verdict


@pytest.mark.parametrize(("mode", "expected_verdict"), [("ieee", "proved"), ("dynamic", "unsupported")])
@pytest.mark.parametrize(
    ("body", "code"),
    [
        (
            "%x = call i64 @llvm.amdgcn.fcmp.i64.f32(float %a, float 0.0, i32 1); ret i64 %x",
            "v_and_b32 v0, 0x7fffffff, v0; v_cmp_eq_u32 vcc, 0, v0; v_mov_b32 v0, vcc_lo; v_mov_b32 v1, vcc_hi",
        ),
        (
            "%c = call i1 @llvm.is.fpclass.f32(float %a, i32 96); %x = zext i1 %c to i64; ret i64 %x",
            "v_cmp_eq_f32 vcc, 0, v0; v_cndmask_b32 v0, 0, 1, vcc; v_mov_b32 v1, 0",
        ),
    ],
)
def test_dynamic_denormal_mode_is_not_assumed_to_be_ieee(body, code, mode, expected_verdict):
    result = validate_snippet(f'i64 @f(float %a) "denormal-fp-math"="{mode}"', body, code)
    assert result.verdict == expected_verdict


@pytest.mark.parametrize(("qualifier", "expected_verdict"), [("", "proved"), ("volatile", "unknown")])
def test_volatile_atomic_updates_are_not_combined(qualifier, expected_verdict):
    result = validate_snippet(
        "amdgpu_ps void @f(ptr addrspace(1) inreg %p)",
        f'%x = atomicrmw {qualifier} add ptr addrspace(1) %p, i32 1 syncscope("wavefront") monotonic; ret void',
        "v_mbcnt_lo_u32_b32 v0, exec_lo, 0; v_mbcnt_hi_u32_b32 v0, exec_hi, v0; s_bcnt1_i32_b64 s4, exec;"
        "v_cmp_eq_u32 vcc, 0, v0; s_and_saveexec_b64 s[2:3], vcc; v_mov_b32 v0, 0; v_mov_b32 v1, s4;"
        "global_atomic_add v0, v1, s[0:1]",
    )
    assert result.verdict == expected_verdict


@pytest.mark.parametrize(
    ("reader", "expected_verdict"),
    [
        ("v_rcp_f16 v2.l, v2.l", "proved"),
        ("v_rcp_f16 v2.l, v2.h", "refuted"),
        ("v_add_f16 v3.l, v2.l, v2.h", "refuted"),
        ("v_mov_b32 v3, v2", "refuted"),
    ],
)
def test_transcendental_hazard_applies_to_the_written_half(reader, expected_verdict):
    code = f"v_rcp_f16 v2.h, v2.h; {reader}"
    assert validate_snippet("i32 @f(i32 %a)", "ret i32 %a", code, "gfx1100").verdict == expected_verdict
