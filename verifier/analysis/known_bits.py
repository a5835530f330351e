"""Known bits and sign bits, by abstract interpretation of terms.

Only primitives have transfer functions. Those of an operation, a machine instruction or a precondition are
derived from its defining terms, so they are consistent with its semantics. `value_ranges` adds the
information from flags and ranges.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import itemgetter

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

#: The mask of known zeros, the mask of known ones, and the minimum number of sign bits.
type KnownBits = tuple[int, int, int]
#: Takes the result width, the width of the first operand, and the known bits of each operand.
type _TransferFunction = Callable[..., KnownBits]

UNKNOWN: KnownBits = (0, 0, 1)
_FALSE: KnownBits = (1, 0, 1)
_TRUE: KnownBits = (0, 1, 1)


@cache
def _get_mask(width: int) -> int:
    return (1 << width) - 1


def normalize_known_bits(width: int, zeros: int, ones: int, sign_bit_count: int = 1) -> KnownBits:
    """Refines the known bits from `sign_bit_count`, and the sign bit count from the known bits."""
    mask = (1 << width) - 1
    sign_bits_mask = mask ^ mask >> sign_bit_count if sign_bit_count > 1 else 1 << width - 1
    if zeros & sign_bits_mask:
        zeros |= sign_bits_mask
        return zeros, ones, width - (zeros ^ mask).bit_length()
    if ones & sign_bits_mask:
        ones |= sign_bits_mask
        return zeros, ones, width - (ones ^ mask).bit_length()
    return zeros, ones, 1 if sign_bit_count < 1 else sign_bit_count if sign_bit_count < width else width


@lru_cache(maxsize=1 << 14)
def make_constant_known_bits(width: int, bits: int) -> KnownBits:
    return normalize_known_bits(width, bits ^ _get_mask(width), bits)


def get_unsigned_bounds(width: int, a: KnownBits) -> tuple[int, int]:
    return a[1], a[0] ^ _get_mask(width)


def get_signed_bounds(width: int, a: KnownBits) -> tuple[int, int]:
    zeros, ones, sign_bit_count = a
    sign_bit, limit = 1 << width - 1, 1 << width - sign_bit_count
    low = ((ones | sign_bit & ~zeros) ^ sign_bit) - sign_bit
    high = ((zeros ^ _get_mask(width)) & ~(sign_bit & ~ones) ^ sign_bit) - sign_bit
    return low if low > -limit else -limit, high if high < limit else limit - 1


def make_interval_known_bits(width: int, low: int, high: int) -> KnownBits:
    """The known bits common to all values from `low` to `high` inclusive, signed or unsigned."""
    mask = _get_mask(width)
    if low < 0 <= high:
        return 0, 0, max(1, width - max(high, ~low).bit_length())
    common_prefix_mask = mask & ~_get_mask((low ^ high).bit_length())
    return normalize_known_bits(width, common_prefix_mask & ~low, common_prefix_mask & low)


def union_known_bits(width: int, a: KnownBits, b: KnownBits) -> KnownBits:
    """The known bits of a value that satisfies both `a` and `b`."""
    return normalize_known_bits(width, a[0] | b[0], a[1] | b[1], max(a[2], b[2]))


def intersect_known_bits(a: KnownBits, b: KnownBits) -> KnownBits:
    """The known bits of a value that satisfies `a` or `b`."""
    return a[0] & b[0], a[1] & b[1], min(a[2], b[2])


def _count_min_trailing_zeros(a: KnownBits) -> int:
    return (a[0] + 1 & ~a[0]).bit_length() - 1


def _make_known_boolean(is_always_true: bool, is_always_false: bool) -> KnownBits:
    return _TRUE if is_always_true else _FALSE if is_always_false else UNKNOWN


def _compute_out_of_range(low: int, high: int, min_value: int, max_value: int) -> KnownBits:
    """Whether a number in `[low, high]` lies outside `[min_value, max_value]`, as a known bit."""
    return _make_known_boolean(high < min_value or low > max_value, min_value <= low and high <= max_value)


def _compute_signed_overflow(width: int, low: int, high: int) -> KnownBits:
    return _compute_out_of_range(low, high, -1 << width - 1, _get_mask(width - 1))


def _compute_add(width: int, _: int, a: KnownBits, b: KnownBits, carry: int = 0) -> KnownBits:
    """A carry bit is known if it is the same in the minimum and the maximum sum."""
    mask = _get_mask(width)
    low, high = a[1] + b[1] + carry, (a[0] ^ mask) + (b[0] ^ mask) + carry
    known_mask = (a[0] | a[1]) & (b[0] | b[1]) & (~(high ^ a[0] ^ b[0]) | low ^ a[1] ^ b[1])
    return normalize_known_bits(width, ~high & known_mask, low & known_mask, min(a[2], b[2]) - 1)


def _get_signed_product_bounds(width: int, a: KnownBits, b: KnownBits) -> tuple[int, int]:
    corner_products = [x * y for x in get_signed_bounds(width, a) for y in get_signed_bounds(width, b)]
    return min(corner_products), max(corner_products)


def _get_unsigned_product_bounds(width: int, a: KnownBits, b: KnownBits) -> tuple[int, int]:
    return a[1] * b[1], get_unsigned_bounds(width, a)[1] * get_unsigned_bounds(width, b)[1]


def _compute_mul(width: int, _: int, a: KnownBits, b: KnownBits) -> KnownBits:
    mask = _get_mask(width)
    known_low_mask = (a[0] | a[1]) & (b[0] | b[1])
    known_low_mask &= ~(known_low_mask + 1)
    zeros = _get_mask(_count_min_trailing_zeros(a) + _count_min_trailing_zeros(b)) | known_low_mask & ~(
        a[1] * b[1]
    )
    known_bits = normalize_known_bits(width, zeros & mask, known_low_mask & a[1] * b[1])
    if (product_bounds := _get_unsigned_product_bounds(width, a, b))[1] <= mask:
        return union_known_bits(width, known_bits, make_interval_known_bits(width, *product_bounds))
    product_bounds = _get_signed_product_bounds(width, a, b)
    return (
        union_known_bits(width, known_bits, make_interval_known_bits(width, *product_bounds))
        if _compute_signed_overflow(width, *product_bounds) is _FALSE
        else known_bits
    )


def _compute_udiv(width: int, _: int, a: KnownBits, b: KnownBits) -> KnownBits:
    return make_interval_known_bits(width, 0, get_unsigned_bounds(width, a)[1] // b[1]) if b[1] else UNKNOWN


def _compute_urem(width: int, _: int, a: KnownBits, b: KnownBits) -> KnownBits:
    max_value = get_unsigned_bounds(width, a)[1]
    return make_interval_known_bits(
        width, 0, min(max_value, get_unsigned_bounds(width, b)[1] - 1) if b[1] else max_value
    )


def _compute_srem(width: int, _: int, a: KnownBits, b: KnownBits) -> KnownBits:
    low, high = get_signed_bounds(width, a)
    if b[1]:
        limit = max(map(abs, get_signed_bounds(width, b))) - 1
        low, high = max(low, -limit), min(high, limit)
    return make_interval_known_bits(width, min(low, 0), max(high, 0))


def _compute_shl(width: int, a: KnownBits, shift_amount: int) -> KnownBits:
    mask = _get_mask(width)
    return normalize_known_bits(
        width,
        (a[0] << shift_amount | _get_mask(shift_amount)) & mask,
        a[1] << shift_amount & mask,
        a[2] - shift_amount,
    )


def _compute_lshr(width: int, a: KnownBits, shift_amount: int) -> KnownBits:
    mask = _get_mask(width)
    return (
        normalize_known_bits(width, a[0] >> shift_amount | mask ^ mask >> shift_amount, a[1] >> shift_amount)
        if shift_amount
        else a
    )


def _compute_ashr(width: int, a: KnownBits, shift_amount: int) -> KnownBits:
    sign_bit, mask = 1 << width - 1, _get_mask(width)
    return normalize_known_bits(
        width,
        (a[0] ^ sign_bit) - sign_bit >> shift_amount & mask,
        (a[1] ^ sign_bit) - sign_bit >> shift_amount & mask,
        a[2] + shift_amount,
    )


def _make_shift_transfer(shift_by_constant: Callable[[int, KnownBits, int], KnownBits]) -> _TransferFunction:
    def compute_shift(width: int, _: int, a: KnownBits, b: KnownBits) -> KnownBits:
        low, high = get_unsigned_bounds(width, b)
        if low == high < width:
            return shift_by_constant(width, a, low)
        known_bits = shift_by_constant(width, a, min(high, width))
        for shift_amount in range(low, min(high, width)):
            if not shift_amount & b[0] and shift_amount & b[1] == b[1]:
                known_bits = intersect_known_bits(known_bits, shift_by_constant(width, a, shift_amount))
                if known_bits == UNKNOWN:
                    break
        return known_bits

    return compute_shift


def _make_less_than_transfer(get_bounds: Callable[[int, KnownBits], tuple[int, int]]) -> _TransferFunction:
    def compute_less_than(_: int, width: int, a: KnownBits, b: KnownBits) -> KnownBits:
        (a_low, a_high), (b_low, b_high) = get_bounds(width, a), get_bounds(width, b)
        return _make_known_boolean(a_high < b_low, a_low >= b_high)

    return compute_less_than


def _compute_eq(_: int, width: int, a: KnownBits, b: KnownBits) -> KnownBits:
    if a[0] & b[1] | a[1] & b[0]:
        return _FALSE
    (a_low, a_high), (b_low, b_high) = get_signed_bounds(width, a), get_signed_bounds(width, b)
    return _make_known_boolean(False, a_high < b_low or b_high < a_low)


def _compute_resize(width: int, operand_width: int, a: KnownBits) -> KnownBits:
    mask = _get_mask(width)
    if width > operand_width:
        return normalize_known_bits(width, a[0] | mask ^ _get_mask(operand_width), a[1])
    return normalize_known_bits(width, a[0] & mask, a[1] & mask, a[2] - operand_width + width)


def _make_permutation_transfer(primitive: P.Prim) -> _TransferFunction:
    return lambda w, _, a: normalize_known_bits(
        w, P.get_constant_folder(primitive)(w, 0, 0, a[0]), P.get_constant_folder(primitive)(w, 0, 0, a[1])
    )


def _make_bit_count_transfer(primitive: P.Prim) -> _TransferFunction:
    """`ctpop`, `ctlz` and `cttz` are monotone in the set bits."""
    return lambda w, _, a: make_interval_known_bits(
        w, *sorted(P.get_constant_folder(primitive)(w, 0, 0, bits) for bits in get_unsigned_bounds(w, a))
    )


_TRANSFER_FUNCTIONS: frozendict[P.Prim, _TransferFunction] = frozendict(
    {
        P.NOT: lambda w, _, a: (a[1], a[0], a[2]),
        P.AND: lambda w, _, a, b: normalize_known_bits(w, a[0] | b[0], a[1] & b[1], min(a[2], b[2])),
        P.OR: lambda w, _, a, b: normalize_known_bits(w, a[0] & b[0], a[1] | b[1], min(a[2], b[2])),
        P.XOR: lambda w, _, a, b: normalize_known_bits(
            w, a[0] & b[0] | a[1] & b[1], a[0] & b[1] | a[1] & b[0], min(a[2], b[2])
        ),
        P.ADD: _compute_add,
        P.SUB: lambda w, _, a, b: _compute_add(w, w, a, (b[1], b[0], b[2]), 1),
        P.MUL: _compute_mul,
        P.UDIV: _compute_udiv,
        P.UREM: _compute_urem,
        P.SREM: _compute_srem,
        P.SHL: _make_shift_transfer(_compute_shl),
        P.LSHR: _make_shift_transfer(_compute_lshr),
        P.ASHR: _make_shift_transfer(_compute_ashr),
        P.EQ: _compute_eq,
        P.ULT: _make_less_than_transfer(get_unsigned_bounds),
        P.SLT: _make_less_than_transfer(get_signed_bounds),
        P.ITE: lambda w, _, c, a, b: a if c[1] else b if c[0] else intersect_known_bits(a, b),
        P.ZEXT: _compute_resize,
        P.TRUNC: _compute_resize,
        P.RESIZE: _compute_resize,
        P.SEXT: lambda w, source, a: normalize_known_bits(w, a[0], a[1], a[2] + w - source),
        P.UMULO: lambda _, w, a, b: _compute_out_of_range(
            *_get_unsigned_product_bounds(w, a, b), 0, _get_mask(w)
        ),
        P.SMULO: lambda _, w, a, b: _compute_signed_overflow(w, *_get_signed_product_bounds(w, a, b)),
        P.UMULH: lambda w, _, a, b: make_interval_known_bits(
            w, *[bound >> w for bound in _get_unsigned_product_bounds(w, a, b)]
        ),
        P.SMULH: lambda w, _, a, b: make_interval_known_bits(
            w, *[bound >> w for bound in _get_signed_product_bounds(w, a, b)]
        ),
        **{prim: _make_bit_count_transfer(prim) for prim in (P.CTPOP, P.CTLZ, P.CTTZ)},
        **{prim: _make_permutation_transfer(prim) for prim in (P.REVERSE, P.BSWAP)},
    }
)


def _compute_uadd_overflow(_: int, width: int, a: KnownBits, b: KnownBits) -> KnownBits:
    return _compute_out_of_range(
        a[1] + b[1], get_unsigned_bounds(width, a)[1] + get_unsigned_bounds(width, b)[1], 0, _get_mask(width)
    )


def _compute_sadd_overflow(_: int, width: int, a: KnownBits, b: KnownBits) -> KnownBits:
    (a_low, a_high), (b_low, b_high) = get_signed_bounds(width, a), get_signed_bounds(width, b)
    return _compute_signed_overflow(width, a_low + b_low, a_high + b_high)


def _compute_ssub_overflow(_: int, width: int, a: KnownBits, b: KnownBits) -> KnownBits:
    (a_low, a_high), (b_low, b_high) = get_signed_bounds(width, a), get_signed_bounds(width, b)
    return _compute_signed_overflow(width, a_low - b_high, a_high - b_low)


def _make_min_max_transfer(
    get_bounds: Callable[[int, KnownBits], tuple[int, int]], select_bound: Callable[[int, int], int]
) -> _TransferFunction:
    return lambda w, _, a, b: union_known_bits(
        w,
        intersect_known_bits(a, b),
        make_interval_known_bits(w, *map(select_bound, get_bounds(w, a), get_bounds(w, b))),
    )


# Idioms that use an operand twice. The transfer functions of their subterms lose that correlation.
_IDIOMS: frozendict[P.Prim, list[tuple[Callable[[Term, Term], Term], _TransferFunction]]] = frozendict(
    {
        P.ADD: [
            (lambda a, b: t.ult(a + b, a), _compute_uadd_overflow),
            (lambda a, b: t.ult(a + b, b), _compute_uadd_overflow),
            (d.saddo, _compute_sadd_overflow),
        ],
        P.SUB: [(d.ssubo, _compute_ssub_overflow)],
        P.ULT: [
            (d.umin, _make_min_max_transfer(get_unsigned_bounds, min)),
            (d.umax, _make_min_max_transfer(get_unsigned_bounds, max)),
        ],
        P.SLT: [
            (d.smin, _make_min_max_transfer(get_signed_bounds, min)),
            (d.smax, _make_min_max_transfer(get_signed_bounds, max)),
        ],
    }
)


@cache
def get_transfer_function(primitive: P.Prim, arity: int) -> _TransferFunction:
    """The transfer function of `primitive`, which is exact on constants."""
    transfer: _TransferFunction = _TRANSFER_FUNCTIONS.get(primitive) or (lambda *_: UNKNOWN)
    fold_constants = P.get_constant_folder(primitive)
    if primitive in P.BITWISE or primitive in P.CASTS or primitive in (P.NOT, P.ITE, P.ADD, P.SUB):
        return transfer

    def compute_unary(width: int, operand_width: int, a: KnownBits) -> KnownBits:
        if a[0] | a[1] != _get_mask(operand_width):
            return transfer(width, operand_width, a)
        return make_constant_known_bits(
            width, fold_constants(operand_width, 1 << operand_width - 1, _get_mask(width), a[1])
        )

    def compute_binary(width: int, operand_width: int, a: KnownBits, b: KnownBits) -> KnownBits:
        if (a[0] | a[1]) & (b[0] | b[1]) != _get_mask(operand_width):
            return transfer(width, operand_width, a, b)
        return make_constant_known_bits(
            width, fold_constants(operand_width, 1 << operand_width - 1, _get_mask(width), a[1], b[1])
        )

    return compute_binary if arity == 2 else compute_unary


class KnownBitsEvaluator:
    """Computes the known bits of `roots`, which have concrete widths. Variables not in `inputs` are unknown."""

    def __init__(self, roots: Sequence[Term], inputs: Sequence[Term]) -> None:
        terms = t.list_subterms(roots)
        idioms = {
            build_idiom(*term.args): (transfer, term.args)
            for term in terms
            for build_idiom, transfer in _IDIOMS.get(term.prim, ())
        }
        leaves = [term for term in terms if not term.args and term not in inputs]
        self._leaf_known_bits = [
            make_constant_known_bits(_get_concrete_width(leaf), leaf.value)
            if leaf.prim is P.CONST
            else UNKNOWN
            for leaf in leaves
        ]
        slots = {term: slot for slot, term in enumerate([*inputs, *leaves])}
        #: A transfer function, its result and operand widths, and three operand slots (-1 if absent).
        self._steps: list[tuple[_TransferFunction, int, int, int, int, int]] = []
        for term in terms:
            if term.args:
                transfer, operands = get_transfer_function(term.prim, len(term.args)), term.args
                if term in idioms and all(operand in slots for operand in idioms[term][1]):
                    transfer, operands = idioms[term]
                a, b, c, *_ = *[slots[operand] for operand in operands], -1, -1
                self._steps.append(
                    (transfer, _get_concrete_width(term), _get_concrete_width(operands[0]), a, b, c)
                )
                slots[term] = len(slots)
        first, *others = [slots[root] for root in roots]
        self._get_root_values = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))

    def evaluate_roots(self, inputs: Sequence[KnownBits]) -> Sequence[KnownBits]:
        slot_values = [*inputs, *self._leaf_known_bits]
        for transfer, width, operand_width, a, b, c in self._steps:
            if b < 0:
                slot_values.append(transfer(width, operand_width, slot_values[a]))
            elif c < 0:
                slot_values.append(transfer(width, operand_width, slot_values[a], slot_values[b]))
            else:
                slot_values.append(
                    transfer(width, operand_width, slot_values[a], slot_values[b], slot_values[c])
                )
        root_values: Sequence[KnownBits] = self._get_root_values(slot_values)
        return root_values


def _get_concrete_width(term: Term) -> int:
    assert isinstance(term.width, int)
    return term.width
