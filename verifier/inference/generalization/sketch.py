"""A template in which every slot is a variable, so that any choice of constants can be labelled by evaluation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from verifier.dsl.parser import parse_rules
from verifier.dsl.rule import Instruction, Literal, Rule, SymbolicConstant
from verifier.inference.bulk import Array, BulkEvaluator
from verifier.inference.examples import MAX_EXAMPLE_WIDTH, Examples, sample_examples
from verifier.inference.expressions import Expression, make_literal, make_variable
from verifier.inference.generalization.template import Draft, Template, TypeMode, get_signed_value, get_width
from verifier.inference.labels import Label, Labeller
from verifier.terms.term import POISON_SUFFIX, Term, collect_variables
from verifier.terms.widths import Typing, Width, WidthVar, resolve_width

_INPUT_SAMPLE_COUNT = 256
#: Factors on the weight of constants that make a source instruction constant, or equal to its operand.
_CONSTANT_RESULT_WEIGHT, _IDENTITY_WEIGHT = 0.02, 0.2
#: The widths at which constants are labelled, by the number of types.
_NARROW_TYPINGS: frozendict[int, tuple[tuple[int, ...], ...]] = frozendict(
    {
        1: ((4,), (5,), (8,), (3,), (2,), (1,)),
        2: ((3, 6), (4, 8), (4, 5), (3, 8), (5, 7), (2, 3), (1, 2), (1, 3)),
        3: ((3, 4, 6), (2, 4, 8), (4, 6, 8), (3, 6, 7), (3, 5, 8), (1, 2, 3)),
    }
)

type Flags = frozendict[Instruction, int]


@dataclass(frozen=True)
class Shape:
    """Each of `groups` is the source slots that share one symbolic constant. Other slots keep their literals."""

    groups: tuple[tuple[Literal, ...], ...]

    @classmethod
    def from_template(cls, template: Template) -> Shape:
        """Return the shape in which equal literals share a symbol, and 0, 1 and -1 are kept."""
        return cls(
            tuple(
                tuple(slots) for slots in _group_equal_slots(template) if abs(get_signed_value(slots[0])) > 1
            )
        )

    def generate_relaxations(self, template: Template) -> Iterator[Shape]:
        """Yield the shapes with one more symbol: for some kept literals, or for a part of a group."""
        symbolic_slots = {slot for group in self.groups for slot in group}
        parts = [
            part
            for group in self.groups
            for size in range(1, len(group) // 2 + 1)
            for part in combinations(group[2 * size == len(group) :], size)
        ]
        for slots in _group_equal_slots(template):
            kept = tuple(slot for slot in slots if slot not in symbolic_slots)
            parts += [(slot,) for slot in kept] + [kept] * (len(kept) > 1)
        for part in parts:
            groups = [tuple(slot for slot in group if slot not in part) for group in self.groups] + [part]
            yield Shape(tuple(sorted(groups, key=lambda group: template.source_slots.index(group[0]))))


def _group_equal_slots(template: Template) -> list[list[Literal]]:
    groups: dict[tuple[Width, int], list[Literal]] = {}
    for slot in template.source_slots:
        groups.setdefault((slot.width, slot.value), []).append(slot)
    return list(groups.values())


class Sketch:
    """`widths` maps each width of the example to its type here, and `original_typing` maps it back.

    The `type_mode` of `draft` is `VARIABLES` or `CONCRETE`.
    """

    def __init__(self, template: Template, draft: Draft) -> None:
        self.template, self.draft = template, draft
        self.derived_slots = template.list_derived_slots(draft)
        self._slot_names = frozendict(
            {slot: f"C_{index}" for index, slot in enumerate([*template.source_slots, *self.derived_slots])}
        )
        self._labellers: dict[Flags, Labeller] = {}
        self.rule = self.get_labeller(draft.flags).rule
        constants = {constant.name: constant for constant in self.rule.symbolic_constants}
        self._constants = {slot: constants[name] for slot, name in self._slot_names.items()}
        self.variables = {
            slot: make_variable(constant.name, constant.width).bits
            for slot, constant in self._constants.items()
        }
        self.widths: dict[int, Width] = {get_width(slot): term.width for slot, term in self.variables.items()}
        source = self.rule.source[len(self.derived_slots) :]
        target = self.rule.target
        for old, new in zip(
            (*template.source, *template.target), (*source, *target[len(draft.frozen_inputs) :]), strict=True
        ):
            for old_value, new_value in zip(
                (*old.operands, *old.results), (*new.operands, *new.results), strict=True
            ):
                self.widths[get_width(old_value)] = new_value.width
        self.original_typing = self.create_typing(template.widths)

    def get_labeller(self, flags: Flags) -> Labeller:
        """Each derived slot is bound by an extra source instruction, whose replacement is not checked."""
        if flags not in self._labellers:
            template, extra_lines = self.template, {}
            for slot in self.derived_slots:
                name, type_name = (
                    self._slot_names[slot],
                    template.get_type_name(get_width(slot), self.draft.type_mode),
                )
                extra_lines[f"%{name}. = or {type_name} {name}, 0"] = f"%{name}. = {name}"
            draft = replace(self.draft, flags=flags, constants=self._slot_names)
            (rule,) = parse_rules(template.print_rule(draft, extra_lines))
            self._labellers[flags] = Labeller(replace(rule, replacements=rule.replacements[-1:]))
        return self._labellers[flags]

    def create_typing(self, widths: Sequence[int]) -> dict[WidthVar, int]:
        types = [self.widths[width] for width in self.template.widths]
        return self.rule.typings.complete_typing(
            {type: width for type, width in zip(types, widths, strict=True) if isinstance(type, WidthVar)}
        )

    def get_max_width(self, typing: Typing) -> int:
        return max(resolve_width(width, typing) for width in self.widths.values())

    def list_typings(self) -> list[Typing]:
        """Return narrow typings that order the widths as the example does, best first, and then the example's."""
        type_count = len(self.template.widths)
        if self.draft.type_mode is TypeMode.CONCRETE:
            return [self.original_typing]
        preferred = _NARROW_TYPINGS.get(type_count) or tuple(combinations(range(1, 9), type_count))[::-7][:4]
        if tuple(self.template.widths) not in preferred and self.template.widths[-1] <= MAX_EXAMPLE_WIDTH:
            preferred += (tuple(self.template.widths),)
        return [
            typing
            for typing in map(self.create_typing, preferred)
            if self.rule.typings.is_valid_typing(typing)
        ]

    def create_symbols(self, shape: Shape) -> list[Expression]:
        return [
            make_variable(f"C{index}", self.variables[group[0]].width)
            for index, group in enumerate(shape.groups, 1)
        ]

    def create_source_expressions(self, shape: Shape) -> dict[Literal, Expression]:
        expressions = {
            slot: make_literal(get_signed_value(slot), self.variables[slot].width)
            for slot in self.template.source_slots
        }
        for group, symbol in zip(shape.groups, self.create_symbols(shape), strict=True):
            expressions |= dict.fromkeys(group, symbol)
        return expressions

    def create_grammar_rule(self, shape: Shape) -> Rule:
        """Return a rule with the symbols of `shape` and the values of the source, for the leaves of expressions."""
        symbols = tuple(
            SymbolicConstant(self._constants[group[0]].type, symbol.text)
            for group, symbol in zip(shape.groups, self.create_symbols(shape), strict=True)
        )
        return replace(
            self.rule, symbolic_constants=symbols, source=self.rule.source[len(self.derived_slots) :]
        )

    def evaluate_slots(
        self, points: Examples, expressions: Mapping[Literal, Expression]
    ) -> dict[Term, Array]:
        values = points.evaluate_terms(*[expression.bits for expression in expressions.values()])
        return {self.variables[slot]: column for slot, column in zip(expressions, values, strict=True)}

    def label_points(
        self, points: Examples, typing: Typing, expressions: Mapping[Literal, Expression], flags: Flags
    ) -> Array:
        """Return the `Label` of each row of `points`, when every slot has the value of its expression."""
        slot_values = Examples(points.typing, self.evaluate_slots(points, expressions), points.row_count)
        labels = self.get_labeller(flags).label_examples(slot_values, typing)
        if slot_pairs := self.template.pair_corresponding_slots():
            # A rule that rewrites an instruction to itself would never terminate.
            values = {slot: slot_values.values[variable] for slot, variable in self.variables.items()}
            if any(old.value != new.value for old, new in slot_pairs):
                labels[np.logical_and.reduce([values[old] == values[new] for old, new in slot_pairs])] = (
                    Label.INVALID
                )
        for is_defined in points.evaluate_terms(
            *[expression.is_defined for expression in expressions.values()]
        ):
            labels[is_defined == 0] = Label.TRIVIAL
        return labels

    def compute_weights(self, points: Examples, typing: Typing, shape: Shape) -> Array:
        """Return 1 for typical constants, less for those that make the source trivial, and 0 where it is undefined."""
        executor = self.get_labeller(self.draft.flags).executor
        source = executor.rule.source[len(self.derived_slots) :]
        root, ub = executor.evaluate_use(executor.rule.replacements[-1].source_value, executor.source)
        is_defined_term = ~root.poison & ~ub
        operands = list(dict.fromkeys(value for step in source for value in (*step.operands, *step.results)))
        terms = [
            is_defined_term,
            *[executor.evaluate_use(value, executor.source).value.bits for value in operands],
        ]
        slot_values = self.evaluate_slots(points, self.create_source_expressions(shape))
        inputs = [variable for variable in collect_variables(terms) if variable not in slot_values]
        values = {
            variable: np.zeros((1, 1), np.uint8)
            for variable in inputs
            if variable.name.endswith(POISON_SUFFIX)
        }
        samples = sample_examples(
            [variable for variable in inputs if variable not in values],
            typing,
            _INPUT_SAMPLE_COUNT,
            np.random.default_rng(0),
        )
        values |= {variable: column[None] for variable, column in samples.values.items()}
        values |= {variable: column[:, None] for variable, column in slot_values.items()}
        defined_bits, *columns = (
            np.broadcast_to(result, (points.row_count, samples.row_count))
            for result in BulkEvaluator(typing).evaluate_terms(terms, values)
        )
        is_defined, results = defined_bits != 0, dict(zip(operands, columns, strict=True))
        first_defined = is_defined.argmax(axis=1)[:, None]
        weights: Array = is_defined.any(axis=1).astype(np.float32)
        for instruction in source:
            result = results[instruction.results[-1]]
            others = [(np.take_along_axis(result, first_defined, axis=1), _CONSTANT_RESULT_WEIGHT)]
            others += [
                (results[operand], _IDENTITY_WEIGHT)
                for operand in instruction.operands
                if operand.width == instruction.results[-1].width
                and not isinstance(operand, SymbolicConstant)
            ]
            for other, factor in others:
                weights[~((result != other) & is_defined).any(axis=1)] *= factor
        return weights
