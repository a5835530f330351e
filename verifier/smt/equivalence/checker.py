"""Checks whether two terms of concrete widths are equal under assumptions, cheapest procedure first."""

from collections.abc import Sequence

from verifier.smt.equivalence.sat_sweeping import DEFAULT_SWEEP_LIMITS, EXTENDED_SWEEP_LIMITS, Sweeper
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.smt.simulator import Simulator
from verifier.smt.solver import Solver
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms.term import FALSE, TRUE, Term
from verifier.terms.widths import Typings


def collect_conjuncts(facts: Sequence[Term]) -> list[Term]:
    visited, worklist = dict[Term, None](), list(facts)
    while worklist:
        fact = worklist.pop()
        if fact not in visited:
            visited[fact] = None
            worklist += _split_conjunction(fact)
    return [fact for fact in visited if fact is not TRUE and not _split_conjunction(fact)]


def _split_conjunction(fact: Term) -> Sequence[Term]:
    if fact.prim is P.NOT and fact.args[0].prim is P.OR:
        return [~disjunct for disjunct in fact.args[0].args]
    return fact.args if fact.prim is P.AND else ()


class EquivalenceChecker:
    """Reuses merged subterms across checks. Tries unconditional equality, the common case, first."""

    def __init__(self, solver: Solver, simulator: Simulator) -> None:
        self.solver, self.simulator = solver, simulator
        self._unconditional_sweeper = Sweeper(solver, simulator)
        self._conditional_sweepers: dict[tuple[Term, ...], Sweeper] = {}
        self._solver_proof = Unsat()
        self.merge_term = self._unconditional_sweeper.merge_term

    @property
    def proof(self) -> Unsat:
        """The combined proof of all equalities found so far."""
        return sum(
            [
                sweeper.proof
                for sweeper in (self._unconditional_sweeper, *self._conditional_sweepers.values())
            ],
            self._solver_proof,
        )

    def check_equality(
        self, a: Term, b: Term, facts: Sequence[Term], is_thorough: bool = True
    ) -> SatResult | None:
        """Check `a == b` under `facts`. A returned `Model` satisfies `facts` and `a != b`.

        Return None if simulation and sweeping are inconclusive and `is_thorough` is false.
        """
        a, b = self.merge_term(a, find_equivalences=False), self.merge_term(b, find_equivalences=False)
        if a is b:
            return Unsat()
        valid_indices = self.simulator.find_satisfying_indices(facts)
        for index in valid_indices:
            if self.simulator[a][index] != self.simulator[b][index]:
                return self.simulator.build_model(index)
        facts = tuple(
            dict.fromkeys(
                [self.merge_term(fact, find_equivalences=False) for fact in collect_conjuncts(facts)]
            )
        )
        if self._unconditional_sweeper.prove_equal(a, b, DEFAULT_SWEEP_LIMITS, facts):
            return Unsat()
        sweeper = self._unconditional_sweeper
        if len(valid_indices) < self.simulator.sample_count:
            if facts not in self._conditional_sweepers:
                self._conditional_sweepers[facts] = Sweeper(self.solver, self.simulator, facts)
            sweeper = self._conditional_sweepers[facts]
            a, b = sweeper.merge_term(a, find_equivalences=False), sweeper.merge_term(b)
        if a is b or sweeper.prove_equal(
            a, b, EXTENDED_SWEEP_LIMITS, facts if sweeper is self._unconditional_sweeper else ()
        ):
            return Unsat()
        if not is_thorough:
            return None
        outcome = self.check_satisfiability([*facts, d.ne(a, b)])
        if isinstance(outcome, Unsat):
            self._solver_proof += outcome
        return outcome

    def limit_failed_merges(self) -> None:
        """For programs with many values that are equal only under conditions, where most merges fail."""
        self._unconditional_sweeper.failure_weight = 15

    def hash_term(self, term: Term) -> Term:
        """`merge_term` without a search for new equivalences."""
        return self.merge_term(term, find_equivalences=False)

    def prove_condition(self, condition: Term, facts: Sequence[Term], is_quick: bool = False) -> bool:
        """Whether `facts` are proved to imply `condition`, within the limits of a sweep."""
        formula = self.hash_term(d.build_conjunction([~condition, *facts]))
        if any(self.simulator[formula]):
            return False
        return formula is FALSE or self._unconditional_sweeper.prove_equal(
            formula, FALSE, DEFAULT_SWEEP_LIMITS if is_quick else EXTENDED_SWEEP_LIMITS
        )

    def check_satisfiability(self, facts: Sequence[Term]) -> SatResult:
        """Check the conjunction of `facts` with the portfolio solver, using all remaining time."""
        return PortfolioSolver(Typings(), (), self.solver).check_formulas([d.build_conjunction(facts)])
