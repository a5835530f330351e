"""Replaces loads, stores and buffer stores by memory instructions.

It runs before the rewrite rules, while addresses still have the form of a lowered getelementptr.
"""

from collections.abc import Sequence
from dataclasses import replace

from verifier.amdgpu.abi.attributes import get_argument_alignment
from verifier.amdgpu.abi.calling_conventions import FunctionABI
from verifier.amdgpu.abi.subset import create_unsupported_error
from verifier.amdgpu.abi.types import CONSTANT_POINTER
from verifier.amdgpu.codegen.lowering.addresses import AddressAnalysis, AddressTerms, LinearAddress, emit_sum
from verifier.amdgpu.codegen.lowering.addressing_modes import AddressingModeSelector, find_base_argument
from verifier.amdgpu.codegen.lowering.lower import SelectedMemoryInst
from verifier.amdgpu.codegen.lowering.merging import AccessMerger, AccessSlice
from verifier.amdgpu.isa.memory_opcodes import AddressingMode, MemoryAccessKind
from verifier.amdgpu.subtarget import Feature
from verifier.analysis.value_tracking import ValueTracking
from verifier.ir.builder import IRBuilder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, LoadInst, MemoryAccessInst
from verifier.ir.values import Argument, Value
from verifier.rewrite.target_info import TargetInfo

_CACHE_BITS = ("glc", "slc", "dlc")
_MAX_CLOBBERS = 64


def select_accesses(function: Function, signature: FunctionABI, target: TargetInfo) -> None:
    instructions = [
        instruction
        for instruction in function.list_instructions()[:-1]
        if isinstance(instruction, MemoryAccessInst | CallInst)
    ]
    if instructions:
        _MemoryAccessSelector(function, signature, target).select_instructions(instructions)


class _MemoryAccessSelector:
    def __init__(self, function: Function, signature: FunctionABI, target: TargetInfo) -> None:
        self.function = function
        self.signature = signature
        self.cpu = signature.subtarget
        self.value_tracking = ValueTracking(function, target)
        self.address_analysis = AddressAnalysis(self.value_tracking)
        self.mode_selector = AddressingModeSelector(
            self.cpu, signature.target_os, self.value_tracking, self.address_analysis
        )
        #: The preceding stores, or None if any memory may have been written, for example by a caller.
        self.prior_stores: list[AccessSlice] | None = None if signature.convention.is_callable else []
        #: The bit offset of each narrow load within the wider load that replaces it.
        self.bit_offsets: dict[MemoryAccessInst, int] = {}

    def select_instructions(self, instructions: list[MemoryAccessInst | CallInst]) -> None:
        merger, slices = AccessMerger(), {}
        for instruction in instructions:
            if isinstance(instruction, CallInst):
                merger.add_barrier()
                self.prior_stores = None
            elif instruction.opcode == "store" or instruction.users:
                slices[instruction] = self._split_access(instruction)
                for access_slice in slices[instruction]:
                    merger.add_slice(access_slice)
        for merged_slices in merger.iterate_chains(self._should_pack):
            self._emit_merged_access(merged_slices)
        for instruction in instructions:
            if isinstance(instruction, CallInst):
                self._select_buffer_store(instruction)
        # Loads are replaced last, because addresses and slices still reference them.
        for instruction, access_slices in slices.items():
            if instruction.opcode == "load":
                self._replace_load(instruction, access_slices)
        for instruction in instructions:
            self.function.erase_instruction(instruction)

    def _split_access(self, instruction: MemoryAccessInst) -> list[AccessSlice]:
        """Split the access `instruction` at its alignment, or into dwords with `unaligned-access-mode`."""
        is_store = instruction.opcode == "store"
        terms, constant = self.address_analysis.decompose_address(instruction.operands[-1])
        byte_count = ((instruction.operands[0] if is_store else instruction).width + 7) // 8
        size = min(byte_count, 4, 4 if self.signature.features.unaligned_access else instruction.alignment)
        base_argument = find_base_argument(terms)
        noalias_base = base_argument if base_argument and "noalias" in base_argument.attributes else None
        slices = [
            AccessSlice(
                instruction, terms, constant + start, size, noalias_base, base_argument is not None, is_store
            )
            for start in range(0, byte_count, size)
        ]
        if is_store:
            for access_slice, value in zip(slices, self._split_stored_value(instruction, size), strict=True):
                access_slice.value = value
            if self.prior_stores is not None:
                self.prior_stores = (
                    self.prior_stores + slices if len(self.prior_stores) < _MAX_CLOBBERS else None
                )
        else:
            is_uniform = not any(self.value_tracking.is_divergent(term.value) for term in terms)
            is_scalar = (
                is_uniform
                and size == 4
                and instruction.alignment >= 4
                and all(map(self._is_unclobbered, slices))
            )
            if (
                is_uniform
                and byte_count < 4
                and (dword_offset := _compute_dword_offset(instruction, terms, constant)) + byte_count <= 4
            ):
                word = replace(slices[0], offset=constant - dword_offset, size=4)
                if is_scalar := self._is_unclobbered(word):
                    slices, self.bit_offsets[instruction] = [word], 8 * dword_offset
            instruction.is_divergent = not is_scalar
            for access_slice in slices:
                access_slice.is_scalar = is_scalar
        return slices

    def _is_unclobbered(self, access_slice: AccessSlice) -> bool:
        """Whether no prior store may alias `access_slice`. The scalar cache is not coherent with vector stores."""
        load = access_slice.instruction
        assert isinstance(load, LoadInst)
        if load.address_space == CONSTANT_POINTER.address_space or load.is_invariant:
            return True
        return self.prior_stores is not None and not any(map(access_slice.may_alias, self.prior_stores))

    def _split_stored_value(self, instruction: MemoryAccessInst, size: int) -> list[Value]:
        builder, value = IRBuilder(self.function, instruction), instruction.operands[0]
        if value.width == 1:
            return [builder.create_resize(value, 32)]
        shifts = range(0, min(value.width, 32), 8 * size)
        return [
            builder.create_with_constant("lshr", word, shift)
            for word in builder.create_split(value)
            for shift in shifts
        ]

    def _should_pack(self, merged_slices: Sequence[AccessSlice]) -> bool:
        """Whether merging the adjacent narrow `merged_slices` is legal, and saves more than the shifts cost."""
        if (
            not self.signature.features.unaligned_access
            and merged_slices[0].instruction.alignment < len(merged_slices) * merged_slices[0].size
        ):
            return False
        if merged_slices[0].is_store:
            return all(
                access_slice.instruction.operands[0].const is not None for access_slice in merged_slices
            )
        return self.mode_selector.narrow_mode is None  # Each address would take an add with carry.

    def _emit_merged_access(self, merged_slices: list[AccessSlice]) -> None:
        first_slice = merged_slices[0]
        instructions = [access_slice.instruction for access_slice in merged_slices]
        builder = IRBuilder(
            self.function,
            (max if first_slice.is_store else min)(instructions, key=lambda instruction: instruction.order),
        )
        bits = 8 * (merged_slices[-1].offset + first_slice.size - first_slice.offset)
        is_packed = first_slice.size < 4 and len(merged_slices) > 1
        mode, operands, offset = self.mode_selector.select_mode(
            builder, LinearAddress(first_slice.terms, first_slice.offset), first_slice.is_scalar
        )
        if first_slice.is_store:
            data = [access_slice.value for access_slice in merged_slices if access_slice.value]
            if is_packed:
                data = [
                    builder.get_constant(
                        32,
                        sum(
                            (stored_value.const or 0) << stored_value.width * index
                            for index, stored_value in enumerate(data)
                        ),
                    )
                ]
            store = SelectedMemoryInst(MemoryAccessKind(mode, bits, True), operands, offset, data)
            store.footprint = merged_slices
            builder.insert_instruction(store)
            return
        is_signed = (
            bits < 32 and first_slice.instruction.width == bits and _is_sign_extended(first_slice.instruction)
        )
        load = SelectedMemoryInst(
            MemoryAccessKind(
                mode, bits, False, is_signed, is_indexed=first_slice.is_scalar and len(operands) > 1
            ),
            operands,
            offset,
        )
        if first_slice.instruction.width == bits == 32 and len(merged_slices) == 1:
            load.ranges = first_slice.instruction.value_attributes.ranges
        load.footprint = merged_slices
        builder.insert_instruction(load)
        for access_slice in merged_slices:
            access_slice.value = load.results[(access_slice.offset - first_slice.offset) // 4]
            if is_packed:
                self.bit_offsets[access_slice.instruction] = 8 * (access_slice.offset - first_slice.offset)

    def _replace_load(self, instruction: MemoryAccessInst, slices: Sequence[AccessSlice]) -> None:
        """Replace all uses of the load `instruction` by the concatenation of its loaded `slices`."""
        builder, size = IRBuilder(self.function, instruction), slices[0].size
        values = [access_slice.value for access_slice in slices if access_slice.value]
        if instruction in self.bit_offsets:
            values = [builder.create_with_constant("lshr", values[0], self.bit_offsets[instruction])]
        elif len(values) == 1 and 1 < instruction.width < 32:
            assert isinstance(values[0], SelectedMemoryInst)
            builder.replace_with_extended(instruction, values[0], values[0].access.is_signed)
            return
        words: list[Value] = []
        for index, value in enumerate(values):
            if shift := index * size % 4 * 8:
                words[-1] = builder.create_op(
                    "or", 32, builder.create_with_constant("shl", value, shift), words[-1]
                )
            else:
                words.append(value)
        self.function.replace_all_uses(
            instruction, builder.create_resize(builder.create_join(words), instruction.width)
        )

    def _select_buffer_store(self, instruction: CallInst) -> None:
        builder = IRBuilder(self.function, instruction)
        value, descriptor, index, scalar_offset, policy = instruction.arguments
        if self.value_tracking.is_divergent(descriptor) or self.value_tracking.is_divergent(scalar_offset):
            raise create_unsupported_error(
                self.function, instruction, "a buffer store with a divergent descriptor or scalar offset"
            )
        policy_bits = policy.const or 0
        if policy_bits >> len(_CACHE_BITS):
            raise create_unsupported_error(
                self.function, instruction, f"a buffer store with the cache policy {policy_bits}"
            )
        terms, offset = self.address_analysis.decompose_address(index)
        low, high = self.address_analysis.compute_sum_bounds(terms)
        if offset in AddressingMode.OFFEN.get_offset_range(self.cpu) and low >= 0 and high < 1 << 32:
            index = emit_sum(builder, terms, 0, 32)
        else:
            offset = 0
        mode, operands = (AddressingMode.BUFFER, []) if index.const == 0 else (AddressingMode.OFFEN, [index])
        access = MemoryAccessKind(mode, value.width, True)
        store = SelectedMemoryInst(
            access, [*operands, descriptor, scalar_offset], offset, builder.create_split(value)
        )
        cache_bit_names = _CACHE_BITS if Feature.DEVICE_CACHE_BIT in self.cpu.features else _CACHE_BITS[:-1]
        store.modifiers = " ".join(
            [name for bit, name in enumerate(cache_bit_names) if policy_bits >> bit & 1]
        )
        builder.insert_instruction(store)


def _compute_dword_offset(load: MemoryAccessInst, terms: AddressTerms, constant: int) -> int:
    """Return the address of `load` modulo 4, or 4 if that is unknown.

    The enclosing dword is on the same page, so loading it cannot fault.
    """
    if load.alignment >= 4:
        return 0
    for value, _, factor in terms:
        if factor % 4 and not (isinstance(value, Argument) and get_argument_alignment(value) >= 4):
            return 4
    return constant % 4


def _is_sign_extended(load: MemoryAccessInst) -> bool:
    user_opcodes = [user.op.name for user in load.users if user.op]
    return user_opcodes.count("sext") > user_opcodes.count("zext")
