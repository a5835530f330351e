"""Inserts `s_nop` for the entries of `HAZARDS`."""

from collections.abc import Mapping, Sequence

from verifier.amdgpu.codegen.passes.form_vopd import VopdPair
from verifier.amdgpu.codegen.passes.waits import Nop, Step
from verifier.amdgpu.mir.hazards import HAZARDS, ClauseHazard, Hazard, WaitStateHazard, select_hazards
from verifier.amdgpu.mir.machine_function import MachineBasicBlock, MachineFunction, MachineInstr
from verifier.amdgpu.subtarget import Subtarget

_MAX_CLAUSE_LENGTH = 16  # A longer clause is broken unconditionally, which keeps the time linear.

#: The final instructions of each block, in layout order.
type BlockSteps = Mapping[MachineBasicBlock, Sequence[Step | VopdPair]]


def pad_function_hazards(machine_function: MachineFunction, steps: BlockSteps, cpu: Subtarget) -> BlockSteps:
    # The search does not continue into predecessors.
    block = machine_function.get_single_block("hazard padding")
    return {block: pad_hazards(steps[block], cpu)}


def pad_hazards(
    steps: Sequence[Step | VopdPair], cpu: Subtarget, table: tuple[Hazard, ...] = HAZARDS
) -> list[Step | VopdPair]:
    """Runs after every pass that moves or pairs instructions, since either could remove a wait state."""
    get_hazards = select_hazards(table, cpu)
    padded: list[Step | VopdPair] = []
    for step in steps:
        missing_states = 0
        for instr in _get_instructions(step):
            for hazard in get_hazards(instr.opcode):
                if isinstance(hazard, WaitStateHazard):
                    missing_states = max(missing_states, _count_missing_states(hazard, padded, instr))
                elif isinstance(hazard, ClauseHazard) and _must_break_clause(hazard, padded, instr):
                    missing_states = max(missing_states, 1)
        if missing_states:
            padded.append(Nop(missing_states))
        padded.append(step)
    return padded


def _get_instructions(step: Step | VopdPair) -> Sequence[MachineInstr]:
    return (step,) if isinstance(step, MachineInstr) else step if isinstance(step, VopdPair) else ()


def _count_missing_states(
    hazard: WaitStateHazard, previous_steps: Sequence[Step | VopdPair], instr: MachineInstr
) -> int:
    remaining_states = hazard.wait_states
    for step in reversed(previous_steps):
        for earlier in _get_instructions(step):
            if hazard.conflicts(earlier, instr):
                return remaining_states
        remaining_states -= step.wait_states if isinstance(step, Nop) else 1
        if remaining_states <= 0:
            break
    return 0


def _must_break_clause(
    hazard: ClauseHazard, previous_steps: Sequence[Step | VopdPair], instr: MachineInstr
) -> bool:
    for length, step in enumerate(reversed(previous_steps), 1):
        if not (isinstance(step, MachineInstr) and hazard.matches(step.opcode)):
            break
        if length == _MAX_CLAUSE_LENGTH or hazard.conflicts(step, instr):
            return True
    return False
