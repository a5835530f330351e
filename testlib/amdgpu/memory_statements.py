"""Generates memory instructions in the spellings of every generation, so each CPU lacks most of them.

A vector address is in v2 or v[2:3], a scalar base or descriptor starts at s4, and a scalar offset is in s8.
"""

from collections.abc import Iterator

#: The dwords of each data suffix.
_DATA_SUFFIXES = {
    **dict.fromkeys(
        [
            "byte",
            "ubyte",
            "sbyte",
            "short",
            "ushort",
            "sshort",
            "dword",
            "b8",
            "u8",
            "i8",
            "b16",
            "u16",
            "i16",
            "b32",
        ],
        1,
    ),
    **dict.fromkeys(["ubyte_d16", "sbyte_d16_hi", "short_d16", "short_d16_hi", "byte_d16_hi"], 1),
    **dict.fromkeys(["d16_u8", "d16_i8", "d16_hi_u8", "d16_hi_i8", "d16_b16", "d16_hi_b16", "d16_hi_b8"], 1),
    **dict.fromkeys(
        ["u8_d16", "i8_d16", "u8_d16_hi", "i8_d16_hi", "u16_d16", "u16_d16_hi", "b8_d16_hi", "b16_d16_hi"], 1
    ),
    **{name: count for count in (2, 3, 4, 8, 16) for name in (f"dwordx{count}", f"b{32 * count}")},
}
_LEGACY_ATOMICS = [
    "swap",
    "cmpswap",
    "add",
    "sub",
    "smin",
    "smax",
    "umin",
    "umax",
    "and",
    "or",
    "xor",
    "inc",
    "dec",
    "fmin",
    "fmax",
]
_SIZED_ATOMICS = [
    "swap_b",
    "cmpswap_b",
    "add_u",
    "sub_u",
    "min_i",
    "max_i",
    "min_u",
    "max_u",
    "and_b",
    "or_b",
    "xor_b",
    "inc_u",
    "dec_u",
    "cond_sub_u",
    "sub_clamp_u",
    "add_f",
    "min_f",
    "max_f",
    "min_num_f",
    "max_num_f",
    "wrxchg_b",
    "storexchg_b",
    "cmpst_b",
    "cmpstore_b",
]
#: The operands before and after the data of a store.
_ADDRESS_FORMS = (
    ("flat", "v[2:3]", ""),
    ("global", "v2", ", s[4:5] offset:16"),
    ("global", "v[2:3]", ", off offset:-16"),
    ("scratch", "v2", ", off offset:16"),
    ("scratch", "off", ", s8"),
    ("scratch", "v2", ", s8"),
    ("scratch", "off", ", off offset:16"),
)
_BUFFER_ADDRESS = "v2, s[4:7], s8 offen offset:16"


def format_registers(prefix: str, first: int, count: int) -> str:
    return f"{prefix}{first}" if count == 1 else f"{prefix}[{first}:{first + count - 1}]"


def generate_memory_statements() -> Iterator[str]:
    for suffix, count in _DATA_SUFFIXES.items():
        data, scalar_data = format_registers("v", 16, count), format_registers("s", 16, count)
        for family, pointer, rest in _ADDRESS_FORMS:
            yield f"{family}_load_{suffix} {data}, {pointer}{rest}"
            yield f"{family}_store_{suffix} {pointer}, {data}{rest}"
        yield from (f"buffer_{name}_{suffix} {data}, {_BUFFER_ADDRESS}" for name in ("load", "store"))
        yield from (f"ds_{name}_{suffix} {data}, v2 offset:16" for name in ("read", "load"))
        yield from (f"ds_{name}_{suffix} v2, {data} offset:16" for name in ("write", "store"))
        yield f"s_load_{suffix} {scalar_data}, s[4:5], 0x10"
        yield f"s_load_{suffix} {scalar_data}, s[4:5], s8 offset:16"
        yield f"s_buffer_load_{suffix} {scalar_data}, s[4:7], s8"
    for count in (1, 2):
        yield from _generate_lds_pairs(count)
        yield from _generate_atomics(count)


def _generate_lds_pairs(count: int) -> Iterator[str]:
    first, second = (format_registers("v", number, count) for number in (16, 20))
    for name in ("read2", "read2st64", "load_2addr", "load_2addr_stride64"):
        yield f"ds_{name}_b{32 * count} {format_registers('v', 8, 2 * count)}, v2 offset0:1 offset1:8"
    for name in ("write2", "write2st64", "store_2addr", "store_2addr_stride64"):
        yield f"ds_{name}_b{32 * count} v2, {first}, {second} offset0:1 offset1:0"


def _generate_atomics(count: int) -> Iterator[str]:
    names = [name + "_x2" * (count - 1) for name in _LEGACY_ATOMICS]
    names += [f"{name}{32 * count}" for name in _SIZED_ATOMICS]
    result = format_registers("v", 8, count)
    for name in names:
        data = format_registers("v", 16, count * (1 + ("cmp" in name)))
        for policy in ("", " glc", " sc0", " th:TH_ATOMIC_RETURN"):
            for family, pointer, rest in _ADDRESS_FORMS[:2]:
                yield f"{family}_atomic_{name} {f'{result}, ' * bool(policy)}{pointer}, {data}{rest}{policy}"
            yield f"buffer_atomic_{name} {data}, {_BUFFER_ADDRESS}{policy}"
        operands = ", ".join(
            format_registers("v", number, count) for number in (16, 20)[: 1 + ("cmp" in name)]
        )
        operation, _, element = name.rpartition("_")
        yield f"ds_{name} v2, {operands} offset:16"
        yield f"ds_{operation}_rtn_{element} {result}, v2, {operands} offset:16"
