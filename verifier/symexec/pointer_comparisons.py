"""The addresses that an `icmp` of pointers compares."""

from verifier.ir.instructions import GenericOperation
from verifier.symexec.block_ids import is_given_local_block
from verifier.symexec.state import State
from verifier.symexec.types import get_address_space
from verifier.symexec.values import Lane, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import term as t

#: A narrower address space may have no address that differs from all the compared pointers.
_MIN_HIDING_WIDTH = 32


def _separate_hidden_blocks(state: State, first: Lane, second: Lane) -> Lane:
    """`second`, with another address than `first` if only one of them is to a hidden block."""
    is_separate = d.build_disjunction(
        is_given_local_block(first.block, block_id) ^ is_given_local_block(second.block, block_id)
        for block_id in state.hidden_blocks
    )
    return second._replace(bits=t.ite(is_separate, ~first.bits, second.bits))


def prepare_pointer_comparison(
    state: State, comparison: GenericOperation, operands: list[SymbolicValue], is_equality: bool
) -> list[SymbolicValue]:
    """Releases of LLVM differ in whether the bits above the index width count, so a proof must hold for both."""
    if not state.environment.has_provenance:
        return operands
    first, second = operands
    for pair in zip(first.lanes, second.lanes, strict=True):
        for lane in pair if pair[0].block is not pair[1].block or not is_equality else ():
            state.observe_pointer(lane, t.TRUE)
    if state.hidden_blocks and get_width(first.lanes[0].bits) >= _MIN_HIDING_WIDTH:
        lanes = [
            _separate_hidden_blocks(state, *pair) for pair in zip(first.lanes, second.lanes, strict=True)
        ]
        second = second._replace(lanes=tuple(lanes))
    layout = state.environment.get_data_layout().get_pointer_layout(
        get_address_space(comparison.operands[0].type)
    )
    if layout.index_width == layout.width:
        return [first, second]

    def select_bits(lane: Lane) -> Lane:
        address = t.shl(lane.bits, get_width(lane.bits) - layout.index_width)
        return lane._replace(bits=t.ite(t.var("icmp compares all bits", 1), lane.bits, address))

    return [value._replace(lanes=tuple(map(select_bits, value.lanes))) for value in (first, second)]
