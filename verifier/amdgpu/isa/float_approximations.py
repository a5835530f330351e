"""Hardware approximations and the steps of division. A proof treats them as uninterpreted functions.

The emulator rounds each approximation correctly, whereas the hardware's result may differ by one ulp.
"""

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from verifier.terms import floats
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FORMATS, FloatFormat
from verifier.terms.term import Term

_PREFIX = "amdgpu"


class _DivisionLimits(NamedTuple):
    scale: int
    max_exponent_difference: int


_DIVISION_LIMITS = frozendict(float=_DivisionLimits(64, 96), double=_DivisionLimits(128, 768))


def _get_exponent(format: FloatFormat, a: int) -> int:
    return (a & ~format.sign_mask) >> format.fraction_width


def _evaluate_reciprocal(format: FloatFormat, a: int) -> int:
    return a & format.sign_mask | floats.evaluate_quotient(format, format.one, a)


def _compute_division_scale(
    format: FloatFormat, a: int, denominator: int, numerator: int
) -> tuple[int, bool]:
    """Returns the exponent to scale `a` by, and whether the quotient is scaled too."""
    limits, exponent = _DIVISION_LIMITS[format.name], _get_exponent(format, denominator)
    if _get_exponent(format, numerator) - exponent >= limits.max_exponent_difference:
        return limits.scale * (a == denominator), True
    if not exponent:
        return limits.scale, False
    is_quotient_subnormal = floats.evaluate_quotient(format, numerator, denominator) < format.min_normal
    if floats.evaluate_quotient(format, format.one, denominator) < format.min_normal:
        return -limits.scale * (a == denominator or not is_quotient_subnormal), is_quotient_subnormal
    if is_quotient_subnormal:
        return limits.scale * (a == numerator), True
    return limits.scale * (
        _get_exponent(format, numerator) <= format.fraction_width + (format.width == 64)
    ), False


def _has_zero(format: FloatFormat, *values: int) -> bool:
    return any(not value & ~format.sign_mask for value in values)


def _evaluate_div_scale(format: FloatFormat, a: int, denominator: int, numerator: int) -> int:
    if _has_zero(format, denominator, numerator):
        return format.nan
    scale, _ = _compute_division_scale(format, a, denominator, numerator)
    return a & format.sign_mask | floats.evaluate_conversion(format, format, a, scale)


def _evaluate_div_scale_flag(format: FloatFormat, a: int, denominator: int, numerator: int) -> int:
    return int(
        not _has_zero(format, denominator, numerator)
        and _compute_division_scale(format, a, denominator, numerator)[1]
    )


def _evaluate_div_fmas(format: FloatFormat, a: int, b: int, c: int, is_scaled: int) -> int:
    """The scaling precedes the rounding. The intermediate format has four times the precision."""
    wide = FloatFormat("wide", format.exponent_width + 3, 4 * format.fraction_width)
    if not is_scaled:
        return floats.evaluate_fma(format, a, b, c)
    operands = [
        wide.sign_mask * (x >= format.sign_mask) | floats.evaluate_conversion(format, wide, x)
        for x in (a, b, c)
    ]
    total, scale = floats.evaluate_fma(wide, *operands), _DIVISION_LIMITS[format.name].scale
    scale = scale if _get_exponent(format, c) > format.bias else -scale
    return format.sign_mask * (total >= wide.sign_mask) | floats.evaluate_conversion(
        wide, format, total, scale
    )


def _evaluate_div_fixup(format: FloatFormat, quotient: int, denominator: int, numerator: int) -> int:
    sign = (denominator ^ numerator) & format.sign_mask
    quotient, denominator, numerator = (x & ~format.sign_mask for x in (quotient, denominator, numerator))
    if not denominator or not numerator or max(denominator, numerator) >= format.infinity:
        return sign | floats.evaluate_quotient(format, numerator, denominator)
    if _get_exponent(format, numerator) - _get_exponent(format, denominator) < format.min_exponent - 1:
        return sign
    return sign | min(quotient, format.infinity)


def _decode_number(format: FloatFormat, a: int) -> float:
    magnitude = floats.evaluate_conversion(format, FORMATS["double"], a)
    return math.copysign(struct.unpack(">d", magnitude.to_bytes(8))[0], -1 if a & format.sign_mask else 1)


def _evaluate_in_double(function: Callable[[float], float], format: FloatFormat, a: int) -> int:
    try:
        result = function(_decode_number(format, a))
    except OverflowError:
        return format.infinity
    except ValueError:
        return format.nan
    encoded = int.from_bytes(struct.pack(">d", result))
    return format.sign_mask * (encoded >> 63) | floats.evaluate_conversion(FORMATS["double"], format, encoded)


def _evaluate_frexp_exponent(format: FloatFormat, a: int) -> int:
    return math.frexp(_decode_number(format, a))[1] % (1 << 32)


def _evaluate_half_toward_zero(format: FloatFormat, a: int) -> int:
    half = FORMATS["half"]
    nearest = floats.evaluate_conversion(format, half, a)
    is_rounded_up = _decode_number(half, nearest) > abs(_decode_number(format, a))
    return half.sign_mask * (a >= format.sign_mask) | nearest - is_rounded_up


def _evaluate_normalized(minimum: int, scale: int, format: FloatFormat, a: int) -> int:
    number = _decode_number(format, a)
    return 0 if math.isnan(number) else round(min(max(number, minimum), 1) * scale) & 0xFFFF


_RESULT_WIDTHS = frozendict(div_scale_flag=1, frexp_exp=32, cvt_rtz=16, cvt_snorm=16, cvt_unorm=16)
_EVALUATORS: frozendict[str, Callable[..., int]] = frozendict(
    rcp=_evaluate_reciprocal,
    sqrt=floats.evaluate_square_root,
    rsq=partial(_evaluate_in_double, lambda x: 1 / math.sqrt(x) if x else math.copysign(math.inf, x)),
    exp=partial(_evaluate_in_double, math.exp2),
    log=partial(_evaluate_in_double, lambda x: math.log2(x) if x else -math.inf),
    sin=partial(_evaluate_in_double, lambda x: math.sin(math.tau * math.fmod(x, 1))),
    cos=partial(_evaluate_in_double, lambda x: math.cos(math.tau * math.fmod(x, 1))),
    frexp_mant=partial(_evaluate_in_double, lambda x: math.frexp(x)[0]),
    frexp_exp=_evaluate_frexp_exponent,
    cvt_rtz=_evaluate_half_toward_zero,
    cvt_snorm=partial(_evaluate_normalized, -1, 0x7FFF),
    cvt_unorm=partial(_evaluate_normalized, 0, 0xFFFF),
    div_scale=_evaluate_div_scale,
    div_scale_flag=_evaluate_div_scale_flag,
    div_fmas=_evaluate_div_fmas,
    div_fixup=_evaluate_div_fixup,
)


def apply_hardware_function(name: str, format: FloatFormat, *operands: Term) -> Term:
    return t.create_application(
        f"{_PREFIX} {name} {format}", _RESULT_WIDTHS.get(name, format.width), operands
    )


def is_hardware_function(term: Term) -> bool:
    return term.prim is P.APPLY and term.name.startswith(_PREFIX)


def evaluate_hardware_functions(root: Term) -> int:
    """Returns the value of `root`, which has no variables."""
    values: dict[Term, Term] = {}
    for term in t.list_subterms([root]):
        if is_hardware_function(term):
            _, name, format_name = term.name.split()
            operands = [operand.value for operand in t.substitute_terms(term.args, values)]
            values[term] = t.const(_EVALUATORS[name](FORMATS[format_name], *operands), term.width)
    (result,) = t.substitute_terms([root], values)
    assert result.prim is P.CONST
    return result.value
