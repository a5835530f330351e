"""Parses one rule and infers its types.

The parser is handwritten because constructing a lark parser takes longer than proving a rule.
"""

import re

from verifier.dsl.lexer import RuleText, Token, TokenLine, lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.rule import (
    Call,
    Input,
    Instruction,
    InstructionResult,
    Operand,
    Replacement,
    Rule,
    SymbolicConstant,
    collect_dependencies,
    iterate_conjuncts,
)
from verifier.dsl.statements import StatementParser
from verifier.support.diagnostics import InputError
lazy from verifier.dsl.float_template import FloatTemplate
lazy from verifier.dsl.float_types import infer_float_types
lazy from verifier.dsl.vector_syntax import VectorEraser, check_scalar_conditions

_VECTOR_TOKEN = re.compile(r"<|splat|zeroinitializer|llvm\..*\.(?:nx)?v\d.*")


def parse_rule(rule_text: RuleText, registry: OpcodeRegistry) -> Rule:
    """Returns the typed rule. Raises `InputError`, or `Unsupported` for a construct that is not modelled."""
    if rule_text.error:
        raise rule_text.error
    return _RuleParser(rule_text, registry).parse_rule()


def parse_rules(text: str, file: str = "<rules>", registry: OpcodeRegistry | None = None) -> list[Rule]:
    """Parses every rule in `text`. Raises the first error."""
    registry = registry or OpcodeRegistry()
    return [parse_rule(rule_text, registry) for rule_text in lex_rules(text, file)]


class _RuleParser(StatementParser):
    def parse_rule(self) -> Rule:
        rule_text = self.rule_text
        source_lines, target_lines = self._split_source_and_target()
        vector_eraser = None
        if any(_VECTOR_TOKEN.fullmatch(token.text) for line in rule_text.body for token in line):
            vector_eraser = VectorEraser(rule_text)
            source_lines, target_lines = (
                [vector_eraser.rewrite_line(line) for line in lines] for lines in (source_lines, target_lines)
            )
        for stage in rule_text.stages or ("",):
            line_number = rule_text.stage_line or rule_text.first_line
            self._check_keyword_argument(
                "stage", Token(stage, line_number, max(0, rule_text.lines[line_number - 1].find(stage)))
            )
        definitions = [self._parse_statement(line, self.source_scope) for line in source_lines]
        source, self.instructions, self.is_in_source = self.instructions, [], False
        precondition = self._parse_precondition_and_target(target_lines)
        root = next(iter(definitions[-1].values()), None) or source[-1].results[0]
        replacements = self._collect_replacements(definitions, precondition, source_lines[-1][0])
        inputs = tuple(
            value
            for name, value in self.source_scope.items()
            if isinstance(value, Input) and value.name == name
        )
        symbolic_constants = tuple(
            value
            for name, value in self.source_scope.items()
            if isinstance(value, SymbolicConstant) and value.name == name
        )
        self._check_instructions_used(
            source, [root, *[replacement.source_value for replacement in replacements]], "source"
        )
        self._check_instructions_used(
            self.instructions, [replacement.target_value for replacement in replacements], "target"
        )
        self._check_values_bound([*inputs, *symbolic_constants], source, root)
        if vector_eraser and vector_eraser.lane_count and vector_eraser.has_scalar_type:
            check_scalar_conditions(rule_text, source)
        float_types = None
        if self.float_declarations or any(token.text == "bitcast" for token in self.node_tokens.values()):
            float_types = infer_float_types(
                rule_text, self.float_declarations, self.node_tokens, self.literal_tokens
            )
            for float_type in float_types.formats:  # The widest format keeps the wide type wide enough.
                float_type.fixed_width, float_type.widest_literal = 64, None
            for _, integer_type in float_types.bitcasts:
                integer_type.value_name = integer_type.value_name or "bitcast"
        typings = self.type_inference.solve_widths(lambda: rule_text.span)
        rule = Rule(
            rule_text.name, rule_text.span, rule_text.text, rule_text.digest, rule_text.stages,
            precondition, inputs, symbolic_constants, tuple(source), tuple(self.instructions),
            root, replacements, typings,
        )  # fmt: skip
        if float_types:
            return FloatTemplate(rule, float_types, self.literal_tokens).create_representative()
        return rule

    def _split_source_and_target(self) -> tuple[list[TokenLine], list[TokenLine]]:
        body = [line for line in self.rule_text.body if line]
        arrow_indices = [index for index, line in enumerate(body) if line[0].text == "=>"]
        if not arrow_indices:
            for line in body:
                self._parse_statement(line, self.source_scope)
            raise InputError(
                "the rule has no `=>`", self.rule_text.span, "write the source, `=>`, then the target"
            )
        if len(arrow_indices) > 1:
            raise self._make_error(
                "a second `=>` in one rule", body[arrow_indices[1]][0], "start each rule with `Name:`"
            )
        source, target = body[: arrow_indices[0]], body[arrow_indices[0] + 1 :]
        if not source or not target:
            raise self._make_error(
                f"the rule has no {'target' if source else 'source'}", body[arrow_indices[0]][0]
            )
        return source, target

    def _collect_replacements(
        self, definitions: list[dict[str, Operand]], precondition: Operand | None, root_token: Token
    ) -> tuple[Replacement, ...]:
        if not any(name in self.target_scope for name in definitions[-1]):
            raise self._make_error(
                f"the target does not define the root {root_token.text}",
                root_token,
                f"redefine {root_token.text} after `=>`",
            )
        single_use_values = {
            conjunct.arguments[0]
            for conjunct in iterate_conjuncts(precondition)
            if isinstance(conjunct, Call) and conjunct.function.name == "hasOneUse"
        }
        used = set(collect_dependencies(definitions[-1].values()))
        return tuple(
            Replacement(name, old, self.target_scope[name])
            for names in definitions
            for name, old in names.items()
            if name in self.target_scope
            and (
                names is definitions[-1]
                or (
                    isinstance(old, InstructionResult)
                    and (old not in single_use_values or old.instruction not in used)
                )
            )
        )

    def _check_instructions_used(
        self, instructions: list[Instruction], results: list[Operand], side: str
    ) -> None:
        used = set(collect_dependencies(results))
        for instruction in reversed(instructions):
            if instruction not in used:
                message = f"{instruction.results[0].name} is never used in the {side}"
                raise self._make_error(
                    message, self.definition_tokens[instruction], "use the result or remove the line"
                )

    def _check_values_bound(
        self, values: list[Input | SymbolicConstant], source: list[Instruction], root: Operand
    ) -> None:
        matched = {root, *[operand for instruction in source for operand in instruction.operands]}
        for value in values:
            if value not in matched and isinstance(root, InstructionResult):
                message = f"{value.name} is not an operand of the source, so matching cannot bind it"
                raise self._make_error(
                    message,
                    self.definition_tokens[value],
                    f"use {value.name} as an operand, and constrain it in `Pre:`",
                )
