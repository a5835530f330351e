"""Predicts which of the results that the IR allows llc chooses. A wrong prediction loses a proof, but is sound."""

from verifier.amdgpu.isa.float_opcodes import has_unfused_mad
from verifier.amdgpu.isa.float_semantics import FLOAT, HALF, ModeRegister
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, Subtarget
from verifier.ir.instructions import CallInst, CastInst, FloatOperation, Instruction
from verifier.ir.values import FloatConstant, Value
from verifier.ops import float_bits as bits
from verifier.ops.op import FastMathFlag
from verifier.symexec.state import State
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

#: An operation on negated operands gives the negated result of its key, apart from the signs of zeros and NaNs.
NEGATED_OPERATIONS = frozendict(
    {name: name for name in ("fadd", "fsub", "fma", "fmuladd", "canonicalize")}
    | {
        a + suffix: b + suffix
        for a, b in (("min", "max"), ("max", "min"))
        for suffix in ("num", "imum", "imumnum")
    }
)


def has_fast_fma(subtarget: Subtarget) -> bool:
    return subtarget.family not in (GFX7, GFX8)


def prefers_fma(subtarget: Subtarget, format: FloatFormat, mode: ModeRegister) -> bool:
    if format is HALF:
        return subtarget.family not in (GFX6, GFX7) and bool(mode.denormal_mode_16_64)
    if format is FLOAT and not mode.denormal_mode_32 and has_unfused_mad(subtarget):
        return "dl-insts" in subtarget.llvm_features
    return format is not FLOAT or has_fast_fma(subtarget)


def _is_negation(value: Value | Instruction) -> bool:
    if not isinstance(value, FloatOperation):
        return False
    first = value.operands[0]
    is_negative_zero = isinstance(first, FloatConstant) and first.name.startswith(
        ("-0.000000e+00", "0xH8000")
    )
    return value.opcode == "fneg" or (value.opcode == "fsub" and is_negative_zero)


def _has_source_modifiers(user: Instruction) -> bool:
    if isinstance(user, CastInst):
        return user.opcode != "bitcast"
    return isinstance(user, FloatOperation | CallInst) and user.opcode not in ("fdiv", "frem")


def is_negation_folded(instruction: Instruction) -> bool:
    """Whether llc moves an `fneg` of the result of `instruction` to its operands."""
    users = [user for result in instruction.results for user in result.users]
    for negation in filter(_is_negation, users):
        is_free = all(_has_source_modifiers(user) for result in negation.results for user in result.users)
        if not is_free and all(map(_has_source_modifiers, users)):
            return True
    return False


def is_in_ternary_extremum(subtarget: Subtarget, instruction: Instruction, format: FloatFormat) -> bool:
    """Whether `instruction`, a `minnum` or a `maxnum`, becomes part of `v_min3` or `v_max3`."""

    def is_combined(inner: Value | Instruction, outer: Value | Instruction) -> bool:
        if not (isinstance(inner, CallInst) and isinstance(outer, CallInst) and inner.has_one_use()):
            return False
        names = {inner.intrinsic_name, outer.intrinsic_name}
        return len(names) == 1 and names <= {"llvm.minnum", "llvm.maxnum"} and not inner.type.lane_count

    if not (format is FLOAT or (format is HALF and subtarget.family is not GFX8)):
        return False
    return any(is_combined(operand, instruction) for operand in instruction.operands) or any(
        is_combined(instruction, user) for result in instruction.results for user in result.users
    )


def find_contraction(
    state: State, instruction: Instruction, lane_index: int, format: FloatFormat, operands: list[Term]
) -> list[Term] | None:
    """Returns the operands of an fma that may replace `instruction`, an `fadd` or `fsub` with `contract`."""
    candidates = []
    for index, value in enumerate(instruction.operands):
        is_negated = instruction.opcode == "fsub" and index == 1
        if isinstance(value, FloatOperation) and value.opcode == "fneg":
            value, is_negated = value.operands[0], not is_negated
        element_index = lane_index
        if isinstance(value, Instruction) and value.opcode == "extractelement":
            vector, position = value.operands
            if position.const is not None and position.const < vector.type.lane_count:
                value, element_index = vector, position.const
        if not isinstance(value, FloatOperation) or not value.fast_math & FastMathFlag.CONTRACT:
            continue
        is_doubling = value.opcode == "fadd" and value.operands[0] is value.operands[1]
        if value.block is instruction.block and (value.opcode == "fmul" or is_doubling):
            a, b = (state.use_value(factor).lanes[element_index].bits for factor in value.operands)
            b = b.coerce_operand(format.one + format.min_normal) if is_doubling else b
            addend = operands[1 - index]
            addend = bits.flip_sign(addend) if instruction.opcode == "fsub" and index == 0 else addend
            candidates.append(
                ((is_doubling, len(value.users)), [bits.flip_sign(a) if is_negated else a, b, addend])
            )
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None
