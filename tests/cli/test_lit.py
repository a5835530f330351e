"""`verify export --format lit`"""

import re
import subprocess
from pathlib import Path

from testlib.project import MARKUP, REFUTED_RULE, run_in_process, write_file

RULE = """Name: scale
Pre: hasOneUse(%sum) && isPowerOf2(C) && MaskedValueIsZero(%x, 1)
%sum = add nuw %x, %y
%r = mul %sum, C
=>
%r = shl %sum, log2(C)
"""


def export_lit_tests(text):
    write_file("my rules/a.opt", text)
    return run_in_process("export", "my rules", "--format", "lit", "-o", "tests")


def is_lit_test_passing(test_path):
    """Execute the RUN line of `test_path` with lit's substitutions, and return whether it succeeds."""
    (run_line,) = re.findall(r"^[^\n]*?RUN:(.*)", test_path.read_text(), re.M)
    substitutions = {"%%": "%", "%s": str(test_path), "%S": str(test_path.parent)}
    script = re.sub("%[%sS]", lambda match: substitutions[match[0]], run_line).replace(
        "| FileCheck", "| filecheck"
    )
    return subprocess.run(["bash", "-o", "pipefail", "-c", script], capture_output=True).returncode == 0


def test_export_writes_passing_positive_and_negative_cases(repository, llvm):
    assert export_lit_tests(RULE).status == 0
    test_path = Path("tests/scale.ll")
    bodies = dict(re.findall(r"^define [^@]* @(\w+)(.*?)^\}", test_path.read_text(), re.M | re.S))
    assert {
        name: " = mul " not in "".join(re.findall("; CHECK.*", body)) for name, body in bodies.items()
    } == {
        "fires": True,
        "commuted_1_mul": True,
        "commuted_2_add": True,
        "multi_use_2_add": False,
        "without_nuw_2_add": False,
        "splat": True,
        "odd_width": True,
        "negative_guard_1": False,
        "negative_guard_2": False,
        "negative_guard_3": False,
    }
    assert is_lit_test_passing(test_path)
    output = run_in_process("combine", test_path, "--rules", "my rules", "--only", "scale").out
    subprocess.run([llvm("FileCheck"), test_path], input=output, text=True, check=True)


def test_lit_test_passes_despite_refuted_rules_in_the_same_file(repository):
    assert export_lit_tests(RULE + REFUTED_RULE + REFUTED_RULE.replace("wrong", "scale")).status == 1
    assert is_lit_test_passing(Path("tests/scale.ll"))


def test_lit_test_fails_when_a_precondition_is_removed(repository):
    export_lit_tests(RULE)
    write_file("my rules/a.opt", RULE.replace(" && MaskedValueIsZero(%x, 1)", ""))
    assert not is_lit_test_passing(Path("tests/scale.ll"))


def test_rule_name_is_quoted_in_the_run_line(repository):
    export_lit_tests(RULE.replace("scale", MARKUP.replace("\x1b", "$(false) %s ")))
    (test_path,) = Path("tests").iterdir()
    assert is_lit_test_passing(test_path)


def test_divergence_and_width_preconditions_select_the_target_and_type(repository):
    export_lit_tests("Name: v\nPre: divergent(%x) && width(%x) == 16\n%r = xor %x, %x\n=>\n%r = 0\n")
    test_path = Path("tests/v.ll")
    assert re.search(
        r"(?s)--mcpu=gfx.*i16 @fires.*@negative_guard_1\(i16 inreg.*i8 @negative_guard_2",
        test_path.read_text(),
    )
    assert is_lit_test_passing(test_path)


def test_export_fails_for_a_rule_that_is_refuted_or_cannot_fire(repository):
    result = export_lit_tests(REFUTED_RULE + "Name: late\n%r = add %x, poison\n=>\n%r = poison\n")
    assert (result.status, list(Path("tests").iterdir())) == (1, [])
    assert re.search("wrong: .* refuted\nnote: .*\n.*late: .* folding comes first", result.err)


def read_test_functions(path):
    text = re.sub(r"(?m)^;.*\n", "", Path(path).read_text())
    return dict(re.findall(r"(?ms)^define [^@]*@(\w+)(.*?)^\}", text))


def test_constants_are_typical_in_splat_and_odd_width_cases(repository, llvm):
    export_lit_tests(RULE)
    functions = read_test_functions("tests/scale.ll")
    assert re.search(r"mul i8 %sum, 8\n", functions["fires"])
    assert "mul <2 x i8> %sum, splat (i8 8)" in functions["splat"]
    assert "mul i13 %sum, 8\n" in functions["odd_width"]
    assert "mul i8 %sum, 5\n" in functions["negative_guard_2"]
    subprocess.run([llvm("opt"), "-disable-output", "tests/scale.ll"], check=True)


def test_odd_width_case_is_written_only_at_a_proved_width(repository):
    write_file("a.opt", "Name: a\n%r = ctpop (bitreverse (mul %x, %x))\n=>\n%r = ctpop (mul %x, %x)\n")
    write_file("b.opt", "Name: b\nPre: isPowerOf2(width(%x))\n%r = xor %x, %x\n=>\n%r = 0\n")
    arguments = ["--format=lit", "--widths=4,7,8", "--jobs=1", "-o", "tests"]
    assert run_in_process("export", "a.opt", "b.opt", *arguments).status == 0
    (result,) = run_in_process("a.opt", "--json", "--widths=4,7,8").json["results"]
    assert ("i13" if result["all_widths"] else "i7") in read_test_functions("tests/a.ll")["odd_width"]
    assert "odd_width" not in read_test_functions("tests/b.ll")
