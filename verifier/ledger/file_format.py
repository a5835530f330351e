"""The ledger: one line per proved rule, with no timings or dates, so that a diff shows only changed rules."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from verifier.support.diagnostics import InputError, Span, read_text
from verifier.terms.widths import format_widths, parse_widths
from verifier.verification.proved_rule import ProofScope

LEDGER_PATH = Path("proofs", "ledger.txt")
_FORMAT_VERSION = 1
_HEADER = "# verifier ledger, format "
_COLUMNS = "# rule\tfile\tdigest\twidths\tcpus\tmethod\tfrozen\texclusive"
_FORMAT_NAMES = ("half", "bfloat", "float", "double")
_WHITESPACE = " \t"
_ESCAPED_CHARACTER = re.compile(r"[%\x00-\x1f\udc80-\udcff]")


@dataclass(frozen=True)
class LedgerEntry:
    """`file` is relative to the parent directory of `proofs/`. `cpus` is None for a target-independent rule."""

    name: str
    file: str
    digest: str
    coverage: ProofScope
    cpus: tuple[str, ...] | None

    def __str__(self) -> str:
        coverage = self.coverage
        file = _ESCAPED_CHARACTER.sub(lambda match: quote(match[0], errors="surrogateescape"), self.file)
        widths = ",".join(filter(None, [*coverage.formats, format_widths(coverage.widths or ())])) or "all"
        cpus = "any" if self.cpus is None else _join_names(self.cpus)
        name_lists = map(_join_names, (coverage.frozen, coverage.exclusive))
        return "\t".join([self.name, file, self.digest, widths, cpus, coverage.method, *name_lists])


def normalize_rule_name(name: str) -> str:
    """`name` as written in the ledger, with each run of whitespace replaced by one space."""
    return " ".join(name.split())


def _join_names(names: Iterable[str]) -> str:
    return ",".join(names) or "-"


def _split_names(text: str) -> tuple[str, ...]:
    return () if text == "-" else tuple(text.split(","))


def _parse_entry(line: str) -> LedgerEntry:
    name, file, digest, widths, cpus, method, frozen, exclusive = line.split("\t")
    formats = tuple([part for part in widths.split(",") if part in _FORMAT_NAMES])
    integer_widths = ",".join(widths.split(",")[len(formats) :])
    coverage = ProofScope(
        None if widths in ("all", ",".join(formats) or "all") else parse_widths(integer_widths),
        _split_names(frozen),
        method,
        _split_names(exclusive),
        formats,
    )
    return LedgerEntry(
        name,
        unquote(file, errors="surrogateescape"),
        digest,
        coverage,
        None if cpus == "any" else _split_names(cpus),
    )


def format_ledger(entries: Iterable[LedgerEntry]) -> str:
    return "\n".join([f"{_HEADER}{_FORMAT_VERSION}", _COLUMNS, *sorted(set(map(str, entries))), ""])


def split_lines(text: str) -> list[str]:
    """The lines of `text` without trailing whitespace and blank lines, which editors add and remove."""
    return [stripped for line in text.split("\n") if (stripped := line.rstrip(_WHITESPACE))]


def _raise_error(error: InputError) -> None:
    raise error


def parse_ledger(
    text: str, file: str, on_error: Callable[[InputError], None] = _raise_error
) -> list[LedgerEntry]:
    """Calls `on_error` for each malformed line, and skips the line. A newer format always raises `InputError`."""
    lines = [line.rstrip(_WHITESPACE) for line in text.split("\n")]
    header_index = next((index for index, line in enumerate(lines) if line), 0)
    hint = "regenerate the ledger with `verify PATH --update`"
    if lines[header_index] != f"{_HEADER}{_FORMAT_VERSION}":
        version_match = re.match(rf"{_HEADER}(\d{{1,9}})", lines[header_index])
        if version_match and int(version_match[1]) > _FORMAT_VERSION:
            message = (
                f"the ledger has format {version_match[1]}; this release reads only format {_FORMAT_VERSION}"
            )
            raise InputError(message, Span(file, header_index + 1), "upgrade rewrite-verifier")
        message = f"the file is not a ledger of format {_FORMAT_VERSION}"
        on_error(InputError(message, Span(file, header_index + 1), hint))
    entries = []
    for line_number, line in enumerate(lines[header_index + 1 :], header_index + 2):
        if line and line != _COLUMNS:
            try:
                entries.append(_parse_entry(line))
            except ValueError:
                on_error(InputError("malformed ledger entry", Span(file, line_number, text=line), hint))
    return entries


def read_ledger(path: Path) -> list[LedgerEntry]:
    return parse_ledger(read_text(str(path)), str(path))
