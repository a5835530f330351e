"""Emits the safety checks and the edits of a `MatcherProgram` as C++ on a `SelectionDAG`."""

from collections.abc import Iterator
from itertools import combinations

from verifier.dsl.rule import Input, Instruction, InstructionResult, Literal, Operand, Undefined, UndefKind
from verifier.export.cpp.syntax import (
    Code,
    CodeWriter,
    Expression,
    NameTable,
    build_call,
    format_list,
    join_operator,
    negate_condition,
)
from verifier.export.dag import nodes
from verifier.export.dag.bindings import Bindings, suggest_name
from verifier.export.dag.precondition import PreconditionEmitter
from verifier.export.dag.value_types import TypeEmitter
from verifier.rewrite.matcher import program as ir
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import Width, get_min_width

#: `getNode` creates these for other opcodes: when it merges casts, or lowers arithmetic on i1.
_IMPLICIT_OPERATIONS = ("zext", "sext", "anyext", "trunc", "and", "or", "xor", "freeze", "lshr")


class ReplacementEmitter:
    def __init__(
        self,
        program: ir.MatcherProgram,
        bindings: Bindings,
        types: TypeEmitter,
        precondition: PreconditionEmitter,
        writer: CodeWriter,
        names: NameTable,
    ) -> None:
        self._program = program
        self._root = program.pattern.root
        self._bindings = bindings
        self._types = types
        self._precondition = precondition
        self._writer = writer
        self._names = names
        self._built = [step.instruction for step in program.steps if isinstance(step, ir.Build)]
        self._new_values: dict[Operand, Code] = {}
        self._boolean_types: dict[Operand, str] = {}
        self._has_location = False

    def emit_safety_checks(self) -> None:
        for check in self._program.checks:
            self._writer.write_guard(*self._format_check(check))
        for value in self._bindings.bound_results.values():
            if value.name in self._program.proved.coverage.exclusive and value.instruction is not self._root:
                self._writer.write_guard(*self._format_check(ir.UsedOnlyInMatch("", value)))

    def _format_check(self, check: ir.Check) -> list[Expression]:
        bindings, rule = self._bindings, self._program.rule
        match check:
            case ir.Distinct(instructions=instructions):
                return [
                    join_operator("!=", bindings.format_node(first), bindings.format_node(second))
                    for first, second in combinations(instructions, 2)
                    if nodes.format_opcode(first) == nodes.format_opcode(second)
                ]
            case ir.NotAnInput(value=value):
                return [
                    join_operator("!=", bindings.format_value(value), bindings.format_value(item))
                    for item in rule.inputs
                ]
            case ir.UsedOnlyInMatch(value=value):
                users = [bindings.format_node(item) for item in rule.source if value in item.operands]
                return [build_call("isUsedOnlyBy", bindings.format_value(value), format_list(users))]
            case ir.AnyUsed() | ir.Dominates():
                return []  # `replaceValues` and `dependsOn` check these on the new values.
            case ir.HasInsertionPoint() | ir.ExecutesOncePer():
                return []  # A DAG is one basic block, and has no order but its dependencies.
            case ir.UndefIsNotPoison():
                return []  # The pattern checks it.
        raise Unsupported(check.reason, rule.span)

    def emit_legality_checks(self) -> None:
        """After legalization, no pass would lower an illegal type or operation."""
        if self._find_added_flags():
            return
        types, writer = self._types, self._writer
        new_widths = [
            width for width in dict.fromkeys(self._iterate_new_widths()) if not types.is_matched(width)
        ]
        are_legal = [build_call("TLI.isTypeLegal", types.format_type(width)) for width in new_widths]
        writer.write_guard(
            join_operator(
                "||",
                negate_condition(Expression("DAG.NewNodesMustHaveLegalTypes")),
                join_operator("&&", *are_legal),
            )
        )
        are_legal = []
        for instruction in self._built:
            name = nodes.get_operation_name(instruction)
            if name == "join":  # The type legalizer can expand a pair only into legal halves.
                writer.write_guard(
                    negate_condition(Expression("LegalOperations")),
                    build_call("TLI.isTypeLegal", types.format_type(instruction.operands[0].width)),
                )
            elif name != "ZExtOrTrunc":
                type = types.format_type(
                    (instruction.operands if name in ("icmp", "split") else instruction.results)[0].width
                )
                are_legal.append(
                    build_call(
                        "TLI.isOperationLegal",
                        "ISD::SRL" if name == "split" else self._choose_opcode(instruction),
                        type,
                    )
                )
                if name == "icmp":
                    simple_type = type if type.startswith("MVT") else f"{type}.getSimpleVT()"
                    are_legal.append(
                        build_call(
                            "TLI.isCondCodeLegal", nodes.format_condition_code(instruction), simple_type
                        )
                    )
        writer.write_guard(
            join_operator(
                "||", negate_condition(Expression("LegalOperations")), join_operator("&&", *are_legal)
            )
        )

    def _iterate_new_widths(self) -> Iterator[Width]:
        for instruction in self._built:
            for index, operand in enumerate(instruction.operands):
                if not nodes.is_boolean_operand(instruction, index):
                    yield operand.width
            yield from (
                result.width
                for result in instruction.results
                if not nodes.is_boolean_result(instruction, result.index)
            )

    def _find_added_flags(self) -> list[str]:
        """The flags to add if the target is the root with more flags, which `getNode` would intersect away."""
        program = self._program
        if len(program.steps) == len(self._built) == len(program.replacements) == 1:
            new, root = self._built[0], self._root
            is_same_node = new.op is root.op and all(
                first is second
                or (
                    isinstance(first, Literal) and isinstance(second, Literal) and first.value == second.value
                )
                for first, second in zip(new.operands, root.operands, strict=True)
            )
            if is_same_node and program.replacements[0] == (root.results[0], new.results[0]):
                return nodes.format_flags(new.flags) * (new.flags & root.flags == root.flags != new.flags)
        return []

    def emit_edits(self) -> None:
        program, writer = self._program, self._writer
        if added_flags := self._find_added_flags():
            writer.write_statement(f"SDNodeFlags Flags = {added_flags[0]};")
            writer.write_guard(negate_condition(Expression("((N->getFlags() & Flags) == Flags)")))
        writer.write_blank_line()
        for restriction in program.flag_restrictions:
            if nodes.can_have_flags(instruction := restriction.instruction):
                value = self._bindings.format_value(instruction.results[0])
                writer.write_statement(
                    f"{build_call('dropExtraFlags', value, *nodes.format_flags(restriction.flags))};"
                )
        if added_flags:
            writer.write_statement("N->setFlags(N->getFlags() | Flags);")
            writer.write_statement("return SDValue(N, 0);")
            return
        is_single = program.redefined == [self._root] and len(self._root.results) == 1
        may_depend_on_root = is_single and self._may_depend_on_root()
        for step in program.steps:
            if isinstance(step, ir.Freeze):
                self._declare_value(
                    step.input,
                    f"Frozen {step.input.name}",
                    build_call("DAG.getFreeze", self._format_operand(step.input)),
                )
            else:
                self._build_instruction(step.instruction, is_single and not may_depend_on_root)
        pairs = [(old, self._format_replacement(old, new)) for old, new in program.replacements]
        if not is_single:
            items = [format_list([self._bindings.format_value(old), new]) for old, new in pairs]
            writer.write_statement(f"return {build_call('replaceValues', 'DAG', 'N', format_list(items))};")
            return
        result = pairs[0][1]
        if may_depend_on_root:
            if not str(result).isidentifier():
                result = self._declare_value(self._root.results[0], "Replacement", result)
            writer.write_guard(negate_condition(build_call("dependsOn", result, "SDValue(N, 0)")))
        writer.write_statement(f"return {result};")

    def _may_depend_on_root(self) -> bool:
        """Whether a new node may be the root after CSE, or a matched value may be a user of the root."""
        name, program = nodes.get_operation_name(self._root), self._program
        return bool(
            program.pattern.siblings
            or (program.steps and name in _IMPLICIT_OPERATIONS)
            or any(nodes.get_operation_name(instruction) == name for instruction in self._built)
        )

    def _declare_value(self, value: Operand, name: str, initializer: Code) -> str:
        variable = self._new_values[value] = self._names.create_variable(name)
        self._writer.write_statement(f"SDValue {variable} = {initializer};")
        return variable

    def _get_location(self) -> str:
        if not self._has_location:
            self._has_location = True
            self._writer.write_statement("SDLoc DL(N);")
        return "DL"

    def _format_operand(self, operand: Operand) -> Code:
        if isinstance(operand, Input | InstructionResult):
            return self._new_values.get(operand) or self._bindings.format_value(operand)
        type = self._types.format_type(operand.width)
        if isinstance(operand, Undefined):
            return build_call("DAG.getUNDEF" if operand.kind is UndefKind.UNDEF else "DAG.getPOISON", type)
        if isinstance(operand, Literal) and operand.value == -1:
            return build_call("DAG.getAllOnesConstant", self._get_location(), type)
        return build_call(
            "DAG.getConstant", self._precondition.emit_integer(operand), self._get_location(), type
        )

    def _get_boolean_type(self, operand: Operand) -> str:
        if operand in self._boolean_types:
            return self._boolean_types[operand]
        return (
            self._bindings.format_value_type(operand).text
            if operand in self._types.retyped_values
            else "MVT::i1"
        )

    def _convert_boolean(self, operand: Operand, type: str) -> Code:
        """`operand` at `type`, with the target's boolean contents."""
        if isinstance(operand, Literal):
            return build_call(
                "DAG.getBoolConstant", str(bool(operand.value)).lower(), self._get_location(), type, type
            )
        value = self._format_operand(operand)
        if self._get_boolean_type(operand) == type:
            return value
        return build_call("DAG.getBoolExtOrTrunc", value, self._get_location(), type, type)

    def _get_matched_boolean_type(self, old: InstructionResult) -> str:
        return self._bindings.format_value_type(old).text if old in self._types.retyped_values else "MVT::i1"

    def _format_replacement(self, old: InstructionResult, new: Operand) -> Code:
        if old.width != 1:
            return self._format_operand(new)
        return self._convert_boolean(new, self._get_matched_boolean_type(old))

    def _choose_boolean_type(self, result: InstructionResult) -> str:
        """i1 if `result` is used as an integer, else the type of the value that it replaces or the target's choice."""
        replaced = [old for old, new in self._program.replacements if new is result]
        if not all(nodes.is_boolean_operand(*use) for use in self._types.uses[result]):
            type = "MVT::i1"
        elif replaced:
            type = self._get_matched_boolean_type(replaced[0])
        else:
            operand_type = self._types.format_type(result.instruction.operands[0].width)
            type = self._names.create_type_variable("Carry" if result.index else "Cond", "VT")
            self._writer.write_statement(
                f"EVT {type} = {build_call('getSetCCResultType', 'DAG', operand_type)};"
            )
        self._boolean_types[result] = type
        return type

    def _choose_opcode(self, instruction: Instruction) -> str:
        """The new bits of ANY_EXTEND may differ at each use, but the proof gives `anyext` one value. Zero is one."""
        if instruction.op.name == "anyext":
            rule = self._program.rule
            results = [result for item in self._built for result in item.results]
            use_counts = [
                len(self._types.uses[item]) + sum(new is item for _, new in self._program.replacements)
                for item in results
            ]
            if max(use_counts) > 1 or any(item.op.name == "freeze" for item in rule.source):
                return "ISD::ZERO_EXTEND"
        return nodes.format_opcode(instruction)

    def _format_node_operand(self, instruction: Instruction, index: int, result_types: list[str]) -> Code:
        operand = instruction.operands[index]
        if nodes.is_shift_amount(instruction, index):
            if isinstance(operand, Literal) and 0 <= operand.value < get_min_width(operand.width):
                return build_call(
                    "DAG.getShiftAmountConstant", operand.value, result_types[0], self._get_location()
                )
            return build_call("DAG.getShiftAmountOperand", result_types[0], self._format_operand(operand))
        if nodes.is_boolean_operand(instruction, index) and len(result_types) == 2:
            return self._convert_boolean(operand, result_types[1])
        return self._format_operand(operand)

    def _build_instruction(self, instruction: Instruction, may_return: bool) -> None:
        """With `may_return`, the replacement of the root gets no variable."""
        name, location, results = (
            nodes.get_operation_name(instruction),
            self._get_location(),
            instruction.results,
        )
        types = [
            self._choose_boolean_type(result)
            if nodes.is_boolean_result(instruction, result.index)
            else self._types.format_type(result.width)
            for result in results
        ]
        operands = [
            self._format_node_operand(instruction, index, types) for index in range(len(instruction.operands))
        ]
        flags = nodes.format_flags(instruction.flags)
        if name == "split":
            wide_type = self._types.format_type(instruction.operands[0].width)
            amount = build_call(
                "DAG.getShiftAmountConstant",
                self._types.widths.format_width(results[0].width),
                wide_type,
                location,
            )
            halves = (
                operands[0],
                build_call("DAG.getNode", "ISD::SRL", location, wide_type, operands[0], amount),
            )
            for result, half in zip(results, halves, strict=True):
                if self._types.uses[result] or any(new is result for _, new in self._program.replacements):
                    self._declare_result(
                        result, build_call("DAG.getNode", "ISD::TRUNCATE", location, types[0], half)
                    )
            return
        if name == "ZExtOrTrunc":
            node = build_call("DAG.getZExtOrTrunc", *operands, location, *types)
        elif name == "freeze":
            node = build_call("DAG.getFreeze", *operands)
        elif name == "select":
            node = build_call("DAG.getSelect", location, *types, *operands)
        elif name == "icmp" and not flags:
            node = build_call(
                "DAG.getSetCC", location, *types, *operands, nodes.format_condition_code(instruction)
            )
        else:
            if name == "icmp":
                operands.append(build_call("DAG.getCondCode", nodes.format_condition_code(instruction)))
            type = build_call("DAG.getVTList", *types) if len(types) > 1 else types[0]
            node = build_call(
                "DAG.getNode", self._choose_opcode(instruction), location, type, *operands, *flags
            )
        if may_return and results == [self._program.replacements[0][1]]:
            self._new_values[results[0]] = node
        else:
            variable = self._declare_result(results[0], node)
            self._new_values |= {result: f"{variable}.getValue({result.index})" for result in results[1:]}

    def _declare_result(self, result: InstructionResult, initializer: Code) -> str:
        name = suggest_name(result)
        is_taken = any(suggest_name(other) == name for other in self._bindings.bound_results.values())
        return self._declare_value(result, f"New {name}" if is_taken else name, initializer)
