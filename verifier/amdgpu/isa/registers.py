"""Physical registers."""

from typing import NamedTuple

from verifier.amdgpu.isa.opcode import RegisterBank


class PhysicalRegister(NamedTuple):
    bank: RegisterBank
    number: int


def count_dwords(bits: int) -> int:
    """Return the number of 32-bit registers that hold a value of `bits` bits."""
    return (bits + 31) // 32
