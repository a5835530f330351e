"""Validation of argument and result types, calling conventions, address space casts and LDS layouts."""

import pytest

from testlib.amdgpu.differential import BARE, HSA
from verifier.amdgpu.abi.lds_layout import compute_lds_layout
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

VECTOR_ELEMENT = "define i16 @f(<3 x i16> %a) {\n%r = extractelement <3 x i16> %a, i32 1\nret i16 %r\n}"
UNDEF_MEMBER = "define {i32, i8} @f(i8 %a) {\n%r = insertvalue {i32, i8} undef, i8 %a, 1\nret {i32, i8} %r\n}"
GFX_ARGUMENT = "define amdgpu_gfx i32 @f(i32 inreg %a) {\nret i32 %a\n}"
FLAT_TO_LDS = """define ptr addrspace(3) @f(ptr %p) {
  %r = addrspacecast ptr %p to ptr addrspace(3)
  ret ptr addrspace(3) %r
}"""


def get_verdict(ir, assembly, cpu, triple=BARE):
    (function,) = load_module(ir).functions
    return validate_function(
        function, parse_assembly(assembly).get_function("f"), ASSEMBLY_CPUS[cpu], triple, 60
    ).verdict


@pytest.mark.parametrize(
    ("ir", "cpu", "code", "expected_verdict"),
    [
        (VECTOR_ELEMENT, "gfx900", "v_lshrrev_b32 v0, 16, v0", "proved"),
        (VECTOR_ELEMENT, "gfx900", "v_mov_b32 v0, v1", "refuted"),
        (VECTOR_ELEMENT, "gfx700", "v_mov_b32 v0, v1", "proved"),
        (UNDEF_MEMBER, "gfx900", "v_mov_b32 v1, v0", "proved"),
        (UNDEF_MEMBER, "gfx900", "v_mov_b32 v1, v2", "unknown"),
        (GFX_ARGUMENT, "gfx900", "s_mov_b32 s35, s4;v_mov_b32 v0, s35", "proved"),
        (GFX_ARGUMENT, "gfx900", "s_mov_b32 s5, s4;v_mov_b32 v0, s5", "refuted"),
        (FLAT_TO_LDS, "gfx900", "v_cmp_ne_u64 vcc, 0, v[0:1];v_cndmask_b32 v0, -1, v0, vcc", "proved"),
        (FLAT_TO_LDS, "gfx900", "s_nop 0", "refuted"),
    ],
)
def test_verdict_of_callable_function(ir, cpu, code, expected_verdict):
    lines = ["f:", "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", *code.split(";"), "s_setpc_b64 s[30:31]"]
    assert get_verdict(ir, "\n".join(lines), cpu) == expected_verdict


@pytest.mark.parametrize("type", ["<3 x i32>", "{i8, i32}", "<4 x i1>", "i48"])
def test_kernel_that_stores_its_argument_is_proved(run_llc, type):
    body = f"store {type} %x, ptr addrspace(1) %p\nret void"
    ir = f"define amdgpu_kernel void @f(ptr addrspace(1) %p, {type} %x) {{\n{body}\n}}"
    assert get_verdict(ir, run_llc("gfx900", ir, HSA), "gfx900", HSA) == "proved"


def test_lds_layout_orders_variables_by_raised_alignment():
    (function,) = load_module("""
        @a = addrspace(3) global i8 undef
        @b = addrspace(3) global [3 x i32] undef
        @c = addrspace(3) global i64 undef
        define amdgpu_kernel void @f() {
          store i8 0, ptr addrspace(3) @a
          store i8 0, ptr addrspace(3) @b
          store i8 0, ptr addrspace(3) @c
          ret void
        }""").functions
    assert compute_lds_layout(function, True) == [("b", 0, 12), ("a", 12, 1), ("c", 16, 8)]


def build_input_function(convention, type, intrinsic, suffix=""):
    """Return IR that stores the result of `intrinsic`."""
    return f"""define {convention} void @f(ptr addrspace(1) %p) {suffix} {{
      %value = call {type} @llvm.{intrinsic}()
      store {type} %value, ptr addrspace(1) %p
      ret void
    }}"""


@pytest.mark.parametrize(
    ("convention", "type", "intrinsic", "other_intrinsic", "triple"),
    [
        ("amdgpu_kernel", "ptr addrspace(4)", "amdgcn.queue.ptr", "amdgcn.dispatch.ptr", HSA),
        ("", "ptr addrspace(4)", "amdgcn.queue.ptr", "amdgcn.implicitarg.ptr", HSA),
        ("", "ptr addrspace(4)", "amdgcn.kernarg.segment.ptr", "amdgcn.dispatch.ptr", HSA),
        ("amdgpu_kernel", "ptr addrspace(4)", "amdgcn.implicitarg.ptr", "amdgcn.kernarg.segment.ptr", BARE),
        ("amdgpu_kernel", "i32", "r600.read.local.size.y", "r600.read.ngroups.y", BARE),
    ],
)
def test_input_is_distinguished_from_another(run_llc, convention, type, intrinsic, other_intrinsic, triple):
    ir, other_ir = (build_input_function(convention, type, name) for name in (intrinsic, other_intrinsic))
    assert get_verdict(ir, run_llc("gfx900", ir, triple), "gfx900", triple) == "proved"
    assert get_verdict(ir, run_llc("gfx900", other_ir, triple), "gfx900", triple) in ("refuted", "unknown")


@pytest.mark.parametrize("convention", ["", "amdgpu_kernel"])
def test_dispatch_id_is_proved(run_llc, convention):
    ir = build_input_function(convention, "i64", "amdgcn.dispatch.id")
    assert get_verdict(ir, run_llc("gfx900", ir, HSA), "gfx900", HSA) == "proved"


@pytest.mark.parametrize(
    ("cpu", "version", "operand", "wrong_operand"),
    [
        ("gfx803", 500, "0xc4", "0xc0"),
        ("gfx803", 400, "0x40", "0x44"),
        ("gfx900", 500, "src_shared_base", "src_private_base"),
    ],
)
def test_cast_to_flat_needs_the_lds_aperture(run_llc, cpu, version, operand, wrong_operand):
    ir = f"""define ptr @f(ptr addrspace(3) %p) {{
      %r = addrspacecast ptr addrspace(3) %p to ptr
      ret ptr %r
    }}
    !llvm.module.flags = !{{!0}}
    !0 = !{{i32 1, !"amdhsa_code_object_version", i32 {version}}}"""
    # llc 22 loads the aperture from the absolute address 0xc4, not from the hidden arguments at s[8:9].
    assembly = run_llc(cpu, ir, HSA).replace("s4, s[4:5], 0x0", "s4, s[8:9], 0xc4")
    assert get_verdict(ir, assembly, cpu, HSA) == "proved"
    assert get_verdict(ir, assembly.replace(operand, wrong_operand), cpu, HSA) == "refuted"


def test_initial_pixel_input_address_allocates_unused_inputs(run_llc):
    ir = 'define amdgpu_ps float @f(float %a, float %b) "InitialPSInputAddr"="1" {\nret float %b\n}'
    assembly = run_llc("gfx900", ir, BARE)
    assert get_verdict(ir, assembly, "gfx900") == "proved"
    assert get_verdict(ir, assembly.replace("v0, v1", "v0, v0"), "gfx900") in ("refuted", "unknown")


@pytest.mark.parametrize("convention", ["amdgpu_vs", "amdgpu_gs", "amdgpu_hs"])
def test_shader_returns_integers_in_sgprs_and_floats_in_vgprs(convention):
    ir = f"""define {convention} {{float, i32}} @f(i32 inreg %a, i32 inreg %b, float %x, float %y) {{
      %first = insertvalue {{float, i32}} poison, float %y, 0
      %both = insertvalue {{float, i32}} %first, i32 %b, 1
      ret {{float, i32}} %both
    }}"""
    assert get_verdict(ir, "f:\ns_mov_b32 s0, s1\nv_mov_b32 v0, v1", "gfx803") == "proved"
    assert get_verdict(ir, "f:\ns_mov_b32 s0, s1", "gfx803") == "refuted"
    assert get_verdict(ir, "f:\nv_mov_b32 v0, v1", "gfx803") == "refuted"


@pytest.mark.parametrize(
    ("attribute", "expected_verdict"),
    [('"amdgpu-stack-objects"', "proved"), ("naked", "unsupported"), ('"amdgpu-unknown"', "unsupported")],
)
def test_only_listed_attributes_are_accepted(attribute, expected_verdict):
    ir = f"define amdgpu_cs void @f() {attribute} {{\nret void\n}}"
    assert get_verdict(ir, "f:\ns_endpgm", "gfx900") == expected_verdict


STORE_ARGUMENT = """define amdgpu_kernel void @f(ptr addrspace(1) inreg %p, i32 inreg %x) {
  store i32 %x, ptr addrspace(1) %p
  ret void
}"""


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_verdict"),
    [
        ("", "", "proved"),
        ("preload_offset 0", "preload_offset 1", "refuted"),
        ("preload_length 3", "preload_length 2", "refuted"),
        ("\t.p2align\t8\n; %bb.2", "; %bb.2", "unsupported"),
    ],
)
def test_both_entry_points_of_a_preloading_kernel_are_checked(run_llc, old_text, new_text, expected_verdict):
    assembly = run_llc("gfx942", STORE_ARGUMENT, HSA)
    assert old_text in assembly
    assert (
        get_verdict(STORE_ARGUMENT, assembly.replace(old_text, new_text), "gfx942", HSA) == expected_verdict
    )


@pytest.mark.parametrize(
    ("cpu", "intrinsic", "other_intrinsic"),
    [
        ("gfx90a", "amdgcn.workitem.id.y", "amdgcn.workitem.id.z"),
        ("gfx1200", "amdgcn.workgroup.id.y", "amdgcn.workgroup.id.z"),
    ],
)
def test_ids_that_share_a_register_are_distinguished(run_llc, cpu, intrinsic, other_intrinsic):
    ir, other_ir = (build_input_function("spir_kernel", "i32", name) for name in (intrinsic, other_intrinsic))
    assert get_verdict(ir, run_llc(cpu, ir, HSA), cpu, HSA) == "proved"
    assert get_verdict(ir, run_llc(cpu, other_ir, HSA), cpu, HSA) == "refuted"
