"""Formats results as styled lines. Styles are separate from the text, so user input is never parsed as markup."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from verifier.termination.findings import Cycle, Findings, Preemption
from verifier.terms.widths import format_widths
from verifier.verification.result import Counterexample, Result, Verdict, WidthKind

#: The (text, style) segments of one line.
type StyledLine = list[tuple[str, str]]

_VERDICT_STYLES = frozendict(
    {Verdict.PROVED: "green", Verdict.REFUTED: "bold red", Verdict.INVALID: "bold red"}
)
_UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_INTEGER_VALUE = re.compile(r"i(\d+) (\d+)")


def replace_unprintable(text: str) -> str:
    """Replace terminal control characters, and characters that XML forbids, with U+FFFD."""
    return _UNPRINTABLE_CHARACTER.sub("\ufffd", text)


def strip_styles(line: StyledLine) -> str:
    return "".join(text for text, _ in line)


def describe_widths(result: Result) -> str:
    """Return the formats and widths at which a proved `result` applies."""
    if result.formats:
        integer_note = f" with integer widths {result.widths}" if result.widths else ""
        return f"at {', '.join(result.formats)}{integer_note}"
    match result.width_range:
        case (WidthKind.UNBOUNDED, _, _):
            return "all widths"
        case (WidthKind.FIXED, widths, _):
            return f"at {' and '.join(f'i{width}' for width in widths)}" if widths else "as written"
        case (WidthKind.PARTLY_BOUNDED, _, _):
            return f"widths {result.widths} of its bounded types"
        case _:
            return f"widths {result.widths}" if result.widths else "as written"


def describe_proof_scope(result: Result) -> str:
    scope = result.coverage
    if scope is None:
        return f"proved so far at widths {result.widths}" if result.partial else ""
    notes = [describe_widths(result), scope.method]
    if scope.frozen:
        notes.append(f"freezes {' '.join(scope.frozen)}")
    if scope.exclusive:
        notes.append(f"needs one use of {' '.join(scope.exclusive)}")
    return ", ".join([*notes, *([result.relation] if result.relation else [])])


def annotate_integer(value: str) -> str:
    """Append the signed and hexadecimal forms: `i8 255` becomes `i8 255 (-1, 0xff)`."""
    match = _INTEGER_VALUE.fullmatch(value)
    if not match or match[1] == "1":
        return value
    width, bits = int(match[1]), int(match[2])
    alternatives = [str(bits - (1 << width))] * (bits >> width - 1) + [hex(bits)] * (bits > 15)
    return f"{value} ({', '.join(alternatives)})" if alternatives else value


def _format_value_table(counterexample: Counterexample) -> Iterator[StyledLine]:
    cells = [f"{row.name} = {row.definition}" if row.definition else row.name for row in counterexample.rows]
    column_width = min(60, max(map(len, cells), default=0))
    side = ""
    for row, cell in zip(counterexample.rows, cells, strict=True):
        heading, side = row.side if row.side != side else "", row.side
        yield [
            (f"    {heading:<8}", "dim"),
            (f"{cell:<{column_width}}  ", ""),
            (annotate_integer(row.value), "cyan"),
        ]


def _describe_weakness(result: Result) -> Iterator[str]:
    if result.excluded:
        values = ", ".join(f"{name} = {annotate_integer(value)}" for name, value in result.excluded)
        yield f"not the weakest precondition: the rule is also correct for {values}"
    elif result.weakest and result.weakest_widths:
        yield f"the weakest precondition, checked at widths {format_widths(result.weakest_widths)}"
    elif result.weakest:
        yield "no condition on constants is needed"


def format_result(result: Result, change: str | None = None) -> Iterator[StyledLine]:
    note = ", ".join(filter(None, [change, describe_proof_scope(result)]))
    location = (
        "" if result.verdict is Verdict.PROVED else f"  {result.file}" + f":{result.line}" * bool(result.line)
    )
    yield [
        (f"{result.verdict:<12}", _VERDICT_STYLES.get(result.verdict, "bold yellow")),
        (result.name, ""),
        (location + (f"  ({note})" if note else ""), "dim"),
    ]
    for line in (*result.general.splitlines(), *_describe_weakness(result), *result.message.splitlines()):
        yield [(f"    {line}", "")]
    for warning in result.warnings:
        yield [(f"    warning: {warning}", "yellow")]
    if counterexample := result.counterexample:
        yield [(f"    {counterexample.summary}", "bold")]
        yield from _format_value_table(counterexample)
        if counterexample.scope:
            yield [(f"    {counterexample.scope}", "")]


def format_cycle_title(cycle: Cycle) -> str:
    return " -> ".join(rule.name for rule in (*cycle.rules, cycle.rules[0]))


def format_cycle(cycle: Cycle) -> Iterator[StyledLine]:
    context = f"stage {cycle.stage}" + f", on {cycle.target}" * (cycle.target != "generic")
    yield [(f"{'loop':<12}", "bold red"), (format_cycle_title(cycle), ""), (f"  ({context})", "dim")]
    for rule in cycle.rules:
        yield [(f"    {rule.file}:{rule.line}: {rule.name}", "")]
    yield [
        (
            "    rewriting does not terminate on the function below; add a precondition to one of the rules",
            "bold",
        )
    ]
    for line in filter(None, cycle.llvm.splitlines()):
        yield [(f"      {line}", "cyan")]
    for step in cycle.steps:
        yield [(f"    after {step.rule}", "dim")]
        yield from ([(f"        {line}", "cyan")] for line in step.body.splitlines())


def format_preemption(pair: Preemption) -> str:
    rule, preempting_rule = pair
    return (
        f"{rule.name} ({rule.file}:{rule.line}) never fires: "
        f"{preempting_rule.name} ({preempting_rule.file}:{preempting_rule.line}) always matches first"
    )


def format_termination_summary(findings: Findings) -> str:
    if findings.cycles:
        return f"{len(findings.cycles)} loop{'s' * (len(findings.cycles) > 1)} found"
    if findings.depth is None:
        return "no loop found: every rule decreases a weighted opcode count"
    return f"no loop found among chains of up to {findings.depth} rules, which is not a proof of termination"


def format_report(
    results: Sequence[Result], findings: Findings | None = None, changes: Sequence[str | None] = ()
) -> Iterator[StyledLine]:
    """Yield every result, then the totals. An error that the members of a family share is printed once."""
    previous = None
    for result, change in zip_longest(results, changes):
        is_repeated = previous == (result.file, result.line, result.message)
        previous = result.file, result.line, result.message
        yield from format_result(replace(result, message="") if is_repeated else result, change)
    if findings:
        for cycle in findings.cycles:
            yield from format_cycle(cycle)
        yield from (
            [(f"{'warning':<12}", "yellow"), (format_preemption(pair), "")] for pair in findings.preempted
        )
        yield [(format_termination_summary(findings), "")]
    yield [(format_summary(results), "bold")]


def format_assembly_report(results: Sequence[Result]) -> Iterator[StyledLine]:
    """Yield the results for assembly functions, omitting widths because their types are concrete."""
    for result in results:
        yield from format_result(replace(result, coverage=None))
    yield [(format_summary(results, include_widths=False), "bold")]


def format_summary(results: Sequence[Result], include_widths: bool = True) -> str:
    verdict_counts = Counter(result.verdict for result in results)
    parts = [f"{verdict_counts[verdict]} {verdict}" for verdict in Verdict if verdict_counts[verdict]]
    proved = [result for result in results if result.verdict is Verdict.PROVED and include_widths]
    if all_widths_count := sum(result.all_widths for result in proved):
        parts[0] += f" ({all_widths_count} for all widths)"
    elif len(proved) == 1 and (width_range := proved[0].width_range) and width_range.kind is WidthKind.FIXED:
        parts[0] += f" {describe_widths(proved[0])}"
    return ", ".join(parts) or "nothing to prove"
