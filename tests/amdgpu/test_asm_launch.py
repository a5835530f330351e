"""`verify asm` checks the launch settings of every CPU and OS, and reads the CPU from its input."""

import random
import re
from functools import cache

import pytest

from testlib.amdgpu.differential import BARE, HSA, PAL
from verifier.amdgpu.asm.expressions import ExpressionError, ExpressionEvaluator
from verifier.amdgpu.asm.launch import compute_launch_abi, compute_launch_state
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.module import validate_module_function
from verifier.cli.main import run_cli
from verifier.driver.assembly_check import load_compiled_module

MESA = "amdgcn-mesa-mesa3d"
KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %p, i32 %x) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.y()
  %c = icmp ult i32 %id, %x
  %r = select i1 %c, i32 %group, i32 9
  %q = getelementptr i32, ptr addrspace(1) %p, i32 %id
  store i32 %r, ptr addrspace(1) %q
  ret void
}"""
SHADER = """define amdgpu_ps float @s(float %a, i32 %b) {
  %c = icmp ult i32 %b, 40
  %r = select i1 %c, float %a, float 1.0
  ret float %r
}"""
HIDDEN_ARGUMENT_KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %v = load i32, ptr addrspace(4) %hidden
  store i32 %v, ptr addrspace(1) %p
  ret void
}"""
APERTURE_KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %p, ptr addrspace(3) %lds) {
  %flat = addrspacecast ptr addrspace(3) %lds to ptr
  store ptr %flat, ptr addrspace(1) %p
  ret void
}"""
LDS_KERNEL = """@lds = addrspace(3) global i32 poison
define amdgpu_kernel void @k(i32 %x) {
  store volatile i32 %x, ptr addrspace(3) @lds
  ret void
}"""
VERSION_4_KERNEL = (
    HIDDEN_ARGUMENT_KERNEL
    + '\n!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 400}'
)
#: A MessagePack document with one key, `amdpal.version: [3, 0]`.
PAL_3_SHADER = (
    SHADER + '\n!amdgpu.pal.metadata.msgpack = !{!0}\n!0 = !{!"\\81\\AEamdpal.version\\92\\03\\00"}'
)


@pytest.fixture(scope="module")
def compile_ir(run_llvm_tool):
    @cache
    def run_llc(ir, cpu_name, triple, *options):
        return run_llvm_tool("llc", f"-mtriple={triple}", f"-mcpu={cpu_name}", *options, text=ir)

    return run_llc


def load_pair(ir, assembly):
    return load_compiled_module((ir, "in.ll"), (assembly, "code.s"), None, "")


def validate_pair(ir, assembly):
    """Return the verdict and its explanation."""
    compiled = load_pair(ir, assembly)
    result = validate_module_function(compiled, 60, compiled.module.functions[0])
    return result.verdict, result.counterexample.summary if result.counterexample else result.message


def add_attributes(ir, attributes):
    return ir.replace(") {\n", f") {attributes} {{\n", 1)


@pytest.mark.parametrize(
    ("cpu_name", "triple"),
    [
        *[(name, HSA) for name in ("gfx600", "gfx802", "gfx908", "gfx90a", "gfx942", "gfx1101", "gfx1200")],
        *[(name, BARE) for name in ("gfx600", "gfx802", "gfx942", "gfx1010")],
        *[(name, PAL) for name in ("gfx90a", "gfx1150")],
        *[(name, MESA) for name in ("gfx600", "gfx900", "gfx1100")],
        ("gfx906", "amdgcn-amdhsa"),  # The second component is the vendor, so this has no OS.
    ],
)
def test_llc_kernel_is_proved(compile_ir, cpu_name, triple):
    assert validate_pair(KERNEL, compile_ir(KERNEL, cpu_name, triple)) == ("proved", "")


@pytest.mark.parametrize(
    ("ir", "cpu_name", "triple", "pattern", "replacement", "expected_verdict", "expected_text"),
    [
        (KERNEL, "gfx90a", HSA, r"--gfx90a", "--gfx90a:sramecc+", "proved", ""),
        (KERNEL, "gfx1200", HSA, r"--gfx1200", "--gfx1200:sramecc+", "invalid", "no target id feature"),
        (KERNEL, "gfx90a", HSA, r"next_free_vgpr \d+", "next_free_vgpr 128", "proved", ""),
        (KERNEL, "gfx90a", HSA, r"next_free_vgpr \d+", "next_free_vgpr 129", "refuted", "budget of 128"),
        (KERNEL, "gfx90a", HSA, r"accum_offset \d+", "accum_offset 6", "invalid", "a multiple of 4"),
        (KERNEL, "gfx90a", HSA, r"accum_offset \d+", "accum_offset 8", "invalid", "exceeds the VGPR"),
        (KERNEL, "gfx90a", HSA, r"\.amdhsa_accum_offset \d+", "", "invalid", "needs .amdhsa_accum_offset"),
        (KERNEL, "gfx1200", HSA, r"amdhsa_fp16_overflow", "amdhsa_ieee_mode", "invalid", "gfx1200 has no"),
        (
            KERNEL,
            "gfx600",
            HSA,
            r"(group_segment_fixed_size) 0",
            r"\1 32769",
            "refuted",
            "32768 bytes of LDS",
        ),
        (KERNEL, "gfx803", BARE, r"gfx803", "gfx802", "refuted", "gfx802 needs exactly 96"),
        (LDS_KERNEL, "gfx942", HSA, r"spill_count: 0", "spill_count: 1", "proved", ""),
        (LDS_KERNEL, "gfx942", HSA, r"fixed_size: 4", "fixed_size: 0", "unsupported", "the descriptor's 4"),
        (KERNEL, "gfx1101", HSA, r"gfx1101", "gfx1100", "refuted", "needs 16 preloaded SGPRs"),
        (KERNEL, "gfx1101", HSA, r"size32 1", "size32 0", "refuted", "launch with 64 lanes"),
        (KERNEL, "gfx900", MESA, r"dispatch_ptr = 1", "dispatch_ptr = 0", "refuted", ""),
        (
            KERNEL,
            "gfx900",
            MESA,
            r"workgroup_id_x = 1",
            "workgroup_id_x = 0",
            "refuted",
            ".AMDGPU.config has 1",
        ),
        (KERNEL, "gfx900", MESA, r"(kernarg_segment_byte_size) = \d+", r"\1 = 8", "refuted", "need 12"),
        (KERNEL, "gfx900", MESA, r"byte_offset = 256", "byte_offset = 260", "unsupported", "other than 256"),
        (KERNEL, "gfx900", MESA, r"priority =", "compute_pgm_rsrc2 =", "unsupported", "compute_pgm_rsrc2"),
        (KERNEL, "gfx900", MESA, r"\nk:", "\nk:\ns_nop 0", "unsupported", "without .amd_kernel_code_t"),
        (KERNEL, "gfx1100", MESA, r"size32 = 1", "size32 = 0", "refuted", "launch with 64 lanes"),
        (PAL_3_SHADER, "gfx1100", PAL, r"\.vgpr_count: +0x\w+", ".vgpr_count: 0x40", "proved", ""),
        (
            PAL_3_SHADER,
            "gfx1100",
            PAL,
            r"\.vgpr_count: +0x\w+",
            ".vgpr_count: 0x1",
            "refuted",
            "v1 is outside",
        ),
        (
            PAL_3_SHADER,
            "gfx1100",
            PAL,
            r"(persp_center_ena:) true",
            r"\1 false",
            "refuted",
            "SPI_PS_INPUT_ENA",
        ),
        (VERSION_4_KERNEL, "gfx900", HSA, r"hidden_default_queue", "hidden_none", "proved", ""),
        (VERSION_4_KERNEL, "gfx900", HSA, r"hidden_global_offset_x", "hidden_none", "refuted", "at offset 8"),
        (
            VERSION_4_KERNEL,
            "gfx900",
            HSA,
            r"object_version 4",
            "object_version 5",
            "unsupported",
            "version 5",
        ),
        (APERTURE_KERNEL, "gfx803", HSA, r"hidden_heap_v1", "hidden_none", "proved", ""),
        (APERTURE_KERNEL, "gfx803", HSA, r"hidden_shared_base", "hidden_none", "unsupported", "shared_base"),
    ],
    ids=lambda value: "ir" if "define" in value else None,
)
def test_verdict_of_edited_launch_settings(
    compile_ir, ir, cpu_name, triple, pattern, replacement, expected_verdict, expected_text
):
    assembly, edit_count = re.subn(pattern, replacement, compile_ir(ir, cpu_name, triple))
    verdict, text = validate_pair(ir, assembly)
    assert edit_count
    assert verdict == expected_verdict, text
    assert expected_text in text


@pytest.mark.parametrize(
    ("ir", "cpu_name", "triple"),
    [
        (KERNEL, "gfx1100", HSA),
        (KERNEL, "gfx1010", MESA),
        (SHADER, "gfx1200", PAL),
        (SHADER.replace("_ps", "_vs"), "gfx1030", PAL),
    ],
    ids=["amdhsa", "mesa3d", "pixel", "vertex"],
)
def test_launch_settings_select_wave64(compile_ir, ir, cpu_name, triple):
    assembly = compile_ir(ir, cpu_name, triple, "-mattr=+wavefrontsize64")
    assert validate_pair(ir, assembly) == ("proved", "")
    verdict, text = validate_pair(add_attributes(ir, '"target-features"="+wavefrontsize32"'), assembly)
    assert verdict == "refuted"
    assert "+wavefrontsize32, but is launched with 64 lanes" in text


def test_vgpr_at_accum_offset_is_refuted(compile_ir):
    assembly = re.sub(
        r"_vgpr \d+\n|vgpr_count: +\d+\n",
        lambda match: re.sub(r"\d+", "8", match[0]),
        compile_ir(KERNEL, "gfx90a", HSA),
    )
    verdict, text = validate_pair(KERNEL, assembly.replace("s_endpgm", "v_mov_b32 v4, 0\ns_endpgm"))
    assert verdict == "refuted"
    assert "v4 is outside the 4 registers that .amdhsa_accum_offset" in text


def test_wave64_code_without_launch_setting_needs_target_feature(compile_ir):
    assembly = compile_ir(KERNEL, "gfx1030", BARE, "-mattr=+wavefrontsize64")
    verdict, text = validate_pair(KERNEL, assembly)
    assert verdict == "invalid"
    assert "+wavefrontsize64" in text
    assert (
        validate_pair(add_attributes(KERNEL, '"target-features"="+wavefrontsize64"'), assembly)[0] == "proved"
    )


@pytest.mark.parametrize(
    ("cpu_name", "triple"),
    [("gfx900", HSA), ("gfx900", BARE), ("gfx1100", BARE), ("gfx1200", PAL), ("gfx700", MESA)],
)
def test_launch_state_has_private_segment_size_and_float_mode(compile_ir, cpu_name, triple):
    ir = """define amdgpu_kernel void @k() "denormal-fp-math-f32"="preserve-sign" {
      %array = alloca [248 x i8], addrspace(5)
      store volatile i8 0, ptr addrspace(5) %array
      ret void
    }"""
    module, asm_module, subtarget, _ = load_pair(ir, compile_ir(ir, cpu_name, triple))
    function, asm_function = module.materialize_function(module.functions[0]), asm_module.functions["k"]
    abi = compute_launch_abi(function, asm_function, subtarget, triple)
    launch = compute_launch_state(asm_function, abi, abi.subtarget)
    assert 248 <= launch.private_segment_size <= 256
    assert launch.float_mode.number & 0xFF == 0xC0


@pytest.mark.parametrize(
    ("header", "expected_verdict"),
    [("void @g", "invalid"), ("internal void @g", "unsupported"), ("void @0", "unsupported")],
)
def test_verdict_of_function_without_code(compile_ir, header, expected_verdict):
    verdict, text = validate_pair(f"define {header}() {{\nret void\n}}", compile_ir(KERNEL, "gfx90a", HSA))
    assert verdict == expected_verdict
    assert "the code has no function" in text


def generate_expression(rng, depth):
    if not depth:
        return str(rng.choice([0, 1, 2, 7, 200, "symbol"]))
    first, second = (generate_expression(rng, rng.randrange(depth)) for _ in range(2))
    operator = rng.choice(["+", "-", "*", "|", "&", "^", "<", ">=", "==", "!=", "&&", "||"])
    return rng.choice(
        [
            *[f"{first} {operator} {second}"] * 5,
            f"{first} {rng.choice(['/', '%', '<<', '>>'])} 3",
            f"{rng.choice('-~!')}({first})",
            f"{rng.choice(['max', 'or'])}({first}, {second})",
            f"alignto(({first}) & 255, 8)",
            f"totalnumvgprs(({first}) & 7, ({second}) & 7)",
            f"extrasgprs({first}, {second}, {rng.randrange(2)})",
        ]
    )


@pytest.mark.parametrize("cpu_name", ["gfx700", "gfx900", "gfx942", "gfx1030"])
def test_expressions_match_llvm_mc(run_llvm_tool, cpu_name):
    rng = random.Random(1)
    expressions = [generate_expression(rng, 4) for _ in range(300)]
    text = ".set symbol, 2 + 3\n" + "".join(f".quad {expression}\n" for expression in expressions)
    output = run_llvm_tool("llvm-mc", "-triple=amdgcn", f"-mcpu={cpu_name}", text=text)
    evaluator = ExpressionEvaluator({"symbol": ["2 + 3"]}, ASSEMBLY_CPUS[cpu_name])
    expected = [int(value) for value in re.findall(r"\.quad\s+(.*)", output)]
    assert [evaluator.evaluate_text(expression) for expression in expressions] == expected


@pytest.mark.parametrize(
    "text", ["cyclic", "reassigned", "undefined", "1 / 0", "1 << 64", "(1", "1 2", "max()", "f(1)", "010", ""]
)
def test_expression_without_constant_value_is_rejected(text):
    evaluator = ExpressionEvaluator(
        {"cyclic": ["cyclic + 1"], "reassigned": ["1", "2"]}, ASSEMBLY_CPUS["gfx900"]
    )
    with pytest.raises(ExpressionError):
        evaluator.evaluate_text(text)


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Runs a command on `in.ll` and `code.s`, and returns the exit status and stdout followed by stderr."""
    monkeypatch.chdir(tmp_path)

    def run_with_files(command, ir, assembly=""):
        (tmp_path / "in.ll").write_text(ir)
        (tmp_path / "code.s").write_text(assembly)
        return run_cli(command.split()), "".join(capsys.readouterr())

    return run_with_files


IDENTITY = "define i32 @f(i32 %a) {\nret i32 %a\n}\n"
IDENTITY_ASSEMBLY = "f:\ns_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\ns_setpc_b64 s[30:31]\n"


@pytest.mark.parametrize("command", ["asm in.ll code.s --jobs 1", "run code.s --ir in.ll --arg 1"])
def test_cpu_comes_from_option_or_target_id_or_attribute(run_command, command):
    target_id = '.amdgcn_target "amdgcn-amd-amdhsa--gfx906"\n'
    assert run_command(f"{command} --mcpu tonga", IDENTITY, IDENTITY_ASSEMBLY)[0] == 0
    assert run_command(command, IDENTITY, target_id + IDENTITY_ASSEMBLY)[0] == 0
    assert run_command(command, add_attributes(IDENTITY, '"target-cpu"="gfx90a"'), IDENTITY_ASSEMBLY)[0] == 0
    status, output = run_command(command, IDENTITY, IDENTITY_ASSEMBLY)
    assert status == 2
    assert "does not name a CPU" in output


def test_compile_takes_cpu_from_attribute(run_command):
    ir = add_attributes(IDENTITY, '"target-cpu"="fiji"')
    status, output = run_command(f"compile in.ll --jobs 1 --mtriple {HSA}", ir)
    assert status == 0
    assert "gfx803" in output
    second_function = add_attributes(IDENTITY.replace("@f", "@g"), '"target-cpu"="gfx900"')
    status, output = run_command("compile in.ll --jobs 1", ir + second_function)
    assert status == 2
    assert "several CPUs: gfx803, gfx900" in output
