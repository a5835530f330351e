# ruff: noqa: E501
import pytest

from tests.verification.test_pairs import verify_bodies
from verifier.smt import exists_forall
from verifier.verification.functions.pairing import pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options, Verdict

PRELUDE = "declare void @use(i8)\ndeclare i8 @get()"
SQUARE_OF_SUM = "%s = add i32 %a, %b ; %r = mul i32 %s, %s ; ret i32 %r"
CORRECT_WITH_REPEATED_USES = {
    "solved_choice": (
        "i32 (i32 %a, i32 %b)",
        "%aa = mul nsw i32 %a, %a ; %t = shl i32 %a, 1 ; %u = add i32 %t, %b ; %m = mul i32 %u, %b ; %r = add i32 %m, %aa ; ret i32 %r",
        SQUARE_OF_SUM,
    ),
    "constant_choices": (
        "i1 (i32 %k, i32 %a, i32 %b)",
        "%x = shl i32 1, %a ; %y = shl i32 1, %b ; %m = and i32 %x, %k ; %n = and i32 %y, %k ; %c = icmp ne i32 %m, 0 ; %d = icmp ne i32 %n, 0 ; %r = and i1 %c, %d ; ret i1 %r",
        "%x = shl i32 1, %a ; %y = shl i32 1, %b ; %m = or i32 %x, %y ; %n = and i32 %m, %k ; %r = icmp eq i32 %n, %m ; ret i1 %r",
    ),
    "branch_condition": (
        "i64 (i64 %x, i64 %y)",
        "%c = icmp ugt i64 %x, %y ; br i1 %c, label %a, label %b ; a: ; %r = call i64 @llvm.ctlz.i64(i64 %x, i1 false) ; ret i64 %r ; b: ; ret i64 -1",
        "%c = icmp ugt i64 %x, %y ; br i1 %c, label %a, label %b ; a: ; %r = call i64 @llvm.ctlz.i64(i64 %x, i1 true) ; ret i64 %r ; b: ; ret i64 -1",
    ),
}
WRONG_ONLY_WITH_UNDEF = {
    "second_use": ("i8 (i8 %x)", "%r = shl i8 %x, 1 ; ret i8 %r", "%r = add i8 %x, %x ; ret i8 %r"),
    "arms_of_two_selects": (
        "i8 (i8 %x, i1 %c)",
        "%r = shl i8 %x, 1 ; %s = select i1 %c, i8 %r, i8 0 ; ret i8 %s",
        "%a = select i1 %c, i8 %x, i8 0 ; %b = select i1 %c, i8 %x, i8 0 ; %r = add i8 %a, %b ; ret i8 %r",
    ),
    "opposite_arms_of_an_undef_condition": (
        "i1 (i1 %c)",
        "%r = or i1 %c, true ; ret i1 %r",
        "%a = select i1 %c, i8 1, i8 0 ; %b = select i1 %c, i8 0, i8 1 ; %r = icmp ne i8 %a, %b ; ret i1 %r",
    ),
    "second_argument": (
        "i8 (i8 %x, i8 %y)",
        "%a = xor i8 %x, %x ; %b = and i8 %a, 2 ; %c = shl i8 %y, 1 ; %r = add i8 %b, %c ; ret i8 %r",
        "%a = xor i8 %x, %x ; %b = and i8 %a, 2 ; %c = add i8 %y, %y ; %r = add i8 %b, %c ; ret i8 %r",
    ),
    "dropped_freeze_of_masked_value": (
        "i8 (i8 %x)",
        "%o = or i8 %x, 1 ; %d = udiv i8 1, %o ; %r = freeze i8 %o ; ret i8 %r",
        "%o = or i8 %x, 1 ; ret i8 %o",
    ),
    "new_branch": (
        "i8 (i8 %x)",
        "%o = or i8 %x, 1 ; %d = udiv i8 1, %o ; ret i8 0",
        "%c = icmp eq i8 %x, 0 ; br i1 %c, label %a, label %a ; a: ; ret i8 0",
    ),
    "one_choice_for_two_lanes": (
        "<2 x i8> (i8 %x)",
        "%z = zext i8 %x to i16 ; %m = mul i16 %z, 257 ; %r = bitcast i16 %m to <2 x i8> ; ret <2 x i8> %r",
        "%v = insertelement <2 x i8> poison, i8 %x, i32 0 ; %r = insertelement <2 x i8> %v, i8 %x, i32 1 ; ret <2 x i8> %r",
    ),
    "branch_moved_before_call": (
        "void (i1 %c)",
        "%f = select i1 %c, i1 true, i1 true ; br i1 %f, label %a, label %a ; a: ; call void @use(i8 0) ; br i1 %c, label %b, label %b ; b: ; ret void",
        "br i1 %c, label %a, label %a ; a: ; call void @use(i8 0) ; ret void",
    ),
    "call_argument": (
        "void (i8 %x)",
        "%r = shl i8 %x, 1 ; call void @use(i8 %r) ; ret void",
        "%r = add i8 %x, %x ; call void @use(i8 %r) ; ret void",
    ),
    "call_result": (
        "i8 ()",
        "%x = call i8 @get() ; %r = shl i8 %x, 1 ; ret i8 %r",
        "%x = call i8 @get() ; %r = add i8 %x, %x ; ret i8 %r",
    ),
    "memory": (
        "i8 (ptr %p)",
        "%x = load i8, ptr %p ; %r = shl i8 %x, 1 ; ret i8 %r",
        "%x = load i8, ptr %p ; %r = add i8 %x, %x ; ret i8 %r",
    ),
}


@pytest.mark.parametrize("name", CORRECT_WITH_REPEATED_USES)
def test_repeated_uses_of_undef_are_proved(name):
    assert verify_bodies(*CORRECT_WITH_REPEATED_USES[name]).verdict is Verdict.PROVED


@pytest.mark.parametrize("name", WRONG_ONLY_WITH_UNDEF)
def test_pair_is_refuted_only_with_undef_inputs(name):
    assert verify_bodies(*WRONG_ONLY_WITH_UNDEF[name], prelude=PRELUDE).verdict is Verdict.REFUTED
    assert (
        verify_bodies(*WRONG_ONLY_WITH_UNDEF[name], prelude=PRELUDE, undef_inputs=False).verdict
        is Verdict.PROVED
    )


def test_one_use_in_each_output_needs_no_quantifier(monkeypatch):
    monkeypatch.delattr(exists_forall, "solve_exists_forall")
    result = verify_bodies(
        "i8 (i8 %x, ptr %p)",
        "store i8 %x, ptr %p ; %r = add i8 %x, %x ; ret i8 %r",
        "store i8 %x, ptr %p ; %r = shl i8 %x, 1 ; ret i8 %r",
    )
    assert result.verdict is Verdict.PROVED


def test_undef_byte_behind_aliasing_stores_is_not_refuted():
    source = (
        "%r = load ptr, ptr %p ; %x = load i8, ptr %r ; store i8 %x, ptr %r ; store i8 %x, ptr %r ; ret void"
    )
    # With 64-bit pointers, the solver's time to find the aliasing varies from 0.3 s to over 10 s.
    result = verify_bodies(
        "void (ptr noundef %p)", source, "ret void", prelude='target datalayout = "p:16:16"'
    )
    assert result.verdict is Verdict.UNKNOWN
    assert "every counterexample depends on an approximation" in result.message


@pytest.mark.parametrize(
    ("definition", "annotated"),
    [("call i8 @get()", "call noundef i8 @get()"), ("load i8, ptr %p", "load i8, ptr %p, !noundef !{}")],
)
@pytest.mark.parametrize(
    ("use", "verdict"),
    [
        ("%d = udiv i8 1, %r", "unknown"),
        ("switch i8 %r, label %a [] ; a:", "proved"),
        ("call void @use(i8 noundef %r)", "proved"),
    ],
)
def test_noundef_result_needs_ub_for_partial_undef(definition, annotated, use, verdict):
    source, target = (f"%r = {text} ; {use} ; ret i8 %r" for text in (definition, annotated))
    assert verify_bodies("i8 (ptr %p)", source, target, prelude=PRELUDE).verdict == verdict


@pytest.mark.parametrize(
    ("type", "use", "verdict"),
    [
        ("ptr", "%r = load i8, ptr %x", "unknown"),
        ("i64", "call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 %x, i1 false)", "unknown"),
        ("i8", "call void @use(i8 noundef %x)", "proved"),
        ("i1", "store i8 0, ptr %p ; br i1 %x, label %a, label %a ; a:", "proved"),
        ("i1", "call void @llvm.assume(i1 %x)", "proved"),
    ],
)
def test_address_or_size_does_not_justify_noundef_parameter(type, use, verdict):
    body, signature = f"{use} ; ret void", f"void (ptr %p, {type} {{}} %x)".format
    result = verify_bodies(signature(""), body, body, signature("noundef"), prelude=PRELUDE)
    assert result.verdict == verdict, result.message


@pytest.mark.parametrize("callee", ["f", "g"])
def test_callee_is_checked_with_undef_when_undef_inputs_are_disabled(callee):
    def print_module(double):
        function = f"(i8 %x, i1 %c) {{\nbr i1 %c, label %a, label %b\na:\n%v = call i8 @{callee}(i8 undef, i1 false)\nret i8 %v\nb:\n%r = {double}\nret i8 %r\n}}\n"
        return f"define i8 @f{function}define i8 @g{function}"

    pair, _ = pair_modules(print_module("shl i8 %x, 1"), "a.ll", print_module("add i8 %x, %x"), "b.ll")
    result = verify_function_pair(pair, Options(undef_inputs=False))
    assert result.verdict == "unknown"
    assert f"@{callee} differently" in result.message


@pytest.mark.parametrize(
    "operand",
    ["%z = and i32 %k, 0", "%s = and i32 %u, 1 ; %z = lshr i32 %s, 1"],
    ids=["other_input", "masked_input"],
)
def test_zero_sign_cannot_follow_undef_through_arithmetic(operand):
    source = f"{operand} ; %f = bitcast i32 %z to float ; %n = fneg nsz float %f ; %b = bitcast float %n to i32 ; %r = lshr i32 %b, 31 ; ret i32 %r"
    target = "%r = and i32 %u, 1 ; ret i32 %r"
    assert verify_bodies("i32 (i32 %k, i32 noundef %u)", source, target).verdict == "proved"
    assert verify_bodies("i32 (i32 %k, i32 %u)", source, target).verdict == "refuted"


@pytest.mark.parametrize(("attribute", "verdict"), [("", "unknown"), ("noundef", "proved")])
def test_dereferenceable_is_added_only_to_a_noundef_pointer(attribute, verdict):
    body = "%r = load i8, ptr %p ; ret i8 %r"
    result = verify_bodies(f"i8 (ptr {attribute} %p)", body, body, "i8 (ptr dereferenceable(1) %p)")
    assert result.verdict == verdict, result.message


@pytest.mark.parametrize(("operand", "verdict"), [("undef", "unknown"), ("%k", "proved")])
def test_fixed_zero_sign_cannot_follow_a_choice_on_undef(operand, verdict):
    target = f"%s = and i32 {operand}, -2147483648 ; %f = bitcast i32 %s to float ; %r = fadd nsz float %f, 0.0 ; ret float %r"
    result = verify_bodies("float (i32 noundef %k)", "%r = fadd nsz float 0.0, 0.0 ; ret float %r", target)
    assert result.verdict == verdict, result.message


#: `%z` is 0 in the source, although it depends on `%k`. In the target it is the sign bit of `%k`.
ZERO_OPERANDS = (
    "%o = or i32 %k, 1 ; %m = and i32 %o, 1 ; %z = xor i32 %m, 1",
    "%z = and i32 %k, -2147483648",
)
ZERO_WITH_ANY_SIGN = (
    "%f = bitcast i32 %z to float ; %s = fadd nsz float %f, 0.0 ; %b = bitcast float %s to i32"
)
USES_OF_ZERO = {
    "return": ("ret i32 %b", "unknown"),
    "store": ("store i32 %b, ptr %p ; ret i32 0", "unknown"),
    "reload": ("store i32 %b, ptr %p ; %l = load i32, ptr %p ; store i32 0, ptr %p ; ret i32 %l", "unknown"),
    "call_argument": ("call void @use(i32 %b) ; ret i32 0", "unknown"),
    "noundef_argument": ("call void @use(i32 noundef %b) ; ret i32 0", "unknown"),
    "branch": ("%c = icmp eq i32 %b, 0 ; br i1 %c, label %a, label %a ; a: ; ret i32 0", "unknown"),
    "two_uses": ("%r = sub i32 %b, %b ; ret i32 %r", "unknown"),
    "later_operation": ("%n = fneg nsz float %s ; %r = bitcast float %n to i32 ; ret i32 %r", "unknown"),
    "freeze": ("%r = freeze i32 %b ; ret i32 %r", "proved"),
    "freeze_of_two_uses": ("%d = sub i32 %b, %b ; %r = freeze i32 %d ; ret i32 %r", "unknown"),
}


@pytest.mark.parametrize("name", USES_OF_ZERO)
def test_zero_sign_is_chosen_at_each_use_if_only_the_target_operand_is_undef(name):
    use, verdict = USES_OF_ZERO[name]
    source, target = (f"{operand} ; {ZERO_WITH_ANY_SIGN} ; {use}" for operand in ZERO_OPERANDS)

    def verify_with_attribute(attribute, *bodies):
        return verify_bodies(
            f"i32 (i32 {attribute} %k, ptr noundef %p)", *bodies, prelude="declare void @use(i32)"
        )

    assert verify_with_attribute("", source, target).verdict == verdict
    assert verify_with_attribute("noundef", source, target).verdict == "proved"
    assert verify_with_attribute("", target, source).verdict == "proved"


def test_zero_sign_on_undef_condition_is_chosen_at_each_use_of_equal_arms():
    target = "%r = select nsz i1 %c, float %x, float %x ; ret float %r"
    signature = "float (i1 %c, float noundef %x)"
    source = "%u = select i1 %c, float %x, float %x ; %r = fadd nnan nsz float %u, 0.0 ; ret float %r"
    assert verify_bodies(signature, source, target).verdict == "unknown"
    assert verify_bodies(signature, source, target, undef_inputs=False).verdict == "proved"


def test_each_zero_sign_of_the_source_is_tried_against_an_undef_condition():
    source = "%n = fneg nsz float %x ; %s = select i1 %b, float %n, float %y ; %r = fneg nsz float %s ; ret float %r"
    target = "%n = fneg nsz float %y ; %r = select i1 %b, float %x, float %n ; ret float %r"
    assert verify_bodies("float (float %x, float %y, i1 %b)", source, target).verdict == "proved"


@pytest.mark.parametrize(("attribute", "verdict"), [("", "refuted"), ("noundef", "proved")])
def test_source_freeze_cannot_follow_an_arm_that_undef_selects(attribute, verdict):
    source = "%f = freeze i8 %x ; %z = and i8 %x, 0 ; %s = or i8 %f, %z ; %r = select i1 %c, i8 %s, i8 %s ; ret i8 %r"
    target = "%a = freeze i8 %x ; %b = freeze i8 %x ; %r = select i1 %c, i8 %a, i8 %b ; ret i8 %r"
    assert verify_bodies(f"i8 (i8 %x, i1 {attribute} %c)", source, target).verdict == verdict


@pytest.mark.parametrize("mask", ["zeroinitializer", "<i32 1, i32 1>", "<i32 0, i32 0, i32 1, i32 1>"])
def test_shuffle_that_repeats_a_lane_uses_undef_twice(mask):
    count = mask.count("i32") or 2
    source = "%a = call i8 @llvm.vector.reduce.xor(<2 x i8> %v) ; %r = and i8 %a, 0 ; ret i8 %r"
    target = f"%s = shufflevector <2 x i8> %v, <2 x i8> poison, <{count} x i32> {mask} ; %r = call i8 @llvm.vector.reduce.xor(<{count} x i8> %s) ; ret i8 %r"
    assert verify_bodies("i8 (<2 x i8> %v)", source, target).verdict == "refuted"
