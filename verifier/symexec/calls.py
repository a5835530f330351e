"""Call sites, and the intrinsics that do not access memory."""

from collections.abc import Sequence
from functools import partial, reduce

from verifier.ir.attributes import ValueAttributes
from verifier.ir.instructions import PLAIN_CALL_SITE, CallInst, CallSite, Operation
from verifier.ir.opcodes import IMMEDIATE_FLAGS, OPS_BY_LLVM_NAME
from verifier.ir.types import PointerType
from verifier.ir.values import Value
from verifier.ops.integer import OPS
from verifier.ops.op import Op
from verifier.symexec.attributes import (
    ABI_ATTRIBUTES,
    NEUTRAL_FUNCTION_ATTRIBUTES,
    VALUE_ATTRIBUTES,
    apply_value_attributes,
    check_attributes,
)
from verifier.symexec.environment import CallHandler, NotModelledError
from verifier.symexec.instructions import apply_op, apply_scalar_op
from verifier.symexec.state import InstructionHandlers, State
from verifier.symexec.values import VOID_VALUE, SymbolicValue, derive_value, get_width
from verifier.terms import term as t

_CALL_VALUE_ATTRIBUTES = ABI_ATTRIBUTES | VALUE_ATTRIBUTES
#: A handler of an intrinsic that accesses memory must check `memory` itself.
_CALL_FUNCTION_ATTRIBUTES = NEUTRAL_FUNCTION_ATTRIBUTES | {"memory", "null_pointer_is_valid"}
_POINTER_ASSUMPTIONS = frozenset({"nonnull", "align", "dereferenceable"})


def check_call_site(state: State, call_site: CallSite) -> None:
    """Checks all but the parameter attributes, which `use_arguments` checks."""
    if call_site.convention or call_site.tail_kind == "musttail":
        raise NotModelledError(f"a call with '{call_site.convention or call_site.tail_kind}'")
    ignored = state.environment.ignored_annotations
    check_attributes(call_site.return_attributes, _CALL_VALUE_ATTRIBUTES | ignored)
    check_attributes(call_site.function_attributes, _CALL_FUNCTION_ATTRIBUTES | ignored, allow_strings=True)


def use_arguments(
    state: State, call: CallInst | Operation, implied_attributes: Sequence[frozenset[str]] = ()
) -> list[SymbolicValue]:
    """The arguments, with their attributes applied. Those in `implied_attributes[index]` add nothing."""
    values = []
    for index, argument in enumerate(call.arguments if isinstance(call, CallInst) else call.operands):
        value = state.use_value(argument, index)
        if attributes := call.call_site.get_parameter_attributes(index):
            implied = implied_attributes[index : index + 1]
            check_attributes(
                attributes, _CALL_VALUE_ATTRIBUTES.union(state.environment.ignored_annotations, *implied)
            )
            value = apply_value_attributes(state, value, attributes.value_attributes, argument.type)
        values.append(value)
    return values


def _check_immediate_argument(call_site: CallSite, op: Op) -> None:
    if op.flags & IMMEDIATE_FLAGS:
        check_attributes(
            call_site.get_parameter_attributes(len(op.operand_types)), ABI_ATTRIBUTES | {"noundef"}
        )


def _execute_operation(state: State, operation: Operation) -> SymbolicValue:
    if len(operation.results) > 1:
        raise NotModelledError(f"the operation '{operation.op.name}' with several results")
    if operation.call_site is not PLAIN_CALL_SITE:
        check_call_site(state, operation.call_site)
        _check_immediate_argument(operation.call_site, operation.op)
    result = apply_op(state, operation, operation.op, operation.flags, use_arguments(state, operation))
    return apply_value_attributes(state, result, operation.value_attributes)


def _execute_op_intrinsic(state: State, call: CallInst) -> SymbolicValue:
    matched = call.match_operation()
    assert matched
    op, flags, operands = matched
    _check_immediate_argument(call.call_site, op)
    return apply_op(state, call, op, flags, use_arguments(state, call)[: len(operands)])


def _execute_reduction(op: Op, state: State, call: CallInst) -> SymbolicValue:
    operands = use_arguments(state, call)
    lanes = operands[0].lanes
    return derive_value([reduce(partial(apply_scalar_op, op, 0, get_width(lanes[0].bits)), lanes)], operands)


def _execute_reverse(state: State, call: CallInst) -> SymbolicValue:
    operands = use_arguments(state, call)
    return derive_value(operands[0].lanes[::-1], operands)


def _return_first_argument(state: State, call: CallInst) -> SymbolicValue:
    operands = use_arguments(state, call)
    return derive_value(operands[0].lanes, operands)


def _execute_group_barrier(state: State, call: CallInst) -> SymbolicValue:
    """The result differs from the argument only for accesses with `!invariant.group`."""
    if any(instruction.get_metadata("invariant.group") for instruction in state.function.list_instructions()):
        raise NotModelledError(f"@{call.callee_name} with the metadata '!invariant.group'")
    return _return_first_argument(state, call)


def _execute_ptrmask(state: State, call: CallInst) -> SymbolicValue:
    pointers, masks = operands = use_arguments(state, call)
    for pointer in pointers.lanes:
        state.observe_pointer(pointer, t.TRUE)
    lanes = [
        pointer._replace(
            bits=pointer.bits & ~t.zext_or_trunc(~mask.bits, get_width(pointer.bits))
        ).add_poison(mask.poison)
        for pointer, mask in zip(pointers.lanes, masks.lanes, strict=True)
    ]
    return derive_value(lanes, operands)


def _assume_pointer_property(state: State, tag: str, operands: Sequence[Value]) -> None:
    """`"nonnull"(pointer)`, `"align"(pointer, alignment[, offset])` or `"dereferenceable"(pointer, size)`."""
    amount = operands[1].const if len(operands) > 1 else 0
    is_valid_amount = amount is not None and (tag != "align" or amount.bit_count() == 1)
    if amount is None or not (is_valid_amount and operands and isinstance(operands[0].type, PointerType)):
        raise NotModelledError(f'the assumption "{tag}" with these operands')
    if tag == "dereferenceable" and not amount:
        return
    pointer, *others = (
        state.require_well_defined(state.use_value(operand, index))[0]
        for index, operand in enumerate(operands, 1)
    )
    if tag == "align" and len(others) > 1:
        offset, width = others[1].bits, get_width(pointer.bits)
        if get_width(offset) < width and amount >> get_width(offset):
            raise NotModelledError(
                'the assumption "align" with an offset that is narrower than the alignment'
            )
        pointer = pointer._replace(bits=pointer.bits - t.zext_or_trunc(offset, width))
    attributes = ValueAttributes(
        is_noundef=True,
        is_nonnull=tag == "nonnull",
        alignment=amount if tag == "align" else 1,
        dereferenceable_bytes=amount if tag == "dereferenceable" else 0,
    )
    apply_value_attributes(state, SymbolicValue((pointer,)), attributes)


def _execute_assume(state: State, call: CallInst) -> SymbolicValue:
    (condition,) = state.require_well_defined(use_arguments(state, call)[0])
    for tag, operands in call.list_bundle_operands():
        if tag == "noundef":
            for index, operand in enumerate(operands, 1):
                state.require_well_defined(state.use_value(operand, index))
        elif tag in _POINTER_ASSUMPTIONS and "llvm.assume" not in state.environment.ignored_annotations:
            _assume_pointer_property(state, tag, operands)
        elif tag != "ignore":
            if "llvm.assume" not in state.environment.ignored_annotations:
                raise NotModelledError(f'the assumption "{tag}"')
            state.add_approximation(f'the assumption "{tag}"', state.path_condition)
    state.add_ub(~condition.bits)
    return VOID_VALUE


INSTRUCTION_HANDLERS: InstructionHandlers = frozendict({Operation: _execute_operation})

#: Keyed by the name without its overload suffixes.
INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {name: _execute_op_intrinsic for name in OPS_BY_LLVM_NAME if name.startswith("llvm.")}
    | {
        f"llvm.vector.reduce.{name}": partial(_execute_reduction, OPS[name])
        for name in ("add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax")
    }
    | {"llvm.vector.reverse": _execute_reverse, "llvm.expect": _return_first_argument}
)

POINTER_INTRINSIC_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {
        "llvm.ptrmask": _execute_ptrmask,
        "llvm.launder.invariant.group": _execute_group_barrier,
        "llvm.strip.invariant.group": _execute_group_barrier,
    }
)

#: Keyed by the whole name. With a suffix, LLVM takes such a name for an unknown function.
FUNCTION_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {"llvm.assume": _execute_assume, "llvm.donothing": lambda state, call: VOID_VALUE}
)
