"""Emits the precondition and the constant expressions of a rule as C++ over `APInt`.

The code has the semantics of `verifier.ops.functions`: arithmetic wraps, and each partial function comes with
conditions for its definedness. Those must be evaluated first and in order, since `APInt` asserts them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.rule import (
    Call,
    Input,
    InstructionResult,
    Literal,
    Operand,
    Rule,
    SymbolicConstant,
    iterate_registers,
)
from verifier.export.cpp import apint_functions as tables
from verifier.export.cpp.syntax import (
    FALSE,
    TRUE,
    Code,
    Expression,
    apply_unary,
    build_call,
    build_conditional,
    call_method,
    join_operator,
    negate_condition,
)
from verifier.ops.functions import COMPARISON_OPERATORS, FunctionKind
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import Width, get_min_width

type Register = Input | InstructionResult

_MAX_LLVM_WIDTH = 1 << 23
_MAX_INT = (1 << 31) - 1
_MAX_EXPRESSION_LENGTH = 20_000


@dataclass(frozen=True, slots=True)
class _Constant:
    """A value of `width` bits, which is valid if all of `definedness` hold.

    `code` is a `bool` if `is_boolean`. With `bounds` it is a built-in integer in that range, equal to the value read
    as unsigned, or a negative literal. Otherwise it is an `APInt`.
    """

    code: Expression
    width: Width
    definedness: tuple[Expression, ...] = ()
    bounds: tuple[int, int] | None = None
    is_boolean: bool = False

    @property
    def literal(self) -> int | None:
        return self.bounds[0] if self.bounds and self.bounds[0] == self.bounds[1] else None

    @property
    def is_unsigned(self) -> bool:
        return self.bounds is not None and self.bounds[0] >= 0

    @property
    def has_exact_signed_value(self) -> bool:
        """Whether `code` is a built-in integer equal to the value read as signed."""
        return self.bounds is not None and self.bounds[1].bit_length() < get_min_width(self.width)


def list_constant_expressions(rule: Rule) -> list[Call]:
    """The constant expressions in the source and the target. The rule fires only if all are defined."""
    operands = [operand for instruction in rule.source + rule.target for operand in instruction.operands]
    operands += [replacement.target_value for replacement in rule.replacements]
    return [operand for operand in dict.fromkeys(operands) if isinstance(operand, Call)]


class ExpressionEmitter(ABC):
    """A subclass supplies the matched values and the analyses. Methods raise `Unsupported` with the function's name."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._constants: dict[Operand, _Constant] = {}
        self._query_results: dict[object, Expression] = {}

    @abstractmethod
    def format_width(self, width: Width) -> str:
        """An `unsigned` variable or literal."""

    @abstractmethod
    def emit_symbol(self, symbol: SymbolicConstant) -> Expression:
        """The matched constant."""

    @abstractmethod
    def emit_known_bits(self, register: Register) -> str:
        """A variable or call of type `KnownBits`."""

    @abstractmethod
    def emit_sign_bit_count(self, register: Register) -> str:
        """A variable or call of type `unsigned`."""

    @abstractmethod
    def emit_context_query(self, query: Call) -> Expression:
        """The result of a predicate on the match site, such as `hasOneUse`."""

    def emit_value_predicate(self, query: Call) -> Expression | None:
        """The result of a predicate on registers from a dedicated analysis, or None to use known bits."""
        return None

    def emit_float_call(self, float_call: Call) -> Expression:
        """The `bool` or `APFloat` result of a total function with floating-point arguments."""
        raise self.make_refusal(float_call, "on floating-point values")

    def make_refusal(self, refused: Call, context: str = "") -> Unsupported:
        return Unsupported(f"`{refused.function.name}` has no C++ form {context}".rstrip(), self._rule.span)

    def emit_condition(self, operand: Operand) -> list[Expression]:
        """Conditions that all hold if `operand` is defined and true."""
        if isinstance(operand, Call) and operand.function.name == "&&":
            return [
                condition for argument in operand.arguments for condition in self.emit_condition(argument)
            ]
        if isinstance(operand, Call) and operand.function.name == "||":
            first, second = (
                self._emit_constant(operand.arguments[0]),
                self.emit_condition(operand.arguments[1]),
            )
            return [
                *first.definedness,
                join_operator("||", self._to_boolean(first), join_operator("&&", *second)),
            ]
        constant = self._emit_constant(operand)
        return [*constant.definedness, self._to_boolean(constant)]

    def emit_definedness(self, operand: Operand) -> list[Expression]:
        return list(self._emit_constant(operand).definedness)

    def emit_apint(self, operand: Operand) -> Expression:
        return self._to_apint(self._emit_constant(operand))

    def emit_integer(self, operand: Operand) -> Expression:
        """Like `emit_apint`, but the result may be a built-in integer that is not negative."""
        return self._to_integer(self._emit_constant(operand))

    def emit_equality(self, matched: Expression, operand: Operand) -> Expression:
        """Whether the `APInt` `matched`, which has the width of `operand`, equals `operand`."""
        return self._emit_comparison("eq", _Constant(matched, operand.width), self._emit_constant(operand))

    def _to_apint(self, constant: _Constant) -> Expression:
        if constant.bounds is None and not constant.is_boolean:
            return constant.code
        width = self.format_width(constant.width)
        if constant.literal in (0, -1):
            return build_call("APInt::getAllOnes" if constant.literal else "APInt::getZero", width)
        is_negative = constant.bounds is not None and not constant.is_unsigned
        return build_call("APInt", width, constant.code, *["/*isSigned=*/true"] * is_negative)

    def _to_integer(self, constant: _Constant) -> Expression:
        return constant.code if constant.is_unsigned else self._to_apint(constant)

    def _to_boolean(self, constant: _Constant) -> Expression:
        return constant.code if constant.is_boolean else negate_condition(self._test_zero(constant))

    def _test_zero(self, constant: _Constant) -> Expression:
        if constant.bounds and not constant.bounds[0] <= 0 <= constant.bounds[1]:
            return FALSE
        if constant.bounds:
            return TRUE if constant.literal == 0 else join_operator("==", constant.code, 0)
        return call_method(self._to_apint(constant), "isZero")

    def _emit_constant(self, operand: Operand) -> _Constant:
        if operand not in self._constants:
            if isinstance(operand, SymbolicConstant):
                constant = _Constant(self.emit_symbol(operand), operand.width)
            elif isinstance(operand, Literal):
                constant = self._emit_literal(operand.value, operand.width)
            else:
                assert isinstance(operand, Call)
                constant = self._emit_call(operand)
                definedness = tuple(item for item in dict.fromkeys(constant.definedness) if item != TRUE)
                constant = replace(constant, definedness=definedness)
            if (
                sum(len(item.text) for item in (constant.code, *constant.definedness))
                > _MAX_EXPRESSION_LENGTH
            ):
                raise Unsupported(
                    f"an expression needs over {_MAX_EXPRESSION_LENGTH} characters of C++", self._rule.span
                )
            self._constants[operand] = constant
        return self._constants[operand]

    def _emit_literal(self, value: int, width: Width) -> _Constant:
        if abs(value) <= _MAX_INT:
            return _Constant(Expression(str(value)), width, bounds=(value, value))
        magnitude = abs(value)
        digits = [f"0x{magnitude:X}ULL"] if magnitude < 1 << 64 else [f'"{magnitude}"', "10"]
        code = build_call("APInt", self.format_width(width), *digits)
        return _Constant(apply_unary("-", code) if value < 0 else code, width)

    def _emit_call(self, node: Call) -> _Constant:
        kind, name = node.function.kind, node.function.name
        if kind is FunctionKind.CONTEXT_QUERY:
            return _Constant(self.emit_context_query(node), 1, is_boolean=True)
        if node.format or any(argument.format for argument in node.arguments):
            return _Constant(self.emit_float_call(node), node.width, is_boolean=not node.format)
        if name == "width":
            return self._convert_count(self._emit_width(node.arguments[0].width), node.width)
        if kind is not FunctionKind.LOGIC and any(any(iterate_registers(item)) for item in node.arguments):
            return self._emit_query(node)
        if name not in tables.FUNCTION_NAMES:
            raise self.make_refusal(node)
        arguments = [self._emit_constant(argument) for argument in node.arguments]
        if kind is FunctionKind.LOGIC or name == "?:":
            return self._emit_lazy_operator(name, node.width, arguments)
        if kind is FunctionKind.PREDICATE:
            result = _Constant(self._emit_predicate(name, arguments), 1, is_boolean=True)
        else:
            result = self._emit_function(name, node.width, arguments)
        definedness = [condition for item in (*arguments, result) for condition in item.definedness]
        return replace(result, definedness=tuple(definedness))

    def _emit_width(self, width: Width) -> _Constant:
        bounds = get_min_width(width), width if isinstance(width, int) else _MAX_LLVM_WIDTH * 4
        return _Constant(Expression(self.format_width(width)), width, bounds=bounds)

    def _make_count(self, code: Code, width: Width) -> _Constant:
        """`code` is an `unsigned` that is at most `width`."""
        return _Constant(
            Expression(str(code)), width, bounds=(0, width if isinstance(width, int) else _MAX_LLVM_WIDTH * 4)
        )

    def _convert_count(self, count: _Constant, width: Width) -> _Constant:
        assert count.bounds
        if (
            count.width == width
            or count.bounds[1].bit_length() <= get_min_width(width)
            or self._rule.typings.is_known_narrower(count.width, width)
        ):
            return replace(count, width=width)
        is_representable = build_call("isUIntN", self.format_width(width), count.code)
        return replace(count, width=width, definedness=(*count.definedness, is_representable))

    def _emit_lazy_operator(self, name: str, width: Width, arguments: Sequence[_Constant]) -> _Constant:
        """An operand that is not evaluated need not be defined."""
        first, *others = arguments
        condition = self._to_boolean(first)
        if name == "!":
            return _Constant(negate_condition(condition), 1, first.definedness, is_boolean=True)
        are_defined = [join_operator("&&", *other.definedness) for other in others]
        if name == "?:":
            code = build_conditional(condition, *map(self._to_apint, others))
            return _Constant(code, width, (*first.definedness, build_conditional(condition, *are_defined)))
        is_defined = join_operator(
            "||", negate_condition(condition) if name == "&&" else condition, *are_defined
        )
        code = join_operator(name, condition, self._to_boolean(others[0]))
        return _Constant(code, 1, (*first.definedness, is_defined), is_boolean=True)

    def _emit_comparison(self, predicate: str, a: _Constant, b: _Constant) -> Expression:
        is_signed, is_equality = predicate[0] == "s", predicate in ("eq", "ne")

        def is_builtin(constant: _Constant) -> bool:
            return constant.has_exact_signed_value if is_signed else constant.is_unsigned

        if a.bounds and not b.bounds:
            return self._emit_comparison(tables.SWAPPED_PREDICATES[predicate], b, a)
        if a.is_unsigned and b.is_unsigned and is_builtin(a) and is_builtin(b):
            assert a.bounds and b.bounds
            if predicate[1:] == "lt" and a.bounds[1] < b.bounds[0]:
                return TRUE
            return join_operator(tables.BUILTIN_COMPARISONS[predicate[-2:]], a.code, b.code)
        left = self._to_apint(a)
        if test := tables.LITERAL_TESTS.get((predicate, b.literal)):
            result = call_method(left, test.lstrip("!"))
            return negate_condition(result) if test[0] == "!" else result
        right = b.code if is_builtin(b) else self._to_apint(b)
        if is_equality:
            return join_operator(tables.BUILTIN_COMPARISONS[predicate], left, right)
        inverse = call_method(left, tables.INVERSE_PREDICATES[predicate], right)
        return replace(call_method(left, predicate, right), inverse_text=inverse.text)

    def _emit_predicate(self, name: str, arguments: Sequence[_Constant]) -> Expression:
        if name in COMPARISON_OPERATORS:
            return self._emit_comparison(COMPARISON_OPERATORS[name], *arguments)
        if name in tables.SIZE_PREDICATES:
            size = call_method(self._to_apint(arguments[0]), tables.SIZE_PREDICATES[name])
            return self._emit_comparison("uge", arguments[1], self._make_count(size, arguments[0].width))
        return tables.PREDICATES[name](*map(self._to_apint, arguments))

    def _emit_function(self, name: str, width: Width, arguments: Sequence[_Constant]) -> _Constant:
        a, b = arguments[0], arguments[-1]
        if name in tables.OPERATORS:
            return self._emit_operator(name, a, b)
        if name in tables.CONSTRUCTORS:
            return self._emit_constructor(name, width, arguments)
        if name in tables.COUNTS:
            count = self._make_count(call_method(self._to_apint(a), tables.COUNTS[name]), a.width)
            definedness = (negate_condition(self._test_zero(a)),) if name == "log2" else ()
            return self._convert_count(replace(count, definedness=definedness), width)
        if name in tables.CASTS:
            return _Constant(
                call_method(self._to_apint(a), tables.CASTS[name], self.format_width(width)), width
            )
        if name in ("ucmp", "scmp"):
            is_less, is_greater = (
                self._emit_comparison(name[0] + relation, a, b) for relation in ("lt", "gt")
            )
            difference = join_operator("-", build_call("int", is_greater), build_call("int", is_less))
            return _Constant(
                build_call("APInt", self.format_width(width), difference, "/*isSigned=*/true"), width
            )
        if name in tables.SHIFTS:
            code = call_method(self._to_apint(a), tables.SHIFTS[name], self._to_integer(b))
            return _Constant(code, width, (self._emit_comparison("ult", b, self._emit_width(width)),))
        values = [self._to_apint(argument) for argument in arguments]
        if name in tables.DIVISIONS:
            conditions = [negate_condition(self._test_zero(b))]
            if tables.DIVISIONS[name][0] == "s" and not (b.is_unsigned and b.has_exact_signed_value):
                overflows = call_method(values[0], "isMinSignedValue"), call_method(values[1], "isAllOnes")
                conditions.append(negate_condition(join_operator("&&", *overflows)))
            return _Constant(
                call_method(values[0], tables.DIVISIONS[name], values[1]), width, tuple(conditions)
            )
        domain = (tables.DOMAINS[name](*values),) if name in tables.DOMAINS else ()
        return _Constant(tables.FUNCTIONS[name](*values), width, domain)

    def _emit_operator(self, name: str, a: _Constant, b: _Constant) -> _Constant:
        """Uses built-in arithmetic only where the bounds exclude wrapping."""
        if a.bounds and b.bounds and a.is_unsigned and b.is_unsigned and name in "+-*":
            (a_min, a_max), (b_min, b_max) = a.bounds, b.bounds
            low, high = {
                "+": (a_min + b_min, a_max + b_max),
                "-": (a_min - b_max, a_max - b_min),
                "*": (a_min * b_min, a_max * b_max),
            }[name]
            if low >= 0 and high <= _MAX_INT and (name == "-" or high.bit_length() <= get_min_width(a.width)):
                return _Constant(join_operator(name, a.code, b.code), a.width, bounds=(low, high))
        left = self._to_apint(a) if b.is_unsigned else self._to_integer(a)
        return _Constant(join_operator(name, left, self._to_integer(b)), a.width)

    def _emit_constructor(self, name: str, width: Width, arguments: Sequence[_Constant]) -> _Constant:
        expected_width = self._emit_width(width)
        is_width = arguments[0].code == expected_width.code
        conditions = [TRUE if is_width else self._emit_comparison("eq", arguments[0], expected_width)]
        counts = []
        for count in arguments[1:]:
            conditions.append(
                self._emit_comparison("ult" if name == "getOneBitSet" else "ule", count, expected_width)
            )
            counts.append(
                count.code if count.is_unsigned else call_method(self._to_apint(count), "getZExtValue")
            )
        return _Constant(build_call(f"APInt::{name}", expected_width.code, *counts), width, tuple(conditions))

    @cached_property
    def _encoding(self) -> PreconditionEncoding:
        return PreconditionEncoding(self._rule)

    def _emit_query(self, query: Call) -> _Constant:
        """An analysis of registers. Its constant operands must be defined."""
        name, register = query.function.name, query.arguments[0]
        if query.function.kind is FunctionKind.PREDICATE:
            definedness: list[Expression] = []
            result = self.emit_value_predicate(query)
            if result is None:
                if name not in tables.KNOWN_BITS_PREDICATES:
                    raise self.make_refusal(query, "on registers")
                operands = [self._emit_known_bits(argument, definedness) for argument in query.arguments]
                result = tables.KNOWN_BITS_PREDICATES[name](*operands)
            for argument in query.arguments:
                definedness += [] if any(iterate_registers(argument)) else self.emit_definedness(argument)
            # The proof assumes that equivalent queries have one result, whichever analysis they name.
            key = query if self._rule.has_floats else self._encoding.encode_constant(query)
            return _Constant(
                self._query_results.setdefault(key, result), 1, tuple(definedness), is_boolean=True
            )
        if isinstance(register, Input | InstructionResult):
            if name == "ComputeNumSignBits":
                count = self._make_count(self.emit_sign_bit_count(register), register.width)
                return self._convert_count(count, query.width)
            if name in tables.KNOWN_BITS_FIELDS:
                return _Constant(
                    Expression(f"{self.emit_known_bits(register)}.{tables.KNOWN_BITS_FIELDS[name]}"),
                    query.width,
                )
        raise self.make_refusal(query, "on registers")

    def _emit_known_bits(self, operand: Operand, definedness: list[Expression]) -> Expression:
        """The `KnownBits` of an expression of registers. Appends the conditions for its validity to `definedness`."""
        if isinstance(operand, Input | InstructionResult):
            return Expression(self.emit_known_bits(operand))
        if not any(iterate_registers(operand)):
            definedness += self.emit_definedness(operand)
            return build_call("KnownBits::makeConstant", self.emit_apint(operand))
        assert isinstance(operand, Call)
        name = operand.function.name
        if name not in tables.KNOWN_BITS_FUNCTIONS and name not in tables.CASTS:
            raise self.make_refusal(operand, "on registers")
        operands = [self._emit_known_bits(argument, definedness) for argument in operand.arguments]
        if name in tables.CASTS:
            return call_method(operands[0], tables.CASTS[name], self.format_width(operand.width))
        if name in tables.SHIFTS:
            definedness.append(
                call_method(call_method(operands[1], "getMaxValue"), "ult", self.format_width(operand.width))
            )
        return tables.KNOWN_BITS_FUNCTIONS[name](*operands)
