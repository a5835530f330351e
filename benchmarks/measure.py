"""Runs commands and measures their CPU time, which depends less on machine load than wall time does."""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

VERIFY_COMMAND = [sys.executable, "-m", "verifier"]


@dataclass(frozen=True)
class Measurement:
    output: str
    cpu_seconds: float
    exit_status: int
    peak_megabytes: float  # of the largest process


def run_measured(command: Sequence[object], cpu_timeout: int | None = None) -> Measurement:
    """Run `command`, killing it after `cpu_timeout` seconds of CPU time. Usage includes its child processes."""

    def set_cpu_limit() -> None:
        if cpu_timeout:
            resource.setrlimit(resource.RLIMIT_CPU, (cpu_timeout, cpu_timeout))

    with tempfile.TemporaryFile("w+") as output_file:
        arguments = [str(word) for word in command]
        process = subprocess.Popen(
            arguments, stdout=output_file, stderr=subprocess.STDOUT, preexec_fn=set_cpu_limit
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        output_file.seek(0)
        return Measurement(
            output_file.read(), usage.ru_utime + usage.ru_stime, process.returncode, usage.ru_maxrss / 1024
        )


def run_verify_json(*arguments: object) -> tuple[list[dict[str, Any]], float]:
    """Run `verify` without the cache. Return its JSON results and the command's CPU seconds."""
    measurement = run_measured([*VERIFY_COMMAND, *arguments, "--json", "--no-cache", "--no-termination"])
    return json.loads(measurement.output)["results"], measurement.cpu_seconds


def compute_geometric_mean(values: Iterable[float]) -> float:
    logarithms = [math.log(value) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))
