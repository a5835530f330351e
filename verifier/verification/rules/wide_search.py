"""Searches for a counterexample at the widths that a proof over listed widths does not cover."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from random import Random

from verifier.smt.outcome import Model, Unknown
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.sampling import Sampler
from verifier.smt.solver import SolverTimeoutError
from verifier.terms.derived import build_disjunction
from verifier.terms.term import Term
from verifier.terms.widths import MAX_WIDTH, WidthVar
from verifier.verification.rules.width_range import collect_literals, generate_typings

#: The fraction of the timeout for each phase: the likely widths, every width, and the solver.
_PHASE_TIMEOUT_SHARE = 0.03
_MAX_PHASE_TIMEOUT_SHARE = 0.1
_MIN_PHASE_TIMEOUT = 0.1
_DENSE_SAMPLE_COUNT = 64
_SPARSE_SAMPLE_COUNT = 12
_TYPINGS_PER_VARIABLE = 5
_RLIMIT = 400_000


def compute_phase_timeout(timeout: float) -> float:
    return min(max(_MIN_PHASE_TIMEOUT, _PHASE_TIMEOUT_SHARE * timeout), _MAX_PHASE_TIMEOUT_SHARE * timeout)


@lru_cache(maxsize=64)
def _draw_corner_indices(variable_index: int, sample_count: int) -> list[int]:
    """Return the corner value index of each sample. In the first six samples it is equal for all variables."""
    return [*range(6), *Random(variable_index).choices(range(12), k=sample_count - 6)]


def _draw_corner_values(width: int, variable_index: int, sample_count: int, is_rare: bool) -> list[int]:
    """A cheaper boundary value generator than the sampler's default, for a pass over thousands of widths."""
    if is_rare:
        return [0] * sample_count
    sign_bit, random_bits = 1 << width - 1, Random(width + (variable_index << 16)).getrandbits(width)
    corners = (
        -1,
        0,
        1,
        sign_bit,
        sign_bit - 1,
        random_bits,
        random_bits,
        ~random_bits,
        2,
        width - 1,
        width // 2,
        1 << width // 2,
    )
    return [corners[index] & 2 * sign_bit - 1 for index in _draw_corner_indices(variable_index, sample_count)]


def _list_likely_widths(formula: Term) -> list[int]:
    """Return 2^k, 3 * 2^k, the widths derived from the literals of `formula`, and the neighbours of each."""
    centres = {factor << exponent for exponent in range(MAX_WIDTH.bit_length()) for factor in (1, 3)}
    for value in collect_literals(formula):
        centres |= {value, 2 * value, value * value, 1 << min(value, MAX_WIDTH.bit_length())}
    return sorted(
        {width for centre in centres for width in (centre - 1, centre, centre + 1) if 1 <= width <= MAX_WIDTH}
    )


class UnprovedWidthSearch(PortfolioSolver):
    """A portfolio solver that only finds models. It skips the typings that are drawn from `proved_widths`."""

    def __init__(self, portfolio: PortfolioSolver, proved_widths: Iterable[int]) -> None:
        super().__init__(portfolio.typings, (), portfolio.solver)
        self.widths = ()
        self._proved_widths = frozenset(proved_widths)
        self._phase_timeout = compute_phase_timeout(self.solver.timeout)

    def check_formulas(self, formulas: Iterable[Term], *, is_quick_check: bool = False) -> Model | Unknown:
        formula = build_disjunction(formulas)
        sampler, likely_widths = Sampler(formula, self.width_variables), _list_likely_widths(formula)
        model = sampler.find_model(self._generate_typings_until_timeout(likely_widths), _DENSE_SAMPLE_COUNT)
        remaining_widths = range(1, self.get_max_width(model.typing) if model else MAX_WIDTH + 1)
        narrower_model = sampler.find_model(
            self._generate_typings_until_timeout(remaining_widths), _SPARSE_SAMPLE_COUNT, _draw_corner_values
        )
        return narrower_model or model or self._search_with_solver(formula, likely_widths) or Unknown()

    def _search_with_solver(self, formula: Term, likely_widths: list[int]) -> Model | None:
        """Find the exact values that a precondition requires and samples miss. Try literals as widths first."""
        literal_widths = {value + step for value in collect_literals(formula) for step in (0, 1)}
        ordered_widths = sorted(
            likely_widths, key=lambda width: (width not in literal_widths, width.bit_count() > 1, width)
        )
        deadline = self.solver.deadline
        self.solver.deadline = min(deadline, time.process_time() + self._phase_timeout)
        try:
            with suppress(SolverTimeoutError):
                for typing in self._generate_typings_until_timeout(ordered_widths):
                    if isinstance(outcome := self.check_at_typing(formula, typing, _RLIMIT), Model):
                        return outcome
        finally:
            self.solver.deadline = deadline
        return None

    def _generate_typings_until_timeout(self, widths: Iterable[int]) -> Iterator[dict[WidthVar, int]]:
        """Yield unproved typings in which some variable has one of `widths`, until the phase timeout."""
        deadline = time.process_time() + self._phase_timeout
        variables = self.typings.variables
        for width in widths:
            visited_keys = set()
            for variable in variables:
                candidates = (width, width - 1, width // 2, 2 * width, 8)
                typings = generate_typings(self.typings, variable, width, variables, candidates)
                for typing in islice(typings, _TYPINGS_PER_VARIABLE):
                    if time.process_time() > deadline:
                        return
                    key = tuple(typing[name] for name in variables)
                    if (
                        key not in visited_keys
                        and max(key) <= MAX_WIDTH
                        and not self._proved_widths.issuperset(key)
                    ):
                        visited_keys.add(key)
                        yield typing
