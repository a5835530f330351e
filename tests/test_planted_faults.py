"""Checks that the faults of the mutation tests still apply to the source. No mutant is executed here."""

import builtins
import shlex
import symtable
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GROUPS = tomllib.loads((ROOT / "benchmarks" / "planted_faults.toml").read_text())["group"]
FAULTS = [
    pytest.param(group["file"], old_text, new_text, id=f"{group['file']}-{index}")
    for group in GROUPS
    for index, (old_text, new_text) in enumerate(group["faults"])
]


def find_undefined_names(source):
    """Return the global names that `source` reads, but that neither it nor `builtins` defines."""
    module_scope = symtable.symtable(source, "<source>", "exec")
    scopes, global_names = [module_scope], set()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        global_names |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    defined_names = {symbol.get_name() for symbol in module_scope.get_symbols() if symbol.is_local()}
    return global_names - defined_names - set(vars(builtins))


def test_undefined_name_is_found_in_nested_scope():
    source = "import os\ndef f(a):\n    b = len(a)\n    return lambda: (os, a, b, f, c)\ndef g(c): return d"
    assert find_undefined_names(source) == {"c", "d"}


@pytest.mark.parametrize(("file", "old_text", "new_text"), FAULTS)
def test_fault_matches_once_and_yields_valid_module(file, old_text, new_text):
    source = (ROOT / "verifier" / file).read_text()
    assert source.count(old_text) == 1, f"update {old_text!r} in benchmarks/planted_faults.toml"
    assert new_text != old_text
    mutant = source.replace(old_text, new_text)
    compile(mutant, file, "exec")
    # Any test would catch a NameError, whether or not it detects the intended fault.
    assert find_undefined_names(mutant) <= find_undefined_names(source)


@pytest.mark.parametrize("pytest_arguments", sorted({group["tests"] for group in GROUPS}))
def test_selected_test_paths_exist(pytest_arguments):
    paths = shlex.split(pytest_arguments.partition(" -k ")[0])
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
