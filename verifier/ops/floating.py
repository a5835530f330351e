"""The semantics of the floating-point operations: fast-math flags, denormal modes and NaN results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from verifier.ops import float_arithmetic as arithmetic
from verifier.ops import float_bits as bits
from verifier.ops.float_choices import (
    CreateChoice,
    choose_either,
    choose_nan,
    choose_zero_sign,
    convert_payload,
    drop_choices,
    list_payload_sources,
)
from verifier.ops.op import FCMP_PREDICATES, FastMathFlag, StateValue, StrictResult
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, Term

FLUSH_MODE_WIDTH = 2


class FlushMode(IntEnum):
    IEEE = 0
    PRESERVE_SIGN = 1
    POSITIVE_ZERO = 2


_IEEE = t.const(FlushMode.IEEE, FLUSH_MODE_WIDTH)


class DenormalMode(NamedTuple):
    """The `FlushMode` of results, which may be flushed, and that of operands, which must be."""

    output: Term = _IEEE
    input: Term = _IEEE


class FloatContext(NamedTuple):
    """One instruction. A format is None for an integer. `create_choice(width)` returns a fresh variable.

    The operands at `private_nan_indices` are results of operations that propagate NaNs, and have no other use. Nothing
    else observes their payloads, so this instruction chooses directly among their operands' payloads.
    """

    flags: int
    operand_formats: tuple[FloatFormat | None, ...]
    result_format: FloatFormat | None
    result_width: int
    create_choice: CreateChoice
    get_denormal_mode: Callable[[FloatFormat], DenormalMode] = lambda format: DenormalMode()
    private_nan_indices: tuple[int, ...] = ()

    @property
    def format(self) -> FloatFormat:
        """The format of the first operand, or of the result if that operand is an integer."""
        format = self.operand_formats[0] or self.result_format
        assert format
        return format


def build_flag_poison(flags: int, format: FloatFormat, a: Term) -> Term:
    """Return the condition that `nnan` or `ninf` in `flags` excludes the operand or result `a`."""
    a = drop_choices(format, a, ("nan", "zero"))
    is_nan = bits.is_nan(format, a) if flags & FastMathFlag.NNAN else FALSE
    return is_nan | (bits.is_infinite(format, a) if flags & FastMathFlag.NINF else FALSE)


def build_class_poison(class_names: Iterable[str], format: FloatFormat, a: Term) -> Term:
    """Return the condition that `nofpclass(class_names)` excludes `a`."""
    mask = reduce(or_, [bits.CLASS_MASKS[name] for name in class_names])
    return _is_in_classes(format, a, mask)


def _is_in_classes(format: FloatFormat, a: Term, mask: int) -> Term:
    kinds = [kind for kind in ("nan", "zero") if mask & bits.CLASS_MASKS[kind] in (0, bits.CLASS_MASKS[kind])]
    return bits.is_in_classes(format, drop_choices(format, a, kinds), mask)


def _flush_denormal(format: FloatFormat, a: Term, mode: Term) -> Term:
    if mode is _IEEE:
        return a
    zero = t.ite(t.eq(mode, FlushMode.POSITIVE_ZERO), a.coerce_operand(0), a & format.sign_mask)
    return t.ite(d.ne(mode, _IEEE) & bits.is_subnormal(format, a), zero, a)


@dataclass(frozen=True, eq=False)
class FloatOp:
    """A strict operation. `semantics(context, *operands)` is its IEEE 754 result, in which any NaN stands for all.

    An operation that `is_bitwise` preserves payloads and denormals. One that `is_rounded` may have an inexact result.
    One that is not `is_exact` is an uninterpreted function. The sign of a zero operand affects only the sign of a zero
    result, except for the operands at `signed_zero_indices`.
    """

    name: str
    semantics: Callable[..., Term | StrictResult]
    is_bitwise: bool = False
    is_rounded: bool = False
    is_exact: bool = True
    signed_zero_indices: tuple[int, ...] = ()

    @property
    def propagates_nan(self) -> bool:
        """Whether any NaN operand gives a NaN result, which may have that operand's payload unchanged."""
        return self.is_exact and (self.is_rounded or self.name == "fpext" or self.name in _ROUNDING_MODES)

    def apply_semantics(self, context: FloatContext, operands: Sequence[StateValue]) -> StateValue:
        flags, format = context.flags, context.result_format
        values = [
            self._prepare_operand(context, index, operand.bits) for index, operand in enumerate(operands)
        ]
        result = self.semantics(context, *values)
        (value,), poison = ((result,), FALSE) if isinstance(result, Term) else result
        float_operands = []
        for index, (operand_format, operand) in enumerate(
            zip(context.operand_formats, operands, strict=True)
        ):
            poison |= operand.poison
            if operand_format:
                poison |= build_flag_poison(flags, operand_format, operand.bits)
                float_operands.append((index, operand_format, operand.bits))
        if not format:
            return StateValue(value, poison)
        poison |= build_flag_poison(flags, format, value)
        is_arithmetic = bool(float_operands) and not self.is_bitwise
        if is_arithmetic:
            flushed = _flush_denormal(format, value, context.get_denormal_mode(format).output)
            is_mandatory = self.name == "canonicalize"
            value = flushed if is_mandatory else choose_either(format, value, flushed, context.create_choice)
        if flags & FastMathFlag.NSZ:
            value = choose_zero_sign(format, value, context.create_choice)
        if is_arithmetic and not flags & FastMathFlag.NNAN:
            payloads = [
                convert_payload(operand_format, format, source)
                for index, operand_format, operand in float_operands
                for source in (
                    list_payload_sources(operand_format, operand)
                    if self.propagates_nan and index in context.private_nan_indices
                    else (operand,)
                )
            ]
            value = self._choose_nan(format, value, payloads, context.create_choice)
        return StateValue(value, poison)

    def _prepare_operand(self, context: FloatContext, index: int, a: Term) -> Term:
        if not (format := context.operand_formats[index]):
            return a
        has_nsz = context.flags & FastMathFlag.NSZ
        if not self.is_bitwise:
            ignores_zero_sign = has_nsz or not context.result_format
            a = drop_choices(format, a, ("nan", "zero") if ignores_zero_sign else ("nan",))
            a = _flush_denormal(format, a, context.get_denormal_mode(format).input)
        if has_nsz and index in self.signed_zero_indices:
            return choose_zero_sign(format, a, context.create_choice)
        return a

    def _choose_nan(
        self, format: FloatFormat, value: Term, operands: list[Term], create_choice: CreateChoice
    ) -> Term:
        """`minnum` and `maxnum` may return a NaN for a signaling operand. `canonicalize` never returns that."""
        if self.name in ("minnum", "maxnum"):
            is_signaling = d.build_disjunction(bits.is_signaling_nan(format, operand) for operand in operands)
            propagated = t.ite(is_signaling, value.coerce_operand(format.nan), value)
            value = choose_either(format, value, propagated, create_choice)
        if self.name == "canonicalize":
            operands = [t.ite(bits.is_nan(format, a), a | format.quiet_mask, a) for a in operands]
        return choose_nan(format, value, operands, create_choice)


def _in_format(function: Callable[..., Term]) -> Callable[..., Term]:
    return lambda context, *operands: function(context.format, *operands)


def _compare(predicate: str, context: FloatContext, a: Term, b: Term) -> Term:
    """An extension is exact, so extended operands are compared in their own format."""
    format = context.format
    for narrow, _ in filter(None, (arithmetic.match_extension(format, operand) for operand in (a, b))):
        narrow_a, narrow_b = (arithmetic.narrow_exactly(format, operand, narrow) for operand in (a, b))
        if narrow_a is not None and narrow_b is not None:
            return bits.compare(narrow, predicate, narrow_a, narrow_b)
    return bits.compare(format, predicate, a, b)


def _select_extremum(is_maximum: bool, propagates_nan: bool, context: FloatContext, *operands: Term) -> Term:
    def select(a: Term, b: Term) -> Term:
        a, b = sorted((a, b), key=lambda term: term.structural_hash)
        number = t.ite(bits.precedes(a, b), *((b, a) if is_maximum else (a, b)))
        if_a_is_nan, if_b_is_nan = (a, b) if propagates_nan else (b, a)
        is_a_nan, is_b_nan = bits.is_nan(context.format, a), bits.is_nan(context.format, b)
        return t.ite(is_a_nan, if_a_is_nan, t.ite(is_b_nan, if_b_is_nan, number))

    return reduce(select, operands)


def _multiply_add(context: FloatContext, a: Term, b: Term, c: Term) -> Term:
    """Fused or not. The product that is not fused is a result and an operand, for the denormal mode."""
    format = context.format
    mode, product = context.get_denormal_mode(format), arithmetic.multiply(format, a, b)
    product = choose_either(
        format, product, _flush_denormal(format, product, mode.output), context.create_choice
    )
    separate = arithmetic.add(format, _flush_denormal(format, product, mode.input), c)
    return choose_either(
        format, separate, arithmetic.fuse_multiply_add(format, a, b, c), context.create_choice
    )


def _convert_format(context: FloatContext, a: Term) -> Term:
    assert context.result_format
    return arithmetic.convert(context.format, context.result_format, a)


def _convert_to_integer(is_signed: bool, context: FloatContext, a: Term) -> StrictResult:
    format, a = arithmetic.match_extension(context.format, a) or (context.format, a)
    integer, is_in_range = bits.convert_to_integer(format, a, context.result_width, is_signed)
    if a.prim is not P.CONST and (
        matched := arithmetic.match_integer(format, a)
    ):  # A round trip needs no shifts.
        (magnitude, is_exact), sign, width = matched, bits.get_sign(a), context.result_width
        assert isinstance(magnitude.width, int)
        wide = t.zext(magnitude, max(magnitude.width, width) + 1)
        wide = t.ite(sign, -wide, wide)
        extended = (t.sext if is_signed else t.zext)(t.trunc(wide, width), wide.width)
        integer = t.ite(is_exact, t.trunc(wide, width), integer)
        is_in_range = t.ite(is_exact, t.eq(extended, wide), is_in_range)
    return StrictResult((integer,), ~is_in_range)


def _convert_with_saturation(is_signed: bool, context: FloatContext, a: Term) -> Term:
    (integer,), overflows = _convert_to_integer(is_signed, context, a)
    sign, width = bits.get_sign(a), context.result_width
    limit = d.select_signed_limit(sign, width) if is_signed else t.sext(~sign, width)
    return t.ite(bits.is_nan(context.format, a), t.const(0, width), t.ite(overflows, limit, integer))


def _round_to_integer(rounding_mode: str, context: FloatContext, a: Term) -> Term:
    """A result that is out of range is an arbitrary value, and not poison."""
    rounded = arithmetic.round_to_integral(rounding_mode, context.format, a)
    (integer,), overflows = _convert_to_integer(True, context, rounded)
    return (
        integer
        if overflows is FALSE
        else t.ite(overflows, context.create_choice(context.result_width), integer)
    )


def _test_class(context: FloatContext, a: Term, mask: Term) -> Term:
    return _is_in_classes(context.format, a, mask.value)


def _apply_inexact_function(name: str, context: FloatContext, *operands: Term) -> Term:
    """A function of the operands' values: it does not depend on the sign or the payload of a NaN.

    Annex F of C fixes the symmetry of the odd and the even functions, and the results for some constants.
    """
    arguments = [
        t.ite(bits.is_nan(format, a), a.coerce_operand(format.nan), a) if format else a
        for format, a in zip(context.operand_formats, operands, strict=True)
    ]
    one, first, sign = context.format.one, arguments[0], FALSE
    if name in _ODD_FUNCTIONS + _EVEN_FUNCTIONS:
        arguments, sign = (
            [bits.get_magnitude(first)],
            bits.get_sign(first) if name in _ODD_FUNCTIONS else FALSE,
        )
    is_zero, is_one = bits.is_zero(first) is t.TRUE, t.eq(first, one) is t.TRUE
    if is_zero and name in _ODD_FUNCTIONS:
        return first
    if is_one and name in ("acos", "log", "log2", "log10"):
        return first.coerce_operand(0)
    if is_zero and name in (*_EVEN_FUNCTIONS, "exp", "exp2", "exp10"):
        return first.coerce_operand(one)
    result = t.create_application(f"{name} {context.format}", context.result_width, tuple(arguments))
    return result if sign is FALSE else bits.flip_sign(result, sign)


_ODD_FUNCTIONS = ("sin", "tan", "asin", "atan", "sinh", "tanh")
_EVEN_FUNCTIONS = ("cos", "cosh")
_ROUNDING_MODES = frozendict(
    floor="RTN", ceil="RTP", trunc="RTZ", rint="RNE", nearbyint="RNE", roundeven="RNE", round="RNA"
)
_INEXACT_FUNCTIONS = "sin cos tan asin acos atan atan2 sinh cosh tanh pow powi exp exp2 exp10 log log2 log10"

_OPS = [
    FloatOp(
        "copy", lambda context, a: a, is_bitwise=True
    ),  # what the flags of `select`, `phi` and `call` apply to
    FloatOp("fneg", lambda context, a: bits.flip_sign(a), is_bitwise=True),
    FloatOp("fabs", lambda context, a: bits.get_magnitude(a), is_bitwise=True),
    FloatOp(
        "copysign",
        lambda context, a, b: bits.copy_sign(a, bits.get_sign(b)),
        is_bitwise=True,
        signed_zero_indices=(1,),
    ),
    FloatOp("is.fpclass", _test_class, is_bitwise=True),
    FloatOp("canonicalize", lambda context, a: a),
    FloatOp("fadd", _in_format(arithmetic.add), is_rounded=True),
    FloatOp(
        "fsub", lambda context, a, b: arithmetic.add(context.format, a, bits.flip_sign(b)), is_rounded=True
    ),
    FloatOp("fmul", _in_format(arithmetic.multiply), is_rounded=True),
    FloatOp("fdiv", _in_format(arithmetic.divide), is_rounded=True, signed_zero_indices=(1,)),
    FloatOp("frem", _in_format(arithmetic.take_remainder), is_rounded=True),
    FloatOp("fma", _in_format(arithmetic.fuse_multiply_add), is_rounded=True),
    FloatOp("fmuladd", _multiply_add, is_rounded=True),
    FloatOp("sqrt", _in_format(arithmetic.take_square_root), is_rounded=True),
    FloatOp("ldexp", _in_format(arithmetic.scale_by_power_of_two), is_rounded=True),
    FloatOp("fpext", _convert_format),
    FloatOp("fptrunc", _convert_format, is_rounded=True),
    FloatOp("sitofp", _in_format(partial(arithmetic.convert_from_integer, is_signed=True))),
    FloatOp("uitofp", _in_format(partial(arithmetic.convert_from_integer, is_signed=False))),
    FloatOp("fptosi", partial(_convert_to_integer, True)),
    FloatOp("fptoui", partial(_convert_to_integer, False)),
    FloatOp("fptosi.sat", partial(_convert_with_saturation, True)),
    FloatOp("fptoui.sat", partial(_convert_with_saturation, False)),
    *[FloatOp(name, partial(_round_to_integer, "RNE")) for name in ("lrint", "llrint")],
    *[FloatOp(name, partial(_round_to_integer, "RNA")) for name in ("lround", "llround")],
    *[FloatOp(f"fcmp {predicate}", partial(_compare, predicate)) for predicate in FCMP_PREDICATES],
    *[
        FloatOp(name, _in_format(partial(arithmetic.round_to_integral, mode)))
        for name, mode in _ROUNDING_MODES.items()
    ],
    *[
        FloatOp(prefix + suffix, partial(_select_extremum, prefix == "max", suffix == "imum"))
        for prefix in ("min", "max")
        for suffix in ("num", "imum", "imumnum")
    ],
    *[
        FloatOp(
            name,
            partial(_apply_inexact_function, name),
            is_rounded=True,
            is_exact=False,
            signed_zero_indices=(0, 1),
        )
        for name in _INEXACT_FUNCTIONS.split()
    ],
]

#: Keyed by the name of the instruction, or of the intrinsic without `llvm.`.
FLOAT_OPS = frozendict({op.name: op for op in _OPS})
