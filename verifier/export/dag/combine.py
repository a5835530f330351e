"""Emits one rule as a C++ function in the style of DAGCombiner."""

import re
from collections.abc import Collection

from verifier.dsl.rule import Call, Instruction, Operand, Rule, collect_dependencies, iterate_conjuncts
from verifier.export.cpp.expressions import list_constant_expressions
from verifier.export.cpp.fold import check_constant_expressions, format_rule_text
from verifier.export.cpp.line_wrapping import wrap_statement
from verifier.export.cpp.syntax import FALSE, CodeWriter, Expression, NameTable, build_call, format_comment
from verifier.export.dag import nodes
from verifier.export.dag.bindings import Bindings
from verifier.export.dag.pattern import PatternEmitter
from verifier.export.dag.precondition import PreconditionEmitter
from verifier.export.dag.replacement import ReplacementEmitter
from verifier.export.dag.value_types import TypeEmitter
from verifier.export.source_file import BackEndOnly
from verifier.ops.op import Flag
from verifier.rewrite.matcher.lowering import build_program
from verifier.rewrite.matcher.program import MatcherProgram
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.verification.proved_rule import ProvedRule

_RESERVED_NAMES = (
    "N",
    "DL",
    "Flags",
    "LegalOperations",
    "SDLoc",
    "SDNode",
    "SDNodeFlags",
    "SDValue",
    "TargetLowering",
    "SelectionDAG",
    "ConstantSDNode",
    "EVT",
    "MVT",
)


def emit_combine(proved: ProvedRule, function_name: str) -> tuple[str, str]:
    """The opcode of the root of `proved`, and the definition of its function. Raises `Unsupported` if it has none."""
    _check_operations(proved.rule)
    check_constant_expressions(proved.rule)
    program = build_program(proved, TargetInfo())
    _check_program(program)
    # The pattern binds only the nodes that the code after it uses, so a first pass collects those.
    _, referenced = _emit_body(program, ())
    body, _ = _emit_body(program, referenced)
    if re.search(r"\bTLI\.", body):
        body = "  const TargetLowering &TLI = DAG.getTargetLoweringInfo();\n" + body
    header = f"static SDValue {function_name}(SDNode *N, SelectionDAG &DAG, bool LegalOperations) {{"
    comment = format_comment(format_rule_text(proved.rule))
    return nodes.format_opcode(program.pattern.root), "\n".join(
        [comment + "\n".join(wrap_statement(header, 0)), body + "}\n"]
    )


def _check_operations(rule: Rule) -> None:
    for instruction in rule.source + rule.target:
        name = nodes.get_operation_name(instruction)
        if instruction.op.is_float:
            raise Unsupported(f"the floating-point `{name}` has no SelectionDAG form", rule.span)
        if name not in nodes.OPCODES and name not in nodes.EXPANDED_OPERATIONS:
            raise BackEndOnly(f"`{name}` has no target-independent SelectionDAG node", rule.span)
    if rule.has_floats:
        raise Unsupported("a floating-point constant has no SelectionDAG form", rule.span)
    for instruction in rule.source:
        if instruction.op.name in nodes.EXPANDED_OPERATIONS:
            refusal = BackEndOnly if instruction.op.name == "split" else Unsupported
            raise refusal(f"`{instruction.op.name}` has no SelectionDAG node to match", rule.span)
        if instruction.flags & Flag.INT_MIN_POISON:
            raise BackEndOnly("`abs int_min_poison` matches no node: ISD::ABS is never poison", rule.span)


def _check_program(program: MatcherProgram) -> None:
    rule = program.rule
    if not program.replacements:
        raise Unsupported("the target changes no value", rule.span)
    root_dependencies = collect_dependencies([rule.root])
    for instruction in rule.source:
        name = instruction.results[0].name
        if instruction.op.name in nodes.DIVISIONS and instruction not in root_dependencies:
            raise Unsupported(
                f"the division {name} need not execute before the root in a SelectionDAG", rule.span
            )
        if instruction.op.name == "anyext" and instruction in program.reused:
            raise Unsupported(
                f"the target reuses the `anyext` {name}, whose new bits may differ at each use", rule.span
            )


def _find_single_use_value(conjunct: Operand) -> Operand | None:
    return (
        conjunct.arguments[0]
        if isinstance(conjunct, Call) and conjunct.function.name == "hasOneUse"
        else None
    )


def _emit_body(program: MatcherProgram, referenced: Collection[Instruction]) -> tuple[str, set[Instruction]]:
    rule, writer, names = program.rule, CodeWriter("SDValue()"), NameTable(_RESERVED_NAMES)
    conjuncts = {item: _find_single_use_value(item) for item in iterate_conjuncts(rule.precondition)}
    bindings = Bindings(program, names)
    types = TypeEmitter(program, bindings, writer, names)
    precondition = PreconditionEmitter(rule, bindings, types, writer, names)
    replacement = ReplacementEmitter(program, bindings, types, precondition, writer, names)
    pattern = PatternEmitter(program, bindings, names, referenced, set(filter(None, conjuncts.values())))

    pattern.emit_match(writer)
    types.emit_checks()
    for variable, operand in pattern.shift_amounts.items():
        width = types.widths.format_width(operand.width)
        writer.write_guard(build_call(f"{variable}.ult", width))
        writer.write_statement(f"{variable} = {variable}.zextOrTrunc({width});")
    for conjunct in [conjunct for conjunct, value in conjuncts.items() if value not in pattern.tested_values]:
        conditions = precondition.emit_condition(conjunct)
        if FALSE in conditions:
            raise BackEndOnly(f"the precondition is false in the stage `{rule.stages[0]}`", rule.span)
        writer.write_guard(*conditions)
    for expression in list_constant_expressions(rule):
        writer.write_guard(*precondition.emit_definedness(expression))
    for variable, operand in pattern.compared_constants.items():
        writer.write_guard(precondition.emit_equality(Expression(variable), operand))
    replacement.emit_safety_checks()
    replacement.emit_legality_checks()
    replacement.emit_edits()
    return writer.get_text(), bindings.referenced
