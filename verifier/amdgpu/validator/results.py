"""Assigns the bits of a returned value to the registers of the calling convention."""

from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.emulator.call import get_register_unit
from verifier.ir.function import Function
from verifier.ir.instructions import InsertElementInst, InsertValueInst, ReturnInst, ShuffleVectorInst
from verifier.ir.values import POISON, UNDEF, AggregateConstant, Value
from verifier.ops.op import StateValue
from verifier.symexec.state import State
from verifier.symexec.types import find_member_lanes, list_scalar_types
from verifier.symexec.values import get_width
from verifier.terms import derived as d
from verifier.terms import term as t


class ResultPiece(NamedTuple):
    """The bits of `unit` from `low_bit` must equal `value`. A scalar register has the first active lane's value."""

    unit: str
    low_bit: int
    value: StateValue


def is_undefined_lane(value: Value, lane: int) -> bool:
    """Whether the scalar at index `lane` of `value` is a copy of an undef or poison constant."""
    while value.shape not in (UNDEF, POISON):
        match value:
            case AggregateConstant():
                for element in value.elements:
                    if lane < (lane_count := len(list_scalar_types(element.type))):
                        break
                    lane -= lane_count
                value = element
            case InsertValueInst():
                member = find_member_lanes(value.type, value.indices)
                is_inserted = member.start <= lane < member.stop
                value, lane = value.operands[is_inserted], lane - member.start * is_inserted
            case InsertElementInst() if (index := value.operands[2].const) is not None:
                value, lane = (value.operands[1], 0) if index == lane else (value.operands[0], lane)
            case ShuffleVectorInst():
                mask = value.operands[2]
                if (
                    index := (mask.elements[lane] if isinstance(mask, AggregateConstant) else mask).const
                ) is None:
                    return True
                operand_index, lane = divmod(index, len(list_scalar_types(value.operands[0].type)))
                value = value.operands[operand_index]
            case _:
                return False
    return True


def list_result_pieces(function: Function, abi: FunctionABI, state: State) -> list[ResultPiece]:
    """Return a piece for each scalar in each register. A scalar that is undef at every return has none."""
    returned_values = [
        operand
        for block in function.blocks
        if isinstance(block.terminator, ReturnInst)
        for operand in block.terminator.operands
    ]
    is_extended = any(part.extension for part in abi.result_parts)  # The extension of undef is not undef.
    pieces, end = [], 0
    for index, lane in enumerate(state.return_value.lanes if state.return_value else ()):
        start, end = end, end + get_width(lane.bits)
        if not is_extended and all(is_undefined_lane(value, index) for value in returned_values):
            continue
        for part in abi.result_parts:
            low, high = max(start, part.low_bit), min(end, part.low_bit + part.width)
            if low < high:
                bits = d.extract(lane.bits, low - start, high - low)
                if part.extension:
                    bits = (t.sext if part.extension == "sext" else t.zext)(bits, 32)
                unit = get_register_unit(part.location)
                pieces.append(ResultPiece(unit, low - part.low_bit, StateValue(bits, lane.poison)))
    return pieces
