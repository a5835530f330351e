"""Calls an assembly function according to its ABI: initializes the arguments, and reads the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from verifier.amdgpu.abi.calling_conventions import (
    DISPATCH_ID,
    DISPATCH_PTR,
    IMPLICIT_BUFFER_PTR,
    IMPLICITARG_PTR,
    KERNARG_SEGMENT_PTR,
    QUEUE_PTR,
    FunctionABI,
    IdIntrinsic,
)
from verifier.amdgpu.abi.types import DATA_LAYOUT
from verifier.amdgpu.abi.value_layout import RegisterPart, StackPart, get_value_width, iterate_members
from verifier.amdgpu.asm.decode import FLOAT_TYPE_SUFFIX
from verifier.amdgpu.asm.instruction_semantics import (
    APERTURE_UNITS,
    DWORD_MASK,
    MODE_UNIT,
    ExitKind,
    MemorySpace,
)
from verifier.amdgpu.asm.launch import LaunchState, check_allocation, compute_launch_state
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.emulator.wave import APERTURES, Wave
from verifier.amdgpu.isa.opcode import SGPR, VGPR
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.subtarget import GFX12, Subtarget
from verifier.ir.function import Function
from verifier.ir.values import Argument
from verifier.support.diagnostics import Span, Unsupported
lazy from verifier.amdgpu.asm.float_mode import compute_entry_mode

KERNARG_ADDRESS = 0x7F00_0000_0000
#: The value of each 64-bit input. `IMPLICITARG_PTR` is that of a callable function.
SEGMENT_ADDRESSES = {
    KERNARG_SEGMENT_PTR: KERNARG_ADDRESS,
    DISPATCH_PTR: 0x7E00_0000_0000,
    IMPLICITARG_PTR: 0x7D00_0000_0000,
    QUEUE_PTR: 0x7C00_0000_0000,
    IMPLICIT_BUFFER_PTR: 0x7B00_0000_0000,
    DISPATCH_ID: 0x7A00_0000_0123,
}
#: The offset of a callable function's stack in the private memory of each lane.
STACK_POINTER = 0x1000
#: The register unit and the bit offset of each work-group id on gfx12. The ids y and z have 16 bits.
ARCHITECTED_IDS = {
    IdIntrinsic.WORKGROUP_X: ("ttmp9", 0),
    IdIntrinsic.WORKGROUP_Y: ("ttmp7", 0),
    IdIntrinsic.WORKGROUP_Z: ("ttmp7", 16),
}


@dataclass(frozen=True, slots=True)
class CallInputs:
    """Unsigned values by lane, for every active lane. An omitted id is 0."""

    arguments: Sequence[Mapping[int, int]]
    ids: Mapping[IdIntrinsic, Mapping[int, int]] = field(default_factory=dict)


def get_argument_width(argument: Argument, abi: FunctionABI | None = None) -> int:
    """Return the bit width of `argument`. For a `byref` argument, that is the width of its pointee."""
    if abi and (kernel := abi.kernel):
        for argument_index, size in kernel.byref_sizes.items():
            if kernel.arguments[argument_index] is argument:
                return max(8 * size, 1)
    return get_value_width(argument.type)


def get_result_width(function: Function) -> int:
    return get_value_width(function.return_type)


def is_uniform(argument: Argument, abi: FunctionABI) -> bool:
    return abi.kernel is not None or "inreg" in argument.attributes


def call_function(
    wave: Wave, asm_function: AsmFunction, function: Function, abi: FunctionABI, inputs: CallInputs
) -> dict[int, int]:
    """Return the result by lane; for a shader, that of the first lane. Raises `MachineFault` on an ABI violation."""
    lanes, is_callable = wave.lanes, abi.convention.is_callable
    launch = compute_launch_state(asm_function, abi, wave.subtarget)
    for space, unit in APERTURE_UNITS.items():
        wave.write_scalar([unit], APERTURES[space])
    _initialize_arguments(wave, function, abi, inputs)
    _initialize_ids(wave, launch, inputs)
    for name, location in launch.pointers.items():
        wave.write_scalar([get_register_unit(location), f"s{location.number + 1}"], SEGMENT_ADDRESSES[name])
    if any(
        FLOAT_TYPE_SUFFIX.search(statement.mnemonic.text)
        or statement.vopd_second
        or statement.mnemonic.text in ("s_denorm_mode", "s_setreg_imm32_b32")
        for statement in asm_function.statements
    ):
        wave.initialize_mode(compute_entry_mode(function, launch))
    if is_callable:
        _initialize_stack(wave, abi, inputs)
        wave.counters.assume_caller_loads_outstanding()
    exit_kind = wave.run_function(asm_function)
    check_exit(exit_kind, wave.span, abi, wave.last_writes, wave.is_restored)
    check_allocation(launch, wave.last_writes, wave.subtarget)
    if is_callable and wave.lanes != lanes:
        raise MachineFault("EXEC is not restored before the return", wave.span)
    return _read_result(wave, function, abi, lanes) if get_result_width(function) else {}


def check_exit(
    exit_kind: ExitKind | None,
    span: Span,
    abi: FunctionABI,
    last_writes: Mapping[str, Span],
    is_restored: Callable[[str], bool],
) -> None:
    """Raises `MachineFault` if `exit_kind` violates `abi`, or a callee-saved unit in `last_writes` is not restored."""
    is_callable = abi.convention.is_callable
    expected = ExitKind.RETURN if is_callable else None if abi.has_return else ExitKind.END_PROGRAM
    if exit_kind is not expected:
        terminators = {
            ExitKind.RETURN: "s_setpc_b64 s[30:31]",
            ExitKind.END_PROGRAM: "s_endpgm",
            None: "no terminator",
        }
        raise MachineFault(f"the function must end with {terminators[expected]}", span)
    for unit, write_span in last_writes.items() if is_callable else ():
        if _is_callee_saved(unit, abi) and not is_restored(unit):
            raise MachineFault(f"callee-saved register {unit} is clobbered", write_span)


def _is_callee_saved(unit: str, abi: FunctionABI) -> bool:
    if unit[1:].isdigit() and unit != "m0":
        return int(unit[1:]) not in abi.allocatable_registers[VGPR if unit[0] == "v" else SGPR]
    return unit.startswith("flat_scratch") or unit == MODE_UNIT


def get_register_unit(location: PhysicalRegister) -> str:
    return f"{'v' if location.bank is VGPR else 's'}{location.number}"


def _extend_value(value: int, bits: int, is_signed: bool) -> int:
    return value - (value >> bits - 1 << bits) if is_signed else value


def _initialize_arguments(wave: Wave, function: Function, abi: FunctionABI, inputs: CallInputs) -> None:
    """Bits that the calling convention leaves undefined get random values."""
    get_random_bits, kernel = wave.random.getrandbits, abi.kernel
    for address in range(KERNARG_ADDRESS, KERNARG_ADDRESS + kernel.size) if kernel else ():
        wave.memory.bytes.setdefault(address, get_random_bits(8))
    for argument_index, (argument, lane_values) in enumerate(
        zip(function.arguments, inputs.arguments, strict=True)
    ):
        if kernel:
            address, value = KERNARG_ADDRESS + kernel.offsets[argument_index], lane_values[wave.lanes[0]]
            if argument_index in kernel.byref_sizes:
                wave.memory.store_integer(address, kernel.byref_sizes[argument_index], value)
                continue
            for member, offset in iterate_members(argument.type):
                width = DATA_LAYOUT.get_bit_width(member)
                wave.memory.store_integer(address + offset, (width + 7) // 8, value & (1 << width) - 1)
                value >>= width
        for part in abi.argument_parts.get(argument_index, ()):
            values = {lane: _encode_part(wave, lane_values[lane], part) for lane in wave.lanes}
            wave.write_registers([get_register_unit(part.location)], values)


def _initialize_stack(wave: Wave, abi: FunctionABI, inputs: CallInputs) -> None:
    if abi.stack.byval_offsets:
        raise Unsupported("a byval argument is not emulated", wave.span)
    wave.write_scalar(["s32"], STACK_POINTER * abi.stack_pointer_scale)
    if abi.has_scratch_descriptor:  # It is unbounded, and interleaves the dwords of the lanes.
        index_stride = (abi.subtarget.wavefront_size // 8).bit_length() - 1
        descriptor = 1 << 63 | DWORD_MASK << 64 | index_stride << 117 | 1 << 119
        wave.write_scalar(["s0", "s1", "s2", "s3"], descriptor)
    for argument_index, parts in abi.stack.parts.items():
        for part in parts:
            for lane in wave.lanes:
                dword = _encode_part(wave, inputs.arguments[argument_index][lane], part) & DWORD_MASK
                wave.get_memory(MemorySpace.PRIVATE, lane).store_integer(
                    STACK_POINTER + part.offset, 4, dword
                )


def _encode_part(wave: Wave, value: int, part: RegisterPart | StackPart) -> int:
    bits = value >> part.low_bit & (1 << part.width) - 1
    if part.extension:
        return _extend_value(bits, part.width, part.extension == "sext")
    return bits | wave.random.getrandbits(32) << part.width


def locate_ids(launch: LaunchState, subtarget: Subtarget) -> dict[IdIntrinsic, tuple[str, int]]:
    """Return the register unit and the bit offset of each id that `launch` enables."""
    architected = ARCHITECTED_IDS if subtarget.family is GFX12 else {}
    return {
        name: architected.get(name) or (get_register_unit(location), shift)
        for name, (location, shift) in launch.ids.items()
    }


def _initialize_ids(wave: Wave, launch: LaunchState, inputs: CallInputs) -> None:
    registers: dict[str, dict[int, int]] = {}
    for name, (unit, shift) in locate_ids(launch, wave.subtarget).items():
        register = registers.setdefault(unit, dict.fromkeys(wave.lanes, 0))
        for lane in wave.lanes:
            register[lane] |= inputs.ids.get(name, {}).get(lane, 0) << shift
    for unit, values in registers.items():
        wave.write_registers([unit], values)


def _read_result(wave: Wave, function: Function, abi: FunctionABI, lanes: Sequence[int]) -> dict[int, int]:
    if any(part.location.bank is SGPR for part in abi.result_parts):
        lanes = lanes[:1]
    results = dict.fromkeys(lanes, 0)
    for location, low_bit, width, extension in abi.result_parts:
        for lane, value in zip(lanes, wave.read_registers([get_register_unit(location)], lanes), strict=True):
            bits = value & (1 << width) - 1
            if extension and value != _extend_value(bits, width, extension == "sext") & DWORD_MASK:
                attribute = "signext" if extension == "sext" else "zeroext"
                message = f"the {attribute} {function.return_type} result is {value:#x} in lane {lane}"
                raise MachineFault(message, wave.span)
            results[lane] |= bits << low_bit
    return results
