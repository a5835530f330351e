"""Solves an equation of a precondition for a constant that the source does not match, as in `C1 * C2 == 1`.

Only equations with at most one solution are solved, and the equation stays in the precondition. So replacing
the constant by the solution does not change what the rule states.
"""

from collections.abc import Callable

from verifier.dsl.rule import Call, Literal, Operand

#: Builds the call of a function, given its name and its arguments.
type CallFactory = Callable[[str, list[Operand]], Operand]

_INVERSE_FUNCTIONS = frozendict(
    {"~": "~", "neg": "neg", "zext": "trunc", "sext": "trunc", "bswap": "bswap", "bitreverse": "bitreverse"}
)


def solve_equation(equation: Operand, unknown: Operand, make_call: CallFactory) -> Operand | None:
    """Returns the only value of `unknown` that can satisfy `equation`. None if it is not found or uses `unknown`."""
    if isinstance(equation, Call) and equation.function.name == "==":
        for left, right in (equation.arguments, equation.arguments[::-1]):
            if _contains_operand(left, unknown):
                solution = _isolate_unknown(left, right, unknown, make_call)
                return None if solution is None or _contains_operand(solution, unknown) else solution
    return None


def _contains_operand(expression: Operand, operand: Operand) -> bool:
    visited, stack = set(), [expression]
    while stack:
        if (node := stack.pop()) not in visited:
            visited.add(node)
            stack += node.arguments if isinstance(node, Call) else ()
    return operand in visited


def _is_odd_literal(operand: Operand) -> bool:
    return isinstance(operand, Literal) and operand.value % 2 == 1


def _isolate_unknown(
    left: Operand, right: Operand, unknown: Operand, make_call: CallFactory
) -> Operand | None:
    while isinstance(left, Call):
        index = next(i for i, argument in enumerate(left.arguments) if _contains_operand(argument, unknown))
        other = left.arguments[-1 - index]
        match left.function.name:
            case name if name in _INVERSE_FUNCTIONS:
                right = make_call(_INVERSE_FUNCTIONS[name], [right])
            case "+":
                right = make_call("-", [right, other])
            case "-":
                right = make_call("-", [other, right]) if index else make_call("+", [right, other])
            case "^":
                right = make_call("^", [right, other])
            case "*" if _is_odd_literal(right) or _is_odd_literal(other):
                inverse = make_call("multiplicativeInverse", [other])
                is_one = isinstance(right, Literal) and right.value == 1
                right = inverse if is_one else make_call("*", [right, inverse])
            case "<<" if index and _is_odd_literal(other):
                right = make_call("cttz", [right])
            case _:
                return None
        left = left.arguments[index]
    return right
