"""Derives an instruction's constant folder, known bits and poison behaviour from the terms of its `Op`."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import count

from verifier.analysis.known_bits import KnownBitsEvaluator
from verifier.ops.op import Effect, InstructionContext, Op, StateValue
from verifier.terms import term as t
from verifier.terms.evaluate import compile_terms, evaluate_terms
from verifier.terms.term import FALSE, Term
from verifier.terms.widths import Width, WidthVar
lazy from verifier.ir.float_operations import get_bit_width, get_semantic_op

type Widths = tuple[int, ...]
_SYMBOLIC_WIDTH = WidthVar("width")


def _create_operand_variables(widths: Sequence[Width]) -> list[Term]:
    return [t.var(f"operand {index}", width) for index, width in enumerate(widths)]


def _apply_op(op: Op, flags: int, result_widths: Widths, operand_values: Sequence[StateValue]) -> Effect:
    choice_indices = count()
    return op.apply_semantics(
        InstructionContext(
            flags, result_widths, lambda width: t.var(f"choice {next(choice_indices)}", width)
        ),
        operand_values,
    )


@cache
def get_known_bits_evaluator(op: Op, operand_widths: Widths, result_widths: Widths) -> KnownBitsEvaluator:
    """Any operand may be poison, so no bits of the result of a `freeze` are known."""
    inputs = _create_operand_variables(operand_widths)
    values = [StateValue(value, t.var(f"{value.name} is poison", 1)) for value in inputs]
    return KnownBitsEvaluator(
        [value.bits for value in _apply_op(op, 0, result_widths, values).values], inputs
    )


@cache
def get_op_constant_folder(
    op: Op, flags: int, operand_widths: Widths, result_widths: Widths
) -> Callable[..., tuple[int, ...]]:
    """A function from constant operands to a UB flag, followed by the bits and poison flag of each result.

    Any value of a nondeterministic choice is a valid refinement, so each is zero.
    """
    if op.is_float:
        return partial(_fold_float_operation, op, flags, operand_widths, *result_widths)
    slot_widths = dict(
        zip((*op.operand_types, *op.result_types), (*operand_widths, *result_widths), strict=True)
    )
    if op.constraints or slot_widths.keys() - {1} != {"T"}:
        return _compile_constant_folder(op, flags, operand_widths, result_widths, ())
    generic_widths = [
        tuple(_SYMBOLIC_WIDTH if slot == "T" else 1 for slot in slots_of_side)
        for slots_of_side in (op.operand_types, op.result_types)
    ]
    return partial(
        _compile_constant_folder(op, flags, *generic_widths, (_SYMBOLIC_WIDTH,)), slot_widths["T"]
    )  # One compilation serves all widths.


@lru_cache(maxsize=4096)
def _fold_float_operation(
    op: Op, flags: int, operand_widths: Widths, result_width: int, *constants: int
) -> tuple[int, ...]:
    """A NaN result has the preferred payload, which every target allows."""
    effect = get_semantic_op(op, flags, operand_widths, result_width).apply_semantics(
        InstructionContext(flags, (get_bit_width(result_width),), lambda width: t.const(0, width)),
        [
            StateValue(t.const(bits, get_bit_width(width)))
            for bits, width in zip(constants, operand_widths, strict=True)
        ],
    )
    return tuple(evaluate_terms([effect.ub, *effect.values[0]], {}, {}))


@cache
def _compile_constant_folder(
    op: Op,
    flags: int,
    operand_widths: tuple[Width, ...],
    result_widths: tuple[Width, ...],
    variables: tuple[WidthVar, ...],
) -> Callable[..., tuple[int, ...]]:
    inputs = _create_operand_variables(operand_widths)
    effect = op.apply_semantics(
        InstructionContext(flags, result_widths, lambda width: t.const(0, width)),
        [StateValue(value) for value in inputs],
    )
    return compile_terms(
        [effect.ub, *[component for value in effect.values for component in value]], inputs, variables
    )


@lru_cache(maxsize=4096)
def can_create_poison(
    op: Op, flags: int, operand_widths: Widths, constants: tuple[int | None, ...], result_widths: Widths
) -> bool:
    """Whether a result may be poison although no operand is."""
    if op.is_float:
        return bool(flags) or op.name in ("fptosi", "fptoui")
    values = [
        StateValue(operand if bits is None else operand.coerce_operand(bits))
        for operand, bits in zip(_create_operand_variables(operand_widths), constants, strict=True)
    ]
    return any(value.poison is not FALSE for value in _apply_op(op, flags, result_widths, values).values)
