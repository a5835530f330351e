"""Variants of a function that lack one flag or attribute, as candidate repairs of a target."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
    CallSite,
    FastMathInstruction,
    GetElementPtrInst,
    Instruction,
    Operation,
)
from verifier.ir.values import Argument
from verifier.ops.op import FLAGS_BY_NAME, REWRITE_FLAGS, FastMathFlag, get_fast_math_names, get_flag_names

_DROPPABLE_ATTRIBUTES = (
    "noundef", "range", "nonnull", "align", "dereferenceable", "dereferenceable_or_null", "noalias", "readonly",
    "readnone", "writable", "tbaa", "alias.scope", "nofpclass",
)  # fmt: skip
_DROPPABLE_CALL_ATTRIBUTES = ("nounwind", "willreturn", "noreturn", "nofree", "nosync", "memory")


class Weakening(NamedTuple):
    """`create_function` returns a copy without `keyword` on `subject`, which is part of `instruction` if any."""

    keyword: str
    subject: str
    instruction: Instruction | None
    create_function: Callable[[], Function]


def _list_instruction_keywords(instruction: Instruction) -> list[str]:
    keywords = get_flag_names(instruction.flags)
    if isinstance(instruction, FastMathInstruction):
        keywords += get_fast_math_names(instruction.fast_math & ~REWRITE_FLAGS)
    names = {kind for kind, _ in instruction.metadata}
    if isinstance(instruction, CallInst | Operation):
        names.update(attribute.name for attribute in instruction.call_site.return_attributes)
    if isinstance(instruction, CallInst) and (matched := instruction.match_operation()):
        keywords += get_flag_names(matched[1])
    if isinstance(instruction, GetElementPtrInst):
        keywords += ["inbounds"] if instruction.is_inbounds else ["nusw"] * instruction.is_nusw
        keywords += ["nuw"] * instruction.is_nuw
    return keywords + [name for name in _DROPPABLE_ATTRIBUTES if name in names]


def _drop_from_instruction(function: Function, instruction: Instruction, keyword: str) -> None:
    if isinstance(instruction, GetElementPtrInst):
        if keyword == "nuw":
            instruction.is_nuw = False
        else:
            instruction.is_inbounds = instruction.is_nusw = False
    elif isinstance(instruction, FastMathInstruction) and keyword.upper() in FastMathFlag.__members__:
        instruction.fast_math &= ~FastMathFlag[keyword.upper()].value
    elif keyword in FLAGS_BY_NAME and isinstance(instruction, CallInst):
        operand, _, callee = instruction.operands
        function.set_operands(instruction, (operand, function.get_constant(1, 0), callee))
    elif keyword in FLAGS_BY_NAME:
        instruction.flags &= ~FLAGS_BY_NAME[keyword].value
    else:
        instruction.metadata = tuple([item for item in instruction.metadata if item.kind != keyword])
        if isinstance(instruction, CallInst | Operation):
            attributes = instruction.call_site.return_attributes.remove_attribute(keyword)
            instruction.call_site = instruction.call_site._replace(return_attributes=attributes)


def _copy_without(function: Function, holder: Instruction | Argument | None, keyword: str) -> Function:
    assert function.module
    copy = function.module.copy_function(function)
    if holder is None:
        copy.return_attributes = copy.return_attributes.remove_attribute(keyword)
    elif isinstance(holder, Argument):
        argument = copy.arguments[function.arguments.index(holder)]
        argument.attributes = argument.attributes.remove_attribute(keyword)
    else:
        _drop_from_instruction(
            copy, copy.list_instructions()[function.list_instructions().index(holder)], keyword
        )
    return copy


def _copy_with_call_site(function: Function, call: CallInst, call_site: CallSite) -> Function:
    assert function.module
    copy = function.module.copy_function(function)
    copied_call = copy.list_instructions()[function.list_instructions().index(call)]
    assert isinstance(copied_call, CallInst)
    copied_call.call_site = call_site
    return copy


def _iterate_call_weakenings(function: Function, call: CallInst) -> Iterator[Weakening]:
    """Those of the function attributes and the parameter attributes of the call site."""
    call_site, subject = call.call_site, f"the call to {call.callee.name}"
    for name in _DROPPABLE_CALL_ATTRIBUTES:
        if name in call_site.function_attributes:
            weaker = call_site._replace(
                function_attributes=call_site.function_attributes.remove_attribute(name)
            )
            yield Weakening(name, subject, call, partial(_copy_with_call_site, function, call, weaker))
    for index, attributes in enumerate(call_site.parameter_attributes):
        for name in _DROPPABLE_ATTRIBUTES:
            if name in attributes:
                attribute_sets = list(call_site.parameter_attributes)
                attribute_sets[index] = attributes.remove_attribute(name)
                weaker = call_site._replace(parameter_attributes=tuple(attribute_sets))
                create_function = partial(_copy_with_call_site, function, call, weaker)
                yield Weakening(name, f"argument {index + 1} of {subject}", call, create_function)


def iterate_weakenings(function: Function) -> Iterator[Weakening]:
    """Those of the result, then of the instructions from the last, then of the parameters."""
    for name in _DROPPABLE_ATTRIBUTES:
        if name in function.return_attributes:
            yield Weakening(name, "the result", None, partial(_copy_without, function, None, name))
    for instruction in reversed(function.list_instructions()):
        for keyword in _list_instruction_keywords(instruction):
            create_function = partial(_copy_without, function, instruction, keyword)
            yield Weakening(keyword, instruction.name, instruction, create_function)
        if isinstance(instruction, CallInst):
            yield from _iterate_call_weakenings(function, instruction)
    for argument in function.arguments:
        for name in _DROPPABLE_ATTRIBUTES:
            if name in argument.attributes:
                yield Weakening(name, argument.name, None, partial(_copy_without, function, argument, name))
