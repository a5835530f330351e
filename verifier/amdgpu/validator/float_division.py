"""`fdiv` and `llvm.sqrt`. In a proof, each is LLVM's expansion of it, whose accuracy is a trusted lemma."""

import re
import struct

from verifier.amdgpu.isa.float_approximations import evaluate_hardware_functions
from verifier.amdgpu.isa.float_expansions import (
    FloatBuilder,
    expand_approximate_division,
    expand_approximate_reciprocal,
    expand_approximate_square_root,
    expand_division,
    expand_half_division,
    expand_square_root,
    expand_unscaled_division,
)
from verifier.amdgpu.isa.float_opcodes import has_unfused_mad
from verifier.amdgpu.isa.float_semantics import DOUBLE, FLOAT, HALF, ModeRegister, apply_ir_operation
from verifier.amdgpu.subtarget import GFX6, GFX7, Subtarget
from verifier.ops import float_bits as bits
from verifier.ops.floating import FloatContext
from verifier.ops.op import FastMathFlag
from verifier.symexec.environment import NotModelledError
from verifier.symexec.state import State
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

DIVISION_LEMMA = (
    "LLVM's sequence of v_div_scale, v_rcp, v_div_fmas and v_div_fixup divides with correct rounding"
)
HALF_DIVISION_LEMMA = "LLVM's refinement of v_rcp_f32 divides halves with correct rounding"
SQUARE_ROOT_LEMMA = "LLVM's refinement of v_sqrt or v_rsq is the correctly rounded square root"
ACCURACY_LEMMA = "LLVM's sequences around v_rcp and v_sqrt have the accuracy that !fpmath requires"
APPROXIMATION_ASSUMPTION = "afn allows v_rcp and v_sqrt without scaling or correction"
_ERROR_BOUND = re.compile(r"float\s+(?:0x([0-9A-Fa-f]{16})|(\d+\.\d*(?:[eE][-+]?\d+)?))\s*\}")

#: A result, and the lemma that makes it one that the IR allows.
type Expansion = tuple[Term, str | None]


def _parse_error_bound(state: State) -> float:
    """Returns the ulps that `!fpmath` allows the current instruction, or 0."""
    node = state.instruction.get_metadata("fpmath") if state.instruction else None
    if not (match := _ERROR_BOUND.search(node.text) if node else None):
        return 0
    return float(match[2] or struct.unpack(">d", bytes.fromhex(match[1]))[0])


def _expand_root(builder: FloatBuilder, flags: int, error_bound: float, a: Term) -> Expansion:
    format, mode = builder
    if format is not DOUBLE and flags & FastMathFlag.AFN:
        return builder.apply_approximation("sqrt", a), APPROXIMATION_ASSUMPTION
    if format is HALF:  # AMD documents v_sqrt_f16 with an error of 0.51 ulp, so it needs a bound.
        if error_bound >= 1:
            return builder.apply_approximation("sqrt", a), ACCURACY_LEMMA
        return builder.apply_operation("sqrt", a), None
    if format is FLOAT and error_bound >= (2 if mode.denormal_mode_32 else 1):
        return expand_approximate_square_root(mode, a), ACCURACY_LEMMA
    return expand_square_root(format, mode, a), SQUARE_ROOT_LEMMA


def _expand_quotient(
    subtarget: Subtarget, builder: FloatBuilder, flags: int, error_bound: float, a: Term, b: Term
) -> Expansion:
    format, mode = builder
    if bits.match_negation(b) is not None and (a.prim is P.CONST or bits.match_negation(a) is not None):
        a, b = bits.flip_sign(a), bits.flip_sign(b)  # llc cancels the negations.
    has_frexp_bug = subtarget.family is GFX6
    is_reciprocal = t.is_const(bits.get_magnitude(a), format.one)
    allows_reciprocal, is_bounded = flags & FastMathFlag.ARCP, format is FLOAT and error_bound >= 1
    if b.prim is P.CONST and not is_bounded:
        reciprocal = builder.estimate_reciprocal(b)
        is_normal = format.min_normal <= bits.get_magnitude(reciprocal).value < format.infinity
        if is_normal and (allows_reciprocal or not b.value % format.min_normal):
            return builder.apply_operation("fmul", a, reciprocal), None
    if flags & FastMathFlag.AFN:
        return expand_unscaled_division(builder, a, b), APPROXIMATION_ASSUMPTION
    if is_bounded and is_reciprocal:
        return expand_approximate_reciprocal(
            mode, bits.flip_sign(b, bits.get_sign(a)), has_frexp_bug
        ), ACCURACY_LEMMA
    if is_bounded and allows_reciprocal:
        return builder.apply_operation(
            "fmul", a, expand_approximate_reciprocal(mode, b, has_frexp_bug)
        ), ACCURACY_LEMMA
    if is_bounded and error_bound >= 2.5:
        return expand_approximate_division(mode, a, b, has_frexp_bug), ACCURACY_LEMMA
    if format is not HALF:
        return expand_division(format, mode, a, b), DIVISION_LEMMA
    if subtarget.family in (GFX6, GFX7):  # A float is precise enough for the two roundings to equal one.
        extended = [apply_ir_operation("fpext", (HALF,), FLOAT, mode, operand) for operand in (a, b)]
        return apply_ir_operation(
            "fptrunc", (FLOAT,), HALF, mode, expand_division(FLOAT, mode, *extended)
        ), DIVISION_LEMMA
    if is_reciprocal and error_bound >= 1:
        return expand_unscaled_division(builder, a, b), ACCURACY_LEMMA
    return expand_half_division(mode, not has_unfused_mad(subtarget), a, b), HALF_DIVISION_LEMMA


def compute_division_or_root(
    subtarget: Subtarget,
    assumptions: dict[str, None],
    state: State,
    context: FloatContext,
    mode: ModeRegister,
    operands: list[Term],
) -> Term:
    """Two `operands` are divided. Of constants, as in a replay, the result is the correctly rounded one."""
    name, builder = "fdiv" if len(operands) == 2 else "sqrt", FloatBuilder(context.format, mode)
    if mode.get_denormal_mode(context.format) not in (0, 3):
        raise NotModelledError(f"'{name}' that flushes only operands or only results")
    settings = builder, context.flags, _parse_error_bound(state)
    expansion, lemma = (
        _expand_quotient(subtarget, *settings, *operands)
        if name == "fdiv"
        else _expand_root(*settings, *operands)
    )
    if all(operand.prim is P.CONST for operand in operands):
        result = builder.apply_operation(name, *operands)
        if evaluate_hardware_functions(expansion) != result.value:
            state.add_approximation(f"the expansion of '{name}'", TRUE)
        return result
    if lemma:
        assumptions[lemma] = None
    return expansion
