"""Behaviour that all commands share: help, usage errors, and no Python warnings."""

import pytest

from testlib.command import run_verify
from testlib.project import OTHER_VALID_RULE, REFUTED_RULE, VALID_RULE, run_in_process, write_file
from verifier.cli.main import COMMANDS

FUNCTION = "define i32 @f(i32 %x) {\n  %r = xor i32 %x, 0\n  ret i32 %r\n}\n"
ASSEMBLY = "f:\n  s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n  s_setpc_b64 s[30:31]\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_exits_with_status_0(command):
    result = run_in_process(command, "--help")
    assert (result.status, result.out.startswith(f"Usage: verify {command} "), result.err) == (0, True, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_unknown_option_exits_with_status_2(command):
    result = run_in_process(command, "--no-such-option")
    assert (result.status, result.out, "--no-such-option" in result.err) == (2, "", True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("prove rules wrong.opt --no-cache --report out.html --report out.sarif", 1),
        ("combine f.ll --rules rules/other.opt", 0),
        ("compile f.ll --mcpu gfx900 --validate", 0),
        ("asm f.ll f.s --mcpu gfx900", 0),
        ("impact rules/other.opt f.ll --mcpu gfx900", 0),
        ("export rules --format lit -o lit", 0),
    ],
)
def test_parallel_command_raises_no_warning(repository, monkeypatch, arguments, status):
    write_file("rules/right.opt", VALID_RULE)
    write_file("rules/other.opt", OTHER_VALID_RULE)
    write_file("wrong.opt", REFUTED_RULE)
    write_file("f.ll", FUNCTION)
    write_file("f.s", ASSEMBLY)
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    process = run_verify(*arguments.split(), "--jobs", "2")
    assert "Warning" not in process.stderr + process.stdout
    assert process.returncode == status, process.stderr
