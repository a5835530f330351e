"""Decides which allocation call of the source corresponds to which of the target, and which the source elides.

Any matching is sound, because `symexec.allocations` checks that counterparts are the same event with the same size.
"""

from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, Instruction
from verifier.symexec.allocations import Allocator, Deallocator, HeapSlot, classify_call
from verifier.transforms.loop_cutting import LoopCutInst
from verifier.verification.functions.pointer_uses import is_equality_test, is_noncapturing, iterate_escapes


class _Allocation:
    def __init__(self, function: Function, call: CallInst, allocator: Allocator) -> None:
        self.call, self.deallocations = call, list[Instruction]()
        self.is_private = self.is_only_compared = True
        for user, pointer in iterate_escapes(call):
            kind = classify_call(function, user) if isinstance(user, CallInst) else None
            if isinstance(kind, Deallocator) and user.operands[kind.pointer_index] is pointer:
                is_elidable = pointer is call and kind.family == allocator.family
                self.deallocations += [user] * is_elidable
                self.is_only_compared &= is_elidable
            elif not (isinstance(user, CallInst) and user.intrinsic_name == "llvm.objectsize"):
                self.is_private &= is_noncapturing(function, user, pointer)
                self.is_only_compared &= is_equality_test(user)


def _list_allocations(function: Function) -> list[_Allocation]:
    """None are listed if a loop is cut, because the arbitrary state of a loop has no pointers to local blocks."""
    instructions = function.list_instructions()
    if any(isinstance(instruction, LoopCutInst) for instruction in instructions):
        return []
    return [
        _Allocation(function, call, kind)
        for call in instructions
        if isinstance(call, CallInst) and isinstance(kind := classify_call(function, call), Allocator)
    ]


def match_heap_slots(source: Function, target: Function) -> tuple[dict[Instruction, HeapSlot], ...]:
    """The slots of the source and of the target. A deallocation has the slot of its allocation if that is elided."""
    old_allocations, new_allocations = _list_allocations(source), _list_allocations(target)
    new_names = {new.call.name for new in new_allocations}
    removable = [old for old in old_allocations if old.is_only_compared]
    removable.sort(key=lambda old: old.call.name in new_names)
    elided = removable[: max(0, len(old_allocations) - len(new_allocations))]
    source_slots, target_slots = dict[Instruction, HeapSlot](), dict[Instruction, HeapSlot]()
    for old in elided:
        slot = HeapSlot(("source", old.call), is_private=True, is_elided=True)
        source_slots |= dict.fromkeys([old.call, *old.deallocations], slot)
    retained = [old for old in old_allocations if old not in elided]
    if len(retained) == len(new_allocations):
        for old, new in zip(retained, new_allocations, strict=True):
            slot = HeapSlot(new.call, old.is_private and new.is_private)
            source_slots[old.call] = target_slots[new.call] = slot
    return source_slots, target_slots
