"""The primitive operations of terms, each defined by a Python expression over unsigned integers.

All are total and agree with SMT-LIB: division by zero and oversized shifts have a value here, and the
operations in `verifier.ops` define when that value is poison or undefined behaviour. A Boolean is a
bit-vector of width 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from math import gcd, isqrt
from typing import Any, cast


class Prim(IntEnum):
    VAR = auto()
    CONST = auto()
    WIDTH = auto()  # a symbolic width, as a value of that width
    SIGNBIT = auto()  # INT_MIN of a symbolic width
    NOT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    ADD = auto()
    SUB = auto()
    MUL = auto()
    UDIV = auto()
    UREM = auto()
    SDIV = auto()
    SREM = auto()
    SHL = auto()
    LSHR = auto()
    ASHR = auto()
    EQ = auto()
    ULT = auto()
    SLT = auto()
    ITE = auto()
    ZEXT = auto()  # to a width that is known not to be narrower
    SEXT = auto()  # likewise
    TRUNC = auto()  # to a width that is known not to be wider
    RESIZE = auto()  # ZEXT or TRUNC, depending on the typing
    UMULO = auto()  # whether the unsigned product overflows
    SMULO = auto()
    UMULH = auto()  # the high half of the unsigned product
    SMULH = auto()
    CTPOP = auto()
    CTLZ = auto()
    CTTZ = auto()
    REVERSE = auto()
    BSWAP = auto()
    APPLY = (
        auto()
    )  # the function of the term's `name`, which is uninterpreted unless it is in `INTERPRETATIONS`
    INVERSE = auto()  # the multiplicative inverse of an odd operand; 0 for an even one
    GCD = auto()  # of unsigned operands
    SQRT = auto()  # of an unsigned operand, rounded down
    CLMUL = auto()  # the low half of the carry-less product


# Module-level names, because looking a member up on an Enum is slow in hot loops.
VAR, CONST, WIDTH, SIGNBIT = Prim.VAR, Prim.CONST, Prim.WIDTH, Prim.SIGNBIT
NOT, AND, OR, XOR = Prim.NOT, Prim.AND, Prim.OR, Prim.XOR
ADD, SUB, MUL = Prim.ADD, Prim.SUB, Prim.MUL
UDIV, UREM, SDIV, SREM = Prim.UDIV, Prim.UREM, Prim.SDIV, Prim.SREM
SHL, LSHR, ASHR = Prim.SHL, Prim.LSHR, Prim.ASHR
EQ, ULT, SLT, ITE = Prim.EQ, Prim.ULT, Prim.SLT, Prim.ITE
ZEXT, SEXT, TRUNC, RESIZE = Prim.ZEXT, Prim.SEXT, Prim.TRUNC, Prim.RESIZE
UMULO, SMULO, UMULH, SMULH = Prim.UMULO, Prim.SMULO, Prim.UMULH, Prim.SMULH
CTPOP, CTLZ, CTTZ, REVERSE, BSWAP = Prim.CTPOP, Prim.CTLZ, Prim.CTTZ, Prim.REVERSE, Prim.BSWAP
APPLY = Prim.APPLY
INVERSE, GCD, SQRT, CLMUL = Prim.INVERSE, Prim.GCD, Prim.SQRT, Prim.CLMUL

CASTS = frozenset({ZEXT, SEXT, TRUNC, RESIZE})
SHIFTS = frozenset({SHL, LSHR, ASHR})
BITWISE = frozenset({AND, OR, XOR})
DIVISIONS = frozenset({UDIV, UREM, SDIV, SREM})
NONLINEAR = frozenset({MUL, UMULH, SMULH, UMULO, SMULO, *DIVISIONS})
ALGEBRAIC = frozenset({INVERSE, GCD, SQRT, CLMUL})  # not in SMT-LIB; see `verifier.terms.circuits`
PREDICATES = frozenset({EQ, ULT, SLT, UMULO, SMULO})

# a, b, c: the operands. w, h: the width and sign bit of the first operand. m: the mask of the result.
PYTHON_TEMPLATES: frozendict[Prim, str] = frozendict(
    {
        NOT: "{a} ^ {m}",
        AND: "{a} & {b}",
        OR: "{a} | {b}",
        XOR: "{a} ^ {b}",
        ADD: "{a} + {b} & {m}",
        SUB: "{a} - {b} & {m}",
        MUL: "{a} * {b} & {m}",
        UDIV: "{a} // {b} if {b} else {m}",
        UREM: "{a} % {b} if {b} else {a}",
        SDIV: "_sdiv(({a} ^ {h}) - {h}, ({b} ^ {h}) - {h}) & {m}",
        SREM: "{a} - {b} * _sdiv(({a} ^ {h}) - {h}, ({b} ^ {h}) - {h}) & {m}",
        SHL: "{a} << {b} & {m} if {b} < {w} else 0",
        LSHR: "{a} >> {b} if {b} < {w} else 0",
        ASHR: "({a} ^ {h}) - {h} >> ({b} if {b} < {w} else {w}) & {m}",
        EQ: "1 if {a} == {b} else 0",
        ULT: "1 if {a} < {b} else 0",
        SLT: "1 if {a} ^ {h} < {b} ^ {h} else 0",
        ITE: "{b} if {a} else {c}",
        ZEXT: "{a}",
        SEXT: "({a} ^ {h}) - {h} & {m}",
        TRUNC: "{a} & {m}",
        RESIZE: "{a} & {m}",
        UMULO: "1 if {a} * {b} >> {w} else 0",
        SMULO: "0 if -{h} <= (({a} ^ {h}) - {h}) * (({b} ^ {h}) - {h}) < {h} else 1",
        UMULH: "{a} * {b} >> {w}",
        SMULH: "(({a} ^ {h}) - {h}) * (({b} ^ {h}) - {h}) >> {w} & {m}",
        CTPOP: "({a}).bit_count()",
        CTLZ: "{w} - ({a}).bit_length()",
        CTTZ: "({a} & -{a}).bit_length() - 1 if {a} else {w}",
        REVERSE: "int(format({a}, 'b').zfill({w})[::-1], 2)",
        BSWAP: "int.from_bytes(({a}).to_bytes({w} // 8, 'little'), 'big')",
        INVERSE: "pow({a}, -1, {m} + 1) if {a} & 1 else 0",
        GCD: "_gcd({a}, {b})",
        SQRT: "_isqrt({a})",
        CLMUL: "_clmul({a}, {b}) & {m}",
    }
)


@dataclass(frozen=True, eq=False)
class Interpretation:
    """A function that `evaluate` computes exactly. A proof may still treat it as uninterpreted."""

    name: str
    evaluate: Callable[..., int]
    is_commutative: bool


INTERPRETATIONS: dict[str, Interpretation] = {}


def _sdiv(a: int, b: int) -> int:
    if b == 0:
        return 1 if a < 0 else -1
    return -(-a // b) if (a < 0) != (b < 0) else a // b


def _clmul(a: int, b: int) -> int:
    product = 0
    while b:
        product ^= a << b.bit_length() - 1
        b ^= 1 << b.bit_length() - 1
    return product


#: The globals of code that is generated from `PYTHON_TEMPLATES`.
RUNTIME_GLOBALS: dict[str, Any] = {
    "_sdiv": _sdiv,
    "_clmul": _clmul,
    "_gcd": gcd,
    "_isqrt": isqrt,
    "_interpretations": INTERPRETATIONS,
}


@cache
def get_constant_folder(prim: Prim) -> Callable[..., int]:
    """Return a function that evaluates `prim`, given w, h and m of `PYTHON_TEMPLATES` and then the operands."""
    body = PYTHON_TEMPLATES[prim].format(**{name: name for name in "abcwhm"})
    return cast(Callable[..., int], eval(f"lambda w, h, m, a, b=0, c=0: {body}", dict(RUNTIME_GLOBALS)))
