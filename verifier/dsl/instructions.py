"""Parses an instruction: its opcode, flags and operands."""

import re
from collections.abc import Sequence

from verifier.dsl.expressions import (
    LIMIT_CONSTRUCTORS,
    MAX_NESTING,
    SYMBOLIC_CONSTANT_PATTERN,
    TYPE_PATTERN,
    ExpressionParser,
)
from verifier.dsl.lexer import RuleText, Token
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.rule import Call, Instruction, InstructionResult, Operand, iterate_registers
from verifier.dsl.type_inference import TypeVariable
from verifier.ops.functions import (
    COMPARISON_OPERATORS,
    FLOAT_OPCODE_FUNCTIONS,
    FUNCTIONS,
    SPACE_INSENSITIVE_FUNCTIONS,
)
from verifier.ops.integer import ICMP_PREDICATES
from verifier.ops.op import (
    FAST_MATH_FLAGS_BY_NAME,
    FCMP_PREDICATES,
    FLAGS_BY_NAME,
    Flag,
    Op,
    SignatureType,
    get_flag_names,
)
from verifier.support.diagnostics import suggest_spelling
lazy from verifier.dsl.intrinsic_calls import rewrite_intrinsic_call
lazy from verifier.dsl.unmodelled import is_llvm_name
lazy from verifier.ops.float_ops import FLAGLESS_NAMES, GENERIC_OPS

_FLOAT_TOKEN = re.compile(r"half|bfloat|float|double|fcmp")
_IMMEDIATE_FLAGS = int(Flag.ZERO_POISON | Flag.INT_MIN_POISON)


class InstructionParser(ExpressionParser):
    def __init__(self, rule_text: RuleText, registry: OpcodeRegistry) -> None:
        super().__init__(rule_text, registry)
        self.anonymous_count = 0

    def _is_at_instruction(self, is_statement: bool, lookahead: int = 0) -> bool:
        """Whether an opcode comes next. `lshr(a, b)` is a constant, and `lshr (a), b` an instruction."""
        token_text, next_text = self._peek_text(lookahead), self._peek_text(lookahead + 1)
        if (
            not token_text[:1].isalpha()
            or token_text in LIMIT_CONSTRUCTORS
            or TYPE_PATTERN.fullmatch(token_text)
            or SYMBOLIC_CONSTANT_PATTERN.fullmatch(token_text.partition(".")[0])
        ):
            return False
        if next_text == "(":
            if token_text in SPACE_INSENSITIVE_FUNCTIONS:
                return not self._is_at_argument_list(lookahead + 2)
            has_leading_space = self.tokens[self.position + lookahead + 1].has_leading_space
            is_function = token_text in FUNCTIONS or token_text in FLOAT_OPCODE_FUNCTIONS
            if token_text in FUNCTIONS and not self.registry.find_op(token_text):
                return False
            if token_text not in ("icmp", "fcmp") and not self._find_op(token_text):
                return is_statement and has_leading_space
            return not is_function or has_leading_space
        return token_text not in ("true", "false", "undef", "poison", "inf", "nan")

    def _is_at_argument_list(self, lookahead: int) -> bool:
        """Whether the parentheses that open before `lookahead` hold several expressions, and so are not an operand."""
        if lookahead > 2 * MAX_NESTING or self._is_at_instruction(False, lookahead):
            return False
        depth = 0
        for token in self.tokens[self.position + lookahead :]:
            depth += (token.text == "(") - (token.text == ")")
            if depth < 0 or (token.text == "," and not depth):
                return not depth
        return False

    def _find_op(self, name: str) -> Op | None:
        if name == "llvm.trunc" and self._has_float_syntax():
            return GENERIC_OPS["ftrunc"]
        return self.registry.find_op(name) or GENERIC_OPS.get(name.removeprefix("llvm."))

    def _has_float_syntax(self) -> bool:
        """Whether the rule has a floating-point type, opcode or flag, or calls `@llvm.trunc` as only floats can."""
        return any(
            _FLOAT_TOKEN.fullmatch(token.text)
            or token.text in FAST_MATH_FLAGS_BY_NAME
            or (token.text.removeprefix("llvm.") in GENERIC_OPS and not self.registry.find_op(token.text))
            or (token.text.startswith("llvm.trunc") and line[index - 1].text == "@")
            for line in self.rule_text.body
            for index, token in enumerate(line)
        )

    def _parse_nested_instruction(self) -> Operand | None:
        return self._parse_instruction([]).results[0] if self._is_at_instruction(is_statement=False) else None

    def _parse_opcode(self) -> tuple[Op, int, int]:
        """Returns the operation, its flags and its fast-math flags."""
        token = self._consume_token()
        flags = self._parse_flags()
        name = token.text
        if name in ("icmp", "fcmp"):
            predicate, predicates = (
                self._consume_token(),
                ICMP_PREDICATES if name == "icmp" else FCMP_PREDICATES,
            )
            if predicate.text not in predicates:
                hint = (
                    ""
                    if is_llvm_name("predicate", predicate.text)
                    else suggest_spelling(predicate.text, predicates)
                )
                hint = hint or f"use one of {', '.join(predicates)}"
                raise self._make_error(f"unknown {name} predicate '{predicate.text}'", predicate, hint)
            name = f"{name} {predicate.text}"
            flags += self._parse_flags()
        op = self._find_op(name)
        if op is None:
            self._reject_unsupported_keyword(token)
            raise self._make_name_error("opcode", token, ["icmp", "fcmp", *self.registry.ops, *GENERIC_OPS])
        if op.name == "select" and any(flag.text in FAST_MATH_FLAGS_BY_NAME for flag in flags):
            op = GENERIC_OPS["select"]
        takes_fast_math = op.is_float and op.name not in FLAGLESS_NAMES
        flag_bits = fast_math = 0
        for flag in flags:
            if takes_fast_math and flag.text in FAST_MATH_FLAGS_BY_NAME:
                fast_math |= FAST_MATH_FLAGS_BY_NAME[flag.text]
            elif flag_bit := op.flags & int(FLAGS_BY_NAME.get(flag.text, 0)):
                flag_bits |= flag_bit
            else:
                accepted = "fast-math flags" if takes_fast_math else " and ".join(get_flag_names(op.flags))
                hint = f"{op.name} takes {accepted or 'no flag'}"
                raise self._make_error(f"{op.name} does not take '{flag.text}'", flag, hint)
        return op, flag_bits, fast_math

    def _parse_flags(self) -> list[Token]:
        flags = []
        while (text := self._peek_text()) in FLAGS_BY_NAME or text in FAST_MATH_FLAGS_BY_NAME:
            flags.append(self._consume_token())
        return flags

    def _parse_instruction(self, names: list[Token]) -> Instruction:
        if self._peek_text(self._peek_text() == "tail") == "call":
            rewritten = rewrite_intrinsic_call(self.rule_text, self.tokens[self.position :])
            self.tokens = [*self.tokens[: self.position], *rewritten]
        opcode_token = self.tokens[self.position]
        op, flags, fast_math = self._parse_opcode()
        slot_types: dict[SignatureType, TypeVariable] = {}
        operands = []
        for operand_index, slot in enumerate(op.operand_types):
            if operand_index and not self._accept_token(","):
                raise self._make_error(
                    f"{op.name} takes {len(op.operand_types)} operands",
                    self._get_current_token(),
                    "expected `,`",
                )
            get_span = self._make_span_factory(self._get_current_token())
            operands.append(self._parse_operand())
            self.type_inference.unify_types(
                self._get_slot_type(slot_types, slot, op.name), operands[-1].type, get_span
            )
        if op.flags & _IMMEDIATE_FLAGS and self._accept_token(","):
            self._accept_token("i1")
            flag_operand = self._consume_token()
            if flag_operand.text not in ("true", "false", "0", "1"):
                raise self._make_error("expected `true` or `false`", flag_operand)
            flags |= op.flags if flag_operand.text in ("true", "1") else 0
        if len(names) != len(op.result_types) and names:
            hint = "name each result, or write `_` for an unused one"
            raise self._make_error(
                f"{op.name} has {len(op.result_types)} result(s), not {len(names)}", names[0], hint
            )
        instruction = Instruction(op, flags, tuple(operands), [], fast_math)
        for index, slot in enumerate(op.result_types):
            name = names[index].text if names else "_"
            if name == "_":
                self.anonymous_count += 1
                name = f"%{op.name.split()[0]}-{self.anonymous_count}"
            result = InstructionResult(self._get_slot_type(slot_types, slot, name), name, instruction, index)
            self._record_depth(result, operands, opcode_token)
            instruction.results.append(result)
        if self._accept_token("to"):
            get_span = self._make_span_factory(self._get_current_token())
            self.type_inference.unify_types(self._parse_type(), instruction.results[0].type, get_span)
        self._add_width_constraints(op.constraints, slot_types, opcode_token)
        if op.is_float:
            self._declare_float_slots(slot_types, opcode_token)
        self.node_tokens[instruction] = opcode_token
        self.definition_tokens[instruction] = names[0] if names else opcode_token
        self.instructions.append(instruction)
        return instruction

    def _reject_registers(self, expressions: Sequence[Operand], token: Token) -> None:
        for expression in expressions:
            for register in iterate_registers(expression):
                hint = f"use an instruction to compute with {register.name}"
                raise self._make_error(f"{register.name} is not a constant", token, hint)

    def _parse_operand(self) -> Operand:
        declared_type = self._parse_type() if TYPE_PATTERN.fullmatch(self._peek_text()) else None
        token = self._get_current_token()
        operand = self._parse_expression()
        if isinstance(operand, Call):
            self._reject_registers(
                operand.arguments if operand.function.name in COMPARISON_OPERATORS else (operand,), token
            )
        operand.type.find_representative().value_name = (
            operand.type.find_representative().value_name or token.text
        )
        if declared_type:
            self.type_inference.unify_types(declared_type, operand.type, self._make_span_factory(token))
        return operand
