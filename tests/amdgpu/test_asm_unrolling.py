import pytest

from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

SUM = """define amdgpu_cs i32 @f(i32 inreg %n, i32 inreg %x) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %j, %loop ]
  %a = phi i32 [ %x, %entry ], [ %b, %loop ]
  %b = mul i32 %a, 3
  %j = add i32 %i, 1
  %c = icmp ult i32 %j, %n
  br i1 %c, label %loop, label %exit
exit:
  ret i32 %b
}
"""
#: The register holds the complement of the phi, which no proposed relation describes.
COMPLEMENTED_LOOP = """f:
s_mov_b32 s2, 0
s_not_b32 s1, s1
.Lloop:
s_not_b32 s3, s1
s_mul_i32 s3, s3, 3
{}
s_not_b32 s1, s3
s_add_i32 s2, s2, 1
s_cmp_lt_u32 s2, s0
s_cbranch_scc1 .Lloop
s_not_b32 s0, s1
"""
WRONG_ON_ONE_VALUE = (
    "s_cmp_eq_u32 s2, 2\ns_cselect_b32 s4, s3, 0\ns_cmp_eq_u32 s4, 0x12345679\ns_cselect_b32 s3, 0, s3"
)


def validate_loop(extra_code, unroll):
    (function,) = load_module(SUM).functions
    code = parse_assembly(COMPLEMENTED_LOOP.format(extra_code)).get_function("f")
    return validate_function(function, code, CPUS["gfx900"], "amdgcn-amd-amdpal", 120, unroll)


def test_failed_induction_reports_the_checked_iterations():
    result = validate_loop("", 3)
    assert (result.verdict, result.unroll) == ("unknown", 3)
    assert "no counterexample within 3 iterations" in result.message


@pytest.mark.parametrize(("unroll", "expected_verdict"), [(2, "unknown"), (4, "refuted")])
def test_fault_in_third_iteration_needs_three_iterations(unroll, expected_verdict):
    assert validate_loop(WRONG_ON_ONE_VALUE, unroll).verdict == expected_verdict
