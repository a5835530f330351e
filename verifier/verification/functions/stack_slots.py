"""Decides which alloca of the source corresponds to which of the target.

The source may place its blocks anywhere, so it may give a block the address that the target gave to one of the same
size and at least the same alignment. Any such matching is sound. A poor one can only make a right pair look wrong, so
a slot whose counterpart could matter to a counterexample is not exact.
"""

from typing import NamedTuple

from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.data_layout import DataLayout, UnsizedTypeError
from verifier.ir.function import Function
from verifier.ir.instructions import (
    AllocaInst,
    Instruction,
)
from verifier.symexec.stack import StackSlot
from verifier.verification.functions.pointer_uses import is_equality_test, is_noncapturing, iterate_escapes


class _AllocaUses(NamedTuple):
    """`first_escape` orders the allocas that escape. `shape` has the address space and the size, if it is constant."""

    alloca: AllocaInst
    shape: object
    first_escape: tuple[int, int] | None
    is_only_compared: bool
    is_compared: bool
    is_uncaptured: bool


def _analyze_uses(
    function: Function, alloca: AllocaInst, positions: dict[Instruction, int], layout: DataLayout
) -> _AllocaUses:
    escapes = [(user, pointer) for user, pointer in iterate_escapes(alloca) if user in positions]
    return _AllocaUses(
        alloca,
        _get_shape(alloca, layout),
        min([(positions[user], user.operands.index(pointer)) for user, pointer in escapes], default=None),
        all(is_equality_test(user) for user, _ in escapes),
        any(is_equality_test(user) for user, _ in escapes),
        all(is_noncapturing(function, user, pointer) for user, pointer in escapes),
    )


def _get_shape(alloca: AllocaInst, layout: DataLayout) -> object:
    count = alloca.operands[0].const if alloca.operands else 1
    try:
        element_size = layout.get_alloc_size(alloca.allocated_type)
        return alloca.type, None if count is None and element_size else (count or 0) * element_size
    except UnsizedTypeError:
        return alloca


def _is_empty(uses: _AllocaUses) -> bool:
    """Whether the alloca has no bytes, and escapes. The source may give all such allocas one address."""
    return uses.shape == (uses.alloca.type, 0) and not uses.is_uncaptured


def _list_allocas(function: Function, layout: DataLayout) -> list[_AllocaUses]:
    """Those that escape come first, in the order in which they do."""
    instructions = [instruction for block in compute_reverse_postorder(function) for instruction in block]
    positions = {instruction: index for index, instruction in enumerate(instructions)}
    allocas = [
        _analyze_uses(function, instruction, positions, layout)
        for instruction in instructions
        if isinstance(instruction, AllocaInst)
    ]
    return sorted(allocas, key=lambda uses: uses.first_escape or (len(positions), 0))


def match_stack_slots(
    source: Function, target: Function, layout: DataLayout
) -> tuple[dict[AllocaInst, StackSlot], dict[AllocaInst, StackSlot]]:
    """The slots of the source and of the target."""
    old_allocas, new_allocas = _list_allocas(source, layout), _list_allocas(target, layout)
    old_escaping, new_escaping = (
        [uses for uses in allocas if uses.first_escape] for allocas in (old_allocas, new_allocas)
    )
    candidates: list[tuple[_AllocaUses, _AllocaUses]] = []
    has_same_shapes = [uses.shape for uses in old_escaping] == [uses.shape for uses in new_escaping]
    if has_same_shapes:
        candidates += zip(old_escaping, new_escaping, strict=True)
    pairs = [(old, new) for old in old_allocas for new in new_allocas if old.shape == new.shape]
    candidates += sorted(pairs, key=lambda pair: pair[0].alloca.name != pair[1].alloca.name)
    counterparts: dict[AllocaInst, AllocaInst] = {}
    for old, new in candidates:
        is_unmatched = old.alloca not in counterparts and new.alloca not in counterparts.values()
        if is_unmatched and old.alloca.alignment <= new.alloca.alignment:
            counterparts[old.alloca] = new.alloca
    is_matching_forced = has_same_shapes and all(
        counterparts.get(old.alloca) is new.alloca
        and (len(old_escaping) == 1 or old.alloca.name == new.alloca.name)
        for old, new in zip(old_escaping, new_escaping, strict=True)
    )
    source_slots, new_uses = {}, {new.alloca: new for new in new_allocas}
    empty_allocas = [new.alloca for new in new_allocas if _is_empty(new)]
    uncaptured_allocas = set[AllocaInst]()
    for old in old_allocas:
        counterpart, is_escaping = counterparts.get(old.alloca), old.first_escape is not None
        is_hidden = (
            is_escaping and old.is_only_compared and not (counterpart and new_uses[counterpart].first_escape)
        )
        if is_hidden:
            counterpart, is_escaping = None, False
        elif counterpart and old.is_uncaptured and new_uses[counterpart].is_uncaptured:
            uncaptured_allocas.add(counterpart)
            is_hidden = old.is_compared and not new_uses[counterpart].is_compared
        elif not counterpart and _is_empty(old):
            counterpart = next(
                (
                    new
                    for new in empty_allocas
                    if new.type is old.alloca.type and new.alignment >= old.alloca.alignment
                ),
                None,
            )
        source_slots[old.alloca] = StackSlot(
            counterpart or ("source", old.alloca),
            (counterpart or old.alloca).alignment,
            is_escaping,
            is_matching_forced,
            is_hidden,
            counterpart in uncaptured_allocas,
        )
    return source_slots, {
        new.alloca: StackSlot(
            new.alloca,
            new.alloca.alignment,
            new.first_escape is not None,
            is_exact=True,
            is_uncaptured=new.alloca in uncaptured_allocas,
        )
        for new in new_allocas
    }
