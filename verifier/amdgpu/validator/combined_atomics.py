"""Restates an atomic update with a uniform address and operand as LLVM's atomic optimizer performs it.

The first active lane applies the updates of all lanes at once, and each lane derives the value that it would have
read. That is the execution in which the lanes update in ascending order, with no other access between them.
"""

from verifier.amdgpu.isa.semantics import BITWISE_OPS
from verifier.amdgpu.isa.unselected_opcodes import count_bits_below_lane
from verifier.amdgpu.validator.effects import Effect
from verifier.amdgpu.validator.lanes import LaneModel
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.ir.instructions import AtomicInst
from verifier.ir.types import IntegerType
from verifier.symexec.types import get_address_space
from verifier.symexec.values import get_width
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

COMBINING_LEMMA = (
    "one lane's combined atomic update stands for the updates of all active lanes, in ascending order"
)
_OPERATIONS = frozendict(BITWISE_OPS, add=t.add, sub=t.sub, min=d.smin, max=d.smax, umin=d.umin, umax=d.umax)
_COMBINED_ADDRESS_SPACES = (1, 3)


def is_combinable(effect: Effect, prover: GuardedProver) -> bool:
    """The number of volatile updates is observable, so they are never combined."""
    if effect.operation not in _OPERATIONS or not effect.location:
        return False
    if not isinstance(effect.instruction, AtomicInst) or effect.instruction.is_volatile:
        return False
    pointer, value = effect.instruction.operands
    return (
        get_address_space(pointer.type) in _COMBINED_ADDRESS_SPACES
        and isinstance(value.type, IntegerType)
        and value.type.integer_width in (32, 64)
        and all(map(prover.inputs.is_uniform, (effect.location.address, *effect.operands[0][:2])))
    )


def repeat_operand(operation: str, operand: Term, count: Term) -> Term:
    """The operand of one update that has the effect of `count` updates, which is at least one."""
    count = t.zext(count, get_width(operand))
    return (
        operand * count
        if operation in ("add", "sub")
        else operand * (count & 1)
        if operation == "xor"
        else operand
    )


def combine_atomic(effect: Effect, old_value: Term, lanes: LaneModel, prover: GuardedProver) -> Term:
    """Make `effect` the update of the first lane, which reads `old_value`. Return the value that this lane reads."""
    ballot, (operand,) = lanes.get_ballot(effect.guard), effect.operands
    words = [d.extract(ballot, 32 * half, 32) for half in range(lanes.half_count)]
    rank = count_bits_below_lane(words[0], lanes.lane_id, is_high_word=False)
    if words[1:]:
        rank = count_bits_below_lane(words[1], lanes.lane_id, is_high_word=True) + rank
    is_first = prover.merge_term(t.eq(rank, 0))
    effect.first_lane_guard = effect.guard & prover.guards.convert_term(is_first)
    lane_count = t.zext_or_trunc(t.ctpop(ballot), 32)
    effect.operands = (operand._replace(bits=repeat_operand(effect.operation, operand.bits, lane_count)),)
    prover.add_fact(effect.guard, lanes.read_first_lane(is_first, effect.guard))
    first_value = lanes.read_first_lane(old_value, effect.guard)
    updated_value = _OPERATIONS[effect.operation](
        first_value, repeat_operand(effect.operation, operand.bits, rank)
    )
    return (
        updated_value
        if effect.operation in ("add", "sub", "xor")
        else t.ite(is_first, first_value, updated_value)
    )
