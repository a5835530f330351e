# ruff: noqa: E501
"""Pairs that depend on the order of the two sides' choices, or on the state that a loop leaves."""

from tests.verification.test_pairs import verify_bodies
from verifier.verification.result import Verdict

ZERO_BESIDE_UNDEF_LANE = (
    "%v = insertelement <2 x half> undef, half 0.0, i32 0 ; %w = fmul nsz <2 x half> %v, splat (half 1.0)"
    " ; %z = extractelement <2 x half> %w, i32 0 ; ret half %z"
)


def build_loop(body, suffix, prefix="", bound="%n"):
    return (
        f"entry: ; {prefix} ; br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %loop ] ; {body}"
        f" ; %next = add i8 %i, 1 ; %more = icmp ult i8 %next, {bound} ; br i1 %more, label %loop, label %exit ; exit: ; {suffix}"
    )


def test_zero_sign_is_chosen_once_in_a_lane_without_undef():
    undef_sign = "%z = select i1 undef, half 0.0, half -0.0 ; ret half %z"
    assert verify_bodies("half ()", ZERO_BESIDE_UNDEF_LANE, undef_sign).verdict is Verdict.REFUTED
    assert verify_bodies("half ()", ZERO_BESIDE_UNDEF_LANE, "ret half -0.0").verdict is Verdict.PROVED


def test_freeze_fixes_the_choices_of_an_operation_on_undef():
    source = "%sum = fadd half undef, 0xH7E00 ; %r = freeze half %sum ; ret half %r"
    undef_sign = "%r = select i1 undef, half 0xH7E00, half 0xHFE00 ; ret half %r"
    assert verify_bodies("half ()", source, undef_sign).verdict is Verdict.REFUTED
    assert verify_bodies("half ()", source, "ret half 0xHFE00").verdict is Verdict.PROVED


def test_nsz_does_not_make_an_undef_zero_sign_well_defined():
    zero = "%z = select i1 undef, half 0.0, half -0.0"
    target = f"{zero} ; %r = fmul nsz half %z, 1.0 ; ret half %r"
    result = verify_bodies("half ()", f"{zero} ; ret half %z", target, "noundef half ()")
    assert result.verdict is Verdict.UNKNOWN  # The LangRef does not say when the sign is chosen.


def test_calls_with_each_value_do_not_justify_a_call_with_undef():
    prelude = "declare i8 @pure(i8) memory(none) nounwind willreturn"
    source = (
        "%a = call i8 @pure(i8 0) ; %b = call i8 @pure(i8 1) ; %r = select i1 undef, i8 %a, i8 %b ; ret i8 %r"
    )
    target = "%bit = zext i1 undef to i8 ; %r = call i8 @pure(i8 %bit) ; ret i8 %r"
    assert verify_bodies("i8 ()", source, target, prelude=prelude).verdict is Verdict.REFUTED


def test_partially_undef_byte_of_an_earlier_iteration_is_not_refined_by_every_value():
    prefix = (
        "entry: ; br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %body ] ; %more = icmp ult i8 %i, %n"
        " ; br i1 %more, label %body, label %exit ; body: ; %bit = and i8 undef, 1 ; store i8 %bit, ptr %p"
        " ; %next = add i8 %i, 1 ; br label %loop ; exit: ; %byte = load i8, ptr %p"
        " ; call void @llvm.memmove.p0.p0.i64(ptr %q, ptr %p, i64 1, i1 false)"
    )
    target = (
        f"{prefix} ; %a = freeze i8 %byte ; %b = freeze i8 %byte ; %differs = icmp ne i8 %a, %b"
        " ; br i1 %differs, label %write, label %end ; write: ; store i8 5, ptr %q ; br label %end ; end: ; ret void"
    )
    signature, source = "void (i8 noundef %n, ptr %p, ptr %q)", f"{prefix} ; ret void"
    assert verify_bodies(signature, source, target, unroll=0).verdict is Verdict.UNKNOWN
    target = f"{prefix} ; %unused = add i8 %n, 1 ; ret void"
    assert verify_bodies(signature, source, target, unroll=0).verdict is Verdict.PROVED


def test_choice_before_a_loop_serves_all_iterations():
    zero = "%u = select i1 %c, half undef, half 0.0 ; %z = fmul nnan nsz half %u, 1.0"
    call = "call void @use(half %z)"
    source, target = build_loop(call, "ret void", zero), build_loop(f"{zero} ; {call}", "ret void")
    result = verify_bodies(
        "void (i8 noundef %n, i1 noundef %c)", source, target, prelude="declare void @use(half)"
    )
    assert result.verdict is Verdict.REFUTED


def test_scope_declaration_in_a_loop_starts_a_new_scope():
    prelude = "!0 = distinct !{!0}\n!1 = distinct !{!1, !0}\n!2 = !{!1}"
    body = (
        "call void @llvm.experimental.noalias.scope.decl(metadata !2) ; %odd = trunc i8 %i to i1"
        " ; %from = select i1 %odd, ptr %p, ptr %q ; %to = select i1 %odd, ptr %q, ptr %p"
        " ; %byte = load i8, ptr %from, !alias.scope !2 ; store i8 %byte, ptr %to, !noalias !2"
    )
    source, target = (build_loop(body, f"ret i8 {result}", bound="2") for result in (0, 1))
    result = verify_bodies("i8 (ptr %p, ptr %q)", source, target, prelude=prelude)
    assert result.verdict in (Verdict.REFUTED, Verdict.UNKNOWN)


def test_rewrite_flag_does_not_move_to_the_same_operation_on_another_path():
    body = "br i1 %c, label %a, label %b ; a: ; %p = fdiv {} half %x, %y ; ret half %p ; b: ; %q = fdiv {} half %x, %y ; ret half %q"
    result = verify_bodies("half (half %x, half %y, i1 %c)", body.format("arcp", ""), body.format("", "arcp"))
    assert result.verdict is Verdict.UNKNOWN
    assert "'arcp' on %q" in result.message


def test_fast_math_attribute_is_not_added_to_a_function_without_arithmetic():
    body = "%r = fneg half %x ; ret half %r"
    result = verify_bodies("half (half %x)", body, body, 'half (half %x) "no-nans-fp-math"="true"')
    assert result.verdict is Verdict.UNKNOWN
    assert "no-nans-fp-math" in result.message


def test_partially_undef_pointer_of_an_earlier_iteration_has_provenance():
    prefix = (
        "entry: ; br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %body ] ; %more = icmp ult i8 %i, %n"
        " ; br i1 %more, label %body, label %exit ; body: ; %s = select i1 undef, ptr @a, ptr @b ; store ptr %s, ptr %p"
        " ; %next = add i8 %i, 1 ; br label %loop ; exit: ; %q = load ptr, ptr %p"
    )
    source = f"{prefix} ; %frozen = freeze ptr %q ; %byte = load i8, ptr %frozen ; ret void"
    target = f"{prefix} ; %byte = load i8, ptr %q ; ret void"
    prelude = 'target datalayout = "p:8:8"\n@a = global i8 0\n@b = global i8 0'
    result = verify_bodies(
        "void (i8 noundef %n, ptr %p)", source, target, prelude=prelude, unroll=0, timeout=2
    )
    assert result.verdict is Verdict.UNKNOWN


def test_zero_sign_does_not_follow_an_undef_input_that_is_no_operand():
    source = "%m = fmul nnan ninf nsz half %x, 0.0 ; %c = fcmp ord half %y, 0.0 ; %r = select i1 %c, half %m, half %m ; ret half %r"
    target = "%r = call half @llvm.copysign.f16(half 0.0, half %y) ; ret half %r"
    assert verify_bodies("half (half %x, half %y)", source, target).verdict is Verdict.REFUTED
    assert verify_bodies("half (half %x, half noundef %y)", source, target).verdict is Verdict.PROVED
