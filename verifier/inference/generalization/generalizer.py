"""From a pair to the most general rule that is proved and covers it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from verifier.inference.examples import MAX_EXAMPLE_WIDTH, count_bits
from verifier.inference.generalization.example import ReportedExample
from verifier.inference.generalization.fitting import Fit, Fitter
from verifier.inference.generalization.proving import Outcome, Prover
from verifier.inference.generalization.sketch import Shape, Sketch
from verifier.inference.generalization.template import Draft, Template, TypeMode, iterate_flags
from verifier.inference.labels import Label
from verifier.ops.op import get_flag_names
from verifier.smt.solver import SolverTimeoutError
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import resolve_width
from verifier.verification.functions.pairing import Pair
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options, Result, Verdict
from verifier.verification.rules.verifier import verify_rule
from verifier.verification.verdicts import run_verification

_PAIR_TIMEOUT_SHARE, _BOUND_TIMEOUT_SHARE = 0.07, 0.01
#: The shares of the timeout for the search for fits, and again for their proofs.
_PHASE_TIMEOUT_SHARES = frozendict({TypeMode.VARIABLES: 0.25, TypeMode.CONCRETE: 0.07})


def generalize_pair(pair: Pair, name: str, options: Options) -> Result:
    """Return the result of the rule `name`, with its text in `general`, or else say why `pair` has no rule."""
    base_result = Result(name, pair.file, pair.first_line, Verdict.UNKNOWN)
    return run_verification(base_result, partial(_generalize_pair, pair, base_result, options))


def _generalize_pair(pair: Pair, base_result: Result, options: Options) -> Result:
    start_time = time.thread_time()
    written = verify_function_pair(pair, replace(options, timeout=_PAIR_TIMEOUT_SHARE * options.timeout))
    if written.verdict not in (Verdict.PROVED, Verdict.UNKNOWN):
        return replace(written, name=base_result.name)
    example = ReportedExample(pair)
    bound_options = replace(options, timeout=_BOUND_TIMEOUT_SHARE * options.timeout)
    example.loosen_bounds(lambda rule: verify_rule(rule, bound_options).result.verdict is Verdict.PROVED)
    template = Template(base_result.name, example.rule)
    if template.result is template.root:
        raise Unsupported(
            "both functions compute the result in the same way", pair.source.get_header().get_span()
        )
    generalizer = _Generalizer(example, template, Prover(template, options, start_time))
    draft = generalizer.create_exact_draft()
    if draft is None and written.verdict is Verdict.PROVED:
        raise Unsupported(
            "the pair relies on attributes, assumptions or undefined behaviour that a rule cannot express",
            pair.source.get_header().get_span(),
        )
    outcome = generalizer.find_rule(draft) if draft else None
    if outcome is None:
        return replace(
            base_result, message=f"no rule that covers the pair was proved within {options.timeout:g} s"
        )
    return replace(
        _add_weakness(outcome),
        file=base_result.file,
        line=base_result.line,
        message="\n".join(_generate_notes(template, outcome)),
        warnings=outcome.result.warnings or written.warnings,
    )


class _Generalizer:
    def __init__(self, example: ReportedExample, template: Template, prover: Prover) -> None:
        self._example, self._template, self._prover = example, template, prover

    def create_exact_draft(self) -> Draft | None:
        """Return the example without needless assumptions, or None if it is wrong as a rule.

        A rule cannot require an input to be noundef, so the target freezes those on which the example relies.
        """
        template = self._template
        used = {template.result, *[operand for step in template.target for operand in step.operands]}
        inputs = [
            value for value in template.inputs if value in used and value.name in self._example.noundef_names
        ]
        for frozen_inputs in ((), *combinations(inputs, 1), *combinations(inputs, 2), tuple(inputs)):
            draft = replace(template.exact_draft, frozen_inputs=frozen_inputs)
            if self._prover.verify_draft(draft, is_quick=True).result.verdict is not Verdict.REFUTED:
                break
        else:
            return None
        for assumption in draft.assumptions:
            weaker = replace(
                draft, assumptions=tuple(other for other in draft.assumptions if other is not assumption)
            )
            if self._prover.verify_draft(weaker, is_quick=True).is_complete:
                draft = weaker
        return draft

    def find_rule(self, draft: Draft) -> Outcome | None:
        return (
            self._generalize_constants(replace(draft, type_mode=TypeMode.VARIABLES))
            or self._generalize_constants(draft)
            or self._generalize_widths(draft)
        )

    def _generalize_constants(self, draft: Draft) -> Outcome | None:
        template, is_concrete = self._template, draft.type_mode is TypeMode.CONCRETE
        if not (template.source_slots or (template.list_derived_slots(draft) and not is_concrete)) or (
            is_concrete and template.widths[-1] > MAX_EXAMPLE_WIDTH
        ):
            return None
        fits: list[Fit] = []
        self._prover.start_phase(_PHASE_TIMEOUT_SHARES[draft.type_mode])
        with suppress(SolverTimeoutError, Unsupported):
            for fit in Fitter(Sketch(template, draft), self._prover.check_deadline).generate_fits():
                if fit.samples.symbols or not is_concrete:
                    fits.insert(0, fit)
        self._prover.start_phase(_PHASE_TIMEOUT_SHARES[draft.type_mode])
        return self._prover.prove_fits(fits)

    def _generalize_widths(self, draft: Draft) -> Outcome | None:
        """Keep the literals, or write them in terms of the widths. The last resort is the example itself."""
        template = self._template
        type_modes = [TypeMode.BOOLEANS, TypeMode.VARIABLES]
        if not template.widths and all(
            1 not in (*step.op.operand_types, *step.op.result_types)
            for step in (*template.source, *template.target)
        ):
            type_modes = [TypeMode.NONE]  # A Boolean identity may hold bit by bit.
        undecided = []
        for constants in self._example.list_width_relative_constants(template, draft):
            for type_mode in type_modes:
                variant = replace(draft, constants=constants, type_mode=type_mode)
                if (outcome := self._prover.verify_draft(variant, is_quick=True)).is_complete:
                    return self._drop_source_flags(outcome)
                if outcome.result.verdict is Verdict.UNKNOWN:
                    undecided.append(variant)
                    break
        for variant in [*undecided[:1], draft]:
            if (outcome := self._prover.verify_draft(variant)).result.coverage:
                return self._drop_source_flags(outcome)
        return None

    def _drop_source_flags(self, outcome: Outcome) -> Outcome:
        for instruction in self._template.source:
            for flag in iterate_flags(instruction.flags):
                draft = outcome.draft.remove_flags(instruction, flag)
                variant = self._prover.verify_draft(draft, is_quick=outcome.is_complete)
                if variant.result.coverage and variant.result.width_range == outcome.result.width_range:
                    outcome = variant
        return outcome


def _add_weakness(outcome: Outcome) -> Result:
    """Return the result, with valid constants that its precondition excludes or the widths at which there are none."""
    result, draft, fit = outcome
    if fit is None or not fit.atoms:
        is_exact_example = draft.type_mode is TypeMode.CONCRETE and fit is None
        return replace(result, weakest=None if draft.assumptions or is_exact_example else True)
    samples = fit.samples
    is_excluded = (fit.labels == Label.VALID) & ~fit.find_accepted_rows(samples.points)
    for block in samples.blocks:
        if block.is_exact and is_excluded[block.rows].any():
            row = np.argmax((samples.weights[block.rows] + 1e-9) * is_excluded[block.rows])
            excluded = [
                (
                    symbol.text if len(samples.symbols) > 1 else "C",
                    f"i{resolve_width(symbol.bits.width, block.typing)} {block.points.values[symbol.bits][row]}",
                )
                for symbol in samples.symbols
            ]
            return replace(result, weakest=False, excluded=tuple(excluded))
    widths = {
        samples.sketch.get_max_width(block.typing)
        for block in samples.blocks
        if block.is_exact
        and block.points.row_count == 1 << count_bits(list(block.points.values), block.typing)
    }
    if draft.assumptions or is_excluded.any() or not widths:
        return result
    return replace(result, weakest=True, weakest_widths=tuple(sorted(widths)))


def _generate_notes(template: Template, outcome: Outcome) -> Iterator[str]:
    draft = outcome.draft
    has_symbols = bool(outcome.fit and outcome.fit.samples.symbols)
    if draft.type_mode is TypeMode.CONCRETE:
        yield (
            "only the constants are generalised: no rule for other widths was proved"
            if has_symbols
            else "not generalised: no rule for other widths or constants was proved"
        )
    elif not has_symbols and Shape.from_template(template).groups:
        yield "only the widths are generalised: no rule for other constants was proved"
    for side, instructions, reason in (
        ("source", template.source, "the rule does not need it"),
        ("target", template.target, "it was not proved for all these constants"),
    ):
        for instruction in instructions:
            if dropped := " ".join(get_flag_names(instruction.flags & ~draft.flags[instruction])):
                yield f"dropped '{dropped}' from {template.names[instruction.results[0]]} in the {side}: {reason}"
    for value in draft.frozen_inputs:
        yield f"the target freezes {template.names[value]}, because the pair relies on its noundef"
