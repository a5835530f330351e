"""Prints colour and progress to a terminal, and plain text to a pipe. rich is imported only for a terminal."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
lazy import time

lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress
lazy from rich.text import Text

from verifier.report.text import StyledLine, replace_unprintable, strip_styles


def is_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _escape_log_commands(text: str) -> str:
    """Escape `text`, which may quote user input: GitHub executes a log line that starts with `::` or has `##[`."""
    if is_github_actions():
        text = re.sub(r"(?m)^([^\S\n]*:)(?=:)", r"\1 ", text).replace("##[", "## [")
    return replace_unprintable(text)


def print_lines(lines: Iterable[StyledLine]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.write(_escape_log_commands("".join(strip_styles(line) + "\n" for line in lines)))
        return

    rows = [Text.assemble(*[(replace_unprintable(text), style) for text, style in line]) for line in lines]
    Console(soft_wrap=True).print(Text("\n").join(rows))


def print_diagnostic(message: str) -> None:
    print(_escape_log_commands(message), file=sys.stderr)


@contextmanager
def track_progress(label: str, total: int) -> Iterator[Callable[[object], None]]:
    """Yield a function to call once per finished item."""
    if not sys.stderr.isatty() or total < 2:
        yield lambda item: None
        return

    # No refresh thread: workers are forked while the progress bar is displayed.
    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as progress_bar:
        task, last_refresh_time = progress_bar.add_task(label, total=total), 0.0

        def advance_progress(item: object) -> None:
            nonlocal last_refresh_time
            progress_bar.advance(task)
            if time.monotonic() > last_refresh_time + 0.08:
                last_refresh_time = time.monotonic()
                progress_bar.refresh()

        yield advance_progress
