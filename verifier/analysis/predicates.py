"""Evaluates the predicates of a precondition on known bits."""

from functools import cache
from typing import NamedTuple

from verifier.analysis.known_bits import KnownBits, KnownBitsEvaluator
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import WidthVar


class KnownBitsPredicate(NamedTuple):
    """The `condition` of an `AnalysisQuery`. It holds if abstract interpretation evaluates it to true."""

    condition: Term
    inputs: tuple[Term, ...]
    width_variables: tuple[WidthVar, ...]

    def is_known_true(self, widths: tuple[int, ...], inputs: tuple[KnownBits, ...]) -> int:
        return _get_evaluator(self.condition, self.inputs, self.width_variables, widths).evaluate_roots(
            inputs
        )[0][1]


@cache
def _get_evaluator(
    condition: Term, inputs: tuple[Term, ...], width_variables: tuple[WidthVar, ...], widths: tuple[int, ...]
) -> KnownBitsEvaluator:
    """Cached, so that the members of a family share one evaluator."""
    condition, *typed_inputs = t.instantiate_widths(
        [condition, *inputs], dict(zip(width_variables, widths, strict=True))
    )
    return KnownBitsEvaluator([condition], typed_inputs)
