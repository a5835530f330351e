"""Labels the constants of a rule as valid or invalid, by evaluating its proof obligations on all or many inputs."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from verifier.dsl.precondition_encoding import PreconditionEncoding, get_value_variable
from verifier.dsl.rule import Rule
from verifier.inference.bulk import Array, BulkEvaluator
from verifier.inference.examples import Examples, count_bits, sample_examples, sample_values
from verifier.terms.derived import build_disjunction
from verifier.terms.term import FALSE, POISON_SUFFIX, Term, collect_variables, substitute_terms
from verifier.terms.widths import Typing, resolve_width
from verifier.verification.rules.execution import RuleExecutor

_MAX_EXHAUSTIVE_INPUT_BITS = 17
_INPUT_SAMPLE_COUNT = 1024
_FILTER_SAMPLE_COUNT = 32
_SOURCE_CHOICE_COUNT = 256
_CHUNK_SIZE = 1 << 18


class Label(IntEnum):
    INVALID = 0
    VALID = 1
    TRIVIAL = 2  # The rule cannot fire, or its source is always poison or UB. A precondition may do either.


class Labeller:
    """Labels assignments of `variables`: the symbolic constants, and with `includes_inputs` the inputs too.

    An assignment is invalid if some `inputs` satisfy `violation` for all `source_choices`. Otherwise it is valid if
    some satisfy `is_relevant`.
    """

    def __init__(self, rule: Rule, *, includes_inputs: bool = False) -> None:
        self.rule, self.includes_inputs = rule, includes_inputs
        self.executor = executor = RuleExecutor(rule, PreconditionEncoding(rule))
        obligations = executor.build_obligations(executor.build_assumptions())
        self.violation = build_disjunction(obligation.violation for obligation in obligations)
        source, ub = executor.evaluate_use(rule.replacements[-1].source_value, executor.source)
        self.is_relevant = executor.build_assumptions(allow_poison=False) & ~ub & ~source.poison
        self.variables = [get_value_variable(constant) for constant in rule.symbolic_constants]
        free_variables = collect_variables([self.violation, self.is_relevant])
        if includes_inputs:
            self.variables += [get_value_variable(rule_input) for rule_input in rule.inputs]
            no_poison = {
                variable: FALSE for variable in free_variables if variable.name.endswith(POISON_SUFFIX)
            }
            self.violation, self.is_relevant = substitute_terms([self.violation, self.is_relevant], no_poison)
            free_variables = [variable for variable in free_variables if variable not in no_poison]
        choices = {*executor.source.freeze_variables, *executor.source.undef_variables}
        self.source_choices = [variable for variable in free_variables if variable in choices]
        self.inputs = [variable for variable in free_variables if variable not in {*choices, *self.variables}]
        self._generator = np.random.default_rng(0)

    def is_exact(self, typing: Typing) -> bool:
        """Return whether labels at `typing` come from all inputs. Otherwise a valid label is only a conjecture."""
        return (
            count_bits([*self.inputs, *self.source_choices], typing) <= _MAX_EXHAUSTIVE_INPUT_BITS
            and 1 << count_bits(self.source_choices, typing) <= _SOURCE_CHOICE_COUNT
        )

    def count_evaluations(self, typing: Typing) -> int:
        """Return the number of evaluations that one valid label at `typing` takes."""
        if self.is_exact(typing):
            return 1 << count_bits([*self.inputs, *self.source_choices], typing)
        return _INPUT_SAMPLE_COUNT * min(_SOURCE_CHOICE_COUNT, 1 << count_bits(self.source_choices, typing))

    def label_examples(self, examples: Examples, typing: Typing) -> Array:
        """Return the `Label` of each row of `examples`, which all have `typing`."""
        labels = np.full(examples.row_count, Label.INVALID, np.uint8)
        rows = np.arange(examples.row_count)
        is_exact = self.is_exact(typing)
        input_count = 1 << count_bits(self.inputs, typing) if is_exact else _INPUT_SAMPLE_COUNT
        if input_count > 4 * _FILTER_SAMPLE_COUNT:
            rows = rows[self._label_rows(examples, typing, _FILTER_SAMPLE_COUNT, False) != Label.INVALID]
        labels[rows] = self._label_rows(examples.select_rows(rows), typing, input_count, not is_exact)
        return labels

    def _label_rows(self, examples: Examples, typing: Typing, input_count: int, is_per_row: bool) -> Array:
        """With `is_per_row`, the inputs are sampled near the constants of each row."""
        evaluator = BulkEvaluator(typing)
        choices = sample_examples(self.source_choices, typing, _SOURCE_CHOICE_COUNT, self._generator)
        inputs = sample_examples(self.inputs, typing, input_count, self._generator)
        values = {variable: column[:, None, None] for variable, column in choices.values.items()}
        values |= {variable: column[None, None, :] for variable, column in inputs.values.items()}
        labels = np.empty(examples.row_count, np.uint8)
        step = max(1, _CHUNK_SIZE // (inputs.row_count * choices.row_count))
        for start in range(0, examples.row_count, step):
            chunk = {
                variable: column[None, start : start + step, None]
                for variable, column in examples.values.items()
            }
            shape = (1, min(step, examples.row_count - start), inputs.row_count)
            if is_per_row:
                values |= self._sample_related_inputs(list(chunk.values()), typing, shape)
            violation, is_relevant = (
                np.atleast_3d(result) != 0
                for result in evaluator.evaluate_terms([self.violation, self.is_relevant], values | chunk)
            )
            labels[start : start + step] = np.where(
                violation.all(axis=0).any(axis=1),
                Label.INVALID,
                np.where(is_relevant.any(axis=(0, 2)), Label.VALID, Label.TRIVIAL),
            )
        return labels

    def _sample_related_inputs(
        self, constants: Sequence[Array], typing: Typing, shape: tuple[int, ...]
    ) -> dict[Term, Array]:
        values: dict[Term, Array] = {}
        related = list(constants)
        for variable in self.inputs:
            if variable.name.endswith(POISON_SUFFIX):
                values[variable] = self._generator.integers(16, size=(1, 1, shape[-1])) == 0
            else:
                width = resolve_width(variable.width, typing)
                values[variable] = sample_values(width, related, shape, self._generator)
                related.append(values[variable])
        return values
