"""amdhsa kernels: loader-visible metadata, argument layout, and IR emitted by clang."""

import re

import pytest

from testlib.amdgpu.differential import BARE, HSA, PAL
from verifier.amdgpu.abi.calling_conventions import DISPATCH_PTR, IdIntrinsic, compute_function_abi
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.emulator.call import KERNARG_ADDRESS, SEGMENT_ADDRESSES, CallInputs, call_function
from verifier.amdgpu.emulator.memory import Memory, create_random_fill
from verifier.amdgpu.emulator.wave import Wave
from verifier.amdgpu.subtarget import CPUS
from verifier.ir.parser.module import load_module
from verifier.support.diagnostics import Unsupported

KERNEL_TEMPLATE = """\
define amdgpu_kernel void @mixed(i8 %a, ptr addrspace(1) %p, i1 %b, i16 %c, i128 %d, i32 %e) ATTRIBUTES {
  %x = call i32 @llvm.amdgcn.workitem.id.y()
  %g = call i32 @llvm.amdgcn.workgroup.id.z()
  %a1 = zext i8 %a to i32
  %c1 = sext i16 %c to i32
  %pick = select i1 %b, i32 %a1, i32 %c1
  %s = add i32 %pick, %g
  %t = xor i32 %s, %e
  %w = zext i32 %t to i128
  %v = xor i128 %w, %d
  %q = getelementptr i128, ptr addrspace(1) %p, i32 %x
  store i128 %v, ptr addrspace(1) %q, align 4
  ret void
}
"""


def format_no_input_attributes(*inputs):
    return " ".join(f'"amdgpu-no-{name}"' for name in inputs)


ATTRIBUTE_SETS = [
    "",
    format_no_input_attributes("dispatch-ptr", "workitem-id-z", "hostcall-ptr"),
    format_no_input_attributes(
        "queue-ptr", "dispatch-id", "workgroup-id-y", "cluster-id-y", "flat-scratch-init"
    ),
    format_no_input_attributes(
        "dispatch-ptr", "queue-ptr", "dispatch-id", "implicitarg-ptr", "workitem-id-x"
    ),
    '"amdgpu-implicitarg-num-bytes"="0" "amdgpu-flat-work-group-size"="1,1024"',
]
KERNELS = [
    KERNEL_TEMPLATE.replace("ATTRIBUTES", attributes).replace("mixed", f"k{index}")
    for index, attributes in enumerate(ATTRIBUTE_SETS)
]

OPENCL = """
typedef struct { int a; short b[4]; long c; } Row;
typedef struct { char a; long c; } Pair;
#define GLOBAL_ID (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + ITEM)
#define ITEM __builtin_amdgcn_workitem_id_x()
kernel void scale(global int *restrict out, global const int *in, int k) {
  __builtin_assume(k != 77);
  out[GLOBAL_ID] = in[GLOBAL_ID] * k + __builtin_amdgcn_workgroup_size_y();
}
kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void rows(global Row *rows, constant int *table, uchar c, short h) {
  rows[ITEM].c = rows[ITEM].a + rows[ITEM].b[c & 3] + table[h];
}
kernel void grid(global uint *out) { out[ITEM] = __builtin_amdgcn_grid_size_x(); }
kernel void by_value(char c, global long *out, Pair pair, short h) { out[ITEM] = pair.a + pair.c + c + h; }
"""
HIP = """
struct Point { int x, y; };
extern "C" __attribute__((global)) void shift(Point *out, const int (*in)[16], Point by, bool flag) {
  int i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
  out[i] = Point{in[i][3] + by.x, (in[i][4] ^ by.y) + flag};
}
"""

LOADER_KEYS = (
    "offset|size|value_kind|address_space|symbol|wavefront_size|kernarg_segment_\\w+|\\w+_fixed_size"
    "|max_flat_workgroup_size|reqd_workgroup_size|uniform_work_group_size"
)
LAUNCH_KEYS = r"kernarg_size|user_sgpr_\w+|system_[sv]gpr_\w+|wavefront_size32"


@pytest.fixture
def read_loader_metadata(tmp_path, assemble, run_llvm_tool):
    """Links `assembly` and returns the code object's notes, kernel descriptors and dynamic symbols."""

    def link_and_read(cpu, assembly):
        assemble(cpu, assembly, HSA, tmp_path / "k.o")
        run_llvm_tool("ld.lld", "-shared", tmp_path / "k.o", "-o", tmp_path / "k.hsaco")
        notes = run_llvm_tool("llvm-readelf", "--notes", "--dyn-syms", tmp_path / "k.hsaco")
        descriptors = run_llvm_tool("llvm-mc", f"-triple={HSA}", f"-mcpu={cpu}", text=assembly)
        return (
            re.findall(rf"\.({LOADER_KEYS}):\s+(.*)", notes),
            re.findall(rf"(?m)\.amdhsa_({LAUNCH_KEYS}) (\d+)$", descriptors),
            sorted(re.findall(r"(FUNC|OBJECT) +(\w+) +\w+ +\d+ (\S+)", notes)),
        )

    return link_and_read


@pytest.fixture(scope="module")
def run_clang(run_llvm_tool):
    def emit_ir(cpu, language):
        target = [f"--offload-arch={cpu}", "--cuda-device-only", "-nogpuinc"]
        target = target if language == "hip" else [f"--target={HSA}", f"-mcpu={cpu}"]
        options = ["-O2", "-nogpulib", "-S", "-emit-llvm", "-o", "-", "-x", language, "-"]
        return run_llvm_tool("clang", *target, *options, text=HIP if language == "hip" else OPENCL)

    return emit_ir


@pytest.mark.parametrize("cpu", CPUS)
def test_loader_metadata_matches_llc(cpu, compile_ir, run_llc, read_loader_metadata):
    text = "".join(KERNELS)
    metadata = read_loader_metadata(cpu, compile_ir(cpu, text, HSA))
    assert all(len(entries) >= 2 * len(KERNELS) for entries in metadata)
    assert metadata == read_loader_metadata(cpu, run_llc(cpu, text, HSA))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("triple", [PAL, BARE, HSA])
def test_argument_and_id_locations_match_llc(cpu, triple, compile_and_check, run_llc, get_case):
    compile_and_check(cpu, "".join(KERNELS), triple)
    listing = parse_assembly(run_llc(cpu, "".join(KERNELS), triple))
    for text in KERNELS:
        get_case(text).check(listing, cpu, triple, lenient=True)


def collect_stored_bytes(assembly, function, cpu):
    """Returns the bytes that the kernel stores, by address, for a work-group size of 64 x 3."""
    signature = compute_function_abi(function, CPUS[cpu], HSA)
    wave = Wave(CPUS[cpu], 0b1011, Memory(create_random_fill(1)), is_lenient=True)
    wave.memory.store_integer(SEGMENT_ADDRESSES[DISPATCH_PTR] + 12, 4, 640)
    if signature.kernel.hidden_argument_offset is not None:
        wave.memory.store_integer(
            KERNARG_ADDRESS + signature.kernel.hidden_argument_offset + 12, 4, 3 << 16 | 64
        )
    values = [
        0x85848382_81808F8E_8D8C8B8A_89888786 % 256 ** signature.kernel.byref_sizes[index]
        if index in signature.kernel.byref_sizes
        else -5 % 2**argument.width
        if argument.width
        else index + 1 << 36
        for index, argument in enumerate(function.arguments)
    ]
    ids = {
        IdIntrinsic.WORKITEM_X: {lane: lane for lane in wave.lanes},
        IdIntrinsic.WORKGROUP_X: dict.fromkeys(wave.lanes, 9),
    }
    inputs = CallInputs([dict.fromkeys(wave.lanes, value) for value in values], ids)
    call_function(wave, parse_assembly(assembly).get_function(function.name), function, signature, inputs)
    return {
        address: wave.memory.bytes[address]
        for store in wave.stores
        for address in range(store.address, store.address + store.size)
    }


@pytest.mark.parametrize("cpu", ["gfx803", "gfx900", "gfx1100"])
@pytest.mark.parametrize("language", ["cl", "hip"])
def test_clang_kernels_match_llc_metadata_and_stores(
    cpu, language, run_clang, compile_ir, run_llc, read_loader_metadata
):
    text = run_clang(cpu, language)
    assembly, llc_assembly = compile_ir(cpu, text), run_llc(cpu, text, HSA)
    assert read_loader_metadata(cpu, assembly) == read_loader_metadata(cpu, llc_assembly)
    for function in load_module(text).functions:
        if function.convention:
            assert (
                collect_stored_bytes(assembly, function, cpu)
                == collect_stored_bytes(llc_assembly, function, cpu)
                != {}
            )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('define void @f() "target-features"="+wavefrontsize64" { ret void }', "wavefront size"),
        ("define void @f(ptr addrspace(4) byref(i32) %p) { ret void }", "byref"),
        (
            'define amdgpu_kernel void @f() "amdgpu-no-dispatch-ptr" {\n'
            "%p = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()\nret void }",
            "no such pointer",
        ),
        ('!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 400}', "version 400"),
    ],
)
def test_other_abi_is_unsupported(text, message, compile_ir):
    with pytest.raises(Unsupported, match=message):
        compile_ir("gfx1100", text, HSA)


@pytest.mark.parametrize("cpu", ["gfx900", "gfx1100"])
@pytest.mark.parametrize("attributes", ATTRIBUTE_SETS[1:4])
def test_inreg_arguments_reuse_registers_of_disabled_inputs(
    cpu, attributes, compile_and_check, run_llc, get_case
):
    text = f"""define i64 @f(i32 inreg %a, i128 inreg %b, i64 inreg %c, i32 %d) {attributes} {{
      %g = call i32 @llvm.amdgcn.workgroup.id.z()
      %y = call i32 @llvm.amdgcn.workitem.id.y()
      %s = sub i32 %a, %g
      %t = xor i32 %s, %y
      %w = zext i32 %t to i64
      %h = lshr i128 %b, 64
      %n = trunc i128 %h to i64
      %u = sub i64 %n, %c
      %r = xor i64 %u, %w
      ret i64 %r\n}}"""
    compile_and_check(cpu, text, HSA)
    get_case(text).check(run_llc(cpu, text, HSA), cpu, HSA, lenient=True)


def test_stack_arguments_are_unsupported(compile_ir):
    with pytest.raises(Unsupported, match="do not fit in registers"):
        compile_ir("gfx900", f"define void @f({', '.join(['i64'] * 16)}) {{ ret void }}")
