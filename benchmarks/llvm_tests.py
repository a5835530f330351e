"""Verifies what `opt` does to LLVM's own tests, beside alive-tv.

    python -m benchmarks.llvm_tests PATH... [--alive-tv ALIVE_TV] [--shard K/N] [--list]

Each checker gets each whole file and its optimized version. Verdicts are counted for the functions that `opt` changes,
and CPU time for the whole files. Fails if we prove a function that alive-tv refutes.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.llvm_modules import (
    list_changed_functions,
    optimize_module,
    parse_alive_tv_verdicts,
    verify_modules,
)
from benchmarks.measure import run_measured


class FunctionOutcome(NamedTuple):
    file: str
    name: str
    verdict: str
    reason: str
    seconds: float
    peer_verdict: str


class FileOutcome(NamedTuple):
    functions: list[FunctionOutcome]
    cpu_seconds: float
    peer_cpu_seconds: float


def extract_reason(result: dict) -> str:
    """The first line of the message or of the counterexample, without its position."""
    text = result.get("message") or (result.get("counterexample") or {}).get("summary", "")
    return re.sub(r"^\S+: (unsupported|error): ", "", text.partition("\n")[0])


def check_file(path: Path, options: argparse.Namespace, work_directory: Path) -> FileOutcome | None:
    """None if `opt` rejects the file or changes no function."""
    modules = optimize_module(path, options.opt, options.passes, work_directory)
    if not modules or not (changed_names := list_changed_functions(*modules)):
        return None
    source, target = modules
    results, cpu_seconds = verify_modules(source, target, options.timeout)
    peer_verdicts, peer_cpu_seconds = {}, 0.0
    if options.alive_tv:
        peer = run_measured([options.alive_tv, f"--smt-to={round(options.timeout * 1000)}", source, target])
        peer_verdicts, peer_cpu_seconds = parse_alive_tv_verdicts(peer.output), peer.cpu_seconds
    functions = []
    for name in changed_names:
        result = results.get(name) or next(
            iter(results.values())
        )  # An error in the module is its only result.
        peer_verdict = peer_verdicts.get(name, "unsupported" if options.alive_tv else "")
        functions.append(
            FunctionOutcome(
                path.name, name, result["verdict"], extract_reason(result), result["seconds"], peer_verdict
            )
        )
    return FileOutcome(functions, cpu_seconds, peer_cpu_seconds)


def format_share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.1%})"


def print_summary(outcomes: list[FileOutcome], has_peer: bool) -> None:
    functions = [function for outcome in outcomes for function in outcome.functions]
    reasons = Counter(
        f"{function.verdict}: {re.sub(r'%[\w.]+', '%_', function.reason)[:100]}"
        for function in functions
        if function.verdict in ("unsupported", "unknown", "invalid")
    )
    for reason, count in reasons.most_common(30):
        print(f"{count:6} {reason}")
    verdicts = Counter(function.verdict for function in functions)
    cpu_seconds = sum(outcome.cpu_seconds for outcome in outcomes)
    print(f"{len(outcomes)} files")
    print(
        f"verify: proved {format_share(verdicts['proved'], len(functions))}; {dict(verdicts)}; {cpu_seconds:.1f} s"
    )
    if has_peer:
        peer_verdicts = Counter(function.peer_verdict for function in functions)
        peer_cpu_seconds = sum(outcome.peer_cpu_seconds for outcome in outcomes)
        peer_share = format_share(peer_verdicts["proved"], len(functions))
        print(f"alive-tv: proved {peer_share}; {dict(peer_verdicts)}; {peer_cpu_seconds:.1f} s")
        both_count = sum(function.verdict == function.peer_verdict == "proved" for function in functions)
        print(f"of those that alive-tv proves, we prove {format_share(both_count, peer_verdicts['proved'])}")
        print(f"CPU time, with alive-tv as 1: {cpu_seconds / peer_cpu_seconds:.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help=".ll files, or directories to search")
    parser.add_argument("--alive-tv", type=Path)
    parser.add_argument(
        "--timeout", type=float, default=2, help="seconds for each function, or query of alive-tv"
    )
    parser.add_argument("--shard", default="1/1", metavar="K/N", help="take every Nth file, from the Kth")
    parser.add_argument("--list", action="store_true", help="list every function that is not proved")
    parser.add_argument("--passes", default="instcombine<no-verify-fixpoint>")
    parser.add_argument("--opt", default="opt-22")
    options = parser.parse_args()
    paths = sorted(
        file for path in options.paths for file in (path.rglob("*.ll") if path.is_dir() else [path])
    )
    shard_number, shard_count = map(int, options.shard.split("/"))
    outcomes, false_proof_count = [], 0
    with tempfile.TemporaryDirectory() as work_directory:
        for path in paths[shard_number - 1 :: shard_count]:
            if outcome := check_file(path, options, Path(work_directory)):
                outcomes.append(outcome)
                for file, name, verdict, reason, seconds, peer_verdict in outcome.functions:
                    false_proof_count += (verdict, peer_verdict) == ("proved", "refuted")
                    if "refuted" in (verdict, peer_verdict) or (options.list and verdict != "proved"):
                        peer_text = f" (alive-tv: {peer_verdict})" if peer_verdict else ""
                        print(f"{verdict}{peer_text} {file} @{name} {seconds:.2f} s: {reason}", flush=True)
    print_summary(outcomes, has_peer=bool(options.alive_tv))
    return 1 if false_proof_count else 0


if __name__ == "__main__":
    sys.exit(main())
