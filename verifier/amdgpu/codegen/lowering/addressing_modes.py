"""Selects the addressing mode of an access. Terms that the mode cannot fold remain as IR arithmetic."""

from verifier.amdgpu.abi.calling_conventions import TargetOS
from verifier.amdgpu.abi.types import POINTER_BITS, POINTER_TYPES
from verifier.amdgpu.codegen.lowering.addresses import (
    AddressAnalysis,
    AddressTerm,
    AddressTerms,
    LinearAddress,
    emit_sum,
)
from verifier.amdgpu.isa.memory_opcodes import AddressingMode
from verifier.amdgpu.subtarget import Feature, Subtarget
from verifier.analysis.value_tracking import ValueTracking
from verifier.ir.builder import IRBuilder
from verifier.ir.values import Argument, Value

#: Exclusive bound on register offsets, so that adding an immediate cannot wrap or exceed the buffer size.
_OFFSET_LIMIT = 1 << 31


def find_base_argument(terms: AddressTerms) -> Argument | None:
    """Return the pointer argument that is the first of `terms`, if no other term has pointer width."""
    base = terms[0].value if terms and terms[0].factor == 1 else None
    if not isinstance(base, Argument) or base.declared_type not in POINTER_TYPES:
        return None
    return None if any(term.value.width == POINTER_BITS for term in terms[1:]) else base


def _get_vector_modes(cpu: Subtarget, system: TargetOS) -> tuple[AddressingMode, AddressingMode | None]:
    """Return the mode for an arbitrary address, and the mode for a uniform base with a 32-bit offset."""
    if Feature.GLOBAL_INSTS in cpu.features:
        return AddressingMode.GLOBAL, AddressingMode.SADDR
    if system is TargetOS.HSA:  # amdhsa needs cache settings that the generated descriptors lack.
        return AddressingMode.FLAT, None
    return (
        AddressingMode.ADDR64 if Feature.ADDR64 in cpu.features else AddressingMode.FLAT,
        AddressingMode.OFFEN,
    )


class AddressingModeSelector:
    def __init__(
        self,
        cpu: Subtarget,
        system: TargetOS,
        value_tracking: ValueTracking,
        address_analysis: AddressAnalysis,
    ) -> None:
        self.cpu = cpu
        self.value_tracking = value_tracking
        self.address_analysis = address_analysis
        self.wide_mode, self.narrow_mode = _get_vector_modes(cpu, system)

    def select_mode(
        self, builder: IRBuilder, address: LinearAddress, is_scalar: bool
    ) -> tuple[AddressingMode, list[Value], int]:
        """Return the addressing mode for `address`, its operands and its immediate offset."""
        terms, constant = address
        if is_scalar:
            return AddressingMode.SCALAR, *self._select_scalar_operands(builder, terms, constant)
        uniform_terms = [term for term in terms if not self.value_tracking.is_divergent(term.value)]
        divergent_terms = [term for term in terms if term not in uniform_terms]
        if self.narrow_mode and (
            selection := self._try_narrow_mode(
                builder, self.narrow_mode, uniform_terms, divergent_terms, constant
            )
        ):
            return selection
        offset = _extract_immediate(constant, self.wide_mode.get_offset_range(self.cpu))
        operands = [emit_sum(builder, uniform_terms + divergent_terms, constant - offset, POINTER_BITS)]
        if self.wide_mode is AddressingMode.ADDR64:
            if not offset:  # A descriptor is profitable only with an immediate offset.
                return AddressingMode.FLAT, operands, 0
            operands += builder.get_constant(POINTER_BITS, 0), builder.get_constant(32, 0)
        return self.wide_mode, operands, offset

    def _select_scalar_operands(
        self, builder: IRBuilder, terms: AddressTerms, constant: int
    ) -> tuple[list[Value], int]:
        """Return the base, an optional dword-aligned SGPR offset, and the immediate.

        Without `SMEM_INDEX_WITH_OFFSET`, an SGPR offset excludes an immediate.
        """
        offset, offset_terms = (
            _extract_immediate(constant, AddressingMode.SCALAR.get_offset_range(self.cpu)),
            terms[1:],
        )
        if offset_terms and constant % 4 == 0 and all(term.factor % 4 == 0 for term in offset_terms):
            immediate = offset if Feature.SMEM_INDEX_WITH_OFFSET in self.cpu.features else 0
            low, high = self.address_analysis.compute_sum_bounds(offset_terms)
            if low + constant - immediate >= 0 and high + constant - immediate < _OFFSET_LIMIT:
                return [
                    emit_sum(builder, terms[:1], 0, POINTER_BITS),
                    emit_sum(builder, offset_terms, constant - immediate, 32),
                ], immediate
        return [emit_sum(builder, terms, constant - offset, POINTER_BITS)], offset

    def _try_narrow_mode(
        self,
        builder: IRBuilder,
        mode: AddressingMode,
        uniform_terms: list[AddressTerm],
        divergent_terms: list[AddressTerm],
        constant: int,
    ) -> tuple[AddressingMode, list[Value], int] | None:
        """Select `mode` if the address is a uniform base plus an offset that fits in 32 unsigned bits."""
        offset = _extract_immediate(constant, mode.get_offset_range(self.cpu))
        remainder, limit = constant - offset, 1 << 32 if mode is AddressingMode.SADDR else _OFFSET_LIMIT
        for base_terms, offset_terms in (
            (uniform_terms[:1], uniform_terms[1:] + divergent_terms),
            (uniform_terms, divergent_terms),
        ):
            low, high = self.address_analysis.compute_sum_bounds(offset_terms)
            offset_constant = remainder if low + remainder >= 0 and high + remainder < limit else 0
            if low + offset_constant < 0 or high + offset_constant >= limit:
                continue
            # A descriptor base has 48 bits, which hold a pointer or the full address but not every partial sum.
            is_pointer = (
                len(base_terms) == 1
                and remainder == offset_constant
                and find_base_argument(tuple(base_terms))
            )
            if mode is AddressingMode.OFFEN and not is_pointer and (offset_terms or offset_constant):
                continue
            base_address, zero = (
                emit_sum(builder, base_terms, remainder - offset_constant, POINTER_BITS),
                builder.get_constant(32, 0),
            )
            if mode is AddressingMode.SADDR:
                return mode, [emit_sum(builder, offset_terms, offset_constant, 32), base_address], offset
            if divergent_terms:
                return (
                    mode,
                    [emit_sum(builder, offset_terms, offset_constant, 32), base_address, zero],
                    offset,
                )
            return (
                AddressingMode.BUFFER,
                [base_address, emit_sum(builder, offset_terms, offset_constant, 32)],
                offset,
            )
        return None


def _extract_immediate(constant: int, offsets: range) -> int:
    """Return the part of `constant` that is encodable in `offsets`. Adjacent accesses get the same remainder."""
    return constant if constant in offsets else constant % offsets.stop // offsets.step * offsets.step
