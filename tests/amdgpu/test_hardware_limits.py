"""Register budgets, encodings, descriptors and hazards of compiled code."""

import random
import re
import runpy
from pathlib import Path

import pytest

from testlib.amdgpu.differential import BARE, HSA, PAL
from verifier.amdgpu.codegen.passes.hazards import pad_hazards
from verifier.amdgpu.codegen.passes.waits import Nop
from verifier.amdgpu.isa.opcode import VGPR
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.mir.hazards import WaitStateHazard
from verifier.amdgpu.mir.machine_function import MachineInstr, Register
from verifier.amdgpu.subtarget import CPUS, Feature
from verifier.support.diagnostics import Unsupported

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "hardware_limits.py"))
count_used_registers = BENCHMARK["count_used_registers"]


def read_fault(name):
    return (Path(__file__).parent / "faults" / f"{name}.ll").read_text()


@pytest.mark.parametrize("cpu", CPUS)
def test_generated_functions_assemble_within_budget(cpu, llvm):
    llvm("llvm-mc")
    counts, failures = BENCHMARK["check_cpu"](cpu, 42, 12)
    assert failures == []
    assert counts["assembled"] >= 8
    assert counts["within 8 VGPRs of the limit"]


def test_benchmark_reports_allocation_above_budget():
    sample = BENCHMARK["Sample"]("f", "", HSA, None, 64)
    assert BENCHMARK["find_violations"](sample, " v[60:63]", 15, "gfx900") == []
    assert BENCHMARK["find_violations"](sample, " v0", 16, "gfx900") == ["allocated VGPRs: 68 exceeds 64"]
    assert len(BENCHMARK["find_violations"](sample, " v[4:5], s7", 0, "gfx900")) == 2


@pytest.mark.parametrize(
    ("name", "cpu", "message"),
    [
        ("vgpr-budget", "gfx900", "more VGPRs than the 64 "),
        ("sgpr-limit", "gfx700", "more SGPRs than the 100 "),
    ],
)
def test_kernel_that_needs_spills_is_unsupported(name, cpu, message, compile_ir):
    with pytest.raises(Unsupported, match=message):
        compile_ir(cpu, read_fault(name), HSA)


@pytest.mark.parametrize("cpu", ["gfx700", "gfx900", "gfx1100"])
@pytest.mark.parametrize("output_attribute", ["", "noalias"])
def test_rescheduled_code_preserves_semantics(cpu, output_attribute, compile_and_check):
    """The default order keeps 24 loaded values live across stores that may alias the loads."""
    lines = ["%s0 = add i32 %x, 1"]
    for index in range(24):
        lines.append(f"%p{index} = getelementptr i32, ptr addrspace(1) %p, i32 {2 * index}")
        lines.append(f"%v{index} = load i32, ptr addrspace(1) %p{index}")
        lines.append(f"%w{index} = mul i32 %v{index}, %v{index}")
    for index in range(24):
        lines.append(f"%s{index + 1} = xor i32 %s{index}, %w{index}")
    lines.insert(-12, "store i32 %x, ptr addrspace(1) %p20")
    lines.insert(-6, "store i32 %s3, ptr addrspace(1) %q" if not output_attribute else "")
    parameters = f"ptr addrspace(1) {output_attribute} %p, ptr addrspace(1) %q, i32 %x"
    header = f'define i32 @f({parameters}) "amdgpu-num-vgpr"="16" {{'
    assembly = compile_and_check(cpu, "\n  ".join([header, *lines, "ret i32 %s24"]) + "\n}\n")
    assert count_used_registers(assembly, "v") <= 16


@pytest.mark.parametrize(("cpu", "budget"), [("gfx900", 64), ("gfx1030", 128), ("gfx1100", 192)])
def test_pressure_above_default_budget_is_unsupported(cpu, budget, compile_ir):
    text = BENCHMARK["generate_pressure_function"](random.Random(0), "f", "amdgpu_kernel", "v", budget + 12)
    with pytest.raises(Unsupported, match=f"more VGPRs than the ({budget}|{budget - 1}) "):
        compile_ir(cpu, text, HSA)
    text = text.replace(") {\n", ') "amdgpu-flat-work-group-size"="1,256" {\n')
    assert count_used_registers(compile_ir(cpu, text, HSA), "v") > budget


def test_16_bit_operand_above_v127_uses_vop3(compile_ir, assemble):
    assembly = compile_ir("gfx1100", read_fault("true16-high-vgpr"), PAL)
    assert "v_cmp_lt_u16_e64" in assembly or "v_cmp_gt_u16_e64" in assembly
    assemble("gfx1100", assembly)


def test_mad_result_does_not_overlap_addend(compile_ir):
    assembly = compile_ir("gfx1100", read_fault("mad-overlap-compiled"))
    pairs = re.findall(r"v_mad_u64_u32 v\[(\d+):\d+\].*v\[(\d+):\d+\]", assembly)
    assert pairs
    assert all(abs(int(result) - int(addend)) >= 2 for result, addend in pairs)


def parse_configuration(assembly, triple):
    """The descriptor fields or register values, without the register counts."""
    if triple == HSA:
        fields = re.findall(r"\.(amdhsa_\w+|amdgcn_target) (.*)", assembly)
        return {name: value for name, value in fields if not re.search("next_free|reserve|inst_pref", name)}
    if triple == PAL:
        pairs = re.findall(r"(?m)^ +'?(\d+|0x\w+)(?: \(\w+\)')?: +(\w+)$", assembly)
        registers = {int(key, 0): int(value, 0) for key, value in pairs}
    else:
        words = [int(word) for line in re.findall(r"\.long\t([\d, ]+)", assembly) for word in line.split(",")]
        registers = {key // 4: value for key, value in zip(words[::2], words[1::2], strict=True)}
    return {key: value & ~0x3FF if key in (0x2E12, 0x2C0A) else value for key, value in registers.items()}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    ("convention", "triple"),
    [("amdgpu_kernel", HSA)]
    + [(f"amdgpu_{stage}", triple) for stage in ("kernel", "cs", "ps") for triple in (PAL, BARE)],
)
def test_configuration_matches_llc(cpu, convention, triple, compile_ir, run_llc, run_llvm_tool):
    for attributes in ("", '"target-features"="+cumode" "denormal-fp-math-f32"="preserve-sign"'):
        text = f"""define {convention} void @f(ptr addrspace(1) inreg %p, i32 %a) {attributes} {{
          store i32 %a, ptr addrspace(1) %p
          ret void
        }}""".replace("inreg", "" if convention == "amdgpu_kernel" else "inreg")
        outputs = compile_ir(cpu, text, triple), run_llc(cpu, text, triple)
        if triple == HSA:
            outputs = [
                run_llvm_tool("llvm-mc", f"-triple={HSA}", f"-mcpu={cpu}", text=output) for output in outputs
            ]
        actual, expected = (parse_configuration(output, triple) for output in outputs)
        assert expected
        assert actual == expected


def test_xnack_is_in_target_id(compile_ir, run_llc):
    text = read_fault("feature-xnack")
    (expected,) = re.findall(r'\.amdgcn_target ".*:xnack."', run_llc("gfx900", text, HSA))
    assert expected in compile_ir("gfx900", text)


def test_cumode_is_in_descriptor(compile_ir):
    assert ".amdhsa_workgroup_processor_mode 0" in compile_ir("gfx1100", read_fault("feature-cumode"))


def test_unaligned_load_is_split_without_unaligned_access_mode(compile_ir):
    assert compile_ir("gfx900", read_fault("feature-unaligned")).count("global_load_ubyte") == 4


def test_hazard_table_applies_between_valu_instructions():
    hazard = WaitStateHazard("any pair", Feature.GFX10_INSTS, lambda opcode: True, lambda *pair: True, 2)
    move = MachineInstr(OPCODES["v_mov_b32"], [(Register(VGPR, number=0),)], [(1,)])
    assert pad_hazards([move, move], CPUS["gfx1030"], (hazard,)) == [move, Nop(2), move]
