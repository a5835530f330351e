# ruff: noqa: E501
import re
from pathlib import Path

import pytest

from verifier.ir.parser.module import parse_module
from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

CORPUS = Path(__file__).parents[1] / "corpus" / "bugs-beyond-integers"
DECLARATIONS = """
@twice = constant [4 x i8] c"aba\\00"
@text = constant [4 x i8] c"abc\\00"
declare void @use(i8)
declare void @other(i8)
declare void @escape(ptr)
declare void @inspect(ptr captures(none))
declare i8 @get()
declare ptr @get_pointer()
declare i8 @identity(i8 returned)
declare void @finish(i8) nounwind willreturn
declare void @fail() noreturn
declare void @synchronize() convergent
declare i8 @pure(i8) memory(none) nounwind willreturn
declare i8 @total(i8) memory(none) nounwind willreturn speculatable
declare i8 @partial(i8) memory(none) nounwind
declare i8 @peek() memory(read) nounwind willreturn
declare i8 @read_argument(ptr) memory(argmem: read) nounwind willreturn
declare void @record() memory(inaccessiblemem: readwrite) nounwind
declare void @keep() nofree nosync
declare i32 @puts(ptr)
declare i32 @putchar(i32)
declare i64 @strlen(ptr)
declare ptr @strchr(ptr, i32)
declare ptr @memrchr(ptr, i32, i64)
declare i32 @strcmp(ptr, ptr)
declare i32 @memcmp(ptr, ptr, i64)
declare ptr @strcpy(ptr, ptr)
declare ptr @strncpy(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare void @free(ptr)
declare ptr @calloc(i64, i64)
declare i32 @ffs(i32)
"""
PARAMETERS = "i8 %x, i8 noundef %n, i1 noundef %c, ptr noundef %p, ptr noundef %q"
USE_X, USE_N, GET = "call void @use(i8 %x)", "call void @use(i8 %n)", "%r = call i8 @get()"
BRANCH = "br i1 %c, label %a, label %b ; a: ; {} ; br label %e ; b: ; {} ; br label %e ; e:"
LENGTH = "%l = call i64 @strlen(ptr {}) ; %r = trunc i64 %l to i8 ; ret i8 %r"
IS_EMPTY = "%l = call i64 @strlen(ptr %p) ; %e = icmp eq i64 %l, {} ; %r = zext i1 %e to i8 ; ret i8 %r"
IS_FIRST_BYTE_ZERO = "%l = load i8, ptr %p ; %e = icmp eq i8 %l, 0 ; %r = zext i1 %e to i8 ; ret i8 %r"
ORDER = "%l = call i32 {} ; %e = icmp slt i32 %l, 0 ; %r = zext i1 %e to i8 ; ret i8 %r"
PASS_OFFSET = "%r = getelementptr i8, ptr @twice, i64 {} ; call void @escape(ptr %r)"
LOW_BITS = "%i = ptrtoint ptr {} to i8 ; %r = and i8 %i, {} ; ret i8 %r"
ASSUME = 'call void @llvm.assume(i1 true) ["{}"(ptr %p{})]'
MASKED_LOAD = "%v = call <2 x i8> @llvm.masked.load.v2i8.p0(ptr align 1 %p, <2 x i1> <i1 false, i1 true>, <2 x i8> splat (i8 7)) ; %r = extractelement <2 x i8> %v, i8 {} ; ret i8 %r"
MASKED_STORE = "call void @llvm.masked.store.v2i8.p0(<2 x i8> splat (i8 7), ptr align 1 %p, <2 x i1> <i1 true, i1 false>)"
SLOT = "%s = alloca i8 ; store i8 1, ptr %s"


def build_function(name, body, attributes=""):
    """`body` has `;` between its lines. Without a `ret` or an `unreachable` at its end, it returns 0."""
    lines = [line for line in body.split(" ; ") if line]
    lines += [] if lines and lines[-1].startswith(("ret", "unreachable")) else ["ret i8 0"]
    return f"define i8 @{name}({PARAMETERS}) {attributes} {{\n" + "\n".join(lines) + "\n}\n"


def build_module(source, target, source_attributes="", target_attributes=""):
    functions = build_function("src", source, source_attributes) + build_function(
        "tgt", target, target_attributes
    )
    return DECLARATIONS + functions


def verify_bodies(*arguments):
    (pair,) = find_pairs(build_module(*arguments), "pair.ll")
    return verify_function_pair(pair, Options())


CASES = {
    "argument is refined": ("proved", "%a = add nsw i8 %x, %x ; call void @use(i8 %a)", "%a = shl i8 %x, 1 ; call void @use(i8 %a)"),
    "argument differs": ("refuted", USE_X, USE_N),
    "argument gains poison": ("refuted", "%a = add i8 %n, 1 ; call void @use(i8 %a)", "%a = add nuw i8 %n, 1 ; call void @use(i8 %a)"),
    "argument gains undef values": ("refuted", "%a = shl i8 %x, 1 ; call void @use(i8 %a)", "%a = add i8 %x, %x ; call void @use(i8 %a)"),
    "argument loses provenance": ("refuted", "%e = icmp eq ptr %p, %q ; %s = select i1 %e, ptr %p, ptr %q ; call void @escape(ptr %s)", "call void @escape(ptr %q)"),
    "argument gains noundef": ("refuted", USE_X, "call void @use(i8 noundef %x)"),
    "defined argument gains noundef": ("proved", USE_N, "call void @use(i8 noundef %n)"),
    "argument gains zeroext": ("refuted", USE_N, "call void @use(i8 zeroext %n)"),
    "callee differs": ("refuted", USE_N, "call void @other(i8 %n)"),
    "call is removed": ("refuted", USE_N, ""),
    "call is added": ("refuted", USE_N, f"{USE_N} ; {USE_N}"),
    "calls are swapped": ("refuted", f"{USE_N} ; call void @other(i8 %n)", f"call void @other(i8 %n) ; {USE_N}"),
    "calls of two branches merge": ("proved", BRANCH.format(USE_X, USE_N) + f" ; {GET} ; ret i8 %r", f"%s = select i1 %c, i8 %x, i8 %n ; call void @use(i8 %s) ; {GET} ; ret i8 %r"),
    "conditional call is speculated": ("refuted", BRANCH.format(USE_N, ""), USE_N),
    "results are swapped": ("refuted", f"{GET} ; %s = call i8 @get() ; ret i8 %r", f"{GET} ; %s = call i8 @get() ; ret i8 %s"),
    "result may be undef": ("refuted", f"{GET} ; %a = shl i8 %r, 1 ; ret i8 %a", f"{GET} ; %a = add i8 %r, %r ; ret i8 %a"),
    "result gains a range": ("refuted", f"{GET} ; ret i8 %r", "%r = call range(i8 0, 9) i8 @get() ; ret i8 %r"),
    "range of a result is used": ("proved", "%r = call range(i8 0, 9) i8 @get() ; %a = lshr i8 %r, 4 ; ret i8 %a", GET),
    "returned argument is forwarded": ("proved", "%r = call i8 @identity(i8 %x) ; ret i8 %r", "%r = call i8 @identity(i8 %x) ; ret i8 %x"),
    "later ub does not excuse a call": ("refuted", f"{USE_N} ; unreachable", "unreachable"),
    "later ub excuses a call that returns": ("proved", "call void @finish(i8 %n) ; unreachable", "unreachable"),
    "later ub does not excuse an undef argument": ("refuted", "%a = shl i8 %x, 1 ; call void @use(i8 %a) ; %d = udiv i8 1, %x ; %s = getelementptr i8, ptr %p, i8 %x ; switch i8 %x, label %e [] ; e:", "%a = add i8 %x, %x ; call void @use(i8 %a)"),
    "division is hoisted above a call": ("refuted", f"{USE_X} ; %d = udiv i8 1, %n ; ret i8 %d", f"%d = udiv i8 1, %n ; {USE_X} ; ret i8 %d"),
    "division sinks below a call": ("proved", f"%d = udiv i8 1, %n ; {USE_X} ; ret i8 %d", f"{USE_X} ; %d = udiv i8 1, %n ; ret i8 %d"),
    "one freeze decides an argument and ub": ("refuted", "%f = freeze i8 poison ; call void @use(i8 %f) ; %d = udiv i8 1, %f", "call void @use(i8 1) ; unreachable"),
    "code after noreturn is removed": ("proved", f"call void @fail() ; {USE_N}", "call void @fail() ; unreachable"),
    "call gains noreturn": ("refuted", USE_N, f"{USE_N} noreturn"),
    "call gains nounwind": ("refuted", USE_N, f"{USE_N} nounwind"),
    "call gains memory": ("refuted", USE_N, f"{USE_N} memory(inaccessiblemem: readwrite)"),
    "caller gains noreturn": ("refuted", USE_N, USE_N, "", "noreturn"),
    "caller gains willreturn": ("refuted", USE_N, USE_N, "", "willreturn"),
    "caller gains the attributes of its callee": ("proved", "call void @finish(i8 %n)", "call void @finish(i8 %n)", "", "willreturn nounwind"),
    "caller gains memory": ("unknown", USE_N, USE_N, "", "memory(argmem: readwrite)"),
    "store sinks below a call": ("refuted", f"store i8 1, ptr %p ; {USE_N} ; store i8 2, ptr %p", f"{USE_N} ; store i8 2, ptr %p"),
    "store is dead across a call that cannot see it": ("proved", "store i8 1, ptr %p ; call void @record() ; store i8 2, ptr %p", "call void @record() ; store i8 2, ptr %p"),
    "store is forwarded across a call": ("refuted", f"store i8 1, ptr %p ; {USE_N} ; %v = load i8, ptr %p ; ret i8 %v", f"store i8 1, ptr %p ; {USE_N} ; ret i8 1"),
    "load follows a call that may free": ("refuted", f"store i8 1, ptr %p ; {USE_N}", f"store i8 1, ptr %p ; {USE_N} ; %v = load i8, ptr %p"),
    "load follows a call that cannot free": ("proved", "store i8 1, ptr %p ; call void @keep()", "store i8 1, ptr %p ; call void @keep() ; %v = load i8, ptr %p"),
    "alloca escapes after the call": ("proved", f"{SLOT} ; {USE_N} ; %v = load i8, ptr %s ; call void @escape(ptr %s) ; ret i8 %v", f"{SLOT} ; {USE_N} ; call void @escape(ptr %s) ; ret i8 1"),
    "alloca escapes before the call": ("refuted", f"%s = alloca i8 ; call void @escape(ptr %s) ; store i8 1, ptr %s ; {USE_N} ; %v = load i8, ptr %s ; ret i8 %v", f"%s = alloca i8 ; call void @escape(ptr %s) ; store i8 1, ptr %s ; {USE_N} ; ret i8 1"),
    "alloca is not captured": ("proved", f"%s = alloca i8 ; call void @inspect(ptr %s) ; store i8 1, ptr %s ; {USE_N} ; %v = load i8, ptr %s ; ret i8 %v", f"%s = alloca i8 ; call void @inspect(ptr %s) ; {USE_N} ; ret i8 1"),
    "store to an escaping alloca is removed": ("refuted", f"{SLOT} ; call void @escape(ptr %s)", "%s = alloca i8 ; call void @escape(ptr %s)"),
    "result may point to an escaped alloca": ("refuted", "%s = alloca i8 ; call void @escape(ptr %s) ; %r = call ptr @get_pointer() ; store i8 1, ptr %s ; store i8 2, ptr %r ; %v = load i8, ptr %s ; ret i8 %v", "%s = alloca i8 ; call void @escape(ptr %s) ; %r = call ptr @get_pointer() ; store i8 2, ptr %r ; ret i8 1"),
    "call gains tail": ("proved", USE_N, f"tail {USE_N}"),
    "call that is passed an alloca gains tail": ("unknown", f"{SLOT} ; call void @escape(ptr %s)", f"{SLOT} ; tail call void @escape(ptr %s)"),
    "pure calls merge": ("proved", "%a = call i8 @pure(i8 %n) ; %b = call i8 @pure(i8 %n) ; %r = sub i8 %a, %b ; ret i8 %r", ""),
    "pure call gets a refined argument": ("proved", "%a = add nsw i8 %n, 1 ; %r = call i8 @pure(i8 %a) ; ret i8 %r", "%a = add i8 %n, 1 ; %r = call i8 @pure(i8 %a) ; ret i8 %r"),
    "pure call is speculated": ("refuted", BRANCH.format("%r = call i8 @pure(i8 %n)", ""), "%r = call i8 @pure(i8 %n)"),
    "pure call is hoisted above a call": ("refuted", f"{USE_N} ; %r = call i8 @pure(i8 %n)", f"%r = call i8 @pure(i8 %n) ; {USE_N}"),
    "speculatable call is added": ("proved", "", "%r = call i8 @total(i8 %n)"),
    "speculatable call gets another argument": ("refuted", "%r = call i8 @total(i8 %n) ; ret i8 %r", "%r = call i8 @total(i8 1) ; ret i8 %r"),
    "repeated call that may not return is removed": ("proved", "%a = call i8 @partial(i8 %n) ; %b = call i8 @partial(i8 %n) ; ret i8 %b", "%a = call i8 @partial(i8 %n) ; ret i8 %a"),
    "reading calls merge": ("proved", "%a = call i8 @peek() ; %b = call i8 @peek() ; ret i8 %b", "%a = call i8 @peek() ; ret i8 %a"),
    "reading call moves above a store": ("refuted", "store i8 1, ptr %p ; %a = call i8 @peek() ; ret i8 %a", "%a = call i8 @peek() ; store i8 1, ptr %p ; ret i8 %a"),
    "reading calls merge across a call": ("refuted", f"%a = call i8 @peek() ; {USE_N} ; %b = call i8 @peek() ; ret i8 %b", f"%a = call i8 @peek() ; {USE_N} ; ret i8 %a"),
    "argmem call does not read an alloca": ("proved", f"{SLOT} ; %a = call i8 @read_argument(ptr %p) ; call void @escape(ptr %s) ; ret i8 %a", f"%a = call i8 @read_argument(ptr %p) ; {SLOT} ; call void @escape(ptr %s) ; ret i8 %a"),
    "argmem call reads its argument": ("refuted", "store i8 1, ptr %p ; %a = call i8 @read_argument(ptr %p) ; ret i8 %a", "%a = call i8 @read_argument(ptr %p) ; store i8 1, ptr %p ; ret i8 %a"),
    "convergent call is duplicated into branches": ("unknown", "call void @synchronize()", BRANCH.format("call void @synchronize()", "call void @synchronize()")),
    "indirect call is kept": ("proved", "%a = add i8 %n, %n ; call void %p(i8 %a)", "%a = shl i8 %n, 1 ; call void %p(i8 %a)"),
    "indirect callee differs": ("refuted", "call void %p()", "call void %q()"),
    "call through null is removed": ("proved", "call void null()", "unreachable"),
    "library call is folded": ("unknown", "%r = call i32 @puts(ptr @text)", "%r = call i32 @putchar(i32 10)"),
    "nobuiltin library call is folded": ("refuted", "%r = call i32 @puts(ptr @text) nobuiltin", ""),
    "strlen of a constant": ("proved", LENGTH.format("@text"), "ret i8 3"),
    "strlen counts the terminator": ("refuted", LENGTH.format("@text"), "ret i8 4"),
    "nobuiltin strlen": ("refuted", LENGTH.format("@text").replace(") ;", ") nobuiltin ;"), "ret i8 3"),
    "strlen is zero": ("proved", IS_EMPTY.format(0), IS_FIRST_BYTE_ZERO),
    "strlen is one": ("refuted", IS_EMPTY.format(1), IS_FIRST_BYTE_ZERO),
    "strlen accesses its first byte": ("proved", LENGTH.format("%p"), LENGTH.format("nonnull dereferenceable(1) %p")),
    "strlen need not access its second byte": ("refuted", LENGTH.format("%p"), LENGTH.format("dereferenceable(2) %p")),
    "strlen moves above a store": ("unknown", "%s = getelementptr i8, ptr %p, i64 1 ; store i8 0, ptr %s ; " + LENGTH.format("%p"), "%s = getelementptr i8, ptr %p, i64 1 ; " + LENGTH.format("%p").replace(" ; ret", " ; store i8 0, ptr %s ; ret")),
    "strchr finds the first match": ("proved", "%r = call ptr @strchr(ptr @twice, i32 353) ; call void @escape(ptr %r)", PASS_OFFSET.format(0)),
    "strchr finds the terminator": ("refuted", "%r = call ptr @strchr(ptr @twice, i32 0) ; call void @escape(ptr %r)", "call void @escape(ptr null)"),
    "memrchr finds the last match": ("proved", "%r = call ptr @memrchr(ptr @twice, i32 97, i64 4) ; call void @escape(ptr %r)", PASS_OFFSET.format(2)),
    "memrchr finds the first match": ("refuted", "%r = call ptr @memrchr(ptr @twice, i32 97, i64 4) ; call void @escape(ptr %r)", PASS_OFFSET.format(0)),
    "strcmp of constants": ("proved", ORDER.format("@strcmp(ptr @twice, ptr @text)"), "ret i8 1"),
    "strcmp has its arguments swapped": ("refuted", ORDER.format("@strcmp(ptr @twice, ptr @text)"), ORDER.format("@strcmp(ptr @text, ptr @twice)")),
    "memcmp of one byte": ("proved", "%l = call i32 @memcmp(ptr %p, ptr %q, i64 1) ; %r = trunc i32 %l to i8 ; ret i8 %r", "%a = load i8, ptr %p ; %b = load i8, ptr %q ; %r = sub i8 %a, %b ; ret i8 %r"),
    "memcmp gets a smaller size": ("refuted", ORDER.format("@memcmp(ptr @twice, ptr @text, i64 3)"), ORDER.format("@memcmp(ptr @twice, ptr @text, i64 2)")),
    "strcpy of a constant": ("proved", "%r = call ptr @strcpy(ptr %p, ptr @text)", "store i32 6513249, ptr %p, align 1"),
    "strcpy loses the terminator": ("refuted", "%r = call ptr @strcpy(ptr %p, ptr @text)", "store i24 6513249, ptr %p, align 1"),
    "strncpy pads with zeros": ("proved", "%r = call ptr @strncpy(ptr %p, ptr @text, i64 8)", "store i64 6513249, ptr %p, align 1"),
    "memset becomes a store": ("proved", "%r = call ptr @memset(ptr %p, i32 257, i64 2)", "store i16 257, ptr %p, align 1"),
    "free of null is removed": ("proved", "call void @free(ptr null)", ""),
    "calloc gains its size": ("proved", "%r = call ptr @calloc(i64 2, i64 3)", "%r = call dereferenceable_or_null(6) ptr @calloc(i64 2, i64 3)"),
    "calloc gains a larger size": ("unknown", "%r = call ptr @calloc(i64 2, i64 3)", "%r = call dereferenceable_or_null(7) ptr @calloc(i64 2, i64 3)"),
    "caller gains nocallback": ("unknown", USE_N, USE_N, "", "nocallback"),
    "free is added": ("unknown", "", "call void @free(ptr %p)"),
    "ffs of a constant": ("proved", "%l = call i32 @ffs(i32 12) ; %r = trunc i32 %l to i8 ; ret i8 %r", "ret i8 3"),
    "assumed alignment is used": ("proved", ASSUME.format("align", ", i64 8, i64 1") + " ; " + LOW_BITS.format("%p", 7), "ret i8 1"),
    "assumed alignment grows": ("refuted", ASSUME.format("align", ", i64 8"), ASSUME.format("align", ", i64 16")),
    "assumed dereferenceability allows a load": ("proved", ASSUME.format("dereferenceable", ", i64 2"), "%v = load i16, ptr %p, align 1"),
    "nonnull is assumed": ("refuted", "", ASSUME.format("nonnull", "")),
    "ptrmask clears bits": ("proved", "%m = call ptr @llvm.ptrmask.p0.i64(ptr %p, i64 -4) ; " + LOW_BITS.format("%m", 3), "ret i8 0"),
    "ptrmask keeps bits": ("refuted", "%m = call ptr @llvm.ptrmask.p0.i64(ptr %p, i64 -4) ; " + LOW_BITS.format("%m", 7), "ret i8 0"),
    "disabled lane of a masked load": ("proved", MASKED_LOAD.format(0), "ret i8 7"),
    "enabled lane of a masked load": ("refuted", MASKED_LOAD.format(1), "%r = load i8, ptr %p ; ret i8 %r"),
    "masked load of one lane": ("proved", MASKED_LOAD.format(1), "%a = getelementptr i8, ptr %p, i64 1 ; %r = load i8, ptr %a ; ret i8 %r"),
    "masked store of one lane": ("proved", MASKED_STORE, "store i8 7, ptr %p"),
    "masked store gains a lane": ("refuted", MASKED_STORE, "store <2 x i8> splat (i8 7), ptr %p, align 1"),
    "subvector is extracted": ("proved", "%v = call <1 x i8> @llvm.vector.extract.v1i8.v2i8(<2 x i8> <i8 1, i8 2>, i64 1) ; %r = bitcast <1 x i8> %v to i8 ; ret i8 %r", "ret i8 2"),
    "volatile store gets a refined value": ("proved", "%a = add i8 %n, %n ; store volatile i8 %a, ptr %p", "%a = shl i8 %n, 1 ; store volatile i8 %a, ptr %p"),
    "volatile load is removed": ("refuted", "%a = load volatile i8, ptr %p", ""),
    "volatile load reads an alloca": ("unknown", f"{SLOT} ; %a = load volatile i8, ptr %s ; ret i8 %a", "%s = alloca i8 ; %a = load volatile i8, ptr %s ; ret i8 %a"),
    "atomic load is kept": ("proved", "%a = load atomic i8, ptr %p acquire, align 1 ; %r = add i8 %a, 0 ; ret i8 %r", "%a = load atomic i8, ptr %p acquire, align 1 ; ret i8 %a"),
    "atomicrmw gets an equal operand": ("proved", "%a = add i8 %n, %n ; %r = atomicrmw add ptr %p, i8 %a seq_cst ; ret i8 %r", "%a = shl i8 %n, 1 ; %r = atomicrmw add ptr %p, i8 %a seq_cst ; ret i8 %r"),
    "atomicrmw gets another operation": ("unknown", "%r = atomicrmw add ptr %p, i8 %n seq_cst", "%r = atomicrmw sub ptr %p, i8 %n seq_cst"),
    "cmpxchg gets a weaker ordering": ("unknown", "%r = cmpxchg ptr %p, i8 0, i8 %n seq_cst seq_cst", "%r = cmpxchg ptr %p, i8 0, i8 %n seq_cst monotonic"),
    "load moves above a fence": ("unknown", "fence acquire ; %r = load i8, ptr %p ; ret i8 %r", "%r = load i8, ptr %p ; fence acquire ; ret i8 %r"),
    "store sinks below a release": ("unknown", "store i8 1, ptr %q ; store atomic i8 1, ptr %p release, align 1", "store atomic i8 1, ptr %p release, align 1 ; store i8 1, ptr %q"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_pair_gets_expected_verdict(name):
    expected, *arguments = CASES[name]
    result = verify_bodies(*arguments)
    assert result.verdict == expected, result.message
    if expected == "refuted":
        assert parse_module(result.counterexample.llvm).find_function("tgt")


@pytest.mark.parametrize(
    "path",
    sorted(path for pattern in ("*-call-*", "store-killed-*") for path in CORPUS.glob(pattern)),
    ids=lambda path: path.stem,
)
def test_corpus_verdict_matches_expectation(path):
    (pair,) = find_pairs(path.read_text(), str(path))
    assert verify_function_pair(pair, Options()).verdict == re.search(r"expect: (\w+)", path.read_text())[1]


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ("callee differs", r"the source calls @use\(i8 \d+\), but the target calls @other\(i8 \d+\)"),
        ("call is removed", r"the source calls @use\(i8 \d+\), and the target does not"),
        ("call is added", r"the target calls @use\(i8 \d+\), and the source makes no such call"),
        ("call gains nounwind", r"the target adds 'nounwind' to the call to @use"),
        ("store sinks below a call", r"at the call to @use\(i8 \d+\), the byte at block 1 \+ \d+ is 0x01 in the source"),
    ],
)  # fmt: skip
def test_counterexample_names_the_call(name, summary):
    assert re.match(summary, verify_bodies(*CASES[name][1:]).counterexample.summary)


@pytest.mark.parametrize(
    ("name", "repair"),
    [
        ("argument gains noundef", "dropping 'noundef' from argument 1 of the call to @use"),
        ("call gains nounwind", "dropping 'nounwind' from the call to @use"),
    ],
)
def test_repair_drops_the_attribute_of_the_call(name, repair):
    assert repair in verify_bodies(*CASES[name][1:]).message


def test_counterexample_ends_at_the_call_that_does_not_return():
    rows = verify_bodies(*CASES["division is hoisted above a call"][1:]).counterexample.rows
    assert [row.value for row in rows if row.side == "source"][-1].endswith("does not return")


def test_forbidden_write_before_a_call_is_not_excused():
    body = "(ptr {} %p) {{\n store i8 1, ptr %p\n call void @fail() memory(inaccessiblemem: write)\n unreachable\n}}\n"
    text = f"{DECLARATIONS}define void @src{body.format('')}define void @tgt{body.format('readonly')}"
    (pair,) = find_pairs(text, "pair.ll")
    assert verify_function_pair(pair, Options()).verdict != "proved"


def test_any_width_does_not_drop_a_call():
    function = "(i8 %x) {\n call void @use(i8 %x)\n ret i8 %x\n}\n"
    (pair,) = find_pairs(f"{DECLARATIONS}define i8 @src{function}define i8 @tgt{function}", "pair.ll")
    assert verify_function_pair(pair, Options(any_width=True)).verdict == "unsupported"


CALLER = "define i8 @caller(i8 %x) {\n %r = call i8 @callee(i8 %x)\n ret i8 %r\n}\n"


def pair_callers(before, after):
    return next(pair_modules(CALLER + before, "before.ll", CALLER + after, "after.ll"))


def define_callee(instruction):
    return f"define i8 @callee(i8 %x) {{\n %r = {instruction}\n ret i8 %r\n}}\n"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (define_callee("mul i8 %x, 2"), define_callee("shl i8 %x, 1"), "proved"),
        (define_callee("mul i8 %x, 2"), define_callee("shl i8 %x, 2"), "unknown"),
        (define_callee("mul i8 %x, 2"), "declare i8 @callee(i8)", "unknown"),
        ("declare i8 @callee(i8)", "declare i8 @callee(i8) nounwind", "refuted"),
        ("declare i8 @callee(i8)", "declare i8 @callee(i8 noundef)", "refuted"),
    ],
)
def test_verdict_and_digest_depend_on_the_callee_of_each_module(before, after, expected):
    pair = pair_callers(before, after)
    assert verify_function_pair(pair, Options()).verdict == expected
    assert pair.digest != pair_callers(before, before).digest


def test_inlining_a_defined_callee_is_not_refuted():
    inlined = "define i8 @caller(i8 %x) {\n %r = mul i8 %x, 2\n ret i8 %r\n}\n"
    callee = define_callee("mul i8 %x, 2")
    result = verify_function_pair(
        next(pair_modules(CALLER + callee, "a.ll", inlined + callee, "b.ll")), Options()
    )
    assert result.verdict == "unknown" and "the body of @callee" in result.message
