# ruff: noqa: E501
import pytest

from verifier.verification.functions.pairing import find_pairs, pair_modules
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options

DECLARATIONS = """
@empty = constant [1 x i8] zeroinitializer
@x = constant [2 x i8] c"x\\00"
@ab = constant [3 x i8] c"ab\\00"
@line = constant [4 x i8] c"ab\\0A\\00"
@string_line = constant [4 x i8] c"%s\\0A\\00"
@character = constant [3 x i8] c"%c\\00"
@number = constant [5 x i8] c" -12\\00"
@table = constant ptr @use
declare void @use(i32)
declare void @other(i32)
declare void @quiet() nounwind
declare void @fail() noreturn
declare i32 @get()
declare void @record() nounwind willreturn memory(inaccessiblemem: readwrite)
declare void @fill(ptr) nounwind willreturn memory(argmem: write)
declare i32 @personality(...)
declare i32 @printf(ptr, ...)
declare i32 @fprintf(ptr, ptr, ...)
declare i32 @sprintf(ptr, ptr, ...)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @puts(ptr)
declare i32 @putchar(i32)
declare i32 @fputs(ptr, ptr)
declare i32 @fputc(i32, ptr)
declare i64 @fwrite(ptr, i64, i64, ptr)
declare ptr @strchr(ptr, i32)
declare ptr @strcat(ptr, ptr)
declare ptr @strstr(ptr, ptr)
declare ptr @strpbrk(ptr, ptr)
declare ptr @memccpy(ptr, ptr, i32, i64)
declare i64 @strlcpy(ptr, ptr, i64)
declare void @strdup(ptr)
declare ptr @strncpy(ptr, ptr, i64)
declare void @pure(i32) memory(none)
declare i32 @speculate(i32) speculatable
declare ptr @memset(ptr, i32, i64)
declare ptr @_Znwm(i64)
declare void @_ZdlPv(ptr)
declare i32 @atoi(ptr)
declare i64 @strtol(ptr, ptr, i32)
declare i64 @strlen(ptr)
declare arm_aapcscc i32 @abs(i32)
declare fastcc i32 @labs(i32)
define i32 @defined(i32 %x) {
  ret i32 %x
}
"""
PARAMETERS = (
    "i32 %x, i32 noundef %n, ptr noundef %p, ptr noundef %q, <vscale x 4 x i8> %u, <vscale x 4 x i8> %v"
)
VECTOR = "<vscale x 4 x i8>"
PAD = "pad: ; %e = landingpad {{ ptr, i32 }} {} ; {}"
INVOKE = "invoke void @use(i32 {}) to label %ok unwind label %pad ; ok: ; ret i32 0 ; "
RESUME = "resume { ptr, i32 } %e"
OBJECT_SIZE = "%a = getelementptr i8, ptr @line, i64 {} ; %r = call i32 @llvm.objectsize.i32.p0(ptr %a, i1 {}, i1 false, i1 false) ; ret i32 %r"
X86_SHIFT = "%a = insertelement <4 x i32> poison, i32 %n, i8 0 ; %b = call <4 x i32> @llvm.x86.sse2.psrai.d(<4 x i32> %a, i32 {}) ; %r = extractelement <4 x i32> %b, i8 0 ; ret i32 %r"
X86_SUBTRACT = "%a = call <4 x i32> @llvm.x86.ssse3.phsub.d.128(<4 x i32> poison, <4 x i32> <i32 1, i32 4, i32 0, i32 0>) ; %r = extractelement <4 x i32> %a, i8 2 ; ret i32 %r"
STRTOL = "call i64 @strtol(ptr {} %p, ptr {}, i32 10)"
IS_CONSTANT = "%c = call i1 @llvm.is.constant.i32(i32 {}) ; %r = zext i1 %c to i32 ; ret i32 %r"
#: `%a` is the string "aa", and `%b` is its second byte.
OVERLAP = "%a = alloca i64 ; store i64 24929, ptr %a ; %b = getelementptr i8, ptr %a, i64 1 ; "
THREE_THROWS = (
    " ; ".join(
        f"invoke void @pure(i32 {{}}) to label %ok unwind label %pad{index} ; pad{index}: ; %e{index} = landingpad i32 catch ptr null"
        for index in range(3)
    )
    + " ; ret i32 %e2 ; ok:"
)
INVOKE_NEW = "%a = alloca i8 ; store ptr %a, ptr %p ; %m = invoke ptr @_Znwm(i64 8) {} to label %ok unwind label %pad ; pad: ; %e = landingpad i32 catch ptr null ; ret i32 0 ; ok:"
SPRINTF = "call i32 (ptr, ptr, ...) @sprintf(ptr %p, ptr @character, i32 {})"
PRINTF = "call i32 (ptr, ...) @printf({})"


def build_function(name, body, attributes=""):
    """`body` has `;` between its lines. Without a `ret` or a `resume` in its last line, it returns 0."""
    lines = [line for line in body.split(" ; ") if line]
    lines += [] if lines and lines[-1].startswith(("ret", "resume")) else ["ret i32 0"]
    header = f"define i32 @{name}({PARAMETERS}) {attributes} personality ptr @personality"
    return header + " {\n" + "\n".join(lines) + "\n}\n"


def get_verdict(text):
    pair = next(pair for pair in find_pairs(text, "pair.ll") if pair.name == "src")
    return verify_function_pair(pair, Options()).verdict.value


CASES = {
    "objectsize is the remaining size": ("proved", OBJECT_SIZE.format(1, "false"), "ret i32 3"),
    "objectsize is unknown": ("proved", OBJECT_SIZE.format(1, "true"), "ret i32 0"),
    "objectsize past the end is zero": ("proved", OBJECT_SIZE.format(9, "false"), "ret i32 0"),
    "objectsize is not the whole size": ("refuted", OBJECT_SIZE.format(1, "false"), "ret i32 4"),
    "objectsize replaces its exact value": ("refuted", "ret i32 3", OBJECT_SIZE.format(1, "false")),
    "library call has an ARM convention": ("proved", "%r = call arm_aapcscc i32 @abs(i32 -3) ; ret i32 %r", "ret i32 3"),
    "library call has another convention": ("unknown", "%r = call fastcc i32 @labs(i32 -3) ; ret i32 %r", "ret i32 3"),
    "constant callee is resolved": ("proved", "%f = load ptr, ptr @table ; call void %f(i32 %x)", "call void @use(i32 %x)"),
    "constant callee differs": ("unknown", "%f = load ptr, ptr @table ; call void %f(i32 %x)", "call void @other(i32 %x)"),
    "call gets the callee's type": ("proved", "call void @defined(i32 %x, i32 %n)", "call i32 @defined(i32 %x)"),
    "call keeps the wrong argument": ("unknown", "call void @defined(i32 %x, i32 %n)", "call i32 @defined(i32 %n)"),
    "call loses the callee's type": ("unknown", "call i32 @defined(i32 %x)", "call void @defined(i32 %x, i32 %n)"),
    "independent calls are swapped": ("unknown", "call void @record() ; call void @fill(ptr %p)", "call void @fill(ptr %p) ; call void @record()"),
    "strcat appends nothing": ("proved", "call ptr @strcat(ptr %p, ptr @empty)", ""),
    "strcat is removed": ("refuted", "call ptr @strcat(ptr %p, ptr @x)", ""),
    "printf becomes putchar": ("proved", PRINTF.format("ptr @x"), "call i32 @putchar(i32 120)"),
    "printf becomes putchar of another byte": ("unknown", PRINTF.format("ptr @x"), "call i32 @putchar(i32 121)"),
    "printf of a character": ("proved", PRINTF.format("ptr @character, i32 %x"), "call i32 @putchar(i32 %x)"),
    "printf becomes puts": ("proved", PRINTF.format("ptr @line"), "call i32 @puts(ptr @ab)"),
    "printf gains a newline": ("unknown", PRINTF.format("ptr @ab"), "call i32 @puts(ptr @ab)"),
    "printf of a string": ("proved", PRINTF.format("ptr @string_line, ptr %p"), "call i32 @puts(ptr %p)"),
    "printf result is used": ("unknown", f"%r = {PRINTF.format('ptr @x')} ; ret i32 %r", "%r = call i32 @putchar(i32 120) ; ret i32 %r"),
    "fputs becomes fwrite": ("proved", "call i32 @fputs(ptr @ab, ptr %p)", "call i64 @fwrite(ptr @ab, i64 2, i64 1, ptr %p)"),
    "fputs changes its stream": ("unknown", "call i32 @fputs(ptr @x, ptr %p)", "call i32 @fputc(i32 120, ptr %q)"),
    "fputs loses its stream": ("unknown", "call i32 @fputs(ptr @x, ptr %p)", "call i32 @putchar(i32 120)"),
    "is.constant of a constant": ("proved", "%c = call i1 @llvm.is.constant.i32(i32 1) ; %r = zext i1 %c to i32 ; ret i32 %r", "ret i32 1"),
    "is.constant replaces false": ("unknown", "ret i32 0", "%c = call i1 @llvm.is.constant.i32(i32 %x) ; %r = zext i1 %c to i32 ; ret i32 %r"),
    "is.constant of a parameter becomes false": ("proved", IS_CONSTANT.format("%n"), "ret i32 0"),
    "is.constant of a parameter becomes true": ("unknown", IS_CONSTANT.format("%n"), "ret i32 1"),
    "is.constant is kept": ("proved", "%a = add i32 %x, 0 ; " + IS_CONSTANT.format("%a"), IS_CONSTANT.format("%x")),
    "is.constant changes its operand": ("unknown", IS_CONSTANT.format("%n"), IS_CONSTANT.format("%x")),
    "fwrite of padding is removed": ("unknown", "%a = alloca i16 ; store i8 1, ptr %a ; call i64 @fwrite(ptr %a, i64 2, i64 1, ptr %p)", "ret i32 0"),
    "strdup with another prototype accepts null": ("unknown", "call void @strdup(ptr null)", "ret i32 0"),
    "sprintf of overlapping strings is added": ("unknown", "ret i32 0", OVERLAP + "call i32 (ptr, ptr, ...) @sprintf(ptr %b, ptr @string_line, ptr %a)"),
    "strlcpy of overlapping strings is added": ("unknown", "ret i32 0", OVERLAP + "call i64 @strlcpy(ptr %b, ptr %a, i64 5)"),
    "strncpy pads its source": ("unknown", "ret i32 0", OVERLAP + "call ptr @strncpy(ptr %a, ptr %b, i64 5)"),
    "invoke of new loses its delete": ("unknown", INVOKE_NEW.format("") + " ; call void @_ZdlPv(ptr %m)", INVOKE_NEW.format("nobuiltin")),
    "invoke repeats another exception": ("unknown", THREE_THROWS.format(1, 2, 1), THREE_THROWS.format(1, 2, 2)),
    "speculatable call has no side effects": ("unknown", "call i32 @speculate(i32 %n)", "call i32 @speculate(i32 0)"),
    "memset of undef replaces a frozen store": ("unknown", "%f = freeze i8 undef ; store i8 %f, ptr %p", "call ptr @memset(ptr %p, i32 undef, i64 1)"),
    "sprintf of a character": ("proved", "%r = call i32 (ptr, ptr, ...) @sprintf(ptr %p, ptr @character, i32 120) ; ret i32 %r", "store i16 120, ptr %p, align 1 ; ret i32 1"),
    "sprintf of a variable character": ("proved", SPRINTF.format("%x"), "%c = trunc i32 %x to i8 ; store i8 %c, ptr %p ; %e = getelementptr i8, ptr %p, i64 1 ; store i8 0, ptr %e"),
    "sprintf of undef is not undefined behaviour": ("unknown", SPRINTF.format("undef"), "ret i32 7"),
    "sprintf of poison is not undefined behaviour": ("unknown", SPRINTF.format("poison"), "ret i32 7"),
    "sprintf of poison is added": ("unknown", "store i16 poison, ptr %p, align 1", SPRINTF.format("poison")),
    "printf of poison is not undefined behaviour": ("unknown", PRINTF.format("ptr @character, i32 poison"), "ret i32 7"),
    "printf character gains noundef": ("unknown", PRINTF.format("ptr @character, i32 %x"), "call i32 @putchar(i32 noundef %x)"),
    "printf character becomes undef": ("unknown", PRINTF.format("ptr @character, i32 0"), "call i32 @putchar(i32 undef)"),
    "strchr of poison is not undefined behaviour": ("unknown", "call ptr @strchr(ptr @ab, i32 poison)", "ret i32 7"),
    "strchr of poison is added": ("unknown", "ret i32 0", "call ptr @strchr(ptr @ab, i32 %x)"),
    "sprintf loses its terminator": ("refuted", "call i32 (ptr, ptr, ...) @sprintf(ptr %p, ptr @x)", "store i8 120, ptr %p"),
    "snprintf truncates": ("proved", "%r = call i32 (ptr, i64, ptr, ...) @snprintf(ptr %p, i64 2, ptr @ab) ; ret i32 %r", "store i16 97, ptr %p, align 1 ; ret i32 2"),
    "snprintf returns the truncated length": ("refuted", "%r = call i32 (ptr, i64, ptr, ...) @snprintf(ptr %p, i64 2, ptr @ab) ; ret i32 %r", "store i16 97, ptr %p, align 1 ; ret i32 1"),
    "strlcpy truncates": ("proved", "call i64 @strlcpy(ptr %p, ptr @ab, i64 2)", "store i16 97, ptr %p, align 1"),
    "strlcpy copies too much": ("refuted", "call i64 @strlcpy(ptr %p, ptr @ab, i64 1)", "store i16 97, ptr %p, align 1"),
    "memccpy stops at the character": ("proved", "call ptr @memccpy(ptr %p, ptr @ab, i32 97, i64 3)", "store i8 97, ptr %p"),
    "memccpy stops early": ("refuted", "call ptr @memccpy(ptr %p, ptr @ab, i32 98, i64 3)", "store i8 97, ptr %p"),
    "strstr finds a prefix": ("proved", "%r = call ptr @strstr(ptr @line, ptr @ab) ; store ptr %r, ptr %p", "store ptr @line, ptr %p"),
    "strstr finds nothing": ("refuted", "%r = call ptr @strstr(ptr @ab, ptr @line) ; store ptr %r, ptr %p", "store ptr @ab, ptr %p"),
    "strpbrk of an empty set": ("proved", "%r = call ptr @strpbrk(ptr %q, ptr @empty) ; store ptr %r, ptr %p", "store ptr null, ptr %p"),
    "strpbrk finds a character": ("refuted", "%r = call ptr @strpbrk(ptr @line, ptr @ab) ; store ptr %r, ptr %p", "store ptr null, ptr %p"),
    "atoi of a constant": ("proved", "%r = call i32 @atoi(ptr @number) ; ret i32 %r", "ret i32 -12"),
    "atoi loses the sign": ("refuted", "%r = call i32 @atoi(ptr @number) ; ret i32 %r", "ret i32 12"),
    "strtol with no end captures nothing": ("proved", STRTOL.format("", "null"), STRTOL.format("captures(none)", "null")),
    "strtol with an end captures": ("unknown", STRTOL.format("", "%q"), STRTOL.format("captures(none)", "%q")),
    "x86 horizontal subtraction": ("proved", X86_SUBTRACT, "ret i32 -3"),
    "x86 horizontal subtraction is reversed": ("refuted", X86_SUBTRACT, "ret i32 3"),
    "x86 shift saturates": ("proved", X86_SHIFT.format(40), "%r = ashr i32 %n, 31 ; ret i32 %r"),
    "x86 shift does not wrap": ("refuted", X86_SHIFT.format(40), "%r = ashr i32 %n, 8 ; ret i32 %r"),
    "invoke argument is refined": ("proved", "%a = add i32 %x, 0 ; " + INVOKE.format("%a") + PAD.format("cleanup", RESUME), INVOKE.format("%x") + PAD.format("cleanup", RESUME)),
    "invoke argument differs": ("unknown", INVOKE.format("%n") + PAD.format("cleanup", RESUME), INVOKE.format("%x") + PAD.format("cleanup", RESUME)),
    "invoke handler differs": ("unknown", INVOKE.format("%x") + PAD.format("catch ptr null", "ret i32 1"), INVOKE.format("%x") + PAD.format("catch ptr null", "ret i32 2")),
    "invoke clause differs": ("unknown", INVOKE.format("%x") + PAD.format("catch ptr null", "ret i32 1"), INVOKE.format("%x") + PAD.format("catch ptr @x", "ret i32 1")),
    "invoke that only resumes is a call": ("proved", INVOKE.format("%x") + PAD.format("cleanup", RESUME), "call void @use(i32 %x)"),
    "invoke loses its cleanup": ("unknown", INVOKE.format("%x") + PAD.format("cleanup", f"call void @quiet() ; {RESUME}"), "call void @use(i32 %x)"),
    "invoke clause differs before undefined behaviour": ("unknown", *[INVOKE.format("%x") + PAD.format(f"catch ptr {type}", "unreachable ; dead:") for type in ("@x", "null")]),
    "invoke loses its handler": ("unknown", INVOKE.format("%x") + PAD.format("catch ptr null", "ret i32 0"), "call void @use(i32 %x)"),
    "invoke loses a store before resume": ("unknown", INVOKE.format("%x") + PAD.format("cleanup", f"store i8 1, ptr %p ; {RESUME}"), INVOKE.format("%x") + PAD.format("cleanup", RESUME)),
    "invoke of a noreturn function unwinds": ("unknown", *[INVOKE.replace("use(i32 {})", "fail()") + PAD.format("catch ptr null", f"ret i32 {value}") for value in (1, 2)]),
    "invoke in a nounwind function unwinds": ("unknown", *[INVOKE.format("%x") + PAD.format("catch ptr null", f"ret i32 {value}") for value in (1, 2)], "nounwind"),
    "invoke of a nounwind function is a call": ("proved", INVOKE.replace("use(i32 {})", "quiet()") + PAD.format("cleanup", RESUME), "call void @quiet()"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_call_pair_has_expected_verdict(name):
    expected, source, target, *attributes = CASES[name]
    functions = build_function("src", source, *attributes) + build_function("tgt", target, *attributes)
    assert get_verdict(DECLARATIONS + functions) == expected


def test_invoke_attributes_affect_verdict_and_digest():
    body = INVOKE.replace(") to", ") #0 to").format("%x") + PAD.format("cleanup", RESUME)
    before, after = (
        DECLARATIONS + build_function("f", body) + f"attributes #0 = {{ {attribute} }}"
        for attribute in ("cold", "noreturn")
    )
    pairs = [list(pair_modules(before, "a.ll", text, "b.ll"))[-1] for text in (before, after)]
    assert [verify_function_pair(pair, Options()).verdict.value for pair in pairs] == ["proved", "unknown"]
    assert pairs[0].digest != pairs[1].digest


SPLAT = "%i = insertelement V poison, i8 {}, i64 0 ; %r = shufflevector V %i, V poison, <vscale x 4 x i32> zeroinitializer"
REVERSE = "%{} = call V @llvm.vector.reverse(V %{})"
GATHER = "%r = call V @llvm.masked.gather(<vscale x 4 x ptr> align 1 zeroinitializer, <vscale x 4 x i1> splat (i1 {}), V %u)"
SCALABLE_CASES = {
    "lane-wise operation": ("proved", "%r = mul V %u, splat (i8 2)", "%r = shl V %u, splat (i8 1)"),
    "wrong lane-wise operation": ("unknown", "%r = mul V %u, splat (i8 3)", "%r = shl V %u, splat (i8 1)"),
    "two reversals cancel": ("proved", f"{REVERSE.format('a', 'u')} ; {REVERSE.format('r', 'a')}", "%r = or V %u, zeroinitializer"),
    "reversal is removed": ("unknown", REVERSE.format("r", "u"), "%r = or V %u, zeroinitializer"),
    "splat of a constant": ("proved", SPLAT.format(1), "%r = or V splat (i8 1), zeroinitializer"),
    "insertions fill two lanes": ("unsupported", "%a = insertelement V %u, i8 0, i64 0 ; %r = insertelement V %a, i8 0, i64 1", "%r = and V %u, zeroinitializer"),
    "lanes share a choice": ("unsupported", "%f = freeze i8 poison ; " + SPLAT.format("%f"), SPLAT.format(1)),
    "gather of no lane": ("proved", GATHER.format("false"), "%r = or V %u, zeroinitializer"),
    "gather is added": ("unknown", "%r = or V %u, zeroinitializer", GATHER.format("true")),
    "reduction": ("unsupported", "%f = call i8 @llvm.vector.reduce.add(V splat (i8 1)) ; " + SPLAT.format("%f"), SPLAT.format(2)),
}  # fmt: skip


@pytest.mark.parametrize("name", SCALABLE_CASES)
def test_scalable_pair_has_expected_verdict(name):
    expected, *bodies = SCALABLE_CASES[name]
    functions = [
        f"define V @{side}(V %u) {{ ; {body} ; ret V %r ; }} ; "
        for side, body in zip(("src", "tgt"), bodies, strict=True)
    ]
    assert get_verdict("".join(functions).replace(" ; ", "\n").replace("V ", VECTOR + " ")) == expected
