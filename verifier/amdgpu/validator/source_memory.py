"""The IR's memory instructions, recorded as effects."""

from collections.abc import Sequence

from verifier.amdgpu.asm.instruction_semantics import MemorySpace
from verifier.amdgpu.validator.effects import Effect, EffectKind, EffectLog
from verifier.amdgpu.validator.entry_state import DESCRIPTOR_ADDRESS_BITS, EntryState
from verifier.amdgpu.validator.exact_operations import iterate_exact_operations
from verifier.amdgpu.validator.memory import PAGE_SIZE, AccessBase, BaseTable
from verifier.amdgpu.validator.prover import GuardedProver
from verifier.amdgpu.validator.results import is_undefined_lane
from verifier.amdgpu.validator.symbolic_inputs import VariableKind
from verifier.ir.function import Function
from verifier.ir.instructions import (
    AtomicInst,
    CallInst,
    GetElementPtrInst,
    LoadInst,
    MemoryAccessInst,
    StoreInst,
)
from verifier.ir.types import Type, VectorType
from verifier.ir.values import POISON, UNDEF, Argument, ConstantExpression, GlobalAddress, Value
from verifier.smt.bdd import Bdd
from verifier.symexec.accesses import begin_access
from verifier.symexec.environment import NotModelledError
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.memory import Byte, Location, Memory, MemoryAccess, join_bytes
from verifier.symexec.memory_intrinsics import MAX_EXPANDED_SIZE
from verifier.symexec.state import State
from verifier.symexec.types import get_address_space, iterate_lane_offsets, list_scalar_types
from verifier.symexec.values import VOID_VALUE, Lane, Lanes, SymbolicValue, get_width
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.term import TRUE, Term

_SPACES = frozendict(
    {0: MemorySpace.FLAT, 3: MemorySpace.LDS, 5: MemorySpace.PRIVATE}
    | dict.fromkeys((1, 4, 6), MemorySpace.GLOBAL)
)
_CONSTANT_ADDRESS_SPACES = (4, 6)
_RELAXED_ORDERINGS = frozenset({"unordered", "monotonic"})
_PRIVATE_ADDRESS_LIMIT = 1 << 30  # An access beyond the scratch memory of a lane is undefined behaviour.
_MAX_DEREFERENCEABLE_BYTES = 256


def find_root(pointer: Value) -> Value:
    """The pointer from which `pointer` is derived by offsets and address space casts."""
    while True:
        definition = pointer.expression if isinstance(pointer, ConstantExpression) else pointer.instruction
        if definition is None or definition.opcode not in ("getelementptr", "addrspacecast", "bitcast"):
            return pointer
        pointer = definition.operands[0]


def _join_operand(lanes: Lanes) -> Byte:
    """The poison flag waives the whole operand, so it is set only if all `lanes` are poison."""
    return Byte(
        d.concat(*[lane.bits for lane in lanes]), d.build_conjunction([lane.poison for lane in lanes])
    )


def get_atomic_suffix(value_type: Type) -> str:
    """What distinguishes an update of packed floats from one of a single float of the same size."""
    if not isinstance(value_type, VectorType):
        return ""
    element = str(value_type.element_type)
    return f".v{value_type.count}{ {'half': 'f16', 'bfloat': 'bf16'}.get(element, element) }"


def _is_ordered(access: MemoryAccess) -> bool:
    instruction = access.instruction
    return isinstance(instruction, MemoryAccessInst) and (
        instruction.is_volatile or bool(instruction.ordering)
    )


def _is_indivisible(access: MemoryAccess, base: AccessBase, size: int) -> bool:
    """Whether `access` is atomic, or is a volatile access to an aligned scalar of at most 4 bytes."""
    instruction = access.instruction
    if not isinstance(instruction, LoadInst | StoreInst) or base.space is MemorySpace.PRIVATE:
        return False
    value = instruction.value if isinstance(instruction, StoreInst) else instruction
    is_native = size in (2, 4) and access.alignment >= size and list_scalar_types(value.type) == (value.type,)
    return bool(instruction.ordering) or (instruction.is_volatile and is_native)


def _is_synchronizing(instruction: object) -> bool:
    return isinstance(instruction, MemoryAccessInst | AtomicInst) and not _RELAXED_ORDERINGS.issuperset(
        instruction.ordering.split()
    )


class SourceMemory(Memory):
    """Both the memory and the heap of the shared executor. `guard` is that of the current block.

    Blocks are not modelled, which only removes undefined behaviour.
    """

    state: State

    def __init__(self, function: Function, entry_state: EntryState, prover: GuardedProver) -> None:
        super().__init__(self)
        self._function, self._entry_state, self._prover = function, entry_state, prover
        self.guard, self.scratch_descriptor = prover.guards.entry, entry_state.scratch_descriptor
        self.log, self.base_table = EffectLog(prover), BaseTable(prover)
        self._accesses: dict[bool, MemoryAccess] = {}  # the current instruction's, by `is_write`
        self._well_defined_values: dict[Bdd, set[Value]] = {}
        for segment in entry_state.constant_segments:
            base = self.base_table.add_base(
                AccessBase(segment.address, space=segment.space, is_read_only=True)
            )
            base.record_access(range(segment.size), segment.alignment, prover.guards.true)
            for offset, byte in segment.bytes_by_offset.items():
                self.log.variables[Location(base, offset), 0] = byte

    def is_dereferenceable(self, pointer: Lane, size: Term) -> Term:
        return TRUE

    def is_in_bounds(self, pointer: Lane) -> None:
        return None

    def read_initial_bytes(self, location: Location, size: int, is_pointer: bool = False) -> list[Byte]:
        return self.log.create_contents(location, size)

    def locate_access(self, access: MemoryAccess) -> Location[AccessBase]:
        size = t.get_unsigned_value(access.size)
        if size is None or (size > MAX_EXPANDED_SIZE and isinstance(access.instruction, CallInst)):
            raise NotModelledError(f"an access of a variable size or of more than {MAX_EXPANDED_SIZE} bytes")
        self._accesses[access.is_write] = access
        self.note_well_defined(access.operand)
        new_base = self._create_base(access.operand, access.pointer)
        if new_base.is_undef:
            location = Location(self.base_table.add_base(new_base), 0)
        else:
            if self._entry_state.has_48_bit_pointers and get_address_space(access.operand.type) == 1:
                self._require_descriptor_address(access, size)
            if new_base.space is MemorySpace.PRIVATE and access.pointer.bits.prim is not P.CONST:
                self._prover.add_fact(self.guard, t.ult(access.pointer.bits, _PRIVATE_ADDRESS_LIMIT))
            location = self.base_table.locate_pointer(new_base, self.guard)
        offsets = range(location.offset, location.offset + size)
        location.base.record_access(offsets, max(access.alignment, 1), self.guard)
        if isinstance(root := new_base.root, Argument):
            self._record_argument_guarantees(root)
        return location

    def note_well_defined(self, value: Value) -> None:
        """Record that the current block has undefined behaviour if `value` is poison."""
        visited = self._well_defined_values.setdefault(self.guard, set())
        self._prover.add_exact_operations(self.guard, iterate_exact_operations(self.state, value, visited))

    def _create_base(self, operand: Value, pointer: Lane) -> AccessBase:
        """A flat pointer that is derived from a global pointer, or is a kernel argument, addresses global memory."""
        root, address_space, address = find_root(operand), get_address_space(operand.type), pointer.bits
        if address_space not in _SPACES:
            raise NotModelledError(f"an access through {operand.type}")
        space, is_kernel = _SPACES[address_space], self._function.convention == "amdgpu_kernel"
        if space is MemorySpace.FLAT and (
            _SPACES.get(get_address_space(root.type)) is MemorySpace.GLOBAL
            or (is_kernel and isinstance(root, Argument) and get_address_space(root.type) == 0)
        ):
            space = MemorySpace.GLOBAL
        if address_space == 6:
            address = self.state.environment.cast_address(address, address_space, 4)
        is_identified = (isinstance(root, Argument) and not (is_kernel and "byref" in root.attributes)) or (
            isinstance(root, GlobalAddress) and self._is_distinct_variable(root)
        )
        return AccessBase(
            self._prover.merge_term(address),
            space=space,
            root=self._intern_root(root) if is_identified else None,
            is_valid=~pointer.poison,
            is_undef=operand.shape in (UNDEF, POISON),
        )

    def _is_distinct_variable(self, address: GlobalAddress) -> bool:
        """LDS variables without a size share one address."""
        return any(
            variable.name == address.symbol and variable.size for variable in self._entry_state.lds_variables
        )

    def _intern_root(self, root: Value) -> Value:
        roots = [base.root for base in self.base_table.bases if isinstance(base.root, GlobalAddress)]
        return next(
            (known for known in roots if isinstance(root, GlobalAddress) and known.name == root.name), root
        )

    def _record_argument_guarantees(self, argument: Argument) -> None:
        attributes = argument.value_attributes
        if byte_count := min(attributes.dereferenceable_bytes, _MAX_DEREFERENCEABLE_BYTES):
            entry = self._prover.guards.entry
            base, start = self.base_table.locate_pointer(
                self._create_base(argument, self.state.values[argument].lanes[0]), entry
            )
            base.record_access(range(start, start + byte_count), 1, entry)

    def _require_descriptor_address(self, access: MemoryAccess, size: int) -> None:
        """Memory that is reached through a buffer descriptor lies above the first page, and has 48-bit addresses."""
        address, pointer, limit = access.pointer.bits, access.operand, 1 << DESCRIPTOR_ADDRESS_BITS
        if address.prim is P.CONST:
            return
        self._prover.add_fact(self.guard, d.ule(address.coerce_operand(PAGE_SIZE), address))
        if isinstance(access.instruction, CallInst):
            self._prover.add_fact(self.guard, d.ule(address, limit - size))
        while pointer in self.state.values:
            self._prover.add_fact(self.guard, t.ult(self.state.values[pointer].lanes[0].bits, limit))
            if not isinstance(pointer, GetElementPtrInst):
                return
            pointer = pointer.operands[0]

    def _is_constant(self, access: MemoryAccess, base: AccessBase) -> bool:
        """Whether no write changes the bytes that `access` loads, while the function runs."""
        attributes = base.root.attributes if isinstance(base.root, Argument) else ()
        return (
            base.is_read_only
            or get_address_space(find_root(access.operand).type) in _CONSTANT_ADDRESS_SPACES
            or (isinstance(access.instruction, LoadInst) and access.instruction.is_invariant)
            or ("noalias" in attributes and "readonly" in attributes)
        )

    def load_bytes(
        self, location: Location, size: int, is_pointer: bool = False, path_condition: Term = TRUE
    ) -> list[Byte]:
        """A store of an aggregate also loads its padding."""
        access = self._accesses.pop(False, None)
        is_padding, access = access is None, access or self._accesses[True]
        load = Effect(
            EffectKind.LOAD, access.instruction, self.guard, location, first_step=len(self.log.steps)
        )
        load.is_ordered = _is_ordered(access) and not is_padding
        load.is_indivisible = load.is_ordered and _is_indivisible(access, location.base, size)
        load.is_clobber, load.is_constant = (
            _is_synchronizing(load.instruction),
            self._is_constant(access, location.base),
        )
        kind = VariableKind.POINTER if is_pointer and size == 8 else VariableKind.INTEGER
        if load.is_ordered or location.base.is_undef:
            load.data = self.log.create_contents(location, size, kind)
        else:
            load.data = self.log.read_bytes(load, size, kind)
        self.log.add_effect(load)
        return list(load.data)

    def store_bytes(self, location: Location, data: Sequence[Byte], condition: Term = TRUE) -> None:
        access = self._accesses[True]
        if isinstance(access.instruction, StoreInst):
            data = self._mark_undef_bytes(access.instruction.value, data)
        store = Effect(EffectKind.STORE, access.instruction, self.guard, location, data, is_write=True)
        store.is_ordered, store.is_clobber = _is_ordered(access), _is_synchronizing(access.instruction)
        store.is_indivisible = store.is_ordered and _is_indivisible(access, location.base, len(data))
        self.log.add_effect(store)

    def _mark_undef_bytes(self, value: Value, data: Sequence[Byte]) -> list[Byte]:
        marked, layout = list(data), self.state.environment.get_data_layout()
        widths = self.state.list_lane_widths(value.type)
        if any(width % 8 for width in widths):
            return (
                [byte._replace(is_undef=TRUE) for byte in data] if value.shape in (UNDEF, POISON) else marked
            )
        marked = [byte._replace(is_undef=TRUE) for byte in data]  # Padding stays undef.
        for lane, offset in enumerate(iterate_lane_offsets(value.type, layout)):
            if not is_undefined_lane(value, lane):
                end = offset + widths[lane] // 8
                marked[offset:end] = data[offset:end]
        return marked

    def add_synchronization(self, kind: EffectKind, instruction: AtomicInst | CallInst) -> SymbolicValue:
        self.log.add_effect(Effect(kind, instruction, self.guard, is_ordered=True, is_clobber=True))
        return VOID_VALUE

    def execute_atomic(self, state: State, atomic: AtomicInst) -> SymbolicValue:
        """The old value is arbitrary. A weak `cmpxchg` does not fail spuriously, which is one of its behaviours."""
        if atomic.opcode == "fence":
            return self.add_synchronization(EffectKind.FENCE, atomic)
        pointer, *values = state.use_operands(atomic)
        operands = tuple([_join_operand(value.lanes) for value in values])
        width, address = get_width(operands[0].bits), pointer.lanes[0].bits
        size = address.coerce_operand(width // 8)
        _, location = begin_access(state, atomic, atomic.operands[0], pointer, size, atomic.alignment, True)
        old_value = self._prover.inputs.create_variable(width, is_uniform=False)
        data = [Byte(d.extract(old_value, bit, 8)) for bit in range(0, width, 8)]
        effect = Effect(EffectKind.ATOMIC, atomic, self.guard, location, data, is_ordered=True, is_write=True)
        effect.is_clobber, effect.operands = _is_synchronizing(atomic), operands
        effect.operation = "cmpxchg" if atomic.opcode == "cmpxchg" else atomic.modifiers[-1]
        if effect.operation.startswith("f"):
            effect.operation += get_atomic_suffix(atomic.operands[1].type)
        self.log.add_effect(effect)
        lanes = regroup_lanes((join_bytes(data),), state.list_lane_widths(atomic.operands[1].type))
        if atomic.opcode == "cmpxchg":
            lanes += (Lane(t.eq(old_value, operands[0].bits), operands[0].poison),)
        return SymbolicValue(lanes)
