"""Proposes the offsets that llc assigns to LDS variables. Any valid layout is a correct one."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from verifier.amdgpu.abi.types import DATA_LAYOUT
from verifier.ir.data_layout import align_up
from verifier.ir.function import Function
from verifier.ir.module import GlobalVariable
from verifier.ir.values import POISON, UNDEF, AggregateConstant, ConstantExpression, GlobalAddress, Value
from verifier.support.diagnostics import Unsupported

LDS_ADDRESS_SPACE = 3
_MAX_NATURAL_ALIGNMENT = 16


class LdsVariable(NamedTuple):
    """A variable of `size` 0 is dynamic: the launch sizes it, and all such variables have one `offset`."""

    name: str
    offset: int
    size: int


def _iterate_symbols(value: Value) -> Iterator[str]:
    match value:
        case GlobalAddress():
            yield value.symbol
        case ConstantExpression():
            for operand in value.expression.operands:
                yield from _iterate_symbols(operand)
        case AggregateConstant():
            for element in value.elements:
                yield from _iterate_symbols(element)


def _list_used_variables(function: Function) -> list[GlobalVariable]:
    """Return the LDS variables that `function` names, sorted by name."""
    if not (module := function.module) or not module.global_variable_names:
        return []
    symbols = {
        symbol
        for instruction in function.list_instructions()
        for operand in instruction.operands
        for symbol in _iterate_symbols(operand)
    }
    variables = [
        variable
        for symbol in sorted(symbols, key=lambda symbol: symbol.strip('"'))
        if (variable := module.find_global_variable(symbol)) and variable.address_space == LDS_ADDRESS_SPACE
    ]
    for variable in variables:
        is_uninitialized = variable.initializer is None or variable.initializer.shape in (UNDEF, POISON)
        has_fixed_address = "!absolute_symbol" in module.global_variable_texts[variable.name]
        is_named_barrier = "target(" in variable.value_type.text
        if variable.kind != "global" or not is_uninitialized or has_fixed_address or is_named_barrier:
            raise Unsupported(f"the LDS variable @{variable.name} is not modelled", function.get_span())
    return variables


def _get_size(variable: GlobalVariable) -> int:
    return DATA_LAYOUT.get_alloc_size(variable.value_type)


def _get_declared_alignment(variable: GlobalVariable) -> int:
    return variable.alignment or DATA_LAYOUT.get_alignment(variable.value_type)


def _get_raised_alignment(variable: GlobalVariable) -> int:
    """llc aligns a variable for the widest access that fits its size."""
    natural_alignment = min(1 << (_get_size(variable) - 1).bit_length(), _MAX_NATURAL_ALIGNMENT)
    return max(_get_declared_alignment(variable), natural_alignment)


def _propose_offsets(variables: Sequence[GlobalVariable]) -> dict[str, int]:
    """Place next the variable that needs the least padding; among those, the most aligned, then the largest."""
    remaining = sorted(
        filter(_get_size, variables),
        key=lambda variable: (-_get_raised_alignment(variable), -_get_size(variable)),
    )
    offsets, end = {}, 0
    while remaining:
        candidates = [align_up(end, _get_raised_alignment(variable)) for variable in remaining]
        variable = remaining.pop(candidates.index(offset := min(candidates)))
        offsets[variable.name], end = offset, offset + _get_size(variable)
    dynamic = [variable for variable in variables if not _get_size(variable)]
    dynamic_offset = align_up(end, max(map(_get_declared_alignment, dynamic), default=1))
    return offsets | {variable.name: dynamic_offset for variable in dynamic}


def compute_lds_layout(function: Function, is_entry_point: bool) -> list[LdsVariable]:
    """Return the LDS variables of `function` by ascending offset. They are aligned and disjoint."""
    variables = _list_used_variables(function)
    if variables and not is_entry_point:
        raise Unsupported("an LDS variable in a callable function is not modelled", function.get_span())
    offsets = _propose_offsets(variables)
    layout = sorted(
        (LdsVariable(variable.name, offsets[variable.name], _get_size(variable)) for variable in variables),
        key=lambda variable: variable.offset,
    )
    assert all(offsets[variable.name] % _get_declared_alignment(variable) == 0 for variable in variables)
    assert all(first.offset + first.size <= second.offset for first, second in pairwise(layout))
    return layout


def is_layout_forced(function: Function, layout: Sequence[LdsVariable]) -> bool:
    """Whether `layout` has one variable, which no callable function shares, so that it can only be at offset 0."""
    if len(layout) != 1 or not function.module:
        return not layout
    mention = re.compile(rf"@{re.escape(layout[0].name)}(?![\w.$-])")
    return not any(
        other.name != function.name
        and other.convention != "amdgpu_kernel"
        and mention.search(other.body_text)
        for other in function.module.functions
    )
