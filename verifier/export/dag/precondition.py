"""Answers the queries of a precondition with the analyses of `SelectionDAG` and the hooks of `TargetLowering`."""

import re

from verifier.dsl.rule import (
    Call,
    Input,
    InstructionResult,
    Operand,
    Rule,
    SymbolicConstant,
    collect_dependencies,
    iterate_registers,
)
from verifier.export.cpp.expressions import ExpressionEmitter, Register
from verifier.export.cpp.syntax import (
    FALSE,
    TRUE,
    CodeWriter,
    Expression,
    NameTable,
    build_call,
    join_operator,
    negate_condition,
)
from verifier.export.dag import nodes
from verifier.export.dag.bindings import Bindings
from verifier.export.dag.value_types import TypeEmitter
from verifier.export.source_file import BackEndOnly
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import Width

#: For each predicate on registers: the method of `SelectionDAG`, and its arguments before the values.
_ANALYSES: frozendict[str, tuple[str, ...]] = frozendict(
    {
        f"WillNotOverflow{sign}{name}": (
            f"willNotOverflow{name}",
            f"/*IsSigned=*/{str(sign == 'Signed').lower()}",
        )
        for sign in ("Signed", "Unsigned")
        for name in ("Add", "Sub", "Mul")
    },
    isKnownNonZero=("isKnownNeverZero",),
    isKnownNonNegative=("SignBitIsZero",),
    isNonNegative=("SignBitIsZero",),
    isPowerOf2=("isKnownToBeAPowerOfTwo",),
    haveNoCommonBitsSet=("haveNoCommonBitsSet",),
    MaskedValueIsZero=("haveNoCommonBitsSet",),
)
_DEFINEDNESS_METHODS = frozendict(
    isGuaranteedNotToBePoison="isGuaranteedNotToBePoison",
    isGuaranteedNotToBeUndef="isGuaranteedNotToBeUndefOrPoison",
    isGuaranteedNotToBeUndefOrPoison="isGuaranteedNotToBeUndefOrPoison",
)
_CONSTANT_RESULTS = frozendict(
    dict.fromkeys(["isConstant", "uniform", *_DEFINEDNESS_METHODS], TRUE), divergent=FALSE
)


class PreconditionEmitter(ExpressionEmitter):
    def __init__(
        self, rule: Rule, bindings: Bindings, types: TypeEmitter, writer: CodeWriter, names: NameTable
    ) -> None:
        super().__init__(rule)
        self._bindings = bindings
        self._types = types
        self._writer = writer
        self._names = names
        self._variables: dict[tuple[str, Register], str] = {}

    def format_width(self, width: Width) -> str:
        return self._types.widths.format_width(width)

    def emit_symbol(self, symbol: SymbolicConstant) -> Expression:
        return Expression(self._bindings.names[symbol])

    def _format_matched_value(self, register: Operand) -> str:
        if isinstance(register, InstructionResult) and register.instruction not in self._rule.source:
            raise Unsupported(f"the precondition queries {register.name} of the target", self._rule.span)
        return self._bindings.format_value(register)

    def _format_analyzed_value(self, register: Operand) -> str:
        """An analysis assumes that its value is not poison, so the value may have no flag that the pattern lacks."""
        value = self._format_matched_value(register)
        self._writer.write_guard(
            *[
                negate_condition(
                    build_call(
                        "hasExtraFlags",
                        self._bindings.format_value(item.results[0]),
                        *nodes.format_flags(item.flags),
                    )
                )
                for item in collect_dependencies([register])
                if nodes.can_have_flags(item)
            ]
        )
        return value

    def _declare_analysis(self, type: str, prefix: str, register: Register, method: str) -> str:
        if (method, register) not in self._variables:
            result = build_call(f"DAG.{method}", self._format_analyzed_value(register))
            name = self._variables[method, register] = self._names.create_variable(
                f"{prefix} {register.name}"
            )
            self._writer.write_statement(f"{type} {name} = {result};")
        return self._variables[method, register]

    def emit_known_bits(self, register: Register) -> str:
        return self._declare_analysis("KnownBits", "Known", register, "computeKnownBits")

    def emit_sign_bit_count(self, register: Register) -> str:
        return self._declare_analysis("unsigned", "SignBits", register, "ComputeNumSignBits")

    def emit_value_predicate(self, query: Call) -> Expression | None:
        name, arguments = query.function.name, query.arguments
        are_registers = [isinstance(argument, Input | InstructionResult) for argument in arguments]
        if name in _ANALYSES and all(are_registers):
            method, *options = _ANALYSES[name]
            return build_call(f"DAG.{method}", *options, *map(self._format_analyzed_value, arguments))
        if name == "MaskedValueIsZero" and are_registers[0] and not any(iterate_registers(arguments[1])):
            return build_call(
                f"DAG.{name}", self._format_analyzed_value(arguments[0]), self.emit_apint(arguments[1])
            )
        return None

    def emit_context_query(self, query: Call) -> Expression:
        name, words = query.function.name, query.keyword_arguments
        if name == "stage":
            if len({stage in words for stage in self._rule.stages}) > 1:
                raise self.make_refusal(query, "in a rule of several stages")
            return TRUE if self._rule.stages[0] in words else FALSE
        if name == "has":
            raise BackEndOnly(f"`has({words[0]})` names a feature of the built-in back end", self._rule.span)
        if name == "cpu" and all(re.fullmatch(r"[\w.-]+", word, re.ASCII) for word in words):
            return join_operator(
                "||", *[join_operator("==", "DAG.getSubtarget().getCPU()", f'"{word}"') for word in words]
            )
        if name == "cpu":
            raise self.make_refusal(query)
        value = query.arguments[0]
        if name == "legal":
            if words[0] not in nodes.OPCODES:
                raise Unsupported(f"`legal({words[0]})` names no SelectionDAG node", self._rule.span)
            return build_call(
                "TLI.isOperationLegal",
                f"ISD::{nodes.OPCODES[words[0]]}",
                self._types.format_type(value.width),
            )
        if isinstance(value, Input | InstructionResult):
            return self._emit_register_query(query, value)
        if isinstance(value, SymbolicConstant) and name in _CONSTANT_RESULTS:
            return _CONSTANT_RESULTS[name]
        raise self.make_refusal(query, "on an expression")

    def _emit_register_query(self, query: Call, register: Register) -> Expression:
        name, value = query.function.name, self._format_matched_value(register)
        if name in _DEFINEDNESS_METHODS:
            return build_call(f"DAG.{_DEFINEDNESS_METHODS[name]}", value)
        node = value if isinstance(register, Input) else self._bindings.get_variable(register.instruction)
        match name:
            case "hasOneUse":
                return build_call(f"{value}.hasOneUse")
            case "unused":
                return build_call(f"{value}.use_empty")
            case "isConstant":
                return build_call("isa<ConstantSDNode>", value)
            case "divergent":
                return build_call(f"{node}->isDivergent")
            case "uniform":
                return negate_condition(build_call(f"{node}->isDivergent"))
        raise self.make_refusal(query)
