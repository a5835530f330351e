"""Validation of stack arguments, `byval` copies and accesses through private pointers."""

import pytest

from testlib.amdgpu.differential import BARE
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

LAST_ARGUMENT = "define i32 @f(<31 x i32> %v, i32 %a, i32 %b) {\nret i32 %b\n}"
NARROW_ARGUMENT = "define i32 @f(<31 x i32> %v, i8 %a) {\n%r = zext i8 %a to i32\nret i32 %r\n}"
GFX_BOOLEAN = "define amdgpu_gfx i32 @f(i1 %a, i32 %b) {\nret i32 %b\n}"
BYVAL = """define i32 @f(ptr addrspace(5) byval(i8) %p, ptr addrspace(5) byval(i32) align 8 %q) {
  %r = load i32, ptr addrspace(5) %q
  ret i32 %r
}"""
PRIVATE_LOAD = """define i32 @f(ptr addrspace(5) %p) {
  %q = getelementptr i8, ptr addrspace(5) %p, i32 4
  %r = load i32, ptr addrspace(5) %q
  ret i32 %r
}"""
WAIT = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"


@pytest.mark.parametrize(
    ("ir", "cpu", "code", "expected_verdict"),
    [
        (LAST_ARGUMENT, "gfx900", "buffer_load_dword v0, off, s[0:3], s32 offset:4", "proved"),
        (LAST_ARGUMENT, "gfx900", "buffer_load_dword v0, off, s[0:3], s32", "refuted"),
        (LAST_ARGUMENT, "gfx900", "buffer_load_dword v0, off, s[4:7], s32 offset:4", "refuted"),
        (
            LAST_ARGUMENT,
            "gfx900",
            "buffer_load_dwordx2 v[1:2], off, s[0:3], s32;WAIT;v_mov_b32 v0, v2",
            "unknown",
        ),
        (LAST_ARGUMENT, "gfx900", "s_add_u32 s4, s32, 256;buffer_load_dword v0, off, s[0:3], s4", "proved"),
        (LAST_ARGUMENT, "gfx900", "s_add_u32 s4, s32, 260;buffer_load_dword v0, off, s[0:3], s4", "unknown"),
        (LAST_ARGUMENT, "gfx1100", "scratch_load_b32 v0, off, s32 offset:4", "proved"),
        (LAST_ARGUMENT, "gfx1100", "scratch_load_b32 v0, off, s32", "refuted"),
        (NARROW_ARGUMENT, "gfx900", "buffer_load_ubyte v0, off, s[0:3], s32", "proved"),
        (NARROW_ARGUMENT, "gfx900", "buffer_load_dword v0, off, s[0:3], s32", "refuted"),
        (GFX_BOOLEAN, "gfx900", "s_nop 0", "proved"),
        (GFX_BOOLEAN, "gfx900", "v_mov_b32 v0, v1", "refuted"),
        (BYVAL, "gfx900", "buffer_load_dword v0, off, s[0:3], s32 offset:8", "proved"),
        (BYVAL, "gfx900", "buffer_load_dword v0, off, s[0:3], s32 offset:4", "unknown"),
        (PRIVATE_LOAD, "gfx900", "buffer_load_dword v0, v0, s[0:3], 0 offen offset:4", "proved"),
        # The range check of gfx8 drops the access if %p is -4.
        (PRIVATE_LOAD, "gfx803", "buffer_load_dword v0, v0, s[0:3], 0 offen offset:4", "unknown"),
    ],
)
def test_verdict_of_stack_access(ir, cpu, code, expected_verdict):
    (function,) = load_module(ir).functions
    lines = ["f:", WAIT, *code.replace("WAIT", WAIT).split(";"), WAIT, "s_setpc_b64 s[30:31]"]
    asm_function = parse_assembly("\n".join(lines)).get_function("f")
    assert validate_function(function, asm_function, ASSEMBLY_CPUS[cpu], BARE, 2).verdict == expected_verdict
