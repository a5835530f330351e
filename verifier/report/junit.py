"""Renders a run as JUnit XML: a suite per file, a case per rule, and a suite for the rule set checks."""

from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from verifier.driver.outcome import LedgerState, RunResult
from verifier.report import problems, text
from verifier.verification.result import Verdict

_RULE_SET_SUITE = "rule set"


class _TestCase(NamedTuple):
    name: str
    problem: problems.Problem | None = None
    note: str = ""
    seconds: float = 0
    file: str = ""
    line: int = 0

    @property
    def element_tag(self) -> str:
        if self.problem is None or self.problem.is_warning:
            return "system-out"
        return "error" if self.problem.kind in (Verdict.INVALID, problems.ERROR) else "failure"


def _compute_totals(cases: list[_TestCase]) -> dict[str, str]:
    tags = [case.element_tag for case in cases]
    return {
        "tests": str(len(cases)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _build_suites(run: RunResult) -> dict[str, list[_TestCase]]:
    suites: dict[str, list[_TestCase]] = {}
    for result in run.results:
        case = _TestCase(
            result.name,
            problems.get_result_problem(result),
            text.describe_proof_scope(result),
            result.seconds,
            result.file,
            result.line,
        )
        suites.setdefault(result.file, []).append(case)
    rule_set_cases = [_TestCase(problem.title, problem) for problem in problems.find_rule_set_problems(run)]
    if run.findings and not run.findings.cycles:
        rule_set_cases.append(_TestCase("loops", note=text.format_termination_summary(run.findings)))
    if run.ledger and run.ledger.state in (LedgerState.CURRENT, LedgerState.WRITTEN):
        rule_set_cases.append(_TestCase("ledger", note=problems.format_ledger_summary(run.ledger)))
    if rule_set_cases:
        suites.setdefault(_RULE_SET_SUITE, []).extend(rule_set_cases)
    return suites


def render_report(run: RunResult) -> str:
    suites = _build_suites(run)
    root = Element(
        "testsuites",
        {"name": "verify", **_compute_totals([case for cases in suites.values() for case in cases])},
    )
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", {"name": name, **_compute_totals(cases)})
        for case in cases:
            element = SubElement(
                suite, "testcase", name=case.name, classname=name, time=f"{case.seconds:.3f}"
            )
            if case.line:
                element.attrib.update(file=case.file, line=str(case.line))
            body = SubElement(element, case.element_tag)
            body.text = case.problem.message if case.problem else case.note
            if case.problem and not case.problem.is_warning:
                body.attrib.update(
                    type=case.problem.kind, message=problems.PROBLEM_KINDS[case.problem.kind][0]
                )
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text.replace_unprintable(tostring(root, "unicode"))}\n'
