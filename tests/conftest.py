import os
import shutil
import sysconfig

import pytest

lazy from verifier.smt.parametric.lemma_prover import LemmaProver


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Tests neither read nor write the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VERIFIER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def llvm():
    """A function that returns the path of an LLVM 22 tool. A missing tool skips the test, or fails it in CI."""

    def find_tool(tool):
        path = shutil.which(f"{tool}-22")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {tool}-22, from LLVM 22")
        return path

    return find_tool


@pytest.fixture(autouse=True)
def cleared_github_environment(monkeypatch):
    """Unsets the GitHub Actions variables, which make `verify` print annotations."""
    for name in ("GITHUB_ACTIONS", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def disabled_lemmas(monkeypatch):
    """Makes the lemma prover fail, so that a rule on sums of population counts has no proof for all widths."""
    monkeypatch.setattr(LemmaProver, "prove_goal", lambda self, facts: None)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """An empty working directory, in which git needs no configuration and `verify` is on PATH."""
    directory = tmp_path / "repository"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Tester")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "tester@example.com")
    return directory
