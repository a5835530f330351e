"""The rewriter applies a rule only as it was proved, and passes unmodelled instructions through unchanged."""

import pytest

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.ir.llvm_frontend import SourceFile
from verifier.ir.parser.module import parse_module
from verifier.rewrite.combiner import run_combiner
from verifier.rewrite.library import RuleLibrary
from verifier.rewrite.target_info import TargetInfo
from verifier.verification.batch import prove_rule_text

SINK_FREEZE = "%f = freeze i8 %x\n%r = xor %f, C\n=>\n%t = xor %x, C\n%r = freeze %t"
REUSE_UNDEF = "%a = fshl i8 (freeze %x), undef, C\n%r = select %d, %a, 0\n=>\n%r = umin %a, (sext %d)"
KNOWN_ZERO = "Pre: MaskedValueIsZero(%x, C)\n%r = and i8 %x, C\n=>\n%r = 0"
ADD_ZERO = "%r = add i8 %x, 0\n=>\n%r = %x"


def build_cfg(edges, freeze_block, use_block):
    """A function with the `edges` of blocks a to d, a freeze in `freeze_block` and its user in `use_block`."""
    lines = ["define void @f(i8 %x, ptr %p) {"]
    for block, successors in zip("abcd", edges, strict=True):
        lines.append(f"{block}:")
        if block == freeze_block:
            lines.append("%f = freeze i8 %x")
        if block == use_block:
            lines += ["%r = xor i8 %f, 5", "store volatile i8 %r, ptr %p"]
        labels = ", ".join(f"label %{successor}" for successor in successors)
        if len(successors) == 2:
            lines += [f"%{block}.condition = load volatile i1, ptr %p", f"br i1 %{block}.condition, {labels}"]
        else:
            lines.append(f"br {labels}" if successors else "ret void")
    return "\n".join([*lines, "}"])


@pytest.mark.parametrize(
    ("edges", "freeze_block", "use_block", "should_fire"),
    [
        pytest.param(("b", "bc", "d", ""), "a", "b", False, id="into a self loop"),
        pytest.param(("b", "c", "bd", ""), "a", "c", False, id="into a latch"),
        pytest.param(("bc", "cd", "bd", ""), "a", "c", False, id="into an irreducible loop"),
        pytest.param(("b", "c", "cd", "b"), "b", "c", False, id="into an inner loop"),
        pytest.param(("b", "bc", "d", ""), "b", "b", True, id="within a block"),
        pytest.param(("b", "c", "bd", ""), "b", "c", True, id="within an iteration"),
        pytest.param(("b", "bc", "d", ""), "a", "c", True, id="past a loop"),
        pytest.param(("b", "bc", "d", ""), "b", "d", True, id="out of a loop"),
    ],
)
def test_freeze_sinks_only_if_it_executes_no_more_often(rewrite, edges, freeze_block, use_block, should_fire):
    lines = rewrite(SINK_FREEZE, build_cfg(edges, freeze_block, use_block))
    assert ("%r = xor i8 %f, 5" not in lines) == should_fire


@pytest.mark.parametrize(
    ("type_name", "condition", "shift", "operand", "should_fire"),
    [
        ("i8", "i1", "3", "undef", True),
        ("i8", "i1", "3", "poison", False),
        ("<2 x i8>", "<2 x i1>", "splat (i8 3)", "undef", True),
        ("<2 x i8>", "<2 x i1>", "splat (i8 3)", "poison", False),
        ("<2 x i8>", "<2 x i1>", "splat (i8 3)", "<i8 undef, i8 poison>", False),
    ],
)
def test_undef_does_not_match_poison_in_a_reused_instruction(
    rewrite, type_name, condition, shift, operand, should_fire
):
    text = f"""define {type_name} @f({type_name} %x, {condition} noundef %d) {{
      %g = freeze {type_name} %x
      %a = call {type_name} @llvm.fshl({type_name} %g, {type_name} {operand}, {type_name} {shift})
      %r = select {condition} %d, {type_name} %a, {type_name} zeroinitializer
      ret {type_name} %r
    }}"""
    assert any("umin" in line for line in rewrite(REUSE_UNDEF, text)) == should_fire


def test_undef_matches_poison_in_a_replaced_instruction(rewrite):
    text = "define i8 @f(i1 %c, i8 %x) {\n %r = select i1 %c, i8 %x, i8 poison\n ret i8 %r\n}"
    assert rewrite("%r = select %c, i8 %x, undef\n=>\n%r = freeze %x", text)[0] == "%r = freeze i8 %x"


@pytest.mark.parametrize(
    ("attribute", "should_fire"),
    [("range(i8 0, 2)", True), ('"range(i8 0, 2)"', False), ('"key"="a range(i8 0, 2)"', False)],
)
def test_string_attribute_gives_no_known_bits(rewrite, attribute, should_fire):
    text = f"define i8 @f(i8 {attribute} %x) {{\n %r = and i8 %x, 4\n ret i8 %r\n}}"
    assert (rewrite(KNOWN_ZERO, text) == ["ret i8 0"]) == should_fire


@pytest.mark.parametrize(
    ("definition", "should_fire"),
    [
        ("call noundef i8 @f(ptr %p)", True),
        ("call i8 @f(ptr noundef %p)", False),
        ("call i8 @f(ptr %p), !noundef !{}", False),
        ("load i8, ptr %p, !noundef !{}", True),
    ],
)
def test_freeze_is_removed_only_for_a_noundef_result(rewrite, definition, should_fire):
    text = f"define i8 @f(ptr %p) {{\n %x = {definition}\n %r = freeze i8 %x\n ret i8 %r\n}}"
    assert (rewrite("", text)[-1] == "ret i8 %x") == should_fire


@pytest.mark.parametrize(
    ("decorated", "plain"),
    [
        ("add nuw nsw i8 %x, 1", "add i8 %x, 1"),
        ("icmp samesign ult i8 %x, 1", "icmp ult i8 %x, 1"),
        ("call i8 @llvm.abs.i8(i8 %x, i1 true)", "call i8 @llvm.abs.i8(i8 %x, i1 false)"),
        ("call noundef range(i8 0, 2) i8 @llvm.ctpop.i8(i8 %x)", "call i8 @llvm.ctpop.i8(i8 %x)"),
        ("call i8 @llvm.ctpop.i8(i8 range(i8 0, 2) %x)", "call i8 @llvm.ctpop.i8(i8 %x)"),
        ("call i8 @llvm.ctpop.i8(i8 %x), !range !{i8 0, i8 2}", "call i8 @llvm.ctpop.i8(i8 %x)"),
    ],
)
def test_cse_drops_flags_attributes_and_metadata(rewrite, decorated, plain):
    type_name = "i1" if "icmp" in plain else "i8"
    text = f"""define {type_name} @f(i8 %x, ptr %p) {{
      %a = {decorated}
      store {type_name} %a, ptr %p
      %b = {plain}
      ret {type_name} %b
    }}"""
    assert rewrite("", text) == [
        f"%a = {plain}",
        f"store {type_name} %a, ptr %p, align 1",
        f"ret {type_name} %a",
    ]


def test_cse_does_not_hoist_a_conditional_division(rewrite):
    text = """define i8 @f(i8 %x, i8 %y, i2 %c) {
      switch i2 %c, label %skip [i2 0, label %left  i2 1, label %right]
    left:
      %a = udiv i8 %x, %y
      ret i8 %a
    right:
      %b = udiv i8 %x, %y
      ret i8 %b
    skip:
      ret i8 0
    }"""
    lines = rewrite("", text)
    assert lines[lines.index("left:") + 1] == "%a = udiv i8 %x, %y"
    assert lines[lines.index("right:") + 1] == "%b = udiv i8 %x, %y"


def test_new_division_stays_below_the_branch(rewrite):
    rule = "Pre: hasOneUse(%s)\n%s = and i8 %x, 0\n%r = udiv %s, %y\n=>\n%q = udiv 0, %y\n%s = %q\n%r = %q"
    text = """define i8 @f(i8 %x, i8 noundef %y, i1 %c) {
      %s = and i8 %x, 0
      br i1 %c, label %divide, label %skip
    divide:
      %r = udiv i8 %s, %y
      ret i8 %r
    skip:
      ret i8 0
    }"""
    assert rewrite(rule, text)[:3] == [
        "br i1 %c, label %divide, label %skip",
        "divide:",
        "%r = udiv i8 0, %y",
    ]


def combine_module(text):
    library = RuleLibrary.from_rules(prove_rule_text(ADD_ZERO, OpcodeRegistry()))
    return SourceFile(
        run_combiner(parse_module(text, "in.ll"), library, TargetInfo()), "out.ll"
    ).canonicalize_text()


@pytest.mark.parametrize(
    "body",
    [
        '%r = call i8 @llvm.umax.i8(i8 1, i8 2) ["tag"(i8 %x)]',
        "%r = musttail call i8 @llvm.ctpop.i8(i8 1)",
        "%a = call i8 @f(i8 %x) convergent\n%r = call i8 @f(i8 %x) convergent",
        "ret i8 %x\ndead:\n%r = add i8 %r, 0",
    ],
    ids=["operand bundle", "musttail", "convergent", "unreachable"],
)
def test_unmodelled_instruction_passes_through(body):
    text = f"define i8 @f(i8 %x) {{\n{body}\nret i8 %r\n}}"
    assert combine_module(text) == SourceFile(text, "in.ll").canonicalize_text()


@pytest.mark.parametrize(
    ("attributes", "should_fire"), [("noinline optnone", False), ("strictfp", False), ("convergent", True)]
)
def test_optnone_and_strictfp_functions_are_skipped(attributes, should_fire):
    text = f"define i8 @f(i8 %x) {attributes} {{\n %r = add i8 %x, 0\n ret i8 %r\n}}"
    assert ("ret i8 %x" in combine_module(text)) == should_fire
