"""Evaluates the assembler's absolute expressions, in which llc states resource counts that it resolves late."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from verifier.amdgpu.asm.launch_limits import count_extra_sgprs
from verifier.amdgpu.subtarget import Feature, Subtarget

_TOKEN = re.compile(r'[\w.$]+|"[^"\\]*"|<<|>>|[<>=!]=|&&|\|\||\S')
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,18}")
_MAX_DEPTH = 200
_MODULUS = 1 << 64


class ExpressionError(Exception):
    """The expression is malformed, or its value is not a constant that this module can compute."""


def _divide_truncating(dividend: int, divisor: int) -> int:
    if not divisor:
        raise ExpressionError("division by zero")
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _check_shift_amount(amount: int) -> int:
    if not 0 <= amount < 64:
        raise ExpressionError(f"the shift amount {amount} is out of range")
    return amount


def _wrap_signed(value: int) -> int:
    return (value + _MODULUS // 2) % _MODULUS - _MODULUS // 2


#: The precedence and function of each operator. Unlike in C, `|` binds tighter than `+`, and true compares as -1.
_BINARY_OPERATORS: Mapping[str, tuple[int, Callable[[int, int], int]]] = frozendict(
    {
        "||": (1, lambda left, right: int(bool(left or right))),
        "&&": (2, lambda left, right: int(bool(left and right))),
        "==": (3, lambda left, right: -(left == right)),
        "!=": (3, lambda left, right: -(left != right)),
        "<": (3, lambda left, right: -(left < right)),
        "<=": (3, lambda left, right: -(left <= right)),
        ">": (3, lambda left, right: -(left > right)),
        ">=": (3, lambda left, right: -(left >= right)),
        "+": (4, operator.add),
        "-": (4, operator.sub),
        "|": (5, operator.or_),
        "^": (5, operator.xor),
        "&": (5, operator.and_),
        "*": (6, operator.mul),
        "/": (6, _divide_truncating),
        "%": (6, lambda left, right: left - _divide_truncating(left, right) * right),
        "<<": (6, lambda left, right: left << _check_shift_amount(right)),
        ">>": (6, lambda left, right: left % _MODULUS >> _check_shift_amount(right)),
    }
)
_UNARY_OPERATORS: Mapping[str, Callable[[int], int]] = frozendict(
    {"-": operator.neg, "+": operator.pos, "~": operator.invert, "!": lambda value: int(not value)}
)


class ExpressionEvaluator:
    """`assignments` has the expressions assigned to each symbol. Only a symbol with exactly one has a value."""

    def __init__(self, assignments: Mapping[str, Sequence[str]], subtarget: Subtarget) -> None:
        self._assignments, self._subtarget = assignments, subtarget
        self._symbol_values: dict[str, int] = {}

    def evaluate_text(self, text: str, depth: int = 0) -> int:
        """Return a signed 64-bit value, or raise `ExpressionError`."""
        tokens = ["", *reversed(_TOKEN.findall(text))]
        value = self._parse_binary(tokens, 0, depth)
        _expect_token(tokens, "")
        return value

    def _parse_binary(self, tokens: list[str], min_precedence: int, depth: int) -> int:
        """`tokens` is a stack with the next token on top and an empty string at the bottom."""
        value = self._parse_primary(tokens, depth + 1)
        while (entry := _BINARY_OPERATORS.get(tokens[-1])) and entry[0] > min_precedence:
            tokens.pop()
            value = _wrap_signed(entry[1](value, self._parse_binary(tokens, entry[0], depth + 1)))
        return value

    def _parse_primary(self, tokens: list[str], depth: int) -> int:
        if depth > _MAX_DEPTH:
            raise ExpressionError(f"it is cyclic, or nested more than {_MAX_DEPTH} levels deep")
        if not (token := tokens.pop()):
            raise ExpressionError("an operand is missing")
        if token in _UNARY_OPERATORS:
            return _wrap_signed(_UNARY_OPERATORS[token](self._parse_primary(tokens, depth + 1)))
        if _NUMBER.fullmatch(token):
            return _wrap_signed(int(token, 0))
        if token == "(":
            value = self._parse_binary(tokens, 0, depth)
            _expect_token(tokens, ")")
            return value
        if tokens[-1] != "(":
            return self._evaluate_symbol(token.strip('"'), depth)
        arguments = list[int]()
        while tokens[-1] == ("," if arguments else "("):
            tokens.pop()
            arguments.append(self._parse_binary(tokens, 0, depth))
        _expect_token(tokens, ")")
        return _wrap_signed(self._apply_function(token, arguments))

    def _evaluate_symbol(self, name: str, depth: int) -> int:
        if name not in self._symbol_values:
            expressions = self._assignments.get(name, ())
            if len(expressions) != 1:
                raise ExpressionError(f"'{name}' is assigned {len(expressions)} times; expected once")
            self._symbol_values[name] = self.evaluate_text(expressions[0], depth)
        return self._symbol_values[name]

    def _apply_function(self, name: str, arguments: list[int]) -> int:
        match name, arguments:
            case "max", _:
                return max(arguments)
            case "or", _:
                return reduce(operator.or_, arguments)
            case "alignto", [value, alignment] if value >= 0 and alignment > 0:
                return value + -value % alignment
            case "extrasgprs", [uses_vcc, uses_flat_scratch, uses_xnack]:
                return count_extra_sgprs(self._subtarget, uses_vcc, uses_flat_scratch, uses_xnack)
            case "totalnumvgprs", [agpr_count, vgpr_count] if min(arguments) >= 0:
                if agpr_count and Feature.GFX90A_INSTS in self._subtarget.features:
                    return vgpr_count + -vgpr_count % 4 + agpr_count
                return max(arguments)
        raise ExpressionError(f"{name} cannot be applied to {arguments}")


def _expect_token(tokens: list[str], expected: str) -> None:
    if (actual := tokens.pop()) != expected:
        raise ExpressionError(f"unexpected '{actual}'" if actual else f"'{expected}' is missing")
