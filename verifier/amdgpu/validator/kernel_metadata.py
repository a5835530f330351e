"""Checks a kernel's amdhsa metadata against its ABI."""

from collections.abc import Mapping

from verifier.amdgpu.abi.attributes import get_required_workgroup_size
from verifier.amdgpu.abi.calling_conventions import (
    IMPLICITARG_PTR,
    FunctionABI,
    KernelLayout,
    get_kernel_argument_size,
    has_version_4_hidden_arguments,
)
from verifier.amdgpu.abi.lds_layout import compute_lds_layout
from verifier.amdgpu.asm.directives import parse_target_id
from verifier.amdgpu.asm.launch import LaunchState, RegisterAllocation
from verifier.amdgpu.asm.launch_limits import get_launch_limits
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import Feature, Subtarget
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, Instruction
from verifier.ir.values import ConstantExpression
from verifier.support.diagnostics import InputError, Span, Unsupported
lazy from verifier.amdgpu.asm.metadata_document import MetadataValue


def _parse_keys(text: str) -> tuple[str, ...]:
    return tuple(f".{name}" for name in text.split())


_INTEGER_KERNEL_KEYS = _parse_keys("""
    kernarg_segment_size kernarg_segment_align group_segment_fixed_size private_segment_fixed_size wavefront_size
    sgpr_count vgpr_count max_flat_workgroup_size
""")
_OPTIONAL_KERNEL_KEYS = _parse_keys("""
    args language language_version reqd_workgroup_size workgroup_size_hint vec_type_hint device_enqueue_symbol kind
    uses_dynamic_stack workgroup_processor_mode agpr_count sgpr_spill_count vgpr_spill_count uniform_work_group_size
    max_num_workgroups_x max_num_workgroups_y max_num_workgroups_z cluster_dims
""")
_OPTIONAL_ARGUMENT_KEYS = _parse_keys("""
    name type_name value_type pointee_align address_space access actual_access is_const is_restrict is_volatile is_pipe
""")
_EXPLICIT_VALUE_KINDS = (
    "by_value",
    "global_buffer",
    "dynamic_shared_pointer",
    "image",
    "sampler",
    "pipe",
    "queue",
)
#: The offsets of the hidden arguments in code object versions 5 and 6.
_HIDDEN_OFFSETS = frozendict(
    zip(
        [f"{name}_{axis}" for name in ("block_count", "group_size", "remainder", "global_offset") for axis in "xyz"],
        (0, 4, 8, 12, 14, 16, 18, 20, 22, 40, 48, 56),
        strict=True,
    ),
    grid_dims=64, printf_buffer=72, hostcall_buffer=80, multigrid_sync_arg=88, heap_v1=96, default_queue=104,
    completion_action=112, dynamic_lds_size=120, private_base=192, shared_base=196, queue_ptr=200,
)  # fmt: skip
_VERSION_4_HIDDEN_OFFSETS = frozendict(
    global_offset_x=0, global_offset_y=8, global_offset_z=16, printf_buffer=24, hostcall_buffer=24, default_queue=32,
    completion_action=40, multigrid_sync_arg=48,
)  # fmt: skip
#: The runtime initializes only the hidden arguments that the metadata lists. llc always lists these.
_REQUIRED_HIDDEN_PREFIXES = ("block_count", "group_size", "remainder", "global_offset", "grid_dims")
_APERTURE_ARGUMENTS = ("private_base", "shared_base")
_APERTURE_INTRINSICS = ("llvm.amdgcn.addrspacecast.", "llvm.amdgcn.is.shared", "llvm.amdgcn.is.private")


def _uses_apertures(instruction: Instruction) -> bool:
    """Whether `instruction` or a constant expression in its operands may depend on an aperture."""
    if isinstance(instruction, CallInst) and instruction.callee_name.startswith(_APERTURE_INTRINSICS):
        return True
    if instruction.opcode == "addrspacecast":
        return "addrspace(3)" in (text := instruction.operands[0].type.text) or "addrspace(5)" in text
    return any(
        isinstance(operand, ConstantExpression) and _uses_apertures(operand.expression)
        for operand in instruction.operands
    )


def _uses_hidden_arguments(function: Function) -> bool:
    return any(
        isinstance(node, CallInst) and node.callee_name == IMPLICITARG_PTR
        for node in function.list_instructions()
    )


def _list_argument_sizes(kernel: KernelLayout) -> list[int]:
    return [
        kernel.byref_sizes.get(index, get_kernel_argument_size(argument))
        for index, argument in enumerate(kernel.arguments)
    ]


def check_kernarg_segment(function: Function, kernel: KernelLayout, size: int, span: Span) -> None:
    """Raises `MachineFault` if a kernarg segment of `size` bytes lacks an argument that `function` may read."""
    if size >= kernel.size:
        return
    explicit_size = kernel.offsets[-1] + _list_argument_sizes(kernel)[-1] if kernel.arguments else 0
    if size < (required_size := kernel.size if _uses_hidden_arguments(function) else explicit_size):
        raise MachineFault(
            f"the kernarg segment has {size} bytes, but the arguments need {required_size}", span
        )


def check_kernel_metadata(
    function: Function,
    asm_function: AsmFunction,
    abi: FunctionABI,
    subtarget: Subtarget,
    launch: LaunchState,
    group_size: int,
) -> None:
    """Adds the register counts of the metadata to `launch.allocations`."""
    kernel, version = abi.kernel, asm_function.directives.code_object_version
    assert kernel
    uses_hidden, is_version_4 = _uses_hidden_arguments(function), has_version_4_hidden_arguments(function)
    needs_apertures = Feature.APERTURE_REGISTERS not in subtarget.features and any(
        map(_uses_apertures, function.list_instructions())
    )
    if (uses_hidden or needs_apertures) and version and (version.text == "4") != is_version_4:
        message = f"the hidden arguments of code object version {version.text} are not modelled"
        raise Unsupported(f"{message} for IR of another version", version.span)
    if ".amdgpu_metadata" not in asm_function.directives.metadata_blocks:
        return
    node = _find_kernel_entry(asm_function, subtarget)
    entry = node.get_map(_OPTIONAL_KERNEL_KEYS, (".name", ".symbol", *_INTEGER_KERNEL_KEYS))
    values = {key: entry[key].get_integer() for key in _INTEGER_KERNEL_KEYS}
    check_kernarg_segment(
        function, kernel, values[".kernarg_segment_size"], entry[".kernarg_segment_size"].span
    )
    lds_size = get_launch_limits(subtarget).lds_size
    for key, is_valid, requirement in (
        (
            ".wavefront_size",
            values[".wavefront_size"] == subtarget.wavefront_size,
            f"{subtarget.wavefront_size}",
        ),
        (
            ".max_flat_workgroup_size",
            group_size <= values[".max_flat_workgroup_size"] <= 1024,
            f"{group_size} to 1024",
        ),
        (".kernarg_segment_align", values[".kernarg_segment_align"].bit_count() == 1, "a power of 2"),
        (".group_segment_fixed_size", values[".group_segment_fixed_size"] <= lds_size, f"at most {lds_size}"),
    ):
        if not is_valid:
            raise MachineFault(f"{key} is {values[key]}, but must be {requirement}", entry[key].span)
    for key, descriptor_size in (
        (".group_segment_fixed_size", launch.lds_size if compute_lds_layout(function, True) else None),
        (".private_segment_fixed_size", launch.private_segment_size),
    ):
        if descriptor_size and values[key] != descriptor_size:  # A runtime may allocate either size.
            message = f"{key} is {values[key]}; a size other than the descriptor's {descriptor_size} is not modelled"
            raise Unsupported(message, entry[key].span)
    declared_size = entry.get(".reqd_workgroup_size")
    if declared_size and [
        item.get_integer() for item in declared_size.get_items()
    ] != get_required_workgroup_size(function):
        raise MachineFault(".reqd_workgroup_size is not the IR's reqd_work_group_size", declared_size.span)
    launch.allocations += [
        RegisterAllocation(key[1], values[key], key, entry[key].span)
        for key in (".sgpr_count", ".vgpr_count")
    ]
    hidden = _check_arguments(entry[".args"].get_items() if ".args" in entry else [], kernel, node.span)
    if uses_hidden or needs_apertures:
        offsets = _VERSION_4_HIDDEN_OFFSETS if is_version_4 else _HIDDEN_OFFSETS
        _check_hidden_offsets(
            hidden, offsets, kernel, _REQUIRED_HIDDEN_PREFIXES if uses_hidden else (), node.span
        )
    if needs_apertures and not is_version_4 and kernel.hidden_argument_offset is not None:
        for name in _APERTURE_ARGUMENTS:
            if name not in hidden:
                raise Unsupported(f"an address space cast without hidden_{name} is not modelled", node.span)


def _find_kernel_entry(asm_function: AsmFunction, subtarget: Subtarget) -> MetadataValue:
    directives = asm_function.directives
    root = directives.metadata[".amdgpu_metadata"].get_map(
        ("amdhsa.target", "amdhsa.printf"), ("amdhsa.version", "amdhsa.kernels")
    )
    version = [item.get_integer() for item in root["amdhsa.version"].get_items()]
    if version not in ([1, 0], [1, 1], [1, 2]):
        raise Unsupported(f"the metadata version {version} is not modelled", root["amdhsa.version"].span)
    if node := root.get("amdhsa.target"):
        target = parse_target_id(f'"{node.get_text()}"', node.span)
        if target.cpu != subtarget.name or (
            directives.target and directives.target.features != target.features
        ):
            raise MachineFault("amdhsa.target is not the target id of the code", node.span)
    for entry in root["amdhsa.kernels"].get_items():
        if (symbol := entry.find_value(".symbol")) is None:
            raise InputError("the metadata lacks the required key .symbol", entry.span)
        if symbol.get_text() == f"{asm_function.name}.kd":
            return entry
    raise MachineFault(
        f"the metadata has no kernel with the symbol {asm_function.name}.kd", root["amdhsa.kernels"].span
    )


def _check_arguments(nodes: list[MetadataValue], kernel: KernelLayout, span: Span) -> dict[str, int]:
    """Check the explicit arguments, and return the offset of each hidden one."""
    explicit, hidden, sizes = [], {}, _list_argument_sizes(kernel)
    for node in nodes:
        entry = node.get_map(_OPTIONAL_ARGUMENT_KEYS, (".offset", ".size", ".value_kind"))
        kind, offset = entry[".value_kind"].get_text(), entry[".offset"].get_integer()
        if kind in _EXPLICIT_VALUE_KINDS:
            explicit.append((offset, entry[".size"].get_integer(), node.span))
        elif kind.startswith("hidden_") and kind.removeprefix("hidden_") in (*_HIDDEN_OFFSETS, "none"):
            hidden[kind.removeprefix("hidden_")] = offset
            if sizes and offset < kernel.offsets[-1] + sizes[-1]:
                raise MachineFault(f"the argument {kind} overlaps the explicit arguments", node.span)
        else:
            raise Unsupported(f"the argument kind {kind} is not modelled", node.span)
    expected = [(offset, size) for offset, size in zip(kernel.offsets, sizes, strict=True) if size]
    declared = [argument for argument in explicit if argument[1]]
    if len(declared) != len(expected):
        raise MachineFault(
            f"the metadata lists {len(declared)} kernel arguments, but the IR has {len(expected)}", span
        )
    for (offset, size, argument_span), (expected_offset, expected_size) in zip(
        declared, expected, strict=True
    ):
        if (offset, size) != (expected_offset, expected_size):
            message = f"the kernel argument has {size} bytes at offset {offset}"
            raise MachineFault(
                f"{message}, but {expected_size} at offset {expected_offset} in the IR", argument_span
            )
    return hidden


def _check_hidden_offsets(
    declared_offsets: Mapping[str, int],
    relative_offsets: Mapping[str, int],
    kernel: KernelLayout,
    required_prefixes: tuple[str, ...],
    span: Span,
) -> None:
    if kernel.hidden_argument_offset is None:
        return
    for name, relative_offset in relative_offsets.items():
        offset = kernel.hidden_argument_offset + relative_offset
        is_required = name.startswith(required_prefixes) and offset + 8 <= kernel.size
        if declared_offsets.get(name, None if is_required else offset) != offset:
            raise MachineFault(
                f"the metadata does not have the argument hidden_{name} at offset {offset}", span
            )
