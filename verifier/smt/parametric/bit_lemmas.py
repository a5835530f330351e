"""Lemmas about the bits of products and quotients, for the provers that abstract those operations.

Sound because each lemma is a formula that is true for all values at every typing. A function takes the subterms of a
goal and yields the instances for them. Sums of bit counts are written so that they cannot wrap at widths 1 and 2.
"""

from collections.abc import Iterator
from itertools import combinations, permutations, product

from verifier.smt.simplify.polynomials import compute_difference
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term, is_const

_SINGLE_BIT_PRIMITIVES = frozenset({P.AND, P.SHL, P.LSHR, P.ITE})
_MAX_COMPARED_OPERATIONS = 8
_MAX_LOW_BITS = 3
_MAX_SHIFT_AMOUNTS = 6
_MAX_COMPARED_QUOTIENTS = 4


def _count_product_trailing_zeros(a: Term, b: Term) -> Term:
    width = t.build_width_term(a.width)
    return t.ite(t.ult(t.cttz(a), width - t.cttz(b)), t.cttz(a) + t.cttz(b), width)


def generate_trailing_zero_lemmas(terms: list[Term]) -> Iterator[Term]:
    """Trailing zeros add up in a product, and so in an exact division. A remainder retains the low bits."""
    for term in terms:
        if term.prim is P.MUL:
            yield t.eq(t.cttz(term), _count_product_trailing_zeros(*term.args))
        elif term.prim in P.DIVISIONS and term.args[1].prim is not P.WIDTH:
            a, b = term.args
            is_signed = term.prim in (P.SDIV, P.SREM)
            remainder = (t.srem if is_signed else t.urem)(a, b)
            if term is not remainder:
                yield d.ne(remainder, 0) | t.eq(t.cttz(a), _count_product_trailing_zeros(term, b))
                continue
            yield d.ule(t.cttz(b), t.cttz(a ^ term))
            is_power_of_two = d.has_at_most_one_bit(b) | (t.eq(b | (b - 1), -1) if is_signed else t.FALSE)
            yield ~is_power_of_two | t.ult(t.cttz(a), t.cttz(b)) | t.eq(term, 0)
    for term in terms:  # The lowest bit at which two multiples of a factor differ.
        if term.prim is P.EQ:
            for (a, factor), (b, other_factor) in product(*map(_list_factorizations, term.args)):
                if factor is other_factor:
                    difference = term.args[0] ^ term.args[1]
                    yield t.eq(t.cttz(difference), _count_product_trailing_zeros(a ^ b, factor))


def _list_factorizations(term: Term) -> list[tuple[Term, ...]]:
    return list(permutations(term.args, 2)) if term.prim is P.MUL else [(term.coerce_operand(1), term)]


def _count_active_bits(a: Term) -> Term:
    return t.build_width_term(a.width) - t.ctlz(a)


def _exceeds_by_two(a: Term, b: Term) -> Term:
    return t.ult(b, a) & d.ne(a - b, 1)


def generate_leading_zero_lemmas(terms: list[Term]) -> Iterator[Term]:
    """A product has as many active bits as its factors together, or one fewer. Likewise for a dividend."""
    for term in terms:
        if term.prim in (P.MUL, P.UMULO, P.UMULH):
            a, b = term.args
            active_bits, free_bits = _count_active_bits(a), t.ctlz(b)
            is_narrow = d.ule(active_bits, free_bits)
            if term.prim is P.UMULO:
                yield t.ite(term, ~is_narrow, ~_exceeds_by_two(active_bits, free_bits))
            elif term.prim is P.MUL:
                yield ~is_narrow | d.ule(free_bits - active_bits, t.ctlz(term))
            else:
                yield t.ite(
                    is_narrow, t.eq(term, 0), d.ule(_count_active_bits(term), active_bits - free_bits)
                )
        elif term.prim is P.SMULO:
            a, b = (t.ite(d.is_negative(factor), ~factor, factor) for factor in term.args)
            are_negative = d.is_negative(term.args[0]) & d.is_negative(term.args[1])
            active_bits, free_bits = _count_active_bits(a), t.ctlz(b)
            yield ~term | ~t.ite(
                are_negative, _exceeds_by_two(free_bits, active_bits), t.ult(active_bits, free_bits)
            )
        elif term.prim is P.UDIV:
            a, b = term.args
            is_bounded = d.ule(_count_active_bits(term), t.ctlz(b) - t.ctlz(a) + 1)
            yield t.eq(b, 0) | t.ite(t.ult(t.ctlz(b), t.ctlz(a)), t.eq(term, 0), is_bounded)


def _strip_extension(term: Term, extension: Term) -> Term:
    """Return the operand of `term` if it is extended like `extension`, and otherwise `term` truncated likewise."""
    width = extension.args[0].width
    is_alike = term.prim is extension.prim and term.args[0].width == width
    return term.args[0] if is_alike else t.trunc(term, width)


def generate_widening_lemmas(terms: list[Term]) -> Iterator[Term]:
    """A product of extended factors is the concatenation of the narrow product and its high half."""
    for term in terms:
        if term.prim not in (P.MUL, P.UMULO, P.SMULO):
            continue
        extension = next((arg for arg in term.args if arg.prim in (P.ZEXT, P.SEXT)), None)
        if extension is None or extension.args[0].prim is P.WIDTH:
            continue
        is_signed = extension.prim is P.SEXT
        extend, wide_width = t.sext if is_signed else t.zext, extension.width
        a, b = (_strip_extension(arg, extension) for arg in term.args)
        is_extended = t.eq(extend(a, wide_width), term.args[0]) & t.eq(extend(b, wide_width), term.args[1])
        low, high = a * b, (t.smulh if is_signed else t.umulh)(a, b)
        narrow_bits = t.zext(t.build_width_term(a.width), wide_width)
        if term.prim is P.MUL:
            concatenation = t.zext(low, wide_width) | t.shl(extend(high, wide_width), narrow_bits)
            yield ~is_extended | t.eq(term, concatenation)
            if is_signed:
                yield t.smulo(a, b) ^ t.eq(high, t.sext(d.is_negative(low), a.width))
            else:
                yield t.umulo(a, b) ^ t.eq(high, 0)
        elif is_signed == (term.prim is P.SMULO):
            yield ~is_extended | ~term | t.ult(t.build_width_term(wide_width) - narrow_bits, narrow_bits)


def generate_narrowing_lemmas(terms: list[Term]) -> Iterator[Term]:
    """If a product of extended factors does not wrap, the narrow product overflows exactly if they differ."""
    for term, (wide_overflow, a, b) in list_widened_products(terms):
        extend, overflow = (t.sext, t.smulo) if wide_overflow.prim is P.SMULO else (t.zext, t.umulo)
        low = extend(a * b, term.width)
        yield t.eq((term ^ low) & t.zext(a.coerce_operand(-1), term.width), 0)
        yield wide_overflow | overflow(a, b) ^ t.eq(term, low)


def list_widened_products(terms: list[Term]) -> list[tuple[Term, tuple[Term, Term, Term]]]:
    """Return each product of two values that are extended alike, with its overflow condition and those values."""
    products = []
    for term in terms:
        if term.prim is P.MUL and {arg.prim for arg in term.args} in ({P.ZEXT}, {P.SEXT}):
            a, b = (arg.args[0] for arg in term.args)
            if a.width == b.width:
                overflow = t.smulo if term.args[0].prim is P.SEXT else t.umulo
                products.append((term, (overflow(*term.args), a, b)))
    return products


def generate_order_lemmas(terms: list[Term]) -> Iterator[Term]:
    """Bounds and monotonicity of unsigned products, quotients and remainders."""
    for term in terms:
        if term.prim is P.UDIV:
            a, b = term.args
            yield t.eq(b, 0) | d.ule(term, a)
        elif term.prim is P.UREM:
            a, b = term.args
            yield d.ule(term, a) & (t.eq(b, 0) | t.ult(term, b))
        elif term.prim is P.UMULH:
            yield d.ule(term, term.args[0]) & d.ule(term, term.args[1])
        elif term.prim is P.MUL and (overflow := t.umulo(*term.args)) in terms:
            for a, b in permutations(term.args):
                yield overflow | t.eq(b, 0) | d.ule(a, term)
    quotients = [term for term in terms if term.prim is P.UDIV][:_MAX_COMPARED_QUOTIENTS]
    for first, second in permutations(quotients, 2):
        (a, b), (c, e) = first.args, second.args
        if a is c or b is e:
            yield t.ult(c, a) | t.ult(b, e) | d.ule(first, second)


def generate_low_bit_lemmas(terms: list[Term]) -> Iterator[Term]:
    """The low bits of a product are those of a sum of a few partial products."""
    masks = [term.args[1].value for term in terms if term.prim is P.AND and term.args[1].prim is P.CONST]
    bit_count = max([mask.bit_length() for mask in masks if 0 < mask < 1 << _MAX_LOW_BITS], default=0)
    for term in terms if bit_count else ():
        if term.prim is P.MUL:
            a, b = term.args
            total = zero = a.coerce_operand(0)
            for i in range(bit_count):
                total += t.ite(t.eq(b & 1 << i, 0), zero, a)
                a += a
            yield t.eq((term ^ total) & (1 << bit_count) - 1, 0)


def generate_shift_lemmas(terms: list[Term]) -> Iterator[Term]:
    """An operation with a power of two is a shift. So is a product with an adjacent value, but for one addend."""
    for term in terms:
        if term.prim in (P.UDIV, P.UREM) and term.args[1].prim in _SINGLE_BIT_PRIMITIVES:
            a, b = term.args
            result = t.lshr(a, t.cttz(b)) if term.prim is P.UDIV else a & (b - 1)
            yield t.eq(b, 0) | ~d.has_at_most_one_bit(b) | t.eq(term, result)
        for a, b in permutations(term.args, 2) if term.prim in (P.UMULH, P.SMULH, P.SMULO) else ():
            if b.prim is P.SHL and is_const(b.args[0], 1):
                amount = t.build_width_term(b.width) - b.args[1]
                if term.prim is P.UMULH:
                    yield t.eq(b, 0) | t.eq(term, t.lshr(a, amount))
                else:
                    result = t.ashr(a, amount) if term.prim is P.SMULH else d.sshlo(a, b.args[1])
                    yield d.sle(b, 0) | t.eq(term, result)
        for a, b in permutations(term.args, 2) if term.prim is P.MUL else ():
            if b.prim is P.SHL and is_const(b.args[0], -1):
                yield t.eq(term, t.shl(-a, b.args[1]))
                continue

            if b.prim in _SINGLE_BIT_PRIMITIVES:
                yield ~d.has_at_most_one_bit(b) | t.eq(term, t.shl(a, t.cttz(b)))
            elif not t.collect_variables([b]) and b.prim is not P.CONST:
                yield ~d.has_at_most_one_bit(b - 1) | t.eq(term, t.shl(a, t.cttz(b - 1)) + a)
        if term.prim is P.SDIV and term.args[1].prim is P.SHL:
            a, b = term.args
            base, amount = b.args
            if is_const(base, 1) or is_const(base, -1):
                shifted = t.ashr(a, amount)
                is_exact = t.eq(t.shl(shifted, amount), a)
                yield t.eq(t.srem(a, b), 0) ^ ~is_exact
                yield t.eq(b, 0) | ~is_exact | t.eq(term, t.ite(d.is_negative(b), -shifted, shifted))


def generate_mask_lemmas(terms: list[Term]) -> Iterator[Term]:
    """Relate the masks of shift amounts that differ by one or add up to the width, and test overflow by a mask."""
    shifts = [term for term in terms if term.prim in P.SHIFTS and term.args[1].prim is not P.CONST]
    amounts = list(dict.fromkeys(shift.args[1] for shift in shifts))[:_MAX_SHIFT_AMOUNTS]
    for j, k in permutations(amounts, 2):
        if j.width == k.width:
            ones, width = j.coerce_operand(-1), t.build_width_term(j.width)
            if not compute_difference(j + 1, k):
                yield d.is_oversized_shift(j) | t.eq(t.shl(ones, k), t.shl(ones, j) + t.shl(ones, j))
            if not compute_difference(j + k, width):
                yield d.is_oversized_shift(j) | t.eq(t.lshr(ones, j), ~t.shl(ones, k))
    for term in shifts:
        inner, amount = term.args
        if term.prim is P.ASHR and inner.prim is P.SHL and inner.args[1] is amount:
            a = inner.args[0]
            mask = t.shl(a.coerce_operand(-1), t.build_width_term(a.width) - amount - 1)
            is_sign_extension = t.eq(a & mask, 0) | t.eq(a & mask, mask)
            yield d.is_oversized_shift(amount) | d.ne(term, a) ^ is_sign_extension


def generate_congruence_lemmas(terms: list[Term]) -> Iterator[Term]:
    """An operation has equal results for equal operands. A shift amount in range is not negative."""
    operations = [term for term in terms if term.prim in P.SHIFTS or term.prim in P.NONLINEAR]
    for first, second in combinations(operations[:_MAX_COMPARED_OPERATIONS], 2):
        if first.prim is second.prim and not set(first.args).isdisjoint(second.args):
            (a, b), (c, e) = first.args, second.args
            if P.VAR in {arg.prim for arg in first.args if arg in second.args}:
                yield d.ne(a, c) | d.ne(b, e) | t.eq(first, second)
                if first.prim in P.SHIFTS and b is not e:
                    yield from (d.is_oversized_shift(amount) | ~d.is_negative(amount) for amount in (b, e))
