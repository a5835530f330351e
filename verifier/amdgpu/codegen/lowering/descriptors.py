"""Builds the buffer descriptors through which gfx700 and gfx803 access global memory."""

from verifier.amdgpu.isa.memory_opcodes import ACCESSES_BY_OPCODE, AddressingMode
from verifier.amdgpu.isa.opcode import SGPR
from verifier.amdgpu.mir.machine_function import (
    UNASSIGNED,
    MachineBasicBlock,
    MachineFunction,
    MachineInstr,
    Operand,
    OperandPart,
    Register,
    create_instruction,
)

#: This many low one bits in a descriptor's upper half encode the maximum size and llc's data format. They also
#: fill the component selectors, which untyped accesses ignore.
_UPPER_HALF_ONE_BITS = 48
_DESCRIPTOR_OPERAND = -2  # the operand index of the descriptor


def complete_descriptors(machine_function: MachineFunction) -> None:
    """Add the upper half to each descriptor operand that has only a base address.

    A descriptor reuses the upper half of a dead one, unless the two registers after its base are free.
    """
    block = machine_function.get_single_block("descriptor construction")
    last_read: dict[object, int] = {
        reg: index for index, instr in enumerate(block.instructions) for reg in instr.list_uses()
    }
    users = {
        index: instr for index, instr in enumerate(block.instructions) if _has_incomplete_descriptor(instr)
    }
    last_use = {instr.operands[_DESCRIPTOR_OPERAND]: index for index, instr in users.items()}
    adjacent_registers = _find_adjacent_registers(machine_function, block)
    descriptors: dict[Operand, Operand] = {}
    free_upper_halves: list[Operand] = []
    instructions = []
    for index, instr in enumerate(block.instructions):
        if index in users:
            base = instr.operands[_DESCRIPTOR_OPERAND]
            if base not in descriptors:
                next_registers = adjacent_registers.get(base)
                is_in_place = next_registers is not None and all(
                    last_read.get(reg, -1) < index for reg in next_registers
                )
                low, high = base, free_upper_halves.pop() if free_upper_halves and not is_in_place else None
                if not is_in_place and all(isinstance(part, Register) and part.bank is SGPR for part in base):
                    instructions.append(create_instruction("s_mov_b64", base))
                    low = instructions[-1].results[0]
                if high is None:
                    instructions.append(create_instruction("s_bfm_b64", (_UPPER_HALF_ONE_BITS,), (0,)))
                    high = instructions[-1].results[0]
                descriptors[base] = low + high
            instr.operands[_DESCRIPTOR_OPERAND] = descriptors[base]
            if last_use[base] == index and all(
                last_read.get(part, -1) <= index for part in descriptors[base][:2]
            ):
                free_upper_halves.append(descriptors[base][2:])
        instructions.append(instr)
    block.instructions = instructions


def _has_incomplete_descriptor(instr: MachineInstr) -> bool:
    access = ACCESSES_BY_OPCODE.get(instr.opcode)
    return bool(
        access
        and access.mode.encoding is AddressingMode.BUFFER.encoding
        and len(instr.operands[_DESCRIPTOR_OPERAND]) == 2
    )


def _find_adjacent_registers(
    machine_function: MachineFunction, block: MachineBasicBlock
) -> dict[tuple[OperandPart, ...], tuple[Register, ...]]:
    """Map each SGPR pair that can start a descriptor without a copy to the values in the next two registers."""
    argument_sgprs = {
        reg.number: reg for reg in machine_function.arguments if reg.bank is SGPR and reg.number != UNASSIGNED
    }
    adjacent_registers: dict[tuple[OperandPart, ...], tuple[Register, ...]] = {
        (reg, argument_sgprs[number + 1]): tuple(
            [argument_sgprs[index] for index in (number + 2, number + 3) if index in argument_sgprs]
        )
        for number, reg in argument_sgprs.items()
        if number % 4 == 0 and number + 1 in argument_sgprs
    }
    single_results: set[OperandPart] = set()
    for instr in block.instructions:
        for result in instr.results:
            if len(result) == 1:
                single_results.add(result[0])
            elif result[0].bank is SGPR:
                adjacent_registers.update(
                    {
                        result[index : index + 2]: result[index + 2 : index + 4]
                        for index in range(0, len(result), 4)
                    }
                )
        if _has_incomplete_descriptor(instr) and single_results.issuperset(
            instr.operands[_DESCRIPTOR_OPERAND]
        ):
            adjacent_registers[instr.operands[_DESCRIPTOR_OPERAND]] = ()
    return adjacent_registers
