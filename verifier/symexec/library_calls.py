"""The C library functions that have semantics. A call that does not fit its model is an unknown call."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

from verifier.ir.attributes import ValueAttributes
from verifier.ir.instructions import CallInst
from verifier.ir.types import VOID, get_integer_type, get_pointer_type
from verifier.symexec import string_functions as strings
from verifier.symexec.attributes import apply_value_attributes
from verifier.symexec.block_ids import is_stack_block
from verifier.symexec.call_contracts import (
    ARGUMENT_MEMORY,
    CallContract,
    build_call_contract,
    find_callee,
    has_callee_type,
    iterate_caller_guarantees,
)
from verifier.symexec.constant_strings import (
    convert_to_integer,
    find_any_character,
    find_substring,
    measure_span,
)
from verifier.symexec.formatted_output import OUTPUT_FUNCTIONS, execute_output, is_simple_format
from verifier.symexec.state import State
from verifier.symexec.string_copies import (
    append_string,
    copy_padded_string,
    copy_string,
    copy_truncated_string,
    copy_until_character,
    print_to_buffer,
    write_array,
)
from verifier.symexec.types import list_scalar_types
from verifier.symexec.unknown_calls import apply_result_attributes, execute_unknown_call, use_call_operands
from verifier.symexec.values import Lane, SymbolicValue
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term

#: They hold of every function that has a model.
_TRUE_GUARANTEES = frozenset(
    {"builtin", "mustprogress", "nocallback", "nofree", "norecurse", "nosync", "nounwind", "willreturn"}
)
#: They pass integers and pointers as the C convention does.
_C_CONVENTIONS = frozenset({"", "arm_apcscc", "arm_aapcscc", "arm_aapcs_vfpcc"})


class _LibraryFunction(NamedTuple):
    """`prototype` has a letter for the result and each parameter: pointer, `size_t`, `int`, any integer, or void.
    It ends with `.` if the function is variadic.

    `model` maps the state, the call and the arguments to the result. It returns None, before it has any effect, if the
    arguments do not fit. With `is_writer`, it writes through its first argument.
    """

    prototype: str
    model: Callable[..., Lane | SymbolicValue | None]
    is_writer: bool = False
    is_destination_read: bool = False


def _compute_absolute_value(state: State, call: CallInst, value: Lane) -> Lane | None:
    if call.type is not call.arguments[0].type:
        return None
    return Lane(d.abs_(value.bits), value.poison | t.eq(value.bits, t.signbit(value.bits.width)))


def _find_first_set(state: State, call: CallInst, value: Lane) -> Lane:
    position = t.zext_or_trunc(t.cttz(value.bits), call.width) + 1
    return Lane(t.ite(t.eq(value.bits, 0), position.coerce_operand(0), position), value.poison)


def _find_last_set(state: State, call: CallInst, value: Lane) -> Lane:
    return Lane(
        t.zext_or_trunc(t.build_width_term(value.bits.width) - t.ctlz(value.bits), call.width), value.poison
    )


def _classify_character(low: int, high: int, state: State, call: CallInst, character: Lane) -> Lane:
    choice = strings.choose_integer(state, call, call.width)
    nonzero = t.ite(t.eq(choice, 0), choice.coerce_operand(1), choice)
    is_member = d.is_in_ranges(character.bits, [(low, high)])
    return Lane(t.ite(is_member, nonzero, choice.coerce_operand(0)), character.poison)


_FUNCTIONS: frozendict[str, _LibraryFunction] = frozendict(
    {
        "strlen": _LibraryFunction("sp", strings.compute_length),
        "strnlen": _LibraryFunction("sps", strings.compute_length),
        "strchr": _LibraryFunction("ppi", strings.find_character),
        "strrchr": _LibraryFunction("ppi", strings.find_last_character),
        "memchr": _LibraryFunction("ppis", strings.find_character),
        "memrchr": _LibraryFunction("ppis", partial(strings.find_character, is_reversed=True)),
        "strcmp": _LibraryFunction("ipp", strings.compare_strings),
        "strncmp": _LibraryFunction("ipps", strings.compare_strings),
        "memcmp": _LibraryFunction("ipps", partial(strings.compare_arrays, has_order=True)),
        "bcmp": _LibraryFunction("ipps", partial(strings.compare_arrays, has_order=False)),
        "strspn": _LibraryFunction("spp", partial(measure_span, False)),
        "strcspn": _LibraryFunction("spp", partial(measure_span, True)),
        "strncpy": _LibraryFunction("ppps", partial(copy_padded_string, False), True),
        "stpncpy": _LibraryFunction("ppps", partial(copy_padded_string, True), True),
        "strcat": _LibraryFunction("ppp", append_string, True, is_destination_read=True),
        "strncat": _LibraryFunction("ppps", append_string, True, is_destination_read=True),
        "strlcpy": _LibraryFunction("spps", copy_truncated_string, True),
        "memccpy": _LibraryFunction("pppis", copy_until_character, True),
        "sprintf": _LibraryFunction("ipp.", partial(print_to_buffer, False), True),
        "snprintf": _LibraryFunction("ipsp.", partial(print_to_buffer, True), True),
        "strpbrk": _LibraryFunction("ppp", find_any_character),
        "strstr": _LibraryFunction("ppp", find_substring),
        "isdigit": _LibraryFunction("ii", partial(_classify_character, ord("0"), ord("9") + 1)),
        "isascii": _LibraryFunction("ii", partial(_classify_character, 0, 128)),
        "toascii": _LibraryFunction("ii", lambda state, call, value: Lane(value.bits & 127, value.poison)),
    }
    | dict.fromkeys(("abs", "labs", "llabs"), _LibraryFunction("nn", _compute_absolute_value))
    | dict.fromkeys(("atoi", "atol", "atoll"), _LibraryFunction("np", partial(convert_to_integer, True)))
    | dict.fromkeys(("strtol", "strtoll"), _LibraryFunction("nppi", partial(convert_to_integer, True)))
    | dict.fromkeys(("strtoul", "strtoull"), _LibraryFunction("nppi", partial(convert_to_integer, False)))
    | dict.fromkeys(("ffs", "ffsl", "ffsll"), _LibraryFunction("in", _find_first_set))
    | dict.fromkeys(("fls", "flsl", "flsll"), _LibraryFunction("in", _find_last_set))
    | {
        variant: _LibraryFunction(prototype + extra_parameter, model, True)
        for name, prototype, model in (
            ("memcpy", "ppps", partial(write_array, "llvm.memcpy", False)),
            ("mempcpy", "ppps", partial(write_array, "llvm.memcpy", True)),
            ("memmove", "ppps", partial(write_array, "llvm.memmove", False)),
            ("memset", "ppis", partial(write_array, "llvm.memset", False)),
            ("strcpy", "ppp", partial(copy_string, False)),
            ("stpcpy", "ppp", partial(copy_string, True)),
        )
        for variant, extra_parameter in ((name, ""), (f"__{name}_chk", "s"))
    }
)
#: The prototype of each, and the number of leading arguments of which every call accesses the first byte.
_ACCESSED_ARGUMENTS: frozendict[str, tuple[str, int]] = frozendict(
    dict.fromkeys(("strcpy", "stpcpy", "strcat", "strstr"), ("ppp", 2)),
    puts=("ip", 1),
    printf=("ip.", 1),
    sprintf=("ipp.", 2),
    strrchr=("ppi", 1),
    strncat=("ppps", 1),
    strdup=("pp", 1),
)
#: The prototype of each, and the indices of the arguments whose product is the size.
_ALLOCATORS: frozendict[str, tuple[str, tuple[int, ...]]] = frozendict(
    dict.fromkeys(("malloc", "_Znwm", "_Znam", "_Znwj", "_Znaj"), ("ps", (0,))),
    calloc=("pss", (0, 1)),
    realloc=("pps", (1,)),
    aligned_alloc=("pss", (1,)),
)


def _has_prototype(state: State, call: CallInst, prototype: str) -> bool:
    types = [call.type, *[argument.type for argument in call.arguments]]
    if call.variadic_type:
        if not all(type.scalar_type is type and len(list_scalar_types(type)) == 1 for type in types[1:]):
            return False
        types = types[: len(call.variadic_type.parameter_types) + 1]
    if prototype.endswith(".") != bool(call.variadic_type) or len(types) != len(
        prototype := prototype.rstrip(".")
    ):
        return False
    triple = state.function.module.triple if state.function.module else ""
    expected_types = {
        "p": get_pointer_type(0),
        "s": get_integer_type(state.environment.get_data_layout().get_pointer_layout(0).width),
        "i": get_integer_type(16 if triple.startswith(("avr", "msp430")) else 32),
        "v": VOID,
    }
    return all(
        type.integer_width >= 16 and not type.lane_count if letter == "n" else type is expected_types[letter]
        for letter, type in zip(prototype, types, strict=True)
    )


def _is_contract_true(state: State, contract: CallContract, function: _LibraryFunction) -> bool:
    """Whether the function keeps every guarantee of `contract`. Those of the caller are checked at its accesses."""
    guarantees = contract.guarantees - _TRUE_GUARANTEES - set(iterate_caller_guarantees(state.function))
    for index, letter in enumerate(function.prototype[1:], 1):
        is_written, is_returned = (
            function.is_writer and index == 1,
            function.prototype[0] == "p" and index == 1,
        )
        true_attributes = [
            "nofree",
            *(["writeonly"] * (not function.is_destination_read) if is_written else ["readonly"]),
            *["captures(none)"] * (not is_returned),
        ]
        guarantees -= {f"{attribute} on argument {index}" for attribute in true_attributes if letter == "p"}
    has_pointers = "p" in function.prototype
    allows_accesses = not has_pointers or (
        ARGUMENT_MEMORY in contract.reads and (ARGUMENT_MEMORY in contract.writes or not function.is_writer)
    )
    return allows_accesses and not guarantees and not contract.is_noreturn


def _execute_model(
    state: State, call: CallInst, contract: CallContract, function: _LibraryFunction
) -> SymbolicValue | None:
    """A function branches on its sizes, and unless the first is zero, accesses memory through its pointers."""
    if call.variadic_type and not is_simple_format(state, call):
        return None
    letters = function.prototype[1:].ljust(len(call.arguments), ".")
    operands = list(zip(letters, use_call_operands(state, call, contract), strict=False))
    sizes = [state.require_well_defined(operand)[0] for letter, operand in operands if letter == "s"]
    is_used, lanes, undef_variables = d.ne(sizes[0].bits, 0) if sizes else TRUE, [], list[Term]()
    result_poison = FALSE
    for argument, (letter, operand) in zip(call.arguments, operands, strict=True):
        if letter == "s":
            lane = sizes.pop(0)._replace(poison=FALSE)
        elif letter == "." and argument.type.integer_width:
            lane = strings.use_character(state, call, operand)
            undef_variables += operand.undef_variables
        elif letter == "i" and function.prototype.startswith("ppi") and not function.is_writer:
            lane = strings.use_character(state, call, operand, is_used)
            undef_variables += operand.undef_variables
            result_poison = lane.poison & is_used
        elif letter in "p." or ("p" in function.prototype and not function.is_writer):
            (lane,) = state.require_well_defined(operand, is_used)
            lane = lane._replace(poison=lane.poison & ~is_used)
        else:
            (lane,) = operand.lanes
            undef_variables += operand.undef_variables
        if call.call_site.tail_kind == "tail":
            state.add_ub(is_used & is_stack_block(lane.block))
        lanes.append(lane)
    if undef_variables:
        state.add_approximation(f"an undef argument of {contract.name}", TRUE)
    if function.is_writer:  # Each load of a byte that is written from undef is a new use.
        state.memory.undef_variables += tuple(undef_variables)
    result = function.model(state, call, *lanes)
    if not isinstance(result, Lane):
        return result
    return SymbolicValue((result.add_poison(result_poison),), tuple(undef_variables))


def _apply_allocation_size(state: State, call: CallInst, result: SymbolicValue) -> SymbolicValue:
    """An allocator returns a block of the size that it is asked for. Only `operator new` never returns null."""
    prototype, size_indices = _ALLOCATORS.get(call.callee_name, ("", ()))
    if not _has_prototype(state, call, prototype):
        return result
    size = prod(call.arguments[index].const or 0 for index in size_indices)
    is_nonnull = call.callee_name.startswith("_Zn")
    attributes = ValueAttributes(is_noundef=True, is_nonnull=is_nonnull, dereferenceable_or_null_bytes=size)
    return apply_value_attributes(state, result, attributes)


def execute_library_call(state: State, call: CallInst) -> SymbolicValue:
    """`call` is to a function that `is_library_call` accepts."""
    name, callee = call.callee_name, find_callee(state.function, call)
    assert callee
    is_plain = (
        not (call.bundles or call.call_site.tail_kind == "musttail")
        and call.call_site.convention == callee.convention
        and callee.convention in _C_CONVENTIONS
        and has_callee_type(call, callee)
    )
    if not is_plain or callee.blocks or callee.body_text:
        return execute_unknown_call(state, call)
    contract, function = build_call_contract(state.function, call), _FUNCTIONS.get(name)
    if (
        function
        and _has_prototype(state, call, function.prototype)
        and _is_contract_true(state, contract, function)
    ):
        result = _execute_model(state, call, contract, function)
        if result is not None:
            return apply_result_attributes(state, call, contract, result)
    if name in OUTPUT_FUNCTIONS and _has_prototype(state, call, OUTPUT_FUNCTIONS[name][0]):
        result = execute_output(state, call, contract)
        if result is not None:
            return result
    prototype, accessed_count = _ACCESSED_ARGUMENTS.get(name, ("", 0))
    if accessed_count and _has_prototype(state, call, prototype):
        for index, argument in enumerate(call.arguments[:accessed_count]):
            (pointer,) = state.require_well_defined(state.use_value(argument, index))
            is_valid = state.memory.heap.is_dereferenceable(pointer, pointer.bits.coerce_operand(1))
            state.add_ub(~is_valid | state.memory.is_freed(pointer))
    return _apply_allocation_size(state, call, execute_unknown_call(state, call))
