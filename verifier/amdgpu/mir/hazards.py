"""The table of hardware hazards that the code generator avoids.

LLVM's GCNHazardRecognizer has more, but they need instructions that the compiler does not emit (DPP,
v_readlane, v_div_fmas, transcendentals, writes to EXEC or M0, LDS), wave64 on gfx11, or other CPUs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from verifier.amdgpu.isa.memory_opcodes import ACCESSES_BY_OPCODE, AddressingMode
from verifier.amdgpu.isa.opcode import VGPR, Opcode
from verifier.amdgpu.isa.opcodes import LOW_MAD
from verifier.amdgpu.mir.machine_function import MachineInstr, Register, collect_locations, list_locations
from verifier.amdgpu.subtarget import Feature, Subtarget


@dataclass(frozen=True, slots=True)
class Hazard:
    """`matches` selects the opcodes that are subject to the hazard on a CPU with `feature`."""

    name: str
    feature: Feature
    matches: Callable[[Opcode], bool]


@dataclass(frozen=True, slots=True)
class WaitStateHazard(Hazard):
    """If `conflicts(earlier, later)`, at least `wait_states` must separate the two instructions."""

    conflicts: Callable[[MachineInstr, MachineInstr], bool]
    wait_states: int


@dataclass(frozen=True, slots=True)
class ClauseHazard(Hazard):
    """If `conflicts(earlier, later)`, the two must not be in one run of instructions that all match."""

    conflicts: Callable[[MachineInstr, MachineInstr], bool]


@dataclass(frozen=True, slots=True)
class EarlyClobberHazard(Hazard):
    """The result must not overlap an operand. The register allocator enforces it."""


def _is_valu(opcode: Opcode) -> bool:
    return opcode.op is not None and any(kind.bank is VGPR for kind in opcode.operands)


def _is_smem(opcode: Opcode) -> bool:
    return opcode in ACCESSES_BY_OPCODE and ACCESSES_BY_OPCODE[opcode].mode is AddressingMode.SCALAR


def _is_vmem(opcode: Opcode) -> bool:
    return opcode in ACCESSES_BY_OPCODE and not _is_smem(opcode)


def _overwrites_store_data(earlier: MachineInstr, later: MachineInstr) -> bool:
    access = ACCESSES_BY_OPCODE.get(earlier.opcode)
    if not (access and access.is_store and access.bits > 64):
        return False
    data = [
        part for part in earlier.operands[access.mode.get_data_operand_index()] if isinstance(part, Register)
    ]
    return not collect_locations(data).isdisjoint(list_locations(later.list_defs()))


def _reads_sgpr_from_valu(earlier: MachineInstr, later: MachineInstr) -> bool:
    written = [reg for reg in earlier.list_defs() if reg.bank is not VGPR]
    if not (written and _is_valu(earlier.opcode)):
        return False
    return not collect_locations(written).isdisjoint(list_locations(later.list_uses()))


def _prevents_replay(earlier: MachineInstr, later: MachineInstr) -> bool:
    """A page fault replays a whole clause, so no load in it may overwrite an operand or accompany a store."""
    if not (earlier.results and later.results):
        return bool(earlier.results or later.results)
    written = set(list_locations(earlier.list_defs() + later.list_defs()))
    return not written.isdisjoint(list_locations(earlier.list_uses() + later.list_uses()))


#: The XNACK hazards are avoided even with `-xnack`, which costs little and is correct for every setting.
HAZARDS: tuple[Hazard, ...] = (
    WaitStateHazard(
        "VALU overwrites the data of a store wider than 64 bits",
        Feature.STORE_DATA_HAZARD,
        _is_valu,
        _overwrites_store_data,
        wait_states=1,
    ),
    WaitStateHazard(
        "a memory instruction reads an SGPR that VALU wrote",
        Feature.VMEM_SGPR_HAZARD,
        lambda opcode: opcode in ACCESSES_BY_OPCODE,
        _reads_sgpr_from_valu,
        wait_states=5,
    ),
    ClauseHazard("XNACK replays an SMEM clause", Feature.XNACK, _is_smem, _prevents_replay),
    ClauseHazard("XNACK replays a VMEM clause", Feature.XNACK, _is_vmem, _prevents_replay),
    EarlyClobberHazard(
        "XNACK replays a partly completed scalar load",
        Feature.XNACK,
        lambda opcode: _is_smem(opcode) and ACCESSES_BY_OPCODE[opcode].bits > 32,
    ),
    EarlyClobberHazard(
        "a 64-bit multiply-add forwards its own result",
        Feature.MAD_FORWARDING_HAZARD,
        lambda opcode: opcode.name.startswith(("v_mad_u64_u32", "v_mad_i64_i32")),
    ),
)


@cache
def select_hazards(table: tuple[Hazard, ...], cpu: Subtarget) -> Callable[[Opcode], list[Hazard]]:
    """A cached lookup from an opcode to the hazards of `table` that apply to it on `cpu`."""
    return cache(
        lambda opcode: [
            hazard for hazard in table if hazard.feature in cpu.features and hazard.matches(opcode)
        ]
    )


@cache
def is_early_clobber(opcode: Opcode, cpu: Subtarget) -> bool:
    return any(isinstance(hazard, EarlyClobberHazard) for hazard in select_hazards(HAZARDS, cpu)(opcode))


def has_addend_overlap(instr: MachineInstr) -> bool:
    """Whether the result of a `LOW_MAD` starts at the unused high half that its addend's field names."""
    return instr.opcode is LOW_MAD and instr.list_uses()[-1].number + 1 == instr.results[0][0].number
