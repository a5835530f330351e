"""Renders a run as Markdown. User text is always in a code span or block, so it is never parsed as markup."""

import re
from collections.abc import Iterable, Iterator

from verifier.driver.outcome import RunResult
from verifier.report import problems, text
from verifier.verification.result import Verdict

#: In characters. The whole report stays under GitHub's limit of 65,536 for a comment.
_MAX_PROBLEMS_LENGTH, _MAX_TABLE_LENGTH, _MAX_DETAIL_LENGTH, _MAX_CELL_LENGTH = 36_000, 10_000, 4_000, 200


def _truncate_text(content: str, max_length: int) -> str:
    return text.replace_unprintable(content if len(content) <= max_length else content[:max_length] + "…")


def _make_fence(content: str, min_length: int) -> str:
    return "`" * max([min_length, *[len(backticks) + 1 for backticks in re.findall("`+", content)]])


def _format_code_span(content: str) -> str:
    content = _truncate_text(" ".join(content.split()), _MAX_CELL_LENGTH) or "?"
    fence, padding = _make_fence(content, 1), " " * ("`" in content)
    return f"{fence}{padding}{content}{padding}{fence}"


def _format_code_block(content: str) -> str:
    content = _truncate_text(content, _MAX_DETAIL_LENGTH)
    return f"{_make_fence(content, 3)}text\n{content}\n{_make_fence(content, 3)}\n"


def _format_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _limit_total_length(parts: Iterable[str], max_length: int) -> Iterator[str]:
    remaining_parts = iter(parts)
    for part in remaining_parts:
        if (max_length := max_length - len(part) - 1) < 0:
            yield f"\n…and {1 + sum(1 for _ in remaining_parts)} more, which the HTML report lists."
            return
        yield part


def _format_problem(problem: problems.Problem) -> str:
    position = f" at {_format_code_span(problem.position)}" * bool(problem.locations)
    return f"### {problem.kind}: {_format_code_span(problem.name)}{position}\n\n{_format_code_block(problem.message)}"


def render_report(run: RunResult) -> str:
    lines = [f"## {'❌ Failed' if run.exit_code else '✅ Passed'}: {text.format_summary(run.results)}\n"]
    lines.append(_format_code_block("\n".join(problems.format_run_notes(run))))
    lines += _limit_total_length(map(_format_problem, problems.collect_problems(run)), _MAX_PROBLEMS_LENGTH)
    proved_rows = [
        _format_row(
            _format_code_span(result.name),
            _format_code_span(f"{result.file}:{result.line}"),
            _format_code_span(text.describe_proof_scope(result)),
        )
        + f" {change or ''} |" * bool(run.since)
        for result, _, change in run.items
        if result.verdict is Verdict.PROVED
    ]
    if proved_rows:
        columns = ["Rule", "Where", "Proof", *["Change"] * bool(run.since)]
        lines += [
            f"\n<details{' open' * (len(proved_rows) <= 20)}><summary>{len(proved_rows)} proved</summary>\n"
        ]
        lines += [
            _format_row(*columns),
            _format_row(*["---"] * len(columns)),
            *_limit_total_length(proved_rows, _MAX_TABLE_LENGTH),
            "\n</details>",
        ]
    if run.since and run.since.removed:
        removed_lines = [
            f"- {_format_code_span(difference.name)} from {_format_code_span(difference.file)}"
            for difference in run.since.removed
        ]
        lines += ["\n### Removed\n", *_limit_total_length(removed_lines, _MAX_TABLE_LENGTH)]
    return "\n".join(lines) + "\n"
