"""The hazards that last until a mitigating instruction: the stale VCCZ flag, and the errata of gfx10 and later."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from verifier.amdgpu.asm.hazard_search import (
    HazardInstruction,
    SearchResult,
    Unit,
    create_hazard_fault,
    find_earlier_instruction,
    search_backwards,
    select_sgprs,
    select_vgprs,
)
from verifier.amdgpu.asm.instruction_semantics import EXEC_UNITS, WaitCounter
from verifier.amdgpu.asm.wait_state_hazards import count_wait_states
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Feature, Subtarget

_EXEC, _VCC = frozenset(EXEC_UNITS), frozenset({"vcc_lo", "vcc_hi"})
_VECTOR_MEMORY_UNITS = (Unit.VMEM, Unit.LDS)
_FLOAT_ATOMIC = re.compile(r"(buffer|flat|global)_atomic_(f|.*_(f|bf)\d\d)")
_SCALAR_RESULT = re.compile(r"v_(cmp|\w+_co_|mad_[ui]64|div_scale)")
_PROGRAM_CONTROL = re.compile(
    r"s_(nop|wait|c?branch|barrier|clause|sleep|setprio|inst_prefetch|sendmsg|denorm_mode|round_mode|endpgm)"
)

type _Instruction = HazardInstruction


class _DependencyHazard(NamedTuple):
    """`find_first` takes an instruction of one of `second_units`, and returns the earlier one that conflicts."""

    name: str
    is_affected: Callable[[Subtarget], bool]
    second_units: tuple[Unit, ...]
    find_first: Callable[[_Instruction, Subtarget], _Instruction | None]
    hint: str


def is_gfx10_1(subtarget: Subtarget) -> bool:
    return subtarget.family is GFX10 and Feature.GFX10_3_INSTS not in subtarget.features


def is_gfx11_0(subtarget: Subtarget) -> bool:
    return subtarget.family is GFX11 and not subtarget.name.startswith("gfx115")


def _writes_whole_vcc(instruction: _Instruction) -> bool:
    return instruction.definitions >= _VCC


def _find_partial_vcc_write(branch: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    if not branch.mnemonic.startswith("s_cbranch_vcc"):
        return None
    return find_earlier_instruction(
        branch, lambda first: len(first.definitions & _VCC) == 1, _writes_whole_vcc
    )


def _find_load_that_corrupts_vccz(branch: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    """VCCZ is valid only if VCC was written after all scalar loads had completed."""

    def visit_instruction(first: _Instruction, is_vcc_written: bool) -> bool | SearchResult:
        if first.unit is Unit.SMEM:
            return SearchResult.FOUND
        if is_vcc_written and first.waits_for_zero(WaitCounter.SCALAR):
            return SearchResult.EXPIRED
        return is_vcc_written or _writes_whole_vcc(first)

    found = branch.mnemonic.startswith("s_cbranch_vcc") and search_backwards(branch, False, visit_instruction)
    return found[0] if found else None


def _find_vmem_reading_overwritten_sgpr(second: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    """The implicit write of EXEC by `s_and_saveexec` and the like is exempt."""
    definitions = second.definitions - _EXEC if "exec_b" in second.mnemonic else second.definitions
    if not definitions:
        return None
    return find_earlier_instruction(
        second,
        lambda first: (
            first.unit in _VECTOR_MEMORY_UNITS
            and first.semantics.accesses
            and definitions & (first.uses | _EXEC)
        ),
        lambda first: (
            first.unit is Unit.VALU
            or "vm_vsrc" in first.semantics.dependency_waits
            or all(map(first.waits_for_zero, (WaitCounter.VECTOR, WaitCounter.EXPORT, WaitCounter.SCALAR)))
        ),
    )


def _find_smem_reading_overwritten_sgpr(valu: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    if not (definitions := valu.definitions - select_vgprs(valu.definitions)):
        return None
    return find_earlier_instruction(
        valu,
        lambda first: first.unit is Unit.SMEM and first.uses & definitions,
        lambda first: (
            first.waits_for_zero(WaitCounter.SCALAR)
            or (first.unit is Unit.SALU and not _PROGRAM_CONTROL.match(first.mnemonic))
        ),
    )


def _find_exec_read_before_cmpx(valu: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    if not valu.definitions & _EXEC:
        return None
    return find_earlier_instruction(
        valu,
        lambda first: (
            first.unit in _VECTOR_MEMORY_UNITS or (first.unit is not Unit.VALU and first.uses & _EXEC)
        ),
        lambda first: "sa_sdst" in first.semantics.dependency_waits or _SCALAR_RESULT.match(first.mnemonic),
    )


def _is_segment_access(instruction: _Instruction) -> bool:
    return instruction.unit in _VECTOR_MEMORY_UNITS and not instruction.mnemonic.startswith("flat_")


def _find_access_across_branch(second: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    def visit_instruction(first: _Instruction, has_branched: bool) -> bool | SearchResult:
        if _is_segment_access(first):
            is_hazard = has_branched and first.unit is not second.unit
            return SearchResult.FOUND if is_hazard else SearchResult.EXPIRED
        if first.waits_for_zero(WaitCounter.STORE):
            return SearchResult.EXPIRED
        return has_branched or first.semantics.branch is not None

    found = _is_segment_access(second) and search_backwards(second, False, visit_instruction)
    return found[0] if found else None


def _find_cmpx_before_permlane(valu: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    if not valu.mnemonic.startswith("v_permlane"):
        return None
    return find_earlier_instruction(
        valu,
        lambda first: first.mnemonic.startswith("v_cmp") and first.definitions & _EXEC,
        lambda first: first.unit is Unit.VALU and first.mnemonic != "v_nop",
    )


def _find_atomic_before_denorm_mode(second: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    def visit_instruction(first: _Instruction, remaining_count: int) -> int | SearchResult:
        if _FLOAT_ATOMIC.match(first.mnemonic):
            return SearchResult.FOUND
        remaining_count -= count_wait_states(first, subtarget)
        is_wait = first.mnemonic.startswith("s_waitcnt") and first.mnemonic != "s_waitcnt_depctr"
        is_expired = remaining_count <= 0 or first.unit is Unit.VALU or is_wait
        return SearchResult.EXPIRED if is_expired else remaining_count

    found = second.mnemonic == "s_denorm_mode" and search_backwards(second, 3, visit_instruction)
    return found[0] if found else None


def _drains_valu_results(instruction: _Instruction) -> bool:
    return instruction.unit in _VECTOR_MEMORY_UNITS or "va_vdst" in instruction.semantics.dependency_waits


def _reads_only_other_half(reader: _Instruction, writer: _Instruction) -> bool:
    """Whether `writer` writes a named half of a VGPR, and the operands of `reader` name only its other half."""
    register, _, half = writer.statement.operands[0].text.partition(".")
    read_count = sum(register in read.units for read in reader.semantics.reads)
    other_half = f"{register}.{'l' if half == 'h' else 'h'}"
    return bool(half) and read_count <= sum(
        token.text.strip("-|") == other_half for token in reader.statement.operands
    )


def _find_transcendental_source(valu: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    """The hazard lasts for five VALU instructions, of which one may be transcendental."""
    sources = valu.source_vgprs

    def visit_instruction(first: _Instruction, counts: tuple[int, int]) -> tuple[int, int] | SearchResult:
        valu_count, transcendental_count = counts
        if valu_count > 5 or transcendental_count > 1 or _drains_valu_results(first):
            return SearchResult.EXPIRED
        if not first.is_transcendental:
            return valu_count + (first.unit is Unit.VALU), transcendental_count
        is_found = first.definitions & sources and not _reads_only_other_half(valu, first)
        return SearchResult.FOUND if is_found else (valu_count + 1, transcendental_count + 1)

    found = search_backwards(valu, (0, 0), visit_instruction) if sources else None
    return found[0] if found else None


class _ForwardingState(NamedTuple):
    """Positions count the VALU instructions up to the reader. `unwritten` has the sources with no write yet."""

    unwritten: frozenset[str]
    position: int = 0
    later_write_position: int | None = None
    has_exec_write: bool = False


def _find_partially_forwarded_source(valu: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    """Two sources are written on either side of a write of EXEC, with at most two VALU instructions between.

    At most four VALU instructions separate the later write from `valu`.
    """

    def visit_instruction(first: _Instruction, state: _ForwardingState) -> _ForwardingState | SearchResult:
        unwritten, position, later_write_position, has_exec_write = state
        last_position = 4 if later_write_position is None else later_write_position + 3
        if position > last_position or _drains_valu_results(first):
            return SearchResult.EXPIRED
        if first.unit is not Unit.VALU:
            is_exec_write = later_write_position is not None and bool(first.definitions & _EXEC)
            return state._replace(has_exec_write=has_exec_write or is_exec_write)
        if first.definitions & unwritten:
            if has_exec_write:
                return SearchResult.FOUND
            later_write_position = position if later_write_position is None else later_write_position
        return _ForwardingState(
            unwritten - first.definitions, position + 1, later_write_position, has_exec_write
        )

    sources = valu.source_vgprs
    operand_count = len(
        {token.text for token in valu.statement.operands[1:] if re.search(r"\bv[\d\[]", token.text)}
    )
    if len(sources) < 2 or operand_count < 2:
        return None
    found = search_backwards(valu, _ForwardingState(sources), visit_instruction)
    return found[0] if found else None


def _find_overwritten_mask(counter: str, reader: _Instruction, subtarget: Subtarget) -> _Instruction | None:
    """Find a write of an SGPR that VALU read as a mask before, and that `reader` reads with no wait for `counter`."""

    def visit_instruction(first: _Instruction, units: frozenset[str]) -> frozenset[str] | SearchResult:
        written_units = frozenset(
            unit for unit in units & first.definitions if first.get_write_counter(unit) == counter
        )
        if written_units and _is_read_as_mask(first, written_units):
            return SearchResult.FOUND
        units -= first.definitions
        return units if units and counter not in first.semantics.dependency_waits else SearchResult.EXPIRED

    uses = select_sgprs(reader.uses)
    found = search_backwards(reader, uses, visit_instruction) if uses else None
    return found[0] if found else None


def _is_read_as_mask(writer: _Instruction, units: frozenset[str]) -> bool:
    def reads_mask(first: _Instruction) -> bool:
        return first.unit is Unit.VALU and any(
            read.is_mask and not units.isdisjoint(read.units) for read in first.semantics.reads
        )

    return find_earlier_instruction(writer, reads_mask, lambda first: units & first.definitions) is not None


def _is_gfx11_wave64(subtarget: Subtarget) -> bool:
    return subtarget.family is GFX11 and subtarget.wavefront_size == 64


_VALU, _SALU = (Unit.VALU,), (Unit.SALU,)
_WAIT_FOR_VALU, _WAIT_FOR_SALU = (
    f"insert s_waitcnt_depctr depctr_{name}(0)" for name in ("va_vdst", "sa_sdst")
)
_DEPENDENCY_HAZARDS = (
    _DependencyHazard(
        "a write of half of VCC does not update VCCZ", lambda subtarget: subtarget.family in (GFX6, GFX7, GFX8, GFX9),
        _SALU, _find_partial_vcc_write, "insert s_mov_b64 vcc, vcc",
    ),
    _DependencyHazard(
        "a scalar load corrupts VCCZ", lambda subtarget: subtarget.family in (GFX6, GFX7),
        _SALU, _find_load_that_corrupts_vccz, "insert s_waitcnt lgkmcnt(0) and s_mov_b64 vcc, vcc",
    ),
    _DependencyHazard(
        "a scalar instruction overwrites an SGPR that a vector memory instruction reads", is_gfx10_1,
        (Unit.SALU, Unit.SMEM), _find_vmem_reading_overwritten_sgpr, "insert s_waitcnt_depctr depctr_vm_vsrc(0)",
    ),
    _DependencyHazard(
        "VALU overwrites an SGPR that a scalar load reads", is_gfx10_1,
        _VALU, _find_smem_reading_overwritten_sgpr, "insert s_mov_b32 null, 0",
    ),
    _DependencyHazard(
        "VALU overwrites EXEC after another unit read it", is_gfx10_1,
        _VALU, _find_exec_read_before_cmpx, _WAIT_FOR_SALU
    ),
    _DependencyHazard(
        "only a branch separates an LDS access from a VMEM access", is_gfx10_1,
        _VECTOR_MEMORY_UNITS, _find_access_across_branch, "insert s_waitcnt_vscnt null, 0x0",
    ),
    _DependencyHazard(
        "v_permlane follows v_cmpx", lambda subtarget: is_gfx10_1(subtarget) or subtarget.family in (GFX11, GFX12),
        _VALU, _find_cmpx_before_permlane, "insert a v_mov_b32",
    ),
    _DependencyHazard(
        "s_denorm_mode follows a floating-point atomic", lambda subtarget: subtarget.family is GFX10,
        _SALU, _find_atomic_before_denorm_mode, "insert s_nop 2",
    ),
    _DependencyHazard(
        "VALU reads a transcendental result", is_gfx11_0, _VALU, _find_transcendental_source, _WAIT_FOR_VALU
    ),
    _DependencyHazard(
        "VALU reads two results with a write of EXEC between them", _is_gfx11_wave64,
        _VALU, _find_partially_forwarded_source, _WAIT_FOR_VALU,
    ),
    *[
        _DependencyHazard(
            "an SGPR that VALU read as a mask is overwritten and read", _is_gfx11_wave64, (Unit.SALU, Unit.VALU),
            partial(_find_overwritten_mask, counter), f"insert s_waitcnt_depctr depctr_{counter}(0)",
        )
        for counter in ("sa_sdst", "va_sdst", "va_vcc")
    ],
)  # fmt: skip


@cache
def _get_hazards(subtarget: Subtarget, second_unit: Unit) -> list[_DependencyHazard]:
    return [
        hazard
        for hazard in _DEPENDENCY_HAZARDS
        if hazard.is_affected(subtarget) and second_unit in hazard.second_units
    ]


def check_dependencies(second: HazardInstruction, subtarget: Subtarget) -> None:
    for hazard in _get_hazards(subtarget, second.unit):
        if first := hazard.find_first(second, subtarget):
            raise create_hazard_fault(hazard.name, first, second, hazard.hint)
