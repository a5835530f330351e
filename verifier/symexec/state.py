"""The state of one symbolic execution: values, path condition, undefined behaviour and memory."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import CallInst, GetElementPtrInst, Instruction, Operation, Terminator
from verifier.ir.types import FloatType, PointerType, Type
from verifier.ir.values import (
    POISON,
    UNDEF,
    AggregateConstant,
    Argument,
    Constant,
    ConstantExpression,
    FloatConstant,
    GlobalAddress,
    NullConstant,
    Value,
)
from verifier.symexec.block_ids import is_given_local_block
from verifier.symexec.environment import Environment, NotModelledError
from verifier.symexec.memory import Byte, Location, Memory, MemoryAccess
from verifier.symexec.types import list_scalar_types
from verifier.symexec.values import NO_ARGUMENT, Lane, Lanes, SymbolicValue, derive_value
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

if TYPE_CHECKING:
    from verifier.symexec.call_records import CallRecord

type InstructionHandlers = frozendict[type[Instruction], Callable[[State, Any], SymbolicValue]]


class CaptureKind(Enum):
    STORE = auto()
    RETURN = auto()
    ADDRESS = auto()
    NULL_TEST = auto()


class Capture(NamedTuple):
    """Under `condition`, the function leaks information about a pointer that is `based_on` an argument."""

    kind: CaptureKind
    based_on: Term
    condition: Term
    instruction: Instruction | None


class AccessRecord(NamedTuple):
    """`data` has the bytes that were read or written. It is empty if their count is symbolic."""

    access: MemoryAccess
    location: Location
    data: list[Byte]


class FloatStep(NamedTuple):
    """One lane of a floating-point instruction, with its fast-math `flags`. `name` is that of its `FloatOp`."""

    instruction: Instruction
    name: str
    is_rounded: bool
    flags: int
    operands: tuple[Term, ...]


def _requires_defined_bits(instruction: Instruction | None) -> bool:
    """Whether the LangRef makes a partially undef operand of `instruction` undefined behaviour."""
    if isinstance(instruction, CallInst):
        return instruction.callee_name == "llvm.assume"
    return isinstance(instruction, Terminator)


class State:
    """Instructions execute in reverse postorder, each under the `path_condition` of its block.

    `edges[block][predecessor]` is the condition under which control passes along that edge, and `conditions` has the
    path condition of each instruction. `ub_after` has `ub` after each argument and instruction, in order.
    `approximations` maps each construct whose model is inexact to the condition under which it matters: a
    counterexample must avoid all of them. The function has undefined behaviour whenever one of the
    `well_defined_arguments` is undef.
    """

    def __init__(
        self,
        function: Function,
        environment: Environment,
        execute_instruction: Callable[[State, Instruction], SymbolicValue],
    ) -> None:
        self.function = function
        self.environment = environment
        self.nondeterminism = environment.nondeterminism
        self._execute_instruction = execute_instruction
        self.instruction: Instruction | None = None
        self.path_condition = TRUE
        self.edges: dict[BasicBlock, dict[BasicBlock, Term]] = {}
        self.conditions: dict[Instruction, Term] = {}
        self.values: dict[Value, SymbolicValue] = {}
        self.return_value: SymbolicValue | None = None
        self.ub = self.exceeds_iteration_limit = FALSE
        self.has_partially_undef_memory = environment.has_partial_undef
        self.ub_after: dict[Value, Term] = {}
        self.approximations: dict[str, Term] = {}
        self.well_defined_arguments: set[Argument] = set()
        self.memory = Memory(environment.heap)
        self.accesses: list[AccessRecord] = []
        self.captures: list[Capture] = []
        #: The indices of a `getelementptr` for which two values give two addresses, or poison.
        self.injective_indices: dict[Instruction, list[Value]] = {}
        #: The local blocks allocated so far that a pointer of unknown origin may point to.
        self.escaping_blocks: list[Term] = []
        #: The blocks of the pointers that were stored or cast to integers, each with its path condition.
        self.stored_blocks: list[tuple[Term, Term]] = []
        self.calls: list[CallRecord] = []
        #: The local blocks whose pointers equal no pointer to another block.
        self.hidden_blocks: list[Term] = []
        #: The name of each stack block whose address the source may choose, and whether its counterpart is certain.
        self.placed_blocks: dict[Term, tuple[str, bool]] = {}
        #: Those of `placed_blocks` whose address an instruction compares or casts to an integer.
        self.blocks_with_observed_address: dict[Term, None] = {}
        self.float_steps: list[FloatStep] = []
        self.float_choices: list[Term] = []
        #: For a floating-point result at two values of undef, a condition under which it is a NaN at the second.
        self.undef_nan_conditions: dict[tuple[Term, ...], Term] = {}
        self.dynamic_denormal_modes: dict[Term, None] = {}

    def get_scalar_width(self, scalar_type: Type) -> int:
        if isinstance(scalar_type, PointerType):
            return self.environment.get_pointer_width(scalar_type.address_space)
        if isinstance(scalar_type, FloatType):
            if not self.environment.has_floating_point:
                raise NotModelledError(f"floating point ({scalar_type})")
            return scalar_type.width
        return scalar_type.integer_width

    def list_lane_widths(self, type: Type) -> list[int]:
        return list(map(self.get_scalar_width, list_scalar_types(type)))

    def define_value(self, value: Value, result: SymbolicValue) -> None:
        lanes = [Lane(self.environment.merge_term(lane.bits), *lane[1:]) for lane in result.lanes]
        self.values[value] = SymbolicValue(tuple(lanes), result.undef_variables)

    def use_value(self, value: Value, operand_index: int = 0) -> SymbolicValue:
        """One use of `value`, with undef variables of its own."""
        if value in self.values:
            return self.nondeterminism.refresh_value(self.values[value], (value.name, operand_index))
        scalar_types = list_scalar_types(value.type)
        widths = list(map(self.get_scalar_width, scalar_types))
        if value.const is not None:
            return SymbolicValue(tuple([Lane(t.const(value.const, width)) for width in widths]))
        match value:
            case NullConstant():
                return SymbolicValue(tuple(map(self._create_zero_lane, scalar_types, widths)))
            case ConstantExpression():
                return self._execute_instruction(self, value.expression)
            case FloatConstant():
                return SymbolicValue((Lane(t.const(value.bits, widths[0])),))
            case AggregateConstant():
                parts = list(map(self.use_value, value.elements))
            case Constant() if value.shape is UNDEF:
                parts = list(map(self.nondeterminism.create_undef, widths))
            case Constant() if value.shape is POISON:
                parts = list(map(self.nondeterminism.create_poison, scalar_types, widths))
            case GlobalAddress():
                return self.environment.get_global_address(self, value)
            case _:
                raise NotModelledError(f"the value '{value.name}'")
        return derive_value([lane for part in parts for lane in part.lanes], parts)

    def _create_zero_lane(self, scalar_type: Type, width: int) -> Lane:
        if isinstance(scalar_type, PointerType):
            return self.environment.create_null_pointer(scalar_type.address_space)
        return Lane(t.const(0, width))

    def use_operands(self, instruction: Instruction) -> list[SymbolicValue]:
        return [self.use_value(operand, index) for index, operand in enumerate(instruction.operands)]

    def add_ub(self, condition: Term) -> None:
        """The current instruction has undefined behaviour if it executes and `condition` holds."""
        if (condition := self.path_condition & condition) is not FALSE:
            self.ub |= condition
            self.environment.notify_undefined_behavior(condition)

    def add_approximation(self, construct: str, condition: Term) -> None:
        if (condition := self.path_condition & condition) is not FALSE:
            self.approximations[construct] = self.approximations.get(construct, FALSE) | condition

    def add_possible_ub(self, construct: str, condition: Term) -> None:
        """`condition` is necessary for undefined behaviour but not sufficient, so only a target has it."""
        self.add_approximation(construct, condition)
        if self.environment.is_target:
            self.add_ub(condition)

    def observe_pointer(self, lane: Lane, is_address_observed: Term) -> None:
        """A counterexample may not depend on an address or a counterpart that the source could choose otherwise."""
        for block_id, (name, is_exact) in self.placed_blocks.items():
            condition = is_given_local_block(lane.block, block_id) & (
                is_address_observed if is_exact else TRUE
            )
            self.add_approximation(f"the address of the alloca {name}", condition)
            if is_address_observed & condition is not FALSE:
                self.blocks_with_observed_address[block_id] = None

    def add_capture(self, kind: CaptureKind, lane: Lane) -> None:
        if kind in (CaptureKind.STORE, CaptureKind.RETURN):
            self.observe_pointer(lane, FALSE)
        if kind is CaptureKind.STORE and self.escaping_blocks:
            self.stored_blocks.append((lane.block, self.path_condition))
        if lane.based_on is not NO_ARGUMENT:
            self.captures.append(Capture(kind, lane.based_on, self.path_condition, self.instruction))

    def require_well_defined(
        self, value: SymbolicValue, condition: Term = TRUE, is_noundef: bool = False
    ) -> Lanes:
        """The lanes, with undefined behaviour under `condition` if one is poison or can differ between uses.

        `is_noundef` says that an attribute requires it. Otherwise see `Environment.has_partial_undef`.
        """
        if self.environment.has_partial_undef and not (
            is_noundef or _requires_defined_bits(self.instruction)
        ):
            for lane in value.lanes:
                self.add_ub(condition & lane.poison)
            return value.lanes
        first, second = (self.nondeterminism.refresh_value(value, ("", index)) for index in range(2))
        for a, b in zip(first.lanes, second.lanes, strict=True):
            self.add_ub(condition & (a.poison | d.ne(a.bits, b.bits) | d.ne(a.block, b.block)))
        if condition is TRUE:
            self.nondeterminism.well_defined_variables.update(first.undef_variables)
        return first.lanes

    def note_well_defined(self, operand: Value) -> None:
        """Records that the scalar `operand` was required to be well defined, which an undef base pointer is not."""
        follows_event = any(call.contract.is_event for call in self.calls)
        operands = [operand] if self.path_condition is TRUE and not follows_event else []
        for value in operands:
            if isinstance(value, GetElementPtrInst):
                operands += value.operands[0], *self.injective_indices.get(value, ())
            elif isinstance(value, Operation) and value.opcode in ("sext", "zext"):
                operands.append(value.operands[0])
            elif isinstance(value, Argument):
                self.well_defined_arguments.add(value)
