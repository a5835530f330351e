"""Legalizes operands: copies them to the register banks that their instructions read, within the constant bus limit."""

from collections import Counter
from functools import cache, cached_property

from verifier.amdgpu.isa.opcode import MASK, SGPR, SHORT_ENCODINGS, VGPR, Encoding, Opcode, RegisterBank
from verifier.amdgpu.isa.opcodes import LOW_MAD, OPCODES, get_supported_forms
from verifier.amdgpu.mir.machine_function import (
    VCC,
    MachineFunction,
    MachineInstr,
    Operand,
    OperandPart,
    Register,
    create_instruction,
    create_move,
    get_signed_constant,
)
from verifier.amdgpu.subtarget import Feature, Subtarget

#: The bits of 0.5, 1.0, 2.0 and 4.0, with either sign, as signed numbers.
_INLINE_FLOATS = frozenset(
    bits - sign for bits in (0x3F000000, 0x3F800000, 0x40000000, 0x40800000) for sign in (0, 1 << 31)
)
_INV_2PI = 0x3E22F983
_MAX_CACHED_COPIES = {SGPR: 16, VGPR: 32}  # Bounds the register pressure of cached copies.
_MAX_CACHED_COPIES_UNDER_PRESSURE = {SGPR: 3, VGPR: 3}
_REQUIRED_DEMAND = 1 << 20  # the demand of a use that requires a VGPR


def is_inline_constant(value: int, bits: int, cpu: Subtarget) -> bool:
    """Whether the signed `value` is an inline constant for an operand of `bits` bits."""
    if -16 <= value <= 64:
        return True
    return bits == 32 and (
        value in _INLINE_FLOATS or (value == _INV_2PI and Feature.INLINE_INV_2PI in cpu.features)
    )


def is_encodable_literal(value: int, bits: int) -> bool:
    """Whether `value` is encodable as a literal. Opcodes extend literals differently, so both extensions must agree."""
    return bits <= 32 or 0 <= value < 1 << 31


def has_short_encoding(instr: MachineInstr, encoding: Encoding, cpu: Subtarget) -> bool:
    """Whether `instr` fits its 32-bit encoding."""
    if encoding not in SHORT_ENCODINGS or (
        len(instr.operands) > 1 and not _is_in_bank(VGPR, instr.operands[1])
    ):
        return False
    if Feature.TRUE16 in cpu.features and _has_high_16_bit_vgpr(instr):
        return False
    last_result, last_operand = instr.results[-1][0], instr.operands[-1][0]
    if last_result.bank is MASK and last_result.number != VCC:
        return False
    return isinstance(last_operand, int) or last_operand.bank is not MASK or last_operand.number == VCC


def _has_high_16_bit_vgpr(instr: MachineInstr) -> bool:
    """With `TRUE16`, bit 7 of a 16-bit VGPR field in VOP1, VOP2 and VOPC selects the register's high half."""
    kinds = instr.opcode.results + instr.opcode.operands
    for kind, (part, *_) in zip(kinds, (*instr.results, *instr.operands), strict=True):
        if kind.bits == 16 and isinstance(part, Register) and part.bank is VGPR and part.number >= 128:
            return True
    return False


def _is_in_bank(bank: RegisterBank, operand: Operand) -> bool:
    for part in operand:  # noqa: SIM110 (a generator costs more than the test)
        if isinstance(part, int) or part.bank is not bank:
            return False
    return True


def legalize_operands(
    machine_function: MachineFunction, cpu: Subtarget, minimizes_pressure: bool = False
) -> None:
    # A cached copy must dominate its readers.
    block = machine_function.get_single_block("operand legalization")
    legalizer = _OperandLegalizer(
        machine_function, cpu, _MAX_CACHED_COPIES_UNDER_PRESSURE if minimizes_pressure else _MAX_CACHED_COPIES
    )
    for instr in block.instructions:
        legalizer.legalize_instruction(instr)
    block.instructions = legalizer.instructions
    for location, part in machine_function.outputs.items():
        machine_function.outputs[location] = legalizer.copies[location.bank].pop((part,), (part,))[0]


@cache
def _get_commuted_opcodes(cpu: Subtarget) -> dict[Opcode, Opcode]:
    """Map each opcode with a 32-bit encoding to the opcode that takes its first two operands swapped."""
    forms = get_supported_forms(cpu)
    return {
        opcode: OPCODES[op.commuted_name]
        for opcode, form in forms.items()
        if (op := opcode.op)
        and op.commuted_name
        and form.encoding in SHORT_ENCODINGS
        and OPCODES[op.commuted_name] in forms
    }


class _OperandLegalizer:
    def __init__(
        self, machine_function: MachineFunction, cpu: Subtarget, max_copies: dict[RegisterBank, int]
    ) -> None:
        self.machine_function = machine_function
        self.max_copies = max_copies
        self.cpu = cpu
        self.forms, self.commuted_opcodes = get_supported_forms(cpu), _get_commuted_opcodes(cpu)
        self.instructions: list[MachineInstr] = []
        self.copies: dict[RegisterBank, dict[Operand, Operand]] = {SGPR: {}, VGPR: {}}  # in LRU order

    def legalize_instruction(self, instr: MachineInstr) -> None:
        for (bank, bits, _), operand in zip(instr.opcode.operands, instr.operands, strict=True):
            first = operand[0]
            if bits > 1 and (
                isinstance(first, int)
                or first.bank is not bank
                or (bits > 32 and not _is_in_bank(bank, operand))
            ):
                (self._legalize_valu if _is_valu(instr) else self._legalize_non_valu)(instr)
                break
        self.instructions.append(instr)

    def _legalize_non_valu(self, instr: MachineInstr) -> None:
        literal = None
        for index, kind in enumerate(instr.opcode.operands):
            if kind.bits == 1:
                continue
            value = get_signed_constant(instr.operands[index], kind.bits) if kind.allows_constant else None
            if value is not None and is_inline_constant(value, kind.bits, self.cpu):
                continue
            is_alu = self.forms[instr.opcode].encoding is Encoding.SALU
            if (
                value is not None
                and is_alu
                and is_encodable_literal(value, kind.bits)
                and literal in (None, value)
            ):
                literal = value
            else:
                instr.operands[index] = self._copy_to_bank(instr.operands[index], kind.bank)

    def _list_bus_operands(self, instr: MachineInstr) -> list[int]:
        """Return the indices of the non-mask operands of the VALU `instr` that need the constant bus or a copy."""
        indices = []
        for index, (_, bits, _) in enumerate(instr.opcode.operands):
            operand = instr.operands[index]
            if bits > 32:
                value = get_signed_constant(operand, bits)
                if not (
                    _is_in_bank(VGPR, operand) if value is None else is_inline_constant(value, bits, self.cpu)
                ):
                    indices.append(index)
            elif isinstance(part := operand[0], int):
                if part > 64 and not is_inline_constant(
                    get_signed_constant(operand, bits) or 0, bits, self.cpu
                ):
                    indices.append(index)
            elif part.bank is SGPR:
                indices.append(index)
        return indices

    def _get_bus_capacity(self, instr: MachineInstr) -> int:
        """Return the number of constant bus slots of `instr`, excluding that of a mask operand."""
        opcode = instr.opcode
        return min(self.cpu.constant_bus_limit, opcode.constant_bus_limit) - (
            opcode.operands[-1].bank is MASK
        )

    @cached_property
    def _vgpr_demand(self) -> Counter[OperandPart]:
        """The benefit of a VGPR copy of each part, summed over the uses that are not yet legalized."""
        demand: Counter[OperandPart] = Counter()
        for location, part in self.machine_function.outputs.items():
            demand[part] += _REQUIRED_DEMAND * (location.bank is VGPR)
        for instr in self.machine_function.list_instructions():
            if not _is_valu(instr):
                for kind, operand in zip(instr.opcode.operands, instr.operands, strict=True):
                    for part in operand if kind.bank is VGPR else ():
                        demand[part] += _REQUIRED_DEMAND
            elif len(bus_indices := self._list_bus_operands(instr)) > (
                bus_capacity := self._get_bus_capacity(instr)
            ):
                for part in [part for index in bus_indices for part in instr.operands[index]]:
                    demand[part] += 1 if bus_capacity else _REQUIRED_DEMAND
        return demand

    def _legalize_valu(self, instr: MachineInstr) -> None:
        self._commute_operands(instr)
        if instr.opcode is LOW_MAD:
            instr.operands[2] = self._copy_to_bank(instr.operands[2], VGPR)
        elif instr.selectors and Feature.SDWA_SCALAR not in self.cpu.features:
            instr.operands[:] = [self._copy_to_bank(operand, VGPR) for operand in instr.operands]
        if not (bus_indices := self._list_bus_operands(instr)):
            return
        operands, bus_capacity = instr.operands, self._get_bus_capacity(instr)
        if len(bus_indices) > 1:
            bus_indices.sort(key=lambda index: self._compute_bus_priority(instr, index))
        elif bus_capacity and _is_in_bank(SGPR, operands[bus_indices[0]]):
            return
        bus_operands: set[Operand] = set()
        literal = None
        for index in bus_indices:
            operand, bits = operands[index], instr.opcode.operands[index].bits
            value = get_signed_constant(operand, bits)
            if (
                value is not None
                and literal in (None, value)
                and self._can_encode_literal(instr, index, value)
            ):
                if operand in bus_operands or len(bus_operands) < bus_capacity:
                    literal = value
                    bus_operands.add(operand)
                    continue
            elif self._should_use_bus(operand) and (
                len(bus_operands) < bus_capacity or self._find_sgpr_operand(operand) in bus_operands
            ):
                operands[index] = self._copy_to_bank(operand, SGPR)
                bus_operands.add(operands[index])
                continue
            operands[index] = self._copy_to_bank(operand, VGPR)
        self._commute_operands(instr)

    def _find_sgpr_operand(self, operand: Operand) -> Operand | None:
        return operand if _is_in_bank(SGPR, operand) else self.copies[SGPR].get(operand)

    def _should_use_bus(self, operand: Operand) -> bool:
        """Whether SGPRs hold `operand`, or a copy there costs no more than one in VGPRs."""
        if self._find_sgpr_operand(operand):
            return True
        if operand in self.copies[VGPR] or any(
            isinstance(part, Register) and part.bank is VGPR for part in operand
        ):
            return False
        return any(self._vgpr_demand[part] < _REQUIRED_DEMAND for part in operand)

    def _compute_bus_priority(self, instr: MachineInstr, index: int) -> tuple[int, ...]:
        """Return the sort key of operand `index` for the constant bus; the lowest key gets a slot first.

        It prefers operands that have no VGPR copy, need no SGPR copy, and have the lowest VGPR demand. Operand
        0 loses ties, because the others determine whether the 32-bit encoding, and thus its literal, is
        available.
        """
        operand = instr.operands[index]
        is_free = Feature.VOP3_LITERAL in self.cpu.features or self._find_sgpr_operand(operand) is not None
        demand = (
            self._vgpr_demand[operand[0]]
            if len(instr.operands) > 2 or self._get_bus_capacity(instr) < 2
            else 0
        )
        return operand in self.copies[VGPR], not is_free, demand, -len(operand), -index

    def _can_encode_literal(self, instr: MachineInstr, index: int, value: int) -> bool:
        if instr.selectors or not is_encodable_literal(value, instr.opcode.operands[index].bits):
            return False
        if Feature.VOP3_LITERAL in self.cpu.features:
            return True
        return index == 0 and has_short_encoding(instr, self.forms[instr.opcode].encoding, self.cpu)

    def _commute_operands(self, instr: MachineInstr) -> None:
        """The short encodings need a VGPR as their second operand."""
        commuted_opcode, operands = self.commuted_opcodes.get(instr.opcode), instr.operands
        if commuted_opcode and not _is_in_bank(VGPR, operands[1]) and _is_in_bank(VGPR, operands[0]):
            instr.opcode = commuted_opcode
            operands[0], operands[1] = operands[1], operands[0]

    def _copy_to_bank(self, operand: Operand, bank: RegisterBank) -> Operand:
        """Return `operand` in registers of `bank`. Uses share a copy while it is in the LRU cache."""
        if _is_in_bank(bank, operand):
            return operand
        copies = self.copies[bank]
        copy = copies[operand] = copies.pop(operand, ()) or self._emit_copy(operand, bank)
        if len(copies) > self.max_copies[bank]:
            del copies[next(iter(copies))]
        return copy

    def _emit_copy(self, operand: Operand, bank: RegisterBank) -> Operand:
        if len(operand) == 1:
            return (self._emit_move(operand[0], bank),)
        if len(operand) == 2 and bank is SGPR:
            value = get_signed_constant(operand, 64)
            if value is not None and (
                is_inline_constant(value, 64, self.cpu) or is_encodable_literal(value, 64)
            ):
                self.instructions.append(create_instruction("s_mov_b64", operand))
                return self.instructions[-1].results[0]
        split_index = 2 if len(operand) > 2 else 1
        return self._copy_to_bank(operand[:split_index], bank) + self._copy_to_bank(
            operand[split_index:], bank
        )

    def _emit_move(self, part: OperandPart, bank: RegisterBank) -> Register:
        is_uniform = isinstance(part, int) or part.is_uniform
        assert is_uniform or bank is VGPR, "a divergent value cannot be copied to an SGPR"
        copy = Register(bank, is_uniform)
        self.instructions.append(create_move(copy, part))
        return copy


def _is_valu(instr: MachineInstr) -> bool:
    kinds = instr.opcode.operands
    return bool(kinds) and kinds[0].bank is VGPR and kinds[0].allows_constant
