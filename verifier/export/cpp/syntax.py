"""C++ expressions, identifiers, comments and statements. No text of a rule reaches the output except through here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import TextWrapper

from verifier.export.cpp.line_wrapping import COLUMN_LIMIT, wrap_statement

PRIMARY, UNARY = 12, 11
_PRECEDENCES = frozendict({
    "*": 10, "/": 10, "%": 10, "+": 9, "-": 9, "<": 7, "<=": 7, ">": 7, ">=": 7, "==": 6, "!=": 6,
    "&": 5, "^": 4, "|": 3, "&&": 2, "||": 1,
})  # fmt: skip
_INVERSE_OPERATORS = frozendict({"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"})
_MAX_NAME_LENGTH = 60

#: The capitalised names of LLVM that generated functions use. Keywords and macros have no such spelling.
_LLVM_NAMES = """
    APFloat APInt APIntOps Constant ConstantFP ConstantInt ConstantRange ComputeNumSignBits FastMathFlags
    Instruction Intrinsic KnownBits MaskedValueIsZero OverflowResult PoisonValue PossiblyDisjointInst
    SimplifyQuery TruncInst Type UndefValue User Value ICmpInst FCmpInst FPMathOperator
"""


@dataclass(frozen=True, slots=True)
class Expression:
    """`operands` are those of `operator`, which is empty for a name, a literal or a call.

    `inverse_text` is set for a call whose negation is another call.
    """

    text: str
    precedence: int = PRIMARY
    operator: str = ""
    operands: tuple[Expression, ...] = ()
    inverse_text: str = ""

    def __str__(self) -> str:
        return self.text


TRUE, FALSE = Expression("true"), Expression("false")
type Code = Expression | str | int


def _to_expression(code: Code) -> Expression:
    return code if isinstance(code, Expression) else Expression(str(code))


def _format_operand(operand: Expression, min_precedence: int) -> str:
    return operand.text if operand.precedence >= min_precedence else f"({operand})"


def build_call(function: str, *arguments: Code) -> Expression:
    return Expression(f"{function}({', '.join(map(str, arguments))})")


def call_method(receiver: Expression, method: str, *arguments: Code) -> Expression:
    if receiver.operator == "*" and len(receiver.operands) == 1:
        return build_call(f"{receiver.operands[0]}->{method}", *arguments)
    return build_call(f"{_format_operand(receiver, PRIMARY)}.{method}", *arguments)


def apply_unary(operator: str, code: Code) -> Expression:
    operand = _to_expression(code)
    text = _format_operand(operand, PRIMARY if operand.text.startswith("-") else UNARY)
    return Expression(operator + text, UNARY, operator, (operand,))


def join_operator(operator: str, *codes: Code) -> Expression:
    """Joins `codes` left to right. `&&` and `||` take any number of operands, and drop constant or repeated ones."""
    operands, precedence = tuple(map(_to_expression, codes)), _PRECEDENCES[operator]
    if operator in ("&&", "||"):
        identity, annihilator = (TRUE, FALSE) if operator == "&&" else (FALSE, TRUE)
        flattened = [
            part for item in operands for part in (item.operands if item.operator == operator else [item])
        ]
        operands = tuple(operand for operand in dict.fromkeys(flattened) if operand != identity)
        if annihilator in operands:
            return annihilator
        if len(operands) < 2:
            return operands[0] if operands else identity
    # These extra parentheses are those that -Wparentheses asks for.
    minimum = {"||": 3, "&": UNARY, "^": UNARY, "|": UNARY}.get(operator, precedence + 1)
    minimum = max(minimum, _PRECEDENCES["<"] + 1) if operator in _INVERSE_OPERATORS else minimum
    is_chain = operands[0].precedence == precedence and operator not in _INVERSE_OPERATORS
    texts = [_format_operand(operands[0], precedence if is_chain else minimum)]
    texts += [_format_operand(operand, minimum) for operand in operands[1:]]
    return Expression(f" {operator} ".join(texts), precedence, operator, operands)


def build_conditional(condition: Expression, if_true: Expression, if_false: Expression) -> Expression:
    if if_true == if_false:
        return if_true
    return Expression(
        "{} ? {} : {}".format(*[_format_operand(item, 1) for item in (condition, if_true, if_false)]), 0
    )


def negate_condition(condition: Expression) -> Expression:
    if condition in (TRUE, FALSE):
        return TRUE if condition == FALSE else FALSE
    if condition.inverse_text:
        return Expression(condition.inverse_text, inverse_text=condition.text)
    if condition.operator == "!":
        return condition.operands[0]
    if condition.operator in _INVERSE_OPERATORS:
        return join_operator(_INVERSE_OPERATORS[condition.operator], *condition.operands)
    if condition.operator in ("&&", "||"):
        return join_operator(
            "||" if condition.operator == "&&" else "&&", *map(negate_condition, condition.operands)
        )
    return apply_unary("!", condition)


def _to_camel_case(text: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", text)
    name = "".join(word.capitalize() if word.isupper() else word[0].upper() + word[1:] for word in words)
    return name[:_MAX_NAME_LENGTH]


class NameTable:
    """Creates identifiers that differ from each other, from `reserved` and from the names of LLVM."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._used_names = {*reserved, *_LLVM_NAMES.split()}

    def _make_unique(self, stem: str) -> str:
        name, number = stem, 1
        while name in self._used_names:
            number += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{number}"
        self._used_names.add(name)
        return name

    def create_variable(self, name: str) -> str:
        """`%x` becomes `X`, `C_mask` becomes `CMask`, `%0` becomes `V0`, and `%c` beside `C` becomes `CVal`."""
        stem = _to_camel_case(name)
        stem = stem.capitalize() if stem.isupper() and len(stem) > 2 else stem  # It could be a macro.
        stem += "Val" * (name.startswith("%") and stem in self._used_names)
        return self._make_unique(stem if stem[:1].isalpha() else f"V{stem}")

    def create_type_variable(self, name: str, suffix: str) -> str:
        """Keeps the capitals of `suffix`: `%x` and `VT` become `XVT`."""
        stem = _to_camel_case(name)
        stem = f"V{stem}" if stem[:1].isdigit() else stem
        return self._make_unique(stem + suffix)

    def create_function_name(self, prefix: str, rule_name: str) -> str:
        return self._make_unique(prefix + (_to_camel_case(rule_name) or "Rule"))


def format_comment(text: str) -> str:
    """`text` as `///` lines. A control character, or a backslash that would splice two lines, becomes `<U+XXXX>`."""
    lines = []
    wrapper = TextWrapper(
        COLUMN_LIMIT - 4, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    for line in [part for row in text.expandtabs(2).split("\n") for part in wrapper.wrap(row) or [""]]:
        escaped = "".join(char if char.isprintable() else f"<U+{ord(char):04X}>" for char in line.rstrip())
        escaped = re.sub(r"\\$|(?<=\?\?)/$", lambda match: f"<U+{ord(match[0]):04X}>", escaped)
        lines.append(f"/// {escaped}".rstrip() + "\n")
    return "".join(lines)


class CodeWriter:
    """The body of a function that returns `failure_value` if a guard fails. Inside a loop, a guard continues it."""

    def __init__(self, failure_value: str = "nullptr") -> None:
        self._failure_value = failure_value
        self._checked_conditions = {TRUE}
        self._loop_depth = 0
        self.lines: list[str] = []

    def write_statement(self, statement: str, extra_depth: int = 0) -> None:
        self.lines += wrap_statement(statement, 2 * (1 + self._loop_depth + extra_depth))

    def write_blank_line(self) -> None:
        if self.lines and self.lines[-1] and not self.lines[-1].endswith("{"):
            self.lines.append("")

    def write_guard(self, *conditions: Expression) -> None:
        """Fails unless all `conditions` hold. They are evaluated in order, and only if no earlier guard has them."""
        conjunction = join_operator("&&", *conditions)
        parts: Sequence[Expression] = conjunction.operands if conjunction.operator == "&&" else [conjunction]
        if unchecked := [part for part in parts if part not in self._checked_conditions]:
            self._checked_conditions.update(unchecked)
            self.write_statement(f"if ({negate_condition(join_operator('&&', *unchecked))})")
            self.write_statement("continue;" if self._loop_depth else f"return {self._failure_value};", 1)

    def open_loop(self, header: str) -> None:
        self.write_statement(f"for ({header}) {{")
        self._loop_depth += 1

    def get_text(self) -> str:
        """Closes the loops, and returns the text of the body."""
        while self._loop_depth:
            self._loop_depth -= 1
            self.write_statement("}")
            if not self._loop_depth:
                self.write_statement(f"return {self._failure_value};")
        return "".join(f"{line}\n" for line in self.lines)


def format_list(items: Iterable[Code]) -> str:
    return f"{{{', '.join(map(str, items))}}}"
