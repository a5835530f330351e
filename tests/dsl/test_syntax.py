"""The syntax tree that each construct of the rule language parses to."""

import pytest

from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rules
from verifier.dsl.rule import Call, InstructionResult, Literal, Undefined
from verifier.ops.integer import ICMP_PREDICATES, OPS
from verifier.ops.op import get_flag_names
from verifier.terms.widths import get_min_width


def format_operand(operand):
    """Instructions in square brackets, and constant expressions in parentheses."""
    if isinstance(operand, InstructionResult):
        instruction = operand.instruction
        words = [
            instruction.op.name,
            *get_flag_names(instruction.flags),
            *map(format_operand, instruction.operands),
        ]
        return f"[{' '.join(words)}]" + (f".{operand.index}" if operand.index else "")
    if isinstance(operand, Call):
        words = [operand.function.name, *operand.keyword_arguments, *map(format_operand, operand.arguments)]
        return f"({' '.join(words)})"
    if isinstance(operand, Undefined):
        return operand.kind.value
    return str(operand.value) if isinstance(operand, Literal) else operand.name


def parse_single_rule(text):
    (rule,) = parse_rules(text)
    return rule


def build_rule_text(text, headers=""):
    return f"{headers}\n%a = add %x, C1\n%b = add %y, C2\n%r = add %a, %b\n=>\n%r = {text}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%x", "%x"),
        ("-0x10", "-16"),
        ("undef", "undef"),
        ("add nsw nuw i8 %x, poison", "[add nuw nsw %x poison]"),
        ("llvm.uadd.sat %x, %y", "[uadd.sat %x %y]"),
        ("uadd_sat %x, %y", "[uadd.sat %x %y]"),
        ("mulhu %x, %y", "[umulh %x %y]"),
        ("ctlz %x, i1 true", "[ctlz zero_poison %x]"),
        ("ctlz %x, false", "[ctlz %x]"),
        ("abs int_min_poison %x", "[abs int_min_poison %x]"),
        ("select (icmp samesign ult %x, %y), %x, 0", "[select [icmp ult samesign %x %y] %x 0]"),
        ("select i1 true, Ty %x, Ty %y", "[select 1 %x %y]"),
        ("zext (trunc nuw %x to i4) to i8", "[zext [trunc nuw %x]]"),
        ("sub %a, (C1 + 1) * C2", "[sub [add %x C1] (* (+ C1 1) C2)]"),
        ("abs(C1)", "(abs C1)"),
        ("abs (C1)", "[abs C1]"),
        ("lshr(C1, C2)", "(u>> C1 C2)"),
        ("lshr (C1), C2", "[lshr C1 C2]"),
        ("C1 - C2 - 1", "(- (- C1 C2) 1)"),
        ("C1-1", "(- C1 1)"),
        ("-C1 * ~C2", "(* (neg C1) (~ C2))"),
        ("C1 | C2 ^ 1 & 2 << 3 + 4 * 5", "(| C1 (^ C2 (& 1 (<< 2 (+ 3 (* 4 5))))))"),
        ("C1 / 2 % 3 /u 4 %u 5", "(%u (/u (% (/ C1 2) 3) 4) 5)"),
        ("C1 u>> 1 >> 2", "(>> (u>> C1 1) 2)"),
        ("width(%x) - 1 ; a comment", "(- (width %x) 1)"),
        ("sub %x,\n  %y", "[sub %x %y]"),
        ("sub %x, (C1\n  + C2)", "[sub %x (+ C1 C2)]"),
    ],
)
def test_operand_parses_to_expected_tree(text, expected):
    assert format_operand(parse_single_rule(build_rule_text(text)).replacements[-1].target_value) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C1 & C2 == 0", "(== (& C1 C2) 0)"),
        ("0 < C1 u<= C2", "(&& (< 0 C1) (u<= C1 C2))"),
        ("!C1 == 0 && true || false", "(|| (&& (! (== C1 0)) 1) 0)"),
        ("!legal(umin, %r)", "(! (legal umin %r))"),
        ("hasOneUse(%a) &&\n  stage(combine)", "(&& (hasOneUse %a) (stage combine))"),
        ("true\n  || false", "(|| 1 0)"),
        ("true || false\nPre: C1 u> 1", "(&& (|| 1 0) (u> C1 1))"),
    ],
)
def test_precondition_parses_to_expected_tree(text, expected):
    precondition = format_operand(parse_single_rule(build_rule_text("%x", f"Pre: {text}")).precondition)
    assert (
        precondition.replace("[add [add %x C1] [add %y C2]]", "%r").replace("[add %x C1]", "%a") == expected
    )


@pytest.mark.parametrize("op", OPS.values(), ids=str)
def test_every_operation_parses_with_its_flags(op):
    results = ", ".join(f"%r{i}" for i in range(len(op.result_types)))
    operands = ", ".join(f"%x{i}" for i in range(len(op.operand_types)))
    line = f"{results} = {op.name} {' '.join(get_flag_names(op.flags))} {operands}"
    (instruction,) = parse_single_rule(f"{line}\n=>\n{line}").source
    assert (instruction.op, instruction.flags) == (op, op.flags)


def test_redefinition_replaces_value_unless_it_has_one_use():
    text = "%s = sub %a, %b\n%r = umin %s, %a\n=>\n%s, %o = usubo %a, %b\n%r = select %o, %a, %s"
    assert [replacement.name for replacement in parse_single_rule(text).replacements] == ["%s", "%r"]
    assert (
        format_operand(parse_single_rule(text).replacements[1].target_value)
        == "[select [usubo %a %b].1 %a [usubo %a %b]]"
    )
    assert [
        replacement.name for replacement in parse_single_rule(f"Pre: hasOneUse(%s)\n{text}").replacements
    ] == ["%r"]
    assert [
        replacement.name
        for replacement in parse_single_rule(f"Pre: hasOneUse(%s) || true\n{text}").replacements
    ] == ["%s", "%r"]


def test_underscore_discards_result():
    assert format_operand(parse_single_rule("_, %c = uaddo %x, 0\n=>\n%c = false").root) == "[uaddo %x 0].1"


def test_multiple_for_clauses_expand_to_cartesian_product():
    rules = parse_rules(
        "Name: f\nFor: $s, $f = u, nuw | s, nsw\nFor: $op = add | sub\n"
        "%r = $op $f %x, %y\n=>\n%r, _ = ${s}${op}o %x, %y"
    )
    assert [rule.name for rule in rules] == ["f[u,add]", "f[u,sub]", "f[s,add]", "f[s,sub]"]
    assert format_operand(rules[3].root) == "[sub nsw %x %y]"
    assert format_operand(rules[3].replacements[0].target_value) == "[ssubo %x %y]"


@pytest.mark.parametrize(
    ("family", "text", "expected"),
    [
        ("$f = abs | ctpop", "$f(C1)", ["(abs C1)", "(countPopulation C1)"]),
        ("$f = nsw |", "add $f %x, 1", ["[add nsw %x 1]", "[add %x 1]"]),
        ("$f, $g = n, sw | ,", "add $f$g %x, 1", ["[add nsw %x 1]", "[add %x 1]"]),
        ("$c = (C1 | 1)\n  | C2", "$c", ["(| C1 1)", "C2"]),
    ],
)
def test_family_parameter_substitution(family, text, expected):
    rules = parse_rules(build_rule_text(text, f"For: {family}"))
    assert [format_operand(rule.replacements[0].target_value) for rule in rules] == expected


@pytest.mark.parametrize("placeholder", ["", "CC"])
def test_unspecified_icmp_predicate_is_equal_in_source_and_target(placeholder):
    rules = parse_rules(f"%r = icmp {placeholder} %x, %y\n=>\n%r = icmp {placeholder} %y, %x")
    assert [(rule.source[0].op.name, rule.target[0].op.name) for rule in rules] == [
        (f"icmp {predicate}",) * 2 for predicate in ICMP_PREDICATES
    ]


def test_stages_and_unnamed_rules():
    rule = "%r = add %x, 0\n=>\n%r = %x\n"
    text = f"{rule}\n{rule}Stage: early, late\nName: third ; why\n{rule}Pre: true\n{rule}"
    rules = parse_rules(
        text, registry=OpcodeRegistry(keyword_arguments={"stage": ("combine", "early", "late")})
    )
    assert [(rule.name, rule.span.line, rule.stages) for rule in rules] == [
        ("1", 1, ("combine",)),
        ("2", 5, ("combine",)),
        ("third", 9, ("early", "late")),
        ("4", 13, ("early", "late")),
    ]


def test_digest_ignores_layout_but_not_semantics():
    def compute_digest(*parts):
        return parse_single_rule(build_rule_text(*parts)).digest

    assert compute_digest("sub %x, 1") == compute_digest("sub  %x ,\n 1 ; why", "Name: other")
    assert (
        len(
            {compute_digest("ctlz(C1)"), compute_digest("ctlz (C1)"), compute_digest("ctlz(C1)", "Pre: true")}
        )
        == 3
    )


@pytest.mark.parametrize(
    ("source", "expected_width"),
    [
        ("add %x, 1", 1),
        ("add %x, -1", 1),
        ("add %x, 255", 8),
        ("add %x, -128", 8),
        ("add %x, -129", 9),
        ("bswap %x", 16),
        ("sext (zext %x)", 3),
        ("ucmp %x, %y", 2),
        ("join %x, 5", 6),
        ("join i32 %x, %y", 64),
    ],
)
def test_minimum_width_inference(source, expected_width):
    assert get_min_width(parse_single_rule(f"%r = {source}\n=>\n%r = poison").root.width) == expected_width


def test_width_in_precondition_does_not_constrain_rule_width():
    rule = parse_single_rule("Pre: width(%x) < 100\n%r = add %x, 0\n=>\n%r = %x")
    assert get_min_width(rule.root.width) == 1
    assert rule.precondition.arguments[0].width == rule.typings.derived_width
