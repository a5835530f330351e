"""Renders the problems of a run as SARIF 2.1.0, for code scanning and editors."""

import json
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from verifier import DISTRIBUTION
from verifier.driver.outcome import RunResult
from verifier.report.github import get_workspace_path
from verifier.report.problems import PROBLEM_KINDS, Problem, collect_problems
from verifier.termination.findings import RuleLocation

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
#: In a message, brackets make a link and braces a placeholder.
_ESCAPES = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def _serialize_location(location: RuleLocation) -> dict[str, Any]:
    path = get_workspace_path(location.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"region": {"startLine": location.line}} if location.line else {}
    logical = {"logicalLocations": [{"name": location.name}]} if location.name else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}, **logical}


def _serialize_problem(problem: Problem, default_file: str) -> dict[str, Any]:
    """Use `default_file` for a problem without a location: GitHub rejects a report in which any result lacks one."""
    primary = (
        problem.locations[0]
        if problem.locations and problem.locations[0].file
        else RuleLocation("", default_file, 0)
    )
    return {
        "ruleId": problem.kind,
        "ruleIndex": list(PROBLEM_KINDS).index(problem.kind),
        "level": "warning" if problem.is_warning else "error",
        "message": {"text": f"{problem.title}\n{problem.message}".translate(_ESCAPES)},
        "locations": [_serialize_location(primary)],
        "relatedLocations": [
            {"id": index, **_serialize_location(location)}
            for index, location in enumerate(problem.locations[1:], 1)
        ],
    }


def render_report(run: RunResult) -> str:
    descriptors = [
        {"id": kind, "shortDescription": {"text": description}, "help": {"text": fix}}
        for kind, (description, fix) in PROBLEM_KINDS.items()
    ]
    analysis = {
        "tool": {"driver": {"name": "verifier", "version": version(DISTRIBUTION), "rules": descriptors}},
        "invocations": [{"executionSuccessful": not run.errors, "exitCode": run.exit_code}],
        "results": [_serialize_problem(problem, run.first_file) for problem in collect_problems(run)],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [analysis]}, indent=1) + "\n"
