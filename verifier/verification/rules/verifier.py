"""Verifies one rule: parses it, checks refinement and vacuity, and computes the scope of its proof."""

import time
from dataclasses import replace
from typing import NamedTuple

from verifier.dsl import rule as syntax
from verifier.dsl.lexer import RuleText
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.rule import Input, Instruction, Rule, Undefined, UndefKind
from verifier.smt import exists_forall
from verifier.smt.outcome import Model, Unknown, Unsat
from verifier.smt.portfolio import PortfolioSolver, SatResult
from verifier.smt.solver import Query, Solver
from verifier.symexec.refinement import FailureKind, Obligation
from verifier.terms.derived import build_disjunction
from verifier.terms.term import TRUE, Term
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Counterexample, Options, Result, Verdict
from verifier.verification.rules import freeze_inference
from verifier.verification.rules.execution import RuleExecutor
from verifier.verification.rules.instruction_growth import check_instruction_growth
from verifier.verification.rules.undefined_source import check_source_is_defined
from verifier.verification.rules.wide_search import UnprovedWidthSearch, compute_phase_timeout
from verifier.verification.rules.width_range import compute_width_range
from verifier.verification.verdicts import (
    Inconclusive,
    Refutation,
    create_result,
    describe_timeout,
    run_verification,
)
lazy from verifier.verification.rules.counterexample import build_counterexample
lazy from verifier.verification.rules.float_obligations import find_float_violation
lazy from verifier.verification.rules.float_verifier import verify_float_rule
lazy from verifier.verification.rules.target_flags import suggest_flags_to_drop

_COUNTEREXAMPLE_TIMEOUT_SHARE = 0.1
_ADVICE_TIMEOUT_SHARE = 0.3


class RuleVerification(NamedTuple):
    """The result for a rule, and the unsatisfiable queries that prove it."""

    result: Result
    queries: tuple[Query, ...] = ()


def verify_rule_text(text: RuleText, registry: OpcodeRegistry, options: Options) -> RuleVerification:
    queries: list[Query] = []

    def verify() -> Result:
        start_time = time.process_time()
        rule = parse_rule(text, registry)
        verification = verify_rule(rule, options)
        queries.extend(verification.queries)
        if verification.result.counterexample and not verification.result.message and not rule.has_floats:
            deadline = min(
                start_time + options.timeout, time.process_time() + _ADVICE_TIMEOUT_SHARE * options.timeout
            )
            advice = _suggest_fix(text, registry, options, verification.result.counterexample, deadline)
            return replace(verification.result, message=advice)
        if scope := verification.result.coverage:
            warnings = verification.result.warnings + check_instruction_growth(rule, scope)
            return replace(verification.result, warnings=warnings)
        return verification.result

    result = run_verification(Result(text.name, text.file, text.first_line, Verdict.UNKNOWN), verify)
    return RuleVerification(result, tuple(queries))


def _suggest_fix(
    text: RuleText,
    registry: OpcodeRegistry,
    options: Options,
    counterexample: Counterexample,
    deadline: float,
) -> str:
    def is_proved(trial: RuleText) -> bool:
        timeout = deadline - time.process_time()
        trial_options = replace(options, timeout=timeout, equivalence=False)
        return (
            timeout > 0
            and verify_rule(parse_rule(trial, registry), trial_options).result.verdict is Verdict.PROVED
        )

    note = (
        "" if counterexample.kind == FailureKind.VALUE else suggest_flags_to_drop(text, registry, is_proved)
    )
    return note or "note: `verify infer` searches for a precondition that makes the rule correct"


def verify_rule(rule: Rule, options: Options) -> RuleVerification:
    with Solver(options.timeout) as solver:

        def verify_instance(instance: Rule) -> RuleVerification:
            portfolio = PortfolioSolver(instance.typings, options.widths, solver, options.bit_blast_only)
            return _RuleVerifier(instance, options, portfolio).verify_refinement()

        if rule.template:
            return RuleVerification(*verify_float_rule(rule, options, solver, verify_instance))
        return verify_instance(rule)


def _check_obligations(
    portfolio: PortfolioSolver,
    execution: RuleExecutor,
    obligations: list[Obligation],
    *,
    is_reversed: bool = False,
) -> SatResult:
    violations = [obligation.violation for obligation in obligations]
    source, target = (
        (execution.target, execution.source) if is_reversed else (execution.source, execution.target)
    )
    if execution.rule.has_floats:
        return find_float_violation(portfolio, build_disjunction(violations), source, target)
    if not source.freeze_variables and not source.undef_variables:
        return portfolio.check_formulas(violations)
    return exists_forall.solve_with_freeze_and_undef(
        portfolio,
        build_disjunction(violations),
        source.freeze_variables,
        source.undef_variables,
        target.freeze_variables,
        target.undef_variables,
    )


class _RuleVerifier:
    def __init__(self, rule: Rule, options: Options, portfolio: PortfolioSolver) -> None:
        self.rule, self.options, self.portfolio = rule, options, portfolio
        self.precondition = PreconditionEncoding(rule)
        self._firing_model: Model | None = None
        self.base_result = Result(
            rule.name, rule.span.file, rule.span.line, Verdict.UNKNOWN, digest=rule.digest
        )

    def verify_refinement(self) -> RuleVerification:
        rule = self.rule
        execution = RuleExecutor(rule, self.precondition)
        # The two sampling phases of the search below run even after a timeout.
        search_time = 2 * compute_phase_timeout(self.options.timeout) if rule.typings.variables else 0
        with self.portfolio.solver.reserve_time(search_time):
            outcome, obligations = self._check_refinement(execution)
        if not isinstance(outcome, Model) and outcome.widths is not None and rule.typings.variables:
            search = UnprovedWidthSearch(self.portfolio, outcome.widths)
            if isinstance(model := _check_obligations(search, execution, obligations), Model):
                outcome = model
                self.portfolio.solver.shorten_deadline(_COUNTEREXAMPLE_TIMEOUT_SHARE)
        if isinstance(outcome, Model):
            counterexample = build_counterexample(execution, obligations, outcome, self.portfolio)
            return RuleVerification(create_result(self.base_result, Refutation(counterexample)))
        if isinstance(outcome, Unknown):
            message = describe_timeout(self.options.timeout)
            return RuleVerification(create_result(self.base_result, Inconclusive(message, outcome.widths)))
        if vacuity_result := self._check_vacuity(execution, outcome.widths):
            return RuleVerification(vacuity_result)
        exclusive: tuple[str, ...] = ()
        freeze_candidates = freeze_inference.find_multi_use_inputs(rule, frozenset())
        if shared_instructions := self._find_shared_instructions():
            shared_outcome, _ = self._check_refinement(
                RuleExecutor(rule, self.precondition, shared_instructions=shared_instructions)
            )
            multi_use_inputs = freeze_inference.find_multi_use_inputs(rule, shared_instructions)
            if isinstance(shared_outcome, Unsat) and not self._would_duplicate_shared(
                shared_instructions, multi_use_inputs
            ):
                outcome, freeze_candidates = outcome + shared_outcome, multi_use_inputs
            else:
                exclusive = self._find_dependent_names(shared_instructions)
        frozen_inputs, undef_proof = freeze_inference.infer_frozen_inputs(
            rule, self.precondition, self.portfolio, freeze_candidates
        )
        scope = ProofScope(
            outcome.widths, tuple(rule_input.name for rule_input in frozen_inputs), outcome.method, exclusive
        )
        result = replace(create_result(self.base_result, outcome), coverage=scope)
        if self.options.equivalence:
            result = replace(result, relation=self._check_reverse_refinement(outcome))
        firing_condition = execution.build_assumptions(allow_poison=False)
        width_range = compute_width_range(
            rule, self.precondition.firing_condition, self.portfolio, outcome.widths
        )
        result = replace(
            result,
            width_range=width_range,
            warnings=self._check_source_is_defined(execution, firing_condition),
        )
        return RuleVerification(result, outcome.queries + undef_proof.queries)

    def _check_source_is_defined(self, execution: RuleExecutor, firing_condition: Term) -> tuple[str, ...]:
        """Return warnings if the source root is never defined, unless the target is the literal `poison`."""
        root = self.rule.replacements[-1]
        if isinstance(root.target_value, Undefined) and root.target_value.kind is UndefKind.POISON:
            return ()
        source = execution.source
        value, ub = execution.first_uses[root.source_value, source]
        source_variables = [*source.freeze_variables, *source.undef_variables]
        return check_source_is_defined(
            self.portfolio, firing_condition & ~ub, ~value.poison, source_variables, self._firing_model
        )

    def _check_refinement(
        self, execution: RuleExecutor, *, is_reversed: bool = False
    ) -> tuple[SatResult, list[Obligation]]:
        obligations = execution.build_obligations(execution.build_assumptions(), is_reversed=is_reversed)
        return _check_obligations(
            self.portfolio, execution, obligations, is_reversed=is_reversed
        ), obligations

    def _check_vacuity(self, execution: RuleExecutor, proved_widths: tuple[int, ...] | None) -> Result | None:
        """Return None if some constants and non-poison inputs satisfy the precondition, else the final result."""
        firing_condition = execution.build_assumptions(allow_poison=False)
        outcome = None if firing_condition is TRUE else self.portfolio.find_witness(firing_condition)
        if isinstance(outcome, Unsat):
            width_qualifier = "" if outcome.widths is None else " at any of the widths tried"
            message = (
                f"the rule can never fire{width_qualifier}: "
                "its precondition is false, or one of its constants is undefined"
            )
            return replace(self.base_result, verdict=Verdict.VACUOUS, message=message)
        if isinstance(outcome, Unknown):
            return replace(
                self.base_result,
                message="refinement is proved, but the search for an input on which the rule fires timed out",
            )
        self._firing_model = outcome
        if outcome and proved_widths:
            listed_width_solver = PortfolioSolver(
                self.rule.typings, proved_widths, self.portfolio.solver, is_bit_blast_only=True
            )
            is_covered = all(
                outcome.typing[variable] in proved_widths for variable in self.rule.typings.variables
            )
            if not is_covered and not isinstance(
                listed_width_solver.check_formulas([firing_condition]), Model
            ):
                width = self.portfolio.get_max_width(
                    self.portfolio.minimize_model(firing_condition, outcome).typing
                )
                return replace(
                    self.base_result,
                    message=f"the rule first fires at width {width}: add {width} to --widths",
                )
        return None

    def _find_shared_instructions(self) -> frozenset[Instruction]:
        """Return the nondeterministic source instructions that are not replaced, and so may have other users."""
        replaced_values = {replacement.source_value for replacement in self.rule.replacements}
        return frozenset(
            instruction
            for instruction in self.rule.source
            if instruction.op.is_nondeterministic and instruction.results[0] not in replaced_values
        )

    def _would_duplicate_shared(
        self, shared_instructions: frozenset[Instruction], frozen_inputs: list[Input]
    ) -> bool:
        """Return whether freezing `frozen_inputs` makes the target recompute one of `shared_instructions`."""
        reused_instructions = shared_instructions.intersection(
            syntax.collect_dependencies(replacement.target_value for replacement in self.rule.replacements)
        )
        operand_cone = syntax.collect_dependencies(
            instruction.results[0] for instruction in reused_instructions
        )
        return any(
            operand in frozen_inputs for instruction in operand_cone for operand in instruction.operands
        )

    def _find_dependent_names(self, freezes: frozenset[Instruction]) -> tuple[str, ...]:
        """Return the names of the source values that are not replaced and whose cone includes one of `freezes`."""
        replaced_values = {replacement.source_value for replacement in self.rule.replacements}
        results = [result for instruction in self.rule.source for result in instruction.results]
        return tuple(
            result.name
            for result in results
            if result not in replaced_values and freezes & set(syntax.collect_dependencies([result]))
        )

    def _check_reverse_refinement(self, forward_proof: Unsat) -> str:
        """Return the relation between source and target, given the `forward_proof` of refinement."""
        outcome, _ = self._check_refinement(RuleExecutor(self.rule, self.precondition), is_reversed=True)
        if isinstance(outcome, Unsat):
            return (
                "equivalent"
                if outcome.widths in (None, forward_proof.widths)
                else "equivalent at the listed widths"
            )
        return "refines" if isinstance(outcome, Model) else "unknown"
