"""Fixes the IR's floating-point choices to those of the hardware, so that both sides usually build the same term."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from verifier.amdgpu.asm.float_mode import get_attribute_mode
from verifier.amdgpu.isa.float_conversions import (
    expand_from_int64,
    expand_to_int64,
    extend_bfloat,
    round_to_bfloat,
)
from verifier.amdgpu.isa.float_elementary import ELEMENTARY_FUNCTIONS, ElementaryExpander
from verifier.amdgpu.isa.float_expansions import FloatBuilder
from verifier.amdgpu.isa.float_semantics import (
    DOUBLE,
    FLOAT,
    HALF,
    ModeRegister,
    apply_ir_operation,
    expand_round,
    multiply_then_add,
    select_extremum,
)
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX12, Subtarget
from verifier.amdgpu.validator.float_division import compute_division_or_root
from verifier.amdgpu.validator.float_folds import (
    NEGATED_OPERATIONS,
    find_contraction,
    has_fast_fma,
    is_in_ternary_extremum,
    is_negation_folded,
    prefers_fma,
)
from verifier.amdgpu.validator.float_nondeterminism import record_other_results
from verifier.ir.instructions import FloatOperation, Instruction
from verifier.ops import float_arithmetic as arithmetic
from verifier.ops import float_bits as bits
from verifier.ops.floating import FloatContext, FloatOp, build_flag_poison
from verifier.ops.op import FastMathFlag
from verifier.symexec.environment import NotModelledError
from verifier.symexec.state import State
from verifier.symexec.values import Lane
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FORMATS
from verifier.terms.term import Term

NAN_ASSUMPTION = "the code does not depend on the sign or the payload of a NaN that an instruction computes"
ROUND_LEMMA = "LLVM's expansion of llvm.round rounds to nearest, ties away from zero"
CONVERSION_LEMMA = (
    "LLVM's expansions of conversions to and from i64, and from double to bfloat, round correctly"
)
ELEMENTARY_ASSUMPTION = "LLVM's sequences around v_sin, v_cos, v_exp and v_log are accurate enough"
_BFLOAT = FORMATS["bfloat"]
_UNMODELLED_OPERATIONS = ("frem", "lrint", "llrint", "lround", "llround")
_ATTRIBUTE_FLAGS = frozendict(
    {
        "no-nans-fp-math": FastMathFlag.NNAN,
        "no-infs-fp-math": FastMathFlag.NINF,
        "no-signed-zeros-fp-math": FastMathFlag.NSZ,
    }
)


def apply_device_operation(
    subtarget: Subtarget,
    assumptions: dict[str, None],
    restore_operand: Callable[[Term], Term],
    state: State,
    op: FloatOp,
    context: FloatContext,
    lanes: Sequence[Lane],
    instruction: Instruction,
    lane_index: int,
) -> Lane:
    """Returns one result that the IR allows, and records as approximations the inputs for which it allows others."""
    if not (op.is_exact or op.name in ELEMENTARY_FUNCTIONS) or op.name in _UNMODELLED_OPERATIONS:
        raise NotModelledError(f"the floating-point operation '{op.name}'")
    operands, poison = (
        [restore_operand(lane.bits) for lane in lanes],
        d.build_disjunction(lane.poison for lane in lanes),
    )
    if op.name in ("fptosi", "fptoui"):
        result = op.semantics(context, *operands)
        assert not isinstance(result, Term)
        poison |= result[1]
    if op.is_bitwise:
        value = op.semantics(context, *operands)
        assert isinstance(value, Term)
    else:
        strings = state.function.attributes.strings
        for name in ("denormal-fp-math", "denormal-fp-math-f32"):
            if not set(strings.get(name, "").split(",")) <= {"", "ieee", "preserve-sign"}:
                raise NotModelledError(f"the denormal mode '{strings[name]}'")
        for name, flag in _ATTRIBUTE_FLAGS.items():
            if strings.get(name) == "true":
                context = context._replace(flags=context.flags | flag)
        mode = get_attribute_mode(state.function)
        lowering = _Lowering(subtarget, assumptions, state, mode, instruction, lane_index)
        value = lowering.compute_result(op.name, context, operands)
        if context.result_format and context.operand_formats[0]:
            assumptions[NAN_ASSUMPTION] = None
    for format, term in zip(
        (*context.operand_formats, context.result_format), (*operands, value), strict=True
    ):
        if format:
            poison |= build_flag_poison(context.flags, format, term)
    record_other_results(subtarget, state, op, context, operands, value)
    return Lane(value, poison)


class _Lowering(NamedTuple):
    """Computes element `lane_index` of the result of `instruction` in the way that llc's code does."""

    subtarget: Subtarget
    assumptions: dict[str, None]
    state: State
    mode: ModeRegister
    instruction: Instruction
    lane_index: int

    def compute_result(self, name: str, context: FloatContext, operands: list[Term]) -> Term:
        formats = {*context.operand_formats, context.result_format}
        if not formats <= {None, HALF, _BFLOAT, FLOAT, DOUBLE}:
            raise NotModelledError(f"'{name}' in a format other than half, bfloat, float and double")
        if _BFLOAT in formats:
            return self._promote_bfloat(name, context, operands)
        if name in ("fdiv", "sqrt"):
            return compute_division_or_root(
                self.subtarget, self.assumptions, self.state, context, self.mode, operands
            )
        if name == "round":
            self.assumptions[ROUND_LEMMA] = None
            return expand_round(context.format, self.mode, *operands)
        if name in ELEMENTARY_FUNCTIONS:
            return self._expand_elementary(name, context, *operands)
        if (value := self._convert_int64(name, context, operands[0])) is not None:
            return value
        if name in NEGATED_OPERATIONS or name == "fmul":
            return self._fold_arithmetic(name, context, operands)
        name = f"{name}.sat" if name in ("fptosi", "fptoui") else name
        return apply_ir_operation(
            name, context.operand_formats, context.result_format or context.result_width, self.mode, *operands
        )

    def _promote_bfloat(self, name: str, context: FloatContext, operands: list[Term]) -> Term:
        """Rounding through a float is harmless, except for an fma or a wide integer."""
        format, width = context.format, operands[0].width
        assert isinstance(width, int)
        if self.mode[:2] != (3, 3) or name == "fma" or (name.endswith("itofp") and width > 24):
            raise NotModelledError(f"'{name}' of bfloat with these types and denormal modes")
        if name == "fptrunc":
            if format is DOUBLE:
                self.assumptions[CONVERSION_LEMMA] = None
            return round_to_bfloat(format, *operands)
        if name == "fpext" and context.result_format is FLOAT:
            return extend_bfloat(*operands)
        if name == "fmuladd":
            context = context._replace(operand_formats=(_BFLOAT, _BFLOAT))
            return self._promote_bfloat(
                "fadd", context, [self._promote_bfloat("fmul", context, operands[:2]), operands[2]]
            )
        *formats, result_format = (
            FLOAT if format is _BFLOAT else format
            for format in (*context.operand_formats, context.result_format)
        )
        promoted = context._replace(
            flags=context.flags & ~FastMathFlag.CONTRACT,
            operand_formats=tuple(formats),
            result_format=result_format,
        )
        operands = [extend_bfloat(a) if format else a for format, a in zip(formats, operands, strict=True)]
        value = self.compute_result(name, promoted, operands)
        return round_to_bfloat(FLOAT, value) if context.result_format is _BFLOAT else value

    def _expand_elementary(self, name: str, context: FloatContext, a: Term) -> Term:
        format, family = context.format, self.subtarget.family
        if format is DOUBLE:
            raise NotModelledError(f"'{name}' of a double")
        self.assumptions[ELEMENTARY_ASSUMPTION] = None
        is_approximate = bool(context.flags & FastMathFlag.AFN)
        is_promoted = format is HALF and (
            family in (GFX6, GFX7) or (name in ("exp", "exp10") and not is_approximate)
        )
        if is_promoted:
            format, a = FLOAT, apply_ir_operation("fpext", (HALF,), FLOAT, self.mode, a)
        expander = ElementaryExpander(
            FloatBuilder(format, self.mode),
            has_fast_fma(self.subtarget),
            family in (GFX6, GFX7, GFX8),
            is_approximate or (is_promoted and name.startswith("log")),
        )
        value = expander.expand_function(name, a, may_be_subnormal=not arithmetic.match_extension(format, a))
        return apply_ir_operation("fptrunc", (FLOAT,), HALF, self.mode, value) if is_promoted else value

    def _convert_int64(self, name: str, context: FloatContext, a: Term) -> Term | None:
        format = context.format
        if name in ("sitofp", "uitofp") and a.width == 64 and a.prim not in (P.ZEXT, P.SEXT, P.CONST):
            value = expand_from_int64(FLOAT if format is HALF else format, self.mode, a, name == "sitofp")
            value = (
                apply_ir_operation("fptrunc", (FLOAT,), HALF, self.mode, value) if format is HALF else value
            )
        elif (
            name in ("fptosi", "fptoui")
            and context.result_width == 64
            and format is not HALF
            and a.prim is not P.CONST
        ):
            value = expand_to_int64(format, self.mode, a, name == "fptosi")
        else:
            return None
        self.assumptions[CONVERSION_LEMMA] = None
        return value

    def _fold_arithmetic(self, name: str, context: FloatContext, operands: list[Term]) -> Term:
        format, has_nsz = context.format, context.flags & FastMathFlag.NSZ
        is_fused = prefers_fma(self.subtarget, format, self.mode)
        if (value := self._fold_identity(name, context, operands)) is not None:
            return value
        may_contract = (
            is_fused
            and context.flags & FastMathFlag.CONTRACT
            and isinstance(self.instruction, FloatOperation)
        )
        if (
            may_contract
            and name in ("fadd", "fsub")
            and (fused := find_contraction(self.state, self.instruction, self.lane_index, format, operands))
        ):
            name, operands = "fma", fused
        is_negated = (
            name != "fmul" and (has_nsz or not name.startswith("f")) and is_negation_folded(self.instruction)
        )
        if is_negated:
            name = NEGATED_OPERATIONS[name]
            operands = [
                a if name.startswith("fm") and not index else bits.flip_sign(a)
                for index, a in enumerate(operands)
            ]
        is_unquieted = name in ("minnum", "maxnum") and (
            self.instruction.type.scalar_type.text == "bfloat"
            or is_in_ternary_extremum(self.subtarget, self.instruction, format)
        )
        if is_unquieted and self.subtarget.family is not GFX12:
            value = select_extremum(name, format, True, self.mode, *operands)
        elif name == "fmuladd" and not is_fused:
            value = multiply_then_add(format, self.mode, *operands)
        else:
            value = FloatBuilder(format, self.mode).apply_operation(name.replace("fmuladd", "fma"), *operands)
        return bits.flip_sign(value) if is_negated else value

    def _fold_identity(self, name: str, context: FloatContext, operands: list[Term]) -> Term | None:
        """llc replaces a product by 1.0 and a sum with -0.0 by the other operand, whose NaN then stays unchanged."""
        format = context.format
        if name not in ("fadd", "fsub", "fmul") or self.mode.get_denormal_mode(format) != 3:
            return None
        a, b = operands[0], bits.flip_sign(operands[1]) if name == "fsub" else operands[1]
        for value, other in ((a, b), (b, a)):
            if name == "fmul" and other.prim is P.CONST and other.value & ~format.sign_mask == format.one:
                return bits.flip_sign(value, bits.get_sign(other))
            if name != "fmul" and (
                t.is_const(other, format.sign_mask)
                or (context.flags & FastMathFlag.NSZ and t.is_const(other, 0))
            ):
                return value
        return None
