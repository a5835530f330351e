"""Validation of the intrinsics that depend on the lane's index or on other lanes, and of combined atomics."""

import pytest

from testlib.amdgpu.differential import BARE
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

DECLARATIONS = """
declare i32 @llvm.amdgcn.ballot.i32(i1)
declare i32 @llvm.amdgcn.icmp.i32.i32(i32, i32, i32)
declare i32 @llvm.amdgcn.fcmp.i32.f32(float, float, i32)
declare i32 @llvm.amdgcn.readfirstlane.i32(i32)
declare i32 @llvm.amdgcn.permlane64.i32(i32)
declare i32 @llvm.amdgcn.s.wqm.i32(i32)
declare i32 @llvm.amdgcn.mbcnt.lo(i32, i32)
"""
BALLOT = "%c = icmp ult i32 %a, %b; %r = call i32 @llvm.amdgcn.ballot.i32(i1 %c)"
FCMP = "%x = bitcast i32 %a to float; %r = call i32 @llvm.amdgcn.fcmp.i32.f32(float %x, float 1.0, i32 4)"
ICMP = "%r = call i32 @llvm.amdgcn.icmp.i32.i32(i32 %a, i32 %b, i32 40)"
FIRST_LANE = "%r = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %a)"
MBCNT = "%r = call i32 @llvm.amdgcn.mbcnt.lo(i32 %a, i32 %b)"
WQM = "%r = call i32 @llvm.amdgcn.s.wqm.i32(i32 %a)"
RETURN_S4 = "; v_mov_b32 v0, s4"


def get_verdict(body, code, parameters="i32 %a, i32 %b"):
    ir = f"{DECLARATIONS}define i32 @f({parameters}) {{\n{body.replace(';', '\n')}\nret i32 %r\n}}"
    (function,) = [function for function in load_module(ir).functions if function.name == "f"]
    lines = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    assembly = parse_assembly("\n".join(lines)).get_function("f")
    return validate_function(function, assembly, CPUS["gfx1030"], BARE, 3).verdict


@pytest.mark.parametrize(
    ("body", "code", "expected_verdict"),
    [
        (BALLOT, "v_cmp_gt_u32 s4, v1, v0" + RETURN_S4, "proved"),
        (BALLOT, "v_cmp_ge_u32 s4, v1, v0" + RETURN_S4, "refuted"),
        (BALLOT, "v_cmp_le_u32 s4, v1, v0; s_not_b32 s4, s4" + RETURN_S4, "refuted"),
        (BALLOT, "v_cmp_le_u32 s4, v1, v0; s_andn2_b32 s4, exec_lo, s4" + RETURN_S4, "proved"),
        (ICMP, "v_cmp_lt_i32 s4, v0, v1" + RETURN_S4, "proved"),
        (ICMP, "v_cmp_lt_u32 s4, v0, v1" + RETURN_S4, "refuted"),
        (FCMP, "v_cmp_gt_f32 s4, 1.0, v0" + RETURN_S4, "proved"),
        (FCMP, "v_cmp_lt_f32 s4, 1.0, v0" + RETURN_S4, "refuted"),
        (FIRST_LANE, "v_readfirstlane_b32 s4, v0" + RETURN_S4, "proved"),
        (FIRST_LANE, "v_readfirstlane_b32 s4, v1" + RETURN_S4, "refuted"),
        (FIRST_LANE, "s_nop 0", "unknown"),  # A replay of a cross-lane intrinsic has one active lane.
        (WQM, "v_readfirstlane_b32 s4, v0; s_wqm_b32 s4, s4" + RETURN_S4, "proved"),
        (MBCNT, "v_mbcnt_lo_u32_b32 v0, v0, v1", "proved"),
        (MBCNT, "v_mbcnt_hi_u32_b32 v0, v0, v1", "refuted"),
        (MBCNT, "v_mbcnt_lo_u32_b32 v0, v0, v1; v_readfirstlane_b32 s4, v0" + RETURN_S4, "refuted"),
        ("%r = call i32 @llvm.amdgcn.permlane64.i32(i32 7)", "v_mov_b32 v0, 7", "proved"),
        ("%r = call i32 @llvm.amdgcn.permlane64.i32(i32 %a)", "s_nop 0", "unsupported"),
    ],
)
def test_lane_intrinsic_has_expected_verdict(body, code, expected_verdict):
    assert get_verdict(body, code) == expected_verdict


def test_ballot_in_a_loop_is_unsupported():
    body = f"br label %loop; loop:; {BALLOT}; br i1 %c, label %loop, label %exit; exit:"
    assert get_verdict(body, "v_cmp_gt_u32 s4, v1, v0" + RETURN_S4) == "unsupported"


ATOMIC_ADD = '%r = atomicrmw add ptr addrspace(3) %p, i32 5 syncscope("wavefront") monotonic'
COMBINED_ADD = (
    "s_mov_b32 s5, exec_lo; v_mbcnt_lo_u32_b32 v1, s5, 0; v_cmp_eq_u32 vcc_lo, 0, v1; s_and_saveexec_b32 s6, vcc_lo;"
    "s_bcnt1_i32_b32 s5, s5; s_mul_i32 s5, s5, 5; v_mov_b32 v0, s5; v_mov_b32 v2, s16; ds_add_rtn_u32 v0, v2, v0;"
    "s_waitcnt lgkmcnt(0); s_or_b32 exec_lo, exec_lo, s6; v_readfirstlane_b32 s5, v0; v_mad_u32_u24 v0, v1, 5, s5"
)


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("", ""),
        ("s_mul_i32 s5, s5, 5", "s_mov_b32 s5, 5"),
        ("v_cmp_eq_u32 vcc_lo, 0, v1", "v_cmp_ge_u32 vcc_lo, 1, v1"),
        ("v_cmp_eq_u32 vcc_lo, 0, v1", "v_cmp_eq_u32 vcc_lo, 1, v1"),
        ("s_bcnt1_i32_b32 s5, s5", "s_bcnt1_i32_b32 s5, exec_lo"),
        ("v0, v1, 5, s5", "v0, v1, 0, s5"),
    ],
)
def test_only_the_correct_combined_atomic_is_proved(original, replacement):
    verdict = get_verdict(
        ATOMIC_ADD, COMBINED_ADD.replace(original, replacement), "ptr addrspace(3) inreg %p"
    )
    assert verdict in (("refuted", "unknown") if original else ("proved",))


def test_combined_atomic_with_a_divergent_address_is_not_proved():
    code = "v_readfirstlane_b32 s16, v0;" + COMBINED_ADD
    assert get_verdict(ATOMIC_ADD, code, "ptr addrspace(3) %p") in ("refuted", "unknown")
