"""Emits the C++ that checks the value types of a match against the proved typings, and names those types.

A node has the type that the rule gives it, with two exceptions. A boolean may have the target's setcc result
type, and a shift amount may have any type, if the rule uses it only in that role.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from verifier.dsl.rule import Call, Input, Instruction, InstructionResult, Operand, Undefined
from verifier.export.cpp.expressions import list_constant_expressions
from verifier.export.cpp.syntax import CodeWriter, Expression, NameTable, build_call, join_operator
from verifier.export.cpp.widths import WidthEmitter
from verifier.export.dag import nodes
from verifier.export.dag.bindings import Bindings
from verifier.ops.functions import FunctionKind
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.terms.widths import Width, WidthConstraint, WidthRelation, WidthVar

#: An instruction and the index of one of its operands.
type Use = tuple[Instruction, int]
#: Something in the match that has a type: a register, or the use of a constant.
type _Typed = Input | InstructionResult | Use

_SIMPLE_WIDTHS = (1, 8, 16, 32, 64, 128)


def _collect_analyzed_operands(program: MatcherProgram) -> set[Operand]:
    """The operands whose bits the precondition or a constant expression may read."""
    rule, visited = program.rule, set[Operand]()
    pending = [*filter(None, [rule.precondition]), *list_constant_expressions(rule)]
    while pending:
        if (operand := pending.pop()) not in visited:
            visited.add(operand)
            if isinstance(operand, Call) and operand.function.kind is not FunctionKind.CONTEXT_QUERY:
                pending += operand.arguments * (operand.function.name != "width")
    return visited


class TypeEmitter:
    """`retyped_values` are the booleans and shift amounts whose node may have another type than in the rule."""

    def __init__(
        self, program: MatcherProgram, bindings: Bindings, writer: CodeWriter, names: NameTable
    ) -> None:
        self._program = program
        self._bindings = bindings
        self._writer = writer
        self._names = names
        self._variables: dict[Width, str] = {}
        self._root_width = program.pattern.root.results[0].width
        self.uses: dict[Operand, list[Use]] = defaultdict(list)
        for instruction in program.rule.source + program.rule.target:
            for index, operand in enumerate(instruction.operands):
                self.uses[operand].append((instruction, index))
        analyzed = _collect_analyzed_operands(program)
        values: list[Input | InstructionResult] = [*program.rule.inputs]
        values += [result for instruction in program.rule.source for result in instruction.results]
        self.retyped_values: set[Operand] = {
            value for value in values if value not in analyzed and self._may_retype(value)
        }
        self._representatives = self._find_representatives()
        matched_widths = {
            width: partial(self._describe_width, width)
            for width in self._representatives
            if isinstance(width, WidthVar)
        }
        self.widths = WidthEmitter(program.proved, matched_widths, writer, names)

    def _may_retype(self, value: Input | InstructionResult) -> bool:
        program, uses = self._program, self.uses[value]
        is_boolean = all(nodes.is_boolean_operand(*use) for use in uses)
        if isinstance(value, InstructionResult):
            return is_boolean and nodes.is_boolean_result(value.instruction, value.index)
        if value.name in program.proved.coverage.frozen or any(
            new is value for _, new in program.replacements
        ):
            return False
        # A select condition may have the contents of a floating-point compare, which a carry-in may not.
        has_one_role = len({instruction.op.name == "select" for instruction, _ in uses}) == 1
        return (is_boolean and has_one_role) or all(nodes.is_shift_amount(*use) for use in uses)

    def _iterate_typed(self, instruction: Instruction) -> Iterator[tuple[_Typed, Width, int | str]]:
        """The results and operands that must have the rule's type, with their width and type parameter."""
        for result, parameter in zip(instruction.results, instruction.op.result_types, strict=True):
            if result not in self.retyped_values:
                yield result, result.width, parameter
        for index, operand in enumerate(instruction.operands):
            is_amount = nodes.is_shift_amount(instruction, index)
            parameter = instruction.op.operand_types[index]
            if is_amount or parameter == 1 or (instruction.op.name in ("fshl", "fshr") and index == 2):
                parameter = f"operand {index}"  # The DAG does not tie its type to another.
            if isinstance(operand, Input | InstructionResult):
                if operand not in self.retyped_values:
                    yield operand, operand.width, parameter
            elif isinstance(operand, Undefined) or not is_amount:
                yield (instruction, index), operand.width, parameter

    def _find_representatives(self) -> dict[Width, list[_Typed]]:
        """For each width, one member of each group that has a single type in every valid DAG."""
        groups: list[tuple[Width, set[object], list[_Typed]]] = []
        for instruction in self._program.pattern.instructions:
            for typed, width, parameter in self._iterate_typed(instruction):
                links: set[object] = {typed, (instruction, "type", parameter)}
                connected = [group for group in groups if group[1] & links]
                if not connected:
                    groups.append((width, links, [typed]))
                    continue
                for other in connected[1:]:
                    groups.remove(other)
                    links |= other[1]
                connected[0][1].update(links)
                connected[0][2].append(typed)
        representatives: dict[Width, list[_Typed]] = {}
        for width, _, members in groups:
            representatives.setdefault(width, []).append(min(members, key=self._rank_member))
        return representatives

    def _rank_member(self, typed: _Typed) -> int:
        """Lower for a member whose type is shorter to write."""
        if isinstance(typed, InstructionResult):
            return 0 if typed.instruction is self._program.pattern.root else 2
        return 1 if isinstance(typed, Input) else 3

    def _format_member_type(self, typed: _Typed) -> Expression:
        if isinstance(typed, tuple):
            return build_call(
                f"{self._bindings.call_node_method(typed[0], 'getOperand', typed[1])}.getValueType"
            )
        return self._bindings.format_value_type(typed)

    def _get_name_stem(self, width: Width) -> str:
        if width == self._root_width or list(self._representatives) == [width]:
            return ""
        if width not in self._representatives:
            return "New"
        member = self._representatives[width][0]
        return member.name if isinstance(member, Input) else "Op"

    def _describe_width(self, width: Width) -> tuple[str, str]:
        return f"{self._get_name_stem(width) or 'Bit'} Width", f"{self.format_type(width)}.getSizeInBits()"

    def is_matched(self, width: Width) -> bool:
        """Whether a matched node has the type, which is then legal wherever new nodes must have legal types."""
        return width in self._representatives

    def format_type(self, width: Width) -> str:
        """An `EVT` variable or an `MVT` enumerator."""
        if width in _SIMPLE_WIDTHS:
            return f"MVT::i{width}"
        if width not in self._variables:
            if isinstance(width, WidthVar) and width in self._representatives:
                initializer = self._format_member_type(self._representatives[width][0])
            else:
                initializer = build_call(
                    "EVT::getIntegerVT", "*DAG.getContext()", self.widths.format_width(width)
                )
            self._variables[width] = self._names.create_type_variable(self._get_name_stem(width), "VT")
            self._writer.write_statement(f"EVT {self._variables[width]} = {initializer};")
        return self._variables[width]

    def emit_checks(self) -> None:
        conditions = []
        for width, members in self._representatives.items():
            type = self.format_type(width)
            if isinstance(width, WidthVar):
                conditions.append(build_call(f"{type}.isScalarInteger"))
            conditions += [
                join_operator("==", self._format_member_type(member), type)
                for member in members[isinstance(width, WidthVar) :]
            ]
        self._writer.write_guard(*conditions)
        implied_constraints = set()
        for instruction in self._program.rule.source:
            widths = instruction.operands[0].width, instruction.results[0].width
            if instruction.op.name in ("zext", "sext", "anyext", "trunc"):
                narrow, wide = widths[::-1] if instruction.op.name == "trunc" else widths
                implied_constraints.add(WidthConstraint(narrow, WidthRelation.WIDER, wide))
        self.widths.emit_checks(implied_constraints)
