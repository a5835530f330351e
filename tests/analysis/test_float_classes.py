"""The float class analysis contains every result that the semantics of an operation allows."""

import itertools

import pytest

from verifier.analysis.float_classes import PREDICATE_CLASSES, classify_bits, compute_float_classes
from verifier.ir.float_operations import FORMATS_BY_CODE, RAISED_OPS, get_bit_width, get_semantic_op
from verifier.ir.function import Function
from verifier.ir.instructions import Operation
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.types import FLOAT_TYPE_CODES
from verifier.ops.float_functions import FLOAT_FUNCTIONS
from verifier.ops.op import FastMathFlag, InstructionContext, StateValue
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms, evaluate_terms

HALF, FLOAT = FLOAT_TYPE_CODES["half"], FLOAT_TYPE_CODES["float"]
#: The operand and result widths of the operations that do not have one floating-point type.
SIGNATURES = {
    "fpext": [((HALF,), FLOAT)],
    "fptrunc": [((FLOAT,), HALF)],
    "sitofp": [((width,), HALF) for width in (1, 16, 17)],
    "uitofp": [((width,), HALF) for width in (15, 16)],
    "select": [((1, HALF, HALF), HALF)],
}


def list_samples(width):
    if width > 0:
        return {0, 1, (1 << width - 1) - 1, 1 << width - 1, (1 << width) - 1}
    format = FORMATS_BY_CODE[width]
    magnitudes = [0, 1, format.min_normal - 1, format.min_normal, format.min_normal + 1, format.one]
    magnitudes += [format.infinity - 1, format.infinity, format.infinity + 1, format.nan]
    return [magnitude | sign for magnitude in magnitudes for sign in (0, format.sign_mask)]


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, op in RAISED_OPS.items()
        if op.result_types[0] in ("F", "G") and name not in ("fma", "fmuladd")
    ],
)
@pytest.mark.parametrize("fast_math", [FastMathFlag.NONE, FastMathFlag.NSZ])
def test_classes_contain_every_result(name, fast_math):
    op, flags, function = RAISED_OPS[name], fast_math.value << FAST_MATH_SHIFT, Function("f")
    for widths, result_width in SIGNATURES.get(name, [((HALF,) * len(op.operand_types), HALF)]):
        inputs, choices = [t.var(f"x{index}", get_bit_width(width)) for index, width in enumerate(widths)], []

        def create_choice(width, choices=choices):
            choices.append(t.var(f"choice {len(choices)}", width))
            return choices[-1]

        context = InstructionContext(0, (get_bit_width(result_width),), create_choice)
        semantic_op = get_semantic_op(op, flags, widths, result_width)
        result = semantic_op.apply_semantics(context, list(map(StateValue, inputs))).values[0].bits
        choices = [variable for variable in t.collect_variables([result]) if variable not in inputs]
        evaluate = compile_terms([result], [*inputs, *choices])
        for constants in itertools.product(*map(list_samples, widths)):
            operands = tuple(map(function.get_constant, widths, constants))
            classes = compute_float_classes(Operation(op, flags, (result_width,), operands))
            for values in itertools.product(*[(0, 1 << choice.width - 1) for choice in choices]):
                (bits,) = evaluate(*constants, *values)
                assert classes & classify_bits(FORMATS_BY_CODE[result_width], bits), (constants, bits)


@pytest.mark.parametrize("name", PREDICATE_CLASSES)
def test_predicate_classes_equal_the_predicate(name):
    format = FORMATS_BY_CODE[HALF]
    for bits in list_samples(HALF):
        (is_true,) = evaluate_terms([FLOAT_FUNCTIONS[name].semantics(format, t.const(bits, 16))], {})
        assert bool(PREDICATE_CLASSES[name] & classify_bits(format, bits)) == is_true
