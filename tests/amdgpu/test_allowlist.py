"""Properties of functions and modules are either implemented or rejected by name with a source location."""

import pytest

from testlib.amdgpu.differential import HSA
from verifier.support.diagnostics import InputError, Unsupported


def format_function(clauses="", linkage=""):
    return f"define {linkage} i32 @f(i32 inreg %a) {clauses} {{\n  ret i32 %a\n}}\n"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (format_function("prologue i32 123"), "prologue"),
        (format_function("prefix i32 77"), "prefix"),
        (format_function('section ".foo"'), "section"),
        (format_function('gc "shadow-stack"'), "gc"),
        (format_function("personality ptr null"), "personality"),
        (format_function('"patchable-function-entry"="2"'), "patchable-function-entry"),
        (format_function('"amdgpu-lds-size"="64"'), "amdgpu-lds-size"),
        (format_function('"target-cpu"="gfx1100"'), "target-cpu"),
        (format_function('"target-features"="+enable-flat-scratch"'), "enable-flat-scratch"),
        (format_function('"target-features"="+sgpr-init-bug"'), "sgpr-init-bug"),
        (format_function('"target-features"="+wavefrontsize32"'), "wavefrontsize32"),
        (format_function(linkage="available_externally"), "available_externally"),
        ('module asm "s_nop 0"\n' + format_function(), "module asm"),
        ('target datalayout = "E"\n' + format_function(), "datalayout"),
        ("@g = addrspace(1) global i32 1\n" + format_function(), "@g"),
        (format_function() + "!amdgpu.pal.metadata = !{!0}\n!0 = !{i32 1, i32 2}", "amdgpu.pal.metadata"),
        (format_function() + '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"other", i32 1}', "other"),
    ],
)
def test_unlisted_property_is_rejected_by_name(text, name, compile_ir):
    with pytest.raises(Unsupported, match=name) as raised:
        compile_ir("gfx900", text, HSA)
    assert raised.value.span


@pytest.mark.parametrize(
    ("text", "directive"),
    [
        (format_function("align 64"), ".p2align\t6"),
        (format_function(linkage="weak_odr"), ".weak\tf"),
        (format_function(linkage="hidden"), ".hidden\tf"),
        ("$f = comdat any\n" + format_function("comdat", "linkonce_odr"), '"axG",@progbits,f,comdat'),
    ],
)
def test_symbol_property_matches_llc(text, directive, compile_ir, run_llc, assemble):
    assembly = compile_ir("gfx900", text, HSA)
    assert directive in assembly
    assert directive in run_llc("gfx900", text, HSA)
    assemble("gfx900", assembly, HSA)


def test_function_named_like_kernel_descriptor_is_rejected(compile_ir):
    text = "define amdgpu_kernel void @k() { ret void }\ndefine void @k.kd() { ret void }\n"
    with pytest.raises(InputError, match="kernel descriptor"):
        compile_ir("gfx900", text, HSA)
