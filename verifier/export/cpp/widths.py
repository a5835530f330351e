"""Emits the C++ variables for the widths of a rule, and the guards that admit only its proved typings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby

from verifier.dsl.rule import collect_queried_widths
from verifier.export.cpp.syntax import CodeWriter, Expression, NameTable, build_call, join_operator
from verifier.terms.widths import Width, WidthConstraint, WidthRelation, WidthVar, get_min_width
from verifier.verification.proved_rule import ProvedRule


class WidthEmitter:
    """`matched_widths` has a name and an `unsigned` initializer for each width that the pattern determines, or
    a function that returns them.

    Any other width takes the least value that the widths before it allow. A variable is declared at its first use.
    """

    def __init__(
        self,
        proved: ProvedRule,
        matched_widths: Mapping[WidthVar, tuple[str, str] | Callable[[], tuple[str, str]]],
        writer: CodeWriter,
        names: NameTable,
    ) -> None:
        self._typings = proved.rule.typings
        self._queried_widths = collect_queried_widths(proved.rule)
        self._proved_widths = proved.coverage.widths
        self._matched_widths = matched_widths
        self._writer = writer
        self._names = names
        self._variables: dict[WidthVar, str] = {}

    def format_width(self, width: Width) -> str:
        if isinstance(width, int):
            return str(width)
        if width not in self._variables:
            declaration = self._matched_widths.get(width) or self._compute_unmatched_width(width)
            name, initializer = declaration() if callable(declaration) else declaration
            self._variables[width] = self._names.create_variable(name)
            self._writer.write_statement(f"unsigned {self._variables[width]} = {initializer};")
        return self._variables[width]

    def _compute_unmatched_width(self, width: WidthVar) -> tuple[str, str]:
        typings = self._typings
        if width == typings.derived_width:
            bounds = [f"2 * {self.format_width(variable)} + 2" for variable in typings.variables]
            return "WideWidth", _format_maximum(max(width.min_width, 2 * typings.max_fixed_width + 2), bounds)
        bounds = []
        for first, relation, second in typings.constraints:
            if relation is WidthRelation.DOUBLE and first == width and second in self._matched_widths:
                return "HalfWidth", f"{self.format_width(second)} / 2"
            if second == width and isinstance(first, WidthVar):
                template = "2 * {}" if relation is WidthRelation.DOUBLE else "{} + 1"
                bounds.append(template.format(self.format_width(first)))
        least_typing = typings.find_smallest_typing()
        assert least_typing is not None
        return "NewWidth", _format_maximum(least_typing[width], bounds)

    def emit_checks(
        self, implied: Collection[WidthConstraint] = (), bounded_variables: Collection[WidthVar] | None = None
    ) -> None:
        """`implied` constraints hold in every match. The proved widths bound `bounded_variables`, by default all."""
        typings = self._typings
        for width in self._queried_widths:  # The precondition selects such a width of the target.
            if isinstance(width, WidthVar) and width not in self._matched_widths:
                limit = _format_maximum(64, [self.format_width(matched) for matched in self._matched_widths])
                name = self._variables[width] = self._names.create_variable("NewWidth")
                self._writer.open_loop(f"unsigned {name} = 1; {name} <= 2 * {limit}; ++{name}")
        conditions = [self._format_constraint(item) for item in typings.constraints if item not in implied]
        for variable in typings.variables:
            implied_minimum = max(
                [get_min_width(first) + 1 for first, relation, second in typings.constraints
                 if second == variable and relation is WidthRelation.WIDER],
                default=1,
            )  # fmt: skip
            if variable.min_width > implied_minimum:
                conditions.append(join_operator(">=", self.format_width(variable), variable.min_width))
        self._writer.write_guard(*conditions)
        if self._proved_widths is not None:
            conditions = [
                _format_membership(self.format_width(variable), self._proved_widths)
                for variable in (typings.variables if bounded_variables is None else bounded_variables)
            ]
            if conditions:
                self._writer.write_statement("// The rule is proved only at these widths.")
                self._writer.write_guard(*conditions)

    def _format_constraint(self, constraint: WidthConstraint) -> Expression:
        first, second = self.format_width(constraint.first), self.format_width(constraint.second)
        if constraint.relation is WidthRelation.WIDER:
            return join_operator("<", first, second)
        if constraint.relation is WidthRelation.DOUBLE:
            return join_operator("==", second, join_operator("*", 2, first))
        return join_operator("==", join_operator("%", second, first), 0)


def _format_maximum(minimum: int, bounds: Sequence[str]) -> str:
    arguments = ", ".join([f"{minimum}u", *bounds])
    return str(
        build_call("std::max", f"{{{arguments}}}" if len(bounds) > 1 else arguments) if bounds else minimum
    )


def _format_membership(variable: str, widths: Sequence[int]) -> Expression:
    alternatives = []
    for _, run in groupby(enumerate(widths), lambda pair: pair[1] - pair[0]):
        first, *others = [width for _, width in run]
        if others:
            lower_bounds = [join_operator(">=", variable, first)] * (first > 1)
            alternatives.append(join_operator("&&", *lower_bounds, join_operator("<=", variable, others[-1])))
        else:
            alternatives.append(join_operator("==", variable, first))
    return join_operator("||", *alternatives)
