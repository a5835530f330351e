"""The primitives in Z3's own operators, and random expression trees over them that bypass the simplifier."""

import operator

import z3

from testlib.samples import list_boundary_values
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.widths import get_min_width, resolve_width


def _convert_to_bit(condition):
    return z3.If(condition, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))


def _split_bits(a, step=1):
    return [z3.Extract(low + step - 1, low, a) for low in range(0, a.size(), step)]


def _reverse_bits(a, step=1):
    return a if a.size() == step else z3.Concat(*_split_bits(a, step))


def _count_trailing_zeros(a):
    count = z3.BitVecVal(a.size(), a.size())
    for index, bit in reversed(list(enumerate(_split_bits(a)))):
        count = z3.If(bit == 1, z3.BitVecVal(index, a.size()), count)
    return count


def _multiply_widened(extend, a, b):
    return extend(a.size(), a) * extend(a.size(), b)


def _create_multiply_high(extend):
    return lambda a, b: z3.Extract(2 * a.size() - 1, a.size(), _multiply_widened(extend, a, b))


def _create_overflow_check(extend):
    return lambda a, b: _convert_to_bit(_multiply_widened(extend, a, b) != extend(a.size(), a * b))


#: A cast takes the width of its result last.
Z3_OPERATORS = {
    P.NOT: operator.invert, P.AND: operator.and_, P.OR: operator.or_, P.XOR: operator.xor,
    P.ADD: operator.add, P.SUB: operator.sub, P.MUL: operator.mul,
    P.UDIV: z3.UDiv, P.UREM: z3.URem, P.SDIV: operator.truediv, P.SREM: z3.SRem,
    P.SHL: operator.lshift, P.LSHR: z3.LShR, P.ASHR: operator.rshift,
    P.EQ: lambda a, b: _convert_to_bit(a == b), P.ULT: lambda a, b: _convert_to_bit(z3.ULT(a, b)),
    P.SLT: lambda a, b: _convert_to_bit(a < b),
    P.ITE: lambda c, a, b: z3.If(c == 1, a, b),
    P.ZEXT: lambda a, width: z3.ZeroExt(width - a.size(), a),
    P.SEXT: lambda a, width: z3.SignExt(width - a.size(), a),
    P.TRUNC: lambda a, width: z3.Extract(width - 1, 0, a),
    P.RESIZE: lambda a, width: z3.Extract(width - 1, 0, z3.ZeroExt(width, a)),
    P.UMULO: _create_overflow_check(z3.ZeroExt), P.SMULO: _create_overflow_check(z3.SignExt),
    P.UMULH: _create_multiply_high(z3.ZeroExt), P.SMULH: _create_multiply_high(z3.SignExt),
    P.CTPOP: lambda a: sum(z3.ZeroExt(a.size() - 1, bit) for bit in _split_bits(a)),
    P.CTLZ: lambda a: _count_trailing_zeros(_reverse_bits(a)), P.CTTZ: _count_trailing_zeros,
    P.REVERSE: _reverse_bits, P.BSWAP: lambda a: _reverse_bits(a, 8),
}  # fmt: skip

LEAVES = (P.VAR, P.CONST, P.WIDTH, P.SIGNBIT)
UNARY = {P.NOT, P.CTPOP, P.CTLZ, P.CTTZ, P.REVERSE, P.BSWAP, *P.CASTS}
_INNER_PRIMITIVES = [prim for prim in Z3_OPERATORS if prim is not P.BSWAP] + [
    P.NOT,
    P.ADD,
    P.ITE,
    P.SHL,
    P.EQ,
    P.ULT,
]


def generate_tree(rng, width, widths, depth):
    """A (prim, width, *operands) tuple. `widths` must be in non-decreasing order in every typing."""
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.1:
            return (P.ADD, width, (P.WIDTH, width), (P.CONST, width, -1))
        prim = rng.choice([*LEAVES, P.VAR, P.CONST, P.CONST])
        if prim is P.CONST:
            return (
                prim,
                width,
                rng.choice([0, 1, -1, rng.randint(-9, 17), *list_boundary_values(get_min_width(width))[-3:]]),
            )
        return (prim, width, rng.choice("xy") + str(width)) if prim is P.VAR else (prim, width)
    prim = rng.choice(
        [primitive for primitive in _INNER_PRIMITIVES if width == 1 or primitive not in P.PREDICATES]
    )
    index = widths.index(width)
    choices = {P.ZEXT: widths[: index + 1], P.SEXT: widths[: index + 1], P.TRUNC: widths[index:]}
    operand_width = rng.choice(choices.get(prim, widths)) if prim in P.CASTS | P.PREDICATES else width
    operands = [generate_tree(rng, operand_width, widths, depth - 1)]
    if prim not in UNARY:
        other = generate_tree(rng, operand_width, widths, depth - 1)
        operands.append(rng.choice([operands[0], (P.NOT, operand_width, operands[0]), *[other] * 8]))
    if prim is P.ITE:
        operands.insert(0, generate_tree(rng, 1, widths, depth - 1))
    return (prim, width, *operands)


def build_term(node):
    prim, width, *rest = node
    if prim is P.VAR:
        return t.var(rest[0], width)
    if prim is P.CONST:
        return t.const(rest[0], width)
    if prim in LEAVES:
        return t.build_width_term(width) if prim is P.WIDTH else t.signbit(width)
    return t.build_term(prim, width, *map(build_term, rest))


def interpret_tree(node, values, typing):
    prim, width, *rest = node
    bits = resolve_width(width, typing)
    if prim in LEAVES:
        number = {P.WIDTH: bits, P.SIGNBIT: 1 << bits - 1}.get(prim)
        return (number or (values[rest[0]] if prim is P.VAR else rest[0])) % (1 << bits)
    operand_width = resolve_width(rest[0][1], typing)
    operands = [interpret_tree(operand, values, typing) for operand in rest]
    return P.get_constant_folder(prim)(operand_width, 1 << operand_width - 1, (1 << bits) - 1, *operands)
