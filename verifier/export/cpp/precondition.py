"""Answers the queries of a precondition with LLVM's analyses of IR."""

from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    SymbolicConstant,
    collect_dependencies,
    iterate_registers,
)
from verifier.export.cpp import float_constants, llvm_ops
from verifier.export.cpp.bindings import Bindings, get_key
from verifier.export.cpp.expressions import ExpressionEmitter, Register
from verifier.export.cpp.syntax import (
    FALSE,
    TRUE,
    CodeWriter,
    Expression,
    NameTable,
    apply_unary,
    build_call,
    call_method,
    join_operator,
    negate_condition,
)
from verifier.export.cpp.typing_checks import TypeEmitter
from verifier.export.source_file import BackEndOnly
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.terms.widths import Width

#: For each predicate: the function of ValueTracking.h, and its arguments between the values and the query.
_ANALYSES: frozendict[str, tuple[str, ...]] = frozendict(
    {
        name: (name,)
        for name in (
            "isKnownNonZero",
            "isKnownNegative",
            "isKnownNonNegative",
            "haveNoCommonBitsSet",
        )
    },
    isNegative=("isKnownNegative",),
    isNonNegative=("isKnownNonNegative",),
    isStrictlyPositive=("isKnownPositive",),
    MaskedValueIsZero=("haveNoCommonBitsSet",),
    isPowerOf2=("isKnownToBeAPowerOfTwo", "/*OrZero=*/false"),
    isPowerOf2OrZero=("isKnownToBeAPowerOfTwo", "/*OrZero=*/true"),
)


def _is_constant(operand: Operand) -> bool:
    return not any(iterate_registers(operand))


class PreconditionEmitter(ExpressionEmitter):
    """`analyzed_instructions` are the matched instructions on which the result of a query depends."""

    def __init__(
        self,
        program: MatcherProgram,
        bindings: Bindings,
        types: TypeEmitter,
        writer: CodeWriter,
        names: NameTable,
    ) -> None:
        super().__init__(program.rule)
        self._bindings = bindings
        self._types = types
        self._writer = writer
        self._names = names
        self._variables: dict[tuple[str, Register], str] = {}
        self._simplify_query = "SQ" if program.redefined == [program.pattern.root] else ""
        self.analyzed_instructions: dict[Instruction, None] = {}

    def format_width(self, width: Width) -> str:
        return self._types.widths.format_width(width)

    def emit_symbol(self, symbol: SymbolicConstant) -> Expression:
        return apply_unary("*", self._bindings.get_pointer(symbol))

    def _get_simplify_query(self) -> str:
        if not self._simplify_query:
            self._simplify_query = self._names.create_variable("Q")
            self._writer.write_statement(
                "// What holds at the root need not hold at the other replaced values."
            )
            self._writer.write_statement(f"SimplifyQuery {self._simplify_query}(SQ.DL);")
        return self._simplify_query

    def _format_analyzed_value(self, operand: Operand) -> str:
        """An analysis assumes that its value is not poison, so the value may have no flag that the pattern lacks."""
        if not isinstance(operand, Input | InstructionResult):
            return self.format_constant(operand).text
        dependencies = collect_dependencies([operand])
        self.analyzed_instructions.update(dict.fromkeys(dependencies))
        self._writer.write_guard(
            *[
                negate_condition(
                    build_call(
                        "hasExtraAnnotations",
                        self._bindings.get_pointer(item),
                        f"/*NumFlags=*/{llvm_ops.count_flags(item)}",
                    )
                )
                for item in dependencies
            ]
        )
        return self._bindings.get_value(operand)

    def _declare_analysis(
        self, type: str, prefix: str, register: Register, function: str, *arguments: str
    ) -> str:
        if (function, register) not in self._variables:
            result = build_call(function, self._format_analyzed_value(register), *arguments)
            name = self._variables[function, register] = self._names.create_variable(
                f"{prefix} {register.name}"
            )
            self._writer.write_statement(f"{type} {name} = {result};")
        return self._variables[function, register]

    def emit_known_bits(self, register: Register) -> str:
        function = (
            "computeResultKnownBits" if isinstance(get_key(register), Instruction) else "computeKnownBits"
        )
        return self._declare_analysis("KnownBits", "Known", register, function, self._get_simplify_query())

    def emit_sign_bit_count(self, register: Register) -> str:
        arguments = [f"{self._get_simplify_query()}.{field}" for field in ("DL", "AC", "CxtI", "DT")]
        return self._declare_analysis("unsigned", "SignBits", register, "ComputeNumSignBits", *arguments)

    def emit_value_predicate(self, query: Call) -> Expression | None:
        name, arguments = query.function.name, query.arguments
        if not all(
            isinstance(argument, Input | InstructionResult) or _is_constant(argument)
            for argument in arguments
        ):
            return None
        if name == "MaskedValueIsZero" and _is_constant(arguments[1]):
            value = self._format_analyzed_value(arguments[0])
            return build_call(name, value, self.emit_apint(arguments[1]), self._get_simplify_query())
        if name in ("isImpliedCondition", "isKnownNonEqual"):
            # These relate two uses of one value, which may differ if it is undef.
            values = [self._format_analyzed_value(argument) for argument in arguments]
            result = (
                build_call(name, *values, self._get_simplify_query())
                if name == "isKnownNonEqual"
                else call_method(build_call(name, *values, "SQ.DL"), "value_or", "false")
            )
            return join_operator(
                "&&", result, *[build_call("isGuaranteedNotToBeUndef", value) for value in values]
            )
        if name in _ANALYSES:
            function, *options = _ANALYSES[name]
            return build_call(
                function, *map(self._format_analyzed_value, arguments), *options, self._get_simplify_query()
            )
        if name == "WillNotOverflowSignedMul":
            values = [self._format_analyzed_value(argument) for argument in arguments]
            return build_call("willNotOverflowSignedMul", *values, self._get_simplify_query())
        if name.startswith("WillNotOverflow") and not name.endswith("Shl"):
            function = name.replace("WillNotOverflow", "computeOverflowFor")
            result = build_call(
                function, *map(self._format_analyzed_value, arguments), self._get_simplify_query()
            )
            return join_operator("==", result, "OverflowResult::NeverOverflows")
        return None

    def emit_context_query(self, query: Call) -> Expression:
        name = query.function.name
        if name == "stage":
            return TRUE if "combine" in query.keyword_arguments else FALSE
        if name in ("cpu", "has", "divergent", "uniform"):
            raise BackEndOnly(f"`{name}` needs a target's back end", self._rule.span)
        value = query.arguments[0]
        if name == "legal" and not value.format:
            return build_call("SQ.DL.isLegalInteger", self.format_width(value.width))
        if name.startswith("isGuaranteedNotToBe") and isinstance(value, Input | InstructionResult):
            return build_call(name, self._format_analyzed_value(value))
        if name not in ("hasOneUse", "unused", "isConstant") or not isinstance(
            value, Input | InstructionResult
        ):
            raise self.make_refusal(query)
        if name == "isConstant":
            return (
                build_call("isa<Constant>", self._bindings.get_value(value))
                if isinstance(value, Input)
                else FALSE
            )
        return self.format_use_test(value, int(name == "hasOneUse"))

    def format_use_test(self, value: Register, use_count: int) -> Expression:
        """Whether `value` has exactly `use_count` uses, which is 0 or 1."""
        key = get_key(value)
        if isinstance(key, InstructionResult):
            return join_operator(
                "==",
                build_call("countResultUses", self._bindings.get_pointer(key.instruction), key.index),
                use_count,
            )
        return self._bindings.call_method(key, "hasOneUse" if use_count else "use_empty")

    def emit_float_call(self, float_call: Call) -> Expression:
        name, arguments = float_call.function.name, float_call.arguments
        if not all(map(_is_constant, arguments)):
            if name not in float_constants.FLOAT_ANALYSES or not isinstance(
                arguments[0], Input | InstructionResult
            ):
                raise self.make_refusal(float_call, "on floating-point registers")
            register = self._format_analyzed_value(arguments[0])
            return build_call(float_constants.FLOAT_ANALYSES[name], register, self._get_simplify_query())
        if name in float_constants.FLOAT_FUNCTIONS:
            return build_call(float_constants.FLOAT_FUNCTIONS[name], *map(self._emit_apfloat, arguments))
        if name in float_constants.FLOAT_OPERATORS:
            return build_call("canonicalizeNaN", join_operator(name, *map(self._emit_apfloat, arguments)))
        if name == "hasExactInverse":
            value = self._emit_apfloat(arguments[0])
            return join_operator(
                "&&", call_method(value, "isNormal"), call_method(value, "getExactInverse", "nullptr")
            )
        if name in float_constants.FLOAT_COMPARISONS:
            predicate = llvm_ops.format_predicate(f"fcmp {float_constants.FLOAT_COMPARISONS[name]}")
            return build_call("FCmpInst::compare", *map(self._emit_apfloat, arguments), predicate)
        if method := float_constants.FLOAT_PREDICATES.get(name):
            receiver, *others = map(self._emit_apfloat, arguments)
            result = call_method(receiver, method.lstrip("!"), *others)
            return negate_condition(result) if method[0] == "!" else result
        return super().emit_float_call(float_call)

    def _emit_apfloat(self, operand: Operand) -> Expression:
        if isinstance(operand, Literal):
            return build_call(
                "makeAPFloat",
                self._types.format_type(operand),
                float_constants.format_float_literal(operand, self._rule),
            )
        return self.emit_apint(operand)

    def format_constant(self, operand: Operand) -> Expression:
        """The `Constant *` for a literal, a symbolic constant or a constant expression."""
        type = self._types.format_type(operand)
        if operand.format:
            value = (
                float_constants.format_float_literal(operand, self._rule)
                if isinstance(operand, Literal)
                else self._emit_apfloat(operand)
            )
            return build_call("ConstantFP::get", type, value)
        if isinstance(operand, Literal) and operand.width == 1:
            return build_call("ConstantInt::getTrue" if operand.value else "ConstantInt::getFalse", type)
        if isinstance(operand, Literal) and operand.value in (0, -1):
            return build_call(
                "Constant::getAllOnesValue" if operand.value else "Constant::getNullValue", type
            )
        return build_call("ConstantInt::get", type, self.emit_integer(operand))
