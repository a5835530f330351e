"""Times `verify compile` against `llc -O2`, including process start-up.

python -m benchmarks.compile [--llc llc-22] [--mcpu gfx900] [--functions 500] [--runs 3] [--scaling]
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

from benchmarks.combine import FUNCTION_SIZE, compare_usage, count_instructions, measure_usage
from benchmarks.measure import VERIFY_COMMAND
from testlib.amdgpu.programs import FunctionGenerator

OPCODES = ("add", "add", "sub", "xor", "xor", "and", "or", "mul", "shl", "lshr", "select", "umin")


def generate_arithmetic_function(rng: random.Random, name: str, size: int) -> str:
    """Generate about `size` i32 or i64 instructions. Each uses the previous result, so none is dead."""
    type_name = rng.choice(["i32", "i32", "i64"])
    values, lines = ["%a", "%b", "%s", "%c"], []
    while len(lines) < size - 1:
        op, result = rng.choice(OPCODES), f"%t{len(lines)}"
        previous, operand = values[-1], rng.choice([*values[:4], *values[-6:-1]])
        if op in ("shl", "lshr"):
            lines.append(f"{result}.s = {op} {type_name} {operand}, {rng.randrange(1, 24)}")
            lines.append(f"{result} = xor {type_name} {previous}, {result}.s")
        elif op == "select":
            lines.append(f"{result}.c = icmp {rng.choice(['ult', 'slt'])} {type_name} {previous}, {operand}")
            lines.append(
                f"{result} = select i1 {result}.c, {type_name} {rng.choice(values[:4])}, {type_name} {previous}"
            )
        elif op == "umin":
            lines.append(
                f"{result} = call {type_name} @llvm.umin.{type_name}({type_name} {previous}, {type_name} {operand})"
            )
        else:
            has_constant_operand = op in ("add", "xor", "mul") and rng.random() < 0.3
            lines.append(
                f"{result} = {op} {type_name} {previous}, {rng.randrange(3, 5000) if has_constant_operand else operand}"
            )
        values.append(result)
    header = (
        f"define {type_name} @{name}({type_name} %a, {type_name} %b, {type_name} inreg %s, {type_name} %c) {{"
    )
    return "\n  ".join([header, *lines, f"ret {type_name} {values[-1]}"]) + "\n}\n"


def generate_mixed_function(rng: random.Random, name: str, size: int) -> str:
    """Generate a function with i1 to i128, memory and shaders. A generator step averages 1.6 instructions."""
    while True:
        text = FunctionGenerator(rng, name, (size - 5) * 5 // 8).text
        if not re.match(r"define amdgpu_[cp]s (\w+ )?i(1|8|16) ", text):  # llc crashes on these return types
            return text


def benchmark_module(label: str, text: str, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "in.ll"), Path(directory, "out.s")
        source.write_text(text)
        print(f"{label}, {count_instructions(source)} instructions")
        llc = [options.llc, "-O2", "-mtriple=amdgcn-amd-amdpal", f"-mcpu={options.mcpu}"]
        baseline = measure_usage([*llc, source, "-o", output], options.runs)
        compare_usage(
            [*VERIFY_COMMAND, "compile", source, "--mcpu", options.mcpu, "-o", output], baseline, options.runs
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llc", default="llc-22")
    parser.add_argument("--mcpu", default="gfx900")
    parser.add_argument("--functions", type=int, default=500)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--scaling", action="store_true", help="also time functions of 20,000 and 200,000 instructions"
    )
    options = parser.parse_args()
    rng = random.Random(1)
    benchmark_module("one small function", generate_arithmetic_function(rng, "f", 10), options)
    for label, generate in (("plain", generate_arithmetic_function), ("mixed", generate_mixed_function)):
        text = "".join(generate(rng, f"f{index}", FUNCTION_SIZE) for index in range(options.functions))
        benchmark_module(f"{options.functions} {label} functions", text, options)
    if options.scaling:
        with tempfile.TemporaryDirectory() as directory:
            source, usages = Path(directory, "in.ll"), []
            command = [
                *VERIFY_COMMAND,
                "compile",
                source,
                "--mcpu",
                options.mcpu,
                "-o",
                Path(directory, "out.s"),
            ]
            for size in (2_000, 20_000, 200_000):  # The first run warms the cache.
                source.write_text(generate_arithmetic_function(random.Random(1), "f", size))
                usages.append(measure_usage(command, 1, Path(directory, "cache")))
        _, small, large = usages
        time_ratio, memory_ratio = (
            large.cpu_seconds / small.cpu_seconds,
            large.peak_megabytes / small.peak_megabytes,
        )
        print(f"one function, 10x the input: {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory")


if __name__ == "__main__":
    main()
