"""The `APInt` and `KnownBits` form of each function of the rule language, by its canonical name."""

from collections.abc import Callable
from functools import partial

from verifier.export.cpp.syntax import (
    Expression,
    apply_unary,
    build_call,
    call_method,
    join_operator,
    negate_condition,
)
from verifier.ops.functions import COMPARISON_OPERATORS
from verifier.ops.integer import ICMP_PREDICATES

type _Emit = Callable[..., Expression]


def _bind_method(method: str) -> _Emit:
    return lambda receiver, *arguments: call_method(receiver, method, *arguments)


def _bind_methods(same_names: str, **methods: str) -> dict[str, _Emit]:
    return {name: _bind_method(methods.get(name, name)) for name in [*same_names.split(), *methods]}


def _bind_functions(namespace: str, functions: dict[str, str]) -> dict[str, _Emit]:
    return {name: partial(build_call, f"{namespace}::{function}") for name, function in functions.items()}


def _test_no_overflow(method: str, a: Expression, b: Expression) -> Expression:
    return build_call("willNotOverflow", f"&APInt::{method}", a, b)


def _test_overflow(method: str, a: Expression, b: Expression) -> Expression:
    return negate_condition(_test_no_overflow(method, a, b))


def _compare_known_bits(predicate: str, a: Expression, b: Expression) -> Expression:
    return call_method(build_call(f"KnownBits::{predicate}", a, b), "value_or", "false")


def _test_ranges(method: str, a: Expression, b: Expression) -> Expression:
    is_signed = f"/*IsSigned=*/{str(method.startswith('signed')).lower()}"
    first, second = (
        build_call("ConstantRange::fromKnownBits", known_bits, is_signed) for known_bits in (a, b)
    )
    return join_operator(
        "==", call_method(first, method, second), "ConstantRange::OverflowResult::NeverOverflows"
    )


def _invert_known_bits(a: Expression) -> Expression:
    return build_call("invertKnownBits", a)


def _test_unsigned_shift(a: Expression, amount: Expression) -> Expression:
    max_amount = call_method(amount, "getMaxValue")
    is_lossless = call_method(max_amount, "ule", call_method(a, "countMinLeadingZeros"))
    return join_operator("&&", is_lossless, call_method(max_amount, "ult", call_method(a, "getBitWidth")))


SWAPPED_PREDICATES = frozendict({predicate: swapped for predicate, (_, swapped) in ICMP_PREDICATES.items()})
INVERSE_PREDICATES = frozendict(
    {sign + a: sign + b for sign in "su" for a, b in (("lt", "ge"), ("ge", "lt"), ("gt", "le"), ("le", "gt"))}
)
BUILTIN_COMPARISONS = frozendict(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=")
LITERAL_TESTS: frozendict[tuple[str, int | None], str] = frozendict({
    ("eq", 0): "isZero", ("ne", 0): "!isZero", ("eq", -1): "isAllOnes", ("ne", -1): "!isAllOnes",
    ("slt", 0): "isNegative", ("sge", 0): "isNonNegative", ("sgt", 0): "isStrictlyPositive",
})  # fmt: skip

OPERATORS = ("+", "-", "*", "&", "|", "^")
CASTS = frozendict(
    zext="zext", sext="sext", trunc="trunc", ZExtOrTrunc="zextOrTrunc", SExtOrTrunc="sextOrTrunc"
)
SHIFTS = frozendict(
    {"<<": "shl", ">>": "ashr", "u>>": "lshr", "ushl_sat": "ushl_sat", "sshl_sat": "sshl_sat"}
)
DIVISIONS = frozendict({"/": "sdiv", "%": "srem", "/u": "udiv", "%u": "urem"})
CONSTRUCTORS = (
    "getSignedMinValue", "getSignedMaxValue", "getAllOnes", "getZero",
    "getOneBitSet", "getLowBitsSet", "getHighBitsSet", "getBitsSetFrom",
)  # fmt: skip
COUNTS = frozendict(
    {
        name: name
        for name in (
            "countl_one",
            "countr_one",
            "getActiveBits",
            "getNumSignBits",
            "getSignificantBits",
            "ceilLogBase2",
        )
    },
    log2="logBase2",
    countLeadingZeros="countl_zero",
    countTrailingZeros="countr_zero",
    countPopulation="popcount",
    ComputeNumSignBits="getNumSignBits",
)
#: The predicates that compare this count of their first argument with their second.
SIZE_PREDICATES = frozendict(isIntN="getActiveBits", isSignedIntN="getSignificantBits")

FUNCTIONS: frozendict[str, _Emit] = frozendict(
    {
        "~": partial(apply_unary, "~"),
        "neg": partial(apply_unary, "-"),
        "computeKnownZeroBits": partial(apply_unary, "~"),
        "computeKnownOneBits": lambda a: a,
        "sqrt": partial(build_call, "getFloorSqrt"),
        "gcd": partial(build_call, "APIntOps::GreatestCommonDivisor"),
        "lcm": lambda a, b: join_operator("*", build_call("divideByGCD", a, b), b),
        **_bind_methods("umul_sat smul_sat multiplicativeInverse"),
        **_bind_functions(
            "APIntOps", {name: name for name in ("clmul", "avgFloorU", "avgFloorS", "avgCeilU", "avgCeilS")}
        ),
        "exactLogBase2": partial(build_call, "getExactLogBase2"),
        **_bind_methods(
            "abs rotl rotr uadd_sat sadd_sat usub_sat ssub_sat", bitreverse="reverseBits", bswap="byteSwap"
        ),
        **_bind_functions(
            "APIntOps", {name: name for name in ("umax", "umin", "abdu", "abds", "fshl", "fshr")}
        ),
        **_bind_functions("APIntOps", {"max": "smax", "min": "smin", "umulh": "mulhu", "smulh": "mulhs"}),
    }
)
#: The condition under which each partial one of `FUNCTIONS` is defined.
DOMAINS: frozendict[str, _Emit] = frozendict(
    multiplicativeInverse=lambda a: call_method(
        a, "intersects", build_call("APInt", call_method(a, "getBitWidth"), 1)
    ),
    lcm=lambda a, b: _test_no_overflow("umul_ov", build_call("divideByGCD", a, b), b),
)

PREDICATES: frozendict[str, _Emit] = frozendict(
    {
        **_bind_methods(
            "isPowerOf2 isMask isShiftedMask isSubsetOf intersects isZero isOne isAllOnes isMinSignedValue "
            "isMaxSignedValue isNegative isNonNegative isStrictlyPositive isNonPositive isNegatedPowerOf2",
            isSignBit="isSignMask",
            isKnownNegative="isNegative",
            isKnownNonNegative="isNonNegative",
        ),
        **{
            f"WillNotOverflow{sign}{name}": partial(_test_no_overflow, f"{sign[0]}{name}_ov".lower())
            for sign in ("Signed", "Unsigned")
            for name in ("Add", "Sub", "Mul", "Shl")
        },
        "isPowerOf2OrZero": lambda a: join_operator("<=", call_method(a, "popcount"), 1),
        "isKnownNonZero": lambda a: negate_condition(call_method(a, "isZero")),
        "isKnownNonEqual": partial(join_operator, "!="),
        "isKnownNegation": lambda a, b: join_operator("==", a, apply_unary("-", b)),
        "isKnownInversion": lambda a, b: join_operator("==", a, apply_unary("~", b)),
        "isImpliedCondition": _bind_method("ule"),
        **{
            f"{sign}{name}_ov": partial(_test_overflow, f"{sign}{name}_ov")
            for sign in "su"
            for name in ("add", "sub", "mul", "shl")
        },
        "MaskedValueIsZero": lambda a, b: negate_condition(call_method(a, "intersects", b)),
        "haveNoCommonBitsSet": lambda a, b: negate_condition(call_method(a, "intersects", b)),
    }
)
FUNCTION_NAMES = frozenset({
    "!", "&&", "||", "?:", *COMPARISON_OPERATORS, *OPERATORS, *CASTS, *SHIFTS, *DIVISIONS, *CONSTRUCTORS, *COUNTS,
    "ucmp", "scmp", *SIZE_PREDICATES, *FUNCTIONS, *PREDICATES,
})  # fmt: skip

KNOWN_BITS_FIELDS = frozendict(computeKnownZeroBits="Zero", computeKnownOneBits="One")
KNOWN_BITS_FUNCTIONS: frozendict[str, _Emit] = frozendict(
    {
        "~": _invert_known_bits,
        **{operator: partial(join_operator, operator) for operator in "&|^"},
        **_bind_functions(
            "KnownBits", {"+": "add", "-": "sub", "*": "mul", "<<": "shl", ">>": "ashr", "u>>": "lshr"}
        ),
        **_bind_functions("KnownBits", {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}),
    }
)
KNOWN_BITS_PREDICATES: frozendict[str, _Emit] = frozendict(
    {
        **{name: partial(_compare_known_bits, predicate) for name, predicate in COMPARISON_OPERATORS.items()},
        **_bind_methods(
            "isZero isAllOnes isNegative isNonNegative isStrictlyPositive",
            isKnownNonZero="isNonZero",
            isKnownNegative="isNegative",
            isKnownNonNegative="isNonNegative",
        ),
        **{
            f"WillNotOverflow{name}": partial(_test_ranges, f"{name[0].lower()}{name[1:]}MayOverflow")
            for name in ("SignedAdd", "UnsignedAdd", "SignedSub", "UnsignedSub", "UnsignedMul")
        },
        "WillNotOverflowSignedShl": lambda a, b: call_method(
            call_method(b, "getMaxValue"), "ult", call_method(a, "countMinSignBits")
        ),
        "WillNotOverflowUnsignedShl": _test_unsigned_shift,
        "isKnownNonEqual": partial(_compare_known_bits, "ne"),
        "isPowerOf2OrZero": lambda a: join_operator("<=", call_method(a, "countMaxPopulation"), 1),
        "MaskedValueIsZero": partial(build_call, "KnownBits::haveNoCommonBitsSet"),
        "haveNoCommonBitsSet": partial(build_call, "KnownBits::haveNoCommonBitsSet"),
        "isSubsetOf": lambda a, b: build_call("KnownBits::haveNoCommonBitsSet", a, _invert_known_bits(b)),
    }
)
