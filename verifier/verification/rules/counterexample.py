"""Builds a counterexample from a model of a rule's obligations: the values, the mismatch and the widths."""

from collections.abc import Sequence
from contextlib import suppress

from verifier.dsl.printer import print_instruction, print_operand
from verifier.dsl.rule import Input, Operand, SymbolicConstant
from verifier.dsl.rule import InstructionResult as InstructionResult
from verifier.smt.exists_forall import is_two_use_counterexample
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.sampling import Sampler
from verifier.smt.solver import SolverTimeoutError
from verifier.symexec.refinement import FailureKind, Obligation, ObservedValue, create_symbolic_input
from verifier.terms.derived import build_disjunction
from verifier.terms.term import Term
from verifier.terms.widths import format_widths, resolve_width
from verifier.verification.result import Counterexample, CounterexampleRow
from verifier.verification.rules import llvm_pair
from verifier.verification.rules.execution import NondeterministicVariables, RuleExecutor
lazy from verifier.terms.floats import FloatFormat, format_float

_NEARBY_WIDTH_DISTANCE = 8
_NEARBY_WIDTH_RLIMIT = 40_000
_NEARBY_WIDTH_TIMEOUT_SHARE = 0.05


def format_value(observed: ObservedValue, model: Model, format: FloatFormat | None = None) -> str:
    """Format `observed` in `model`, for example as `i8 255`, `i8 poison` or `undefined behaviour`."""
    bits, poison, ub = model.evaluate_terms(*observed.value, observed.ub)
    width = resolve_width(observed.value.bits.width, model.typing)
    if ub:
        return "undefined behaviour"
    if format:
        return f"{format} {'poison' if poison else format_float(format, bits)}"
    return f"i{width} poison" if poison else f"i{width} {bits}"


def build_counterexample(
    execution: RuleExecutor, obligations: Sequence[Obligation], model: Model, portfolio: PortfolioSolver
) -> Counterexample:
    rule = execution.rule
    violation = build_disjunction(obligation.violation for obligation in obligations)
    is_source_nondeterministic = bool(execution.source.freeze_variables or execution.source.undef_variables)
    if not is_source_nondeterministic:
        model = portfolio.minimize_model(violation, model)

    def format_operand(operand: Operand, side: NondeterministicVariables) -> str:
        return format_value(
            execution.first_uses.get((operand, side)) or execution.evaluate_use(operand, side),
            model,
            operand.format,
        )

    leaves: list[Input | SymbolicConstant] = [*rule.inputs, *rule.symbolic_constants]
    rows = [CounterexampleRow("input", leaf.name, format_operand(leaf, execution.source)) for leaf in leaves]
    for side, instructions in ((execution.source, rule.source), (execution.target, rule.target)):
        for instruction in instructions:
            rows += [
                CounterexampleRow(
                    side.side_name, result.name, format_operand(result, side), print_instruction(instruction)
                )
                for result in instruction.results
            ]
    for replacement in rule.replacements:
        if (
            not isinstance(replacement.target_value, InstructionResult)
            or replacement.target_value.name != replacement.name
            or replacement.target_value.instruction in rule.source
        ):
            rows.append(
                CounterexampleRow(
                    "target",
                    replacement.name,
                    format_operand(replacement.target_value, execution.target),
                    print_operand(replacement.target_value),
                )
            )
    failed_obligation = next(
        (obligation for obligation in obligations if model.evaluate_terms(obligation.violation) == [1]), None
    )
    failed_replacement = next(
        (
            replacement
            for replacement in rule.replacements
            if failed_obligation and replacement.name == failed_obligation.subject
        ),
        rule.replacements[-1],
    )
    failure = (
        failed_obligation.failure
        if failed_obligation and not is_two_use_counterexample(model)
        else FailureKind.UNDEF
    )
    source_value, target_value = (
        format_operand(failed_replacement.source_value, execution.source),
        format_operand(failed_replacement.target_value, execution.target),
    )
    name = failed_replacement.name
    summary = {
        FailureKind.UB: f"computing {name} has undefined behaviour in the target, but not in the source",
        FailureKind.POISON: f"{name} is poison in the target, but {source_value} in the source",
        FailureKind.VALUE: f"{name} is {source_value} in the source, but {target_value} in the target",
        FailureKind.UNDEF: f"{name} may differ between uses in the target, in a way that the source cannot",
    }[failure]
    if is_source_nondeterministic and not rule.has_floats:
        summary += "; the mismatch holds for every value of the source's undef and freeze"
    elif is_source_nondeterministic:
        summary += "; the mismatch holds for every result that the source may choose"
    if _is_non_root_result(execution, failed_replacement.source_value):
        summary += f" ({name} is redefined for all its users, unless the precondition has hasOneUse({name}))"
    width_summary = (
        "" if is_source_nondeterministic else _describe_failing_widths(violation, model, portfolio)
    )
    llvm_text = (
        None
        if rule.has_machine_instructions
        else llvm_pair.print_counterexample_pair(rule, failed_replacement, model)
    )
    has_poison_input = any(
        model.evaluate_terms(*[create_symbolic_input(leaf.name, leaf.width).poison for leaf in rule.inputs])
    )
    return Counterexample(failure, summary, tuple(rows), width_summary, llvm_text, has_poison_input)


def _is_non_root_result(execution: RuleExecutor, operand: Operand) -> bool:
    root = execution.rule.root
    return (
        isinstance(operand, InstructionResult)
        and isinstance(root, InstructionResult)
        and operand.instruction is not root.instruction
    )


def _describe_failing_widths(violation: Term, model: Model, portfolio: PortfolioSolver) -> str:
    """Check the widths near that of `model`, and describe those at which `violation` is satisfiable."""
    if not portfolio.typings.variables:
        return ""
    model_width = portfolio.get_max_width(model.typing)
    sampler = Sampler(violation, portfolio.width_variables)
    nearby_widths = range(max(1, model_width - _NEARBY_WIDTH_DISTANCE), model_width + _NEARBY_WIDTH_DISTANCE)
    failing_widths = [
        width for width in nearby_widths if width == model_width or portfolio.sample_at_width(sampler, width)
    ]
    valid_widths = []
    portfolio.solver.shorten_deadline(_NEARBY_WIDTH_TIMEOUT_SHARE)
    with suppress(SolverTimeoutError):
        for width in sorted(set(nearby_widths) - set(failing_widths)):
            outcome = portfolio.check_at_max_width(violation, range(1, width + 1), _NEARBY_WIDTH_RLIMIT)
            if isinstance(outcome, Model):
                failing_widths.append(width)
            elif isinstance(outcome, Unsat) and outcome.queries:
                valid_widths.append(width)
    noun = "width" if len(portfolio.typings.variables) == 1 else "widest width"
    failing_text = f"{noun} {format_widths(sorted(failing_widths))}"
    if valid_widths:
        return f"fails only at some widths: at {failing_text}, but not at {format_widths(valid_widths)}"
    return f"fails at every width tried: {failing_text}"
