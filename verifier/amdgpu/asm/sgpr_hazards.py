"""The SGPR hazard of gfx12: once VALU has read a pair of SGPRs, a read of either needs a wait after each write."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from verifier.amdgpu.asm.control_flow import AsmBlock
from verifier.amdgpu.asm.dataflow import solve_dataflow
from verifier.amdgpu.asm.hazard_search import (
    HazardInstruction,
    Unit,
    create_hazard_fault,
    get_valu_write_counter,
    select_sgprs,
)
from verifier.amdgpu.asm.instruction_semantics import ExitKind

_NAME = "an SGPR that VALU has read is overwritten, and then {} without a wait ({})"


def _get_register_pair(unit: str) -> str:
    prefix = unit.rstrip("0123456789")
    return unit.rpartition("_")[0] if prefix == unit else f"{prefix}{int(unit[len(prefix) :]) & ~1}"


@dataclass(slots=True)
class _SgprState:
    """`pending_writes` maps the dependency counter that commits a write, and its register unit, to the writer."""

    are_all_pairs_read: bool
    read_pairs: set[str] = field(default_factory=set)
    pending_writes: dict[tuple[str, str], HazardInstruction] = field(default_factory=dict)

    def copy_state(self) -> Self:
        return type(self)(self.are_all_pairs_read, set(self.read_pairs), dict(self.pending_writes))

    def merge_state(self, other: Self) -> bool:
        old_size = len(self.read_pairs) + len(self.pending_writes)
        self.read_pairs |= other.read_pairs
        self.pending_writes = other.pending_writes | self.pending_writes
        return len(self.read_pairs) + len(self.pending_writes) != old_size

    def process_instruction(self, instruction: HazardInstruction) -> None:
        is_valu, mnemonic = instruction.unit is Unit.VALU, instruction.mnemonic
        if instruction.unit is Unit.SMEM or "buffer_" in mnemonic:
            self.pending_writes.clear()
        if not is_valu and instruction.unit is not Unit.SALU:
            return
        uses = select_sgprs(instruction.uses)
        self._commit_writes(instruction.semantics.dependency_waits)
        if is_valu:
            self.read_pairs.update(map(_get_register_pair, uses))
        else:  # SALU stalls until VALU has written the kind of register that it reads.
            self._commit_writes(set(map(get_valu_write_counter, uses)))
        self.check_writes_committed(instruction, uses)
        for unit in select_sgprs(instruction.definitions):
            if self.are_all_pairs_read or _get_register_pair(unit) in self.read_pairs:
                self._record_write(unit, instruction)

    def check_writes_committed(self, reader: HazardInstruction, uses: Container[str] | None) -> None:
        """If `uses` is None, the code that follows the function may read any register."""
        for (counter, unit), writer in self.pending_writes.items():
            if uses is None or unit in uses:
                name = _NAME.format("returned" if uses is None else "read", unit)
                raise create_hazard_fault(name, writer, reader, f"insert s_wait_alu depctr_{counter}(0)")

    def _record_write(self, unit: str, writer: HazardInstruction) -> None:
        if unit.startswith("vcc"):  # Only the last write of VCC matters.
            self.pending_writes = {
                key: earlier
                for key, earlier in self.pending_writes.items()
                if earlier is writer or not key[1].startswith("vcc")
            }
        if counter := writer.get_write_counter(unit):
            self.pending_writes[counter, unit] = writer

    def _commit_writes(self, counters: Iterable[str]) -> None:
        for counter in counters:
            self.pending_writes = {
                key: writer for key, writer in self.pending_writes.items() if key[0] != counter
            }


def check_sgpr_hazards(described: Mapping[AsmBlock, list[HazardInstruction]], has_epilog: bool) -> None:
    """A function that returns must assume that its caller's VALU instructions have read every SGPR."""

    def transfer_block(block: AsmBlock, state: _SgprState) -> None:
        for instruction in described[block]:
            state.process_instruction(instruction)
        if described[block] and (block.exit is ExitKind.RETURN or (has_epilog and block.runs_past_end)):
            state.check_writes_committed(described[block][-1], None)

    is_callable = any(block.exit is ExitKind.RETURN for block in described)
    solve_dataflow(list(described), _SgprState(is_callable), transfer_block)
