import itertools
import random

import pytest

from verifier.terms.widths import (
    Typings,
    WidthConstraint,
    WidthRelation,
    WidthVar,
    format_widths,
    parse_widths,
    resolve_width,
)

WIDTHS = range(1, 13)


def generate_typings(rng):
    variables = tuple(WidthVar(f"w{i}", rng.randint(1, 3)) for i in range(rng.randint(1, 3)))
    constraints = []
    for _ in range(rng.randint(0, 3)):
        order = rng.choice([WidthRelation.WIDER, *WidthRelation])
        first, second = rng.sample([*variables, rng.randint(1, 8)], 2)
        constraints.append(
            WidthConstraint(rng.randint(2, 4) if order is WidthRelation.MULTIPLE else first, order, second)
        )
    return Typings(variables, tuple(constraints), WidthVar("wide", 8), max_fixed_width=8)


def enumerate_typings(typings):
    predicates = {
        WidthRelation.WIDER: int.__lt__,
        WidthRelation.DOUBLE: lambda a, b: a + a == b,
        WidthRelation.MULTIPLE: lambda a, b: not b % a,
    }
    for choice in itertools.product(*[WIDTHS[v.min_width - 1 :] for v in typings.variables]):
        typing = dict(zip(typings.variables, choice, strict=True))
        if all(
            predicates[order](resolve_width(a, typing), resolve_width(b, typing))
            for a, order, b in typings.constraints
        ):
            yield {**typing, typings.derived_width: 2 * max(8, *choice) + 2}


def test_typings_agree_with_brute_force():
    rng = random.Random(1)
    for _ in range(300):
        typings = generate_typings(rng)
        expected = list(enumerate_typings(typings))
        actual = list(typings.enumerate_typings(WIDTHS))
        assert sorted(actual, key=lambda typing: list(typing.values())) == expected, typings
        widest = [max(typing[v] for v in typings.variables) for typing in actual]
        assert widest == sorted(widest)
        for fixed_widths in [{}, *[{rng.choice(typings.variables): width} for width in WIDTHS]]:
            matching_typings = [typing for typing in expected if fixed_widths.items() <= typing.items()]
            smallest = typings.find_smallest_typing(fixed_widths)
            if matching_typings:
                assert smallest == {
                    v: min(typing[v] for typing in matching_typings) for v in matching_typings[0]
                }, (
                    typings,
                    fixed_widths,
                )
            elif smallest:
                assert typings.is_valid_typing(smallest)
                assert max(smallest[v] for v in typings.variables) > WIDTHS[-1]
        for a, b in itertools.product([*typings.variables, typings.derived_width, 1, 2, 8], repeat=2):
            if expected and typings.is_known_narrower(a, b):
                assert all(resolve_width(a, typing) < resolve_width(b, typing) for typing in expected), (
                    typings,
                    a,
                    b,
                )


def test_smallest_typing_satisfies_chained_constraints():
    a, half, whole = WidthVar("a"), WidthVar("half"), WidthVar("whole")
    constraints = (
        WidthConstraint(a, WidthRelation.WIDER, half),
        WidthConstraint(half, WidthRelation.DOUBLE, whole),
    )
    typings = Typings((a, half, whole), constraints)
    assert typings.find_smallest_typing({a: 3, whole: 8}) == {a: 3, half: 4, whole: 8}
    assert typings.is_known_narrower(a, whole)


def test_width_lists_round_trip():
    assert parse_widths("8,1-3,4") == (1, 2, 3, 4, 8)
    assert format_widths((1, 2, 3, 4, 8)) == "1-4,8"


@pytest.mark.parametrize("text", ["", "0", "4-2", "1-", "x", "1-99999999999"])
def test_invalid_width_list_is_rejected(text):
    with pytest.raises(ValueError):
        parse_widths(text)
