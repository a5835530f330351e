"""Compiles a proved rule to Python. A run that finds its matchers on disk does not import this module."""

import marshal
import pickle
from collections.abc import Sequence
from functools import cache

from verifier.dsl.rule import Input, InstructionResult, SymbolicConstant, collect_queried_widths
from verifier.rewrite.compiled_rule import CompiledRule, make_relocatable_location
from verifier.rewrite.matcher.ir_mapping import get_ir_op, get_ir_width
from verifier.rewrite.matcher.lowering import build_program
from verifier.rewrite.matcher.pattern import PatternEmitter
from verifier.rewrite.matcher.precondition import PreconditionEmitter
from verifier.rewrite.matcher.python_emitter import MatcherEmitter, format_tuple
from verifier.rewrite.matcher.replacement import ReplacementEmitter
from verifier.rewrite.target_info import TargetInfo
from verifier.support.diagnostics import Unsupported
from verifier.terms.widths import Typings, Width, WidthConstraint, WidthVar
from verifier.verification.proved_rule import ProofScope, ProvedRule


def _pickle_proof_scope(proved: ProvedRule, variables: Sequence[WidthVar]) -> bytes:
    """The input of `_ProvedTypingTable`. Variables are renamed, so rules with equal typings share one table."""
    typings = proved.rule.typings
    renamed_variables = {
        variable: WidthVar(f"w{index}", variable.min_width) for index, variable in enumerate(variables)
    }

    def rename_width(width: Width) -> Width:
        return width if isinstance(width, int) else renamed_variables[width]

    canonical_typings = Typings(
        tuple(renamed_variables[variable] for variable in typings.variables),
        tuple(
            WidthConstraint(rename_width(first), order, rename_width(second))
            for first, order, second in typings.constraints
        ),
        renamed_variables[typings.derived_width] if typings.derived_width else None,
        typings.max_fixed_width,
    )
    return pickle.dumps(
        (tuple(renamed_variables.values()), canonical_typings, ProofScope(proved.coverage.widths, (), ""))
    )


@cache
def _compile_bytecode(python_source: str) -> bytes:
    """Operations are globals of the code, so family members and targets often share one compilation."""
    return marshal.dumps(compile(python_source, "<rule>", "exec"))


def _emit_computed_widths(queried_widths: Sequence[Width], emitter: MatcherEmitter) -> None:
    """Tries each value of the `queried_widths` that the match does not bind, for the precondition to select one."""
    limit = f"2 * max({format_tuple(['64', *emitter.width_variables.values()])})"
    for width in queried_widths:
        if isinstance(width, WidthVar) and width not in emitter.width_variables:
            emitter.width_variables[width] = emitter.create_variable()
            emitter.emit_choice_loop(emitter.width_variables[width], f"range(1, {limit} + 1)")


def compile_rule(
    proved: ProvedRule, stage: str, target: TargetInfo, is_explaining: bool = False
) -> CompiledRule | None:
    """Returns None if the rule cannot fire in `stage` on `target`. A floating-point rule must be an instance.

    Raises `Unsupported` if the rule has no matcher on any target.
    """
    rule = proved.rule
    if rule.has_floats and (stage != "combine" or rule.has_machine_instructions):
        raise Unsupported("only `verify combine` applies floating-point rules", rule.span)
    if any(
        instruction.op.is_machine_opcode and not target.has_feature(instruction.op.name)
        for instruction in rule.target
    ):
        return None
    precondition = PreconditionEmitter(rule, stage, target)
    if not precondition.may_hold:
        return None
    program = build_program(proved, target)
    root, emitter, typings = program.pattern.root, MatcherEmitter(is_explaining), rule.typings
    pattern = PatternEmitter(program, emitter)
    _emit_computed_widths(collect_queried_widths(rule), emitter)
    if typings.variables or typings.derived_width:
        typing_variable = emitter.emit_assignment(
            f"proved_typings[{format_tuple(emitter.width_variables.values())}]"
        )
        emitter.emit_failure_check(
            f"{typing_variable} is None", "the rule is not proved at the matched widths"
        )
        for variable in [*typings.variables, *filter(None, [typings.derived_width])]:
            emitter.width_variables.setdefault(variable, emitter.create_variable())
        emitter.emit_lines(f"{format_tuple(emitter.width_variables.values())} = {typing_variable}")
    elif not proved.is_proved_at({}):
        return None
    precondition.emit_checks(emitter, pattern.constant_expressions)
    replacement_emitter = ReplacementEmitter(program, emitter, precondition)
    replacement_emitter.emit_safety_checks()
    bindings, build_lines = replacement_emitter.emit_build_function()
    emitter.emit_lines(f"if on_match(rule, build, {format_tuple(bindings)}): return True")
    python_source = "\n".join(
        [
            "def match(session, root, operands, on_match):",
            *emitter.lines,
            "    return False",
            f"def build(session, {', '.join(bindings)}):",
            *[f"    {line}" for line in build_lines],
        ]
    )
    values = [
        value
        for value in emitter.value_variables
        if isinstance(value, Input | SymbolicConstant | InstructionResult)
    ]
    cost = sum(target.get_cost(instruction.op) for instruction in rule.target)
    return CompiledRule(
        name=rule.name,
        location=make_relocatable_location(rule.span),
        source_opcodes=tuple(instruction.op.name for instruction in rule.source),
        target_opcodes=tuple(instruction.op.name for instruction in rule.target),
        is_expressible_in_ir=all(instruction.op.llvm_name for instruction in rule.target),
        cost=cost,
        cost_reduction=sum(target.get_cost(instruction.op) for instruction in rule.source) - cost,
        root_opcode=get_ir_op(root).name,
        root_width=width if isinstance(width := get_ir_width(root.results[0]), int) else 0,
        operand_shapes=pattern.operand_shapes,
        is_commutative=pattern.is_commutative,
        has_identical_operands=len(root.operands) == 2 and root.operands[0] is root.operands[1],
        value_names=tuple(value.name for value in values),
        instruction_indices=tuple(
            values.index(instruction.results[0]) for instruction in emitter.instruction_variables
        ),
        pickled_proof_scope=_pickle_proof_scope(proved, list(emitter.width_variables)),
        pickled_predicates=tuple(map(pickle.dumps, precondition.predicates)),
        op_variables=emitter.op_variables,
        bytecode=_compile_bytecode(python_source),
        failure_reasons=tuple(emitter.failure_reasons),
        forwarded_operand_indices=replacement_emitter.find_forwarded_operands(),
        has_floats=rule.has_floats,
        float_functions=tuple(precondition.float_functions),
    )
