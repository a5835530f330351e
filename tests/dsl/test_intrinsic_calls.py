import pytest

from verifier.dsl.parser import parse_rules
from verifier.support.diagnostics import InputError, Unsupported
from verifier.verification.result import Options, Verdict
from verifier.verification.rules.verifier import verify_rule


def parse_rule(source, target="%r = %x"):
    (rule,) = parse_rules(f"{source}\n=>\n{target}")
    return rule


@pytest.mark.parametrize(
    ("source", "expected_widths"),
    [
        ("%r = call @llvm.umin(%x, -1)", ""),
        ("%r = call @llvm.umin %x, -1", ""),
        ("%r = call Ty @llvm.umin(Ty %x, Ty -1)", ""),
        ("%r = call @llvm.umin.i8(%x, -1)", "8"),
        ("%r = call i16 @llvm.umin(%x, -1)", "16"),
        ("%r = tail call i32 @llvm.umin.i32(i32 %x, i32 -1)", "32"),
        ("%r = or (call @llvm.umin(%x, (and %x, %y))), %x", ""),
        ("%r, _ = call { i8, i1 } @llvm.uadd.with.overflow.i8(i8 %x, i8 0)", "8"),
    ],
)
def test_call_syntax_is_proved_at_its_widths(source, expected_widths):
    result = verify_rule(parse_rule(source), Options()).result
    assert (result.verdict, result.widths) == (Verdict.PROVED, expected_widths)


def test_immediate_argument_and_result_suffix_are_read():
    (with_flag,) = parse_rule("%r = call i8 @llvm.abs.i8(i8 %x, i1 true)").source
    (without_flag,) = parse_rule("%r = call i8 @llvm.abs.i8(i8 %x, i1 false)").source
    assert with_flag.flags and not without_flag.flags
    assert parse_rule("%r = call @llvm.ucmp.i2.i8(%x, %x)", "%r = 0").root.width == 2


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        ("call i8 @f(i8 %x)", Unsupported, "'call' is not modelled"),
        ("call", Unsupported, "'call' is not modelled"),
        ("call noundef i8 @llvm.ctpop.i8(i8 %x)", Unsupported, "'noundef' on a call"),
        ("call @llvm.ctpop.i8(i16 %x)", InputError, "i16 differs from the intrinsic's suffix .i8"),
        ("call @llvm.ctpop(%x", InputError, "never closed"),
        ("call @llvm.umin(%x)", InputError, "takes 2 operands"),
        ("call @llvm.umni(%x, %x)", InputError, "llvm.umni"),
    ],
)
def test_invalid_call_is_reported_with_its_line(call, error_type, message):
    with pytest.raises(error_type, match=message) as raised:
        parse_rule(f"%r = {call}")
    assert raised.value.span.line == 1
