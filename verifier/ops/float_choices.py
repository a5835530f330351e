"""The nondeterminism of floating-point results: NaN payloads, the sign of a zero, and a choice of two values.

Each is an application whose arguments are the value, the choice variable, and possibly more. It stays recognizable
after substitution, so a consumer that ignores the choice can drop it, and a prover can guess it.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from verifier.ops.float_arithmetic import FloatFunction, find_float_function, register_function
from verifier.ops.float_bits import (
    MAX_SEARCH_DEPTH,
    copy_sign,
    flip_sign,
    get_magnitude,
    is_nan,
    is_zero,
    match_magnitude,
    match_sign_flip,
)
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, Term

type CreateChoice = Callable[[int], Term]

CHOICE_KINDS = frozenset({"nan", "zero", "either"})
_TARGET_PAYLOAD_WIDTH = 6
#: The leading bits of one more quiet payload that the target machine may produce. With zero, there is none.
TARGET_PAYLOAD = t.var("target-specific NaN payload", _TARGET_PAYLOAD_WIDTH)


def _define_function(
    kind: str,
    format: FloatFormat,
    parameter: FloatFormat | int,
    widths: list[int],
    definition: Callable[..., Term],
) -> FloatFunction:
    @cache
    def compile_definition() -> Callable[..., tuple[int, ...]]:
        variables = [t.var(f"operand {index}", width) for index, width in enumerate(widths)]
        return compile_terms([definition(*variables)], variables)

    return register_function(
        kind, format, parameter, lambda *values: compile_definition()(*values)[0], definition
    )


def _define_nan(
    format: FloatFormat, value: Term, choice: Term, target_payload: Term, *operands: Term
) -> Term:
    """A NaN has the sign of `choice`. It has its payload if that is allowed, and otherwise the preferred one."""
    fraction_mask, quiet_mask = format.min_normal - 1, format.quiet_mask
    payload = get_magnitude(choice) & fraction_mask
    shift = format.fraction_width - 1 - _TARGET_PAYLOAD_WIDTH
    is_allowed = t.eq(payload, t.shl(t.zext(target_payload, format.width), shift) | quiet_mask)
    for operand in operands:
        propagated = operand & fraction_mask
        is_allowed |= is_nan(format, operand) & t.eq(payload, propagated | payload & quiet_mask)
    nan = (
        choice & format.sign_mask
        | format.infinity
        | t.ite(is_allowed, payload, value.coerce_operand(quiet_mask))
    )
    return t.ite(is_nan(format, value), nan, value)


def _define_payload(operand_format: FloatFormat, format: FloatFormat, a: Term) -> Term:
    """The leading bits of the payload of `a`, as a NaN of `format`. Without any, the result is not a NaN."""
    width, shift = (
        max(format.width, operand_format.width),
        format.fraction_width - operand_format.fraction_width,
    )
    payload = t.zext(a & operand_format.min_normal - 1, width)
    payload = t.trunc(t.shl(payload, shift) if shift > 0 else t.lshr(payload, -shift), format.width)
    return t.ite(is_nan(operand_format, a), payload | format.infinity, payload.coerce_operand(0))


@cache
def _get_nan_function(format: FloatFormat, operand_count: int) -> FloatFunction:
    widths = [format.width, format.width, _TARGET_PAYLOAD_WIDTH, *[format.width] * operand_count]
    return _define_function("nan", format, operand_count, widths, partial(_define_nan, format))


@cache
def _get_payload_function(operand_format: FloatFormat, format: FloatFormat) -> FloatFunction:
    definition = partial(_define_payload, operand_format, format)
    return _define_function("payload", format, operand_format, [operand_format.width], definition)


@cache
def _get_zero_function(format: FloatFormat) -> FloatFunction:
    return _define_function(
        "zero", format, 0, [format.width, 1], lambda a, sign: t.ite(is_zero(a), copy_sign(a, sign), a)
    )


@cache
def _get_either_function(format: FloatFormat) -> FloatFunction:
    widths = [format.width, 1, format.width]
    return _define_function("either", format, 0, widths, lambda a, choice, b: t.ite(choice, b, a))


def convert_payload(operand_format: FloatFormat, format: FloatFormat, a: Term) -> Term:
    """Return a value of `format` with the payload of `a`. It is not a NaN if `a` is not."""
    if operand_format is format:
        return a
    inner = match_magnitude(get_magnitude(a))
    if inner is not None and (function := find_float_function(inner)) and function.kind == "payload":
        original = function.parameter
        assert isinstance(original, FloatFormat)
        if function.format is operand_format and original.fraction_width <= operand_format.fraction_width:
            return convert_payload(original, format, inner.args[0])
    return _get_payload_function(operand_format, format)(get_magnitude(a))


def list_payload_sources(format: FloatFormat, a: Term) -> tuple[Term, ...]:
    """Return the operands that `a` chooses its payload from, or else `a`."""
    inner = match_magnitude(get_magnitude(a))
    function = None if inner is None else find_float_function(inner)
    is_choice = function and function.kind == "nan" and function.format is format
    return inner.args[3:] if inner is not None and is_choice else (a,)


def _is_converted_integer(a: Term) -> bool:
    """Return whether `a` is an integer that was converted, possibly through other formats. It is then not a NaN."""
    inner = match_magnitude(magnitude := get_magnitude(a))
    inner = magnitude if inner is None else inner
    if not (function := find_float_function(inner)):
        return False
    return function.kind == "unsigned" or (
        function.kind == "convert" and _is_converted_integer(inner.args[0])
    )


def choose_nan(
    format: FloatFormat, value: Term, operands: Sequence[Term], create_choice: CreateChoice
) -> Term:
    """Return `value`, or if that is a NaN, any NaN that an operation on `operands` may return."""
    if is_nan(format, value) is FALSE or _is_converted_integer(value):
        return value
    sources = {get_magnitude(operand) for operand in operands if is_nan(format, operand) is not FALSE}
    return _get_nan_function(format, len(sources))(
        value,
        create_choice(format.width),
        TARGET_PAYLOAD,
        *sorted(sources, key=lambda term: term.structural_hash),
    )


def choose_zero_sign(format: FloatFormat, value: Term, create_choice: CreateChoice) -> Term:
    return value if is_zero(value) is FALSE else _get_zero_function(format)(value, create_choice(1))


def choose_either(format: FloatFormat, a: Term, b: Term, create_choice: CreateChoice) -> Term:
    return a if a is b else _get_either_function(format)(a, create_choice(1), b)


def drop_choices(format: FloatFormat, a: Term, kinds: Sequence[str], depth: int = MAX_SEARCH_DEPTH) -> Term:
    """Return `a` without its outermost choices of `kinds`.

    The result equals `a`, unless both are NaNs and `kinds` has `nan`, or both are zeros and it has `zero`.
    """
    if not depth:
        return a
    if function := find_float_function(a):
        is_dropped = function.kind in kinds and function.format is format
        return drop_choices(format, a.args[0], kinds, depth) if is_dropped else a
    if flip := match_sign_flip(a):
        return flip_sign(drop_choices(format, flip[0], kinds, depth - 1), flip[1])
    if (operand := match_magnitude(a)) is not None:
        return get_magnitude(drop_choices(format, operand, kinds, depth - 1))
    if a.prim is P.ITE:
        return t.ite(a.args[0], *[drop_choices(format, arm, kinds, depth - 1) for arm in a.args[1:]])
    return a


def find_choice(term: Term) -> Term | None:
    function = find_float_function(term)
    return term.args[1] if function and function.kind in CHOICE_KINDS else None


def is_same_number(format: FloatFormat, a: Term, b: Term) -> Term:
    """Return the condition that `a` and `b` have the same bits, or are both NaNs."""
    return d.build_disjunction([t.eq(a, b), is_nan(format, a) & is_nan(format, b)])
