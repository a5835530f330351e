"""A rule with floating-point types, and its instances: rules in which every format and width is concrete."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from verifier.dsl.float_literals import encode_literal
from verifier.dsl.float_types import FloatTypes
from verifier.dsl.lexer import Token
from verifier.dsl.rule import Call, Instruction, InstructionResult, Literal, Operand, Replacement, Rule
from verifier.dsl.type_inference import TypeVariable
from verifier.ops.float_functions import specialize_function
from verifier.ops.float_ops import specialize_op
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms.floats import FloatFormat
from verifier.terms.widths import Typings, WidthVar, resolve_width

#: The widths of an integer type that neither the rule nor a `bitcast` determines.
DEFAULT_INTEGER_WIDTHS = (1, 8, 16, 32, 64)
MAX_TYPING_COUNT = 20_000


class FloatTyping(NamedTuple):
    formats: Mapping[TypeVariable, FloatFormat]
    widths: dict[WidthVar, int]


@dataclass(frozen=True, eq=False)
class FloatTemplate:
    """In `generic_rule`, floating-point types have a placeholder width, and operations have no semantics."""

    generic_rule: Rule
    types: FloatTypes
    literal_tokens: Mapping[Literal, Token]

    @property
    def free_variables(self) -> list[WidthVar]:
        """The integer widths that no `bitcast` determines."""
        determined = {integer_type.width for _, integer_type in self.types.bitcasts}
        return [variable for variable in self.generic_rule.typings.variables if variable not in determined]

    def _iterate_format_assignments(self) -> Iterator[FloatTyping]:
        """Yield each admitted assignment of formats, with the widths that it determines."""
        for choice in product(*self.types.formats.values()):
            formats = dict(zip(self.types.formats, choice, strict=True))
            widths = {
                integer_type.width: formats[float_type].width
                for float_type, integer_type in self.types.bitcasts
                if isinstance(integer_type.width, WidthVar)
            }
            if all(formats[a].width < formats[b].width for a, b in self.types.conversions) and all(
                formats[a].width == resolve_width(b.width, widths) for a, b in self.types.bitcasts
            ):
                yield FloatTyping(formats, widths)

    def _check_typing_count(self, width_count: int) -> None:
        count = prod(map(len, self.types.formats.values())) * width_count ** len(self.free_variables)
        if count > MAX_TYPING_COUNT:
            message = f"the rule has more typings than the limit of {MAX_TYPING_COUNT}"
            raise Unsupported(message, self.generic_rule.span, "write some of its types")

    def list_typings(self, integer_widths: Sequence[int] | None = None) -> list[FloatTyping]:
        """Return the admitted typings whose `free_variables` are in `integer_widths`."""
        integer_widths = integer_widths or DEFAULT_INTEGER_WIDTHS
        self._check_typing_count(len(integer_widths))
        typings, variables = self.generic_rule.typings, self.free_variables
        return [
            FloatTyping(formats, typings.complete_typing(widths))
            for formats, determined_widths in self._iterate_format_assignments()
            for choice in product(integer_widths, repeat=len(variables))
            if typings.is_valid_typing(
                widths := determined_widths | dict(zip(variables, choice, strict=True))
            )
        ]

    def create_representative(self) -> Rule:
        """Return the instance nearest to `float` and `i32`, with this template."""
        candidates = self.list_typings() or [
            FloatTyping(formats, widths)
            for formats, determined_widths in self._iterate_format_assignments()
            if (widths := self.generic_rule.typings.find_smallest_typing(determined_widths)) is not None
        ]
        if not candidates:
            hint = "fpext must widen, fptrunc must narrow, bitcast must keep the width, and literals must be exact"
            raise InputError(
                "no floating-point formats make the rule well typed", self.generic_rule.span, hint
            )
        return replace(self.instantiate_rule(self.find_nearest_typing(candidates, 32)), template=self)

    def find_nearest_typing(self, typings: Sequence[FloatTyping], width: int) -> FloatTyping:
        def measure_distance(typing: FloatTyping) -> int:
            widths = [format.width for format in typing.formats.values()]
            widths += [typing.widths[variable] for variable in self.free_variables]
            return sum(abs(other - width) for other in widths)

        return min(typings, key=measure_distance)

    def describe_typing(self, typing: FloatTyping) -> str:
        """Such as `half, float and i8`."""
        names = [*map(str, typing.formats.values()), *[f"i{typing.widths[v]}" for v in self.free_variables]]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

    def instantiate_rule(self, typing: FloatTyping) -> Rule:
        rule = self.generic_rule

        @cache
        def copy_type(representative: TypeVariable) -> TypeVariable:
            format = typing.formats.get(representative)
            type = TypeVariable(
                format.width if format else resolve_width(representative.width, typing.widths)
            )
            type.solved_width, type.format = type.fixed_width, format
            return type

        @cache
        def copy_instruction(instruction: Instruction) -> Instruction:
            op, operands = instruction.op, tuple(map(copy_operand, instruction.operands))
            types = [copy_type(result.type.find_representative()) for result in instruction.results]
            if op.is_float or (op.name == "select" and types[0].format):
                formats = tuple(operand.format for operand in operands)
                op = specialize_op(op.name, formats, types[0].format, instruction.fast_math)
            copy = replace(instruction, op=op, operands=operands, results=[])
            copy.results.extend(
                replace(result, type=type, instruction=copy)
                for result, type in zip(instruction.results, types, strict=True)
            )
            return copy

        @cache
        def copy_operand[T: Operand](operand: T) -> T:
            type = copy_type(operand.type.find_representative())
            fields: dict[str, object] = {}
            if isinstance(operand, InstructionResult):
                return copy_instruction(operand.instruction).results[operand.index]  # type: ignore[return-value]
            if isinstance(operand, Literal) and type.format:
                fields["value"] = encode_literal(self.literal_tokens[operand].text, type.format)
            elif isinstance(operand, Call):
                fields["arguments"] = arguments = tuple(map(copy_operand, operand.arguments))
                formats = tuple(argument.format for argument in arguments)
                if type.format or any(formats):
                    fields["function"] = specialize_function(
                        operand.function, formats, type.format, type.fixed_width
                    )
            return replace(operand, type=type, **fields)  # type: ignore[arg-type]

        return replace(
            rule,
            precondition=rule.precondition and copy_operand(rule.precondition),
            inputs=tuple(map(copy_operand, rule.inputs)),
            symbolic_constants=tuple(map(copy_operand, rule.symbolic_constants)),
            source=tuple(map(copy_instruction, rule.source)),
            target=tuple(map(copy_instruction, rule.target)),
            root=copy_operand(rule.root),
            replacements=tuple(
                Replacement(old.name, copy_operand(old.source_value), copy_operand(old.target_value))
                for old in rule.replacements
            ),
            typings=Typings(),
            has_floats=True,
        )
