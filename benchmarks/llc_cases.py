"""Compiles functions with llc, one file pair for each, as the input of `benchmarks.validate_llc`.

python -m benchmarks.llc_cases tests TEST_DIRECTORY OUTPUT_DIRECTORY [--shard K/N] [--sample COUNT]
python -m benchmarks.llc_cases opencl SOURCE_DIRECTORY OUTPUT_DIRECTORY --include builtins.h [--define NAME=VALUE]

A case is `FILE.FUNCTION.CPU.ll` and `FILE.FUNCTION.CPU.s`. A function that LLVM cannot compile gives no case.
"""

import argparse
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from benchmarks.llvm_modules import find_function_texts

CPU_NAMES = (
    "gfx600", "gfx700", "gfx803", "gfx900", "gfx906", "gfx908",
    "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1200",
)  # fmt: skip
MAX_FUNCTIONS_PER_FILE = 25
_CPU_ATTEMPT_COUNT = 4
_TOOL_TIMEOUT = 60  # seconds
_OPENCL_OPTIONS = (
    "-x", "cl", "-cl-std=CL1.2", "-O2", "-nogpulib", "-target", "amdgcn-amd-amdhsa", "-ffp-contract=off",
    "-cl-fp32-correctly-rounded-divide-sqrt", "-w", "-S", "-emit-llvm", "-o", "-",
)  # fmt: skip


class Case(NamedTuple):
    """`cpu_names` are tried in order."""

    stem: str
    module: str
    function_name: str
    triple: str
    cpu_names: Sequence[str]


def run_tool(command: Sequence[object], input_text: str = "") -> str | None:
    try:
        process = subprocess.run(
            list(map(str, command)),
            input=input_text,
            capture_output=True,
            text=True,
            timeout=_TOOL_TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None
    return None if process.returncode else process.stdout


def write_case(case: Case, output_directory: Path) -> bool:
    selection = [f"--func={case.function_name}", *["--rglob=.*"] * ("\n@" in case.module)]
    module = run_tool(["llvm-extract-22", "-S", *selection], case.module)
    if module is None:
        return False
    module = re.sub(r"^target (triple|datalayout).*\n", "", module, flags=re.MULTILINE)
    module = f'target triple = "{case.triple}"\n{module}'
    for cpu_name in re.findall(r'"target-cpu"="(\w+)"', module)[:1] or case.cpu_names:
        if assembly := run_tool(["llc-22", "-O2", f"-mcpu={cpu_name}"], module):
            name = re.sub(r"[^\w+-]", "_", case.function_name)[:100]
            (output_directory / f"{case.stem}.{name}.{cpu_name}.ll").write_text(module)
            (output_directory / f"{case.stem}.{name}.{cpu_name}.s").write_text(assembly)
            return True
    return False


def get_stem(path: Path, directory: Path) -> str:
    return re.sub(r"[^\w+-]", "_", str(path.relative_to(directory).with_suffix("")))


def iterate_test_cases(directory: Path, shard: str, seed: int) -> Iterator[Case]:
    """The triple is that of the first RUN line that runs llc for amdgcn. Each function gets a random CPU."""
    shard_number, shard_count = map(int, shard.split("/"))
    for path in sorted(directory.rglob("*.ll")):
        text, stem = path.read_text(errors="replace"), get_stem(path, directory)
        triple = re.search(r"RUN:.*\bllc\b.*-(?:mtriple|march)[= ](amdgcn[\w-]*)", text)
        triple = triple or re.search(r'(?s)RUN:[^\n]*\bllc\b.*target triple = "(amdgcn[\w-]*)"', text)
        if not triple or crc32(stem.encode()) % shard_count != shard_number - 1:
            continue
        rng = random.Random(f"{seed} {stem}")
        names = re.findall(r"^define [^@\n]*@([-\w.$]+)\(", text, re.MULTILINE)
        for name in rng.sample(names, min(len(names), MAX_FUNCTIONS_PER_FILE)):
            yield Case(stem, text, name, triple[1], rng.sample(CPU_NAMES, _CPU_ATTEMPT_COUNT))


def iterate_opencl_cases(options: argparse.Namespace) -> Iterator[Case]:
    """Yield the kernels that call no undefined function."""
    for path in sorted(options.directory.rglob("*.cl")):
        for cpu_name in options.cpu or ("gfx900", "gfx942", "gfx1100", "gfx1200"):
            command = ["clang-22", *_OPENCL_OPTIONS, f"-mcpu={cpu_name}", "-include", options.include, path]
            command += [f"-D{definition}" for definition in options.define]
            command += [f"-I{directory}" for directory in path.parents[:2]]
            module = run_tool(command) or ""
            for name, text in find_function_texts(module).items():
                if " amdgpu_kernel " in text and not re.search(r"\bcall [^@\n]*@(?!llvm\.)", text):
                    yield Case(
                        get_stem(path, options.directory), module, name, "amdgcn-amd-amdhsa", [cpu_name]
                    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["tests", "opencl"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--shard", default="1/1", help="one share of the test files")
    parser.add_argument("--sample", type=int, help="number of functions to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--include", type=Path, help="header that defines the OpenCL built-ins")
    parser.add_argument(
        "--define", action="append", default=[], help="macro that the host program would define"
    )
    parser.add_argument("--cpu", action="append", help="CPU for the OpenCL kernels")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    cases = list(
        iterate_test_cases(options.directory, options.shard, options.seed)
        if options.kind == "tests"
        else iterate_opencl_cases(options)
    )
    random.Random(options.seed).shuffle(cases)
    options.output_directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(
            pool.map(lambda case: write_case(case, options.output_directory), cases[: options.sample])
        )
    print(f"compiled {sum(outcomes)} of {len(outcomes)} functions, drawn from {len(cases)}")


if __name__ == "__main__":
    main()
