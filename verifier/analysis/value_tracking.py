"""Analyses of the values of one function, computed on demand and cached until an edit invalidates them.

All results are conservative. Known bits hold unless the value is poison. `may_be_undef`, `may_be_poison`
and `is_divergent` may return false positives, but no false negatives.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache, reduce
from operator import attrgetter
from typing import Protocol

from verifier.analysis.known_bits import (
    UNKNOWN,
    KnownBits,
    intersect_known_bits,
    make_constant_known_bits,
    normalize_known_bits,
)
from verifier.analysis.op_evaluation import Widths, can_create_poison, get_known_bits_evaluator
from verifier.analysis.value_ranges import make_ranges_known_bits, refine_known_bits, refine_with_flags
from verifier.ir.cfg import compute_reverse_postorder, find_looping_blocks
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import Instruction, PhiNode
from verifier.ir.types import I1
from verifier.ir.values import OTHER, POISON, UNDEF, Argument, Value
from verifier.ops.integer import OPS
from verifier.ops.op import Op

_MAY_BE_UNDEF, _MAY_BE_POISON = 1, 2
_FREEZE = OPS["freeze"]
_get_cached_known_bits = attrgetter("known_bits")
_get_cached_divergence = attrgetter("is_divergent")
_get_cached_undef_poison_mask = attrgetter("undef_poison_mask")


class TargetAnalysisInfo(Protocol):
    """The target hooks that the analyses need."""

    def is_divergent(self, value: Value) -> bool | None: ...

    def get_known_zeros(self, value: Value) -> int: ...


def get_widths(values: Sequence[Value]) -> tuple[int, ...]:
    if len(values) == 1:
        return (values[0].width,)
    return (
        (values[0].width, values[1].width) if len(values) == 2 else tuple([value.width for value in values])
    )


@lru_cache(maxsize=1 << 16)
def _compute_result_known_bits(
    op: Op, flags: int, operand_widths: Widths, result_widths: Widths, *operands: KnownBits
) -> Sequence[KnownBits]:
    result_known_bits = get_known_bits_evaluator(op, operand_widths, result_widths).evaluate_roots(operands)
    if flags and operand_widths:
        return refine_with_flags(
            op, flags, result_widths[0], result_known_bits[0], operand_widths[0], operands
        ), *result_known_bits[1:]
    return result_known_bits


def _compute_in_postorder(
    value: Value, get_cached: Callable[[Value], object], update_cache: Callable[[Value], Sequence[Value]]
) -> None:
    """Fills a cache of `value` without recursion.

    `update_cache` sets the cache of one value, or returns the values whose caches must be set first.
    """
    stack = [value]
    while stack:
        if get_cached(stack[-1]) is None and (pending_values := update_cache(stack[-1])):
            stack += pending_values
        else:
            stack.pop()


class ValueTracking:
    def __init__(self, function: Function, target: TargetAnalysisInfo) -> None:
        self._function = function
        self._target = target

    def compute_known_bits(self, value: Value) -> KnownBits:
        if value.known_bits is None and self._update_known_bits(value):
            _compute_in_postorder(value, _get_cached_known_bits, self._update_known_bits)
        assert value.known_bits
        return value.known_bits

    def compute_known_bits_without_flags(self, value: Value, matched: Collection[Instruction]) -> KnownBits:
        """The known bits of `value` if the `matched` instructions had no flags.

        A rule is proved for its pattern, which may be defined where an instruction with more flags is poison.
        """
        instruction = value.instruction
        if instruction is None or instruction not in matched or (instruction.op and instruction.op.is_float):
            return self.compute_known_bits(value)
        operands = [
            self.compute_known_bits_without_flags(operand, matched) for operand in instruction.operands
        ]
        return _compute_result_known_bits(
            instruction.op, 0, get_widths(instruction.operands), get_widths(instruction.results), *operands
        )[value.index]

    def is_divergent(self, value: Value) -> bool:
        if value.is_divergent is None and self._update_divergence(value):
            _compute_in_postorder(value, _get_cached_divergence, self._update_divergence)
        return bool(value.is_divergent)

    def may_be_undef(self, value: Value) -> bool:
        return not self._function.is_undef_free and bool(
            self._compute_undef_poison_mask(value) & _MAY_BE_UNDEF
        )

    def may_be_poison(self, value: Value) -> bool:
        return bool(self._compute_undef_poison_mask(value) & _MAY_BE_POISON)

    def _compute_undef_poison_mask(self, value: Value) -> int:
        _compute_in_postorder(value, _get_cached_undef_poison_mask, self._update_undef_poison_mask)
        assert value.undef_poison_mask is not None
        return value.undef_poison_mask

    def _update_known_bits(self, value: Value) -> Sequence[Value]:
        instruction = value.instruction
        if instruction is None or (
            instruction.op.is_float if instruction.op else not self._is_acyclic_phi(instruction)
        ):
            if value.const is not None:
                value.known_bits = make_constant_known_bits(value.width, value.const)
            else:
                value.known_bits = (
                    self._get_declared_known_bits(value) if value.shape is OTHER and value.width else UNKNOWN
                )
            return ()
        operands = []
        for operand in instruction.operands:
            if operand.known_bits is None:
                if operand.instruction:
                    return [other for other in instruction.operands if other.known_bits is None]
                self._update_known_bits(operand)
            operands.append(operand.known_bits)
        if instruction.op is None:
            value.known_bits = reduce(intersect_known_bits, map(_get_cached_known_bits, instruction.operands))
        elif (
            len(operands) == 2 and len(instruction.results) == 1
        ):  # the most common case, specialised for speed
            a, b = instruction.operands
            (value.known_bits,) = _compute_result_known_bits(
                instruction.op,
                instruction.flags,
                (a.width, b.width),
                (instruction.width,),
                a.known_bits,
                b.known_bits,
            )
        else:
            result_known_bits = _compute_result_known_bits(
                instruction.op,
                instruction.flags,
                get_widths(instruction.operands),
                get_widths(instruction.results),
                *operands,
            )
            for result in instruction.results:
                result.known_bits = result_known_bits[result.index]
        return ()

    def _get_declared_known_bits(self, value: Value) -> KnownBits:
        """The known bits of an argument or opaque result, from the target, `range` attributes and `!range`."""
        width = value.width
        known_bits = normalize_known_bits(width, self._target.get_known_zeros(value) & (1 << width) - 1, 0)
        for ranges in value.value_attributes.ranges:
            known_bits = refine_known_bits(width, known_bits, make_ranges_known_bits(width, ranges))
        return known_bits

    @cached_property
    def _block_indices(self) -> dict[BasicBlock | None, int]:
        return {block: index for index, block in enumerate(compute_reverse_postorder(self._function))}

    def _is_acyclic_phi(self, phi: Instruction) -> bool:
        """Whether `phi` is a phi whose incoming values precede it in reverse postorder, so it cannot use itself."""
        if not isinstance(phi, PhiNode) or phi.block not in (indices := self._block_indices):
            return False
        definitions = [operand.instruction for operand in phi.operands if operand.instruction]
        return all(
            definition.block in indices
            and (indices[definition.block], definition.order) < (indices[phi.block], phi.order)
            for definition in definitions
        )

    @cached_property
    def _temporally_divergent_blocks(self) -> Collection[BasicBlock]:
        """The blocks of loops that lanes may exit in different iterations. Empty on a single-lane target."""
        is_single_lane = self._target.is_divergent(PhiNode(I1, (), ())) is False
        return () if is_single_lane else find_looping_blocks(self._function)

    def _update_divergence(self, value: Value) -> Sequence[Value]:
        instruction = value.instruction
        if instruction is None:
            value.is_divergent = isinstance(value, Argument) and bool(self._target.is_divergent(value))
            return ()
        is_divergent = (
            None
            if instruction.op and not instruction.op.is_machine_opcode
            else self._target.is_divergent(value)
        )
        if not is_divergent and not instruction.op:
            if is_divergent is None and isinstance(instruction, PhiNode):
                is_divergent = True  # Lanes may arrive along different edges.
            elif instruction.block in self._temporally_divergent_blocks:
                is_divergent = True  # Uniform per iteration, but lanes may exit in different iterations.
        elif (
            instruction.op
            and instruction.op.is_nondeterministic
            and instruction.block in self._temporally_divergent_blocks
        ):
            is_divergent = True  # A `freeze` of a loop-invariant poison may differ in each iteration.
        if is_divergent is None:
            is_divergent = False
            for operand in instruction.operands:
                if operand.is_divergent is None:
                    return [other for other in instruction.operands if other.is_divergent is None]
                is_divergent |= operand.is_divergent
        value.is_divergent = is_divergent
        return ()

    def _update_undef_poison_mask(self, value: Value) -> Sequence[Value]:
        instruction = value.instruction
        if value.const is not None or value.shape is _FREEZE:
            value.undef_poison_mask = 0
        elif value.shape is POISON:
            value.undef_poison_mask = _MAY_BE_POISON
        elif value.shape is UNDEF:
            value.undef_poison_mask = _MAY_BE_UNDEF
        elif instruction is None or instruction.op is None:
            value.undef_poison_mask = (
                0 if value.value_attributes.is_noundef else _MAY_BE_UNDEF | _MAY_BE_POISON
            )
        elif pending_values := [
            operand for operand in instruction.operands if operand.undef_poison_mask is None
        ]:
            return pending_values
        else:
            value.undef_poison_mask = _MAY_BE_POISON if _can_introduce_poison(instruction) else 0
            for operand in instruction.operands:
                value.undef_poison_mask |= _get_cached_undef_poison_mask(operand)
        return ()


def _can_introduce_poison(instruction: Instruction) -> bool:
    constants = tuple([operand.const for operand in instruction.operands])
    return instruction.has_annotations() or can_create_poison(
        instruction.op,
        instruction.flags,
        get_widths(instruction.operands),
        constants,
        get_widths(instruction.results),
    )
