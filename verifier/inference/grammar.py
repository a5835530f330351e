"""The leaves of the expressions, and the analysis queries, that a precondition of a given rule may contain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from verifier.dsl.rule import Call, Input, InstructionResult, Literal, Operand, Rule, SymbolicConstant
from verifier.inference.expressions import Expression, apply_function, make_literal, make_variable
from verifier.ops.functions import FUNCTIONS, FunctionKind
from verifier.terms.term import Term, build_width_term
from verifier.terms.widths import Width

#: Stands for the wide type in arithmetic on counts and widths, which never wraps at this width either.
COUNT_WIDTH = 16
OVERFLOW_PREDICATES = tuple(name for name in FUNCTIONS if name.startswith("WillNotOverflow"))
_UNARY_ANALYSES = (
    "isKnownNonNegative",
    "isKnownNegative",
    "isKnownNonZero",
    "isPowerOf2",
    "isPowerOf2OrZero",
)

_SHORT_NAMES = frozendict(countLeadingZeros="ctlz", countTrailingZeros="cttz", countPopulation="ctpop")

type NamedValue = Input | SymbolicConstant | InstructionResult


def list_values(rule: Rule) -> list[NamedValue]:
    """Return the values of both sides. A name that the target redefines has the same type on both."""
    results = [result for instruction in rule.source + rule.target for result in instruction.results]
    return [*rule.inputs, *rule.symbolic_constants, *results]


def list_named_values(rule: Rule) -> list[NamedValue]:
    """Return the source values that a precondition can name. A nested instruction has a generated name."""
    results = [
        result for instruction in rule.source for result in instruction.results if "-" not in result.name
    ]
    return [*rule.inputs, *rule.symbolic_constants, *results]


def _list_widths(rule: Rule, width: Width) -> list[Expression]:
    """Return `width(value)`, at the type `width`, for one value of each type."""
    values = {value.width: value for value in reversed(list_named_values(rule))}
    return [
        apply_function("width", make_variable(value.name, value.width), width=width)
        for value in reversed(values.values())
        if value.width != 1
    ]


def convert_operand(operand: Operand, widths: Mapping[Width, Width]) -> Expression:
    """Return the constant expression or condition `operand`, with its types renamed by `widths`."""
    width = widths.get(operand.width, operand.width)
    match operand:
        case Literal():
            return make_literal(operand.value, width)
        case Call():
            arguments = [convert_operand(argument, widths) for argument in operand.arguments]
            name = operand.function.name
            return apply_function(_SHORT_NAMES.get(name, name), *arguments, width=width)
    assert isinstance(operand, Input | SymbolicConstant | InstructionResult)
    return make_variable(operand.name, width)


def _iterate_constant_operands(operands: Sequence[Operand]) -> Iterator[Literal | Call]:
    """Yield the literals and constant expressions in `operands`, except those that depend on an analysis."""
    for operand in operands:
        if isinstance(operand, Call):
            yield from _iterate_constant_operands(operand.arguments)
        if isinstance(operand, Literal | Call) and is_constant_expression(operand):
            yield operand


def is_constant_expression(operand: Operand) -> bool:
    if not isinstance(operand, Call):
        return isinstance(operand, Literal | SymbolicConstant)
    if operand.function.name == "width":
        return isinstance(operand.arguments[0], Input | SymbolicConstant)
    is_expressible = operand.function.kind is not FunctionKind.CONTEXT_QUERY and operand.function.name != "?:"
    return is_expressible and all(map(is_constant_expression, operand.arguments))


def list_rule_constants(rule: Rule) -> list[Expression]:
    """Return the literals and constant expressions of the instructions of `rule`, with their subexpressions."""
    operands = [operand for instruction in rule.source + rule.target for operand in instruction.operands]
    operands += [replacement.target_value for replacement in rule.replacements]
    return [convert_operand(operand, {}) for operand in _iterate_constant_operands(operands)]


def list_leaves(rule: Rule, width: Width) -> list[Expression]:
    """Return the leaves of the type `width`. None of them restricts the typings of `rule`."""
    constants = [make_variable(constant.name, constant.width) for constant in rule.symbolic_constants]
    leaves = [constant for constant in constants if constant.bits.width == width]
    permutations_used = dict.fromkeys(
        instruction.op.name
        for instruction in rule.source + rule.target
        if instruction.op.name in ("bswap", "bitreverse") and instruction.results[0].width == width
    )
    leaves += [apply_function(name, constant) for name in permutations_used for constant in leaves]
    one, all_ones = make_literal(1, width), make_literal(-1, width)
    leaves += [make_literal(0, width), one, all_ones]
    for constant in constants:
        if constant.bits.width != width:
            if rule.typings.is_known_narrower(constant.bits.width, width):
                casts = ["zext", "sext"]
            else:
                casts = [
                    "trunc" if rule.typings.is_known_narrower(width, constant.bits.width) else "ZExtOrTrunc"
                ]
            leaves += [apply_function(cast, constant, width=width) for cast in casts]
            leaves += [apply_function(count, constant, width=width, cost=3) for count in ("ctlz", "cttz")]
    leaves += [
        replace(constant, cost=min(constant.cost, 3))
        for constant in list_rule_constants(rule)
        if constant.bits.width == width
    ]
    own_width = build_width_term(width)
    widths = _list_widths(rule, width)
    for width_expression in widths:
        leaves += [width_expression, replace(apply_function("-", width_expression, one), cost=5)]
        if width_expression.bits is own_width:
            leaves += [
                replace(apply_function("-", width_expression, other), cost=5)
                for other in widths
                if other is not width_expression
            ]
    for name in ("getSignedMinValue", "getSignedMaxValue"):
        limit = apply_function(name, Expression("", own_width, is_typed=False))
        leaves.append(replace(limit, cost=5))
    return leaves


def list_count_leaves(rule: Rule) -> list[Expression]:
    """Return the leaves of arithmetic in the wide type. They are marked as typed, because they need no context."""
    counts = [
        apply_function(name, make_variable(constant.name, constant.width), width=COUNT_WIDTH, cost=cost)
        for name, cost in (("ctlz", 2), ("cttz", 2), ("ctpop", 3), ("getNumSignBits", 4))
        for constant in rule.symbolic_constants
    ]
    literals = [constant.bits.value for constant in list_rule_constants(rule) if constant.text.isdigit()]
    numbers = [
        replace(make_literal(value, COUNT_WIDTH), cost=4)
        for value in (*literals, 2, 3, 4, 7, 8, 16, 32, 64)
        if value > 1
    ]
    numbers += [make_literal(0, COUNT_WIDTH), make_literal(1, COUNT_WIDTH)]
    return [replace(leaf, is_typed=True) for leaf in (*_list_widths(rule, COUNT_WIDTH), *counts)] + numbers


def list_analysis_queries(
    rule: Rule, registers: Mapping[str, Term], constants: Mapping[Width, Sequence[Expression]]
) -> Iterator[Expression]:
    """Yield queries about `registers`, with `constants` as masks and bounds. A failed query implies nothing, so
    none is negated.
    """
    opcodes = " ".join(instruction.op.name for instruction in rule.source + rule.target)
    overflow_predicates = [name for name in OVERFLOW_PREDICATES if name[-3:].lower() in opcodes]
    subjects = [Expression(name, bits, cost=2) for name, bits in registers.items() if bits.width != 1]
    for subject in subjects:
        yield from (apply_function(name, subject) for name in _UNARY_ANALYSES)
        for constant in constants[subject.bits.width]:
            if constant.text not in ("0", "-1"):
                yield apply_function("MaskedValueIsZero", subject, constant, cost=0)
            if constant.cost <= 3:
                yield from (apply_function(name, subject, constant) for name in overflow_predicates)
                yield from (apply_function(name, constant, subject) for name in overflow_predicates)
                yield from _list_bounds(subject, constant)
                if constant.is_typed:
                    yield apply_function("u>", apply_function("ComputeNumSignBits", subject), constant)
    for left, right in permutations(subjects, 2):
        if left.bits.width == right.bits.width:
            yield from (
                apply_function(name, left, right) for name in ("haveNoCommonBitsSet", *overflow_predicates)
            )
            yield from _list_bounds(left, right)


def _list_bounds(subject: Expression, bound: Expression) -> list[Expression]:
    return [
        apply_function(name, subject, bound, cost=6)
        for name in ("u<", "u<=", "u>", "u>=", "<", "<=", ">", ">=")
    ]
