"""`verify asm` on floating-point code: correct code is proved, and incorrect code is not."""

from itertools import product

import pytest

from testlib.amdgpu.differential import HSA
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.isa.float_semantics import (
    ModeRegister,
    expand_round,
)
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module
from verifier.terms.floats import FORMATS, evaluate_integral
from verifier.terms.term import const

FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
MULTIPLY_ADD = "%p = fmul float %a, %b; %r = fadd float %p, %c"
MINIMUM = "%r = call float @llvm.minnum.f32(float %a, float %b)"
SELECT = "%k = fcmp ult float %a, %b; %r = select i1 %k, float %b, float %c"


def validate_body(body, code, attributes=""):
    """`body` computes the float %r from the floats %a, %b and %c, which are in v0, v1 and v2."""
    lines = [f"%{name} = bitcast i32 %{name}.bits to float" for name in "abc"]
    lines += [*body.split(";"), "%result = bitcast float %r to i32", "ret i32 %result", "}"]
    header = f"define i32 @f(i32 %a.bits, i32 %b.bits, i32 %c.bits) {attributes} {{"
    (function,) = load_module("\n".join([header, *lines])).functions
    assembly = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    listing = parse_assembly("\n".join(assembly), "code.s")
    return validate_function(function, listing.get_function("f"), CPUS["gfx900"], HSA, 2)


@pytest.mark.parametrize(
    ("body", "correct_code", "incorrect_code"),
    [
        ("%r = fsub float %a, %b", "v_subrev_f32 v0, v1, v0", "v_subrev_f32 v0, v0, v1"),
        ("%n = fneg float %a; %r = fmul float %n, %b", "v_mul_f32 v0, v0, -v1", "v_mul_f32 v0, v0, -|v1|"),
        (MULTIPLY_ADD, "v_mul_f32 v0, v0, v1; v_add_f32 v0, v2, v0", "v_fma_f32 v0, v0, v1, v2"),
        (
            SELECT,
            "v_cmp_nge_f32 vcc, v0, v1; v_cndmask_b32 v0, v2, v1, vcc",
            "v_cmp_lt_f32 vcc, v0, v1; v_cndmask_b32 v0, v2, v1, vcc",
        ),
        ("%r = sitofp i32 %a.bits to float", "v_cvt_f32_i32 v0, v0", "v_cvt_f32_u32 v0, v0"),
        (MINIMUM, "v_max_f32 v0, v0, v0; v_max_f32 v1, v1, v1; v_min_f32 v0, v0, v1", "v_max_f32 v0, v0, v1"),
    ],
)
def test_correct_code_is_proved_and_incorrect_code_is_refuted(body, correct_code, incorrect_code):
    assert validate_body(body, correct_code).verdict == "proved"
    assert validate_body(body, incorrect_code).verdict == "refuted"


def test_mad_is_proved_only_if_denormals_are_flushed():
    assert validate_body(MULTIPLY_ADD, "v_mad_f32 v0, v0, v1, v2", FLUSH).verdict == "proved"
    assert validate_body(MULTIPLY_ADD, "v_mad_f32 v0, v0, v1, v2").verdict != "proved"


def test_allowed_contraction_is_not_refuted():
    body = MULTIPLY_ADD.replace(" float", " contract float")
    assert validate_body(body, "v_fma_f32 v0, v0, v1, v2").verdict in ("proved", "unknown")


def test_proof_names_the_nan_assumption():
    assert "payload of a NaN" in validate_body("%r = fadd float %a, %b", "v_add_f32 v0, v0, v1").message


def test_packed_subtraction_needs_both_negations():
    body = "%x = bitcast float %a to <2 x half>; %y = bitcast float %b to <2 x half>"
    body += "; %z = fsub <2 x half> %x, %y; %r = bitcast <2 x half> %z to float"
    assert validate_body(body, "v_pk_add_f16 v0, v0, v1 neg_lo:[0,1] neg_hi:[0,1]").verdict == "proved"
    assert validate_body(body, "v_pk_add_f16 v0, v0, v1 neg_lo:[0,1]").verdict == "refuted"


@pytest.mark.parametrize("format", [FORMATS["half"], FORMATS["float"], FORMATS["double"]])
def test_round_expansion_equals_exact_rounding(format):
    halves = [
        format.round_magnitude(n, -1)
        for n in (0, 1, 2, 3, 5, 2 * format.min_normal - 1, 4 * format.min_normal)
    ]
    for magnitude, step, sign in product(halves, (-1, 0, 1), (0, format.sign_mask)):
        a = sign | max(magnitude + step, 0)
        actual = expand_round(format, ModeRegister(), const(a, format.width)).value
        assert actual == sign | evaluate_integral("RNA", format, a), hex(a)
