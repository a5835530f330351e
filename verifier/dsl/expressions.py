"""Parses operands, constant expressions and conditions, and generates their type constraints."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from verifier.dsl.cursor import TokenCursor
from verifier.dsl.lexer import RuleText, Token
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.predicate_syntax import PREDICATE_TESTS
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Literal,
    Operand,
    SymbolicConstant,
    Undefined,
    UndefKind,
    iterate_registers,
)
from verifier.dsl.type_inference import TypeInference, TypeVariable
from verifier.ops.functions import (
    BOOLEAN_TYPE,
    COMPARISON_OPERATORS,
    FUNCTIONS,
    IDENTIFIER_TYPE,
    TYPE_QUERIES,
    BuiltinFunction,
    FunctionKind,
)
from verifier.ops.op import FLAGS_BY_NAME, FLOAT_SLOTS, SignatureType
from verifier.support.diagnostics import InputError, Unsupported, suggest_spelling
from verifier.terms.widths import MAX_WIDTH, WidthRelation
lazy from verifier.dsl.float_literals import is_float_literal
lazy from verifier.dsl.unmodelled import is_llvm_name
lazy from verifier.ops.float_functions import FLOAT_FUNCTIONS

MAX_NESTING = 64
MAX_DEPTH = 200

_PRECEDENCE_LEVELS = (
    "||",
    "&&",
    " ".join(COMPARISON_OPERATORS),
    "|",
    "^",
    "&",
    "<< >> u>>",
    "+ -",
    "* / % /u %u",
)
_PRECEDENCE = {
    operator: level for level, operators in enumerate(_PRECEDENCE_LEVELS) for operator in operators.split()
}
_COMPARISON_PRECEDENCE = _PRECEDENCE["=="]
TYPE_PATTERN = re.compile(r"i[0-9]+|Ty\w*|half|bfloat|float|double")
SYMBOLIC_CONSTANT_PATTERN = re.compile(r"C(?:\d\w*|_\w+)?")
LIMIT_CONSTRUCTORS = frozendict(
    INT_MIN="getSignedMinValue", INT_MAX="getSignedMaxValue", UINT_MAX="getAllOnes"
)
_OPERAND_HINT = "an operand is a %register, a constant such as C1, or a number"
_NUMBER_PATTERN = re.compile(r"[0-9]{1,1300}|0x[0-9a-fA-F]{1,1024}")


def _is_literal_start(text: str) -> bool:
    return "0" <= text[:1] <= "9" or text in ("inf", "nan")


def _is_condition(operand: Operand) -> bool:
    if isinstance(operand, Call):
        return operand.function.result_type == BOOLEAN_TYPE
    return isinstance(operand, Literal) and operand.type.find_representative().fixed_width == 1


class ExpressionParser(TokenCursor, ABC):
    def __init__(self, rule_text: RuleText, registry: OpcodeRegistry) -> None:
        super().__init__(rule_text)
        self.registry = registry
        self.type_inference = TypeInference()
        self.named_types: dict[str, TypeVariable] = {}
        self.source_scope: dict[str, Operand] = {}  # inputs, symbolic constants and definitions
        self.target_scope: dict[str, Operand] = {}
        self.definition_tokens: dict[Operand | Instruction, Token] = {}
        self.unused_constants: dict[str, Token] = {}  # those that the target defines
        self.float_declarations: list[tuple[TypeVariable, Token]] = []
        self.node_tokens: dict[Instruction | Call, Token] = {}
        self.literal_tokens: dict[Literal, Token] = {}  # with the sign and the exponent in the text
        self.depths: dict[Operand, int] = {}
        self.instructions: list[Instruction] = []
        self.is_in_source = True
        self.nesting_depth = self.call_depth = 0

    @abstractmethod
    def _parse_nested_instruction(self) -> Operand | None:
        """Parses the instruction after a `(` and returns its first result, or None if there is none."""

    # Types

    def _parse_type(self) -> TypeVariable:
        token = self._consume_token()
        if self._peek_text() == "*":
            raise Unsupported("pointers are not modelled in rules", self.rule_text.get_token_span(token))
        if not TYPE_PATTERN.fullmatch(token.text):
            self._reject_unsupported_keyword(token)
            raise self._make_error("expected a type", token, "such as `i32`, or a name such as `Ty`")
        if token.text[0] == "T":
            return self.named_types.setdefault(token.text, self.type_inference.create_type())
        if token.text[0] != "i":
            self.float_declarations.append((float_type := self.type_inference.create_type(), token))
            return float_type
        if len(token.text) > 9 or not 1 <= int(token.text[1:]) <= MAX_WIDTH:
            raise self._make_error(
                f"the width of {token.text} must be between 1 and the limit of {MAX_WIDTH}", token
            )
        return self.type_inference.create_type(int(token.text[1:]))

    def _get_slot_type(
        self, slot_types: dict[SignatureType, TypeVariable], slot: SignatureType, owner: str = ""
    ) -> TypeVariable:
        if slot not in slot_types:
            slot_types[slot] = self.type_inference.create_type(
                slot if isinstance(slot, int) else int(slot == BOOLEAN_TYPE), owner
            )
        return slot_types[slot]

    def _declare_float_slots(self, slot_types: dict[SignatureType, TypeVariable], token: Token) -> None:
        self.float_declarations += [(slot_types[slot], token) for slot in FLOAT_SLOTS if slot in slot_types]

    def _add_width_constraints(
        self,
        constraints: Sequence[tuple[SignatureType, WidthRelation, SignatureType]],
        slot_types: dict[SignatureType, TypeVariable],
        token: Token,
    ) -> None:
        for first, order, second in constraints:
            self.type_inference.add_constraint(
                self._get_slot_type(slot_types, first),
                order,
                self._get_slot_type(slot_types, second),
                self._make_span_factory(token),
            )

    # Expressions

    def _parse_expression(self, min_precedence: int = 0) -> Operand:
        left = self._parse_unary_expression()
        chained_operand: Operand | None = None  # the right operand of the last comparison in `a < b < c`
        while (precedence := _PRECEDENCE.get(self._peek_text(), -1)) >= min_precedence:
            token = self._consume_token()
            right = self._parse_expression(precedence + 1)
            if precedence == _COMPARISON_PRECEDENCE and chained_operand is not None:
                comparison = self._make_call(FUNCTIONS[token.text], [chained_operand, right], token)
                left = self._make_call(FUNCTIONS["&&"], [left, comparison], token)
            else:
                left = self._make_call(FUNCTIONS[token.text], [left, right], token)
            chained_operand = right if precedence == _COMPARISON_PRECEDENCE else None
        return self._parse_conditional(left) if not min_precedence and self._peek_text() == "?" else left

    def _parse_conditional(self, condition: Operand) -> Operand:
        """Parses `? a : b`, which associates to the right."""
        token = self._consume_token()
        self._enter_nesting(token)
        true_value = self._parse_expression()
        self._expect_token(":")
        false_value = self._parse_expression()
        self.nesting_depth -= 1
        if not (_is_condition(true_value) and _is_condition(false_value)):
            return self._make_call(FUNCTIONS["?:"], [condition, true_value, false_value], token)
        negation = self._make_call(FUNCTIONS["!"], [condition], token)
        cases = [
            self._make_call(FUNCTIONS["&&"], arguments, token)
            for arguments in ([condition, true_value], [negation, false_value])
        ]
        return self._make_call(FUNCTIONS["||"], [*cases], token)

    def _enter_nesting(self, token: Token) -> None:
        self.nesting_depth += 1
        if self.nesting_depth > MAX_NESTING:
            raise self._make_error(f"nested deeper than the limit of {MAX_NESTING}", token)

    def _parse_unary_expression(self) -> Operand:
        token = self._consume_token()
        self._enter_nesting(token)
        if token.text == "-" and _is_literal_start(self._peek_text()):
            operand: Operand = self._parse_literal(self._consume_token(), -1)
        elif token.text in ("-", "~"):
            operand = self._make_call(
                FUNCTIONS["neg" if token.text == "-" else "~"], [self._parse_unary_expression()], token
            )
        elif token.text == "!":
            operand = self._parse_expression(_COMPARISON_PRECEDENCE)
            is_register = isinstance(operand, Input | InstructionResult)
            if is_register:  # as in `isImpliedCondition(%a, !%b)`
                boolean_type = self.type_inference.create_type(1)
                self.type_inference.unify_types(boolean_type, operand.type, self._make_span_factory(token))
            operand = self._make_call(FUNCTIONS["~" if is_register else "!"], [operand], token)
        elif token.text == "(":
            nested = None if self.call_depth else self._parse_nested_instruction()
            operand = nested or self._parse_expression()
            self._expect_token(")")
        else:
            operand = self._parse_primary_expression(token)
        while self._peek_text()[:1] == "." and self._peek_text(1) == "(":
            method = self._consume_token()
            operand = self._parse_call(Token(method.text[1:], method.line, method.column + 1), operand)
        self.nesting_depth -= 1
        return operand

    def _parse_literal(self, token: Token, sign: int) -> Literal:
        """An integer literal may have a floating-point type. The value of a float is set when its format is known."""
        text = token.text
        if _NUMBER_PATTERN.fullmatch(text):
            value = sign * int(text, 16 if text.startswith("0x") else 10)
            literal = Literal(
                self.type_inference.create_literal_type(value, self._make_span_factory(token)), value
            )
        else:
            if text[-1] in "eE" and text[:2] != "0x" and self._peek_text() in ("+", "-"):
                text += self._consume_token().text + self._consume_token().text
            if not is_float_literal(text) or text.isdigit():
                raise self._make_error(f"expected an operand, found {text!r}", token, _OPERAND_HINT)
            literal = Literal(self.type_inference.create_type(), 0)
            self.float_declarations.append((literal.type, token))
        self.literal_tokens[literal] = Token("-" * (sign < 0) + text, token.line, token.column - (sign < 0))
        return literal

    def _parse_primary_expression(self, token: Token) -> Operand:
        token_text = token.text
        if token_text[0] == "%" and len(token_text) > 1:
            return self._resolve_name(token, Input)
        if SYMBOLIC_CONSTANT_PATTERN.fullmatch(token_text):
            return self._resolve_name(token, SymbolicConstant)
        if _is_literal_start(token_text):
            return self._parse_literal(token, 1)
        if token_text in ("true", "false"):
            return Literal(self.type_inference.create_type(1), int(token_text == "true"))
        if token_text in ("undef", "poison"):
            return Undefined(self.type_inference.create_type(), UndefKind(token_text))
        if token_text in LIMIT_CONSTRUCTORS:
            function, arguments = FUNCTIONS[LIMIT_CONSTRUCTORS[token_text]], list[Operand]()
            self._resolve_constructor_width(function, arguments, token)
            return self._make_call(function, arguments, token)
        self._reject_unsupported_keyword(token)
        if token_text == "[":
            raise Unsupported("arrays are not modelled in rules", self.rule_text.get_token_span(token))
        if token_text[0].isalpha() and self._peek_text() == "(":
            receiver, _, method = token_text.partition(".")
            if method and SYMBOLIC_CONSTANT_PATTERN.fullmatch(receiver):
                method_token = Token(method, token.line, token.column + len(receiver) + 1)
                return self._parse_call(
                    method_token, self._resolve_name(token._replace(text=receiver), SymbolicConstant)
                )
            return self._parse_call(token)
        hint = "" if is_llvm_name("flag", token_text) else suggest_spelling(token_text, FLAGS_BY_NAME)
        hint = hint or _OPERAND_HINT
        raise self._make_error(f"expected an operand, found {token_text!r}", token, hint)

    def _resolve_name(self, token: Token, kind: type[Input] | type[SymbolicConstant]) -> Operand:
        name = token.text
        scopes = (
            (self.source_scope, self.target_scope)
            if self.call_depth
            else (self.target_scope, self.source_scope)
        )
        value = scopes[0].get(name) or scopes[1].get(name)
        self.unused_constants.pop(name, None)
        if value is None:
            if not self.is_in_source:
                hint = (
                    suggest_spelling(name, [*self.source_scope, *self.target_scope])
                    or "only values that the source matches are bound"
                )
                raise self._make_error(f"{name} is not defined", token, hint)
            value = self.source_scope[name] = kind(self.type_inference.create_type(value_name=name), name)
            self.definition_tokens[value] = token
        return value

    def _parse_call(self, token: Token, receiver: Operand | None = None) -> Operand:
        """In `C.isSubsetOf(C2)`, `receiver` is `C`. It is the first argument."""
        if token.text in PREDICATE_TESTS:
            raise self._make_error(
                f"{token.text} needs the predicate of a comparison", token, "such as `P` in `icmp P %x, %y`"
            )
        function = FUNCTIONS.get(token.text) or FLOAT_FUNCTIONS.get(token.text)
        if function is None:
            raise self._make_name_error("function", token, [*FUNCTIONS, *FLOAT_FUNCTIONS])
        self._expect_token("(")
        self.call_depth += 1
        arguments: list[Operand] = [receiver] if receiver else []
        if receiver and IDENTIFIER_TYPE in function.parameter_types:
            raise self._make_error(f"{token.text} is not a method of a constant", token)
        keyword_arguments: list[str] = []
        parameters = function.parameter_types
        while self._peek_text() != ")":
            argument_count = len(arguments) + len(keyword_arguments)
            if argument_count > bool(receiver):
                self._expect_token(",")
            if parameters[min(argument_count, len(parameters) - 1)] == IDENTIFIER_TYPE:
                keyword_arguments.append(self._check_keyword_argument(function.name, self._consume_token()))
            else:
                arguments.append(self._parse_expression())
        self._expect_token(")")
        self.call_depth -= 1
        match token.text, arguments:
            case "isKnownToBeAPowerOfTwo", [value, Literal(value=0 | 1 as allows_zero)]:
                function, arguments = FUNCTIONS["isPowerOf2OrZero" if allows_zero else "isPowerOf2"], [value]
        if function.is_constructor:
            self._resolve_constructor_width(function, arguments, token)
        argument_count = len(arguments) + len(keyword_arguments)
        if argument_count < len(parameters) or (
            argument_count > len(parameters) and not function.is_variadic
        ):
            raise self._make_error(
                f"{token.text} takes {len(parameters)} argument(s), not {argument_count}", token
            )
        return self._make_call(function, arguments, token, tuple(keyword_arguments))

    def _resolve_constructor_width(
        self, function: BuiltinFunction, arguments: list[Operand], token: Token
    ) -> None:
        """Gives the result of `function` the width that `arguments[0]` names, or inserts that argument."""
        if len(arguments) == len(function.parameter_types) - 1:
            placeholder = Literal(self.type_inference.create_type(), 0)
            arguments.insert(0, self._make_call(FUNCTIONS["width"], [placeholder], token))
        match arguments[:1]:
            case [Call(function=BuiltinFunction(name="width"), arguments=(value,))]:
                result_type = value.type
            case [Literal(value=width)] if 1 <= width <= MAX_WIDTH:
                result_type = self.type_inference.create_type(width)
            case _:
                return
        self.type_inference.unify_types(result_type, arguments[0].type, self._make_span_factory(token))

    def _check_keyword_argument(self, function_name: str, token: Token) -> str:
        if function_name == "legal":
            if op := self.registry.find_op("icmp eq" if token.text == "icmp" else token.text):
                return op.name
        elif token.text in self.registry.keyword_arguments.get(function_name, ()):
            return token.text
        valid_names = (
            self.registry.ops
            if function_name == "legal"
            else self.registry.keyword_arguments.get(function_name, ())
        )
        noun = {"legal": "opcode", "has": "feature"}.get(function_name, function_name)
        raise self._make_name_error(noun, token, valid_names)

    def _make_name_error(self, kind: str, token: Token, valid_names: Collection[str]) -> InputError:
        """The error for a name of `kind` that is not in `valid_names`.

        A name that LLVM or the target defines is `Unsupported`, and gets no spelling suggestion.
        """
        name, is_target_name = token.text, self.registry.is_target_name
        choices = f"use one of {', '.join(valid_names)}" if 0 < len(valid_names) < 12 else ""
        if is_llvm_name(kind, name) or (is_target_name and is_target_name(kind, name)):
            return Unsupported(
                f"the {kind} '{name}' is not supported in rules",
                self.rule_text.get_token_span(token),
                choices,
            )
        return self._make_error(
            f"unknown {kind} '{name}'", token, suggest_spelling(name, valid_names) or choices
        )

    def _make_call(
        self,
        function: BuiltinFunction,
        arguments: list[Operand],
        token: Token,
        keyword_arguments: tuple[str, ...] = (),
    ) -> Call:
        slot_types: dict[SignatureType, TypeVariable] = {}
        for slot, argument in zip(
            [parameter for parameter in function.parameter_types if parameter != IDENTIFIER_TYPE],
            arguments,
            strict=True,
        ):
            if slot == BOOLEAN_TYPE:
                self._check_condition(argument, token)
            else:
                self._check_argument(function, argument, token)
            self.type_inference.unify_types(
                self._get_slot_type(slot_types, slot), argument.type, self._make_span_factory(token)
            )
        call = Call(
            self._get_slot_type(slot_types, function.result_type),
            function,
            tuple(arguments),
            keyword_arguments,
        )
        self._add_width_constraints(function.constraints, slot_types, token)
        self._declare_float_slots(slot_types, token)
        self._record_depth(call, arguments, token)
        self.node_tokens[call] = token
        return call

    def _check_argument(self, function: BuiltinFunction, argument: Operand, token: Token) -> None:
        if isinstance(argument, Undefined):
            raise self._make_error(f"cannot compute with {argument.kind.value}", token)
        elif function.kind is FunctionKind.CONTEXT_QUERY and not isinstance(
            argument, Input | InstructionResult | SymbolicConstant
        ):
            raise self._make_error(f"{function.name} needs the name of a value", token)
        elif (
            function.kind is FunctionKind.ESTIMATE
            and isinstance(argument, Call)
            and any(iterate_registers(argument))
        ):
            raise self._make_error(f"{function.name} needs a register or a constant", token)
        elif (
            function.name not in TYPE_QUERIES
            and isinstance(argument, InstructionResult)
            and argument.instruction in self.instructions
        ):
            hint = f"only `width` accepts the target instruction {argument.name} as an argument"
            raise self._make_error(f"{argument.name} is not a constant", token, hint)

    def _check_condition(self, operand: Operand, token: Token) -> Operand:
        if _is_condition(operand):
            return operand
        raise self._make_error("expected a condition", token, "use a comparison, such as `C != 0`")

    def _record_depth(self, value: Operand, operands: Sequence[Operand], token: Token) -> None:
        self.depths[value] = 1 + max([self.depths.get(operand, 0) for operand in operands], default=0)
        if self.depths[value] > MAX_DEPTH:
            raise self._make_error(f"the rule is deeper than the limit of {MAX_DEPTH} operations", token)
