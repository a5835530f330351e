"""Executes an acyclic function, by dispatching each instruction to its handler.

To model an instruction or an intrinsic, put its handler in the table of a module, and list that table here.
Whatever has no handler is `Unsupported`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.data_layout import UnsizedTypeError
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import (
    AtomicInst,
    CallInst,
    DebugRecord,
    Instruction,
    LoadInst,
    MemoryAccessInst,
    Operation,
    PhiNode,
)
from verifier.support.diagnostics import InputError, Unsupported
from verifier.symexec import (
    accesses,
    calls,
    casts,
    control_flow,
    float_dispatch,
    instructions,
    loops,
    memory_intrinsics,
    pointers,
    stack,
    vector_intrinsics,
)
from verifier.symexec.attributes import (
    ATOMIC_METADATA,
    VALUE_ATTRIBUTES,
    apply_value_attributes,
    check_metadata,
)
from verifier.symexec.environment import CallHandler, Environment, NotModelledError
from verifier.symexec.float_library import find_library_handler
from verifier.symexec.state import State
from verifier.symexec.values import SymbolicValue, create_poison_lane
from verifier.terms import derived as d
from verifier.terms.term import TRUE, Term
lazy from verifier.symexec.allocations import execute_allocator_call
lazy from verifier.symexec.call_contracts import find_callee
lazy from verifier.symexec.call_resolution import adapt_call_type, cast_value, resolve_indirect_call
lazy from verifier.symexec.exceptions import execute_exception_call
lazy from verifier.symexec.library_calls import execute_library_call
lazy from verifier.symexec.library_names import is_library_call
lazy from verifier.symexec.optimizer_queries import INTRINSIC_HANDLERS as QUERY_HANDLERS
lazy from verifier.symexec.ordered_accesses import execute_ordered_access
lazy from verifier.symexec.unknown_calls import execute_unknown_call
lazy from verifier.symexec.x86_intrinsics import FUNCTION_HANDLERS as X86_HANDLERS

_MEMORY_OPCODES = frozenset({"load", "store", "alloca", "getelementptr", "atomicrmw", "cmpxchg", "fence"})

_INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        **calls.INTRINSIC_HANDLERS,
        **memory_intrinsics.INTRINSIC_HANDLERS,
        **stack.INTRINSIC_HANDLERS,
        **float_dispatch.INTRINSIC_HANDLERS,
    }
)
#: For a client with unknown calls. Any other keeps refusing them.
_EXTENDED_INTRINSIC_HANDLERS = vector_intrinsics.INTRINSIC_HANDLERS | calls.POINTER_INTRINSIC_HANDLERS
_FUNCTION_HANDLERS = calls.FUNCTION_HANDLERS
#: The metadata that the handler of each class applies.
_MODELLED_METADATA: frozendict[type[Instruction], frozenset[str]] = frozendict(
    {
        LoadInst: VALUE_ATTRIBUTES - {"nofpclass"},
        CallInst: frozenset({"range"}),
        Operation: frozenset({"range"}),
    }
)


def _find_extended_handler(name: str, intrinsic_name: str) -> CallHandler | None:
    if name.startswith("llvm.x86."):
        return X86_HANDLERS.get(name)
    if intrinsic_name in ("llvm.objectsize", "llvm.is.constant"):
        return QUERY_HANDLERS[intrinsic_name]
    return _EXTENDED_INTRINSIC_HANDLERS.get(intrinsic_name)


def _execute_external_call(state: State, call: CallInst) -> SymbolicValue:
    callee = find_callee(state.function, call)
    if is_library_call(state.function, call, callee):
        return execute_library_call(state, call)
    adapted = adapt_call_type(state, call, callee)
    return cast_value(state, execute_unknown_call(state, adapted), adapted.type, call.type)


def _execute_call(state: State, call: CallInst) -> SymbolicValue:
    name, intrinsic_name = call.callee_name, call.intrinsic_name
    has_personality = state.environment.has_unknown_calls and "personality" in state.function.clauses
    if has_personality and (value := execute_exception_call(state, call)) is not None:
        return value
    handler = (
        state.environment.intrinsics.get(intrinsic_name or name)
        or _INTRINSIC_HANDLERS.get(intrinsic_name)
        or _FUNCTION_HANDLERS.get(name)
        or find_library_handler(state, call)
    )
    if handler is None and state.environment.has_unknown_calls:
        handler = _find_extended_handler(name, intrinsic_name)
    if handler is None:
        if state.environment.has_unknown_calls:
            if (result := execute_allocator_call(state, call)) is not None:
                return result
            return _execute_external_call(state, call if name else resolve_indirect_call(state, call))
        raise NotModelledError(f"a call to @{name}" if name else "an indirect call")
    if call.bundles and name != "llvm.assume":
        raise NotModelledError(f'the operand bundle "{call.bundles[0].tag}"')
    calls.check_call_site(state, call.call_site)
    result = float_dispatch.apply_fast_math_flags(state, call, call.fast_math, handler(state, call))
    return apply_value_attributes(state, result, call.value_attributes, call.type)


_INSTRUCTION_HANDLERS: dict[type[Instruction], Callable[[State, Any], SymbolicValue]] = {
    **instructions.INSTRUCTION_HANDLERS,
    **casts.INSTRUCTION_HANDLERS,
    **pointers.INSTRUCTION_HANDLERS,
    **stack.INSTRUCTION_HANDLERS,
    **accesses.INSTRUCTION_HANDLERS,
    **control_flow.INSTRUCTION_HANDLERS,
    **loops.INSTRUCTION_HANDLERS,
    **calls.INSTRUCTION_HANDLERS,
    **float_dispatch.INSTRUCTION_HANDLERS,
    CallInst: _execute_call,
}


def execute_instruction(state: State, instruction: Instruction) -> SymbolicValue:
    handler = _INSTRUCTION_HANDLERS.get(type(instruction))
    if state.environment.has_unknown_calls and isinstance(instruction, MemoryAccessInst | AtomicInst):
        handler = execute_ordered_access if instruction.is_volatile or instruction.ordering else handler
    if handler is None:
        category = "memory" if instruction.opcode in _MEMORY_OPCODES else "the instruction"
        raise NotModelledError(f"{category} ('{instruction.opcode}')")
    if instruction.metadata:
        modelled = _MODELLED_METADATA.get(type(instruction), ())
        allowed = state.environment.ignored_annotations.union(modelled)
        if isinstance(instruction, MemoryAccessInst) or (
            isinstance(instruction, CallInst)
            and instruction.intrinsic_name in memory_intrinsics.INTRINSIC_HANDLERS
        ):
            allowed |= state.environment.access_metadata
        if isinstance(instruction, AtomicInst) and state.environment.has_unknown_calls:
            allowed |= ATOMIC_METADATA
        check_metadata(instruction.metadata, allowed)
    return handler(state, instruction)


@contextmanager
def locate_errors(
    function: Function, get_instruction: Callable[[], Instruction | None] = lambda: None
) -> Iterator[None]:
    """Gives the errors of the semantics the position of the current instruction, or else of `function`."""
    try:
        yield
    except NotModelledError as error:
        raise Unsupported(f"{error} is not modelled", function.get_span(get_instruction())) from None
    except UnsizedTypeError as error:
        span = function.get_span(get_instruction())
        raise Unsupported(f"the layout of {error} is not modelled", span) from None
    except InputError as error:
        if error.span:
            raise
        raise type(error)(error.message, function.get_span(get_instruction())) from None


def _execute_block(state: State, block: BasicBlock) -> None:
    state.path_condition = d.build_disjunction(state.edges[block].values()) if block in state.edges else TRUE
    for instruction in block:
        if not isinstance(instruction, DebugRecord):
            state.environment.check_deadline()
            state.instruction, state.conditions[instruction] = instruction, state.path_condition
            state.define_value(instruction, execute_instruction(state, instruction))
            state.ub_after[instruction] = state.ub


def bind_arguments(state: State) -> None:
    state.environment.begin_execution(state)
    for index, argument in enumerate(state.function.arguments):
        if value := state.environment.bind_argument(state, index, argument):
            state.define_value(
                argument, apply_value_attributes(state, value, argument.value_attributes, argument.type)
            )
            state.ub_after[argument] = state.ub


def iterate_concrete_steps(
    state: State, evaluate_term: Callable[[Term], int], execute: Callable[[State, Instruction], SymbolicValue]
) -> Iterator[Instruction]:
    """Follows the one path that `evaluate_term` selects, loops included, and yields each executed instruction."""
    block: BasicBlock | None = state.function.blocks[0]
    while block is not None:
        phi_values: list[tuple[Instruction, SymbolicValue]] = []
        for instruction in block:
            if isinstance(instruction, DebugRecord):
                continue
            state.instruction = instruction
            if isinstance(instruction, PhiNode):  # The phis of a block read their operands in parallel.
                phi_values.append((instruction, execute_instruction(state, instruction)))
                continue
            while phi_values:
                state.define_value(*phi_values.pop())
            if instruction is block.terminator:
                state.edges.clear()
            state.define_value(instruction, execute(state, instruction))
            yield instruction
        block = next(
            (successor for successor, edge in state.edges.items() if evaluate_term(edge[block])), None
        )


def execute_function(function: Function, environment: Environment) -> State:
    """The state after `function` returns. Raises `Unsupported`, `InputError` or `UndefLimitError`.

    The client checks the attributes of `function` and of its parameters. Only their value attributes are applied.
    """
    state, blocks = State(function, environment, execute_instruction), compute_reverse_postorder(function)
    with locate_errors(function, lambda: state.instruction):
        indices = {block: index for index, block in enumerate(blocks)}
        for block in reversed(blocks):
            if any(indices[successor] <= indices[block] for successor in block.successors):
                state.instruction = block.terminator
                raise NotModelledError("a loop")
        bind_arguments(state)
        for block in blocks:
            _execute_block(state, block)
        state.instruction, state.path_condition = None, TRUE
        if state.return_value is None:
            widths = state.list_lane_widths(function.return_type)
            state.return_value = SymbolicValue(tuple(map(create_poison_lane, widths)))
    return state
