"""`--rules`, `--trace`, `--why` and `--jobs`."""

import pytest

from testlib import generate_ir
from testlib.command import run_verify
from verifier.ir.parser.module import parse_module
from verifier.ops.integer import OPS
from verifier.rewrite import matcher_cache
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.target_info import TargetInfo
from verifier.support import process_pool
from verifier.targets import get_opcode_registry
from verifier.verification.batch import prove_rule_text

USER_RULES = """Name: mine
Pre: C u> 100
%m = mul %x, C
%r = sub %m, %x
=>
%r = mul %x, C - 1

Name: apart
%u = add i32 %p, %q
%r = sub i32 %x, %x
=>
%u = add %q, %p
%r = 0
"""
MODULE = """define i32 @f(i32 %a, i32 %b) {
  %m = mul i32 %a, 1001
  %r = sub i32 %m, %a
  ret i32 %r
}"""
COMMANDS = [["combine"], ["compile", "--mcpu", "gfx900"]]


@pytest.fixture(scope="module")
def run_with_rules(tmp_path_factory):
    rule_directory = tmp_path_factory.mktemp("rules")  # shared, so the termination check is cached

    def run_command(command, rules, *options, module=MODULE):
        (rule_directory / "mine.opt").write_text(rules)
        return run_verify(*command, "-", "--rules", rule_directory, *options, input=module)

    return run_command


@pytest.mark.parametrize("command", COMMANDS)
def test_user_rule_takes_priority_and_is_traced(run_with_rules, command):
    result = run_with_rules(command, USER_RULES, "--trace")
    assert result.returncode == 0, result.stderr
    assert result.stderr.splitlines()[1:5] == [
        "-:3:3: @f: combine: 'mine' fired",
        "  - %m = mul i32 %a, i32 1001",
        "  - %r = sub i32 %m, i32 %a",
        "  + %r = mul i32 %a, i32 1000",
    ]
    assert "1000" in result.stdout or "0x3e8" in result.stdout


@pytest.mark.parametrize(
    ("rules", "expected_status", "expected_message"),
    [
        (USER_RULES.replace("C - 1", "C + 1"), 1, "refuted"),
        (USER_RULES.replace("= sub", "= sup"), 2, "mine.opt:4"),
        (
            USER_RULES
            + "\nName: back\nPre: C == 1000\n%r = mul i32 %x, C\n=>\n%m = mul %x, C + 1\n%r = sub %m, %x\n",
            1,
            "without rewrite cycles",
        ),
    ],
    ids=["refuted", "invalid", "cyclic"],
)
def test_refuted_invalid_or_cyclic_rules_are_rejected(
    run_with_rules, rules, expected_status, expected_message
):
    result = run_with_rules(["combine"], rules)
    assert (result.returncode, result.stdout) == (expected_status, "")
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("1001", "11", "`C u> 100` is false"),
        ("1001", "%b", "the operand for C is not a matching constant"),
        ("%m, %a", "%m, %b", "the uses of %x differ"),
        ("mul", "udiv", "%m is not `mul %x, C`"),
        ("sub", "xor", "'mine' was not tried"),
    ],
)
def test_why_reports_match_failure_reason(run_with_rules, old, new, reason):
    assert (
        reason
        in run_with_rules(["combine"], USER_RULES, "--why", "mine", module=MODULE.replace(old, new)).stderr
    )


def test_why_rejects_unknown_rule_name(run_with_rules):
    result = run_with_rules(["combine"], USER_RULES, "--why", "mien")
    assert result.returncode == 2
    assert "did you mean 'mine'" in result.stderr


def test_rule_without_matcher_does_not_disable_other_rules(run_with_rules):
    result = run_with_rules(["combine"], USER_RULES)
    assert "'apart' will never fire" in result.stderr
    assert "mul i32 %a, 1000" in result.stdout


def test_parallel_output_equals_serial_output(monkeypatch):
    monkeypatch.setattr(process_pool, "_MIN_CHUNK_SIZE", 100)
    text, library = generate_ir.generate_module(3, 20), RuleLibrary.load_builtin(get_opcode_registry())
    serial_output, parallel_output = (
        run_combiner(parse_module(text, "in.ll"), library, TargetInfo(), jobs) for jobs in (1, 2)
    )
    assert serial_output == parallel_output
    assert serial_output.count("define ") == 20


def test_worker_exception_propagates_to_caller():
    with pytest.raises(ZeroDivisionError):
        process_pool.parallel_map(lambda index: 1 // index, [10**6] * 3, 2)


def test_prebuilt_matchers_need_neither_rules_nor_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher_cache, "get_data_directory", lambda: tmp_path)
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "cache"))
    rules = prove_rule_text(USER_RULES, get_opcode_registry())
    RuleLibrary(lambda: rules, get_opcode_registry(), "built").write_prebuilt_matchers(
        tmp_path, "combine", TargetInfo()
    )

    def list_rule_names(fingerprint, root):
        library = RuleLibrary(list, get_opcode_registry(), fingerprint)
        return [rule.name for rule in library.get_rules_for_root(OPS[root], "combine", TargetInfo())]

    assert (list_rule_names("built", "sub"), list_rule_names("built", "add")) == (["mine"], [])
    assert not (tmp_path / "cache").exists()
    assert list_rule_names("other rules", "sub") == []


def test_old_matchers_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path))
    rules = prove_rule_text(USER_RULES, get_opcode_registry())
    monkeypatch.setattr(matcher_cache, "_MAX_CACHED_ROOTS", 8)
    fingerprints = [f"{version:032x}" for version in range(12)]
    for fingerprint in fingerprints:
        library = RuleLibrary(lambda: rules, get_opcode_registry(), fingerprint)
        library.get_rules_for_root(OPS["sub"], "combine", TargetInfo())
    caches = [matcher_cache.MatcherCache(fingerprint, "combine", "generic") for fingerprint in fingerprints]
    assert [cache.read_rules("sub") is not None for cache in caches] == [False] * 4 + [True] * 8
