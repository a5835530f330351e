"""The integer `llvm.amdgcn.*` intrinsics that compute the same function as one instruction."""

from collections.abc import Callable
from functools import partial

from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.isa.unselected_opcodes import UNSELECTED_OPCODES, apply_truth_table, build_dot_product
from verifier.ir.instructions import CallInst
from verifier.ir.opcodes import get_intrinsic_name
from verifier.ir.types import get_integer_type
from verifier.ops.op import InstructionContext, StateValue
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.state import State
from verifier.symexec.values import Lane, SymbolicValue
from verifier.symexec.vector_intrinsics import INTRINSIC_HANDLERS as VECTOR_HANDLERS
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_OPCODE_NAMES = frozendict(
    {
        "ubfe": "v_bfe_u32",
        "sbfe": "v_bfe_i32",
        "mulhi.u24": "v_mul_hi_u32_u24",
        "mulhi.i24": "v_mul_hi_i32_i24",
        "sffbh": "v_ffbh_i32",
        "alignbyte": "v_alignbyte_b32",
        "perm": "v_perm_b32",
        "sad.u8": "v_sad_u8",
        "sad.hi.u8": "v_sad_hi_u8",
        "sad.u16": "v_sad_u16",
        "msad.u8": "v_msad_u8",
        "lerp": "v_lerp_u8",
        "cvt.pk.u16": "v_cvt_pk_u16_u32",
        "cvt.pk.i16": "v_cvt_pk_i16_i32",
    }
)
_OPCODES_BY_NAME = {opcode.name: opcode for opcode in UNSELECTED_OPCODES} | OPCODES


type _Formula = Callable[[CallInst, list[Term]], Term]


def _check_widths(call: CallInst, operands: list[Term], widths: list[int]) -> None:
    if [operand.width for operand in operands] != widths:
        raise NotModelledError(f"@{call.callee_name} with these operand types")


def apply_opcode(name: str, call: CallInst, operands: list[Term]) -> Term:
    opcode = _OPCODES_BY_NAME[name]
    _check_widths(call, operands, [operand_type.bits for operand_type in opcode.operands])
    assert opcode.op
    context = InstructionContext(0, tuple(result.bits for result in opcode.results))
    return opcode.op.apply_semantics(context, [StateValue(operand) for operand in operands]).values[0].bits


def _multiply_24_bits(sign: str, call: CallInst, operands: list[Term]) -> Term:
    names = [
        f"v_mul{half}_{sign}32_{sign}24" for half in ("", "_hi")[: 1 + (call.type is get_integer_type(64))]
    ]
    return d.concat(*[apply_opcode(name, call, operands) for name in names])


def _get_immediate(call: CallInst, operand: Term) -> int:
    if (value := t.get_unsigned_value(operand)) is None:
        raise NotModelledError(f"@{call.callee_name} with a variable in place of an immediate")
    return value


def _compute_dot_product(bits: int, kind: str, call: CallInst, operands: list[Term]) -> Term:
    """If `kind` is `su`, a flag before each factor says whether it is signed."""
    _check_widths(call, operands, [1, 32, 1, 32, 32, 1] if kind == "su" else [32, 32, 32, 1])
    is_signed = (kind == "s", kind == "s")
    if kind == "su":
        is_signed = (bool(_get_immediate(call, operands.pop(0))), bool(_get_immediate(call, operands.pop(1))))
    is_clamped = bool(_get_immediate(call, operands.pop()))
    if is_clamped and kind != "u":
        raise NotModelledError(f"@{call.callee_name} with clamping")
    return build_dot_product(bits, is_signed, is_clamped)(InstructionContext(0, (32,)), *operands)


def _compute_bitop3(call: CallInst, operands: list[Term]) -> Term:
    _check_widths(call, operands, [32] * 4)
    return apply_truth_table(_get_immediate(call, operands.pop()) & 0xFF, *operands)


def _execute_formula(formula: _Formula, state: State, call: CallInst) -> SymbolicValue:
    arguments = use_arguments(state, call)
    operands = [d.concat(*[lane.bits for lane in argument.lanes]) for argument in arguments]
    result = formula(call, list(map(state.environment.merge_term, operands)))
    widths = state.list_lane_widths(call.type)
    if sum(widths) != result.width:
        raise NotModelledError(f"@{call.callee_name} with a result that is not of {result.width} bits")
    poison = d.build_disjunction(lane.poison for argument in arguments for lane in argument.lanes)
    return SymbolicValue(regroup_lanes((Lane(result, poison),), widths))


_FORMULAS: frozendict[str, _Formula] = frozendict(
    {
        **{name: partial(apply_opcode, opcode_name) for name, opcode_name in _OPCODE_NAMES.items()},
        **{f"mul.{sign}24": partial(_multiply_24_bits, sign) for sign in "ui"},
        **{
            f"{kind}dot{32 // bits}": partial(_compute_dot_product, bits, kind)
            for kind, element_widths in (("u", (4, 8, 16)), ("s", (4, 8, 16)), ("su", (4, 8)))
            for bits in element_widths
        },
        "bitop3": _compute_bitop3,
    }
)
#: The subvector intrinsics are generic.
INTEGER_INTRINSICS: frozendict[str, CallHandler] = frozendict(
    {
        get_intrinsic_name(f"llvm.amdgcn.{name}") or f"llvm.amdgcn.{name}": partial(_execute_formula, formula)
        for name, formula in _FORMULAS.items()
    }
    | {name: VECTOR_HANDLERS[name] for name in ("llvm.vector.extract", "llvm.vector.insert")}
)
