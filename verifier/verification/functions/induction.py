"""Prepares a proof by induction, for a pair whose loops run in lockstep.

The invariant at each header is that the target's shared phis and memory refine the source's. The step starts both sides
from one arbitrary state, which is sound because a source that starts from a less defined state has more behaviours.
The two sides then terminate on the same inputs. A pair is declined if it has state or undefined behaviour that one
iteration does not show.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from verifier.analysis.loops import LOOP_METADATA, MUST_PROGRESS, Loop, list_loop_properties
from verifier.analysis.recurrences import find_undef_values, guess_non_negative_values
from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.function import Function
from verifier.ir.instructions import (
    AllocaInst,
    BranchInst,
    CallInst,
    CastInst,
    DebugRecord,
    ExtractElementInst,
    ExtractValueInst,
    FloatOperation,
    GenericOperation,
    GetElementPtrInst,
    InsertElementInst,
    InsertValueInst,
    Instruction,
    LoadInst,
    Operation,
    PhiNode,
    ShuffleVectorInst,
    SwitchInst,
    UnknownInst,
)
from verifier.ir.types import PointerType
from verifier.ir.values import Value
from verifier.symexec.attributes import ABI_ATTRIBUTES, NEUTRAL_METADATA, VALUE_ATTRIBUTES
from verifier.transforms.loop_cutting import LoopCut, PhiFacts, cut_loops
from verifier.verification.functions.loop_invariants import list_invariants

#: Each execution of an instruction satisfies or violates these on its own.
_LOCAL_METADATA = (
    NEUTRAL_METADATA | VALUE_ATTRIBUTES | {LOOP_METADATA, "llvm.access.group", "fpmath", "nofpclass"}
)
_LOCAL_ATTRIBUTES = (ABI_ATTRIBUTES | VALUE_ATTRIBUTES).union(
    ("captures", "nofpclass", "nofree", "readnone", "readonly", "returned", "writeonly")
)
_PURE_CLASSES = (
    BranchInst, CastInst, DebugRecord, ExtractElementInst, ExtractValueInst, FloatOperation, GenericOperation,
    GetElementPtrInst, InsertElementInst, InsertValueInst, Operation, PhiNode, ShuffleVectorInst, SwitchInst,
)  # fmt: skip


def cut_corresponding_loops(
    source: Function,
    source_loops: list[Loop],
    target: Function,
    target_loops: list[Loop],
    has_undef_arguments: bool,
) -> Iterator[tuple[Function, Function]]:
    """Acyclic copies whose refinement implies that of `source` by `target`, for each candidate invariant."""
    headers = {loop.header.name: loop for loop in target_loops}
    if len(source_loops) != len(target_loops):
        return
    if {loop.header.name for loop in source_loops} == headers.keys():
        target_loops = [headers[loop.header.name] for loop in source_loops]
    loop_pairs = list(zip(source_loops, target_loops, strict=True))
    if not (
        _can_cut(source, source_loops)
        and _can_cut(target, target_loops)
        and _list_nesting(source_loops) == _list_nesting(target_loops)
        and all(_is_progress_implied(source, old, target, new) for old, new in loop_pairs)
    ):
        return
    non_negative_values = guess_non_negative_values(source)
    undef_values = find_undef_values(source, has_undef_arguments) | find_undef_values(
        target, has_undef_arguments
    )
    for invariants in list_invariants(loop_pairs):
        source_cuts, target_cuts = [], []
        for (old, new), (pairs, equal_values) in zip(loop_pairs, invariants, strict=True):
            phis = *old.header.list_phis(), *new.header.list_phis()
            facts: dict[Value, PhiFacts] = {phi: PhiFacts(phi in undef_values) for phi in phis}
            for value, partner in pairs.items():  # The shared state is the target's.
                if value not in equal_values:
                    facts[value] = facts[partner] = PhiFacts(
                        partner in undef_values, value in non_negative_values
                    )
                facts.setdefault(partner, PhiFacts(may_be_undef=False))
            writes_memory = any(map(_may_write_memory, _list_instructions([old, new])))
            source_cuts.append(
                LoopCut(
                    old, list(pairs), facts, writes_memory, equal_values, _list_hoisted_instructions(old, new)
                )
            )
            target_cuts.append(LoopCut(new, list(pairs.values()), facts, writes_memory))
        yield cut_loops(source, source_cuts, "source"), cut_loops(target, target_cuts, "target")


def _list_instructions(loops: Sequence[Loop]) -> list[Instruction]:
    return [instruction for loop in loops for block in loop.blocks for instruction in block]


def _list_hoisted_instructions(source: Loop, target: Loop) -> list[Instruction]:
    """The loads and divisions that start an iteration of `source`, if `target` has fewer of them.

    Their undefined behaviour in the first iteration precedes every event, so it excuses a target that hoists them.
    """
    source_count, target_count = (
        sum(map(_may_trap, _list_instructions([loop]))) for loop in (source, target)
    )
    prefix = takewhile(_is_repeatable, source.header) if target_count < source_count else ()
    return list(filter(_may_trap, prefix))


def _may_trap(instruction: Instruction) -> bool:
    return instruction.opcode in ("load", "udiv", "sdiv", "urem", "srem")


def _is_repeatable(instruction: Instruction) -> bool:
    """Whether `instruction` has no side effect and makes no choice."""
    is_supported = isinstance(instruction, PhiNode | DebugRecord | Operation | GetElementPtrInst | LoadInst)
    return is_supported and instruction.opcode != "freeze" and not _may_write_memory(instruction)


def _list_nesting(loops: Sequence[Loop]) -> list[bool]:
    return [inner.header in outer.blocks for outer in loops for inner in loops]


def _may_write_memory(instruction: Instruction) -> bool:
    if isinstance(instruction, LoadInst):
        return instruction.is_volatile or bool(instruction.ordering)
    return not isinstance(instruction, _PURE_CLASSES)


def _may_allocate(instruction: Instruction) -> bool:
    if isinstance(instruction, CallInst):
        return isinstance(instruction.type, PointerType) and not instruction.callee_name.startswith("llvm.")
    return isinstance(instruction, AllocaInst | UnknownInst)


def _can_cut(function: Function, loops: Sequence[Loop]) -> bool:
    reachable, instructions = set(compute_reverse_postorder(function)), function.list_instructions()
    is_reducible = all(
        loop.blocks >= reachable.intersection(block.predecessors)
        for loop in loops
        for block in loop.blocks - {loop.header}
    )
    attributes = {attribute.name for argument in function.arguments for attribute in argument.attributes}
    metadata = {kind for instruction in instructions for kind, _ in instruction.metadata}
    if not any(isinstance(step, LoadInst) or _may_write_memory(step) for step in _list_instructions(loops)):
        attributes, metadata = attributes - {"noalias"}, set()
    return (
        is_reducible
        and attributes <= _LOCAL_ATTRIBUTES
        and metadata <= _LOCAL_METADATA
        and not any(map(_may_allocate, instructions))
    )


def _is_progress_implied(source: Function, source_loop: Loop, target: Function, target_loop: Loop) -> bool:
    """Whether an infinite execution of the loop is undefined behaviour in the source, if it is in the target."""

    def iterate_must_progress(function: Function, loop: Loop) -> Iterator[bool]:
        for latch in loop.list_latches():
            properties = list_loop_properties(latch.terminator.get_metadata(LOOP_METADATA))
            yield "mustprogress" in function.attributes or MUST_PROGRESS in properties

    if "willreturn" in source.attributes or "willreturn" in target.attributes:
        return "willreturn" in source.attributes
    return all(iterate_must_progress(source, source_loop)) or not any(
        iterate_must_progress(target, target_loop)
    )
