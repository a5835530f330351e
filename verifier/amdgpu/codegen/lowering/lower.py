"""Lowers selected IR to machine IR over virtual registers."""

from collections.abc import Sequence

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.abi.subset import create_unsupported_error, list_instructions_within_limit
from verifier.amdgpu.codegen.lowering.arguments import IdRegister
from verifier.amdgpu.codegen.lowering.descriptors import complete_descriptors
from verifier.amdgpu.codegen.lowering.kernarg import load_arguments
from verifier.amdgpu.codegen.lowering.merging import AccessSlice
from verifier.amdgpu.isa.memory_opcodes import OPCODES_BY_ACCESS, AddressingMode, MemoryAccessKind
from verifier.amdgpu.isa.opcode import SGPR
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.isa.registers import PhysicalRegister, count_dwords
from verifier.amdgpu.mir.machine_function import (
    MachineFunction,
    MachineInstr,
    Operand,
    Register,
    create_instruction,
    create_virtual_registers,
    split_constant,
)
from verifier.ir.attributes import Range, ValueAttributes
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction
from verifier.ir.types import VOID, get_integer_type
from verifier.ir.values import POISON, Value

#: Operations that only alias registers. A register never holds undef or poison, so `freeze` is one of them.
FREE_OPS = frozenset({"split", "join", "trunc", "anyext", "freeze"})


class SelectedMemoryInst(Instruction):
    """A selected memory instruction in the IR. Each dword that it loads or stores is a separate value.

    The operands are those of the addressing mode, then the data. A 64-bit buffer operand is a descriptor's
    base.
    """

    __slots__ = ("access", "address_operand_count", "footprint", "modifiers", "offset", "ranges")
    opcode = "memory"

    def __init__(
        self, access: MemoryAccessKind, address: Sequence[Value], offset: int, data: Sequence[Value] = ()
    ):
        super().__init__(VOID if data else get_integer_type(32), (*address, *data))
        self.access, self.address_operand_count, self.offset, self.modifiers = (
            access,
            len(address),
            offset,
            "",
        )
        self.footprint: Sequence[AccessSlice] = ()
        self.ranges: tuple[tuple[Range, ...], ...] = ()
        if data:
            return
        self.add_results((32,) * count_dwords(access.bits))
        if access.bits < 32:
            low = -(1 << access.bits - 1) if access.is_signed else 0
            self.ranges = (((low, low + (1 << access.bits)),),)

    @property
    def value_attributes(self) -> ValueAttributes:
        return ValueAttributes(ranges=self.ranges)


def lower_to_machine_ir(function: Function, signature: FunctionABI) -> MachineFunction:
    return _FunctionLowering(function).lower_function(signature)


class _FunctionLowering:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.machine_function = MachineFunction(function)
        self.block = self.machine_function.add_block()  # `check_subset` admits only one.
        self.value_parts: dict[Value, Operand] = {}
        self.has_buffers = False

    def lower_function(self, signature: FunctionABI) -> MachineFunction:
        machine_function, kernarg_registers = self.machine_function, self._lower_arguments(signature)
        *body, ret = list_instructions_within_limit(self.function)
        for instruction in body:
            self._lower_instruction(instruction)
        for value in ret.operands:
            for number, part in enumerate(self._lower_operand(value)):
                machine_function.outputs[PhysicalRegister(signature.convention.result_bank, number)] = part
        if signature.kernel:
            load_arguments(machine_function, signature.kernel, kernarg_registers)
        if self.has_buffers:
            complete_descriptors(machine_function)
        return machine_function

    def _lower_arguments(self, signature: FunctionABI) -> dict[int, Register]:
        """Create the registers of each used argument, and return those of kernel arguments by kernarg offset."""
        kernarg_registers: dict[int, Register] = {}
        for index, argument in enumerate(self.function.arguments):
            if not argument.users:
                continue
            if signature.kernel and not isinstance(argument, IdRegister):
                first = signature.kernel.offsets[index] & -4
                offsets = range(first, first + argument.width // 8, 4)
                regs = [kernarg_registers.setdefault(offset, Register(SGPR, True)) for offset in offsets]
            else:
                if isinstance(argument, IdRegister):
                    file, first = argument.location
                    register_locations = tuple(
                        [
                            PhysicalRegister(file, first + part_index)
                            for part_index in range(count_dwords(argument.width))
                        ]
                    )
                else:
                    register_locations = signature.argument_registers[index]
                regs = [Register(bank, bank is SGPR, number) for bank, number in register_locations]
                self.machine_function.arguments += regs
            self.value_parts[argument] = tuple(regs)
        return kernarg_registers

    def _lower_operand(self, value: Value) -> Operand:
        """Return the parts of `value`. Poison is refined to zero."""
        if value.instruction or value in self.value_parts:
            return self.value_parts[value]
        assert value.const is not None or value.shape is POISON
        return split_constant(value.const or 0, value.width)

    def _lower_instruction(self, instruction: Instruction) -> None:
        value_parts = self.value_parts
        operands = [value_parts.get(value) or self._lower_operand(value) for value in instruction.operands]
        if instruction.op is None:
            assert isinstance(instruction, SelectedMemoryInst)
            if instruction.access.is_store or instruction.is_used():
                self._lower_memory_access(instruction, operands)
        elif instruction.op.is_machine_opcode:
            operand_count = len(OPCODES[instruction.op.name].operands)
            instr = create_instruction(instruction.op.name, *operands[:operand_count])
            if len(operands) > operand_count:
                instr.selectors = tuple(
                    [
                        self._get_sdwa_selector(instruction, value)
                        for value in instruction.operands[operand_count:]
                    ]
                )
            instr.origin = instruction.origin
            self.block.instructions.append(instr)
            value_parts[instruction] = instr.results[0]
            if len(instruction.results) > 1:
                value_parts.update(zip(instruction.results, instr.results, strict=False))
        else:
            self._lower_free_op(instruction, instruction.op.name, operands)

    def _get_sdwa_selector(self, instruction: Instruction, value: Value) -> int:
        if value.const is None:
            raise create_unsupported_error(self.function, instruction, "a non-constant SDWA selector")
        return value.const

    def _lower_free_op(self, instruction: Instruction, name: str, operands: list[Operand]) -> None:
        source = instruction.operands[0]
        if name not in FREE_OPS or (name != "freeze" and not _is_register_alias(name, instruction, source)):
            type_suffix = (
                f" to {instruction.type}"
                if instruction.width not in (1, source.width) and name != "select"
                else ""
            )
            raise create_unsupported_error(
                self.function, instruction, f"'{name}' on {source.type}{type_suffix}"
            )
        source_parts = sum(operands, ())
        dword_count = count_dwords(instruction.width)
        for index, result in enumerate(instruction.results):
            self.value_parts[result] = source_parts[index * dword_count : (index + 1) * dword_count]

    def _lower_memory_access(self, instruction: SelectedMemoryInst, operands: list[Operand]) -> None:
        access, address = instruction.access, operands[: instruction.address_operand_count]
        opcode = OPCODES_BY_ACCESS[access]
        if access.is_store:
            address.insert(
                access.mode.get_data_operand_index(), sum(operands[instruction.address_operand_count :], ())
            )
        results = [
            create_virtual_registers(kind, access.mode is AddressingMode.SCALAR) for kind in opcode.results
        ]
        instr = MachineInstr(
            opcode,
            results,
            address,
            offset=instruction.offset,
            modifiers=instruction.modifiers,
            origin=instruction.origin,
        )
        instr.footprint = instruction.footprint
        self.block.instructions.append(instr)
        self.has_buffers |= access.mode.encoding is AddressingMode.BUFFER.encoding
        for result in results:
            self.value_parts.update(zip(instruction.results, zip(result), strict=True))


def _is_register_alias(name: str, instruction: Instruction, source: Value) -> bool:
    """Whether the results of `instruction` are whole registers of `source`, and neither side is an i1."""
    min_width, max_width = sorted((instruction.width, source.width))
    return min_width % 32 == 0 if name in ("split", "join") else min_width > 1 and max_width <= 32
