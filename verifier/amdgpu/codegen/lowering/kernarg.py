"""Loads kernel arguments from the kernarg segment with as few scalar loads as possible."""

from collections.abc import Iterator, Mapping

from verifier.amdgpu.abi.calling_conventions import KernelLayout
from verifier.amdgpu.isa.memory_opcodes import (
    OPCODES_BY_ACCESS,
    SCALAR_DWORD_COUNTS,
    AddressingMode,
    MemoryAccessKind,
)
from verifier.amdgpu.isa.opcode import SGPR
from verifier.amdgpu.mir.machine_function import MachineFunction, MachineInstr, Register
from verifier.support.diagnostics import Unsupported

#: Loads issued at entry to hide latency. The others precede their first use, to limit register pressure.
_ENTRY_LOAD_COUNT = 2
_MAX_OFFSET = 1 << 20


def load_arguments(
    machine_function: MachineFunction, kernel: KernelLayout, arguments: Mapping[int, Register]
) -> None:
    """Insert the loads of the used `arguments`, which maps the byte offset of each dword to its register."""
    block = machine_function.get_single_block("kernel argument lowering")
    used_registers = {reg for instr in block.instructions for reg in instr.list_uses()}
    offsets = sorted([offset for offset, reg in arguments.items() if reg in used_registers])
    if not offsets:
        return
    if offsets[-1] >= _MAX_OFFSET:
        message = (
            f"a kernel argument at offset {offsets[-1]} is beyond the scalar load limit of {_MAX_OFFSET}"
        )
        raise Unsupported(message, machine_function.source.get_span())
    assert kernel.kernarg_register
    numbers = kernel.kernarg_register.number, kernel.kernarg_register.number + 1
    pointer = tuple([reg for reg in machine_function.arguments if reg.bank is SGPR and reg.number in numbers])
    if not pointer:
        pointer = tuple([Register(SGPR, True, number) for number in numbers])
        machine_function.arguments += pointer
    loads = []
    for load_range in _compute_load_ranges(offsets, kernel):
        result = tuple([arguments.get(offset) or Register(SGPR, True) for offset in load_range])
        opcode = OPCODES_BY_ACCESS[MemoryAccessKind(AddressingMode.SCALAR, 32 * len(load_range), False)]
        loads.append(MachineInstr(opcode, [result], [pointer], offset=load_range.start))
    deferred_loads = {reg: load for load in loads[_ENTRY_LOAD_COUNT:] for reg in load.list_defs()}
    ordered = dict.fromkeys(loads[:_ENTRY_LOAD_COUNT])
    for instr in block.instructions:
        if deferred_loads:
            ordered.update({deferred_loads[reg]: None for reg in instr.list_uses() if reg in deferred_loads})
        ordered[instr] = None
    block.instructions = list(ordered)


def _compute_load_ranges(offsets: list[int], kernel: KernelLayout) -> Iterator[range]:
    """Yield byte ranges that cover `offsets`. Each start keeps 64-bit arguments in aligned register pairs."""
    covered_end = 0
    while offsets:
        start = offsets[0]
        aligned_start = start - (start - kernel.offsets[0]) % 8
        if len(offsets) > 1 and aligned_start >= covered_end:
            start = aligned_start
        legal_sizes = [size for size in SCALAR_DWORD_COUNTS if start + 4 * size <= kernel.size]
        last_offset = max(
            offset for offset in offsets[: legal_sizes[-1]] if offset < start + 4 * legal_sizes[-1]
        )
        covered_end = start + 4 * next(size for size in legal_sizes if start + 4 * size > last_offset)
        yield range(start, covered_end, 4)
        offsets = [offset for offset in offsets if offset >= covered_end]
