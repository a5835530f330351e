"""Pairs VALU instructions into gfx11 VOPD (`v_dual_*`), in which both components read before either writes."""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.amdgpu.codegen.passes.operand_legalization import is_inline_constant
from verifier.amdgpu.isa.opcode import MASK, VGPR
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.machine_function import (
    VCC,
    MachineBasicBlock,
    MachineFunction,
    MachineInstr,
    Register,
    get_signed_constant,
    list_locations,
)
from verifier.amdgpu.subtarget import Feature, Subtarget

#: The integer opcodes that can be the Y component. `_X_OPCODES` can also be the X component.
VOPD_MNEMONICS = {
    "v_mov_b32": "v_dual_mov_b32",
    "v_cndmask_b32": "v_dual_cndmask_b32",
    "v_add_u32": "v_dual_add_nc_u32",
    "v_lshlrev_b32": "v_dual_lshlrev_b32",
    "v_and_b32": "v_dual_and_b32",
}
_X_OPCODES = ("v_mov_b32", "v_cndmask_b32")
_MAX_PAIR_DISTANCE = 12  # in steps
_MAX_HOIST_DISTANCE = 32  # in instructions; hoisting extends the copy's live interval
_VGPR_BANK_COUNT = 4


class VopdPair(NamedTuple):
    x: MachineInstr
    y: MachineInstr


def _has_vopd(cpu: Subtarget) -> bool:
    return Feature.VOPD in cpu.features and cpu.wavefront_size == 32


def _has_x_opcode(first: MachineInstr, second: MachineInstr) -> bool:
    return first.opcode.name in _X_OPCODES or second.opcode.name in _X_OPCODES


def find_vopd_partners(instructions: Sequence[MachineInstr], cpu: Subtarget) -> dict[Register, Register]:
    """Return a symmetric map of the results that are likely to be paired. VOPD needs opposite register parity."""
    partner_of: dict[Register, Register] = {}
    candidate, candidate_index = None, 0
    for index, instr in enumerate(instructions if _has_vopd(cpu) else ()):
        if instr.opcode.name not in VOPD_MNEMONICS:
            continue
        if (
            candidate
            and index - candidate_index <= _MAX_PAIR_DISTANCE
            and _has_x_opcode(candidate, instr)
            and candidate.results[0] not in instr.operands
        ):
            (first_result,), (second_result,) = candidate.results[0], instr.results[0]
            partner_of[first_result], partner_of[second_result], candidate = second_result, first_result, None
        else:
            candidate, candidate_index = instr, index
    return partner_of


def hoist_copies(machine_function: MachineFunction, cpu: Subtarget) -> None:
    """Hoist each copy to the nearest unpaired component, since an intervening wait would prevent pairing."""
    for block in machine_function.blocks if _has_vopd(cpu) else ():
        _hoist_block_copies(block)


def _hoist_block_copies(block: MachineBasicBlock) -> None:
    ordered: list[MachineInstr] = []
    unpaired: list[MachineInstr] = []
    for instr in block.instructions:
        if not _is_vopd_component(instr):
            ordered.append(instr)
        elif instr.opcode.name != "v_mov_b32" or not _try_hoist_copy(instr, unpaired, ordered):
            ordered.append(instr)
            unpaired = [*unpaired[-3:], instr]
    block.instructions = ordered


def _try_hoist_copy(copy: MachineInstr, unpaired: list[MachineInstr], ordered: list[MachineInstr]) -> bool:
    (source,) = copy.operands[0]
    for index in range(len(ordered) - 1, max(len(ordered) - _MAX_HOIST_DISTANCE, 0) - 1, -1):
        if source in ordered[index].list_defs():
            break
        if ordered[index] in unpaired:
            unpaired.remove(ordered[index])
            ordered.insert(index + 1, copy)
            return True
    return False


def form_vopd_pairs[Other](
    steps: Sequence[MachineInstr | Other], cpu: Subtarget
) -> list[MachineInstr | Other | VopdPair]:
    """Return `steps` with VOPD pairs formed. A step that is not an instruction is a wait, which blocks hoisting."""
    if not _has_vopd(cpu):
        return list(steps)
    paired: list[MachineInstr | Other | VopdPair] = []
    unpaired: list[MachineInstr] = []  # the most recent unpaired components
    for step in steps:
        if isinstance(step, MachineInstr) and _is_vopd_component(step):
            if not _try_form_pair(step, unpaired, paired, cpu):
                unpaired = [*unpaired[-3:], step]
                paired.append(step)
        else:
            paired.append(step)
    return paired


def _try_form_pair[Other](
    second: MachineInstr,
    unpaired: list[MachineInstr],
    paired: list[MachineInstr | Other | VopdPair],
    cpu: Subtarget,
) -> bool:
    for first in reversed(unpaired):
        if not _can_pair(first, second, cpu) or first not in (recent := paired[-_MAX_PAIR_DISTANCE:]):
            continue
        intervening_steps = recent[recent.index(first) + 1 :]
        first_index = len(paired) - len(intervening_steps) - 1
        vopd_pair = VopdPair(first, second) if first.opcode.name in _X_OPCODES else VopdPair(second, first)
        crossed = [instr for step in intervening_steps for instr in _get_instructions(step)]
        if all(isinstance(step, MachineInstr | VopdPair) for step in intervening_steps) and _may_cross(
            second, crossed
        ):
            paired[first_index] = vopd_pair
        elif _may_cross(first, crossed):
            del paired[first_index]
            paired.append(vopd_pair)
        else:
            continue
        unpaired.remove(first)
        return True
    return False


def _get_instructions(step: object) -> Sequence[MachineInstr]:
    return step if isinstance(step, VopdPair) else (step,) if isinstance(step, MachineInstr) else ()


def _may_cross(component: MachineInstr, crossed: list[MachineInstr]) -> bool:
    if not crossed:
        return True
    (written,) = list_locations(component.list_defs())
    accessed: set[PhysicalRegister] = {written, *list_locations(component.list_uses())}
    return not any(
        written in list_locations(other.list_uses())
        or not accessed.isdisjoint(list_locations(other.list_defs()))
        for other in crossed
    )


def _is_vopd_component(instr: MachineInstr) -> bool:
    """Whether `instr` has a VOPD opcode, and operands that fit the 32-bit encoding."""
    if instr.opcode.name not in VOPD_MNEMONICS:
        return False
    for (part,) in instr.operands[1:]:
        if isinstance(part, int) or not (part.bank is VGPR or (part.bank is MASK and part.number == VCC)):
            return False
    return True


def _can_pair(first: MachineInstr, second: MachineInstr, cpu: Subtarget) -> bool:
    """Whether `first` and `second` are independent and meet the encoding, VGPR bank and constant bus limits."""
    written = first.results[0][0].number
    if not (written ^ second.results[0][0].number) & 1 or not _has_x_opcode(first, second):
        return False
    if PhysicalRegister(VGPR, written) in list_locations(second.list_uses()):
        return False
    for (a,), (b,) in zip(first.operands[:2], second.operands, strict=False):
        if isinstance(a, Register) and isinstance(b, Register) and a.bank is b.bank is VGPR:  # noqa: SIM102
            if (a.number - b.number) % _VGPR_BANK_COUNT == 0:
                return False
    sgpr_numbers = {reg.number for reg in first.list_uses() + second.list_uses() if reg.bank is not VGPR}
    constants = {get_signed_constant(instr.operands[0], 32) for instr in (first, second)}
    literal_count = sum(value is not None and not is_inline_constant(value, 32, cpu) for value in constants)
    return literal_count <= 1 and len(sgpr_numbers) + literal_count <= cpu.constant_bus_limit
