"""Validation of the buffer intrinsics."""

import re

import pytest

from testlib.amdgpu.differential import BARE
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.subtarget import ASSEMBLY_CPUS
from verifier.amdgpu.validator.function import validate_function
from verifier.ir.parser.module import load_module

PARAMETERS = "<4 x i32> inreg %r, i32 inreg %s, i32 %i, i32 %o"
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def validate_buffer_code(result_type, body, code, cpu="gfx900"):
    body = body.replace("@", "@llvm.amdgcn.").replace("%r,", "<4 x i32> %r,").replace(";", "\n")
    declarations = {
        f"declare {returned} {name}({', '.join(argument.rpartition(' ')[0] for argument in arguments.split(','))})"
        for returned, name, arguments in re.findall(r"call (.*?) (@\S+)\((.*)\)", body)
    }
    ir = "\n".join([*declarations, f"define amdgpu_ps {result_type} @f({PARAMETERS}) {{", body, "}"])
    (function,) = [function for function in load_module(ir).functions if function.name == "f"]
    lines = ["f:", *code.split(";"), "s_endpgm" if result_type == "void" else WAIT]
    assembly = parse_assembly("\n".join(lines)).get_function("f")
    return validate_function(function, assembly, ASSEMBLY_CPUS[cpu], BARE, 10)


def build_load(name, offset, result="%x"):
    return f"{result} = call float @{name}.f32(%r, i32 {offset}, i32 0, i32 0)"


STORE = "call void @raw.buffer.store.i32(i32 %i, %r, i32 %o, i32 0, i32 0)"
MACHINE_STORE = "buffer_store_dword v0, v1, s[0:3], 0 offen"
#: The result type, the IR, correct code, and replacements that each make the code wrong.
CASES = {
    "structured load": (
        "float",
        "%p = add i32 %o, 8; %x = call float @struct.buffer.load.f32(%r, i32 %i, i32 %p, i32 %s, i32 1); ret float %x",
        "buffer_load_dword v0, v[0:1], s[0:3], s4 idxen offen offset:8 glc",
        [
            (":8", ":12"),
            (" glc", ""),
            ("s4", "0"),
            ("v[0:1]", "v[1:2]"),
            ("dword", "ushort"),
            ("dword", "format_x"),
        ],
    ),
    "index of zero": (
        "float",
        "%x = call float @struct.buffer.load.f32(%r, i32 0, i32 0, i32 0, i32 0); ret float %x",
        "v_mov_b32 v2, 0; buffer_load_dword v0, v2, s[0:3], 0 idxen",
        [("idxen", "offen"), ("s[0:3]", "s[4:7]")],
    ),
    "merged loads": (
        "float",
        f"{build_load('raw.buffer.load', 8, '%y')}; {build_load('raw.buffer.load', 4)}; ret float %y",
        f"buffer_load_dwordx2 v[2:3], off, s[0:3], 0 offset:4; {WAIT}; v_mov_b32 v0, v3",
        [("v0, v3", "v0, v2"), (":4", ":8")],
    ),
    "load after a store": (
        "float",
        f"{STORE}; {build_load('raw.buffer.load', 0)}; ret float %x",
        f"s_nop 1; {MACHINE_STORE}; buffer_load_dword v2, off, s[0:3], 0; {WAIT}; v_mov_b32 v0, v2",
        [
            ("s_nop 1(.*); (buffer_load[^;]*)", r"\2; s_nop 0\1"),
            (MACHINE_STORE.replace("[", r"\["), "s_nop 0"),
        ],
    ),
    "load before a store": (
        "float",
        f"{build_load('raw.buffer.load', 0)}; {STORE}; ret float %x",
        f"buffer_load_dword v2, off, s[0:3], 0; s_nop 0; {MACHINE_STORE}; {WAIT}; v_mov_b32 v0, v2",
        [("^([^;]*)(; s_nop 0;)([^;]*)", r"\3\2\1")],
    ),
    "scalar load": (
        "float",
        "%x = call float @s.buffer.load.f32(%r, i32 %s, i32 0); ret float %x",
        f"s_buffer_load_dword s5, s[0:3], s4; {WAIT}; v_mov_b32 v0, s5",
        [("s4", "0x4")],
    ),
    "typed store": (
        "void",
        "call void @raw.tbuffer.store.i32(i32 %i, %r, i32 %o, i32 0, i32 68, i32 0); ret void",
        "tbuffer_store_format_x v0, v1, s[0:3], 0 format:[BUF_DATA_FORMAT_32,BUF_NUM_FORMAT_UINT] offen",
        [("UINT", "SINT"), ("_32,", "_16,"), ("v0", "v1"), ("_x", "_d16_x"), ("(.+)", r"\1;\1")],
    ),
    "half-precision format": (
        "half",
        "%v = call <3 x half> @raw.buffer.load.format.v3f16(%r, i32 0, i32 0, i32 0);"
        "%x = extractelement <3 x half> %v, i32 2; ret half %x",
        f"buffer_load_format_d16_xyz v[2:3], off, s[0:3], 0; {WAIT}; v_mov_b32 v0, v3",
        [("v0, v3", "v0, v2"), ("xyz", "xyzw")],
    ),
    "status": (
        "float",
        "%v = call {float,i32} @raw.buffer.load.sl_f32i32s(%r, i32 0, i32 0, i32 0);"
        "%x = extractvalue {float,i32} %v, 0; ret float %x",
        "v_mov_b32 v0, 0; v_mov_b32 v1, 0; buffer_load_dword v[0:1], off, s[0:3], 0 tfe",
        [("v_mov_b32 v0, 0;", "")],
    ),
    "waterfall loop": (
        "float",
        "%x = call float @raw.buffer.load.f32(%r, i32 %o, i32 %i, i32 0); ret float %x",
        "s_mov_b64 s[6:7], exec; .La:; v_readfirstlane_b32 s5, v0; s_nop 4; v_cmp_eq_u32 vcc, s5, v0;"
        "s_and_saveexec_b64 s[8:9], vcc; buffer_load_dword v2, v1, s[0:3], s5 offen;"
        f"s_xor_b64 exec, exec, s[8:9]; s_cbranch_execnz .La; s_mov_b64 exec, s[6:7]; {WAIT}; v_mov_b32 v0, v2",
        [
            ("_eq_", "_le_"),
            ("vcc, s5, v0", "vcc, s5, v1"),
            ("s5, v0", "s5, v1"),
            ("execnz", "execz"),
            ("s_xor", "s_and"),
        ],
    ),
    "compare and swap": (
        "float",
        "%v = call i32 @raw.buffer.atomic.cmpswap.i32(i32 %i, i32 %o, %r, i32 0, i32 0, i32 0);"
        "%x = bitcast i32 %v to float; ret float %x",
        "buffer_atomic_cmpswap v[0:1], off, s[0:3], 0 glc",
        [(" glc", ""), ("^", "v_swap_b32 v0, v1;"), (r"cmpswap v\[0:1\]", "swap v0")],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_correct_code_is_proved(name):
    result = validate_buffer_code(*CASES[name][:3])
    assert result.verdict == "proved", result.message


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"), [(name, *edit) for name, case in CASES.items() for edit in case[3]]
)
def test_wrong_code_is_not_proved(name, pattern, replacement):
    result_type, body, code, _ = CASES[name]
    wrong_code = re.sub(
        re.escape(pattern) if re.fullmatch(r"[sv]\[.*", pattern) else pattern, replacement, code
    )
    assert wrong_code != code
    assert validate_buffer_code(result_type, body, wrong_code).verdict != "proved"


def test_folded_offset_is_a_named_assumption():
    assert "modulo 2^32" in validate_buffer_code(*CASES["structured load"][:3]).message


@pytest.mark.parametrize(("mnemonic", "is_proved"), [("pk_add_f16", True), ("add_f32", False)])
def test_packed_update_differs_from_scalar_update(mnemonic, is_proved):
    body = (
        "%v = bitcast i32 %i to <2 x half>;"
        "%x = call <2 x half> @raw.buffer.atomic.fadd.v2f16(<2 x half> %v, %r, i32 0, i32 0, i32 0); ret void"
    )
    result = validate_buffer_code("void", body, f"buffer_atomic_{mnemonic} v0, off, s[0:3], 0", "gfx90a")
    assert (result.verdict == "proved") == is_proved
