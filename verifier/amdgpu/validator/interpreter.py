"""Interprets the IR for one lane on concrete inputs, with the handlers of the shared executor."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from verifier.amdgpu.abi.attributes import get_required_workgroup_size
from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.abi.subset import BUFFER_STORE_INTRINSICS
from verifier.amdgpu.abi.types import CONSTANT_POINTER
from verifier.amdgpu.asm.instruction_semantics import BarrierKind, BufferAddress, MemorySpace
from verifier.amdgpu.asm.memory_addresses import compute_raw_buffer_access
from verifier.amdgpu.emulator.atomics import compute_atomic_update
from verifier.amdgpu.emulator.memory import list_addresses
from verifier.amdgpu.emulator.wave import APERTURES
from verifier.amdgpu.validator.entry_state import DESCRIPTOR_ADDRESS_BITS, EntryState
from verifier.amdgpu.validator.environment import DeviceEnvironment
from verifier.amdgpu.validator.lane_intrinsics import create_lane_handlers
from verifier.amdgpu.validator.lds_pointers import (
    compute_sparse_address,
    may_expose_lds_address,
    resolve_sparse_address,
)
from verifier.amdgpu.validator.wave_inputs import WaveSample
from verifier.ir.function import BasicBlock, Function
from verifier.ir.instructions import (
    AtomicInst,
    CallInst,
    GetElementPtrInst,
    Instruction,
    LoadInst,
    MemoryAccessInst,
)
from verifier.ir.opcodes import get_intrinsic_name
from verifier.ir.types import get_integer_type
from verifier.ir.values import Argument, GlobalAddress, Value
from verifier.support.diagnostics import InputError
from verifier.symexec.accesses import begin_access, write_bytes
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import NotModelledError
from verifier.symexec.executor import (
    bind_arguments,
    execute_instruction,
    iterate_concrete_steps,
    locate_errors,
)
from verifier.symexec.memory import BaseAddress, Byte, Location, Memory, MemoryAccess, split_lane
from verifier.symexec.memory_intrinsics import MAX_EXPANDED_SIZE
from verifier.symexec.state import State
from verifier.symexec.types import get_address_space, list_scalar_types
from verifier.symexec.values import VOID_VALUE, Lane, Lanes, SymbolicValue, get_width
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

_MAX_STEP_COUNT = 1500
_CACHE_POLICY_MASK = 7
_GLOBAL_ADDRESS_SPACES = (0, 1, 4)
_LDS_ADDRESS_SPACE = 3
_BARRIER_KINDS = frozendict(
    {
        "llvm.amdgcn.s.barrier": BarrierKind.FULL,
        "llvm.amdgcn.s.barrier.signal": BarrierKind.SIGNAL,
        "llvm.amdgcn.s.barrier.wait": BarrierKind.WAIT,
    }
)
_ATOMIC_OPERATIONS = frozenset(
    {"xchg", "cmpxchg", "add", "sub", "and", "or", "xor", "min", "max", "umin", "umax"}
    | {"uinc_wrap", "udec_wrap", "usub_cond", "usub_sat"}
)
#: An access is identified by its flat address, which for LDS is this plus its offset.
LDS_BASE = APERTURES[_LDS_ADDRESS_SPACE] << 32
_FLAT_ORIGIN, _LDS_ORIGIN = BaseAddress(t.const(0, 64)), BaseAddress(t.const(0, 32))


def split_flat_address(address: int) -> tuple[MemorySpace, int]:
    if address >> 32 == LDS_BASE >> 32:
        return MemorySpace.LDS, address - LDS_BASE
    return MemorySpace.GLOBAL, address


class ConcreteValue(NamedTuple):
    """The bits in `poison_mask` are arbitrary."""

    width: int
    bits: int
    poison_mask: int


class ConcreteAccess(NamedTuple):
    """At sample `point`, `instruction` reads or writes `value` through `operand`, which derives from `root`."""

    point: int
    instruction: Instruction
    operand: Value
    root: Argument | None
    addresses: list[int]
    value: ConcreteValue
    is_write: bool

    @property
    def is_mandatory(self) -> bool:
        """Whether the code must perform the access even if its value is unused."""
        is_volatile = isinstance(self.instruction, MemoryAccessInst) and self.instruction.is_volatile
        is_ordered = is_volatile or isinstance(self.instruction, AtomicInst)
        return is_ordered and not (self.is_constant or self.value.poison_mask)

    @property
    def is_constant(self) -> bool:
        is_invariant = isinstance(self.instruction, LoadInst) and self.instruction.is_invariant
        return is_invariant or self.operand.type is CONSTANT_POINTER


class ConcreteBufferStore(NamedTuple):
    address: int
    is_in_range: int
    value: ConcreteValue


class _ConcreteState(State):
    """Every defined value is a constant."""

    def define_value(self, value: Value, result: SymbolicValue) -> None:
        fold_term = self.environment.merge_term
        self.values[value] = SymbolicValue(tuple([Lane(*map(fold_term, lane)) for lane in result.lanes]))


class _ConcreteMemory(Memory):
    """One lane's stores, over the initial memory. The address of a location is its offset."""

    def __init__(self, heap: LaneInterpreter) -> None:
        super().__init__(heap)
        self.stored_bytes: dict[int, Byte] = {}

    def store_bytes(self, location: Location, data: Sequence[Byte], condition: Term = TRUE) -> None:
        self.stored_bytes.update(zip(list_addresses(location.offset, len(data)), data, strict=True))

    def load_bytes(
        self, location: Location, size: int, is_pointer: bool = False, path_condition: Term = TRUE
    ) -> list[Byte]:
        initial_bytes = self.heap.read_initial_bytes(location, size, is_pointer)
        return list(map(self.stored_bytes.get, list_addresses(location.offset, size), initial_bytes))


class LaneInterpreter(DeviceEnvironment):
    """The lane at `point` of `sample`. It does not see the stores of other lanes, so a replay rejects races."""

    allows_ordered_accesses = True

    def __init__(
        self, function: Function, abi: FunctionABI, entry_state: EntryState, sample: WaveSample, point: int
    ) -> None:
        super().__init__(function, abi, entry_state, self)
        self.intrinsics |= dict.fromkeys(
            map(get_intrinsic_name, BUFFER_STORE_INTRINSICS), self._store_to_buffer
        )
        self.intrinsics |= dict.fromkeys(_BARRIER_KINDS, self._record_barrier)
        self.intrinsics["llvm.amdgcn.wave.barrier"] = lambda state, call: VOID_VALUE
        self.intrinsics |= create_lane_handlers(function, self)
        self.step_count = 0
        self.barriers: list[BarrierKind] = []
        self._sample, self._point = sample, point
        self._state = _ConcreteState(function, self, execute_instruction)
        self._state.memory = _ConcreteMemory(self)
        self._has_ub = False
        self.accesses: list[ConcreteAccess] = []
        self.buffer_stores: list[ConcreteBufferStore] = []
        self.visited_blocks: set[BasicBlock | None] = set()
        self.result: ConcreteValue | None = None

    def run_function(self, stops_at_ub: bool = True) -> bool:
        """Whether the function returns within the step limit, with no undefined behaviour and no approximation."""
        state = self._state
        try:
            with locate_errors(self.function):
                self._has_ub = not all(map(self.evaluate_term, self.entry_state.facts))
                bind_arguments(state)
                for instruction in iterate_concrete_steps(state, self.evaluate_term, self._execute_step):
                    self.step_count += 1
                    if (self._has_ub and stops_at_ub) or self.step_count > _MAX_STEP_COUNT:
                        return False
                    self.visited_blocks.add(instruction.block)
                    self._record_accesses()
                if state.return_value and state.return_value.lanes:
                    self.result = self._join_lanes(state.return_value.lanes)
                approximations = [self.choices.has_choice, *state.approximations.values()]
                return not (self._has_ub or any(map(self.evaluate_term, approximations)))
        except InputError:
            return False

    def get_value(self, value: Value) -> ConcreteValue | None:
        """Return the last value of an argument or an instruction, or None if it has none."""
        result = self._state.values.get(value)
        return self._join_lanes(result.lanes) if result and result.lanes else None

    def evaluate_term(self, term: Term) -> int:
        if (value := t.get_unsigned_value(term)) is not None:
            return value
        if not self._sample.is_determined(term):
            raise NotModelledError("a value that the inputs do not determine")
        return self._sample.points[term][self._point]

    def merge_term(self, term: Term) -> Term:
        return term if term.prim is P.CONST else t.const(self.evaluate_term(term), term.width)

    def notify_undefined_behavior(self, condition: Term) -> None:
        self._has_ub |= bool(self.evaluate_term(condition))

    def get_lane_id(self) -> Term:
        if get_required_workgroup_size(
            self.function
        ):  # The sampled work-item id need not be that of the lane.
            raise NotModelledError("the lane index in a work-group of a fixed shape")
        return t.const(self._sample.lanes[self._point], 32)

    def compute_ballot(self, condition: Term) -> Term:
        return t.shl(
            t.zext(self.read_first_lane(condition), self.abi.subtarget.wavefront_size), self._sample.lanes[0]
        )

    def read_first_lane(self, value: Term) -> Term:
        if len(self._sample.lanes) > 1:
            raise NotModelledError("a cross-lane intrinsic with several active lanes")
        return value

    def is_uniform(self, value: Term) -> bool:
        """A concrete value says nothing about the other lanes."""
        return False

    def get_global_address(self, state: State, address: GlobalAddress) -> SymbolicValue:
        variables = self.entry_state.lds_variables
        for variable in variables if not self.entry_state.is_lds_layout_forced else ():
            if variable.name == address.symbol and not self._may_observe_lds_layout:
                return SymbolicValue((Lane(t.const(compute_sparse_address(variables, variable), 32)),))
        return super().get_global_address(state, address)

    @cached_property
    def _may_observe_lds_layout(self) -> bool:
        return any(map(may_expose_lds_address, self.function.list_instructions()))

    def locate_access(self, access: MemoryAccess) -> Location:
        address_space, address = (
            get_address_space(access.operand.type),
            self.evaluate_term(access.pointer.bits),
        )
        if address_space not in (*_GLOBAL_ADDRESS_SPACES, _LDS_ADDRESS_SPACE):
            raise NotModelledError(f"an access through {access.operand.type}")
        if (size := t.get_unsigned_value(access.size)) is None or (
            size > MAX_EXPANDED_SIZE and isinstance(access.instruction, CallInst)
        ):
            raise NotModelledError(f"a copy of more than {MAX_EXPANDED_SIZE} bytes")
        if address_space == _LDS_ADDRESS_SPACE:
            if not self.entry_state.is_lds_layout_forced:
                address = resolve_sparse_address(self.entry_state.lds_variables, address, size)
            return Location(_LDS_ORIGIN, LDS_BASE + address)
        if split_flat_address(address)[0] is MemorySpace.LDS:
            self._has_ub |= bool(address_space) or not self.entry_state.is_lds_layout_forced
        if access.operand.type is CONSTANT_POINTER:
            self._has_ub |= access.is_write
        elif self.entry_state.has_48_bit_pointers:
            self._require_descriptor_address(access.operand)
        return Location(_FLAT_ORIGIN, address)

    def read_initial_bytes(self, location: Location, size: int, is_pointer: bool = False) -> list[Byte]:
        instruction = self._state.instruction
        scalar_type = (
            list_scalar_types(instruction.type)[0]
            if isinstance(instruction, LoadInst)
            else get_integer_type(32)
        )
        space, address = split_flat_address(location.offset)
        if space is MemorySpace.LDS and not self.entry_state.is_lds_layout_forced:
            return [Byte(t.const(self._sample.lds_fill_byte, 8))] * size
        data = self._sample.load_initial_bytes(space, self._point, address, size, scalar_type)
        return [Byte(t.const(byte, 8)) for byte in data]

    def is_dereferenceable(self, pointer: Lane, size: Term) -> Term:
        return TRUE

    def is_in_bounds(self, pointer: Lane) -> None:
        return None

    def _execute_step(self, state: State, instruction: Instruction) -> SymbolicValue:
        if not isinstance(instruction, AtomicInst):
            return execute_instruction(state, instruction)
        return VOID_VALUE if instruction.opcode == "fence" else self._execute_atomic(state, instruction)

    def _execute_atomic(self, state: State, atomic: AtomicInst) -> SymbolicValue:
        operation = "cmpxchg" if atomic.opcode == "cmpxchg" else atomic.modifiers[-1]
        pointer, *uses = state.use_operands(atomic)
        if operation not in _ATOMIC_OPERATIONS or "weak" in atomic.modifiers or len(uses[0].lanes) > 1:
            raise NotModelledError(f"an atomic {operation}")
        operands = [self._join_lanes(use.lanes) for use in uses]
        width, size = operands[0].width, operands[0].width // 8
        size_term = pointer.lanes[0].bits.coerce_operand(size)
        access, location = begin_access(
            state, atomic, atomic.operands[0], pointer, size_term, atomic.alignment, is_write=True
        )
        old_value = self._join_lanes(state.memory.load_bytes(location, size))
        new_bits = compute_atomic_update(operation, width, old_value.bits, [value.bits for value in operands])
        if new_bits is None or any(value.poison_mask for value in (old_value, *operands)):
            raise NotModelledError("an atomic update of poison")
        write_bytes(state, access, location, split_lane(Lane(t.const(new_bits, width)), size), ())
        success = Lane(t.const(int(old_value.bits == operands[0].bits), 1))
        return SymbolicValue((Lane(t.const(old_value.bits, width)), *[success] * (operation == "cmpxchg")))

    def _record_barrier(self, state: State, call: CallInst) -> SymbolicValue:
        self.barriers.append(_BARRIER_KINDS[call.intrinsic_name or call.callee_name])
        return VOID_VALUE

    def _require_descriptor_address(self, pointer: Value) -> None:
        """Memory that is reached through a buffer descriptor has 48-bit addresses, and so have its base pointers."""
        while value := self.get_value(pointer):
            self._has_ub |= value.bits >> DESCRIPTOR_ADDRESS_BITS != 0
            if not isinstance(pointer, GetElementPtrInst):
                return
            pointer = pointer.operands[0]

    def _join_lanes(self, lanes: Lanes | Sequence[Byte]) -> ConcreteValue:
        width = bits = poison_mask = 0
        for lane in lanes:
            bits |= self.evaluate_term(lane.bits) << width
            poison_mask |= self.evaluate_term(lane.poison) * ((1 << get_width(lane.bits)) - 1) << width
            width += get_width(lane.bits)
        return ConcreteValue(width, bits, poison_mask)

    def _record_accesses(self) -> None:
        for access, location, data in self._state.accesses:
            argument_id, arguments = self.evaluate_term(access.pointer.based_on), self.function.arguments
            value = self._join_lanes(data)
            for index, byte in enumerate(data):  # The padding of an aggregate.
                value = value._replace(
                    poison_mask=value.poison_mask | 255 * self.evaluate_term(byte.is_undef) << 8 * index
                )
            self.accesses.append(
                ConcreteAccess(
                    self._point,
                    access.instruction,
                    access.operand,
                    arguments[argument_id - 1] if 0 < argument_id <= len(arguments) else None,
                    list_addresses(location.offset, len(data)),
                    value,
                    access.is_write,
                )
            )
        self._state.accesses.clear()

    def _store_to_buffer(self, state: State, call: CallInst) -> SymbolicValue:
        if call.callee_name not in BUFFER_STORE_INTRINSICS:
            raise NotModelledError(f"a call to @{call.callee_name}")
        value, resource, offset, scalar_offset, policy = (
            self._join_lanes(use.lanes) for use in use_arguments(state, call)
        )
        buffer = BufferAddress(
            t.const(resource.bits, 128), t.const(offset.bits, 64), t.const(scalar_offset.bits, 32)
        )
        address, is_in_range, is_modelled = map(
            self.evaluate_term, compute_raw_buffer_access(buffer, value.width // 8)
        )
        if policy.bits & ~_CACHE_POLICY_MASK or not is_modelled:
            raise NotModelledError("a swizzled buffer store, or one across the end of the buffer,")
        self._has_ub |= any(operand.poison_mask for operand in (resource, offset, scalar_offset))
        self.buffer_stores.append(ConcreteBufferStore(address, is_in_range, value))
        return VOID_VALUE
