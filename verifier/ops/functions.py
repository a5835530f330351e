"""The operators, functions and predicates of preconditions and constant expressions."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from verifier.ops.integer import ICMP_PREDICATES, OPS
from verifier.ops.op import InstructionContext, SignatureType, StateValue, parse_signature
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term
from verifier.terms.widths import WidthRelation


class FunctionKind(Enum):
    EXACT = auto()  # `semantics(*arguments)` is the result
    CAST = auto()  # `semantics(*arguments, width)` is the result
    COUNT = auto()  # `semantics(argument)` is a number, converted to the type that the context requires
    PREDICATE = auto()  # exact on constants; on other values, a conservative analysis: false implies nothing
    ESTIMATE = auto()  # `semantics(argument)` on constants; else any result that `result_constraint` allows
    CONTEXT_QUERY = auto()  # queries the IR or the target, not a run-time value
    LOGIC = auto()  # !, && and ||, evaluated left to right


class PartialResult(NamedTuple):
    """The result `bits` of a partial function. Where `is_defined` is false, the rule does not apply."""

    bits: Term
    is_defined: Term = TRUE


#: The signature types of a Boolean, and of an identifier such as an opcode or a CPU name.
BOOLEAN_TYPE, IDENTIFIER_TYPE = "truth", "word"


@dataclass(frozen=True, eq=False, slots=True)
class BuiltinFunction:
    """A built-in function. If `is_variadic` is set, the last parameter may be repeated.

    The first argument of a function that `is_constructor` is the width of its result, and may be omitted.
    """

    name: str
    parameter_types: tuple[SignatureType, ...]
    result_type: SignatureType
    kind: FunctionKind
    semantics: Callable[..., Any] | None = None
    result_constraint: Callable[[Term, Term], Term] | None = None
    constraints: tuple[tuple[SignatureType, WidthRelation, SignatureType], ...] = ()
    is_variadic: bool = False
    is_constructor: bool = False

    def __repr__(self) -> str:
        return self.name


FUNCTIONS: dict[str, BuiltinFunction] = {}
#: The functions of `verifier.ops.float_functions` that are also opcodes.
FLOAT_OPCODE_FUNCTIONS = frozenset(
    {"fabs", "copysign", "fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui", "bitcast"}
)
#: The functions that their arguments tell apart from an opcode or a predicate of the same name. For the other
#: functions a space before `(` does, so it is part of the digest of a rule.
SPACE_INSENSITIVE_FUNCTIONS = frozenset(
    {
        "add",
        "sub",
        "mul",
        "and",
        "or",
        "xor",
        "select",
        "bswap",
        "fshl",
        "fshr",
        "abdu",
        "abds",
        "mulhu",
        "mulhs",
    }
    | {f"{sign}{name}{dot}sat" for sign in "us" for name in ("add", "sub", "shl") for dot in "._"}
    | {"clmul", "rotl", "rotr", "ucmp", "scmp", *ICMP_PREDICATES}
)
#: The context queries that exclude poison, and those that exclude undef. No other gives a proof an assumption.
NOT_POISON_QUERIES = ("isGuaranteedNotToBePoison", "isGuaranteedNotToBeUndefOrPoison")
NOT_UNDEF_QUERIES = ("isGuaranteedNotToBeUndef", "isGuaranteedNotToBeUndefOrPoison")
#: The functions that read only the type of their argument.
TYPE_QUERIES = ("width", "fpMantissaWidth")


def _define_function(
    names: str,
    signature_text: str,
    kind: FunctionKind,
    semantics: Callable[..., Any] | None = None,
    **fields: Any,
) -> None:
    """Register one function under each of the space-separated `names`. The first name is canonical."""
    parameters, (result,) = parse_signature(signature_text)
    function = BuiltinFunction(names.split()[0], parameters, result, kind, semantics, **fields)
    FUNCTIONS.update(dict.fromkeys(names.split(), function))


def _make_division_semantics(
    divide: Callable[[Term, Term], Term], is_signed: bool
) -> Callable[[Term, Term], PartialResult]:
    def build_result(a: Term, b: Term) -> PartialResult:
        is_defined = d.ne(b, 0)
        if is_signed:
            is_defined &= ~(t.eq(a, t.signbit(a.width)) & t.eq(b, -1))
        return PartialResult(divide(a, b), is_defined)

    return build_result


def _make_shift_semantics(shift: Callable[[Term, Term], Term]) -> Callable[[Term, Term], PartialResult]:
    return lambda a, b: PartialResult(shift(a, b), ~d.is_oversized_shift(b))


def _count_sign_bits(a: Term) -> Term:
    return t.ctlz(t.ite(d.is_negative(a), ~a, a))


def _is_power_of_two(a: Term) -> Term:
    return d.ne(a, 0) & d.has_at_most_one_bit(a)


def _is_mask(a: Term) -> Term:
    return d.ne(a, 0) & d.has_at_most_one_bit(a + 1)


def _build_byte_mask(a: Term) -> Term:
    """Return a mask with 0xff in each byte that is nonzero in `a`."""
    return d.concat(*[t.sext(d.ne(d.extract(a, offset, 8), 0), 8) for offset in range(0, 32, 8)])


def _count_active_bits(a: Term) -> Term:
    return t.build_width_term(a.width) - t.ctlz(a)


def _compute_log2(a: Term) -> Term:
    return t.build_width_term(a.width) - 1 - t.ctlz(a)


def _compute_lcm(a: Term, b: Term) -> PartialResult:
    quotient = t.udiv(a, t.gcd(a, b))
    return PartialResult(quotient * b, ~t.umulo(quotient, b))


def _make_opcode_semantics(opcode: str) -> Callable[..., PartialResult]:
    """Return the semantics of `opcode` on constants. The result is undefined where the instruction's is poison."""

    def build_result(*arguments: Term) -> PartialResult:
        context = InstructionContext(0, (arguments[0].width,))
        (value,), _ = OPS[opcode].apply_semantics(context, [StateValue(bits) for bits in arguments])
        return PartialResult(value.bits, ~value.poison)

    return build_result


_BINARY_FUNCTIONS: frozendict[str, Callable[[Term, Term], Term | PartialResult]] = frozendict(
    {
        "+ add": t.add,
        "- sub": t.sub,
        "* mul": t.mul,
        "& and": t.and_,
        "| or": t.or_,
        "^ xor": t.xor,
        "/ sdiv": _make_division_semantics(t.sdiv, True),
        "% srem": _make_division_semantics(t.srem, True),
        "/u udiv": _make_division_semantics(t.udiv, False),
        "%u urem": _make_division_semantics(t.urem, False),
        "<< shl": _make_shift_semantics(t.shl),
        ">> ashr": _make_shift_semantics(t.ashr),
        "u>> lshr": _make_shift_semantics(t.lshr),
        "max smax": d.smax,
        "min smin": d.smin,
        "umax": d.umax,
        "umin": d.umin,
        "umulh mulhu": t.umulh,
        "smulh mulhs": t.smulh,
        "gcd GreatestCommonDivisor": t.gcd,
        "lcm": _compute_lcm,
        "clmul": t.clmul,
        "avgFloorU": lambda a, b: (a & b) + t.lshr(a ^ b, 1),
        "avgFloorS": lambda a, b: (a & b) + t.ashr(a ^ b, 1),
        "avgCeilU": lambda a, b: (a | b) - t.lshr(a ^ b, 1),
        "avgCeilS": lambda a, b: (a | b) - t.ashr(a ^ b, 1),
        "umul_sat": lambda a, b: t.ite(t.umulo(a, b), a.coerce_operand(-1), a * b),
        "smul_sat": lambda a, b: t.ite(
            t.smulo(a, b), d.select_signed_limit(d.is_negative(a ^ b), a.width), a * b
        ),
        "abdu": _make_opcode_semantics("abdu"),
        "abds": _make_opcode_semantics("abds"),
        "rotl": lambda a, amount: _make_opcode_semantics("fshl")(a, a, amount),
        "rotr": lambda a, amount: _make_opcode_semantics("fshr")(a, a, amount),
        **{
            f"{name}_sat {name}.sat": _make_opcode_semantics(f"{name}.sat")
            for name in ("uadd", "sadd", "usub", "ssub", "ushl", "sshl")
        },
    }
)
for _names, _semantics in _BINARY_FUNCTIONS.items():
    _define_function(_names, "T T -> T", FunctionKind.EXACT, _semantics)

_define_function("~", "T -> T", FunctionKind.EXACT, t.not_)
_define_function("neg", "T -> T", FunctionKind.EXACT, lambda a: -a)
_define_function("abs", "T -> T", FunctionKind.EXACT, d.abs_)
_define_function("bitreverse reverseBits", "T -> T", FunctionKind.EXACT, t.bitreverse)
_define_function(
    "bswap byteSwap", "T -> T", FunctionKind.EXACT, t.bswap, constraints=OPS["bswap"].constraints
)
_define_function("sqrt sqrtFloor", "T -> T", FunctionKind.EXACT, t.sqrt)
_define_function(
    "multiplicativeInverse",
    "T -> T",
    FunctionKind.EXACT,
    lambda a: PartialResult(t.inverse(a), t.trunc(a, 1)),
)
_define_function("fshl", "T T T -> T", FunctionKind.EXACT, _make_opcode_semantics("fshl"))
_define_function("fshr", "T T T -> T", FunctionKind.EXACT, _make_opcode_semantics("fshr"))
_define_function("?: select", "truth T T -> T", FunctionKind.EXACT, t.ite)
_define_function(
    "exactLogBase2",
    "T -> T",
    FunctionKind.EXACT,
    lambda a: t.ite(_is_power_of_two(a), _compute_log2(a), a.coerce_operand(-1)),
)
_define_function("byteMask", "32 -> 32", FunctionKind.EXACT, _build_byte_mask)


def _define_constructor(
    names: str, build_value: Callable[..., Term | PartialResult], has_count: bool
) -> None:
    """Register a constructor of `APInt`. It is defined if its first argument is the width of its result."""

    def build_result(width: Term, *counts: Term) -> PartialResult:
        result = build_value(width.coerce_operand(-1), *counts)
        bits, is_defined = PartialResult(result) if isinstance(result, Term) else result
        return PartialResult(bits, is_defined & t.eq(width, t.build_width_term(width.width)))

    signature_text = "T T -> T" if has_count else "T -> T"
    _define_function(names, signature_text, FunctionKind.EXACT, build_result, is_constructor=True)


def _define_mask_constructor(name: str, build_mask: Callable[[Term, Term], Term]) -> None:
    _define_constructor(
        name,
        lambda ones, count: PartialResult(
            build_mask(ones, count), d.ule(count, t.build_width_term(ones.width))
        ),
        True,
    )


_define_constructor("getSignedMinValue getSignMask", lambda ones: t.signbit(ones.width), False)
_define_constructor("getSignedMaxValue", lambda ones: ~t.signbit(ones.width), False)
_define_constructor("getAllOnes getMaxValue", lambda ones: ones, False)
_define_constructor("getZero getMinValue", t.not_, False)
_define_constructor("getOneBitSet", lambda ones, index: _make_shift_semantics(t.shl)(-ones, index), True)
_define_mask_constructor("getLowBitsSet", lambda ones, count: ~t.shl(ones, count))
_define_mask_constructor("getHighBitsSet", lambda ones, count: ~t.lshr(ones, count))
_define_mask_constructor("getBitsSetFrom", t.shl)

_define_function("zext", "T -> U", FunctionKind.CAST, t.zext, constraints=(("T", WidthRelation.WIDER, "U"),))
_define_function("sext", "T -> U", FunctionKind.CAST, t.sext, constraints=(("T", WidthRelation.WIDER, "U"),))
_define_function(
    "trunc", "U -> T", FunctionKind.CAST, t.trunc, constraints=(("T", WidthRelation.WIDER, "U"),)
)
_define_function("ZExtOrTrunc zextOrTrunc", "T -> U", FunctionKind.CAST, t.zext_or_trunc)
_define_function(
    "SExtOrTrunc sextOrTrunc",
    "T -> U",
    FunctionKind.CAST,
    lambda a, width: t.ite(d.is_negative(a), ~t.zext_or_trunc(~a, width), t.zext_or_trunc(a, width)),
)


def _define_three_way_comparison(opcode: str) -> None:
    op = OPS[opcode]
    _define_function(
        opcode,
        "T T -> U",
        FunctionKind.CAST,
        lambda a, b, width: op.semantics(InstructionContext(0, (width,)), a, b),
        constraints=op.constraints,
    )


_define_three_way_comparison("ucmp")
_define_three_way_comparison("scmp")

_define_function("width getBitWidth", "T -> U", FunctionKind.COUNT, lambda a: t.build_width_term(a.width))
_define_function(
    "log2 logBase2",
    "T -> U",
    FunctionKind.COUNT,
    lambda a: PartialResult(_compute_log2(a), d.ne(a, 0)),
)
_define_function("countLeadingZeros ctlz countl_zero", "T -> U", FunctionKind.COUNT, t.ctlz)
_define_function("countTrailingZeros cttz countr_zero", "T -> U", FunctionKind.COUNT, t.cttz)
_define_function("countPopulation popcount ctpop", "T -> U", FunctionKind.COUNT, t.ctpop)
_COUNTS: frozendict[str, Callable[[Term], Term]] = frozendict(
    {
        "countl_one countLeadingOnes": lambda a: t.ctlz(~a),
        "countr_one countTrailingOnes": lambda a: t.cttz(~a),
        "getActiveBits": _count_active_bits,
        "getNumSignBits": _count_sign_bits,
        "getSignificantBits getMinSignedBits": lambda a: (
            t.build_width_term(a.width) - _count_sign_bits(a) + 1
        ),
        "ceilLogBase2": lambda a: _count_active_bits(a - 1),
    }
)
for _names, _count in _COUNTS.items():
    _define_function(_names, "T -> U", FunctionKind.COUNT, _count)

_define_function(
    "computeKnownZeroBits",
    "T -> T",
    FunctionKind.ESTIMATE,
    t.not_,
    result_constraint=lambda known_bits, a: t.eq(known_bits & a, 0),
)
_define_function(
    "computeKnownOneBits",
    "T -> T",
    FunctionKind.ESTIMATE,
    lambda a: a,
    result_constraint=lambda known_bits, a: t.eq(known_bits & ~a, 0),
)
_define_function(
    "ComputeNumSignBits",
    "T -> U",
    FunctionKind.ESTIMATE,
    _count_sign_bits,
    result_constraint=lambda n, a: d.ule(n, _count_sign_bits(a)),
)

#: The comparison operators, and the icmp predicate of each.
COMPARISON_OPERATORS = frozendict({
    "==": "eq", "!=": "ne",
    "<": "slt", "<=": "sle", ">": "sgt", ">=": "sge",
    "u<": "ult", "u<=": "ule", "u>": "ugt", "u>=": "uge",
})  # fmt: skip

_BINARY_PREDICATES: frozendict[str, Callable[[Term, Term], Term | PartialResult]] = frozendict(
    {
        **{
            f"{operator} {predicate}": ICMP_PREDICATES[predicate][0]
            for operator, predicate in COMPARISON_OPERATORS.items()
        },
        "isSubsetOf": lambda a, b: t.eq(a & ~b, 0),
        "intersects": lambda a, b: d.ne(a & b, 0),
        "isKnownNonEqual": d.ne,
        "isKnownNegation": lambda a, b: t.eq(a, -b),
        "isKnownInversion": lambda a, b: t.eq(a, ~b),
        "uadd_ov": d.uaddo,
        "sadd_ov": d.saddo,
        "usub_ov": t.ult,
        "ssub_ov": d.ssubo,
        "umul_ov": t.umulo,
        "smul_ov": t.smulo,
        "ushl_ov": lambda a, b: d.is_oversized_shift(b) | d.ushlo(a, b),
        "sshl_ov": lambda a, b: d.is_oversized_shift(b) | d.sshlo(a, b),
        "isIntN": lambda a, count: d.ule(_count_active_bits(a), count),
        "isSignedIntN": lambda a, count: t.ult(t.build_width_term(a.width) - _count_sign_bits(a), count),
        "MaskedValueIsZero": lambda a, mask: t.eq(a & mask, 0),
        "haveNoCommonBitsSet": lambda a, b: t.eq(a & b, 0),
        "WillNotOverflowSignedAdd": lambda a, b: ~d.saddo(a, b),
        "WillNotOverflowUnsignedAdd": lambda a, b: ~d.uaddo(a, b),
        "WillNotOverflowSignedSub": lambda a, b: ~d.ssubo(a, b),
        "WillNotOverflowUnsignedSub": lambda a, b: ~t.ult(a, b),
        "WillNotOverflowSignedMul": lambda a, b: ~t.smulo(a, b),
        "WillNotOverflowUnsignedMul": lambda a, b: ~t.umulo(a, b),
        "WillNotOverflowSignedShl": lambda a, b: ~d.is_oversized_shift(b) & ~d.sshlo(a, b),
        "WillNotOverflowUnsignedShl": lambda a, b: ~d.is_oversized_shift(b) & ~d.ushlo(a, b),
    }
)
for _names, _semantics in _BINARY_PREDICATES.items():
    _define_function(_names, "T T -> truth", FunctionKind.PREDICATE, _semantics)

_define_function("isPowerOf2 isKnownToBeAPowerOfTwo", "T -> truth", FunctionKind.PREDICATE, _is_power_of_two)
_define_function("isPowerOf2OrZero", "T -> truth", FunctionKind.PREDICATE, d.has_at_most_one_bit)
_define_function(
    "isSignBit isSignMask", "T -> truth", FunctionKind.PREDICATE, lambda a: t.eq(a, t.signbit(a.width))
)
_define_function("isMask", "T -> truth", FunctionKind.PREDICATE, _is_mask)
_define_function(
    "isShiftedMask", "T -> truth", FunctionKind.PREDICATE, lambda a: d.ne(a, 0) & _is_mask(a | (a - 1))
)
_define_function("isKnownNonZero", "T -> truth", FunctionKind.PREDICATE, lambda a: d.ne(a, 0))
_define_function("isKnownNegative", "T -> truth", FunctionKind.PREDICATE, d.is_negative)
_define_function("isKnownNonNegative", "T -> truth", FunctionKind.PREDICATE, lambda a: ~d.is_negative(a))
_UNARY_PREDICATES: frozendict[str, Callable[[Term], Term]] = frozendict(
    {
        "isZero isMinValue isNullValue": lambda a: t.eq(a, 0),
        "isOne isOneValue": lambda a: t.eq(a, 1),
        "isAllOnes isMaxValue isAllOnesValue": lambda a: t.eq(a, -1),
        "isMinSignedValue": lambda a: t.eq(a, t.signbit(a.width)),
        "isMaxSignedValue": lambda a: t.eq(a, ~t.signbit(a.width)),
        "isNegative isSignBitSet": d.is_negative,
        "isNonNegative isSignBitClear": lambda a: ~d.is_negative(a),
        "isStrictlyPositive isKnownPositive": lambda a: ~d.is_negative(a) & d.ne(a, 0),
        "isNonPositive": lambda a: d.is_negative(a) | t.eq(a, 0),
        "isNegatedPowerOf2": lambda a: _is_power_of_two(-a),
    }
)
for _names, _predicate in _UNARY_PREDICATES.items():
    _define_function(_names, "T -> truth", FunctionKind.PREDICATE, _predicate)

_define_function("isImpliedCondition", "1 1 -> truth", FunctionKind.PREDICATE, lambda a, b: ~a | b)

for _name in (*NOT_POISON_QUERIES, "isGuaranteedNotToBeUndef"):
    _define_function(_name, "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("hasOneUse", "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("unused", "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("isConstant", "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("divergent", "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("uniform", "T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("legal", "word T -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("cpu", "word -> truth", FunctionKind.CONTEXT_QUERY, is_variadic=True)
_define_function("has", "word -> truth", FunctionKind.CONTEXT_QUERY)
_define_function("stage", "word -> truth", FunctionKind.CONTEXT_QUERY, is_variadic=True)

_define_function("!", "truth -> truth", FunctionKind.LOGIC)
_define_function("&&", "truth truth -> truth", FunctionKind.LOGIC)
_define_function("||", "truth truth -> truth", FunctionKind.LOGIC)
