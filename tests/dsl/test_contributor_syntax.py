"""Folds in the notation of InstCombine: their verdicts, their errors, and the older rules that look alike."""

from pathlib import Path

import pytest

from verifier.dsl.lexer import lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rules
from verifier.dsl.printer import print_operand
from verifier.export.pair import print_generalised_pair
from verifier.inference.precondition import infer_precondition
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms.widths import find_nearest_typing
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule_text

FOLDS = list(lex_rules(Path(__file__).with_name("contributor_folds.opt").read_text(), "folds.opt"))


def parse_inline_rules(text):
    return parse_rules(text.replace(" ; ", "\n"))


def verify_inline_rules(text):
    rules = lex_rules(text.replace(" ; ", "\n"), "test.opt")
    return [verify_rule_text(rule, OpcodeRegistry(), Options()).result for rule in rules]


@pytest.mark.parametrize("text", FOLDS, ids=lambda text: text.name)
def test_fold_is_proved_at_every_typing(text):
    result = verify_rule_text(text, OpcodeRegistry(), Options()).result
    assert result.verdict is Verdict.PROVED
    assert result.coverage.widths is None


@pytest.mark.parametrize(
    "text",
    [
        "%r = udiv %x, C ; => ; %r = mul %x, multiplicativeInverse(C)",
        "%r = icmp ult (mul nuw %x, %x), C ; => ; %r = icmp ult %x, sqrt(C)",
        "%r = udiv (mul %x, C1), C2 ; => ; %r = udiv (mul %x, C1 /u gcd(C1, C2)), C2 /u gcd(C1, C2)",
        "%r = clmul %x, C ; => ; %r = mul %x, C",
        "%r = ucmp C1, C2 ; => ; %r = scmp(C1, C2)",
        "%r = icmp eq (zext %x), C1 ; => ; C2 = trunc(C1) ; %r = icmp eq %x, C2",
        "Pre: isGuaranteedNotToBeUndef(%b) ; %r = select %a, %b, false ; => ; %r = and %a, %b",
        "Pre: !isGuaranteedNotToBePoison(%b) ; %r = select %a, %b, false ; => ; %r = and %a, %b",
        "Pre: isImpliedCondition(%b, %a) ; %r = and %a, %b ; => ; %r = %a",
        "Pre: isImpliedCondition(%a, %b) ; %r = select %b, true, %a ; => ; %r = select %a, %b, false",
        "Pre: width(%t) == countr_one(C) ; %r = and %x, C ; => ; %t = trunc %x ; %r = zext %t",
        "%r = mul %x, C ; => ; %r = mul %x, C == 0 ? 1 : C /u C * C",
    ],
)
def test_incorrect_fold_is_refuted(text):
    (result,) = verify_inline_rules(text)
    assert result.verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    ("text", "member_count"),
    [
        ("%r = xor (icmp P %x, %y), true ; => ; %r = icmp inverse(P) %x, %y", 10),
        ("%r = xor (fcmp P half %x, %y), true ; => ; %r = fcmp inverse(swapped(P)) %y, %x", 16),
        (
            "Pre: isSigned(P) && C != INT_MIN ; %r = icmp P (sub nsw 0, %x), C ; => ; %r = icmp swapped(P) %x, -C",
            4,
        ),
        (
            "Pre: (P == eq || P == ICmpInst::ICMP_NE) ; %r = icmp P (xor %x, -1), C ; => ; %r = icmp P %x, ~C",
            2,
        ),
        ("%r = icmp samesign P %x, %y ; => ; %r = icmp flippedSignedness(P) %x, %y", 10),
        ("Pre: !isEquality(P) ; %r = icmp P (zext %x), (zext %y) ; => ; %r = icmp unsigned(P) %x, %y", 8),
        (
            "Pre: isStrictPredicate(P) ; %r = or (icmp P %x, 0), (icmp eq %x, 0) ; => ; %r = icmp nonStrict(P) %x, 0",
            4,
        ),
        ("%r = icmp slt (xor %x, INT_MIN), C ; => ; %r = icmp ult %x, C ^ APInt::getSignMask(width(%x))", 1),
        ("Pre: C.isAllOnes() || (~C).isZero() ; %r = and %x, C ; => ; %r = %x", 1),
        ("Pre: C1 == 1 << C2 ; %r = mul %x, C1 ; => ; %r = shl %x, C2", 1),
        ("Pre: sext(C2) == C1 ; %r = icmp slt (sext %x), C1 ; => ; %r = icmp slt %x, C2", 1),
        ("Pre: C1 - (C2 + 1) == 0 ; %r = add %x, C1 ; => ; %r = add (add %x, 1), C2", 1),
        ("Pre: isKnownToBeAPowerOfTwo(%y, true) ; %r = urem %x, %y ; => ; %r = and %x, (add %y, -1)", 1),
        ("Feature: C u> 1 ; Assume: C == 0 ; %r = add %x, C ; => ; %r = %x", 1),
        ("%r = ucmp C1, C2 to i8 ; => ; %r = ucmp(C1, C2)", 1),
        ("%r = scmp C1, C2 ; => ; %r = scmp(C1, C2)", 1),
    ],
)
def test_every_member_is_proved(text, member_count):
    assert [result.verdict for result in verify_inline_rules(text)] == [Verdict.PROVED] * member_count


def test_input_that_is_not_undef_is_not_frozen():
    rule = "%r = mul %x, 2 ; => ; %r = add %x, %x"
    assert verify_inline_rules(rule)[0].coverage.frozen == ("%x",)
    assert verify_inline_rules(f"Pre: isGuaranteedNotToBePoison(%x) ; {rule}")[0].coverage.frozen == ("%x",)
    assert verify_inline_rules(f"Pre: isGuaranteedNotToBeUndef(%x) ; {rule}")[0].coverage.frozen == ()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("C == 0 || C == 1 ? 1 : C + 1", "((C == 0) || (C == 1)) ? 1 : (C + 1)"),
        ("C == 0 ? 1 : C == 1 ? 2 : 3", "(C == 0) ? 1 : ((C == 1) ? 2 : 3)"),
        ("getLowBitsSet(C) ^ INT_MAX", "getLowBitsSet(C) ^ getSignedMaxValue()"),
        ("getHighBitsSet(width(%x), C)", "getHighBitsSet(width(%x), C)"),
        ("(fshl(C, C, 1) + uadd.sat(C, 1))", "fshl(C, C, 1) + uadd_sat(C, 1)"),
        ("bswap(C) + 1", "bswap(C) + 1"),
    ],
)
def test_printed_expression_parses_to_itself(expression, expected):
    for text in (expression, expected):
        (rule,) = parse_inline_rules(f"%r = add %x, C ; => ; %r = add %x, {text}")
        assert print_operand(rule.target[0].operands[1]) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Pre: C1 * C2 == 2 ; %r = mul %x, C1 ; => ; %r = mul %x, C2", "C2 is not defined"),
        ("Pre: C2 == 1 ; %r = mul %x, C1 ; => ; %r = %x", "C2 is not defined"),
        ("Pre: C2 + C2.countl_zero() == C1 ; %r = mul %x, C1 ; => ; %r = mul %x, C2", "C2 is not defined"),
        ("Pre: C2 == %x ; %r = mul %x, C1 ; => ; %r = mul C2, C1", "%x is not a constant"),
        ("Pre: C1 == -C2 ; %r = fadd %x, C1 ; => ; %r = fsub %x, C2", "not solved in floating-point"),
        ("%r = mul %x, C1 ; => ; C2 = C1 ; %r = %x", "C2 is never used"),
        ("%r = mul %x, C1 ; => ; C1 = 1 ; %r = %x", "cannot be redefined"),
        ("%r = mul %x, C1 ; => ; C2 = %x + 1 ; %r = C2", "%x is not a constant"),
        ("%r = mul %x, C1 ; => ; C2 = undef ; %r = C2", "undef is not a constant"),
        ("C2 = 1 ; %r = mul %x, C2 ; => ; %r = %x", "defined in the source"),
        ("Pre: %t == 0 ; %r = mul %x, 0 ; => ; %t = trunc %x ; %r = zext %t", "%t is not a constant"),
        ("%r = mul %x, C ; => ; %r = C ? 1 : 0", "expected a condition"),
        ("%r = mul %x, C ; => ; %r = C == 0 ? 1", "expected `:`"),
        ("%r = mul %x, C ; => ; %r = " + "C == 0 ? 1 : " * 500 + "0", "nested deeper"),
        ("Pre: isSigned(C) ; %r = mul %x, C ; => ; %r = %x", "needs the predicate"),
        ("Pre: isSigned(P) && isEquality(P) ; %r = icmp P %x, 0 ; => ; %r = true", "no comparison predicate"),
        ("%r = add i8 %x, 1 ; => ; %r = add %x, getAllOnes(16)", "type mismatch"),
    ],
    ids=lambda text: text[:60],
)
def test_invalid_rule_has_error(text, message):
    with pytest.raises(InputError, match=message):
        parse_inline_rules(text)


@pytest.mark.parametrize(
    ("instruction", "opcodes"),
    [
        ("llvm.trunc %x to i8", ["trunc"]),
        ("llvm.trunc (fabs %x)", ["fabs", "ftrunc"]),
        ("call @llvm.trunc(%x)", ["ftrunc"]),
        ("bswap(%x)", ["bswap"]),
        ("fshl(add %x, 1), %x, 1", ["add", "fshl"]),
        ("add(umin(1, 2)), %x", ["add"]),
    ],
)
def test_opcode_that_is_also_a_function_is_an_instruction(instruction, opcodes):
    (rule,) = parse_inline_rules(f"%r = {instruction} ; => ; %r = poison")
    assert [instruction.op.name for instruction in rule.source] == opcodes


@pytest.mark.parametrize("opcode", ["icmp eq", "and", "uadd.sat", "clmul", "abdu"])
def test_digest_ignores_space_after_opcode(opcode):
    texts = [f"%r = {opcode}{space}(add %x, 1), %y\n=>\n%r = poison" for space in ("", " ")]
    assert len({parse_rules(text)[0].digest for text in texts}) == 1


def test_exported_pair_marks_input_noundef_or_is_refused():
    def export_pair(precondition):
        (rule,) = parse_inline_rules(
            f"Pre: {precondition} ; %r = select %a, %b, false ; => ; %r = and %a, %b"
        )
        return print_generalised_pair(rule, find_nearest_typing(rule.typings, 8), ())

    assert "@src(i1 %a, i1 noundef %b)" in export_pair("isGuaranteedNotToBePoison(%b)")
    with pytest.raises(Unsupported, match="isGuaranteedNotToBePoison"):
        export_pair("isGuaranteedNotToBePoison(%b) || isKnownNonZero(%a)")


def test_inference_keeps_defining_equation():
    text = "Pre: C1 * C2 == 1 && C1 != 3\n%r = udiv exact %x, C1\n=>\n%r = mul %x, C2"
    inference = infer_precondition(next(lex_rules(text, "test.opt")), OpcodeRegistry(), Options())
    assert (inference.result.verdict, inference.precondition) == (Verdict.PROVED, "C1 * C2 == 1")


def test_unmodelled_opcode_with_a_function_name_is_unsupported():
    with pytest.raises(Unsupported, match="opcode 'rotl'"):
        parse_inline_rules("%r = rotl (add %x, 1), C ; => ; %r = %x")
