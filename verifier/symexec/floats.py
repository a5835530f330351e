"""Floating-point instructions, intrinsics and library functions. `verifier.ops.floating` has their semantics.

`reassoc`, `arcp`, `contract` and `afn` allow rewrites, and have no semantics of their own. An instruction with one
executes exactly, which is one of its behaviours. That is an approximation in a source. For a target, the client must
check `State.float_steps`.
"""

from collections.abc import Sequence
from functools import partial

from verifier.ir.instructions import CallInst, CastInst, FloatOperation, Instruction
from verifier.ir.types import FloatType, Type
from verifier.ir.values import Value
from verifier.ops import float_bits
from verifier.ops.float_choices import TARGET_PAYLOAD
from verifier.ops.floating import (
    FLOAT_OPS,
    FLUSH_MODE_WIDTH,
    DenormalMode,
    FloatContext,
    FloatOp,
    FlushMode,
    build_flag_poison,
)
from verifier.ops.op import POISON_FLAGS, REWRITE_FLAGS, Flag, get_fast_math_names
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import NotModelledError
from verifier.symexec.float_undef import OperandUndef, find_operand_undef, record_undef_nan
from verifier.symexec.nondeterminism import PerUseChoice, UndefOrigin
from verifier.symexec.state import FloatStep, State
from verifier.symexec.types import get_float_format, list_scalar_types
from verifier.symexec.values import Lane, SymbolicValue, derive_value
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import TRUE, Term

#: Function attributes that act as fast-math flags on every instruction.
FAST_MATH_ATTRIBUTES = (
    "unsafe-fp-math", "no-nans-fp-math", "no-infs-fp-math", "no-signed-zeros-fp-math", "approx-func-fp-math",
)  # fmt: skip
_REDUCTIONS = frozendict(
    fadd="fadd", fmul="fmul", fmin="minnum", fmax="maxnum", fminimum="minimum", fmaximum="maximum"
)


def _parse_flush_mode(text: str, direction: str, format_name: str) -> Term:
    """A dynamic mode is an input of both functions. Its fourth value acts as `preserve-sign`."""
    if text == "dynamic":
        return t.var(f"denormal {direction} mode{format_name}", FLUSH_MODE_WIDTH)
    if (name := (text or "ieee").upper().replace("-", "_")) not in FlushMode.__members__:
        raise NotModelledError(f"the denormal mode '{text}'")
    return t.const(FlushMode[name], FLUSH_MODE_WIDTH)


def get_denormal_mode(state: State, format: FloatFormat) -> DenormalMode:
    strings = state.function.attributes.strings
    is_separate = format.name == "float" and "denormal-fp-math-f32" in strings
    output, _, input = strings.get("denormal-fp-math" + "-f32" * is_separate, "").partition(",")
    suffix = " of float" * is_separate
    mode = DenormalMode(
        _parse_flush_mode(output, "output", suffix), _parse_flush_mode(input or output, "input", suffix)
    )
    state.dynamic_denormal_modes.update(dict.fromkeys(t.collect_variables(mode)))
    return mode


def _check_environment(state: State, instruction: Instruction, op: FloatOp) -> None:
    if not state.environment.has_floating_point:
        raise NotModelledError(f"floating point ('{instruction.opcode}')")
    if state.environment.apply_float_operation and "denormal_fpenv" not in state.function.attributes:
        return  # A function with `strictfp` has only constrained operations, whose handlers check their metadata.
    attribute_sets = [state.function.attributes]
    if isinstance(instruction, CallInst):
        attribute_sets.append(instruction.call_site.function_attributes)
    for name in () if op.is_bitwise else ("strictfp", "denormal_fpenv"):
        if any(name in attributes for attributes in attribute_sets):
            raise NotModelledError(f"floating point with the attribute '{name}'")


def _create_choice(
    state: State,
    instruction: Instruction,
    operand_undef: OperandUndef | None,
    undef_variables: dict[Term, None],
    width: int,
) -> Term:
    """The choice is made once, like a `freeze`, unless an operand is undef. Then it is one of `undef_variables`."""
    nondeterminism, uses = state.nondeterminism, ((instruction.name, -1),)
    frozen_variable = nondeterminism.create_variable(width, UndefOrigin(None, uses))
    nondeterminism.frozen_variables.append(frozen_variable)
    state.float_choices.append(frozen_variable)
    if operand_undef is None:
        return frozen_variable
    origin = UndefOrigin(PerUseChoice(frozen_variable, operand_undef.inputs), uses)
    variable = nondeterminism.create_variable(width, origin)
    undef_variables[variable] = None
    nondeterminism.dependent_choices[frozen_variable] = operand_undef.condition
    state.add_approximation(
        "the sign or the payload of a floating-point result that depends on undef", operand_undef.is_inexact
    )
    return t.ite(operand_undef.condition, variable, frozen_variable)


def _find_format(scalar_type: Type) -> FloatFormat | None:
    return get_float_format(scalar_type) if isinstance(scalar_type, FloatType) else None


def describe_rewrite_flags(flags: int) -> str:
    names = get_fast_math_names(flags & REWRITE_FLAGS)
    return f"the fast-math flag{'s' * (len(names) > 1)} '{' '.join(names)}'"


def _record_step(
    state: State, instruction: Instruction, op: FloatOp, flags: int, operands: Sequence[Lane]
) -> None:
    state.float_steps.append(
        FloatStep(instruction, op.name, op.is_rounded, flags, tuple([lane.bits for lane in operands]))
    )
    if not op.is_bitwise:
        state.add_approximation("a target-specific NaN payload", d.ne(TARGET_PAYLOAD, 0))
    if not op.is_exact:
        state.add_approximation(f"the inexact function '{op.name}'", TRUE)
    if not state.environment.is_target:
        strings = state.function.attributes.strings
        for name in FAST_MATH_ATTRIBUTES:
            if strings.get(name) == "true":
                state.add_approximation(f'the attribute "{name}"', TRUE)
        if flags & REWRITE_FLAGS:
            state.add_approximation(describe_rewrite_flags(flags), TRUE)


def _apply_to_scalars(
    state: State,
    instruction: Instruction,
    op: FloatOp,
    flags: int,
    typed_lanes: Sequence[tuple[Type, Lane]],
    result_type: Type,
    undef_variables: dict[Term, None],
    private_nan_indices: tuple[int, ...] = (),
    condition_lanes: Sequence[Lane] = (),
    lane_index: int = 0,
) -> Lane:
    """`condition_lanes` are operands of `instruction` but not of `op`. Adds to `undef_variables`."""
    lanes = [lane for _, lane in typed_lanes]
    formats, result_format = tuple([_find_format(type) for type, _ in typed_lanes]), _find_format(result_type)
    operand_undef = find_operand_undef(
        state,
        [*zip(formats, lanes, strict=True), *[(None, lane) for lane in condition_lanes]],
        undef_variables,
    )
    context = FloatContext(
        flags,
        formats,
        result_format,
        state.get_scalar_width(result_type),
        partial(_create_choice, state, instruction, operand_undef, undef_variables),
        partial(get_denormal_mode, state),
        private_nan_indices,
    )
    if state.environment.apply_float_operation:
        return state.environment.apply_float_operation(state, op, context, lanes, instruction, lane_index)
    _record_step(state, instruction, op, flags, lanes)
    result = Lane(*op.apply_semantics(context, [lane.state_value for lane in lanes]))
    if operand_undef and result_format and op.propagates_nan:
        record_undef_nan(state, result, undef_variables, operand_undef.may_be_nan)
    return result


def _has_private_nan(value: Value, user: Instruction) -> bool:
    """Whether `value` has one use, and apart from its sign is the result of an operation that propagates NaNs.

    A use in another block may execute more often than the definition.
    """
    if not isinstance(value, FloatOperation | CastInst | CallInst) or not value.has_one_use():
        return False
    if value.block is not user.block:
        return False
    name = value.intrinsic_name.removeprefix("llvm.") if isinstance(value, CallInst) else value.opcode
    if name in ("fneg", "fabs"):
        return _has_private_nan(value.operands[0], user)
    return name in FLOAT_OPS and FLOAT_OPS[name].propagates_nan


def apply_to_lanes(
    state: State,
    instruction: Instruction,
    op: FloatOp,
    flags: int,
    types: Sequence[Type],
    operands: Sequence[SymbolicValue],
) -> SymbolicValue:
    """A scalar operand of a vector operation applies to every lane."""
    _check_environment(state, instruction, op)
    result_types = list_scalar_types(instruction.type)
    undef_variables = {variable: None for value in operands for variable in value.undef_variables}
    columns = [
        list(zip(list_scalar_types(type), value.lanes, strict=True)) * (len(result_types) // len(value.lanes))
        for type, value in zip(types, operands, strict=True)
        if value.lanes
    ]
    private_indices = tuple(
        [
            index
            for index, operand in enumerate(instruction.operands)
            if _has_private_nan(operand, instruction)
        ]
    )
    conditions: Sequence[Lane] = ()
    if instruction.opcode == "select" and undef_variables:
        condition = state.use_value(instruction.operands[0])
        conditions = condition.lanes * (len(result_types) // len(condition.lanes))
        undef_variables |= dict.fromkeys(condition.undef_variables)
    lanes = [
        _apply_to_scalars(
            state,
            instruction,
            op,
            flags,
            typed_lanes,
            result_type,
            undef_variables,
            private_indices,
            conditions[index : index + 1],
            index,
        )
        for index, (result_type, *typed_lanes) in enumerate(zip(result_types, *columns, strict=True))
    ]
    return SymbolicValue(tuple(lanes), tuple(undef_variables))


def apply_result_flags(
    state: State, instruction: Instruction, flags: int, value: SymbolicValue
) -> SymbolicValue:
    """The fast-math `flags` of a `select`, a `phi` or a call, applied to its result `value`."""
    return apply_to_lanes(state, instruction, FLOAT_OPS["copy"], flags, [instruction.type], [value])


def execute_instruction(state: State, instruction: FloatOperation | CastInst) -> SymbolicValue:
    name = (
        f"fcmp {instruction.predicate}"
        if isinstance(instruction, FloatOperation) and instruction.predicate
        else instruction.opcode
    )
    _check_environment(state, instruction, FLOAT_OPS[name])
    operands, types = state.use_operands(instruction), [operand.type for operand in instruction.operands]
    if (
        name == "fneg" and not instruction.fast_math
    ):  # Any format can be negated. A `ppc_fp128` is a sum of two.
        low_sign = (instruction.type.scalar_type.text == "ppc_fp128") << 63
        state.add_approximation("the bits of a negated ppc_fp128", t.const(bool(low_sign), 1))
        lanes = [Lane(float_bits.flip_sign(lane.bits) ^ low_sign, lane.poison) for lane in operands[0].lanes]
        return derive_value(lanes, operands)
    if instruction.flags & Flag.NNEG:
        operands = [
            derive_value([lane.add_poison(d.is_negative(lane.bits)) for lane in operands[0].lanes], operands)
        ]
    return apply_to_lanes(state, instruction, FLOAT_OPS[name], instruction.fast_math, types, operands)


def execute_call(op: FloatOp, implied_flags: int, state: State, call: CallInst) -> SymbolicValue:
    types = [argument.type for argument in call.arguments]
    return apply_to_lanes(state, call, op, call.fast_math | implied_flags, types, use_arguments(state, call))


def _execute_reduction(op: FloatOp, state: State, call: CallInst) -> SymbolicValue:
    """A sum or a product is sequential, from the start value. `nnan` and `ninf` do not apply to partial results."""
    _check_environment(state, call, op)
    operands, flags = use_arguments(state, call), call.fast_math
    lanes = [lane for value in operands for lane in value.lanes]
    undef_variables = {variable: None for value in operands for variable in value.undef_variables}

    def apply_to_group(group_flags: int, group: Sequence[Lane]) -> Lane:
        return _apply_to_scalars(
            state, call, op, group_flags, [(call.type, lane) for lane in group], call.type, undef_variables
        )

    if not op.is_rounded:
        result = apply_to_group(flags, lanes)
        return SymbolicValue((result,), tuple(undef_variables))
    result, format = lanes[0], get_float_format(call.type)
    for lane in lanes[1:]:
        result = apply_to_group(flags & ~POISON_FLAGS, [result, lane])
    is_excluded = d.build_disjunction(
        build_flag_poison(flags, format, lane.bits) for lane in (*lanes, result)
    )
    return SymbolicValue((result.add_poison(is_excluded),), tuple(undef_variables))


def execute_intrinsic(state: State, call: CallInst) -> SymbolicValue:
    name = call.intrinsic_name.removeprefix("llvm.")
    if name in FLOAT_OPS:
        return execute_call(FLOAT_OPS[name], 0, state, call)
    return _execute_reduction(FLOAT_OPS[_REDUCTIONS[name.removeprefix("vector.reduce.")]], state, call)
