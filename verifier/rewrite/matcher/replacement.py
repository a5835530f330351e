"""Emits the Python code for the safety checks and the edits of a `MatcherProgram`."""

from collections.abc import Iterable

from verifier.dsl.rule import Call, Input, Instruction, Literal, Operand, Undefined, UndefKind
from verifier.rewrite.matcher import program as ir
from verifier.rewrite.matcher.ir_mapping import get_ir_flags, get_ir_op, get_ir_width
from verifier.rewrite.matcher.precondition import PreconditionEmitter
from verifier.rewrite.matcher.python_emitter import MatcherEmitter, format_tuple


class ReplacementEmitter:
    """Requires that `emitter` has bound the values and the widths of the pattern."""

    def __init__(
        self, program: ir.MatcherProgram, emitter: MatcherEmitter, precondition: PreconditionEmitter
    ) -> None:
        self._program = program
        self._rule = program.rule
        self._root = program.pattern.root
        self._replacements = program.replacements
        self._emitter = emitter
        self._precondition = precondition
        self._bindings = [*emitter.value_variables.values(), *emitter.width_variables.values()]
        self._insertion_points = {
            frozenset({instruction}): emitter.instruction_variables[instruction]
            for instruction in program.redefined
        }

    def emit_safety_checks(self) -> None:
        for check in self._program.checks:
            self._emitter.emit_failure_check(self._emit_failure_condition(check), check.reason)

    def _format_instructions(self, instructions: Iterable[Instruction]) -> str:
        return ", ".join(self._emitter.instruction_variables[instruction] for instruction in instructions)

    def _emit_failure_condition(self, check: ir.Check) -> str:
        emitter, variables = self._emitter, self._emitter.value_variables
        match check:
            case ir.AnyUsed(values=values):
                return " and ".join(f"not {variables[value]}.users" for value in values) or "True"
            case ir.Distinct(instructions=instructions):
                return f"len({{{self._format_instructions(instructions)}}}) != {len(instructions)}"
            case ir.Dominates(value=value, user=user):
                arguments = f"{variables[value]}, {emitter.instruction_variables[user]}"
                return f"not session.dominator_tree.dominates_use({arguments})"
            case ir.HasInsertionPoint(consumers=consumers):
                insertion_point = self._insertion_points[frozenset(consumers)] = emitter.emit_assignment(
                    f"session.dominator_tree.find_dominating_instruction({self._format_instructions(consumers)})"
                )
                self._bindings.append(insertion_point)
                return f"{insertion_point} is None"
            case ir.NotAnInput(value=value):
                return f"{variables[value]} in {format_tuple(variables[operand] for operand in self._rule.inputs)}"
            case ir.UsedOnlyInMatch(value=value):
                matched = self._format_instructions(self._program.pattern.instructions)
                return f"not {variables[value]}.users.keys() <= {{{matched}}}"
            case ir.ExecutesOncePer(user=user, definition=definition):
                return f"session.dominator_tree.may_repeat_without({self._format_instructions([user, definition])})"
            case ir.UndefIsNotPoison(instruction=instruction):
                return " or ".join(
                    f"{operand}.shape is POISON" for operand in emitter.undef_operands[instruction]
                )
            case ir.Uniform(value=operand):
                return f"session.value_tracking.is_divergent({variables[operand]})"
        assert isinstance(check, ir.Never)
        return "True"

    def emit_build_function(self) -> tuple[list[str], list[str]]:
        """The variables that `match` passes to `build`, and the lines of `build`."""
        emitter, program = self._emitter, self._program
        self._built_variables: dict[Operand, str] = {}
        lines = [
            f"{emitter.instruction_variables[restriction.instruction]}.restrict_flags({restriction.flags})"
            for restriction in program.flag_restrictions
        ]
        replaced_instructions = format_tuple(
            emitter.instruction_variables[instruction] for instruction in program.redefined
        )
        for step in program.steps:
            insertion_point, name = (
                self._insertion_points[frozenset(step.consumers)],
                emitter.create_variable(),
            )
            if isinstance(step, ir.Freeze):
                arguments = (
                    f"{emitter.value_variables[step.input]}, {insertion_point}, {replaced_instructions}"
                )
                lines.append(f"{name} = session.freeze_if_undef({arguments})")
                self._built_variables[step.input] = name
                continue
            instruction = step.instruction
            widths = format_tuple(
                emitter.format_width(get_ir_width(result)) for result in instruction.results
            )
            operands = format_tuple(map(self._emit_operand, instruction.operands))
            excluded = "()" if self._may_resolve_to_root(instruction) else replaced_instructions
            op_variable, flags = emitter.get_op_variable(get_ir_op(instruction)), get_ir_flags(instruction)
            arguments = f"{op_variable}, {flags}, {widths}, {operands}, {insertion_point}, {excluded}"
            if step is program.steps[-1] and self._is_root_replacement(instruction):
                return self._bindings, [*lines, f"return session.mutate_instruction({arguments})"]
            names = [emitter.create_variable() for _ in instruction.results]
            lines.append(f"{format_tuple(names)} = session.get_or_create_instruction({arguments})")
            self._built_variables.update(zip(instruction.results, names, strict=True))
        pairs = [
            f"({emitter.value_variables[old_value]}, {self._emit_operand(new_value)})"
            for old_value, new_value in self._replacements
        ]
        return self._bindings, [*lines, f"return session.replace_values({format_tuple(pairs)})"]

    def _is_root_replacement(self, instruction: Instruction) -> bool:
        """Whether the rule only replaces each result of the root by the corresponding result of `instruction`."""
        return len(self._replacements) == len(self._root.results) and self._may_resolve_to_root(instruction)

    def find_forwarded_operands(self) -> tuple[int, ...]:
        """For a rule that only inverts the root's single operand, the index of the inner operand for each result.

        Empty for any other rule.
        """
        rule, root = self._rule, self._root
        if (
            len(rule.source) != 2
            or rule.precondition
            or self._program.steps
            or len(root.operands) != 1
            or root.op.llvm_name
        ):
            return ()
        (inner,) = [instruction for instruction in rule.source if instruction is not root]
        inputs, new_values = list(inner.operands), dict(self._replacements)
        has_distinct_inputs = len({value for value in inputs if isinstance(value, Input)}) == len(inputs)
        if not has_distinct_inputs or inner.flags or root.flags or list(root.operands) != list(inner.results):
            return ()
        if len(new_values) != len(root.results) or any(
            new_values.get(result) not in inputs for result in root.results
        ):
            return ()
        return tuple(inputs.index(new_values[result]) for result in root.results)

    def _may_resolve_to_root(self, instruction: Instruction) -> bool:
        """Whether value numbering may answer with the root itself, so that the firing changes nothing."""
        return all(
            old_value.instruction is self._root
            and [new_value] == instruction.results[old_value.index : old_value.index + 1]
            for old_value, new_value in self._replacements
        )

    def _emit_operand(self, operand: Operand) -> str:
        emitter = self._emitter
        width = emitter.format_width(get_ir_width(operand))
        if isinstance(operand, Undefined):
            leaf_kind = "UNDEF" if operand.kind is UndefKind.UNDEF else "POISON"
            return f"session.function.get_undefined({width}, {leaf_kind}, root.lanes)"
        if isinstance(operand, Literal | Call):
            bits = emitter.emit_assignment(self._precondition.emit_constant(operand))
            self._bindings.append(bits)
            return f"session.function.get_constant({width}, {bits}, root.lanes)"
        return self._built_variables.get(operand) or emitter.value_variables[operand]
