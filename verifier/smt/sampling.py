"""Model search by evaluation: exhaustive for tiny typings, with boundary and random values for the others."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import product, repeat
from math import prod
from random import Random

from verifier.smt.outcome import Model
from verifier.smt.simulator import Simulator
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import POISON_SUFFIX, Term, collect_variables
from verifier.terms.widths import WidthVar, resolve_width

_MAX_SIMULATED_ROWS = 64


@lru_cache(maxsize=4096)
def sample_boundary_values(width: int, input_index: int, count: int, is_poison_flag: bool) -> list[int]:
    """Return `count` samples for the input at `input_index`. A poison flag is set in 10% of them."""
    random = Random(width * 1009 + input_index)
    if is_poison_flag:
        return [int(random.random() < 0.1) for _ in range(count)]
    sign_mask = 1 << width - 1

    def generate_value() -> int:
        bit = 1 << random.randrange(width)
        uniform_value = random.getrandbits(width)
        candidates = (
            0,
            1,
            -1,
            sign_mask,
            sign_mask - 1,
            2,
            bit,
            bit,
            bit - 1,
            -bit,
            random.randrange(width),
            random.randrange(width),
        )
        return random.choice(candidates) & 2 * sign_mask - 1 if random.random() < 0.7 else uniform_value

    return [generate_value() for _ in range(count)]


@lru_cache(maxsize=64)
def sample_factor_values(width: int, input_index: int, count: int, is_poison_flag: bool) -> list[int]:
    """Return `count` samples of small divisors, shift amounts and the magic multipliers for those divisors."""
    reciprocals = [(1 << width + shift) // divisor for divisor, shift in ((3, 0), (7, 2))]
    candidates = [0, 1, 2, 3, 7, -1, *reciprocals, *[value + 1 for value in reciprocals]]
    return Random(input_index).choices(
        [0] if is_poison_flag else [value % (1 << width) for value in candidates], k=count
    )


class Sampler:
    def __init__(self, formula: Term, widths: Sequence[WidthVar]) -> None:
        self._inputs = collect_variables([formula])
        self._width_variables = widths
        self._formula = formula

    @cached_property
    def _evaluate_formula(self) -> Callable[..., tuple[int, ...]]:
        return compile_terms([self._formula], self._inputs, self._width_variables)

    def _evaluate_rows(self, typing: dict[WidthVar, int], columns: Sequence[Sequence[int]]) -> Sequence[int]:
        """Return the value of the formula in each row of `columns`. A few rows do not repay its compilation."""
        row_count = len(columns[0]) if columns else 1
        if not self._width_variables and row_count <= _MAX_SIMULATED_ROWS:
            columns_by_input = dict(zip(self._inputs, columns, strict=True))
            return Simulator(row_count, columns_by_input.__getitem__)[self._formula]
        width_columns = [repeat(typing[width], row_count) for width in self._width_variables]
        return [value for (value,) in map(self._evaluate_formula, *width_columns, *columns)]

    def find_model(
        self,
        typings: Iterable[dict[WidthVar, int]],
        count: int,
        generate_values: Callable[[int, int, int, bool], list[int]] = sample_boundary_values,
    ) -> Model | None:
        """Return a model found in at most `count` samples at each of `typings`, or None."""
        for typing in typings:
            input_widths = [resolve_width(variable.width, typing) for variable in self._inputs]
            columns: Sequence[Sequence[int]]
            if prod(1 << input_width for input_width in input_widths) <= count:
                columns = list(
                    zip(*product(*[range(1 << input_width) for input_width in input_widths]), strict=True)
                )
            else:
                is_poison_flag = [variable.name.endswith(POISON_SUFFIX) for variable in self._inputs]
                columns = [
                    generate_values(input_width, i, count, is_poison_flag[i])
                    for i, input_width in enumerate(input_widths)
                ]
            results = self._evaluate_rows(typing, columns)
            if 1 in results:
                row_index = results.index(1)
                return Model(
                    typing,
                    {
                        variable: column[row_index]
                        for variable, column in zip(self._inputs, columns, strict=True)
                    },
                )
        return None

    def shrink_model(self, model: Model) -> Model:
        """Return a model with fewer poison inputs and smaller values than `model`, where possible."""
        width_arguments = [model.typing[width] for width in self._width_variables]
        values = [model.values.get(variable, 0) for variable in self._inputs]
        input_indices = sorted(
            range(len(values)), key=lambda i: not self._inputs[i].name.endswith(POISON_SUFFIX)
        )

        def try_value(i: int, value: int) -> bool:
            is_smaller_model = value < values[i] and self._evaluate_formula(
                *width_arguments, *values[:i], value, *values[i + 1 :]
            ) == (1,)
            values[i] = value if is_smaller_model else values[i]
            return is_smaller_model

        for i in input_indices:
            if not any(try_value(i, small_value) for small_value in range(4)):
                for bit in reversed(range(min(values[i].bit_length(), 128))):
                    try_value(i, values[i] & ~(1 << bit))
        return Model(model.typing, {**model.values, **dict(zip(self._inputs, values, strict=True))})
