"""`verify export --format dag`. One harness is built, which runs the combines on a real SelectionDAG."""

from dataclasses import replace

import pytest

from testlib.command import run_verify
from testlib.dag.runner import AMDGPU, build_harness, format_case, start_harness
from verifier import api
from verifier.dsl.parser import parse_rule
from verifier.export.dag.source import export_combines
from verifier.ledger.builtin_rules import read_builtin_rule_texts
from verifier.targets import get_opcode_registry
from verifier.verification.batch import prove_rule_text
from verifier.verification.certify import certify_rule
from verifier.verification.proved_rule import ProofScope

BUILTIN_NAMES = (
    "umin-of-sub",
    "umin-of-usubo",
    "compare-to-carry[add]",
    "zext-of-compare-to-carry-in[add,ult]",
    "absorb-operand-into-carry-in[add]",
    "join-uniforms-after-add[add]",
    "join-uniforms-before-subtracted-divergent[add]",
)
RULES = """
Name: reuse
Pre: C1 + 1 == C2
%a = add %x, 1
%r = select (icmp eq %x, C1), C2, %a
  =>
%r = %a

Name: recompute
%r = select (icmp eq i8 %x, 127), -128, (sub %x, -1)
  =>
%r = add %x, 1

Name: analysis
Pre: isKnownNonNegative(%m)
%m = mul %x, %x
%r = sext %m
  =>
%r = zext nneg %m

Name: double
%r = shl %x, 1
  =>
%r = add %x, %x

Name: shifts
Pre: C2 u< width(%x) && C1 u< width(%x) - C2
%r = lshr (lshr %x, C1), C2
  =>
%r = lshr %x, C1 + C2

Name: variable-shift
%r = lshr (shl nuw %x, %n), %n
  =>
%r = %x

Name: self-reference
%r = mul %x, %y
  =>
%r = xor (mul %x, %y), (sub %x, %x)

Name: add-flag
Pre: haveNoCommonBitsSet(%x, %y)
%r = or %x, %y
  =>
%r = or disjoint %x, %y

Name: choose-freeze
%f = freeze undef
%r = and %x, %f
  =>
%r = 0

Name: sibling
%d = sub %a, %b
%r = icmp ult %a, %b
  =>
%d, %r = usubo %a, %b

Name: late-operand
%s = add %x, %y
%r = and %s, %z
  =>
%f = freeze %z
%s = xor (xor (sub %x, (sub 0, %y)), %f), %f
%r = and %z, %s

Name: constant-compare
%r = icmp uge (or %x, %y), %x
  =>
%r = true
"""

RISCV, R600 = "riscv64 generic-rv64", "r600 cypress"  # Their booleans are i64 0 or 1, and i32 0 or -1.


def declare_inputs(type, uniform="", divergent=""):
    kinds = {"uniform": uniform, "divergent": divergent}
    return "".join(f"{name} {type} {kind};" for kind, names in kinds.items() for name in names.split())


def format_umin(type):
    return declare_inputs(type, "a b") + f"s {type} SUB a b; r {type} UMIN a s; outputs r s"


@pytest.fixture(scope="module")
def run_combine(tmp_path_factory):
    registry = get_opcode_registry()
    rules = [
        certify_rule(parse_rule(text, registry), scope)
        for text, scope in read_builtin_rule_texts()
        if text.name in BUILTIN_NAMES
    ]
    assert len(rules) == len(BUILTIN_NAMES)
    umin = next(proved for proved in rules if proved.rule.name == "umin-of-sub")
    rules.append(certify_rule(umin.rule, replace(umin.coverage, widths=(8, 9, 10, 64))))
    (wrong_text,) = api.loads("Name: wrong\n%r = sub %x, %y\n=>\n%r = %x")
    rules.append(certify_rule(parse_rule(wrong_text, registry), ProofScope(None, (), "")))
    rules += prove_rule_text(RULES, registry)
    exported = export_combines(rules)
    assert not exported.refusals
    directory = tmp_path_factory.mktemp("dag")
    (directory / "rules.cpp").write_text(exported.text)
    executable = build_harness(directory, [*exported.function_names.values(), "applyCombineRules"])

    def run_case(function_name, nodes, target=AMDGPU, is_legalized=False, is_correct=True):
        """The outputs after the combine, or None if it does not fire."""
        outcome = run_harness(format_case(function_name, nodes, target, is_legalized))
        assert (outcome.mismatch_count == 0) == is_correct
        return outcome.outputs if outcome.has_fired else None

    with start_harness(executable) as run_harness:
        yield run_case


def test_harness_detects_a_wrong_combine(run_combine):
    nodes = declare_inputs("i32", "x y") + "r i32 SUB x y; outputs r"
    assert run_combine("combineWrong", nodes, is_correct=False) == ["x"]


@pytest.mark.parametrize("function_name", ["combineUminOfSub", "applyCombineRules"])
def test_umin_uses_the_borrow_and_redefines_the_difference(run_combine, function_name):
    difference = "(usubo#0:i64 a b)"
    expected = [f"(select:i64 (usubo#1:i1 a b) a {difference})", difference]
    assert run_combine(function_name, format_umin("i64")) == expected


def test_umin_reuses_an_existing_usubo(run_combine):
    nodes = declare_inputs("i64", "a b") + "s,c i64,i1 USUBO a b; r i64 UMIN s a; outputs r s c"
    result, _, borrow = run_combine("combineUminOfUsubo", nodes)
    assert result.startswith(f"(select:i64 {borrow}")


@pytest.mark.parametrize("type", ["i32", "v2i32"], ids=["umin is legal", "vector"])
def test_umin_does_not_fire(run_combine, type):
    assert run_combine("combineUminOfSub", format_umin(type)) is None


def test_no_illegal_operation_is_created_after_legalization(run_combine):
    assert run_combine("combineUminOfSub", format_umin("i64"), RISCV)
    assert run_combine("combineUminOfSub", format_umin("i64"), RISCV, is_legalized=True) is None


@pytest.mark.parametrize("width", [7, 8, 10, 11, 64, 128])
def test_combine_fires_only_at_proved_widths(run_combine, width):
    assert run_combine("combineUminOfSub", format_umin(f"i{width}"))
    assert bool(run_combine("combineUminOfSub2", format_umin(f"i{width}"))) == (width in (8, 10, 64))


@pytest.mark.parametrize(("target", "boolean"), [(AMDGPU, "i1"), (RISCV, "i64"), (R600, "i32")])
@pytest.mark.parametrize("compare", ["SETULT s a", "SETULT s b", "SETUGT b s"])
def test_carry_has_the_type_of_the_compare(run_combine, target, boolean, compare):
    nodes = declare_inputs("i32", "a b") + f"s i32 ADD a b; r {boolean} {compare}; outputs r s"
    carry, sum = run_combine("combineCompareToCarryAdd", nodes, target)
    assert carry.startswith(f"(uaddo#1:{boolean} ")
    assert sum.startswith("(uaddo#0:i32 ")


@pytest.mark.parametrize(("target", "boolean"), [(RISCV, "i64"), (R600, "i32")])
def test_new_boolean_has_the_setcc_result_type(run_combine, target, boolean):
    assert f"(usubo#1:{boolean} " in run_combine("combineUminOfSub", format_umin("i64"), target)[0]


@pytest.mark.parametrize(("target", "expected"), [(RISCV, "1:i32"), (R600, "4294967295:i32")])
def test_true_has_the_boolean_contents_of_the_target(run_combine, target, expected):
    nodes = declare_inputs("i32", "x y") + "o i32 OR y x; r i32 SETUGE o x; outputs r"
    assert run_combine("combineConstantCompare", nodes, target) == [expected]


def format_extended_compare(type="i32", compared="i32", boolean="i1", outputs="r"):
    inputs = declare_inputs(compared, "a b") + declare_inputs(type, "x")
    return inputs + f"c {boolean} SETULT a b; e {type} ZERO_EXTEND c; r {type} ADD e x; outputs {outputs}"


def test_extended_compare_becomes_a_carry_in(run_combine):
    outputs = run_combine("combineZextOfCompareToCarryInAddUlt", format_extended_compare())
    assert outputs == ["(uaddo_carry#0:i32 x 0:i32 (setcc:i1 a b setult))"]


@pytest.mark.parametrize(
    "options",
    [{"type": "i128"}, {"outputs": "r e"}, {"compared": "f32"}, {"boolean": "i8"}],
    ids=["illegal carry", "second use", "float compare", "extension of a wide boolean"],
)
def test_extended_compare_is_kept(run_combine, options):
    assert run_combine("combineZextOfCompareToCarryInAddUlt", format_extended_compare(**options)) is None


def test_operand_is_absorbed_only_if_the_carry_out_is_unused(run_combine):
    nodes = (
        declare_inputs("i32", "x y")
        + "c i1 divergent; z i32 constant 0; s,o i32,i1 UADDO_CARRY x z c; r i32 ADD y s;"
    )
    assert run_combine("combineAbsorbOperandIntoCarryInAdd", nodes + "outputs r") == [
        "(uaddo_carry#0:i32 x y c)"
    ]
    assert run_combine("combineAbsorbOperandIntoCarryInAdd", nodes + "outputs r o") is None


@pytest.mark.parametrize("inner", ["v s1", "s1 v"])
@pytest.mark.parametrize("outer", ["t s0", "s0 t"])
def test_uniform_operands_are_added_first_in_every_operand_order(run_combine, inner, outer):
    nodes = (
        declare_inputs("i32", "s0 s1", "v") + f"t i32 ADD.NoSignedWrap {inner}; r i32 ADD {outer}; outputs r"
    )
    assert run_combine("combineJoinUniformsAfterAddAdd", nodes) == ["(add:i32 v (add:i32 s1 s0))"]


@pytest.mark.parametrize(
    ("uniform", "divergent", "outputs"), [("s0 s1 v", "", "r"), ("s1", "s0 v", "r"), ("s0 s1", "v", "r t")]
)
def test_reassociation_respects_its_precondition(run_combine, uniform, divergent, outputs):
    nodes = declare_inputs("i32", uniform, divergent) + f"t i32 ADD v s1; r i32 ADD t s0; outputs {outputs}"
    assert run_combine("combineJoinUniformsAfterAddAdd", nodes) is None


@pytest.mark.parametrize(("constant", "expected"), [(0, None), (5, ["(sub:i32 (sub:i32 5:i32 s1) v)"])])
def test_reassociation_keeps_a_negation(run_combine, constant, expected):
    nodes = (
        declare_inputs("i32", "s1", "v")
        + f"s0 i32 constant {constant}; t i32 ADD v s1; r i32 SUB s0 t; outputs r"
    )
    assert run_combine("combineJoinUniformsBeforeSubtractedDivergentAdd", nodes) == expected


SATURATION = (
    "x i8 uniform; one i8 constant 1; a i8 ADD.NoSignedWrap x one; max i8 constant 127; c i1 SETEQ x max;"
)


@pytest.mark.parametrize(("constant", "expected"), [(128, ["(add:i8 x 1:i8)"]), (127, None)])
def test_reused_node_loses_its_flags(run_combine, constant, expected):
    nodes = SATURATION + f"k i8 constant {constant}; r i8 SELECT c k a; outputs r"
    assert run_combine("combineReuse", nodes) == expected


def test_node_found_by_cse_loses_its_flags(run_combine):
    nodes = SATURATION + "k i8 constant 128; m i8 constant 255; s i8 SUB x m; r i8 SELECT c k s; outputs r a"
    assert run_combine("combineRecompute", nodes) == ["(add:i8 x 1:i8)"] * 2


def test_reused_undef_does_not_match_poison():
    rules = prove_rule_text(
        "%a = and %x, undef\n%r = select %c, %a, 0\n=>\n%r = select (xor %c, true), 0, %a",
        get_opcode_registry(),
    )
    assert "m_Opc(ISD::UNDEF)" in export_combines(rules).text


def test_analysis_does_not_use_flags_that_the_pattern_lacks(run_combine):
    nodes = "y i8 uniform; k i8 constant 7; x i8 AND y k; m i8 MUL{} {}; r i32 SIGN_EXTEND m; outputs r"
    assert run_combine("combineAnalysis", nodes.format("", "x x"))[0].startswith("(zero_extend.NonNeg:i32")
    assert run_combine("combineAnalysis", nodes.format("", "y y")) is None
    assert run_combine("combineAnalysis", nodes.format(".NoSignedWrap", "y y")) is None


def test_input_that_gains_a_use_is_frozen(run_combine):
    """The input is a shift that may be poison, because `getFreeze` returns a register unchanged."""
    nodes = "a i64 uniform; n i32 uniform; x i64 SRL a n; k i32 constant 1; r i64 SHL x k; outputs r"
    frozen = "(freeze:i64 (srl:i64 a n))"
    assert run_combine("combineDouble", nodes) == [f"(add:i64 {frozen} {frozen})"]


@pytest.mark.parametrize(("second", "expected"), [(20, ["(srl:i64 x 60:i32)"]), (24, None)])
def test_shift_amounts_have_the_shift_amount_type(run_combine, second, expected):
    nodes = (
        f"x i64 uniform; j i32 constant 40; k i8 constant {second}; s i64 SRL x j; r i64 SRL s k; outputs r"
    )
    assert run_combine("combineShifts", nodes) == expected


@pytest.mark.parametrize(("flags", "expected"), [(".NoUnsignedWrap", ["x"]), (".NoSignedWrap", None)])
def test_pattern_requires_its_flags(run_combine, flags, expected):
    nodes = f"x i64 uniform; n i32 uniform; s i64 SHL{flags} x n; r i64 SRL s n; outputs r"
    assert run_combine("combineVariableShift", nodes) == expected


def test_replacement_never_uses_the_root(run_combine):
    nodes = declare_inputs("i32", "a b") + "x i32 FREEZE a; y i32 FREEZE b; r i32 MUL x y; outputs r"
    assert run_combine("combineSelfReference", nodes) is None


def test_redefinition_never_uses_its_own_user(run_combine):
    nodes = declare_inputs("i32", "x y w") + "s i32 ADD x y; z i32 MUL {} w; r i32 AND s z; outputs r s"
    assert run_combine("combineLateOperand", nodes.format("x"))
    assert run_combine("combineLateOperand", nodes.format("s")) is None


def test_flag_is_added_in_place_once(run_combine):
    nodes = "a i8 uniform; k i8 constant 7; x i8 AND a k; y i8 constant 8; r i8 OR{} x y; outputs r"
    assert run_combine("combineAddFlag", nodes.format("")) == ["(or.Disjoint:i8 (and:i8 a 7:i8) 8:i8)"]
    assert run_combine("combineAddFlag", nodes.format(".Disjoint")) is None


@pytest.mark.parametrize(("outputs", "expected"), [("r", ["0:i32"]), ("r f", None)])
def test_freeze_with_another_user_is_kept(run_combine, outputs, expected):
    nodes = f"x i32 uniform; u i32 UNDEF; f i32 FREEZE u; r i32 AND x f; outputs {outputs}"
    assert run_combine("combineChooseFreeze", nodes) == expected


@pytest.mark.parametrize(
    ("operands", "expected"), [("a b", ["(usubo#1:i1 a b)", "(usubo#0:i32 a b)"]), ("b a", None)]
)
def test_sibling_is_found_among_the_users(run_combine, operands, expected):
    nodes = declare_inputs("i32", "a b") + f"d i32 SUB {operands}; r i1 SETULT a b; outputs r d"
    assert run_combine("combineSibling", nodes) == expected


def test_command_writes_proved_rules_and_names_the_others(tmp_path):
    (tmp_path / "rules.opt").write_text(
        "Name: keep */ #error \\\n%r = add %N, 0\n=>\n%r = %N\n\n"
        "Name: wrong\n%r = add %x, 1\n=>\n%r = %x\n\n"
        "Name: float\n%r = fneg (fneg half %x)\n=>\n%r = %x\n\n"
        "Name: feature\nPre: has(v_add_u32)\n%r = or %x, 0\n=>\n%r = %x\n"
    )
    result = run_verify(
        "export", tmp_path / "rules.opt", "--format", "dag", "-o", tmp_path / "out", "--jobs", 1
    )
    assert result.returncode == 1
    assert "wrong: not written, because the rule is refuted" in result.stderr
    assert "float: not written, because the floating-point `fneg`" in result.stderr
    assert "feature: skipped: `has(v_add_u32)`" in result.stderr
    text = (tmp_path / "out" / "rules.cpp").read_text()
    assert "/// Name: keep */ #error <U+005C>\n" in text
    assert text.count("static SDValue combine") == 1
