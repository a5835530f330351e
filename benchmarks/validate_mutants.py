"""Mutates the proved cases of `benchmarks.llc_cases`, and compares each verdict with a search that uses no proof.

python -m benchmarks.validate_mutants CASE_DIRECTORY... [--total COUNT] [--mutants COUNT] [--unmodified]

A mutant is distinguishable if the emulator shows a mismatch or a static check rejects it. None of those may be proved.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.validate_llc import describe_reason, get_cpu_name, select_cases, validate_case
from testlib.amdgpu.mismatch_search import find_static_fault, search_mismatch
from testlib.amdgpu.mutants import CONTROL_MUTATIONS, MUTATIONS, mutate_assembly
from verifier.support.diagnostics import InputError
from verifier.verification.result import Verdict

STALL_LIMIT = 400
SEARCH_SEED = 1  # The validator's own search uses 0, so it does not get the same inputs.
PROGRESS_INTERVAL = 100


def select_all_cases(options: argparse.Namespace) -> list[Path]:
    paths = [
        path
        for directory in options.directories
        for path in select_cases(argparse.Namespace(**vars(options), directory=directory))
    ]
    random.Random(options.seed).shuffle(paths)
    return paths


def find_difference(path: Path, assembly: str, timeout: float) -> tuple[int, str | None]:
    """Return the number of replays, which is 0 for unsupported input, and the first difference."""
    inputs = path.read_text(), assembly, get_cpu_name(path)
    try:
        fault = find_static_fault(*inputs)
        return (0, fault) if fault else search_mismatch(*inputs, STALL_LIMIT, timeout, SEARCH_SEED)
    except InputError:
        return 0, None


def is_assembled(path: Path, assembly: str) -> bool:
    triple = "amdgcn-amd-amdhsa" if ".amdhsa_" in assembly or ".amdgcn_target" in assembly else "amdgcn"
    command = ["llvm-mc-22", f"-triple={triple}", f"-mcpu={get_cpu_name(path)}", "-filetype=null"]
    return not subprocess.run(command, input=assembly, text=True, capture_output=True, check=False).returncode


def iterate_mutants(path: Path, mutant_count: int, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Yield the name of a mutation and its assembly, with at most one mutant for each mutation."""
    original, mutations = path.with_suffix(".s").read_text(), [*MUTATIONS, *CONTROL_MUTATIONS]
    rng.shuffle(mutations)
    for mutation in mutations:
        if (
            mutant_count
            and (assembly := mutate_assembly(rng, original, mutation))
            and is_assembled(path, assembly)
        ):
            mutant_count -= 1
            yield mutation.__name__, assembly


def check_unmodified_cases(options: argparse.Namespace) -> int:
    """Return the number of cases in which llc's own code differs from the IR."""
    paths, mismatch_count, replayed_count = select_all_cases(options), 0, 0
    for path in paths:
        replay_count, difference = find_difference(
            path, path.with_suffix(".s").read_text(), options.search_timeout
        )
        replayed_count += replay_count > 0
        if difference:
            mismatch_count += 1
            print(f"{path.stem}: {difference}", flush=True)
    print(f"{mismatch_count} mismatches in {len(paths)} functions, of which {replayed_count} were replayed")
    return mismatch_count


def write_mutant(output_directory: Path, name: str, path: Path, assembly: str) -> Path:
    output_directory.mkdir(parents=True, exist_ok=True)
    mutant_path = path.copy(output_directory / f"{name}.{path.name}")
    mutant_path.with_suffix(".s").write_text(assembly)
    return mutant_path


def format_totals(verdicts: Counter[Verdict | None]) -> str:
    """`verdicts` counts the mutants that are not distinguishable under None."""
    return (
        f"{verdicts.total()} mutants, {verdicts.total() - verdicts[None]} distinguishable: "
        f"{verdicts[Verdict.PROVED]} proved, {verdicts[Verdict.REFUTED]} refuted"
    )


def check_mutants(options: argparse.Namespace, output_directory: Path) -> int:
    """Return the number of false proofs."""
    rng, totals = random.Random(options.seed), Counter[Verdict | None]()
    totals_by_mutation = defaultdict[str, Counter[Verdict | None]](Counter)
    mutants = (
        (path, *mutant)
        for path in select_all_cases(options)
        if validate_case(options.timeout, path).verdict is Verdict.PROVED
        for mutant in iterate_mutants(path, options.mutants, rng)
    )
    for path, name, assembly in islice(mutants, options.total):
        verdict = None
        if difference := find_difference(path, assembly, options.search_timeout)[1]:
            mutant_path = write_mutant(output_directory, name, path, assembly)
            result = validate_case(options.timeout, mutant_path)
            if (verdict := result.verdict) is not Verdict.REFUTED:
                print(
                    f"{mutant_path.stem}: {verdict}: {describe_reason(result)}, but {difference}", flush=True
                )
        else:
            write_mutant(output_directory / "undistinguished", name, path, assembly)
        totals[verdict] += 1
        totals_by_mutation[name][verdict] += 1
        if totals.total() % PROGRESS_INTERVAL == 0:
            print(f"so far: {format_totals(totals)}", flush=True)
    for name, verdicts in sorted(totals_by_mutation.items()):
        print(f"{name}: {format_totals(verdicts)}")
    print(format_totals(totals))
    return totals[Verdict.PROVED]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--match", default="", help="select the cases whose file name matches")
    parser.add_argument("--contains", help="select the cases whose IR or assembly matches")
    parser.add_argument("--sample", type=int, help="number of cases from each directory")
    parser.add_argument("--total", type=int, help="stop after this number of mutants")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument("--search-timeout", type=float, default=2, help="CPU seconds to classify one mutant")
    parser.add_argument("--mutants", type=int, default=4, help="maximum number of mutants of one case")
    parser.add_argument("--unmodified", action="store_true", help="search llc's own code instead of mutants")
    parser.add_argument("--output", type=Path, help="directory that keeps the mutants")
    options = parser.parse_args()
    if options.unmodified:
        sys.exit(check_unmodified_cases(options) > 0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = options.output or Path(temporary_directory)
        sys.exit(check_mutants(options, output_directory) > 0)


if __name__ == "__main__":
    main()
