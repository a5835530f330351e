"""The symbolic inputs of a call: their IR values, and the registers that the calling convention assigns them."""

from typing import NamedTuple

from verifier.amdgpu.abi.attributes import (
    WORKITEM_ID_BITS,
    get_argument_alignment,
    get_required_workgroup_size,
    get_workitem_id_limits,
)
from verifier.amdgpu.abi.calling_conventions import (
    DISPATCH_ID,
    DISPATCH_PTR,
    IMPLICIT_BUFFER_PTR,
    IMPLICITARG_PTR,
    KERNARG_SEGMENT_PTR,
    POINTER_INTRINSICS,
    QUEUE_PTR,
    STACK_ALIGNMENT,
    WORKITEM_IDS,
    FunctionABI,
    IdIntrinsic,
    TargetOS,
    has_version_4_hidden_arguments,
)
from verifier.amdgpu.abi.lds_layout import LDS_ADDRESS_SPACE, compute_lds_layout, is_layout_forced
from verifier.amdgpu.abi.types import DATA_LAYOUT, POINTER_TYPES
from verifier.amdgpu.abi.value_layout import RegisterPart, StackPart, get_value_width, iterate_members
from verifier.amdgpu.asm.instruction_semantics import APERTURE_UNITS, MemorySpace
from verifier.amdgpu.asm.launch import LaunchState
from verifier.amdgpu.emulator.call import (
    ARCHITECTED_IDS,
    SEGMENT_ADDRESSES,
    STACK_POINTER,
    get_register_unit,
    is_uniform,
    locate_ids,
)
from verifier.amdgpu.emulator.wave import APERTURES
from verifier.amdgpu.isa.opcode import SGPR, VGPR
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.subtarget import GFX6, GFX12, Feature, Subtarget
from verifier.amdgpu.validator.symbolic_inputs import SymbolicInputs, VariableKind
from verifier.ir.data_layout import align_up
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, GetElementPtrInst, LoadInst, StoreInst
from verifier.ir.types import PointerType, get_pointer_type
from verifier.ir.values import Argument, Value
from verifier.smt.smtlib import get_concrete_width
from verifier.support.diagnostics import Unsupported
from verifier.terms import derived as d
from verifier.terms import term as t
from verifier.terms.term import Term

DESCRIPTOR_ADDRESS_BITS = 48
_SEGMENT_ALIGNMENTS = {
    KERNARG_SEGMENT_PTR: 16,
    DISPATCH_PTR: 4,
    IMPLICITARG_PTR: 4,
    QUEUE_PTR: 4,
    IMPLICIT_BUFFER_PTR: 4,
    DISPATCH_ID: 1,
}
_DISPATCH_PACKET_SIZE = 64
_PRIVATE_ADDRESS_BITS = 21  # No CPU has more scratch memory for one lane.
#: The offset of each aperture in the hidden arguments and in the queue, by address space.
_HIDDEN_APERTURE_OFFSETS, _QUEUE_APERTURE_OFFSETS = {3: 196, 5: 192}, {3: 64, 5: 68}
#: Without an OS, the kernarg segment starts with these sizes, each a dword.
GRID_SIZE_INTRINSICS = tuple(
    f"llvm.r600.read.{name}.{axis}" for name in ("ngroups", "global.size", "local.size") for axis in "xyz"
)


class ConstantSegment(NamedTuple):
    """`size` readable bytes that never change. Those that are not in `bytes_by_offset` are arbitrary."""

    address: Term
    size: int
    alignment: int
    bytes_by_offset: dict[int, Term]
    space: MemorySpace = MemorySpace.GLOBAL

    def set_bytes(self, offset: int, bits: Term) -> None:
        for index in range(get_concrete_width(bits) // 8):
            self.bytes_by_offset[offset + index] = d.extract(bits, 8 * index, 8)


def _is_used_only_as_address(pointer: Value) -> bool:
    """Whether `pointer` is accessed, and it and its derived pointers are used only as addresses."""
    worklist, is_accessed = [pointer], False
    while worklist:
        for user in (value := worklist.pop()).users:
            if isinstance(user, GetElementPtrInst):
                worklist.append(user)
            elif isinstance(user, LoadInst) or (isinstance(user, StoreInst) and user.value is not value):
                is_accessed = True
            else:
                return False
    return is_accessed


def _uses_private_pointers(function: Function) -> bool:
    pointer_type = get_pointer_type(5)
    return any(
        operand.type is pointer_type for node in function.list_instructions() for operand in node.operands
    )


class EntryState:
    """`facts` bound the ids. With `has_48_bit_pointers`, memory is accessed through buffer descriptors.

    A kernel's first constant segment is its kernarg segment.
    `arguments` are the concatenated scalars of each argument. `apertures` are the high 32 bits of the flat addresses
    of LDS and private memory, by address space. `lds_variables` is a valid layout, but the code may use another
    unless `is_lds_layout_forced`.
    """

    def __init__(
        self,
        inputs: SymbolicInputs,
        function: Function,
        abi: FunctionABI,
        subtarget: Subtarget,
    ) -> None:
        self._inputs, self._function, self._abi = inputs, function, abi
        self.has_48_bit_pointers = subtarget.family is GFX6 or (
            Feature.GLOBAL_INSTS not in subtarget.features and abi.target_os is not TargetOS.HSA
        )
        self.facts: list[Term] = []
        self.ids = {name: self._create_id(name) for name in IdIntrinsic}
        self.segments = {
            name: inputs.create_variable(64, True, fixed_sample=SEGMENT_ADDRESSES[name]) & -alignment
            for name, alignment in _SEGMENT_ALIGNMENTS.items()
            if name in POINTER_INTRINSICS or name in abi.pointers
        }
        self.pointers = {
            name: self.segments[KERNARG_SEGMENT_PTR if abi.kernel and name == IMPLICITARG_PTR else name]
            + pointer.offset
            for name, pointer in abi.pointers.items()
        }
        self.constant_segments: list[ConstantSegment] = []
        if kernel := abi.kernel:
            address, alignment = self.segments[KERNARG_SEGMENT_PTR], _SEGMENT_ALIGNMENTS[KERNARG_SEGMENT_PTR]
            self.constant_segments.append(ConstantSegment(address, kernel.size, alignment, {}))
        if DISPATCH_PTR in self.pointers:
            self.constant_segments.append(
                ConstantSegment(
                    self.pointers[DISPATCH_PTR], _DISPATCH_PACKET_SIZE, _SEGMENT_ALIGNMENTS[DISPATCH_PTR], {}
                )
            )
        self.lds_variables = compute_lds_layout(function, not abi.convention.is_callable)
        self.is_lds_layout_forced = is_layout_forced(function, self.lds_variables)
        self.stack_pointer: Term | None = None
        self.scratch_descriptor: Term | None = None
        if abi.convention.is_callable and (abi.stack.size or _uses_private_pointers(function)):
            variable = inputs.create_variable(_PRIVATE_ADDRESS_BITS, True, fixed_sample=STACK_POINTER)
            self.stack_pointer = t.zext(variable, 32) & -STACK_ALIGNMENT
            if abi.has_scratch_descriptor:
                self.scratch_descriptor = d.concat(*[inputs.create_variable(32, True) for _ in range(4)])
        self.arguments = [
            self._create_argument(*indexed_argument) for indexed_argument in enumerate(function.arguments)
        ]
        self._add_stack_segments()
        self.apertures = self._create_apertures()
        self.grid_sizes = self._create_grid_sizes()

    def _add_stack_segments(self) -> None:
        """Add a constant segment for each run of consecutive stack arguments."""
        end = -1
        for argument_index, parts in self._abi.stack.parts.items():
            assert self.stack_pointer is not None
            for part in parts:
                if part.offset == end:
                    segment = self.constant_segments.pop()
                else:
                    segment = ConstantSegment(self.stack_pointer + part.offset, 0, 4, {}, MemorySpace.PRIVATE)
                segment.set_bytes(segment.size, self._encode_part(argument_index, part, is_uniform=False))
                self.constant_segments.append(segment._replace(size=segment.size + 4))
                end = part.offset + 4

    def _encode_part(self, argument_index: int, part: RegisterPart | StackPart, is_uniform: bool) -> Term:
        value = d.extract(self.arguments[argument_index], part.low_bit, part.width)
        if part.extension:
            return (t.sext if part.extension == "sext" else t.zext)(value, 32)
        if part.width < 32:
            return d.concat(value, self._inputs.create_variable(32 - part.width, is_uniform))
        return value

    def _create_apertures(self) -> dict[int, Term]:
        """Without aperture registers, they are in the hidden arguments, or in version 4 in the queue."""
        if Feature.APERTURE_REGISTERS in self._abi.subtarget.features:
            return {
                space: self._inputs.create_variable(32, True, fixed_sample=sample)
                for space, sample in APERTURES.items()
            }
        name, offsets = (
            (QUEUE_PTR, _QUEUE_APERTURE_OFFSETS)
            if has_version_4_hidden_arguments(self._function)
            else (IMPLICITARG_PTR, _HIDDEN_APERTURE_OFFSETS)
        )
        if name not in self.pointers:
            return {}
        if self._abi.kernel and name == IMPLICITARG_PTR:
            segment, start = self.constant_segments[0], self._abi.pointers[name].offset
        else:
            segment, start = ConstantSegment(self.pointers[name], max(offsets.values()) + 4, 4, {}), 0
            self.constant_segments.append(segment)
        apertures = {}
        for space, offset in offsets.items():
            if start + offset + 4 <= segment.size:
                apertures[space] = self._inputs.create_variable(
                    32, True, address=segment.address + (start + offset), fixed_sample=APERTURES[space]
                )
                segment.set_bytes(start + offset, apertures[space])
        return apertures

    def _create_grid_sizes(self) -> dict[str, Term]:
        """Return the value of each of `GRID_SIZE_INTRINSICS` that the kernel calls. Local sizes are bounded."""
        if not self._abi.kernel or self._abi.target_os is not TargetOS.NONE:
            return {}
        callees = {
            node.callee_name for node in self._function.list_instructions() if isinstance(node, CallInst)
        }
        segment, sizes = self.constant_segments[0], {}
        required_sizes = get_required_workgroup_size(self._function)
        for index, name in enumerate(GRID_SIZE_INTRINSICS):
            if name not in callees:
                continue
            address, sample = segment.address + 4 * index, None
            if is_local := ".local." in name:
                limit = get_workitem_id_limits(self._function)[index % 3]
                sample = limit
            sizes[name] = size = self._inputs.create_variable(32, True, address=address, fixed_sample=sample)
            if is_local:
                self.facts.append(t.eq(size, limit) if required_sizes else t.ult(size - 1, limit))
            segment.set_bytes(4 * index, size)
        return sizes

    def _create_id(self, name: IdIntrinsic) -> Term:
        if name not in WORKITEM_IDS.values():
            is_narrow = self._abi.subtarget.family is GFX12 and name is not IdIntrinsic.WORKGROUP_X
            return t.zext(self._inputs.create_variable(16 if is_narrow else 32, is_uniform=True), 32)
        limit = get_workitem_id_limits(self._function)[list(WORKITEM_IDS.values()).index(name)]
        if limit == 1:
            return t.const(0, 32)
        value = t.zext(self._inputs.create_variable((limit - 1).bit_length(), is_uniform=False), 32)
        self.facts += [t.ult(value, limit)] * (limit.bit_count() > 1)
        return value

    def _create_argument(self, argument_index: int, argument: Argument) -> Term:
        if (copy_offset := self._abi.stack.byval_offsets.get(argument_index)) is not None:
            assert self.stack_pointer is not None
            return self.stack_pointer + copy_offset
        width, kernel = get_value_width(argument.type), self._abi.kernel
        kind = (
            VariableKind.POINTER
            if isinstance(argument.type, PointerType) and width == 64
            else VariableKind.INTEGER
        )
        kind = (
            VariableKind.NOALIAS_POINTER
            if kind is VariableKind.POINTER and "noalias" in argument.attributes
            else kind
        )
        if not kernel:
            return self.mask_address_bits(
                argument, self._inputs.create_variable(width, is_uniform(argument, self._abi), kind)
            )
        offset = kernel.offsets[argument_index]
        address = self.segments[KERNARG_SEGMENT_PTR] + offset
        if argument_index in kernel.byref_sizes:
            return address
        members = []
        for member, member_offset in iterate_members(argument.type):
            width = DATA_LAYOUT.get_bit_width(member)
            stored_bits = self.mask_address_bits(
                argument,
                self._inputs.create_variable(width + -width % 8, True, kind, address + member_offset),
            )
            if member is get_pointer_type(LDS_ADDRESS_SPACE) and self._abi.subtarget.family is GFX6:
                stored_bits &= 0xFFFF  # On gfx6, the runtime passes an offset into the 64 KiB of LDS.
            self.constant_segments[0].set_bytes(offset + member_offset, stored_bits)
            members.append(t.trunc(stored_bits, width))
        return d.concat(*members)

    def mask_address_bits(self, pointer: Argument, value: Term) -> Term:
        """Clear the bits of `value` that, if set, would make an access through `pointer` undefined behaviour."""
        if pointer.type not in POINTER_TYPES or not _is_used_only_as_address(pointer):
            return value
        value &= -max(get_argument_alignment(pointer), 1)
        return value & (1 << DESCRIPTOR_ADDRESS_BITS) - 1 if self.has_48_bit_pointers else value

    def build_register_state(self, launch: LaunchState) -> dict[str, Term]:
        """Return the initial value of each register unit. Bits that the ABI does not specify are unconstrained."""
        abi, units = self._abi, dict[str, Term]()
        self._check_lds_size(launch)

        def write_registers(first_register: PhysicalRegister, value: Term) -> None:
            for index in range(get_concrete_width(value) // 32):
                units[get_register_unit(first_register._replace(number=first_register.number + index))] = (
                    d.extract(value, 32 * index, 32)
                )

        for argument_index, parts in abi.argument_parts.items():
            for part in parts:
                value = self._encode_part(argument_index, part, part.location.bank is not VGPR)
                write_registers(part.location, value)
        if self.stack_pointer is not None:
            units["s32"] = t.shl(self.stack_pointer, abi.stack_pointer_scale.bit_length() - 1)
        if self.scratch_descriptor is not None:
            write_registers(PhysicalRegister(SGPR, 0), self.scratch_descriptor)
        id_locations = locate_ids(launch, abi.subtarget)
        for name, (unit, shift) in id_locations.items():
            field = abi.ids.get(name)
            id_count = sum(other == unit for other, _ in id_locations.values())
            if (unit, shift) == ARCHITECTED_IDS.get(name):
                units[unit] = units.get(unit, t.const(0, 32)) | t.shl(self.ids[name], shift)
            elif id_count > 1 or (field and field.is_packed):
                other_bits = (
                    units[unit] if unit in units else self._inputs.create_variable(32, is_uniform=False)
                )
                units[unit] = other_bits & ~((1 << WORKITEM_ID_BITS) - 1 << shift) | t.shl(
                    self.ids[name], shift
                )
            else:
                units[unit] = self.ids[name]
        if abi.convention.is_callable and abi.subtarget.family is GFX12:  # The kernel may enable more ids.
            units["ttmp7"] = self.ids[IdIntrinsic.WORKGROUP_Y] | t.shl(self.ids[IdIntrinsic.WORKGROUP_Z], 16)
        units |= {APERTURE_UNITS[space]: aperture for space, aperture in self.apertures.items()}
        for segment, location in launch.pointers.items():
            if segment in self.segments:
                write_registers(location, self.segments[segment])
        return units

    def _check_lds_size(self, launch: LaunchState) -> None:
        """Raises `Unsupported` unless `launch` requests the LDS of `lds_variables`, and no more if they are forced."""
        if not self.lds_variables:
            return
        granule, requested = launch.lds_granule, launch.lds_size
        if requested is None:
            raise Unsupported(
                "LDS variables in code that states no LDS size are not modelled", self._function.get_span()
            )
        size = align_up(max(variable.offset + variable.size for variable in self.lds_variables), granule)
        if requested < size or (requested > size and self.is_lds_layout_forced):
            message = f"the launch requests {requested} bytes of LDS, but the expected layout has {size}"
            raise Unsupported(message, self._function.get_span())
