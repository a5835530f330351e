"""Over-approximates facts by the fragment that the bit-serial prover supports.

Sound because each new variable replaces one subterm, and each lemma is true of that subterm. A left shift
distributes over addition and bitwise operations, so only its leaves are abstracted. Its shift amount k is
represented by the mask `-1 << k`, whose bits are set from some index upwards.
"""

from verifier.smt.parametric import bit_serial
from verifier.smt.simplify.normalize import Conjuncts, flatten_conjuncts
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term, is_const
from verifier.terms.widths import Width


def abstract_facts(facts: Conjuncts) -> Conjuncts:
    """Return facts that `facts` imply and that the bit-serial prover supports."""
    abstraction = _Abstraction()
    abstracted_facts = [abstraction.abstract_term(fact) for fact in facts]
    abstraction.add_product_lemmas()
    abstraction.add_odd_factor_lemmas()
    return flatten_conjuncts([*abstracted_facts, *abstraction.lemmas])


def _match_symbolic_width(term: Term) -> Width | None:
    """Return w if the unsigned value of `term` is the symbolic width w."""
    operand = term.args[0] if term.prim is P.ZEXT else term
    return operand.width if operand.prim is P.WIDTH else None


def _build_width_exceeds(width: Width, bit_count: int) -> Term:
    """Return the condition `width > bit_count`."""
    return t.TRUE if bit_count < 1 else d.ne(t.const(1 << bit_count, width), 0)


class _Abstraction:
    def __init__(self) -> None:
        self.lemmas: list[Term] = []
        self._abstracted_terms: dict[Term, Term] = {}
        self._subterm_variables: dict[Term, Term] = {}

    def abstract_term(self, term: Term) -> Term:
        if term not in self._abstracted_terms:
            self._abstracted_terms[term] = self._abstract_uncached(term)
        return self._abstracted_terms[term]

    def add_product_lemmas(self) -> None:
        """Add that two products are equal below the lowest bit at which their factors differ."""
        products = [term for term in self._subterm_variables if term.prim is P.MUL]
        if len(products) == 2 and products[0].width == products[1].width:
            (a, b), (c, e) = (map(self.abstract_term, product.args) for product in products)
            product_difference = self._subterm_variables[products[0]] ^ self._subterm_variables[products[1]]
            for factor_difference in (a ^ c) | (b ^ e), (a ^ e) | (b ^ c):
                self.lemmas.append(t.eq(product_difference & ~factor_difference & (factor_difference - 1), 0))

    def add_odd_factor_lemmas(self) -> None:
        """Add that an odd factor preserves the lowest set bit of a value, or of the xor of two values."""
        products_by_factor: dict[Term, list[tuple[Term, Term]]] = {}
        for term, variable in list(self._subterm_variables.items()):
            for a, factor in (term.args, term.args[::-1]) if term.prim is P.MUL else ():
                if t.trunc(factor, 1) in self._abstracted_terms or (
                    factor.prim is P.OR and is_const(factor.args[1], 1)
                ):
                    products_by_factor.setdefault(factor, []).append((self.abstract_term(a), variable))
        for factor, products in products_by_factor.items():
            (a, a_product), (b, b_product), *_ = (
                *products,
                (factor.coerce_operand(0), factor.coerce_operand(0)),
            )
            difference = a ^ b
            is_preserved = t.eq((a_product ^ b_product ^ difference) & (difference ^ (difference - 1)), 0)
            self.lemmas.append(~self.abstract_term(t.trunc(factor, 1)) | is_preserved)

    def _get_subterm_variable(self, term: Term) -> Term:
        return self._subterm_variables.setdefault(
            term, t.var(f"subterm {len(self._subterm_variables)}", term.width)
        )

    def _abstract_uncached(self, term: Term) -> Term:
        prim = term.prim
        if (
            prim in (P.ULT, P.EQ)
            and (width_comparison := self._abstract_width_comparison(prim, *term.args)) is not None
        ):
            return width_comparison
        if bit_serial.is_supported(term):
            return t.build_term(prim, term.width, *map(self.abstract_term, term.args)) if term.args else term
        if prim is P.MUL and term.args[1].prim is P.CONST:
            return self._abstract_constant_product(term, self.abstract_term(term.args[0]), term.args[1])
        if prim is P.SHL:
            return self._abstract_left_shift(term, *term.args)
        if prim is P.LSHR:
            a, k = term.args
            if a.prim is P.SHL and a.args[1] is k:
                return self.abstract_term(a.args[0]) & self._abstract_low_mask(k)
            return self._abstract_low_mask(k) & (-1 if is_const(a, -1) else self._get_subterm_variable(term))
        return self._get_subterm_variable(term)

    def _abstract_width_comparison(self, prim: P.Prim, a: Term, b: Term) -> Term | None:
        """Rewrite a comparison with a symbolic width into the supported fragment, or return None."""
        for operand, other_operand in ((a, b), (b, a)):
            width, bound = _match_symbolic_width(operand), t.get_unsigned_value(other_operand)
            if width is not None and bound is not None and bound < bit_serial.MAX_BIT_INDEX:
                is_greater, is_at_least = (
                    _build_width_exceeds(width, bound),
                    _build_width_exceeds(width, bound - 1),
                )
                return (
                    is_at_least & ~is_greater
                    if prim is P.EQ
                    else ~is_at_least
                    if operand is a
                    else is_greater
                )
        return d.ne(self._abstract_high_mask(a), 0) if prim is P.ULT and b.prim is P.WIDTH else None

    def _abstract_constant_product(self, term: Term, value: Term, factor: Term) -> Term:
        """Expand `value * factor` into additions. If the constant `factor` is too large, abstract `term`."""
        multiplier = t.get_signed_value(factor) or factor.value
        if abs(multiplier) >> bit_serial.MAX_LOOKAHEAD + 1:
            return self._get_subterm_variable(term)
        total = value.coerce_operand(0)
        for bit_index in reversed(range(abs(multiplier).bit_length())):
            total = total + total + (value if abs(multiplier) >> bit_index & 1 else 0)
        return -total if multiplier < 0 else total

    def _abstract_high_mask(self, k: Term) -> Term:
        """Return the abstraction of `-1 << k`."""
        if k.prim is P.SUB and k.args[0].prim is P.WIDTH and k.args[1].prim is P.CTLZ:
            return ~self._abstract_low_mask(k.args[1])
        term = t.shl(k.coerce_operand(-1), k)
        if all(map(bit_serial.is_supported, t.list_subterms([term]))):
            return term
        if term not in self._subterm_variables:
            mask = self._get_subterm_variable(term)
            self.lemmas.append(t.eq((mask + mask) & ~mask, 0))
        return self._subterm_variables[term]

    def _abstract_low_mask(self, k: Term) -> Term:
        """Return the abstraction of `-1 u>> k`."""
        term = t.lshr(k.coerce_operand(-1), k)
        if term not in self._subterm_variables:
            mask = self._get_subterm_variable(term)
            self.lemmas.append(t.eq((mask + 1) & mask, 0))
            if k.prim is P.CTLZ:
                self.lemmas.append(t.eq(self.abstract_term(k.args[0]) & ~mask, 0))
        return self._subterm_variables[term]

    def _abstract_left_shift(self, term: Term, a: Term, k: Term) -> Term:
        """Return the abstraction of `term`, which is `a << k`."""
        mask = self._abstract_high_mask(k)
        if a.prim is P.CONST:
            return mask if is_const(a, -1) else self._abstract_constant_product(term, -mask, a)
        if a.prim in (P.LSHR, P.ASHR) and a.args[1] is k:
            return self.abstract_term(a.args[0]) & mask
        if a.prim is P.NOT:
            return ~self.abstract_term(t.shl(a.args[0], k)) & mask
        if a.prim in (P.ADD, P.SUB, *P.BITWISE):
            return t.build_term(a.prim, a.width, *[self.abstract_term(t.shl(arg, k)) for arg in a.args])
        return self._get_subterm_variable(term) & mask
