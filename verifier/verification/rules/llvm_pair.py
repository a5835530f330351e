"""Builds a rule at one typing as LLVM IR functions, and a counterexample as a runnable `@src`/`@tgt` pair."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from verifier.dsl.precondition_encoding import AnalysisQuery, PreconditionEncoding, get_value_variable
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    Replacement,
    Rule,
    SymbolicConstant,
    Undefined,
    UndefKind,
)
from verifier.ir.attributes import NO_ATTRIBUTES, AttributeSet, create_attribute
from verifier.ir.builder import IRBuilder
from verifier.ir.module import Module
from verifier.ir.printer import print_module
from verifier.ir.types import FLOAT_TYPE_CODES, FLOAT_WIDTHS, get_lanewise_type
from verifier.ir.values import LeafKind, Value
from verifier.ops.op import InstructionContext, StateValue
from verifier.smt.outcome import Model
from verifier.smt.simplify.normalize import flatten_conjuncts
from verifier.symexec.refinement import create_symbolic_input
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import Term
from verifier.terms.widths import Typing, Width, resolve_width
lazy from verifier.ir.float_operations import print_float_constant
lazy from verifier.terms.circuits import expand_algebraic_primitives
lazy from verifier.terms.floats import FloatFormat
lazy from verifier.verification.rules.float_pair import (
    create_bitcast,
    create_float_operation,
    lower_application,
)

_OPCODES = frozendict(
    {P.EQ: "icmp eq", P.ULT: "icmp ult", P.SLT: "icmp slt", P.ITE: "select", P.REVERSE: "bitreverse"}
)
_NEGATED_PREDICATES = frozendict({P.EQ: "icmp ne", P.ULT: "icmp uge", P.SLT: "icmp sge"})


def print_counterexample_pair(rule: Rule, failed_replacement: Replacement, model: Model) -> str:
    """Print `rule` with the constants of `model`, and a `@main` that exits with 1 if the results differ."""
    precondition = PreconditionEncoding(rule)
    source, target = (_CounterexampleBuilder(rule, precondition, model, name) for name in ("src", "tgt"))
    for query in precondition.queries:
        # `llvm.assume` of poison is undefined behaviour, which would hide the counterexample.
        can_assume = not source.poison_inputs and all(
            isinstance(subject, Input) for subject in query.operands
        )
        if query.condition is not t.TRUE and can_assume:
            source.emit_query_assumption(query)
    target.assumed_facts = source.assumed_facts
    source.emit_return([failed_replacement.source_value])
    target.emit_return([failed_replacement.target_value])
    arguments = [
        f"{argument.type} {source.print_input(rule_input)}"
        for argument, rule_input in zip(source.function.arguments, rule.inputs, strict=True)
    ]
    return print_pair(source, target, print_main_function(source.function.return_type.text, arguments))


def print_pair(source: RuleFunctionBuilder, target: RuleFunctionBuilder, main_function: str = "") -> str:
    declarations = source.builder.declarations | target.builder.declarations
    footer = "".join(f"\n\n{line}" for line in declarations.values()) + "\n"
    return print_module(Module([source.function, "\n\n", target.function, main_function, footer]))


def print_main_function(return_type: str, arguments: Sequence[str]) -> str:
    """Print a `@main` that exits with 1 if `@src` and `@tgt` return different bits for `arguments`."""
    calls = "".join(
        f"  %{side} = call {return_type} @{side}({', '.join(arguments)})\n" for side in ("src", "tgt")
    )
    comparison = f"{return_type} %src, %tgt"
    if width := FLOAT_WIDTHS.get(return_type):
        calls += "".join(
            f"  %{side}.bits = bitcast {return_type} %{side} to i{width}\n" for side in ("src", "tgt")
        )
        comparison = f"i{width} %src.bits, %tgt.bits"
    return (
        f"\n\ndefine i32 @main() {{\n{calls}  %differ = icmp ne {comparison}\n"
        "  %status = zext i1 %differ to i32\n  ret i32 %status\n}"
    )


class RuleFunctionBuilder(ABC):
    """Builds one side of a rule at `typing`. A subclass binds the inputs, and lowers the constant operands."""

    def __init__(self, typing: Typing, name: str) -> None:
        self.typing = typing
        self.builder = IRBuilder.create_function(name)
        self.function = self.builder.function
        self.assumed_facts: set[Term] = set()
        self.input_values: dict[Input, Value] = {}
        self.term_values: dict[Term, Value] = {}
        self._used_names: set[str] = set()
        self._instruction_results: dict[Instruction, Sequence[Value]] = {}

    @abstractmethod
    def lower_constant(self, operand: SymbolicConstant | Literal | Call) -> Value:
        """Return the bits of `operand`, as an integer."""

    def get_ir_width(self, width: Width, format: FloatFormat | None) -> int:
        return FLOAT_TYPE_CODES[format.name] if format else resolve_width(width, self.typing)

    def get_bits(self, value: Value) -> Value:
        return create_bitcast(self.builder, value, None) if value.width < 0 else value

    def create_unique_name(self, name: str) -> str:
        name = name.removeprefix("%").replace(" ", ".")
        name = f"%_{name}" if name[0].isdigit() else f"%{name}"
        while name in self._used_names:
            name += ".new"
        self._used_names.add(name)
        return name

    def add_argument(self, name: str, width: int, is_noundef: bool) -> Value:
        """`width` is an integer width or a type code."""
        attributes = AttributeSet([create_attribute("noundef")]) if is_noundef else NO_ATTRIBUTES
        argument = self.builder.add_argument(
            get_lanewise_type(width, 0), self.create_unique_name(name), attributes
        )
        argument.width = width
        return argument

    def create_placeholder(self, value: Value) -> Term:
        """Return a term that lowers to `value`."""
        term = t.var(f"operand {len(self.term_values)}", value.width)
        self.term_values[term] = value
        return term

    def emit_return(self, results: Sequence[Operand]) -> None:
        values = [self.lower_operand(result) for result in results]
        self.builder.create_return(values[0] if len(values) == 1 else self.builder.create_struct(values))

    def lower_operand(self, operand: Operand) -> Value:
        if isinstance(operand, Input):
            return self.input_values[operand]
        if isinstance(operand, InstructionResult):
            if operand.instruction not in self._instruction_results:
                self._instruction_results[operand.instruction] = self._lower_instruction(operand.instruction)
            return self._instruction_results[operand.instruction][operand.index]
        if isinstance(operand, Undefined):
            leaf_kind = LeafKind.UNDEF if operand.kind is UndefKind.UNDEF else LeafKind.POISON
            return self.function.get_undefined(self.get_ir_width(operand.width, operand.format), leaf_kind)
        bits = self.lower_constant(operand)
        return create_bitcast(self.builder, bits, operand.format) if operand.format else bits

    def _lower_instruction(self, instruction: Instruction) -> Sequence[Value]:
        operands = tuple(map(self.lower_operand, instruction.operands))
        widths = tuple(self.get_ir_width(result.width, result.format) for result in instruction.results)
        if instruction.op.llvm_name:
            op, flags = instruction.op, instruction.flags
            operation = (
                create_float_operation(
                    self.builder, op.name, widths[0], operands, flags, instruction.fast_math
                )
                if op.is_float
                else self.builder.create_operation(op, flags, widths, operands)
            )
            for value, result in zip(operation.results, instruction.results, strict=True):
                value.name = self.create_unique_name(result.name)
            return operation.results

        def create_arbitrary_value(width: Width) -> Term:
            poison = self.function.get_undefined(resolve_width(width, {}), LeafKind.POISON)
            return self.create_placeholder(self.builder.create_op("freeze", poison.width, poison))

        context = InstructionContext(instruction.flags, widths, create_arbitrary_value)
        effect = instruction.op.apply_semantics(
            context, [StateValue(self.create_placeholder(operand)) for operand in operands]
        )
        if effect.ub is not t.FALSE:
            self.builder.create_void_call("llvm.assume", self.lower_term(~effect.ub))
        assert all(value.poison is t.FALSE for value in effect.values)
        return [self.lower_term(value.bits) for value in effect.values]

    def lower_term(self, term: Term) -> Value:
        if term not in self.term_values:
            self.term_values[term] = self._lower_primitive(term, resolve_width(term.width, {}))
        return self.term_values[term]

    def _select_if_defined(self, condition: Term, value: Value, fallback: Term) -> Value:
        """Select `value` if `condition` holds, else `fallback`. Primitives are total; LLVM instructions are not."""
        if self.assumed_facts.issuperset(flatten_conjuncts([condition])):
            return value
        return self.builder.create_op(
            "select", value.width, self.lower_term(condition), value, self.lower_term(fallback)
        )

    def _lower_primitive(self, term: Term, width: int) -> Value:
        prim, args = term.prim, term.args
        if prim is P.CONST:
            return self.function.get_constant(width, term.value)
        if prim is P.NOT and args[0].prim in _NEGATED_PREDICATES:
            return self.builder.create_op(
                _NEGATED_PREDICATES[args[0].prim], 1, *map(self.lower_term, args[0].args)
            )
        if prim in P.ALGEBRAIC and prim is not P.CLMUL:
            circuit = t.list_subterms([expand_algebraic_primitives(term)])
            return [self.lower_term(subterm) for subterm in circuit][
                -1
            ]  # Operands first bounds the recursion.
        opcode = _OPCODES.get(prim, prim.name.lower())
        if prim in (P.UMULH, P.SMULH):
            a, b = ((t.zext if prim is P.UMULH else t.sext)(arg, 2 * width) for arg in args)
            return self.lower_term(d.extract(a * b, width, width))
        operands = [self.lower_term(arg) for arg in args]
        if prim is P.APPLY:
            return lower_application(self.builder, term, operands)
        if prim is P.NOT:
            return self.builder.create_op("xor", width, operands[0], self.lower_term(term.coerce_operand(-1)))
        if prim in (P.UMULO, P.SMULO):
            return self.builder.create_op(opcode, operands[0].width, *operands).results[1]
        if prim in P.SHIFTS:
            oversized_result = t.ashr(args[0], width - 1) if prim is P.ASHR else term.coerce_operand(0)
            return self._select_if_defined(
                ~d.is_oversized_shift(args[1]),
                self.builder.create_op(opcode, width, *operands),
                oversized_result,
            )
        if prim in P.DIVISIONS:
            a, b = args
            is_defined = d.ne(b, 0)
            if prim in (P.SDIV, P.SREM):
                is_defined &= ~(t.eq(a, t.signbit(width)) & t.eq(b, -1))
            result = self.builder.create_op(
                opcode,
                width,
                operands[0],
                self._select_if_defined(is_defined, operands[1], b.coerce_operand(1)),
            )
            return self._select_if_defined(d.ne(b, 0), result, _build_division_by_zero_result(prim, a))
        return self.builder.create_op(opcode, width, *operands)


class _CounterexampleBuilder(RuleFunctionBuilder):
    """The symbolic constants and the results of analysis queries have their values in `model`."""

    def __init__(self, rule: Rule, precondition: PreconditionEncoding, model: Model, name: str) -> None:
        super().__init__(model.typing, name)
        self._precondition, self._model = precondition, model
        constants = [
            *map(get_value_variable, rule.symbolic_constants),
            *[query.result_variable for query in precondition.queries],
        ]
        self._constant_values = {
            constant: t.const(model.evaluate_terms(constant)[0], constant.width) for constant in constants
        }
        self.poison_inputs = {
            rule_input
            for rule_input in rule.inputs
            if model.evaluate_terms(create_symbolic_input(rule_input.name, rule_input.width).poison)[0]
        }
        for rule_input in rule.inputs:
            width = self.get_ir_width(rule_input.width, rule_input.format)
            self.input_values[rule_input] = self.add_argument(
                rule_input.name, width, rule_input not in self.poison_inputs
            )

    def _instantiate_term(self, term: Term) -> Term:
        return t.instantiate_widths(t.substitute_terms([term], self._constant_values), self.typing)[0]

    def lower_constant(self, operand: SymbolicConstant | Literal | Call) -> Value:
        return self.lower_term(self._instantiate_term(self._precondition.encode_constant(operand)))

    def emit_query_assumption(self, query: AnalysisQuery) -> None:
        for subject in query.operands:
            placeholder = self._instantiate_term(get_value_variable(subject))
            self.term_values[placeholder] = self.get_bits(self.lower_operand(subject))
        facts = flatten_conjuncts([self._instantiate_term(query.assumption)])
        for fact in sorted(facts, key=lambda fact: len(t.list_subterms([fact]))):
            if fact not in self.assumed_facts:
                self.builder.create_void_call("llvm.assume", self.lower_term(fact))
                self.assumed_facts.add(fact)

    def print_input(self, rule_input: Input) -> str:
        if rule_input in self.poison_inputs:
            return "poison"
        (bits,) = self._model.evaluate_terms(get_value_variable(rule_input))
        format = rule_input.format
        return print_float_constant(FLOAT_TYPE_CODES[format.name], bits, 0) if format else str(bits)


def _build_division_by_zero_result(prim: P.Prim, dividend: Term) -> Term:
    if prim in (P.UREM, P.SREM):
        return dividend
    return (
        dividend.coerce_operand(-1)
        if prim is P.UDIV
        else t.ite(d.is_negative(dividend), dividend.coerce_operand(1), dividend.coerce_operand(-1))
    )
