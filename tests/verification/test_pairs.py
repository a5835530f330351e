# ruff: noqa: E501
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from testlib.command import run_verify
from testlib.generate_ir import generate_module
from verifier.dsl.parser import parse_rules
from verifier.ir.llvm_frontend import SourceFile
from verifier.support.diagnostics import InputError
from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule

CORPUS = Path(__file__).parents[1] / "corpus"


def verify_bodies(signature, source, target, target_signature=None, prelude="", **options):
    """Verifies `target` against `source`. `signature` has the form `i8 (i8 %x)`; ` ; ` separates lines."""
    text = prelude + "\n"
    for name, function_signature, body in (
        ("src", signature, source),
        ("tgt", target_signature or signature, target),
    ):
        text += f"define {function_signature.replace(' (', f' @{name}(', 1)} {{\n{body.replace(' ; ', chr(10))}\n}}\n"
    (pair,) = find_pairs(text, "test.ll")
    return verify_function_pair(pair, Options(**options))


@pytest.mark.parametrize(
    "path", sorted([*CORPUS.glob("bugs/*.ll"), *CORPUS.glob("wide/*.ll")]), ids=lambda path: path.stem
)
def test_corpus_verdict_matches_expectation(path):
    text = path.read_text()
    (pair,) = find_pairs(text, str(path))
    result = verify_function_pair(pair, Options())
    assert result.verdict == re.search(r"expect: (\w+)", text)[1]
    if result.counterexample:
        (exported_pair,) = find_pairs(result.counterexample.llvm, "exported.ll")
        assert verify_function_pair(exported_pair, Options()).verdict is Verdict.REFUTED
        assert ("refinement fails only if" in result.message) == ("needs: undef" in text)


@pytest.fixture(scope="module")
def alive_tv():
    """The path of `alive-tv`, from ALIVE_TV or PATH. It is optional, so tests skip without it, in CI too."""
    return os.environ.get("ALIVE_TV") or shutil.which("alive-tv") or pytest.skip("needs alive-tv")


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(CORPUS.glob("bugs/*.ll")) if "expect: refuted" in path.read_text()],
    ids=lambda path: path.stem,
)
def test_alive_tv_refutes_exported_corpus_counterexample(path, alive_tv, tmp_path):
    (pair,) = find_pairs(path.read_text(), str(path))
    exported_path = tmp_path / "exported.ll"
    exported_path.write_text(verify_function_pair(pair, Options()).counterexample.llvm)
    process = subprocess.run(
        [alive_tv, "--smt-to=60000", exported_path], capture_output=True, text=True, check=False
    )
    assert "Transformation doesn't verify!" in process.stdout, process.stdout + process.stderr
    # A type error prints the same verdict, but no counterexample.
    assert "\nExample:" in process.stdout or "\nSource:" in process.stdout, process.stdout


DIAMOND = (
    "br i1 %c, label %a, label %b ; a: ; br label %b ; b: ; %r = phi i8 [ %x, %a ], [ 0, %0 ] ; ret i8 %r"
)
SELECT = "%r = select i1 %c, i8 %x, i8 0 ; ret i8 %r"
SWITCH = "switch i8 %x, label %d [ i8 1, label %a i8 2, label %a ] ; a: ; ret i8 %x ; d: ; unreachable"
LOW_BYTE = "%v = bitcast i16 %x to <2 x i8> ; %r = extractelement <2 x i8> %v, i32 0 ; ret i8 %r"
TRUNC = "%r = trunc i16 %x to i8 ; ret i8 %r"


@pytest.mark.parametrize(
    ("expected_kind", "arguments"),
    [
        (None, ("i8 (i1 %c, i8 %x)", DIAMOND, SELECT)),
        ("ub", ("i8 (i1 %c, i8 %x)", SELECT, DIAMOND)),
        (None, ("i8 (i1 noundef %c, i8 %x)", SELECT, DIAMOND)),
        (None, ("i8 (i8 %x)", SWITCH, "%r = and i8 %x, 3 ; ret i8 %r")),
        ("value", ("i8 (i8 %x)", SWITCH, "%r = and i8 %x, 1 ; ret i8 %r")),
        (None, ("i8 (i1 %c, i8 %x)", "br i1 %c, label %a, label %b ; a: ; %q = udiv i8 1, %x ; ret i8 0 ; b: ; ret i8 0", "ret i8 0")),
        ("ub", ("i8 (i1 %c, i8 %x)", "br i1 %c, label %a, label %b ; a: ; %q = udiv i8 1, %x ; ret i8 0 ; b: ; ret i8 0", "%q = udiv i8 1, %x ; ret i8 0")),
        (None, ("i8 (i16 %x)", LOW_BYTE, TRUNC)),
        ("value", ("i8 (i16 %x)", LOW_BYTE, TRUNC, None, 'target datalayout = "E"')),
        (None, ("i8 (i8 range(i8 -2, 2) %x)", "%r = ashr i8 %x, 1 ; ret i8 %r", "%r = ashr i8 %x, 7 ; ret i8 %r")),
        ("poison", ("i8 (i8 %x)", "ret i8 %x", "ret i8 %x", "range(i8 1, 0) i8 (i8 %x)")),
        ("ub", ("i8 (i8 %x)", "ret i8 0", "ret i8 0", "i8 (i8 noundef %x)")),
        ("poison", ("i8 (i8 %x)", "%r = call i8 @llvm.ctpop.i8(i8 %x) ; ret i8 %r", "%r = call i8 @llvm.ctpop.i8(i8 %x), !range !0 ; ret i8 %r", None, "!0 = !{i8 0, i8 3, i8 4, i8 9}")),
        (None, ("i8 (i8 %x)", 'call void @llvm.assume(i1 true) ["noundef"(i8 %x)] ; %f = freeze i8 %x ; ret i8 %f', "ret i8 %x")),
        ("poison", ("i8 (i8 %x)", "%f = freeze i8 %x ; ret i8 %f", "ret i8 %x")),
        ("undef", ("i8 ()", "%f = freeze i8 undef ; ret i8 %f", "ret i8 undef")),
        (None, ("i8 (i8 %x)", "%r = add i8 %x, undef ; ret i8 %r", "ret i8 undef")),
        (None, ("i32 (i32 %x, i32 %y)", "%a = add nsw i32 %x, 1 ; %f = freeze i32 %a ; %r = xor i32 %f, %y ; ret i32 %r", "%f = freeze i32 %x ; %a = add i32 %f, 1 ; %r = xor i32 %a, %y ; ret i32 %r")),
        (None, ("<2 x i8> (i8 %x)", "%v = insertelement <2 x i8> poison, i8 %x, i32 0 ; %r = shufflevector <2 x i8> %v, <2 x i8> poison, <2 x i32> zeroinitializer ; ret <2 x i8> %r", "%v = insertelement <2 x i8> poison, i8 %x, i32 0 ; %r = insertelement <2 x i8> %v, i8 %x, i32 1 ; ret <2 x i8> %r")),
        ("poison", ("<2 x i8> (i8 %i)", "ret <2 x i8> splat (i8 1)", "%r = insertelement <2 x i8> splat (i8 1), i8 1, i8 %i ; ret <2 x i8> %r")),
        (None, ("i1 (<4 x i1> %v)", "%r = call i1 @llvm.vector.reduce.or.v4i1(<4 x i1> %v) ; ret i1 %r", "%b = bitcast <4 x i1> %v to i4 ; %r = icmp ne i4 %b, 0 ; ret i1 %r")),
        (None, ("%T (i8 %x)", "%r = insertvalue %T { i1 true, [2 x i8] c\"a\\00\" }, i8 %x, 1, 1 ; ret %T %r", "%a = insertvalue [2 x i8] [i8 97, i8 poison], i8 %x, 1 ; %r = insertvalue %T { i1 true, [2 x i8] poison }, [2 x i8] %a, 1 ; ret %T %r", None, "%T = type { i1, [2 x i8] }")),
        ("value", ("i8 (i8 noundef %x)", "%c = icmp eq i8 %x, 2 ; %r = zext i1 %c to i8 ; ret i8 %r", "switch i8 %x, label %d [ i8 1, label %a i8 2, label %a ] ; a: ; ret i8 1 ; d: ; ret i8 0")),
        ("ub", ("i8 (i8 noundef %x)", "%c = icmp ne i8 %x, 2 ; call void @llvm.assume(i1 %c) ; ret i8 0", "switch i8 %x, label %d [ i8 1, label %a i8 2, label %a ] ; a: ; unreachable ; d: ; ret i8 0")),
        ("poison", ("i8 (i8 %x)", "%r = and i8 %x, 0 ; ret i8 %r", "%r = call i8 @llvm.umin.i8(i8 range(i8 0, 9) %x, i8 0) ; ret i8 %r")),
        ("poison", ("i8 (i1 %i)", "ret i8 1", "%r = extractelement <2 x i8> splat (i8 1), i1 %i ; ret i8 %r")),
        (None, ("i8 (<4 x i8> %v)", "%r = extractelement <4 x i8> %v, i1 true ; ret i8 %r", "%r = extractelement <4 x i8> %v, i128 1 ; ret i8 %r")),
        ("poison", ("i8 (<2 x i8> %v)", "%r = extractelement <2 x i8> %v, i8 0 ; ret i8 %r", "%b = bitcast <2 x i8> %v to i16 ; %r = trunc i16 %b to i8 ; ret i8 %r")),
        (None, ("i5 (<3 x i5> %v)", "%b = bitcast <3 x i5> %v to i15 ; %r = trunc i15 %b to i5 ; ret i5 %r", "%r = extractelement <3 x i5> %v, i8 2 ; ret i5 %r", None, 'target datalayout = "E"')),
        ("undef", ("i8 (i8 %x)", "%f = freeze i8 %x ; %z = and i8 %x, 0 ; %r = or i8 %f, %z ; ret i8 %r", "ret i8 %x")),
        ("ub", ("i8 (i1 %c)", "%z = zext i1 %c to i8 ; %o = or i8 %z, 2 ; %q = udiv i8 1, %o ; ret i8 0", "br i1 %c, label %a, label %a ; a: ; ret i8 0")),
        ("ub", ("i8 (i8 %x)", "ret i8 undef", "%q = udiv i8 1, %x ; ret i8 0")),
        ("value", ("<2 x i8> ()", "%s = sext i8 undef to i16 ; %r = bitcast i16 %s to <2 x i8> ; ret <2 x i8> %r", "ret <2 x i8> <i8 1, i8 -1>")),
        (None, ("[2 x i8] ()", 'ret [2 x i8] c"a\\\\"', "ret [2 x i8] [i8 97, i8 92]")),
        (None, ("i8 (i8 %x)", "%r = call i8 @llvm.ctpop.i8(i8 %x), !range !0 ; ret i8 %r", "ret i8 0", None, "!0 = distinct !{i8 0, i8 1}")),
        (None, ("i8 (ptr noundef %p, i8 %x)", "%r = add i8 %x, 0 ; ret i8 %r", "ret i8 %x", "i8 (ptr readnone captures(none) %p, i8 returned %x)")),
    ],
)  # fmt: skip
def test_verdict_and_counterexample_kind(expected_kind, arguments):
    result = verify_bodies(*arguments)
    assert result.verdict is (Verdict.REFUTED if expected_kind else Verdict.PROVED), result
    assert expected_kind is None or result.counterexample.kind == expected_kind


def test_undef_argument_is_reported_and_undef_inputs_can_be_disabled():
    fold = "i8 (i8 %y, i8 %x)", "%r = shl i8 %x, 1 ; ret i8 %r", "%r = add i8 %x, %x ; ret i8 %r"
    assert "%x is undef; add noundef or freeze %x" in verify_bodies(*fold).message
    assert verify_bodies(*fold, undef_inputs=False).verdict is Verdict.PROVED


@pytest.mark.parametrize(
    "body",
    [
        "%r = udiv i8 1, %x ; ret i8 %r",
        "%c = trunc i8 %x to i1 ; br i1 %c, label %a, label %a ; a: ; ret i8 0",
    ],
)
def test_added_noundef_is_refuted_by_partially_undef_argument(body):
    arguments = "i8 (i8 %x)", body, body, "i8 (i8 noundef %x)"
    counterexample = verify_bodies(*arguments).counterexample
    assert counterexample.kind == "ub"
    assert re.fullmatch(r"i8 (\d+) or (?!\1 )\d+ \(partially undef\)", counterexample.rows[0].value)
    assert verify_bodies(*arguments, undef_inputs=False).verdict is Verdict.PROVED


def test_added_noundef_is_proved_if_source_branches_on_argument():
    assert verify_bodies("i8 (i8 %x)", SWITCH, SWITCH, "i8 (i8 noundef %x)").verdict is Verdict.PROVED


def test_message_names_flag_to_drop():
    result = verify_bodies(
        "i8 (i8 %x)", "%r = mul nuw i8 %x, 2 ; ret i8 %r", "%r = shl nuw nsw i8 %x, 1 ; ret i8 %r"
    )
    assert "dropping 'nsw' from %r in @tgt (line 7)" in result.message


@pytest.mark.parametrize(
    ("construct", "line", "body", "prelude"),
    [
        ("a scalable vector", 4, "%y = add i8 %x, 1 ; %v = extractelement <vscale x 1 x i8> poison, i8 1 ; ret i8 0", ""),
        ("floating point", 3, "%f = uitofp i8 %x to x86_fp80 ; ret i8 0", ""),
        ("'returns_twice'", 3, "%r = call i8 @f() ; ret i8 %r", "declare i8 @f() returns_twice"),
        ("'noreturn'", 3, "%r = call i8 @llvm.ctpop.i8(i8 %x) noreturn ; ret i8 %r", ""),
        ("'!custom'", 3, "%r = add i8 %x, 1, !custom !0 ; ret i8 %r", "!0 = !{}"),
        ("'returned'", 3, "%r = call i8 @llvm.ctpop.i8(i8 returned %x) ; ret i8 %r", ""),
        ('"cold"', 3, 'call void @llvm.assume(i1 true) ["cold"()] ; ret i8 0', ""),
    ],
)  # fmt: skip
def test_unsupported_names_the_construct_and_its_line(construct, line, body, prelude):
    result = verify_bodies("i8 (i8 %x)", body, body, prelude=prelude)
    assert result.verdict is Verdict.UNSUPPORTED
    assert construct in result.message
    assert result.message.startswith(f"test.ll:{line}:")


@pytest.mark.parametrize(
    ("source_parameter", "target_parameter"),
    [
        ("ptr byval(i8)", "ptr"),
        ("<vscale x 1 x i8>", "<vscale x 1 x i8> noundef"),
        ("i8 zeroext", "i8"),
        ("i8", "i8 returned"),
    ],
)
def test_unmodelled_parameter_attribute_change_is_unsupported(source_parameter, target_parameter):
    assert (
        verify_bodies(
            f"i8 ({source_parameter} %p)", "ret i8 0", "ret i8 0", f"i8 ({target_parameter} %p)"
        ).verdict
        is Verdict.UNSUPPORTED
    )


def test_intrinsic_that_aborts_llvm_is_reported_with_location():
    text = "declare i8 @llvm.ctpop.i8(i8)\ndeclare i32 @llvm.ctlz.i64(i64)\ndefine i32 @src() { %r = call i32 @llvm.ctlz.i64(i64 1) ret i32 %r }"
    with pytest.raises(InputError, match=r"t.ll:2:13: .* @llvm.ctlz.i64"):
        list(find_pairs(text, "t.ll"))


def test_llvm_resets_intrinsic_attributes():
    """A function pair therefore does not need the declarations of its intrinsics."""
    assert (
        "noundef i8 @llvm"
        not in SourceFile("declare noundef i8 @llvm.ctpop.i8(i8)", "t.ll").canonicalize_text()
    )


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (
            "%r = lshr i32 %x, 31 ; ret i32 %r",
            "%c = icmp slt i32 %x, 0 ; %r = zext i1 %c to i32 ; ret i32 %r",
        ),
        ("%t = trunc i32 %x to i8 ; %r = zext i8 %t to i32 ; ret i32 %r", "%r = and i32 %x, 255 ; ret i32 %r"),
        ("%a = icmp sgt i32 %x, -1 ; %b = icmp slt i32 %x, 1 ; %c = select i1 %a, i1 %b, i1 false ; call void @llvm.assume(i1 %c) ; ret i32 %x", "ret i32 0"),
        ("%r = add i32 %x, -2147483648 ; ret i32 %r", "%r = xor i32 %x, -2147483648 ; ret i32 %r"),
    ],
)  # fmt: skip
def test_any_width_prints_provable_rule(source, target):
    result = verify_bodies("i32 (i32 %x)", source, target, any_width=True)
    assert result.all_widths
    assert "32" not in result.general
    assert verify_rule(parse_rules(result.general)[0], Options()).result.all_widths


def test_any_width_finds_the_smallest_failing_width():
    result = verify_bodies(
        "i8 (i8 %x)", "%r = add i8 %x, %x ; ret i8 %r", "%r = shl i8 %x, 1 ; ret i8 %r", any_width=True
    )
    assert result.counterexample.rows[0].value == "i1 0"


def test_any_width_preserves_noundef():
    fold = (
        "%r = select i1 %c, i8 %x, i8 0 ; ret i8 %r",
        "%m = sext i1 %c to i8 ; %r = and i8 %m, %x ; ret i8 %r",
    )
    assert verify_bodies("i8 (i1 %c, i8 noundef %x)", *fold, any_width=True).all_widths
    assert verify_bodies("i8 (i1 %c, i8 %x)", *fold, any_width=True).verdict is Verdict.REFUTED


def test_any_width_does_not_drop_flag_from_target_assumption():
    body = "%s = shl {} i8 %x, 2 ; %c = icmp ne i8 %s, 4 ; call void @llvm.assume(i1 %c) ; ret i8 %x"
    result = verify_bodies("i8 (i8 range(i8 0, 4) %x)", body.format(""), body.format("nuw"), any_width=True)
    assert result.verdict is Verdict.UNSUPPORTED


def test_command_pairs_functions_by_suffix():
    text = "".join(
        f"define i8 @{name}() {{ ret i8 {value} }}\n"
        for name, value in [("src_a", 1), ("tgt2", 3), ("src2", 2), ("tgt_a", 1), ("src3", 0)]
    )
    process = run_verify("-", "--json", input=text)
    results = [
        (result["name"], result["line"], result["verdict"])
        for result in json.loads(process.stdout)["results"]
    ]
    assert results == [("src_a", 1, "proved"), ("src2", 3, "refuted"), ("src3", 5, "invalid")]
    assert process.returncode == 2


def test_instcombine_refines_generated_functions(llvm):
    before = generate_module(7, 120, (3, 8))
    command = [llvm("opt"), "-passes=instcombine<no-verify-fixpoint>", "-S"]
    after = subprocess.run(command, input=before, capture_output=True, text=True, check=True).stdout
    verdicts = Counter(
        verify_function_pair(pair, Options(timeout=2)).verdict
        for pair in pair_modules(before, "a.ll", after, "b.ll")
    )
    assert verdicts[Verdict.PROVED] >= 114
    assert set(verdicts) <= {Verdict.PROVED, Verdict.UNKNOWN}
    reversed_verdicts = Counter(
        verify_function_pair(pair, Options(timeout=0.1)).verdict
        for pair in pair_modules(after, "b.ll", before, "a.ll")
    )
    assert reversed_verdicts[Verdict.REFUTED] > 10


def test_i20000_counterexample_is_reported():
    text = "".join(
        f"define i20000 @{name}(i20000 %x) {{ %r = {op} i20000 %x, 1 ret i20000 %r }}\n"
        for name, op in [("src", "lshr"), ("tgt", "ashr")]
    )
    assert json.loads(run_verify("-", "--json", input=text).stdout)["results"][0]["verdict"] == "refuted"
