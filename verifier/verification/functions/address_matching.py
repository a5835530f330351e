"""Guesses which accesses of the target have the address of a source's access, although their terms differ.

The target is then executed again with the source's term, and with undefined behaviour where the two differ. That only
adds behaviours, so a proof still holds. It compares each pair of addresses once, and all that is loaded cancels.
"""

from collections import defaultdict

from verifier.symexec.environment import AssumedAddresses
from verifier.symexec.memory import MemoryAccess
from verifier.symexec.state import State
from verifier.symexec.values import get_width
from verifier.terms import term as t
from verifier.terms.term import Term


def _group_unshared_accesses(state: State, other: State) -> dict[object, dict[Term, list[MemoryAccess]]]:
    """The accesses at addresses that `other` does not have, by block and size, and then by address."""
    shared_addresses = {record.access.pointer.bits for record in other.accesses}
    groups: dict[object, dict[Term, list[MemoryAccess]]] = defaultdict(dict)
    for access, _, _ in state.accesses:
        if (pointer := access.pointer).bits not in shared_addresses:
            key = pointer.block, get_width(pointer.bits), access.size
            groups[key].setdefault(pointer.bits, []).append(access)
    return groups


def match_addresses(source: State, target: State) -> AssumedAddresses:
    """Pairs the addresses in order, where both sides have equally many. None has a choice of the source."""
    source_groups = _group_unshared_accesses(source, target)
    addresses: dict[tuple[object, object], Term] = {}
    choices = source.nondeterminism.origins.keys()
    for key, target_group in _group_unshared_accesses(target, source).items():
        source_group = source_groups[key]
        if len(source_group) == len(target_group) and choices.isdisjoint(t.collect_variables(source_group)):
            for address, accesses in zip(source_group, target_group.values(), strict=True):
                addresses |= {(access.instruction, access.operand): address for access in accesses}
    return frozendict(addresses)
