"""Which classes a floating-point value may be in, in the IEEE denormal mode. The result holds unless it is poison."""

from collections.abc import Callable, Collection
from enum import IntFlag, auto

from verifier.ir.float_operations import FORMATS_BY_CODE
from verifier.ir.instructions import Instruction
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.values import Value
from verifier.ops.op import POISON_FLAGS, FastMathFlag
from verifier.terms.floats import FloatFormat

_MAX_DEPTH = 6


class FloatClass(IntFlag):
    """The positive classes. Each negative one is `_SIGN_SHIFT` bits higher."""

    ZERO = auto()
    SUBNORMAL = auto()
    NORMAL = auto()
    INFINITY = auto()
    NAN = auto()


_SIGN_SHIFT = len(FloatClass)
POSITIVE = (1 << _SIGN_SHIFT) - 1
NEGATIVE = POSITIVE << _SIGN_SHIFT
ALL_CLASSES = POSITIVE | NEGATIVE
ZERO, SUBNORMAL, NORMAL, INFINITY, NAN = (int(member) * (1 + (1 << _SIGN_SHIFT)) for member in FloatClass)
FINITE = ZERO | SUBNORMAL | NORMAL
_BELOW_ZERO = NEGATIVE & ~ZERO & ~NAN

#: The keywords of `nofpclass`. `snan` or `qnan` alone excludes no class.
CLASS_KEYWORDS = frozendict(
    {"all": ALL_CLASSES, "nan": NAN}
    | {
        prefix + keyword: classes & sign
        for keyword, classes in {"inf": INFINITY, "norm": NORMAL, "sub": SUBNORMAL, "zero": ZERO}.items()
        for prefix, sign in {"": ALL_CLASSES, "n": NEGATIVE, "p": POSITIVE}.items()
    }
)

#: The classes in which each predicate of the rule language is true.
PREDICATE_CLASSES = frozendict(
    isNaN=NAN,
    isInf=INFINITY,
    isFinite=FINITE,
    isZero=ZERO,
    isPosZero=ZERO & POSITIVE,
    isNegZero=ZERO & NEGATIVE,
    isNegative=NEGATIVE,
    isNormal=NORMAL,
    isDenormal=SUBNORMAL,
    isFiniteNonZero=SUBNORMAL | NORMAL,
    isKnownNeverNaN=ALL_CLASSES & ~NAN,
    isKnownNeverInfinity=ALL_CLASSES & ~INFINITY,
    CannotBeNegativeZero=ALL_CLASSES & ~(ZERO & NEGATIVE),
    CannotBeOrderedLessThanZero=ALL_CLASSES & ~_BELOW_ZERO,
    SignBitMustBeZero=POSITIVE,
)


def classify_bits(format: FloatFormat, bits: int) -> int:
    magnitude = bits & ~format.sign_mask
    index = sum(magnitude >= bound for bound in (1, format.min_normal, format.infinity, format.infinity + 1))
    return 1 << index + _SIGN_SHIFT * (bits != magnitude)


def compute_float_classes(value: Value, matched: Collection[Instruction] = (), depth: int = 0) -> int:
    """Ignores the `nnan`, `ninf` and attributes of the `matched` instructions, because a rule may drop them."""
    if value.const is not None:
        return classify_bits(FORMATS_BY_CODE[value.width], value.const)
    classes, instruction = ALL_CLASSES, value.instruction
    if instruction and instruction.op:
        fast_math = instruction.flags >> FAST_MATH_SHIFT & ~(POISON_FLAGS * (instruction in matched))
        if depth < _MAX_DEPTH and instruction.op.is_float:
            classes = _compute_result_classes(
                instruction, lambda operand: compute_float_classes(operand, matched, depth + 1)
            )
        if fast_math & FastMathFlag.NSZ:  # It also applies to the operands, whose signs may reach any result.
            classes = _forget_sign(classes)
        classes &= ~(NAN * bool(fast_math & FastMathFlag.NNAN))
        classes &= ~(INFINITY * bool(fast_math & FastMathFlag.NINF))
    if instruction not in matched:
        for keyword in value.value_attributes.excluded_float_classes:
            classes &= ~CLASS_KEYWORDS.get(keyword, 0)
    return classes


def _negate_classes(classes: int) -> int:
    return classes >> _SIGN_SHIFT | (classes & POSITIVE) << _SIGN_SHIFT


def _forget_sign(classes: int) -> int:
    return classes | _negate_classes(classes)


def _compute_result_classes(instruction: Instruction, get_classes: Callable[[Value], int]) -> int:
    assert instruction.op
    name, operands = instruction.op.name, instruction.operands
    if name in ("sitofp", "uitofp"):
        is_finite = operands[0].width - (name == "sitofp") <= FORMATS_BY_CODE[instruction.width].bias
        classes = ZERO & POSITIVE | NORMAL | INFINITY * (not is_finite)
        return classes if name == "sitofp" else classes & POSITIVE
    if name == "bitcast":
        return ALL_CLASSES
    if name == "fselect":
        return get_classes(operands[1]) | get_classes(operands[2])
    a, b = get_classes(operands[0]), get_classes(operands[1]) if len(operands) == 2 else ALL_CLASSES
    match name:
        case "fneg":
            return _negate_classes(a)
        case "fabs":
            return _forget_sign(a) & POSITIVE
        case "copysign":
            return _forget_sign(a) & (POSITIVE * bool(b & POSITIVE) | NEGATIVE * bool(b & NEGATIVE))
        case "fadd" | "fsub":
            return _add_classes(a, b if name == "fadd" else _negate_classes(b))
        case "fmul":
            return _multiply_classes(a, b)
        case "sqrt":
            return a & (ZERO | INFINITY & POSITIVE) | NORMAL & POSITIVE | NAN * bool(a & (NAN | _BELOW_ZERO))
        case "minnum" | "maxnum" | "minimum" | "maximum" | "minimumnum" | "maximumnum":
            return a | b | NAN * bool((a | b) & NAN)
        case "fptrunc":
            return _get_signs(a) & ~NAN | NAN * bool(a & NAN)
        case "fpext" | "canonicalize":
            return a | _get_signs(a & SUBNORMAL) & NORMAL | NAN * bool(a & NAN)
        case "floor" | "ceil" | "ftrunc" | "rint" | "nearbyint" | "round" | "roundeven":
            rounded = _get_signs(a & (SUBNORMAL | NORMAL)) & (ZERO | NORMAL)
            return a & (ZERO | INFINITY) | rounded | NAN * bool(a & NAN)
    return ALL_CLASSES


def _get_signs(classes: int) -> int:
    """All classes with the sign of a class in `classes` that is not a NaN."""
    return POSITIVE * bool(classes & POSITIVE & ~NAN) | NEGATIVE * bool(classes & NEGATIVE & ~NAN)


def _add_classes(a: int, b: int) -> int:
    """A sum is -0.0 only if both operands are."""
    may_be_nan = (a | b) & NAN or a & _negate_classes(b) & INFINITY
    nonzero = _get_signs((a | b) & ~ZERO) & ~ZERO & ~NAN
    return nonzero | ZERO & (POSITIVE | a & b) | NAN * bool(may_be_nan)


def _multiply_classes(a: int, b: int) -> int:
    may_be_nan = (a | b) & NAN or (a & ZERO and b & INFINITY) or (a & INFINITY and b & ZERO)
    a, b = _get_signs(a), _get_signs(b)
    return (POSITIVE * bool(a & b) | NEGATIVE * bool(a & _negate_classes(b))) & ~NAN | NAN * bool(may_be_nan)
