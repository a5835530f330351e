import subprocess
from functools import cache

import pytest

from testlib.amdgpu.differential import PAL, DifferentialCase, split_functions
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.stages import StageObserver
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary


@pytest.fixture(scope="session")
def compile_ir():
    library = RuleLibrary.load_builtin(OPCODE_REGISTRY)
    get_compiler = cache(
        lambda cpu: Compiler(library, get_amdgpu_target(cpu), StageObserver(should_verify=True))
    )
    return lambda cpu, text, triple="": get_compiler(cpu).compile_module(load_module(text, "in.ll"), triple)


@pytest.fixture(scope="session")
def get_case():
    """Caches each `DifferentialCase`, so that the reference implementation runs once for all CPUs."""
    return cache(lambda text: DifferentialCase(text, rounds=2))


@pytest.fixture(scope="session")
def compile_and_check(compile_ir, get_case):
    """Compiles `text`, compares each function's emulated code with its IR, and returns the assembly."""

    def check_compiled_code(cpu, text, triple=PAL):
        assembly = compile_ir(cpu, text, triple)
        listing, cases = parse_assembly(assembly), list(map(get_case, split_functions(text)))
        assert any(case.trials for case in cases)
        for case in cases:
            case.check(listing, cpu, triple)
        return assembly

    return check_compiled_code


@pytest.fixture(scope="session")
def run_llvm_tool(llvm):
    """Runs an LLVM tool and returns its stdout. The exit status must be 0 and stderr must be empty."""

    def run_tool(name, *arguments, text=""):
        process = subprocess.run(
            [llvm(name), *map(str, arguments)], input=text, capture_output=True, text=True, check=False
        )
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    return run_tool


@pytest.fixture(scope="session")
def assemble(run_llvm_tool):
    def run_assembler(cpu, assembly, triple=PAL, output="/dev/null"):
        run_llvm_tool(
            "llvm-mc", f"-triple={triple}", f"-mcpu={cpu}", "-filetype=obj", "-o", output, text=assembly
        )

    return run_assembler


@pytest.fixture(scope="session")
def run_llc(run_llvm_tool):
    return lambda cpu, text, triple=PAL: run_llvm_tool("llc", f"-mtriple={triple}", f"-mcpu={cpu}", text=text)
