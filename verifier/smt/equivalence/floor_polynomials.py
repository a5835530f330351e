"""Arithmetic of concrete widths as integer polynomials, whose variables include floors.

Wrapping, carries, high products, right shifts and quotients all have the form floor(p / d). Floors are kept
in a normal form, so a product or a sum gives the same polynomial however it is split into limbs. The
remaining goal is passed to Z3 as linear arithmetic, with one variable for each monomial.

Sound because each rewrite of a floor is an identity over the integers, each bound holds for all values of
the variables, and an unsupported term is an arbitrary integer in the range of its width.
"""

from math import gcd
from typing import NamedTuple

#: Maps each monomial, a sorted tuple of variable indices, to its coefficient, which is never zero.
type Polynomial = dict[tuple[int, ...], int]

_MAX_EXPANSIONS = 8


class BoundedPolynomial(NamedTuple):
    """A polynomial whose value is in [`low`, `high`]."""

    polynomial: Polynomial
    low: int
    high: int

    def add_multiple(self, other: BoundedPolynomial, factor: int = 1) -> BoundedPolynomial:
        low, high = sorted((factor * other.low, factor * other.high))
        return BoundedPolynomial(
            add_polynomials(self.polynomial, other.polynomial, factor), self.low + low, self.high + high
        )

    def multiply_by_constant(self, factor: int) -> BoundedPolynomial:
        return ZERO.add_multiple(self, factor)


def create_constant(value: int) -> BoundedPolynomial:
    return BoundedPolynomial({(): value} if value else {}, value, value)


ZERO, ONE = create_constant(0), create_constant(1)


class PolynomialVariable(NamedTuple):
    """An integer in [`low`, `high`]. If `divisor` is not zero, it equals floor(`dividend` / `divisor`)."""

    low: int
    high: int
    dividend: Polynomial
    divisor: int


def add_polynomials(a: Polynomial, b: Polynomial, factor: int) -> Polynomial:
    """Return `a + factor * b`."""
    total = dict(a)
    for monomial, coefficient in b.items():
        if value := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = value
        else:
            total.pop(monomial, None)
    return total


def _multiply_intervals(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    products = [p * q for p in a for q in b]
    return min(products), max(products)


def multiply_polynomials(a: BoundedPolynomial, b: BoundedPolynomial) -> BoundedPolynomial:
    polynomial: Polynomial = {}
    for left, coefficient in a.polynomial.items():
        for right, right_coefficient in b.polynomial.items():
            monomial = tuple(sorted(left + right))
            polynomial[monomial] = polynomial.get(monomial, 0) + coefficient * right_coefficient
    return BoundedPolynomial(
        {monomial: coefficient for monomial, coefficient in polynomial.items() if coefficient},
        *_multiply_intervals(a[1:], b[1:]),
    )


def _divide_coefficients(polynomial: Polynomial, divisor: int) -> tuple[Polynomial, Polynomial]:
    """Split `polynomial` into `divisor * quotients + remainders`, with remainder coefficients nearest to zero."""
    quotients, remainders = {}, {}
    for monomial, coefficient in polynomial.items():
        quotient = (coefficient + (divisor - 1 >> 1 if monomial else 0)) // divisor
        if quotient:
            quotients[monomial] = quotient
        if coefficient != quotient * divisor:
            remainders[monomial] = coefficient - quotient * divisor
    return quotients, remainders


class FloorNormalizer:
    def __init__(self) -> None:
        self.variables: list[PolynomialVariable] = []
        self._floor_indices: dict[object, int] = {}

    def create_variable(self, low: int, high: int) -> BoundedPolynomial:
        self.variables.append(PolynomialVariable(low, high, {}, 0))
        return BoundedPolynomial({(len(self.variables) - 1,): 1}, low, high)

    def compute_monomial_range(self, monomial: tuple[int, ...]) -> tuple[int, int]:
        bounds = 1, 1
        for index in monomial:
            bounds = _multiply_intervals(bounds, self.variables[index][:2])
        return bounds

    def compute_bounds(self, polynomial: Polynomial) -> BoundedPolynomial:
        """Bound `polynomial`.

        A floor correlates with its dividend, so each in turn is expanded to (dividend - remainder) / divisor.
        """
        low, high = self._evaluate_interval(polynomial)
        expanded, scale, min_error, max_error = polynomial, 1, 0, 0
        for _ in range(_MAX_EXPANSIONS):
            floor_indices = [
                monomial[0]
                for monomial in expanded
                if len(monomial) == 1 and self.variables[monomial[0]].divisor
            ]
            if not floor_indices or len(expanded) == 1:
                break
            _, _, dividend, divisor = self.variables[last_floor := max(floor_indices)]
            factor = expanded[last_floor,]
            expanded = add_polynomials(
                {
                    monomial: coefficient * divisor
                    for monomial, coefficient in expanded.items()
                    if monomial != (last_floor,)
                },
                dividend,
                factor,
            )
            error = -factor * (divisor - 1)
            scale, min_error, max_error = (
                scale * divisor,
                min_error * divisor + min(error, 0),
                max_error * divisor + max(error, 0),
            )
            expanded_low, expanded_high = self._evaluate_interval(expanded)
            low, high = (
                max(low, -(-(expanded_low + min_error) // scale)),
                min(high, (expanded_high + max_error) // scale),
            )
        return BoundedPolynomial(polynomial, low, high)

    def _evaluate_interval(self, polynomial: Polynomial) -> tuple[int, int]:
        low = high = 0
        for monomial, coefficient in polynomial.items():
            minimum, maximum = self.compute_monomial_range(monomial)
            low, high = (
                low + coefficient * (minimum if coefficient > 0 else maximum),
                high + coefficient * (maximum if coefficient > 0 else minimum),
            )
        return low, high

    def tighten_bounds(self, value: BoundedPolynomial) -> BoundedPolynomial:
        _, low, high = self.compute_bounds(value.polynomial)
        low, high = max(low, value.low), min(high, value.high)
        return create_constant(low) if low == high else BoundedPolynomial(value.polynomial, low, high)

    def build_remainder(self, value: BoundedPolynomial, divisor: int) -> BoundedPolynomial:
        polynomial, low, high = value.add_multiple(self.build_floor(value, divisor), -divisor)
        return self.tighten_bounds(BoundedPolynomial(polynomial, max(low, 0), min(high, divisor - 1)))

    def build_floor(self, value: BoundedPolynomial, divisor: int) -> BoundedPolynomial:
        """Return floor(`value` / `divisor`) in normal form. `divisor` must be positive."""
        if divisor == 1:
            return value
        if value.low // divisor != value.high // divisor:
            value = self.tighten_bounds(value)
        low, high = value.low // divisor, value.high // divisor
        return (
            create_constant(low)
            if low == high
            else BoundedPolynomial(self._normalize_floor(value, divisor), low, high)
        )

    def _normalize_floor(self, value: BoundedPolynomial, divisor: int) -> Polynomial:
        polynomial = value.polynomial
        if len(monomials := polynomial.keys() - {()}) == 1:
            (sole_monomial,) = monomials
            minimum, maximum = self.compute_monomial_range(sole_monomial)
            if maximum == minimum + 1:  # The floor of a two-valued monomial is linear in it.
                floor_at_minimum, floor_at_maximum = (
                    (polynomial[sole_monomial] * bound + polynomial.get((), 0)) // divisor
                    for bound in (minimum, maximum)
                )
                return add_polynomials(
                    create_constant(
                        floor_at_minimum - minimum * (floor_at_maximum - floor_at_minimum)
                    ).polynomial,
                    {sole_monomial: 1},
                    floor_at_maximum - floor_at_minimum,
                )
        quotients, remainders = _divide_coefficients(polynomial, divisor)
        if quotients:
            return add_polynomials(
                quotients, self.build_floor(self.compute_bounds(remainders), divisor).polynomial, 1
            )
        if simplified := self._flatten_nested_floor(polynomial, divisor) or self._cancel_common_factor(
            polynomial, divisor
        ):
            return self.build_floor(*simplified).polynomial
        leading = min(
            [monomial for monomial in polynomial if monomial and 2 * polynomial[monomial] != divisor],
            default=(),
        )
        if polynomial.get(leading, 0) < 0:  # floor(-p / d) is -floor((p + d - 1) / d)
            return (
                self.build_floor(create_constant(divisor - 1).add_multiple(value, -1), divisor)
                .multiply_by_constant(-1)
                .polynomial
            )
        key = frozenset(polynomial.items()), divisor
        if key not in self._floor_indices:
            self._floor_indices[key] = len(self.variables)
            self.variables.append(
                PolynomialVariable(value.low // divisor, value.high // divisor, polynomial, divisor)
            )
        return {(self._floor_indices[key],): 1}

    def _flatten_nested_floor(
        self, polynomial: Polynomial, divisor: int
    ) -> tuple[BoundedPolynomial, int] | None:
        """Rewrite floor((floor(p / e) + q) / d) to floor((p + e q) / (e d)). Return its dividend and divisor."""
        unit_floors = [
            monomial
            for monomial, coefficient in polynomial.items()
            if len(monomial) == 1 and abs(coefficient) == 1 and self.variables[monomial[0]].divisor
        ]
        if not unit_floors:
            return None
        last_floor = max(unit_floors)
        _, _, dividend, inner_divisor = self.variables[last_floor[0]]
        if polynomial[last_floor] < 0:
            dividend = add_polynomials({(): inner_divisor - 1}, dividend, -1)
        other_summands = {
            monomial: coefficient for monomial, coefficient in polynomial.items() if monomial != last_floor
        }
        return self.compute_bounds(
            add_polynomials(dividend, other_summands, inner_divisor)
        ), inner_divisor * divisor

    def _cancel_common_factor(
        self, polynomial: Polynomial, divisor: int
    ) -> tuple[BoundedPolynomial, int] | None:
        """Rewrite floor((s q + r) / (s d)) to floor((q + floor(r / s)) / d), if floor(r / s) is constant."""
        for common_factor in sorted(
            {gcd(coefficient, divisor) for monomial, coefficient in polynomial.items() if monomial} - {1},
            reverse=True,
        ):
            _, low, high = self.compute_bounds(
                {
                    monomial: coefficient
                    for monomial, coefficient in polynomial.items()
                    if coefficient % common_factor
                }
            )
            if low // common_factor == high // common_factor:
                reduced = {
                    monomial: coefficient // common_factor
                    for monomial, coefficient in polynomial.items()
                    if not coefficient % common_factor
                }
                return self.compute_bounds(
                    add_polynomials(reduced, create_constant(low // common_factor).polynomial, 1)
                ), divisor // common_factor
        return None
