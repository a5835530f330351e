"""Times `verify combine` against `opt -passes=instcombine`, including process start-up.

python -m benchmarks.combine [IN.ll ...] [--opt opt-22] [--instructions 20000] [--runs 3]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import VERIFY_COMMAND
from testlib import generate_ir

FUNCTION_SIZE = 40


class Usage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def measure_usage(command: list[object], run_count: int, cache_directory: Path | None = None) -> Usage:
    """Return the minimum of each metric over `run_count` runs. The cache is empty without `cache_directory`."""
    usages = []
    for _ in range(run_count):
        with tempfile.TemporaryDirectory() as empty_cache_directory:
            start_time = time.monotonic()
            process = subprocess.Popen(
                map(str, command),
                env={**os.environ, "VERIFIER_CACHE_DIR": str(cache_directory or empty_cache_directory)},
            )
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
            process.returncode = wait_status
            if wait_status:
                sys.exit(f"{command} failed")
            usages.append(
                Usage(
                    resource_usage.ru_utime + resource_usage.ru_stime,
                    time.monotonic() - start_time,
                    resource_usage.ru_maxrss / 1024,
                )
            )
    return Usage(*map(min, zip(*usages, strict=True)))


def count_instructions(path: Path) -> int:
    return len(re.findall(r"\n  \S", path.read_text()))


def compare_usage(command: list[object], baseline: Usage, run_count: int) -> Usage:
    """Print the usage of `command` relative to `baseline`, and return its usage with `--jobs 1`."""
    with tempfile.TemporaryDirectory() as cache_directory:
        cold_cache_usage = measure_usage(command, 1, Path(cache_directory))
        single_job_usage, default_usage = (
            measure_usage(command + job_options, run_count, Path(cache_directory))
            for job_options in (["--jobs", 1], [])
        )
    print(
        f"  {'baseline':12} CPU {baseline.cpu_seconds:.2f} s; wall {baseline.wall_seconds:.2f} s;"
        f" {baseline.peak_megabytes:.0f} MB"
    )
    for name, usage in (
        ("1 job", single_job_usage),
        ("default", default_usage),
        ("empty cache", cold_cache_usage),
    ):
        print(
            f"  {name:12} CPU {usage.cpu_seconds:.2f} s, {usage.cpu_seconds / baseline.cpu_seconds:.2f}x;"
            f" wall {usage.wall_seconds:.2f} s, {usage.wall_seconds / baseline.wall_seconds:.2f}x;"
            f" {usage.peak_megabytes:.0f} MB",
            flush=True,
        )
    return single_job_usage


def benchmark_module(label: str, source: Path, opt: str, run_count: int) -> Usage:
    with tempfile.TemporaryDirectory() as directory:
        verifier_output, opt_output = Path(directory, "ours.ll"), Path(directory, "theirs.ll")
        print(f"{label}, {count_instructions(source)} instructions")
        baseline = measure_usage(
            [opt, "-S", "-passes=instcombine<no-verify-fixpoint>", source, "-o", opt_output], run_count
        )
        single_job_usage = compare_usage(
            [*VERIFY_COMMAND, "combine", source, "-o", verifier_output], baseline, run_count
        )
        print(
            f"  output instructions: verify {count_instructions(verifier_output)}, opt {count_instructions(opt_output)}"
        )
    return single_job_usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="modules to time instead of generated ones")
    parser.add_argument("--opt", default="opt-22")
    parser.add_argument("--instructions", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for path in options.files:
        benchmark_module(str(path), path, options.opt, options.runs)
    if options.files:
        return
    generators = {
        "many functions": lambda size: generate_ir.generate_module(
            1, size // FUNCTION_SIZE, (FUNCTION_SIZE, FUNCTION_SIZE)
        ),
        "one function": lambda size: generate_ir.generate_long_function(1, size, FUNCTION_SIZE),
    }
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "in.ll")
        for label, generate in generators.items():
            usages = []
            for size, run_count in ((options.instructions, options.runs), (10 * options.instructions, 1)):
                source.write_text(generate(size))
                usages.append(benchmark_module(label, source, options.opt, run_count))
            small, large = usages
            time_ratio, memory_ratio = (
                large.cpu_seconds / small.cpu_seconds,
                large.peak_megabytes / small.peak_megabytes,
            )
            print(f"  10x the input: {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory")


if __name__ == "__main__":
    main()
