"""A CPU is one record, and the wavefront size is a function's setting."""

from dataclasses import replace

import pytest

from testlib.amdgpu.differential import HSA, DifferentialCase
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.asm.mnemonics import get_opcodes_by_mnemonic
from verifier.amdgpu.codegen.pipeline import Compiler
from verifier.amdgpu.codegen.stages import StageObserver
from verifier.amdgpu.codegen.target_info import AmdgpuTarget
from verifier.amdgpu.isa.opcodes import OPCODES, get_supported_forms
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.amdgpu.subtarget import CPUS, GFX900, GFX1030, Feature
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary
from verifier.support.diagnostics import Unsupported

GFX906 = replace(GFX900, name="gfx906", features=GFX900.features | {Feature.DOT_INSTS, Feature.XNOR_INST})
MASK_KERNEL = """
define amdgpu_kernel void @{name}(ptr addrspace(1) %p) {attributes} {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %q = getelementptr i32, ptr addrspace(1) %p, i32 %id
  %x = load i32, ptr addrspace(1) %q
  %a = icmp ult i32 %id, 7
  %b = icmp sgt i32 %x, 9
  %c = and i1 %a, %b
  %r = select i1 %c, i32 %x, i32 %id
  store i32 %r, ptr addrspace(1) %q
  ret void
}}
"""
WAVE64_KERNEL = MASK_KERNEL.format(name="wave64", attributes='"target-features"="+wavefrontsize64"')


def compile_for_subtarget(subtarget, text, triple=""):
    compiler = Compiler(
        RuleLibrary.load_builtin(OPCODE_REGISTRY), AmdgpuTarget(subtarget), StageObserver(should_verify=True)
    )
    return compiler.compile_module(load_module(text), triple)


def test_features_add_instructions_within_a_family():
    added = {
        opcode.name for opcode in get_supported_forms(GFX906).keys() - get_supported_forms(GFX900).keys()
    }
    assert added == {"v_xnor_b32", "v_dot4_u32_u8", "v_dot4_i32_i8", "v_dot2_u32_u16", "v_dot2_i32_i16"}
    assert get_supported_forms(GFX906)[OPCODES["v_add_u32"]].mnemonic == "v_add_u32"


def test_accumulating_dot_product_is_decoded_only_in_gfx10():
    assert ("v_dot4c_i32_i8", "") in get_opcodes_by_mnemonic(GFX1030)
    assert ("v_dot4c_i32_i8", "") not in get_opcodes_by_mnemonic(GFX906)


def test_unlisted_family_has_no_instructions():
    assert not get_supported_forms(replace(GFX1030, family=object()))


def test_new_record_compiles_assembles_and_runs(assemble, monkeypatch):
    monkeypatch.setitem(CPUS, "gfx906", GFX906)
    xnor = "define i32 @g(i32 %a, i32 %b) {\n  %x = xor i32 %a, %b\n  %r = xor i32 %x, -1\n  ret i32 %r\n}\n"
    texts = [xnor, *[generate_function(5, index) for index in range(8)]]
    assembly = compile_for_subtarget(GFX906, "".join(texts))
    assert "v_xnor_b32" in assembly
    assemble("gfx906", assembly)
    for text in texts:
        DifferentialCase(text, rounds=1).check(assembly, "gfx906")


def test_wavefront_size_is_chosen_per_function():
    subtarget = replace(GFX1030, supported_wavefront_sizes=(32, 64))
    text = MASK_KERNEL.format(name="wave32", attributes="") + WAVE64_KERNEL
    wave32, wave64 = compile_for_subtarget(subtarget, text, HSA).split("\nwave64:")
    assert "s_and_b32 vcc_lo" in wave32
    assert ".amdhsa_wavefront_size32 1" in wave32
    assert "s_and_b64 vcc" in wave64
    assert ".amdhsa_wavefront_size32 0" in wave64


def test_unsupported_wavefront_size_is_rejected():
    with pytest.raises(Unsupported, match="a wavefront size other than gfx1030's 32"):
        compile_for_subtarget(GFX1030, WAVE64_KERNEL, HSA)
