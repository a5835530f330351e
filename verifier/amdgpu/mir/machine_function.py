"""Machine IR, from instruction selection to printing: SSA instructions over 32-bit registers.

A wide value is a tuple of parts, so splitting and joining emit no instruction. The allocator assigns
consecutive registers only to a tuple that an instruction reads or writes as a whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any, Protocol

from verifier.amdgpu.isa.opcode import MASK, SGPR, VGPR, Opcode, OperandType, RegisterBank
from verifier.amdgpu.isa.opcodes import OPCODES
from verifier.amdgpu.isa.registers import PhysicalRegister, count_dwords
from verifier.ir.function import Function
from verifier.support.diagnostics import Unsupported

UNASSIGNED = -1
#: Named mask registers. Their numbers are above the SGPRs of every CPU.
VCC, NULL, EXEC = 106, 125, 126


@dataclass(eq=False, slots=True)
class Register:
    """A register, which is virtual until `number` is assigned. A wave64 mask also occupies the next SGPR.

    `compute_live_intervals` sets `start` to the slot index of the definition and `stop` to the one after the
    last use.
    """

    bank: RegisterBank
    is_uniform: bool = False
    number: int = UNASSIGNED
    start: int = 0
    stop: int = 0

    @property
    def file(self) -> RegisterBank:
        return SGPR if self.bank is MASK else self.bank


#: A register or an unsigned 32-bit constant. An i1 constant is 0 or 1.
type OperandPart = Register | int
type Operand = tuple[OperandPart, ...]
DWORD_MASK = 0xFFFFFFFF


class ByteRange(Protocol):
    def may_alias(self, other: Any) -> bool: ...


@dataclass(eq=False, slots=True)
class MachineInstr:
    opcode: Opcode
    results: list[tuple[Register, ...]]
    operands: list[Operand]
    offset: int = 0  # in bytes, for a memory instruction
    modifiers: str = ""
    selectors: tuple[int, ...] = ()  # the part of each operand that SDWA reads
    footprint: Sequence[ByteRange] = ()  # the bytes that a load or store of the IR accesses

    origin: int = field(default=-1, kw_only=True)  # as `Instruction.origin`

    def list_uses(self) -> list[Register]:
        return [part for operand in self.operands for part in operand if isinstance(part, Register)]

    def list_defs(self) -> list[Register]:
        return [reg for result in self.results for reg in result]


@dataclass(eq=False, slots=True)
class MachineBasicBlock:
    """`number` is the index in the function's layout. Add edges with `add_successor`."""

    number: int
    instructions: list[MachineInstr] = field(default_factory=list)
    successors: list[MachineBasicBlock] = field(default_factory=list, repr=False)
    predecessors: list[MachineBasicBlock] = field(default_factory=list, repr=False)

    def add_successor(self, successor: MachineBasicBlock) -> None:
        self.successors.append(successor)
        successor.predecessors.append(self)


@dataclass(eq=False, slots=True)
class MachineFunction:
    """`blocks` is in layout order: the entry is first, the exit is last, and every other block follows a predecessor.

    `arguments` have their numbers on entry. Each of `outputs` must be in its location at the end of the exit block.
    """

    source: Function
    arguments: list[Register] = field(default_factory=list)
    blocks: list[MachineBasicBlock] = field(default_factory=list)
    outputs: dict[PhysicalRegister, OperandPart] = field(default_factory=dict)

    @property
    def exit_block(self) -> MachineBasicBlock:
        return self.blocks[-1]

    def add_block(self) -> MachineBasicBlock:
        self.blocks.append(MachineBasicBlock(len(self.blocks)))
        return self.blocks[-1]

    def list_instructions(self) -> list[MachineInstr]:
        return list(chain.from_iterable([block.instructions for block in self.blocks]))

    def get_single_block(self, pass_name: str) -> MachineBasicBlock:
        """Return the only block, for a pass that requires straight-line code. Otherwise raise `Unsupported`."""
        if len(self.blocks) != 1 or self.blocks[0].successors:
            message = f"{pass_name} needs one basic block without branches; @{self.source.name} has {len(self.blocks)}"
            raise Unsupported(message, self.source.get_span())
        return self.blocks[0]


def create_virtual_registers(kind: OperandType, is_uniform: bool) -> tuple[Register, ...]:
    if kind.bits <= 32:
        return (Register(kind.bank, is_uniform),)
    return tuple([Register(kind.bank, is_uniform) for _ in range(count_dwords(kind.bits))])


def create_instruction(name: str, *operands: Operand) -> MachineInstr:
    """Create the instruction `name` on `operands`, with new virtual registers for its results."""
    opcode = OPCODES[name]
    is_uniform = True
    for operand in operands:
        for part in operand:
            if not isinstance(part, int) and not part.is_uniform:
                is_uniform = False
    first_kind = opcode.results[0]
    results = [
        (Register(first_kind.bank, is_uniform),)
        if first_kind.bits <= 32
        else create_virtual_registers(first_kind, is_uniform)
    ]
    for kind in opcode.results[1:]:
        results.append(create_virtual_registers(kind, is_uniform))
    return MachineInstr(opcode, results, [*operands])


def create_move(destination: Register, source: OperandPart) -> MachineInstr:
    if destination.bank is VGPR:
        name = "v_mov_b32"
    else:
        name = "v_readfirstlane_b32" if isinstance(source, Register) and source.bank is VGPR else "s_mov_b32"
    return MachineInstr(OPCODES[name], [(destination,)], [(source,)])


def split_constant(value: int, bits: int) -> Operand:
    if bits <= 32:
        return (value & DWORD_MASK,)
    return tuple([value >> 32 * i & DWORD_MASK for i in range(count_dwords(bits))])


def get_signed_constant(operand: Operand, bits: int) -> int | None:
    """Return the signed `bits`-bit value of `operand`, or None if a part is a register."""
    value = 0
    for part in reversed(operand):
        if not isinstance(part, int):
            return None
        value = value << 32 | part
    sign_bit = 1 << bits - 1
    return (value & 2 * sign_bit - 1 ^ sign_bit) - sign_bit


def list_locations(regs: Sequence[Register]) -> list[PhysicalRegister]:
    """Return the location of each of the allocated `regs`; for a mask, that of its first SGPR."""
    return [_get_location(reg.bank, reg.number) for reg in regs]


def collect_locations(regs: Sequence[Register], wavefront_size: int = 64) -> set[PhysicalRegister]:
    """Return every location that `regs` occupy, including the second SGPR of a wave64 mask."""
    register_locations = set(list_locations(regs))
    if wavefront_size == 64:
        register_locations.update(
            [PhysicalRegister(reg.file, reg.number + 1) for reg in regs if reg.bank is MASK]
        )
    return register_locations


@cache
def _get_location(bank: RegisterBank, number: int) -> PhysicalRegister:
    return PhysicalRegister(SGPR if bank is MASK else bank, number)
