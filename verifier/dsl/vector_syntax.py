"""Rewrites the vector types and splat constants of a rule to their elements.

Every operation of a rule is lane-wise, so each lane is an instance of the scalar rule. Poison is per lane, and
`undef` and `freeze` choose per lane. A division has UB if any lane has, so UB in a lane of the target implies UB in
that lane of the source, and therefore in the source. A `bitcast` that keeps the lane count is lane-wise. A scalar
`select` condition equals its splat, unless the source chooses its value: see `check_scalar_conditions`.
"""

import re
from dataclasses import dataclass

from verifier.dsl.expressions import TYPE_PATTERN
from verifier.dsl.lexer import RuleText, Token, TokenLine, split_tokens
from verifier.dsl.rule import Instruction, Undefined, UndefKind, collect_dependencies
from verifier.support.diagnostics import InputError, Unsupported

_VECTOR_SUFFIX = re.compile(r"\.(?:nx)?v\d+(?=b?[if]\d)")
_VECTOR_TYPE = re.compile(r"((?:vscale x )?\d+) x \S+")


@dataclass
class VectorEraser:
    """`lane_count` is that of the vector types so far, as text."""

    rule_text: RuleText
    lane_count: str = ""
    has_scalar_type: bool = False

    def _make_unsupported(self, message: str, token: Token) -> Unsupported:
        return Unsupported(message, self.rule_text.get_token_span(token))

    def rewrite_line(self, line: TokenLine) -> TokenLine:
        texts = [token.text for token in line]
        rewritten: TokenLine = []
        index = vector_type_count = 0
        while index < len(line):
            token, next_text, end_index = line[index], "".join(texts[index + 1 : index + 2]), index
            if token.text == "zeroinitializer":
                rewritten.append(token._replace(text="0"))
            elif token.text == "splat" and next_text == "(":
                end_index = self._find_closing_token(line, index + 1, ")")
                self._append_element(rewritten, line[index + 2 : end_index])
            elif token.text == "<" and (
                "x" in texts[index + 2 : index + 3] or TYPE_PATTERN.fullmatch(next_text)
            ):
                end_index = self._find_closing_token(line, index, ">")
                contents = line[index + 1 : end_index]
                if type_match := _VECTOR_TYPE.fullmatch(" ".join(texts[index + 1 : end_index])):
                    self._record_lane_count(type_match[1], token)
                    rewritten.append(contents[-1]._replace(has_leading_space=True))
                    vector_type_count += 1
                else:
                    self._append_element(rewritten, self._get_splat_element(contents, token))
            elif token.text.startswith("llvm."):
                rewritten.append(token._replace(text=_VECTOR_SUFFIX.sub(".", token.text)))
            else:
                rewritten.append(token)
                self.has_scalar_type |= bool(TYPE_PATTERN.fullmatch(token.text))
            index = end_index + 1
        if "bitcast" in texts and "to" in texts and vector_type_count:
            operand_text, result_text = (
                texts[texts.index("bitcast") + 1 :][:1],
                texts[texts.index("to") + 1 :][:1],
            )
            if any(map(TYPE_PATTERN.fullmatch, operand_text + result_text)):
                message = "a 'bitcast' between a vector and a scalar is not modelled in rules"
                raise self._make_unsupported(message, line[texts.index("bitcast")])
        return rewritten

    def _find_closing_token(self, line: TokenLine, start_index: int, text: str) -> int:
        depth = 0
        for index in range(start_index + 1, len(line)):
            if line[index].text == text and not depth:
                return index
            depth += (line[index].text == "(") - (line[index].text == ")")
        opening = line[start_index]
        raise InputError(f"`{opening.text}` is never closed", self.rule_text.get_token_span(opening))

    def _record_lane_count(self, lane_count: str, token: Token) -> None:
        if self.lane_count not in ("", lane_count):
            message = f"vectors of {self.lane_count} and of {lane_count} lanes in one rule are not modelled"
            raise self._make_unsupported(message, token)
        self.lane_count = lane_count

    def _get_splat_element(self, contents: TokenLine, token: Token) -> TokenLine:
        elements = split_tokens(contents, ",")
        if len({tuple(part.text for part in element) for element in elements}) > 1:
            raise self._make_unsupported("non-splat vector constants are not modelled in rules", token)
        self._record_lane_count(str(len(elements)), token)
        return elements[0]

    @staticmethod
    def _append_element(rewritten: TokenLine, element: TokenLine) -> None:
        """The element's type is omitted if it repeats that of the vector."""
        is_repeated = bool(rewritten and element) and rewritten[-1].text == element[0].text
        rewritten += element[is_repeated and bool(TYPE_PATTERN.fullmatch(element[0].text)) :]


def _may_be_nondeterministic(instruction: Instruction) -> bool:
    """A floating-point operation has no `is_nondeterministic` until its formats are set."""
    op = instruction.op
    if op.is_float or op.name == "select":
        is_exact = op.name.startswith(("fcmp", "fpto", "is.fpclass", "bitcast", "select"))
        return not is_exact or (op.name == "select" and bool(instruction.fast_math))
    return op.is_nondeterministic


def check_scalar_conditions(rule_text: RuleText, source: list[Instruction]) -> None:
    """The proof lets the source choose a condition per lane, but a scalar condition is the same in all lanes."""
    for select in (instruction for instruction in source if instruction.op.name == "select"):
        cone = collect_dependencies(select.operands[:1])
        operands = [
            select.operands[0],
            *[operand for instruction in cone for operand in instruction.operands],
        ]
        if any(map(_may_be_nondeterministic, cone)) or any(
            isinstance(operand, Undefined) and operand.kind is UndefKind.UNDEF for operand in operands
        ):
            message = "a 'select' of vectors on a nondeterministic scalar condition is not modelled in rules"
            raise Unsupported(message, rule_text.span)
