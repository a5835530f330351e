"""The hazards of gfx6 to gfx9, where two instructions must be a number of wait states apart."""

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from verifier.amdgpu.asm.encoding_rules import get_encoding_rules
from verifier.amdgpu.asm.hazard_search import (
    HazardInstruction,
    SearchResult,
    Unit,
    create_hazard_fault,
    search_backwards,
    select_vgprs,
)
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, is_vgpr
from verifier.amdgpu.asm.operands import parse_integer
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, Family, Feature, Subtarget
from verifier.terms.term import collect_variables

_GCN = (GFX6, GFX7, GFX8, GFX9)
_VCC_UNITS = ("vcc_lo", "vcc_hi")
_FLAT_SCRATCH_UNITS = ("flat_scratch_lo", "flat_scratch_hi")
_LANE_ACCESSES = ("v_readlane_", "v_writelane_")
_SCALAR_REGISTER = re.compile(r"s\d|s\[|vcc|exec|m0|ttmp|flat_scratch")
_HARDWARE_REGISTER_IDS = frozendict(MODE=1, STATUS=2, TRAPSTS=3, HW_ID=4, GPR_ALLOC=5, LDS_ALLOC=6, IB_STS=7)

type _Selector = Callable[[HazardInstruction], Collection[str]]


class _WaitStateHazard(NamedTuple):
    """Applies if `get_first_registers` of one instruction and `get_second_registers` of a later one overlap.

    With `exempts_same_opcode`, it does not apply between instructions with the same mnemonic.
    """

    name: str
    families: tuple[Family, ...]
    wait_states: int
    get_first_registers: _Selector
    second_units: tuple[Unit, ...]
    get_second_registers: _Selector
    required_feature: Feature | None = None
    exempts_same_opcode: bool = False


def _get_uses(instruction: HazardInstruction) -> Collection[str]:
    return instruction.uses


def _get_definitions(instruction: HazardInstruction) -> Collection[str]:
    return instruction.definitions


def _get_operands(instruction: HazardInstruction) -> Collection[str]:
    return instruction.uses | instruction.definitions


def _get_valu_definitions(instruction: HazardInstruction) -> Collection[str]:
    return instruction.definitions if instruction.unit is Unit.VALU else ()


def _get_salu_definitions(instruction: HazardInstruction) -> Collection[str]:
    return instruction.definitions if instruction.unit is Unit.SALU else ()


def _get_scalar_uses(instruction: HazardInstruction) -> Collection[str]:
    return [unit for unit in instruction.uses if not is_vgpr(unit)]


def _restrict_selector(prefixes: str | tuple[str, ...], selector: _Selector | tuple[str, ...]) -> _Selector:
    """Restrict `selector`, which may be a fixed tuple of registers, to the mnemonics with `prefixes`."""

    def select_registers(instruction: HazardInstruction) -> Collection[str]:
        if not instruction.mnemonic.startswith(prefixes):
            return ()
        return selector if isinstance(selector, tuple) else selector(instruction)

    return select_registers


def _get_wide_store_data(store: HazardInstruction) -> Collection[str]:
    """A buffer store with an SGPR as its `soffset` takes long enough to issue."""
    if store.unit is not Unit.VMEM or not store.may_store:
        return ()
    if "buffer_" in store.mnemonic and _SCALAR_REGISTER.match(store.statement.operands[-1].text):
        return ()
    units = store.semantics.get_data_units()
    return units if len(units) > 2 else ()


def _get_vmem_scalar_uses(vmem: HazardInstruction) -> Collection[str]:
    if not vmem.semantics.accesses:
        return ()
    uses_flat_scratch = vmem.mnemonic.startswith(("flat_", "scratch_"))
    return [*_get_scalar_uses(vmem), *EXEC_UNITS, *(_FLAT_SCRATCH_UNITS if uses_flat_scratch else ())]


def _get_lane_select(instruction: HazardInstruction) -> Collection[str]:
    lane_index = instruction.semantics.lane_index
    variables = collect_variables([] if lane_index is None else [lane_index])
    units = [
        unit for read in instruction.semantics.reads if read.variable in variables for unit in read.units
    ]
    return [*units, instruction.statement.operands[-1].text]


def _get_hardware_register(instruction: HazardInstruction) -> Collection[str]:
    text = instruction.statement.operands[instruction.mnemonic.startswith("s_getreg")].text
    name = re.split(r"[,)]", text.removeprefix("hwreg("))[0].strip().removeprefix("HW_REG_")
    number = _HARDWARE_REGISTER_IDS.get(name, parse_integer(name))
    return [f"hardware register {name if number is None else number & 0x3F}"]


def _is_dpp(instruction: HazardInstruction) -> bool:
    return instruction.mnemonic.endswith("_dpp") or any(
        token.text.startswith(("quad_perm", "row_", "wave_")) for token in instruction.statement.modifiers
    )


def _get_dpp_vgprs(valu: HazardInstruction) -> Collection[str]:
    return select_vgprs(valu.uses) if _is_dpp(valu) else ()


def _get_dpp_exec(valu: HazardInstruction) -> Collection[str]:
    return EXEC_UNITS if _is_dpp(valu) else ()


def _get_transcendental_result(instruction: HazardInstruction) -> Collection[str]:
    return instruction.definitions if instruction.is_transcendental else ()


def _get_non_transcendental_sources(valu: HazardInstruction) -> Collection[str]:
    return () if valu.is_transcendental else valu.source_vgprs


def _get_shifted_result(instruction: HazardInstruction) -> Collection[str]:
    """The result of SDWA with a `dst_sel`, or of an instruction that writes the high half.

    LLVM also pads a packed instruction whose first source has `op_sel_hi`, so this does too.
    """
    mnemonic = instruction.mnemonic
    if mnemonic.startswith("v_pk_") or "_mix" in mnemonic:
        default = "[1]" if mnemonic.startswith("v_pk_") and "fmac" not in mnemonic else "[0]"
        is_shifted = (instruction.get_modifier("op_sel_hi") or default).startswith("[1")
    elif op_sel := instruction.get_modifier("op_sel"):
        is_shifted = op_sel.count(",") == len(instruction.statement.operands) - 1 and op_sel.endswith("1]")
    else:
        is_shifted = instruction.get_modifier("dst_sel") not in (None, "DWORD")
    return select_vgprs(instruction.definitions) if is_shifted else ()


def _get_dot_factors(dot: HazardInstruction) -> Collection[str]:
    return [token.text for token in dot.statement.operands[1:3]]


_get_dot_result = _restrict_selector("v_dot", _get_definitions)
_get_setreg_target = _restrict_selector("s_setreg", _get_hardware_register)
_VALU, _SALU, _SMEM, _VMEM = (Unit.VALU,), (Unit.SALU,), (Unit.SMEM,), (Unit.VMEM,)
_STORE_DATA = "VALU overwrites the data of a store wider than 64 bits"
_SETREG = "s_setreg follows s_setreg of the same register"
_WAIT_STATE_HAZARDS = (
    _WaitStateHazard(
        _STORE_DATA, (GFX9,), 2, _get_wide_store_data, _VALU, _get_definitions, Feature.GFX940_INSTS
    ),
    _WaitStateHazard(_STORE_DATA, (GFX7, GFX8, GFX9), 1, _get_wide_store_data, _VALU, _get_definitions),
    _WaitStateHazard(
        "VMEM reads an SGPR that VALU wrote", (GFX8, GFX9), 5, _get_valu_definitions, _VMEM, _get_vmem_scalar_uses
    ),
    _WaitStateHazard("SMRD reads an SGPR that VALU wrote", (GFX6,), 4, _get_valu_definitions, _SMEM, _get_uses),
    _WaitStateHazard(
        "s_buffer_load reads an SGPR that SALU wrote", (GFX6,), 4,
        _get_salu_definitions, _SMEM, _restrict_selector("s_buffer_", _get_uses),
    ),
    _WaitStateHazard(
        "v_div_fmas reads VCC after VALU wrote it", _GCN, 4,
        _get_valu_definitions, _VALU, _restrict_selector("v_div_fmas", _VCC_UNITS),
    ),
    _WaitStateHazard(
        "a lane select is an SGPR that VALU wrote", _GCN, 4,
        _get_valu_definitions, _VALU, _restrict_selector(_LANE_ACCESSES, _get_lane_select),
    ),
    _WaitStateHazard("DPP reads a VGPR just written", (GFX8, GFX9), 2, _get_definitions, _VALU, _get_dpp_vgprs),
    _WaitStateHazard("DPP follows a VALU write of EXEC", (GFX8, GFX9), 5, _get_valu_definitions, _VALU, _get_dpp_exec),
    _WaitStateHazard(
        "s_getreg follows s_setreg of the same register", _GCN, 2,
        _get_setreg_target, _SALU, _restrict_selector("s_getreg", _get_hardware_register),
    ),
    _WaitStateHazard(_SETREG, (GFX6, GFX7), 1, _get_setreg_target, _SALU, _get_setreg_target),
    _WaitStateHazard(_SETREG, (GFX8, GFX9), 2, _get_setreg_target, _SALU, _get_setreg_target),
    _WaitStateHazard(
        "an indexed access reads M0 after SALU wrote it", (GFX9,), 1, _get_salu_definitions, (Unit.SALU, Unit.LDS),
        _restrict_selector(("s_movrel", "ds_read_addtid", "ds_write_addtid"), ("m0",)),
    ),
    _WaitStateHazard(
        "a dot product reads a factor that a dot product wrote", (GFX9,), 3,
        _get_dot_result, _VALU, _restrict_selector("v_dot", _get_dot_factors), Feature.GFX90A_INSTS,
    ),
    _WaitStateHazard(
        "another opcode uses the result of a dot product", (GFX9,), 3,
        _get_dot_result, (Unit.VALU, Unit.VMEM, Unit.LDS), _get_operands, Feature.GFX90A_INSTS,
        exempts_same_opcode=True,
    ),
    _WaitStateHazard(
        "VALU reads a transcendental result", (GFX9,), 1,
        _get_transcendental_result, _VALU, _get_non_transcendental_sources, Feature.GFX940_INSTS,
    ),
    _WaitStateHazard(
        "VALU uses a result that dst_sel or op_sel shifted", (GFX9,), 1,
        _get_shifted_result, _VALU, _get_operands, Feature.GFX940_INSTS,
    ),
    _WaitStateHazard(
        "VALU reads an SGPR that VALU wrote", (GFX9,), 2,
        _get_valu_definitions, _VALU, _get_scalar_uses, Feature.GFX940_INSTS,
    ),
    _WaitStateHazard(
        "a lane is read from a VGPR that VALU wrote", (GFX9,), 1, _get_valu_definitions, _VALU,
        _restrict_selector(("v_readlane_", "v_readfirstlane_"), _get_uses), Feature.GFX940_INSTS,
    ),
    _WaitStateHazard(
        "a lane access follows a VALU write of EXEC", (GFX9,), 4, _get_valu_definitions, _VALU,
        _restrict_selector((*_LANE_ACCESSES, "v_readfirstlane_"), EXEC_UNITS), Feature.GFX940_INSTS,
    ),
)  # fmt: skip


@cache
def _get_hazards(subtarget: Subtarget, second_unit: Unit) -> list[_WaitStateHazard]:
    return [
        hazard
        for hazard in _WAIT_STATE_HAZARDS
        if subtarget.family in hazard.families
        and second_unit in hazard.second_units
        and hazard.required_feature in (None, *subtarget.features)
    ]


def count_wait_states(instruction: HazardInstruction, subtarget: Subtarget) -> int:
    if instruction.mnemonic != "s_nop":
        return 1
    count = parse_integer(instruction.statement.operands[0].text) or 0
    return 1 + (count & get_encoding_rules(subtarget).nop_count_mask)  # The hardware reads only the low bits.


def check_wait_states(second: HazardInstruction, subtarget: Subtarget) -> None:
    for hazard in _get_hazards(subtarget, second.unit):
        if registers := hazard.get_second_registers(second):
            _check_hazard(hazard, second, frozenset(registers), subtarget)


def _check_hazard(
    hazard: _WaitStateHazard, second: HazardInstruction, registers: frozenset[str], subtarget: Subtarget
) -> None:
    def visit_instruction(first: HazardInstruction, remaining_count: int) -> int | SearchResult:
        if not registers.isdisjoint(hazard.get_first_registers(first)):
            is_exempt = hazard.exempts_same_opcode and first.mnemonic == second.mnemonic
            if not is_exempt:
                return SearchResult.FOUND
        remaining_count -= count_wait_states(first, subtarget)
        return remaining_count if remaining_count > 0 else SearchResult.EXPIRED

    if found := search_backwards(second, hazard.wait_states, visit_instruction):
        first, remaining_count = found
        name = f"{hazard.name} ({min(registers.intersection(hazard.get_first_registers(first)))})"
        raise create_hazard_fault(name, first, second, f"insert s_nop {remaining_count - 1}")
