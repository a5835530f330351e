"""Input on which LLVM warns, aborts or overflows its stack."""

import pytest

from testlib.command import run_verify
from verifier.ir import llvm_process
from verifier.ir.limits import MAX_CHAIN_LENGTH
from verifier.ir.llvm_frontend import SourceFile
from verifier.support.diagnostics import InputError

FUNCTION = "define i32 @src(i32 %a) {\n  %r = add i32 %a, 1\n  ret i32 %r\n}\n"
VERSION_FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'
DEBUG_MODULE = """define i32 @f(i32 %a) !dbg !3 {
  %r = add i32 %a, 0, !dbg !4
  ret i32 %r
}
!llvm.dbg.cu = !{!1}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2)
!2 = !DIFile(filename: "a.c", directory: "/")
!3 = distinct !DISubprogram(name: "f", unit: !1, spFlags: DISPFlagDefinition)
!4 = !DILocation(line: 1, scope: !3)
"""
INVALID_DEBUG_MODULE = DEBUG_MODULE.replace("unit: !1, ", "") + VERSION_FLAG


def build_metadata_chain(length=200_000):
    nodes = "".join(f"!{index} = !{{!{index + 1}}}\n" for index in range(length))
    return f"{FUNCTION}!named = !{{!0}}\n{nodes}!{length} = !{{}}\n"


@pytest.fixture(params=["fork", "subprocess"])
def isolation(request, monkeypatch):
    if request.param == "subprocess":
        monkeypatch.setattr(llvm_process, "_parse_in_fork", lambda text: None)


@pytest.mark.parametrize(
    ("text", "expected_warning"),
    [
        (INVALID_DEBUG_MODULE, "ignoring invalid debug info"),
        (DEBUG_MODULE, "ignoring debug info with an invalid version (0)"),
        (
            DEBUG_MODULE + VERSION_FLAG.replace("i32 3", "i32 1"),
            "ignoring debug info with an invalid version (1)",
        ),
    ],
    ids=["invalid", "no version", "old version"],
)
def test_invalid_debug_info_is_stripped_with_a_warning(text, expected_warning, isolation, capfd):
    assert "!dbg" in SourceFile(DEBUG_MODULE + VERSION_FLAG, "valid.ll").canonicalize_text()
    assert "!dbg" not in SourceFile(text, "in.ll").canonicalize_text()
    assert capfd.readouterr().err == f"in.ll: warning: {expected_warning}\n"


def test_combine_warns_once_about_invalid_debug_info():
    result = run_verify("combine", "-", "--jobs", "2", input=INVALID_DEBUG_MODULE)
    assert (result.returncode, result.stderr.count("ignoring invalid debug info")) == (0, 1)
    assert "ret i32 %a" in result.stdout


def test_invalid_module_with_debug_info_is_an_error(isolation):
    with pytest.raises(InputError, match=r"in\.ll:2:3: error: Only PHI nodes"):
        SourceFile(DEBUG_MODULE.replace("%a, 0", "%r, 0") + VERSION_FLAG, "in.ll").canonicalize_text()


def test_stack_overflow_is_not_attributed_to_an_intrinsic(isolation):
    with pytest.raises(InputError, match="LLVM crashed"):
        SourceFile(build_metadata_chain() + "declare i8 @llvm.ctpop.i8(i8)\n", "in.ll").canonicalize_text()


@pytest.mark.parametrize("command", [(), ("combine",), ("compile", "--mcpu", "gfx900")], ids=str)
def test_stack_overflow_is_reported(command, tmp_path):
    (tmp_path / "in.ll").write_text(build_metadata_chain())
    result = run_verify(*command, tmp_path / "in.ll", "--jobs", "1")
    assert result.returncode == 2
    assert "in.ll: error: LLVM crashed while reading the module" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("link_template", "last_template"),
    [
        ("%n{0} = type {{ %n{1} }}\n", "%n{0} = type {{ i8 }}\n"),
        ("@n{0} = internal alias i8, ptr @n{1}\n", "@n{0} = alias i8, ptr @g\n"),
    ],
    ids=["types", "aliases"],
)
def test_definition_chain_length_is_limited(link_template, last_template):
    def build_chain(length):
        links = "".join(link_template.format(index, index + 1) for index in range(1, length))
        return f"{links}{last_template.format(length)}@g = global i8 0\n; type alias\n{FUNCTION}"

    assert "@src" in SourceFile(build_chain(MAX_CHAIN_LENGTH), "in.ll").canonicalize_text()
    with pytest.raises(InputError, match=r"in\.ll:1:1: error: .n1 is in a chain"):
        SourceFile(build_chain(MAX_CHAIN_LENGTH + 1), "in.ll").canonicalize_text()


def test_fast_math_flags_on_an_integer_select_are_an_error_with_a_position():
    text = """define i8 @f(i1 %c, i8 %x, float %y) {
      %a = fneg nnan float %y
      %r = select nsz i1 %c, i8 %x, i8 1
      %b = fneg fast float %y
      ret i8 %r
    }"""
    with pytest.raises(InputError, match="fast-math flags") as caught:
        SourceFile(text, "in.ll").canonicalize_text()
    assert (caught.value.span.line, caught.value.span.column) == (3, 19)
