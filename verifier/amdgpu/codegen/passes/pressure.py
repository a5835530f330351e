"""Orders instructions for low register pressure. It runs only if the default order exceeds the budget."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from verifier.amdgpu.mir.machine_function import MachineFunction, MachineInstr, OperandPart, Register

_MAX_SUNK_LOADS = 1024  # bounds the alias queries per store


def minimize_pressure(machine_function: MachineFunction) -> None:
    """Emits each instruction depth-first when it is needed, or earlier if it frees as much as it defines."""
    block = machine_function.get_single_block("pressure scheduling")
    scheduler = _PressureScheduler(block.instructions, machine_function.outputs.values())
    for instr in block.instructions:
        if not scheduler.successors[instr] or not instr.results:
            scheduler.emit_with_predecessors(instr)
    block.instructions = list(scheduler.emitted)


def _may_alias(load: MachineInstr, store: MachineInstr) -> bool:
    """A load without a footprint reads kernel arguments. A store without one may write anywhere else."""
    if not store.footprint:
        return bool(load.footprint)
    return any(read.may_alias(written) for read in load.footprint for written in store.footprint)


def _build_dependencies(instructions: list[MachineInstr]) -> dict[MachineInstr, list[MachineInstr]]:
    """Stores keep their order. A load never moves above a store, and below one only if they cannot alias."""
    definitions = {reg: instr for instr in instructions for reg in instr.list_defs()}
    dependencies = {}
    last_store: list[MachineInstr] = []
    pending_loads: list[MachineInstr] = []
    for instr in instructions:
        predecessors = [definitions[reg] for reg in instr.list_uses() if reg in definitions]
        if instr.opcode.op is None:
            predecessors += last_store
            if instr.results:
                pending_loads.append(instr)
            else:
                is_full = len(pending_loads) > _MAX_SUNK_LOADS
                aliasing = dict.fromkeys(load for load in pending_loads if is_full or _may_alias(load, instr))
                predecessors += aliasing
                pending_loads = [load for load in pending_loads if load not in aliasing]
                last_store = [instr]
        dependencies[instr] = list(dict.fromkeys(predecessors))
    return dependencies


class _PressureScheduler:
    def __init__(self, instructions: list[MachineInstr], outputs: Iterable[OperandPart]) -> None:
        self.predecessors = _build_dependencies(instructions)
        self.successors: dict[MachineInstr, list[MachineInstr]] = defaultdict(list)
        self.depth: dict[MachineInstr, int] = {}
        self.readers: dict[Register, dict[MachineInstr, None]] = defaultdict(dict)
        for instr, predecessors in self.predecessors.items():
            self.depth[instr] = 1 + max([self.depth[predecessor] for predecessor in predecessors], default=0)
            for predecessor in predecessors:
                self.successors[predecessor].append(instr)
            for reg in instr.list_uses():
                self.readers[reg][instr] = None
        self.outputs = set(outputs)
        self.pending_count = Counter(
            {instr: len(predecessors) for instr, predecessors in self.predecessors.items()}
        )
        self.emitted: dict[MachineInstr, None] = {}

    def emit_with_predecessors(self, root: MachineInstr) -> None:
        """The deepest predecessor goes first, so that few values are live while it is computed.

        The loads that precede a store keep their order, in which their users usually consume them.
        """
        stack = [root]
        while stack:
            instr = stack[-1]
            if instr in self.emitted:
                stack.pop()
            elif not self.pending_count[instr]:
                self._emit_ready_instructions(stack.pop())
            elif instr.results:
                stack += sorted(self.predecessors[instr], key=self.depth.__getitem__)
            else:
                stack += reversed(self.predecessors[instr])

    def _emit_ready_instructions(self, first: MachineInstr) -> None:
        candidates = [first]
        while candidates:
            instr = candidates.pop()
            if instr in self.emitted or self.pending_count[instr]:
                continue
            if instr is not first and self._increases_pressure(instr):
                continue
            self.emitted[instr] = None
            for reg in instr.list_uses():
                self.readers[reg].pop(instr, None)
                if len(self.readers[reg]) == 1:
                    candidates += self.readers[reg]
            self.pending_count.subtract(self.successors[instr])
            candidates += reversed(self.successors[instr])

    def _increases_pressure(self, instr: MachineInstr) -> bool:
        """Registers are counted per file, and unused results are not counted."""
        pressure_delta = Counter(
            reg.file for reg in instr.list_defs() if self.readers[reg] or reg in self.outputs
        )
        pressure_delta.subtract(
            reg.file
            for reg in set(instr.list_uses())
            if len(self.readers[reg]) == 1 and reg not in self.outputs
        )
        return any(count > 0 for count in pressure_delta.values())
