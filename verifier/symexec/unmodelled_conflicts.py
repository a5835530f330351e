"""Conflicts that the memory model does not have, but that a target could add to its source.

Each condition is necessary for the conflict and not sufficient, so it is possible undefined behaviour of the target.
"""

from collections.abc import Iterator
from itertools import combinations

from verifier.symexec.alias_metadata import is_access_covered
from verifier.symexec.block_ids import is_overlapping, may_share_block
from verifier.symexec.blocks import UNINITIALIZED_BYTE
from verifier.symexec.memory import Memory, RangeWrite
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import State
from verifier.symexec.values import get_argument_id
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term


def _are_live_together(memory: Memory, block_ids: tuple[Term, Term]) -> Term:
    """Whether the lifetimes of the two stack blocks overlap."""
    markers = [
        (
            write.location.base.block_id,
            write.condition,
            write.get_byte(write.location.address) == UNINITIALIZED_BYTE,
        )
        for write in memory.writes
        if isinstance(write, RangeWrite) and write.size is None and write.location.base.block_id in block_ids
    ]
    is_live = dict.fromkeys(block_ids, TRUE) | {
        block_id: FALSE for block_id, _, is_start in markers if is_start
    }
    result = d.build_conjunction(is_live.values())
    for block_id, condition, is_start in markers:
        is_live[block_id] = t.ite(condition, TRUE if is_start else FALSE, is_live[block_id])
        result |= d.build_conjunction(is_live.values())
    return result


def _iterate_shared_addresses(source: State, target: State) -> Iterator[Term]:
    """Blocks with disjoint lifetimes may share an address, which the source can copy only if its own are disjoint."""
    known_blocks = get_block_heap(target, "an alloca").known_blocks
    blocks = [known_blocks[block_id] for block_id in source.blocks_with_observed_address]
    for first, second in combinations(
        [block for block in blocks if block.has_lifetime and True in block.sides], 2
    ):
        if first.address_space == second.address_space:
            old, new = (_are_live_together(state.memory, (first.id, second.id)) for state in (source, target))
            yield old & ~new & is_overlapping(first.address, first.size, second.address, second.size)


def _iterate_rebased_accesses(source: State, target: State) -> Iterator[Term]:
    """A callee's access may conflict with one that the target moves to or from a `noalias` parameter."""
    if not any(call.contract.reads or call.contract.writes for call in target.calls):
        return
    source_accesses = [record.access for record in source.accesses]
    for index, argument in enumerate(target.function.arguments):
        for access, _, _ in target.accesses if "noalias" in argument.attributes else ():
            is_based = t.eq(access.pointer.based_on, get_argument_id(index))
            is_covered = is_rebased = FALSE
            for other in source_accesses:
                differs = is_based ^ t.eq(other.pointer.based_on, get_argument_id(index))
                is_covered |= ~differs & is_access_covered(access, other)
                if differs is not FALSE and other.operand.type is access.operand.type:
                    overlap = is_overlapping(access.pointer.bits, access.size, other.pointer.bits, other.size)
                    is_rebased |= (
                        other.condition
                        & differs
                        & overlap
                        & may_share_block(access.pointer.block, other.pointer.block)
                    )
            yield access.condition & is_rebased & ~is_covered


def _iterate_invariant_writes(source: State, target: State) -> Iterator[Term]:
    for call in target.calls:
        if call.contract.name.startswith("@llvm.invariant.start."):
            for access, _, _ in target.accesses[call.access_count :]:
                if access.is_write:
                    yield (
                        call.condition
                        & access.condition
                        & may_share_block(call.pointers[0].block, access.pointer.block)
                    )


def add_unmodelled_conflicts(source: State, target: State) -> None:
    """Adds them to the final state `target`, and before each of its calls."""
    for construct, iterate_conditions in (
        ("allocas whose lifetimes are disjoint only in the target", _iterate_shared_addresses),
        ("a conflict of a callee's access with 'noalias'", _iterate_rebased_accesses),
        ("a write after @llvm.invariant.start", _iterate_invariant_writes),
    ):
        if (condition := d.build_disjunction(iterate_conditions(source, target))) is not FALSE:
            target.add_possible_ub(construct, condition)
            target.calls[:] = [call._replace(ub=call.ub | condition) for call in target.calls]
