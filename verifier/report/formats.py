"""Writes the `--report` files. Each format's module defines `render_report`, and is imported on demand."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from verifier.driver.outcome import RunResult
from verifier.support.files import write_file_atomically

FORMAT_MODULES = frozendict({".html": "html", ".md": "markdown", ".xml": "junit", ".sarif": "sarif"})


def write_report(path: Path, run: RunResult) -> None:
    content: str = import_module(f"verifier.report.{FORMAT_MODULES[path.suffix.lower()]}").render_report(run)
    with suppress(OSError):  # The write below then fails, and reports the cause.
        path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(path, content.encode(errors="replace"))
