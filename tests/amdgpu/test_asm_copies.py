"""Validation of copies between address spaces, whose expansions may store a byte twice."""

import pytest

from testlib.amdgpu.differential import HSA
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

COPY = """define void @f(ptr addrspace(1) %in, ptr addrspace(3) %out, ptr addrspace(3) %other) {
  call void @llvm.memcpy.p3.p1.i32(ptr addrspace(3) %out, ptr addrspace(1) %in, i32 7, i1 false)
  store i8 0, ptr addrspace(3) %other
  ret void
}"""
WAIT = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"
LOADS = ["global_load_dword v4, v[0:1], off", "global_load_dword v5, v[0:1], off offset:3", "v_mov_b32 v6, 0"]
HEAD, TAIL, OTHER = "ds_write_b32 v2, v4", "ds_write_b32 v2, v5 offset:3", "ds_write_b8 v3, v6"


@pytest.mark.parametrize(
    ("stores", "is_correct"),
    [
        ([HEAD, TAIL, OTHER], True),
        ([HEAD, TAIL, "ds_write_b8 v2, v5", OTHER], False),
        ([HEAD, TAIL, OTHER, HEAD], False),
    ],
)
def test_byte_may_be_stored_again_only_while_memory_holds_it(stores, is_correct):
    (function,) = load_module(COPY).functions
    lines = ["f:", WAIT, *LOADS, WAIT, *stores, WAIT, "s_setpc_b64 s[30:31]"]
    asm_function = parse_assembly("\n".join(lines)).get_function("f")
    verdict = validate_function(function, asm_function, ASSEMBLY_CPUS["gfx900"], HSA, 2).verdict
    assert verdict in (("proved",) if is_correct else ("refuted", "unknown"))
