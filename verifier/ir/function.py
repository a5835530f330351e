"""Basic blocks and functions. Every edit goes through `Function`, which maintains use lists and predecessors."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from verifier.ir.attributes import NO_ATTRIBUTES, MetadataAttachment
from verifier.ir.instructions import (
    PLAIN_CALL_SITE,
    BranchInst,
    Instruction,
    Operation,
    PhiNode,
    Terminator,
    UnknownTerminator,
    invalidate_analyses,
)
from verifier.ir.types import VOID, Type
from verifier.ir.values import UNDEF, Argument, ConstantPool, Value
from verifier.ops.op import Op
from verifier.support.diagnostics import Span

if TYPE_CHECKING:
    from verifier.ir.module import Module

LINKAGES = frozenset(
    {
        "private",
        "internal",
        "available_externally",
        "linkonce",
        "linkonce_odr",
        "weak",
        "weak_odr",
        "extern_weak",
    }
)
_ORDER_GAP = 1 << 120  # between the `order`s of neighbours, so that insertions seldom renumber a block


class BasicBlock:
    """A circular list of instructions, closed by the sentinel `end`.

    `name` includes the `%`. `predecessors` has one entry for each edge. `label_line` is the line that the parser
    found, with LLVM's `; preds` comment. It is empty for an entry block with no label, and None if the printer is
    to generate it.
    """

    __slots__ = ("end", "label_line", "name", "predecessors")

    def __init__(self, name: str = "", label_line: str | None = None) -> None:
        self.name = name
        self.label_line = label_line
        self.predecessors: list[BasicBlock] = []
        self.end = end = Instruction(VOID, ())
        end.next = end.previous = end
        end.block, end.order = self, 0

    def __iter__(self) -> Iterator[Instruction]:
        """Iterates over a snapshot, so the block may be edited meanwhile."""
        instructions, end = [], self.end
        instruction = end.next
        while instruction is not end:
            instructions.append(instruction)
            instruction = instruction.next
        return iter(instructions)

    def __repr__(self) -> str:
        return f"<block {self.name}>"

    @property
    def terminator(self) -> Terminator:
        last = self.end.previous
        assert isinstance(last, Terminator)
        return last

    @property
    def successors(self) -> Sequence[BasicBlock]:
        last = self.end.previous
        return last.successors if isinstance(last, Terminator) else ()

    def list_phis(self) -> list[PhiNode]:
        leading = takewhile(lambda instruction: isinstance(instruction, PhiNode), self)
        return [instruction for instruction in leading if isinstance(instruction, PhiNode)]


class Function(ConstantPool):
    """A definition or a declaration. `name` has no `@`, and keeps its quotes if it has any.

    `convention` is empty for the default one. `qualifiers` are the linkage, preemption, visibility and DLL storage
    keywords. `clauses` maps each keyword after the parameters (`section`, `align`, `prefix`) to the text of its
    argument. A definition has its `body_text` and no blocks until `Module.materialize_function` parses it.

    `value_numbers` is the rewriter's table for common subexpression elimination.
    """

    def __init__(self, name: str, return_type: Type = VOID, module: Module | None = None) -> None:
        super().__init__()
        self.name = name
        self.return_type = return_type
        self.module = module
        self.qualifiers: tuple[str, ...] = ()
        self.convention = ""
        self.return_attributes = self.attributes = NO_ATTRIBUTES
        self.arguments: list[Argument] = []
        self.is_variadic = False
        self.clauses: dict[str, str] = {}
        self.metadata: tuple[MetadataAttachment, ...] = ()
        self.blocks: list[BasicBlock] = []
        self.body_text = ""
        self.value_numbers: dict[object, Instruction] = {}

    def __repr__(self) -> str:
        return f"<function @{self.name}>"

    @property
    def linkage(self) -> str:
        return next((word for word in self.qualifiers if word in LINKAGES), "external")

    @property
    def visibility(self) -> str:
        """`hidden`, `protected`, or empty for the default."""
        return next((word for word in self.qualifiers if word in ("hidden", "protected")), "")

    @property
    def comdat(self) -> str:
        """The name of the comdat without its `$`, or empty if there is none."""
        return (self.clauses["comdat"][2:-1] or self.name) if "comdat" in self.clauses else ""

    def list_instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block]

    def get_span(self, instruction: Instruction | None = None) -> Span | None:
        """The position in the input of `instruction` or of what it derives from, or else of the function."""
        return self.get_span_at(instruction.origin if instruction else -1)

    def get_span_at(self, origin: int) -> Span | None:
        """The position of the input instruction with the index `origin`, or of the function if that is -1."""
        source = self.module.source if self.module else None
        return source.locate_instruction(self.name, origin) if source else None

    def replace_undef_with_zero(self) -> None:
        """Also declares that every value has the same bits at all its uses, as a register does."""
        self.is_undef_free = True
        for value in [constant for constant in self._constants.values() if constant.shape is UNDEF]:
            if value.width:
                self.replace_all_uses(value, self.get_constant(value.width, 0, value.lanes))

    # Instructions

    def insert_instruction[T: Instruction](self, instruction: T, before: Instruction) -> T:
        """`before` may be the `end` of a block. For a terminator, use `set_terminator`."""
        for operand in instruction.operands:
            operand.users[instruction] = None
        block = instruction.block = before.block
        assert block
        previous = instruction.previous = before.previous
        instruction.next = before
        previous.next = before.previous = instruction
        if before is block.end:
            instruction.order = previous.order + _ORDER_GAP
        else:
            instruction.order = previous.order + before.order >> 1
            if instruction.order == previous.order:
                for index, member in enumerate(block, 1):
                    member.order = index * _ORDER_GAP
        return instruction

    def move_instruction(self, instruction: Instruction, before: Instruction) -> None:
        instruction.previous.next, instruction.next.previous = instruction.next, instruction.previous
        self.insert_instruction(instruction, before)
        for result in instruction.results:
            if result.name[1:].isdigit():  # LLVM requires numbered values in ascending order.
                result.name = ""

    def erase_instruction(self, instruction: Instruction) -> None:
        """Removes an instruction whose results are unused. It keeps its `operands`, but no longer uses them."""
        instruction.previous.next, instruction.next.previous = instruction.next, instruction.previous
        instruction.block = None
        for operand in instruction.operands:
            operand.users.pop(instruction, None)

    def set_operands(self, instruction: Instruction, operands: tuple[Value, ...]) -> None:
        if operands != instruction.operands:
            for operand in instruction.operands:
                operand.users.pop(instruction, None)
            for operand in operands:
                operand.users[instruction] = None
        instruction.operands = operands
        invalidate_analyses([instruction])

    def mutate_operation(
        self, operation: Operation, op: Op, flags: int, widths: Sequence[int], operands: tuple[Value, ...]
    ) -> None:
        """Changes `operation` in place. Its existing results become the first results of `op`."""
        operation.op = operation.shape = op
        operation.flags, operation.metadata, operation.call_site = flags, (), PLAIN_CALL_SITE
        if len(widths) > 1:
            operation.add_results(widths)
            for result in operation.results:
                result.shape = op
        self.set_operands(operation, operands)

    def replace_all_uses(self, old: Value, new: Value) -> Collection[Instruction]:
        """Returns the users of `old`, which now use `new`."""
        users, old.users = old.users, {}
        old.replacement = new
        for user in users:
            operands = user.operands
            if len(operands) == 2:
                first, second = operands
                user.operands = new if first is old else first, new if second is old else second
            else:
                user.operands = tuple([new if operand is old else operand for operand in operands])
            new.users[user] = None
        invalidate_analyses([*users])
        return users

    # Control flow. These edits invalidate a `DominatorTree`.

    def add_block(self, name: str = "", after: BasicBlock | None = None) -> BasicBlock:
        """Adds an empty block, by default at the end. Without a `name`, the printer chooses one."""
        block = BasicBlock(name)
        self.blocks.insert(self.blocks.index(after) + 1 if after else len(self.blocks), block)
        return block

    def set_terminator[T: Terminator](self, block: BasicBlock, terminator: T) -> T:
        """Appends `terminator`, or replaces the block's own. Phis lose their values for the edges that go.

        The caller adds the phis' values for the new edges, with `add_incoming_value`.
        """
        removed_edges = list(block.successors)
        if isinstance(block.end.previous, Terminator):
            self.erase_instruction(block.end.previous)
        for successor in terminator.successors:
            if successor in removed_edges:
                removed_edges.remove(successor)
            else:
                successor.predecessors.append(block)
                successor.label_line = None
        for successor in removed_edges:
            self._remove_edge(block, successor)
        return self.insert_instruction(terminator, block.end)

    def replace_successor(self, block: BasicBlock, old: BasicBlock, new: BasicBlock) -> None:
        """Redirects every edge from `block` to `old`. The caller adds the values for the phis of `new`."""
        terminator = block.terminator
        if isinstance(terminator, UnknownTerminator):
            raise ValueError(f"the successors of '{terminator.opcode}' cannot be changed")
        for _ in range(terminator.successors.count(old)):
            self._remove_edge(block, old)
            new.predecessors.append(block)
        new.label_line = None
        terminator.successors = tuple(
            [new if successor is old else successor for successor in terminator.successors]
        )

    def add_incoming_value(self, phi: PhiNode, value: Value, block: BasicBlock) -> None:
        phi.incoming_blocks += (block,)
        self.set_operands(phi, (*phi.operands, value))

    def split_block(self, first: Instruction, name: str = "") -> BasicBlock:
        """Moves `first`, which is no phi, and the rest of its block to a new block that the old one branches to."""
        block = first.block
        assert block and not isinstance(first, PhiNode)
        tail = self.add_block(name, after=block)
        for instruction in [member for member in block if member.order >= first.order]:
            self.erase_instruction(instruction)
            self.insert_instruction(instruction, tail.end)
        for successor in dict.fromkeys(tail.successors):
            successor.predecessors = [
                tail if source is block else source for source in successor.predecessors
            ]
            successor.label_line = None
            for phi in successor.list_phis():
                phi.incoming_blocks = tuple(
                    [tail if source is block else source for source in phi.incoming_blocks]
                )
        self.set_terminator(block, BranchInst((), [tail]))
        return tail

    def erase_blocks(self, blocks: Collection[BasicBlock]) -> None:
        """Removes `blocks`. No other block may branch to them, or use their values except in a phi."""
        for block in blocks:
            for successor in block.successors:
                self._remove_edge(block, successor)
        for block in blocks:
            for instruction in block:
                self.erase_instruction(instruction)
        self.blocks = [block for block in self.blocks if block not in blocks]

    def _remove_edge(self, source: BasicBlock, destination: BasicBlock) -> None:
        destination.predecessors.remove(source)
        destination.label_line = None
        for phi in destination.list_phis():
            index = phi.incoming_blocks.index(source)
            phi.incoming_blocks = phi.incoming_blocks[:index] + phi.incoming_blocks[index + 1 :]
            self.set_operands(phi, phi.operands[:index] + phi.operands[index + 1 :])
