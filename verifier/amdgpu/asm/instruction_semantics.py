"""The semantics of one decoded instruction, as terms: the interface between the decoder and the executors.

A register unit is a 32-bit register or SCC, identified by name: `v7`, `s4`, `vcc_lo`, `exec_hi`, `m0`, `scc`.
An executor binds the variable of each `RegisterRead`, performs the memory accesses, then applies each `RegisterWrite`.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from verifier.terms.term import TRUE, Term, collect_variables

SCC_UNIT = "scc"
MODE_UNIT = "mode"
LANE_ID_UNIT = "lane_id"  # read-only, and the only unit besides the VGPRs that differs between lanes
EXEC_UNITS = ("exec_lo", "exec_hi")
#: By address space, the read-only unit with the high word of the flat address of LDS or private memory.
APERTURE_UNITS = frozendict({3: "src_shared_base", 5: "src_private_base"})
#: Read-only units for the symbols that the loader resolves to the first words of the scratch buffer descriptor.
SCRATCH_RESOURCE_UNITS = ("SCRATCH_RSRC_DWORD0", "SCRATCH_RSRC_DWORD1")
DWORD_MASK = 0xFFFFFFFF
DESCRIPTOR_FORMAT = -1


def is_vgpr(unit: str) -> bool:
    return unit[0] == "v" and unit[1] != "c"


class ExecutionScope(Enum):
    WAVE = auto()  # once, regardless of EXEC
    LANES = auto()  # in each active lane
    FIRST_LANE = auto()  # in the first active lane, or in lane 0 if none is
    SELECTED_LANE = auto()  # in the lane at `InstructionSemantics.lane_index`, regardless of EXEC


class WaitCounter(Enum):
    """An access's `counter` is `SCALAR` for a scalar load, `LDS` for a DS instruction, and otherwise `VECTOR`.

    `wait_counters.get_counter_events` derives from it the counters that the access increments on a CPU.
    """

    VECTOR = "vmcnt"  # loadcnt on gfx12
    SCALAR = "lgkmcnt"  # kmcnt on gfx12
    EXPORT = "expcnt"  # exports, and the data of a store on gfx6
    STORE = "storecnt"  # vscnt on gfx10 and gfx11, and part of vmcnt before
    LDS = "dscnt"  # part of lgkmcnt before gfx12
    SAMPLE = "samplecnt"  # only a caller's image and ray-tracing instructions are ever outstanding
    BVH = "bvhcnt"

    __hash__ = object.__hash__  # Enum's own is written in Python.


class RegisterRead(NamedTuple):
    """`variable` is one register unit, the lane's bit of the mask in `units`, or `constant` if `units` is empty.

    If `dependent_units` is not None, the unit may be undefined. Its bits are then arbitrary, and each of
    `dependent_units` becomes undefined.
    """

    variable: Term
    units: tuple[str, ...] = ()
    is_mask: bool = False
    constant: int = 0
    dependent_units: tuple[str, ...] | None = None


class RegisterWrite(NamedTuple):
    """Writes one register unit, or the lane's bit of a mask (0 in inactive lanes). A `value` of None is undefined."""

    units: tuple[str, ...]
    value: Term | None
    is_mask: bool = False


class BufferAddress(NamedTuple):
    """A 128-bit `resource` descriptor, a range-checked 64-bit `offset`, and an unchecked 32-bit `soffset`."""

    resource: Term
    offset: Term
    soffset: Term


class BufferConversion(NamedTuple):
    """`format` is that of a typed access, `DESCRIPTOR_FORMAT`, or None. `has_status` is the `tfe` modifier."""

    format: int | None
    component_bits: int
    component_count: int
    has_status: bool


class MemorySpace(Enum):
    GLOBAL = auto()  # 64-bit addresses
    FLAT = auto()  # 64-bit addresses: global memory, with an aperture for each of the next two
    LDS = auto()  # 32-bit offsets into the work-group's local data share
    PRIVATE = auto()  # 32-bit offsets into the lane's own scratch memory


class AtomicUpdate(NamedTuple):
    """`operation` is that of an `atomicrmw`, with one operand, or `cmpxchg` with the expected and the new value."""

    operation: str
    operands: tuple[Term, ...]


class MachineMemoryAccess(NamedTuple):
    """`size` bytes, little-endian. `data` is what a store writes, or the variable that a load defines.

    Unless `is_in_range`, a store is dropped and a load returns 0. Unless `is_modelled`, the effect is unknown.
    With an `atomic` update `is_store` is false, and `data` is the variable for the old value, which may be unused.
    `cache_policy` has the modifiers as they are written, such as `glc`, `sc1` and `scope:SCOPE_DEV`.
    `buffer_operands` are the fields of a `BufferAddress`, the index, and with a status the old data registers.
    An access with a `conversion` is never `is_modelled`.
    """

    is_store: bool
    address: Term
    size: int
    data: Term
    counter: WaitCounter
    is_in_range: Term = TRUE
    is_modelled: Term = TRUE
    buffer: BufferAddress | None = None
    space: MemorySpace = MemorySpace.GLOBAL
    atomic: AtomicUpdate | None = None
    cache_policy: frozenset[str] = frozenset()
    buffer_operands: tuple[Term, ...] = ()
    has_index: bool = False
    conversion: BufferConversion | None = None


class Branch(NamedTuple):
    """Jumps to `label` if `is_taken_on_zero` says whether all of `units` are zero. With no `units`, it always does."""

    label: str
    units: tuple[str, ...] = ()
    is_taken_on_zero: bool = True


class BarrierKind(Enum):
    FULL = auto()  # `s_barrier`
    SIGNAL = auto()  # the two halves of a split work-group barrier
    WAIT = auto()


class ExitKind(Enum):
    RETURN = auto()  # to the address in s[30:31]
    END_PROGRAM = auto()


@dataclass(frozen=True, slots=True, eq=False)
class InstructionSemantics:
    """`waits` has the maximum number of outstanding accesses per counter afterwards. `size` is in bytes.

    The `accesses` of one instruction differ only in their addresses and data. `lane_index` is a term of `reads`.
    `dependency_waits` has the ALU dependency counters, such as `va_vdst`, that are zero afterwards.
    `cache_counter` is the counter that a cache maintenance instruction increments.
    """

    scope: ExecutionScope = ExecutionScope.WAVE
    reads: tuple[RegisterRead, ...] = ()
    writes: tuple[RegisterWrite, ...] = ()
    accesses: tuple[MachineMemoryAccess, ...] = ()
    waits: tuple[tuple[WaitCounter, int], ...] = ()
    exit: ExitKind | None = None
    size: int = 4
    branch: Branch | None = None
    barrier: BarrierKind | None = None
    lane_index: Term | None = None
    dependency_waits: frozenset[str] = frozenset()
    cache_counter: WaitCounter | None = None

    @property
    def access(self) -> MachineMemoryAccess | None:
        """The first of `accesses`."""
        return self.accesses[0] if self.accesses else None

    def get_data_units(self) -> list[str]:
        """The register units that supply the data of a store or of an atomic update."""
        terms = [access.data for access in self.accesses if access.is_store]
        terms += [operand for access in self.accesses if access.atomic for operand in access.atomic.operands]
        variables = set(collect_variables(terms))
        return [unit for read in self.reads if read.variable in variables for unit in read.units]
