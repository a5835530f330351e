"""Combines a parsed rule with the scope of its proof."""

from dataclasses import replace

from verifier.dsl.rule import Call, Rule
from verifier.dsl.type_inference import TypeVariable
from verifier.ops.functions import FUNCTIONS
from verifier.verification.proved_rule import ProofScope, ProvedRule


def certify_rule(rule: Rule, scope: ProofScope) -> ProvedRule:
    """Return `rule` with `scope`. The precondition gains each `hasOneUse` that the proof assumes."""
    boolean_type = TypeVariable(1)
    boolean_type.solved_width = 1
    precondition = rule.precondition
    for result in (result for instruction in rule.source for result in instruction.results):
        if result.name in scope.exclusive:
            has_one_use = Call(boolean_type, FUNCTIONS["hasOneUse"], (result,))
            precondition = (
                has_one_use
                if precondition is None
                else Call(boolean_type, FUNCTIONS["&&"], (precondition, has_one_use))
            )
    return ProvedRule(
        rule if precondition is rule.precondition else replace(rule, precondition=precondition), scope
    )
