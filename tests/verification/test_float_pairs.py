# ruff: noqa: E501
import re
from pathlib import Path

import pytest

from verifier.verification.functions.pairing import find_pairs
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

CORPUS = Path(__file__).parents[1] / "corpus" / "bugs-beyond-integers"
DECLARATIONS = """
declare void @use(float)
declare float @get()
declare float @floorf(float)
declare double @floor(double)
declare float @fminf(float, float)
declare float @sqrtf(float)
declare float @ceilf(float) nobuiltin
declare noundef float @truncf(float)
"""
F, FF, FFF = "float (float %x)", "float (float %x, float %y)", "float (float %x, float %y, float %z)"
NAN, INFINITY, DENORMAL = "0x7FF8000000000000", "0x7FF0000000000000", "0x36A0000000000000"


def print_pair(signature, source, target, target_signature=None):
    """` ; ` separates lines. A body with no `ret` returns `%r`."""
    text = DECLARATIONS
    for name, header, body in (("src", signature, source), ("tgt", target_signature or signature, target)):
        if "ret " not in body:
            body += f" ; ret {re.sub(r'^(noundef |nofpclass\(.*?\) )', '', header).partition(' (')[0]} %r"
        text += f"define {header.replace(' (', f' @{name}(', 1)} {{\n{body.replace(' ; ', chr(10))}\n}}\n"
    return text


def verify_text(text):
    (pair,) = find_pairs(text, "test.ll")
    return verify_function_pair(pair, Options())


def verify_bodies(*arguments):
    return verify_text(print_pair(*arguments))


#: A signature, a source, a target that refines it, and one that does not.
CASES = {
    "signed zero of a sum": (F, "ret float %x", None, "%r = fadd float %x, 0.0"),
    "identity of a sum": (F, "%r = fadd float %x, -0.0", "ret float %x", "%r = fadd float %x, 0.0"),
    "nsz result": (F, "%r = fadd nsz float %x, 0.0", "ret float %x", "%r = fneg float %x"),
    "nsz is not added": (FF, "%r = fmul float %x, %y", "%r = fmul float %y, %x", "%r = fmul nsz float %x, %y"),
    "nsz divisor": ("float ()", "%r = fdiv nsz float 1.0, -0.0", f"ret float {INFINITY}", "ret float 0.0"),
    "nsz sign operand": ("float ()", "%r = call nsz float @llvm.copysign(float 1.0, float 0.0)", "ret float -1.0", "ret float 0.0"),
    "zero sign reaches a divisor": (F, "%a = fadd float %x, 1.0 ; %r = fdiv float 1.0, %a", "%a = fadd float 1.0, %x ; %r = fdiv float 1.0, %a", "%a = fadd nsz float %x, 1.0 ; %r = fdiv float 1.0, %a"),
    "nnan operand": (F, "%r = fsub nnan float %x, %x", "ret float 0.0", "ret float -0.0"),
    "nnan result": ("float (float nofpclass(nan) %x)", "%r = fsub float %x, %x", "%r = fsub float %x, %x ; %d = fneg float %r", "%r = fsub nnan float %x, %x"),
    "ninf operand": (F, "%r = fdiv nnan ninf float 0.0, %x ; %a = call float @llvm.fabs(float %r) ; ret float %a", "ret float 0.0", "ret float -0.0"),
    "ninf comparison": ("i1 (float %x)", "%r = fcmp olt float %x, 1.0", "%r = fcmp ogt float 1.0, %x", "%r = fcmp ninf olt float %x, 1.0"),
    "negated difference": (FF, "%a = fsub float %x, %y ; %r = fneg nsz float %a", "%r = fsub nsz float %y, %x", "%r = fsub nsz float %x, %y"),
    "negated quotient": (FF, "%a = fdiv float %x, %y ; %r = fneg float %a", "%a = fneg float %y ; %r = fdiv float %x, %a", "%a = fneg float %y ; %r = fdiv float %a, %x"),
    "reciprocal": (F, "%r = fdiv float %x, 4.0", "%r = fmul float %x, 0.25", "%r = fmul float %x, 0.5"),
    "inexact reciprocal": (F, "%r = fdiv float %x, 3.0", None, "%r = fmul float %x, 0x3FD5555560000000"),
    "associativity": (FFF, "%a = fadd float %x, %y ; %r = fadd float %a, %z", "%a = fadd float %y, %x ; %r = fadd float %z, %a", "%a = fadd float %y, %z ; %r = fadd float %x, %a"),
    "remainder": (FF, "%r = frem float %x, %y", "%a = fneg float %y ; %r = frem float %x, %a", "%a = fneg float %x ; %r = frem float %a, %y"),
    "fneg keeps a payload": (F, "%r = fneg float %x", "%a = bitcast float %x to i32 ; %b = xor i32 %a, -2147483648 ; %r = bitcast i32 %b to float", "%r = fsub float -0.0, %x"),
    "preferred NaN": ("float ()", "%r = fdiv float 0.0, 0.0", "ret float 0xFFF8000000000000", "ret float 0x7FF8000020000000"),
    "propagated NaN": (F, "%r = fadd float %x, 0x7FF4000000000000", "ret float 0x7FFC000000000000", "ret float 0x7FF2000000000000"),
    "quiet NaN stays quiet": (F, "%r = fadd float %x, 0x7FFC000000000000", f"ret float {NAN}", "ret float 0x7FF4000000000000"),
    "payload is chosen once": ("void (float %x)", "%a = fmul float %x, 3.0 ; %b = fmul float %x, 3.0 ; call void @use(float %a) ; call void @use(float %b) ; ret void", "%a = fmul float %x, 3.0 ; call void @use(float %a) ; call void @use(float %a) ; ret void", "%a = fmul float %x, 3.0 ; call void @use(float %a) ; call void @use(float %x) ; ret void"),
    "payload of a shared operand": ("float (float noundef %x, ptr %p)", "%a = fmul float %x, 3.0 ; store float %a, ptr %p ; %r = fadd float %a, 1.0", "%a = fmul float 3.0, %x ; store float %a, ptr %p ; %r = fsub float %a, -1.0", "%a = fmul float %x, 3.0 ; store float %a, ptr %p ; %b = fmul float %x, 3.0 ; %r = fadd float %b, 1.0"),
    "canonicalize quiets": (F, "%r = call float @llvm.canonicalize(float %x)", "%a = call float @llvm.canonicalize(float %x) ; %r = call float @llvm.canonicalize(float %a)", "ret float %x"),
    "select flags": ("float (i1 %c, float %x)", "%r = select nnan nsz i1 %c, float %x, float 0.0", "%r = select nnan i1 %c, float %x, float -0.0", "%r = select ninf i1 %c, float %x, float 0.0"),
    "phi flags": ("float (float %x)", "br label %b ; b: ; %r = phi nnan float [%x, %0]", "%r = fmul float %x, 1.0", "br label %b ; b: ; %r = phi ninf float [%x, %0]"),
    "flags of an unknown call": ("i1 ()", "%a = call nnan float @get() ; %r = fcmp ord float %a, 0.0", "%a = call nnan float @get() ; ret i1 true", None),
    "unordered comparison": ("i1 (float %x, float %y)", "%a = fcmp olt float %x, %y ; %r = xor i1 %a, true", "%r = fcmp uge float %x, %y", "%r = fcmp oge float %x, %y"),
    "class test": ("i1 (bfloat %x)", "%r = call i1 @llvm.is.fpclass(bfloat %x, i32 99)", "%r = fcmp ueq bfloat %x, 0.0", "%r = fcmp oeq bfloat %x, 0.0"),
    "sign of a class": ("i1 (float %x)", "%a = fmul nsz float %x, 1.0 ; %r = call i1 @llvm.is.fpclass(float %x, i32 32)", None, "%a = fmul nsz float %x, 1.0 ; %r = call i1 @llvm.is.fpclass(float %a, i32 32)"),
    "nofpclass": ("i1 (float nofpclass(nan ninf) %x)", "%r = fcmp ogt float %x, 0xFFF0000000000000", "ret i1 true", f"%r = fcmp olt float %x, {INFINITY}"),
    "minimum": (FF, "%r = call float @llvm.minimum(float %x, float %y)", "%a = fneg float %x ; %b = fneg float %y ; %m = call float @llvm.maximum(float %b, float %a) ; %r = fneg float %m", "%r = call float @llvm.minnum(float %x, float %y)"),
    "signaling minnum": (FF, "%r = call float @llvm.minimumnum(float %x, float %y)", "%r = call float @llvm.minimumnum(float %y, float %x)", "%r = call float @llvm.minnum(float %x, float %y)"),
    "minnum": (FF, "%r = call float @llvm.minnum(float %x, float %y)", "%r = call float @llvm.minimumnum(float %y, float %x)", "%r = call float @llvm.maxnum(float %x, float %y)"),
    "fmuladd": (FFF, "%r = call float @llvm.fmuladd(float %x, float %y, float %z)", "%r = call float @llvm.fma(float %y, float %x, float %z)", "%r = call float @llvm.fma(float %x, float %z, float %y)"),
    "fma": (FFF, "%r = call float @llvm.fma(float %x, float %y, float %z)", "%a = fneg float %x ; %b = fneg float %y ; %r = call float @llvm.fma(float %a, float %b, float %z)", "%r = call float @llvm.fmuladd(float %x, float %y, float %z)"),
    "square root": ("i1 (double %x)", "%a = call double @llvm.sqrt(double %x) ; %r = fcmp olt double %a, 0.0", "ret i1 false", "%r = fcmp olt double %x, 0.0"),
    "floor": (F, "%r = call float @llvm.floor(float %x)", "%a = fneg float %x ; %b = call float @llvm.ceil(float %a) ; %r = fneg float %b", "%r = call float @llvm.trunc(float %x)"),
    "floor is at most its operand": ("i1 (half noundef %x)", "%a = call half @llvm.floor(half %x) ; %r = fcmp ole half %a, %x", "%r = fcmp ord half %x, 0.0", "ret i1 true"),
    "ldexp": (F, "%r = call float @llvm.ldexp(float %x, i32 -3)", "%r = fmul float %x, 0.125", "%r = fmul float %x, 8.0"),
    "narrowed sum": (FF, "%a = fpext float %x to double ; %b = fpext float %y to double ; %s = fadd double %a, %b ; %r = fptrunc double %s to float", "%r = fadd float %x, %y", "%r = fsub float %x, %y"),
    "double rounding": ("half (double %x)", "%a = fptrunc double %x to float ; %r = fptrunc float %a to half", None, "%r = fptrunc double %x to half"),
    "integer round trip": ("i32 (i32 %x)", "%a = sitofp i32 %x to double ; %r = fptosi double %a to i32", "ret i32 %x", "%a = sitofp i32 %x to float ; %r = fptosi float %a to i32"),
    "unsigned round trip": ("i8 (i16 %x)", "%r = trunc i16 %x to i8", None, "%a = sitofp i16 %x to float ; %r = fptoui float %a to i8"),
    "inexact round trip": ("i32 (i32 %x)", "%a = uitofp i32 %x to float ; %r = fptoui float %a to i32", None, "ret i32 %x"),
    "integer comparison": ("i1 (i32 %x)", "%a = sitofp i32 %x to float ; %r = fcmp olt float %a, 2.5", "%r = icmp slt i32 %x, 3", "%r = icmp slt i32 %x, 2"),
    "nneg": ("float (i8 %x)", "%r = sitofp i8 %x to float", "%a = sext i8 %x to i32 ; %r = sitofp i32 %a to float", "%r = uitofp nneg i8 %x to float"),
    "nneg source": ("float (i8 %x)", "%r = uitofp nneg i8 %x to float", "%r = sitofp i8 %x to float", "ret float 0.0"),
    "saturation": ("i8 (float %x)", "%r = call i8 @llvm.fptosi.sat(float %x)", "%a = call float @llvm.trunc(float %x) ; %r = call i8 @llvm.fptosi.sat(float %a)", "%r = fptosi float %x to i8"),
    "vector": ("<2 x half> (<2 x half> %x)", "%a = fmul <2 x half> %x, <half 3.0, half 5.0> ; %r = fneg <2 x half> %a", "%r = fmul <2 x half> %x, <half -3.0, half -5.0>", "%r = fmul <2 x half> %x, splat (half -3.0)"),
    "reduction": ("float (float %s, <2 x float> %v)", "%r = call float @llvm.vector.reduce.fadd(float %s, <2 x float> %v)", "%x = extractelement <2 x float> %v, i32 0 ; %y = extractelement <2 x float> %v, i32 1 ; %a = fadd float %s, %x ; %r = fadd float %a, %y", "%x = extractelement <2 x float> %v, i32 0 ; %y = extractelement <2 x float> %v, i32 1 ; %a = fadd float %x, %y ; %r = fadd float %s, %a"),
    "other format": ("x86_fp80 (x86_fp80 %x, ptr %p)", "%a = fneg x86_fp80 %x ; store x86_fp80 %a, ptr %p ; %b = load x86_fp80, ptr %p ; %r = fneg x86_fp80 %b", "%a = fneg x86_fp80 %x ; store x86_fp80 %a, ptr %p ; ret x86_fp80 %x", "store x86_fp80 %x, ptr %p ; ret x86_fp80 %x"),
    "library function": (F, "%a = fpext float %x to double ; %b = call double @floor(double %a) ; %r = fptrunc double %b to float", "%r = call float @floorf(float %x)", "%r = call float @llvm.ceil(float %x)"),
    "fmin": (FF, "%r = call float @fminf(float %x, float %y)", "%r = call nsz float @llvm.minnum(float %x, float %y)", "%r = call float @llvm.minimum(float %x, float %y)"),
    "library function without errno": (F, "%r = call float @sqrtf(float %x) memory(none)", "%r = call float @llvm.sqrt(float %x)", "ret float %x"),
    "flushed result": ('float () "denormal-fp-math"="preserve-sign,ieee"', f"%r = fmul float {DENORMAL}, -1.0", "ret float -0.0", "ret float 0.0"),
    "result need not be flushed": ('float () "denormal-fp-math"="positive-zero,ieee"', f"%r = fmul float {DENORMAL}, -1.0", "ret float 0xB6A0000000000000", "ret float -0.0"),
    "canonicalize flushes": ('float () "denormal-fp-math-f32"="positive-zero,ieee"', f"%r = call float @llvm.canonicalize(float {DENORMAL})", "ret float 0.0", f"ret float {DENORMAL}"),
    "undef operand": (F, "%r = fadd float %x, undef", f"ret float {NAN}", "ret float poison"),
}  # fmt: skip


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[2]])
def test_correct_target_is_proved(name):
    signature, source, target, _ = CASES[name]
    result = verify_bodies(signature, source, target)
    assert result.verdict == "proved", result.message


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[3]])
def test_incorrect_target_is_refuted(name):
    signature, source, _, target = CASES[name]
    result = verify_bodies(signature, source, target)
    assert result.verdict == "refuted", result.message


@pytest.mark.parametrize(
    "path",
    sorted(
        path
        for prefix in ("clamp", "denormal", "negated", "nofpclass")
        for path in CORPUS.glob(f"{prefix}-*")
    ),
    ids=lambda path: path.stem,
)
def test_corpus_verdict_matches_expectation(path):
    result = verify_text(path.read_text())
    assert result.verdict == re.search(r"expect: (\w+)", path.read_text())[1]
    if result.counterexample:
        assert verify_text(result.counterexample.llvm).verdict == "refuted"


@pytest.mark.parametrize(
    ("expected", "source", "target"),
    [
        ("'reassoc'", "%a = fadd reassoc float %x, %y ; %r = fadd reassoc float %a, %z", "%a = fadd float %y, %z ; %r = fadd float %x, %a"),
        ("'arcp'", "%r = fdiv arcp float %x, 3.0", "%r = fmul float %x, 0x3FD5555560000000"),
        ("'contract' on %r", "%r = fmul reassoc float %x, %y", "%r = fmul contract float %x, %y"),
        ("'afn' on %r", "%r = fneg float %x", "%r = fneg afn float %x"),
        ("'reassoc' on %r", "%a = fmul reassoc float %x, %y ; %r = fadd float %a, %z", "%a = fmul reassoc float %x, %y ; %r = fadd reassoc float %a, %z"),
        ("'arcp' on %a", "%a = fdiv arcp float %x, %y ; %b = fdiv float %x, %y ; %r = fadd float %a, %b", "%a = fdiv arcp float %x, %y ; %r = fadd float %a, %a"),
        ("'sin'", "%r = call float @llvm.sin(float 0.5)", "ret float 0.5"),
        ("@sqrtf", "%r = call float @sqrtf(float %x)", "%r = call float @llvm.sqrt(float %x)"),
        ("@truncf", "%r = call float @llvm.trunc(float %x)", "%r = call float @truncf(float %x)"),
        ("target-specific NaN", "ret float 0x7FF8000000000000", "%a = fdiv float 0.0, 0.0 ; %r = call float @llvm.fabs(float %a)"),
    ],
)  # fmt: skip
def test_unknown_verdict_names_its_cause(expected, source, target):
    result = verify_bodies(FFF, source, target)
    assert result.verdict == "unknown"
    assert expected in result.message


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("%a = fneg float %x ; %b = fmul fast float %a, %y ; %r = fadd float %b, %z", "%b = fmul fast float %y, %x ; %r = fsub float %z, %b"),
        ("%a = fneg float %x ; %b = fneg float %a ; %r = call float @llvm.sin(float %b)", "%r = call float @llvm.sin(float %x)"),
    ],
)  # fmt: skip
def test_proof_that_needs_no_rewrite_flag_or_inexact_value_succeeds(source, target):
    assert verify_bodies(FFF, source, target).verdict == "proved"


def test_nobuiltin_function_has_no_library_semantics():
    result = verify_bodies(F, "%r = call float @ceilf(float %x)", "%r = call float @llvm.ceil(float %x)")
    assert result.verdict == "refuted"


def test_nan_signs_of_two_uses_of_undef_are_not_refuted():
    body = "%r = {} ; call void @use(float %r)".format
    result = verify_bodies(F, body("fsub float -0.0, %x"), body("fneg float %x"))
    assert result.verdict == "proved" or "depends on undef" in result.message


def test_changed_denormal_mode_is_unknown():
    result = verify_bodies(
        F + ' "denormal-fp-math"="preserve-sign"', "%r = fneg nnan float %x", "%r = fneg float %x", F
    )
    assert (result.verdict, "denormal mode" in result.message) == ("unknown", True)


def test_added_fast_math_attribute_is_unknown():
    body = "%r = fadd float %x, 1.0"
    result = verify_bodies(F, body, body, F + ' "no-nans-fp-math"="true"')
    assert (result.verdict, "no-nans-fp-math" in result.message) == ("unknown", True)


@pytest.mark.parametrize(
    ("expected", "signature", "body"),
    [
        ("strictfp", F + " strictfp", "%r = fadd float %x, 1.0"),
        ("ppc_fp128", "ppc_fp128 (ppc_fp128 %x)", "%r = fmul ppc_fp128 %x, %x"),
    ],
)
def test_unsupported_verdict_names_the_construct(expected, signature, body):
    result = verify_bodies(signature, body, body)
    assert result.verdict == "unsupported"
    assert expected in result.message


@pytest.mark.parametrize(
    ("keyword", "target_signature", "flags"),
    [("nsz", F, "nsz"), ("ninf", F, "ninf"), ("nofpclass", f"nofpclass(zero) {F}", "")],
)
def test_repair_names_flag_to_drop(keyword, target_signature, flags):
    result = verify_bodies(F, "%r = fmul float %x, 2.0", f"%r = fmul {flags} float %x, 2.0", target_signature)
    assert f"dropping '{keyword}'" in result.message


def test_counterexample_shows_decimals_bits_and_dynamic_mode():
    signature = 'i1 (half noundef %x) "denormal-fp-math"="dynamic"'
    result = verify_bodies(
        signature, "%r = fcmp oeq half %x, 0.0", "%r = call i1 @llvm.is.fpclass(half %x, i32 96)"
    )
    values = {row.name: row.value for row in result.counterexample.rows}
    assert values["%x"] == "half 6e-08 (0x0001)"
    assert values["denormal input mode"] != "ieee"


def test_target_may_keep_but_not_add_speculatable():
    source, target, signature = "%r = fadd float %x, -0.0", "ret float %x", F + " speculatable"
    assert verify_bodies(signature, source, target).verdict == "proved"
    assert verify_bodies(F, source, target, signature).verdict == "unsupported"


@pytest.mark.parametrize(
    ("step", "is_correct"),
    [("fmul float 3.0, %a", True), ("fmul nsz float %a, 3.0", False), ("fmul reassoc float %a, 3.0", False)],
)
def test_loop_is_proved_only_without_added_flags(step, is_correct):
    format_loop = "br label %l ; l: ; %a = phi float [%x, %0], [%r, %l] ; %i = phi i32 [0, %0], [%j, %l] ; %r = {} ; %j = add i32 %i, 1 ; %c = icmp ult i32 %j, %n ; br i1 %c, label %l, label %e ; e: ; ret float %r".format
    result = verify_bodies(
        "float (float noundef %x, i32 noundef %n)", format_loop("fmul float %a, 3.0"), format_loop(step)
    )
    assert (result.verdict == "proved") == is_correct, result.message


@pytest.mark.parametrize(
    ("function", "operand", "result", "verdict"),
    [
        ("sin", "%n", "fneg float %f", "proved"),
        ("sin", "%n", "fadd float %f, -0.0", "unknown"),
        ("cos", "%n", "fadd float %f, -0.0", "proved"),
        ("exp", "%n", "fneg float %f", "unknown"),
        ("sin", "-0.0", "fneg float 0.0", "proved"),
        ("cos", "-0.0", "fneg float -1.0", "proved"),
        ("log", "1.0", "fneg float -0.0", "proved"),
        ("log", "1.0", "fneg float 0.0", "unknown"),
    ],
)
def test_inexact_function_has_the_identities_of_annex_f(function, operand, result, verdict):
    call = f"call nnan float @llvm.{function}.f32"
    source = f"%n = fneg float %x ; %r = {call}(float {operand}) ; ret float %r"
    target = f"%f = {call}(float %x) ; %r = {result} ; ret float %r"
    assert verify_bodies("float (float %x)", source, target).verdict == verdict
