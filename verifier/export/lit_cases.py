"""Test cases for a rule: a match, commuted operands, extra uses, missing flags, other types, false preconditions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from verifier.dsl.printer import print_operand
from verifier.dsl.rule import Call, Operand, iterate_conjuncts
from verifier.export.lit_constants import select_typical_example
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, Operation
from verifier.ir.module import Module
from verifier.ir.opcodes import FAST_MATH_SHIFT
from verifier.ir.printer import print_module
from verifier.ir.types import get_lanewise_type
from verifier.ir.values import POISON, UNDEF, Value
from verifier.ops.functions import FUNCTIONS
from verifier.ops.op import FAST_MATH_FLAGS_BY_NAME, FLAGS_BY_NAME, get_fast_math_names, get_flag_names
from verifier.rewrite.rewriter import Rewriter, RuleMatch
from verifier.smt.solver import Solver
from verifier.targets import get_opcode_registry
from verifier.termination.firing import (
    FiringExample,
    FunctionFactory,
    create_single_rule_rewriter,
    find_first_match,
    generate_candidates,
    replace_precondition,
    try_rewrite,
)
lazy from verifier.ir.float_operations import RAISED_OPS_BY_NAME

#: A name in a rule that is valid in LLVM IR and does not collide with the default argument names.
_PRINTABLE_NAME = re.compile(r"%(?!arg\d)[A-Za-z_][\w.]*")
_USE_CALL = re.compile(r"(@use\.\w+)\((<[^>]*>|\w+)")
_LANE_COUNT = 2
#: In order of preference. The last is for `bswap`.
_ODD_WIDTHS = (13, 33, 7, 5, 3, 48)

#: Modifies a function in which a rule matches.
type _Mutation = Callable[[Function, RuleMatch], None]


@dataclass(frozen=True)
class LitCase:
    """`llvm` defines `@name` and declares its callees. `has_fired` is whether the rewriter fired the rule on it."""

    name: str
    description: str
    llvm: str
    has_fired: bool


def generate_lit_cases(example: FiringExample, solver: Solver) -> tuple[list[LitCase], list[str]]:
    """The test cases, and the conjuncts of the precondition that have no negative test on `example.target`."""
    rewriter = create_single_rule_rewriter(example.proved_rule, example.stage, example.target)
    example = select_typical_example(example, rewriter, example.widths, solver) or example
    match = find_first_match(rewriter, example.build_function())
    assert match
    cases = [_build_case("fires", "The rule fires.", example.build_function, rewriter, rewriter)]
    cases += [
        _build_case(name, description, example.build_function, rewriter, rewriter, mutate)
        for name, description, mutate in _generate_mutations(match)
    ]
    cases += _generate_type_cases(example, rewriter, solver)
    untested_conjuncts = []
    for number, conjunct in enumerate(iterate_conjuncts(example.proved_rule.rule.precondition), 1):
        candidates = _generate_negative_cases(conjunct, f"negative_guard_{number}", example, rewriter, solver)
        if negative_case := next((case for case in candidates if case and not case.has_fired), None):
            cases.append(negative_case)
        else:
            untested_conjuncts.append(print_operand(conjunct))
    return [case for case in cases if case], untested_conjuncts


def _generate_type_cases(example: FiringExample, rewriter: Rewriter, solver: Solver) -> Iterator[LitCase]:
    """The rule on splat vectors and at an odd width, if it fires there. It fires only at proved widths."""
    factories: dict[tuple[str, str], FunctionFactory] = {
        ("splat", "The values are vectors, and the constants are splats."): partial(
            _build_splat_function, example.build_function
        )
    }
    if example.proved_rule.rule.typings.variables:
        odd_example = select_typical_example(example, rewriter, _ODD_WIDTHS, solver, _has_odd_width)
        if odd_example:
            factories["odd_width", "A width is not a power of two."] = odd_example.build_function
    for (name, description), build_function in factories.items():
        if (case := _build_case(name, description, build_function, rewriter, rewriter)) and case.has_fired:
            yield case


def _has_odd_width(function: Function) -> bool:
    values = [*function.arguments, *function.list_instructions()]
    return any(value.width > 0 and value.width.bit_count() > 1 for value in values)


def _build_splat_function(build_function: FunctionFactory) -> Function:
    """The function of `build_function`, with `_LANE_COUNT` lanes in each value."""
    scalar_function = build_function()
    builder = IRBuilder.create_function(scalar_function.name)
    vectors: dict[Value, Value] = {}
    for argument in scalar_function.arguments:
        vector = builder.add_argument(
            get_lanewise_type(argument.width, _LANE_COUNT), argument.name, argument.attributes
        )
        vector.width, vector.lanes = argument.width, _LANE_COUNT
        vectors[argument] = vector

    def get_vector(value: Value) -> Value:
        if value.const is not None:
            return builder.function.get_constant(value.width, value.const, _LANE_COUNT)
        if value.shape is UNDEF or value.shape is POISON:
            return builder.function.get_undefined(value.width, value.shape, _LANE_COUNT)
        return vectors[value]

    for instruction in scalar_function.list_instructions():
        if isinstance(instruction, Operation):
            operands = list(map(get_vector, instruction.operands))
            if instruction.op.name == "is.fpclass":  # Its mask is a scalar immediate.
                operands[1] = builder.get_constant(32, operands[1].const or 0)
            widths = [result.width for result in instruction.results]
            operation = builder.create_operation(instruction.op, instruction.flags, widths, operands)
            vectors.update(zip(instruction.results, operation.results, strict=True))
        elif isinstance(instruction, CallInst):
            builder.create_extra_use(get_vector(instruction.operands[0]))
    builder.create_return(get_vector(scalar_function.blocks[-1].terminator.operands[0]))
    return builder.function


def _generate_negative_cases(
    conjunct: Operand, name: str, example: FiringExample, rewriter: Rewriter, solver: Solver
) -> Iterator[LitCase | None]:
    """Cases in which `conjunct` is false, starting with those in which the other conjuncts are true.

    Later conjuncts are dropped next, because they may be undefined without `conjunct`, or imply it.
    """
    description = f"Negative test. `{print_operand(conjunct)}` does not hold."
    if isinstance(conjunct, Call) and conjunct.function.name == "unused":
        mutate = partial(_add_extra_use, print_operand(conjunct.arguments[0]))
        yield _build_case(name, description, example.build_function, rewriter, rewriter, mutate)
    all_conjuncts = list(iterate_conjuncts(example.proved_rule.rule.precondition))
    index = all_conjuncts.index(conjunct)
    preceding, following = all_conjuncts[:index], all_conjuncts[index + 1 :]
    for true_conjuncts in dict.fromkeys([(*preceding, *following), tuple(preceding), ()]):
        negated_rule = replace_precondition(
            example.proved_rule, [Call(conjunct.type, FUNCTIONS["!"], (conjunct,)), *true_conjuncts]
        )
        matcher = create_single_rule_rewriter(negated_rule, example.stage, example.target)
        negated_example = replace(example, proved_rule=negated_rule)
        if typical := select_typical_example(
            negated_example, matcher, example.widths[:1], solver, must_fire=False
        ):
            yield _build_case(name, description, typical.build_function, matcher, rewriter)
        for _, build_function in generate_candidates(
            negated_rule, example.stage, [example.target], example.widths, solver
        ):
            yield _build_case(name, description, build_function, matcher, rewriter)


def _build_without_noundef(build_function: FunctionFactory) -> Function:
    function = build_function()
    for argument in function.arguments:
        argument.attributes = argument.attributes.remove_attribute("noundef")
    return function


def _build_case(
    name: str,
    description: str,
    build_function: FunctionFactory,
    matcher: Rewriter,
    rewriter: Rewriter,
    mutate: _Mutation | None = None,
) -> LitCase | None:
    """None unless `matcher` matches the function. The matched values take their names from the rule."""
    function = _build_without_noundef(build_function)
    if (match := find_first_match(matcher, function)) is None:
        function = build_function()  # The precondition may exclude undef or poison.
        if (match := find_first_match(matcher, function)) is None:
            return None
    for index, argument in enumerate(function.arguments):
        argument.name = f"%arg{index}"
    for value_name, value in match.values.items():
        if _PRINTABLE_NAME.fullmatch(value_name) and (value.instruction or value in function.arguments):
            value.name = value_name
    if mutate:
        mutate(function, match)
    function.name = name
    text = print_module(Module([function, "\n"]))
    use_calls = sorted(set(_USE_CALL.findall(text)))
    text += "".join(f"declare void {callee}({type})\n" for callee, type in use_calls)
    return LitCase(name, description, text, try_rewrite(rewriter, function))


def _generate_mutations(match: RuleMatch) -> Iterator[tuple[str, str, _Mutation]]:
    """The name, description and mutation of each variant of the instructions in `match`."""
    names = {value: name for name, value in match.values.items()}
    for index, instruction in enumerate(match.instructions):
        assert instruction.op
        opcode = instruction.op.name.split()[0]
        suffix = f"{index + 1}_{opcode.replace('.', '_')}"
        label = names[instruction] if _PRINTABLE_NAME.fullmatch(names[instruction]) else f"the inner {opcode}"
        if instruction.op.commuted_name and instruction.operands[0] is not instruction.operands[1]:
            yield (
                f"commuted_{suffix}",
                f"The operands of {label} are swapped.",
                partial(_commute_operands, index),
            )
        if index:
            used_result = next((result for result in instruction.results if result.users), instruction)
            mutate = partial(_add_extra_use, names[used_result])
            yield f"multi_use_{suffix}", f"There is another use of {label}.", mutate
        for flag in get_flag_names(instruction.flags) + get_fast_math_names(
            instruction.flags >> FAST_MATH_SHIFT
        ):
            yield (
                f"without_{flag}_{suffix}",
                f"There is no `{flag}` on {label}.",
                partial(_drop_flag, index, flag),
            )


def _commute_operands(index: int, function: Function, match: RuleMatch) -> None:
    instruction = match.instructions[index]
    assert isinstance(instruction, Operation) and instruction.op.commuted_name
    first, second, *other_operands = instruction.operands
    widths = [result.width for result in instruction.results]
    ops = RAISED_OPS_BY_NAME if instruction.op.is_float else get_opcode_registry().ops
    commuted_op = ops[instruction.op.commuted_name]
    function.mutate_operation(
        instruction, commuted_op, instruction.flags, widths, (second, first, *other_operands)
    )


def _add_extra_use(value_name: str, function: Function, match: RuleMatch) -> None:
    IRBuilder(function, function.blocks[-1].terminator).create_extra_use(match.values[value_name])


def _drop_flag(index: int, flag: str, function: Function, match: RuleMatch) -> None:
    bit = (
        FLAGS_BY_NAME[flag].value
        if flag in FLAGS_BY_NAME
        else FAST_MATH_FLAGS_BY_NAME[flag] << FAST_MATH_SHIFT
    )
    match.instructions[index].restrict_flags(~bit)
