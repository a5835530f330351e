"""Selects the static helper functions that generated C++ needs."""

import re
from collections.abc import Mapping

#: The helpers of `verifier.export.cpp.expressions`, by name.
_EXPRESSION_HELPERS = frozendict(
    willNotOverflow="""\
static bool willNotOverflow(APInt (APInt::*Op)(const APInt &, bool &) const,
                            const APInt &LHS, const APInt &RHS) {
  bool Overflow;
  (void)(LHS.*Op)(RHS, Overflow);
  return !Overflow;
}
""",
    getExactLogBase2="""\
/// Returns the exponent of a power of two, and -1 for any other value.
static APInt getExactLogBase2(const APInt &C) {
  return C.isPowerOf2() ? APInt(C.getBitWidth(), C.logBase2())
                        : APInt::getAllOnes(C.getBitWidth());
}
""",
    getFloorSqrt="""\
/// APInt::sqrt rounds to the nearest integer.
static APInt getFloorSqrt(const APInt &C) {
  APInt Root = APInt::getZero(C.getBitWidth());
  for (unsigned Bit = (C.getBitWidth() + 1) / 2; Bit-- != 0;) {
    Root.setBit(Bit);
    bool Overflow;
    if (Root.umul_ov(Root, Overflow).ugt(C) || Overflow)
      Root.clearBit(Bit);
  }
  return Root;
}
""",
    divideByGCD="""\
static APInt divideByGCD(const APInt &A, const APInt &B) {
  return A.isZero() ? A : A.udiv(APIntOps::GreatestCommonDivisor(A, B));
}
""",
    invertKnownBits="""\
static KnownBits invertKnownBits(KnownBits Known) {
  std::swap(Known.Zero, Known.One);
  return Known;
}
""",
)


def select_helpers(code: str, extra_helpers: Mapping[str, str]) -> str:
    """The definitions of the helpers that `code` needs. A helper may use only those that precede it."""

    def find_identifiers(text: str) -> set[str]:
        return set(re.findall(r"\w+", re.sub(r"//.*", "", text)))

    identifiers, definitions = find_identifiers(code), []
    for name, definition in reversed({**_EXPRESSION_HELPERS, **extra_helpers}.items()):
        if name in identifiers:
            identifiers |= find_identifiers(definition)
            definitions.append(definition + "\n")
    return "".join(reversed(definitions))
