"""Scalar rules apply to vectors lane by lane."""

import json

import pytest

from testlib import generate_ir
from testlib.command import run_verify

MUL_TO_SHL_RULE = "%r = mul %x, 2\n=>\n%r = shl %x, 1"
V = "<2 x i8>"


def build_function(*lines, result=V):
    return "\n".join(
        [
            f"define {result} @f({V} noundef %x, {V} noundef %y, i1 %c, <2 x i1> %m) {{",
            *lines,
            f"ret {result} %r",
            "}",
        ]
    )


def test_splat_constant_is_matched_and_created(rewrite):
    assert (
        rewrite(MUL_TO_SHL_RULE, build_function(f"%r = mul {V} <i8 2, i8 2>, %x"))[0]
        == f"%r = shl {V} %x, splat (i8 1)"
    )


@pytest.mark.parametrize("lane", ["3", "poison", "undef"])
def test_non_splat_vector_does_not_match_constant(rewrite, lane):
    line = f"%r = mul {V} %x, <i8 2, i8 {lane}>"
    assert rewrite(MUL_TO_SHL_RULE, build_function(line))[0] == line


def test_select_matches_only_with_vector_condition(rewrite):
    rule = "%r = select %c, i8 1, 0\n=>\n%r = zext %c"
    arms = f"{V} splat (i8 1), {V} zeroinitializer"
    assert (
        rewrite(rule, build_function(f"%r = select <2 x i1> %m, {arms}"))[0]
        == f"%r = zext <2 x i1> %m to {V}"
    )
    assert rewrite(rule, build_function(f"%r = select i1 %c, {arms}"))[0] == f"%r = select i1 %c, {arms}"


def test_known_bits_do_not_propagate_through_bitcast(rewrite):
    lines = [f"%a = and {V} %x, splat (i8 1)", f"%b = bitcast {V} %a to i16", "%r = and i16 %b, 256"]
    rule = "Pre: MaskedValueIsZero(%x, C)\n%r = and %x, C\n=>\n%r = 0"
    assert rewrite(rule, build_function(*lines, result="i16"))[:3] == lines


def test_intrinsic_name_is_mangled_with_vector_type(rewrite):
    rule = "%s = add %x, %y\n%r = icmp ult %s, %x\n=>\n%s, %r = uaddo %x, %y"
    body = rewrite(
        rule, build_function(f"%s = add {V} %x, %y", f"%r = icmp ult {V} %s, %x", result="<2 x i1>")
    )
    assert f"call {{ {V}, <2 x i1> }} @llvm.uadd.with.overflow.v2i8(" in body[0]


@pytest.mark.parametrize("convert_module", [str, generate_ir.vectorize_module], ids=["scalar", "vector"])
def test_combined_output_refines_input(convert_module, tmp_path):
    before, after = tmp_path / "before.ll", tmp_path / "after.ll"
    before.write_text(convert_module(generate_ir.generate_module(5, 20, (3, 7))))
    assert "fired" in run_verify("combine", before, "-o", after, "--trace").stderr
    results = json.loads(run_verify(before, "--against", after, "--json", "--timeout", "0.3").stdout)[
        "results"
    ]
    verdicts = [result["verdict"] for result in results]
    assert set(verdicts) <= {"proved", "unknown"}
    assert verdicts.count("proved") > len(verdicts) // 2
