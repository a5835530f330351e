"""Checks the signatures and the attributes of a pair, and decides which parameters are modelled."""

from verifier.ir.attributes import AttributeSet
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, MemoryAccessInst, ReturnInst
from verifier.ir.types import ArrayType, PointerType, StructType, Type
from verifier.ir.values import Argument
from verifier.support.diagnostics import InputError, Unsupported
from verifier.symexec.attributes import (
    ABI_ATTRIBUTES,
    NEUTRAL_FUNCTION_ATTRIBUTES,
    VALUE_ATTRIBUTES,
    check_attributes,
    check_metadata,
)
from verifier.symexec.environment import NotModelledError
from verifier.symexec.executor import locate_errors
from verifier.symexec.memory_effects import POINTER_PARAMETER_ATTRIBUTES
from verifier.symexec.memory_intrinsics import INTRINSIC_HANDLERS as MEMORY_INTRINSICS
from verifier.symexec.parameters import DEAD_MEMORY_ATTRIBUTES, POINTEE_ATTRIBUTES, POINTEE_TYPE_ATTRIBUTES
from verifier.symexec.types import list_scalar_types

#: Both sides must agree on `null_pointer_is_valid` as soon as a pointer is modelled.
_FUNCTION_ATTRIBUTES = NEUTRAL_FUNCTION_ATTRIBUTES | {
    "memory",
    "noreturn",
    "null_pointer_is_valid",
    "speculatable",
}
_RESULT_ATTRIBUTES = ABI_ATTRIBUTES | VALUE_ATTRIBUTES
_PARAMETER_ATTRIBUTES = _RESULT_ATTRIBUTES | POINTER_PARAMETER_ATTRIBUTES | POINTEE_ATTRIBUTES
_PLACEMENT_CLAUSES = frozenset(
    {"unnamed_addr", "local_unnamed_addr", "addrspace", "align", "comdat", "section"}
)
#: They hold of every unused parameter.
_UNUSED_PARAMETER_ATTRIBUTES = POINTER_PARAMETER_ATTRIBUTES - {"noalias"}
#: They only restrict the caller, so a target may drop them.
_PRECONDITION_ATTRIBUTES = VALUE_ATTRIBUTES | {"noalias"}


def _expand_type(type: Type) -> object:
    """A key that is equal for types that differ only in the names of structs."""
    match type:
        case StructType():
            return type.is_packed, *map(_expand_type, type.member_types)
        case ArrayType():
            return "array", type.count, _expand_type(type.element_type)
    return type


def _expand_signature(function: Function) -> list[object]:
    types = [function.return_type, *[argument.type for argument in function.arguments]]
    return [function.is_variadic, *map(_expand_type, types)]


def _has_memory_access(function: Function) -> bool:
    return any(
        isinstance(instruction, MemoryAccessInst)
        or (isinstance(instruction, CallInst) and instruction.intrinsic_name in MEMORY_INTRINSICS)
        for instruction in function.list_instructions()
    )


def _find_relevant_difference(source: Argument, target: Argument) -> str | None:
    """An attribute on one side only that matters even if the parameter is unused."""
    differences = set(source.attributes) ^ set(target.attributes)
    for attribute in sorted(differences, key=lambda attribute: attribute.text):
        is_dropped = attribute in list(source.attributes) and attribute.name in _PRECONDITION_ATTRIBUTES
        if attribute.is_string or not (is_dropped or attribute.name in _UNUSED_PARAMETER_ATTRIBUTES):
            return attribute.text
    return None


def _is_parameter_modelled(source: Argument, target: Argument) -> bool:
    difference = _find_relevant_difference(source, target)
    try:
        with locate_errors(source.function):
            scalar_types = list_scalar_types(source.type)
    except Unsupported:
        if difference and not (source.users or target.users):  # The executor refuses a use.
            raise NotModelledError(f"the attribute '{difference}' on one side only") from None
        return False
    adds_nonnull = (
        "dereferenceable" in target.attributes
        and "null_pointer_is_valid" in source.function.attributes
        and "null_pointer_is_valid" not in target.function.attributes
    )
    if (
        source.users
        or target.users
        or difference
        or adds_nonnull
        or "returned" in target.attributes
        or "initializes" in source.attributes
        or "initializes" in target.attributes
        or not any(isinstance(type, PointerType) for type in scalar_types)
    ):
        return True
    return _has_memory_access(source.function) or _has_memory_access(target.function)


def _is_always_returned(argument: Argument) -> bool:
    terminators = [block.terminator for block in argument.function.blocks]
    return all(last.operands == (argument,) for last in terminators if isinstance(last, ReturnInst))


def check_function_attributes(function: Function, parameter_indices: list[int]) -> None:
    with locate_errors(function):
        for keyword in function.clauses.keys() - _PLACEMENT_CLAUSES - {"personality"}:  # See `exceptions`.
            raise NotModelledError(f"the attribute '{keyword}'")
        check_metadata(function.metadata)
        check_attributes(function.attributes, _FUNCTION_ATTRIBUTES, allow_strings=True)
        check_attributes(function.return_attributes, _RESULT_ATTRIBUTES)
        for index in parameter_indices:
            attributes = function.arguments[index].attributes
            if "returned" in attributes and _is_always_returned(function.arguments[index]):
                attributes = attributes.remove_attribute("returned")
            check_attributes(attributes, _PARAMETER_ATTRIBUTES)


def _check_pointee_attributes(source: AttributeSet, target: AttributeSet) -> None:
    for name in sorted(POINTEE_TYPE_ATTRIBUTES):
        old, new = (attributes.get_value(name) for attributes in (source, target))
        if (isinstance(old, Type) and _expand_type(old)) != (isinstance(new, Type) and _expand_type(new)):
            raise NotModelledError(f"a change of the attribute '{name}'")
    if "byval" in source and source.get_value("align") != target.get_value("align"):
        raise NotModelledError("a change of the alignment of a 'byval' parameter")
    for name in sorted(DEAD_MEMORY_ATTRIBUTES):
        if name in target and (name not in source or source.get_value(name) != target.get_value(name)):
            raise NotModelledError(f"the attribute '{name}' on the target only")


def check_signatures(source: Function, target: Function) -> list[int]:
    """The indices of the modelled parameters. The others are unused and cannot affect the verdict."""
    if _expand_signature(source) != _expand_signature(target):
        raise InputError(
            f"@{target.name} does not have the parameters and result of @{source.name}", target.get_span()
        )
    parameters = list(zip(source.arguments, target.arguments, strict=True))
    with locate_errors(target):
        attribute_sets = [(old.attributes, new.attributes) for old, new in parameters]
        for old, new in ((source.return_attributes, target.return_attributes), *attribute_sets):
            for name in sorted(ABI_ATTRIBUTES):
                if (name in old) != (name in new):
                    raise NotModelledError(f"the attribute '{name}' on one side only")
        for old, new in attribute_sets:
            _check_pointee_attributes(old, new)
        if "speculatable" in target.attributes and "speculatable" not in source.attributes:
            raise NotModelledError("the attribute 'speculatable' on the target only")
        if source.convention != target.convention:
            raise NotModelledError("a change of calling convention")
        if source.clauses.get("addrspace") != target.clauses.get("addrspace"):
            raise NotModelledError("a change of the function's addrspace")
        indices = [index for index, parameter in enumerate(parameters) if _is_parameter_modelled(*parameter)]
    check_function_attributes(source, indices)
    check_function_attributes(target, indices)
    return indices
