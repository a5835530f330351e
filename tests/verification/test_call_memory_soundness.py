"""Wrong pairs in which calls, local blocks and declarations interact, each beside a right pair of the same shape."""

# ruff: noqa: E501
import pytest

from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

DECLARATIONS = """
@a = global i8 0
@b = global i8 0
declare void @run()
declare ptr @convert(i64) memory(none) nounwind willreturn
declare i8 @vote(i8) memory(none) nounwind willreturn convergent
declare void @escape(ptr)
declare ptr @resize(ptr)
declare i8 @pure(i8) memory(none) nounwind willreturn
declare i8 @total(i8) memory(none) nounwind willreturn speculatable
declare i8 @partial(i8) memory(none) nounwind
declare i8 @peek(ptr) memory(argmem: read) nounwind willreturn
"""
START, END = "call void @llvm.lifetime.start.p0(ptr %s)", "call void @llvm.lifetime.end.p0(ptr %s)"
SLOT, ESCAPE = f"%s = alloca i8; {START}", "call void @escape(ptr %s)"
RESIZE = "load i8, ptr %p; %n = call noundef ptr @resize(ptr %p); store i8 1, ptr %n; %e = icmp eq ptr %p, %n; br i1 %e, label %a, label %b; b:; ret i8 0; a:; %r = load i8, ptr {}; ret i8 %r"
READ_TWICE = "call i8 @peek(ptr @a); %u = call i8 @peek(ptr @b); store i8 1, ptr {}; call i8 @peek(ptr @a); %v = call i8 @peek(ptr @b); ret i8 %v"
READ_ONCE = "%u = call i8 @peek(ptr @b); store i8 1, ptr {}; ret i8 %u"
EXCLUDE_POISON = "%o = or i8 %x, 1; udiv i8 1, %o"


def get_verdict(source, target, target_attributes="", parameters="ptr noundef %p, i8 %x"):
    functions = [
        f"define i8 @{name}({parameters}) {attributes} {{; {body}; }}; "
        for name, attributes, body in (("src", "", source), ("tgt", target_attributes, target))
    ]
    (pair,) = find_pairs(DECLARATIONS + "".join(functions).replace(";", "\n"), "pair.ll")
    return verify_function_pair(pair, Options()).verdict


def get_module_verdict(before, after):
    pairs = pair_modules(before.replace(";", "\n"), "before.ll", after.replace(";", "\n"), "after.ll")
    return verify_function_pair(next(pair for pair in pairs if pair.name == "main"), Options()).verdict


@pytest.mark.parametrize(("stored", "expected"), [("@b", "refuted"), ("@a", "proved")])
def test_memory_version_is_not_inherited_from_call_that_reads_other_block(stored, expected):
    assert get_verdict(READ_TWICE.format(stored), READ_ONCE.format(stored)) == expected


@pytest.mark.parametrize("callee", ["pure", "partial"])
@pytest.mark.parametrize("value", ["undef", "%x"])
def test_freeze_of_argument_of_call_without_writes_is_required(callee, value):
    frozen = f"{EXCLUDE_POISON}; %f = freeze i8 {value}; %r = call i8 @{callee}(i8 %f); ret i8 %r"
    unfrozen = f"%r = call i8 @{callee}(i8 {value}); ret i8 %r"
    assert get_verdict(frozen, unfrozen) == "refuted"
    assert get_verdict(f"{EXCLUDE_POISON}; {unfrozen}", unfrozen) == "proved"


def test_lifetime_marker_erases_what_callee_wrote_before_read_only_call():
    read = "%r = call i8 @peek(ptr %s); ret i8 %r"
    assert get_verdict(f"{SLOT}; {ESCAPE}; {read}", f"{SLOT}; {ESCAPE}; {END}; {START}; {read}") == "unknown"
    assert get_verdict(f"{SLOT}; {ESCAPE}; {read}", f"{SLOT}; {ESCAPE}; add i8 0, 0; {read}") == "proved"


def test_lifetime_markers_after_different_calls_do_not_cancel():
    source = f"{SLOT}; ptrtoint ptr %s to i64; call void @run(); {START}; {ESCAPE}; {ESCAPE}; ret i8 0"
    target = f"{SLOT}; call void @run(); {ESCAPE}; {START}; {ESCAPE}; ret i8 0"
    assert get_verdict(source, target) in ("refuted", "unknown")


def test_callee_may_reuse_address_of_freed_block():
    assert get_verdict(RESIZE.format("%n"), RESIZE.format("%p")) == "unknown"


def test_target_may_not_add_nocallback_to_caller():
    assert get_verdict("call void @run(); ret i8 0", "call void @run(); ret i8 0", "nocallback") == "unknown"


@pytest.mark.parametrize(
    ("attribute", "result", "expected"), [("returned", "%r", "refuted"), ("", "%x", "proved")]
)
def test_speculated_call_may_not_add_returned(attribute, result, expected):
    assert get_verdict("ret i8 %x", f"%r = call i8 @total(i8 {attribute} %x); ret i8 {result}") == expected


@pytest.mark.parametrize(("attribute", "expected"), [("", "refuted"), ("speculatable", "proved")])
def test_speculation_needs_attribute_in_source_module(attribute, expected):
    declaration = "declare i8 @f() memory(none) nounwind willreturn"
    before = f"{declaration} {attribute}; define void @main() {{; ret void; }}"
    after = f"{declaration} speculatable; define void @main() {{; call i8 @f(); ret void; }}"
    assert get_module_verdict(before, after) == expected


def test_call_to_changed_alias_is_unsupported():
    module = "@f = alias void (), ptr @{}; define void @g() {{; ret void; }}; define void @h() {{; unreachable; }}; define void @main() {{; call void @f(); ret void; }}"
    assert get_module_verdict(module.format("g"), module.format("h")) == "unsupported"


def test_byval_types_with_one_name_may_differ_in_size():
    module = "%T = type {{ {} }}; declare void @f(ptr byval(%T)); define void @main(ptr %p) {{; call void @f(ptr byval(%T) %p); ret void; }}"
    assert get_module_verdict(module.format("i32"), module.format("i8")) == "refuted"


def test_target_may_not_separate_lifetimes_of_compared_allocas():
    def build_body(*markers):
        calls = [f"call void @llvm.lifetime.{marker}.p0(ptr %{name})" for marker, name in markers]
        return f"%s = alloca i8; %t = alloca i8; {'; '.join(calls)}; %e = icmp eq ptr %s, %t; %r = zext i1 %e to i8; ret i8 %r"

    disjoint = build_body(("start", "s"), ("end", "s"), ("start", "t"))
    overlapping = build_body(("start", "s"), ("start", "t"), ("end", "s"))
    assert get_verdict(build_body(), disjoint) == "unknown"
    assert get_verdict(overlapping, disjoint) == "unknown"
    assert get_verdict(disjoint, overlapping) == "proved"


def test_access_may_not_move_to_noalias_parameter_that_callee_may_alias():
    body = "%e = icmp eq ptr %p, %q; br i1 %e, label %a, label %b; b:; ret i8 0; a:; %r = load i8, ptr {}; call void @escape(ptr %q); ret i8 %r"
    parameters = "ptr noalias dereferenceable(1) %p, ptr dereferenceable(1) %q"
    assert get_verdict(body.format("%q"), body.format("%p"), parameters=parameters) == "unknown"
    loads = "load i8, ptr %p; load i8, ptr %q; "
    assert get_verdict(loads + body.format("%q"), body.format("%q"), parameters=parameters) == "proved"


def test_target_may_not_write_after_invariant_start():
    body = "%s = alloca i8; store i8 1, ptr %s; call ptr @llvm.invariant.start.p0(i64 1, ptr %s)"
    assert get_verdict(f"{body}; ret i8 1", f"{body}; store i8 2, ptr %s; ret i8 1") == "unknown"


def test_vscale_depends_on_range_of_caller():
    body = "%r = call i8 @llvm.vscale.i8(); ret i8 %r"
    assert get_verdict(body, body, "vscale_range(2,2)") == "unknown"


def test_convergent_calls_with_equal_arguments_may_have_different_results():
    body = "%u = call i8 @vote(i8 %x); %c = icmp eq ptr %p, null; br i1 %c, label %a, label %b; b:; ret i8 0; a:; %v = call i8 @vote(i8 %x); ret i8 {}"
    assert get_verdict(body.format("%v"), body.format("%u")) in ("refuted", "unknown")
    assert get_verdict(body.format("%v"), body.format("%v"), "cold") == "proved"


def test_result_of_pure_call_may_be_based_on_noalias_parameter():
    body = (
        "%i = ptrtoint ptr %p to i64; %n = call ptr @convert(i64 %i); store i8 1, ptr %p; store i8 2, ptr %n"
    )
    source, target = f"{body}; %r = load i8, ptr %p; ret i8 %r", f"{body}; ret i8 1"
    assert get_verdict(source, target, parameters="ptr noalias %p") in ("refuted", "unknown")


def test_unknown_constant_callee_is_not_inline_assembly():
    source = "call void dso_local_equivalent @run() memory(none) willreturn; ret i8 0"
    assert get_verdict(source, "ret i8 0") == "unsupported"


@pytest.mark.parametrize(
    ("source_flag", "target_flag", "expected"), [("nsw", "", "unknown"), ("", "nsw", "refuted")]
)
def test_more_defined_memory_for_read_only_call_is_not_refuted(source_flag, target_flag, expected):
    body = (
        "%y = add {} i8 %x, 1; store i8 %y, ptr @a; %r = call i8 @peek(ptr @a); store i8 0, ptr @a; ret i8 %r"
    )
    assert get_verdict(body.format(source_flag), body.format(target_flag)) == expected


@pytest.mark.parametrize(("linkage", "expected"), [("internal", "unknown"), ("", "refuted")])
def test_removal_of_internal_global_is_not_refuted(linkage, expected):
    before = f"@g = {linkage} global i8 5; define i8 @main() {{; %r = load i8, ptr @g; ret i8 %r; }}"
    assert get_module_verdict(before, "define i8 @main() {; ret i8 5; }") == expected


@pytest.mark.parametrize("barrier", ["call void @run()", "fence seq_cst"])
def test_target_may_not_write_on_other_side_of_synchronization(barrier):
    store, write_back = "store i8 1, ptr @a", "%v = load i8, ptr @a; store i8 %v, ptr @a"
    for source, target in (
        (f"{store}; {barrier}", f"{store}; {barrier}; {write_back}"),
        (f"{barrier}; {store}", f"{write_back}; {barrier}; {store}"),
    ):
        assert get_verdict(f"{source}; ret i8 0", f"{target}; ret i8 0") in ("refuted", "unknown")
        assert get_verdict(f"{target}; ret i8 0", f"{source}; ret i8 0") == "proved"
