"""Regression tests for miscompilations that applying a proved rule could cause."""

from dataclasses import replace

import pytest

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rules
from verifier.rewrite.library import RuleLibrary
from verifier.support.diagnostics import InputError
from verifier.verification.batch import prove_rule_text

WRAPPING_ADD_RULE = """
%c = icmp eq i8 %x, 127
%s = add %x, 1
%r = select %c, -128, %s
=>
%r = %s
"""
SHL_TO_ADD_RULE = "%r = shl %x, 1\n=>\n%r = add %x, %x"
LOGICAL_AND_RULE = "%r = select %c, %x, false\n=>\n%r = and %c, (freeze %x)"


def test_library_rejects_unproved_rules():
    with pytest.raises(TypeError):
        RuleLibrary.from_rules(parse_rules("%r = add %x, 1\n=>\n%r = %x"))


def test_rule_fires_only_at_proved_widths(rewrite):
    (proved,) = prove_rule_text("%r = add %x, 0\n=>\n%r = %x", OpcodeRegistry())
    i8_only_rules = [replace(proved, coverage=replace(proved.coverage, widths=(8,)))]
    text = "define iN @f(iN %x) {\n %r = add iN %x, 0\n ret iN %r\n}"
    assert rewrite(i8_only_rules, text.replace("N", "8")) == ["ret i8 %x"]
    assert rewrite(i8_only_rules, text.replace("N", "9"))[0] == "%r = add i9 %x, 0"


def test_rule_fires_only_if_literals_fit_width(rewrite):
    text = "define i1 @f(i1 %x) {\n %r = mul i1 %x, false\n ret i1 %r\n}"
    assert rewrite("%r = mul %x, 2\n=>\n%r = shl %x, 1", text)[0] == "%r = mul i1 %x, false"


def test_reused_instruction_drops_flags(rewrite):
    text = """define i8 @f(i8 noundef %x) {
      %c = icmp eq i8 %x, 127
      %s = add nsw i8 %x, 1
      %r = select i1 %c, i8 -128, i8 %s
      ret i8 %r
    }"""
    assert rewrite(WRAPPING_ADD_RULE, text) == ["%s = add i8 %x, 1", "ret i8 %s"]


def test_reused_call_drops_attributes_and_metadata(rewrite):
    rule = "%c = icmp eq i8 %x, 0\n%n = cttz %x\n%r = select %c, 8, %n\n=>\n%r = %n"
    text = """define i8 @f(i8 noundef %x) {
      %c = icmp eq i8 %x, 0
      %n = call range(i8 0, 8) i8 @llvm.cttz.i8(i8 %x, i1 true), !range !0
      %r = select i1 %c, i8 8, i8 %n
      ret i8 %r
    }
    !0 = !{i8 0, i8 8}"""
    assert rewrite(rule, text) == ["%n = call i8 @llvm.cttz.i8(i8 %x, i1 false)", "ret i8 %n"]


def test_instruction_reused_by_cse_drops_flags(rewrite):
    text = """define i8 @f(i8 noundef %x, ptr %p) {
      %r = shl i8 %x, 1
      store i8 %r, ptr %p
      %a = add nuw i8 %x, %x
      ret i8 %a
    }"""
    assert rewrite(SHL_TO_ADD_RULE, text) == [
        "%a = add i8 %x, %x",
        "store i8 %a, ptr %p, align 1",
        "ret i8 %a",
    ]


def test_target_inherits_no_flags_and_source_flags_are_required(rewrite):
    text = "define i8 @f(i8 noundef %x) {\n %r = shl nsw i8 %x, 1\n ret i8 %r\n}"
    assert rewrite(SHL_TO_ADD_RULE, text)[0] == "%r = add i8 %x, %x"
    assert rewrite(SHL_TO_ADD_RULE.replace("shl", "shl nuw"), text)[0] == "%r = shl nsw i8 %x, 1"


def test_splat_with_poison_lane_does_not_match(rewrite):
    line = "%r = shl <2 x i8> %x, <i8 1, i8 poison>"
    assert (
        rewrite(SHL_TO_ADD_RULE, f"define <2 x i8> @f(<2 x i8> %x) {{\n {line}\n ret <2 x i8> %r\n}}")[0]
        == line
    )


def test_input_is_frozen_even_if_use_count_is_unchanged(rewrite):
    rule = "%r = add i8 (shl %x, 1), (shl %x, 2)\n=>\n%r = add (mul %x, 5), %x"
    text = "define i8 @f(i8 %x) {\n %a = shl i8 %x, 1\n %b = shl i8 %x, 2\n %r = add i8 %a, %b\n ret i8 %r\n}"
    assert rewrite(rule, text)[:3] == ["%v0 = freeze i8 %x", "%v1 = mul i8 %v0, 5", "%r = add i8 %v1, %v0"]
    assert rewrite(rule, text.replace("i8 %x)", "i8 noundef %x)"))[0] == "%v0 = mul i8 %x, 5"


def test_reused_instruction_is_rebuilt_on_frozen_input(rewrite):
    rule = "%m = mul i8 %x, 5\n%r = xor (shl %x, 1), (and %m, 0)\n=>\n%r = sub %m, (mul %x, 3)"
    text = """define i8 @f(i8 %x) {
      %m = mul i8 %x, 5
      %z = and i8 %m, 0
      %a = shl i8 %x, 1
      %r = xor i8 %a, %z
      ret i8 %r
    }"""
    lines = rewrite(rule, text)
    assert lines[0] == "%v0 = freeze i8 %x"
    assert not any("%x" in line for line in lines[1:])


@pytest.mark.parametrize(
    ("definition", "expects_freeze"),
    [
        ("icmp eq i8 %n, 0", False),
        ("icmp samesign ult i8 %n, 9", True),
        ("icmp eq i8 %u, 0", True),
        ("load i1, ptr %p", True),
        ("load i1, ptr %p, !noundef !{}", False),
    ],
)
def test_freeze_is_omitted_only_if_operand_is_not_undef_or_poison(rewrite, definition, expects_freeze):
    text = f"""define i1 @f(i1 %c, i8 noundef %n, i8 %u, ptr %p) {{
      %x = {definition}
      %r = select i1 %c, i1 %x, i1 false
      ret i1 %r
    }}"""
    lines = rewrite(LOGICAL_AND_RULE, text)
    assert lines[-2].startswith("%r = and")
    assert any("freeze" in line for line in lines) == expects_freeze


def test_known_bits_do_not_propagate_through_freeze(rewrite):
    rule = "Pre: MaskedValueIsZero(%x, C)\n%r = and %x, C\n=>\n%r = 0"
    text = "define i8 @f(i8 %a) {\n %s = shl i8 %a, 4\n %x = freeze i8 %s\n %r = and i8 %x, 3\n ret i8 %r\n}"
    assert rewrite(rule, text)[-1] == "ret i8 %r"
    assert rewrite(rule, text.replace("and i8 %x", "and i8 %s")) == ["ret i8 0"]


def test_source_freeze_with_external_use_is_not_duplicated(rewrite):
    rule = "%f = freeze i8 %x\n%r = and %f, 1\n=>\n%r = urem (freeze %x), 2"
    text = """define i8 @f(i8 %x, ptr %p) {
      %f = freeze i8 %x
      store i8 %f, ptr %p
      %r = and i8 %f, 1
      ret i8 %r
    }"""
    assert rewrite(rule, text)[-2] == "%r = and i8 %f, 1"
    assert "urem" in rewrite(rule, text.replace("store i8 %f, ptr %p", ""))[-2]


def test_redefinition_cannot_rely_on_ub_of_root(rewrite):
    rule = "%s = and %y, 1\n%r = udiv %x, %s\n=>\n%s = 1\n%r = %x"
    with pytest.raises(InputError, match="refuted"):
        prove_rule_text(rule, OpcodeRegistry())
    text = """define i8 @f(i8 %x, i8 %y, i1 %c) {
      %s = and i8 %y, 1
      br i1 %c, label %divide, label %skip
    divide:
      %r = udiv i8 %x, %s
      ret i8 %r
    skip:
      ret i8 %s
    }"""
    one_use_rule = "Pre: hasOneUse(%s)\n" + rule
    assert "%r = udiv i8 %x, %s" in rewrite(one_use_rule, text)
    assert "ret i8 %x" in rewrite(one_use_rule, text.replace("ret i8 %s", "ret i8 0"))


def test_redefinition_requires_dominating_operands(rewrite):
    rule = "%s = and %x, 0\n%r = or %s, %y\n=>\n%s = and (freeze %y), 0\n%r = %y"
    text = "define i8 @f(i8 %x, ptr %p) {\n FIRST\n SECOND\n %r = or i8 %s, %y\n ret i8 %r\n}"
    s, y = "%s = and i8 %x, 0", "%y = load i8, ptr %p, !noundef !{}"
    assert rewrite(rule, text.replace("FIRST", y).replace("SECOND", s))[-1] == "ret i8 %y"
    assert rewrite(rule, text.replace("FIRST", s).replace("SECOND", y))[-2] == "%r = or i8 %s, %y"


def test_redefinition_using_old_value_creates_no_use_cycle(rewrite):
    rule = "%s = add %x, %y\n%r = or %s, 0\n=>\n%s = xor %s, 0\n%r = %s"
    text = "define i8 @f(i8 %x, i8 %y) {\n %s = add i8 %x, %y\n %r = or i8 %s, 0\n ret i8 %r\n}"
    assert rewrite(rule, text) == ["%v0 = add i8 %x, %y", "%s = xor i8 %v0, 0", "ret i8 %s"]


def test_scalar_operation_rejects_divergent_operand(rewrite, divergent_target_class):
    class ScalarAddTarget(divergent_target_class):
        def is_scalar(self, op):
            return op.name == "add"

    text = "define i8 @f(i8 noundef %x) {\n %r = shl i8 %x, 1\n ret i8 %r\n}"
    assert "shl" in rewrite(SHL_TO_ADD_RULE, text, ScalarAddTarget())[0]
    assert "add" in rewrite(SHL_TO_ADD_RULE, text.replace("noundef", "noundef inreg"), ScalarAddTarget())[0]


def test_precondition_ignores_flags_of_matched_instruction(rewrite):
    """The rule drops `nuw` from the reused `add`, so its precondition must not depend on `nuw`."""
    rule_matching_add = "Pre: (computeKnownOneBits(%a) & C) == C\n%a = add %x, C1\n%r = or %a, C\n=>\n%r = %a"
    rule_not_matching_add = "Pre: (computeKnownOneBits(%a) & C) == C\n%r = or %a, C\n=>\n%r = %a"
    text = "define i8 @f(i8 noundef %x) {\n %a = add nuw i8 %x, -128\n %r = or i8 %a, -128\n ret i8 %r\n}"
    assert rewrite(rule_not_matching_add, text) == ["%a = add nuw i8 %x, -128", "ret i8 %a"]
    assert rewrite(rule_matching_add, text)[-1] == "ret i8 %r"
