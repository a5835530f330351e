"""Operand values for tests of arithmetic."""

import itertools
import random


def to_signed(value, width):
    return value - (value >> width - 1 << width)


def list_boundary_values(width):
    half, root = 1 << width - 1, 1 << width // 2
    values = (0, 1, 2, -1, -2, half, half - 1, half + 1, width - 1, width, root, root - 1, -root)
    return sorted({value % (1 << width) for value in values})


def generate_samples(widths, count=60):
    """Every tuple of small operands; otherwise the boundary values and `count` seeded random tuples."""
    if sum(widths) <= 9:
        return list(itertools.product(*[range(1 << width) for width in widths]))
    rng = random.Random(str(widths))

    def draw_value(width):
        value = rng.getrandbits(rng.choice([width, rng.randint(1, width), width.bit_length()]))
        return rng.choice([value, value, ~value, value << rng.randrange(width)]) % (1 << width)

    random_tuples = [tuple(map(draw_value, widths)) for _ in range(count)]
    return [*itertools.product(*map(list_boundary_values, widths)), *random_tuples]
