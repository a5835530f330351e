"""Waits and hazards are checked on every path of the control-flow graph."""
# ruff: noqa: E501

from dataclasses import replace

import pytest

from verifier.amdgpu.asm.control_flow import build_control_flow_graph
from verifier.amdgpu.asm.hazards import check_hazards
from verifier.amdgpu.asm.instruction_semantics import WaitCounter
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault, check_wait_counters
from verifier.amdgpu.subtarget import CPUS, GFX12, Feature, select_wavefront_size

GFX900, GFX1030, GFX1100 = CPUS["gfx900"], CPUS["gfx1030"], CPUS["gfx1100"]
#: The code is decoded for a CPU with the same syntax, and checked with the hazards of these.
GFX940 = replace(GFX900, features=GFX900.features | {Feature.GFX90A_INSTS, Feature.GFX940_INSTS})
GFX1010 = replace(GFX1030, features=GFX1030.features - {Feature.GFX10_3_INSTS})
GFX1200 = replace(GFX1100, family=GFX12)
LOAD = "global_load_dword v{}, v[0:1], off"


def build_blocks(code, subtarget):
    function = parse_assembly(f"{code}; s_endpgm".replace(";", "\n")).get_function(None)
    return build_control_flow_graph(function, GFX1100 if subtarget is GFX1200 else subtarget)


@pytest.mark.parametrize(
    ("code", "sufficient", "insufficient"),
    [
        (f"{LOAD.format(2)}; {LOAD.format(3)}; WAIT; v_mov_b32 v4, v2", "vmcnt(1)", "vmcnt(2)"),
        (f"{LOAD.format(2)}; s_cbranch_scc0 .La; {LOAD.format(3)}; .La:; WAIT; v_mov_b32 v4, v2", "vmcnt(0)", "vmcnt(1)"),
        (f".La:; WAIT; v_mov_b32 v4, v2; {LOAD.format(2)}; s_cbranch_scc0 .La", "vmcnt(0)", "lgkmcnt(0)"),
        ("s_load_dword s2, s[0:1], 0; s_load_dword s3, s[0:1], 4; WAIT; s_mov_b32 s4, s2", "lgkmcnt(0)", "lgkmcnt(1)"),
        ("global_store_dword v[0:1], v2, off; WAIT; s_barrier", "0", "lgkmcnt(0)"),
    ],
)  # fmt: skip
def test_wait_must_suffice_on_every_path(code, sufficient, insufficient):
    check_wait_counters(build_blocks(code.replace("WAIT", f"s_waitcnt {sufficient}"), GFX900), GFX900, False)
    blocks = build_blocks(code.replace("WAIT", f"s_waitcnt {insufficient}"), GFX900)
    with pytest.raises(MachineFault, match="wait for"):
        check_wait_counters(blocks, GFX900, False)


@pytest.mark.parametrize(
    ("subtarget", "number", "expected_waits"),
    [
        (GFX900, "0x4f71", {WaitCounter.VECTOR: 17}),
        (GFX1030, "0xc07f", {WaitCounter.SCALAR: 0}),
        (GFX1100, "0x3f7", {WaitCounter.VECTOR: 0}),
    ],
)
def test_numeric_waitcnt_has_the_fields_of_its_family(subtarget, number, expected_waits):
    (block,) = build_blocks(f"s_waitcnt {number}", subtarget)
    assert dict(block.instructions[0].semantics.waits) == expected_waits


@pytest.mark.parametrize(
    ("subtarget", "code", "mitigation", "name"),
    [
        (GFX900, ".La:; FIX; global_load_dword v0, v1, s[4:5]; v_readfirstlane_b32 s4, v2; s_cbranch_scc0 .La",
         "s_nop 3", "VMEM reads an SGPR"),
        (GFX900, "s_mov_b32 vcc_lo, 0; FIX; s_cbranch_vccz .La; .La:", "s_mov_b64 vcc, vcc", "half of VCC"),
        (CPUS["gfx700"], "s_load_dword s2, s[0:1], 0; v_cmp_eq_u32 vcc, v0, v1; s_waitcnt lgkmcnt(0); FIX; "
         "s_cbranch_vccz .La; .La:", "s_mov_b64 vcc, vcc", "corrupts VCCZ"),
        (GFX940, "v_cmp_eq_u32 vcc, v0, v1; s_nop 0; FIX; v_cndmask_b32 v0, v1, v2, vcc", "s_nop 0", "VALU reads an SGPR"),
        (GFX940, "v_mov_b32 v0, v1; FIX; v_readfirstlane_b32 s0, v0", "s_nop 0", "a lane is read"),
        (GFX1010, "global_load_dword v0, v1, s[4:5]; FIX; s_mov_b32 s4, 0",
         "s_waitcnt_depctr 0xffe3", "a vector memory instruction reads"),
        (GFX1010, "s_load_dword s2, s[0:1], 0; FIX; v_readfirstlane_b32 s0, v0", "s_mov_b32 s9, 0", "a scalar load reads"),
        (select_wavefront_size(GFX1100, 64), "v_cndmask_b32 v0, v1, v2, s[2:3]; s_mov_b32 s2, 0; FIX; s_mov_b32 s4, s2",
         "s_waitcnt_depctr depctr_sa_sdst(0)", "read as a mask"),
        (GFX1200, ".La:; s_mov_b32 s2, 0; FIX; v_mov_b32 v0, s2; s_cbranch_scc0 .La",
         "s_waitcnt_depctr depctr_sa_sdst(0)", "VALU has read"),
    ],
)  # fmt: skip
def test_hazard_needs_its_mitigation(subtarget, code, mitigation, name):
    check_hazards(build_blocks(code.replace("FIX", mitigation), subtarget), subtarget, False)
    with pytest.raises(MachineFault, match=name):
        check_hazards(build_blocks(code.replace("FIX", ""), subtarget), subtarget, False)
