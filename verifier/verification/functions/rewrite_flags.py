"""Checks that the source justifies each `reassoc`, `arcp`, `contract` and `afn` of the target.

These flags allow later rewrites, so a target that gains one has more behaviours than its exact execution shows.
"""

from functools import reduce
from operator import and_, or_

from verifier.ops.float_arithmetic import find_float_function
from verifier.ops.float_bits import get_magnitude
from verifier.ops.float_choices import CHOICE_KINDS
from verifier.ops.op import REWRITE_FLAGS, get_fast_math_names
from verifier.smt.uninterpreted import replace_applications
from verifier.symexec.floats import FAST_MATH_ATTRIBUTES, describe_rewrite_flags, get_denormal_mode
from verifier.symexec.state import FloatStep, State
from verifier.terms.floats import FORMATS
from verifier.terms.term import Term


def _drop_choice(application: Term) -> Term:
    function = find_float_function(application)
    return application.args[0] if function and function.kind in CHOICE_KINDS else application


def _unite_flags(steps: list[FloatStep]) -> int:
    return reduce(or_, [step.flags for step in steps], 0)


def _intersect_flags(steps: list[FloatStep]) -> int:
    return reduce(and_, [step.flags for step in steps]) if steps else 0


def _group_steps(steps: list[FloatStep]) -> dict[object, list[FloatStep]]:
    """The steps of a group are the same operation on the same operands, apart from their signs and their order."""
    operands = [operand for step in steps for operand in step.operands]
    magnitudes = dict(
        zip(operands, map(get_magnitude, replace_applications(operands, _drop_choice)), strict=True)
    )
    groups: dict[object, list[FloatStep]] = {}
    for step in steps:
        key = step.name.replace("fsub", "fadd"), frozenset(magnitudes[operand] for operand in step.operands)
        groups.setdefault(key, []).append(step)
    return groups


def describe_source_flags(source: State) -> str:
    """A note for a pair that is not decided. It is empty if `source` allows no rewrite."""
    flags = _unite_flags(source.float_steps) & REWRITE_FLAGS
    return f"; the proof may need {describe_rewrite_flags(flags)}" if flags else ""


def find_unjustified_flag(source: State, target: State) -> str | None:
    """Describes a flag or a floating-point attribute that the target gains.

    An operation that rounds may have the flags of all the same operations in the source, and those that all of the
    source's rounding operations have. Any other operation may have each flag that occurs in the source.
    """
    if any(
        get_denormal_mode(source, format) != get_denormal_mode(target, format) for format in FORMATS.values()
    ):
        return "the target assumes another denormal mode than the source"
    for name in FAST_MATH_ATTRIBUTES:
        if (
            target.function.attributes.strings.get(name)
            == "true"
            != source.function.attributes.strings.get(name)
        ):
            return f'the target adds the attribute "{name}"'
    if not any(step.flags & REWRITE_FLAGS for step in target.float_steps):
        return None
    rounding_steps = [step for step in source.float_steps if step.is_rounded] or source.float_steps
    source_groups = _group_steps(source.float_steps)
    for key, steps in _group_steps(target.float_steps).items():
        allowed = _unite_flags(source.float_steps)
        if steps[0].is_rounded:  # It may replace any of the source's group, so it has only the flags of all.
            allowed = _intersect_flags(source_groups.get(key, [])) | _intersect_flags(rounding_steps)
        for step in steps:
            for name in get_fast_math_names(step.flags & ~allowed & REWRITE_FLAGS):
                subject = step.instruction.name or step.instruction.opcode
                return f"the source does not justify the fast-math flag '{name}' on {subject} in the target"
    return None
