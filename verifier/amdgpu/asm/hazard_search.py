"""Describes instructions as the hazard table sees them, and searches the paths that lead to one."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.instruction_semantics import (
    EXEC_UNITS,
    MODE_UNIT,
    SCC_UNIT,
    InstructionSemantics,
    WaitCounter,
    is_vgpr,
)
from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.asm.wait_counters import MachineFault

_VMEM_PREFIXES = ("buffer_", "tbuffer_", "flat_", "global_", "scratch_")
_SMEM_PREFIXES = ("s_load_", "s_buffer_", "s_memtime", "s_memrealtime", "s_dcache_")
_TRANSCENDENTAL = re.compile(r"v_(s_)?(rcp|rsq|sqrt|exp|log|sin|cos)_")


class Unit(Enum):
    SALU = auto()
    VALU = auto()
    SMEM = auto()
    VMEM = auto()  # buffer, flat, global and scratch instructions
    LDS = auto()

    __hash__ = object.__hash__


@dataclass(eq=False, slots=True)
class HazardInstruction:
    """`uses` omits the implicit use of EXEC by vector instructions. Neither it nor `definitions` has SCC or MODE."""

    statement: Statement
    semantics: InstructionSemantics
    mnemonic: str
    unit: Unit
    uses: frozenset[str]
    definitions: frozenset[str]
    predecessors: list[HazardInstruction] = field(default_factory=list)

    @property
    def may_store(self) -> bool:
        access = self.semantics.access
        return access is not None and (access.is_store or access.atomic is not None)

    @property
    def is_transcendental(self) -> bool:
        return bool(_TRANSCENDENTAL.match(self.mnemonic))

    @property
    def source_vgprs(self) -> frozenset[str]:
        """The VGPRs that are operands, and not only the preserved part of a destination."""
        return frozenset(
            unit
            for read in self.semantics.reads
            for unit in read.units
            if is_vgpr(unit) and (read.dependent_units is None or unit not in self.definitions)
        )

    def get_modifier(self, name: str) -> str | None:
        for token in self.statement.modifiers:
            if token.text.startswith(name + ":"):
                return token.text[len(name) + 1 :]
        return None

    def get_write_counter(self, register_unit: str) -> str | None:
        """The dependency counter that tracks this instruction's write of the SGPR `register_unit`."""
        if self.unit is Unit.VALU:
            return get_valu_write_counter(register_unit)
        return "sa_sdst" if self.unit is Unit.SALU else None

    def waits_for_zero(self, counter: WaitCounter) -> bool:
        return (counter, 0) in self.semantics.waits


def get_valu_write_counter(register_unit: str) -> str:
    return "va_vcc" if register_unit.startswith("vcc") else "va_sdst"


def select_vgprs(units: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(is_vgpr, units))


def select_sgprs(units: frozenset[str]) -> frozenset[str]:
    """The numbered SGPRs and VCC, but not EXEC or M0."""
    return frozenset(unit for unit in units if not is_vgpr(unit) and unit not in (*EXEC_UNITS, "m0"))


def _classify_mnemonic(mnemonic: str) -> Unit:
    if mnemonic.startswith("v_"):
        return Unit.VALU
    if mnemonic.startswith("ds_"):
        return Unit.LDS
    if mnemonic.startswith(_VMEM_PREFIXES):
        return Unit.VMEM
    return Unit.SMEM if mnemonic.startswith(_SMEM_PREFIXES) else Unit.SALU


def _describe_instruction(statement: Statement, semantics: InstructionSemantics) -> HazardInstruction:
    uses = {unit for read in semantics.reads for unit in read.units}
    uses.update(semantics.branch.units if semantics.branch else ())
    definitions = {unit for write in semantics.writes for unit in write.units}
    uses -= {SCC_UNIT, MODE_UNIT}
    definitions -= {SCC_UNIT, MODE_UNIT}
    mnemonic = statement.mnemonic.text
    unit = _classify_mnemonic(mnemonic)
    return HazardInstruction(statement, semantics, mnemonic, unit, frozenset(uses), frozenset(definitions))


def describe_blocks(blocks: Sequence[AsmBlock]) -> dict[AsmBlock, list[HazardInstruction]]:
    described = {block: [_describe_instruction(*pair) for pair in block.instructions] for block in blocks}
    for block, instructions in described.items():
        previous = [described[predecessor][-1] for predecessor in block.predecessors]
        for instruction in instructions:
            instruction.predecessors, previous = previous, [instruction]
    return described


class SearchResult(Enum):
    FOUND = auto()
    EXPIRED = auto()


def search_backwards[State: Hashable](
    start: HazardInstruction,
    initial_state: State,
    visit: Callable[[HazardInstruction, State], State | SearchResult],
) -> tuple[HazardInstruction, State] | None:
    """Walk each path backwards from `start`, and return the instruction and state at which `visit` finds a hazard."""
    worklist = [(predecessor, initial_state) for predecessor in start.predecessors]
    visited = set(worklist)
    for instruction, state in worklist:
        result = visit(instruction, state)
        if result is SearchResult.FOUND:
            return instruction, state
        if not isinstance(result, SearchResult):
            for predecessor in instruction.predecessors:
                if (item := (predecessor, result)) not in visited:
                    visited.add(item)
                    worklist.append(item)
    return None


def find_earlier_instruction(
    start: HazardInstruction,
    is_hazard: Callable[[HazardInstruction], object],
    is_mitigation: Callable[[HazardInstruction], object],
) -> HazardInstruction | None:
    """Find an instruction with `is_hazard` that reaches `start` on a path without `is_mitigation`."""

    def visit_instruction(instruction: HazardInstruction, state: int) -> int | SearchResult:
        if is_hazard(instruction):
            return SearchResult.FOUND
        return SearchResult.EXPIRED if is_mitigation(instruction) else state

    found = search_backwards(start, 0, visit_instruction)
    return found[0] if found else None


def create_hazard_fault(
    name: str, first: HazardInstruction, second: HazardInstruction, hint: str
) -> MachineFault:
    span = second.statement.span
    return MachineFault(
        f"hazard between line {first.statement.span.line} and line {span.line}: {name}", span, hint
    )
