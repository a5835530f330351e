"""Exports a rule as an LLVM IR pair for alive-tv, or as SMT-LIB queries for any solver."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

from verifier.dsl.lexer import RuleText
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.dsl.rule import Rule
from verifier.smt import smtlib
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.support.diagnostics import InputError, Unsupported
from verifier.terms.derived import build_disjunction
from verifier.terms.term import FALSE, instantiate_widths
from verifier.terms.widths import MAX_WIDTH, Typing, WidthVar, find_nearest_typing, format_widths
from verifier.verification.result import Options
from verifier.verification.rules import freeze_inference
from verifier.verification.rules.execution import RuleExecutor
from verifier.verification.rules.verifier import verify_rule
from verifier.verification.rules.width_range import WidthCondition
lazy from verifier.export.pair import can_fail_with_poison_subject, print_generalised_pair
lazy from verifier.verification.rules.float_verifier import get_integer_widths

DEFAULT_WIDTH = 8
DEFAULT_FLOAT_WIDTH = 32


@dataclass(frozen=True)
class ExportResult:
    """The contents of the files to write for one rule, and a warning to print if `message` is not empty."""

    file_contents: tuple[str, ...] = ()
    exit_status: int = 0
    message: str = ""


def _accept_rule_text(
    export: Callable[[Rule, Options, int | None], ExportResult],
) -> Callable[..., ExportResult]:
    """Makes `export` take an unparsed rule, and return an `InputError` as an `ExportResult`."""

    @wraps(export)
    def parse_and_export(
        text: RuleText, opcode_registry: OpcodeRegistry, options: Options, width: int | None
    ) -> ExportResult:
        try:
            return export(parse_rule(text, opcode_registry), options, width)
        except InputError as error:
            return ExportResult(
                exit_status=1 if isinstance(error, Unsupported) else 2, message=f"not written\n{error}"
            )

    return parse_and_export


def _select_typing(rule: Rule, width: int) -> tuple[dict[WidthVar, int], str]:
    """The typing near `width` that the precondition accepts, and a message if that is not the nearest one."""
    typing = find_nearest_typing(rule.typings, width)
    condition = WidthCondition(rule.typings, PreconditionEncoding(rule).firing_condition)
    if rule.typings.variables and not condition.accepts_typing(typing):
        narrowest = min(rule.typings.variables, key=typing.__getitem__)
        for candidate in sorted(range(1, MAX_WIDTH + 1), key=lambda candidate: abs(candidate - width)):
            for accepted_typing in condition.find_typings(narrowest, candidate):
                widths = ", ".join(f"i{accepted_typing[variable]}" for variable in rule.typings.variables)
                return accepted_typing, f"written at {widths}, because the precondition is false at i{width}"
    return typing, ""


def _select_instance(rule: Rule, options: Options, width: int | None) -> tuple[Rule, str]:
    """The instance of `rule` nearest to `width` whose precondition is not false, and a message that names its types."""
    template = rule.template
    assert template
    typings = template.list_typings(get_integer_widths(options))
    while typings:
        typing = template.find_nearest_typing(typings, width or DEFAULT_FLOAT_WIDTH)
        instance = template.instantiate_rule(typing)
        if PreconditionEncoding(instance).firing_condition is not FALSE:
            is_exact = width is None or any(format.width == width for format in typing.formats.values())
            return instance, "" if is_exact else f"written at {template.describe_typing(typing)}"
        typings.remove(typing)
    raise Unsupported("the precondition is false at every typing of --widths", rule.span)


def reject_width(width: int, proved_widths: tuple[int, ...]) -> ExportResult:
    """The failure for a `width` that is not in `proved_widths`."""
    reason = f"i{width} is outside the proved widths {format_widths(proved_widths)}"
    return ExportResult(exit_status=1, message=f"not written, because {reason}: add it to --widths")


def _check_typing(rule: Rule, typing: Typing, options: Options) -> ExportResult | None:
    """A failure if `typing` is outside `options.widths`, unless the rule has a proof that covers it."""
    unlisted_widths = [
        typing[variable] for variable in rule.typings.variables if typing[variable] not in options.widths
    ]
    if not unlisted_widths:
        return None
    result = verify_rule(rule, options).result
    if result.coverage is None:
        reason = f"the rule is {result.verdict} and i{unlisted_widths[0]} is outside --widths"
        return ExportResult(exit_status=1, message=f"not written, because {reason}")
    return (
        None if result.coverage.widths is None else reject_width(unlisted_widths[0], result.coverage.widths)
    )


@_accept_rule_text
def export_pair(rule: Rule, options: Options, width: int | None) -> ExportResult:
    """The @src/@tgt pair at `width`. Within `options.widths` the rule is not proved first: alive-tv checks it."""
    if rule.has_machine_instructions:
        return ExportResult(message="skipped, because LLVM IR has no machine instructions")
    typing, message = _select_typing(rule, width or DEFAULT_WIDTH)
    if rule.template:
        rule, message = _select_instance(rule, options, width)
    if failure := _check_typing(rule, typing, options):
        return failure
    with Solver(options.timeout) as solver:
        portfolio = PortfolioSolver(rule.typings, options.widths, solver)
        frozen_inputs, _ = freeze_inference.infer_frozen_inputs(
            rule,
            PreconditionEncoding(rule),
            portfolio,
            freeze_inference.find_multi_use_inputs(rule, frozenset()),
        )
        has_poison_flags = can_fail_with_poison_subject(rule, typing, portfolio)
    frozen_names = [operand.name for operand in frozen_inputs]
    return ExportResult(
        (print_generalised_pair(rule, typing, frozen_names, has_poison_flags),), message=message
    )


@_accept_rule_text
def export_queries(rule: Rule, options: Options, width: int | None) -> ExportResult:
    """The queries of the rule's proof or, if `width` is given, its refinement query at that width."""
    if width is None:
        verification = verify_rule(rule, options)
        if verification.result.coverage is None:
            return ExportResult(
                exit_status=1, message=f"not written, because the rule is {verification.result.verdict}"
            )
        return ExportResult(tuple(dict.fromkeys(query.format_script() for query in verification.queries)))
    if rule.template:
        hint = "without --width, the queries of its proof are written"
        raise Unsupported("a floating-point rule has no single query at a width", rule.span, hint)
    typing, message = _select_typing(rule, width)
    if failure := _check_typing(rule, typing, options):
        return failure
    execution = RuleExecutor(rule, PreconditionEncoding(rule))
    obligations = execution.build_obligations(execution.build_assumptions())
    violation = build_disjunction(obligation.violation for obligation in obligations)
    nondeterministic_variables = [*execution.source.freeze_variables, *execution.source.undef_variables]
    formula, *universal_variables = instantiate_widths([violation, *nondeterministic_variables], typing)
    return ExportResult(
        (smtlib.encode_query(formula, universals=universal_variables)[0].format_script(),), message=message
    )
