"""Validation of the integer `llvm.amdgcn.*` intrinsics, and of code that reads an aperture register."""

import pytest

from testlib.amdgpu.differential import BARE
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module


def get_verdict(ir, code):
    (function,) = [function for function in load_module(ir).functions if function.name == "f"]
    lines = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    assembly = parse_assembly("\n".join(lines)).get_function("f")
    return validate_function(function, assembly, CPUS["gfx900"], BARE, 60).verdict


def build_call(name, arguments):
    return f"""declare i32 @llvm.amdgcn.{name}(i32, i32, i32)
define i32 @f(i32 %a, i32 %b, i32 %c) {{
  %r = call i32 @llvm.amdgcn.{name}({", ".join(f"i32 {argument}" for argument in arguments)})
  ret i32 %r
}}"""


@pytest.mark.parametrize(
    ("name", "code", "expected_verdict"),
    [
        ("ubfe.i32", "v_bfe_u32 v0, v0, v1, v2", "proved"),
        ("ubfe.i32", "v_bfe_i32 v0, v0, v1, v2", "refuted"),
        ("lerp", "v_lerp_u8 v0, v0, v1, v2", "proved"),
        ("msad.u8", "v_msad_u8 v0, v1, v0, v2", "refuted"),
    ],
)
def test_intrinsic_call_has_expected_verdict(name, code, expected_verdict):
    assert get_verdict(build_call(name, ["%a", "%b", "%c"]), code) == expected_verdict


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("lerp", (0xFF01_0100, 0xFF02_0200, 0x0001_0000), 0xFF02_0100),
        ("sad.u16", (0x0001_0100, 0x0005_0001, 1), 260),
        ("sad.hi.u8", (0x0103, 0x0501, 7), 0x6_0007),
        ("msad.u8", (0x0903, 0x0001, 7), 9),
    ],
)
def test_intrinsic_computes_expected_value(name, arguments, expected):
    assert get_verdict(build_call(name, arguments), f"v_mov_b32 v0, {expected}") == "proved"


@pytest.mark.parametrize(("register", "expected_verdict"), [("shared", "proved"), ("private", "refuted")])
def test_cast_to_flat_needs_aperture_of_its_address_space(register, expected_verdict):
    ir = "define ptr @f(ptr addrspace(3) %p) {\n%r = addrspacecast ptr addrspace(3) %p to ptr\nret ptr %r\n}"
    code = (
        f"s_mov_b64 s[4:5], src_{register}_base;v_mov_b32 v1, s5;v_cmp_ne_u32 vcc, -1, v0;"
        "v_cndmask_b32 v1, 0, v1, vcc;v_cndmask_b32 v0, 0, v0, vcc"
    )
    assert get_verdict(ir, code) == expected_verdict


@pytest.mark.parametrize(("register", "expected_verdict"), [("v3", "proved"), ("v2", "refuted")])
def test_subvector_starts_at_its_index(register, expected_verdict):
    ir = """declare <2 x i32> @llvm.vector.extract.v2i32.v4i32(<4 x i32>, i64)
define <2 x i32> @f(<4 x i32> %a) {
  %r = call <2 x i32> @llvm.vector.extract.v2i32.v4i32(<4 x i32> %a, i64 2)
  ret <2 x i32> %r
}"""
    assert get_verdict(ir, f"v_mov_b32 v0, v2;v_mov_b32 v1, {register}") == expected_verdict


@pytest.mark.parametrize(
    ("instruction", "expected_verdict"),
    [("s_nop 0", "proved"), ("v_and_b32 v0, 0x7f, v0", "proved"), ("v_and_b32 v0, 63, v0", "refuted")],
)
def test_load_of_a_partial_byte_may_rely_on_zero_padding(instruction, expected_verdict):
    ir = """define i32 @f(ptr addrspace(1) %p) {
  %value = load i7, ptr addrspace(1) %p
  %r = zext i7 %value to i32
  ret i32 %r
}"""
    code = f"global_load_ubyte v0, v[0:1], off; s_waitcnt vmcnt(0); {instruction}"
    assert get_verdict(ir, code) == expected_verdict
