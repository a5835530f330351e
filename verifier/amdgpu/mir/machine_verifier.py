"""Verifies machine IR between stages. A failure indicates a bug in a stage, not in the input."""

from verifier.amdgpu.isa.opcode import MASK, SCC
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.hazards import has_addend_overlap, is_early_clobber
from verifier.amdgpu.mir.liveness import compute_live_outs
from verifier.amdgpu.mir.machine_function import (
    UNASSIGNED,
    VCC,
    MachineFunction,
    MachineInstr,
    Operand,
    Register,
)
from verifier.amdgpu.subtarget import Subtarget


class MachineVerifierError(AssertionError):
    pass


def verify_cfg(machine_function: MachineFunction) -> None:
    """Verify that the edges are symmetric, and that the layout is the one that `MachineFunction` documents."""
    for index, block in enumerate(machine_function.blocks):
        if block.number != index:
            raise MachineVerifierError(f"block {block.number} is at index {index}")
        if any(block not in other.predecessors for other in block.successors) or any(
            block not in other.successors for other in block.predecessors
        ):
            raise MachineVerifierError(f"an edge of block {index} is recorded at only one end")
        if index and not any(other.number < index for other in block.predecessors):
            raise MachineVerifierError(f"block {index} follows none of its predecessors")
        if bool(block.successors) == (block is machine_function.exit_block):
            raise MachineVerifierError(
                f"block {index} has {len(block.successors)} successors; only the last block has none"
            )


def verify_ssa(machine_function: MachineFunction) -> None:
    """Verify that each register has one definition, which dominates its uses.

    SCC and the named masks may have no definition.
    """
    verify_cfg(machine_function)
    defined = set(machine_function.arguments)
    for instr in machine_function.list_instructions():
        if not defined.isdisjoint(instr.list_defs()):
            raise MachineVerifierError(f"{instr.opcode} redefines a register, which violates SSA form")
        defined.update(instr.list_defs())
    # A register is live into the entry block exactly if some path reads it before its definition.
    entry = machine_function.blocks[0]
    live_registers = compute_live_outs(machine_function)[entry]
    for instr in reversed(entry.instructions):
        live_registers.difference_update(instr.list_defs())
        live_registers.update(instr.list_uses())
    for reg in live_registers.difference(machine_function.arguments):
        if reg.bank is not SCC and reg.number <= VCC:
            raise MachineVerifierError(f"a {reg.bank.name} register is read before it is written")


def verify_allocation(machine_function: MachineFunction, cpu: Subtarget) -> None:
    """Verify that tuples occupy consecutive registers, and that no register is clobbered before a use."""
    block = machine_function.get_single_block("the check of register numbers")
    occupants = {
        location: reg for reg in machine_function.arguments for location in _list_occupied_locations(reg, cpu)
    }

    def check_use(reg: Register, user: object) -> None:
        if any(occupants.get(location) is not reg for location in _list_occupied_locations(reg, cpu)):
            raise MachineVerifierError(f"{user} reads {reg.file.name} {reg.number}, which has been clobbered")

    for instr in block.instructions:
        for operand in (*instr.results, *instr.operands):
            _check_tuple(instr, operand)
        for reg in instr.list_uses():
            check_use(reg, instr.opcode)
        occupants.update(
            {location: reg for reg in instr.list_defs() for location in _list_occupied_locations(reg, cpu)}
        )
        if is_early_clobber(instr.opcode, cpu):
            if has_addend_overlap(instr):
                raise MachineVerifierError(
                    f"the result of {instr.opcode} overlaps the high half of its addend"
                )
            for reg in instr.list_uses():
                if reg.bank is instr.results[0][0].bank:
                    check_use(reg, instr.opcode)
    for location, part in machine_function.outputs.items():
        if occupants.get(location) is not part:
            raise MachineVerifierError(
                f"{location.bank.name} {location.number} does not hold the return value"
            )


def _list_occupied_locations(reg: Register, cpu: Subtarget) -> list[PhysicalRegister]:
    if reg.bank is SCC or (reg.bank is MASK and reg.number > VCC):
        return []
    return [
        PhysicalRegister(reg.file, reg.number + i)
        for i in range(cpu.wavefront_size // 32 if reg.bank is MASK else 1)
    ]


def _check_tuple(instr: MachineInstr, operand: Operand) -> None:
    first = operand[0]
    if isinstance(first, Register) and first.bank is not SCC:
        base_registers = [
            (part.bank, part.number - i) for i, part in enumerate(operand) if isinstance(part, Register)
        ]
        if first.number == UNASSIGNED or base_registers != [(first.bank, first.number)] * len(operand):
            raise MachineVerifierError(f"{instr.opcode} has a tuple that is not in consecutive registers")
