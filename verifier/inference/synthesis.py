"""Alternates learning and proving, until a precondition is proved. Each counterexample joins the dataset."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from verifier.dsl.rule import Call, InstructionResult, Operand, Rule, iterate_conjuncts
from verifier.inference.bulk import Array
from verifier.inference.dataset import MIN_TYPICAL_WIDTH, Dataset, get_max_width
from verifier.inference.enumeration import ALL_OPERATORS
from verifier.inference.examples import MAX_EXAMPLE_WIDTH
from verifier.inference.expressions import Expression
from verifier.inference.grammar import (
    convert_operand,
    is_constant_expression,
    list_analysis_queries,
    list_leaves,
    list_named_values,
    list_values,
)
from verifier.inference.labels import Label, Labeller
from verifier.inference.learner import ANALYSIS_GOAL, CONSTANT_GOAL, Formula, Learner
from verifier.inference.search import Step
from verifier.inference.solver_labels import SolverLabeller
from verifier.smt.outcome import Unsat
from verifier.smt.solver import Solver, SolverTimeoutError
from verifier.terms.term import Term, collect_variables
from verifier.terms.widths import Typing, Width, WidthVar, get_min_width, resolve_width
from verifier.verification.result import Counterexample, Result, Verdict

#: The width and the unsigned value of each named constant or register.
type Assignment = Mapping[str, tuple[int, int]]

_MAX_ATTEMPT_COUNT = 12
_MAX_UNPROVED_COUNT = 3
_MAX_EXCLUSION_SEARCH_COUNT = 4
_MASK_COUNT = 250
_HINT_COST = 3
_CONFIRMED_ROW_COUNT = 16


class ProofEffort(Enum):
    """The value is the timeout. Only `FULL` tries all the widths of `Options.widths` if no general proof is found."""

    QUICK = 1.5
    EXTENDED = 4.0
    FULL = 8.0  # Below the default timeout, so that `verify` proves the printed rule again.


class Candidate(NamedTuple):
    """`formula` is None for the empty precondition."""

    formula: Formula | None
    result: Result

    @property
    def text(self) -> str:
        return _format_formula(self.formula)


class Weakness(NamedTuple):
    """`is_weakest` is None if that is undecided. If it is false, `excluded` is a valid assignment."""

    is_weakest: bool | None
    widths: tuple[int, ...] = ()
    excluded: tuple[tuple[str, str], ...] = ()


def _format_formula(formula: Formula | None) -> str:
    return formula.build_expression().text if formula else ""


def is_proved_everywhere(result: Result) -> bool:
    return result.coverage is not None and result.coverage.widths is None


def _iterate_atoms(condition: Operand) -> Iterator[Operand]:
    if isinstance(condition, Call) and condition.function.name in ("&&", "||"):
        for argument in condition.arguments:
            yield from _iterate_atoms(argument)
    else:
        yield condition


def _map_widths(written_rule: Rule, rule: Rule) -> dict[Width, Width] | None:
    """Return the type in `rule` of each type of `written_rule`, or None if that has other typings."""
    widths: dict[Width, Width] = {}
    for written, value in zip(list_values(written_rule), list_values(rule), strict=True):
        if widths.setdefault(written.width, value.width) != value.width:
            return None
    constraints = {
        (widths.get(first, first), relation, widths.get(second, second))
        for first, relation, second in written_rule.typings.constraints
    }
    if not constraints <= set(rule.typings.constraints) or any(
        variable not in widths or get_min_width(widths[variable]) != variable.min_width
        for variable in written_rule.typings.variables
    ):
        return None
    wide_type = written_rule.typings.derived_width
    return widths | {wide_type: MAX_EXAMPLE_WIDTH} if wide_type else widths


class Synthesizer:
    """Finds a further condition for the rule of `labeller`. Learning stops at the deadline of `solver`.

    `verify_condition(text, effort)` verifies the rule with the condition `text`.
    """

    def __init__(
        self, labeller: Labeller, solver: Solver, verify_condition: Callable[[str, ProofEffort], Result]
    ) -> None:
        self._labeller, self._rule, self._solver = labeller, labeller.rule, solver
        self._verify_condition = verify_condition
        self.dataset = Dataset(labeller)
        self._solver_labeller = SolverLabeller(self.dataset, solver)
        self._hint: Formula | None = None
        self._hint_atoms: list[Expression] = []
        self._required_rows: list[int] = []
        self._solver_typings: dict[Formula | None, Typing] = {}  # where the solver found nothing excluded
        self._results: dict[Formula | None, Result] = {}
        self._abandoned_formulas: set[Formula] = set()
        self._is_feasible = True
        self.has_unproved_candidate = False

    def require_assignment(self, assignment: Assignment) -> None:
        index = self._add_assignment(assignment, Label.VALID)
        if index is None:
            raise ValueError(
                f"the assignment {assignment} lacks a constant, or does not fit the rule's types"
            )
        example = self.dataset.examples.select_rows(np.array([index]))
        self._is_feasible &= self._labeller.label_examples(example, example.get_typing(0))[0] == Label.VALID
        self.dataset.is_required[index] = True
        self._required_rows.append(index)

    def add_hint(self, written_rule: Rule) -> None:
        """Offer the conditions on constants of `written_rule`. If they are correct, the result is at least as weak."""
        widths = _map_widths(written_rule, self._rule)
        conjuncts = list(filter(is_constant_expression, iterate_conjuncts(written_rule.precondition)))
        if widths is None or not conjuncts:
            return

        def convert_condition(condition: Operand) -> Expression:
            return replace(
                convert_operand(condition, widths), cost=_HINT_COST * len([*_iterate_atoms(condition)])
            )

        self._hint = Formula((Step(True, tuple(map(convert_condition, conjuncts))),))
        self._hint_atoms = [
            convert_condition(atom) for conjunct in conjuncts for atom in _iterate_atoms(conjunct)
        ]
        is_accepted = self._evaluate_formula(self._hint)
        if not (is_accepted & (self.dataset.labels == Label.INVALID)).any():
            self.dataset.is_required |= (
                is_accepted & self.dataset.find_valid_rows() & self.dataset.is_confirmed
            )

    def _add_assignment(self, assignment: Assignment, label: Label) -> int | None:
        """Return the index of the new row, or None if the dataset cannot hold `assignment`."""
        rule = self._rule
        fixed_widths = {
            value.width: assignment[value.name][0]
            for value in list_values(rule)
            if isinstance(value.width, WidthVar) and value.name in assignment
        }
        typing = rule.typings.find_smallest_typing(fixed_widths)
        if (
            typing is None
            or get_max_width(self._labeller, typing) > MAX_EXAMPLE_WIDTH
            or any(variable.name not in assignment for variable in self._labeller.variables)
        ):
            return None
        row = {variable: assignment[variable.name][1] for variable in self._labeller.variables}
        return self.dataset.add_example(typing, row, label)

    def _add_counterexample(self, counterexample: Counterexample) -> int | None:
        assignment = {
            row.name: (int(width[1:]), int(value) if value.isdigit() else 0)
            for row in reversed(counterexample.rows)
            for width, value in [row.value.split(maxsplit=1)]
            if width[1:].isdigit()
        }
        index = self._add_assignment(assignment, Label.INVALID)
        if index is not None:
            self._add_narrower_typing(self.dataset.examples.get_typing(index))
        return index

    def _add_narrower_typing(self, typing: Typing) -> None:
        """A counterexample has the narrowest typing that fails, so the next narrower one locates a bound on widths."""
        dataset, typings = self.dataset, self._rule.typings
        if not typings.variables:
            return
        widest = max(typings.variables, key=typing.__getitem__)
        narrower = typings.complete_typing({**typing, widest: typing[widest] - 1})
        if typings.is_valid_typing(narrower) and not dataset.has_typing(narrower):
            dataset.add_typing(narrower)
            is_new = np.arange(len(dataset.labels)) >= dataset.blocks[-1][1].start
            rows = dataset.sample_rows(is_new & (dataset.labels == Label.VALID), _CONFIRMED_ROW_COUNT)
            with suppress(SolverTimeoutError):
                self._solver_labeller.confirm_rows(rows)

    @cached_property
    def _learner(self) -> Learner:
        goal = ANALYSIS_GOAL if self._labeller.includes_inputs else CONSTANT_GOAL
        learner = Learner(self.dataset, goal, self._solver_labeller.confirm_rows, self._solver.check_deadline)
        learner.listed_atoms += self._hint_atoms
        if self._hint:
            learner.add_formula(self._hint)
        if self._labeller.includes_inputs:
            registers = self._list_registers()
            masks = {}
            for width in dict.fromkeys(bits.width for bits in registers.values()):
                table = learner.grammar.get_table(list_leaves(self._rule, width), ALL_OPERATORS, _MASK_COUNT)
                masks[width] = [
                    table.get_expression(index) for index in range(min(_MASK_COUNT, len(table.costs)))
                ]
            learner.listed_atoms += list_analysis_queries(self._rule, registers, masks)
        return learner

    def _list_registers(self) -> dict[str, Term]:
        """Return the values of the source's registers, except the root and those that depend on more than a row."""
        executor, root, registers = self._labeller.executor, self._rule.root, {}
        for value in list_named_values(self._rule):
            is_root = isinstance(root, InstructionResult) and value in root.instruction.results
            if value.name[0] == "%" and not is_root:
                bits = executor.evaluate_use(value, executor.target).value.bits
                if set(collect_variables([bits])) <= set(self._labeller.variables):
                    registers[value.name] = bits
        return registers

    def _evaluate_formula(self, formula: Formula | None) -> Array:
        if formula is None:
            return np.ones(self.dataset.examples.row_count, np.bool_)
        is_accepted: Array = self.dataset.examples.evaluate_terms(formula.build_expression().is_true)[0] != 0
        return is_accepted

    def _count_missed_rows(self, formula: Formula | None) -> float:
        return float(self.dataset.compute_weights() @ ~self._evaluate_formula(formula))

    def _learn_formula(self) -> Formula | None:
        try:
            return self._learner.learn_formula()
        except SolverTimeoutError:
            best = self._learner.find_best_known() if "_learner" in vars(self) else None
            return best[0] if best else None

    def find_precondition(self) -> Candidate | None:
        """Return the weakest candidate that is proved. Of equally weak ones, prefer a proof for all widths."""
        unproved_count = search_count = 0
        for _ in range(_MAX_ATTEMPT_COUNT if self._is_feasible else 0):
            formula = None
            if (self.dataset.labels == Label.INVALID).any():
                formula = self._learn_formula() if self.dataset.find_valid_rows().any() else None
                if formula is None or formula in self._results:
                    break
            result = self._check_formula(formula, ProofEffort.QUICK)
            if result.counterexample and self._add_training_row(
                self._add_counterexample(result.counterexample)
            ):
                continue
            if is_proved_everywhere(result):
                search_count += 1
                if search_count > _MAX_EXCLUSION_SEARCH_COUNT or not self._add_excluded_assignment(formula):
                    break
                continue
            unproved_count += 1
            if formula and unproved_count == 1 and len(formula.list_disjuncts()) > 1:
                self._prove_disjuncts(formula)
            if (
                formula is None
                or unproved_count >= _MAX_UNPROVED_COUNT
                or formula in self._abandoned_formulas
            ):
                break
            self._learner.ban_atom(max(formula.atoms, key=lambda atom: atom.cost))
        return self._select_candidate()

    def _check_formula(self, formula: Formula | None, effort: ProofEffort) -> Result:
        self._results[formula] = self._verify_condition(_format_formula(formula), effort)
        return self._results[formula]

    def _prove_disjuncts(self, formula: Formula) -> None:
        """Prove as many disjuncts of `formula` together as possible. Abandon it if one of them is too hard."""
        proved: list[int] = []
        for index in formula.list_disjuncts():
            result = self._check_formula(formula.select_disjuncts([index]), ProofEffort.QUICK)
            if result.verdict is not Verdict.PROVED:
                self._abandoned_formulas.add(formula)
            if proved and is_proved_everywhere(result):
                result = self._check_formula(formula.select_disjuncts([*proved, index]), ProofEffort.EXTENDED)
            if is_proved_everywhere(result):
                proved.append(index)
            elif proved:
                return

    def _select_candidate(self) -> Candidate | None:
        candidates = [
            Candidate(formula, result)
            for formula, result in self._results.items()
            if result.verdict in (Verdict.PROVED, Verdict.UNKNOWN)
            and self._evaluate_formula(formula)[self._required_rows].all()
        ]
        candidates.sort(
            key=lambda candidate: (
                self._count_missed_rows(candidate.formula),
                not is_proved_everywhere(candidate.result),
            )
        )
        has_fallback = any(is_proved_everywhere(candidate.result) for candidate in candidates)
        for formula, result in candidates:
            if not is_proved_everywhere(result):
                # Where even the narrow widths timed out, or another full attempt did, success is unlikely.
                if has_fallback and (result.verdict is Verdict.UNKNOWN or self.has_unproved_candidate):
                    continue
                result = self._verify_condition(_format_formula(formula), ProofEffort.FULL)
            if result.verdict is Verdict.PROVED:
                return Candidate(formula, result)
            self.has_unproved_candidate |= result.verdict is Verdict.UNKNOWN
        return None

    def _add_training_row(self, index: int | None) -> bool:
        if index is not None and "_learner" in vars(self):
            with suppress(SolverTimeoutError):
                self._learner.add_training_row(index)
        return index is not None

    def _add_excluded_assignment(self, formula: Formula | None) -> bool:
        """If no typical typing is labelled exhaustively, ask the solver for a valid row that `formula` rejects."""
        dataset = self.dataset
        typings = [typing for typing, rows in dataset.blocks if dataset.is_typical_row(rows.start)]
        if formula is None or any(typing in dataset.exhaustive_typings for typing in typings):
            return False
        with suppress(SolverTimeoutError):
            outcome = self._solver_labeller.find_excluded_assignment(
                formula.build_expression().is_true, typings[0]
            )
            if isinstance(outcome, dict):
                return self._add_training_row(dataset.add_example(typings[0], outcome, Label.VALID))
            if isinstance(outcome, Unsat):
                self._solver_typings[formula] = typings[0]
        return False

    def check_weakness(self, formula: Formula | None) -> Weakness:
        """Decide whether `formula` rejects a valid assignment."""
        dataset = self.dataset
        is_missed = ~self._evaluate_formula(formula) & (dataset.labels == Label.VALID)
        with suppress(SolverTimeoutError):
            self._solver_labeller.confirm_rows(
                dataset.sample_rows(is_missed & ~dataset.is_confirmed, _CONFIRMED_ROW_COUNT)
            )
        if len(
            missed_rows := np.flatnonzero(is_missed & (dataset.labels == Label.VALID) & dataset.is_confirmed)
        ):
            index = missed_rows[np.argmin(abs(dataset.widths[missed_rows] - (MIN_TYPICAL_WIDTH + 4.1)))]
            typing = dataset.examples.get_typing(int(index))
            excluded = [
                (variable.name, f"i{resolve_width(variable.width, typing)} {column[index]}")
                for variable, column in dataset.examples.values.items()
            ]
            named_widths = {variable.width for variable in dataset.examples.values}
            for value in list_named_values(self._rule):
                if isinstance(value.width, WidthVar) and value.width not in named_widths:
                    named_widths.add(value.width)
                    excluded.append((f"width({value.name})", str(typing[value.width])))
            return Weakness(False, excluded=tuple(excluded))
        if formula is None:
            return Weakness(True)
        typings = [
            *dataset.exhaustive_typings,
            *([self._solver_typings[formula]] if formula in self._solver_typings else []),
        ]
        widths = tuple(sorted({get_max_width(self._labeller, typing) for typing in typings}))
        is_typical = bool(widths) and widths[-1] >= min(MIN_TYPICAL_WIDTH, dataset.widths.max())
        return Weakness(True, widths) if is_typical else Weakness(None)
