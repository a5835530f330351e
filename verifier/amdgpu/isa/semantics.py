"""Building blocks for instruction semantics, following AMD's pseudocode."""

from collections.abc import Callable
from typing import Any

from verifier.ops.integer import OPS
from verifier.ops.op import InstructionContext, StateValue, StrictResult
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

Semantics = Callable[..., Any]

#: The name, bit offset and width of the field for bits 0 to 2 of an SDWA selector. Bit 3 sign-extends.
SDWA_SELECTORS = (*[(f"BYTE_{n}", 8 * n, 8) for n in range(4)], ("WORD_0", 0, 16), ("WORD_1", 16, 16))
SDWA_SEXT_BIT = 8


def wrap_pure_function(function: Callable[..., Term]) -> Semantics:
    return lambda context, *operands: function(*operands)


def get_ir_semantics(name: str) -> Semantics:
    """Return the semantics of the IR opcode `name`, which must not create poison without flags."""
    return OPS[name].semantics


def swap_operands(semantics: Semantics) -> Semantics:
    return lambda context, a, b, *rest: semantics(context, b, a, *rest)


def add_nonzero_flag(function: Callable[..., Term]) -> Semantics:
    def compute_with_flag(context: InstructionContext, *operands: Term) -> StrictResult:
        result = function(*operands)
        return StrictResult((result, d.ne(result, 0)))

    return compute_with_flag


def _mask_shift_amount(shift: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    """Return `shift` with its amount reduced modulo the bit width."""
    return lambda a, amount: shift(a, t.zext_or_trunc(amount, a.width) & (t.build_width_term(a.width) - 1))


shl, lshr, _ashr = _mask_shift_amount(t.shl), _mask_shift_amount(t.lshr), _mask_shift_amount(t.ashr)
SHIFTS = {"lshl": ("b", shl), "lshr": ("b", lshr), "ashr": ("i", _ashr)}
MIN_MAX_OPS = {"min_u": d.umin, "max_u": d.umax, "min_i": d.smin, "max_i": d.smax}
BITWISE_OPS: dict[str, Callable[[Term, Term], Term]] = {"and": t.and_, "or": t.or_, "xor": t.xor}
NEGATED_BITWISE_OPS: dict[str, Callable[[Term, Term], Term]] = {
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
copy_operand = wrap_pure_function(lambda a: a)


def extract_unsigned_field(a: Term, offset: Term, count: Term) -> Term:
    return lshr(a, offset) & (shl(a.coerce_operand(1), count) - 1)


def extract_signed_field(a: Term, offset: Term, count: Term) -> Term:
    padding = a.coerce_operand(32) - (count & 31)
    return t.ashr(t.shl(_ashr(a, offset), padding), padding)


def zext24(a: Term) -> Term:
    return a & 0xFFFFFF


def sext24(a: Term) -> Term:
    return t.sext(t.trunc(a, 24), 32)


def build_scalar_bfe(shift: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    """Bits 0 to 4 of `field_spec` are the offset, and bits 16 to 22 the width. A width above 31 keeps every bit."""

    def extract_field(a: Term, field_spec: Term) -> Term:
        padding = a.coerce_operand(32) - d.umin(
            t.lshr(field_spec, field_spec.coerce_operand(16)) & 127, a.coerce_operand(32)
        )
        return shift(t.shl(shift(a, field_spec & 31), padding), padding)

    return extract_field


def split_bytes(a: Term) -> list[Term]:
    return [t.lshr(a, a.coerce_operand(bit_offset)) & 255 for bit_offset in (0, 8, 16, 24)]


def compute_absolute_difference(a: Term, b: Term) -> Term:
    return t.ite(t.ult(a, b), b - a, a - b)


def concat_dwords(high: Term, low: Term) -> Term:
    return t.shl(t.zext(high, 64), t.const(32, 64)) | t.zext(low, 64)


def permute_bytes(high: Term, low: Term, selectors: Term) -> Term:
    """Selectors 0 to 7 select a byte, 8 to 11 the sign of an odd byte, 12 gives 0x00, and the rest give 0xFF."""
    sources = split_bytes(low) + split_bytes(high)
    signs = [
        t.ite(t.ult(byte, byte.coerce_operand(128)), byte.coerce_operand(0), byte.coerce_operand(255))
        for byte in sources[1::2]
    ]
    result = low.coerce_operand(0)
    for byte_index, selector in enumerate(split_bytes(selectors)):
        byte = low.coerce_operand(255)
        for index, source in enumerate([*sources, *signs, low.coerce_operand(0)]):
            byte = t.ite(t.eq(selector, index), source, byte)
        result |= t.shl(byte, low.coerce_operand(8 * byte_index))
    return result


def build_bit_scan(count_zeros: Callable[[Term], Term]) -> Semantics:
    """Return the semantics of `count_zeros` with the result -1 for a zero operand."""
    return lambda context, a: t.ite(t.eq(a, 0), t.const(-1, 32), t.zext_or_trunc(count_zeros(a), 32))


def build_wide_mad(
    multiply_high: Callable[[Term, Term], Term], extend: Callable[[Term, int], Term]
) -> Semantics:
    """Return the semantics of a 64-bit multiply-add whose flag is bit 64 of the exact result."""

    def compute_mad(context: InstructionContext, a: Term, b: Term, c: Term) -> StrictResult:
        product = concat_dwords(multiply_high(a, b), a * b)
        return StrictResult((product + c, d.is_negative(extend(product, 65) + extend(c, 65))))

    return compute_mad


def build_median(minimum: Callable[[Term, Term], Term], maximum: Callable[[Term, Term], Term]) -> Semantics:
    return lambda context, a, b, c: maximum(minimum(a, b), minimum(maximum(a, b), c))


def select_first_if(context: InstructionContext, a: StateValue, b: StateValue, condition: StateValue) -> Any:
    return get_ir_semantics("select")(context, condition, a, b)


def compute_low_mad(context: InstructionContext, a: Term, b: Term, c: Term) -> StrictResult:
    """Model a wide multiply-add whose addend has an undefined high half, which cannot affect the low result."""
    return StrictResult(
        (
            concat_dwords(context.create_nondeterministic_value(32), a * b + c),
            context.create_nondeterministic_value(1),
        )
    )


def build_saturating_op(name: str) -> Semantics:
    """Return the semantics of the clamped unsigned add or subtract `name`, which also produces its carry."""
    return lambda context, a, b: StrictResult(
        (
            get_ir_semantics(f"u{name}.sat")(context, a, b),
            get_ir_semantics(f"u{name}o")(context, a, b).results[1],
        )
    )


def build_element_products(
    bits: int, extend: Callable[[Term, int], Term]
) -> Callable[[Term, Term], list[Term]]:
    def multiply_elements(a: Term, b: Term) -> list[Term]:
        offsets = range(0, 32, bits)
        return [extend(d.extract(a, low, bits), 32) * extend(d.extract(b, low, bits), 32) for low in offsets]

    return multiply_elements


#: The summands of each reduction instruction: one per 8-bit or 16-bit element of its two operands.
REDUCTION_TERMS: dict[str, Callable[[Term, Term], list[Term]]] = {
    "v_sad_u8": lambda a, b: list(map(compute_absolute_difference, split_bytes(a), split_bytes(b))),
    "v_dot4_u32_u8": build_element_products(8, t.zext),
    "v_dot4_i32_i8": build_element_products(8, t.sext),
    "v_dot2_u32_u16": build_element_products(16, t.zext),
    "v_dot2_i32_i16": build_element_products(16, t.sext),
}


def build_reduction(name: str) -> Semantics:
    return lambda context, a, b, accumulator: sum(REDUCTION_TERMS[name](a, b), accumulator)


def _select_sdwa_field(dword: Term, selector: Term) -> Term:
    part, is_unsigned = dword, t.eq(selector & SDWA_SEXT_BIT, 0)
    for index, (_, low, size) in enumerate(SDWA_SELECTORS):
        bits = d.extract(dword, low, size)
        part = t.ite(t.eq(selector & 7, index), t.ite(is_unsigned, t.zext(bits, 32), t.sext(bits, 32)), part)
    return part


def apply_sdwa_selectors(semantics: Semantics) -> Semantics:
    return lambda context, a, b, src0_sel, src1_sel: semantics(
        context, _select_sdwa_field(a, src0_sel), _select_sdwa_field(b, src1_sel)
    )
