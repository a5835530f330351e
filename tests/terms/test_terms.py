import itertools
import pickle
import random

import pytest
import z3

from testlib.samples import generate_samples, list_boundary_values
from testlib.term_reference import LEAVES, UNARY, Z3_OPERATORS, build_term, generate_tree, interpret_tree
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms, evaluate_terms
from verifier.terms.widths import WidthVar, resolve_width


@pytest.mark.parametrize(
    "prim",
    [prim for prim in P.Prim if prim not in (*LEAVES, P.APPLY, *P.ALGEBRAIC)],
    ids=lambda prim: prim.name,
)
def test_primitive_matches_z3(prim):
    for bits in (8, 16, 48) if prim is P.BSWAP else (1, 3, 65):
        operand_widths = [bits] if prim in UNARY else [1, bits, bits] if prim is P.ITE else [bits, bits]
        casts = {P.ZEXT: [bits + 3], P.SEXT: [bits + 3], P.TRUNC: [bits // 2 + 1], P.RESIZE: [1, bits + 3]}
        for width in casts.get(prim, [None]):
            inputs = [z3.BitVec(f"x{i}", operand_width) for i, operand_width in enumerate(operand_widths)]
            formula = Z3_OPERATORS[prim](*inputs, *[width] if width else [])
            for values in generate_samples(operand_widths, 20):
                pairs = [(x, z3.BitVecVal(value, x.size())) for x, value in zip(inputs, values, strict=True)]
                expected = z3.simplify(z3.substitute(formula, *pairs)).as_long()
                folded = P.get_constant_folder(prim)(
                    operand_widths[0], 1 << operand_widths[0] - 1, (1 << formula.size()) - 1, *values
                )
                assert folded == expected, (bits, values)


@pytest.mark.parametrize("min_widths", [None, (1, 1), (1, 2), (2, 3), (3, 3), (4, 6)], ids=str)
def test_simplification_preserves_value_in_every_evaluator(min_widths):
    rng = random.Random(str(min_widths))
    symbolic = [WidthVar(name, min_width) for name, min_width in zip("uv", min_widths or (), strict=False)]
    widths = [1, *symbolic, 70] if min_widths else [1, 2, 3, 8, 70]
    inputs = [t.var(name + str(width), width) for width in widths for name in "xy"]
    for _ in range(1500):
        node = generate_tree(rng, rng.choice([1, *widths]), widths, rng.randint(1, 4))
        term = build_term(node)
        assert term.width == node[1]
        compiled = compile_terms([term], inputs, symbolic)
        for extra in (0, 1, rng.randrange(2, 60)):
            typing = {
                width: width.min_width + extra + i * rng.randrange(2) for i, width in enumerate(symbolic)
            }
            sizes = {x: resolve_width(x.width, typing) for x in inputs}
            values = {x: rng.choice([rng.getrandbits(n), *list_boundary_values(n)]) for x, n in sizes.items()}
            expected = interpret_tree(node, {x.name: value for x, value in values.items()}, typing)
            case = (node, typing, values)
            assert evaluate_terms([term], values, typing) == [expected], case
            assert compiled(*typing.values(), *values.values()) == (expected,), case
            constants = {t.var(x.name, n): t.const(values[x], n) for x, n in sizes.items()}
            (folded,) = t.substitute_terms(t.instantiate_widths([term], typing), constants)
            assert folded is t.const(expected, resolve_width(term.width, typing)), case
            partly_substituted = t.substitute_terms(
                [term], {x: t.const(values[x], x.width) for x in inputs[::2]}
            )
            assert evaluate_terms(partly_substituted, values, typing) == [expected], case


@pytest.mark.parametrize("min_width", [1, 2, 3])
def test_symbolic_width_constant_folding_is_valid_at_every_width(min_width):
    width = WidthVar("w", min_width)
    leaves = [(P.CONST, width, value) for value in range(-9, 10)] + [(P.WIDTH, width), (P.SIGNBIT, width)]
    for prim, a, b in itertools.product(sorted(Z3_OPERATORS.keys() - UNARY - {P.ITE}), leaves, leaves):
        node = (prim, 1 if prim in P.PREDICATES else width, a, b)
        for typing in ({width: min_width + extra} for extra in (0, 1, 4)):
            assert evaluate_terms([build_term(node)], {}, typing) == [interpret_tree(node, {}, typing)], (
                node,
                typing,
            )


def test_equal_terms_are_identical_after_pickling():
    x, y = t.var("x", WidthVar("w")), t.var("y", WidthVar("w"))
    assert x + y is y + x is pickle.loads(pickle.dumps(x + y))


def test_bool_of_term_raises_type_error():
    with pytest.raises(TypeError):
        bool(t.TRUE)


def test_substitution_is_simultaneous():
    x, y = t.var("x", 8), t.var("y", 8)
    assert t.substitute_terms([x - y], {x: y, y: x}) == [y - x]


def test_variable_names_cannot_inject_generated_code():
    x = t.var("x); raise SystemExit #", WidthVar("w w"))
    assert compile_terms([x + 1], [x], [x.width])(4, 15) == (0,)


def test_concat_and_extract():
    whole = d.concat(t.const(0xA, 4), t.TRUE, t.const(0x5, 3))
    assert whole is t.const(0xBA, 8)
    assert d.extract(whole, 4, 3) is t.const(3, 3)
