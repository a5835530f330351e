"""Runs LLVM's parser, verifier and printer in a child process, because invalid input can crash them.

LLVM aborts on an invalid module that has debug info, on some ill-typed intrinsics and on misplaced fast-math flags.
It overflows the stack on long chains of metadata nodes, named types or aliases.
"""

import faulthandler
import os
import pickle
import sys
import threading
from typing import Literal, NamedTuple
lazy import subprocess

lazy import llvmlite.binding as llvm

from verifier.support.process_pool import run_in_fork

_LLVM_LOCK = threading.Lock()  # A child forked while another thread is in llvmlite would deadlock.
_CHILD_STARTED = b"\n"
_CHILD_PROGRAM = (
    f"import pickle, sys; sys.path[:] = sys.argv[1:]; from {__name__} import parse_in_process;"
    "pickle.dump(parse_in_process(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
)


class ParseResult(NamedTuple):
    """`output` is the canonical text if `status` is "valid", else LLVM's error. `log` is LLVM's standard error."""

    status: Literal["valid", "parse error", "verifier error", "crash"]
    output: str = ""
    log: str = ""


def parse_with_llvm(text: str) -> ParseResult:
    """Parses, verifies and prints `text`. A crash of LLVM is a result, and LLVM writes nothing to the terminal."""
    with _LLVM_LOCK:
        result, log = _parse_in_fork(text) or _parse_in_subprocess(text)
    return (result or ParseResult("crash"))._replace(log=log.decode(errors="replace"))


def parse_in_process(text: str) -> ParseResult:
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
    except RuntimeError as error:
        return ParseResult("parse error", str(error))
    with module:
        try:
            module.verify()
        except RuntimeError as error:
            return ParseResult("verifier error", str(error))
        return ParseResult("valid", str(module))


def query_target_layout(triple: str) -> str | None:
    """The data layout of LLVM's target for `triple`, or None. A child asks, because some triples make LLVM abort."""

    def run_child() -> str:
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        llvm.initialize_all_targets()
        try:
            return str(llvm.Target.from_triple(triple).create_target_machine().target_data)
        except RuntimeError:
            return ""

    with _LLVM_LOCK, run_in_fork(run_child) as wait_for_result:
        return wait_for_result() or None


def _parse_in_fork(text: str) -> tuple[ParseResult | None, bytes] | None:
    """The child's result and standard error, or None if this process cannot fork."""
    llvm.create_context().close()  # Loads LLVM once in the parent, not in each child.
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb") as log_reader, open(write_descriptor, "wb") as log_writer:

        def run_child() -> ParseResult:
            faulthandler.disable()
            os.dup2(write_descriptor, 2)
            os.write(2, _CHILD_STARTED)
            try:
                return parse_in_process(text)
            finally:  # The parent reads the log to its end before it reads the result.
                os.close(2)
                log_writer.close()

        with run_in_fork(run_child) as wait_for_result:
            log_writer.close()
            log = log_reader.read()
            result = wait_for_result()
    return (result, log.removeprefix(_CHILD_STARTED)) if log else None


def _parse_in_subprocess(text: str) -> tuple[ParseResult | None, bytes]:
    command = [sys.executable, "-c", _CHILD_PROGRAM, *sys.path]
    child = subprocess.run(command, input=pickle.dumps(text), capture_output=True, check=False)
    return (None if child.returncode else pickle.loads(child.stdout)), child.stderr
