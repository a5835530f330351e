import random

from verifier.analysis.dominators import DominatorTree
from verifier.ir.parser.module import load_module


def test_dominance_matches_reachability():
    rng = random.Random(1)
    for _ in range(40):
        edges = [(rng.randrange(1, 8), rng.randrange(1, 8)) for _ in range(8)]
        blocks = [
            f"b{i}:\n%x{i} = add i8 %x, {i}\nbr i1 %c, label %b{a}, label %b{b}\n"
            for i, (a, b) in enumerate(edges)
        ]
        (function,) = load_module(f"define void @f(i1 %c, i8 %x) {{\n{''.join(blocks)}}}").functions
        dominance, instructions = DominatorTree(function), function.list_instructions()

        def find_reachable_blocks(removed_block, edges=edges):
            reachable = {0} - {removed_block}
            for _ in edges:
                reachable |= {b for a in reachable for b in edges[a]} - {removed_block}
            return reachable

        for a in find_reachable_blocks(None):
            for b in find_reachable_blocks(None):
                assert dominance.dominates_use(instructions[2 * a], instructions[2 * b + 1]) == (
                    b not in find_reachable_blocks(a)
                )
