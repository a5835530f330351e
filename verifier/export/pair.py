"""Prints a rule as the generalised `@src`/`@tgt` pair of an LLVM pull request, with its precondition assumed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from verifier.dsl.precondition_encoding import AnalysisQuery, PreconditionEncoding, get_value_variable
from verifier.dsl.rule import (
    Call,
    Input,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    collect_dependencies,
    iterate_conjuncts,
    iterate_registers,
)
from verifier.export.pair_idioms import IDIOMS
from verifier.export.pair_queries import QueryTable, list_constant_expressions
from verifier.ir.instructions import Instruction, Operation
from verifier.ir.values import POISON, Value
from verifier.ops.functions import (
    NOT_POISON_QUERIES,
    NOT_UNDEF_QUERIES,
    TYPE_QUERIES,
    FunctionKind,
    PartialResult,
)
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.simplify.normalize import flatten_conjuncts
from verifier.support.diagnostics import Unsupported
from verifier.symexec.refinement import create_symbolic_input
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Typing, resolve_width
from verifier.verification.rules.execution import RuleExecutor
from verifier.verification.rules.llvm_pair import RuleFunctionBuilder, print_pair
lazy from verifier.analysis.float_classes import PREDICATE_CLASSES
lazy from verifier.ops.float_functions import FLOAT_OPERATIONS
lazy from verifier.verification.rules.float_pair import create_bitcast, create_float_operation

_DIVISIONS = ("/", "%", "/u", "%u")
#: `is.fpclass` ignores the sign of a NaN, which these predicates test.
_SIGN_PREDICATES = ("isNegative", "SignBitMustBeZero")
_FUNCTION_PREFIX = re.compile(r"^(?:[cC]ompute|get)")
_OVERFLOW_CALL = re.compile(r"(%v\d+) = call \{[^@]*@llvm\.(\w+)\.with\.overflow")


def can_fail_with_poison_subject(rule: Rule, typing: Typing, portfolio: PortfolioSolver) -> bool:
    """Whether `rule` may be wrong where a value that its precondition analyses is poison.

    Any analysis result is valid for poison, but `llvm.assume` of poison would exclude that case from the pair.
    """
    precondition = PreconditionEncoding(rule)
    subjects = [
        subject
        for query in precondition.queries
        if query.condition is not t.TRUE
        for subject in query.operands
    ]
    if not subjects:
        return False
    execution = RuleExecutor(rule, precondition)
    obligations = execution.build_obligations(execution.build_assumptions())
    formula = d.build_disjunction(obligation.violation for obligation in obligations) & d.build_disjunction(
        execution.evaluate_use(subject, execution.target).value.poison for subject in subjects
    )
    return not isinstance(portfolio.check_at_typing(formula, dict(typing)), Unsat)


def print_generalised_pair(
    rule: Rule, typing: Typing, frozen_names: Sequence[str], has_poison_flags: bool = False
) -> str:
    """Print `rule` with its constants as `noundef` arguments, and its precondition as `llvm.assume`.

    With `has_poison_flags`, an analysed input is two arguments: its bits, and whether it is poison.
    """
    target_values = [replacement.target_value for replacement in rule.replacements]
    if any(not instruction.op.llvm_name for instruction in collect_dependencies(target_values)):
        # Lowering an operation adds uses of its operands.
        frozen_names = [rule_input.name for rule_input in rule.inputs]
    queries = QueryTable(rule)
    source = _GeneralisedBuilder(rule, typing, queries, "src", (), has_poison_flags)
    target = _GeneralisedBuilder(rule, typing, queries, "tgt", frozen_names, has_poison_flags)
    source.emit_precondition()
    source.emit_return([replacement.source_value for replacement in rule.replacements])
    target.emit_return(target_values)
    source.clean_up_function()
    target.clean_up_function()
    return "".join(map(_name_overflow_calls, re.split(r"(?m)^(?=define )", print_pair(source, target))))


def _name_overflow_calls(function_text: str) -> str:
    """Name the struct of each `with.overflow` call, which has no value in our IR, after its intrinsic."""
    for name, intrinsic in _OVERFLOW_CALL.findall(function_text):
        new_name = f"%{intrinsic}.result"
        while new_name in function_text:
            new_name += ".new"
        function_text = re.sub(rf"{name}(?![\w.])", new_name, function_text)
    return function_text


class _PartialValue(NamedTuple):
    """`bits` may be poison only where the i1 `is_defined` is false. `is_defined` is never poison."""

    bits: Value
    is_defined: Value


class _GeneralisedBuilder(RuleFunctionBuilder):
    """An expression is strict if the rule fires only where it is defined: its definedness is then assumed."""

    def __init__(
        self,
        rule: Rule,
        typing: Typing,
        queries: QueryTable,
        name: str,
        frozen_names: Sequence[str],
        has_poison_flags: bool,
    ) -> None:
        super().__init__(typing, name)
        self._rule, self._queries, self._is_source = rule, queries, name == "src"
        self._true, self._false = self.builder.get_constant(1, 1), self.builder.get_constant(1, 0)
        self._operations: dict[object, Value] = {}
        self._placeholders: dict[Value, Term] = {}
        self._lowered_calls: dict[tuple[Call, bool], _PartialValue] = {}
        self._assumed_values = {self._true}
        self._proposed_names: dict[Value, str] = {}
        self._execution = RuleExecutor(rule, queries.encoding) if has_poison_flags else None
        noundef_inputs, flagged_inputs = self._find_noundef_inputs(), self._find_flagged_inputs()
        for rule_input in rule.inputs:
            width = self.get_ir_width(rule_input.width, rule_input.format)
            if rule_input in flagged_inputs:
                value = self._add_flagged_input(rule_input, width, rule_input in noundef_inputs)
            else:
                value = self.add_argument(rule_input.name, width, rule_input in noundef_inputs)
                if rule_input.name in frozen_names:
                    value = self.builder.create_op("freeze", width, value)
                    self._proposed_names[value] = f"{rule_input.name}.fr"
            self.input_values[rule_input] = value
        self._constant_values = {
            constant: self.get_bits(
                self.add_argument(constant.name, self.get_ir_width(constant.width, constant.format), True)
            )
            for constant in rule.symbolic_constants
        }
        for constant, value in self._constant_values.items():
            self.term_values[self._instantiate_term(get_value_variable(constant))] = value
        self._query_results = {
            query: self.add_argument(
                _propose_name(
                    query.operands, query.function.name if query.function.name.isalnum() else "is.known"
                ),
                resolve_width(query.result_variable.width, typing),
                True,
            )
            for query in queries.encoding.queries
            if queries.get_polarity(query) is None
        }
        for query, value in self._query_results.items():
            self.term_values[self._instantiate_term(query.result_variable)] = value

    def _find_noundef_inputs(self) -> set[Operand]:
        """`noundef` stands for a precondition that excludes undef or poison."""
        inputs: set[Operand] = set()
        for query in self._queries.encoding.queries:
            name = query.function.name
            if (
                name in NOT_POISON_QUERIES + NOT_UNDEF_QUERIES
                and self._queries.get_polarity(query) is not False
            ):
                if query not in self._queries.asserted or not isinstance(query.operands[0], Input):
                    raise Unsupported(
                        f"{name} is exported only as a top-level conjunct on an input", self._rule.span
                    )
                inputs.add(query.operands[0])
        return inputs

    def _find_flagged_inputs(self) -> set[Operand]:
        queries = self._queries.encoding.queries if self._execution else ()
        subjects = [
            subject for query in queries if query.condition is not t.TRUE for subject in query.operands
        ]
        return {*subjects, *[operand for user in collect_dependencies(subjects) for operand in user.operands]}

    def _add_flagged_input(self, rule_input: Input, width: int, is_noundef: bool) -> Value:
        bits, poison = map(self._instantiate_term, create_symbolic_input(rule_input.name, rule_input.width))
        argument = self.add_argument(f"{rule_input.name}.bits", width, True)
        is_poison = self._false if is_noundef else self.add_argument(f"{rule_input.name}.is.poison", 1, True)
        self.term_values |= {bits: self.get_bits(argument), poison: is_poison}
        value = self.builder.create_op(
            "select", width, is_poison, self.function.get_undefined(width, POISON), argument
        )
        value.name = self.create_unique_name(rule_input.name)
        return value

    def _instantiate_term(self, term: Term) -> Term:
        return t.instantiate_widths([term], self.typing)[0]

    def emit_precondition(self) -> None:
        conjuncts = list(iterate_conjuncts(self._rule.precondition))
        for conjunct in conjuncts:
            self._assume_value(self._lower_expression(conjunct, True).bits)
        for expression in list_constant_expressions(self._rule):
            self._lower_expression(expression, True)

    def lower_constant(self, operand: SymbolicConstant | Literal | Call) -> Value:
        return self._lower_expression(operand, True).bits

    def _assume_value(self, condition: Value) -> None:
        """The target assumes nothing: it need only refine the source where the source's assumptions hold."""
        if self._is_source and condition not in self._assumed_values:
            self._assumed_values.add(condition)
            self.builder.create_void_call("llvm.assume", condition)

    def _emit_operation(self, opcode: str, /, *operands: Value | int) -> Value:
        typed_operands = operands[1:] if opcode == "select" else operands
        width = next(operand.width for operand in typed_operands if isinstance(operand, Value))
        values = [
            operand if isinstance(operand, Value) else self.builder.get_constant(width, operand)
            for operand in operands
        ]
        key = (opcode, *values)
        if key not in self._operations:
            operation = self.builder.create_op(opcode, 1 if opcode.startswith("icmp") else width, *values)
            self._operations[key] = operation.results[-1]
        return self._operations[key]

    def lower_term(self, term: Term) -> Value:
        """Reuses a comparison that the precondition has already computed."""
        is_new, value = term not in self.term_values, super().lower_term(term)
        if is_new and isinstance(value, Operation) and value.op.name.startswith("icmp"):
            value = self.term_values[term] = self._operations.setdefault(
                (value.op.name, *value.operands), value
            )
        return value

    def _emit_not(self, a: Value) -> Value:
        return (
            self._emit_operation("xor", a, 1) if a.const is None else self.builder.get_constant(1, ~a.const)
        )

    def _emit_logical(self, operator: str, a: Value, b: Value) -> Value:
        """`a && b` or `a || b`, as a `select`, so that `b` may be poison where `a` decides the result."""
        identity, absorbing = (self._true, self._false) if operator == "&&" else (self._false, self._true)
        if a is identity or b is absorbing:
            return b
        if a is absorbing or b is identity or a is b:
            return a
        return self._emit_operation("select", a, *((b, absorbing) if operator == "&&" else (absorbing, b)))

    def _get_term(self, value: Value) -> Term:
        if value.const is not None:
            return t.const(value.const, value.width)
        if value not in self._placeholders:
            self._placeholders[value] = self.create_placeholder(value)
        return self._placeholders[value]

    def _lower_expression(self, operand: Operand, is_strict: bool) -> _PartialValue:
        match operand:
            case Literal():
                width = resolve_width(operand.width, self.typing)
                return _PartialValue(self.builder.get_constant(width, operand.value), self._true)
            case SymbolicConstant():
                return _PartialValue(self._constant_values[operand], self._true)
            case Call():
                if (operand, is_strict) not in self._lowered_calls:
                    self._lowered_calls[operand, is_strict] = self._lower_and_name_call(operand, is_strict)
                return self._lowered_calls[operand, is_strict]
        if self._execution:
            return _PartialValue(self._lower_subject(operand)[0], self._true)
        return _PartialValue(self.get_bits(self.lower_operand(operand)), self._true)

    def _lower_subject(self, subject: Operand) -> tuple[Value, Value]:
        """The bits of an analysed value, and whether it is poison or has undefined behaviour. Neither is poison."""
        assert self._execution
        (bits, poison), ub = self._execution.evaluate_use(subject, self._execution.target)
        bits, is_undefined = t.instantiate_widths([bits, poison | ub], self.typing)
        if not self.term_values.keys() >= set(t.collect_variables([bits, is_undefined])):
            message = (
                "the rule may be wrong if an analysed value is poison, and that value is nondeterministic"
            )
            raise Unsupported(message, self._rule.span)
        return self.lower_term(bits), self.lower_term(is_undefined)

    def _lower_and_name_call(self, call: Call, is_strict: bool) -> _PartialValue:
        old_instructions = set(self.function.list_instructions())
        result, name = self._lower_call(call, is_strict), call.function.name
        if name.isalnum() and name != "width":
            self._proposed_names[result.bits] = _propose_name([call], name)
        for instruction in self.function.list_instructions():
            if instruction not in old_instructions and isinstance(instruction, Operation):
                self._proposed_names.setdefault(
                    instruction.results[-1], _propose_name([call], _get_label(instruction))
                )
        return result

    def _lower_call(self, call: Call, is_strict: bool) -> _PartialValue:
        if query := self._queries.find_query(call):
            return self._lower_query(call, query, is_strict)
        if call.function.kind is FunctionKind.LOGIC or call.function.name == "?:":
            return self._lower_short_circuit(call, is_strict)
        return self._convert_count(call, self._lower_function(call, is_strict), is_strict)

    def _lower_short_circuit(self, call: Call, is_strict: bool) -> _PartialValue:
        name, first = call.function.name, self._lower_expression(call.arguments[0], is_strict)
        others = [self._lower_expression(argument, False) for argument in call.arguments[1:]]
        if name == "!":
            return _PartialValue(self._emit_not(first.bits), first.is_defined)
        if name == "?:":
            bits = self._emit_operation("select", first.bits, *[arm.bits for arm in others])
            is_defined = self._true
            if any(arm.is_defined is not self._true for arm in others):
                is_defined = self._emit_operation("select", first.bits, *[arm.is_defined for arm in others])
        else:
            bits = self._emit_logical(name, first.bits, others[0].bits)
            is_decided = first.bits if name == "||" else self._emit_not(first.bits)
            is_defined = self._emit_logical("||", is_decided, others[0].is_defined)
        return _PartialValue(bits, self._require_value(first.is_defined, is_defined, is_strict))

    def _require_value(self, is_defined: Value, condition: Value, is_strict: bool) -> Value:
        """Return the definedness after adding `condition`, which is assumed instead if `is_strict`."""
        if is_strict:
            self._assume_value(condition)
        return (
            is_defined
            if condition in self._assumed_values or is_strict
            else self._emit_logical("&&", is_defined, condition)
        )

    def _require_term(self, is_defined: Value, condition: Term, is_strict: bool) -> Value:
        for fact in flatten_conjuncts([condition]):
            is_defined = self._require_value(is_defined, self.lower_term(fact), is_strict)
            if is_strict:
                self.assumed_facts.add(fact)
        return is_defined

    def _lower_function(self, call: Call, is_strict: bool) -> _PartialValue:
        function, is_defined = call.function, self._true
        assert function.semantics
        if function.name in TYPE_QUERIES:
            operand = t.const(0, resolve_width(call.arguments[0].width, self.typing))
            return _PartialValue(self.lower_term(function.semantics(operand)), is_defined)
        arguments = [self._lower_expression(argument, is_strict) for argument in call.arguments]
        for argument in arguments:
            is_defined = self._emit_logical("&&", is_defined, argument.is_defined)
        has_floats = any(operand.format for operand in (call, *call.arguments))
        idiom = None if has_floats else IDIOMS.get(function.name)
        if not is_strict and function.name in _DIVISIONS:
            idiom = None  # The lowering of a term guards each division.
        values = [
            # A poison operand of a guarded division would be undefined behaviour.
            bits if idiom or is_valid is self._true else self._emit_operation("select", is_valid, bits, 0)
            for bits, is_valid in arguments
        ]
        widths = [resolve_width(call.width, self.typing)] * (function.kind is FunctionKind.CAST)
        result = function.semantics(*map(self._get_term, values), *widths)
        term, condition = PartialResult(result) if isinstance(result, Term) else result
        is_defined = self._require_term(is_defined, condition, is_strict)
        if term.prim is P.CONST:
            return _PartialValue(self.lower_term(term), is_defined)
        if idiom:
            return _PartialValue(idiom(self._emit_operation, *values), is_defined)
        if function.name in ("ucmp", "scmp"):
            return _PartialValue(self.builder.create_op(function.name, widths[0], *values), is_defined)
        float_test = self._lower_float_test(call, values) if has_floats else None
        return _PartialValue(float_test or self.lower_term(term), is_defined)

    def _lower_float_test(self, call: Call, values: Sequence[Value]) -> Value | None:
        """The `fcmp` or `is.fpclass` that computes `call`, if there is one."""
        name, format = call.function.name, call.arguments[0].format
        opcode, mask = FLOAT_OPERATIONS.get(name, ""), []
        if name in PREDICATE_CLASSES and name not in _SIGN_PREDICATES:
            opcode, mask = "is.fpclass", [self.builder.get_constant(32, PREDICATE_CLASSES[name])]
        elif not opcode.startswith("fcmp"):
            return None
        operands = [create_bitcast(self.builder, value, format) for value in values]
        return create_float_operation(self.builder, opcode, 1, operands + mask)

    def _convert_count(self, call: Call, count: _PartialValue, is_strict: bool) -> _PartialValue:
        if call.function.kind not in (FunctionKind.COUNT, FunctionKind.ESTIMATE):
            return count
        term, width, is_defined = (
            self._get_term(count.bits),
            resolve_width(call.width, self.typing),
            count.is_defined,
        )
        if count.bits.width >> width:  # A count is at most the width of its argument.
            is_defined = self._require_term(is_defined, t.ult(term, 1 << width), is_strict)
        return _PartialValue(self.lower_term(t.zext_or_trunc(term, width)), is_defined)

    def _lower_query(self, call: Call, query: AnalysisQuery, is_strict: bool) -> _PartialValue:
        function, polarity, is_defined = call.function, self._queries.get_polarity(query), self._true
        result = self._query_results.get(query) or self.builder.get_constant(1, bool(polarity))
        if function.kind is FunctionKind.CONTEXT_QUERY:
            return _PartialValue(self._emit_not(result) if function.name == "uniform" else result, is_defined)
        for argument in call.arguments:
            if function.kind is FunctionKind.ESTIMATE or not any(iterate_registers(argument)):
                is_defined = self._emit_logical(
                    "&&", is_defined, self._lower_expression(argument, is_strict).is_defined
                )
        if polarity is False or not self._is_source:
            return self._convert_count(call, _PartialValue(result, is_defined), is_strict)
        if function.result_constraint:
            subject = self._lower_expression(call.arguments[0], is_strict).bits
            guarantee = self.lower_term(
                function.result_constraint(self._get_term(result), self._get_term(subject))
            )
        else:
            is_asserted = is_strict and query in self._queries.asserted and not self._execution
            holds, is_valid = self._lower_function(call, is_asserted)
            guarantee = self._emit_logical(
                "||", self._emit_not(result), self._emit_logical("&&", is_valid, holds)
            )
        for subject_operand in query.operands if self._execution else ():
            guarantee = self._emit_logical("||", self._lower_subject(subject_operand)[1], guarantee)
        if polarity:
            return _PartialValue(guarantee, is_defined)
        self._assume_value(guarantee)
        return self._convert_count(call, _PartialValue(result, is_defined), is_strict)

    def clean_up_function(self) -> None:
        """Erase the unused parts of expressions, and name the rest. The names of the rule take precedence."""
        for instruction in reversed(self.function.list_instructions()):
            is_expression = isinstance(instruction, Operation) and not instruction.name
            if is_expression and not any(result.users for result in instruction.results):
                self.function.erase_instruction(instruction)
        name_counts: Counter[str] = Counter()
        for instruction in self.function.list_instructions():
            for value in instruction.results if isinstance(instruction, Operation) else ():
                if value.users and not value.name:
                    name = self._proposed_names.get(value) or _get_label(instruction)
                    name_counts[name] += 1
                    value.name = self.create_unique_name(
                        name + f"{name_counts[name]}" * (name_counts[name] > 1)
                    )


def _get_label(instruction: Instruction) -> str:
    assert instruction.op
    if len(instruction.results) > 1:
        return f"{instruction.op.name.removesuffix('o')}.overflow"
    return instruction.op.name.split()[-1]


def _iterate_value_names(operands: Sequence[Operand]) -> Iterator[str]:
    for operand in operands:
        if isinstance(operand, Input | SymbolicConstant | InstructionResult):
            yield operand.name.removeprefix("%")
        elif isinstance(operand, Call) and operand.function.name not in TYPE_QUERIES:
            yield from _iterate_value_names(operand.arguments)


def _propose_name(operands: Sequence[Operand], label: str) -> str:
    """Return `label`, after the names of the values in `operands` if they are at most two."""
    names = dict.fromkeys(_iterate_value_names(operands))
    return ".".join([*(names if len(names) <= 2 else ()), _FUNCTION_PREFIX.sub("", label)])
