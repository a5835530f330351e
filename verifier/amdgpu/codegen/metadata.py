"""Kernel descriptors and loader metadata, in the format that llc emits for each OS of the triple."""

import json
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from verifier.amdgpu.abi.allowlist import get_code_object_version, is_hip_unit_id
from verifier.amdgpu.abi.attributes import (
    get_required_workgroup_size,
    needs_input,
    parse_float_mode,
    parse_integer_attribute,
)
from verifier.amdgpu.abi.calling_conventions import (
    MESA_USER_SGPRS,
    WORKGROUP_IDS,
    WORKITEM_IDS,
    FunctionABI,
    KernelLayout,
    TargetOS,
    get_kernel_argument_size,
    parse_target_os,
)
from verifier.amdgpu.abi.target_features import parse_target_features
from verifier.amdgpu.abi.types import CONSTANT_POINTER, GLOBAL_POINTER
from verifier.amdgpu.codegen.register_budget import compute_register_budget
from verifier.amdgpu.isa.opcode import MASK, SGPR, VGPR
from verifier.amdgpu.isa.opcodes import LOW_MAD
from verifier.amdgpu.mir.machine_function import VCC, MachineFunction, list_locations
from verifier.amdgpu.subtarget import Feature, Subtarget
from verifier.ir.function import Function
from verifier.ir.module import Module
from verifier.ir.types import Type
from verifier.support.diagnostics import InputError, Unsupported


class ConfigRegister(IntEnum):
    """The hardware's configuration registers, numbered in words."""

    SPILLED_SGPRS = 1  # This and the next are pseudo-registers of the `.AMDGPU.config` section.
    SPILLED_VGPRS = 2
    SPI_SHADER_PGM_RSRC1_PS = 0x2C0A
    SPI_SHADER_PGM_RSRC2_PS = 0x2C0B
    COMPUTE_DISPATCH_INITIATOR = 0x2E00
    COMPUTE_PGM_RSRC1 = 0x2E12
    COMPUTE_PGM_RSRC2 = 0x2E13
    COMPUTE_TMPRING_SIZE = 0x2E18
    SPI_PS_INPUT_ENA = 0xA1B3
    SPI_PS_INPUT_ADDR = 0xA1B4
    SPI_PS_IN_CONTROL = 0xA1B6
    SPI_TMPRING_SIZE = 0xA1BA


_WAVE32 = 1 << 15
_REGISTER_COUNT_FIELDS = 0x3FF
_PIXEL_MEM_ORDERED = 1 << 25
_WGP_MODE, _MEM_ORDERED, _FORWARD_PROGRESS = 1 << 29, 1 << 30, 1 << 31
_UNLIMITED_WORKGROUPS = (0, 0xFFFFFFFF)
_S_CODE_END = 0xBF9F0000
_ADDRESS_SPACES: dict[Type, str] = {GLOBAL_POINTER: "global", CONSTANT_POINTER: "constant"}
#: The offset and size of each hidden argument, and the kernel input that it requires, if any.
_HIDDEN_ARGUMENTS = {
    **{f"block_count_{axis}": (4 * dimension, 4, "") for dimension, axis in enumerate("xyz")},
    **{f"group_size_{axis}": (12 + 2 * dimension, 2, "") for dimension, axis in enumerate("xyz")},
    **{f"remainder_{axis}": (18 + 2 * dimension, 2, "") for dimension, axis in enumerate("xyz")},
    **{f"global_offset_{axis}": (40 + 8 * dimension, 8, "") for dimension, axis in enumerate("xyz")},
    "grid_dims": (64, 2, ""),
    "hostcall_buffer": (80, 8, "hostcall-ptr"),
    "multigrid_sync_arg": (88, 8, "multigrid-sync-arg"),
    "heap_v1": (96, 8, "heap-ptr"),
    "default_queue": (104, 8, "default-queue"),
    "completion_action": (112, 8, "completion-action"),
    "private_base": (192, 4, ""),
    "shared_base": (196, 4, ""),
    "queue_ptr": (200, 8, "queue-ptr"),
}


class CompiledFunction(NamedTuple):
    """A function's assembly, and its `entry` in the metadata of the module. PAL has one for each `stage`."""

    text: str
    entry: dict[str, object] | None = None
    stage: str = ""
    registers: dict[ConfigRegister, int] | None = None


class _RegisterUsage(NamedTuple):
    """Register counts. `total_sgprs` includes VCC and the other reserved SGPRs above the numbered ones."""

    vgprs: int
    sgprs: int
    total_sgprs: int


def attach_metadata(
    text: str, machine_function: MachineFunction, signature: FunctionABI, cpu: Subtarget
) -> CompiledFunction:
    function, usage = machine_function.source, _compute_register_usage(machine_function, signature, cpu)
    if signature.convention.is_callable:
        return CompiledFunction(text)
    if signature.target_os is TargetOS.HSA:
        assert signature.kernel
        descriptor = _format_kernel_descriptor(function, signature, signature.kernel, usage, cpu)
        return CompiledFunction(
            text + descriptor, _build_kernel_entry(function, signature, signature.kernel, usage, cpu)
        )
    registers = _compute_config_registers(function, signature, usage, cpu)
    if signature.target_os is not TargetOS.PAL:
        return CompiledFunction(_format_config_section(registers) + text)
    stage = "ps" if signature.pixel_input_mask else "cs"
    if cpu.wavefront_size == 32 and signature.pixel_input_mask:
        registers[ConfigRegister.SPI_PS_IN_CONTROL] = _WAVE32
    elif cpu.wavefront_size == 32 and not signature.kernel:
        registers[ConfigRegister.COMPUTE_DISPATCH_INITIATOR] = _WAVE32
    entry: dict[str, object] = {
        ".entry_point": f"_amdgpu_{stage}_main",
        ".entry_point_symbol": function.name.strip('"'),
        ".scratch_memory_size": 0,
        ".sgpr_count": usage.total_sgprs,
        ".vgpr_count": usage.vgprs,
    }
    return CompiledFunction(text, entry, f".{stage}", registers)


def _format_config_section(registers: dict[ConfigRegister, int]) -> str:
    """A pixel shader's section has only its register counts: the driver sets the modes."""
    if ConfigRegister.SPI_SHADER_PGM_RSRC1_PS in registers:
        counts = registers[ConfigRegister.SPI_SHADER_PGM_RSRC1_PS] & _REGISTER_COUNT_FIELDS
        registers = registers | {
            ConfigRegister.SPI_SHADER_PGM_RSRC1_PS: counts,
            ConfigRegister.SPI_TMPRING_SIZE: 0,
        }
    else:
        registers = registers | {ConfigRegister.COMPUTE_TMPRING_SIZE: 0}
    registers |= {ConfigRegister.SPILLED_SGPRS: 0, ConfigRegister.SPILLED_VGPRS: 0}
    pairs = [f"\t.long\t{4 * register}, {value}\n" for register, value in registers.items()]
    return "".join(['\t.section\t.AMDGPU.config,"",@progbits\n', *pairs, "\t.text\n"])


def _format_target_id(module: Module, triple: str, cpu: Subtarget) -> str:
    """The amdhsa target id. An XNACK setting of any function applies to the whole module."""
    prefix, _, environment = triple.partition("-amdhsa")
    target = f"amdgcn-{prefix.partition('-')[2] or 'unknown'}-amdhsa-{environment[1:]}-{cpu.name}"
    suffix = ""
    for function in module.functions if Feature.XNACK in cpu.features else ():
        if (xnack := parse_target_features(function, cpu, True).xnack) is not None:
            setting = ":xnack+" if xnack else ":xnack-"
            if suffix not in ("", setting):
                message = f"@{function.name} has {setting[1:]}, but an earlier function has {suffix[1:]}"
                raise InputError(message, function.get_span())
            suffix = setting
    return target + suffix


def format_module(module: Module, functions: Sequence[CompiledFunction], triple: str, cpu: Subtarget) -> str:
    system = parse_target_os(triple)
    unit_ids = [
        name for name in module.global_variable_names if is_hip_unit_id(module.find_global_variable(name))
    ]
    parts = [*map(_format_hip_unit_id, unit_ids), "\t.text", *[function.text for function in functions]]
    entry_points = [function for function in functions if function.entry]
    if system is TargetOS.HSA:
        target, version = _format_target_id(module, triple, cpu), get_code_object_version(module)
        parts.insert(0, f'\t.amdgcn_target "{target}"\n\t.amdhsa_code_object_version {version}')
    if cpu.prefetch_line_size and system in (TargetOS.HSA, TargetOS.PAL):
        # Instruction prefetch reads three cache lines past the end.
        log2_line_size = cpu.prefetch_line_size.bit_length() - 1
        parts.append(
            f"\t.p2alignl\t{log2_line_size}, {_S_CODE_END}\n\t.fill\t{3 << log2_line_size - 2}, 4, {_S_CODE_END}\n"
        )
    if not entry_points:
        return "\n".join(parts)
    metadata: dict[str, object]
    if system is TargetOS.HSA:
        kernels, directive = [function.entry for function in entry_points], "amdgpu_metadata"
        metadata = {"amdhsa.kernels": kernels, "amdhsa.target": target, "amdhsa.version": [1, 2]}
    else:
        last_by_stage, directive = (
            {function.stage: function for function in entry_points},
            "amdgpu_pal_metadata",
        )
        stages = {stage: function.entry for stage, function in last_by_stage.items()}
        registers = {
            key: value
            for function in last_by_stage.values()
            for key, value in (function.registers or {}).items()
        }
        metadata = {"amdpal.pipelines": [{".hardware_stages": stages, ".registers": registers}]}
    return "\n".join([*parts, f"\t.{directive}\n---{_format_yaml(metadata, '')}\n...\n\t.end_{directive}\n"])


def _format_hip_unit_id(name: str) -> str:
    lines = f".type\t{name},@object", '.section\t.bss,"aw",@nobits', f".globl\t{name}", f".size\t{name}, 1"
    return "".join([f"\t{line}\n" for line in lines]) + f"{name}:\n\t.zero\t1"


def _format_yaml(item: object, indent: str) -> str:
    """Format `item` as YAML. Strings are tagged `!str`, or LLVM would parse a name such as `true` as another type."""
    if isinstance(item, dict):
        pairs = [f"\n{indent}{key}:{_format_yaml(value, indent + '  ')}" for key, value in item.items()]
        return "".join(pairs)
    if isinstance(item, list) and item and isinstance(item[0], dict):
        return "".join([f"\n{indent}- {_format_yaml(element, indent + '  ').lstrip()}" for element in item])
    return f" {'!str ' * isinstance(item, str)}{json.dumps(item)}"


def _compute_register_usage(
    machine_function: MachineFunction, signature: FunctionABI, cpu: Subtarget
) -> _RegisterUsage:
    """Count the allocated registers, including unused ones that the hardware initializes.

    Raises `Unsupported` if the inputs or the results need more VGPRs than the budget has.
    """
    register_locations = [
        location for registers in signature.argument_registers.values() for location in registers
    ]
    if not signature.convention.is_callable:
        register_locations += [field.location for field in signature.ids.values()]
    counts = {SGPR: MESA_USER_SGPRS if signature.target_os is TargetOS.MESA else 1, VGPR: 1}
    for file, number in (
        *register_locations,
        *machine_function.outputs,
        *list_locations(machine_function.arguments),
    ):
        counts[file] = max(counts[file], number + 1)
    for instr in machine_function.list_instructions():
        if instr.opcode is LOW_MAD:
            counts[VGPR] = max(counts[VGPR], instr.list_uses()[-1].number + 2)
        for reg in instr.list_defs():
            if reg.bank is MASK and reg.number < VCC:
                counts[SGPR] = max(counts[SGPR], reg.number + cpu.wavefront_size // 32)
            elif reg.bank in counts and reg.number >= counts[reg.bank]:
                counts[reg.bank] = reg.number + 1
    budget = compute_register_budget(machine_function.source, signature, cpu)
    if counts[VGPR] > budget.max_vgprs:
        message = f"the inputs and results need {counts[VGPR]} VGPRs, but the budget is {budget.max_vgprs}"
        raise Unsupported(message, machine_function.source.get_span())
    sgprs = max(counts[SGPR], budget.min_sgprs)
    return _RegisterUsage(max(counts[VGPR], budget.min_vgprs), sgprs, sgprs + cpu.reserved_sgprs)


def _get_max_workitem_id_dimension(signature: FunctionABI) -> int:
    return sum(item in signature.ids for item in WORKITEM_IDS.values()) - 1


def _compute_config_registers(
    function: Function, signature: FunctionABI, usage: _RegisterUsage, cpu: Subtarget
) -> dict[ConfigRegister, int]:
    mode = parse_float_mode(function)
    rsrc1 = (usage.vgprs - 1) // (256 // cpu.wavefront_size) | mode.dx10_clamp << 21 | mode.ieee_mode << 23
    rsrc1 |= mode.float_denorm_mode_32 << 16 | mode.float_denorm_mode_16_64 << 18
    if cpu.sgpr_file_size:
        rsrc1 |= (usage.total_sgprs - 1) // 8 << 6
    if Feature.WORKGROUP_PROCESSORS in cpu.features and signature.pixel_input_mask:
        rsrc1 |= _PIXEL_MEM_ORDERED
    elif Feature.WORKGROUP_PROCESSORS in cpu.features:
        rsrc1 |= _MEM_ORDERED | _FORWARD_PROGRESS | (0 if signature.features.cu_mode else _WGP_MODE)
    if signature.pixel_input_mask:
        return {
            ConfigRegister.SPI_SHADER_PGM_RSRC1_PS: rsrc1,
            ConfigRegister.SPI_SHADER_PGM_RSRC2_PS: 0,
            ConfigRegister.SPI_PS_INPUT_ENA: signature.pixel_input_mask,
            ConfigRegister.SPI_PS_INPUT_ADDR: signature.pixel_input_mask,
        }
    rsrc2 = MESA_USER_SGPRS << 1 if signature.target_os is TargetOS.MESA else 0
    if signature.kernel:
        rsrc2 = signature.kernel.user_sgpr_count << 1 | _get_max_workitem_id_dimension(signature) << 11
        rsrc2 |= sum(
            1 << bit for bit, group in enumerate(WORKGROUP_IDS.values(), 7) if group in signature.ids
        )
    return {ConfigRegister.COMPUTE_PGM_RSRC1: rsrc1, ConfigRegister.COMPUTE_PGM_RSRC2: rsrc2}


def _format_kernel_descriptor(
    function: Function, signature: FunctionABI, kernel: KernelLayout, usage: _RegisterUsage, cpu: Subtarget
) -> str:
    """Format the `.amdhsa_kernel` block. Omitted fields have the assembler's defaults."""
    fields = {"kernarg_size": kernel.size, "user_sgpr_count": kernel.user_sgpr_count}
    fields |= {f"user_sgpr_{name}": is_enabled for name, is_enabled in kernel.preloaded_inputs.items()}
    fields |= {
        f"system_sgpr_workgroup_id_{axis}": group in signature.ids for axis, group in WORKGROUP_IDS.items()
    }
    fields["system_vgpr_workitem_id"] = _get_max_workitem_id_dimension(signature)
    fields |= {"next_free_vgpr": usage.vgprs, "next_free_sgpr": usage.sgprs}
    fields |= parse_float_mode(function)._asdict()
    if Feature.WORKGROUP_PROCESSORS in cpu.features:
        fields["wavefront_size32"] = cpu.wavefront_size == 32
        fields |= {"workgroup_processor_mode": not signature.features.cu_mode, "forward_progress": 1}
    lines = ['.section\t.rodata,"a",@progbits', ".p2align\t6", f".amdhsa_kernel {function.name}"]
    lines += [f"\t.amdhsa_{name} {int(value)}" for name, value in fields.items()]
    return "".join([f"\t{line}\n" for line in (*lines, ".end_amdhsa_kernel", ".text")])


def _build_kernel_entry(
    function: Function, signature: FunctionABI, kernel: KernelLayout, usage: _RegisterUsage, cpu: Subtarget
) -> dict[str, object]:
    arguments = [_build_argument_entry(kernel, index) for index in range(len(kernel.arguments))]
    name = function.name.strip('"')
    entry: dict[str, object] = {
        ".name": name,
        ".symbol": f"{name}.kd",
        ".args": arguments + _build_hidden_argument_entries(function, kernel, cpu),
        ".group_segment_fixed_size": 0,
        ".private_segment_fixed_size": 0,
        ".kernarg_segment_align": kernel.alignment,
        ".kernarg_segment_size": kernel.size,
        ".max_flat_workgroup_size": kernel.max_workgroup_size,
        ".sgpr_count": usage.total_sgprs,
        ".vgpr_count": usage.vgprs,
        ".wavefront_size": cpu.wavefront_size,
    }
    if Feature.WORKGROUP_PROCESSORS in cpu.features:
        entry[".workgroup_processor_mode"] = int(not signature.features.cu_mode)
    for axis, count in zip(
        "xyz", parse_integer_attribute(function, "amdgpu-max-num-workgroups", 3), strict=False
    ):
        if count not in _UNLIMITED_WORKGROUPS:
            entry[f".max_num_workgroups_{axis}"] = count
    if sizes := get_required_workgroup_size(function):
        entry[".reqd_workgroup_size"] = sizes
    if function.attributes.strings.get("uniform-work-group-size") == "true":
        entry[".uniform_work_group_size"] = 1
    return entry


def _build_hidden_argument_entries(
    function: Function, kernel: KernelLayout, cpu: Subtarget
) -> list[dict[str, object]]:
    if kernel.hidden_argument_offset is None:
        return []
    return [
        {".offset": kernel.hidden_argument_offset + offset, ".size": size, ".value_kind": f"hidden_{name}"}
        for name, (offset, size, required_input) in _HIDDEN_ARGUMENTS.items()
        if (not required_input or needs_input(function, required_input))
        and (Feature.APERTURE_REGISTERS not in cpu.features or not name.endswith("_base"))
        and kernel.hidden_argument_offset + offset + size <= kernel.size
    ]


def _build_argument_entry(kernel: KernelLayout, index: int) -> dict[str, object]:
    argument = kernel.arguments[index]
    size = kernel.byref_sizes.get(index, get_kernel_argument_size(argument))
    entry: dict[str, object] = {".offset": kernel.offsets[index], ".size": size, ".value_kind": "by_value"}
    if (name := argument.name[1:]).isidentifier():
        entry[".name"] = name
    if argument.declared_type in _ADDRESS_SPACES and index not in kernel.byref_sizes:
        entry |= {".value_kind": "global_buffer", ".address_space": _ADDRESS_SPACES[argument.declared_type]}
    return entry
