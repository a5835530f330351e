"""Target-specific operations that the combiner creates and instruction selection consumes."""

from collections.abc import Callable

from verifier.amdgpu.isa import semantics as sem
from verifier.ops.integer import OPS, add_with_carry
from verifier.ops.op import InstructionContext, Op, StrictResult, parse_signature
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

DAG_OPS: dict[str, Op] = {}


def _define_op(
    name: str,
    signature_text: str,
    semantics: sem.Semantics,
    is_commutative: bool = False,
    propagates_poison: bool = True,
) -> None:
    DAG_OPS[name] = Op(
        name,
        *parse_signature(signature_text),
        semantics,
        commuted_name=name if is_commutative else None,
        propagates_poison=propagates_poison,
    )


def _build_hinted_division(name: str) -> sem.Semantics:
    """Return the semantics of the division `name` with two ignored operands: a candidate multiplier and shift.

    Rules match both as constants, so their proofs hold for every value.
    """
    return lambda context, a, b, *_: OPS[name].semantics(context, a, b)


def _build_double_width_mad(multiply_high: Callable[[Term, Term], Term]) -> sem.Semantics:
    """Return the semantics of `a * b + addend` at double width: the low half, the high half and the carry."""

    def compute_mad(
        context: InstructionContext, a: Term, b: Term, low_addend: Term, high_addend: Term
    ) -> StrictResult:
        upper = add_with_carry(context, multiply_high(a, b), high_addend, d.uaddo(a * b, low_addend))
        return StrictResult((a * b + low_addend, *upper.results))

    return compute_mad


def _select_bytes(context: InstructionContext, high: Term, low: Term, selectors: Term) -> Term:
    """In each byte of `selectors`, 8 to 15 select a source byte and 0 selects zero.

    Shifting or masking `selectors` therefore shifts or masks the result.
    """
    result = low.coerce_operand(0)
    for bit_offset in range(0, 32, 8):
        candidates = [d.extract(word, low_bit, 8) for word in (low, high) for low_bit in range(0, 32, 8)]
        for bit in range(3):
            selector_bit = d.extract(selectors, bit_offset + bit, 1)
            candidates = [
                t.ite(selector_bit, candidates[n + 1], candidates[n]) for n in range(0, len(candidates), 2)
            ]
        byte = t.ite(d.extract(selectors, bit_offset + 3, 1), candidates[0], t.const(0, 8))
        result |= t.shl(t.zext(byte, 32), bit_offset)
    return result


def _build_masked_reduction(name: str) -> sem.Semantics:
    """Return the semantics of the reduction `name` over the elements whose bits are set in `element_mask`."""

    def compute_sum(
        context: InstructionContext, a: Term, b: Term, accumulator: Term, element_mask: Term
    ) -> Term:
        terms = enumerate(sem.REDUCTION_TERMS[name](a, b))
        return sum(
            [t.ite(d.extract(element_mask, index, 1), term, a.coerce_operand(0)) for index, term in terms],
            accumulator,
        )

    return compute_sum


for _name in ("udiv", "sdiv"):
    _define_op(f"{_name}.hinted", "T T T T -> T", _build_hinted_division(_name), propagates_poison=False)
for _name in sem.REDUCTION_TERMS:
    _define_op(f"{_name[2:]}.lanes", "32 32 32 32 -> 32", _build_masked_reduction(_name), is_commutative=True)

_define_op("umad", "T T T T -> T T 1", _build_double_width_mad(t.umulh), is_commutative=True)
_define_op("smad", "T T T T -> T T 1", _build_double_width_mad(t.smulh), is_commutative=True)
_define_op("pick", "32 32 32 -> 32", _select_bytes)
