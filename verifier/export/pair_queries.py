"""Decides how a generalised pair represents the result of each analysis query."""

from verifier.dsl.precondition_encoding import AnalysisQuery, PreconditionEncoding
from verifier.dsl.rule import (
    Call,
    Operand,
    Rule,
    iterate_conjuncts,
    iterate_registers,
)
from verifier.ops.functions import FunctionKind
from verifier.terms import term as t


def list_constant_expressions(rule: Rule) -> list[Call]:
    operands = [operand for instruction in rule.source + rule.target for operand in instruction.operands]
    operands += [rule.root, *[replacement.target_value for replacement in rule.replacements]]
    return [operand for operand in operands if isinstance(operand, Call)]


class QueryTable:
    """The analysis queries of a rule, with their polarities.

    If the rule fires on more inputs when a query is true, the query takes its strongest valid result: the
    predicate itself. If it fires on more when the query is false, it is false. Any other result is an argument.
    """

    def __init__(self, rule: Rule) -> None:
        self.encoding = encoding = PreconditionEncoding(rule)
        self._queries = {query.result_variable: query for query in encoding.queries}
        self._polarities: dict[AnalysisQuery, set[bool]] = {query: set() for query in encoding.queries}
        self.asserted: set[AnalysisQuery | None] = set()  # the top-level conjuncts
        for conjunct in iterate_conjuncts(rule.precondition):
            self.asserted.add(self.find_query(conjunct))
            # A query that short-circuits an undefined operand may enable the rule by either result.
            guards = t.collect_variables([encoding.encode_definedness(conjunct)])
            for variable in self._queries.keys() & guards:
                self._polarities[self._queries[variable]] |= {False, True}
            self._record_polarities(conjunct, {True})
        for expression in list_constant_expressions(rule):
            self._record_polarities(expression, {False, True})

    def find_query(self, operand: Operand) -> AnalysisQuery | None:
        if not isinstance(operand, Call):
            return None
        if operand.function.kind is FunctionKind.ESTIMATE:
            key = operand.function, tuple(dict.fromkeys(iterate_registers(operand.arguments[0])))
            return next(
                (query for query in self.encoding.queries if (query.function, query.operands) == key), None
            )
        if operand.function.kind not in (FunctionKind.PREDICATE, FunctionKind.CONTEXT_QUERY):
            return None
        bits = self.encoding.encode_constant(operand)
        if operand.function.kind is FunctionKind.CONTEXT_QUERY:
            return self._queries[~bits if operand.function.name == "uniform" else bits]
        has_registers = any(any(iterate_registers(argument)) for argument in operand.arguments)
        return self._queries[bits] if has_registers else None

    def _record_polarities(self, operand: Operand, polarities: set[bool]) -> None:
        if not isinstance(operand, Call):
            return
        function = operand.function
        if function.name in ("!", "uniform"):
            polarities = {not polarity for polarity in polarities}
        if query := self.find_query(operand):
            self._polarities[query] |= polarities
        for argument in operand.arguments:
            self._record_polarities(
                argument, polarities if function.kind is FunctionKind.LOGIC else {False, True}
            )

    def get_polarity(self, query: AnalysisQuery) -> bool | None:
        """The result that the rule prefers, or None if the result must be an argument."""
        polarities = self._polarities[query]
        return None if len(polarities) > 1 else True in polarities
