"""Builds the SelectionDAG combines for a directory of rules, and runs each on random instances of its source.

    python -m benchmarks.export_dag RULES_DIRECTORY [--cases COUNT] [--list-unfired] [--shard INDEX/COUNT]

An instance has random widths, constants, flags, operand orders, divergence and extra uses, on one of three
targets with different boolean types. Where a combine fires, LLVM's constant folder evaluates the DAG before and
after on 200 inputs. Fails if the file does not build without warnings, or if a result does not refine its original.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path

from testlib.dag.runner import AMDGPU, build_harness, format_case, start_harness
from verifier import api
from verifier.dsl.rule import (
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    Undefined,
)
from verifier.export.dag import nodes
from verifier.export.dag.source import export_combines
from verifier.targets import get_opcode_registry
from verifier.terms.widths import Typing, resolve_width
from verifier.verification.batch import certify_rules
from verifier.verification.proved_rule import ProvedRule

#: Each target with the width of its booleans after type legalization. True is -1 on r600.
_TARGETS = ((AMDGPU, 1), (AMDGPU, 1), ("riscv64 generic-rv64", 64), ("r600 cypress", 32))
_WIDTHS = (1, 4, 8, 16, 24, 32, 64, 128)


class InstanceGenerator:
    """Writes one random instance of the source of a rule, in the format of the harness."""

    def __init__(self, typing: Typing, boolean_width: int, generator: random.Random) -> None:
        self._typing = typing
        self._boolean_width = boolean_width
        self._random = generator
        self._names: dict[Operand, str] = {}
        self._constants: list[int] = []
        self._lines: list[str] = []

    def _choose_constant(self, width: int) -> int:
        choose, bit = self._random.choice, 1 << self._random.randrange(width)
        earlier = choose(self._constants or [1])
        self._constants.append(choose([
            choose([0, 1, 2, 3, -1, width - 1]), choose([bit, bit - 1, -bit]), self._random.randrange(width),
            choose([1 << width - 1, (1 << width - 1) - 1]), self._random.getrandbits(width),
            choose([earlier, ~earlier, -earlier, earlier + 1, earlier - 1, width - earlier]),
        ]))  # fmt: skip
        return self._constants[-1]

    def _define_operand(self, operand: Operand) -> str:
        if operand not in self._names:
            name, width = f"v{len(self._names)}", resolve_width(operand.width, self._typing)
            self._names[operand] = name
            if isinstance(operand, Input):
                self._define_input(name, width)
            elif isinstance(operand, Undefined):
                self._lines.append(f"{name} i{width} {operand.kind.name}")
            else:
                value = operand.value if isinstance(operand, Literal) else self._choose_constant(width)
                self._lines.append(f"{name} i{width} constant {value % (1 << width)}")
        return self._names[operand]

    def _define_input(self, name: str, width: int) -> None:
        """A third of the inputs have known bits."""
        kind = self._random.choice(["uniform", "divergent"])
        if self._random.randrange(3) or width == 1:
            self._lines.append(f"{name} i{width} {kind}")
            return
        self._lines += [
            f"{name}_input i{width} {kind}",
            f"{name}_mask i{width} constant {self._choose_constant(width) % (1 << width)}",
            f"{name} i{width} {self._random.choice(['AND', 'AND', 'OR'])} {name}_input {name}_mask",
        ]

    def _get_result_width(self, result: InstructionResult, source: tuple[Instruction, ...]) -> int:
        is_boolean = nodes.is_boolean_result(result.instruction, result.index) and all(
            user.op.name == "select" and index == 0
            for user in source
            for index, operand in enumerate(user.operands)
            if operand is result
        )
        if is_boolean and len(result.instruction.operands) == 2:
            return self._boolean_width
        return resolve_width(result.width, self._typing)

    def generate_nodes(self, source: tuple[Instruction, ...]) -> str:
        outputs = []
        for instruction in source:
            operands = [self._define_operand(operand) for operand in instruction.operands]
            if instruction.op.commuted_name == instruction.op.name and self._random.randrange(2):
                operands[:2] = operands[1::-1]
            is_compare = nodes.get_operation_name(instruction) == "icmp"
            opcode = (
                nodes.format_condition_code(instruction) if is_compare else nodes.format_opcode(instruction)
            )
            extra_flags = instruction.op.flags & self._random.getrandbits(8) & self._random.getrandbits(8)
            flags = "".join(nodes.format_flags(instruction.flags | extra_flags)).replace(" | ", "")
            results = [
                self._names.setdefault(result, f"v{len(self._names)}") for result in instruction.results
            ]
            types = [f"i{self._get_result_width(result, source)}" for result in instruction.results]
            operation = opcode.removeprefix("ISD::") + flags.replace("SDNodeFlags::", ".")
            self._lines.append(" ".join([",".join(results), ",".join(types), operation, *operands]))
            outputs += [
                name
                for name, result in zip(results, instruction.results, strict=True)
                if (instruction is source[-1] and result.index == 0) or not self._random.randrange(4)
            ]
        return ";".join([*self._lines, f"outputs {' '.join(outputs)}"])


def generate_cases(proved: ProvedRule, function_name: str, count: int) -> list[str]:
    generator = random.Random(proved.rule.digest)
    typings = list(islice(proved.rule.typings.enumerate_typings(_WIDTHS), 500))
    cases = []
    for _ in range(count if typings else 0):
        target, boolean_width = generator.choice(_TARGETS)
        instance = InstanceGenerator(generator.choice(typings), boolean_width, generator)
        cases.append(format_case(function_name, instance.generate_nodes(proved.rule.source), target))
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rules", type=Path)
    parser.add_argument("--cases", type=int, default=100, help="instances of each rule")
    parser.add_argument("--list-unfired", action="store_true")
    parser.add_argument("--shard", default="0/1", help="run only every COUNT-th rule, starting at INDEX")
    options = parser.parse_args()
    shard_index, shard_count = map(int, options.shard.split("/"))
    texts = api.load(options.rules)[shard_index::shard_count]
    proved = [(text, result) for text, result in zip(texts, api.prove(texts), strict=True) if result.coverage]
    exported = export_combines(
        [rule for text, result in proved for rule in certify_rules([text], [result], get_opcode_registry())]
    )
    print(f"{len(texts)} rules, {len(proved)} proved, {len(exported.function_names)} exported", flush=True)
    for message, count in Counter(error.message for error in exported.refusals.values()).most_common():
        print(f"{count:5} refused: {message}")
    counts = Counter[str]()
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "rules.cpp").write_text(exported.text)
        executable = build_harness(Path(directory), exported.function_names.values())
        print(f"built {len(exported.text.splitlines())} lines", flush=True)
        cases = [
            (rule, case)
            for rule, function_name in exported.function_names.items()
            for case in generate_cases(rule, function_name, options.cases)
        ]
        with start_harness(executable) as run_case:
            outcomes = [run_case(case) for _, case in cases]
    fired_rules = set()
    for (rule, case), outcome in zip(cases, outcomes, strict=True):
        counts["instances"] += 1
        counts["instances on which the combine fired"] += outcome.has_fired
        counts["instances with a mismatch"] += bool(outcome.mismatch_count)
        fired_rules.update([rule] * outcome.has_fired)
        if outcome.mismatch_count:
            print(f"FAILED: {rule.rule.name} gives {outcome.outputs} for\n{case}")
    for rule in exported.function_names if options.list_unfired else ():
        if rule not in fired_rules:
            print(f"did not fire: {rule.rule.name}")
    for label, count in (*counts.items(), ("combines that fired", len(fired_rules))):
        print(f"{count:7} {label}")
    return int(counts["instances with a mismatch"] > 0)


if __name__ == "__main__":
    sys.exit(main())
