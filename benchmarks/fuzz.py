"""Fuzzes the parsers with mutated rules, IR and assembly. Any exception but `InputError` is a crash.

python -m benchmarks.fuzz [--seed 1] [--count 3000]
"""

import argparse
import random
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from verifier import api
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.codegen.pipeline import DEFAULT_TRIPLE, Compiler
from verifier.amdgpu.codegen.target_info import get_amdgpu_target
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module, parse_module
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import InputError
from verifier.targets import get_opcode_registry
from verifier.verification.functions.pairing import find_pairs
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options
from verifier.verification.rules.verifier import verify_rule_text

ROOT = Path(__file__).parents[1]
TOKEN_PATTERN = re.compile(r"[\w.%@]+|\s+|.")
EDGE_CASE_TOKENS = [
    "0",
    "-1",
    "4294967296",
    "9" * 30,
    "i0",
    "i1",
    "i7",
    "i129",
    "undef",
    "poison",
    '"',
    "é",
    "(",
    "<",
    "\n",
    "",
]
OPTIONS = Options(timeout=0.3)
CPU = "gfx1100"


def mutate_text(rng: random.Random, text: str, donor_text: str) -> str:
    """Replace tokens of `text`, usually by ones with the same first character so that it stays nearly valid."""
    tokens, token_pool = (
        TOKEN_PATTERN.findall(text),
        TOKEN_PATTERN.findall(donor_text) + TOKEN_PATTERN.findall(text),
    )
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        token_index = rng.choice([index for index, token in enumerate(tokens) if token.strip()])
        old_token, new_token = tokens[token_index], rng.choice(rng.choice([token_pool, EDGE_CASE_TOKENS]))
        if rng.random() < 0.7:
            new_token = rng.choice(
                [token for token in token_pool + EDGE_CASE_TOKENS if token[:1] == old_token[:1]]
                or [new_token]
            )
        if rng.random() < 0.3:
            tokens = [new_token if token == old_token else token for token in tokens]
        tokens[token_index] = new_token
    result = "".join(tokens)
    return result[: rng.randrange(len(result))] if rng.random() < 0.03 else result


def create_fuzz_targets() -> dict[str, tuple[list[str], Callable[[int, str], object]]]:
    library, corpus = RuleLibrary.load_builtin(get_opcode_registry()), ROOT / "tests" / "corpus"
    compiler = Compiler(library, get_amdgpu_target(CPU))
    modules = [path.read_text() for path in sorted(corpus.glob("amdgpu/*/*.ll"))]
    functions = [function for text in modules for function in re.findall(r"(?ms)^define .*?^}\n", text)]
    pairs = [path.read_text() for path in sorted(corpus.glob("bugs/**/*.ll"))]

    def compile_text(_: int, text: str) -> str:
        return compiler.compile_module(load_module(text))

    def validate_assembly(index: int, text: str) -> object:
        (function,) = load_module(functions[index]).functions
        return validate_function(
            function, parse_assembly(text).get_function(function.name), CPUS[CPU], DEFAULT_TRIPLE, 0.3
        )

    return {
        "rules": (
            list(dict.fromkeys(rule.text for rule in api.load(ROOT / "rules"))),
            lambda _, text: [
                verify_rule_text(rule, get_opcode_registry(), OPTIONS) for rule in api.loads(text)[:2]
            ],
        ),
        "pairs": (
            pairs,
            lambda _, text: [verify_function_pair(pair, OPTIONS) for pair in find_pairs(text, "in.ll")],
        ),
        "combine": (
            functions + pairs,
            lambda _, text: run_combiner(parse_module(text, "in.ll"), library, TargetInfo()),
        ),
        "compile": (functions, compile_text),
        "assembly": ([compile_text(0, text) for text in functions], validate_assembly),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=3000, help="inputs per fuzz target")
    options = parser.parse_args()
    rng, crash_counts = random.Random(options.seed), Counter[str]()
    for name, (samples, run_target) in create_fuzz_targets().items():
        accepted_count = 0
        for _ in range(options.count):
            index = rng.randrange(len(samples))
            text = mutate_text(rng, samples[index], rng.choice(samples))
            try:
                with suppress(InputError):
                    run_target(index, text)
                    accepted_count += 1
            except Exception:
                traceback_tail = "".join(traceback.format_exc().splitlines(keepends=True)[-4:])
                crash_counts[traceback_tail] += 1
                if crash_counts[traceback_tail] == 1:
                    print(f"{text}\n{traceback_tail}", flush=True)
        print(f"{name}: {options.count} inputs, {accepted_count} accepted", flush=True)
    print(f"{crash_counts.total()} crashes")
    return int(bool(crash_counts))


if __name__ == "__main__":
    sys.exit(main())
