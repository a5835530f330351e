"""Finds the candidate rules for an instruction by intersecting bit masks of rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from verifier.ir.values import LeafKind
from verifier.ops.op import Op
from verifier.rewrite.compiled_rule import CompiledRule, Matcher

#: Matchers in the order to try them, each with whether to swap the first two operands.
type Candidates = list[tuple[Matcher, bool]]


class _ShapeMasks(dict[Op | LeafKind, int]):
    """The mask of entries that permit each shape of one operand. In `masks_by_name`, None is any shape."""

    def __init__(self) -> None:
        self.masks_by_name: dict[str | None, int] = defaultdict(int)

    def __missing__(self, shape: Op | LeafKind) -> int:
        name = shape.name if isinstance(shape, Op) else shape.value
        mask = self[shape] = self.masks_by_name[None] | self.masks_by_name[name]
        return mask


class RuleIndex:
    """The rules of one root operation. Bit n of a mask is `entries[n]`, a rule with an operand order."""

    def __init__(
        self, op: Op, rules: Sequence[CompiledRule], matchers: Mapping[CompiledRule, Matcher]
    ) -> None:
        self._matchers = matchers
        self.entries = [(rule, is_swapped) for rule in rules for is_swapped in rule.get_operand_swaps(op)]
        self._masks_by_width: dict[int, int] = defaultdict(int)
        self._masks_by_operand = [_ShapeMasks() for _ in op.operand_types]
        self._distinct_operands_mask = sum(
            1 << entry_index
            for entry_index, (rule, _) in enumerate(self.entries)
            if not rule.has_identical_operands
        )
        self._candidates_by_mask: dict[int, Candidates] = {}
        for entry_index, (rule, is_swapped) in enumerate(self.entries):
            self._masks_by_width[rule.root_width] |= 1 << entry_index
            shapes = (
                (*rule.operand_shapes[1::-1], *rule.operand_shapes[2:]) if is_swapped else rule.operand_shapes
            )
            for masks, names in zip(self._masks_by_operand, shapes, strict=True):
                for name in names or (None,):
                    masks.masks_by_name[name] |= 1 << entry_index

    def _compute_mask(self, width: int, has_identical_operands: bool, shapes: Sequence[Op | LeafKind]) -> int:
        mask = self._masks_by_width[0] | self._masks_by_width[width]
        if not has_identical_operands:
            mask &= self._distinct_operands_mask
        for index, masks in enumerate(self._masks_by_operand):
            mask &= masks[shapes[index]]
        return mask

    def find_first_rule(
        self, width: int, has_identical_operands: bool, shapes: Sequence[Op | LeafKind]
    ) -> CompiledRule | None:
        """The rule of the first result of `find_candidates` for the same arguments, or None."""
        mask = self._compute_mask(width, has_identical_operands, shapes)
        return self.entries[(mask & -mask).bit_length() - 1][0] if mask else None

    def find_candidates(
        self, width: int, has_identical_operands: bool, shapes: Sequence[Op | LeafKind]
    ) -> Candidates:
        mask = self._compute_mask(width, has_identical_operands, shapes)
        candidates = self._candidates_by_mask.get(mask)
        if candidates is None:
            candidates = self._candidates_by_mask[mask] = []
            while mask:
                rule, is_swapped = self.entries[(mask & -mask).bit_length() - 1]
                candidates.append((self._matchers[rule], is_swapped))
                mask &= mask - 1
        return candidates
