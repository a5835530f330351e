"""Times `verify` on a file or directory of rules against Alive, alive-tv or `verify --bit-blast`.

python -m benchmarks.prove_rules CORPUS [--alive alive.py] [--alive-tv PATH] [--no-bit-blast] [--table per-rule.tsv]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.llvm_modules import parse_alive_tv_verdict
from benchmarks.measure import (
    VERIFY_COMMAND,
    compute_geometric_mean,
    run_measured,
    run_verify_json,
)
from verifier.dsl.lexer import RuleText, lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule
from verifier.support.diagnostics import read_text

type TimedVerdict = tuple[str, float]


def time_alive(script: Path, texts: list[RuleText], timeout: int, work_directory: Path) -> list[TimedVerdict]:
    """Return Alive's verdict and CPU time per rule, minus its start-up time on a trivial rule."""
    rule_path = work_directory / "rule.opt"
    rule_path.write_text("%r = and i1 %x, %x\n=>\n%r = %x\n")
    startup_seconds = min(run_measured([sys.executable, script, rule_path]).cpu_seconds for _ in range(5))
    results = []
    for text in texts:
        rule_path.write_text(text.text + "\n")
        measurement = run_measured([sys.executable, script, rule_path], timeout)
        verdict = (
            "proved"
            if "is correct" in measurement.output
            else "refuted"
            if "ERROR" in measurement.output
            else "unknown"
        )
        results.append((verdict, max(measurement.cpu_seconds - startup_seconds, 0.002)))
    return results


def time_alive_tv(
    program: Path, texts: list[RuleText], timeout: int, work_directory: Path
) -> list[TimedVerdict]:
    """Return alive-tv's verdict and CPU time per rule. It checks one width, so rules are exported at i32."""
    results = []
    for text in texts:
        (work_directory / "rule.opt").write_text(text.text + "\n")
        run_measured(
            [
                *VERIFY_COMMAND,
                "export",
                work_directory / "rule.opt",
                "--width",
                32,
                "-o",
                work_directory / "pair",
            ]
        )
        (pair,) = (work_directory / "pair").iterdir()
        measurement = run_measured(
            [program, "--disable-undef-input", f"--smt-to={timeout * 1000}", pair], timeout
        )
        results.append((parse_alive_tv_verdict(measurement.output), measurement.cpu_seconds))
        pair.unlink()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--alive", type=Path, help="alive.py; it needs pyparsing<3 in this environment")
    parser.add_argument("--alive-tv", type=Path)
    parser.add_argument("--no-bit-blast", action="store_true", help="skip the default baseline")
    parser.add_argument("--timeout", type=int, default=10)
    parser.add_argument("--table", type=Path, help="output path for a TSV table of per-rule times")
    options = parser.parse_args()
    timeout = options.timeout
    files = sorted(options.corpus.rglob("*.opt")) if options.corpus.is_dir() else [options.corpus]
    texts = [text for rule_path in files for text in lex_rules(read_text(str(rule_path)), str(rule_path))]
    baselines: dict[str, list[TimedVerdict]] = {}
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        if options.alive:
            baselines["Alive"] = time_alive(options.alive, texts, timeout, work_directory)
        if options.alive_tv:
            baselines["alive-tv at i32"] = time_alive_tv(options.alive_tv, texts, timeout, work_directory)
        if not baselines and not options.no_bit_blast:
            bit_blast_results, _ = run_verify_json(*files, "--timeout", timeout, "--bit-blast")
            baselines["bit-blasting"] = [
                (result["verdict"], result["seconds"]) for result in bit_blast_results
            ]
        verifier_results, total_seconds = run_verify_json(*files, "--timeout", timeout)
        if options.alive_tv:
            replay_verdicts = Counter[str]()
            for result in (result for result in verifier_results if result["counterexample"]):
                (work_directory / "counterexample.ll").write_text(result["counterexample"]["llvm"])
                replay_verdicts[
                    parse_alive_tv_verdict(
                        run_measured([options.alive_tv, work_directory / "counterexample.ll"]).output
                    )
                ] += 1
            print(f"alive-tv on verify's counterexamples: {dict(replay_verdicts)}")

    width_generic_results = [
        result
        for text, result in zip(texts, verifier_results, strict=True)
        if result["verdict"] in ("proved", "unknown") and parse_rule(text, OpcodeRegistry()).typings.variables
    ]
    mean_seconds = compute_geometric_mean(result["seconds"] for result in verifier_results)
    print(f"verify: {dict(Counter(result['verdict'] for result in verifier_results))}")
    generic_count = len(width_generic_results)
    all_widths_count = sum(result["all_widths"] for result in width_generic_results)
    print(f"  for all widths: {all_widths_count} of {generic_count} width-generic")
    listed_count = sum(result["width_kind"] in (None, "listed") for result in width_generic_results)
    print(f"  at every width at which they fire: {generic_count - listed_count} of {generic_count}")
    unknown_count = sum(result["verdict"] == "unknown" for result in width_generic_results)
    print(f"  only at the listed widths: {listed_count - unknown_count}; unknown: {unknown_count}")
    print(
        f"  {mean_seconds * 1000:.1f} ms per rule (geometric mean), {total_seconds:.1f} s for the whole command"
    )
    for name, results in baselines.items():
        baseline_mean, baseline_total = (
            compute_geometric_mean(seconds for _, seconds in results),
            sum(seconds for _, seconds in results),
        )
        print(f"{name}: {dict(Counter(verdict for verdict, _ in results))}")
        print(
            f"  {baseline_mean * 1000:.0f} ms per rule ({baseline_mean / mean_seconds:.0f}x),"
            f" {baseline_total:.0f} s in total ({baseline_total / total_seconds:.0f}x)"
        )
    if options.table:
        rows = [["rule", "verify", "seconds", *[cell for name in baselines for cell in (name, "seconds")]]]
        for index, result in enumerate(verifier_results):
            timed_verdicts = [
                (result["verdict"], result["seconds"]),
                *[results[index] for results in baselines.values()],
            ]
            rows.append(
                [
                    result["name"],
                    *[cell for verdict, seconds in timed_verdicts for cell in (verdict, f"{seconds:.4f}")],
                ]
            )
        options.table.write_text("".join("\t".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
