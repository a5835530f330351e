"""Encodes terms of concrete widths as the polynomials of `floor_polynomials`, and builds the query.

Sound because the residue of a term is congruent to the term modulo 2^w, its unsigned and signed values are
exact, and every assertion is true of the intended values.
"""

from collections.abc import Callable, Iterator

from verifier.smt.equivalence.floor_polynomials import (
    ONE,
    ZERO,
    BoundedPolynomial,
    FloorNormalizer,
    Polynomial,
    create_constant,
    multiply_polynomials,
)
from verifier.smt.simulator import walk_unvisited
from verifier.smt.smtlib import get_concrete_width
from verifier.smt.solver import Query
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_TACTIC = "(then simplify propagate-values solve-eqs smt)"
_MAX_MONOMIALS = 400
_MAX_DEGREE = 6
_LIMB_WIDTH = 32


def _print_integer(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def _is_select_of_constants(term: Term) -> bool:
    return term.prim is P.ITE and all(arm.prim is P.CONST for arm in term.args[1:])


class PolynomialEncoder:
    """`value` is the value of `formula`, 0 or 1. `check_timeout` is called for each subterm, and may raise."""

    def __init__(self, formula: Term, check_timeout: Callable[[], None] = lambda: None) -> None:
        self.normalizer = FloorNormalizer()
        self._residues: dict[Term, BoundedPolynomial] = {}
        self._exact_values: dict[tuple[Term, bool], BoundedPolynomial] = {}
        self._defined_variables: list[tuple[BoundedPolynomial, Term]] = []
        self._products: list[BoundedPolynomial] = []
        self._quotients: list[tuple[BoundedPolynomial, int, BoundedPolynomial]] = []
        self._monomial_symbols: dict[tuple[int, ...], str] = {}
        self._check_timeout = check_timeout
        self.value = self.encode_value(formula, is_signed=False)

    def encode_residue(self, root: Term) -> BoundedPolynomial:
        """A polynomial that is congruent to `root` modulo 2^w."""
        for term in walk_unvisited(root, self._residues):
            self._check_timeout()
            self._residues[term] = self._encode_residue(term) or self._abstract_term(term)
        return self._residues[root]

    def encode_value(self, term: Term, is_signed: bool) -> BoundedPolynomial:
        self.encode_residue(term)
        return self._encode_signed(term) if is_signed else self._encode_unsigned(term)

    def _encode_unsigned(self, term: Term) -> BoundedPolynomial:
        if (term, False) not in self._exact_values:
            self._exact_values[term, False] = self.normalizer.build_remainder(
                self._residues[term], 1 << get_concrete_width(term)
            )
        return self._exact_values[term, False]

    def _encode_signed(self, term: Term) -> BoundedPolynomial:
        if (term, True) not in self._exact_values:
            half_modulus, value = (
                1 << get_concrete_width(term) - 1,
                self.normalizer.tighten_bounds(self._residues[term]),
            )
            if value.low < -half_modulus or value.high >= half_modulus:
                value = self._encode_unsigned(term)
                polynomial, low, high = value.add_multiple(
                    self.normalizer.build_floor(value, half_modulus), -2 * half_modulus
                )
                value = BoundedPolynomial(polynomial, max(low, -half_modulus), min(high, half_modulus - 1))
            self._exact_values[term, True] = value
        return self._exact_values[term, True]

    def _encode_product(self, a: BoundedPolynomial, b: BoundedPolynomial) -> BoundedPolynomial | None:
        degree = sum(max(map(len, operand.polynomial), default=0) for operand in (a, b))
        if len(a.polynomial) * len(b.polynomial) > _MAX_MONOMIALS or degree > _MAX_DEGREE:
            return None
        result = multiply_polynomials(a, b)
        if a.low != a.high and b.low != b.high:
            self._products.append(result)
        return result

    def _encode_is_negative(self, value: BoundedPolynomial) -> BoundedPolynomial:
        """Return a polynomial that is 1 if `value` is negative, and otherwise 0."""
        value = self.normalizer.tighten_bounds(value)
        if value.high < 0 or value.low >= 0:
            return create_constant(int(value.high < 0))
        return self.normalizer.build_floor(
            value, 1 << max(~value.low, value.high).bit_length()
        ).multiply_by_constant(-1)

    def _encode_residue(self, term: Term) -> BoundedPolynomial | None:
        """Return a polynomial that is congruent to `term` modulo 2^w, or None if `term` is unsupported."""
        prim, args, modulus = term.prim, term.args, 1 << get_concrete_width(term)
        if prim is P.CONST:
            return create_constant(term.value)
        if not args:
            return None
        a, b = self._residues[args[0]], self._residues[args[-1]]
        constant = args[-1].value if args[-1].prim is P.CONST else None
        encode_exact = (
            self._encode_signed
            if prim in (P.SEXT, P.ASHR, P.SLT, P.SMULH, P.SDIV, P.SREM)
            else self._encode_unsigned
        )
        if prim in (P.ADD, P.SUB):
            return a.add_multiple(b, 1 if prim is P.ADD else -1)
        if prim is P.NOT:
            return create_constant(modulus - 1).add_multiple(a, -1)
        if prim is P.MUL:
            return self._encode_product(a, b)
        if prim in P.CASTS:
            return a if get_concrete_width(term) < get_concrete_width(args[0]) else encode_exact(args[0])
        if prim in P.SHIFTS and constant is not None:
            power = 1 << min(constant, get_concrete_width(term))
            return (
                a.multiply_by_constant(power)
                if prim is P.SHL
                else self.normalizer.build_floor(encode_exact(args[0]), power)
            )
        if prim in (P.UMULH, P.SMULH):
            exact_product = self._encode_product(*map(encode_exact, args))
            return exact_product and self.normalizer.build_floor(exact_product, modulus)
        if prim in P.DIVISIONS and constant:
            divisor = t.get_signed_value(args[1]) if prim in (P.SDIV, P.SREM) else constant
            assert divisor
            return self._encode_division(prim, encode_exact(args[0]), divisor)
        if prim in (P.ULT, P.SLT):
            return self._encode_is_negative(encode_exact(args[0]).add_multiple(encode_exact(args[1]), -1))
        if prim is P.EQ:
            difference = self._encode_difference(*args)
            return ONE if not difference.high else ZERO if difference.low else None
        if prim in (P.UMULO, P.SMULO):
            return self._encode_multiply_overflow(args[0], args[1], prim is P.SMULO)
        if prim is P.ITE:
            arm_difference = self.normalizer.tighten_bounds(self._residues[args[1]].add_multiple(b, -1))
            return (
                b.add_multiple(self._encode_unsigned(args[0]), arm_difference.low)
                if arm_difference.low == arm_difference.high
                else None
            )
        if prim is P.AND and constant is not None and _is_select_of_constants(args[0]):
            condition, true_arm, false_arm = args[0].args
            masked_difference = (true_arm.value & constant) - (false_arm.value & constant)
            return create_constant(false_arm.value & constant).add_multiple(
                self._encode_unsigned(condition), masked_difference
            )
        if prim is P.AND and constant is not None and not constant & constant + 1:
            return self.normalizer.build_remainder(a, constant + 1)
        return self._encode_boolean_operation(term) if modulus == 2 and prim in P.BITWISE else None

    def _encode_division(self, prim: P.Prim, a: BoundedPolynomial, divisor: int) -> BoundedPolynomial:
        biased_dividend = a.add_multiple(self._encode_is_negative(a), abs(divisor) - 1)
        quotient = self.normalizer.build_floor(biased_dividend, abs(divisor))
        self._quotients.append((a, abs(divisor), quotient))
        quotient = quotient.multiply_by_constant(1 if divisor > 0 else -1)
        return quotient if prim in (P.UDIV, P.SDIV) else a.add_multiple(quotient, -divisor)

    def _generate_reciprocal_identities(self) -> Iterator[tuple[BoundedPolynomial, BoundedPolynomial]]:
        """Yield each quotient with an equal multiply-and-shift, for the shift amounts that occur in the formula.

        With m d = p + e and e > 0, m x / p is e |x| / (p d) further from zero than x / d. If that error is
        less than 1 / d, the floors are equal. If x is negative and the error is at most 1 / d, the floor of
        m x / p is the ceiling of x / d minus 1.
        """
        powers = {
            variable.divisor for variable in self.normalizer.variables if variable.divisor.bit_count() == 1
        }
        for a, divisor, quotient in self._quotients:
            pre_shifts = [power for power in sorted(powers) if divisor % power == 0 and a.low >= 0]
            for pre_shift in dict.fromkeys([1, *pre_shifts, divisor & -divisor if a.low >= 0 else 1]):
                x, d = self.normalizer.build_floor(a, pre_shift), divisor // pre_shift
                for power in sorted(powers):
                    multiplier = power // d + 1
                    error = multiplier * d - power
                    if error * x.high < power and error * -x.low <= power:
                        yield (
                            quotient,
                            self.normalizer.build_floor(
                                x.multiply_by_constant(multiplier), power
                            ).add_multiple(self._encode_is_negative(x)),
                        )

    def _encode_difference(self, a: Term, b: Term) -> BoundedPolynomial:
        return self.normalizer.build_remainder(
            self._residues[a].add_multiple(self._residues[b], -1), 1 << get_concrete_width(a)
        )

    def _encode_multiply_overflow(self, a: Term, b: Term, is_signed: bool) -> BoundedPolynomial | None:
        exact_product = self._encode_product(
            *map(self._encode_signed if is_signed else self._encode_unsigned, (a, b))
        )
        if exact_product is None:
            return None
        minimum = -is_signed << get_concrete_width(a) - 1
        exceeds_maximum = self._encode_is_negative(
            create_constant(minimum + (1 << get_concrete_width(a)) - 1).add_multiple(exact_product, -1)
        )
        return BoundedPolynomial(
            exceeds_maximum.add_multiple(
                self._encode_is_negative(exact_product.add_multiple(create_constant(minimum), -1))
            ).polynomial,
            0,
            1,
        )

    def _encode_boolean_operation(self, term: Term) -> BoundedPolynomial | None:
        """Encode the carry patterns of multi-limb arithmetic, and operations on mutually exclusive Booleans."""
        for first, second in (term.args, term.args[::-1]):
            bit = self._encode_unsigned(first)
            if bit.low == bit.high and term.prim is not P.XOR:
                return self._encode_unsigned(second) if bit.low == (term.prim is P.AND) else bit
            if term.prim is P.AND and second.prim is P.EQ:
                x, y = map(self._encode_unsigned, second.args)
                if x.high == y.low:  # Then x <= y, so x == y is y - x < 1. The next case is symmetric.
                    return self._encode_is_negative(y.add_multiple(x, -1).add_multiple(bit, -1))
                if x.low == y.high:
                    return self._encode_is_negative(x.add_multiple(y, -1).add_multiple(bit, -1))
            if (
                term.prim is P.OR
                and second.prim is P.AND
                and (borrow := self._match_borrow(bit, *second.args))
            ):
                return borrow
        total = self.normalizer.tighten_bounds(
            self._encode_unsigned(term.args[0]).add_multiple(self._encode_unsigned(term.args[1]))
        )
        if total.high <= 1:
            return ZERO if term.prim is P.AND else total
        return total if term.prim is P.XOR else None

    def _match_borrow(self, is_less: BoundedPolynomial, a: Term, b: Term) -> BoundedPolynomial | None:
        """Rewrite `x < y or (x == y and c)` to `x - y - c < 0`. `a` and `b` are the conjuncts, in either order."""
        for borrow_in, equality in ((a, b), (b, a)):
            for x, y in (equality.args, equality.args[::-1]) if equality.prim is P.EQ else ():
                difference = self._encode_unsigned(x).add_multiple(self._encode_unsigned(y), -1)
                if self._encode_is_negative(difference).polynomial == is_less.polynomial:
                    return self._encode_is_negative(
                        difference.add_multiple(self._encode_unsigned(borrow_in), -1)
                    )
        return None

    def _abstract_term(self, term: Term) -> BoundedPolynomial:
        """Create one variable for each limb of `term`, so that products of limbs contain no floors."""
        value = ZERO
        for low in range(0, get_concrete_width(term), _LIMB_WIDTH):
            value = value.add_multiple(
                self.normalizer.create_variable(
                    0, (1 << min(get_concrete_width(term) - low, _LIMB_WIDTH)) - 1
                ),
                1 << low,
            )
        if term.prim in (P.ITE, P.EQ, *P.BITWISE):
            self._defined_variables.append((value, term))
        return value

    def _print_polynomial(self, polynomial: Polynomial) -> str:
        symbols = self._monomial_symbols
        summands = [
            f"(* {_print_integer(coefficient)} {symbols.setdefault(monomial, f'n{len(symbols)}')})"
            if monomial
            else _print_integer(coefficient)
            for monomial, coefficient in polynomial.items()
        ]
        return f"(+ 0 0 {' '.join(summands)})"

    def _print_definition(self, value: BoundedPolynomial, term: Term) -> str:
        result = self._print_polynomial(value.polynomial)
        if term.prim is P.EQ:
            return f"(= (= {result} 1) (= 0 {self._print_polynomial(self._encode_difference(*term.args).polynomial)}))"
        args = [self._print_polynomial(self._encode_unsigned(arg).polynomial) for arg in term.args]
        if term.prim is P.ITE:
            return f"(= {result} (ite (= {args[0]} 1) {args[1]} {args[2]}))"
        a, b = args
        if term.width == 1:
            return f"(= (= {result} 1) ({term.prim.name.lower()} (= {a} 1) (= {b} 1)))"
        if term.prim is P.AND:
            return f"(and (<= {result} {a}) (<= {result} {b}))"
        lower_bound = (
            f"(<= {a} {result}) (<= {b} {result})"
            if term.prim is P.OR
            else f"(<= (- {a} {result}) {b} (+ {a} {result}))"
        )
        return f"(and {lower_bound} (<= {result} (+ {a} {b})))"

    def _print_range_check(self, low: int, expression: str, high: int) -> str:
        return f"(<= {_print_integer(low)} {expression} {_print_integer(high)})"

    def build_query(self) -> Query:
        """Return a query that is unsatisfiable only if the formula is. Unreferenced floors are omitted."""
        assertions = [f"(= 1 {self._print_polynomial(self.value.polynomial)})"]
        if self.value.high:
            assertions += [self._print_definition(*definition) for definition in self._defined_variables]
            assertions += [
                f"(= {self._print_polynomial(a.polynomial)} {self._print_polynomial(b.polynomial)})"
                for a, b in self._generate_reciprocal_identities()
            ]
            assertions += [
                self._print_range_check(
                    bounded_product.low,
                    self._print_polynomial(bounded_product.polynomial),
                    bounded_product.high,
                )
                for bounded_product in self._products
            ]
        constrained_count = 0
        while constrained_count < len(self._monomial_symbols):
            monomial, name = list(self._monomial_symbols.items())[constrained_count]
            constrained_count += 1
            low, high = self.normalizer.compute_monomial_range(monomial)
            assertions.append(self._print_range_check(low, name, high))
            _, _, dividend, divisor = self.normalizer.variables[monomial[0]]
            if divisor and len(monomial) == 1:
                assertions.append(
                    self._print_range_check(
                        0, f"(- {self._print_polynomial(dividend)} (* {divisor} {name}))", divisor - 1
                    )
                )
        lines = [f"(declare-const {name} Int)" for name in self._monomial_symbols.values()]
        return Query(
            "QF_LIA", "\n".join([*lines, *[f"(assert {assertion})" for assertion in assertions]]), _TACTIC
        )
