"""Runs each decoded instruction on our emulator and on tinygrad's, and prints the disagreements.

python -m benchmarks.single_instructions PATH/TO/tinygrad [CASES...] [--cpu gfx1100] [--match REGEX] [--json OUT]

The mnemonics are those in tinygrad's copy of AMD's pseudocode that the decoder accepts. Each CASES directory, with
llc's output as `*.CPU.s`, adds one ALU statement for each combination of mnemonic and modifiers. Both emulators
start from the same boundary and random values, and the registers that the statement uses and all of memory are
compared. A statement in `tinygrad_deviations` that disagrees is run again on ordinary values. The status is 1 if any
other statement disagrees.
"""

import argparse
import ctypes
import json
import multiprocessing
import re
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from itertools import islice, product
from pathlib import Path
from random import Random
from types import ModuleType

from benchmarks.tinygrad_deviations import find_deviation
from benchmarks.tinygrad_emulator import load_tinygrad_emulator
from testlib.amdgpu.memory_statements import format_registers, generate_memory_statements
from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.instruction_semantics import (
    DWORD_MASK,
    EXEC_UNITS,
    MODE_UNIT,
    InstructionSemantics,
    MemorySpace,
    is_vgpr,
)
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.emulator.memory import Memory
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, Subtarget
from verifier.support.diagnostics import InputError, Unsupported

ARCHITECTURES = {"gfx1100": "rdna3", "gfx1200": "rdna4", "gfx942": "cdna"}
SGPR_INDICES = {f"s{n}": n for n in range(102)} | {
    **{f"ttmp{n}": 108 + n for n in range(16)},
    "vcc_lo": 106,
    "vcc_hi": 107,
    "exec_lo": 126,
    "exec_hi": 127,
}
MEMORY_SIZE, LANE_STRIDE, SCRATCH_SIZE = 8192, 32, 128
INTEGERS = [0, 1, 2, 7, 8, 15, 16, 24, 31, 32, 33, 63, 64, 0x7F, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, 0x10000]
INTEGERS += [
    0x7FFFFF,
    0x800000,
    0xFFFFFF,
    0x7FFFFFFF,
    0x80000000,
    0x7FFF8000,
    0x80007FFF,
    0x00080004,
    0x0C0D080B,
]
#: Floats, pairs of halves, and the high words of doubles.
FLOATS = [0x3F000000, 0x3F800000, 0x3FC00000, 0x40200000, 0x4F000000, 0x4F800000, 0x7F7FFFFF, 0x7F800000]
FLOATS += [
    0x7FC00000,
    0x3C003800,
    0x41003E00,
    0x7BFF7C00,
    0x04007E00,
    0x3FF00000,
    0x41E00000,
    0x7FF00000,
    0x7FF80000,
]
BOUNDARY_VALUES = [*INTEGERS, *[-value & DWORD_MASK for value in INTEGERS], *FLOATS]
BOUNDARY_VALUES += [value | 1 << 31 for value in FLOATS]
#: The bits of infinity, by the float type in a mnemonic.
INFINITIES = {"16": 0x7C00, "32": 0x7F800000, "64": 0x7FF << 52}
#: Operands in a range where no known deviation applies, by float width.
ORDINARY_FLOATS = {
    "16": [0x3C003E00, 0x41004500, 0x4A404080, 0x45003C00],
    "32": [0x3F800000, 0x3FC00000, 0x40200000, 0x42F6E979],
    "64": [0x3FF00000, 0x3FF80000, 0x40040000, 0x405EDD2F],
}
AGREES, PARTLY_AGREES, DEVIATES = "agrees", "agrees on ordinary values", "known deviation"
DISAGREES, NOT_RUN = "disagrees", "not run"


def decode_line(line: str, cpu: Subtarget) -> InstructionSemantics:
    return decode_statement(parse_assembly(line).get_function(None).statements[0], cpu)


def is_decoded(line: str, cpu: Subtarget) -> bool:
    try:
        semantics = decode_line(line, cpu)
    except InputError:
        return False
    return bool(semantics.writes or semantics.accesses)


def get_mnemonic(line: str) -> str:
    return re.sub(r"_(e32|e64|sdwa|dpp)$", "", line.split()[0])


def generate_alu_candidates(mnemonic: str, cpu: Subtarget) -> Iterator[str]:
    """Yield `mnemonic` with each list of distinct registers, unless the decoder does not know it."""
    try:
        decode_line(mnemonic, cpu)
    except InputError as error:
        if error.message.startswith("the instruction '"):
            return
    kinds = list(product("s" if mnemonic[0] == "s" else "vs", (1, 2)))
    for count in range(1, 6):
        for operand_kinds in product(kinds, repeat=count):
            operands = [
                format_registers(bank, 4 * n, size) for n, (bank, size) in enumerate(operand_kinds, 1)
            ]
            yield f"{mnemonic} {', '.join(operands)}"
            if re.match(r"s_\w+k_|v_\w+ak_", mnemonic):
                yield f"{mnemonic} {', '.join(operands)}, 0xc123"
            if re.match(r"v_\w+mk_", mnemonic) and count == 3:
                yield f"{mnemonic} {operands[0]}, {operands[1]}, 0xc123, {operands[2]}"


def collect_statements(cpu: Subtarget, case_directories: list[Path], pattern: str) -> list[str]:
    pseudocode = import_module(f"tinygrad.runtime.autogen.amd.{ARCHITECTURES[cpu.name]}.str_pcode").PCODE
    lines = []
    for mnemonic in sorted({get_mnemonic(opcode.name.lower()) for opcode in pseudocode}):
        if mnemonic.startswith(("s_", "v_")) and re.search(pattern, mnemonic) and "_load_" not in mnemonic:
            lines += islice((x for x in generate_alu_candidates(mnemonic, cpu) if is_decoded(x, cpu)), 1)
    candidates = [*generate_memory_statements(), *[f"{line} clamp" for line in lines if "_f" not in line]]
    lines_by_modifiers: dict[str, str] = {}
    for path in sorted(path for directory in case_directories for path in directory.glob(f"*.{cpu.name}.s")):
        for line in re.findall(r"^\s+(v_[^;\n]*\w[^;\s]*)", path.read_text(), re.MULTILINE):
            modifiers = re.findall(
                r"v_\w+|\w+_?\w*:(?:\[.*?\]|[A-Z]\w+)|clamp|(?:mul|div):\d|\||-[vs]|\.h", line
            )
            lines_by_modifiers.setdefault(" ".join(modifiers), line)
    candidates += lines_by_modifiers.values()
    return lines + [line for line in candidates if re.search(pattern, line) and is_decoded(line, cpu)]


def assemble_statements(lines: list[str], cpu: Subtarget) -> dict[str, bytes]:
    """Omits a line that llvm-mc rejects with and without 16-bit register names."""
    text, encodings = "".join(f"line{index}:\n{line}\n" for index, line in enumerate(lines)), {}
    for attributes in ("", "-real-true16"):
        command = [
            "llvm-mc-22",
            "-triple=amdgcn--",
            f"-mcpu={cpu.name}",
            f"-mattr={attributes}",
            "-show-encoding",
        ]
        listing = subprocess.run(command, input=text, capture_output=True, text=True, check=False).stdout
        for index, data in re.findall(r"line(\d+):\s+.*encoding: \[(.*)\]", listing):
            encodings.setdefault(lines[int(index)], bytes(int(byte, 16) for byte in data.split(",")))
    return encodings


class InstructionTrial:
    """The state of both emulators for one execution of `line`."""

    def __init__(self, emulator: ModuleType, cpu: Subtarget, line: str, seed: int, is_ordinary: bool) -> None:
        self.line, self.semantics, self.random = line, decode_line(line, cpu), Random(seed)
        self.lanes, self.indices = range(cpu.wavefront_size), SGPR_INDICES | {"scc": emulator.SCC.offset}
        self.indices["m0"] = 124 if cpu.name == "gfx942" else 125
        self.state = emulator.WaveState(len(self.lanes), len(self.lanes))
        self.state._write_sgpr(emulator.SCRATCH_STRIDE_IDX, SCRATCH_SIZE)
        is_float = bool(re.search(r"_f(16|32|64|min|max)", line))
        self.values = FLOATS[:6] if is_float and self.semantics.accesses else None
        if is_ordinary and not self.semantics.accesses:
            widths = re.findall(r"_f(16|32|64)", line)
            self.values = ORDINARY_FLOATS[widths[-1]] if widths else [*range(1, 32), 0x40002, 0x80005]
        word_count = MEMORY_SIZE // 4 if self.semantics.accesses else 0
        self.initial_bytes = struct.pack(
            f"<{word_count}I", *[self._generate_word() for _ in range(word_count)]
        )
        self.buffer = ctypes.create_string_buffer(self.initial_bytes, MEMORY_SIZE)
        self.base_address = ctypes.addressof(self.buffer)
        self.wave = Wave(cpu, 1, Memory(lambda address: self.initial_bytes[address - self.base_address]))
        self.wave.lds.fill = self.initial_bytes.__getitem__
        for lane in self.lanes:
            self.wave.private_memories[lane] = Memory(self.initial_bytes[lane * SCRATCH_SIZE :].__getitem__)
        self.units = [unit for item in (*self.semantics.reads, *self.semantics.writes) for unit in item.units]
        self.units = list(dict.fromkeys([*self.units, "scc", "vcc_lo", *EXEC_UNITS[: len(self.lanes) // 32]]))
        self.units = [unit for unit in self.units if unit != MODE_UNIT]
        for unit in self.units:
            self._set_unit(unit, [self._generate_word() for _ in self.lanes[: None if is_vgpr(unit) else 1]])
            if unit.startswith("exec"):
                self._set_unit(unit, [self.random.getrandbits(32) | 4 if seed % 2 else DWORD_MASK])
        if self.semantics.access:
            self._set_address_registers(self.semantics.access.space)

    def _generate_word(self) -> int:
        if self.values:
            return self.random.choice(self.values)
        choice = self.random.random()
        if choice < 0.25:  # Frequent values make equal operands and zero high words likely.
            return self.random.choice((0, 0, 1, DWORD_MASK))
        return self.random.choice(BOUNDARY_VALUES) if choice < 0.7 else self.random.getrandbits(32)

    def _set_unit(self, unit: str, values: list[int]) -> None:
        if is_vgpr(unit):
            self.wave.write_registers([unit], dict(enumerate(values)))
            for lane, value in enumerate(values):
                self.state._write_vgpr(int(unit[1:]), lane, value)
        elif unit not in self.indices:
            raise Unsupported(f"tinygrad has no register {unit}")
        else:
            value = values[0] & (1 if unit == "scc" else DWORD_MASK)
            self.wave.write_scalar([unit], value)
            self.state._write_sgpr(self.indices[unit], value)

    def _set_address_registers(self, space: MemorySpace) -> None:
        """Set the registers of `generate_memory_statements`, so that every address is inside `buffer`."""
        start_address = self.base_address + 64
        if space is MemorySpace.PRIVATE:
            addresses = [lane % 4 * 16 for lane in self.lanes]
        else:
            addresses = [start_address * ("v[2:3]" in self.line) + lane * LANE_STRIDE for lane in self.lanes]
        self._set_unit("v2", [address & DWORD_MASK for address in addresses])
        self._set_unit("v3", [address >> 32 for address in addresses])
        for number, value in enumerate((start_address, start_address >> 32, 4096, 0x31027000, 16), 4):
            self._set_unit(f"s{number}", [value])

    def find_difference(self, kernel: tuple[object, object], code: ctypes.Array[ctypes.c_char]) -> str | None:
        """Run both emulators. `kernel` is tinygrad's program and runtime for the instruction."""
        initial_values = {unit: self.wave.read_registers([unit], self.lanes) for unit in self.units}
        self.wave.execute_instruction(self.semantics)
        state, (program, runtime) = self.state, kernel
        addresses = [buffer._buf.va_addr for buffer in (state.sgpr_buf, state.vgpr_buf)]
        addresses += [0, self.base_address, self.base_address, state.accvgpr_buf._buf.va_addr]
        state.pc = ctypes.addressof(code)
        runtime.fxn(*[ctypes.c_uint64(addresses[index]) for index in program.arg.globals])
        for unit in self.units:
            for lane in self.lanes if is_vgpr(unit) else [0]:
                if not self.wave.is_defined(unit, [lane]):
                    continue
                ours, theirs = self._read_both(unit, lane)
                if ours != theirs and not self._are_both_nan(unit, lane):
                    inputs = " ".join(f"{name}={values[lane]:#x}" for name, values in initial_values.items())
                    return f"{unit} in lane {lane} is {ours:#x}, and {theirs:#x} on tinygrad, for {inputs}"
        return self._compare_memory()

    def _read_both(self, unit: str, lane: int) -> tuple[int, int]:
        state = self.state
        theirs = (
            state._read_vgpr(int(unit[1:]), lane) if is_vgpr(unit) else state._read_sgpr(self.indices[unit])
        )
        return self.wave.read_registers([unit], [lane])[0], theirs

    def _are_both_nan(self, unit: str, lane: int) -> bool:
        """Whether the results differ only in the signs and payloads of NaNs."""
        is_second_result = "::" in self.line and unit == self.semantics.writes[-1].units[0]
        mnemonic = get_mnemonic(self.line.split("::")[is_second_result])
        match = re.search(r"_([a-z])(16|32|64)(_|$)", mnemonic)
        if not match or match[1] != "f" or "_cmp" in self.line:
            return False
        width, infinity = int(match[2]), INFINITIES[match[2]]
        units = [write.units[0] for write in self.semantics.writes[:2]] if width == 64 else [unit]
        words = [self._read_both(name, lane) for name in units]
        results = [sum(pair[side] << 32 * index for index, pair in enumerate(words)) for side in (0, 1)]
        elements = [[value >> low & (1 << width) - 1 for value in results] for low in range(0, 32, width)]
        return all(
            a == b or min(a & ~(1 << width - 1), b & ~(1 << width - 1)) > infinity for a, b in elements
        )

    def _compare_memory(self) -> str | None:
        expected = bytearray(self.initial_bytes.ljust(MEMORY_SIZE, b"\0"))
        memories = [(self.wave.memory, -self.base_address), (self.wave.lds, 0)]
        memories += [(memory, lane * SCRATCH_SIZE) for lane, memory in self.wave.private_memories.items()]
        for memory, displacement in memories:
            for address, byte in memory.bytes.items():
                expected[address + displacement] = byte
        if expected == (actual := self.buffer.raw):
            return None
        index = next(index for index in range(MEMORY_SIZE) if expected[index] != actual[index])
        return f"the byte at offset {index} is {expected[index]:#x}, and {actual[index]:#x} on tinygrad"


def run_trials(cpu_name: str, line: str, encoding: bytes, round_count: int) -> tuple[str, str]:
    """Return the verdict for `line`, and its reason. `load_tinygrad_emulator` must have run."""
    emulator, cpu = sys.modules["test.mockgpu.amd.emu"], ASSEMBLY_CPUS[cpu_name]
    try:
        kernel = emulator._get_runner(encoding + bytes(4), ARCHITECTURES[cpu_name])
    except Exception as error:  # tinygrad raises any type for an instruction that it lacks.
        return NOT_RUN, f"tinygrad raises {type(error).__name__}"
    code = ctypes.create_string_buffer(encoding, 32)
    seeds = range(round_count * (16 if line[0] == "s" and not decode_line(line, cpu).accesses else 1))

    def find_first_difference(is_ordinary: bool) -> str | None:
        trials = (InstructionTrial(emulator, cpu, line, seed, is_ordinary) for seed in seeds)
        return next(filter(None, (trial.find_difference(kernel, code) for trial in trials)), None)

    try:
        if not (difference := find_first_difference(is_ordinary=False)):
            return AGREES, ""
        if not find_deviation(cpu_name, line):
            return DISAGREES, difference
        return DEVIATES if find_first_difference(is_ordinary=True) else PARTLY_AGREES, ""
    except Unsupported as error:
        return NOT_RUN, error.message


def compare_statements(cpu: Subtarget, lines: list[str], round_count: int) -> Iterator[tuple[str, str, str]]:
    """Yield each line with its verdict and reason. A worker process runs them, since tinygrad can segfault."""
    encodings = assemble_statements(lines, cpu)
    yield from [(line, NOT_RUN, "llvm-mc rejects it") for line in lines if line not in encodings]
    remaining_lines = list(reversed(encodings))
    while remaining_lines:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
            while remaining_lines:
                line = remaining_lines.pop()
                try:
                    yield (
                        line,
                        *executor.submit(run_trials, cpu.name, line, encodings[line], round_count).result(),
                    )
                except BrokenProcessPool:
                    yield line, NOT_RUN, "tinygrad crashes"
                    break


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tinygrad", type=Path, help="a checkout of tinygrad, with its test directory")
    parser.add_argument("cases", nargs="*", type=Path)
    parser.add_argument("--cpu", choices=ARCHITECTURES, action="append")
    parser.add_argument("--match", default="", help="only the statements that match this regular expression")
    parser.add_argument("--once", action="store_true", help="skip a mnemonic that agrees on an earlier CPU")
    parser.add_argument("--rounds", type=int, default=6, help="waves for each statement")
    parser.add_argument("--json", type=Path, help="write the verdicts here, for benchmarks.evidence")
    options = parser.parse_args()
    load_tinygrad_emulator(options.tinygrad)
    verdicts = {}
    for name in options.cpu or ARCHITECTURES:
        cpu, verdicts[name] = ASSEMBLY_CPUS[name], {}
        lines = collect_statements(cpu, options.cases, options.match)
        if options.once:
            agreed = {
                get_mnemonic(x) for by_line in verdicts.values() for x in by_line if by_line[x] == AGREES
            }
            lines = [line for line in lines if get_mnemonic(line) not in agreed]
        for line, verdict, reason in compare_statements(cpu, lines, options.rounds):
            verdicts[name][line] = verdict
            if options.json:  # An interrupted run keeps its verdicts.
                options.json.write_text(json.dumps(verdicts))
            if reason:
                print(f"{name}: {line}: {verdict}: {reason}", flush=True)
        print(f"{name}: {dict(Counter(verdicts[name].values()))}", flush=True)
    return int(any(DISAGREES in by_line.values() for by_line in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
