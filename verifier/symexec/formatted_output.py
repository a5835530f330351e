"""Calls that write constant text, one character or one string, as one kind of event.

`printf("x")` and `putchar('x')` are then the same event. Their results differ, so a call whose result is used stays an
unknown call. So does every call of a pair whose two functions call the same output functions.
"""

import re
from collections.abc import Sequence
from itertools import islice

from verifier.ir.attributes import NO_VALUE_ATTRIBUTES
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst
from verifier.ir.types import Type, get_integer_type, get_pointer_type
from verifier.ops.op import StateValue
from verifier.symexec import string_functions as strings
from verifier.symexec.call_contracts import (
    ALL_LOCATIONS,
    ARGUMENT_MEMORY,
    CallContract,
    iterate_caller_guarantees,
)
from verifier.symexec.state import State
from verifier.symexec.unknown_calls import record_call, use_call_operands
from verifier.symexec.values import Lane, SymbolicValue, create_poison_lane
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

#: The prototype of each, as in `library_calls`, and the index of the stream, unless that is the standard output.
OUTPUT_FUNCTIONS: frozendict[str, tuple[str, int | None]] = frozendict(
    putchar=("ii", None),
    puts=("ip", None),
    printf=("ip.", None),
    fputc=("iip", 1),
    fputs=("ipp", 1),
    fwrite=("spssp", 3),
    fprintf=("ipp.", 0),
)
_CONVERSION = re.compile(rb"(%.?)", re.DOTALL)
#: A byte, or a pointer to a string.
type Piece = StateValue | Lane


def _list_bytes(text: bytes) -> list[Piece]:
    return [StateValue(t.const(byte, 8)) for byte in text]


def _truncate_character(character: Lane) -> StateValue:
    return StateValue(t.trunc(character.bits, 8), character.poison)


def _expand_string(state: State, call: CallInst, string: Lane) -> list[Piece]:
    text = strings.read_and_record_string(state, call, string)
    return [string] if text is None else _list_bytes(text)


def is_simple_format(state: State, call: CallInst) -> bool:
    """Whether the format of the variadic `call` is constant, with only `%%`, and a `%c` or `%s` for each argument."""
    assert call.variadic_type
    count = len(call.variadic_type.parameter_types)
    text = strings.read_constant_string(state, state.use_value(call.arguments[count - 1]).lanes[0])
    types = {b"%c": get_integer_type(call.width), b"%s": get_pointer_type(0)}
    return text is not None and [argument.type for argument in call.arguments[count:]] == [
        types.get(conversion) for conversion in _CONVERSION.findall(text) if conversion != b"%%"
    ]


def expand_format(state: State, call: CallInst, lanes: Sequence[Lane]) -> list[Piece] | None:
    """The output of a call that `is_simple_format` accepts. `lanes` are the format and the arguments after it."""
    text, pieces, values = (
        strings.read_and_record_string(state, call, lanes[0]),
        list[Piece](),
        iter(lanes[1:]),
    )
    if text is None:
        return None
    for part in _CONVERSION.split(text):
        match part:
            case b"%c":
                pieces.append(_truncate_character(next(values)))
            case b"%s":
                pieces += _expand_string(state, call, next(values))
            case _:
                pieces += _list_bytes(part.removeprefix(b"%"))
    return pieces


def _expand_array(state: State, call: CallInst, array: Lane, size: Lane, count: Lane) -> list[Piece] | None:
    """Only constant bytes are expanded: unlike `fputc`, `fwrite` accepts undef or poison, such as padding."""
    factors = [t.get_unsigned_value(lane.bits) for lane in (size, count)]
    if 0 in factors:
        return []
    if factors[0] is None or factors[1] is None or factors[0] * factors[1] > strings.MAX_SCAN_LENGTH:
        return None
    byte_count = factors[0] * factors[1]
    data = bytes(islice(strings.iterate_constant_bytes(state, array), byte_count))
    if len(data) < byte_count:
        return None
    strings.record_read(state, call, array, array.bits.coerce_operand(byte_count))
    return _list_bytes(data)


def _expand_output(state: State, call: CallInst, lanes: Sequence[Lane]) -> list[Piece] | None:
    """`lanes` are the arguments other than the stream."""
    match call.callee_name:
        case "putchar" | "fputc":
            return [_truncate_character(lanes[0])]
        case "puts" | "fputs":
            return _expand_string(state, call, lanes[0]) + _list_bytes(b"\n" * (call.callee_name == "puts"))
        case "fwrite":
            return _expand_array(state, call, *lanes)
    return expand_format(state, call, lanes)


def _list_output_names(function: Function) -> list[str]:
    calls = [instruction for instruction in function.list_instructions() if isinstance(instruction, CallInst)]
    return [call.callee_name for call in calls if call.callee_name in OUTPUT_FUNCTIONS]


def execute_output(state: State, call: CallInst, contract: CallContract) -> SymbolicValue | None:
    """`call` has the prototype of one of `OUTPUT_FUNCTIONS`. None if it stays an unknown call."""
    source_names, target_names = map(_list_output_names, state.environment.functions)
    stream_index = OUTPUT_FUNCTIONS[call.callee_name][1]
    true_guarantees = {"builtin", f"readonly on argument {1 + (stream_index == 0)}"}
    true_guarantees.update(f"captures(none) on argument {index + 1}" for index in range(len(call.arguments)))
    caller_guarantees = set(iterate_caller_guarantees(state.function))
    guarantees = contract.guarantees - true_guarantees | caller_guarantees
    if (
        call.users
        or source_names == target_names
        or contract.is_noreturn
        or (call.variadic_type and not is_simple_format(state, call))
        or not (contract.reads & contract.writes)
        >= ALL_LOCATIONS - ({ARGUMENT_MEMORY} if call.callee_name == "putchar" else set())
        or any("byval" in item for items in contract.parameter_attributes for item in items)
        or any(" on " in guarantee for guarantee in guarantees)
        or any(item._replace(is_noundef=False) != NO_VALUE_ATTRIBUTES for item in contract.result_attributes)
    ):
        return None
    lanes, undef_variables = list[Lane](), list[Term]()
    for argument, value in zip(call.arguments, use_call_operands(state, call, contract), strict=False):
        if argument.type.integer_width and call.callee_name != "fwrite":
            lanes.append(strings.use_character(state, call, value))
            undef_variables += value.undef_variables
        else:
            lanes += state.require_well_defined(value)
    streams = [] if stream_index is None else [lanes.pop(stream_index)]
    pieces = _expand_output(state, call, lanes)
    if pieces is None:
        return None
    state.add_approximation(contract.approximation, TRUE)
    if pieces:
        arguments: list[tuple[Type, Lane]] = [
            (get_pointer_type(0), piece) if isinstance(piece, Lane) else (get_integer_type(8), Lane(*piece))
            for piece in (*streams, *pieces)
        ]
        event = CallContract(
            "an output function",
            ("output", len(streams), *[type for type, _ in arguments]),
            guarantees=frozenset({"nounwind", "nofree", *guarantees}),
            has_caller_guarantees=bool(caller_guarantees),
        )
        values = [(type, SymbolicValue((lane,), tuple(undef_variables))) for type, lane in arguments]
        pointers = [piece for piece in (*streams, *pieces) if isinstance(piece, Lane)]
        record_call(state, call, event, values, pointers, result_type=call.type)
    elif streams:
        state.add_possible_ub("empty output to a stream", TRUE)
    return SymbolicValue((create_poison_lane(call.width),))
