"""Renders a run as a self-contained HTML page. Rules are embedded as JSON, and drawn only when visible."""

import json
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from itertools import takewhile
from typing import Any

import jinja2

from verifier import DISTRIBUTION
from verifier.driver.outcome import RunItem, RunResult
from verifier.dsl.lexer import RuleText
from verifier.dsl.parser import parse_rule
from verifier.dsl.rule import Rule
from verifier.report import problems, text
from verifier.report.rule_graph import build_rule_graphs
from verifier.support.diagnostics import InputError
from verifier.targets import find_applicable_cpus, get_opcode_registry
from verifier.verification.result import Counterexample, Result, Verdict

_MAX_LISTED_PROBLEMS = 200  # The summary lists this many failed rules, and this many rule set problems.


def render_report(run: RunResult) -> str:
    asset_directory = files("verifier.report") / "page"
    template, style, graph_script, page_script = (
        (asset_directory / name).read_text("utf-8")
        for name in ("page.html", "page.css", "graph.js", "page.js")
    )
    script = graph_script + page_script
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_function"] = lambda value, **_: json.dumps(value, separators=(",", ":"))
    results, rule_set_problems = run.results, list(problems.find_rule_set_problems(run))
    rule_problems = [*filter(None, map(problems.get_result_problem, results))]
    listed_problems = rule_problems[:_MAX_LISTED_PROBLEMS] + rule_set_problems[:_MAX_LISTED_PROBLEMS]
    rule_indices = {
        (result.name, result.file, result.line): position for position, result in enumerate(results)
    }
    sources: dict[str, int] = {}  # The members of a family share their text.
    details = [_serialize_item(item, sources) for item in run.items]
    for problem_index, problem in enumerate(
        rule_set_problems[:_MAX_LISTED_PROBLEMS], len(rule_problems[:_MAX_LISTED_PROBLEMS])
    ):
        for location in problem.locations[: 1 if problem.is_warning else None]:
            if location in rule_indices:
                details[rule_indices[location]].setdefault("problems", []).append(problem_index)
    verdict_counts = Counter(result.verdict for result in results)
    method_counts = Counter(
        name for result in results if result.coverage for name in result.coverage.method.split("+")
    )
    content = environment.from_string(template).render(
        run=run,
        summary=text.format_summary(results),
        notes=problems.format_run_notes(run),
        verdicts=[(verdict, verdict_counts[verdict]) for verdict in Verdict if verdict_counts[verdict]],
        all_widths_count=sum(result.all_widths for result in results),
        methods=method_counts.most_common(),
        files=list(dict.fromkeys(result.file for result in results)),
        total_seconds=sum(result.seconds for result in results),
        cached_count=sum(result.cached for result in results),
        problems=listed_problems,
        unlisted_count=len(rule_problems) + len(rule_set_problems) - len(listed_problems),
        rule_indices=rule_indices,
        data={"rules": details, "sources": list(sources)},
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        versions={"verifier": version(DISTRIBUTION), "z3-solver": version("z3-solver")},
    )
    return text.replace_unprintable(content)


def _serialize_item(item: RunItem, sources: dict[str, int]) -> dict[str, Any]:
    result, subject, change = item
    scope, problem = result.coverage, problems.get_result_problem(result)
    details: dict[str, Any] = {
        "name": result.name,
        "file": result.file,
        "line": result.line,
        "verdict": result.verdict,
        "change": change,
        "widths": result.widths,
        "formats": result.formats,
        "allWidths": result.all_widths,
        "widthKind": result.width_range and result.width_range.kind,
        "minimumWidth": result.width_range and result.width_range.minimum,
        "widthNote": scope and text.describe_widths(result),
        "method": scope and scope.method,
        "frozen": scope and scope.frozen,
        "exclusive": scope and scope.exclusive,
        "relation": result.relation,
        "seconds": round(result.seconds, 4),
        "cached": result.cached,
        "message": result.message,
        "general": result.general,
        "suggestedFix": problem and problem.suggested_fix,
        "counterexample": result.counterexample and _serialize_counterexample(result.counterexample),
    }
    if isinstance(subject, RuleText):
        preceding_lines = (subject.lines[index] for index in reversed(range(subject.first_line - 1)))
        comments = [*takewhile(lambda line: line.lstrip().startswith(";"), preceding_lines)][::-1]
        details["firstLine"] = subject.first_line - len(comments)
        details["source"] = sources.setdefault("\n".join([*comments, subject.text]), len(sources))
        with suppress(InputError):  # The result already reports the parse error.
            details |= _serialize_rule(subject, parse_rule(subject, get_opcode_registry()), result)
    elif subject:
        details["source"] = sources.setdefault(subject.text, len(sources))
    return {key: value for key, value in details.items() if value or key == "source"}


def _serialize_rule(subject: RuleText, rule: Rule, result: Result) -> dict[str, Any]:
    cpus = find_applicable_cpus(subject)
    preconditions = [
        "".join(" " * token.has_leading_space + token.text for token in line[1:]).strip()
        for line in subject.preconditions
    ]
    return {
        "graphs": build_rule_graphs(rule, result.coverage.frozen if result.coverage else ()),
        "preconditions": [precondition for precondition in preconditions if precondition],
        "stages": rule.stages,
        "cpus": None if cpus is None else ", ".join(cpus) or "none",
    }


def _serialize_counterexample(counterexample: Counterexample) -> dict[str, Any]:
    rows = [
        (row.side, row.name, row.definition, text.annotate_integer(row.value)) for row in counterexample.rows
    ]
    return {
        "summary": counterexample.summary,
        "rows": rows,
        "scope": counterexample.scope,
        "llvm": counterexample.llvm,
    }
