"""Casts between address spaces. The flat address of LDS or private memory has an aperture in its high 32 bits."""

from collections.abc import Mapping

from verifier.symexec.environment import NotModelledError
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

_FLAT, _CONSTANT_32_BIT = 0, 6
_64_BIT_SPACES = (_FLAT, 1, 4)
#: The segment address that corresponds to the flat null pointer. Address 0 is valid in a segment.
_SEGMENT_NULL = 0xFFFF_FFFF
#: The address space that each intrinsic tests a flat pointer for.
APERTURE_TESTS = frozendict({"llvm.amdgcn.is.shared": 3, "llvm.amdgcn.is.private": 5})


def cast_address(
    address: Term, source_space: int, target_space: int, apertures: Mapping[int, Term], high_bits: int
) -> Term:
    """`apertures` are by address space, and `high_bits` extend a 32-bit constant pointer."""
    if source_space in _64_BIT_SPACES and target_space in _64_BIT_SPACES:
        return address
    if source_space == _FLAT and target_space in apertures:
        return t.ite(t.eq(address, 0), t.const(_SEGMENT_NULL, 32), t.trunc(address, 32))
    if source_space in apertures and target_space == _FLAT:
        return t.ite(t.eq(address, _SEGMENT_NULL), t.const(0, 64), d.concat(address, apertures[source_space]))
    if source_space == _CONSTANT_32_BIT and target_space in _64_BIT_SPACES:
        return d.concat(address, t.const(high_bits, 32))
    if source_space in _64_BIT_SPACES and target_space == _CONSTANT_32_BIT:
        return t.trunc(address, 32)
    raise NotModelledError(f"'addrspacecast' from address space {source_space} to {target_space}")
