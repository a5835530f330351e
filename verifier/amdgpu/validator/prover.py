"""Proves equalities under a guard, from the facts that hold where the IR has no undefined behaviour."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from verifier.amdgpu.validator.float_terms import FloatTerms
from verifier.amdgpu.validator.guards import GuardAlgebra
from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs
from verifier.smt.bdd import Bdd
from verifier.smt.equivalence.checker import EquivalenceChecker, collect_conjuncts
from verifier.smt.equivalence.linear_equations import EquationSystem, ExactOperation
from verifier.smt.equivalence.polynomial_encoding import PolynomialEncoder
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import SatResult
from verifier.smt.simulator import walk_unvisited
from verifier.support.diagnostics import Span
from verifier.terms import primitives as P
from verifier.terms.term import FALSE, TRUE, Term, eq, substitute_terms


class UnprovedError(Exception):
    """An obligation on which the rest of the execution depends is not proved."""

    def __init__(self, reason: str, span: Span) -> None:
        self.reason, self.span = reason, span


class Effort(Enum):
    ALGEBRAIC = auto()  # no solver
    LOCAL = auto()  # only the facts about the compared terms' own variables
    NEARBY = auto()  # the same, and the variables of the guard's conditions on those
    CONNECTED = auto()  # every fact that is linked to them
    THOROUGH = auto()  # the same, with all the remaining time


class Fact(NamedTuple):
    guard: Bdd
    condition: Term


class Goal(NamedTuple):
    """Under `guard`, `actual` must equal `expected`, unless `is_unconstrained`."""

    subject: str
    guard: Bdd
    expected: Term
    actual: Term
    is_unconstrained: Term = FALSE


class GuardedProver:
    """The IR has undefined behaviour outside `defined`. `mismatch_models` refuted some equality."""

    def __init__(self, checker: EquivalenceChecker, inputs: SymbolicInputs) -> None:
        self.checker, self.inputs, self.merge_term = checker, inputs, checker.merge_term
        self.float_terms = FloatTerms(self.merge_term)
        self.guards = GuardAlgebra(inputs, checker.merge_term)
        self.samples = checker.simulator
        self.facts: list[Fact] = []
        self.defined = self.guards.true
        self.mismatch_models: list[Model] = []
        self._known_facts = set[Fact]()
        self._supports: dict[Term, int] = {}
        self._variable_count = 0
        self._encoder = PolynomialEncoder(TRUE, checker.solver.check_deadline)
        self.exact_operations: list[tuple[Bdd, ExactOperation]] = []
        self._equation_systems: dict[Bdd, tuple[EquationSystem, int]] = {}
        self._conjuncts: dict[tuple[Bdd, int], list[Term]] = {}

    def add_exact_operations(self, guard: Bdd, operations: Iterable[ExactOperation]) -> None:
        self.exact_operations += [(guard, operation) for operation in operations]

    def prove_algebraically(self, a: Term, b: Term, guard: Bdd) -> bool:
        """Prove `a == b` by polynomials alone."""
        system, count = self._equation_systems.get(guard) or (EquationSystem(self._encoder), 0)
        operations = [
            operation for holds, operation in self.exact_operations[count:] if guard.is_subset(holds)
        ]
        system.assume_operations(operations)
        self._equation_systems[guard] = system, len(self.exact_operations)
        return a is b or system.prove_equal(a, b)

    def add_fact(self, guard: Bdd, condition: Term) -> None:
        for conjunct in collect_conjuncts([condition]):
            if conjunct is FALSE:
                self.defined &= ~guard
            if (fact := Fact(guard, conjunct)) not in self._known_facts:
                self._known_facts.add(fact)
                self.facts.append(fact)

    def get_support(self, *roots: Term) -> int:
        """The variables of `roots`, as a bit set."""
        supports, result = self._supports, 0
        for root in roots:
            for term in walk_unvisited(root, supports) if root not in supports else ():
                self._variable_count += term.prim is P.VAR
                support = (term.prim is P.VAR) << self._variable_count
                for operand in term.args:
                    support |= supports[operand]
                supports[term] = support
            result |= supports[root]
        return result

    def list_facts(self, guard: Bdd) -> list[Term]:
        """`guard`, and all that is known under it."""
        terms = [self.guards.build_term(guard)]
        for fact_guard, condition in self.facts:
            if guard & fact_guard:
                terms.append(~self.guards.build_term(fact_guard.restrict_to(guard)) | condition)
        return terms

    def select_facts(
        self, roots: Sequence[Term], guard: Bdd, extra: Sequence[Term], effort: Effort
    ) -> list[Term]:
        if (key := (guard, len(self.facts))) not in self._conjuncts:
            self._conjuncts[key] = collect_conjuncts(self.list_facts(guard)[1:])
        guard_term = self.guards.build_term(guard)
        literals, others = (
            collect_conjuncts([guard_term]),
            [*collect_conjuncts(list(extra)), *self._conjuncts[key]],
        )
        flags = {fact.args[0]: FALSE for fact in others if fact.prim is P.NOT and fact.args[0].prim is P.VAR}
        if flags:  # These say that phis are not poison.
            support = self.get_support(*flags)
            dependent = [fact for fact in others if self.get_support(fact) & support]
            others = [fact for fact in others if not self.get_support(fact) & support]
            others += collect_conjuncts(substitute_terms(dependent, flags))
            others += [
                ~flag for flag in flags if self.get_support(flag) & self.get_support(*roots, guard_term)
            ]
        support = self.get_support(*roots)
        if effort is Effort.NEARBY:
            linked = [*literals, *extra]
            support |= self.get_support(*[fact for fact in linked if self.get_support(fact) & support])
        elif effort is not Effort.LOCAL:
            support |= 0 if support else self.get_support(guard_term)
            supports, previous = [self.get_support(fact) for fact in (*literals, *others)], -1
            while support != previous:
                previous = support
                for fact_support in supports:
                    support |= fact_support if fact_support & support else 0
        return [
            *[fact for fact in literals if not self.get_support(fact) & ~support],
            *[
                self.guards.simplify_term(self.checker.hash_term(fact), guard)
                for fact in others
                if not self.get_support(fact) & ~support
            ],
        ]

    def check_equality(
        self, a: Term, b: Term, guard: Bdd, effort: Effort, assumptions: Sequence[Term] = ()
    ) -> SatResult | None:
        """A `Model` satisfies only the facts that `effort` selects. None means that nothing is known."""
        guard &= self.defined
        if a is b or not guard or FALSE in assumptions:
            return Unsat()
        a, b = self.checker.hash_term(a), self.checker.hash_term(b)
        if a is b or self.prove_algebraically(a, b, guard):
            return Unsat()
        a, b = self.guards.simplify_term(a, guard), self.guards.simplify_term(b, guard)
        if self.prove_algebraically(a, b, guard):
            return Unsat()
        if effort is Effort.ALGEBRAIC:
            return None
        facts = self.select_facts([a, b], guard, assumptions, Effort.LOCAL)
        outcome = self.checker.check_equality(a, b, facts, is_thorough=False)
        if effort is not Effort.LOCAL and not isinstance(outcome, Unsat):
            connected_facts = self.select_facts([a, b], guard, assumptions, effort)
            if connected_facts != facts or effort is Effort.THOROUGH:
                outcome = self.checker.check_equality(a, b, connected_facts, effort is Effort.THOROUGH)
        if (
            outcome is None
            and effort is Effort.CONNECTED
            and self.prove_condition(eq(a, b), guard, assumptions)
        ):
            return Unsat()
        if isinstance(outcome, Model) and effort is not Effort.LOCAL:
            self.mismatch_models.append(outcome)
        return outcome

    def prove_equality(
        self,
        a: Term,
        b: Term,
        guard: Bdd,
        effort: Effort = Effort.CONNECTED,
        assumptions: Sequence[Term] = (),
    ) -> bool:
        return isinstance(self.check_equality(a, b, guard, effort, assumptions), Unsat)

    def prove_condition(
        self, condition: Term, guard: Bdd, assumptions: Sequence[Term] = (), effort: Effort = Effort.CONNECTED
    ) -> bool:
        """Like `prove_equality`, but the solver sees `condition` and the facts whole, for a bounded time."""
        guard &= self.defined
        if condition is TRUE or not guard:
            return True
        condition = self.guards.simplify_term(self.checker.hash_term(condition), guard)
        facts = self.select_facts([condition], guard, assumptions, effort)
        return condition is TRUE or self.checker.prove_condition(condition, facts, effort is Effort.NEARBY)

    def prove_infeasible(self, guard: Bdd) -> bool:
        return self.prove_condition(FALSE, guard)
