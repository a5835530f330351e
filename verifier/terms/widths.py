"""Concrete and symbolic widths, and the set of valid typings of a rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class WidthVar(NamedTuple):
    """A symbolic width of at least `min_width` bits."""

    name: str
    min_width: int = 1

    def __str__(self) -> str:
        return self.name


type Width = int | WidthVar
type Typing = Mapping[WidthVar, int]

MIN_DERIVED_WIDTH = 64
MAX_WIDTH = 4096


def get_min_width(width: Width) -> int:
    return width if isinstance(width, int) else width.min_width


def resolve_width(width: Width, typing: Typing) -> int:
    return width if isinstance(width, int) else typing[width]


class WidthRelation(Enum):
    """The relation between the `first` and `second` width of a constraint."""

    WIDER = "<"
    DOUBLE = "* 2 =="
    MULTIPLE = "divides"

    def is_satisfied(self, first: int, second: int) -> bool:
        if self is WidthRelation.WIDER:
            return first < second
        return 2 * first == second if self is WidthRelation.DOUBLE else second % first == 0


class WidthConstraint(NamedTuple):
    first: Width
    relation: WidthRelation
    second: Width


@dataclass(frozen=True)
class Typings:
    """The assignments of `variables` that satisfy their lower bounds and `constraints`.

    `derived_width` is computed from the other widths. It is the type of precondition arithmetic that has no
    other type, and is large enough that this arithmetic does not wrap.
    """

    variables: tuple[WidthVar, ...] = ()
    constraints: tuple[WidthConstraint, ...] = ()
    derived_width: WidthVar | None = None
    max_fixed_width: int = 1

    def complete_typing(self, typing: Typing) -> dict[WidthVar, int]:
        """Return `typing` with the value of `derived_width` added."""
        completed = {variable: typing[variable] for variable in self.variables}
        if self.derived_width:
            completed[self.derived_width] = max(
                self.derived_width.min_width, 2 * max([self.max_fixed_width, *completed.values()]) + 2
            )
        return completed

    def is_valid_typing(self, typing: Typing) -> bool:
        return all(
            typing[variable] >= variable.min_width for variable in self.variables
        ) and self._is_consistent(typing)

    def _is_consistent(self, partial_typing: Typing) -> bool:
        return all(
            relation.is_satisfied(resolve_width(first, partial_typing), resolve_width(second, partial_typing))
            for first, relation, second in self.constraints
            if (isinstance(first, int) or first in partial_typing)
            and (isinstance(second, int) or second in partial_typing)
        )

    def is_known_narrower(self, first: Width, second: Width) -> bool:
        """Return True if `first` < `second` in every typing. False also covers the case that this is unknown."""
        if first == second or first == self.derived_width:
            return False
        if second == self.derived_width:
            return not isinstance(first, int) or first < max(
                get_min_width(second), 2 * self.max_fixed_width + 2
            )
        if isinstance(first, int) and first < get_min_width(second):
            return True
        return any(
            low == first
            and relation is not WidthRelation.MULTIPLE
            and (high == second or self.is_known_narrower(high, second))
            for low, relation, high in self.constraints
        )

    def enumerate_typings(self, widths: Sequence[int]) -> Iterator[dict[WidthVar, int]]:
        """Yield the complete typings whose variables are all in the ascending `widths`, narrowest first."""
        if not self.variables:
            yield self.complete_typing({})
            return
        for count in range(1, len(widths) + 1):
            yield from self.enumerate_typings_at_max_width(widths[:count])

    def enumerate_typings_at_max_width(self, widths: Sequence[int]) -> Iterator[dict[WidthVar, int]]:
        """Yield the complete typings over `widths` in which some variable equals `widths[-1]`."""
        return self._extend_typing({}, widths)

    def _extend_typing(
        self, partial_typing: dict[WidthVar, int], widths: Sequence[int]
    ) -> Iterator[dict[WidthVar, int]]:
        """Yield the completions of `partial_typing` over `widths` in which some variable equals `widths[-1]`."""
        if len(partial_typing) == len(self.variables):
            yield self.complete_typing(partial_typing)
            return
        variable = self.variables[len(partial_typing)]
        needs_last_width = (
            len(partial_typing) == len(self.variables) - 1 and widths[-1] not in partial_typing.values()
        )
        for width in widths[-1:] if needs_last_width else widths:
            extended = {**partial_typing, variable: width}
            if width >= variable.min_width and self._is_consistent(extended):
                yield from self._extend_typing(extended, widths)

    def find_smallest_typing(self, fixed_widths: Typing | None = None) -> dict[WidthVar, int] | None:
        """Return the least complete typing that agrees with `fixed_widths`, or None if there is none.

        Each constraint can only force a width to increase, so the fixed-point iteration finds the least
        solution.
        """
        fixed_widths = fixed_widths or {}
        typing = {variable: fixed_widths.get(variable, variable.min_width) for variable in self.variables}
        for _ in range(20 * len(typing) + 1):
            violated = [
                constraint
                for constraint in self.constraints
                if not constraint.relation.is_satisfied(
                    resolve_width(constraint.first, typing), resolve_width(constraint.second, typing)
                )
            ]
            if not violated:
                return self.complete_typing(typing) if self.is_valid_typing(typing) else None
            for first, relation, second in violated:
                first_width, second_width = resolve_width(first, typing), resolve_width(second, typing)
                if relation.is_satisfied(
                    first_width, second_width
                ):  # An earlier update in this iteration satisfied it.
                    continue
                if relation is WidthRelation.WIDER:
                    width_to_raise, width = second, first_width + 1
                elif relation is WidthRelation.MULTIPLE:
                    width_to_raise, width = second, second_width + -second_width % first_width
                else:
                    width_to_raise, width = (
                        (second, 2 * first_width)
                        if second_width <= 2 * first_width
                        else (first, (second_width + 1) // 2)
                    )
                if isinstance(width_to_raise, int) or width_to_raise in fixed_widths:
                    return None
                typing[width_to_raise] = max(typing[width_to_raise], width)
        return None


def parse_widths(text: str) -> tuple[int, ...]:
    """Parse `1-4,8` into (1, 2, 3, 4, 8). Raise ValueError if `text` is malformed or out of range."""
    widths: set[int] = set()
    for part in text.split(","):
        low, dash, high = part.partition("-")
        first, last = int(low), int(high if dash else low)
        if not 1 <= first <= last <= MAX_WIDTH:
            raise ValueError(f"invalid widths {part!r}: expected an ascending range within 1-{MAX_WIDTH}")
        widths.update(range(first, last + 1))
    return tuple(sorted(widths))


def format_widths(widths: Sequence[int]) -> str:
    """Format the ascending `widths` (1, 2, 3, 4, 8) as `1-4,8`."""
    ranges: list[list[int]] = []
    for width in widths:
        if ranges and ranges[-1][1] == width - 1:
            ranges[-1][1] = width
        else:
            ranges.append([width, width])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def find_nearest_typing(typings: Typings, width: int) -> dict[WidthVar, int]:
    """A valid typing with as many variables as possible at `width`, and the others preferably at its multiples."""

    def count_narrower_variables(variable: WidthVar) -> int:
        return sum(typings.is_known_narrower(other, variable) for other in typings.variables)

    partial_typing: dict[WidthVar, int] = {}
    for variable in sorted(typings.variables, key=count_narrower_variables):
        for candidate in (width, 2 * width, 4 * width, *range(width - 1, variable.min_width - 1, -1)):
            if typings.find_smallest_typing({**partial_typing, variable: candidate}):
                partial_typing[variable] = candidate
                break
    typing = typings.find_smallest_typing(partial_typing)
    assert typing is not None
    return typing
