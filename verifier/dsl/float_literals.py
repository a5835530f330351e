"""Converts the floating-point literals of rules to bit patterns, as LLVM's parser does."""

import re
import struct

from verifier.terms.floats import FORMATS, FloatFormat, evaluate_conversion

_DOUBLE = FORMATS["double"]
_HEX_FORMATS = frozendict(H=FORMATS["half"], R=FORMATS["bfloat"])
_LITERAL = re.compile(r"inf|nan|0x[HR][0-9a-fA-F]{4}|[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def is_float_literal(text: str) -> bool:
    return bool(_LITERAL.fullmatch(text))


def encode_literal(text: str, format: FloatFormat) -> int | None:
    """Return the bits of the literal `text` in `format`, or None unless it is exactly representable.

    A decimal is first rounded to a double. `0x` is followed by the bits of a double.
    """
    if text[0] == "-":
        magnitude = encode_literal(text[1:], format)
        return None if magnitude is None else magnitude ^ format.sign_mask
    if text in ("inf", "nan"):
        return format.infinity if text == "inf" else format.nan
    if text.startswith("0x") and text[2] in _HEX_FORMATS:
        return int(text[3:], 16) if _HEX_FORMATS[text[2]] is format else None
    if text.startswith("0x"):
        bits = int(text, 16)
    elif (bits := int.from_bytes(struct.pack(">d", float(text)))) == _DOUBLE.infinity:
        return None
    if bits >> _DOUBLE.width:
        return None
    sign, magnitude = format.sign_mask * (bits >= _DOUBLE.sign_mask), bits & ~_DOUBLE.sign_mask
    if magnitude > _DOUBLE.infinity:
        payload, lost_bits = divmod(magnitude - _DOUBLE.infinity, _DOUBLE.min_normal // format.min_normal)
        return None if lost_bits else sign | format.infinity | payload
    narrowed = evaluate_conversion(_DOUBLE, format, magnitude)
    return sign | narrowed if evaluate_conversion(format, _DOUBLE, narrowed) == magnitude else None
