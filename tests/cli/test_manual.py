"""The examples in docs/ behave as documented."""

import doctest
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from testlib.project import INVERSE_RULE, OTHER_VALID_RULE, run_in_process, write_file
from verifier import api

ROOT = Path(__file__).parents[2]


def extract_code_blocks(page_path):
    """Return each code block's language and text, and the file name that ends the preceding sentence, or ""."""
    matches = re.findall(
        r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", (ROOT / page_path).read_text(), re.M | re.S
    )
    return [(language, text, file) for file, language, text in matches]


def test_tutorial_commands_print_the_documented_output(repository):
    status = command_count = 0
    for language, text, file in extract_code_blocks("docs/tutorial.md"):
        if language != "console":
            write_file(file, text)
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
            script = f"exec 2>&1; (exit {status}); {command}"
            process = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, text=True)
            assert doctest.OutputChecker().check_output(expected, process.stdout, doctest.ELLIPSIS), (
                process.stdout
            )
            status, command_count = process.returncode, command_count + 1
    assert command_count > 10
    assert Path("report.html").exists()


def test_api_examples_pass_as_doctests(repository):
    failure_count, example_count = doctest.testfile(
        str(ROOT / "docs/api.md"), module_relative=False, encoding="utf-8"
    )
    assert (failure_count, example_count > 10) == (0, True)


def test_api_raises_on_invalid_input():
    function = "define i8 @f(i8 %x) {\n  ret i8 %x\n}\n"
    with pytest.raises(api.RulesLoop, match="undo"):
        api.combine(function, rules=api.loads(INVERSE_RULE))
    with pytest.raises(api.InputError, match="unknown CPU"):
        api.compile(function, "gfx1")
    with pytest.raises(api.InputError, match="cannot read"):
        api.load("missing.opt")
    with pytest.raises(ValueError, match="widths"):
        api.prove(api.loads(OTHER_VALID_RULE), widths=[])
    with pytest.raises(TypeError, match="load"):
        api.prove(OTHER_VALID_RULE)


def test_documented_settings_and_workflows_are_valid(repository):
    for _, text, _ in extract_code_blocks("docs/gate.md"):
        write_file(text.split()[1], text)
    write_file("rules/a.opt", OTHER_VALID_RULE)
    assert run_in_process("--json", "--without-shipped").names == ["other"]
    steps = [
        step
        for workflow in Path(".github/workflows").iterdir()
        for step in yaml.safe_load(workflow.read_text())["jobs"]["rules"]["steps"]
        if step["uses"].startswith("OWNER/")
    ]
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    assert [step["with"].keys() <= inputs.keys() for step in steps] == [True, True]
