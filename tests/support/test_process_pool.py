import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from verifier.support.process_pool import JobFailure, run_jobs
from verifier.terms import term

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

#: `spin` never returns to the interpreter, so no Python signal handler or thread could end it.
BUSY_PARENT = """
import itertools, os
from verifier.support.process_pool import *

def spin(*job):
    print(os.getpid(), flush=True)
    sum(itertools.repeat(0))
"""


def run_job(kind):
    if kind == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    while kind == "spin":
        pass
    if kind == "memory":
        raise MemoryError
    return kind


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


def test_crash_or_timeout_fails_only_its_job():
    jobs = [None, "crash", 2, "spin", "memory", *range(3, 30)]
    outcomes = dict(run_jobs(run_job, jobs, 2, 0.05))
    assert {index for index in outcomes if isinstance(outcomes[index], JobFailure)} == {1, 3, 4}
    assert [outcomes[index] for index in range(5, len(jobs))] == jobs[5:]
    assert outcomes[3].reason == "timeout after 0.05 s"


@requires_linux
def test_worker_frees_terms_between_jobs_without_restart():
    def build_terms(job):
        size_before = len(term._intern_table)
        for index in range(50_000):
            term.var(f"x{job}.{index}", 8)
        return os.getpid(), size_before

    term.collect_unused_terms(force=True)
    limit = term._collection_threshold
    outcomes = [outcome for _, outcome in run_jobs(build_terms, range(limit // 50_000 + 3), 1, 30)]
    assert len({pid for pid, _ in outcomes}) == 1
    assert max(size for _, size in outcomes) < limit


def test_referenced_terms_stay_canonical_after_collection():
    kept = (term.var("kept", 8) + 3) * term.var("operand", 8)
    cycle = [term.var("unreachable", 8) + 1]
    cycle.append(cycle)
    del cycle
    term.collect_unused_terms(force=True)
    assert "unreachable" not in {interned.name for interned in term._intern_table.values()}
    assert (term.var("kept", 8) + 3) * term.var("operand", 8) is kept
    assert term.const(1, 1) is term.TRUE


@requires_linux
def test_process_has_one_thread_when_it_forks():
    """In a process of its own, because a worker of pytest-xdist has a second thread."""
    program = """
import os
from verifier.smt.solver import Query, Solver, Status
from verifier.support.process_pool import JobFailure, run_in_fork, run_jobs

for _ in range(20):
    with Solver(10) as solver:
        assert solver.check_sat(Query("QF_UF", "(assert false)")).status is Status.UNSAT
    with run_in_fork(lambda: 1) as wait_for_result:
        assert wait_for_result() == 1
assert [type(outcome) for _, outcome in run_jobs(os._exit, [1, 1, 1], 1, 10)] == [JobFailure] * 3
"""
    process = subprocess.run(
        [sys.executable, "-Walways", "-c", program], capture_output=True, text=True, check=False
    )
    assert (process.returncode, process.stderr) == (0, "")


@requires_linux
@pytest.mark.parametrize(
    "statement",
    ["list(run_jobs(spin, [0], 1, 600))", "with run_in_fork(spin) as wait_for_result: wait_for_result()"],
)
def test_busy_child_ends_when_parent_is_killed(statement):
    with subprocess.Popen([sys.executable, "-c", BUSY_PARENT + statement], stdout=subprocess.PIPE) as parent:
        child_pid = int(parent.stdout.readline())
        parent.kill()
    deadline = time.monotonic() + 20
    while is_running(child_pid) and time.monotonic() < deadline:
        time.sleep(0.01)
    if is_running(child_pid):
        os.kill(child_pid, signal.SIGKILL)
        pytest.fail("the child outlived its parent")
