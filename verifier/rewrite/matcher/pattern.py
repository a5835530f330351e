"""Emits the Python code that matches the pattern of a `MatcherProgram` against the IR."""

from verifier.dsl.printer import print_instruction, print_operand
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
)
from verifier.ir.values import CONSTANT, POISON, UNDEF, UNIT, ZERO
from verifier.ops.op import get_fast_math_names, get_flag_names
from verifier.rewrite.compiled_rule import OperandShapes
from verifier.rewrite.matcher.ir_mapping import get_ir_flags, get_ir_op, get_ir_width
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.rewrite.matcher.python_emitter import MatcherEmitter, format_tuple
from verifier.support.diagnostics import Unsupported

MAX_CHOICE_POINTS = 16  # Python allows 20 statically nested blocks.
_CONSTANT_SHAPES = frozenset({ZERO.value, UNIT.value, CONSTANT.value})


def _get_permitted_shapes(operand: Operand) -> frozenset[str] | None:
    if isinstance(operand, InstructionResult):
        op = get_ir_op(operand.instruction)
        return frozenset({op.name, op.commuted_name or op.name})
    if isinstance(operand, Undefined):  # A refinement of undef also refines poison.
        return frozenset({POISON.value, UNDEF.value} if operand.kind is UndefKind.UNDEF else {POISON.value})
    if isinstance(operand, Literal) and not operand.format and abs(operand.value) < 2:
        return frozenset({UNIT.value if operand.value else ZERO.value})
    return None if isinstance(operand, Input) else _CONSTANT_SHAPES


class PatternEmitter:
    """Binds every source value in `emitter`, and collects the `constant_expressions` to be checked later.

    The matcher's caller has checked the root's operation, and passes its operands in the rule's order.
    It has also checked `operand_shapes`, unless `emitter.is_explaining`.
    """

    def __init__(self, program: MatcherProgram, emitter: MatcherEmitter) -> None:
        root = program.pattern.root
        self._rule = program.rule
        self._emitter = emitter
        self._commuted = program.pattern.commuted
        self._width_checked_operands: list[tuple[Operand, str]] = []
        self.constant_expressions: list[tuple[Call, str]] = []
        self.operand_shapes: OperandShapes = tuple(map(_get_permitted_shapes, root.operands))
        self.is_commutative = root in self._commuted
        self._bind_instruction(root, "root", "operands", is_shape_checked=not emitter.is_explaining)
        for sibling, shared_operand in program.pattern.siblings:
            self._match_sibling(sibling, shared_operand)
        self._bind_widths()

    def _emit_choice_point(self, variables: str, choices: str) -> None:
        if self._emitter.loop_depth == MAX_CHOICE_POINTS:
            raise Unsupported(
                f"the source has more than {MAX_CHOICE_POINTS} choices to match", self._rule.span
            )
        self._emitter.emit_choice_loop(variables, choices)

    def _bind_instruction(
        self,
        instruction: Instruction,
        instruction_variable: str,
        operands: str,
        is_shape_checked: bool = False,
    ) -> None:
        emitter = self._emitter
        emitter.instruction_variables[instruction] = instruction_variable
        if flags := get_ir_flags(instruction):
            flag_names = get_flag_names(instruction.flags) + get_fast_math_names(instruction.fast_math)
            emitter.emit_failure_check(
                f"{instruction_variable}.flags & {flags} != {flags}",
                f"{instruction.results[0].name} lacks {' or '.join(flag_names)}",
            )
        for result in instruction.results:
            emitter.value_variables[result] = (
                emitter.emit_assignment(f"{instruction_variable}.results[{result.index}]")
                if result.index
                else instruction_variable
            )
            self._width_checked_operands.append((result, emitter.value_variables[result]))
        variables = [emitter.create_variable() for _ in instruction.operands]
        if not is_shape_checked and instruction in self._commuted:
            self._emit_choice_point(format_tuple(variables), f"list_commuted_operands({operands})")
        else:
            emitter.emit_lines(f"{format_tuple(variables)} = {operands}")
        # Leaves are matched first: their checks are the cheapest, and open no loop.
        for operand, variable in sorted(
            zip(instruction.operands, variables, strict=True), key=_is_instruction_operand
        ):
            self._match_operand(operand, variable, is_shape_checked)
            if isinstance(operand, Undefined) and operand.kind is UndefKind.UNDEF:
                emitter.undef_operands.setdefault(instruction, []).append(variable)

    def _match_instruction(
        self, instruction: Instruction, instruction_variable: str, shape: str, is_shape_checked: bool = False
    ) -> None:
        """Matches `instruction` against `instruction_variable`, whose operation is the expression `shape`."""
        emitter, op = self._emitter, get_ir_op(instruction)
        operands, mismatch_condition = (
            f"{instruction_variable}.operands",
            f"{shape} is not {emitter.get_op_variable(op)}",
        )
        if op.commuted_name and op.commuted_name != op.name:
            operands = f"(swap_operands({operands}) if {mismatch_condition} else {operands})"
            mismatch_condition += f" and {shape} is not {emitter.get_op_variable(op.commuted_name)}"
        if not is_shape_checked:
            emitter.emit_failure_check(
                mismatch_condition, f"{instruction.results[0].name} is not `{print_instruction(instruction)}`"
            )
        self._bind_instruction(instruction, instruction_variable, operands)

    def _match_operand(self, operand: Operand, variable: str, is_shape_checked: bool) -> None:
        emitter = self._emitter
        if operand in emitter.value_variables:
            emitter.emit_failure_check(
                f"{variable} is not {emitter.value_variables[operand]}",
                f"the uses of {print_operand(operand)} differ",
            )
            return
        if isinstance(operand, InstructionResult):
            if len(operand.instruction.results) > 1:
                emitter.emit_failure_check(
                    f"{variable}.index != {operand.index}",
                    f"{operand.name} is not result {operand.index} of its instruction",
                )
            instruction_variable = (
                emitter.emit_assignment(f"{variable}.instruction") if operand.index else variable
            )
            self._match_instruction(
                operand.instruction, instruction_variable, f"{variable}.shape", is_shape_checked
            )
            return
        self._width_checked_operands.append((operand, variable))
        reason = f"the operand for {print_operand(operand)} is not a matching constant"
        if isinstance(operand, Literal):
            offset = "" if operand.value >= 0 else f" + (1 << {variable}.width)"
            emitter.emit_failure_check(f"{variable}.const != {operand.value:#x}{offset}", reason)
        elif isinstance(operand, Undefined):
            permitted_shapes = "(POISON, UNDEF)" if operand.kind is UndefKind.UNDEF else "(POISON,)"
            emitter.emit_failure_check(f"{variable}.shape not in {permitted_shapes}", reason)
        elif not isinstance(operand, Input) and not is_shape_checked:
            emitter.emit_failure_check(f"{variable}.const is None", reason)
        if isinstance(operand, Call):
            self.constant_expressions.append((operand, variable))
        elif isinstance(operand, Input | SymbolicConstant):
            emitter.value_variables[operand] = variable

    def _match_sibling(self, instruction: Instruction, shared_operand: Operand) -> None:
        """Matches `instruction` among the users of `shared_operand`."""
        emitter = self._emitter
        instruction_variable = emitter.create_variable()
        self._emit_choice_point(instruction_variable, f"{emitter.value_variables[shared_operand]}.users")
        self._match_instruction(instruction, instruction_variable, f"{instruction_variable}.op")

    def _bind_widths(self) -> None:
        emitter = self._emitter
        for operand, variable in self._width_checked_operands:
            width = get_ir_width(operand)
            if isinstance(width, int) or width in emitter.width_variables:
                emitter.emit_failure_check(
                    f"{variable}.width != {emitter.format_width(width)}",
                    f"{print_operand(operand)} has a different {'type' if self._rule.has_floats else 'width'}",
                )
            else:
                emitter.width_variables[width] = emitter.emit_assignment(f"{variable}.width")


def _is_instruction_operand(pair: tuple[Operand, str]) -> bool:
    return isinstance(pair[0], InstructionResult)
