"""llc's calling conventions: the locations of arguments and results, and the allocatable registers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple

from verifier.amdgpu.abi.allowlist import CODE_OBJECT_VERSION_FLAG, check_validated_function
from verifier.amdgpu.abi.attributes import WORKITEM_ID_BITS as WORKITEM_ID_BITS
from verifier.amdgpu.abi.attributes import (
    get_argument_alignment,
    get_max_workgroup_size,
    get_workitem_id_limits,
    needs_input,
    needs_workgroup_id,
    parse_dword_attribute,
    parse_integer_attribute,
)
from verifier.amdgpu.abi.target_features import TargetFeatures, parse_target_features
from verifier.amdgpu.abi.types import DATA_LAYOUT, has_supported_layout
from verifier.amdgpu.abi.value_layout import (
    RegisterPart,
    StackPart,
    ValuePart,
    is_passable_type,
    iterate_members,
    split_into_parts,
)
from verifier.amdgpu.isa.opcode import SGPR, VGPR, RegisterBank
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.subtarget import Feature, Subtarget, select_wavefront_size
from verifier.ir.attributes import AttributeSet
from verifier.ir.data_layout import align_up
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, ExtractValueInst, Instruction
from verifier.ir.types import VOID, IntegerType, Type, get_pointer_type
from verifier.ir.values import Argument, Value
from verifier.support.diagnostics import Unsupported

_EXTENSIONS = {"zeroext": "zext", "signext": "sext"}
MESA_USER_SGPRS = 2  # A Mesa shader receives the implicit buffer pointer in s[0:1].
_MAX_PIXEL_INPUTS = 16
STACK_ALIGNMENT = 16
ARGUMENTS_DO_NOT_FIT = "arguments that do not fit in registers are not supported"
_DEFAULT_IMPLICITARG_SIZE, _VERSION_4_IMPLICITARG_SIZE, _MESA_IMPLICITARG_SIZE = 256, 56, 16


class TargetOS(Enum):
    """The OS component of a target triple."""

    NONE = ""
    HSA = "amdhsa"
    PAL = "amdpal"
    MESA = "mesa3d"


@cache
def parse_target_os(triple: str) -> TargetOS:
    os_name = "".join(triple.split("-")[2:3])
    return next(
        (target_os for target_os in TargetOS if target_os.value and os_name.startswith(target_os.value)),
        TargetOS.NONE,
    )


class IdIntrinsic(Enum):
    WORKITEM_X = "llvm.amdgcn.workitem.id.x"
    WORKITEM_Y = "llvm.amdgcn.workitem.id.y"
    WORKITEM_Z = "llvm.amdgcn.workitem.id.z"
    WORKGROUP_X = "llvm.amdgcn.workgroup.id.x"
    WORKGROUP_Y = "llvm.amdgcn.workgroup.id.y"
    WORKGROUP_Z = "llvm.amdgcn.workgroup.id.z"


WORKITEM_IDS = dict(zip("xyz", tuple(IdIntrinsic)[:3], strict=True))
WORKGROUP_IDS = dict(zip("xyz", tuple(IdIntrinsic)[3:], strict=True))


POINTER_INTRINSICS = DISPATCH_PTR, IMPLICITARG_PTR, KERNARG_SEGMENT_PTR = (
    "llvm.amdgcn.dispatch.ptr",
    "llvm.amdgcn.implicitarg.ptr",
    "llvm.amdgcn.kernarg.segment.ptr",
)
QUEUE_PTR, DISPATCH_ID = "llvm.amdgcn.queue.ptr", "llvm.amdgcn.dispatch.id"
IMPLICIT_BUFFER_PTR = "llvm.amdgcn.implicit.buffer.ptr"
#: The intrinsic that reads each 64-bit user SGPR input, by its name in the descriptor.
USER_SGPR_INTRINSICS = frozendict(
    dispatch_ptr=DISPATCH_PTR,
    queue_ptr=QUEUE_PTR,
    kernarg_segment_ptr=KERNARG_SEGMENT_PTR,
    dispatch_id=DISPATCH_ID,
)


class PreloadedPointer(NamedTuple):
    """`offset` bytes past the address in the SGPR pair at `location`."""

    location: PhysicalRegister
    offset: int = 0


class IdField(NamedTuple):
    """An id below `limit`. If `is_packed`, it has `WORKITEM_ID_BITS` bits at `shift`; the other bits are undefined."""

    location: PhysicalRegister
    shift: int = 0
    is_packed: bool = False
    limit: int = 1 << 32


@dataclass(frozen=True, slots=True)
class CallingConvention:
    """If `is_callable`, callee-saved registers must be preserved. The limits bound the argument registers.

    `result_bank` holds integer results. `is_graphics` is set for all but kernels and the C convention.
    `stage` is a shader's hardware stage, as PAL's metadata names it.
    """

    is_callable: bool
    result_bank: RegisterBank
    sgpr_limit: int
    vgpr_limit: int
    drops_unused_inputs: bool = False
    is_graphics: bool = False
    result_vgpr_limit: int = 136
    stage: str = ".cs"


_KERNEL = CallingConvention(False, SGPR, 0, 0)
_CALLABLE = CallingConvention(True, VGPR, sgpr_limit=30, vgpr_limit=31, result_vgpr_limit=32)
_SHADER = CallingConvention(False, SGPR, sgpr_limit=44, vgpr_limit=136, is_graphics=True)
_CONVENTIONS = {
    **dict.fromkeys(("", "fastcc", "coldcc"), _CALLABLE),
    **{
        f"amdgpu_{stage}": replace(_SHADER, stage=f".{stage}")
        for stage in ("cs", "vs", "gs", "hs", "es", "ls")
    },
    "amdgpu_ps": replace(_SHADER, drops_unused_inputs=True, stage=".ps"),
    "amdgpu_gfx": CallingConvention(True, VGPR, sgpr_limit=30, vgpr_limit=32, is_graphics=True),
    **dict.fromkeys(("amdgpu_kernel", "spir_kernel"), _KERNEL),
}


@dataclass(frozen=True, slots=True)
class KernelLayout:
    """Arguments are at `offsets` from the address in the pair at `kernarg_register`; `size` bytes are readable.

    `preloaded_inputs` has the enable bit of each user SGPR input, by its name in the descriptor.
    A `byref` argument is stored by value, and `byref_sizes` has its size in bytes, by argument index.
    `hidden_argument_offset` is the offset of the arguments that the runtime appends, if there are any.
    """

    kernarg_register: PhysicalRegister | None
    arguments: Sequence[Argument]
    offsets: Sequence[int]
    size: int
    alignment: int
    preloaded_inputs: Mapping[str, bool]
    user_sgpr_count: int
    max_workgroup_size: int
    byref_sizes: Mapping[int, int]
    hidden_argument_offset: int | None


@dataclass(slots=True)
class StackArguments:
    """By argument index, the `parts` that are on the stack, and the offset of the copy of a `byval` argument."""

    parts: dict[int, list[StackPart]] = field(default_factory=dict)
    byval_offsets: dict[int, int] = field(default_factory=dict)
    size: int = 0

    def allocate_slot(self, size: int, alignment: int) -> int:
        offset = align_up(self.size, alignment)
        self.size = offset + size
        return offset


@dataclass(frozen=True)
class FunctionABI:
    """The register state on entry. Registers outside `allocatable_registers` are callee-saved or reserved.

    `argument_parts` has the registers of each register argument, by argument index. An id that is not in `ids`
    is zero.
    """

    subtarget: Subtarget  # the CPU at the function's wavefront size
    convention: CallingConvention
    target_os: TargetOS
    features: TargetFeatures
    allocatable_registers: Mapping[RegisterBank, Sequence[int]]
    has_return: bool
    argument_parts: Mapping[int, tuple[RegisterPart, ...]] = field(default_factory=dict)
    result_parts: Sequence[RegisterPart] = ()
    ids: Mapping[IdIntrinsic, IdField] = field(default_factory=dict)
    kernel: KernelLayout | None = None
    stack: StackArguments = field(default_factory=StackArguments)
    pixel_input_mask: int = 0  # one bit for each input that the hardware must provide
    pixel_address_mask: int = 0  # one bit for each input that has registers
    pointers: Mapping[str, PreloadedPointer] = field(
        default_factory=dict
    )  # and the dispatch id, by intrinsic

    @cached_property
    def argument_registers(self) -> dict[int, tuple[PhysicalRegister, ...]]:
        return {
            index: tuple([part.location for part in parts]) for index, parts in self.argument_parts.items()
        }

    @cached_property
    def extensions(self) -> dict[int, str]:
        """The opcode that extends an argument to whole registers, by argument index."""
        return {
            index: opcode for index, parts in self.argument_parts.items() if (opcode := parts[-1].extension)
        }

    @property
    def has_scratch_descriptor(self) -> bool:
        """Whether the caller passes the buffer descriptor of the stack in s[0:3]."""
        return self.convention.is_callable and _get_first_free_sgpr(self.subtarget) > 0

    @property
    def stack_pointer_scale(self) -> int:
        """With a scratch descriptor, s32 counts the bytes of the whole wave."""
        return self.subtarget.wavefront_size if self.has_scratch_descriptor else 1

    @property
    def terminator(self) -> list[str]:
        """A shader with results falls through to an epilogue that the driver appends."""
        if self.convention.is_callable:
            return ["s_setpc_b64 s[30:31]"]
        return [] if self.has_return else ["s_endpgm"]


def compute_function_abi(function: Function, subtarget: Subtarget, triple: str = "") -> FunctionABI:
    """Must run before rewriting `function`: a pixel shader's registers depend on which inputs its source uses."""
    convention = _CONVENTIONS.get(function.convention)
    if convention is None:
        raise Unsupported(
            f"the {function.convention} calling convention is not supported", function.get_span()
        )
    check_signature_types(function, is_passable_type)
    check_validated_function(function)
    target_os, allocatable_registers = (
        parse_target_os(triple),
        _list_allocatable_registers(subtarget, convention),
    )
    features = parse_target_features(
        function, subtarget, target_os is TargetOS.HSA, allows_instruction_sets=True
    )
    subtarget = select_wavefront_size(subtarget, features.wavefront_size)
    if convention is _KERNEL:
        kernel, ids = _compute_kernel_layout(function, subtarget, target_os)
        return FunctionABI(
            subtarget,
            convention,
            target_os,
            features,
            allocatable_registers,
            False,
            ids=ids,
            kernel=kernel,
            pointers=_assign_kernel_pointers(kernel),
        )
    unused_inputs, input_mask, address_mask, first_vgpr = (
        _analyze_pixel_inputs(function, target_os) if convention.drops_unused_inputs else (set(), 0, 0, 0)
    )
    has_inputs = not convention.is_graphics
    argument_parts, stack = _assign_argument_locations(
        function, convention, subtarget, target_os, unused_inputs, first_vgpr
    )
    return FunctionABI(
        subtarget,
        convention,
        target_os,
        features,
        allocatable_registers,
        convention.is_callable or function.return_type is not VOID,
        argument_parts,
        _assign_result_registers(function, convention, subtarget),
        _assign_callee_ids(function) if has_inputs else {},
        stack=stack,
        pixel_input_mask=input_mask,
        pixel_address_mask=address_mask,
        pointers=_assign_function_pointers(function, convention, target_os),
    )


def get_extension_opcode(attributes: AttributeSet) -> str | None:
    return next((opcode for name, opcode in _EXTENSIONS.items() if name in attributes), None)


def check_signature_types(function: Function, is_supported: Callable[[Type], bool]) -> None:
    unsupported_types = [
        f"an argument of type {argument.type}"
        for argument in function.arguments
        if not is_supported(argument.type)
    ]
    if function.return_type is not VOID and not is_supported(function.return_type):
        unsupported_types.append(f"a result of type {function.return_type}")
    if unsupported_types:
        raise Unsupported(f"{unsupported_types[0]} is not supported", function.get_span())


# Functions and shaders

#: The SGPRs that a caller initializes, unless the callee has `amdgpu-no-NAME`. s12 to s14 are work-group ids.
_IMPLICIT_INPUT_SGPRS = {
    "dispatch-ptr": (4, 5),
    "queue-ptr": (6, 7),
    "implicitarg-ptr": (8, 9),
    "dispatch-id": (10, 11),
    "lds-kernel-id": (15,),
}
_WORKGROUP_ID_SGPRS = {"x": 12, "y": 13, "z": 14}
_WORKITEM_ID_VGPR = PhysicalRegister(VGPR, 31)


def _assign_callee_ids(function: Function) -> dict[IdIntrinsic, IdField]:
    ids = {
        WORKGROUP_IDS[axis]: IdField(PhysicalRegister(SGPR, number))
        for axis, number in _WORKGROUP_ID_SGPRS.items()
        if needs_workgroup_id(function, axis)
    }
    for index, (workitem_id, limit) in enumerate(
        zip(WORKITEM_IDS.values(), get_workitem_id_limits(function), strict=True)
    ):
        ids[workitem_id] = IdField(_WORKITEM_ID_VGPR, WORKITEM_ID_BITS * index, True, limit)
    return ids


def _assign_function_pointers(
    function: Function, convention: CallingConvention, target_os: TargetOS
) -> dict[str, PreloadedPointer]:
    if convention.is_graphics:
        has_buffer = target_os is TargetOS.MESA and not convention.is_callable
        return {IMPLICIT_BUFFER_PTR: PreloadedPointer(PhysicalRegister(SGPR, 0))} if has_buffer else {}
    names = {
        DISPATCH_PTR: "dispatch-ptr",
        QUEUE_PTR: "queue-ptr",
        IMPLICITARG_PTR: "implicitarg-ptr",
        DISPATCH_ID: "dispatch-id",
    }
    return {
        intrinsic: PreloadedPointer(PhysicalRegister(SGPR, _IMPLICIT_INPUT_SGPRS[name][0]))
        for intrinsic, name in names.items()
        if needs_input(function, name)
    }


def _list_inreg_sgprs(
    function: Function, convention: CallingConvention, subtarget: Subtarget, target_os: TargetOS
) -> Sequence[int]:
    if not convention.is_callable:
        return range(MESA_USER_SGPRS if target_os is TargetOS.MESA else 0, convention.sgpr_limit)
    if convention.is_graphics:
        return range(4, convention.sgpr_limit)
    reserved = {
        number
        for name, numbers in _IMPLICIT_INPUT_SGPRS.items()
        if needs_input(function, name)
        for number in numbers
    }
    reserved.update(
        number for axis, number in _WORKGROUP_ID_SGPRS.items() if needs_workgroup_id(function, axis)
    )
    return [
        number
        for number in range(_get_first_free_sgpr(subtarget), convention.sgpr_limit)
        if number not in reserved
    ]


def _split_value(function: Function, type: Type, subtarget: Subtarget) -> tuple[ValuePart, ...]:
    parts = split_into_parts(type, Feature.GFX8_INSTS in subtarget.features)
    if parts is None:
        raise Unsupported(
            f"passing {type} in registers is not modelled on {subtarget.name}", function.get_span()
        )
    return parts


def _get_part_extension(part: ValuePart, type: Type, attributes: AttributeSet) -> str | None:
    is_extensible = attributes and part.width < 32 and isinstance(type, IntegerType)
    return get_extension_opcode(attributes) if is_extensible else None


def _assign_result_registers(
    function: Function, convention: CallingConvention, subtarget: Subtarget
) -> list[RegisterPart]:
    """A shader returns floating-point registers in VGPRs, and the others in SGPRs."""
    type, attributes = function.return_type, function.return_attributes
    if convention.is_callable and convention.is_graphics and "inreg" in attributes:
        raise Unsupported("an inreg result of an amdgpu_gfx function is not supported", function.get_span())
    free_registers = {
        SGPR: iter(range(convention.sgpr_limit)),
        VGPR: iter(range(convention.result_vgpr_limit)),
    }
    parts = []
    for part in _split_value(function, type, subtarget):
        bank = VGPR if part.is_float else convention.result_bank
        if (number := next(free_registers[bank], None)) is None:
            raise Unsupported("a result that does not fit in registers is not supported", function.get_span())
        extension = _get_part_extension(part, type, attributes)
        parts.append(RegisterPart(PhysicalRegister(bank, number), part.low_bit, part.width, extension))
    return parts


def _assign_argument_locations(
    function: Function,
    convention: CallingConvention,
    subtarget: Subtarget,
    target_os: TargetOS,
    unused_inputs: set[Argument],
    first_vgpr: int,
) -> tuple[dict[int, tuple[RegisterPart, ...]], StackArguments]:
    """A callable function gets the parts that exceed its VGPRs on the stack. So does `amdgpu_gfx` any `i1`."""
    free_registers = {VGPR: iter(range(first_vgpr, convention.vgpr_limit))}
    registers, stack = dict[int, tuple[RegisterPart, ...]](), StackArguments()
    for index, argument in enumerate(function.arguments):
        if argument in unused_inputs:
            continue
        if "byval" in argument.attributes:
            if not convention.is_callable:
                raise Unsupported("a byval argument is not supported", function.get_span())
            stack.byval_offsets[index] = _allocate_byval_copy(function, argument, stack)
            continue
        bank = SGPR if "inreg" in argument.attributes else VGPR
        if bank not in free_registers:
            free_registers[bank] = iter(_list_inreg_sgprs(function, convention, subtarget, target_os))
        register_parts = []
        for part in _split_value(function, argument.type, subtarget):
            is_stack_bit = part.is_boolean and convention.is_callable and convention.is_graphics
            extension = _get_part_extension(part, argument.type, argument.attributes)
            if not is_stack_bit and (number := next(free_registers[bank], None)) is not None:
                location = PhysicalRegister(bank, number)
                register_parts.append(RegisterPart(location, part.low_bit, part.width, extension))
            elif convention.is_callable and bank is VGPR:
                stack_part = StackPart(stack.allocate_slot(4, 4), part.low_bit, part.width, extension)
                stack.parts.setdefault(index, []).append(stack_part)
            else:
                raise Unsupported(ARGUMENTS_DO_NOT_FIT, function.get_span())
        if register_parts:
            registers[index] = tuple(register_parts)
    return registers, stack


def _allocate_byval_copy(function: Function, argument: Argument, stack: StackArguments) -> int:
    type = argument.attributes.get_value("byval")
    if (
        not isinstance(type, Type)
        or not has_supported_layout(type)
        or argument.type is not get_pointer_type(5)
    ):
        raise Unsupported(f"a byval argument of type {argument.type} is not supported", function.get_span())
    alignment = get_argument_alignment(argument) or DATA_LAYOUT.get_alignment(type)
    if alignment > STACK_ALIGNMENT:
        raise Unsupported(
            f"a byval argument with alignment {alignment} is not supported", function.get_span()
        )
    return stack.allocate_slot(align_up(max(DATA_LAYOUT.get_alloc_size(type), 4), 4), max(alignment, 4))


def _is_integer_arithmetic(instruction: Instruction) -> bool:
    """The result is the same before and after `raise_overflow_intrinsics`."""
    if isinstance(instruction, CallInst):
        return instruction.match_operation() is not None
    return instruction.op is not None or isinstance(instruction, ExtractValueInst)


def _lacks_interpolation_mode(input_mask: int) -> bool:
    return not input_mask & 0x7F or bool(not input_mask & 0xF and input_mask >> 11 & 1)


def _analyze_pixel_inputs(function: Function, target_os: TargetOS) -> tuple[set[Argument], int, int, int]:
    """Return the inputs that get no register, the masks of the enabled and the allocated ones, and the first VGPR.

    The hardware requires an interpolation mode. If none is used, the first is enabled and occupies v0 and v1.
    """
    worklist: list[Value] = [
        operand
        for instruction in function.list_instructions()
        if not _is_integer_arithmetic(instruction)
        for operand in instruction.operands
    ]
    live = set[Value]()
    while worklist:
        if (value := worklist.pop()) not in live:
            live.add(value)
            worklist += value.instruction.operands if value.instruction else ()
    all_inputs = [  # Each member of an aggregate is an input.
        argument
        for argument in function.arguments
        if "inreg" not in argument.attributes
        for _ in iterate_members(argument.type)
    ]
    inputs = all_inputs[:_MAX_PIXEL_INPUTS]
    if any(argument in inputs and argument not in live for argument in all_inputs[_MAX_PIXEL_INPUTS:]):
        raise Unsupported(
            "an unused aggregate that spans the last pixel input is not supported", function.get_span()
        )
    used_mask = sum(1 << index for index, argument in enumerate(inputs) if argument in live)
    address_mask = used_mask | parse_dword_attribute(function, "InitialPSInputAddr")
    lacks_mode = _lacks_interpolation_mode(address_mask)
    if target_os is TargetOS.PAL and not lacks_mode and _lacks_interpolation_mode(used_mask):
        used_mask |= address_mask & -address_mask  # Other drivers enable a mode themselves.
    skipped = {argument for index, argument in enumerate(inputs) if not address_mask >> index & 1}
    if any(argument in skipped and address_mask >> index & 1 for index, argument in enumerate(inputs)):
        raise Unsupported(
            "an InitialPSInputAddr that allocates part of an aggregate is not supported", function.get_span()
        )
    return skipped, used_mask | lacks_mode, address_mask | lacks_mode, 2 if lacks_mode else 0


def _get_first_free_sgpr(subtarget: Subtarget) -> int:
    """Return the first SGPR after the scratch descriptor, if `subtarget` has one."""
    return 0 if Feature.ARCHITECTED_SCRATCH in subtarget.features else 4


@cache
def _list_allocatable_registers(
    subtarget: Subtarget, convention: CallingConvention
) -> dict[RegisterBank, Sequence[int]]:
    if not convention.is_callable:
        return {SGPR: range(subtarget.addressable_sgprs), VGPR: range(subtarget.addressable_vgprs)}
    # s30-39 hold the return address and stack.
    # From s40 and v32 on, every second group of eight is callee-saved.
    first_sgpr = _get_first_free_sgpr(subtarget)
    return {
        SGPR: [*range(first_sgpr, 4), *range(34, 64)]
        if convention.is_graphics
        else [*range(first_sgpr, 30), *[n for n in range(40, 96) if n & 8]],
        VGPR: [n for n in range(subtarget.addressable_vgprs) if n < 32 or not n & 8],
    }


# Kernels


def get_kernel_argument_size(argument: Argument) -> int:
    """Return the size of `argument` in the kernarg segment, in bytes."""
    return DATA_LAYOUT.get_alloc_size(argument.type)


def has_version_4_hidden_arguments(function: Function) -> bool:
    return function.module is not None and function.module.flags.get(CODE_OBJECT_VERSION_FLAG) == 400


def _compute_kernel_layout(
    function: Function, subtarget: Subtarget, target_os: TargetOS
) -> tuple[KernelLayout, dict[IdIntrinsic, IdField]]:
    can_preload = Feature.GFX90A_INSTS in subtarget.features and target_os is not TargetOS.HSA
    if can_preload and function.arguments and "inreg" in function.arguments[0].attributes:
        raise Unsupported("preloaded kernel arguments are supported only for amdhsa", function.get_span())
    base_offset = 36 if target_os is TargetOS.NONE else 0
    offsets, end, max_alignment, byref_sizes, hidden_offset = [], 0, 4, {}, None
    for index, argument in enumerate(function.arguments):
        size = get_kernel_argument_size(argument)
        alignment = DATA_LAYOUT.get_alignment(argument.type)
        if byref_layout := _get_byref_layout(function, argument):
            size, alignment = byref_layout
            byref_sizes[index] = size
        end = align_up(end, alignment)
        offsets.append(base_offset + end)
        end += size
        max_alignment = max(max_alignment, alignment)
    implicitarg_sizes = parse_integer_attribute(function, "amdgpu-implicitarg-num-bytes", 1) or [
        _VERSION_4_IMPLICITARG_SIZE if has_version_4_hidden_arguments(function) else _DEFAULT_IMPLICITARG_SIZE
    ]
    if target_os is TargetOS.MESA:
        implicitarg_sizes = [_MESA_IMPLICITARG_SIZE]
    if needs_input(function, "implicitarg-ptr") and implicitarg_sizes[0]:
        alignment = 8 if target_os is TargetOS.HSA else 4
        end = align_up(end, alignment)
        hidden_offset, end = base_offset + end, end + implicitarg_sizes[0]
        max_alignment = max(max_alignment, alignment)
    has_scratch = (
        target_os in (TargetOS.HSA, TargetOS.MESA) and Feature.ARCHITECTED_SCRATCH not in subtarget.features
    )
    preloaded = {"private_segment_buffer": True} if has_scratch else {}
    preloaded["dispatch_ptr"] = needs_input(function, "dispatch-ptr")
    preloaded["queue_ptr"] = needs_input(function, "queue-ptr")
    pointer = PhysicalRegister(SGPR, _count_user_sgprs(preloaded)) if end else None
    preloaded["kernarg_segment_ptr"] = bool(end)
    preloaded["dispatch_id"] = needs_input(function, "dispatch-id")
    if has_scratch:
        preloaded["flat_scratch_init"] = needs_input(function, "flat-scratch-init")
    workgroup_ids = [
        workgroup_id
        for axis, workgroup_id in WORKGROUP_IDS.items()
        if axis == "x" or needs_workgroup_id(function, axis)
    ]
    user_sgpr_count = max(_count_user_sgprs(preloaded), subtarget.min_preloaded_sgprs - len(workgroup_ids))
    ids = {
        workgroup_id: IdField(PhysicalRegister(SGPR, number))
        for number, workgroup_id in enumerate(workgroup_ids, user_sgpr_count)
    }
    size = base_offset + end + -end % 4
    kernel = KernelLayout(
        pointer,
        tuple(function.arguments),
        offsets,
        size,
        max_alignment,
        preloaded,
        user_sgpr_count,
        get_max_workgroup_size(function),
        byref_sizes,
        hidden_offset,
    )
    return kernel, ids | _assign_workitem_ids(function, subtarget)


def _get_byref_layout(function: Function, argument: Argument) -> tuple[int, int] | None:
    """Return the size and alignment of the pointee type of a `byref` argument, or else None."""
    type = argument.attributes.get_value("byref")
    if not isinstance(type, Type):
        return None
    if not has_supported_layout(type):
        raise Unsupported(f"a byref({type}) argument is not supported", function.get_span())
    return DATA_LAYOUT.get_alloc_size(type), get_argument_alignment(argument) or DATA_LAYOUT.get_alignment(
        type
    )


def _assign_kernel_pointers(kernel: KernelLayout) -> dict[str, PreloadedPointer]:
    pointers, number = {}, 0
    for name, is_enabled in kernel.preloaded_inputs.items():
        if is_enabled and name in USER_SGPR_INTRINSICS:
            pointers[USER_SGPR_INTRINSICS[name]] = PreloadedPointer(PhysicalRegister(SGPR, number))
        number += _count_user_sgprs({name: is_enabled})
    if kernel.kernarg_register and kernel.hidden_argument_offset is not None:
        pointers[IMPLICITARG_PTR] = PreloadedPointer(kernel.kernarg_register, kernel.hidden_argument_offset)
    return pointers


def _count_user_sgprs(preloaded: Mapping[str, bool]) -> int:
    return sum(
        4 if name == "private_segment_buffer" else 2 for name, is_enabled in preloaded.items() if is_enabled
    )


def _assign_workitem_ids(function: Function, subtarget: Subtarget) -> dict[IdIntrinsic, IdField]:
    """The hardware initializes x, or x and y, or all three ids."""
    limits = get_workitem_id_limits(function)
    needed_axes = [
        n for n, axis in enumerate("xyz") if limits[n] > 1 and needs_input(function, f"workitem-id-{axis}")
    ]
    workitem_ids = list(WORKITEM_IDS.values())[: max(needed_axes, default=0) + 1]
    if Feature.PACKED_IDS in subtarget.features and len(workitem_ids) > 1:
        return {
            workitem_id: IdField(PhysicalRegister(VGPR, 0), WORKITEM_ID_BITS * n, True, limits[n])
            for n, workitem_id in enumerate(workitem_ids)
        }
    return {
        workitem_id: IdField(PhysicalRegister(VGPR, n), limit=limits[n])
        for n, workitem_id in enumerate(workitem_ids)
    }
