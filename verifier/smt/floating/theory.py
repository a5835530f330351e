"""Defines floating-point functions in the floating-point theory of SMT-LIB.

Sound because each function is that theory's operation, applied to the numbers that its operands' bits encode.
"""

from collections.abc import Sequence
from typing import NamedTuple

from verifier.ops.float_arithmetic import SIGNED_KINDS, FloatFunction, get_scale_width
from verifier.smt import smtlib
from verifier.smt.solver import Query
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

_TACTIC = "(then simplify propagate-values solve-eqs fpa2bv simplify propagate-values solve-eqs simplify bit-blast sat)"


class Application(NamedTuple):
    """The variable `result` stands for `function` applied to `arguments`."""

    function: FloatFunction
    result: Term
    arguments: tuple[Term, ...]


def _format_indices(format: FloatFormat) -> str:
    return f"{format.exponent_width} {format.fraction_width + 1}"


def _format_number(function: FloatFunction, names: Sequence[str]) -> str:
    """Return the value of `function` at the bit-vectors `names`, as a floating-point expression."""
    format, kind = function.format, function.kind
    to_format = f"(_ to_fp {_format_indices(format)})"
    if kind == "unsigned":
        return f"((_ to_fp_unsigned {_format_indices(format)}) RNE {names[0]})"
    operand_format = function.parameter if isinstance(function.parameter, FloatFormat) else format
    numbers = [f"((_ to_fp {_format_indices(operand_format)}) {name})" for name in names]
    if kind not in SIGNED_KINDS:
        numbers = [f"(fp.abs {number})" for number in numbers]
    match kind:
        case "convert":
            return f"({to_format} RNE {numbers[0]})"
        case "integral":
            return f"(fp.roundToIntegral {function.parameter} {numbers[0]})"
        case "rem":  # `fp.rem` rounds the quotient to nearest, and `frem` toward zero.
            remainder = f"(fp.rem {numbers[0]} {numbers[1]})"
            return f"(let ((r {remainder})) (ite (fp.isNegative r) (fp.add RNE r {numbers[1]}) r))"
        case "ldexp":  # The product is exact in a format with a wider exponent.
            wide = FloatFormat("wide", get_scale_width(format) + 1, format.fraction_width)
            exponent = f"(bvadd ((_ sign_extend 1) {names[1]}) (_ bv{wide.bias} {wide.exponent_width}))"
            power = f"(fp #b0 {exponent} (_ bv0 {wide.fraction_width}))"
            return (
                f"({to_format} RNE (fp.mul RNE ((_ to_fp {_format_indices(wide)}) RNE {numbers[0]}) {power}))"
            )
    return f"(fp.{kind} RNE {' '.join(numbers)})"


def encode_query(formula: Term, applications: Sequence[Application]) -> tuple[Query, dict[str, Term]]:
    """Return the query that `formula` and the definitions of `applications` hold, and its variables by name."""
    operands = dict.fromkeys(argument for application in applications for argument in application.arguments)
    variables = {term: t.var(f"float operand {index}", term.width) for index, term in enumerate(operands)}
    facts = [formula, *map(t.eq, variables.values(), variables)]
    for function, result, _ in applications:  # The theory has one NaN, with many encodings.
        facts.append(
            d.ule(result & function.format.sign_mask - 1, function.format.infinity)
            | t.eq(result, function.format.nan)
        )
    query, variables_by_name = smtlib.encode_query(d.build_conjunction(facts))
    names = {variable: name for name, variable in variables_by_name.items()}
    body = query.body
    for function, result, arguments in applications if formula is not t.FALSE else ():
        number = _format_number(function, [names[variables[argument]] for argument in arguments])
        body += f"\n(assert (= ((_ to_fp {_format_indices(function.format)}) {names[result]}) {number}))"
    return Query("QF_BVFP", body, _TACTIC), variables_by_name
