import pytest

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ir.parser.module import load_module
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.rewriter import NonTerminationError, Rewriter
from verifier.rewrite.target_info import TargetInfo
from verifier.support.files import get_cache_directory
from verifier.verification.batch import prove_rule_text

SIBLING_RULE = "%s = sub %a, %b\n%r = icmp ult %a, %b\n=>\n%s, %r = usubo %a, %b"


def build_function(*lines, result="i8"):
    body = "\n".join(lines)
    return f"define {result} @f(i8 noundef %x, i8 noundef %y, ptr %p) {{\n{body}\nret {result} %r\n}}"


@pytest.mark.parametrize("inner", ["%x, %y", "%y, %x"])
@pytest.mark.parametrize("outer", ["%a, %x", "%x, %a"])
def test_commuted_operands_match(rewrite, inner, outer):
    text = build_function(f"%a = or i8 {inner}", f"%r = and i8 {outer}")
    assert rewrite("%r = and (or %a, %b), %a\n=>\n%r = %a", text) == ["ret i8 %x"]


def test_swapped_icmp_matches_below_root(rewrite):
    rule = "%r = select (icmp ult %a, %b), %a, %b\n=>\n%r = umin %a, %b"
    text = build_function("%c = icmp ugt i8 %y, %x", "%r = select i1 %c, i8 %x, i8 %y")
    assert rewrite(rule, text)[0] == "%r = call i8 @llvm.umin.i8(i8 %x, i8 %y)"
    assert len(rewrite(rule, text.replace("ugt", "ult"))) == 3


def test_constant_expressions_match_and_are_computed(rewrite):
    rule = "%r = lshr (shl %x, C), C\n=>\n%r = and %x, -1 u>> C\n\n%r = add (add %x, C), -C\n=>\n%r = %x"
    assert rewrite(rule, build_function("%a = shl i8 %x, 3", "%r = lshr i8 %a, 3"))[0] == "%r = and i8 %x, 31"
    assert "lshr" in rewrite(rule, build_function("%a = shl i8 %x, 8", "%r = lshr i8 %a, 8"))[1]
    assert rewrite(rule, build_function("%a = add i8 %x, 3", "%r = add i8 %a, -3")) == ["ret i8 %x"]
    assert len(rewrite(rule, build_function("%a = add i8 %x, 3", "%r = add i8 %a, -4"))) == 3


def test_undef_and_poison_operands(rewrite):
    rule = "%r = select %c, %x, poison\n=>\n%r = %x\n\n%r = xor i8 %x, undef\n=>\n%r = undef"
    select = build_function("%c = icmp eq i8 %y, 0", "%r = select i1 %c, i8 %x, i8 poison")
    assert rewrite(rule, select) == ["ret i8 %x"]
    assert len(rewrite(rule, select.replace("poison", "undef"))) == 3
    assert rewrite(rule, build_function("%r = xor i8 undef, %x")) == ["ret i8 undef"]


def test_unconstrained_target_width_is_minimal(rewrite):
    rule = "%r = udiv %x, 1\n=>\n%r = trunc (zext %x)"
    assert rewrite(rule, build_function("%r = udiv i8 %x, 1"))[0] == "%v0 = zext i8 %x to i9"


@pytest.mark.parametrize("order", [1, -1])
def test_sibling_matches_before_or_after_root(rewrite, order):
    lines = ["%s = sub i8 %x, %y", "%r = icmp ugt i8 %y, %x"][::order]
    result = rewrite(SIBLING_RULE, build_function(*lines, "store i8 %s, ptr %p", result="i1"))
    assert "usub.with.overflow" in result[0]
    assert not any("icmp" in line or "= sub" in line for line in result)


def test_sibling_on_another_path_does_not_match(rewrite):
    text = """define i1 @f(i8 noundef %x, i8 noundef %y, i1 %c, ptr %p) {
      br i1 %c, label %a, label %b
    a:
      %s = sub i8 %x, %y
      store i8 %s, ptr %p
      ret i1 false
    b:
      %r = icmp ult i8 %x, %y
      ret i1 %r
    }"""
    assert "%r = icmp ult i8 %x, %y" in rewrite(SIBLING_RULE, text)


def test_rule_redefines_one_result_of_root(rewrite):
    rule = "Pre: WillNotOverflowUnsignedAdd(%a, %b)\n%s, %c = uaddo %a, %b\n=>\n%c = false"
    text = build_function(
        "%a = lshr i8 %x, 1",
        "%o = call {i8, i1} @llvm.uadd.with.overflow.i8(i8 %a, i8 128)",
        "%s = extractvalue {i8, i1} %o, 0",
        "%r = extractvalue {i8, i1} %o, 1",
        "store i8 %s, ptr %p",
        result="i1",
    )
    assert rewrite(rule, text)[-1] == "ret i1 false"
    assert rewrite(rule, text.replace("128", "129"))[-1] == "ret i1 %r"


def test_sign_bit_analysis_is_compared_with_matched_constant(rewrite):
    rule = "Pre: ComputeNumSignBits(%x) u> C\n%r = ashr (shl %x, C), C\n=>\n%r = %x"
    text = build_function("%a = ashr i8 %x, 3", "%b = shl i8 %a, N", "%r = ashr i8 %b, N")
    assert rewrite(rule, text.replace("N", "3"))[-1] == "ret i8 %a"
    assert rewrite(rule, text.replace("N", "4"))[-1] == "ret i8 %r"


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("mul i8 7, 20", "-116"),
        ("mul nsw i8 7, 20", "poison"),
        ("add i8 %x, poison", "poison"),
        ("freeze i8 undef", "0"),
        ("call i8 @llvm.ctlz.i8(i8 1, i1 true)", "7"),
    ],
)
def test_constants_fold(rewrite, line, value):
    assert rewrite([], build_function(f"%r = {line}")) == [f"ret i8 {value}"]


def test_cse_and_dce_remove_instructions(rewrite):
    text = build_function(
        "%a = add nsw nuw i8 %x, %y", "%b = add nuw i8 %y, %x", "%d = udiv i8 %a, %x", "%r = mul i8 %a, %b"
    )
    assert rewrite([], text) == ["%a = add nuw i8 %x, %y", "%r = mul i8 %a, %a", "ret i8 %r"]


def test_dead_use_removal_enables_one_use_rule(rewrite):
    rule = "Pre: hasOneUse(%a)\n%a = sub 0, %x\n%r = sub 0, %a\n=>\n%r = %x\n\n%r = and %x, 0\n=>\n%r = 0"
    text = build_function(
        "%a = sub i8 0, %x", "%r = sub i8 0, %a", "%z = and i8 %a, 0", "store i8 %z, ptr %p"
    )
    assert rewrite(rule, text)[-1] == "ret i8 %x"
    assert rewrite(rule, text.replace("%a, 0", "%a, 1"))[-1] == "ret i8 %r"


def test_identity_rewrite_terminates(rewrite):
    assert (
        rewrite("%r = add C, %x\n=>\n%r = add %x, C", build_function("%r = add i8 %x, 1"))[0]
        == "%r = add i8 %x, 1"
    )


def test_rewrite_cycle_error_names_its_rules(rewrite):
    rules = "Name: there\n%r = shl %x, 1\n=>\n%r = mul %x, 2\nName: back\n%r = mul %x, 2\n=>\n%r = shl %x, 1"
    with pytest.raises(NonTerminationError, match="repeats itself") as caught:
        rewrite(rules, build_function("%a = add i8 %x, %y", "%r = shl i8 %a, 1"))
    assert sorted(caught.value.rule_names) == ["back", "there"]
    assert caught.value.span.line == 3


def test_unbounded_growth_error_names_its_rule(rewrite):
    with pytest.raises(NonTerminationError, match=r"has not stopped.*grow"):
        rewrite(
            "Name: grow\n%r = sub %x, %y\n=>\n%r = sub (xor %y, -1), (xor %x, -1)",
            build_function("%r = sub i8 %x, %y"),
        )


def test_cost_orders_rules_and_ir_only_excludes_dag_nodes(rewrite):
    rules = "%r = shl %x, 1\n=>\n%r = mul %x, 2\n\n%r = shl %x, 1\n=>\n%r = add %x, %x"

    class CostModelTarget(TargetInfo):
        def get_cost(self, op):
            return 4 if op.name == "mul" else 1

    text = build_function("%r = shl i8 %x, 1")
    assert "mul" in rewrite(rules, text, CostModelTarget())[0]
    assert "add" in rewrite(rules, text, CostModelTarget(), is_cost_ordered=True)[0]
    assert "shl" in rewrite("%r = shl %x, 1\n=>\n%r, _ = addcarry %x, %x, false", text, is_ir_only=True)[0]


def test_match_is_listed_and_applied_once():
    library = RuleLibrary.from_rules(
        prove_rule_text("%r = sub (add %a, %b), %b\n=>\n%r = %a", OpcodeRegistry())
    )
    (function,) = load_module(build_function("%a = add i8 %y, %x", "%r = sub i8 %a, %y")).functions
    add, sub, ret = function.list_instructions()
    session = Rewriter(library, "combine", TargetInfo()).create_session(function)
    (match,) = session.find_matches(sub)
    assert (match.instructions, match.values["%a"]) == ([sub, add], function.arguments[0])
    assert session.apply_match(match)
    assert function.list_instructions() == [ret]
    assert not session.apply_match(match)


def test_warm_cache_loads_no_rules_and_corrupt_cache_is_rebuilt(tmp_path, monkeypatch):
    rules = prove_rule_text("Pre: MaskedValueIsZero(%x, C)\n%r = and %x, C\n=>\n%r = 0", OpcodeRegistry())
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "cache"))

    def count_rule_loads(fingerprint):
        calls = []
        library = RuleLibrary(lambda: calls.append(1) or rules, OpcodeRegistry(), fingerprint)
        (function,) = load_module(build_function("%a = shl i8 %x, 4", "%r = and i8 %a, 3")).functions
        assert Rewriter(library, "combine", TargetInfo()).rewrite_function(function) == 1
        return len(calls)

    assert [count_rule_loads("a"), count_rule_loads("a"), count_rule_loads("b")] == [1, 0, 1]
    for path in get_cache_directory().rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:200])
    assert [count_rule_loads("a"), count_rule_loads("a")] == [1, 0]
    (tmp_path / "file").touch()
    monkeypatch.setenv("VERIFIER_CACHE_DIR", str(tmp_path / "file"))
    assert [count_rule_loads("a"), count_rule_loads("a")] == [1, 1]
