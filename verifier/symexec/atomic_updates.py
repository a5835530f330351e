"""Replaces a source's `atomicrmw` of a constant with one of the target that refines it.

That only removes behaviours from the source. The ordering and the scope are not replaced.
"""

from collections.abc import Hashable

from verifier.ir.instructions import AtomicInst, Instruction
from verifier.ir.values import FloatConstant
from verifier.symexec.state import State
from verifier.symexec.types import get_float_format


def _get_update(instruction: Instruction) -> tuple[str, int] | None:
    """The operation and the bits of its constant, if `instruction` is a scalar `atomicrmw` that is not volatile."""
    if (
        not isinstance(instruction, AtomicInst)
        or instruction.opcode != "atomicrmw"
        or instruction.is_volatile
    ):
        return None
    operand = instruction.operands[1]
    bits = operand.bits if isinstance(operand, FloatConstant) else operand.const
    is_scalar = operand.type is operand.type.scalar_type
    return (instruction.modifiers[-1], bits) if bits is not None and is_scalar else None


def _list_refinements(access: AtomicInst, operation: str, bits: int) -> list[Hashable]:
    """Updates that store a value which `operation` with `bits` may store. An `xchg` drops a loaded poison."""
    if isinstance(access.operands[1], FloatConstant):
        if access.type.text not in ("half", "bfloat", "float", "double", "fp128"):
            return []
        format = get_float_format(access.type)
        is_nan = bits & ~format.sign_mask > format.infinity
        limits = {"fmax": format.infinity, "fmin": format.infinity | format.sign_mask}
        if limits.get(operation) == bits or (is_nan and operation in ("fadd", "fsub")):
            return [("xchg", bits)]
        # The denormal mode `positive-zero` flushes a subnormal constant and its negation to the same zero.
        is_subnormal = 0 < bits & ~format.sign_mask < format.min_normal
        return [("fadd", bits ^ format.sign_mask)] if operation == "fsub" and not is_subnormal else []
    all_ones = (1 << access.type.integer_width) - 1
    signed_max = all_ones >> 1
    identities = dict.fromkeys(("add", "sub", "or", "xor", "umax"), 0)
    identities |= {"and": all_ones, "umin": all_ones, "min": signed_max, "max": signed_max + 1}
    if identities.get(operation) == bits & all_ones:
        return list(identities.items())
    limits = {"or": all_ones, "umax": all_ones, "and": 0, "umin": 0, "max": signed_max, "min": signed_max + 1}
    return [("xchg", bits)] if limits.get(operation) == bits & all_ones else []


def match_atomic_update(state: State, access: AtomicInst) -> AtomicInst:
    """The instruction whose operation and constant `access` executes with."""
    update = _get_update(access)
    if state.environment.is_target or not update or "strictfp" in state.function.attributes:
        return access
    candidates = {
        _get_update(other): other
        for other in state.environment.functions[1].list_instructions()
        if isinstance(other, AtomicInst) and other.type is access.type and other.ordering == access.ordering
    }
    refinements = [update, *_list_refinements(access, *update)]
    return next((other for key in refinements for found, other in candidates.items() if found == key), access)
