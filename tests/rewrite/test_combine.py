"""The built-in combine rules, and `verify combine`."""

import ctypes
import random
from itertools import product

import llvmlite.binding as binding
import pytest

from testlib.command import run_verify
from verifier.ir.parser.module import load_module
from verifier.ir.printer import print_module
from verifier.ledger.builtin_rules import load_builtin_rules
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import Rewriter
from verifier.support.diagnostics import InputError
from verifier.targets import get_opcode_registry
from verifier.verification.batch import prove_rule_text

UMIN = """define i64 @f(i64 noundef %a, i64 noundef %b, ptr %p) {
  %s = sub i64 %a, %b
  store i64 %s, ptr %p
  %r = call i64 @llvm.umin.i64(i64 %a, i64 %s)
  ret i64 %r
}"""


@pytest.fixture(scope="module")
def combine_rules():
    return [
        proved_rule
        for proved_rule in load_builtin_rules(get_opcode_registry())
        if "combine" in proved_rule.rule.stages
    ]


def test_umin_of_sub_reuses_one_subtraction():
    result = run_verify("combine", "-", input=UMIN)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("call { i64, i1 } @llvm.usub.with.overflow.i64") == 1
    assert "= sub" not in result.stdout
    assert "= call i64 @llvm.umin" not in result.stdout


def test_invalid_input_writes_no_output_file(tmp_path):
    result = run_verify("combine", "-", "-o", str(tmp_path / "out.ll"), input=UMIN.replace("= sub", "= sup"))
    assert (result.returncode, result.stderr[:4], list(tmp_path.iterdir())) == (2, "-:2:", [])


def test_amdgcn_triple_enables_divergence_rules():
    text = """define amdgpu_ps i32 @f(i32 inreg %s0, i32 inreg %s1, i32 %v) {
      %t = sub i32 %v, %s1
      %r = sub i32 %t, %s0
      ret i32 %r
    }"""
    assert "add i32 %s1, %s0" not in run_verify("combine", "-", input=text).stdout
    assert (
        "add i32 %s1, %s0" in run_verify("combine", "-", input='target triple = "amdgcn--"\n' + text).stdout
    )


def test_legal_umin_is_not_expanded(rewrite, combine_rules):
    assert "llvm.umin" in rewrite(combine_rules, UMIN.replace("i64", "i32"))[-2]


@pytest.mark.parametrize(
    ("inner", "outer", "inner_order", "outer_order", "s0"),
    list(product(("add", "sub"), ("add", "sub"), (1, -1), (1, -1), ("%s0", "0"))),
)
def test_reassociation_combines_uniform_operands_first(
    rewrite, combine_rules, divergent_target_class, inner, outer, inner_order, outer_order, s0
):
    text = f"""define i32 @f(i32 inreg %s0, i32 inreg %s1, i32 %v) {{
      %t = {inner} i32 {", ".join(["%v", "%s1"][::inner_order])}
      %r = {outer} i32 {", ".join(["%t", s0][::outer_order])}
      ret i32 %r
    }}"""
    is_negated_sum = (inner, outer, outer_order, s0) == (
        "add",
        "sub",
        -1,
        "0",
    )  # rewriting it would cause a cycle
    leading_lines = rewrite(combine_rules, text, divergent_target_class())[:-2]
    assert any("%v," in line or line.endswith("%v") for line in leading_lines) == is_negated_sum


def test_umin_of_difference_is_not_usub_sat():
    rule = "%s = sub (zext i8 %a to i16), (zext i8 %b)\n%r = umin %s, 255\n=>\n%r = zext (usub.sat %a, %b)"
    with pytest.raises(InputError, match="refuted"):
        prove_rule_text(rule, get_opcode_registry())


IDIOMS = [
    "#r = add i64 #a, #b",
    "#r = sub i64 #a, #b",
    "#r = xor i64 #a, #b",
    "#s = sub i64 #a, #b;#r = call i64 @llvm.umin.i64(i64 #s, i64 #a)",
    "#s = add i64 #a, #b;#c = icmp ugt i64 #b, #s;#r = select i1 #c, i64 #s, i64 #a",
    "#s = sub i64 #a, #b;#c = icmp ugt i64 #s, #a;#e = sext i1 #c to i64;#r = add i64 #e, #s",
    "#s = add i64 #a, 1;#c = icmp eq i64 #s, 0;#r = select i1 #c, i64 #b, i64 #s",
    *[
        f"#i = trunc i64 #a to i8;#j = trunc i64 #b to i8;#x = {cast} i8 #i to i64;#y = {cast} i8 #j to i64;"
        f"#s = {op} i64 #x, #y;#m = call i64 @llvm.{first}(i64 #s, i64 {low});"
        f"#r = call i64 @llvm.{second}(i64 #m, i64 {high})"
        for op in ("add", "sub")
        for cast, first, low, second, high in (
            ("sext", "smax.i64", -128, "smin.i64", 127),
            ("zext", "smax.i64", 0, "umin.i64", 255),
            ("zext", "umin.i64", 255, "smax.i64", 0),
        )
    ],
]


def generate_function(rng, name):
    values, lines = ["%a", "%b", "%c", "1"], []
    for step in range(10):
        idiom = rng.choice(IDIOMS).replace("#a", rng.choice(values[-4:])).replace("#b", rng.choice(values))
        lines += idiom.replace("#", f"%t{step}").split(";")
        values.append(f"%t{step}r")
        if rng.random() < 0.2:
            lines += [f"br label %l{step}", f"l{step}:"]
    lines += [f"%z = xor i64 {values[-1]}, {rng.choice(values)}", "ret i64 %z", "}"]
    return "\n".join([f"define i64 @{name}(i64 inreg %a, i64 inreg %b, i64 %c) {{", *lines])


def test_combined_functions_match_originals_under_jit(combine_rules, divergent_target_class):
    rng = random.Random(2)
    text = "\n".join(generate_function(rng, f"f{i}") for i in range(120))
    module = load_module(text)
    rewriter = Rewriter(
        RuleLibrary.from_rules(combine_rules, get_opcode_registry()),
        "combine",
        divergent_target_class(),
        is_ir_only=True,
    )
    for function in module.functions:
        rewriter.rewrite_function(function)
    assert {name.partition("-")[0] for name in rewriter.firing_counts} >= {
        "umin",
        "compare",
        "increment",
        "clamp",
        "join",
    }
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    engines = [
        binding.create_mcjit_compiler(
            binding.parse_assembly(module_text),
            binding.Target.from_default_triple().create_target_machine(opt=0),
        )
        for module_text in (text, print_module(module))
    ]
    signature = ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 4)
    for function in module.functions:
        before, after = (signature(engine.get_function_address(function.name)) for engine in engines)
        for _ in range(40):
            inputs = [rng.choice([0, 1, 127, 128, 2**63, 2**64 - 1, rng.getrandbits(64)]) for _ in range(3)]
            assert before(*inputs) == after(*inputs), (function.name, inputs)
