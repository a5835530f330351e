"""Builds the C++ for a directory of rules, and runs each fold alone on the lit test of its rule.

    python -m benchmarks.export_cpp RULES_DIRECTORY [--alive-tv PATH] [--tests DIRECTORY] [--timeout SECONDS]

Fails if the plugin does not build, if a fold does not fire on `@fires`, if opt fails, or if alive-tv refutes an
output. It also lists each function on which only one of the fold and `verify combine` fires. `--tests` is the
output of an earlier `verify export --format lit`. The timeout of alive-tv is wall time.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.llvm_modules import find_function_texts, run_alive_tv
from benchmarks.measure import VERIFY_COMMAND, run_measured
from verifier import api
from verifier.export.cpp.plugin import export_plugin
from verifier.targets import get_opcode_registry
from verifier.verification.batch import certify_rules

_RULE_NAME = re.compile(r"^; RUN: .* (--only=.*?)(?: --mcpu=\S+)? \| FileCheck", re.MULTILINE)
_TEST_FUNCTION = re.compile(r"^(;.*)\ndefine [^@\n]*@([\w.]+)\(", re.MULTILINE)
_REMARK = re.compile(r"applied \w+ in (\S+)")
_DECLARATION = re.compile(r"^declare [^@\n]*@([^(]+)\(.*?\)(?= #\d+$|$)", re.MULTILINE)
_BATCH_SIZE = 100


def build_plugin(source: Path) -> Path:
    flags = subprocess.check_output(["llvm-config-22", "--cxxflags"], text=True).split()
    plugin = source.with_suffix(".so")
    measurement = run_measured(
        ["clang++-22", "-shared", "-fPIC", *flags, "-Wall", "-Werror", source, "-o", plugin]
    )
    if measurement.exit_status:
        sys.exit(measurement.output)
    print(
        f"built {len(source.read_text().splitlines())} lines in {measurement.cpu_seconds:.0f} s of CPU time"
    )
    return plugin


def find_tests(directory: Path) -> dict[str, Path]:
    """The lit test of each rule, by the rule's name."""
    matches = {path: _RULE_NAME.search(path.read_text()) for path in sorted(directory.glob("*.ll"))}
    return {
        shlex.split(match[1])[0].removeprefix("--only=").replace("%%", "%"): path
        for path, match in matches.items()
        if match
    }


class Benchmark:
    def __init__(self, plugin: Path) -> None:
        self._plugin = plugin
        self._declarations: dict[str, str] = {}
        self._pairs: dict[tuple[str, str], str] = {}  # The name for each source and target, both named @f.
        self.counts: Counter[str] = Counter()
        self.failure_count = 0

    def report_failure(self, message: str) -> None:
        self.failure_count += 1
        print(f"FAILED: {message}", flush=True)

    def run_fold(self, function_name: str, test: Path) -> None:
        options = [f"-load-pass-plugin={self._plugin}", f"-passes=verified-rules<{function_name}>"]
        result = subprocess.run(
            ["opt-22", *options, "-pass-remarks=verified-rules", "-S", test],
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            self.report_failure(f"opt fails on {test.name}: {result.stderr[-500:]}")
            return
        source_text, fired = test.read_text(), set(_REMARK.findall(result.stderr))
        self.counts["folds that fire on @fires"] += "fires" in fired
        if "fires" not in fired:
            self.report_failure(f"{function_name} does not fire on {test.name}")
        for comment, name in _TEST_FUNCTION.findall(source_text):
            self.counts["test functions"] += 1
            if (name in fired) == comment.endswith("does not fire."):
                key = f"only {'the fold' if name in fired else '`verify combine`'} fires"
                self.counts[key] += 1
                print(f"{key}: {test.name} @{name}")
        sources, targets = (
            find_function_texts(re.sub(r"(?m)^;.*\n", "", text)) for text in (source_text, result.stdout)
        )
        for text in (source_text, result.stdout):
            self._declarations |= {match[1]: match[0] for match in _DECLARATION.finditer(text)}
        for name in sorted(fired):
            source, target = (texts[name].replace(f"@{name}(", "@f(", 1) for texts in (sources, targets))
            self._pairs.setdefault((source, target), f"{function_name}.{name}")

    def check_outputs(self, alive_tv: Path, timeout: float, directory: Path) -> None:
        """Checks the `@fires` functions first, and prints the counts so far after each batch."""
        pairs = sorted(self._pairs.items(), key=lambda pair: not pair[1].endswith(".fires"))
        paths = directory / "source.ll", directory / "target.ll"
        for start in range(0, len(pairs), _BATCH_SIZE):
            batch = pairs[start : start + _BATCH_SIZE]
            for side, path in enumerate(paths):
                functions = [texts[side].replace("@f(", f"@{name}(", 1) for texts, name in batch]
                path.write_text("\n".join([*self._declarations.values(), *functions]))
            verdicts = run_alive_tv(alive_tv, *paths, timeout)
            for _, name in batch:
                verdict = verdicts.get(name, "error")
                self.counts[f"alive-tv: {verdict}"] += 1
                if verdict in ("refuted", "error"):
                    self.report_failure(f"alive-tv on {name}: {verdict}")
            progress = ", ".join(
                f"{count} {label}" for label, count in self.counts.items() if "alive-tv" in label
            )
            print(f"checked {start + len(batch)} of {len(pairs)} distinct outputs: {progress}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--alive-tv", type=Path)
    parser.add_argument("--tests", type=Path)
    parser.add_argument("--timeout", type=float, default=2)
    options = parser.parse_args()
    texts = api.load(options.rules)
    proved = [(text, result) for text, result in zip(texts, api.prove(texts), strict=True) if result.coverage]
    exported = export_plugin(
        [rule for text, result in proved for rule in certify_rules([text], [result], get_opcode_registry())]
    )
    print(f"{len(texts)} rules, {len(proved)} proved, {len(exported.function_names)} exported")
    for message, count in Counter(error.message for error in exported.refusals.values()).most_common():
        print(f"{count:5} refused: {message}")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "rules.cpp").write_text(exported.text)
        benchmark = Benchmark(build_plugin(directory / "rules.cpp"))
        if not options.tests:
            run_measured(
                [*VERIFY_COMMAND, "export", options.rules, "--format", "lit", "-o", directory / "lit"]
            )
        tests = find_tests(options.tests or directory / "lit")
        for rule, function_name in exported.function_names.items():
            if rule.rule.name in tests:
                benchmark.run_fold(function_name, tests[rule.rule.name])
            else:
                benchmark.counts["folds without a lit test"] += 1
        sys.stdout.flush()
        if options.alive_tv:
            benchmark.check_outputs(options.alive_tv, options.timeout, directory)
    for label, count in benchmark.counts.items():
        print(f"{count:5} {label}")
    return int(benchmark.failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
