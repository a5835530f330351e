"""The integer operations of LLVM 22, and the SelectionDAG opcodes that have no LLVM IR equivalent."""

from collections.abc import Callable
from typing import Any

from verifier.ops.op import Effect, Flag, InstructionContext, Op, StateValue, StrictResult, parse_signature
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, Term
from verifier.terms.widths import WidthRelation

OPS: dict[str, Op] = {}

_NO_WRAP_FLAGS = Flag.NUW | Flag.NSW
_WIDENING_CONSTRAINTS = (("T", WidthRelation.WIDER, "U"),)


def _define_op[Semantics: Callable[..., Any]](
    name: str,
    signature_text: str = "T T -> T",
    flags: int = 0,
    *,
    is_commutative: bool = False,
    **options: Any,
) -> Callable[[Semantics], Semantics]:
    """Return a decorator that registers a semantics function as `name`, which is also the default `llvm_name`."""

    def register_semantics(semantics: Semantics) -> Semantics:
        fields = {"llvm_name": name, "commuted_name": name if is_commutative else None, **options}
        OPS[name] = Op(name, *parse_signature(signature_text), semantics, int(flags), **fields)
        return semantics

    return register_semantics


def _define_intrinsic[Semantics: Callable[..., Any]](
    name: str, signature_text: str = "T T -> T", flags: int = 0, **options: Any
) -> Callable[[Semantics], Semantics]:
    return _define_op(name, signature_text, flags, **{"llvm_name": f"llvm.{name}", **options})


def _ignore_context(function: Callable[..., Term]) -> Callable[..., Term]:
    """Adapt `function` to the semantics signature by ignoring the instruction context."""
    return lambda context, *operands: function(*operands)


# Arithmetic and logic


@_define_op("add", flags=_NO_WRAP_FLAGS, is_commutative=True)
def _build_add(context: InstructionContext, a: Term, b: Term) -> StrictResult:
    return StrictResult(
        (a + b,), context.build_flag_poison(nuw=lambda: d.uaddo(a, b), nsw=lambda: d.saddo(a, b))
    )


@_define_op("sub", flags=_NO_WRAP_FLAGS)
def _build_sub(context: InstructionContext, a: Term, b: Term) -> StrictResult:
    return StrictResult(
        (a - b,), context.build_flag_poison(nuw=lambda: t.ult(a, b), nsw=lambda: d.ssubo(a, b))
    )


@_define_op("mul", flags=_NO_WRAP_FLAGS, is_commutative=True)
def _build_mul(context: InstructionContext, a: Term, b: Term) -> StrictResult:
    return StrictResult(
        (a * b,), context.build_flag_poison(nuw=lambda: t.umulo(a, b), nsw=lambda: t.smulo(a, b))
    )


@_define_op("or", flags=Flag.DISJOINT, is_commutative=True)
def _build_or(context: InstructionContext, a: Term, b: Term) -> StrictResult:
    return StrictResult((a | b,), context.build_flag_poison(disjoint=lambda: d.ne(a & b, 0)))


_define_intrinsic("clmul", is_commutative=True)(_ignore_context(t.clmul))
_define_op("and", is_commutative=True)(_ignore_context(t.and_))
_define_op("xor", is_commutative=True)(_ignore_context(t.xor))


def _define_division(name: str, divide: Callable[[Term, Term], Term], flags: int = 0) -> None:
    is_signed = name.startswith("s")
    build_remainder = t.srem if is_signed else t.urem

    @_define_op(name, flags=flags, propagates_poison=False)
    def build_division(context: InstructionContext, a: StateValue, b: StateValue) -> Effect:
        ub = b.poison | t.eq(b.bits, 0)
        if is_signed:  # A poison dividend may be INT_MIN.
            ub |= t.eq(b.bits, -1) & (a.poison | t.eq(a.bits, t.signbit(a.bits.width)))
        is_inexact = context.build_flag_poison(exact=lambda: d.ne(build_remainder(a.bits, b.bits), 0))
        return Effect((StateValue(divide(a.bits, b.bits), a.poison | b.poison | is_inexact),), ub)


_define_division("udiv", t.udiv, Flag.EXACT)
_define_division("sdiv", t.sdiv, Flag.EXACT)
_define_division("urem", t.urem)
_define_division("srem", t.srem)


# Shifts


@_define_op("shl", flags=_NO_WRAP_FLAGS)
def _build_shl(context: InstructionContext, a: Term, b: Term) -> StrictResult:
    has_overflow = context.build_flag_poison(nuw=lambda: d.ushlo(a, b), nsw=lambda: d.sshlo(a, b))
    return StrictResult((t.shl(a, b),), d.is_oversized_shift(b) | has_overflow)


def _build_right_shift(context: InstructionContext, a: Term, b: Term, result: Term) -> StrictResult:
    return StrictResult(
        (result,),
        d.is_oversized_shift(b) | context.build_flag_poison(exact=lambda: d.ne(t.shl(result, b), a)),
    )


_define_op("lshr", flags=Flag.EXACT)(lambda context, a, b: _build_right_shift(context, a, b, t.lshr(a, b)))
_define_op("ashr", flags=Flag.EXACT)(lambda context, a, b: _build_right_shift(context, a, b, t.ashr(a, b)))


@_define_intrinsic("fshl", "T T T -> T")
def _build_fshl(context: InstructionContext, high: Term, low: Term, amount: Term) -> Term:
    width = t.build_width_term(high.width)
    shift_amount = t.urem(amount, width)
    return t.shl(high, shift_amount) | t.lshr(low, width - shift_amount)


@_define_intrinsic("fshr", "T T T -> T")
def _build_fshr(context: InstructionContext, high: Term, low: Term, amount: Term) -> Term:
    width = t.build_width_term(high.width)
    shift_amount = t.urem(amount, width)
    return t.shl(high, width - shift_amount) | t.lshr(low, shift_amount)


# Comparison and selection

#: For each icmp predicate: its term constructor, and the swapped predicate.
ICMP_PREDICATES: frozendict[str, tuple[Callable[[Term, Term], Term], str]] = frozendict(
    {
        "eq": (t.eq, "eq"),
        "ne": (d.ne, "ne"),
        "ult": (t.ult, "ugt"),
        "ule": (d.ule, "uge"),
        "ugt": (lambda a, b: t.ult(b, a), "ult"),
        "uge": (lambda a, b: d.ule(b, a), "ule"),
        "slt": (t.slt, "sgt"),
        "sle": (d.sle, "sge"),
        "sgt": (lambda a, b: t.slt(b, a), "slt"),
        "sge": (lambda a, b: d.sle(b, a), "sle"),
    }
)


def _define_comparison(predicate: str) -> None:
    compare, swapped_predicate = ICMP_PREDICATES[predicate]

    @_define_op(f"icmp {predicate}", "T T -> 1", Flag.SAMESIGN, commuted_name=f"icmp {swapped_predicate}")
    def build_icmp(context: InstructionContext, a: Term, b: Term) -> StrictResult:
        return StrictResult(
            (compare(a, b),), context.build_flag_poison(samesign=lambda: d.is_negative(a) ^ d.is_negative(b))
        )


for _predicate in ICMP_PREDICATES:
    _define_comparison(_predicate)


def _build_three_way_comparison(context: InstructionContext, is_less: Term, is_greater: Term) -> Term:
    (width,) = context.result_widths
    return t.ite(is_less, t.const(-1, width), t.zext(is_greater, width))


_AT_LEAST_TWO_BITS = ((1, WidthRelation.WIDER, "U"),)
_define_intrinsic("ucmp", "T T -> U", constraints=_AT_LEAST_TWO_BITS)(
    lambda context, a, b: _build_three_way_comparison(context, t.ult(a, b), t.ult(b, a))
)
_define_intrinsic("scmp", "T T -> U", constraints=_AT_LEAST_TWO_BITS)(
    lambda context, a, b: _build_three_way_comparison(context, t.slt(a, b), t.slt(b, a))
)


@_define_op("select", "1 T T -> T", propagates_poison=False)
def _build_select(context: InstructionContext, condition: StateValue, a: StateValue, b: StateValue) -> Effect:
    poison = condition.poison | t.ite(condition.bits, a.poison, b.poison)
    return Effect((StateValue(t.ite(condition.bits, a.bits, b.bits), poison),))


@_define_op("freeze", "T -> T", propagates_poison=False, is_nondeterministic=True)
def _build_freeze(context: InstructionContext, a: StateValue) -> Effect:
    bits = (
        a.bits
        if a.poison is FALSE
        else t.ite(a.poison, context.create_nondeterministic_value(a.bits.width), a.bits)
    )
    return Effect((StateValue(bits),))


_define_intrinsic("umin", is_commutative=True)(_ignore_context(d.umin))
_define_intrinsic("umax", is_commutative=True)(_ignore_context(d.umax))
_define_intrinsic("smin", is_commutative=True)(_ignore_context(d.smin))
_define_intrinsic("smax", is_commutative=True)(_ignore_context(d.smax))


@_define_intrinsic("abs", "T -> T", Flag.INT_MIN_POISON)
def _build_abs(context: InstructionContext, a: Term) -> StrictResult:
    return StrictResult(
        (d.abs_(a),), context.build_flag_poison(int_min_poison=lambda: t.eq(a, t.signbit(a.width)))
    )


# Casts


@_define_op("zext", "T -> U", Flag.NNEG, constraints=_WIDENING_CONSTRAINTS)
def _build_zext(context: InstructionContext, a: Term) -> StrictResult:
    return StrictResult(
        (t.zext(a, context.result_widths[0]),), context.build_flag_poison(nneg=lambda: d.is_negative(a))
    )


@_define_op("trunc", "U -> T", _NO_WRAP_FLAGS, constraints=_WIDENING_CONSTRAINTS)
def _build_trunc(context: InstructionContext, a: Term) -> StrictResult:
    result = t.trunc(a, context.result_widths[0])
    is_lossy = context.build_flag_poison(
        nuw=lambda: d.ne(t.zext(result, a.width), a), nsw=lambda: d.ne(t.sext(result, a.width), a)
    )
    return StrictResult((result,), is_lossy)


_define_op("sext", "T -> U", constraints=_WIDENING_CONSTRAINTS)(
    lambda context, a: t.sext(a, context.result_widths[0])
)
_define_op("ZExtOrTrunc", "T -> U", llvm_name=None)(
    lambda context, a: t.zext_or_trunc(a, context.result_widths[0])
)


# Overflow and saturation


def _define_overflow_op(
    name: str, build_result: Callable[[Term, Term], Term], build_overflow: Callable[[Term, Term], Term]
) -> None:
    @_define_op(
        f"{name}o", "T T -> T 1", is_commutative="sub" not in name, llvm_name=f"llvm.{name}.with.overflow"
    )
    def build_overflow_op(context: InstructionContext, a: Term, b: Term) -> StrictResult:
        return StrictResult((build_result(a, b), build_overflow(a, b)))


_define_overflow_op("uadd", t.add, d.uaddo)
_define_overflow_op("sadd", t.add, d.saddo)
_define_overflow_op("usub", t.sub, t.ult)
_define_overflow_op("ssub", t.sub, d.ssubo)
_define_overflow_op("umul", t.mul, t.umulo)
_define_overflow_op("smul", t.mul, t.smulo)


def _saturate_signed_result(has_overflow: Term, a: Term, result: Term) -> Term:
    """Return `result`, or if `has_overflow` is true, INT_MIN for a negative `a` and INT_MAX otherwise."""
    return t.ite(has_overflow, d.select_signed_limit(d.is_negative(a), a.width), result)


_define_intrinsic("uadd.sat", is_commutative=True)(
    lambda context, a, b: t.ite(d.uaddo(a, b), a.coerce_operand(-1), a + b)
)
_define_intrinsic("usub.sat")(lambda context, a, b: t.ite(t.ult(a, b), a.coerce_operand(0), a - b))
_define_intrinsic("sadd.sat", is_commutative=True)(
    lambda context, a, b: _saturate_signed_result(d.saddo(a, b), a, a + b)
)
_define_intrinsic("ssub.sat")(lambda context, a, b: _saturate_signed_result(d.ssubo(a, b), a, a - b))
_define_intrinsic("ushl.sat")(
    lambda context, a, b: StrictResult(
        (t.ite(d.ushlo(a, b), a.coerce_operand(-1), t.shl(a, b)),), d.is_oversized_shift(b)
    )
)
_define_intrinsic("sshl.sat")(
    lambda context, a, b: StrictResult(
        (_saturate_signed_result(d.sshlo(a, b), a, t.shl(a, b)),), d.is_oversized_shift(b)
    )
)


# Bit counts and permutations


def _build_zero_count(context: InstructionContext, a: Term, count: Term) -> StrictResult:
    return StrictResult((count,), context.build_flag_poison(zero_poison=lambda: t.eq(a, 0)))


_define_intrinsic("ctlz", "T -> T", Flag.ZERO_POISON)(
    lambda context, a: _build_zero_count(context, a, t.ctlz(a))
)
_define_intrinsic("cttz", "T -> T", Flag.ZERO_POISON)(
    lambda context, a: _build_zero_count(context, a, t.cttz(a))
)
_define_intrinsic("ctpop", "T -> T")(_ignore_context(t.ctpop))
_define_intrinsic("bitreverse", "T -> T")(_ignore_context(t.bitreverse))
_define_intrinsic("bswap", "T -> T", constraints=((16, WidthRelation.MULTIPLE, "T"),))(
    _ignore_context(t.bswap)
)


# SelectionDAG opcodes


@_define_op("addcarry", "T T 1 -> T 1", is_commutative=True, llvm_name=None)
def add_with_carry(context: InstructionContext, a: Term, b: Term, carry: Term) -> StrictResult:
    return StrictResult((a + b + t.zext(carry, a.width), d.uaddo(a, b) | (carry & t.eq(a + b, -1))))


@_define_op("subcarry", "T T 1 -> T 1", llvm_name=None)
def subtract_with_borrow(context: InstructionContext, a: Term, b: Term, borrow: Term) -> StrictResult:
    return StrictResult((a - b - t.zext(borrow, a.width), t.ult(a, b) | (borrow & t.eq(a, b))))


_define_op("umulh", is_commutative=True, llvm_name=None)(_ignore_context(t.umulh))
_define_op("smulh", is_commutative=True, llvm_name=None)(_ignore_context(t.smulh))
_define_op("abdu", is_commutative=True, llvm_name=None)(
    lambda context, a, b: t.ite(t.ult(a, b), b - a, a - b)
)
_define_op("abds", is_commutative=True, llvm_name=None)(
    lambda context, a, b: t.ite(t.slt(a, b), b - a, a - b)
)


@_define_op("anyext", "T -> U", llvm_name=None, constraints=_WIDENING_CONSTRAINTS, is_nondeterministic=True)
def _build_anyext(context: InstructionContext, a: Term) -> Term:
    """Extend `a` with nondeterministic high bits."""
    (width,) = context.result_widths
    return t.zext(a, width) | (
        context.create_nondeterministic_value(width) & ~t.zext(a.coerce_operand(-1), width)
    )


_HALF_WIDTH_CONSTRAINTS = (("T", WidthRelation.DOUBLE, "U"),)


@_define_op("split", "U -> T T", llvm_name=None, constraints=_HALF_WIDTH_CONSTRAINTS)
def _build_split(context: InstructionContext, value: Term) -> StrictResult:
    """Return the low half and the high half of `value`, in that order."""
    half_width = context.result_widths[0]
    high = t.lshr(value, t.zext(t.build_width_term(half_width), value.width))
    return StrictResult((t.trunc(value, half_width), t.trunc(high, half_width)))


@_define_op("join", "T T -> U", llvm_name=None, constraints=_HALF_WIDTH_CONSTRAINTS)
def _build_join(context: InstructionContext, low: Term, high: Term) -> Term:
    (width,) = context.result_widths
    return t.zext(low, width) | t.shl(t.zext(high, width), t.zext(t.build_width_term(low.width), width))


#: Alternative opcode names in rule files. Keys are lowercase, without dots or underscores.
OPCODE_ALIASES = frozendict(
    {
        "mulhu": "umulh",
        "mulhs": "smulh",
        "uaddocarry": "addcarry",
        "usubocarry": "subcarry",
        "subborrow": "subcarry",
        **{
            f"{name}{suffix}": f"{name}o"
            for name in ("uadd", "sadd", "usub", "ssub", "umul", "smul")
            for suffix in ("overflow", "withoverflow")
        },
    }
)
