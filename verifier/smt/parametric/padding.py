"""Encodes many typings as one bit-vector formula, in which the widths are variables.

A term of symbolic width w becomes a term of the maximum width with the same unsigned value: bits w and
above are zero. Sound because the encoding of each primitive preserves that invariant, for all admitted
values of the width variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from verifier.smt.outcome import Model
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import MAX_WIDTH, Typings, Width, WidthRelation, WidthVar

_UNSUPPORTED_PRIMITIVES = frozenset({P.UMULH, P.SMULH, P.SMULO, P.BSWAP})


@dataclass(frozen=True)
class PaddedFormula:
    formula: Term
    width_terms: dict[WidthVar, Term]
    typings: Typings

    def extract_typing(self, model: Model) -> dict[WidthVar, int]:
        return self.typings.complete_typing(
            dict(zip(self.width_terms, model.evaluate_terms(*self.width_terms.values()), strict=True))
        )


def pad_formula(formula: Term, typings: Typings, widths: Sequence[int]) -> PaddedFormula | None:
    """Encode `formula` for the typings that are drawn from the ascending `widths` and include `widths[-1]`.

    Return None if `formula` has an unsupported primitive at a symbolic width.
    """
    max_width, width_variables = widths[-1], typings.variables
    fixed_widths = {
        variable: max_width
        for variable in width_variables
        if all(other == variable or typings.is_known_narrower(other, variable) for other in width_variables)
    }
    if typings.derived_width:
        fixed_widths[typings.derived_width] = typings.complete_typing(
            dict.fromkeys(width_variables, max_width)
        )[typings.derived_width]
    terms = t.list_subterms(t.instantiate_widths([formula], fixed_widths))
    if any(
        term.prim in _UNSUPPORTED_PRIMITIVES and not isinstance(term.args[0].width, int) for term in terms
    ):
        return None
    width_bit_count = (2 * MAX_WIDTH).bit_length()
    width_terms = {
        variable: t.const(max_width, width_bit_count)
        if variable in fixed_widths
        else t.var(f"width {variable}", width_bit_count)
        for variable in width_variables
    }
    padder = _Padder(
        max_width,
        {variable: t.zext_or_trunc(width_term, max_width) for variable, width_term in width_terms.items()},
    )
    for term in terms:
        padder.padded_terms[term] = padder.pad_term(term)
    return PaddedFormula(
        _encode_typing_constraints(typings, width_terms, widths, width_bit_count)
        & padder.padded_terms[terms[-1]],
        width_terms,
        typings,
    )


def _encode_typing_constraints(
    typings: Typings, width_terms: dict[WidthVar, Term], widths: Sequence[int], width_bit_count: int
) -> Term:
    runs = [
        [width for _, width in run] for _, run in groupby(enumerate(widths), lambda pair: pair[1] - pair[0])
    ]
    facts = [d.build_disjunction(t.eq(width_term, widths[-1]) for width_term in width_terms.values())]
    for variable, width_term in width_terms.items():
        intervals = [
            (max(run[0], variable.min_width), run[-1]) for run in runs if run[-1] >= variable.min_width
        ]
        facts.append(
            d.build_disjunction(~t.ult(width_term, low) & d.ule(width_term, high) for low, high in intervals)
        )
    for first, order, second in typings.constraints:
        a, b = (
            t.const(width, width_bit_count) if isinstance(width, int) else width_terms[width]
            for width in (first, second)
        )
        if order is WidthRelation.WIDER:
            facts.append(t.ult(a, b))
        else:
            facts.append(t.eq(a + a, b) if order is WidthRelation.DOUBLE else t.eq(t.urem(b, a), 0))
    return d.build_conjunction(facts)


class _Padder:
    def __init__(self, max_width: int, width_terms: dict[WidthVar, Term]) -> None:
        self.max_width = max_width
        self.width_terms = width_terms
        self.padded_terms: dict[Term, Term] = {}

    def _build_mask(self, width: WidthVar) -> Term:
        return ~t.shl(t.const(-1, self.max_width), self.width_terms[width])

    def _build_sign_bit(self, width: WidthVar) -> Term:
        return self._build_mask(width) ^ t.lshr(self._build_mask(width), 1)

    def _extend_sign(self, term: Term) -> Term:
        """Return the padded `term`, sign-extended instead of zero-extended."""
        padded = self.padded_terms[term]
        if isinstance(term.width, int):
            return padded
        return t.ite(
            t.eq(padded & self._build_sign_bit(term.width), 0), padded, padded | ~self._build_mask(term.width)
        )

    def _clear_padding(self, term: Term, width: Width) -> Term:
        return term if isinstance(width, int) else term & self._build_mask(width)

    def pad_term(self, term: Term) -> Term:
        prim, width = term.prim, term.width
        padded_width = width if isinstance(width, int) else self.max_width
        if not term.args:
            if isinstance(width, int):
                return term
            if prim is P.WIDTH or prim is P.SIGNBIT:
                return self.width_terms[width] if prim is P.WIDTH else self._build_sign_bit(width)
            return self._clear_padding(
                t.var(term.name, padded_width) if prim is P.VAR else t.const(term.value, padded_width), width
            )
        args = [self.padded_terms[arg] for arg in term.args]
        operand_width = term.args[-1].width
        if prim is P.SEXT:
            sign_extended = self._extend_sign(term.args[0])
            assert isinstance(sign_extended.width, int)
            return self._clear_padding(
                (t.sext if sign_extended.width <= padded_width else t.trunc)(sign_extended, padded_width),
                width,
            )
        if prim in P.CASTS:
            return self._clear_padding(t.zext_or_trunc(args[0], padded_width), width)
        if isinstance(operand_width, int):
            return t.build_term(prim, width, *args)
        if prim in (P.SDIV, P.SREM, P.SLT):
            args = [self._extend_sign(arg) for arg in term.args]
        elif prim is P.ASHR:
            args[0] = self._extend_sign(term.args[0])
        unmasked = t.build_term(prim, padded_width, *args)
        padding_bit_count = t.const(self.max_width, self.max_width) - self.width_terms[operand_width]
        if prim is P.UMULO:
            return unmasked | d.ne(args[0] * args[1] & ~self._build_mask(operand_width), 0)
        if prim is P.CTLZ:
            return unmasked - padding_bit_count
        if prim is P.CTTZ:
            return d.umin(unmasked, self.width_terms[operand_width])
        if prim is P.REVERSE:
            return t.lshr(unmasked, padding_bit_count)
        return (
            unmasked if prim in P.BITWISE or prim in (P.ITE, P.LSHR) else self._clear_padding(unmasked, width)
        )
