"""`verify combine` preserves the behaviour of C and C++ programs that Clang compiled."""

import subprocess
from pathlib import Path

import pytest

from testlib.command import run_verify

PROGRAMS = Path(__file__).parent / "programs"


def capture_stdout(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


@pytest.mark.parametrize("options", ["-O0", "-O0 -g", "-O2 -g"])
@pytest.mark.parametrize("name", ["mix.c", "objects.cpp"])
def test_combining_preserves_program_output(name, options, llvm, tmp_path):
    raw, before, after = (tmp_path / f"{stem}.ll" for stem in ("raw", "before", "after"))
    flags = ["-Xclang", "-disable-O0-optnone", "-w", "-S", "-emit-llvm"]
    capture_stdout(llvm("clang"), *options.split(), *flags, PROGRAMS / name, "-o", raw)
    capture_stdout(llvm("opt"), "-S", "-passes=sroa", raw, "-o", before)
    result = run_verify("combine", before, "-o", after, "--trace")
    assert result.returncode == 0, result.stderr
    assert "fired" in result.stderr or "-O2" in options
    assert not subprocess.run(
        [llvm("opt"), "-passes=verify", "-disable-output", after], capture_output=True, check=True
    ).stderr
    assert capture_stdout(llvm("lli"), after) == capture_stdout(llvm("lli"), before) != ""
