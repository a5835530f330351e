"""Waterfall loops, which run a buffer instruction once for each value of a divergent descriptor or scalar offset.

An iteration reads some VGPRs of the first active lane, runs the instruction in the lanes that have the same values,
and deactivates them. So each lane runs it exactly once, with its own values in the SGPRs.
"""

import re
from typing import NamedTuple

from verifier.amdgpu.asm.control_flow import AsmBlock, DecodedInstruction
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, Branch, ExecutionScope, is_vgpr
from verifier.amdgpu.asm.operands import parse_register_units
from verifier.amdgpu.subtarget import Subtarget
from verifier.amdgpu.validator.machine_executor import Edges, MachineExecutor
from verifier.amdgpu.validator.regions import Region
from verifier.amdgpu.validator.registers import MaskWord
from verifier.smt.bdd import Bdd

_TIMING_MNEMONIC = re.compile(r"s_wait\w+|s_nop|s_delay_alu")
_COMPARISON_MNEMONIC = re.compile(r"v_cmp_eq_u(32|64)(_e32|_e64)?")

type _Units = tuple[str, ...]


class Waterfall(NamedTuple):
    """`sources` has the VGPR of each SGPR that the instruction at `access_index` reads from the first lane."""

    block: AsmBlock
    access_index: int
    access: DecodedInstruction
    sources: dict[str, str]


def match_waterfall(region: Region[AsmBlock], subtarget: Subtarget) -> Waterfall | None:
    block, width = region.header, subtarget.wavefront_size
    exec_units = EXEC_UNITS[: width // 32]
    body = [
        (index, instruction)
        for index, instruction in enumerate(block.instructions, block.start_index)
        if not _TIMING_MNEMONIC.fullmatch(instruction.statement.mnemonic.text)
    ]
    if len(region.blocks) > 1 or len(body) < 6 or block.branch_target is not block:
        return None
    *prefix, (_, save), (access_index, access), (_, remove), (_, branch) = body

    def list_operands(instruction: DecodedInstruction) -> list[_Units]:
        return [parse_register_units(token.text, subtarget) or () for token in instruction.statement.operands]

    copies, masks = dict[str, str](), dict[_Units, frozenset[str]]()  # A mask compares a set of VGPRs.
    for _, instruction in [*prefix, (0, save)]:
        mnemonic, (result, *inputs) = instruction.statement.mnemonic.text, list_operands(instruction) or [()]
        if instruction.statement.modifiers or not (result and inputs and all(inputs)):
            return None
        if is_vgpr(result[0]) or result[0] in EXEC_UNITS:
            return None
        compared = None
        if instruction is save or mnemonic == f"s_and_b{width}":
            if not all(units in masks for units in inputs):
                return None
            compared = frozenset[str]().union(*[masks[units] for units in inputs])
        elif _COMPARISON_MNEMONIC.fullmatch(mnemonic) and len(inputs) == 2:
            scalars, vectors = sorted(inputs, key=lambda units: is_vgpr(units[0]))
            if tuple(map(copies.get, scalars)) != vectors:
                return None
            compared = frozenset(vectors)
        elif mnemonic != "v_readfirstlane_b32" or not is_vgpr(inputs[0][0]):
            return None
        copies = {unit: source for unit, source in copies.items() if unit not in result}
        masks = {units: sources for units, sources in masks.items() if set(units).isdisjoint(result)}
        if compared is None:
            copies[result[0]] = inputs[0][0]
        else:
            masks[result] = compared
    saved_units, semantics, jump = list_operands(save)[0], access.semantics, branch.semantics.branch
    sources = {unit: source for unit, source in copies.items() if source in masks[saved_units]}
    written = {unit for _, other in body for write in other.semantics.writes for unit in write.units}
    if (
        save.statement.mnemonic.text == f"s_and_saveexec_b{width}"
        and remove.statement.mnemonic.text == f"s_xor_b{width}"
        and list_operands(remove) == [exec_units, exec_units, saved_units]
        and jump
        and jump == Branch(jump.label, exec_units, is_taken_on_zero=False)
        and semantics.scope is ExecutionScope.LANES
        and semantics.access
        and semantics.access.buffer_operands
        and all(
            is_vgpr(unit) or unit in sources or unit not in written
            for read in semantics.reads
            for unit in read.units
        )
    ):
        return Waterfall(block, access_index, access, sources)
    return None


def execute_waterfall(waterfall: Waterfall, machine: MachineExecutor, path: Bdd) -> Edges:
    """Afterwards EXEC is zero, and the other scalar registers that the loop writes are arbitrary."""
    block, registers = waterfall.block, machine.registers
    machine.enter_path(path)
    for unit, source in waterfall.sources.items() if machine.active else ():
        registers.write_value(unit, path, machine.read_word(source, machine.active))
    machine.execute_instruction(waterfall.access_index, waterfall.access)
    for statement, semantics in block.instructions:
        for unit in [unit for write in semantics.writes for unit in write.units if not is_vgpr(unit)]:
            machine.write_spans[unit] = statement.span
            registers.write_value(unit, path, registers.create_arbitrary_value(unit))
    for half, unit in enumerate(machine.exec_units):
        registers.write_value(unit, path, MaskWord(path & ~path, half))
    return {block.fallthrough: path}
