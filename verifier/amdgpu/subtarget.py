"""The supported CPUs. Each is one record of an encoding family, features and limits; CPUs have no order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any

from verifier.support.diagnostics import InputError, suggest_spelling
lazy from verifier.amdgpu.real_names import is_real_cpu


class Family(Enum):
    """CPUs that share their mnemonics and encodings. Tables list families, so a new one starts with no entries."""

    GFX6 = auto()
    GFX7 = auto()
    GFX8 = auto()
    GFX9 = auto()
    GFX10 = auto()
    GFX11 = auto()
    GFX12 = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python.


GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12 = Family


class Feature(Enum):
    # Instructions. Each `GFX*_INSTS` is the set that the family introduced.
    GFX8_INSTS = "gfx8_insts"
    GFX9_INSTS = "gfx9_insts"
    GFX90A_INSTS = "gfx90a_insts"
    GFX940_INSTS = "gfx940_insts"
    GFX10_INSTS = "gfx10_insts"
    GFX10_3_INSTS = "gfx10_3_insts"
    GFX11_INSTS = "gfx11_insts"
    GFX12_INSTS = "gfx12_insts"
    GFX950_INSTS = "gfx950_insts"
    SALU_FLOAT_INSTS = "salu_float_insts"
    MAI_INSTS = "mai_insts"  # matrix instructions and AGPRs
    DOT_INSTS = "dot_insts"  # integer dot products
    XNOR_INST = "xnor_inst"  # `v_xnor_b32`
    GLOBAL_INSTS = "global_insts"  # `global_load_*` and `global_store_*`
    ADDR64 = "addr64"  # buffer instructions take a 64-bit address
    VOPD = "vopd"  # `v_dual_*`, in wave32

    # Operands
    INLINE_INV_2PI = "inline_inv_2pi"  # 1/(2 pi) is an inline constant
    VOP3_LITERAL = "vop3_literal"
    SDWA_SCALAR = "sdwa_scalar"  # SDWA reads SGPRs and inline constants too
    NULL_REGISTER = "null_register"  # an unused carry can be discarded
    TRUE16 = "true16"  # bit 7 of a 16-bit VGPR field selects the register's high half
    SMEM_INDEX_WITH_OFFSET = "smem_index_with_offset"  # a scalar load adds both an SGPR and an immediate
    DEVICE_CACHE_BIT = "device_cache_bit"  # `dlc`

    # Execution and launch
    STORE_COUNTER = "store_counter"  # stores do not count in vmcnt, and a return need not wait for them
    ARCHITECTED_SCRATCH = "architected_scratch"  # no SGPRs describe scratch memory
    PACKED_IDS = "packed_ids"  # a kernel's work-item ids share v0
    APERTURE_REGISTERS = "aperture_registers"  # registers hold the private and shared bases
    WORKGROUP_PROCESSORS = "workgroup_processors"  # WGP mode, and the launch settings that came with it
    ARCHITECTED_SGPRS = "architected_sgprs"  # work-group ids are in ttmp registers
    SRAMECC = "sramecc"
    XNACK = "xnack"  # memory instructions can be replayed after a page fault

    # Hazards that the code generator must avoid. The assembly checker has its own table.
    STORE_DATA_HAZARD = "store_data_hazard"
    VMEM_SGPR_HAZARD = "vmem_sgpr_hazard"
    MAD_FORWARDING_HAZARD = "mad_forwarding_hazard"

    __hash__ = object.__hash__


#: What a precondition may query with `has`, besides the name of an instruction.
RULE_FEATURES = (
    Feature.ADDR64,
    Feature.INLINE_INV_2PI,
    Feature.VOP3_LITERAL,
    Feature.SDWA_SCALAR,
    Feature.NULL_REGISTER,
    Feature.STORE_COUNTER,
    Feature.DEVICE_CACHE_BIT,
    Feature.ARCHITECTED_SCRATCH,
    Feature.PACKED_IDS,
)


@dataclass(frozen=True, eq=False, slots=True)
class Subtarget:
    """A CPU at one `wavefront_size`. In `CPUS` that is the default; `Signature.subtarget` has a function's own.

    `llvm_features` are the names in `target-features` that the CPU has by default.
    """

    name: str
    family: Family
    features: frozenset[Feature]
    llvm_features: frozenset[str]
    wavefront_size: int = 64
    supported_wavefront_sizes: tuple[int, ...] = (64,)  # by this back end; the hardware may have more
    constant_bus_limit: int = 1
    addressable_sgprs: int = 104
    reserved_sgprs: int = 4  # VCC and others, which count as allocated
    addressable_vgprs: int = 256
    max_allocated_sgprs: int = 104  # including `reserved_sgprs`
    sgpr_file_size: int = 512  # per SIMD, or 0 if every wave has a full set
    sgpr_granule: int = 8
    vgpr_file_size: int = 256  # per SIMD and lane
    vgpr_granule: int = 4
    max_waves_per_eu: int = 10
    min_preloaded_sgprs: int = 0  # a kernel's user SGPRs are padded to reach it
    global_offset_limit: int = 4096
    scalar_offset_unit: int = 4
    max_vmcnt: int = 15
    prefetch_line_size: int = 0  # in bytes, or 0 if instructions are not prefetched


@cache
def select_wavefront_size(cpu: Subtarget, wavefront_size: int) -> Subtarget:
    """Return `cpu` at `wavefront_size`, one of its `supported_wavefront_sizes`.

    The register file has a fixed size, so the VGPRs per lane scale inversely with `wavefront_size`.
    """
    if wavefront_size == cpu.wavefront_size:
        return cpu
    return replace(
        cpu,
        wavefront_size=wavefront_size,
        vgpr_file_size=cpu.vgpr_file_size * cpu.wavefront_size // wavefront_size,
        vgpr_granule=cpu.vgpr_granule * cpu.wavefront_size // wavefront_size,
    )


def _parse_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


GFX700 = Subtarget(
    "gfx700",
    GFX7,
    frozenset({Feature.ADDR64, Feature.STORE_DATA_HAZARD, Feature.VMEM_SGPR_HAZARD}),
    _parse_names(
        "ci-insts cube-insts cvt-pknorm-vop2-insts flat-address-space fp64 gws extended-image-insts image-insts "
        "lerp-inst qsad-insts sad-insts unaligned-buffer-access s-memtime-inst atomic-fmin-fmax-global-f32 "
        "atomic-fmin-fmax-global-f64"
    ),
)
GFX803 = replace(
    GFX700,
    name="gfx803",
    family=GFX8,
    features=GFX700.features - {Feature.ADDR64} | {Feature.GFX8_INSTS, Feature.INLINE_INV_2PI},
    llvm_features=GFX700.llvm_features
    - _parse_names("atomic-fmin-fmax-global-f32 atomic-fmin-fmax-global-f64")
    | _parse_names("16-bit-insts dpp flat-for-global gfx8-insts s-memrealtime"),
    addressable_sgprs=102,
    reserved_sgprs=6,
    max_allocated_sgprs=112,
    sgpr_file_size=800,
    sgpr_granule=16,
    scalar_offset_unit=1,
)
GFX900 = replace(
    GFX803,
    name="gfx900",
    family=GFX9,
    features=GFX803.features
    | {Feature.GFX9_INSTS, Feature.GLOBAL_INSTS, Feature.SDWA_SCALAR, Feature.SMEM_INDEX_WITH_OFFSET}
    | {Feature.APERTURE_REGISTERS, Feature.XNACK},
    llvm_features=GFX803.llvm_features | _parse_names("gfx9-insts vmem-to-lds-load-insts"),
    max_vmcnt=63,
)
GFX1030 = replace(
    GFX900,
    name="gfx1030",
    family=GFX10,
    features=GFX900.features - {Feature.XNACK, Feature.STORE_DATA_HAZARD, Feature.VMEM_SGPR_HAZARD}
    | {Feature.GFX10_INSTS, Feature.GFX10_3_INSTS}
    | {Feature.DOT_INSTS, Feature.XNOR_INST, Feature.WORKGROUP_PROCESSORS}
    | {Feature.VOP3_LITERAL, Feature.NULL_REGISTER, Feature.STORE_COUNTER, Feature.DEVICE_CACHE_BIT},
    llvm_features=GFX900.llvm_features
    | _parse_names(
        "atomic-fmin-fmax-global-f32 atomic-fmin-fmax-global-f64 dl-insts dot1-insts dot2-insts dot5-insts "
        "dot6-insts dot7-insts dot10-insts gfx10-insts gfx10-3-insts"
    ),
    global_offset_limit=2048,
    wavefront_size=32,
    supported_wavefront_sizes=(32,),
    constant_bus_limit=2,
    addressable_sgprs=106,
    reserved_sgprs=2,
    sgpr_file_size=0,
    vgpr_file_size=1024,
    vgpr_granule=16,
    max_waves_per_eu=16,
    prefetch_line_size=64,
)
GFX1100 = replace(
    GFX1030,
    name="gfx1100",
    family=GFX11,
    features=GFX1030.features
    | {Feature.GFX11_INSTS, Feature.VOPD, Feature.TRUE16, Feature.MAD_FORWARDING_HAZARD}
    | {Feature.ARCHITECTED_SCRATCH, Feature.PACKED_IDS},
    llvm_features=GFX1030.llvm_features
    - _parse_names(
        "atomic-fmin-fmax-global-f64 dot1-insts dot2-insts dot6-insts s-memrealtime s-memtime-inst "
        "vmem-to-lds-load-insts"
    )
    | _parse_names(
        "architected-flat-scratch atomic-fadd-rtn-insts dot8-insts dot9-insts dot12-insts enable-flat-scratch "
        "gfx11-insts"
    ),
    min_preloaded_sgprs=16,
    vgpr_file_size=1536,
    vgpr_granule=24,
    global_offset_limit=4096,
    prefetch_line_size=128,
)

CPUS = {cpu.name: cpu for cpu in (GFX700, GFX803, GFX900, GFX1030, GFX1100)}


def _derive_subtarget(
    base: Subtarget, name: str, added: str = "", removed: str = "", **fields: Any
) -> Subtarget:
    """`added` and `removed` list values of `Feature`, and LLVM's feature names with the prefix `+`."""

    def parse_features(text: str) -> tuple[set[Feature], set[str]]:
        words = text.split()
        return {Feature(word) for word in words if word[0] != "+"}, {
            word[1:] for word in words if word[0] == "+"
        }

    (added_features, added_names), (removed_features, removed_names) = map(parse_features, (added, removed))
    return replace(
        base,
        name=name,
        features=base.features - removed_features | added_features,
        llvm_features=base.llvm_features - removed_names | added_names,
        **fields,
    )


def _create_assembly_subtargets() -> Iterator[Subtarget]:
    derive = _derive_subtarget
    dot = "dot_insts +dot1-insts +dot2-insts +dot7-insts +dot10-insts"
    rdna_dot = f"{dot} +dot5-insts +dot6-insts"
    gfx600 = derive(
        GFX700,
        "gfx600",
        "",
        "+ci-insts +flat-address-space +qsad-insts +unaligned-buffer-access",
        family=GFX6,
    )
    gfx801 = derive(GFX803, "gfx801", "xnack")
    gfx802 = derive(GFX803, "gfx802", "+sgpr-init-bug", addressable_sgprs=96, max_allocated_sgprs=96)
    gfx906 = derive(GFX900, "gfx906", f"{dot} xnor_inst sramecc +dl-insts")
    gfx908 = derive(gfx906, "gfx908", "mai_insts +mai-insts +dot3-insts +dot4-insts +dot5-insts +dot6-insts")
    gfx90a = derive(
        gfx908, "gfx90a",
        "gfx90a_insts packed_ids +gfx90a-insts +atomic-buffer-global-pk-add-f16-insts +atomic-fadd-rtn-insts "
        "+atomic-fmin-fmax-global-f64",
        "+extended-image-insts", vgpr_file_size=512, vgpr_granule=8, max_waves_per_eu=8,
    )  # fmt: skip
    packed_atomics = "+atomic-ds-pk-add-16-insts +atomic-flat-pk-add-16-insts +atomic-global-pk-add-bf16-inst"
    gfx942 = derive(
        gfx90a, "gfx942",
        f"gfx940_insts architected_scratch +gfx940-insts +architected-flat-scratch +enable-flat-scratch "
        f"+fp8-insts +fp8-conversion-insts +xf32-insts {packed_atomics}",
        "+image-insts",
    )  # fmt: skip
    gfx1030 = replace(GFX1030, supported_wavefront_sizes=(32, 64))
    gfx1011 = derive(
        gfx1030, "gfx1011", "xnack", "gfx10_3_insts +gfx10-3-insts", vgpr_granule=8, max_waves_per_eu=20
    )
    gfx1010 = derive(gfx1011, "gfx1010", "", rdna_dot)
    gfx1100 = replace(GFX1100, supported_wavefront_sizes=(32, 64))
    gfx1101 = derive(gfx1100, "gfx1101", min_preloaded_sgprs=0)
    gfx1102 = derive(gfx1100, "gfx1102", vgpr_file_size=1024, vgpr_granule=16)
    gfx1151 = derive(gfx1101, "gfx1151", "salu_float_insts", "mad_forwarding_hazard")
    gfx1150 = derive(gfx1151, "gfx1150", vgpr_file_size=1024, vgpr_granule=16)
    gfx1200 = derive(
        gfx1151, "gfx1200",
        f"gfx12_insts architected_sgprs +gfx12-insts +architected-sgprs +dot11-insts +fp8-conversion-insts "
        f"+atomic-buffer-global-pk-add-f16-insts +atomic-buffer-pk-add-bf16-inst {packed_atomics}",
        "device_cache_bit +dot5-insts +gws", family=GFX12, global_offset_limit=1 << 23,
    )  # fmt: skip
    yield derive(gfx942, "gfx950", "gfx950_insts +gfx950-insts +dot12-insts +dot13-insts", "+xf32-insts")
    yield derive(gfx1102, "gfx1103", min_preloaded_sgprs=0)
    yield from (GFX803, gfx906, gfx908, gfx90a, gfx942, gfx1100, gfx1101, gfx1102, gfx1151)
    for base, names in (
        (gfx600, "gfx601 gfx602"),
        (GFX700, "gfx701 gfx702 gfx703 gfx704 gfx705"),
        (gfx801, "gfx810"),
        (gfx802, "gfx805"),
        (GFX900, "gfx902 gfx904 gfx909 gfx90c"),
        (gfx1010, "gfx1013"),
        (gfx1011, "gfx1012"),
        (gfx1030, "gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036"),
        (gfx1150, "gfx1152 gfx1153"),
        (gfx1200, "gfx1201"),
    ):
        yield base
        yield from (replace(base, name=name) for name in names.split())


#: The CPUs whose assembly can be decoded. `CPUS` has those that the compiler and the rules support.
ASSEMBLY_CPUS = {cpu.name: cpu for cpu in _create_assembly_subtargets()}
CPU_ALIASES = frozendict(
    tahiti="gfx600", pitcairn="gfx601", verde="gfx601", hainan="gfx602", oland="gfx602", kaveri="gfx700",
    hawaii="gfx701", kabini="gfx703", mullins="gfx703", bonaire="gfx704", carrizo="gfx801", iceland="gfx802",
    tonga="gfx802", fiji="gfx803", polaris10="gfx803", polaris11="gfx803", tongapro="gfx805", stoney="gfx810",
)  # fmt: skip


def get_subtarget(name: str, cpus: Mapping[str, Subtarget] = CPUS) -> Subtarget:
    """Look up `name`, which may be an alias, in `cpus`."""
    if subtarget := cpus.get(CPU_ALIASES.get(name, name)):
        return subtarget
    hint = f"use one of {', '.join(cpus)}"
    if is_real_cpu(name):
        raise InputError(f"the CPU '{name}' is not supported", hint=hint)
    raise InputError(f"unknown CPU '{name}'", hint=suggest_spelling(name, cpus) or hint)
