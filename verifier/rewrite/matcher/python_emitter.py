"""Accumulates the Python source of one matcher. It contains numbers from the rule, but none of its text."""

from collections.abc import Iterable

from verifier.dsl.rule import Instruction, Operand
from verifier.ops.op import Op
from verifier.terms.widths import Width, WidthVar


def format_tuple(names: Iterable[str]) -> str:
    """The Python source of a tuple of `names`."""
    return "(" + "".join(name + ", " for name in names) + ")"


class MatcherEmitter:
    """The body of `match(session, root, operands, on_match)`.

    Each choice point is a loop, so a failed check backtracks by continuing the innermost loop.
    `value_variables`, `instruction_variables` and `width_variables` map what is bound to Python variables.
    `undef_operands` has the variables that matched each instruction's `undef` operands, which may hold `poison`.
    If `is_explaining`, a failed check calls `session.record_failed_check` with an index into `failure_reasons`.
    """

    def __init__(self, is_explaining: bool = False) -> None:
        self.is_explaining = is_explaining
        self.failure_reasons: list[str] = []
        self.lines: list[str] = []
        self.loop_depth = 0
        self.value_variables: dict[Operand, str] = {}
        self.instruction_variables: dict[Instruction, str] = {}
        self.undef_operands: dict[Instruction, list[str]] = {}
        self.width_variables: dict[WidthVar, str] = {}
        self.op_variables: dict[str, str] = {}
        self._variable_count = 0

    def create_variable(self) -> str:
        self._variable_count += 1
        return f"v{self._variable_count}"

    def get_op_variable(self, op: Op | str) -> str:
        """The name of the global variable that holds `op`."""
        return self.op_variables.setdefault(
            op if isinstance(op, str) else op.name, f"op{len(self.op_variables)}"
        )

    def format_width(self, width: Width) -> str:
        return str(width) if isinstance(width, int) else self.width_variables[width]

    def emit_lines(self, *lines: str) -> None:
        self.lines += ["    " * (self.loop_depth + 1) + line for line in lines]

    def emit_assignment(self, expression: str) -> str:
        name = self.create_variable()
        self.emit_lines(f"{name} = {expression}")
        return name

    def emit_failure_check(self, condition: str, reason: str) -> None:
        action = "continue" if self.loop_depth else "return False"
        if self.is_explaining:
            action = f"session.record_failed_check({len(self.failure_reasons)}); {action}"
            self.failure_reasons.append(reason)
        self.emit_lines(f"if {condition}: {action}")

    def emit_choice_loop(self, names: str, choices: str) -> None:
        self.emit_lines(f"for {names} in {choices}:")
        self.loop_depth += 1
