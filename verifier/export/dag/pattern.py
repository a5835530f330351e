"""Emits the source of a rule as `sd_match` calls."""

from collections.abc import Collection

from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    SymbolicConstant,
    Undefined,
    UndefKind,
    collect_dependencies,
)
from verifier.export.cpp.syntax import Code, CodeWriter, Expression, NameTable, build_call
from verifier.export.dag import nodes
from verifier.export.dag.bindings import Bindings
from verifier.rewrite.matcher.program import MatcherProgram, UndefIsNotPoison
from verifier.support.diagnostics import Unsupported

_LITERAL_MATCHERS = frozendict({0: "m_Zero", 1: "m_One", -1: "m_AllOnes"})
_MAX_ORDER_LOOPS = 12


def _is_constant(operand: Operand) -> bool:
    return isinstance(operand, SymbolicConstant | Literal | Call)


class PatternEmitter:
    """Binds the instructions in `referenced`, and matches those of `single_use_values` with `m_OneUse`.

    After `emit_match`, each `APInt` variable in `compared_constants` must still be compared with its operand, and
    each in `shift_amounts` must be converted to the width of its operand.
    """

    def __init__(
        self,
        program: MatcherProgram,
        bindings: Bindings,
        names: NameTable,
        referenced: Collection[Instruction],
        single_use_values: Collection[Operand],
    ) -> None:
        self._program = program
        self._bindings = bindings
        self._names = names
        self._referenced = referenced
        self._single_use_values = set(single_use_values)
        self._strict_instructions = [
            item.instruction for item in program.checks if isinstance(item, UndefIsNotPoison)
        ]
        self._bound: set[Operand | Instruction] = set()
        self._declarations: dict[str, list[str]] = {"SDValue": [], "APInt": []}
        self._order_variables: list[str] = []
        self.compared_constants: dict[str, Operand] = {}
        self.shift_amounts: dict[str, Operand] = {}
        self.tested_values: set[Operand] = set()

    def emit_match(self, writer: CodeWriter) -> None:
        pattern, rule = self._program.pattern, self._program.rule
        matches: list[tuple[list[str], Expression]] = []
        for instruction, link in ((pattern.root, None), *pattern.siblings):
            headers, first_order = [], len(self._order_variables)
            if link is None:
                match = build_call("sd_match", "N", self._format_instruction(instruction))
            elif isinstance(link, SymbolicConstant):
                name = instruction.results[0].name
                raise Unsupported(f"{name} shares only the constant {link.name} with the root", rule.span)
            else:
                user = self._names.create_variable("User node")
                headers.append(f"SDNode *{user} : {self._bindings.format_value(link)}->users()")
                match = build_call(
                    "sd_match",
                    user,
                    self._bind_instruction(instruction, self._format_instruction(instruction)),
                )
            headers += [f"bool {name} : {{false, true}}" for name in self._order_variables[first_order:]]
            matches.append((headers, match))
        if len(self._order_variables) > _MAX_ORDER_LOOPS:
            raise Unsupported(f"the source has over {_MAX_ORDER_LOOPS} ambiguous operand orders", rule.span)
        for type, variables in self._declarations.items():
            if variables:
                writer.write_statement(f"{type} {', '.join(variables)};")
        for headers, match in matches:
            for header in headers:
                writer.open_loop(header)
            writer.write_guard(match)

    def _bind_instruction(self, instruction: Instruction, matcher: Expression) -> Expression:
        if instruction not in self._referenced:
            return matcher
        self._declarations["SDValue"].append(name := self._bindings.names[instruction])
        return build_call("m_AllOf", build_call("m_Value", name), matcher)

    def _is_order_ambiguous(self, instruction: Instruction) -> bool:
        """Whether both operand orders can match, with different bindings."""
        if instruction not in self._program.pattern.commuted:
            return False
        first, second = instruction.operands[:2]
        if _is_constant(first) != _is_constant(second):
            return False  # getNode folds two constants.
        for operand, other in ((first, second), (second, first)):
            if isinstance(operand, Input | InstructionResult) and operand in self._bound:
                return False
            if any(other in dependency.operands for dependency in collect_dependencies([operand])):
                return _is_constant(other)  # A DAG has no cycle.
        return not (
            isinstance(first, InstructionResult)
            and isinstance(second, InstructionResult)
            and nodes.get_opcode_name(first.instruction) != nodes.get_opcode_name(second.instruction)
        )

    def _format_instruction(self, instruction: Instruction) -> Expression:
        swap = ""
        if self._is_order_ambiguous(instruction):
            swap = self._names.create_variable(
                f"Swap {nodes.get_operation_name(instruction).replace('icmp', 'cmp')}"
            )
            self._order_variables.append(swap)
        operands = [self._format_operand(instruction, index) for index in range(len(instruction.operands))]
        self._bound.update([instruction, *instruction.results])
        matcher = self._format_opcode_matcher(instruction, swap, operands)
        flags = nodes.format_flags(instruction.flags)
        return build_call("m_Flags", *flags, matcher) if flags else matcher

    def _format_opcode_matcher(
        self, instruction: Instruction, swap: str, operands: list[Expression]
    ) -> Expression:
        name, opcode = nodes.get_opcode_name(instruction), nodes.format_opcode(instruction)
        if name == "SETCC":
            arguments: list[Code] = [nodes.format_condition_code(instruction), *operands]
            return build_call("m_OrderedICmp", swap, *arguments) if swap else build_call("m_ICmp", *arguments)
        if swap:
            is_carry = name == "UADDO_CARRY"
            return (
                build_call("m_OrderedCarry", swap, *operands)
                if is_carry
                else build_call("m_Ordered", swap, opcode, *operands)
            )
        if name == "XOR" and operands[1].text == "m_AllOnes()":
            return build_call("m_Not", operands[0])
        if name == "SUB" and operands[0].text == "m_Zero()":
            return build_call("m_Neg", operands[1])
        if name in nodes.MATCHERS:
            return build_call(nodes.MATCHERS[name], *operands)
        if instruction.op.commuted_name == instruction.op.name:
            return build_call("m_c_BinOp" if len(operands) == 2 else "m_c_TernaryOp", opcode, *operands)
        return build_call("m_Node", opcode, *operands)

    def _format_operand(self, instruction: Instruction, index: int) -> Expression:
        operand, is_amount = instruction.operands[index], nodes.is_shift_amount(instruction, index)
        match operand:
            case Input() | InstructionResult():
                matcher = self._format_register(operand)
                if operand in self._single_use_values and operand not in self.tested_values:
                    self.tested_values.add(operand)
                    return build_call("m_OneUse", matcher)
                return matcher
            case Undefined(kind=UndefKind.POISON):
                return build_call("m_Poison")
            case Undefined():
                return (
                    build_call("m_Opc", "ISD::UNDEF")
                    if instruction in self._strict_instructions
                    else build_call("m_Undef")
                )
            case Literal(value=value) if value in _LITERAL_MATCHERS and not (is_amount and value < 0):
                return build_call(_LITERAL_MATCHERS[value])
            case Literal(value=value) if 0 <= value < 1 << 63:
                return build_call("m_SpecificInt", value)
            case SymbolicConstant() if operand not in self._bound:
                self._bound.add(operand)
                name = self._bindings.names[operand]
            case _:
                name = self._names.create_variable("Matched C")
                self.compared_constants[name] = operand
        if is_amount:
            self.shift_amounts[name] = operand
        self._declarations["APInt"].append(name)
        return build_call("m_ConstInt", name)

    def _format_register(self, register: Input | InstructionResult) -> Expression:
        if isinstance(register, Input):
            name = self._bindings.names[register]
            if register in self._bound:
                return build_call("m_Deferred", name)
            self._bound.add(register)
            self._declarations["SDValue"].append(name)
            return build_call("m_Value", name)
        instruction = register.instruction
        if instruction is self._program.pattern.root:
            return build_call("m_Specific", self._bindings.format_value(register))
        if instruction in self._bound:
            name = self._bindings.get_variable(instruction)
            is_bound_result = register is self._bindings.bound_results[instruction]
            return (
                build_call("m_Deferred", name)
                if is_bound_result
                else build_call("m_DeferredResult", name, register.index)
            )
        matcher = self._format_instruction(instruction)
        if len(instruction.results) > 1:
            matcher = build_call(f"m_Result<{register.index}>", matcher)
        return self._bind_instruction(instruction, matcher)
