"""Parses `target-cpu` and `target-features`. A feature is implemented, has no effect, or is rejected."""

import re
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from verifier.amdgpu.subtarget import CPU_ALIASES, CPUS, Feature, Subtarget
from verifier.ir.function import Function
from verifier.support.diagnostics import Unsupported

_KNOWN_FEATURES = frozenset(name for subtarget in CPUS.values() for name in subtarget.llvm_features)
_WAVEFRONT_FEATURES = frozendict(wavefrontsize32=32, wavefrontsize64=64)
#: No supported CPU has these by default, so disabling them changes nothing.
_ABSENT_FEATURES = frozenset({"architected-sgprs", "precise-memory", "sgpr-init-bug", "tgsplit"})
#: Tuning options, settings for LDS, scratch memory and images, and `sramecc`, which no supported CPU has.
_IGNORED_FEATURES = frozenset(
    {"enable-ds128", "enable-prt-strict-null", "load-store-opt", "promote-alloca", "real-true16"}
    | {"si-scheduler", "sramecc", "unaligned-ds-access", "unaligned-scratch-access"}
    | {"unsafe-ds-offset-folding", *(f"max-private-element-size-{size}" for size in (4, 8, 16))}
)
_IMPLEMENTED_FEATURES = frozenset({"cumode", "unaligned-access-mode", "xnack"})
#: Features that only change which instructions llc selects. `16-bit-insts` and the sets of whole families also
#: change the ABI.
_INSTRUCTION_SET_FEATURE = re.compile(
    r"[+-](?!16-bit|gfx|ci-|flat-(global|scratch))([\w-]+-insts?|atomic-[\w-]+|dpp8?|dpp-64bit|gws|s-memrealtime|fmaf|fast-fmaf"
    r"|fast-denormal-f32|(half|full)-rate-64-ops|packed-fp32-ops|sdwa|vopd|fp(32|64-fp16|64)-denormals|dumpcode|DumpCode)"
    r"|\+flat-for-global"
)


class TargetFeatures(NamedTuple):
    """`xnack` is None if the code must run with either setting, and False on a CPU without XNACK."""

    unaligned_access: bool
    cu_mode: bool
    xnack: bool | None
    wavefront_size: int


def parse_target_features(
    function: Function, subtarget: Subtarget, is_hsa: bool, allows_instruction_sets: bool = False
) -> TargetFeatures:
    """`allows_instruction_sets` ignores features that only select instructions, as the decoder checks those."""
    name = function.attributes.strings.get("target-cpu", subtarget.name)
    if CPU_ALIASES.get(name, name) != subtarget.name:
        raise Unsupported(
            f"the function has target-cpu '{name}', but the CPU is {subtarget.name}", function.get_span()
        )
    text = function.attributes.strings.get("target-features", "")
    if allows_instruction_sets:
        text = ",".join(filterfalse(_INSTRUCTION_SET_FEATURE.fullmatch, text.split(",")))
    try:
        return _parse_feature_string(text, subtarget, is_hsa)
    except Unsupported as error:
        raise Unsupported(error.message, function.get_span(), error.hint) from None


@lru_cache(maxsize=64)
def _parse_feature_string(text: str, subtarget: Subtarget, is_hsa: bool) -> TargetFeatures:
    """The last setting of a feature in `text` takes precedence."""
    settings = {}
    for item in filter(None, text.split(",")):
        if item[0] not in "+-":
            raise Unsupported(f"the target feature '{item}' has neither + nor -")
        settings[item[1:]] = item[0] == "+"
    for name, is_enabled in settings.items():
        if name in _IMPLEMENTED_FEATURES or name in _IGNORED_FEATURES or name in _WAVEFRONT_FEATURES:
            continue
        is_default = name in subtarget.llvm_features or (is_hsa and name == "flat-for-global")
        if is_enabled != is_default or not (
            is_default or name in _KNOWN_FEATURES or name in _ABSENT_FEATURES
        ):
            raise Unsupported(f"the target feature {'+' if is_enabled else '-'}{name} is not supported")
    return TargetFeatures(
        unaligned_access=settings.get("unaligned-access-mode", is_hsa),
        cu_mode=Feature.WORKGROUP_PROCESSORS in subtarget.features and settings.get("cumode", False),
        xnack=settings.get("xnack") if Feature.XNACK in subtarget.features else False,
        wavefront_size=_select_wavefront_size(settings, subtarget),
    )


def _select_wavefront_size(settings: dict[str, bool], subtarget: Subtarget) -> int:
    """The one size that `settings` enable, or else the CPU's default. No setting may contradict it."""
    requested = [size for name, size in _WAVEFRONT_FEATURES.items() if settings.get(name)]
    is_supported = len(requested) == 1 and requested[0] in subtarget.supported_wavefront_sizes
    selected = requested[0] if is_supported else subtarget.wavefront_size
    for name, size in _WAVEFRONT_FEATURES.items():
        if name in settings and settings[name] != (size == selected):
            feature = f"the target feature {'+' if settings[name] else '-'}{name}"
            raise Unsupported(
                f"a wavefront size other than {subtarget.name}'s {selected} ({feature}) is not supported"
            )
    return selected
