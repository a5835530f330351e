"""Reads the `.amd_kernel_code_t` header, which precedes the code of a kernel for mesa3d."""

from typing import NamedTuple

from verifier.amdgpu.asm.configuration import COMPUTE_RSRC1, COMPUTE_RSRC2, Configuration, ConfigurationValue
from verifier.amdgpu.asm.descriptor import USER_SGPRS
from verifier.amdgpu.asm.directives import DescriptorBlock, DirectiveState, SourceText
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import Feature, Subtarget
from verifier.support.diagnostics import InputError, Span, Unsupported

_HEADER_SIZE = 256
#: The register, the lowest bit and the width of each field that is part of a configuration register.
_REGISTER_FIELDS = frozendict(
    granulated_workitem_vgpr_count=(COMPUTE_RSRC1, 0, 6),
    granulated_wavefront_sgpr_count=(COMPUTE_RSRC1, 6, 4),
    float_mode=(COMPUTE_RSRC1, 12, 8),
    enable_dx10_clamp=(COMPUTE_RSRC1, 21, 1),
    enable_ieee_mode=(COMPUTE_RSRC1, 23, 1),
    enable_wgp_mode=(COMPUTE_RSRC1, 29, 1),
    enable_sgpr_private_segment_wave_byte_offset=(COMPUTE_RSRC2, 0, 1),
    user_sgpr_count=(COMPUTE_RSRC2, 1, 5),
    enable_sgpr_workgroup_id_x=(COMPUTE_RSRC2, 7, 1),
    enable_sgpr_workgroup_id_y=(COMPUTE_RSRC2, 8, 1),
    enable_sgpr_workgroup_id_z=(COMPUTE_RSRC2, 9, 1),
    enable_sgpr_workgroup_info=(COMPUTE_RSRC2, 10, 1),
    enable_vgpr_workitem_id=(COMPUTE_RSRC2, 11, 2),
    granulated_lds_size=(COMPUTE_RSRC2, 15, 9),
)
_FIELD_WIDTHS = frozendict(
    {name: width for name, (_, _, width) in _REGISTER_FIELDS.items()}
    | {f"enable_sgpr_{name}": 1 for name in USER_SGPRS},
    enable_wavefront_size32=1,
    kernel_code_entry_byte_offset=63,
    kernarg_segment_byte_size=64,
    workitem_private_segment_byte_size=32,
    workgroup_group_segment_byte_size=32,
)
#: These have no effect on the modelled state. The SGPRs of the grid's size follow all other user SGPRs.
_INERT_FIELDS = frozenset(
    """
    amd_code_version_major amd_code_version_minor amd_machine_kind amd_machine_version_major
    amd_machine_version_minor amd_machine_version_stepping kernel_code_prefetch_byte_size priority priv debug_mode
    enable_mem_ordered enable_fwd_progress enable_trap_handler enable_exception_msb enable_exception
    enable_sgpr_grid_workgroup_count_x enable_sgpr_grid_workgroup_count_y enable_sgpr_grid_workgroup_count_z
    enable_ordered_append_gds private_element_size is_ptr64 is_dynamic_callstack is_debug_enabled is_xnack_enabled
    gds_segment_byte_size workgroup_fbarrier_count wavefront_sgpr_count workitem_vgpr_count reserved_vgpr_first
    reserved_vgpr_count reserved_sgpr_first reserved_sgpr_count debug_wavefront_private_segment_offset_sgpr
    debug_private_segment_buffer_sgpr kernarg_segment_alignment group_segment_alignment private_segment_alignment
    wavefront_size call_convention runtime_loader_kernel_symbol
    """.split()  # noqa: SIM905
)


class KernelCode(NamedTuple):
    """`configuration` has the two PGM_RSRC registers that `fields` compose."""

    fields: dict[str, ConfigurationValue]
    configuration: Configuration


def parse_kernel_code(block: DescriptorBlock, directives: DirectiveState, subtarget: Subtarget) -> KernelCode:
    """Every field that affects the launch must be stated, as in llc's output."""
    fields: dict[str, ConfigurationValue] = {}
    for text, span in block.lines:
        name, _, expression = map(str.strip, text.partition("="))
        if name in fields or not (name in _FIELD_WIDTHS or name in _INERT_FIELDS):
            adjective = "repeated " * (name in fields)
            raise Unsupported(f"the {adjective}.amd_kernel_code_t field '{name}' is not modelled", span)
        value = directives.evaluate_expression(SourceText(expression, span), subtarget)
        if name in _FIELD_WIDTHS and not 0 <= value < 1 << _FIELD_WIDTHS[name]:
            raise InputError(f"{name} is {value}; expected 0 to {(1 << _FIELD_WIDTHS[name]) - 1}", span)
        fields[name] = ConfigurationValue(value, span)
    if missing := [name for name in _FIELD_WIDTHS if name not in fields]:
        raise Unsupported(f"an .amd_kernel_code_t without {missing[0]} is not modelled", block.span)
    offset, span = fields["kernel_code_entry_byte_offset"]
    if offset != _HEADER_SIZE:
        raise Unsupported(f"a kernel_code_entry_byte_offset other than {_HEADER_SIZE} is not modelled", span)
    for name in ("enable_wavefront_size32", "enable_wgp_mode"):
        if fields[name].number and Feature.GFX10_INSTS not in subtarget.features:
            raise InputError(f"{subtarget.name} has no {name}", fields[name].span)
    registers = {
        register: _compose_register(register, fields, block.span)
        for register in (COMPUTE_RSRC1, COMPUTE_RSRC2)
    }
    return KernelCode(fields, Configuration(registers, {}, block.span, is_pal=False))


def _compose_register(register: int, fields: dict[str, ConfigurationValue], span: Span) -> ConfigurationValue:
    value = sum(
        fields[name].number << shift
        for name, (owner, shift, _) in _REGISTER_FIELDS.items()
        if owner == register
    )
    return ConfigurationValue(value, span)


def check_configuration_matches(kernel_code: KernelCode, configuration: Configuration) -> None:
    """A driver may launch from the header or from `.AMDGPU.config`, so the two must agree."""
    for name, (register, shift, width) in _REGISTER_FIELDS.items():
        expected, span = kernel_code.fields[name]
        if (actual := configuration.get_register(register).number >> shift & (1 << width) - 1) != expected:
            raise MachineFault(f"{name} is {expected}, but .AMDGPU.config has {actual}", span)
