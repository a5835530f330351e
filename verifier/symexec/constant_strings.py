"""The C functions that are evaluated on constant strings. Each returns None if its arguments are not constant."""

import re

from verifier.ir.instructions import CallInst, StoreInst
from verifier.ir.types import get_pointer_type
from verifier.symexec import string_functions as strings
from verifier.symexec.accesses import INSTRUCTION_HANDLERS as ACCESS_HANDLERS
from verifier.symexec.call_contracts import ARGUMENT_MEMORY, build_call_contract
from verifier.symexec.expansion import create_operand, restrict_path
from verifier.symexec.state import State
from verifier.symexec.string_copies import add_offset
from verifier.symexec.values import Lane, SymbolicValue
from verifier.terms import derived as d
from verifier.terms import term as t

_INTEGER = re.compile(rb"\s*([-+]?)(0[xX])?([0-9a-zA-Z]+)")


def _read_first_byte(state: State, call: CallInst, string: Lane) -> None:
    """For a call whose other string is empty. It may read more, which only a source may omit."""
    strings.record_read(state, call, string, string.bits.coerce_operand(1))
    state.add_possible_ub(f"the bytes that @{call.callee_name} reads", t.TRUE)


def _create_pointer(string: Lane, index: int) -> Lane:
    """The result of a search, for which -1 stands for no match."""
    return add_offset(string, index) if index >= 0 else Lane(string.bits.coerce_operand(0))


def measure_span(
    is_complement: bool, state: State, call: CallInst, string: Lane, members: Lane
) -> Lane | None:
    """`strspn`, or `strcspn` if `is_complement`."""
    characters, member_set = (strings.read_and_record_string(state, call, lane) for lane in (string, members))
    if characters is not None and member_set is not None:
        indices = [index for index, item in enumerate(characters) if (item in member_set) == is_complement]
        return Lane(string.bits.coerce_operand(min(indices, default=len(characters))))
    if member_set == b"" and is_complement:
        return strings.compute_length(state, call, string)
    if b"" not in (characters, member_set):
        return None
    _read_first_byte(state, call, members if member_set is None else string)
    return Lane(string.bits.coerce_operand(0))


def find_any_character(state: State, call: CallInst, string: Lane, members: Lane) -> Lane | None:
    """`strpbrk`."""
    characters, member_set = (strings.read_and_record_string(state, call, lane) for lane in (string, members))
    if characters is not None and member_set is not None:
        indices = [index for index, item in enumerate(characters) if item in member_set]
        return _create_pointer(string, min(indices, default=-1))
    if member_set and len(member_set) == 1:
        return strings.find_character(state, call, string, Lane(t.const(member_set[0], 8)))
    if b"" not in (characters, member_set):
        return None
    _read_first_byte(state, call, members if member_set is None else string)
    return _create_pointer(string, -1)


def find_substring(state: State, call: CallInst, string: Lane, substring: Lane) -> Lane | None:
    """`strstr`."""
    characters, pattern = (strings.read_and_record_string(state, call, lane) for lane in (string, substring))
    if characters is not None and pattern is not None:
        return _create_pointer(string, characters.find(pattern))
    if pattern and len(pattern) == 1:
        return strings.find_character(state, call, string, Lane(t.const(pattern[0], 8)))
    if pattern != b"" and string != substring:
        return None
    _read_first_byte(state, call, string)
    return string


def _parse_integer(text: bytes, base: int, width: int, is_signed: bool) -> int | None:
    """The value of `text`, if all of it is a number in `base` that is in range, so that `errno` does not change."""
    found = _INTEGER.fullmatch(text)
    if not found or base == 1 or base > 36 or (found[2] and base not in (0, 16)):
        return None
    sign, prefix, digits = found.groups()
    base = base or (16 if prefix else 8 if digits.startswith(b"0") else 10)
    if any(int(chr(digit), 36) >= base for digit in digits):
        return None
    magnitude = int(digits, base)
    limit = (1 << width - 1) + (sign == b"-") if is_signed else 1 << width
    return None if magnitude >= limit else -magnitude if sign == b"-" else magnitude


def _may_store_end(state: State, call: CallInst) -> bool:
    contract = build_call_contract(state.function, call)
    return ARGUMENT_MEMORY in contract.writes and contract.guarantees.isdisjoint(
        ("captures(none) on argument 1", "readonly on argument 2")
    )


def convert_to_integer(
    is_signed: bool,
    state: State,
    call: CallInst,
    string: Lane,
    end: Lane | None = None,
    base: Lane | None = None,
) -> Lane | None:
    """`atoi`, or `strtol` with `end` and `base`."""
    text = strings.read_and_record_string(state, call, string)
    radix = t.get_unsigned_value(base.bits) if base else 10
    if text is None or radix is None or (value := _parse_integer(text, radix, call.width, is_signed)) is None:
        return None
    if end and not t.is_const(end.bits, 0):
        if not _may_store_end(state, call):
            return None
        stored, pointer = (
            create_operand(state, get_pointer_type(0), SymbolicValue((lane,)))
            for lane in (add_offset(string, len(text)), end)
        )
        alignment = state.environment.get_data_layout().get_pointer_layout(0).alignment
        with restrict_path(state, d.ne(end.bits, 0)):
            ACCESS_HANDLERS[StoreInst](state, StoreInst(stored, pointer, alignment, 0))
    return Lane(t.const(value, call.width))
