"""Compiles generated functions, assembles them, and compares the emulator's results with LLVM's JIT.

python -m benchmarks.differential --seed 1 --functions 2000
python -m benchmarks.differential --minutes 5 --cpu gfx1100
python -m benchmarks.differential --corpus                 # or: FILE.ll...
python -m benchmarks.differential --llc                    # llc's code, to test the emulator
"""

import argparse
import itertools
import re
import subprocess
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

from testlib.amdgpu.differential import (
    CORPUS,
    DifferentialCase,
    MismatchError,
    get_supported_triples,
    reduce_function,
    split_functions,
)
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.amdgpu.subtarget import CPUS
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary
from verifier.support.diagnostics import InputError, Unsupported

BATCH_SIZE = 100  # functions per assembler invocation


class UnsupportedFunctionError(Exception):
    """The compiler, or the emulator in the case of llc's output, does not support the function."""


@cache
def load_library() -> RuleLibrary:
    return RuleLibrary.load_builtin(OPCODE_REGISTRY)


@cache
def get_compiler(cpu: str) -> Compiler:
    return Compiler(load_library(), get_amdgpu_target(cpu))


def run_llvm_tool(tool: str, text: str, *options: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([f"{tool}-22", *options], input=text, capture_output=True, text=True, check=False)


class DifferentialTester:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.counts, self.unsupported_counts = Counter[str](), Counter[str]()
        self.pending_assembly: dict[tuple[str, str], list[str]] = {}

    def compile_function(self, text: str, cpu: str, triple: str) -> str:
        if self.options.llc is not None:
            process = run_llvm_tool(
                "llc", text, f"-mtriple={triple}", f"-mcpu={cpu}", *self.options.llc.split()
            )
            if process.returncode:
                raise UnsupportedFunctionError("llc failed")
            return process.stdout
        try:
            return get_compiler(cpu).compile_module(load_module(text, "in.ll"), triple)
        except Unsupported as error:
            raise UnsupportedFunctionError(error.message) from None

    def compile_and_check(self, case: DifferentialCase, cpu: str, triple: str) -> str:
        assembly, is_llc = self.compile_function(case.text, cpu, triple), self.options.llc is not None
        try:
            case.check(assembly, cpu, triple, lenient=is_llc)
        except Unsupported as error:
            if is_llc:
                raise UnsupportedFunctionError(error.message.removesuffix(f" on {cpu}")) from None
            raise
        return assembly

    def test_function(self, text: str, index: int) -> None:
        case, triples = (
            DifferentialCase(text, self.options.rounds, self.options.seed),
            get_supported_triples(text),
        )
        self.counts["functions"] += 1
        self.counts["functions that are always poison"] += not case.trials
        self.counts["inputs"] += sum(len(trial.traces) for trial in case.trials)
        triple, is_reported = triples[index % len(triples)], False
        for cpu in self.options.cpu or CPUS:
            try:
                self.pending_assembly.setdefault((cpu, triple), []).append(
                    self.compile_and_check(case, cpu, triple)
                )
                self.counts["matching runs"] += bool(case.trials)
            except UnsupportedFunctionError as unsupported_error:
                self.unsupported_counts[str(unsupported_error)] += 1
            except Exception as error:
                self.counts["FAILURES"] += 1
                if not is_reported:
                    self.report_failure(text, cpu, triple, error)
                is_reported = True

    def report_failure(self, text: str, cpu: str, triple: str, error: Exception) -> None:
        self.counts["functions that fail"] += 1
        print(f"FAILED {re.findall('@[^(]+', text)[0]} {cpu} {triple}: {error!r:.150}", flush=True)
        if self.counts["functions that fail"] > self.options.shrink:
            return
        errors = [error]

        def has_same_failure(reduced_text: str) -> bool:
            try:
                case = DifferentialCase(reduced_text, self.options.rounds, self.options.seed)
            except InputError:
                return False
            try:
                self.compile_and_check(case, cpu, triple)
            except Exception as reduced_error:
                if type(reduced_error) is type(error):
                    errors.append(reduced_error)
                    return True
            return False

        text = reduce_function(text, has_same_failure)
        print(text, errors[-1], sep="", flush=True)
        if isinstance(error, MismatchError | InputError):
            print(
                *re.findall(r"(?m)^\t[a-z].*", self.compile_function(text, cpu, triple)), sep="\n", flush=True
            )

    def assemble_pending(self) -> None:
        """Assemble each batch as one file. A file allows only one metadata block, so the blocks are removed."""
        for (cpu, triple), texts in self.pending_assembly.items() if self.options.llc is None else ():
            text = re.sub(r"(?s)\.amdgpu_metadata.*?\.end_amdgpu_metadata", "", "\n".join(texts))
            process = run_llvm_tool("llvm-mc", text, f"-triple={triple}", f"-mcpu={cpu}", "-filetype=null")
            if process.returncode or process.stderr:
                self.counts["FAILURES"] += 1
                print(f"FAILED to assemble for {cpu} {triple}:\n{process.stderr[:600]}", flush=True)
        self.pending_assembly.clear()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="IR to use instead of generated functions")
    parser.add_argument("--corpus", action="store_true", help="use tests/corpus/amdgpu")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the index of the first generated function")
    parser.add_argument("--functions", type=int, default=200)
    parser.add_argument("--minutes", type=float, help="duration; overrides --functions")
    parser.add_argument("--cpu", action="append", choices=CPUS)
    parser.add_argument("--rounds", type=int, default=4, help="wavefronts per function")
    parser.add_argument("--shrink", type=int, default=3, help="number of failing functions to reduce")
    parser.add_argument(
        "--llc", nargs="?", const="", metavar="OPTIONS", help="test llc's output, e.g. --llc=-global-isel"
    )
    options = parser.parse_args()
    tester, deadline = DifferentialTester(options), time.monotonic() + 60 * (options.minutes or float("inf"))
    first_index = options.first
    indices = (
        itertools.count(first_index)
        if options.minutes
        else range(first_index, first_index + options.functions)
    )
    texts = ((index, generate_function(options.seed, index)) for index in indices)
    if files := options.files + CORPUS * options.corpus:
        texts = enumerate(text for file in files for text in split_functions(file.read_text()))
    for index, text in itertools.takewhile(lambda _: time.monotonic() < deadline, texts):
        tester.test_function(text, index)
        if index % BATCH_SIZE == BATCH_SIZE - 1:
            tester.assemble_pending()
    tester.assemble_pending()
    for name, count in tester.counts.items():
        print(f"{count:7} {name}")
    for reason, count in tester.unsupported_counts.most_common():
        print(f"{count:7} unsupported: {reason}")
    return int("FAILURES" in tester.counts)


if __name__ == "__main__":
    sys.exit(main())
