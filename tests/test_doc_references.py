"""The links, paths and opcode lists of the README and docs/ are up to date."""

import re
from itertools import product
from pathlib import Path

import pytest

from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS

ROOT = Path(__file__).parents[1]
PAGE_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE_DIRECTORIES = (".ci", "benchmarks", "docs", "proofs", "rules", "testlib", "tests", "verifier")
#: Paths in a user's project, build outputs, and files of other projects.
EXTERNAL_PATHS = {"rules/sums.opt", "rules/split.opt", "rules/one.opt", "matchers/", "alive.py"}
#: A directory with a trailing slash, a file in a directory, or a Python file.
PATH_PATTERN = re.compile(r"(?:[a-z_.][\w.-]*/)+[\w.-]*|\w+\.py")


def read_prose(page_path):
    return re.sub(r"^```.*?^```", "", page_path.read_text(encoding="utf-8"), flags=re.M | re.S)


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", read_prose(page_path), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def source_paths():
    nested_paths = [path for directory in SOURCE_DIRECTORIES for path in (ROOT / directory).rglob("*")]
    return [
        f"/{path.relative_to(ROOT).as_posix()}{'/' * path.is_dir()}"
        for path in (*ROOT.iterdir(), *nested_paths)
    ]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_and_anchors_exist(page_path):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", read_prose(page_path)):
        relative_path, _, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), link
        assert not anchor or anchor in list_anchors(target_path), link


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_paths_in_code_spans_exist(page_path, source_paths):
    """A path may omit leading directories, as `smt/portfolio.py` omits `verifier/`."""
    words = " ".join(re.findall(r"`([^`]+)`", read_prose(page_path))).split()
    paths = set(filter(PATH_PATTERN.fullmatch, words)) - EXTERNAL_PATHS
    missing_paths = {
        path
        for path in paths
        if not any(source_path.endswith((f"/{path}", f"/{path}/")) for source_path in source_paths)
    }
    assert not missing_paths


def expand_braces(text):
    parts = [part.split(",") for part in re.split("[{}]", text)]
    return ["".join(words) for words in product(*parts)]


def test_evidence_table_lists_every_mnemonic():
    """On failure, regenerate the table with the commands below it."""
    rows = re.findall(r"^\| (?:[LTP]+|none) \|.*", read_prose(ROOT / "docs/instructions.md"), re.M)
    listed = {name for text in re.findall(r"`([^`]+)`", "".join(rows)) for name in expand_braces(text)}
    assert {
        name for cpu in ASSEMBLY_CPUS.values() for name, _ in get_opcodes_by_mnemonic(cpu)
    } - listed == set()
