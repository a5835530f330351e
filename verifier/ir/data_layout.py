"""Sizes, alignments and byte order, by the LangRef's "Data Layout" section."""

import re
from functools import cache
from typing import NamedTuple

from verifier.ir.types import ArrayType, FloatType, IntegerType, PointerType, StructType, Type, VectorType

#: The specifications that apply unless the module's string overrides them.
_DEFAULT_SPECIFICATIONS = (
    "e-p:64:64-i8:8-i16:16-i32:32-i64:32:64-f16:16-f32:32-f64:64-f128:128-v64:64-v128:128-a:0:64"
)


class UnsizedTypeError(Exception):
    """The type has no fixed size: it is opaque or contains a scalable vector."""


class PointerLayout(NamedTuple):
    """`width` and `index_width` are in bits, and `alignment` is in bytes."""

    width: int
    alignment: int
    index_width: int


class StructLayout(NamedTuple):
    member_offsets: tuple[int, ...]
    size: int
    alignment: int


def align_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


class DataLayout:
    """A `target datalayout` string that LLVM has accepted. Sizes and ABI alignments are in bytes.

    The integer value of a pointer in one of `non_integral_address_spaces` is unspecified.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_big_endian = False
        self.non_integral_address_spaces: set[int] = set()
        self._pointers: dict[int, PointerLayout] = {}
        self._alignments: dict[str, dict[int, int]] = {"i": {}, "f": {}, "v": {}, "a": {}}
        self._preferred_alignments: dict[str, dict[int, int]] = {"i": {}, "f": {}, "v": {}, "a": {}}
        self._structs: dict[StructType, StructLayout] = {}
        for specification in filter(None, f"{_DEFAULT_SPECIFICATIONS}-{text}".split("-")):
            self._apply_specification(*specification.split(":"))

    def _apply_specification(self, head: str, *fields: str) -> None:
        """Ignores what does not affect the layout of a type: mangling, native widths, default address spaces."""
        kind = head.rstrip("0123456789")
        number = int(head.removeprefix(kind) or 0)
        if kind in ("e", "E"):
            self.is_big_endian = kind == "E"
        elif kind == "ni":
            self.non_integral_address_spaces.update(map(int, fields))
        elif kind in self._alignments:
            self._alignments[kind][number] = max(int(fields[0]) // 8, 1)
            self._preferred_alignments[kind][number] = max(int(fields[-1]) // 8, 1)
        elif kind[0] == "p":
            width, alignment, *rest = map(int, fields)
            self._pointers[number] = PointerLayout(width, alignment // 8, rest[1] if len(rest) > 1 else width)
            if kind != "p":  # an unstable or external representation
                self.non_integral_address_spaces.add(number)

    def get_pointer_layout(self, address_space: int) -> PointerLayout:
        return self._pointers.get(address_space) or self._pointers[0]

    def get_bit_width(self, type: Type) -> int:
        """The number of bits that hold a value of `type`. Raises `UnsizedTypeError`."""
        match type:
            case IntegerType():
                return type.integer_width
            case FloatType():
                return type.width
            case PointerType():
                return self.get_pointer_layout(type.address_space).width
            case VectorType(is_scalable=False):
                return type.count * self.get_bit_width(type.element_type)
            case ArrayType():
                return 8 * type.count * self.get_alloc_size(type.element_type)
            case StructType():
                return 8 * self.get_struct_layout(type).size
        raise UnsizedTypeError(type.text)

    def get_store_size(self, type: Type) -> int:
        """The number of bytes that a load or a store of `type` accesses."""
        return (self.get_bit_width(type) + 7) // 8

    def get_alloc_size(self, type: Type) -> int:
        """The distance between consecutive elements of `type` in an array."""
        return align_up(self.get_store_size(type), self.get_alignment(type))

    def get_alignment(self, type: Type) -> int:
        match type:
            case IntegerType():
                alignments = self._alignments["i"]
                wider = [width for width in alignments if width >= type.integer_width]
                return alignments[min(wider) if wider else max(alignments)]
            case PointerType():
                return self.get_pointer_layout(type.address_space).alignment
            case ArrayType():
                return self.get_alignment(type.element_type)
            case StructType():
                minimum = 1 if type.is_packed else self._alignments["a"][0]
                return max(minimum, self.get_struct_layout(type).alignment)
        listed = self._alignments["v" if isinstance(type, VectorType) else "f"].get(self.get_bit_width(type))
        return listed or 1 << (self.get_store_size(type) - 1).bit_length()

    def get_preferred_alignment(self, type: Type) -> int:
        """At most what LLVM prefers: pointers and vectors get their ABI alignment."""
        match type:
            case ArrayType():
                return self.get_preferred_alignment(type.element_type)
            case StructType():
                preferred = self._preferred_alignments["a"][0]
            case IntegerType() | FloatType():
                kind = "i" if isinstance(type, IntegerType) else "f"
                preferred = self._preferred_alignments[kind].get(self.get_bit_width(type), 1)
            case _:
                preferred = 1
        return max(preferred, self.get_alignment(type))

    def get_struct_layout(self, type: StructType) -> StructLayout:
        if type not in self._structs:
            offsets, size, struct_alignment = [], 0, 1
            for member_type in type.member_types:
                alignment = 1 if type.is_packed else self.get_alignment(member_type)
                offsets.append(align_up(size, alignment))
                size = offsets[-1] + self.get_alloc_size(member_type)
                struct_alignment = max(struct_alignment, alignment)
            self._structs[type] = StructLayout(
                tuple(offsets), align_up(size, struct_alignment), struct_alignment
            )
        return self._structs[type]

    def get_element_stride(self, type: ArrayType | VectorType) -> int:
        """The distance that `getelementptr` adds for each element. A vector's elements must have no padding."""
        stride = self.get_alloc_size(type.element_type)
        if isinstance(type, VectorType) and self.get_bit_width(type.element_type) != 8 * stride:
            raise UnsizedTypeError(type.text)
        return stride


#: Triples for which LLVM's layout gives every type in address space 0 the size and alignment of `_LP64_LAYOUT`.
_LP64_TRIPLE = re.compile(r"(x86_64|aarch64|arm64|riscv64)(?!.*(32|nacl))(-.*)?")
_LP64_LAYOUT = "e-i64:64-i128:128"


def infer_layout_text(triple: str) -> str | None:
    """The layout that `opt` gives a module with `triple` and no `target datalayout`, or None if it is not known."""
    if not triple:
        return ""
    return _LP64_LAYOUT if _LP64_TRIPLE.fullmatch(triple) else None


@cache
def parse_data_layout(text: str) -> DataLayout:
    return DataLayout(text)
