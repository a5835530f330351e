"""The instructions that stand for loops in an acyclic copy of a function."""

from verifier.ir.types import PointerType
from verifier.symexec.nondeterminism import MAX_UNDEF_VARIABLES, UndefOrigin
from verifier.symexec.state import InstructionHandlers, State
from verifier.symexec.types import list_scalar_types
from verifier.symexec.values import (
    ARGUMENT_ID_WIDTH,
    BLOCK_ID_WIDTH,
    VOID_VALUE,
    Lane,
    SymbolicValue,
    create_poison_lane,
    select_value,
)
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import POISON_SUFFIX, TRUE, Term
from verifier.transforms.loop_cutting import IterationEndInst, LoopCutInst, LoopValueInst, PhiFacts
from verifier.transforms.loop_unrolling import IterationLimitInst
lazy from verifier.symexec import call_contracts, unknown_calls

#: Each use can then have a value of its own.
_CHOICE_WIDTH = MAX_UNDEF_VARIABLES.bit_length()


class InductionError(Exception):
    """A proof about the functions with cut loops would not hold for the originals."""


def _execute_iteration_limit(state: State, instruction: IterationLimitInst) -> SymbolicValue:
    """A target may do anything from here. A source's execution that gets here must not be used in a proof."""
    state.exceeds_iteration_limit = state.path_condition & ~state.ub
    state.add_approximation("the iteration limit", ~state.ub)
    if state.environment.is_target:
        state.add_ub(TRUE)
    return VOID_VALUE


def _apply_invariant(value: SymbolicValue, facts: PhiFacts) -> SymbolicValue:
    if not facts.is_non_negative:
        return value
    return value._replace(lanes=tuple([lane.add_poison(d.is_negative(lane.bits)) for lane in value.lanes]))


def _execute_cut(state: State, cut: LoopCutInst) -> SymbolicValue:
    """An event that may not return, as a call is: both sides must reach it, with operands and memory that refine.

    One choice of the source must serve all iterations, but a proof could let it depend on the arbitrary state.
    """
    has_fixed_choices = state.nondeterminism.frozen_variables or state.float_choices
    if cut.is_entry and has_fixed_choices and not state.environment.is_target:
        raise InductionError
    locations = call_contracts.ALL_LOCATIONS if cut.writes_memory else frozenset()
    contract = call_contracts.CallContract(
        cut.label,
        (cut.label,),
        reads=locations,
        writes=locations | {call_contracts.INACCESSIBLE_MEMORY},
        guarantees=frozenset({"nounwind"}),
        has_caller_guarantees=True,
    )
    values = state.use_operands(cut)
    if state.environment.is_target:
        values = list(map(_apply_invariant, values, cut.facts))
    arguments = [(operand.type, value) for operand, value in zip(cut.operands, values, strict=True)]
    state.has_partially_undef_memory |= cut.writes_memory
    return unknown_calls.record_call(state, cut, contract, arguments, ())


def _execute_loop_value(state: State, instruction: LoopValueInst) -> SymbolicValue:
    """A value that depends on undef is any set of values: an arbitrary function of a choice at each use."""
    choices: tuple[Term, ...] = ()
    if instruction.facts.may_be_undef and state.environment.has_undef_results:
        choices = (state.nondeterminism.create_variable(_CHOICE_WIDTH, UndefOrigin(instruction.label)),)

    def create_field(name: str, width: int) -> Term:
        name = f"{instruction.label} {name}"
        return t.create_application(name, width, choices) if choices else t.var(name, width)

    lanes = []
    for index, scalar_type in enumerate(list_scalar_types(instruction.type)):
        name = f"lane {index}"
        lane = Lane(
            create_field(name, state.get_scalar_width(scalar_type)), create_field(name + POISON_SUFFIX, 1)
        )
        if isinstance(scalar_type, PointerType):
            lane = lane._replace(
                block=create_field(f"{name} block", BLOCK_ID_WIDTH),
                based_on=create_field(f"{name} argument", ARGUMENT_ID_WIDTH),
            )
        lanes.append(lane)
    return _apply_invariant(SymbolicValue(tuple(lanes), choices), instruction.facts)


def _execute_iteration_end(state: State, instruction: IterationEndInst) -> SymbolicValue:
    poison = SymbolicValue(tuple(map(create_poison_lane, state.list_lane_widths(state.function.return_type))))
    state.return_value = select_value(state.path_condition, poison, state.return_value or poison)
    return VOID_VALUE


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict(
    {
        IterationLimitInst: _execute_iteration_limit,
        LoopCutInst: _execute_cut,
        LoopValueInst: _execute_loop_value,
        IterationEndInst: _execute_iteration_end,
    }
)
