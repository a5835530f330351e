# ruff: noqa: E501
"""Pairs with globals, allocas, address spaces and alias metadata."""

from pathlib import Path

import pytest

from verifier.ir.parser.module import parse_module
from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

CORPUS = Path(__file__).parents[1] / "corpus" / "bugs-beyond-integers"
PRELUDE = """
@g = global i8 1
@h = global i8 2
@wide = global i32 0, align 4
@table = constant [4 x i8] [i8 0, i8 3, i8 6, i8 9]
@record = constant { i8, i16, ptr } { i8 1, i16 258, ptr @table }
@weak = weak constant i8 7
@merged = unnamed_addr constant i8 7
@seven = constant i8 7
@optional = extern_weak global i8
@unsized = external global [0 x i8]
@alias = alias i8, ptr @g
declare void @function()
declare void @use(ptr)
!0 = !{!"root"}
!1 = !{!"char", !0, i64 0}
!2 = !{!"int", !1, i64 0}
!3 = !{!"float", !1, i64 0}
!4 = !{!1, !1, i64 0}
!5 = !{!2, !2, i64 0}
!6 = !{!3, !3, i64 0}
!10 = distinct !{!10}
!11 = distinct !{!11, !10}
!12 = distinct !{!12, !10}
!13 = !{!11}
!14 = !{!12}
"""


def print_function(name, signature, body):
    """`signature` is `i8 (i8 %x)`, and ` ; ` ends a line."""
    return f"define {signature.replace(' (', f' @{name}(', 1)} {{\n{body.replace(' ; ', chr(10))}\n}}\n"


def print_pair(signature, source, target, target_signature=None, prelude=""):
    return (
        prelude
        + PRELUDE
        + print_function("src", signature, source)
        + print_function("tgt", target_signature or signature, target)
    )


def load_from(pointer, type="i8"):
    return f"%v = load {type}, ptr {pointer} ; ret {type} %v"


def compare_pointers(first, second):
    return f"%c = icmp eq ptr {first}, {second} ; ret i1 %c"


def annotate_load(metadata):
    return f"%v = load i8, ptr %p, {metadata} ; ret i8 %v"


def forward_store(first, second):
    """The source and the target of forwarding a store with the metadata `first` across one with `second`."""
    stores = f"store i8 1, ptr %p, {first} ; store i8 2, ptr %q, {second} ; "
    return "i8 (ptr %p, ptr %q)", stores + load_from("%p"), stores + "ret i8 1"


CHAR, INT, FLOAT = "!tbaa !4", "!tbaa !5", "!tbaa !6"
FAR = "ptr addrspace(1)"
FAR_STORE, NEAR_STORE = f"store i8 1, {FAR} %q ; ", "store i8 2, ptr %p ; "
MEMSET = "call void @llvm.memset.p0.i64(ptr %a, i8 0, i64 1, i1 false) ; ret void"
NARROW_INDEX = 'target datalayout = "p:64:64:64:32"'
USE = "call void @use(ptr %a) ; "
GUARDED_ALLOCA = "%c = icmp eq i64 %n, -1 ; br i1 %c, label %b, label %s ; s: ; %a = alloca i8, i64 %n ; br label %b ; b: ; "
COPY_FIELD = "%a = alloca i16 ; call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %p, i64 2, i1 false), !tbaa.struct !{i64 0, i64 1, !5, i64 1, i64 1, !6} ; "
SPLIT_ADDRESS = (
    "%s = getelementptr i16, ptr %p, i32 %n ; %q = getelementptr i8, ptr %s, i64 {} ; " + load_from("%q")
)
LARGE = "@large = constant { i8, [9000 x i8] } { i8 1, [9000 x i8] zeroinitializer }"
STORE_BACK = "%v = load i8, ptr %p ; store i8 %v, ptr %p ; ret void"
ALLOCA = "%a = alloca i8 ; "
START, END = (f"call void @llvm.lifetime.{name}.p0(ptr %a) ; " for name in ("start", "end"))
LOOKUP = "%q = getelementptr inbounds i8, ptr @table, i64 %x ; " + load_from("%q")
SELECTED = "%a = alloca i8 ; %q = select i1 %c, ptr %a, ptr %p ; store i8 1, ptr %q ; ret void"
GUARDED_STORE = "br i1 %c, label %b, label %s ; s: ; store i8 1, ptr %p ; br label %b ; b: ; ret void"
INTEGER_LOAD = "%q = inttoptr i64 %x to ptr ; " + load_from("%q")

CASES = {
    "constant_load": ("proved", "i8 ()", load_from("@seven"), "ret i8 7"),
    "wrong_constant_load": ("refuted", "i8 ()", load_from("@seven"), "ret i8 8"),
    "mutable_initializer": ("refuted", "i8 ()", load_from("@g"), "ret i8 1"),
    "interposable_initializer": ("refuted", "i8 ()", load_from("@weak"), "ret i8 7"),
    "table_lookup": ("proved", "i8 (i64 noundef %x)", LOOKUP, "%t = trunc i64 %x to i8 ; %r = mul i8 %t, 3 ; ret i8 %r"),
    "wrong_table_lookup": ("refuted", "i8 (i64 noundef %x)", LOOKUP, "%t = trunc i64 %x to i8 ; %r = urem i8 %t, 3 ; %s = mul i8 %r, 3 ; ret i8 %s"),
    "struct_member": ("proved", "i8 ()", load_from("getelementptr (i8, ptr @record, i64 3)"), "ret i8 1"),
    "struct_padding": ("refuted", "i8 ()", "ret i8 0", load_from("getelementptr (i8, ptr @record, i64 1)")),
    "pointer_in_initializer": ("proved", "ptr ()", load_from("getelementptr (i8, ptr @record, i64 8)", "ptr"), "ret ptr @table"),
    "argument_is_constant": ("proved", "i8 (ptr %p)", "%c = icmp eq ptr %p, @seven ; call void @llvm.assume(i1 %c) ; " + load_from("%p"), "ret i8 7"),
    "store_to_constant": ("proved", "void ()", "store i8 1, ptr @seven ; ret void", "unreachable"),
    "store_to_mutable": ("refuted", "void ()", "store i8 1, ptr @g ; ret void", "ret void"),
    "distinct_globals": ("proved", "i8 ()", "store i8 1, ptr @g ; store i8 2, ptr @h ; " + load_from("@g"), "store i8 2, ptr @h ; store i8 1, ptr @g ; ret i8 1"),
    "argument_aliases_global": ("refuted", "i8 (ptr %p)", "store i8 1, ptr @g ; store i8 2, ptr %p ; " + load_from("@g"), "store i8 1, ptr @g ; store i8 2, ptr %p ; ret i8 1"),
    "alias": ("proved", "i8 ()", load_from("@alias"), load_from("@g")),
    "distinct_addresses": ("proved", "i1 ()", compare_pointers("@g", "@h"), "ret i1 false"),
    "adjacent_globals": ("refuted", "i1 ()", compare_pointers("@g", "getelementptr (i8, ptr @h, i64 1)"), "ret i1 false"),
    "mergeable_addresses": ("unknown", "i1 ()", compare_pointers("@merged", "@seven"), "ret i1 false"),
    "function_is_not_null": ("proved", "i1 ()", compare_pointers("@function", "null"), "ret i1 false"),
    "extern_weak_may_be_null": ("refuted", "i1 ()", compare_pointers("@optional", "null"), "ret i1 false"),
    "declaration_may_be_larger": ("refuted", "i8 ()", load_from("@unsized"), "unreachable"),
    "load_past_global": ("refuted", "i8 ()", "ret i8 poison", load_from("getelementptr (i8, ptr @g, i64 1)")),
    "global_alignment": ("proved", "i2 ()", "ret i2 ptrtoint (ptr @wide to i2)", "ret i2 0"),
    "excess_global_alignment": ("refuted", "i32 ()", load_from("@wide", "i32"), "%v = load i32, ptr @wide, align 8 ; ret i32 %v"),
    "promote_alloca": ("proved", "i8 (ptr %p, i8 %x)", ALLOCA + "store i8 %x, ptr %a ; store i8 2, ptr %p ; " + load_from("%a"), "store i8 2, ptr %p ; ret i8 %x"),
    "demote_to_alloca": ("proved", "i8 (i8 %x) memory(none)", "ret i8 %x", ALLOCA + "store i8 %x, ptr %a ; " + load_from("%a")),
    "uninitialized_is_undef": ("proved", "i8 ()", ALLOCA + load_from("%a"), "ret i8 undef"),
    "uninitialized_is_not_poison": ("refuted", "i8 ()", ALLOCA + load_from("%a"), "ret i8 poison"),
    "uninitialized_is_not_zero": ("refuted", "i8 ()", "ret i8 0", ALLOCA + load_from("%a")),
    "alloca_too_small": ("refuted", "void ()", "ret void", ALLOCA + "store i16 1, ptr %a, align 1 ; ret void"),
    "selected_alloca": ("proved", "void (i1 noundef %c, ptr %p)", SELECTED, GUARDED_STORE),
    "selected_argument": ("refuted", "void (i1 noundef %c, ptr %p)", SELECTED, "ret void"),
    "variable_size": ("proved", "i8 (i32 noundef %n)", "%a = alloca i8, i32 %n ; store i8 1, ptr %a ; " + load_from("%a"), "%m = zext i32 %n to i64 ; %a = alloca i8, i64 %m ; store i8 1, ptr %a ; ret i8 1"),
    "variable_size_may_be_zero": ("refuted", "void (i32 noundef %n)", "ret void", "%a = alloca i8, i32 %n ; store i8 1, ptr %a ; ret void"),
    "escaping_alloca": ("proved", "void (ptr %p)", "%a = alloca i8, i32 2 ; store ptr %a, ptr %p ; ret void", "%b = alloca [2 x i8], align 2 ; store ptr %b, ptr %p ; ret void"),
    "lowered_alloca_alignment": ("unknown", "i1 ()", "%a = alloca i8, align 2 ; %r = ptrtoint ptr %a to i1 ; ret i1 %r", ALLOCA + "%r = ptrtoint ptr %a to i1 ; ret i1 %r"),
    "load_after_lifetime": ("proved", "i8 ()", ALLOCA + START + "store i8 1, ptr %a ; " + END + load_from("%a"), "ret i8 poison"),
    "load_after_lifetime_is_defined": ("refuted", "i8 ()", ALLOCA + START + END + load_from("%a"), "unreachable"),
    "lifetime_start_clears": ("refuted", "i8 ()", "ret i8 1", ALLOCA + START + "store i8 1, ptr %a ; " + START + load_from("%a")),
    "store_in_lifetime": ("proved", "i8 ()", "ret i8 1", ALLOCA + START + "store i8 1, ptr %a ; " + load_from("%a")),
    "store_before_lifetime": ("refuted", "void ()", "ret void", ALLOCA + "store i8 1, ptr %a ; " + START + "ret void"),
    "inttoptr_round_trip": ("proved", "i64 (i64 %x)", "%q = inttoptr i64 %x to ptr ; %r = ptrtoint ptr %q to i64 ; ret i64 %r", "ret i64 %x"),
    "inttoptr_load": ("proved", "i8 (i64 noundef %x)", "%y = add i64 %x, 0 ; " + INTEGER_LOAD, INTEGER_LOAD),
    "inttoptr_may_be_dereferenceable": ("unknown", "i8 (i64 noundef %x)", INTEGER_LOAD, "unreachable"),
    "inttoptr_may_reach_alloca": ("unknown", "i8 ()", ALLOCA + "store i8 1, ptr %a ; %x = ptrtoint ptr %a to i64 ; %q = inttoptr i64 %x to ptr ; store i8 2, ptr %q ; " + load_from("%a"), "ret i8 1"),
    "far_store_forwarding": ("proved", f"i8 ({FAR} %q)", f"{FAR_STORE}%v = load i8, {FAR} %q ; ret i8 %v", FAR_STORE + "ret i8 1"),
    "far_store_removed": ("refuted", f"void ({FAR} %q)", FAR_STORE + "ret void", "ret void"),
    "address_spaces_may_alias": ("unknown", f"void (ptr %p, {FAR} %q)", FAR_STORE + NEAR_STORE + "ret void", NEAR_STORE + FAR_STORE + "ret void"),
    "far_null_may_be_valid": ("unknown", "void ()", f"store i8 1, {FAR} null ; ret void", "unreachable"),
    "far_access_does_not_exclude_null": ("unknown", f"i1 ({FAR} %q)", f"{FAR_STORE}%c = icmp eq {FAR} %q, null ; ret i1 %c", FAR_STORE + "ret i1 false"),
    "addrspacecast_may_change_address": ("unknown", "i64 (ptr %p)", f"%q = addrspacecast ptr %p to {FAR} ; %r = ptrtoint {FAR} %q to i64 ; ret i64 %r", "%r = ptrtoint ptr %p to i64 ; ret i64 %r"),
    "valid_null_store": ("refuted", "void () null_pointer_is_valid", "store i8 1, ptr null ; ret void", "ret void"),
    "valid_null_forwarding": ("proved", "i8 () null_pointer_is_valid", "store i8 1, ptr null ; " + load_from("null"), "store i8 1, ptr null ; ret i8 1"),
    "valid_null_dropped": ("unsupported", "i8 (ptr %p) null_pointer_is_valid", load_from("%p"), load_from("%p"), "i8 (ptr %p)"),
    "byval_store_is_dead": ("proved", "i8 (ptr byval(i8) %p, ptr %q)", NEAR_STORE + load_from("%q"), load_from("%q")),
    "byval_is_initialized": ("refuted", "i8 (ptr byval(i8) %p)", load_from("%p"), "ret i8 0"),
    "byval_added": ("unsupported", "i8 (ptr %p)", load_from("%p"), load_from("%p"), "i8 (ptr byval(i8) %p)"),
    "sret_is_dereferenceable": ("proved", "void (ptr sret(i8) %p)", "ret void", "%v = load i8, ptr %p ; ret void"),
    "sret_store_is_live": ("refuted", "void (ptr sret(i8) %p)", NEAR_STORE + "ret void", "ret void"),
    "writable_allows_store": ("proved", "void (ptr writable dereferenceable(1) %p)", "ret void", "call void @llvm.memmove.p0.p0.i64(ptr %p, ptr %p, i64 1, i1 false) ; ret void"),
    "writable_added": ("refuted", "void (ptr dereferenceable(1) %p)", "ret void", "ret void", "void (ptr writable dereferenceable(1) %p)"),
    "dead_on_unwind_added": ("unsupported", "void (ptr %p)", NEAR_STORE + "ret void", NEAR_STORE + "ret void", "void (ptr dead_on_unwind %p)"),
    "initializes_inferred": ("proved", "void (ptr %p)", NEAR_STORE + "ret void", NEAR_STORE + "ret void", "void (ptr initializes((0, 1)) %p)"),
    "initializes_too_much": ("unknown", "void (ptr %p)", NEAR_STORE + "ret void", NEAR_STORE + "ret void", "void (ptr initializes((0, 2)) %p)"),
    "initializes_after_read": ("unknown", "void (ptr %p)", STORE_BACK, STORE_BACK, "void (ptr initializes((0, 1)) %p)"),
    "tbaa_dropped": ("proved", "i8 (ptr %p)", annotate_load(INT), load_from("%p")),
    "tbaa_generalized": ("proved", "i8 (ptr %p)", annotate_load(INT), annotate_load(CHAR)),
    "tbaa_specialized": ("unknown", "i8 (ptr %p)", annotate_load(CHAR), annotate_load(INT)),
    "tbaa_moved_to_other_bytes": ("unknown", "i8 (ptr %p, ptr %q)", f"%w = load i8, ptr %q, {INT} ; " + load_from("%p"), annotate_load(INT)),
    "tbaa_disjoint_types": ("proved", *forward_store(INT, FLOAT)),
    "tbaa_ancestor_type": ("refuted", *forward_store(INT, CHAR)),
    "excluded_scope": ("proved", *forward_store("!alias.scope !13", "!noalias !13")),
    "other_scope": ("refuted", *forward_store("!alias.scope !13", "!noalias !14")),
    "scope_added": ("unknown", "i8 (ptr %p)", annotate_load("!noalias !13"), annotate_load("!noalias !{!11, !12}")),
    "invariant_load_added": ("unknown", "i8 (ptr %p)", load_from("%p"), annotate_load("!invariant.load !{}")),
    "tail_call_on_alloca": ("refuted", "void ()", ALLOCA + MEMSET, ALLOCA + "tail " + MEMSET),
    "returned_alloca_is_not_dereferenceable": ("refuted", "ptr ()", ALLOCA + "ret ptr %a", ALLOCA + "ret ptr %a", "dereferenceable(1) ptr ()"),
    "hidden_alloca": ("proved", "i1 (ptr %p)", ALLOCA + compare_pointers("%a", "%p"), "ret i1 false"),
    "hidden_alloca_equals_itself": ("refuted", "i1 (i64 %x)", ALLOCA + "%q = getelementptr i8, ptr %a, i64 %x ; " + compare_pointers("%a", "%q"), "ret i1 false"),
    "stored_alloca_is_not_hidden": ("refuted", "i1 (ptr %p)", ALLOCA + "store ptr %a, ptr %p ; %q = load ptr, ptr %p ; " + compare_pointers("%a", "%q"), ALLOCA + "store ptr %a, ptr %p ; ret i1 false"),
    "target_alloca_is_not_hidden": ("refuted", "i1 (ptr noundef %p)", "ret i1 false", ALLOCA + compare_pointers("%a", "%p")),
    "narrow_index_is_truncated": ("proved", "ptr (ptr %p)", "%q = getelementptr i8, ptr %p, i64 4294967296 ; ret ptr %q", "ret ptr %p", None, NARROW_INDEX),
    "narrow_index_keeps_high_bits": ("unknown", "i64 (ptr %p)", "%q = getelementptr i8, ptr %p, i32 1 ; %r = ptrtoint ptr %q to i64 ; ret i64 %r", "%q = ptrtoint ptr %p to i64 ; %r = add i64 %q, 1 ; ret i64 %r", None, NARROW_INDEX),
    "lifetime_restarted_between_calls": ("refuted", "void ()", ALLOCA + START + USE + USE + "ret void", ALLOCA + START + USE + START + USE + "ret void"),
    "lifetime_markers_removed": ("proved", "void ()", ALLOCA + START + USE + USE + END + "ret void", ALLOCA + USE + USE + "ret void"),
    "lifetime_markers_kept": ("proved", "void (i8 %x)", ALLOCA + START + USE + END + START + USE + "ret void", ALLOCA + START + USE + END + "%y = add i8 %x, 1 ; " + START + USE + "ret void"),
    "lifetime_ended_before_call": ("refuted", "void ()", ALLOCA + START + USE + END + "ret void", ALLOCA + START + END + USE + "ret void"),
    "tbaa_hoisted_above_call": ("unknown", "i8 (ptr noundef dereferenceable(1) %p)", "call void @function() memory(none) ; " + annotate_load(INT), f"%v = load i8, ptr %p, {INT} ; call void @function() memory(none) ; ret i8 %v"),
    "variable_size_escapes": ("proved", "void (i8 noundef %n)", "%m = mul i8 %n, 2 ; %a = alloca i8, i8 %m ; " + USE + "ret void", "%m = shl i8 %n, 1 ; %a = alloca i8, i8 %m ; " + USE + "ret void"),
    "variable_size_shrinks": ("unknown", "void (i8 noundef %n)", "%a = alloca i16, i8 %n ; " + USE + "ret void", "%a = alloca i8, i8 %n, align 2 ; " + USE + "ret void"),
    "skipped_alloca_may_be_huge": ("unknown", "i1 (i64 noundef %n)", GUARDED_ALLOCA + "ret i1 %c", GUARDED_ALLOCA + "ret i1 false"),
    "store_before_escape": ("refuted", "void ()", ALLOCA + "store i8 1, ptr %a ; " + USE + "ret void", ALLOCA + USE + "ret void"),
    "alloca_is_not_null": ("proved", "void ()", ALLOCA + USE + "ret void", ALLOCA + "call void @use(ptr nonnull %a) ; ret void"),
    "pointer_before_global_may_be_null": ("refuted", "ptr ()", "ret ptr getelementptr (i8, ptr @g, i64 -1)", "ret ptr getelementptr (i8, ptr @g, i64 -1)", "nonnull ptr ()"),
    "tbaa_on_private_alloca": ("proved", "i8 ()", "ret i8 1", ALLOCA + f"store i8 1, ptr %a, {INT} ; " + load_from("%a")),
    "tbaa_conflict_on_private_alloca": ("refuted", "i8 ()", "ret i8 1", ALLOCA + f"store i8 1, ptr %a, {INT} ; %v = load i8, ptr %a, {FLOAT} ; ret i8 %v"),
    "tbaa_on_escaping_alloca": ("unknown", "void ()", ALLOCA + "store i8 1, ptr %a ; " + USE + "ret void", ALLOCA + f"store i8 1, ptr %a, {INT} ; " + USE + "ret void"),
    "tbaa_of_copied_field": ("proved", "i8 (ptr %p)", COPY_FIELD + load_from("%a"), annotate_load(INT)),
    "tbaa_of_other_field": ("unknown", "i8 (ptr %p)", COPY_FIELD + load_from("%a"), annotate_load(FLOAT)),
    "equal_addresses": ("proved", "i8 (ptr noundef %p, i32 noundef %n)", "%m = add nsw i32 %n, 1 ; %q = getelementptr i16, ptr %p, i32 %m ; " + load_from("%q"), SPLIT_ADDRESS.format(2)),
    "unequal_addresses": ("refuted", "i8 (ptr noundef %p, i32 noundef %n)", "%m = add nsw i32 %n, 1 ; %q = getelementptr i16, ptr %p, i32 %m ; " + load_from("%q"), SPLIT_ADDRESS.format(1)),
    "argument_beside_large_constant": ("refuted", "i8 (ptr %p)", "%w = load i8, ptr @large ; " + load_from("%p"), "ret i8 0", None, LARGE),
    "argument_is_large_constant": ("unknown", "i8 (ptr %p)", "%c = icmp eq ptr %p, @large ; call void @llvm.assume(i1 %c) ; " + load_from("%p"), "ret i8 1", None, LARGE),
    "store_to_large_constant": ("unsupported", "void (i64 %x)", "%q = getelementptr i8, ptr @large, i64 %x ; store i8 0, ptr %q ; ret void", "ret void", None, LARGE),
    "inferred_layout": ("proved", "i64 ()", "ret i64 ptrtoint (ptr getelementptr (ptr, ptr null, i64 1) to i64)", "ret i64 4", None, 'target triple = "i686-linux-gnu"'),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_pair_has_expected_verdict(name):
    expected, *arguments = CASES[name]
    (pair,) = find_pairs(print_pair(*arguments), "test.ll")
    result = verify_function_pair(pair, Options())
    assert result.verdict == expected, result.message
    if expected == "refuted":
        parse_module(result.counterexample.llvm)


def pair_with_globals(before, after, target_body=None):
    body = "%v = load i16, ptr @v, align 2 ; ret i16 %v"
    texts = [
        f"{before}\n{print_function('f', 'i16 ()', body)}",
        f"{after}\n{print_function('f', 'i16 ()', target_body or body)}",
    ]
    (pair,) = pair_modules(texts[0], "before.ll", texts[1], "after.ll")
    return pair


@pytest.mark.parametrize(
    ("expected", "before", "after", "target_body"),
    [
        ("proved", "@v = global i16 1, align 2", "@v = global i16 1, align 8", "%v = load i16, ptr @v, align 8 ; ret i16 %v"),
        ("proved", "@v = constant i16 1", "@new = private constant i16 1", load_from("@new", "i16")),
        ("unsupported", "@v = global i16 1, align 2", "@v = global i16 1, align 1", None),
        ("unsupported", "@v = external global i16, align 2", "@v = external global i16, align 8", None),
        ("unsupported", "@v = constant i16 1", "@v = constant i16 2", None),
        ("unsupported", "@v = global i16 1", "@v = constant i16 1", "ret i16 1"),
    ],
)  # fmt: skip
def test_modules_with_different_globals(expected, before, after, target_body):
    assert verify_function_pair(pair_with_globals(before, after, target_body), Options()).verdict == expected


def test_digest_covers_globals_of_both_modules():
    definitions = ["@v = constant i16 1", "@v = constant i16 2"]
    assert len({pair_with_globals(old, new).digest for old in definitions for new in definitions}) == 4


@pytest.mark.parametrize("suffix", ["bad", "good"])
@pytest.mark.parametrize(
    "name",
    ["equal-pointers-swap-provenance", "merged-gep-keeps-inbounds", "scaled-global-address-assumed-distinct", "speculated-store-keeps-alignment"],
)  # fmt: skip
def test_known_bug_is_refuted_and_its_fix_is_proved(name, suffix):
    path = CORPUS / f"{name}.{suffix}.ll"
    (pair,) = find_pairs(path.read_text(), path.name)
    assert verify_function_pair(pair, Options()).verdict == {"bad": "refuted", "good": "proved"}[suffix]
