"""The expressions and conditions that InstCombine's folds usually have. They cost less than their size suggests."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product

from verifier.inference.enumeration import ALL_OPERATORS, Operator, build_decrement, make_operators
from verifier.inference.expressions import Expression, apply_function, make_literal
from verifier.inference.grammar import OVERFLOW_PREDICATES

_ATOM_COST, _MASK_COST = 5, 4


def _build_increment(a: Expression) -> Expression:
    return apply_function("+", a, make_literal(1, a.bits.width))


#: Of two equal expressions with one cost, the enumeration keeps that of the earlier operator.
OPERATORS = (
    Operator(_build_increment, 1, 1),
    Operator(build_decrement, 1, 1),
    *make_operators("+", 2, 1, is_commutative=True),
    *ALL_OPERATORS,
)


def list_idiomatic_leaves(symbols: Sequence[Expression]) -> list[Expression]:
    """Return the bit counts of `symbols`, and the masks that they give as shift amounts."""
    counts = [apply_function(name, symbol) for name in ("cttz", "log2", "ctlz") for symbol in symbols]
    return counts + [
        replace(apply_function(name, make_literal(value, symbol.bits.width), symbol), cost=_MASK_COST)
        for value, name in ((1, "<<"), (-1, "<<"), (-1, "u>>"), (-2, "<<"))
        for symbol in symbols
    ]


def _generate_symbol_atoms(symbols: Sequence[Expression]) -> Iterator[Expression]:
    for a in symbols:
        zero, one = (make_literal(value, a.bits.width) for value in (0, 1))
        yield apply_function("!=", apply_function("&", a, one), zero)
    for a, b in permutations(symbols, 2):
        if a.bits.width == b.bits.width:
            zero = make_literal(0, a.bits.width)
            yield from (apply_function("==", apply_function(name, a, b), zero) for name in ("&", "%u", "%"))
            yield from (apply_function(name, apply_function("&", a, b), a) for name in ("==", "!="))
            yield from (apply_function(name, a, b) for name in OVERFLOW_PREDICATES)
            yield apply_function("==", apply_function("<<", apply_function("u>>", a, b), b), a)
            yield apply_function("isPowerOf2", apply_function("^", a, b))


def _generate_derived_atoms(symbols: Sequence[Expression], derived: Expression) -> Iterator[Expression]:
    """Yield atoms that say that `derived` is exact, does not overflow, or lies on one side of a symbol."""
    symbols = [symbol for symbol in symbols if symbol.bits.width == derived.bits.width]
    for a, b in product(symbols, repeat=2):
        for name in ("<<", "u>>", ">>", "*"):
            yield apply_function("==", apply_function(name, a, derived), b)
            yield apply_function("==", apply_function(name, derived, a), b)
    for a in symbols:
        yield from (apply_function(name, derived, a) for name in (*OVERFLOW_PREDICATES, "u<", "u>", "<", ">"))
    if derived.is_typed:
        yield from (apply_function(name, derived) for name in ("isPowerOf2", "isMask"))
        yield from (
            apply_function(name, derived, make_literal(0, derived.bits.width)) for name in ("!=", ">", ">=")
        )


def list_idiomatic_atoms(
    symbols: Sequence[Expression], constants: Collection[Expression]
) -> list[Expression]:
    """Return atoms about `symbols`, and about the `constants` that the target computes from them."""
    atoms = [replace(atom, cost=_ATOM_COST) for atom in _generate_symbol_atoms(symbols)]
    for constant in constants:
        if constant.cost > 2:
            atoms += [
                replace(atom, cost=_ATOM_COST + 2) for atom in _generate_derived_atoms(symbols, constant)
            ]
    return atoms
