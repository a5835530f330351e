"""Checks that a general rule rewrites the source of an example to its target."""

from verifier.dsl.precondition_encoding import PreconditionEncoding, get_value_variable
from verifier.dsl.rule import (
    Call,
    Input,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    Undefined,
)
from verifier.inference.generalization.template import get_width
from verifier.terms.evaluate import evaluate_terms
from verifier.terms.term import Term
from verifier.terms.widths import WidthVar
from verifier.verification.proved_rule import ProofScope


class _Matcher:
    """`constant_operands` pairs each constant of the rule with its value in the example."""

    def __init__(self) -> None:
        self.typing: dict[WidthVar, int] = {}
        self.constant_operands: list[tuple[SymbolicConstant | Literal | Call, int]] = []
        self._inputs: dict[Input, Operand] = {}
        self._matched: set[tuple[Operand, Operand, bool]] = set()

    def match_operand(self, general: Operand, concrete: Operand, is_source: bool) -> bool:
        """The rule may have fewer flags than the example, and its target may freeze an input."""
        if (general, concrete, is_source) in self._matched:
            return True
        self._matched.add((general, concrete, is_source))
        width = get_width(concrete)
        if (
            general.width if isinstance(general.width, int) else self.typing.setdefault(general.width, width)
        ) != width:
            return False
        match general, concrete:
            case Input(), Input():
                return self._inputs.setdefault(general, concrete) is concrete
            case SymbolicConstant() | Literal() | Call(), Literal():
                self.constant_operands.append((general, concrete.value))
                return True
            case Undefined(), Undefined():
                return general.kind is concrete.kind
            case InstructionResult(), Input() if not is_source and general.instruction.op.name == "freeze":
                return self.match_operand(general.instruction.operands[0], concrete, is_source)
            case InstructionResult(), InstructionResult():
                pattern, instruction = general.instruction, concrete.instruction
                return (
                    (pattern.op, general.index) == (instruction.op, concrete.index)
                    and not pattern.flags & ~instruction.flags
                    and all(
                        self.match_operand(*operands, is_source)
                        for operands in zip(pattern.operands, instruction.operands, strict=True)
                    )
                )
        return False


def covers_example(rule: Rule, scope: ProofScope, example: Rule) -> bool:
    """Return whether `example` is an instance of `rule` within `scope`. Analysis queries are taken to succeed."""
    matcher, general, concrete = _Matcher(), rule.replacements[-1], example.replacements[-1]
    if not (
        matcher.match_operand(general.source_value, concrete.source_value, is_source=True)
        and matcher.match_operand(general.target_value, concrete.target_value, is_source=False)
        and matcher.typing.keys() >= set(rule.typings.variables)
        and scope.includes_typing(rule.typings, matcher.typing)
    ):
        return False
    encoding = PreconditionEncoding(rule)
    values: dict[Term, int] = {query.result_variable: 1 for query in encoding.queries}
    values |= {
        get_value_variable(operand): value
        for operand, value in matcher.constant_operands
        if isinstance(operand, SymbolicConstant)
    }
    terms = [encoding.encode_constant(operand) for operand, _ in matcher.constant_operands]
    actual = evaluate_terms(
        [encoding.firing_condition, *terms], values, rule.typings.complete_typing(matcher.typing)
    )
    return actual == [1, *[value for _, value in matcher.constant_operands]]
