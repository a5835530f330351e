"""The load and store opcodes, and the memory access that each performs."""

from dataclasses import dataclass
from enum import Enum

from verifier.amdgpu.isa.opcode import Encoding, EncodingForm, Opcode, parse_operand_types
from verifier.amdgpu.subtarget import GFX7, GFX8, GFX9, GFX10, GFX11, Family, Feature, Subtarget


class AddressingMode(Enum):
    """The address computation. Each mode adds the instruction's immediate offset, in 64 bits.

    | Mode   | Operands                         | Address                                 |
    | FLAT   | address, [data]                  | address                                 |
    | GLOBAL | address, [data]                  | address                                 |
    | SADDR  | offset, [data], base             | base + unsigned offset                  |
    | ADDR64 | [data], address, buffer, soffset | buffer base + soffset + address         |
    | OFFEN  | [data], offset, buffer, soffset  | buffer base + soffset + unsigned offset |
    | BUFFER | [data], buffer, soffset          | buffer base + soffset                   |
    | SCALAR | base, [index]                    | (base + unsigned index) & ~3            |

    A buffer's base is its low 48 bits. OFFEN and BUFFER drop an access whose offsets reach the buffer's
    size, which is its third dword.
    """

    FLAT = "flat_{}", Encoding.FLAT, "V64 {}", None
    GLOBAL = "global_{}", Encoding.GLOBAL, "V64 {}", Feature.GLOBAL_INSTS
    SADDR = "global_{}.saddr", Encoding.GLOBAL, "V32 {} S64", Feature.GLOBAL_INSTS
    ADDR64 = "buffer_{}.addr64", Encoding.BUFFER, "{} V64 S128 s32", Feature.ADDR64
    OFFEN = "buffer_{}.offen", Encoding.BUFFER, "{} V32 S128 s32", None
    BUFFER = "buffer_{}", Encoding.BUFFER, "{} S128 s32", None
    SCALAR = "s_{}", Encoding.SCALAR_LOAD, "S64", None

    def __init__(
        self, pattern: str, encoding: Encoding, operands: str, required_feature: Feature | None
    ) -> None:
        self.mnemonic_pattern, self.encoding, self.operands = pattern, encoding, operands
        self.required_feature = required_feature

    __hash__ = object.__hash__

    def get_offset_range(self, subtarget: Subtarget) -> range:
        """Return the immediate offsets, in bytes, that the compiler uses on `subtarget`."""
        if self is AddressingMode.SCALAR:
            return range(0, 1 << 20, 4)
        if self.encoding is Encoding.GLOBAL:
            return range(-subtarget.global_offset_limit, subtarget.global_offset_limit)
        return range(1 if self is AddressingMode.FLAT else 4096)

    def get_data_operand_index(self) -> int:
        """Return the index of a store's data operand."""
        return self.operands.split().index("{}")


@dataclass(frozen=True, slots=True)
class MemoryAccessKind:
    """A sub-dword load is sign-extended if `is_signed`, and otherwise zero-extended.

    Only a scalar load can have `is_indexed` set.
    """

    mode: AddressingMode
    bits: int
    is_store: bool
    is_signed: bool = False
    is_indexed: bool = False


VECTOR_DWORD_COUNTS, SCALAR_DWORD_COUNTS = (1, 2, 3, 4), (1, 2, 4, 8, 16)
_SUBDWORD_NAMES = {8: "byte", 16: "short"}


def _format_mnemonics(access: MemoryAccessKind) -> tuple[str, str]:
    """Return the mnemonic of `access` before GFX11, and its mnemonic in GFX11."""
    direction, bits = "store" if access.is_store else "load", access.bits
    if bits >= 32:
        return f"{direction}_dword" + f"x{bits // 32}" * (bits > 32), f"{direction}_b{bits}"
    legacy_type, gfx11_type = ("", "b") if access.is_store else ("s", "i") if access.is_signed else ("u", "u")
    return f"{direction}_{legacy_type}{_SUBDWORD_NAMES[bits]}", f"{direction}_{gfx11_type}{bits}"


def _create_memory_opcode(access: MemoryAccessKind) -> Opcode:
    mode = access.mode
    legacy_name, gfx11_name = [mode.mnemonic_pattern.format(name) for name in _format_mnemonics(access)]
    data = f"{'S' if mode is AddressingMode.SCALAR else 'V'}{access.bits}"
    forms: dict[Family, EncodingForm] = {}
    for families, name in (((GFX7, GFX8, GFX9, GFX10), legacy_name), ((GFX11,), gfx11_name)):
        mnemonic, _, suffix = name.partition(".")
        forms |= dict.fromkeys(
            families, EncodingForm(mnemonic, mode.encoding, "" if mode is AddressingMode.SADDR else suffix)
        )
    operands = parse_operand_types(
        mode.operands.format(data if access.is_store else "") + " S32" * access.is_indexed
    )
    return Opcode(
        legacy_name + ".indexed" * access.is_indexed,
        operands,
        parse_operand_types("" if access.is_store else data),
        forms,
        required_feature=mode.required_feature,
    )


def _list_accesses() -> list[MemoryAccessKind]:
    accesses = [
        MemoryAccessKind(AddressingMode.SCALAR, 32 * count, False, is_indexed=is_indexed)
        for count in SCALAR_DWORD_COUNTS
        for is_indexed in (False, True)
    ]
    for mode in AddressingMode:
        if mode is not AddressingMode.SCALAR:
            accesses += [MemoryAccessKind(mode, bits, False, is_signed=True) for bits in _SUBDWORD_NAMES]
            for bits in (*_SUBDWORD_NAMES, *[32 * count for count in VECTOR_DWORD_COUNTS]):
                accesses += MemoryAccessKind(mode, bits, False), MemoryAccessKind(mode, bits, True)
    return accesses


OPCODES_BY_ACCESS = {access: _create_memory_opcode(access) for access in _list_accesses()}
ACCESSES_BY_OPCODE = {opcode: access for access, opcode in OPCODES_BY_ACCESS.items()}
