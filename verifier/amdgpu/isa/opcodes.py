"""The opcode table. Each entry has its gfx900 name, and the same semantics on every subtarget that has it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from verifier.amdgpu.isa import semantics as sem
from verifier.amdgpu.isa.memory_opcodes import ACCESSES_BY_OPCODE
from verifier.amdgpu.isa.opcode import (
    SCALAR_COST,
    SCC,
    TABLE_FAMILIES,
    VECTOR_COST,
    Encoding,
    EncodingForm,
    Opcode,
    parse_operand_types,
)
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Family, Feature, Subtarget
from verifier.ops.integer import ICMP_PREDICATES
from verifier.ops.op import Op
from verifier.ops.op import parse_signature as parse_op_signature
from verifier.terms import derived as d
from verifier.terms import term as t

OPCODES: dict[str, Opcode] = {}

SALU, VOP1, VOP2, VOPC, VOP3 = Encoding.SALU, Encoding.VOP1, Encoding.VOP2, Encoding.VOPC, Encoding.VOP3
GFX6_GFX7, GFX11_GFX12 = (GFX6, GFX7), (GFX11, GFX12)
RDNA = GFX10, GFX11, GFX12
_WIDE_MAD_FAMILIES = GFX7, GFX8, GFX9, *RDNA
BOTH_SIGNED_MODIFIER = "neg_lo:[1,1,0]"  # for a dot product of mixed signs
_parse_cached_operand_types = cache(parse_operand_types)


def create_opcode(
    name: str,
    encoding: Encoding,
    signature: str,
    semantics: sem.Semantics | None,
    *,
    required_feature: Feature | None = None,
    families: tuple[Family, ...] = TABLE_FAMILIES,
    overrides: Mapping[Family | tuple[Family, ...], EncodingForm | str] = frozendict(),
    is_wave_sized: bool = False,
    commuted: str | bool = False,
    propagates_poison: bool = True,
    writes_scc: bool = False,
    bus_limit: int = 2,
    is_slow: bool = False,
    rule_signature: str = "",
    is_nondeterministic: bool = False,
) -> Opcode:
    """Create an `Opcode`. A `name` of the form `mnemonic.modifier` prints the modifier after the operands.

    `overrides` has the form, or only the mnemonic, for those `families` that differ from the default.
    `commuted` names the opcode with the first two operands swapped, or is True if they commute.
    `rule_signature` is the signature that rules match, if it differs from the register `signature`.
    """
    operands, results = map(_parse_cached_operand_types, signature.split("->"))
    mnemonic, _, suffix = name.partition(".")
    forms = dict.fromkeys(families, EncodingForm(mnemonic, encoding, suffix))
    for key, override in overrides.items():
        for family in key if isinstance(key, tuple) else (key,):
            forms[family] = (
                EncodingForm(override, encoding, suffix) if isinstance(override, str) else override
            )
    op = None
    if semantics:
        widths = (
            tuple(operand_type.bits for operand_type in operands),
            tuple(operand_type.bits for operand_type in results),
        )
        commuted_name = name if commuted is True else commuted or None
        op_signature = parse_op_signature(rule_signature) if rule_signature else widths
        op = Op(
            name,
            *op_signature,
            semantics,
            propagates_poison=propagates_poison,
            commuted_name=commuted_name,
            is_machine_opcode=True,
            is_nondeterministic=is_nondeterministic,
        )
    writes_scc = writes_scc or any(operand_type.bank is SCC for operand_type in results)
    cost = (SCALAR_COST if encoding is SALU else VECTOR_COST) + 3 * is_slow
    return Opcode(
        name, operands, results, forms, op, writes_scc, bus_limit, cost, required_feature, is_wave_sized
    )


def _define_opcode(
    name: str, encoding: Encoding, signature: str, semantics: sem.Semantics | None, **options: Any
) -> None:
    OPCODES[name] = create_opcode(name, encoding, signature, semantics, **options)


@cache
def get_supported_forms(subtarget: Subtarget) -> dict[Opcode, EncodingForm]:
    """Return the encoding form of each opcode that `subtarget` supports."""
    return {opcode: form for opcode in OPCODES.values() if (form := opcode.get_form(subtarget))}


# Scalar unit

for _name, _ir_opcode in {
    "add_u32": "uaddo",
    "sub_u32": "usubo",
    "add_i32": "saddo",
    "sub_i32": "ssubo",
}.items():
    _define_opcode(
        f"s_{_name}", SALU, "s32 s32 -> s32 scc", sem.get_ir_semantics(_ir_opcode), commuted="add" in _name,
        overrides={GFX12: f"s_{_name.replace('_', '_co_')}"},
    )  # fmt: skip
_define_opcode(
    "s_addc_u32",
    SALU,
    "s32 s32 scc -> s32 scc",
    sem.get_ir_semantics("addcarry"),
    commuted=True,
    overrides={GFX12: "s_add_co_ci_u32"},
)
_define_opcode(
    "s_subb_u32",
    SALU,
    "s32 s32 scc -> s32 scc",
    sem.get_ir_semantics("subcarry"),
    overrides={GFX12: "s_sub_co_ci_u32"},
)
_define_opcode("s_mul_i32", SALU, "s32 s32 -> s32", sem.wrap_pure_function(t.mul), commuted=True)
_define_opcode(
    "s_mul_hi_u32",
    SALU,
    "s32 s32 -> s32",
    sem.wrap_pure_function(t.umulh),
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "s_mul_hi_i32",
    SALU,
    "s32 s32 -> s32",
    sem.wrap_pure_function(t.smulh),
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode("s_sext_i32_i8", SALU, "s32 -> s32", lambda context, a: t.sext(t.trunc(a, 8), 32))
_define_opcode("s_sext_i32_i16", SALU, "s32 -> s32", lambda context, a: t.sext(t.trunc(a, 16), 32))

for _name, _min_max in sem.MIN_MAX_OPS.items():
    # SCC records which operand was selected. The manuals differ on ties, so no rule may read it.
    _define_opcode(
        f"s_{_name}32",
        SALU,
        "s32 s32 -> s32",
        sem.wrap_pure_function(_min_max),
        commuted=True,
        writes_scc=True,
    )

for _bits in (32, 64):
    _scalar_type = f"s{_bits}"
    _define_opcode(f"s_mov_b{_bits}", SALU, f"{_scalar_type} -> {_scalar_type}", sem.copy_operand)
    _define_opcode(
        f"s_not_b{_bits}", SALU, f"{_scalar_type} -> {_scalar_type} scc", sem.add_nonzero_flag(t.not_)
    )
    _define_opcode(
        f"s_cselect_b{_bits}",
        SALU,
        f"{_scalar_type} {_scalar_type} scc -> {_scalar_type}",
        sem.select_first_if,
        propagates_poison=False,
    )
    for _name, _logic in sem.BITWISE_OPS.items():
        _define_opcode(
            f"s_{_name}_b{_bits}",
            SALU,
            f"{_scalar_type} {_scalar_type} -> {_scalar_type} scc",
            sem.add_nonzero_flag(_logic),
            commuted=True,
        )
    for _name, (_type_letter, _shift) in sem.SHIFTS.items():
        _define_opcode(
            f"s_{_name}_{_type_letter}{_bits}",
            SALU,
            f"{_scalar_type} s32 -> {_scalar_type} scc",
            sem.add_nonzero_flag(_shift),
        )

_define_opcode("s_abs_i32", SALU, "s32 -> s32 scc", sem.add_nonzero_flag(d.abs_))
_define_opcode("s_absdiff_i32", SALU, "s32 s32 -> s32 scc", sem.add_nonzero_flag(lambda a, b: d.abs_(a - b)))
_define_opcode("s_bfe_u32", SALU, "s32 s32 -> s32 scc", sem.add_nonzero_flag(sem.build_scalar_bfe(t.lshr)))
_define_opcode("s_bfe_i32", SALU, "s32 s32 -> s32 scc", sem.add_nonzero_flag(sem.build_scalar_bfe(t.ashr)))
_define_opcode(
    "s_bfm_b32", SALU, "s32 s32 -> s32", lambda context, a, b: sem.shl(sem.shl(a.coerce_operand(1), a) - 1, b)
)
_define_opcode(
    "s_bfm_b64",
    SALU,
    "s32 s32 -> s64",
    lambda context, a, b: sem.shl(sem.shl(t.zext(a.coerce_operand(1), 64), a) - 1, b),
)
_define_opcode("s_bitcmp0_b32", SALU, "s32 s32 -> scc", lambda context, a, b: t.eq(sem.lshr(a, b) & 1, 0))
_define_opcode("s_bitcmp1_b32", SALU, "s32 s32 -> scc", lambda context, a, b: d.ne(sem.lshr(a, b) & 1, 0))
_define_opcode(
    "s_pack_ll_b32_b16",
    SALU,
    "s32 s32 -> s32",
    lambda context, a, b: a & 0xFFFF | t.shl(b, b.coerce_operand(16)),
    required_feature=Feature.GFX9_INSTS,
)

for _shift_amount in (1, 2, 3, 4):
    _define_opcode(
        f"s_lshl{_shift_amount}_add_u32", SALU, "s32 s32 -> s32",
        lambda context, a, b, shift_amount=_shift_amount: t.shl(a, a.coerce_operand(shift_amount)) + b, writes_scc=True,
        required_feature=Feature.GFX9_INSTS,
    )  # fmt: skip

for _bits in (32, 64):
    _scalar_type = f"s{_bits}"
    _define_opcode(
        f"s_brev_b{_bits}", SALU, f"{_scalar_type} -> {_scalar_type}", sem.wrap_pure_function(t.bitreverse)
    )
    _define_opcode(
        f"s_bcnt1_i32_b{_bits}",
        SALU,
        f"{_scalar_type} -> s32 scc",
        sem.add_nonzero_flag(lambda a: t.zext_or_trunc(t.ctpop(a), 32)),
    )
    _define_opcode(
        f"s_ff1_i32_b{_bits}",
        SALU,
        f"{_scalar_type} -> s32",
        sem.build_bit_scan(t.cttz),
        overrides={GFX11_GFX12: f"s_ctz_i32_b{_bits}"},
    )
    _define_opcode(
        f"s_flbit_i32_b{_bits}",
        SALU,
        f"{_scalar_type} -> s32",
        sem.build_bit_scan(t.ctlz),
        overrides={GFX11_GFX12: f"s_clz_i32_u{_bits}"},
    )
    for _name, _logic in sem.NEGATED_BITWISE_OPS.items():
        _define_opcode(
            f"s_{_name}_b{_bits}", SALU, f"{_scalar_type} {_scalar_type} -> {_scalar_type} scc",
            sem.add_nonzero_flag(_logic),
            overrides={GFX11_GFX12: f"s_{_name.replace('n2', '_not1')}_b{_bits}"}, commuted="n2" not in _name,
        )  # fmt: skip

# Lane mask operations with per-lane semantics. They are the scalar instructions of the wavefront size.


def _define_mask_opcode(name: str, signature: str, semantics: sem.Semantics | None, **options: Any) -> None:
    overrides = {
        (GFX6, GFX7, GFX8, GFX9, GFX10): f"s_{name}",
        GFX11_GFX12: f"s_{name.replace('n2', '_not1')}",
    }
    _define_opcode(
        f"s_{name}_mask", SALU, signature, semantics, overrides=overrides, is_wave_sized=True, **options
    )


for _name, _logic in sem.BITWISE_OPS.items():
    _define_mask_opcode(
        _name, "mask mask -> mask", sem.wrap_pure_function(_logic), commuted=True, writes_scc=True
    )
for _name, _logic in sem.NEGATED_BITWISE_OPS.items():
    _define_mask_opcode(
        _name,
        "mask mask -> mask",
        sem.wrap_pure_function(_logic),
        commuted="n2" not in _name,
        writes_scc=True,
    )
_define_mask_opcode("not", "mask -> mask", sem.wrap_pure_function(t.not_), writes_scc=True)
_define_mask_opcode("mov", "mask -> mask", sem.copy_operand)
_define_mask_opcode("cselect", "mask mask scc -> mask", sem.select_first_if, propagates_poison=False)

# Comparisons


def _format_compare_mnemonic(unit: str, predicate: str, bits: int) -> str:
    relation = "lg" if (unit, predicate) == ("s", "ne") else predicate[-2:]
    return f"{unit}_cmp_{relation}_{'i' if predicate[0] == 's' else 'u'}{bits}"


def _define_comparison(unit: str, predicate: str, bits: int, **options: Any) -> None:
    compare, swapped_predicate = ICMP_PREDICATES[predicate]
    encoding, flag = (SALU, "scc") if unit == "s" else (VOPC, "mask")
    name, commuted = (
        _format_compare_mnemonic(unit, predicate, bits),
        _format_compare_mnemonic(unit, swapped_predicate, bits),
    )
    _define_opcode(
        name,
        encoding,
        f"{unit}{bits} {unit}{bits} -> {flag}",
        sem.wrap_pure_function(compare),
        commuted=commuted,
        **options,
    )


for _predicate in ICMP_PREDICATES:
    _define_comparison("s", _predicate, 32)
    _define_comparison("v", _predicate, 16, required_feature=Feature.GFX8_INSTS)
    _define_comparison("v", _predicate, 32)
    _define_comparison("v", _predicate, 64)
_define_comparison("s", "eq", 64, required_feature=Feature.GFX8_INSTS)
_define_comparison("s", "ne", 64, required_feature=Feature.GFX8_INSTS)

# Vector adds and subtracts

for _name, _commuted, _base in (("add", "add", "add"), ("sub", "subrev", "sub"), ("subrev", "sub", "sub")):
    _order_operands = sem.swap_operands if _name == "subrev" else lambda semantics: semantics
    _carry_names = {"add": "addc", "sub": "subb", "subrev": "subbrev"}
    _wrapping = _order_operands(sem.wrap_pure_function(t.add if _base == "add" else t.sub))
    _define_opcode(
        f"v_{_name}_u32", VOP2, "v32 v32 -> v32", _wrapping,
        required_feature=Feature.GFX9_INSTS, overrides={RDNA: f"v_{_name}_nc_u32"}, commuted=f"v_{_commuted}_u32",
    )  # fmt: skip
    _define_opcode(
        f"v_{_name}_co_u32", VOP2, "v32 v32 -> v32 mask", _order_operands(sem.get_ir_semantics(f"u{_base}o")),
        overrides={
            GFX6_GFX7: f"v_{_name}_i32", GFX8: f"v_{_name}_u32",
            RDNA: EncodingForm(f"v_{_name}_co_u32", VOP3),
        },
        commuted=f"v_{_commuted}_co_u32",
    )  # fmt: skip
    _define_opcode(
        f"v_{_carry_names[_name]}_co_u32", VOP2, "v32 v32 mask -> v32 mask",
        _order_operands(sem.get_ir_semantics(f"{_base}carry")),
        overrides={(GFX6, GFX7, GFX8): f"v_{_carry_names[_name]}_u32", RDNA: f"v_{_name}_co_ci_u32"},
        commuted=f"v_{_carry_names[_commuted]}_co_u32",
    )  # fmt: skip

for _name in ("add", "sub"):
    for _type_letter, _sign in (("u", "u"), ("i", "s")):
        _define_opcode(
            f"v_{_name}_{_type_letter}32.clamp", VOP3, "v32 v32 -> v32",
            sem.get_ir_semantics(f"{_sign}{_name}.sat"),
            required_feature=Feature.GFX9_INSTS, overrides={RDNA: f"v_{_name}_nc_{_type_letter}32"},
            commuted=_name == "add",
        )  # fmt: skip
        _define_opcode(
            f"v_{_name}_{_type_letter}16.clamp", VOP3, "v16 v16 -> v16",
            sem.get_ir_semantics(f"{_sign}{_name}.sat"),
            required_feature=Feature.GFX8_INSTS if _sign == "u" else Feature.GFX9_INSTS,
            overrides={RDNA: f"v_{_name}_nc_{_type_letter}16"}, commuted=_name == "add",
        )  # fmt: skip
    _define_opcode(
        f"v_{_name}_co_u32.clamp", VOP3, "v32 v32 -> v32 mask", sem.build_saturating_op(_name),
        required_feature=Feature.GFX8_INSTS, overrides={GFX8: f"v_{_name}_u32"},
    )  # fmt: skip

# Other vector instructions

_define_opcode("v_mov_b32", VOP1, "v32 -> v32", sem.copy_operand)
_define_opcode("v_not_b32", VOP1, "v32 -> v32", sem.wrap_pure_function(t.not_))
_define_opcode(
    "v_cndmask_b32",
    VOP2,
    "v32 v32 mask -> v32",
    sem.swap_operands(sem.select_first_if),
    propagates_poison=False,
)
_define_opcode(
    "v_mul_lo_u32", VOP3, "v32 v32 -> v32", sem.wrap_pure_function(t.mul), commuted=True, is_slow=True
)
_define_opcode(
    "v_mul_hi_u32", VOP3, "v32 v32 -> v32", sem.wrap_pure_function(t.umulh), commuted=True, is_slow=True
)
_define_opcode(
    "v_mul_hi_i32", VOP3, "v32 v32 -> v32", sem.wrap_pure_function(t.smulh), commuted=True, is_slow=True
)
_define_opcode(
    "v_mul_u32_u24",
    VOP2,
    "v32 v32 -> v32",
    lambda context, a, b: sem.zext24(a) * sem.zext24(b),
    commuted=True,
)
_define_opcode("v_bfe_u32", VOP3, "v32 v32 v32 -> v32", sem.wrap_pure_function(sem.extract_unsigned_field))
_define_opcode("v_bfe_i32", VOP3, "v32 v32 v32 -> v32", sem.wrap_pure_function(sem.extract_signed_field))
_define_opcode("v_med3_u32", VOP3, "v32 v32 v32 -> v32", sem.build_median(d.umin, d.umax), commuted=True)
_define_opcode("v_med3_i32", VOP3, "v32 v32 v32 -> v32", sem.build_median(d.smin, d.smax), commuted=True)
_define_opcode(
    "v_add3_u32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: a + b + c,
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_or3_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: a | b | c,
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_xor3_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: a ^ b ^ c,
    commuted=True,
    required_feature=Feature.GFX10_INSTS,
)
_define_opcode(
    "v_and_or_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: a & b | c,
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_lshl_add_u32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.shl(a, b) + c,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_lshl_or_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.shl(a, b) | c,
    required_feature=Feature.GFX9_INSTS,
)

for _name, _logic in sem.BITWISE_OPS.items():
    _define_opcode(f"v_{_name}_b32", VOP2, "v32 v32 -> v32", sem.wrap_pure_function(_logic), commuted=True)
for _name, _min_max in sem.MIN_MAX_OPS.items():
    _define_opcode(f"v_{_name}32", VOP2, "v32 v32 -> v32", sem.wrap_pure_function(_min_max), commuted=True)
    _define_opcode(
        f"v_{_name}16",
        VOP2,
        "v16 v16 -> v16",
        sem.wrap_pure_function(_min_max),
        commuted=True,
        required_feature=Feature.GFX8_INSTS,
        overrides={RDNA: EncodingForm(f"v_{_name}16", VOP3)},
    )
for _name, (_type_letter, _shift) in sem.SHIFTS.items():
    _define_opcode(
        f"v_{_name}rev_{_type_letter}32",
        VOP2,
        "v32 v32 -> v32",
        sem.swap_operands(sem.wrap_pure_function(_shift)),
    )
    _define_opcode(
        f"v_{_name}rev_{_type_letter}64",
        VOP3,
        "v32 v64 -> v64",
        sem.swap_operands(sem.wrap_pure_function(_shift)),
        required_feature=Feature.GFX8_INSTS,
        overrides={GFX12: EncodingForm("v_lshlrev_b64", VOP2)} if _name == "lshl" else {},
        bus_limit=1,
    )
    _define_opcode(
        f"v_{_name}_{_type_letter}64",
        VOP3,
        "v64 v32 -> v64",
        sem.wrap_pure_function(_shift),
        families=GFX6_GFX7,
    )

_define_opcode(
    "v_add_lshl_u32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.shl(a + b, c),
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_xad_u32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: (a ^ b) + c,
    commuted=True,
    required_feature=Feature.GFX9_INSTS,
)
_define_opcode(
    "v_xnor_b32",
    VOP2,
    "v32 v32 -> v32",
    sem.wrap_pure_function(sem.NEGATED_BITWISE_OPS["xnor"]),
    commuted=True,
    required_feature=Feature.XNOR_INST,
)
_define_opcode("v_bfi_b32", VOP3, "v32 v32 v32 -> v32", lambda context, mask, a, b: mask & a | ~mask & b)
_define_opcode(
    "v_bfm_b32",
    VOP3,
    "v32 v32 -> v32",
    sem.wrap_pure_function(lambda a, b: sem.shl(sem.shl(a.coerce_operand(1), a) - 1, b)),
)
_define_opcode(
    "v_alignbit_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: t.trunc(t.lshr(sem.concat_dwords(a, b), t.zext(c & 31, 64)), 32),
)
_define_opcode(
    "v_perm_b32",
    VOP3,
    "v32 v32 v32 -> v32",
    sem.wrap_pure_function(sem.permute_bytes),
    required_feature=Feature.GFX8_INSTS,
)
_define_opcode(
    "v_sad_u32",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.compute_absolute_difference(a, b) + c,
    commuted=True,
)
_define_opcode("v_bcnt_u32_b32", VOP3, "v32 v32 -> v32", lambda context, a, b: t.ctpop(a) + b)
_define_opcode("v_bfrev_b32", VOP1, "v32 -> v32", sem.wrap_pure_function(t.bitreverse))
_define_opcode(
    "v_ffbh_u32", VOP1, "v32 -> v32", sem.build_bit_scan(t.ctlz), overrides={GFX11_GFX12: "v_clz_i32_u32"}
)
_define_opcode(
    "v_ffbl_b32", VOP1, "v32 -> v32", sem.build_bit_scan(t.cttz), overrides={GFX11_GFX12: "v_ctz_i32_b32"}
)
_define_opcode(
    "v_mul_i32_i24",
    VOP2,
    "v32 v32 -> v32",
    lambda context, a, b: sem.sext24(a) * sem.sext24(b),
    commuted=True,
)
_define_opcode(
    "v_mul_hi_u32_u24",
    VOP2,
    "v32 v32 -> v32",
    lambda context, a, b: t.umulh(sem.zext24(a), sem.zext24(b)),
    commuted=True,
)
_define_opcode(
    "v_mad_u32_u24",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.zext24(a) * sem.zext24(b) + c,
    commuted=True,
)
_define_opcode(
    "v_mad_i32_i24",
    VOP3,
    "v32 v32 v32 -> v32",
    lambda context, a, b, c: sem.sext24(a) * sem.sext24(b) + c,
    commuted=True,
)
_define_opcode(
    "v_mad_u64_u32",
    VOP3,
    "v32 v32 v64 -> v64 mask",
    sem.build_wide_mad(t.umulh, t.zext),
    families=_WIDE_MAD_FAMILIES,
    overrides={GFX12: "v_mad_co_u64_u32"},
    commuted=True,
    is_slow=True,
)
_define_opcode(
    "v_mad_i64_i32",
    VOP3,
    "v32 v32 v64 -> v64 mask",
    sem.build_wide_mad(t.smulh, t.sext),
    families=_WIDE_MAD_FAMILIES,
    overrides={GFX12: "v_mad_co_i64_i32"},
    commuted=True,
    is_slow=True,
)

for _name, _min_max in sem.MIN_MAX_OPS.items():
    _define_opcode(
        f"v_{_name.replace('_', '3_')}32", VOP3, "v32 v32 v32 -> v32",
        lambda context, a, b, c, min_max=_min_max: min_max(min_max(a, b), c), commuted=True,
    )  # fmt: skip

for _sign, _low, _high in (("u", d.umin, d.umax), ("i", d.smin, d.smax)):
    for _name, _inner, _outer in (("minmax", _low, _high), ("maxmin", _high, _low)):
        _define_opcode(
            f"v_{_name}_{_sign}32", VOP3, "v32 v32 v32 -> v32",
            lambda context, a, b, c, inner=_inner, outer=_outer: outer(inner(a, b), c),
            required_feature=Feature.GFX11_INSTS,
        )  # fmt: skip

# The addend is one register, printed as a pair with the next register.
# It has the cost of a full-rate instruction, so that selection ranks it equally with the other three-operand forms.
_define_opcode(
    "v_mad_u64_u32.low", VOP3, "v32 v32 V64 -> v64 mask", sem.compute_low_mad,
    required_feature=Feature.GFX9_INSTS, families=(), overrides={**OPCODES["v_mad_u64_u32"].forms},
    rule_signature="32 32 32 -> 64 1", is_nondeterministic=True,
)  # fmt: skip

_define_opcode("v_sad_u8", VOP3, "v32 v32 v32 -> v32", sem.build_reduction("v_sad_u8"), commuted=True)


def _define_dot_product(name: str, **options: Any) -> None:
    _define_opcode(
        name,
        VOP3,
        "v32 v32 v32 -> v32",
        sem.build_reduction(name),
        commuted=True,
        required_feature=Feature.DOT_INSTS,
        **options,
    )


_define_dot_product("v_dot4_u32_u8")
_define_dot_product(
    "v_dot4_i32_i8", overrides={GFX11_GFX12: EncodingForm("v_dot4_i32_iu8", VOP3, BOTH_SIGNED_MODIFIER)}
)
_define_dot_product("v_dot2_u32_u16", families=(GFX9, GFX10))
_define_dot_product("v_dot2_i32_i16", families=(GFX9, GFX10))

# SDWA reads a byte or a half of each operand. Rules give the two selectors as constants after the operands.
for _name in ("add_u32", "sub_u32", "or_b32", "xor_b32", "lshlrev_b32", "mul_u32_u24", "mul_i32_i24"):
    _base_opcode = OPCODES[f"v_{_name}"]
    assert _base_opcode.op
    _define_opcode(
        f"v_{_name}_sdwa", Encoding.SDWA, "v32 v32 -> v32", sem.apply_sdwa_selectors(_base_opcode.op.semantics),
        required_feature=_base_opcode.required_feature, rule_signature="32 32 32 32 -> 32", families=(),
        overrides={family: f"{_base_opcode.forms[family].mnemonic}_sdwa" for family in (GFX8, GFX9, GFX10)},
    )  # fmt: skip

# The per-lane semantics is a copy, which holds for the whole wave only if the operand is uniform.
_define_opcode("v_readfirstlane_b32", Encoding.LANE, "V32 -> s32", sem.copy_operand)

#: Its 32-bit addend is printed as a register pair.
LOW_MAD = OPCODES["v_mad_u64_u32.low"]

OPCODES.update({opcode.name: opcode for opcode in ACCESSES_BY_OPCODE})
