"""A portfolio solver: runs the decision procedures in order of increasing cost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from verifier.smt import smtlib
from verifier.smt.algebraic import define_algebraic_terms
from verifier.smt.congruence import abstract_products
from verifier.smt.disjoint_bits import convert_disjoint_bits_to_sums
from verifier.smt.division_abstraction import abstract_divisions
from verifier.smt.outcome import Model, ProofMethod, Unknown, Unsat
from verifier.smt.parametric.solver import ParametricWidthSolver
from verifier.smt.renaming import RenamingFilter
from verifier.smt.sampling import Sampler, sample_boundary_values, sample_factor_values
from verifier.smt.select_splitting import split_on_selects
from verifier.smt.simplify.normalize import CONTRADICTION, Conjuncts, normalize_formulas
from verifier.smt.solver import Solver, SolverTimeoutError, Status
from verifier.smt.uninterpreted import FunctionElimination, has_applications, has_interpreted_applications
from verifier.terms import primitives as P
from verifier.terms.derived import build_conjunction, build_disjunction
from verifier.terms.term import (
    FALSE,
    Term,
    collect_variables,
    instantiate_widths,
    list_subterms,
    substitute_terms,
    var,
    zext,
)
from verifier.terms.widths import MAX_WIDTH, Typings, WidthRelation, WidthVar
lazy from verifier.smt.equivalence.sat_sweeping import DEFAULT_SWEEP_LIMITS, Sweeper
lazy from verifier.smt.equivalence.simulation import create_random_simulator
lazy from verifier.smt.floating.solver import check_float_formulas, minimize_float_model
lazy from verifier.smt.parametric import padding

type SatResult = Unsat | Model | Unknown

_SAMPLE_COUNT = 48
_FACTOR_SAMPLE_COUNT = 30_000
_MIN_SWEEP_TERM_COUNT = 30
_SMALL_RLIMIT = 60_000
_RLIMIT_PER_TERM = 400  # Z3 also counts the work of encoding a formula.
_BOUNDS_CHECK_RLIMIT = 40_000
_BRIEF_RLIMIT = 250_000
_LIGHT_RLIMIT = 400_000
_CONGRUENCE_RLIMIT = 1_000_000
_FLOAT_ABSTRACTION_RLIMIT = 1_500_000


@dataclass
class _PendingFormula:
    """An undecided `formula`, which is unsatisfiable if all of `goals` are."""

    formula: Term
    goals: list[Conjuncts]
    is_briefly_checked: bool = False


class PortfolioSolver:
    """Checks formulas at all `typings`. If no procedure proves every typing, it bit-blasts those over `widths`.

    `is_tuned_for_functions` needs concrete widths. Equal lanes are then checked once, selects are split, and a short
    run of Z3 precedes the word-level procedures.
    """

    def __init__(
        self,
        typings: Typings,
        widths: Sequence[int],
        solver: Solver,
        is_bit_blast_only: bool = False,
        *,
        is_tuned_for_functions: bool = False,
    ) -> None:
        self._is_tuned_for_functions = is_tuned_for_functions
        self._is_bit_blast_only = is_bit_blast_only
        self._renaming_filter = RenamingFilter()
        self.typings = typings
        self.solver = solver
        upper_bound = _find_width_upper_bound(typings)
        self._is_exhaustive = upper_bound is not None
        self.widths = tuple(widths if upper_bound is None else range(1, upper_bound + 1))
        self.width_variables = (
            *typings.variables,
            *([typings.derived_width] if typings.derived_width else []),
        )
        smallest = typings.find_smallest_typing()
        assert smallest is not None
        self._smallest_typing = smallest
        self._smallest_max_width = self.get_max_width(smallest)

    def get_max_width(self, typing: dict[WidthVar, int]) -> int:
        return max([typing[variable] for variable in self.typings.variables], default=0)

    def list_narrowest_typings(self, count: int) -> list[dict[WidthVar, int]]:
        """Return the `count` narrowest typings, regardless of `widths`."""
        candidate_widths = {
            width + offset
            for variable, width in self._smallest_typing.items()
            if variable != self.typings.derived_width
            for offset in range(count)
        }
        candidate_widths |= {2 * width for width in candidate_widths} if self.typings.constraints else set()
        return list(islice(self.typings.enumerate_typings(sorted(candidate_widths)), count))

    def check_formulas(self, formulas: Iterable[Term], *, is_quick_check: bool = False) -> SatResult:
        """Return a model of one of `formulas`, a proof that all are unsatisfiable, or Unknown."""
        formulas = [formula for formula in formulas if formula is not FALSE] or [FALSE]
        self._bit_blasted_widths: tuple[int, ...] = ()
        try:
            if not self._is_tuned_for_functions or self._is_bit_blast_only:
                return self._check_cases(formulas, is_quick_check)
            self.solver.check_deadline()
            formulas = self._renaming_filter.remove_renamed_copies(formulas)
            cases = [case for formula in formulas for case in split_on_selects(formula)]
            result = self._check_cases(cases or [FALSE], is_quick_check)
        except SolverTimeoutError:
            return Unknown(self._bit_blasted_widths)
        if isinstance(result, Unsat):
            self._renaming_filter.unsatisfiable_formulas += formulas
        return result

    def _check_cases(self, formulas: list[Term], is_quick_check: bool) -> SatResult:
        if has_applications(formulas):
            return self._check_with_uninterpreted_functions(formulas, is_quick_check)
        return self._run_procedures(formulas, is_quick_check)

    def _check_with_uninterpreted_functions(self, formulas: list[Term], is_quick_check: bool) -> SatResult:
        """Check `formulas` with applications abstracted as variables, then exactly if the model is spurious.

        Most proofs need only that identical applications are equal, which gives a much smaller formula.
        """
        if self.width_variables:  # The parametric-width procedures do not support uninterpreted functions.
            return Unknown()
        for is_exact in (False, True):
            elimination = FunctionElimination(formulas, self.solver.check_deadline, is_exact=is_exact)
            if has_interpreted_applications(elimination.formulas):
                result = check_float_formulas(
                    elimination.formulas, self.solver, self._check_float_abstraction
                )
            else:
                result = self._run_procedures(elimination.formulas, is_quick_check, has_addresses=True)
            if not isinstance(result, Model):
                return result
            model = elimination.restore_model(result)
            if any(model.evaluate_terms(*formulas)):
                return model
        return Unknown()

    def _check_float_abstraction(self, formula: Term) -> SatResult:
        """Masks and comparisons gain nothing from the word-level procedures."""
        if any(term.prim in P.NONLINEAR for term in list_subterms([formula])):
            return self.check_formulas([formula])
        if self._is_tuned_for_functions:  # Most are decided sooner than the heavy tactic would decide them.
            result = self.check_at_typing(formula, {}, _FLOAT_ABSTRACTION_RLIMIT)
            if not isinstance(result, Unknown):
                return result
        return self.check_at_typing(formula, {})

    def _find_small_model(self, formula: Term) -> Model | None:
        """Search for a model in which every value fits in a byte. Addresses and sizes seldom need to be larger."""
        wide_variables = [
            variable for variable in collect_variables([formula]) if smtlib.get_concrete_width(variable) > 8
        ]
        narrowed = {wide: zext(var(f"{wide.name} low byte", 8), wide.width) for wide in wide_variables}
        result = self.check_at_typing(substitute_terms([formula], narrowed)[0], {}, _SMALL_RLIMIT)
        if not isinstance(result, Model):
            return None
        return Model(
            {}, result.values | dict(zip(narrowed, result.evaluate_terms(*narrowed.values()), strict=True))
        )

    def find_witness(self, formula: Term) -> SatResult:
        """Check a `formula` that is expected to be satisfiable. Sampling finds multipliers faster than Z3 does."""
        if not self.width_variables and any(
            term.prim in (P.UMULH, P.SMULH) for term in list_subterms([formula])
        ):
            sampler = Sampler(formula, ())
            for count, generate_values in (
                (_SAMPLE_COUNT, sample_boundary_values),
                (_FACTOR_SAMPLE_COUNT, sample_factor_values),
            ):
                if model := sampler.find_model([{}], count, generate_values):
                    return model
        if (
            not self.width_variables
            and has_applications([formula])
            and not has_interpreted_applications([formula])
        ):
            with suppress(SolverTimeoutError):
                elimination = FunctionElimination([formula], self.solver.check_deadline, is_exact=True)
                if model := self._find_small_model(elimination.formulas[0]):
                    return elimination.restore_model(model)
        return self.check_formulas([formula])

    def _run_procedures(
        self, formulas: list[Term], is_quick_check: bool, has_addresses: bool = False
    ) -> SatResult:
        """With `has_addresses`, a model of small values is preferred, and is searched for before the slow proofs."""
        if self._is_bit_blast_only and not is_quick_check:
            return self._bit_blast_goals([_PendingFormula(formula, [(formula,)]) for formula in formulas])
        disjunction = build_disjunction(formulas)
        sampler = Sampler(disjunction, self.width_variables) if disjunction is not FALSE else None
        if sampler and (model := sampler.find_model(self.list_narrowest_typings(4), _SAMPLE_COUNT)):
            return (has_addresses and self._find_small_model(disjunction)) or model
        parametric_solver = (
            ParametricWidthSolver(self.typings, self.solver, _BOUNDS_CHECK_RLIMIT)
            if self._is_tuned_for_functions
            else ParametricWidthSolver(self.typings, self.solver)
        )
        remaining = [_PendingFormula(formula, [self._normalize_formula(formula)]) for formula in formulas]
        if is_quick_check:
            proof = self._discharge_goals(remaining, parametric_solver.try_bit_serial)
            return Unknown() if remaining else proof
        proof = Unsat()
        if self._is_tuned_for_functions and not has_addresses:
            result = self._check_briefly(remaining, smtlib.FUNCTION_TACTIC)
            if isinstance(result, Model):
                return result
            proof += result
        if self._is_tuned_for_functions:
            proof += self._discharge_goals(remaining, self._prove_by_division_bounds)
        for pending in list(remaining):
            unproved = [pending]
            proof += self._discharge_goals(unproved, parametric_solver.prove_directly)
            if not unproved:
                remaining.remove(pending)
            elif has_addresses and (model := self._find_small_model(pending.formula)):
                return model
        if self._is_tuned_for_functions and has_addresses:
            result = self._check_briefly(remaining, smtlib.EQUALITY_TACTIC)
            if isinstance(result, Model):
                return result
            proof += result
        if (
            remaining
            and sampler
            and not has_addresses
            and (model := sampler.find_model(self._generate_typings_until_deadline(), 8 * _SAMPLE_COUNT))
        ):
            return model
        if self.typings.variables:
            proof += self._discharge_goals(remaining, parametric_solver.prove_with_lemmas)
        for procedure in (
            self._check_narrow_typings,
            lambda pending: self._search_hinted_widths(pending, parametric_solver.width_hints),
        ):
            for pending in list(remaining):
                outcome = procedure(pending)
                if isinstance(outcome, Model):
                    return outcome
                if outcome:
                    proof += outcome
                    remaining.remove(pending)
        if not self.typings.variables and not self.typings.derived_width:
            result = self._check_with_abstract_products(remaining)
            if isinstance(result, Model):
                return result
            proof += result
            if self._is_tuned_for_functions:  # The first attempt had only `_BOUNDS_CHECK_RLIMIT`.
                proof += self._discharge_goals(
                    remaining, ParametricWidthSolver(self.typings, self.solver).prove_bounds_check
                )
            proof += self._discharge_goals(remaining, self._prove_by_sat_sweeping)
        if not self.typings.variables and not self._is_tuned_for_functions:
            proof += self._discharge_goals(remaining, parametric_solver.prove_fixed_width_with_lemmas)
        proof += self._discharge_goals(remaining, parametric_solver.prove_by_case_split)
        for pending in remaining:
            if model := self._search_hinted_widths(pending, parametric_solver.width_hints):
                return model
        bit_blast_result = self._bit_blast_goals(remaining) if remaining else Unsat()
        return proof + bit_blast_result if isinstance(bit_blast_result, Unsat) else bit_blast_result

    def _normalize_formula(self, formula: Term) -> Conjuncts:
        if self._is_tuned_for_functions:
            self.solver.check_deadline()
        facts = [formula] if self._is_tuned_for_functions else define_algebraic_terms(formula)
        goal = normalize_formulas(facts, self.typings)
        if self._is_tuned_for_functions and (sums := convert_disjoint_bits_to_sums(goal)) != goal:
            # A sum is harder to bit-blast, so it is used only if it decides the goal.
            return CONTRADICTION if normalize_formulas(sums, self.typings) == CONTRADICTION else goal
        return goal

    @staticmethod
    def _discharge_goals(
        remaining: list[_PendingFormula], procedure: Callable[[Conjuncts], tuple[Unsat, list[Conjuncts]]]
    ) -> Unsat:
        """Run `procedure` on every goal, remove the proved formulas from `remaining`, and return the proof."""
        proof = Unsat()
        for pending in list(remaining):
            goals, pending.goals = pending.goals, []
            for goal in goals:
                partial_proof, subgoals = procedure(goal)
                proof += partial_proof
                pending.goals += subgoals
            if not pending.goals:
                remaining.remove(pending)
        return proof

    def _check_briefly(self, remaining: list[_PendingFormula], tactic: str) -> Unsat | Model:
        """Return a model, or the proof of the formulas that `tactic` removes from `remaining`.

        Nonlinear goals are left to the word-level procedures, unless those have already run.
        """
        proof = Unsat()
        for pending in list(remaining):
            goal = build_conjunction(pending.goals[0])
            terms = list_subterms([goal])
            if goal is FALSE or (
                tactic == smtlib.FUNCTION_TACTIC and any(term.prim in P.NONLINEAR for term in terms)
            ):
                continue
            rlimit = max(_BRIEF_RLIMIT, _RLIMIT_PER_TERM * len(terms))
            result = self.check_at_typing(goal, {}, rlimit, tactic)
            pending.is_briefly_checked = True
            if isinstance(result, Model) and (model := self._complete_model(pending.formula, result)):
                return model
            if isinstance(result, Unsat):
                proof += result
                remaining.remove(pending)
        return proof

    def _check_with_abstract_products(self, remaining: list[_PendingFormula]) -> Unsat | Model:
        """The abstraction of a goal without products is exact, so its model may satisfy a function's formula."""
        proof = Unsat()
        for pending in list(remaining):
            (goal,) = pending.goals
            formula = abstract_products(build_conjunction(goal))
            result = None if formula is None else self.check_at_typing(formula, {}, _CONGRUENCE_RLIMIT)
            if isinstance(result, Unsat):
                proof += result
                remaining.remove(pending)
            elif (
                isinstance(result, Model)
                and self._is_tuned_for_functions
                and (model := self._complete_model(pending.formula, result))
            ):
                return model
        return proof

    def _complete_model(self, formula: Term, goal_model: Model) -> Model | None:
        """Search for values of the variables that normalisation eliminated from `formula`, given the others."""
        if goal_model.evaluate_terms(formula) == [1]:
            return goal_model
        values = {
            variable: goal_model.values[variable]
            for variable in collect_variables([formula])
            if variable in goal_model.values
        }
        constants = {variable: variable.coerce_operand(value) for variable, value in values.items()}
        result = self.check_at_typing(substitute_terms([formula], constants)[0], {}, _LIGHT_RLIMIT)
        return Model({}, result.values | values) if isinstance(result, Model) else None

    def _prove_by_division_bounds(self, goal: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        formula = abstract_divisions(build_conjunction(goal))
        result = None if formula is None else self.check_at_typing(formula, {}, _LIGHT_RLIMIT)
        return (result, []) if isinstance(result, Unsat) else (Unsat(), [goal])

    def _prove_by_sat_sweeping(self, goal: Conjuncts) -> tuple[Unsat, list[Conjuncts]]:
        formula = build_conjunction(goal)
        if len(list_subterms([formula])) < _MIN_SWEEP_TERM_COUNT:
            return Unsat(), [goal]
        sweeper = Sweeper(self.solver, create_random_simulator(2 * _SAMPLE_COUNT))
        merged = sweeper.merge_term(formula)
        if not sweeper.prove_equal(merged, FALSE, DEFAULT_SWEEP_LIMITS):
            return (
                (sweeper.proof, [normalize_formulas([merged], self.typings)])
                if sweeper.proof.queries
                else (Unsat(), [goal])
            )
        return sweeper.proof, []

    def _generate_typings_until_deadline(self) -> Iterator[dict[WidthVar, int]]:
        for typing in self._generate_sample_typings():
            yield typing
            self.solver.check_deadline()

    def _generate_sample_typings(self) -> Iterator[dict[WidthVar, int]]:
        yield from self.list_narrowest_typings(8)
        if self.typings.variables:
            yield from islice(self.typings.enumerate_typings([8, 16, 33, 64, 128]), 8)
        if len(self.typings.variables) > 1:  # The eight typings above were all narrow.
            skewed_typings = (
                self.typings.find_smallest_typing({variable: 128}) for variable in self.typings.variables[:4]
            )
            yield from (
                typing for typing in skewed_typings if typing and self.get_max_width(typing) <= MAX_WIDTH
            )

    def _check_narrow_typings(self, pending: _PendingFormula) -> Model | Unsat | None:
        """Check `pending` with a small rlimit at the narrowest typings. Without width variables, this can prove
        it.
        """
        if pending.is_briefly_checked:
            return None
        if not self.typings.variables:
            result = self.check_at_typing(pending.formula, self._smallest_typing, _SMALL_RLIMIT)
            return None if isinstance(result, Unknown) else result
        for typing in self.list_narrowest_typings(2 + 2 * len(self.typings.variables)):
            if isinstance(result := self.check_at_typing(pending.formula, typing, _SMALL_RLIMIT), Model):
                return result
        return None

    def _search_hinted_widths(self, pending: _PendingFormula, hints: list[int]) -> Model | None:
        """Search for a model at the widths in `hints`, and at those outside `widths` that the constants suggest."""
        if not self.typings.variables:
            return None
        literal_widths = {
            term.value + offset
            for term in list_subterms([pending.formula])
            if term.prim is P.CONST and term.width == self.typings.derived_width
            for offset in (0, 1)
        }
        for width in sorted({*hints, *[width for width in literal_widths if width not in self.widths]}):
            if self._smallest_max_width + 2 < width <= MAX_WIDTH:
                result = self.sample_at_width(
                    Sampler(pending.formula, self.width_variables), width
                ) or self.check_at_max_width(pending.formula, range(1, width + 1), _LIGHT_RLIMIT)
                if isinstance(result, Model):
                    return result
        return None

    def sample_at_width(self, sampler: Sampler, width: int) -> Model | None:
        """Sample for a model whose widest width variable equals `width`."""
        return sampler.find_model(
            islice(self.typings.enumerate_typings_at_max_width(range(1, width + 1)), 3), _SAMPLE_COUNT
        )

    def _bit_blast_goals(self, remaining: list[_PendingFormula]) -> SatResult:
        """Bit-blast the goals of `remaining` at each of `widths`, narrowest first. This is the last procedure."""
        proof = Unsat()
        for count in range(1, len(self.widths) + 1) if self.typings.variables else (0,):
            widths = self.widths[:count]
            for pending in remaining:
                for goal in pending.goals:
                    result = self.check_at_max_width(build_conjunction(goal), widths)
                    if isinstance(
                        result, Model
                    ):  # The model assigns the goal's variables, not the formula's.
                        result = self.check_at_typing(pending.formula, result.typing)
                        return result if isinstance(result, Model) else Unknown(self._bit_blasted_widths)
                    if isinstance(result, Unknown):
                        return Unknown(self._bit_blasted_widths)
                    proof += result
            self._bit_blasted_widths = widths
        return self.restrict_proof_to_widths(proof)

    def restrict_proof_to_widths(self, proof: Unsat) -> Unsat | Unknown:
        """Return the result implied by `proof`, which covers every typing over `widths`."""
        if not proof.queries:  # There is no typing over `widths`, so nothing was proved.
            return Unknown()
        return proof if self._is_exhaustive else proof + Unsat(widths=self.widths)

    def check_at_max_width(self, formula: Term, widths: Sequence[int], rlimit: int = 0) -> SatResult:
        """Check `formula` at the typings over `widths` in which some variable equals `widths[-1]`."""
        if not self.typings.variables:
            return self.check_at_typing(formula, self._smallest_typing, rlimit)
        if widths[-1] < self._smallest_max_width:
            return Unsat()
        typings = self.typings.enumerate_typings_at_max_width(widths)
        first_typings = list(islice(typings, 4))
        if len(first_typings) == 4 and (padded := padding.pad_formula(formula, self.typings, widths)):
            result = self.check_at_typing(padded.formula, {}, rlimit)
            if not isinstance(result, Model):
                return result
            result = self.check_at_typing(formula, padded.extract_typing(result), rlimit)
            return result if isinstance(result, Model) else Unknown()
        proof = Unsat()
        for group in (first_typings, typings):
            for typing in group:
                result = self.check_at_typing(formula, typing, rlimit)
                if not isinstance(result, Unsat):
                    return result
                proof += result
        return proof

    def check_at_typing(
        self, formula: Term, typing: dict[WidthVar, int], rlimit: int = 0, light_tactic: str = ""
    ) -> SatResult:
        """Check `formula` at one `typing`. An `rlimit` of 0 means that only the timeout applies."""
        if has_interpreted_applications([formula]):
            return check_float_formulas([formula], self.solver, self._check_float_abstraction, rlimit)
        (concrete_formula,) = instantiate_widths([formula], typing) if typing else (formula,)
        if (
            typing
            and rlimit
            and smtlib.estimate_blocking_time(concrete_formula) > self.solver.get_remaining_time()
        ):
            return Unknown()
        light_tactic = light_tactic or (
            smtlib.FUNCTION_TACTIC if self._is_tuned_for_functions else smtlib.LIGHT_TACTIC
        )
        attempts = (
            [(light_tactic, rlimit)] if rlimit else [(light_tactic, _LIGHT_RLIMIT), (smtlib.HEAVY_TACTIC, 0)]
        )
        for tactic, attempt_rlimit in attempts:
            query, names = smtlib.encode_query(concrete_formula, tactic)
            response = self.solver.check_sat(query, attempt_rlimit, list(names))
            if response.status is Status.UNSAT:
                return Unsat(frozenset({ProofMethod.BIT_VECTOR}), (query,))
            if response.status is Status.SAT:
                model = smtlib.decode_model(response, names, formula, typing)
                return model if model.evaluate_terms(formula) == [1] else Unknown()
        return Unknown()

    def minimize_model(self, formula: Term, model: Model) -> Model:
        """Minimise `model`: find the narrowest satisfiable typing within a small rlimit, then shrink the values."""
        if has_applications([formula]):
            elimination = FunctionElimination([formula], lambda: None, is_exact=True)
            has_floats = has_interpreted_applications(elimination.formulas)
            minimize = minimize_float_model if has_floats else self.minimize_model
            minimized_model = minimize(elimination.formulas[0], elimination.translate_model(model))
            return elimination.restore_model(minimized_model)
        sampler = Sampler(formula, self.width_variables)
        result: SatResult = Unsat()
        with suppress(SolverTimeoutError):
            for width in range(
                self._smallest_max_width,
                min(self.get_max_width(model.typing), self._smallest_max_width + 160),
            ):
                self.solver.check_deadline()
                if isinstance(result, Unsat):  # After Z3 returns unknown, wider typings are only sampled.
                    result = self.check_at_max_width(formula, range(1, width + 1), _SMALL_RLIMIT)
                if isinstance(result, Unknown):
                    result = self.sample_at_width(sampler, width) or result
                if isinstance(result, Model):
                    model = result
                    break
        return sampler.shrink_model(model)


def _find_width_upper_bound(typings: Typings) -> int | None:
    """Return an upper bound on all width variables, if the constraints of `typings` imply one."""
    strict_bounds = [
        high
        for _, relation, high in typings.constraints
        if isinstance(high, int) and relation is WidthRelation.WIDER
    ]
    if all(
        any(typings.is_known_narrower(variable, high) for high in strict_bounds)
        for variable in typings.variables
    ):
        return max(strict_bounds, default=1) - 1
    return None
