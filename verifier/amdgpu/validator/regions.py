"""Orders the blocks of a control-flow graph, of IR or of assembly, as a tree of natural loops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from verifier.ir.cfg import compute_postorder


class IrreducibleLoopError(Exception):
    """A cycle has more than one entry."""


@dataclass(eq=False)
class Region[Block]:
    """A loop, or the whole function. `members` are in topological order, and start with `header`."""

    header: Block
    blocks: frozenset[Block]
    members: list[Block | Region[Block]]

    def iterate_blocks(self) -> Iterator[Block]:
        for member in self.members:
            yield from member.iterate_blocks() if isinstance(member, Region) else [member]


def build_region_tree[Block](
    entry: Block, get_successors: Callable[[Block], Iterable[Block]]
) -> Region[Block]:
    order = compute_postorder(entry, get_successors)[::-1]
    indices, predecessors = {block: index for index, block in enumerate(order)}, dict[Block, list[Block]]()
    for block in order:
        for successor in get_successors(block):
            predecessors.setdefault(successor, []).append(block)
    loops = dict[Block, frozenset[Block]]()
    for header in order:
        worklist = [block for block in predecessors.get(header, ()) if indices[block] >= indices[header]]
        blocks = {header} if worklist else set[Block]()
        while worklist:
            if (block := worklist.pop()) not in blocks:
                if indices[block] < indices[header]:
                    raise IrreducibleLoopError
                blocks.add(block)
                worklist += predecessors[block]
        if blocks:
            loops[header] = frozenset(blocks)

    def build_region(header: Block, blocks: frozenset[Block], is_loop: bool) -> Region[Block]:
        def is_inner_header(block: Block) -> bool:
            return block in loops and not (is_loop and block is header)

        def list_next_blocks(block: Block) -> list[Block]:
            inner = loops[block] if is_inner_header(block) else frozenset([block])
            targets = {target for source in inner for target in get_successors(source)}
            return sorted(targets & blocks - inner - {header}, key=indices.__getitem__, reverse=True)

        members: list[Block | Region[Block]] = [
            build_region(block, loops[block], True) if is_inner_header(block) else block
            for block in reversed(compute_postorder(header, list_next_blocks))
        ]
        return Region(header, blocks, members)

    return build_region(entry, frozenset(order), False)
