"""Decides without a solver whether two terms differ by a constant, given that some operations do not wrap.

Terms are the polynomials of `polynomial_encoding`, and each assumption is a polynomial that is zero. Sound because
a polynomial is changed only by adding multiples of those, and coefficients are reduced only modulo 2^w.
"""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from verifier.smt.equivalence.floor_polynomials import (
    Polynomial,
    add_polynomials,
    create_constant,
    multiply_polynomials,
)
from verifier.smt.equivalence.polynomial_encoding import PolynomialEncoder
from verifier.smt.smtlib import get_concrete_width
from verifier.terms.term import Term

_MAX_SUBSTITUTION_COUNT = 200
_MAX_RESIDUAL_SIZE = 12


class ExactOperation(NamedTuple):
    """As signed or as unsigned integers, `result` is the `add`, `sub` or `mul` of `operands`.

    With `sign`, the one operand is not negative.
    """

    opcode: str
    is_signed: bool
    result: Term
    operands: tuple[Term, ...]


class EquationSystem:
    """Each equation defines one variable in terms of variables that no earlier equation defines."""

    def __init__(self, encoder: PolynomialEncoder) -> None:
        self._encoder = encoder
        self._definitions: dict[int, Polynomial] = {}
        self._split_indices: set[int] = set()
        self._normal_forms: dict[Term, Polynomial] = {}

    def assume_operations(self, operations: Sequence[ExactOperation]) -> None:
        for opcode, is_signed, result, operands in operations:
            values = [self._encoder.encode_value(operand, is_signed) for operand in operands]
            if opcode == "mul":
                if len(values[0].polynomial) * len(values[1].polynomial) > _MAX_SUBSTITUTION_COUNT:
                    continue
                exact = multiply_polynomials(*values)
            elif opcode == "sign":
                exact = self._encoder.encode_value(operands[0], not is_signed)
            else:
                exact = values[0].add_multiple(values[1], 1 if opcode == "add" else -1)
            self._assume_zero(
                self._encoder.encode_value(result, is_signed).add_multiple(exact, -1).polynomial
            )

    def _assume_zero(self, polynomial: Polynomial) -> None:
        polynomial = self._substitute_definitions(polynomial)
        divisor = gcd(*polynomial.values())
        in_products = {index for monomial in polynomial if len(monomial) > 1 for index in monomial}
        pivots = [
            monomial[0]
            for monomial, coefficient in polynomial.items()
            if len(monomial) == 1 and abs(coefficient) == divisor and monomial[0] not in in_products
        ]
        if pivots:
            pivot = max(pivots)
            self._definitions[pivot] = {
                monomial: -coefficient // polynomial[pivot,]
                for monomial, coefficient in polynomial.items()
                if monomial != (pivot,)
            }
            self._normal_forms.clear()

    def _substitute_definitions(self, polynomial: Polynomial) -> Polynomial:
        definitions = self._definitions
        for _ in range(_MAX_SUBSTITUTION_COUNT):
            monomial = next((m for m in polynomial if not definitions.keys().isdisjoint(m)), None)
            if monomial is None:
                break
            position = next(position for position, index in enumerate(monomial) if index in definitions)
            rest, coefficient = monomial[:position] + monomial[position + 1 :], polynomial[monomial]
            product = {
                tuple(sorted(rest + m)): factor for m, factor in definitions[monomial[position]].items()
            }
            polynomial = add_polynomials(
                polynomial, product | {monomial: product.get(monomial, 0) - 1}, coefficient
            )
        return polynomial

    def _get_normal_form(self, term: Term) -> Polynomial:
        if term not in self._normal_forms:
            self._normal_forms[term] = self._substitute_definitions(
                self._encoder.encode_residue(term).polynomial
            )
        return self._normal_forms[term]

    def prove_equal(self, a: Term, b: Term) -> bool:
        modulus = 1 << get_concrete_width(a)
        while True:
            difference = add_polynomials(self._get_normal_form(a), self._get_normal_form(b), -1)
            residual = [monomial for monomial, coefficient in difference.items() if coefficient % modulus]
            if not residual or len(residual) > _MAX_RESIDUAL_SIZE or not self._split_floors(residual):
                return not residual

    def _split_floors(self, monomials: Sequence[tuple[int, ...]]) -> bool:
        """Assume Hermite's identity, floor(p / d) = floor(p / 2d) + floor((p + d) / 2d), where both divisors occur."""
        normalizer = self._encoder.normalizer
        floors = {index: normalizer.variables[index] for monomial in monomials for index in monomial}
        shapes = {
            (frozenset(floor.dividend.keys() - {()}), floor.divisor)
            for floor in floors.values()
            if floor.divisor
        }
        indices = [
            index
            for index, floor in floors.items()
            if (frozenset(floor.dividend.keys() - {()}), 2 * floor.divisor) in shapes
            and index not in self._split_indices
        ]
        for index in indices:
            self._split_indices.add(index)
            dividend, divisor = normalizer.compute_bounds(floors[index].dividend), floors[index].divisor
            halves = [dividend, dividend.add_multiple(create_constant(divisor))]
            first, second = (normalizer.build_floor(half, 2 * divisor) for half in halves)
            self._assume_zero(add_polynomials(first.add_multiple(second).polynomial, {(index,): 1}, -1))
        return bool(indices)
