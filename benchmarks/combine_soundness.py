"""Checks `verify combine` on every .ll file of a directory, such as LLVM's InstCombine tests.

    python -m benchmarks.combine_soundness CORPUS_DIRECTORY ALIVE_TV [--timeout SECONDS] [--cache FILE]

Fails if `verify combine` fails on a file that opt accepts, if opt rejects an output, or if alive-tv
or `verify --against` refutes a function. Only functions whose canonical text changed are checked.
The timeout of alive-tv is wall time, and every `unknown` of `verify` counts as a timeout.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from benchmarks.llvm_modules import (
    PROCESS_TIMEOUT,
    canonicalize_module,
    extract_functions,
    run_alive_tv,
    split_functions,
    verify_modules,
)
from benchmarks.measure import VERIFY_COMMAND, run_measured

CHECKERS = ("alive-tv", "verify")
VERDICTS = ("refuted", "proved", "timeout", "unsupported", "error")


class VerdictCache:
    """One JSON line for each verdict, appended at once so that an interrupted run can resume."""

    def __init__(self, path: Path, retry_timeouts: bool) -> None:
        self._path = path
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        self.verdicts: dict[str, str] = {
            key: verdict
            for key, verdict in map(json.loads, lines)
            if not (retry_timeouts and verdict == "timeout")
        }

    def add_verdict(self, key: str, verdict: str) -> None:
        self.verdicts[key] = verdict
        if verdict != "error":
            with self._path.open("a") as file:
                file.write(json.dumps([key, verdict]) + "\n")


class Benchmark:
    def __init__(self, options: argparse.Namespace, work_directory: Path) -> None:
        self._options = options
        self._directory = work_directory
        self._cache = VerdictCache(options.cache or work_directory / "verdicts.jsonl", options.retry_timeouts)
        self.counts: Counter[str] = Counter()
        self.failure_count = 0

    def check_file(self, path: Path) -> None:
        source, output, target = (self._directory / f"{name}.ll" for name in ("source", "output", "target"))
        self.counts["files"] += 1
        if canonicalize_module(self._options.opt, path, source).exit_status:
            self.counts["inputs that opt rejects"] += 1
            return
        options = ["-o", output, "--jobs", 1, *[f"--rules={rules}" for rules in self._options.rules]]
        result = run_measured([*VERIFY_COMMAND, "combine", path, *options], PROCESS_TIMEOUT)
        if result.exit_status:
            self._report_failure(
                "combine failures", f"{path}: exit status {result.exit_status}\n{result.output}"
            )
            return
        if (result := canonicalize_module(self._options.opt, output, target)).exit_status:
            self._report_failure("outputs that opt rejects", f"{path}\n{result.output}")
            return
        source_functions, target_functions = (
            split_functions(source.read_text()),
            split_functions(target.read_text()),
        )
        if source_functions.keys() != target_functions.keys():
            self._report_failure(
                "combine failures",
                f"{path}: lost or added {source_functions.keys() ^ target_functions.keys()}",
            )
            return
        pairs = {
            name: f"{text}\n{target_functions[name]}"
            for name, text in source_functions.items()
            if text != target_functions[name]
        }
        self.counts.update({"functions": len(source_functions), "changed functions": len(pairs)})
        for checker in self._options.checker or CHECKERS:
            for name, verdict in self._get_verdicts(checker, pairs, source, target):
                self.counts[f"{checker} {verdict}"] += 1
                if verdict in ("refuted", "error"):
                    self.failure_count += verdict == "refuted"
                    print(f"{checker} {verdict}: {path} @{name}", flush=True)

    def _report_failure(self, category: str, message: str) -> None:
        self.counts[category] += 1
        self.failure_count += 1
        print(f"{category}: {message}", flush=True)

    def _get_verdicts(self, checker: str, pairs: dict[str, str], *modules: Path) -> Iterator[tuple[str, str]]:
        prefix = f"{checker} {self._options.timeout}\n"
        keys = {name: sha256((prefix + text).encode()).hexdigest() for name, text in pairs.items()}
        if pending := [name for name, key in keys.items() if key not in self._cache.verdicts]:
            verdicts = self._run_checker(checker, pending, modules)
            for name in pending:
                if name not in verdicts and len(pending) > 1:  # The checker crashed on an earlier function.
                    verdicts |= self._run_checker(checker, [name], modules)
                self._cache.add_verdict(keys[name], verdicts.get(name, "error"))
        return ((name, self._cache.verdicts[key]) for name, key in keys.items())

    def _run_checker(self, checker: str, names: Sequence[str], modules: Sequence[Path]) -> dict[str, str]:
        source, target = extracted = [module.with_suffix(".extracted.ll") for module in modules]
        options = self._options
        for module, output in zip(modules, extracted, strict=True):
            extract_functions(module, names, options.llvm_extract, output)
        if checker == "alive-tv":
            return run_alive_tv(options.alive_tv, source, target, options.timeout)
        results, _ = verify_modules(source, target, options.timeout)
        verdict_names = {"unknown": "timeout", "invalid": "error"}
        return {
            name: verdict_names.get(result["verdict"], result["verdict"]) for name, result in results.items()
        }

    def print_summary(self) -> None:
        for label in ("files", "inputs that opt rejects", "combine failures", "outputs that opt rejects"):
            print(f"{label}: {self.counts[label]}")
        print(f"functions: {self.counts['functions']}, changed: {self.counts['changed functions']}")
        for checker in self._options.checker or CHECKERS:
            counts = ", ".join(f"{self.counts[f'{checker} {verdict}']} {verdict}" for verdict in VERDICTS)
            print(f"{checker}: {counts}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus_directory", type=Path)
    parser.add_argument("alive_tv", type=Path)
    parser.add_argument("--timeout", type=float, default=1, help="seconds for each query or function")
    parser.add_argument("--cache", type=Path, help="file of verdicts; delete it when a checker changes")
    parser.add_argument("--retry-timeouts", action="store_true", help="ignore the timeouts in the cache")
    parser.add_argument("--checker", action="append", choices=CHECKERS, help="default: both")
    parser.add_argument("--rules", action="append", default=[], help="more rules for `verify combine`")
    parser.add_argument("--opt", default="opt-22")
    parser.add_argument("--llvm-extract", default="llvm-extract-22")
    options = parser.parse_args()
    paths = sorted(options.corpus_directory.rglob("*.ll"))
    if not paths:
        parser.error(f"{options.corpus_directory} contains no .ll file")
    with tempfile.TemporaryDirectory() as work_directory:
        benchmark = Benchmark(options, Path(work_directory))
        try:
            for index, path in enumerate(paths, 1):
                print(f"[{index}/{len(paths)}] {path.name}", file=sys.stderr)
                benchmark.check_file(path)
        finally:
            benchmark.print_summary()
    return 1 if benchmark.failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
