"""Verdicts on rules, with a case for each verdict, proof method and kind of counterexample."""

# ruff: noqa: E501
import subprocess

import pytest

from verifier.dsl.lexer import lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.smt.parametric.solver import ParametricWidthSolver
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule_text


def verify_inline_rule(text, **options):
    (rule,) = lex_rules(text.replace(" ; ", "\n"), "test.opt")
    return verify_rule_text(rule, OpcodeRegistry(), Options(**options)).result


def get_row_values(result, side="input"):
    return {row.name: row.value for row in result.counterexample.rows if row.side == side}


UMIN = "%s = sub %a, %b ; %r = umin %s, %a ; => ; %s, %c = usubo %a, %b ; %r = select %c, %a, %s"


@pytest.mark.parametrize(
    ("method", "text"),
    [
        ("normal-form", "%r = mul (add %x, %y), (sub %x, %y) ; => ; %r = sub (mul %x, %x), (mul %y, %y)"),
        ("normal-form", "%r = trunc (mul %x, %y) ; => ; %r = mul (trunc %x), (trunc %y)"),
        ("normal-form", "%r = bswap (bswap %x) ; => ; %r = %x"),
        ("bit-serial", UMIN),
        ("bit-serial", "%r = add (and %x, %y), (lshr (xor %x, %y), 1) ; => ; %r = sub (or %x, %y), (sub (xor %x, %y), (lshr (xor %x, %y), 1))"),
        ("bit-serial", "%r = trunc (smax (sub (zext Ty %a), (zext Ty %b)), 0) to Ty ; => ; %r = usub.sat %a, %b"),
        ("bit-serial", "%r = shl (add (lshr %x, C), %y), C ; => ; %r = and (add %x, (shl %y, C)), -1 << C"),
        ("symbolic-index", "Pre: width(%x) > 100 ; %r = add %x, %x ; => ; %r = shl %x, 1"),
        ("symbolic-index", "Pre: C1 u< C2 ; %r = shl (lshr %x, C1), C2 ; => ; %r = and (shl %x, C2 - C1), -1 << C2"),
        ("bit-serial", "Pre: isMask(C) && C1 & C == C ; %r = and (mul (and %x, C1), %y), C ; => ; %r = and (mul %x, %y), C"),
        ("symbolic-index", "%r = cttz (bitreverse %x) ; => ; %r = ctlz %x"),
        ("symbolic-index", "%r = ctpop (or %x, (sub 0, %x)) ; => ; %r = sub width(%x), (cttz %x)"),
        ("integer", "%r = sdiv (mul nsw %x, %y), %y ; => ; %r = %x"),
        ("integer", "Pre: WillNotOverflowUnsignedMul(C1, C2) ; %r = udiv (udiv %x, C1), C2 ; => ; %r = udiv %x, C1 * C2"),
        ("integer", "Pre: C1 %u C2 == 0 ; %r = urem (urem %x, C1), C2 ; => ; %r = urem %x, C2"),
        ("integer", "Pre: C1 % C2 == 0 && C2 != -1 ; %r = srem (srem %x, C1), C2 ; => ; %r = srem %x, C2"),
        ("integer", "%r = udiv (add nuw (mul nuw %y, %z), %x), %z ; => ; %r = add nuw (udiv %x, %z), %y"),
        ("bit-serial", "Pre: C & 1 == 1 ; %r = icmp eq (mul %x, C), (mul %y, C) ; => ; %r = icmp eq %x, %y"),
        ("bit-serial", "%o = or i64 %z, 1 ; %r = icmp eq (mul %x, %o), 0 ; => ; %r = icmp eq %x, 0"),
        ("bit-serial", "Pre: C > 1 ; _, %r = smulo %x, C ; => ; %r = or (icmp sgt %x, INT_MAX / C), (icmp slt %x, INT_MIN / C)"),
        ("symbolic-index", "Pre: C != 0 ; %r = icmp eq (urem %x, C), 0 ; => ; %p = mul %x, multiplicativeInverse(C u>> cttz(C)) ; %r = icmp ule (fshr %p, %p, cttz(C)), -1 /u C"),
        ("integer", "%r = udiv i32 %x, 10 ; => ; %r = trunc (lshr (mul i64 (zext %x), 3435973837), 35)"),
    ],
)  # fmt: skip
def test_proved_for_every_typing(method, text):
    result = verify_inline_rule(text)
    assert result.coverage.widths is None, result
    assert method in result.coverage.method


@pytest.mark.parametrize(
    ("width", "text"),
    [
        (1, "%r = add %x, %x ; => ; %r = shl %x, 1"),
        (3, "Pre: width(%x) u> 1 && C == -1 /u 3 ; %r = and %x, C ; => ; %r = and %x, ~(C << 1)"),
        (65, "Pre: width(%x) > 64 ; %r = add %x, 1 ; => ; %r = %x"),
        (65, "%r = and %x, 0 ; => ; %r = and %x, zext(width(%x) > 64)"),
        (71, "Pre: C u> 69 ; %r = lshr (or %x, 1 << (width(%x) - 1)), C ; => ; %r = poison"),
        (71, "Pre: width(%x) u> 70 ; %r = udiv (mul %x, %y), %y ; => ; %r = %x"),
        (200, "Pre: width(%x) == 200 ; %r = mul %x, %y ; => ; %r = %x"),
    ],
)
def test_refuted_at_the_narrowest_failing_width(width, text):
    result = verify_inline_rule(text)
    assert result.verdict is Verdict.REFUTED
    assert get_row_values(result)["%x"].startswith(f"i{width} ")


def test_counterexample_lists_every_value_and_failing_widths():
    result = verify_inline_rule("%d = add %x, %x ; %r = or %d, 1 ; => ; %s = shl %x, 1 ; %r = or %s, 1")
    assert result.counterexample.kind == "poison"
    assert get_row_values(result) == {"%x": "i1 0"}
    assert get_row_values(result, "source") == {"%d": "i1 0", "%r": "i1 1"}
    assert get_row_values(result, "target") == {"%s": "i1 poison", "%r": "i1 poison"}
    assert "only at some widths: at width 1, but not at 2-8" in result.counterexample.scope


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("ub", "%r = srem %x, (sub 0, %y) ; => ; %r = srem %x, %y"),
        ("poison", "%r = select %c, %x, false ; => ; %r = and %c, %x"),
        ("value", "%r = trunc (umin (sub (zext Ty %a), (zext Ty %b)), (zext Ty -1)) to Ty ; => ; %r = usub.sat %a, %b"),
        ("value", "Pre: !MaskedValueIsZero(%x, 1) ; %r = and %x, 1 ; => ; %r = 1"),
        ("value", "%s = and %y, 1 ; %r = udiv %x, %s ; => ; %s = 1 ; %r = %x"),
        ("poison", "Pre: MaskedValueIsZero(%x, 1) ; %r = and (freeze %x), 0 ; => ; %r = and %x, 1"),
        ("value", "Pre: MaskedValueIsZero(%x, 1) ; %r = and (freeze %x), 0 ; => ; %r = and (freeze %x), 1"),
        ("value", "%r = and %x, undef ; => ; %r = undef"),
    ],
)  # fmt: skip
def test_counterexample_has_expected_kind(kind, text):
    assert verify_inline_rule(text).counterexample.kind == kind


def test_undef_does_not_refine_concrete_value():
    assert verify_inline_rule("%r = freeze undef ; => ; %r = undef").verdict is Verdict.REFUTED
    assert verify_inline_rule("%r = freeze undef ; => ; %r = 0").all_widths
    assert verify_inline_rule("%u = or undef, 1 ; %r = and (add %u, %u), 1 ; => ; %r = 0").all_widths
    assert (
        verify_inline_rule("%r = and %x, 0 ; => ; %u = or %x, undef ; %r = xor %u, %u").verdict
        is Verdict.REFUTED
    )


def test_one_use_redefinition_need_not_refine_old_value():
    assert verify_inline_rule(
        "Pre: hasOneUse(%s) ; %s = and %y, 1 ; %r = udiv %x, %s ; => ; %s = 1 ; %r = udiv %x, %s"
    ).all_widths


@pytest.mark.parametrize(
    ("frozen", "text"),
    [
        (("%a", "%b"), UMIN),
        (("%x",), "%r = add (shl %x, 1), (shl %x, 2) ; => ; %r = add (mul %x, 5), %x"),
        ((), "%r = shl %x, 1 ; => ; %r = mul %x, 2"),
        ((), "%r = add (or %x, %y), (and %x, %y) ; => ; %r = add (and %x, %y), (or %x, %y)"),
        (("%x",), "%r = and %x, 0 ; => ; %f = freeze %x ; %g = freeze %x ; %r = sub %f, %g"),
        (("%y",), "%r = and (and %x, %y), 0 ; => ; %r = and (xor %x, %x), (xor %y, %y)"),
        (("%x",), "%r = or (freeze %x), (and %x, 0) ; => ; %r = %x"),
    ],
)  # fmt: skip
def test_proof_lists_inputs_to_freeze(frozen, text):
    assert verify_inline_rule(text).coverage.frozen == frozen


def test_duplicating_source_freeze_requires_one_use():
    assert verify_inline_rule(
        "%f = freeze %x ; %r = add %f, 1 ; => ; %r = add (freeze %x), 1"
    ).coverage.exclusive == ("%f",)
    assert verify_inline_rule("%f = freeze %x ; %r = freeze %f ; => ; %r = %f").coverage.exclusive == ()


@pytest.mark.parametrize(
    "precondition",
    [
        "C u< 0",
        "isPowerOf2(C) && C == 3",
        "divergent(%x) && uniform(%x)",
        "C / 0 == 0",
        "isPowerOf2(%x) && MaskedValueIsZero(%x, -1)",
    ],
)
def test_unsatisfiable_precondition_is_vacuous(precondition):
    assert (
        verify_inline_rule(f"Pre: {precondition} ; %r = add %x, C ; => ; %r = add C, %x").verdict
        is Verdict.VACUOUS
    )


def test_equivalence_is_distinguished_from_refinement():
    assert (
        verify_inline_rule("%r = sub %x, C ; => ; %r = add %x, -C", equivalence=True).relation == "equivalent"
    )
    assert (
        verify_inline_rule("%r = add nsw %x, %y ; => ; %r = add %x, %y", equivalence=True).relation
        == "refines"
    )


CTPOP_RULE = "%r = ctpop (and %x, %y) ; => ; %r = sub (add (ctpop %x), (ctpop %y)), (ctpop (or %x, %y))"


@pytest.mark.usefixtures("disabled_lemmas")
def test_listed_widths_are_proved_if_parametric_proof_fails(monkeypatch):
    monkeypatch.setattr(
        ParametricWidthSolver, "prove_by_case_split", ParametricWidthSolver.prove_directly
    )  # Skips a slow attempt that also fails.
    result = verify_inline_rule(CTPOP_RULE, widths=(1, 2, 3, 5), timeout=5)
    assert (result.verdict, result.all_widths, result.widths) == (Verdict.PROVED, False, "1-3,5")


@pytest.mark.usefixtures("disabled_lemmas")
def test_timeout_is_unknown():
    result = verify_inline_rule(CTPOP_RULE, timeout=0.3, widths=(2, 512))
    assert (result.verdict, result.coverage) == (Verdict.UNKNOWN, None)


@pytest.mark.usefixtures("disabled_lemmas")
def test_rule_with_no_valid_listed_width_is_unknown():
    assert (
        verify_inline_rule(
            CTPOP_RULE.replace("and %x, %y", "and (or %x, (and %x, 100)), %y"), widths=(1, 2), timeout=5
        ).verdict
        is Verdict.UNKNOWN
    )


def test_largest_width_below_fixed_width_is_bit_blasted():
    result = verify_inline_rule(
        "%z = zext %x to i4 ; %r = ctpop %z ; => ; %r = umin (ctpop %z), 2", bit_blast_only=True
    )
    assert get_row_values(result) == {"%x": "i3 7"}


def test_typings_with_same_maximum_width_share_one_query():
    (rule,) = lex_rules("%r = and (zext %x), (sext %y)\n=>\n%r = and (sext %y), (zext %x)", "test.opt")
    verification = verify_rule_text(
        rule, OpcodeRegistry(), Options(widths=tuple(range(1, 17)), bit_blast_only=True)
    )
    assert verification.result.widths == "1-16"
    assert len(verification.queries) < 40


def test_counterexample_module_fails_under_lli(llvm):
    module = verify_inline_rule("%r = sdiv %x, 2 ; => ; %r = ashr %x, 1").counterexample.llvm
    assert subprocess.run([llvm("lli")], input=module, text=True, check=False).returncode == 1


SMALL_PRODUCT = "Pre: MaskedValueIsZero(%a, {}) ; %r = mul i32 %a, %b ; => ; %r = mul %b, (and %a, 0xffffff)"
SIGNED_MULTIPLIER = "%r = sdiv i32 %x, 7 ; => ; %r = add (ashr (add (smulh %x, {}), %x), 2), (lshr %x, 31)"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (SMALL_PRODUCT.format("0xff000000"), Verdict.PROVED),
        (SMALL_PRODUCT.format("0xfe000000"), Verdict.REFUTED),
        (SIGNED_MULTIPLIER.format("0x92492493"), Verdict.PROVED),
        (SIGNED_MULTIPLIER.format("0x92492492"), Verdict.REFUTED),
    ],
)
def test_fixed_width_multiplication_verdict(text, verdict):
    assert verify_inline_rule(text).verdict is verdict
