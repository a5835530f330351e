"""Encodes the firing condition of a rule, and the constants that it computes, as terms.

The prover, the exporter and the rewriter all use this encoding.
"""

from dataclasses import dataclass

from verifier.dsl.rule import (
    Call,
    Input,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    iterate_conjuncts,
    iterate_registers,
)
from verifier.ops.functions import FUNCTIONS, TYPE_QUERIES, BuiltinFunction, FunctionKind, PartialResult
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.term import TRUE, Term
from verifier.terms.widths import Width


def get_value_variable(value: Input | SymbolicConstant | InstructionResult) -> Term:
    """The term variable that represents the matched `value`."""
    return t.var(value.name, value.width)


@dataclass(frozen=True, eq=False)
class AnalysisQuery:
    """A query from a precondition to a compiler analysis about `operands`, which are source values.

    The compiler supplies `result_variable`. A predicate may return 1 only if `condition` holds, and an
    estimate may return any value that satisfies `condition`. Neither is constrained if an operand is poison.
    `condition` is over `get_value_variable(operand)`, the symbolic constants and the results of earlier
    queries. For a SITE query it is `TRUE`.
    """

    result_variable: Term
    function: BuiltinFunction
    operands: tuple[Input | SymbolicConstant | InstructionResult, ...]
    keyword_arguments: tuple[str, ...]
    condition: Term

    @property
    def assumption(self) -> Term:
        """The formula that a proof may assume about `result_variable`."""
        return (
            ~self.result_variable | self.condition
            if self.function.kind is FunctionKind.PREDICATE
            else self.condition
        )


class PreconditionEncoding:
    """The rule fires if all `conditions` are true. Each is paired with the expression that it encodes."""

    def __init__(self, rule: Rule) -> None:
        self._typings = rule.typings
        self._encoded_calls: dict[Operand, PartialResult] = {}
        self._queries_by_key: dict[object, AnalysisQuery] = {}
        self.conditions: list[tuple[Operand, Term]] = []
        for conjunct in iterate_conjuncts(rule.precondition):
            value = self._encode_operand(conjunct)
            self.conditions.append((conjunct, value.is_defined & value.bits))
        operands = [operand for instruction in rule.source + rule.target for operand in instruction.operands]
        for operand in [
            *operands,
            rule.root,
            *[replacement.target_value for replacement in rule.replacements],
        ]:
            if (
                isinstance(operand, Call)
                and (is_defined := self._encode_operand(operand).is_defined) is not TRUE
            ):
                self.conditions.append((operand, is_defined))
        for instruction in rule.source if rule.has_floats else ():
            if instruction.op.name == "is.fpclass":  # Valid IR has no other mask.
                mask = instruction.operands[1]
                self.conditions.append((mask, t.ult(self._encode_operand(mask).bits, 1024)))
        self.firing_condition = build_conjunction(condition for _, condition in self.conditions)
        self.queries = list(self._queries_by_key.values())

    def encode_constant(self, operand: SymbolicConstant | Literal | Call) -> Term:
        """The value of the constant `operand`. It is defined whenever the rule fires."""
        return self._encode_operand(operand).bits

    def encode_definedness(self, operand: Operand) -> Term:
        """The condition under which the expression `operand` is defined."""
        return self._encode_operand(operand).is_defined

    def _encode_operand(self, operand: Operand) -> PartialResult:
        if isinstance(operand, Literal):
            return PartialResult(t.const(operand.value, operand.width))
        if isinstance(operand, Input | SymbolicConstant | InstructionResult):
            return PartialResult(get_value_variable(operand))
        assert isinstance(operand, Call)
        if operand not in self._encoded_calls:
            self._encoded_calls[operand] = self._encode_call(operand)
        return self._encoded_calls[operand]

    def _encode_call(self, call: Call) -> PartialResult:
        function = call.function
        if function.kind is FunctionKind.CONTEXT_QUERY:
            return PartialResult(self._encode_site_query(call))
        arguments = [self._encode_operand(argument) for argument in call.arguments]
        if function.kind is FunctionKind.LOGIC:
            return _encode_logical_operator(function.name, *arguments)
        assert function.semantics
        bits = [argument.bits for argument in arguments]
        result = (
            function.semantics(*bits, call.width)
            if function.kind is FunctionKind.CAST
            else function.semantics(*bits)
        )
        value, is_defined = PartialResult(result) if isinstance(result, Term) else result
        if function.name == "?:":
            selector, true_value, false_value = arguments
            is_defined = selector.is_defined & t.ite(
                selector.bits, true_value.is_defined, false_value.is_defined
            )
        elif function.name not in TYPE_QUERIES:
            is_defined = build_conjunction([*[argument.is_defined for argument in arguments], is_defined])
        query_operands = tuple(
            dict.fromkeys(register for argument in call.arguments for register in iterate_registers(argument))
        )
        if query_operands and function.kind is FunctionKind.PREDICATE:
            condition = is_defined & value
            constants = [
                self._encode_operand(argument)
                for argument in call.arguments
                if not any(iterate_registers(argument))
            ]
            result_variable = self._intern_query(
                condition,
                AnalysisQuery(self._create_result_variable(1), function, query_operands, (), condition),
            )
            return PartialResult(
                result_variable, build_conjunction(constant.is_defined for constant in constants)
            )
        if query_operands and function.result_constraint:
            result_variable = self._create_result_variable(value.width)
            query = AnalysisQuery(
                result_variable,
                function,
                query_operands,
                (),
                function.result_constraint(result_variable, *bits),
            )
            value = self._intern_query((function, query_operands), query)
        if function.kind is FunctionKind.COUNT or function.kind is FunctionKind.ESTIMATE:
            value, is_representable = self._convert_count(value, call.width)
            is_defined &= is_representable
        return PartialResult(value, is_defined)

    def _convert_count(self, count: Term, width: Width) -> PartialResult:
        """Converts `count` to `width`. The result is defined if `count` is representable at `width`."""
        if count.width == width or self._typings.is_known_narrower(count.width, width):
            return PartialResult(t.zext(count, width))
        if self._typings.is_known_narrower(width, count.width):
            truncated = t.trunc(count, width)
            return PartialResult(truncated, t.eq(t.zext(truncated, count.width), count))
        resized = t.zext_or_trunc(count, width)
        return PartialResult(resized, t.eq(t.zext_or_trunc(resized, count.width), count))

    def _encode_site_query(self, call: Call) -> Term:
        function = FUNCTIONS["divergent"] if call.function.name == "uniform" else call.function
        query_operands = tuple(
            argument
            for argument in call.arguments
            if isinstance(argument, Input | SymbolicConstant | InstructionResult)
        )
        query = AnalysisQuery(
            self._create_result_variable(1), function, query_operands, call.keyword_arguments, TRUE
        )
        result_variable = self._intern_query((function, query_operands, call.keyword_arguments), query)
        return result_variable if function is call.function else ~result_variable

    def _create_result_variable(self, width: Width) -> Term:
        return t.var(f"answer {len(self._queries_by_key)}", width)

    def _intern_query(self, key: object, query: AnalysisQuery) -> Term:
        """Returns the result variable for `key`, so that identical queries have the same result."""
        return self._queries_by_key.setdefault(key, query).result_variable


def _encode_logical_operator(
    operator: str, a: PartialResult, b: PartialResult | None = None
) -> PartialResult:
    if b is None:
        return PartialResult(~a.bits, a.is_defined)
    if operator == "&&":
        return PartialResult(a.bits & b.bits, a.is_defined & (~a.bits | b.is_defined))
    return PartialResult(a.bits | b.bits, a.is_defined & (a.bits | b.is_defined))
