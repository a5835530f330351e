# ruff: noqa: E501
import json
import re
from pathlib import Path

import pytest

from testlib.command import run_verify
from tests.verification.test_pairs import verify_bodies
from verifier import api
from verifier.verification.functions import induction
from verifier.verification.functions.pairing import find_pairs
from verifier.verification.functions.verifier import verify_function_pair
from verifier.verification.result import Options, Verdict

CORPUS = Path(__file__).parents[1] / "corpus" / "bugs-beyond-integers"
SIGNATURE = "i8 (i8 noundef %n)"


def count_up(bound="%n", step="add i8 %i, 1", result="%i", prefix="", metadata=""):
    """A loop whose header runs `bound + 1` times."""
    return (
        f"entry: ; {prefix}br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %loop ] ; %next = {step}"
        f" ; %more = icmp ult i8 %i, {bound} ; br i1 %more, label %loop, label %exit{metadata} ; exit: ; ret i8 {result}"
    )


COUNT_TO_THREE = count_up("%m", prefix="%m = and i8 %n, 3 ; ")
MASK = "%m = and i8 %n, 3 ; ret i8 %m"
NESTED = (
    "entry: ; br label %outer ; outer: ; %i = phi i8 [ 0, %entry ], [ %i.next, %latch ] ; %s = phi i8 [ 0, %entry ], [ %t.next, %latch ] ; br label %inner"
    " ; inner: ; %j = phi i8 [ 0, %outer ], [ %j.next, %inner ] ; %t = phi i8 [ %s, %outer ], [ %t.next, %inner ] ; %t.next = add i8 %t, %n"
    " ; %j.next = add i8 %j, 1 ; %c = icmp ult i8 %j.next, 3 ; br i1 %c, label %inner, label %latch"
    " ; latch: ; %i.next = add i8 %i, 1 ; %d = icmp ult i8 %i.next, 4 ; br i1 %d, label %outer, label %exit ; exit: ; ret i8 %t.next"
)
IRREDUCIBLE = (
    "entry: ; %c = trunc i8 %n to i1 ; br i1 %c, label %a, label %b"
    " ; a: ; %x = phi i8 [ 0, %entry ], [ %y.next, %b ] ; %x.next = add i8 %x, 1 ; br label %b"
    " ; b: ; %y = phi i8 [ 0, %entry ], [ %x.next, %a ] ; %y.next = add i8 %y, 2 ; %d = icmp ult i8 %y.next, 7 ; br i1 %d, label %a, label %exit"
    " ; exit: ; ret i8 %y.next"
)


@pytest.mark.parametrize(
    "path", sorted([*CORPUS.glob("last-index-*"), *CORPUS.glob("rerolled-*")]), ids=lambda path: path.stem
)
def test_corpus_verdict_matches_expectation(path):
    (pair,) = find_pairs(path.read_text(), str(path))
    assert verify_function_pair(pair, Options()).verdict == re.search(r"expect: (\w+)", path.read_text())[1]


@pytest.mark.parametrize(
    ("source", "correct_target", "wrong_target"),
    [
        (COUNT_TO_THREE, MASK, "%m = and i8 %n, 1 ; ret i8 %m"),
        (MASK, COUNT_TO_THREE, count_up("%m", result="%next", prefix="%m = and i8 %n, 3 ; ")),
        (NESTED, "%r = mul i8 %n, 12 ; ret i8 %r", "%r = mul i8 %n, 9 ; ret i8 %r"),
        (IRREDUCIBLE, "%b = and i8 %n, 1 ; %r = add i8 %b, 8 ; ret i8 %r", "ret i8 8"),
    ],
    ids=["loop_in_source", "loop_in_target", "nested", "irreducible"],
)
def test_bounded_loop_is_decided_by_unrolling(source, correct_target, wrong_target):
    assert verify_bodies(SIGNATURE, source, correct_target).verdict is Verdict.PROVED
    assert verify_bodies(SIGNATURE, source, wrong_target).verdict is Verdict.REFUTED


def test_partial_check_is_unknown_with_its_depth():
    result = verify_bodies(SIGNATURE, COUNT_TO_THREE, MASK, unroll=3)
    assert (result.verdict, result.unroll) == (Verdict.UNKNOWN, 3)
    assert "no counterexample within 3 iterations" in result.message
    assert verify_bodies(SIGNATURE, COUNT_TO_THREE, MASK, unroll=4).verdict is Verdict.PROVED


def test_counterexample_beyond_the_limit_is_unknown():
    arguments = SIGNATURE, count_up(), "%r = call i8 @llvm.umin.i8(i8 %n, i8 9) ; ret i8 %r"
    assert verify_bodies(*arguments).verdict is Verdict.UNKNOWN
    result = verify_bodies(*arguments, unroll=11)
    assert result.verdict is Verdict.REFUTED
    assert "%i#11" in [row.name for row in result.counterexample.rows]


@pytest.mark.parametrize("is_source_infinite", [False, True])
def test_infinite_loop_on_one_side_is_not_proved(is_source_infinite):
    bodies = "ret void", "br label %loop ; loop: ; br label %loop"
    assert verify_bodies("void ()", *bodies[:: -1 if is_source_infinite else 1]).verdict is Verdict.UNKNOWN


def test_unroll_is_an_option_a_setting_and_a_json_field(tmp_path):
    text = "".join(
        f"define i8 @{name}(i8 noundef %n) {{\n{body.replace(' ; ', '\n')}\n}}\n"
        for name, body in (("src", COUNT_TO_THREE), ("tgt", MASK))
    )
    (tmp_path / "pair.ll").write_text(text)
    (tmp_path / "pyproject.toml").write_text("[tool.verifier]\nunroll = 2\n")
    for options, expected in ((["--unroll", "4"], ("proved", None)), ([], ("unknown", 2))):
        output = run_verify("pair.ll", "--json", "--jobs", "1", *options, cwd=tmp_path).stdout
        (result,) = json.loads(output)["results"]
        assert (result["verdict"], result["unroll"]) == expected
    assert [result.unroll for result in api.prove_pairs(text, unroll=3, jobs=1, cache=False)] == [3]


def build_accumulator_loop(body, start="0", prefix="", metadata=""):
    """A loop of `%n` iterations, in which `body` computes `%next` from `%sum`."""
    return (
        f"entry: ; {prefix}br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %j, %loop ] ; %sum = phi i8 [ {start}, %entry ], [ %next, %loop ]"
        f" ; {body} ; %j = add i8 %i, 1 ; %more = icmp ne i8 %j, %n ; br i1 %more, label %loop, label %exit{metadata} ; exit: ; ret i8 %next"
    )


LOOP_SIGNATURE = "i8 (i8 noundef %n, i8 %x, ptr %p)"
TIMES_FOUR, SHIFT_BY_TWO = (
    "%t = mul i8 %i, 4 ; %next = add i8 %sum, %t",
    "%t = shl i8 %i, 2 ; %next = add i8 %t, %sum",
)
LATE = "%late = icmp eq i8 %i, 100 ; "
PRELUDE = 'declare void @use(i8)\n!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.mustprogress"}\n!2 = !{!1}'
PROGRESS = ", !llvm.loop !0"
MEMORY_STEP = "%v = load i8, ptr %p ; %w = add i8 %v, 1 ; store i8 %w, ptr %p ; %next = add i8 %sum, %v"
PROVED_BY_INDUCTION = {
    "arithmetic": (build_accumulator_loop(TIMES_FOUR), build_accumulator_loop(SHIFT_BY_TWO)),
    "undef_state": (
        build_accumulator_loop("%next = add i8 %sum, %sum", "%x"),
        build_accumulator_loop("%next = shl i8 %sum, 1", "%x"),
    ),
    "defined_state": (
        build_accumulator_loop("%next = shl i8 %sum, 1", "1"),
        build_accumulator_loop("%next = add i8 %sum, %sum", "1"),
    ),
    "hoisting": (
        build_accumulator_loop("%t = xor i8 %x, 5 ; %next = add i8 %sum, %t"),
        build_accumulator_loop("%next = add i8 %sum, %t", prefix="%t = xor i8 %x, 5 ; "),
    ),
    "memory": (
        build_accumulator_loop(MEMORY_STEP),
        build_accumulator_loop(MEMORY_STEP.replace("add i8 %v, 1", "sub i8 %v, -1")),
    ),
    "call": (
        build_accumulator_loop(f"{TIMES_FOUR} ; call void @use(i8 %t)"),
        build_accumulator_loop(f"{SHIFT_BY_TWO} ; call void @use(i8 %t)"),
    ),
    "non_negative_state": (
        build_accumulator_loop("%next = add nsw i8 %sum, 1"),
        build_accumulator_loop("%next = add nuw nsw i8 %sum, 1"),
    ),
    "kept_progress": (
        build_accumulator_loop(TIMES_FOUR, metadata=PROGRESS),
        build_accumulator_loop(SHIFT_BY_TWO, metadata=PROGRESS),
    ),
}
EVEN_STEPS = build_accumulator_loop(TIMES_FOUR).replace("add i8 %i, 1", "add i8 %i, 2")
WRONG_AFTER_MANY_ITERATIONS = {
    "state": (
        build_accumulator_loop("%next = add i8 %sum, 1"),
        build_accumulator_loop(f"{LATE}%t = add i8 %sum, 1 ; %next = select i1 %late, i8 0, i8 %t"),
    ),
    "state_on_back_edge_only": (
        build_accumulator_loop("%next = add i8 %sum, 1").replace("ret i8 %next", "ret i8 %sum"),
        build_accumulator_loop(f"{LATE}%t = add i8 %sum, 1 ; %next = select i1 %late, i8 0, i8 %t").replace("ret i8 %next", "ret i8 %sum"),
    ),
    "state_on_entry_only": (
        build_accumulator_loop(f"{LATE}%next = select i1 %late, i8 %sum, i8 %sum", "0").replace("ret i8 %next", "%r = select i1 %late, i8 %sum, i8 0 ; ret i8 %r"),
        build_accumulator_loop(f"{LATE}%next = select i1 %late, i8 %sum, i8 %sum", "1").replace("ret i8 %next", "%r = select i1 %late, i8 %sum, i8 0 ; ret i8 %r"),
    ),
    "state_that_becomes_negative": (build_accumulator_loop("%next = add i8 %sum, 2"), build_accumulator_loop("%next = add nuw i8 %sum, 2")),
    "undefined_behavior": (
        build_accumulator_loop(TIMES_FOUR),
        build_accumulator_loop(f"%d = sub i8 %i, 100 ; %q = udiv i8 1, %d ; {TIMES_FOUR}"),
    ),
    "call_argument": (
        build_accumulator_loop(f"{TIMES_FOUR} ; call void @use(i8 %i)"),
        build_accumulator_loop(f"{TIMES_FOUR} ; %m = and i8 %i, 63 ; call void @use(i8 %m)"),
    ),
    "added_progress": (EVEN_STEPS, EVEN_STEPS.replace("label %exit", f"label %exit{PROGRESS}")),
    "ignored_source_progress": (
        EVEN_STEPS.replace("label %exit", "label %exit, !llvm.loop !2"),
        EVEN_STEPS.replace("label %exit", f"label %exit{PROGRESS}"),
    ),
}  # fmt: skip
WRONG_IN_SECOND_ITERATION = {
    "load_hoisted_over_store": (
        build_accumulator_loop("%next = load i8, ptr %p ; store i8 7, ptr %p"),
        build_accumulator_loop("store i8 7, ptr %p", prefix="%next = load i8, ptr %p ; "),
    ),
    "freeze_sunk_into_loop": (
        build_accumulator_loop("%next = xor i8 %sum, %f", prefix="%f = freeze i8 poison ; "),
        build_accumulator_loop("%f = freeze i8 poison ; %next = xor i8 %sum, %f"),
    ),
    "second_use_of_undef_state": (
        build_accumulator_loop("%t = shl i8 %sum, 1 ; %next = add i8 %x, 0").replace("ret i8 %next", "ret i8 %t"),
        build_accumulator_loop("%t = add i8 %sum, %sum ; %next = add i8 %x, 0").replace("ret i8 %next", "ret i8 %t"),
    ),
    "partially_undef_memory": (
        build_accumulator_loop("%v = load i8, ptr %p ; %next = mul i8 %v, 2 ; %m = and i8 %x, 1 ; store i8 %m, ptr %p ; %z = icmp eq i8 %v, %v", prefix="store i8 0, ptr %p ; ")
        .replace("ret i8 %next", "%s = select i1 %z, i8 %next, i8 %v ; ret i8 %s"),
        build_accumulator_loop("%v = load i8, ptr %p ; %next = mul i8 %v, 2 ; %m = and i8 %x, 1 ; store i8 %m, ptr %p ; %z = icmp eq i8 %v, %v", prefix="store i8 0, ptr %p ; ")
        .replace("ret i8 %next", "%s = select i1 %z, i8 %next, i8 77 ; ret i8 %s"),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PROVED_BY_INDUCTION)
def test_corresponding_loops_are_proved_by_induction(name):
    result = verify_bodies(LOOP_SIGNATURE, *PROVED_BY_INDUCTION[name], prelude=PRELUDE, unroll=1)
    assert result.verdict is Verdict.PROVED


@pytest.mark.parametrize("name", WRONG_AFTER_MANY_ITERATIONS)
def test_induction_does_not_prove_late_difference(name):
    result = verify_bodies(LOOP_SIGNATURE, *WRONG_AFTER_MANY_ITERATIONS[name], prelude=PRELUDE, unroll=1)
    assert (result.verdict, result.unroll) == (Verdict.UNKNOWN, 1)


@pytest.mark.parametrize("name", WRONG_IN_SECOND_ITERATION)
def test_state_that_crosses_iterations_is_refuted(name):
    result = verify_bodies(LOOP_SIGNATURE, *WRONG_IN_SECOND_ITERATION[name], unroll=2)
    assert result.verdict is Verdict.REFUTED


def test_wrong_guess_of_sign_is_not_trusted(monkeypatch):
    monkeypatch.setattr(
        induction, "guess_non_negative_values", lambda function: set(function.list_instructions())
    )
    bodies = WRONG_AFTER_MANY_ITERATIONS["state_that_becomes_negative"]
    assert verify_bodies(LOOP_SIGNATURE, *bodies, unroll=1).verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("attribute", ["mustprogress", "willreturn"])
def test_target_may_not_add_termination_attribute(attribute):
    signatures = LOOP_SIGNATURE, f"{LOOP_SIGNATURE} {attribute}"
    for (source, target), expected in ((signatures, Verdict.UNKNOWN), (signatures[::-1], Verdict.PROVED)):
        assert verify_bodies(source, EVEN_STEPS, EVEN_STEPS, target, unroll=1).verdict is expected


def test_noalias_is_checked_across_iterations():
    body = build_accumulator_loop(
        "%odd = trunc i8 %i to i1 ; %a = select i1 %odd, ptr %p, ptr %q ; store i8 0, ptr %a ; %next = add i8 %sum, 1"
    )
    signature = "i8 (i8 noundef %n, ptr noundef %p, ptr noundef %q)"
    result = verify_bodies(signature, body, body, signature.replace("%p", "noalias %p"), unroll=2)
    assert result.verdict is Verdict.REFUTED


def print_loop(header, latch=""):
    """A loop of unbounded length with the counter `%i`, which passes `%k` to a call."""
    return (
        f"entry: ; br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %loop ] ; {header} ; call void @use(i8 %k)"
        f" ; %next = add i8 %i, 1 ; {latch}%more = icmp ult i8 %i, %n ; br i1 %more, label %loop, label %exit ; exit: ; ret i8 0"
    )


OFFSET_PHI = print_loop("%k = phi i8 [ %n, %entry ], [ %j, %loop ]", "%j = add i8 %next, %n ; ")


@pytest.mark.parametrize(
    ("source", "correct_target", "wrong_target"),
    [
        (OFFSET_PHI, print_loop("%k = add i8 %i, %n"), print_loop("%m = and i8 %i, 63 ; %k = add i8 %m, %n")),
        (
            print_loop("%k = add i8 %i, %n"),
            OFFSET_PHI,
            print_loop("%k = phi i8 [ %n, %entry ], [ %j, %loop ]", "%j = add nsw i8 %next, %n ; "),
        ),
        (
            print_loop("%k = phi i8 [ 0, %entry ], [ %j, %loop ]", "%j = add i8 %k, 1 ; "),
            print_loop("%k = call i8 @llvm.umax.i8(i8 %i, i8 0)"),
            print_loop("%k = call i8 @llvm.umin.i8(i8 %i, i8 99)"),
        ),
        (
            print_loop("%k = phi i8 [ 1, %entry ], [ %j, %loop ]", "%j = mul i8 %k, %k ; "),
            print_loop("%k = call i8 @llvm.umax.i8(i8 1, i8 0)"),
            print_loop("%m = lshr i8 %i, 6 ; %k = call i8 @llvm.umax.i8(i8 1, i8 %m)"),
        ),
    ],
    ids=["derived_in_target", "derived_in_source", "congruent_phis", "constant_phi"],
)
def test_phi_without_counterpart_is_proved_by_induction(source, correct_target, wrong_target):
    options = {"prelude": "declare void @use(i8)", "unroll": 1}
    assert verify_bodies(SIGNATURE, source, correct_target, **options).verdict is Verdict.PROVED
    assert verify_bodies(SIGNATURE, source, wrong_target, **options).verdict is not Verdict.PROVED


def test_phi_that_diverges_from_its_guessed_value_is_not_proved():
    for start, value, base in ((0, "%i", "%next"), (1, "1", "%k")):
        source = print_loop(
            f"%k = phi i8 [ {start}, %entry ], [ %j, %loop ]",
            f"%m = lshr i8 %i, 6 ; %j = add i8 %m, {base} ; ",
        )
        target = print_loop(f"%k = call i8 @llvm.umax.i8(i8 {value}, i8 0)")
        result = verify_bodies(SIGNATURE, source, target, prelude="declare void @use(i8)", unroll=1)
        assert result.verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("step", ["load i8, ptr %p", "udiv i8 100, %n"])
@pytest.mark.parametrize(
    ("prefix", "verdict"), [("", "proved"), ("call void @use(i8 0) memory(none) ; ", "refuted")]
)
def test_instruction_is_hoisted_only_from_the_start_of_the_header(step, prefix, verdict):
    format_loop = "entry: ; {}br label %loop ; loop: ; %i = phi i8 [ 0, %entry ], [ %next, %loop ] ; {}%next = add i8 %i, %v ; %more = icmp ult i8 %i, %n ; br i1 %more, label %loop, label %exit ; exit: ; ret i8 %i".format
    source, target = format_loop("", f"{prefix}%v = {step} ; "), format_loop(f"%v = {step} ; ", prefix)
    result = verify_bodies(
        "i8 (i8 noundef %n, ptr noundef %p)", source, target, prelude="declare void @use(i8)", unroll=1
    )
    assert result.verdict == verdict, result.message
