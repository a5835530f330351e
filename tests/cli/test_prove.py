"""`verify` in a subprocess: exit status, input encodings, the proof cache and the ledger."""

import json
import os
import sqlite3
import subprocess
import sys

import pytest

from testlib.command import run_verify
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ledger import builtin_rules
from verifier.support.diagnostics import InputError
from verifier.verification.batch import NotProved, prove_rule_text

CORRECT_RULE = "Name: right\n%r = sub %x, C\n=>\n%r = add %x, -C\n"
INCORRECT_RULE = "Name: wrong\n%r = add %x, %x\n=>\n%r = shl %x, 1\n"
INVALID_RULE = "Name: broken\n%r = ad %x, %x\n=>\n%r = %x\n"


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/a.opt").write_text(CORRECT_RULE)
    return tmp_path


def get_results(*arguments, **options):
    return json.loads(run_verify(*arguments, "--json", **options).stdout)["results"]


@pytest.mark.parametrize(
    ("text", "expected_status"),
    [(CORRECT_RULE, 0), (CORRECT_RULE + INCORRECT_RULE, 1), (INCORRECT_RULE + INVALID_RULE, 2), ("", 2)],
)
def test_exit_status_reflects_the_worst_verdict(text, expected_status):
    assert run_verify("-", input=text).returncode == expected_status


def test_invalid_rule_does_not_hide_later_results():
    invalid, refuted, proved = get_results("-", input=INVALID_RULE + INCORRECT_RULE + CORRECT_RULE)
    assert (invalid["verdict"], invalid["line"]) == ("invalid", 1)
    assert "-:2:6: error: unknown opcode 'ad'" in invalid["message"]
    assert refuted["counterexample"]["values"] == {"%x": "i1 0"}
    assert "define i1 @src" in refuted["counterexample"]["llvm"]
    assert (proved["verdict"], proved["all_widths"], proved["line"]) == ("proved", True, 9)


def test_paths_without_rules_are_invalid(project_directory):
    (project_directory / "empty").mkdir()
    (project_directory / "binary.opt").write_bytes(b"\xff\xfe\x00")
    results = get_results("missing.opt", "empty", "binary.opt", "rules")
    assert [result["verdict"] for result in results] == ["invalid", "invalid", "invalid", "proved"]


def test_file_with_bom_crlf_and_tabs_is_parsed(project_directory):
    (project_directory / "a b.opt").write_bytes(
        b"\xef\xbb\xbf"
        + ("; größe\n" + CORRECT_RULE).replace(" ", "\t").replace("\n", "\r\n").strip().encode()
    )
    assert get_results("a b.opt")[0]["verdict"] == "proved"


def test_markup_and_escape_codes_in_rule_names_are_not_interpreted():
    output = run_verify("-", input=CORRECT_RULE.replace("right", "[red]\x1b[2Jx[/red]")).stdout
    assert "[red]" in output
    assert "\x1b" not in output


def test_cache_hit_requires_the_same_rule_and_options(project_directory):
    assert [get_results("rules")[0]["cached"] for _ in range(2)] == [False, True]
    assert not get_results("rules", "--no-cache")[0]["cached"]
    assert not get_results("rules", "--equivalence")[0]["cached"]
    (project_directory / "rules/a.opt").write_text(CORRECT_RULE.replace("-C", "C"))
    assert get_results("rules")[0]["verdict"] == "refuted"


def test_corrupt_or_unwritable_cache_is_a_cache_miss(project_directory):
    get_results("rules")
    database = sqlite3.connect(project_directory / "cache/proofs.sqlite")
    with database:
        database.execute("update entries set value = cast(replace(value, 'null', '[8]') as blob)")
    database.close()
    assert not get_results("rules")[0]["cached"]
    (project_directory / "cache/proofs.sqlite").write_bytes(b"garbage" * 1000)
    assert [get_results("rules")[0]["cached"] for _ in range(2)] == [False, True]
    assert get_results(
        "rules", env={**os.environ, "VERIFIER_CACHE_DIR": str(project_directory / "rules/a.opt")}
    )[0]["all_widths"]


def test_concurrent_processes_share_the_cache(project_directory):
    (project_directory / "rules/a.opt").write_text(
        "".join(CORRECT_RULE.replace("C", str(constant)) for constant in range(1, 150))
    )
    processes = [
        subprocess.Popen([sys.executable, "-m", "verifier", "rules"], stdout=subprocess.DEVNULL)
        for _ in range(3)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert all(result["cached"] for result in get_results("rules"))


def test_update_writes_the_ledger_only_if_all_rules_are_proved(project_directory):
    assert "new: right" in run_verify("rules", "--locked").stderr
    assert run_verify("rules", "--update").returncode == 0
    assert run_verify("rules", "--locked").returncode == 0
    original_ledger = (project_directory / "proofs/ledger.txt").read_text()
    (project_directory / "rules/b.opt").write_text(INCORRECT_RULE)
    assert run_verify("rules", "--update").returncode == 1
    assert (project_directory / "proofs/ledger.txt").read_text() == original_ledger


def test_unproved_rule_cannot_be_loaded_for_rewriting(project_directory, monkeypatch):
    run_verify("rules", "--update")
    monkeypatch.setattr(builtin_rules, "get_data_directory", lambda: project_directory)
    assert len(builtin_rules.load_builtin_rules(OpcodeRegistry())) == 1
    (project_directory / "rules/a.opt").write_text(CORRECT_RULE.replace("-C", "C"))
    with pytest.raises(InputError, match="no proof in the ledger"):
        builtin_rules.load_builtin_rules(OpcodeRegistry())
    with pytest.raises(NotProved):
        prove_rule_text(INCORRECT_RULE, OpcodeRegistry())


def test_proving_rules_does_not_load_llvm(project_directory):
    import_log = run_verify("rules", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " z3" in import_log
    assert "llvmlite" not in import_log
