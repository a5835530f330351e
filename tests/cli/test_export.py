"""`verify export --format ll` and `--format smt2`."""

import subprocess

import z3

from testlib.command import run_verify

RULES = """
Name: umin/of sub
%s = sub %a, %b
%r = umin %s, %a
=>
%s, %c = usubo %a, %b
%r = select %c, %a, %s

Name: umin/of sub
Pre: isPowerOf2(C) && MaskedValueIsZero(%x, C / 2)
%r = zext (udiv %x, C)
=>
%r = zext (lshr (abdu %x, 0), log2(C))
"""


def test_ll_export_is_valid_ir_with_constants_as_parameters(tmp_path, llvm):
    assert (
        run_verify("export", "-", "--format", "ll", "--width", 16, "-o", tmp_path, input=RULES).returncode
        == 0
    )
    first_module, second_module = (
        (tmp_path / "umin-of-sub.ll").read_text(),
        (tmp_path / "umin-of-sub+2.ll").read_text(),
    )
    assert "freeze i16 %a" in first_module.partition("@tgt")[2]
    assert "define i32 @src(i16 %x, i16 noundef %C)" in second_module
    assert "call void @llvm.assume" in second_module
    for module in (first_module, second_module):
        subprocess.run([llvm("opt"), "-disable-output"], input=module, text=True, check=True)


def solve_queries(query_directory):
    solver_results = set()
    for file in query_directory.iterdir():
        solver = z3.Solver()
        solver.from_file(str(file))
        solver_results.add(str(solver.check()))
    return solver_results


def test_smt2_queries_are_unsat_only_for_correct_rules(tmp_path):
    incorrect_rules = RULES.replace("%c, %a, %s", "%c, %s, %a")
    run_verify("export", "-", "--format", "smt2", "-o", tmp_path / "proof", input=RULES)
    run_verify("export", "-", "--format", "smt2", "--width", 4, "-o", tmp_path / "i4", input=incorrect_rules)
    assert solve_queries(tmp_path / "proof") == {"unsat"}
    assert solve_queries(tmp_path / "i4") == {"sat", "unsat"}
    process = run_verify("export", "-", "--format", "smt2", "-o", tmp_path / "none", input=incorrect_rules)
    assert (process.returncode, "is refuted" in process.stderr) == (1, True)


def test_undefined_behaviour_is_exported_as_llvm_assume(tmp_path):
    rule = "%r = udiv.hinted i8 %x, %y, 1, 2\n=>\n%r = udiv %x, %y\n"
    pair = run_verify("export", "-", "--format", "ll", input=rule).stdout
    assert "call void @llvm.assume" in pair.partition("@tgt")[0]
    assert run_verify("-", "--disable-undef-input", input=pair).returncode == 0
