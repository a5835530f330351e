# ruff: noqa: E501
import pickle

import pytest

from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options, Verdict


def create_pair(signature, source, target, target_signature=None, prelude=""):
    """`signature` is `i8 (i8 %x)`, and ` ; ` ends a line."""
    text = prelude + "\n"
    for name, header, body in (("src", signature, source), ("tgt", target_signature or signature, target)):
        text += f"define {header.replace(' (', f' @{name}(', 1)} {{\n{body.replace(' ; ', chr(10))}\n}}\n"
    (pair,) = find_pairs(text, "test.ll")
    return pair


def verify_pair(*arguments, **options):
    return verify_function_pair(create_pair(*arguments), Options(**options))


def call_copy(name, size, destination="%p", source="%q"):
    return f"call void @llvm.{name}.p0.p0.i64(ptr {destination}, ptr {source}, i64 {size}, i1 false)"


def call_memset(value, size):
    return f"call void @llvm.memset.p0.i64(ptr %p, i8 {value}, i64 {size}, i1 false)"


LOAD = "%v = load i8, ptr %p ; ret i8 %v"
STORE = "store i8 1, ptr %p ; ret void"
RELOAD = "store i8 1, ptr %p ; store i8 2, ptr %q ; %v = load i8, ptr %p ; ret i8 %v"
FORWARDED = "store i8 1, ptr %p ; store i8 2, ptr %q ; ret i8 1"
GUARDED_LOAD = "br i1 %c, label %a, label %b ; a: ; %v = load i8, ptr %p ; ret i8 %v ; b: ; ret i8 0"
HOISTED_LOAD = "%v = load i8, ptr %p ; %r = select i1 %c, i8 %v, i8 0 ; ret i8 %r"
GUARDED_STORE = "br i1 %c, label %a, label %b ; a: ; store i8 1, ptr %p ; br label %b ; b: ; ret void"
LOW_BYTE = "store i16 258, ptr %p ; %v = load i8, ptr %p ; ret i8 %v"
GEP = "%r = getelementptr {} i8, ptr %p, i64 {} ; ret ptr %r"
FIELD = "%r = getelementptr { i8, i64 }, ptr %p, i64 0, i32 1 ; ret ptr %r"
NULL_TEST = "%c = icmp eq ptr %p, null ; ret i1 %c"
OFFSET_NULL_TEST = "%q = getelementptr i8, ptr %p, i64 %x ; %c = icmp eq ptr %q, null ; ret i1 %c"
MEMBER_STORE = "%p = extractvalue { ptr } %s, 0 ; " + STORE
TWO_POINTERS = "void (ptr %p, ptr %q)"

CASES = {
    "forward_store": (None, "i8 (ptr %p, i8 %x)", "store i8 %x, ptr %p ; " + LOAD, "store i8 %x, ptr %p ; ret i8 %x"),
    "forward_across_alias": ("value", "i8 (ptr %p, ptr %q)", RELOAD, FORWARDED),
    "forward_across_noalias": (None, "i8 (ptr noalias %p, ptr %q)", RELOAD, FORWARDED),
    "add_noalias": ("ub", "i8 (ptr %p, ptr %q)", RELOAD, RELOAD, "i8 (ptr noalias %p, ptr %q)"),
    "dead_store": (None, "void (ptr %p)", "store i8 2, ptr %p ; " + STORE, STORE),
    "missing_store": ("memory", "void (ptr %p)", STORE, "ret void"),
    "swapped_stores": ("memory", TWO_POINTERS, "store i8 2, ptr %q ; " + STORE, "store i8 1, ptr %p ; store i8 2, ptr %q ; ret void"),
    "new_store_of_same_value": ("memory", "i8 (ptr %p)", LOAD, "%v = load i8, ptr %p ; store i8 %v, ptr %p ; ret i8 %v"),
    "store_of_poison": ("memory", "void (ptr %p)", "store i8 0, ptr %p ; ret void", "store i8 poison, ptr %p ; ret void"),
    "unconditional_store": ("memory", "void (ptr dereferenceable(1) %p, i1 %c)", GUARDED_STORE, STORE),
    "speculated_load": ("ub", "i8 (ptr %p, i1 %c)", GUARDED_LOAD, HOISTED_LOAD),
    "speculated_dereferenceable_load": (None, "i8 (ptr dereferenceable(1) %p, i1 %c)", GUARDED_LOAD, HOISTED_LOAD),
    "wider_load": ("ub", "i8 (ptr %p)", LOAD, "%w = load <2 x i8>, ptr %p, align 1 ; %v = extractelement <2 x i8> %w, i32 0 ; ret i8 %v"),
    "larger_alignment": ("ub", "i8 (ptr %p)", LOAD, "%v = load i8, ptr %p, align 2 ; ret i8 %v"),
    "little_endian": (None, "i8 (ptr %p)", LOW_BYTE, "store i16 258, ptr %p ; ret i8 2"),
    "big_endian": (None, "i8 (ptr %p)", LOW_BYTE, "store i16 258, ptr %p ; ret i8 1", None, 'target datalayout = "E"'),
    "drop_inbounds": (None, "ptr (ptr %p)", GEP.format("inbounds", 1), GEP.format("", 1)),
    "add_inbounds": ("poison", "ptr (ptr %p)", GEP.format("nusw", 1), GEP.format("inbounds", 1)),
    "add_nusw": ("poison", "ptr (ptr %p)", GEP.format("", 1), GEP.format("nusw", 1)),
    "add_nuw": ("poison", "ptr (ptr %p)", GEP.format("inbounds", -1), GEP.format("inbounds nuw", -1)),
    "inbounds_zero_index": (None, "ptr (ptr %p)", "ret ptr %p", GEP.format("inbounds", 0)),
    "default_layout": (None, "ptr (ptr %p)", FIELD, GEP.format("", 4)),
    "layout_of_triple": (None, "ptr (ptr %p)", FIELD, GEP.format("", 8), None, 'target triple = "x86_64-linux-gnu"'),
    "equal_address_other_block": ("value", "ptr (ptr %p, ptr %q)", "%c = icmp eq ptr %p, %q ; %r = select i1 %c, ptr %p, ptr %q ; ret ptr %r", "ret ptr %q"),
    "accessed_pointer_is_nonnull": (None, "i1 (ptr %p)", "store i8 0, ptr %p ; %c = icmp eq ptr %p, null ; ret i1 %c", "store i8 0, ptr %p ; ret i1 false"),
    "forward_pointer": (None, "ptr (ptr %p, ptr %q)", "store ptr %q, ptr %p ; %r = load ptr, ptr %p ; ret ptr %r", "store ptr %q, ptr %p ; ret ptr %q"),
    "memcpy_as_integer_spreads_poison": ("memory", TWO_POINTERS, call_copy("memcpy", 2) + " ; ret void", "%v = load i16, ptr %q, align 1 ; store i16 %v, ptr %p, align 1 ; ret void"),
    "memcpy_to_memmove": (None, TWO_POINTERS, call_copy("memcpy", 4) + " ; ret void", call_copy("memmove", 4) + " ; ret void"),
    "memmove_to_memcpy": ("ub", TWO_POINTERS, call_copy("memmove", 4) + " ; ret void", call_copy("memcpy", 4) + " ; ret void"),
    "memset_to_store": (None, "void (ptr %p)", call_memset(1, 2) + " ; ret void", "store i16 257, ptr %p, align 1 ; ret void"),
    "empty_memset": (None, "void (ptr %p)", "ret void", call_memset(1, 0) + " ; ret void"),
    "dead_variable_memset": (None, "void (ptr noundef %p, i64 %n)", f"{call_memset(2, '%n')} ; {call_memset(1, '%n')} ; ret void", call_memset(1, "%n") + " ; ret void"),
    "wrong_variable_memset": ("memory", "void (ptr %p, i64 %n)", call_memset(1, "%n") + " ; ret void", call_memset(2, "%n") + " ; ret void"),
    "uninitialized_memory": ("value", "i8 (ptr %p)", "%v = load i8, ptr %p ; %r = shl i8 %v, 1 ; ret i8 %r", "%v = load i8, ptr %p ; %r = add i8 %v, %v ; ret i8 %r"),
    "stored_undef_varies": ("value", "i8 (ptr %p)", "store i8 undef, ptr %p ; ret i8 0", "store i8 undef, ptr %p ; %a = load i8, ptr %p ; %b = load i8, ptr %p ; %r = sub i8 %a, %b ; ret i8 %r"),
    "frozen_value_is_shared": ("memory", "void (ptr %p)", "%f = freeze i8 poison ; store i8 %f, ptr %p ; %q = getelementptr i8, ptr %p, i64 2 ; store i8 %f, ptr %q ; ret void", "store i8 1, ptr %p ; %q = getelementptr i8, ptr %p, i64 2 ; store i8 2, ptr %q ; ret void"),
    "padding_of_i1": ("memory", "void (ptr %p)", STORE, "store i1 true, ptr %p ; ret void"),
    "add_readonly": ("ub", "void (ptr %p)", STORE, STORE, "void (ptr readonly %p)"),
    "add_memory_read": ("ub", "void (ptr %p)", STORE, STORE, "void (ptr %p) memory(argmem: read)"),
    "infer_attributes": (None, "void (ptr %p)", STORE, STORE, "void (ptr writeonly captures(none) %p) memory(argmem: write)"),
    "add_align": ("ub", "i8 (ptr %p)", LOAD, LOAD, "i8 (ptr align 2 %p)"),
    "add_address_is_null": (None, "i1 (ptr %p)", NULL_TEST, NULL_TEST, "i1 (ptr captures(address_is_null) %p)"),
    "struct_member_is_not_argmem": ("memory", "void ({ ptr } %s) memory(write, argmem: none)", MEMBER_STORE, "ret void"),
    "uninitialized_i1": ("value", "i1 (ptr %p)", "%v = load i1, ptr %p ; %r = and i1 %v, 0 ; ret i1 %r", "%v = load i1, ptr %p ; %r = xor i1 %v, %v ; ret i1 %r"),
    "add_nonnull_metadata": ("poison", "ptr (ptr %p)", "%r = load ptr, ptr %p ; ret ptr %r", "%r = load ptr, ptr %p, !nonnull !{} ; ret ptr %r"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_memory_semantics(name):
    expected_kind, *arguments = CASES[name]
    result = verify_pair(*arguments)
    assert result.verdict is (Verdict.REFUTED if expected_kind else Verdict.PROVED), result
    assert expected_kind is None or result.counterexample.kind == expected_kind


def test_counterexample_shows_block_offset_and_byte():
    store = "%q = getelementptr i8, ptr %p, i64 1 ; store i8 {}, ptr %q ; ret void"
    counterexample = verify_pair("void (ptr %p)", store.format(1), store.format(2)).counterexample
    assert "byte at block 1 + " in counterexample.summary
    assert counterexample.summary.endswith("is 0x01 in the source, but 0x02 in the target")
    assert counterexample.rows[0].value.startswith("ptr block 1 ")


@pytest.mark.parametrize(
    ("construct", "arguments"),
    [
        ("type punning", ("void (ptr noalias %p, ptr %q)", "store ptr %q, ptr %p ; ret void", "store ptr %q, ptr %p ; %i = load i64, ptr %p ; store i64 %i, ptr %p ; ret void")),
        ("type punning", ("i8 (ptr %p, i64 %x)", "store i64 %x, ptr %p ; %q = load ptr, ptr %p ; %v = load i8, ptr %q ; ret i8 1", "store i64 %x, ptr %p ; ret i8 2")),
        ("'captures'", ("ptr (ptr %p)", "ret ptr %p", "ret ptr %p", "ptr (ptr captures(none) %p)")),
        ("'captures'", ("i1 (ptr %p, i64 %x)", OFFSET_NULL_TEST, OFFSET_NULL_TEST, "i1 (ptr captures(address_is_null) %p, i64 %x)")),
        ("'memory'", ("void ({ ptr } %s)", MEMBER_STORE, MEMBER_STORE, "void ({ ptr } %s) memory(argmem: write)")),
        ("null pointer", ("ptr (ptr %q)", "%p = load ptr, ptr %q, !noundef !{} ; ret ptr %p", "%p = load ptr, ptr %q ; %c = icmp eq ptr %p, null ; %r = select i1 %c, ptr null, ptr %p ; ret ptr %r")),
        ("'memory'", ("i8 (ptr %p)", LOAD, LOAD, "i8 (ptr %p) memory(none)")),
    ],
)  # fmt: skip
def test_counterexample_from_an_approximation_is_unknown(construct, arguments):
    result = verify_pair(*arguments)
    assert result.verdict is Verdict.UNKNOWN
    assert construct in result.message


@pytest.mark.parametrize(
    ("construct", "signature", "body", "prelude"),
    [
        ("'!custom'", "i8 (ptr %p)", "%v = load i8, ptr %p, !custom !{} ; ret i8 %v", ""),
        ("'inalloca'", "i8 (ptr inalloca(i8) %p)", LOAD, ""),
        ("'novel-linux-gnu'", "i8 (ptr %p)", LOAD, 'target triple = "novel-linux-gnu"'),
        ("'novel'", "i16 (<2 x i8> %v)", "%r = bitcast <2 x i8> %v to i16 ; ret i16 %r", 'target triple = "novel"'),
    ],
)  # fmt: skip
def test_unmodelled_memory_construct_is_named(construct, signature, body, prelude):
    result = verify_pair(signature, body, body, None, prelude)
    assert result.verdict is Verdict.UNSUPPORTED
    assert construct in result.message


def test_provenance_counterexample_shows_different_results():
    _, *arguments = CASES["equal_address_other_block"]
    source_result, target_result = (
        row.value for row in verify_pair(*arguments).counterexample.rows if row.name == "result"
    )
    assert source_result != target_result


@pytest.mark.parametrize(
    "arguments",
    [
        ("void (ptr dereferenceable(4) %p) null_pointer_is_valid", "ret void", "ret void", "void (ptr dereferenceable(4) %p)"),
        ("ptr (ptr returned %p)", "ret ptr poison", "ret ptr null"),
    ],
)  # fmt: skip
def test_attribute_of_unused_pointer_is_not_ignored(arguments):
    assert verify_pair(*arguments).verdict is Verdict.UNSUPPORTED


@pytest.mark.parametrize(
    ("type", "expected_relation"), [("ptr", "refines"), ("<vscale x 1 x i8>", "unknown")]
)
def test_dropping_noundef_from_unused_parameter_is_not_equivalence(type, expected_relation):
    result = verify_pair(
        f"i8 ({type} noundef %p)", "ret i8 0", "ret i8 0", f"i8 ({type} %p)", equivalence=True
    )
    assert (result.verdict, result.relation) == (Verdict.PROVED, expected_relation)


@pytest.mark.parametrize(
    ("last_value", "expected_verdict"),
    [("load i8, ptr @c", Verdict.UNSUPPORTED), ("load i8, ptr %p", Verdict.PROVED)],
)
def test_identical_functions_are_checked_beyond_the_undef_limit(last_value, expected_verdict):
    function = (
        f"define i8 @f(ptr %p, i64 %n) {{\n{call_memset('undef', '%n')}\n%v = {last_value}\nret i8 %v\n}}"
    )
    (pair,) = pair_modules(
        f"@c = constant i8 1\n{function}", "a.ll", f"@c = constant i8 2\n{function}", "b.ll"
    )
    assert verify_function_pair(pair, Options()).verdict is expected_verdict


def test_pair_is_pickled_without_ir_objects():
    pair = create_pair("i8 (ptr %p)", LOAD, LOAD)
    digest, data = pair.digest, pickle.dumps(pair)
    assert b"verifier.ir" not in data
    assert pickle.loads(data).digest == digest


def test_scope_declaration_has_no_width():
    prelude = "!0 = !{!1}\n!1 = distinct !{!1, !2}\n!2 = distinct !{!2}"
    source = "call void @llvm.experimental.noalias.scope.decl(metadata !0) ; ret i8 %x"
    assert verify_pair("i8 (i8 %x)", source, "ret i8 %x", None, prelude).verdict is Verdict.PROVED
