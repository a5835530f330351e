"""The floating-point `llvm.amdgcn.*` intrinsics, `llvm.frexp` and the constrained intrinsics."""

from collections.abc import Callable
from functools import partial

from verifier.amdgpu.subtarget import GFX6, GFX7, Subtarget
from verifier.ir.instructions import CallInst
from verifier.ir.types import FloatType
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.state import State
from verifier.symexec.values import Lane, SymbolicValue, derive_value
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term
lazy from verifier.amdgpu.asm.float_mode import get_attribute_mode
lazy from verifier.amdgpu.isa.float_approximations import evaluate_hardware_functions
lazy from verifier.amdgpu.isa.float_opcodes import get_float_opcodes, get_scalar_width
lazy from verifier.amdgpu.isa.float_special_semantics import extract_frexp_part
lazy from verifier.ops.float_bits import is_finite
lazy from verifier.ops.floating import FLOAT_OPS
lazy from verifier.symexec.floats import apply_to_lanes
lazy from verifier.symexec.instructions import regroup_lanes
lazy from verifier.symexec.types import get_float_format

ENVIRONMENT_ASSUMPTION = (
    "the rounding mode is to nearest even, and floating-point exceptions are not observed"
)
#: The mnemonics that define each intrinsic on some CPU. `{}` is the width of the first operand.
_MNEMONICS = frozendict(
    {
        name: (f"v_{name.replace('.', '_')}_f{{}}",)
        for name in [
            "rcp",
            "sqrt",
            "rsq",
            "sin",
            "cos",
            "log",
            "fract",
            "frexp.mant",
            "div.fixup",
            "div.fmas",
        ]
    }
    | {
        "class": ("v_cmp_class_f{}",),
        "exp2": ("v_exp_f{}",),
        "frexp.exp": ("v_frexp_exp_i32_f{}", "v_frexp_exp_i16_f{}"),
        "fmed3": ("v_med3_f{}", "v_med3_num_f{}"),
        "fmad.ftz": ("v_mad_f{}",),
        "fmul.legacy": ("v_mul_legacy_f{}", "v_mul_dx9_zero_f{}"),
        "fma.legacy": ("v_fma_legacy_f{}", "v_fma_dx9_zero_f{}"),
        "cvt.pkrtz": ("v_cvt_pkrtz_f16_f{}", "v_cvt_pk_rtz_f16_f{}"),
        "cvt.pknorm": ("v_cvt_pknorm_i16_f{}", "v_cvt_pk_norm_i16_f{}"),  # `.i16` parses as a type suffix.
        "cvt.pknorm.u16": ("v_cvt_pknorm_u16_f{}", "v_cvt_pk_norm_u16_f{}"),
    }
)
_CONSTRAINED_OPERATIONS = """
    fadd fsub fmul fdiv fma fmuladd sqrt ldexp fpext fptrunc sitofp uitofp fptosi fptoui fcmp fcmps
    minnum maxnum minimum maximum floor ceil trunc rint nearbyint round roundeven
"""
_DEFAULT_ROUNDING = ("round.tonearest", "round.dynamic")


def build_float_intrinsics(
    subtarget: Subtarget, assumptions: dict[str, None], restore_operand: Callable[[Term], Term]
) -> dict[str, CallHandler]:
    return {
        **{
            f"llvm.amdgcn.{name}": partial(_execute_instruction, subtarget, restore_operand, mnemonics)
            for name, mnemonics in _MNEMONICS.items()
        },
        **{
            f"llvm.experimental.constrained.{name}": partial(_execute_constrained, assumptions, name)
            for name in _CONSTRAINED_OPERATIONS.split()
        },
        "llvm.frexp": partial(_execute_frexp, subtarget),
    }


def _execute_instruction(
    subtarget: Subtarget,
    restore_operand: Callable[[Term], Term],
    mnemonics: tuple[str, ...],
    state: State,
    call: CallInst,
) -> SymbolicValue:
    """Ignores fast-math flags, which only allow more results. llc folds these calls, so a mismatch is inconclusive."""
    operand_type, table, opcode = call.arguments[0].type, get_float_opcodes(subtarget), None
    if isinstance(operand_type, FloatType) and operand_type.text in ("half", "float", "double"):
        opcode = next(
            filter(None, [table.get(mnemonic.format(operand_type.width)) for mnemonic in mnemonics]), None
        )
    widths = state.list_lane_widths(call.type)
    if opcode is None or (len(opcode.operands), get_scalar_width(opcode.result)) != (
        len(call.arguments),
        sum(widths),
    ):
        raise NotModelledError(f"a call to @{call.callee_name}")
    values = use_arguments(state, call)
    operands = [
        t.zext_or_trunc(restore_operand(value.lanes[0].bits), get_scalar_width(scalar_type))
        for value, scalar_type in zip(values, opcode.operands, strict=True)
    ]
    state.add_approximation(f"the result of @{call.callee_name}", TRUE)
    result = opcode.build_result(get_attribute_mode(state.function), *operands)
    if call.intrinsic_name == "llvm.amdgcn.rcp" and operands[0].prim is P.CONST:  # llc folds it.
        result = t.const(evaluate_hardware_functions(result), result.width)
    poison = d.build_disjunction(value.lanes[0].poison for value in values)
    if len(widths) > 1:  # Each element of a packed result depends on one operand.
        lanes = regroup_lanes((Lane(result),), widths)
        return derive_value(
            [Lane(lane.bits, value.lanes[0].poison) for lane, value in zip(lanes, values, strict=True)],
            values,
        )
    return derive_value([Lane(result, poison)], values)


def _execute_constrained(
    assumptions: dict[str, None], name: str, state: State, call: CallInst
) -> SymbolicValue:
    arguments = [argument for argument in call.arguments if argument.type.text != "metadata"]
    options = [argument.name.strip('!"') for argument in call.arguments[len(arguments) :]]
    if name.startswith("fcmp") and options:
        name = f"fcmp {options.pop(0)}"
    if (
        name not in FLOAT_OPS
        or any(call.call_site.get_parameter_attributes(index) for index in range(len(arguments)))
        or not all(option in _DEFAULT_ROUNDING or option.startswith("fpexcept.") for option in options)
    ):
        raise NotModelledError(f"a call to @{call.callee_name} with its given attributes or metadata")
    assumptions[ENVIRONMENT_ASSUMPTION] = None
    values = [state.use_value(argument, index) for index, argument in enumerate(arguments)]
    return apply_to_lanes(
        state, call, FLOAT_OPS[name], call.fast_math, [argument.type for argument in arguments], values
    )


def _execute_frexp(subtarget: Subtarget, state: State, call: CallInst) -> SymbolicValue:
    """The exponent of a NaN or an infinity is unspecified. On gfx6, the instructions are wrong for those operands."""
    scalar_type, (value,) = call.arguments[0].type.scalar_type, use_arguments(state, call)
    type_names = ("float", "double") if subtarget.family in (GFX6, GFX7) else ("half", "float", "double")
    if scalar_type.text not in type_names:
        raise NotModelledError(f"a call to @{call.callee_name}")
    format, mode = get_float_format(scalar_type), get_attribute_mode(state.function)
    state.add_approximation(f"the result of @{call.callee_name}", TRUE)
    mantissas, exponents, exponent_width = [], [], state.list_lane_widths(call.type)[-1]
    for lane in value.lanes:
        is_valid = is_finite(format, lane.bits) if subtarget.family is GFX6 else TRUE
        mantissa = extract_frexp_part("frexp_mant", format, format.width, mode, lane.bits)
        exponent = extract_frexp_part("frexp_exp", format, min(format.width, 32), mode, lane.bits)
        exponent = t.trunc(
            t.sext(t.ite(is_valid, exponent, exponent.coerce_operand(0)), max(exponent_width, 32)),
            exponent_width,
        )
        mantissas.append(Lane(t.ite(is_valid, mantissa, lane.bits), lane.poison))
        exponents.append(Lane(exponent, lane.poison))
    return derive_value([*mantissas, *exponents], [value])
