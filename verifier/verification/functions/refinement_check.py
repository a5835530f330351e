"""Decides whether the target of a pair refines its source."""

from collections.abc import Container, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from verifier.smt import exists_forall
from verifier.smt.outcome import Model, Unknown, Unsat
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.symexec.nondeterminism import Nondeterminism, PerUseChoice
from verifier.symexec.observations import Observation
from verifier.symexec.refinement import FailureKind
from verifier.terms import term as t
from verifier.terms.derived import build_disjunction
from verifier.terms.term import FALSE, TRUE, Term
from verifier.verification.functions.execution import CheckMode, PairExecution
from verifier.verification.functions.undef_cases import UndefCases
from verifier.verification.functions.undef_matching import compute_value_signatures, match_undef_variables
from verifier.verification.verdicts import Inconclusive, describe_timeout
lazy from verifier.verification.functions.float_matching import match_float_choices

_PER_USE_CHOICE = "a zero sign or a NaN that the target chooses at each use"


class Mismatch(NamedTuple):
    execution: PairExecution
    model: Model
    failure: FailureKind


type CheckResult = Unsat | Mismatch | Inconclusive


def check_refinement(
    execution: PairExecution, plain: PairExecution, portfolio: PortfolioSolver, mode: CheckMode
) -> CheckResult:
    """`plain` is the same pair executed without undef inputs. Unless it is `execution`, it must be proved.

    A counterexample must have a possible heap and avoid every approximation. A proof seldom needs either condition.
    """
    exceeds_limit = execution.source.exceeds_iteration_limit | execution.target.exceeds_iteration_limit
    is_checked = ~exceeds_limit if mode is CheckMode.BOUNDED else TRUE
    outcome = _find_violation(execution, plain, portfolio, is_checked)
    if isinstance(outcome, Model) and mode in (CheckMode.PROOF_ONLY, CheckMode.INDUCTION):
        if execution.heap.blocks and outcome.evaluate_terms(exceeds_limit) == [0]:
            outcome = _find_violation(execution, plain, portfolio, execution.heap.build_layout_axioms())
        return outcome if isinstance(outcome, Unsat) else Inconclusive("no proof was found")
    approximations = [*execution.source.approximations.items(), *execution.target.approximations.items()]
    if isinstance(outcome, Model) and execution.target.nondeterminism.dependent_choices:
        approximations.append((_PER_USE_CHOICE, _differs_between_uses(execution.target.nondeterminism)))
    if isinstance(outcome, Model) and (approximations or execution.heap.blocks):
        axioms = execution.heap.build_layout_axioms() & is_checked
        if (is_inexact := ~execution.heap.build_exactness_condition()) is not FALSE:
            approximations.append(("the contents of a constant that an argument may point to", is_inexact))
        first_outcome, is_exact = outcome, ~build_disjunction(condition for _, condition in approximations)
        outcome = _find_violation(execution, plain, portfolio, axioms & is_exact)
        if isinstance(outcome, Unsat) and approximations:
            outcome = (
                first_outcome
                if axioms is is_checked
                else _find_violation(execution, plain, portfolio, axioms)
            )
            if isinstance(outcome, Model):
                names = [
                    name for name, condition in approximations if outcome.evaluate_terms(condition) == [1]
                ]
                constructs = "; ".join(dict.fromkeys(names or [name for name, _ in approximations]))
                return Inconclusive(f"every counterexample depends on an approximation: {constructs}")
    if isinstance(outcome, Unknown):
        return Inconclusive(describe_timeout(portfolio.solver.timeout))
    if not isinstance(outcome, Model):
        return outcome
    failures = [
        failure for failure, formula in _list_violations(execution) if outcome.evaluate_terms(formula) == [1]
    ]
    is_undef_failure = not failures or exists_forall.is_two_use_counterexample(outcome)
    return Mismatch(execution, outcome, FailureKind.UNDEF if is_undef_failure else failures[0])


def _differs_between_uses(target: Nondeterminism) -> Term:
    """The LangRef does not say when a floating-point choice is made, so a counterexample must make it only once."""
    return build_disjunction(
        ~t.eq(variable, origin.input.frozen_variable)
        for variable, origin in target.origins.items()
        if isinstance(origin.input, PerUseChoice)
    )


def _list_violations(execution: PairExecution) -> list[tuple[FailureKind, Term]]:
    observed = [violation for observation in execution.observations for violation in observation.violations]
    return [(FailureKind.UB, execution.new_ub), *observed]


def _find_violation(
    execution: PairExecution, plain: PairExecution, portfolio: PortfolioSolver, assumption: Term
) -> SatResult | Inconclusive:
    search = _ViolationSearch(execution, plain, portfolio, assumption)
    return search.check_without_undef_inputs() if execution is plain else search.check_with_undef_inputs()


class _ObservationGroup(NamedTuple):
    """Observations that share `source_variables`, which are choices of the source."""

    source_variables: set[Term]
    observations: list[Observation]
    violation: Term


class _ViolationSearch:
    """Searches for a violation that satisfies `assumption`, whatever the source chooses."""

    def __init__(
        self, execution: PairExecution, plain: PairExecution, portfolio: PortfolioSolver, assumption: Term
    ) -> None:
        self._execution, self._plain, self._portfolio, self._assumption = (
            execution,
            plain,
            portfolio,
            assumption,
        )
        self._source, self._target = execution.source.nondeterminism, execution.target.nondeterminism
        self._formulas = [violation & assumption for _, violation in _list_violations(execution)]

    @cached_property
    def _signatures(self) -> list[dict[str, int]]:
        return compute_value_signatures(self._plain)

    def _list_choices(self, formulas: list[Term]) -> tuple[list[Term], list[Term]]:
        """The choices of the source and of the target that `formulas` depend on."""
        present = set(t.collect_variables(formulas))
        return (
            [variable for variable in self._source.origins if variable in present],
            [variable for variable in self._target.origins if variable in present],
        )

    def check_without_undef_inputs(self) -> SatResult | Inconclusive:
        if not (self._source.origins and self._list_choices(self._formulas)[0]):
            return self._check_quantifier_free(self._formulas)
        groups = _group_observations(self._execution)
        return _combine_outcomes(
            chain(
                [self._check_violation(self._execution.new_ub & self._assumption, is_ub=True)],
                (self._check_violation(group.violation & self._assumption, is_ub=False) for group in groups),
            )
        )

    def check_with_undef_inputs(self) -> SatResult | Inconclusive:
        return _combine_outcomes(self._iterate_undef_outcomes(UndefCases(self._execution)))

    def _iterate_undef_outcomes(self, cases: UndefCases) -> Iterator[SatResult | Inconclusive]:
        yield from self._check_undef_cases(cases, *cases.reduce_ub(), is_ub=True)
        for source_variables, observations, violation in _group_observations(self._execution):
            undef_inputs = cases.list_observed_inputs(source_variables, observations)
            yield from self._check_undef_cases(cases, violation, undef_inputs, is_ub=False)

    def _check_undef_cases(
        self, cases: UndefCases, violation: Term, undef_inputs: list[Hashable], is_ub: bool
    ) -> Iterator[SatResult | Inconclusive]:
        if not undef_inputs:
            return
        for flags in cases.iterate_cases(undef_inputs):
            (case,) = t.substitute_terms([violation & self._assumption], flags)
            outcome = self._check_violation(case, is_ub)
            if isinstance(outcome, Model):
                outcome = Model(
                    {}, outcome.values | {flag: 1 for flag, value in flags.items() if value is TRUE}
                )
            yield outcome

    def _check_quantifier_free(self, formulas: list[Term]) -> SatResult:
        outcome = self._portfolio.check_formulas(formulas)
        if isinstance(outcome, Model) and (self._assumption is not TRUE or not self._execution.heap.blocks):
            return self._portfolio.minimize_model(build_disjunction(formulas), outcome)
        return outcome

    def _match_float_choices(
        self, formula: Term, guess: dict[Term, Term], frozen_variables: Container[Term]
    ) -> dict[Term, Term]:
        choices = [v for v in guess if isinstance(self._source.origins[v].input, PerUseChoice)]
        frozen_values = {
            variable: input.frozen_variable if isinstance(input, PerUseChoice) else variable.coerce_operand(0)
            for variable, (input, _) in self._target.origins.items()
            if variable in self._execution.observed_undef_variables
        }
        return match_float_choices(
            [formula], choices + self._execution.source.float_choices, guess, frozen_variables, frozen_values
        )

    def _check_violation(self, formula: Term, is_ub: bool) -> SatResult | Inconclusive:
        source_variables, target_variables = self._list_choices([formula])
        if not source_variables:
            return self._check_quantifier_free([formula])
        guess = match_undef_variables(self._execution, self._signatures, source_variables, target_variables)
        observed, frozen = self._execution.observed_undef_variables, set(self._source.frozen_variables)
        if self._execution.source.float_choices:
            guess = self._match_float_choices(formula, guess, () if is_ub else frozen)
        if is_ub:  # Undefined behaviour does not depend on what is observed afterwards.
            return exists_forall.solve_exists_forall(
                self._portfolio, formula, source_variables, target_variables, guess
            )
        stages = (
            [variable for variable in source_variables if variable in frozen],
            [variable for variable in source_variables if variable not in frozen],
            [variable for variable in target_variables if variable not in observed],
            [variable for variable in target_variables if variable in observed],
        )
        outcome = exists_forall.solve_with_freeze_and_undef(self._portfolio, formula, *stages, guess)
        if self._execution.has_probe and isinstance(outcome, Unsat):
            # The source may not choose anew for each address, so the proof must hold for one fixed choice.
            choice = {**guess, **{variable: variable.coerce_operand(0) for variable in stages[0]}}
            outcome = self._portfolio.check_formulas(t.substitute_terms([formula], choice))
            if isinstance(outcome, Model):
                return Inconclusive("undef or freeze with a write of variable size is not decided")
        return outcome


def _combine_outcomes(outcomes: Iterable[SatResult | Inconclusive]) -> SatResult | Inconclusive:
    """The first model, or else the first failure, or else the proof of all `outcomes`."""
    proof, failures = Unsat(), list[Unknown | Inconclusive]()
    for outcome in outcomes:
        if isinstance(outcome, Model):
            return outcome
        if isinstance(outcome, Unsat):
            proof += outcome
        else:
            failures.append(outcome)
    return failures[0] if failures else proof


def _group_observations(execution: PairExecution) -> list[_ObservationGroup]:
    """The observations that can be violated, joined where they share choices of the source.

    A choice that only decides whether the source is defined links nothing: all observations need the same of it.
    One on which the target's undefined behaviour depends, such as the size of a shared block, links them all.
    """
    source = execution.source.nondeterminism
    source_variables = source.origins.keys() - source.well_defined_variables
    groups: list[_ObservationGroup] = []
    ub_variables = set(t.collect_variables([execution.source.ub])) & source_variables
    shared_variables = set(t.collect_variables([execution.target.ub])) & source_variables
    ub_observations = [Observation([], [], [(FailureKind.UB, execution.new_ub)])] if shared_variables else []
    for observation in (*execution.observations, *ub_observations):
        violation = build_disjunction(formula for _, formula in observation.violations)
        variables = set(t.collect_variables(observation.source_terms)) & source_variables | shared_variables
        variables |= ub_variables if variables & ub_variables else set()
        observations = [observation]
        for other in [group for group in groups if group.source_variables & variables]:
            groups = [group for group in groups if group is not other]
            variables, violation = variables | other.source_variables, violation | other.violation
            observations += other.observations
        groups.append(_ObservationGroup(variables, observations, violation))
    return [group for group in groups if group.violation is not FALSE]
