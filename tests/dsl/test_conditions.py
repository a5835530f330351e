import pytest

from verifier.dsl.parser import parse_rules
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.terms.evaluate import evaluate_terms
from verifier.terms.term import collect_variables


def encode_precondition(precondition, target="%x"):
    source = "%r = xor (add i8 %x, C1), (add %y, C2)"
    (rule,) = parse_rules(f"Pre: {precondition}\n{source}\n=>\n%r = {target}")
    return PreconditionEncoding(rule), rule.typings.find_smallest_typing()


def is_true(term, typing, values):
    return evaluate_terms([term], {v: values.get(v.name, 0) for v in collect_variables([term])}, typing) == [
        1
    ]


@pytest.mark.parametrize(
    ("precondition", "c1", "c2", "should_fire"),
    [
        ("C1 / C2 == 2", 6, 3, True),
        ("C1 / C2 == -1", 6, 0, False),
        ("!(C1 / C2 == 7)", 6, 0, False),
        ("C1 / C2 != 7", -128, -1, False),
        ("C2 == 0 || C1 / C2 == 2", 6, 0, True),
        ("C1 / C2 == 2 || C2 == 0", 6, 0, False),
        ("!(C2 != 0 && C1 / C2 == 2)", 6, 0, True),
        ("!(C1 / C2 == 2 && C2 != 0)", 6, 0, False),
        ("C1 << C2 == 0", 2, 7, True),
        ("C1 << C2 == 0", 2, 8, False),
        ("log2(C1) != 3", 0, 0, False),
        ("log2(C1) == 3", 9, 0, True),
        ("width(C1 / C2) == 8", 0, 0, True),
        ("1 << width(%x) == 256", 0, 0, True),
        ("zext(C1) * zext(C2) == 65025", 255, 255, True),
        ("sext(C1) + sext(C2) == -256", -128, -128, True),
        ("0 < C1 < C2", 3, 2, False),
        ("0 < C1 < C2", 2, 3, True),
        ("!MaskedValueIsZero(%x, 1 << C1)", 7, 0, True),
        ("!MaskedValueIsZero(%x, 1 << C1)", 8, 0, False),
    ],
)
def test_precondition_is_evaluated_left_to_right(precondition, c1, c2, should_fire):
    encoding, typing = encode_precondition(precondition)
    assert is_true(encoding.firing_condition, typing, {"C1": c1, "C2": c2}) == should_fire


def test_undefined_target_constant_prevents_firing():
    encoding, typing = encode_precondition("true", "add %x, C1 /u C2")
    assert [is_true(encoding.firing_condition, typing, {"C2": c2}) for c2 in (0, 1)] == [False, True]


def test_rule_fires_only_if_width_fits_result_type():
    (rule,) = parse_rules("%r = trunc %x to i2\n=>\n%r = width(%x)")
    firing_condition = PreconditionEncoding(rule).firing_condition
    assert [
        is_true(firing_condition, typing, {}) for typing in rule.typings.enumerate_typings([3, 4, 5])
    ] == [
        True,
        False,
        False,
    ]


def test_predicate_on_constants_creates_no_analysis_query():
    assert encode_precondition("isPowerOf2(C1) && computeKnownZeroBits(C2) == 1")[0].queries == []


def test_predicate_on_register_may_have_false_negatives():
    encoding, typing = encode_precondition("!isPowerOf2(%x)")
    (query,) = encoding.queries
    cases = [{query.result_variable.name: answer, "%x": x} for answer in (0, 1) for x in (3, 4)]
    assert [is_true(query.assumption, typing, case) for case in cases] == [True, True, False, True]
    assert [is_true(encoding.firing_condition, typing, case) for case in cases] == [True, True, False, False]


def test_known_bits_may_be_any_subset_of_actual_bits():
    encoding, typing = encode_precondition("computeKnownZeroBits(%x) & C1 == C1")
    (query,) = encoding.queries
    cases = [{query.result_variable.name: answer, "%x": 0x0F} for answer in (0, 0x30, 0xF0, 0xF1)]
    assert [is_true(query.assumption, typing, case) for case in cases] == [True, True, True, False]


def test_only_identical_queries_share_result_variable():
    encoding, _ = encode_precondition(
        "uniform(%x) || divergent(%x) || divergent(%y) || %x != 0 || %y != 0 || %x != 0"
    )
    assert len({query.result_variable for query in encoding.queries}) == len(encoding.queries) == 4


def test_shared_subexpressions_are_visited_once():
    doubling = "".join(f"%c{i + 1} = %c{i} + %c{i}\n" for i in range(100))
    (rule,) = parse_rules(f"%r = udiv %x, C\n=>\n%c0 = 1 /u C\n{doubling}%r = %c100")
    assert not is_true(
        PreconditionEncoding(rule).firing_condition, rule.typings.find_smallest_typing(), {"C": 0}
    )
