"""`verify asm`: correct code is proved, and each kind of miscompilation is refuted."""
# ruff: noqa: E501

import json
import random

import pytest

from testlib.amdgpu import mutants
from testlib.amdgpu.differential import CORPUS, HSA, PAL, MismatchError, split_functions
from testlib.amdgpu.programs import generate_function
from testlib.amdgpu.snippets import ENTRY_WAIT, PTR, RETURN, WAIT, validate_module, validate_snippet
from testlib.command import run_verify
from verifier.amdgpu.asm.parser import parse_assembly
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import CPUS
from verifier.cli.main import run_cli
from verifier.support.diagnostics import InputError

ADD = "i32 @f(i32 %a, i32 %b)", "%r = add i32 %a, %b; ret i32 %r"
ZEXT_I8 = "i32 @f(i8 %a)", "%r = zext i8 %a to i32; ret i32 %r"
SHIFT = "i32 @f(i32 %a, i32 %b)", "%r = shl i32 %a, %b; ret i32 %r"
RARE_SELECT = "i32 @f(i32 %a)", "%c = icmp eq i32 %a, 123456789; %r = select i1 %c, i32 1, i32 %a; ret i32 %r"
COMPARE_SELECT = (
    "i32 @f(i32 %a, i32 %b)",
    "%c = icmp ult i32 %a, %b; %r = select i1 %c, i32 7, i32 9; ret i32 %r",
)
RELOAD = f"store i32 1, {PTR} %p; %r = load i32, {PTR} %q; ret i32 %r"
STORE_THEN_LOAD = (
    f"v_mov_b32 v4, 1; global_store_dword v[0:1], v4, off; global_load_dword v0, v[2:3], off; {WAIT}"
)
LOAD_THEN_STORE = f"v_mov_b32 v4, 1; global_load_dword v5, v[2:3], off; s_nop 0; global_store_dword v[0:1], v4, off; {WAIT}; v_mov_b32 v0, v5"
TWO_STORES = (
    f"void @f({PTR} %p, {PTR} %q, i32 %a, i32 %b)",
    f"store i32 %a, {PTR} %p; store i32 %b, {PTR} %q; ret void",
)
STORE = f"void @f({PTR} %p, i32 %a)", f"store i32 %a, {PTR} %p; ret void"
LOAD = f"i32 @f({PTR} %p)", f"%r = load i32, {PTR} %p; ret i32 %r"
UNIFORM_RELOAD = f"amdgpu_cs i32 @f({PTR} inreg %p, {PTR} inreg %q)", RELOAD
ADD_THEN_ZEXT = "%s = add {} i32 %a, 1; %r = zext i32 %s to i64; ret i64 %r"
ADD_WITH_CARRY = "v_add_co_u32 v0, vcc, 1, v0; v_addc_co_u32_e64 v1, vcc, 0, 0, vcc"
FROZEN_SHIFT = "i32 @f(i32 %a, i32 %b)", "%s = shl i32 %a, %b; %r = freeze i32 %s; ret i32 %r"
BUFFER = (
    "amdgpu_cs void @f(<4 x i32> inreg %d, i32 %a, i32 %b)",
    "call void @llvm.amdgcn.raw.buffer.store.i32(i32 %a, <4 x i32> zeroinitializer, i32 %b, i32 0, i32 0); ret void",
)
ZERO_DESCRIPTOR = "s_mov_b64 s[0:1], 0; s_mov_b64 s[2:3], 0"
IDENTITY = "i32 @f(i32 %a)", "ret i32 %a"
RARE_QUOTIENT = (
    "%c = icmp eq i32 %a, 123456789; %q = sdiv i32 %a, -3; %r = select i1 %c, i32 %q, i32 0; ret i32 %r"
)
COPY = (
    f"void @f({PTR} noalias %p, {PTR} noalias %q)",
    f"store i8 poison, {PTR} %p; call void @llvm.memcpy.p1.p1.i64({PTR} align 4 %q, {PTR} align 4 %p, i64 4, i1 false); ret void",
)
DEREFERENCEABLE_LOAD = (
    f"i32 @f({PTR} noalias %p, {PTR} dereferenceable(8) %q)",
    f"%r = load i32, {PTR} %q; store i32 %r, {PTR} %p; ret i32 %r",
)
LOADS_AROUND_STORE = (
    f"global_load_dwordx2 v[4:5], v[2:3], off; {WAIT}; global_store_dword v[0:1], v4, off;"
    f"global_load_dword v6, v[2:3], off offset:4; {WAIT}; v_sub_u32 v5, v5, v6; v_add_u32 v0, v4, v5"
)
EXCHANGE = f"amdgpu_cs i32 @f({PTR} inreg %p)", f"%r = load i32, {PTR} %p; store i32 1, {PTR} %p; ret i32 %r"
SCALAR_EXCHANGE = "v_mov_b32 v0, 0; v_mov_b32 v1, 1; s_load_dword s2, s[0:1], 0x0; {} global_store_dword v0, v1, s[0:1]; s_waitcnt lgkmcnt(0); s_mov_b32 s0, s2"
INVARIANT_LOAD = (
    f"void @f({PTR} %p)",
    f"%r = load i32, {PTR} %p, !invariant.load !{{}}; store i32 %r, {PTR} %p; ret void",
)
INVARIANT_LOAD_AFTER_STORE = (
    f"void @f({PTR} %p, {PTR} noalias %q)",
    f"store i8 0, {PTR} %q; {INVARIANT_LOAD[1]}",
)
ADDR64 = (
    "s_mov_b64 s[4:5], 0; s_mov_b32 s6, 0; s_mov_b32 s7, {}; buffer_store_dword v2, v[0:1], s[4:7], 0 addr64"
)
OFFSET = (
    f"amdgpu_cs i32 @f({PTR} inreg %p)",
    f"%q = getelementptr i8, {PTR} %p, i64 {{}}; %r = load i32, {PTR} %q; ret i32 %r",
)
TWO_LOADS = f"i32 @f({PTR} %p, {PTR} %q)", f"%a = load i32, {PTR} %p; %b = load i32, {PTR} %q; {ADD[1]}"
TWO_VECTOR_LOADS = "global_load_dword v4, v[0:1], off; global_load_dword v5, v[2:3], off; {}; v_mov_b32 v0, v4; s_waitcnt vmcnt(0); v_add_u32 v0, v0, v5"
LOADS_AT_DISTANCE = (
    f"i32 @f({PTR} %p)",
    f"%a = load i32, {PTR} %p; %q = getelementptr i8, {PTR} %p, i64 {{}}; %b = load i32, {PTR} %q; {ADD[1]}",
)
EXTRA_LOAD_BETWEEN = "global_load_dword v2, v[0:1], off; global_load_dword v3, v[0:1], off offset:4092; v_add_co_u32 v0, vcc, {}, v0; v_addc_co_u32 v1, vcc, 0, v1, vcc; global_load_dword v4, v[0:1], off; s_waitcnt vmcnt(0); v_add_u32 v0, v2, v4"
LAST_BYTE = (
    f"i8 @f({PTR} %p)",
    f"%i = ptrtoint {PTR} %p to i64; %j = or i64 %i, 3; %q = inttoptr i64 %j to {PTR}; store i32 1, {PTR} %p; %r = load i8, {PTR} %q; ret i8 %r",
)
AFTER_BUFFER = (
    f"amdgpu_cs i32 @f(<4 x i32> inreg %d, {PTR} inreg %p, i32 %a, i32 %b)",
    BUFFER[1].replace("zeroinitializer", "%d").replace("ret void", LOAD[1]),
)
BUFFER_STORE, LOAD_FROM_P = (
    "buffer_store_dword v0, v1, s[0:3], 0 offen",
    "v_mov_b32 v2, 0; global_load_dword v2, v2, s[4:5]",
)
RETURN_V2 = f"{WAIT}; v_readfirstlane_b32 s0, v2"
RARE_ADDRESS = "v_mov_b32 v3, 123456789; v_cmp_eq_u32 vcc, v3, v2; v_cndmask_b32 v0, v0, v1, vcc; global_store_dword v[0:1], v2, off"
GEP_COMPARISON = (
    f"i1 @f({PTR} %p)",
    f"%q = getelementptr {{}} i8, {PTR} %p, i64 1; %c = icmp ugt {PTR} %q, %p; ret i1 %c",
)
OVERFLOWING_GEP = (
    f"%q = getelementptr {{}} i32, {PTR} %p, i64 {1 << 62}; %c = icmp eq {PTR} %q, %p; ret i1 %c"
)
UNUSED_RANGE_ARGUMENT = "i32 @f(i32 {} range(i32 0, 16) %a, i32 %b)"
ADD_HIGH_BITS = "v_lshrrev_b32 v0, 4, v0; v_add_u32 v0, v0, v1"
LOW_BITS = (
    f"i32 @f({PTR} {{}} %p)",
    f"store i32 0, {PTR} %p, align {{}}; %i = ptrtoint {PTR} %p to i32; %r = and i32 %i, 7; ret i32 %r",
)
STORE_ZERO_TO_P = "v_mov_b32 v2, 0; global_store_dword v[0:1], v2, off; v_mov_b32 v0, 0"
WORKITEM_ID_BOUND = (
    'i1 @f() "amdgpu-flat-work-group-size"="1,{}"',
    "%i = call i32 @llvm.amdgcn.workitem.id.x(); %c = icmp ult i32 %i, 99; ret i1 %c",
)
TWO_UNIFORM_LOADS = f"amdgpu_cs i32 @f({PTR} inreg %p, {PTR} inreg %q)", TWO_LOADS[1]
READ_FIRST_SCALAR_LOAD = "s_load_dword s4, s[0:1], 0x0; s_load_dword s5, s[2:3], 0x0; v_mov_b32 v0, 0; global_load_dword v0, v0, s[0:1]; s_waitcnt lgkmcnt({}); s_mov_b32 s0, s4; s_waitcnt 0; s_add_u32 s0, s0, s5"
LOAD_AND_STORE = (
    f"i32 @f({PTR} %p, {PTR} %q, i32 %a)",
    f"%r = load i32, {PTR} %p; store i32 %a, {PTR} %q; ret i32 %r",
)
WAIT_COUNTING_STORE = (
    "global_load_dword v0, v[0:1], off; s_nop 0; global_store_dword v[2:3], v4, off; s_waitcnt vmcnt(1)"
)
D16_LOADS = f"global_load_short_d16 v2, v[0:1], off; s_nop 0; global_load_short_d16_hi v2, v[0:1], off offset:2; {WAIT}; v_mov_b32 v0, v2"

CASES = {
    "add": ("proved", *ADD, "v_add_u32 v0, v1, v0"),
    "wrong opcode": ("refuted", *ADD, "v_sub_u32 v0, v0, v1"),
    "missing clamp": ("refuted", "i32 @f(i32 %a)", "%r = call i32 @llvm.uadd.sat.i32(i32 %a, i32 1000); ret i32 %r", "v_add_co_u32_e32 v0, vcc, 0x3e8, v0"),
    "undefined register": ("refuted", *ADD, "v_add_u32 v0, v0, v1; v_or_b32 v0, v0, v9"),
    "undefined register cancels out": ("proved", *ADD, "v_add3_u32 v0, v0, v1, v9; v_sub_u32 v0, v0, v9"),
    "callee-saved register clobbered": ("refuted", *ADD, "v_add_u32 v40, v0, v1; v_mov_b32 v0, v40"),
    "return address clobbered": ("refuted", *ADD, "v_add_co_u32_e64 v0, s[30:31], v0, v1"),
    "restored register": ("proved", *ADD, "s_mov_b32 s4, s34; s_mov_b32 s34, 0; s_mov_b32 s34, s4; v_add_u32 v0, v0, v1"),
    "wrong terminator": ("refuted", *ADD, "v_add_u32 v0, v0, v1; s_endpgm"),
    "readfirstlane of divergent value": ("refuted", *ADD, "v_readfirstlane_b32 s4, v1; v_add_u32 v0, s4, v0"),
    "unknown opcode": ("unsupported", *ADD, "v_add_u32 v0, v0, v1; v_cubeid_f32 v5, v0, v1, v2"),
    "unknown modifier": ("unsupported", *ADD, "v_add_u32 v0, v0, v1 row_shl:1"),
    "EXEC write": ("refuted", *ADD, "s_mov_b64 exec, 1; v_add_u32 v0, v0, v1"),
    "stack access": ("unsupported", *ADD, "buffer_store_dword v0, off, s[0:3], s32; v_add_u32 v0, v0, v1"),
    "masked upper bits": ("proved", *ZEXT_I8, "v_and_b32 v0, 0xff, v0"),
    "unmasked upper bits": ("refuted", *ZEXT_I8, "v_and_b32 v0, 0x1ff, v0"),
    "zeroext argument": ("proved", "i32 @f(i8 zeroext %a)", ZEXT_I8[1], "s_nop 0"),
    "signext argument used as zeroext": ("refuted", "i32 @f(i8 signext %a)", ZEXT_I8[1], "s_nop 0"),
    "zeroext result not extended": ("refuted", "zeroext i8 @f(i8 %a)", "ret i8 %a", "s_nop 0"),
    "oversized shift is poison": ("proved", *SHIFT, "v_lshlrev_b32 v0, v1, v0"),
    "frozen poison": ("unknown", *FROZEN_SHIFT, "v_lshlrev_b32 v0, v1, v0"),
    "carry is zero with nuw": ("proved", "i64 @f(i32 %a)", ADD_THEN_ZEXT.format("nuw"), ADD_WITH_CARRY),
    "carry may be set with nsw": ("refuted", "i64 @f(i32 %a)", ADD_THEN_ZEXT.format("nsw"), ADD_WITH_CARRY),
    "range makes mask redundant": ("proved", "i32 @f(i32 range(i32 0, 9) %a)", "%r = and i32 %a, 15; ret i32 %r", "s_nop 0"),
    "range with noundef bounds unused argument": ("proved", UNUSED_RANGE_ARGUMENT.format("noundef"), "ret i32 %b", ADD_HIGH_BITS),
    "range alone does not bound unused argument": ("refuted", UNUSED_RANGE_ARGUMENT.format(""), "ret i32 %b", ADD_HIGH_BITS),
    "range too wide to drop mask": ("refuted", "i32 @f(i32 range(i32 0, 17) %a)", "%r = and i32 %a, 15; ret i32 %r", "s_nop 0"),
    "single failing input": ("refuted", *RARE_SELECT, "s_nop 0"),
    "inverted lane mask": ("proved", *COMPARE_SELECT, "v_cmp_ge_u32 vcc, v0, v1; s_not_b64 s[4:5], vcc; v_cndmask_b32_e64 v0, 9, 7, s[4:5]"),
    "lane mask half overwritten": ("refuted", *COMPARE_SELECT, "v_cmp_lt_u32 vcc, v0, v1; s_mov_b32 vcc_hi, vcc_lo; v_cndmask_b32_e64 v0, 9, 7, vcc"),
    "shifted mask": ("refuted", *COMPARE_SELECT, "v_cmp_lt_u32 vcc, v0, v1; s_lshl_b64 vcc, vcc, 1; v_cndmask_b32_e64 v0, 9, 7, vcc"),
    "SCC depends on other lanes": ("refuted", *COMPARE_SELECT, "v_cmp_lt_u32 vcc, v0, v1; s_and_b64 vcc, vcc, exec; s_cselect_b32 s4, 7, 9; v_mov_b32 v0, s4"),
    "uniform mask": ("proved", "amdgpu_cs i32 @f(i32 inreg %a, i32 inreg %b)", COMPARE_SELECT[1], "v_mov_b32 v0, s1; v_cmp_lt_u32 vcc, s0, v0; s_and_b64 vcc, vcc, exec; s_cselect_b32 s0, 7, 9"),
    "result from first active lane": ("proved", "amdgpu_cs i32 @f(i32 %a, i32 %b)", ADD[1], "v_add_u32 v0, v0, v1; v_readfirstlane_b32 s0, v0"),
    "load after a store": ("proved", f"i32 @f({PTR} %p, {PTR} %q)", RELOAD, STORE_THEN_LOAD),
    "pointers may alias": ("refuted", f"i32 @f({PTR} %p, {PTR} %q)", RELOAD, LOAD_THEN_STORE),
    "noalias": ("proved", f"i32 @f({PTR} noalias %p, {PTR} %q)", RELOAD, LOAD_THEN_STORE),
    "stores out of order": ("refuted", *TWO_STORES, "global_store_dword v[2:3], v5, off; global_store_dword v[0:1], v4, off"),
    "missing store": ("refuted", *TWO_STORES, "global_store_dword v[2:3], v5, off"),
    "store too narrow": ("refuted", *STORE, "global_store_short v[0:1], v2, off"),
    "extra store": ("refuted", *STORE, "global_store_dword v[0:1], v2, off; global_store_byte v[0:1], v2, off offset:4"),
    "missing wait": ("refuted", *LOAD, "global_load_dword v2, v[0:1], off; v_mov_b32 v0, v2"),
    "outstanding load at return": ("refuted", *LOAD, "global_load_dword v0, v[0:1], off"),
    "load that may fault": ("refuted", *LOAD, f"global_load_dword v2, v[0:1], off offset:-4096; global_load_dword v0, v[0:1], off; {WAIT}"),
    "stale scalar load": ("refuted", *UNIFORM_RELOAD, f"v_mov_b32 v0, 0; v_mov_b32 v1, 1; global_store_dword v0, v1, s[0:1]; s_load_dword s0, s[2:3], 0x0; {WAIT}"),
    "scalar load may alias caller's store": ("unknown", f"i32 @f({PTR} inreg %p)", LOAD[1], f"s_load_dword s4, s[16:17], 0x0; {WAIT}; v_mov_b32 v0, s4"),
    "buffer store": ("proved", *BUFFER, f"{ZERO_DESCRIPTOR}; buffer_store_dword v0, v1, s[0:3], 0 offen"),
    "buffer store of another value": ("refuted", *BUFFER, f"{ZERO_DESCRIPTOR}; buffer_store_dword v1, v1, s[0:3], 0 offen"),
    "buffer store at wrong offset": ("refuted", *BUFFER, f"{ZERO_DESCRIPTOR}; buffer_store_dword v0, v0, s[0:3], 0 offen"),
    "no buffer store": ("refuted", *BUFFER, "s_nop 0"),
    "unused pixel shader input": ("unknown", "amdgpu_ps i32 @f(i32 %a, i32 %b)", "%z = and i32 %a, 0; %r = add i32 %z, %b; ret i32 %r", "v_readfirstlane_b32 s0, v0"),
    "sdiv by negative constant on single input": ("refuted", IDENTITY[0], RARE_QUOTIENT, "v_mov_b32 v0, 0"),
    "memcpy preserves non-poison bytes": ("refuted", *COPY, "global_store_dword v[2:3], v0, off"),
    "copy of poison": ("proved", *COPY, f"global_load_dword v0, v[0:1], off; {WAIT}; global_store_dword v[2:3], v0, off"),
    "noalias does not cover unaccessed dereferenceable bytes": ("unknown", *DEREFERENCEABLE_LOAD, LOADS_AROUND_STORE),
    "store after a scalar load": ("proved", *EXCHANGE, SCALAR_EXCHANGE.format("s_waitcnt lgkmcnt(0);")),
    "store may alias outstanding scalar load": ("unknown", *EXCHANGE, SCALAR_EXCHANGE.format("")),
    "store to invariant memory": ("unknown", *INVARIANT_LOAD_AFTER_STORE, "global_store_dword v[0:1], v2, off; v_mov_b32 v0, 0; global_store_byte v[2:3], v0, off"),
    "flat scratch clobbered": ("refuted", *IDENTITY, "s_mov_b32 flat_scratch_lo, 0"),
    "VGPR deallocation": ("unsupported", *IDENTITY, "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", "gfx1100"),
    "missing entry wait": ("refuted", "i32 @f()", "ret i32 5", "v_mov_b32 v0, 5", "gfx900", ""),
    "entry wait without lgkmcnt": ("refuted", *ADD, "v_add_u32 v0, v0, v1", "gfx900", "s_waitcnt vmcnt(0)"),
    "entry wait without expcnt": ("refuted", *ADD, "v_add_u32 v0, v0, v1", "gfx900", WAIT),
    "missing entry wait in identity function": ("refuted", *IDENTITY, "s_nop 0", "gfx900", ""),
    "late entry wait": ("proved", *IDENTITY, f"s_mov_b32 s4, 0; {ENTRY_WAIT}", "gfx900", "s_waitcnt lgkmcnt(0)"),
    "vector loads complete in order": ("proved", *TWO_LOADS, TWO_VECTOR_LOADS.format("s_waitcnt vmcnt(1)")),
    "vmcnt off by one": ("refuted", *TWO_LOADS, TWO_VECTOR_LOADS.format("s_waitcnt vmcnt(2)")),
    "repeated vmcnt uses last value": ("refuted", *TWO_LOADS, TWO_VECTOR_LOADS.format("s_waitcnt vmcnt(0) vmcnt(2)")),
    "octal register": ("unsupported", *IDENTITY, "v_mov_b32 v10, v0; v_mov_b32 v0, v[010]"),
    "padding with a value": ("unsupported", *IDENTITY, ".p2align 8, 0x7e"),
    "kernel descriptor inside code": ("unsupported", *IDENTITY, ".amdhsa_kernel g; .end_amdhsa_kernel"),
    "descriptor with a format": ("proved", *STORE, ADDR64.format("0xf000"), "gfx700"),
    "descriptor without a format": ("unknown", *STORE, ADDR64.format("0"), "gfx700"),
    "descriptor of an image": ("unknown", *STORE, ADDR64.format("0x8000f000"), "gfx700"),
    "descriptor that starts below its access": ("proved", f"void @f({PTR} inreg %p, i32 %a)", STORE[1], "s_add_u32 s4, s16, -4092; s_addc_u32 s5, s17, -1; s_bfm_b64 s[6:7], 48, 0; buffer_store_dword v0, off, s[4:7], 0 offset:4092", "gfx803"),
    "descriptor with zero records": ("refuted", f"void @f({PTR} inreg %p, i32 %a)", STORE[1], "s_mov_b32 s18, 0; s_mov_b32 s19, 0xf000; buffer_store_dword v0, off, s[16:19], 0", "gfx803"),
    "misaligned load outside amdhsa": ("unknown", LOAD[0], LOAD[1].replace("%p;", "%p, align 2;"), f"global_load_dword v0, v[0:1], off; {WAIT}"),
    "alignment from argument attribute": ("proved", f"i32 @f({PTR} align 4 %p)", LOAD[1].replace("%p;", "%p, align 2;"), f"global_load_dword v0, v[0:1], off; {WAIT}"),
    "zeroext shader argument": ("proved", "amdgpu_cs i32 @f(i8 inreg zeroext %a)", ZEXT_I8[1], "s_nop 0"),
    "readfirstlane with work-group size 1": ("unknown", f'{ADD[0]} "amdgpu-flat-work-group-size"="1,1"', ADD[1], "v_readfirstlane_b32 s4, v1; v_add_u32 v0, s4, v0"),
    "negative scalar offset": ("unsupported", OFFSET[0], OFFSET[1].format(-4), f"s_load_dword s0, s[0:1], -0x4; {WAIT}"),
    "gfx900 aligns each scalar address term": ("refuted", OFFSET[0], OFFSET[1].format(6), f"s_load_dword s0, s[0:1], 0x6; {WAIT}"),
    "gfx803 aligns only the scalar address sum": ("proved", OFFSET[0], OFFSET[1].format(6), f"s_load_dword s0, s[0:1], 0x6; {WAIT}", "gfx803"),
    "extra load between nearby accesses": ("proved", LOADS_AT_DISTANCE[0], LOADS_AT_DISTANCE[1].format(4096), EXTRA_LOAD_BETWEEN.format(4096)),
    "extra load between distant accesses": ("refuted", LOADS_AT_DISTANCE[0], LOADS_AT_DISTANCE[1].format(12288), EXTRA_LOAD_BETWEEN.format(12288)),
    "last byte of a store": ("refuted", *LAST_BYTE, f"v_or_b32 v2, 3, v0; v_mov_b32 v3, v1; global_load_ubyte v2, v[2:3], off; v_mov_b32 v4, 1; global_store_dword v[0:1], v4, off; {WAIT}; v_mov_b32 v0, v2"),
    "load after a buffer store": ("proved", *AFTER_BUFFER, f"{BUFFER_STORE}; {LOAD_FROM_P}; {RETURN_V2}"),
    "load hoisted above buffer store": ("unknown", *AFTER_BUFFER, f"{LOAD_FROM_P}; s_nop 0; {BUFFER_STORE}; {RETURN_V2}"),
    "scalar load after a buffer store": ("unknown", *AFTER_BUFFER, f"{BUFFER_STORE}; s_load_dword s0, s[4:5], 0x0; {WAIT}"),
    "wrong scalar offset": ("refuted", *BUFFER, f"{ZERO_DESCRIPTOR}; buffer_store_dword v0, v1, s[0:3], 4 offen"),
    "wrong address on single input": ("refuted", *STORE, RARE_ADDRESS),
    "constant mask": ("refuted", "i32 @f()", "ret i32 7", "s_mov_b32 vcc_lo, 1; s_mov_b32 vcc_hi, 1; v_cndmask_b32_e64 v0, 9, 7, vcc"),
    "nusw index overflow is poison": ("proved", GEP_COMPARISON[0], OVERFLOWING_GEP.format("nusw"), "v_mov_b32 v0, 0"),
    "plain index overflow wraps": ("refuted", GEP_COMPARISON[0], OVERFLOWING_GEP.format(""), "v_mov_b32 v0, 0"),
    "inbounds does not wrap": ("proved", GEP_COMPARISON[0], GEP_COMPARISON[1].format("inbounds"), "v_mov_b32 v0, 1"),
    "address may wrap": ("refuted", GEP_COMPARISON[0], GEP_COMPARISON[1].format(""), "v_mov_b32 v0, 1"),
    "align 8 access implies three zero bits": ("proved", LOW_BITS[0].format(""), LOW_BITS[1].format(8), STORE_ZERO_TO_P),
    "align 4 access implies only two zero bits": ("refuted", LOW_BITS[0].format(""), LOW_BITS[1].format(4), STORE_ZERO_TO_P),
    "undereferenced pointer has 64 bits": ("refuted", f"{PTR} @f({PTR} %p)", f"ret {PTR} %p", "v_and_b32 v1, 0xffff, v1", "gfx700"),
    "workitem ID is below work-group size": ("proved", WORKITEM_ID_BOUND[0].format(99), WORKITEM_ID_BOUND[1], "v_mov_b32 v0, 1"),
    "workitem ID may be work-group size minus 1": ("refuted", WORKITEM_ID_BOUND[0].format(100), WORKITEM_ID_BOUND[1], "v_mov_b32 v0, 1"),
    "wait for all scalar loads": ("proved", *TWO_UNIFORM_LOADS, READ_FIRST_SCALAR_LOAD.format(0)),
    "scalar loads complete out of order": ("refuted", *TWO_UNIFORM_LOADS, READ_FIRST_SCALAR_LOAD.format(1)),
    "outstanding scalar loads share destination": ("refuted", *TWO_UNIFORM_LOADS, f"s_load_dword s4, s[2:3], 0x0; {READ_FIRST_SCALAR_LOAD.format(0)}"),
    "vmcnt includes stores on gfx900": ("proved", *LOAD_AND_STORE, WAIT_COUNTING_STORE),
    "vmcnt excludes stores on gfx1030": ("refuted", *LOAD_AND_STORE, WAIT_COUNTING_STORE, "gfx1030"),
    "two outstanding d16 loads": ("proved", *LOAD, D16_LOADS),
    "store of outstanding load result": ("refuted", f"void @f({PTR} %p, {PTR} %q)", f"%r = load i32, {PTR} %p; store i32 %r, {PTR} %q; ret void", f"global_load_dword v4, v[0:1], off; s_nop 0; global_store_dword v[2:3], v4, off; {WAIT}"),
    "zeroext undef result": ("unknown", "zeroext i8 @f()", "ret i8 undef", "v_mov_b32 v0, -1"),
    "nonnull": ("proved", f"i1 @f({PTR} nonnull %p)", f"%c = icmp ne {PTR} %p, null; ret i1 %c", "v_mov_b32 v0, 1"),
    "loaded pointer's alignment": ("proved", f"i32 @f({PTR} %p)", f"%q = load {PTR}, {PTR} %p, !align !{{i64 4}}; %i = ptrtoint {PTR} %q to i32; %r = and i32 %i, 3; ret i32 %r", "v_mov_b32 v0, 0"),
    "restored register with frozen poison": ("unknown", *FROZEN_SHIFT, "s_mov_b32 s4, s34; s_mov_b32 s34, 0; s_mov_b32 s34, s4; v_lshlrev_b32 v0, v1, v0"),
    "descriptor as a result": ("refuted", "<4 x i32> @f(<4 x i32> %d)", "ret <4 x i32> %d", "v_mov_b32 v3, 0"),
    "descriptor as an argument": ("unknown", "i32 @f(i32 %a, i32 %b, ptr addrspace(8) %d)", "%s = shl i32 %a, %b; %z = freeze i32 %s; %i = ptrtoint ptr addrspace(8) %d to i128; %h = lshr i128 %i, 64; %t = trunc i128 %h to i32; %r = add i32 %t, %z; ret i32 %r", "v_lshlrev_b32 v0, v1, v0; v_add_u32 v0, v0, v4"),
    "gfx700 VOP2 form": ("proved", ADD[0], "%c = call i32 @llvm.ctpop.i32(i32 %a); %r = add i32 %c, %b; ret i32 %r", "v_bcnt_u32_b32_e32 v0, v0, v1", "gfx700"),
    "dot product that accumulates": ("proved", *ADD, "v_dot4c_i32_i8 v0, 1, v1; v_bfe_i32 v2, v1, 0, 8; v_sub_nc_u32 v1, v1, v2; v_add_nc_u32 v0, v0, v1", "gfx1030"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_verdict(name):
    expected_verdict, *case = CASES[name]
    result = validate_snippet(*case)
    assert result.verdict == expected_verdict, result


KERNEL = f"define amdgpu_kernel void @f({PTR} %p) {{\n  store i32 7, {PTR} %p\n  ret void\n}}\n"
KERNEL_ASSEMBLY = f""".globl f
.p2align 8
f:
s_load_dwordx2 s[0:1], s[0:1], 0x0
v_add_co_u32_e64 v0, vcc, 0, 0
v_add_co_u32_e64 v1, vcc, 0, 7
{WAIT}
global_store_dword v0, v1, s[0:1]
s_endpgm
.section .rodata
.p2align 6
.amdhsa_kernel f
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_user_sgpr_dispatch_ptr 0
.amdhsa_next_free_vgpr 2
.amdhsa_next_free_sgpr 6
.amdhsa_reserve_vcc 1
.end_amdhsa_kernel
"""


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ("dispatch_ptr 0", "dispatch_ptr 1"),
        ("vgpr 2", "vgpr 1"),
        ("vcc 1", "vcc 0"),
        ("kernel f", "kernel g"),
    ],
)
def test_kernel_with_mismatched_descriptor_is_refuted(original, replacement):
    assemblies = KERNEL_ASSEMBLY, KERNEL_ASSEMBLY.replace(original, replacement)
    assert [validate_module(KERNEL, code, triple=HSA)[0].verdict for code in assemblies] == [
        "proved",
        "refuted",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".MACRO v_not_b32 a, b\n.endm", "the directive .MACRO is not modelled"),
        ("".join(f"l{n}: s_nop 0\n" for n in range(99)), "more than 64 labels"),
        ('"a\\' * 100_000, "longer than the limit"),
        ("\0\0", "expected an instruction"),
    ],
    ids=["macro", "labels", "unterminated string", "binary"],
)
def test_parser_rejects_invalid_input(text, message):
    with pytest.raises(InputError, match=message):
        parse_assembly(text)


def test_counterexample_reports_inputs_results_and_first_mismatching_instruction():
    body = "%s = add i32 %a, %b; %x = xor i32 %s, %b; %r = mul i32 %x, %a; ret i32 %r"
    result = validate_snippet(
        ADD[0], body, "v_add_u32 v2, v0, v1;v_or_b32 v2, v2, v1;v_mul_lo_u32 v0, v2, v0"
    )
    a, b, source, target = (int(row.value.split()[1]) for row in result.counterexample.rows)
    assert (source, target) == (((a + b) ^ b) * a % 2**32, ((a + b) | b) * a % 2**32)
    assert result.counterexample.scope.endswith("code.s:4: v_or_b32 v2, v2, v1")


@pytest.mark.parametrize("cpu", CPUS)
def test_llc_output_for_workloads_is_proved(cpu, run_llc):
    for path in [path for path in CORPUS if path.parent.name == "workloads"]:
        text, triple = path.read_text(), HSA if path.stem == "kernel" else PAL
        results = validate_module(text, run_llc(cpu, text, triple), cpu, triple)
        assert [(result.name, result.message) for result in results if result.verdict != "proved"] == []


@pytest.mark.parametrize("cpu", ["gfx700", "gfx1100"])  # `benchmarks/validate.py` covers all five.
def test_corpus_compiles_with_validation(cpu, tmp_path):
    for kind, triple in (("func", PAL), ("shader", PAL), ("kernel", "amdgcn--")):
        functions = [
            text for path in CORPUS if path.stem == kind for text in split_functions(path.read_text())
        ]
        options = ["--mcpu", cpu, "--mtriple", triple, "--validate", "--timeout", "60", "-j", "1"]
        process = run_verify("compile", "-", *options, input="".join(functions))
        assert (process.returncode, process.stderr, process.stdout.count("@function")) == (
            0,
            "",
            len(functions),
        )


def test_generated_functions_are_never_refuted(compile_ir):
    verdicts = []
    for index, cpu in zip(range(15), 3 * list(CPUS), strict=True):
        text = generate_function(11, index)
        verdicts += [
            result.verdict for result in validate_module(text, compile_ir(cpu, text), cpu, timeout=3)
        ]
    assert "refuted" not in verdicts
    assert verdicts.count("proved") >= 10


def test_mutants_detected_by_emulator_are_not_proved(compile_ir, get_case):
    rng, verdicts = random.Random(1), []
    functions = [text for path in CORPUS for text in split_functions(path.read_text())]
    while len(verdicts) < 60:
        text, cpu = rng.choice(functions), rng.choice(list(CPUS))
        if mutant := mutants.mutate_assembly(rng, compile_ir(cpu, text), rng.choice(mutants.MUTATIONS)):
            try:
                get_case(text).check(mutant, cpu, lenient=True)
            except MismatchError, MachineFault:
                verdicts.append(validate_module(text, mutant, cpu)[0].verdict)
            except InputError:
                continue
    assert "proved" not in verdicts
    assert verdicts.count("refuted") >= 57


@pytest.fixture
def input_paths(tmp_path):
    ir, code = tmp_path / "in.ll", tmp_path / "code.s"
    ir.write_text(
        "".join(f"define i32 @{name}(i32 %a) {{\n  ret i32 %a\n}}\n" for name in ("correct", "incorrect"))
    )
    code.write_text(
        f"correct:\n{ENTRY_WAIT}\n{RETURN}\nincorrect:\n{ENTRY_WAIT}\nv_not_b32 v0, v0\n{RETURN}\n"
    )
    return ir, code


def test_command_reports_one_result_per_function(input_paths):
    process = run_verify("asm", *input_paths, "--mcpu", "gfx900", "--json")
    correct, incorrect = json.loads(process.stdout)["results"]
    assert (process.returncode, correct["verdict"], incorrect["verdict"], incorrect["line"]) == (
        1,
        "proved",
        "refuted",
        6,
    )
    assert incorrect["counterexample"]["llvm"] is None
    process = run_verify("asm", *input_paths, "--mcpu", "gfx900", "-f", "correct")
    assert (process.returncode, process.stdout) == (0, "proved      correct\n1 proved\n")


def test_function_missing_from_assembly_is_invalid(input_paths):
    input_paths[1].write_text(f"correct:\n{ENTRY_WAIT}\n{RETURN}\n")
    process = run_verify("asm", *input_paths, "--mcpu", "gfx900")
    assert process.returncode == 2
    assert "the code has no function 'incorrect'" in process.stdout


def test_failed_validation_writes_no_output(input_paths, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "verifier.amdgpu.codegen.pipeline.Compiler.compile_module", lambda *_: input_paths[1].read_text()
    )
    assert (
        run_cli(
            ["compile", str(input_paths[0]), "--mcpu", "gfx900", "--validate", "-o", str(tmp_path / "out.s")]
        )
        == 1
    )
    assert "refuted     incorrect" in capsys.readouterr().err
    assert not (tmp_path / "out.s").exists()


def test_compiled_udiv_by_ten_is_proved(compile_ir):
    """Two partial products of the expansion have the same high half."""
    text = "define i64 @f(i64 %a) {\n%r = udiv i64 %a, 10\nret i64 %r\n}\n"
    assert validate_module(text, compile_ir("gfx900", text))[0].verdict == "proved"
