"""Post-allocation moves and rewrites, which depend on physical register numbers."""

from collections.abc import Mapping, Sequence

from verifier.amdgpu.codegen.passes.operand_legalization import is_encodable_literal, is_inline_constant
from verifier.amdgpu.isa.opcode import SGPR, RegisterBank
from verifier.amdgpu.isa.opcodes import LOW_MAD, OPCODES
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.mir.hazards import has_addend_overlap, is_early_clobber
from verifier.amdgpu.mir.machine_function import (
    MachineFunction,
    MachineInstr,
    OperandPart,
    Register,
    create_move,
    get_signed_constant,
)
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import Unsupported

_SCALAR_MOVE = OPCODES["s_mov_b32"]


def create_output_moves(
    machine_function: MachineFunction, allocatable: Mapping[RegisterBank, Sequence[int]]
) -> list[MachineInstr]:
    """Sequentialize the parallel copy of the outputs to their locations. All other registers are dead."""
    pending = {
        destination: part
        for destination, part in machine_function.outputs.items()
        if _get_location(part) != destination
    }
    moves = []
    while pending:
        sources = {_get_location(part): part for part in pending.values()}
        destination = next((destination for destination in pending if destination not in sources), None)
        if destination is None:
            blocked = next(iter(pending))
            occupied = sources.keys() | machine_function.outputs.keys()
            free_numbers = [
                number
                for number in allocatable[blocked.bank]
                if PhysicalRegister(blocked.bank, number) not in occupied
            ]
            if not free_numbers:
                raise Unsupported(
                    f"no {blocked.bank.name} is free to break a copy cycle in the return value",
                    machine_function.source.get_span(),
                )
            scratch = Register(blocked.bank, number=free_numbers[0])
            moves.append(create_move(scratch, sources[blocked]))
            pending = {
                destination: scratch if _get_location(part) == blocked else part
                for destination, part in pending.items()
            }
        else:
            machine_function.outputs[destination] = output = Register(
                destination.bank, number=destination.number
            )
            moves.append(create_move(output, pending.pop(destination)))
    return moves


def _get_location(part: OperandPart) -> PhysicalRegister | None:
    return None if isinstance(part, int) else PhysicalRegister(part.file, part.number)


def split_overlapping_mads(instructions: list[MachineInstr], cpu: Subtarget) -> list[MachineInstr]:
    """Replaces each `LOW_MAD` that the allocator could not keep disjoint by a multiply and an add.

    The result is an early clobber, so it can hold the product without overwriting the addend.
    """
    if not is_early_clobber(LOW_MAD, cpu):
        return instructions
    result: list[MachineInstr] = []
    for instr in instructions:
        if has_addend_overlap(instr):
            low, (*factors, addend) = instr.results[0][0], instr.operands
            product = (Register(low.bank, low.is_uniform, low.number),)
            result.append(MachineInstr(OPCODES["v_mul_lo_u32"], [product], factors, origin=instr.origin))
            result.append(
                MachineInstr(OPCODES["v_add_u32"], [(low,)], [product, addend], origin=instr.origin)
            )
        else:
            result.append(instr)
    return result


def widen_moves(instructions: list[MachineInstr], cpu: Subtarget) -> list[MachineInstr]:
    """Merge adjacent `s_mov_b32` instructions that write an aligned pair into `s_mov_b64`."""
    widened: list[MachineInstr] = []
    for instr in instructions:
        if (
            instr.opcode is _SCALAR_MOVE
            and widened
            and widened[-1].opcode is _SCALAR_MOVE
            and (
                merged_move := _try_merge_moves(widened[-1], instr, cpu)
                or _try_merge_moves(instr, widened[-1], cpu)
            )
        ):
            widened[-1] = merged_move
        else:
            widened.append(instr)
    return widened


def _try_merge_moves(low: MachineInstr, high: MachineInstr, cpu: Subtarget) -> MachineInstr | None:
    """Aligned pairs are equal or disjoint, so neither move can read what the other writes."""
    destination, source = low.results[0] + high.results[0], low.operands[0] + high.operands[0]
    value = get_signed_constant(source, 64)
    is_encodable = (
        _is_aligned_sgpr_pair(*source)
        if value is None
        else is_inline_constant(value, 64, cpu) or is_encodable_literal(value, 64)
    )
    return (
        MachineInstr(OPCODES["s_mov_b64"], [destination], [source])
        if is_encodable and _is_aligned_sgpr_pair(*destination)
        else None
    )


def _is_aligned_sgpr_pair(low: OperandPart, high: OperandPart) -> bool:
    if isinstance(low, int) or isinstance(high, int):
        return False
    return low.bank is high.bank is SGPR and low.number % 2 == 0 and high.number == low.number + 1
