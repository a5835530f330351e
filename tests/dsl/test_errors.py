import random
import re

import pytest

from verifier.dsl.lexer import lex_rules
from verifier.dsl.opcode_registry import OpcodeRegistry
from verifier.dsl.parser import parse_rule, parse_rules
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.support.diagnostics import InputError, Unsupported

SOURCE = "%r = add %x, C\n=>\n"
VALID_RULE = SOURCE + "%r = %x\n"


def get_parse_error(text):
    with pytest.raises(InputError) as caught:
        parse_rules(text, "a.opt")
    return caught.value


def parse_each_rule(text):
    vocabulary = OpcodeRegistry()
    for rule_text in lex_rules(text, "a.opt"):
        try:
            yield parse_rule(rule_text, vocabulary)
        except InputError as error:
            yield error


def test_error_shows_file_line_caret_and_suggestion():
    assert str(get_parse_error(SOURCE + "%r = slect %x, 1")).splitlines() == [
        "a.opt:3:6: error: unknown opcode 'slect'",
        "    %r = slect %x, 1",
        "         ^^^^^",
        "    did you mean 'select'?",
    ]


@pytest.mark.parametrize(
    ("marked_text", "message"),
    [
        (SOURCE + "%r = add %x, @%y", "%y is not defined"),
        (SOURCE + "%r = add %x, @C2", "C2 is not defined"),
        (SOURCE + "%r = and @nsw %x, 1", "does not take 'nsw'"),
        (SOURCE + "%r = add @nsww %x, 1", "did you mean 'nsw'"),
        (SOURCE + "%r = add %x@", "takes 2 operands"),
        (SOURCE + "%r = add %x, 1@, 2", "unexpected ','"),
        (SOURCE + "%r = @%x + 1", "%x is not a constant"),
        (SOURCE + "%r = select @(%x u< C), %x, C", "%x is not a constant"),
        (SOURCE + "%r = icmp @ULT %x, C", "unknown icmp predicate"),
        (SOURCE + "%r = add i8 %x, @256", "256 does not fit in i8"),
        (SOURCE + "%r = add i8 %x, i16 @C", "type mismatch"),
        (SOURCE + "%r = add %x, @\u0663", "expected an operand"),
        (SOURCE + "%r = @zext %x", "no widths"),
        (SOURCE + "%r = @bswap i8 %x", "multiple of 16"),
        (SOURCE + "@%r = uaddo %x, 1", "2 result(s)"),
        (SOURCE + "@%x = 1\n%r = %x", "is an input"),
        (SOURCE + "@%t = add %x, 1\n%r = %x", "never used"),
        (VALID_RULE + "@%r = %x", "defined twice"),
        (VALID_RULE + "@=>\n%r = %x", "a second `=>`"),
        ("@" + SOURCE + "%q = %x", "does not define the root"),
        ("@%a = add %a, 1\n=>\n%a = 0", "before its definition"),
        ("%r = add %x, @C + 1\n=>\n%r = %x", "cannot bind"),
        ("Pre: @isPowerof2(C)\n" + VALID_RULE, "did you mean 'isPowerOf2'"),
        ("Pre: @isPowerOf2(C, C)\n" + VALID_RULE, "takes 1 argument"),
        ("Pre: @C\n" + VALID_RULE, "expected a condition"),
        ("Pre: C @= 1\n" + VALID_RULE, "unexpected '='"),
        ("Pre: legal(@umn, %r)\n" + VALID_RULE, "unknown opcode"),
        ("@Pres: C == 0\n" + VALID_RULE, "did you mean 'Pre:'"),
        ("Stage: @combin\n" + VALID_RULE, "did you mean 'combine'"),
        ("@For: op = add\n" + VALID_RULE, "malformed family"),
        ("For: $a, $b = 1, 2 | @3\n" + VALID_RULE, "1 values for 2"),
        ("For: $a = 1\nFor: @$a = 2\n" + VALID_RULE, "declared twice"),
        ("For: $op = add\n" + SOURCE + "%r = @$opp %x, 1", "did you mean '$op'"),
    ],
)
def test_error_has_expected_message_and_position(marked_text, message):
    preceding_lines = marked_text[: marked_text.index("@")].split("\n")
    error = get_parse_error(marked_text.replace("@", ""))
    assert type(error) is InputError
    assert message in f"{error.message} {error.hint}"
    assert (error.span.line, error.span.column) == (len(preceding_lines), len(preceding_lines[-1]) + 1)


@pytest.mark.parametrize(
    "text", ["load %x", "fadd fp128 %x, %x", "add <2 x i8> %x, <i8 1, i8 2>", "add i8* %x, C"]
)
def test_unmodelled_code_is_unsupported(text):
    assert type(get_parse_error(f"{SOURCE}%r = {text}")) is Unsupported


@pytest.mark.parametrize(
    "invalid_text", ["%r = add (%x,", "Pre: C &&", "For: $a\n" + VALID_RULE, "=>", "\x00?", ""]
)
def test_invalid_rule_does_not_hide_adjacent_rules(invalid_text):
    outcomes = list(parse_each_rule(f"Name: a\n{VALID_RULE}Name: b\n{invalid_text}\nName: c\n{VALID_RULE}"))
    assert [getattr(outcome, "name", "error") for outcome in outcomes] == ["a", "error", "c"]


#: (rule text, pattern of the message, line, column). Column 0 means that the error is on the whole rule.
LIMIT_VIOLATIONS = {
    "width": (SOURCE + "%r = i4097 %x", "width.* limit of 4096$", 3, 6),
    "digits of a width": (SOURCE + "%r = i" + "9" * 5000 + " %x", "width.* limit of 4096$", 3, 6),
    "nesting": (SOURCE + "%r = " + "(" * 5000 + "C" + ")" * 5000, "nest.* limit of 64$", 3, 70),
    "nesting through every precedence level": (
        "Pre: " + "true || true && C == C | C ^ C & C << C + C * abs(" * 70 + "\n" + VALID_RULE,
        "nest.* limit of 64$",
        1,
        3206,
    ),
    "depth": (SOURCE + "%r = C" + " + 1" * 5000, "limit of 200 operations", 3, 808),
    "tokens": (SOURCE + "%r = C" + " + 1" * 500_000, "limit of 20000 tokens", 1, 0),
    "continuation lines": (SOURCE + "%r = (C\n" + "+ 1\n" * 30_000, "limit of 20000 tokens", 1, 0),
    "width variables": ("Pre: trunc(C) == 0\n" * 100 + VALID_RULE, "width.* limit of 64$", 1, 0),
    "family size": (
        "".join(f"For: $p{i} = 1 | 2\n" for i in range(60)) + VALID_RULE,
        "limit of 1000 rules",
        1,
        0,
    ),
    "tokens after expansion": (
        "For: $a = " + "1 " * 9000 + "\n" + SOURCE + "%r = " + "$a " * 9000,
        "limit of 20000 tokens",
        1,
        0,
    ),
}


@pytest.mark.parametrize("name", LIMIT_VIOLATIONS)
def test_limit_error_has_limit_value_and_position(name):
    text, message_pattern, line, column = LIMIT_VIOLATIONS[name]
    error = get_parse_error(text)
    assert re.search(message_pattern, error.message)
    assert (error.span.line, error.span.column) == (line, column)


SEEDS = [
    "Pre: C1 u< width(%x) && !isPowerOf2(%x & C1) || 0 < log2(C1) <= 3\n"
    "%a = shl nuw i8 %x, C1\n%r = zext %a to i16\n=>\n%r = mul (zext %x), zext(1 << C1)\n",
    "For: $op, $f = add, nsw | sub,\nPre: hasOneUse(%s) && legal($op, %s)\n"
    "%s = $op $f %a, %b\n%r = icmp ult %s, %a\n=>\n%s, %r = u${op}o %a, %b\n",
    "Stage: combine\nName: n\nPre: ComputeNumSignBits(%x) > 1\n%l, _ = split Ty %x\n%c = ctlz %l, true\n"
    "%r = select (icmp eq %c, -1), undef, %l\n=>\n%r = freeze (trunc %x)\n",
]


def generate_mutants(count, seed):
    rng = random.Random(seed)
    seeds = [re.findall(r"[\w%$]+ ?|\W", text) for text in SEEDS]
    tokens = [word for seed_tokens in seeds for word in seed_tokens] + list('\t\x00\u00e9\u00b2"[%$.')
    for _ in range(count):
        parts = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(parts))
            parts[index : index + rng.randint(0, 2)] = rng.choices(tokens, k=rng.randint(0, 2))
        yield "".join(parts)


def test_mutated_rules_parse_or_fail_with_position():
    accepted_count = 0
    for text in generate_mutants(4000, seed=1):
        for outcome in parse_each_rule(text):
            if isinstance(outcome, InputError):
                assert str(outcome).startswith(f"a.opt:{outcome.span.line}"), text
                assert outcome.span.text == text.split("\n")[outcome.span.line - 1], text
            else:
                assert PreconditionEncoding(outcome).firing_condition.width == 1, text
                assert outcome.typings.find_smallest_typing() is not None, text
                accepted_count += 1
    assert accepted_count > 100


@pytest.mark.parametrize("text", SEEDS)
def test_stray_character_is_an_error_at_every_offset(text):
    parse_rules(text)
    for index in range(text.index("Pre:"), len(text)):
        assert any(
            isinstance(outcome, InputError) for outcome in parse_each_rule(f"{text[:index]}?{text[index:]}")
        ), index
