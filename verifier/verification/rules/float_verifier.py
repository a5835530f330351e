"""Verifies a rule with floating-point types: each instance is verified as a rule, and the results are merged."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, or_

from verifier.dsl.float_template import DEFAULT_INTEGER_WIDTHS, FloatTemplate, FloatTyping
from verifier.dsl.float_types import RULE_FORMATS
from verifier.dsl.rule import Rule
from verifier.ops.float_ops import is_rounded
from verifier.ops.op import REWRITE_FLAGS, get_fast_math_names
from verifier.smt.outcome import ProofMethod, Unsat
from verifier.smt.solver import Query, Solver
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import DEFAULT_WIDTHS, Options, Result, Verdict, WidthKind, WidthRange

type _Verification = tuple[Result, tuple[Query, ...]]


def get_integer_widths(options: Options) -> tuple[int, ...]:
    """Each typing needs its own proof, so the default list is shorter than that of integer rules."""
    return DEFAULT_INTEGER_WIDTHS if options.widths == DEFAULT_WIDTHS else options.widths


def _find_unjustified_flag(rule: Rule) -> str | None:
    """Describe a `reassoc`, `arcp`, `contract` or `afn` that the target gains. These flags allow later rewrites.

    An operation that rounds may have the flags of all the source's rounding operations. Another may have those of any.
    """
    source = [instruction for instruction in rule.source if instruction.op.is_float]
    rounding = [instruction for instruction in source if is_rounded(instruction.op)] or source
    common_flags = reduce(and_, [instruction.fast_math for instruction in rounding]) if rounding else 0
    all_flags = reduce(or_, [instruction.fast_math for instruction in source], 0)
    for instruction in rule.target:
        allowed_flags = common_flags if is_rounded(instruction.op) else all_flags
        for name in get_fast_math_names(instruction.fast_math & ~allowed_flags & REWRITE_FLAGS):
            subject = instruction.results[0].name
            return f"the source does not justify the fast-math flag '{name}' on {subject} in the target"
    return None


def _list_source_rewrite_flags(rule: Rule) -> str:
    flags = reduce(or_, [instruction.fast_math for instruction in rule.source], 0)
    return " ".join(get_fast_math_names(flags & REWRITE_FLAGS))


def verify_float_rule(
    rule: Rule, options: Options, solver: Solver, verify_instance: Callable[[Rule], _Verification]
) -> _Verification:
    """All instances share the deadline of `solver`."""
    template, integer_widths, deadline = rule.template, get_integer_widths(options), solver.deadline
    assert template
    unknown = Result(rule.name, rule.span.file, rule.span.line, Verdict.UNKNOWN, digest=rule.digest)
    proved: list[tuple[FloatTyping, Result]] = []
    queries: list[Query] = []
    failure, vacuous_result = "", None
    for typing in template.list_typings(integer_widths):
        solver.deadline = deadline  # A verification shortens it for its optional checks.
        result, instance_queries = verify_instance(template.instantiate_rule(typing))
        typing_text = template.describe_typing(typing)
        if result.counterexample:
            if flag_names := _list_source_rewrite_flags(rule):
                message = f"the rule is incorrect at {typing_text} unless it relies on '{flag_names}'"
                return replace(unknown, message=f"{message}: these fast-math flags are not modelled"), ()
            scope = f"fails at {typing_text}{_describe_proved_typings(template, proved)}"
            return replace(result, counterexample=replace(result.counterexample, scope=scope)), ()
        if result.verdict is Verdict.PROVED:
            proved.append((typing, result))
            queries += instance_queries
        elif result.verdict is Verdict.VACUOUS:
            vacuous_result = result
        else:
            failure = failure or f"at {typing_text}: {result.message}"
            if time.process_time() > deadline:
                break
    if failure:
        flag_names = _list_source_rewrite_flags(rule)
        flag_note = f"; the proof may need '{flag_names}'" if flag_names else ""
        return replace(unknown, message=failure + _describe_proved_typings(template, proved) + flag_note), ()
    if not proved:
        if vacuous_result and not template.free_variables:
            return vacuous_result, ()
        widths = ",".join(map(str, integer_widths))
        return replace(unknown, message=f"the rule fires at none of the widths {widths}: set --widths"), ()
    if flag_message := _find_unjustified_flag(rule):
        return replace(unknown, message=flag_message), ()
    return _merge_proofs(template, proved, integer_widths), tuple(queries)


def _describe_proved_typings(template: FloatTemplate, proved: Sequence[tuple[FloatTyping, Result]]) -> str:
    names = [template.describe_typing(typing) for typing, _ in proved]
    if len(names) > len(RULE_FORMATS):
        return f"; proved at {len(names)} other typings"
    return f"; proved at {', at '.join(names)}" if names else ""


def _merge_names(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _merge_proofs(
    template: FloatTemplate, proved: Sequence[tuple[FloatTyping, Result]], integer_widths: tuple[int, ...]
) -> Result:
    """The side conditions of any instance apply to all. A format at which the rule never fires is not listed."""
    results = [result for _, result in proved]
    scopes = [result.coverage for result in results if result.coverage]
    formats = {format for typing, _ in proved for format in typing.formats.values()}
    methods = _merge_names(scope.method.split("+") for scope in scopes)
    variables = template.generic_rule.typings.variables
    widths = sorted({typing.widths[variable] for typing, _ in proved for variable in variables})
    relations = {result.relation for result in results}
    return replace(
        results[0],
        coverage=ProofScope(
            integer_widths if template.free_variables else None,
            _merge_names(scope.frozen for scope in scopes),
            Unsat(frozenset(map(ProofMethod, methods))).method,
            _merge_names(scope.exclusive for scope in scopes),
            tuple(format.name for format in RULE_FORMATS if format in formats),
        ),
        width_range=WidthRange(WidthKind.LISTED, tuple(widths)) if variables else results[0].width_range,
        relation=next((name for name in ("refines", "unknown", "equivalent") if name in relations), ""),
        warnings=tuple(
            warning for warning in results[0].warnings if all(warning in other.warnings for other in results)
        ),
    )
