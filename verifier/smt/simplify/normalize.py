"""Normalisation of a formula into a tuple of simpler conjuncts.

Sound because every model of the formula yields a model of the conjuncts. Each step replaces a subterm with
one that is equal under the other conjuncts, or eliminates a variable that a conjunct defines.
"""

from collections.abc import Iterable
from itertools import count, permutations

from verifier.smt.simplify import polynomials
from verifier.smt.simplify.identities import simplify_term
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
from verifier.terms.widths import Typings

type Conjuncts = tuple[Term, ...]
CONTRADICTION: Conjuncts = (FALSE,)
_MAX_ROUNDS = 12


def flatten_conjuncts(formulas: Iterable[Term]) -> Conjuncts:
    """Return the distinct conjuncts of `formulas`, or CONTRADICTION if one is FALSE or two are complementary."""
    conjuncts: dict[Term, None] = {}
    visited = set()
    stack = list(formulas)[::-1]
    while stack:
        term = stack.pop()
        if term is TRUE or term in visited:
            continue
        visited.add(term)
        if term.prim is P.AND:
            stack += term.args
        elif term.prim is P.NOT and term.args[0].prim is P.OR:
            stack += [~arg for arg in term.args[0].args]
        elif term is FALSE or ~term in conjuncts:
            return CONTRADICTION
        else:
            conjuncts[term] = None
    return tuple(conjuncts)


def normalize_formulas(formulas: Iterable[Term], typings: Typings) -> Conjuncts:
    """Simplify the conjunction of `formulas` until a fixed point, for at most `_MAX_ROUNDS` rounds."""
    conjuncts = flatten_conjuncts(formulas)
    for _ in range(_MAX_ROUNDS):
        if conjuncts == CONTRADICTION:
            break
        simplified = _eliminate_variables(_propagate_conjuncts(conjuncts, typings))
        if simplified == conjuncts:
            break
        conjuncts = simplified
    return conjuncts


def _propagate_conjuncts(conjuncts: Conjuncts, typings: Typings) -> Conjuncts:
    """Substitute the truth value of each conjunct into the others, and apply the identities.

    A conjunct only replaces a strict subterm of another, so two conjuncts cannot eliminate each other.
    """
    truth_values = dict(
        (conjunct.args[0], FALSE) if conjunct.prim is P.NOT else (conjunct, TRUE) for conjunct in conjuncts
    )
    numbering = polynomials.ValueNumbering()
    rebuilt: dict[Term, Term] = {}
    operand_replacements: dict[Term, Term] = {}
    for term in t.list_subterms(truth_values):
        simplified = term
        if term.args:
            args = tuple([operand_replacements[arg] for arg in term.args])
            simplified = simplify_term(
                term if args == term.args else t.build_term(term.prim, term.width, *args), typings
            )
            simplified = numbering.canonicalize_term(simplified)
        rebuilt[term] = simplified
        operand_replacements[term] = truth_values.get(term, simplified)
    return flatten_conjuncts(
        rebuilt[atom] if value is TRUE else ~rebuilt[atom] for atom, value in truth_values.items()
    )


def solve_equation(left: Term, right: Term) -> tuple[Term, Term] | None:
    """Return (variable, definition) if `left == right` can be rearranged to `variable == definition`."""
    if left.prim is P.VAR:
        return None if left in t.collect_variables([right]) else (left, right)
    if left.prim is P.NOT:
        return solve_equation(left.args[0], ~right)
    if left.prim in (P.ADD, P.SUB, P.XOR):
        a, b = left.args
        if left.prim is P.XOR:
            rearrangements = (a, right ^ b), (b, right ^ a)
        else:
            rearrangements = (
                ((a, right - b), (b, right - a)) if left.prim is P.ADD else ((a, right + b), (b, a - right))
            )
        for side, value in rearrangements:
            if side.prim in (P.VAR, P.NOT) and (solution := solve_equation(side, value)):
                return solution
    return None


def _eliminate_variables(conjuncts: Conjuncts) -> Conjuncts:
    """Replace each variable that an equality in `conjuncts` defines with its definition."""
    while True:
        for conjunct in conjuncts:
            if conjunct.prim is P.EQ:
                a, b = sorted(conjunct.args, key=lambda side: side.prim is not P.VAR)
                if solution := solve_equation(a, b) or solve_equation(b, a):
                    remaining = [other for other in conjuncts if other is not conjunct]
                    conjuncts = flatten_conjuncts(t.substitute_terms(remaining, dict([solution])))
                    break
        else:
            return conjuncts


def parameterize_bit_patterns(conjuncts: Conjuncts) -> Conjuncts:
    """Rewrite bit-pattern constraints as equations over fresh variables, which `normalize_formulas` can solve.

    A value with at most one set bit is `1 << k` for some k. A value in which only bit 0 may be set is `y &
    1`.
    """
    used_names = {variable.name for variable in t.collect_variables(conjuncts)}
    fresh_names = (name for i in count() if (name := f"unknown {i}") not in used_names)
    return tuple(_parameterize_conjunct(conjunct, next(fresh_names)) for conjunct in conjuncts)


def _match_disjoint_operands(conjunct: Term) -> tuple[Term, ...]:
    """Return (a, b) if `conjunct` is `a & b == 0`, and otherwise ()."""
    is_match = conjunct.prim is P.EQ and conjunct.args[0].prim is P.AND and t.is_const(conjunct.args[1], 0)
    return conjunct.args[0].args if is_match else ()


def match_single_bit_value(conjunct: Term) -> Term | None:
    """Return the value of which `conjunct` states that it has at most one set bit."""
    for value, predecessor in permutations(_match_disjoint_operands(conjunct), 2):
        if polynomials.compute_difference(value, predecessor) == {(): 1}:
            return value
    return None


def _parameterize_conjunct(conjunct: Term, parameter_name: str) -> Term:
    if not (operands := _match_disjoint_operands(conjunct)):
        return conjunct
    a, b = operands
    parameter = t.var(parameter_name, a.width)
    if (value := match_single_bit_value(conjunct)) is not None:
        return t.eq(value, t.shl(value.coerce_operand(1), parameter))
    return t.eq(a, parameter & 1) if a.prim is P.VAR and t.is_const(b, -2) else conjunct
