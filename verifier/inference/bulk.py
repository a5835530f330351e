"""Evaluates terms on numpy arrays. The widths may differ from element to element."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verifier.terms import primitives as P
from verifier.terms.primitives import Prim
from verifier.terms.term import Term, list_subterms
from verifier.terms.widths import Width, WidthVar

type Array = NDArray[Any]

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def get_element_type(width: int) -> np.dtype[Any]:
    """Return the narrowest unsigned type with `width` bits, or `object` above 64 bits."""
    return np.min_scalar_type((1 << width) - 1)


class _Layout:
    """The `width`, `sign_bit` and `mask` of a term, as arrays of its element type."""

    def __init__(self, width: int | Array) -> None:
        self.max_width = int(np.max(width, initial=1))
        self.element_type = get_element_type(self.max_width)
        self.width: Array = np.atleast_1d(width).astype(self.element_type)
        self.sign_bit: Array = 1 << self.width - 1
        self.mask: Array = self.sign_bit | self.sign_bit - 1

    def spread_sign(self, a: Array) -> Any:
        return (a >> self.width - 1) * self.mask

    def negate_where(self, a: Array, sign: Array) -> Any:
        return (a ^ sign) - sign & self.mask

    def get_magnitude(self, a: Array) -> Any:
        return self.negate_where(a, self.spread_sign(a))

    def convert_to_signed(self, a: Array) -> Any:
        return (a ^ self.sign_bit).astype(np.int64) - self.sign_bit.astype(np.int64)


def _divide_unsigned(layout: _Layout, a: Array, b: Array) -> Array:
    return np.where(b == 0, layout.mask, a // np.maximum(b, 1))


def _compute_remainder(layout: _Layout, a: Array, b: Array) -> Array:
    return np.where(b == 0, a, a % np.maximum(b, 1))


def _count_leading_zeros(layout: _Layout, a: Array) -> Any:
    for step in range((layout.max_width - 1).bit_length()):
        a = a | a >> (1 << step)
    return layout.width - np.bitwise_count(a)


def _reverse_bytes(layout: _Layout, a: Array) -> Any:
    return a.byteswap() >> 8 * a.itemsize - layout.width


def _check_signed_product_overflow(layout: _Layout, a: Array, b: Array) -> Any:
    product, limit = (
        layout.convert_to_signed(a) * layout.convert_to_signed(b),
        layout.sign_bit.astype(np.int64),
    )
    return (product < -limit) | (product >= limit)


#: Each takes the layout of the first operand, then the operands. The result is not yet masked for `_WRAPPING`.
_KERNELS: frozendict[Prim, Callable[..., Any]] = frozendict(
    {
        P.NOT: lambda layout, a: a ^ layout.mask,
        P.AND: lambda layout, a, b: a & b,
        P.OR: lambda layout, a, b: a | b,
        P.XOR: lambda layout, a, b: a ^ b,
        P.ADD: lambda layout, a, b: a + b,
        P.SUB: lambda layout, a, b: a - b,
        P.MUL: lambda layout, a, b: a * b,
        P.UDIV: _divide_unsigned,
        P.UREM: _compute_remainder,
        P.SDIV: lambda layout, a, b: layout.negate_where(
            _divide_unsigned(layout, layout.get_magnitude(a), layout.get_magnitude(b)),
            layout.spread_sign(a ^ b),
        ),
        P.SREM: lambda layout, a, b: layout.negate_where(
            _compute_remainder(layout, layout.get_magnitude(a), layout.get_magnitude(b)),
            layout.spread_sign(a),
        ),
        P.SHL: lambda layout, a, b: a << b,
        P.LSHR: lambda layout, a, b: a >> b,
        P.ASHR: lambda layout, a, b: (a ^ layout.spread_sign(a)) >> b ^ layout.spread_sign(a),
        P.EQ: lambda layout, a, b: (a == b).view(np.uint8),
        P.ULT: lambda layout, a, b: (a < b).view(np.uint8),
        P.SLT: lambda layout, a, b: (a ^ layout.sign_bit < b ^ layout.sign_bit).view(np.uint8),
        P.ITE: lambda layout, a, b, c: c ^ (b ^ c) * a,
        P.ZEXT: lambda layout, a: a,
        P.SEXT: lambda layout, a: (a ^ layout.sign_bit).astype(np.uint64) - layout.sign_bit,
        P.TRUNC: lambda layout, a: a,
        P.RESIZE: lambda layout, a: a,
        P.UMULO: lambda layout, a, b: a.astype(np.uint64) * b > layout.mask,
        P.SMULO: _check_signed_product_overflow,
        P.UMULH: lambda layout, a, b: a.astype(np.uint64) * b >> layout.width,
        P.SMULH: lambda layout, a, b: (
            layout.convert_to_signed(a) * layout.convert_to_signed(b) >> layout.width.astype(np.int64)
        ),
        P.CTPOP: lambda layout, a: np.bitwise_count(a),
        P.CTLZ: _count_leading_zeros,
        P.CTTZ: lambda layout, a: np.bitwise_count(~a & a - 1 & layout.mask),
        P.REVERSE: lambda layout, a: _reverse_bytes(
            layout, _REVERSED_BYTES[np.ascontiguousarray(a).view(np.uint8)].view(a.dtype)
        ),
        P.BSWAP: _reverse_bytes,
    }
)
_WRAPPING = frozenset({P.ADD, P.SUB, P.MUL, P.SHL, P.SEXT, P.TRUNC, P.RESIZE, P.SMULH})
_DOUBLE_WIDTH = frozenset({P.UMULO, P.SMULO, P.UMULH, P.SMULH})


def _apply_primitive(prim: Prim, operand_layout: _Layout, layout: _Layout, operands: list[Array]) -> Array:
    bit_count = max(operand_layout.max_width * (1 + (prim in _DOUBLE_WIDTH)), layout.max_width)
    if bit_count > 64 or prim not in _KERNELS:
        arguments = [operand_layout.width, operand_layout.sign_bit, layout.mask, *operands]
        fold = np.frompyfunc(P.get_constant_folder(prim), len(arguments), 1)
        return np.asarray(fold(*[argument.astype(object) for argument in arguments]), layout.element_type)
    result: Array = _KERNELS[prim](operand_layout, *operands).astype(layout.element_type, copy=False)
    return result & layout.mask if prim in _WRAPPING else result


class BulkEvaluator:
    """Evaluates terms at `typing`, whose arrays broadcast against the values of the variables."""

    def __init__(self, typing: Mapping[WidthVar, int | Array]) -> None:
        self._typing = typing
        self._layouts: dict[Width, _Layout] = {}

    def _get_layout(self, width: Width) -> _Layout:
        if width not in self._layouts:
            self._layouts[width] = _Layout(width if isinstance(width, int) else self._typing[width])
        return self._layouts[width]

    def evaluate_terms(self, roots: Sequence[Term], values: Mapping[Term, Array]) -> list[Array]:
        """A result has the broadcast shape of only the arrays that it depends on."""
        results: dict[Term, Array] = {}
        for term in list_subterms(roots):
            layout = self._get_layout(term.width)
            if term.args:
                operands = [results[operand] for operand in term.args]
                result = _apply_primitive(term.prim, self._get_layout(term.args[0].width), layout, operands)
            elif term.prim is P.VAR:
                result = values[term].astype(layout.element_type, copy=False)
            elif term.prim is P.CONST:
                result = layout.mask & (term.value & (1 << layout.max_width) - 1)
            else:
                result = layout.width if term.prim is P.WIDTH else layout.sign_bit
            results[term] = result
        return [results[root] for root in roots]


def evaluate_in_bulk(
    roots: Sequence[Term], values: Mapping[Term, Array], typing: Mapping[WidthVar, int | Array]
) -> list[Array]:
    return BulkEvaluator(typing).evaluate_terms(roots, values)
