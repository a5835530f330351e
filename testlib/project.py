"""Sample rules, repository helpers, and an in-process `verify`, which avoids the start-up time of a subprocess."""

import gc
import io
import json
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from verifier.cli.main import run_cli

VALID_RULE = "Name: right\n%r = sub %x, C\n=>\n%r = add %x, -C\n"
INVERSE_RULE = "Name: undo\n%r = add %x, C\n=>\n%r = sub %x, -C\n"
OTHER_VALID_RULE = "Name: other\n%r = xor %x, 0\n=>\n%r = %x\n"
REFUTED_RULE = "Name: wrong\n%r = add %x, %x\n=>\n%r = shl %x, 1\n"
VACUOUS_RULE = "Name: idle\nPre: C u< 0\n%r = and %x, C\n=>\n%r = %x\n"
MALFORMED_RULE = "Name: broken\n%r = ad %x, %x\n=>\n%r = %x\n"
#: Metacharacters of every report format, except the semicolon, which ends a rule's name.
MARKUP = (
    "</script><img src=x onerror=alert(1)> ]]> `a` | [b](c) *d* {0} ${{e}} ::f,%0A ##[g] \"\x1b[2J' RUN: h"
)


@dataclass(frozen=True)
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def names(self):
        return [result["name"] for result in self.json["results"]]


def run_in_process(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run_cli([*map(str, arguments)])
    gc.enable()  # `verify combine` disables the collector, because it expects the process to exit.
    return CommandResult(status, out.getvalue(), err.getvalue())


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def commit_all():
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "rules"]):
        subprocess.run(["git", *command], check=True)
