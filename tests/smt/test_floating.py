"""The lemmas and the identities of floating-point arithmetic, proved with Z3's floating-point theory.

They are proved in small formats, and sampled in LLVM's. `FLOAT_PROOF_FORMAT=half` proves them in that format, slowly.
"""

import itertools
import os
from random import Random

import pytest

from verifier.ops import float_arithmetic as arithmetic
from verifier.ops import float_bits
from verifier.ops.float_choices import is_same_number
from verifier.smt.floating import theory
from verifier.smt.floating.lemmas import (
    build_integer_lemma,
    build_value_lemma,
    iterate_congruence_lemmas,
    iterate_threshold_lemmas,
)
from verifier.smt.floating.sampling import list_special_values
from verifier.smt.floating.solver import Abstraction
from verifier.smt.solver import Query, Solver, Status
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction, build_disjunction, ne
from verifier.terms.evaluate import compile_terms
from verifier.terms.floats import FORMATS, FloatFormat, format_float

NARROW = FloatFormat("e3m2", 3, 2)
TINY = FloatFormat("e2m2", 2, 2)
WIDE = FloatFormat("e5m7", 5, 7)
SMALL = FORMATS.get(os.environ.get("FLOAT_PROOF_FORMAT", "")) or FloatFormat("e4m3", 4, 3)
ARITIES = {"add": 2, "mul": 2, "div": 2, "rem": 2, "fma": 3, "sqrt": 1}
KINDS = [*ARITIES, "RNE", "RNA", "RTZ", "RTP", "extend", "truncate", "ldexp", "unsigned"]


def create_signature(kind, format, narrow=NARROW, wide=FORMATS["double"]):
    """Returns the function and the format or the width of each operand."""
    if kind in ARITIES:
        return arithmetic.get_function(kind, format), [format] * ARITIES[kind]
    if kind in ("extend", "truncate"):
        operand_format = narrow if kind == "extend" else wide
        return arithmetic.get_function("convert", format, operand_format), [operand_format]
    if kind == "ldexp":
        return arithmetic.get_function(kind, format), [format, arithmetic.get_scale_width(format)]
    if kind == "unsigned":
        return arithmetic.get_function(kind, format), [64]
    return arithmetic.get_function("integral", format, kind), [format]


def create_variables(sorts, prefix="x"):
    return [t.var(f"{prefix}{index}", getattr(sort, "width", sort)) for index, sort in enumerate(sorts)]


def check_query(query):
    with Solver(600) as solver:
        return solver.check_sat(query).status


def assert_valid(formula):
    abstraction = Abstraction([~formula])
    query, _ = theory.encode_query(abstraction.formulas[0], list(abstraction.applications.values()))
    assert check_query(query) is Status.UNSAT


def sample_operand(sort, random):
    if isinstance(sort, int):
        return random.getrandbits(random.randint(1, sort)) ^ random.choice((0, 0, (1 << sort) - 1))
    return (
        random.choice(list_special_values(sort)) if random.random() < 0.6 else random.getrandbits(sort.width)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_value_lemma_is_valid(kind):
    function, sorts = create_signature(kind, SMALL)
    arguments = create_variables(sorts)
    assert_valid(build_value_lemma(function, function(*arguments), arguments))


@pytest.mark.parametrize("kind", KINDS)
def test_value_lemma_holds_on_samples_of_llvm_formats(kind):
    random = Random(0)
    for format in FORMATS.values():
        function, sorts = create_signature(kind, format, FORMATS["half"], FORMATS["bfloat"])
        arguments = create_variables(sorts)
        evaluate = compile_terms([build_value_lemma(function, function(*arguments), arguments)], arguments)
        for _ in range(300):
            values = [sample_operand(sort, random) for sort in sorts]
            assert evaluate(*values) == (1,), (format, values)


@pytest.mark.parametrize(
    "kind", ["add", "mul", "div", "fma", "RNE", "RNA", "RTZ", "RTP", "extend", "truncate", "unsigned"]
)
def test_congruence_lemmas_are_valid(kind):
    function, sorts = create_signature(
        kind, TINY if kind == "fma" else NARROW if kind == "add" else SMALL, wide=WIDE
    )
    first, second = create_variables(sorts), create_variables(sorts, "y")
    for lemma in iterate_congruence_lemmas(function, function(*first), first, function(*second), second):
        if lemma is not t.TRUE:
            assert_valid(lemma)


@pytest.mark.parametrize("kind", ["mul", "div", "RNA", "RTP", "extend", "truncate", "ldexp", "unsigned"])
def test_threshold_lemmas_are_valid(kind):
    function, sorts = create_signature(kind, SMALL)
    first, *others = create_variables(sorts)
    arguments = [first, *[other.coerce_operand(-3 if kind == "ldexp" else SMALL.one + 3) for other in others]]
    bounds = (0, 1, SMALL.one, SMALL.one + 3, SMALL.infinity, SMALL.infinity + 1)
    lemmas = list(iterate_threshold_lemmas(function, function(*arguments), arguments, bounds))
    assert len(lemmas) == len(bounds)
    assert_valid(build_conjunction(lemmas))


@pytest.mark.parametrize("kind", ["add", "mul", "convert"])
def test_integer_lemmas_are_valid(kind):
    x, y = (arithmetic.convert_from_integer(SMALL, t.var(name, 6), is_signed=True) for name in "xy")
    if kind == "convert":
        function, operand_lists = arithmetic.get_function(kind, WIDE, SMALL), [[x]]
    else:
        function, operand_lists = (
            arithmetic.get_function(kind, SMALL),
            [[x, y], [x, x.coerce_operand(SMALL.round_magnitude(3, 0) | SMALL.sign_mask)]],
        )
    for operands in operand_lists:
        lemma = build_integer_lemma(function, function(*operands), operands)
        assert lemma is not t.TRUE
        assert_valid(lemma)


def test_ldexp_by_constant_is_exact():
    x, scale = t.var("x", SMALL.width), t.var("scale", 32)
    general = arithmetic.scale_by_power_of_two(SMALL, x, scale)
    facts = [
        is_same_number(
            SMALL,
            arithmetic.scale_by_power_of_two(SMALL, x, constant),
            t.substitute_terms([general], {scale: constant})[0],
        )
        for constant in map(scale.coerce_operand, range(-12, 12))
    ]
    evaluate = compile_terms([build_conjunction(facts)], [x])
    assert all(evaluate(value) == (1,) for value in range(1 << SMALL.width))


@pytest.mark.parametrize("kind", KINDS)
def test_evaluation_matches_theory(kind):
    random, mismatches, applications = Random(1), [], []
    function, sorts = create_signature(kind, SMALL)
    for index in range(60):
        arguments = tuple(
            t.const(sample_operand(sort, random), getattr(sort, "width", sort)) for sort in sorts
        )
        applications.append(theory.Application(function, t.var(f"result {index}", SMALL.width), arguments))
        mismatches.append(ne(applications[-1].result, function(*arguments)))
    assert check_query(theory.encode_query(build_disjunction(mismatches), applications)[0]) is Status.UNSAT
    assert check_query(theory.encode_query(~build_disjunction(mismatches), applications)[0]) is Status.SAT


@pytest.mark.parametrize(
    ("predicate", "expression"),
    [
        ("oeq", "(fp.eq a b)"), ("olt", "(fp.lt a b)"), ("ole", "(fp.leq a b)"), ("ogt", "(fp.gt a b)"),
        ("oge", "(fp.geq a b)"), ("one", "(or (fp.lt a b) (fp.gt a b))"), ("ord", "(or (fp.lt a b) (fp.geq a b))"),
    ],
)  # fmt: skip
def test_comparison_matches_theory(predicate, expression):
    format = FORMATS["float"]
    a, b, result = t.var("a", 32), t.var("b", 32), t.var("result", 1)
    query, variables = theory.encode_query(t.eq(result, float_bits.compare(format, predicate, a, b)), [])
    names = {variable: name for name, variable in variables.items()}
    bindings = f"(a ((_ to_fp 8 24) {names[a]})) (b ((_ to_fp 8 24) {names[b]}))"
    body = f"{query.body}(assert (let ({bindings}) (distinct {names[result]} {expression})))"
    assert check_query(Query(query.logic, body, query.tactic)) is Status.UNSAT


CONSTRUCTORS = {
    "add": arithmetic.add, "mul": arithmetic.multiply, "div": arithmetic.divide, "rem": arithmetic.take_remainder,
    "fma": arithmetic.fuse_multiply_add, "sqrt": arithmetic.take_square_root,
}  # fmt: skip


def apply_without_identities(kind, format, *operands):
    result = arithmetic.get_function(kind, format)(*operands)
    if kind in arithmetic.SIGNED_KINDS:
        return result
    return result | (operands[0] if kind == "rem" else operands[0] ^ operands[1]) & format.sign_mask


@pytest.mark.parametrize("kind", CONSTRUCTORS)
def test_identities_with_constant_and_repeated_operands_are_exact(kind):
    x = t.var("x", SMALL.width)
    magnitudes = (
        0,
        2,
        3,
        SMALL.one,
        SMALL.one + 1,
        SMALL.one + SMALL.min_normal,
        SMALL.infinity - SMALL.min_normal,
    )
    constants = [t.const(value | sign, SMALL.width) for value in magnitudes for sign in (0, SMALL.sign_mask)]
    pool = [x, float_bits.flip_sign(x), *constants]
    pool = [*pool[:4], *pool[8:10], pool[-1]] if kind == "fma" else pool
    facts = [
        is_same_number(
            SMALL, CONSTRUCTORS[kind](SMALL, *operands), apply_without_identities(kind, SMALL, *operands)
        )
        for operands in itertools.product(pool, repeat=ARITIES[kind])
    ]
    evaluate = compile_terms([build_conjunction(facts)], [x])
    assert all(evaluate(value) == (1,) for value in range(1 << SMALL.width))


@pytest.mark.parametrize("kind", ["add", "mul", "div", "rem", "sqrt"])
@pytest.mark.parametrize("wide", [WIDE, FloatFormat("e5m3", 5, 3), FloatFormat("e3m7", 3, 7)], ids=str)
def test_truncation_of_extended_operation_is_exact(kind, wide):
    """Only `WIDE` is wide enough for the operation to be narrowed."""
    variables, value = create_variables([NARROW] * ARITIES[kind]), t.var("value", wide.width)
    result = CONSTRUCTORS[kind](wide, *[arithmetic.convert(NARROW, wide, x) for x in variables])
    (expected,) = t.substitute_terms([arithmetic.convert(wide, NARROW, value)], {value: result})
    actual = arithmetic.convert(wide, NARROW, result)
    assert (wide.name in repr(actual)) == (wide is not WIDE)
    evaluate = compile_terms([is_same_number(NARROW, actual, expected)], variables)
    assert all(evaluate(*row) == (1,) for row in itertools.product(range(64), repeat=len(variables)))


@pytest.mark.parametrize("rounding_mode", ["RNE", "RNA", "RTZ", "RTP", "RTN"])
def test_rounding_of_extended_or_integral_value_is_exact(rounding_mode):
    x, value = t.var("x", NARROW.width), t.var("value", WIDE.width)
    extended = arithmetic.convert(NARROW, WIDE, x)
    operands = [
        extended,
        arithmetic.convert_from_integer(WIDE, x, is_signed=True),
        arithmetic.round_to_integral("RNA", WIDE, t.zext(x, WIDE.width) * 129),
    ]
    for operand in operands:
        (expected,) = t.substitute_terms(
            [arithmetic.round_to_integral(rounding_mode, WIDE, value)], {value: operand}
        )
        actual = arithmetic.round_to_integral(rounding_mode, WIDE, operand)
        evaluate = compile_terms([is_same_number(WIDE, actual, expected)], [x])
        assert all(evaluate(bits) == (1,) for bits in range(64))


@pytest.mark.parametrize(
    ("name", "bits", "expected"),
    [
        ("float", 0x3DCCCCCD, "0.1 (0x3dcccccd)"),
        ("half", 0x8000, "-0.0 (0x8000)"),
        ("bfloat", 0x7F81, "snan (0x7f81)"),
        ("double", 1, "5e-324 (0x0000000000000001)"),
        ("double", 0x7FEFFFFFFFFFFFFF, "1.7976931348623157e+308 (0x7fefffffffffffff)"),
    ],
)
def test_float_is_printed_as_shortest_decimal_and_bits(name, bits, expected):
    assert format_float(FORMATS[name], bits) == expected
