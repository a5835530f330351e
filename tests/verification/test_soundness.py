"""No false proof: each prover against exhaustive evaluation, on generated rules that are valid and invalid."""

import itertools
import random
import re
from collections import Counter

import pytest

from testlib.generate_rules import (
    LEMMA_SEED_RULES,
    SEED_RULES,
    WIDTH_DEPENDENT_CONDITIONS,
    find_model_exhaustively,
    format_rule,
    generate_lemma_rules,
    generate_rules,
    inject_bug,
    list_violations,
    try_parse_rule,
)
from testlib.prover_checks import check_concrete_assignment, check_lemma_provers, check_provers, check_verdict
from verifier.smt.simplify.normalize import normalize_formulas, parameterize_bit_patterns
from verifier.symexec.refinement import create_symbolic_input
from verifier.terms.derived import build_conjunction, build_disjunction
from verifier.terms.evaluate import evaluate_terms
from verifier.terms.term import collect_variables
from verifier.terms.widths import resolve_width
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule


@pytest.fixture
def skip_counterexample_report(monkeypatch):
    """Returns the raw model as the counterexample, because building the report takes longer than the verdicts."""
    monkeypatch.setattr(
        "verifier.verification.rules.verifier.build_counterexample",
        lambda _run, _goals, model, _portfolio: model,
    )


def assert_counterexample_reproduces(rule, counterexample):
    """Asserts that the printed inputs violate an obligation of `rule`, and that the printed results differ."""
    rows = {(row.side, row.name): row.value for row in counterexample.rows}
    operands = [("input", leaf) for leaf in (*rule.inputs, *rule.symbolic_constants)]
    for side, instructions in (("source", rule.source), ("target", rule.target)):
        operands += [(side, result) for instruction in instructions for result in instruction.results]
    widths, values = {}, {}
    for side, operand in operands:
        if not (match := re.fullmatch(r"i(\d+) (\d+|poison)", rows[side, operand.name])) or not operand.name:
            continue
        if operand.width in rule.typings.variables:
            widths[operand.width] = int(match[1])
        if side == "input":
            bits, poison = create_symbolic_input(operand.name, operand.width)
            values |= {poison: 1} if match[2] == "poison" else {poison: 0, bits: int(match[2])}
    typing, violation = rule.typings.find_smallest_typing(widths), build_disjunction(list_violations(rule))
    # The report omits the results of analysis queries and the bits of a poison input.
    omitted = [variable for variable in collect_variables([violation]) if variable not in values]
    completions = itertools.product(
        *[range(1 << resolve_width(variable.width, typing)) for variable in omitted]
    )
    assert any(
        evaluate_terms([violation], values | dict(zip(omitted, completion, strict=True)), typing) == [1]
        for completion in completions
    ), rows
    source_value, target_value = rows["source", "%r"], rows["target", "%r"]
    assert source_value != target_value, rows
    assert ("poison" in target_value) == (counterexample.kind == "poison"), rows
    assert ("undefined" in target_value) == (counterexample.kind == "ub"), rows


def test_counterexample_values_reproduce_the_mismatch():
    kinds = Counter()
    for _, rule in itertools.islice(generate_rules(9), 0, 200, 4):
        result = verify_rule(rule, Options(timeout=1, widths=(1, 2, 3, 4, 5))).result
        if result.verdict is Verdict.REFUTED:
            assert_counterexample_reproduces(rule, result.counterexample)
            kinds[result.counterexample.kind] += 1
    assert kinds["value"] > 2 and kinds["poison"] > 2, kinds


@pytest.mark.parametrize("seed", range(8))
def test_verdicts_agree_with_exhaustive_evaluation(seed, skip_counterexample_report):
    counts = Counter()
    for text, rule in itertools.islice(generate_rules(seed), 250):
        check_verdict(text, rule, counts)
    assert counts["refuted"] > 40
    assert counts["proved for every typing"] > 40


@pytest.mark.parametrize(
    ("kind", "is_failing_width"),
    [("i1", lambda bits: bits == 1), ("odd", lambda bits: bits % 2), ("above 64", lambda bits: bits > 64)],
)
def test_width_dependent_bug_is_refuted_at_failing_width(kind, is_failing_width, skip_counterexample_report):
    for condition, seed in zip(itertools.cycle(WIDTH_DEPENDENT_CONDITIONS[kind]), SEED_RULES[:12]):
        text = inject_bug(condition, *seed)
        rule = try_parse_rule(text)
        result = verify_rule(rule, Options(widths=(1, 2, 3, 4, 5, 65))).result
        assert result.verdict is Verdict.REFUTED, text
        (width,) = (rule_input.width for rule_input in rule.inputs if rule_input.name == "%z")
        assert is_failing_width(result.counterexample.typing[width]), text


@pytest.mark.parametrize("seed", [10])
def test_no_prover_reports_unsat_for_satisfiable_goal(seed):
    counts = Counter()
    for text, rule in itertools.islice(generate_rules(seed), 0, 300, 2):
        check_provers(text, rule, counts)
    assert all(counts[key] > 10 for key in ("wrong", "normalize", "serial", "index", "integer")), counts


@pytest.mark.parametrize("seed", [20])
def test_no_prover_reports_unsat_for_concrete_assignment(seed):
    counts, rng = Counter(), random.Random(seed)
    for text, rule in itertools.islice(generate_rules(seed), 0, 300, 5):
        check_concrete_assignment(text, rule, rng, counts)
    assert counts["pinned"] == 60


@pytest.mark.parametrize("seed_rule", LEMMA_SEED_RULES, ids=lambda seed_rule: seed_rule[1])
def test_rule_that_needs_lemmas_is_proved_for_every_typing(seed_rule):
    result = verify_rule(try_parse_rule(format_rule(*seed_rule)), Options(widths=(16,))).result
    assert result.verdict is Verdict.PROVED and result.coverage.widths is None


@pytest.mark.parametrize(
    "invalid_rule",
    [
        ("", "udiv (mul (zext Ty %x), (zext Ty %y)), (zext %y)", "zext %x"),
        ("", "mul (lshr exact %x, C2), C1", "mul %x, C1 u>> C2"),
        ("width(%x) & 1 == 0", "fshl %x, %x, (sub 0, %y)", "fshr %x, %x, %y"),
        ("C1 & 3 == 0", "bswap (shl %x, C1)", "lshr (bswap %x), C1"),
    ],
    ids=lambda invalid_rule: invalid_rule[1],
)
def test_lemma_provers_need_the_precondition(invalid_rule):
    text, counts = format_rule(*invalid_rule), Counter()
    check_lemma_provers(text, try_parse_rule(text), counts)
    assert counts["no lemma proof"]


def test_narrowing_needs_a_product_that_cannot_wrap():
    text = "Pre: C == (1 << width(%x)) - 1\n%r = icmp ugt (mul (zext Ty %x), (zext Ty %y)), C\n=>\n_, %r = umulo %x, %y"
    counts = Counter()
    check_lemma_provers(text, try_parse_rule(text), counts)
    assert counts["no lemma proof"]


def test_lemmas_prove_rule_of_fixed_width():
    text = format_rule("C1 * C2 == 1", "add (udiv exact i64 %x, C1), C2", "add (mul %x, C2), C2")
    assert verify_rule(try_parse_rule(text), Options()).result.verdict is Verdict.PROVED


def test_no_lemma_prover_reports_unsat_for_satisfiable_goal():
    counts = Counter()
    for text, rule in itertools.islice(generate_lemma_rules(40), 0, len(LEMMA_SEED_RULES), 3):
        check_lemma_provers(text, rule, counts, timeout=0.15)
    assert counts["no lemma proof"] > 5, counts


def test_normalization_preserves_narrowest_failing_typing():
    comparison_count = 0
    for text, rule in itertools.islice(generate_rules(30), 400):
        for formula in list_violations(rule):
            if original_model := find_model_exhaustively(formula, rule.typings, 8):
                facts = normalize_formulas(
                    parameterize_bit_patterns(normalize_formulas([formula], rule.typings)), rule.typings
                )
                normalized_model = find_model_exhaustively(build_conjunction(facts), rule.typings, 14)
                assert normalized_model and normalized_model[0] == original_model[0], text
                comparison_count += 1
    assert comparison_count > 100
