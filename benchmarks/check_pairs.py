"""Times `verify` on @src/@tgt files against alive-tv, or checks InstCombine on generated functions.

python -m benchmarks.check_pairs DIRECTORY... --alive-tv PATH
python -m benchmarks.check_pairs --generated 2000 --seed 1 [--alive-tv PATH]
"""

import argparse
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.llvm_modules import parse_alive_tv_verdict
from benchmarks.measure import run_measured, run_verify_json
from testlib.generate_ir import generate_module


def compare_with_alive_tv(directories: list[Path], alive_tv: Path) -> None:
    files = [file for directory in directories for file in sorted(directory.rglob("*.ll"))]
    alive_runs = {str(file): run_measured([alive_tv, file]) for file in files}
    results, total_seconds = run_verify_json(*files)
    single_file_seconds = [run_verify_json(file)[1] for file in files]
    alive_seconds = [measurement.cpu_seconds for measurement in alive_runs.values()]
    agreement = Counter(
        (result["verdict"], parse_alive_tv_verdict(alive_runs[result["file"]].output)) for result in results
    )
    print(f"(verify, alive-tv): {dict(agreement)}")
    print(
        f"total: verify {total_seconds:.1f} s, alive-tv {sum(alive_seconds):.1f} s"
        f" ({sum(alive_seconds) / total_seconds:.0f}x)"
    )
    print(f"slowest result: {max(result['seconds'] for result in results):.2f} s")
    median_seconds = statistics.median(result["seconds"] for result in results)
    print(
        f"median file: verify {median_seconds:.3f} s in one command,"
        f" {statistics.median(single_file_seconds):.3f} s including start-up;"
    )
    print(f"  alive-tv {statistics.median(alive_seconds):.3f} s")


def check_instcombine(function_count: int, seed: int, alive_tv: Path | None, work_directory: Path) -> None:
    source_path, target_path = work_directory / "before.ll", work_directory / "after.ll"
    source_path.write_text(generate_module(seed, function_count))
    assert (
        run_measured(
            ["opt-22", "-passes=instcombine<no-verify-fixpoint>", "-S", source_path, "-o", target_path]
        ).exit_status
        == 0
    )
    results, total_seconds = run_verify_json(source_path, "--against", target_path)
    print(f"{dict(Counter(result['verdict'] for result in results))} in {total_seconds:.0f} s")
    for result in results:
        if result["verdict"] != "proved":
            print(f"@{result['name']}: {result['verdict']}: {result['message']}")
        if counterexample := result["counterexample"]:
            print(f"{counterexample['summary']}\n{counterexample['llvm']}")
            if alive_tv:
                pair_path = work_directory / "counterexample.ll"
                pair_path.write_text(counterexample["llvm"])
                print(f"alive-tv: {parse_alive_tv_verdict(run_measured([alive_tv, pair_path]).output)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="*")
    parser.add_argument("--alive-tv", type=Path)
    parser.add_argument("--generated", type=int, default=0)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.directories:
        compare_with_alive_tv(options.directories, options.alive_tv)
    if options.generated:
        with tempfile.TemporaryDirectory() as work_directory:
            check_instcombine(options.generated, options.seed, options.alive_tv, Path(work_directory))


if __name__ == "__main__":
    main()
