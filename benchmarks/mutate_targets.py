"""Looks for false proofs: mutates what `opt` makes of LLVM's tests, and has alive-tv check each mutant that we prove.

    python -m benchmarks.mutate_targets CORPUS_DIRECTORY ALIVE_TV [--mutants N] [--seed N] [--keep DIRECTORY]

Fails if alive-tv refutes such a mutant. `--keep` saves the two modules of each disagreement.
"""

import argparse
import difflib
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.llvm_modules import (
    extract_functions,
    find_function_texts,
    list_changed_functions,
    optimize_module,
    run_alive_tv,
    verify_modules,
)
from testlib.ir_mutations import MUTATIONS
from verifier.ir.llvm_process import parse_with_llvm

MUTANTS_PER_FILE = 16
ATTEMPTS_PER_FUNCTION = 30


def mutate_module(rng: random.Random, text: str) -> tuple[str, dict[str, str]]:
    """Mutates each function once. Returns the module, and the changed lines of each mutated function."""
    differences = {}
    for name, original in find_function_texts(text).items():
        for _ in range(ATTEMPTS_PER_FUNCTION):
            mutant = rng.choice(MUTATIONS)(rng, original)
            if mutant != original and parse_with_llvm(text.replace(original, mutant)).status == "valid":
                text = text.replace(original, mutant)
                lines = difflib.ndiff(original.splitlines(), mutant.splitlines())
                differences[name] = "\n".join(f"    {line}" for line in lines if line[0] in "+-")
                break
    return text, differences


def check_file(
    rng: random.Random, path: Path, options: argparse.Namespace, work_directory: Path
) -> Counter[str]:
    counts = Counter[str]()
    modules = optimize_module(path, options.opt, options.passes, work_directory)
    if not modules or not (names := list_changed_functions(*modules)):
        return counts
    source, target = modules
    names = rng.sample(names, min(len(names), MUTANTS_PER_FILE))
    for module in modules:
        extract_functions(module, names, options.llvm_extract, module)
    mutated_text, differences = mutate_module(rng, target.read_text())
    target.write_text(mutated_text)
    results, _ = verify_modules(source, target, options.timeout)
    verdicts = {name: results[name]["verdict"] for name in differences if name in results}
    counts.update(verdicts.values())
    if proved_names := [name for name, verdict in verdicts.items() if verdict == "proved"]:
        for module in modules:
            extract_functions(module, proved_names, options.llvm_extract, module)
        for name, verdict in run_alive_tv(options.alive_tv, source, target, options.timeout).items():
            counts[f"proved, alive-tv {verdict}"] += 1
            if verdict == "refuted":
                print(f"alive-tv refutes {path.name} @{name}\n{differences[name]}", flush=True)
                for module in modules if options.keep else ():
                    module.copy(options.keep / f"{path.stem}.{options.seed}.{module.name}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus_directory", type=Path)
    parser.add_argument("alive_tv", type=Path)
    parser.add_argument("--mutants", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--timeout", type=float, default=1, help="seconds for each function, or query of alive-tv"
    )
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY")
    parser.add_argument("--passes", default="instcombine<no-verify-fixpoint>")
    parser.add_argument("--opt", default="opt-22")
    parser.add_argument("--llvm-extract", default="llvm-extract-22")
    options = parser.parse_args()
    paths, rng = sorted(options.corpus_directory.rglob("*.ll")), random.Random(options.seed)
    if not paths:
        parser.error(f"{options.corpus_directory} contains no .ll file")
    sizes = [
        min(path.stat().st_size, 20_000) for path in paths
    ]  # A larger file yields more mutants for its cost.
    counts, mutant_count = Counter[str](), 0
    with tempfile.TemporaryDirectory() as work_directory:
        try:
            while mutant_count < options.mutants:
                counts += check_file(rng, rng.choices(paths, sizes)[0], options, Path(work_directory))
                mutant_count = sum(count for verdict, count in counts.items() if "," not in verdict)
        finally:
            print(f"{mutant_count} mutants: {dict(sorted(counts.items()))}")
    return 1 if counts["proved, alive-tv refuted"] else 0


if __name__ == "__main__":
    sys.exit(main())
