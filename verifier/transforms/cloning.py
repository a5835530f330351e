"""Copies of functions and instructions. They share the constants and the source positions of the original."""

from collections.abc import Mapping
from copy import copy

from verifier.analysis.loops import LOOP_METADATA
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction
from verifier.ir.values import Argument, Value


def clone_header(function: Function) -> tuple[Function, dict[Value, Value]]:
    """A copy of `function` without blocks, and the copy of each argument."""
    clone = copy(function)
    clone.blocks = []
    clone.arguments = [Argument(clone, old.type, old.name, old.attributes) for old in function.arguments]
    return clone, dict(zip(function.arguments, clone.arguments, strict=True))


def clone_instruction[T: Instruction](instruction: T, replacements: Mapping[Value, Value]) -> T:
    """A copy in no block, with `replacements` applied to its operands and without loop metadata."""
    assert len(instruction.results) == 1
    clone = copy(instruction)
    clone.instruction, clone.results, clone.users, clone.block = clone, (clone,), {}, None
    clone.operands = tuple([replacements.get(operand, operand) for operand in instruction.operands])
    clone.metadata = tuple([item for item in instruction.metadata if item.kind != LOOP_METADATA])
    return clone
