"""Correctly rounded arithmetic, as applications of functions that evaluate exactly and that a solver may abstract.

The constructors move signs out of the applications and apply exact identities, so that equal values are more often
one term. The sign and the payload of a NaN result are unspecified here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from verifier.ops.float_bits import (
    convert_to_integer,
    copy_sign,
    flip_sign,
    get_magnitude,
    get_sign,
    is_zero,
    match_magnitude,
    match_sign_flip,
    xor_signs,
)
from verifier.terms import derived as d
from verifier.terms import floats
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, Term

SIGNED_KINDS = frozenset({"add", "fma", "sqrt"})


@dataclass(frozen=True, eq=False)
class FloatFunction(P.Interpretation):
    """`kind` names the operation, and `format` is that of the result.

    `parameter` is the operand's format for a conversion, and the rounding mode for `integral`. A function with a
    `definition` abbreviates that bit-vector formula.
    """

    kind: str
    format: FloatFormat
    parameter: FloatFormat | str | int = ""
    definition: Callable[..., Term] | None = None

    def __call__(self, *arguments: Term) -> Term:
        return t.create_application(self.name, self.format.width, arguments)


def find_float_function(term: Term) -> FloatFunction | None:
    """Return the function that `term` applies, if that is a `FloatFunction`."""
    function = P.INTERPRETATIONS.get(term.name) if term.prim is P.APPLY else None
    return function if isinstance(function, FloatFunction) else None


def register_function(
    kind: str,
    format: FloatFormat,
    parameter: FloatFormat | str | int,
    evaluate: Callable[..., int],
    definition: Callable[..., Term] | None = None,
) -> FloatFunction:
    name = f"fp.{kind} {format} {parameter}".rstrip()
    function = FloatFunction(name, evaluate, kind in ("add", "mul"), kind, format, parameter, definition)
    P.INTERPRETATIONS[name] = function
    return function


def get_scale_width(format: FloatFormat) -> int:
    """The width of the signed second operand of `ldexp`. Its limits take any number out of range."""
    return max(format.exponent_width, format.fraction_width.bit_length()) + 2


def _evaluate_ldexp(format: FloatFormat, a: int, scale: int) -> int:
    sign_mask = 1 << get_scale_width(format) - 1
    return floats.evaluate_conversion(format, format, a, (scale ^ sign_mask) - sign_mask)


_EVALUATORS: frozendict[str, Callable[..., int]] = frozendict(
    add=floats.evaluate_sum,
    fma=floats.evaluate_fma,
    mul=floats.evaluate_product,
    div=floats.evaluate_quotient,
    rem=floats.evaluate_remainder,
    sqrt=floats.evaluate_square_root,
    integral=floats.evaluate_integral,
    convert=floats.evaluate_conversion,
    ldexp=_evaluate_ldexp,
    unsigned=lambda format, a: format.round_magnitude(a, 0),
)


@cache
def get_function(kind: str, format: FloatFormat, parameter: FloatFormat | str = "", /) -> FloatFunction:
    """All but the `SIGNED_KINDS` ignore the signs of their floating-point operands and return a magnitude."""
    bound_arguments = (parameter, format) if parameter else (format,)
    return register_function(kind, format, parameter, partial(_EVALUATORS[kind], *bound_arguments))


def _apply_to_magnitudes(function: FloatFunction, sign: Term, *operands: Term) -> Term:
    return copy_sign(function(*map(get_magnitude, operands)), sign)


def _match_application(
    a: Term, kind: str, format: FloatFormat
) -> tuple[FloatFunction, tuple[Term, ...]] | None:
    """Return the function and the arguments, if the magnitude of `a` is that of an application of `kind`."""
    application = match_magnitude(get_magnitude(a))
    function = None if application is None else find_float_function(application)
    if application is not None and function and function.kind == kind and function.format is format:
        return function, application.args
    return None


def is_extension(narrow: FloatFormat, wide: FloatFormat) -> bool:
    return narrow.exponent_width <= wide.exponent_width and narrow.fraction_width <= wide.fraction_width


def match_extension(format: FloatFormat, a: Term) -> tuple[FloatFormat, Term] | None:
    """Return the format and the value that `a` is the exact extension of."""
    if matched := _match_application(a, "convert", format):
        narrow = matched[0].parameter
        assert isinstance(narrow, FloatFormat)
        if is_extension(narrow, format):
            return narrow, copy_sign(matched[1][0], get_sign(a))
    return None


def match_integer(format: FloatFormat, a: Term) -> tuple[Term, Term] | None:
    """Return an unsigned integer, and a condition under which the magnitude of `a` is exactly that integer."""
    if a.prim is P.CONST:
        integer, is_in_range = convert_to_integer(format, get_magnitude(a), 64, is_signed=False)
        is_integer = is_in_range & t.eq(get_function("unsigned", format)(integer), get_magnitude(a))
        return None if is_integer is FALSE else (integer, is_integer)
    if matched := _match_application(a, "unsigned", format):
        (integer,) = matched[1]
        return integer, t.eq(t.lshr(integer, min(format.fraction_width, format.bias) + 1), 0)
    return None


def narrow_exactly(format: FloatFormat, a: Term, narrow: FloatFormat) -> Term | None:
    """Return `a` in the format `narrow`, if it is a constant or an extension that this format represents."""
    if a.prim is P.CONST:
        narrowed = convert(format, narrow, a)
        return narrowed if convert(narrow, format, narrowed) is a else None
    extension = match_extension(format, a)
    return (
        convert(extension[0], narrow, extension[1])
        if extension and is_extension(extension[0], narrow)
        else None
    )


def add(format: FloatFormat, a: Term, b: Term) -> Term:
    if a is b:
        return multiply(format, a, a.coerce_operand(format.one + format.min_normal))
    for value, other in ((a, b), (b, a)):
        if t.is_const(other, format.sign_mask):
            return value
        if t.is_const(other, 0):
            return t.ite(is_zero(value), other, value)
    return get_function("add", format)(a, b)


def multiply(format: FloatFormat, a: Term, b: Term) -> Term:
    sign = xor_signs(get_sign(a), get_sign(b))
    for value, other in ((a, b), (b, a)):
        if t.is_const(get_magnitude(other), format.one):
            return copy_sign(value, sign)
    return _apply_to_magnitudes(get_function("mul", format), sign, a, b)


def divide(format: FloatFormat, a: Term, b: Term) -> Term:
    """Division by a power of two is multiplication by its reciprocal, if the format has that."""
    if b.prim is P.CONST and 0 < (magnitude := get_magnitude(b).value) < format.infinity:
        reciprocal = floats.evaluate_quotient(format, format.one, magnitude)
        if format.decode_magnitude(magnitude)[0].bit_count() == 1 and reciprocal < format.infinity:
            return multiply(format, a, flip_sign(b.coerce_operand(reciprocal), get_sign(b)))
    return _apply_to_magnitudes(get_function("div", format), xor_signs(get_sign(a), get_sign(b)), a, b)


def take_remainder(format: FloatFormat, a: Term, b: Term) -> Term:
    return _apply_to_magnitudes(get_function("rem", format), get_sign(a), a, b)


def fuse_multiply_add(format: FloatFormat, a: Term, b: Term, c: Term) -> Term:
    """A product by 0 or 1 is exact, and adding -0.0 changes nothing."""
    magnitudes = sorted(map(get_magnitude, (a, b)), key=lambda term: term.structural_hash)
    has_exact_factor = any(t.is_const(term, 0) or t.is_const(term, format.one) for term in magnitudes)
    if has_exact_factor or t.is_const(c, format.sign_mask):
        return add(format, multiply(format, a, b), c)
    if t.is_const(c, 0):  # A product that underflows keeps its sign.
        product = multiply(format, a, b)
        return t.ite(is_zero(product) & (is_zero(a) | is_zero(b)), c, product)
    first = flip_sign(magnitudes[0], xor_signs(get_sign(a), get_sign(b)))
    return get_function("fma", format)(first, magnitudes[1], c)


def take_square_root(format: FloatFormat, a: Term) -> Term:
    return get_function("sqrt", format)(a)


def round_to_integral(rounding_mode: str, format: FloatFormat, a: Term) -> Term:
    """`rounding_mode` is a name from SMT-LIB."""
    if extension := match_extension(format, a):
        narrow, value = extension
        return convert(narrow, format, round_to_integral(rounding_mode, narrow, value))
    if _match_application(a, "unsigned", format) or _match_application(a, "integral", format):
        return a

    def round_magnitude(mode: str) -> Term:
        return get_function("integral", format, mode)(get_magnitude(a))

    if rounding_mode in ("RTP", "RTN"):
        is_toward_zero = get_sign(a) if rounding_mode == "RTP" else ~get_sign(a)
        return copy_sign(t.ite(is_toward_zero, round_magnitude("RTZ"), round_magnitude("RTP")), get_sign(a))
    return copy_sign(round_magnitude(rounding_mode), get_sign(a))


def scale_by_power_of_two(format: FloatFormat, a: Term, exponent: Term) -> Term:
    """Return `ldexp(a, exponent)` for a signed integer `exponent` of any width."""
    assert isinstance(exponent.width, int)
    width = get_scale_width(format)
    exponent = t.sext(exponent, max(width, exponent.width))
    limit = exponent.coerce_operand((1 << width - 1) - 1)
    scale = t.trunc(d.smax(d.smin(exponent, limit), ~limit), width)
    if (value := t.get_signed_value(scale)) is not None and format.min_exponent <= value <= format.bias:
        return multiply(format, a, a.coerce_operand(format.round_magnitude(1, value)))
    return copy_sign(get_function("ldexp", format)(get_magnitude(a), scale), get_sign(a))


def _narrow_operation(wide: FloatFormat, format: FloatFormat, a: Term) -> Term | None:
    """Return `a` in `format`, if `a` is one operation on numbers of that format.

    Rounding twice equals rounding once if `wide` has 2p + 2 bits of precision (Figueroa, 1995). A wider exponent
    keeps every result that matters out of its subnormal range.
    """
    if wide.fraction_width < 2 * format.fraction_width + 3 or wide.exponent_width < format.exponent_width + 2:
        return None
    for kind in ("add", "mul", "div", "rem", "sqrt"):
        if matched := _match_application(a, kind, wide):
            operands = [narrow_exactly(wide, operand, format) for operand in matched[1]]
            if all(operand is not None for operand in operands):
                constructors: dict[str, Callable[..., Term]] = {
                    "add": add,
                    "mul": multiply,
                    "div": divide,
                    "rem": take_remainder,
                    "sqrt": take_square_root,
                }
                narrowed = constructors[kind](format, *operands)
                if kind not in SIGNED_KINDS:
                    return copy_sign(narrowed, get_sign(a))
                base, is_flipped = match_sign_flip(a) or (a, FALSE)
                if base.prim is P.APPLY:
                    return flip_sign(narrowed, is_flipped)
    return None


def convert(operand_format: FloatFormat, format: FloatFormat, a: Term) -> Term:
    if operand_format is format:
        return a
    if extension := match_extension(operand_format, a):
        return convert(extension[0], format, extension[1])
    if (narrowed := _narrow_operation(operand_format, format, a)) is not None:
        return narrowed
    return _apply_to_magnitudes(get_function("convert", format, operand_format), get_sign(a), a)


def convert_from_integer(format: FloatFormat, a: Term, is_signed: bool) -> Term:
    """The operand is extended to a multiple of 64 bits, so that conversions of different widths are comparable."""
    while a.prim is P.ZEXT or (a.prim is P.SEXT and is_signed):
        a, is_signed = a.args[0], a.prim is P.SEXT
    assert isinstance(a.width, int)
    magnitude = t.zext(d.abs_(a) if is_signed else a, -(-a.width // 64) * 64)
    return copy_sign(get_function("unsigned", format)(magnitude), d.is_negative(a) if is_signed else FALSE)
