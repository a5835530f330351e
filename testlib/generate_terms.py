"""Small terms of every shape that an identity or an encoder looks for, and the inputs on which to evaluate them."""

import itertools
from functools import cache

from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import Typings, WidthConstraint, WidthRelation, WidthVar, resolve_width

N, W = WidthVar("n"), WidthVar("w")
UNARY = [P.NOT, P.CTPOP, P.CTLZ, P.CTTZ, P.REVERSE]
BINARY = [P.ADD, P.SUB, P.MUL, P.UMULH, P.SMULH, *sorted(P.BITWISE | P.SHIFTS | P.DIVISIONS | P.PREDICATES)]


class TermSpace:
    """Terms of `width`, with casts to and from `narrow` if there is one."""

    def __init__(self, width, narrow, typings, sizes):
        self.width, self.narrow, self.typings = width, narrow, typings
        self.concrete_typings = [dict(zip(typings.variables, widths, strict=True)) for widths in sizes]
        self.x, self.k, self.c = x, k, c = t.var("x", width), t.var("k", width), t.var("c", 1)
        bits, sign_bit = t.build_width_term(width), t.signbit(width)
        self.leaves = [
            x,
            k,
            bits,
            bits - 1,
            sign_bit,
            *[x.coerce_operand(value) for value in (0, 1, -1, 2, -2, 3, 4, 6, -5)],
        ]
        self.compounds = [
            *[t.shl(x.coerce_operand(value), amount) for value in (1, -1) for amount in (k, x)],
            *[t.build_term(prim, width, x) for prim in UNARY],
            *[t.build_term(prim, width, x, k) for prim in BINARY if prim not in P.PREDICATES],
            ~t.shl(x.coerce_operand(-1), k), t.bitreverse(k), x & sign_bit,
            x - 1, x + 1, -x, x & (x - 1), k & -2, t.lshr(x, 1),
            bits - t.ctlz(x), t.shl(~x, k), t.ite(c, x, x.coerce_operand(2)), t.ite(t.slt(x, k), k, x),
        ]  # fmt: skip
        if narrow:
            y, z, narrow_bits = (
                t.var("y", narrow),
                t.trunc(x, narrow),
                t.zext(t.build_width_term(narrow), width),
            )
            power = t.shl(y.coerce_operand(1), y)
            self.compounds += [cast(operand, width) for cast in (t.zext, t.sext) for operand in (y, z, power)]
            self.compounds += [
                narrow_bits,
                narrow_bits - 1,
                bits - narrow_bits,
                bits - (narrow_bits - 1),
                t.zext_or_trunc(y, width),
            ]
        self.operands = list(dict.fromkeys(self.leaves + self.compounds))

    def apply_unary_ops(self, a):
        """Each unary operation, applied to `a`."""
        casts = [t.trunc(a, self.narrow), t.zext_or_trunc(a, self.narrow)] if self.narrow else []
        return [*[t.build_term(prim, a.width, a) for prim in UNARY], t.trunc(a, 1), *casts]

    def list_terms(self):
        """Each operation on the operands, of which at most one is compound unless they are compared."""
        terms = [*self.operands, *[term for a in self.operands for term in self.apply_unary_ops(a)]]
        for prim, a, b in itertools.product(BINARY, self.operands, self.operands):
            if prim in P.PREDICATES or prim in P.SHIFTS or a in self.leaves or b in self.leaves:
                terms.append(t.build_term(prim, self.width, a, b))
        return list(dict.fromkeys(terms))

    def generate_goals(self):
        """Terms, each with assumptions that an encoder may use."""
        x, k, one = self.x, self.k, self.x.coerce_operand(1)
        for term in [*self.operands, *self.apply_unary_ops(x)]:
            yield term, []
        for prim, (a, b) in itertools.product(
            BINARY, [(x, k), (x, x.coerce_operand(3)), (x, x.coerce_operand(-2)), (one, k)]
        ):
            yield t.build_term(prim, self.width, a, b), []
        for prim in sorted(P.DIVISIONS):
            in_range = ~(t.eq(x, t.signbit(self.width)) & t.eq(k, -1))
            exact = t.eq((t.srem if prim in (P.SDIV, P.SREM) else t.urem)(x, k), 0)
            for facts in ([in_range], [d.ne(k, 0)], [in_range, d.ne(k, 0)], [exact]):
                yield t.build_term(prim, self.width, x, k), facts
        for fact in (t.umulo(x, k), t.smulo(x, k), d.ushlo(x, k), d.sshlo(x, k), d.is_oversized_shift(k)):
            for term in (x * k, t.shl(x, k), t.lshr(x, k), t.ashr(x, k)):
                yield term, [~fact]
        for test in (t.eq(x, k), t.trunc(x, 1)):
            yield t.ite(self.c, test, t.slt(x, k)) ^ (test | self.c), []
        yield from ((term, []) for term in (x * 100, t.shl(-one, 2), t.shl(x, 2), t.lshr(x, 2), x & 5))
        yield from ((shift(t.build_width_term(self.width), 1), []) for shift in (t.shl, t.lshr))
        for first, second in itertools.product(sorted(P.SHIFTS), repeat=2):
            round_trip = t.build_term(second, self.width, t.build_term(first, self.width, x, k), k)
            yield from ((round_trip, []), (t.eq(round_trip, x), []))
        for divide in (t.udiv, t.sdiv, t.lshr, t.ashr):
            yield divide(divide(x, k), x - k) ^ divide(x, k * (x - k)), []
            yield divide(x * k, k), []
        for a in self.compounds:
            yield from ((x & a, []), (t.shl(one, a), []), (t.shl(a, k), []), (t.lshr(-one, a), []))
            yield from ((t.ult(a, t.build_width_term(self.width)), []), (a, [t.eq(a, k)]), (a, [d.ne(a, k)]))
        for a, value in itertools.product([t.build_width_term(self.width), x, k & t.shl(x, k)], range(6)):
            yield from (
                (test, []) for test in (t.eq(a, value), t.ult(a, value), t.ult(a.coerce_operand(value), a))
            )

    def enumerate_inputs(self, inputs):
        """Every typing of this space, with every value of `inputs`."""
        return [
            (typing, values)
            for typing in self.concrete_typings
            for values in itertools.product(
                *[range(1 << resolve_width(variable.width, typing)) for variable in inputs]
            )
        ]

    def compile_evaluator(self, roots, inputs):
        evaluate_roots = compile_terms(roots, inputs, self.typings.variables)
        return lambda typing, values: evaluate_roots(*typing.values(), *values)


@cache
def get_term_space(name):
    wider = Typings((N, W), (WidthConstraint(N, WidthRelation.WIDER, W),))
    double = Typings((N, W), (WidthConstraint(N, WidthRelation.DOUBLE, W),))
    at_least_three_bits = WidthVar("w", 3)
    return TermSpace(
        *{
            "one width": (W, None, Typings((W,)), [(1,), (2,), (3,), (4,)]),
            "three bits or more": (at_least_three_bits, None, Typings((at_least_three_bits,)), [(3,), (4,)]),
            "wider": (W, N, wider, [(1, 2), (1, 3), (2, 3)]),
            "no narrower": (W, N, Typings((N, W)), [(1, 1), (2, 2), (2, 3)]),
            "double": (W, N, double, [(1, 2), (2, 4)]),
            "fixed": (3, 2, Typings(), [()]),
        }[name]
    )
