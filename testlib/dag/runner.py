"""Builds harness.cpp with an exported rules.cpp, and runs cases in it. harness.cpp describes their format."""

import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

AMDGPU = "amdgcn-amd-amdhsa gfx900"


class Outcome(NamedTuple):
    """`mismatch_count` samples have an output that does not refine its original. `outputs` are S-expressions."""

    has_fired: bool
    mismatch_count: int
    outputs: list[str]


def _query_llvm_config(*options: str) -> list[str]:
    return subprocess.check_output(["llvm-config-22", *options], text=True).split()


def build_harness(directory: Path, function_names: Iterable[str]) -> Path:
    """Compile `directory`/rules.cpp into a harness that can call `function_names`."""
    (directory / "functions.inc").write_text("".join(f'{{"{name}", {name}}},\n' for name in function_names))
    executable = directory / "harness"
    subprocess.run(
        [
            "clang++-22", *_query_llvm_config("--cxxflags"), "-O0", "-Wall", "-Werror",
            f"-I{directory}", Path(__file__).with_name("harness.cpp"), "-o", executable,
            "-fuse-ld=lld", *_query_llvm_config("--ldflags", "--libs"),
        ],
        check=True,
    )  # fmt: skip
    return executable


def format_case(function_name: str, nodes: str, target: str = AMDGPU, is_legalized: bool = False) -> str:
    """`nodes` has the lines of a case, separated by `;`."""
    header = f"case {target} {function_name} {'after' if is_legalized else 'before'}-legalize"
    return "".join(f"{line.strip()}\n" for line in [header, *nodes.split(";")])


@contextmanager
def start_harness(executable: Path) -> Iterator[Callable[[str], Outcome]]:
    """Yield a function that runs one case. All cases share a process, because loading LLVM is slow."""
    with subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run_case(case: str) -> Outcome:
            assert process.stdin and process.stdout
            print(case, end="", file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"the harness exited with status {process.wait()} on:\n{case}")
            status, mismatch_count, *outputs = line.rstrip("\n").split("\t")
            return Outcome(status == "fired", int(mismatch_count), outputs)

        yield run_case
