"""Lemmas that remove multiples of a divisor from a dividend, divide by a modular inverse, and bound a factor.

Sound because each lemma is a formula that is true for all values at every typing. If no operation in a dividend
wraps, its value is an integer polynomial K b + R, where b is the divisor. All coefficients are positive, so an unsigned
R is at most the dividend and does not wrap either. Then the quotient is K + R / b, and the remainder is that of R.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import permutations, product

from verifier.smt.parametric.ring import divide_monomial
from verifier.smt.simplify.polynomials import Monomial
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term, is_const

_MAX_DEPTH = 4
_MAX_MONOMIALS = 12
_SIGNED_DIVISIONS = frozenset({P.SDIV, P.SREM, P.ASHR})
_DIVISIONS = frozenset({*P.DIVISIONS, P.LSHR, P.ASHR})


def _build_power_of_two(amount: Term) -> Term:
    return t.shl(amount.coerce_operand(1), amount)


def _get_divisor(division: Term) -> Term:
    return _build_power_of_two(division.args[1]) if division.prim in P.SHIFTS else division.args[1]


def _build_quotient_and_remainder(division: Term, dividend: Term) -> tuple[Term, Term]:
    """Divide `dividend` in the same way as `division` divides its own dividend."""
    b = division.args[1]
    if division.prim in P.SHIFTS:
        quotient = t.build_term(division.prim, b.width, dividend, b)
        return quotient, dividend & ~t.shl(b.coerce_operand(-1), b)
    if division.prim in _SIGNED_DIVISIONS:
        return t.sdiv(dividend, b), t.srem(dividend, b)
    return t.udiv(dividend, b), t.urem(dividend, b)


def _build_sum(monomials: list[Monomial], zero: Term) -> Term:
    return reduce(t.add, [reduce(t.mul, monomial, zero + 1) for monomial in monomials], zero)


class _ExactExpansion:
    """Expands terms into lists of monomials, whose sum is the term's integer value if `condition` holds.

    A value that one of `terms` divides by the divisor of `division` is expanded into its quotient and remainder.
    """

    def __init__(self, division: Term, terms: list[Term]) -> None:
        self.condition = TRUE
        self._is_signed = division.prim in _SIGNED_DIVISIONS
        self._terms = set(terms)
        self._divisions = {
            term.args[0]: term
            for term in terms
            if term.prim in _DIVISIONS
            and (term.prim in _SIGNED_DIVISIONS) == self._is_signed
            and term.args[0] is not division.args[0]
            and _get_divisor(term) is _get_divisor(division)
        }

    def expand_term(self, term: Term, depth: int = _MAX_DEPTH) -> list[Monomial]:
        if (division := self._divisions.get(term)) is not None:
            quotient, remainder = _build_quotient_and_remainder(division, term)
            divisor = _get_divisor(division)
            if self._is_signed:
                self.condition &= (
                    t.slt(divisor.coerce_operand(0), divisor)
                    if division.prim is P.ASHR
                    else (d.ne(term, t.signbit(term.width)) | d.ne(divisor, -1))
                )
            if (is_exact := t.eq(remainder, 0)) in self._terms or division.prim in P.SHIFTS:
                self.condition &= is_exact
                return [(quotient, divisor)]
            return [(quotient, divisor), (remainder,)]
        if not depth or term.prim not in (P.ADD, P.MUL, P.SHL) or is_const(term.args[0], 1):
            return [(term,)]
        a, b = term.args
        left = self.expand_term(a, depth - 1)
        right = self.expand_term(_build_power_of_two(b) if term.prim is P.SHL else b, depth - 1)
        if len(left) * len(right) > _MAX_MONOMIALS:
            return [(term,)]
        if term.prim is P.ADD:
            self.condition &= ~(d.saddo if self._is_signed else d.uaddo)(a, b)
            return left + right
        if term.prim is P.MUL:
            self.condition &= ~(t.smulo if self._is_signed else t.umulo)(a, b)
        elif self._is_signed:
            self.condition &= ~d.sshlo(a, b) & ~d.is_negative(_build_power_of_two(b))
        else:
            self.condition &= ~d.ushlo(a, b)
        return [x + y for x, y in product(left, right)]


def generate_multiple_lemmas(terms: list[Term]) -> Iterator[Term]:
    """Yield a lemma for each division or right shift in `terms` whose dividend has a multiple of the divisor."""
    divisions = [term for term in terms if term.prim in _DIVISIONS]
    for term, context in product(divisions, ([], terms)):
        dividend, divisor, zero = term.args[0], _get_divisor(term), term.coerce_operand(0)
        expansion = _ExactExpansion(term, context)
        monomials = expansion.expand_term(dividend)
        quotients = [divide_monomial(monomial, (divisor,)) for monomial in monomials]
        multiples = [quotient for quotient in quotients if quotient is not None]
        rest = [monomial for monomial, quotient in zip(monomials, quotients, strict=True) if quotient is None]
        condition = expansion.condition & d.ne(divisor, 0)
        if term.prim is P.ASHR:
            condition &= ~d.is_negative(divisor)
        # A signed R can wrap unless it is one atom, and a truncating division depends on its sign.
        max_rest_size = {P.ASHR: 1, P.SDIV: 0, P.SREM: 0}.get(term.prim)
        if not multiples or (max_rest_size is not None and sum(map(len, rest)) > max_rest_size):
            continue
        quotient, remainder = zero, _build_sum(rest, zero)
        is_reduced = (
            term.prim in (P.UDIV, P.UREM) and remainder.prim is P.UREM and remainder.args[1] is divisor
        )
        if rest and not is_reduced:
            quotient, remainder = _build_quotient_and_remainder(term, remainder)
        is_remainder = term.prim in (P.UREM, P.SREM)
        yield ~condition | t.eq(term, remainder if is_remainder else _build_sum(multiples, zero) + quotient)
    for term in divisions:
        if term.prim in (P.UDIV, P.UREM) and term.args[0].prim is P.SUB:
            (a, multiple), b = term.args[0].args, term.args[1]
            result = t.urem(a, b) if term.prim is P.UREM else t.udiv(a, b) - t.udiv(multiple, b)
            yield t.eq(b, 0) | t.ult(a, multiple) | d.ne(t.urem(multiple, b), 0) | t.eq(term, result)
    for count, shift in product([term for term in terms if term.prim is P.CTTZ], terms):
        if shift.prim in (P.LSHR, P.ASHR) and shift.args[0] is count.args[0]:
            _, low_bits = _build_quotient_and_remainder(shift, shift.args[0])
            yield t.ult(count, shift.args[1]) | t.eq(low_bits, 0)


def _generate_common_shift_lemmas(terms: list[Term]) -> Iterator[Term]:
    """In an exact division, both operands may be shifted right by the trailing zeros of the divisor, or by fewer."""
    for shift, term in product([term for term in terms if term.prim in (P.LSHR, P.ASHR)], terms):
        is_signed = shift.prim is P.ASHR
        if term.prim is (P.SDIV if is_signed else P.UDIV) and term.args[1] is shift.args[0]:
            (a, b), amount = term.args, shift.args[1]
            shifted = t.build_term(shift.prim, a.width, a, amount)
            divide, build_remainder = (t.sdiv, t.srem) if is_signed else (t.udiv, t.urem)
            conclusion = t.eq(term, divide(shifted, shift)) & t.eq(build_remainder(shifted, shift), 0)
            conclusion &= t.eq(t.shl(shifted, amount), a) & d.ne(shift, 0)
            yield t.eq(b, 0) | t.ult(t.cttz(b), amount) | d.ne(build_remainder(a, b), 0) | conclusion


def _list_inverses(terms: list[Term]) -> list[tuple[Term, Term, Term]]:
    """Return (equation, b, c) for each equation b c = 1 in `terms`, in both orders of its factors."""
    return [
        (term, value, inverse)
        for term in terms
        if term.prim is P.EQ and term.args[0].prim is P.MUL and is_const(term.args[1], 1)
        for value, inverse in permutations(term.args[0].args)
    ]


def generate_inverse_lemmas(terms: list[Term]) -> Iterator[Term]:
    """If b c = 1, then b divides a exactly if (a c) b does not wrap, and a c is then the quotient."""
    shift_lemmas = list(_generate_common_shift_lemmas(terms))
    yield from shift_lemmas
    terms = t.list_subterms([*terms, *shift_lemmas])
    for (premise, divisor, inverse), term in product(_list_inverses(terms), terms):
        if term.prim in P.DIVISIONS and term.args[1] is divisor:
            quotient, remainder = _build_quotient_and_remainder(term, term.args[0])
            candidate, is_exact = term.args[0] * inverse, t.eq(remainder, 0)
            yield ~premise | ~is_exact | t.eq(quotient, candidate)
            if term.prim not in _SIGNED_DIVISIONS:
                largest_quotient = t.udiv(divisor.coerce_operand(-1), divisor)
                yield ~premise | is_exact ^ t.ult(largest_quotient, candidate)


def generate_divisibility_lemmas(terms: list[Term]) -> Iterator[Term]:
    """If b = m 2^k and m c = 1, then b divides a exactly if a c is q 2^k, where q b does not wrap."""
    for premise, odd_part, inverse in _list_inverses(terms):
        for term in terms if odd_part.prim is P.LSHR else ():
            b, amount = odd_part.args
            if term.prim is P.UREM and term.args[1] is b:
                candidate, ones = term.args[0] * inverse, b.coerce_operand(-1)
                quotient, largest_quotient = t.lshr(candidate, amount), t.udiv(ones, b)
                is_multiple = t.eq(candidate & ~t.shl(ones, amount), 0) & d.ule(quotient, largest_quotient)
                is_bounded = t.eq(largest_quotient & ~t.lshr(ones, amount), 0)
                yield (
                    ~premise | d.ne(t.shl(odd_part, amount), b) | (is_bounded & (d.ne(term, 0) ^ is_multiple))
                )


def generate_signed_overflow_lemmas(terms: list[Term]) -> Iterator[Term]:
    """A signed product overflows exactly if a factor is outside the signed limits divided by the other factor."""
    divisors = {
        term.args[1] for term in terms if term.prim is P.SDIV and not t.collect_variables(term.args[:1])
    }
    for term in terms:
        for a, b in permutations(term.args) if term.prim is P.SMULO else ():
            if b in divisors:
                minimum = t.signbit(b.width)
                low, high = t.sdiv(minimum, b), t.sdiv(~minimum, b)
                yield d.sle(b, 0) | ~term ^ (t.slt(a, low) | t.slt(high, a))
                yield ~t.slt(b, -1) | ~term ^ (t.slt(a, high) | t.slt(low, a))
