"""Inserts `s_waitcnt` before each instruction that depends on an outstanding memory operation."""

from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.isa.memory_opcodes import ACCESSES_BY_OPCODE, AddressingMode
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.isa.opcodes import LOW_MAD
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.machine_function import (
    MachineBasicBlock,
    MachineFunction,
    MachineInstr,
    collect_locations,
    list_locations,
)
from verifier.amdgpu.subtarget import Feature, Subtarget


class Waitcnt(NamedTuple):
    """`s_waitcnt`: at most this many operations of each kind may be left outstanding."""

    vmcnt: int | None = None
    expcnt: int | None = None
    lgkmcnt: int | None = None


class Nop(NamedTuple):
    wait_states: int


type Step = MachineInstr | Waitcnt | Nop


class _WaitCounters:
    """The outstanding operations. Vector ones complete in order unless one is flat; scalar loads in any order."""

    def __init__(self, cpu: Subtarget) -> None:
        self.cpu = cpu
        self.issued_count = self.completed_count = 0
        self.pending_vector_loads: dict[
            PhysicalRegister, int
        ] = {}  # the sequence number of each register's load
        self.pending_scalar_loads: set[PhysicalRegister] = set()
        self.has_pending_flat = False

    def insert_wait_before(self, instr: MachineInstr) -> Waitcnt | None:
        """Return the wait that `instr` needs, so that it accesses no register with an outstanding load.

        A store also waits for scalar loads, with which it could otherwise be reordered.
        """
        accessed = collect_locations(instr.list_uses() + instr.list_defs(), self.cpu.wavefront_size)
        if instr.opcode is LOW_MAD:
            accessed.add(PhysicalRegister(VGPR, instr.list_uses()[-1].number + 1))
        required_count = max([self.pending_vector_loads.get(location, 0) for location in accessed], default=0)
        is_store = not instr.results and instr.opcode in ACCESSES_BY_OPCODE
        return self.wait_for_operations(
            required_count, is_store or not self.pending_scalar_loads.isdisjoint(accessed)
        )

    def wait_for_operations(self, required_count: int, needs_scalar_wait: bool) -> Waitcnt | None:
        """Wait for the first `required_count` vector operations, and for scalar loads if `needs_scalar_wait`."""
        vmcnt, needs_scalar_wait = None, needs_scalar_wait and bool(self.pending_scalar_loads)
        if required_count > self.completed_count:
            vmcnt = (
                0
                if self.has_pending_flat
                else min(self.issued_count - required_count, self.cpu.max_vmcnt - 1)
            )
            needs_scalar_wait |= self.has_pending_flat
            self.completed_count, self.has_pending_flat = self.issued_count - vmcnt, False
            if not vmcnt:
                self.pending_vector_loads.clear()
        if needs_scalar_wait:
            self.pending_scalar_loads.clear()
        return (
            Waitcnt(vmcnt, lgkmcnt=0 if needs_scalar_wait else None)
            if needs_scalar_wait or vmcnt is not None
            else None
        )

    def record_issue(self, instr: MachineInstr, mode: AddressingMode) -> None:
        if mode is AddressingMode.SCALAR:
            self.pending_scalar_loads.update(list_locations(instr.list_defs()))
        elif instr.results or Feature.STORE_COUNTER not in self.cpu.features:
            self.issued_count += 1
            self.pending_vector_loads.update(
                dict.fromkeys(list_locations(instr.list_defs()), self.issued_count)
            )
            self.has_pending_flat |= mode is AddressingMode.FLAT


def insert_waits(
    machine_function: MachineFunction, signature: FunctionABI
) -> dict[MachineBasicBlock, list[Step]]:
    """Insert waits. A callee also waits for its caller's operations at entry, and a return for all operations."""
    # The counters are not merged at joins.
    block = machine_function.get_single_block("wait insertion")
    steps: list[Step] = [Waitcnt(0, 0, 0)] if signature.convention.is_callable else []
    counters = _WaitCounters(signature.subtarget)
    for instr in block.instructions:
        if (counters.pending_vector_loads or counters.pending_scalar_loads) and (
            wait := counters.insert_wait_before(instr)
        ):
            steps.append(wait)
        steps.append(instr)
        if instr.opcode in ACCESSES_BY_OPCODE:
            counters.record_issue(instr, ACCESSES_BY_OPCODE[instr.opcode].mode)
    if signature.has_return and (wait := counters.wait_for_operations(counters.issued_count, True)):
        steps.append(wait)
    return {block: steps}
