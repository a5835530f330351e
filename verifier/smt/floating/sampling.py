"""Samples for formulas with floating point: special values, the formula's constants and their neighbours."""

from collections.abc import Callable
from functools import cache
from random import Random

from verifier.ops.float_arithmetic import find_float_function
from verifier.smt.sampling import sample_boundary_values
from verifier.terms import primitives as P
from verifier.terms.floats import FloatFormat, evaluate_quotient
from verifier.terms.term import Term, list_subterms

_KIND_RANGES = ((0, 0.5), (0.65, 0.85), (0, 1))


@cache
def list_special_values(format: FloatFormat) -> list[int]:
    """Return zeros, infinities, NaNs, boundaries and small numbers, the most readable first."""
    magnitudes = [
        0,
        *[format.round_magnitude(halves, -1) for halves in (2, 4, 6, 1, 3, 5)],
        format.infinity,
        format.nan,
        format.infinity + 1,
        format.nan + 1,
        evaluate_quotient(format, format.one, format.round_magnitude(10, 0)),
        format.one + 1,
        format.one - 1,
        1,
        format.min_normal - 1,
        format.min_normal,
        format.infinity - 1,
    ]
    return [magnitude | sign for magnitude in magnitudes for sign in (0, format.sign_mask)]


def list_formats(formula: Term) -> list[FloatFormat]:
    functions = list(filter(None, map(find_float_function, list_subterms([formula]))))
    formats = [function.format for function in functions] + [function.parameter for function in functions]
    return [format for format in dict.fromkeys(formats) if isinstance(format, FloatFormat)]


def create_value_generator(formula: Term) -> Callable[[int, int, int, bool], list[int]]:
    """Return a `generate_values` for `Sampler.find_model`."""
    subterms, formats = list_subterms([formula]), list_formats(formula)

    def generate_values(width: int, input_index: int, count: int, is_poison_flag: bool) -> list[int]:
        values = sample_boundary_values(width, input_index, count, is_poison_flag)
        candidates = [format for format in formats if format.width == width]
        if not candidates:
            return values
        random = Random(count + input_index)
        constants = [term.value for term in subterms if term.prim is P.CONST and term.width == width] or [0]

        def generate_value(row_index: int, integer_value: int) -> int:
            """The first third of the rows has only special values, and the second only moderate numbers."""
            format, kind = random.choice(candidates), random.uniform(*_KIND_RANGES[3 * row_index // count])
            sign = random.getrandbits(1) * format.sign_mask
            if kind < 0.2:
                return sign | random.choice((0, 0, format.infinity, format.nan))
            if kind < 0.5:
                return random.choice(list_special_values(format))
            if kind < 0.65:
                return sign ^ (random.choice(constants) + random.choice((0, 0, 1, -1))) % (1 << width)
            if kind < 0.85:
                return sign | format.one + random.randrange(-4 * format.min_normal, 8 * format.min_normal)
            return integer_value

        return list(map(generate_value, range(count), values))

    return generate_values
