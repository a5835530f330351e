"""Every identity, and every branch of each encoder, against evaluation of small terms."""

import itertools
import random
from dataclasses import replace

import pytest
import z3

from testlib.generate_terms import BINARY, UNARY, N, W, get_term_space
from verifier.smt import smtlib
from verifier.smt.congruence import abstract_products
from verifier.smt.parametric import bit_serial, padding
from verifier.smt.parametric.abstraction import _Abstraction, abstract_facts
from verifier.smt.parametric.circuit import SequentialCircuit
from verifier.smt.parametric.counting_index import CountingIndexEncoder, CountPrecision
from verifier.smt.parametric.integer import NonlinearEncoder
from verifier.smt.parametric.lifting import lift_fixed_widths
from verifier.smt.parametric.linear_encoding import print_integer
from verifier.smt.parametric.power_products import PowerProductEncoder
from verifier.smt.parametric.symbolic_index import BitIndex, SymbolicIndexEncoder
from verifier.smt.sampling import Sampler
from verifier.smt.simplify import polynomials
from verifier.smt.simplify.identities import simplify_term
from verifier.smt.simplify.normalize import (
    flatten_conjuncts,
    normalize_formulas,
    parameterize_bit_patterns,
    solve_equation,
)
from verifier.smt.solver import Query, Solver, Status
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms, evaluate_terms
from verifier.terms.widths import Typings, WidthConstraint, WidthRelation, WidthVar, resolve_width

SYMBOLIC_SPACES = ["one width", "three bits or more", "wider", "no narrower"]


def assert_equivalent(space, pairs):
    """Asserts that the two terms of each of `pairs` are equal on every input of `space`."""
    groups = {}
    for pair in dict.fromkeys(pairs):
        if pair[0] is not pair[1]:
            groups.setdefault(tuple(sorted(t.collect_variables(pair), key=repr)), []).append(pair)
    assert groups
    for inputs, group in groups.items():
        evaluate_compiled = space.compile_evaluator([term for pair in group for term in pair], inputs)
        for point in space.enumerate_inputs(inputs):
            values = evaluate_compiled(*point)
            if values[::2] != values[1::2]:
                mismatch = next(pair for i, pair in enumerate(group) if values[2 * i] != values[2 * i + 1])
                pytest.fail(f"{mismatch[0]} differs from {mismatch[1]} at {inputs} = {point}")


@pytest.mark.parametrize("name", [*SYMBOLIC_SPACES, "fixed"])
def test_identities_and_polynomials_preserve_values(name):
    space, numbering = get_term_space(name), polynomials.ValueNumbering()
    terms = space.list_terms()
    assert_equivalent(space, [(term, simplify_term(term, space.typings)) for term in terms])
    assert_equivalent(space, [(term, numbering.canonicalize_term(term)) for term in terms])


@pytest.mark.parametrize("name", ["one width", "three bits or more", "wider"])
def test_abstraction_is_exact_after_substituting_subterms(name):
    space, abstraction = get_term_space(name), _Abstraction()
    terms = [term for term, _ in space.generate_goals()]
    abstracted = [*map(abstraction.abstract_term, terms), *abstraction.lemmas]
    restored = t.substitute_terms(
        abstracted, {unknown: term for term, unknown in abstraction._subterm_variables.items()}
    )
    assert_equivalent(space, itertools.zip_longest(terms, restored, fillvalue=t.TRUE))


def test_abstraction_lemmas_on_products_are_valid():
    space, abstraction = get_term_space("one width"), _Abstraction()
    x, k = space.x, space.k
    abstraction.abstract_term(t.eq(x * k, x * ~(k & x)) ^ t.trunc(x, 1) ^ t.trunc(k, 1))
    abstraction.add_product_lemmas()
    abstraction.add_odd_factor_lemmas()
    lemmas = t.substitute_terms(
        abstraction.lemmas, {unknown: term for term, unknown in abstraction._subterm_variables.items()}
    )
    assert_equivalent(space, [(lemma, t.TRUE) for lemma in lemmas])


@pytest.mark.parametrize("bits", [2, 3, 4])
def test_bit_vector_encoding_matches_evaluation_on_all_inputs(bits):
    x, k = t.var("x", bits), t.var("k", bits)
    terms = [
        *[t.build_term(prim, bits, x) for prim in UNARY],
        *[t.build_term(prim, bits, x, k) for prim in BINARY],
    ]
    terms += [t.zext(x, 6), t.sext(x, 6), t.trunc(x, bits - 1)]
    with Solver(20) as solver:
        for term in terms:
            evaluate_compiled = compile_terms([term], [x, k], ())
            points = itertools.product(range(1 << bits), range(1 << bits if len(term.args) > 1 else 1))
            mismatch = d.build_disjunction(
                t.eq(x, a) & t.eq(k, b) & d.ne(term, evaluate_compiled(a, b)[0]) for a, b in points
            )
            assert solver.check_sat(smtlib.encode_query(mismatch)[0]).status is Status.UNSAT, term


def test_solving_and_naming_preserve_models():
    space = get_term_space("one width")
    z = t.var("z", W)
    sides = [
        *space.operands,
        *[op(a, b) for op in (t.add, t.sub, t.xor) for a, b in ((z, ~space.x), (z + 1, space.x))],
    ]
    assert solve_equation(z, z * z) is None
    solved = [(side, solve_equation(side, z)) for side in sides] + [
        (side, solve_equation(side, space.k)) for side in sides
    ]
    right_sides = [z] * len(sides) + [space.k] * len(sides)
    assert_equivalent(
        space,
        [
            (t.eq(side, right), t.eq(*solution))
            for (side, solution), right in zip(solved, right_sides, strict=True)
            if solution
        ],
    )
    for a, b in itertools.product([space.x, space.x + 1, space.x - 1], [*space.operands, space.x - 2]):
        fact = t.eq(a & b, 0)
        (named,) = parameterize_bit_patterns((fact,))
        if named is not fact:
            (unknown,) = set(t.collect_variables([named])) - {space.x}
            witnesses = [
                t.substitute_terms([named], {unknown: z.coerce_operand(value)})[0] for value in range(5)
            ]
            assert_equivalent(space, [(fact, d.build_disjunction(witnesses))])


def sample_goals(name, sample_count):
    """Each goal as facts, with up to `sample_count` models for each typing. The variable z equals the goal's term."""
    space, rng = get_term_space(name), random.Random(name)
    covered_terms = (
        set()
        if name in ("one width", "fixed")
        else {term for term, _ in get_term_space("one width").generate_goals()}
    )
    for term, assumptions in space.generate_goals():
        if term in covered_terms:
            continue
        z, inputs = t.var("z", term.width), t.collect_variables([term, *assumptions])
        evaluate_compiled = space.compile_evaluator([term, d.build_conjunction(assumptions)], inputs)
        models = []
        for typing in space.concrete_typings:
            satisfying_inputs = [
                values
                for input_typing, values in space.enumerate_inputs(inputs)
                if input_typing is typing and evaluate_compiled(typing, values)[1]
            ]
            for values in rng.sample(satisfying_inputs, min(len(satisfying_inputs), sample_count)):
                models.append(
                    (
                        typing,
                        {**dict(zip(inputs, values, strict=True)), z: evaluate_compiled(typing, values)[0]},
                    )
                )
        if models:
            yield flatten_conjuncts([t.eq(z, term), *assumptions]), models


def encode_concrete_values(encoder, terms, typing, values):
    """SMT-LIB equations that set the encodings of `terms` and their widths to their values under `values`."""
    for width_variable, bits in typing.items():
        yield f"(= {encoder.encode_width(width_variable)} {bits})"
        yield f"(= {encoder.encode_half_modulus(width_variable)} {1 << bits - 1})"
    for term, value in zip(terms, evaluate_terms(terms, values, typing), strict=True):
        half = 1 << resolve_width(term.width, typing) - 1
        if term.width == 1:
            yield f"(= {encoder.encode_boolean(term)} {str(bool(value)).lower()})"
            continue
        yield (
            f"(= {encoder.encode_integer(term)} {value})"
            f" (= {encoder.encode_integer(term, True)} {print_integer((value ^ half) - half)})"
        )
        if isinstance(encoder, SymbolicIndexEncoder):
            for i in range(half.bit_length()):
                yield f"(= {encoder.encode_bit(term, BitIndex(i))} {str(bool(value >> i & 1)).lower()})"


def check_assignments(encoder, assignments, context, rlimit=50_000):
    checks = "".join(f"(push)(assert (and true {assignment}))(check-sat)(pop)" for assignment in assignments)
    script = f"(push){encoder.build_query('').body}(set-option :rlimit {rlimit}){checks}(set-option :rlimit 0)(pop)"
    return z3.Z3_eval_smtlib2_string(context.ref(), script).split()


@pytest.mark.parametrize("name", ["one width", "wider", "double", "fixed"])
@pytest.mark.parametrize("prover", ["index", "integer"])
def test_encoder_assertions_hold_for_concrete_values(prover, name):
    typings, context, sat_count = get_term_space(name).typings, z3.Context(), 0
    for goal_index, (facts, points) in enumerate(sample_goals(name, 4)):
        if name in ("double", "fixed") and goal_index % 3:
            continue
        encoder = (
            SymbolicIndexEncoder(facts, typings)
            if prover == "index"
            else NonlinearEncoder(facts, typings, goal_index % 2 == 1, True)
        )
        terms = t.list_subterms(facts)
        assignments = [" ".join(encode_concrete_values(encoder, terms, *point)) for point in points]
        if prover == "index":
            encoder.instantiate_quantifiers(True)
        answers = check_assignments(encoder, assignments, context)
        assert "unsat" not in answers, f"{facts} is unsat despite the model {points[answers.index('unsat')]}"
        sat_count += answers.count("sat")
    assert sat_count > 100


def test_power_product_assertions_hold_for_concrete_values():
    typings, context = get_term_space("wider").typings, z3.Context()
    j, k, y = t.var("j", W), t.var("k", W), t.var("y", N)
    powers = [t.shl(t.const(1, W), amount) for amount in (j, k)]
    encoder = PowerProductEncoder(
        [~t.ult(powers[0] | powers[1] | t.zext(y, W), powers[0])], typings, False, False
    )
    assignments = [
        " ".join(encode_concrete_values(encoder, [j, k, y, *powers], {N: n, W: w}, {j: a, k: b}))
        for n, w in ((1, 2), (2, 4), (2, 6))
        for a, b in itertools.product(range(w + 1), repeat=2)
    ]
    assert set(check_assignments(encoder, assignments, context)) == {"sat"}


@pytest.mark.parametrize("precision", CountPrecision)
def test_counting_encoder_assertions_hold_for_concrete_values(precision):
    narrow, wide = WidthVar("n", 16), WidthVar("w", 16)
    byte_constraints = [WidthConstraint(16, WidthRelation.MULTIPLE, width) for width in (narrow, wide)]
    context, rng, sat_count = z3.Context(), random.Random(precision), 0
    for n, w, constraints, sizes in (
        (N, W, [], [(1, 2), (2, 3), (3, 5), (4, 6)]),
        (narrow, wide, byte_constraints, [(16, 32)]),
    ):
        typings = Typings((n, w), (WidthConstraint(n, WidthRelation.WIDER, w), *constraints))
        x, k, y = t.var("x", w), t.var("k", w), t.var("y", n)
        operand_groups = [
            [x, k, x & ~k, x ^ k], [t.shl(x, k), x], [t.lshr(x, k) | x], [t.shl(x, k) ^ x], [t.sext(y, w)],
            [t.zext(y, w) & x], [t.trunc(x, n), y], [t.bitreverse(x) & t.bitreverse(k)], [x - 1, x],
        ]  # fmt: skip
        goals = [[*map(t.ctpop, operands), k & 5] for operands in operand_groups]
        if constraints:
            goals = [
                [t.bswap(t.shl(x, k)), t.shl(k, t.urem(x, t.build_width_term(w)))],
                [t.bswap(x ^ k), t.ctpop(t.bswap(y))],
            ]
        for roots in goals:
            results = {t.var(f"z{i}", root.width): root for i, root in enumerate(roots)}
            facts = [t.eq(*pair) for pair in results.items()]
            encoder, assignments = CountingIndexEncoder(facts, typings, precision), []
            for n_bits, w_bits in sizes * 2 if precision is CountPrecision.WITNESS else sizes[-1:]:
                typing = {n: n_bits, w: w_bits}
                values = {
                    x: rng.getrandbits(w_bits),
                    k: rng.randrange(w_bits + 1),
                    y: rng.getrandbits(n_bits),
                }
                values |= zip(results, evaluate_terms(roots, values, typing), strict=True)
                assignments.append(
                    " ".join(encode_concrete_values(encoder, [x, k, y, *results], typing, values))
                )
            encoder.instantiate_quantifiers(False)
            answers = check_assignments(encoder, assignments, context, rlimit=1_000_000)
            assert "unsat" not in answers, roots
            sat_count += answers.count("sat")
    assert sat_count > 8


X, M, S, D, E = (t.var(name, 4) for name in "xmsde")


@pytest.mark.parametrize(
    ("quotient", "high", "multipliers"),
    [
        (t.udiv(X, D), t.lshr(t.umulh(X, M), S), range(16)),
        (t.udiv(X, D), t.lshr(t.umulh(X + 1, M), S), range(16)),
        (t.sdiv(X, D), t.ashr(t.smulh(X, M), S), range(8)),
        (t.sdiv(X, D), t.ashr(t.smulh(X, M) + X, S), range(8, 16)),
    ],
    ids=["rounded up", "rounded down", "signed", "signed with a large multiplier"],
)
def test_inexact_reciprocal_is_not_equated_with_quotient(quotient, high, multipliers):
    corrected = high + t.zext(d.is_negative(X), 4) if quotient.prim is P.SDIV else high
    evaluate_compiled, inputs = compile_terms([d.ne(quotient, corrected)], [X, M, S, D], ()), [X, M, S, D, E]
    points = [
        (x, m, s, divisor, (m * divisor - (16 << s)) % 16)
        for x, m, s, divisor in itertools.product(range(16), multipliers, range(3), range(1, 8))
        if -2 << s <= m * divisor - (16 << s) <= 4 << s and evaluate_compiled(x, m, s, divisor) == (1,)
    ]
    assert_integer_encoding_admits([quotient, high, t.umulh(X, E)], inputs, points)


@pytest.mark.parametrize("remainder", [t.urem, t.srem])
def test_lemmas_on_congruent_dividends_are_valid(remainder):
    points = list(itertools.product([0, 1, 5, 7, 8, 13], [0, 2, 3, 6, 12, 15], [0, 2, 3, 14]))
    for other in (remainder(X, M), X + M * D, X + D):
        assert_integer_encoding_admits(
            [remainder(other, D), remainder(X, D), remainder(M, D)], [X, M, D], points
        )


def assert_integer_encoding_admits(goals, inputs, points):
    facts = [t.eq(t.var(f"z{i}", 4), goal) for i, goal in enumerate(goals)]
    encoder = NonlinearEncoder(facts, Typings(), goals[0].prim in (P.SDIV, P.SREM), True)
    terms = [*inputs, *goals]
    assignments = [
        " ".join(encode_concrete_values(encoder, terms, {}, dict(zip(inputs, point, strict=True))))
        for point in points
    ]
    answers = check_assignments(encoder, assignments, z3.Context())
    assert "sat" in answers and "unsat" not in answers


def test_products_of_different_opcodes_are_not_congruent():
    formula = abstract_products(d.ne(t.umulh(X, M), t.smulh(X, M)) & t.eq(X * M, D * E))
    assert Sampler(formula, ()).find_model([{}], 400)


@pytest.mark.parametrize("name", [*SYMBOLIC_SPACES, "fixed"])
def test_bit_serial_prover_and_normaliser_accept_satisfiable_formulas(name):
    typings, accepted_count = get_term_space(name).typings, 0
    for facts, points in sample_goals(name, 2):
        for typing, values in points:
            assignments = [t.eq(t.signbit(width), 1 << bits - 1) for width, bits in typing.items()]
            pinned = flatten_conjuncts(
                [*facts, *assignments, *[t.eq(variable, value) for variable, value in values.items()]]
            )
            outcome = bit_serial.build_invariant_query(abstract_facts(pinned), typings, 400)
            assert not isinstance(outcome, Query), pinned
            assert evaluate_terms(
                [d.build_conjunction(normalize_formulas(pinned, typings))], values, typing
            ) == [1], pinned
            accepted_count += outcome is not None
    assert accepted_count > 100


def test_bit_serial_clock_admits_each_width_below_fixed_bound():
    typings = Typings((W,), (WidthConstraint(W, WidthRelation.WIDER, 5),))
    is_proved = [
        isinstance(bit_serial.build_invariant_query([t.eq(t.signbit(W), 1 << i)], typings, 99), Query)
        for i in range(6)
    ]
    assert is_proved == [False] * 4 + [True] * 2


def test_bit_serial_prover_declines_variable_shift():
    x, k = t.var("x", W), t.var("k", W)
    assert bit_serial.build_invariant_query([d.ne(t.shl(x, k), x)], Typings((W,)), 400) is None


@pytest.mark.parametrize(
    ("states", "status"),
    [({0, 1}, Status.UNSAT), ({0}, Status.SAT), ({1}, Status.SAT), ({0, 1, 2, 3}, Status.SAT)],
)
def test_z3_accepts_only_valid_invariant(states, status):
    machine = SequentialCircuit()
    started, machine.is_accepting = machine.create_register(), machine.create_register()
    machine.set_next_state(started, 1)
    machine.is_final_step = machine.create_input()
    with Solver(10) as solver:
        assert solver.check_sat(machine.build_query(states)).status is status


@pytest.mark.parametrize("name", ["one width", "wider", "no narrower", "double"])
def test_padding_preserves_values_at_every_typing(name):
    space, comparison_count = get_term_space(name), 0
    typings = replace(space.typings, variables=(*space.typings.variables, WidthVar("widest")))
    for facts, points in sample_goals(name, 6):
        for formula in (d.build_conjunction(facts), ~d.build_conjunction(facts)):
            padded = padding.pad_formula(formula, typings, range(1, 6))
            for typing, values in points if padded else ():
                padded_values = {
                    t.var(variable.name, 1 if variable.width == 1 else 5): v for variable, v in values.items()
                }
                padded_values |= {
                    number: typing.get(width, 5) for width, number in padded.width_terms.items()
                }
                assert evaluate_terms([padded.formula], padded_values) == evaluate_terms(
                    [formula], values, typing
                ), formula
                comparison_count += 1
    assert comparison_count > 100


def test_padding_admits_exactly_the_listed_typings():
    typings, widths = Typings((N, W), (WidthConstraint(2, WidthRelation.MULTIPLE, N),)), (1, 2, 4, 5, 6)
    padded = padding.pad_formula(t.TRUE, typings, widths)
    for sizes in itertools.product(range(1, 8), repeat=2):
        is_admitted = evaluate_terms(
            [padded.formula], dict(zip(padded.width_terms.values(), sizes, strict=True))
        ) == [1]
        assert is_admitted == (
            dict(zip((N, W), sizes, strict=True)) in typings.enumerate_typings_at_max_width(widths)
        )


@pytest.mark.parametrize(("bits", "widest_fixed"), [(1, 1), (31, 1), (32, 1), (3, 40)])
def test_index_encoding_admits_actual_wide_type_width(bits, widest_fixed):
    typings = Typings((W,), (), WidthVar("wide", 64), widest_fixed)
    index = SymbolicIndexEncoder([], typings)
    index.add_assertion(
        f"(and {' '.join(encode_concrete_values(index, [], typings.complete_typing({W: bits}), {}))})"
    )
    with Solver(10) as solver:
        assert solver.check_sat(index.instantiate_quantifiers(False)).status is Status.SAT


def test_lifted_formula_has_original_as_instance():
    x, y, lifted_count = t.var("x", 9), t.var("y", 5), 0
    for value in range(512):
        fact = t.eq(t.shl(x, value % 9) + t.zext(y, 9), value)
        if general := lift_fixed_widths([fact], Typings()):
            (formula,), typings = general
            typing = {width: int(width.name[1:]) for width in typings.variables}
            assert typings.is_valid_typing(typing)
            assert all(map(bit_serial.is_supported, t.list_subterms([formula])))
            constants = [term for term in formula.args if not t.collect_variables([term])]
            assert evaluate_terms(constants, {}, typing) == [value]
            assert (P.SHL in {term.prim for term in t.list_subterms([formula])}) == bool(value % 9)
            lifted_count += 1
    assert lifted_count > 100
