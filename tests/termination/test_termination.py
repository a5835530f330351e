# ruff: noqa: E501
import json
from pathlib import Path

import pytest

from testlib.command import run_verify
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.driver import termination_check
from verifier.dsl.lexer import lex_rules
from verifier.ir.parser.module import load_module
from verifier.ledger.builtin_rules import read_builtin_rule_texts
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.raise_floats import raise_float_operations
from verifier.rewrite.rewriter import NonTerminationError, Rewriter
from verifier.rewrite.target_info import TargetInfo
from verifier.targets import get_opcode_registry
from verifier.termination.search import find_cycles
from verifier.verification.batch import prove_rule_text

CORPUS = Path(__file__).parents[1] / "corpus" / "loops"


def find_confirmed_cycles(text):
    """Searches the rules in `text` for cycles, and checks that the rewriter cycles on each printed witness."""
    rules = prove_rule_text(text, get_opcode_registry())
    findings = find_cycles(rules, get_opcode_registry(), targets=[TargetInfo(), get_amdgpu_target("gfx900")])
    for cycle in findings.cycles:
        target = TargetInfo() if cycle.target == "generic" else get_amdgpu_target(cycle.target)
        function = load_module(cycle.llvm).functions[0]
        raise_float_operations(function)
        with pytest.raises(NonTerminationError):
            Rewriter(
                RuleLibrary.from_rules(rules, get_opcode_registry()), cycle.stage, target, has_floats=True
            ).rewrite_function(function)
    return findings


def format_rules(*texts):
    return "".join(f"Name: r{i}\n{text.replace(' ; ', chr(10))}\n" for i, text in enumerate(texts))


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.opt")), ids=lambda path: path.name)
def test_corpus_file_has_expected_cycles(path):
    text = path.read_text()
    assert [len(cycle.rules) for cycle in find_confirmed_cycles(text).cycles] == [text.count("Name:")] * (
        ".loop." in path.name
    )


CYCLIC_RULE_SETS = {
    "float constant": ["%r = fsub %x, C ; => ; %r = fadd %x, -C", "%r = fadd %x, C ; => ; %r = fsub %x, -C"],
    "one float format": ["%r = fsub %x, C ; => ; %r = fadd %x, -C", "%r = fadd bfloat %x, -7.0 ; => ; %r = fsub %x, 7.0"],
    "float class": ["Pre: isKnownNeverNaN(%x) ; %r = fcmp oeq %x, C ; => ; %r = xor (fcmp une %x, C), true", "%r = xor (fcmp une %x, C), true ; => ; %r = fcmp oeq %x, C"],
    "fast-math flag": ["%r = fsub nsz 0.0, %x ; => ; %r = fsub nsz -0.0, %x", "%r = fsub nsz -0.0, %x ; => ; %r = fsub nsz 0.0, %x"],
    "two forms": ["%r = sub C1, %x ; => ; %r = xor (add %x, ~C1), -1", "%r = xor (add %x, C), -1 ; => ; %r = sub ~C, %x"],
    "constant for a variable": ["%r = and (xor %a, %b), %a ; => ; %r = and (xor %b, -1), %a", "%r = and (xor %b, -1), C ; => ; %r = and (xor C, %b), C"],
    "growing": ["%r = mul %x, C ; => ; %r = add (mul %x, C - 1), %x"],
    "counting": ["Pre: C u> 100 ; %r = mul %x, C ; => ; %r = sub (mul %x, C + 1), %x"],
    "one constant": ["Pre: C u> 1000 ; %r = add i32 %x, C ; => ; %r = sub %x, -C", "Pre: C * 7 == -86415 ; %r = sub %x, C ; => ; %r = add %x, -C"],
    "flags": ["%r = shl nuw %x, C ; => ; %r = mul nuw %x, 1 << C", "Pre: isPowerOf2(C) ; %r = mul nuw %x, C ; => ; %r = shl nuw %x, log2(C)"],
    "widths": ["%r = zext (and %x, C) ; => ; %r = and (zext %x), zext(C)", "Pre: C u< 8 ; %r = and (zext %x), C ; => ; %r = zext (and %x, trunc(C))"],
    "known bits": ["Pre: isKnownNonNegative(%x) ; %r = sext %x ; => ; %r = zext nneg %x", "%r = zext nneg %x ; => ; %r = sext %x"],
    "sign bits": ["Pre: ComputeNumSignBits(%x) == width(%x) ; %r = lshr i8 %x, 7 ; => ; %r = and %x, 1", "Pre: ComputeNumSignBits(%x) == width(%x) ; %r = and i8 %x, 1 ; => ; %r = lshr %x, 7"],
    "illegal width": ["Pre: !legal(umin, %r) ; %r = umin %a, %b ; => ; %r = select (icmp ult %a, %b), %a, %b", "%r = select (icmp ugt %b, %a), %a, %b ; => ; %r = umin %a, %b"],
    "four rules, below the root": [
        "Pre: C == 77 ; %r = xor (sub %x, C), %y ; => ; %r = xor (add %x, -C), (or %y, 0)",
        "Pre: C < -70 ; %r = add %x, C ; => ; %r = sub 0, (sub -C, %x)",
        "%r = sub 0, (sub %a, %b) ; => ; %r = sub %b, %a",
        "%r = or %x, 0 ; => ; %r = %x",
    ],
    "divergence": [
        "Pre: divergent(%v) && uniform(%s0) && uniform(%s1) ; %r = sub %s0, (add %v, %s1) ; => ; %r = sub (sub %s0, %s1), %v",
        "%r = sub (sub 0, %a), %b ; => ; %r = sub 0, (add %a, %b)",
    ],
}  # fmt: skip


@pytest.mark.parametrize("name", CYCLIC_RULE_SETS)
def test_cycle_consists_of_every_rule_of_the_set(name):
    rule_count = len(CYCLIC_RULE_SETS[name])
    (cycle,) = find_confirmed_cycles(format_rules(*CYCLIC_RULE_SETS[name])).cycles
    assert sorted(rule.name for rule in cycle.rules) == [f"r{index}" for index in range(rule_count)]


def test_mutually_exclusive_preconditions_prevent_cycle():
    findings = find_confirmed_cycles(
        format_rules(
            "Pre: C < 0 && C != -C ; %r = add %x, C ; => ; %r = sub %x, -C",
            "Pre: C < 0 ; %r = sub %x, C ; => ; %r = add %x, -C",
        )
    )
    assert (findings.cycles, findings.depth) == ((), 6)


GENERAL_RULE = "Pre: C u< 100 ; %r = add (add %x, C), %y ; => ; %r = sub (sub %y, -C), (sub 0, %x)"


@pytest.mark.parametrize(
    ("is_shadowed", "second_rule"),
    [
        (True, "Pre: C u< 70 ; %r = add %y, (add nsw %x, C) ; => ; %r = sub (sub %y, -C), (sub 0, %x)"),
        (True, "%r = mul (add (add i8 %x, 3), %x), 0 ; => ; %r = 0"),
        (False, "Pre: C u< 101 ; %r = add %y, (add %x, C) ; => ; %r = sub (sub %y, -C), (sub 0, %x)"),
    ],
)
def test_shadowed_rule_is_reported(is_shadowed, second_rule):
    assert [
        (finding.rule.name, finding.by.name)
        for finding in find_confirmed_cycles(format_rules(GENERAL_RULE, second_rule)).preempted
    ] == [("r1", "r0")] * is_shadowed


def test_rule_for_equal_operands_does_not_shadow_rule_for_distinct_constants():
    same_divisor_rule = "%r = urem (urem %x, %y), %y ; => ; %r = urem %x, %y"
    assert not find_confirmed_cycles(
        format_rules(
            same_divisor_rule, "Pre: C2 u>= C1 ; %r = urem (urem %x, C1), C2 ; => ; %r = urem %x, C1"
        )
    ).preempted


def test_cycle_fails_command_unless_termination_check_is_disabled():
    path = CORPUS / "mul-add-immediate.loop.opt"
    for _ in ("searched", "cached"):
        result = run_verify(path, "--json")
        (cycle,) = json.loads(result.stdout)["cycles"]
        assert (result.returncode, sorted(cycle["rules"])) == (1, ["distribute-mul", "factor-large-offset"])
    assert run_verify(path, "--no-termination").returncode == 0


UNRESTRICTED_REASSOCIATION = """
Name: reassociate-unguarded
Pre: divergent(%v) && uniform(%s0) && uniform(%s1)
%r = sub %s0, (add %v, %s1)
  =>
%r = sub (sub %s0, %s1), %v
"""


def test_unrestricted_reassociation_cycles_with_builtin_rules():
    (text,), (proved,) = (
        lex_rules(UNRESTRICTED_REASSOCIATION, "new.opt"),
        prove_rule_text(UNRESTRICTED_REASSOCIATION, get_opcode_registry()),
    )
    all_rules = [*read_builtin_rule_texts(), (text, proved.coverage)]
    (cycle,) = termination_check.check_termination(
        all_rules, jobs=2, use_cache=False, involving=[text]
    ).cycles
    assert "reassociate-unguarded" in [rule.name for rule in cycle.rules]
    assert "sub i8 0, " in cycle.llvm


@pytest.mark.parametrize("comparison", ["== 128", "== 16", "> 64", "u< 6"])
def test_cycle_is_found_at_width_named_in_precondition(comparison):
    forward_rule = f"Pre: width(%x) {comparison} ; %r = sub %x, C ; => ; %r = add %x, -C"
    inverse_rule = "Pre: C < 0 ; %r = add %x, C ; => ; %r = sub %x, -C"
    (cycle,) = find_confirmed_cycles(format_rules(forward_rule, inverse_rule)).cycles
    assert sorted(rule.name for rule in cycle.rules) == ["r0", "r1"]


@pytest.mark.parametrize(
    "rules",
    [
        ["%r = fsub half %x, C ; => ; %r = fadd %x, -C", "%r = fadd bfloat %x, C ; => ; %r = fsub %x, -C"],
        ["%r = fsub %x, C ; => ; %r = fadd %x, -C", "%r = fadd nnan %x, C ; => ; %r = fsub nnan %x, -C"],
    ],
    ids=["other format", "dropped flag"],
)
def test_float_rules_that_cannot_alternate_have_no_cycle(rules):
    assert not find_confirmed_cycles(format_rules(*rules)).cycles


@pytest.mark.parametrize(("type", "preempted_count"), [("", 1), ("half", 0), ("double", 0), ("nnan", 0)])
def test_float_rule_is_preempted_only_if_every_instance_is(type, preempted_count):
    rules = format_rules(
        f"%r = fsub {type} %x, C ; => ; %r = fadd %x, -C", "%r = fsub %x, 0.0 ; => ; %r = %x"
    )
    assert len(find_confirmed_cycles(rules).preempted) == preempted_count


def test_cycle_at_one_format_does_not_preempt_the_other_formats():
    rules = format_rules(
        "%r = fsub half %x, C ; => ; %r = fadd %x, -C",
        "%r = fadd half %x, C ; => ; %r = fsub %x, -C",
        "%r = fsub %x, 0.0 ; => ; %r = %x",
    )
    findings = find_confirmed_cycles(rules)
    assert findings.cycles
    assert not findings.preempted
