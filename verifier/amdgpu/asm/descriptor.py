"""Parses an amdhsa kernel descriptor, and rejects what LLVM's assembler rejects."""

from functools import cache
from typing import NamedTuple

from verifier.amdgpu.asm.directives import DescriptorBlock, DirectiveState, SourceText, split_first_word
from verifier.amdgpu.asm.launch_limits import count_extra_sgprs, get_launch_limits
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX12, Feature, Subtarget
from verifier.support.diagnostics import InputError, Span, Unsupported

#: The user SGPRs in the order in which they are loaded, with the size of each.
USER_SGPRS = frozendict(
    private_segment_buffer=4,
    dispatch_ptr=2,
    queue_ptr=2,
    kernarg_segment_ptr=2,
    dispatch_id=2,
    flat_scratch_init=2,
    private_segment_size=1,
)


class _DescriptorField(NamedTuple):
    bits: int = 1
    default: int = 0


_FP_EXCEPTIONS = (
    "ieee_invalid_op",
    "denorm_src",
    "ieee_div_zero",
    "ieee_overflow",
    "ieee_underflow",
    "ieee_inexact",
)


@cache
def _list_fields(subtarget: Subtarget) -> dict[str, _DescriptorField | None]:
    """Return every field by its name. A field that `subtarget` does not have is None."""
    features, is_gfx12 = subtarget.features, subtarget.family is GFX12
    has_scratch_sgprs = Feature.ARCHITECTED_SCRATCH not in features
    is_rdna, is_gfx90a = Feature.GFX10_INSTS in features, Feature.GFX90A_INSTS in features
    flag, set_flag, word = _DescriptorField(), _DescriptorField(1, 1), _DescriptorField(32)
    rows = [
        ("group_segment_fixed_size private_segment_fixed_size kernarg_size", word, True),
        ("next_free_vgpr next_free_sgpr", word, True),
        *[(f"user_sgpr_{name}", flag, True) for name in USER_SGPRS],
        *[(f"exception_fp_{name}", flag, True) for name in _FP_EXCEPTIONS],
        *[(f"system_sgpr_workgroup_{name}", flag, True) for name in ("id_y", "id_z", "info")],
        ("float_round_mode_32 float_round_mode_16_64 float_denorm_mode_32", _DescriptorField(2), True),
        ("float_denorm_mode_16_64", _DescriptorField(2, 3), True),
        ("uses_dynamic_stack exception_int_div_zero", flag, True),
        ("system_sgpr_workgroup_id_x reserve_vcc", set_flag, True),
        ("user_sgpr_count", _DescriptorField(5), True),
        ("system_vgpr_workitem_id", _DescriptorField(2), True),
        ("dx10_clamp ieee_mode", set_flag, not is_gfx12),
        ("user_sgpr_private_segment_buffer user_sgpr_flat_scratch_init", flag, has_scratch_sgprs),
        ("system_sgpr_private_segment_wavefront_offset", flag, has_scratch_sgprs),
        ("enable_private_segment", flag, not has_scratch_sgprs),
        ("reserve_flat_scratch", set_flag, has_scratch_sgprs and subtarget.family is not GFX6),
        ("reserve_xnack_mask", flag, Feature.GFX8_INSTS in features),
        ("fp16_overflow", flag, Feature.GFX9_INSTS in features),
        ("tg_split", flag, is_gfx90a),
        ("accum_offset", word, is_gfx90a),
        ("user_sgpr_kernarg_preload_length", _DescriptorField(5), is_gfx90a),
        ("user_sgpr_kernarg_preload_offset", _DescriptorField(9), is_gfx90a),
        ("wavefront_size32", _DescriptorField(1, int(subtarget.wavefront_size == 32)), is_rdna),
        ("workgroup_processor_mode memory_ordered forward_progress", set_flag, is_rdna),
        ("shared_vgpr_count", _DescriptorField(4), is_rdna and not is_gfx12),
        ("inst_pref_size", _DescriptorField(8 if is_gfx12 else 6), Feature.GFX11_INSTS in features),
        ("round_robin_scheduling", flag, is_gfx12),
    ]
    return {name: field if exists else None for names, field, exists in rows for name in names.split()}


class Descriptor(NamedTuple):
    """By the names of the directives, without `.amdhsa_`. `spans` has only the fields that the code states."""

    values: dict[str, int]
    spans: dict[str, Span]
    span: Span

    def get_span(self, name: str) -> Span:
        return self.spans.get(name, self.span)


def parse_descriptor(
    block: DescriptorBlock, directives: DirectiveState, subtarget: Subtarget, last_code_line: int
) -> Descriptor:
    """A register count that the assembler tracks itself has no entry in `values`."""
    fields = _list_fields(subtarget)
    values = {name: field.default if field else 0 for name, field in fields.items()}
    spans: dict[str, Span] = {}
    for line in block.lines:
        directive, text = split_first_word(line.text)
        name = directive.removeprefix(".amdhsa_")
        if name == directive or name not in fields:
            raise Unsupported(f"the descriptor directive {directive} is not modelled", line.span)
        if name in spans:
            raise InputError(f"{directive} is repeated", line.span)
        if not (field := fields[name]):
            raise InputError(f"{subtarget.name} has no {directive}", line.span)
        spans[name] = line.span
        is_tracked = name.startswith("next_free_") and text == f".amdgcn.{name}"
        if is_tracked and line.span.line > last_code_line and not directives.is_assigned(text):
            del values[name]
            continue
        values[name] = directives.evaluate_expression(SourceText(text, line.span), subtarget)
        if not 0 <= values[name] < 1 << field.bits:
            raise InputError(f"{directive} must be from 0 to {(1 << field.bits) - 1}", line.span)
    descriptor = Descriptor(values, spans, block.span)
    _check_register_counts(descriptor, subtarget)
    if Feature.GFX90A_INSTS in subtarget.features:
        _check_accum_offset(descriptor)
    return descriptor


def _check_register_counts(descriptor: Descriptor, subtarget: Subtarget) -> None:
    values, spans, _ = descriptor
    extra_sgprs = 0
    if subtarget.family in (GFX6, GFX7) or get_launch_limits(subtarget).fixed_sgpr_count:
        extra_sgprs = count_extra_sgprs(subtarget, values["reserve_vcc"], values["reserve_flat_scratch"], 0)
    granule = 8 if values["wavefront_size32"] else get_launch_limits(subtarget).vgpr_encoding_granule
    limits = {"next_free_vgpr": 64 * granule}
    if subtarget.sgpr_file_size:
        limits["next_free_sgpr"] = subtarget.addressable_sgprs - extra_sgprs
    for name in ("next_free_vgpr", "next_free_sgpr"):
        if name not in spans:
            raise InputError(f"the descriptor needs .amdhsa_{name}", descriptor.span)
        if name in limits and values.get(name, 0) > limits[name]:
            raise InputError(
                f".amdhsa_{name} exceeds the limit of {limits[name]} on {subtarget.name}", spans[name]
            )
    implied_count = sum(size * values[f"user_sgpr_{name}"] for name, size in USER_SGPRS.items())
    implied_count += values["user_sgpr_kernarg_preload_length"]
    if "user_sgpr_count" not in spans:
        values["user_sgpr_count"] = implied_count
    elif values["user_sgpr_count"] < implied_count:
        raise InputError(f"the enabled user SGPRs need a count of {implied_count}", spans["user_sgpr_count"])
    if values["shared_vgpr_count"] and values["wavefront_size32"]:
        raise InputError("a wave32 kernel has no shared VGPRs", spans["shared_vgpr_count"])


def _check_accum_offset(descriptor: Descriptor) -> None:
    """The field is the index of the first AGPR in the unified register file."""
    if not (span := descriptor.spans.get("accum_offset")):
        raise InputError("the descriptor needs .amdhsa_accum_offset", descriptor.span)
    offset = descriptor.values["accum_offset"]
    if offset not in range(4, 257, 4):
        raise InputError(f".amdhsa_accum_offset is {offset}; expected a multiple of 4 from 4 to 256", span)
    if offset > max(descriptor.values.get("next_free_vgpr", offset), 1) + 3:
        raise InputError(f".amdhsa_accum_offset is {offset}, which exceeds the VGPR allocation", span)
