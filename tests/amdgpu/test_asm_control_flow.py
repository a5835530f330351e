"""`verify asm` on branches and loops: correct code is proved, and each mutation of it is not."""
# ruff: noqa: E501

from pathlib import Path

import pytest

from testlib.amdgpu.snippets import PTR, WAIT, replace_once, validate_module, validate_snippet

BUGS = Path(__file__).parent / "bugs"
COUNTER = "entry:; br label %loop; loop:; %i = phi i32 [0, %entry], [%k, %loop]; %k = add i32 %i, 1"
LATCH = "%c = icmp eq i32 %i, %n; br i1 %c, label %exit, label %loop; exit:"
SAVE_EXEC, RESTORE_EXEC = "s_mov_b64 s[4:5], exec", "s_mov_b64 exec, s[4:5]"

#: The IR's header and body, correct code, and mutations of that code by name.
CASES = {
    "divergent if": (
        f"void @f({PTR} %p, i32 %a)",
        f"%c = icmp eq i32 %a, 77; br i1 %c, label %then, label %join; then:; store i32 %a, {PTR} %p; br label %join; join:; ret void",
        f"v_cmp_eq_u32 vcc, 77, v2; s_and_saveexec_b64 s[4:5], vcc; s_cbranch_execz .J; global_store_dword v[0:1], v2, off; .J:; s_or_b64 exec, exec, s[4:5]; {WAIT}",
        {
            "EXEC is not restored": ("s_or_b64 exec, exec, s[4:5]", "s_nop 0"),
            "inverted skip": ("execz", "execnz"),
            "all lanes store if one does": ("s_and_saveexec_b64 s[4:5], vcc; s_cbranch_execz", f"{SAVE_EXEC}; s_cbranch_vccz"),
            "inactive lane is written": ("s_or_b64 exec, exec, s[4:5]", f"s_mov_b64 exec, -1; v_mov_b32 v3, 0; {RESTORE_EXEC}"),
        },
    ),
    "divergent if/else": (
        "i32 @f(i32 %a, i32 %b)",
        "%c = icmp ult i32 %a, 9; br i1 %c, label %then, label %else; then:; %x = add i32 %b, 1; br label %join; else:; %y = xor i32 %b, 5; br label %join; join:; %r = phi i32 [%x, %then], [%y, %else]; ret i32 %r",
        f"v_cmp_gt_u32 vcc, 9, v0; s_and_saveexec_b64 s[4:5], vcc; s_cbranch_execz .E; v_add_u32 v0, 1, v1; .E:; s_xor_b64 exec, exec, s[4:5]; s_cbranch_execz .J; v_xor_b32 v0, 5, v1; .J:; {RESTORE_EXEC}",
        {
            "else is skipped if any lane takes then": ("v1; .E:", "v1; s_branch .J; .E:"),
            "result of the first lane": ("v_add_u32 v0, 1, v1", "v_readfirstlane_b32 s6, v1; v_add_u32_e64 v0, 1, s6"),
            "scalar from a skipped block": ("v1; .E:; s_xor_b64 exec, exec, s[4:5]; s_cbranch_execz .J; v_xor_b32 v0, 5", "v1; s_mov_b32 s6, 5; .E:; s_xor_b64 exec, exec, s[4:5]; s_cbranch_execz .J; v_xor_b32 v0, s6"),
        },
    ),
    "uniform branch": (
        f"amdgpu_cs void @f(i32 inreg %a, {PTR} %p, i32 %b)",
        f"%c = icmp eq i32 %a, 7; br i1 %c, label %exit, label %then; then:; store i32 %b, {PTR} %p; br label %exit; exit:; ret void",
        "s_cmp_eq_u32 s0, 7; s_cbranch_scc0 .T; s_endpgm; .T:; global_store_dword v[0:1], v2, off",
        {
            "wrong constant": ("s0, 7", "s0, 8"),
            "early s_endpgm": (".T:", ".T:; v_cmp_eq_u32 vcc, 12345, v2; s_cbranch_vccz .S; s_endpgm; .S:"),
        },
    ),
    "undef phi operand": (
        "i32 @f(i32 %a, i32 %b)",
        "entry:; %c = icmp eq i32 %a, 0; br i1 %c, label %then, label %join; then:; %x = add nuw i32 %b, 1; br label %join; join:; %p = phi i32 [undef, %entry], [%x, %then]; %r = and i32 %p, 1; ret i32 %r",
        "v_add_u32 v2, 1, v1; v_and_b32 v0, 1, v2",
        {"undef is treated as poison": ("v_and_b32 v0, 1, v2", "v_and_b32 v2, 1, v2; v_cmp_ne_u32 vcc, -1, v1; v_cndmask_b32 v0, 7, v2, vcc")},
    ),
    "uniform loop": (
        "amdgpu_cs i32 @f(i32 inreg %n)",
        "entry:; br label %loop; loop:; %i = phi i32 [0, %entry], [%k, %loop]; %s = phi i32 [1, %entry], [%t, %loop]; %t = add i32 %s, %i; %k = add i32 %i, 1; %c = icmp eq i32 %k, %n; br i1 %c, label %exit, label %loop; exit:; ret i32 %t",
        "s_mov_b32 s1, 0; s_mov_b32 s2, 1; .L:; s_add_i32 s2, s2, s1; s_add_i32 s1, s1, 1; s_cmp_eq_u32 s1, s0; s_cbranch_scc0 .L; s_mov_b32 s0, s2",
        {
            "rare wrong initial value": ("s_mov_b32 s2, 1", "s_cmp_eq_u32 s0, 123456; s_cselect_b32 s2, 2, 1"),
            "rare wrong step": ("s_cmp_eq_u32 s1, s0; s_cbranch_scc0 .L", "s_cmp_eq_u32 s1, s0; s_cbranch_scc1 .X; s_cmp_eq_u32 s1, 123456; s_cselect_b32 s2, 0, s2; s_branch .L; .X:"),
            "early exit": ("s_cmp_eq_u32 s1, s0;", "s_cmp_eq_u32 s1, 123456; s_cbranch_scc1 .X; s_cmp_eq_u32 s1, s0; s_cbranch_scc0 .L; .X:; s_cmp_eq_u32 s1, s1;"),
        },
    ),
    "divergent loop": (
        "i32 @f(i32 %n)",
        f"{COUNTER}; {LATCH}; ret i32 %k",
        f"{SAVE_EXEC}; s_mov_b32 s6, 0; .L:; v_cmp_ne_u32 vcc, s6, v0; s_add_i32 s6, s6, 1; v_mov_b32 v1, s6; s_and_b64 exec, exec, vcc; s_cbranch_execnz .L; {RESTORE_EXEC}; v_mov_b32 v0, v1",
        {
            "scalar counter is read after the loop": ("v_mov_b32 v0, v1", "v_mov_b32 v0, s6"),
            "result is taken to be uniform": ("v_mov_b32 v0, v1", "v_readfirstlane_b32 s6, v1; v_mov_b32 v0, s6"),
            "idle lane is written": ("v_mov_b32 v1, s6", f"s_mov_b64 s[8:9], exec; {RESTORE_EXEC}; v_mov_b32 v1, s6; s_mov_b64 exec, s[8:9]"),
            "loop continues with no lane": ("s_cbranch_execnz .L", "s_cbranch_execnz .L; s_cmp_eq_u32 s6, 123456; s_cbranch_scc1 .L"),
        },
    ),
    "mask after a divergent loop": (
        "i32 @f(i32 %n)",
        f"{COUNTER}; {LATCH}; ret i32 0",
        f"{SAVE_EXEC}; s_mov_b32 s6, 0; .L:; s_mov_b64 s[8:9], exec; v_cmp_ne_u32 vcc, s6, v0; s_add_i32 s6, s6, 1; s_and_b64 exec, exec, vcc; s_cbranch_execnz .L; {RESTORE_EXEC}; v_mov_b32 v0, 0",
        {"word is zero for an idle lane": ("v_mov_b32 v0, 0", "v_mov_b32 v0, s8; v_cndmask_b32 v0, v0, 0, s[8:9]")},
    ),
    "divergent loop with an assumption": (
        f"void @f({PTR} %p, i32 %n)",
        f"{COUNTER}; %ok = icmp ule i32 %i, %n; call void @llvm.assume(i1 %ok); store i32 %i, {PTR} %p; {LATCH}; ret void",
        f"{SAVE_EXEC}; s_mov_b32 s6, 0; v_cmp_gt_u32 s[12:13], 3, v2; .L:; v_mov_b32 v3, s6; global_store_dword v[0:1], v3, off; v_cmp_ne_u32 s[8:9], s6, v2; s_mov_b64 exec, s[8:9]; s_add_i32 s6, s6, 1; s_cbranch_execnz .L; {RESTORE_EXEC}; {WAIT}",
        {
            "idle lane is reactivated": ("s_add_i32", "s_andn2_b64 s[10:11], s[12:13], s[8:9]; s_cmp_gt_u32 s6, 5; s_cselect_b64 s[10:11], s[10:11], 0; s_or_b64 exec, exec, s[10:11]; s_add_i32"),
            "store only in the last iteration": (f"global_store_dword v[0:1], v3, off; v_cmp_ne_u32 s[8:9], s6, v2; s_mov_b64 exec, s[8:9]; s_add_i32 s6, s6, 1; s_cbranch_execnz .L; {RESTORE_EXEC}", f"v_cmp_ne_u32 s[8:9], s6, v2; s_mov_b64 exec, s[8:9]; s_add_i32 s6, s6, 1; s_cbranch_execnz .L; {RESTORE_EXEC}"),
        },
    ),
}  # fmt: skip
MUTATIONS = [(name, mutation) for name, case in CASES.items() for mutation in case[3]]

NESTED_LOOPS = f"""define void @f({PTR} %p, i32 %n, i32 %m) {{
entry:
  br label %outer
outer:
  %i = phi i32 [0, %entry], [%i.next, %latch]
  br label %inner
inner:
  %j = phi i32 [0, %outer], [%j.next, %inner]
  %x = xor i32 %i, %j
  store volatile i32 %x, {PTR} %p
  %j.next = add i32 %j, 1
  %c = icmp ult i32 %j.next, %m
  br i1 %c, label %inner, label %latch
latch:
  %i.next = add i32 %i, 1
  %d = icmp ult i32 %i.next, %n
  br i1 %d, label %outer, label %exit
exit:
  ret void
}}
"""


@pytest.mark.parametrize("name", CASES)
def test_correct_code_is_proved(name):
    result = validate_snippet(*CASES[name][:3])
    assert result.verdict == "proved", result.message


@pytest.mark.parametrize(("name", "mutation"), MUTATIONS)
def test_mutated_code_is_not_proved(name, mutation):
    header, body, code, mutations = CASES[name]
    result = validate_snippet(header, body, replace_once(code, *mutations[mutation]), timeout=1)
    assert result.verdict in ("refuted", "unknown"), result.message


@pytest.mark.parametrize("cpu", ["gfx900", "gfx1030"])
def test_nested_divergent_loops_from_llc(run_llc, cpu):
    assembly = run_llc(cpu, NESTED_LOOPS)
    (result,) = validate_module(NESTED_LOOPS, assembly, cpu)
    assert result.verdict == "proved", result.message
    (result,) = validate_module(
        replace_once(NESTED_LOOPS, "ult i32 %j", "ule i32 %j"), assembly, cpu, timeout=1
    )
    assert result.verdict in ("refuted", "unknown")


@pytest.mark.parametrize("bug", sorted(path.name for path in BUGS.iterdir()))
@pytest.mark.parametrize(("file_name", "verdict"), [("good.s", "proved"), ("bad.s", "refuted")])
def test_known_miscompilation(bug, file_name, verdict):
    (result,) = validate_module((BUGS / bug / "input.ll").read_text(), (BUGS / bug / file_name).read_text())
    assert result.verdict == verdict, result.message
