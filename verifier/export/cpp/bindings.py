"""The C++ variables that hold the matched LLVM values of a rule."""

import re
from dataclasses import dataclass, field

from verifier.dsl.rule import Input, Instruction, InstructionResult, Operand, SymbolicConstant
from verifier.export.cpp.syntax import Code, Expression, NameTable, apply_unary, call_method
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.support.diagnostics import Unsupported

#: An instruction with one result is a key in place of that result. One with several has keys for its `extractvalue`s.
type Key = Input | SymbolicConstant | Instruction | InstructionResult


def get_key(value: Input | SymbolicConstant | InstructionResult) -> Key:
    is_sole_result = isinstance(value, InstructionResult) and len(value.instruction.results) == 1
    return value.instruction if isinstance(value, InstructionResult) and is_sole_result else value


def suggest_name(instruction: Instruction) -> str:
    """The name of the result of `instruction` in the rule or, if that says nothing, its opcode."""
    if len(instruction.results) > 1:
        return "%with_overflow"
    name = instruction.results[0].name
    return (
        name if re.fullmatch(r"%[A-Za-z][\w.]*", name) else re.sub(r"^[if]cmp .*", "cmp", instruction.op.name)
    )


@dataclass
class Usage:
    """The keys that the code after the pattern names, and those of them on which a guard depends."""

    referenced: set[Key] = field(default_factory=set)
    tested: set[Key] = field(default_factory=set)


class Bindings:
    """The root is the reference `I`, and other variables are pointers. `usage` records the lookups."""

    def __init__(self, program: MatcherProgram, names: NameTable) -> None:
        rule = program.rule
        self._rule = rule
        self._root = program.pattern.root
        self.usage = Usage()
        self.is_testing = False
        leaves: list[Input | SymbolicConstant] = [*rule.symbolic_constants, *rule.inputs]
        self.names: dict[Key, str] = {leaf: names.create_variable(leaf.name) for leaf in leaves}
        self.names[self._root] = "&I"
        for instruction in rule.source:
            if instruction is not self._root:
                self.names[instruction] = names.create_variable(suggest_name(instruction))
            for operand in instruction.operands:
                if isinstance(operand, InstructionResult) and get_key(operand) not in self.names:
                    self.names[operand] = names.create_variable(operand.name)

    def get_pointer(self, key: Key) -> str:
        self.usage.referenced.add(key)
        if self.is_testing:
            self.usage.tested.add(key)
        return self.names[key]

    def get_value(self, value: Operand) -> str:
        """The `Value *` of the register `value`."""
        assert isinstance(value, Input | InstructionResult)
        if get_key(value) not in self.names:
            raise Unsupported(f"the source has no `extractvalue` for {value.name}", self._rule.span)
        return self.get_pointer(get_key(value))

    def call_method(self, key: Key, method: str, *arguments: Code) -> Expression:
        pointer = self.get_pointer(key)
        return call_method(
            Expression("I") if key is self._root else apply_unary("*", pointer), method, *arguments
        )
