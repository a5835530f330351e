"""The LLVM IR that a contributor writes for each integer function of a precondition.

A function that is not listed is lowered from its semantics, which is then a single instruction or has no idiom.
"""

from collections.abc import Callable
from typing import Protocol

from verifier.ir.values import Value
from verifier.ops.functions import COMPARISON_OPERATORS


class Emit(Protocol):
    """Creates an instruction, and returns its last result: for `saddo` and the like, the overflow bit."""

    def __call__(self, opcode: str, /, *operands: Value | int) -> Value: ...


#: Takes an `Emit` and the arguments. The result may be poison only where the function is undefined.
type Idiom = Callable[..., Value]


def _map_to_opcode(opcode: str, *constants: int) -> Idiom:
    return lambda emit, *arguments: emit(opcode, *arguments, *constants)


def _negate_idiom(idiom: Idiom) -> Idiom:
    return lambda emit, *arguments: emit("xor", idiom(emit, *arguments), -1)


def _get_sign_mask(a: Value) -> int:
    return 1 << a.width - 1


def _emit_is_power_of_two(emit: Emit, a: Value) -> Value:
    return emit("icmp eq", emit("ctpop", a), 1)


def _emit_is_mask(emit: Emit, a: Value, filled: Value) -> Value:
    """Whether `a` is nonzero, and `filled` has ones only below its zeros."""
    return emit("and", emit("icmp ne", a, 0), emit("icmp eq", emit("and", emit("add", filled, 1), filled), 0))


def _emit_active_bits(emit: Emit, a: Value) -> Value:
    return emit("sub", a.width, emit("ctlz", a))


def _emit_log2(emit: Emit, a: Value) -> Value:
    return emit("sub", a.width - 1, emit("ctlz", a))


def _emit_sign_bits(emit: Emit, a: Value) -> Value:
    return emit("ctlz", emit("xor", a, emit("ashr", a, a.width - 1)))


def _emit_significant_bits(emit: Emit, a: Value) -> Value:
    return emit("sub", a.width + 1, _emit_sign_bits(emit, a))


def _make_lossless_shift_test(inverse_opcode: str) -> Idiom:
    def emit_test(emit: Emit, a: Value, amount: Value) -> Value:
        is_in_range = emit("icmp ult", amount, a.width)
        is_lossless = emit("icmp eq", emit(inverse_opcode, emit("shl", a, amount), amount), a)
        return emit("select", is_in_range, is_lossless, 0)

    return emit_test


def _emit_is_disjoint(emit: Emit, a: Value, b: Value) -> Value:
    return emit("icmp eq", emit("and", a, b), 0)


_OPCODES = frozendict({
    "+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor",
    "/": "sdiv", "%": "srem", "/u": "udiv", "%u": "urem", "<<": "shl", ">>": "ashr", "u>>": "lshr",
    "max": "smax", "min": "smin", "countLeadingZeros": "ctlz", "countTrailingZeros": "cttz", "countPopulation": "ctpop",
    "isKnownNonEqual": "icmp ne",
    **{name: name for name in ("umax", "umin", "abs", "bitreverse", "bswap", "fshl", "fshr")},
    **{operator: f"icmp {predicate}" for operator, predicate in COMPARISON_OPERATORS.items()},
    **{f"{sign}{name}_sat": f"{sign}{name}.sat" for sign in "us" for name in ("add", "sub", "shl")},
    **{f"{sign}{name}_ov": f"{sign}{name}o" for sign in "us" for name in ("add", "sub", "mul")},
})  # fmt: skip

IDIOMS: frozendict[str, Idiom] = frozendict(
    {
        **{name: _map_to_opcode(opcode) for name, opcode in _OPCODES.items()},
        **{
            f"WillNotOverflow{sign}{name}": _negate_idiom(_map_to_opcode(f"{sign[0]}{name}o".lower()))
            for sign in ("Signed", "Unsigned")
            for name in ("Add", "Sub", "Mul")
        },
        "WillNotOverflowSignedShl": _make_lossless_shift_test("ashr"),
        "WillNotOverflowUnsignedShl": _make_lossless_shift_test("lshr"),
        "sshl_ov": _negate_idiom(_make_lossless_shift_test("ashr")),
        "ushl_ov": _negate_idiom(_make_lossless_shift_test("lshr")),
        "~": _map_to_opcode("xor", -1),
        "neg": lambda emit, a: emit("sub", 0, a),
        "rotl": lambda emit, a, amount: emit("fshl", a, a, amount),
        "rotr": lambda emit, a, amount: emit("fshr", a, a, amount),
        "abdu": lambda emit, a, b: emit("sub", emit("umax", a, b), emit("umin", a, b)),
        "abds": lambda emit, a, b: emit("sub", emit("smax", a, b), emit("smin", a, b)),
        "log2": _emit_log2,
        "exactLogBase2": lambda emit, a: emit("select", _emit_is_power_of_two(emit, a), emit("cttz", a), -1),
        "ceilLogBase2": lambda emit, a: _emit_active_bits(emit, emit("add", a, -1)),
        "getActiveBits": _emit_active_bits,
        "getNumSignBits": _emit_sign_bits,
        "ComputeNumSignBits": _emit_sign_bits,
        "getSignificantBits": _emit_significant_bits,
        "isIntN": lambda emit, a, count: emit("icmp ule", _emit_active_bits(emit, a), count),
        "isSignedIntN": lambda emit, a, count: emit("icmp ule", _emit_significant_bits(emit, a), count),
        "isPowerOf2": _emit_is_power_of_two,
        "isPowerOf2OrZero": lambda emit, a: emit("icmp ule", emit("ctpop", a), 1),
        "isNegatedPowerOf2": lambda emit, a: _emit_is_power_of_two(emit, emit("sub", 0, a)),
        "isMask": lambda emit, a: _emit_is_mask(emit, a, a),
        "isShiftedMask": lambda emit, a: _emit_is_mask(emit, a, emit("or", a, emit("add", a, -1))),
        "MaskedValueIsZero": _emit_is_disjoint,
        "haveNoCommonBitsSet": _emit_is_disjoint,
        "intersects": lambda emit, a, b: emit("icmp ne", emit("and", a, b), 0),
        "isSubsetOf": lambda emit, a, b: emit("icmp eq", emit("and", a, b), a),
        "isKnownNegation": lambda emit, a, b: emit("icmp eq", a, emit("sub", 0, b)),
        "isKnownInversion": lambda emit, a, b: emit("icmp eq", a, emit("xor", b, -1)),
        "isSignBit": lambda emit, a: emit("icmp eq", a, _get_sign_mask(a)),
        "isMinSignedValue": lambda emit, a: emit("icmp eq", a, _get_sign_mask(a)),
        "isMaxSignedValue": lambda emit, a: emit("icmp eq", a, _get_sign_mask(a) - 1),
        "isZero": _map_to_opcode("icmp eq", 0),
        "isOne": _map_to_opcode("icmp eq", 1),
        "isAllOnes": _map_to_opcode("icmp eq", -1),
        "isKnownNonZero": _map_to_opcode("icmp ne", 0),
        "isNegative": _map_to_opcode("icmp slt", 0),
        "isKnownNegative": _map_to_opcode("icmp slt", 0),
        "isNonNegative": _map_to_opcode("icmp sge", 0),
        "isKnownNonNegative": _map_to_opcode("icmp sge", 0),
        "isStrictlyPositive": _map_to_opcode("icmp sgt", 0),
        "isNonPositive": _map_to_opcode("icmp sle", 0),
    }
)
