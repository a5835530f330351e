"""The `llvm.amdgcn.*` intrinsics whose result depends on the lane's index, or on the other lanes of the wave."""

import re
from collections.abc import Callable
from functools import partial
from typing import Protocol

from verifier.amdgpu.isa.unselected_opcodes import count_bits_below_lane
from verifier.amdgpu.validator.integer_intrinsics import apply_opcode
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import FloatType
from verifier.ops.integer import ICMP_PREDICATES
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.state import State
from verifier.symexec.types import get_float_format
from verifier.symexec.values import Lane, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term
lazy from verifier.amdgpu.asm.float_mode import get_attribute_mode, require_static_denormal_mode
lazy from verifier.amdgpu.isa.float_semantics import apply_ir_operation

#: By LLVM's number of the predicate.
_FCMP_PREDICATES = frozendict(
    enumerate(
        ("oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult", "ule", "une"), 1
    )
)
_ICMP_PREDICATES = frozendict(
    enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32)
)


class WaveView(Protocol):
    """The wave as the executing lane sees it at the current instruction. A method may raise `NotModelledError`."""

    def get_lane_id(self) -> Term: ...

    def compute_ballot(self, condition: Term) -> Term:
        """The mask of the active lanes that satisfy `condition`, with the width of the wavefront size."""

    def read_first_lane(self, value: Term) -> Term: ...

    def is_uniform(self, value: Term) -> bool: ...


type _Semantics = Callable[[WaveView, State, CallInst, list[SymbolicValue]], SymbolicValue]


def _get_scalars(call: CallInst, arguments: list[SymbolicValue], count: int) -> list[Lane]:
    if [len(argument.lanes) for argument in arguments] != [1] * count:
        raise NotModelledError(f"@{call.callee_name} with these operand types")
    return [argument.lanes[0] for argument in arguments]


def _count_bits(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    mask, addend = _get_scalars(call, arguments, 2)
    if (mask.bits.width, addend.bits.width) != (32, 32):
        raise NotModelledError(f"@{call.callee_name} with these operand types")
    count = count_bits_below_lane(mask.bits, wave.get_lane_id(), call.callee_name.endswith(".hi"))
    return SymbolicValue((Lane(count + addend.bits, mask.poison | addend.poison),))


def _create_ballot(wave: WaveView, state: State, call: CallInst, condition: Term) -> SymbolicValue:
    """A poison condition may have any value, so the result is never poison."""
    widths = list(state.list_lane_widths(call.type))
    if condition.width != 1 or widths not in ([32], [64]):
        raise NotModelledError(f"@{call.callee_name} with these types")
    ballot = wave.compute_ballot(condition)
    if widths[0] > get_width(ballot):
        state.add_approximation("exec_hi in wave32", t.TRUE)
    return SymbolicValue((Lane(t.zext_or_trunc(ballot, widths[0])),))


def _compute_ballot(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    (condition,) = _get_scalars(call, arguments, 1)
    _record_poison_choice(state, condition)
    return _create_ballot(wave, state, call, condition.bits)


def _record_poison_choice(state: State, *operands: Lane) -> None:
    state.add_approximation("a ballot of poison", d.build_disjunction(operand.poison for operand in operands))


def _compare_lanes(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    a, b, number = _get_scalars(call, arguments, 3)
    operand_type, is_float = call.arguments[0].type, ".fcmp" in call.callee_name
    predicate = (_FCMP_PREDICATES if is_float else _ICMP_PREDICATES).get(
        t.get_unsigned_value(number.bits) or 0
    )
    if not predicate or is_float != isinstance(operand_type, FloatType) or a.bits.width != b.bits.width:
        raise NotModelledError(f"@{call.callee_name} with an invalid predicate or operand type")
    _record_poison_choice(state, a, b)
    if a.bits.width == 1:  # llc copies the mask, whose bits of inactive lanes may be set.
        state.add_approximation("the inactive lanes of a comparison of i1", t.TRUE)
    if not isinstance(operand_type, FloatType):
        return _create_ballot(wave, state, call, ICMP_PREDICATES[predicate][0](a.bits, b.bits))
    require_static_denormal_mode(state.function)
    formats, mode = (get_float_format(operand_type),) * 2, get_attribute_mode(state.function)
    return _create_ballot(
        wave, state, call, apply_ir_operation(f"fcmp {predicate}", formats, 1, mode, a.bits, b.bits)
    )


def _invert_ballot(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    (mask,) = _get_scalars(call, arguments, 1)
    if not wave.is_uniform(mask.bits) or get_width(mask.bits) != get_width(wave.compute_ballot(t.FALSE)):
        raise NotModelledError(
            f"@{call.callee_name} of a divergent mask, or of one of another width than the wave"
        )
    lane_id = wave.get_lane_id()
    bits = [
        t.trunc(t.lshr(d.extract(mask.bits, low, 32), lane_id & 31), 1)
        for low in range(0, get_width(mask.bits), 32)
    ]
    return SymbolicValue((Lane(t.ite(t.trunc(t.lshr(lane_id, 5), 1), bits[-1], bits[0]), mask.poison),))


def _read_first_lane(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    return SymbolicValue(
        tuple(
            Lane(wave.read_first_lane(lane.bits), wave.read_first_lane(lane.poison))
            for lane in arguments[0].lanes
        )
    )


def _copy_uniform_value(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    """Whichever lanes the intrinsic reads or combines, they have this lane's value."""
    if not all(wave.is_uniform(lane.bits) and wave.is_uniform(lane.poison) for lane in arguments[0].lanes):
        raise NotModelledError(f"@{call.callee_name} of a divergent value")
    return arguments[0]


def _apply_scalar_opcode(
    name: str, wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    """The operand must be uniform, so the first lane supplies it. `name` has a field for its width."""
    (operand,) = _get_scalars(call, [_read_first_lane(wave, state, call, arguments)], 1)
    name = name.format(64 if operand.bits.width == 64 else 32)
    return SymbolicValue((Lane(apply_opcode(name, call, [operand.bits]), operand.poison),))


def _copy_value(
    wave: WaveView, state: State, call: CallInst, arguments: list[SymbolicValue]
) -> SymbolicValue:
    return arguments[0]


_SEMANTICS: frozendict[str, _Semantics] = frozendict(
    {
        **dict.fromkeys(("mbcnt.lo", "mbcnt.hi"), _count_bits),
        **dict.fromkeys(("icmp", "fcmp"), _compare_lanes),
        **dict.fromkeys(("readlane", "permlane64"), _copy_uniform_value),
        **{
            f"wave.reduce.{name}": _copy_uniform_value for name in ("umin", "umax", "min", "max", "and", "or")
        },
        **{f"s.{name}": partial(_apply_scalar_opcode, f"s_{name}_b{{}}") for name in ("quadmask", "wqm")},
        "s.bitreplicate": partial(_apply_scalar_opcode, "s_bitreplicate_b64_b32"),
        "ballot": _compute_ballot,
        "inverse.ballot": _invert_ballot,
        "readfirstlane": _read_first_lane,
        "softwqm": _copy_value,
    }
)
_INTRINSIC_NAME = re.compile(
    rf"llvm\.amdgcn\.({'|'.join(map(re.escape, _SEMANTICS))})(\.(v\d+)?(b?f|i|p)\d+)*"
)


def _execute_call(semantics: _Semantics, wave: WaveView, state: State, call: CallInst) -> SymbolicValue:
    arguments = use_arguments(state, call)
    result = semantics(wave, state, call, arguments) if arguments else None
    if not result or [lane.bits.width for lane in result.lanes] != list(state.list_lane_widths(call.type)):
        raise NotModelledError(f"@{call.callee_name} with these types")
    return result


def create_lane_handlers(function: Function, wave: WaveView) -> dict[str, CallHandler]:
    """Return the handlers of the lane intrinsics that `function` calls."""
    return {
        call.intrinsic_name or call.callee_name: partial(_execute_call, _SEMANTICS[match[1]], wave)
        for call in function.list_instructions()
        if isinstance(call, CallInst) and (match := _INTRINSIC_NAME.fullmatch(call.callee_name))
    }
