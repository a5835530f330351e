"""Allow-lists for the properties of functions and modules. Any unlisted property is rejected, and the error names it.

The `_abi` checks cover what can change the ABI or the semantics, and apply to the validator too.
The `_output` checks cover what changes only the object file, and apply only to the compiler.
"""

import re
from math import prod

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, get_required_workgroup_size
from verifier.ir.attributes import Attribute
from verifier.ir.function import Function
from verifier.ir.module import GlobalVariable, Module
from verifier.ir.types import get_integer_type
from verifier.support.diagnostics import InputError, Span, Unsupported


def _parse_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KERNEL_INPUTS = _parse_names("""
    cluster-id-x cluster-id-y cluster-id-z completion-action default-queue dispatch-id dispatch-ptr
    flat-scratch-init heap-ptr hostcall-ptr implicitarg-ptr lds-kernel-id multigrid-sync-arg queue-ptr
    workgroup-id-x workgroup-id-y workgroup-id-z workitem-id-x workitem-id-y workitem-id-z
""")
_IMPLEMENTED_ATTRIBUTES = {f"amdgpu-no-{name}" for name in _KERNEL_INPUTS} | _parse_names("""
    amdgpu-dx10-clamp amdgpu-flat-work-group-size amdgpu-ieee amdgpu-implicitarg-num-bytes
    amdgpu-max-num-workgroups amdgpu-num-sgpr amdgpu-num-vgpr amdgpu-waves-per-eu denormal-fp-math
    denormal-fp-math-f32 target-cpu target-features uniform-work-group-size
""")
#: Optimization hints and guarantees. No other keyword attribute of a function is accepted.
_KEYWORD_ATTRIBUTES = _parse_names("""
    alwaysinline builtin cold convergent disable_sanitizer_instrumentation hot inlinehint memory minsize
    mustprogress nobuiltin nocallback nocreateundeforpoison nodivergencesource noduplicate nofree
    noimplicitfloat noinline nomerge noprofile norecurse noredzone noreturn nosanitize_bounds
    nosanitize_coverage nosync nounwind null_pointer_is_valid optdebug optnone optsize skipprofile
    speculatable ssp sspstrong strictfp uwtable willreturn
""")
#: String attributes with settings for calls, stacks, loops, atomics and floating point.
_IGNORED_ATTRIBUTES = _parse_names("""
    approx-func-fp-math correctly-rounded-divide-sqrt-fp-math disable-tail-calls frame-pointer
    less-precise-fpmad min-legal-vector-width no-builtins no-infs-fp-math no-jump-tables no-nans-fp-math
    no-signed-zeros-fp-math no-trapping-math stack-protector-buffer-size unsafe-fp-math use-soft-float

    amdgpu-32bit-address-high-bits amdgpu-agpr-alloc amdgpu-color-export amdgpu-depth-export
    amdgpu-git-ptr-high amdgpu-max-memory-clause amdgpu-max-memory-cluster-dwords amdgpu-memory-bound
    amdgpu-no-agpr amdgpu-sched-strategy amdgpu-unroll-threshold amdgpu-unsafe-fp-atomics amdgpu-wave-limiter
""")
#: These change only the descriptor or the metadata. The compiler accepts each with its default value.
_OUTPUT_ATTRIBUTE_DEFAULTS = frozendict(
    {"amdgpu-lds-size": "0", "amdgpu-gds-size": "0", "amdgpu-cluster-dims": "0,0,0"}
)
_STRING_ATTRIBUTES = _IMPLEMENTED_ATTRIBUTES | _IGNORED_ATTRIBUTES | _OUTPUT_ATTRIBUTE_DEFAULTS.keys()

#: Attributes that only the validator accepts. The first is implemented. The others are hints, guarantees that a
#: proof does not use, and requests for code that the proof then covers.
_VALIDATED_STRING_ATTRIBUTES = _parse_names("""
    InitialPSInputAddr
    alloc-family amdgpu-calls amdgpu-expand-waitcnt-profiling amdgpu-no-wwm amdgpu-prealloc-sgpr-spill-vgprs
    amdgpu-promote-alloca-to-vector-max-regs amdgpu-promote-alloca-to-vector-vgpr-ratio amdgpu-ps-wqm-outputs
    amdgpu-stack-objects amdgpu-wave-priority-threshold calls-enqueue-kernel device-fini device-init
    enqueued-block fp-contract implicit-section-name kernel no-builtin no-frame-pointer-elim
    no-frame-pointer-elim-non-leaf no-inline-line-tables no-prototype no-realign-stack omp_target_num_teams
    omp_target_thread_limit prefer-vector-width reciprocal-estimates runtime-handle sample-profile-suffix-elision-policy
    stackrealign tune-cpu use-sample-profile warn-stack-size
""")
#: The sanitizers instrument the IR, before llc runs.
_VALIDATED_KEYWORD_ATTRIBUTES = _parse_names("""
    alignstack allockind allocsize nocf_check nonlazybind nooutline optforfuzzing sanitize_address
    sanitize_hwaddress sanitize_memory sanitize_thread sspreq vscale_range
""")
_VALIDATED_FUNCTION_ATTRIBUTES = _VALIDATED_KEYWORD_ATTRIBUTES | {
    f'"{name}"' for name in _VALIDATED_STRING_ATTRIBUTES
}
#: llc passes an `sret` pointer like any other.
_VALIDATED_VALUE_ATTRIBUTES = _parse_names("allocalign allocptr byval nofpclass sret")
_VALIDATED_CLAUSES = _parse_names("""
    !callback !intel_reqd_sub_group_size !kernel_arg_buffer_location !llvm.amdgcn.lds.kernel.id !max_work_group_size
    !section_prefix !srcloc !type
""")

#: The first line is implemented. The others are guarantees, which code need not exploit.
_VALUE_ATTRIBUTES = _parse_names("""
    inreg signext zeroext
    align captures dead_on_return dead_on_unwind dereferenceable dereferenceable_or_null initializes noalias
    nocapture noext nofree nonnull noundef range readnone readonly returned writable writeonly
""")

#: The first line is implemented. The others only describe the function.
_COMPILED_CLAUSES = _parse_names("""
    align comdat !reqd_work_group_size
    local_unnamed_addr unnamed_addr !dbg !prof !annotation !vec_type_hint !work_group_size_hint
    !kernel_arg_access_qual !kernel_arg_addr_space !kernel_arg_base_type !kernel_arg_name !kernel_arg_type
    !kernel_arg_type_qual
""")
_ABI_CLAUSES = _COMPILED_CLAUSES | {"section", "partition", "dllexport"}

#: Guarantees, cache hints and debug information. Dropping any of them preserves the semantics.
_INSTRUCTION_METADATA = _parse_names("""
    DIAssignID alias.scope align amdgpu.last.use amdgpu.no.fine.grained.memory amdgpu.no.remote.memory
    amdgpu.noclobber amdgpu.uniform annotation captures dbg dereferenceable dereferenceable_or_null
    invariant.group invariant.load llvm.access.group noalias noalias.addrspace nonnull nontemporal nosanitize
    noundef prof range srcloc tbaa tbaa.struct unpredictable
""")
_NAMED_METADATA = _parse_names("""
    llvm.dbg.cu llvm.errno.tbaa llvm.ident llvm.module.flags opencl.compiler.options opencl.ocl.version
    opencl.spir.version opencl.used.extensions opencl.used.optional.core.features
""")
CODE_OBJECT_VERSION_FLAG = "amdhsa_code_object_version"
_MODULE_FLAGS = frozenset(
    {CODE_OBJECT_VERSION_FLAG, "amdgpu_printf_kind", "wchar_size", "frame-pointer", "uwtable"}
    | {"PIC Level", "PIE Level", "EnableSplitLTOUnit", "ThinLTO", "UnifiedLTO"}
    | {"Dwarf Version", "Debug Info Version", "debug-info-assignment-tracking"}
)

#: The specifications of AMDGPU's data layout. Address spaces 7 to 9 are never stored or indexed.
_DATA_LAYOUT_SPECIFICATION = re.compile(
    r"e|m:e|p[014]?:64:64|p[2356]:32:32|p[789]:[\d:]+|i64:64|v16:16|v24:32|v32:32|v48:64|v96:128|v192:256"
    r"|v256:256|v512:512|v1024:1024|v2048:2048|n32:64|S32|A5|G1|ni(:[789])+"
)
#: OpenCL types for which the runtime passes a handle, and needs a `.value_kind` of their own.
_OPENCL_HANDLE_TYPE = re.compile(r"image[123]d\w*_t|sampler_t|queue_t|(.* )?pipe")
_USED_LISTS = ("llvm.used", "llvm.compiler.used")


def _create_unsupported_error(construct: str, span: Span | None) -> Unsupported:
    return Unsupported(f"{construct} is not supported", span)


def _list_clauses(function: Function) -> list[str]:
    """The keywords after the parameters, the kinds of the metadata with their `!`, and `dllexport`."""
    storage_class = [word for word in function.qualifiers if word == "dllexport"]
    return [*storage_class, *function.clauses, *[f"!{kind}" for kind, _ in function.metadata]]


def _format_name(attribute: Attribute) -> str:
    """A string attribute keeps its quotes, so it never equals a keyword."""
    return f'"{attribute.name}"' if attribute.is_string else attribute.name


def _is_supported_function_attribute(attribute: Attribute) -> bool:
    if attribute.is_string:
        return attribute.name in _STRING_ATTRIBUTES or attribute.name.startswith("no-builtin-")
    return attribute.name in _KEYWORD_ATTRIBUTES


def check_validated_function(function: Function) -> None:
    check_function_abi(
        function,
        _VALIDATED_FUNCTION_ATTRIBUTES,
        _VALUE_ATTRIBUTES | _VALIDATED_VALUE_ATTRIBUTES,
        _ABI_CLAUSES | _VALIDATED_CLAUSES,
    )


def check_function_abi(
    function: Function,
    extra_attributes: frozenset[str] = frozenset(),
    value_attributes: frozenset[str] = _VALUE_ATTRIBUTES,
    clauses: frozenset[str] = _ABI_CLAUSES,
) -> None:
    """With the default arguments, accepts what the compiler does."""
    if function.is_variadic:
        raise _create_unsupported_error("a variable number of arguments", function.get_span())
    for keyword in _list_clauses(function):
        if keyword not in clauses:
            raise _create_unsupported_error(f"a function with '{keyword}'", function.get_span())
    for attribute in function.attributes:
        if not (_is_supported_function_attribute(attribute) or _format_name(attribute) in extra_attributes):
            name = _format_name(attribute) if attribute.name in _KEYWORD_ATTRIBUTES else attribute.name
            raise _create_unsupported_error(f"the attribute {name}", function.get_span())
    for name in map(_format_name, function.return_attributes):
        if name not in value_attributes:
            raise _create_unsupported_error(f"the return attribute {name}", function.get_span())
    for argument in function.arguments:
        for name in map(_format_name, argument.attributes):
            if name not in value_attributes and (name, function.convention) != ("byref", "amdgpu_kernel"):
                raise _create_unsupported_error(f"a {name} argument", function.get_span())


def check_function_output(function: Function, module: Module) -> None:
    if function.linkage == "available_externally":
        raise _create_unsupported_error("the linkage available_externally", function.get_span())
    for keyword in _list_clauses(function):
        if keyword not in _COMPILED_CLAUSES:
            raise _create_unsupported_error(f"a function with '{keyword}'", function.get_span())
    if function.comdat and (selection_kind := module.comdats[function.comdat]) != "any":
        raise _create_unsupported_error(
            f"a comdat with the selection kind {selection_kind}", function.get_span()
        )
    for kind, node in function.metadata if function.convention == "amdgpu_kernel" else ():
        for type_name in node.operands if kind in ("kernel_arg_base_type", "kernel_arg_type_qual") else ():
            if isinstance(type_name, str) and _OPENCL_HANDLE_TYPE.fullmatch(type_name):
                raise _create_unsupported_error(
                    f"a kernel argument of the OpenCL type {type_name}", function.get_span()
                )
    for name, default in _OUTPUT_ATTRIBUTE_DEFAULTS.items():
        if function.attributes.strings.get(name, default) != default:
            raise _create_unsupported_error(f"the attribute {name}", function.get_span())
    if (item_count := prod(get_required_workgroup_size(function))) > (
        limit := get_max_workgroup_size(function)
    ):
        message = (
            f"reqd_work_group_size has {item_count} work-items, but the maximum work-group size is {limit}"
        )
        raise InputError(message, function.get_span())


def check_instruction_metadata(function: Function) -> None:
    for instruction in function.list_instructions():
        for kind, _ in instruction.metadata:
            if kind not in _INSTRUCTION_METADATA:
                raise _create_unsupported_error(f"the metadata !{kind}", function.get_span(instruction))


def get_code_object_version(module: Module) -> int:
    """Raises `Unsupported` for a version other than 5 and 6, which has other hidden kernel arguments."""
    version = module.flags.get(CODE_OBJECT_VERSION_FLAG, 600)
    if not isinstance(version, int) or version not in (500, 600):
        span = module.find_text('_code_object_version"')
        raise Unsupported(f"code object version {version} is not supported", span, "use version 5 or 6")
    return version // 100


def check_module_abi(module: Module, allows_version_4: bool = False) -> None:
    for specification in filter(None, module.data_layout.text.split("-")):
        if not _DATA_LAYOUT_SPECIFICATION.fullmatch(specification):
            message = f"the datalayout has '{specification}', which is not AMDGPU's"
            raise Unsupported(message, module.find_text("target datalayout"))
    if allows_version_4 and module.flags.get(CODE_OBJECT_VERSION_FLAG) == 400:
        return
    if any(function.convention == "amdgpu_kernel" for function in module.functions):
        get_code_object_version(module)


def is_hip_unit_id(variable: GlobalVariable | None) -> bool:
    """Whether `variable` is the zero byte by which HIP identifies a translation unit."""
    return (
        variable is not None
        and re.fullmatch(r"__hip_cuid_\w*", variable.name) is not None
        and (variable.kind, variable.address_space, variable.value_type) == ("global", 1, get_integer_type(8))
        and not (variable.qualifiers or variable.alignment or variable.clauses)
        and variable.initializer is not None
        and variable.initializer.const == 0
    )


def check_module_output(module: Module) -> None:
    if module.has_inline_assembly:
        raise _create_unsupported_error("module asm", module.find_text("module asm"))
    for name in module.global_variable_names:
        variable = None if name in _USED_LISTS else module.find_global_variable(name)
        if variable and variable.initializer and not is_hip_unit_id(variable):
            raise _create_unsupported_error(f"the global definition @{name}", module.find_text(f"@{name} ="))
    for name, nodes in module.named_metadata.items():
        if nodes and name not in _NAMED_METADATA:
            raise _create_unsupported_error(f"the named metadata !{name}", module.find_text(f"!{name}"))
    for name in module.flags:
        if name not in _MODULE_FLAGS:
            raise _create_unsupported_error(f"the module flag '{name}'", module.find_text(f'!"{name}"'))
    for function in module.functions:
        check_function_output(function, module)
