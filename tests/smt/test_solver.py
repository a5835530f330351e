"""Z3's limits, errors and interrupts are never reported as sat or unsat, and leave the solver usable."""

import os
import signal
import threading

import pytest
import z3

from verifier.smt import smtlib
from verifier.smt.solver import Query, Solver, SolverTimeoutError, Status
from verifier.support import process_pool
from verifier.terms import derived as d
from verifier.terms import term as t

X, Y = t.var("x", 64), t.var("y", 64)
HARD_QUERY = smtlib.encode_query(d.ne(t.udiv(X, Y) * Y + t.urem(X, Y), X))[0]
EASY_QUERY = Query("QF_LIA", "(declare-const t1 Int)(assert (= (+ t1 5) 0))")


def is_usable(solver):
    return (
        solver.check_sat(EASY_QUERY, model_names=["t1"]).values == {"t1": -5}
        and solver.check_sat(EASY_QUERY).status is Status.SAT
    )


@pytest.mark.parametrize("limit", [{"rlimit": 1000}, {"timeout_fraction": 0.001}])
def test_query_exceeding_limit_is_unknown(limit):
    with Solver(50) as solver:
        assert solver.check_sat(HARD_QUERY, **limit).status is Status.UNKNOWN
        assert is_usable(solver)


def assert_times_out(timeout):
    with Solver(timeout) as solver, pytest.raises(SolverTimeoutError):
        solver.check_sat(HARD_QUERY)
    return timeout


def test_timeout_applies_in_parent_and_forked_worker():
    assert_times_out(0.05)
    assert list(process_pool.run_jobs(assert_times_out, [0.05], 1, 5)) == [(0, 0.05)]


def test_invalid_query_raises_and_solver_stays_usable():
    with Solver(10) as solver:
        with pytest.raises(z3.Z3Exception):
            solver.check_sat(Query("QF_UF", "(assert false)(assert undeclared)"))
        assert is_usable(solver)


def test_sigint_during_query_raises_keyboard_interrupt():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt_timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with Solver(30) as solver, pytest.raises(KeyboardInterrupt):
            interrupt_timer.start()
            solver.check_sat(HARD_QUERY, timeout_fraction=0.01)
    finally:
        interrupt_timer.join()
        signal.signal(signal.SIGINT, previous)
