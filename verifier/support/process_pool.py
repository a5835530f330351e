"""Runs functions in child processes, which end when their parent does.

The parent starts no thread, so it can safely fork a replacement for a worker that died. That excludes the pools
of pebble and `multiprocessing`, which fork replacements from a thread, and that of `concurrent.futures`, which
loses every running job with one worker.
"""

import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
lazy import ctypes
lazy import multiprocessing
lazy import threading
lazy from multiprocessing.connection import Connection, wait

lazy from verifier.terms.term import collect_unused_terms

_CAN_FORK = sys.platform == "linux"  # Elsewhere the system libraries do not survive a fork.
_PR_SET_PDEATHSIG = 1
_QUEUE_DEPTH = 2  # A worker already has its next job, so it never waits for the parent.
_MIN_CHUNK_SIZE = 100_000  # Each process loads its own matchers, which costs more than a smaller chunk saves.


class JobFailure(NamedTuple):
    """The reason why a job has no result, and the time that it used, in seconds."""

    reason: str
    elapsed_time: float


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def _exit_with_parent(parent_pid: int) -> None:
    """Arranges for this child process to be killed when `parent_pid` ends, even during a native call."""
    if _CAN_FORK:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent_pid:  # The parent ended before the call.
            os._exit(1)
    elif parent := multiprocessing.parent_process():

        def wait_for_parent() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait_for_parent, daemon=True).start()


def _serve_jobs(
    pipe: Connection, parent_pid: int, function: Callable[[Any], Any], jobs: Sequence[Any], cpu_limit: float
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _exit_with_parent(parent_pid)
    sys.set_int_max_str_digits(0)  # Widths have their own limits.

    def set_cpu_timer(timeout: float) -> None:
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, timeout)  # The default action of SIGPROF ends the process.

    with suppress(EOFError, OSError):
        while True:
            job = jobs[pipe.recv()]
            set_cpu_timer(cpu_limit)
            start = time.thread_time()
            try:
                outcome = function(job)
            except Exception as error:
                outcome = JobFailure(f"the worker failed: {error!r}", time.thread_time() - start)
            set_cpu_timer(0)
            pipe.send(outcome)
            collect_unused_terms()


class _Worker:
    """`queue` holds the indices of its jobs. The first is running, since `start_time`."""

    def __init__(self, function: Callable[[Any], Any], jobs: Sequence[Any], cpu_limit: float) -> None:
        context: Any = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
        self.pipe, child_pipe = context.Pipe()
        self._process = context.Process(
            target=_serve_jobs, args=(child_pipe, os.getpid(), function, jobs, cpu_limit), daemon=True
        )
        self._process.start()
        child_pipe.close()
        self.queue: deque[int] = deque()
        self.start_time = 0.0

    def submit_job(self, index: int) -> None:
        if not self.queue:
            self.start_time = time.monotonic()
        self.queue.append(index)
        with suppress(OSError):  # A dead worker is detected when its result is read.
            self.pipe.send(index)

    def kill_process(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def run_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], process_count: int, timeout: float
) -> Generator[tuple[int, Result | JobFailure]]:
    """Yields the index and outcome of each job as it finishes. A crash or a hang fails only that job.

    A job is killed once it exceeds `timeout` seconds of CPU time, or several times that in wall time.
    """
    cpu_limit = 1.1 * timeout + 0.5
    wall_limit = 6 * cpu_limit * max(1.0, process_count / get_cpu_count()) + 5
    pending = deque(range(len(jobs)))
    workers: list[_Worker] = []
    try:
        while pending or any(worker.queue for worker in workers):
            while pending and len(workers) < process_count:
                workers.append(_Worker(function, jobs, cpu_limit))
                workers[-1].submit_job(pending.popleft())
            for worker in workers:
                queue_depth = _QUEUE_DEPTH if len(pending) > 4 * process_count else 1
                while pending and len(worker.queue) < queue_depth:
                    worker.submit_job(pending.popleft())
            busy_workers = [worker for worker in workers if worker.queue]
            ready_pipes = wait([worker.pipe for worker in busy_workers], timeout=1)
            for worker in busy_workers:
                elapsed = time.monotonic() - worker.start_time
                if worker.pipe not in ready_pipes and elapsed < wall_limit:
                    continue
                index = worker.queue.popleft()
                worker.start_time = time.monotonic()
                try:
                    if worker.pipe not in ready_pipes:
                        raise TimeoutError
                    outcome = worker.pipe.recv()
                except EOFError, OSError:
                    worker.kill_process()
                    workers.remove(worker)
                    pending.extendleft(reversed(worker.queue))
                    reason = f"timeout after {timeout:g} s" if elapsed >= cpu_limit else "the worker crashed"
                    outcome = JobFailure(reason, min(elapsed, cpu_limit))
                yield index, outcome
    finally:
        for worker in workers:
            worker.kill_process()


@contextmanager
def run_in_fork[Result](function: Callable[[], Result]) -> Iterator[Callable[[], Result | None]]:
    """Starts `function` in a fork, with no timeout, and yields a function that waits for its result.

    The result is None if `function` failed or could not be started. Unlike `run_jobs` this does not import
    `multiprocessing`, and it may be called in a worker.
    """
    read_fd, write_fd = os.pipe()
    parent_pid, child_pid = os.getpid(), -1
    if _CAN_FORK:
        with suppress(OSError):
            child_pid = os.fork()
    if child_pid == 0:
        try:
            _exit_with_parent(parent_pid)
            os.close(read_fd)
            with open(write_fd, "wb") as writer:
                pickle.dump(function(), writer)
        finally:
            os._exit(0)
    os.close(write_fd)

    def wait_for_result() -> Result | None:
        with suppress(EOFError, pickle.UnpicklingError):
            result: Result = pickle.load(reader)
            return result
        return None

    try:
        with open(read_fd, "rb") as reader:
            yield wait_for_result
    finally:
        if child_pid > 0:
            with suppress(ProcessLookupError, ChildProcessError):  # The caller may ignore SIGCHLD.
                if not os.waitpid(child_pid, os.WNOHANG)[0]:
                    os.kill(child_pid, signal.SIGKILL)
                    os.waitpid(child_pid, 0)


def parallel_map[Result](
    function: Callable[[int], Result], sizes: Sequence[int], process_count: int | None
) -> list[Result]:
    """Applies `function` to each index of `sizes`, which estimate the work in characters of IR.

    Each process takes a contiguous chunk, and this one the first. A chunk that fails in a child is run again
    here, so the exception is the one that a single process would raise.
    """

    def run_chunk(chunk: range) -> list[Result]:
        return [function(index) for index in chunk]

    chunk_count = min(sum(sizes) // _MIN_CHUNK_SIZE, process_count or get_cpu_count())
    first_chunk, *chunks = _split_into_chunks(sizes, max(chunk_count, 1))
    with ExitStack() as stack:
        waiters = [stack.enter_context(run_in_fork(partial(run_chunk, chunk))) for chunk in chunks]
        results = run_chunk(first_chunk)
        for chunk, wait_for_result in zip(chunks, waiters, strict=True):
            results += wait_for_result() or run_chunk(chunk)
    return results


def _split_into_chunks(sizes: Sequence[int], chunk_count: int) -> list[range]:
    """At most `chunk_count` index ranges of similar total size. An item joins the chunk that holds its midpoint."""
    starts: dict[int, int] = {}
    offset, total = 0, sum(sizes) + 1
    for index, size in enumerate(sizes):
        starts.setdefault((offset + size // 2) * chunk_count // total, index)
        offset += size
    return [range(*bounds) for bounds in pairwise([*starts.values(), len(sizes)])] or [range(0)]
