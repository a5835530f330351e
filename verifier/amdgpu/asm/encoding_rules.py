"""What each encoding family can encode.

The checker reads this table, not the features and limits that the code generator reads, so that a wrong
`Subtarget` record makes the two disagree.
"""

from typing import NamedTuple

from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Subtarget


class EncodingRules(NamedTuple):
    # ALU instructions
    constant_bus_limit: int = 1
    has_vop3_literal: bool = False
    has_inverse_2pi: bool = False
    has_sdwa: bool = False
    has_scalar_sdwa: bool = False  # SDWA reads SGPRs and constants, and a comparison writes any SGPRs
    has_op_sel: bool = False  # in the 16-bit opcodes that have only a VOP3 form
    preserves_high_half: bool = False  # every 16-bit result leaves the other half of its VGPR unchanged
    has_true16: bool = False
    has_vopd: bool = False

    # Memory instructions
    has_smrd: bool = False  # scalar loads count their offset in words, and have no `glc`
    has_smem_index_with_offset: bool = False  # also, each summand of the address is aligned separately
    has_addr64: bool = False
    has_global: bool = False
    has_d16: bool = False
    has_dlc: bool = False
    has_sized_mnemonics: bool = False  # `load_b32` for `load_dword`
    has_oob_select: bool = False  # a field of the buffer descriptor selects the range check
    flat_offset_limit: int = 1

    # Special registers and scalar control instructions
    flat_scratch_sgpr_count: int = 0  # the SGPRs reserved when flat_scratch is used, or 0 if it is no operand
    nop_count_mask: int = 7


_GFX9 = EncodingRules(
    has_inverse_2pi=True,
    has_sdwa=True,
    has_scalar_sdwa=True,
    has_op_sel=True,
    has_smem_index_with_offset=True,
    has_global=True,
    has_d16=True,
    flat_offset_limit=4096,
    flat_scratch_sgpr_count=6,
    nop_count_mask=15,
)
_GFX10 = _GFX9._replace(
    constant_bus_limit=2,
    has_vop3_literal=True,
    preserves_high_half=True,
    has_dlc=True,
    has_oob_select=True,
    flat_offset_limit=2048,
    flat_scratch_sgpr_count=0,
)
_GFX11 = _GFX10._replace(
    has_sdwa=False, has_true16=True, has_vopd=True, has_sized_mnemonics=True, flat_offset_limit=4096
)
_RULES = frozendict(
    {
        GFX6: EncodingRules(has_smrd=True, has_addr64=True),
        GFX7: EncodingRules(has_smrd=True, has_addr64=True, flat_scratch_sgpr_count=4),
        GFX8: EncodingRules(has_inverse_2pi=True, has_sdwa=True, flat_scratch_sgpr_count=6),
        GFX9: _GFX9,
        GFX10: _GFX10,
        GFX11: _GFX11,
        GFX12: _GFX11._replace(has_dlc=False, flat_offset_limit=1 << 23),
    }
)


def get_encoding_rules(subtarget: Subtarget) -> EncodingRules:
    return _RULES[subtarget.family]
