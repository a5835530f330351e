"""Subsumption: whether one rule can fire wherever another can."""

from itertools import islice, product

from verifier.dsl.precondition_encoding import get_value_variable
from verifier.dsl.rule import Input, InstructionResult, SymbolicConstant, Undefined
from verifier.rewrite.matcher.ir_mapping import get_ir_flags
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.termination.chain import ChainNode, RewriteChain, RewriteStep
from verifier.terms import term as t
from verifier.terms.derived import build_conjunction
from verifier.terms.term import Term
from verifier.terms.widths import Width, WidthVar, resolve_width


def is_more_general(general: RewriteStep, specific: RewriteStep, solver: Solver) -> bool:
    """Whether `general` matches a part of every match of `specific`, with its precondition true."""
    op = general.source_result.instruction.op
    if not any(instruction.op.name in (op.name, op.commuted_name) for instruction in specific.rule.source):
        return False
    source_chain = RewriteChain(
        (specific,)
    )  # It has no replacement, so its function is the source of `specific`.
    return any(
        _is_match_implied(chain, general, specific, solver)
        for position in source_chain.find_rewrite_positions()
        for chain in source_chain.apply_step(general, position, may_refine=False)
        if not chain.constant_inputs and all(node.step_index for node in chain.bindings)
    )


def _map_widths(
    chain: RewriteChain, general: RewriteStep, specific: RewriteStep
) -> dict[WidthVar, Width] | None:
    """The widths of `general` in terms of those of `specific`, if its proof covers the typings of `specific`."""
    widths: dict[WidthVar, Width] = {}
    general_typings, specific_typings = general.rule.typings, specific.rule.typings
    for (a_step_index, a), (b_step_index, b) in (*chain.bindings.items(), *chain.equal_constants):
        width = (
            widths.setdefault(a.width, b.width) if a_step_index and isinstance(a.width, WidthVar) else a.width
        )
        if b_step_index or width != b.width:
            return None
    if widths.keys() != set(general_typings.variables) or (
        general_typings.derived_width and not specific_typings.derived_width
    ):
        return None
    for typing in islice(specific_typings.enumerate_typings([*range(1, 18), 32, 64, 100]), 300):
        general_typing = {
            width_variable: resolve_width(width, typing) for width_variable, width in widths.items()
        }
        if not general.proved_rule.is_proved_at(general_typing):
            return None
    if general_typings.derived_width and specific_typings.derived_width:
        return {**widths, general_typings.derived_width: specific_typings.derived_width}
    return widths


def _is_source_fully_matched(chain: RewriteChain, general: RewriteStep) -> bool:
    """Whether each source instruction of `general` is bound to an instruction that has all its flags."""
    matches = {
        a.instruction: b for (_, a), (_, b) in chain.bindings.items() if isinstance(a, InstructionResult)
    }
    return all(
        isinstance(match := matches.get(instruction), InstructionResult)
        and not get_ir_flags(instruction) & ~get_ir_flags(match.instruction)
        for instruction in general.rule.source
    )


def _is_match_implied(
    chain: RewriteChain, general: RewriteStep, specific: RewriteStep, solver: Solver
) -> bool:
    """Whether the precondition of `specific` implies that of `general` and the equalities of `chain`."""
    widths = _map_widths(chain, general, specific)
    if widths is None or not _is_source_fully_matched(chain, general):
        return False

    def instantiate_term(term: Term) -> Term:
        """A term of `general` at the widths of `specific`, with its variables renamed apart."""
        (term,) = t.instantiate_widths([term], widths)
        renaming = {leaf: t.var(f"first {leaf.name}", leaf.width) for leaf in t.collect_variables([term])}
        return t.substitute_terms([term], renaming)[0]

    def encode_node(node: ChainNode) -> Term:
        step, operand = chain.steps[node.step_index], node.operand
        if isinstance(operand, Undefined):
            return t.var("undefined", operand.width)
        term = (
            get_value_variable(operand)
            if isinstance(operand, Input | InstructionResult)
            else step.precondition_encoding.encode_constant(operand)
        )
        return instantiate_term(term) if node.step_index else term

    bound_pairs = [
        (a, b)
        for a, b in (*chain.bindings.items(), *chain.equal_constants)
        if a.step_index and isinstance(a.operand, Input | SymbolicConstant | InstructionResult)
    ]
    substitution = {encode_node(a): encode_node(b) for a, b in bound_pairs}
    bound_operands = {a.operand: b.operand for a, b in bound_pairs}
    # The same analysis query on the same operands has the same result in both rules.
    for general_query, specific_query in product(
        general.precondition_encoding.queries, specific.precondition_encoding.queries
    ):
        result_substitution = {
            instantiate_term(general_query.result_variable): specific_query.result_variable
        }
        is_same_query = (
            general_query.function == specific_query.function
            and general_query.keyword_arguments == specific_query.keyword_arguments
            and tuple(map(bound_operands.get, general_query.operands)) == specific_query.operands
        )
        if is_same_query:
            (test,) = t.substitute_terms(
                [instantiate_term(general_query.condition)], substitution | result_substitution
            )
            if test is specific_query.condition:
                substitution |= result_substitution
    equalities = build_conjunction(t.eq(encode_node(a), encode_node(b)) for a, b in chain.equal_constants)
    (general_condition,) = t.substitute_terms(
        [instantiate_term(general.precondition_encoding.firing_condition) & equalities], substitution
    )
    portfolio = PortfolioSolver(specific.rule.typings, (), solver)
    return isinstance(
        portfolio.check_formulas(
            [specific.precondition_encoding.firing_condition & ~general_condition], is_quick_check=True
        ),
        Unsat,
    )
