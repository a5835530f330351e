"""Width inference: unifies types, then solves the width constraints between them."""

from collections.abc import Callable
from dataclasses import replace

from verifier.support.diagnostics import InputError, Span
from verifier.terms.widths import (
    MAX_WIDTH,
    MIN_DERIVED_WIDTH,
    Typings,
    Width,
    WidthConstraint,
    WidthRelation,
    WidthVar,
)
lazy from verifier.terms.floats import FloatFormat

MAX_WIDTH_VARIABLES = 64

#: Computes the span of an error lazily.
type SpanFactory = Callable[[], Span]


class TypeVariable:
    """A union-find node for values of equal width. `value_name` names a program value in the set, if any.

    `format` is set on the floating-point types of an instance of a rule.
    """

    __slots__ = (
        "_parent",
        "fixed_width",
        "format",
        "min_width",
        "solved_width",
        "value_name",
        "widest_literal",
    )

    def __init__(self, fixed_width: int = 0, value_name: str = "") -> None:
        self._parent = self
        self.fixed_width = fixed_width
        self.value_name = value_name
        self.min_width = 1
        self.widest_literal: tuple[int, SpanFactory] | None = None
        self.solved_width: Width = 0
        self.format: FloatFormat | None = None

    def find_representative(self) -> TypeVariable:
        representative = self
        while representative._parent is not representative:
            representative = representative._parent
        self._parent = representative
        return representative

    @property
    def width(self) -> Width:
        return self.find_representative().solved_width


class TypeInference:
    def __init__(self) -> None:
        self._types: list[TypeVariable] = []
        self._constraints: list[tuple[TypeVariable, WidthRelation, TypeVariable, SpanFactory]] = []

    def create_type(self, fixed_width: int = 0, value_name: str = "") -> TypeVariable:
        self._types.append(TypeVariable(fixed_width, value_name))
        return self._types[-1]

    def create_literal_type(self, value: int, get_span: SpanFactory) -> TypeVariable:
        """Creates a type that can represent `value`, signed or unsigned."""
        literal_type = self.create_type()
        literal_type.min_width = max(1, value.bit_length() if value >= 0 else (~value).bit_length() + 1)
        literal_type.widest_literal = value, get_span
        return literal_type

    def unify_types(self, first: TypeVariable, second: TypeVariable, get_span: SpanFactory) -> None:
        a, b = first.find_representative(), second.find_representative()
        if a is b:
            return
        if a.fixed_width and b.fixed_width and a.fixed_width != b.fixed_width:
            raise InputError(f"type mismatch: expected i{a.fixed_width}, found i{b.fixed_width}", get_span())
        b._parent = a
        a.fixed_width = a.fixed_width or b.fixed_width
        a.value_name = a.value_name or b.value_name
        if b.min_width > a.min_width:
            a.min_width, a.widest_literal = b.min_width, b.widest_literal

    def add_constraint(
        self, first: TypeVariable, order: WidthRelation, second: TypeVariable, get_span: SpanFactory
    ) -> None:
        self._constraints.append((first, order, second, get_span))

    def solve_widths(self, get_span: SpanFactory) -> Typings:
        """Sets the `solved_width` of every type, and returns the admissible typings."""
        type_constraints = [
            (a.find_representative(), order, b.find_representative(), get_constraint_span)
            for a, order, b, get_constraint_span in self._constraints
        ]
        doubling_pairs = {
            (a, b): None for a, order, b, _ in type_constraints if order is WidthRelation.DOUBLE
        }
        for _ in doubling_pairs:
            for a, b in doubling_pairs:
                a.fixed_width, b.fixed_width = (
                    a.fixed_width or b.fixed_width // 2,
                    b.fixed_width or 2 * a.fixed_width,
                )
        representatives = [
            type_variable
            for type_variable in self._types
            if type_variable.find_representative() is type_variable
        ]
        for representative in representatives:
            self._check_literal(representative)
        bounded_types = {a for a, _, _, _ in type_constraints}
        free_types = [representative for representative in representatives if not representative.fixed_width]
        wide_types = [
            representative
            for representative in free_types
            if not representative.value_name and representative not in bounded_types
        ]
        variable_types = [representative for representative in free_types if representative not in wide_types]
        if len(variable_types) > MAX_WIDTH_VARIABLES:
            raise InputError(f"more unknown widths than the limit of {MAX_WIDTH_VARIABLES}", get_span())
        type_constraints = [constraint for constraint in type_constraints if constraint[2] not in wide_types]

        def build_typings(min_widths: list[int]) -> Typings:
            for representative in representatives:
                representative.solved_width = representative.fixed_width
            variables = tuple(WidthVar(f"w{index}", min_width) for index, min_width in enumerate(min_widths))
            for representative, variable in zip(variable_types, variables, strict=True):
                representative.solved_width = variable
            constraints = dict.fromkeys(
                WidthConstraint(a.solved_width, order, b.solved_width) for a, order, b, _ in type_constraints
            )
            return Typings(variables, tuple(constraints))

        result = build_typings([representative.min_width for representative in variable_types])
        if type_constraints:
            smallest_typing = result.find_smallest_typing()
            if smallest_typing is None:
                raise self._make_unsatisfiable_error(result, type_constraints, get_span)
            result = build_typings([smallest_typing[variable] for variable in result.variables])
        if wide_types:
            wide_variable = WidthVar(
                "wide",
                max(MIN_DERIVED_WIDTH, *[representative.min_width + 1 for representative in wide_types]),
            )
            for representative in wide_types:
                representative.solved_width = wide_variable
            result = replace(
                result,
                derived_width=wide_variable,
                max_fixed_width=max(representative.fixed_width for representative in representatives),
            )
        return result

    @staticmethod
    def _check_literal(representative: TypeVariable) -> None:
        if representative.widest_literal and representative.min_width > (
            representative.fixed_width or MAX_WIDTH
        ):
            value, get_span = representative.widest_literal
            raise InputError(
                f"{value} does not fit in i{representative.fixed_width or MAX_WIDTH}", get_span()
            )

    @staticmethod
    def _make_unsatisfiable_error(
        typings: Typings,
        type_constraints: list[tuple[TypeVariable, WidthRelation, TypeVariable, SpanFactory]],
        get_span: SpanFactory,
    ) -> InputError:
        """The error for the first constraint that is unsatisfiable together with the preceding ones."""
        constraint_prefix: tuple[WidthConstraint, ...] = ()
        for a, order, b, get_constraint_span in type_constraints:
            constraint_prefix += (WidthConstraint(a.solved_width, order, b.solved_width),)
            if replace(typings, constraints=constraint_prefix).find_smallest_typing() is None:
                hint = {
                    WidthRelation.WIDER: "extensions must widen, truncations must narrow, and literals must fit",
                    WidthRelation.DOUBLE: "the joined value must be twice as wide as each half",
                    WidthRelation.MULTIPLE: f"the width must be a multiple of {a.solved_width}",
                }[order]
                return InputError("no widths make the operation well typed", get_constraint_span(), hint)
        return InputError("no widths make the rule well typed", get_span())
