"""Uses the solver where the inputs are too many to enumerate: confirms labels, and finds excluded constants."""

from collections.abc import Mapping

from verifier.inference.bulk import Array
from verifier.inference.dataset import Dataset
from verifier.inference.labels import Label
from verifier.smt.outcome import Model, Unknown, Unsat
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.smt.solver import Solver
from verifier.terms.term import Term, const, instantiate_widths, substitute_terms
from verifier.terms.widths import Typing, Typings

_RLIMIT = 400_000
_MAX_INSTANCE_COUNT = 40


class SolverLabeller:
    def __init__(self, dataset: Dataset, solver: Solver) -> None:
        self._dataset, self._labeller = dataset, dataset.labeller
        self._portfolio = PortfolioSolver(Typings(), (), solver)

    def _find_violation(self, typing: Typing, values: Mapping[Term, int]) -> SatResult:
        """Search for inputs on which the rule is wrong with `values`, whose variables have concrete widths."""
        if self._labeller.source_choices:
            return Unknown()
        (violation,) = instantiate_widths([self._labeller.violation], typing)
        constants = {variable: const(value, variable.width) for variable, value in values.items()}
        return self._portfolio.check_at_typing(substitute_terms([violation], constants)[0], {}, _RLIMIT)

    def confirm_rows(self, indices: Array) -> None:
        """Decide the labels of the rows at `indices` that are valid only by conjecture."""
        dataset = self._dataset
        for index in indices:
            if dataset.labels[index] == Label.VALID and not dataset.is_confirmed[index]:
                typing = dataset.examples.get_typing(index)
                variables = instantiate_widths(dataset.examples.values, typing)
                values = [int(column[index]) for column in dataset.examples.values.values()]
                outcome = self._find_violation(typing, dict(zip(variables, values, strict=True)))
                dataset.is_confirmed[index] = not isinstance(outcome, Unknown)
                if isinstance(outcome, Model):
                    dataset.labels[index] = Label.INVALID

    def find_excluded_assignment(
        self, is_accepted: Term, typing: Typing
    ) -> dict[Term, int] | Unsat | Unknown:
        """Return a valid assignment at `typing` for which `is_accepted` is false, or `Unsat` if there is none.

        Each candidate must be correct on the inputs that refuted the earlier ones.
        """
        labeller = self._labeller
        goal, violation = instantiate_widths(
            [~is_accepted & labeller.is_relevant, labeller.violation], typing
        )
        variables, inputs = (
            instantiate_widths(terms, typing) for terms in (labeller.variables, labeller.inputs)
        )
        related_terms = [
            term
            for variable in variables
            for term in (variable, variable + 1, variable - 1, ~variable, -variable)
        ]
        for _ in range(_MAX_INSTANCE_COUNT):
            candidate = self._portfolio.check_at_typing(goal, {}, _RLIMIT)
            if not isinstance(candidate, Model):
                return candidate
            values = candidate.evaluate_terms(*variables)
            match self._find_violation(typing, dict(zip(variables, values, strict=True))):
                case Unsat():
                    return dict(zip(labeller.variables, values, strict=True))
                case Model() as model:
                    instance = {term: const(model.values.get(term, 0), term.width) for term in inputs}
                case unknown:
                    return unknown
            related_values = candidate.evaluate_terms(*related_terms)
            origins = {
                const(value, term.width): term
                for term, value in zip(related_terms, related_values, strict=True)
            }
            symbolic_instance = {term: origins.get(value, value) for term, value in instance.items()}
            for replacements in (instance, symbolic_instance):
                goal &= ~substitute_terms([violation], replacements)[0]
        return Unknown()
