"""The project root directory, and its settings in `[tool.verifier]`."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy import tomllib
lazy from difflib import get_close_matches

from verifier.ledger import file_format
from verifier.support.diagnostics import InputError, Span, read_text, suggest_spelling
from verifier.terms.widths import parse_widths
from verifier.verification.result import DEFAULT_TIMEOUT, DEFAULT_UNROLL, DEFAULT_WIDTHS

MAX_TIMEOUT = 1e6
SETTINGS_FILE = "pyproject.toml"
_TABLE_NAMES = frozenset({"verifier", "verify", "rewrite-verifier"})


@dataclass(frozen=True)
class Project:
    """The settings. A pull request can edit them, so none names a file to write or a cache to read."""

    root: Path
    paths: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    jobs: int | None = None
    widths: tuple[int, ...] = DEFAULT_WIDTHS
    unroll: int = DEFAULT_UNROLL
    termination: bool = True
    with_shipped: bool = False

    def get_relative_path(self, path: str) -> str:
        """Return `path` relative to `root`, as in the ledger, independently of the working directory."""
        absolute_path = Path(os.path.abspath(path))
        normalized_path = (
            absolute_path if absolute_path.is_relative_to(self.root) else absolute_path.resolve()
        )
        return Path(os.path.relpath(normalized_path, self.root)).as_posix()

    def resolve_path(self, relative_path: str | Path) -> str:
        """Convert `relative_path`, which is relative to `root`, to a path relative to the working directory."""
        return os.path.relpath(self.root / relative_path)


def _validate_value(
    expected_type: type | tuple[type, ...], value: Any, is_valid: Callable[[Any], bool] = lambda _: True
) -> Any:
    if (
        not isinstance(value, expected_type)
        or (isinstance(value, bool) and expected_type is not bool)
        or not is_valid(value)
    ):
        raise ValueError
    return value


#: For each setting, a description of its valid values, and a parser that raises `ValueError` on others.
_SETTINGS: frozendict[str, tuple[str, Callable[[Any], Any]]] = frozendict(
    {
        "paths": (
            "a list of paths",
            lambda value: tuple(
                _validate_value(str, item, lambda path: "\0" not in path)
                for item in _validate_value(list, value)
            ),
        ),
        "timeout": (
            "a number of seconds",
            lambda value: _validate_value((int, float), value, lambda timeout: 0 < timeout <= MAX_TIMEOUT),
        ),
        "jobs": ("a positive integer", lambda value: _validate_value(int, value, lambda count: count > 0)),
        "widths": ('a string such as "1-64,128"', lambda value: parse_widths(_validate_value(str, value))),
        "unroll": ("a positive integer", lambda value: _validate_value(int, value, lambda count: count > 0)),
        "termination": ("true or false", lambda value: _validate_value(bool, value)),
        "with-shipped": ("true or false", lambda value: _validate_value(bool, value)),
    }
)


def find_project() -> Project:
    """Find the nearest directory with settings or a ledger in the git repository, or use the working directory."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        settings = read_settings(os.path.relpath(directory / SETTINGS_FILE))
        if settings is not None or os.path.lexists(directory / file_format.LEDGER_PATH):
            return Project(directory, **settings or {})
        if os.path.exists(directory / ".git"):
            break
    return Project(working_directory)


def read_settings(file: str) -> dict[str, Any] | None:
    """As `parse_settings`, and None if `file` does not exist."""
    return parse_settings(read_text(file), file) if os.path.lexists(file) else None


def _is_misspelled_table(keys: tuple[str, ...]) -> bool:
    """Whether the table at `keys` is a misspelled or misplaced `[tool.verifier]`, and not another tool's."""
    parts = ".".join(keys).lower().replace("_", "-").split(".")
    is_tool_table = len(parts) <= 2 or parts[-2] == "tool"
    return is_tool_table and bool(get_close_matches(parts[-1], _TABLE_NAMES, cutoff=0.87))


def _find_misplaced_settings(table: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the key path of each setting in a misspelled `[tool.verifier]`, in `[tool]` or at the top level."""
    if keys == ("tool", "verifier"):
        return
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _find_misplaced_settings(value, (*keys, name))
        elif name.lower().startswith("tool.verifier.") or (
            name.lower().replace("_", "-") in _SETTINGS
            and (keys in ((), ("tool",)) or _is_misspelled_table(keys))
        ):
            yield (*keys, name)


def parse_settings(text: str, file: str) -> dict[str, Any] | None:
    """Return the fields of `Project` that `[tool.verifier]` sets in the TOML `text`, or None without the table."""
    span = Span(file)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not TOML: {error}", span) from None
    if keys := next(_find_misplaced_settings(document), None):
        name = ".".join(f'"{key}"' if "." in key else key for key in keys)
        raise InputError(f"misplaced setting '{name}'", span, "move it to [tool.verifier]")
    tools = document.get("tool")
    table = tools.get("verifier") if isinstance(tools, dict) else None
    if table is None:
        return None
    if not isinstance(table, dict):
        raise InputError("[tool.verifier] must be a table", span)
    settings = {}
    for name, value in table.items():
        if name not in _SETTINGS:
            hint = suggest_spelling(name, _SETTINGS) or f"the settings are {', '.join(_SETTINGS)}"
            raise InputError(f"unknown setting '{name}' in [tool.verifier]", span, hint)
        expected, parse_value = _SETTINGS[name]
        try:
            settings[name.replace("-", "_")] = parse_value(value)
        except ValueError:
            raise InputError(f"'{name}' in [tool.verifier] must be {expected}", span) from None
    return settings
