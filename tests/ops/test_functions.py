"""The precondition functions, against definitions over Python's integers and bit strings."""

import operator
import re
from bisect import bisect_right
from fractions import Fraction
from functools import reduce
from itertools import count
from math import lcm

import pytest

from testlib.samples import generate_samples, to_signed
from verifier.ops.functions import FUNCTIONS, FunctionKind, PartialResult
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import WidthVar


class ReferenceInteger:
    def __init__(self, value, width):
        self.unsigned, self.signed = value, to_signed(value, width)
        self.width, self.text = width, f"{value:0{width}b}"

    def fits_signed(self, value):
        return -(2 ** (self.width - 1)) <= value < 2 ** (self.width - 1)

    def fits_unsigned(self, value):
        return 0 <= value < 2**self.width

    def clamp_signed(self, value):
        return min(max(value, -(2 ** (self.width - 1))), 2 ** (self.width - 1) - 1)

    def clamp_unsigned(self, value):
        return min(max(value, 0), 2**self.width - 1)

    def count_significant_bits(self):
        return next(n for n in count(1) if -(2 ** (n - 1)) <= self.signed < 2 ** (n - 1))

    def count_leading(self, digit):
        return self.width - len(self.text.lstrip(digit))


def divide_signed(a, b):
    if not b.signed or not a.fits_signed(quotient := Fraction(a.signed, b.signed)):
        return None
    return int(quotient)


def compute_gcd(a, b):
    return compute_gcd(b, a % b) if b else a


def make_constructor(function):
    return lambda width, *counts: (
        function(width.width, *[n.unsigned for n in counts]) if width.unsigned == width.width else None
    )


def lift_binary_op(attribute, function):
    return lambda a, b: function(getattr(a, attribute), getattr(b, attribute))


ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

#: None means undefined.
REFERENCE = {
    "+": lift_binary_op("unsigned", operator.add),
    "-": lift_binary_op("unsigned", operator.sub),
    "*": lift_binary_op("unsigned", operator.mul),
    "&": lift_binary_op("unsigned", operator.and_),
    "|": lift_binary_op("unsigned", operator.or_),
    "^": lift_binary_op("unsigned", operator.xor),
    "==": lift_binary_op("unsigned", operator.eq),
    "!=": lift_binary_op("unsigned", operator.ne),
    **{name: lift_binary_op("signed", compare) for name, compare in COMPARISONS.items()},
    **{"u" + name: lift_binary_op("unsigned", compare) for name, compare in COMPARISONS.items()},
    "/": divide_signed,
    "%": lambda a, b: None if divide_signed(a, b) is None else a.signed - b.signed * divide_signed(a, b),
    "/u": lambda a, b: a.unsigned // b.unsigned if b.unsigned else None,
    "%u": lambda a, b: a.unsigned % b.unsigned if b.unsigned else None,
    "<<": lambda a, b: a.unsigned * 2**b.unsigned if b.unsigned < a.width else None,
    ">>": lambda a, b: a.signed // 2**b.unsigned if b.unsigned < a.width else None,
    "u>>": lambda a, b: a.unsigned // 2**b.unsigned if b.unsigned < a.width else None,
    "max": lift_binary_op("signed", max),
    "min": lift_binary_op("signed", min),
    "umax": lift_binary_op("unsigned", max),
    "umin": lift_binary_op("unsigned", min),
    "umulh": lambda a, b: a.unsigned * b.unsigned // 2**a.width,
    "smulh": lambda a, b: a.signed * b.signed // 2**a.width,
    "~": lambda a: -1 - a.unsigned,
    "neg": lambda a: -a.unsigned,
    "abs": lambda a: abs(a.signed),
    "bitreverse": lambda a: int(a.text[::-1], 2),
    "width": lambda a: a.width,
    "log2": lambda a: len(a.text.lstrip("0")) - 1 if a.unsigned else None,
    "countLeadingZeros": lambda a: a.count_leading("0"),
    "countTrailingZeros": lambda a: a.width - len(a.text.rstrip("0")),
    "countPopulation": lambda a: a.text.count("1"),
    "computeKnownZeroBits": lambda a: ~a.unsigned,
    "computeKnownOneBits": lambda a: a.unsigned,
    "ComputeNumSignBits": lambda a: a.count_leading(a.text[0]),
    "MaskedValueIsZero": lambda a, b: not a.unsigned & b.unsigned,
    "haveNoCommonBitsSet": lambda a, b: a.unsigned + b.unsigned == a.unsigned | b.unsigned,
    **{
        f"WillNotOverflowSigned{n}": lambda a, b, f=f: a.fits_signed(f(a.signed, b.signed))
        for n, f in ARITHMETIC.items()
    },
    **{
        f"WillNotOverflowUnsigned{n}": lambda a, b, f=f: a.fits_unsigned(f(a.unsigned, b.unsigned))
        for n, f in ARITHMETIC.items()
    },
    "WillNotOverflowSignedShl": lambda a, b: b.unsigned < a.width and a.fits_signed(a.signed << b.unsigned),
    "WillNotOverflowUnsignedShl": lambda a, b: (
        b.unsigned < a.width and a.fits_unsigned(a.unsigned << b.unsigned)
    ),
    "isPowerOf2": lambda a: a.text.count("1") == 1,
    "isPowerOf2OrZero": lambda a: a.text.count("1") <= 1,
    "isSignBit": lambda a: bool(re.fullmatch("10*", a.text)),
    "isMask": lambda a: bool(re.fullmatch("0*1+", a.text)),
    "isShiftedMask": lambda a: bool(re.fullmatch("0*1+0*", a.text)),
    "isKnownNonZero": lambda a: a.unsigned != 0,
    "isKnownNegative": lambda a: a.signed < 0,
    "isKnownNonNegative": lambda a: a.signed >= 0,
    "gcd": lambda a, b: compute_gcd(a.unsigned, b.unsigned),
    "sqrt": lambda a: bisect_right(range(2 ** (a.width // 2 + 1)), a.unsigned, key=lambda n: n * n) - 1,
    "multiplicativeInverse": lambda a: (
        pow(a.unsigned, 2**a.width - 1, 2**a.width) if a.unsigned % 2 else None
    ),
    "clmul": lambda a, b: reduce(operator.xor, [a.unsigned * (b.unsigned & 2**i) for i in range(a.width)]),
    "lcm": lambda a, b: n if a.fits_unsigned(n := lcm(a.unsigned, b.unsigned)) else None,
    "avgFloorU": lambda a, b: (a.unsigned + b.unsigned) // 2,
    "avgFloorS": lambda a, b: (a.signed + b.signed) // 2,
    "avgCeilU": lambda a, b: (a.unsigned + b.unsigned + 1) // 2,
    "avgCeilS": lambda a, b: (a.signed + b.signed + 1) // 2,
    "umul_sat": lambda a, b: a.clamp_unsigned(a.unsigned * b.unsigned),
    "smul_sat": lambda a, b: a.clamp_signed(a.signed * b.signed),
    "isKnownNegation": lambda a, b: (a.unsigned + b.unsigned) % 2**a.width == 0,
    "isKnownInversion": lambda a, b: a.signed + b.signed == -1,
    **{
        f"{sign[0].lower()}{n.lower()}_ov": lambda a, b, name=f"WillNotOverflow{sign}{n}": (
            not REFERENCE[name](a, b)
        )
        for sign in ("Signed", "Unsigned")
        for n in (*ARITHMETIC, "Shl")
    },
    "abdu": lambda a, b: abs(a.unsigned - b.unsigned),
    "abds": lambda a, b: abs(a.signed - b.signed),
    "rotl": lambda a, b: int((a.text * 2)[b.unsigned % a.width :][: a.width], 2),
    "rotr": lambda a, b: int((a.text * 2)[-b.unsigned % a.width :][: a.width], 2),
    "fshl": lambda a, b, c: int((a.text + b.text)[c.unsigned % a.width :][: a.width], 2),
    "fshr": lambda a, b, c: int((a.text + b.text)[a.width - c.unsigned % a.width :][: a.width], 2),
    "uadd_sat": lambda a, b: a.clamp_unsigned(a.unsigned + b.unsigned),
    "usub_sat": lambda a, b: a.clamp_unsigned(a.unsigned - b.unsigned),
    "sadd_sat": lambda a, b: a.clamp_signed(a.signed + b.signed),
    "ssub_sat": lambda a, b: a.clamp_signed(a.signed - b.signed),
    "ushl_sat": lambda a, b: a.clamp_unsigned(a.unsigned << b.unsigned) if b.unsigned < a.width else None,
    "sshl_sat": lambda a, b: a.clamp_signed(a.signed << b.unsigned) if b.unsigned < a.width else None,
    "exactLogBase2": lambda a: a.text[::-1].index("1") if a.text.count("1") == 1 else -1,
    "ceilLogBase2": lambda a: next(n for n in count() if 2**n >= (a.unsigned or 2**a.width)),
    "countl_one": lambda a: a.count_leading("1"),
    "countr_one": lambda a: a.width - len(a.text.rstrip("1")),
    "getActiveBits": lambda a: a.unsigned.bit_length(),
    "getNumSignBits": lambda a: a.count_leading(a.text[0]),
    "getSignificantBits": lambda a: a.count_significant_bits(),
    "getSignedMinValue": make_constructor(lambda width: -(2 ** (width - 1))),
    "getSignedMaxValue": make_constructor(lambda width: 2 ** (width - 1) - 1),
    "getAllOnes": make_constructor(lambda width: 2**width - 1),
    "getZero": make_constructor(lambda width: 0),
    "getOneBitSet": make_constructor(lambda width, n: 2**n if n < width else None),
    "getLowBitsSet": make_constructor(lambda width, n: 2**n - 1 if n <= width else None),
    "getHighBitsSet": make_constructor(lambda width, n: 2**width - 2 ** (width - n) if n <= width else None),
    "getBitsSetFrom": make_constructor(lambda width, n: 2**width - 2**n if n <= width else None),
    "isSubsetOf": lambda a, b: a.unsigned | b.unsigned == b.unsigned,
    "intersects": lambda a, b: ("1", "1") in zip(a.text, b.text, strict=True),
    "isKnownNonEqual": lambda a, b: a.text != b.text,
    "isIntN": lambda a, b: a.unsigned.bit_length() <= b.unsigned,
    "isSignedIntN": lambda a, b: a.count_significant_bits() <= b.unsigned,
    "isZero": lambda a: a.unsigned == 0,
    "isOne": lambda a: a.unsigned == 1,
    "isAllOnes": lambda a: "0" not in a.text,
    "isMinSignedValue": lambda a: not a.fits_signed(a.signed - 1),
    "isMaxSignedValue": lambda a: not a.fits_signed(a.signed + 1),
    "isNegative": lambda a: a.signed < 0,
    "isNonNegative": lambda a: a.signed >= 0,
    "isStrictlyPositive": lambda a: a.signed > 0,
    "isNonPositive": lambda a: a.signed <= 0,
    "isNegatedPowerOf2": lambda a: bool(re.fullmatch("1+0*", a.text)),
}
COMPUTABLE_FUNCTIONS = {
    f.name: f
    for f in FUNCTIONS.values()
    if f.semantics
    and f.kind is not FunctionKind.CAST
    and f.name not in ("byteMask", "bswap", "?:", "isImpliedCondition")
}
W = WidthVar("w")


@pytest.mark.parametrize("name", COMPUTABLE_FUNCTIONS)
def test_function_matches_reference(name):
    function = COMPUTABLE_FUNCTIONS[name]
    for bits in (1, 2, 3, 4, 13, 64):
        for width in (bits, W):
            inputs = [t.var(f"x{i}", width) for i in range(len(function.parameter_types))]
            result = function.semantics(*inputs)
            result = result if isinstance(result, PartialResult) else PartialResult(result)
            evaluate_function = compile_terms(result, inputs, [W])
            for values in generate_samples([bits] * len(inputs)):
                expected = REFERENCE[name](*[ReferenceInteger(value, bits) for value in values])
                value, is_defined = evaluate_function(bits, *values)
                assert is_defined == (expected is not None), (bits, values)
                assert not is_defined or value == expected % 2**bits, (bits, values)


@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        ("zext", 8, 0xD),
        ("sext", 8, 0xFD),
        ("trunc", 2, 1),
        ("ZExtOrTrunc", 8, 0xD),
        ("ZExtOrTrunc", 3, 5),
        ("SExtOrTrunc", 8, 0xFD),
        ("SExtOrTrunc", 3, 5),
    ],
)
def test_casts(name, width, expected):
    assert FUNCTIONS[name].semantics(t.const(0xD, 4), width) is t.const(expected, width)


@pytest.mark.parametrize(("name", "attribute"), [("scmp", "signed"), ("ucmp", "unsigned")])
@pytest.mark.parametrize("result_width", [2, 8])
def test_three_way_comparison_matches_reference(name, attribute, result_width):
    for bits in (1, 3, 64):
        for values in generate_samples([bits, bits]):
            a, b = (getattr(ReferenceInteger(value, bits), attribute) for value in values)
            result = FUNCTIONS[name].semantics(*[t.const(value, bits) for value in values], result_width)
            assert result is t.const((a > b) - (a < b), result_width), (bits, values)


@pytest.mark.parametrize(
    "name", [name for name, f in COMPUTABLE_FUNCTIONS.items() if f.kind is FunctionKind.ESTIMATE]
)
def test_estimate_bound_accepts_exactly_the_sound_results(name):
    inputs = [t.var("answer", 4), t.var("x", 4)]
    evaluate_bound = compile_terms([FUNCTIONS[name].result_constraint(*inputs)], inputs)
    for answer, x in generate_samples([4, 4]):
        exact = REFERENCE[name](ReferenceInteger(x, 4))
        is_sound = answer <= exact if name == "ComputeNumSignBits" else answer & exact == answer
        assert evaluate_bound(answer, x) == (is_sound,)


@pytest.mark.parametrize(("word", "mask"), [(0, 0), (0x80000100, 0xFF00FF00), (0x00100001, 0x00FF00FF)])
def test_byte_mask_sets_nonzero_bytes(word, mask):
    assert FUNCTIONS["byteMask"].semantics(t.const(word, 32)) is t.const(mask, 32)
