"""`--locked` and `--update` on a whole project and on a subset of its files."""

import os
from pathlib import Path

import pytest

from testlib.project import (
    INVERSE_RULE,
    OTHER_VALID_RULE,
    REFUTED_RULE,
    VACUOUS_RULE,
    VALID_RULE,
    run_in_process,
    write_file,
)
from verifier.dsl.lexer import lex_rules
from verifier.ledger import file_format

LEDGER = Path("proofs/ledger.txt")
FORMAT_1_PROJECT = Path(__file__).with_name("format-1")


@pytest.fixture(autouse=True)
def project_with_current_ledger(repository):
    write_file("rules/a.opt", VALID_RULE)
    write_file("rules/b.opt", OTHER_VALID_RULE)
    assert run_in_process("rules", "--update").status == 0


def get_ledger_rule_names():
    return [entry.name for entry in file_format.read_ledger(LEDGER)]


@pytest.mark.parametrize(
    ("text", "expected_hint"),
    [
        (REFUTED_RULE, "refuted: Fix the target"),
        (VACUOUS_RULE, "vacuous: Weaken the precondition"),
        (INVERSE_RULE, "loop: Add a precondition"),
        (OTHER_VALID_RULE.replace("xor", "or").replace("other", "more"), "run `verify rules --update`"),
    ],
)
def test_locked_fails_with_a_hint(text, expected_hint):
    assert run_in_process("rules", "--locked").status == 0
    write_file("rules/c.opt", text)
    result = run_in_process("rules", "--locked")
    assert (result.status, expected_hint in result.err) == (1, True)


def test_forged_entry_does_not_hide_a_refuted_rule():
    write_file("rules/a.opt", incorrect_rule := VALID_RULE.replace("-C", "C"))
    old_digest, new_digest = (next(lex_rules(text, "")).digest for text in (VALID_RULE, incorrect_rule))
    LEDGER.write_text(LEDGER.read_text().replace(old_digest, new_digest))
    result = run_in_process("rules", "--locked")
    assert (result.status, result.out.split()[0]) == (1, "refuted")
    assert "the ledger requires every check to pass" in result.err


def test_locked_reports_changed_new_and_removed_rules():
    write_file(
        "rules/a.opt",
        VALID_RULE.replace("sub", "sub nsw") + OTHER_VALID_RULE.replace("xor", "or").replace("other", "more"),
    )
    os.remove("rules/b.opt")
    differences = run_in_process("rules", "--locked", "--json").json["ledger"]["differences"]
    assert [(row["change"], row["name"], row["line"]) for row in differences] == [
        ("changed", "right", 1),
        ("new", "more", 5),
        ("removed", "other", 0),
    ]


def test_ledger_is_independent_of_jobs_cache_working_directory_and_path_form(repository, monkeypatch):
    original_ledger = LEDGER.read_bytes()
    monkeypatch.chdir("rules")
    assert (
        run_in_process(repository / "rules/b.opt", "./a.opt", "--update", "--no-cache", "--jobs", 3).status
        == 0
    )
    assert (repository / LEDGER).read_bytes() == original_ledger
    assert not Path("proofs").exists()


def test_locked_and_update_apply_only_to_the_given_paths():
    write_file("rules/a.opt", VALID_RULE.replace("right", "renamed"))
    assert run_in_process("rules/b.opt", "--locked").status == 0
    assert run_in_process("rules/a.opt", "--locked").status == 1
    assert run_in_process("rules/a.opt", "--update").status == 0
    assert get_ledger_rule_names() == ["other", "renamed"]


def test_update_keeps_entries_outside_the_given_directory():
    write_file("../elsewhere.opt", OTHER_VALID_RULE.replace("other", "far").replace("xor", "or"))
    assert run_in_process("../elsewhere.opt", "--update").status == 0
    assert run_in_process(".", "--update").status == 0
    assert get_ledger_rule_names() == ["far", "other", "right"]


def test_entries_follow_a_renamed_file():
    os.rename("rules/a.opt", "rules/100%\tnew.opt")
    assert run_in_process("rules/100%\tnew.opt", "--update").status == 0
    assert [entry.file for entry in file_format.read_ledger(LEDGER)] == ["rules/b.opt", "rules/100%\tnew.opt"]
    assert run_in_process("rules", "--locked").status == 0


def test_cycle_search_for_one_file_includes_the_other_ledger_files():
    write_file("rules/c.opt", INVERSE_RULE)
    result = run_in_process("rules/c.opt", "--update", "--json")
    assert (result.status, result.names) == (1, ["undo"])
    assert sorted(result.json["cycles"][0]["rules"]) == ["right", "undo"]
    assert get_ledger_rule_names() == ["other", "right"]


def test_update_repairs_a_merge_conflict_and_keeps_other_entries():
    original_ledger = LEDGER.read_text()
    LEDGER.write_text(
        original_ledger.replace("\nother", "\n<<<<<<< ours\nother") + "=======\n>>>>>>> theirs\n"
    )
    result = run_in_process("rules", "--locked")
    assert (result.status, "ledger.txt:3: error: malformed" in result.err) == (2, True)
    assert "without 3 malformed" in run_in_process("rules/a.opt", "--update").err
    assert LEDGER.read_text() == original_ledger


def test_duplicate_entry_makes_the_ledger_stale():
    LEDGER.write_text(LEDGER.read_text() + LEDGER.read_text().splitlines(keepends=True)[-1])
    assert run_in_process("rules", "--locked").status == 1


@pytest.mark.parametrize("option", ["--locked", "--update"])
def test_newer_ledger_format_is_rejected_and_not_overwritten(option):
    LEDGER.write_text(newer_ledger := "# verifier ledger, format 2\nanything\n")
    result = run_in_process("rules", option)
    assert (result.status, "has format 2" in result.err, "upgrade" in result.err) == (2, True, True)
    assert LEDGER.read_text() == newer_ledger


def test_format_1_stays_readable():
    """Do not regenerate `FORMAT_1_PROJECT`: users have committed ledgers in this format."""
    entries = file_format.read_ledger(FORMAT_1_PROJECT / LEDGER)
    assert file_format.format_ledger(entries) == (FORMAT_1_PROJECT / LEDGER).read_text()
    texts = sorted(lex_rules((FORMAT_1_PROJECT / "rules.opt").read_text(), ""), key=lambda text: text.name)
    assert [entry.digest for entry in entries] == [text.digest for text in texts]
    assert [(entry.cpus, entry.coverage.widths, entry.coverage.frozen) for entry in entries] == [
        (("gfx1030", "gfx1100"), None, ()),
        (None, (1, 2, 3, 4, 8), ("%x",)),
    ]


def test_entry_lists_cpus_that_have_the_instruction_and_satisfy_the_precondition():
    rule = "Name: sum\nPre: !cpu(gfx1030)\n%r = add i32 (add %a, %b), %c\n=>\n%r = v_add3_u32 %a, %b, %c\n"
    write_file("rules/c.opt", rule)
    run_in_process("rules", "--update", "--no-termination")
    assert [entry.cpus for entry in file_format.read_ledger(LEDGER)] == [None, None, ("gfx900", "gfx1100")]


@pytest.mark.parametrize(
    "arguments",
    [
        "rules --update --locked",
        "rules --update --shard 1/2",
        "- --locked",
        "rules --shard 3/2",
        "rules --report a.pdf",
        "",
    ],
)
def test_invalid_arguments_exit_with_status_2(arguments):
    result = run_in_process(*arguments.split())
    assert (result.status, result.out) == (2, "")


def test_different_proof_method_passes_locked_and_is_replaced_by_update():
    original_ledger, method = LEDGER.read_text(), file_format.read_ledger(LEDGER)[0].coverage.method
    LEDGER.write_text(original_ledger.replace(f"\t{method}\t", "\tinteger+bit-vector\t"))
    assert LEDGER.read_text() != original_ledger
    assert (run_in_process("rules", "--locked").status, run_in_process("rules", "--update").status) == (0, 0)
    assert LEDGER.read_text() == original_ledger
