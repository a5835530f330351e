"""The work that the verification of a pair skips, and the wrong pairs for which it must not skip it."""

import pytest

from tests.verification.test_pairs import verify_bodies
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver, SolverTimeoutError
from verifier.symexec.observations import Comparison
from verifier.terms import term as t
from verifier.terms.widths import Typings
from verifier.verification.functions import execution
from verifier.verification.result import Verdict

DOUBLE = "%r = shl i8 %x, 1 ; ret i8 %r"
WRONG_ONLY_WITH_UNDEF = {
    "intermediate_value_used_twice": (
        "%y = xor i8 %x, 1 ; %r = shl i8 %y, 1 ; ret i8 %r",
        "%y = xor i8 %x, 1 ; %r = add i8 %y, %y ; ret i8 %r",
    ),
    "frozen_and_direct_use": (DOUBLE, "%f = freeze i8 %x ; %r = add i8 %f, %x ; ret i8 %r"),
    "branch_on_single_use": (
        "%c = icmp eq i8 %x, 0 ; %d = or i1 %c, true ; br i1 %d, label %a, label %a ; a: ; ret i8 0",
        "%c = icmp eq i8 %x, 0 ; br i1 %c, label %a, label %a ; a: ; ret i8 0",
    ),
    "freeze_in_source": (
        "%c = icmp eq i8 %x, 0 ; %d = or i1 %c, true ; %f = freeze i8 %x ; %r = select i1 %d, i8 %f, i8 0 ; ret i8 %r",
        "ret i8 %x",
    ),
}


def record_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or function(*args, **kwargs))
    return calls


@pytest.mark.parametrize(
    "target", ["%r = mul i8 %x, 2 ; ret i8 %r", "%f = freeze i8 %x ; %r = add i8 %f, %f ; ret i8 %r"]
)
def test_single_use_of_each_argument_needs_one_execution_per_side(monkeypatch, target):
    calls = record_calls(monkeypatch, execution, "execute_function")
    assert verify_bodies("i8 (i8 %x)", DOUBLE, target).verdict is Verdict.PROVED
    assert len(calls) == 2


@pytest.mark.parametrize("name", WRONG_ONLY_WITH_UNDEF)
def test_pair_that_is_wrong_only_with_undef_is_refuted(name):
    assert verify_bodies("i8 (i8 %x)", *WRONG_ONLY_WITH_UNDEF[name]).verdict is Verdict.REFUTED


def test_identical_writes_are_not_compared(monkeypatch):
    calls = record_calls(monkeypatch, Comparison, "_compare_bytes")
    stores = "store i8 {}, ptr %p ; store i8 3, ptr %q ; ret void"
    source = "%v = add i8 1, 1 ; " + stores.format("%v")
    assert verify_bodies("void (ptr %p, ptr %q)", source, stores.format(2)).verdict is Verdict.PROVED
    assert not calls
    reordered = "store i8 3, ptr %q ; store i8 2, ptr %p ; ret void"
    assert verify_bodies("void (ptr %p, ptr %q)", source, reordered).verdict is Verdict.REFUTED


def test_expired_deadline_stops_the_comparison_of_memory(monkeypatch):
    calls = record_calls(monkeypatch, Comparison, "_compare_bytes")

    def check_deadline(solver):
        if calls:
            raise SolverTimeoutError

    monkeypatch.setattr(Solver, "check_deadline", check_deadline)
    first, second = "store i8 2, ptr %p", "store i8 2, ptr %q"
    result = verify_bodies(
        "void (ptr %p, ptr %q)", f"{first} ; {second} ; ret void", f"{second} ; {first} ; ret void"
    )
    assert result.verdict is Verdict.UNKNOWN and result.message.startswith("neither proved nor refuted")
    assert len(calls) == 1


def test_model_of_a_goal_is_extended_to_eliminated_variables(monkeypatch):
    x, y = t.var("x", 32), t.var("y", 32)
    formula = t.eq(y, x ^ 0x1234567) & t.ult(x - 0x7654321, 2)
    with Solver(10) as solver:
        calls = record_calls(monkeypatch, solver, "check_sat")
        model = PortfolioSolver(Typings(), (), solver, is_tuned_for_functions=True).check_formulas([formula])
    assert isinstance(model, Model) and model.evaluate_terms(formula) == [1]
    assert len(calls) == 2


def test_renamed_copy_is_skipped_only_after_an_unsatisfiable_formula(monkeypatch):
    def build_formula(name, bound):
        x, y = t.var(f"{name} x", 32), t.var(f"{name} y", 32)
        return t.ult(x, y) & t.ult(y, 0x7654321) & t.ult(t.const(bound, 32), x)

    with Solver(10) as solver:
        calls = record_calls(monkeypatch, solver, "check_sat")
        portfolio = PortfolioSolver(Typings(), (), solver, is_tuned_for_functions=True)
        for name in "ab":
            assert isinstance(portfolio.check_formulas([build_formula(name, 0x765431F)]), Unsat)
        assert len(calls) == 1
        for name in "ab":
            formula = build_formula(name, 0x765431E)
            assert portfolio.check_formulas([formula]).evaluate_terms(formula) == [1]
