"""`verify asm` on divisions and square roots: LLVM's sequences are proved, and incorrect ones are not."""

import pytest

from testlib.amdgpu.differential import HSA
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
UDIV_32 = """v_cvt_f32_u32 v2, v1; v_sub_u32 v3, 0, v1; v_rcp_iflag_f32 v2, v2; v_mul_f32 v2, 0x4f7ffffe, v2
v_cvt_u32_f32 v2, v2; v_mul_lo_u32 v3, v3, v2; v_mul_hi_u32 v3, v2, v3; v_add_u32 v2, v2, v3; v_mul_hi_u32 v2, v0, v2
v_mul_lo_u32 v3, v2, v1; v_add_u32 v4, 1, v2; v_sub_u32 v0, v0, v3; v_cmp_ge_u32 vcc, v0, v1; v_sub_u32 v3, v0, v1
v_cndmask_b32 v2, v2, v4, vcc; v_cndmask_b32 v0, v0, v3, vcc; v_add_u32 v3, 1, v2; v_cmp_ge_u32 vcc, v0, v1
v_cndmask_b32 v0, v2, v3, vcc"""
SHORT_UDIV = """v_and_b32 v0, {mask}, v0; v_and_b32 v1, {mask}, v1; v_cvt_f32_u32 v0, v0; v_cvt_f32_u32 v1, v1
v_rcp_iflag_f32 v2, v1; v_mul_f32 v2, v0, v2; v_trunc_f32 v2, v2; v_cvt_u32_f32 v3, v2; v_mad_f32 v0, -v2, v1, v0
v_cmp_ge_f32 vcc, |v0|, v1; v_addc_co_u32 v0, vcc, 0, v3, vcc; v_and_b32 v0, {mask}, v0"""
FDIV = """v_div_scale_f32 v3, s[4:5], v1, v1, v0; v_div_scale_f32 v4, vcc, v0, v1, v0; v_rcp_f32 v5, v3; {enable}
v_fma_f32 v6, -v3, v5, 1.0; v_fma_f32 v5, v6, v5, v5; v_mul_f32 v6, v4, v5; v_fma_f32 v7, -v3, v6, v4
v_fma_f32 v6, v7, v5, v6; v_fma_f32 v3, -v3, v6, v4; {disable}
v_div_fmas_f32 v3, v3, v5, v6; v_div_fixup_f32 v0, v3, v1, v0"""
SET_MODE = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), "


def validate_body(type_name, body, code, attributes="", timeout=2):
    """`body` computes %r from %a and %b, which are in v0 and v1."""
    lines = [f"define {type_name} @f({type_name} %a, {type_name} %b) {attributes} {{", *body.split(";")]
    lines += [f"ret {type_name} %r", "}", "!0 = !{float 2.5}", "!1 = !{float 0.5}"]
    (function,) = load_module("\n".join(lines)).functions
    assembly = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    listing = parse_assembly("\n".join(assembly), "code.s")
    return validate_function(function, listing.get_function("f"), CPUS["gfx900"], HSA, timeout)


def test_32_bit_division_is_proved_and_names_its_lemma():
    result = validate_body("i32", "%r = udiv i32 %a, %b", UDIV_32)
    assert result.verdict == "proved" and "32-bit quotient" in result.message


@pytest.mark.parametrize("operation", ["sdiv", "urem"])
def test_sequence_of_another_integer_operation_is_refuted(operation):
    assert validate_body("i32", f"%r = {operation} i32 %a, %b", UDIV_32).verdict == "refuted"


@pytest.mark.parametrize(("width", "is_proved"), [(16, True), (22, True), (24, False)])
def test_short_division_is_proved_only_within_its_range(width, is_proved):
    mask = (1 << width) - 1
    body = f"%x = and i32 %a, {mask}; %y = and i32 %b, {mask}; %r = udiv i32 %x, %y"
    result = validate_body("i32", body, SHORT_UDIV.format(mask=mask), timeout=2 if is_proved else 0.5)
    assert (result.verdict == "proved") == is_proved


def test_fdiv_is_proved_only_if_its_sequence_is_complete():
    body, code = "%r = fdiv float %a, %b", FDIV.format(enable="", disable="")
    result = validate_body("float", body, code)
    assert result.verdict == "proved" and "v_div_scale" in result.message
    truncated = code.replace("v_fma_f32 v6, v7, v5, v6", "s_nop 0")
    assert validate_body("float", body, truncated, timeout=0.5).verdict != "proved"


def test_swapped_fdiv_operands_are_refuted():
    assert (
        validate_body("float", "%r = fdiv float %b, %a", FDIV.format(enable="", disable="")).verdict
        == "refuted"
    )


def test_flushing_fdiv_must_enable_denormals_and_restore_the_mode():
    def validate_writes(enable, disable, timeout):
        code = FDIV.format(enable=enable, disable=disable)
        return validate_body("float", "%r = fdiv float %a, %b", code, FLUSH, timeout).verdict

    assert validate_writes(SET_MODE + "3", SET_MODE + "0", 2) == "proved"
    assert validate_writes(SET_MODE + "3", "", 2) == "refuted"
    assert validate_writes("", "", 0.5) != "proved"


def test_mode_write_is_not_an_sgpr_hazard_on_gfx12():
    (function,) = load_module("define void @f() {\nret void\n}").functions
    waits = ["s_wait_loadcnt_dscnt 0", *[f"s_wait_{name}cnt 0" for name in ("exp", "sample", "bvh", "km")]]
    code = ["s_denorm_mode 0", "v_add_f32 v0, v0, v0", "s_denorm_mode 15", "s_setpc_b64 s[30:31]"]
    listing = parse_assembly("\n".join(["f:", *waits, *code]), "code.s")
    assert (
        validate_function(function, listing.get_function("f"), ASSEMBLY_CPUS["gfx1200"], HSA, 2).verdict
        == "proved"
    )


def test_replay_accepts_a_restored_mode():
    code = FDIV.format(enable=SET_MODE + "3", disable=SET_MODE + "0")
    result = validate_body("float", "%r = fdiv float %b, %a", code, FLUSH)
    assert result.verdict == "refuted" and "clobbered" not in repr(result)


@pytest.mark.parametrize(
    ("instruction", "is_proved"),
    [
        ("fdiv afn float 1.0, %a", True),
        ("fdiv float 1.0, %a, !fpmath !0", True),
        ("fdiv float 1.0, %a, !fpmath !1", False),
        ("fdiv arcp float 1.0, %a", False),
    ],
)
def test_bare_reciprocal_needs_afn_or_an_error_bound(instruction, is_proved):
    result = validate_body("float", f"%r = {instruction}", "v_rcp_f32 v0, v0", FLUSH, 2 if is_proved else 0.3)
    assert (result.verdict == "proved") == is_proved


@pytest.mark.parametrize(
    ("instruction", "factor", "verdict"),
    [
        ("fdiv float %a, 2.0", "0.5", "proved"),
        ("fdiv arcp float %a, 3.0", "0x3eaaaaab", "proved"),
        ("fdiv float %a, 3.0", "0x3eaaaaab", "refuted"),
    ],
)
def test_inexact_reciprocal_of_a_constant_needs_arcp(instruction, factor, verdict):
    assert validate_body("float", f"%r = {instruction}", f"v_mul_f32 v0, {factor}, v0").verdict == verdict
