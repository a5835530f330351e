"""The combiner on computed constants and widths, assumptions, and the poison and implication analyses."""

import operator
from itertools import product

import pytest

from testlib.ir import load_rewritable_module
from testlib.samples import to_signed
from verifier.analysis.implication import is_implied_condition
from verifier.analysis.value_tracking import ValueTracking
from verifier.ops.integer import ICMP_PREDICATES
from verifier.rewrite.target_info import TargetInfo


def format_function(signature, *lines):
    return f"define {signature} {{\n" + "\n".join(lines) + f"\nret {signature.split()[0]} %r\n}}\n"


@pytest.mark.parametrize(("divisor", "expected"), [(3, "mul i8 %x, -85"), (6, "udiv exact i8 %x, 6")])
def test_solved_constant_is_computed_where_it_exists(rewrite, divisor, expected):
    rule = "Pre: C1 * C2 == 1\n%r = udiv exact %x, C1\n=>\n%r = mul %x, C2"
    assert (
        rewrite(rule, format_function("i8 @f(i8 %x)", f"%r = udiv exact i8 %x, {divisor}"))[0]
        == f"%r = {expected}"
    )


@pytest.mark.parametrize(("mask", "expected"), [(31, "trunc i32 %x to i5"), (30, "and i32 %x, 30")])
def test_computed_width_satisfies_precondition(rewrite, mask, expected):
    rule = "Pre: isMask(C) && width(%t) == countr_one(C)\n%r = and %x, C\n=>\n%t = trunc %x\n%r = zext %t"
    assert rewrite(rule, format_function("i32 @f(i32 %x)", f"%r = and i32 %x, {mask}"))[0].endswith(expected)


@pytest.mark.parametrize(("constant", "fires"), [(-1, True), (7, False)])
def test_assumption_is_checked(rewrite, constant, fires):
    rule = "Assume: isAllOnes(C)\n%r = and %x, C\n=>\n%r = %x"
    assert (
        rewrite(rule, format_function("i8 @f(i8 %x)", f"%r = and i8 %x, {constant}")) == ["ret i8 %x"]
    ) == fires


@pytest.mark.parametrize("query", ["Poison", "Undef", "UndefOrPoison"])
@pytest.mark.parametrize(
    ("definition", "possible_values"),
    [
        ("add i8 %n, 1", ""),
        ("add nsw i8 %n, 1", "Poison"),
        ("xor i8 %n, undef", "Undef"),
        ("add i8 %m, 1", "UndefOrPoison"),
    ],
)
def test_undef_and_poison_queries(rewrite, query, definition, possible_values):
    rule = f"Pre: isGuaranteedNotToBe{query}(%x)\n%r = and %x, 0\n=>\n%r = 0"
    function = format_function("i8 @f(i8 noundef %n, i8 %m)", f"%x = {definition}", "%r = and i8 %x, 0")
    expects_firing = not any(kind in query and kind in possible_values for kind in ("Undef", "Poison"))
    assert (rewrite(rule, function) == ["ret i8 0"]) == expects_firing


@pytest.mark.parametrize(
    ("attribute", "comparison", "expected"),
    [
        ("noundef", "ult i8 %x, 9", "ret i1 %a"),
        ("noundef", "ugt i8 %x, 9", "ret i1 false"),
        ("noundef", "ugt i8 %x, 2", "ret i1 %r"),
        ("", "ult i8 %x, 9", "ret i1 %r"),
    ],
)
def test_implied_condition_needs_defined_operands(rewrite, attribute, comparison, expected):
    source = "%r = select %a, %b, false"
    rules = "".join(
        f"Pre: isImpliedCondition(%a, {negation}%b)\n{source}\n=>\n%r = {target}\n"
        for negation, target in (("", "%a"), ("!", "false"))
    )
    lines = ["%a = icmp ult i8 %x, 5", f"%b = icmp {comparison}", "%r = select i1 %a, i1 %b, i1 false"]
    assert rewrite(rules, format_function(f"i1 @f(i8 {attribute} %x)", *lines))[-1] == expected


def compute_truth_set(predicate, operand):
    """The pairs of `i3` values of `%x` and `%y` for which `icmp predicate %x, operand` is true."""
    convert = (lambda value: to_signed(value, 3)) if predicate[0] == "s" else int
    compare = getattr(operator, predicate[-2:])
    return {
        (x, y)
        for x, y in product(range(8), repeat=2)
        if compare(convert(x), convert(y if operand == "%y" else operand))
    }


@pytest.mark.parametrize("operands", [(0, 2, 3, 4, 7), ("%y",)])
def test_implication_of_comparisons_is_exact(operands):
    comparisons = list(product(ICMP_PREDICATES, operands))
    lines = [
        f"%c{i} = icmp {predicate} i3 %x, {operand}" for i, (predicate, operand) in enumerate(comparisons)
    ]
    text = format_function("i1 @f(i3 noundef %x, i3 noundef %y)", *lines, "%r = xor i1 %c0, %c1")
    (function,) = load_rewritable_module(text, "in.ll").functions
    tracking = ValueTracking(function, TargetInfo())
    cases = list(
        zip(function.list_instructions(), [compute_truth_set(*pair) for pair in comparisons], strict=False)
    )
    for (premise, premise_set), (conclusion, conclusion_set) in product(cases, repeat=2):
        assert is_implied_condition(tracking, premise, conclusion, True) == (premise_set <= conclusion_set)
        if premise is not conclusion:
            assert is_implied_condition(tracking, premise, conclusion, False) == premise_set.isdisjoint(
                conclusion_set
            )


def test_implication_looks_through_and_and_or():
    lines = ["%and = and i1 %a, %b", "%r = or i1 %a, %b"]
    text = format_function("i1 @f(i1 noundef %a, i1 noundef %b)", *lines)
    (function,) = load_rewritable_module(text, "in.ll").functions
    tracking, (conjunction, disjunction, _) = (
        ValueTracking(function, TargetInfo()),
        function.list_instructions(),
    )
    assert is_implied_condition(tracking, conjunction, disjunction, True)
    assert not is_implied_condition(tracking, disjunction, function.arguments[0], True)
    assert not is_implied_condition(tracking, function.arguments[0], conjunction, True)
