"""Abstract evaluation is checked against concrete evaluation of the same terms."""

import random
from itertools import product

import pytest

from verifier.analysis.known_bits import (
    UNKNOWN,
    KnownBitsEvaluator,
    make_constant_known_bits,
    normalize_known_bits,
)
from verifier.analysis.op_evaluation import get_known_bits_evaluator, get_op_constant_folder
from verifier.analysis.value_ranges import make_ranges_known_bits, refine_with_flags
from verifier.ops.functions import FUNCTIONS, FunctionKind, PartialResult
from verifier.ops.integer import OPS
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import WidthRelation


def count_sign_bits(width, bits):
    return width - (bits ^ (1 << width) - 1 if bits >> width - 1 else bits).bit_length()


def sample_known_bits(rng, width):
    """A few values of `width` bits, and known bits that hold for all of them."""
    mask = (1 << width) - 1
    base, varying_mask = (
        rng.choice([0, mask, rng.getrandbits(width)]),
        rng.getrandbits(width) >> rng.randrange(width),
    )
    values = [base ^ rng.getrandbits(width) & varying_mask for _ in range(3)]
    if rng.random() < 0.3:
        values.append(values[0] ^ mask)
    zeros = ones = mask if rng.random() < 0.7 else rng.getrandbits(width)
    for value in values:
        zeros, ones = zeros & ~value, ones & value
    return values, normalize_known_bits(
        width, zeros, ones, min(count_sign_bits(width, value) for value in values)
    )


def is_consistent(width, known, bits):
    zeros, ones, sign_bit_count = known
    return (
        not bits & zeros
        and bits & ones == ones
        and 1 <= sign_bit_count <= count_sign_bits(width, bits)
        and not zeros >> width
    )


def enumerate_typings(op):
    for narrow, wide in product((1, 2, 3, 5, 16, 33), (1, 2, 4, 6, 32)):
        slots = {"T": narrow, "U": wide}
        is_well_typed = all(
            WidthRelation.is_satisfied(order, slots.get(a, a), slots.get(b, b))
            for a, order, b in op.constraints
        )
        if is_well_typed and ("U" in op.operand_types + op.result_types or wide == 1):
            yield [
                tuple(slots.get(slot, slot) for slot in side) for side in (op.operand_types, op.result_types)
            ]


@pytest.mark.parametrize("name", OPS)
def test_known_bits_are_sound_for_every_operation(name):
    op, rng = OPS[name], random.Random(name)
    cases = list(enumerate_typings(op))
    assert cases
    for operands, results in cases:
        evaluator, evaluate_op = (
            get_known_bits_evaluator(op, operands, results),
            get_op_constant_folder(op, 0, operands, results),
        )
        for _ in range(60):
            values, known = zip(*[sample_known_bits(rng, width) for width in operands], strict=True)
            estimated = evaluator.evaluate_roots(known)
            for inputs in product(*values):
                for width, known_bits, bits in zip(
                    results, estimated, evaluate_op(*inputs)[1::2], strict=True
                ):
                    assert is_consistent(width, known_bits, bits), (operands, known, inputs)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.flags])
def test_known_bits_from_flags_are_sound_for_non_poison_results(name):
    op, rng = OPS[name], random.Random(name)
    subsets = [flags for flags in range(1, op.flags + 1) if not flags & ~int(op.flags)]
    for (operands, results), flags in product(enumerate_typings(op), subsets):
        evaluator, evaluate_op = (
            get_known_bits_evaluator(op, operands, results),
            get_op_constant_folder(op, flags, operands, results),
        )
        for _ in range(60):
            values, known = zip(*[sample_known_bits(rng, width) for width in operands], strict=True)
            known_bits = refine_with_flags(
                op, flags, results[0], evaluator.evaluate_roots(known)[0], operands[0], known
            )
            assert not known_bits[0] & known_bits[1]
            for inputs in product(*values):
                has_ub, bits, poison = evaluate_op(*inputs)
                assert has_ub or poison or is_consistent(results[0], known_bits, bits), (flags, known, inputs)


def test_known_bits_are_sound_for_every_i4_range():
    for start, stop in product(range(-8, 8), repeat=2):
        members = [(start + step) % 16 for step in range((stop - start) % 16)]
        assert all(
            is_consistent(4, make_ranges_known_bits(4, [(start, stop)]), member) for member in members
        ), (start, stop)


@pytest.mark.parametrize(
    "name", [name for name, function in FUNCTIONS.items() if function.kind is FunctionKind.PREDICATE]
)
def test_known_bits_are_sound_for_every_predicate(name):
    function, rng = FUNCTIONS[name], random.Random(name)
    decided_count = 0
    for width in (1,) if 1 in function.parameter_types else (1, 2, 4, 9):
        inputs = [t.var(f"x{i}", width) for i in range(len(function.parameter_types))]
        condition = function.semantics(*inputs)
        condition = condition.bits if isinstance(condition, PartialResult) else condition
        evaluator, evaluate_op = KnownBitsEvaluator([condition], inputs), compile_terms([condition], inputs)
        for _ in range(150):
            values, known = zip(*[sample_known_bits(rng, width) for _ in inputs], strict=True)
            (estimated,) = evaluator.evaluate_roots(known)
            decided_count += estimated != UNKNOWN
            assert all(
                is_consistent(1, estimated, evaluate_op(*arguments)[0]) for arguments in product(*values)
            ), known
    assert decided_count


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        (
            "add",
            [normalize_known_bits(8, 0xF1, 0), normalize_known_bits(8, 0xF1, 0)],
            normalize_known_bits(8, 0xE1, 0),
        ),
        (
            "mul",
            [normalize_known_bits(8, 0xF9, 0), normalize_known_bits(8, 0xF9, 0)],
            normalize_known_bits(8, 0xC3, 0),
        ),
        ("umin", [UNKNOWN, make_constant_known_bits(8, 15)], normalize_known_bits(8, 0xF0, 0)),
        ("urem", [UNKNOWN, make_constant_known_bits(8, 10)], normalize_known_bits(8, 0xF0, 0)),
        ("ashr", [UNKNOWN, normalize_known_bits(8, 0xFC, 2)], (0, 0, 3)),
        ("ctpop", [UNKNOWN], normalize_known_bits(8, 0xF0, 0)),
        ("freeze", [make_constant_known_bits(8, 1)], UNKNOWN),
    ],
)
def test_known_bits_precision(name, operands, expected):
    assert get_known_bits_evaluator(OPS[name], (8,) * len(operands), (8,)).evaluate_roots(operands) == [
        expected
    ]
