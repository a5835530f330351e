"""Compiles generated functions for five CPUs, assembles them, and checks their register allocations.

python -m benchmarks.hardware_limits --functions 2000 --seed 1

The limits are stated here and not imported from the compiler. A quarter of the functions keep about as
many values live as the VGPR or SGPR limit of the CPU allows. Unsupported functions are counted separately.
"""

import argparse
import random
import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from testlib.amdgpu.differential import HSA, PAL, get_supported_triples
from testlib.amdgpu.programs import POINTER, FunctionGenerator
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary
from verifier.support.diagnostics import Unsupported


class Limits(NamedTuple):
    """`vgprs_by_waves[n - 1]` is the most VGPRs with which n waves fit one SIMD."""

    wavefront_size: int
    vgprs_by_waves: tuple[int, ...]
    addressable_sgprs: int
    allocatable_sgprs: int  # including VCC, flat_scratch and the XNACK mask; 0 if the allocation is fixed


_GCN_VGPRS = (256, 128, 84, 64, 48, 40, 36, 32, 28, 24)
LIMITS = {
    "gfx700": Limits(64, _GCN_VGPRS, 104, 104),
    "gfx803": Limits(64, _GCN_VGPRS, 102, 112),
    "gfx900": Limits(64, _GCN_VGPRS, 102, 112),
    "gfx1030": Limits(32, (*[256] * 4, 192, 160, 144, 128, 112, 96, 80, 80, 64, 64, 64, 64), 106, 0),
    "gfx1100": Limits(32, (*[256] * 5, 240, 216, 192, 168, 144, 120, 120, 96, 96, 96, 96), 106, 0),
}
_RSRC1_REGISTERS = (0x2E12, 0x2C0A)  # of compute and pixel shaders


class Settings(NamedTuple):
    """The function attributes. A value of 0 or "" omits the attribute."""

    group_size: int
    min_waves: int
    vgpr_count: int
    features: str

    def format_attributes(self) -> str:
        attributes = {
            "amdgpu-flat-work-group-size": self.group_size and f"1,{self.group_size}",
            "amdgpu-waves-per-eu": self.min_waves,
            "amdgpu-num-vgpr": self.vgpr_count,
            "target-features": self.features,
        }
        return " ".join(f'"{name}"="{value}"' for name, value in attributes.items() if value)

    def compute_vgpr_limit(self, limits: Limits, is_pixel_shader: bool) -> int:
        group_size = self.group_size or (limits.wavefront_size if is_pixel_shader else 1024)
        simd_count = 2 if self.features == "+cumode" and limits.wavefront_size == 32 else 4
        wave_count = max(self.min_waves, -(-group_size // (limits.wavefront_size * simd_count)))
        return min(limits.vgprs_by_waves[wave_count - 1], self.vgpr_count or 256)


class Sample(NamedTuple):
    name: str
    text: str
    triple: str
    settings: Settings
    vgpr_limit: int


def generate_pressure_function(rng: random.Random, name: str, convention: str, bank: str, count: int) -> str:
    """Loads `count` registers of `bank` before the first store, which may alias all of the loads."""
    lines, values, offset = [], [], 0
    metadata = ", !invariant.load !{}" if bank == "s" and not convention else ""
    if convention == "amdgpu_kernel":
        parameters = f"{POINTER} %base, {POINTER} %output"
        lines.append("%index = call i32 @llvm.amdgcn.workitem.id.x()")
    else:
        parameters = f"{POINTER} inreg %base, {POINTER} %output, i32 %index"
    lines.append(f"%input = getelementptr i128, {POINTER} %base, i32 {'%index' if bank == 'v' else 0}")
    while count > 0:
        bits, value = rng.choice([16, 32, 64] + [128] * 9), f"%v{len(values)}"
        lines.append(f"{value}.p = getelementptr i8, {POINTER} %input, i32 {offset}")
        lines.append(f"{value} = load i{bits}, {POINTER} {value}.p, align 16{metadata}")
        values.append((bits, value))
        count, offset = count - (bits + 31) // 32, offset + 16
    rng.shuffle(values)
    for index, (bits, value) in enumerate(values):
        if bits <= 32:
            other = rng.choice([other for other_bits, other in values if other_bits == bits])
            lines.append(f"{value}.c = icmp ult i{bits} {value}, {rng.choice([other, 77])}")
            lines.append(f"{value}.m = {rng.choice(['mul', 'shl', 'sub'])} i{bits} {value}, {other}")
            lines.append(f"{value}.a = add i{bits} {value}.m, {other}")
            lines.append(f"{value}.r = select i1 {value}.c, i{bits} {value}.a, i{bits} {value}")
            value += ".r"
        lines.append(f"%p{index} = getelementptr i8, {POINTER} %output, i32 {16 * index}")
        lines.append(f"store i{bits} {value}, {POINTER} %p{index}, align 16")
    return "\n  ".join([f"define {convention} void @{name}({parameters}) {{", *lines, "ret void"]) + "\n}\n"


def generate_sample(seed: int, index: int, cpu: str) -> Sample:
    rng, name, limits = random.Random(f"{seed}/{index}"), f"f{index}", LIMITS[cpu]
    settings = Settings(
        rng.choice([0, 0, 0, 64, 256, 320, 512, 768, 1024]),
        rng.choice([0] * 20 + list(range(1, 11))),
        rng.choice([0] * 20 + [32, 48, 100]),
        rng.choice(["", "", "", "+cumode", "+xnack", "-xnack", "-unaligned-access-mode"]),
    )
    if bank := rng.choice(["v", "s", *[""] * 6]):
        convention = rng.choice(["amdgpu_kernel", "amdgpu_kernel", "amdgpu_cs", "amdgpu_ps", ""])
        count = settings.compute_vgpr_limit(limits, convention == "amdgpu_ps")
        if not convention:  # Half of the VGPRs from v32 and of the SGPRs are callee-saved.
            count = min(count, 16 + count // 2) if bank == "v" else 52
        elif bank == "s":
            count = limits.addressable_sgprs
        count -= rng.randrange(14) if bank == "v" else rng.randrange(4, 32)
        text = generate_pressure_function(rng, name, convention, bank, count)
    else:
        text = FunctionGenerator(rng, name, rng.choice([1, 1, 2, 4])).text
    text = text.replace(") {\n", f") {settings.format_attributes()} {{\n", 1)
    vgpr_limit = settings.compute_vgpr_limit(limits, "amdgpu_ps" in text)
    return Sample(name, text, rng.choice(get_supported_triples(text)), settings, vgpr_limit)


def count_used_registers(assembly: str, bank: str) -> int:
    numbers = re.findall(rf"[ (]{bank}(?:\[\d+:)?(\d+)\b", assembly)
    return max(map(int, numbers), default=-1) + 1


def parse_rsrc1(assembly: str, triple: str) -> int:
    """Reads the PAL metadata or the `.AMDGPU.config` section."""
    keys = "|".join(str(register if triple == PAL else 4 * register) for register in _RSRC1_REGISTERS)
    (value,) = re.findall(rf"\s(?:{keys})[:,] (\d+)", assembly)
    return int(value)


def find_violations(sample: Sample, assembly: str, rsrc1: int | None, cpu: str) -> list[str]:
    """`rsrc1` is None for a plain function, which has no descriptor."""
    limits = LIMITS[cpu]
    vgpr_count, sgpr_count = count_used_registers(assembly, "v"), count_used_registers(assembly, "s")
    bounds = [("used VGPRs", vgpr_count, sample.vgpr_limit)]
    bounds.append(("used SGPRs", sgpr_count, limits.addressable_sgprs))
    if rsrc1 is not None:
        granule = 256 // limits.wavefront_size
        allocated_vgprs, allocated_sgprs = ((rsrc1 & 63) + 1) * granule, ((rsrc1 >> 6 & 15) + 1) * 8
        bounds.append(("used VGPRs against the allocation", vgpr_count, allocated_vgprs))
        bounds.append(("allocated VGPRs", allocated_vgprs, sample.vgpr_limit + -sample.vgpr_limit % granule))
        if limits.allocatable_sgprs:
            bounds.append(("used SGPRs and VCC against the allocation", sgpr_count + 2, allocated_sgprs))
            bounds.append(("allocated SGPRs", allocated_sgprs, limits.allocatable_sgprs))
    return [f"{name}: {value} exceeds {limit}" for name, value, limit in bounds if value > limit]


def assemble_batch(assembly: str, cpu: str, triple: str, xnack: str) -> list[int]:
    """Returns COMPUTE_PGM_RSRC1 of each kernel descriptor in the object. Raises `CalledProcessError`."""
    with tempfile.TemporaryDirectory() as directory:
        object_path, data_path = Path(directory, "batch.o"), Path(directory, "rodata")
        options = [f"-triple={triple}", f"-mcpu={cpu}", f"-mattr={xnack}", "--fatal-warnings"]
        command = ["llvm-mc-22", *options, "-filetype=obj", "-o", object_path]
        subprocess.run(command, input=assembly, text=True, capture_output=True, check=True)
        if ".amdhsa_kernel" not in assembly:
            return []
        command = ["llvm-objcopy-22", f"--dump-section=.rodata={data_path}", object_path]
        subprocess.run(command, text=True, capture_output=True, check=True)
        return [rsrc1 for (rsrc1,) in struct.iter_unpack("<48xI12x", data_path.read_bytes())]


@cache
def load_library() -> RuleLibrary:
    return RuleLibrary.load_builtin(OPCODE_REGISTRY)


def check_cpu(cpu: str, seed: int, function_count: int) -> tuple[Counter[str], list[str]]:
    """Returns the counts to report, and a message for each failure."""
    compiler, counts, failures = Compiler(load_library(), get_amdgpu_target(cpu)), Counter[str](), []
    batches: dict[tuple[str, str], list[tuple[Sample, str]]] = defaultdict(list)
    for index in range(function_count):
        sample = generate_sample(seed, index, cpu)
        try:
            assembly = compiler.compile_module(load_module(sample.text, "in.ll"), sample.triple)
        except Unsupported as error:
            counts[f"unsupported: {re.sub(r'\b\d+\b', 'N', error.message)}"] += 1
        except Exception as error:
            failures.append(f"{cpu} @{sample.name}: {error!r}")
        else:
            has_xnack = cpu == "gfx900" and "xnack" in sample.settings.features
            batches[sample.triple, sample.settings.features * has_xnack].append((sample, assembly))
    for (triple, xnack), batch in batches.items():
        try:
            descriptors = iter(assemble_batch("\n".join(text for _, text in batch), cpu, triple, xnack))
        except subprocess.CalledProcessError as error:
            failures.append(f"{cpu} {triple}: {error.stderr[:600]}")
            continue
        for sample, assembly in batch:
            rsrc1 = None
            if sample.text.startswith("define amdgpu_"):
                rsrc1 = next(descriptors) if triple == HSA else parse_rsrc1(assembly, triple)
            violations = find_violations(sample, assembly, rsrc1, cpu)
            failures += [f"{cpu} {triple} @{sample.name}: {violation}" for violation in violations]
            counts["assembled"] += 1
            counts["within 8 VGPRs of the limit"] += (
                count_used_registers(assembly, "v") >= sample.vgpr_limit - 8
            )
            counts["with at least 94 SGPRs"] += count_used_registers(assembly, "s") >= 94
    return counts, failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--functions", type=int, default=2000)
    parser.add_argument("--cpu", action="append", choices=LIMITS)
    options = parser.parse_args()
    failure_count = 0
    for cpu in options.cpu or LIMITS:
        counts, failures = check_cpu(cpu, options.seed, options.functions)
        failure_count += len(failures)
        print(f"{cpu}: {options.functions} functions, {len(failures)} failures")
        lines = [f"{count:7} {name}" for name, count in sorted(counts.items())]
        print(*lines, *failures, sep="\n", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
