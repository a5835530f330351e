"""Unrolls the loops of a function into an acyclic copy, which has the same executions up to a limit."""

from collections import ChainMap
from collections.abc import Sequence
from typing import NamedTuple

from verifier.analysis.loops import Loop, compute_live_values
from verifier.ir.cfg import compute_postorder, compute_reverse_postorder
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import DebugRecord, PhiNode, Terminator
from verifier.ir.values import Value
from verifier.transforms.cloning import clone_header, clone_instruction

MAX_UNROLLED_INSTRUCTIONS = 10_000


class UnrollSizeError(Exception):
    """The unrolled function would have more than `MAX_UNROLLED_INSTRUCTIONS` instructions."""


class IterationLimitInst(Terminator):
    """Ends an execution that would start an iteration beyond the limit."""

    __slots__ = ()
    opcode = "iteration limit"


class _BlockInstance(NamedTuple):
    """`block` in the given iteration, counted from 1, of each loop that contains it."""

    block: BasicBlock
    iterations: tuple[int, ...]

    @property
    def name_suffix(self) -> str:
        return "".join(f"#{iteration}" for iteration in self.iterations)


def unroll_loops(function: Function, loops: Sequence[Loop], max_iterations: int) -> Function:
    """A copy of `function` in which each of its `loops` iterates at most `max_iterations` times after each entry."""
    return _Unroller(function, loops, max_iterations).build_function()


class _Unroller:
    def __init__(self, function: Function, loops: Sequence[Loop], max_iterations: int) -> None:
        self._function, self._max_iterations = function, max_iterations
        blocks = compute_reverse_postorder(function)
        self._enclosing_loops = {block: [loop for loop in loops if block in loop.blocks] for block in blocks}
        self._live_values = compute_live_values(blocks)
        self._clone, self._arguments = clone_header(function)
        self._instruction_count = 0
        self._successors: dict[_BlockInstance, list[_BlockInstance | None]] = {}
        self._predecessors: dict[_BlockInstance, list[_BlockInstance]] = {}
        self._blocks: dict[_BlockInstance | None, BasicBlock] = {}
        self._values: dict[_BlockInstance, ChainMap[Value, Value]] = {}

    def build_function(self) -> Function:
        entry = _BlockInstance(self._function.blocks[0], ())
        instances = compute_postorder(entry, self._add_successors)[::-1]
        for instance in instances:
            self._blocks[instance] = self._clone.add_block(instance.block.name + instance.name_suffix)
        self._blocks[None] = self._clone.add_block("%iteration.limit")
        self._clone.set_terminator(self._blocks[None], IterationLimitInst())
        for instance in instances:
            self._clone_block(instance)
        return self._clone

    def _add_successors(self, instance: _BlockInstance) -> list[_BlockInstance]:
        self._instruction_count += len(list(instance.block))
        if self._instruction_count > MAX_UNROLLED_INSTRUCTIONS:
            raise UnrollSizeError
        self._successors[instance] = [
            self._follow_edge(instance, block) for block in instance.block.successors
        ]
        successors = [successor for successor in self._successors[instance] if successor]
        for successor in successors:
            self._predecessors.setdefault(successor, []).append(instance)
        return successors

    def _follow_edge(self, source: _BlockInstance, block: BasicBlock) -> _BlockInstance | None:
        """None if the edge starts an iteration beyond the limit."""
        current = dict(zip(self._enclosing_loops[source.block], source.iterations, strict=True))
        iterations = tuple(
            [
                current[loop] + (loop.header is block) if loop in current else 1
                for loop in self._enclosing_loops[block]
            ]
        )
        return (
            _BlockInstance(block, iterations) if max(iterations, default=0) <= self._max_iterations else None
        )

    def _clone_block(self, instance: _BlockInstance) -> None:
        block, predecessors = self._blocks[instance], self._predecessors.get(instance, [])
        values = self._values[instance] = ChainMap({}, self._arguments)
        incoming_blocks = tuple([self._blocks[predecessor] for predecessor in predecessors])
        for value in self._live_values[instance.block]:
            copies = tuple([self._values[predecessor][value] for predecessor in predecessors])
            values[value] = copies[0]
            if len(set(copies)) > 1:
                phi = PhiNode(value.type, copies, incoming_blocks)
                phi.name = value.name + instance.name_suffix
                values[value] = self._clone.insert_instruction(phi, block.end)
        for instruction in instance.block:
            if isinstance(instruction, DebugRecord):
                continue
            values[instruction] = clone = clone_instruction(instruction, values)
            clone.name += instance.name_suffix if clone.name else ""
            if isinstance(clone, PhiNode):
                assert isinstance(instruction, PhiNode)
                operands = [instruction.get_incoming_value(predecessor.block) for predecessor in predecessors]
                clone.incoming_blocks = incoming_blocks
                clone.operands = tuple(
                    [
                        self._values[predecessor].get(operand, operand)
                        for predecessor, operand in zip(predecessors, operands, strict=True)
                    ]
                )
            if isinstance(clone, Terminator):
                clone.successors = tuple(
                    [self._blocks[successor] for successor in self._successors[instance]]
                )
                self._clone.set_terminator(block, clone)
            else:
                self._clone.insert_instruction(clone, block.end)
