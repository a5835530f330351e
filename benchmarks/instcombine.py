"""Compares the instructions that `verify combine` removes with those that InstCombine removes.

    python -m benchmarks.instcombine [IN.ll ...] [--seed N] [--count N] [--check] [--worst N]

Without files, it measures generated functions.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measure import VERIFY_COMMAND, run_verify_json
from testlib.generate_ir import generate_module
from testlib.instruction_counts import INSTCOMBINE, count_instructions, extract_function_bodies


def compare_module(label: str, input_path: Path, directory: Path, options: argparse.Namespace) -> bool:
    """Print the instruction counts for `input_path`. Return False if an output function is refuted."""
    canonical_input, verifier_output, opt_output = (
        directory / "plain.ll",
        directory / "ours.ll",
        directory / "theirs.ll",
    )
    subprocess.run([options.opt, "-S", input_path, "-o", canonical_input], check=True)
    subprocess.run([*VERIFY_COMMAND, "combine", canonical_input, "-o", verifier_output], check=True)
    subprocess.run([options.opt, "-S", INSTCOMBINE, canonical_input, "-o", opt_output], check=True)
    versions = [
        extract_function_bodies(path.read_text()) for path in (canonical_input, verifier_output, opt_output)
    ]
    input_count, verifier_count, opt_count = (
        sum(map(count_instructions, version.values())) for version in versions
    )
    ratio = (
        f"{(input_count - verifier_count) / (input_count - opt_count):.1%}"
        if input_count > opt_count
        else "no ratio"
    )
    print(
        f"{label}: of {input_count} instructions verify removes {input_count - verifier_count},"
        f" InstCombine {input_count - opt_count}: {ratio}"
    )

    _, verifier_bodies, opt_bodies = versions
    larger_function_names = [
        name
        for name in verifier_bodies
        if count_instructions(verifier_bodies[name]) > count_instructions(opt_bodies[name])
    ]
    for name in sorted(larger_function_names, key=lambda name: count_instructions(verifier_bodies[name]))[
        : options.worst
    ]:
        print(f"@{name}\n{verifier_bodies[name]} InstCombine:\n{opt_bodies[name]}")

    if not options.check:
        return True
    results, _ = run_verify_json(canonical_input, "--against", verifier_output, "--timeout", options.timeout)
    print(
        ", ".join(
            f"{count} {verdict}"
            for verdict, count in Counter(result["verdict"] for result in results).items()
        )
    )
    refuted_names = [result["name"] for result in results if result["verdict"] == "refuted"]
    for name in refuted_names:
        print(f"refuted: {name}")
    return not refuted_names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=1000, help="functions to generate")
    parser.add_argument("--check", action="store_true", help="verify each output against its input")
    parser.add_argument("--timeout", type=float, default=2, help="seconds to verify one function")
    parser.add_argument(
        "--worst", type=int, default=0, help="print the N smallest functions that InstCombine reduces further"
    )
    parser.add_argument("--opt", default="opt-22")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        inputs = {str(path): path for path in options.files}
        if not inputs:
            inputs["generated"] = directory / "generated.ll"
            inputs["generated"].write_text(generate_module(options.seed, options.count))
        soundness_results = [
            compare_module(label, path, directory, options) for label, path in inputs.items()
        ]
    return 0 if all(soundness_results) else 1


if __name__ == "__main__":
    sys.exit(main())
