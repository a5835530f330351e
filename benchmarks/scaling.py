"""Measures the CPU time and peak memory of each command on 1, 500 and 10,000 rules.

python -m benchmarks.scaling [--counts 1 500 10000]
"""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import VERIFY_COMMAND, run_measured

#: Typical correct rules. The constants `a` and `b` make each instance distinct.
RULE_TEMPLATES = [
    "%r = add (add %x, {a}), {b}\n=>\n%r = add %x, {a} + {b}",
    "%r = xor (and %x, {a}), (and %y, {a})\n=>\n%r = and (xor %x, %y), {a}",
    "%r = icmp eq (xor %x, {a}), {b}\n=>\n%r = icmp eq %x, {a} ^ {b}",
    "%r = add (mul %x, {a}), (mul %x, {b})\n=>\n%r = mul %x, {a} + {b}",
    "%r = umin (umin %x, {a}), {b}\n=>\n%r = umin %x, umin({a}, {b})",
    "%r = lshr (and (shl %x, C), {a}), C\n=>\n%r = and %x, {a} u>> C",
    "%r = sub (or %x, {a}), (and %x, {a})\n=>\n%r = xor %x, {a}",
    "%r = select %c, (add %x, {a}), (add %x, {b})\n=>\n%r = add %x, (select %c, {a}, {b})",
]
API_SCRIPT = "import sys; from verifier import api; api.prove(api.load(sys.argv[1]), cache=False)"


def generate_rules(rule_count: int) -> str:
    constants = random.Random(rule_count).sample(range(2, 30_000), 2 * rule_count)
    bodies = (
        RULE_TEMPLATES[i % len(RULE_TEMPLATES)].format(a=constants[2 * i], b=constants[2 * i + 1])
        for i in range(rule_count)
    )
    return "".join(f"Name: rule-{i}\n{body}\n\n" for i, body in enumerate(bodies))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 500, 10_000])
    for rule_count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as work_directory:
            os.chdir(work_directory)
            os.environ["VERIFIER_CACHE_DIR"] = f"{work_directory}/cache"
            Path("r.opt").write_text(generate_rules(rule_count))
            Path("f.ll").write_text("define i32 @f(i32 %a) {\n  %r = add i32 %a, %a\n  ret i32 %r\n}\n")
            commands = {
                "prove": [*VERIFY_COMMAND, "r.opt", "--no-termination"],
                "termination check": [*VERIFY_COMMAND, "r.opt"],
                "cached": [*VERIFY_COMMAND, "r.opt", "--json"],
                **{
                    suffix: [*VERIFY_COMMAND, "r.opt", "--report", f"r.{suffix}"]
                    for suffix in ("html", "md", "xml", "sarif")
                },
                "ledger": [*VERIFY_COMMAND, "r.opt", "--update"],
                "export ll": [
                    *VERIFY_COMMAND,
                    "export",
                    "r.opt",
                    "--format",
                    "ll",
                    "--width",
                    "16",
                    "-o",
                    "out",
                ],
                "combine --rules": [*VERIFY_COMMAND, "combine", "f.ll", "--rules", "r.opt"],
                "api.prove": [sys.executable, "-c", API_SCRIPT, "r.opt"],
            }
            for name, command in commands.items():
                measurement = run_measured(command)
                status_note = f"  exit status {measurement.exit_status}" * bool(measurement.exit_status)
                print(
                    f"{rule_count:>6} rules  {name:<22}{measurement.cpu_seconds:7.2f} s"
                    f" {measurement.peak_megabytes:6.0f} MB{status_note}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
