"""The combiner applies floating-point rules at the formats, flags and denormal mode that they are proved for."""

import pickle
import random
import re
import subprocess
import sys
from functools import cache

import pytest

from testlib.ir import canonicalize_text
from verifier import api
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ir.float_operations import FORMATS_BY_CODE, RAISED_OPS, print_float_constant
from verifier.ir.parser.module import parse_module
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.target_info import TargetInfo
from verifier.rewrite.trace import Tracer
from verifier.verification.batch import prove_rule_text

DOUBLE_NEGATION = "%a = fneg %x ; %r = fneg %a ; => ; %r = %x"
SUBTRACT_CONSTANT = "%r = fsub %x, C ; => ; %r = fadd %x, -C"
ADD_ZERO = "Pre: CannotBeNegativeZero(%x) ; %r = fadd %x, 0.0 ; => ; %r = %x"
SELF_COMPARISON = "Pre: isKnownNeverNaN(%x) ; %r = fcmp oeq %x, %x ; => ; %r = true"
FLIP_SIGN = "%r = xor i32 %x, -2147483648 ; => ; %f = bitcast %x to float ; %n = fneg %f ; %r = bitcast %n"


@cache
def load_library(*rules):
    text = "".join(f"Name: r{index}\n{rule.replace(' ; ', '\n')}\n" for index, rule in enumerate(rules))
    proved_rules = prove_rule_text(text, OpcodeRegistry()) if rules else []
    assert len(proved_rules) == len(rules)
    return RuleLibrary.from_rules(proved_rules)


def build_module(body, type="float", result=None, attributes=""):
    lines = body.replace("T", type).replace(" ; ", "\n")
    return (
        f"define {result or type} @f({type} noundef %x, {type} noundef %y, i1 %c, i32 %i) {attributes} {{\n"
        f"{lines}\nret {result or type} %r\n}}\ndeclare void @use({type})\n!0 = !{{float 2.5}}\n"
    )


def combine_body(rule, body, tracer=None, **options):
    """The combined `body` in the same notation, ending in `ret` unless `%r` is returned."""
    library = load_library(rule) if rule else load_library()
    output = run_combiner(parse_module(build_module(body, **options)), library, TargetInfo(), tracer=tracer)
    lines = re.search(r"^define .*\n((?:.*\n)*?)\}", canonicalize_text(output), re.MULTILINE)[1].splitlines()
    text = " ; ".join(line.strip() for line in lines).replace(options.get("type", "float"), "T")
    return re.sub(r" ; ret [^;]* %r$", "", text)


@pytest.mark.parametrize(
    ("type", "constant", "negated"),
    [
        ("half", "2.0", "0xHC000"),
        ("bfloat", "2.0", "0xRC000"),
        ("float", "2.0", "-2.000000e+00"),
        ("double", "0.1", "-1.000000e-01"),
        ("<2 x float>", "<float 2.0, float 2.0>", "splat (float -2.000000e+00)"),
        ("<2 x half>", "zeroinitializer", "splat (half 0xH8000)"),
    ],
)
def test_constant_expression_is_computed_in_the_matched_format(type, constant, negated):
    assert (
        combine_body(SUBTRACT_CONSTANT, f"%r = fsub T %x, {constant}", type=type)
        == f"%r = fadd T %x, {negated}"
    )


@pytest.mark.parametrize("lane", ["3.000000e+00", "poison", "undef"])
def test_non_splat_vector_does_not_match_constant(lane):
    body = f"%r = fsub T %x, <float 2.000000e+00, float {lane}>"
    assert combine_body(SUBTRACT_CONSTANT, body, type="<2 x float>") == body


@pytest.mark.parametrize("type", ["bfloat", "float", "fp128", "x86_fp80", "<vscale x 2 x half>"])
def test_rule_does_not_fire_at_an_unproved_type(type):
    rule, body = DOUBLE_NEGATION.replace("fneg %x", "fneg half %x"), "%a = fneg T %x ; %r = fneg T %a"
    assert combine_body(rule, body, type="half") == "ret T %x"
    assert combine_body(rule, body, type=type) == body


@pytest.mark.parametrize(
    ("attributes", "is_allowed"),
    [
        ('"denormal-fp-math"="ieee,ieee"', True),
        ("strictfp", False),
        ('"denormal-fp-math"="preserve-sign,preserve-sign"', False),
        ('"denormal-fp-math"="ieee,dynamic"', False),
        ('"denormal-fp-math-f32"="positive-zero"', False),
    ],
)
def test_rules_fire_only_in_the_default_environment(attributes, is_allowed):
    output = combine_body(SUBTRACT_CONSTANT, "%r = fsub T %x, 2.0", attributes=attributes)
    assert ("fadd" in output) == is_allowed
    output = combine_body(FLIP_SIGN, "%r = xor i32 %i, -2147483648", attributes=attributes, result="i32")
    assert ("fneg" in output) == is_allowed


def test_pattern_flags_are_required_and_target_has_only_its_own():
    rule = "%r = fsub nsz 0.0, %x ; => ; %r = fneg nsz %x"
    assert "fsub" in combine_body(rule, "%r = fsub nnan T 0.0, %x")
    assert combine_body(rule, "%r = fsub fast T 0.0, %x") == "%r = fneg nsz T %x"


@pytest.mark.parametrize(
    "definition",
    ["call nnan nsz T @llvm.fabs(T %x)", "call nofpclass(nan) T @llvm.fabs(T noundef %x), !fpmath !0"],
)
def test_reused_instruction_loses_flags_and_annotations(definition):
    rule = "%a = fabs %x ; %r = fabs %a ; => ; %r = %a"
    body = f"%a = {definition} ; %r = call T @llvm.fabs(T %a)"
    assert combine_body(rule, body) == "%a = call T @llvm.fabs.f32(T %x) ; ret T %a"


def test_matched_instruction_with_another_use_loses_nsz():
    body = "%a = fneg nnan nsz T %x ; call void @use(T %a) ; %r = fneg T %a"
    assert combine_body(DOUBLE_NEGATION, body) == "%a = fneg nnan T %x ; call void @use(T %a) ; ret T %x"


def test_integer_rule_does_not_match_floats():
    rule = "%r = select %c, %x, 0 ; => ; %m = sext %c ; %f = freeze %x ; %r = and %m, %f"
    assert combine_body(rule, "%r = select i1 %c, T %x, T 0.0").startswith("%r = select")
    assert "and" in combine_body(rule, "%r = select i1 %c, T %x, T 0", type="i16")


def test_comparison_matches_with_swapped_predicate():
    rule = "%a = fneg %x ; %r = fcmp olt %a, C ; => ; %r = fcmp ogt %x, -C"
    output = combine_body(rule, "%a = fneg T %x ; %r = fcmp ogt T 2.0, %a", result="i1")
    assert output == "%r = fcmp ogt T %x, -2.000000e+00"


def test_class_mask_stays_scalar_on_vectors():
    rule = "%r = fcmp uno %x, 0.0 ; => ; %r = is.fpclass %x, 3"
    output = combine_body(rule, "%r = fcmp uno T %x, zeroinitializer", type="<2 x bfloat>", result="<2 x i1>")
    assert output == "%r = call <2 x i1> @llvm.is.fpclass.v2bf16(T %x, i32 3)"


@pytest.mark.parametrize(
    ("definition", "is_never_negative_zero", "is_never_nan"),
    [
        ("sitofp i32 %i to T", True, True),
        ("call T @llvm.fabs(T %x)", True, False),
        ("call nsz T @llvm.fabs(T %x)", False, False),
        ("fmul nnan T %x, %y", False, True),
        ("fadd T %x, 1.0", True, False),
        ("call nofpclass(nan nzero) T @llvm.sin(T %x)", True, True),
        ("call nofpclass(qnan pzero) T @llvm.sin(T %x)", False, False),
        ("select i1 %c, T 1.0, T undef", False, False),
        ("fmul nnan T %x, %y ; %a = freeze T %b", False, False),
    ],
)
def test_precondition_uses_float_classes(definition, is_never_negative_zero, is_never_nan):
    prefix = f"{'%b' if ';' in definition else '%a'} = {definition} ; %r = "
    assert combine_body(ADD_ZERO, prefix + "fadd T %a, 0.0").endswith("ret T %a") == is_never_negative_zero
    assert (
        combine_body(SELF_COMPARISON, prefix + "fcmp oeq T %a, %a", result="i1").endswith("true")
        == is_never_nan
    )


def test_precondition_ignores_the_flags_of_a_matched_instruction():
    rule = "Pre: isKnownNeverNaN(%a) ; %a = fneg %x ; %r = fcmp oeq %a, %a ; => ; %r = true"
    assert "fcmp" in combine_body(rule, "%a = fneg nnan T %x ; %r = fcmp oeq T %a, %a", result="i1")


def test_integer_result_of_a_matched_float_operation_has_no_known_bits():
    rule = "Pre: isKnownNegative(%a) ; %a = bitcast (fneg %x) ; %r = icmp slt %a, 0 ; => ; %r = true"
    body = "%n = fneg nnan T %x ; %a = bitcast T %n to i32 ; %r = icmp slt i32 %a, 0"
    assert combine_body(rule, body, result="i1") == body


def test_input_that_gains_a_use_is_frozen():
    rule = "%r = fcmp oeq (fabs %x), inf ; => ; %r = or (fcmp oeq %x, inf), (fcmp oeq %x, -inf)"
    output = combine_body(
        rule,
        "%s = call T @llvm.sin(T %x) ; %a = call T @llvm.fabs(T %s) ; %r = fcmp oeq T %a, 0x7FF0000000000000",
        result="i1",
    )
    assert output.count("%s") == 2
    assert "freeze T %s" in output


def test_predicate_on_an_expression_is_not_taken_for_its_register():
    rule = "Pre: SignBitMustBeZero(-%x) ; %r = fabs %x ; => ; %r = fneg %x"
    assert "fneg" not in combine_body(rule, "%a = uitofp i32 %i to T ; %r = call T @llvm.fabs(T %a)")


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        ("%r = fdiv T 1.0, 3.0", None, "ret T 0x3FD5555560000000"),
        ("%r = fdiv T 0.0, 0.0", None, "ret T 0x7FF8000000000000"),
        ("%r = fdiv ninf T 1.0, 0.0", None, "ret T poison"),
        ("%r = fptoui T -1.0 to i8", "i8", "ret i8 poison"),
        ("%r = select i1 %c, T %x, T poison", None, "%r = select i1 %c, T %x, T poison"),
        (
            "%a = fadd nnan T %x, %y ; %b = fadd ninf T %y, %x ; %r = fdiv T %a, %b",
            None,
            "%a = fadd T %x, %y ; %r = fdiv T %a, %a",
        ),
        ("%a = fptosi T %x to i8 ; %r = freeze i8 %a", "i8", "%a = fptosi T %x to i8 ; %r = freeze i8 %a"),
        ("%a = fneg nnan T %x ; %r = freeze T %a", None, "%a = fneg nnan T %x ; %r = freeze T %a"),
        ("%r = freeze T %x", None, "ret T %x"),
    ],
)
def test_folding_and_value_numbering(body, result, expected):
    assert combine_body(None, body, result=result) == expected


@pytest.mark.parametrize("code", FORMATS_BY_CODE)
def test_constants_are_printed_as_llvm_prints_them(code):
    format, rng = FORMATS_BY_CODE[code], random.Random(code)
    patterns = [0, 1, format.one, format.infinity, format.infinity + 1, format.nan, format.min_normal]
    patterns += [rng.getrandbits(format.width - 1) for _ in range(50)]
    patterns += [format.round_magnitude(rng.getrandbits(rng.randrange(1, 26)), -2) for _ in range(200)]
    patterns += [bits | format.sign_mask for bits in patterns[:20]]
    stores = "".join(
        f"  store {format} {print_float_constant(code, bits, 0)}, ptr %p, align 8\n" for bits in patterns
    )
    module = parse_module(f"define void @f(ptr %p) {{\n{stores}  ret void\n}}")
    assert module.functions[0].body_text.startswith(stores)
    instructions = module.materialize_function(module.functions[0]).list_instructions()
    assert [store.value.bits for store in instructions[:-1]] == patterns


def test_why_reports_the_instance_of_the_matched_format():
    messages = []
    tracer = Tracer(load_library(ADD_ZERO), messages.append, ["r0"])
    combine_body(ADD_ZERO, "%r = fadd T %x, 0.0", tracer, type="bfloat")
    assert "`CannotBeNegativeZero(%x)` is false" in messages[0]


def test_stored_matcher_evaluates_float_arithmetic_in_a_new_process():
    library = load_library("Pre: hasExactInverse(C) ; %r = fdiv half %x, C ; => ; %r = fmul %x, 1.0 / C")
    (rule,) = library.get_rules_for_root(RAISED_OPS["fdiv"], "combine", TargetInfo())
    script = (
        "import pickle, sys; from verifier.terms.primitives import INTERPRETATIONS;"
        "pickle.load(sys.stdin.buffer).load_matcher({});"
        "print(INTERPRETATIONS['fp.div half'].evaluate(0x3C00, 0x4400))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(rule))) == 0x3400


RANDOM_TEST_RULES = (
    DOUBLE_NEGATION,
    SUBTRACT_CONSTANT,
    ADD_ZERO,
    "%a = fneg %y ; %r = fadd %x, %a ; => ; %r = fsub %x, %y",
    "%a = fneg %x ; %r = fabs %a ; => ; %r = fabs %x",
    "%a = fmul %x, C ; %r = fneg %a ; => ; %r = fmul %x, -C",
    "%r = fadd nsz %x, 0.0 ; => ; %r = %x",
    "Pre: SignBitMustBeZero(%x) ; %r = fabs %x ; => ; %r = %x",
)


def generate_function(rng, name, type):
    values, lines = ["%x", "%y"], []
    for index in range(rng.randrange(2, 5)):
        flags = " ".join(flag for flag in ("nnan", "ninf", "nsz") if rng.random() < 0.15)
        constant = rng.choice(["0.0", "0.0", "-0.0", "2.0"])
        a, b = (
            values[-1],
            rng.choice([*values, *[f"splat (half {constant})" if "<" in type else constant] * 3]),
        )
        expression = rng.choice(
            [f"fneg {flags} {type} {a}"] * 2
            + [f"call {flags} {type} @llvm.fabs({type} {a})"]
            + [f"{opcode} {flags} {type} {a}, {b}" for opcode in ("fadd", "fsub", "fmul")]
        )
        values.append(f"%v{index}")
        lines.append(f"{values[-1]} = {expression}")
    lines += [f"store {type} {rng.choice(values)}, ptr %p", f"ret {type} {values[-1]}"]
    return f"define {type} @{name}({type} noundef %x, {type} noundef %y, ptr %p) {{\n{'\n'.join(lines)}\n}}\n"


@pytest.mark.parametrize("type", ["half", "<2 x half>"])
def test_combined_output_refines_random_input(type):
    rng, firings = random.Random(type), []
    source = "".join(generate_function(rng, f"f{index}", type) for index in range(25))
    library = load_library(*RANDOM_TEST_RULES)
    output = run_combiner(parse_module(source), library, TargetInfo(), tracer=Tracer(library, firings.append))
    verdicts = [
        result.verdict.value for result in api.prove_pairs(source, against=output, timeout=0.3, jobs=1)
    ]
    assert len(firings) > 10
    assert set(verdicts) <= {"proved", "unknown"}
    assert verdicts.count("proved") > len(verdicts) // 2
