"""Formats problems as GitHub workflow commands, which annotate the lines of a pull request."""

import os
from pathlib import Path

from verifier.driver.outcome import RunResult
from verifier.report.problems import Problem, collect_problems
from verifier.report.text import replace_unprintable

_DATA_ESCAPES = frozendict({ord("%"): "%25", ord("\n"): "%0A"})
_PROPERTY_ESCAPES = frozendict({**_DATA_ESCAPES, ord(":"): "%3A", ord(","): "%2C"})


def get_workspace_path(file: str) -> Path:
    """Return `file` relative to the GitHub workspace, or as an absolute path if it is outside the workspace."""
    path, workspace = Path(os.path.abspath(file)), Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    return path.relative_to(workspace) if path.is_relative_to(workspace) else path


def _format_annotation(problem: Problem) -> str:
    properties = {}
    for location in problem.locations[:1]:
        properties["file"] = get_workspace_path(location.file).as_posix()
        if location.line:
            properties["line"] = str(location.line)
    properties["title"] = problem.title
    property_list = ",".join(
        f"{name}={replace_unprintable(value).translate(_PROPERTY_ESCAPES)}"
        for name, value in properties.items()
    )
    level = "warning" if problem.is_warning else "error"
    return f"::{level} {property_list}::{replace_unprintable(problem.message).translate(_DATA_ESCAPES)}\n"


def format_annotations(run: RunResult) -> str:
    return "".join(map(_format_annotation, collect_problems(run)))
