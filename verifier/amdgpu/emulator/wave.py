"""Runs decoded instructions on the registers of one wave."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

from verifier.amdgpu.asm.control_flow import AsmBlock, build_control_flow_graph
from verifier.amdgpu.asm.instruction_semantics import (
    APERTURE_UNITS,
    DWORD_MASK,
    EXEC_UNITS,
    LANE_ID_UNIT,
    MODE_UNIT,
    SCC_UNIT,
    SCRATCH_RESOURCE_UNITS,
    BarrierKind,
    ExecutionScope,
    ExitKind,
    InstructionSemantics,
    MachineMemoryAccess,
    MemorySpace,
    RegisterRead,
    RegisterWrite,
    WaitCounter,
    is_vgpr,
)
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault, WaitCounterTracker
from verifier.amdgpu.emulator.atomics import compute_atomic_update
from verifier.amdgpu.emulator.memory import Memory, list_addresses
from verifier.amdgpu.isa.float_semantics import ModeRegister
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import Span, Unsupported
from verifier.terms.evaluate import compile_terms
from verifier.terms.term import Term, collect_variables

DEFAULT_STEP_LIMIT = 1_000_000
#: The high 32 bits of the flat addresses of LDS and of private memory, by address space.
APERTURES = frozendict({3: 0x1_0000, 5: 0x2_0000})
APERTURE_SPACES = frozendict({APERTURES[3]: MemorySpace.LDS, APERTURES[5]: MemorySpace.PRIVATE})


class StepLimitError(Unsupported):
    """The function did not exit within `Wave.step_limit` instructions."""


class StoreRecord(NamedTuple):
    """One lane's store, or the value that its `atomic` operation stored. It is dropped unless `is_in_range`."""

    line: int
    lane: int
    address: int
    size: int
    value: int
    is_in_range: bool
    space: MemorySpace = MemorySpace.GLOBAL
    atomic: str | None = None


class BarrierRecord(NamedTuple):
    """A barrier that followed the first `store_count` of `Wave.stores`."""

    line: int
    kind: BarrierKind
    store_count: int


@lru_cache(maxsize=1 << 14)
def _compile_cached(roots: tuple[Term, ...], inputs: tuple[Term, ...]) -> Callable[..., tuple[int, ...]]:
    return compile_terms(roots, inputs)


class Wave:
    """Registers start undefined, and reading an undefined one raises `MachineFault` unless `is_lenient`.

    `seed` determines the undefined bits. `last_writes` has the span of the last write to each register unit.
    """

    def __init__(
        self, subtarget: Subtarget, exec_mask: int, memory: Memory, seed: int = 0, is_lenient: bool = False
    ) -> None:
        self.subtarget, self.memory, self.is_lenient = subtarget, memory, is_lenient
        self.random = Random(seed)
        self.scalars: dict[str, int] = {}
        self.vectors: dict[str, dict[int, int]] = {}
        self.counters = WaitCounterTracker(subtarget)
        self.stores: list[StoreRecord] = []
        self.barriers: list[BarrierRecord] = []
        self.on_barrier: Callable[[BarrierRecord], None] | None = None
        self.step_limit = DEFAULT_STEP_LIMIT
        self.lds = Memory(memory.fill)
        self.private_memories: dict[int, Memory] = {}
        self.last_writes: dict[str, Span] = {}
        self._initial_values: dict[tuple[str, int], int] = {}
        self.lanes: list[int] = []
        self.span = Span("")
        self._stored_addresses: set[int] = set()
        self._exec_units = EXEC_UNITS[: subtarget.wavefront_size // 32]
        self.write_scalar(self._exec_units, exec_mask)
        self.write_scalar(SCRATCH_RESOURCE_UNITS, 1 << 63)  # swizzled, at address 0
        self.scalars[MODE_UNIT] = ModeRegister().encode_fields()
        self.scalars.update({unit: APERTURES[space] for space, unit in APERTURE_UNITS.items()})

    def write_scalar(self, units: Sequence[str], value: int) -> None:
        for index, unit in enumerate(units):
            self.scalars[unit] = value >> 32 * index & DWORD_MASK
        if units[0] in EXEC_UNITS:
            exec_mask = self.read_scalar(self._exec_units)
            self.lanes = [lane for lane in range(self.subtarget.wavefront_size) if exec_mask >> lane & 1]

    def write_registers(self, units: Sequence[str], values: Mapping[int, int]) -> None:
        """Write `values`, which are keyed by lane, to `units`. Scalar registers take the first value."""
        if not is_vgpr(units[0]):
            self.write_scalar(units, next(iter(values.values())))
            return
        for index, unit in enumerate(units):
            dwords = {lane: value >> 32 * index & DWORD_MASK for lane, value in values.items()}
            self.vectors.setdefault(unit, {}).update(dwords)

    def read_scalar(self, units: Sequence[str]) -> int:
        return self.read_registers(units, [0])[0]

    def read_registers(self, units: Sequence[str], lanes: Sequence[int]) -> list[int]:
        """Return the value of the register tuple `units` in each of `lanes`."""
        values = self._read_unit(units[0], lanes, self.is_lenient)
        for index, unit in enumerate(units[1:], 1):
            dwords = self._read_unit(unit, lanes, self.is_lenient)
            values = [value | dword << 32 * index for value, dword in zip(values, dwords, strict=True)]
        return values

    def run_function(self, asm_function: AsmFunction) -> ExitKind | None:
        """Return the exit kind, or None if `asm_function` falls through, as a shader with results does."""
        self.span, step_count = asm_function.span, 0
        block: AsmBlock | None = build_control_flow_graph(asm_function, self.subtarget)[0]
        while block:
            step_count += len(block.instructions)
            if step_count > self.step_limit:
                raise StepLimitError(
                    f"the function did not exit within {self.step_limit} instructions", self.span
                )
            successor = block.fallthrough
            for statement, semantics in block.instructions:
                self.span = statement.span
                is_lds_flat = self._is_flat_access_to_lds(semantics)
                self.counters.process_instruction(semantics, self.span, statement.mnemonic.text, is_lds_flat)
                if semantics.exit:
                    return semantics.exit
                if branch := semantics.branch:
                    if not branch.units or (not self.read_scalar(branch.units)) == branch.is_taken_on_zero:
                        successor = block.branch_target
                elif semantics.barrier:
                    self.barriers.append(BarrierRecord(self.span.line, semantics.barrier, len(self.stores)))
                    if self.on_barrier:
                        self.on_barrier(self.barriers[-1])
                elif semantics.writes or semantics.reads:
                    self.execute_instruction(semantics)
            block = successor
        self.counters.check_no_outstanding_loads(self.span)
        return None

    def get_memory(self, space: MemorySpace, lane: int) -> Memory:
        if space is MemorySpace.PRIVATE:
            if lane not in self.private_memories:
                self.private_memories[lane] = Memory(self.memory.fill)
            return self.private_memories[lane]
        return self.lds if space is MemorySpace.LDS else self.memory

    def _is_flat_access_to_lds(self, semantics: InstructionSemantics) -> bool:
        access = semantics.access
        if not access or access.space is not MemorySpace.FLAT:
            return False
        compute = _compile_cached((access.address,), tuple([read.variable for read in semantics.reads]))
        rows = map(compute, *[self._read_operand(read, self.lanes) for read in semantics.reads])
        return any(APERTURE_SPACES.get(row[0] >> 32) is MemorySpace.LDS for row in rows)

    def _select_lanes(self, semantics: InstructionSemantics) -> list[int]:
        if semantics.lane_index is None:
            return self.lanes if semantics.scope is ExecutionScope.LANES else self.lanes[:1] or [0]
        variables = set(collect_variables([semantics.lane_index]))
        reads = [read for read in semantics.reads if read.variable in variables]
        compute = _compile_cached((semantics.lane_index,), tuple([read.variable for read in reads]))
        (index,) = compute(*[self._read_operand(read, [0])[0] for read in reads])
        return [index % self.subtarget.wavefront_size]

    def initialize_mode(self, mode: int) -> None:
        self.scalars[MODE_UNIT] = self._initial_values[MODE_UNIT, 0] = mode

    def is_restored(self, unit: str) -> bool:
        """Return whether `unit` holds the initial value that was generated on its first read."""
        current_values = self.vectors.get(unit, {}) if is_vgpr(unit) else {0: self.scalars.get(unit, -1)}
        return all(self._initial_values.get((unit, lane)) == value for lane, value in current_values.items())

    def is_defined(self, unit: str, lanes: Iterable[int]) -> bool:
        return unit in self.scalars or all(lane in self.vectors.get(unit, ()) for lane in lanes)

    def _read_unit(self, unit: str, lanes: Sequence[int], may_be_undefined: bool) -> list[int]:
        try:
            if is_vgpr(unit):
                register = self.vectors.setdefault(unit, {})
                return [register[lane] for lane in lanes]
            return [self.scalars[unit]] * len(lanes)
        except KeyError:
            if not may_be_undefined:
                cause = (
                    f"line {self.last_writes[unit].line} left it undefined"
                    if unit in self.last_writes
                    else ""
                )
                raise MachineFault(f"{unit} is read, but holds no defined value", self.span, cause) from None
        if is_vgpr(unit):
            dwords = self.vectors[unit] if self.is_lenient else dict(self.vectors[unit])
            dwords.update(
                {lane: self._generate_undefined_value(unit, lane) for lane in lanes if lane not in dwords}
            )
            return [dwords[lane] for lane in lanes]
        dword = self._generate_undefined_value(unit, 0)
        return [self.scalars.setdefault(unit, dword) if self.is_lenient else dword] * len(lanes)

    def _generate_undefined_value(self, unit: str, lane: int) -> int:
        dword = self.random.getrandbits(1 if unit == SCC_UNIT else 32)
        if unit not in self.last_writes:
            self._initial_values[unit, lane] = dword
        return dword

    def _read_operand(self, read: RegisterRead, lanes: Sequence[int]) -> list[int]:
        if not read.units:
            return [read.constant] * len(lanes)
        if read.units[0] == LANE_ID_UNIT:
            return list(lanes)
        if read.is_mask:
            mask = self.read_scalar(read.units)
            return [mask >> lane & 1 for lane in lanes]
        return self._read_unit(read.units[0], lanes, self.is_lenient or read.dependent_units is not None)

    def execute_instruction(self, semantics: InstructionSemantics) -> None:
        lanes = self._select_lanes(semantics)
        inputs = tuple([read.variable for read in semantics.reads])
        columns = [self._read_operand(read, lanes) for read in semantics.reads]
        undefined_reads = [
            read
            for read in semantics.reads
            if read.dependent_units and not self.is_defined(read.units[0], lanes)
        ]
        loaded_columns = [
            self._execute_memory_access(access, inputs, columns, lanes) for access in semantics.accesses
        ]
        if semantics.accesses:
            if not semantics.writes:
                return
            columns += loaded_columns
            inputs += tuple([access.data for access in semantics.accesses])
        writes = [write for write in semantics.writes if write.value is not None]
        compute = _compile_cached(tuple([write.value for write in writes]), inputs)
        rows = list(map(compute, *columns)) if columns else [compute()] * len(lanes)
        for index, write in enumerate(writes):
            self._write_result(write, lanes, [row[index] for row in rows])
        undefined_units = [unit for read in undefined_reads for unit in read.dependent_units or ()]
        for write in semantics.writes:
            for unit in write.units:
                self.last_writes[unit] = self.span
                if write.value is None or unit in undefined_units:
                    self.scalars.pop(unit, None)
                    for lane in lanes if unit in self.vectors else ():
                        self.vectors[unit].pop(lane, None)

    def _write_result(self, write: RegisterWrite, lanes: Sequence[int], values: list[int]) -> None:
        if write.is_mask:
            self.write_scalar(write.units, sum(bit << lane for lane, bit in zip(lanes, values, strict=True)))
        elif is_vgpr(write.units[0]):
            self.vectors.setdefault(write.units[0], {}).update(zip(lanes, values, strict=True))
        else:
            self.write_scalar(write.units, values[0])

    def _execute_memory_access(
        self,
        access: MachineMemoryAccess,
        inputs: tuple[Term, ...],
        columns: list[list[int]],
        lanes: Sequence[int],
    ) -> list[int]:
        """Return the value that each lane loads. Stores execute in ascending lane order."""
        operands = access.atomic.operands if access.atomic else (access.data,) * access.is_store
        roots = (access.address, access.is_in_range, access.is_modelled, *operands, *(access.buffer or ()))
        operation, loaded = access.atomic.operation if access.atomic else None, []
        for lane, row in zip(lanes, map(_compile_cached(roots, inputs), *columns), strict=True):
            address, is_in_range, is_modelled, *data = row[: 3 + len(operands)]
            space = access.space
            if space is MemorySpace.FLAT:
                space = APERTURE_SPACES.get(address >> 32, MemorySpace.GLOBAL)
                address = address if space is MemorySpace.GLOBAL else address & DWORD_MASK
            elif not is_modelled:
                address = self._compute_private_address(access, row[3 + len(operands) :])
                space, is_in_range = MemorySpace.PRIVATE, True
            memory = self.get_memory(space, lane)
            if not access.is_store:
                loaded.append(self._load_value(memory, access, address) if is_in_range else 0)
            if not data:
                continue
            value = (
                compute_atomic_update(operation, 8 * access.size, loaded[-1], data) if operation else data[0]
            )
            if value is None:
                raise Unsupported(
                    f"an atomic {operation} of a NaN, a subnormal number or a vector is not modelled",
                    self.span,
                )
            self.stores.append(
                StoreRecord(
                    self.span.line, lane, address, access.size, value, bool(is_in_range), space, operation
                )
            )
            if is_in_range:
                memory.store_integer(address, access.size, value)
                if space is MemorySpace.GLOBAL:
                    self._stored_addresses.update(list_addresses(address, access.size))
        return loaded

    def _compute_private_address(self, access: MachineMemoryAccess, buffer_fields: Sequence[int]) -> int:
        """Raises `Unsupported` unless the descriptor interleaves the dwords of the lanes, as that of scratch does."""
        if not buffer_fields:
            raise Unsupported(
                "an address that is misaligned, negative or at the limit of its range is not modelled",
                self.span,
            )
        (resource, offset, soffset), lane_count = buffer_fields, self.subtarget.wavefront_size
        is_swizzled = resource >> 48 & 0xFFFF == 0x8000 and resource >> 119 & 1
        has_wave_stride = 8 << (resource >> 117 & 3) == lane_count
        wave_offset = (resource & (1 << 48) - 1) + soffset
        is_unbounded = resource >> 64 & DWORD_MASK == DWORD_MASK
        is_one_element = offset % 4 + access.size <= 4 and not wave_offset % (4 * lane_count)
        if not (is_swizzled and has_wave_stride and is_unbounded and is_one_element):
            raise Unsupported(
                "a buffer that is not raw, or an access across its end, is not modelled", self.span
            )
        return wave_offset // lane_count + offset & DWORD_MASK

    def _load_value(self, memory: Memory, access: MachineMemoryAccess, address: int) -> int:
        if access.counter is WaitCounter.SCALAR and not self._stored_addresses.isdisjoint(
            list_addresses(address, access.size)
        ):
            hint = "the scalar cache is not coherent with vector stores"
            raise MachineFault(
                f"a scalar load from {address:#x} follows a store to the same bytes", self.span, hint
            )
        try:
            return memory.load_integer(address, access.size)
        except KeyError as error:
            hint = "set it with --memory, or use --fill"
            raise MachineFault(
                f"the byte at {error.args[0]:#x} is loaded, but is uninitialized", self.span, hint
            ) from None
