"""Cuts the loops of a reducible function at their headers, for a proof by induction.

In the acyclic copy, each loop runs one iteration from an arbitrary state. The state on entry and the state on the back
edge are the operands of a `LoopCutInst`.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from verifier.analysis.loops import Loop
from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import DebugRecord, Instruction, PhiNode, Terminator
from verifier.ir.types import VOID, Type
from verifier.ir.values import Value
from verifier.transforms.cloning import clone_header, clone_instruction


class PhiFacts(NamedTuple):
    """`is_non_negative` is a part of the invariant that is to be proved: a negative value counts as poison."""

    may_be_undef: bool
    is_non_negative: bool = False


class LoopCut(NamedTuple):
    """`shared_values` correspond, in order, to those of another function's cut.

    Each is a phi of the header of `loop`, a constant, or an instruction of the header that is a pure function of its
    phis and of values outside `loop`. A phi in `equal_values` starts an iteration as that constant or other phi.
    `peeled_instructions` of the header have no side effects, and their first iteration also runs before the cut.
    """

    loop: Loop
    shared_values: Sequence[Value]
    facts: Mapping[Value, PhiFacts]
    writes_memory: bool
    equal_values: Mapping[Value, Value] = frozendict()
    peeled_instructions: Sequence[Instruction] = ()


class LoopCutInst(Instruction):
    """Control reaches a header along the edges that `label` names. Memory is then arbitrary if `writes_memory`."""

    __slots__ = ("facts", "is_entry", "label", "writes_memory")
    opcode = "loop cut"

    def __init__(self, loop_index: int, cut: LoopCut, is_entry: bool, operands: tuple[Value, ...]) -> None:
        super().__init__(VOID, operands)
        self.is_entry, self.writes_memory = is_entry, cut.writes_memory
        self.facts = [cut.facts[value] for value in cut.shared_values]
        self.label = f"the {'entry' if is_entry else 'back edge'} of loop {loop_index}"


class LoopValueInst(Instruction):
    """The value of a phi in an arbitrary iteration. Instructions with one `label` have one value."""

    __slots__ = ("facts", "label")
    opcode = "loop value"

    def __init__(self, label: str, type: Type, facts: PhiFacts) -> None:
        super().__init__(type, ())
        self.label, self.facts = label, facts


class IterationEndInst(Terminator):
    """Stands for a back edge."""

    __slots__ = ()
    opcode = "iteration end"


def cut_loops(function: Function, cuts: Sequence[LoopCut], side: str) -> Function:
    """`cuts` has every loop of `function`. `side` labels the phis that are not shared."""
    clone, values = clone_header(function)
    blocks = {block: clone.add_block(block.name) for block in compute_reverse_postorder(function)}
    indices = {cut.loop.header: index for index, cut in enumerate(cuts)}
    back_edge_blocks = {header: clone.add_block(f"{header.name}.back") for header in indices}

    def is_back_edge(source: BasicBlock, block: BasicBlock) -> bool:
        return block in indices and source in cuts[indices[block]].loop.blocks

    def clone_phi(phi: PhiNode, block: BasicBlock, has_back_edges: bool) -> Value:
        header, copy = phi.block, clone_instruction(phi, {})
        assert header
        sources = [
            source
            for source in phi.incoming_blocks
            if source in blocks and is_back_edge(source, header) == has_back_edges
        ]
        copy.incoming_blocks = tuple([blocks[source] for source in sources])
        copy.operands = tuple([values.get(value, value) for value in map(phi.get_incoming_value, sources)])
        return clone.insert_instruction(copy, block.end)

    def insert_cut(index: int, block: BasicBlock, has_back_edges: bool) -> None:
        @cache
        def translate_value(value: Value) -> Value:
            """The value that `value` has after the edges."""
            if not isinstance(value, Instruction) or value.block is not cuts[index].loop.header:
                return values.get(value, value)
            if isinstance(value, PhiNode):
                return clone_phi(value, block, has_back_edges)
            operands = {operand: translate_value(operand) for operand in value.operands}
            return clone.insert_instruction(clone_instruction(value, operands), block.end)

        for instruction in () if has_back_edges else cuts[index].peeled_instructions:
            translate_value(instruction)
        operands = tuple(map(translate_value, cuts[index].shared_values))
        clone.insert_instruction(LoopCutInst(index, cuts[index], not has_back_edges, operands), block.end)

    def insert_loop_value(index: int, instruction: Instruction, block: BasicBlock) -> Value:
        shared_values = cuts[index].shared_values
        key = shared_values.index(instruction) if instruction in shared_values else f"{side} {len(values)}"
        value = LoopValueInst(f"loop {index} phi {key}", instruction.type, cuts[index].facts[instruction])
        value.name, value.origin = instruction.name, instruction.origin
        return clone.insert_instruction(value, block.end)

    for block, copy in blocks.items():
        state_values: set[Value] = set()
        if (index := indices.get(block)) is not None:
            insert_cut(index, copy, has_back_edges=False)
            state_values = {*block.list_phis(), *cuts[index].shared_values}
            for instruction in block:
                if instruction in state_values and instruction not in cuts[index].equal_values:
                    values[instruction] = insert_loop_value(index, instruction, copy)
            values |= {phi: values.get(value, value) for phi, value in cuts[index].equal_values.items()}
        for instruction in block:
            if instruction in state_values:
                continue
            if isinstance(instruction, PhiNode):
                values[instruction] = clone_phi(instruction, copy, has_back_edges=False)
            elif isinstance(instruction, Terminator):
                values[instruction] = terminator = clone_instruction(instruction, values)
                terminator.successors = tuple(
                    [
                        (back_edge_blocks if is_back_edge(block, successor) else blocks)[successor]
                        for successor in block.successors
                    ]
                )
                clone.set_terminator(copy, terminator)
            elif not isinstance(instruction, DebugRecord):
                values[instruction] = clone.insert_instruction(
                    clone_instruction(instruction, values), copy.end
                )
    for header, block in back_edge_blocks.items():
        insert_cut(indices[header], block, has_back_edges=True)
        clone.set_terminator(block, IterationEndInst())
    return clone
