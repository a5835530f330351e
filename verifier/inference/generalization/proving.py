"""Proves drafts and fits with the rule verifier, and refines the precondition of a fit by its counterexamples."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verifier.dsl.parser import parse_rules
from verifier.inference.examples import MAX_EXAMPLE_WIDTH
from verifier.inference.generalization.coverage import covers_example
from verifier.inference.generalization.fitting import Fit
from verifier.inference.generalization.template import Draft, Template, TypeMode, get_width
from verifier.inference.labels import Label
from verifier.smt.solver import SolverTimeoutError
from verifier.support.diagnostics import InputError
from verifier.verification.result import DEFAULT_TIMEOUT, Counterexample, Options, Result, Verdict
from verifier.verification.rules.verifier import verify_rule

_QUICK_TIMEOUT_SHARE, _FULL_TIMEOUT_SHARE = 0.05, 0.15
_QUICK_WIDTHS = tuple(range(1, 7))
_MAX_REFINEMENT_COUNT = 6
_MAX_ALTERNATIVE_COUNT = 2
_SYMBOL = re.compile(r"(?<![%\w.])C\d+\b")


class Outcome(NamedTuple):
    """`result` is that of the rule `draft`, which was made from `fit`."""

    result: Result
    draft: Draft
    fit: Fit | None = None

    @property
    def is_complete(self) -> bool:
        """Whether the rule is proved at every typing that it admits."""
        return self.result.coverage is not None and self.result.coverage.widths is None


class Prover:
    """`options.timeout` counts from `start_time`, on the clock of this thread."""

    def __init__(self, template: Template, options: Options, start_time: float) -> None:
        self._template, self._options, self._start_time = template, options, start_time
        self._phase_deadline = start_time
        self._results: dict[tuple[str, bool], Result] = {}

    def start_phase(self, timeout_share: float) -> None:
        self._phase_deadline = time.thread_time() + timeout_share * self._options.timeout

    def check_deadline(self) -> None:
        if time.thread_time() > self._phase_deadline:
            raise SolverTimeoutError

    def verify_draft(self, draft: Draft, *, is_quick: bool = False) -> Outcome:
        """A quick check looks for a counterexample, or a proof for all widths."""
        text = self._template.print_rule(draft)
        heading, body = text.split("\n", 1)
        if len(set(_SYMBOL.findall(body))) == 1:
            text = f"{heading}\n{_SYMBOL.sub('C', body)}"
        if (text, is_quick) not in self._results:
            self._results[text, is_quick] = self._verify_text(text, is_quick)
        return Outcome(self._results[text, is_quick], draft)

    def _verify_text(self, text: str, is_quick: bool) -> Result:
        """A rule is `unknown` unless its proof covers the example."""
        options, blank = self._options, Result(self._template.name, "", 0, Verdict.UNKNOWN)
        remaining_time = self._start_time + options.timeout - time.thread_time()
        share = _QUICK_TIMEOUT_SHARE if is_quick else _FULL_TIMEOUT_SHARE
        # The written rule must be proved again under the default timeout.
        options = replace(
            options, timeout=max(0.001, min(remaining_time, share * options.timeout, DEFAULT_TIMEOUT))
        )
        try:
            (rule,) = parse_rules(text)
            result = verify_rule(rule, replace(options, widths=_QUICK_WIDTHS) if is_quick else options).result
        except InputError:
            return replace(blank, verdict=Verdict.INVALID)
        if result.coverage and (
            (is_quick and result.coverage.widths)
            or not covers_example(rule, result.coverage, self._template.example)
        ):
            return blank
        return replace(result, general=text)

    def prove_fits(self, fits: Sequence[Fit]) -> Outcome | None:
        """Return the first of `fits` that is proved for all widths, or else one that is proved at some."""
        undecided = []
        for fit in self._generate_variants(fits):
            try:
                outcome = self._refine_fit(fit)
            except SolverTimeoutError:
                break
            if outcome.is_complete:
                return outcome
            if outcome.result.verdict is Verdict.UNKNOWN:
                undecided.append(outcome)
                if len(undecided) > _MAX_ALTERNATIVE_COUNT:
                    break
        if not undecided:
            return None
        outcome = self.verify_draft(undecided[0].draft)
        if self._template.widths[-1] in outcome.result.partial:
            outcome = self.verify_draft(replace(outcome.draft, type_mode=TypeMode.CONCRETE))
        return outcome._replace(fit=undecided[0].fit) if outcome.result.coverage else None

    @staticmethod
    def _generate_variants(fits: Sequence[Fit]) -> Iterator[Fit]:
        for fit in fits:
            yield fit
            yield from (
                replace(fit, atoms=atoms)
                for atoms in fit.alternatives[: 1 if len(fits) > 1 else _MAX_ALTERNATIVE_COUNT]
            )

    def _refine_fit(self, fit: Fit) -> Outcome:
        """Each counterexample becomes an invalid row, from which the precondition is learned again."""
        type_mode, banned_texts = fit.samples.sketch.draft.type_mode, set[str]()
        fit = replace(fit, samples=fit.samples.copy_samples())
        for _ in range(_MAX_REFINEMENT_COUNT):
            self.check_deadline()
            draft = fit.create_draft()
            outcome = self.verify_draft(replace(draft, type_mode=TypeMode.BOOLEANS), is_quick=True)
            if not outcome.is_complete and (
                type_mode is TypeMode.CONCRETE or outcome.result.verdict is not Verdict.UNKNOWN
            ):
                outcome = self.verify_draft(draft, is_quick=True)
            counterexample = outcome.result.counterexample
            extended = counterexample and self._add_counterexample(fit, counterexample, banned_texts)
            if not (refined := extended and extended.learn_precondition(banned_texts)):
                break
            fit = refined
        return outcome._replace(fit=fit)

    def _add_counterexample(
        self, fit: Fit, counterexample: Counterexample, banned_texts: set[str]
    ) -> Fit | None:
        samples, template = fit.samples, self._template
        rows = {row.name: row.value.split() for row in reversed(counterexample.rows) if row.value[0] == "i"}
        widths = {
            get_width(value): int(rows[name][0][1:]) for value, name in template.names.items() if name in rows
        }
        if not widths.keys() >= set(template.widths) or max(widths.values()) > MAX_EXAMPLE_WIDTH:
            return None
        values = {symbol.bits: int((rows.get(symbol.text) or rows["C"])[1]) for symbol in samples.symbols}
        typing = samples.sketch.create_typing([widths[width] for width in template.widths])
        point = samples.create_point(typing, values)
        # These atoms have other types in the rule than in the search.
        banned_texts.update(atom.text for atom in fit.atoms if not point.evaluate_terms(atom.is_true)[0][0])
        labels = [fit.labels]
        if all(block.typing != typing for block in samples.blocks):
            samples.add_typing(typing)
            labels.append(samples.label_points(fit.constants, fit.flags, samples.blocks[-1:]))
        samples.add_block(typing, point, np.zeros(1, np.float32), is_exact=True)
        return replace(fit, labels=np.concatenate([*labels, np.array([Label.INVALID], np.uint8)]))
