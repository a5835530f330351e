"""Converts an access through the scratch buffer descriptor to an access to the lane's private memory."""

from verifier.amdgpu.asm.instruction_semantics import MachineMemoryAccess, MemorySpace
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, Subtarget
from verifier.terms import derived as d
from verifier.terms import term as t

_ELEMENT_SIZE = 4


def convert_scratch_access(
    access: MachineMemoryAccess, subtarget: Subtarget, allows_misalignment: bool
) -> MachineMemoryAccess:
    """The descriptor interleaves the dwords of the lanes, so `soffset` counts the bytes of the whole wave.

    Before gfx9, the range check drops an access whose offset wraps. From gfx9 on, an access of at most a dword
    may span two dwords if the driver `allows_misalignment`.
    """
    assert access.buffer
    _, offset, soffset = access.buffer
    lane_count = subtarget.wavefront_size
    address = offset + t.zext(t.lshr(soffset, lane_count.bit_length() - 1), 64)
    is_modelled = t.ult(address, 1 << 32)
    if is_gfx9_or_later := subtarget.family not in (GFX6, GFX7, GFX8):
        is_modelled |= t.eq(soffset, 0)
    is_modelled &= t.eq(soffset & _ELEMENT_SIZE * lane_count - 1, 0)
    if not (is_gfx9_or_later and allows_misalignment and access.size <= _ELEMENT_SIZE):
        is_modelled &= d.ule((offset & _ELEMENT_SIZE - 1) + access.size, _ELEMENT_SIZE)
    return access._replace(
        address=t.trunc(address, 32),
        space=MemorySpace.PRIVATE,
        buffer=None,
        is_in_range=t.TRUE,
        is_modelled=is_modelled,
    )
