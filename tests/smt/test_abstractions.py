"""The abstractions of disjoint bits and of division keep every model of a formula."""

from itertools import product

import pytest

from verifier.smt.disjoint_bits import convert_disjoint_bits_to_sums
from verifier.smt.division_abstraction import abstract_divisions, build_division_bounds
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import Typings

X, Y, Z = (t.var(name, 64) for name in "xyz")


def check_formula(formula):
    with Solver(10) as solver:
        return PortfolioSolver(Typings(), (), solver, is_tuned_for_functions=True).check_formulas([formula])


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("divide", [t.udiv, t.urem, t.sdiv, t.srem])
def test_division_bounds_hold_for_all_operands(divide, width):
    a, b = t.var("a", width), t.var("b", width)
    evaluate = compile_terms([build_division_bounds(divide(a, b), divide(a, b))], [a, b])
    assert {evaluate(*values) for values in product(range(1 << width), repeat=2)} == {(1,)}


def test_division_abstraction_proves_a_bound():
    formula = t.ult(X, Y) & ~t.eq(t.udiv(X, Y) + t.urem(X, Y), X)
    assert isinstance(check_formula(abstract_divisions(formula)), Unsat)


@pytest.mark.parametrize("other", [t.sdiv(X, Z), t.sdiv(Z, Y), t.udiv(X, Y)])
def test_division_abstraction_keeps_different_divisions_distinct(other):
    assert isinstance(check_formula(abstract_divisions(~t.eq(t.sdiv(X, Y), other))), Model)


@pytest.mark.parametrize("masked_value", [0, 1])
def test_conversion_to_sums_is_an_equivalence(masked_value):
    inputs = a, b, c = [t.var(name, 3) for name in "abc"]
    conjuncts = (t.eq(a & b, masked_value), t.ult((a | b) + (a ^ b), a | c))
    evaluate = compile_terms(
        [build_conjunction(conjuncts), build_conjunction(convert_disjoint_bits_to_sums(conjuncts))], inputs
    )
    assert {evaluate(*values) for values in product(range(8), repeat=3)} == {(0, 0), (1, 1)}


def test_disjoint_or_of_a_product_is_a_sum():
    mismatch = ~t.eq(X * Y | X, X * (Y + 1))
    assert isinstance(check_formula(t.eq(X * Y & X, 0) & mismatch), Unsat)
    assert isinstance(check_formula(mismatch), Model)


def test_contradiction_is_proved_without_z3(monkeypatch):
    monkeypatch.delattr(Solver, "check_sat")
    proof = check_formula(~t.eq(X + Y - Y, X))
    assert (proof.method, len(proof.queries)) == ("normal-form", 1)
