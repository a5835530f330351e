"""What IR means on AMDGPU, apart from memory: types, inputs, intrinsics and the choices that the IR leaves open."""

from verifier.amdgpu.abi.attributes import parse_address_high_bits
from verifier.amdgpu.abi.calling_conventions import (
    KERNARG_SEGMENT_PTR,
    FunctionABI,
    IdIntrinsic,
)
from verifier.amdgpu.abi.subset import (
    ID_INTRINSICS,
)
from verifier.amdgpu.abi.types import (
    DATA_LAYOUT,
)
from verifier.amdgpu.abi.value_layout import MODELLED_ADDRESS_SPACES
from verifier.amdgpu.emulator.call import SEGMENT_ADDRESSES
from verifier.amdgpu.validator.address_spaces import APERTURE_TESTS, cast_address
from verifier.amdgpu.validator.entry_state import GRID_SIZE_INTRINSICS, EntryState
from verifier.amdgpu.validator.float_intrinsics import build_float_intrinsics
from verifier.amdgpu.validator.integer_intrinsics import INTEGER_INTRINSICS
from verifier.ir.data_layout import DataLayout
from verifier.ir.function import Function
from verifier.ir.instructions import (
    CallInst,
)
from verifier.ir.types import PointerType, Type, get_pointer_type
from verifier.ir.values import Argument, GlobalAddress
from verifier.symexec.attributes import ATOMIC_METADATA
from verifier.symexec.calls import use_arguments
from verifier.symexec.environment import CallHandler, Environment, NotModelledError
from verifier.symexec.instructions import regroup_lanes
from verifier.symexec.memory import Heap
from verifier.symexec.nondeterminism import Nondeterminism
from verifier.symexec.state import State
from verifier.symexec.values import VOID_VALUE, Lane, SymbolicValue, get_argument_id
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import FALSE, TRUE, Term
lazy from verifier.amdgpu.validator.float_source import apply_device_operation

#: Cache hints, and guarantees that only add undefined behaviour. A replay respects the alias metadata,
#: the memory model reads `mmra`, and `fpmath` makes a mismatch inconclusive.
_IGNORED_ANNOTATIONS = frozenset(
    {
        "tbaa",
        "tbaa.struct",
        "alias.scope",
        "noalias",
        "noalias.addrspace",
        "invariant.load",
        "invariant.group",
    }
    | {"amdgpu.last.use", "amdgpu.noclobber", "amdgpu.uniform", "llvm.access.group", "captures"}
    | {"llvm.loop", "llvm.mem.parallel_loop_access", "irr_loop", "make.implicit", "structurizecfg.uniform"}
    | {"callees", "heapallocsite", "nofree", "fpmath", "strictfp"}
    | ATOMIC_METADATA
    | {"memory", "speculatable", "nocreateundeforpoison", "readonly", "readnone", "writeonly", "llvm.assume"}
)


class FixedChoices(Nondeterminism):
    """Fixes each nondeterministic choice. The assembly may differ, so a mismatch is inconclusive if `has_choice`."""

    def __init__(self) -> None:
        super().__init__("source")
        self.has_choice = FALSE

    def create_undef(self, width: int) -> SymbolicValue:
        self.has_choice = TRUE
        return SymbolicValue((Lane(t.const(0, width)),))

    def create_poison(self, scalar_type: Type, width: int) -> SymbolicValue:
        """An access through a poison pointer would make any code correct, so such a pointer is null."""
        if isinstance(scalar_type, PointerType):
            return self.create_undef(width)
        return super().create_poison(scalar_type, width)

    def freeze_value(self, value: SymbolicValue, name: str) -> SymbolicValue:
        self.has_choice |= d.build_disjunction(lane.poison for lane in value.lanes)
        return SymbolicValue(tuple([lane._replace(poison=FALSE) for lane in value.lanes]))


class DeviceEnvironment(Environment):
    """The environment of one lane, for a proof and for a replay. A subclass adds memory."""

    has_provenance = False
    has_floating_point = True
    ignored_annotations = _IGNORED_ANNOTATIONS
    intrinsics: dict[str, CallHandler]

    def __init__(self, function: Function, abi: FunctionABI, entry_state: EntryState, heap: Heap) -> None:
        self.function, self.abi, self.entry_state = function, abi, entry_state
        self.choices = FixedChoices()
        if any(node.metadata and node.get_metadata("fpmath") for node in function.list_instructions()):
            self.choices.has_choice = TRUE
        super().__init__(self.choices, heap, is_target=False)
        #: The trusted lemmas and assumptions that a proof rests on.
        self.assumptions: dict[str, None] = {}
        self.apply_float_operation = lambda *arguments: apply_device_operation(
            abi.subtarget, self.assumptions, self.restore_float_operand, *arguments
        )
        self.intrinsics = {
            **INTEGER_INTRINSICS,
            **dict.fromkeys([*ID_INTRINSICS, *SEGMENT_ADDRESSES, *GRID_SIZE_INTRINSICS], self._read_input),
            **dict.fromkeys(APERTURE_TESTS, self._test_aperture),
            "llvm.amdgcn.wavefrontsize": lambda state, call: SymbolicValue(
                (Lane(t.const(abi.subtarget.wavefront_size, 32)),)
            ),
            **build_float_intrinsics(abi.subtarget, self.assumptions, self.restore_float_operand),
            "llvm.experimental.noalias.scope.decl": lambda state, call: VOID_VALUE,
        }

    def bind_argument(self, state: State, index: int, argument: Argument) -> SymbolicValue:
        bits = self.entry_state.arguments[index]
        if isinstance(argument.type, PointerType):
            return SymbolicValue((Lane(bits, based_on=get_argument_id(index)),))
        return SymbolicValue(regroup_lanes((Lane(bits),), state.list_lane_widths(argument.type)))

    def restore_float_operand(self, term: Term) -> Term:
        """Return a term equal to `term`, with the structure that it had before `merge_term`."""
        return term

    def get_data_layout(self) -> DataLayout:
        return DATA_LAYOUT

    def get_pointer_width(self, address_space: int) -> int:
        pointer_type = get_pointer_type(address_space)
        if address_space not in MODELLED_ADDRESS_SPACES:
            raise NotModelledError(f"the type {pointer_type}")
        return DATA_LAYOUT.get_bit_width(pointer_type)

    def get_padding(self, value_width: int, padding_width: int) -> Term:
        return t.const(0, padding_width)

    def get_global_address(self, state: State, address: GlobalAddress) -> SymbolicValue:
        for variable in self.entry_state.lds_variables:
            if variable.name == address.symbol:
                if not self.entry_state.is_lds_layout_forced:
                    self.choices.has_choice = TRUE
                return SymbolicValue((Lane(t.const(variable.offset, 32)),))
        return super().get_global_address(state, address)

    def cast_address(self, address: Term, source_space: int, target_space: int) -> Term:
        high_bits = parse_address_high_bits(self.function)
        return cast_address(address, source_space, target_space, self.entry_state.apertures, high_bits)

    def _test_aperture(self, state: State, call: CallInst) -> SymbolicValue:
        aperture = self.entry_state.apertures.get(APERTURE_TESTS[call.intrinsic_name or call.callee_name])
        if aperture is None:
            raise NotModelledError(f"@{call.callee_name} in a function that is not given the aperture")
        (pointer,) = use_arguments(state, call)[0].lanes
        return SymbolicValue((Lane(t.eq(d.extract(pointer.bits, 32, 32), aperture), pointer.poison),))

    def _read_input(self, state: State, call: CallInst) -> SymbolicValue:
        name = call.intrinsic_name or call.callee_name
        if name in self.entry_state.pointers:
            return SymbolicValue((Lane(self.entry_state.pointers[name]),))
        if name in self.entry_state.grid_sizes:
            return SymbolicValue((Lane(self.entry_state.grid_sizes[name]),))
        if name == KERNARG_SEGMENT_PTR and self.abi.convention.is_callable:
            return SymbolicValue((Lane(t.const(0, 64)),))
        if name in ID_INTRINSICS and name == call.callee_name:
            value = self.entry_state.ids[IdIntrinsic(name)]
            if IdIntrinsic(name) in self.abi.ids or t.is_const(value, 0):
                return SymbolicValue((Lane(value),))
        raise NotModelledError(f"@{call.callee_name} in a function that is not given its value")
