"""Replaces fixed widths by width variables.

The original formula is an instance of the lifted formula, so a proof of the lifted formula covers it.
"""

from collections.abc import Sequence
from itertools import pairwise

from verifier.smt.parametric.bit_serial import MAX_DELAY
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Typings, Width, WidthConstraint, WidthRelation, WidthVar

_MAX_OFFSET = 16
_MIN_LIFTED_WIDTH = 5


def _lift_constant(
    value: int, fixed_width: int, width: WidthVar, width_variables: dict[int, WidthVar]
) -> Term | None:
    """Express `value` as a small offset from zero, the sign bit, or a limit of a narrower width."""
    if value <= MAX_DELAY:
        # `value` may be a shift amount, which the bit-serial prover supports only as a literal.
        return t.const(value, width)
    bases = [(0, t.const(0, width)), (1 << fixed_width - 1, t.signbit(width))]
    for other_width, other_variable in width_variables.items():
        if other_width < fixed_width:
            sign_bit = t.signbit(other_variable)
            bases += [
                ((1 << other_width) - 1, t.zext(t.const(-1, other_variable), width)),
                (-1 << other_width - 1, t.sext(sign_bit, width)),
            ]
            bases += [((1 << other_width - 1) - 1, t.zext(~sign_bit, width))]
    offsets = [
        ((value - base + (1 << fixed_width - 1)) % (1 << fixed_width) - (1 << fixed_width - 1), term)
        for base, term in bases
    ]
    offset, term = min(offsets, key=lambda pair: abs(pair[0]))
    return term + offset if abs(offset) <= _MAX_OFFSET else None


def lift_fixed_widths(facts: Sequence[Term], typings: Typings) -> tuple[list[Term], Typings] | None:
    """Return the lifted `facts` and `typings`, or None if no width qualifies or a constant cannot be lifted."""
    terms = t.list_subterms(facts)
    fixed_widths = sorted(
        {term.width for term in terms if isinstance(term.width, int) and term.width >= _MIN_LIFTED_WIDTH}
    )
    if not fixed_widths:
        return None
    width_variables = {
        fixed_width: WidthVar(f"i{fixed_width}", _MIN_LIFTED_WIDTH) for fixed_width in fixed_widths
    }

    def lift_width(width: Width) -> Width:
        return width_variables.get(width, width) if isinstance(width, int) else width

    lifted_terms: dict[Term, Term] = {}
    for term in terms:
        width = lift_width(term.width)
        if term.args:
            lifted_terms[term] = t.build_term(term.prim, width, *[lifted_terms[arg] for arg in term.args])
        elif width == term.width:
            lifted_terms[term] = term
        elif term.prim is P.VAR:
            lifted_terms[term] = t.var(f"{term.name} of i{term.width}", width)
        else:
            assert isinstance(term.width, int) and isinstance(width, WidthVar)
            constant = _lift_constant(term.value, term.width, width, width_variables)
            if constant is None:
                return None
            lifted_terms[term] = constant
    lifted_constraints = [
        WidthConstraint(lift_width(a), order, lift_width(b))
        for a, order, b in typings.constraints
        if order is not WidthRelation.MULTIPLE
    ]
    order_constraints = [
        WidthConstraint(a, WidthRelation.WIDER, b) for a, b in pairwise(width_variables.values())
    ]
    return [lifted_terms[fact] for fact in facts], Typings(
        (*typings.variables, *width_variables.values()),
        (*lifted_constraints, *order_constraints),
        typings.derived_width,
    )
