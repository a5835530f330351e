"""Replays a candidate counterexample on the emulator. Only a mismatch that is observed there is a refutation."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, get_required_workgroup_size
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, MemorySpace
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.emulator.call import (
    SEGMENT_ADDRESSES,
    CallInputs,
    call_function,
    get_result_width,
)
from verifier.amdgpu.emulator.memory import Memory, create_random_fill, list_addresses
from verifier.amdgpu.emulator.wave import StepLimitError, StoreRecord, Wave
from verifier.amdgpu.validator.comparison import ValidationSubject
from verifier.amdgpu.validator.entry_state import EntryState
from verifier.amdgpu.validator.interpreter import (
    LDS_BASE,
    ConcreteAccess,
    LaneInterpreter,
    split_flat_address,
)
from verifier.amdgpu.validator.memory import PAGE_SIZE
from verifier.amdgpu.validator.wave_inputs import WaveSample
from verifier.ir.instructions import AtomicInst, CallInst
from verifier.ir.values import Value
from verifier.support.diagnostics import Span, Unsupported
from verifier.terms.term import Term
from verifier.verification.result import CounterexampleRow

_ADDRESS_LIMIT = 1 << 47
_RESERVED_HIGH_WORDS = {address >> 32 for address in SEGMENT_ADDRESSES.values()}
_LDS_SIZE = 1 << 15  # The least that any CPU gives a work-group.
#: The code does not terminate if it exceeds a fixed count of instructions, plus a count for each step of the IR.
_BASE_STEP_LIMIT, _STEPS_PER_IR_STEP, _MAX_STEP_LIMIT = 20_000, 100, 50_000
_MAX_REPORTED_LOADS = 16
_SCOPE_TAGS = ("noalias", "alias.scope", "tbaa.struct", "invariant.group")


class ReplayMismatch(NamedTuple):
    """`span` is the instruction at which the mismatch is observed, or None for the return value."""

    kind: str
    summary: str
    rows: tuple[CounterexampleRow, ...]
    span: Span | None = None


class _TracingMemory(Memory):
    """While `wave` is set, counts the reads of each byte, and records the first read of each page."""

    def __init__(self, contents: dict[int, int], seed: int) -> None:
        super().__init__(create_random_fill(seed))
        self.bytes.update(contents)
        self.wave: Wave | None = None
        self.first_reads: dict[int, tuple[int, Span]] = {}
        self.read_counts = Counter[int]()

    def load_integer(self, address: int, size: int) -> int:
        if self.wave:
            self.read_counts.update(list_addresses(address, size))
            for byte_address in (address, address + size - 1):
                self.first_reads.setdefault(byte_address // PAGE_SIZE, (byte_address, self.wave.span))
        return super().load_integer(address, size)


def _format_address(flat_address: int) -> str:
    space, address = split_flat_address(flat_address)
    return f"{address:#x}" + " in LDS" * (space is MemorySpace.LDS)


def _may_overlap(first: ConcreteAccess, second: ConcreteAccess) -> bool:
    """Whether two accesses may share a byte without violating alias information or causing a data race."""
    accesses = first, second
    if not (first.is_write or second.is_write):
        return True
    if first.point != second.point or first.is_constant or second.is_constant:
        return False
    if first.root is not second.root and any(
        access.root and ("noalias" in access.root.attributes or "byref" in access.root.attributes)
        for access in accesses
    ):
        return False
    if first.addresses[0] >= LDS_BASE and (first.root is None) != (second.root is None):
        return False  # A kernel's argument cannot point into its LDS variables.
    first_tag, second_tag = (access.instruction.get_metadata("tbaa") for access in accesses)
    is_scoped = all(any(map(access.instruction.get_metadata, _SCOPE_TAGS)) for access in accesses)
    return not is_scoped and (first_tag is None or second_tag is None or first_tag is second_tag)


class Replay:
    """One run of the IR interpreter and of the emulator on `sample`. `visited_blocks` is the IR's coverage."""

    def __init__(self, subject: ValidationSubject, entry_state: EntryState, sample: WaveSample) -> None:
        self._subject, self._entry_state, self._sample, self._lanes = (
            subject,
            entry_state,
            sample,
            sample.lanes,
        )
        self._points = sample.points
        for term in entry_state.arguments:  # A kernel's arguments are memory, which the IR may also load.
            self._points[term]
        self._runs = [
            LaneInterpreter(subject.function, subject.abi, entry_state, sample, point)
            for point in range(len(sample.lanes))
        ]
        is_defined = (
            all(run.run_function() for run in self._runs)
            and len({tuple(run.barriers) for run in self._runs}) == 1
        )
        self._accesses = [access for run in self._runs for access in run.accesses]
        self.is_valid = is_defined and self._has_mappable_addresses() and self._has_valid_aliasing()
        self.visited_blocks = {block for run in self._runs for block in run.visited_blocks}

    def find_mismatch(self) -> ReplayMismatch | None:
        if not self.is_valid:
            return None
        seed, exec_mask = self._sample.seed, sum(1 << lane for lane in self._lanes)
        self._memory = _TracingMemory(self._sample.get_memory(MemorySpace.GLOBAL, 0).bytes, seed)
        self._wave = Wave(self._subject.subtarget, exec_mask, self._memory, seed, is_lenient=True)
        self._spans = {
            statement.span.line: statement.span for statement in self._subject.asm_function.statements
        }
        self._lds = self._wave.lds = _TracingMemory(self._sample.get_memory(MemorySpace.LDS, 0).bytes, seed)
        if not self._entry_state.is_lds_layout_forced:
            self._lds.bytes, self._lds.fill = {}, lambda address: self._sample.lds_fill_byte
        ir_step_count = sum(run.step_count for run in self._runs)
        step_limit = _BASE_STEP_LIMIT + _STEPS_PER_IR_STEP * ir_step_count
        self._wave.step_limit = min(step_limit, _MAX_STEP_LIMIT)
        try:
            results = self._emulate_function()
        except StepLimitError as error:
            has_long_expansion = any(
                instruction.opcode.endswith(("div", "rem"))
                for instruction in self._subject.function.list_instructions()
            )
            if step_limit > _MAX_STEP_LIMIT or has_long_expansion:
                return None
            summary = f"{error.message}, but the IR returns after {ir_step_count}"
            return self._create_mismatch("ub", summary, 0, error.span)
        except Unsupported:
            return None
        except MachineFault as fault:
            is_result_poison = any(run.result and run.result.poison_mask for run in self._runs)
            return None if is_result_poison else self._create_mismatch("ub", fault.message, 0, fault.span)
        return next(self._iterate_mismatches(results), None)

    def _has_mappable_addresses(self) -> bool:
        """Whether every IR access has an address that a GPU can map, at least a page from any buffer store."""
        for access in self._accesses:
            if split_flat_address(access.addresses[0])[0] is MemorySpace.LDS:
                if access.addresses[-1] >= LDS_BASE + _LDS_SIZE:
                    return False
            elif (
                min(access.addresses) < PAGE_SIZE
                or max(access.addresses) >= _ADDRESS_LIMIT
                or (min(access.addresses) >> 32 in _RESERVED_HIGH_WORDS and not access.is_constant)
            ):
                return False
        return all(
            abs(access.addresses[0] - store.address) >= PAGE_SIZE
            for run in self._runs
            for store in run.buffer_stores
            for access in self._accesses
        )

    def _has_valid_aliasing(self) -> bool:
        accesses_by_address = defaultdict[int, dict[object, ConcreteAccess]](dict)
        for access in self._accesses:
            key = access.point, access.instruction, access.root, access.is_write
            for byte_address in access.addresses:
                accesses_by_address[byte_address][key] = access
        return all(
            _may_overlap(*pair)
            for group in accesses_by_address.values()
            for pair in combinations(group.values(), 2)
        )

    def _emulate_function(self) -> dict[int, int]:
        function, asm_function, abi, _ = self._subject
        arguments = list(map(self._evaluate_by_lane, self._entry_state.arguments))
        for argument_index, size in abi.kernel.byref_sizes.items() if abi.kernel else ():
            contents = self._memory.load_integer(arguments[argument_index][self._lanes[0]], size)
            arguments[argument_index] = dict.fromkeys(self._lanes, contents)
        ids = {name: self._evaluate_by_lane(term) for name, term in self._entry_state.ids.items()}
        self._memory.wave = self._lds.wave = self._wave
        results = call_function(self._wave, asm_function, function, abi, CallInputs(arguments, ids))
        self._memory.wave = self._lds.wave = None
        return results

    def _evaluate_by_lane(self, term: Term) -> dict[int, int]:
        return dict(zip(self._lanes, self._points[term], strict=True))

    def _iterate_mismatches(self, results: dict[int, int]) -> Iterator[ReplayMismatch]:
        for point, lane in enumerate(self._lanes):
            if lane in results:
                yield from self._compare_result(point, results[lane])
            stores = [
                store for store in self._wave.stores if store.lane == lane and self._is_compared(store.space)
            ]
            yield from self._compare_buffer_stores(point, stores)
            yield from self._compare_stores(point, stores)
        yield from self._check_loaded_pages()
        for point in range(len(self._lanes)):
            yield from self._check_mandatory_accesses(point)
        yield from self._check_barrier_count()

    def _check_barrier_count(self) -> Iterator[ReplayMismatch]:
        """A work-group of one wave needs no barrier."""
        function = self._subject.function
        workgroup_size = math.prod(
            get_required_workgroup_size(function) or [get_max_workgroup_size(function)]
        )
        for other_half, name in ((BarrierKind.WAIT, "barriers"), (BarrierKind.SIGNAL, "barrier waits")):
            expected = sum(kind is not other_half for kind in self._runs[0].barriers)
            actual = sum(barrier.kind is not other_half for barrier in self._wave.barriers)
            if actual < expected and workgroup_size > self._subject.subtarget.wavefront_size:
                yield self._create_mismatch(
                    "ub", f"the code executes {actual} {name}, but the IR {expected}", 0, None
                )

    def _check_mandatory_accesses(self, point: int) -> Iterator[ReplayMismatch]:
        """Count the accesses to the first byte of each volatile or atomic access. One may serve several lanes."""
        expected_counts = Counter(
            access.addresses[0] for access in self._list_compared_accesses(point) if access.is_mandatory
        )
        for flat_address, expected in expected_counts.items():
            space, address = split_flat_address(flat_address)
            actual = (self._lds if space is MemorySpace.LDS else self._memory).read_counts[address] + sum(
                store.space is space and store.is_in_range and not store.atomic
                for store in self._wave.stores
                if 0 <= address - store.address < store.size
            )
            if actual < expected:
                summary = (
                    f"the code accesses {_format_address(flat_address)} {actual} times, "
                    f"but the IR has {expected} volatile or atomic accesses to it"
                )
                yield self._create_mismatch("value", summary, point, None)

    def _is_compared(self, space: MemorySpace) -> bool:
        """The contents of LDS are comparable only if the code must use the interpreter's layout."""
        if space is MemorySpace.LDS:
            return self._entry_state.is_lds_layout_forced
        return space is not MemorySpace.PRIVATE

    def _list_compared_accesses(self, point: int) -> list[ConcreteAccess]:
        return [
            access
            for access in self._runs[point].accesses
            if self._is_compared(split_flat_address(access.addresses[0])[0])
        ]

    def _load_final_value(self, flat_address: int, size: int) -> int:
        space, address = split_flat_address(flat_address)
        return self._wave.get_memory(space, 0).load_integer(address, size)

    def _compare_result(self, point: int, actual: int) -> Iterator[ReplayMismatch]:
        result, size = self._runs[point].result, get_result_width(self._subject.function)
        if result and (result.bits ^ actual) & ~result.poison_mask:
            yield self._create_value_mismatch("the result", point, size, result.bits, actual, None)

    def _compare_buffer_stores(self, point: int, stores: list[StoreRecord]) -> Iterator[ReplayMismatch]:
        """Compare the IR's buffer stores with `stores`, and remove the matched ones from `stores`."""
        for address, in_range, (size, expected, poison_mask) in self._runs[point].buffer_stores:
            actual = next(
                (store for store in stores if (store.address, store.is_in_range) == (address, in_range)), None
            )
            if actual is None:
                yield self._create_mismatch(
                    "value", f"the buffer store to {address:#x} is missing", point, None
                )
                continue
            stores.remove(actual)
            if (actual.value ^ expected) & ~poison_mask:
                name = "the value stored to the buffer"
                yield self._create_value_mismatch(
                    name, point, size, expected, actual.value, self._spans[actual.line]
                )

    def _compare_stores(self, point: int, stores: list[StoreRecord]) -> Iterator[ReplayMismatch]:
        source_stores = [access for access in self._list_compared_accesses(point) if access.is_write]
        final_bytes = {
            byte_address: self._load_final_value(byte_address, 1)
            if store.value.poison_mask >> 8 * index & 1
            else store.value.bits >> 8 * index & 255
            for store in source_stores
            for index, byte_address in enumerate(store.addresses)
        }
        writers = {
            byte_address: self._spans[store.line]
            for store in stores
            if store.is_in_range
            for byte_address in list_addresses(
                store.address + LDS_BASE * (store.space is MemorySpace.LDS), store.size
            )
        }
        # A narrow atomic update is a compare-and-swap of the dword that contains it.
        atomic_dwords = {
            store.addresses[0] // 4 for store in source_stores if isinstance(store.instruction, AtomicInst)
        }
        for byte_address, span in writers.items():
            if byte_address not in final_bytes and byte_address // 4 not in atomic_dwords:
                yield self._create_mismatch(
                    "value",
                    f"the code stores to {_format_address(byte_address)}, and the IR does not",
                    point,
                    span,
                )
        for byte_addresses in [store.addresses for store in source_stores]:
            if mismatching := [
                byte_address
                for byte_address in byte_addresses
                if self._load_final_value(byte_address, 1) != final_bytes[byte_address]
            ]:
                expected = int.from_bytes(
                    [final_bytes[byte_address] for byte_address in byte_addresses], "little"
                )
                actual, name = (
                    self._load_final_value(byte_addresses[0], len(byte_addresses)),
                    f"memory at {_format_address(byte_addresses[0])}",
                )
                yield self._create_value_mismatch(
                    name, point, 8 * len(byte_addresses), expected, actual, writers.get(mismatching[0])
                )

    def _check_loaded_pages(self) -> Iterator[ReplayMismatch]:
        attribute_names = [
            attribute.name
            for argument in self._subject.function.arguments
            for attribute in argument.attributes
        ]
        if any("dereferenceable" in attribute for attribute in attribute_names):
            return
        pages = {byte_address // PAGE_SIZE for access in self._accesses for byte_address in access.addresses}
        for page, (byte_address, span) in self._memory.first_reads.items():
            if page not in pages and byte_address >> 32 not in _RESERVED_HIGH_WORDS:
                yield self._create_mismatch(
                    "ub",
                    f"the code loads from {byte_address:#x}, on a page that the IR never touches",
                    0,
                    span,
                )

    def _create_mismatch(
        self, kind: str, summary: str, point: int, span: Span | None, *rows: CounterexampleRow
    ) -> ReplayMismatch:
        return ReplayMismatch(kind, summary, (*self._iterate_input_rows(point), *rows), span)

    def _create_value_mismatch(
        self, name: str, point: int, size: int, expected: int, actual: int, span: Span | None
    ) -> ReplayMismatch:
        lanes = ", ".join(map(str, sorted(self._lanes)))
        lane_note = (
            f" in lane {self._lanes[point]}, with lanes {lanes} active" if len(self._lanes) > 1 else ""
        )
        rows = (
            CounterexampleRow("source", name, f"i{size} {expected}"),
            CounterexampleRow("target", name, f"i{size} {actual}"),
        )
        return self._create_mismatch(
            "value", f"{name} is {actual:#x}{lane_note}, but {expected:#x} in the IR", point, span, *rows
        )

    def _iterate_input_rows(self, point: int) -> Iterator[CounterexampleRow]:
        """Yield rows for the arguments, the results of target intrinsics, and the data that the IR loads."""
        function, run = self._subject.function, self._runs[point]
        origins: dict[Value, str] = dict.fromkeys(function.arguments, "")
        for instruction in function.list_instructions():
            if isinstance(instruction, CallInst) and not instruction.arguments:
                origins[instruction] = instruction.callee_name
        inputs = [(value.name, run.get_value(value), origin) for value, origin in origins.items()]
        reads = [access for access in run.accesses if not access.is_write]
        for read in reads[:_MAX_REPORTED_LOADS]:
            if isinstance(read.instruction, CallInst):
                inputs.append((f"memory at {read.operand.name}", read.value, read.instruction.intrinsic_name))
            else:
                inputs.append((read.instruction.name, read.value, "load"))
        for name, value, origin in inputs:
            if value:
                yield CounterexampleRow("input", name, f"i{value.width} {value.bits}", origin)
