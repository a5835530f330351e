"""Mutation testing: injects one fault at a time into a copy of the source tree. The tests must detect each.

    python -m benchmarks.planted_faults [WORD ...]

The faults are in planted_faults.toml. WORD selects those whose file name, old text or new text contains it.
"""

import argparse
import compileall
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTCOMES_BY_EXIT_STATUS = {0: "missed", 1: "caught"}


def run_tests(tree_copy: Path, pytest_arguments: str) -> int:
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-xq",
        "--tb=no",
        "--assert=plain",
        *shlex.split(pytest_arguments),
    ]
    environment = {**os.environ, "PYTHONPATH": str(tree_copy), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd=tree_copy, env=environment, capture_output=True, check=False
    ).returncode


@cache
def is_baseline_passing(tree_copy: Path, pytest_arguments: str) -> bool:
    return run_tests(tree_copy, pytest_arguments) == 0


def run_mutant(tree_copy: Path, file: str, old_text: str, new_text: str, pytest_arguments: str) -> str:
    """Replace `old_text` by `new_text` in `file`, run the tests and return the outcome.

    The outcome is "stale" unless `old_text` occurs exactly once, and "broken" if the tests cannot run or
    already fail without the fault.
    """
    path = tree_copy / "verifier" / file
    text, original_stat = path.read_text(), path.stat()
    if text.count(old_text) != 1:
        return "stale"
    if not is_baseline_passing(tree_copy, pytest_arguments):
        return "broken"
    path.write_text(text.replace(old_text, new_text))
    try:
        return OUTCOMES_BY_EXIT_STATUS.get(run_tests(tree_copy, pytest_arguments), "broken")
    finally:
        path.write_text(text)
        # Restoring the modification time revalidates the cached bytecode.
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    keywords = parser.parse_args().words or [""]
    groups = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["group"]
    outcome_counts = Counter[str]()
    with tempfile.TemporaryDirectory() as temporary_directory:
        tree_copy = Path(temporary_directory)
        for directory in ("verifier", "tests", "testlib", "benchmarks", "rules", "proofs"):
            shutil.copytree(ROOT / directory, tree_copy / directory)
        shutil.copy(ROOT / "pyproject.toml", tree_copy)
        compileall.compile_dir(tree_copy / "verifier", quiet=1)
        for group in groups:
            for old_text, new_text in group["faults"]:
                if any(keyword in f"{group['file']} {old_text} {new_text}" for keyword in keywords):
                    outcome = run_mutant(tree_copy, group["file"], old_text, new_text, group["tests"])
                    outcome_counts[outcome] += 1
                    print(f"{outcome:7}{group['file']}: {old_text!r} -> {new_text!r}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items()))
    return int(set(outcome_counts) != {"caught"})


if __name__ == "__main__":
    sys.exit(main())
