"""Bulk evaluation agrees with the evaluation of single values."""

import numpy as np
import pytest

from verifier.inference.bulk import evaluate_in_bulk
from verifier.inference.examples import concatenate_examples, sample_examples
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms
from verifier.terms.widths import WidthVar

WIDTH, WIDER = WidthVar("w"), WidthVar("wider")
A, B, WIDE = t.var("a", WIDTH), t.var("b", WIDTH), t.var("wide", WIDER)
UNARY_PRIMITIVES = (P.NOT, P.CTPOP, P.CTLZ, P.CTTZ, P.REVERSE, P.INVERSE, P.SQRT)
TERMS = [
    *[t.build_term(prim, WIDTH, A) for prim in UNARY_PRIMITIVES],
    *[
        t.build_term(prim, WIDTH, A, B)
        for prim in P.PYTHON_TEMPLATES
        if prim not in {*UNARY_PRIMITIVES, *P.CASTS, P.ITE, P.BSWAP}
    ],
    t.ite(t.ult(A, B), A + -3, t.signbit(WIDTH) + t.build_width_term(WIDTH)),
    t.zext(A, WIDER),
    t.sext(A, WIDER),
    t.trunc(WIDE, WIDTH),
    t.zext_or_trunc(WIDE, WIDTH),
    t.zext_or_trunc(A, WIDER),
]


@pytest.mark.parametrize("widths", [(1,), (1, 2, 3, 8), (5, 9, 16), (31, 32), (8, 33, 59)], ids=str)
def test_every_primitive_matches_its_definition_on_rows_of_mixed_widths(widths):
    generator = np.random.default_rng(1)
    examples = concatenate_examples(
        [sample_examples([A, B, WIDE], {WIDTH: width, WIDER: width + 5}, 128, generator) for width in widths]
    )
    columns = [*examples.typing.values(), *examples.values.values()]
    evaluate_row = compile_terms(TERMS, [A, B, WIDE], [WIDTH, WIDER])
    expected = [evaluate_row(*row) for row in zip(*[column.tolist() for column in columns], strict=True)]
    for index, actual in enumerate(examples.evaluate_terms(*TERMS)):
        assert actual.tolist() == [row[index] for row in expected], TERMS[index]


@pytest.mark.parametrize("width", [16, 48, 64, 80])
def test_wide_values_and_byte_swaps_match_their_definition(width):
    terms = [*TERMS, t.bswap(A)]
    values = [0, 1, 0x1234, (1 << width) - 1, 1 << width - 1, (1 << width) // 7]
    column = np.array(values, object)
    arrays = {A: column[:, None], B: column[None, :], WIDE: column[:, None]}
    results = evaluate_in_bulk(terms, arrays, {WIDTH: width, WIDER: 2 * width})
    evaluate_row = compile_terms(terms, [A, B, WIDE], [WIDTH, WIDER])
    for row, a in enumerate(values):
        for position, b in enumerate(values):
            actual = tuple(int(np.broadcast_to(result, (6, 6))[row, position]) for result in results)
            assert actual == evaluate_row(width, 2 * width, a, b, a)
