"""Finds the input files that command-line paths name, following symbolic links."""

import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from verifier.support.diagnostics import InputError, Span


class _DiscoveredFile(NamedTuple):
    """`is_via_symlink` is true if the search followed a symbolic link to reach `path`."""

    path: Path | str
    real_path: str
    is_via_symlink: bool = False


def has_suffix(path: str, suffixes: Sequence[str]) -> bool:
    """Whether `path` ends in one of the lower-case `suffixes`, in any case."""
    return path.lower().endswith(tuple(suffixes))


def find_files(paths: Sequence[str], suffixes: Sequence[str]) -> list[str | InputError]:
    """Return the files in `paths`, and an error for each unreadable path. Directories are searched for `suffixes`.

    A file that is reached twice is listed once, preferably by a path without a symbolic link.
    """
    entries = [entry for path in paths for entry in _expand_path(path, suffixes)]
    files = [entry for entry in entries if isinstance(entry, _DiscoveredFile)]
    preferred: dict[str, _DiscoveredFile] = {}
    for file in sorted(files, key=lambda file: file.is_via_symlink):
        preferred.setdefault(file.real_path, file)
    return [
        str(entry.path) if isinstance(entry, _DiscoveredFile) else entry
        for entry in entries
        if isinstance(entry, InputError) or preferred[entry.real_path] is entry
    ]


def _expand_path(path: str, suffixes: Sequence[str]) -> list[_DiscoveredFile | InputError]:
    if path == "-" or not os.path.isdir(path):
        return [_DiscoveredFile(path, path if path == "-" else os.path.realpath(path))]
    entries = sorted(
        _walk_directory(Path(path), suffixes),
        key=lambda entry: Path(entry.path if isinstance(entry, _DiscoveredFile) else str(entry.span)),
    )
    return entries or [InputError(f"the directory contains no {' or '.join(suffixes)} file", Span(path))]


def _walk_directory(root: Path, suffixes: Sequence[str]) -> Iterator[_DiscoveredFile | InputError]:
    """Visit each directory once, so that a symbolic link cycle terminates. Linked directories are visited last."""
    pending = deque([(root, False)])
    visited: set[str] = set()
    while pending:
        directory, is_via_symlink = pending.popleft()
        if (real_directory := os.path.realpath(directory)) in visited:
            continue
        visited.add(real_directory)
        try:
            children = sorted(directory.iterdir())
        except OSError as error:
            yield InputError(f"cannot read the directory: {error.strerror}", Span(str(directory)))
            continue
        for child in children:
            is_symlink = os.path.islink(child)
            try:
                mode = child.stat().st_mode
            except OSError as error:  # Reported for any suffix: `child` may be a directory of rules.
                action = "follow the symbolic link" if is_symlink else "read the file"
                yield InputError(f"cannot {action}: {error.strerror}", Span(str(child)))
                continue
            if stat.S_ISDIR(mode):
                enqueue = pending.append if is_symlink else pending.appendleft
                enqueue((child, is_via_symlink or is_symlink))
            elif not has_suffix(child.name, suffixes):
                continue
            elif stat.S_ISREG(mode):
                yield _DiscoveredFile(child, os.path.realpath(child), is_via_symlink or is_symlink)
            else:
                yield InputError("cannot read the file: not a regular file", Span(str(child)))
