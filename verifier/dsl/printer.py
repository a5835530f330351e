"""Prints the operands and instructions of a rule, for diagnostics."""

from itertools import pairwise

from verifier.dsl.lexer import TokenLine
from verifier.dsl.rule import Call, Instruction, Literal, Operand, Undefined
from verifier.ops.op import get_fast_math_names, get_flag_names
lazy from verifier.terms.floats import format_float


def print_operand(operand: Operand, is_nested: bool = False) -> str:
    if isinstance(operand, Literal):
        return (
            format_float(operand.format, operand.value).split()[0] if operand.format else str(operand.value)
        )
    if isinstance(operand, Undefined):
        return str(operand.kind.value)
    if not isinstance(operand, Call):
        return operand.name
    name = "-" if operand.function.name == "neg" else operand.function.name
    if name[0].isalpha() and name[-1].isalnum():
        texts = [*operand.keyword_arguments, *map(print_operand, operand.arguments)]
        is_width_omitted = operand.function.is_constructor and texts[0] == "width(0)"
        return f"{name}({', '.join(texts[is_width_omitted:])})"
    argument_texts = [print_operand(argument, is_nested=True) for argument in operand.arguments]
    if len(argument_texts) == 1:
        return name + argument_texts[0]
    text = ("{} ? {} : {}" if name == "?:" else f"{{}} {name} {{}}").format(*argument_texts)
    return f"({text})" if is_nested else text


def print_instruction(instruction: Instruction) -> str:
    opcode, *predicate = instruction.op.name.split()
    operands = ", ".join(map(print_operand, instruction.operands))
    flags = get_flag_names(instruction.flags) + get_fast_math_names(instruction.fast_math)
    return " ".join([opcode, *flags, *predicate, operands])


def format_tokens(tokens: TokenLine) -> str:
    """A token that a family substituted, or that continues a line, is always separated from a preceding word."""
    parts = [token.text for token in tokens[:1]]
    for previous, token in pairwise(tokens):
        is_adjacent = token.line == previous.line and token.column == previous.column + len(previous.text)
        is_attached = previous.text == "(" or token.text in (")", ",")
        has_space = token.has_leading_space or (not is_adjacent and token.text != "(")
        parts.append(" " * (has_space and not is_attached) + token.text)
    return "".join(parts)
