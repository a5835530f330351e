"""Moves each i1 value to the bank that its user reads: SCC or a lane mask, preferably VCC."""

from verifier.amdgpu.isa.opcode import MASK, SCC, RegisterBank
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.mir.liveness import LiveIntervalUnion, compute_live_intervals
from verifier.amdgpu.mir.machine_function import (
    DWORD_MASK,
    EXEC,
    NULL,
    VCC,
    MachineFunction,
    MachineInstr,
    OperandPart,
    Register,
    create_instruction,
)
from verifier.amdgpu.subtarget import Feature, Subtarget

#: The opcodes that read an i1 or write a lane mask.
_CONDITION_OPCODES = frozenset(
    opcode
    for opcode in OPCODES.values()
    if any(kind.bits == 1 for kind in opcode.operands) or any(kind.bank is MASK for kind in opcode.results)
)


def assign_condition_registers(machine_function: MachineFunction, cpu: Subtarget) -> None:
    # SCC is not tracked across edges.
    block = machine_function.get_single_block("condition register assignment")
    if any(instr.opcode in _CONDITION_OPCODES for instr in block.instructions):
        block.instructions = _ConditionConverter().convert_instructions(block.instructions)
        _assign_vcc(machine_function, cpu)


class _ConditionConverter:
    """Tracks the value in SCC. A value that is clobbered before a use is rematerialized or restored."""

    def __init__(self) -> None:
        self.bundles: list[list[MachineInstr]] = []  # an instruction, then the copies that save its SCC
        self.defining_bundle: dict[OperandPart, list[MachineInstr]] = {}
        self.saved_copies: dict[tuple[OperandPart, str], Register] = {}
        self.dead_compares: set[MachineInstr | None] = (
            set()
        )  # comparisons that every use so far has rematerialized
        self.scc_value: OperandPart | None = None
        self.scc_writer: MachineInstr | None = None

    def convert_instructions(self, instructions: list[MachineInstr]) -> list[MachineInstr]:
        for instr in instructions:
            if instr.opcode in _CONDITION_OPCODES:
                self._convert_operands(instr)
            self._emit_instruction(instr)
            if instr.opcode.writes_scc:
                self.scc_value = next((reg for reg in instr.list_defs() if reg.bank is SCC), None)
                if self.scc_value:
                    self.defining_bundle[self.scc_value] = self.bundles[-1]
                    if _is_pure_compare(instr):
                        self.dead_compares.add(instr)
        return [instr for bundle in self.bundles for instr in bundle if instr not in self.dead_compares]

    def _convert_operands(self, instr: MachineInstr) -> None:
        operands, condition = instr.operands, instr.operands[-1][0]
        for index, kind in enumerate(instr.opcode.operands):
            if kind.bits == 1:
                operands[index] = (self._convert_to_bank(kind.bank, operands[index][0]),)
        if instr.opcode.name == "s_cselect_b32":  # An existing select can serve as the saved copy.
            (true_value,), (false_value,) = operands[:2]
            if isinstance(true_value, int) and true_value and false_value == 0:
                self.saved_copies.setdefault((condition, "s_cselect_b32"), instr.results[0][0])

    def _emit_instruction(self, instr: MachineInstr) -> MachineInstr:
        self.bundles.append([instr])
        if instr.opcode.writes_scc:
            self.scc_writer = instr
        return instr

    def _convert_to_bank(self, bank: RegisterBank, condition: OperandPart) -> Register:
        if bank is SCC:
            self._load_scc(condition)
            return Register(SCC, is_uniform=True)
        if isinstance(condition, int):
            if (condition, "s_mov_mask") not in self.saved_copies:
                self.saved_copies[condition, "s_mov_mask"] = self._emit_instruction(
                    create_instruction("s_mov_mask", (condition,))
                ).results[0][0]
            return self.saved_copies[condition, "s_mov_mask"]
        return (
            condition if condition.bank is MASK else self._save_scc(condition, "s_cselect_mask", DWORD_MASK)
        )

    def _load_scc(self, condition: OperandPart) -> None:
        if condition == self.scc_value:
            self.dead_compares.discard(self.scc_writer)
        elif isinstance(condition, int):
            self._emit_instruction(create_instruction("s_cmp_lg_u32", (condition,), (0,)))
        elif condition.bank is MASK:
            assert condition.is_uniform, "a divergent value cannot be copied to SCC"
            self._emit_instruction(
                create_instruction("s_and_mask", (condition,), (Register(MASK, number=EXEC),))
            )
        elif _is_pure_compare(definition := self.defining_bundle[condition][0]):
            self._emit_instruction(create_instruction(definition.opcode.name, *definition.operands))
        elif mask := self.saved_copies.get((condition, "s_cselect_mask")):
            self._load_scc(mask)
        else:
            self._emit_instruction(
                create_instruction("s_cmp_lg_u32", (self._save_scc(condition, "s_cselect_b32", 1),), (0,))
            )
        self.scc_value = condition

    def _save_scc(self, condition: Register, name: str, true_value: int) -> Register:
        """Return a copy of `condition`, made by the opcode `name` directly after its definition in SCC."""
        if (condition, name) not in self.saved_copies:
            bundle = self.defining_bundle[condition]
            self.dead_compares.discard(bundle[0])
            bundle.append(create_instruction(name, (true_value,), (0,), (condition,)))
            self.saved_copies[condition, name] = bundle[-1].results[0][0]
        return self.saved_copies[condition, name]


def _is_pure_compare(instr: MachineInstr) -> bool:
    return len(instr.results) == 1 and all(kind.bank is not SCC for kind in instr.opcode.operands)


def _assign_vcc(machine_function: MachineFunction, cpu: Subtarget) -> None:
    """Assign VCC, which enables the 32-bit encodings, to the shortest live intervals first and dead masks last."""
    masks = [reg for reg in compute_live_intervals(machine_function, cpu) if reg.bank is MASK]
    vcc_intervals = LiveIntervalUnion()
    for reg in sorted(masks, key=lambda reg: (reg.stop - reg.start == 1, reg.stop - reg.start)):
        if vcc_intervals.is_free(reg.start, reg.stop):
            reg.number = VCC
            vcc_intervals.add_interval(reg.start, reg.stop)
        elif reg.stop - reg.start == 1 and Feature.NULL_REGISTER in cpu.features:
            reg.number = NULL
