"""Replaces modular inverses, square roots and greatest common divisors by variables with their defining properties.

Sound because, at every width, the properties are true when each variable has the value of the term that it
replaces. They also determine that value, so the result is equisatisfiable. A carry-less product has no
such definition: it is distributed over `xor` and `shl`, and stays in the formula with lemmas.
"""

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term

_MAX_DISTRIBUTION_DEPTH = 6


def define_algebraic_terms(formula: Term) -> list[Term]:
    """Return facts whose conjunction is satisfiable exactly if `formula` is."""
    terms = t.list_subterms([formula])
    if not any(term.prim in P.ALGEBRAIC for term in terms):
        return [formula]
    definitions = _Definitions(terms)
    for term in terms:
        if term.prim in P.ALGEBRAIC:
            definitions.define_term(term)
    return [*t.substitute_terms([formula], definitions.replacements), *definitions.facts]


def _is_exact_product(product: Term, a: Term, b: Term) -> Term:
    return t.eq(product, a * b) & ~t.umulo(a, b)


class _Definitions:
    def __init__(self, terms: list[Term]) -> None:
        self.replacements: dict[Term, Term] = {}
        self.facts: list[Term] = []
        self._products = [term for term in terms if term.prim is P.MUL]
        self._variable_count = 0

    def _create_variable(self, term: Term) -> Term:
        self._variable_count += 1
        return t.var(f"algebraic {self._variable_count}", term.width)

    def define_term(self, term: Term) -> None:
        args = t.substitute_terms(term.args, self.replacements)
        if term.prim is P.CLMUL:
            self.replacements[term] = self._distribute_product(args[0], args[1], _MAX_DISTRIBUTION_DEPTH)
            return
        value = self.replacements[term] = self._create_variable(term)
        a = args[0]
        if term.prim is P.INVERSE:
            self.facts.append(t.ite(t.trunc(a, 1), t.eq(a * value, 1), t.eq(value, 0)))
        elif term.prim is P.SQRT:
            remainder = a - value * value
            self.facts += [
                ~t.umulo(value, value),
                d.ule(value * value, a),
                d.ule(remainder, value) | d.ule(remainder - value, value),
            ]
        else:
            self._define_gcd(term, value, a, args[1])

    def _define_gcd(self, term: Term, divisor: Term, a: Term, b: Term) -> None:
        quotients = [self._create_variable(term) for _ in term.args]
        is_zero = t.eq(divisor, 0)
        self.facts += [d.ule(t.gcd(a, b), divisor), is_zero | d.ne(a, 0) | d.ne(b, 0)]
        for original, operand, quotient in zip(term.args, (a, b), quotients, strict=True):
            self.facts += [_is_exact_product(operand, divisor, quotient), ~is_zero | t.eq(quotient, -1)]
            self.replacements[t.udiv(original, term)] = quotient
            self.replacements[t.urem(original, term)] = term.coerce_operand(0)
        # Euclid's lemma: `other` divides `factor * operand` exactly if `other / divisor` divides `factor`.
        for original, operand, other, quotient in zip(
            term.args, (a, b), (b, a), quotients[::-1], strict=True
        ):
            for product in self._products:
                if original in product.args:
                    (factor,) = t.substitute_terms(
                        [product.args[product.args[0] is original]], self.replacements
                    )
                    is_equivalent = t.eq(
                        t.eq(t.urem(factor * operand, other), 0), t.eq(t.urem(factor, quotient), 0)
                    )
                    self.facts.append(is_zero | t.umulo(factor, operand) | is_equivalent)

    def _distribute_product(self, a: Term, b: Term, depth: int) -> Term:
        """Return the carry-less product of `a` and `b`, distributed at most `depth` times."""
        for operand, other in ((a, b), (b, a)) if depth else ():
            if operand.prim is P.XOR:
                left, right = (self._distribute_product(arg, other, depth - 1) for arg in operand.args)
                return left ^ right
            if operand.prim is P.SHL:
                return t.shl(self._distribute_product(operand.args[0], other, depth - 1), operand.args[1])
        product = t.clmul(a, b)
        self.facts += [
            t.eq(t.trunc(product, 1), t.trunc(a, 1) & t.trunc(b, 1)),
            ~(d.has_at_most_one_bit(a) | d.has_at_most_one_bit(b)) | t.eq(product, a * b),
        ]
        return product
