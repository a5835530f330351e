"""The description of a machine opcode: its operand types, its semantics and its encoding on each subtarget."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Family, Feature, Subtarget
from verifier.ops.op import Op


class RegisterBank(Enum):
    SGPR = auto()  # one value for the wave
    VGPR = auto()  # one value per lane
    SCC = auto()  # one condition bit for the wave
    MASK = auto()  # one condition bit per lane, in VCC or in SGPRs; inactive lanes' bits are arbitrary

    __hash__ = object.__hash__  # Enum.__hash__ is slow, and banks are keys of the allocator's tables


SGPR, VGPR, SCC, MASK = RegisterBank


class OperandType(NamedTuple):
    """The type of an operand or result. With `allows_constant`, a VGPR operand also accepts an SGPR."""

    bank: RegisterBank
    bits: int
    allows_constant: bool = False


class Encoding(Enum):
    SALU = auto()
    VOP1 = auto()  # VOP1, VOP2 and VOPC have a 32-bit form and a VOP3 form
    VOP2 = auto()
    VOPC = auto()
    VOP3 = auto()
    SDWA = auto()  # takes no literal, and on GFX8 only VGPRs
    LANE = auto()  # a vector instruction with a scalar result and one form
    FLAT = auto()
    GLOBAL = auto()
    BUFFER = auto()
    SCALAR_LOAD = auto()

    __hash__ = object.__hash__


SHORT_ENCODINGS = frozenset({Encoding.VOP1, Encoding.VOP2, Encoding.VOPC})
#: The families that the instruction tables were written for. An entry's default form applies only to these.
TABLE_FAMILIES = GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12


class EncodingForm(NamedTuple):
    """The assembly syntax and encoding of an opcode in one family. `suffix` follows the operands."""

    mnemonic: str
    encoding: Encoding
    suffix: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Opcode:
    """`op` has the per-lane semantics, identical on every subtarget; memory instructions have none.

    Operands and results are in assembly order, with SCC, which is implicit in assembly, last.
    A CPU has the instruction if its family is in `forms` and it has the `required_feature`, if there is one.
    If `is_wave_sized`, the mnemonic takes the wavefront size as a suffix.
    `writes_scc` also holds where SCC is overwritten with a value that `results` does not describe.
    `cost` is in units of `SCALAR_COST` and `VECTOR_COST`.
    """

    name: str
    operands: tuple[OperandType, ...]
    results: tuple[OperandType, ...]
    forms: dict[Family, EncodingForm]
    op: Op | None = None
    writes_scc: bool = False
    constant_bus_limit: int = 2
    cost: int = 0
    required_feature: Feature | None = None
    is_wave_sized: bool = False

    def __repr__(self) -> str:
        return self.name

    def get_form(self, subtarget: Subtarget) -> EncodingForm | None:
        """Return the encoding form on `subtarget`, or None if the opcode is unavailable there."""
        form = self.forms.get(subtarget.family)
        if form is None or (self.required_feature and self.required_feature not in subtarget.features):
            return None
        return (
            form._replace(mnemonic=f"{form.mnemonic}_b{subtarget.wavefront_size}")
            if self.is_wave_sized
            else form
        )

    @property
    def requires_uniform_operands(self) -> bool:
        """Whether the opcode computes one value per wave, and so is correct only for uniform operands."""
        return any(operand_type.bank in (SGPR, SCC) for operand_type in self.operands + self.results)


#: Instruction count dominates the cost. Ties go to the scalar unit.
SCALAR_COST, VECTOR_COST = 8, 10

_BANKS = {"s": SGPR, "v": VGPR}


def parse_operand_types(text: str) -> tuple[OperandType, ...]:
    """Parse a list of types: `s32` and `v32` allow constants, `S32` and `V32` do not, `scc` and `mask` are flags."""
    flags = {"scc": OperandType(SCC, 1), "mask": OperandType(MASK, 1)}
    return tuple(
        flags.get(word) or OperandType(_BANKS[word[0].lower()], int(word[1:]), word[0].islower())
        for word in text.split()
    )
