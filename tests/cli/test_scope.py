"""`--since`, `--shard` and the settings in pyproject.toml."""

import os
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
from verifier.termination import search

SINCE_ARGUMENTS = ("rules", "--since", "HEAD", "--json")
UNNAMED_RULE = "%r = or %x, 0\n=>\n%r = %x\n"


@pytest.fixture(autouse=True)
def committed_project(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "cache"))
    write_file("rules/a.opt", VALID_RULE)
    write_file("rules/größe b.opt", UNNAMED_RULE + OTHER_VALID_RULE)
    run_in_process("rules", "--update")
    commit_all()


def test_since_ignores_moved_commented_and_renumbered_rules():
    os.remove("rules/a.opt")
    write_file(
        "rules/größe b.opt", f"; why\n{VALID_RULE}{OTHER_VALID_RULE}\n{UNNAMED_RULE}".replace("\n", "\r\n")
    )
    result = run_in_process(*SINCE_ARGUMENTS)
    assert (result.status, result.names) == (0, [])
    assert result.json["since"] == {"revision": "HEAD", "unchanged": 3, "removed": []}


def test_since_distinguishes_new_changed_and_removed_rules():
    write_file("rules/a.opt", VALID_RULE.replace("sub", "sub nsw") + REFUTED_RULE)
    write_file("rules/größe b.opt", UNNAMED_RULE)
    result = run_in_process(*SINCE_ARGUMENTS)
    changes = [(row["name"], row["change"], row["verdict"]) for row in result.json["results"]]
    assert (result.status, changes) == (1, [("right", "changed", "proved"), ("wrong", "new", "refuted")])
    assert [row["name"] for row in result.json["since"]["removed"]] == ["other"]


def test_since_fails_only_on_new_cycles():
    write_file("rules/c.opt", INVERSE_RULE)
    result = run_in_process(*SINCE_ARGUMENTS)
    assert (result.status, sorted(result.json["cycles"][0]["rules"])) == (1, ["right", "undo"])
    commit_all()
    write_file("rules/d.opt", OTHER_VALID_RULE.replace("xor", "shl").replace("other", "more"))
    assert run_in_process(*SINCE_ARGUMENTS).status == 0
    os.remove("rules/größe b.opt")
    assert run_in_process(*SINCE_ARGUMENTS).status == 0


def test_since_reports_a_cycle_exposed_by_removing_a_rule():
    rule_template = "Name: {}\n%r = {} i1 %x, %y\n=>\n%r = {} %x, %y\n"
    write_file("rules/0.opt", rule_template.format("first", "mul", "umin"))
    write_file(
        "rules/c.opt",
        rule_template.format("there", "mul", "and") + rule_template.format("back", "and", "mul"),
    )
    assert run_in_process("rules").status == 0
    commit_all()
    os.remove("rules/0.opt")
    result = run_in_process(*SINCE_ARGUMENTS)
    assert (result.status, result.names, len(result.json["cycles"])) == (1, [], 1)
    assert run_in_process(*SINCE_ARGUMENTS, "--no-cache").status == 1


def test_since_reproves_an_unchanged_rule_whose_ledger_entry_was_edited():
    ledger_path = Path("proofs/ledger.txt")
    assert run_in_process(*SINCE_ARGUMENTS, "--locked").status == 0
    ledger_path.write_text(ledger_path.read_text().removesuffix("-\t-\n") + "%x\t-\n")
    result = run_in_process(*SINCE_ARGUMENTS, "--locked")
    assert (result.status, result.names) == (1, ["right"])


def test_update_with_since_writes_the_same_ledger_as_a_full_run():
    write_file("rules/a.opt", VALID_RULE.replace("sub", "sub nsw"))
    assert run_in_process(*SINCE_ARGUMENTS, "--locked").status == 1
    assert run_in_process(*SINCE_ARGUMENTS, "--update").names == ["right"]
    assert run_in_process("rules", "--locked").status == 0


def test_since_works_from_any_working_directory(repository, monkeypatch):
    write_file("rules/c.opt", REFUTED_RULE)
    monkeypatch.chdir(repository.parent)
    assert run_in_process(repository / "rules", *SINCE_ARGUMENTS[1:]).names == ["wrong"]
    monkeypatch.chdir(repository / "rules")
    assert run_in_process("a.opt", "c.opt", *SINCE_ARGUMENTS[1:]).names == ["wrong"]


@pytest.mark.parametrize("revision", ["nowhere", "", "--output=made"])
def test_unknown_revision_is_an_error(revision):
    result = run_in_process("rules", f"--since={revision}")
    assert (result.status, "unknown git revision" in result.err) == (2, True)


def run_shards(shard_count, *options):
    return [
        run_in_process("rules", "--json", "--shard", f"{shard_number}/{shard_count}", *options)
        for shard_number in range(1, shard_count + 1)
    ]


def test_shards_prove_each_rule_once():
    shard_results = run_shards(4, "--locked")
    assert [result.names for result in shard_results] == [["right"], ["1"], ["other"], []]
    assert [result.status for result in shard_results] == [0, 0, 0, 0]


def test_cycles_changes_and_removals_are_reported_by_at_least_one_shard():
    write_file("rules/b.opt", INVERSE_RULE)
    assert [len(result.json["cycles"]) for result in run_shards(2)] == [1, 0]
    os.remove("rules/b.opt")
    write_file("rules/a.opt", VALID_RULE.replace("sub", "sub nsw"))
    assert [result.status for result in run_shards(2, "--locked")] == [1, 0]
    os.remove("rules/a.opt")
    assert [result.status for result in run_shards(2, "--locked")] == [1, 1]


def test_settings_are_read_from_a_parent_directory_and_overridden_by_options(monkeypatch):
    write_file("pyproject.toml", '[tool.verifier]\npaths = ["rules"]\nwidths = "2-4"\ntermination = false\n')
    write_file("rules/c.opt", INVERSE_RULE)
    monkeypatch.chdir("proofs")
    result = run_in_process("--json", "--bit-blast")
    assert (result.status, result.json["results"][0]["widths"]) == (0, "2-4")
    result = run_in_process("--json", "--bit-blast", "--widths", 8, "--termination")
    assert (result.status, result.json["results"][0]["widths"]) == (1, "8")


@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("timout = 3", "did you mean 'timeout'?"),
        ("timeout = nan", "must be a number of seconds"),
        ("jobs = true", "must be a positive integer"),
        ('paths = "rules"', "must be a list of paths"),
        ('widths = "0"', "must be a string such as"),
        ("paths = [", "not TOML"),
    ],
)
def test_invalid_setting_is_rejected_with_a_reason(setting, expected_message):
    write_file("pyproject.toml", f"[tool.verifier]\n{setting}\n")
    result = run_in_process("rules")
    assert (result.status, expected_message in result.err) == (2, True)


def test_with_shipped_finds_cycles_through_builtin_rules():
    write_file("user.opt", INVERSE_RULE)
    assert run_in_process("user.opt").status == 0
    assert "undo" in run_in_process("user.opt", "--with-shipped", "--json").json["cycles"][0]["rules"]


def test_incremental_cycle_search_covers_only_affected_rules(monkeypatch):
    searched_rule_names, find_cycles = [], search.find_cycles

    def record_search(rules, vocabulary, involving, *rest):
        searched_rule_names.append([compiled_rule.rule.name for compiled_rule in involving])
        return find_cycles(rules, vocabulary, involving, *rest)

    monkeypatch.setattr(search, "find_cycles", record_search)
    write_file("rules/b.opt", VALID_RULE.replace("right", "late").replace("sub", "sub nsw"))
    assert "late (rules/b.opt:1) never fires" in run_in_process("rules").out
    write_file("rules/größe b.opt", UNNAMED_RULE + OTHER_VALID_RULE.replace("xor", "shl"))
    assert "late (rules/b.opt:1) never fires" in run_in_process("rules").out
    assert searched_rule_names == [["late"], ["late", "other"]]
