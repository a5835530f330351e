"""Checks that the code can be loaded and launched: its target id, section, alignment and register budget."""

from collections.abc import Sequence
from math import prod

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, get_required_workgroup_size
from verifier.amdgpu.abi.calling_conventions import FunctionABI, TargetOS
from verifier.amdgpu.asm.configuration import PS_INPUT_ADDR, PS_INPUT_ENA
from verifier.amdgpu.asm.control_flow import AsmBlock, build_control_flow_graph
from verifier.amdgpu.asm.decode import decode_statement
from verifier.amdgpu.asm.directives import Alignment, Data, SectionPosition
from verifier.amdgpu.asm.launch import LaunchState, check_allocation
from verifier.amdgpu.asm.launch_limits import get_launch_limits
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import Feature, Subtarget, select_wavefront_size
from verifier.amdgpu.validator.kernel_metadata import check_kernarg_segment, check_kernel_metadata
from verifier.ir.function import Function
from verifier.support.diagnostics import InputError, Span, Unsupported

_ENTRY_ALIGNMENT, _DESCRIPTOR_ALIGNMENT, _INSTRUCTION_ALIGNMENT = 256, 64, 4
_TARGET_ID_FEATURES = frozendict(xnack=Feature.XNACK, sramecc=Feature.SRAMECC)


def decode_for_launch(asm_function: AsmFunction, launch: LaunchState, subtarget: Subtarget) -> list[AsmBlock]:
    """Decodes the reachable code, and checks that the rest of the function assembles."""
    try:
        blocks = build_control_flow_graph(asm_function, subtarget)
    except InputError as error:
        if Feature.GFX10_INSTS in subtarget.features:
            _check_wavefront_size(asm_function, launch, subtarget, error)
        raise
    reached_indices = {
        block.start_index + index for block in blocks for index in range(len(block.instructions))
    }
    for index, statement in enumerate(asm_function.statements):
        if asm_function.next_label_line is not None and statement.span.line >= asm_function.next_label_line:
            break
        if index not in reached_indices and not statement.mnemonic.text.startswith("."):
            decode_statement(statement, subtarget)
    return blocks


def _check_wavefront_size(
    asm_function: AsmFunction, launch: LaunchState, subtarget: Subtarget, decode_error: InputError
) -> None:
    """Raises a more specific error than `decode_error` if the code assembles at the other wavefront size."""
    other_size = 32 if subtarget.wavefront_size == 64 else 64
    try:
        build_control_flow_graph(asm_function, select_wavefront_size(subtarget, other_size))
    except InputError:
        return
    if (stated := launch.wavefront_size) and decode_error.span:
        message = f"the wave{other_size} mask on line {decode_error.span.line}"
        message += f" is used in a launch with {stated.number} lanes"
        raise MachineFault(message, stated.span, f"enable wave{other_size}")
    hint = (
        f'the code is for wave{other_size}; give the function "target-features"="+wavefrontsize{other_size}"'
    )
    raise type(decode_error)(decode_error.message, decode_error.span, hint)


def is_xnack_possible(asm_function: AsmFunction, abi: FunctionABI) -> bool:
    """Only amdhsa records the setting in the target id, which the loader enforces."""
    target = asm_function.directives.target
    if target and "xnack" in target.features:
        return target.features["xnack"]
    return abi.features.xnack is not False


def check_loadable(
    function: Function,
    asm_function: AsmFunction,
    abi: FunctionABI,
    subtarget: Subtarget,
    launch: LaunchState,
    blocks: Sequence[AsmBlock],
) -> None:
    """Raise `MachineFault` if the code cannot be launched, or its launch settings do not match its resource use."""
    _check_target_id(asm_function, abi, subtarget)
    _check_placement(function, asm_function, abi, subtarget, launch)
    if abi.convention.is_callable:
        return
    group_size = prod(get_required_workgroup_size(function) or [get_max_workgroup_size(function)])
    if abi.kernel and launch.kernarg_size:
        check_kernarg_segment(function, abi.kernel, *launch.kernarg_size)
    if abi.kernel and abi.target_os is TargetOS.HSA:
        _check_descriptor(function, asm_function, abi, subtarget, launch)
        check_kernel_metadata(function, asm_function, abi, subtarget, launch, group_size)
    used_units = _collect_used_units(blocks)
    check_allocation(launch, used_units, subtarget)
    if abi.features.cu_mode and launch.is_cu_mode is False:
        raise MachineFault(
            "the function has the target feature +cumode, but is launched in WGP mode", asm_function.span
        )
    if abi.convention.stage == ".cs":
        _check_vgpr_budget(
            launch, used_units, _compute_vgpr_budget(group_size, launch, abi, subtarget), group_size
        )


def find_disabled_pixel_input(launch: LaunchState, abi: FunctionABI) -> MachineFault | None:
    """An input after the last used one does not move any register, so it may be enabled."""
    configuration = launch.configuration
    if not (configuration and abi.pixel_address_mask):
        return None
    for name, register, expected in (
        ("SPI_PS_INPUT_ENA", PS_INPUT_ENA, abi.pixel_input_mask),
        ("SPI_PS_INPUT_ADDR", PS_INPUT_ADDR, abi.pixel_address_mask),
    ):
        enabled, span = configuration.get_register(register)
        if expected & ~enabled:
            return MachineFault(
                f"{name} is {enabled:#x}, but the shader needs the inputs {expected:#x}", span
            )
        if enabled % (1 << expected.bit_length()) & ~abi.pixel_address_mask and not configuration.is_merged:
            raise Unsupported(
                f"a {name} that enables an unused input before a used one is not modelled", span
            )
    return None


def _check_target_id(asm_function: AsmFunction, abi: FunctionABI, subtarget: Subtarget) -> None:
    target = asm_function.directives.target
    if target is None:
        return
    for feature in target.features:
        if _TARGET_ID_FEATURES.get(feature) not in subtarget.features:
            raise InputError(f"{subtarget.name} has no target id feature '{feature}'", target.span)
    required, declared = abi.features.xnack, target.features.get("xnack")
    is_recorded = Feature.XNACK in subtarget.features and (
        abi.target_os is TargetOS.HSA or declared is not None
    )
    if is_recorded and required is not None and declared != required:
        sign = "+" if required else "-"
        raise MachineFault(
            f"the function has the target feature {sign}xnack, but the target id lacks xnack{sign}",
            target.span,
        )


def _compute_offset(position: SectionPosition, alignment: int, subtarget: Subtarget, span: Span) -> int:
    """The offset of `position` in its section, modulo `alignment`."""
    contents, start, offset = position.section.contents, position.item_count, 0
    while start and not (isinstance(item := contents[start - 1], Alignment) and item.boundary >= alignment):
        start -= 1
    for item in contents[start : position.item_count]:
        match item:
            case Alignment(boundary):
                offset += -offset % boundary
            case Data(size):
                if size is None:
                    raise Unsupported(
                        "an address that depends on the size of earlier data is not modelled", span
                    )
                offset += size
            case _ if alignment > _INSTRUCTION_ALIGNMENT:
                offset += decode_statement(item, subtarget).size
    return offset % alignment


def _check_alignment(
    subject: str, position: SectionPosition, alignment: int, subtarget: Subtarget, span: Span, is_linked: bool
) -> None:
    """If `is_linked`, a linker places the section, so the section itself must request the alignment."""
    if (is_linked and position.section.alignment < alignment) or _compute_offset(
        position, alignment, subtarget, span
    ):
        hint = f"it needs .p2align {alignment.bit_length() - 1}"
        raise MachineFault(f"{subject} is not aligned to {alignment} bytes", span, hint)


def _check_placement(
    function: Function, asm_function: AsmFunction, abi: FunctionABI, subtarget: Subtarget, launch: LaunchState
) -> None:
    section, clauses = asm_function.position.section, function.clauses
    if not section.is_executable:
        raise MachineFault(
            f"the code is in the section {section.name}, which is not executable", asm_function.span
        )
    if (name := clauses.get("section", "").strip('"')) and section.name.partition(",")[0] != name:
        raise MachineFault(
            f"the code is in the section {section.name}, but the IR requires {name}", asm_function.span
        )
    alignment = _INSTRUCTION_ALIGNMENT if abi.convention.is_callable else _ENTRY_ALIGNMENT
    is_linked = bool(launch.descriptor or launch.configuration)
    _check_alignment(
        "the entry point", asm_function.position, alignment, subtarget, asm_function.span, is_linked
    )
    if (requested := int(clauses.get("align", 1))) > _INSTRUCTION_ALIGNMENT:
        _check_alignment(
            "the function", asm_function.position, requested, subtarget, asm_function.span, is_linked=True
        )


def _check_descriptor(
    function: Function, asm_function: AsmFunction, abi: FunctionABI, subtarget: Subtarget, launch: LaunchState
) -> None:
    descriptor = launch.descriptor
    if descriptor is None:
        raise MachineFault(
            f"the kernel {asm_function.name} has no .amdhsa_kernel descriptor", asm_function.span
        )
    position = asm_function.directives.descriptors[asm_function.name].position
    if "a" not in position.section.flags:
        raise MachineFault(
            f"the descriptor is in the section {position.section.name}, which is not loaded", descriptor.span
        )
    _check_alignment(
        "the descriptor", position, _DESCRIPTOR_ALIGNMENT, subtarget, descriptor.span, is_linked=True
    )
    is_local = not {"private", "internal"}.isdisjoint(function.qualifiers)
    if not is_local and asm_function.name not in asm_function.directives.global_symbols:
        raise MachineFault(
            "the kernel's symbol is local, so the runtime cannot find it",
            asm_function.span,
            "it needs .globl",
        )
    if descriptor.values["group_segment_fixed_size"] > (lds_size := get_launch_limits(subtarget).lds_size):
        message = f"the kernel requests more than the {lds_size} bytes of LDS that {subtarget.name} has"
        raise MachineFault(message, descriptor.spans["group_segment_fixed_size"])
    target = asm_function.directives.target
    has_xnack_mask = (
        target.features.get("xnack", Feature.XNACK in subtarget.features)
        if target
        else is_xnack_possible(asm_function, abi)
    )
    if (span := descriptor.spans.get("reserve_xnack_mask")) and descriptor.values[
        "reserve_xnack_mask"
    ] != has_xnack_mask:
        raise InputError(".amdhsa_reserve_xnack_mask does not match the target id", span)


def _collect_used_units(blocks: Sequence[AsmBlock]) -> dict[str, Span]:
    """Map each register unit to the first instruction that depends on it or writes it."""
    used: dict[str, Span] = {}
    for statement, semantics in reversed(
        [instruction for block in blocks for instruction in block.instructions]
    ):
        units = [unit for read in semantics.reads if read.dependent_units is None for unit in read.units]
        units += [unit for write in semantics.writes for unit in write.units]
        used.update(dict.fromkeys(units, statement.span))
    return used


def _compute_vgpr_budget(group_size: int, launch: LaunchState, abi: FunctionABI, subtarget: Subtarget) -> int:
    """All waves of a work-group must be resident on one compute unit or work-group processor."""
    is_cu_mode = abi.features.cu_mode if launch.is_cu_mode is None else launch.is_cu_mode
    waves_per_simd = -(-group_size // (subtarget.wavefront_size * (2 if is_cu_mode else 4)))
    limits = get_launch_limits(subtarget)
    share = limits.vgpr_file_size // waves_per_simd
    return min(share - share % limits.vgpr_granule, limits.max_vgprs)


def _check_vgpr_budget(
    launch: LaunchState, used_units: dict[str, Span], budget: int, group_size: int
) -> None:
    requests = [
        (int(unit[1:]) + 1, span)
        for unit, span in used_units.items()
        if unit[0] == "v" and unit[1:].isdigit()
    ]
    if not (launch.configuration and launch.configuration.is_merged):
        requests += [
            (allocation.register_count, allocation.span)
            for allocation in launch.allocations
            if allocation.prefix == "v"
        ]
    count, span = max(requests, key=lambda request: request[0], default=(0, None))
    if count > budget:
        raise MachineFault(
            f"{count} VGPRs exceed the budget of {budget} for a work-group of {group_size} work-items", span
        )
