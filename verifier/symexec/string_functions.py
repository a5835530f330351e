"""The C functions that search and compare strings and arrays.

A scan is unrolled to its constant limit, or to the end of a known block. Otherwise it is unrolled once, and an
execution that goes further takes its result from an uninterpreted function of the arguments and the memory.
A scan branches on each byte, so a poison or undef byte is undefined behaviour.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from verifier.ir.instructions import CallInst
from verifier.ir.types import get_integer_type, get_pointer_type
from verifier.symexec.accesses import begin_access, resolve_undef_bytes
from verifier.symexec.block_ids import fold_block_id
from verifier.symexec.call_contracts import ARGUMENT_MEMORY, CallContract, iterate_caller_guarantees
from verifier.symexec.expansion import restrict_path
from verifier.symexec.memory import Byte
from verifier.symexec.nondeterminism import UndefOrigin
from verifier.symexec.stack import get_block_heap
from verifier.symexec.state import AccessRecord, State
from verifier.symexec.unknown_calls import record_call
from verifier.symexec.values import NULL_BLOCK, Lane, SymbolicValue, get_width, select_lane
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

MAX_SCAN_LENGTH = 130
_MAX_VARIABLE_SCAN_LENGTH = 32
#: An input of both functions, so a proof holds for either implementation.
_BRANCHES_ON_CHARACTERS = t.var("the C library branches on character arguments", 1)


class Scan(NamedTuple):
    """`length` bytes precede the one at which the scan stops, or its limit. `last_bytes` are those at which it stops.

    If it `is_unfinished`, nothing is known but that `length` bytes did not stop it.
    """

    length: Term
    is_stopped: Term
    last_bytes: list[Term]
    is_unfinished: Term


def _get_block_size(state: State, pointer: Lane) -> int | None:
    """The largest size of the block of `pointer`, if each alternative has a small constant size."""
    known_blocks = get_block_heap(state, "a library call").known_blocks

    def get_size(block_id: Term) -> int:
        if block_id is NULL_BLOCK:
            return 0
        size = t.get_unsigned_value(known_blocks[block_id].size) if block_id in known_blocks else None
        is_constant = size is not None and known_blocks[block_id].is_constant
        is_small = size is not None and size <= (
            MAX_SCAN_LENGTH if is_constant else _MAX_VARIABLE_SCAN_LENGTH
        )
        return size if size is not None and is_small else MAX_SCAN_LENGTH + 1

    size = fold_block_id(pointer.block, get_size, lambda _, first, second: max(first, second))
    return size if size <= MAX_SCAN_LENGTH else None


def _choose_depth(state: State, pointers: Sequence[Lane], limit: Term | None) -> tuple[int, bool]:
    """The number of bytes to unroll, and whether no defined execution reads more."""
    bounds = [_get_block_size(state, pointer) for pointer in pointers]
    count = None if limit is None else t.get_unsigned_value(limit)
    known_bounds = [bound for bound in bounds if bound is not None]
    if count is not None and (known_bounds or count <= _MAX_VARIABLE_SCAN_LENGTH):
        known_bounds.append(count)
    return (min(known_bounds), True) if known_bounds else (1, False)


def _load_byte(state: State, pointer: Lane, offset: Term | int) -> Byte:
    location = get_block_heap(state, "a library call").locate_address(pointer.bits + offset, pointer.block)
    return state.memory.load_bytes(location, 1, path_condition=state.path_condition)[0]


def _require_defined_bytes(state: State, data: Sequence[Byte], condition: Term) -> list[Term]:
    lanes = tuple([Lane(byte.bits, byte.poison | byte.is_undef) for byte in data])
    value = SymbolicValue(lanes, state.memory.undef_variables)
    return [lane.bits for lane in state.require_well_defined(value, condition)]


def use_character(state: State, call: CallInst, character: SymbolicValue, is_used: Term = TRUE) -> Lane:
    """A character to find or print. If it is poison or undef, the library either has UB or propagates it."""
    (lane,) = character.lanes
    state.require_well_defined(character, is_used & _BRANCHES_ON_CHARACTERS)
    is_inexact = TRUE if character.undef_variables else lane.poison
    state.add_approximation(
        f"a poison or undef character argument of @{call.callee_name}", is_used & is_inexact
    )
    return lane


def record_read(state: State, call: CallInst, pointer: Lane, size: Term) -> None:
    operand = call.arguments[0]
    access, location = begin_access(state, call, operand, SymbolicValue((pointer,)), size, 1, is_write=False)
    state.accesses.append(AccessRecord(access, location, []))


def scan_bytes(
    state: State,
    call: CallInst,
    pointers: Sequence[Lane],
    limit: Term | None,
    is_last: Callable[..., Term],
    is_reversed: bool = False,
) -> Scan:
    """Reads a byte through each of `pointers` until `is_last` holds of them, or `limit` bytes are read."""
    depth, is_complete = _choose_depth(state, pointers, limit)
    zero, steps, is_running = pointers[0].bits.coerce_operand(0), [], TRUE
    for index in range(depth + 1):
        is_read = is_running & (TRUE if limit is None else t.ult(zero + index, limit))
        if index == depth or is_read is FALSE:
            break
        offset = limit - (index + 1) if is_reversed and limit is not None else index
        data = [_load_byte(state, pointer, offset) for pointer in pointers]
        bits = _require_defined_bytes(state, data, is_read)
        steps.append((is_read & is_last(*bits), bits))
        is_running = is_read & ~is_last(*bits)
    is_unfinished = is_read
    length = zero + len(steps) if limit is None else t.ite(is_unfinished, zero + len(steps), limit)
    last_bytes = [t.const(0, 8)] * len(pointers)
    for index, (is_stopped, bits) in reversed(list(enumerate(steps))):
        length = t.ite(is_stopped, zero + index, length)
        last_bytes = [t.ite(is_stopped, new, old) for new, old in zip(bits, last_bytes, strict=True)]
    is_stopped = d.build_disjunction(condition for condition, _ in steps)
    size = (
        limit
        if is_reversed and limit is not None
        else length + t.zext(is_stopped | is_unfinished, zero.width)
    )
    for pointer in pointers:
        record_read(state, call, pointer, size)
    state.add_ub(is_unfinished if is_complete else FALSE)
    return Scan(length, is_stopped, last_bytes, FALSE if is_complete else is_unfinished)


def _complete_scan(
    state: State, call: CallInst, name: str, arguments: Sequence[Lane], is_unfinished: Term, width: int
) -> Lane:
    """The integer that the uninterpreted function `name` gives where the scan `is_unfinished`."""
    if is_unfinished is FALSE:
        return Lane(t.const(0, width))
    caller_guarantees = set(iterate_caller_guarantees(state.function))
    contract = CallContract(
        f"@{name}",
        (name, "after the unrolled bytes"),
        frozenset({ARGUMENT_MEMORY}),
        frozenset(),
        frozenset({"nounwind", "willreturn", *caller_guarantees}),
        approximation=f"the semantics of @{name}",
        has_caller_guarantees=bool(caller_guarantees),
    )
    pointers = [lane for lane in arguments if lane.block is not NULL_BLOCK]
    typed_arguments = [
        (
            get_pointer_type(0) if lane in pointers else get_integer_type(get_width(lane.bits)),
            SymbolicValue((lane,)),
        )
        for lane in arguments
    ]
    with restrict_path(state, is_unfinished):
        result = record_call(
            state, call, contract, typed_arguments, pointers, result_type=get_integer_type(width)
        )
    return result.lanes[0]


def choose_integer(state: State, call: CallInst, width: int) -> Term:
    """A value that the implementation of the library chooses."""
    variable = state.nondeterminism.create_variable(width, UndefOrigin(None, ((call.name, -1),)))
    state.nondeterminism.frozen_variables.append(variable)
    return variable


def compute_length(state: State, call: CallInst, string: Lane, limit: Lane | None = None) -> Lane:
    """`strlen`, or `strnlen` with a `limit`."""
    scan = scan_bytes(state, call, [string], limit and limit.bits, lambda byte: t.eq(byte, 0))
    name, arguments = ("strnlen", [string, limit]) if limit else ("strlen", [string])
    rest = _complete_scan(state, call, name, arguments, scan.is_unfinished, get_width(string.bits))
    return Lane(t.ite(scan.is_unfinished, d.umax(rest.bits, scan.length), scan.length))


def _create_search_result(string: Lane, is_found: Term, offset: Term) -> Lane:
    return select_lane(
        is_found, string._replace(bits=string.bits + offset), Lane(string.bits.coerce_operand(0))
    )


def find_character(
    state: State,
    call: CallInst,
    string: Lane,
    character: Lane,
    limit: Lane | None = None,
    is_reversed: bool = False,
) -> Lane:
    """`strchr`, or with a `limit`, `memchr` or `memrchr`."""
    expected, zero = t.trunc(character.bits, 8), string.bits.coerce_operand(0)
    if not limit and t.is_const(expected, 0):
        return _create_search_result(string, TRUE, compute_length(state, call, string).bits)
    scan = scan_bytes(
        state,
        call,
        [string],
        limit and limit.bits,
        lambda byte: t.eq(byte, expected) | (FALSE if limit else t.eq(byte, 0)),
        is_reversed,
    )
    name = "memrchr" if is_reversed else "memchr" if limit else "strchr"
    arguments = [string, Lane(expected), *[limit] * (limit is not None)]
    # Zero stands for no match, so a match is at least one byte from the start of the scan.
    rest = _complete_scan(
        state, call, name, list(filter(None, arguments)), scan.is_unfinished, get_width(zero)
    )
    is_found = scan.is_stopped & (TRUE if limit else t.eq(scan.last_bytes[0], expected))
    is_found = t.ite(scan.is_unfinished, d.ne(rest.bits, 0), is_found)
    distance = t.ite(scan.is_unfinished, rest.bits, scan.length)
    return _create_search_result(
        string, is_found, limit.bits - distance - 1 if is_reversed and limit else distance
    )


def find_last_character(state: State, call: CallInst, string: Lane, character: Lane) -> Lane | None:
    """`strrchr`, if the string has a constant length or the character is the terminator."""
    if t.is_const(t.trunc(character.bits, 8), 0):
        return find_character(state, call, string, character)
    length = find_constant_length(state, string)
    if length is None:
        return None
    return find_character(state, call, string, character, Lane(string.bits.coerce_operand(length + 1)), True)


def iterate_constant_bytes(state: State, array: Lane) -> Iterator[int]:
    """The leading bytes of `array` that are constants within a known block."""
    heap = get_block_heap(state, "a library call")
    for index in range(MAX_SCAN_LENGTH if array.poison is FALSE and array.block in heap.known_blocks else 0):
        byte = _load_byte(state, array, index)
        character = t.get_unsigned_value(byte.bits)
        is_valid = heap.is_dereferenceable(array, array.bits.coerce_operand(index + 1))
        if character is None or is_valid & ~byte.poison & ~byte.is_undef is not TRUE:
            return
        yield character


def read_constant_string(state: State, string: Lane) -> bytes | None:
    """The bytes before the terminator, if they are constants within a known block."""
    characters = list[int]()
    for character in iterate_constant_bytes(state, string):
        if not character:
            return bytes(characters)
        characters.append(character)
    return None


def read_and_record_string(state: State, call: CallInst, string: Lane) -> bytes | None:
    """As `read_constant_string`, and records the access if there is such a string."""
    characters = read_constant_string(state, string)
    if characters is not None:
        record_read(state, call, string, string.bits.coerce_operand(len(characters) + 1))
    return characters


def find_constant_length(state: State, string: Lane) -> int | None:
    characters = read_constant_string(state, string)
    return None if characters is None else len(characters)


def _subtract_bytes(last_bytes: Sequence[Term], width: int) -> Term:
    return t.zext(last_bytes[0], width) - t.zext(last_bytes[1], width)


def _choose_with_sign(state: State, call: CallInst, value: Term) -> Term:
    """Any integer with the sign of `value`. The choice zero, which is tried first, gives `value`."""
    if t.is_const(value, 0):
        return value
    choice = choose_integer(state, call, call.width)
    has_same_sign = d.ne(value, 0) & d.ne(choice, 0) & t.eq(d.is_negative(choice), d.is_negative(value))
    return t.ite(has_same_sign, choice, value)


def compare_strings(
    state: State, call: CallInst, first: Lane, second: Lane, limit: Lane | None = None
) -> Lane:
    """`strcmp`, or `strncmp` with a `limit`."""
    if first == second:  # Undefined behaviour of the scan is omitted, which only a source may do.
        record_read(state, call, first, t.zext(d.ne(limit.bits, 0) if limit else TRUE, first.bits.width))
        state.add_possible_ub("a comparison of a string with itself", TRUE)
        return Lane(t.const(0, call.width))
    scan = scan_bytes(
        state, call, [first, second], limit and limit.bits, lambda a, b: d.ne(a, b) | t.eq(a, 0)
    )
    name, arguments = ("strncmp", [first, second, limit]) if limit else ("strcmp", [first, second])
    rest = _complete_scan(state, call, name, arguments, scan.is_unfinished, call.width)
    difference = t.ite(scan.is_unfinished, rest.bits, _subtract_bytes(scan.last_bytes, call.width))
    return Lane(_choose_with_sign(state, call, difference))


def compare_arrays(
    state: State, call: CallInst, first: Lane, second: Lane, size: Lane, has_order: bool
) -> SymbolicValue:
    """`memcmp`, or `bcmp`. They may load all the bytes at once, so poison and undef propagate to the result."""
    for pointer in (first, second):
        record_read(state, call, pointer, size.bits)
    zero, undef_variables = t.const(0, call.width), state.memory.undef_variables
    if first == second:
        state.add_possible_ub("a comparison of an array with itself", TRUE)
        return SymbolicValue((Lane(zero),))
    depth, is_complete = _choose_depth(state, [first, second], size.bits)
    last_bytes, poison = [t.const(0, 8)] * 2, FALSE
    for index in reversed(range(depth)):
        is_read = t.ult(size.bits.coerce_operand(index), size.bits)
        data: list[Byte] = []
        for pointer in (first, second):
            resolved, variables = resolve_undef_bytes(state, [_load_byte(state, pointer, index)])
            data, undef_variables = data + resolved, undef_variables + variables
        differs = is_read & d.ne(data[0].bits, data[1].bits)
        last_bytes = [t.ite(differs, byte.bits, later) for byte, later in zip(data, last_bytes, strict=True)]
        poison |= is_read & (data[0].poison | data[1].poison)
    state.add_approximation("a comparison of poison or undef bytes", TRUE if undef_variables else poison)
    difference = _subtract_bytes(last_bytes, call.width)
    if t.is_const(size.bits, 1) and undef_variables and not state.environment.is_target:
        return SymbolicValue(
            (Lane(difference, poison),), undef_variables
        )  # A source need not use its freedom.
    is_unfinished = FALSE if is_complete else t.ult(size.bits.coerce_operand(depth), size.bits)
    rest = _complete_scan(state, call, "memcmp", [first, second, size], is_unfinished, call.width)
    result = t.ite(is_unfinished, rest.bits, difference)
    if not has_order:
        result = t.ite(t.eq(result, 0), result, choose_integer(state, call, call.width) | 1)
    result = _choose_with_sign(state, call, result)
    return SymbolicValue((Lane(result, poison | is_unfinished & rest.poison),), undef_variables)
