"""Compares the AMDGPU instruction count of each function with the lowest of three llc configurations."""

import argparse
import hashlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from verifier.amdgpu.codegen.code_size import CodeMetrics, compute_code_metrics, filter_counted_instructions
from verifier.amdgpu.codegen.pipeline import DEFAULT_TRIPLE, Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.subtarget import CPUS
from verifier.cli.rewriting import open_library
from verifier.ir.parser.module import load_module
from verifier.support.diagnostics import InputError, Unsupported

DEFINITION_PATTERN = re.compile(r"^define [^@]*@([\w.$]+)\(.*\n(?:.*\n)*?\}\n?", re.MULTILINE)


@dataclass(frozen=True)
class FunctionListing:
    lines: tuple[str, ...]

    @property
    def counts(self) -> CodeMetrics:
        return compute_code_metrics(self.lines)


@dataclass(frozen=True)
class Case:
    """One function on one CPU. `verifier_output` is the error message if the function is unsupported."""

    name: str
    cpu: str
    verifier_output: FunctionListing | str
    llc_output: FunctionListing


def extract_listing(assembly: str, name: str) -> FunctionListing | None:
    body = re.search(rf"^{re.escape(name)}:(.*?)^\s*\.(size|section)\b", assembly, re.MULTILINE | re.DOTALL)
    if not body:
        return None
    lines = [line.partition(";")[0].strip() for line in body[1].splitlines()]
    return FunctionListing(
        filter_counted_instructions(line for line in lines if re.match(r"[a-z]\w+( |$)", line))
    )


def run_cached(command: list[str], text: str, cache_directory: Path) -> str:
    """Return the stdout of `command` for the input `text`, or "" if the command fails."""
    cache_path = cache_directory / hashlib.sha256(repr((command, text)).encode()).hexdigest()
    if not cache_path.exists():
        process = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        cache_path.write_text("" if process.returncode else process.stdout)
    return cache_path.read_text()


def run_llc_configurations(text: str, triple: str, cpu: str, options: argparse.Namespace) -> list[str]:
    target = [f"-mtriple={triple}", f"-mcpu={cpu}"]
    llc = [options.llc, "-O2", *target]
    combined_ir = run_cached(
        [options.opt, "-S", "-passes=instcombine<no-verify-fixpoint>", *target], text, options.cache
    )
    configurations = (llc, text), ([*llc, "-global-isel", "-global-isel-abort=0"], text), (llc, combined_ir)
    return [run_cached(command, source, options.cache) for command, source in configurations]


def compile_cases(path: Path, options: argparse.Namespace) -> list[Case]:
    """Compile each function of `path` for each CPU. A `-mtriple=TRIPLE` comment selects the triple."""
    text = path.read_text()
    triple_match = re.search(r"-mtriple=(\S+)", text)
    triple, declarations = (
        triple_match[1] if triple_match else DEFAULT_TRIPLE,
        DEFINITION_PATTERN.sub("", text),
    )
    cases = []
    for cpu in options.cpu or CPUS:
        outputs = run_llc_configurations(text, triple, cpu, options)
        with open_library(get_amdgpu_target(cpu), None, False, None) as (library, _):
            compiler = Compiler(library, get_amdgpu_target(cpu))
            for definition in DEFINITION_PATTERN.finditer(text):
                name = definition[1]
                if options.show and not re.search(options.show, name):
                    continue
                llc_listings = [listing for output in outputs if (listing := extract_listing(output, name))]
                if not llc_listings:
                    raise SystemExit(f"llc does not compile @{name} of {path} for {cpu}")
                try:
                    assembly = compiler.compile_module(
                        load_module(declarations + definition[0], str(path)), triple
                    )
                    verifier_output = extract_listing(assembly, name) or "no output"
                except (InputError, Unsupported) as error:
                    verifier_output = str(error).splitlines()[0]
                cases.append(
                    Case(
                        name, cpu, verifier_output, min(llc_listings, key=lambda listing: len(listing.lines))
                    )
                )
    return cases


def print_listings(case: Case) -> None:
    print(f"\n{case.name} on {case.cpu}: verify (left), llc (right)")
    verifier_lines = (
        (case.verifier_output,) if isinstance(case.verifier_output, str) else case.verifier_output.lines
    )
    for index in range(max(len(verifier_lines), len(case.llc_output.lines))):
        left, right = ("".join(lines[index : index + 1]) for lines in (verifier_lines, case.llc_output.lines))
        print(f"  {left:58} | {right}")


def sum_counts(group: list[Case]) -> list[tuple[int, int]]:
    """Return (verify, llc) totals of instructions, VALU instructions, VGPRs and SGPRs for supported cases."""
    pairs = [
        (case.verifier_output, case.llc_output)
        for case in group
        if isinstance(case.verifier_output, FunctionListing)
    ]
    metrics = map(attrgetter, ("instructions", "valu", "vgprs", "sgprs"))
    return [
        (sum(get_metric(a.counts) for a, _ in pairs), sum(get_metric(b.counts) for _, b in pairs))
        for get_metric in metrics
    ]


def format_row(name: str, group: list[Case]) -> str:
    return f"{name:44}" + "".join(
        f"{f'{verifier_count}/{llc_count}':>11}" for verifier_count, llc_count in sum_counts(group)
    )


def print_report(directory: Path, cases: list[Case]) -> None:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.name, []).append(case)
    print(f"\n{f'{directory.name}: verify/llc':44}{'all':>11}{'VALU':>11}{'VGPRs':>11}{'SGPRs':>11}  by CPU")
    for name, group in sorted(
        groups.items(), key=lambda item: sum_counts(item[1])[0][1] - sum_counts(item[1])[0][0]
    ):
        counts_by_cpu = " ".join("{}/{}".format(*sum_counts([case])[0]) for case in group)
        unsupported_reasons = [
            case.verifier_output for case in group if isinstance(case.verifier_output, str)
        ]
        print(
            format_row(name, group),
            "",
            f"UNSUPPORTED: {unsupported_reasons[0]}" if unsupported_reasons else counts_by_cpu,
        )
    verifier_count, llc_count = sum_counts(cases)[0]
    unsupported_count = sum(isinstance(case.verifier_output, str) for case in cases)
    print(
        format_row("total", cases),
        f" ratio {verifier_count / max(llc_count, 1):.3f}; {unsupported_count} unsupported cases excluded",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="directories of .ll files")
    parser.add_argument("--cpu", action="append", choices=list(CPUS), help="default: all")
    parser.add_argument("--show", metavar="REGEX", help="print both listings of the functions that match")
    parser.add_argument("--cache", type=Path, help="a directory that caches llc's output between runs")
    parser.add_argument("--llc", default="llc-22")
    parser.add_argument("--opt", default="opt-22")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.cache = options.cache or Path(temporary_directory)
        options.cache.mkdir(parents=True, exist_ok=True)
        for directory in options.directories:
            cases = [case for path in sorted(directory.glob("*.ll")) for case in compile_cases(path, options)]
            for case in cases if options.show else ():
                print_listings(case)
            print_report(directory, cases)


if __name__ == "__main__":
    main()
