"""How a function uses the pointers that it derives from an allocation."""

from collections.abc import Iterator

from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
    GenericOperation,
    GetElementPtrInst,
    Instruction,
    LoadInst,
    PhiNode,
    StoreInst,
)
from verifier.ir.values import Value
from verifier.symexec import memory_intrinsics, stack
lazy from verifier.symexec.call_contracts import find_callee, has_callee_type

_NONESCAPING_INTRINSICS = frozenset({*memory_intrinsics.INTRINSIC_HANDLERS, *stack.INTRINSIC_HANDLERS})


def _list_argument_indices(call: CallInst, pointer: Value) -> list[int]:
    """The indices at which `pointer` is passed. Empty if it is also the callee or the operand of a bundle."""
    indices = [index for index, argument in enumerate(call.arguments) if argument is pointer]
    return indices if len(indices) == call.operands.count(pointer) else []


def _is_access(user: Instruction, pointer: Value) -> bool:
    """Whether `user` only accesses the memory at `pointer`. A volatile or atomic access also shows its address."""
    match user:
        case LoadInst() | StoreInst() if user.is_volatile or user.ordering:
            return False
        case StoreInst():
            return user.value is not pointer
        case CallInst():
            indices = _list_argument_indices(user, pointer)
            return user.intrinsic_name in _NONESCAPING_INTRINSICS or (
                bool(indices)
                and all("byval" in user.call_site.get_parameter_attributes(index) for index in indices)
            )
    return isinstance(user, LoadInst)


def iterate_escapes(allocation: Value) -> Iterator[tuple[Instruction, Value]]:
    """Each instruction that uses a pointer derived from `allocation` other than to access memory, and that pointer."""
    pointers = [allocation]
    for pointer in pointers:
        for user in pointer.users:
            if isinstance(user, GetElementPtrInst | PhiNode) or user.opcode in ("select", "bitcast"):
                pointers += [user] * (user not in pointers)
            elif not _is_access(user, pointer):
                yield user, pointer


def is_equality_test(instruction: Instruction) -> bool:
    return (
        isinstance(instruction, GenericOperation)
        and not instruction.flags
        and instruction.generic_op.name in ("icmp eq", "icmp ne")
    )


def is_noncapturing(function: Function, user: Instruction, pointer: Value) -> bool:
    """Whether `user` tests `pointer` for equality, or passes it only to `captures(none)` parameters."""
    if not isinstance(user, CallInst):
        return is_equality_test(user)
    callee, indices = find_callee(function, user), _list_argument_indices(user, pointer)
    parameters = callee.arguments if callee and has_callee_type(user, callee) else []

    def is_parameter_noncapturing(index: int) -> bool:
        attribute_sets = [user.call_site.get_parameter_attributes(index)]
        attribute_sets += [parameter.attributes for parameter in parameters[index : index + 1]]
        return any(attributes.get_value("captures") == "none" for attributes in attribute_sets) and not any(
            "returned" in attributes for attributes in attribute_sets
        )

    return bool(indices) and all(map(is_parameter_noncapturing, indices))
