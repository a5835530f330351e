"""Runs `opt` and the checkers on modules, and splits LLVM's printed modules into functions."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.measure import VERIFY_COMMAND, Measurement, run_measured

PROCESS_TIMEOUT = 300  # seconds of CPU time

_NAME = r'@([-\w.$]+|"[^"]*")\('
_FUNCTION = re.compile(rf"^define [^@\n]*{_NAME}.*\n(?:.*\n)*?\}}$", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:attributes )?([#!]\d+) = (.*)", re.MULTILINE)
_REFERENCE = re.compile(r"[#!]\d+")
_DATA_LAYOUT = re.compile(r"^target datalayout.*", re.MULTILINE)
_ALIVE_VERDICTS = {
    "Transformation seems to be correct": "proved",
    "Transformation doesn't verify": "refuted",
    "ERROR: Timeout": "timeout",
    "ERROR: SMT Error": "timeout",
    "ERROR: Out of memory": "timeout",
    "ERROR: ": "unsupported",
}


def unquote_name(name: str) -> str:
    return re.sub(r"\\([0-9A-F]{2})", lambda escape: chr(int(escape[1], 16)), name.strip('"'))


def find_function_texts(module: str) -> dict[str, str]:
    return {unquote_name(function[1]): function[0] for function in _FUNCTION.finditer(module)}


def split_functions(module: str) -> dict[str, str]:
    """The text of each function, with attribute groups and metadata inlined so that their numbers do not matter."""
    definitions = {number: _REFERENCE.sub("!", text) for number, text in _DEFINITION.findall(module)}
    layout = "".join(_DATA_LAYOUT.findall(module))
    return {
        name: layout + _REFERENCE.sub(lambda use: definitions.get(use[0], use[0]), text)
        for name, text in find_function_texts(module).items()
    }


def run_passes(opt: str, passes: str, path: Path, output: Path) -> Measurement:
    return run_measured([opt, "-S", f"-passes={passes}", path, "-o", output])


def canonicalize_module(opt: str, path: Path, output: Path) -> Measurement:
    return run_passes(opt, "name-anon-globals", path, output)


def optimize_module(path: Path, opt: str, passes: str, work_directory: Path) -> tuple[Path, Path] | None:
    """Writes the canonical and the optimized module. None if `opt` rejects the file."""
    source, target = work_directory / "source.ll", work_directory / "target.ll"
    if (
        canonicalize_module(opt, path, source).exit_status
        or run_passes(opt, passes, source, target).exit_status
    ):
        return None
    return source, target


def list_changed_functions(source: Path, target: Path) -> list[str]:
    target_functions = split_functions(target.read_text())
    return [
        name
        for name, text in split_functions(source.read_text()).items()
        if text != target_functions.get(name, text)
    ]


def verify_modules(source: Path, target: Path, timeout: float) -> tuple[dict[str, dict[str, Any]], float]:
    """The JSON result of `verify --against` for each function, and the command's CPU seconds."""
    options = ["--json", "--no-cache", "--jobs", 1, "--timeout", timeout]
    measurement = run_measured([*VERIFY_COMMAND, source, "--against", target, *options])
    document, _ = json.JSONDecoder().raw_decode(measurement.output, measurement.output.index("{"))
    return {unquote_name(result["name"]): result for result in document["results"]}, measurement.cpu_seconds


def extract_functions(module: Path, names: Iterable[str], llvm_extract: str, output: Path) -> None:
    selection = [f"--func={name}" for name in names]
    measurement = run_measured([llvm_extract, "-S", "--keep-const-init", *selection, module, "-o", output])
    if measurement.exit_status:
        raise RuntimeError(f"{llvm_extract} failed on {module}: {measurement.output}")


def run_alive_tv(alive_tv: Path, source: Path, target: Path, timeout: float) -> dict[str, str]:
    """The verdict on each function. `timeout` is the wall time of one query, in seconds."""
    command = [alive_tv, f"--smt-to={round(timeout * 1000)}", source, target]
    return parse_alive_tv_verdicts(run_measured(command, PROCESS_TIMEOUT).output)


def _find_alive_tv_verdict(report: str) -> str | None:
    return next((verdict for text, verdict in _ALIVE_VERDICTS.items() if text in report), None)


def parse_alive_tv_verdict(output: str) -> str:
    """The verdict on a single pair: proved, refuted or unknown."""
    verdict = _find_alive_tv_verdict(output)
    return verdict if verdict in ("proved", "refuted") else "unknown"


def parse_alive_tv_verdicts(output: str) -> dict[str, str]:
    """The verdict on each function: proved, refuted, timeout or unsupported."""
    verdicts = dict.fromkeys(re.findall(r"Could not translate '(.*)' to Alive IR", output), "unsupported")
    for report in output.split("\n" + "-" * 40 + "\n"):
        name = re.search(r"^define [^@\n]*@(.*?)\(", report, re.MULTILINE)
        if name and (verdict := _find_alive_tv_verdict(report)):
            verdicts[unquote_name(name[1])] = verdict
    return verdicts
