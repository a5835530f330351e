"""The library of integer folds, against InstCombine and the pair checker."""

import json
import subprocess

import pytest

from testlib.command import run_verify
from testlib.generate_ir import generate_module
from testlib.instruction_counts import INSTCOMBINE, count_instructions, extract_function_bodies

#: A body over i32 %x, i32 %y and i1 %c, and the opcodes expected after combining.
FOLDS = {
    "reassociated constants": ("%a = sub i32 %x, 3; %b = add i32 %a, %y; %r = add i32 %b, 3", "add"),
    "powers of two": ("%a = udiv i32 %x, 8; %r = mul i32 %a, 8", "and"),
    "known bits": ("%a = shl i32 %x, 4; %b = or i32 %a, 1; %r = and i32 %b, 15", ""),
    "demanded bits": ("%a = or i32 %x, 3; %r = lshr i32 %a, 2", "lshr"),
    "rotate": ("%a = shl i32 %x, 5; %b = lshr i32 %x, 27; %r = or i32 %b, %a", "fshl"),
    "casts": ("%a = trunc i32 %x to i8; %r = zext i8 %a to i32", "and"),
    "range": (
        "%a = icmp sge i32 %x, 48; %b = icmp sle i32 %x, 57; %d = and i1 %a, %b; %r = zext i1 %d to i32",
        "add icmp zext",
    ),
    "minimum": ("%a = icmp sgt i32 %y, %x; %r = select i1 %a, i32 %x, i32 %y", "smin"),
    "constant arms": ("%a = select i1 %c, i32 4, i32 6; %b = lshr i32 %a, 1; %r = sub i32 %b, 2", "select"),
    "logical and stays a select": ("%a = icmp eq i32 %x, %y; %b = select i1 %c, i1 %a, i1 false; "
                             "%r = zext i1 %b to i32", "icmp select zext"),
}  # fmt: skip


def run_combine(text):
    result = run_verify("combine", "-", input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def count_module_instructions(text):
    return sum(map(count_instructions, extract_function_bodies(text).values()))


@pytest.fixture(scope="module")
def folded_bodies():
    functions = [
        "\n".join([f"define i32 @f{i}(i32 %x, i32 %y, i1 %c) {{", *body.split(";"), "ret i32 %r", "}"])
        for i, (body, _) in enumerate(FOLDS.values())
    ]
    return dict(zip(FOLDS, extract_function_bodies(run_combine("\n".join(functions))).values(), strict=True))


@pytest.mark.parametrize("name", FOLDS)
def test_idiom_folds_to_expected_opcodes(name, folded_bodies):
    lines = [line.partition(" = ")[2] for line in folded_bodies[name].splitlines()[:-1]]
    opcodes = [line.split(".")[1] if "@llvm." in line else line.split()[0] for line in lines]
    assert opcodes == FOLDS[name][1].split()


def test_combiner_removes_90_percent_as_many_instructions_as_instcombine(llvm):
    text = generate_module(seed=7, count=400)
    instcombine_output = subprocess.run(
        [llvm("opt"), "-S", INSTCOMBINE], input=text, capture_output=True, text=True, check=True
    ).stdout
    assert (
        count_module_instructions(text) - count_module_instructions(run_combine(text))
        >= 0.9 * (count_module_instructions(text) - count_module_instructions(instcombine_output))
        > 0
    )


def test_combined_output_refines_input(tmp_path):
    before, after = tmp_path / "before.ll", tmp_path / "after.ll"
    before.write_text(generate_module(seed=8, count=60, sizes=(3, 7)))
    after.write_text(run_combine(before.read_text()))
    results = json.loads(run_verify(before, "--against", after, "--json", "--timeout", 1).stdout)["results"]
    assert [result["name"] for result in results if result["verdict"] == "refuted"] == []
    assert sum(result["verdict"] == "proved" for result in results) >= 50
