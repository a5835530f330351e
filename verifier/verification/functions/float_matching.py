"""A first guess at the source's floating-point choices. A bad guess costs only time.

Where the target has a choice for the same value, the source repeats it. Any other choice aims at the target's value
that the source's is compared with.
"""

from collections.abc import Container, Mapping, Sequence

from verifier.ops.float_arithmetic import find_float_function
from verifier.ops.float_bits import flip_sign, get_sign, match_magnitude, match_sign_flip
from verifier.ops.float_choices import (
    CHOICE_KINDS,
    convert_payload,
    drop_choices,
    find_choice,
    is_same_number,
)
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term


def _find_expected_values(
    subterms: Sequence[Term], guess: Mapping[Term, Term], source_choices: set[Term]
) -> dict[Term, Term]:
    """For subterms that have `source_choices`, a term without the variables of `guess` that they should equal."""
    of_source, has_choice = set(guess), set(source_choices)
    expected: dict[Term, Term] = {}
    for term in subterms:
        for dependents in (of_source, has_choice):
            if not dependents.isdisjoint(term.args):
                dependents.add(term)

    def record_expected_value(term: Term, value: Term) -> None:
        if term in has_choice and value not in of_source:
            expected.setdefault(term, value)

    for term in reversed(subterms):
        if term.prim is P.EQ:
            record_expected_value(*term.args)
            record_expected_value(*term.args[::-1])
        if (value := expected.get(term)) is None:
            continue
        if function := find_float_function(term):
            if isinstance(function.parameter, FloatFormat) and function.kind == "payload":
                record_expected_value(
                    term.args[0], convert_payload(function.format, function.parameter, value)
                )
            for operand in term.args if function.kind in CHOICE_KINDS else ():
                if operand.width == term.width:
                    record_expected_value(operand, value)
        elif flip := match_sign_flip(term):
            record_expected_value(flip[0], flip_sign(value, t.FALSE if flip[1] in of_source else flip[1]))
        elif (signed := match_magnitude(term)) is not None:
            record_expected_value(signed, value)
        elif term.prim is P.ITE:
            (condition,) = t.substitute_terms([term.args[0]], guess)
            condition, *arms = (
                (condition.args[0], *term.args[:0:-1])
                if condition.prim is P.NOT
                else (condition, *term.args[1:])
            )
            for arm, is_taken in zip(arms, (t.TRUE, t.FALSE), strict=True):
                if arm in has_choice and arm not in expected:
                    assumption = {} if condition.prim is P.CONST else {condition: is_taken}
                    record_expected_value(arm, t.substitute_terms([value], assumption)[0])
        elif term.prim is value.prim and term.name == value.name:  # such as a byte of a stored value
            for operand, other in zip(term.args, value.args, strict=False):
                if operand.width == other.width:
                    record_expected_value(operand, other)
    return expected


def _aim_choice(application: Term, arguments: list[Term], expected: Term | None) -> Term:
    """The choice that makes `application` at `arguments` equal `expected`. With None, the one that changes nothing."""
    function, value = find_float_function(application), arguments[0]
    assert function
    expected = value if expected is None else expected
    base, is_flipped = match_sign_flip(expected) or (expected, t.FALSE)
    if function.kind == "nan" and base.name == application.name and set(base.args[2:]) == set(arguments[2:]):
        return flip_sign(base.args[1], is_flipped)
    if function.kind == "either":
        return ~is_same_number(function.format, value, expected)
    return expected if function.kind == "nan" else get_sign(drop_choices(function.format, expected, ("nan",)))


def _guess_choice(
    application: Term,
    arguments: list[Term],
    counterparts: Mapping[tuple[str, Term], Term],
    expected: Term | None,
) -> Term:
    """`counterparts` has the target's choices, by their kind and the value that they apply to."""
    kind = application.name.split()[0]
    counterpart = counterparts.get((kind, arguments[0]))
    if counterpart is not None and list(counterpart.args[2:]) == arguments[2:]:
        return counterpart.args[1]
    is_zero_sign = len(arguments) == 2
    if is_zero_sign and (negation := counterparts.get((kind, flip_sign(arguments[0], t.TRUE)))) is not None:
        return ~negation.args[1]
    return _aim_choice(application, arguments, counterpart if expected is None else expected)


def match_float_choices(
    formulas: Sequence[Term],
    choices: Sequence[Term],
    guess: Mapping[Term, Term],
    frozen_variables: Container[Term] = (),
    frozen_values: Mapping[Term, Term] = frozendict(),
) -> dict[Term, Term]:
    """`guess` has a term for each variable of the source. Returns it with better terms for its `choices`.

    In the term for one of `frozen_variables`, `frozen_values` replace the target's variables that it may not follow.
    """
    subterms = t.list_subterms(formulas)
    unmatched = {variable for variable in choices if variable in guess}
    expected = _find_expected_values(subterms, guess, unmatched)
    choice_variables = {
        term: t.collect_variables([choice]) for term in subterms if (choice := find_choice(term)) is not None
    }
    counterparts = {
        (term.name.split()[0], term.args[0]): term
        for term, variables in choice_variables.items()
        if guess.keys().isdisjoint(variables)
    }
    rebuilt = dict(guess)
    for term in subterms:
        if not term.args:
            rebuilt.setdefault(term, term)
            continue
        if variables := [variable for variable in choice_variables.get(term, ()) if variable in unmatched]:
            unmatched.difference_update(variables)
            value = _guess_choice(term, [rebuilt[arg] for arg in term.args], counterparts, expected.get(term))
            choice = term.args[1]
            for variable in variables:
                is_in_arm = choice.prim is P.ITE and variable in choice.args[1:]
                arm = {choice.args[0]: t.const(variable is choice.args[1], 1)} if is_in_arm else {}
                if is_in_arm or variable is choice:
                    replacements = {**frozen_values, **arm} if variable in frozen_variables else arm
                    (rebuilt[variable],) = t.substitute_terms([value], replacements)
                else:  # Only the condition has `variable`.
                    unmatched.add(variable)
            (rebuilt[choice],) = t.substitute_terms([choice], {v: rebuilt[v] for v in choice_variables[term]})
        arguments = [rebuilt[arg] for arg in term.args]
        rebuilt[term] = (
            t.create_application(term.name, term.width, tuple(arguments))
            if term.name
            else t.build_term(term.prim, term.width, *arguments)
        )
    return {variable: rebuilt[variable] for variable in guess}
