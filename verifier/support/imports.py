"""Controls which imports wait until their first use. Imports are most of the CPU time for a small input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

#: Packages that do not rely on the side effects of an import.
_LAZY_PACKAGES = sys.stdlib_module_names | {
    "llvmlite",
    "pydantic",
    "pydantic_core",
    "typer",
    "typing_extensions",
    "typing_inspection",
    "verifier",
    "z3",
}


def _is_lazy_import(importer: str | None, _module: str, _names: tuple[str, ...] | None) -> bool:
    return (importer or "").partition(".")[0] in _LAZY_PACKAGES


def enable_lazy_imports() -> None:
    """Make every top-level import in `_LAZY_PACKAGES` lazy. This affects the process, so only `main` calls it."""
    sys.set_lazy_imports_filter(_is_lazy_import)
    sys.set_lazy_imports("all")


@contextmanager
def import_eagerly() -> Iterator[None]:
    """A module that is loaded in this context also loads its imports, except those that are marked `lazy`."""
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("normal")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
