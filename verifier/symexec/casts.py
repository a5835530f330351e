"""`bitcast` and the pointer casts. `trunc`, `zext` and `sext` are operations."""

from collections.abc import Callable

from verifier.ir.instructions import CastInst
from verifier.symexec.accesses import create_pointer_from_integer
from verifier.symexec.block_ids import is_local_block
from verifier.symexec.environment import NotModelledError
from verifier.symexec.float_dispatch import execute_float_instruction
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.state import CaptureKind, InstructionHandlers, State
from verifier.symexec.types import get_address_space
from verifier.symexec.values import Lane, Lanes, SymbolicValue, derive_value
from verifier.terms import derived as d
from verifier.terms import term as t


def _cast_bits(state: State, lanes: Lanes, widths: list[int]) -> Lanes:
    if len(lanes) == len(widths):
        return lanes
    order = -1 if state.environment.is_big_endian() else 1
    return regroup_lanes(lanes[::order], widths)[::order]


def _resize_lanes(lanes: Lanes, widths: list[int]) -> Lanes:
    return tuple([Lane(t.zext_or_trunc(lane.bits, widths[0]), lane.poison) for lane in lanes])


def _cast_to_integer(state: State, lanes: Lanes, widths: list[int]) -> Lanes:
    for lane in lanes:
        state.add_capture(CaptureKind.STORE, lane)
        state.observe_pointer(lane, t.TRUE)
    return _resize_lanes(lanes, widths)


def _cast_to_pointer(state: State, lanes: Lanes, widths: list[int]) -> Lanes:
    return _resize_lanes(lanes, widths)


CAST_HANDLERS: frozendict[str, Callable[[State, Lanes, list[int]], Lanes]] = frozendict(
    bitcast=_cast_bits,
    ptrtoint=_cast_to_integer,
    ptrtoaddr=_cast_to_integer,
    inttoptr=_cast_to_pointer,
)


def _check_integral(state: State, cast: CastInst) -> None:
    pointer_type = cast.type if cast.opcode == "inttoptr" else cast.operands[0].type
    address_space = get_address_space(pointer_type)
    if address_space in state.environment.get_data_layout().non_integral_address_spaces:
        raise NotModelledError(f"'{cast.opcode}' in the non-integral address space {address_space}")


def _convert_integer(state: State, cast: CastInst, lane: Lane, width: int) -> Lane:
    _check_integral(state, cast)
    (lane,) = _resize_lanes((lane,), [width])
    state.add_approximation("the provenance of 'inttoptr'", d.ne(lane.bits, 0))
    return create_pointer_from_integer(state, lane, get_address_space(cast.type))


def _convert_address_space(state: State, cast: CastInst, lane: Lane, width: int) -> Lane:
    """The address is an arbitrary function of the old address, and the block of the old pointer."""
    if is_local_block(lane.block) is not t.FALSE:
        raise NotModelledError("'addrspacecast' of a pointer to a local block")
    state.add_approximation("the result of 'addrspacecast'", t.TRUE)
    name = f"cast from {cast.operands[0].type.scalar_type} to {cast.type.scalar_type}"
    return lane._replace(
        bits=t.create_application(name, width, (lane.bits,)),
        block=t.create_application(f"block of {name}", lane.block.width, (lane.bits, lane.block)),
    )


#: They replace `CAST_HANDLERS` for a client whose pointers have provenance.
_PROVENANCE_HANDLERS = frozendict(inttoptr=_convert_integer, addrspacecast=_convert_address_space)


def _execute_cast(state: State, cast: CastInst) -> SymbolicValue:
    if cast.opcode not in CAST_HANDLERS and cast.opcode != "addrspacecast":
        return execute_float_instruction(state, cast)
    operands = state.use_operands(cast)
    if state.environment.has_provenance and cast.opcode in _PROVENANCE_HANDLERS:
        handler, width = _PROVENANCE_HANDLERS[cast.opcode], state.get_scalar_width(cast.type.scalar_type)
        return derive_value([handler(state, cast, lane, width) for lane in operands[0].lanes], operands)
    if cast.opcode == "addrspacecast":
        spaces, cast_address = (
            (get_address_space(cast.operands[0].type), get_address_space(cast.type)),
            state.environment.cast_address,
        )
        return derive_value(
            [lane._replace(bits=cast_address(lane.bits, *spaces)) for lane in operands[0].lanes], operands
        )
    if cast.opcode == "ptrtoint" and state.environment.has_provenance:
        _check_integral(state, cast)
    lanes = CAST_HANDLERS[cast.opcode](state, operands[0].lanes, state.list_lane_widths(cast.type))
    return derive_value(lanes, operands)


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({CastInst: _execute_cast})
