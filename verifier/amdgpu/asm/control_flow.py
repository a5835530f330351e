"""The control-flow graph of an assembly function. Only reachable instructions are decoded."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.instruction_semantics import ExitKind, InstructionSemantics
from verifier.amdgpu.asm.parser import AsmFunction, Statement
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import Unsupported


class DecodedInstruction(NamedTuple):
    statement: Statement
    semantics: InstructionSemantics


@dataclass(eq=False, slots=True)
class AsmBlock:
    """`instructions` begin at `start_index` in the function's statements, and only the last may branch or exit.

    A block with no successor ends in an exit, or else runs past the last statement.
    """

    start_index: int
    instructions: list[DecodedInstruction] = field(default_factory=list)
    branch_target: AsmBlock | None = None
    fallthrough: AsmBlock | None = None
    predecessors: list[AsmBlock] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"block at statement {self.start_index}"

    @property
    def successors(self) -> list[AsmBlock]:
        return [block for block in dict.fromkeys([self.branch_target, self.fallthrough]) if block]

    @property
    def runs_past_end(self) -> bool:
        return not self.successors and not self.exit

    @property
    def exit(self) -> ExitKind | None:
        return self.instructions[-1].semantics.exit if self.instructions else None


def _get_target_index(asm_function: AsmFunction, instruction: DecodedInstruction) -> int:
    assert instruction.semantics.branch
    label = instruction.semantics.branch.label
    if label.isdigit() or label not in asm_function.labels:
        message = f"a branch to '{label}', which is not a named label in the function, is not modelled"
        raise Unsupported(message, instruction.statement.span)
    return asm_function.labels[label]


def build_control_flow_graph(asm_function: AsmFunction, subtarget: Subtarget) -> list[AsmBlock]:
    """Return the reachable blocks in the order of the text. The first is the entry."""
    if asm_function.directives.errors:
        raise asm_function.directives.errors[0]
    statements, decoded = asm_function.statements, dict[int, DecodedInstruction]()
    start_indices, worklist = {0}, [0]
    while worklist:
        index = worklist.pop()
        while index < len(statements) and index not in decoded:
            semantics = decode_statement(statements[index], subtarget)
            decoded[index] = DecodedInstruction(statements[index], semantics)
            if semantics.branch:
                targets = [_get_target_index(asm_function, decoded[index])]
                targets += [index + 1] * bool(semantics.branch.units)
                start_indices.update(targets)
                worklist += targets
            if semantics.branch or semantics.exit:
                break
            index += 1
    blocks = {index: AsmBlock(index) for index in sorted(start_indices)}
    for index, block in blocks.items():
        _fill_block(block, index, decoded, blocks, asm_function)
        for successor in block.successors:
            successor.predecessors.append(block)
    _check_deallocation(decoded)
    return list(blocks.values())


def _fill_block(
    block: AsmBlock,
    index: int,
    decoded: dict[int, DecodedInstruction],
    blocks: dict[int, AsmBlock],
    asm_function: AsmFunction,
) -> None:
    while index in decoded:
        block.instructions.append(instruction := decoded[index])
        index += 1
        if branch := instruction.semantics.branch:
            block.branch_target = blocks[_get_target_index(asm_function, instruction)]
        if instruction.semantics.exit or (branch and not branch.units):
            return
        if index in blocks:
            block.fallthrough = blocks[index]
            return


def _check_deallocation(decoded: dict[int, DecodedInstruction]) -> None:
    for index, (statement, _) in decoded.items():
        if statement.mnemonic.text == "s_sendmsg" and (
            index + 1 not in decoded or decoded[index + 1].semantics.exit is not ExitKind.END_PROGRAM
        ):
            raise Unsupported(
                "MSG_DEALLOC_VGPRS is modelled only immediately before s_endpgm", statement.span
            )


def list_instructions(blocks: Iterable[AsmBlock]) -> list[DecodedInstruction]:
    return [instruction for block in blocks for instruction in block.instructions]


def decode_function(asm_function: AsmFunction, subtarget: Subtarget) -> list[DecodedInstruction]:
    """Decode `asm_function`, which may not branch, up to its exit."""
    instructions = build_control_flow_graph(asm_function, subtarget)[0].instructions
    if instructions and instructions[-1].semantics.branch:
        raise Unsupported("a branch is not modelled", instructions[-1].statement.span)
    return instructions
