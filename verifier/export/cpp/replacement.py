"""Emits the safety checks and the edits of a `MatcherProgram` as C++ on LLVM IR."""

from collections.abc import Iterable
from itertools import combinations

from verifier.dsl.rule import Input, Instruction, InstructionResult, Literal, Operand, Undefined, UndefKind
from verifier.export.cpp import llvm_ops
from verifier.export.cpp.bindings import Bindings, Key, get_key, suggest_name
from verifier.export.cpp.precondition import PreconditionEmitter
from verifier.export.cpp.syntax import (
    TRUE,
    Code,
    CodeWriter,
    Expression,
    NameTable,
    build_call,
    format_list,
    join_operator,
    negate_condition,
)
from verifier.export.cpp.typing_checks import TypeEmitter
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ops.op import Flag
from verifier.rewrite.matcher import program as ir
from verifier.support.diagnostics import Unsupported

#: The parameter of `IRBuilderBase::Create*` for each flag, in order.
_FLAG_PARAMETERS = frozendict({
    Flag.NUW: "HasNUW", Flag.NSW: "HasNSW", Flag.EXACT: "isExact", Flag.DISJOINT: "IsDisjoint", Flag.NNEG: "IsNonNeg",
})  # fmt: skip
_NAMED_FLAG_BUILDERS = frozendict(
    {
        (opcode, flag): f"Create{prefix}{opcode}"
        for opcodes, flag, prefix in (
            ("Add Sub Mul", Flag.NUW, "NUW"),
            ("Add Sub Mul", Flag.NSW, "NSW"),
            ("UDiv SDiv", Flag.EXACT, "Exact"),
        )
        for opcode in opcodes.split()
    }
)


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
        self._dominators: dict[frozenset[Instruction], str] = {}
        self._insertion_point = "&I"
        self._built_values: dict[Key, Code] = {}

    def _format_instructions(self, instructions: Iterable[Instruction]) -> str:
        return format_list(map(self._bindings.get_pointer, instructions))

    def emit_safety_checks(self) -> None:
        for instruction in self._program.redefined:
            if len(instruction.results) > 1:  # A user of the aggregate would keep the old results.
                self._writer.write_guard(
                    build_call("isOnlyExtracted", self._bindings.get_pointer(instruction))
                )
        for check in self._program.checks:
            self._writer.write_guard(self._emit_condition(check))

    def _emit_condition(self, check: ir.Check) -> Expression:
        bindings, rule = self._bindings, self._program.rule
        match check:
            case ir.AnyUsed(values=values) if values:
                return join_operator(
                    "||",
                    *[negate_condition(self._precondition.format_use_test(value, 0)) for value in values],
                )
            case ir.Distinct(instructions=instructions):
                pairs = [
                    (a, b)
                    for a, b in combinations(instructions, 2)
                    if llvm_ops.get_opcode(a.op) == llvm_ops.get_opcode(b.op)
                ]
                return join_operator(
                    "&&", *[join_operator("!=", *map(bindings.get_pointer, pair)) for pair in pairs]
                )
            case ir.Dominates(value=value, user=user):
                definition = value.instruction if isinstance(value, InstructionResult) else value
                return build_call(
                    "SQ.DT->dominates", bindings.get_pointer(definition), bindings.get_pointer(user)
                )
            case ir.HasInsertionPoint(consumers=consumers):
                name = self._dominators[frozenset(consumers)] = self._names.create_variable("InsertPt")
                candidates = self._format_instructions(dict.fromkeys(consumers))
                self._writer.write_statement(f"Instruction *{name} = findDominator({candidates}, *SQ.DT);")
                return Expression(name)
            case ir.NotAnInput(value=value) if len(value.instruction.results) == 1:
                return join_operator(
                    "&&",
                    *[
                        join_operator("!=", bindings.get_value(value), bindings.get_value(other))
                        for other in rule.inputs
                    ],
                )
            case ir.UsedOnlyInMatch(value=value) if len(value.instruction.results) == 1:
                return build_call(
                    "isOnlyUsedBy",
                    bindings.get_value(value),
                    self._format_instructions(self._program.pattern.instructions),
                )
            case ir.ExecutesOncePer(user=user, definition=definition_instruction):
                return negate_condition(
                    build_call(
                        "mayRepeatWithout",
                        bindings.get_pointer(user),
                        bindings.get_pointer(definition_instruction),
                    )
                )
            case ir.UndefIsNotPoison():
                return TRUE  # The pattern matches the operands of a reused instruction exactly.
        raise Unsupported(f"no C++ check excludes that {check.reason}", rule.span)

    def emit_edits(self) -> None:
        """Writes the edits, and returns from the function what replaces the root, or `&I` if that needs nothing."""
        program, writer = self._program, self._writer
        for restriction in program.flag_restrictions:
            self._restrict_flags(restriction)
        returned_operand = (
            dict(program.replacements).get(self._root.results[0]) if len(self._root.results) == 1 else None
        )
        used_values = {new_value for _, new_value in program.replacements}
        used_values.update(
            operand
            for step in program.steps
            if isinstance(step, ir.Build)
            for operand in step.instruction.operands
        )
        for step in program.steps:
            self._set_insertion_point(step.consumers)
            if isinstance(step, ir.Freeze):
                value = build_call("freezeIfMaybeUndef", self._bindings.get_value(step.input), "Builder")
                self._declare_value(step.input, f"Frozen {step.input.name}", value)
                continue
            instruction = step.instruction
            value = self._build_instruction(instruction)
            if (
                step is program.steps[-1]
                and len(program.replacements) == 1
                and instruction.results == [returned_operand]
            ):
                self._built_values[instruction] = value
                continue
            name = suggest_name(instruction)
            is_taken = any(suggest_name(other) == name for other in program.rule.source)
            self._declare_value(instruction, f"New {name}" if is_taken else name, value)
            for extracted in instruction.results if len(instruction.results) > 1 else ():
                if extracted in used_values:
                    self._built_values[extracted] = self._extract_result(
                        self._built_values[instruction], extracted
                    )
        result: Code = "&I"
        for old_value, new_value in program.replacements:
            if self._needs_extract(new_value):
                self._set_insertion_point((old_value.instruction,))
            replacement = self._format_operand(new_value)
            if len(old_value.instruction.results) > 1:
                aggregate = self._bindings.get_pointer(old_value.instruction)
                writer.write_statement(
                    f"{build_call('replaceResult', aggregate, old_value.index, replacement)};"
                )
            elif old_value.instruction is self._root:
                result = replacement
            else:
                writer.write_statement(
                    f"{self._bindings.call_method(old_value.instruction, 'replaceAllUsesWith', replacement)};"
                )
        writer.write_statement(f"return {result};")

    def _restrict_flags(self, restriction: ir.RestrictFlags) -> None:
        instruction, bindings, writer = restriction.instruction, self._bindings, self._writer
        pointer = bindings.get_pointer(instruction)
        fast_math_flags = llvm_ops.format_fast_math_flags(restriction.flags >> FAST_MATH_SHIFT)
        if not restriction.is_reused:
            writer.write_statement(f"{build_call('restrictFastMathFlags', pointer, fast_math_flags)};")
            return
        keeps_argument = ["/*KeepPoisonArg=*/true"] * bool(instruction.flags & llvm_ops.ARGUMENT_FLAGS)
        writer.write_statement(f"{build_call('dropAnnotations', pointer, *keeps_argument)};")
        for flag, (subclass, _, setter) in llvm_ops.FLAG_METHODS.items():
            if instruction.flags & flag:
                writer.write_statement(
                    f"{llvm_ops.call_flag_method(bindings, instruction, subclass, setter, 'true')};"
                )
        if instruction.fast_math:
            writer.write_statement(
                f"{bindings.call_method(instruction, 'setFastMathFlags', fast_math_flags)};"
            )
        if aliases := self._list_alias_conditions(instruction):
            writer.write_statement(f"if ({join_operator('||', *aliases)})")
            writer.write_statement(f"{build_call('dropAnnotations', pointer)};", 1)

    def _list_alias_conditions(self, instruction: Instruction) -> list[Expression]:
        """Whether `instruction` matched the same value as an earlier reused one that lacks one of its flags."""
        reused, opcode = self._program.reused, llvm_ops.get_opcode(instruction.op)
        return [
            join_operator("==", *map(self._bindings.get_pointer, (instruction, other)))
            for other in reused[: reused.index(instruction)]
            if llvm_ops.get_opcode(other.op) == opcode
            and (instruction.flags & ~other.flags or instruction.fast_math & ~other.fast_math)
        ]

    def _set_insertion_point(self, consumers: tuple[Instruction, ...]) -> None:
        insertion_point = self._dominators.get(frozenset(consumers)) or self._bindings.get_pointer(
            consumers[0]
        )
        if insertion_point != self._insertion_point:
            self._insertion_point = insertion_point
            self._writer.write_statement(f"Builder.SetInsertPoint({insertion_point});")

    def _declare_value(self, key: Input | Instruction, name: str, value: Expression) -> None:
        self._built_values[key] = self._names.create_variable(name)
        self._writer.write_statement(f"Value *{self._built_values[key]} = {value};")

    def _extract_result(self, aggregate: Code, result: InstructionResult) -> str:
        is_taken = any(
            other.name == result.name for item in self._program.rule.source for other in item.results
        )
        name = self._names.create_variable(f"New {result.name}" if is_taken else result.name)
        self._writer.write_statement(
            f"Value *{name} = {build_call('Builder.CreateExtractValue', aggregate, result.index)};"
        )
        return name

    def _needs_extract(self, operand: Operand) -> bool:
        """Whether `operand` is one of several matched results, and no `extractvalue` is known to dominate its use."""
        if (
            not isinstance(operand, InstructionResult)
            or get_key(operand) is not operand
            or operand in self._built_values
        ):
            return False
        is_tree = self._program.redefined == [self._root] and not self._program.pattern.siblings
        return not is_tree or operand not in self._bindings.names

    def _format_operand(self, operand: Operand) -> Code:
        if isinstance(operand, Undefined):
            value_class = "UndefValue" if operand.kind is UndefKind.UNDEF else "PoisonValue"
            return build_call(f"{value_class}::get", self._types.format_type(operand))
        if not isinstance(operand, Input | InstructionResult):
            return self._precondition.format_constant(operand)
        if isinstance(operand, InstructionResult) and self._needs_extract(operand):
            return self._extract_result(self._bindings.get_pointer(operand.instruction), operand)
        return self._built_values.get(get_key(operand)) or self._bindings.get_value(operand)

    def _build_instruction(self, instruction: Instruction) -> Expression:
        op, flags, opcode = instruction.op, instruction.flags, llvm_ops.get_opcode(instruction.op)
        literal_values = [
            operand.value if isinstance(operand, Literal) else None for operand in instruction.operands
        ]
        if opcode == "Xor" and literal_values[1] == -1:
            return build_call("Builder.CreateNot", self._format_operand(instruction.operands[0]))
        if opcode == "Sub" and literal_values[0] == 0 and not flags:
            return build_call("Builder.CreateNeg", self._format_operand(instruction.operands[1]))
        arguments = [self._format_operand(operand) for operand in instruction.operands]
        fast_math = [llvm_ops.format_fast_math_flags(instruction.fast_math)] * bool(instruction.fast_math)
        if opcode == "Call":
            intrinsic = llvm_ops.format_intrinsic(op)
            arguments += ["Builder.getTrue()" if flags else "Builder.getFalse()"] * bool(
                op.flags & llvm_ops.ARGUMENT_FLAGS
            )
            if len(arguments) < 3 and op.result_types[0] == op.operand_types[0]:
                arity = "Unary" if len(arguments) == 1 else "Binary"
                return build_call(f"Builder.Create{arity}Intrinsic", intrinsic, *arguments, *fast_math)
            type = self._types.format_type(instruction.results[0])
            return build_call("Builder.CreateIntrinsic", type, intrinsic, format_list(arguments), *fast_math)
        if opcode in llvm_ops.CASTS:
            arguments.append(self._types.format_type(instruction.results[0]))
        if opcode == "ICmp" and not flags:
            return build_call(f"Builder.CreateICmp{op.name.split()[1].upper()}", *arguments)
        if opcode in ("ICmp", "FCmp"):
            arguments.insert(0, llvm_ops.format_predicate(op.name))
        if opcode == "ICmp":
            return build_call("createSameSignICmp", *arguments, "Builder")
        if fast_math:
            return build_call(f"Builder.Create{opcode}FMF", *arguments, *fast_math)
        if named_builder := _NAMED_FLAG_BUILDERS.get((opcode, Flag(flags))):
            return build_call(f"Builder.{named_builder}", *arguments)
        if flags:
            arguments.append('""')
            for flag, parameter in _FLAG_PARAMETERS.items():
                if op.flags & flag:
                    parameter = parameter.replace("Has", "Is") if opcode == "Trunc" else parameter
                    arguments.append(f"/*{parameter}=*/{'true' if flags & flag else 'false'}")
        return build_call(f"Builder.Create{opcode}", *arguments)
