"""Infers which inputs a rule must freeze to be correct when they are undef.

The main proof gives each input one value, or poison. An undef input may have a different value at each use.
If the target uses the input once, the source can choose that value at all its uses, and the main proof
applies. Freezing the input leaves one use in the target, and if the input is poison it only refines the
target. An input with more uses stays unfrozen only if an additional proof shows that this is correct.
"""

from collections import Counter
from itertools import product
from math import prod

from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Operand,
    Rule,
    collect_dependencies,
    iterate_conjuncts,
)
from verifier.ops.functions import NOT_UNDEF_QUERIES
from verifier.ops.op import StateValue
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.support.diagnostics import Unsupported
from verifier.symexec.refinement import build_refinement_obligations, create_symbolic_input
from verifier.terms.derived import build_conjunction, build_disjunction
from verifier.terms.term import Term, substitute_terms
from verifier.verification.rules.execution import FREEZE, RuleExecutor

_MAX_INSTANCES = 16
#: Two different operands of these may give two different results.
_INJECTIVE_OP_NAMES = ("fneg", "fpext", "bitcast")


def _count_use_paths(operand: Operand, path_counts: dict[Instruction, Counter[Input]]) -> Counter[Input]:
    """Count the def-use paths from each input to `operand` that do not pass through a freeze."""
    if isinstance(operand, InstructionResult) and operand.instruction.op is not FREEZE:
        instruction = operand.instruction
        if instruction not in path_counts:
            path_counts[instruction] = sum(
                (_count_use_paths(inner_operand, path_counts) for inner_operand in instruction.operands),
                Counter(),
            )
        return path_counts[instruction]
    return Counter([operand] if isinstance(operand, Input) else [])


def _has_injective_operand(instruction: Instruction, rule_input: Input) -> bool:
    """Return whether an operand of `instruction` differs between its uses whenever `rule_input` does."""
    return any(
        operand.instruction.op.name in _INJECTIVE_OP_NAMES
        and _has_injective_operand(operand.instruction, rule_input)
        if isinstance(operand, InstructionResult)
        else operand is rule_input
        for operand in instruction.operands
    )


def find_multi_use_inputs(rule: Rule, shared_instructions: frozenset[Instruction]) -> list[Input]:
    """Return the inputs for which the main proof alone does not cover undef."""
    path_counts: dict[Instruction, Counter[Input]] = {}
    freezes = [
        instruction
        for instruction in collect_dependencies(replacement.target_value for replacement in rule.replacements)
        if instruction.op is FREEZE and instruction not in shared_instructions
    ]
    frozen_path_counts = sum(
        (_count_use_paths(freeze.operands[0], path_counts) for freeze in freezes), Counter[Input]()
    )
    choosing_instructions = [
        instruction
        for instruction in rule.source
        if instruction.op.is_nondeterministic and instruction not in shared_instructions
    ]

    def get_weight(rule_input: Input) -> int:
        """A freeze in the source is fixed before any use, so it cannot match a value that the target chooses per use.

        So is a NaN or a zero sign, unless an undef `rule_input` makes an operand of its instruction undef.
        """
        return 1 + any(
            not instruction.op.is_float or not _has_injective_operand(instruction, rule_input)
            for instruction in choosing_instructions
        )

    direct_path_counts = [
        _count_use_paths(replacement.target_value, path_counts) for replacement in rule.replacements
    ]
    defined_values = {
        conjunct.arguments[0]
        for conjunct in iterate_conjuncts(rule.precondition)
        if isinstance(conjunct, Call) and conjunct.function.name in NOT_UNDEF_QUERIES
    }
    return [
        rule_input
        for rule_input in rule.inputs
        if rule_input not in defined_values
        and any(
            frozen_path_counts[rule_input] + get_weight(rule_input) * paths[rule_input] > 1
            for paths in direct_path_counts
        )
    ]


def infer_frozen_inputs(
    rule: Rule, precondition: PreconditionEncoding, portfolio: PortfolioSolver, candidates: list[Input]
) -> tuple[list[Input], Unsat]:
    """Return the `candidates` that must be frozen, and the proof that the others need not be."""
    unfrozen_inputs: list[Input] = []
    proof = Unsat()
    if not any(instruction.op.is_nondeterministic for instruction in rule.source + rule.target):
        for candidate in candidates:
            violations = _build_undef_violations(rule, precondition, [*unfrozen_inputs, candidate])
            outcome = portfolio.check_formulas(violations, is_quick_check=True) if violations else None
            if isinstance(outcome, Unsat):
                unfrozen_inputs.append(candidate)
                proof = outcome
    return [rule_input for rule_input in candidates if rule_input not in unfrozen_inputs], proof


def _build_undef_violations(
    rule: Rule, precondition: PreconditionEncoding, undef_inputs: list[Input]
) -> list[Term] | None:
    """Return one violation for each replacement, or None if unsupported or over `_MAX_INSTANCES`.

    Each use of one of `undef_inputs` in the target has its own value. The source chooses among those
    values.
    """
    use_values: dict[tuple[Input, bool], list[StateValue]] = {}

    def read_input(rule_input: Input, is_source: bool) -> StateValue:
        if rule_input not in undef_inputs:
            return create_symbolic_input(rule_input.name, rule_input.width)
        uses = use_values.setdefault((rule_input, is_source), [])
        uses.append(
            create_symbolic_input(
                f"{rule_input.name} {'source' if is_source else 'target'} use {len(uses)}", rule_input.width
            )
        )
        return uses[-1]

    execution = RuleExecutor(rule, precondition, read_input, frozenset(undef_inputs))
    assumptions = RuleExecutor(rule, precondition).build_assumptions()
    violations = []
    for replacement in rule.replacements:
        use_values.clear()
        try:
            source_value = execution.evaluate_use(replacement.source_value, execution.source)
            target_value = execution.evaluate_use(replacement.target_value, execution.target)
        except Unsupported:
            return None
        target_uses = {
            rule_input: use_values.get((rule_input, False))
            or [create_symbolic_input(rule_input.name, rule_input.width)]
            for rule_input in undef_inputs
        }
        uses = [
            (use, target_uses[rule_input])
            for rule_input in undef_inputs
            for use in use_values.get((rule_input, True), [])
        ]
        if (
            execution.source.undef_variables
            or prod(len(alternatives) for _, alternatives in uses) > _MAX_INSTANCES
        ):
            return None
        violation = build_disjunction(
            obligation.violation
            for obligation in build_refinement_obligations(
                replacement.name, precondition.firing_condition, source_value, target_value
            )
        )
        # An analysis result holds for every value that an input may take.
        instantiated_assumptions = _instantiate_uses(
            assumptions,
            [
                (create_symbolic_input(rule_input.name, rule_input.width), target_uses[rule_input])
                for rule_input in undef_inputs
            ],
        )
        violations.append(instantiated_assumptions & _instantiate_uses(violation, uses))
    return violations


def _instantiate_uses(formula: Term, uses: list[tuple[StateValue, list[StateValue]]]) -> Term:
    """Return the conjunction of `formula` over every substitution of each use by one of its alternatives."""
    return build_conjunction(
        substitute_terms(
            [formula],
            {
                a: b
                for (use, _), choice in zip(uses, choices, strict=True)
                for a, b in zip(use, choice, strict=True)
            },
        )[0]
        for choices in product(*[alternatives for _, alternatives in uses])
    )
