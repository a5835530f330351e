# ruff: noqa: E501
"""Pairs with allocation functions, and with local blocks whose pointers are not captured."""

import pytest

from verifier.verification.functions.pairing import find_pairs
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

PRELUDE = """
@g = global ptr null
@internal = internal global i8 0
@first = private unnamed_addr constant i8 7
@second = private unnamed_addr constant i8 7
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare ptr @_Znwm(i64)
declare void @_ZdlPv(ptr)
declare ptr @allocate(i64) allockind("alloc,zeroed") allocsize(0) "alloc-family"="pool"
declare void @release(ptr allocptr) allockind("free") "alloc-family"="pool"
declare void @function()
declare i8 @read(ptr) nounwind willreturn memory(argmem: read)
declare void @use(ptr)
declare void @borrow(ptr captures(none))
"""
MALLOC, FREE = "%m = call ptr @malloc(i64 4)", "call void @free(ptr %m)"
NULL_TEST = "%c = icmp eq ptr %m, null"
LOAD, STORE = "%v = load i8, ptr %m", "store i8 1, ptr %m"
BORROW = "%m = alloca i8 ; call void @borrow(ptr %m)"
ESCAPE = "%m = alloca i8 ; call void @use(ptr %m)"
GLOBAL_TEST = "%q = load ptr, ptr @g ; %c = icmp eq ptr %m, %q ; ret i1 %c"
FREE_ARGUMENT, ARGUMENT_TEST = "call void @free(ptr %p)", "%c = icmp eq ptr %m, %p ; ret i1 %c"
VARIABLE_ALLOCA = "%m = alloca i8, i8 %n ; store ptr %m, ptr %p"
EMPTY_PAIR = (
    "%a = alloca {0} ; %b = alloca {0} ; call void @use(ptr %a) ; call void @use(ptr %{1}) ; ret void"
)

# fmt: off
RIGHT_PAIRS = {
    "elided_malloc": ("i1", f"{MALLOC} ; {NULL_TEST} ; {FREE} ; ret i1 %c", "ret i1 false"),
    "elided_new": ("void", f"%m = call ptr @_Znwm(i64 4) ; {STORE} ; call void @_ZdlPv(ptr %m) ; ret void", "ret void"),
    "elided_allockind": ("i8", f"%m = call ptr @allocate(i64 4) ; {LOAD} ; call void @release(ptr %m) ; ret i8 %v", "ret i8 0"),
    "elided_object_size": ("i64", f"{MALLOC} ; %s = call i64 @llvm.objectsize.i64.p0(ptr %m, i1 false, i1 true, i1 true) ; ret i64 %s", "ret i64 4"),
    "one_of_two_elided": ("ptr", f"{MALLOC} ; %k = call ptr @malloc(i64 8) ; {FREE} ; ret ptr %k", "%k = call ptr @malloc(i64 8) ; ret ptr %k"),
    "store_to_private_block": ("void", f"{MALLOC} ; {STORE} ; call void @function() ; ret void", f"{MALLOC} ; call void @function() ; ret void"),
    "store_before_free": ("void", f"store i8 1, ptr %p ; {FREE_ARGUMENT} ; ret void", f"{FREE_ARGUMENT} ; ret void"),
    "use_after_free": ("i8", f"{FREE_ARGUMENT} ; %v = load i8, ptr %p ; ret i8 %v", f"{FREE_ARGUMENT} ; unreachable"),
    "fresh_block": ("ptr", f"{MALLOC} ; {STORE} ; store i8 2, ptr %p ; {LOAD} ; store i8 %v, ptr %p ; ret ptr %m", f"{MALLOC} ; {STORE} ; store i8 1, ptr %p ; ret ptr %m"),
    "malloc_to_calloc": ("ptr", f"{MALLOC} ; store i32 0, ptr %m ; ret ptr %m", "%m = call ptr @calloc(i64 1, i64 4) ; ret ptr %m"),
    "uncaptured_alloca": ("i1", f"{BORROW} ; {GLOBAL_TEST}", f"{BORROW} ; ret i1 false"),
    "truncated_stride": ("ptr", "%q = getelementptr [4611686018427387904 x i16], ptr %p, i64 2 ; ret ptr %q", "ret ptr %p"),
    "empty_allocas": ("void", EMPTY_PAIR.format("{}", "b"), EMPTY_PAIR.format("{}", "a").replace("%b = alloca {} ; ", "")),
}
WRONG_PAIRS = {
    "read_only_call_after_free": ("i8", f"%v = call i8 @read(ptr %p) ; {FREE_ARGUMENT} ; ret i8 %v", f"{FREE_ARGUMENT} ; %v = call i8 @read(ptr %p) ; ret i8 %v"),
    "frozen_malloc_size": ("i8", "%n = freeze i64 poison ; %m = call ptr @malloc(i64 %n) ; store ptr %m, ptr %p ; ret i8 0", f"{MALLOC} ; store ptr %m, ptr %p ; ret i8 1"),
    "frozen_alloca_size": ("i8", f"%n = freeze i8 poison ; {VARIABLE_ALLOCA} ; ret i8 0", f"%n = add i8 1, 1 ; {VARIABLE_ALLOCA} ; ret i8 1"),
    "retained_malloc_fails": ("i1", f"{MALLOC} ; call void @use(ptr %m) ; {NULL_TEST} ; ret i1 %c", f"{MALLOC} ; call void @use(ptr %m) ; ret i1 false"),
    "added_malloc": ("i1", "ret i1 false", f"{MALLOC} ; {NULL_TEST} ; ret i1 %c"),
    "smaller_size": ("ptr", f"{MALLOC} ; ret ptr %m", "%m = call ptr @malloc(i64 2) ; ret ptr %m"),
    "calloc_to_malloc": ("ptr", "%m = call ptr @calloc(i64 1, i64 4) ; ret ptr %m", f"{MALLOC} ; ret ptr %m"),
    "calloc_overflow": ("i1", f"%m = call ptr @calloc(i64 4294967296, i64 4294967296) ; {NULL_TEST} ; ret i1 %c", "ret i1 false"),
    "store_to_returned_block": ("ptr", f"{MALLOC} ; {STORE} ; ret ptr %m", f"{MALLOC} ; ret ptr %m"),
    "store_to_stored_block": ("void", f"{MALLOC} ; store ptr %m, ptr @g ; {STORE} ; ret void", f"{MALLOC} ; store ptr %m, ptr @g ; ret void"),
    "store_to_passed_block": ("void", f"{MALLOC} ; call void @use(ptr %m) ; {STORE} ; ret void", f"{MALLOC} ; call void @use(ptr %m) ; ret void"),
    "store_before_call_and_free": ("void", f"store i8 1, ptr %p ; call void @function() ; {FREE_ARGUMENT} ; ret void", f"call void @function() ; {FREE_ARGUMENT} ; ret void"),
    "store_to_other_block": ("void", f"store i8 1, ptr @g ; {FREE_ARGUMENT} ; ret void", f"{FREE_ARGUMENT} ; ret void"),
    "load_moved_after_free": ("i8", f"%v = load i8, ptr %p ; {FREE_ARGUMENT} ; ret i8 0", f"{FREE_ARGUMENT} ; %v = load i8, ptr %p ; ret i8 0"),
    "removed_free": ("void", f"{FREE_ARGUMENT} ; ret void", "ret void"),
    "other_family": ("void", f"{MALLOC} ; call void @release(ptr %m) ; ret void", "ret void"),
    "tail_call_on_heap": ("i8", f"{MALLOC} ; tail call void @llvm.memset.p0.i64(ptr %m, i8 0, i64 4, i1 false) ; ret i8 0", "ret i8 1"),
    "reused_address": ("i1", f"store i8 1, ptr %p ; {FREE_ARGUMENT} ; {MALLOC} ; {STORE} ; ret i1 false", f"store i8 1, ptr %p ; {FREE_ARGUMENT} ; {MALLOC} ; {STORE} ; {ARGUMENT_TEST}"),
    "captured_alloca": ("i1", f"{ESCAPE} ; {GLOBAL_TEST}", f"{ESCAPE} ; ret i1 false"),
    "added_comparison": ("i1", f"{BORROW} ; ret i1 false", f"{BORROW} ; {ARGUMENT_TEST}"),
    "nonempty_allocas": ("void", EMPTY_PAIR.format("i8", "b"), EMPTY_PAIR.format("i8", "a").replace("%b = alloca i8 ; ", "")),
}
APPROXIMATED_PAIRS = {
    "merging of the constant": ("ptr", "ret ptr @first", "ret ptr @second"),
    "internal global": ("i8", "store i8 1, ptr @internal ; store i8 2, ptr %p ; %v = load i8, ptr @internal ; ret i8 %v", "store i8 1, ptr @internal ; store i8 2, ptr %p ; ret i8 1"),
    "address of the alloca": ("void", "%a = alloca i16 ; store volatile i8 1, ptr %a ; ret void", "%a = alloca i8 ; store volatile i8 1, ptr %a ; ret void"),
}
# fmt: on


def verify_bodies(return_type, source, target):
    text = PRELUDE + "".join(
        f"define {return_type} @{name}(ptr %p) {{\n{body.replace(' ; ', chr(10))}\n}}\n"
        for name, body in (("src", source), ("tgt", target))
    )
    (pair,) = find_pairs(text, "pair.ll")
    return verify_function_pair(pair, Options(timeout=20))


@pytest.mark.parametrize("name", RIGHT_PAIRS)
def test_right_pair_is_proved(name):
    result = verify_bodies(*RIGHT_PAIRS[name])
    assert result.verdict.value == "proved", result.message


@pytest.mark.parametrize("name", WRONG_PAIRS)
def test_wrong_pair_has_counterexample(name):
    result = verify_bodies(*WRONG_PAIRS[name])
    assert result.verdict.value == "refuted" or "approximation" in result.message, result.message


@pytest.mark.parametrize("construct", APPROXIMATED_PAIRS)
def test_approximated_pair_is_not_refuted(construct):
    result = verify_bodies(*APPROXIMATED_PAIRS[construct])
    assert result.verdict.value == "unknown"
    assert construct in result.message
