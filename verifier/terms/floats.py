"""IEEE 754 binary formats, and exact arithmetic on their bit patterns.

Results are rounded to nearest, ties to even. Every NaN result is the format's `nan`: `verifier.ops.floating` defines
which payloads an instruction may return.
"""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt


@dataclass(frozen=True, eq=False)
class FloatFormat:
    """`fraction_width` excludes the implicit bit. `infinity`, `nan` and `one` are positive bit patterns."""

    name: str
    exponent_width: int
    fraction_width: int

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def width(self) -> int:
        return 1 + self.exponent_width + self.fraction_width

    @cached_property
    def bias(self) -> int:
        return (1 << self.exponent_width - 1) - 1

    @cached_property
    def sign_mask(self) -> int:
        return 1 << self.width - 1

    @cached_property
    def min_normal(self) -> int:
        return 1 << self.fraction_width

    @cached_property
    def quiet_mask(self) -> int:
        return self.min_normal >> 1

    @cached_property
    def infinity(self) -> int:
        return self.sign_mask - self.min_normal

    @cached_property
    def nan(self) -> int:
        return self.infinity | self.quiet_mask

    @cached_property
    def one(self) -> int:
        return self.bias << self.fraction_width

    @cached_property
    def min_exponent(self) -> int:
        """The exponent of the smallest subnormal number."""
        return 1 - self.bias - self.fraction_width

    def decode_magnitude(self, magnitude: int) -> tuple[int, int]:
        """Return (significand, exponent) such that the finite `magnitude` is significand * 2^exponent."""
        scale = max((magnitude >> self.fraction_width) - 1, 0)
        return magnitude - (scale << self.fraction_width), self.min_exponent + scale

    def round_magnitude(self, significand: int, exponent: int) -> int:
        """Return the bit pattern nearest to the non-negative number significand * 2^exponent."""
        if not significand:
            return 0
        unit = max(exponent + significand.bit_length() - self.fraction_width - 1, self.min_exponent)
        rounded = _shift_right(significand, unit - exponent, "RNE")
        return min(rounded + (unit - self.min_exponent << self.fraction_width), self.infinity)


#: Keyed by the name of the LLVM type.
FORMATS = frozendict(
    {
        name: FloatFormat(name, *widths)
        for name, widths in {
            "half": (5, 10),
            "bfloat": (8, 7),
            "float": (8, 23),
            "double": (11, 52),
            "fp128": (15, 112),
        }.items()
    }
)


def _shift_right(value: int, amount: int, rounding_mode: str) -> int:
    """Return the non-negative `value` divided by 2^amount. `rounding_mode` is a name from SMT-LIB."""
    if amount <= 0:
        return value << -amount
    half = 1 << amount - 1
    match rounding_mode:
        case "RNE":
            value += half - 1 + (value >> amount & 1)
        case "RNA":
            value += half
        case "RTP":
            value += 2 * half - 1
    return value >> amount


def evaluate_fma(format: FloatFormat, a: int, b: int, c: int) -> int:
    sign_mask, infinity = format.sign_mask, format.infinity
    product_sign, addend_sign = (a ^ b) & sign_mask, c & sign_mask
    a, b, c = a & sign_mask - 1, b & sign_mask - 1, c & sign_mask - 1
    if a > infinity or b > infinity or c > infinity:
        return format.nan
    if infinity in (a, b):
        is_invalid = not a or not b or (c == infinity and product_sign != addend_sign)
        return format.nan if is_invalid else product_sign | infinity
    if c == infinity:
        return addend_sign | infinity
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = map(format.decode_magnitude, (a, b, c))
    exponent = min(a_exponent + b_exponent, c_exponent)
    product, addend = a * b << a_exponent + b_exponent - exponent, c << c_exponent - exponent
    total = (-product if product_sign else product) + (-addend if addend_sign else addend)
    if not total:
        return product_sign & addend_sign
    return sign_mask * (total < 0) | format.round_magnitude(abs(total), exponent)


def evaluate_sum(format: FloatFormat, a: int, b: int) -> int:
    return evaluate_fma(format, a, format.one, b)


def evaluate_square_root(format: FloatFormat, a: int) -> int:
    if a >= format.infinity:
        return a if a in (format.infinity, format.sign_mask) else format.nan
    a, exponent = format.decode_magnitude(a)
    scale = 2 * format.fraction_width + 6 + exponent % 2
    root = isqrt(a << scale)
    return format.round_magnitude(2 * root + (root * root != a << scale), (exponent - scale) // 2 - 1)


# The remaining functions ignore the signs of their floating-point operands, and return a magnitude.


def evaluate_product(format: FloatFormat, a: int, b: int) -> int:
    return evaluate_fma(format, a & ~format.sign_mask, b & ~format.sign_mask, 0)


def evaluate_quotient(format: FloatFormat, a: int, b: int) -> int:
    a, b, infinity = a & ~format.sign_mask, b & ~format.sign_mask, format.infinity
    if max(a, b) > infinity or (a == b and a in (0, infinity)):
        return format.nan
    if a == infinity or not b:
        return infinity
    if b == infinity:
        return 0
    (a, a_exponent), (b, b_exponent) = map(format.decode_magnitude, (a, b))
    scale = 2 * format.fraction_width + 4
    quotient, remainder = divmod(a << scale, b)
    return format.round_magnitude(2 * quotient + bool(remainder), a_exponent - b_exponent - scale - 1)


def evaluate_remainder(format: FloatFormat, a: int, b: int) -> int:
    a, b = a & ~format.sign_mask, b & ~format.sign_mask
    if a >= format.infinity or b > format.infinity or not b:
        return format.nan
    if a < b:
        return a
    (a, a_exponent), (b, b_exponent) = map(format.decode_magnitude, (a, b))
    return format.round_magnitude((a << a_exponent - b_exponent) % b, b_exponent)


def evaluate_integral(rounding_mode: str, format: FloatFormat, a: int) -> int:
    if (a := a & ~format.sign_mask) >= format.infinity:
        return a if a == format.infinity else format.nan
    significand, exponent = format.decode_magnitude(a)
    return format.round_magnitude(_shift_right(significand, -exponent, rounding_mode), 0)


def evaluate_conversion(operand_format: FloatFormat, format: FloatFormat, a: int, scale: int = 0) -> int:
    """Return `a` * 2^scale in `format`."""
    if (a := a & ~operand_format.sign_mask) >= operand_format.infinity:
        return format.infinity if a == operand_format.infinity else format.nan
    significand, exponent = operand_format.decode_magnitude(a)
    return format.round_magnitude(significand, exponent + scale)


def format_float(format: FloatFormat, bits: int) -> str:
    """Return the shortest decimal that rounds to `bits`, and the bits, as in `1.5 (0x3e00)`."""
    magnitude, double = bits & ~format.sign_mask, FORMATS["double"]
    if magnitude >= format.infinity:
        text = "inf" if magnitude == format.infinity else "nan" if bits & format.quiet_mask else "snan"
    else:
        significand, exponent = format.decode_magnitude(magnitude)
        text = f"{significand:#x}p{exponent}"
        for precision in range(17) if format.width <= double.width else ():
            value = float(f"{float.fromhex(text):.{precision}e}")
            numerator, denominator = value.as_integer_ratio() if value != float("inf") else (0, 1)
            if format.round_magnitude(numerator, 1 - denominator.bit_length()) == magnitude:
                text = repr(value)
                break
    return f"{'-' * (bits != magnitude)}{text} (0x{bits:0{format.width // 4}x})"
