"""`verify export --format cpp`. One plugin is built, with a rule for each way in which a proved rule can miscompile."""

import random
import re
import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest

from testlib.command import run_verify
from verifier import api
from verifier.dsl.parser import parse_rule
from verifier.export.cpp.apint_functions import FUNCTION_NAMES
from verifier.export.cpp.plugin import export_plugin
from verifier.ir.parser.module import parse_module
from verifier.ops.functions import FUNCTIONS, FunctionKind
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.target_info import TargetInfo
from verifier.targets import get_opcode_registry
from verifier.verification.batch import prove_rule_text
from verifier.verification.certify import certify_rule
from verifier.verification.proved_rule import ProofScope

RULES = r"""
Name: reuse
Pre: C1 + 1 == C2
%a = add %x, 1
%r = select (icmp eq %x, C1), C2, %a
  =>
%r = %a

Name: reuse-alias
%a = add %x, 1
%s = select (icmp eq %x, INT_MAX), INT_MIN, %a
%b = add nsw %z, 1
%r = select %d, %s, %b
  =>
%r = select %d, %a, %b

Name: reuse-compare
%c = icmp slt %x, %y
%r = select %c, %c, false
  =>
%r = %c

Name: reuse-count
%n = cttz %x
%r = select (icmp eq i8 %x, 0), 8, %n
  =>
%r = %n

Name: reuse-undef
%a = and %x, undef
%r = select %c, %a, (and %x, undef)
  =>
%r = %a

Name: analysis
Pre: isKnownNonNegative(%m)
%m = mul %x, %x
%r = icmp slt %m, 0
  =>
%r = icmp slt %m, -1

Name: double
%r = shl %x, 1
  =>
%r = add %x, %x

Name: known
Pre: computeKnownOneBits(%r) == ~computeKnownZeroBits(%r)
%r = icmp ult %x, %y
  =>
%r = computeKnownOneBits(%r)

Name: known-freeze
Pre: computeKnownZeroBits(%f) == -1
%f = freeze %a
%r = add %f, %x
  =>
%r = %x

Name: reciprocal
Pre: hasExactInverse(C) && C > 1.0
%r = fdiv half %x, C
  =>
%r = fmul %x, 1.0 / C

Name: cycle
%r = mul %x, %y
  =>
%r = mul %y, %x

Name: choose-freeze
%f = freeze undef
%r = and %f, %x
  =>
%r = 0

Name: redefine
Pre: isKnownNonNegative(%x)
%s = sext %x
%r = mul %s, %y
  =>
%s = zext %x
%r = mul %y, %s

Name: carry
%s = add %y, %z
%r = icmp ult %s, %y
  =>
%s, %r = uaddo %y, %z

Name: no-carry
Pre: unused(%c)
%r, %c = uaddo %x, %y
  =>
%r = add %x, %y

Name: sibling
%d = udiv %x, %y
%r = urem %x, %y
  =>
%d = udiv %x, %y
%r = sub %x, (mul %d, %y)

Name: sibling-of-result
%s, %c = uaddo %x, %y
%n = xor %c, false
%r = add %s, 0
  =>
%n = %c
%r = %s

Name: nested
%r = xor (and %x, %y), (xor %x, %z)
  =>
%r = xor (and %x, (xor %y, -1)), %z

Name: casts
%r = and (zext Ty %x), (zext Ty %y)
  =>
%r = zext (and %x, %y)

Name: select
%r = select %c, %x, %x
  =>
%r = %x

Name: float-select
%r = select nnan %c, half %x, %x
  =>
%r = %x

Name: literal
%r = and (or %x, 200), -100
  =>
%r = or (and %x, -100), 200 & -100

Name: narrow
Pre: C u< width(%x)
%r = xor (xor %x, C), C
  =>
%r = %x

Name: float
%n = fneg %x
%r = fmul nnan %n, C
  =>
%r = fmul nnan %x, -C

Name: */ int main() { ??/
%class = add %Value, %I ; a comment that ends in a backslash \
%Builder = sub %class, %value ; and a trigraph ??/
%EOF = add %Builder, %value
%0 = xor %EOF, C_EOF
  =>
%0 = xor (add %I, %Value), C_EOF

Name: int main
%r = sub %x, 0
  =>
%r = %x
"""

#: The rule, the signature and the body of a function, and a regular expression for the output, or None for no change.
CASES = {
    "reused_flags_are_dropped": (
        "Reuse",
        "i8 (i8 %x)",
        "%a = add nsw i8 %x, 1; %c = icmp eq i8 %x, 127; %r = select i1 %c, i8 -128, i8 %a",
        r"%a = add i8 %x, 1\n  ret i8 %a",
    ),
    "reused_instructions_are_distinct": (
        "ReuseAlias",
        "i8 (i8 %x, i8 %z, i1 %d)",
        "%a = add nsw i8 %x, 1; %b = add nsw i8 %z, 1; %c = icmp eq i8 %x, 127;"
        "%s = select i1 %c, i8 -128, i8 %a; %r = select i1 %d, i8 %s, i8 %b",
        r"%a = add i8 %x, 1\n  %b = add nsw i8 %z, 1",
    ),
    "reused_instructions_are_identical": (
        "ReuseAlias",
        "i8 (i8 %x, i1 %d)",
        "%a = add nsw i8 %x, 1; %c = icmp eq i8 %x, 127;"
        "%s = select i1 %c, i8 -128, i8 %a; %r = select i1 %d, i8 %s, i8 %a",
        r"%a = add i8 %x, 1\n  %r = select i1 %d, i8 %a, i8 %a",
    ),
    "reused_splat": (
        "Reuse",
        "<2 x i8> (<2 x i8> %x)",
        "%a = add <2 x i8> %x, splat (i8 1); %c = icmp eq <2 x i8> %x, splat (i8 4);"
        "%r = select <2 x i1> %c, <2 x i8> splat (i8 5), <2 x i8> %a",
        r"ret <2 x i8> %a",
    ),
    "reused_splat_has_poison_lane": (
        "Reuse",
        "<2 x i8> (<2 x i8> %x)",
        "%a = add <2 x i8> %x, <i8 1, i8 poison>; %c = icmp eq <2 x i8> %x, splat (i8 4);"
        "%r = select <2 x i1> %c, <2 x i8> splat (i8 5), <2 x i8> %a",
        None,
    ),
    "reused_compare": (
        "ReuseCompare",
        "i1 (i8 %x, i8 %y)",
        "%c = icmp samesign sgt i8 %x, %y; %r = select i1 %c, i1 %c, i1 false",
        r"icmp sgt i8 %x, %y\n  ret i1 %c",
    ),
    "reused_compare_has_other_signedness": (
        "ReuseCompare",
        "i1 (i8 %x, i8 %y)",
        "%c = icmp samesign ult i8 %x, %y; %r = select i1 %c, i1 %c, i1 false",
        None,
    ),
    "reused_call_loses_attributes": (
        "ReuseCount",
        "i8 (i8 %x)",
        "%n = call range(i8 0, 8) i8 @llvm.cttz.i8(i8 range(i8 1, 0) %x, i1 true), !range !{i8 0, i8 8};"
        "%c = icmp eq i8 %x, 0; %r = select i1 %c, i8 8, i8 %n",
        r"%n = call i8 @llvm.cttz.i8\(i8 %x, i1 false\)\n  ret i8 %n",
    ),
    "reused_undef": (
        "ReuseUndef",
        "i8 (i8 %x, i1 %c)",
        "%a = and i8 %x, undef; %b = and i8 %x, poison; %r = select i1 %c, i8 %a, i8 %b",
        "ret i8 %a",
    ),
    "reused_undef_is_poison": (
        "ReuseUndef",
        "i8 (i8 %x, i1 %c)",
        "%a = and i8 %x, poison; %b = and i8 %x, undef; %r = select i1 %c, i8 %a, i8 %b",
        None,
    ),
    "analysis_of_pattern": (
        "Analysis",
        "i1 (i3 %v)",
        "%x = zext i3 %v to i8; %m = mul i8 %x, %x; %r = icmp slt i8 %m, 0",
        "icmp slt i8 %m, -1",
    ),
    "analysis_needs_extra_flag": (
        "Analysis",
        "i1 (i8 noundef %x)",
        "%m = mul nsw i8 %x, %x; %r = icmp slt i8 %m, 0",
        None,
    ),
    "new_use_is_frozen": (
        "Double",
        "i8 (i8 %x)",
        "%r = shl i8 %x, 1",
        r"(%\d) = freeze i8 %x\n  %r = add i8 \1, \1",
    ),
    "noundef_is_not_frozen": ("Double", "i8 (i8 noundef %x)", "%r = shl i8 %x, 1", "add i8 %x, %x"),
    "freeze_is_chosen": (
        "ChooseFreeze",
        "i8 (i8 %x)",
        "%f = freeze i8 undef; %r = and i8 %f, %x",
        "ret i8 0",
    ),
    "chosen_freeze_has_other_use": (
        "ChooseFreeze",
        "i8 (i8 %x)",
        "%f = freeze i8 undef; call void @use(i8 %f); %r = and i8 %f, %x",
        None,
    ),
    "chosen_freeze_is_outside_loop": (
        "ChooseFreeze",
        "i8 (i1 %c)",
        "%f = freeze i8 undef; br label %loop; loop:; %x = call i8 @get(); %r = and i8 %f, %x; call void @use(i8 %r);"
        "br i1 %c, label %loop, label %exit; exit:",
        None,
    ),
    "redefinition": (
        "Redefine",
        "i8 (i4 range(i4 0, 4) %x, i8 %y)",
        "%s = sext i4 %x to i8; call void @use(i8 %s); %r = mul i8 %s, %y",
        r"(%\w+) = zext i4 %x to i8\n  call void @use\(i8 \1\)",
    ),
    "redefinition_ignores_facts_at_root": (
        "Redefine",
        "i8 (i4 %x, i8 %y)",
        "%s = sext i4 %x to i8; call void @use(i8 %s); %c = icmp sge i4 %x, 0;"
        "call void @llvm.assume(i1 %c); %r = mul i8 %s, %y",
        None,
    ),
    "aggregate_is_built": (
        "Carry",
        "i1 (i8 noundef %y, i8 noundef %z)",
        "%s = add i8 %z, %y; call void @use(i8 %s); %r = icmp ugt i8 %y, %s",
        r"(?s)uadd.with.overflow.i8\(i8 %y, i8 %z\).*(%\w+) = extractvalue [^\n]*, 0.*@use\(i8 \1\)",
    ),
    "aggregate_is_split": (
        "NoCarry",
        "i8 (i8 %x)",
        "%a = call {i8, i1} @llvm.uadd.with.overflow.i8(i8 %x, i8 3); %r = extractvalue {i8, i1} %a, 0",
        r"\{\n  %\w+ = add i8 %x, 3\n  ret",
    ),
    "aggregate_is_used_whole": (
        "NoCarry",
        "{i8, i1} (i8 %x)",
        "%r = call {i8, i1} @llvm.uadd.with.overflow.i8(i8 %x, i8 3)",
        None,
    ),
    "sibling_dominates": (
        "Sibling",
        "i8 (i8 noundef %x, i8 noundef %y)",
        "%d = udiv exact i8 %x, %y; call void @use(i8 %d); %r = urem i8 %x, %y",
        r"(?s)(%\w+) = udiv i8 %x, %y.*@use\(i8 \1\).*mul i8 \1, %y",
    ),
    "sibling_is_in_other_branch": (
        "Sibling",
        "i8 (i8 noundef %x, i8 noundef %y, i1 %c)",
        "br i1 %c, label %a, label %b; a:; %d = udiv i8 %x, %y; ret i8 %d; b:; %r = urem i8 %x, %y",
        None,
    ),
    "sibling_uses_other_result": (
        "SiblingOfResult",
        "i8 (i8 %x, i8 %y)",
        "%a = call {i8, i1} @llvm.uadd.with.overflow.i8(i8 %x, i8 %y); %s = extractvalue {i8, i1} %a, 0;"
        "%c = extractvalue {i8, i1} %a, 1; %n = xor i1 %c, false; %z = zext i1 %n to i8;"
        "call void @use(i8 %z); %r = add i8 %s, 0",
        r"(%\w+) = extractvalue [^\n]*, 1\n  %z = zext i1 \1 to",
    ),
    "operand_order_backtracks": (
        "Nested",
        "i8 (i8 %x, i8 %y, i8 %z)",
        "%a = and i8 %y, %x; %b = xor i8 %z, %x; %r = xor i8 %a, %b",
        "xor i8 %y, -1",
    ),
    "equal_types": (
        "Casts",
        "i8 (i4 %x, i4 %y)",
        "%a = zext i4 %x to i8; %b = zext i4 %y to i8; %r = and i8 %a, %b",
        "and i4 %x, %y",
    ),
    "different_types": (
        "Casts",
        "i8 (i4 %x, i5 %y)",
        "%a = zext i4 %x to i8; %b = zext i5 %y to i8; %r = and i8 %a, %b",
        None,
    ),
    "integer_select": ("Select", "i8 (i1 %c, i8 %x)", "%r = select i1 %c, i8 %x, i8 %x", "ret i8 %x"),
    "pointer_select": ("Select", "ptr (i1 %c, ptr %x)", "%r = select i1 %c, ptr %x, ptr %x", None),
    "fast_math_select": (
        "FloatSelect",
        "half (i1 %c, half %x)",
        "%r = select nnan i1 %c, half %x, half %x",
        "ret half %x",
    ),
    "wide_literals": (
        "Literal",
        "i128 (i128 %x)",
        "%a = or i128 %x, 200; %r = and i128 %a, -100",
        r"or i128 %\d, 136",
    ),
    "literals_do_not_fit": ("Literal", "i7 (i7 %x)", "%a = or i7 %x, 72; %r = and i7 %a, 28", None),
    "proved_width": ("Narrow", "i8 (i8 %x)", "%a = xor i8 %x, 2; %r = xor i8 %a, 2", "ret i8 %x"),
    "unproved_width": ("Narrow", "i9 (i9 %x)", "%a = xor i9 %x, 2; %r = xor i9 %a, 2", None),
    "repeated_constant_differs": ("Narrow", "i8 (i8 %x)", "%a = xor i8 %x, 2; %r = xor i8 %a, 3", None),
    "float": (
        "Float",
        "half (half %x)",
        "%n = fneg half %x; %r = fmul fast half 2.0, %n",
        "fmul nnan half %x, 0xHC000",
    ),
    "float_arithmetic": ("Reciprocal", "half (half %x)", "%r = fdiv half %x, 4.0", "fmul half %x, 0xH3400"),
    "float_reciprocal_is_denormal": ("Reciprocal", "half (half %x)", "%r = fdiv half %x, 32768.0", None),
    "float_lacks_flag": ("Float", "half (half %x)", "%n = fneg half %x; %r = fmul half %n, 2.0", None),
    "float_format_is_unproved": (
        "Float",
        "fp128 (fp128 %x)",
        "%n = fneg fp128 %x; %r = fmul nnan fp128 %n, 0xL00000000000000004000000000000000",
        None,
    ),
    "reserved_names": (
        "IntMain",
        "i8 (i8 %x, i8 %y, i8 %z)",
        "%a = add i8 %x, %y; %b = sub i8 %a, %z; %c = add i8 %b, %z; %r = xor i8 %c, 5",
        "add i8 %y, %x",
    ),
    "colliding_function_name": ("IntMain2", "i8 (i8 %x)", "%r = sub i8 %x, 0", "ret i8 %x"),
    "known_comparison": (
        "Known",
        "i1 (i8 %x)",
        "%a = or i8 %x, 16; %r = icmp ult i8 %a, 16",
        "ret i1 false",
    ),
    "known_operand_of_freeze": (
        "KnownFreeze",
        "i8 (i8 %x)",
        "%a = and i8 %x, 0; %f = freeze i8 %a; %r = add i8 %f, %x",
        None,
    ),
}
SAMPLE_COUNT = 1  # per expression and width
COMPOSITE_EXPRESSIONS = [
    "C1 u< width(C1) - 1", "1 < C1", "C1 < width(C1)",
    "log2(C1) + 1", "1 << C2", "C1 / 3", "width(C1) - C2", "-(-C1)",
    "C2 == 0 || C1 / C2 == 1", "C1 / C2 == 1 || C2 == 0", "!(C2 != 0 && C1 /u C2 == 1)",
    "C1 u< C2 ? C1 << C2 : C1 / C2",
    "zext(C1) * zext(C2) u< 256", "width(C1) * 2 > 7", "C1 + 0x100000000", "C1 ^ -0x10000000000000001", "C1 > -2",
    "trunc(sext(C1) * sext(C2) >> 1)", "SExtOrTrunc(ZExtOrTrunc(C1) + 1)",
]  # fmt: skip


def format_function_call(name):
    function = FUNCTIONS[name]
    arguments = ["C1", "C2", "C2"][: len(function.parameter_types)]
    if function.is_constructor:
        arguments[0] = "width(C1)"
    return (
        f"{name}({', '.join(arguments)})"
        if name[0].isalpha() and name[-1].isalnum()
        else f" {name} ".join(arguments)
    )


def list_expressions():
    special_names = {"!", "&&", "||", "?:", "~", "zext", "sext", "trunc"}
    return [*map(format_function_call, sorted(FUNCTION_NAMES - special_names)), "~C1", *COMPOSITE_EXPRESSIONS]


def create_expression_rule(index, expression):
    """The source is poison, so the target may be any constant. `index` tells the patterns apart."""
    source = f"%t = select (icmp eq i16 %x, {index}), poison, poison\n%r = fshl %t, C1, C2"
    for target in (f"({expression}) ? C1 : ~C1", expression):
        (text,) = api.loads(f"Name: expression-{index}\n{source}\n=>\n%r = {target}")
        with suppress(api.InputError):
            return certify_rule(parse_rule(text, get_opcode_registry()), ProofScope(None, (), ""))
    raise AssertionError(f"{expression} does not parse")


@pytest.fixture(scope="module")
def expression_rules():
    return [create_expression_rule(index, expression) for index, expression in enumerate(list_expressions())]


@pytest.fixture(scope="module")
def run_plugin(llvm, tmp_path_factory, expression_rules):
    """A function that runs the given folds on a module."""
    rules = prove_rule_text(RULES, get_opcode_registry())
    rules = [
        replace(rule, coverage=replace(rule.coverage, widths=(4, 5, 6, 8)))
        if rule.rule.name == "narrow"
        else rule
        for rule in rules
    ]
    exported = export_plugin(rules + expression_rules)
    assert not exported.refusals
    source = tmp_path_factory.mktemp("plugin") / "rules.cpp"
    source.write_text(exported.text)
    plugin = source.with_suffix(".so")
    flags = subprocess.check_output([llvm("llvm-config"), "--cxxflags"], text=True).split()
    command = [
        llvm("clang++"),
        "-shared",
        "-fPIC",
        *flags,
        "-trigraphs",
        "-Wall",
        "-Werror",
        source,
        "-o",
        plugin,
    ]
    subprocess.run(command, check=True)

    def run_folds(names, module):
        options = [
            f"-load-pass-plugin={plugin}",
            f"-passes=verified-rules<{';'.join(names)}>",
            "-pass-remarks=verified-rules",
        ]
        return subprocess.run(
            [llvm("opt"), "-S", *options], input=module, capture_output=True, text=True, check=False
        )

    return run_folds


def format_module(signature, body):
    type, parameters = signature.split(" (", 1)
    declarations = "declare void @use(i8)\ndeclare i8 @get()\n"
    return f"{declarations}define {type} @f({parameters} {{\n{body.replace(';', '\n')}\nret {type} %r\n}}\n"


@pytest.mark.parametrize("case", CASES)
def test_fold_fires_only_where_it_is_sound(run_plugin, case):
    rule, signature, body, expected_pattern = CASES[case]
    result = run_plugin([f"fold{rule}"], format_module(signature, body))
    assert result.returncode == 0, result.stderr
    assert (f"applied fold{rule} in f" in result.stderr) == bool(expected_pattern), result.stdout
    assert re.search(expected_pattern or "%r = ", result.stdout), result.stdout


def test_float_fold_needs_ieee_denormals(run_plugin):
    module = format_module(*CASES["float"][1:3]).replace(") {", ') "denormal-fp-math"="preserve-sign" {')
    assert "fneg" in run_plugin(["foldFloat"], module).stdout


def test_select_is_tested_to_be_floating_point_before_its_flags_are_read():
    rules = prove_rule_text("%r = select nnan %c, half %x, %x\n=>\n%r = %x", get_opcode_registry())
    assert "if (!isa<FPMathOperator>(&I) || !I.hasNoNaNs())" in export_plugin(rules).text


def test_unknown_fold_name_is_an_error(run_plugin):
    result = run_plugin(["foldMissing"], "")
    assert result.returncode and "no fold named foldMissing" in result.stderr


def test_nonterminating_folds_are_an_error(run_plugin):
    result = run_plugin(["foldCycle"], format_module("i8 (i8 %x, i8 %y)", "%r = mul i8 %x, %y"))
    assert result.returncode and "does not terminate on f: the last fold was foldCycle" in result.stderr


def generate_samples(generator):
    """Widths and pairs of constants. Every expression is defined for the first."""
    yield 80, 3, 2
    for width in (1, 2, 3, 8, 16, 64, 65) * SAMPLE_COUNT:
        values = [0, 1, 2, 3, -1, -2, width, width - 1, 1 << width - 1, ~(-1 << width - 1)]
        values += [generator.getrandbits(width) for _ in range(3)]
        yield width, *[generator.choice(values) % (1 << width) for _ in range(2)]


def test_constant_expressions_agree_with_the_rewriter(run_plugin, expression_rules):
    generator = random.Random(0)
    functions = [
        f"define i{width} @f{number}_{index}_{a}_{b}(i16 %x) {{\n%c = icmp eq i16 %x, {index}\n"
        f"%t = select i1 %c, i{width} poison, i{width} poison\n"
        f"%r = call i{width} @llvm.fshl.i{width}(i{width} %t, i{width} {a}, i{width} {b})\nret i{width} %r\n}}\n"
        for index in range(len(expression_rules))
        for number, (width, a, b) in enumerate(generate_samples(generator))
    ]
    module = "".join(functions)
    library = RuleLibrary.from_rules(expression_rules, get_opcode_registry())
    outputs = [
        run_combiner(parse_module(module, "<test>"), library, TargetInfo()),
        run_plugin([f"foldExpression{index}" for index in range(len(expression_rules))], module).stdout,
    ]
    expected, actual = (
        dict(re.findall(r"(?s)define \w+ @(\w+).*?ret (\w+ \S+)", output)) for output in outputs
    )
    assert len(expected) == len(functions)
    assert len({name.split("_")[1] for name, value in expected.items() if "%" not in value}) == len(
        expression_rules
    )
    assert actual == expected


def test_every_exact_function_has_a_cpp_form():
    names = {
        function.name for function in FUNCTIONS.values() if function.kind is not FunctionKind.CONTEXT_QUERY
    }
    assert names - FUNCTION_NAMES == {"width", "byteMask"}


@pytest.mark.parametrize(
    ("rule", "exit_status", "message"),
    [
        ("%r = add %x, 1\n=>\n%r = %x", 1, "not written, because the rule is refuted"),
        (
            "Pre: isMask(%x)\n%r = add %x, 0\n=>\n%r = %x",
            1,
            "not written, because `isMask` has no C++ form on registers",
        ),
        ("Pre: uniform(%x)\n%r = add %x, 0\n=>\n%r = %x", 0, "skipped: `uniform` needs a target's back end"),
        (
            "%r = add i32 %x, %y\n=>\n%r, _ = s_add_u32 %x, %y",
            0,
            "skipped: `s_add_u32` has no instruction in LLVM IR",
        ),
    ],
)
def test_omitted_rule_is_named(tmp_path, rule, exit_status, message):
    path = tmp_path / "rules.opt"
    path.write_text(
        f"Name: omitted\n{rule}\n\nName: kept\nFor: $op = or | xor\n%r = $op %x, 0\n=>\n%r = %x\n"
    )
    result = run_verify("export", path, "--format", "cpp", "-o", tmp_path / "out", "--jobs", 1)
    assert result.returncode == exit_status
    assert f"omitted: {message}" in result.stderr
    text = (tmp_path / "out" / "rules.cpp").read_text()
    assert "omitted" not in text.lower()
    assert "/// Name: kept[xor]\n/// %r = xor %x, 0\n" in text and "m_c_Xor(m_Value(X), m_ZeroInt())" in text
