"""Rules with floating-point types, and rules in vector syntax."""

import subprocess
import sys

import pytest

from verifier import api
from verifier.dsl.float_literals import encode_literal
from verifier.dsl.lexer import lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.export.queries import export_pair
from verifier.ledger.file_format import LedgerEntry, format_ledger, parse_ledger
from verifier.terms.floats import FORMATS
from verifier.verification.batch import prove_rule_text
from verifier.verification.result import Options
from verifier.verification.rules.verifier import verify_rule_text

ALL_FORMATS = ("half", "bfloat", "float", "double")


def expand_lines(text):
    return text.replace(" // ", "\n").replace(" => ", "\n=>\n")


def verify_text(text, **options):
    (rule_text,) = lex_rules(expand_lines(text), "a.opt")
    return verify_rule_text(rule_text, OpcodeRegistry(), Options(**options)).result


@pytest.mark.parametrize(
    ("template", "correct", "incorrect"),
    [
        ("%r = fadd half %x, {} => %r = %x", "-0.000000e+00", "0.0"),
        ("%r = fadd {} half %x, 0 => %r = %x", "nsz", "nnan ninf"),
        ("%r = fsub {} half %x, %x => %r = 0.0", "nnan", "nsz"),
        ("%r = fmul nnan half %x, %y => %r = fmul {} %y, %x", "nnan", "ninf"),
        ("%r = fmul half %x, %y => %r = fmul {} %y, %x", "", "nsz"),
        ("%r = fsub half %x, C => %r = fadd %x, {}", "-C", "0.0 - C"),
        ("%r = fneg half %x => %r = {}", "fneg %x", "fsub -0.0, %x"),
        ("Pre: {}(%x) // %r = fadd half %x, 0.0 => %r = %x", "CannotBeNegativeZero", "isKnownNeverNaN"),
        ("Pre: {} // %r = fcmp ord half %x, 0.0 => %r = true", "isKnownNeverNaN(%x)", "!isNaN(%x)"),
        ("Pre: {} // %r = copysign half %x, C => %r = fabs %x", "!isNegative(C)", "C >= 0.0"),
        ("Pre: C {} 0.0 // %r = fcmp ogt (fabs half %x), C => %r = fcmp ord %x, 0.0", "<", "u<"),
        ("Pre: {}(C) // %r = fdiv bfloat %x, C => %r = fmul %x, 1.0 / C", "hasExactInverse", "isNormal"),
        ("%r = fcmp {} half %x, %x => %r = true", "ueq", "oeq"),
        ("%r = select {} true, half %x, %y => %r = fadd nnan %x, -0.0", "nnan", "ninf"),
        ("%r = sitofp (zext i8 %x to i16) to half => %r = uitofp {} %x", "", "nneg"),
        ("%r = fptosi (sitofp {} %x to half) to i16 => %r = ZExtOrTrunc (sext %x to i32)", "i12", "i13"),
        ("%r = uitofp {} i8 %x to half => %r = sitofp %x", "nneg", ""),
        ("%r = is.fpclass half %x, {} => %r = fcmp uno %x, 0.0", "3", "2"),
        ("%r = xor (is.fpclass half %x, C), true => %r = is.fpclass %x, {}", "C ^ 1023", "~C"),
        ("%r = bitcast (xor (bitcast half %x), {}) => %r = fneg %x", "0x8000", "0x4000"),
        ("%r = call nnan half @llvm.{}.f16(half 1.5) => %r = 1.0", "trunc", "ceil"),
        ("%r = freeze half poison => %r = {}", "nan", "poison"),
        ("%r = fadd half %x, undef => %r = {}", "nan", "1.0"),
        ("%r = fneg nsz (select undef, half 0.0, 0.0) => %r = select {}, 0.0, -0.0", "true", "undef"),
        ("%r = add <2 x i8> %x, <i8 {0}, i8 {0}> => %r = %x", "0", "1"),
        ("%r = fmul <4 x half> %x, splat (half {}) => %r = %x", "0xH3C00", "0xH3C01"),
        (
            "%r = call <2 x i8> @llvm.{}.v2i8(<2 x i8> %x, <2 x i8> zeroinitializer) => %r = %x",
            "umax",
            "umin",
        ),
        ("%r = select i1 %c, <vscale x 2 x i8> %x, %{} => %r = %x", "x", "y"),
    ],
)
def test_correct_rule_is_proved_and_its_variant_is_refuted(template, correct, incorrect):
    assert verify_text(template.format(correct)).verdict == "proved"
    assert verify_text(template.format(incorrect)).verdict == "refuted"


@pytest.mark.parametrize(
    ("text", "formats", "widths"),
    [
        ("%r = fneg (fneg %x) => %r = %x", ALL_FORMATS, ""),
        ("%r = fabs 65536.0 => %r = 65536.0", ALL_FORMATS[1:], ""),
        ("%r = fabs 0.1 => %r = 0.1", ("double",), ""),
        ("Pre: width(%x) == 32 // %r = fneg (fneg %x) => %r = %x", ("float",), ""),
        ("%r = bitcast (bitcast i16 %x) to i16 => %r = %x", ALL_FORMATS[:2], "16"),
        ("%r = uitofp (zext %x) to float => %r = uitofp %x", ("float",), "1,8,16,32,64"),
    ],
)
def test_result_and_ledger_list_the_proved_typings(text, formats, widths):
    result = verify_text(text)
    assert (result.formats, result.widths, result.all_widths) == (formats, widths, False)
    entry = LedgerEntry("a", "a.opt", result.digest, result.coverage, None)
    assert parse_ledger(format_ledger([entry]), "ledger.txt") == [entry]


def test_instances_are_the_proved_typings():
    text = "Pre: width(%x) == 16 // %r = fneg (fneg %x) => %r = %x"
    (proved,) = prove_rule_text(expand_lines(text), OpcodeRegistry())
    assert not proved.is_proved_at({})
    assert [instance.rule.root.format.name for instance in proved.list_instances()] == ["half", "bfloat"]


def test_rule_that_fails_at_one_format_is_refuted():
    counterexample = verify_text("%r = fcmp oeq (fadd 2048.0, 1.0), 2048.0 => %r = true").counterexample
    assert counterexample.scope == "fails at float; proved at half, at bfloat"
    assert "float 2049.0 (0x45001000)" in [row.value for row in counterexample.rows]


def test_widths_option_selects_the_integer_widths():
    text = "Pre: width(%x) != 32 && width(%x) < 14 // %r = fptosi (sitofp %x to half) => %r = %x"
    assert verify_text(text).widths == "1,8"
    assert verify_text(text, widths=(13,)).verdict == "refuted"


@pytest.mark.parametrize(
    ("text", "frozen", "exclusive"),
    [
        ("%r = fadd half %x, -0.0 => %r = %x", (), ()),
        ("%r = fmul half %x, 2.0 => %r = fadd %x, %x", ("%x",), ()),
        (
            "%r = fneg nsz (select %c, half %x, %x) => %r = select %c, (fneg nsz %x), (fneg %x)",
            ("%c", "%x"),
            (),
        ),
        ("%r = fneg nsz (select %c, half 0.0, 0.0) => %r = select %c, 0.0, -0.0", ("%c",), ()),
        ("%r = fsub half %x, (fneg %y) => %r = fadd %x, %y", (), ()),
        ("%m = fmul half %x, C // %r = fneg %m => %r = fmul %x, -C", (), ("%m",)),
        (
            "%z = fadd nsz half 0.0, 0.0 // %r = select %c, %z, %z => %r = select %c, 0.0, -0.0",
            ("%c",),
            ("%z",),
        ),
    ],
)
def test_side_conditions_are_inferred(text, frozen, exclusive):
    scope = verify_text(text).coverage
    assert (scope.frozen, scope.exclusive) == (frozen, exclusive)


@pytest.mark.parametrize(
    ("text", "verdict", "message"),
    [
        ("%r = fadd reassoc (fadd reassoc %x, C1), C2 => %r = fadd %x, C1 + C2", "unknown", "'reassoc'"),
        (
            "%r = fmul %x, %y => %r = fmul arcp %y, %x",
            "unknown",
            "does not justify the fast-math flag 'arcp'",
        ),
        ("%r = fneg afn (fneg (fmul %x, %y)) => %r = fmul afn %x, %y", "unknown", "flag 'afn'"),
        ("%r = fmul fast %x, %y => %r = fmul fast %y, %x", "proved", ""),
        ("Pre: isNaN(C) && isInf(C) // %r = fadd %x, C => %r = %x", "vacuous", "never fire"),
        ("%r = fadd float %x, 0.1 => %r = %x", "invalid", "0.1 is not exactly representable in float"),
        ("%r = fadd float %x, double %y => %r = %x", "invalid", "expected float, found double"),
        ("%r = fadd (add %x, 1), %y => %r = %x", "invalid", "expected a floating-point type"),
        ("%r = fadd %x, C => %r = fadd %x, C & C", "invalid", "an integer of '&'"),
        ("%r = fpext double %x => %r = 0.0", "invalid", "no floating-point formats"),
        ("%r = fadd nsw %x, %y => %r = %x", "invalid", "does not take 'nsw'"),
        ("%r = add nnan %x, %y => %r = %x", "invalid", "does not take 'nnan'"),
        ("%r = is.fpclass %x, %y => %r = true", "invalid", "must be a constant"),
        ("%r = call @llvm.sin(%x) => %r = %x", "unsupported", "llvm.sin"),
        ("%r = fadd <2 x fp128> %x, %y => %r = %x", "unsupported", "fp128"),
        ("%r = add <2 x i8> %x, <i8 0, i8 poison> => %r = %x", "unsupported", "non-splat"),
        ("%r = shufflevector <2 x i8> %x, %y, zeroinitializer => %r = %x", "unsupported", "shufflevector"),
        ("%r = bitcast <2 x float> %x to i64 => %r = 0", "unsupported", "a vector and a scalar"),
        ("%r = bitcast <2 x float> %x to <4 x i16> => %r = 0", "unsupported", "lanes"),
        ("%r = select (freeze i1 poison), <2 x i8> %x, %y => %r = %x", "unsupported", "scalar condition"),
        (
            "%c = icmp slt i16 (bitcast (fneg nsz half 0.0)), 0 // %r = select %c, <2 x i8> 0, 1"
            " => %r = and (freeze poison), 1",
            "unsupported",
            "scalar condition",
        ),
    ],
)
def test_verdict_names_its_cause(text, verdict, message):
    result = verify_text(text)
    assert result.verdict == verdict and message in result.message


@pytest.mark.parametrize(
    ("text", "format_name", "bits"),
    [
        ("-1.5", "half", 0xBE00),
        ("0x3FB99999A0000000", "float", 0x3DCCCCCD),
        ("0x7FF4000000000000", "float", 0x7FA00000),
        ("-inf", "bfloat", 0xFF80),
        ("0xR3F80", "bfloat", 0x3F80),
        ("0xR3F80", "half", None),
        ("0x7FF0000000000001", "float", None),
        ("1e999", "double", None),
    ],
)
def test_literal_is_encoded_only_if_exact(text, format_name, bits):
    assert encode_literal(text, FORMATS[format_name]) == bits


def test_fcmp_without_predicate_is_a_family():
    texts = list(lex_rules(expand_lines("%r = fcmp nnan CC %x, %y => %r = fcmp CC %x, %y"), "a.opt"))
    assert len({text.digest for text in texts}) == 16


def test_function_and_instruction_have_different_digests():
    texts = lex_rules("%r = fabs(C)\n=>\n%r = C\n\n%r = fabs (C)\n=>\n%r = C", "a.opt")
    assert len({text.digest for text in texts}) == 2


def test_integer_rule_imports_no_floating_point_module():
    script = (
        "import sys\nfrom verifier.verification.batch import OpcodeRegistry, prove_rule_text\n"
        "prove_rule_text('%r = add %x, 0\\n=>\\n%r = %x', OpcodeRegistry())\n"
        "print([name for name in sys.modules if name.startswith('verifier') and 'float' in name])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def verify_pair_text(llvm_text):
    (result,) = api.prove_pairs(llvm_text, jobs=1)
    return result.verdict


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Pre: CannotBeNegativeZero(%x) // %r = fadd %x, 0.0 => %r = %x", "proved"),
        ("Pre: isKnownNeverNaN(%x) // %r = fadd %x, 0.0 => %r = %x", "refuted"),
        ("%r = fmul nnan (fneg %x), C => %r = fmul nnan %x, -C", "proved"),
        ("%r = fmul nnan C1, C2 => %r = C1 * C2", "proved"),
        ("%r = fmul nnan C1, C2 => %r = C1 / C2", "refuted"),
    ],
)
def test_exported_pair_has_the_verdict_of_the_rule(text, verdict):
    (rule_text,) = lex_rules(expand_lines(text), "a.opt")
    (llvm_text,) = export_pair(rule_text, OpcodeRegistry(), Options(), 16).file_contents
    assert "define half @src" in llvm_text and verify_pair_text(llvm_text) == verdict


def test_counterexample_is_a_refuted_pair():
    llvm_text = verify_text("%r = fadd %x, C => %r = %x").counterexample.llvm
    assert "@main" in llvm_text and verify_pair_text(llvm_text) == "refuted"
