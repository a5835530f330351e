"""`verify infer`: the file that it writes, its report and its exit status."""

import json
from pathlib import Path

from testlib.project import run_in_process, write_file
from verifier import api

RULES = """\
; Remainders
Stage: combine, refine

Name: remainder  ; first comment
Pre: hasOneUse(%t) &&  ; second comment
     C2 == -1 && C1 == 0
%t = and %x, C1
%r = urem %t, C2
  =>
%r = and %x, C1  ; third comment

Name: shift-out
For: $op = and | xor
%r = $op (shl %x, C1), C2
  =>
%r = shl ($op %x, C2 u>> C1), C1

%r = xor %x, (xor %x, %y)
  =>
%r = %y
"""
EXPECTED_RULES = """\
; Remainders
Stage: combine, refine

Name: remainder  ; first comment
; second comment
Pre: hasOneUse(%t) && C1 u< C2
%t = and %x, C1
%r = urem %t, C2
  =>
%r = and %x, C1  ; third comment

Name: shift-out
For: $op, $flags, $precondition =
    and, nuw, (true)
  | xor, , (C1 u<= cttz(C2))
Pre: $precondition
%r = $op (shl %x, C1), C2
  =>
%r = shl $flags ($op %x, C2 u>> C1), C1

Name: 3
%r = xor %x, (xor %x, %y)
  =>
%r = %y
"""


def run_infer(text, *arguments):
    write_file("in.opt", text)
    return run_in_process("infer", "in.opt", "--jobs", "1", *arguments)


def test_output_keeps_names_comments_stages_and_families(repository):
    result = run_infer(RULES, "-o", "out.opt")
    assert (result.status, Path("out.opt").read_text()) == (0, EXPECTED_RULES)
    assert "the weakest precondition, checked at widths 1-" in result.out
    assert "added 'nuw' to the target's shl (line 16)" in result.out
    proofs = api.prove(api.load("out.opt"), jobs=1)
    assert [(proof.name, proof.verdict) for proof in proofs] == [
        (text.name, "proved") for text in api.loads(RULES)
    ]


def test_family_over_predicates_is_expanded_under_the_same_names(repository):
    rules = "Name: f\nFor: $a = and | or\nFor: $p = eq | ne\n%r = icmp $p ($a %x, C1), C2\n=>\n%r = 1 == 1\n"
    result = run_infer(rules)
    assert [text.name for text in api.loads(result.out)] == [text.name for text in api.loads(rules)]
    assert "; For: $p = eq | ne" in result.out


def test_unproved_rules_become_comments(repository):
    result = run_infer(
        "Name: wrong\n%r = add %x, 1\n=>\n%r = %x\nName: float\n%r = fadd %x, C\n=>\n%r = %x\n"
    )
    assert (result.status, api.loads(result.out)) == (1, [])
    assert "; refuted: wrong\n; Name: wrong\n; %r = add %x, 1\n" in result.out
    assert "inference does not support floating-point rules" in result.err


def test_invalid_rule_leaves_the_output_file_unchanged(repository):
    write_file("out.opt", "previous")
    result = run_infer("%r = addd %x, C\n=>\n%r = %x\n", "-o", "out.opt")
    assert (result.status, Path("out.opt").read_text(), "in.opt:1:6" in result.out) == (2, "previous", True)


def test_json_and_api_give_the_same_rule(repository):
    rule = "Name: a\n%r = udiv %x, C\n=>\n%r = lshr %x, log2(C)\n"
    (record,) = json.loads(run_infer(rule, "--json").out)["results"]
    (result,) = api.infer(api.loads(rule), jobs=1)
    assert (record["verdict"], record["weakest"], record["excluded"]) == ("proved", True, None)
    assert (record["rule"], record["weakest_widths"]) == (result.general, "1-8")
    assert "Pre: isPowerOf2" in record["rule"]
