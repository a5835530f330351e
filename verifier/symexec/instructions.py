"""Integer operations, vectors and aggregates."""

from collections.abc import Sequence
from itertools import accumulate

from verifier.ir.instructions import (
    ExtractElementInst,
    ExtractValueInst,
    GenericOperation,
    InsertElementInst,
    InsertValueInst,
    Instruction,
    ShuffleVectorInst,
)
from verifier.ir.types import PointerType
from verifier.ir.values import AggregateConstant, Argument
from verifier.ops.integer import OPS
from verifier.ops.op import InstructionContext, Op
from verifier.symexec.float_dispatch import apply_fast_math_flags
from verifier.symexec.pointer_comparisons import prepare_pointer_comparison
from verifier.symexec.state import CaptureKind, InstructionHandlers, State
from verifier.symexec.types import find_member_lanes, list_scalar_types
from verifier.symexec.values import (
    Lane,
    Lanes,
    SymbolicValue,
    create_poison_lane,
    derive_value,
    get_width,
    select_lane,
)
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term


def apply_scalar_op(op: Op, flags: int, result_width: int, *operands: Lane) -> Lane:
    """The result of an `op` that has no undefined behaviour."""
    context = InstructionContext(flags, (result_width,))
    return Lane(*op.apply_semantics(context, [operand.state_value for operand in operands]).values[0])


def apply_op(
    state: State, instruction: Instruction, op: Op, flags: int, operands: Sequence[SymbolicValue]
) -> SymbolicValue:
    """Applies `op` to each lane. The lanes of a second result follow all those of the first."""
    widths = state.list_lane_widths(instruction.type)
    if op is OPS["freeze"]:
        return state.nondeterminism.freeze_value(operands[0], instruction.name)
    if op is OPS["select"]:
        conditions, true_lanes, false_lanes = (operand.lanes for operand in operands)
        conditions *= len(true_lanes) // len(conditions)
        lanes = [
            select_lane(condition.bits, if_true, if_false).add_poison(condition.poison)
            for condition, if_true, if_false in zip(conditions, true_lanes, false_lanes, strict=True)
        ]
        return derive_value(lanes, operands)
    context = InstructionContext(flags, tuple(widths[:: len(operands[0].lanes)]))
    effects = [
        op.apply_semantics(context, [lane.state_value for lane in lanes])
        for lanes in zip(*[operand.lanes for operand in operands], strict=True)
    ]
    state.add_ub(d.build_disjunction(effect.ub for effect in effects))
    lanes = [Lane(*effect.values[index]) for index in range(len(op.result_types)) for effect in effects]
    if (expand_division := state.environment.expand_division) and op.name in ("udiv", "urem", "sdiv", "srem"):
        for index, (x, y) in enumerate(zip(operands[0].lanes, operands[1].lanes, strict=True)):
            if (expansion := expand_division(op.name, x.bits, y.bits)) is not None:
                lanes[index] = lanes[index]._replace(bits=expansion)
    return derive_value(lanes, operands)


def _execute_generic_operation(state: State, instruction: GenericOperation) -> SymbolicValue:
    operands, op = state.use_operands(instruction), instruction.generic_op
    if instruction.opcode == "icmp" and isinstance(instruction.operands[0].type.scalar_type, PointerType):
        is_equality = op in (OPS["icmp eq"], OPS["icmp ne"]) and not instruction.flags
        for operand, value, other_value in zip(instruction.operands, operands, operands[::-1], strict=True):
            for lane, other in zip(value.lanes, other_value.lanes, strict=True):
                # Comparing an argument plus an offset with null reveals the address of the argument.
                is_null_test = is_equality and isinstance(operand, Argument) and t.is_const(other.bits, 0)
                state.add_capture(CaptureKind.NULL_TEST if is_null_test else CaptureKind.ADDRESS, lane)
        operands = prepare_pointer_comparison(state, instruction, operands, is_equality)
    result = apply_op(state, instruction, op, instruction.flags, operands)
    return apply_fast_math_flags(state, instruction, instruction.fast_math, result)


def _match_index(index: Lane, lane_count: int) -> tuple[list[Term], Term]:
    """Whether `index` selects each lane, and whether it is poison or out of range."""
    width = get_width(index.bits)
    matches = [FALSE if number >> width else t.eq(index.bits, number) for number in range(lane_count)]
    return matches, index.poison | ~d.build_disjunction(matches)


def _execute_extractelement(state: State, instruction: Instruction) -> SymbolicValue:
    vector, index = operands = state.use_operands(instruction)
    matches, is_invalid = _match_index(index.lanes[0], len(vector.lanes))
    result = vector.lanes[0]
    for is_match, lane in zip(matches, vector.lanes, strict=True):
        result = select_lane(is_match, lane, result)
    return derive_value([result.add_poison(is_invalid)], operands)


def _execute_insertelement(state: State, instruction: Instruction) -> SymbolicValue:
    vector, element, index = operands = state.use_operands(instruction)
    matches, is_invalid = _match_index(index.lanes[0], len(vector.lanes))
    lanes = [
        select_lane(is_match, element.lanes[0], lane).add_poison(is_invalid)
        for is_match, lane in zip(matches, vector.lanes, strict=True)
    ]
    return derive_value(lanes, operands)


def _execute_shufflevector(state: State, instruction: Instruction) -> SymbolicValue:
    """Each lane of the result is a use of its own, so the lanes of a splat of undef may differ."""
    *vectors, mask = instruction.operands
    lane_count = len(list_scalar_types(mask.type))
    elements = mask.elements if isinstance(mask, AggregateConstant) else (mask,) * lane_count
    inputs = [
        SymbolicValue((lane,), operand.undef_variables)
        for operand in map(state.use_value, vectors, range(2))
        for lane in operand.lanes
    ]
    poison = SymbolicValue((create_poison_lane(get_width(inputs[0].lanes[0].bits)),))
    parts = [
        poison
        if element.const is None
        else state.nondeterminism.refresh_value(inputs[element.const], ("", index))
        for index, element in enumerate(elements)
    ]
    return derive_value([part.lanes[0] for part in parts], parts)


def _execute_extractvalue(state: State, instruction: ExtractValueInst) -> SymbolicValue:
    operands = state.use_operands(instruction)
    member = find_member_lanes(instruction.operands[0].type, instruction.indices)
    return derive_value(operands[0].lanes[member], operands)


def _execute_insertvalue(state: State, instruction: InsertValueInst) -> SymbolicValue:
    aggregate, member = operands = state.use_operands(instruction)
    lanes = list(aggregate.lanes)
    lanes[find_member_lanes(instruction.type, instruction.indices)] = member.lanes
    return derive_value(lanes, operands)


def regroup_lanes(lanes: Lanes, result_widths: Sequence[int]) -> Lanes:
    """The bits of `lanes`, the first lowest, as other lanes. One is poison if any lane that it overlaps is."""
    results, lane_width = [], get_width(lanes[0].bits)
    for start, width in zip(accumulate(result_widths, initial=0), result_widths, strict=False):
        overlapped = range(start // lane_width, (start + width - 1) // lane_width + 1)
        parts = []
        for index in overlapped:
            low, high = max(start, index * lane_width), min(start + width, (index + 1) * lane_width)
            parts.append(d.extract(lanes[index].bits, low - index * lane_width, high - low))
        results.append(
            Lane(d.concat(*parts), d.build_disjunction(lanes[index].poison for index in overlapped))
        )
    return tuple(results)


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict(
    {
        GenericOperation: _execute_generic_operation,
        ExtractElementInst: _execute_extractelement,
        InsertElementInst: _execute_insertelement,
        ShuffleVectorInst: _execute_shufflevector,
        ExtractValueInst: _execute_extractvalue,
        InsertValueInst: _execute_insertvalue,
    }
)
