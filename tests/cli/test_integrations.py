"""The action's script and the hook's command, run as GitHub and pre-commit run them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testlib.project import (
    INVERSE_RULE,
    OTHER_VALID_RULE,
    REFUTED_RULE,
    VALID_RULE,
    run_in_process,
    write_file,
)
from verifier.dsl.lexer import lex_rules
from verifier.verification.proof_cache import ProofCache
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Options, Result, Verdict, WidthKind, WidthRange

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture
def run_action(repository, tmp_path):
    """A function that runs the verification step and returns the process, its outputs and the job summary."""

    def run_verification_step(**inputs):
        (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == "gate"]
        values = {
            f"inputs.{name}": inputs.get(name, declaration["default"])
            for name, declaration in ACTION["inputs"].items()
        }
        values["steps.install.outputs.python"] = sys.executable
        environment = {name: values[expression.strip("${} ")] for name, expression in step["env"].items()}
        files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        environment |= {
            **files,
            "RUNNER_TEMP": tmp_path,
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": repository,
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        outputs, summary = (file.read_text() for file in files.values())
        return process, dict(line.split("=", 1) for line in outputs.splitlines()), summary

    return run_verification_step


def test_action_scripts_interpolate_no_workflow_expression():
    assert [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


def test_action_passes_with_a_current_ledger(run_action):
    rule_directory = "-my $(echo rules) *"
    write_file(f"{rule_directory}/a.opt", VALID_RULE)
    run_in_process("--update", "--", rule_directory)
    process, outputs, summary = run_action(paths=f"{rule_directory}\n", shard="1/2", options="--timeout=30\n")
    assert (process.returncode, outputs["suffix"]) == (0, "-1-of-2"), process.stderr
    assert summary.startswith("## ✅ Passed")


def test_action_ignores_a_restored_cache_and_modules_in_the_checkout(run_action, tmp_path, monkeypatch):
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "restored"))
    write_file("rules/a.opt", REFUTED_RULE)
    cache, digest = ProofCache(Options()), next(lex_rules(REFUTED_RULE, "")).digest
    cache.store_result(
        Result(
            "wrong",
            "",
            1,
            Verdict.PROVED,
            ProofScope(None, (), "integer"),
            digest=digest,
            width_range=WidthRange(WidthKind.UNBOUNDED),
        )
    )
    cache.close()
    assert run_in_process("rules", "--update").status == 0
    write_file("verifier/__init__.py", "")
    write_file("verifier/__main__.py", "")
    process, outputs, summary = run_action(paths="rules")
    assert process.returncode == 1
    assert "::error file=rules/a.opt,line=1,title=refuted%3A wrong::" in process.stdout
    assert "### refuted: `wrong`" in summary
    assert sorted(os.listdir(outputs["reports"])) == [
        "report.html",
        "report.md",
        "report.sarif",
        "report.xml",
    ]


def test_action_rejects_an_invalid_locked_input(run_action):
    write_file("rules/a.opt", VALID_RULE)
    assert run_action(paths="rules", locked="yes")[0].returncode == 2


def test_pre_commit_hook_checks_changed_files_for_cycles_with_the_project(repository):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    _, *command = [*shlex.split(hook["entry"]), *hook["args"]]
    write_file("rules/a.opt", VALID_RULE)
    write_file("-b.opt", OTHER_VALID_RULE)
    run_in_process(".", "--update")
    assert re.search(hook["files"], "-b.opt")
    assert run_in_process(*command, "-b.opt").status == 0
    write_file("-b.opt", INVERSE_RULE)
    assert "loop: Add a precondition" in run_in_process(*command, "-b.opt").err
