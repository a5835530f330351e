from pathlib import Path

import pytest

from testlib.project import (
    INVERSE_RULE,
    MALFORMED_RULE,
    MARKUP,
    OTHER_VALID_RULE,
    REFUTED_RULE,
    VACUOUS_RULE,
    VALID_RULE,
    run_in_process,
    write_file,
)

UMIN_OF_SUB = (
    "Name: umin-of-sub\n%s = sub %a, %b\n%r = umin %s, %a\n=>\n"
    "%s, %c = usubo %a, %b\n%r = select %c, %a, %s\n"
)
PAIR = "define i8 @src(i8 %x) {\n  ret i8 %x\n}\ndefine i8 @tgt(i8 %x) {\n  ret i8 %x\n}\n"


@pytest.fixture(scope="session")
def report_directory(tmp_path_factory):
    """The reports and the log of a run with every kind of failure, and with markup in rule and file names."""
    directory = tmp_path_factory.mktemp("failed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setenv("GITHUB_ACTIONS", "true")
        patch.delenv("GITHUB_WORKSPACE", raising=False)
        write_file(
            "rules/a <b>,#.opt", f"; {MARKUP}\n" + REFUTED_RULE.replace("wrong", MARKUP) + VACUOUS_RULE
        )
        write_file(
            "rules/b.opt",
            VALID_RULE + INVERSE_RULE + OTHER_VALID_RULE.replace("other", MARKUP + "!") + UMIN_OF_SUB,
        )
        write_file("rules/c.opt", MALFORMED_RULE + "Name: quoted\n::error::```\n")
        write_file("rules/d.ll", PAIR)
        result = run_in_process(
            "rules", *[f"--report=out/report.{suffix}" for suffix in ("html", "md", "xml", "sarif")]
        )
        assert result.status == 2
        Path("out/log.txt").write_text(result.out + result.err)
    return directory / "out"
