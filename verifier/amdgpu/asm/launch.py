"""The state in which the hardware starts a function, according to its descriptor or configuration registers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from verifier.amdgpu.abi.calling_conventions import (
    IMPLICITARG_PTR,
    KERNARG_SEGMENT_PTR,
    USER_SGPR_INTRINSICS,
    WORKGROUP_IDS,
    WORKITEM_IDS,
    FunctionABI,
    IdIntrinsic,
    TargetOS,
    compute_function_abi,
)
from verifier.amdgpu.asm import configuration as config
from verifier.amdgpu.asm.descriptor import USER_SGPRS, Descriptor, parse_descriptor
from verifier.amdgpu.asm.launch_limits import count_extra_sgprs, get_launch_limits
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.isa.opcode import SGPR, VGPR
from verifier.amdgpu.isa.registers import PhysicalRegister
from verifier.amdgpu.subtarget import Feature, Subtarget, select_wavefront_size
from verifier.ir.function import Function
from verifier.support.diagnostics import InputError, Span, Unsupported
lazy from verifier.amdgpu.asm.kernarg_preload import check_preload_prologue
lazy from verifier.amdgpu.asm.kernel_code import check_configuration_matches, parse_kernel_code

_MAX_USER_SGPRS = 16
_MODE_FIELD_SHIFTS = frozendict(
    float_round_mode_32=0,
    float_round_mode_16_64=2,
    float_denorm_mode_32=4,
    float_denorm_mode_16_64=6,
    dx10_clamp=8,
    ieee_mode=9,
    fp16_overflow=23,
)


class RegisterAllocation(NamedTuple):
    """`register_count` registers with the prefix `s` or `v`, as the field `source` states."""

    prefix: str
    register_count: int
    source: str
    span: Span
    includes_special_sgprs: bool = False


@dataclass(slots=True)
class LaunchState:
    """The first SGPR of each segment pointer, and the register and bit offset of each id.

    A setting is None if the code does not state it. `wavefront_size` is stated only on a CPU that has both sizes.
    `float_mode` has the bits of the MODE register. `private_segment_size` is in bytes per lane, and is 0 if scratch
    memory is not enabled. `lds_size` is in bytes, and is a multiple of `lds_granule`.
    """

    pointers: dict[str, PhysicalRegister]
    ids: dict[IdIntrinsic, tuple[PhysicalRegister, int]]
    allocations: list[RegisterAllocation] = field(default_factory=list)
    descriptor: Descriptor | None = None
    configuration: config.Configuration | None = None
    wavefront_size: config.ConfigurationValue | None = None
    is_cu_mode: bool | None = None
    float_mode: config.ConfigurationValue | None = None
    private_segment_size: int | None = None
    lds_size: int | None = None
    lds_granule: int = 1
    kernarg_size: config.ConfigurationValue | None = None


def compute_launch_abi(
    function: Function, asm_function: AsmFunction, subtarget: Subtarget, triple: str
) -> FunctionABI:
    """Return the ABI at the wavefront size of the launch settings, which the target features may not contradict."""
    abi = compute_function_abi(function, subtarget, triple)
    if Feature.GFX10_INSTS not in subtarget.features or abi.convention.is_callable:
        return abi
    stated = compute_launch_state(asm_function, abi, abi.subtarget).wavefront_size
    if stated and stated.number != abi.subtarget.wavefront_size:
        abi = compute_function_abi(function, select_wavefront_size(subtarget, stated.number), triple)
        if (required_size := abi.subtarget.wavefront_size) != stated.number:
            message = f"the function has the target feature +wavefrontsize{required_size}"
            raise MachineFault(f"{message}, but is launched with {stated.number} lanes", stated.span)
    return abi


def select_launch_subtarget(asm_function: AsmFunction, subtarget: Subtarget) -> Subtarget:
    """Return `subtarget` at the wavefront size of the descriptor, for code that has no IR."""
    if Feature.GFX10_INSTS in subtarget.features and (
        descriptor := _read_descriptor(asm_function, subtarget)
    ):
        return select_wavefront_size(subtarget, 32 if descriptor.values["wavefront_size32"] else 64)
    return subtarget


def _read_descriptor(asm_function: AsmFunction, subtarget: Subtarget) -> Descriptor | None:
    if not (block := asm_function.directives.descriptors.get(asm_function.name)):
        return None
    last_line = asm_function.next_label_line or max(
        (statement.span.line for statement in asm_function.statements if statement.mnemonic.text[0] != "."),
        default=0,
    )
    return parse_descriptor(block, asm_function.directives, subtarget, last_line)


def compute_launch_state(asm_function: AsmFunction, abi: FunctionABI, subtarget: Subtarget) -> LaunchState:
    """A descriptor or configuration takes precedence over `abi`, so that an incorrect one is detected."""
    ids = {name: (field.location, field.shift) for name, field in abi.ids.items()}
    pointer_names = [name for name in abi.pointers if not (abi.kernel and name == IMPLICITARG_PTR)]
    launch = LaunchState({name: abi.pointers[name].location for name in pointer_names}, ids)
    block = asm_function.directives.descriptors.get(asm_function.name)
    if block and abi.target_os is not TargetOS.HSA:
        raise InputError(".amdhsa_kernel needs the amdhsa OS", block.span, "pass --mtriple amdgcn-amd-amdhsa")
    if asm_function.kernel_code or (abi.kernel and abi.target_os is TargetOS.MESA):
        _apply_kernel_code(launch, asm_function, abi, subtarget)
    elif abi.kernel and (descriptor := _read_descriptor(asm_function, subtarget)):
        _apply_descriptor(launch, descriptor, subtarget)
        if descriptor.values["user_sgpr_kernarg_preload_length"]:
            check_preload_prologue(asm_function, descriptor, launch.pointers.get(KERNARG_SEGMENT_PTR))
    elif not abi.convention.is_callable and abi.target_os is not TargetOS.HSA:
        stage = abi.convention.stage
        if config.is_pal_version_3(asm_function.directives):
            _apply_pal_stage(launch, asm_function, abi)
        elif configuration := config.read_configuration(asm_function, stage, subtarget):
            _apply_configuration(launch, configuration, abi, subtarget)
    return launch


def _assign_ids(
    launch: LaunchState,
    user_sgpr_count: int,
    system_sgprs: Sequence[int],
    last_item_id: int,
    subtarget: Subtarget,
    span: Span,
) -> None:
    """`system_sgprs` has the enable bits of the work-group ids x, y and z, and of the work-group info."""
    if user_sgpr_count > _MAX_USER_SGPRS:
        raise MachineFault(
            f"the hardware loads at most {_MAX_USER_SGPRS} user SGPRs, not {user_sgpr_count}", span
        )
    if last_item_id > 2:
        raise MachineFault(f"the work-item id setting {last_item_id} is undefined", span)
    preloaded_count = user_sgpr_count + sum(system_sgprs)
    min_count = get_launch_limits(subtarget).min_preloaded_sgprs
    if preloaded_count < min_count:
        message = f"a wave32 kernel on {subtarget.name} needs {min_count} preloaded SGPRs"
        raise MachineFault(f"{message}, but has {preloaded_count}", span)
    workgroup_ids = [
        workgroup_id
        for workgroup_id, is_enabled in zip(WORKGROUP_IDS.values(), system_sgprs, strict=False)
        if is_enabled
    ]
    launch.ids = {
        workgroup_id: (PhysicalRegister(SGPR, number), 0)
        for number, workgroup_id in enumerate(workgroup_ids, user_sgpr_count)
    }
    for index, workitem_id in enumerate(list(WORKITEM_IDS.values())[: last_item_id + 1]):
        launch.ids[workitem_id] = (
            (PhysicalRegister(VGPR, 0), 10 * index)
            if Feature.PACKED_IDS in subtarget.features
            else (PhysicalRegister(VGPR, index), 0)
        )


def _set_wavefront_size(launch: LaunchState, is_wave32: int, span: Span, subtarget: Subtarget) -> Subtarget:
    launch.wavefront_size = config.ConfigurationValue(32 if is_wave32 else 64, span)
    return select_wavefront_size(subtarget, launch.wavefront_size.number)


def _locate_user_pointers(enabled_names: Sequence[str]) -> dict[str, PhysicalRegister]:
    """`enabled_names` are keys of `USER_SGPRS`, in its order."""
    pointers, number = {}, 0
    for name in enabled_names:
        if name in USER_SGPR_INTRINSICS:
            pointers[USER_SGPR_INTRINSICS[name]] = PhysicalRegister(SGPR, number)
        number += USER_SGPRS[name]
    return pointers


def _apply_kernel_code(
    launch: LaunchState, asm_function: AsmFunction, abi: FunctionABI, subtarget: Subtarget
) -> None:
    if not (block := asm_function.kernel_code):
        raise Unsupported("a kernel for mesa3d without .amd_kernel_code_t is not modelled", asm_function.span)
    if not abi.kernel or abi.target_os is not TargetOS.MESA:
        raise Unsupported(".amd_kernel_code_t is modelled only in a kernel for mesa3d", block.span)
    fields, configuration = kernel_code = parse_kernel_code(block, asm_function.directives, subtarget)
    if section_configuration := config.read_configuration(asm_function, ".cs", subtarget):
        check_configuration_matches(kernel_code, section_configuration)
    if Feature.GFX10_INSTS in subtarget.features:
        subtarget = _set_wavefront_size(launch, *fields["enable_wavefront_size32"], subtarget)
    launch.pointers = _locate_user_pointers(
        [name for name in USER_SGPRS if fields[f"enable_sgpr_{name}"].number]
    )
    _apply_configuration(launch, configuration, abi, subtarget)
    if fields["enable_sgpr_private_segment_wave_byte_offset"].number:
        launch.private_segment_size = fields["workitem_private_segment_byte_size"].number
    launch.kernarg_size = fields["kernarg_segment_byte_size"]


def _apply_descriptor(launch: LaunchState, descriptor: Descriptor, subtarget: Subtarget) -> None:
    launch.descriptor, values = descriptor, descriptor.values
    if Feature.WORKGROUP_PROCESSORS in subtarget.features:
        launch.is_cu_mode = not values["workgroup_processor_mode"]
        subtarget = _set_wavefront_size(
            launch, values["wavefront_size32"], descriptor.get_span("wavefront_size32"), subtarget
        )
    mode = sum(values[name] << shift for name, shift in _MODE_FIELD_SHIFTS.items())
    launch.float_mode = config.ConfigurationValue(mode, descriptor.get_span("float_round_mode_32"))
    has_scratch = values["enable_private_segment"] or values["system_sgpr_private_segment_wavefront_offset"]
    launch.private_segment_size = values["private_segment_fixed_size"] if has_scratch else 0
    launch.lds_size = values["group_segment_fixed_size"]
    if values["kernarg_size"]:  # 0 leaves the size unspecified.
        launch.kernarg_size = config.ConfigurationValue(
            values["kernarg_size"], descriptor.spans["kernarg_size"]
        )
    launch.pointers = _locate_user_pointers([name for name in USER_SGPRS if values[f"user_sgpr_{name}"]])
    system_sgprs = [values[f"system_sgpr_workgroup_{name}"] for name in ("id_x", "id_y", "id_z", "info")]
    span = descriptor.get_span("user_sgpr_count")
    _assign_ids(
        launch, values["user_sgpr_count"], system_sgprs, values["system_vgpr_workitem_id"], subtarget, span
    )
    if span_of_offset := descriptor.spans.get("accum_offset"):
        launch.allocations.append(
            RegisterAllocation("v", values["accum_offset"], ".amdhsa_accum_offset", span_of_offset)
        )
    for prefix in "sv":
        if (name := f"next_free_{prefix}gpr") in values:
            launch.allocations.append(
                RegisterAllocation(prefix, values[name], f".amdhsa_{name}", descriptor.spans[name])
            )


def _apply_configuration(
    launch: LaunchState, configuration: config.Configuration, abi: FunctionABI, subtarget: Subtarget
) -> None:
    launch.configuration, stage = configuration, abi.convention.stage
    is_rdna = Feature.GFX10_INSTS in subtarget.features
    # Only PAL's shaders state their wavefront size.
    if is_rdna and configuration.is_pal and not abi.kernel and stage in config.WAVE32_ENABLE_BITS:
        register, bit = config.WAVE32_ENABLE_BITS[stage]
        control, span = configuration.get_register(register)
        if not (control >> bit & 1 and configuration.is_merged):
            subtarget = _set_wavefront_size(launch, control >> bit & 1, span, subtarget)
    limits = get_launch_limits(subtarget)
    rsrc1, span = configuration.get_register(config.STAGE_RSRC1[stage])
    vgpr_count = ((rsrc1 & 63) + 1) * limits.vgpr_encoding_granule
    launch.allocations.append(RegisterAllocation("v", vgpr_count, "PGM_RSRC1", span))
    if not is_rdna:
        sgpr_count = ((rsrc1 >> 6 & 15) + 1) * 8
        if limits.fixed_sgpr_count and sgpr_count != limits.fixed_sgpr_count:
            message = f"PGM_RSRC1 allocates {sgpr_count} SGPRs, but {subtarget.name} needs"
            raise MachineFault(f"{message} exactly {limits.fixed_sgpr_count}", span)
        launch.allocations.append(RegisterAllocation("s", sgpr_count, "PGM_RSRC1", span, True))
    for key, count in configuration.register_counts.items():
        launch.allocations.append(RegisterAllocation(key[1], count.number, key, count.span))
    launch.private_segment_size = _compute_scratch_size(configuration, stage, subtarget)
    if rsrc2 := configuration.registers.get(config.COMPUTE_RSRC2) if stage == ".cs" else None:
        launch.lds_granule = limits.lds_granule
        launch.lds_size = (rsrc2.number >> 15 & 0x1FF) * limits.lds_granule
    if is_rdna and stage == ".cs" and not configuration.is_merged:
        launch.is_cu_mode = not rsrc1 >> 29 & 1
    if abi.kernel and not configuration.is_merged:
        _apply_kernel_registers(launch, configuration, subtarget)


def _apply_pal_stage(launch: LaunchState, asm_function: AsmFunction, abi: FunctionABI) -> None:
    """In version 3 of PAL's metadata, the front end states the ids to enable and the wavefront size, not llc."""
    if abi.kernel:
        raise Unsupported("a kernel with PAL metadata of version 3 is not modelled", asm_function.span)
    if not (stage := config.read_pal_stage(asm_function, abi.convention.stage)):
        return
    launch.configuration, settings = stage
    for key, count in launch.configuration.register_counts.items():
        launch.allocations.append(RegisterAllocation(key[1], count.number, key, count.span))
    if (node := settings.get(".wavefront_size")) and node.get_integer() != abi.subtarget.wavefront_size:
        message = (
            f"a .wavefront_size other than the function's {abi.subtarget.wavefront_size} is not modelled"
        )
        raise Unsupported(message, node.span, "state the size in target-features")
    if launch.configuration.is_merged:
        return
    if (node := settings.get(".wgp_mode")) and Feature.GFX10_INSTS in abi.subtarget.features:
        launch.is_cu_mode = not node.get_boolean()
    if node := settings.get(".scratch_en"):
        launch.private_segment_size = launch.configuration.scratch_size if node.get_boolean() else 0
    if node := settings.get(".lds_size"):
        launch.lds_size, launch.lds_granule = node.get_integer(), get_launch_limits(abi.subtarget).lds_granule


def _compute_scratch_size(
    configuration: config.Configuration, stage: str, subtarget: Subtarget
) -> int | None:
    """Outside PAL, the driver enables the scratch memory of a graphics stage."""
    is_compute = stage == ".cs"
    is_enabled = configuration.get_register(config.STAGE_RSRC1[stage] + 1).number & 1
    if not is_enabled and (is_compute or configuration.is_pal):
        return 0
    if configuration.is_pal:
        return configuration.scratch_size
    register = config.COMPUTE_TMPRING_SIZE if is_compute else config.SPI_TMPRING_SIZE
    limits = get_launch_limits(subtarget)
    block_count = configuration.get_register(register).number >> 12 & limits.max_scratch_blocks
    return block_count * limits.scratch_granule // subtarget.wavefront_size


def _apply_kernel_registers(
    launch: LaunchState, configuration: config.Configuration, subtarget: Subtarget
) -> None:
    rsrc1, span = configuration.get_register(config.COMPUTE_RSRC1)
    mode = rsrc1 >> 12 & 0xFF
    for name, bit in (("dx10_clamp", 21), ("ieee_mode", 23), ("fp16_overflow", 26)):
        mode |= (rsrc1 >> bit & 1) << _MODE_FIELD_SHIFTS[name]
    launch.float_mode = config.ConfigurationValue(mode, span)
    rsrc2, span = configuration.get_register(config.COMPUTE_RSRC2)
    user_sgpr_count, system_sgprs = rsrc2 >> 1 & 31, [rsrc2 >> bit & 1 for bit in range(7, 11)]
    _assign_ids(launch, user_sgpr_count, system_sgprs, rsrc2 >> 11 & 3, subtarget, span)
    launch.pointers = {
        name: location for name, location in launch.pointers.items() if location.number + 2 <= user_sgpr_count
    }


def check_allocation(launch: LaunchState, used_units: Mapping[str, Span], subtarget: Subtarget) -> None:
    """Raises `MachineFault` if one of `used_units` is not allocated. From gfx10 on, all SGPRs always are."""
    uses_flat_scratch = "flat_scratch_lo" in used_units or "flat_scratch_hi" in used_units
    vcc_span = used_units.get("vcc_lo") or used_units.get("vcc_hi")
    special_count = count_extra_sgprs(subtarget, bool(vcc_span), uses_flat_scratch, False)
    for allocation in launch.allocations:
        limit = allocation.register_count - special_count * allocation.includes_special_sgprs
        for unit, span in used_units.items():
            if unit[0] == allocation.prefix and unit[1:].isdigit() and int(unit[1:]) >= limit:
                source = f"{allocation.source} on line {allocation.span.line}"
                raise MachineFault(f"{unit} is outside the {limit} registers that {source} allocates", span)
    if not launch.descriptor or Feature.GFX10_INSTS in subtarget.features:
        return
    if vcc_span and not launch.descriptor.values["reserve_vcc"]:
        raise MachineFault("vcc is used, but the descriptor does not reserve it", vcc_span)
    is_reserved = (
        Feature.ARCHITECTED_SCRATCH in subtarget.features or launch.descriptor.values["reserve_flat_scratch"]
    )
    if uses_flat_scratch and not is_reserved:
        span = used_units.get("flat_scratch_lo") or used_units["flat_scratch_hi"]
        raise MachineFault("flat_scratch is used, but the descriptor does not reserve it", span)
