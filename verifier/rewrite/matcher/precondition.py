"""Emits the code that checks the precondition of a matched rule, from its `PreconditionEncoding`."""

from collections.abc import Sequence

from verifier.analysis.known_bits import UNKNOWN
from verifier.analysis.predicates import KnownBitsPredicate
from verifier.dsl.precondition_encoding import AnalysisQuery, PreconditionEncoding, get_value_variable
from verifier.dsl.printer import print_operand
from verifier.dsl.rule import (
    Call,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    collect_dependencies,
)
from verifier.ops.functions import FunctionKind
from verifier.rewrite.matcher.python_emitter import MatcherEmitter, format_tuple
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import PythonEmitter
from verifier.terms.term import FALSE, TRUE, Term
lazy from verifier.analysis.float_classes import ALL_CLASSES, PREDICATE_CLASSES
lazy from verifier.ops.float_arithmetic import find_float_function
lazy from verifier.ops.float_functions import FLOAT_FUNCTIONS

#: The index of each estimate in a `KnownBits` tuple.
_KNOWN_BITS_INDICES = frozendict(computeKnownZeroBits=0, computeKnownOneBits=1, ComputeNumSignBits=2)
_SITE_QUERY_TEMPLATES = frozendict(
    {
        "hasOneUse": "{}.has_one_use()",
        "unused": "not {}.users",
        "isConstant": "{}.const is not None",
        "divergent": "session.value_tracking.is_divergent({})",
        "isGuaranteedNotToBePoison": "not session.value_tracking.may_be_poison({})",
        "isGuaranteedNotToBeUndef": "not session.value_tracking.may_be_undef({})",
        "isGuaranteedNotToBeUndefOrPoison": (
            "not (session.value_tracking.may_be_undef({0}) or session.value_tracking.may_be_poison({0}))"
        ),
    }
)


def find_required_classes(query: AnalysisQuery) -> int:
    """If `query` tests the class of one floating-point register, the classes in which it is true. Otherwise 0."""
    format, name = query.operands[0].format if query.operands else None, query.function.name
    if not format or name not in PREDICATE_CLASSES:
        return 0
    semantics = FLOAT_FUNCTIONS[name].semantics
    assert semantics
    # The argument may instead be an expression of the register, such as its negation.
    is_direct = query.condition is semantics(format, get_value_variable(query.operands[0]))
    return PREDICATE_CLASSES[name] if is_direct else 0


class PreconditionEmitter:
    """Folds the queries that `target` and `stage` determine. `may_hold` is false if that yields false."""

    def __init__(self, rule: Rule, stage: str, target: TargetInfo) -> None:
        self._encoding = encoding = PreconditionEncoding(rule)
        self._rule = rule
        self._queries = {query.result_variable: query for query in encoding.queries}
        self._static_results: dict[Term, Term] = {}
        for query in encoding.queries:
            name, keyword_arguments = query.function.name, query.keyword_arguments
            if name in ("cpu", "has", "stage"):
                is_true = (
                    target.has_feature(keyword_arguments[0])
                    if name == "has"
                    else (target.name if name == "cpu" else stage) in keyword_arguments
                )
                self._static_results[query.result_variable] = TRUE if is_true else FALSE
        self._residual_conditions = t.substitute_terms(
            [condition for _, condition in encoding.conditions], self._static_results
        )
        self.may_hold = all(condition is not FALSE for condition in self._residual_conditions)
        self._known_bits_variables: dict[Operand, str] = {}
        self.predicates: list[KnownBitsPredicate] = []
        self.float_functions: dict[tuple[str, str, str], None] = {}  # see `load_float_globals`

    def emit_checks(self, emitter: MatcherEmitter, constant_expressions: Sequence[tuple[Call, str]]) -> None:
        """Emits checks of the precondition, and that each of `constant_expressions` equals its matched constant."""
        self._emitter = emitter
        self._writer = PythonEmitter({}, emitter.width_variables)
        for symbol in self._rule.symbolic_constants:
            self._writer.names[get_value_variable(symbol)] = emitter.emit_assignment(
                f"{emitter.value_variables[symbol]}.const"
            )
        for call, name in constant_expressions:
            emitter.emit_failure_check(
                f"{name}.const != {self.emit_constant(call)}",
                f"the matched constant does not equal {print_operand(call)}",
            )
        checks = zip(
            self._residual_conditions,
            [expression for expression, _ in self._encoding.conditions],
            strict=True,
        )
        for condition, expression in sorted(checks, key=lambda pair: self._estimate_cost(pair[0])):
            if condition is not TRUE:
                expression_text = (
                    print_operand(expression) if emitter.is_explaining else ""
                )  # The text may be very long.
                emitter.emit_failure_check(
                    f"not {self._emit_term(condition)}",
                    f"`{expression_text}` is false, undefined or not known to hold",
                )

    def emit_constant(self, operand: Literal | Call) -> str:
        """A Python variable or literal that holds the bits of the constant `operand`."""
        return self._emit_term(
            t.substitute_terms([self._encoding.encode_constant(operand)], self._static_results)[0]
        )

    def _estimate_cost(self, condition: Term) -> int:
        """Terms are total, so checks may run in any order: constants, then use counts, then analyses."""
        query_functions = [
            self._queries[term_variable].function
            for term_variable in t.collect_variables([condition])
            if term_variable in self._queries
        ]
        return max(
            [
                1 if function.kind is FunctionKind.CONTEXT_QUERY and function.name != "divergent" else 2
                for function in query_functions
            ],
            default=0,
        )

    def _emit_term(self, term: Term) -> str:
        for term_variable in t.collect_variables([term]):
            if term_variable not in self._writer.names:
                self._writer.names[term_variable] = self._emitter.emit_assignment(
                    self._make_query_expression(self._queries[term_variable])
                )
        for subterm in t.list_subterms([term]) if self._rule.has_floats else ():
            if function := find_float_function(subterm):
                if function.definition:
                    raise Unsupported("a constant depends on a nondeterministic choice", self._rule.span)
                self.float_functions[function.kind, function.format.name, str(function.parameter)] = None
        name = self._writer.emit_term(term)
        self._emitter.emit_lines(*self._writer.take_lines())
        return name

    def _emit_known_bits(self, operand: Operand) -> str:
        if operand not in self._known_bits_variables:
            self._known_bits_variables[operand] = self._emitter.emit_assignment(
                self._make_known_bits_expression(operand)
            )
        return self._known_bits_variables[operand]

    def _make_known_bits_expression(self, operand: Operand) -> str:
        emitter = self._emitter
        if operand.format:
            return repr(UNKNOWN)
        value = emitter.value_variables[operand]
        known_bits = f"({value}.known_bits or session.value_tracking.compute_known_bits({value}))"
        if not isinstance(operand, InstructionResult):
            return known_bits
        matched = [
            emitter.instruction_variables[instruction] for instruction in collect_dependencies([operand])
        ]
        has_flags = " or ".join(f"{variable_name}.flags" for variable_name in matched)
        without_flags = (
            f"session.value_tracking.compute_known_bits_without_flags({value}, {format_tuple(matched)})"
        )
        return f"({without_flags} if {has_flags} else {known_bits})"

    def _make_float_query_expression(self, query: AnalysisQuery) -> str | None:
        """None for a predicate that known bits can decide. One that no analysis decides is false."""
        if classes := find_required_classes(query):
            value = self._emitter.value_variables[query.operands[0]]
            matched = format_tuple(self._emitter.instruction_variables.values())
            return f"int(not compute_float_classes({value}, {matched}) & {ALL_CLASSES & ~classes})"
        is_arithmetic = any(term.prim is P.APPLY for term in t.list_subterms([query.condition]))
        return "0" if is_arithmetic or any(operand.format for operand in query.operands) else None

    def _make_query_expression(self, query: AnalysisQuery) -> str:
        emitter, function = self._emitter, query.function
        first_operand = emitter.value_variables[query.operands[0]]
        if function.name == "legal":
            op_variable = emitter.get_op_variable(query.keyword_arguments[0])
            return f"session.target.is_legal({op_variable}.name, {emitter.format_width(query.operands[0].width)})"
        if function.kind is FunctionKind.CONTEXT_QUERY:
            return _SITE_QUERY_TEMPLATES[function.name].format(first_operand)
        if function.kind is FunctionKind.ESTIMATE:
            return f"{self._emit_known_bits(query.operands[0])}[{_KNOWN_BITS_INDICES[function.name]}]"
        if function.name == "isImpliedCondition" and len(query.operands) == 2:
            premise, conclusion = map(get_value_variable, query.operands)
            if (
                expected := query.condition is ~premise | conclusion
            ) or query.condition is ~premise | ~conclusion:
                second_operand = emitter.value_variables[query.operands[1]]
                return f"is_implied_condition(session.value_tracking, {first_operand}, {second_operand}, {expected})"
        if self._rule.has_floats and (expression := self._make_float_query_expression(query)):
            return expression
        operands_by_variable = {
            get_value_variable(first_operand): first_operand
            for first_operand in query.operands
            if not isinstance(first_operand, SymbolicConstant)
        }
        (condition,) = t.substitute_terms([query.condition], self._static_results)
        inputs = t.collect_variables([condition])
        known_bits = [
            self._emit_known_bits(operands_by_variable[value])
            if value in operands_by_variable
            else f"make_constant_known_bits({emitter.format_width(value.width)}, {self._emit_term(value)})"
            for value in inputs
        ]
        self.predicates.append(KnownBitsPredicate(condition, tuple(inputs), tuple(emitter.width_variables)))
        evaluator = f"predicate_evaluators[predicates[{len(self.predicates) - 1}]]"
        return f"{evaluator}({format_tuple(emitter.width_variables.values())}, {format_tuple(known_bits)})"
