"""Reduces a pair with scalable vectors to one with vectors of two lanes, whose proof holds for every `vscale`.

Only lane-wise instructions, splats of scalars, `llvm.vector.reverse` and calls that are events with no result may have
a scalable type. No scalar then depends on a lane, and of n lanes, lane i depends only on the scalars and on the lanes
i and n - 1 - i of other vectors. An execution is thus the product of executions on two lanes, with the same scalars,
control flow and events. It has undefined behaviour if one of those has, and it refines if each of those does, provided
that the source makes no choice that several lanes share: each execution on two lanes could need another value of it.
"""

import re
from functools import lru_cache

from verifier.ir.function import Function
from verifier.ir.instructions import (
    AllocaInst,
    CallInst,
    CastInst,
    FloatOperation,
    GenericOperation,
    GetElementPtrInst,
    InsertElementInst,
    Instruction,
    PhiNode,
    ReturnInst,
    ShuffleVectorInst,
    UnknownInst,
)
from verifier.ir.types import VOID, FloatType, StructType, Type, VectorType
from verifier.ir.values import UNDEF, Argument, Value
from verifier.symexec.call_contracts import find_callee
from verifier.verification.functions.execution import Side
from verifier.verification.functions.pairing import FunctionReference, ModuleSource

_LANEWISE_INTRINSICS = frozenset(
    f"llvm.{name}"
    for name in """
    fabs copysign sqrt fma fmuladd minnum maxnum minimum maximum minimumnum maximumnum floor ceil trunc rint nearbyint
    round roundeven canonicalize is.fpclass ldexp fptosi.sat fptoui.sat masked.gather
    """.split()  # noqa: SIM905
)
_REVERSE = "llvm.vector.reverse"
#: A string, a line that defines a global, a type or metadata, or else the start of a scalable type.
_SCALABLE_PREFIX = re.compile(r'("[^"\n]*"|^[@%!].*)|<vscale x \d+ x ', re.MULTILINE)


def _is_scalable(type: Type) -> bool:
    """Whether `type` is a scalable vector or contains one."""
    if isinstance(type, StructType):
        return any(map(_is_scalable, type.member_types))
    element_type = getattr(type, "element_type", None)
    return "<vscale x " in type.text or (element_type is not None and _is_scalable(element_type))


def _is_splat(user: Instruction) -> bool:
    if not isinstance(user, ShuffleVectorInst):
        return False
    vector, _, mask = user.operands
    return isinstance(vector, InsertElementInst) and mask.name == "zeroinitializer"


def _is_lanewise_call(function: Function, call: CallInst) -> bool:
    name, callee = call.intrinsic_name, find_callee(function, call)
    if call.callee_name.startswith("llvm."):
        return name == _REVERSE or name in _LANEWISE_INTRINSICS or call.match_operation() is not None
    return (
        callee is not None
        and call.type is VOID
        and "memory" not in callee.attributes
        and "memory" not in call.call_site.function_attributes
    )


def _is_lanewise(function: Function, instruction: Instruction) -> bool:
    """`instruction` has a scalable result or operand."""
    match instruction:
        case InsertElementInst():
            return instruction.operands[2].const == 0 and all(
                isinstance(user, Instruction) and _is_splat(user) for user in instruction.users
            )
        case ShuffleVectorInst():
            return _is_splat(instruction)
        case CallInst():
            return _is_lanewise_call(function, instruction)
        case CastInst():
            return _is_scalable(instruction.type) and _is_scalable(instruction.operands[0].type)
    return isinstance(
        instruction, GenericOperation | FloatOperation | GetElementPtrInst | PhiNode | ReturnInst
    )


def _is_noundef_argument(value: Value) -> bool:
    return isinstance(value, Argument) and "noundef" in value.attributes


def _may_share_choice(instruction: Instruction) -> bool:
    """Whether `instruction` may make a choice that several lanes observe. Each lane of a splat is a use of its own."""
    if _is_scalable(instruction.type):
        return any(
            not (_is_scalable(operand.type) or _is_noundef_argument(operand))
            and (instruction.opcode in ("select", "getelementptr") or operand.shape is UNDEF)
            and operand.const is None
            for operand in instruction.operands
        )
    if isinstance(instruction, CallInst):
        is_unknown = instruction.type is VOID and not instruction.callee_name.startswith("llvm.")
        return not is_unknown
    has_float = any(
        isinstance(value.type.scalar_type, FloatType) for value in (instruction, *instruction.operands)
    )
    return (
        isinstance(instruction, AllocaInst)
        or instruction.opcode == "freeze"
        or (has_float and not isinstance(instruction, ReturnInst))
    )


def _list_values(function: Function) -> list[Value]:
    instructions = function.list_instructions()
    operands = [value for instruction in instructions for value in (instruction, *instruction.operands)]
    return [*function.arguments, *operands]


def _has_only_lanewise_uses(function: Function) -> bool:
    for instruction in function.list_instructions():
        layout_types = [getattr(instruction, name, VOID) for name in ("source_type", "allocated_type")]
        if isinstance(instruction, UnknownInst) or any(map(_is_scalable, layout_types)):
            return False
        has_scalable_type = any(_is_scalable(value.type) for value in (instruction, *instruction.operands))
        if has_scalable_type and not _is_lanewise(function, instruction):
            return False
    return True


def _is_reducible(source: Function, target: Function) -> bool:
    values = [*_list_values(source), *_list_values(target)]
    types = {value.type for value in values}
    counts = {type.count if isinstance(type, VectorType) else 0 for type in types if _is_scalable(type)}
    has_reverse = any(isinstance(value, CallInst) and value.intrinsic_name == _REVERSE for value in values)
    return (
        len(counts) == 1
        and 0 not in counts
        and not (has_reverse and min(counts) % 2)  # The middle lane would be its own counterpart.
        and not any("<2 x " in type.text for type in types)  # It would equal a reduced type.
        and not any("vscale x " in value.name for value in values)  # a constant expression
        and source.attributes.get_value("vscale_range") == target.attributes.get_value("vscale_range")
        and all(map(_has_only_lanewise_uses, (source, target)))
        and not any(map(_may_share_choice, source.list_instructions()))
    )


@lru_cache(maxsize=4)
def _reduce_module(module_source: ModuleSource) -> ModuleSource:
    return module_source.map_canonical_text(
        lambda text: _SCALABLE_PREFIX.sub(lambda found: found[1] or "<2 x ", text)
    )


def reduce_to_two_lanes(source: Side, target: Side) -> tuple[Side, Side] | None:
    """None if the pair has no scalable vector, or one that the reduction does not cover."""
    if not _is_reducible(source.function, target.function):
        return None
    old, new = (
        FunctionReference(_reduce_module(side.module_source), side.function.name) for side in (source, target)
    )
    return Side(old.load_function(), old.module_source), Side(new.load_function(), new.module_source)
