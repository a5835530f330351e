"""Emits the C++ that checks the LLVM types of a match against the proved typings, and names those types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from verifier.dsl.rule import Input, Instruction, InstructionResult, Operand, Rule, Undefined
from verifier.dsl.type_inference import TypeVariable
from verifier.export.cpp.bindings import Bindings, get_key
from verifier.export.cpp.syntax import (
    CodeWriter,
    Expression,
    NameTable,
    apply_unary,
    build_call,
    call_method,
    join_operator,
)
from verifier.export.cpp.widths import WidthEmitter
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import Width, WidthConstraint, WidthRelation, WidthVar
from verifier.verification.certify import certify_rule
from verifier.verification.proved_rule import ProvedRule
lazy from verifier.dsl.float_template import DEFAULT_INTEGER_WIDTHS, FloatTyping

#: The width of an integer type, or the variable of a floating-point type.
type _TypeKey = Width | TypeVariable
#: An operand of an instruction by its index, or its result at that index less the operand count.
type _Slot = tuple[Instruction, int]

_FORMAT_NAMES = frozendict(half="Half", bfloat="BFloat", float="Float", double="Double")
_POLYMORPHIC_OPCODES = ("select", "freeze", "icmp", "bitcast")


@dataclass(frozen=True)
class FloatConstraints:
    """The floating-point typings at which a rule is proved. See `verifier.dsl.float_types.FloatTypes`."""

    formats: Mapping[TypeVariable, Sequence[str]] = field(default_factory=dict)
    conversions: Sequence[tuple[TypeVariable, TypeVariable]] = ()
    bitcasts: Sequence[tuple[TypeVariable, Width]] = ()


def create_generic_instance(proved: ProvedRule) -> tuple[ProvedRule, FloatConstraints]:
    """One rule for all typings of `proved`: its integer widths are variables, and its formats are placeholders."""
    template = proved.rule.template
    if not template:
        return proved, FloatConstraints()
    generic, types, scope = template.generic_rule, template.types, proved.coverage
    formats = template.find_nearest_typing(template.list_typings(scope.widths), 32).formats
    variables = [*generic.typings.variables, *filter(None, [generic.typings.derived_width])]
    rule = template.instantiate_rule(FloatTyping(formats, {variable: variable for variable in variables}))  # type: ignore[misc]
    copies = {
        original.type.find_representative(): copy.type
        for original, copy in zip(_iterate_values(generic), _iterate_values(rule), strict=True)
    }
    if not copies.keys() >= types.formats.keys():
        raise Unsupported("a floating-point type occurs only in a constant expression", rule.span)
    constraints = FloatConstraints(
        {
            copies[variable]: [format.name for format in admitted if format.name in scope.formats]
            for variable, admitted in types.formats.items()
        },
        [(copies[narrow], copies[wide]) for narrow, wide in types.conversions],
        [(copies[float_type], integer_type.width) for float_type, integer_type in types.bitcasts],
    )
    scope = replace(scope, widths=scope.widths or DEFAULT_INTEGER_WIDTHS)
    return certify_rule(replace(rule, typings=generic.typings), scope), constraints


def _iterate_values(rule: Rule) -> Iterator[Operand]:
    for instruction in rule.source + rule.target:
        yield from (*instruction.operands, *instruction.results)


def _get_type_key(operand: Operand) -> _TypeKey:
    return operand.type if operand.format else operand.width


def _get_slot_value(slot: _Slot) -> Operand:
    instruction, index = slot
    return (*instruction.operands, *instruction.results)[index]


def _get_slot_parameter(slot: _Slot) -> int | str:
    return (*slot[0].op.operand_types, *slot[0].op.result_types)[slot[1]]


def _partition_slots(instructions: Sequence[Instruction]) -> list[list[_Slot]]:
    """The slots of `instructions`, in groups that have one type in all valid IR."""
    groups: list[tuple[set[object], list[_Slot]]] = []
    for instruction in instructions:
        for index in range(len(instruction.operands) + len(instruction.results)):
            slot = instruction, index
            value = _get_slot_value(slot)
            links: set[object] = {(instruction, _get_slot_parameter(slot))}
            links.update([value] * isinstance(value, Input | InstructionResult))
            slots = [slot]
            for group in [group for group in groups if group[0] & links]:
                groups.remove(group)
                links, slots = links | group[0], group[1] + slots
            groups.append((links, slots))
    return [slots for _, slots in groups]


def _is_integer_slot(slot: _Slot) -> bool:
    is_constant = not isinstance(_get_slot_value(slot), Input | InstructionResult | Undefined)
    return is_constant or slot[0].op.name.split()[0] not in _POLYMORPHIC_OPCODES


class TypeEmitter:
    """All values of a match are scalars, or vectors of one length, so a proof on the element type covers them."""

    def __init__(
        self,
        program: MatcherProgram,
        floats: FloatConstraints,
        bindings: Bindings,
        writer: CodeWriter,
        names: NameTable,
    ) -> None:
        self._program = program
        self._floats = floats
        self._bindings = bindings
        self._writer = writer
        self._names = names
        self._type_variables: dict[_TypeKey, str] = {}
        self._groups: dict[_TypeKey, list[list[_Slot]]] = {}
        root = program.pattern.root
        groups = _partition_slots(program.pattern.instructions)
        for slots in sorted(groups, key=lambda slots: (root, len(root.operands)) not in slots):
            self._groups.setdefault(_get_type_key(_get_slot_value(slots[0])), []).append(slots)
        self._root_key = _get_type_key(root.results[0])
        matched_widths = {
            key: partial(self._describe_width, key) for key in self._groups if isinstance(key, WidthVar)
        }
        for float_type, width in floats.bitcasts:
            if isinstance(width, WidthVar):
                matched_widths.setdefault(width, partial(self._describe_width, float_type))
        self._has_one_width = len(matched_widths) == 1
        self.widths = WidthEmitter(program.proved, matched_widths, writer, names)

    def _choose_slot(self, slots: Sequence[_Slot]) -> _Slot:
        """The slot whose type is the shortest to write: that of the root, of an input, of an instruction or other."""

        def rank_slot(slot: _Slot) -> int:
            value = _get_slot_value(slot)
            if isinstance(value, InstructionResult) and len(value.instruction.results) == 1:
                return 0 if value.instruction is self._program.pattern.root else 2
            return 1 if isinstance(value, Input) else 3 + (slot[1] >= len(slot[0].operands))

        return min(slots, key=rank_slot)

    def _format_group_type(self, slots: Sequence[_Slot]) -> Expression:
        instruction, index = slot = self._choose_slot(slots)
        value = _get_slot_value(slot)
        if isinstance(value, Input) or (isinstance(value, InstructionResult) and get_key(value) is not value):
            return self._bindings.call_method(get_key(value), "getType")
        if index < len(instruction.operands):
            return Expression(f"{self._bindings.call_method(instruction, 'getOperand', index)}->getType()")
        aggregate_type = self._bindings.call_method(instruction, "getType")
        return build_call(f"{aggregate_type}->getStructElementType", index - len(instruction.operands))

    def _get_name_stem(self, key: _TypeKey) -> str:
        if key == self._root_key:
            return ""
        value = _get_slot_value(self._choose_slot(self._groups[key][0])) if key in self._groups else None
        return value.name if isinstance(value, Input) else "Bool" if key == 1 else "Op" if value else "New"

    def _describe_width(self, key: _TypeKey) -> tuple[str, str]:
        stem = "" if self._has_one_width else self._get_name_stem(key)
        return f"{stem or 'Bit'} Width", self._call_type_method(key, "getScalarSizeInBits").text

    def _call_type_method(self, key: _TypeKey, method: str, *arguments: Expression | str | int) -> Expression:
        return call_method(apply_unary("*", self._format_key_type(key)), method, *arguments)

    def format_type(self, operand: Operand) -> str:
        """A `Type *` variable for the type of `operand`."""
        return self._format_key_type(_get_type_key(operand))

    def _format_key_type(self, key: _TypeKey) -> str:
        if key not in self._type_variables:
            if key in self._groups:
                initializer = self._format_group_type(self._groups[key][0])
            elif isinstance(key, TypeVariable):
                if len(self._floats.formats[key]) != 1:
                    raise Unsupported(
                        "the source does not determine a format of the target", self._program.rule.span
                    )
                element_type = build_call(f"Builder.get{_FORMAT_NAMES[self._floats.formats[key][0]]}Ty")
                initializer = self._call_type_method(self._root_key, "getWithNewType", element_type)
            else:
                element_type = build_call("Builder.getIntNTy", self.widths.format_width(key))
                initializer = self._call_type_method(self._root_key, "getWithNewType", element_type)
            self._type_variables[key] = self._names.create_variable(f"{self._get_name_stem(key)} Ty")
            self._writer.write_statement(f"Type *{self._type_variables[key]} = {initializer};")
        return self._type_variables[key]

    def emit_checks(self) -> None:
        conditions = [condition for key in self._groups for condition in self._check_groups(key)]
        implied_constraints, casts = set(), set()
        for instruction in self._program.rule.source:
            name, operand, result = instruction.op.name, instruction.operands[0], instruction.results[0]
            keys = _get_type_key(operand), _get_type_key(result)
            if name in ("select", "bitcast"):  # The operand may be a scalar and the result a vector.
                types = [
                    self._format_group_type(self._find_group(instruction, index))
                    for index in (0, len(instruction.operands))
                ]
                conditions.append(join_operator("==", *[f"{type}->isVectorTy()" for type in types]))
            elif name in ("zext", "sext", "trunc"):
                narrow, wide = (result, operand) if name == "trunc" else (operand, result)
                implied_constraints.add(WidthConstraint(narrow.width, WidthRelation.WIDER, wide.width))
            elif name in ("fpext", "fptrunc"):
                casts.add(keys if name == "fpext" else keys[::-1])
        self._writer.write_guard(*conditions)

        def format_size(key: _TypeKey) -> Expression:
            return self._call_type_method(key, "getScalarSizeInBits")

        floats = self._floats
        self._writer.write_guard(
            *[
                join_operator("<", *map(format_size, pair))
                for pair in floats.conversions
                if pair not in casts
            ],
            *[
                join_operator("==", format_size(key), self.widths.format_width(width))
                for key, width in floats.bitcasts
            ],
        )
        bitcast_widths = {width for _, width in floats.bitcasts}
        variables = self._program.rule.typings.variables
        self.widths.emit_checks(
            implied_constraints, [variable for variable in variables if variable not in bitcast_widths]
        )

    def _find_group(self, instruction: Instruction, index: int) -> list[_Slot]:
        slot = instruction, index
        return next(slots for slots in self._groups[_get_type_key(_get_slot_value(slot))] if slot in slots)

    def _check_groups(self, key: _TypeKey) -> Iterator[Expression]:
        def has_fixed_type(slots: Sequence[_Slot]) -> bool:
            return any(isinstance(_get_slot_parameter(slot), int) for slot in slots)

        if isinstance(key, TypeVariable):
            type_ids = ", ".join(f"Type::{_FORMAT_NAMES[name]}TyID" for name in self._floats.formats[key])
            yield build_call("hasElementType", self._format_key_type(key), f"{{{type_ids}}}")
        elif isinstance(key, int):
            for slots in (slots for slots in self._groups[key] if not has_fixed_type(slots)):
                yield build_call(f"{self._format_group_type(slots)}->isIntOrIntVectorTy", key)
            return
        elif not any(_is_integer_slot(slot) for slots in self._groups[key] for slot in slots):
            yield self._call_type_method(key, "isIntOrIntVectorTy")
        for slots in self._groups[key][1:]:
            yield join_operator("==", self._format_group_type(slots), self._format_key_type(key))
