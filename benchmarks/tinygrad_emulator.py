"""Runs `verify compile`'s gfx1100 code on tinygrad's RDNA3 emulator, and compares the results with LLVM's JIT.

python -m benchmarks.tinygrad_emulator PATH/TO/tinygrad --corpus
python -m benchmarks.tinygrad_emulator PATH/TO/tinygrad --seed 1 --functions 100

tinygrad executes llvm-mc's encoding according to AMD's pseudocode, in this process's address space. The
verifier's emulator runs first, only to find the addresses that must be mapped.
"""

import argparse
import copy
import ctypes
import mmap
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

from testlib.amdgpu.differential import (
    CORPUS,
    DifferentialCase,
    MismatchError,
    get_supported_triples,
    split_functions,
)
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.asm.control_flow import decode_function
from verifier.amdgpu.asm.instruction_semantics import ExitKind
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.emulator.memory import Memory
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary
from verifier.support.diagnostics import Unsupported

CPU, WAVEFRONT_SIZE, RESULT_REGISTER_COUNT = "gfx1100", 32, 4
MAP_FIXED_NOREPLACE = 0x100000
#: s103 holds the EXEC mask, and s[104:105] the address of a table with a row for each register.
ROW_ADDRESS = "s[104:105] offset:{}"
PROLOGUE = [
    "v_lshlrev_b32 v255, 2, v0",
    *[f"global_load_b32 v{n}, v255, {ROW_ADDRESS.format(4 * WAVEFRONT_SIZE * n)}" for n in range(32)],
    "s_mov_b32 exec_lo, s103",
]
EPILOGUE = [
    *[f"v_mov_b32 v{RESULT_REGISTER_COUNT + n}, s{n}" for n in range(RESULT_REGISTER_COUNT)],
    *[
        f"global_store_b32 v255, v{n}, {ROW_ADDRESS.format(4 * WAVEFRONT_SIZE * n)}"
        for n in range(2 * RESULT_REGISTER_COUNT)
    ],
    "s_endpgm",
]
LIBC = ctypes.CDLL(None)
LIBC.mmap.restype = ctypes.c_size_t


class SkippedTrialError(Exception):
    """The trial cannot run on tinygrad's emulator."""


def find_unsupported_features(function: AsmFunction, cpu: Subtarget) -> Iterator[str]:
    """Yield the features that `function` uses and tinygrad does not model. llc's code uses them too."""
    carry_registers: set[str] = set()
    for statement, semantics in decode_function(function, cpu):
        name = statement.mnemonic.text
        if name.startswith("buffer_"):
            yield "buffer instructions"
        if name.endswith("_i16") and "clamp" in statement.span.text:
            yield "the signed 16-bit clamp"
        if any(carry_registers.intersection(read.units) for read in semantics.reads):
            yield "the carry out of a 64-bit multiply-add"
        for write in semantics.writes:
            carry_registers.difference_update(write.units)
            carry_registers.update(write.units if write.is_mask and name.startswith("v_mad_") else ())


@cache
def assemble_lines(lines: tuple[str, ...]) -> bytes:
    command = ["llvm-mc-22", "-triple=amdgcn--", f"-mcpu={CPU}", "-show-encoding"]
    text = "\n".join([*PROLOGUE, *lines, *EPILOGUE])
    listing = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return bytes.fromhex("".join(re.findall(r"0x(\w\w)", "".join(re.findall("encoding: (.*)", listing)))))


@contextmanager
def map_page(page: int) -> Iterator[ctypes.Array[ctypes.c_ubyte]]:
    address, size = ctypes.c_size_t(page * mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED_NOREPLACE
    if (
        LIBC.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
        != address.value
    ):
        raise SkippedTrialError("mmap failed for an accessed page")
    try:
        yield (ctypes.c_ubyte * mmap.PAGESIZE).from_address(address.value)
    finally:
        LIBC.munmap(address, size)


class TinygradWave(Wave):
    """A wavefront whose result registers and stores come from tinygrad's `run_asm`."""

    def __init__(self, run_asm: Callable[..., int], *arguments: object) -> None:
        super().__init__(*arguments)
        self.run_asm = run_asm

    def run_function(self, function: AsmFunction) -> ExitKind | None:
        lines = [
            statement.span.text
            for statement in function.statements
            if not re.search("setpc|endpgm", statement.span.text)
        ]
        if feature := next(find_unsupported_features(function, self.subtarget), None):
            raise SkippedTrialError(f"tinygrad lacks {feature}")
        exit_kind, accessed_addresses = self._trace_memory_accesses(function)
        with ExitStack() as stack:
            pages = {
                page: stack.enter_context(map_page(page))
                for page in {address // mmap.PAGESIZE for address in accessed_addresses}
            }
            for address in accessed_addresses:
                pages[address // mmap.PAGESIZE][address % mmap.PAGESIZE] = self.memory.load_integer(
                    address, 1
                )
            initial_pages = {page: bytes(data) for page, data in pages.items()}
            self._run_machine_code(assemble_lines(tuple(lines)))
            for page, data in pages.items():
                pairs = enumerate(zip(initial_pages[page], bytes(data), strict=True), page * mmap.PAGESIZE)
                self.memory.bytes.update(
                    {address: new_byte for address, (old_byte, new_byte) in pairs if new_byte != old_byte}
                )
        return exit_kind

    def _trace_memory_accesses(self, function: AsmFunction) -> tuple[ExitKind | None, set[int]]:
        loaded_bytes = {}
        memory = Memory(
            lambda address: loaded_bytes.setdefault(address, self.memory.load_integer(address, 1))
        )
        wave = Wave(self.subtarget, self.scalars["exec_lo"], memory)
        wave.scalars, wave.vectors = dict(self.scalars), copy.deepcopy(self.vectors)
        return wave.run_function(function), {*loaded_bytes, *memory.bytes}

    def _run_machine_code(self, code: bytes) -> None:
        """Run `code` on tinygrad. Registers that the calling convention leaves undefined get random values."""
        generate_random_word = partial(self.random.getrandbits, 32)
        rows = [
            self.vectors.get(f"v{n}", {}).get(lane, generate_random_word())
            for n in range(32)
            for lane in range(WAVEFRONT_SIZE)
        ]
        table, text = (ctypes.c_uint32 * len(rows))(*rows), ctypes.create_string_buffer(code, len(code) + 64)
        high, low = divmod(ctypes.addressof(table), 1 << 32)
        scalars = [self.scalars.get(f"s{n}", generate_random_word()) for n in range(103)] + [
            self.scalars["exec_lo"],
            low,
            high,
        ]
        self.run_asm(
            ctypes.addressof(text), len(code), 1, 1, 1, WAVEFRONT_SIZE, 1, 1, 0, rsrc2=0, user_data=scalars
        )
        for n in range(RESULT_REGISTER_COUNT):
            self.write_registers([f"v{n}"], {lane: table[n * WAVEFRONT_SIZE + lane] for lane in self.lanes})
            self.write_scalar([f"s{n}"], table[(RESULT_REGISTER_COUNT + n) * WAVEFRONT_SIZE + self.lanes[0]])


def load_tinygrad_emulator(tinygrad: Path) -> ModuleType:
    os.environ.setdefault("CC", "clang-22")
    sys.path.insert(0, str(tinygrad))
    return import_module("test.mockgpu.amd.emu")


def load_tinygrad_wave_factory(tinygrad: Path) -> Callable[..., Wave]:
    return partial(TinygradWave, load_tinygrad_emulator(tinygrad).run_asm)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tinygrad", type=Path, help="a checkout of tinygrad, with its test directory")
    parser.add_argument("files", nargs="*", type=Path, help="IR to use instead of generated functions")
    parser.add_argument("--corpus", action="store_true", help="use tests/corpus/amdgpu")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--functions", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=4, help="wavefronts per function")
    options = parser.parse_args()
    if not (options.tinygrad / "test/mockgpu/amd/emu.py").is_file():
        parser.error(f"{options.tinygrad} has no test/mockgpu/amd/emu.py")
    wave_factory = load_tinygrad_wave_factory(options.tinygrad)
    files = options.files + CORPUS * options.corpus
    texts = [text for file in files for text in split_functions(file.read_text())]
    compiler, counts = (
        Compiler(RuleLibrary.load_builtin(OPCODE_REGISTRY), get_amdgpu_target(CPU)),
        Counter[str](),
    )
    for index, text in enumerate(
        texts or [generate_function(options.seed, n) for n in range(options.functions)]
    ):
        case, triples = DifferentialCase(text, options.rounds, options.seed), get_supported_triples(text)
        triple, outcomes = triples[index % len(triples)], set()
        try:
            assembly = compiler.compile_module(load_module(text, "in.ll"), triple)
        except Unsupported as error:
            counts[f"unsupported functions: {error.message}"] += 1
            continue
        for trial in case.trials:
            try:
                case.check(assembly, CPU, triple, make_wave=wave_factory, trials=[trial])
                counts["matching lanes"] += len(trial.traces)
                outcomes.add("agree")
            except SkippedTrialError as reason:
                outcomes.add(f"are skipped: {reason}")
            except (MismatchError, RuntimeError) as error:
                print(f"FAILED {case.function.name}: {error}", flush=True)
                outcomes = {"FAIL"}
                break
        counts[f"functions that {min(outcomes, default='are always poison')}"] += 1
    for name, count in sorted(counts.items()):
        print(f"{count:7} {name}")
    return int("functions that FAIL" in counts)


if __name__ == "__main__":
    sys.exit(main())
