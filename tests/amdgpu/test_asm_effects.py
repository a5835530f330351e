"""`verify asm` on the order of memory effects: correct code is proved, and each mutation of it is not."""
# ruff: noqa: E501

import pytest

from testlib.amdgpu.snippets import PTR, WAIT, replace_once, validate_snippet

LDS = "ptr addrspace(3)"
BARRIER = "call void @llvm.amdgcn.s.barrier()"
RELAXED = 'syncscope("wavefront") monotonic'
STORE_P, STORE_Q = (
    f"global_store_dword v[0:1], v4, off; {WAIT}",
    f"global_store_dword v[2:3], v4, off; {WAIT}",
)
LOAD_P, LOAD_Q = f"global_load_dword v5, v[0:1], off; {WAIT}", f"global_load_dword v5, v[2:3], off; {WAIT}"
VOLATILE_LOAD = f"global_load_dword v2, v[0:1], off glc; {WAIT}"
VECTOR_RELOAD = f"global_load_dword v1, v0, s[0:1]; {WAIT}; v_readfirstlane_b32 s3, v1"
SCALAR_RELOAD = f"s_load_dword s3, s[0:1], 0x0; {WAIT}"
ATOMIC_ADD = f"global_atomic_add v[0:1], v2, off; {WAIT}"
LDS_LOAD = f"ds_read_b32 v0, v1; {WAIT}"
TWO_POINTERS = f"({PTR} %p, {PTR} %q, i32 %a)"

#: The IR's header and body, correct code, and mutations of that code by name.
CASES = {
    "LDS exchange": (
        f"i32 @f({LDS} noalias %p, {LDS} %q, i32 %a)",
        f"store i32 %a, {LDS} %p; {BARRIER}; %r = load i32, {LDS} %q; ret i32 %r",
        f"ds_write_b32 v0, v2; {WAIT}; s_barrier; {LDS_LOAD}",
        {
            "missing barrier": ("s_barrier", "s_nop 0"),
            "repeated barrier": ("s_barrier", "s_barrier; s_barrier"),
            "load before the barrier": (f"s_barrier; {LDS_LOAD}", f"{LDS_LOAD}; s_barrier"),
            "store after the barrier": (f"ds_write_b32 v0, v2; {WAIT}; s_barrier", f"s_barrier; ds_write_b32 v0, v2; {WAIT}"),
            "barrier in both divergent arms": ("s_barrier", "v_cmp_eq_u32 vcc, 0, v2; s_and_saveexec_b64 s[4:5], vcc; s_cbranch_execz .A; s_barrier; .A:; s_xor_b64 exec, exec, s[4:5]; s_cbranch_execz .B; s_barrier; .B:; s_mov_b64 exec, s[4:5]"),
        },
    ),
    "volatile load": (
        f"i32 @f({PTR} %p)",
        f"%r = load volatile i32, {PTR} %p; ret i32 0",
        f"{VOLATILE_LOAD}; v_mov_b32 v0, 0",
        {"omitted": (VOLATILE_LOAD, "s_nop 0"), "repeated": (VOLATILE_LOAD, f"{VOLATILE_LOAD}; {VOLATILE_LOAD}")},
    ),
    "conditional volatile load of undef": (
        f"void @f({PTR} %p, i32 %a)",
        f"%c = icmp eq i32 %a, 0; br i1 %c, label %then, label %join; then:; %r = load volatile i32, {PTR} undef; br label %join; join:; ret void",
        f"v_cmp_eq_u32 vcc, 0, v2; s_and_saveexec_b64 s[4:5], vcc; {VOLATILE_LOAD}; s_mov_b64 exec, s[4:5]",
        {"unconditional": ("s_and_saveexec_b64 s[4:5], vcc", "s_mov_b64 s[4:5], exec")},
    ),
    "volatile stores": (
        f"void @f({PTR} noalias %p, {PTR} noalias %q, i32 %a)",
        f"store volatile i32 %a, {PTR} %p; store volatile i32 %a, {PTR} %q; ret void",
        f"{STORE_P}; {STORE_Q}",
        {
            "reordered": (f"{STORE_P}; {STORE_Q}", f"{STORE_Q}; {STORE_P}"),
            "split": (STORE_P, f"global_store_short v[0:1], v4, off; {WAIT}; global_store_short_d16_hi v[0:1], v4, off offset:2; {WAIT}"),
        },
    ),
    "atomic store": (
        f"void @f({PTR} %p, i64 %a)",
        f"store atomic i64 %a, {PTR} %p {RELAXED}, align 8; ret void",
        f"global_store_dwordx2 v[0:1], v[2:3], off; {WAIT}",
        {"split": ("dwordx2 v[0:1], v[2:3], off", "dword v[0:1], v2, off; global_store_dword v[0:1], v3, off offset:4")},
    ),
    "atomic load": (
        f"i64 @f({PTR} %p)",
        f"%r = load atomic i64, {PTR} %p {RELAXED}, align 8; ret i64 %r",
        f"global_load_dwordx2 v[2:3], v[0:1], off; {WAIT}; v_mov_b32 v0, v2; v_mov_b32 v1, v3",
        {"split": ("dwordx2 v[2:3], v[0:1], off", "dword v2, v[0:1], off; global_load_dword v3, v[0:1], off offset:4")},
    ),
    "atomic update": (
        f"void @f({PTR} %p, i32 %a)",
        f"%r = atomicrmw add {PTR} %p, i32 %a {RELAXED}; ret void",
        ATOMIC_ADD,
        {
            "other operation": ("atomic_add", "atomic_sub"),
            "other operand": ("v2, off", "v1, off"),
            "repeated": (ATOMIC_ADD, f"{ATOMIC_ADD}; {ATOMIC_ADD}"),
        },
    ),
    "load between two stores": (
        f"i32 @f{TWO_POINTERS}",
        f"store i32 0, {PTR} %p; %r = load i32, {PTR} %q; store i32 %a, {PTR} %p; ret i32 %r",
        f"v_mov_b32 v6, 0; global_store_dword v[0:1], v6, off; {LOAD_Q}; {STORE_P}; v_mov_b32 v0, v5",
        {
            "first store omitted": ("global_store_dword v[0:1], v6, off", "s_nop 0"),
            "load after both": (f"{LOAD_Q}; {STORE_P}", f"{STORE_P}; {LOAD_Q}"),
        },
    ),
    "conditional invariant load": (
        f"i32 @f{TWO_POINTERS}",
        f"%r = load i32, {PTR} %p; store i32 %a, {PTR} %q; %c = icmp eq i32 %a, 0; br i1 %c, label %then, label %join; then:; %x = load i32, {PTR} %p, !invariant.load !{{}}; br label %join; join:; ret i32 %r",
        f"{LOAD_P}; {STORE_Q}; v_mov_b32 v0, v5",
        {"load after the store": (f"{LOAD_P}; {STORE_Q}", f"{STORE_Q}; {LOAD_P}")},
    ),
    "load after a loop that stores": (
        f"amdgpu_cs i32 @f({PTR} inreg %p, i32 inreg %n)",
        f"entry:; br label %loop; loop:; %i = phi i32 [0, %entry], [%k, %body]; %c = icmp eq i32 %i, %n; br i1 %c, label %exit, label %body; body:; store i32 %i, {PTR} %p; %k = add i32 %i, 1; br label %loop; exit:; %r = load i32, {PTR} %p; ret i32 %r",
        f"s_mov_b32 s4, 0; v_mov_b32 v0, 0; .L:; s_cmp_eq_u32 s4, s2; s_cbranch_scc1 .X; v_mov_b32 v1, s4; global_store_dword v0, v1, s[0:1]; s_add_i32 s4, s4, 1; s_branch .L; .X:; {WAIT}; {VECTOR_RELOAD}; s_mov_b32 s0, s3",
        {
            "scalar load": (VECTOR_RELOAD, SCALAR_RELOAD),
            "store omitted": ("global_store_dword v0, v1, s[0:1]", "s_nop 0"),
        },
    ),
    "load of another wave's store": (
        f"amdgpu_cs i32 @f({PTR} inreg %p, i32 inreg %n)",
        f"%c = icmp eq i32 %n, 0; br i1 %c, label %store, label %join; store:; store i32 1, {PTR} %p; br label %join; join:; {BARRIER}; br i1 %c, label %exit, label %load; load:; %r = load i32, {PTR} %p; ret i32 %r; exit:; ret i32 0",
        f"v_mov_b32 v0, 0; s_cmp_eq_u32 s2, 0; s_cbranch_scc0 .J; v_mov_b32 v1, 1; global_store_dword v0, v1, s[0:1]; .J:; {WAIT}; s_barrier; s_mov_b32 s3, 0; s_cbranch_scc1 .X; {VECTOR_RELOAD}; .X:; s_mov_b32 s0, s3",
        {"scalar load": (VECTOR_RELOAD, SCALAR_RELOAD)},
    ),
}  # fmt: skip
MUTATIONS = [(name, mutation) for name, case in CASES.items() for mutation in case[3]]


@pytest.mark.parametrize("name", CASES)
def test_correct_effects_are_proved(name):
    result = validate_snippet(*CASES[name][:3])
    assert result.verdict == "proved", result.message


@pytest.mark.parametrize(("name", "mutation"), MUTATIONS)
def test_mutated_effects_are_not_proved(name, mutation):
    header, body, code, mutations = CASES[name]
    result = validate_snippet(header, body, replace_once(code, *mutations[mutation]), timeout=1)
    assert result.verdict in ("refuted", "unknown"), result.message
