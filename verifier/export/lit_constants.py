"""Chooses typical constants for a lit test. With 0, 1, -1 or a signed limit, another fold would often fire first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations, cycle

from verifier.dsl.rule import Call, Literal, Operand, Rule, SymbolicConstant
from verifier.ir.function import Function
from verifier.ops.functions import FUNCTIONS
from verifier.rewrite.rewriter import Rewriter
from verifier.smt.solver import Solver
from verifier.termination.firing import (
    FiringExample,
    create_comparison,
    find_first_match,
    generate_candidates,
    restrict_rule,
    try_rewrite,
)

_SHIFTS = ("shl", "lshr", "ashr", "fshl", "fshr", "ushl.sat", "sshl.sat")
_SHIFT_AMOUNTS = (3, 2, 5, 4)
_MASKS = (15, 60, 7, 12)
_NUMBERS = (5, 42, 3, 11)
#: For a constant that cannot have its preferred value, in order of preference.
_ALTERNATIVES = (
    (8, 3, 5, 7, 15, 42),
    (2, 4, 6, 9, 10, 12, 16, 20, 24, 31, 32, 40, 48, 63, -4, -5, -8, -16, -42),
)


def select_typical_example(
    example: FiringExample,
    rewriter: Rewriter,
    widths: Sequence[int],
    solver: Solver,
    is_accepted: Callable[[Function], bool] = lambda _: True,
    *,
    must_fire: bool = True,
) -> FiringExample | None:
    """An example that `rewriter` matches, at the first of `widths` that has one, with the most typical constants.

    The preferences are soft constraints: each is kept if an example satisfies it and those kept before.
    """

    def find_example(width: int, conditions: Sequence[Operand]) -> FiringExample | None:
        rule = restrict_rule(example.proved_rule, conditions)
        for _, build_function in generate_candidates(rule, example.stage, [example.target], [width], solver):
            if (
                is_accepted(function := build_function())
                and find_first_match(rewriter, function)
                and (not must_fire or try_rewrite(rewriter, function))
            ):
                return replace(example, build_function=build_function)
        return None

    preferences = list(_generate_preferences(example.proved_rule.rule))
    for width in widths:
        if best_example := find_example(width, []):
            if preferences and (ideal := find_example(width, [choices[0] for choices in preferences])):
                return ideal
            conditions: list[Operand] = []
            for choices in preferences:
                for condition in choices:
                    if better_example := find_example(width, [*conditions, condition]):
                        best_example = better_example
                        conditions.append(condition)
                        break
            return best_example
    return None


def _generate_preferences(rule: Rule) -> Iterator[Sequence[Operand]]:
    """Each preference, most important first, as alternative conditions, best first."""
    constants = [
        constant for constant in rule.symbolic_constants if not constant.format and constant.width != 1
    ]
    operands = [operand for instruction in rule.source + rule.target for operand in instruction.operands]
    expressions = [operand for operand in operands if isinstance(operand, Call) and not operand.format]
    constant_operands: list[Operand] = [*constants, *expressions]
    for operand in constant_operands:
        if operand.width != 1:
            yield [
                _create_is_not_degenerate(operand),
                create_comparison(operand, "!=", Literal(operand.type, 0)),
            ]
    for first, second in combinations(constants, 2):
        if first.width == second.width:
            yield [create_comparison(first, "!=", second)]
    values_by_role = {values: cycle(values) for values in (_SHIFT_AMOUNTS, _MASKS, _NUMBERS)}
    for constant in constants:
        preferred_value = next(values_by_role[_get_typical_values(rule, constant)])
        yield [_create_is_one_of(constant, values) for values in ([preferred_value], *_ALTERNATIVES)]


def _get_typical_values(rule: Rule, constant: SymbolicConstant) -> tuple[int, int, int, int]:
    users = [instruction for instruction in rule.source if constant in instruction.operands]
    if any(user.op.name in _SHIFTS and user.operands[-1] is constant for user in users):
        return _SHIFT_AMOUNTS
    return _MASKS if any(user.op.name == "and" for user in users) else _NUMBERS


def _join_conditions(operator: str, conditions: Sequence[Call]) -> Call:
    return reduce(lambda a, b: Call(a.type, FUNCTIONS[operator], (a, b)), conditions)


def _create_is_one_of(operand: Operand, values: Sequence[int]) -> Call:
    return _join_conditions(
        "||", [create_comparison(operand, "==", Literal(operand.type, value)) for value in values]
    )


def _create_is_not_degenerate(operand: Operand) -> Call:
    is_small = _create_is_one_of(operand, (-1, 0, 1))
    limit_tests = [
        Call(is_small.type, FUNCTIONS[name], (operand,)) for name in ("isMinSignedValue", "isMaxSignedValue")
    ]
    return Call(is_small.type, FUNCTIONS["!"], (_join_conditions("||", [is_small, *limit_tests]),))
