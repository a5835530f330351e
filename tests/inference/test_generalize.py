"""`verify generalize`: from a concrete pair to a proved rule."""

import json

import pytest

from testlib.command import run_verify
from verifier import api
from verifier.dsl.parser import parse_rules
from verifier.inference.generalization.coverage import covers_example
from verifier.inference.generalization.generalizer import generalize_pair
from verifier.verification.functions.pairing import find_pairs
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Options, Verdict


def write_pair(signature, source, target, suffix=""):
    """`signature` is like `i8 (i8 %x)`. A body has `;` between instructions, and returns %r by default."""
    return_type, parameters = signature.split(" (", 1)
    functions = []
    for name, body in (("src", source), ("tgt", target)):
        lines = body.split("; ") + [f"ret {return_type} %r"] * ("ret " not in body)
        functions.append(
            f"define {return_type} @{name}{suffix}({parameters} {{\n" + "\n".join(lines) + "\n}\n"
        )
    return "".join(functions)


def generalize_module(module):
    (pair,) = find_pairs(module, "pair.ll")
    return generalize_pair(pair, "fold", Options(60))


def get_rule_lines(*pair):
    result = generalize_module(write_pair(*pair))
    assert result.verdict is Verdict.PROVED, result.message
    return [line.strip() for line in result.general.splitlines()[1:]]


SHIFT_PAIR = "i32 (i32 %x)", "%s = shl i32 %x, 8; %r = lshr i32 %s, 8", "%r = and i32 %x, 16777215"
WRONG_PAIR = "i32 (i32 %x)", "%r = sdiv i32 %x, 8", "%r = ashr i32 %x, 3"


def test_coincidentally_equal_literals_get_separate_symbols():
    lines = get_rule_lines(
        "i32 (i32 %x)", "%a = add i32 %x, 3; %r = shl i32 %a, 3", "%s = shl i32 %x, 3; %r = add i32 %s, 24"
    )
    assert lines == ["%a = add %x, C1", "%r = shl %a, C2", "=>", "%s = shl %x, C2", "%r = add %s, C1 << C2"]


def test_structural_zero_is_kept_and_source_instruction_is_reused():
    result = generalize_module(
        write_pair(
            "i32 (i32 %x)",
            "%bit = and i32 %x, 4; %clear = icmp eq i32 %bit, 0; %r = select i1 %clear, i32 9, i32 13",
            "%bit = and i32 %x, 4; %r = or i32 %bit, 9",
        )
    )
    assert result.all_widths
    assert "Pre: isPowerOf2OrZero(C1) && C3 == (C1 | C2)\n" in result.general
    assert result.general.endswith("icmp eq %bit, 0\n%r = select %clear, C2, C3\n  =>\n%r = or %bit, C2\n")
    assert result.weakest is False
    assert [name for name, _ in result.excluded] == ["C1", "C2", "C3"]


def test_clang_output_loses_attributes_numbers_and_needless_flags():
    result = generalize_module("""
        define dso_local noundef zeroext i1 @src(i32 noundef %0) local_unnamed_addr #0 {
          %2 = tail call range(i32 0, 33) i32 @llvm.ctlz.i32(i32 %0, i1 true)
          call void @use(i32 %2)
          %3 = icmp samesign ult i32 %2, 24
          ret i1 %3
        }
        define dso_local noundef zeroext i1 @tgt(i32 noundef %0) local_unnamed_addr #0 {
          %2 = tail call range(i32 0, 33) i32 @llvm.ctlz.i32(i32 %0, i1 true)
          call void @use(i32 %2)
          %3 = icmp ugt i32 %0, 255
          ret i1 %3
        }
        declare void @use(i32)
        attributes #0 = { nounwind "target-cpu"="x86-64" }
    """)
    assert result.general == (
        "Name: fold\n%ctlz = ctlz %x\n%r = icmp ult %ctlz, C\n  =>\n%r = icmp ugt %x, -1 u>> C\n"
    )
    assert "dropped 'samesign' from %r in the source" in result.message


def test_needed_source_flag_and_valid_target_flag_are_kept():
    lines = get_rule_lines(
        "i8 (i8 %x)",
        "%a = add nuw nsw i8 %x, 15; %r = call i8 @llvm.umin.i8(i8 %a, i8 42)",
        "%m = call i8 @llvm.umin.i8(i8 %x, i8 27); %r = add nuw i8 %m, 15",
    )
    assert "%a = add nuw %x, C1" in lines
    assert lines[-2:] == ["%m = umin %x, C2 - C1", "%r = add nuw %m, C1"]


def test_splat_vectors_give_a_scalar_rule():
    lines = get_rule_lines(
        "<2 x i1> (<2 x i8> %x)",
        "%a = lshr <2 x i8> %x, <i8 3, i8 poison>; %r = icmp eq <2 x i8> %a, zeroinitializer",
        "%r = icmp ult <2 x i8> %x, splat (i8 8)",
    )
    assert lines == ["%a = lshr %x, C", "%r = icmp eq %a, 0", "=>", "%r = icmp ult %x, 1 << C"]


def test_assumed_bound_is_related_to_the_constant():
    lines = get_rule_lines(
        "i8 (i8 %x)",
        "%c = icmp ult i8 %x, 37; call void @llvm.assume(i1 %c); %r = urem i8 %x, 100",
        "ret i8 %x",
    )
    assert lines == ["Pre: %x u< C", "%r = urem %x, C", "=>", "%r = %x"]


def test_rule_that_changes_only_a_constant_terminates():
    result = generalize_module(
        write_pair(
            "i8 (i8 %x)", "%o = or i8 %x, 12; %r = and i8 %o, 10", "%o = or i8 %x, 8; %r = and i8 %o, 10"
        )
    )
    assert "or %x, C1 & C2" in result.general
    assert not api.find_loops(api.loads(result.general), jobs=1).cycles


def test_second_result_of_an_overflow_intrinsic_is_the_root():
    lines = get_rule_lines(
        "i1 (i8 %x)",
        "%p = call {i8, i1} @llvm.umul.with.overflow.i8(i8 %x, i8 10); %r = extractvalue {i8, i1} %p, 1",
        "%r = icmp ugt i8 %x, 25",
    )
    assert lines == ["_, %r = umulo %x, C", "=>", "%r = icmp ugt %x, -1 /u C"]


def test_boolean_identity_holds_at_all_widths():
    result = generalize_module(
        write_pair(
            "i1 (i1 %a, i1 %b)",
            "%n = xor i1 %a, true; %o = or i1 %n, %b; %r = and i1 %o, %a",
            "%r = and i1 %a, %b",
        )
    )
    assert result.all_widths
    assert "%n = xor %a, -1" in result.general


def test_input_is_frozen_where_the_pair_relies_on_noundef():
    result = generalize_module(
        write_pair("i1 (i1 %a, i1 noundef %b)", "%r = select i1 %a, i1 %b, i1 false", "%r = and i1 %a, %b")
    )
    assert result.general.endswith("%b.frozen = freeze %b\n%r = and %a, %b.frozen\n")
    assert "relies on its noundef" in result.message


def test_wrong_pair_is_refuted():
    result = generalize_module(write_pair(*WRONG_PAIR))
    assert result.verdict is Verdict.REFUTED
    assert result.counterexample
    assert not result.general


@pytest.mark.parametrize(
    ("pair", "construct"),
    [
        (
            ("float (float %x)", "%n = fneg float %x; %r = fneg float %n", "ret float %x"),
            "a result of type float",
        ),
        (("i8 (ptr %p)", "%x = load i8, ptr %p; %r = add i8 %x, 0", "%r = load i8, ptr %p"), "the type ptr"),
        (("i8 (i8 %x)", "br label %next; next:; ret i8 %x", "ret i8 %x"), "control flow"),
        (
            (
                "<2 x i8> (<2 x i8> %x)",
                "%r = mul <2 x i8> %x, <i8 2, i8 4>",
                "%r = shl <2 x i8> %x, <i8 1, i8 2>",
            ),
            "the non-splat vector <i8 2, i8 4>",
        ),
        (("i8 (i8 %x)", "%r = add i8 %x, 3", "%r = add i8 %x, 3"), "in the same way"),
    ],
)
def test_inexpressible_pair_is_unsupported_by_name(pair, construct):
    result = generalize_module(write_pair(*pair))
    assert result.verdict is Verdict.UNSUPPORTED
    assert construct in result.message


@pytest.mark.parametrize(
    ("text", "widths", "expected"),
    [
        ("%r = mul %x, C\n=>\n%r = shl %x, log2(C)", None, True),
        ("%r = mul %x, C\n=>\n%r = shl %x, log2(C)", (1, 2, 16), False),
        ("Pre: C u> 8\n%r = mul %x, C\n=>\n%r = shl %x, log2(C)", None, False),
        ("%r = mul %x, C\n=>\n%r = shl %x, ctlz(C)", None, False),
        ("%r = mul nsw %x, C\n=>\n%r = shl %x, log2(C)", None, False),
        ("%r = mul i16 %x, C\n=>\n%r = shl %x, log2(C)", None, False),
    ],
)
def test_coverage_needs_the_typing_flags_precondition_and_constants(text, widths, expected):
    (example,) = parse_rules("%r = mul nuw i8 %x, 8\n=>\n%r = shl %x, 3")
    (rule,) = parse_rules(text)
    assert covers_example(rule, ProofScope(widths, (), ""), example) is expected


def test_command_writes_the_proved_rules_of_several_pairs(tmp_path):
    pair_path, rule_path = tmp_path / "masks.ll", tmp_path / "out.opt"
    pair_path.write_text(write_pair(*SHIFT_PAIR) + write_pair(*WRONG_PAIR, "_signed_division"))
    run = run_verify("generalize", pair_path, "-o", rule_path, "--json", "--jobs", 1)
    proved, refuted = json.loads(run.stdout)["results"]
    assert run.returncode == 1
    assert (refuted["name"], refuted["verdict"], refuted["rule"]) == ("signed-division", "refuted", None)
    assert (proved["all_widths"], proved["weakest"]) == (True, True)
    assert rule_path.read_text() == proved["rule"]
    assert proved["rule"] == "Name: masks\n%s = shl %x, C\n%r = lshr %s, C\n  =>\n%r = and %x, -1 u>> C\n"


def test_api_returns_the_rule():
    pair = (
        "i8 (i8 %x, i8 %y)",
        "%a = and i8 %x, %y; %o = or i8 %x, %y; %r = add i8 %a, %o",
        "%r = add i8 %x, %y",
    )
    (result,) = api.generalize(write_pair(*pair), jobs=1)
    assert api.prove(api.loads(result.general), jobs=1, cache=False)[0].all_widths
