"""Emits one rule as a C++ function in the style of InstCombine."""

from dataclasses import replace
from functools import lru_cache

from verifier.dsl.lexer import RuleText, lex_rules
from verifier.dsl.printer import format_tokens
from verifier.dsl.rule import (
    Call,
    Instruction,
    InstructionResult,
    Operand,
    Rule,
    iterate_conjuncts,
    iterate_registers,
)
from verifier.export.cpp import llvm_ops
from verifier.export.cpp.bindings import Bindings, Usage
from verifier.export.cpp.expressions import list_constant_expressions
from verifier.export.cpp.line_wrapping import wrap_statement
from verifier.export.cpp.pattern import PatternEmitter
from verifier.export.cpp.precondition import PreconditionEmitter
from verifier.export.cpp.replacement import ReplacementEmitter
from verifier.export.cpp.syntax import FALSE, CodeWriter, NameTable, apply_unary, build_call, format_comment
from verifier.export.cpp.typing_checks import FloatConstraints, TypeEmitter, create_generic_instance
from verifier.export.source_file import BackEndOnly
from verifier.ops.functions import FunctionKind
from verifier.rewrite.matcher.lowering import build_program
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.verification.proved_rule import ProvedRule


def emit_fold(proved: ProvedRule, function_name: str) -> tuple[str, str]:
    """The opcode of the root of `proved`, and the definition of its function. Raises `Unsupported` if it has none."""
    _check_expressible(proved.rule)
    generic, floats = create_generic_instance(proved)
    program = build_program(generic, TargetInfo())
    # The pattern comes first but depends on the code after it, so a first pass collects that.
    _, usage, analyzed_instructions = _emit_body(program, floats, Usage(), [])
    body, _, _ = _emit_body(program, floats, usage, analyzed_instructions)
    header = (
        f"static Value *{function_name}(Instruction &I, IRBuilderBase &Builder, const SimplifyQuery &SQ) {{"
    )
    comment = format_comment(format_rule_text(proved.rule))
    return llvm_ops.get_opcode(program.pattern.root.op), "\n".join(
        [comment + "\n".join(wrap_statement(header, 0)), body + "}\n"]
    )


@lru_cache(1)
def _list_members(family_text: str) -> list[RuleText]:
    return list(lex_rules(family_text, ""))


def format_rule_text(rule: Rule) -> str:
    """The text of `rule`. A member of a family has its own name, and its alternatives in place of the parameters."""
    for member in _list_members(rule.text) if rule.name.endswith("]") else ():
        if replace(member, stages=rule.stages).digest == rule.digest:
            conditions = [f"{line[0].text}: {format_tokens(line[1:])}" for line in member.preconditions]
            body = ["  =>" if line[0].text == "=>" else format_tokens(line) for line in member.body if line]
            return "\n".join([f"Name: {rule.name}", *conditions, *body])
    return rule.text


def _check_expressible(rule: Rule) -> None:
    for instruction in rule.source + rule.target:
        if not instruction.op.llvm_name:
            raise BackEndOnly(f"`{instruction.op.name}` has no instruction in LLVM IR", rule.span)
        if instruction.op.name == "is.fpclass":
            raise Unsupported("`is.fpclass` has no C++ form", rule.span)
    if "combine" not in rule.stages:
        raise BackEndOnly(f"the stage `{rule.stages[0]}` is part of a back end", rule.span)
    check_constant_expressions(rule)


def check_constant_expressions(rule: Rule) -> None:
    visited: set[Operand] = set()
    pending: list[Operand] = [*list_constant_expressions(rule)]
    while pending:  # The edits could change the result of a query that is evaluated among them.
        if isinstance(node := pending.pop(), Call) and node not in visited:
            visited.add(node)
            pending += node.arguments
            has_registers = any(any(iterate_registers(argument)) for argument in node.arguments)
            if has_registers and node.function.kind in (FunctionKind.PREDICATE, FunctionKind.CONTEXT_QUERY):
                raise Unsupported(
                    f"`{node.function.name}` on registers has no C++ form in a constant", rule.span
                )


def _find_single_use_instruction(conjunct: Operand, root: Instruction) -> Instruction | None:
    """The instruction that `m_OneUse` can test in place of `conjunct`."""
    match conjunct:
        case Call(function=function, arguments=(InstructionResult(instruction=instruction),)):
            if function.name == "hasOneUse" and instruction is not root and len(instruction.results) == 1:
                return instruction
    return None


def _emit_body(
    program: MatcherProgram, floats: FloatConstraints, usage: Usage, analyzed_instructions: list[Instruction]
) -> tuple[str, Usage, list[Instruction]]:
    rule, writer, names = program.rule, CodeWriter(), NameTable(["I", "Builder", "SQ"])
    conjuncts = {
        item: _find_single_use_instruction(item, program.pattern.root)
        for item in iterate_conjuncts(rule.precondition)
    }
    bindings = Bindings(program, names)
    types = TypeEmitter(program, floats, bindings, writer, names)
    precondition = PreconditionEmitter(program, bindings, types, writer, names)
    replacement = ReplacementEmitter(program, bindings, types, precondition, writer, names)
    exact_instructions = {*program.reused, *analyzed_instructions}
    pattern = PatternEmitter(
        program, bindings, names, usage, exact_instructions, set(filter(None, conjuncts.values()))
    )

    bindings.is_testing = True
    pattern.emit_match(writer)
    bindings.is_testing = False
    types.emit_checks()
    if rule.has_floats:
        writer.write_guard(build_call("hasIEEEDenormals", "I"))
    bindings.is_testing = True
    for conjunct in [conjunct for conjunct, instruction in conjuncts.items() if not instruction]:
        conditions = precondition.emit_condition(conjunct)
        if FALSE in conditions:
            raise BackEndOnly("the precondition is false in the stage `combine`", rule.span)
        writer.write_guard(*conditions)
    for expression in list_constant_expressions(rule):
        writer.write_guard(*precondition.emit_definedness(expression))
    for (instruction, index), pointer in pattern.matched_constants.items():
        bindings.usage.tested.add(instruction)
        writer.write_guard(precondition.emit_equality(apply_unary("*", pointer), instruction.operands[index]))
    replacement.emit_safety_checks()
    bindings.is_testing = False
    writer.write_blank_line()
    replacement.emit_edits()
    return writer.get_text(), bindings.usage, list(precondition.analyzed_instructions)
