"""Inverses, square roots, gcd and carry-less products, against searches over Python's integers."""

from functools import reduce
from itertools import product
from operator import xor

import pytest

from verifier.smt.algebraic import define_algebraic_terms
from verifier.smt.outcome import Model, Unknown
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.circuits import expand_algebraic_primitives
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import Typings, WidthVar

REFERENCE = {
    P.INVERSE: lambda size, a, b: next((n for n in range(size) if a * n % size == 1), 0),
    P.SQRT: lambda size, a, b: max(n for n in range(size) if n * n <= a),
    P.GCD: lambda size, a, b: max((n for n in range(1, max(a, b) + 1) if a % n == b % n == 0), default=0),
    P.CLMUL: lambda size, a, b: reduce(xor, [a * (b & 1 << i) for i in range(size.bit_length())]) % size,
}


def build_primitive(prim, a, b):
    return t.build_term(prim, a.width, *[a, b][: 1 + (prim in (P.GCD, P.CLMUL))])


@pytest.mark.parametrize("prim", REFERENCE, ids=lambda prim: prim.name)
def test_primitive_and_circuit_match_reference(prim):
    for width in range(1, 8):
        inputs = [t.var("a", width), t.var("b", width)]
        term = build_primitive(prim, *inputs)
        circuit = expand_algebraic_primitives(term)
        assert not any(subterm.prim in P.ALGEBRAIC for subterm in t.list_subterms([circuit]))
        evaluate = compile_terms([term, circuit], inputs)
        for a, b in product(range(2**width), range(0, 2**width, 1 if width < 6 else 21)):
            assert evaluate(a, b) == (REFERENCE[prim](2**width, a, b),) * 2, (width, a, b)


W = WidthVar("w")
A, B, X = (t.var(name, W) for name in "abx")


@pytest.mark.parametrize(
    ("term", "max_width"),
    [
        (t.inverse(A), 5),
        (t.sqrt(A), 6),
        (t.sqrt(t.inverse(A)), 3),
        (t.gcd(A, B) + X * A, 3),
        (t.udiv(A, t.gcd(A, B)) + t.urem(B, t.gcd(A, B)), 3),
        (t.clmul(A ^ X, t.shl(B, X)), 4),
    ],
    ids=str,
)
def test_definitions_determine_exactly_the_value(term, max_width):
    value, *facts = define_algebraic_terms(term)
    inputs = t.collect_variables([term])
    variables = inputs + [variable for variable in t.collect_variables(facts) if variable not in inputs]
    evaluate = compile_terms([d.build_conjunction(facts), value], variables, [W])
    evaluate_original = compile_terms([term], inputs, [W])
    for width in range(1, max_width + 1):
        for arguments in product(range(2**width), repeat=len(inputs)):
            choices = product(range(2**width), repeat=len(variables) - len(inputs))
            results = {evaluate(width, *arguments, *choice) for choice in choices}
            values = [value for is_consistent, value in results if is_consistent]
            assert values == list(evaluate_original(width, *arguments)), (width, arguments)


@pytest.mark.parametrize("prim", [P.GCD, P.SQRT], ids=lambda prim: prim.name)
def test_search_skips_circuit_that_blocks_interrupts(prim, monkeypatch):
    width = WidthVar("w")
    formula = t.eq(build_primitive(prim, t.var("a", width), t.var("b", width)), 1)
    with Solver(10) as solver:
        portfolio = PortfolioSolver(Typings((width,)), (), solver)
        assert isinstance(portfolio.check_at_typing(formula, {width: 3}, 400_000), Model)
        monkeypatch.setattr(solver, "check_sat", lambda *_: pytest.fail("the wide circuit was sent to Z3"))
        assert isinstance(portfolio.check_at_typing(formula, {width: 1024}, 400_000), Unknown)
