"""Searches for the shape, constants, precondition and flags that cover the most constants. It proves nothing."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verifier.dsl.rule import Instruction
from verifier.inference.bulk import Array
from verifier.inference.examples import Examples
from verifier.inference.generalization.conjunction import (
    Conjunction,
    ConjunctionLearner,
    compute_penalty,
    evaluate_conjunction,
)
from verifier.inference.generalization.samples import SampleSet
from verifier.inference.generalization.sketch import Flags, Shape, Sketch
from verifier.inference.generalization.synthesis import (
    COST_WEIGHT,
    Constants,
    ConstantSynthesizer,
    compute_cost,
)
from verifier.inference.generalization.template import Draft, get_signed_value, iterate_flags
from verifier.inference.labels import Label
from verifier.terms.widths import resolve_width

_NUMBER = re.compile(r"-?\d\w*")
_MAX_LEARNED_PROPOSAL_COUNT = 3
#: A more general fit must still cover this share of a less general one.
_MIN_RETAINED_SHARE = 0.9
#: A new symbol must differ from the value that it replaces in this share of the covered constants.
_MIN_NEW_SHARE = 0.25
_MAX_ADDED_PENALTY = 1.1


@dataclass(frozen=True, eq=False)
class Fit:
    """A conjectured rule. `labels` are those of the rows of `samples`, and `atoms` rejects all the invalid ones.

    So do the `alternatives`, which are nearly as good and may be easier to prove.
    """

    samples: SampleSet
    learner: ConjunctionLearner
    constants: Constants
    flags: Flags
    labels: Array
    atoms: Conjunction = ()
    alternatives: tuple[Conjunction, ...] = ()

    def find_accepted_rows(self, points: Examples) -> Array:
        is_defined = points.evaluate_terms(*[expression.is_defined for expression in self.constants.values()])
        is_accepted: Array = np.logical_and.reduce([evaluate_conjunction(self.atoms, points), *is_defined])
        return is_accepted

    @cached_property
    def valid_weights(self) -> Array:
        weights: Array = self.samples.weights * (self.labels == Label.VALID)
        return weights

    @cached_property
    def covered_weights(self) -> Array:
        weights: Array = self.valid_weights * self.find_accepted_rows(self.samples.points)
        return weights

    @property
    def penalty(self) -> float:
        return COST_WEIGHT * compute_cost(self.constants) + compute_penalty(self.atoms)

    @property
    def score(self) -> float:
        return float(np.log2(self.covered_weights.sum() + 1e-12)) - self.penalty

    def learn_precondition(self, banned_texts: Collection[str] = ()) -> Fit | None:
        found = self.learner.learn_conjunctions(
            self.samples, self.labels, self.constants.values(), banned_texts
        )
        return replace(self, atoms=found[0], alternatives=tuple(found[1:])) if found else None

    def create_draft(self) -> Draft:
        expressions = {**self.samples.source_expressions, **self.constants}
        return replace(
            self.samples.sketch.draft,
            flags=self.flags,
            constants=frozendict(
                {
                    slot: expression.text
                    for slot, expression in expressions.items()
                    if not _NUMBER.fullmatch(expression.text)
                }
            ),
            conditions=tuple(atom.text for atom in self.atoms),
        )


def _compute_share(weights: Array, mask: Array) -> float:
    return float(weights @ mask / max(weights.sum(), 1e-12))


class Fitter:
    def __init__(self, sketch: Sketch, check_deadline: Callable[[], None]) -> None:
        self._sketch, self._template, self._check_deadline = sketch, sketch.template, check_deadline
        self._flags = sketch.draft.flags
        # Without a change of literals, the target's flags may be all that the pair is about.
        slot_pairs = self._template.pair_corresponding_slots()
        if slot_pairs is None or any(old.value != new.value for old, new in slot_pairs):
            self._flags |= dict.fromkeys(self._template.target, 0)

    def generate_fits(self) -> Iterator[Fit]:
        """Yield fits in order of increasing preference."""
        if not self._sketch.list_typings():
            return
        shape = Shape.from_template(self._template)
        fit = self._fit_shape(shape) or self._relax_shape(shape, None)
        fit = fit and self._keep_structural_literals(fit)
        while fit:
            yield fit
            if (adjusted := self._adjust_flags(fit)) is not fit:
                yield adjusted
            fit = self._relax_shape(fit.samples.shape, fit)

    def _fit_shape(self, shape: Shape, previous: Fit | None = None) -> Fit | None:
        """Return the best fit of `shape`, which must be more general than `previous`."""
        self._check_deadline()
        samples = SampleSet(self._sketch, shape)
        learner = ConjunctionLearner(samples, self._check_deadline)
        proposals = [
            Fit(samples, learner, constants, self._flags, samples.label_points(constants, self._flags))
            for constants in ConstantSynthesizer(samples, self._flags).propose_constants()
        ]
        proposals = [
            proposal
            for proposal in proposals
            if proposal.valid_weights.any()
            and (previous is None or self._is_more_general(proposal, previous))
        ]
        best = None
        for proposal in sorted(proposals, key=lambda proposal: -proposal.score)[:_MAX_LEARNED_PROPOSAL_COUNT]:
            # A precondition only lowers the score of a proposal.
            if best and best.score + compute_penalty(best.atoms) / 2 >= proposal.score:
                break
            fit = proposal.learn_precondition()
            if (
                fit
                and (not best or fit.score > best.score)
                and (not previous or self._is_more_general(fit, previous))
            ):
                best = fit
        return best

    def _is_more_general(self, fit: Fit, previous: Fit) -> bool:
        samples, old_samples = fit.samples, previous.samples
        old_points = self._convert_points(samples.points, samples, old_samples)
        is_new = np.logical_or.reduce(
            [
                samples.points.evaluate_terms(expression.bits)[0]
                != old_points.evaluate_terms(old_samples.source_expressions[slot].bits)[0]
                for slot, expression in samples.source_expressions.items()
            ]
        )
        new_share = _compute_share(fit.covered_weights, is_new)
        if new_share < _MIN_NEW_SHARE or fit.penalty - previous.penalty > _MAX_ADDED_PENALTY * new_share:
            return False
        is_retained = []
        expressions = {**samples.source_expressions, **fit.constants}
        for block in old_samples.blocks:
            points = self._convert_points(block.points, old_samples, samples)
            labels = self._sketch.label_points(points, block.typing, expressions, fit.flags)
            is_retained.append((labels == Label.VALID) & fit.find_accepted_rows(points))
        return _compute_share(previous.covered_weights, np.concatenate(is_retained)) >= _MIN_RETAINED_SHARE

    @staticmethod
    def _convert_points(points: Examples, old: SampleSet, new: SampleSet) -> Examples:
        """Return the values of the symbols of `new` in the sources that `points` describe for `old`."""
        columns = points.evaluate_terms(
            *[old.source_expressions[group[0]].bits for group in new.shape.groups]
        )
        values = {symbol.bits: column for symbol, column in zip(new.symbols, columns, strict=True)}
        return Examples(points.typing, values, points.row_count)

    def _keep_structural_literals(self, fit: Fit) -> Fit:
        """Return `fit` without the symbols that nearly always have their original value."""
        points, groups = fit.samples.points, []
        for symbol, group in zip(fit.samples.symbols, fit.samples.shape.groups, strict=True):
            is_original = np.concatenate(
                [
                    block.points.values[symbol.bits]
                    == get_signed_value(group[0]) % (1 << resolve_width(symbol.bits.width, block.typing))
                    for block in fit.samples.blocks
                ]
            )
            if _compute_share(fit.covered_weights, is_original) < 1 - _MIN_NEW_SHARE / 4:
                groups.append(group)
        if len(groups) == len(points.values):
            return fit
        return self._fit_shape(Shape(tuple(groups))) or fit

    def _relax_shape(self, shape: Shape, fit: Fit | None) -> Fit | None:
        """Return a more general fit than `fit`, with one symbol more than `shape`."""
        return next(
            filter(
                None,
                (self._fit_shape(relaxed, fit) for relaxed in shape.generate_relaxations(self._template)),
            ),
            None,
        )

    def _adjust_flags(self, fit: Fit) -> Fit:
        """Restore the flags of the target that a short precondition allows, then drop the needless source flags."""
        for instruction in self._template.target:
            for flag in iterate_flags(instruction.flags & ~fit.flags[instruction]):
                variant = self._set_flags(fit, instruction, fit.flags[instruction] | flag)
                if (
                    variant
                    and len(variant.atoms) <= len(fit.atoms) + 1
                    and variant.covered_weights.sum()
                    >= _MIN_RETAINED_SHARE * min(fit.covered_weights.sum(), variant.valid_weights.sum())
                ):
                    fit = variant
        for instruction in self._template.source:
            for flag in iterate_flags(instruction.flags):
                min_weight = 0.97 * fit.covered_weights.sum()
                variant = self._set_flags(fit, instruction, fit.flags[instruction] & ~flag, min_weight)
                if (
                    variant
                    and len(variant.atoms) <= len(fit.atoms)
                    and variant.covered_weights.sum() >= min_weight
                ):
                    fit = variant
        return fit

    def _set_flags(
        self, fit: Fit, instruction: Instruction, instruction_flags: int, min_weight: float = 0
    ) -> Fit | None:
        flags = fit.flags | {instruction: instruction_flags}
        variant = replace(fit, flags=flags, labels=fit.samples.label_points(fit.constants, flags))
        if not ((variant.labels == Label.INVALID) & variant.find_accepted_rows(fit.samples.points)).any():
            return variant
        return variant.learn_precondition() if variant.valid_weights.sum() > min_weight else None
