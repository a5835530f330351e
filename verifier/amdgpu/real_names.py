"""Recognises the names of real AMDGPU CPUs and instructions, so that an unsupported one is not taken for a typo."""

import re
from collections.abc import Iterable

_CPU = (
    r"gfx(60[0-2]|70[0-5]|80[1235]|810|90[024689ac]|94[0-2]|950|101[0-3]|103[0-6]|110[0-3]|115[0-3]|12[05][01])"
    r"(:(xnack|sramecc)[+-])*|gfx\d+(-\d)?-generic|generic(-hsa)?|bonaire|carrizo|fiji|hainan|hawaii|iceland"
    r"|kabini|kaveri|mullins|oland|pitcairn|polaris1[01]|stoney|tahiti|tonga(pro)?|verde"
)
_MEMORY_MNEMONIC = r"(ds|t?buffer|flat|global|scratch|image|lds)_\w+|exp"
#: Parts of SALU and VALU mnemonics, besides those of the modelled ones.
_MNEMONIC_PART = (
    r"([biu]|b?f|fp|iu)\d+|e32|e64|dpp8?|addk|alignbyte|bcnt0|cmov|cmp(k|s|x|sx)|dot\dc?|ff0|[hl][hl]|[mq]+sad|mulk"
    r"|movk|nc|ci|n(eq|ge|gt|le|lg|lt)|[tfou]|tru|class|(save|wr)exec|not[01]|andn1|orn1|f?mac?|cvt|pk|rcp|sqrt"
    r"|load|store|buffer|dword(x\d+)?|(read|write)lane|nop|waitcnt|endpgm|branch|bitset[01]|[sg]etpc|rfe"
)


def is_real_cpu(name: str) -> bool:
    return bool(re.fullmatch(_CPU, name))


def is_real_mnemonic_part(part: str) -> bool:
    """Whether `part` is an operation, type or qualifier of real mnemonics. Those of modelled ones may be missing."""
    return bool(re.fullmatch(_MNEMONIC_PART, part))


def is_real_mnemonic(name: str, modelled: Iterable[str]) -> bool:
    """Whether `name` is a memory instruction, or consists of parts of real mnemonics such as the `modelled` ones."""
    known_parts = {part for mnemonic in modelled for part in re.split("[_.]", mnemonic)}
    unit, *parts = name.split("_")
    if unit in ("s", "v") and parts:
        return all(part in known_parts or is_real_mnemonic_part(part) for part in parts)
    return bool(re.fullmatch(_MEMORY_MNEMONIC, name))
