"""The preconditions of `verify export --format ll`: their instructions, and their agreement with the rule."""

import json
import re

import pytest

from testlib.project import run_in_process
from verifier.dsl.lexer import lex_rules
from verifier.dsl.parser import parse_rules
from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.export.queries import export_pair
from verifier.ir.instructions import ExtractValueInst, Operation
from verifier.ir.parser.module import load_module
from verifier.ops.functions import BOOLEAN_TYPE, FUNCTIONS, FunctionKind
from verifier.ops.integer import OPS
from verifier.ops.op import InstructionContext, StateValue
from verifier.smt.outcome import Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.targets import get_opcode_registry
from verifier.terms import term as t
from verifier.terms.widths import Typings, find_nearest_typing
from verifier.verification.result import Options
from verifier.verification.rules.verifier import verify_rule_text


def export_rule(text, width=8):
    (rule_text,) = lex_rules(text.replace(" ; ", "\n"), "a.opt")
    result = export_pair(rule_text, get_opcode_registry(), Options(widths=(1, 3, 4, 8)), width)
    assert result.file_contents, result.message
    return result.file_contents[0]


def encode_source_is_defined(pair):
    """The condition that `@src` has no undefined behaviour, over variables named after its arguments."""
    function = next(iter(load_module(pair, "a.ll").functions))
    values = {value: StateValue(t.var(value.name[1:], value.width)) for value in function.arguments}
    is_defined = t.TRUE
    for instruction in function.list_instructions()[:-1]:
        if isinstance(instruction, ExtractValueInst):
            values[instruction] = values[instruction.operands[0]][instruction.indices[0]]
            continue
        operands = [
            values.get(value) or StateValue(t.const(value.const, value.width))
            for value in instruction.operands
            if value.width > 0
        ]
        if isinstance(instruction, Operation):
            context = InstructionContext(instruction.flags, (instruction.width,))
            (values[instruction],), ub = instruction.op.apply_semantics(context, operands)
            is_defined &= ~ub
        elif (intrinsic := instruction.operands[-1].name.split(".")[1]) == "assume":
            is_defined &= operands[0].bits & ~operands[0].poison
        else:
            context = InstructionContext(0, (operands[0].bits.width, 1))
            values[instruction] = OPS[f"{intrinsic}o"].apply_semantics(context, operands).values
    return is_defined


def format_call(function):
    arguments = ["C1", "C2", "C3"][function.is_constructor : len(function.parameter_types)]
    if function.name[0].isalpha() and function.name[-1].isalnum():
        call = f"{function.name}({', '.join(arguments)})"
    else:
        call = f"(C1 {function.name} C2)" if len(arguments) == 2 else f"{function.name}C1"
    return call if function.result_type == BOOLEAN_TYPE else f"{call} == C3"


#: One condition for each function whose arguments and result may all be i3.
FUNCTION_CONDITIONS = [
    format_call(function)
    for function in dict.fromkeys(FUNCTIONS.values())
    if function.kind not in (FunctionKind.CONTEXT_QUERY, FunctionKind.LOGIC)
    and function.name not in ("?:", "bswap", "byteMask", "isImpliedCondition", "zext", "sext", "trunc")
]
OTHER_CONDITIONS = [
    "C2 == 0 || C1 / C2 == C3",
    "C1 / C2 == C3 || C2 == 0",
    "!(C1 != 0 && 1 << C2 == C3)",
    "C3 == 1 || (C1 << C2) / (C2 << C3) == 1",
    "C3 == 1 || lcm(C1 << C2, C3) == 2",
    "C3 == 1 || log2(C1) == C2 && isPowerOf2(C1 %u C2)",
    "(C1 == 0 ? C2 : C2 /u C1) == C3",
    "zext(C1) * sext(C2) u< 9",
]


@pytest.mark.parametrize("width", [1, 3])
def test_assumptions_equal_the_precondition_for_all_constants(width):
    for condition in FUNCTION_CONDITIONS + OTHER_CONDITIONS:
        if width == 1 and re.search(r"[us]cmp|\b[2-9]\b", condition):
            continue
        text = f"Pre: {condition}\n%r = fshl i{width} C1, C2, C3\n=>\n%r = C1"
        (rule,) = parse_rules(text)
        typing = find_nearest_typing(rule.typings, width)
        (expected,) = t.instantiate_widths([PreconditionEncoding(rule).firing_condition], typing)
        actual = encode_source_is_defined(export_rule(text, width))
        with Solver(10) as solver:
            outcome = PortfolioSolver(Typings(), (), solver).check_at_typing(actual ^ expected, {})
        assert isinstance(outcome, Unsat), (condition, outcome)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (
            "isPowerOf2(C)",
            "%C.ctpop = call i8 @llvm.ctpop.i8(i8 %C)\n  %C.isPowerOf2 = icmp eq i8 %C.ctpop, 1\n",
        ),
        (
            "WillNotOverflowSignedAdd(%x, C)",
            "%sadd.result = call { i8, i1 } @llvm.sadd.with.overflow.i8(i8 %x, i8 %C)",
        ),
        ("C u> umin(C, 3)", "@llvm.umin.i8(i8 %C, i8 3)"),
        ("C u< width(%x) - 1", "%C.ult = icmp ult i8 %C, 7\n"),
        ("hasOneUse(%x) || C == 1", "@src(i8 %x, i8 noundef %C) {\n  %r = add"),
    ],
)
def test_precondition_has_named_values_and_intrinsics(condition, expected):
    pair = export_rule(f"Pre: {condition} ; %r = add %x, C ; => ; %r = add C, %x")
    assert expected in pair
    assert not re.search(r"%v?\d", pair)


RULES = {
    "Pre: isPowerOf2(C) ; %r = mul %x, C ; => ; %r = shl %x, log2(C)": "proved",
    "Pre: isPowerOf2OrZero(C) ; %r = mul %x, C ; => ; %r = shl %x, cttz(C)": "refuted",
    "Pre: WillNotOverflowSignedAdd(%x, %y) ; %r = add %x, %y ; => ; %r = add nsw %x, %y": "proved",
    "Pre: WillNotOverflowSignedAdd(%x, %y) ; %r = add %x, %y ; => ; %r = add nuw %x, %y": "refuted",
    "Pre: !isKnownNegative(%x) ; %r = ashr %x, 1 ; => ; %r = lshr %x, 1": "refuted",
    "Pre: isKnownNonNegative(%x) || C == 0 ; %r = ashr %x, C ; => ; %r = lshr %x, C": "proved",
    "Pre: isKnownNonNegative(%x) || !isKnownNonNegative(%x) ; %r = ashr %x, 1 ; => ; %r = lshr %x, 1": "refuted",
    "Pre: (%x != 0 && 1 /u C == 1) || C == 0 ; %r = and %x, C ; => ; %r = and %x, 1": "refuted",
    "Pre: C & ~computeKnownZeroBits(%x) == 0 ; %r = and %x, C ; => ; %r = 0": "proved",
    "Pre: C == computeKnownOneBits(%x) ; %r = and %x, C ; => ; %r = %x": "refuted",
    "Pre: ComputeNumSignBits(%x) u> C ; %r = ashr (shl %x, C), C ; => ; %r = %x": "proved",
    "Pre: uniform(%x) || divergent(%x) ; %r = add %x, 1 ; => ; %r = %x": "refuted",
    # These two are wrong only if the analysed value is poison.
    "Pre: isImpliedCondition(%a, %b) ; %r = select %b, true, %a ; => ; %r = select %a, %b, %b": "refuted",
    "Pre: %s != 0 ; %s = add nuw %x, 1 ; %r = and %s, 0 ; => ; %r = udiv 0, %s": "refuted",
    "Pre: CannotBeNegativeZero(%x) ; %r = fadd half %x, 0.0 ; => ; %r = %x": "proved",
    "Pre: isKnownNeverNaN(%x) ; %r = fadd half %x, 0.0 ; => ; %r = %x": "refuted",
    "Pre: C < 0.0 ; %r = fcmp olt (fabs half %x), C ; => ; %r = false": "proved",
}


def test_pair_has_the_verdict_of_its_rule(tmp_path):
    for index, text in enumerate(RULES):
        (tmp_path / f"{index:02}.ll").write_text(export_rule(text, None if "half" in text else 4))
        (rule_text,) = lex_rules(text.replace(" ; ", "\n"), "a.opt")
        assert (
            verify_rule_text(rule_text, get_opcode_registry(), Options(widths=(1, 3, 4, 8))).result.verdict
            == RULES[text]
        ), text
    results = json.loads(run_in_process(tmp_path, "--json", "--jobs=1").out)["results"]
    assert dict(zip(RULES, [result["verdict"] for result in results], strict=True)) == RULES
