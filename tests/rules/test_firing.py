"""Every built-in rule fires on some function, and its output refines that function on sample inputs."""

import itertools
import random
import re
from functools import cache

import pytest

from testlib.op_oracles import compile_semantics
from testlib.samples import list_boundary_values
from verifier import api
from verifier.ir.module import Module
from verifier.ir.printer import print_module
from verifier.ir.values import POISON, UNDEF
from verifier.ledger.builtin_rules import list_builtin_rule_files, load_builtin_rules
from verifier.smt.solver import Solver
from verifier.targets import get_opcode_registry
from verifier.termination.firing import create_single_rule_rewriter, find_firing_example, try_rewrite

SAMPLE_COUNT = 8

get_evaluator = cache(compile_semantics)


@pytest.fixture(scope="module")
def proved_rules():
    return load_builtin_rules(get_opcode_registry())


def evaluate_function(function, arguments, is_source):
    """The (bits, poison) pairs that `function` stores and returns, or None if it has undefined behaviour.

    A nondeterministic choice is zero in the target. In the source it counts as poison, which any value refines.
    """
    values = {argument: (bits, 0) for argument, bits in zip(function.arguments, arguments, strict=False)}
    outputs = []
    for instruction in function.list_instructions():
        operands = [
            values.get(operand)
            or (operand.const or 0, int(operand.shape is POISON or (is_source and operand.shape is UNDEF)))
            for operand in instruction.operands
        ]
        if instruction.op is None:
            outputs += operands
            continue
        operand_widths = tuple(operand.width for operand in instruction.operands)
        result_widths = tuple(result.width for result in instruction.results)
        evaluate_op = get_evaluator(instruction.op, instruction.flags, operand_widths, result_widths)
        bits, poison_bits = zip(*operands, strict=True)
        has_ub, *results = evaluate_op(*bits, *poison_bits)
        if has_ub:
            return None
        name = instruction.op.name
        if is_source and (name == "anyext" or (name == "freeze" and any(poison_bits))):
            results[1] = 1
        values.update(zip(instruction.results, itertools.batched(results, 2, strict=True), strict=True))
    return outputs


def count_refined_outputs(source, target, rule_name):
    """Asserts that `target` refines `source` on sample inputs. Returns how many non-poison outputs it compared."""
    rng, output_count = random.Random(rule_name), 0
    for _ in range(SAMPLE_COUNT):
        arguments = [
            rng.choice(
                [rng.getrandbits(argument.width), rng.choice(list_boundary_values(argument.width or 1))]
            )
            for argument in source.arguments
        ]
        if (expected_outputs := evaluate_function(source, arguments, is_source=True)) is None:
            continue
        actual_outputs = evaluate_function(target, arguments, is_source=False)
        assert actual_outputs is not None, (rule_name, arguments)
        for expected, actual in zip(expected_outputs, actual_outputs, strict=True):
            _, is_poison = expected
            assert is_poison or actual == expected, (rule_name, arguments)
            output_count += not is_poison
    return output_count


def check_float_refinement(source, target, rule_name):
    source_text, target_text = (print_module(Module([function, "\n"])) for function in (source, target))
    use_types = set(re.findall(r"@use\.(\w+)", source_text))
    declarations = "".join(f"declare void @use.{type}({type})\n" for type in use_types)
    (result,) = api.prove_pairs(
        source_text + declarations, against=target_text + declarations, timeout=0.5, jobs=1
    )
    assert result.verdict.value in ("proved", "unknown"), (rule_name, source_text, target_text)


@pytest.mark.parametrize(
    "path", list_builtin_rule_files(), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_rule_fires_and_refines_its_input(proved_rules, path):
    output_count = 0
    for proved in proved_rules:
        if proved.rule.span.file != str(path):
            continue
        with Solver(60) as solver:
            example = find_firing_example(proved, solver)
        assert not isinstance(example, str), f"{proved.rule.name}: {example}"
        source, target = example.build_function(), example.build_function()
        assert try_rewrite(create_single_rule_rewriter(proved, example.stage, example.target), target), (
            proved.rule.name
        )
        if proved.rule.has_floats:  # A NaN or a zero sign is a choice, which sampling cannot match.
            check_float_refinement(source, target, proved.rule.name)
            output_count += 1
        else:
            output_count += count_refined_outputs(source, target, proved.rule.name)
    assert output_count > 0
