"""The search without a model finds wrong branches, loops, LDS accesses, atomics and barriers."""

import pytest

from testlib.amdgpu.mismatch_search import search_mismatch

LOOP_IR = """define i32 @f(i32 %n) {
entry:
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %a = phi i32 [0, %entry], [%b, %loop]
  %b = phi i32 [1, %entry], [%a, %loop]
  %next = add i32 %i, 1
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %exit
exit:
  ret i32 %a
}"""
LOOP = """s_mov_b64 s[4:5], exec
v_mov_b32_e32 v1, 0
v_mov_b32_e32 v2, 1
.L1:
v_xor_b32_e32 v2, 1, v2
v_add_u32_e32 v1, 1, v1
v_cmp_lt_u32_e32 vcc, v1, v0
s_and_b64 exec, exec, vcc
s_cbranch_execnz .L1
s_mov_b64 exec, s[4:5]
v_mov_b32_e32 v0, v2"""
LDS_IR = """define i32 @f(ptr addrspace(3) %p, i32 %x) {
  %old = atomicrmw add ptr addrspace(3) %p, i32 %x syncscope("wavefront") monotonic
  call void @llvm.amdgcn.s.barrier()
  ret i32 %old
}"""
LDS = "ds_add_rtn_u32 v0, v0, v1\ns_waitcnt lgkmcnt(0)\ns_barrier"
ALIAS_IR = """define i32 @f(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  store i32 7, ptr addrspace(1) %p
  %x = load i32, ptr addrspace(1) %q
  ret i32 %x
}"""
LOAD_BEFORE_STORE = """global_load_dword v4, v[2:3], off
v_mov_b32_e32 v5, 7
global_store_dword v[0:1], v5, off
s_waitcnt vmcnt(0)
v_mov_b32_e32 v0, v4"""


def find_summary(ir, body):
    assembly = f"f:\ns_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\n{body}\ns_setpc_b64 s[30:31]\n"
    replay_count, summary = search_mismatch(ir, assembly, "gfx900", stall_limit=40)
    assert replay_count
    return summary


@pytest.mark.parametrize(
    ("ir", "body"),
    [(LOOP_IR, LOOP), (LDS_IR, LDS), (ALIAS_IR.replace(" %p,", " noalias %p,"), LOAD_BEFORE_STORE)],
    ids=["loop", "lds", "noalias"],
)
def test_correct_code_has_no_mismatch(ir, body):
    assert find_summary(ir, body) is None


@pytest.mark.parametrize(
    ("ir", "body", "expected"),
    [
        (LOOP_IR, LOOP.replace("cmp_lt", "cmp_le"), "the result is"),
        (LOOP_IR, LOOP.replace("s_cbranch_execnz .L1", ""), "the result is"),
        (LOOP_IR, LOOP.replace("s_cbranch_execnz", "s_branch"), "did not exit"),
        (LOOP_IR, LOOP.replace("s_mov_b64 exec, s[4:5]\n", ""), "EXEC is not restored"),
        (LDS_IR, LDS.replace("add", "sub"), "in LDS is"),
        (LDS_IR, LDS.replace("s_barrier", ""), "executes 0 barriers"),
        (ALIAS_IR, LOAD_BEFORE_STORE, "the result is"),
    ],
    ids=["trip count", "missing back edge", "infinite loop", "exec restore", "atomic", "barrier", "aliasing"],
)
def test_wrong_code_has_mismatch(ir, body, expected):
    assert expected in find_summary(ir, body)


def test_sign_extension_before_wrapping_sum_has_mismatch():
    ir = """define i32 @f(ptr addrspace(1) %p, i32 %a) {
      %sum = add i32 %a, 1
      %q = getelementptr inbounds i32, ptr addrspace(1) %p, i32 %sum
      %r = load i32, ptr addrspace(1) %q
      ret i32 %r
    }"""
    body = """v_ashrrev_i32_e32 v3, 31, v2
    v_lshlrev_b64 v[2:3], 2, v[2:3]
    v_add_co_u32_e32 v0, vcc, v0, v2
    v_addc_co_u32_e32 v1, vcc, v1, v3, vcc
    global_load_dword v0, v[0:1], off offset:4
    s_waitcnt vmcnt(0)"""
    assert "the result is" in find_summary(ir, body)


def test_dropped_volatile_load_has_mismatch():
    ir = """define void @f(ptr addrspace(1) %p) {
      %x = load volatile i32, ptr addrspace(1) %p
      %y = load volatile i32, ptr addrspace(1) %p
      ret void
    }"""
    load = "global_load_dword v2, v[0:1], off glc\ns_waitcnt vmcnt(0)\n"
    assert find_summary(ir, load * 2) is None
    assert "the IR has 2 volatile or atomic accesses" in find_summary(ir, load)


def test_dropped_wait_of_split_barrier_has_mismatch():
    ir = "define amdgpu_kernel void @f() {\ncall void @llvm.amdgcn.s.barrier()\nret void\n}"
    assembly = "f:\ns_barrier_signal -1\ns_barrier_wait -1\ns_endpgm\n"
    assert search_mismatch(ir, assembly, "gfx1200", 4)[1] is None
    assert (
        "0 barrier waits" in search_mismatch(ir, assembly.replace("s_barrier_wait -1", ""), "gfx1200", 4)[1]
    )


TWO_VARIABLES_IR = """@a = addrspace(3) global [2 x i32] poison
@b = addrspace(3) global [2 x i32] poison
define amdgpu_cs float @f(i32 %i, float %x) {
  store float %x, ptr addrspace(3) @a
  store float 1.0, ptr addrspace(3) @b
  %p = getelementptr i32, ptr addrspace(3) @a, i32 %i
  %r = load float, ptr addrspace(3) %p
  ret float %r
}"""


def search_with_layout(ir, a_offset, b_offset, load_offset):
    assembly = f"""f:
    v_mov_b32_e32 v2, 0
    v_mov_b32_e32 v3, 1.0
    ds_write_b32 v2, v1 offset:{a_offset}
    ds_write_b32 v2, v3 offset:{b_offset}
    v_lshlrev_b32_e32 v0, 2, v0
    ds_read_b32 v0, v0 offset:{load_offset}
    s_waitcnt lgkmcnt(0)
    """
    return search_mismatch(ir, assembly, "gfx900", stall_limit=100)


@pytest.mark.parametrize(("a_offset", "b_offset"), [(0, 8), (8, 0)])
def test_any_valid_lds_layout_has_no_mismatch(a_offset, b_offset):
    replay_count, summary = search_with_layout(TWO_VARIABLES_IR, a_offset, b_offset, a_offset)
    assert replay_count
    assert summary is None


def test_load_from_wrong_lds_variable_has_mismatch():
    assert "the result is" in search_with_layout(TWO_VARIABLES_IR, 0, 8, 8)[1]


def test_ir_that_observes_lds_layout_is_not_replayed():
    ir = TWO_VARIABLES_IR.replace("  ret", "  %address = ptrtoint ptr addrspace(3) %p to i32\n  ret")
    assert search_with_layout(ir, 0, 8, 8) == (0, None)


def test_search_replays_accesses_with_large_alignment():
    ir = """define i32 @f(ptr addrspace(1) noalias %p, ptr addrspace(1) noalias %q) {
      store i32 7, ptr addrspace(1) %p, align 2048
      %x = load i32, ptr addrspace(1) %q, align 2048
      ret i32 %x
    }"""
    assert "memory at" in find_summary(ir, LOAD_BEFORE_STORE.replace("v5, 7", "v5, 8"))
