"""The options and output helpers that the commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from verifier.support.files import write_file_atomically
from verifier.terms.widths import parse_widths

UnrollOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="The most iterations of each loop to unroll. Default: 8."),
]
JobsOption = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, help="Worker processes. Default: the available cores.")
]
TimeoutOption = Annotated[
    float,
    typer.Option(min=0.001, max=1e6, metavar="SECONDS", help="CPU time limit for one rule or function."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Write one JSON document to standard output.")]
WidthsOption = Annotated[str, typer.Option(help="The widths to prove when no proof for all widths is found.")]


def write_output(text: str, path: Path | str | None) -> None:
    """Write `text` atomically to `path`, or to standard output if `path` is None or `-`."""
    if path is None or str(path) == "-":
        sys.stdout.write(text)
    else:
        write_file_atomically(Path(path), text)


def parse_widths_option(text: str) -> tuple[int, ...]:
    try:
        return parse_widths(text)
    except ValueError:
        raise typer.BadParameter(
            "expected widths from 1 to 4096, such as 1-64,128", param_hint="--widths"
        ) from None
