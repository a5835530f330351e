"""Floating-point folds and expansions: each is proved, a wrong variant is not, and each lemma holds on samples."""

import math
import struct
from random import Random

import pytest

from testlib.amdgpu.differential import HSA
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.isa.float_approximations import evaluate_hardware_functions
from verifier.amdgpu.isa.float_conversions import expand_from_int64, expand_to_int64, round_to_bfloat
from verifier.amdgpu.isa.float_elementary import ElementaryExpander
from verifier.amdgpu.isa.float_expansions import FloatBuilder
from verifier.amdgpu.isa.float_semantics import DOUBLE, FLOAT, ModeRegister
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module
from verifier.terms.floats import FORMATS, evaluate_conversion
from verifier.terms.term import const

FMULADD = "%r = call float @llvm.fmuladd.f32(float %a, float %b, float %c)"
CONTRACTION = "%p = fmul contract float %a, %b; %r = fsub contract float %c, %p"
NEGATED_SUM = "%s = fadd nsz float %a, %b; %r = fneg float %s"
CONSTRAINED = (
    "%r = call float @llvm.experimental.constrained.fsub.f32(float %a, float %b, "
    'metadata !"round.tonearest", metadata !"fpexcept.strict")'
)
MIXED = (
    "%i = bitcast float %a to <2 x half>; %h = extractelement <2 x half> %i, i32 1; %e = fpext half %h to float; "
    "%r = call float @llvm.fma.f32(float %e, float %b, float %c)"
)


def get_verdict(body, code, cpu_name="gfx906"):
    """`body` computes the float %r from the floats %a, %b and %c, which are in v0, v1 and v2."""
    lines = ["define float @f(float %a, float %b, float %c) {", *body.split(";"), "ret float %r", "}"]
    (function,) = load_module("\n".join(lines)).functions
    assembly = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    listing = parse_assembly("\n".join(assembly), "code.s")
    return validate_function(function, listing.get_function("f"), ASSEMBLY_CPUS[cpu_name], HSA, 2).verdict


@pytest.mark.parametrize(
    ("body", "correct_code", "incorrect_code"),
    [
        (
            "%p = fmul float %a, %b; %r = call float @llvm.canonicalize.f32(float %p)",
            "v_mul_f32 v0, v0, v1",
            "v_add_f32 v0, v0, v1",
        ),
        (FMULADD, "v_fma_f32 v0, v0, v1, v2", "v_fma_f32 v0, v0, v1, -v2"),
        (CONTRACTION, "v_fma_f32 v0, -v0, v1, v2", "v_fma_f32 v0, v0, v1, -v2"),
        (NEGATED_SUM, "v_sub_f32 v0, -v0, v1", "v_sub_f32 v0, v0, v1"),
        (CONSTRAINED, "v_sub_f32 v0, v0, v1", "v_sub_f32 v0, v1, v0"),
        (
            MIXED,
            "v_fma_mix_f32 v0, v0, v1, v2 op_sel:[1,0,0] op_sel_hi:[1,0,0]",
            "v_fma_mix_f32 v0, v0, v1, v2 op_sel_hi:[1,0,0]",
        ),
    ],
)
def test_correct_lowering_is_proved_and_incorrect_lowering_is_refuted(body, correct_code, incorrect_code):
    assert get_verdict(body, correct_code) == "proved"
    assert get_verdict(body, incorrect_code) == "refuted"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (CONTRACTION.replace("fmul contract", "fmul"), "v_fma_f32 v0, -v0, v1, v2"),
        (CONTRACTION.replace("fsub contract", "fsub"), "v_fma_f32 v0, -v0, v1, v2"),
        (NEGATED_SUM.replace(" nsz", ""), "v_sub_f32 v0, -v0, v1"),
        (CONSTRAINED.replace("tonearest", "upward"), "v_sub_f32 v0, v0, v1"),
        ("%r = call float @llvm.sin.f32(float %a)", "v_sin_f32 v0, v0"),
    ],
)
def test_fold_without_its_precondition_is_not_proved(body, code):
    assert get_verdict(body, code) != "proved"


def test_unfused_fmuladd_is_not_refuted():
    assert get_verdict(FMULADD, "v_mul_f32 v0, v0, v1; v_add_f32 v0, v0, v2") != "refuted"


@pytest.mark.parametrize("format", [FLOAT, DOUBLE])
@pytest.mark.parametrize("is_signed", [False, True])
def test_int64_conversions_are_correctly_rounded(format, is_signed):
    random, mode = Random(0), ModeRegister()
    samples = [random.getrandbits(width) for width in range(64 - is_signed)]
    samples += [(1 << 24 | 1) << shift | sticky for shift in (6, 7, 8, 31, 38) for sticky in (0, 1)] + [
        1 << 31
    ]
    for integer in samples + [-sample for sample in [*samples, 1 << 63]] * is_signed:
        magnitude = format.round_magnitude(abs(integer), 0)
        encoded = const(magnitude | format.sign_mask * (integer < 0), format.width)
        assert expand_from_int64(format, mode, const(integer, 64), is_signed) is encoded
        significand, exponent = format.decode_magnitude(magnitude)
        expected = int(math.copysign(math.ldexp(significand, exponent), integer))
        assert expand_to_int64(format, mode, encoded, is_signed) is const(expected, 64)


def test_double_is_rounded_once_to_bfloat():
    for exponent in (0, 889, 892, 897, 1023, 1150, 1200):
        for fraction in (0, 1 << 44, (1 << 44) + 1, (3 << 44) - 1, 3 << 44, (1 << 52) - 1):
            value = exponent << 52 | fraction
            expected = evaluate_conversion(DOUBLE, FORMATS["bfloat"], value)
            assert round_to_bfloat(DOUBLE, const(value | 1 << 63, 64)).value == expected | 0x8000


@pytest.mark.parametrize("has_fast_fma", [False, True])
@pytest.mark.parametrize(
    ("name", "function", "operands"),
    [
        ("exp2", math.exp2, (-140.25, -3.5, 100.125)),
        ("exp", math.exp, (-100.5, 0.75, 80.25)),
        ("exp10", lambda x: 10**x, (-40.5, 0.75, 30.25)),
        ("log2", math.log2, (2.0**-140, 0.75, 1234.5)),
        ("log", math.log, (2.0**-140, 0.75, 1234.5)),
        ("log10", math.log10, (2.0**-140, 0.75, 1234.5)),
        ("sin", math.sin, (-0.5, 1.25)),
        ("cos", math.cos, (-0.5, 0.25)),
    ],
)
def test_elementary_expansion_is_within_four_ulps(name, function, operands, has_fast_fma):
    builder = FloatBuilder(FLOAT, ModeRegister())
    expander = ElementaryExpander(builder, has_fast_fma, has_reduced_range=False, is_approximate=False)
    for operand in operands:
        actual = evaluate_hardware_functions(
            expander.expand_function(name, builder.convert_operand(operand), True)
        )
        assert abs(actual - int.from_bytes(struct.pack(">f", function(operand)))) <= 4
