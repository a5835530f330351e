"""The resources that each CPU can allocate at launch.

The checker reads this table, not the limits that the code generator reads, so that a wrong `Subtarget` record
makes the two disagree.
"""

from functools import cache
from typing import NamedTuple

from verifier.amdgpu.subtarget import GFX6, GFX7, GFX11, GFX12, Feature, Subtarget

_LARGE_VGPR_FILE_CPUS = ("gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201")
#: With fewer than 16 preloaded SGPRs, these initialize the user SGPRs of a wave32 kernel incorrectly.
_USER_SGPR_BUG_CPUS = ("gfx1100", "gfx1102")
#: These initialize SGPRs correctly only if every wave allocates the same number.
_SGPR_INIT_BUG_CPUS = ("gfx802", "gfx805")


class LaunchLimits(NamedTuple):
    """The VGPR counts are per lane, at the subtarget's wavefront size, and include AGPRs from gfx90a on."""

    vgpr_file_size: int
    vgpr_granule: int
    vgpr_encoding_granule: int  # the unit of the count in PGM_RSRC1
    max_vgprs: int
    lds_size: int
    lds_granule: int  # the unit of the size in COMPUTE_PGM_RSRC2
    min_preloaded_sgprs: int
    scratch_granule: int  # the unit of the size in TMPRING_SIZE, in bytes per wave
    max_scratch_blocks: int
    fixed_sgpr_count: int  # or 0 if any count works


@cache
def get_launch_limits(subtarget: Subtarget) -> LaunchLimits:
    features, scale = subtarget.features, 64 // subtarget.wavefront_size
    is_unified = Feature.GFX90A_INSTS in features
    if subtarget.name in _LARGE_VGPR_FILE_CPUS:
        file_size, granule = 768, 12
    elif Feature.GFX10_3_INSTS in features or is_unified:
        file_size, granule = 512, 8
    else:
        file_size, granule = 512 if Feature.GFX10_INSTS in features else 256, 4
    if Feature.GFX950_INSTS in features:
        lds_size, lds_granule = 163840, 1280
    else:
        lds_size, lds_granule = (32768, 256) if subtarget.family is GFX6 else (65536, 512)
    return LaunchLimits(
        file_size * scale,
        granule * scale,
        8 if is_unified else 4 * scale,
        512 if is_unified else 256,
        lds_size,
        lds_granule,
        16 if subtarget.name in _USER_SGPR_BUG_CPUS and subtarget.wavefront_size == 32 else 0,
        256 if Feature.GFX11_INSTS in features else 1024,
        {GFX11: 0x7FFF, GFX12: 0x3FFFF}.get(subtarget.family, 0x1FFF),
        96 if subtarget.name in _SGPR_INIT_BUG_CPUS else 0,
    )


def count_extra_sgprs(subtarget: Subtarget, uses_vcc: int, uses_flat_scratch: int, uses_xnack: int) -> int:
    """Return the number of SGPRs that hold special registers at the end of an allocation."""
    if Feature.GFX10_INSTS not in subtarget.features:
        if uses_flat_scratch or Feature.ARCHITECTED_SCRATCH in subtarget.features:
            return 4 if subtarget.family in (GFX6, GFX7) else 6
        if uses_xnack and Feature.GFX8_INSTS in subtarget.features:
            return 4
    return 2 if uses_vcc else 0
