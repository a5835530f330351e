"""Live registers and live intervals.

Instruction `i` of the layout reads at slot `2i` and writes at `2i + 1`, so a result may reuse an operand's register.
"""

from bisect import bisect_right

from verifier.amdgpu.mir.hazards import is_early_clobber
from verifier.amdgpu.mir.machine_function import MachineBasicBlock, MachineFunction, Register
from verifier.amdgpu.subtarget import Subtarget


def compute_live_outs(machine_function: MachineFunction) -> dict[MachineBasicBlock, set[Register]]:
    """Return the live-out registers of each block: those that are read on some path from its end."""
    live_outs: dict[MachineBasicBlock, set[Register]] = {block: set() for block in machine_function.blocks}
    live_outs[machine_function.exit_block].update(
        part for part in machine_function.outputs.values() if isinstance(part, Register)
    )
    worklist = [block for block in machine_function.blocks if block.predecessors]
    while worklist:
        block = worklist.pop()
        live_registers = set(live_outs[block])
        for instr in reversed(block.instructions):
            live_registers.difference_update(instr.list_defs())
            live_registers.update(instr.list_uses())
        for predecessor in block.predecessors:
            if not live_registers <= live_outs[predecessor]:
                live_outs[predecessor] |= live_registers
                worklist.append(predecessor)
    return live_outs


def compute_live_intervals(machine_function: MachineFunction, cpu: Subtarget) -> list[Register]:
    """Set the live interval (`start`, `stop`) of every register, and return the registers ordered by `start`.

    An interval has no holes: it covers every block between the definition and the last slot at which it is
    live.
    """
    regs, live_outs = list(machine_function.arguments), compute_live_outs(machine_function)
    for reg in regs:
        reg.start, reg.stop = 0, 1
    write_slot = 1
    for block in machine_function.blocks:
        for instr in block.instructions:
            for operand in instr.operands:
                for part in operand:
                    if not isinstance(part, int):
                        part.stop = write_slot
            for result in instr.results:
                for reg in result:
                    reg.start, reg.stop = write_slot, write_slot + 1
                    regs.append(reg)
                if len(result) > 1 and is_early_clobber(instr.opcode, cpu):
                    for reg in result:
                        reg.start -= 1
            write_slot += 2
        for reg in live_outs[block]:
            reg.stop = write_slot
    return regs


class LiveIntervalUnion(list[int]):
    """Disjoint half-open intervals of slot indices, stored as their bounds in ascending order."""

    def is_free(self, start: int, stop: int) -> bool:
        index = bisect_right(self, start)
        return not index & 1 and (index == len(self) or stop <= self[index])

    def add_interval(self, start: int, stop: int) -> None:
        """Insert the interval from `start` to `stop`, which must be free."""
        index = bisect_right(self, start)
        self[index:index] = start, stop
