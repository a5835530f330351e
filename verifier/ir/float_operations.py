"""The form in which the rewriter sees floating-point instructions: `Operation`s with one of `RAISED_OPS`.

The `width` of a floating-point value is then the negative code of its type (`FLOAT_TYPE_CODES`), so it never equals
the width of an integer. The `flags` of an operation hold its fast-math flags, shifted by `FAST_MATH_SHIFT`.
"""

import struct
from collections.abc import Sequence
from dataclasses import replace

from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.types import FLOAT_TYPE_CODES
from verifier.ops.float_ops import GENERIC_OPS, specialize_op
from verifier.ops.op import Op
from verifier.terms.floats import FORMATS, FloatFormat, evaluate_conversion

#: Keyed by the name of the operation in a rule. The rewriter indexes by name, so `select` needs a name of its own.
RAISED_OPS = frozendict(
    {
        name: replace(op, name="fselect") if name == "select" else replace(op, propagates_poison=True)
        for name, op in GENERIC_OPS.items()
    }
)
RAISED_OPS_BY_NAME = frozendict({op.name: op for op in RAISED_OPS.values()})
FORMATS_BY_CODE = frozendict({code: FORMATS[name] for name, code in FLOAT_TYPE_CODES.items()})

_DOUBLE = FORMATS["double"]
_HEX_PREFIXES = frozendict(half="0xH", bfloat="0xR")


def get_bit_width(width: int) -> int:
    """The number of bits in a lane of `width`, which may be a type code."""
    return FORMATS_BY_CODE[width].width if width < 0 else width


def get_semantic_op(op: Op, flags: int, operand_widths: Sequence[int], result_width: int) -> Op:
    """The raised `op` with the semantics that its types and the fast-math flags in `flags` give it."""
    return specialize_op(
        "select" if op.name == "fselect" else op.name,
        tuple(map(FORMATS_BY_CODE.get, operand_widths)),
        FORMATS_BY_CODE.get(result_width),
        flags >> FAST_MATH_SHIFT,
    )


def print_float_constant(width: int, bits: int, lanes: int) -> str:
    """The constant or splat with the type code `width`, as LLVM prints it."""
    format = FORMATS_BY_CODE[width]
    if lanes:
        return f"splat ({format.name} {_print_scalar(format, bits)})" if bits else "zeroinitializer"
    return _print_scalar(format, bits)


def _print_scalar(format: FloatFormat, bits: int) -> str:
    if format.name in _HEX_PREFIXES:
        return f"{_HEX_PREFIXES[format.name]}{bits:04X}"
    magnitude, sign = bits & ~format.sign_mask, _DOUBLE.sign_mask * (bits >= format.sign_mask)
    if magnitude >= format.infinity:
        payload = (magnitude - format.infinity) << _DOUBLE.fraction_width - format.fraction_width
        return f"0x{sign | _DOUBLE.infinity | payload:X}"
    double_bits = sign | evaluate_conversion(format, _DOUBLE, magnitude)
    (number,) = struct.unpack(">d", double_bits.to_bytes(8))
    mantissa, exponent = f"{number:.5e}".split("e")  # LLVM rounds to 6 digits, and prints 7.
    decimal = f"{mantissa}0e{exponent}"
    return decimal if float(decimal) == number else f"0x{double_bits:X}"
