"""The interface to Z3. It uses SMT-LIB text, so that every query can be exported exactly as it was checked."""

import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

lazy import z3

_MODEL_VALUE_PATTERN = re.compile(r"\((\w+)\s+(#x[0-9a-f]+|#b[01]+|true|false|\d+|\(- \d+\))\)")


class SolverTimeoutError(Exception):
    """The solver's CPU time limit has expired."""


class Status(Enum):
    SAT = "sat"
    UNSAT = "unsat"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Query:
    """SMT-LIB declarations and assertions. All identifiers are generated, so `body` contains no user input."""

    logic: str
    body: str
    tactic: str = ""

    def format_script(self) -> str:
        return f"(set-logic {self.logic})\n{self.body}\n(check-sat)\n"


@dataclass(frozen=True)
class SolverResponse:
    status: Status
    values: dict[str, int] = field(default_factory=dict)


class _Z3Context:
    def __init__(self) -> None:
        z3.Z3_global_param_set("ctrl_c", "false")  # Otherwise Z3 handles SIGINT and Python never receives it.
        config = z3.Z3_mk_config()
        self.handle: Any = z3.Z3_mk_context_rc(config)
        self._error_handler = z3.Z3_set_error_handler(self.handle, lambda context, code: None)
        z3.Z3_del_config(config)

    def run_commands(self, commands: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self.handle, commands))


class _Watchdog:
    """Interrupts Z3 at a CPU time deadline, which unlike Z3's own timeout is independent of system load."""

    def __init__(self) -> None:
        self.process_id = os.getpid()
        self.lock = threading.Lock()
        self.active_query: tuple[_Z3Context, float] | None = None
        self.has_interrupted = False
        self.shared_context: _Z3Context | None = None
        self._thread: threading.Thread | None = None
        self._stop_requested = threading.Event()

    def start_thread(self) -> None:
        if self._thread is None:
            self._stop_requested.clear()
            self._thread = threading.Thread(target=self._poll_deadline, daemon=True)
            self._thread.start()

    def stop_thread(self) -> None:
        """Stop the thread unless a query is running. The next query restarts it."""
        if self._thread and not self.active_query:
            self._stop_requested.set()
            self._thread.join()
            # Linux still lists the thread briefly after the join.
            while os.path.exists(f"/proc/self/task/{self._thread.native_id}"):
                time.sleep(0.0001)
            self._thread = None

    def _poll_deadline(self) -> None:
        while not self._stop_requested.wait(0.02):
            with self.lock:
                if self.active_query and time.process_time() > self.active_query[1]:
                    self.has_interrupted = True
                    z3.Z3_interrupt(self.active_query[0].handle)


_watchdog: _Watchdog | None = None


def _ensure_watchdog() -> _Watchdog:
    global _watchdog
    if _watchdog is None or _watchdog.process_id != os.getpid():  # threads do not survive a fork
        _watchdog = _Watchdog()
    _watchdog.start_thread()
    return _watchdog


def _stop_watchdog_thread() -> None:
    """Stop the watchdog before a fork, which is unsafe in a multithreaded process."""
    if _watchdog and _watchdog.process_id == os.getpid():
        _watchdog.stop_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_watchdog_thread)


class Solver:
    """Checks the queries of one job within `timeout` seconds of CPU time. Use one instance at a time.

    Z3's search depends on the history of its context, so a query with an `rlimit` runs in a context that is
    private to this job. Its result is then deterministic. Without `is_deterministic`, jobs share one context, which
    saves several milliseconds each.
    """

    def __init__(self, timeout: float, *, is_deterministic: bool = True) -> None:
        self._is_deterministic = is_deterministic
        self.timeout = timeout
        self.deadline = time.process_time() + timeout
        self._private_context: _Z3Context | None = None

    def __enter__(self) -> Solver:
        return self

    def __exit__(self, *_: object) -> None:
        if self._private_context:
            z3.Z3_del_context(self._private_context.handle)
            self._private_context = None

    def shorten_deadline(self, timeout_fraction: float) -> None:
        """Limit the remaining time to `timeout_fraction` of `timeout`, for work that only adds detail to a
        verdict.
        """
        self.deadline = min(self.deadline, time.process_time() + timeout_fraction * self.timeout)

    @contextmanager
    def reserve_time(self, seconds: float) -> Iterator[None]:
        """Advance the deadline by `seconds` within the block, so that later work has that much time."""
        deadline = self.deadline
        self.deadline -= seconds
        try:
            yield
        finally:
            self.deadline = deadline

    def get_remaining_time(self) -> float:
        return self.deadline - time.process_time()

    def check_deadline(self) -> None:
        if time.process_time() > self.deadline:
            raise SolverTimeoutError

    def check_sat(
        self, query: Query, rlimit: int = 0, model_names: Sequence[str] = (), timeout_fraction: float = 1
    ) -> SolverResponse:
        """Check `query` within `rlimit` (0 for no limit) and `timeout_fraction` of `timeout`.

        A sat response includes the values of `model_names`.
        """
        self.check_deadline()
        watchdog = _ensure_watchdog()
        if self._is_deterministic and (rlimit or model_names):
            context = self._private_context = self._private_context or _Z3Context()
        else:
            context = watchdog.shared_context = watchdog.shared_context or _Z3Context()
        command = f"(check-sat-using {query.tactic})" if query.tactic else "(check-sat)"
        with watchdog.lock:
            watchdog.has_interrupted = False
            watchdog.active_query = (
                context,
                min(self.deadline, time.process_time() + timeout_fraction * self.timeout),
            )
        response = None
        try:
            rlimit_command = f"(set-option :rlimit {rlimit})"
            output = context.run_commands(
                f"(push){query.body}{rlimit_command}{command}(set-option :rlimit 0)"
            ).strip()
            if output.startswith("(error"):  # A tactic reports an exceeded rlimit as an error.
                raise z3.Z3Exception(output)
            values = (
                context.run_commands(f"(get-value ({' '.join(model_names)}))")
                if output == "sat" and model_names
                else ""
            )
            context.run_commands("(pop)")
            response = SolverResponse(
                Status(output),
                {name: _parse_value(text) for name, text in _MODEL_VALUE_PATTERN.findall(values)},
            )
        except z3.Z3Exception as error:
            if not watchdog.has_interrupted and not re.search("canceled|resource limit|memory", str(error)):
                raise
        finally:
            with watchdog.lock:
                watchdog.active_query = None
            if watchdog.has_interrupted or response is None:  # The context may hold an incomplete query.
                z3.Z3_del_context(context.handle)
                if context is self._private_context:
                    self._private_context = None
                else:
                    watchdog.shared_context = None
        if response is None or watchdog.has_interrupted:
            self.check_deadline()
            return SolverResponse(Status.UNKNOWN)
        return response


def _parse_value(text: str) -> int:
    if text[0] == "#":
        return int(text[2:], 16 if text[1] == "x" else 2)
    if text[0] == "(":
        return -int(text[3:-1])
    return int(text) if text.isdigit() else int(text == "true")
