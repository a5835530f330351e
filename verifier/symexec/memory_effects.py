"""The attributes that restrict how a function uses memory and its pointer arguments."""

from collections.abc import Iterator
from copy import copy
from itertools import combinations

from verifier.ir.attributes import AttributeSet, parse_effects
from verifier.symexec.block_ids import is_overlapping, is_stack_block, may_share_block
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.memory import MemoryAccess
from verifier.symexec.state import CaptureKind, State
from verifier.symexec.values import NO_ARGUMENT, get_argument_id
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

#: `apply_memory_effects` models these. Only a callee can violate `nofree`: see `call_contracts`.
POINTER_PARAMETER_ATTRIBUTES = frozenset(
    {"noalias", "readonly", "readnone", "writeonly", "captures", "nofree"}
)

_READS = frozenset({"read", "readwrite"})
_WRITES = frozenset({"write", "readwrite"})


def _forbid_access(state: State, access: MemoryAccess, attribute: str, condition: Term) -> None:
    """A forbidden read is allowed after all if the memory is constant, or if the caller cannot observe it."""
    if access.is_write:
        state.add_ub(access.condition & condition)
    else:
        state.add_possible_ub(f"a read that '{attribute}' excludes", access.condition & condition)


def _apply_memory_attribute(state: State, accesses: list[MemoryAccess]) -> None:
    effects = parse_effects(state.function.attributes.get_value("memory"))
    for access in accesses:
        required = _WRITES if access.is_write else _READS
        is_argument_memory = d.ne(access.pointer.based_on, NO_ARGUMENT)
        is_exempt = is_stack_block(access.pointer.block) & ~is_argument_memory
        if isinstance(heap := state.memory.heap, BlockHeap):
            is_exempt |= heap.is_constant(access.pointer)
        access = access._replace(condition=access.condition & ~is_exempt)
        if required.isdisjoint(effects.get("argmem", effects[""])):
            _forbid_access(state, access, "memory", is_argument_memory)
        allowed = [
            not required.isdisjoint(effects.get(location, effects[""])) for location in ("", "errnomem")
        ]
        if not all(allowed):  # Any other pointer may be to errno.
            state.add_possible_ub("an access that 'memory' excludes", access.condition & ~is_argument_memory)


def _apply_noalias(state: State, accesses: list[MemoryAccess], argument_id: Term) -> None:
    for first, second in combinations(accesses, 2):
        if first.is_write or second.is_write:
            differ = t.eq(first.pointer.based_on, argument_id) ^ t.eq(second.pointer.based_on, argument_id)
            if first.operand.type is not second.operand.type:
                state.add_possible_ub(
                    "'noalias' across address spaces", first.condition & second.condition & differ
                )
                continue
            overlap = is_overlapping(first.pointer.bits, first.size, second.pointer.bits, second.size)
            overlap &= may_share_block(first.pointer.block, second.pointer.block)
            state.add_ub(first.condition & second.condition & differ & overlap)


def _iterate_forbidden_captures(attributes: AttributeSet) -> Iterator[CaptureKind]:
    effects = parse_effects(attributes.get_value("captures"))
    components, whole_pointer = effects[""], {"address", "provenance"}
    if not whole_pointer <= components:
        yield CaptureKind.STORE
    if not whole_pointer <= effects.get("ret", components):
        yield CaptureKind.RETURN
    if "address" not in components:
        yield CaptureKind.ADDRESS
        if "address_is_null" not in components:
            yield CaptureKind.NULL_TEST


def apply_memory_effects(state: State) -> None:
    """Adds the undefined behaviour of violating these attributes to the final `state`, and to each of its calls."""
    ub = state.ub
    _add_violations(state)
    for index, call in enumerate(state.calls if state.ub is not ub else ()):
        prefix = copy(state)
        prefix.ub, prefix.accesses = call.ub, state.accesses[: call.access_count]
        prefix.captures = state.captures[: call.capture_count]
        _add_violations(prefix)
        state.calls[index] = call._replace(ub=prefix.ub)


def _add_violations(state: State) -> None:
    accesses = [record.access for record in state.accesses]
    if "memory" in state.function.attributes:
        _apply_memory_attribute(state, accesses)
    for index, argument in enumerate(state.function.arguments):
        attributes, argument_id = argument.attributes, get_argument_id(index)
        for access in accesses if attributes else ():
            for name in ("readnone", "readonly" if access.is_write else "writeonly"):
                if name in attributes:
                    _forbid_access(state, access, name, t.eq(access.pointer.based_on, argument_id))
        if "noalias" in attributes:
            _apply_noalias(state, accesses, argument_id)
        forbidden_kinds = set(_iterate_forbidden_captures(attributes)) if "captures" in attributes else set()
        for capture in state.captures:
            if capture.kind in forbidden_kinds:
                condition = capture.condition & t.eq(capture.based_on, argument_id)
                state.add_possible_ub(f"a use of {argument.name} that 'captures' may exclude", condition)
