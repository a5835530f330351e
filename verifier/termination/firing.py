"""Finds a function on which a rule fires. The solver only generates candidates; the rewriter checks each one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import chain, cycle, islice
from random import Random

from verifier.dsl.precondition_encoding import PreconditionEncoding, get_value_variable
from verifier.dsl.rule import (
    Call,
    Literal,
    Operand,
    SymbolicConstant,
    Undefined,
    UndefKind,
    iterate_conjuncts,
)
from verifier.dsl.type_inference import TypeVariable
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.values import Value
from verifier.ops.functions import FUNCTIONS
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import NonTerminationError, Rewriter, RuleMatch
from verifier.rewrite.target_info import TargetInfo
from verifier.smt.outcome import Model
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.targets import get_opcode_registry, list_targets
from verifier.termination.chain import RewriteChain, create_rewrite_steps
from verifier.termination.witness import generate_witnesses
from verifier.verification.proved_rule import ProvedRule
from verifier.verification.result import DEFAULT_WIDTHS
from verifier.verification.rules.execution import RuleExecutor

_PREFERRED_WIDTHS = (8, 32, 64, 16, 1, 128, 2, 4, 24, 48, 96)
_RANDOM_CANDIDATE_COUNT = 300
_NOT_FOUND = "no function was found on which the rule fires"

#: Builds a new copy of the same function on each call, because rewriting mutates it.
type FunctionFactory = Callable[[], Function]


@dataclass(frozen=True)
class FiringExample:
    """`proved_rule`, run alone, fires on the result of `build_function`. `widths` are in order of preference."""

    proved_rule: ProvedRule
    stage: str
    target: TargetInfo
    build_function: FunctionFactory
    widths: Sequence[int]


def find_firing_example(
    proved_rule: ProvedRule, solver: Solver, width: int | None = None
) -> FiringExample | str:
    """An example, preferably at `width` and on the generic target, or the reason why none was found."""
    widths = tuple(dict.fromkeys([*filter(None, [width]), *_PREFERRED_WIDTHS]))
    outcome: FiringExample | str = _NOT_FOUND
    for instance in sorted(proved_rule.list_instances(), key=partial(_measure_distance, width or 32)):
        if isinstance(outcome := _find_instance_example(instance, solver, widths), FiringExample):
            break
    return outcome


def _measure_distance(width: int, instance: ProvedRule) -> int:
    """How far the concrete widths in the source of `instance` are from `width`."""
    values = [value for item in instance.rule.source for value in (*item.operands, *item.results)]
    return sum(abs(value.width - width) for value in values if isinstance(value.width, int))


def _find_instance_example(
    proved_rule: ProvedRule, solver: Solver, widths: Sequence[int]
) -> FiringExample | str:
    reason = _NOT_FOUND
    for stage in proved_rule.rule.stages:
        get_rewriter = cache(partial(create_single_rule_rewriter, proved_rule, stage))
        candidates = chain(
            generate_candidates(proved_rule, stage, list_targets(), widths, solver),
            _generate_random_candidates(proved_rule, stage, widths, solver),
        )
        for target, build_function in candidates:
            if find_first_match(get_rewriter(target), build_function()):
                if try_rewrite(get_rewriter(target), build_function()):
                    return FiringExample(proved_rule, stage, target, build_function, widths)
                reason = (
                    "the rule matches but does not fire: folding comes first, or the rewrite changes nothing"
                )
    return reason


def generate_candidates(
    proved_rule: ProvedRule, stage: str, targets: Sequence[TargetInfo], widths: Sequence[int], solver: Solver
) -> Iterator[tuple[TargetInfo, FunctionFactory]]:
    """Functions that `proved_rule` may match.

    Those with shift amounts in range come first, because a test that computes poison checks little.
    """
    rule = proved_rule.rule
    shift_amounts = [
        instruction.operands[1]
        for instruction in rule.source
        if instruction.op.name in ("shl", "lshr", "ashr")
    ]
    range_checks = [
        create_comparison(amount, "u<", Call(amount.type, FUNCTIONS["width"], (amount,)))
        for amount in shift_amounts
        if isinstance(amount, SymbolicConstant)
    ]
    restricted_rule = restrict_rule(proved_rule, range_checks)
    for variant in [restricted_rule] * bool(range_checks) + [proved_rule]:
        for step in create_rewrite_steps(variant):
            for witness in generate_witnesses(
                RewriteChain.create_initial_chain(step), stage, targets, solver, widths=widths
            ):
                yield witness.target, witness.build_function


def _generate_random_candidates(
    proved_rule: ProvedRule, stage: str, widths: Sequence[int], solver: Solver
) -> Iterator[tuple[TargetInfo, FunctionFactory]]:
    """The source pattern with random known bits, for preconditions on which `generate_candidates` fails.

    The constants are first unconstrained, and then those of a model that shows the rule is not vacuous.
    """
    rule = proved_rule.rule

    def generate_masked_candidates(
        preconditions: Sequence[Operand], widths: Sequence[int]
    ) -> Iterator[tuple[TargetInfo, FunctionFactory]]:
        candidates = generate_candidates(
            replace_precondition(proved_rule, preconditions), stage, [TargetInfo()], widths, solver
        )
        for _, build_function in islice(candidates, 1):
            for seed, target in zip(range(_RANDOM_CANDIDATE_COUNT), cycle(list_targets())):
                yield target, partial(_build_with_masked_arguments, build_function, seed)

    yield from generate_masked_candidates([], widths)
    assumptions = RuleExecutor(rule, PreconditionEncoding(rule)).build_assumptions(allow_poison=False)
    model = PortfolioSolver(rule.typings, DEFAULT_WIDTHS, solver).find_witness(assumptions)
    if isinstance(model, Model):
        equalities = [
            create_comparison(
                symbol, "==", Literal(symbol.type, model.evaluate_terms(get_value_variable(symbol))[0])
            )
            for symbol in rule.symbolic_constants
        ]
        min_width = min(
            [model.typing[width_variable] for width_variable in rule.typings.variables], default=1
        )
        yield from generate_masked_candidates(equalities, [min_width])


def create_comparison(left: Operand, operator: str, right: Operand) -> Call:
    boolean_type = TypeVariable(1)
    boolean_type.solved_width = 1
    return Call(boolean_type, FUNCTIONS[operator], (left, right))


def _build_with_masked_arguments(build_function: FunctionFactory, seed: int) -> Function:
    """Builds the function, and gives each argument known bits by a random `and` and `or`."""
    function, random = build_function(), Random(seed)
    for argument in [argument for argument in function.arguments if argument.width > 0]:
        width, insertion_point, users = argument.width, function.list_instructions()[0], list(argument.users)
        value: Value = argument
        for opcode in random.sample(["and", "or"], random.randrange(3)):
            low_mask = (1 << random.randrange(width + 1)) - 1
            mask = function.get_constant(width, random.choice([low_mask, low_mask ^ (1 << width) - 1]))
            value = IRBuilder(function, insertion_point).create_op(opcode, width, value, mask)
        for user in users:
            function.set_operands(
                user, tuple(value if operand is argument else operand for operand in user.operands)
            )
    return function


def _create_conjunction(conditions: Sequence[Operand]) -> Operand | None:
    return reduce(lambda a, b: Call(a.type, FUNCTIONS["&&"], (a, b)), conditions) if conditions else None


def restrict_rule(proved_rule: ProvedRule, conditions: Sequence[Operand]) -> ProvedRule:
    """`proved_rule` with `conditions` appended to its precondition."""
    rule = proved_rule.rule
    precondition = _create_conjunction([*iterate_conjuncts(rule.precondition), *conditions])
    return replace(proved_rule, rule=replace(rule, precondition=precondition))


def replace_precondition(proved_rule: ProvedRule, preconditions: Sequence[Operand]) -> ProvedRule:
    """The source of `proved_rule` under `preconditions`. The result is not proved: match it, but never fire it.

    The target is dropped, because its constant expressions may be undefined under `preconditions`.
    """
    rule = proved_rule.rule
    replacements = tuple(
        replace(replacement, target_value=Undefined(replacement.source_value.type, UndefKind.POISON))
        for replacement in rule.replacements
    )
    precondition = _create_conjunction(preconditions)
    return replace(
        proved_rule, rule=replace(rule, precondition=precondition, target=(), replacements=replacements)
    )


def create_single_rule_rewriter(proved_rule: ProvedRule, stage: str, target: TargetInfo) -> Rewriter:
    return Rewriter(
        RuleLibrary.from_rules([proved_rule], get_opcode_registry()), stage, target, has_floats=True
    )


def find_first_match(rewriter: Rewriter, function: Function) -> RuleMatch | None:
    """The first match in `function`, searching from its last instruction."""
    session = rewriter.create_session(function)
    instructions = reversed(function.list_instructions())
    return next((match for instruction in instructions for match in session.find_matches(instruction)), None)


def try_rewrite(rewriter: Rewriter, function: Function) -> bool:
    """Rewrites `function` in place, and returns whether any rule fired."""
    with suppress(NonTerminationError):
        return rewriter.rewrite_function(function) > 0
    return True
