"""Extends the nonlinear integer prover with the multiplicative relations between powers of two.

Sound because 2^j divides 2^k if j <= k, and 2^j 2^k is compared with 2^l as j + k is with l.
"""

from itertools import combinations_with_replacement, permutations

from verifier.smt.parametric.integer import NonlinearEncoder

_MAX_POWERS = 3


class PowerProductEncoder(NonlinearEncoder):
    def _add_quotient_lemmas(self) -> None:
        # The power of an oversized amount is zero.
        powers = [
            (self.encode_integer(amount), power) for amount, power in list(self._powers.items())[:_MAX_POWERS]
        ]
        moduli = [
            (self.encode_width(width), self.encode_modulus(width))
            for width in list(self._half_moduli)
            if width != self._derived_width
        ]
        for (j, p), (k, q) in permutations(powers, 2):
            factor = self.declare_symbol("Int")
            self._factors = {factor: None, **self._factors}
            self.add_assertion(
                f"(=> (and (<= {j} {k}) (< 0 {q}) (< 0 {p})) (and (<= 1 {factor}) (= {q} (* {p} {factor}))))"
            )
        for (j, p), (k, q) in combinations_with_replacement([*powers, *moduli[:_MAX_POWERS]], 2):
            for exponent, power in [*powers, *moduli[:_MAX_POWERS]]:
                if power not in (p, q):
                    order = self.encode_power_order(f"(+ {j} {k})", f"(* {p} {q})", exponent, power)
                    self.add_assertion(f"(=> (and (< 0 {p}) (< 0 {q}) (< 0 {power})) {order})")
        super()._add_quotient_lemmas()
