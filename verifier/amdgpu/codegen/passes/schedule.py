"""Schedules each block: clusters loads, and moves the uses of SCC or of an argument before its clobber.

This is only an optimization: the `flags` and `allocate` stages are correct for any order.
"""

from verifier.amdgpu.isa.opcode import SCC, SGPR, VGPR
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.machine_function import MachineBasicBlock, MachineFunction, MachineInstr, Register

#: The maximum number of instructions hoisted for one use, and the maximum recursion depth of hoisting.
_MAX_HOISTED, _MAX_NESTING = 32, 8
_MAX_IN_FLIGHT = 16  # The maximum number of result registers of a load cluster.
_SCC_READERS = frozenset(
    opcode for opcode in OPCODES.values() if opcode.operands and opcode.operands[-1].bank is SCC
)


def schedule_instructions(machine_function: MachineFunction) -> None:
    for block in machine_function.blocks:
        _hoist_loads(block)
    _sink_output_definitions(machine_function)
    cluster_scc_readers(machine_function)


def cluster_scc_readers(machine_function: MachineFunction) -> None:
    for block in machine_function.blocks:
        if any(instr.opcode in _SCC_READERS for instr in block.instructions):
            scheduler = _SccScheduler(block.instructions)
            for instr in block.instructions:
                scheduler.schedule_instruction(instr, ())
            block.instructions = list(scheduler.scheduled)


def _hoist_loads(block: MachineBasicBlock) -> None:
    """Hoist each load to the previous load, above arithmetic that would otherwise wait for each in turn."""
    instructions, last_load_index, dword_count = block.instructions, -1, 0
    for index, instr in enumerate(instructions):
        if instr.opcode.op is not None:
            continue
        if not instr.results:
            last_load_index = -1
            continue
        dword_count += len(instr.results[0])
        if last_load_index < 0 or index - last_load_index > _MAX_HOISTED or dword_count > _MAX_IN_FLIGHT:
            last_load_index, dword_count = index, len(instr.results[0])
            continue
        required_registers, loaded = set(instr.list_uses()), set(instructions[last_load_index].list_defs())
        hoisted, remaining = [instr], list[MachineInstr]()
        for other in reversed(instructions[last_load_index + 1 : index]):
            if required_registers.isdisjoint(other.list_defs()):
                remaining.append(other)
            else:
                hoisted.append(other)
                required_registers.update(other.list_uses())
        if required_registers.isdisjoint(loaded) and all(
            reg.bank in (SGPR, VGPR) for reg in required_registers
        ):
            instructions[last_load_index + 1 : index + 1] = hoisted[::-1] + remaining[::-1]
            last_load_index += len(hoisted)
        else:
            last_load_index = index


def _sink_output_definitions(machine_function: MachineFunction) -> None:
    """Sink an output's definition below the uses of the argument in the same register, which saves a copy."""
    instructions = machine_function.exit_block.instructions
    arguments = {PhysicalRegister(reg.bank, reg.number): reg for reg in machine_function.arguments}
    for location, result in machine_function.outputs.items():
        if (
            location not in arguments
            or not isinstance(result, Register)
            or not result.bank is location.bank is VGPR
        ):
            continue
        readers: list[int] = []
        for index in range(len(instructions) - 1, max(len(instructions) - _MAX_HOISTED, 0) - 1, -1):
            writer = instructions[index]
            if (result,) in writer.results:
                crossed = instructions[index + 1 : readers[0] + 1] if readers else []
                written = set(writer.list_defs())
                if (
                    writer.opcode.op
                    and crossed
                    and all(written.isdisjoint(instr.list_uses()) for instr in crossed)
                ):
                    instructions[index : readers[0] + 1] = *crossed, writer
                break
            if arguments[location] in writer.list_uses():
                readers.append(index)


class _SccScheduler:
    def __init__(self, instructions: list[MachineInstr]) -> None:
        self.scheduled: dict[MachineInstr, None] = {}
        self.original_index = {instr: index for index, instr in enumerate(instructions)}
        self.definitions = {reg: instr for instr in instructions for reg in instr.list_defs()}
        self.readers: dict[MachineInstr, list[MachineInstr]] = {}
        for instr in instructions:
            if instr.opcode in _SCC_READERS:
                (condition,) = instr.operands[-1]
                if not isinstance(condition, int) and condition.bank is SCC and condition in self.definitions:
                    self.readers.setdefault(self.definitions[condition], []).append(instr)

    def schedule_instruction(self, instr: MachineInstr, blocked: tuple[MachineInstr, ...]) -> None:
        """Schedule `instr`, whose operands are ready, and its SCC readers. `blocked` must be scheduled later."""
        if instr in self.scheduled:
            return
        chain = self._build_scc_chain(instr)
        if len(blocked) < _MAX_NESTING:
            for reader in chain[1:]:
                for dependency in self._find_hoistable_dependencies(reader, chain, blocked):
                    self.schedule_instruction(dependency, (*blocked, instr))
        for member in chain:
            if all(dependency in self.scheduled for dependency in self._list_dependencies(member)):
                self.scheduled[member] = None

    def _list_dependencies(self, instr: MachineInstr) -> list[MachineInstr]:
        return [self.definitions[reg] for reg in instr.list_uses() if reg in self.definitions]

    def _build_scc_chain(self, head: MachineInstr) -> list[MachineInstr]:
        """Return `head` and the readers that preserve its SCC, continued from one reader that redefines SCC."""
        chain = [head]
        while readers := self.readers.get(head):
            chain += [reader for reader in readers if not reader.opcode.writes_scc]
            successor = next((reader for reader in readers if reader.opcode.writes_scc), None)
            if successor is None:
                break
            chain.append(head := successor)
        return chain

    def _find_hoistable_dependencies(
        self, reader: MachineInstr, chain: list[MachineInstr], blocked: tuple[MachineInstr, ...]
    ) -> list[MachineInstr]:
        """Return the unscheduled dependencies of `reader` outside `chain`, if all can be hoisted above it."""
        dependencies: set[MachineInstr] = set()
        stack = [dependency for dependency in self._list_dependencies(reader) if dependency not in chain]
        while stack:
            instr = stack.pop()
            if instr in self.scheduled or instr in dependencies:
                continue
            if (
                instr.opcode.op is None
                or instr in chain
                or instr in blocked
                or len(dependencies) == _MAX_HOISTED
            ):
                return []
            dependencies.add(instr)
            stack += self._list_dependencies(instr)
        return sorted(dependencies, key=self.original_index.__getitem__)
