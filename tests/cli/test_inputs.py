"""`verify` reads every file and setting, and `--since` skips only rules that were checked at the revision."""

import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from testlib.project import (
    INVERSE_RULE,
    OTHER_VALID_RULE,
    REFUTED_RULE,
    VALID_RULE,
    commit_all,
    run_in_process,
    write_file,
)
from verifier.driver import termination_check
from verifier.driver.project import find_project
from verifier.support.diagnostics import Unsupported

LEDGER = Path("proofs/ledger.txt")


@pytest.fixture(autouse=True)
def project_with_one_rule(repository):
    write_file("rules/a.opt", VALID_RULE)


def write_settings(text):
    write_file("pyproject.toml", f"[tool.verifier]\n{text}\n")


def get_verdicts(*arguments):
    result = run_in_process(*arguments, "--json")
    return result.status, [(row["file"], row["verdict"]) for row in result.json["results"]]


def get_changes(*arguments):
    result = run_in_process(*arguments, "--since", "HEAD", "--json")
    return result.status, [(row["name"], row["change"]) for row in result.json["results"]]


@pytest.mark.parametrize("name", ["BAD.OPT", "bad.Opt", ".opt", ".hidden/bad.opt", "x.opt/bad.opt"])
def test_discovery_finds_hidden_and_mixed_case_file_names(name):
    write_file(f"rules/{name}", REFUTED_RULE)
    status, verdicts = get_verdicts("rules")
    assert (status, (f"rules/{name}", "refuted") in verdicts) == (1, True)


def test_upper_case_ll_suffix_is_read_as_ir():
    write_file("rules/PAIR.LL", "define i8 @src() {\nret i8 0\n}\ndefine i8 @tgt() {\nret i8 1\n}\n")
    assert get_verdicts("rules") == (1, [("rules/PAIR.LL", "refuted"), ("rules/a.opt", "proved")])


def test_symlinked_directory_is_searched_once_despite_cycles():
    write_file("vendor/bad.opt", REFUTED_RULE)
    os.symlink("../vendor", "rules/linked")
    os.symlink("../rules", "vendor/back")
    os.symlink(".", "rules/self")
    assert get_verdicts("rules") == (1, [("rules/a.opt", "proved"), ("rules/linked/bad.opt", "refuted")])


def test_file_reached_twice_is_read_by_its_direct_path():
    write_file("more/b.opt", OTHER_VALID_RULE)
    os.symlink("a.opt", "rules/0.opt")
    os.symlink("../more", "rules/linked")
    expected = (0, [("rules/a.opt", "proved"), ("more/b.opt", "proved")])
    assert get_verdicts("rules", "more", "./rules/a.opt") == expected


def test_ledger_that_lists_both_paths_of_a_file_is_current():
    run_in_process("rules", "--update")
    *header, entry = LEDGER.read_text().splitlines(keepends=True)
    LEDGER.write_text("".join([*header, entry, entry.replace("a.opt", "b.opt")]))
    os.symlink("a.opt", "rules/b.opt")
    assert run_in_process("rules", "--locked").status == 0
    os.remove("rules/b.opt")
    assert run_in_process("rules", "--locked").status == 1


@pytest.mark.parametrize(("name", "target"), [("gone", "missing"), ("gone.opt", "missing"), ("self", "self")])
def test_unresolvable_symlink_is_invalid(name, target):
    os.symlink(target, f"rules/{name}")
    assert get_verdicts("rules") == (2, [("rules/a.opt", "proved"), (f"rules/{name}", "invalid")])


def test_named_pipe_in_a_directory_is_invalid():
    os.mkfifo("rules/pipe.opt")
    assert get_verdicts("rules") == (2, [("rules/a.opt", "proved"), ("rules/pipe.opt", "invalid")])


def test_unreadable_directory_is_invalid(monkeypatch):
    write_file("rules/private/bad.opt", REFUTED_RULE)
    list_directory = Path.iterdir

    def deny_private_directory(path):  # File modes do not restrict root.
        if path.name == "private":
            raise PermissionError(13, "Permission denied")
        return list_directory(path)

    monkeypatch.setattr(Path, "iterdir", deny_private_directory)
    assert get_verdicts("rules") == (2, [("rules/a.opt", "proved"), ("rules/private", "invalid")])


@pytest.mark.parametrize("arguments", [(), ("rules", "extra"), ("extra",)])
def test_since_proves_a_directory_added_to_paths(arguments):
    write_file("extra/bad.opt", REFUTED_RULE)
    write_settings('paths = ["rules"]')
    commit_all()
    write_settings('paths = ["rules", "extra"]')
    assert get_changes(*arguments) == (1, [("wrong", "new")])


@pytest.mark.parametrize(
    ("link", "old_target", "new_target", "path"),
    [
        ("current", "good", "bad", "current"),
        ("current", "good", "bad", "current/b.opt"),
        ("rules/linked", "../good", "../bad", "rules"),
        ("rules/b.opt", "../good/b.opt", "../bad/b.opt", "rules"),
    ],
)
def test_since_resolves_symlinks_in_the_revision(link, old_target, new_target, path):
    write_file("good/b.opt", OTHER_VALID_RULE)
    write_file("bad/b.opt", REFUTED_RULE)
    os.symlink(".", "good/self")
    os.symlink(old_target, link)
    commit_all()
    assert get_changes(path) == (0, [])
    os.remove(link)
    os.symlink(new_target, link)
    assert get_changes(path) == (1, [("wrong", "new")])


@pytest.mark.parametrize("old_path", ["rules/bad.txt", "drafts/bad.opt"])
def test_since_proves_a_file_renamed_into_the_search(old_path):
    write_file(old_path, REFUTED_RULE)
    commit_all()
    os.rename(old_path, "rules/bad.opt")
    assert get_changes("rules") == (1, [("wrong", "new")])


def test_since_proves_an_ignored_file():
    write_file(".gitignore", "bad.opt\n")
    write_file("rules/bad.opt", REFUTED_RULE)
    commit_all()
    assert get_changes("rules") == (1, [("wrong", "new")])


@pytest.mark.parametrize("path", [".", "vendor"])
def test_since_does_not_resolve_the_revision_in_a_submodule(path, monkeypatch):
    write_file("vendor/b.opt", OTHER_VALID_RULE)
    with monkeypatch.context() as patch:
        patch.chdir("vendor")
        commit_all()
    commit_all()
    write_file("vendor/b.opt", REFUTED_RULE)
    subprocess.run(["git", "-C", "vendor", "commit", "-qam", "change"], check=True)
    assert get_changes(path) == (1, [("wrong", "new")])


def test_since_proves_again_when_widths_are_added():
    write_settings('widths = "8"')
    commit_all()
    assert get_changes("rules") == (0, [])
    write_settings('widths = "8,16"')
    assert get_changes("rules") == (0, [("right", None)])


def test_since_reports_existing_cycles_when_termination_is_enabled():
    write_file("rules/b.opt", INVERSE_RULE)
    write_settings("termination = false")
    commit_all()
    write_settings("termination = true")
    assert get_changes("rules") == (1, [])


@pytest.mark.parametrize(
    "text",
    [
        "[tool]\nverifier = { timeout = 3 }",
        '[tool."verifier"]\ntimeout = 3',
        "[ tool . 'verifier' ]\ntimeout = 3",
        "tool = { verifier = { timeout = 3 } }",
        '[tool]\n"\\u0076erifier".timeout = 3',
        "\ufeff[tool.verifier]\r\ntimeout = 3\r\n[tool.pytest]\r\ntimeout = 5",
        "[tool.verifier]\ntimeout = 3\n[tool.versioneer]\npaths = []\n[tool.verible]\njobs = 1",
    ],
)
def test_settings_are_read_from_any_equivalent_toml_syntax(text):
    write_file("pyproject.toml", text)
    assert find_project().timeout == 3


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("[verifier]\ntimeout = 3", "verifier.timeout"),
        ("[tools.verifier]\ntimeout = 3", "tools.verifier.timeout"),
        ("[tool.verifer]\ntimeout = 3", "tool.verifer.timeout"),
        ("[tool.verifeir]\ntermination = true", "tool.verifeir.termination"),
        ("[tool.Verifier]\njobs = 3", "tool.Verifier.jobs"),
        ("[tool.rewrite-verifier]\npaths = []", "tool.rewrite-verifier.paths"),
        ('["tool.verifier"]\ntimeout = 3', '"tool.verifier".timeout'),
        ("[project]\ntool.verifier.timeout = 3", "project.tool.verifier.timeout"),
        ("timeout = 3\n[tool.verifier]", "timeout"),
        ("[tool]\ntimeout = 3", "tool.timeout"),
        ("[tool]\nverifier = { timout = 3 }", "timout"),
        ("[tool.verifier.options]\ntimeout = 3", "options"),
    ],
)
def test_misplaced_or_unknown_setting_is_rejected_by_name(text, name):
    write_file("pyproject.toml", text)
    result = run_in_process("rules")
    assert (result.status, f"setting '{name}'" in result.err) == (2, True)


@pytest.mark.parametrize(
    "edit_text",
    [
        lambda text: text.rstrip("\n"),
        lambda text: f"\n{text}\n \n",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \n"),
        lambda text: f"\ufeff{text}",
    ],
    ids=["no final newline", "blank lines", "CRLF", "trailing spaces", "byte order mark"],
)
def test_ledger_is_current_after_whitespace_edits(edit_text):
    run_in_process("rules", "--update")
    LEDGER.write_bytes(edit_text(LEDGER.read_text()).encode())
    assert run_in_process("rules", "--locked", "--json").json["ledger"]["state"] == "current"


def test_version_is_printed_despite_invalid_settings():
    write_file("pyproject.toml", "[")
    result = run_in_process("--version")
    assert (result.status, result.out) == (0, f"verify {version('rewrite-verifier')}\n")


def test_termination_timeout_has_a_sarif_location(monkeypatch):
    def raise_timeout(*arguments, **options):
        raise Unsupported("timeout in the search for rewrite cycles")

    monkeypatch.setattr(termination_check, "check_termination", raise_timeout)
    assert run_in_process("rules", "--report", "out.sarif").status == 1
    (result,) = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "rules/a.opt"
