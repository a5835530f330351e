"""Runs the RUN lines of filecheck/*.ll, with `verify` in this process."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from testlib.project import run_in_process

TEST_FILES = sorted((Path(__file__).parent / "filecheck").glob("*.ll"))


def split_arguments(text, path):
    return [str(path) if argument == "%s" else argument for argument in shlex.split(text)]


@pytest.mark.parametrize("path", TEST_FILES, ids=lambda path: path.name)
def test_combiner_output_matches_check_lines(path, llvm):
    commands = re.findall(r"^; RUN: (.*)", path.read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        match = re.fullmatch(r"verify (.*) \| FileCheck (.*)", command)
        assert match, f"unsupported RUN line: {command}"
        result = run_in_process(*split_arguments(match[1], path))
        assert result.status == 0, result.err
        filecheck = subprocess.run(
            [llvm("FileCheck"), *split_arguments(match[2], path)],
            input=result.out,
            capture_output=True,
            text=True,
            check=False,
        )
        assert filecheck.returncode == 0, f"{command}\n{filecheck.stderr}"
