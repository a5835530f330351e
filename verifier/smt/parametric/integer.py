"""The nonlinear integer prover: products and quotients, with a symbolic or fixed modulus.

It extends `LinearEncoder` with the constraints that need multiplication. A power of two is also a variable,
constrained only by order and, optionally, by divisibility.

Sound because every assertion is true of the intended values. The query is over unbounded integers, so no
proof depends on a bound on the width.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

from verifier.smt.parametric.linear_encoding import LinearEncoder
from verifier.smt.simplify.identities import match_exponent
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term, is_const
from verifier.terms.widths import Typings, Width, WidthRelation, get_min_width

TACTIC = "(then simplify propagate-values solve-eqs smt)"
_MAX_MASK_RUNS = 4
_MAX_COMPARED_QUOTIENTS = 4


class _HighProduct(NamedTuple):
    """`value` is the floor of `left * right / modulus`."""

    left: str
    right: str
    modulus: str
    value: str


class NonlinearEncoder(LinearEncoder):
    """With `use_congruences`, a wrapped value is constrained modulo 2^w. Without it, the query is smaller."""

    def __init__(
        self, facts: Sequence[Term], typings: Typings, prefer_signed: bool, use_congruences: bool
    ) -> None:
        super().__init__(typings, prefer_signed)
        self._use_congruences = use_congruences
        self._facts = set(facts)
        self._powers: dict[Term, str] = {}
        self._divisions: dict[tuple[str, str], tuple[str, str]] = {}
        self._quotients: dict[bool, dict[tuple[str, str], tuple[str, str]]] = {False: {}, True: {}}
        self._quotient_definitions: dict[tuple[str, bool], tuple[str, str, str]] = {}
        self._factors: dict[str, None] = {}
        self._products: dict[tuple[str, str], str] = {}
        self._bitwise_ands: dict[frozenset[Term], str] = {}
        self._high_products: list[_HighProduct] = []
        self._right_shifts: list[tuple[str, str, str]] = []
        for fact in facts:
            self.add_assertion(self.encode_boolean(fact))
        for first, order, second in typings.constraints:
            if order is WidthRelation.DOUBLE:
                self.add_assertion(
                    f"(= {self.encode_modulus(second)} (* {self.encode_modulus(first)} {self.encode_modulus(first)}))"
                )
            elif use_congruences and order is WidthRelation.WIDER:
                self._assert_divisibility(self.encode_modulus(first), self.encode_half_modulus(second))
        for (j, p), (k, q) in combinations(list(self._powers.items()), 2):
            power_order = self.encode_power_order(self.encode_integer(j), p, self.encode_integer(k), q)
            self.add_assertion(f"(=> (and (< 0 {p}) (< 0 {q})) {power_order})")
        self._add_quotient_lemmas()
        self._add_reciprocal_lemmas()

    def _add_reciprocal_lemmas(self) -> None:
        """Assert the conditions under which a high product, shifted right, equals a quotient."""
        if len(self._right_shifts) != 1 or len(self._high_products) > 2 * _MAX_COMPARED_QUOTIENTS:
            return
        ((shifted, p, s),) = self._right_shifts
        for is_truncating, quotients in self._quotients.items():
            for ((a, b), (q, _)), high_product in product(quotients.items(), self._high_products):
                if not b.isdigit() and b != p:
                    n = high_product.modulus
                    error = f"(- (* {high_product.right} {b}) (* {n} {p}))"
                    premise = f"(< 0 {p}) (< 0 {b}) (= {shifted} {high_product.value})"
                    for case, correction in self._generate_reciprocal_cases(
                        a, high_product.left, n, p, error, is_truncating
                    ):
                        self.add_assertion(f"(=> (and {premise} {case}) (= {q} (+ {s} {correction})))")

    def _generate_reciprocal_cases(
        self, a: str, y: str, n: str, p: str, error: str, is_truncating: bool
    ) -> Iterator[tuple[str, str]]:
        """Yield each condition under which a / b is floor(y m / (n p)) plus a correction, and the correction.

        `error` is m b - n p. Fractions with denominator b are 1 / b apart, so a number that exceeds a / b
        by less than 1 / b has the same floor. With y = a, the excess is a error / (n p b). With y = a + 1,
        it is (1 + y error / (n p)) / b. For a negative a, the floor of a number at most 1 / b below a / b
        is the ceiling of a / b minus one.
        """
        if is_truncating:
            error_bounds = f"(<= (- {n}) (* 2 {a})) (< (* 2 {a}) {n}) (< 0 {error}) (<= {error} (* 2 {p}))"
            yield f"(= {y} {a}) {error_bounds}", f"(ite (< {a} 0) 1 0)"
            return
        yield f"(= {y} (+ {a} 1)) (< 0 {y}) (<= {y} {n}) (<= (- {p}) {error}) (< {error} 0)", "0"
        for bound in self._high_products:
            if bound.modulus == n:
                error_bounds = f"(<= 0 {a} {bound.left}) (<= 0 {error} {bound.right}) (< {bound.value} {p})"
                yield f"(= {y} {a}) {error_bounds}", "0"

    def _add_quotient_lemmas(self) -> None:
        """Assert division identities that Z3 does not derive. They hold for floor and truncating division."""
        for is_truncating, quotients in self._quotients.items():
            ratios = [(a, b, q) for (a, b), (q, _) in quotients.items()]
            if len(ratios) > _MAX_COMPARED_QUOTIENTS:
                continue
            candidates = [*list(self._factors)[: 3 * _MAX_COMPARED_QUOTIENTS], *[q for _, _, q in ratios]]
            for (a, b, q), candidate in product(ratios, dict.fromkeys(candidates)):
                if candidate not in (a, b, q) and not b.isdigit():
                    self.add_assertion(
                        f"(=> (and (distinct {b} 0) (= {a} (* {candidate} {b}))) (= {q} {candidate}))"
                    )
            for (a, b), (q, _) in quotients.items():
                if inner_division := self._quotient_definitions.get((a, is_truncating)):
                    # (x / y) / b is x / (y * b)
                    x, y, quotient = inner_division
                    ratios.append((x, f"(ite (= {a} {quotient}) (* {y} {b}) 0)", q))
            for (a, b, q), (c, d, s) in combinations(ratios, 2):
                if q != s and not (b.isdigit() and d.isdigit()):
                    self.add_assertion(
                        f"(=> (and (distinct {b} 0) (distinct {d} 0) (= (* {a} {d}) (* {c} {b}))) (= {q} {s}))"
                    )
            self._add_remainder_lemmas(is_truncating)
        for ((a, b), (q, r)), ((c, d), (s, other_remainder)) in combinations(self._divisions.items(), 2):
            if not (b.isdigit() and d.isdigit()):
                has_equal_operands = f"(and (= {a} {c}) (= {b} {d}))"
                self.add_assertion(f"(=> {has_equal_operands} (and (= {q} {s}) (= {r} {other_remainder})))")

    def _add_remainder_lemmas(self, is_truncating: bool) -> None:
        """Assert that dividends that differ by a multiple of the divisor have equal remainders.

        For truncating division, the dividends must also have the same sign.
        """
        for ((a, b), (q, r)), ((c, d), (s, other_remainder)) in permutations(
            self._quotients[is_truncating].items(), 2
        ):
            if b == d and not b.isdigit():
                if not is_truncating:  # The quotient is constant between consecutive multiples of b.
                    excess = f"(- (+ {c} {r}) {a})"
                    self.add_assertion(f"(=> (and (<= 0 {excess}) (< {excess} {b})) (= {q} {s}))")
                has_same_sign = (
                    f"(or (and (<= 0 {a}) (<= 0 {c})) (and (<= {a} 0) (<= {c} 0)))" if is_truncating else ""
                )
                for condition, multiple, k in self._generate_multiples(b, is_truncating):
                    premise = f"(distinct {b} 0) {has_same_sign} {condition} (= {a} (+ {c} {multiple}))"
                    self.add_assertion(
                        f"(=> (and {premise}) (and (= {r} {other_remainder}) (= {q} (+ {s} {k}))))"
                    )

    def _generate_multiples(self, b: str, is_truncating: bool) -> Iterator[tuple[str, str, str]]:
        """Yield (condition, multiple, k), where the condition implies that the multiple is k * `b`."""
        quotients = self._quotients[is_truncating]
        products = [
            ("true", exact_value, *pair)
            for factors, exact_value in self._products.items()
            for pair in permutations(factors)
        ]
        products += [
            (f"(distinct {y} 0)", f"(- {x} {r})", q, y) for (x, y), (q, r) in quotients.items() if y != b
        ]
        yield "true", b, "1"
        for condition, multiple, factor, cofactor in products[: 3 * _MAX_COMPARED_QUOTIENTS]:
            if cofactor == b:
                yield condition, multiple, factor
            elif (cofactor, b) in quotients:
                q, r = quotients[cofactor, b]
                yield f"{condition} (= {r} 0)", multiple, f"(* {factor} {q})"

    def _assert_divisibility(self, divisor: str, multiple: str, condition: str = "true") -> None:
        factor = self.declare_symbol("Int")
        self.add_assertion(f"(=> {condition} (and (>= {factor} 1) (= {multiple} (* {divisor} {factor}))))")

    def reduce_modulo(self, value: str, width: Width, is_signed: bool) -> str:
        value = self.define_symbol("Int", value)
        if isinstance(width, int):
            half_modulus = self.encode_half_modulus(width)
            if is_signed:
                _, remainder = self._encode_floor_division(
                    f"(+ {value} {half_modulus})", self.encode_modulus(width)
                )
                return f"(- {remainder} {half_modulus})"
            return self._encode_floor_division(value, self.encode_modulus(width))[1]
        result = super().reduce_modulo(value, width, is_signed)
        if self._use_congruences:
            self.add_assertion(
                f"(= {value} (+ {result} (* {self.encode_modulus(width)} {self.declare_symbol('Int')})))"
            )
        return result

    def _encode_power_of_two(self, k: Term) -> str:
        """Return the value of `1 << k`, which is zero if `k` is at least the width."""
        shift_amount, width = t.get_unsigned_value(k), k.width
        if shift_amount is not None and isinstance(width, int):
            return str(1 << shift_amount if shift_amount < width else 0)
        if shift_amount is not None and shift_amount <= 256:
            return self.encode_integer(t.const(1 << shift_amount, width))
        if k not in self._powers:
            amount, width_value, half_modulus = (
                self.encode_integer(k),
                self.encode_width(width),
                self.encode_half_modulus(width),
            )
            power = self._powers[k] = self.declare_symbol("Int")
            is_in_range = f"(< {amount} {width_value})"
            lower_bound = self.encode_power_order(amount, power, "0", "1")
            upper_bound = self.encode_power_order(amount, power, f"(- {width_value} 1)", half_modulus)
            self.add_assertion(
                f"(ite {is_in_range} (and (> {power} {amount}) {lower_bound} {upper_bound}) (= {power} 0))"
            )
            if self._use_congruences:
                self._assert_divisibility(power, half_modulus, is_in_range)
            if isinstance(width, int) and width <= 64 and self._use_congruences:
                self.add_assertion(
                    f"(or (= {power} 0) {' '.join(f'(= {power} {1 << i})' for i in range(width))})"
                )
            if k.prim in (P.ADD, P.SUB):
                a, b = k.args
                augend, addend, total = (a, b, k) if k.prim is P.ADD else (k, b, a)
                exact_sum = f"(+ {self.encode_integer(augend)} {self.encode_integer(addend)})"
                total_value, total_power = self.encode_integer(total), self._encode_power_of_two(total)
                is_exact = f"(and (= {exact_sum} {total_value}) (< 0 {total_power}))"
                augend_power, addend_power = map(self._encode_power_of_two, (augend, addend))
                self.add_assertion(f"(=> {is_exact} (= {total_power} (* {augend_power} {addend_power})))")
            if k.prim is P.ZEXT and k.args[0].prim is P.WIDTH:
                self.add_assertion(f"(=> {is_in_range} (= {power} {self.encode_modulus(k.args[0].width)}))")
        return self._powers[k]

    def _encode_floor_division(self, a: str, b: str) -> tuple[str, str]:
        """Return floor(`a` / `b`) and the remainder. Both are unconstrained unless `b` is positive."""
        if (a, b) not in self._divisions:
            q = self.declare_symbol("Int")
            difference = f"(- {a} (* {q} {b}))"
            # With a constant divisor, defining r as a - q * b lets partial products cancel.
            r = self.define_symbol("Int", difference) if b.isdigit() else self.declare_symbol("Int")
            self._divisions[a, b] = q, r
            variable_divisor_constraints = (
                ""
                if b.isdigit()
                else f"(= {r} {difference}) (ite (< {a} 0) (and (<= {a} {q}) (< {q} 0)) (<= 0 {q} {a}))"
            )
            self.add_assertion(f"(or (<= {b} 0) (and (<= 0 {r}) (< {r} {b}) {variable_divisor_constraints}))")
        return self._divisions[a, b]

    def _record_quotient(self, a: str, b: str, is_truncating: bool = False) -> tuple[str, str]:
        """Encode a division that occurs in the goal, and record it for the quotient lemmas."""
        quotients = self._quotients[is_truncating]
        if (a, b) not in quotients:
            if is_truncating:
                q, r = quotients[a, b] = self.declare_symbol("Int"), self.declare_symbol("Int")
                abs_quotient, abs_remainder = self._encode_floor_division(
                    self._encode_absolute_value(a), self._encode_absolute_value(b)
                )
                self.add_assertion(f"(= {q} (ite (= (< {a} 0) (< {b} 0)) {abs_quotient} (- {abs_quotient})))")
                self.add_assertion(f"(= {r} (ite (< {a} 0) (- {abs_remainder}) {abs_remainder}))")
                self.add_assertion(f"(or (= {b} 0) (= {a} (+ (* {q} {b}) {r})))")
            else:
                quotients[a, b] = self._encode_floor_division(a, b)
        return quotients[a, b]

    def _encode_division(self, term: Term, a: str, b: str, is_signed: bool) -> str:
        divisor = term.args[1]
        q, r = self._record_quotient(a, b, is_signed)
        is_nonzero = ~t.eq(divisor, 0) in self._facts
        if t.eq((t.srem if is_signed else t.urem)(*term.args), 0) in self._facts:
            self.add_assertion(f"(= {a} (* {q} {b}))")
        if term.prim in (P.UREM, P.SREM):
            return r if is_nonzero else f"(ite (= {b} 0) {a} {r})"
        signed_one = (
            f"(ite (= {self.encode_width(term.width)} 1) (- 1) 1)" if get_min_width(term.width) == 1 else "1"
        )
        zero_divisor_result = (
            f"(ite (< {a} 0) {signed_one} (- 1))" if is_signed else f"(- {self.encode_modulus(term.width)} 1)"
        )
        value = q if is_nonzero else f"(ite (= {b} 0) {zero_divisor_result} {q})"
        if is_signed and ~(t.eq(term.args[0], t.signbit(term.width)) & t.eq(divisor, -1)) not in self._facts:
            value = self.wrap_once(value, term.width, True, may_underflow=False)
        value = self.define_symbol("Int", value)
        self._quotient_definitions[value, is_signed] = a, b, q
        return value

    def _encode_absolute_value(self, value: str) -> str:
        return self.define_symbol("Int", f"(ite (< {value} 0) (- {value}) {value})")

    def _encode_exact_product(self, term: Term, is_signed: bool) -> str:
        """Return the value of the product or left shift `term`, without wrapping."""
        a, b = term.args
        factor = self._encode_power_of_two(b) if term.prim is P.SHL else self.encode_integer(b, is_signed)
        exact_value = self.define_symbol("Int", f"(* {self.encode_integer(a, is_signed)} {factor})")
        self._products[self.encode_integer(a, is_signed), factor] = exact_value
        self._factors.update(dict.fromkeys([self.encode_integer(a, is_signed), factor, exact_value]))
        return exact_value

    def _encode_high_product(self, term: Term, is_signed: bool) -> str:
        exact_value, modulus = self._encode_exact_product(term, is_signed), self.encode_modulus(term.width)
        value = self._encode_floor_division(exact_value, modulus)[0]
        if isinstance(term.width, int):
            a, b = (self.encode_integer(operand, is_signed) for operand in term.args)
            self._high_products += _HighProduct(a, b, modulus, value), _HighProduct(b, a, modulus, value)
            if is_signed:  # A multiplier above the signed range is its signed value plus the modulus.
                self._high_products += [
                    _HighProduct(x, f"(+ {y} {modulus})", modulus, f"(+ {value} {x})")
                    for x, y in ((a, b), (b, a))
                ]
            else:
                self.add_assertion(f"(<= 0 {exact_value} {((1 << term.width) - 1) ** 2})")
        return value

    def encode_operation(self, term: Term) -> tuple[str, bool]:
        prim, width, args = term.prim, term.width, term.args
        if prim is P.SHL and is_const(args[0], 1):
            return self._encode_power_of_two(args[1]), False
        if prim is P.SHL and is_const(args[0], -1):
            return f"(- {self._encode_power_of_two(args[1])})", True
        if prim is P.MUL or prim is P.SHL:
            for is_signed in (self.prefer_signed, not self.prefer_signed):
                if _build_no_wrap_condition(term, is_signed) in self._facts:
                    return self._encode_exact_product(term, is_signed), is_signed
            return self.reduce_modulo(
                self._encode_exact_product(term, self.prefer_signed), width, self.prefer_signed
            ), self.prefer_signed
        if prim in (P.UMULH, P.SMULH):
            return self._encode_high_product(term, prim is P.SMULH), prim is P.SMULH
        if prim in (P.LSHR, P.ASHR):
            a, power = self.encode_integer(args[0], prim is P.ASHR), self._encode_power_of_two(args[1])
            q = self._record_quotient(a, power)[0]
            is_in_range = t.ult(args[1], t.build_width_term(width)) in self._facts
            value = self.define_symbol(
                "Int", q if is_in_range else f"(ite (= {power} 0) (ite (< {a} 0) (- 1) 0) {q})"
            )
            self._quotient_definitions[value, False] = a, power, q
            if not power.isdigit():
                self._right_shifts.append((a, power, q))
            return value, prim is P.ASHR
        if prim in P.DIVISIONS:
            is_signed = prim in (P.SDIV, P.SREM)
            return self._encode_division(
                term,
                self.encode_integer(args[0], is_signed),
                self.encode_integer(args[1], is_signed),
                is_signed,
            ), is_signed
        if prim in P.BITWISE:
            bitwise_and = self._encode_bitwise_and(*args)
            if prim is P.AND:
                return bitwise_and, False
            a, b = map(self.encode_integer, args)
            coefficient = 1 if prim is P.OR else 2
            return f"(- (+ {a} {b}) (* {coefficient} {bitwise_and}))", False
        return super().encode_operation(term)

    def _encode_low_bits(self, term: Term, power: str) -> str:
        """Return `term & (power - 1)`. `power` divides the modulus, so the signed value has the same remainder."""
        remainder = self._encode_floor_division(self.encode_integer(term, self.prefer_signed), power)[1]
        return f"(ite (= {power} 0) {self.encode_integer(term)} {remainder})"

    def _encode_bitwise_and(self, a: Term, b: Term) -> str:
        for value, mask in ((a, b), (b, a)):
            is_inverted = mask.prim is P.NOT
            high = mask.args[0] if is_inverted else mask
            if high.prim is P.SHL and is_const(high.args[0], -1):
                low_bits = self._encode_low_bits(value, self._encode_power_of_two(high.args[1]))
                return low_bits if is_inverted else f"(- {self.encode_integer(value)} {low_bits})"
        x, y = self.encode_integer(a), self.encode_integer(b)
        mask_value = t.get_unsigned_value(b)
        if mask_value is not None and (mask_value ^ mask_value << 1).bit_count() <= 2 * _MAX_MASK_RUNS:
            run_boundaries = [
                i for i in range(mask_value.bit_length() + 1) if (mask_value ^ mask_value << 1) >> i & 1
            ]
            summands = [
                f"(* {'1' if n % 2 else '(- 1)'} {self._encode_floor_division(x, str(1 << i))[1]})"
                for n, i in enumerate(run_boundaries)
            ]
            return f"(+ 0 {' '.join(summands)})"
        key = frozenset((a, b))
        if key not in self._bitwise_ands:
            result = self._bitwise_ands[key] = self.declare_symbol("Int")
            is_or_in_range = f"(< (- (+ {x} {y}) {result}) {self.encode_modulus(a.width)})"
            self.add_assertion(f"(and (<= 0 {result} {x}) (<= {result} {y}) {is_or_in_range})")
            for low, high in ((a, b), (b, a)):
                k = high.args[1] if high.prim is P.SHL else match_exponent(high)
                if k is not None:
                    self.add_assertion(
                        f"(=> (< {self.encode_integer(low)} {self._encode_power_of_two(k)}) (= {result} 0))"
                    )
        return self._bitwise_ands[key]

    def encode_atom(self, term: Term) -> str:
        width = term.args[0].width
        if term.prim in (P.UMULO, P.SMULO):
            is_signed = term.prim is P.SMULO
            exact_value = self._encode_exact_product(term, is_signed)
            return f"(not {self.encode_range_check(exact_value, width, is_signed)})"
        if term.prim in P.CASTS:
            return f"(= 1 {self._encode_floor_division(self.encode_integer(term.args[0]), '2')[1]})"
        for outer_shift, a in (term.args, term.args[::-1]) if term.prim is P.EQ else ():
            if (
                outer_shift.prim in P.SHIFTS
                and outer_shift.args[0].prim in P.SHIFTS
                and outer_shift.args[0].args == (a, outer_shift.args[1])
            ):
                inner_shift, power = outer_shift.args[0], self._encode_power_of_two(outer_shift.args[1])
                is_signed = P.ASHR in (outer_shift.prim, inner_shift.prim)
                if inner_shift.prim is P.SHL and outer_shift.prim is not P.SHL:
                    # The left shift does not wrap.
                    is_lossless = self.encode_range_check(
                        self._encode_exact_product(inner_shift, is_signed), width, is_signed
                    )
                elif inner_shift.prim is not P.SHL and outer_shift.prim is P.SHL:
                    # The right shift is exact.
                    is_lossless = (
                        f"(= 0 {self._encode_floor_division(self.encode_integer(a, is_signed), power)[1]})"
                    )
                else:
                    continue
                return f"(ite (= {power} 0) (= {self.encode_integer(a)} 0) {is_lossless})"
        return super().encode_atom(term)


def _build_no_wrap_condition(term: Term, is_signed: bool) -> Term:
    """Return the condition that the product or left shift `term` does not wrap."""
    a, b = term.args
    if term.prim is P.MUL:
        return ~(t.smulo if is_signed else t.umulo)(a, b)
    return t.eq((t.ashr if is_signed else t.lshr)(term, b), a)
