"""Pseudo-random samples for simulation."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from random import Random

from verifier.smt.sampling import sample_boundary_values
from verifier.smt.simulator import Signature, Simulator
from verifier.smt.smtlib import get_concrete_width
from verifier.terms.term import POISON_SUFFIX, Term


@lru_cache(maxsize=4096)
def generate_sample_values(width: int, variable_index: int, sample_count: int) -> Signature:
    """Return `sample_count` values of `width` bits for the variable at `variable_index`.

    The samples cycle through four kinds: small values, which rarely overflow; boundary values; uniformly
    random values; and limbs that are nearly all ones, which cause long carry chains.
    """
    random, signature = (
        Random(variable_index),
        list(sample_boundary_values(width, variable_index, sample_count, False)),
    )
    for index in range(0, sample_count, 4):
        signature[index] = random.getrandbits(min(width, (3, 5, 8, 13)[index // 4 % 4]))
    for index in range(2, sample_count, 4):
        signature[index] = random.getrandbits(width)
    for index in range(3, sample_count, 4):
        signature[index] = (1 << width) - 1
        for low in range(0, width, 32):
            if random.random() < (0.1, 0.3, 0.5)[index % 3]:
                signature[index] ^= random.getrandbits(min(width - low, random.choice((2, 32)))) << low
    return tuple(signature)


def create_random_simulator(sample_count: int) -> Simulator:
    """Return a simulator of `sample_count` pseudo-random samples, in which inputs are rarely poison."""
    variable_indices = itertools.count()

    def generate_signature(variable: Term) -> Sequence[int]:
        if variable.name.endswith(POISON_SUFFIX):
            return sample_boundary_values(1, next(variable_indices), sample_count, True)
        return generate_sample_values(get_concrete_width(variable), next(variable_indices), sample_count)

    return Simulator(sample_count, generate_signature)
