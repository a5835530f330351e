"""The C++ forms of floating-point literals and of the functions of rules on `APFloat`."""

import struct

from verifier.dsl.rule import Literal, Rule
from verifier.support.diagnostics import Unsupported
lazy from verifier.terms.floats import FORMATS, evaluate_conversion

#: The operators of `APFloat`, which round to nearest. Their NaN results differ from those of rules.
FLOAT_OPERATORS = ("+", "-", "*", "/")
#: The functions that are exact on the bits.
FLOAT_FUNCTIONS = frozendict(neg="neg", abs="abs", fabs="abs", copysign="APFloat::copySign")
#: The method for each predicate on a constant. `!` negates it.
FLOAT_PREDICATES = frozendict(
    {
        name: name
        for name in (
            "isNaN",
            "isFinite",
            "isZero",
            "isPosZero",
            "isNegZero",
            "isNegative",
            "isNormal",
            "isDenormal",
            "isFiniteNonZero",
        )
    },
    isInf="isInfinity",
    fpIdentical="bitwiseIsEqual",
    isKnownNeverNaN="!isNaN",
    isKnownNeverInfinity="!isInfinity",
    CannotBeNegativeZero="!isNegZero",
    SignBitMustBeZero="!isNegative",
)
#: The predicate of `fcmp` for each comparison operator.
FLOAT_COMPARISONS = frozendict({
    "==": "oeq", "!=": "une", "<": "olt", "<=": "ole", ">": "ogt", ">=": "oge",
    "u<": "ult", "u<=": "ule", "u>": "ugt", "u>=": "uge",
})  # fmt: skip
#: The function of ValueTracking.h for each predicate on a register.
FLOAT_ANALYSES = frozendict(
    isKnownNeverNaN="isKnownNeverNaN",
    isKnownNeverInfinity="isKnownNeverInfinity",
    isFinite="isKnownNeverInfOrNaN",
    CannotBeNegativeZero="cannotBeNegativeZero",
    CannotBeOrderedLessThanZero="cannotBeOrderedLessThanZero",
)


def format_float_literal(literal: Literal, rule: Rule) -> str:
    """`literal` as a C++ `double`. A rule admits only the formats in which that value is exact."""
    format = literal.format
    assert format
    magnitude, sign = literal.value & ~format.sign_mask, "-" * (literal.value >= format.sign_mask)
    if magnitude > format.infinity:
        raise Unsupported("a NaN literal has no C++ form", rule.span)
    if magnitude == format.infinity:
        return f"{sign}std::numeric_limits<double>::infinity()"
    (number,) = struct.unpack(">d", evaluate_conversion(format, FORMATS["double"], magnitude).to_bytes(8))
    return f"{sign}{number!r}"
