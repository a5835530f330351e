"""The record of a call to an unknown function, and the relations between two such records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from verifier.ir.instructions import Instruction
from verifier.ir.types import Type
from verifier.symexec.block_ids import (
    is_given_local_block,
    is_local_block,
    may_share_block,
    subtract_addresses,
)
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.call_contracts import ARGUMENT_MEMORY, OTHER_MEMORY, CallContract
from verifier.symexec.memory import Byte, Memory
from verifier.symexec.values import NULL_BLOCK, Lane, SymbolicValue
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

EVENT_INDEX_WIDTH = 16
#: Any pointer may point to these locations.
GLOBAL_LOCATIONS = frozenset({OTHER_MEMORY, "errnomem"})


class EventIndex(NamedTuple):
    """The number of events that precede a point of an execution. `term` is one of `values`."""

    term: Term
    values: range


class CallRecord(NamedTuple):
    """`instruction` calls a function if `condition` holds. `ub` and `memory` are those just before the call.

    `arguments` end with the callee of an indirect call. `pointers` are those that `argmem` covers, and `copied_bytes`
    are passed `byval`. A call that writes no memory is a function of `inputs`, of which `memory_version` is one.
    `local_blocks` has the condition under which the callee can reach each local block. It may keep pointers to
    `captured_blocks`. The counts are those of the accesses and captures that precede the call.
    """

    instruction: Instruction
    contract: CallContract
    arguments: Sequence[tuple[Type, SymbolicValue]]
    pointers: Sequence[Lane]
    copied_bytes: Sequence[Byte]
    condition: Term
    event_index: EventIndex
    ub: Term
    memory: Memory
    local_blocks: Mapping[Term, Term]
    captured_blocks: Sequence[Term]
    access_count: int
    capture_count: int
    last_write_index: Term = FALSE
    memory_version: Term = FALSE
    inputs: tuple[Term, ...] = ()

    def list_lanes(self) -> list[Lane]:
        return [lane for _, value in self.arguments for lane in value.lanes]

    def is_reachable(self, block_id: Term) -> Term:
        """Whether the callee can have a pointer to the block."""
        return ~is_local_block(block_id) | d.build_disjunction(
            is_escaped & is_given_local_block(block_id, local_id) & ~self.memory.is_dead(local_id)
            for local_id, is_escaped in self.local_blocks.items()
        )

    def may_access(self, locations: frozenset[str], block_id: Term, address: Term) -> Term:
        """Whether `address`, in the block `block_id`, is in one of the memory `locations`."""
        if locations & GLOBAL_LOCATIONS:
            return self.is_reachable(block_id)
        heap, is_argument_memory = self.memory.heap, FALSE
        assert isinstance(heap, BlockHeap)
        for pointer in self.pointers if ARGUMENT_MEMORY in locations else ():
            is_in_block = may_share_block(pointer.block, block_id)
            if not heap.has_address_spaces and is_in_block is not FALSE:
                block = heap.get_block(pointer)
                is_in_range = d.ule(subtract_addresses(address, block.address), block.size)
                is_in_block &= is_local_block(block_id) | is_in_range
            is_argument_memory |= is_in_block
        return is_argument_memory & self.is_reachable(block_id)


def _collect_conjuncts(condition: Term) -> set[Term]:
    conjuncts, worklist = {TRUE}, [condition]
    for term in worklist:
        if term not in conjuncts:
            conjuncts.add(term)
            worklist += term.args if term.prim is P.AND else ()
    return conjuncts


def simplify_conditions(conditions: Iterable[Term], assumption: Term) -> Iterator[Term]:
    """Each of `conditions`, or a constant if a conjunct of `assumption` decides it."""
    facts = _collect_conjuncts(assumption)
    for condition in conditions:
        if condition in facts:
            yield TRUE
        else:
            yield FALSE if any(~term in facts for term in _collect_conjuncts(condition)) else condition


def count_events(calls: Iterable[CallRecord], assumption: Term) -> EventIndex:
    """The number of events among `calls` that execute, wherever `assumption` holds."""
    events = [call.condition for call in calls if call.contract.is_event]
    conditions = [term for term in simplify_conditions(events, assumption) if term is not FALSE]
    minimum, total = conditions.count(TRUE), t.const(0, EVENT_INDEX_WIDTH)
    for condition in conditions:
        if condition is not TRUE:
            total += t.zext(condition, EVENT_INDEX_WIDTH)
    return EventIndex(total + minimum, range(minimum, len(conditions) + 1))


def list_lane_violations(source: Lane, target: Lane) -> list[Term]:
    """The conditions under which `target` is more poisonous than `source`, and under which it has another value."""
    if source == target:
        return []
    differs = d.ne(source.bits, target.bits) | d.ne(source.block, NULL_BLOCK) & d.ne(
        source.block, target.block
    )
    return [~source.poison & target.poison, ~source.poison & ~target.poison & differs]


def is_byte_refined(source: Byte, target: Byte) -> Term:
    if source == target:
        return TRUE
    has_other_value = target.is_undef | d.ne(source.bits, target.bits) | d.ne(source.block, target.block)
    return source.poison | ~target.poison & (source.is_undef | ~has_other_value)


def are_inputs_refined(source: CallRecord, target: CallRecord) -> Term:
    """Whether the arguments of `target` refine those of `source`, and the memory that they read is equal."""
    violations = map(list_lane_violations, source.list_lanes(), target.list_lanes())
    return (
        t.eq(source.memory_version, target.memory_version)
        & ~d.build_disjunction(term for terms in violations for term in terms)
        & d.build_conjunction(map(is_byte_refined, source.copied_bytes, target.copied_bytes))
    )
