"""The C++ variables that hold the matched nodes and constants of a rule."""

import re

from verifier.dsl.rule import Input, Instruction, InstructionResult, Operand, SymbolicConstant
from verifier.export.cpp.syntax import Code, Expression, NameTable, build_call
from verifier.export.dag import nodes
from verifier.rewrite.matcher.program import MatcherProgram


def suggest_name(result: InstructionResult) -> str:
    """The name of `result` in the rule or, if it has none there, its operation."""
    if re.fullmatch(r"%[A-Za-z][\w.]*", result.name):
        return result.name
    return nodes.get_operation_name(result.instruction).replace("icmp", "cmp")


class Bindings:
    """The root is `SDNode *N`. Any other instruction is the `SDValue` of the result in `bound_results`.

    `referenced` records the instructions whose variable is used, so that the pattern binds no others.
    """

    def __init__(self, program: MatcherProgram, names: NameTable) -> None:
        rule, pattern = program.rule, program.pattern
        self._root = pattern.root
        self.referenced: set[Instruction] = set()
        self.bound_results: dict[Instruction, InstructionResult] = {}
        for start in (pattern.root, *[sibling for sibling, _ in pattern.siblings]):
            self._record_results(start.results[0])
        leaves: list[Input | SymbolicConstant] = [*rule.symbolic_constants, *rule.inputs]
        self.names: dict[Input | SymbolicConstant | Instruction, str] = {
            leaf: names.create_variable(leaf.name) for leaf in leaves
        }
        for instruction, result in self.bound_results.items():
            is_root = instruction is self._root
            self.names[instruction] = "N" if is_root else names.create_variable(suggest_name(result))

    def _record_results(self, result: InstructionResult) -> None:
        """Visits in match order, so that each instruction is bound to the result that the pattern reaches first."""
        if result.instruction not in self.bound_results:
            self.bound_results[result.instruction] = result
            for operand in result.instruction.operands:
                if isinstance(operand, InstructionResult):
                    self._record_results(operand)

    def get_variable(self, instruction: Instruction) -> str:
        self.referenced.add(instruction)
        return self.names[instruction]

    def format_node(self, instruction: Instruction) -> str:
        """An `SDNode *`."""
        return "N" if instruction is self._root else f"{self.get_variable(instruction)}.getNode()"

    def call_node_method(self, instruction: Instruction, method: str, *arguments: Code) -> Expression:
        return build_call(f"{self.get_variable(instruction)}->{method}", *arguments)

    def format_value(self, value: Operand) -> str:
        """The `SDValue` of the matched register `value`."""
        if isinstance(value, Input):
            return self.names[value]
        assert isinstance(value, InstructionResult)
        if value.instruction is self._root:
            return f"SDValue(N, {value.index})"
        variable = self.get_variable(value.instruction)
        return (
            variable
            if value is self.bound_results[value.instruction]
            else f"{variable}.getValue({value.index})"
        )

    def format_value_type(self, value: Operand) -> Expression:
        if isinstance(value, InstructionResult) and (
            value.instruction is self._root or value is not self.bound_results[value.instruction]
        ):
            return self.call_node_method(value.instruction, "getValueType", value.index)
        return build_call(f"{self.format_value(value)}.getValueType")
