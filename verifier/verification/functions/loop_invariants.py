"""Guesses which values of two corresponding loops are equal at their headers. A bad guess fails the proof."""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.analysis.loops import Loop
from verifier.ir.instructions import GetElementPtrInst, Instruction, Operation, PhiNode
from verifier.ir.values import Value

#: They have no undefined behaviour, no attributes and no choice, so they may be evaluated on the incoming edges.
_SPECULATABLE_OPCODES = frozenset(
    {
        "add",
        "sub",
        "mul",
        "and",
        "or",
        "xor",
        "shl",
        "lshr",
        "ashr",
        "zext",
        "sext",
        "trunc",
        "icmp",
        "select",
    }
)


class Invariant(NamedTuple):
    """Each target's value in `pairs` refines its source's value.

    A source's phi in `equal_values` has the same partner as that other phi, or has that constant as its partner.
    """

    pairs: dict[Value, Value]
    equal_values: dict[Value, Value]


def list_invariants(loop_pairs: Sequence[tuple[Loop, Loop]]) -> list[list[Invariant]]:
    """The distinct guesses, each with an invariant for every source and target loop in `loop_pairs`."""
    guesses: list[list[Invariant]] = []
    for has_derived_values, has_equal_values in ((True, False), (False, False), (True, True)):
        guess = [_guess_invariant(*loops, has_derived_values, has_equal_values) for loops in loop_pairs]
        if guess not in guesses:
            guesses.append(guess)
    return guesses


def _list_derived_values(loop: Loop) -> list[Instruction]:
    """The instructions of the header that are pure functions of its phis and of values outside `loop`."""
    derived: list[Instruction] = []
    for instruction in loop.header:
        is_speculatable = isinstance(instruction, GetElementPtrInst) or (
            isinstance(instruction, Operation) and instruction.opcode in _SPECULATABLE_OPCODES
        )
        if (
            is_speculatable
            and not instruction.metadata
            and all(
                operand in derived
                or (isinstance(operand, PhiNode) and operand.block is loop.header)
                or not any(operand in step.results for block in loop.blocks for step in block)
                for operand in instruction.operands
            )
        ):
            derived.append(instruction)
    return derived


def _list_entry_values(phi: PhiNode, loop: Loop) -> list[Value]:
    return [phi.get_incoming_value(block) for block in loop.header.predecessors if block not in loop.blocks]


def _guess_invariant(
    source: Loop, target: Loop, has_derived_values: bool, has_equal_values: bool
) -> Invariant:
    """Pairs values of one type: those with the same name, then the other phis in order."""
    source_phis, target_phis = source.header.list_phis(), target.header.list_phis()
    stages: list[tuple[Sequence[Value], Sequence[Value], bool]] = [(source_phis, target_phis, True)]
    if has_derived_values and {phi.name for phi in source_phis} != {phi.name for phi in target_phis}:
        stages += (
            (source_phis, _list_derived_values(target), True),
            (_list_derived_values(source), target_phis, True),
        )
    pairs: dict[Value, Value] = {}
    for old_values, new_values, needs_name in (*stages, (source_phis, target_phis, False)):
        for old in old_values:
            for new in new_values:
                is_free = old not in pairs and new not in pairs.values()
                if is_free and old.type == new.type and (old.name == new.name or not needs_name):
                    pairs[old] = new
    equal_values: dict[Value, Value] = {}
    shared_phis = [phi for phi in source_phis if phi in pairs]
    for phi in source_phis if has_equal_values else ():
        if phi in pairs:
            continue
        entry_values = _list_entry_values(phi, source)
        twins = [other for other in shared_phis if _list_entry_values(other, source) == entry_values]
        if twins and twins[0].type == phi.type:
            equal_values[phi], pairs[phi] = twins[0], pairs[twins[0]]
        elif len(set(entry_values)) == 1 and entry_values[0].const is not None:
            equal_values[phi] = pairs[phi] = entry_values[0]
    return Invariant(pairs, equal_values)
