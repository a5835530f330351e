"""Facts about floating-point functions, for proofs in which those functions are uninterpreted.

Each lemma holds in every format. The tests prove it with Z3's floating-point theory.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from verifier.ops.float_arithmetic import (
    SIGNED_KINDS,
    FloatFunction,
    get_function,
    is_extension,
    match_integer,
)
from verifier.ops.float_bits import (
    flip_sign,
    get_magnitude,
    get_sign,
    is_finite,
    is_infinite,
    is_nan,
    is_zero,
)
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

#: The condition for a NaN result, and facts that hold of every other result.
type _Lemmas = tuple[Term, list[Term]]


def _implies(premise: Term, conclusion: Term) -> Term:
    return ~premise | conclusion


def _is_invalid_product(format: FloatFormat, a: Term, b: Term) -> Term:
    is_indeterminate = is_zero(a) & is_infinite(format, b) | is_infinite(format, a) & is_zero(b)
    return is_nan(format, a) | is_nan(format, b) | is_indeterminate


def _describe_sum(function: FloatFunction, result: Term, a: Term, b: Term) -> _Lemmas:
    format, cancels, has_equal_signs = function.format, t.eq(a, flip_sign(b)), t.eq(get_sign(a), get_sign(b))
    facts = [_implies(cancels, t.eq(result, 0))]
    for x, y in ((a, b), (b, a)):
        is_larger = d.ule(get_magnitude(y), get_magnitude(x)) & ~cancels
        facts += [
            _implies(is_larger, t.eq(get_sign(result), get_sign(x)) & t.eq(is_zero(result), is_zero(x))),
            _implies(is_larger & (is_zero(y) | is_infinite(format, x)), t.eq(result, x)),
            _implies(has_equal_signs, d.ule(get_magnitude(x), get_magnitude(result))),
            _implies(is_larger & ~has_equal_signs, d.ule(get_magnitude(result), get_magnitude(x))),
        ]
    return is_nan(format, a) | is_nan(format, b) | cancels & is_infinite(format, a), facts


def _describe_product(function: FloatFunction, result: Term, a: Term, b: Term) -> _Lemmas:
    format, one, facts = function.format, result.coerce_operand(function.format.one), []
    for x, y in ((get_magnitude(a), get_magnitude(b)), (get_magnitude(b), get_magnitude(a))):
        facts += [
            _implies(is_zero(x) | is_infinite(format, x), t.eq(result, x)),
            _implies(d.ule(y, one), d.ule(result, x)),
            _implies(d.ule(one, y), d.ule(x, result)),
        ]
    return _is_invalid_product(format, a, b), facts


def _describe_quotient(function: FloatFunction, result: Term, a: Term, b: Term) -> _Lemmas:
    format, one, a, b = (
        function.format,
        result.coerce_operand(function.format.one),
        *map(get_magnitude, (a, b)),
    )
    is_invalid = is_nan(format, a) | is_nan(format, b) | t.eq(a, b) & (is_zero(a) | is_infinite(format, a))
    return is_invalid, [
        _implies(is_zero(a) | is_infinite(format, b), is_zero(result)),
        _implies(is_infinite(format, a) | is_zero(b), is_infinite(format, result)),
        _implies(d.ule(b, one), d.ule(a, result)),
        _implies(d.ule(one, b), d.ule(result, a)),
        _implies(d.ule(a, b), d.ule(result, one)),
        _implies(d.ule(b, a), d.ule(one, result)),
        _implies(is_finite(format, b) & d.ule(one, a), ~is_zero(result)),
    ]


def _describe_remainder(function: FloatFunction, result: Term, a: Term, b: Term) -> _Lemmas:
    format, a, b = function.format, get_magnitude(a), get_magnitude(b)
    return ~is_finite(format, a) | is_nan(format, b) | is_zero(b), [
        t.ult(result, b) & d.ule(result, a),
        _implies(t.ult(a, b), t.eq(result, a)),
        _implies(t.eq(a, b), is_zero(result)),
    ]


def _describe_fma(function: FloatFunction, result: Term, a: Term, b: Term, c: Term) -> _Lemmas:
    format, sign = function.format, get_sign(a) ^ get_sign(b)
    is_product_infinite, has_equal_signs = (
        is_infinite(format, a) | is_infinite(format, b),
        t.eq(sign, get_sign(c)),
    )
    cancels = is_product_infinite & is_infinite(format, c) & ~has_equal_signs
    return _is_invalid_product(format, a, b) | is_nan(format, c) | cancels, [
        _implies(has_equal_signs | is_product_infinite, t.eq(get_sign(result), sign)),
        _implies(is_product_infinite, is_infinite(format, result)),
        _implies(is_infinite(format, c) | (is_zero(a) | is_zero(b)) & ~is_zero(c), t.eq(result, c)),
    ]


def _describe_square_root(function: FloatFunction, result: Term, a: Term) -> _Lemmas:
    format, one = function.format, result.coerce_operand(function.format.one)
    return is_nan(format, a) | get_sign(a) & ~is_zero(a), [
        t.ite(
            is_zero(a) | is_infinite(format, a),
            t.eq(result, a),
            t.ult(result, format.infinity) & t.ite(t.ult(a, one), d.ule(a, result), d.ule(one, result)),
        ),
    ]


def _describe_integral(function: FloatFunction, result: Term, a: Term) -> _Lemmas:
    format, a = function.format, get_magnitude(a)
    is_large = ~t.ult(a, format.round_magnitude(1, format.fraction_width))
    return is_nan(format, a), [
        t.ite(is_zero(a) | is_large, t.eq(result, a), is_finite(format, result)),
        is_zero(result) & t.ult(a, format.one) | ~t.ult(result, format.one),
    ]


def _describe_conversion(function: FloatFunction, result: Term, a: Term) -> _Lemmas:
    format, source = function.format, function.parameter
    assert isinstance(source, FloatFormat)
    relate = t.eq if is_extension(source, format) else _implies
    return is_nan(source, a), [
        relate(is_zero(a), is_zero(result)),
        relate(is_infinite(source, a), is_infinite(format, result)),
    ]


def _describe_ldexp(function: FloatFunction, result: Term, a: Term, scale: Term) -> _Lemmas:
    format, a = function.format, get_magnitude(a)
    return is_nan(format, a), [
        _implies(is_zero(a) | is_infinite(format, a), t.eq(result, a)),
        _implies(d.sle(scale, 0), d.ule(result, a)),
        _implies(~d.is_negative(scale), d.ule(a, result)),
    ]


def _describe_unsigned(function: FloatFunction, result: Term, a: Term) -> _Lemmas:
    assert isinstance(a.width, int)
    format = function.format
    return t.FALSE, [
        t.ite(t.eq(a, 0), is_zero(result), ~t.ult(result, format.one)),
        _implies(t.eq(a, 1), t.eq(result, format.one)),
        _implies(t.eq(t.lshr(a, min(format.bias, a.width)), 0), is_finite(format, result)),
    ]


_DESCRIPTIONS: frozendict[str, Callable[..., _Lemmas]] = frozendict(
    add=_describe_sum,
    mul=_describe_product,
    div=_describe_quotient,
    rem=_describe_remainder,
    fma=_describe_fma,
    sqrt=_describe_square_root,
    integral=_describe_integral,
    convert=_describe_conversion,
    ldexp=_describe_ldexp,
    unsigned=_describe_unsigned,
)


def build_value_lemma(function: FloatFunction, result: Term, arguments: Sequence[Term]) -> Term:
    """Return a fact about `result`, the value of `function` at `arguments`."""
    is_invalid, facts = _DESCRIPTIONS[function.kind](function, result, *arguments)
    facts.append(~is_nan(function.format, result))
    if function.kind not in SIGNED_KINDS:
        facts.append(~get_sign(result))
    return t.ite(is_invalid, t.eq(result, function.format.nan), d.build_conjunction(facts))


def _build_order_lemma(function: FloatFunction, result: Term, a: Term, other: Term, b: Term) -> Term:
    """A conversion or a rounding is increasing, and an extension strictly so."""
    source = function.parameter
    if function.kind != "unsigned":
        a, b = get_magnitude(a), get_magnitude(b)
    lemma = t.ite(t.ult(a, b), d.ule(result, other), d.ule(other, result))
    if isinstance(source, FloatFormat) and is_extension(source, function.format):
        lemma &= _implies(t.eq(result, other), t.eq(a, b) | is_nan(source, a))
    return lemma


def iterate_congruence_lemmas(
    function: FloatFunction,
    result: Term,
    arguments: Sequence[Term],
    other: Term,
    other_arguments: Sequence[Term],
) -> Iterator[Term]:
    """Yield facts about two values of `function`: congruence, commutativity, order and sign symmetry."""

    def are_equal(*candidates: Term) -> Term:
        return d.build_conjunction(map(t.eq, candidates, other_arguments))

    is_same, is_negated = are_equal(*arguments), t.FALSE
    if function.is_commutative:
        is_same |= are_equal(*arguments[::-1])
    if function.kind == "add":
        a, b = map(flip_sign, arguments)
        is_negated = are_equal(a, b) | are_equal(b, a)
    elif function.kind == "fma":
        a, b, c = arguments
        commuted = flip_sign(get_magnitude(b), get_sign(a) ^ get_sign(b)), get_magnitude(a)
        is_same |= are_equal(*commuted, c)
        is_negated = are_equal(flip_sign(a), b, flip_sign(c))
    yield _implies(is_same, t.eq(result, other))
    if function.kind in ("convert", "integral", "unsigned"):
        yield _build_order_lemma(function, result, arguments[0], other, other_arguments[0])
    is_unsigned = is_zero(result) | is_nan(function.format, result)
    yield _implies(
        is_negated,
        t.ite(is_unsigned, t.eq(get_magnitude(result), get_magnitude(other)), t.eq(flip_sign(result), other)),
    )


def _find_increasing_operand(function: FloatFunction, arguments: Sequence[Term]) -> int | None:
    """Return the index of the only variable operand, if the result's bits never decrease as its magnitude's grow."""
    indices = [index for index, argument in enumerate(arguments) if argument.prim is not P.CONST]
    if (
        len(indices) != 1
        or function.kind in (*SIGNED_KINDS, "rem")
        or (indices != [0] and function.kind != "mul")
    ):
        return None
    if function.kind in ("mul", "div"):
        return (
            indices[0]
            if 0 < get_magnitude(arguments[1 - indices[0]]).value < function.format.infinity
            else None
        )
    return 0


def iterate_threshold_lemmas(
    function: FloatFunction, result: Term, arguments: Sequence[Term], bounds: Iterable[int]
) -> Iterator[Term]:
    """Yield, for an increasing function, the exact range of operands whose result is less than each of `bounds`."""
    if (index := _find_increasing_operand(function, arguments)) is None:
        return
    operand, values = arguments[index], [argument.value for argument in arguments]
    assert isinstance(operand.width, int)
    is_integer = function.kind == "unsigned"
    operand, limit = (
        (operand, 1 << operand.width) if is_integer else (get_magnitude(operand), 1 << operand.width - 1)
    )
    for bound in bounds:
        low, high = 0, limit  # `bisect` takes only machine-sized indices.
        while low < high:
            values[index] = middle = (low + high) // 2
            low, high = (middle + 1, high) if function.evaluate(*values) < bound else (low, middle)
        yield t.eq(t.ult(result, bound), t.ult(operand, low) if low < limit else t.TRUE)


def build_integer_lemma(function: FloatFunction, result: Term, arguments: Sequence[Term]) -> Term:
    """Return that a sum, a product or a conversion of exact integers is the conversion of the integer result.

    The lemma has a new application.
    """
    format = function.format
    operand_format = function.parameter if isinstance(function.parameter, FloatFormat) else format
    if function.kind not in ("add", "mul", "convert"):
        return t.TRUE
    matches = list(filter(None, (match_integer(operand_format, argument) for argument in arguments)))
    if len(matches) < len(arguments) or any(integer.width != 64 for integer, _ in matches):
        return t.TRUE
    integers, is_exact = (
        [integer for integer, _ in matches],
        d.build_conjunction(exact for _, exact in matches),
    )
    convert = get_function("unsigned", format)
    if function.kind == "convert":
        return _implies(is_exact, t.eq(result, convert(*integers)))
    if function.kind == "mul":
        is_exact &= t.eq(t.lshr(integers[0] | integers[1], 32), 0)
        return _implies(is_exact, t.eq(result, convert(integers[0] * integers[1])))
    is_exact &= t.eq(t.lshr(integers[0] | integers[1], 62), 0)
    a, b = (
        t.ite(get_sign(argument), -integer, integer)
        for argument, integer in zip(arguments, integers, strict=True)
    )
    return _implies(
        is_exact,
        t.eq(get_magnitude(result), convert(d.abs_(a + b)))
        & _implies(d.ne(a + b, 0), t.eq(get_sign(result), d.is_negative(a + b))),
    )
