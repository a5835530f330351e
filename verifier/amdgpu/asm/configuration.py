"""Reads the hardware registers that launch a function outside amdhsa: PAL metadata and `.AMDGPU.config`."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from verifier.amdgpu.asm.directives import DirectiveState, SourceText
from verifier.amdgpu.asm.operands import parse_integer
from verifier.amdgpu.asm.parser import AsmFunction
from verifier.amdgpu.asm.wait_counters import MachineFault
from verifier.amdgpu.subtarget import Subtarget
from verifier.support.diagnostics import Span, Unsupported
lazy from verifier.amdgpu.asm.metadata_document import MetadataValue

PS_RSRC1, PS_RSRC2, PS_INPUT_ENA, PS_INPUT_ADDR, PS_IN_CONTROL = 0x2C0A, 0x2C0B, 0xA1B3, 0xA1B4, 0xA1B6
DISPATCH_INITIATOR, COMPUTE_RSRC1, COMPUTE_RSRC2 = 0x2E00, 0x2E12, 0x2E13
SHADER_STAGES_EN, COMPUTE_TMPRING_SIZE, SPI_TMPRING_SIZE = 0xA2D5, 0x2E18, 0xA1BA
#: The register and the bit that select wave32, for each hardware stage that has one.
WAVE32_ENABLE_BITS = frozendict(
    {
        ".cs": (DISPATCH_INITIATOR, 15),
        ".ps": (PS_IN_CONTROL, 15),
        ".hs": (SHADER_STAGES_EN, 21),
        ".gs": (SHADER_STAGES_EN, 22),
        ".vs": (SHADER_STAGES_EN, 23),
    }
)
#: The PGM_RSRC1 register of each hardware stage.
STAGE_RSRC1 = frozendict(
    {
        ".cs": COMPUTE_RSRC1,
        ".ps": PS_RSRC1,
        ".vs": 0x2C4A,
        ".gs": 0x2C8A,
        ".es": 0x2CCA,
        ".hs": 0x2D0A,
        ".ls": 0x2D4A,
    }
)
_SPILL_COUNT_REGISTERS = (1, 2)
_KNOWN_REGISTERS = frozenset(
    {PS_INPUT_ENA, PS_INPUT_ADDR, COMPUTE_TMPRING_SIZE, SPI_TMPRING_SIZE, *_SPILL_COUNT_REGISTERS}
    | {register for register, _ in WAVE32_ENABLE_BITS.values()}
    | {rsrc1 + offset for rsrc1 in STAGE_RSRC1.values() for offset in (0, 1)}  # PGM_RSRC2 follows PGM_RSRC1.
)
_FIRST_LEGACY_PAL_KEY = 0x10000000  # From here on, keys are statistics and not registers.
_PIPELINE_KEYS = (
    ".hardware_stages",
    ".registers",
    ".shader_functions",
    ".api",
    ".name",
    ".internal_pipeline_hash",
)
_STAGE_KEYS = (
    ".entry_point",
    ".entry_point_symbol",
    ".scratch_memory_size",
    ".lds_size",
    ".sgpr_count",
    ".vgpr_count",
    ".agpr_count",
)
#: The bits of SPI_PS_INPUT_ENA and SPI_PS_INPUT_ADDR, as version 3 of PAL's metadata names them.
_PIXEL_INPUT_KEYS = tuple(
    f".{name}_ena"
    for name in (
        *("persp_sample", "persp_center", "persp_centroid", "persp_pull_model"),
        *("linear_sample", "linear_center", "linear_centroid", "line_stipple_tex"),
        *("pos_x_float", "pos_y_float", "pos_z_float", "pos_w_float"),
        *("front_face", "ancillary", "sample_coverage", "pos_fixed_pt"),
    )
)


class ConfigurationValue(NamedTuple):
    number: int
    span: Span


class Configuration(NamedTuple):
    """`register_counts` has PAL's `.sgpr_count` and `.vgpr_count`.

    llc ORs together the PAL registers of all functions of one stage. Then `is_merged` is set, and a set
    bit may come from another function.
    """

    registers: dict[int, ConfigurationValue]
    register_counts: dict[str, ConfigurationValue]
    span: Span
    is_pal: bool
    is_merged: bool = False
    scratch_size: int | None = None  # PAL's `.scratch_memory_size`, in bytes per lane

    def get_register(self, register: int) -> ConfigurationValue:
        """A register that is not listed is 0."""
        return self.registers.get(register) or ConfigurationValue(0, self.span)


class PalStage(NamedTuple):
    """`settings` are the entries of one hardware stage in PAL's metadata."""

    configuration: Configuration
    settings: dict[str, MetadataValue]


def read_configuration(asm_function: AsmFunction, stage: str, subtarget: Subtarget) -> Configuration | None:
    """`stage` is in `STAGE_RSRC1`. Returns None if the file has no launch configuration for `asm_function`."""
    directives = asm_function.directives
    if ".amdgpu_pal_metadata" in directives.metadata_blocks:
        pal_stage = read_pal_stage(asm_function, stage)
        return pal_stage.configuration if pal_stage else None
    if dwords := directives.legacy_pal_words:
        registers = _parse_register_pairs(dwords, directives, 1, subtarget)
        return (
            Configuration(registers, {}, dwords[0].span, True) if directives.entry_point_count <= 1 else None
        )
    if config_words := directives.config_words.get(asm_function.name):
        return Configuration(
            _parse_register_pairs(config_words, directives, 4, subtarget), {}, config_words[0].span, False
        )
    return None


def _add_register(registers: dict[int, ConfigurationValue], register: int, value: ConfigurationValue) -> None:
    if register in registers or not (register in _KNOWN_REGISTERS or register >= _FIRST_LEGACY_PAL_KEY):
        adjective = "repeated " * (register in registers)
        raise Unsupported(f"the {adjective}configuration register {register:#x} is not modelled", value.span)
    registers[register] = value


def _parse_register_pairs(
    dwords: Sequence[SourceText], directives: DirectiveState, key_scale: int, subtarget: Subtarget
) -> dict[int, ConfigurationValue]:
    """A register's number is its key divided by `key_scale`."""
    if len(dwords) % 2:
        raise MachineFault(f"configuration register {dwords[-1].text} has no value", dwords[-1].span)
    registers: dict[int, ConfigurationValue] = {}
    for key, value in batched(dwords, 2, strict=True):
        register, remainder = divmod(directives.evaluate_expression(key, subtarget), key_scale)
        if remainder:
            raise MachineFault(f"{key.text} is not the address of a configuration register", key.span)
        _add_register(
            registers,
            register,
            ConfigurationValue(directives.evaluate_expression(value, subtarget), value.span),
        )
    return registers


def is_pal_version_3(directives: DirectiveState) -> bool:
    """Version 3 has named settings in place of most registers. Raises `Unsupported` for a later version."""
    if ".amdgpu_pal_metadata" not in directives.metadata_blocks:
        return False
    version = directives.metadata[".amdgpu_pal_metadata"].find_value("amdpal.version")
    if not version or not (parts := version.get_items()):
        return False
    if (major_version := parts[0].get_integer()) > 3:
        raise Unsupported(f"PAL metadata of version {major_version} is not modelled", version.span)
    return major_version == 3


def _read_pixel_inputs(graphics_registers: MetadataValue, registers: dict[int, ConfigurationValue]) -> None:
    for key, register in ((".spi_ps_input_ena", PS_INPUT_ENA), (".spi_ps_input_addr", PS_INPUT_ADDR)):
        if node := graphics_registers.get_map().get(key):
            flags = node.get_map(_PIXEL_INPUT_KEYS)
            mask = sum(flag.get_boolean() << _PIXEL_INPUT_KEYS.index(name) for name, flag in flags.items())
            _add_register(registers, register, ConfigurationValue(mask, node.span))


def read_pal_stage(asm_function: AsmFunction, stage: str) -> PalStage | None:
    """Returns None if `stage` has several entry points, and the metadata is for another one."""
    document = asm_function.directives.metadata[".amdgpu_pal_metadata"]
    root = document.get_map(("amdpal.pipelines", "amdpal.version"))
    # In version 3, llc copies the front end's description of the pipeline, which may have any keys.
    is_version_3 = is_pal_version_3(asm_function.directives)
    pipelines = root["amdpal.pipelines"].get_items() if "amdpal.pipelines" in root else []
    if len(pipelines) != 1:
        raise Unsupported("PAL metadata without exactly one pipeline is not modelled", document.span)
    pipeline = pipelines[0].get_map(None if is_version_3 else _PIPELINE_KEYS)
    stages = pipeline[".hardware_stages"].get_map() if ".hardware_stages" in pipeline else {}
    if stage not in stages:
        raise MachineFault(f"the PAL metadata has no hardware stage {stage}", pipelines[0].span)
    entry = stages[stage].get_map(None if is_version_3 else _STAGE_KEYS)
    compiled_stage_count = sum(".vgpr_count" in node.get_map() for node in stages.values()) or len(stages)
    is_merged = asm_function.directives.entry_point_count > compiled_stage_count
    symbol = entry.get(".entry_point_symbol") or entry.get(".entry_point")
    if symbol and symbol.get_text() != asm_function.name:
        if is_merged:
            return None
        raise MachineFault(
            f"the PAL metadata launches '{symbol.get_text()}', not '{asm_function.name}'", symbol.span
        )
    registers: dict[int, ConfigurationValue] = {}
    for key, value in pipeline[".registers"].get_entries() if ".registers" in pipeline else ():
        register = parse_integer(key.get_text().partition(" ")[0])
        if register is None:
            raise Unsupported(f"the configuration register '{key.get_text()}' is not modelled", key.span)
        _add_register(registers, register, ConfigurationValue(value.get_integer(), value.span))
    if ".graphics_registers" in pipeline:
        _read_pixel_inputs(pipeline[".graphics_registers"], registers)
    counts = {
        key: ConfigurationValue(count.get_integer(), count.span)
        for key, count in entry.items()
        if key in (".sgpr_count", ".vgpr_count")
    }
    scratch_size = node.get_integer() if (node := entry.get(".scratch_memory_size")) else None
    return PalStage(
        Configuration(registers, counts, stages[stage].span, True, is_merged, scratch_size), entry
    )
