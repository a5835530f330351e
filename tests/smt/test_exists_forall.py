"""No false proof results from too much source nondeterminism, or from widths at which a rule is vacuous."""

import pytest

from testlib.generate_rules import try_parse_rule
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule


def verify_inline_rule(text, **options):
    return verify_rule(try_parse_rule(text.replace(" ; ", "\n")), Options(**options)).result


@pytest.mark.parametrize(
    "text",
    [
        "%f = freeze poison ; %r = and %f, 0 ; => ; %r = %f",
        "%f = freeze undef ; %g = add %f, 1 ; %r = and %g, 0 ; => ; %r = %g",
        "%f = freeze (shl %x, -1) ; %r = and %f, 0 ; => ; %r = add %f, 0",
        "%f = anyext %x ; %r = and %f, (zext %x) ; => ; %r = %f",
    ],
)
def test_source_choice_is_fixed_if_target_reuses_instruction(text):
    assert verify_inline_rule(text).verdict is Verdict.REFUTED


@pytest.mark.parametrize(
    "text",
    [
        "%f = freeze %x ; %r = add %f, %f ; => ; %r = mul %f, 2",
        "Pre: MaskedValueIsZero(%f, 1) ; %f = freeze %x ; %r = and %f, -2 ; => ; %r = %f",
        "%f = anyext %x ; %r = add %f, 0 ; => ; %r = %f",
    ],
)
def test_reused_nondeterministic_instruction_has_one_value(text):
    result = verify_inline_rule(text)
    assert result.all_widths
    assert (result.coverage.exclusive, result.coverage.frozen) == ((), ())


@pytest.mark.usefixtures("disabled_lemmas")
def test_rule_firing_only_at_unlisted_widths_is_not_proved():
    text = (
        "Pre: width(%x) == 6 || width(%x) == 20 ; %r = ctpop (and %x, %y) ; => ;"
        " %r = sub (add (ctpop %x), (ctpop %y)), (ctpop (or %x, %y))"
    )
    assert verify_inline_rule(text, widths=(4, 8), timeout=5).verdict is Verdict.UNKNOWN
    result = verify_inline_rule(text, widths=(4, 6), timeout=5)
    assert (result.coverage.widths, result.widths) == ((4, 6), "6")
