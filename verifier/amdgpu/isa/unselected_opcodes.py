"""Opcodes that llc emits and no rule selects. The compiler does not import this module.

The semantics follow AMD's pseudocode, and reuse the main table's entry at another width where one exists.
"""

from collections.abc import Callable
from typing import Any

from verifier.amdgpu.isa.opcode import Encoding, EncodingForm, Opcode
from verifier.amdgpu.isa.opcodes import (
    GFX6_GFX7,
    GFX11_GFX12,
    OPCODES,
    RDNA,
    SALU,
    VOP1,
    VOP2,
    VOP3,
    create_opcode,
)
from verifier.amdgpu.isa.semantics import (
    BITWISE_OPS,
    NEGATED_BITWISE_OPS,
    build_bit_scan,
    compute_absolute_difference,
    get_ir_semantics,
    shl,
    split_bytes,
    wrap_pure_function,
)
from verifier.amdgpu.subtarget import GFX8, GFX9, GFX10, GFX12, Feature
from verifier.ops.op import InstructionContext, StrictResult
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

UNSELECTED_OPCODES: list[Opcode] = []

_UNARY, _BINARY, _TERNARY = ("v16 " * count + "-> v16" for count in (1, 2, 3))
_TERNARY_32 = "v32 v32 v32 -> v32"


def _define_opcode(
    name: str, encoding: Encoding, signature: str, semantics: Callable[..., Any], **options: Any
) -> None:
    UNSELECTED_OPCODES.append(create_opcode(name, encoding, signature, semantics, **options))


def _get_semantics(name: str) -> Callable[..., Any]:
    op = OPCODES[name].op
    assert op
    return op.semantics


def _add_nonzero_flag(result: Term) -> StrictResult:
    return StrictResult((result, d.ne(result, 0)))


def _build_bit_mask(index: Term) -> Term:
    return t.shl(index.coerce_operand(1), index & 31)


def _build_wide_bfe(shift: Callable[[Term, Term], Term]) -> Callable[..., StrictResult]:
    def extract_field(context: InstructionContext, a: Term, field_spec: Term) -> StrictResult:
        padding = a.coerce_operand(64) - d.umin(
            t.zext(d.extract(field_spec, 16, 7), 64), a.coerce_operand(64)
        )
        return _add_nonzero_flag(shift(t.shl(shift(a, t.zext(field_spec & 63, 64)), padding), padding))

    return extract_field


def _count_sign_bits(context: InstructionContext, a: Term) -> Any:
    return _get_semantics("v_ffbh_u32")(context, a ^ t.ashr(a, 31))


def _multiply_high_i24(context: InstructionContext, a: Term, b: Term) -> Term:
    return t.smulh(*[t.sext(t.trunc(operand, 24), 32) for operand in (a, b)])


# Scalar unit

_define_opcode("s_bfe_u64", SALU, "s64 s32 -> s64 scc", _build_wide_bfe(t.lshr))
_define_opcode("s_bfe_i64", SALU, "s64 s32 -> s64 scc", _build_wide_bfe(t.ashr))
_define_opcode("s_cmp_eq_i32", SALU, "s32 s32 -> scc", _get_semantics("s_cmp_eq_u32"))
_define_opcode("s_cmp_lg_i32", SALU, "s32 s32 -> scc", _get_semantics("s_cmp_lg_u32"))
_define_opcode("s_flbit_i32", SALU, "s32 -> s32", _count_sign_bits, overrides={GFX11_GFX12: "s_cls_i32"})
# The first operand of these two is the destination, which assembly writes once.
_define_opcode("s_bitset0_b32", SALU, "S32 s32 -> s32", lambda context, a, index: a & ~_build_bit_mask(index))
_define_opcode("s_bitset1_b32", SALU, "S32 s32 -> s32", lambda context, a, index: a | _build_bit_mask(index))

for _halves, _feature in (
    ("lh", Feature.GFX9_INSTS),
    ("hh", Feature.GFX9_INSTS),
    ("hl", Feature.GFX11_INSTS),
):
    _define_opcode(
        f"s_pack_{_halves}_b32_b16", SALU, "s32 s32 -> s32",
        lambda context, a, b, halves=_halves: d.concat(
            d.extract(a, 16 * (halves[0] == "h"), 16), d.extract(b, 16 * (halves[1] == "h"), 16)
        ),
        required_feature=_feature,
    )  # fmt: skip

# Vector unit, 32 bits

_define_opcode("v_ffbh_i32", VOP1, "v32 -> v32", _count_sign_bits, overrides={GFX11_GFX12: "v_cls_i32"})
_define_opcode("v_mul_hi_i32_i24", VOP2, "v32 v32 -> v32", _multiply_high_i24)
_define_opcode(
    "v_alignbyte_b32",
    VOP3,
    _TERNARY_32,
    lambda context, a, b, c: _get_semantics("v_alignbit_b32")(context, a, b, t.shl(c, 3)),
)

for _name in ("v_bcnt_u32_b32", "v_bfm_b32"):  # Only GFX6 and GFX7 have their short forms.
    _define_opcode(_name, VOP2, "v32 v32 -> v32", _get_semantics(_name), families=GFX6_GFX7)

for _name, _type_letter in (("lshl", "b"), ("lshr", "b"), ("ashr", "i")):
    _define_opcode(
        f"v_{_name}_{_type_letter}32",
        VOP2,
        "v32 v32 -> v32",
        _get_semantics(f"v_{_name}_{_type_letter}64"),
        families=GFX6_GFX7,
    )
    _shift = f"v_{_name}rev_{_type_letter}16"
    _define_opcode(
        _shift,
        VOP2,
        _BINARY,
        _get_semantics(f"v_{_name}rev_{_type_letter}32"),
        required_feature=Feature.GFX8_INSTS,
        overrides={RDNA: EncodingForm(_shift, VOP3)},
    )

for _name in ("add", "sub"):
    _define_opcode(
        f"v_{_name}_i32",
        VOP3,
        "v32 v32 -> v32",
        _get_semantics(f"v_{_name}_u32"),
        required_feature=Feature.GFX9_INSTS,
        overrides={RDNA: f"v_{_name}_nc_i32"},
    )
    _define_opcode(
        f"v_{_name}_i16",
        VOP3,
        _BINARY,
        _get_semantics(f"v_{_name}_u32"),
        required_feature=Feature.GFX9_INSTS,
        overrides={RDNA: f"v_{_name}_nc_i16"},
    )

for _sign, _extend in (("u", t.zext), ("i", t.sext)):
    _define_opcode(
        f"v_mad_{_sign}32_{_sign}16", VOP3, "v16 v16 v32 -> v32",
        lambda context, a, b, c, extend=_extend: extend(a, 32) * extend(b, 32) + c, required_feature=Feature.GFX9_INSTS,
    )  # fmt: skip
    _define_opcode(
        f"v_mad_{_sign}16",
        VOP3,
        _TERNARY,
        lambda context, a, b, c: a * b + c,
        required_feature=Feature.GFX8_INSTS,
    )
    _define_opcode(
        f"v_mad_legacy_{_sign}16", VOP3, _TERNARY, lambda context, a, b, c: a * b + c, families=(GFX9,)
    )
    for _name in ("min3", "max3", "med3"):
        _define_opcode(
            f"v_{_name}_{_sign}16",
            VOP3,
            _TERNARY,
            _get_semantics(f"v_{_name}_{_sign}32"),
            required_feature=Feature.GFX9_INSTS,
        )

# Vector unit, 16 bits

for _name in ("add", "sub"):
    _define_opcode(
        f"v_{_name}_u16",
        VOP2,
        _BINARY,
        _get_semantics(f"v_{_name}_u32"),
        required_feature=Feature.GFX8_INSTS,
        overrides={RDNA: EncodingForm(f"v_{_name}_nc_u16", VOP3)},
    )

_define_opcode("v_subrev_u16", VOP2, _BINARY, _get_semantics("v_subrev_u32"), families=(GFX8, GFX9))
_define_opcode(
    "v_mul_lo_u16",
    VOP2,
    _BINARY,
    _get_semantics("v_mul_lo_u32"),
    required_feature=Feature.GFX8_INSTS,
    overrides={RDNA: EncodingForm("v_mul_lo_u16", VOP3)},
)
_define_opcode("v_mov_b16", VOP1, _UNARY, _get_semantics("v_mov_b32"), required_feature=Feature.GFX11_INSTS)
_define_opcode("v_not_b16", VOP1, _UNARY, _get_semantics("v_not_b32"), required_feature=Feature.GFX11_INSTS)
_define_opcode(
    "v_cndmask_b16",
    VOP3,
    "v16 v16 mask -> v16",
    _get_semantics("v_cndmask_b32"),
    required_feature=Feature.GFX11_INSTS,
    propagates_poison=False,
)

for _name in ("and", "or", "xor"):
    _define_opcode(
        f"v_{_name}_b16",
        VOP3,
        _BINARY,
        _get_semantics(f"v_{_name}_b32"),
        required_feature=Feature.GFX11_INSTS,
    )

# Instructions that save EXEC. The last operand and the second result are EXEC, which assembly omits.


def _build_save_exec(logic: Callable[[Term, Term], Term]) -> Callable[..., StrictResult]:
    def save_exec(context: InstructionContext, source: Term, old_exec: Term) -> StrictResult:
        new_exec = logic(source, old_exec)
        return StrictResult((old_exec, new_exec, d.ne(new_exec, 0)))

    return save_exec


for _name, _logic in {
    **BITWISE_OPS,
    **NEGATED_BITWISE_OPS,
    "andn1": lambda a, b: ~a & b,
    "orn1": lambda a, b: ~a | b,
}.items():
    for _bits in (32, 64):
        _mnemonic = f"s_{_name}_saveexec_b{_bits}"
        _define_opcode(
            _mnemonic, SALU, f"s{_bits} s{_bits} -> s{_bits} s{_bits} scc", _build_save_exec(_logic),
            required_feature=Feature.GFX10_INSTS if _bits == 32 else Feature.GFX9_INSTS if "n1" in _name else None,
            overrides={GFX11_GFX12: _mnemonic.replace("n2", "_not1").replace("n1", "_not0")},
        )  # fmt: skip


def _expand_to_quads(context: InstructionContext, mask: Term) -> StrictResult:
    """Set each group of four bits that has a set bit."""
    assert isinstance(mask.width, int)
    quads = [t.sext(d.ne(d.extract(mask, low_bit, 4), 0), 4) for low_bit in range(0, mask.width, 4)]
    return _add_nonzero_flag(d.concat(*quads))


for _bits in (32, 64):
    _define_opcode(f"s_wqm_b{_bits}", SALU, f"s{_bits} -> s{_bits} scc", _expand_to_quads)

# 64-bit operations

for _name, _semantics in (("s_add_nc_u64", t.add), ("s_sub_nc_u64", t.sub), ("s_mul_u64", t.mul)):
    _define_opcode(_name, SALU, "s64 s64 -> s64", wrap_pure_function(_semantics), families=(GFX12,))
_define_opcode(
    "s_bitset0_b64", SALU, "S64 s32 -> s64", lambda context, a, index: a & ~shl(t.const(1, 64), index)
)
_define_opcode(
    "s_bitset1_b64", SALU, "S64 s32 -> s64", lambda context, a, index: a | shl(t.const(1, 64), index)
)
_define_opcode(
    "v_mov_b64", VOP1, "v64 -> v64", _get_semantics("v_mov_b32"), required_feature=Feature.GFX940_INSTS
)
# The decoder accepts only the shift amounts that the hardware supports.
_define_opcode(
    "v_lshl_add_u64", VOP3, "v64 v32 v64 -> v64", lambda context, a, b, c: shl(a, b) + c,
    required_feature=Feature.GFX940_INSTS,
)  # fmt: skip

# Bit tests, and sums over the elements of a word


def _compute_sad_u16(context: InstructionContext, a: Term, b: Term, accumulator: Term) -> Term:
    halves = [[t.zext(d.extract(word, low_bit, 16), 32) for low_bit in (0, 16)] for word in (a, b)]
    return sum(map(compute_absolute_difference, *halves), accumulator)


def _compute_sad_hi_u8(context: InstructionContext, a: Term, b: Term, accumulator: Term) -> Term:
    return t.shl(_get_semantics("v_sad_u8")(context, a, b, a.coerce_operand(0)), 16) + accumulator


def _compute_masked_sad(context: InstructionContext, a: Term, reference: Term, accumulator: Term) -> Term:
    """The zero bytes of `reference` add nothing."""
    pairs = zip(split_bytes(a), split_bytes(reference), strict=True)
    return sum((t.ite(t.eq(y, 0), y, compute_absolute_difference(x, y)) for x, y in pairs), accumulator)


def _average_bytes(context: InstructionContext, a: Term, b: Term, rounding: Term) -> Term:
    triples = zip(split_bytes(a), split_bytes(b), split_bytes(rounding), strict=True)
    return d.concat(*[d.extract(x + y + (carry & 1), 1, 8) for x, y, carry in triples])


def _reduce_quads(context: InstructionContext, mask: Term) -> StrictResult:
    """Bit n of the result is set if bits 4n to 4n + 3 of `mask` are not all zero."""
    assert isinstance(mask.width, int)
    bits = [d.ne(d.extract(mask, low_bit, 4), 0) for low_bit in range(0, mask.width, 4)]
    return _add_nonzero_flag(t.zext(d.concat(*bits), mask.width))


_define_opcode("v_sad_u16", VOP3, _TERNARY_32, _compute_sad_u16)
_define_opcode("v_sad_hi_u8", VOP3, _TERNARY_32, _compute_sad_hi_u8)
_define_opcode("v_msad_u8", VOP3, _TERNARY_32, _compute_masked_sad)
_define_opcode("v_lerp_u8", VOP3, _TERNARY_32, _average_bytes)
for _bits in (32, 64):
    _define_opcode(f"s_quadmask_b{_bits}", SALU, f"s{_bits} -> s{_bits} scc", _reduce_quads)
for _bit in (0, 1):
    _define_opcode(f"s_bitcmp{_bit}_b64", SALU, "s64 s32 -> scc", _get_semantics(f"s_bitcmp{_bit}_b32"))


def _replicate_bits(context: InstructionContext, a: Term) -> Term:
    return d.concat(*[t.sext(d.extract(a, index, 1), 2) for index in range(32)])


_define_opcode(
    "s_bitreplicate_b64_b32", SALU, "s32 -> s64", _replicate_bits, required_feature=Feature.GFX9_INSTS
)
_define_opcode(
    "s_flbit_i32_i64", SALU, "s64 -> s32", lambda context, a: build_bit_scan(t.ctlz)(context, a ^ t.ashr(a, 63)),
    overrides={GFX11_GFX12: "s_cls_i32_i64"},
)  # fmt: skip
for _bits in (32, 64):
    _define_opcode(
        f"s_bcnt0_i32_b{_bits}", SALU, f"s{_bits} -> s32 scc",
        lambda context, a: _get_semantics("s_bcnt1_i32_b32")(context, ~a),
    )  # fmt: skip
    _define_opcode(
        f"s_ff0_i32_b{_bits}", SALU, f"s{_bits} -> s32", lambda context, a: build_bit_scan(t.cttz)(context, ~a),
        families=(*GFX6_GFX7, GFX8, GFX9, GFX10),
    )  # fmt: skip
    # The first operand is the destination, which assembly writes once.
    _define_opcode(
        f"s_cmov_b{_bits}", SALU, f"S{_bits} s{_bits} scc -> s{_bits}",
        lambda context, old_value, a, scc: t.ite(scc, a, old_value),
    )  # fmt: skip

# Conversions


def _saturate_signed(a: Term, minimum: int, maximum: int) -> Term:
    """Clamp the signed `a`, and truncate it to the width of the range."""
    clamped = d.smin(d.smax(a, a.coerce_operand(minimum)), a.coerce_operand(maximum))
    return t.trunc(clamped, (maximum - minimum).bit_length())


def _pack_unsigned_halves(context: InstructionContext, *words: Term) -> Term:
    return d.concat(*[t.trunc(d.umin(word, word.coerce_operand(0xFFFF)), 16) for word in words])


def _pack_signed_halves(context: InstructionContext, *words: Term) -> Term:
    return d.concat(*[_saturate_signed(word, -0x8000, 0x7FFF) for word in words])


def _pack_unsigned_bytes(context: InstructionContext, a: Term) -> Term:
    return d.concat(*[_saturate_signed(d.extract(a, low_bit, 16), 0, 0xFF) for low_bit in (0, 16)])


for _name, _pack_halves in (
    ("v_cvt_pk_u16_u32", _pack_unsigned_halves),
    ("v_cvt_pk_i16_i32", _pack_signed_halves),
):
    _define_opcode(
        _name, VOP3, "v32 v32 -> v32", _pack_halves, overrides={GFX6_GFX7: EncodingForm(_name, VOP2)}
    )
# The manuals of GFX10 disagree on the other half of the destination.
_define_opcode("v_sat_pk_u8_i16", VOP1, "v32 -> v16", _pack_unsigned_bytes, families=(GFX9, *GFX11_GFX12))
for _sign, _extend in (("u", t.zext), ("i", t.sext)):
    _define_opcode(
        f"v_cvt_{_sign}32_{_sign}16", VOP1, "v16 -> v32", lambda context, a, extend=_extend: extend(a, 32),
        required_feature=Feature.GFX11_INSTS,
    )  # fmt: skip

# Dot products. With `clamp` only the unsigned ones are here: AMD does not say when a signed sum saturates.


def build_dot_product(
    bits: int, is_signed: tuple[bool, bool], is_clamped: bool = False
) -> Callable[..., Term]:
    """`bits` is the width of an element, and `is_signed` has the signedness of each factor."""

    def compute_dot_product(context: InstructionContext, a: Term, b: Term, accumulator: Term) -> Term:
        extend_a, extend_b = (t.sext if is_factor_signed else t.zext for is_factor_signed in is_signed)
        for low_bit in range(0, 32, bits):
            product = extend_a(d.extract(a, low_bit, bits), 32) * extend_b(d.extract(b, low_bit, bits), 32)
            accumulator = (
                get_ir_semantics("uadd.sat")(context, accumulator, product)
                if is_clamped
                else accumulator + product
            )
        return accumulator

    return compute_dot_product


def _define_dot_product(name: str, semantics: Callable[..., Term], **options: Any) -> None:
    encoding = VOP2 if "c_" in name else VOP3  # In VOP2 the accumulator is the destination.
    _define_opcode(
        name, encoding, _TERNARY_32, semantics, **{"required_feature": Feature.DOT_INSTS} | options
    )


_SIGNED, _UNSIGNED = (True, True), (False, False)
_define_dot_product("v_dot8_u32_u4", build_dot_product(4, _UNSIGNED))
_define_dot_product("v_dot8_i32_i4", build_dot_product(4, _SIGNED), families=(GFX9, GFX10))
_define_dot_product("v_dot4c_i32_i8", build_dot_product(8, _SIGNED), families=(GFX10,))
_define_dot_product("v_dot2_u32_u16.clamp", build_dot_product(16, _UNSIGNED, True), families=(GFX9, GFX10))
for _bits in (4, 8, 16):  # In GFX9 these came with the matrix instructions.
    _define_dot_product(
        f"v_dot{32 // _bits}c_i32_i{_bits}",
        build_dot_product(_bits, _SIGNED),
        required_feature=Feature.MAI_INSTS,
    )
for _bits in (4, 8):
    _define_dot_product(f"v_dot{32 // _bits}_u32_u{_bits}.clamp", build_dot_product(_bits, _UNSIGNED, True))
    for _signs in (_UNSIGNED, (True, False), (False, True), _SIGNED):
        _define_dot_product(
            f"v_dot{32 // _bits}_i32_iu{_bits}" + f".neg_lo:[{_signs[0]:d},{_signs[1]:d},0]" * any(_signs),
            build_dot_product(_bits, _signs),
            families=GFX11_GFX12,
        )


# Instructions that have a decoder of their own


def apply_truth_table(table: int, a: Term, b: Term, c: Term) -> Term:
    """In each bit position, bit 4a + 2b + c of `table`."""
    result = a.coerce_operand(0)
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def count_bits_below_lane(mask: Term, lane_id: Term, is_high_word: bool) -> Term:
    """The count of `v_mbcnt_lo_u32_b32` or `v_mbcnt_hi_u32_b32`. `mask` is one word of a lane mask."""
    lower_lanes, is_high_lane = _build_bit_mask(lane_id) - 1, t.trunc(t.lshr(lane_id, 5), 1)
    if is_high_word:
        return t.ite(is_high_lane, t.ctpop(mask & lower_lanes), mask.coerce_operand(0))
    return t.ctpop(t.ite(is_high_lane, mask, mask & lower_lanes))
