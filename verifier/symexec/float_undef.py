"""Conditions under which an operand of a floating-point operation differs between its uses.

A source needs a sufficient condition, which only removes behaviours from it. For that, an operand is compared at two
values of its undef variables: no bit set, and all bits set, which is a NaN. A target needs a necessary condition, which
only adds behaviours: the evaluation of an operand reads an undef variable.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from verifier.ops.float_bits import get_magnitude, is_nan
from verifier.symexec.nondeterminism import PerUseChoice
from verifier.symexec.state import State
from verifier.symexec.values import Lane
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import FALSE, TRUE, Term


class OperandUndef(NamedTuple):
    """`condition` stands for "an operand is undef", and is exact unless `is_inexact`.

    `may_be_nan` implies that an operand is undef, and that one of its values is a NaN or poison. The operands depend on
    `inputs`, which may be undef.
    """

    condition: Term
    is_inexact: Term
    may_be_nan: Term
    inputs: tuple[Hashable, ...]


def _evaluate_at_extremes(bits: Term, undef_variables: Collection[Term]) -> list[Term]:
    return [
        t.substitute_terms(
            [bits], {variable: variable.coerce_operand(value) for variable in undef_variables}
        )[0]
        for value in (0, -1)
    ]


def _build_read_condition(bits: Term, undef_variables: Collection[Term]) -> Term:
    """The condition that the evaluation of `bits` reads one of `undef_variables`. It contains none of them."""
    conditions = dict.fromkeys(undef_variables, TRUE)
    zeros = {variable: variable.coerce_operand(0) for variable in undef_variables}
    for term in t.list_subterms([bits]):
        if conditions.keys().isdisjoint(term.args):
            continue
        arguments = [conditions.get(argument, FALSE) for argument in term.args]
        if term.prim is P.ITE:  # A selector that reads none of them is the same for all their values.
            selector = (
                term.args[0]
                if term.args[0] not in conditions
                else t.substitute_terms([term.args[0]], zeros)[0]
            )
            conditions[term] = arguments[0] | t.ite(selector, *arguments[1:])
        else:
            conditions[term] = d.build_disjunction(dict.fromkeys(arguments))
    return conditions.get(bits, FALSE)


def _list_sufficient_flags(condition: Term) -> set[Term]:
    """The Boolean variables each of which simplifies `condition` to true."""
    flags = [variable for variable in t.collect_variables([condition]) if variable.width == 1]
    return {flag for flag in flags if t.substitute_terms([condition], {flag: TRUE})[0] is TRUE}


def _list_inputs(state: State, undef_variables: Collection[Term]) -> tuple[Hashable, ...]:
    inputs: list[Hashable] = []
    for variable in undef_variables:
        input = state.nondeterminism.origins[variable].input
        inputs += input.operand_inputs if isinstance(input, PerUseChoice) else [input]
    return tuple(dict.fromkeys(input for input in inputs if input is not None))


def find_operand_undef(
    state: State, operands: Sequence[tuple[FloatFormat | None, Lane]], undef_variables: Collection[Term]
) -> OperandUndef | None:
    """Returns None if `operands` depend on none of `undef_variables`."""
    roots = [lane.bits for _, lane in operands]
    variables = undef_variables and [v for v in t.collect_variables(roots) if v in undef_variables]
    if not variables:
        return None
    origins = state.nondeterminism.origins
    selectors = [v for v in variables if v.width == 1 and not isinstance(origins[v].input, PerUseChoice)]
    is_read = is_proved = may_be_nan = differs = FALSE
    for format, lane in operands:
        first, second = _evaluate_at_extremes(lane.bits, variables)
        if first is second is lane.bits:
            continue
        differs |= d.ne(first, lane.bits)
        key = (get_magnitude(first), get_magnitude(second)) if format else ()
        is_lane_read = _build_read_condition(lane.bits, variables)
        is_read |= is_lane_read
        if (condition := state.undef_nan_conditions.get(key)) is not None:
            is_proved, may_be_nan = is_proved | condition, may_be_nan | condition
            if _list_sufficient_flags(is_lane_read) <= _list_sufficient_flags(condition):
                continue  # A comparison of the arithmetic would seldom add to `condition`.
        elif format:
            may_be_nan |= d.ne(first, second) & is_nan(format, second)
        is_proved |= d.ne(first, second)
        if selectors and len(selectors) < len(variables):  # Each arm of a `select` may be undef too.
            for value in (0, 1):
                (arm,) = t.substitute_terms([lane.bits], dict.fromkeys(selectors, t.const(value, 1)))
                is_proved |= d.ne(*_evaluate_at_extremes(arm, variables))
    inputs = _list_inputs(state, variables)
    if state.environment.is_target:
        return OperandUndef(is_read, is_read & ~is_proved, may_be_nan, inputs)
    return OperandUndef(is_proved, is_read & ~is_proved & differs, may_be_nan, inputs)


def record_undef_nan(state: State, result: Lane, undef_variables: Collection[Term], may_be_nan: Term) -> None:
    """`result` propagates NaNs, so it is undef under `may_be_nan`, a condition without its arithmetic."""
    if may_be_nan is not FALSE and (
        variables := [v for v in t.collect_variables([result.bits]) if v in undef_variables]
    ):
        key = tuple(map(get_magnitude, _evaluate_at_extremes(result.bits, variables)))
        state.undef_nan_conditions[key] = may_be_nan
