import re
import subprocess
import sys

import pytest

from testlib.amdgpu.differential import (
    BARE,
    CORPUS,
    HSA,
    PAL,
    DifferentialCase,
    MismatchError,
    get_supported_triples,
    split_functions,
)
from testlib.amdgpu.listing import list_instructions, list_mnemonics
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.codegen.passes.hazards import pad_hazards
from verifier.amdgpu.codegen.passes.waits import Nop
from verifier.amdgpu.codegen.stages import STAGES
from verifier.amdgpu.isa.memory_opcodes import OPCODES_BY_ACCESS, AddressingMode, MemoryAccessKind
from verifier.amdgpu.isa.opcode import SGPR, VGPR
from verifier.amdgpu.mir.machine_function import MachineInstr, Register, create_instruction
from verifier.amdgpu.subtarget import CPUS
from verifier.cli import main
from verifier.support.diagnostics import InputError, Unsupported

REVIEW_IR = "".join(
    text for path in CORPUS if path.parent.name == "reviews" for text in split_functions(path.read_text())
)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_compiled_corpus_matches_reference(path, cpu, compile_and_check, assemble):
    text = path.read_text()
    triple = HSA if path.stem == "kernel" and path.parent.name == "workloads" else PAL
    assemble(cpu, compile_and_check(cpu, text, triple), triple)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("triple", [PAL, BARE, HSA])
def test_compiled_generated_functions_match_reference(cpu, triple, compile_and_check, assemble):
    texts = [generate_function(triple, index) for index in range(30)]
    assemble(
        cpu,
        compile_and_check(
            cpu, "".join(text for text in texts if triple in get_supported_triples(text)), triple
        ),
        triple,
    )


@pytest.fixture(scope="module")
def review_assembly(compile_ir):
    return compile_ir("gfx900", REVIEW_IR)


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [
        ("v_umin_sub_i16", 2),
        ("v_umin_sub_i32", 2),
        ("v_umin_sub_i64", 4),
        ("v_umin_sub_i64_commute", 4),
        ("v_umin_sub_i64_multi_use", 5),
        ("v_add64_carry", 4),
        ("v_sub64_borrow", 4),
        ("v_inc64_carry", 4),
        ("v_uaddo_i64", 5),
        ("sat_sadd_i16", 1),
        ("sat_uadd_i32", 1),
        ("s_umin_sub_i64", 3),
        ("s_uaddo_i64_add_carry", 4),
    ],
)
def test_instruction_counts(name, expected_count, review_assembly):
    assert len(list_mnemonics(review_assembly, name)) == expected_count


def format_clamp(inner, first, outer, second):
    call = "call i32 @llvm.{}.i32(i32 {}, i32 {})".format
    return f"%t = {call(inner, '%a', first)}\n%r = {call(outer, '%t', second)}"


@pytest.mark.parametrize(
    ("cpu", "lines", "expected"),
    [
        ("gfx900", "%t = add i32 %a, %b\n%r = add i32 %c, %t", "v_add3_u32"),
        ("gfx803", "%t = add i32 %a, %b\n%r = add i32 %c, %t", "v_add_u32_e32 v_add_u32_e32"),
        ("gfx900", "%t = add i32 %s, 99\n%r = add i32 %c, %t", "s_add_i32 v_add_u32_e32"),
        ("gfx900", "%t = shl i32 %a, 3\n%r = add i32 %t, %c", "v_lshl_add_u32"),
        ("gfx1030", "%t = xor i32 %a, %b\n%r = xor i32 %t, 1000", "v_xor3_b32"),
        ("gfx700", "%t = lshr i32 %a, 3\n%r = and i32 %t, 255", "v_bfe_u32"),
        ("gfx700", format_clamp("smax", -3, "smin", 9), "v_med3_i32"),
        ("gfx700", format_clamp("umin", 9, "umax", 3), "v_med3_u32"),
        ("gfx700", format_clamp("umax", 3, "umin", 9), "v_med3_u32"),
        ("gfx900", "%r = mul i32 %a, 1000", "s_mov_b32 v_mul_lo_u32"),
        ("gfx1100", "%r = mul i32 %a, 1000", "v_mul_lo_u32"),
        ("gfx900", "%r = sub i32 %a, %s", "v_subrev_u32_e32"),
    ],
)
def test_cheapest_available_instruction_is_selected(cpu, lines, expected, compile_and_check):
    text = f"define i32 @f(i32 %a, i32 %b, i32 %c, i32 inreg %s) {{\n{lines}\nret i32 %r\n}}"
    assembly = compile_and_check(cpu, text)
    assert list_mnemonics(assembly, "f") == expected.split()


def test_divergent_carry_is_allocated_to_vcc(review_assembly):
    assert list_instructions(review_assembly, "v_umin_sub_i64")[1:-1] == [
        "v_sub_co_u32_e32 v2, vcc, v0, v2",
        "v_subb_co_u32_e32 v3, vcc, v1, v3, vcc",
        "v_cndmask_b32_e32 v0, v2, v0, vcc",
        "v_cndmask_b32_e32 v1, v3, v1, vcc",
    ]


@pytest.mark.parametrize("name", ["s_add64_carry", "s_sub64_borrow", "s_inc64_carry", "s_saddo_i64"])
def test_uniform_values_are_copied_to_vgprs_only_for_stores(name, review_assembly):
    assert {mnemonic for mnemonic in list_mnemonics(review_assembly, name) if mnemonic.startswith("v_")} == {
        "v_mov_b32_e32"
    }


@pytest.mark.parametrize(
    ("name", "original", "replacement"),
    [
        ("v_umin_sub_i64", "v_subb_co", "v_subbrev_co"),
        ("s_umin_sub_i64", "s_cselect", "s_min_u32 s9, s2, s2\ns_cselect"),
        ("v_add64_carry", "store_dwordx2 v[4:5]", "store_dwordx2 v[0:1]"),
    ],
)
def test_differential_check_detects_miscompilation(name, original, replacement, review_assembly):
    (text,) = [definition for definition in split_functions(REVIEW_IR) if f"@{name}(" in definition]
    with pytest.raises((MismatchError, MachineFault)):
        DifferentialCase(text, rounds=8).check(review_assembly.replace(original, replacement), "gfx900")


def test_swapped_return_registers_take_three_moves(compile_and_check):
    text = """define i64 @f(i32 %a, i32 %b) {
      %x = zext i32 %a to i64
      %y = zext i32 %b to i64
      %high = shl i64 %x, 32
      %r = or i64 %high, %y
      ret i64 %r
}"""
    assembly = compile_and_check("gfx900", text)
    assert list_mnemonics(assembly, "f") == ["v_mov_b32_e32"] * 3


def format_high_pressure_function(count):
    loads = [
        f"%x{i} = load i32, ptr addrspace(1) %p\nstore i32 {i}, ptr addrspace(1) %p" for i in range(count)
    ]
    stores = [f"store i32 %x{i}, ptr addrspace(1) %p" for i in range(count)]
    return "\n".join(["define void @f(ptr addrspace(1) %p) {", *loads, *stores, "ret void", "}"])


def test_callee_saved_registers_are_not_allocated(compile_and_check):
    text = format_high_pressure_function(70).replace(") {", ') "amdgpu-flat-work-group-size"="1,256" {', 1)
    assembly = compile_and_check("gfx900", text)
    used_vgprs = {int(number) for number in re.findall(r"\bv(\d+)", assembly)}
    assert max(used_vgprs) > 63
    assert used_vgprs.isdisjoint([*range(40, 48), *range(56, 64), *range(72, 80)])


def test_function_above_instruction_limit_is_rejected(compile_ir, monkeypatch):
    monkeypatch.setattr("verifier.amdgpu.abi.subset.MAX_INSTRUCTIONS", 100)
    with pytest.raises(InputError, match="limit"):
        compile_ir("gfx900", format_high_pressure_function(34))


@pytest.mark.parametrize(("cpu", "padding"), [("gfx1030", []), ("gfx700", [Nop(4)]), ("gfx900", [Nop(4)])])
def test_vmem_read_of_valu_written_sgpr_is_padded(cpu, padding):
    vgpr = (Register(VGPR, number=0),)
    write, other = create_instruction("v_readfirstlane_b32", vgpr), create_instruction("v_mov_b32", vgpr)
    read = MachineInstr(
        OPCODES_BY_ACCESS[MemoryAccessKind(AddressingMode.BUFFER, 32, True)],
        [],
        [vgpr, (Register(SGPR, number=8),) * 4, write.results[0]],
    )
    assert pad_hazards([write, other, read], CPUS[cpu]) == [write, other, *padding, read]


def test_vgpr_exhaustion_is_unsupported(compile_ir):
    with pytest.raises(Unsupported, match="more VGPRs"):
        compile_ir("gfx900", format_high_pressure_function(150))


@pytest.mark.parametrize(("cpu", "is_padded"), [("gfx803", True), ("gfx900", True), ("gfx1030", False)])
def test_overwrite_of_wide_store_data_is_padded(cpu, is_padded, compile_ir):
    text = "define i32 @f(i128 %a, ptr addrspace(1) %p) { store i128 %a, ptr addrspace(1) %p\nret i32 7 }"
    assert ("s_nop 0" in list_instructions(compile_ir(cpu, text), "f")) == is_padded


@pytest.mark.parametrize(("cpu", "is_padded"), [("gfx900", True), ("gfx1030", False)])
def test_store_after_load_breaks_soft_clause(cpu, is_padded, compile_ir):
    text = """define i32 @f(ptr addrspace(1) %p, ptr addrspace(1) %q, i32 %y) {
      %x = load i32, ptr addrspace(1) %p
      store i32 %y, ptr addrspace(1) %q
      ret i32 %x
    }"""
    assert ("s_nop 0" in list_instructions(compile_ir(cpu, text), "f")) == is_padded


@pytest.mark.parametrize(
    ("line", "construct"),
    [
        ("%r = udiv i32 %a, %b", "'udiv' on i32"),
        ("%r = call i32 @g(i32 %a)", "'call' to @g"),
        ("%r = load volatile i32, ptr addrspace(1) %p", "volatile load"),
        ("%r = load atomic i32, ptr addrspace(1) %p acquire, align 4", "load"),
        ("%r = load i32, ptr addrspace(3) null", "addrspace(3)"),
        ("%t = trunc i32 %a to i7\n%r = zext i7 %t to i32", "i7"),
        ("br label %next\nnext:\n%r = add i32 %a, %b", "'br'"),
        ("%f = sitofp i32 %a to float\n%r = fptosi float %f to i32", "'sitofp'"),
    ],
)
def test_unsupported_error_names_construct_and_line(line, construct, compile_ir):
    text = (
        f"declare i32 @g(i32)\ndefine i32 @f(i32 %a, i32 %b, ptr addrspace(1) %p) {{\n{line}\nret i32 %r\n}}"
    )
    with pytest.raises(Unsupported, match=re.escape(construct)) as raised:
        compile_ir("gfx900", text)
    assert raised.value.span.line == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("define amdgpu_gs void @f() { ret void }", "amdgpu_gs"),
        ("define float @f(float %x) { ret float %x }", "type float"),
        ("define void @f(i32 %x, ...) { ret void }", "variable"),
        ('define void @"a\\0Ab"() { ret void }', "cannot be written"),
        ("@g = addrspace(1) global i32 0", "@g"),
        ('target triple = "x86_64--"', "not AMDGPU"),
    ],
)
def test_unsupported_signature_or_module_is_rejected(text, message, compile_ir):
    with pytest.raises(InputError, match=message):
        compile_ir("gfx900", text)


def test_command_imports_no_solver_and_writes_no_partial_output(tmp_path):
    def run_compile(text):
        command = [sys.executable, "-X", "importtime", "-m", "verifier", "compile", "-", "--mcpu", "gfx900"]
        return subprocess.run(
            [*command, "-o", output_path], input=text, capture_output=True, text=True, check=False
        )

    output_path = tmp_path / "out.s"
    failure = run_compile(REVIEW_IR + "define float @f(float %x) { ret float %x }")
    assert (failure.returncode, output_path.exists()) == (1, False)
    success = run_compile(REVIEW_IR)
    assert success.returncode == 0
    assert not re.search(r"\bz3\b", success.stderr)
    assert len(list_mnemonics(output_path.read_text(), "v_umin_sub_i64")) == 4


def test_every_stage_can_be_printed(tmp_path, capsys):
    (tmp_path / "in.ll").write_text(
        "define i64 @f(i64 %a, i64 inreg %b) {\n%r = add i64 %a, %b\nret i64 %r\n}"
    )
    command = ["compile", str(tmp_path / "in.ll"), "--mcpu", "gfx900", "--print-after"]
    assert main.run_cli([*command, "all"]) == 0
    dumps = dict(re.findall(r"(?s); after (\w+)\n(.*?)(?=; after|\Z)", capsys.readouterr().err))
    assert tuple(dumps) == STAGES
    assert ("v_addc_co_u32" in dumps["legalize"], "v_addc_co_u32" in dumps["select"]) == (False, True)
    assert ("v_mov_b32" in dumps["flags"], "v_mov_b32" in dumps["banks"]) == (False, True)
    assert main.run_cli([*command, "selekt"]) == 2


def test_copy_forms_vopd_pair_across_waitcnt(compile_and_check, assemble):
    text = """define amdgpu_kernel void @f(ptr addrspace(1) %p, i32 %s) {
      %x = call i32 @llvm.amdgcn.workitem.id.x()
      %r = sub i32 %s, %x
      store i32 %r, ptr addrspace(1) %p
      ret void\n}"""
    assembly = compile_and_check("gfx1100", text)
    assemble("gfx1100", assembly)
    assert list_mnemonics(assembly) == [
        "s_load_b128",
        "v_dual_mov_b32",
        "v_sub_nc_u32_e32",
        "global_store_b32",
    ]
