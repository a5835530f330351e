"""The provers for large terms of concrete widths, against evaluation of small terms on all inputs."""

import itertools
import random

import pytest

from verifier.ops.integer import add_with_carry, subtract_with_borrow
from verifier.smt.equivalence import polynomial_encoding
from verifier.smt.equivalence.checker import EquivalenceChecker
from verifier.smt.equivalence.cut_points import CutPointSelector
from verifier.smt.equivalence.floor_polynomials import FloorNormalizer, create_constant, multiply_polynomials
from verifier.smt.equivalence.polynomial_encoding import PolynomialEncoder
from verifier.smt.equivalence.sat_sweeping import DEFAULT_SWEEP_LIMITS, Sweeper
from verifier.smt.equivalence.simulation import create_random_simulator
from verifier.smt.equivalence.structural_hashing import StructuralHasher
from verifier.smt.outcome import Model, Unsat
from verifier.smt.simulator import Simulator
from verifier.smt.solver import Solver, SolverResponse, Status
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t

X, Y, C = INPUTS = t.var("x", 4), t.var("y", 4), t.var("c", 1)
INPUT_ROWS = list(itertools.product(range(16), range(16), range(2)))
BINARY = [
    P.ADD,
    P.ADD,
    P.SUB,
    P.MUL,
    P.UMULH,
    P.SMULH,
    *sorted(P.BITWISE | P.SHIFTS | P.DIVISIONS | P.PREDICATES),
]


def enumerate_all_inputs():
    return Simulator(len(INPUT_ROWS), lambda variable: [row[INPUTS.index(variable)] for row in INPUT_ROWS])


def generate_terms(rng, count):
    pool = list(INPUTS)

    def choose_operand(width):
        if rng.random() < 0.25:
            return t.const(rng.choice([0, -1, 1, 2, 3, 4, rng.getrandbits(width)]), width)
        a = rng.choice(pool[-rng.choice([2, 5, 50]) :])
        return t.trunc(a, width) if a.width > width else rng.choice([t.zext, t.sext])(a, width)

    while len(pool) < count:
        width, draw = rng.choice([1, 2, 4, 4, 4, 8, 8, 16]), rng.random()
        a, b = choose_operand(width), choose_operand(width)
        if draw < 0.1:
            pool.append(t.ite(choose_operand(1), a, b))
        elif draw < 0.2:
            pool += rng.choice([add_with_carry, subtract_with_borrow])(None, a, b, choose_operand(1)).results
        elif draw < 0.3:
            pool.append(
                t.build_term(
                    rng.choice([P.NOT, P.REVERSE, P.CTPOP, P.CTLZ, *[P.BSWAP] * (width > 4)]), width, a
                )
            )
        elif draw < 0.37:
            pool.append(d.concat(a, b) if width < 16 else a & 0x5A5A)
        else:
            pool.append(t.build_term(rng.choice(BINARY), width, a, b))
    return pool


def hash_terms(wiring, roots):
    words = {}
    for term in t.list_subterms(roots):
        operands = [words[arg] for arg in term.args]
        words[term] = (
            wiring.apply_primitive(term.prim, term.width, operands) if operands else wiring.encode_leaf(term)
        )
    return words


def test_structural_hashing_preserves_values():
    rng = random.Random(1)
    for _ in range(150):
        wiring, points = StructuralHasher(), enumerate_all_inputs()
        for term, word in hash_terms(wiring, generate_terms(rng, 25)).items():
            assert points[wiring.build_term(word)] == points[term], term


def test_structural_hashing_shares_only_equivalent_gates():
    wiring, points = StructuralHasher(), enumerate_all_inputs()
    signs = [(a, b) for x, y in ((X, Y), (Y, X)) for a in (x, ~x) for b in (y, ~y)]
    gates = [gate for a, b in signs for gate in (a & b, a | b, a ^ b, t.ite(C, a, b))]
    for term, word in hash_terms(wiring, gates).items():
        assert points[wiring.build_term(word)] == points[term], term


@pytest.mark.parametrize("width", [33, 64, 100])
def test_wide_ctpop_is_summed_over_limbs(width):
    wiring, points, count = StructuralHasher(), create_random_simulator(16), t.ctpop(t.var("a", width))
    assert points[wiring.build_term(hash_terms(wiring, [count])[count])] == points[count]


def test_split_and_whole_operations_hash_equal():
    a, b = t.var("a", 64), t.var("b", 64)
    halves = d.concat(*[d.extract(a, low, 32) ^ ~d.extract(b, low, 32) for low in (0, 32)])
    words = hash_terms(StructuralHasher(), [halves, ~(a ^ b)])
    assert words[halves] == words[~(a ^ b)]


def evaluate_with_floors(floors, terms, values):
    for unknown in floors.variables[len(values) :]:
        values = [*values, evaluate_polynomial(unknown.dividend, values) // unknown.divisor]
        assert unknown.low <= values[-1] <= unknown.high
    return evaluate_polynomial(terms, values)


def evaluate_polynomial(terms, values):
    total = 0
    for monomial, factor in terms.items():
        for index in monomial:
            factor *= values[index]
        total += factor
    return total


def test_floors_preserve_values_and_bounds():
    rng = random.Random(2)
    for _ in range(500):
        floors, ranges = (
            FloorNormalizer(),
            [(0, rng.choice([1, 7, 15])), rng.choice([(0, 3), (-4, 3), (-1, 0)])],
        )
        rows = list(itertools.product(*[range(low, high + 1) for low, high in ranges]))
        pool = [(floors.create_variable(*ranges[i]), [row[i] for row in rows]) for i in range(2)]
        for _ in range(7):
            (a, xs), (b, ys) = rng.choice(pool[-3:]), rng.choice(pool)
            k, n = rng.choice([1, -1, 1, -1, 2, 4, -8, 3, 11]), rng.choice([2, 4, 8, 16, 3, 6])
            pairs = list(zip(xs, ys, strict=True))
            match rng.choice(["add", "offset", "multiply", "floor", "remainder"]):
                case "add":
                    pool.append((a.add_multiple(b, k), [x + k * y for x, y in pairs]))
                case "offset":
                    pool.append((a.add_multiple(create_constant(k)), [x + k for x in xs]))
                case "multiply":
                    pool.append((multiply_polynomials(a, b), [x * y for x, y in pairs]))
                case "floor":
                    pool.append(
                        (floors.build_floor(a.add_multiple(b, k), n), [(x + k * y) // n for x, y in pairs])
                    )
                case "remainder":
                    pool.append((floors.build_remainder(a, n), [x % n for x in xs]))
        for polynomial, expected in pool:
            assert polynomial.low <= min(expected) <= max(expected) <= polynomial.high
            assert [evaluate_with_floors(floors, polynomial.polynomial, row) for row in rows] == expected


class CheckedPolynomialEncoder(PolynomialEncoder):
    def __init__(self, formula):
        self.opaque_terms = []
        super().__init__(formula)

    def _abstract_term(self, term):
        self.opaque_terms.append(term)
        return super()._abstract_term(term)

    def assert_exact(self, points):
        """At each point, each residue is congruent to its term, and within its bounds."""
        for index in range(points.sample_count):
            opaque_terms, values = iter(self.opaque_terms), []
            for low, high, dividend, divisor in self.normalizer.variables:
                values.append(
                    evaluate_polynomial(dividend, values) // divisor
                    if divisor
                    else points[next(opaque_terms)][index]
                )
                assert low <= values[-1] <= high
            for term, residue in self._residues.items():
                value = evaluate_polynomial(residue.polynomial, values)
                assert residue.low <= value <= residue.high, term
                assert value % 2**term.width == points[term][index], term


def test_each_primitive_is_encoded_exactly_with_every_constant():
    points = enumerate_all_inputs().select_samples(range(0, len(INPUT_ROWS), 32))
    for prim, operand, value in itertools.product(
        set(BINARY),
        (X, (X & 7) + 1, (X & 7) - 8, t.ite(t.trunc(X, 1), X.coerce_operand(13), X.coerce_operand(6))),
        range(16),
    ):
        CheckedPolynomialEncoder(t.build_term(prim, 4, operand, X.coerce_operand(value))).assert_exact(points)
    for prim in set(BINARY):
        CheckedPolynomialEncoder(t.build_term(prim, 4, X, Y)).assert_exact(enumerate_all_inputs())


def test_carry_is_recognized_only_at_range_boundary():
    for x, value in itertools.product((X, X & 7, (X & 7) + 1), range(16)):
        CheckedPolynomialEncoder(C & t.eq(x, value)).assert_exact(
            enumerate_all_inputs().select_samples([row for row in range(len(INPUT_ROWS)) if row % 32 < 2])
        )


def test_random_terms_are_encoded_exactly():
    rng = random.Random(5)
    for _ in range(300):
        CheckedPolynomialEncoder(generate_terms(rng, 12)[-1]).assert_exact(
            enumerate_all_inputs().select_samples(rng.sample(range(len(INPUT_ROWS)), 24))
        )


@pytest.mark.parametrize("limb_width", [2, 32])
def test_algebra_admits_concrete_values_and_excludes_most_others(limb_width, monkeypatch):
    monkeypatch.setattr(polynomial_encoding, "_LIMB_WIDTH", limb_width)
    rng, excluded_count, trial_count = random.Random(limb_width), 0, 0
    with Solver(600) as solver:
        for _ in range(220):
            points, index, term = (
                enumerate_all_inputs(),
                rng.randrange(len(INPUT_ROWS)),
                generate_terms(rng, rng.choice([4, 5, 8]))[-1],
            )
            pinned = d.build_conjunction(
                t.eq(variable, value) for variable, value in zip(INPUTS, INPUT_ROWS[index], strict=True)
            )
            has_expected_value = t.eq(term, points[term][index])
            assert (
                solver.check_sat(PolynomialEncoder(pinned & has_expected_value).build_query(), 200_000).status
                is not Status.UNSAT
            ), term
            trial_count += 1
            excluded_count += (
                solver.check_sat(
                    PolynomialEncoder(pinned & ~has_expected_value).build_query(), 200_000
                ).status
                is Status.UNSAT
            )
    assert excluded_count > trial_count / 2


@pytest.mark.parametrize("divide", [t.udiv, t.sdiv])
def test_reciprocal_equals_quotient_only_if_exact(divide):
    x, extend, shift = t.var("x", 5), *((t.zext, t.lshr) if divide is t.udiv else (t.sext, t.ashr))
    points, proved_count = Simulator(32, lambda _: range(32)), 0
    with Solver(600) as solver:
        for divisor, shift_amount in itertools.product((3, 6, 7, 10, 13), range(4, 10)):
            quotient = t.trunc(shift(extend(x, 16) * ((1 << shift_amount) // divisor + 1), shift_amount), 5)
            mismatch = d.ne(
                divide(x, x.coerce_operand(divisor)), quotient + (t.lshr(x, 4) if divide is t.sdiv else 0)
            )
            is_proved = solver.check_sat(PolynomialEncoder(mismatch).build_query()).status is Status.UNSAT
            assert is_proved == (not any(points[mismatch])), (divisor, shift_amount)
            proved_count += is_proved
    assert 5 < proved_count < 30


@pytest.mark.parametrize("shift_amount", [1, 2])
def test_division_by_even_constant_allows_any_pre_shift(shift_amount):
    x = t.var("x", 32)
    quotient = t.lshr(t.umulh(t.lshr(x, shift_amount), x.coerce_operand(0xAAAAAAAB)), 3 - shift_amount)
    with Solver(60) as solver:
        assert (
            solver.check_sat(
                PolynomialEncoder(d.ne(t.udiv(x, x.coerce_operand(12)), quotient)).build_query(), 20_000
            ).status
            is Status.UNSAT
        )


def test_cut_is_satisfiable_if_terms_differ():
    rng = random.Random(3)
    with Solver(600) as solver:
        for _ in range(120):
            pool, wiring, points = generate_terms(rng, 12), StructuralHasher(), enumerate_all_inputs()
            words, a = hash_terms(wiring, pool), pool[-1]
            fact, b = (
                t.trunc(rng.choice(pool), 1),
                rng.choice([term for term in pool if term.width == a.width]),
            )
            fact_word = hash_terms(wiring, [fact])[fact]
            if points.find_satisfying_indices([fact, d.ne(a, b)]):
                a, b, fact = map(wiring.build_term, (words[a], words[b], fact_word))
                for formula in CutPointSelector(wiring).generate_miters(a, b, [fact], 10, follow_fanout=True):
                    assert isinstance(
                        EquivalenceChecker(solver, points).check_satisfiability([formula]), Model
                    )


def test_cut_preserves_known_one_bits():
    wiring, shared = StructuralHasher(), (X | 1) * (Y | 1)
    a, b = (wiring.build_term(hash_terms(wiring, [term])[term]) for term in (shared + Y, (shared & 14) + Y))
    formula = next(CutPointSelector(wiring).generate_miters(a, b, [], 10, follow_fanout=False))
    assert all(create_random_simulator(16)[formula])
    square = shared * shared
    formula = next(
        CutPointSelector(wiring).generate_miters(
            wiring.build_term(hash_terms(wiring, [square])[square]), a.coerce_operand(1), [], 0, False
        )
    )
    assert any(create_random_simulator(16)[formula])


def replace_on_rare_input(a, b):
    """A term that equals `a`, except that it is `b` for one value of a variable, which no sample contains."""
    return t.ite(t.eq(t.var("rare", 32), 0x12345679), b, a)


def test_sweeper_does_not_merge_on_unknown(monkeypatch):
    with Solver(60) as solver:
        monkeypatch.setattr(solver, "check_sat", lambda *_, **__: SolverResponse(Status.UNKNOWN))
        sweeper = Sweeper(solver, create_random_simulator(64))
        assert not sweeper.prove_equal(
            sweeper.merge_term(X), sweeper.merge_term(replace_on_rare_input(X, Y)), DEFAULT_SWEEP_LIMITS
        )


def test_sweeper_does_not_merge_different_products():
    with Solver(60) as solver:
        sweeper, a = Sweeper(solver, create_random_simulator(64)), X * Y
        a, b = (
            sweeper.merge_term(term, find_equivalences=False)
            for term in (replace_on_rare_input(X, a), replace_on_rare_input(X, Y * Y))
        )
        assert not sweeper.prove_equal(a, b, DEFAULT_SWEEP_LIMITS)


def test_facts_do_not_leak_between_queries():
    a, small = t.var("a", 32), t.ult(t.var("a", 32), 256)
    with Solver(60) as solver:
        prover, b = EquivalenceChecker(solver, create_random_simulator(64)), a + t.lshr(a, 8) * a
        assert isinstance(prover.check_equality(a, b, [small]), Unsat)
        assert isinstance(prover.check_equality(a, replace_on_rare_input(b, ~a), [small]), Model)
        assert isinstance(prover.check_equality(a, b, [small | t.eq(a, 0x12345679)]), Model)
        assert isinstance(prover.check_equality(a, b, [t.ult(a - 0x12345679, 2)]), Model)


def test_sweeper_merges_only_equal_terms_despite_too_few_samples():
    rng, merge_count = random.Random(4), 0
    with Solver(600) as solver:
        for _ in range(40):
            pool, points = generate_terms(rng, 14), enumerate_all_inputs()
            facts = [t.ult(X, Y)] * rng.randrange(2)
            sweeper = Sweeper(solver, points.select_samples(rng.sample(range(len(INPUT_ROWS)), 4)), facts)
            valid = points.select_samples(points.find_satisfying_indices(facts))
            for term in pool:
                assert valid[sweeper.merge_term(term)] == valid[term], term
            merge_count += len(sweeper.proof.queries)
    assert merge_count > 20


def multiply_by_limbs(a, b, keeps_carries):
    """Schoolbook multiplication of two limbs by two, to four."""
    result = [t.const(0, 32)] * 4
    for i in range(2):
        carry = t.const(0, 64)
        for j in range(2):
            x, y = (t.zext(d.extract(factor, 32 * k, 32), 64) for factor, k in ((a, i), (b, j)))
            total = x * y + t.zext(result[i + j], 64) + (carry if keeps_carries else carry & 0x7FFFFFFF)
            result[i + j], carry = t.trunc(total, 32), t.lshr(total, 32)
        result[i + 2] = t.trunc(carry, 32)
    return d.concat(*result)


@pytest.mark.parametrize(("keeps_carries", "outcome"), [(True, Unsat), (False, Model)])
def test_limb_product_equals_wide_product_only_with_full_carries(keeps_carries, outcome):
    a, b = t.var("a", 64), t.var("b", 64)
    with Solver(60) as solver:
        whole = t.zext(a, 128) * t.zext(b, 128)
        assert isinstance(
            EquivalenceChecker(solver, create_random_simulator(64)).check_equality(
                whole, multiply_by_limbs(a, b, keeps_carries), []
            ),
            outcome,
        )
