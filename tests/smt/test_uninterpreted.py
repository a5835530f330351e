import pytest

from verifier.smt import exists_forall, smtlib
from verifier.smt.outcome import Model, Unknown, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.sorts import BitVectorSort, UninterpretedFunction
from verifier.terms.widths import Typings, WidthVar

BYTE = BitVectorSort(8)
F, G = (UninterpretedFunction(name, (BYTE,), BYTE) for name in "fg")
X, Y = t.var("x", 8), t.var("y", 8)


@pytest.fixture
def portfolio():
    with Solver(20) as solver:
        yield PortfolioSolver(Typings(), (), solver)


def test_equal_arguments_give_equal_results(portfolio):
    assert isinstance(portfolio.check_formulas([t.eq(X, Y + 1) & d.ne(F(F(X)), F(F(Y + 1)))]), Unsat)


def test_model_replays_by_evaluation(portfolio):
    formula = t.eq(F(X), 7) & t.eq(F(Y), 9) & t.eq(G(X), 3) & t.eq(F(F(X)), Y)
    model = portfolio.check_formulas([formula])
    assert model.evaluate_terms(formula, F(X), G(X)) == [1, 7, 3]
    assert portfolio.minimize_model(formula, model).evaluate_terms(formula) == [1]


def test_function_does_not_depend_on_a_universal_variable(portfolio):
    """No function differs from its own value at `x` for every `y`."""
    assert isinstance(
        exists_forall.solve_exists_forall(portfolio, d.ne(F(X), F(Y)) & t.eq(F(X), 5), [Y]), Unsat
    )
    formula = t.eq(F(X), 5) & d.ne(F(Y), 6)
    model = exists_forall.solve_exists_forall(portfolio, formula, [Y])
    assert isinstance(model, Model)
    assert all(Model({}, {**model.values, Y: value}).evaluate_terms(formula) == [1] for value in range(256))


def test_provers_for_all_widths_decline_functions():
    width = WidthVar("w")
    with Solver(20) as solver:
        outcome = PortfolioSolver(Typings((width,)), (8,), solver).check_formulas(
            [t.eq(F(X), 1) & t.eq(t.var("z", width), 0)]
        )
    assert isinstance(outcome, Unknown)


def test_application_is_checked_and_never_encoded():
    with pytest.raises(TypeError, match="f takes"):
        F(t.var("z", 4))
    with pytest.raises(TypeError, match="must be eliminated"):
        smtlib.encode_query(t.eq(F(X), 0))
