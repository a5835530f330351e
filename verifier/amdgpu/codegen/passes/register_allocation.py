"""Register allocation for straight-line code.

Registers that an instruction needs consecutively are coalesced into a group; if their live intervals interfere,
a copy is inserted. Each register file is itself a group whose offsets are register numbers, so precoloring an
argument, hinting a result to its return register and assigning a tuple are all one merge operation. A linear
scan then assigns the remaining single registers.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

from verifier.amdgpu.codegen.passes.form_vopd import find_vopd_partners
from verifier.amdgpu.codegen.passes.moves import create_output_moves, split_overlapping_mads, widen_moves
from verifier.amdgpu.isa.opcode import MASK, SGPR, VGPR, RegisterBank
from verifier.amdgpu.isa.opcodes import LOW_MAD
from verifier.amdgpu.mir.hazards import is_early_clobber
from verifier.amdgpu.mir.liveness import LiveIntervalUnion, compute_live_intervals
from verifier.amdgpu.mir.machine_function import (
    UNASSIGNED,
    MachineBasicBlock,
    MachineFunction,
    MachineInstr,
    Register,
    create_move,
)
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import Unsupported

#: A group's width may exceed that of a tuple by this much. Overlapping tuples would widen it without bound.
_MAX_EXTRA_WIDTH = 4
#: Larger groups are not merged into a tuple, which keeps the time linear.
_MAX_MERGED_GROUP_SIZE = 64
#: The maximum number of slots by which a copy is extended to another use of its tuple.
_MAX_COPY_REUSE_DISTANCE = 256

type _RegisterTuple = tuple[Register, ...]


class _CoalescedGroup:
    """Registers at fixed relative offsets. `intervals` has the live intervals at each offset.

    `alignment_constraint` is an offset and the alignment of its register number. Only a register file has
    `allocatable`, the numbers that the function may write.
    """

    __slots__ = ("alignment_constraint", "allocatable", "intervals", "members")

    def __init__(self, allocatable: Sequence[int] | None = None) -> None:
        self.members: list[Register] = []
        self.intervals: dict[int, LiveIntervalUnion] = defaultdict(LiveIntervalUnion)
        self.alignment_constraint = 0, 1
        self.allocatable = allocatable

    def is_free(self, offset: int, start: int, stop: int) -> bool:
        if self.allocatable is not None and offset not in self.allocatable:
            return False
        return offset not in self.intervals or self.intervals[offset].is_free(start, stop)

    def can_align(self, start: int, alignment: int) -> bool:
        """Whether the register number of offset `start` can be a multiple of `alignment`, a power of two."""
        if self.allocatable is not None:
            return start % alignment == 0
        return (start - self.alignment_constraint[0]) % min(alignment, self.alignment_constraint[1]) == 0

    def require_alignment(self, start: int, alignment: int) -> None:
        if alignment > self.alignment_constraint[1]:
            self.alignment_constraint = start, alignment


class OutOfRegistersError(Unsupported):
    pass


def allocate_registers(
    machine_function: MachineFunction, cpu: Subtarget, allocatable: Mapping[RegisterBank, Sequence[int]]
) -> None:
    """Assign physical registers. Raise `OutOfRegistersError` if `allocatable` has too few."""
    # Copies are reused without regard to dominance.
    block = machine_function.get_single_block("register allocation")
    if any(instr.opcode is LOW_MAD for instr in block.instructions):
        # The addend's high half must be allocated too.
        allocatable = {**allocatable, VGPR: allocatable[VGPR][:-1]}
    _RegisterAllocator(machine_function, block, cpu, allocatable).assign_registers()
    block.instructions += create_output_moves(machine_function, allocatable)
    block.instructions = widen_moves(split_overlapping_mads(block.instructions, cpu), cpu)


class _RegisterAllocator:
    def __init__(
        self,
        machine_function: MachineFunction,
        block: MachineBasicBlock,
        cpu: Subtarget,
        allocatable: Mapping[RegisterBank, Sequence[int]],
    ) -> None:
        self.machine_function = machine_function
        self.block = block
        self.cpu = cpu
        self.allocatable = allocatable
        self.has_wide_masks = cpu.wavefront_size == 64
        self.register_files = {file: _CoalescedGroup(numbers) for file, numbers in allocatable.items()}
        self.group_of: dict[Register, _CoalescedGroup] = {}
        self.offset_of: dict[Register, int] = {}
        self.coalesced_tuples: dict[_RegisterTuple, _RegisterTuple] = {}
        #: From the result of each `LOW_MAD` to its addend, which should not get the register just below it.
        self.mad_addend: dict[Register, Register] = {}

    def assign_registers(self) -> None:
        machine_function = self.machine_function
        regs = compute_live_intervals(machine_function, self.cpu)
        for reg in machine_function.arguments:
            self._add_member(reg, self.register_files[reg.bank], reg.number)
        instructions = self._coalesce_all_tuples()
        if is_early_clobber(LOW_MAD, self.cpu):
            for instr in instructions:
                if instr.opcode is LOW_MAD:
                    self.mad_addend[instr.results[0][0]] = instr.list_uses()[-1]
        for (bank, number), part in machine_function.outputs.items():
            if isinstance(part, Register) and part.bank is bank:
                self._try_merge_group(part, self.register_files[bank], number)
        if self.has_wide_masks:
            for reg in regs:
                if reg.bank is MASK and reg.number == UNASSIGNED:
                    self._ensure_group(reg)
        for group in sorted(dict.fromkeys(self.group_of.values()), key=lambda group: -len(group.intervals)):
            if group.allocatable is None:
                self._assign_group(group.members[0])
        for reg, number in self.offset_of.items():
            reg.number = number
        self._run_linear_scan(regs)
        self.block.instructions = instructions

    def _coalesce_all_tuples(self) -> list[MachineInstr]:
        """Coalesce all tuples. Results are first: they belong to no group yet, so they need no copy."""
        for instr in self.block.instructions:
            for result in instr.results:
                if len(result) > 1:
                    target_group = _CoalescedGroup()
                    target_group.require_alignment(0, _get_tuple_alignment(result))
                    for offset, reg in enumerate(result):
                        self._add_member(reg, target_group, offset)
        instructions: list[MachineInstr] = []
        for index, instr in enumerate(self.block.instructions):
            for operand in instr.operands:
                if len(operand) > 1 and isinstance(operand[0], Register):
                    coalesced = self._coalesce_register_tuple(
                        cast("_RegisterTuple", operand), 2 * index, instructions
                    )
                    instr.operands[instr.operands.index(operand)] = coalesced
            instructions.append(instr)
        return instructions

    def _add_member(self, reg: Register, target_group: _CoalescedGroup, offset: int) -> None:
        self.group_of[reg], self.offset_of[reg] = target_group, offset
        target_group.members.append(reg)
        target_group.intervals[offset].add_interval(reg.start, reg.stop)
        if reg.bank is MASK and self.has_wide_masks:
            target_group.intervals[offset + 1].add_interval(reg.start, reg.stop)
            target_group.require_alignment(offset, 2)

    def _ensure_group(self, reg: Register) -> _CoalescedGroup:
        if reg not in self.group_of:
            self._add_member(reg, _CoalescedGroup(), 0)
        return self.group_of[reg]

    def _is_at_offset(self, reg: Register, target_group: _CoalescedGroup, offset: int) -> bool:
        return self.group_of.get(reg) is target_group and self.offset_of[reg] == offset

    def _coalesce_register_tuple(
        self, regs: _RegisterTuple, slot_index: int, copies: list[MachineInstr]
    ) -> _RegisterTuple:
        """Return `regs` as consecutive registers at `slot_index`. Append the required moves to `copies`."""
        if regs in self.coalesced_tuples and self._try_extend_copies(self.coalesced_tuples[regs], slot_index):
            return self.coalesced_tuples[regs]
        alignment = _get_tuple_alignment(regs)
        target_group, start = self._find_best_group(regs, alignment, slot_index)
        target_group.require_alignment(start, alignment)
        coalesced = list(regs)
        for part_index, reg in enumerate(regs):
            offset = start + part_index
            if not self._is_at_offset(reg, target_group, offset) and not self._try_coalesce_part(
                regs, part_index, target_group, start, slot_index
            ):
                coalesced[part_index] = copy = Register(
                    reg.bank, reg.is_uniform, start=slot_index, stop=slot_index + 1
                )
                self._add_member(copy, target_group, offset)
                copies.append(create_move(copy, reg))
        self.coalesced_tuples[regs] = tuple(coalesced)
        return self.coalesced_tuples[regs]

    def _try_extend_copies(self, coalesced: _RegisterTuple, slot_index: int) -> bool:
        """Extend the live intervals of the copies in `coalesced` to `slot_index`, if that causes no interference."""
        expired = [reg for reg in coalesced if reg.stop <= slot_index]
        for reg in expired:
            if slot_index - reg.stop > _MAX_COPY_REUSE_DISTANCE or not self.group_of[reg].is_free(
                self.offset_of[reg], reg.stop, slot_index + 1
            ):
                return False
        for reg in expired:
            self.group_of[reg].intervals[self.offset_of[reg]].add_interval(reg.stop, slot_index + 1)
            reg.stop = slot_index + 1
        return True

    def _find_best_group(
        self, regs: _RegisterTuple, alignment: int, slot_index: int
    ) -> tuple[_CoalescedGroup, int]:
        """Return the group and start offset that match the most of `regs` and can hold copies of the others."""
        best_placement, best_match_count = (_CoalescedGroup(), 0), 0
        for anchor_index, reg in enumerate(regs):
            if (target_group := self.group_of.get(reg)) is None:
                continue
            start = self.offset_of[reg] - anchor_index
            missing_offsets = [
                part_offset
                for part_offset, part in enumerate(regs, start)
                if not self._is_at_offset(part, target_group, part_offset)
            ]
            if (
                len(regs) - len(missing_offsets) > best_match_count
                and target_group.can_align(start, alignment)
                and all(
                    target_group.is_free(part_offset, slot_index, slot_index + 1)
                    for part_offset in missing_offsets
                )
                and not _exceeds_max_width(target_group, missing_offsets, len(regs))
            ):
                best_placement, best_match_count = (target_group, start), len(regs) - len(missing_offsets)
                if not missing_offsets:
                    break
        return best_placement

    def _try_coalesce_part(
        self,
        regs: _RegisterTuple,
        part_index: int,
        target_group: _CoalescedGroup,
        start: int,
        slot_index: int,
    ) -> bool:
        """Coalesce `regs[part_index]` into `target_group`, unless its group would occupy a later part's offset."""
        reg = regs[part_index]
        if (group := self.group_of.get(reg)) is not None:
            shift = start + part_index - self.offset_of[reg]
            if len(group.members) > _MAX_MERGED_GROUP_SIZE or _exceeds_max_width(
                target_group, [part_offset + shift for part_offset in group.intervals], len(regs)
            ):
                return False
            for part_offset, later_part in enumerate(regs[part_index + 1 :], start + part_index + 1 - shift):
                if not group.is_free(part_offset, slot_index, slot_index + 1) and not self._is_at_offset(
                    later_part, group, part_offset
                ):
                    return False
        return self._try_merge_group(reg, target_group, start + part_index)

    def _try_merge_group(self, reg: Register, target_group: _CoalescedGroup, offset: int) -> bool:
        """Merge the group of `reg` into `target_group`, with `reg` at `offset`. Return False on interference."""
        group = self.group_of.get(reg)
        if group is None:
            if is_free := target_group.is_free(offset, reg.start, reg.stop):
                self._add_member(reg, target_group, offset)
            return is_free
        shift = offset - self.offset_of[reg]
        start, alignment = group.alignment_constraint[0] + shift, group.alignment_constraint[1]
        if (
            group is target_group
            or group.allocatable is not None
            or not target_group.can_align(start, alignment)
        ):
            return False
        for part_offset, bounds in group.intervals.items():
            for index in range(0, len(bounds), 2):
                if not target_group.is_free(part_offset + shift, bounds[index], bounds[index + 1]):
                    return False
        target_group.require_alignment(start, alignment)
        for member in group.members:
            self._add_member(member, target_group, self.offset_of[member] + shift)
        return True

    def _assign_group(self, reg: Register) -> None:
        file = self.register_files[reg.file]
        avoided_numbers = {
            self.offset_of[addend] + 1 - self.offset_of[member] + self.offset_of[reg]
            for member in self.group_of[reg].members
            if (addend := self.mad_addend.get(member)) and self.group_of.get(addend) is file
        }
        numbers = self.allocatable[reg.file]
        for number in sorted(numbers, key=avoided_numbers.__contains__) if avoided_numbers else numbers:
            if self._try_merge_group(reg, file, number):
                return
        raise self._create_out_of_registers_error(reg)

    def _run_linear_scan(self, regs: list[Register]) -> None:
        """Assign each remaining register the lowest free number, preferably of opposite parity to its VOPD partner."""
        vopd_partners = find_vopd_partners(self.block.instructions, self.cpu)
        files = {
            bank: (numbers, self.register_files[bank].intervals, [0] * self.cpu.addressable_vgprs)
            for bank, numbers in self.allocatable.items()
        }
        files[MASK] = files[SGPR]
        avoided_numbers: dict[Register, set[int]] = defaultdict(set)
        for result, addend in self.mad_addend.items():
            avoided_numbers[addend].add(result.number - 1)
        for reg in regs:
            if reg.number != UNASSIGNED or reg.bank not in files:
                continue
            numbers, intervals, free_from = files[reg.bank]
            start = reg.start
            for number in numbers:
                if free_from[number] <= start and (
                    number not in intervals or intervals[number].is_free(start, reg.stop)
                ):
                    reg.number = number
                    if reg in avoided_numbers and number in avoided_numbers[reg]:
                        continue
                    if (
                        reg not in vopd_partners
                        or vopd_partners[reg].number == UNASSIGNED
                        or (number ^ vopd_partners[reg].number) & 1
                    ):
                        break
            if reg.number == UNASSIGNED:
                raise self._create_out_of_registers_error(reg)
            free_from[reg.number] = reg.stop

    def _create_out_of_registers_error(self, reg: Register) -> OutOfRegistersError:
        """Create the error, at the first instruction with a source position from the definition of `reg` on."""
        origins = (instr.origin for instr in self.block.instructions[reg.start // 2 :] if instr.origin >= 0)
        source = self.machine_function.source
        return OutOfRegistersError(
            f"the function needs more {reg.file.name}s than the {len(self.allocatable[reg.file])} that it may use",
            source.get_span_at(next(origins, -1)),
            "spilling is not supported; amdgpu-flat-work-group-size and amdgpu-waves-per-eu set the budget",
        )


def _get_tuple_alignment(regs: _RegisterTuple) -> int:
    return 1 if regs[0].bank is VGPR else 2 if len(regs) == 2 else 4


def _exceeds_max_width(target_group: _CoalescedGroup, offsets: list[int], size: int) -> bool:
    """Whether `offsets` would widen `target_group` beyond the tuple `size` plus `_MAX_EXTRA_WIDTH`."""
    if target_group.allocatable is not None or all(
        part_offset in target_group.intervals for part_offset in offsets
    ):
        return False
    all_offsets = [*target_group.intervals, *offsets]
    return max(all_offsets) - min(all_offsets) >= size + _MAX_EXTRA_WIDTH
