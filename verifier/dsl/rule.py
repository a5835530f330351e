"""A typed rule: source and target instruction DAGs over shared inputs, and a precondition."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from verifier.dsl.type_inference import TypeVariable
from verifier.ops.functions import TYPE_QUERIES, BuiltinFunction, FunctionKind
from verifier.ops.op import Op
from verifier.support.diagnostics import Span
from verifier.terms.widths import Typings, Width
lazy from verifier.dsl.float_template import FloatTemplate
lazy from verifier.terms.floats import FloatFormat

# A dataclass evaluates its annotations. This alias keeps it from resolving the lazy import.
type _Template = FloatTemplate | None


@dataclass(frozen=True, eq=False, slots=True)
class TypedOperand:
    type: TypeVariable = field(repr=False)

    @property
    def width(self) -> Width:
        return self.type.width

    @property
    def format(self) -> FloatFormat | None:
        """None for an integer."""
        return self.type.format


@dataclass(frozen=True, eq=False, slots=True)
class Input(TypedOperand):
    """`%x`: any value of the program."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class SymbolicConstant(TypedOperand):
    """`C1`: any constant, never undef or poison."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Literal(TypedOperand):
    """The `value` of a floating-point literal is its bit pattern."""

    value: int


class UndefKind(Enum):
    UNDEF = "undef"
    POISON = "poison"


@dataclass(frozen=True, eq=False, slots=True)
class Undefined(TypedOperand):
    kind: UndefKind


@dataclass(frozen=True, eq=False, slots=True)
class Call(TypedOperand):
    """An operator, function or predicate. `keyword_arguments` are bare identifiers, such as an opcode."""

    function: BuiltinFunction
    arguments: tuple[Operand, ...]
    keyword_arguments: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class InstructionResult(TypedOperand):
    """One result of an instruction. Its name is unique on its side of the rule."""

    name: str
    instruction: Instruction = field(repr=False)
    index: int


type Operand = Input | SymbolicConstant | Literal | Undefined | Call | InstructionResult


@dataclass(frozen=True, eq=False, slots=True)
class Instruction:
    op: Op
    flags: int
    operands: tuple[Operand, ...]
    results: list[InstructionResult]
    fast_math: int = 0


@dataclass(frozen=True, slots=True)
class Replacement:
    """`target_value` replaces all uses of `source_value`."""

    name: str
    source_value: Operand
    target_value: Operand


@dataclass(frozen=True, eq=False)
class Rule:
    """`source` and `target` are in topological order, and the target may use results of the source.

    `root` is the last line of the source. `replacements` holds the values that the target redefines, with the
    results of the root last. It excludes a name that `hasOneUse` makes local to the target.

    A rule that `has_floats` is concrete. If it has a `template`, it represents all the instances of that template.
    """

    name: str
    span: Span
    text: str
    digest: str
    stages: tuple[str, ...]
    precondition: Operand | None
    inputs: tuple[Input, ...]
    symbolic_constants: tuple[SymbolicConstant, ...]
    source: tuple[Instruction, ...]
    target: tuple[Instruction, ...]
    root: Operand
    replacements: tuple[Replacement, ...]
    typings: Typings
    has_floats: bool = False
    template: _Template = None

    @property
    def has_machine_instructions(self) -> bool:
        return any(instruction.op.is_machine_opcode for instruction in self.source + self.target)


def iterate_conjuncts(precondition: Operand | None) -> Iterator[Operand]:
    """The top-level conjuncts of `precondition`, left to right."""
    if precondition is not None:
        yield from _iterate_leaves(precondition, lambda function: function.name == "&&")


def _iterate_leaves(root: Operand, should_descend: Callable[[BuiltinFunction], bool]) -> Iterator[Operand]:
    """The leaves of `root`, left to right, descending into the calls that `should_descend` accepts.

    A shared operand is visited once.
    """
    visited, stack = set(), [root]
    while stack:
        operand = stack.pop()
        if operand not in visited:
            visited.add(operand)
            if isinstance(operand, Call) and should_descend(operand.function):
                stack += reversed(operand.arguments)
            else:
                yield operand


def collect_dependencies(operands: Iterable[Operand]) -> list[Instruction]:
    """The instructions that `operands` transitively depend on, in topological order."""
    visited: dict[Instruction, None] = {}

    def visit_operand(operand: Operand) -> None:
        if isinstance(operand, InstructionResult) and operand.instruction not in visited:
            for dependency in operand.instruction.operands:
                visit_operand(dependency)
            visited[operand.instruction] = None

    for operand in operands:
        visit_operand(operand)
    return list(visited)


def collect_queried_widths(rule: Rule) -> list[Width]:
    """The widths of the target's results that the precondition reads with `width`."""
    leaves = _iterate_leaves(rule.precondition, lambda _: True) if rule.precondition else ()
    return list(
        dict.fromkeys(
            leaf.width
            for leaf in leaves
            if isinstance(leaf, InstructionResult) and leaf.instruction not in rule.source
        )
    )


def iterate_registers(operand: Operand) -> Iterator[Input | InstructionResult]:
    """The registers whose run-time value `operand` needs, excluding the arguments of analysis queries."""
    return (
        leaf
        for leaf in _iterate_leaves(operand, _is_arithmetic_function)
        if isinstance(leaf, Input | InstructionResult)
    )


def _is_arithmetic_function(function: BuiltinFunction) -> bool:
    return (
        function.kind in (FunctionKind.EXACT, FunctionKind.CAST, FunctionKind.COUNT)
        and function.name not in TYPE_QUERIES
    )
