"""The trusted lemmas: each expansion, with perturbed hardware approximations, is compared with exact arithmetic."""

import os
from fractions import Fraction
from itertools import product
from random import Random

import pytest

from verifier.amdgpu.isa import float_approximations
from verifier.amdgpu.isa import float_expansions as expansions
from verifier.amdgpu.isa.float_semantics import DOUBLE, FLOAT, HALF, ModeRegister, apply_ir_operation
from verifier.amdgpu.validator.integer_division import (
    MAX_SHORT_DIVIDEND_WIDTH,
    expand_short_division,
    expand_signed_division,
    expand_unsigned_division,
)
from verifier.terms.term import const

SAMPLE_COUNT = int(os.environ.get("LEMMA_SAMPLE_COUNT", "60"))
MODES = [ModeRegister(), ModeRegister(0, 0)]
evaluate_term = float_approximations.evaluate_hardware_functions


def decode_magnitude(format, a):
    significand, exponent = format.decode_magnitude(a & ~format.sign_mask)
    return significand * Fraction(2) ** exponent


@pytest.fixture
def random(monkeypatch):
    """A float approximation is either neighbour of the exact value. A double one is off by up to 2^29 ulps."""
    generator, evaluators = Random(0), float_approximations._EVALUATORS
    exact_ratios = {"rcp": lambda x, y: x * y, "sqrt": lambda x, y: y * y / x, "rsq": lambda x, y: x * y * y}

    def perturb_function(name):
        def evaluate_function(format, a):
            result = evaluators[name](format, a)
            if not 2 * format.min_normal <= result & ~format.sign_mask < format.infinity - format.min_normal:
                return result
            if format is DOUBLE:
                return result + generator.randint(-1 << 29, 1 << 29)
            ratio = exact_ratios[name](decode_magnitude(format, a), decode_magnitude(format, result))
            return result + generator.getrandbits(1) * ((ratio < 1) - (ratio > 1))

        return evaluate_function

    perturbed = {name: perturb_function(name) for name in exact_ratios}
    monkeypatch.setattr(float_approximations, "_EVALUATORS", {**evaluators, **perturbed})
    return generator


def list_integer_pairs(random, dividend_limit, divisor_limit):
    """Boundaries, and dividends next to a multiple of the divisor. The limits are inclusive."""
    pairs = [
        *product((0, 1, dividend_limit - 1, dividend_limit), (1, 2, 3, divisor_limit - 1, divisor_limit))
    ]
    for _ in range(SAMPLE_COUNT):
        y = random.randint(1, divisor_limit >> random.randrange(divisor_limit.bit_length()))
        x = random.choice([dividend_limit, random.randint(0, dividend_limit)])
        pairs.append((max(random.choice([x, x - x % y, x - x % y - 1]), 0), y))
    return pairs


def check_integer_division(expand, width, x, y):
    quotient = int(Fraction(x, y))
    actual = [evaluate_term(term) for term in expand(const(x, width), const(y, width))]
    assert actual == [quotient % (1 << width), (x - quotient * y) % (1 << width)], (x, y)


def test_32_bit_expansions_equal_division(random):
    for x, y in list_integer_pairs(random, 2**32 - 1, 2**32 - 1):
        check_integer_division(lambda *terms: expand_unsigned_division(MODES[0], *terms), 32, x, y)
    for pair in list_integer_pairs(random, 2**31, 2**31):
        x, y = (-a if a == 2**31 or random.getrandbits(1) else a for a in pair)
        check_integer_division(lambda *terms: expand_signed_division(MODES[1], *terms), 32, x, y)


@pytest.mark.parametrize(("is_signed", "is_fused"), [*product((False, True), repeat=2)])
def test_short_expansion_equals_division(random, is_signed, is_fused):
    for pair in list_integer_pairs(random, 1 << MAX_SHORT_DIVIDEND_WIDTH, 1 << 24):
        x, y = (-a if is_signed and random.getrandbits(1) else a for a in pair)
        check_integer_division(
            lambda *terms: expand_short_division(MODES[0], is_signed, is_fused, *terms), 32, x, y
        )


def test_short_expansion_is_wrong_for_a_24_bit_dividend():
    quotient, _ = expand_short_division(MODES[0], False, True, const(2**24 - 2, 32), const(3, 32))
    assert evaluate_term(quotient) == (2**24 - 2) // 3 + 1


def list_float_operands(random, format, count):
    boundaries = [0, 1, format.min_normal, format.one, format.infinity - 1, format.infinity, format.nan]
    rows = [*product(boundaries, repeat=count)]
    rows += [[random.getrandbits(format.width - 1) for _ in range(count)] for _ in range(SAMPLE_COUNT)]
    return [
        [const(a | format.sign_mask * (random.random() < 0.2), format.width) for a in row] for row in rows
    ]


def check_float_result(name, format, mode, operands, expansion, max_error=0):
    """`max_error` is the distance in ulps from the correctly rounded result."""
    expected = apply_ir_operation(name, (format,) * len(operands), format, mode, *operands).value
    actual = evaluate_term(expansion)
    if expected & ~format.sign_mask > format.infinity:
        assert actual & ~format.sign_mask > format.infinity, operands
    else:
        assert abs(actual - expected) <= max_error, operands


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("format", [FLOAT, DOUBLE], ids=str)
def test_division_expansion_is_correctly_rounded(random, format, mode):
    for operands in list_float_operands(random, format, 2):
        check_float_result(
            "fdiv", format, mode, operands, expansions.expand_division(format, mode, *operands)
        )


@pytest.mark.parametrize("is_fused", [False, True])
def test_half_division_expansion_is_correctly_rounded(random, is_fused):
    for operands in list_float_operands(random, HALF, 2):
        mode = random.choice(MODES)
        check_float_result(
            "fdiv", HALF, mode, operands, expansions.expand_half_division(mode, is_fused, *operands)
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("format", [FLOAT, DOUBLE], ids=str)
def test_square_root_expansion_is_correctly_rounded(random, format, mode):
    for operands in list_float_operands(random, format, 1):
        check_float_result(
            "sqrt", format, mode, operands, expansions.expand_square_root(format, mode, *operands)
        )


@pytest.mark.parametrize("mode", MODES)
def test_approximate_expansions_are_within_their_bounds(random, mode):
    one = const(FLOAT.one, 32)
    for a, b in list_float_operands(random, FLOAT, 2):
        check_float_result("fdiv", FLOAT, mode, (a, b), expansions.expand_approximate_division(mode, a, b), 2)
        check_float_result(
            "fdiv", FLOAT, mode, (one, b), expansions.expand_approximate_reciprocal(mode, b), 1
        )
        check_float_result("sqrt", FLOAT, mode, (a,), expansions.expand_approximate_square_root(mode, a), 1)
