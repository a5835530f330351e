"""The dominator tree of a function."""

from functools import cached_property

from verifier.ir.cfg import compute_postorder, compute_reverse_postorder, find_looping_blocks
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import Instruction
from verifier.ir.values import Value


class DominatorTree:
    """Defined for reachable blocks. Rewrites never change the CFG, so the tree is built once."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def dominates_use(self, value: Value, user: Instruction) -> bool:
        """Whether an instruction inserted immediately before `user` may use `value`."""
        definition = value.instruction
        if definition is None:
            return True
        if definition.block is user.block:
            return definition.order < user.order
        assert definition.block and user.block
        if definition.next is definition.block.end and definition.block.successors:
            return False  # the result of an invoke exists only along one edge
        first, last = self._subtree_ranges[definition.block]
        return first <= self._subtree_ranges[user.block][1] <= last

    def may_repeat_without(self, instruction: Instruction, dominator: Instruction) -> bool:
        """Whether `instruction` may execute twice with no execution of `dominator` in between."""
        block = instruction.block
        assert block
        if block is dominator.block or block not in self._looping_blocks:
            return False
        visited = compute_postorder(
            block, lambda source: () if source is dominator.block else source.successors
        )
        return any(block in source.successors for source in visited if source is not dominator.block)

    @cached_property
    def _looping_blocks(self) -> set[BasicBlock]:
        return find_looping_blocks(self._function)

    def find_dominating_instruction(self, first: Instruction, *others: Instruction) -> Instruction | None:
        """The one of `first` and `others` that dominates the rest, if they lie on one path of the tree."""
        for instruction in others:
            if self.dominates_use(instruction, first):
                first = instruction
            elif instruction is not first and not self.dominates_use(first, instruction):
                return None
        return first

    @cached_property
    def _subtree_ranges(self) -> dict[BasicBlock, tuple[int, int]]:
        """The range of postorder numbers that each block dominates. The last is the block's own."""
        blocks = compute_reverse_postorder(self._function)
        parents = _compute_immediate_dominators(blocks)
        children: list[list[int]] = [[] for _ in blocks]
        for child in range(1, len(blocks)):
            children[parents[child]].append(child)
        subtree_sizes = [1] * len(blocks)
        subtree_ranges = {}
        for number, index in enumerate(compute_postorder(0, children.__getitem__)):
            subtree_sizes[index] += sum(subtree_sizes[child] for child in children[index])
            subtree_ranges[blocks[index]] = number - subtree_sizes[index] + 1, number
        return subtree_ranges


def _compute_immediate_dominators(blocks: list[BasicBlock]) -> dict[int, int]:
    """The Cooper-Harvey-Kennedy algorithm, over the indices of `blocks` in reverse postorder."""
    block_indices = {block: index for index, block in enumerate(blocks)}
    predecessors: list[list[int]] = [[] for _ in blocks]
    for index, block in enumerate(blocks):
        for successor in block.successors:
            predecessors[block_indices[successor]].append(index)
    parents = {0: 0}
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(1, len(blocks)):
            # In descending order, `common_dominator` ascends the tree once for all predecessors.
            common_dominator, *others = [
                predecessor for predecessor in reversed(predecessors[index]) if predecessor in parents
            ]
            for other in others:
                while common_dominator != other:
                    common_dominator, other = (
                        min(common_dominator, other),
                        parents[max(common_dominator, other)],
                    )
            has_changed |= parents.get(index) != common_dominator
            parents[index] = common_dominator
    return parents
