"""Every lemma, the residue rewrites and the ring prover, against exhaustive evaluation at small widths."""

import itertools
import random

import pytest

from testlib.generate_rules import find_model_exhaustively
from testlib.generate_terms import N, W
from verifier.smt.parametric import bit_lemmas, division_lemmas
from verifier.smt.parametric.ring import is_refuted_by_reduction
from verifier.smt.parametric.width_residues import generalize_widths, rewrite_width_masks
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.evaluate import evaluate_terms
from verifier.terms.widths import Typings, WidthConstraint, WidthRelation

X, Y, Z = (t.var(name, W) for name in "xyz")
A, B = (t.var(name, N) for name in "ab")
ONE, WIDTH = t.const(1, W), t.build_width_term(W)
ONE_WIDTH = Typings((W,))
TWO_WIDTHS = Typings((N, W), (WidthConstraint(N, WidthRelation.WIDER, W),))
PRODUCTS = (t.mul, t.umulo, t.smulo, t.umulh)
DIVISIONS = (t.udiv, t.urem, t.sdiv, t.srem)
RIGHT_SHIFTS = (t.lshr, t.ashr)

WIDENED_GOALS = [
    [multiply(extend(A, W), other)]
    for multiply in PRODUCTS[:3]
    for extend in (t.zext, t.sext)
    for other in (extend(B, W), X)
]
#: For each generator, lists of terms whose subterms trigger its lemmas. Two variables reach width 6, and three width 4.
GOALS = {
    bit_lemmas.generate_trailing_zero_lemmas: [
        *[[op(X, Y)] for op in (t.mul, *DIVISIONS)],
        [t.eq(X * Z, Y * Z)],
        [t.eq(X * Y, X)],
    ],
    bit_lemmas.generate_leading_zero_lemmas: [[op(X, Y)] for op in (*PRODUCTS, t.udiv)],
    bit_lemmas.generate_widening_lemmas: [
        goal for i, goal in enumerate(WIDENED_GOALS) if i not in range(6, 10)
    ],
    bit_lemmas.generate_narrowing_lemmas: [WIDENED_GOALS[0], WIDENED_GOALS[2]],
    bit_lemmas.generate_order_lemmas: [
        [t.udiv(X, Y), t.urem(X, Y), t.umulh(X, Y), X * Y, t.umulo(X, Y)],
        [t.udiv(X, Y), t.udiv(Z, Y), t.udiv(X, Z)],
    ],
    bit_lemmas.generate_low_bit_lemmas: [[X * Y & mask] for mask in (2, 7)],
    bit_lemmas.generate_shift_lemmas: [
        *[[op(X, Y & -2)] for op in (t.mul, t.udiv, t.urem)],
        *[[t.sdiv(X, t.shl(base, Y))] for base in (ONE, -ONE)],
        [X * WIDTH],
        [X * t.shl(-ONE, Y)],
        *[[multiply(X, t.shl(ONE, Y))] for multiply in (t.umulh, t.smulh, t.smulo)],
    ],
    bit_lemmas.generate_congruence_lemmas: [[op(X, Y), op(X, Z), op(Z, Y)] for op in (t.shl, t.udiv)],
    bit_lemmas.generate_mask_lemmas: [
        [t.shl(X, Y), t.shl(X, Y + 1), t.lshr(X, WIDTH - Y)],
        [t.ashr(t.shl(X, Y), Y)],
    ],
    division_lemmas.generate_multiple_lemmas: [
        *[[divide(X * Y, Y)] for divide in DIVISIONS],
        *[[divide(X * Y + Z, Y)] for divide in DIVISIONS[:2]],
        *[[divide(X - Z, Y)] for divide in DIVISIONS[:2]],
        *[[divide(X * Z + X, Y), t.urem(X, Y)] for divide in DIVISIONS[:2]],
        *[[divide(X + Z, Y), t.eq(t.urem(Z, Y), 0), t.urem(X, Y)] for divide in DIVISIONS[:2]],
        *[[divide(X * Z, Y), t.eq(t.srem(Z, Y), 0)] for divide in DIVISIONS[2:]],
        *[[divide(t.shl(X, Y), t.shl(ONE, Y))] for divide in DIVISIONS],
        *[[shift(t.shl(X, Y) + Z, Y)] for shift in RIGHT_SHIFTS],
        *[[shift(X * Z, Y), shift(Z, Y), t.cttz(Z)] for shift in RIGHT_SHIFTS],
        [t.sdiv(t.shl(X, Z), Y), t.eq(t.srem(t.shl(ONE, Z), Y), 0)],
        [t.udiv(t.shl(X, Z), Y), t.urem(t.shl(ONE, Z), Y)],
        [t.lshr(X * (t.shl(ONE, Y) + 1), Y)],
        [t.sdiv(X * Y + Z, Y), t.srem(X * Y + Z, Y), t.sdiv(X * Y, Y), t.ashr(t.shl(X, Y) + Z + Z, Y)],
    ],
    division_lemmas.generate_divisibility_lemmas: [
        [t.urem(X, Y), t.eq(t.lshr(Y, amount) * Z, 1)] for amount in (t.cttz(Y), ONE, X)
    ],
    division_lemmas.generate_signed_overflow_lemmas: [[t.smulo(X, Y), t.sdiv(t.signbit(W), Y)]],
    division_lemmas.generate_inverse_lemmas: [
        *[[divide(X, Y), t.eq(Y * Z, 1)] for divide in DIVISIONS],
        [t.udiv(X, Y), t.lshr(Y, Z)],
        [t.sdiv(X, Y), t.ashr(Y, Z)],
    ],
}


def test_every_lemma_generator_has_goals():
    generators = {
        function
        for module in (bit_lemmas, division_lemmas)
        for name, function in vars(module).items()
        if name.startswith("generate_")
    }
    assert generators == GOALS.keys()


@pytest.mark.parametrize("generate_lemmas", GOALS, ids=lambda function: function.__name__)
def test_lemmas_are_valid(generate_lemmas):
    for goal in GOALS[generate_lemmas]:
        lemmas = list(generate_lemmas(t.list_subterms(goal)))
        assert lemmas, goal
        typings = TWO_WIDTHS if A in t.list_subterms(goal) else ONE_WIDTH
        assert not find_model_exhaustively(~d.build_conjunction(lemmas), typings), goal


def test_residue_rewrites_preserve_values_at_power_of_two_widths():
    mask, is_power_of_two = WIDTH - 1, d.has_at_most_one_bit(WIDTH)
    operands = [
        *[op(X, Y) for op in (t.add, t.sub, t.and_, t.or_, t.xor)],
        *[~X, -X, X + -3, X + WIDTH, X * WIDTH, t.ite(t.ult(X, Y), X, -Y), t.shl(X, t.cttz(WIDTH))],
        *[t.zext(-A, W), t.zext(t.trunc(X, N) + A, W)],
    ]
    terms = [operand & mask for operand in operands]
    terms += [
        X | mask,
        X ^ mask,
        X & -WIDTH,
        X & WIDTH,
        t.urem(X - Y, WIDTH),
        t.lshr(X, mask - t.ctlz(WIDTH)),
    ]
    for term in terms:
        result = t.var("result", W)
        (equation,) = rewrite_width_masks((is_power_of_two, t.eq(result, term)))
        assert equation is not t.eq(result, term)
        (holds,) = t.substitute_terms([equation], {result: term})
        typings = TWO_WIDTHS if A in t.list_subterms([term]) else ONE_WIDTH
        assert not find_model_exhaustively(is_power_of_two & ~holds, typings, 8), term


def test_residue_rewrite_of_truncation_preserves_values():
    width, result = t.build_width_term(N), t.var("result", N)
    term = t.trunc(X - Y, N) & width - 1
    (equation,) = rewrite_width_masks((d.has_at_most_one_bit(width), t.eq(result, term)))
    (holds,) = t.substitute_terms([equation], {result: term})
    assert not find_model_exhaustively(d.has_at_most_one_bit(width) & ~holds, TWO_WIDTHS, 10)


@pytest.mark.parametrize(
    "fact",
    [d.has_at_most_one_bit(X), d.has_at_most_one_bit(t.trunc(WIDTH, N)), t.eq(WIDTH, t.shl(X, Y))],
    ids=repr,
)
def test_residues_need_a_power_of_two_width(fact):
    assert rewrite_width_masks((fact, t.eq(X & WIDTH - 1, Y))) is None


def test_generalized_widths_keep_the_model_in_which_each_is_its_width():
    facts = generalize_widths((d.has_at_most_one_bit(WIDTH), t.eq(X, WIDTH)))
    assert WIDTH not in t.list_subterms(facts)
    (power,) = set(t.collect_variables(facts)) - {X}
    for width in (1, 2, 4, 8):
        assert all(evaluate_terms(facts, {X: width, power: width}, {W: width}))


def test_ring_prover_refutes_only_unsatisfiable_goals():
    sides = [
        X,
        Y,
        X * Y,
        X + Y,
        X & Y,
        X | Y,
        X ^ Y,
        X & ~Y,
        X * X * Y,
        X + X,
        Y + Y,
        (X | Y) - (X & Y),
        X & Y & Z,
        ONE,
        ONE - 1,
    ]
    equations = [t.eq(a, b) for a, b in itertools.combinations(sides, 2)]
    goals = random.Random(1).sample(list(itertools.permutations(equations, 2)), 1500)
    refuted_goals = [(a, ~b) for a, b in goals if is_refuted_by_reduction((a, ~b))]
    assert len(refuted_goals) > 20
    for facts in refuted_goals:
        assert not find_model_exhaustively(d.build_conjunction(facts), ONE_WIDTH, 9), facts
