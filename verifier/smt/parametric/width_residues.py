"""Rewrites masks by a power-of-two width into remainders, which are linear for the symbolic-index prover.

Sound because each rewrite is an identity for any modulus m with at most one set bit: m is zero or divides 2^w, so
the remainder by m commutes with wrapping addition and with bitwise operations. A cast of m also has at most one set
bit. The facts that constrain the widths are dropped, which only weakens the goal.
"""

from verifier.smt.simplify.normalize import Conjuncts, flatten_conjuncts, match_single_bit_value
from verifier.smt.simplify.polynomials import compute_difference
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term, is_const
from verifier.terms.widths import Width

_UNSIGNED_CASTS = frozenset({P.ZEXT, P.TRUNC, P.RESIZE})


def rewrite_width_masks(facts: Conjuncts) -> Conjuncts | None:
    """Return facts that `facts` imply, or None if no fact states that a width is a power of two."""
    constrained_widths = {fact: width for fact in facts if (width := match_power_of_two_width(fact))}
    if not constrained_widths:
        return None
    terms = t.list_subterms(facts)
    width_terms = [t.build_width_term(width) for width in constrained_widths.values()]
    rewriter = _ResidueRewriter([term for term in terms if _strip_cast(term) in width_terms], facts)
    rebuilt: dict[Term, Term] = {}
    for term in terms:
        args = [rebuilt[arg] for arg in term.args]
        rebuilt[term] = rewriter.rewrite_term(t.build_term(term.prim, term.width, *args)) if args else term
    return flatten_conjuncts(rebuilt[fact] for fact in facts if fact not in constrained_widths)


def generalize_widths(facts: Conjuncts) -> Conjuncts:
    """Replace the value of each width that `facts` constrain to a power of two by an arbitrary power of two."""
    widths = dict.fromkeys(filter(None, map(match_power_of_two_width, facts)))
    powers = {t.build_width_term(width): t.var(f"value of width {width}", width) for width in widths}
    value_facts = t.substitute_terms([fact for fact in facts if t.collect_variables([fact])], powers)
    return flatten_conjuncts(
        [*value_facts, *[d.ne(power, 0) & d.has_at_most_one_bit(power) for power in powers.values()]]
    )


def _strip_cast(term: Term) -> Term:
    return term.args[0] if term.prim in _UNSIGNED_CASTS else term


def match_power_of_two_width(fact: Term) -> Width | None:
    """Return the symbolic width of which `fact` states that it is a power of two."""
    if fact.prim is not P.EQ:
        return None
    values = [a for a, b in (fact.args, fact.args[::-1]) if b.prim is P.SHL and is_const(b.args[0], 1)]
    if (single_bit_value := match_single_bit_value(fact)) is not None:
        values.append(single_bit_value)
    for value in values:
        operand = value.args[0] if value.prim is P.ZEXT else value
        if operand.prim is P.WIDTH:
            return operand.width
    return None


def _is_same_polynomial(a: Term, b: Term) -> bool:
    return a.width == b.width and not compute_difference(a, b)


class _ResidueRewriter:
    """Each of `moduli` is a power-of-two width, or a cast of one."""

    def __init__(self, moduli: list[Term], facts: Conjuncts) -> None:
        self._moduli = moduli
        self._facts = facts
        self._residues: dict[tuple[Term, Term], Term] = {}

    def rewrite_term(self, term: Term) -> Term:
        for modulus in self._moduli:
            if modulus.width != term.width:
                continue
            if term.prim is P.UREM and term.args[1] is modulus:
                return self._build_residue(term.args[0], modulus)
            if term.prim is P.LSHR and self._is_logarithm(term.args[1], modulus):
                a = term.args[0]
                one_or_more = t.ite(t.ult(a - modulus, modulus), a.coerce_operand(1), term)
                return t.ite(t.ult(a, modulus), a.coerce_operand(0), one_or_more)
            for a, mask in (term.args, term.args[::-1]) if term.prim in P.BITWISE else ():
                if _is_same_polynomial(mask, modulus - 1):
                    residue = self._build_residue(a, modulus)
                    if term.prim is P.AND:
                        return residue
                    return a - residue + (mask if term.prim is P.OR else mask - residue)
                if term.prim is P.AND and _is_same_polynomial(mask, -modulus):
                    return a - self._build_residue(a, modulus)
                if term.prim is P.AND and mask is modulus:
                    one_or_more = t.ite(t.ult(a - modulus, modulus), modulus, term)
                    return t.ite(t.ult(a, modulus), a.coerce_operand(0), one_or_more)
        return term

    def _is_logarithm(self, amount: Term, modulus: Term) -> bool:
        """Return whether `amount` is log2(`modulus`), where `modulus` is an uncast width."""
        if modulus.prim is not P.WIDTH:
            return False
        count = _strip_cast(amount)
        return t.eq(t.shl(amount.coerce_operand(1), amount), modulus) in self._facts or any(
            _is_same_polynomial(count, logarithm)
            for value in self._moduli
            if value is modulus or (value.prim is P.ZEXT and value.args[0] is modulus)
            for logarithm in (t.cttz(value), t.build_width_term(value.width) - 1 - t.ctlz(value))
        )

    def _build_residue(self, term: Term, modulus: Term) -> Term:
        """Return a term that equals `urem(term, modulus)`, with the remainders moved to the leaves."""
        if (term, modulus) not in self._residues:
            residue = self._residues[term, modulus] = self._build_residue_uncached(term, modulus)
            self._residues[residue, modulus] = residue
        return self._residues[term, modulus]

    def _build_residue_uncached(self, term: Term, modulus: Term) -> Term:
        prim, zero, remainder = term.prim, term.coerce_operand(0), t.urem(term, modulus)
        if term is modulus or term is zero or (prim is P.MUL and modulus in term.args):
            return zero
        if prim is P.CONST and term.value < 0:
            return modulus - 1 - (zero if term.value == -1 else t.urem(~term, modulus))
        if prim is P.ITE:
            return t.ite(term.args[0], *[self._build_residue(arm, modulus) for arm in term.args[1:]])
        if prim is P.ZEXT:  # If the truncated modulus is zero, the modulus exceeds the operand.
            (operand,) = term.args
            return t.zext(self._build_residue(operand, t.trunc(modulus, operand.width)), term.width)
        if prim is P.SHL and self._is_logarithm(term.args[1], modulus):
            return zero
        if prim is P.TRUNC and modulus.prim is P.WIDTH:
            (operand,) = term.args
            return t.trunc(self._build_residue(operand, t.zext(modulus, operand.width)), term.width)
        if prim is P.NOT:
            return modulus - 1 - self._build_residue(term.args[0], modulus)
        if prim not in (P.ADD, P.SUB, *P.BITWISE):
            return remainder
        a, b = (self._build_residue(arg, modulus) for arg in term.args)
        if prim is P.ADD:
            return a + b if zero in (a, b) else t.ite(d.ule(modulus, a + b), a + b - modulus, a + b)
        if prim is P.SUB:
            return t.ite(t.ult(a, b), a - b + modulus, a - b)
        for value, mask in ((a, b), (b, a)):
            with_ones = value if prim is P.AND else mask if prim is P.OR else mask - value
            with_zeros = zero if prim is P.AND else value
            remainder = t.ite(t.eq(mask, modulus - 1), with_ones, t.ite(t.eq(mask, 0), with_zeros, remainder))
        return remainder
