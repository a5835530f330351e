"""Infers the precondition and the target flags of one rule."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from verifier.dsl.lexer import RuleText
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule
from verifier.inference.flags import (
    FlagAssignment,
    add_flags,
    describe_flag_changes,
    drop_costly_flags,
    get_written_flags,
)
from verifier.inference.labels import Labeller
from verifier.inference.rule_text import (
    format_standalone_rule,
    join_conjuncts,
    replace_precondition,
    split_precondition,
)
from verifier.inference.synthesis import (
    Assignment,
    Candidate,
    ProofEffort,
    Synthesizer,
    Weakness,
    is_proved_everywhere,
)
from verifier.smt.solver import Solver
from verifier.support.diagnostics import Unsupported
from verifier.verification.result import DEFAULT_INFERENCE_TIMEOUT, Options, Result, Verdict
from verifier.verification.rules.target_flags import FlagSite, replace_flags
from verifier.verification.rules.verifier import verify_rule

_LEARNING_TIMEOUT_SHARE = 0.4
_QUICK_WIDTHS = tuple(range(1, 9))


class Inference(NamedTuple):
    """`precondition` is the text of the whole new `Pre:`, of which `atom_count` atoms were inferred."""

    result: Result
    precondition: str = ""
    atom_count: int = 0
    flags: Mapping[FlagSite, int] = frozendict()


def infer_precondition(
    text: RuleText,
    registry: OpcodeRegistry,
    options: Options,
    required: Sequence[Assignment] = (),
    *,
    allow_analyses: bool = True,
    infer_flags: bool = True,
) -> Inference:
    """Return `text` with the weakest precondition found that accepts each of `required`, within `options.timeout`.

    Raise `InputError` if `text` is malformed, or `Unsupported`.
    """
    with Solver(_LEARNING_TIMEOUT_SHARE * options.timeout) as solver:
        inference = _RuleInference(text, registry, options, solver)
        return inference.infer_rule(required, allow_analyses, infer_flags)


class _RuleInference:
    def __init__(self, text: RuleText, registry: OpcodeRegistry, options: Options, solver: Solver) -> None:
        self._text, self._registry, self._options, self._solver = text, registry, options, solver
        self._deadline = time.process_time() + options.timeout
        self._written_rule = parse_rule(text, registry)
        self._conjuncts = split_precondition(text)
        self._kept_conjuncts = self._conjuncts.site + self._conjuncts.analyses
        self._flags = get_written_flags(text, registry)

    def _join_precondition(self, condition: str) -> str:
        return join_conjuncts([*self._kept_conjuncts, *[condition] * bool(condition)])

    def _build_text(self, condition: str, flags: FlagAssignment) -> RuleText:
        return replace_precondition(replace_flags(self._text, flags), self._join_precondition(condition))

    def _verify_text(self, text: RuleText, effort: ProofEffort) -> Result:
        """A timeout above the default gives each proof more time in proportion."""
        remaining_time = max(0.001, self._deadline - time.process_time())
        scale = max(1, self._options.timeout / DEFAULT_INFERENCE_TIMEOUT)
        options = replace(self._options, timeout=min(remaining_time, scale * effort.value))
        if effort is not ProofEffort.FULL:
            options = replace(options, widths=_QUICK_WIDTHS)
        return verify_rule(parse_rule(text, self._registry), options).result

    def _verify_condition(self, condition: str, effort: ProofEffort) -> Result:
        return self._verify_text(self._build_text(condition, self._flags), effort)

    def _create_synthesizer(self, required: Sequence[Assignment], *, includes_inputs: bool) -> Synthesizer:
        rule = parse_rule(self._build_text("", self._flags), self._registry)
        synthesizer = Synthesizer(
            Labeller(rule, includes_inputs=includes_inputs), self._solver, self._verify_condition
        )
        synthesizer.add_hint(self._written_rule)
        for assignment in required:
            synthesizer.require_assignment(assignment)
        return synthesizer

    def infer_rule(
        self, required: Sequence[Assignment], allow_analyses: bool, infer_flags: bool
    ) -> Inference:
        if self._written_rule.has_floats:
            return self._keep_written_rule("inference does not support floating-point rules")
        if self._conjuncts.analyses:
            site_text = replace_precondition(self._text, join_conjuncts(self._conjuncts.site))
            if is_proved_everywhere(self._verify_text(site_text, ProofEffort.QUICK)):
                self._kept_conjuncts = self._conjuncts.site
        try:
            if infer_flags:
                self._flags = drop_costly_flags(self._build_text("", self._flags), self._registry)
            synthesizer = self._create_synthesizer(required, includes_inputs=False)
        except Unsupported as error:
            return self._keep_written_rule(error.message)
        candidate, dataset = None, synthesizer.dataset
        can_analyse = allow_analyses and not required and self._written_rule.inputs
        if can_analyse and not self._conjuncts.analyses and dataset.is_degenerate():
            analysis_synthesizer = self._create_synthesizer((), includes_inputs=True)
            if candidate := analysis_synthesizer.find_precondition():
                synthesizer = analysis_synthesizer
        candidate = candidate or synthesizer.find_precondition()
        if candidate is None:
            return self._report_failure(synthesizer, is_constrained=bool(required))
        weakness = synthesizer.check_weakness(candidate.formula)
        result = self._add_flags(candidate, synthesizer) if infer_flags else candidate.result
        atom_count = len(candidate.formula.atoms) if candidate.formula else 0
        return self._create_inference(result, self._join_precondition(candidate.text), weakness, atom_count)

    def _add_flags(self, candidate: Candidate, synthesizer: Synthesizer) -> Result:
        """Add the flags that change neither the widths of the proof nor the inputs to freeze."""
        result, scope = candidate.result, candidate.result.coverage

        assert scope
        effort = ProofEffort.QUICK if scope.widths is None else ProofEffort.FULL

        def is_proved(flags: FlagAssignment) -> bool:
            nonlocal result
            trial = self._verify_text(self._build_text(candidate.text, flags), effort)
            if (
                is_kept := trial.coverage is not None
                and replace(trial.coverage, method=scope.method) == scope
            ):
                result = trial
            return is_kept

        text = replace_precondition(self._text, self._join_precondition(candidate.text))
        self._flags = add_flags(text, self._registry, self._flags, synthesizer.dataset, is_proved)
        return result

    def _create_inference(
        self, result: Result, precondition: str, weakness: Weakness, atom_count: int = 0
    ) -> Inference:
        result = replace(
            result,
            general=format_standalone_rule(replace_flags(self._text, self._flags), precondition),
            message="\n".join(describe_flag_changes(self._flags)),
            weakest=weakness.is_weakest,
            weakest_widths=weakness.widths,
            excluded=weakness.excluded,
        )
        return Inference(result, precondition, atom_count, self._flags)

    def _verify_written_rule(self) -> Inference:
        self._flags = get_written_flags(self._text, self._registry)
        precondition = join_conjuncts([conjunct for group in self._conjuncts for conjunct in group])
        result = self._verify_text(replace_precondition(self._text, precondition), ProofEffort.FULL)
        if result.verdict is not Verdict.PROVED:
            return Inference(result)
        is_unconditional = not self._conjuncts.analyses and not self._conjuncts.constants
        return self._create_inference(result, precondition, Weakness(is_unconditional or None))

    def _keep_written_rule(self, reason: str) -> Inference:
        """Return the rule as it is written if that is proved. Otherwise raise `Unsupported` with `reason`."""
        inference = self._verify_written_rule()
        if inference.result.verdict is not Verdict.PROVED:
            raise Unsupported(reason, self._text.span, f"as written, the rule is {inference.result.verdict}")
        return inference._replace(result=replace(inference.result, message=f"unchanged: {reason}"))

    def _report_failure(self, synthesizer: Synthesizer, *, is_constrained: bool) -> Inference:
        inference = self._verify_written_rule()
        result = inference.result
        if result.verdict is Verdict.PROVED and not is_constrained:
            return inference
        if synthesizer.has_unproved_candidate or time.process_time() > self._solver.deadline:
            message = f"no precondition was proved within {self._options.timeout:g} s"
        elif result.verdict is Verdict.PROVED:
            message = "no precondition was found that accepts the required constants"
        elif result.verdict is Verdict.REFUTED:
            return Inference(replace(result, message="no precondition was found that makes the rule correct"))
        else:
            return inference
        return Inference(Result(result.name, result.file, result.line, Verdict.UNKNOWN, message=message))
