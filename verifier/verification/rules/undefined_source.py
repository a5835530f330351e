"""Detects a source that every target refines, because it always has undefined behaviour or is always poison."""

from collections.abc import Sequence

from verifier.smt import exists_forall
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.terms.term import TRUE, Term, collect_variables

ALWAYS_UB = (
    "the source is always undefined: it has undefined behaviour for every input, so any target refines it"
)
ALWAYS_POISON = "the source is always poison where its behaviour is defined, so any result refines it"
_TIMEOUT_SHARE = 0.05


def check_source_is_defined(
    portfolio: PortfolioSolver,
    no_ub: Term,
    no_poison: Term,
    source_variables: Sequence[Term],
    hint: Model | None = None,
) -> tuple[str, ...]:
    """Return the warnings for a proved source. `hint` is a likely model. Shortens the deadline of the solver."""
    portfolio.solver.shorten_deadline(_TIMEOUT_SHARE)

    def is_unsatisfiable(formula: Term) -> bool:
        if not set(source_variables).isdisjoint(collect_variables([formula])):
            return isinstance(exists_forall.solve_exists_forall(portfolio, formula, source_variables), Unsat)
        if formula is TRUE or (hint and hint.evaluate_terms(formula) == [1]):
            return False
        return isinstance(portfolio.find_witness(formula), Unsat)

    if not is_unsatisfiable(no_ub & no_poison):
        return ()
    return (ALWAYS_UB if is_unsatisfiable(no_ub) else ALWAYS_POISON,)
