"""Checks each prover and the portfolio against concrete evaluation. Shared by the tests and the benchmarks."""

import itertools
from contextlib import suppress

from testlib.generate_rules import find_model_exhaustively, has_small_counterexample, list_violations
from verifier.smt.outcome import Unsat
from verifier.smt.parametric import bit_serial, padding
from verifier.smt.parametric.abstraction import abstract_facts
from verifier.smt.parametric.integer import NonlinearEncoder
from verifier.smt.parametric.lemma_prover import LemmaProver
from verifier.smt.parametric.lifting import lift_fixed_widths
from verifier.smt.parametric.solver import ParametricWidthSolver
from verifier.smt.parametric.symbolic_index import SymbolicIndexEncoder
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.sampling import Sampler
from verifier.smt.simplify.normalize import flatten_conjuncts, normalize_formulas, parameterize_bit_patterns
from verifier.smt.solver import Query, Solver, SolverTimeoutError, Status
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.evaluate import evaluate_terms
from verifier.terms.widths import Typings, WidthConstraint, WidthRelation, resolve_width
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule


def find_successful_provers(facts, typings, solver):
    """The names of the provers that, run alone, report `facts` as unsatisfiable."""

    def is_unsat(query):
        return isinstance(query, Query) and solver.check_sat(query, 30_000).status is Status.UNSAT

    normalized = normalize_formulas(parameterize_bit_patterns(normalize_formulas(facts, typings)), typings)
    if normalized == (t.FALSE,):
        yield "normalize"
    for formulas in dict.fromkeys([tuple(facts), normalized]):
        if formulas == (t.FALSE,):
            continue
        abstracted = abstract_facts(formulas)
        if is_unsat(bit_serial.build_invariant_query(abstracted, typings, 400)):
            yield "serial"
        if (lifted := lift_fixed_widths(abstracted, typings)) and is_unsat(
            bit_serial.build_invariant_query(*lifted, 400)
        ):
            yield "lifted"
        index = SymbolicIndexEncoder(formulas, typings)
        if any(is_unsat(index.instantiate_quantifiers(is_exhaustive)) for is_exhaustive in (False, True)):
            yield "index"
        if is_unsat(
            NonlinearEncoder(formulas, typings, len(t.list_subterms(formulas)) % 2 == 0, True).build_query(
                "QF_NIA"
            )
        ):
            yield "integer"


def find_successful_lemma_provers(facts, typings, timeout):
    """Like `find_successful_provers`, for the slower procedures that rewrite `facts` or add lemmas."""
    if (goal := normalize_formulas(facts, typings)) == (t.FALSE,):
        return
    with Solver(timeout) as solver, suppress(SolverTimeoutError):
        parametric_solver = ParametricWidthSolver(typings, solver)
        if LemmaProver(parametric_solver).prove_by_width_residues(goal):
            yield "residues"
        if not parametric_solver.prove_with_lemmas(goal, split_depth=0)[1]:
            yield "lemmas"


def check_lemma_provers(text, rule, counts, timeout=1):
    """Checks that no lemma procedure refutes a violation of `rule` that has a model. No sampling precedes them."""
    for formula in list_violations(rule):
        if prover_names := set(find_successful_lemma_provers([formula], rule.typings, timeout)):
            model = find_model_exhaustively(formula, rule.typings) or find_model_by_sampling(
                formula, rule.typings
            )
            assert not model, f"{prover_names} reported unsat despite the model {model}:\n{text}"
            counts.update(prover_names)
        else:
            counts["no lemma proof"] += 1


def find_model_by_sampling(formula, typings):
    """Reaches the widths that are too large for exhaustive evaluation, such as those of `bswap`."""
    width_variables = [*typings.variables, *filter(None, [typings.derived_width])]
    sample_typings = itertools.islice(typings.enumerate_typings([4, 5, 8, 16, 32, 48]), 12)
    return Sampler(formula, width_variables).find_model(sample_typings, 200)


def check_provers(text, rule, counts):
    """Checks that no prover reports unsat for a violation of `rule` that has a model."""
    for formula in list_violations(rule):
        if formula is not t.FALSE:
            model = find_model_exhaustively(formula, rule.typings)
            with Solver(20) as solver:
                prover_names = set(
                    find_successful_provers(flatten_conjuncts([formula]), rule.typings, solver)
                )
            assert not (model and prover_names), (
                f"{prover_names} reported unsat despite the model {model}:\n{text}"
            )
            counts.update(prover_names or ["wrong" if model else "open"])


def check_concrete_assignment(text, rule, rng, counts):
    """Pins the variables and random subterms to their values on one input. No prover may report unsat."""
    typing = rng.choice(
        list(itertools.islice(rule.typings.enumerate_typings([1, 2, 3, 4, 5, 6, 8]), 30))
        or [rule.typings.find_smallest_typing()]
    )
    terms = t.list_subterms(list_violations(rule))
    values = {}
    for variable in t.collect_variables(terms):
        bits = resolve_width(variable.width, typing)
        values[variable] = rng.choice(
            [0, 1, -1, 1 << bits - 1, rng.randrange(bits + 1), rng.getrandbits(bits)]
        )
    pinned_terms = [term for term in terms if term.prim is P.VAR or (term.args and rng.random() < 0.5)]
    facts = flatten_conjuncts(
        t.eq(term, value)
        for term, value in zip(pinned_terms, evaluate_terms(pinned_terms, values, typing), strict=True)
    )
    width_constraints = [
        (typing[v] - 1, WidthRelation.WIDER, v) for v in rule.typings.variables if typing[v] > 1
    ]
    width_constraints += [(v, WidthRelation.WIDER, typing[v] + 1) for v in rule.typings.variables]
    typings = rule.typings
    pinned = Typings(
        typings.variables,
        (*typings.constraints, *map(WidthConstraint._make, width_constraints)),
        typings.derived_width,
        typings.max_fixed_width,
    )
    with Solver(20) as solver:
        prover_names = set(find_successful_provers(facts, pinned, solver))
        prover_names |= set(
            find_successful_provers(flatten_conjuncts(t.instantiate_widths(facts, typing)), Typings(), solver)
        )
        portfolio = PortfolioSolver(typings, (), solver)
        if isinstance(portfolio.check_at_typing(build_conjunction(facts), typing), Unsat):
            prover_names.add("bit-vector")
        padded = typings.variables and padding.pad_formula(
            build_conjunction(facts), typings, range(1, portfolio.get_max_width(typing) + 1)
        )
        if padded and isinstance(portfolio.check_at_typing(padded.formula, {}), Unsat):
            prover_names.add("padding")
    assert not prover_names, (
        f"{prover_names} reported unsat for the satisfiable {facts} at {typing}, from:\n{text}"
    )
    counts["pinned"] += 1


def check_verdict(text, rule, counts):
    result = verify_rule(rule, Options(timeout=1, widths=(1, 2, 3, 4, 5))).result
    assert result.verdict is Verdict.REFUTED or not has_small_counterexample(rule), (
        f"{result.verdict}:\n{text}"
    )
    is_general = result.coverage is not None and result.coverage.widths is None
    counts[result.verdict + (" for every typing" if is_general else "")] += 1
