"""The instructions that tinygrad executes differently from our emulator, and why ours is kept."""

import re
from typing import NamedTuple


class Deviation(NamedTuple):
    """`pattern` is searched for in `CPU: STATEMENT`."""

    pattern: str
    instructions: str
    reason: str


DEVIATIONS = (
    Deviation(
        r"gfx1\w+: s_\w+_saveexec_b64", "64-bit `saveexec` on RDNA", "It has no high half of EXEC in wave32"
    ),
    Deviation(
        r"s_absdiff_i32",
        "`s_absdiff_i32`",
        "It takes the sign before the difference wraps; the pseudocode, after",
    ),
    Deviation(
        r"s_bfe_", "`s_bfe_*`", "It reduces the width modulo the operand's; the pseudocode reads 7 bits"
    ),
    Deviation(
        r"s_(bitset[01]|wqm|cmov)_b64",
        "`s_bitset*_b64`, `s_wqm_b64`, `s_cmov_b64`",
        "Its partial and conditional assignments have 32 bits",
    ),
    Deviation(
        r"v_(mul|mad|mul_hi)_[iu]32_[iu]24",
        "24-bit multiplies",
        "It does not truncate the factors to 24 bits",
    ),
    Deviation(r"v_mad_(co_)?[iu]64_[iu]32", "64-bit multiply-adds", "It does not compute the carry out"),
    Deviation(
        r"v_(pk_\w+_[iu]16|\w+_i16) .*clamp", "Signed and packed 16-bit `clamp`", "It does not saturate"
    ),
    Deviation(
        r"[sv]_cvt_[iu](16|32)_f",
        "Conversions to integers",
        "It does not saturate, or convert NaN to 0, as the manuals say",
    ),
    Deviation(
        r"[sv]_rndne_f", "`*_rndne_*`", "It rounds a small negative number to +0; llc uses it for `llvm.rint`"
    ),
    Deviation(
        r"v_(pk_(min|max)(imum)?|(min|max|med)(imum)?3|min(imum)?max(imum)?|max(imum)?min(imum)?)_(num_)?f",
        "Packed and three-operand float minima, maxima and medians",
        "It does not treat NaN operands as the two-operand pseudocode does",
    ),
    Deviation(
        r"v_pack_b32_f16",
        "`v_pack_b32_f16`",
        "It keeps the payload of a NaN; we give the canonical NaN, as for every float result",
    ),
    Deviation(
        r"v_(s_)?(sin|cos|log|exp|rsq)_f",
        "Transcendental functions",
        "Both emulators approximate them, and it does not flush subnormal numbers",
    ),
    Deviation(r"_cvt_pk_?(norm|rtz|[iu]16)_", "Packing conversions", "It does not saturate"),
    Deviation(r"v_fract_f", "`v_fract_*`", "It can return 1.0, which LLVM's pattern excludes"),
    Deviation(
        r"v_frexp_",
        "`v_frexp_*`",
        "It reads the exponent field of zero and of subnormal numbers, unlike `llvm.frexp`",
    ),
    Deviation(
        r"gfx942: buffer_(load|store)_[us]?(byte|short)",
        "8-bit and 16-bit buffer accesses on CDNA",
        "It accesses a whole dword",
    ),
    Deviation(
        r"(v_dot|gfx942: v_(add|sub)_(i32|u16)).*clamp",
        "`clamp` on dot products, and on some CDNA sums",
        "It does not saturate at the operation's width",
    ),
    Deviation(
        r"gfx942: buffer_(atomic|\w+_dwordx3)",
        "Atomic and 96-bit buffer accesses on CDNA",
        "It runs an atomic as a load, and accesses one dword of the three",
    ),
    Deviation(r"v_ldexp_f", "`v_ldexp_*`", "Its power of two overflows before the multiplication"),
    Deviation(
        r"v_(s_)?(rcp|rcp_iflag|sqrt)_f32", "`v_rcp_f32`, `v_sqrt_f32`", "It does not flush subnormal numbers"
    ),
    Deviation(
        r"v_div_scale_f", "`v_div_scale_*`", "It replaces the pseudocode's cases for subnormal numbers"
    ),
    Deviation(r"v_div_fixup_f", "`v_div_fixup_*`", "Its underflow is the smallest subnormal number, not 0"),
    Deviation(
        r"ds_(load|read)_\w+_d16", "LDS d16 loads", "It overwrites the half that the pseudocode preserves"
    ),
    Deviation(
        r"v_add_co_ci_u32\w* (v\d+), .* \1,",
        "A carry-in addition that overwrites its operand",
        "Its carry out differs only when the registers overlap",
    ),
    Deviation(
        r"TH_ATOMIC_RETURN|(flat|global)_atomic.* sc0",
        "Returning atomics on RDNA4 and CDNA",
        "It does not return the old value",
    ),
    Deviation(r"gfx942: v_cmpx_", "`v_cmpx_*` on CDNA", "It writes 0 for the mask, not the comparison"),
    Deviation(r"gfx942: v_(min|max)_f", "`v_min_f*`, `v_max_f*` on CDNA", "It does not order -0 below +0"),
    Deviation(
        r"gfx942: v_((add|sub)_i|(mad|m\w\w3)_[iuf]|fma_f|mad_legacy_i)16",
        "16-bit VOP3 opcodes on CDNA",
        "It extends the result; LLVM does not assume that of these opcodes",
    ),
)


def find_deviation(cpu_name: str, line: str) -> Deviation | None:
    return next((entry for entry in DEVIATIONS if re.search(entry.pattern, f"{cpu_name}: {line}")), None)
