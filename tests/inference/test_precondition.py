"""Inferred preconditions and flags. Weakness is checked by the benchmark's solver queries, not by inference."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.infer import compare_preconditions, count_atoms
from verifier import api
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rules
from verifier.dsl.precondition_encoding import PreconditionEncoding, get_value_variable
from verifier.inference.atoms import AtomGrammar
from verifier.inference.examples import sample_examples
from verifier.inference.precondition import infer_precondition
from verifier.inference.rule_text import replace_precondition
from verifier.terms.evaluate import evaluate_terms
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule, verify_rule_text

REFERENCES = {text.name: text for text in api.load(Path(__file__).parents[1] / "corpus/inference")}


def format_text(rule):
    return rule.replace(" ; ", "\n")


def infer_rule(rule, *arguments, **options):
    (text,) = api.loads(format_text(rule))
    return infer_precondition(text, OpcodeRegistry(), Options(30), *arguments, **options)


def get_verdict(rule):
    return verify_rule(parse_rules(format_text(rule))[0], Options()).result.verdict


@pytest.mark.parametrize(
    "name",
    ["two-equalities-to-masked-equality", "select-to-minimum", "addend-misses-mask", "quotients-merge"],
)
def test_precondition_is_proved_short_and_as_weak_as_the_reference(name):
    text = REFERENCES[name]
    result = infer_precondition(replace_precondition(text, ""), OpcodeRegistry(), Options(30)).result
    (reference,), (inferred,) = parse_rules(text.text), parse_rules(result.general)
    assert (result.all_widths, result.weakest, get_verdict(result.general)) == (True, True, Verdict.PROVED)
    assert compare_preconditions(reference, inferred).is_as_weak
    assert count_atoms(inferred.precondition) <= count_atoms(reference.precondition) + 1


def test_benchmark_comparison_tells_weaker_from_stronger():
    strong, weak = (
        parse_rules(f"Pre: {condition}\n%r = urem (and %x, C1), C2\n=>\n%r = and %x, C1")[0]
        for condition in ("C1 u< C2 && C1 != 5", "C1 u< C2")
    )
    assert compare_preconditions(strong, weak) == (True, True, True)
    assert compare_preconditions(weak, strong) == (False, False, False)


def test_text_of_each_atom_has_the_semantics_that_the_search_evaluates():
    body = "%r = icmp ult (add (zext (xor %x, C1)), C2), C3\n=>\n%r = false"
    (rule,) = parse_rules(body)
    variables = [get_value_variable(constant) for constant in rule.symbolic_constants]
    typing = {variables[0].width: 3, variables[1].width: 5}
    generator = np.random.default_rng(0)
    examples = sample_examples(variables, typing, 64, generator)
    pool = AtomGrammar(rule, examples).build_pool(6000, [])
    (word,) = pool.evaluate_atoms(examples)
    for index in generator.choice(len(word), 300):
        atom = pool.get_atom(index)
        (parsed,) = parse_rules(f"Pre: {atom.text}\n{body}")
        parsed_variables = [get_value_variable(constant) for constant in parsed.symbolic_constants]
        parsed_typing = {parsed_variables[0].width: 3, parsed_variables[1].width: 5}
        assert sorted(variable.min_width for variable in parsed.typings.variables) == [1, 2], atom.text
        condition = PreconditionEncoding(parsed).firing_condition
        for row, is_true in enumerate(np.unpackbits(word[index : index + 1].view(np.uint8))[:12]):
            values = {
                new: int(examples.values[old][row])
                for old, new in zip(variables, parsed_variables, strict=True)
            }
            assert evaluate_terms([condition], values, parsed.typings.complete_typing(parsed_typing)) == [
                is_true
            ], atom.text


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("%r = add %x, %x ; => ; %r = shl %x, 1", "width(%x) != 1"),
        ("%r = icmp ult (zext %x), C ; => ; %r = icmp ult %x, trunc(C)", "isIntN(C, width(%x))"),
        ("%r = add %x, %y ; => ; %r = xor %x, %y", "haveNoCommonBitsSet(%x, %y)"),
        ("%r = add (xor %x, -1), C1 ; %q = sub %r, C2 ; => ; %q = sub 0, %x", "C1 == C2 + 1"),
        ("%r = add %x, C ; => ; %r = or %x, C", "MaskedValueIsZero(%x, C)"),
        ("%r = add %x, %y ; => ; %r = add nsw %x, %y", "WillNotOverflowSignedAdd(%x, %y)"),
        ("%r = sext %x ; => ; %r = zext %x", "isKnownNonNegative(%x)"),
        ("Pre: C1 == 7 ; %r = xor (xor %x, C1), C2 ; => ; %r = xor %x, C1 ^ C2", ""),
        ("Pre: C == 1 && hasOneUse(%t) ; %t = and %x, C ; %r = abs %t ; => ; %r = %t", "hasOneUse(%t) && "),
    ],
)
def test_kind_of_precondition(rule, expected):
    inference = infer_rule(rule)
    assert get_verdict(inference.result.general) is Verdict.PROVED
    assert inference.precondition.startswith(expected) if expected else not inference.precondition


def test_assumption_is_kept_and_not_repeated():
    result = infer_rule("Assume: C1 u< C2 ; %r = urem (and %x, C1), C2 ; => ; %r = and %x, C1").result
    assert ("Assume: C1 u< C2\n" in result.general, "Pre:" in result.general) == (True, False)


def test_fixed_width_is_decided_by_the_solver():
    inference = infer_rule("%r = icmp ult i32 (and %x, C1), C2 ; => ; %r = true")
    assert (inference.precondition, inference.result.weakest_widths) == ("C1 u< C2", (32,))


def test_counterexample_at_a_wide_type_joins_the_examples():
    result = infer_rule("%r = icmp ult (ctpop %x), 24 ; => ; %r = true").result
    assert (result.verdict, result.widths) == (Verdict.PROVED, "5-23")


def test_excluded_values_are_valid():
    result = infer_rule("%r = sdiv %x, %y ; => ; %r = udiv %x, %y").result
    (x_type, x), (_, y) = (value.split() for _, value in result.excluded)
    assert result.weakest is False
    assert get_verdict(f"%r = sdiv {x_type} {x}, {y} ; => ; %r = udiv {x_type} {x}, {y}") is Verdict.PROVED


def test_required_constants_are_accepted_or_the_rule_is_not_proved():
    rule = "%r = urem %x, C ; => ; %r = and %x, C - 1"
    assert infer_rule(rule, [{"C": (32, 64)}]).precondition.startswith("isPowerOf2")
    assert infer_rule(rule, [{"C": (32, 65)}]).result.verdict is not Verdict.PROVED


@pytest.mark.parametrize(
    ("rule", "expected_line"),
    [
        ("%r = add (add %x, C1), C2 ; => ; %r = add nsw %x, C1 + C2", "%r = add %x, C1 + C2"),
        ("%r = add nsw (add nsw %x, C1), C2 ; => ; %r = add nsw %x, C1 + C2", "%r = add nsw %x, C1 + C2"),
        ("%r = mul nuw %x, C ; => ; %r = shl %x, log2(C)", "%r = shl nuw %x, log2(C)"),
        ("%r = cttz (or 1, %x), false ; => ; %r = cttz (or %x, 1), false", "%r = cttz (or %x, 1), true"),
    ],
)
def test_target_has_the_strongest_flags(rule, expected_line):
    result = infer_rule(rule).result
    assert (result.general.splitlines()[-1], get_verdict(result.general)) == (expected_line, Verdict.PROVED)


def test_rule_that_is_never_correct_stays_refuted():
    result = infer_rule("%r = add %x, 1 ; => ; %r = %x").result
    assert (result.verdict, result.general, result.weakest) == (Verdict.REFUTED, "", None)


@pytest.mark.parametrize(
    ("flags", "constant", "expected"),
    [
        ("nuw nsw", "C1 + C2", "note: dropping 'nsw' from the target's add (line 3) makes the rule correct"),
        ("nuw nsw", "C1 - C2", "note: `verify infer`"),
        ("", "C1", "note: `verify infer`"),
    ],
)
def test_refuted_rule_names_the_flag_to_drop_only_if_that_is_proved(flags, constant, expected):
    (text,) = api.loads(f"%r = add nuw (add nuw %x, C1), C2\n=>\n%r = add {flags} %x, {constant}")
    assert verify_rule_text(text, OpcodeRegistry(), Options()).result.message.startswith(expected)
