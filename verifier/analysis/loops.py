"""The loops of a function, and the values that are live between its blocks."""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.ir.attributes import MetadataNode
from verifier.ir.cfg import compute_postorder, compute_reverse_postorder
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import PhiNode
from verifier.ir.values import Value

LOOP_METADATA = "llvm.loop"
MUST_PROGRESS, PARALLEL_ACCESSES = "llvm.loop.mustprogress", "llvm.loop.parallel_accesses"


class Loop(NamedTuple):
    """A strongly connected set of `blocks`. `header` is the first of them in reverse postorder."""

    header: BasicBlock
    blocks: frozenset[BasicBlock]

    def list_latches(self) -> list[BasicBlock]:
        return [block for block in self.header.predecessors if block in self.blocks]


def find_loops(function: Function) -> list[Loop]:
    """Each loop before those nested in it. Every cycle has an edge from inside a loop to that loop's header."""
    order, loops = compute_reverse_postorder(function), list[Loop]()
    indices = {block: index for index, block in enumerate(order)}

    def list_predecessors(block: BasicBlock, min_index: int) -> list[BasicBlock]:
        return [source for source in block.predecessors if indices.get(source, -1) >= min_index]

    for index, header in enumerate(order):
        if list_predecessors(header, index):
            ancestors = compute_postorder(header, lambda block: list_predecessors(block, index))  # noqa: B023
            loops.append(Loop(header, _find_reachable(header, frozenset(ancestors))))
    return loops


def _find_reachable(start: BasicBlock, allowed: frozenset[BasicBlock]) -> frozenset[BasicBlock]:
    return frozenset(compute_postorder(start, lambda block: filter(allowed.__contains__, block.successors)))


def list_loop_properties(node: MetadataNode | None) -> list[str]:
    """The properties of a `!llvm.loop` node that are not hints. LLVM ignores a node that does not name itself."""
    members = [operand for operand in node.operands if isinstance(operand, MetadataNode)] if node else []
    if not (node and members and members[0] is node.operands[0] and members[0].name == node.name):
        return []
    names = [member.operands[0] for member in members[1:] if member.operands]
    return [name for name in (MUST_PROGRESS, PARALLEL_ACCESSES) if name in names]


def compute_live_values(blocks: Sequence[BasicBlock]) -> dict[BasicBlock, dict[Value, None]]:
    """For each of the reachable `blocks`, the results of other blocks that are live on entry, except in its phis."""
    live_values: dict[BasicBlock, dict[Value, None]] = {block: {} for block in blocks}
    worklist = [
        (operand, instruction.incoming_blocks[index] if isinstance(instruction, PhiNode) else block)
        for block in blocks
        for instruction in block
        for index, operand in enumerate(instruction.operands)
    ]
    for value, block in worklist:
        definition = value.instruction
        if definition and definition.block is not block and value not in live_values.get(block, (value,)):
            live_values[block][value] = None
            worklist += [(value, predecessor) for predecessor in block.predecessors]
    return live_values
