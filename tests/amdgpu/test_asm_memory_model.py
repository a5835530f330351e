"""Each cache policy bit, wait and invalidation that the memory model needs is required of the assembly."""

import re

import pytest

from verifier.amdgpu.abi.calling_conventions import compute_function_abi
from verifier.amdgpu.asm.control_flow import build_control_flow_graph
from verifier.amdgpu.asm.launch import LaunchState
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.memory_model import check_memory_model
from verifier.ir.parser.module import load_module
from verifier.support.diagnostics import Unsupported

POINTER = "ptr addrspace(1) %p"
LOAD, STORE = "global_load_dword v2, v[0:1], off", "global_store_dword v[0:1], v3, off"
STORE_WAIT = "s_waitcnt_vscnt null, 0"
WORKGROUP_FENCE = 'fence syncscope("workgroup")'
BARRIER = f"{WORKGROUP_FENCE} release; call void @llvm.amdgcn.s.barrier(); {WORKGROUP_FENCE} acquire"


def check_code(ir, code, cpu):
    """The accesses and barriers of `code` implement those of `ir`, in the order of the text."""
    text = f"define amdgpu_cs void @f({POINTER}, i1 inreg %c) {{; {ir}; ret void; }}"
    function = load_module(f"{text}; declare void @llvm.amdgcn.s.barrier()".replace(";", "\n")).functions[0]
    asm_function = parse_assembly(f"{code}; s_endpgm".replace(";", "\n")).get_function(None)
    blocks = build_control_flow_graph(asm_function, CPUS[cpu])
    indices = [
        index
        for block in blocks
        for index, (_, semantics) in enumerate(block.instructions, block.start_index)
        if semantics.access or semantics.barrier
    ]
    sources = [
        [source] for source in function.list_instructions() if source.opcode in ("load", "store", "call")
    ]
    abi = compute_function_abi(function, CPUS[cpu], "amdgcn-amd-amdpal")
    return check_memory_model(
        function, blocks, dict(zip(indices, sources, strict=True)), abi, LaunchState({}, {})
    )


#: The IR, the assembly with each required part in braces, and the CPU.
CASES = {
    "volatile": (
        f"%x = load volatile i32, {POINTER}; store volatile i32 0, {POINTER}",
        f"{LOAD} {{glc}} {{dlc}}; {{s_waitcnt vmcnt(0)}}; {STORE}",
        "gfx1030",
    ),
    "acquire load": (
        f"%x = load atomic i32, {POINTER} acquire, align 4; %y = load i32, {POINTER}",
        f"{LOAD} {{glc}} {{dlc}}; {{s_waitcnt vmcnt(0)}}; {{buffer_gl1_inv}}; {{buffer_gl0_inv}}; {LOAD}",
        "gfx1030",
    ),
    "release store": (
        f'store i32 0, {POINTER}; store atomic i32 0, {POINTER} syncscope("agent") release, align 4',
        f"{STORE}; {{s_waitcnt vmcnt(0)}}; {STORE}",
        "gfx900",
    ),
    "fence between plain accesses": (
        f"store i32 0, {POINTER}; fence seq_cst; %x = load i32, {POINTER}",
        f"{STORE}; {{s_waitcnt vmcnt(0)}}; {{buffer_wbinvl1_vol}}; {LOAD}",
        "gfx900",
    ),
    "barrier at the top of a loop": (
        f"br label %loop; loop:; {BARRIER}; store i32 0, {POINTER}; br i1 %c, label %loop, label %exit; exit:",
        f".La:; {{{STORE_WAIT}}}; s_barrier; {{buffer_gl0_inv}}; {STORE}; s_cbranch_scc0 .La",
        "gfx1030",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_required_part_is_needed(name):
    ir, code, cpu = CASES[name]
    assert check_code(ir, re.sub("[{}]", "", code), cpu) == []
    for part in re.finditer(r"\{.*?\}", code):
        with pytest.raises(MachineFault):
            check_code(ir, re.sub("[{}]", "", code[: part.start()] + code[part.end() :]), cpu)


def test_workgroup_fence_needs_global_wait_only_in_wgp_mode():
    ir = f"store i32 0, {POINTER}; {WORKGROUP_FENCE} release; store i32 1, {POINTER}"
    assert check_code(ir, f"{STORE}; {STORE}", "gfx900") == []
    with pytest.raises(MachineFault, match="a release fence needs a wait for the access on line 1"):
        check_code(ir, f"{STORE}; {STORE}", "gfx1030")


def test_conditional_fence_is_unsupported_and_not_a_fault():
    ir = (
        f"store i32 0, {POINTER}; br i1 %c, label %then, label %exit; then:; fence release; br label %exit; "
        f"exit:; store atomic i32 0, {POINTER} monotonic, align 4"
    )
    with pytest.raises(Unsupported, match="a fence on only some paths"):
        check_code(ir, f"{STORE}; s_cbranch_scc0 .La; s_waitcnt vmcnt(0); .La:; {STORE}", "gfx900")
