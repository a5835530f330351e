"""Parses the lines of a rule, which are definitions and preconditions, and binds the names that they define."""

from collections.abc import Sequence

from verifier.dsl.expressions import SYMBOLIC_CONSTANT_PATTERN, TYPE_PATTERN
from verifier.dsl.instructions import InstructionParser
from verifier.dsl.lexer import Token, TokenLine, split_tokens
from verifier.dsl.rule import Input, Operand, SymbolicConstant, Undefined
from verifier.ops.functions import FUNCTIONS
from verifier.support.diagnostics import Unsupported, suggest_spelling
lazy from verifier.dsl.equations import solve_equation


class StatementParser(InstructionParser):
    def _parse_statement(self, line: TokenLine, scope: dict[str, Operand]) -> dict[str, Operand]:
        """Parses `%a, %b = ...`, and returns the names that it defines."""
        self.tokens, self.position = line, 0
        self._reject_unsupported_keyword(line[0])
        if len(line) == 2 and line[1].text == ":":
            raise Unsupported(
                "basic blocks are not modelled in rules", self.rule_text.get_token_span(line[0])
            )
        names = [self._consume_token()]
        if SYMBOLIC_CONSTANT_PATTERN.fullmatch(names[0].text) and self._peek_text() == "=":
            self._parse_constant_definition(names[0])
            return {}
        while self._accept_token(","):
            names.append(self._consume_token())
        for name in names:
            if name.text != "_" and (name.text[0] != "%" or len(name.text) < 2):
                hint = suggest_spelling(name.text + ":", ["Name:", "Pre:", "For:", "Stage:", "Assume:"])
                raise self._make_error("expected an instruction", name, hint or "such as `%r = add %x, %y`")
        self._expect_token("=")
        values: Sequence[Operand]
        if self._is_at_instruction(is_statement=True):
            values = self._parse_instruction(names).results
        elif len(names) == 1 and names[0].text != "_":
            values = [self._parse_operand()]
        else:
            raise self._make_error("expected an instruction", self._consume_token())
        self._expect_end_of_line()
        defined = {}
        for name, value in zip(names, values, strict=False):
            if name.text != "_":
                self._define_name(name, value, scope)
                defined[name.text] = value
        return defined

    def _define_name(self, name: Token, value: Operand, scope: dict[str, Operand]) -> None:
        source_value = self.source_scope.get(name.text)
        if isinstance(source_value, Input) and source_value.name == name.text:
            reason = (
                "is used before its definition"
                if self.is_in_source
                else "is an input and cannot be redefined"
            )
            raise self._make_error(f"{name.text} {reason}", name)
        if name.text in scope:
            raise self._make_error(f"{name.text} is defined twice", name, "rename one of the definitions")
        if source_value is not None:
            self.type_inference.unify_types(source_value.type, value.type, self._make_span_factory(name))
        scope[name.text] = value

    def _parse_precondition_and_target(self, target_lines: list[TokenLine]) -> Operand | None:
        """Returns the precondition. It is parsed last if it names a value or a constant that the target defines."""
        target_names = {
            token.text for line in target_lines for token in split_tokens(line, "=")[0] if token.text != ","
        }
        solved_tokens = self._solve_for_constants(target_lines, target_names)
        is_deferred = any(
            (token.text in target_names and token.text not in self.source_scope)
            or (token.text[0] == "C" and token.text.partition(".")[0] in target_names)
            for line in self.rule_text.preconditions
            for token in line
        )
        precondition = None if is_deferred else self._parse_precondition()
        for line in target_lines:
            self._parse_statement(line, self.target_scope)
        precondition = self._parse_precondition() if is_deferred else precondition
        if solved_tokens and self.float_declarations:
            hint = f"define it after `=>`, as in `{solved_tokens[0].text} = ...`"
            raise self._make_error("equations are not solved in floating-point rules", solved_tokens[0], hint)
        for name, token in self.unused_constants.items():
            raise self._make_error(f"{name} is never used", token, "use the constant or remove the line")
        return precondition

    def _solve_for_constants(self, target_lines: list[TokenLine], target_names: set[str]) -> list[Token]:
        """Defines the unbound constants of the target that an equation of the precondition determines."""
        unbound_names = {
            token.text
            for line in target_lines
            for token in line
            if SYMBOLIC_CONSTANT_PATTERN.fullmatch(token.text) and token.text not in self.source_scope
        } - target_names
        solved_tokens = []
        conjuncts = [
            conjunct
            for line in self.rule_text.preconditions
            if unbound_names and len(split_tokens(line, "||")) == len(split_tokens(line, "?")) == 1
            for conjunct in split_tokens(line[1:], "&&")
        ]
        pending_names = unbound_names | (target_names - self.source_scope.keys())
        for conjunct in conjuncts:
            unknowns = [token for token in conjunct if token.text in pending_names]
            if (
                len(unknowns) == 1
                and unknowns[0].text in unbound_names
                and self._solve_conjunct(conjunct, unknowns[0])
            ):
                pending_names.remove(unknowns[0].text)
                solved_tokens += unknowns
        for token in [token for conjunct in conjuncts for token in conjunct]:
            if token.text in unbound_names & pending_names:
                hint = (
                    f"no equation has one solution for it; define it after `=>`, as in `{token.text} = ...`"
                )
                raise self._make_error(f"{token.text} is not defined", token, hint)
        return solved_tokens

    def _solve_conjunct(self, conjunct: TokenLine, name: Token) -> bool:
        unknown = self.target_scope[name.text] = SymbolicConstant(
            self.type_inference.create_type(), name.text
        )
        self.tokens, self.position = conjunct, 0
        solution = solve_equation(
            self._parse_constant_expression(),
            unknown,
            lambda function_name, arguments: self._make_call(FUNCTIONS[function_name], arguments, name),
        )
        del self.target_scope[name.text]
        if solution is not None:
            self._reject_registers([solution], name)
            self.type_inference.unify_types(solution.type, unknown.type, self._make_span_factory(name))
            self.target_scope[name.text] = solution
        return solution is not None

    def _parse_constant_expression(self) -> Operand:
        """Parses the rest of the line, in which parentheses do not hold instructions."""
        self.call_depth += 1
        expression = self._parse_expression()
        self.call_depth -= 1
        self._expect_end_of_line()
        return expression

    def _parse_constant_definition(self, name: Token) -> None:
        """Parses the rest of `C2 = expression`."""
        if self.is_in_source:
            raise self._make_error(
                f"{name.text} is defined in the source", name, "define constants after `=>`"
            )
        if name.text in self.source_scope:
            raise self._make_error(f"{name.text} is matched by the source and cannot be redefined", name)
        self._expect_token("=")
        declared_type = self._parse_type() if TYPE_PATTERN.fullmatch(self._peek_text()) else None
        token = self._get_current_token()
        value = self._parse_constant_expression()
        if isinstance(value, Undefined):
            raise self._make_error(f"{value.kind.value} is not a constant", token)
        self._reject_registers([value], token)
        if declared_type:
            self.type_inference.unify_types(declared_type, value.type, self._make_span_factory(token))
        self._define_name(name, value, self.target_scope)
        self.unused_constants[name.text] = name

    def _parse_precondition(self) -> Operand | None:
        precondition = None
        for line in self.rule_text.preconditions:
            if len(line) > 1:
                self.tokens, self.position = line, 1
                condition = self._parse_constant_expression()
                self._check_condition(condition, line[1])
                precondition = (
                    condition
                    if precondition is None
                    else self._make_call(FUNCTIONS["&&"], [precondition, condition], line[0])
                )
        return precondition
