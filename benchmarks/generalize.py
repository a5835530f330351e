"""Generalises each NAME.ll of a directory, and checks that the rule alone rewrites NAME.ll and NAME.other.ll.

python -m benchmarks.generalize DIRECTORY...
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import VERIFY_COMMAND, run_measured


def rewrites_source(rule_path: Path, name: str, pair_path: Path) -> bool:
    """Return whether `verify combine`, with only the rule `name`, applies it to the @src of `pair_path`."""
    command = [
        *VERIFY_COMMAND,
        "combine",
        pair_path,
        "--rules",
        rule_path,
        "--only",
        name,
        "--trace",
        "-j",
        1,
    ]
    run = run_measured(command)
    return run.exit_status == 0 and f"@src: combine: '{name}' fired" in run.output


def measure_directory(directory: Path, rule_path: Path) -> None:
    other_paths = sorted(directory.glob("*.other.ll"))
    success_count, all_widths_count, seconds = 0, 0, []
    for other_path in other_paths:
        path = other_path.with_name(other_path.name.removesuffix(".other.ll") + ".ll")
        run = run_measured([*VERIFY_COMMAND, "generalize", path, "-o", rule_path, "--json", "-j", 1])
        (result,) = json.loads(run.output)["results"]
        is_success = result["verdict"] == "proved" and all(
            rewrites_source(rule_path, result["name"], pair_path) for pair_path in (path, other_path)
        )
        success_count += is_success
        all_widths_count += result["all_widths"]
        seconds.append(run.cpu_seconds)
        print(f"{'ok' if is_success else 'FAILED':<8}{run.cpu_seconds:5.1f} s  {result['name']}", flush=True)
        if not is_success:
            print(f"{result['verdict']}: {result['message']}\n{result['rule'] or ''}")
    print(
        f"{directory}: {success_count} of {len(other_paths)} rules are proved and rewrite both instances;"
        f" {all_widths_count} are for all widths"
    )
    print(
        f"CPU time, including start-up: median {statistics.median(seconds):.1f} s, maximum {max(seconds):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    with tempfile.TemporaryDirectory() as work_directory:
        for directory in parser.parse_args().directories:
            if not any(directory.glob("*.other.ll")):
                parser.error(f"{directory} has no *.other.ll file")
            measure_directory(directory, Path(work_directory) / "rule.opt")


if __name__ == "__main__":
    main()
