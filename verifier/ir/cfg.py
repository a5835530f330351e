"""Traversals of the control-flow graph."""

from collections.abc import Callable, Iterable

from verifier.ir.function import BasicBlock, Function


def compute_postorder[Vertex](
    start: Vertex, get_successors: Callable[[Vertex], Iterable[Vertex]]
) -> list[Vertex]:
    order, visited = [], {start}
    stack = [(start, iter(get_successors(start)))]
    while stack:
        for successor in stack[-1][1]:
            if successor not in visited:
                visited.add(successor)
                stack.append((successor, iter(get_successors(successor))))
                break
        else:
            order.append(stack.pop()[0])
    return order


def compute_reverse_postorder(function: Function) -> list[BasicBlock]:
    """The reachable blocks, each after those that dominate it."""
    if len(function.blocks) == 1:
        return function.blocks[:]
    return compute_postorder(function.blocks[0], lambda block: block.successors)[::-1]


def has_loop(function: Function) -> bool:
    return bool(find_looping_blocks(function))


def find_looping_blocks(function: Function) -> set[BasicBlock]:
    """A superset of the blocks that may execute twice: those that a retreating edge spans in reverse postorder."""
    blocks = compute_reverse_postorder(function)
    indices = {block: index for index, block in enumerate(blocks)}
    looping_blocks, lowest_target = set(), len(blocks)
    for index in reversed(range(len(blocks))):
        lowest_target = min([lowest_target, *[indices[successor] for successor in blocks[index].successors]])
        if lowest_target <= index:
            looping_blocks.add(blocks[index])
    return looping_blocks
