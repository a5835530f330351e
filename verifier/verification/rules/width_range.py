"""Finds the widths at which a rule can fire. Reports and exports use them; the rewriter does not."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product

from verifier.dsl.rule import Rule
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.sampling import Sampler
from verifier.smt.solver import SolverTimeoutError
from verifier.terms import primitives as P
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import FALSE, TRUE, Term, list_subterms
from verifier.terms.widths import MAX_WIDTH, Typings, WidthVar
from verifier.verification.result import WidthKind, WidthRange

_MAX_COMBINATIONS = 64
_MAX_PROBE_BITS = 20
_SAMPLE_COUNT = 48
_RLIMIT = 100_000


def collect_literals(formula: Term, limit: int = MAX_WIDTH) -> list[int]:
    """Return the absolute values of the constants of `formula` that are in [2, `limit`], in ascending order."""
    magnitudes = {abs(term.value) for term in list_subterms([formula]) if term.prim is P.CONST}
    return sorted(value for value in magnitudes if 2 <= value <= limit)


def generate_typings(
    typings: Typings,
    variable: WidthVar,
    width: int,
    other_variables: Sequence[WidthVar],
    candidates: Iterable[int],
) -> Iterator[dict[WidthVar, int]]:
    """Yield admitted typings with `variable` at `width`: the least, then with other widths from `candidates`."""
    if least_typing := typings.find_smallest_typing({variable: width}):
        yield least_typing
        if other_variables := [other for other in other_variables if other != variable]:
            unique_candidates = [candidate for candidate in dict.fromkeys(candidates) if candidate > 0]
            for values in islice(product(unique_candidates, repeat=len(other_variables)), _MAX_COMBINATIONS):
                if typing := typings.find_smallest_typing(
                    {variable: width, **dict(zip(other_variables, values, strict=True))}
                ):
                    yield typing


def _project_onto_widths(formula: Term) -> Term:
    """Return a formula over widths alone that `formula` implies. Atoms that depend on a variable are dropped."""
    variable_dependent_terms: set[Term] = set()
    for term in list_subterms([formula]):
        if term.prim is P.VAR or not variable_dependent_terms.isdisjoint(term.args):
            variable_dependent_terms.add(term)

    @cache
    def project_term(term: Term, is_positive: bool) -> Term:
        if term not in variable_dependent_terms:
            return term
        if term.prim is P.NOT:
            return ~project_term(term.args[0], not is_positive)
        if term.prim in (P.AND, P.OR):
            left, right = (project_term(argument, is_positive) for argument in term.args)
            return left & right if term.prim is P.AND else left | right
        return TRUE if is_positive else FALSE

    return project_term(formula, True)


class WidthCondition:
    """The part of a precondition that depends only on widths."""

    def __init__(self, typings: Typings, precondition: Term) -> None:
        self._typings = typings
        self._variables = (*typings.variables, *([typings.derived_width] if typings.derived_width else []))
        formula = _project_onto_widths(precondition)
        self._evaluate = None if formula is TRUE else compile_terms([formula], (), self._variables)
        self._literals = collect_literals(formula, 1 << _MAX_PROBE_BITS)
        referenced_widths = {term.width for term in list_subterms([formula])}
        self._referenced_variables = [
            variable for variable in typings.variables if variable in referenced_widths
        ]

    def accepts_typing(self, typing: dict[WidthVar, int]) -> bool:
        return not self._evaluate or self._evaluate(*[typing[name] for name in self._variables]) == (1,)

    def find_typings(self, variable: WidthVar, width: int) -> Iterator[dict[WidthVar, int]]:
        """Yield some typings with `variable` at `width` that satisfy the condition."""
        literals = self._literals
        candidates = [width, 2 * width, width // 2, width + 1, width - 1, 4 * width, width // 4, *literals]
        for value in literals:
            candidates += [width + value, width - value, width * value, width // value]
        candidates += [value + 1 for value in literals] + [8 * width, width // 8, 8, 16, 32, 64, 128]
        typings = generate_typings(self._typings, variable, width, self._referenced_variables, candidates)
        return filter(self.accepts_typing, typings)

    def accepts_width(self, variable: WidthVar, width: int) -> bool:
        return any(self.find_typings(variable, width))

    def find_upper_bound(self, variable: WidthVar) -> int | None:
        """Return an upper bound of `variable`, or None if a width above every literal is accepted."""
        exponent = max(2 * MAX_WIDTH, *self._literals, 0).bit_length()
        base = 1 << exponent
        if any(
            self.accepts_width(variable, width) for width in (base, base - 1, *range(base + 1, base + 65))
        ):
            return None
        probes = {value + step for value in self._literals for step in (-1, 0, 1)}
        probes |= {1 << power for power in range(exponent)}
        accepted = [width for width in probes if self.accepts_width(variable, width)]
        return min(MAX_WIDTH, 2 * max([64, *accepted]))


def compute_width_range(
    rule: Rule, firing_condition: Term, portfolio: PortfolioSolver, proved_widths: tuple[int, ...] | None
) -> WidthRange:
    """Return the widths at which `firing_condition` can hold. `proved_widths` is None for all typings."""
    variables = rule.typings.variables
    if not variables:
        values = [
            value
            for instruction in rule.source + rule.target
            for value in (*instruction.operands, *instruction.results)
        ]
        fixed_widths = {
            value.width for value in (rule.root, *values) if isinstance(value.width, int) and not value.format
        }
        return WidthRange.from_fixed_types(fixed_widths - {1} if rule.has_floats else fixed_widths)
    condition = WidthCondition(rule.typings, firing_condition)
    bounded_widths: dict[WidthVar, list[int]] = {}
    for variable in variables:
        if bound := condition.find_upper_bound(variable):
            bounded_widths[variable] = [
                w for w in range(1, bound + 1) if condition.accepts_width(variable, w)
            ]
        elif widths := _find_implied_widths(variable, firing_condition, condition, portfolio):
            bounded_widths[variable] = widths
    firing_widths = sorted({width for widths in bounded_widths.values() for width in widths})
    if proved_widths is not None:
        listed_widths = (
            [width for width in proved_widths if width in firing_widths]
            if len(bounded_widths) == len(variables)
            else []
        )
        return WidthRange(WidthKind.LISTED, tuple(listed_widths) or proved_widths)
    if bounded_widths:
        kind = WidthKind.BOUNDED if len(bounded_widths) == len(variables) else WidthKind.PARTLY_BOUNDED
        return WidthRange(kind, tuple(firing_widths))
    accepted_widths = (
        w for w in range(1, MAX_WIDTH + 1) if any(condition.accepts_width(v, w) for v in variables)
    )
    return WidthRange(WidthKind.UNBOUNDED, minimum=next(accepted_widths, MAX_WIDTH + 1))


def _find_implied_widths(
    variable: WidthVar, firing_condition: Term, condition: WidthCondition, portfolio: PortfolioSolver
) -> list[int] | None:
    """Return the widths of `variable` if value tests bound it, as in `C == -1 && C u< 256`; otherwise None."""
    primitives = {term.prim for term in list_subterms([firing_condition])}
    if primitives.isdisjoint((P.VAR,)) or primitives.isdisjoint((P.CONST, P.WIDTH, P.SIGNBIT)):
        return None
    sampler = Sampler(firing_condition, portfolio.width_variables)

    def can_fire(width: int) -> bool:
        typings = list(islice(condition.find_typings(variable, width), 4))
        return bool(sampler.find_model(typings, _SAMPLE_COUNT)) or any(
            not isinstance(portfolio.check_at_typing(firing_condition, typing, _RLIMIT), Unsat)
            for typing in typings
        )

    probe = 1 << max([16, *collect_literals(firing_condition, 256)]).bit_length() + 1
    probes = [width for width in (probe, probe + 1, probe + 2) if condition.accepts_width(variable, width)]
    with suppress(SolverTimeoutError):
        if probes and not any(map(can_fire, probes)):
            return list(filter(can_fire, range(1, probe)))
    return None
