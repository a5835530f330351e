"""The x86 intrinsics for packed integers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

from verifier.ir.instructions import CallInst
from verifier.ops.integer import OPS
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler
from verifier.symexec.instructions import apply_scalar_op, regroup_lanes
from verifier.symexec.state import State
from verifier.symexec.values import Lane, Lanes, SymbolicValue, derive_value, get_width, select_lane
from verifier.terms import derived as d
from verifier.terms import term as t

_SHIFTS = frozendict(psll=t.shl, psrl=t.lshr, psra=t.ashr)


def _shift_lane(name: str, value: Lane, count: Lane) -> Lane:
    """A count of at least the width shifts every bit out."""
    width = get_width(value.bits)
    limit = t.ashr(value.bits, width - 1) if name == "psra" else t.const(0, width)
    shifted = _SHIFTS[name](value.bits, t.zext_or_trunc(count.bits, width))
    return Lane(t.ite(t.ult(count.bits, width), shifted, limit), value.poison | count.poison)


def _shift_by_low_count(name: str, values: Lanes, counts: Lanes) -> list[Lane]:
    """The count is a scalar, or the low 64 bits of a vector."""
    (count,) = regroup_lanes(counts, [64]) if len(counts) > 1 else counts
    return [_shift_lane(name, value, count) for value in values]


def _shift_by_lane(name: str, values: Lanes, counts: Lanes) -> list[Lane]:
    return list(map(partial(_shift_lane, name), values, counts))


def _shuffle_bytes(values: Lanes, selectors: Lanes) -> list[Lane]:
    """Each selector indexes its own group of 16 bytes, or gives zero if it is negative."""
    lanes = []
    for index, selector in enumerate(selectors):
        result = Lane(t.const(0, 8))
        for number, value in enumerate(values[index & -16 :][:16]):
            result = select_lane(t.eq(selector.bits & 0x8F, number), value, result)
        lanes.append(result.add_poison(selector.poison))
    return lanes


def _transfer_signs(values: Lanes, signs: Lanes) -> list[Lane]:
    lanes = []
    for value, sign in zip(values, signs, strict=True):
        zero = value.bits.coerce_operand(0)
        bits = t.ite(d.is_negative(sign.bits), zero - value.bits, t.ite(t.eq(sign.bits, 0), zero, value.bits))
        lanes.append(Lane(bits, value.poison | sign.poison))
    return lanes


def _average_lanes(firsts: Lanes, seconds: Lanes) -> list[Lane]:
    """The unsigned mean, rounded up."""
    return [
        Lane((a.bits | b.bits) - t.lshr(a.bits ^ b.bits, 1), a.poison | b.poison)
        for a, b in zip(firsts, seconds, strict=True)
    ]


def _combine_pairs(op_name: str, lanes: Sequence[Lane]) -> list[Lane]:
    width = get_width(lanes[0].bits)
    return [apply_scalar_op(OPS[op_name], 0, width, *pair) for pair in batched(lanes, 2, strict=True)]


def _combine_horizontally(op_name: str, firsts: Lanes, seconds: Lanes) -> list[Lane]:
    """Each 128 bits of the result come from adjacent lanes of the same bits of `firsts`, and then of `seconds`."""
    count = 128 // get_width(firsts[0].bits)
    groups = zip(*[batched(lanes, count, strict=True) for lanes in (firsts, seconds)], strict=True)
    return _combine_pairs(op_name, [lane for first, second in groups for lane in first + second])


def _multiply_and_add(is_bytes: bool, firsts: Lanes, seconds: Lanes) -> list[Lane]:
    """With `is_bytes`, `firsts` are unsigned and the sums saturate."""
    width, extend = 2 * get_width(firsts[0].bits), t.zext if is_bytes else t.sext
    products = [
        Lane(extend(a.bits, width) * t.sext(b.bits, width), a.poison | b.poison)
        for a, b in zip(firsts, seconds, strict=True)
    ]
    return _combine_pairs("sadd.sat" if is_bytes else "add", products)


type _Semantics = Callable[[Lanes, Lanes], list[Lane]]


def _execute_intrinsic(semantics: _Semantics, state: State, call: CallInst) -> SymbolicValue:
    first, second = operands = use_arguments(state, call)
    return derive_value(semantics(first.lanes, second.lanes), operands)


def _list_shifts(name: str) -> list[tuple[str, _Semantics]]:
    """AVX-512 added the arithmetic shifts of 64-bit lanes, and the variable shifts of 16-bit lanes."""
    shifts: list[tuple[str, _Semantics]] = []
    for size in "wdq":
        is_new = name == "psra" and size == "q"
        new_forms = [f"avx512.{{}}.{size}.{bits}" for bits in (128, 256, 512)]
        forms = new_forms if is_new else [f"sse2.{{}}.{size}", f"avx2.{{}}.{size}", new_forms[2]]
        shifts += [
            (form.format(stem), partial(_shift_by_low_count, name))
            for form in forms
            for stem in (name, f"{name}i")
        ]
        forms = (
            new_forms
            if is_new or size == "w"
            else [f"avx2.{{}}.{size}", f"avx2.{{}}.{size}.256", new_forms[2]]
        )
        shifts += [(form.format(f"{name}v"), partial(_shift_by_lane, name)) for form in forms]
    return shifts


_SEMANTICS: list[tuple[str, _Semantics]] = [
    *[shift for name in _SHIFTS for shift in _list_shifts(name)],
    *[(name, _shuffle_bytes) for name in ("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512")],
    *[
        (name, _transfer_signs)
        for size in "bwd"
        for name in (f"ssse3.psign.{size}.128", f"avx2.psign.{size}")
    ],
    *[
        (f"{prefix}.pavg.{size}{suffix}", _average_lanes)
        for prefix, suffix in (("sse2", ""), ("avx2", ""), ("avx512", ".512"))
        for size in "bw"
    ],
    *[
        (name, partial(_combine_horizontally, f"s{op_name}.sat" if size == "sw" else op_name))
        for op_name in ("add", "sub")
        for size in ("w", "d", "sw")
        for name in (f"ssse3.ph{op_name}.{size}.128", f"avx2.ph{op_name}.{size}")
    ],
    *[
        (name, partial(_multiply_and_add, False))
        for name in ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512")
    ],
    *[
        (name, partial(_multiply_and_add, True))
        for name in ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512")
    ],
]
#: Keyed by the whole name.
FUNCTION_HANDLERS: frozendict[str, CallHandler] = frozendict(
    {f"llvm.x86.{name}": partial(_execute_intrinsic, semantics) for name, semantics in _SEMANTICS}
)
