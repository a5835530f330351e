"""Expressions of the rule language, each with its text and its terms. The semantics is that of `ops.functions`."""

from dataclasses import dataclass

from verifier.ops.functions import BOOLEAN_TYPE, FUNCTIONS, FunctionKind, PartialResult
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.term import TRUE, Term
from verifier.terms.widths import Width

VARIABLE_COST = 2
_PREFIX_OPERATORS = frozendict({"neg": "-", "~": "~", "!": "!"})
_ASSOCIATIVE_OPERATORS = frozenset({"&", "|", "^", "+", "*", "&&", "||"})
_ADDITIVE_OPERATORS = frozenset({"+", "-"})


@dataclass(frozen=True)
class Expression:
    """`operator` is the outermost infix operator of `text`, if any.

    An expression `is_typed` if it determines its own type. A literal, a count or a cast takes that of its context.
    """

    text: str
    bits: Term
    is_defined: Term = TRUE
    cost: int = 0
    is_typed: bool = True
    operator: str = ""

    @property
    def is_true(self) -> Term:
        return self.is_defined & self.bits


def make_variable(name: str, width: Width) -> Expression:
    return Expression(name, t.var(name, width), cost=VARIABLE_COST)


def make_literal(value: int, width: Width) -> Expression:
    text = hex(value) if value > 64 else str(value)
    return Expression(text, t.const(value, width), cost=2 if value else 1, is_typed=False)


def _format_operand(operand: Expression, operator: str, is_left: bool) -> str:
    """Parenthesise wherever a reader of C could be in doubt."""
    inner = operand.operator
    if not inner or (inner == operator and inner in _ASSOCIATIVE_OPERATORS):
        return operand.text
    if inner in ("&&", "||"):
        is_bare = False
    elif operator in ("&&", "||"):
        is_bare = True
    elif operator in _ADDITIVE_OPERATORS:
        is_bare = is_left and inner in _ADDITIVE_OPERATORS
    else:
        is_bare = FUNCTIONS[operator].result_type == BOOLEAN_TYPE and inner in ("+", "-", "*")
    return operand.text if is_bare else f"({operand.text})"


def apply_function(
    name: str, *arguments: Expression, width: Width | None = None, cost: int = 1
) -> Expression:
    """Return the function or operator `name` applied to `arguments`. `width` is the type of a cast or a count."""
    function, first, last = FUNCTIONS[name], arguments[0], arguments[-1]
    width = width or first.bits.width
    if name == "!":
        bits, is_defined = ~first.bits, first.is_defined
    elif name == "&&":
        bits, is_defined = first.bits & last.bits, first.is_defined & (~first.bits | last.is_defined)
    elif name == "||":
        bits, is_defined = first.bits | last.bits, first.is_defined & (first.bits | last.is_defined)
    else:
        assert function.semantics
        result = function.semantics(
            *[argument.bits for argument in arguments], *[width] * (function.kind is FunctionKind.CAST)
        )
        bits, is_defined = PartialResult(result) if isinstance(result, Term) else result
        is_defined &= build_conjunction(argument.is_defined for argument in arguments)
    is_count = function.kind in (FunctionKind.COUNT, FunctionKind.ESTIMATE) and function.result_type != "T"
    if is_count and bits.width != width:
        count, bits = bits, t.zext_or_trunc(bits, width)
        is_defined &= t.eq(t.zext_or_trunc(bits, count.width), count)
    operator = ""
    if name in _PREFIX_OPERATORS:
        needs_parentheses = first.operator or first.text[0] in "-~"
        text = _PREFIX_OPERATORS[name] + (f"({first.text})" if needs_parentheses else first.text)
    elif name.isidentifier():
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
    else:
        operator = name
        text = f"{_format_operand(first, name, True)} {name} {_format_operand(last, name, False)}"
    is_typed = not is_count and function.kind is not FunctionKind.CAST and (first.is_typed or last.is_typed)
    total_cost = cost + sum(argument.cost for argument in dict.fromkeys(arguments))
    return Expression(text, bits, is_defined, total_cost, is_typed, operator)
