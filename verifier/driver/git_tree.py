"""Reads files as they were at a git revision. Symbolic links resolve within that revision."""

import os
import re
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

from verifier.driver.discovery import has_suffix
from verifier.support.diagnostics import InputError

_OBJECT_HEADER = re.compile(rb"([0-9a-f]+) (blob|tree) \d+\n")
_SYMLINK_MODE = b"120000"


def _run_git(directory: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    try:
        process = subprocess.run(
            ["git", *arguments], cwd=directory, input=stdin, capture_output=True, check=False
        )
    except OSError as error:
        raise InputError(f"--since: cannot run git: {error.strerror}") from None
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise InputError(f"--since: {reason}")
    return process.stdout


def _find_work_tree(path: str) -> Path:
    """Return the repository of the current directory if it contains `path`, and otherwise the repository of `path`.

    A submodule or a symbolic link on the way to `path` must not change which repository a revision names.
    """
    absolute_path, current_directory = Path(os.path.abspath(path)), Path.cwd()
    enclosing_directory = next(
        (parent for parent in (current_directory, *current_directory.parents) if (parent / ".git").exists()),
        None,
    )
    if enclosing_directory is None or not absolute_path.is_relative_to(enclosing_directory):
        directories = [parent for parent in (absolute_path, *absolute_path.parents) if parent.is_dir()]
        enclosing_directory = next(
            (parent for parent in directories if not parent.is_symlink() or (parent / ".git").exists()),
        )
    return Path(
        os.fsdecode(_run_git(enclosing_directory, "rev-parse", "--show-toplevel").removesuffix(b"\n"))
    )


class GitTree:
    """The tree of `revision`, without untracked files, submodules and link targets outside the repository."""

    def __init__(self, revision: str, path: str) -> None:
        self._root = _find_work_tree(path)
        try:
            output = _run_git(self._root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
        except InputError:
            hint = "fetch the revision first: a CI checkout is often shallow"
            raise InputError(f"--since: unknown git revision '{revision}'", hint=hint) from None
        self._tree_id = output.strip()

    def list_files(self, paths: Sequence[str], suffixes: Sequence[str]) -> dict[str, bytes]:
        """Return the object id of each file in `paths`, in input order. Directories are searched for `suffixes`."""
        files: dict[str, bytes] = {}
        for path in paths:
            if (relative_path := self._make_relative(path)) is not None:
                object_ids = self._walk_tree(relative_path, suffixes)
                files |= {
                    str(Path(path, file.relative_to(relative_path))): object_ids[file]
                    for file in sorted(object_ids)
                }
        return files

    def read_files(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Return the text of each of `files`, which maps paths to object ids."""
        stream = BytesIO(_run_git(self._root, "cat-file", "--batch", stdin=b"\n".join(files.values())))
        texts = {}
        for file in files:
            header = stream.readline().split()
            if header[-1].isdigit():  # A partial clone may lack the object.
                data = stream.read(int(header[-1]) + 1)[:-1]
                texts[file] = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        return texts

    def read_file(self, path: str) -> str:
        """Return the text of the file at `path`, which is empty if the revision has no such file."""
        return "".join(self.read_files(self.list_files([path], ())).values())

    def _make_relative(self, path: str) -> Path | None:
        """`path` relative to the root. Links inside the work tree stay unresolved: they may have been retargeted."""
        absolute = Path(os.path.abspath(path))
        if os.path.realpath(absolute) != os.path.realpath(path):  # `..` follows a symbolic link.
            return None
        for prefix in (*reversed(absolute.parents), absolute):
            if (resolved := prefix.resolve()).is_relative_to(self._root):
                return resolved.relative_to(self._root) / absolute.relative_to(prefix)
        return None

    def _resolve_object(self, path: Path) -> re.Match[bytes] | None:
        name = os.fsencode("/".join(path.parts))
        if b"\n" in name:  # The query is one line.
            return None
        query = self._tree_id + b":" + name + b"\n"
        return _OBJECT_HEADER.match(
            _run_git(self._root, "cat-file", "--batch-check", "--follow-symlinks", stdin=query)
        )

    def _walk_tree(self, start: Path, suffixes: Sequence[str]) -> dict[Path, bytes]:
        files: dict[Path, bytes] = {}
        visited: set[bytes] = set()
        pending = deque([start])
        while pending:
            path = pending.popleft()
            header = self._resolve_object(path)
            if header is None or header[1] in visited:
                continue
            if header[2] == b"blob":
                if path == start or has_suffix(path.name, suffixes):
                    files[path] = header[1]
                    visited.add(header[1])
                continue
            previously_visited = frozenset(visited)
            visited.add(header[1])
            for record in _run_git(self._root, "ls-tree", "-r", "-z", header[1].decode()).split(b"\0")[:-1]:
                metadata, _, name = record.partition(b"\t")
                file, (mode, kind, object_id) = path / os.fsdecode(name), metadata.split()
                if mode == _SYMLINK_MODE:
                    pending.append(file)
                elif (
                    kind == b"blob"
                    and has_suffix(file.name, suffixes)
                    and object_id not in previously_visited
                ):
                    files[file] = object_id
                    visited.add(object_id)
        return files
