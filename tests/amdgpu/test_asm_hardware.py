"""`verify asm` checks hazards, encodings, directives and launch settings."""
# ruff: noqa: E501

import random
import re
from functools import cache
from pathlib import Path

import pytest

from testlib.amdgpu.differential import BARE, HSA, PAL
from testlib.amdgpu.operand_mutants import find_disagreements, generate_instructions
from verifier.amdgpu.asm.control_flow import build_control_flow_graph
from verifier.amdgpu.asm.hazards import check_hazards
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import CPUS, Feature
from verifier.amdgpu.validator.function import validate_function
from verifier.driver import assembly_check
from verifier.ir.parser.module import load_module
from verifier.report.terminal import track_progress
from verifier.support.diagnostics import InputError, Unsupported

FAULT_DIRECTORY = Path(__file__).parent / "faults"
KERNEL = "define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %x) {}{{\nstore i32 %x, ptr addrspace(1) %p\nret void\n}}"
SHADER = """define amdgpu_cs void @c(ptr addrspace(1) %p, i32 %a) {
  %c = icmp ult i32 %a, 40
  %r = select i1 %c, i32 7, i32 9
  store i32 %r, ptr addrspace(1) %p
  ret void
}"""


def validate_assembly(ir, assembly, cpu):
    """Returns the verdict and its explanation. The triple comes from `assembly`, as in the command."""
    (function,) = load_module(ir).functions
    try:
        listing = parse_assembly(assembly, "code.s")
        triple = listing.resolve_triple(cpu) or PAL
    except InputError as error:
        return "unsupported" if isinstance(error, Unsupported) else "invalid", error.message
    result = validate_function(function, listing.get_function(function.name), CPUS[cpu], triple, 60)
    return result.verdict, result.counterexample.summary if result.counterexample else result.message


def wrap_function(code):
    return "\n".join(
        ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    )


def decode_lines(code, cpu):
    return build_control_flow_graph(parse_assembly(code.replace(";", "\n")).get_function(None), CPUS[cpu])


@pytest.fixture(scope="module")
def run_cached_llc(run_llc):
    return cache(run_llc)


@pytest.mark.parametrize(
    ("ir_name", "assembly_name", "cpu", "expected_verdict", "expected_text"),
    [
        ("store-hazard", "store-hazard", "gfx900", "refuted", "hazard between line 7 and line 8"),
        ("constant-bus", "constant-bus", "gfx900", "invalid", "constant bus"),
        ("mad-overlap", "mad-overlap", "gfx1100", "refuted", "overlaps a source"),
        ("kernel", "kernel-user-sgprs", "gfx1100", "refuted", "needs 16 preloaded SGPRs, but has 3"),
        ("kernel", "kernel-misaligned", "gfx1100", "refuted", "not aligned to 256 bytes"),
        ("kernel", "kernel-in-data", "gfx1100", "refuted", "not executable"),
        ("triple-in-assembly", "triple-in-assembly", "gfx900", "proved", ""),
    ],
)
def test_verdict_of_fault_file(ir_name, assembly_name, cpu, expected_verdict, expected_text):
    ir, assembly = (
        (FAULT_DIRECTORY / f"{ir_name}.ll").read_text(),
        (FAULT_DIRECTORY / f"{assembly_name}.s").read_text(),
    )
    verdict, text = validate_assembly(ir, assembly, cpu)
    assert verdict == expected_verdict
    assert expected_text in text


@pytest.mark.parametrize(
    ("cpu", "first", "second", "wait_states", "name"),
    [
        ("gfx700", "buffer_store_dwordx4 v[2:5], off, s[4:7], 0", "v_mov_b32 v5, 0", 1, "data of a store"),
        ("gfx803", "flat_store_dwordx3 v[0:1], v[2:4]", "v_mov_b32 v2, 0", 1, "data of a store"),
        ("gfx900", "global_store_dwordx4 v[0:1], v[2:5], off", "v_lshlrev_b64 v[5:6], 1, v[0:1]", 1, "data of a store"),
        ("gfx803", "v_readfirstlane_b32 s8, v0", "buffer_load_dword v0, off, s[4:7], s8", 5, "VMEM reads an SGPR"),
        ("gfx900", "v_cmp_eq_u32_e64 s[4:5], v0, v1", "global_load_dword v0, v1, s[4:5]", 5, "VMEM reads an SGPR"),
        ("gfx900", "s_load_dword s4, s[0:1], 0x0", "s_load_dword s0, s[0:1], 0x4", 1, "soft clause"),
        ("gfx900", "global_load_dword v4, v[0:1], off", "global_load_dword v0, v[2:3], off", 1, "soft clause"),
        ("gfx900", "global_load_dword v4, v[0:1], off", "global_store_dword v[2:3], v5, off", 1, "soft clause"),
    ],
)  # fmt: skip
def test_hazard_needs_exact_wait_state_count(cpu, first, second, wait_states, name):
    may_replay = Feature.XNACK in CPUS[cpu].features
    check_hazards(decode_lines(f"{first}; s_nop {wait_states - 1}; {second}", cpu), CPUS[cpu], may_replay)
    steps = decode_lines(f"{first}; {'s_mov_b32 s20, 0;' * (wait_states - 1)} {second}", cpu)
    with pytest.raises(MachineFault, match=f"between line 1 and line {wait_states + 1}: .*{name}"):
        check_hazards(steps, CPUS[cpu], may_replay)


@pytest.mark.parametrize(
    ("addend", "result_type", "expected_verdict"),
    [("v[2:3]", "i32", "proved"), ("v[2:3]", "i64", "refuted"), ("v[6:7]", "i64", "proved")],
)
def test_mad_may_overlap_addend_high_half_only_if_high_result_is_unused(
    addend, result_type, expected_verdict
):
    ir = f"""define {result_type} @f(i32 %a, i32 %b, i64 %c) {{
      %x = zext i32 %a to i64
      %y = zext i32 %b to i64
      %m = mul i64 %x, %y
      %r = add i64 %m, %c
      %t = trunc i64 %r to i32
      ret {result_type} {"%t" if result_type == "i32" else "%r"}
    }}"""
    code = f"v_mov_b32 v6, v2; v_mov_b32 v7, v3; v_mad_u64_u32 v[3:4], null, v0, v1, {addend}; v_mov_b32 v0, v3; v_mov_b32 v1, v4"
    verdict, text = validate_assembly(ir, wrap_function(code), "gfx1100")
    assert verdict == expected_verdict
    assert ("hazard on line 5" in text) == (verdict == "refuted")


@pytest.mark.parametrize("cpu", CPUS)
def test_decoder_agrees_with_llvm_mc_on_mutated_operands(cpu, llvm):
    lines = generate_instructions(random.Random(1), CPUS[cpu], 600)
    disagreements, decoded_count = find_disagreements(llvm("llvm-mc"), CPUS[cpu], lines)
    assert disagreements == []
    assert decoded_count > 50


@pytest.mark.parametrize(
    "line",
    [
        "exp mrt0 v0, v0, v0, v0 done",
        "ds_store_b32 v0, v1",
        "image_load v[0:3], v0, s[0:7] dmask:0xf unorm",
        "v_mov_b32_dpp v0, v1 quad_perm:[0,1,2,3]",
    ],
)
def test_unmodelled_instruction_is_unsupported_without_hint(line):
    with pytest.raises(Unsupported) as raised:
        decode_lines(line, "gfx900")
    assert not raised.value.hint


def test_misspelt_mnemonic_gets_hint():
    with pytest.raises(Unsupported) as raised:
        decode_lines("v_mvo_b32 v0, v1", "gfx900")
    assert raised.value.hint == "did you mean 'v_mov_b32'?"


@pytest.mark.parametrize(
    ("cpu", "triple", "pattern", "replacement", "expected_verdict", "expected_text"),
    [
        ("gfx900", HSA, r"next_free_vgpr \d+", "next_free_vgpr 64", "proved", ""),
        ("gfx900", HSA, r"next_free_vgpr \d+", "next_free_vgpr 65", "refuted", "budget of 64"),
        ("gfx900", HSA, r"next_free_sgpr \d+", "next_free_sgpr 103", "invalid", "limit of 102"),
        ("gfx700", HSA, r"next_free_sgpr \d+", "next_free_sgpr 103", "invalid", "exceeds the limit"),
        ("gfx900", HSA, r"kernarg_size \d+", "kernarg_size 8", "refuted", "arguments need 12"),
        ("gfx900", HSA, r"\.offset: +8", ".offset: 12", "refuted", "at offset 8 in the IR"),
        ("gfx900", HSA, r"\.globl\s+k", "", "refuted", "symbol is local"),
        ("gfx900", HSA, r"\nk:", "\ns_nop 0\nk:", "refuted", "not aligned"),
        ("gfx900", HSA, r"s_endpgm", ".long 0\ns_endpgm", "unsupported", ".long"),
        ("gfx900", HSA, r"\nk:", "\n.org 4\nk:", "unsupported", ".org"),
        ("gfx900", HSA, r"\nk:", "\n.if 0\nk:", "unsupported", ".if"),
        ("gfx900", HSA, r"\Z", ".set k, 0", "invalid", "redefined"),
        ("gfx900", HSA, r"object_version \d", "object_version 3", "unsupported", "code_object_version"),
        ("gfx900", HSA, r"--gfx900", "--gfx906", "invalid", "the code is for gfx906"),
        ("gfx1100", HSA, r"\.wavefront_size: 32", ".wavefront_size: 64", "refuted", ".wavefront_size"),
        ("gfx1100", HSA, r"wavefront_size32 1", "wavefront_size32 0", "refuted", ".wavefront_size is 32"),
        ("gfx900", BARE, r"(47180\s+\.long\s+)\d+", r"\g<1>0", "refuted", ""),
    ],
)
def test_verdict_of_edited_kernel(
    run_cached_llc, cpu, triple, pattern, replacement, expected_verdict, expected_text
):
    ir = KERNEL.format("")
    assembly, edit_count = re.subn(pattern, replacement, run_cached_llc(cpu, ir, triple))
    verdict, text = validate_assembly(ir, assembly, cpu)
    assert edit_count
    assert verdict == expected_verdict, text
    assert expected_text in text


@pytest.mark.parametrize(("cpu", "feature"), [("gfx900", "+xnack"), ("gfx1100", "+cumode")])
def test_lost_target_feature_is_refuted(run_cached_llc, cpu, feature):
    ir = KERNEL.format(f'"target-features"="{feature}" ')
    assert validate_assembly(ir, run_cached_llc(cpu, ir, HSA), cpu)[0] == "proved"
    verdict, text = validate_assembly(ir, run_cached_llc(cpu, KERNEL.format(""), HSA), cpu)
    assert verdict == "refuted"
    assert feature in text


def test_feature_that_changes_abi_is_unsupported(run_llc):
    ir = 'define i32 @f(i32 inreg %a) "target-features"="+enable-flat-scratch" { ret i32 %a }'
    verdict, text = validate_assembly(ir, run_llc("gfx900", ir, HSA), "gfx900")
    assert verdict == "unsupported"
    assert "+enable-flat-scratch is not supported" in text


def test_misaligned_load_needs_unaligned_access_mode(run_llc):
    ir = (
        "define i32 @f(ptr addrspace(1) %p) {}{{\n%v = load i32, ptr addrspace(1) %p, align 1\nret i32 %v\n}}"
    )
    assembly = run_llc("gfx900", ir.format(""), HSA)
    assert validate_assembly(ir.format(""), assembly, "gfx900")[0] == "proved"
    strict_ir = ir.format('"target-features"="-unaligned-access-mode" ')
    assert validate_assembly(strict_ir, assembly, "gfx900")[0] in ("refuted", "unknown")


def test_wave32_shader_needs_wave32_enable_bit(run_llc):
    assembly = run_llc("gfx1030", SHADER)
    assert validate_assembly(SHADER, assembly, "gfx1030")[0] == "proved"
    verdict, text = validate_assembly(SHADER, re.sub(r"(INITIATOR.*)0x8000", r"\g<1>0", assembly), "gfx1030")
    assert verdict == "refuted"
    assert "64 lanes" in text


def test_pal_file_with_empty_second_kernel_is_proved(run_llc):
    ir = KERNEL.format("")
    assembly = run_llc("gfx803", ir + "\ndefine amdgpu_kernel void @empty() { unreachable }")
    assert validate_assembly(ir, assembly, "gfx803")[0] == "proved"


def test_extra_label_does_not_disable_pal_register_checks(run_llc):
    ir = KERNEL.format("")
    assembly = re.sub(r"(RSRC2.*)0x\w+", r"\g<1>0", run_llc("gfx900", ir)).replace("\nk:", "\nalias:\nk:")
    assert validate_assembly(ir, assembly, "gfx900")[0] == "refuted"


def test_undefined_symbol_in_configuration_is_unsupported(run_cached_llc):
    ir = KERNEL.format("")
    assembly = re.sub(
        r"(47176\s+\.long\s+)(\d+)", r"\1max(\2, undefined)", run_cached_llc("gfx900", ir, BARE)
    )
    verdict, text = validate_assembly(ir, assembly, "gfx900")
    assert verdict == "unsupported"
    assert "the expression 'max(" in text


def test_private_function_is_found_under_local_label(run_llc):
    ir = "define private i32 @f(i32 %a) { ret i32 %a }\n" + KERNEL.format("")
    ir += '\n@llvm.used = appending global [1 x ptr] [ptr @f], section "llvm.metadata"'
    results = assembly_check.validate_assembly(
        (ir, "in.ll"), (run_llc("gfx900", ir, HSA), "code.s"), CPUS["gfx900"], "", 60, 1, track_progress
    )
    assert [result.verdict for result in results] == ["proved", "proved"]
