"""Solves the obligations of one instance of a floating-point rule."""

from verifier.ops.float_choices import TARGET_PAYLOAD, find_choice
from verifier.smt import exists_forall
from verifier.smt.outcome import Model, Unknown
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.verification.functions.float_matching import match_float_choices
from verifier.verification.rules.execution import NondeterministicVariables


def _guess_source_variables(
    violation: Term, source: NondeterministicVariables, target: NondeterministicVariables
) -> dict[Term, Term]:
    """A freeze or an undef repeats the target's next one of its width. A NaN or a zero sign aims at the target's."""
    choices = {find_choice(term) for term in t.list_subterms([violation])}
    source_variables = [*source.freeze_variables, *source.undef_variables]
    unused = [v for v in (*target.freeze_variables, *target.undef_variables) if v not in choices]
    guess = {variable: variable.coerce_operand(0) for variable in source_variables}
    for variable in source_variables:
        if variable not in choices and (matches := [v for v in unused if v.width == variable.width]):
            guess[variable] = matches[0]
            unused.remove(matches[0])
    return match_float_choices([violation], [v for v in source_variables if v in choices], guess)


def find_float_violation(
    portfolio: PortfolioSolver,
    violation: Term,
    source: NondeterministicVariables,
    target: NondeterministicVariables,
) -> SatResult:
    """A proof covers target-specific NaN payloads. A counterexample that needs one is not reported."""

    def solve_formula(formula: Term) -> SatResult:
        return exists_forall.solve_with_freeze_and_undef(
            portfolio,
            formula,
            source.freeze_variables,
            source.undef_variables,
            target.freeze_variables,
            target.undef_variables,
            _guess_source_variables(formula, source, target),
        )

    outcome = solve_formula(violation)
    if isinstance(outcome, Model) and outcome.values.get(TARGET_PAYLOAD):
        outcome = solve_formula(violation & t.eq(TARGET_PAYLOAD, 0))
        return outcome if isinstance(outcome, Model) else Unknown()
    return outcome
