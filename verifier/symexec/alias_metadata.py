"""The metadata that says which accesses do not alias, or that memory does not change.

Two accesses of one function that contradict their `!tbaa` or their scopes are undefined behaviour. The metadata also
constrains accesses outside the function. That is ignored in the source, so each guarantee of a target access must be
one that the source gives for the same bytes, no later than the target does.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from verifier.ir.attributes import MetadataAttachment, MetadataNode, find_metadata
from verifier.ir.instructions import CallInst, Instruction
from verifier.symexec.block_ids import (
    check_block_id,
    is_overlapping,
    is_stack_block,
    may_share_block,
    subtract_addresses,
)
from verifier.symexec.blocks import BlockHeap
from verifier.symexec.call_records import count_events
from verifier.symexec.environment import NotModelledError
from verifier.symexec.memory import MemoryAccess
from verifier.symexec.state import State
from verifier.symexec.values import VOID_VALUE, SymbolicValue
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

#: Their effect inside the function is not modelled.
_APPROXIMATED_KINDS = frozenset(
    {"tbaa.struct", "invariant.load", "invariant.group", "noalias.addrspace"}
    | {"llvm.access.group", "llvm.mem.parallel_loop_access"}
)
_CONFLICT_KINDS = frozenset({"tbaa", "alias.scope", "noalias"})
ALIAS_METADATA = _APPROXIMATED_KINDS | _CONFLICT_KINDS
_MAX_NODE_DEPTH = 64

#: A kind of metadata, and the key of a node.
type _Guarantee = tuple[str, Hashable]


class _AnnotatedAccess(NamedTuple):
    """`guarantees` has all that the metadata implies. `event_count` calls come before the access."""

    access: MemoryAccess
    tag: MetadataNode | None
    guarantees: set[_Guarantee]
    event_count: Term


@dataclass
class _SideRecords:
    accesses: list[_AnnotatedAccess] = field(default_factory=list)
    keys: dict[MetadataNode, Hashable] = field(default_factory=dict)
    declared_scopes: list[str] = field(default_factory=list)


def _list_nodes(node: MetadataNode | None) -> list[MetadataNode]:
    return [operand for operand in node.operands if isinstance(operand, MetadataNode)] if node else []


def _iterate_enclosed_types(type: MetadataNode, offset: int) -> Iterator[tuple[MetadataNode, int]]:
    """The closure of the LangRef's `Parent` relation on TBAA types. The root comes last."""
    for _ in range(_MAX_NODE_DEPTH):
        yield type, offset
        members = zip(_list_nodes(type), type.integers or [0], strict=False)
        enclosing = [(member, start) for member, start in members if start <= offset and member is not type]
        if not enclosing:
            return
        type, offset = enclosing[-1][0], offset - enclosing[-1][1]
    raise NotModelledError(f"a '!tbaa' type nested more than {_MAX_NODE_DEPTH} deep")


def _is_plain_tag(tag: MetadataNode) -> bool:
    """Whether `tag` has the LangRef's format, and does not mark constant memory."""
    match tag.operands:
        case [MetadataNode() as base, MetadataNode(), int(), *flag] if flag in ([], [0]):
            return bool(base.operands) and isinstance(base.operands[0], str)
    return False


def _are_types_disjoint(first: MetadataNode | None, second: MetadataNode | None) -> bool:
    if not (first and second and _is_plain_tag(first) and _is_plain_tag(second)):
        return False
    old, new = (
        list(_iterate_enclosed_types(_list_nodes(tag)[0], tag.integers[0])) for tag in (first, second)
    )
    return old[-1][0] is new[-1][0] and old[0] not in new and new[0] not in old


def _are_scopes_excluded(scopes: MetadataNode | None, excluded: MetadataNode | None) -> bool:
    """Whether, for some domain, `excluded` has each of `scopes` in that domain."""
    by_domain: dict[object, set[MetadataNode]] = {}
    for scope in _list_nodes(scopes):
        by_domain.setdefault(scope.operands[1], set()).add(scope)
    return any(group.issubset(_list_nodes(excluded)) for group in by_domain.values())


def are_annotated_disjoint(first: Instruction, second: Instruction) -> bool:
    """Whether the metadata of two instructions makes it undefined behaviour for them to access the same byte."""
    return _are_types_disjoint(first.get_metadata("tbaa"), second.get_metadata("tbaa")) or any(
        _are_scopes_excluded(a.get_metadata("alias.scope"), b.get_metadata("noalias"))
        for a, b in ((first, second), (second, first))
    )


def _is_conflict(first: MemoryAccess, second: MemoryAccess) -> Term:
    if not (first.is_write or second.is_write) or first.instruction is second.instruction:
        return FALSE
    overlap = TRUE
    if first.operand.type is second.operand.type:
        overlap = is_overlapping(first.pointer.bits, first.size, second.pointer.bits, second.size)
    return (
        first.condition
        & second.condition
        & may_share_block(first.pointer.block, second.pointer.block)
        & overlap
    )


def is_access_covered(inner: MemoryAccess, outer: MemoryAccess) -> Term:
    if inner.operand.type is not outer.operand.type or (inner.is_write and not outer.is_write):
        return FALSE
    offset = subtract_addresses(inner.pointer.bits, outer.pointer.bits)
    return outer.condition & d.ule(inner.size, outer.size) & d.ule(offset, outer.size - inner.size)


def _iterate_parts(access: MemoryAccess) -> Iterator[tuple[MemoryAccess, Sequence[MetadataAttachment]]]:
    """`access` with its metadata, and each field of its `!tbaa.struct` with the `!tbaa` of that field."""
    yield access, access.instruction.metadata
    if fields := access.instruction.get_metadata("tbaa.struct"):
        for offset, size, tag in zip_longest(*[fields.operands[index::3] for index in range(3)]):
            if not (isinstance(offset, int) and isinstance(size, int) and isinstance(tag, MetadataNode)):
                raise NotModelledError("a '!tbaa.struct' field that is not an offset, a size and a tag")
            field_access = access._replace(
                pointer=access.pointer._replace(bits=access.pointer.bits + offset),
                size=access.size.coerce_operand(size),
                condition=access.condition & d.ule(access.size.coerce_operand(offset + size), access.size),
            )
            yield field_access, [MetadataAttachment("tbaa", tag)]


class AliasMetadata:
    """The annotated accesses of a pair. The source must execute first."""

    def __init__(self, is_same_module: bool) -> None:
        self._sides = _SideRecords(), _SideRecords()
        if is_same_module:
            self._sides[1].keys = self._sides[0].keys

    def _get_key(self, node: MetadataNode, keys: dict[MetadataNode, Hashable], depth: int = 0) -> Hashable:
        """The structure of `node`. Nodes of one module that differ only in identity are numbered in order of use."""
        if node not in keys:
            if depth > _MAX_NODE_DEPTH:
                raise NotModelledError(f"metadata nested more than {_MAX_NODE_DEPTH} deep")
            structure = tuple(
                self._get_key(operand, keys, depth + 1) if isinstance(operand, MetadataNode) else operand
                for operand in node.operands
                if operand is not node
            )
            ordinal = 0
            while (structure, ordinal) in keys.values():
                ordinal += 1
            keys[node] = structure, ordinal
        return keys[node]

    def _iterate_guarantees(
        self, state: State, access: MemoryAccess, metadata: Sequence[MetadataAttachment]
    ) -> Iterator[_Guarantee]:
        """For the source, also the weaker guarantees that they imply."""
        is_target = state.environment.is_target
        keys = self._sides[is_target].keys
        for kind, node in metadata:
            if kind == "noalias":
                yield from ((kind, self._get_key(scope, keys)) for scope in _list_nodes(node))
            elif kind == "tbaa" and _is_plain_tag(node):
                base, access_type = _list_nodes(node)
                yield kind, (self._get_key(base, keys), node.integers[0])
                for ancestor, _ in () if is_target else _iterate_enclosed_types(access_type, 0):
                    yield kind, (self._get_key(ancestor, keys), 0)
            elif kind == "tbaa":  # It may mark constant memory, which is more than a conflict.
                yield "tbaa (constant or sized)", self._get_key(node, keys)
            elif (
                kind == "tbaa.struct"
            ):  # Its fields are parts of their own. This stands for the gaps between them.
                yield kind, None
            elif kind == "invariant.group":  # It is about the pointer, not only its address.
                yield kind, (access.pointer.block, access.pointer.bits)
            elif kind in ALIAS_METADATA:
                yield kind, self._get_key(node, keys)

    def _apply_conflicts(self, state: State, annotated: _AnnotatedAccess) -> None:
        access, tag, _, event_count = annotated
        records, instruction = self._sides[state.environment.is_target], access.instruction
        has_repeated_scope = len(set(records.declared_scopes)) < len(records.declared_scopes)
        for earlier, earlier_tag, _, earlier_count in records.accesses:
            other = earlier.instruction
            has_disjoint_scopes = any(
                _are_scopes_excluded(first.get_metadata("alias.scope"), second.get_metadata("noalias"))
                for first, second in ((instruction, other), (other, instruction))
            )
            if has_disjoint_scopes or _are_types_disjoint(tag, earlier_tag):
                # A callee may free a block and allocate another at its address.
                is_same_object = t.eq(earlier_count, event_count) | t.eq(
                    earlier.pointer.block, access.pointer.block
                )
                conflict = _is_conflict(earlier, access) & is_same_object
                if has_repeated_scope or earlier.operand.type is not access.operand.type:
                    state.add_possible_ub(
                        "alias metadata across scope declarations or address spaces", conflict
                    )
                else:
                    state.add_ub(conflict)

    def record_access(self, state: State, access: MemoryAccess) -> None:
        if access.instruction is not state.instruction:  # It is implied by a parameter attribute.
            return
        event_count = count_events(state.calls, state.path_condition).term
        for part, metadata in _iterate_parts(access):
            if guarantees := set(self._iterate_guarantees(state, part, metadata)):
                annotated = _AnnotatedAccess(part, find_metadata(metadata, "tbaa"), guarantees, event_count)
                self._apply_conflicts(state, annotated)
                if state.environment.is_target:
                    self._require_guarantees(state, annotated)
                else:
                    for kind, node in metadata:
                        if kind in _APPROXIMATED_KINDS or (kind == "tbaa" and not _is_plain_tag(node)):
                            state.add_approximation(f"'!{kind}' in the source", TRUE)
                self._sides[state.environment.is_target].accesses.append(annotated)

    def _require_guarantees(self, state: State, target: _AnnotatedAccess) -> None:
        """No access outside the function can conflict with one to a constant, or to a block that does not escape."""
        access, heap = target.access, state.memory.heap
        assert isinstance(heap, BlockHeap)
        block_id = access.pointer.block
        is_private = is_stack_block(block_id) & check_block_id(
            block_id, lambda leaf: leaf not in state.escaping_blocks
        )
        for guarantee in sorted(target.guarantees, key=lambda item: item[0]):
            is_justified = d.build_disjunction(
                is_access_covered(access, source.access) & d.ule(source.event_count, target.event_count)
                for source in self._sides[0].accesses
                if guarantee in source.guarantees
            )
            if guarantee[0] in _CONFLICT_KINDS:
                is_justified |= is_private | heap.is_constant(access.pointer)
            construct = f"'!{guarantee[0]}' that the source does not have for the same bytes"
            state.add_possible_ub(construct, access.condition & ~is_justified)

    def declare_scope(self, state: State, call: CallInst) -> SymbolicValue:
        """`llvm.experimental.noalias.scope.decl`. Each execution of it starts a new instance of its scope."""
        self._sides[state.environment.is_target].declared_scopes.append(call.arguments[0].name)
        return VOID_VALUE
