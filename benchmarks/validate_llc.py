"""Validates the cases that `benchmarks.llc_cases` wrote, and counts the reasons for those that are not proved.

python -m benchmarks.validate_llc CASE_DIRECTORY [--sample COUNT] [--match REGEX] [--contains REGEX] [--results FILE]
"""

import argparse
import json
import random
import re
import statistics
import sys
import traceback
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, get_subtarget
from verifier.amdgpu.validator.module import validate_module_function
from verifier.driver.assembly_check import load_compiled_module
from verifier.support import process_pool
from verifier.support.diagnostics import InputError, Unsupported
from verifier.verification.result import Result, Verdict


def get_cpu_name(path: Path) -> str:
    return path.suffixes[-2][1:]


def validate_case(timeout: float, path: Path) -> Result:
    inputs = [(file.read_text(), file.name) for file in (path, path.with_suffix(".s"))]
    try:
        compiled = load_compiled_module(*inputs, get_subtarget(get_cpu_name(path), ASSEMBLY_CPUS), "")
        return validate_module_function(compiled, timeout, compiled.module.functions[0])
    except InputError as error:
        verdict = Verdict.UNSUPPORTED if isinstance(error, Unsupported) else Verdict.INVALID
        return Result(path.stem, path.name, 0, verdict, message=str(error))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"crash in {Path(frame.filename).name}:{frame.name}: {error!r}"
        return Result(path.stem, path.name, 0, Verdict.INVALID, message=message)


def describe_reason(result: Result) -> str:
    """The first line of the message, without positions, names of values and addresses."""
    text = result.counterexample.summary if result.counterexample else result.message
    text = re.sub(r"^\S+\.(ll|s)(:\d+)*: (\w+: )?", "", text.partition("\n")[0])
    return re.sub(r"%[\w.]+|\b0x\w+|(?<=line )\d+| on gfx\w+", "_", text)[:140]


def select_cases(options: argparse.Namespace) -> list[Path]:
    paths = [path for path in sorted(options.directory.glob("*.ll")) if re.search(options.match, path.name)]
    if options.contains:
        pattern = re.compile(options.contains)
        paths = [
            path for path in paths if pattern.search(path.read_text() + path.with_suffix(".s").read_text())
        ]
    random.Random(options.seed).shuffle(paths)
    return paths[: options.sample]


def print_summary(results: dict[Path, Result], reason_count: int) -> None:
    paths_by_reason = defaultdict[str, list[Path]](list)
    for path, result in results.items():
        if result.verdict is not Verdict.PROVED:
            paths_by_reason[f"{result.verdict}: {describe_reason(result)}"].append(path)
    for reason, paths in sorted(paths_by_reason.items(), key=lambda item: -len(item[1]))[:reason_count]:
        print(f"{len(paths):5} {reason}  [{min(paths, key=lambda path: path.stat().st_size).stem}]")
    totals = Counter(map(get_cpu_name, results))
    proved = Counter(
        get_cpu_name(path) for path, result in results.items() if result.verdict is Verdict.PROVED
    )
    print(", ".join(f"{cpu_name} {proved[cpu_name]}/{total}" for cpu_name, total in sorted(totals.items())))
    verdicts = Counter(result.verdict for result in results.values())
    print(
        f"{len(results)} functions:",
        ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()),
    )
    durations = [result.seconds for result in results.values()]
    print(f"proved {proved.total() / len(results):.1%}; CPU seconds: ", end="")
    print(f"median {statistics.median(durations):.3f}, max {max(durations):.1f}, total {sum(durations):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--match", default="", help="select the cases whose file name matches")
    parser.add_argument("--contains", help="select the cases whose IR or assembly matches")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reasons", type=int, default=40, help="number of reasons to list")
    parser.add_argument("--results", type=Path, help="output file with one JSON line for each case")
    options = parser.parse_args()
    paths, results = select_cases(options), dict[Path, Result]()
    validate = partial(validate_case, options.timeout)
    for index, result in process_pool.run_jobs(validate, paths, options.jobs, options.timeout + 2):
        if isinstance(result, process_pool.JobFailure):
            result = Result("", "", 0, Verdict.UNKNOWN, message=result.reason, seconds=result.elapsed_time)
        results[paths[index]] = result
    print_summary(results, options.reasons)
    if options.results:
        rows = [
            {"case": path.stem, "verdict": result.verdict, "seconds": round(result.seconds, 2)}
            | {"reason": describe_reason(result)}
            for path, result in results.items()
        ]
        options.results.write_text("".join(json.dumps(row) + "\n" for row in rows))
    sys.exit(any(result.verdict is Verdict.REFUTED for result in results.values()))


if __name__ == "__main__":
    main()
