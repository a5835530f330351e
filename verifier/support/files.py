"""The data and cache directories, and atomic file writes."""

import os
from collections.abc import Iterable
from pathlib import Path
lazy from hashlib import blake2b

lazy from platformdirs import user_cache_path

from verifier.support.diagnostics import InputError, Span


def hash_files(paths: Iterable[Path]) -> str:
    """A hash of the contents of `paths`, in order."""
    digest = blake2b(digest_size=16)
    for path in paths:
        digest.update(path.read_bytes() + b"\0")
    return digest.hexdigest()


def get_data_directory() -> Path:
    """The parent directory of the built-in `rules/` and `proofs/`, in the wheel or in a checkout."""
    package_directory = Path(__file__).parents[1]
    return (
        package_directory / "shipped"
        if (package_directory / "shipped").is_dir()
        else package_directory.parent
    )


def get_cache_directory() -> Path:
    if directory := os.environ.get("VERIFIER_CACHE_DIR"):
        return Path(directory)
    return user_cache_path("verifier")


def write_file_atomically(path: Path, content: str | bytes) -> None:
    """Writes all of `content` or leaves `path` unchanged."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # such as /dev/null, which must not be replaced
            path.write_bytes(data)
            return
        resolved_path = path.resolve()
        temporary_path = resolved_path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            temporary_path.write_bytes(data)
            temporary_path.replace(resolved_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", Span(str(path))) from None
