"""The warning for a rule that adds instructions when a matched value has another use."""

import re
from xml.etree import ElementTree

import pytest

from testlib.command import run_verify
from testlib.project import run_in_process, write_file
from verifier.dsl.lexer import lex_rules
from verifier.dsl.parser import parse_rules
from verifier.targets import get_opcode_registry
from verifier.verification.proved_rule import ProofScope
from verifier.verification.result import Options
from verifier.verification.rules.instruction_growth import check_instruction_growth
from verifier.verification.rules.verifier import verify_rule_text

DISTRIBUTE = "%s = add %x, C1 ; %r = mul %s, C2 ; => ; %r = add (mul %x, C2), C1 * C2"
DE_MORGAN = "%a = xor %x, -1 ; %b = xor %y, -1 ; %r = and %a, %b ; => ; %r = xor (or %x, %y), -1"
CHAIN = "%a = add %x, %y ; %b = add %a, %z ; %r = add %b, %w ; => ; %r = add (add %x, %w), (add %y, %z)"


def check_rule(text, frozen=(), exclusive=()):
    (rule,) = parse_rules(text.replace(" ; ", "\n"), registry=get_opcode_registry())
    return check_instruction_growth(rule, ProofScope(None, frozen, "", exclusive))


def parse_warning(warning):
    created, removed, condition = re.search(r"creates (\d+).* removes (\d+); add `(.*?)`", warning).groups()
    return int(created), int(removed), condition


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DISTRIBUTE, (2, 1, "hasOneUse(%s)")),
        (DE_MORGAN, (2, 1, "hasOneUse(%a) || hasOneUse(%b)")),
        (f"Pre: !hasOneUse(%a) ; {DE_MORGAN}", (2, 1, "hasOneUse(%b)")),
        (f"Pre: hasOneUse(%s) || C1 == 1 ; {DISTRIBUTE}", (2, 1, "hasOneUse(%s)")),
        (CHAIN, (3, 1, "hasOneUse(%a) && hasOneUse(%b)")),
        (f"Pre: hasOneUse(%a) ; {CHAIN}", (3, 1, "hasOneUse(%b)")),
        (f"Pre: hasOneUse(%b) ; {CHAIN}", (3, 2, "hasOneUse(%a)")),
        ("%r, %o = uaddo %x, (sub 0, %y) ; => ; %r = sub %x, %y", (1, 0, "unused(%o)")),
        ("%n = fneg %x ; %r = fmul %n, %y ; => ; %r = fneg (fmul %x, %y)", (2, 1, "hasOneUse(%n)")),
    ],
)
def test_warning_has_the_counts_and_the_fewest_checks_that_remove_it(text, expected):
    (warning,) = check_rule(text)
    assert parse_warning(warning) == expected
    assert check_rule(f"Pre: {expected[2]} ; {text}") == ()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("%r = add (add %x, C1), C2 ; => ; %r = add %x, (add C1, C2)", id="constants-fold"),
        pytest.param(f"Pre: isConstant(%x) ; {DISTRIBUTE}", id="constant-input"),
        pytest.param(f"Pre: hasOneUse(%s) || isConstant(%x) ; {DISTRIBUTE}", id="one-use-or-constant"),
        pytest.param("%a = and %x, %y ; %r = add %a, %a ; => ; %r = shl %a, 1", id="reused"),
        pytest.param("%r = or (and %x, %y), (xor %z, 0) ; => ; %r = or (and %y, %x), %z", id="repeated"),
        pytest.param(
            "%s = sub %a, %b ; %r = umin %s, %a ; => ; %s, %c = usubo %a, %b ; %r = select %c, %a, %s",
            id="redefined",
        ),
        pytest.param("%r = mul (add %x, 1), 3 ; => ; %r = add (add (shl %x, 1), %x), 3", id="expansion"),
        pytest.param("%a = add %x, 1 ; %r = add %a, %a ; => ; %r = add (shl %x, 1), 2", id="two-uses"),
        pytest.param(f"Stage: legalize ; {DISTRIBUTE}", id="lowering"),
    ],
)
def test_rule_gets_no_warning(text):
    assert check_rule(text) == ()


def test_value_that_the_proof_requires_to_have_one_use_is_removed():
    assert check_rule(DISTRIBUTE, exclusive=("%s",)) == ()


def test_freeze_of_an_input_is_counted():
    text = "%s = add %x, 0\n%r = mul %s, 2\n=>\n%r = add %x, %x"
    (rule_text,) = lex_rules(text, "a.opt")
    (warning,) = verify_rule_text(rule_text, get_opcode_registry(), Options()).result.warnings
    assert "creates 2 (including 1 freeze) and removes 1; add `hasOneUse(%s)`" in warning


def test_reused_instruction_is_cloned_for_a_frozen_input():
    text = "%a = and %x, %y ; %b = xor %a, -1 ; %c = add %b, 1 ; %r = add %c, %x ; => ; %r = sub %x, %a"
    assert check_rule(text) == ()
    (warning,) = check_rule(text, frozen=("%x",))
    assert parse_warning(warning) == (3, 1, "hasOneUse(%b) && hasOneUse(%c)")


def test_expansion_by_freeze_alone_is_counted_without_it():
    assert check_rule(DISTRIBUTE, frozen=("%x",)) == check_rule(DISTRIBUTE) != ()


def test_nested_instruction_gets_a_valid_name():
    (warning,) = check_rule("%r = mul (add %x, C1), C2 ; => ; %r = add (mul %x, C2), C1 * C2")
    assert warning.endswith("add `hasOneUse(%add.1)` to the precondition; name `add %x, C1` %add.1")


def test_warning_is_reported_and_is_no_failure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_file("a.opt", "Name: distribute\n" + DISTRIBUTE.replace(" ; ", "\n"))
    for is_cached in (False, True):
        result = run_in_process("a.opt", "--json", "--jobs=1", "--report=a.xml", "--report=a.sarif")
        (row,) = result.json["results"]
        assert (result.status, row["cached"], len(row["warnings"])) == (0, is_cached, 1)
    assert ElementTree.parse("a.xml").getroot().get("failures") == "0"
    assert '"ruleId": "adds-instructions"' in (tmp_path / "a.sarif").read_text()
    output = run_verify("a.opt", "--annotations", cwd=tmp_path).stdout
    assert "    warning: the rule adds instructions when %s has another use" in output
    assert re.search(r"^::warning .*adds-instructions", output, re.MULTILINE)
