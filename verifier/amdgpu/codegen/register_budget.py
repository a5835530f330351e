"""The register budget of a function, from its work-group size and occupancy attributes, as llc computes it.

All waves of a work-group must be resident at once and share each SIMD's register files, so a kernel that
exceeds the budget cannot launch. A callee has the same budget, because it runs in its caller's allocation.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from verifier.amdgpu.abi.attributes import get_max_workgroup_size, parse_integer_attribute, parse_waves_per_eu
from verifier.amdgpu.abi.calling_conventions import FunctionABI, TargetOS
from verifier.amdgpu.isa.opcode import SGPR, VGPR, RegisterBank
from verifier.amdgpu.subtarget import Subtarget
from verifier.ir.function import Function

_TRAP_HANDLER_SGPRS = 16  # per wave, under amdhsa


class RegisterBudget(NamedTuple):
    """Counts of numbered registers, without `Subtarget.reserved_sgprs`.

    A descriptor requests at least the minimum counts, which enforces the maximum of `amdgpu-waves-per-eu`.
    """

    max_vgprs: int
    max_sgprs: int
    min_vgprs: int
    min_sgprs: int


def compute_register_budget(function: Function, signature: FunctionABI, cpu: Subtarget) -> RegisterBudget:
    min_waves, max_waves = _compute_waves_per_eu(function, signature, cpu)
    trap_sgprs = _TRAP_HANDLER_SGPRS if signature.target_os is TargetOS.HSA else 0
    max_vgprs, max_sgprs = _compute_max_registers(cpu, min_waves, trap_sgprs)
    min_vgprs = min_sgprs = 0
    if max_waves < cpu.max_waves_per_eu:
        vgprs, sgprs = _compute_max_registers(cpu, max_waves + 1, trap_sgprs)
        min_vgprs = min(vgprs + 1, max_vgprs)
        min_sgprs = min(sgprs + 1, max_sgprs) if cpu.sgpr_file_size else 0
    if requested_count := sum(parse_integer_attribute(function, "amdgpu-num-vgpr", 1)):
        max_vgprs = min(max_vgprs, max(requested_count, min_vgprs))
    if (
        requested_count := sum(parse_integer_attribute(function, "amdgpu-num-sgpr", 1)) - cpu.reserved_sgprs
    ) > 0:
        max_sgprs = min(max_sgprs, max(requested_count, min_sgprs))
    return RegisterBudget(max_vgprs, max_sgprs, min_vgprs, min_sgprs)


def _compute_waves_per_eu(function: Function, signature: FunctionABI, cpu: Subtarget) -> tuple[int, int]:
    """The minimum and maximum occupancy. Like llc, it ignores a request that contradicts the group size."""
    default_size = cpu.wavefront_size if signature.pixel_input_mask else 1024
    eu_count = 2 if signature.features.cu_mode else 4
    required_waves = -(-get_max_workgroup_size(function, default_size) // (cpu.wavefront_size * eu_count))
    min_waves, max_waves = parse_waves_per_eu(function) or (required_waves, cpu.max_waves_per_eu)
    max_waves = max_waves or cpu.max_waves_per_eu
    if required_waves <= min_waves <= max_waves <= cpu.max_waves_per_eu:
        return min_waves, max_waves
    return required_waves, cpu.max_waves_per_eu


def _compute_max_registers(cpu: Subtarget, wave_count: int, trap_sgprs: int) -> tuple[int, int]:
    """The most VGPRs and numbered SGPRs with which `wave_count` waves fit one SIMD."""
    vgprs = cpu.vgpr_file_size // wave_count // cpu.vgpr_granule * cpu.vgpr_granule
    sgprs = cpu.addressable_sgprs
    if cpu.sgpr_file_size:
        allocated = (cpu.sgpr_file_size // wave_count - trap_sgprs) // cpu.sgpr_granule * cpu.sgpr_granule
        sgprs = min(sgprs, min(allocated, cpu.max_allocated_sgprs) - cpu.reserved_sgprs)
    return min(vgprs, cpu.addressable_vgprs), sgprs


def select_allocatable_registers(
    signature: FunctionABI, budget: RegisterBudget
) -> dict[RegisterBank, Sequence[int]]:
    return {
        SGPR: _select_below(signature.allocatable_registers[SGPR], budget.max_sgprs),
        VGPR: _select_below(signature.allocatable_registers[VGPR], budget.max_vgprs),
    }


def _select_below(numbers: Sequence[int], limit: int) -> Sequence[int]:
    return numbers[: bisect_left(numbers, limit)]
