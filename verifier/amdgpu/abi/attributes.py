"""Parses the attributes that affect the ABI, the register budget and the kernel descriptor."""

import re
from typing import NamedTuple

from verifier.ir.attributes import find_metadata
from verifier.ir.function import Function
from verifier.ir.values import Argument
from verifier.support.diagnostics import InputError

WORKITEM_ID_BITS = 10


def get_argument_alignment(argument: Argument) -> int:
    """Return the `align` attribute of `argument`, or 0."""
    return argument.attributes.get_integer("align")


def needs_input(function: Function, *inputs: str) -> bool:
    """Return whether `function` lacks the `amdgpu-no-` attribute of any of `inputs`."""
    strings = function.attributes.strings
    return not strings or any(f"amdgpu-no-{name}" not in strings for name in inputs)


def needs_workgroup_id(function: Function, axis: str) -> bool:
    return needs_input(function, f"workgroup-id-{axis}", f"cluster-id-{axis}")


def parse_integer_attribute(function: Function, attribute: str, count: int) -> list[int]:
    text = function.attributes.strings.get(attribute)
    if text is None:
        return []
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != count or not all(
        part.isascii() and part.isdigit() and len(part) <= 10 for part in parts
    ):
        raise InputError(f"{attribute} needs {count} numbers", function.get_span())
    return list(map(int, parts))


def parse_address_high_bits(function: Function) -> int:
    """Return the high 32 bits of the address of a pointer in address space 6."""
    return parse_dword_attribute(function, "amdgpu-32bit-address-high-bits")


def parse_dword_attribute(function: Function, name: str) -> int:
    """Return the decimal or hexadecimal value of the attribute `name`, or 0."""
    text = function.attributes.strings.get(name, "0")
    if not re.fullmatch(r"0|[1-9][0-9]{0,9}|0x[0-9a-fA-F]{1,8}", text) or int(text, 0) >> 32:
        raise InputError(f"{name} needs a 32-bit number", function.get_span())
    return int(text, 0)


def get_max_workgroup_size(function: Function, default: int = 1 << WORKITEM_ID_BITS) -> int:
    """Return the maximum of `amdgpu-flat-work-group-size`. Like llc, use `default` if the range is invalid."""
    minimum, maximum = parse_integer_attribute(function, "amdgpu-flat-work-group-size", 2) or (0, 0)
    return maximum if 1 <= minimum <= maximum <= 1 << WORKITEM_ID_BITS else default


def get_required_workgroup_size(function: Function) -> list[int]:
    node = find_metadata(function.metadata, "reqd_work_group_size")
    if node is None:
        return []
    sizes = node.integers
    if not len(sizes) == len(node.operands) == 3:
        raise InputError("reqd_work_group_size needs 3 numbers", function.get_span())
    if not all(1 <= size <= 1 << WORKITEM_ID_BITS for size in sizes):
        raise InputError(
            f"reqd_work_group_size must be from 1 to {1 << WORKITEM_ID_BITS}", function.get_span()
        )
    return sizes


def get_workitem_id_limits(function: Function) -> list[int]:
    return get_required_workgroup_size(function) or [get_max_workgroup_size(function)] * 3


def parse_waves_per_eu(function: Function) -> tuple[int, int] | None:
    """The requested minimum and maximum. A maximum of 0 was omitted."""
    name = "amdgpu-waves-per-eu"
    if name not in function.attributes.strings:
        return None
    minimum, maximum, *_ = (
        *parse_integer_attribute(function, name, 1 + ("," in function.attributes.strings[name])),
        0,
    )
    return minimum, maximum


class FloatMode(NamedTuple):
    """The initial floating-point mode, with the names and values of the descriptor's fields."""

    float_denorm_mode_32: int
    float_denorm_mode_16_64: int
    dx10_clamp: bool
    ieee_mode: bool


def parse_float_mode(function: Function) -> FloatMode:
    get_attribute = function.attributes.strings.get
    denormal_mode = get_attribute("denormal-fp-math", "")
    ieee_default = "true" if function.convention == "amdgpu_kernel" else "false"
    return FloatMode(
        _encode_denormal_mode(get_attribute("denormal-fp-math-f32") or denormal_mode),
        _encode_denormal_mode(denormal_mode),
        (get_attribute("amdgpu-dx10-clamp") or "true") == "true",
        (get_attribute("amdgpu-ieee") or ieee_default) == "true",
    )


def _encode_denormal_mode(text: str) -> int:
    """Bit 0 keeps denormal inputs, and bit 1 keeps denormal outputs."""
    output_mode, _, input_mode = text.partition(",")
    return (output_mode != "preserve-sign") << 1 | ((input_mode or output_mode) != "preserve-sign")
